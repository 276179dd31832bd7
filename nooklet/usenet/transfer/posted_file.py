"""What has arrived of each posted file, and the journal that records which articles are safely on disk.

The journal is an append-only file of checkpoints: a length, a CRC, then msgpack. A checkpoint is written
only after the data that it describes is flushed, so a torn last one costs a moment's transfer at most.
"""

import os
import struct
import zlib
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import sabctools
from msgspec import Struct

from nooklet.runtime import codec, durable
from nooklet.usenet import filenames
from nooklet.usenet.filenames import recode_name
from nooklet.usenet.placement.plan import MemberPart

if TYPE_CHECKING:  # the finalizer's process reads the journal, and needs no XML parser
    from nooklet.usenet.nzb import NzbFile

JOURNAL = "journal"
_HEADER = struct.Struct("<II")


class ArticleRecord(Struct, frozen=True, array_like=True, gc=False):
    """One article's bytes in its posted file. Stored by position, so new fields go last."""

    file: int
    segment: int
    offset: int
    length: int
    crc: int
    intact: bool
    placed: bool = False  # by the plan, and not in a file of the posted shape

    @property
    def end(self) -> int:
        return self.offset + self.length


class DeclaredFile(Struct, frozen=True):
    """A posted file's name and size, as its articles' yEnc headers declare them."""

    file: int
    name: str
    size: int  # 0 when they do not say, or disagree


class JournalCheckpoint(Struct):
    """What has been flushed to the disk since the checkpoint before."""

    headings: list[DeclaredFile] = []
    pieces: list[ArticleRecord] = []
    parts: list[MemberPart] = []
    listing: bytes = b""  # a digest of the NZB's articles, which the numbers here refer to


class TransferJournal:
    """The journal file of one staging folder. Its methods block."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def replay(self) -> Iterator[JournalCheckpoint]:
        """Yield each valid checkpoint. Once exhausted, whatever followed them has been cut off."""
        with self._path.open("a+b") as file:
            size, end = file.seek(0, os.SEEK_END), file.seek(0)
            while len(header := file.read(_HEADER.size)) == _HEADER.size:
                length, crc = _HEADER.unpack(header)
                if not 0 < length <= size or zlib.crc32(body := file.read(length)) != crc:
                    break
                yield codec.decode(body, JournalCheckpoint)
                end = file.tell()
            file.truncate(end)
        durable.sync(self._path.parent)

    def append(self, checkpoint: JournalCheckpoint) -> None:
        body = codec.encode(checkpoint)
        with self._path.open("ab") as file:
            file.write(_HEADER.pack(len(body), zlib.crc32(body)) + body)
            file.flush()
            os.fsync(file.fileno())


class ArticleRun(NamedTuple):
    """A range of a posted file whose articles lie end to end, with its CRC."""

    start: int
    end: int
    crc: int


class ArticleGap(NamedTuple):
    """A range of a posted file between two intact articles, and the segments that may hold it."""

    start: int
    end: int
    segments: range


@dataclass(eq=False)
class PostedFile:
    """One file of the NZB, and which of its articles have arrived or are lost."""

    index: int
    listing: "NzbFile"  # what the NZB says of it
    heading: DeclaredFile | None = None  # what its articles say of it
    pieces: dict[int, ArticleRecord] = field(default_factory=dict)  # the articles that came, by segment
    lost: set[int] = field(default_factory=set)  # segments that no server gave in this run
    claimed_crc: int | None = None  # what an article that failed its check gave as its CRC
    _by_offset: list[ArticleRecord] = field(default_factory=list)  # by offset, and never overlapping

    @property
    def stored(self) -> str:
        """The file's name in the staging folder. Posted names are not fit for that."""
        return f"{self.index:06d}"

    @property
    def name(self) -> str:
        in_article = recode_name(self.heading.name, self.listing.name) if self.heading else ""
        return filenames.best_name(in_article, self.listing.name) or self.stored

    @property
    def segments(self) -> range:
        return range(len(self.listing.message_ids))

    @property
    def end(self) -> int:
        """The offset after the last byte that has arrived."""
        return self._by_offset[-1].end if self._by_offset else 0

    @property
    def size(self) -> int:
        return max(self.end, self.heading.size if self.heading else 0)

    def fits(self, piece: ArticleRecord) -> bool:
        """Whether `piece` may be written: it must change no byte that an intact article gave."""
        first, last = self._overlapping(piece.offset, piece.end)
        same = (piece.offset, piece.length, piece.crc)
        return all(
            (other.offset, other.length, other.crc) == same if other.intact else piece.intact
            for other in self._by_offset[first:last]
        )

    def add(self, piece: ArticleRecord) -> None:
        """Record an article, in place of any corrupt copy that it overlaps."""
        first, last = self._overlapping(piece.offset, piece.end)
        for other in self._by_offset[first:last]:
            if not other.intact:
                self.pieces.pop(other.segment, None)
        self._by_offset[first:last] = [piece] if piece.length else self._by_offset[first:last]
        self.pieces[piece.segment] = piece

    def has(self, segment: int) -> bool:
        return segment in self.pieces and self.pieces[segment].intact

    def first_gap(self, start: int, end: int) -> int | None:
        """The first offset in this range that no intact article has given."""
        first, last = self._overlapping(start, end)
        for piece in self._by_offset[first:last]:
            if piece.offset > start or not piece.intact:
                break
            start = piece.end
        return start if start < end else None

    def gaps(self, start: int, end: int, size: int) -> Iterator[ArticleGap]:
        """Yield, whole, each gap that touches this range of a file of `size` bytes."""
        pieces, (first, _) = self._by_offset, self._overlapping(start, end)
        before = next((pieces[at] for at in range(first - 1, -1, -1) if pieces[at].intact), None)
        low, segment = (before.end, before.segment + 1) if before else (0, 0)
        for at in range(first, len(pieces)):
            if low >= end:
                return
            if (piece := pieces[at]).intact:
                if piece.offset > max(low, start):
                    yield ArticleGap(low, piece.offset, range(segment, piece.segment))
                low, segment = piece.end, piece.segment + 1
        if low < end:
            yield ArticleGap(low, max(size, end), self.segments[segment:])

    def segment_at(self, offset: int) -> int | None:
        """A guess at the segment that holds `offset`, from those around it. None if there is none left."""
        index = bisect_right(self._by_offset, offset, key=lambda piece: piece.offset)
        before = self._by_offset[index - 1] if index else None
        if before and offset < before.end:
            return before.segment
        low = before.segment + 1 if before else 0
        high = self._by_offset[index].segment - 1 if index < len(self._by_offset) else len(self.segments) - 1
        guess = low + (offset - before.end) // before.length if before else low
        return min(guess, high) if low <= high else None

    def runs(self) -> Iterator[ArticleRun]:
        """Yield the runs of adjacent articles. A corrupt article is a run of its own."""
        run, sound = None, False
        for piece in self._by_offset:
            if run and run.end == piece.offset and sound and piece.intact:
                crc = sabctools.crc32_combine(run.crc, piece.crc, piece.length)
                run = ArticleRun(run.start, piece.end, crc)
                continue
            if run:
                yield run
            run, sound = ArticleRun(piece.offset, piece.end, piece.crc), piece.intact
        if run:
            yield run

    def extent_and_crc(self) -> tuple[int, int] | None:
        """The length and CRC of what is on disk, or None if that has gaps."""
        end = crc = 0
        for run in self.runs():
            if run.start != end:
                return None
            end, crc = run.end, sabctools.crc32_combine(crc, run.crc, run.end - run.start)
        return (end, crc) if self.pieces else None

    def is_whole(self) -> bool:
        """Whether the articles alone, without PAR2, show the file to be complete and correct."""
        if not (found := self.extent_and_crc()):
            return False
        end, crc = found
        # Some posters give only the whole file's CRC, which no single article can match.
        if crc != self.claimed_crc and not all(piece.intact for piece in self._by_offset):
            return False
        declared = self.heading.size if self.heading else 0
        if len(self.pieces) == len(self.segments):
            return end >= declared
        return end == declared and len(self._by_offset) > 1  # the NZB listed some parts twice

    def _overlapping(self, start: int, end: int) -> tuple[int, int]:
        first = bisect_right(self._by_offset, start, key=lambda piece: piece.end)
        return first, max(first, bisect_left(self._by_offset, end, key=lambda piece: piece.offset))
