"""Holding the fetched files against a PAR2 set.

An intact file is proven without being read. Of a damaged one, only the slices at the edges of its
holes are read: each run of articles between them is still checked by its CRC.
"""

import functools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

import sabctools
from zlib_ng.zlib_ng import crc32

from nooklet.usenet.par2 import ProtectedFile, zero_padded
from nooklet.usenet.transfer.identifying import ReadPosted, identify
from nooklet.usenet.transfer.posted import PostedFile, Run

_CHUNK = 1 << 20


@dataclass(frozen=True)
class Finding:
    protected: ProtectedFile
    file: PostedFile | None  # None when nothing that arrived resembles it
    bad_slices: int
    proven: bool


def examine(
    sets: Sequence[Sequence[ProtectedFile]], files: Sequence[PostedFile], read: ReadPosted
) -> list[list[Finding]]:
    """Say for each set which posted file is which protected one, and how damaged it is. It blocks."""
    copies: dict[object, list[PostedFile]] = defaultdict(list)  # by contents, and by those and the name
    for file in files:
        contents = file.extent_and_crc()
        copies[contents].append(file)
        copies[contents, file.name].append(file)
    proofs = [_prove(protected_files, copies) for protected_files in sets]
    unproven = [
        [each for each in listed if each not in proven] for listed, proven in zip(sets, proofs, strict=True)
    ]
    owners = {file: protected for proven in proofs for protected, file in proven.items()}
    strays = [file for file in files if file.pieces and file not in owners] if any(unproven) else []
    owners |= identify(chain(*unproven), strays, read)
    # A set looks only at the files that may be its own. Another set may describe the same file.
    strangers, alike = {file for file in strays if file not in owners}, defaultdict(list)
    for file, protected in owners.items():
        for mark in {*_marks(protected), file.name}:
            alike[mark].append(file)
    examined = []
    for proven, doubted in zip(proofs, unproven, strict=True):
        findings = [Finding(protected, file, 0, proven=True) for protected, file in proven.items()]
        if doubted:
            marks = {mark for each in doubted for mark in _marks(each)}
            suspects = strangers.union(*(alike[mark] for mark in marks)).difference(proven.values())
            findings += _Suspects(sorted(suspects, key=lambda file: file.index), doubted, read).findings()
        examined.append(findings)
    return examined


def _marks(protected: ProtectedFile) -> tuple[object, ...]:
    return protected.base_name, (protected.head_md5, protected.size)


def _prove(
    protected_files: Sequence[ProtectedFile], copies: Mapping[object, list[PostedFile]]
) -> dict[ProtectedFile, PostedFile]:
    """Those for which a posted file has the right CRC. Of several, it is the one with the right name."""
    proven, taken = {}, set[PostedFile]()
    untried = functools.cache(lambda key: reversed(copies.get(key, [])))
    for protected in protected_files:
        contents = protected.size, protected.crc
        for file in chain(untried((contents, protected.base_name)), untried(contents)):
            if file not in taken:
                proven[protected] = file
                taken.add(file)
                break
    return proven


class _Suspects:
    """The files that no CRC has accounted for."""

    def __init__(self, files: list[PostedFile], unproven: list[ProtectedFile], read: ReadPosted) -> None:
        identities = identify(unproven, files, read)
        self._known = {protected: file for file, protected in identities.items()}
        self._unknown = [file for file in files if file not in identities]
        self._by_name: dict[str, list[PostedFile]] = defaultdict(list)
        for file in self._unknown:
            for name in {file.name, file.listing.name}:
                self._by_name[name].append(file)
        self._unproven, self._read = unproven, read
        self._crc = functools.cache(self._read_crc)

    def findings(self) -> list[Finding]:
        """The closest pairs go first: different files may have a slice in common."""
        pairs = [pair for protected in self._unproven for pair in self._candidates(protected)]
        found: dict[ProtectedFile, Finding] = {}
        taken = set()
        for pair in sorted(pairs, key=lambda pair: pair.bad_slices - len(pair.protected.slice_crcs)):
            if pair.protected not in found and pair.file not in taken:
                found[pair.protected] = pair
                taken.add(pair.file)
        return [
            found.get(each) or Finding(each, None, len(each.slice_crcs), proven=False)
            for each in self._unproven
        ]

    def _candidates(self, protected: ProtectedFile) -> Iterator[Finding]:
        named = [self._known[protected]] if protected in self._known else self._by_name[protected.base_name]
        alike = (file for file in self._unknown if file.size == protected.size or not file.is_whole())
        for file in named or alike:
            if (good := self._good_slices(file, protected)) or named:
                yield Finding(protected, file, len(protected.slice_crcs) - good, proven=False)

    def _good_slices(self, file: PostedFile, protected: ProtectedFile) -> int:
        vouched = {index for run in file.runs() for index in self._vouched_for(file, run, protected)}
        return len(vouched) + sum(
            self._slice_crc(file, protected, index) == crc
            for index, crc in enumerate(protected.slice_crcs)
            if index not in vouched and index * protected.slice_size < file.end
        )

    def _vouched_for(self, file: PostedFile, run: Run, protected: ProtectedFile) -> range:
        """The slices wholly inside `run`, if its CRC is what they and its two ends add up to."""
        size = protected.slice_size
        inside = range(-(-run.start // size), min(run.end, protected.size) // size)
        if not inside:
            return inside
        crc = self._crc(file, run.start, inside.start * size)
        for index in inside:
            crc = sabctools.crc32_combine(crc, protected.slice_crcs[index], size)
        rest = inside.stop * size
        crc = sabctools.crc32_combine(crc, self._crc(file, rest, run.end), run.end - rest)
        return inside if crc == run.crc else range(0)

    def _slice_crc(self, file: PostedFile, protected: ProtectedFile, index: int) -> int:
        start, end = protected.slice_range(index)
        return zero_padded(self._crc(file, start, end), protected.slice_size - (end - start))

    def _read_crc(self, file: PostedFile, start: int, end: int) -> int:
        crc = 0
        for offset in range(start, end, _CHUNK):
            crc = crc32(self._read(file, offset, min(_CHUNK, end - offset)), crc)
        return crc
