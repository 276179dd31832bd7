"""Replaces archives and split files with what they hold, layer by layer."""

import itertools
import shutil
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

from nooklet.runtime import durable
from nooklet.runtime.faults import ContentFault, InfrastructureFault
from nooklet.runtime.tools import READ_BYTES
from nooklet.usenet.filenames import extension, split_extension
from nooklet.usenet.finishing import rar, splits
from nooklet.usenet.finishing.archives import Archive, Keyring
from nooklet.usenet.finishing.bench import lend
from nooklet.usenet.finishing.items import Item
from nooklet.usenet.finishing.members import Cutter, vet
from nooklet.usenet.finishing.seven_zip import SevenZipSet
from nooklet.usenet.placement.leftovers import archive_kind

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

    def unpack(self, items: list[Item], members: list[Item]) -> list[Item]:
        """`members` have come out of an archive already, by the placement plan."""
        self._bytes_left += MAX_GROWTH * sum(item.size for item in items + members)
        payload: list[Item] = []
        for depth in itertools.count(1):
            archives, plain = self._sort(items)
            payload += plain
            if not archives and not members:
                break
            if depth > MAX_DEPTH:
                raise ContentFault(f"This download nests archives more than {MAX_DEPTH} deep.")
            items, members = (
                [*members, *(each for archive in archives for each in self._extract(archive))],
                [],
            )
        if self._folder.exists():
            durable.sync(self._folder)
        return payload

    def _sort(self, items: list[Item]) -> tuple[list[Archive], list[Item]]:
        """Tell the archives from the rest, joining plain split files on the way."""
        archives: list[Archive] = []
        spanned = splits.find_spanned_zips(items)
        archives += [SevenZipSet.spanned(pieces, last) for pieces, last in spanned]
        items = _without(items, ([*pieces, last] for pieces, last in spanned))
        found = splits.find_splits(items)
        items = _without(items, found)
        for pieces in found:
            name = split_extension(pieces[0].name)[0]
            if (kind := _archive_kind(Item(pieces[0].path, name))) in (".7z", ".zip"):
                archives.append(SevenZipSet.split(kind, pieces))
            else:
                items.append(self._join(pieces, name))
        kinds = {item: _archive_kind(item) for item in items}
        archives += [SevenZipSet.whole(kind, item) for item, kind in kinds.items() if kind in (".7z", ".zip")]
        if volumes := [item for item in items if kinds[item] == ".rar"]:
            self._on_progress(None)
            archives += rar.find_sets(self._staging, volumes, self._keyring)
            items = [item for item in items if extension(item.name) != ".rev"]  # RAR's recovery volumes
        return archives, [item for item in items if not kinds[item]]

    def _extract(self, archive: Archive) -> list[Item]:
        self._on_progress(None)
        volumes = list(archive.volumes.values())
        with lend(self._staging, {name: item.path for name, item in archive.volumes.items()}) as bench:
            entries = self._keyring.unlock(volumes[0], partial(archive.entries, bench))
            vet(entries, volumes[0])
            files = dict(zip(self._paths, (entry for entry in entries if not entry.is_folder), strict=False))
            sizes = {path: entry.size for path, entry in files.items()}
            self._reserve(len(entries), sum(sizes.values()), volumes[0])

            def pour(password: str) -> None:
                with closing(Cutter(sizes, volumes[0], self._on_progress)) as cutter:
                    archive.pour(bench, password, cutter.write)
                    cutter.finish()

            self._keyring.unlock(volumes[0], pour)
        self._release(volumes)
        return [
            Item(path, volumes[0].folder + entry.name.replace("\\", "/")) for path, entry in files.items()
        ]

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


def _without(items: list[Item], taken: Iterable[list[Item]]) -> list[Item]:
    names = {item.name for group in taken for item in group}
    return [item for item in items if item.name not in names]
