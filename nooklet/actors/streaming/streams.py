"""Lists a download's videos and reads their bytes, waiting for those that are still to come."""

import contextlib
import os
from collections import Counter
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator, Sequence
from enum import StrEnum
from functools import partial
from pathlib import Path, PurePath
from typing import BinaryIO, TypeVar

import trio

from nooklet.actors.pool.client import PoolClient
from nooklet.actors.queue.actor import DownloadQueue
from nooklet.actors.queue.lifecycle import NoSuchDownload
from nooklet.actors.streaming import locations
from nooklet.actors.streaming.locations import LocatedVideo
from nooklet.library.release_files import find_samples
from nooklet.runtime.clock import MINUTE
from nooklet.runtime.database import Database
from nooklet.runtime.drive import on_disk
from nooklet.runtime.faults import InfrastructureFault, reason_of
from nooklet.store import downloads, imports
from nooklet.store.downloads import FINALIZING, Download, DownloadState
from nooklet.usenet import playable
from nooklet.usenet.playable import StagedVideo

LIST_TIMEOUT = 30.0
READ_TIMEOUT = 10 * MINUTE  # a hole waits for the rest of the download, and for its repair
MAX_READS = 32  # at once, of one user's downloads
_RECHECK_INTERVAL = 0.5  # no table tells of a step that the finalizer or the importer has taken
_CHUNK = 512 << 10

T = TypeVar("T")


class Unplayable(StrEnum):
    """Why a download's video cannot be read. Each is also the API's code for that."""

    NO_SUCH_VIDEO = "not_found"
    NOT_UNPACKED = "not_unpacked"
    PAUSED = "paused"
    FAILED = "failed"
    GONE = "gone"
    TOO_MANY = "too_many_streams"
    NOT_READY = "not_ready"


class CannotPlay(Exception):
    """A video cannot be listed or read. The message is for people."""

    def __init__(self, why: Unplayable, message: str) -> None:
        super().__init__(message)
        self.why = why


class VideoStreams:
    """Gives players the videos of downloads in any state, and has the queue fetch what they wait for.

    Its methods raise CannotPlay, NoSuchDownload, or InfrastructureFault for a drive that cannot be read.
    """

    def __init__(self, database: Database, queue: DownloadQueue, pool: PoolClient) -> None:
        self._database, self._queue, self._pool = database, queue, pool
        self._reads = Counter[int]()  # by the download's user

    async def videos(self, download_id: str) -> list[LocatedVideo]:
        """List the videos by name, without samples. It does not wait for a release to be unpacked."""

        async def attempt(download: Download) -> list[LocatedVideo] | None:
            found = await self._locate(download)
            if not found and (download.state in FINALIZING or (found == [] and download.awaits_transfer)):
                reason = "It shows no video that can be played before it is downloaded and unpacked."
                raise CannotPlay(Unplayable.NOT_UNPACKED, reason)
            return found

        with self._counted(await self._require(download_id)):
            return _without_samples(await self._wait_for(download_id, attempt, LIST_TIMEOUT))

    async def video(self, download_id: str, video_id: str | None) -> LocatedVideo:
        """Find one video, or else the main one. If the release must be unpacked first, wait for that."""

        async def attempt(download: Download) -> list[LocatedVideo] | None:
            found = await self._locate(download)
            return found if found or _is_delivered(download) else None

        with self._counted(await self._require(download_id)):
            videos = await self._wait_for(download_id, attempt, READ_TIMEOUT)
        if found := _with_id(videos, video_id) if video_id else main_video(_without_samples(videos)):
            return found
        raise CannotPlay(Unplayable.NO_SUCH_VIDEO, f"This download has no {'such ' * bool(video_id)}video.")

    async def wait_for_byte(self, download_id: str, video: LocatedVideo, offset: int, stop: int) -> None:
        """Wait until a read from `offset` to `stop` can begin."""
        with self._counted(await self._require(download_id)):
            file, _ = await self._open(download_id, video, offset, stop)
            file.close()

    async def read(
        self, download_id: str, video: LocatedVideo, start: int, stop: int
    ) -> AsyncGenerator[bytes, None]:
        """Yield the bytes from `start` up to `stop`, each as soon as it is known to be right."""
        with self._counted(await self._require(download_id)):
            while start < stop:
                file, held_until = await self._open(download_id, video, start, stop)
                with file:  # it stays readable while it is moved, or deleted after a copy
                    while length := min(_CHUNK, held_until - start, stop - start):
                        read = partial(os.pread, file.fileno(), length, start)
                        if len(chunk := await _on_its_drive(Path(file.name), read)) < length:
                            raise CannotPlay(Unplayable.GONE, "Its file was cut short.")
                        start += length
                        yield chunk

    @contextlib.contextmanager
    def _counted(self, download: Download) -> Iterator[None]:
        if self._reads[download.user_id] >= MAX_READS:
            raise CannotPlay(Unplayable.TOO_MANY, f"At most {MAX_READS} streams can be open at once.")
        self._reads[download.user_id] += 1
        try:
            yield
        finally:
            self._reads[download.user_id] -= 1

    async def _require(self, download_id: str) -> Download:
        if download := await self._database.read(lambda db: downloads.get(db, download_id)):
            return download
        raise NoSuchDownload(download_id)

    async def _open(
        self, download_id: str, video: LocatedVideo, offset: int, stop: int
    ) -> tuple[BinaryIO, int]:
        """Wait for the byte at `offset`. Returns a file that holds it, and how far that can be read."""

        async def attempt(download: Download) -> tuple[BinaryIO, int] | None:
            located = _with_id(await self._locate(download, video.id, offset, stop - offset) or [], video.id)
            opened = (
                await _on_its_drive(located.paths[0], partial(located.open_at, offset)) if located else None
            )
            if not opened and _is_delivered(download) and download.state is not DownloadState.IMPORTING:
                raise CannotPlay(Unplayable.GONE, "Its file has been moved, replaced or deleted.")
            return opened

        return await self._wait_for(download_id, attempt, READ_TIMEOUT)

    async def _wait_for(
        self, download_id: str, attempt: Callable[[Download], Awaitable[T | None]], timeout: float
    ) -> T:
        """Repeat `attempt` as the download moves on, until it gives something or cannot any more."""
        reason = None
        with self._database.watching(downloads.topic(download_id)) as wakeup, trio.move_on_after(timeout):
            while True:
                download = await self._require(download_id)
                if download.removing:
                    raise CannotPlay(Unplayable.GONE, "This download is being removed.")
                if download.state is DownloadState.FAILED:
                    raise CannotPlay(Unplayable.FAILED, f"This download has failed. {download.reason or ''}")
                is_paused = await self._is_paused(download)
                if download.awaits_transfer and not is_paused:
                    self._queue.hurry(download)
                if (found := await attempt(download)) is not None:
                    return found
                if is_paused:
                    raise CannotPlay(Unplayable.PAUSED, "This download is paused. Resume it to play it.")
                reason = download.reason or (hold.reason if (hold := self._queue.hold) else None)
                await wakeup.wait(_RECHECK_INTERVAL)
        raise CannotPlay(Unplayable.NOT_READY, reason or "That part of the download has not arrived yet.")

    async def _is_paused(self, download: Download) -> bool:
        if download.state is DownloadState.QUEUED:
            return download.is_stopped_by(await self._database.read(downloads.paused_users))
        return download.state is DownloadState.PAUSED

    async def _locate(
        self, download: Download, video_id: str | None = None, offset: int = 0, length: int = 0
    ) -> list[LocatedVideo] | None:
        """Locate the videos as they are now, or None if they are not known yet.

        A running transfer is asked for them all, or to fetch a range of one.
        """
        if _is_delivered(download):
            files, moves = await self._database.read(
                lambda db: (
                    downloads.finished_files(db, download.id),
                    imports.files_of_download(db, download.id),
                )
            )
            locate = partial(locations.after_delivery, download, files, moves)
            return await _on_its_drive(Path(download.folder), locate) if download.folder else []
        if download.staging is None:
            return None
        staging = Path(download.staging)
        if download.state is not DownloadState.FETCHING:
            return await _on_its_drive(staging, partial(locations.before_delivery, download))
        staged: list[StagedVideo] | None = None
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._cancel_after_transfer, download, nursery.cancel_scope)
            staged = await self._pool.ask_range(download.id, video_id, offset, length)
            nursery.cancel_scope.cancel()
        return None if staged is None else locations.in_staging(staging, staged)

    async def _cancel_after_transfer(self, download: Download, scope: trio.CancelScope) -> None:
        with self._database.watching(downloads.topic(download.id)) as wakeup:
            while row := await self._database.read(lambda db: downloads.get(db, download.id)):
                if (row.state, row.staging) != (download.state, download.staging):
                    break
                await wakeup.wait()
        scope.cancel()


def main_video(videos: Sequence[LocatedVideo]) -> LocatedVideo | None:
    """Return the largest video. Names change on the way to the library, and sizes do not."""
    return min(videos, key=lambda each: (-each.size, each.name), default=None)


def _without_samples(videos: Sequence[LocatedVideo]) -> list[LocatedVideo]:
    samples = find_samples({PurePath(each.name): each.size for each in videos})
    return sorted((each for each in videos if PurePath(each.name) not in samples), key=lambda each: each.name)


def _with_id(videos: Sequence[LocatedVideo], video_id: str) -> LocatedVideo | None:
    """Find a video by its id, or else by the size in that: a repair may have left it to `unrar` after all."""
    found = [each for each in videos if each.id == video_id] or [
        each
        for each in videos
        if video_id.startswith(playable.video_id(each.size, "")) and not each.had_ranges
    ]
    return found[0] if len(found) == 1 else None


def _is_delivered(download: Download) -> bool:
    return download.awaits_import or download.state in (DownloadState.IMPORTED, DownloadState.COMPLETED)


async def _on_its_drive(path: Path, job: Callable[[], T]) -> T:
    try:
        return await on_disk(path.parent, job)
    except OSError as error:
        raise InfrastructureFault(f"Cannot read its file: {reason_of(error)}.") from error
