"""Reaching a YouTube destination from the event loop."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import trio

from nooklet.actors import destination_folders
from nooklet.actors.configuration import Configuration
from nooklet.actors.drive_monitor import DriveMonitor
from nooklet.runtime.drive import Drive
from nooklet.youtube.disk import DestinationDisk

T = TypeVar("T")


@dataclass(frozen=True)
class VideoDestination:
    disk: DestinationDisk
    drive: Drive
    mover: trio.CapacityLimiter
    quarantine_dir: Path
    keeper: DriveMonitor

    async def present(self, paths: Iterable[str]) -> set[str]:
        """Raises a Fault if the drive seems to be away."""
        return await self.do(lambda disk: disk.present(paths))

    async def do(self, job: Callable[[DestinationDisk], T]) -> T:
        """Brief work, under the drive's deadline."""
        return await self.drive.run(partial(job, await self._mounted()))

    async def run_slow(self, job: Callable[[DestinationDisk], T]) -> T:
        """Work that may copy or compare whole videos. An abandoned one keeps its turn."""
        return await trio.to_thread.run_sync(
            job, await self._mounted(), abandon_on_cancel=True, limiter=self.mover
        )

    async def _mounted(self) -> DestinationDisk:
        return replace(self.disk, markers=await self.keeper.require(self.disk.root))


class VideoDestinations:
    def __init__(self, configuration: Configuration) -> None:
        self._configuration = configuration
        self._drives: dict[Path, Drive] = {}
        self._mover = trio.CapacityLimiter(1)

    def available_ids(self) -> list[int]:
        """The ids of the YouTube destinations whose drives were not away at the last look."""
        settings = self._configuration.current
        return [
            each.id
            for each in settings.destination_folders
            if each.kind == "youtube" and not settings.markers.trouble(each.path)
        ]

    def open(self, destination_id: int) -> VideoDestination:
        settings = self._configuration.current
        root = destination_folders.by_id(settings, destination_id).path
        disk = DestinationDisk(root, settings.approved_roots, settings.markers)
        return VideoDestination(
            disk,
            self._drives.setdefault(root, Drive(root)),
            self._mover,
            settings.quarantine_dir,
            self._configuration.markers,
        )
