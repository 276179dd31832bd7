"""Checks a transfer against its PAR2 sets, and decides what to repair, leave out or fail on.

`Par2Files` finds the sets, `check_files` counts the damage, `RepairChoices` picks the sets that will repair
it, and `build_manifest` records the result. An intact file is proven without being read. Of a damaged one,
only the slices at the edges of its holes are read: each run of articles between them is checked by its CRC.
"""

import functools
import re
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from pathlib import Path

import sabctools
from msgspec.structs import replace
from zlib_ng.zlib_ng import crc32

from nooklet.runtime import durable
from nooklet.runtime.faults import ContentFault
from nooklet.usenet import file_formats, filenames, par2
from nooklet.usenet.filenames import looks_obfuscated
from nooklet.usenet.manifest import FetchedFile, FileHealth, Manifest, RecoverySet
from nooklet.usenet.nzb import NzbFile
from nooklet.usenet.par2 import BLOCK_OVERHEAD, HEAD_BYTES, Par2Set, ProtectedFile, zero_padded
from nooklet.usenet.placement.junk import JunkFiles, left_out_warning
from nooklet.usenet.placement.plan import write_out
from nooklet.usenet.transfer.posted_file import ArticleRun, DeclaredFile, PostedFile
from nooklet.usenet.transfer.staging import StagingFolder

ReadPosted = Callable[[PostedFile, int, int], bytes]

_PAR2_NAME = re.compile(r"(?P<stem>.*?)(\.vol\d+(?P<sign>[+-])(?P<second>\d+))?\.par2", re.I | re.S)

_CHUNK = 1 << 20

_RepairTarget = PostedFile | ProtectedFile  # the latter if nothing of it arrived

_SAMPLE = re.compile(r"(?i)(^|[/._ -])sample(/|\.\w+$)|^sample-")
_PROOF = re.compile(r"(?i)(^|/)proof/|(^|[/._ -])(proof|sample)([._ -][^/]*)?\.(jpe?g|png)$")
_LARGEST_EXTRA = 0.2  # of the release; titles end in these words too


class CanonicalFiles(dict[ProtectedFile, ProtectedFile]):
    """Maps each set's description of a file to a single one, whose name is not obfuscated if any is."""

    def __init__(self, sets: Iterable[Sequence[ProtectedFile]]) -> None:
        listed = [(looks_obfuscated(file.name), at, file) for at, files in enumerate(sets) for file in files]
        by_name: dict[object, tuple[int, ProtectedFile]] = {}
        by_contents: dict[object, tuple[int, ProtectedFile]] = {}
        taken = set()
        for is_obfuscated, number, file in sorted(listed, key=lambda row: row[0]):
            alike = by_contents.setdefault(file.contents, (number, file))
            known = by_name.setdefault((file.contents, file.name), alike if is_obfuscated else (number, file))
            self[file] = file if (number, known[1]) in taken else known[1]
            taken.add((number, self[file]))


def match_protected_files(
    protected_files: Iterable[ProtectedFile],
    files: Sequence[PostedFile],
    read: ReadPosted,
    canonical: CanonicalFiles | None = None,
) -> dict[PostedFile, ProtectedFile]:
    """Tell which posted file is which protected one, from its first article alone. Blocking.

    Only pairs that are beyond doubt count: by the hash of the file's head, or else by its name.
    """
    by_head: dict[tuple[bytes, int], list[ProtectedFile]] = defaultdict(list)
    by_name: dict[str, list[ProtectedFile]] = defaultdict(list)
    described = [(each, canonical[each] if canonical else each) for each in protected_files]
    for protected in dict.fromkeys(protected for _, protected in described):
        by_head[protected.head_md5, protected.size].append(protected)
    for name, protected in dict.fromkeys((each.base_name, protected) for each, protected in described):
        by_name[name].append(protected)
    pairs = {}
    for file in files:
        names = (file.name, file.listing.name, file.heading.name if file.heading else "")
        named = next((by_name[name] for name in names if name in by_name), [])
        headed = by_head.get((_head_md5(file, read), file.size), [])
        if len(found := [each for each in headed if each in named] or headed or named) == 1:
            pairs[file] = found[0]
    claims = Counter(pairs.values())
    return {file: protected for file, protected in pairs.items() if claims[protected] == 1}


def _head_md5(file: PostedFile, read: ReadPosted) -> bytes:
    length = min(file.size, HEAD_BYTES)
    if not file.pieces or file.first_gap(0, length) is not None:
        return b""
    return par2.md5(read(file, 0, length)).digest()


@dataclass(eq=False)
class PostedPar2Set:
    """One PAR2 set, the files that it was read from, and those that may hold more of it."""

    contents: Par2Set = field(default_factory=Par2Set)
    read: list[PostedFile] = field(default_factory=list)
    unread: dict[PostedFile, None] = field(default_factory=dict)

    def max_blocks(self) -> int:
        """Count the recovery blocks that were read, and those that the unread volumes promise."""
        promised = sum(_blocks_in(file, self.contents.slice_size) for file in self.unread)
        return len(self.contents.exponents) + promised

    def choose_volumes(self, needed: int) -> list[PostedFile]:
        """Unread volumes that promise `needed` blocks with little to spare. Empty if they all fall short."""
        blocks = {file: _blocks_in(file, self.contents.slice_size) for file in self.unread}
        left = sorted(blocks, key=blocks.__getitem__)
        taken: list[PostedFile] = []
        options: list[tuple[int, int, PostedFile]] = []  # the spare blocks, how many were taken, and the last
        while left and needed > 0:
            # Either the smallest volume that finishes the job, or the largest that does not and then more.
            enough = bisect_left(left, needed, key=blocks.__getitem__)
            options += [(blocks[file] - needed, len(taken), file) for file in left[enough : enough + 1]]
            del left[enough:]
            if left:
                taken.append(left.pop())
                needed -= blocks[taken[-1]]
        if not options:
            return []
        _, count, last = min(options)
        return [*taken[:count], last]


class Par2Files:
    """The PAR2 sets of one release."""

    def __init__(self, path_of: Callable[[PostedFile], Path]) -> None:
        self.sets: dict[bytes, PostedPar2Set] = defaultdict(PostedPar2Set)
        self.files: set[PostedFile] = set()
        self._path_of = path_of
        self._awaited_by: dict[PostedFile, list[PostedPar2Set]] = defaultdict(list)

    def keep_for_later(self, par2_set: PostedPar2Set, files: Iterable[PostedFile]) -> None:
        """Note the volumes that may hold more of a set."""
        for file in files:
            par2_set.unread[file] = None
            self._awaited_by[file].append(par2_set)

    def usable_sets(self) -> dict[PostedPar2Set, list[ProtectedFile]]:
        return {each: files for each in self.sets.values() if (files := each.contents.protected_files())}

    def among(self, protected_files: list[ProtectedFile], read: ReadPosted) -> set[ProtectedFile]:
        """Return the protected files that are PAR2 files themselves, by their name or head. Blocking."""
        posted = {name for file in self.files for name in (file.name, file.listing.name)}
        heads = match_protected_files(protected_files, [file for file in self.files if file.has(0)], read)
        return set(heads.values()) | {
            each
            for each in protected_files
            if (named := _PAR2_NAME.fullmatch(each.base_name))
            and (each.base_name in posted or named["sign"] or not looks_obfuscated(each.base_name))
        }

    def group_by_set(self, files: Iterable[PostedFile]) -> list[list[PostedFile]]:
        """Group the PAR2 files by their first bytes, or else by name; smallest first. Blocking."""
        par2_groups: dict[bytes | str, list[PostedFile]] = defaultdict(list)
        for file in files:
            named = _PAR2_NAME.fullmatch(file.listing.name) or _PAR2_NAME.fullmatch(file.name)
            key = named["stem"].lower() if named and named["sign"] else self._set_id(file)
            if key is None and named:
                key = named["stem"].lower()
            if key is not None:
                par2_groups[key].append(file)
                self.files.add(file)
        return [sorted(group, key=_index_first) for group in par2_groups.values()]

    def read(self, file: PostedFile, search_limit: float = float("inf")) -> list[PostedPar2Set]:
        """Parse whatever has arrived of `file`, and return the sets that it belongs to. Blocking."""
        found = {}
        for set_id, kind, body, *_ in par2.packets(self._path_of(file), search_limit) if file.pieces else ():
            found[set_id] = self.sets[set_id]
            found[set_id].contents.add_packet(kind, body)
        for par2_set in self._awaited_by.pop(file, ()):
            del par2_set.unread[file]
        for par2_set in found.values():
            self.files.add(file)
            if file not in par2_set.read:
                par2_set.read.append(file)
        if not found and self._is_something_else(file):
            self.files.discard(file)
        return list(found.values())

    def _is_something_else(self, file: PostedFile) -> bool:
        """Whether a file named as PAR2 is really a video or an archive, which some posters hide so."""
        if file.first_gap(0, 1) is not None:
            return False
        with self._path_of(file).open("rb") as opened:
            return file_formats.detect_format(opened.read(file_formats.SIGNATURE_BYTES)) not in ("", ".par2")

    def _set_id(self, file: PostedFile) -> bytes | None:
        if not file.pieces or is_named_par2(file):
            return None
        with self._path_of(file).open("rb") as opened:
            return par2.set_id_of(opened.read(64))


def is_named_par2(file: PostedFile) -> bool:
    return _PAR2_NAME.fullmatch(file.listing.name) is not None


def is_named_index(file: PostedFile) -> bool:
    return is_named_par2(file) and not _is_volume(file)


def has_another_index(group: list[PostedFile]) -> bool:
    """Whether an index is left among these volumes, as when two sets have one name."""
    return not _is_volume(group[0]) and _is_volume(group[-1])


def _blocks_in(file: PostedFile, slice_size: int) -> int:
    """How many recovery blocks a volume promises: by its name, or else by its size."""
    if len(file.lost) == len(file.segments):
        return 0
    named = _PAR2_NAME.fullmatch(file.listing.name) or _PAR2_NAME.fullmatch(file.name)
    if named and named["sign"] == "+":
        return int(named["second"])
    return (file.size or file.listing.size) // (slice_size + par2.BLOCK_OVERHEAD)


def _index_first(file: PostedFile) -> tuple[bool, int]:
    return _is_volume(file), file.size or file.listing.size


def _is_volume(file: PostedFile) -> bool:
    return ".vol" in file.name.lower()


@dataclass(frozen=True)
class FileCheck:
    """The result of checking one file that a PAR2 set protects."""

    protected: ProtectedFile
    file: PostedFile | None  # None when nothing that arrived resembles it
    bad_slices: int
    proven: bool


def check_files(
    sets: Sequence[Sequence[ProtectedFile]], files: Sequence[PostedFile], read: ReadPosted
) -> list[list[FileCheck]]:
    """Say for each set which posted file is which protected one, and how damaged it is. Blocking."""
    copies: dict[object, list[PostedFile]] = defaultdict(list)  # by contents, and by those and the name
    for file in files:
        contents = file.extent_and_crc()
        copies[contents].append(file)
        copies[contents, file.name].append(file)
    proofs = [_prove(protected_files, copies) for protected_files in sets]
    unproven = [[each for each in listed if each not in proofs[at]] for at, listed in enumerate(sets)]
    owners = {file: protected for proven in proofs for protected, file in proven.items()}
    strays = [file for file in files if file.pieces and file not in owners] if any(unproven) else []
    owners |= match_protected_files(chain(*unproven), strays, read)
    # A set looks only at the files that may be its own. Another set may describe the same file.
    unidentified, alike = {file for file in strays if file not in owners}, defaultdict(list)
    for file, protected in owners.items():
        for mark in {*_lookup_keys(protected), file.name}:
            alike[mark].append(file)
    set_checks = []
    for proven, doubted in zip(proofs, unproven, strict=True):
        checks = [FileCheck(protected, file, 0, proven=True) for protected, file in proven.items()]
        if doubted:
            marks = {mark for each in doubted for mark in _lookup_keys(each)}
            suspects = unidentified.union(*(alike[mark] for mark in marks)).difference(proven.values())
            checks += _UnprovenFiles(sorted(suspects, key=lambda file: file.index), doubted, read).checks()
        set_checks.append(checks)
    return set_checks


def _lookup_keys(protected: ProtectedFile) -> tuple[object, ...]:
    return protected.base_name, (protected.head_md5, protected.size)


def _prove(
    protected_files: Sequence[ProtectedFile], copies: Mapping[object, list[PostedFile]]
) -> dict[ProtectedFile, PostedFile]:
    """Pair each protected file with a posted one that has its CRC, preferring one with its name."""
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


class _UnprovenFiles:
    """The files that no CRC has accounted for."""

    def __init__(self, files: list[PostedFile], unproven: list[ProtectedFile], read: ReadPosted) -> None:
        identities = match_protected_files(unproven, files, read)
        self._known = {protected: file for file, protected in identities.items()}
        self._unknown = [file for file in files if file not in identities]
        self._by_name: dict[str, list[PostedFile]] = defaultdict(list)
        for file in self._unknown:
            for name in {file.name, file.listing.name}:
                self._by_name[name].append(file)
        self._unproven, self._read = unproven, read
        self._crc = functools.cache(self._read_crc)

    def checks(self) -> list[FileCheck]:
        """Pair the files, and count their damage. The closest go first: files may have a slice in common."""
        pairs = [pair for protected in self._unproven for pair in self._candidates(protected)]
        found: dict[ProtectedFile, FileCheck] = {}
        taken = set()
        for pair in sorted(pairs, key=lambda pair: pair.bad_slices - len(pair.protected.slice_crcs)):
            if pair.protected not in found and pair.file not in taken:
                found[pair.protected] = pair
                taken.add(pair.file)
        return [
            found.get(each) or FileCheck(each, None, len(each.slice_crcs), proven=False)
            for each in self._unproven
        ]

    def _candidates(self, protected: ProtectedFile) -> Iterator[FileCheck]:
        named = [self._known[protected]] if protected in self._known else self._by_name[protected.base_name]
        alike = (file for file in self._unknown if file.size == protected.size or not file.is_whole())
        for file in named or alike:
            if (good := self._good_slices(file, protected)) or named:
                yield FileCheck(protected, file, len(protected.slice_crcs) - good, proven=False)

    def _good_slices(self, file: PostedFile, protected: ProtectedFile) -> int:
        proven = {index for run in file.runs() for index in self._slices_proven_by(file, run, protected)}
        return len(proven) + sum(
            self._slice_crc(file, protected, index) == crc
            for index, crc in enumerate(protected.slice_crcs)
            if index not in proven and index * protected.slice_size < file.end
        )

    def _slices_proven_by(self, file: PostedFile, run: ArticleRun, protected: ProtectedFile) -> range:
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


class RepairChoices:
    """Chooses which of a release's PAR2 sets repair its damage, and in what order.

    Sets may overlap, repeat each other, or protect each other's recovery files. A file is sound once any
    set has proven it or will repair it. `is_recovery` tells another set's PAR2 file, and `matters` a file
    that is worth a repair.
    """

    def __init__(
        self,
        set_checks: Mapping[PostedPar2Set, list[FileCheck]],
        is_recovery: Callable[[FileCheck], bool],
        matters: Callable[[FileCheck], bool],
    ) -> None:
        self.set_checks, self.is_recovery, self._matters = set_checks, is_recovery, matters
        self.chosen: list[PostedPar2Set] = []
        self.canonical = CanonicalFiles([each.protected for each in found] for found in set_checks.values())
        checks = [check for found in set_checks.values() for check in found]
        ranked = sorted(checks, key=lambda check: check.proven)
        self._files = {self.canonical[each.protected]: each.file for each in ranked if each.file}
        self.sound = {self.target(each): each for each in checks if each.proven}  # with the one that says so
        self._rebuilt_bytes = 0  # of recovery files, by the chosen sets

    def target(self, check: FileCheck) -> _RepairTarget:
        protected = self.canonical[check.protected]
        return check.file or self._files.get(protected) or protected

    def damage(self, par2_set: PostedPar2Set) -> list[FileCheck]:
        """Return the files of this set that matter, and are not sound yet."""
        return [
            each
            for each in self.set_checks[par2_set]
            if self.target(each) not in self.sound and not self.is_recovery(each) and self._matters(each)
        ]

    def has_damage(self) -> bool:
        return any(map(self.damage, self.set_checks))

    def blocks_needed(self, par2_set: PostedPar2Set) -> int:
        """Count the blocks that this set needs after the chosen ones. It must restore all its own files."""
        needed = sum(each.bad_slices for each in self.set_checks[par2_set] if not self._is_sound(each))
        return max(0, needed - self._rebuilt_bytes // (par2_set.contents.slice_size + BLOCK_OVERHEAD))

    def candidates(self) -> Iterator[PostedPar2Set]:
        """Yield the sets worth a try, cheapest first, and again for as long as the caller chooses some."""
        count = -1
        while count < len(self.chosen):
            count = len(self.chosen)
            for par2_set in sorted(self.set_checks, key=self._bytes_to_fetch):
                if self.damage(par2_set) and self.blocks_needed(par2_set) <= par2_set.max_blocks():
                    yield par2_set

    def par2_protectors(self) -> list[PostedPar2Set]:
        """The sets that lack some of the recovery files which they protect."""
        return [key for key, found in self.set_checks.items() if any(map(self._is_lost_par2, found))]

    def _is_lost_par2(self, check: FileCheck) -> bool:
        return self.is_recovery(check) and not self._is_sound(check)

    def choose(self, par2_set: PostedPar2Set) -> None:
        """Note that this set has the blocks that it needs."""
        self.chosen.append(par2_set)
        for check in self.set_checks[par2_set]:
            if self.target(check) not in self.sound:
                self.sound[self.target(check)] = check
                if self.is_recovery(check):
                    self._rebuilt_bytes += check.bad_slices * check.protected.slice_size

    def _is_sound(self, check: FileCheck) -> bool:
        """Whether this version of the file is sound. Another set may have been made over another one."""
        proof = self.sound.get(self.target(check))
        return proof is not None and proof.protected.contents == check.protected.contents

    def _bytes_to_fetch(self, par2_set: PostedPar2Set) -> int:
        contents = par2_set.contents
        return (self.blocks_needed(par2_set) - len(contents.exponents)) * contents.slice_size


class IncompleteRelease(ContentFault):
    """Too much of the release is missing or corrupt."""


def total_size(payload: Sequence[PostedFile]) -> int:
    return sum(file.listing.size for file in payload)


def can_do_without(name: str, size: int, release_size: int) -> bool:
    if filenames.is_expendable(name):
        return True
    named_as_extra = bool(_SAMPLE.search(name) or _PROOF.search(name))
    return named_as_extra and size <= _LARGEST_EXTRA * release_size


def relevant_sets(
    set_checks: dict[PostedPar2Set, list[FileCheck]], payload: Sequence[PostedFile], junk: JunkFiles
) -> dict[PostedPar2Set, list[FileCheck]]:
    """Drop the sets that know none of the files, as made for something else, unless a file is in doubt."""
    known = {check.file for checks in set_checks.values() for check in checks}
    is_settled = (file in known or file.is_whole() or junk.can_spare(file.stored) for file in payload)
    if not payload or not all(is_settled):
        return set_checks
    return {par2_set: found for par2_set, found in set_checks.items() if any(each.file for each in found)}


def beyond_repair(needed: int, available: int, *, at_least: bool = False) -> IncompleteRelease:
    return IncompleteRelease(
        f"Too many articles are missing or corrupt: a repair needs {'at least ' * at_least}{needed} recovery"
        f" block{'s' * (needed != 1)}, and only {available} {'is' if available == 1 else 'are'} available."
    )


def build_manifest(
    repairs: RepairChoices, payload: Sequence[PostedFile], junk: JunkFiles, other_indexes: list[str]
) -> Manifest:
    """Make the manifest, once the chosen sets have the blocks they need. Raises IncompleteRelease."""
    kept, release_size, set_checks = _ManifestFiles(), total_size(payload), repairs.set_checks
    _check_repairs(repairs, junk)
    lost, warnings = _keep_protected(repairs, junk, kept), []
    accounted = {check.file for checks in set_checks.values() for check in checks}
    unmatched = {each.protected.size for checks in set_checks.values() for each in checks if not each.file}
    is_noise = partial(_is_noise, sizes=unmatched, largest=max(unmatched, default=-1))
    strays = [file for file in payload if file not in accounted]
    by_stored = {file.stored: file for file in payload}
    # The whole ones go first, so that a broken second posting of one is known for what it is.
    for file in sorted(strays, key=lambda file: not file.is_whole()):
        copies = [by_stored.get(stored) for stored in junk.copies.get(file.stored, ())]
        good = [kept.files[each] for each in copies if each and each in kept.files]
        is_whole = file.is_whole()
        if is_whole and kept.has_copy_of(file):
            warnings += [left_out_warning(file.name, "It was posted twice.")] if len(copies) > 1 else []
        elif any(not is_whole or each.health is not FileHealth.WHOLE for each in good):
            warnings.append(left_out_warning(file.name, "It is a second copy of a volume."))
        elif is_whole:
            kept.add(file, _as_posted(file))
        elif can_do_without(file.name, file.listing.size, release_size):
            lost.append(file.name)
        elif junk.can_spare(file.stored):
            warnings.append(left_out_warning(file.name, "Some of its articles are missing or corrupt."))
        elif not (kept.makes_up_for(file) or (set_checks and is_noise(file))):
            raise unprotected_damage(file)
    if not kept.files:
        raise IncompleteRelease("Nothing of this release is left on the servers but its PAR2 or text files.")
    sets = [_recovery_set(each, repairs, kept) for each in dict.fromkeys([*repairs.chosen, *set_checks])]
    warnings += [f"{name} was lost, and is left out." for name in dict.fromkeys(lost)]
    return Manifest(list(kept.files.values()), sets, warnings, other_indexes=other_indexes)


def _check_repairs(repairs: RepairChoices, junk: JunkFiles) -> None:
    """Raise IncompleteRelease if damage is left, with the figures of the set that comes closest."""
    shortfalls = [
        (repairs.blocks_needed(par2_set), par2_set.max_blocks())
        for par2_set in repairs.set_checks
        if any(not (each.file and junk.can_spare(each.file.stored)) for each in repairs.damage(par2_set))
    ]
    if shortfalls:
        raise beyond_repair(*min(shortfalls, key=lambda pair: pair[0] - pair[1]))


def _keep_protected(repairs: RepairChoices, junk: JunkFiles, kept: "_ManifestFiles") -> list[str]:
    """Add the protected files to `kept`, and return the lost ones' names.

    Recovery files are kept only for a repair.
    """
    lost = []
    for par2_set, checks in repairs.set_checks.items():
        for check in checks:
            target = repairs.target(check)
            if proof := repairs.sound.get(target):
                if par2_set in repairs.chosen or not repairs.is_recovery(check):
                    kept.add(target, _protected(target, proof, repairs.canonical[proof.protected].name))
            elif not repairs.is_recovery(check) and check.protected.size not in junk.packed_sizes:
                lost.append(check.protected.name)
    return lost


def _recovery_set(par2_set: PostedPar2Set, repairs: RepairChoices, kept: "_ManifestFiles") -> RecoverySet:
    checks = repairs.set_checks[par2_set]
    names = {each.protected.name: kept.files.get(repairs.target(each)) for each in checks}
    return RecoverySet(
        [file.stored for file in par2_set.read],
        [check.protected.name for check in checks],
        {name: entry.name for name, entry in names.items() if entry and entry.name != name},
    )


def _as_posted(file: PostedFile) -> FetchedFile:
    _, crc = file.extent_and_crc() or (0, None)
    return FetchedFile(file.stored, file.name, file.name, file.size, FileHealth.WHOLE, crc)


def _protected(target: _RepairTarget, proof: FileCheck, name: str) -> FetchedFile:
    stored, posted_name = (target.stored, target.name) if isinstance(target, PostedFile) else (None, name)
    health = FileHealth.PROVEN if proof.proven else FileHealth.DAMAGED
    return FetchedFile(stored, name, posted_name, proof.protected.size, health, proof.protected.crc)


class _ManifestFiles:
    """The files of the manifest, which can be looked up by their true and their posted names."""

    def __init__(self) -> None:
        self.files: dict[PostedFile | ProtectedFile, FetchedFile] = {}
        self._contents: set[tuple[str, tuple[int, int] | None]] = set()
        self._sizes: set[tuple[str, int | None]] = set()  # None for one that PAR2 answers for

    def add(self, file: PostedFile | ProtectedFile, entry: FetchedFile) -> None:
        if self.files.setdefault(file, entry) is not entry:
            return
        for name in {entry.name, entry.posted_name}:
            self._sizes.add((name, entry.size if entry.health is FileHealth.WHOLE else None))
            if isinstance(file, PostedFile):
                self._contents.add((name, file.extent_and_crc()))

    def has_copy_of(self, file: PostedFile) -> bool:
        return (file.name, file.extent_and_crc()) in self._contents

    def makes_up_for(self, file: PostedFile) -> bool:
        """Whether the release gives a good file of this name anyway."""
        return not self._sizes.isdisjoint([(file.name, None), (file.name, file.size)])


def _is_noise(file: PostedFile, sizes: set[int], largest: int) -> bool:
    """Whether an obfuscated file can be taken for a file or a volume of a set that is satisfied.

    Either it never came, or too little came to match it with one of the `sizes` that the set is rebuilding.
    """
    if not filenames.looks_obfuscated(file.name):
        return False
    if file.heading and file.heading.size:
        return file.size in sizes
    return not file.pieces or file.size <= largest


def unprotected_damage(file: PostedFile) -> IncompleteRelease:
    total = len(file.listing.message_ids)
    bad = len(file.lost) + sum(not piece.intact for piece in file.pieces.values())
    share = f"at least {bad} of its {total}" if bad < total else "all of its"
    problem = f"{share} articles are missing or corrupt" if bad else "the NZB lacks part of it"
    return IncompleteRelease(f"{file.name} is incomplete ({problem}), and no PAR2 data can repair it.")


@dataclass(eq=False)
class JoinedFile(PostedFile):
    """A split file's pieces, seen as one. Its bytes stay in them until a repair needs it written out."""

    shares: list[PostedFile] = field(default_factory=list)
    starts: list[int] = field(default_factory=list)

    @property
    def stored(self) -> str:
        return f"{self.index:06d}.joined"


class SplitFileJoiner:
    """Has a split file checked as one file, when its PAR2 set was made before it was cut. Blocking.

    `payload` has each such file in place of its pieces.
    """

    def __init__(
        self, staging: StagingFolder, payload: Sequence[PostedFile], protected_files: Iterable[ProtectedFile]
    ) -> None:
        self._staging = staging
        self._joined = {file.stored: file for file in self._find(payload, list(protected_files))}
        shares = {share for file in self._joined.values() for share in file.shares}
        self.payload = [*(file for file in payload if file not in shares), *self._joined.values()]

    def read(self, file: PostedFile, offset: int, length: int) -> bytes:
        if not isinstance(file, JoinedFile):
            return self._staging.read(file, offset, length)
        data = bytearray(length)
        for index in range(max(0, bisect_right(file.starts, offset) - 1), len(file.shares)):
            share, start = file.shares[index], file.starts[index]
            low, high = max(offset, start), min(offset + length, start + share.end)
            if low < high:
                data[low - offset : high - offset] = self._staging.read(share, low - start, high - low)
        return bytes(data)

    def settle(self, manifest: Manifest) -> Manifest:
        """Write the joined files out for a repair. Without one, their pieces stand as they are."""
        files = []
        for entry in manifest.files:
            if not (joined := self._joined.get(entry.stored or "")):
                files.append(entry)
            elif manifest.damaged:
                write_out(path := self._staging.path(joined), entry.size, partial(self.read, joined))
                durable.sync(path.parent)
                files.append(entry)
            else:
                files += [
                    FetchedFile(share.stored, share.name, share.name, share.end, entry.health)
                    for share in joined.shares
                ]
        return replace(manifest, files=files)

    def _find(self, payload: Sequence[PostedFile], protected: list[ProtectedFile]) -> Iterator[JoinedFile]:
        names = {file: file.name for file in payload}
        posted = set(names.values())
        unposted = [each for each in protected if each.base_name not in posted]
        protected_names = {each.base_name for each in protected}
        for pieces in filenames.group_numbered(names, filenames.SPLIT_NUMBER):
            if protected_names.isdisjoint(piece.name for piece in pieces.values()):
                first = pieces[min(pieces)]
                if whole := next((each for each in unposted if self._is_cut_from(first, each)), None):
                    yield _join(pieces, whole)

    def _is_cut_from(self, first: PostedFile, whole: ProtectedFile) -> bool:
        if filenames.split_extension(first.name)[0].casefold() == whole.base_name.casefold():
            return True
        has_head = first.size < whole.size and first.first_gap(0, HEAD_BYTES) is None
        return has_head and whole.has_head(self._staging.read(first, 0, HEAD_BYTES))


def _join(pieces: dict[int, PostedFile], whole: ProtectedFile) -> JoinedFile:
    """Join pieces in memory. One that does not show its size is taken to be as large as the largest."""
    shares = [pieces[number] for number in sorted(pieces)]
    ids = [each for share in shares for each in share.listing.message_ids]
    listing = NzbFile(whole.base_name, ids, [each for share in shares for each in share.listing.sizes])
    index = shares[0].index
    joined = JoinedFile(index, listing, DeclaredFile(index, whole.base_name, whole.size), shares=shares)
    usual, start, segment = max(share.size for share in shares), 0, 0
    for number in range(min(1, *pieces), max(pieces) + 1):
        if share := pieces.get(number):
            joined.starts.append(start)
            for piece in share.pieces.values():
                moved = replace(piece, segment=segment + piece.segment, offset=start + piece.offset)
                if joined.fits(moved):
                    joined.add(moved)
            segment += len(share.segments)
        is_sized = share and (share.is_whole() or (share.heading and share.heading.size))
        start += share.size if share and is_sized else usual
    return joined
