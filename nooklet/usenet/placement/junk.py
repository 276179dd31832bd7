"""Tells junk beside a good release from a broken part of the release itself. Pure.

`GoodFiles` holds the rules. The transfer applies them to the headers with `find_junk`, and the unpacker
applies them to what it could not unpack.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from nooklet.usenet import filenames
from nooklet.usenet.file_formats import NON_RAR_EXTENSION
from nooklet.usenet.placement.plan import ExpectedFile
from nooklet.usenet.rar import RarEntry, RarVolume

_VOLUME_ENDING = re.compile(
    rf"(?i)(?:(?:\.part\d{{1,9}})?\.rar|{NON_RAR_EXTENSION}|\.[r-z]\d\d)(?:\.\d{{1,4}})?\Z|\.\d{{3,4}}\Z"
)
_EXTRA = re.compile(
    r"(?i)(?<![a-z])(sample|proof|(vob)?sub(title)?s|trailer|extras|bonus|featurettes?|covers?|screens)"
    rf"(/|(-\w{{1,20}})?(\.part\d{{1,9}}|{NON_RAR_EXTENSION})?(\.\w{{2,4}})?\Z)|\Asample-"
)
_COMPANION = re.compile(r"\.(ass|html?|idx|jpe?g|par2|png|srt|ssa|sub|sup|txt|vtt)")
_EPISODE = re.compile(r"s\d{1,4}[ ._-]?e\d.*", re.S)
# These are shares of the largest good file.
_SMALL = 0.2
_LARGEST_EXTRA = 0.5  # episodes' titles end in those words too
_MAX_UNEXPLAINED = 0.75  # in all; a lost episode of a pack is more than that
_FAR_LARGER = 4  # so is a film beside its sample

NameAndSize = tuple[str, int]


class SuspectFile(NamedTuple):
    """A file that is broken, or that lacks the other volumes of its set."""

    name: str
    size: int
    members: frozenset[NameAndSize] = frozenset()  # as far as its headers show
    is_part: bool = False  # they say that it is one volume of several


class GoodFiles:
    """What a release gives without its suspect files: its `files`, and the `volumes` that held them."""

    def __init__(self, files: Iterable[NameAndSize], volumes: Iterable[NameAndSize]) -> None:
        files, volumes = list(files), list(volumes)
        main = [(name, size) for name, size in files if may_be_main(name)]
        self._largest = max((size for _, size in main), default=0)
        self._files = {(filenames.base_name(name), size) for name, size in files}
        stems = {archive_set_name(name) for name, _ in volumes}
        self._stems = stems | {name.casefold() for name, _ in main}
        self._volume_sizes = {size for _, size in volumes}
        titles = (filenames.split_extension(name)[0] for name, _ in main)
        self._series = Counter(map(_without_numbers, stems)) | Counter(map(_without_numbers, titles))

    def can_spare(self, suspects: Iterable[SuspectFile]) -> bool:
        """Whether the release is complete without all of these suspect files."""
        unexplained = 0
        for group in _group_by_set(suspects):
            if not (self._is_copy(group) or self.is_extra(group)):
                if self._may_matter(group):
                    return False
                unexplained += sum(each.size for each in group)
        return unexplained < _MAX_UNEXPLAINED * self._largest

    def is_minor(self, group: Sequence[SuspectFile]) -> bool:
        """Whether a set that looks whole could be done without, should it turn out broken."""
        is_small = sum(each.size for each in group) <= _SMALL * self._largest
        return self.is_extra(group) or (is_small and not self._may_matter(group))

    def is_extra(self, group: Sequence[SuspectFile]) -> bool:
        """Whether these are named as a sample, subtitles or the like, and are small enough for that."""
        is_small = sum(each.size for each in group) < _LARGEST_EXTRA * self._largest
        return is_small and all(_EXTRA.search(each.name) for each in group)

    def _is_copy(self, group: Sequence[SuspectFile]) -> bool:
        if members := _members(group):
            return all((filenames.base_name(name), size) in self._files for name, size in members)
        return all(
            (each.size in self._volume_sizes and len(group) == 1)
            or (archive_set_name(each.name) in self._stems and each.size <= self._largest)
            for each in group
        )

    def _may_matter(self, group: Sequence[SuspectFile]) -> bool:
        members = _members(group)
        mains = [(name, size) for name, size in members if may_be_main(name)]
        if members and not mains:
            return False
        is_orphan = [each.is_part for each in group if each.members] == [True]
        titles = (filenames.split_extension(name)[0] for name, _ in mains)
        for name in (archive_set_name(group[0].name), *titles):
            # Numbered like the good ones, it is another episode or disc. One episode makes no pack.
            series = _without_numbers(name)
            if "#" in series and self._series[series] > (is_orphan and series.endswith("s#e#")):
                return True
        return any(size > (_FAR_LARGER if is_orphan else _SMALL) * self._largest for _, size in mains)


def archive_set_name(name: str) -> str:
    """What the names of an archive's volumes, or of a split file's pieces, have in common."""
    return _VOLUME_ENDING.sub("", name).casefold()


def is_volume_name(name: str) -> bool:
    return bool(_VOLUME_ENDING.search(name))


def may_be_main(name: str) -> bool:
    """Whether this may be what a release is for, and not its subtitles, notes or an extra."""
    is_companion = filenames.is_expendable(name) or _COMPANION.fullmatch(filenames.extension(name))
    return not (is_companion or _EXTRA.search(name))


def left_out_warning(name: str, why: str) -> str:
    """The warning for a stray file."""
    return f"Left out {name}, which the release does not need. {why}"


def _group_by_set(suspects: Iterable[SuspectFile]) -> Iterable[list[SuspectFile]]:
    """Group suspect files into archive sets: by their largest member, or else by their names."""
    suspects = list(suspects)
    groups: dict[object, list[SuspectFile]] = defaultdict(list)
    largest = {each: max(each.members, key=lambda member: member[::-1]) for each in suspects if each.members}
    by_name = {archive_set_name(each.name): member for each, member in largest.items()}
    for each in suspects:
        name = archive_set_name(each.name)
        groups[largest.get(each) or by_name.get(name) or name].append(each)
    return groups.values()


def _members(group: Sequence[SuspectFile]) -> set[NameAndSize]:
    return {member for each in group for member in each.members}


def _without_numbers(stem: str) -> str:
    return re.sub(r"\d+", "#", _EPISODE.sub("s0e0", filenames.base_name(stem).casefold()))


@dataclass(frozen=True)
class JunkFiles:
    """The posted files that a release could do without, by their stored names."""

    strays: frozenset[str] = frozenset()  # they belong to no whole set, and the release needs none of them
    minor: frozenset[str] = frozenset()  # extras such as packed subtitles, whole or not
    copies: Mapping[str, list[str]] = field(default_factory=dict)  # of each volume that has some, with itself
    packed_sizes: frozenset[int] = frozenset()  # of what the RAR sets hold

    def can_spare(self, stored: str) -> bool:
        return stored in self.strays or stored in self.minor


def find_junk(files: Mapping[str, ExpectedFile], volumes: Mapping[str, RarVolume]) -> JunkFiles:
    """Find the junk among the posted files. `volumes` has the RAR headers that could be read."""
    whole = _whole_members(volumes)
    suspects: dict[str, SuspectFile] = {}
    sets: dict[object, dict[str, SuspectFile]] = defaultdict(dict)
    copies: dict[object, list[str]] = defaultdict(list)
    good, names = list(whole), {stored: file.name for stored, file in files.items()}
    ties = {stored: group for group in rar_sets(names, volumes) for stored in group}
    for stored, file in files.items():
        volume = volumes.get(stored, RarVolume())
        members = frozenset((entry.name, entry.size) for entry in volume.entries if not entry.is_folder)
        suspect = SuspectFile(file.name, file.size, members, volume.is_part)
        if volume.is_read and members and members <= whole:
            sets[ties[stored]][stored] = suspect
            copies[volume.number, members, volume.entries[-1].checksum].append(stored)
        elif stored in volumes:
            suspects[stored] = suspect
        elif is_volume_name(file.name) and not filenames.is_media(file.name):
            sets[archive_set_name(file.name)][stored] = suspect
        else:
            good.append((file.name, file.size))
    for name in [key for key in sets if isinstance(key, str)]:
        if _looks_whole([files[stored] for stored in sets[name]]):
            good.append((name, sum(each.size for each in sets[name].values())))
        else:
            suspects |= sets.pop(name)
    rest = GoodFiles(good, ((each.name, each.size) for group in sets.values() for each in group.values()))
    minor = [group for group in sets.values() if rest.is_minor(list(group.values()))]
    # A repair may yet give a main file that is not whole so far.
    promised = GoodFiles([*good, *(member for each in suspects.values() for member in each.members)], ())
    for group in (*sets.values(), *({stored: each} for stored, each in suspects.items())):
        minor += [group] if promised.is_extra(list(group.values())) else []
    entries = (entry for volume in volumes.values() for entry in volume.entries)
    return JunkFiles(
        strays=frozenset(suspects if rest.can_spare(suspects.values()) else ()),
        minor=frozenset(stored for group in minor for stored in group),
        copies={stored: group for group in copies.values() if len(group) > 1 for stored in group},
        packed_sizes=frozenset(entry.size for entry in entries if not is_volume_name(entry.name)),
    )


def _whole_members(volumes: Mapping[str, RarVolume]) -> set[NameAndSize]:
    """Return the members that have a volume for every number from their start to their end."""
    shares: dict[NameAndSize, dict[int, RarEntry]] = defaultdict(dict)
    for volume in volumes.values():
        for entry in volume.entries if volume.is_read else ():
            if not entry.is_folder:
                shares[entry.name, entry.size].setdefault(volume.number or 0, entry)
    return {member for member, found in shares.items() if _has_both_ends(found)}


def _has_both_ends(shares: Mapping[int, RarEntry]) -> bool:
    number = min(shares)
    if shares[number].continued:
        return False
    while number in shares and shares[number].continues:
        number += 1
    return number in shares


def _looks_whole(pieces: list[ExpectedFile]) -> bool:
    """Whether a split file, or an archive that is not RAR, seems complete. Only unpacking can be sure."""
    if any(filenames.extension(piece.name) == ".rar" and not piece.signature for piece in pieces):
        return False
    is_numbered = [piece.name != filenames.without_split_number(piece.name) for piece in pieces]
    return len(pieces) > 1 if all(is_numbered) else any(piece.signature for piece in pieces)


def rar_sets(names: Mapping[str, str], volumes: Mapping[str, RarVolume]) -> set[frozenset[str]]:
    """Group RAR volumes into sets: those that share a member, or whose names differ only in a number."""
    ties: dict[object, list[str]] = defaultdict(list)
    for stored, volume in volumes.items():
        ties[archive_set_name(names[stored]) if volume.is_part else (stored,)].append(stored)
        for entry in volume.entries:
            if entry.continued or entry.continues:
                ties[entry.name, entry.size].append(stored)
    groups = {stored: frozenset([stored]) for stored in volumes}
    for tied in ties.values():
        if len(apart := {groups[stored] for stored in tied}) > 1:
            merged = frozenset[str]().union(*apart)
            groups.update(dict.fromkeys(merged, merged))
    return set(groups.values())
