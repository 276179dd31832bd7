"""The placement plan: which byte range of which posted file belongs at which offset of which final file.

`build_plan` makes one from the volumes' headers. Names play no part: a member's entries are grouped by what
they say of it, and ordered by their volumes' numbers. Nothing is guessed. Beyond a lost volume, entries are
placed backward from the member's end, and a volume between two lost ones is stored as it is.

`StagingLayout` writes posted bytes by the plan, decrypting on the way, and reads them back as posted.
"""

import hashlib
import math
import mmap
import os
import time
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct
from zlib_ng.zlib_ng import crc32

from nooklet.runtime import codec, durable, progress
from nooklet.usenet import filenames, rar
from nooklet.usenet.file_formats import ARCHIVE_FORMATS
from nooklet.usenet.filenames import SPLIT_NUMBER, archive_kind, is_media, without_split_number
from nooklet.usenet.manifest import POSTED
from nooklet.usenet.rar import AES_BLOCK, AesKey, RarEntry, RarVolume, padded

_PLAN_FILE = "plan"

MAX_MEMBERS = 2000
_LARGEST_MEMBER = 1 << 43  # offsets in it must suit a file system, and the stored plan

NESTED_ARCHIVE = "The archive holds another archive."
NEGLIGIBLE = 0.02  # of the release: its subtitles, say

COPY_CHUNK = 4 << 20
_PAGE = 4096
_MIN_DIRECT = 64 << 10
_BUFFER_BYTES = 1 << 20
_FAST_DISK = 250e6  # bytes a second
_MAX_CREDIT = 0.5  # seconds by which a disk may fall behind that pace

_EDGE = 2 * AES_BLOCK
_DECRYPT_MARGIN = 2 * _EDGE + AES_BLOCK  # the neighbours' edges, and the block that OpenSSL wants spare

PLACED = "placed"  # the subfolder that holds the members, and each volume's scraps


class PlannedMember(Struct, frozen=True):
    """A file in an archive, or a joined split file, that the plan writes directly."""

    name: str  # untrusted, with `/` between folders
    size: int
    checksum: rar.RarChecksum | None = None
    lock: rar.Encryption | None = None  # how it is encrypted
    fingerprint: bytes = b""  # of the right key
    solid: rar.SolidShare | None = None  # if it is encrypted as one stream with its neighbours
    is_order_guessed: bool = False  # of its volumes, so no range of it is proven before its checksum is

    @property
    def packed_size(self) -> int:
        if self.solid:
            return self.solid.packed_size
        return padded(self.size) if self.lock else self.size

    @property
    def stream_offset(self) -> int:
        return self.solid.offset if self.solid else 0

    @property
    def stream_size(self) -> int:
        return self.solid.stream_size if self.solid else self.packed_size

    def cipher_window(self, start: int, end: int) -> tuple[int, int]:
        """Return `cipher_window` for a range of this member. It may reach beyond either of its ends."""
        base = self.stream_offset
        low, high = cipher_window(base + start, base + end, self.stream_size)
        return low - base, high - base

    def packed_range(self, start: int, end: int) -> tuple[int, int]:
        """Return the packed bytes that it takes to know a range of this member."""
        if not self.lock or start >= end:
            return start, end
        base = self.stream_offset
        return max(-base, self.cipher_window(start, end)[0]), padded(base + end) - base

    def clip(self, offset: int, plain: memoryview) -> tuple[int, memoryview]:
        """Cut the padding and the neighbours' bytes off decrypted blocks. Returns the rest and its offset."""
        return max(0, offset), plain[max(0, -offset) : max(0, self.size - offset)]


class Extent(Struct, frozen=True):
    """A range of a posted volume that belongs to one member."""

    start: int  # in the posted file
    end: int
    member: str
    offset: int  # in the member, as it is packed
    payload_before: int = 0  # in this posted file


class PlacedRange(NamedTuple):
    """A stretch of a posted file that has one place."""

    start: int
    end: int
    member: str | None  # None for scraps: headers, recovery records and the like
    offset: int  # in the member, or in the file that holds the volume's scraps end to end


class PlacementPlan(Struct, frozen=True):
    """Where each byte of the planned volumes belongs. It is stored in the staging folder.

    A posted file that is not among `volumes` is stored as it is, so the empty plan changes nothing.
    """

    members: dict[str, PlannedMember] = {}  # by the name of the file that holds it
    volumes: dict[str, list[Extent]] = {}  # by the posted file's stored name, in order
    has_gaps: bool = False  # some members wait for headers that only a repair can give
    declined: str | None = None  # why some archive is left to the tools

    def cut(self, stored: str, start: int, end: int) -> Iterator[PlacedRange]:
        """Divide a range of a planned volume into the ranges that each have one place."""
        extents = self.volumes[stored]
        index = bisect_right(extents, start, key=lambda extent: extent.end)
        while start < end:
            extent = extents[index] if index < len(extents) else None
            if extent and extent.start <= start:
                stop, index = min(end, extent.end), index + 1
                yield PlacedRange(start, stop, extent.member, extent.offset + start - extent.start)
            else:
                stop, last = min(end, extent.start) if extent else end, extents[index - 1] if index else None
                payload = last.payload_before + last.end - last.start if last else 0
                yield PlacedRange(start, stop, None, start - payload)
            start = stop

    def save(self, staging: Path) -> None:
        durable.write_atomically(staging / _PLAN_FILE, codec.encode(self))

    @staticmethod
    def load(staging: Path) -> "PlacementPlan | None":
        """Read the folder's plan, if it has one. Raises ValueError if it is damaged."""
        path = staging / _PLAN_FILE
        return codec.decode(path.read_bytes(), PlacementPlan) if path.exists() else None


class PostedRange(NamedTuple):
    """A range of a posted file, and its offset in a member as that is packed."""

    stored: str
    start: int
    end: int
    offset: int


class MemberMap:
    """A plan read backward: from ranges of its members to ranges of the posted files.

    Offsets count from the start of the member that is named. In a solid stream they may lie before that or
    past its end, and then mean its neighbours' bytes.
    """

    def __init__(self, plan: PlacementPlan) -> None:
        self._members = members = plan.members
        self._neighbours: dict[str, list[tuple[int, str]]] = defaultdict(list)  # by stream, like the next
        self._extents: dict[str, list[tuple[int, str, int, int]]] = defaultdict(list)
        for key, member in members.items():
            self._neighbours[self.stream_of(key)].append((member.stream_offset, key))
        for stored, extents in plan.volumes.items():
            for extent in extents:
                offset = members[extent.member].stream_offset + extent.offset
                self._extents[self.stream_of(extent.member)].append(
                    (offset, stored, extent.start, extent.end)
                )
        for neighbours in self._neighbours.values():
            neighbours.sort()
        for shares in self._extents.values():
            shares.sort()

    def stream_of(self, member: str) -> str:
        """Name the stream that a member is packed in. Unless that is solid, it is the member's own."""
        return solid.stream if (solid := self._members[member].solid) else member

    def needed_for(self, member: str) -> list[PostedRange]:
        """Return the posted ranges that must arrive for all of a member to be on the disk, in order."""
        return self.packed_ranges(member, *self._members[member].packed_range(0, self._members[member].size))

    def is_placed(self, member: str) -> bool:
        """Whether the plan has a place for every byte that this member needs."""
        start, end = self._members[member].packed_range(0, self._members[member].size)
        return sum(each.end - each.start for each in self.needed_for(member)) == end - start

    def packed_ranges(self, member: str, start: int, end: int) -> list[PostedRange]:
        """Return the posted ranges that hold this range as it is packed. A lost volume leaves a gap."""
        base, extents = self._members[member].stream_offset, self._extents.get(self.stream_of(member), [])
        start, end, ranges = base + start, base + end, []
        for offset, stored, first, last in extents[_reaching(extents, start, end)]:
            low, high = max(first, first + start - offset), min(last, first + end - offset)
            ranges += [PostedRange(stored, low, high, offset + low - first - base)] if low < high else []
        return ranges

    def members_in(self, member: str, start: int, end: int) -> dict[str, int]:
        """Return this member and the neighbours that the range touches, each with the offset of its start."""
        base, neighbours = self._members[member].stream_offset, self._neighbours[self.stream_of(member)]
        touched = neighbours[_reaching(neighbours, base + start, base + end)]
        return {member: 0} | {key: offset - base for offset, key in touched}


def _reaching(ordered: Sequence[tuple[int, *tuple[object, ...]]], start: int, end: int) -> slice:
    """Select from things in the order of their offsets those that may lie in this range."""
    first = max(0, bisect_right(ordered, start, key=itemgetter(0)) - 1)
    return slice(first, bisect_left(ordered, end, key=itemgetter(0)))


class CannotPlace(Exception):
    """An archive cannot be written directly. The argument completes "The archive …"."""


@dataclass(frozen=True)
class MemberShare:
    """One volume's share of a member."""

    stored: str
    number: int
    entry: RarEntry


@dataclass(frozen=True)
class ExpectedFile:
    """A file that the transfer will leave: a member, or one that is stored as it was posted."""

    name: str
    size: int
    signature: str  # empty if its first bytes say nothing, or have not arrived
    is_member: bool = False

    @property
    def is_packed(self) -> bool:
        whole = without_split_number(self.name)
        return bool(archive_kind(whole, self.signature)) or (whole != self.name and is_media(whole))


_Describe = Callable[[list[MemberShare]], PlannedMember]


def build_plan(volumes: Mapping[str, RarVolume], describe: _Describe, *, allow_gaps: bool) -> PlacementPlan:
    """Plan where these volumes' members go. Pure.

    `describe` gives the member that some shares make up, or raises CannotPlace.
    """
    try:
        left_out, reason = _leave_out(volumes)
        kept = {stored: volume for stored, volume in volumes.items() if stored not in left_out}
        plan = _place(kept, describe, reason)
        if plan.has_gaps and not allow_gaps:
            raise CannotPlace("lacks a volume")
    except CannotPlace as declined:
        return PlacementPlan(declined=f"The archive {declined}.")
    return plan


def reason_for_tools(
    expected_files: Sequence[ExpectedFile], declined: str | None, *, all_seen: bool
) -> str | None:
    """Say why a part of the release that matters will be unpacked afterwards, if one will.

    That part is written twice, which decides the disk space that a download reserves.
    """
    packed = [each for each in expected_files if each.is_packed]
    if sum(each.size for each in packed) <= NEGLIGIBLE * sum(each.size for each in expected_files):
        return None if all_seen else declined
    unread = ARCHIVE_FORMATS.keys() - {".rar", ".7z"}  # whose headers the scan does not read
    if not declined and (
        found := [each for each in packed if each.signature in unread and not each.is_member]
    ):
        return f"The archive is a {ARCHIVE_FORMATS[found[0].signature].name}."
    return declined or (NESTED_ARCHIVE if any(each.is_member for each in packed) else None)


def split_volumes(files: Mapping[str, tuple[str, int, str]]) -> dict[str, RarVolume]:
    """Describe plain split files (.001, .002, …) as the volumes of an archive without headers.

    `files` gives each one's name, size and signature. Split archives are left to the tools.
    """
    volumes, names = {}, {stored: name for stored, (name, _, _) in files.items()}
    for pieces in filenames.group_numbered(names, SPLIT_NUMBER):
        ordered = [pieces[number] for number in sorted(pieces)]
        first_name, _, first_kind = files[ordered[0]]
        name, sizes = filenames.split_extension(first_name)[0], [files[stored][1] for stored in ordered]
        is_archive = first_kind in ARCHIVE_FORMATS or filenames.extension(name) in ARCHIVE_FORMATS
        is_run = min(pieces) <= 1 and max(pieces) - min(pieces) == len(pieces) - 1
        if is_run and all(sizes) and (filenames.is_comic(name) or not is_archive):
            path, total = name.replace("\\", "/"), sum(sizes)
            for number, (stored, size) in enumerate(zip(ordered, sizes, strict=True)):
                more = number < len(ordered) - 1
                entry = RarEntry(path, total, 0, size, continued=number > 0, continues=more)
                volumes[stored] = RarVolume([entry], number, is_part=True, has_next=more, is_read=True)
    return volumes


def key_for(member: PlannedMember, passwords: Sequence[str]) -> AesKey:
    """Find the key of an encrypted member again. Raises NoMatchingPassword."""
    assert member.lock is not None
    unlimited = rar.KeyBudget(math.inf)
    return rar.find_key(member.lock, passwords, unlimited, lambda key: key.fingerprint == member.fingerprint)


def _leave_out(volumes: Mapping[str, RarVolume]) -> tuple[set[str], str | None]:
    """Return the volumes that need unrar, and why. The rest is planned only if these are whole sets."""
    reasons = {stored: why for stored, volume in volumes.items() if (why := why_unplaceable(volume))}
    if not reasons:
        return set(), None
    left_out, why = set(reasons), next(iter(reasons.values()))
    sharing = [{share.stored for share in shares} for shares in _shares_by_member(volumes).values()]
    while more := {stored for group in sharing if group & left_out for stored in group} - left_out:
        left_out |= more
    if not _is_unbroken(volumes[stored] for stored in left_out):
        raise CannotPlace(why)
    return left_out, f"The archive {why}."


def why_unplaceable(volume: RarVolume) -> str | None:
    """Say why a volume must be left to the tools, if it must. The answer completes "The archive …"."""
    if volume.number is None:
        return "does not number its volumes"
    for entry in volume.entries:
        if filenames.is_unsafe_path(entry.name):
            return "holds a path that leads outside it"
        if entry.unplaceable and not entry.is_folder:
            return entry.unplaceable
        if entry.size > _LARGEST_MEMBER:
            return "states a size that no file has"
    return None


def _shares_by_member(volumes: Mapping[str, RarVolume]) -> dict[str, list[MemberShare]]:
    """Each member's shares in order, under a name that a later plan will give it too."""
    by_member = defaultdict(list)
    for stored, volume in sorted(volumes.items(), key=lambda item: item[1].number or 0):
        for entry in volume.entries:
            if not entry.is_folder:
                identity = f"{entry.size} {entry.name}".encode(errors="replace")
                key = hashlib.sha256(identity).hexdigest()[:16]
                by_member[key].append(MemberShare(stored, volume.number or 0, entry))
    return by_member


def _place(volumes: Mapping[str, RarVolume], describe: _Describe, declined: str | None) -> PlacementPlan:
    by_member = _shares_by_member(volumes)
    if len(by_member) > MAX_MEMBERS:
        raise CannotPlace(f"holds over {MAX_MEMBERS:,} files")
    members = {key: describe(shares) for key, shares in by_member.items()}
    by_volume: dict[str, list[tuple[RarEntry, str, int]]] = {stored: [] for stored in volumes}
    has_gaps, unplaced = not _is_unbroken(volumes.values()), set()
    for key, shares in by_member.items():
        offsets = _offsets(shares, members[key].packed_size)
        has_gaps |= sum(share.entry.length for share in shares) < members[key].packed_size
        for share, offset in zip(shares, offsets, strict=True):
            if offset is None:
                unplaced.add(share.stored)
            else:
                by_volume[share.stored].append((share.entry, key, offset))
    planned = {stored: _extents(found) for stored, found in by_volume.items() if stored not in unplaced}
    return PlacementPlan(members, planned, has_gaps or bool(unplaced), declined)


def _offsets(shares: list[MemberShare], packed_size: int) -> list[int | None]:
    """Where each share lies in its member, if an unbroken run ties it to either end."""
    numbers, total = [share.number for share in shares], sum(share.entry.length for share in shares)
    is_chain = all(first.entry.continues and second.entry.continued for first, second in pairwise(shares))
    if len(set(numbers)) < len(shares) or not is_chain:
        raise CannotPlace("is posted twice, or holds one name twice")
    has_start, has_end = not shares[0].entry.continued, not shares[-1].entry.continues
    unbroken = numbers[-1] - numbers[0] == len(shares) - 1
    if total > packed_size or (has_start and has_end and unbroken and total < packed_size):
        raise CannotPlace("has sizes that do not add up")
    offsets: list[int | None] = []
    before = 0
    for index, share in enumerate(shares):
        if has_start and share.number - numbers[0] == index:
            offsets.append(before)
        elif has_end and numbers[-1] - share.number == len(shares) - 1 - index:
            offsets.append(packed_size - (total - before))
        else:
            offsets.append(None)
        before += share.entry.length
    return offsets


def _extents(placed: list[tuple[RarEntry, str, int]]) -> list[Extent]:
    extents, payload = [], 0
    for entry, key, offset in sorted(placed, key=lambda each: each[0].start):
        if entry.length:
            extents.append(Extent(entry.start, entry.start + entry.length, key, offset, payload))
            payload += entry.length
    return extents


def _is_unbroken(volumes: Iterable[RarVolume]) -> bool:
    """Whether each volume that promises a next has one, and each but a first has one before it."""
    volumes = list(volumes)
    promised = Counter((volume.number or 0) + 1 for volume in volumes if volume.has_next)
    return promised == Counter(volume.number for volume in volumes if volume.number != 0)


class MemberPart(Struct, frozen=True, array_like=True, gc=False):
    """The range of one member that one article filled. Stored by position, so new fields go last.

    In a solid stream an article may complete a block of a member that it holds none of. That member's part
    has an empty packed range.
    """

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
        self.map = MemberMap(plan)
        self._plain = memoryview(b"")  # reused: a new buffer for each article costs more than decrypting it
        streams = {
            self.map.stream_of(name): _EncryptedStream(key, plan.members[name].stream_size)
            for name, key in self.keys.items()
        }
        self._streams = {name: streams[self.map.stream_of(name)] for name in self.keys}

    def posted_path(self, stored: str) -> Path:
        return self.folder / POSTED / stored

    @property
    def posted_folder(self) -> Path:
        return self.folder / POSTED

    def member_path(self, member: str) -> Path:
        return self.folder / PLACED / member

    def remember(self, part: MemberPart) -> None:
        """Take note of a part that an earlier run wrote."""
        if part.edges and (stream := self._streams.get(part.member)):
            base = self.plan.members[part.member].stream_offset
            stream.remember(_CipherSpan(base + part.start, base + part.end, part.edges))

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
        parts: list[MemberPart] = []
        for cut in self.plan.cut(stored, offset, offset + len(data)):
            share = memoryview(data)[cut.start - offset : cut.end - offset]
            if cut.member in self._streams:
                parts += self._write_encrypted(cut.member, cut.offset, share, crc is not None, touched)
                continue
            self.writer.write(path := self._path(stored, cut), cut.offset, share)
            touched.add(path)
            if cut.member:
                known = crc if crc is None or len(share) == len(data) else crc32(share)
                end = cut.offset + len(share)
                parts.append(MemberPart(cut.member, cut.offset, end, cut.offset, end, known))
        return parts

    def _write_encrypted(
        self, member: str, offset: int, packed: memoryview, is_intact: bool, touched: set[Path]
    ) -> Iterator[MemberPart]:
        """Decrypt a range of a member, and write the blocks that this makes known to whoever owns them."""
        base = self.plan.members[member].stream_offset
        if len(self._plain) < len(packed) + _DECRYPT_MARGIN:
            self._plain = memoryview(bytearray(len(packed) + _DECRYPT_MARGIN))
        first, plain = self._streams[member].decrypt(base + offset, packed, self._plain)
        for key, start in self.map.members_in(member, first - base, first - base + len(plain)).items():
            at, share = self.plan.members[key].clip(first - base - start, plain)
            if share:
                self.writer.write(path := self.member_path(key), at, share)
                touched.add(path)
            crc = crc32(share) if is_intact else None
            if key == member:
                yield MemberPart(
                    key, offset, offset + len(packed), at, at + len(share), crc, _edges_of(packed)
                )
            elif share:
                yield MemberPart(key, 0, 0, at, at + len(share), crc)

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
            base = self.plan.members[cut.member].stream_offset
            start, stream = base + cut.offset, self._streams[cut.member]
            return stream.read(start, start + length, lambda offset, count: read(offset - base, count))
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


def read_chunks(path: Path, start: int, length: int) -> Iterator[bytes]:
    for offset in range(start, start + length, COPY_CHUNK):
        yield read_at(path, offset, min(COPY_CHUNK, start + length - offset))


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
    """A range of an encrypted stream that has arrived. It lies within one member."""

    start: int
    end: int
    edges: bytes  # its first and its last _EDGE bytes; all of it, if it is no longer than both


def _edges_of(data: bytes | memoryview) -> bytes:
    return bytes(data) if len(data) <= 2 * _EDGE else bytes(data[:_EDGE]) + bytes(data[-_EDGE:])


def cipher_window(start: int, end: int, packed_size: int) -> tuple[int, int]:
    """The ciphertext that it takes to decrypt every block which depends on this range."""
    return start // AES_BLOCK * AES_BLOCK - AES_BLOCK, min(padded(end) + AES_BLOCK, packed_size)


class _EncryptedStream:
    """Decrypts one AES-CBC stream in any order, and can give the ciphertext back.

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

    def decrypt(self, start: int, data: memoryview, buffer: memoryview) -> tuple[int, memoryview]:
        """Remember a span. Returns the offset and the plaintext of the blocks that it makes known.

        The plaintext lies in `buffer`, which must be _DECRYPT_MARGIN longer than `data`.
        """
        end = start + len(data)
        index = self.remember(_CipherSpan(start, end, _edges_of(data)))
        low, high = cipher_window(start, end, self._packed_size)
        before, after = self._known_before(index, start - low), self._known_after(index, high - end)
        first = padded(start - len(before))
        decryptor, skip, done = self._key.cipher().decryptor(), first - (start - len(before)), 0
        for part in (before, data, after):
            done += decryptor.update_into(part[skip:], buffer[done:])
            skip = max(0, skip - len(part))
        # The first block only serves as the IV of the second.
        return (first + AES_BLOCK, buffer[AES_BLOCK:done]) if done > AES_BLOCK else (start, buffer[:0])

    def read(self, start: int, end: int, read_plain: Callable[[int, int], bytes]) -> bytearray:
        """The ciphertext as it was posted, with zeros where none has come."""
        found = bytearray(end - start)
        first, last = self._overlapping(start, end)
        for span in self._spans[first:last]:
            low, high = max(start, span.start), min(end, span.end)
            cipher = self._rebuild(span, read_plain)
            found[low - start : high - start] = cipher[low - span.start : high - span.start]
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
