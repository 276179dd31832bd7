"""Completes the members that the plan placed, and verifies each against its own checksum.

After a repair the headers are read again, since all of them are now there. What the members lack is listed
as patches, and that list is saved before a member is touched: an encrypted volume can be rebuilt only from
members that are as the transfer left them.
"""

import os
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, chain
from pathlib import Path

import sabctools
from msgspec import Struct
from zlib_ng.zlib_ng import crc32

from nooklet.runtime import codec, durable
from nooklet.runtime.faults import ContentFault
from nooklet.usenet import rar
from nooklet.usenet.filenames import display_name, is_comic
from nooklet.usenet.manifest import FetchedFile, FileHealth
from nooklet.usenet.placement.header_scan import HeaderScan, ScanInput
from nooklet.usenet.placement.junk import SuspectFile, may_be_main
from nooklet.usenet.placement.plan import (
    Extent,
    MemberPart,
    PlacementPlan,
    PlannedMember,
    StagingLayout,
    read_chunks,
    write_at,
)
from nooklet.usenet.postprocessing.archives import UnpackFailure
from nooklet.usenet.postprocessing.repair import RepairedFiles
from nooklet.usenet.postprocessing.staged_files import StagedFile
from nooklet.usenet.rar import AES_BLOCK, AesKey

_ASSEMBLY = "assembly"

_CrcRange = tuple[int, int, int]  # a start and an end in a member, and the CRC of what lies between


class MemberPatch(Struct, frozen=True):
    """A range that a member lacks, and the file to copy it from."""

    member: str
    offset: int  # as packed; outside the member if a neighbour in a solid stream holds the range
    source: str  # relative to the staging folder
    start: int
    length: int
    before: bytes = b""  # the ciphertext on either side, which its edges need
    after: bytes = b""


class AssemblyPlan(Struct, frozen=True):
    """The final placement plan, and the patches that complete its members. It is stored."""

    plan: PlacementPlan
    patches: list[MemberPatch] = []


def is_prepared(staging: Path) -> bool:
    return (staging / _ASSEMBLY).exists()


def prepare(layout: StagingLayout, files: Mapping[str, FetchedFile], passwords: Sequence[str]) -> None:
    """Decide how the members are completed. If they cannot be, rebuild the volumes for the tools."""
    first, volumes = layout.plan, RepairedFiles(layout)
    assembly = AssemblyPlan(first)
    has_conflicts = _has_conflicting_copies(first, files)
    if files and (first.has_gaps or has_conflicts or not _matches_plan(first, files)):
        sources = {stored: ScanInput(file.name, file.size) for stored, file in files.items()}
        scan = HeaderScan(sources, volumes.read, passwords)
        scan.advance()
        if _agrees(first, final := scan.plan(), files) and not has_conflicts:
            patches = _patches(StagingLayout(layout.folder, final, passwords), volumes)
            assembly = AssemblyPlan(final, list(patches))
        else:
            for stored in first.volumes.keys() & files.keys():
                volumes.rebuild(stored, files[stored].size)
            durable.sync(layout.posted_folder)
            why = final.declined or "The archive does not match its first headers."
            assembly = AssemblyPlan(PlacementPlan(declined=why))
    durable.write_atomically(layout.folder / _ASSEMBLY, codec.encode(assembly))


def complete(
    staging: Path,
    parts: Sequence[MemberPart],
    passwords: Sequence[str],
    selected: Sequence[str] | None,
    names: Mapping[str, str],
) -> tuple[PlacementPlan, list[StagedFile], list[UnpackFailure]]:
    """Patch and verify the members. Safe to repeat.

    Returns the final plan, its verified members, and those that fail. `names` are the volumes'.
    """
    assembly: AssemblyPlan = codec.decode((staging / _ASSEMBLY).read_bytes(), AssemblyPlan)
    layout, known = StagingLayout(staging, assembly.plan, passwords), defaultdict(list)
    for part in parts:
        known[part.member].append(part)
    items, broken, by_member = [], [], defaultdict(list)
    for patch in assembly.patches:
        by_member[patch.member].append(patch)
    origins = {key: shares[0][0] for key, shares in _shares(layout.plan).items()}  # each one's first volume
    for key in layout.plan.members if selected is None else selected:
        member, path = layout.plan.members[key], layout.member_path(key)
        aes_key = layout.keys.get(key)
        patched = [_apply(staging, patch, member, path, aes_key) for patch in by_member[key]]
        _truncate_and_sync(path, member, changed=bool(patched))
        try:
            crc = _verify(path, member, aes_key, _unpatched_ranges(known[key], patched) + patched)
        except ContentFault as fault:
            is_alone = selected is None and len(layout.plan.volumes.get(origins.get(key, ""), ())) == 1
            if may_be_main(member.name) and not is_alone:
                raise
            suspect = SuspectFile(member.name, member.size, frozenset([(member.name, member.size)]))
            broken.append(UnpackFailure([suspect], fault))
        else:
            items.append(StagedFile(path, member.name, crc, names.get(origins.get(key, ""), "")))
    return assembly.plan, items, broken


def _matches_plan(plan: PlacementPlan, files: Mapping[str, FetchedFile]) -> bool:
    """Whether every volume came whole, and is what the plan took it for."""
    return all(file.health is not FileHealth.DAMAGED for file in files.values()) and all(
        stored in files and _fits(plan, extents, files[stored].size) and not is_comic(files[stored].name)
        for stored, extents in plan.volumes.items()
    )


def _has_conflicting_copies(plan: PlacementPlan, files: Mapping[str, FetchedFile]) -> bool:
    """Whether a volume was posted twice with different bytes. Only unrar can tell which copy is good."""
    unproven = {key: (file.name, file.size) for key, file in files.items() if file.health is FileHealth.WHOLE}
    planned = {unproven[stored] for stored in unproven.keys() & plan.volumes.keys()}
    return any(unproven[stored] in planned for stored in unproven.keys() - plan.volumes.keys())


def _fits(plan: PlacementPlan, extents: list[Extent], size: int) -> bool:
    if len(extents) == 1 and extents[0].start == 0 and not plan.members[extents[0].member].checksum:
        return extents[0].end == size  # a piece of a split file
    return all(extent.end <= size for extent in extents)


def _agrees(first: PlacementPlan, final: PlacementPlan, files: Mapping[str, FetchedFile]) -> bool:
    """Whether the final plan puts everything where the first did.

    A volume that is not among `files` was left out, or was rebuilt whole under another name.
    """
    kept = {stored: extents for stored, extents in first.volumes.items() if stored in files}
    keys = {extent.member for extents in kept.values() for extent in extents}
    return (
        not final.has_gaps
        and all(final.volumes.get(stored) == extents for stored, extents in kept.items())
        and all(final.members[key].fingerprint == first.members[key].fingerprint for key in keys)
    )


def _patches(final: StagingLayout, volumes: RepairedFiles) -> Iterator[MemberPatch]:
    def ciphertext(member: str, low: int, high: int) -> bytes:
        is_at_start = low + final.plan.members[member].stream_offset < 0
        ranges = final.map.packed_ranges(member, low, high)
        found = (volumes.read(stored, start, end - start) for stored, start, end, _ in ranges)
        return b"".join([final.keys[member].iv if is_at_start else b"", *found])

    for stored, extents in final.plan.volumes.items():
        whole = [(0, extents[-1].end if extents else 0, final.posted_path(stored))]
        for start, end, path in volumes.overlays[stored] if stored in volumes.layout.plan.volumes else whole:
            for cut in final.plan.cut(stored, start, end):
                if (key := cut.member) is None:
                    continue
                length, margins, owners = cut.end - cut.start, (b"", b""), {key: 0}
                if key in final.keys:
                    stop = cut.offset + length
                    low, high = final.plan.members[key].cipher_window(cut.offset, stop)
                    margins = ciphertext(key, low, cut.offset), ciphertext(key, stop, high)
                    owners = final.map.members_in(key, low + AES_BLOCK, high)
                source = str(path.relative_to(final.folder))
                for owner, base in owners.items():
                    yield MemberPatch(owner, cut.offset - base, source, cut.start - start, length, *margins)


def _shares(plan: PlacementPlan) -> dict[str, list[tuple[str, Extent]]]:
    """Each member's extents in order, with their volumes."""
    shares = defaultdict(list)
    for stored, extents in plan.volumes.items():
        for extent in extents:
            shares[extent.member].append((stored, extent))
    return {member: sorted(found, key=_offset) for member, found in shares.items()}


def _offset(share: tuple[str, Extent]) -> int:
    return share[1].offset


def _apply(
    staging: Path, patch: MemberPatch, member: PlannedMember, path: Path, key: AesKey | None
) -> _CrcRange:
    """Write a patch into its member, and return the range that was written and its CRC."""
    data: Iterator[bytes] = read_chunks(staging / patch.source, patch.start, patch.length)
    start = patch.offset
    if key:
        decryptor = key.cipher(patch.before[:AES_BLOCK]).decryptor()
        data = map(decryptor.update, chain([patch.before[AES_BLOCK:]], data, [patch.after]))
        start -= len(patch.before) - AES_BLOCK
    position, end, crc = start, max(0, start), 0
    for chunk in data:
        _, plain = member.clip(position, memoryview(chunk))
        write_at(path, end, plain)
        position, end, crc = position + len(chunk), end + len(plain), crc32(plain, crc)
    return max(0, start), end, crc


def _truncate_and_sync(path: Path, member: PlannedMember, *, changed: bool) -> None:
    if changed or not path.exists() or path.stat().st_size != member.size:
        path.touch()
        os.truncate(path, member.size)
        durable.sync(path)
        durable.sync(path.parent)


def _unpatched_ranges(parts: list[MemberPart], patched: list[_CrcRange]) -> list[_CrcRange]:
    ordered = sorted(patched)
    reach = [0, *accumulate((end for _, end, _ in ordered), max)]  # of the first so many patches
    return [
        (part.plain_start, part.plain_end, part.crc)
        for part in parts
        if part.crc is not None and reach[bisect_left(ordered, (part.plain_end,))] <= part.plain_start
    ]


def _verify(path: Path, member: PlannedMember, key: AesKey | None, known: list[_CrcRange]) -> int | None:
    """Check a member against the archive's checksum, and return its CRC if that was the proof.

    PAR2 is not enough: it proves only what was posted, good or bad.
    """
    if (expected := member.checksum) is None:
        return None
    if len(expected.value) > 4:
        sums: Iterator[bytes] = iter([rar.blake2sp(read_chunks(path, 0, member.size))])
    else:  # A CRC that was taken beside a corrupt neighbour may be out of date, so read before failing.
        sums = (_crc(path, member.size, ranges).to_bytes(4, "little") for ranges in (known, []))
    if not (proof := next((each for each in sums if rar.checksum_matches(expected, each, key)), None)):
        doubt = ", or the password is wrong" if member.lock and not member.lock.check else ""
        raise ContentFault(
            f"{display_name(member.name)} fails the archive's own checksum: it was posted corrupt{doubt}."
        )
    return int.from_bytes(proof, "little") if len(proof) == 4 else None


def _crc(path: Path, size: int, known: list[_CrcRange]) -> int:
    """Compute a file's CRC, reading only what lies between the `known` ranges."""
    position = crc = 0
    for start, end, part_crc in [*sorted(known), (size, size, 0)]:
        if position <= start <= size:
            for chunk in read_chunks(path, position, start - position):
                crc = crc32(chunk, crc)
            position, crc = end, sabctools.crc32_combine(crc, part_crc, end - start)
    return crc
