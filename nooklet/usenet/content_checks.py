"""Reasons to refuse a release that arrived intact: a password, a disguised program, a video cut short."""

import math
import os
import re
import struct
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from nooklet.runtime.faults import ContentFault
from nooklet.usenet import filenames

_MEDIA_TITLE = re.compile(
    r"(?i)(?<![a-z0-9])(s\d{1,2}(e\d{1,3})*|\d{3,4}[pi]|[xh]\.?26[45]|hevc|xvid|divx|blu-?ray|remux|hdtv"
    r"|web-?(dl|rip)|(bd|br|dvd|hd)rip|mkv|mp4|avi|cb[rz7]|comics?|\(digital\))(?![a-z0-9])"
)

_HEAD_BYTES = 64 * 1024
_ZERO_BYTES = 16
_MAX_PARTS = 100_000  # boxes or chunks that are followed; a fragmented MP4 has two for each fragment

_EBML, _SEGMENT, _SEEK_HEAD = 0x1A45DFA3, 0x18538067, 0x114D9B74
_SEEK_ID, _SEEK_POSITION, _CUES = 0x53AB, 0x53AC, bytes.fromhex("1c53bb6b")
_FIRST_BOXES = (b"ftyp", b"moov", b"mdat", b"wide", b"free", b"skip")
_ASF_HEADER = bytes.fromhex("3026b2758e66cf11a6d900aa0062ce6c")
_ASF_DATA = bytes.fromhex("3626b2758e66cf11a6d900aa0062ce6c")
_FLV_SIZE = b"\0\x08filesize\0"


class PasswordFault(ContentFault):
    """An archive's password is wrong or missing.

    It is the one content fault that a user can fix, so what was fetched is kept for a retry with another
    password.
    """

    def __init__(self, archive: str, *, any_given: bool) -> None:
        super().__init__(
            f"The password for {archive} is wrong."
            if any_given
            else f"{archive} needs a password, and none was given."
        )


class WrongContent(ContentFault):
    """The release is proven not to be what it claims. Missing articles or a password are no such proof."""


def programs_to_drop(names: Collection[str], title: str) -> list[str]:
    """Return the programs beside a real video or comic. Raises WrongContent if one takes its place."""
    programs = [name for name in names if filenames.is_program(name)]
    disguised = [name for name in programs if filenames.is_media(filenames.split_extension(name)[0])]
    if any(
        filenames.is_media(name) and not (disguised and filenames.SAMPLE_WORD.search(name)) for name in names
    ):
        return programs
    if disguised or (programs and _MEDIA_TITLE.search(title)):
        raise disguised_program((disguised or programs)[0])
    return []


def check_largest(name: str, signature: str, title: str) -> None:
    """Refuse a release whose largest file should be a video, but is a program by its first bytes."""
    is_unnamed = filenames.looks_obfuscated(name) and not filenames.is_program(name)
    if filenames.is_program(signature) and (
        filenames.is_media(name) or (is_unnamed and _MEDIA_TITLE.search(title))
    ):
        raise disguised_program(name)


def disguised_program(name: str) -> WrongContent:
    return WrongContent(
        f"This release holds a program, {filenames.display_name(name)}, instead of a video or comic."
    )


class Truncation(NamedTuple):
    """How a video is cut short."""

    min_size: int  # of the whole video
    found: str  # completes "It is cut short: …"


class _VideoFile:
    """An open video, for small reads at any offset."""

    def __init__(self, read: Callable[[int, int], bytes], size: int) -> None:
        self._read, self.size = read, size

    def read(self, offset: int, length: int) -> bytes:
        return self._read(offset, length) if 0 <= offset < self.size else b""

    def short_of(self, declared: int) -> Truncation | None:
        found = f"its container declares at least {declared:,} bytes, and it has {self.size:,}"
        return Truncation(declared, found) if declared > self.size else None

    def blank_from(self, index: int, end: int) -> Truncation | None:
        """Detect a file that was preallocated and never filled: zeros at its index, and at its end."""
        is_blank = self.read(index, 8) == bytes(8) and not any(self.read(end - _ZERO_BYTES, _ZERO_BYTES))
        return Truncation(self.size, "it ends in zeros where its index should be") if is_blank else None


def find_truncation(path: Path) -> Truncation | None:
    """Return how a video is cut short, by what its own container declares, or else None. Raises OSError.

    Only proof counts. A file that declares no length, such as MPEG-TS or a live recording, or that is not
    what it begins as, is never cut short. Blocking, for a few small reads.
    """
    with path.open("rb", buffering=0) as opened:
        size = opened.seek(0, os.SEEK_END)
        return find_truncation_by_range(lambda offset, count: os.pread(opened.fileno(), count, offset), size)


def find_truncation_by_range(read: Callable[[int, int], bytes], size: int) -> Truncation | None:
    """Do as `find_truncation` does, for a video whose bytes `read` gives by offset and length."""
    file = _VideoFile(read, size)
    opening = file.read(0, 24)
    if opening.startswith(_EBML.to_bytes(4)):
        return _matroska(file)
    if opening[4:8] in _FIRST_BOXES:
        return _mp4(file)
    if opening.startswith(b"RIFF") and opening[8:16] == b"AVI LIST":
        return _avi(file)
    if opening.startswith(_ASF_HEADER):
        return _asf(file, header_size=int.from_bytes(opening[16:], "little"))
    return _flv(file) if opening.startswith(b"FLV\x01") else None


def _matroska(file: _VideoFile) -> Truncation | None:
    head = file.read(0, _HEAD_BYTES)
    segment = next((each for each in _elements(head, 0, len(head)) if each[0] == _SEGMENT), None)
    if segment is None:
        return None
    _, start, end = segment
    cues = _cues_position(head, start)
    return file.short_of(end) or (file.blank_from(start + cues, end) if cues else None)


def _elements(data: bytes, position: int, stop: int) -> Iterator[tuple[int, int, int]]:
    """The id, start and end of each EBML element's content, up to one that is broken or of unknown size."""
    while position < min(stop, len(data)):
        size_at = position + 9 - data[position].bit_length()
        if size_at - position > 4 or size_at >= len(data) or not data[size_at]:
            return
        width = 9 - data[size_at].bit_length()
        unknown = (1 << 7 * width) - 1
        start, size = size_at + width, int.from_bytes(data[size_at : size_at + width]) & unknown
        if size == unknown or start > len(data):
            return
        yield int.from_bytes(data[position:size_at]), start, start + size
        position = start + size


def _cues_position(head: bytes, segment: int) -> int | None:
    for kind, start, end in _elements(head, segment, len(head)):
        for _, entry, entry_end in _elements(head, start, end) if kind == _SEEK_HEAD else ():
            fields = {field: head[first:last] for field, first, last in _elements(head, entry, entry_end)}
            if fields.get(_SEEK_ID) == _CUES:
                return int.from_bytes(fields.get(_SEEK_POSITION, b""))
    return None


def _mp4(file: _VideoFile) -> Truncation | None:
    if file.read(file.size - 16, 8) == b"\0\0\0\x10mfro":  # it ends a fragmented file, and spares the walk
        return None
    seen, kind, end = set(), b"", 0
    for kind, start, end in _boxes(file):
        seen.add(kind)
        declared = _indexed_end(file, start, end) if kind == b"sidx" else end
        if kind in (b"moov", b"moof", b"mdat", b"sidx") and (short := file.short_of(declared)):
            return short
    if kind == b"moof" and end + 8 > file.size:
        return Truncation(file.size, "its last fragment has no data")
    if b"mdat" not in seen or not seen.isdisjoint((b"moov", b"moof", b"meta")):
        return None
    if end + 8 > file.size:
        return Truncation(max(end, file.size), "it ends before its index")
    return file.blank_from(end, file.size)


def _boxes(file: _VideoFile) -> Iterator[tuple[bytes, int, int]]:
    """The type, start and end of each top box's content, up to one that is broken or has no size."""
    position = 0
    for _ in range(_MAX_PARTS):
        header = file.read(position, 16)
        size, kind, length = int.from_bytes(header[:4]), header[4:8], 8
        if size == 1:
            size, length = int.from_bytes(header[8:]), 16
        if size < length or len(header) < length or not kind.replace(b" ", b"").isalnum():
            return
        yield kind, position + length, position + size
        position += size


def _indexed_end(file: _VideoFile, start: int, end: int) -> int:
    """Where the fragments that a `sidx` box lists come to an end."""
    box = file.read(start, min(end - start, 16 * _HEAD_BYTES))
    width = 8 if any(box[:1]) else 4
    entries = 16 + 2 * width
    first_offset = int.from_bytes(box[12 + width : entries - 4])
    count = int.from_bytes(box[entries - 2 : entries])
    sizes = (int.from_bytes(box[at : at + 4]) & 0x7FFFFFFF for at in range(entries, entries + 12 * count, 12))
    return end + first_offset + sum(sizes)


def _avi(file: _VideoFile) -> Truncation | None:
    """Check an AVI. An OpenDML file is several RIFF chunks, and its header lists an index in each."""
    head, position = file.read(0, _HEAD_BYTES), 0
    for _ in range(_MAX_PARTS):
        header = file.read(position, 12)
        size = int.from_bytes(header[4:8], "little")
        if header[:4] != b"RIFF" or header[8:11] != b"AVI" or size in (0, 0xFFFFFFFF):  # as in a stream
            break
        if position + size > file.size:  # some writers count the 8 bytes of this header too
            return file.short_of(position + 8 + size)
        position += 8 + size + size % 2
    if not position:
        return None
    return file.short_of(_last_avi_index(head)) or _blank_avi_index(file, head, min(position, file.size))


def _last_avi_index(head: bytes) -> int:
    at = head.find(b"indx", 0, 20 + int.from_bytes(head[16:20], "little"))
    if at < 0 or head[at + 8 : at + 12] != b"\x04\0\0\0":  # an index of indexes
        return 0
    last = at + 16 + 16 * (count := int.from_bytes(head[at + 12 : at + 16], "little"))
    return int.from_bytes(head[last : last + 8], "little") if count else 0


def _blank_avi_index(file: _VideoFile, head: bytes, end: int) -> Truncation | None:
    movi = head.find(b"movi")
    has_index = int.from_bytes(head[44:45]) & 0x10
    if not has_index or movi < 8 or head[movi - 8 : movi - 4] != b"LIST":
        return None
    index = movi + int.from_bytes(head[movi - 4 : movi], "little")
    return file.blank_from(index, end) if index < end else None


def _asf(file: _VideoFile, header_size: int) -> Truncation | None:
    """Check an ASF by its data object, since an editor often leaves the declared file size as it was."""
    data = file.read(header_size, 24)
    size = int.from_bytes(data[16:], "little")
    is_declared = data.startswith(_ASF_DATA) and size < 1 << 48  # a broadcast may give any size
    return file.short_of(header_size + size) if is_declared else None


def _flv(file: _VideoFile) -> Truncation | None:
    """Check an FLV. The declared size can be stale, so the file must also end in the middle of a tag."""
    number = file.read(0, 4096).partition(_FLV_SIZE)[2][:8]
    declared = struct.unpack(">d", number)[0] if len(number) == 8 else 0
    last_size = int.from_bytes(file.read(file.size - 4, 4))
    ends_whole = int.from_bytes(file.read(file.size - last_size - 3, 3)) + 11 == last_size
    return None if ends_whole or not math.isfinite(declared) else file.short_of(int(declared))
