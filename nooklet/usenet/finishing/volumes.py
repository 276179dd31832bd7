"""The posted files as they are after a repair, wherever their bytes lie."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from nooklet.runtime import durable
from nooklet.usenet.placement.layout import Layout, read_at
from nooklet.usenet.placement.writing import write_at

MENDED = "mended"
CHUNK = 4 << 20


class Overlay(NamedTuple):
    start: int
    end: int
    path: Path


class Volumes:
    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.overlays: dict[str, list[Overlay]] = defaultdict(list)
        for path in sorted((layout.folder / MENDED).glob("*-*")):
            stored, _, start = path.name.rpartition("-")
            self.overlays[stored].append(Overlay(int(start), int(start) + path.stat().st_size, path))
        for overlays in self.overlays.values():
            overlays.sort()
        # Two sets' slices may overlap, so the ends need not ascend.
        self._reach = {
            stored: list(accumulate((each.end for each in overlays), max))
            for stored, overlays in self.overlays.items()
        }

    def read(self, stored: str, offset: int, length: int) -> bytes:
        data = bytearray(self.layout.read(stored, offset, length))
        overlays = self.overlays.get(stored, [])
        first = bisect_right(self._reach.get(stored, []), offset)
        for overlay in overlays[first : bisect_left(overlays, (offset + length,))]:
            low, high = max(offset, overlay.start), min(offset + length, overlay.end)
            if low < high:
                data[low - offset : high - offset] = read_at(overlay.path, low - overlay.start, high - low)
        return bytes(data)

    def rebuild(self, stored: str, size: int) -> None:
        """Write a planned volume out as it was posted, for the tools."""
        with (path := self.layout.posted_path(stored)).open("wb") as file:
            for offset in range(0, size, CHUNK):
                file.write(self.read(stored, offset, min(CHUNK, size - offset)))
        durable.sync(path)


def chunks(path: Path, start: int, length: int) -> Iterator[bytes]:
    for offset in range(start, start + length, CHUNK):
        yield read_at(path, offset, min(CHUNK, start + length - offset))


def copy_range(source: Path, start: int, length: int, target: Path, offset: int) -> None:
    for chunk in chunks(source, start, length):
        write_at(target, offset, chunk)
        offset += len(chunk)
