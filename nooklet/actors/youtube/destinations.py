"""Runs the file operations of YouTube destinations in threads, off the event loop."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import trio

from nooklet.actors.configuration import Configuration
from nooklet.actors.drive_monitor import DriveMonitor
from nooklet.runtime.drive import Drive
from nooklet.youtube.disk import DestinationDisk

T = TypeVar("T")


@dataclass(frozen=True)
class VideoDestination:
    """One YouTube destination. Each job first checks that its drive is mounted."""

    disk: DestinationDisk
    drive: Drive
    slow_jobs: trio.CapacityLimiter
    quarantine_dir: Path
    drive_monitor: DriveMonitor

    async def present(self, paths: Iterable[str]) -> set[str]:
        """Return the paths that exist. Raises a Fault if the drive seems to be away."""
        return await self.run(lambda disk: disk.present(paths))

    async def require_mounted(self) -> None:
        """Check that the drive is there, or raise a Fault."""
        await self.present(())

    async def run(self, job: Callable[[DestinationDisk], T]) -> T:
        """Run a brief job, under the drive's deadline."""
        return await self.drive.run(partial(job, await self._mounted()))

    async def run_slow(self, job: Callable[[DestinationDisk], T]) -> T:
        """Run a job that may copy or compare whole videos.

        These run one at a time, and a cancelled one keeps its turn until it ends.
        """
        return await trio.to_thread.run_sync(
            job, await self._mounted(), abandon_on_cancel=True, limiter=self.slow_jobs
        )

    async def _mounted(self) -> DestinationDisk:
        return replace(self.disk, markers=await self.drive_monitor.require(self.disk.root))


class VideoDestinations:
    """Opens YouTube destinations by id, with the current settings."""

    def __init__(self, configuration: Configuration) -> None:
        self._configuration = configuration
        self._drives: dict[Path, Drive] = {}
        self._slow_jobs = trio.CapacityLimiter(1)

    def available_ids(self) -> list[int]:
        """Return the ids of the YouTube destinations whose drives were there at the last check."""
        settings = self._configuration.current
        return [
            each.id
            for each in settings.destination_folders
            if each.kind == "youtube" and not settings.markers.trouble(each.path)
        ]

    def open(self, destination_id: int) -> VideoDestination:
        settings = self._configuration.current
        root = settings.destination(destination_id).path
        disk = DestinationDisk(root, settings.approved_roots, settings.markers)
        return VideoDestination(
            disk,
            self._drives.setdefault(root, Drive(root)),
            self._slow_jobs,
            settings.quarantine_dir,
            self._configuration.markers,
        )
