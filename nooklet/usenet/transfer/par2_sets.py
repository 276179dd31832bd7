"""Finds a release's PAR2 sets, matches their files with the posted ones, and chooses the volumes to fetch."""

import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from nooklet.usenet import file_formats, par2
from nooklet.usenet.filenames import looks_obfuscated
from nooklet.usenet.par2 import HEAD_BYTES, Par2Set, ProtectedFile
from nooklet.usenet.transfer.posted_file import PostedFile

ReadPosted = Callable[[PostedFile, int, int], bytes]

_PAR2_NAME = re.compile(
    r"(?P<stem>.*?)(\.vol(?P<first>\d+)(?P<sign>[+-])(?P<second>\d+))?\.par2", re.I | re.S
)


class CanonicalFiles(dict[ProtectedFile, ProtectedFile]):
    """Maps each set's description of a file to a single one, whose name is not obfuscated if any is."""

    def __init__(self, sets: Iterable[Sequence[ProtectedFile]]) -> None:
        listed = [(number, file) for number, files in enumerate(sets) for file in files]
        by_name: dict[object, tuple[int, ProtectedFile]] = {}
        by_contents: dict[object, tuple[int, ProtectedFile]] = {}
        taken = set()
        for is_obfuscated, number, file in sorted(
            ((looks_obfuscated(file.name), number, file) for number, file in listed), key=lambda row: row[0]
        ):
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
        """Count the recovery blocks in hand, and those that the unread volumes promise."""
        return len(self.contents.exponents) + sum(
            blocks_in(file, self.contents.slice_size) for file in self.unread
        )

    def choose_volumes(self, needed: int) -> list[PostedFile]:
        """Unread volumes that promise `needed` blocks with little to spare. Empty if they all fall short."""
        blocks = {file: blocks_in(file, self.contents.slice_size) for file in self.unread}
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


def has_another_index(group: list[PostedFile]) -> bool:
    """Whether an index is left among these volumes, as when two sets have one name."""
    return not _is_volume(group[0]) and _is_volume(group[-1])


def blocks_in(file: PostedFile, slice_size: int) -> int:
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
