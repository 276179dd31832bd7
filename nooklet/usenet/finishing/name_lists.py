"""Reads the files in which a post may keep its true names: checksum lists, SRR, PAR2 and rename scripts."""

import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from nooklet.usenet import par2
from nooklet.usenet.charsets import decode_text

CRC = "crc32"
_BY_DIGITS = {8: CRC, 32: "md5", 40: "sha1", 56: "sha224", 64: "sha256", 96: "sha384", 128: "sha512"}
_LONGEST_LINE = 1200
_SUM = r"(?:0x|\$)?(?P<sum>[0-9a-f]{8,128})"
_LINES = [
    re.compile(pattern, re.I)
    for pattern in (
        rf"[\w-]+ ?\((?P<name>.+)\) ?= ?{_SUM}",  # BSD and OpenSSL
        rf"(?P<name>.*\S)[ \t]+{_SUM}",  # SFV
        rf"\\?{_SUM}[ \t]+(?:\?\w+)?\*?(?P<name>.+)",  # md5sum and its kin
    )
]
_WORD = r"""("[^"]+"|'[^']+'|(?:\\ |[^\s"'])+)"""
_RENAME = re.compile(
    rf"(?i)@?(?:ren|rename|move|mv|rename-item)(?:\s+(?:-[\w-]+|/-?y))*\s+{_WORD}\s+(?:-\w+\s+)?{_WORD}"
)
_MAY_LIST = re.compile(rb"(?i)[0-9a-f]{8}|\b(ren|rename|move|mv)[ \t-]")
_SRR_MAGIC = b"iii"
_SRR_STORED_FILE, _SRR_PADDING, _RAR_FILE, _RAR_SERVICE = 0x6A, 0x6C, 0x74, 0x7A
_BLOCK = struct.Struct("<2xBHH")


class Listed(NamedTuple):
    name: str  # from a stranger
    algorithm: str
    digest: int
    size: int | None = None


def in_par2(path: Path) -> Iterator[Listed]:
    """It reads no further than the end of the first whole index."""
    sets: dict[bytes, par2.Par2Set] = {}
    for packet in par2.packets(path):
        contents = sets.setdefault(packet.set_id, par2.Par2Set())
        contents.learn(packet.kind, packet.body)
        if packet.kind == par2.RECOVERY and contents.protected_files():
            break
    for contents in sets.values():
        yield from (Listed(each.name, CRC, each.crc, each.size) for each in contents.protected_files() or ())


def in_file(data: bytes) -> tuple[list[Listed], dict[str, str]]:
    """The checksums that a file lists, and the new name that it gives to each old one. Nothing is run."""
    if data.startswith(_SRR_MAGIC):
        return list(_in_srr(data)), {}
    lines = _lines(data) if _MAY_LIST.search(data.replace(b"\0", b"")) else []
    renames = (found.groups() for line in lines if (found := _RENAME.match(line)))
    return list(_checksums(lines)), {_unquoted(old): _unquoted(new) for old, new in renames}


def _lines(data: bytes) -> list[str]:
    lines = (line.strip(" \t\x1a\ufeff") for line in re.split(r"[\r\n]+", decode_text(data)))
    return [line for line in lines if len(line) <= _LONGEST_LINE and not line.startswith((";", "# "))]


def _checksums(lines: list[str]) -> Iterator[Listed]:
    """A line is read in every way that fits, since a scrambled name looks like a checksum."""
    for line in lines:
        for found in filter(None, (pattern.fullmatch(line) for pattern in _LINES)):
            if algorithm := _BY_DIGITS.get(len(found["sum"])):
                yield Listed(_unquoted(found["name"]), algorithm, int(found["sum"], 16))


def _unquoted(name: str) -> str:
    return name[1:-1] if name[0] == name[-1] and name[0] in "\"'" else name.replace("\\ ", " ")


def _in_srr(data: bytes) -> Iterator[Listed]:
    """An SRR holds whole files such as the SFV, and the RAR4 volumes' headers without their data."""
    position = 0
    while position + _BLOCK.size <= len(data):
        kind, flags, length = _BLOCK.unpack_from(data, position)
        if length < _BLOCK.size:
            return
        header, position = data[position : position + length], position + length
        added = int.from_bytes(header[7:11], "little")
        if kind == _SRR_STORED_FILE and header.lower().endswith((b".sfv", b".md5")):
            yield from _checksums(_lines(data[position : position + added]))
        elif kind == _RAR_FILE and not flags & 0x02:  # the last part has the whole file's CRC
            start = 40 if flags & 0x100 else 32
            name = header[start : start + int.from_bytes(header[26:28], "little")].partition(b"\0")[0]
            yield Listed(decode_text(name), CRC, int.from_bytes(header[16:20], "little"))
        if kind in (_SRR_STORED_FILE, _SRR_PADDING) or (kind == _RAR_SERVICE and header[32:35] == b"CMT"):
            position += added
