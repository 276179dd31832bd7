"""7z headers: enough to place an uncompressed member without running 7zz.

A 7z begins with 32 bytes that say where its header lies, which is at its end. The header may be compressed
and encrypted. It lists *folders*, each a stream of one member or, if it is solid, of several end to end.

py7zr parses the header, and is imported only once one is met. It would let a header ask for 256 MiB and
millions of files, so the header is decoded here, and handed over within limits.
"""

import io
import lzma
import struct
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, islice
from typing import TYPE_CHECKING, Any

from nooklet.usenet import rar
from nooklet.usenet.rar import AES_BLOCK, AesKey, Encryption, RarEntry, UnreadableHeaders, padded

if TYPE_CHECKING:
    from py7zr.archiveinfo import FilesInfo, Folder, StreamsInfo

START_BYTES = 32
_START = struct.Struct("<8xIQQI")  # its own CRC, then the header's offset, size and CRC

_MAX_HEADER_BYTES = 1 << 20  # decoded, for all of a release's archives
_MAX_ENTRIES = 8000  # likewise
_MAX_FIELDS = 60_000  # in one header; a folder has about 20
_LARGEST_WRAPPER = 1024  # an encoded header's description of itself

_HEADER, _STREAMS, _FILES, _ENCODED = b"\x01", b"\x04", b"\x05", b"\x17"
_COPY, _AES, _LZMA, _LZMA2 = b"\x00", b"\x06\xf1\x07\x01", b"\x03\x01\x01", b"\x21"
_REPARSE_POINT, _HAS_UNIX_MODE = 0x400, 0x8000

_ReadAt = Callable[[int, int], bytes]


@dataclass(frozen=True)
class SevenZipHeader:
    """An archive's members, each with its place in the archive as if that were not split."""

    entries: list[RarEntry]
    key: AesKey | None = None  # if the header itself is encrypted


def header_range(start: bytes) -> tuple[int, int]:
    """Return where the header lies, from an archive's first START_BYTES. The archive ends with it."""
    if len(start) != START_BYTES or zlib.crc32(start[12:]) != _START.unpack(start)[0]:
        raise UnreadableHeaders
    _, offset, size, _ = _START.unpack(start)
    return START_BYTES + offset, START_BYTES + offset + size


class SevenZipReader:
    """Reads the headers of one release's 7z archives, within limits that they share."""

    def __init__(self, passwords: Sequence[str], budget: rar.KeyBudget) -> None:
        self._passwords, self._budget = passwords, budget
        self._bytes_left, self._entries_left = _MAX_HEADER_BYTES, _MAX_ENTRIES

    def read_header(self, read: _ReadAt, label: str) -> SevenZipHeader:
        """Read an archive's header. `label` tells this archive from the release's others.

        Raises UnreadableHeaders or NoMatchingPassword. If `read` raises, this may be called again.
        """
        start = read(0, START_BYTES)
        first, end = header_range(start)
        if end - first > self._bytes_left:
            raise UnreadableHeaders
        header, key = read(first, end - first), None
        if zlib.crc32(header) != _START.unpack(start)[3]:
            raise UnreadableHeaders
        if header.startswith(_ENCODED):
            header, key = self._decode(header, read, first)
        else:
            self._bytes_left -= len(header)
        try:
            entries = list(_entries(*self._parse(header), label))
        except Exception as error:  # py7zr raises many kinds on a header that makes no sense
            raise UnreadableHeaders from error
        if any(entry.start + entry.length > first for entry in entries):
            raise UnreadableHeaders
        return SevenZipHeader(entries, key)

    def _decode(self, wrapper: bytes, read: _ReadAt, limit: int) -> tuple[bytes, AesKey | None]:
        """Decrypt and decompress the real header, which `wrapper` describes and which ends by `limit`."""
        encoded = _EncodedHeader.parse(wrapper)
        cost = max(encoded.size, encoded.length)
        if cost > self._bytes_left or encoded.start + encoded.length > limit:
            raise UnreadableHeaders
        packed, key = read(encoded.start, encoded.length), None
        self._bytes_left -= cost
        if encoded.lock:
            key = rar.find_key(
                encoded.lock, self._passwords, self._budget, lambda each: bool(encoded.decode(packed, each))
            )
        if not (header := encoded.decode(packed, key)):
            raise UnreadableHeaders
        return header, key

    def _parse(self, header: bytes) -> tuple["StreamsInfo | None", "FilesInfo"]:
        from py7zr.archiveinfo import FilesInfo, StreamsInfo, read_uint64

        fields, streams = _LimitedFields(header), None
        kind = fields.read(1) == _HEADER and fields.read(1)
        if kind == _STREAMS:
            streams, kind = StreamsInfo.retrieve(fields), fields.read(1)
        position, count = fields.tell(), read_uint64(fields)
        if kind != _FILES or not 0 < count <= self._entries_left:
            raise UnreadableHeaders
        self._entries_left -= count
        fields.seek(position)
        return streams, FilesInfo.retrieve(fields)


class _LimitedFields(io.BytesIO):
    """A header that allows only so many reads, which bounds what py7zr builds from it and how long it takes.

    A few bytes can describe a folder, or send the parser back to read the same names again.
    """

    _reads_left = _MAX_FIELDS

    def read(self, size: int | None = -1, /) -> bytes:
        self._reads_left -= 1
        if self._reads_left < 0:
            raise UnreadableHeaders
        return super().read(size)


@dataclass(frozen=True)
class _EncodedHeader:
    """Where a compressed or encrypted header lies, and how to decode it."""

    start: int
    length: int
    size: int  # decoded
    crc: int | None
    lock: Encryption | None
    compression: dict[bytes, bytes]  # its method and that method's properties, or nothing

    @staticmethod
    def parse(wrapper: bytes) -> "_EncodedHeader":
        from py7zr.archiveinfo import StreamsInfo

        try:
            streams = StreamsInfo.retrieve(io.BytesIO(wrapper[1:_LARGEST_WRAPPER]))
            [folder], [length] = streams.unpackinfo.folders, streams.packinfo.packsizes
            start, size = START_BYTES + streams.packinfo.packpos, folder.get_unpack_size()
            coders = {each["method"]: each["properties"] or b"" for each in folder.coders}
            lock = _encryption(folder)
        except Exception as error:
            raise UnreadableHeaders from error
        compression = {method: each for method, each in coders.items() if method not in (_COPY, _AES)}
        if list(compression) not in ([], [_LZMA], [_LZMA2]):
            raise UnreadableHeaders
        return _EncodedHeader(start, length, size, folder.crc, lock, compression)

    def decode(self, packed: bytes, key: AesKey | None) -> bytes:
        """Return the header, or nothing if it is damaged or the key is wrong."""
        data = key.cipher().decryptor().update(packed) if key else packed
        try:
            header = self._decompress(data) if self.compression else data[: self.size]
        except lzma.LZMAError:
            return b""
        if self.crc is None:  # py7zr writes none
            return header if header[:2] in (_HEADER + _STREAMS, _HEADER + _FILES) and not header[-1] else b""
        return header if zlib.crc32(header) == self.crc else b""

    def _decompress(self, data: bytes) -> bytes:
        # The dictionary that the header asks for may be gigabytes, and none need be larger than the result.
        method: dict[str, int] = {"id": lzma.FILTER_LZMA2, "dict_size": _MAX_HEADER_BYTES}
        if _LZMA in self.compression:
            bits = int.from_bytes(self.compression[_LZMA][:1])
            method |= {"id": lzma.FILTER_LZMA1, "lc": bits % 9, "lp": bits // 9 % 5, "pb": bits // 45}
        return lzma.LZMADecompressor(lzma.FORMAT_RAW, filters=[method]).decompress(data, self.size)


def _encryption(folder: "Folder") -> Encryption | None:
    properties = next((each["properties"] for each in folder.coders if each["method"] == _AES), None)
    if properties is None:
        return None
    flags, sizes, rest = properties[0], int.from_bytes(properties[1:2]), properties[2:]
    salt_bytes, iv_bytes = (flags >> 7) + (sizes >> 4), (flags >> 6 & 1) + (sizes & 15)
    iv = rest[salt_bytes:][:iv_bytes].ljust(AES_BLOCK, b"\0")
    return Encryption(rar.SEVEN_ZIP_AES, rest[:salt_bytes], flags & 0x3F, iv)


def _entries(streams: "StreamsInfo | None", files: "FilesInfo", label: str) -> Iterator[RarEntry]:
    """Pair the files' names with their data, which the folders hold in the same order."""
    contents, is_empty_file = _contents(streams, label) if streams else iter(()), iter(files.emptyfiles)
    for file in files.files:
        if file["emptystream"]:
            entry = RarEntry("", 0, START_BYTES, 0, is_folder=not next(is_empty_file, False))
        else:
            entry = next(contents)
        why = "holds a link or a device" if _is_special(file) else entry.unplaceable
        name = file.get("filename", "")
        yield replace(entry, name=name, unplaceable=why if name else "does not name its files")


def _is_special(file: dict[str, Any]) -> bool:
    attributes = file.get("attributes") or 0
    return bool(
        attributes & _REPARSE_POINT or (attributes & _HAS_UNIX_MODE and rar.is_special(attributes >> 16))
    )


def _contents(streams: Any, label: str) -> Iterator[RarEntry]:
    """Yield an entry without a name for each file that has data."""
    folders, inner = streams.unpackinfo.folders, streams.substreamsinfo
    sizes = iter(inner.unpacksizes or [folder.get_unpack_size() for folder in folders])
    crcs = (
        crc if is_known else None for crc, is_known in zip(inner.digests, inner.digestsdefined, strict=True)
    )
    lengths, start = iter(streams.packinfo.packsizes), START_BYTES + streams.packinfo.packpos
    for folder, count in zip(folders, inner.num_unpackstreams_folders, strict=True):
        length = sum(islice(lengths, len(folder.packed_indices)))
        if not 0 < count <= _MAX_ENTRIES:
            raise UnreadableHeaders
        members = list(zip(islice(sizes, count), islice(crcs, count), strict=True))
        yield from _folder_entries(folder, start, length, members, f"{label}:{start}")
        start += length


def _folder_entries(
    folder: "Folder", start: int, length: int, members: list[tuple[int, int | None]], stream: str
) -> Iterator[RarEntry]:
    """Yield the entries of one folder, given each one's size and CRC."""
    lock, sizes = _encryption(folder), [size for size, _ in members]
    if why := _why_not_stored(folder):
        yield from (RarEntry("", size, start, 0, unplaceable=why, lock=lock) for size in sizes)
        return
    total = sum(sizes)
    packed_size = padded(total) if lock else total
    if min(sizes) < 0 or set(folder.unpacksizes) != {total} or packed_size > length:
        raise UnreadableHeaders
    for (size, crc), end in zip(members, accumulate(sizes), strict=True):
        if not size:
            yield RarEntry("", 0, START_BYTES, 0)
            continue
        offset = end - size
        packed = (packed_size if end == total else end) - offset  # the last one has the padding
        yield RarEntry(
            "",
            size,
            start + offset,
            packed,
            unplaceable="gives no checksums" if crc is None else None,
            lock=lock,
            checksum=None if crc is None else rar.RarChecksum(crc.to_bytes(4, "little")),
            solid=rar.SolidShare(stream, packed_size, offset, packed) if lock and size < total else None,
        )


def _why_not_stored(folder: "Folder") -> str | None:
    methods = [coder["method"] for coder in folder.coders if coder["method"] != _COPY]
    if methods in ([], [_AES]):
        return None
    # The filters, for programs and sound, have the short ids below LZMA2's and those that begin 03 03.
    others = (each for each in methods if each != _AES)
    is_filter = all((len(each) == 1 and each < _LZMA2) or each.startswith(b"\x03\x03") for each in others)
    return "uses a filter" if is_filter else "is compressed"
