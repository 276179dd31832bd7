"""Replaces archives and split files with what they hold, layer by layer."""

import itertools
import shutil
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

from nooklet.runtime import durable
from nooklet.runtime.faults import ContentFault, InfrastructureFault
from nooklet.runtime.tools import READ_BYTES
from nooklet.usenet.filenames import extension, safe_name, split_extension
from nooklet.usenet.finishing import rar, splits
from nooklet.usenet.finishing.archives import Archive, Broken, BrokenArchive, Entry, Keyring
from nooklet.usenet.finishing.bench import lend
from nooklet.usenet.finishing.items import Item
from nooklet.usenet.finishing.members import Cutter, vet
from nooklet.usenet.finishing.seven_zip import SevenZipSet
from nooklet.usenet.passwords import PasswordFault
from nooklet.usenet.placement.leftovers import archive_kind
from nooklet.usenet.strays import GoodFiles, NameAndSize, Suspect, left_out

UNPACKED = "unpacked"

# The limits count every layer together.
MAX_DEPTH = 3
MAX_FILES = 20_000
MAX_GROWTH = 100  # times the fetched bytes, on top of the allowance
ALLOWANCE_BYTES = 1024**3


class Unpacker:
    """Writes only to the UNPACKED folder, and leaves the fetched files as they are."""

    def __init__(
        self, staging: Path, passwords: Sequence[str], on_progress: Callable[[float | None], None]
    ) -> None:
        self._staging = staging
        self._folder = staging / UNPACKED
        self._keyring = Keyring([password for password in dict.fromkeys(passwords) if password])
        self._on_progress = on_progress
        self._paths = (self._folder / str(number) for number in itertools.count())
        self._files_left = MAX_FILES
        self._bytes_left = ALLOWANCE_BYTES
        self._broken: list[Broken] = []
        self._spent: list[NameAndSize] = []  # the volumes that were unpacked
        self._lone_pieces: list[Item] = []
        self.warnings: list[str] = []

    def unpack(
        self, items: list[Item], members: list[Item], broken: list[Broken], placed: list[NameAndSize]
    ) -> list[Item]:
        """`members` have come out of the `placed` volumes already, by the plan, but for the `broken` ones.

        What cannot be unpacked is left out with a warning if it is junk, and otherwise fails the release.
        """
        self._bytes_left += MAX_GROWTH * sum(item.size for item in items + members)
        self._broken, self._spent = list(broken), list(placed)
        payload = self._unpack_layers(items, members)
        good = GoodFiles(((item.name, item.size) for item in payload), self._spent)
        suspects = [suspect for each in self._broken for suspect in each.suspects]
        if suspects and not good.can_spare(suspects):
            raise max(self._broken, key=lambda each: sum(suspect.size for suspect in each.suspects)).fault
        for each in self._broken:
            self._warn(each.suspects[0].name, str(each.fault))
        if good.can_spare(Suspect(piece.name, piece.size) for piece in self._lone_pieces):
            for piece in self._lone_pieces:
                self._warn(piece.name, "It is the only piece of a split file.")
        else:
            payload += [self._join([piece], split_extension(piece.name)[0]) for piece in self._lone_pieces]
        if self._folder.exists():
            durable.sync(self._folder)
        return payload

    def _unpack_layers(self, items: list[Item], members: list[Item]) -> list[Item]:
        payload: list[Item] = []
        for depth in itertools.count(1):
            archives, plain = self._sort(items)
            payload += plain
            if not archives and not members:
                break
            if depth > MAX_DEPTH:
                raise ContentFault(f"This download nests archives more than {MAX_DEPTH} deep.")
            items, members = [*members, *(each for archive in archives for each in self._open(archive))], []
        return payload

    def _sort(self, items: list[Item]) -> tuple[list[Archive], list[Item]]:
        """Tell the archives from the rest, joining plain split files on the way."""
        spanned, items = splits.find_spanned_zips(items, self._broken)
        archives: list[Archive] = [SevenZipSet.spanned(pieces[:-1], pieces[-1]) for pieces in spanned]
        found, items = splits.find_splits(items, self._broken)
        for pieces in found:
            name = split_extension(pieces[0].name)[0]
            if (kind := _archive_kind(Item(pieces[0].path, name))) in (".7z", ".zip"):
                archives.append(SevenZipSet.split(kind, pieces))
            elif len(pieces) == 1 and not kind:
                self._lone_pieces += pieces
            else:
                items.append(self._join(pieces, name))
        kinds = {item: _archive_kind(item) for item in items}
        archives += [SevenZipSet.whole(kind, item) for item, kind in kinds.items() if kind in (".7z", ".zip")]
        if volumes := [item for item in items if kinds[item] == ".rar"]:
            self._on_progress(None)
            archives += rar.find_sets(self._staging, volumes, self._keyring, self._broken)
            items = [item for item in items if extension(item.name) != ".rev"]  # RAR's recovery volumes
        return archives, [item for item in items if not kinds[item]]

    def _open(self, archive: Archive) -> list[Item]:
        """What it holds. Nothing if it is broken, which is noted."""
        failures: list[Broken] = []
        for variant in archive.variants():
            volumes, entries = list(variant.volumes.values()), list[Entry]()
            try:
                items = self._extract(variant, entries)
            except (BrokenArchive, PasswordFault) as fault:
                failures.append(Broken.of(volumes, fault, entries))
                continue
            for copy in sorted(set(archive.files).difference(volumes)):
                self._warn(copy.name, "It is a second copy of a volume.")
            if not items:
                self._warn(volumes[0].name, "It holds no files.")
            self._spent += [(volume.name, volume.size) for volume in volumes]
            self._release(volumes)
            return items
        self._broken.append(failures[0])
        return []

    def _extract(self, archive: Archive, entries: list[Entry]) -> list[Item]:
        """`entries` is filled as soon as they are listed."""
        self._on_progress(None)
        first = next(iter(archive.volumes.values()))
        with lend(self._staging, {name: item.path for name, item in archive.volumes.items()}) as bench:
            entries += self._keyring.unlock(first, partial(archive.entries, bench))
            vet(entries, first)
            files = dict(zip(self._paths, (entry for entry in entries if not entry.is_folder), strict=False))
            sizes = {path: entry.size for path, entry in files.items()}
            self._reserve(len(entries), sum(sizes.values()), first)

            def pour(password: str) -> None:
                with closing(Cutter(sizes, first, self._on_progress)) as cutter:
                    archive.pour(bench, password, cutter.write)
                    cutter.finish()

            try:
                self._keyring.unlock(first, pour)
            except ContentFault:
                for path in files:
                    path.unlink(missing_ok=True)
                raise
        return [
            Item(path, first.folder + entry.name.replace("\\", "/"), entry.crc, first.name)
            for path, entry in files.items()
        ]

    def _warn(self, name: str, why: str) -> None:
        self.warnings.append(left_out(safe_name(name.rpartition("/")[2]), why))

    def _join(self, pieces: list[Item], name: str) -> Item:
        joined = Item(next(self._paths), name)
        size = sum(piece.size for piece in pieces)
        self._reserve(1, size, joined)
        with closing(Cutter({joined.path: size}, joined, self._on_progress)) as cutter:
            for piece in pieces:
                with piece.path.open("rb") as file:
                    while data := file.read(READ_BYTES):
                        cutter.write(data)
            cutter.finish()
        self._release(pieces)
        return joined

    def _reserve(self, count: int, size: int, origin: Item) -> None:
        self._files_left -= count
        self._bytes_left -= size
        if self._files_left < 0:
            raise ContentFault(f"This download would unpack to more than {MAX_FILES:,} files.")
        if self._bytes_left < 0:
            raise ContentFault(f"{origin.label} would unpack to over {MAX_GROWTH} times the download's size.")
        durable.make_folders(self._folder)
        if size > shutil.disk_usage(self._folder).free:
            raise InfrastructureFault(f"The disk has no room to unpack {origin.label}.")

    def _release(self, spent: list[Item]) -> None:
        for item in spent:
            if item.path.parent == self._folder:
                item.path.unlink()


def _archive_kind(item: Item) -> str:
    return archive_kind(item.name, item.signature())
