"""Writes posted bytes to their places under a plan, decrypting on the way, and reads them back as posted."""

import mmap
import os
import time
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct
from zlib_ng.zlib_ng import crc32

from nooklet.runtime import durable, progress
from nooklet.usenet.manifest import POSTED
from nooklet.usenet.placement.plan import PlacedRange, PlacementPlan, key_for
from nooklet.usenet.rar import AES_BLOCK, AesKey, padded

COPY_CHUNK = 4 << 20
_PAGE = 4096
_MIN_DIRECT = 64 << 10
_BUFFER_BYTES = 1 << 20
_FAST_DISK = 250e6  # bytes a second
_MAX_CREDIT = 0.5  # seconds by which a disk may fall behind that pace

_EDGE = 2 * AES_BLOCK

PLACED = "placed"  # the subfolder that holds the members, and each volume's scraps


class MemberPart(Struct, frozen=True, array_like=True, gc=False):
    """The range of one member that one article filled. Stored by position, so new fields go last."""

    member: str
    start: int  # as packed
    end: int
    plain_start: int
    plain_end: int
    crc: int | None  # of the plain range; None when the article was corrupt
    edges: bytes = b""  # when it is encrypted


class StagingLayout:
    """The files of a staging folder, written and read by a placement plan. Raises NoMatchingPassword.

    Every method blocks. Threads may read side by side, but not beside a write.
    """

    def __init__(self, folder: Path, plan: PlacementPlan, passwords: Sequence[str]) -> None:
        self.folder, self.plan = folder, plan
        self.writer = DirectWriter()
        self.keys = {name: key_for(member, passwords) for name, member in plan.members.items() if member.lock}
        self._streams = {
            name: _EncryptedMember(key, plan.members[name].packed_size) for name, key in self.keys.items()
        }

    def posted_path(self, stored: str) -> Path:
        return self.folder / POSTED / stored

    @property
    def posted_folder(self) -> Path:
        return self.folder / POSTED

    def member_path(self, member: str) -> Path:
        return self.folder / PLACED / member

    def remember(self, part: MemberPart) -> None:
        """Take note of a part that an earlier run wrote."""
        if stream := self._streams.get(part.member):
            stream.remember(_CipherSpan(part.start, part.end, part.edges))

    def write(
        self, stored: str, offset: int, data: bytes | bytearray, crc: int | None, touched: set[Path]
    ) -> list[MemberPart]:
        """Write one article's bytes to their places, and return what that gave each member.

        `crc` is None for a corrupt article. Each file that is written to is added to `touched`.
        """
        if stored not in self.plan.volumes:
            self.writer.write(path := self.posted_path(stored), offset, data)
            touched.add(path)
            return []
        parts = []
        for cut in self.plan.cut(stored, offset, offset + len(data)):
            share, at = memoryview(data)[cut.start - offset : cut.end - offset], cut.offset
            edges = b""
            if cut.member in self._streams:
                edges, (at, share) = _edges_of(share), self._streams[cut.member].decrypt(cut.offset, share)
                share = share[: max(0, self.plan.members[cut.member].size - at)]  # without the padding
            if share:
                self.writer.write(path := self._path(stored, cut), at, share)
                touched.add(path)
            if cut.member:
                known = crc if crc is None or (len(share) == len(data) and not edges) else crc32(share)
                packed_end = cut.offset + cut.end - cut.start
                parts.append(
                    MemberPart(cut.member, cut.offset, packed_end, at, at + len(share), known, edges)
                )
        return parts

    def read(self, stored: str, offset: int, length: int) -> bytes | bytearray:
        """Read bytes of a posted file. Where no article has been written, they mean nothing."""
        if stored not in self.plan.volumes:
            return read_at(self.posted_path(stored), offset, length)
        shares = [self._read_cut(stored, cut) for cut in self.plan.cut(stored, offset, offset + length)]
        return shares[0] if len(shares) == 1 else b"".join(shares)

    def min_sizes(self, stored: str, start: int, end: int) -> Iterator[tuple[Path, int]]:
        """How long each file must be, if this range was written."""
        for cut in self.plan.cut(stored, start, end):
            if cut.member not in self._streams:
                yield self._path(stored, cut), cut.offset + cut.end - cut.start

    def _read_cut(self, stored: str, cut: PlacedRange) -> bytes | bytearray:
        read, length = partial(read_at, self._path(stored, cut)), cut.end - cut.start
        if cut.member in self._streams:
            return self._streams[cut.member].read(cut.offset, cut.offset + length, read)
        return read(cut.offset, length)

    def _path(self, stored: str, cut: PlacedRange) -> Path:
        return self.member_path(cut.member or f"{stored}.scraps")


def read_at(path: Path, offset: int, length: int) -> bytes:
    """Read bytes at an offset. Beyond the end of the file, or without one, there are zeros."""
    progress.note()  # rebuilding and checking a large release is made of these
    try:
        with path.open("rb") as file:
            file.seek(offset)
            return file.read(length).ljust(length, b"\0")
    except FileNotFoundError:
        return bytes(length)


def write_at(path: Path, offset: int, data: bytes | bytearray | memoryview) -> None:
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT, 0o666)
    try:
        rest = memoryview(data)
        while rest:
            rest = rest[os.pwrite(descriptor, rest, offset + len(data) - len(rest)) :]
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path.parent.parent)) from None
    finally:
        os.close(descriptor)


def write_out(path: Path, size: int, read: Callable[[int, int], bytes]) -> None:
    """Write a whole file from what `read(offset, length)` gives, and flush it."""
    with path.open("wb") as file:
        for offset in range(0, size, COPY_CHUNK):
            file.write(read(offset, min(COPY_CHUNK, size - offset)))
    durable.sync(path)


class DirectWriter:
    """Writes at an offset, past the page cache where the disk is fast enough to gain by it.

    Filling the page cache and writing it back costs a fifth of a transfer's CPU. But a direct write waits
    for the disk, and a spinning or remote one does better with the kernel's batches. So the first sign of
    such a disk ends the direct writes for good.
    """

    def __init__(self) -> None:
        self._credit = _MAX_CREDIT if hasattr(os, "O_DIRECT") else 0.0
        self._aligned = memoryview(mmap.mmap(-1, _BUFFER_BYTES))

    @property
    def is_direct(self) -> bool:
        return self._credit > 0

    def keep_cached(self) -> None:
        """Use the page cache from now on, since what comes is going to be read back."""
        self._credit = 0.0

    def write(self, path: Path, offset: int, data: bytes | bytearray | memoryview) -> None:
        rest, head = memoryview(data), -offset % _PAGE
        if self.is_direct and len(rest) >= _MIN_DIRECT:
            write_at(path, offset, rest[:head])  # even if empty, it makes the file
            offset, rest = offset + head, rest[head:]
            while self.is_direct and len(rest) >= _PAGE:
                done = self._write_pages(path, offset, rest[: min(len(rest) // _PAGE * _PAGE, _BUFFER_BYTES)])
                offset, rest = offset + done, rest[done:]
        write_at(path, offset, rest)

    def _write_pages(self, path: Path, offset: int, pages: memoryview) -> int:
        self._aligned[: len(pages)] = pages
        started = time.monotonic()
        try:
            with open(os.open(path, os.O_WRONLY | os.O_DIRECT), "wb", buffering=0) as file:
                done = os.pwrite(file.fileno(), self._aligned[: len(pages)], offset)
        except OSError:  # not on this filesystem; a real fault shows again in the plain write
            self.keep_cached()
            return 0
        if self.is_direct:
            self._credit = min(self._credit + done / _FAST_DISK - (time.monotonic() - started), _MAX_CREDIT)
        return done


class _CipherSpan(NamedTuple):
    """A range of an encrypted member that has arrived."""

    start: int
    end: int
    edges: bytes  # its first and its last EDGE bytes; all of it, if it is no longer than both


def _edges_of(data: bytes | memoryview) -> bytes:
    return bytes(data) if len(data) <= 2 * _EDGE else bytes(data[:_EDGE]) + bytes(data[-_EDGE:])


def cipher_window(start: int, end: int, packed_size: int) -> tuple[int, int]:
    """The ciphertext that it takes to decrypt every block which depends on this range."""
    return start // AES_BLOCK * AES_BLOCK - AES_BLOCK, min(padded(end) + AES_BLOCK, packed_size)


class _EncryptedMember:
    """Decrypts one AES-CBC member in any order, and can give the ciphertext back.

    A block needs the ciphertext of the block before it, so a span can be decrypted alone except at its
    edges. Each span's edges are kept. Whichever neighbour comes second decrypts the seam between them, and
    the edges also let the span's plaintext be encrypted again for par2.
    """

    def __init__(self, key: AesKey, packed_size: int) -> None:
        self._key, self._packed_size = key, packed_size
        self._spans = [_CipherSpan(-AES_BLOCK, 0, key.iv)]
        self._last_rebuilt: tuple[_CipherSpan | None, bytes] = (None, b"")

    def remember(self, span: _CipherSpan) -> int:
        """Add a span in place of any that it overlaps, and return its index."""
        first, last = self._overlapping(span.start, span.end)
        self._spans[first:last] = [span]
        return first

    def decrypt(self, start: int, data: memoryview) -> tuple[int, memoryview]:
        """Remember a span. Returns the offset and the plaintext of the blocks that it makes known."""
        end = start + len(data)
        index = self.remember(_CipherSpan(start, end, _edges_of(data)))
        low, high = cipher_window(start, end, self._packed_size)
        before, after = self._known_before(index, start - low), self._known_after(index, high - end)
        first = padded(start - len(before))
        cipher = memoryview(b"".join((before, data, after)))[first - (start - len(before)) :]
        if len(cipher) < 2 * AES_BLOCK:
            return start, memoryview(b"")
        plain = self._key.cipher(bytes(cipher[:AES_BLOCK])).decryptor().update(cipher[AES_BLOCK:])
        return first + AES_BLOCK, memoryview(plain)

    def read(self, start: int, end: int, read_plain: Callable[[int, int], bytes]) -> bytearray:
        """The ciphertext as it was posted, with zeros where none has come."""
        found = bytearray(end - start)
        first, last = self._overlapping(start, end)
        for span in self._spans[first:last]:
            low, high = max(start, span.start), min(end, span.end)
            found[low - start : high - start] = self._rebuild(span, read_plain)[
                low - span.start : high - span.start
            ]
        return found

    def _rebuild(self, span: _CipherSpan, read_plain: Callable[[int, int], bytes]) -> bytes:
        if span.end - span.start <= 2 * _EDGE:
            return span.edges
        last, cipher = self._last_rebuilt
        if last != span:
            # These blocks depend on this span alone, so no neighbour has written to them.
            low, high = (span.start + _EDGE) // AES_BLOCK * AES_BLOCK, padded(span.end - _EDGE)
            head, tail = span.edges[: low - span.start], span.edges[high - span.end :]
            middle = self._key.cipher(head[-AES_BLOCK:]).encryptor().update(read_plain(low, high - low))
            self._last_rebuilt = span, (cipher := b"".join((head, middle, tail)))
        return cipher

    def _overlapping(self, start: int, end: int) -> tuple[int, int]:
        first = bisect_right(self._spans, start, key=lambda span: span.end)
        return first, bisect_left(self._spans, end, key=lambda span: span.start)

    def _known_before(self, index: int, count: int) -> bytes:
        known = b""
        while len(known) < count and index and self._spans[index - 1].end == self._spans[index].start:
            index -= 1
            known = self._spans[index].edges[-_EDGE:] + known
        return known[-count:]

    def _known_after(self, index: int, count: int) -> bytes:
        known, spans = b"", self._spans
        while len(known) < count and index + 1 < len(spans) and spans[index + 1].start == spans[index].end:
            index += 1
            known += spans[index].edges[:_EDGE]
        return known[:count]
