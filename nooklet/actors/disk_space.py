"""Disk space for downloads: measuring the drives, and applying the capacity rule to what is in progress."""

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
NEARLY_FULL = capacity.MARGIN // 2  # well under what a start takes, so a stopped transfer stays stopped
_FASTEST_WRITING = 5e9  # bytes a second


@dataclass(frozen=True)
class Headroom:
    """How much space is reserved, and the largest download that would still fit."""

    reserved: int  # by the active downloads, on the work drive
    largest_download: int


class DiskGauge:
    """Measures free space in threads, with a timeout, so that a dead mount hangs nothing else."""

    def __init__(self) -> None:
        self._threads = trio.CapacityLimiter(4)  # a dead mount keeps each thread that asks it
        self._has_room_until: dict[Path, float] = {}  # however fast it is written to

    async def measure(self, work: Path, finished: Path, timeout: float = DISK_TIMEOUT) -> list[DiskSpace]:
        """Measure the work drive, then the finished one if that is another. Raises InfrastructureFault."""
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

    async def try_measure(self, work: Path, finished: Path) -> list[DiskSpace] | BlockedByDisk:
        """Measure the drives, and return a failure as the capacity rule's verdict."""
        try:
            return await self.measure(work, finished)
        except InfrastructureFault as fault:
            return BlockedByDisk(str(fault))

    async def is_nearly_full(self, folder: Path) -> bool:
        """Whether the drive is nearly full, or fails. A database on it can then still be written."""
        if trio.current_time() < self._has_room_until.get(folder, 0.0):
            return False
        disks = await self.try_measure(folder, folder)
        if isinstance(disks, BlockedByDisk) or (room := disks[0].free - NEARLY_FULL) < 0:
            return True
        self._has_room_until = {folder: trio.current_time() + min(room / _FASTEST_WRITING, 1.0)}
        return False


async def is_drive_gone(markers: Markers, folder: Path) -> bool:
    """Return whether the folder's drive has gone, or been wiped, since `markers` were recorded."""
    try:
        await on_disk(folder, lambda: markers.check(folder), SILENCE)
    except InfrastructureFault:
        return True
    return False


def space_needs(db: apsw.Connection) -> list[SpaceNeed]:
    """List the space that each Usenet and YouTube download in progress needs."""
    return usenet_space_needs(db) + _youtube_space_needs(db)


def usenet_space_needs(db: apsw.Connection) -> list[SpaceNeed]:
    return [_space_need(download) for download in _active(db)]


def headroom(active: Sequence[SpaceNeed], disks: Sequence[DiskSpace]) -> Headroom:
    return Headroom(capacity.reserved(active, disks[0]), capacity.largest_download(active, disks))


def admit(db: apsw.Connection, download: Download, disks: Sequence[DiskSpace]) -> Admission:
    """Decide whether there is space to start or resume a Usenet download.

    One that has begun yields only to those that are sure to end, so no two wait for each other.
    """
    others = _active(db)
    if _has_begun(download):
        running = (DownloadState.FETCHING, *FINALIZING)
        others = [other for other in others if other.state in running and not other.reason]
    active = [*map(_space_need, others), *_youtube_space_needs(db)]
    return capacity.admit(_space_need(download), active, disks)


def space_holders(db: apsw.Connection) -> set[tuple[str, str]]:
    """Return the downloads that hold space, with their states. It changes whenever space may be freed."""
    videos = {(each.id, each.state) for each in youtube_downloads.in_progress(db)}
    return {*videos, *((each.id, each.state) for each in downloads.with_data(db))}


def is_one_pass(route: Route | None, articles_missing: int) -> bool:
    return not articles_missing and route in (Route.ONE_PASS, Route.DIRECT)


def _youtube_space_needs(db: apsw.Connection) -> list[SpaceNeed]:
    """List the videos' needs. Merging takes as much space again, like unpacking."""
    return [
        SpaceNeed(each.total_bytes, each.fetched_bytes, one_pass=each.staged is not None, device=each.device)
        for each in youtube_downloads.in_progress(db)
    ]


def _active(db: apsw.Connection) -> list[Download]:
    return list(filter(_has_begun, downloads.with_data(db)))


def _has_begun(download: Download) -> bool:
    is_running = download.state is DownloadState.FETCHING or download.state in FINALIZING
    return download.staging is not None and (is_running or download.fetched_bytes > 0)


def _space_need(download: Download) -> SpaceNeed:
    if not _has_begun(download):
        return SpaceNeed(download.total_bytes)
    is_repairing = download.state is DownloadState.REPAIRING
    one_pass = is_one_pass(download.route, download.articles_missing) and not is_repairing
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
