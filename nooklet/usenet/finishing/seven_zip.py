"""ZIP and 7z archives, whole or split, through 7zz."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from nooklet.runtime import tools
from nooklet.usenet.finishing import archives
from nooklet.usenet.finishing.archives import Entry, WrongPassword
from nooklet.usenet.finishing.items import Item


@dataclass
class SevenZipSet:
    program: Path
    format: str  # always given, so that none of 7-Zip's many other parsers sees the file
    volumes: dict[str, Item]  # the one to open comes first

    @staticmethod
    def whole(kind: str, item: Item) -> "SevenZipSet":
        return SevenZipSet(tools.require(tools.SEVEN_ZIP), kind[1:], {f"set{kind}": item})

    @staticmethod
    def split(kind: str, pieces: list[Item]) -> "SevenZipSet":
        """One archive cut into .001, .002 and so on."""
        volumes = {f"set{kind}.{number:03}": piece for number, piece in enumerate(pieces, 1)}
        return SevenZipSet(tools.require(tools.SEVEN_ZIP), f"{kind[1:]}.split", volumes)

    @staticmethod
    def spanned(pieces: list[Item], last: Item) -> "SevenZipSet":
        """ZIP's own volumes: .z01, .z02 and so on, then .zip."""
        volumes = {f"set.z{number:02}": piece for number, piece in enumerate(pieces, 1)}
        return SevenZipSet(tools.require(tools.SEVEN_ZIP), "zip", {"set.zip": last} | volumes)

    @property
    def files(self) -> list[Item]:
        return list(self.volumes.values())

    def variants(self) -> Iterator["SevenZipSet"]:
        yield self

    def entries(self, bench: Path, password: str) -> list[Entry]:
        # Without -ba, since that would also hide why an archive cannot be opened.
        ended, listing = archives.list_with(self.program, ["l", "-slt", *self._target], bench, password)
        about, _, files = listing.partition("\n----------\n")
        self._check(ended._replace(errors=ended.errors + about.lower()), listing=True)
        return [self._entry(record) for record in archives.records(files, " = ") if "Path" in record]

    def pour(self, bench: Path, password: str, on_output: Callable[[bytes], None]) -> None:
        arguments = ["x", "-so", *self._target]
        ended = tools.run(self.program, arguments, folder=bench, on_output=on_output, answer=password)
        self._check(ended, listing=False)

    @property
    def _target(self) -> list[str]:
        return [f"-t{self.format}", "-sccUTF-8", next(iter(self.volumes))]

    @property
    def _first(self) -> Item:
        return next(iter(self.volumes.values()))

    def _entry(self, record: dict[str, str]) -> Entry:
        attributes = record.get("Attributes", "")
        is_folder = record.get("Folder") == "+" or "D" in attributes.partition(" ")[0]
        is_link = any(record.get(key) for key in ("Symbolic Link", "Hard Link"))
        is_special = is_link or archives.has_special_mode(attributes)
        size, crc = archives.size_of(record, self._first), archives.crc_in(record.get("CRC", ""))
        return Entry(record["Path"], size, is_folder, is_special, crc)

    def _check(self, ended: tools.Exit, *, listing: bool) -> None:
        if ended.code == 0:
            return
        is_cut = "unexpected end" in ended.errors
        if "missing volume" in ended.errors or (is_cut and self.format.endswith(".split")):
            raise archives.missing_volume(self._first)
        if "wrong password" in ended.errors:
            raise WrongPassword
        if ended.code not in (1, 2):
            raise archives.tool_failure(self.program, ended)
        raise archives.unreadable(self._first) if listing or is_cut else archives.corrupt(self._first)
