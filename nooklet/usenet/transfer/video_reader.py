"""Reads any range of a release's videos while it downloads, by reading the placement plan backward.

A video is a plain file, a split file or a stored member, so each of its bytes is written straight to its own
offset in one file. To read a range is to fetch the articles that hold it, and then to read that file.
"""

import contextlib
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import sabctools
import trio

from nooklet.usenet import filenames, rar
from nooklet.usenet.par2 import ProtectedFile
from nooklet.usenet.placement.plan import PlannedMember, read_at
from nooklet.usenet.playable import ByteRange, StagedVideo, video_id
from nooklet.usenet.rar import AES_BLOCK
from nooklet.usenet.transfer.posted_file import ArticleGap, PostedFile
from nooklet.usenet.transfer.selection import ReleaseContents
from nooklet.usenet.transfer.staging import ArticleFetcher, SegmentRef, StagingFolder


class RangeLost(Exception):
    """No server gave an intact article for a part of the range. Only a repair can."""


class ReaderClosed(Exception):
    """The transfer is not running, so a range that has not arrived cannot be fetched."""


class _Share(NamedTuple):
    """A range of a video, as it is packed, and where that lies in a posted file."""

    start: int
    end: int
    file: PostedFile
    shift: int  # added to an offset in the video, it gives the one in the posted file


@dataclass(frozen=True, eq=False)
class ReadableVideo:
    """A video whose ranges can be read before it is complete."""

    key: str  # the same in every run of this NZB
    name: str  # untrusted, and perhaps obfuscated
    size: int
    path: Path  # in which each byte that has arrived lies at its own offset
    format: str = ""  # the extension that its first bytes call for, if they have been seen
    crc: int | None = None  # the CRC-32 of all of it, if PAR2 or its archive tells
    checksum: rar.RarChecksum | None = None  # as its archive gives it
    encrypted: PlannedMember | None = None  # the member, if it is encrypted
    shares: tuple[_Share, ...] = field(default=(), repr=False)  # in order; a lost volume leaves a gap

    @property
    def id(self) -> str:
        return video_id(self.size, self.key)


class VideoReader:
    """Gives ranges of a transfer's videos, to any number of tasks at once."""

    def __init__(self, staging: StagingFolder, fetcher: ArticleFetcher) -> None:
        self.videos: list[ReadableVideo] = []  # the largest first; none until the plan is made
        self.lacks_main_video = False  # most of the release has no ranges until it is unpacked or repaired
        self.has_opened = trio.Event()
        self._staging, self._fetcher = staging, fetcher
        self._is_open = False
        self._waits: set[trio.CancelScope] = set()

    def find_videos(self, release: ReleaseContents, identities: Mapping[PostedFile, ProtectedFile]) -> None:
        """List the videos, once the plan is made."""
        videos = [*self._members(release, identities), *self._plain_files(release, identities)]
        self.videos = sorted((each for each in videos if each.size), key=lambda each: (-each.size, each.name))
        readable = {(each.name, each.size) for each in self.videos}
        others = (each for each in release.contents if (each.name, each.size) not in readable)
        hidden = sum(each.size for each in others if each.is_video or each.is_packed)
        self.lacks_main_video = hidden > sum(each.size for each in self.videos)

    def staged(self, video: ReadableVideo, held: list[ByteRange]) -> StagedVideo:
        """Describe a video for another process."""
        name = video.name if filenames.is_video(video.name) else video.name + video.format
        return StagedVideo(
            video.id, name, video.size, str(video.path.relative_to(self._staging.folder)), held
        )

    @contextlib.contextmanager
    def opened(self) -> Iterator[None]:
        """Let reads fetch articles for the length of the block. Those that still wait then fail."""
        self._is_open = True
        self.has_opened.set()
        try:
            yield
        finally:
            self._is_open = False
            for wait in self._waits:
                wait.cancel()

    async def read(self, video: ReadableVideo, offset: int, length: int, *, urgent: bool = True) -> bytes:
        """Return these bytes of a video, or fewer at its end. Raises like `fetch`."""
        await self.fetch(video, offset, length, urgent=urgent)
        length = min(length, video.size - offset)
        return await trio.to_thread.run_sync(read_at, video.path, offset, length) if length > 0 else b""

    async def fetch(self, video: ReadableVideo, offset: int, length: int, *, urgent: bool = True) -> None:
        """Wait until these bytes are in `video.path`.

        Raises RangeLost once the rest of the range is there, ReaderClosed, or what `ServerPool.fetch` does.
        """
        if offset < 0 or length < 0:
            raise ValueError("A range has no negative offset or length.")
        self._staging.has_readers = True
        end = min(offset + length, video.size)
        with trio.CancelScope() as wait:
            self._waits.add(wait)
            try:
                while self._is_open and self._missing(video, offset, end):
                    # Articles of uneven sizes make the guesses miss, and each round corrects them.
                    if segments := self._segments_for(video, offset, end):
                        await self._fetcher.fetch(segments, urgent=urgent)
                        continue
                    await self._staging.drain()
                    if self._missing(video, offset, end, self._is_lost):
                        break
            finally:
                self._waits.remove(wait)
        if self._missing(video, offset, end, self._is_lost):
            raise RangeLost(f"A part of {filenames.display_name(video.name)} is missing or corrupt.")
        if self._missing(video, offset, end):
            raise ReaderClosed

    def held_until(self, video: ReadableVideo, offset: int, limit: int) -> int:
        """Return how far the bytes from `offset` on are in `video.path`, looking no further than `limit`."""
        missing = self._missing(video, offset, limit := min(limit, video.size))
        return missing[0][0] if missing else limit

    def held_ranges(self, video: ReadableVideo) -> list[ByteRange]:
        """Return the ranges that are in `video.path`, from intact articles."""
        return ranges_between(self._missing(video, 0, video.size), 0, video.size)

    def missing_ranges(self, video: ReadableVideo, start: int, end: int) -> list[ByteRange]:
        """Return the parts of a range that are not in `video.path`."""
        return self._missing(video, start, end)

    def lost_ranges(self, video: ReadableVideo) -> list[ByteRange]:
        """Return the ranges for which no article is left to try."""
        return self._missing(video, 0, video.size, self._is_lost)

    def matches_checksum(self, video: ReadableVideo, digest: bytes) -> bool:
        """Whether a little-endian CRC-32, or a BLAKE2sp, is the one that the video's archive gives."""
        key = self._staging.layout.keys.get(video.key)
        return video.checksum is not None and rar.checksum_matches(video.checksum, digest, key)

    def _missing(
        self,
        video: ReadableVideo,
        start: int,
        end: int,
        only: Callable[[PostedFile, ArticleGap], bool] | None = None,
    ) -> list[ByteRange]:
        """Return the parts of a range that cannot be read. `only` picks the gaps that count."""
        if start >= end:
            return []
        low, high = _packed_range(video, start, end)
        shares = _shares_within(video, low, high)
        packed = ranges_between(((share.start, share.end) for share in shares), low, high)
        for share in shares:
            posted = [(each.start, each.end) for each in _gaps(share) if not only or only(share.file, each)]
            if not only:
                posted += [(piece.offset, piece.end) for piece in self._staging.unwritten(share.file)]
            packed += _clipped(
                ((a - share.shift, b - share.shift) for a, b in posted), share.start, share.end
            )
        return _merged(_clipped((_plain_range(video, *each) for each in packed), start, end))

    def _is_lost(self, file: PostedFile, gap: ArticleGap) -> bool:
        return not any(self._fetcher.is_pending(file, segment) for segment in gap.segments)

    def _segments_for(self, video: ReadableVideo, start: int, end: int) -> list[SegmentRef]:
        """Return the pending segments that most likely hold what a range lacks."""
        segments = []
        for share in _shares_within(video, *_packed_range(video, start, end)):
            file = share.file
            for gap in _gaps(share):
                likely = _guess_segments(file, gap, share.start + share.shift, share.end + share.shift)
                pending = [each for each in likely if self._fetcher.is_pending(file, each)]
                if likely and not pending:  # their neighbours show whether the range was really in them
                    sides = (
                        range(gap.segments.start, likely.start)[::-1],
                        range(likely.stop, gap.segments.stop),
                    )
                    untried = (
                        (each for each in side if self._fetcher.is_pending(file, each)) for side in sides
                    )
                    pending = [each for side in untried if (each := next(side, None)) is not None]
                segments += [(file, each) for each in pending]
        return list(dict.fromkeys(segments))

    def _members(
        self, release: ReleaseContents, identities: Mapping[PostedFile, ProtectedFile]
    ) -> Iterator[ReadableVideo]:
        layout, files = self._staging.layout, {file.stored: file for file in self._staging.files}
        formats = {(each.name, each.size): each.signature for each in release.contents if each.is_video}
        for key, member in layout.plan.members.items():
            if (member.name, member.size) in formats and not member.is_order_guessed:
                shares = [
                    _Share(offset, offset + end - start, files[stored], start - offset)
                    for stored, start, end, offset in layout.map.needed_for(key)
                ]
                checksum = member.checksum
                is_crc = checksum and len(checksum.value) == 4 and not checksum.keyed
                crc = int.from_bytes(checksum.value, "little") if checksum and is_crc else None
                yield ReadableVideo(
                    key,
                    member.name,
                    member.size,
                    layout.member_path(key),
                    formats[member.name, member.size] or "",
                    _crc_of_pieces(shares, member.size, identities) if crc is None else crc,
                    checksum,
                    member if member.lock else None,
                    tuple(shares),
                )

    def _plain_files(
        self, release: ReleaseContents, identities: Mapping[PostedFile, ProtectedFile]
    ) -> Iterator[ReadableVideo]:
        for each in release.contents:
            if each.is_video and each.files and not (each.needs_tools or each.is_packed):
                file, protected = each.files[0], identities.get(each.files[0])
                if protected or (file.heading and file.heading.size):  # or else its size is not known
                    crc, shares = protected.crc if protected else None, (_Share(0, each.size, file, 0),)
                    path = self._staging.path(file)
                    yield ReadableVideo(
                        file.stored, each.name, each.size, path, each.signature or "", crc, shares=shares
                    )


def _crc_of_pieces(
    shares: list[_Share], size: int, identities: Mapping[PostedFile, ProtectedFile]
) -> int | None:
    """Return a split file's CRC, if PAR2 gives that of each piece."""
    crc = end = 0
    for share in shares:
        protected = identities.get(share.file)
        if not protected or (share.start, share.end) != (end, end + protected.size):
            return None
        crc, end = sabctools.crc32_combine(crc, protected.crc, protected.size), share.end
    return crc if end == size else None


def _packed_range(video: ReadableVideo, start: int, end: int) -> ByteRange:
    """Return the packed bytes that a range depends on. An AES-CBC block needs the block before it."""
    return video.encrypted.packed_range(start, end) if video.encrypted else (start, end)


def _plain_range(video: ReadableVideo, start: int, end: int) -> ByteRange:
    """Return the bytes of a video that depend on a packed range."""
    if not video.encrypted:
        return start, end
    low, high = video.encrypted.cipher_window(start, end)
    return low + AES_BLOCK, high


def _shares_within(video: ReadableVideo, start: int, end: int) -> list[_Share]:
    first = bisect_right(video.shares, start, key=lambda share: share.end)
    last = bisect_left(video.shares, end, key=lambda share: share.start)
    return [
        each._replace(start=max(start, each.start), end=min(end, each.end))
        for each in video.shares[first:last]
    ]


def _gaps(share: _Share) -> Iterator[ArticleGap]:
    return share.file.gaps(share.start + share.shift, share.end + share.shift, share.file.size)


def _guess_segments(file: PostedFile, gap: ArticleGap, start: int, end: int) -> range:
    """Guess which of a gap's segments hold a range. That is exact if all but the last are of one size."""
    if not gap.segments:
        return gap.segments
    if file.has(gap.segments.stop) or not file.has(gap.segments.start - 1):
        usual = -(-(gap.end - gap.start) // len(gap.segments))
    else:
        usual = file.pieces[gap.segments.start - 1].length or 1
    first, last = (max(start, gap.start) - gap.start) // usual, (min(end, gap.end) - 1 - gap.start) // usual
    return gap.segments[min(first, len(gap.segments) - 1) : last + 1]


def _clipped(ranges: Iterable[ByteRange], start: int, end: int) -> list[ByteRange]:
    return [(max(low, start), min(high, end)) for low, high in ranges if low < end and high > start]


def _merged(ranges: Iterable[ByteRange]) -> list[ByteRange]:
    merged: list[ByteRange] = []
    for low, high in sorted(ranges):
        if merged and low <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(merged[-1][1], high)
        else:
            merged.append((low, high))
    return merged


def ranges_between(ranges: Iterable[ByteRange], start: int, end: int) -> list[ByteRange]:
    """Return what these ordered ranges leave uncovered from `start` to `end`."""
    edges = [start, *(edge for each in ranges for edge in each), end]
    return [(low, high) for low, high in zip(edges[::2], edges[1::2], strict=True) if low < high]
