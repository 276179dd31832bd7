"""The record of which articles are safely on disk.

An append-only file of checkpoints: a length, a CRC, then msgpack. A checkpoint is written only
after the data that it describes is flushed, so a torn last one costs a moment's transfer at most.
"""

import os
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from nooklet.runtime import codec, durable
from nooklet.usenet.placement.layout import MemberPart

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
