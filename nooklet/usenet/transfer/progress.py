"""A transfer's progress, counted cheaply enough to update for each article."""

from collections.abc import Iterable
from enum import IntEnum
from itertools import accumulate

from msgspec import Struct

from nooklet.usenet.transfer.posted_file import PostedFile

STRIP_CELLS = 120


class StripCell(IntEnum):
    """The state of one stretch of a release, as the progress strip shows it."""

    WAITING = 0
    STARTED = 1
    DONE = 2
    MISSING = 3


class TransferProgress(Struct, frozen=True):
    """How far a transfer has come.

    Bytes are counted as the NZB declares them. Recovery volumes count once they are needed.
    """

    done_bytes: int = 0
    wanted_bytes: int = 0
    articles_done: int = 0
    articles_missing: int = 0
    articles_wanted: int = 0
    strip: bytes = b""  # a Cell each


_NOT_WANTED, _WANTED, _GOT, _LOST = range(4)


class ProgressCounter:
    """Keeps one mark for each article: not wanted, wanted, fetched or lost."""

    def __init__(self, files: list[PostedFile]) -> None:
        self._files = files
        self._starts = [0, *accumulate(len(file.listing.sizes) for file in files)]
        self._marks = bytearray(self._starts[-1])
        self._done_bytes = self._wanted_bytes = 0

    def want(self, files: Iterable[PostedFile]) -> None:
        for file in files:
            for segment in range(len(file.listing.sizes)):
                if self._marks[self._starts[file.index] + segment] == _NOT_WANTED:
                    self._mark(file, segment, _GOT if file.has(segment) else _unfetched(file, segment))

    def want_only(self, segments: Iterable[tuple[PostedFile, int]]) -> None:
        """Count only these segments, beyond what has arrived. A loss elsewhere does not count."""
        wanted = set(segments)
        for file in self._files:
            for segment in file.segments:
                if file.has(segment):
                    self._mark(file, segment, _GOT)
                elif (file, segment) not in wanted:
                    self._mark(file, segment, _NOT_WANTED)
        self.want_also(wanted)

    def want_also(self, segments: Iterable[tuple[PostedFile, int]]) -> None:
        for file, segment in segments:
            if not self.is_settled(file, segment):
                self._mark(file, segment, _unfetched(file, segment))

    def forget(self, files: Iterable[PostedFile]) -> None:
        """Stop counting files that turned out not to be needed."""
        for file in files:
            for segment in range(len(file.listing.sizes)):
                self._mark(file, segment, _NOT_WANTED)

    def settle(self, file: PostedFile, segment: int, *, intact: bool) -> None:
        self._mark(file, segment, _GOT if intact else _LOST)

    def is_settled(self, file: PostedFile, segment: int) -> bool:
        return self._marks[self._starts[file.index] + segment] >= _GOT

    def progress(self) -> TransferProgress:
        marks = self._marks.replace(bytes([_NOT_WANTED]), b"")
        cells = min(STRIP_CELLS, len(marks))
        strip = bytes(
            _cell(marks[len(marks) * i // cells : len(marks) * (i + 1) // cells]) for i in range(cells)
        )
        return TransferProgress(
            self._done_bytes, self._wanted_bytes, marks.count(_GOT), marks.count(_LOST), len(marks), strip
        )

    def _mark(self, file: PostedFile, segment: int, mark: int) -> None:
        place, size = self._starts[file.index] + segment, file.listing.sizes[segment]
        before, self._marks[place] = self._marks[place], mark
        self._wanted_bytes += size * ((mark >= _WANTED) - (before >= _WANTED))
        self._done_bytes += size * ((mark >= _GOT) - (before >= _GOT))


def _unfetched(file: PostedFile, segment: int) -> int:
    return _LOST if segment in file.lost else _WANTED


def _cell(marks: bytearray) -> StripCell:
    if _LOST in marks:
        return StripCell.MISSING
    if _WANTED not in marks:
        return StripCell.DONE
    return StripCell.STARTED if _GOT in marks else StripCell.WAITING
