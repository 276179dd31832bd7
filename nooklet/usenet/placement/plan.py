"""The placement plan: which byte range of which posted file belongs at which offset of which final file.

`build_plan` makes one from the volumes' headers. Names play no part: a member's entries are grouped by what
they say of it, and ordered by their volumes' numbers. Nothing is guessed. Beyond a lost volume, entries are
placed backward from the member's end, and a volume between two lost ones is stored as it is.
"""

import hashlib
import math
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from nooklet.runtime import codec, durable
from nooklet.usenet import filenames
from nooklet.usenet.file_formats import ARCHIVE_FORMATS
from nooklet.usenet.filenames import SPLIT_NUMBER, archive_kind, is_media, without_split_number
from nooklet.usenet.rar import (
    AesKey,
    Encryption,
    KeyBudget,
    RarChecksum,
    RarEntry,
    RarVolume,
    find_key,
    padded,
)

_PLAN_FILE = "plan"

MAX_MEMBERS = 2000
_LARGEST_MEMBER = 1 << 43  # offsets in it must suit a file system, and the stored plan

NESTED_ARCHIVE = "The archive holds another archive."
_NEGLIGIBLE = 0.02  # of the release: its subtitles, say


class PlannedMember(Struct, frozen=True):
    """A file in an archive, or a joined split file, that the plan writes directly."""

    name: str  # untrusted, with `/` between folders
    size: int
    checksum: RarChecksum | None = None
    lock: Encryption | None = None  # how it is encrypted
    fingerprint: bytes = b""  # of the right key

    @property
    def packed_size(self) -> int:
        return padded(self.size) if self.lock else self.size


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
                yield PlacedRange(
                    start, stop, None, start - (last.payload_before + last.end - last.start if last else 0)
                )
            start = stop

    def save(self, staging: Path) -> None:
        durable.write_atomically(staging / _PLAN_FILE, codec.encode(self))

    @staticmethod
    def load(staging: Path) -> "PlacementPlan | None":
        """Read the folder's plan, if it has one. Raises ValueError if it is damaged."""
        path = staging / _PLAN_FILE
        return codec.decode(path.read_bytes(), PlacementPlan) if path.exists() else None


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
    signature: str  # empty if its first bytes say nothing, or are not at hand
    is_member: bool

    @property
    def is_packed(self) -> bool:
        whole = without_split_number(self.name)
        return bool(archive_kind(whole, self.signature)) or (whole != self.name and is_media(whole))


def build_plan(
    volumes: Mapping[str, RarVolume],
    describe: Callable[[list[MemberShare]], PlannedMember],
    *,
    gaps_expected: bool,
) -> PlacementPlan:
    """Plan where these volumes' members go. Pure.

    `describe` gives the member that some shares make up, or raises CannotPlace.
    """
    try:
        left_out, reason = _leave_out(volumes)
        kept = {stored: volume for stored, volume in volumes.items() if stored not in left_out}
        plan = _place(kept, describe, reason)
        if plan.has_gaps and not gaps_expected:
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
    if sum(each.size for each in packed) <= _NEGLIGIBLE * sum(each.size for each in expected_files):
        return None if all_seen else declined
    unplaced = {kind: each.name for kind, each in ARCHIVE_FORMATS.items() if kind != ".rar"}
    if not declined and any(each.signature in unplaced and not each.is_member for each in packed):
        return f"The archive is a {' or a '.join(unplaced.values())}."
    return declined or (NESTED_ARCHIVE if any(each.is_member for each in packed) else None)


def split_volumes(files: Mapping[str, tuple[str, int, str]]) -> dict[str, RarVolume]:
    """Describe plain split files (.001, .002, …) as the volumes of an archive without headers.

    `files` gives each one's name, size and signature. Split archives are left to the tools.
    """
    volumes = {}
    for pieces in filenames.group_numbered(
        {stored: name for stored, (name, _, _) in files.items()}, SPLIT_NUMBER
    ):
        ordered = [pieces[number] for number in sorted(pieces)]
        first_name, _, first_kind = files[ordered[0]]
        name, sizes = filenames.split_extension(first_name)[0], [files[stored][1] for stored in ordered]
        is_archive = first_kind in ARCHIVE_FORMATS or filenames.extension(name) in ARCHIVE_FORMATS
        is_run = min(pieces) <= 1 and max(pieces) - min(pieces) == len(pieces) - 1
        if is_run and all(sizes) and (filenames.is_comic(name) or not is_archive):
            total = sum(sizes)
            for number, (stored, size) in enumerate(zip(ordered, sizes, strict=True)):
                more = number < len(ordered) - 1
                entry = RarEntry(
                    name.replace("\\", "/"), total, 0, size, continued=number > 0, continues=more
                )
                volumes[stored] = RarVolume([entry], number, is_part=True, has_next=more, is_read=True)
    return volumes


def key_for(member: PlannedMember, passwords: Sequence[str]) -> AesKey:
    """Find the key of an encrypted member again. Raises NoMatchingPassword."""
    assert member.lock is not None
    return find_key(
        member.lock, passwords, KeyBudget(math.inf), lambda key: key.fingerprint == member.fingerprint
    )


def _leave_out(volumes: Mapping[str, RarVolume]) -> tuple[set[str], str | None]:
    """Return the volumes that need unrar, and why. The rest is planned only if these are whole sets."""
    reasons = {stored: why for stored, volume in volumes.items() if (why := _why_unplaceable(volume))}
    if not reasons:
        return set(), None
    left_out, why = set(reasons), next(iter(reasons.values()))
    sharing = [{share.stored for share in shares} for shares in _shares_by_member(volumes).values()]
    while more := {stored for group in sharing if group & left_out for stored in group} - left_out:
        left_out |= more
    if not _is_unbroken(volumes[stored] for stored in left_out):
        raise CannotPlace(why)
    return left_out, f"The archive {why}."


def _why_unplaceable(volume: RarVolume) -> str | None:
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
                by_member[hashlib.sha256(identity).hexdigest()[:16]].append(
                    MemberShare(stored, volume.number or 0, entry)
                )
    return by_member


def _place(
    volumes: Mapping[str, RarVolume],
    describe: Callable[[list[MemberShare]], PlannedMember],
    declined: str | None,
) -> PlacementPlan:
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
    inner_ends = [share.entry.continues for share in shares[:-1]] + [
        share.entry.continued for share in shares[1:]
    ]
    if len(set(numbers)) < len(shares) or not all(inner_ends):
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
