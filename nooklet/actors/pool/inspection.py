"""Inspects a release's videos during its probe, by fetching only the articles that ffprobe asks for.

This runs in the pool's process. It gathers facts, and `library/importing/preview.py` judges them.
"""

import contextlib
import logging
from collections.abc import Collection

import trio
from msgspec.structs import replace

from nooklet.actors.pool.video_server import serve_video
from nooklet.library import ffprobe
from nooklet.releases.inspections import InspectedVideo, ReleaseInspection
from nooklet.releases.qualities import MediaInfo
from nooklet.runtime.faults import Fault, innermost
from nooklet.usenet import filenames
from nooklet.usenet.content_checks import find_truncation_by_range
from nooklet.usenet.nntp.errors import ArticlesUnanswered, ServerFault
from nooklet.usenet.transfer.selection import ReleaseContents, ReleaseFile
from nooklet.usenet.transfer.video_reader import RangeLost, ReadableVideo, VideoReader

TIME_LIMIT = 20.0  # seconds, for all the videos of a release
MAX_VIDEOS = 30
MAX_BYTES = 64 << 20  # fetched for all of them
MAX_BYTES_EACH = 24 << 20  # the index of a long MP4 may have 10 MiB, and so may a Matroska file's fonts
_MAX_END_FETCHES = 4  # to see whether a video is cut short; a fragmented MP4 would need all its articles
_MAX_LISTED = 500
_AT_ONCE = 4
_LONGEST_READ = 4 << 20
_MAX_HIDDEN = 0.1  # of the size of the videos: their packed subtitles, say

_NO_RANGES = "It is compressed or damaged, so it cannot be read before the download."
_OVER_LIMIT = "The inspection reached its limit before this video was read."

log = logging.getLogger(__name__)


class _OverLimit(Exception):
    """A read would fetch more than an inspection may."""


class ReleaseInspector:
    """Reads the facts of one release's videos, within bounds. A video that fails just has no facts."""

    def __init__(self, reader: VideoReader) -> None:
        self.fetched_bytes = 0
        self.reader = reader
        self._turns = trio.CapacityLimiter(_AT_ONCE)

    async def run(self, release: ReleaseContents, chosen: Collection[str]) -> ReleaseInspection:
        """Inspect the chosen videos, or all if none is chosen."""
        readable = {(each.name, each.size): each for each in self.reader.videos}
        files = [each for each in release.contents if each.is_video and (not chosen or each.name in chosen)]
        files.sort(key=lambda each: (-each.size, each.name))
        may_hide_more = len(files) > _MAX_LISTED or (not chosen and _may_hide_more(release))
        videos = [readable.get((each.name, each.size)) for each in files[:_MAX_LISTED]]
        found = [
            InspectedVideo(_full_name(file), file.size, why_unread=_OVER_LIMIT if video else _NO_RANGES)
            for file, video in zip(files, videos, strict=False)
        ]

        async def inspect(place: int, video: ReadableVideo) -> None:
            async with self._turns:
                found[place] = await self._inspect(video, found[place])

        with trio.move_on_after(TIME_LIMIT):
            async with trio.open_nursery() as nursery:
                for place, video in enumerate(videos[:MAX_VIDEOS]):
                    if video:
                        nursery.start_soon(inspect, place, video)
        return ReleaseInspection(tuple(found), may_hide_more)

    async def _inspect(self, video: ReadableVideo, listed: InspectedVideo) -> InspectedVideo:
        try:
            media = await _VideoInspector(self, video).read_facts(filenames.extension(listed.name))
        except Exception as group:  # the release's claims stand, and the import checks them
            match error := innermost(group):
                case _OverLimit():
                    return listed
                case RangeLost() | ServerFault() | ArticlesUnanswered() | Fault():
                    return replace(listed, why_unread=str(error))
            log.exception("An inspection failed")
            return replace(listed, why_unread="Its inspection failed. The log says why.")
        lock = video.encrypted.lock if video.encrypted else None
        if lock and not (lock.check or video.format or media.is_video):
            return replace(listed, why_unread="It is no video, or its archive's password is wrong.")
        return replace(listed, media=media, why_unread=None)


class _VideoInspector:
    """Reads the facts of one video, and counts what is fetched for that."""

    def __init__(self, release: ReleaseInspector, video: ReadableVideo) -> None:
        self._release, self._reader, self._video = release, release.reader, video
        self._fetched_bytes = self._end_fetches = 0
        self._run_start = self._run_end = 0  # of what ffprobe has read since its last seek

    async def read_facts(self, extension: str) -> MediaInfo:
        is_cut_short, size = False, self._video.size

        def read(offset: int, length: int) -> bytes:
            return trio.from_thread.run(self._read_exactly, offset, length)

        async def check_end() -> None:
            nonlocal is_cut_short
            with contextlib.suppress(_OverLimit, RangeLost):
                is_cut_short = await trio.to_thread.run_sync(find_truncation_by_range, read, size) is not None

        async with trio.open_nursery() as nursery:
            nursery.start_soon(check_end)
            async with serve_video(self._read_on, size, extension) as address:
                media = await ffprobe.read_served_media_info(address, size)
        return replace(media, is_cut_short=is_cut_short)

    async def _read_on(self, offset: int) -> bytes:
        """Return the bytes that are there from `offset` on. The longer a run, the more is fetched at once."""
        if offset != self._run_end:
            self._run_start = offset
        if not self._held(offset, 1):
            with contextlib.suppress(RangeLost):  # the loss may lie beyond what ffprobe will read
                await self._fetch(offset, min(max(offset - self._run_start, 1), _LONGEST_READ))
        data = await self._reader.read(self._video, offset, self._held(offset) or 1, urgent=False)
        self._run_end = offset + len(data)
        return data

    async def _read_exactly(self, offset: int, length: int) -> bytes:
        if self._held(offset, length) < min(length, self._video.size - offset):
            self._end_fetches += 1
            if self._end_fetches > _MAX_END_FETCHES:
                raise _OverLimit
            await self._fetch(offset, length)
        return await self._reader.read(self._video, offset, length, urgent=False)

    async def _fetch(self, offset: int, length: int) -> None:
        if self._fetched_bytes + length > MAX_BYTES_EACH or self._release.fetched_bytes + length > MAX_BYTES:
            raise _OverLimit
        self._count(length)
        await self._reader.fetch(self._video, offset, length, urgent=False)
        self._count(max(self._held(offset) - length, 0))  # articles come whole

    def _count(self, length: int) -> None:
        self._fetched_bytes += length
        self._release.fetched_bytes += length

    def _held(self, offset: int, most: int = _LONGEST_READ) -> int:
        return self._reader.held_until(self._video, offset, offset + most) - offset


def _full_name(file: ReleaseFile) -> str:
    return file.name if filenames.is_video(file.name) else file.name + (file.signature or "")


def _may_hide_more(release: ReleaseContents) -> bool:
    """Whether the finished download may hold another video than those listed, or more of one of them."""
    others = [each for each in release.contents if each.may_be_video and not each.is_video]
    videos = sum(each.size for each in release.contents if each.is_video)
    is_absent = any(not (each.member or each.files) for each in others)
    return not release.is_complete or is_absent or sum(each.size for each in others) > _MAX_HIDDEN * videos
