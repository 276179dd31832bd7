"""Finds, from the headers, the posted files that a release could do without. Pure."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from nooklet.usenet import filenames
from nooklet.usenet.placement.leftovers import Outcome
from nooklet.usenet.placement.splits import whole_name
from nooklet.usenet.rar.entries import Entry, Volume
from nooklet.usenet.strays import GoodFiles, NameAndSize, Suspect, is_volume_name, set_name


@dataclass(frozen=True)
class Junk:
    """Posted files are given by their stored names."""

    strays: frozenset[str] = frozenset()  # they belong to no whole set, and the release needs none of them
    minor: frozenset[str] = frozenset()  # extras such as packed subtitles, whole or not
    copies: Mapping[str, list[str]] = field(default_factory=dict)  # of each volume that has some, with itself
    packed_sizes: frozenset[int] = frozenset()  # of what the RAR sets hold

    def can_spare(self, stored: str) -> bool:
        return stored in self.strays or stored in self.minor


def find_junk(files: Mapping[str, Outcome], volumes: Mapping[str, Volume]) -> Junk:
    """`volumes` has the RAR headers of some of the `files`, as far as they could be read."""
    whole = _whole_members(volumes)
    suspects: dict[str, Suspect] = {}
    sets: dict[object, dict[str, Suspect]] = defaultdict(dict)
    copies: dict[object, list[str]] = defaultdict(list)
    good, names = list(whole), {stored: file.name for stored, file in files.items()}
    ties = {stored: group for group in rar_sets(names, volumes) for stored in group}
    for stored, file in files.items():
        volume = volumes.get(stored, Volume())
        members = frozenset((entry.name, entry.size) for entry in volume.entries if not entry.is_folder)
        suspect = Suspect(file.name, file.size, members, volume.is_part)
        if volume.is_read and members and members <= whole:
            sets[ties[stored]][stored] = suspect
            copies[volume.number, members, volume.entries[-1].checksum].append(stored)
        elif stored in volumes:
            suspects[stored] = suspect
        elif is_volume_name(file.name) and not filenames.is_media(file.name):
            sets[set_name(file.name)][stored] = suspect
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
    return Junk(
        strays=frozenset(suspects if rest.can_spare(suspects.values()) else ()),
        minor=frozenset(stored for group in minor for stored in group),
        copies={stored: group for group in copies.values() if len(group) > 1 for stored in group},
        packed_sizes=frozenset(entry.size for entry in entries if not is_volume_name(entry.name)),
    )


def _whole_members(volumes: Mapping[str, Volume]) -> set[NameAndSize]:
    """Those with a volume for every number from their start to their end."""
    links: dict[NameAndSize, dict[int, Entry]] = defaultdict(dict)
    for volume in volumes.values():
        for entry in volume.entries if volume.is_read else ():
            if not entry.is_folder:
                links[entry.name, entry.size].setdefault(volume.number or 0, entry)
    return {member for member, found in links.items() if _has_both_ends(found)}


def _has_both_ends(links: Mapping[int, Entry]) -> bool:
    number = min(links)
    if links[number].continued:
        return False
    while number in links and links[number].continues:
        number += 1
    return number in links


def _looks_whole(pieces: list[Outcome]) -> bool:
    """Of a 7z, a ZIP or a split file. Only the tools can tell for sure."""
    if any(filenames.extension(piece.name) == ".rar" and not piece.signature for piece in pieces):
        return False
    is_numbered = [piece.name != whole_name(piece.name) for piece in pieces]
    return len(pieces) > 1 if all(is_numbered) else any(piece.signature for piece in pieces)


def rar_sets(names: Mapping[str, str], volumes: Mapping[str, Volume]) -> set[frozenset[str]]:
    """Volumes belong together if they share a member, or if only a number tells their names apart."""
    ties: dict[object, list[str]] = defaultdict(list)
    for stored, volume in volumes.items():
        ties[set_name(names[stored]) if volume.is_part else (stored,)].append(stored)
        for entry in volume.entries:
            if entry.continued or entry.continues:
                ties[entry.name, entry.size].append(stored)
    groups = {stored: frozenset([stored]) for stored in volumes}
    for tied in ties.values():
        if len(apart := {groups[stored] for stored in tied}) > 1:
            merged = frozenset[str]().union(*apart)
            groups.update(dict.fromkeys(merged, merged))
    return set(groups.values())
