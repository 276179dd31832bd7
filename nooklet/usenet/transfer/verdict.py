"""Deciding what a release's damage means: what to repair, what to do without, and when to fail."""

import re
from collections.abc import Sequence
from functools import partial

from nooklet.runtime.faults import ContentFault
from nooklet.usenet import filenames
from nooklet.usenet.manifest import FetchedFile, Health, Manifest, RecoverySet
from nooklet.usenet.par2 import ProtectedFile
from nooklet.usenet.placement.junk import Junk
from nooklet.usenet.strays import left_out
from nooklet.usenet.transfer.damage import Finding
from nooklet.usenet.transfer.posted import PostedFile
from nooklet.usenet.transfer.recovery import Recovery
from nooklet.usenet.transfer.repairs import Repairs, Target

_SAMPLE = re.compile(r"(?i)(^|[/._ -])sample(/|\.\w+$)|^sample-")
_PROOF = re.compile(r"(?i)(^|/)proof/|(^|[/._ -])(proof|sample)([._ -][^/]*)?\.(jpe?g|png)$")
_LARGEST_EXTRA = 0.2  # of the release; titles end in these words too


class Incomplete(ContentFault):
    """Too much of the release is missing or corrupt."""


def size_of(payload: Sequence[PostedFile]) -> int:
    return sum(file.listing.size for file in payload)


def can_do_without(name: str, size: int, release_size: int) -> bool:
    if filenames.is_expendable(name):
        return True
    named_as_extra = bool(_SAMPLE.search(name) or _PROOF.search(name))
    return named_as_extra and size <= _LARGEST_EXTRA * release_size


def own_sets(
    examined: dict[Recovery, list[Finding]], payload: Sequence[PostedFile], junk: Junk
) -> dict[Recovery, list[Finding]]:
    """A set that knows none of the files was made for something else, unless a file is in doubt."""
    known = {finding.file for findings in examined.values() for finding in findings}
    if not payload or not all(
        file in known or file.is_whole() or junk.can_spare(file.stored) for file in payload
    ):
        return examined
    return {recovery: found for recovery, found in examined.items() if any(each.file for each in found)}


def beyond_repair(needed: int, available: int, *, at_least: bool = False) -> Incomplete:
    return Incomplete(
        f"Too many articles are missing or corrupt: a repair needs {'at least ' * at_least}{needed} recovery"
        f" block{'s' * (needed != 1)}, and only {available} can be had."
    )


def draw_up(
    repairs: Repairs, payload: Sequence[PostedFile], junk: Junk, other_indexes: list[str]
) -> Manifest:
    """The manifest of a transfer whose chosen sets have the blocks they need. Raises Incomplete."""
    kept, release_size, examined = _Kept(), size_of(payload), repairs.examined
    _check_repairs(repairs, junk)
    lost, warnings = _keep_protected(repairs, junk, kept), []
    accounted = {finding.file for findings in examined.values() for finding in findings}
    unmatched = {each.protected.size for findings in examined.values() for each in findings if not each.file}
    is_noise = partial(_is_noise, sizes=unmatched, largest=max(unmatched, default=-1))
    strays = [file for file in payload if file not in accounted]
    by_stored = {file.stored: file for file in payload}
    # The whole ones go first, so that a broken second posting of one is known for what it is.
    for file in sorted(strays, key=lambda file: not file.is_whole()):
        copies = [by_stored.get(stored) for stored in junk.copies.get(file.stored, ())]
        good = [kept.files[each] for each in copies if each and each in kept.files]
        is_whole = file.is_whole()
        if is_whole and kept.has_copy_of(file):
            warnings += [left_out(file.name, "It was posted twice.")] if len(copies) > 1 else []
        elif any(not is_whole or each.health is not Health.WHOLE for each in good):
            warnings.append(left_out(file.name, "It is a second copy of a volume."))
        elif is_whole:
            kept.add(file, _as_posted(file))
        elif can_do_without(file.name, file.listing.size, release_size):
            lost.append(file.name)
        elif junk.can_spare(file.stored):
            warnings.append(left_out(file.name, "Some of its articles are missing or corrupt."))
        elif not (kept.makes_up_for(file) or (examined and is_noise(file))):
            raise unprotected(file)
    if not kept.files:
        raise Incomplete("Nothing of this release is left on the servers but its PAR2 or text files.")
    sets = [_recovery_set(each, repairs, kept) for each in dict.fromkeys([*repairs.chosen, *examined])]
    warnings += [f"{name} was lost, and is left out." for name in dict.fromkeys(lost)]
    return Manifest(list(kept.files.values()), sets, warnings, other_indexes=other_indexes)


def _check_repairs(repairs: Repairs, junk: Junk) -> None:
    """Raises Incomplete, with the figures of the set that comes closest."""
    shortfalls = [
        (repairs.blocks_needed(recovery), recovery.most_blocks())
        for recovery in repairs.examined
        if any(not (each.file and junk.can_spare(each.file.stored)) for each in repairs.damage(recovery))
    ]
    if shortfalls:
        raise beyond_repair(*min(shortfalls, key=lambda pair: pair[0] - pair[1]))


def _keep_protected(repairs: Repairs, junk: Junk, kept: "_Kept") -> list[str]:
    """Returns the names of those that are lost. Recovery files are kept only for a repair."""
    lost = []
    for recovery, findings in repairs.examined.items():
        for finding in findings:
            target = repairs.target(finding)
            if witness := repairs.sound.get(target):
                if recovery in repairs.chosen or not repairs.is_recovery(finding):
                    kept.add(target, _protected(target, witness, repairs.same[witness.protected].name))
            elif not repairs.is_recovery(finding) and finding.protected.size not in junk.packed_sizes:
                lost.append(finding.protected.name)
    return lost


def _recovery_set(recovery: Recovery, repairs: Repairs, kept: "_Kept") -> RecoverySet:
    findings = repairs.examined[recovery]
    names = {each.protected.name: kept.files.get(repairs.target(each)) for each in findings}
    return RecoverySet(
        [file.stored for file in recovery.read],
        [finding.protected.name for finding in findings],
        {name: entry.name for name, entry in names.items() if entry and entry.name != name},
    )


def _as_posted(file: PostedFile) -> FetchedFile:
    _, crc = file.extent_and_crc() or (0, None)
    return FetchedFile(file.stored, file.name, file.name, file.size, Health.WHOLE, crc)


def _protected(target: Target, witness: Finding, name: str) -> FetchedFile:
    file = target if isinstance(target, PostedFile) else None
    return FetchedFile(
        stored=file.stored if file else None,
        name=name,
        posted_name=file.name if file else name,
        size=witness.protected.size,
        health=Health.PROVEN if witness.proven else Health.DAMAGED,
        crc=witness.protected.crc,
    )


class _Kept:
    """The files of the manifest, which can be looked up by their true and their posted names."""

    def __init__(self) -> None:
        self.files: dict[PostedFile | ProtectedFile, FetchedFile] = {}
        self._contents: set[tuple[str, tuple[int, int] | None]] = set()
        self._sizes: set[tuple[str, int | None]] = set()  # None for one that PAR2 answers for

    def add(self, file: PostedFile | ProtectedFile, entry: FetchedFile) -> None:
        if self.files.setdefault(file, entry) is not entry:
            return
        for name in {entry.name, entry.posted_name}:
            self._sizes.add((name, entry.size if entry.health is Health.WHOLE else None))
            if isinstance(file, PostedFile):
                self._contents.add((name, file.extent_and_crc()))

    def has_copy_of(self, file: PostedFile) -> bool:
        return (file.name, file.extent_and_crc()) in self._contents

    def makes_up_for(self, file: PostedFile) -> bool:
        """Whether the release gives a good file of this name anyway."""
        return not self._sizes.isdisjoint([(file.name, None), (file.name, file.size)])


def _is_noise(file: PostedFile, sizes: set[int], largest: int) -> bool:
    """A nameless file beside a set that is satisfied: one of its own, or its volume.

    Either it never came, or too little came to match it with one of the `sizes` that the set is rebuilding.
    """
    if not filenames.looks_obfuscated(file.name):
        return False
    if file.heading and file.heading.size:
        return file.size in sizes
    return not file.pieces or file.size <= largest


def unprotected(file: PostedFile) -> Incomplete:
    total = len(file.listing.message_ids)
    bad = len(file.lost) + sum(not piece.intact for piece in file.pieces.values())
    share = f"at least {bad} of its {total}" if bad < total else "all of its"
    trouble = f"{share} articles are missing or corrupt" if bad else "the NZB lacks part of it"
    return Incomplete(f"{file.name} is incomplete ({trouble}), and no PAR2 data can repair it.")
