"""Deciding what a release's damage means: what to repair, what to do without, and when to fail."""

import re
from collections.abc import Sequence
from functools import partial

from nooklet.runtime.faults import ContentFault
from nooklet.usenet import filenames
from nooklet.usenet.manifest import FetchedFile, Health, Manifest, RecoverySet
from nooklet.usenet.par2 import ProtectedFile
from nooklet.usenet.transfer.damage import Finding
from nooklet.usenet.transfer.posted import PostedFile
from nooklet.usenet.transfer.recovery import Recovery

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


def blocks_needed(findings: Sequence[Finding], release_size: int) -> int | None:
    """How many recovery blocks a repair takes, or None if nothing that matters needs one."""
    damaged = (finding.protected for finding in findings if not finding.proven)
    if all(can_do_without(file.name, file.size, release_size) for file in damaged):
        return None
    return sum(finding.bad_slices for finding in findings)


def beyond_repair(needed: int, available: int, *, at_least: bool = False) -> Incomplete:
    return Incomplete(
        f"Too many articles are missing or corrupt: a repair needs {'at least ' * at_least}{needed} recovery"
        f" block{'s' * (needed != 1)}, and only {available} can be had."
    )


def draw_up(examined: dict[Recovery, list[Finding]], payload: Sequence[PostedFile]) -> Manifest:
    """The manifest of a transfer whose sets have the blocks they need. Raises Incomplete."""
    kept, release_size = _Kept(), size_of(payload)
    lost: list[str] = []
    for findings in examined.values():
        repairing = blocks_needed(findings, release_size) is not None
        for finding in findings:
            if finding.proven or repairing:
                kept.add(finding.file or finding.protected, _protected(finding))
            else:
                lost.append(finding.protected.name)
    accounted = {finding.file for findings in examined.values() for finding in findings}
    unmatched = {each.protected.size for findings in examined.values() for each in findings if not each.file}
    is_noise = partial(_is_noise, sizes=unmatched, largest=max(unmatched, default=-1))
    strays = [file for file in payload if file not in accounted]
    # The whole ones go first, so that a broken second posting of one is known for what it is.
    for file in sorted(strays, key=lambda file: not file.is_whole()):
        if file.is_whole():
            if not kept.has_copy_of(file):
                kept.add(file, FetchedFile(file.stored, file.name, file.name, file.size, Health.WHOLE))
        elif can_do_without(file.name, file.listing.size, release_size):
            lost.append(file.name)
        elif not (kept.makes_up_for(file) or (examined and is_noise(file))):
            raise unprotected(file)
    if not kept.files:
        raise Incomplete("Nothing of this release is left on the servers but its PAR2 or text files.")
    sets = [
        RecoverySet([file.stored for file in recovery.read], [finding.protected.name for finding in findings])
        for recovery, findings in examined.items()
    ]
    warnings = [f"{name} was lost, and is left out." for name in dict.fromkeys(lost)]
    return Manifest(list(kept.files.values()), sets, warnings)


def _protected(finding: Finding) -> FetchedFile:
    file, protected = finding.file, finding.protected
    return FetchedFile(
        stored=file.stored if file else None,
        name=protected.name,
        posted_name=file.name if file else protected.name,
        size=protected.size,
        health=Health.PROVEN if finding.proven else Health.DAMAGED,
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
