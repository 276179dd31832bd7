"""Measuring the drives, and asking the capacity rule about the queue as it stands."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import apsw
import trio

from nooklet.releases import capacity
from nooklet.releases.capacity import Admission, BlockedByDisk, DiskSpace, SpaceNeed
from nooklet.runtime.drive import SILENCE, nearest, on_disk
from nooklet.runtime.faults import InfrastructureFault, reason_of
from nooklet.runtime.markers import Markers
from nooklet.store import downloads
from nooklet.store.downloads import FINALIZING, Download, DownloadState
from nooklet.store.youtube import downloads as youtube_downloads
from nooklet.usenet.manifest import Route

DISK_TIMEOUT = 20.0
NEARLY_FULL = capacity.MARGIN // 2  # well under what a start takes, so a stopped job stays stopped
_WATCH_INTERVAL = 0.1
_MARKER_INTERVAL = 1.0


@dataclass(frozen=True)
class Headroom:
    reserved: int  # by the active downloads, on the work drive
    largest_download: int


class DiskGauge:
    def __init__(self) -> None:
        self._threads = trio.CapacityLimiter(4)  # a dead mount keeps each thread that asks it

    async def measure(self, work: Path, finished: Path, timeout: float = DISK_TIMEOUT) -> list[DiskSpace]:
        """The work drive, then the finished one if that is another. Raises InfrastructureFault."""
        trouble = f"no answer in {timeout:.0f} s"
        try:
            with trio.move_on_after(timeout):
                return await trio.to_thread.run_sync(
                    _measure, work, finished, abandon_on_cancel=True, limiter=self._threads
                )
        except OSError as error:
            trouble = reason_of(error)
        folders = " or ".join(map(str, dict.fromkeys((work, finished))))
        raise InfrastructureFault(f"Cannot measure {folders} ({trouble}): check the drive and its mount.")

    async def look(self, work: Path, finished: Path) -> list[DiskSpace] | BlockedByDisk:
        try:
            return await self.measure(work, finished)
        except InfrastructureFault as fault:
            return BlockedByDisk(str(fault))

    async def until_nearly_full(self, folder: Path, interval: float = _WATCH_INTERVAL) -> None:
        """Returns while a database on the same drive can still be written, or once the drive fails."""
        while True:
            await trio.sleep(interval)
            disks = await self.look(folder, folder)
            if isinstance(disks, BlockedByDisk) or disks[0].free < NEARLY_FULL:
                return


async def is_drive_gone(markers: Markers, folder: Path) -> bool:
    """Whether its drive has gone, or been wiped, since `markers` were recorded."""
    try:
        await on_disk(folder, lambda: markers.check(folder), SILENCE)
    except InfrastructureFault:
        return True
    return False


async def until_drive_gone(markers: Markers, folder: Path) -> None:
    while not await is_drive_gone(markers, folder):  # noqa: ASYNC110  No event tells of an unmount.
        await trio.sleep(_MARKER_INTERVAL)


def active_jobs(db: apsw.Connection) -> list[SpaceNeed]:
    return usenet_jobs(db) + _youtube_jobs(db)


def usenet_jobs(db: apsw.Connection) -> list[SpaceNeed]:
    return [_job(download) for download in _active(db)]


def headroom(active: Sequence[SpaceNeed], disks: Sequence[DiskSpace]) -> Headroom:
    return Headroom(capacity.reserved(active, disks[0]), capacity.largest_download(active, disks))


def admit(db: apsw.Connection, download: Download, disks: Sequence[DiskSpace]) -> Admission:
    """One that has begun yields only to those that are sure to end, so no two wait for each other."""
    others = _active(db)
    if _has_begun(download):
        others = [other for other in others if other.state in FINALIZING and not other.reason]
    return capacity.admit(_job(download), [*map(_job, others), *_youtube_jobs(db)], disks)


def space_holders(db: apsw.Connection) -> set[tuple[str, str]]:
    """It changes whenever a download may have given room back."""
    videos = {(each.id, each.state) for each in youtube_downloads.in_progress(db)}
    return {*videos, *((each.id, each.state) for each in downloads.with_data(db))}


def is_one_pass(route: Route | None, articles_missing: int) -> bool:
    return not articles_missing and route in (Route.ONE_PASS, Route.DIRECT)


def _youtube_jobs(db: apsw.Connection) -> list[SpaceNeed]:
    """Merging takes as much room again, like unpacking."""
    return [
        SpaceNeed(each.total_bytes, each.fetched_bytes, one_pass=each.staged is not None, device=each.device)
        for each in youtube_downloads.in_progress(db)
    ]


def _active(db: apsw.Connection) -> list[Download]:
    return list(filter(_has_begun, downloads.with_data(db)))


def _has_begun(download: Download) -> bool:
    is_running = download.state is DownloadState.FETCHING or download.state in FINALIZING
    return download.staging is not None and (is_running or download.fetched_bytes > 0)


def _job(download: Download) -> SpaceNeed:
    if not _has_begun(download):
        return SpaceNeed(download.total_bytes)
    one_pass = (
        is_one_pass(download.route, download.articles_missing)
        and download.state is not DownloadState.REPAIRING
    )
    return SpaceNeed(download.total_bytes, download.fetched_bytes, one_pass)


def _measure(work: Path, finished: Path) -> list[DiskSpace]:
    work, finished = nearest(work), nearest(finished)
    if work.stat().st_dev == finished.stat().st_dev:
        return [_disk(work, holds_work=True)]
    return [_disk(work, holds_work=True), _disk(finished, holds_work=False)]


def _disk(folder: Path, *, holds_work: bool) -> DiskSpace:
    usage = shutil.disk_usage(folder)
    mount = next(filter(os.path.ismount, (folder, *folder.parents)), folder)
    return DiskSpace(str(mount), usage.total, usage.free, holds_work, folder.stat().st_dev)
