"""RAR sets, through unrar. Headers group and order the volumes; their names only break ties."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

from nooklet.runtime import tools
from nooklet.runtime.faults import ConfigurationFault, ContentFault
from nooklet.usenet.finishing import archives
from nooklet.usenet.finishing.archives import Broken, BrokenArchive, Entry, Keyring, WrongPassword
from nooklet.usenet.finishing.bench import lend
from nooklet.usenet.finishing.items import Item
from nooklet.usenet.passwords import PasswordFault
from nooklet.usenet.strays import Suspect

_NOT_FILES = ("Service", "NTFS alternate data stream")
_MOST_SWAPS = 6  # each unpacks the set again
_VOLUME_SUFFIX = re.compile(r"(?i)(?:\.part(\d{1,9}))?\.rar\Z|\.([r-z]\d\d|\d{3})\Z")


class Volume(NamedTuple):
    item: Item
    is_rar5: bool
    is_alone: bool  # a whole archive
    number: int | None  # from 1; the oldest archives record none
    carried_in: Entry | None  # the entry that began in an earlier volume
    entries: list[Entry]  # those that begin here
    carried_out: Entry | None
    checksums: tuple[str, ...]
    crcs: list[int | None]  # of each entry that ends here
    fault: ContentFault | None = None  # its headers could be read only so far

    @property
    def stem(self) -> str:
        return _VOLUME_SUFFIX.sub("", self.item.name).casefold()


@dataclass
class RarSet:
    unrar: Path
    chain: list[Volume]
    copies: list[tuple[int, Volume]] = field(default_factory=list)  # each with its place in the chain

    @property
    def files(self) -> list[Item]:
        return [volume.item for volume in self.chain] + [volume.item for _, volume in self.copies]

    def variants(self) -> Iterator["RarSet"]:
        yield self
        swaps = [[copy] for copy in self.copies[:_MOST_SWAPS]] + [self.copies] * (len(self.copies) > 1)
        for swap in map(dict, swaps):
            yield RarSet(self.unrar, [swap.get(place, volume) for place, volume in enumerate(self.chain)])

    @property
    def volumes(self) -> dict[str, Item]:
        # Both of RAR's naming schemes count upward from an extension made of digits.
        return {f"set.{number:05}": volume.item for number, volume in enumerate(self.chain, 1)}

    def entries(self, bench: Path, password: str) -> list[Entry]:
        """An entry's CRC stands in the volume where it ends."""
        entries: list[Entry] = []
        for volume in self.chain:
            crcs = iter(volume.crcs)
            if volume.carried_in and entries:
                entries[-1] = entries[-1]._replace(crc=next(crcs))
            entries += [entry._replace(crc=crc) for entry, crc in zip(volume.entries, crcs, strict=False)]
        return entries

    def pour(self, bench: Path, password: str, on_output: Callable[[bytes], None]) -> None:
        arguments = ["p", "-idq", *_switches(password), "set.00001"]
        ended = tools.run(self.unrar, arguments, folder=bench, on_output=on_output, answer=password)
        _check(self.unrar, ended, self.chain[0].item, is_rar5=self.chain[0].is_rar5)


def find_sets(staging: Path, items: list[Item], keyring: Keyring, broken: list[Broken]) -> list[RarSet]:
    """The whole sets among these volumes. The rest is added to `broken`."""
    unrar, volumes = tools.require(tools.UNRAR), []
    loans = {f"{number}.rar": item for number, item in enumerate(items)}
    sizes = {item: item.size for item in items}
    with lend(staging, {name: item.path for name, item in loans.items()}) as bench:
        for name, item in loans.items():
            try:
                volumes.append(keyring.unlock(item, partial(_read_volume, unrar, bench / name, item)))
            except (BrokenArchive, PasswordFault) as fault:
                broken.append(Broken([Suspect(item.name, sizes[item])], fault))
    broken += [_broken([volume], volume.fault) for volume in volumes if volume.fault]
    return _sets(unrar, [volume for volume in volumes if not volume.fault], broken)


def _switches(password: str) -> list[str]:
    # A bare -p asks once, on standard input.
    return ["-cfg-", "-c-", "-p" if password else "-p-"]


def _read_volume(unrar: Path, path: Path, item: Item, password: str) -> Volume:
    ended, listing = archives.list_with(
        unrar, ["lta", *_switches(password), path.name], path.parent, password
    )
    if "UNRAR" not in listing[:100]:
        raise ConfigurationFault(f"{unrar} is not RARLAB's unrar: install Debian's package unrar instead.")
    records = list(archives.records(listing, ": "))
    details = next((record["Details"] for record in records if "Details" in record), "")
    is_rar5 = details.startswith("RAR 5")
    fault = None if details else archives.unreadable(item)
    try:
        _check(unrar, ended, item, is_rar5=is_rar5)
    except BrokenArchive as error:
        fault = error
    # RAR5 keeps the number in its first header, and RAR4 in its last.
    number = re.search(r"volume (\d+)", details if is_rar5 else listing.rpartition("Service: EOF")[2])
    files = [record for record in records if "Name" in record and record.get("Type") not in _NOT_FILES]
    entries = [_entry(record, item) for record in files]
    carries_in = bool(files) and files[0].get("Ratio") in ("<->", "<--")
    carries_out = bool(files) and files[-1].get("Ratio") in ("<->", "-->")
    return Volume(
        item,
        is_rar5,
        is_alone="volume" not in details,
        number=int(number[1]) if number else None,
        carried_in=entries[0] if carries_in else None,
        entries=entries[1:] if carries_in else entries,
        carried_out=entries[-1] if carries_out else None,
        checksums=tuple(
            value for file in files for key, value in file.items() if re.search("CRC|BLAKE", key)
        ),
        crcs=[archives.crc_in(file.get("CRC32", "")) for file in files],
        fault=fault,
    )


def _entry(record: dict[str, str], item: Item) -> Entry:
    kind = record.get("Type")
    is_special = kind not in ("File", "Directory") or archives.has_special_mode(record.get("Attributes", ""))
    return Entry(record["Name"], archives.size_of(record, item), kind == "Directory", is_special)


def _sets(unrar: Path, volumes: list[Volume], broken: list[Broken]) -> list[RarSet]:
    sets: list[RarSet] = []
    places: dict[object, tuple[RarSet, int]] = {}
    namesakes = Counter(volume.stem for volume in volumes)
    for volume in sorted(
        volumes, key=lambda each: (each.number or 0, -namesakes[each.stem], _position(each))
    ):
        slot = (volume.item.folder, volume.number, volume.carried_in)
        content = (*slot, *volume.entries, volume.checksums)
        fitting = [each for each in sets if _follows(each.chain, volume)] if volume.number != 1 else []
        is_first = volume.is_alone or volume.number == 1
        original = places.get(content) if volume.checksums else None
        if not original and not fitting and volume.number and volume.carried_in:
            original = places.get(slot)
        if original:
            original[0].copies.append((original[1], volume))
            continue
        if fitting and not is_first:
            (found := max(fitting, key=lambda each: _likeness(volume, each.chain))).chain.append(volume)
        elif is_first or (volume.number is None and not volume.carried_in):
            sets.append(found := RarSet(unrar, [volume]))
        else:
            broken.append(_broken([volume], archives.missing_volume(volume.item)))
            continue
        places[content] = places[slot] = found, len(found.chain) - 1
    for each in sets:
        if each.chain[-1].carried_out:
            broken.append(_broken(each.chain, archives.missing_volume(each.chain[0].item)))
    return [each for each in sets if not each.chain[-1].carried_out]


def _broken(volumes: list[Volume], fault: ContentFault) -> Broken:
    entries = [entry for each in volumes for entry in (each.carried_in, *each.entries) if entry]
    return Broken.of((each.item for each in volumes), fault, entries, is_part=not volumes[0].is_alone)


def _position(volume: Volume) -> tuple[int, int, str, str]:
    suffix = _VOLUME_SUFFIX.search(volume.item.name)
    part, old_style = suffix.groups("") if suffix else ("", "")
    return volume.number or 0, int(part or 0), old_style.lower(), volume.item.name


def _follows(chain: list[Volume], volume: Volume) -> bool:
    last = chain[-1]
    if last.is_alone or last.carried_out != volume.carried_in:
        return False
    return volume.number == len(chain) + 1 if volume.number else last.stem == volume.stem


def _likeness(volume: Volume, chain: list[Volume]) -> tuple[bool, bool]:
    is_full = chain[-1].item.size >= max(chain[0].item.size, volume.item.size)
    return chain[-1].stem == volume.stem, is_full


def _check(unrar: Path, ended: tools.Exit, item: Item, *, is_rar5: bool) -> None:
    # RAR4 has no check on the password, so a wrong one looks like corruption.
    doubted = not is_rar5 and re.search("wrong password|incorrect password", ended.errors)
    if ended.code == 11 or doubted:
        raise WrongPassword
    if ended.code == 0:
        return
    if "cannot find volume" in ended.errors:
        raise archives.missing_volume(item)
    if ended.code == 3 and "unexpected end" not in ended.errors:
        raise archives.corrupt(item)
    if ended.code == 10 and "cannot open" not in ended.errors:
        return  # it holds no files
    if ended.code in (1, 2, 3, 13):
        raise archives.unreadable(item)
    raise archives.tool_failure(unrar, ended)
