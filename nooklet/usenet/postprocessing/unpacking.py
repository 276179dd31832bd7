"""Unpacks a download: replaces archives and split files with what they hold, layer by layer."""

import itertools
import os
import shutil
from collections import deque
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import BinaryIO

from nooklet.runtime import durable
from nooklet.runtime.faults import ContentFault, InfrastructureFault
from nooklet.runtime.programs import READ_BYTES
from nooklet.usenet import filenames
from nooklet.usenet.content_checks import PasswordFault
from nooklet.usenet.file_formats import SEVEN_ZIP_TYPES
from nooklet.usenet.placement.junk import GoodFiles, NameAndSize, SuspectFile, left_out_warning
from nooklet.usenet.postprocessing.archives import (
    ArchiveEntry,
    ArchiveSet,
    BrokenArchive,
    PasswordList,
    SevenZipSet,
    UnpackFailure,
    find_rar_sets,
    missing_volume,
)
from nooklet.usenet.postprocessing.staged_files import OnProgress, StagedFile, lend_to_tool

UNPACKED = "unpacked"

# The limits count every layer together.
MAX_DEPTH = 3
MAX_FILES = 20_000
MAX_GROWTH = 100  # times the fetched bytes, on top of the allowance
ALLOWANCE_BYTES = 1024**3

_RunsAndRest = tuple[list[list[StagedFile]], list[StagedFile]]  # runs of numbered pieces, and the other files


class Unpacker:
    """Unpacks one download.

    It writes only to the UNPACKED folder, and leaves the fetched files as they are.
    """

    def __init__(self, staging: Path, passwords: Sequence[str], on_progress: OnProgress) -> None:
        self._staging = staging
        self._folder = staging / UNPACKED
        self._passwords = PasswordList([password for password in dict.fromkeys(passwords) if password])
        self._on_progress = on_progress
        self._paths = (self._folder / str(number) for number in itertools.count())
        self._files_left = MAX_FILES
        self._bytes_left = ALLOWANCE_BYTES
        self._broken: list[UnpackFailure] = []
        self._used_volumes: list[NameAndSize] = []  # the volumes that were unpacked
        self._lone_pieces: list[StagedFile] = []
        self.warnings: list[str] = []

    def unpack(
        self,
        items: list[StagedFile],
        members: list[StagedFile],
        broken: list[UnpackFailure],
        placed: list[NameAndSize],
    ) -> list[StagedFile]:
        """Unpack everything, and return the files that result.

        `members` have come out of the `placed` volumes already, by the plan, but for the `broken` ones.
        What cannot be unpacked is left out with a warning if it is junk, and otherwise fails the release.
        """
        self._bytes_left += MAX_GROWTH * sum(item.size for item in items + members)
        self._broken, self._used_volumes = list(broken), list(placed)
        payload = self._unpack_layers(items, members)
        good = GoodFiles(((item.name, item.size) for item in payload), self._used_volumes)
        suspects = [suspect for each in self._broken for suspect in each.suspects]
        if suspects and not good.can_spare(suspects):
            raise max(self._broken, key=lambda each: sum(suspect.size for suspect in each.suspects)).fault
        for each in self._broken:
            self._warn(each.suspects[0].name, str(each.fault))
        if good.can_spare(SuspectFile(piece.name, piece.size) for piece in self._lone_pieces):
            for piece in self._lone_pieces:
                self._warn(piece.name, "It is the only piece of a split file.")
        else:
            payload += [self._join([piece]) for piece in self._lone_pieces]
        if self._folder.exists():
            durable.sync(self._folder)
        return payload

    def _unpack_layers(self, items: list[StagedFile], members: list[StagedFile]) -> list[StagedFile]:
        payload: list[StagedFile] = []
        for depth in itertools.count(1):
            archives, plain = self._find_archives(items)
            payload += plain
            if not archives and not members:
                break
            if depth > MAX_DEPTH:
                raise ContentFault(f"This download nests archives more than {MAX_DEPTH} deep.")
            items = [*members, *(each for archive in archives for each in self._unpack_archive(archive))]
            members = []
        return payload

    def _find_archives(self, items: list[StagedFile]) -> tuple[list[ArchiveSet], list[StagedFile]]:
        """Tell the archives from the rest, joining plain split files on the way."""
        spanned, items = _find_spanned_zips(items, self._broken)
        archives: list[ArchiveSet] = [SevenZipSet.spanned(pieces[:-1], pieces[-1]) for pieces in spanned]
        found, items = _find_splits(items, self._broken)
        for pieces in found:
            name = filenames.split_extension(pieces[0].name)[0]
            if (kind := _archive_kind(StagedFile(pieces[0].path, name))) in SEVEN_ZIP_TYPES:
                archives.append(SevenZipSet.split(kind, pieces))
            elif len(pieces) == 1 and not kind:
                self._lone_pieces += pieces
            else:
                items.append(self._join(pieces))
        kinds = {item: _archive_kind(item) for item in items}
        whole = {item: kind for item, kind in kinds.items() if kind in SEVEN_ZIP_TYPES}
        archives += [SevenZipSet(SEVEN_ZIP_TYPES[kind], {f"set{kind}": item}) for item, kind in whole.items()]
        if volumes := [item for item in items if kinds[item] == ".rar"]:
            self._on_progress(None)
            archives += find_rar_sets(self._staging, volumes, self._passwords, self._broken)
            # RAR's recovery volumes are not kept.
            items = [item for item in items if filenames.extension(item.name) != ".rev"]
        return archives, [item for item in items if not kinds[item]]

    def _unpack_archive(self, archive: ArchiveSet) -> list[StagedFile]:
        """Return the files in one archive, or none if it is broken, which is noted."""
        failures: list[UnpackFailure] = []
        for variant in archive.variants():
            volumes, entries = list(variant.volumes.values()), list[ArchiveEntry]()
            try:
                items = self._extract(variant, entries)
            except (BrokenArchive, PasswordFault) as fault:
                failures.append(UnpackFailure.of(volumes, fault, entries))
                continue
            for copy in sorted(set(archive.files).difference(volumes)):
                self._warn(copy.name, "It is a second copy of a volume.")
            if not items:
                self._warn(volumes[0].name, "It holds no files.")
            self._used_volumes += [(volume.name, volume.size) for volume in volumes]
            self._delete_intermediate(volumes)
            return items
        self._broken.append(failures[0])
        return []

    def _extract(self, archive: ArchiveSet, entries: list[ArchiveEntry]) -> list[StagedFile]:
        """Extract one variant of an archive. `entries` is filled as soon as they are listed."""
        self._on_progress(None)
        first = next(iter(archive.volumes.values()))
        paths = {name: item.path for name, item in archive.volumes.items()}
        with lend_to_tool(self._staging, paths) as tool_folder:
            entries += self._passwords.unlock(first, partial(archive.entries, tool_folder))
            _check_entries(entries, first)
            files = dict(zip(self._paths, (entry for entry in entries if not entry.is_folder), strict=False))
            sizes = {path: entry.size for path, entry in files.items()}
            self._reserve(len(entries), sum(sizes.values()), first)

            def extract(password: str) -> None:
                with closing(_OutputSplitter(sizes, first, self._on_progress)) as splitter:
                    archive.extract(tool_folder, password, splitter.write)
                    splitter.finish()

            try:
                self._passwords.unlock(first, extract)
            except ContentFault:
                for path in files:
                    path.unlink(missing_ok=True)
                raise
        return [
            StagedFile(path, first.folder + entry.name.replace("\\", "/"), entry.crc, first.name)
            for path, entry in files.items()
        ]

    def _warn(self, name: str, why: str) -> None:
        self.warnings.append(left_out_warning(filenames.display_name(name), why))

    def _join(self, pieces: list[StagedFile]) -> StagedFile:
        joined = StagedFile(next(self._paths), filenames.split_extension(pieces[0].name)[0])
        size = sum(piece.size for piece in pieces)
        self._reserve(1, size, joined)
        with closing(_OutputSplitter({joined.path: size}, joined, self._on_progress)) as splitter:
            for piece in pieces:
                with piece.path.open("rb") as file:
                    while data := file.read(READ_BYTES):
                        splitter.write(data)
            splitter.finish()
        self._delete_intermediate(pieces)
        return joined

    def _reserve(self, count: int, size: int, origin: StagedFile) -> None:
        self._files_left -= count
        self._bytes_left -= size
        if self._files_left < 0:
            raise ContentFault(f"This download would unpack to more than {MAX_FILES:,} files.")
        if self._bytes_left < 0:
            raise ContentFault(f"{origin.label} would unpack to over {MAX_GROWTH} times the download's size.")
        durable.make_folders(self._folder)
        if size > shutil.disk_usage(self._folder).free:
            raise InfrastructureFault(f"The disk has no room to unpack {origin.label}.")

    def _delete_intermediate(self, used: list[StagedFile]) -> None:
        for item in used:
            if item.path.parent == self._folder:
                item.path.unlink()


def _archive_kind(item: StagedFile) -> str:
    return filenames.archive_kind(item.name, item.signature())


def _find_splits(items: list[StagedFile], broken: list[UnpackFailure]) -> _RunsAndRest:
    """Each run of .001, .002 and so on, in order, and the other files. RAR volumes are no pieces."""
    splits, taken = [], set[str]()
    for stem, pieces in _numbered(items, filenames.SPLIT_NUMBER).items():
        # Film.H.264 and Show.101 end in digits too.
        is_named = filenames.is_media(stem) or filenames.extension(stem) in SEVEN_ZIP_TYPES
        if (min(pieces) <= 2 or is_named) and any(piece.signature() != ".rar" for piece in pieces.values()):
            taken.update(piece.name for piece in pieces.values())
            if ordered := _in_order(pieces, broken):
                splits.append(ordered)
    return splits, [item for item in items if item.name not in taken]


def _find_spanned_zips(items: list[StagedFile], broken: list[UnpackFailure]) -> _RunsAndRest:
    """Each run of .z01, .z02 and so on with the .zip that ends it, and the other files."""
    by_name = {item.name.casefold(): item for item in items}
    spanned, taken = [], set[str]()
    for stem, pieces in _numbered(items, r"\.z(\d{2,4})").items():
        last = by_name.get(f"{stem}.zip")
        taken.update(piece.name for piece in pieces.values())
        if not last:
            broken.append(UnpackFailure.of(pieces.values(), missing_volume(pieces[min(pieces)])))
        elif ordered := _in_order(pieces, broken):
            spanned.append([*ordered, last])
            taken.add(last.name)
    return spanned, [item for item in items if item.name not in taken]


def _numbered(items: list[StagedFile], suffix: str) -> dict[str, dict[int, StagedFile]]:
    groups = filenames.group_numbered({item: item.name for item in items}, suffix)
    return {filenames.split_extension(pieces[min(pieces)].name)[0].casefold(): pieces for pieces in groups}


def _in_order(pieces: dict[int, StagedFile], broken: list[UnpackFailure]) -> list[StagedFile]:
    first, last = min(pieces), max(pieces)
    if first > 1 or last - first >= len(pieces):
        broken.append(UnpackFailure.of(pieces.values(), missing_volume(pieces[first])))
        return []
    return [pieces[number] for number in sorted(pieces)]


def _check_entries(entries: list[ArchiveEntry], archive: StagedFile) -> None:
    """Refuse an archive that holds anything but files and folders that lie within it."""
    for entry in entries:
        if entry.is_special:
            raise ContentFault(f"The archive {archive.label} was refused: it holds a link or a device.")
        if filenames.is_unsafe_path(entry.name):
            raise ContentFault(f"The archive {archive.label} was refused: a path in it leads outside it.")


class _OutputSplitter:
    """Cuts a tool's output into files of known sizes, one after another.

    The tools write only to a pipe, and the files get numbers for names. So whatever an archive's headers
    claim, it cannot choose a path, make a link, set a mode or exceed the sizes that it listed.
    """

    def __init__(self, sizes: dict[Path, int], origin: StagedFile, on_progress: OnProgress) -> None:
        self._waiting = deque(sizes.items())
        self._origin = origin
        self._on_progress = on_progress
        self._file: BinaryIO | None = None
        self._room = 0
        self._total = sum(sizes.values())
        self._written = 0

    def write(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            self._advance()
            if not self._file:
                raise self._mismatch()
            count = self._file.write(rest[: self._room])
            rest, before = rest[count:], 100 * self._written // self._total
            self._room -= count
            self._written += count
            if 100 * self._written // self._total > before:
                self._on_progress(self._written / self._total)

    def finish(self) -> None:
        """Flush the last files to the disk. Raises unless every file is full."""
        self._advance()
        if self._file:
            raise self._mismatch()

    def close(self) -> None:
        if self._file:
            self._file.close()
            self._file = None

    def _advance(self) -> None:
        while not self._room:
            if self._file:
                os.fsync(self._file.fileno())
                self.close()
            if not self._waiting:
                return
            path, self._room = self._waiting.popleft()
            self._file = path.open("wb", buffering=0)

    def _mismatch(self) -> ContentFault:
        return BrokenArchive(f"The archive {self._origin.label} does not hold what its headers declare.")
