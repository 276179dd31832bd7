"""Lists and extracts archives with outside programs: RAR with unrar, and the other formats with 7zz.

`RarSet` and `SevenZipSet` both implement `ArchiveSet`. The formats are listed in `usenet/file_formats.py`.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple, Protocol, TypeVar

from nooklet.runtime import programs
from nooklet.runtime.faults import ConfigurationFault, ContentFault, InfrastructureFault
from nooklet.runtime.programs import ProgramExit
from nooklet.usenet.content_checks import PasswordFault
from nooklet.usenet.file_formats import SEVEN_ZIP_TYPES
from nooklet.usenet.placement.junk import SuspectFile
from nooklet.usenet.postprocessing.staged_files import StagedFile, lend_to_tool

_MAX_LISTING_BYTES = 32 * 1024 * 1024

_T = TypeVar("_T")

_NOT_FILES = ("Service", "NTFS alternate data stream")
_MAX_SWAPS = 6  # each unpacks the set again
_VOLUME_SUFFIX = re.compile(r"(?i)(?:\.part(\d{1,9}))?\.rar\Z|\.([r-z]\d\d|\d{3})\Z")


class ArchiveEntry(NamedTuple):
    """A file or folder, as an archive's listing shows it."""

    name: str
    size: int
    is_folder: bool
    is_special: bool  # a link, a device or a pipe
    crc: int | None = None  # if the headers give it plainly


class ArchiveSet(Protocol):
    """One archive with all its volumes, and the program that reads it."""

    @property
    def volumes(self) -> dict[str, StagedFile]:
        """The archive's files in order, each under the name that the tool expects."""

    @property
    def files(self) -> list[StagedFile]:
        """The archive's volumes, and every other copy of them."""

    def variants(self) -> Iterator["ArchiveSet"]:
        """Yield this set, and then the same with other copies of its volumes, in case it proves corrupt."""

    def entries(self, folder: Path, password: str) -> list[ArchiveEntry]: ...

    def extract(self, folder: Path, password: str, on_output: Callable[[bytes], None]) -> None:
        """Send the bytes of every entry, end to end in the order listed."""


class BrokenArchive(ContentFault):
    """An archive is corrupt, unreadable or lacks a volume. That fails the release unless it is junk."""


class UnpackFailure(NamedTuple):
    """Files that could not be unpacked, and why."""

    suspects: list[SuspectFile]
    fault: ContentFault

    @staticmethod
    def of(
        items: Iterable[StagedFile],
        fault: ContentFault,
        entries: Iterable[ArchiveEntry] = (),
        *,
        is_part: bool = False,
    ) -> "UnpackFailure":
        members = frozenset((entry.name, entry.size) for entry in entries if not entry.is_folder)
        return UnpackFailure([SuspectFile(item.name, item.size, members, is_part) for item in items], fault)


class WrongArchivePassword(Exception):
    """The tool refused one password, so the next is to be tried."""


@dataclass
class PasswordList:
    """The passwords to try on a download's archives."""

    passwords: list[str]

    def unlock(self, item: StagedFile, attempt: Callable[[str], _T]) -> _T:
        """Try each password in order, beginning with the last one that worked."""
        for password in self.passwords or [""]:
            try:
                result = attempt(password)
            except WrongArchivePassword:
                continue
            self.passwords.sort(key=lambda other: other != password)
            return result
        raise PasswordFault(item.label, any_given=bool(self.passwords))


def _run_listing(
    program: Path, arguments: Sequence[str], folder: Path, password: str
) -> tuple[ProgramExit, str]:
    listing = bytearray()

    def keep(data: bytes) -> None:
        listing.extend(data)
        if len(listing) > _MAX_LISTING_BYTES:
            raise ContentFault("An archive in this download lists too many files to be unpacked.")

    ended = programs.run(program, arguments, folder=folder, on_output=keep, answer=password)
    return ended, listing.decode(errors="surrogateescape")


def parse_listing(listing: str, separator: str) -> Iterator[dict[str, str]]:
    """Read paragraphs of lines that each hold a key, the separator and a value."""
    for paragraph in listing.split("\n\n"):
        lines = (line.partition(separator) for line in reversed(paragraph.split("\n")))
        yield {key.strip(): value for key, _, value in lines}


def has_special_mode(attributes: str) -> bool:
    return bool(re.search(r"[bclps][-rwxsStT]{9}", attributes))


def _listed_size(record: dict[str, str], item: StagedFile) -> int:
    size = record.get("Size") or "0"
    if not re.fullmatch(r"[0-9]{1,20}", size):
        raise _unreadable(item)
    return int(size)


def _listed_crc(text: str) -> int | None:
    return int(text, 16) if re.fullmatch(r"[0-9A-F]{8}", text) else None


def missing_volume(item: StagedFile) -> ContentFault:
    return BrokenArchive(f"A volume that belongs with {item.label} is missing.")


def _corrupt(item: StagedFile) -> ContentFault:
    return BrokenArchive(f"The archive {item.label} is corrupt: its contents fail their CRC check.")


def _unreadable(item: StagedFile) -> ContentFault:
    return BrokenArchive(f"The archive {item.label} is cut short, or its headers cannot be read.")


def _tool_failure(program: Path, ended: ProgramExit) -> InfrastructureFault:
    reason = "ran out of memory" if ended.code == 8 else "failed"
    return InfrastructureFault(f"{program.name} {reason} while unpacking (exit code {ended.code}).")


class _ListedVolume(NamedTuple):
    """One RAR volume, as unrar lists it."""

    item: StagedFile
    is_rar5: bool
    is_alone: bool  # a whole archive
    number: int | None  # from 1; the oldest archives record none
    carried_in: ArchiveEntry | None  # the entry that began in an earlier volume
    entries: list[ArchiveEntry]  # those that begin here
    carried_out: ArchiveEntry | None
    checksums: tuple[str, ...]
    crcs: list[int | None]  # of each entry that ends here
    fault: ContentFault | None = None  # its headers could be read only so far

    @property
    def stem(self) -> str:
        return _VOLUME_SUFFIX.sub("", self.item.name).casefold()


@dataclass
class RarSet:
    """A RAR archive, read with unrar. Headers group and order the volumes; their names only break ties."""

    unrar: Path
    chain: list[_ListedVolume]
    copies: list[tuple[int, _ListedVolume]] = field(default_factory=list)  # each with its place in the chain

    @property
    def files(self) -> list[StagedFile]:
        return [volume.item for volume in self.chain] + [volume.item for _, volume in self.copies]

    def variants(self) -> Iterator["RarSet"]:
        yield self
        swaps = [[copy] for copy in self.copies[:_MAX_SWAPS]] + [self.copies] * (len(self.copies) > 1)
        for swap in map(dict, swaps):
            yield RarSet(self.unrar, [swap.get(place, volume) for place, volume in enumerate(self.chain)])

    @property
    def volumes(self) -> dict[str, StagedFile]:
        # Both of RAR's naming schemes count upward from an extension made of digits.
        return {f"set.{number:05}": volume.item for number, volume in enumerate(self.chain, 1)}

    def entries(self, folder: Path, password: str) -> list[ArchiveEntry]:
        """List the entries of all volumes. An entry's CRC stands in the volume where it ends."""
        entries: list[ArchiveEntry] = []
        for volume in self.chain:
            crcs = iter(volume.crcs)
            if volume.carried_in and entries:
                entries[-1] = entries[-1]._replace(crc=next(crcs))
            entries += [entry._replace(crc=crc) for entry, crc in zip(volume.entries, crcs, strict=False)]
        return entries

    def extract(self, folder: Path, password: str, on_output: Callable[[bytes], None]) -> None:
        arguments = ["p", "-idq", *_unrar_switches(password), "set.00001"]
        ended = programs.run(self.unrar, arguments, folder=folder, on_output=on_output, answer=password)
        _check_unrar(self.unrar, ended, self.chain[0].item, is_rar5=self.chain[0].is_rar5)


def find_rar_sets(
    staging: Path, items: list[StagedFile], passwords: PasswordList, broken: list[UnpackFailure]
) -> list[RarSet]:
    """Return the complete sets among these RAR volumes. The rest is added to `broken`."""
    unrar, volumes = programs.require(programs.UNRAR), []
    lent = {f"{number}.rar": item for number, item in enumerate(items)}
    sizes = {item: item.size for item in items}
    with lend_to_tool(staging, {name: item.path for name, item in lent.items()}) as folder:
        for name, item in lent.items():
            try:
                volumes.append(passwords.unlock(item, partial(_read_volume, unrar, folder / name, item)))
            except (BrokenArchive, PasswordFault) as fault:
                broken.append(UnpackFailure([SuspectFile(item.name, sizes[item])], fault))
    broken += [_broken([volume], volume.fault) for volume in volumes if volume.fault]
    return _group_volumes(unrar, [volume for volume in volumes if not volume.fault], broken)


def _unrar_switches(password: str) -> list[str]:
    # A bare -p asks once, on standard input.
    return ["-cfg-", "-c-", "-p" if password else "-p-"]


def _read_volume(unrar: Path, path: Path, item: StagedFile, password: str) -> _ListedVolume:
    arguments = ["lta", *_unrar_switches(password), path.name]
    ended, listing = _run_listing(unrar, arguments, path.parent, password)
    if "UNRAR" not in listing[:100]:
        raise ConfigurationFault(f"{unrar} is not RARLAB's unrar: install Debian's package unrar instead.")
    records = list(parse_listing(listing, ": "))
    details = next((record["Details"] for record in records if "Details" in record), "")
    is_rar5 = details.startswith("RAR 5")
    fault = None if details else _unreadable(item)
    try:
        _check_unrar(unrar, ended, item, is_rar5=is_rar5)
    except BrokenArchive as error:
        fault = error
    # RAR5 keeps the number in its first header, and RAR4 in its last.
    number = re.search(r"volume (\d+)", details if is_rar5 else listing.rpartition("Service: EOF")[2])
    files = [record for record in records if "Name" in record and record.get("Type") not in _NOT_FILES]
    entries = [_rar_entry(record, item) for record in files]
    carries_in = bool(files) and files[0].get("Ratio") in ("<->", "<--")
    carries_out = bool(files) and files[-1].get("Ratio") in ("<->", "-->")
    return _ListedVolume(
        item,
        is_rar5,
        is_alone="volume" not in details,
        number=int(number[1]) if number else None,
        carried_in=entries[0] if carries_in else None,
        entries=entries[1:] if carries_in else entries,
        carried_out=entries[-1] if carries_out else None,
        checksums=tuple(text for file in files for key, text in file.items() if re.search("CRC|BLAKE", key)),
        crcs=[_listed_crc(file.get("CRC32", "")) for file in files],
        fault=fault,
    )


def _rar_entry(record: dict[str, str], item: StagedFile) -> ArchiveEntry:
    kind = record.get("Type")
    is_special = kind not in ("File", "Directory") or has_special_mode(record.get("Attributes", ""))
    return ArchiveEntry(record["Name"], _listed_size(record, item), kind == "Directory", is_special)


def _group_volumes(unrar: Path, volumes: list[_ListedVolume], broken: list[UnpackFailure]) -> list[RarSet]:
    sets: list[RarSet] = []
    places: dict[object, tuple[RarSet, int]] = {}
    stems = Counter(volume.stem for volume in volumes)
    for volume in sorted(volumes, key=lambda each: (each.number or 0, -stems[each.stem], _position(each))):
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
            (found := max(fitting, key=lambda each: _similarity(volume, each.chain))).chain.append(volume)
        elif is_first or (volume.number is None and not volume.carried_in):
            sets.append(found := RarSet(unrar, [volume]))
        else:
            broken.append(_broken([volume], missing_volume(volume.item)))
            continue
        places[content] = places[slot] = found, len(found.chain) - 1
    for each in sets:
        if each.chain[-1].carried_out:
            broken.append(_broken(each.chain, missing_volume(each.chain[0].item)))
    return [each for each in sets if not each.chain[-1].carried_out]


def _broken(volumes: list[_ListedVolume], fault: ContentFault) -> UnpackFailure:
    entries = [entry for each in volumes for entry in (each.carried_in, *each.entries) if entry]
    return UnpackFailure.of((each.item for each in volumes), fault, entries, is_part=not volumes[0].is_alone)


def _position(volume: _ListedVolume) -> tuple[int, int, str, str]:
    suffix = _VOLUME_SUFFIX.search(volume.item.name)
    part, old_style = suffix.groups("") if suffix else ("", "")
    return volume.number or 0, int(part or 0), old_style.lower(), volume.item.name


def _follows(chain: list[_ListedVolume], volume: _ListedVolume) -> bool:
    last = chain[-1]
    if last.is_alone or last.carried_out != volume.carried_in:
        return False
    return volume.number == len(chain) + 1 if volume.number else last.stem == volume.stem


def _similarity(volume: _ListedVolume, chain: list[_ListedVolume]) -> tuple[bool, bool]:
    is_full = chain[-1].item.size >= max(chain[0].item.size, volume.item.size)
    return chain[-1].stem == volume.stem, is_full


def _check_unrar(unrar: Path, ended: ProgramExit, item: StagedFile, *, is_rar5: bool) -> None:
    # RAR4 has no check on the password, so a wrong one looks like corruption.
    doubted = not is_rar5 and re.search("wrong password|incorrect password", ended.errors)
    if ended.code == 11 or doubted:
        raise WrongArchivePassword
    if ended.code == 0:
        return
    if "cannot find volume" in ended.errors:
        raise missing_volume(item)
    if ended.code == 3 and "unexpected end" not in ended.errors:
        raise _corrupt(item)
    if ended.code == 10 and "cannot open" not in ended.errors:
        return  # it holds no files
    if ended.code in (1, 2, 3, 13):
        raise _unreadable(item)
    raise _tool_failure(unrar, ended)


@dataclass
class SevenZipSet:
    """An archive that is read with 7zz, such as a ZIP or a 7z, whole or split."""

    format: str  # always given, so that none of 7-Zip's many other parsers sees the file
    volumes: dict[str, StagedFile]  # the one to open comes first
    program: Path = field(default_factory=lambda: programs.require(programs.SEVEN_ZIP))

    @staticmethod
    def split(kind: str, pieces: list[StagedFile]) -> "SevenZipSet":
        """One archive cut into .001, .002 and so on."""
        volumes = {f"set{kind}.{number:03}": piece for number, piece in enumerate(pieces, 1)}
        return SevenZipSet(f"{SEVEN_ZIP_TYPES[kind]}.split", volumes)

    @staticmethod
    def spanned(pieces: list[StagedFile], last: StagedFile) -> "SevenZipSet":
        """ZIP's own volumes: .z01, .z02 and so on, then .zip."""
        volumes = {f"set.z{number:02}": piece for number, piece in enumerate(pieces, 1)}
        return SevenZipSet("zip", {"set.zip": last} | volumes)

    @property
    def files(self) -> list[StagedFile]:
        return list(self.volumes.values())

    def variants(self) -> Iterator["SevenZipSet"]:
        yield self

    def entries(self, folder: Path, password: str) -> list[ArchiveEntry]:
        # Without -ba, since that would also hide why an archive cannot be opened.
        ended, listing = _run_listing(self.program, ["l", "-slt", *self._target], folder, password)
        about, _, files = listing.partition("\n----------\n")
        self._check(ended._replace(stderr=ended.stderr + about), listing=True)
        return [self._entry(record) for record in parse_listing(files, " = ") if "Path" in record]

    def extract(self, folder: Path, password: str, on_output: Callable[[bytes], None]) -> None:
        arguments = ["x", "-so", *self._target]
        ended = programs.run(self.program, arguments, folder=folder, on_output=on_output, answer=password)
        self._check(ended, listing=False)

    @property
    def _target(self) -> list[str]:
        return [f"-t{self.format}", "-sccUTF-8", next(iter(self.volumes))]

    @property
    def _first(self) -> StagedFile:
        return next(iter(self.volumes.values()))

    def _entry(self, record: dict[str, str]) -> ArchiveEntry:
        attributes = record.get("Attributes", "")
        is_folder = record.get("Folder") == "+" or "D" in attributes.partition(" ")[0]
        is_link = any(record.get(key) for key in ("Symbolic Link", "Hard Link"))
        is_special = is_link or has_special_mode(attributes)
        size, crc = _listed_size(record, self._first), _listed_crc(record.get("CRC", ""))
        return ArchiveEntry(record["Path"], size, is_folder, is_special, crc)

    def _check(self, ended: ProgramExit, *, listing: bool) -> None:
        if ended.code == 0:
            return
        is_cut = "unexpected end" in ended.errors
        if "missing volume" in ended.errors or (is_cut and self.format.endswith(".split")):
            raise missing_volume(self._first)
        if "wrong password" in ended.errors:
            raise WrongArchivePassword
        if ended.code not in (1, 2):
            raise _tool_failure(self.program, ended)
        raise _unreadable(self._first) if listing or is_cut else _corrupt(self._first)
