"""What RAR, ZIP and 7z have in common: entries, passwords, and the ways in which they fail."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol, TypeVar

from nooklet.runtime import tools
from nooklet.runtime.faults import ContentFault, InfrastructureFault
from nooklet.usenet.finishing.items import Item
from nooklet.usenet.passwords import PasswordFault
from nooklet.usenet.strays import Suspect

MAX_LISTING_BYTES = 32 * 1024 * 1024

T = TypeVar("T")


class Entry(NamedTuple):
    name: str
    size: int
    is_folder: bool
    is_special: bool  # a link, a device or a pipe
    crc: int | None = None  # if the headers give it plainly


class Archive(Protocol):
    @property
    def volumes(self) -> dict[str, Item]:
        """Its files in order, each under the name that the tool expects."""

    @property
    def files(self) -> list[Item]:
        """Its volumes, and every other copy of them."""

    def variants(self) -> Iterator["Archive"]:
        """Itself, and then itself with other copies of its volumes, in case it proves corrupt."""

    def entries(self, bench: Path, password: str) -> list[Entry]: ...

    def pour(self, bench: Path, password: str, on_output: Callable[[bytes], None]) -> None:
        """Send the bytes of every entry, end to end in the order listed."""


class BrokenArchive(ContentFault):
    """An archive is corrupt, unreadable or lacks a volume. That fails the release unless it is junk."""


class Broken(NamedTuple):
    """Files that could not be unpacked, and why."""

    suspects: list[Suspect]
    fault: ContentFault

    @staticmethod
    def of(
        items: Iterable[Item], fault: ContentFault, entries: Iterable[Entry] = (), *, is_part: bool = False
    ) -> "Broken":
        members = frozenset((entry.name, entry.size) for entry in entries if not entry.is_folder)
        return Broken([Suspect(item.name, item.size, members, is_part) for item in items], fault)


class WrongPassword(Exception):
    pass


@dataclass
class Keyring:
    passwords: list[str]

    def unlock(self, item: Item, attempt: Callable[[str], T]) -> T:
        """Try each password in order, beginning with the last one that worked."""
        for password in self.passwords or [""]:
            try:
                result = attempt(password)
            except WrongPassword:
                continue
            self.passwords.sort(key=lambda other: other != password)
            return result
        raise PasswordFault(item.label, any_given=bool(self.passwords))


def list_with(program: Path, arguments: Sequence[str], bench: Path, password: str) -> tuple[tools.Exit, str]:
    listing = bytearray()

    def keep(data: bytes) -> None:
        listing.extend(data)
        if len(listing) > MAX_LISTING_BYTES:
            raise ContentFault("An archive in this download lists too many files to be unpacked.")

    ended = tools.run(program, arguments, folder=bench, on_output=keep, answer=password)
    return ended, listing.decode(errors="surrogateescape")


def records(listing: str, separator: str) -> Iterator[dict[str, str]]:
    """Read paragraphs of lines that each hold a key, the separator and a value."""
    for paragraph in listing.split("\n\n"):
        lines = (line.partition(separator) for line in reversed(paragraph.split("\n")))
        yield {key.strip(): value for key, _, value in lines}


def has_special_mode(attributes: str) -> bool:
    return bool(re.search(r"[bclps][-rwxsStT]{9}", attributes))


def size_of(record: dict[str, str], item: Item) -> int:
    size = record.get("Size") or "0"
    if not re.fullmatch(r"[0-9]{1,20}", size):
        raise unreadable(item)
    return int(size)


def crc_in(text: str) -> int | None:
    return int(text, 16) if re.fullmatch(r"[0-9A-F]{8}", text) else None


def missing_volume(item: Item) -> ContentFault:
    return BrokenArchive(f"A volume that belongs with {item.label} is missing.")


def corrupt(item: Item) -> ContentFault:
    return BrokenArchive(f"The archive {item.label} is corrupt: its contents fail their CRC check.")


def unreadable(item: Item) -> ContentFault:
    return BrokenArchive(f"The archive {item.label} is cut short, or its headers cannot be read.")


def tool_failure(program: Path, ended: tools.Exit) -> InfrastructureFault:
    reason = "ran out of memory" if ended.code == 8 else "failed"
    return InfrastructureFault(f"{program.name} {reason} while unpacking (exit code {ended.code}).")
