"""The PAR2 parser: which files a set protects, and how many recovery blocks it holds."""

import hashlib
import struct
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import BinaryIO, NamedTuple

import sabctools

from nooklet.usenet.filenames import base_name

MAGIC = b"PAR2\0PKT"
HEAD_BYTES = 16 << 10  # a file is known by the hash of its head
BLOCK_OVERHEAD = 68  # a recovery packet's header and exponent
HEADER = struct.Struct("<8sQ16s16s16s")
MAIN, DESCRIPTION, CHECKSUMS, RECOVERY = (
    (b"PAR 2.0\0" + name).ljust(16, b"\0") for name in (b"Main", b"FileDesc", b"IFSC", b"RecvSlic")
)
_MAX_SLICES = 32_768  # the format's own limit
_CHUNK = 1 << 20  # also more than the largest packet that we keep: that many slices take 640 KiB
_SEARCH_WINDOW = 8 << 10
_MAX_REREADINGS = 8  # of a whole file; a damaged length costs one at most
_FALSE_STARTS, _BYTES_PER_FALSE_START = 100, 4096  # a lost article leaves one at most
_MAX_SETS = 100  # in one file


class Packet(NamedTuple):
    """One PAR2 packet whose checksum is correct."""

    set_id: bytes
    kind: bytes
    body: bytes  # of a long one, only the start
    start: int
    length: int


@dataclass(frozen=True, eq=False)
class ProtectedFile:
    """A file as a PAR2 set describes it: its name, its size and the checksums of its slices."""

    name: str
    size: int
    slice_size: int
    slice_crcs: tuple[int, ...]  # the last slice is padded with zeros
    slice_md5s: tuple[bytes, ...]
    head_md5: bytes

    @property
    def base_name(self) -> str:
        return base_name(self.name)

    def has_head(self, opening: bytes | bytearray) -> bool:
        return md5(opening[: self.size]).digest() == self.head_md5

    def slice_range(self, index: int) -> tuple[int, int]:
        return index * self.slice_size, min((index + 1) * self.slice_size, self.size)

    @property
    def contents(self) -> tuple[int, bytes, int]:
        """A key for the file's bytes, which is the same in every set that describes them."""
        return self.size, self.head_md5, self.crc

    @cached_property
    def crc(self) -> int:
        """The CRC of the whole file."""
        crc = 0
        for slice_crc in self.slice_crcs:
            crc = sabctools.crc32_combine(crc, slice_crc, self.slice_size)
        return sabctools.crc32_zero_unpad(crc, -self.size % self.slice_size)


@dataclass
class Par2Set:
    """One PAR2 set, as far as its packets have been read. They repeat, in any order, across its files."""

    slice_size: int = 0
    exponents: set[int] = field(default_factory=set)  # one for each recovery block
    _file_ids: list[bytes] = field(default_factory=list)
    _descriptions: dict[bytes, tuple[str, int, bytes]] = field(default_factory=dict)
    _checksums: dict[bytes, list[tuple[bytes, int]]] = field(default_factory=dict)

    def protected_files(self) -> list[ProtectedFile] | None:
        """Return the set's files, or None if a packet is still missing or they can be no valid set."""
        if sum(len(self._checksums.get(file_id, ())) for file_id in self._file_ids) > _MAX_SLICES:
            return None
        files = []
        for file_id in self._file_ids:
            name, size, head_md5 = self._descriptions.get(file_id, ("", -1, b""))
            sums = self._checksums.get(file_id, [])
            if size < 0 or len(sums) != -(-size // self.slice_size):
                return None
            crcs, md5s = tuple(crc for _, crc in sums), tuple(digest for digest, _ in sums)
            files.append(ProtectedFile(name, size, self.slice_size, crcs, md5s, head_md5))
        return files or None

    def add_packet(self, kind: bytes, body: bytes) -> None:
        if kind == RECOVERY:
            self.exponents.add(int.from_bytes(body[:4], "little"))
        elif kind == MAIN and len(body) >= 12:
            slice_size, count = struct.unpack_from("<QI", body)
            if 0 < slice_size < 1 << 31:
                self.slice_size = slice_size
                self._file_ids = [body[start : start + 16] for start in range(12, len(body), 16)][:count]
        elif kind == DESCRIPTION and len(body) > 56:
            name = unicodedata.normalize("NFC", body[56:].rstrip(b"\0").decode(errors="replace"))
            self._descriptions[body[:16]] = (name, int.from_bytes(body[48:56], "little"), body[32:48])
        elif kind == CHECKSUMS and len(body) % 20 == 16:
            self._checksums[body[:16]] = list(struct.iter_unpack("<16sI", body[16:]))


def md5(data: bytes | bytearray = b"") -> "hashlib._Hash":
    return hashlib.md5(data, usedforsecurity=False)


def zero_padded(crc: int, count: int) -> int:
    """Return a CRC after `count` more zeros. They only shift its register, so this needs no buffer."""
    return sabctools.crc32_combine(crc ^ 0xFFFFFFFF, 0, count) ^ 0xFFFFFFFF


def set_id_of(opening: bytes) -> bytes | None:
    """The set that a file belongs to, if these first bytes of it are PAR2."""
    return opening[32:48] if opening.startswith(MAGIC) and len(opening) >= HEADER.size else None


def packets(path: Path, search_limit: float = float("inf")) -> Iterator[Packet]:
    """Yield each valid packet of a PAR2 file.

    Holes and damage are stepped over, as far as `search_limit` bytes into the file. It gives up on a file
    in which bad packets overlap again and again, for each has to be read to its end, and on one that is
    full of signatures or of sets.
    """
    size = path.stat().st_size
    false_starts_left, sets = _FALSE_STARTS + size // _BYTES_PER_FALSE_START, set()
    with path.open("rb") as file:
        position = wasted = 0
        while position + HEADER.size <= size and position < search_limit and wasted < _MAX_REREADINGS * size:
            file.seek(position)
            magic, length, digest, set_id, kind = HEADER.unpack(file.read(HEADER.size))
            if magic == MAGIC and HEADER.size <= length <= size - position:
                body, actual = _read_body(file, length - HEADER.size, set_id + kind)
                if actual == digest:
                    sets.add(set_id)
                    if len(sets) > _MAX_SETS:
                        return
                    yield Packet(set_id, kind, body, position, length)
                    position += length
                    continue
                wasted += length
            if magic == MAGIC and not (false_starts_left := false_starts_left - 1):
                return
            file.seek(position + 1)
            found = file.read(_SEARCH_WINDOW + len(MAGIC)).find(MAGIC)
            position += 1 + (found if found >= 0 else _SEARCH_WINDOW)


def _read_body(file: BinaryIO, length: int, prefix: bytes) -> tuple[bytes, bytes]:
    start = file.read(min(length, _CHUNK))
    digest = md5(prefix + start)
    for done in range(len(start), length, _CHUNK):
        digest.update(file.read(min(_CHUNK, length - done)))
    return start, digest.digest()
