"""Cuts an unpacker's output into files.

The tools write only to a pipe, and the files get numbers for names. So whatever an archive's
headers claim, it cannot choose a path, make a link, set a mode or exceed the sizes that it listed.
"""

import os
import re
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from nooklet.runtime.faults import ContentFault
from nooklet.usenet.finishing.archives import BrokenArchive, Entry
from nooklet.usenet.finishing.items import Item


def vet(entries: list[Entry], archive: Item) -> None:
    """Refuse an archive that holds anything but files and folders that lie within it."""
    for entry in entries:
        if entry.is_special:
            raise ContentFault(f"The archive {archive.label} was refused: it holds a link or a device.")
        if re.match(r"[/\\]|[A-Za-z]:[/\\]", entry.name) or ".." in re.split(r"[/\\]", entry.name):
            raise ContentFault(f"The archive {archive.label} was refused: a path in it leads outside it.")


class Cutter:
    """Writes a stream to files of known sizes, one after another."""

    def __init__(self, sizes: dict[Path, int], origin: Item, on_progress: Callable[[float], None]) -> None:
        self._waiting = deque(sizes.items())
        self._origin = origin
        self._on_progress = on_progress
        self._file: BinaryIO | None = None
        self._room = 0
        self._total = sum(sizes.values())
        self._written = 0

    def write(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            self._advance()
            if not self._file:
                raise self._mismatch()
            count = self._file.write(rest[: self._room])
            rest = rest[count:]
            self._count(count)

    def finish(self) -> None:
        """Flush the last files to the disk. Raises unless every file is full."""
        self._advance()
        if self._file:
            raise self._mismatch()

    def close(self) -> None:
        if self._file:
            self._file.close()
            self._file = None

    def _advance(self) -> None:
        while not self._room:
            if self._file:
                os.fsync(self._file.fileno())
                self.close()
            if not self._waiting:
                return
            path, self._room = self._waiting.popleft()
            self._file = path.open("wb", buffering=0)

    def _count(self, count: int) -> None:
        before = 100 * self._written // self._total
        self._room -= count
        self._written += count
        if 100 * self._written // self._total > before:
            self._on_progress(self._written / self._total)

    def _mismatch(self) -> ContentFault:
        return BrokenArchive(f"The archive {self._origin.label} does not hold what its headers declare.")
