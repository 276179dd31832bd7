"""Scans a destination's disk for videos, and compares them with its index.

It reads only folders and sizes, and changes nothing. Everything here blocks. `actors/scanner.py` stores
the result.
"""

import errno
import os
import re
import stat
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import NamedTuple

from msgspec.structs import replace

from nooklet.library import path_parser
from nooklet.library.files import os_errors_as_faults
from nooklet.releases.owned_files import (
    FileClaim,
    ImportRecord,
    IndexedFile,
    ScannedFile,
    TitleFolder,
    is_folder_of,
    key_prefixes,
)
from nooklet.releases.qualities import MediaInfo
from nooklet.releases.titles import Title, TitleKind
from nooklet.runtime import progress
from nooklet.runtime.faults import InfrastructureFault, reason_of
from nooklet.runtime.markers import DriveMissing, Markers
from nooklet.runtime.text import as_text
from nooklet.usenet.filenames import is_video

_MAX_DEPTH = 16

_SYSTEM = re.compile(
    r"(?i)\.(?!\.\.\w).*|@eadir|@recycle|@recently-snapshot|@__thumb|#recycle|#snapshot|\$recycle\.bin|recycler"
    r"|lost\+found|system volume information|network trash folder|temporary items|plex versions"
    r"|_(?:unpack|failed)_.*|.*\.trickplay",
    re.DOTALL,
)


class VideoFile(NamedTuple):
    """A video that a walk found."""

    path: str  # relative to the root
    size: int
    modified: int
    mount: str | None  # the folder above it where another drive begins


class LooksEmptied(DriveMissing):
    """All the videos of a drive that is mounted or linked inside a destination are gone.

    Such a drive has no marker, so only a person can tell whether it is unmounted or was emptied.
    """

    def __init__(self, folder: Path) -> None:
        super().__init__(
            f"The videos that were in {as_text(str(folder))} are all gone, so its drive may not be"
            " mounted. Mount it, or say on the Library page that you emptied it."
        )


@dataclass(frozen=True)
class ScanTarget:
    """The destination to scan."""

    root: Path
    kind: TitleKind
    markers: Markers
    skip: Collection[str] = ()  # other destinations, and Nooklet's own folders, inside it


@dataclass
class ScanChanges:
    """How a destination's disk differs from its index."""

    gone: list[int] = field(default_factory=list)  # ids of the index's rows
    moved: set[int] = field(default_factory=set)  # those of them whose files are among the new
    new: list[ScannedFile] = field(default_factory=list)
    fault: InfrastructureFault | None = None  # about a part of it, whose files are taken to be still there


def compare_with_index(
    target: ScanTarget,
    known: Mapping[str, IndexedFile],
    *,
    within: Collection[str] | None = None,
    was_emptied: bool = False,
) -> ScanChanges:
    """Walk a destination, and return how it differs from `known`, which is what the index has `within`.

    With `was_emptied`, an empty mount point is taken to be really empty.
    """
    changes, unseen = ScanChanges(), dict(known)
    if not _require_mounted(target):
        return ScanChanges(gone=[each.id for each in known.values()])
    walk = VideoWalker(target.root, within=within, skip=target.skip)
    with os_errors_as_faults(f"read {target.root}"):
        for video in walk:
            indexed = unseen.get(video.path)
            if indexed and (indexed.size, indexed.modified, indexed.mount) == video[1:]:
                del unseen[video.path]
            elif entry := _index_entry(video, target.kind, indexed):
                changes.new.append(entry)
    if unseen:
        _require_mounted(target)  # it may have gone away meanwhile
    _handle_missing(unseen, changes, target, walk.unreadable, was_emptied=was_emptied)
    return changes


def find_title_paths(title: Title, target: ScanTarget) -> tuple[list[str], list[str]]:
    """Find what is named after a title at the top of a destination, and which could be its folder."""
    if not _require_mounted(target):
        return [], []
    places, homes, prefixes = [], [], key_prefixes(title)
    with os_errors_as_faults(f"read {target.root}"), os.scandir(target.root) as listing:
        for entry in listing:
            progress.note()
            if is_system_name(entry.name) or not path_parser.may_name_title(entry.name, prefixes):
                continue
            if entry.is_dir():
                folder = path_parser.parse_folder(entry.name, target.kind)
                if folder.is_own and is_folder_of(folder, title):
                    homes.append(entry.name)
            elif is_video(entry.name) and (found := path_parser.parse_path(entry.name, target.kind)):
                folder = found[0]
            else:
                continue
            if is_folder_of(folder, title) or path_parser.is_numbered_folder_of(folder, title):
                places.append(entry.name)
    return places, sorted(homes)


def index_entries_for(
    root: Path, kind: TitleKind, videos: Mapping[Path, tuple[ImportRecord, MediaInfo | None]]
) -> list[ScannedFile]:
    """The index's entries for videos that were just put under `root`."""
    entries = []
    for path, (imported, media) in videos.items():
        relative = path.relative_to(root).as_posix()
        if found := path_parser.parse_path(relative, kind):
            with os_errors_as_faults(f"read {path}"):
                status = path.stat()
            size, modified = status.st_size, int(status.st_mtime)
            entries.append(ScannedFile(relative, size, modified, *found, imported=imported, media=media))
    return entries


def parse_indexed_path(
    path: str, kind: TitleKind, *, is_imported: bool
) -> tuple[TitleFolder, FileClaim] | None:
    """Parse a video's path for the index. One that Nooklet imported is no extra, whatever it is called."""
    return (path_parser.parse_path if is_imported else path_parser.parse_scanned_path)(path, kind)


def _require_mounted(target: ScanTarget) -> bool:
    """Whether the destination's folder exists, as it is created on first use. Raises DriveMissing."""
    with os_errors_as_faults(f"read {target.root}"):
        exists = target.root.exists()
    target.markers.check(target.root)
    return exists


def _index_entry(video: VideoFile, kind: TitleKind, indexed: IndexedFile | None) -> ScannedFile | None:
    if not (found := parse_indexed_path(video.path, kind, is_imported=bool(indexed and indexed.imported))):
        return None
    entry = ScannedFile(video.path, video.size, video.modified, *found, video.mount)
    if not (indexed and indexed.size == video.size):
        return entry
    media = indexed.media if indexed.modified == video.modified else None
    return replace(entry, imported=indexed.imported, media=media, is_bad=indexed.is_bad)


def _handle_missing(
    unseen: Mapping[str, IndexedFile],
    changes: ScanChanges,
    target: ScanTarget,
    unreadable: Mapping[str, str],
    *,
    was_emptied: bool,
) -> None:
    """Forget the files that were not seen, unless they are only out of reach."""
    mounts = set() if was_emptied else {each.mount for each in unseen.values() if each.mount}
    away = {mount for mount in mounts if _is_bare_mount_point(target.root / mount)}
    out_of_reach = set() if was_emptied else {*unreadable, *away}
    for path, indexed in unseen.items():
        blocked = out_of_reach and out_of_reach & {path, *map(str, PurePath(path).parents)}
        if not blocked:
            changes.gone.append(indexed.id)
        elif indexed.mount in away or not os.path.exists(target.root / min(blocked)):
            changes.fault = LooksEmptied(target.root / min(blocked))
    for path, why in unreadable.items():
        if changes.fault is None and os.path.exists(target.root / path):  # a dead link alone is not an error
            changes.fault = InfrastructureFault(f"Cannot read {as_text(str(target.root / path))}: {why}.")
    _follow_renames(unseen, changes)


def _follow_renames(unseen: Mapping[str, IndexedFile], changes: ScanChanges) -> None:
    """Carry over what was known of each file that a person has moved. Its new name decides its title."""
    by_stamp = {(indexed.size, indexed.modified): indexed for indexed in unseen.values()}
    for place, new in enumerate(changes.new if by_stamp else ()):
        if not new.imported and (indexed := by_stamp.pop((new.size, new.modified), None)):
            imported = indexed.imported and replace(indexed.imported, title_id=None, slots=())
            changes.new[place] = replace(new, imported=imported, media=indexed.media, is_bad=indexed.is_bad)
            changes.moved.add(indexed.id)


def _is_bare_mount_point(folder: Path) -> bool:
    try:
        return folder.exists() and not any(VideoWalker(folder))
    except OSError:
        return True


class _WalkedFolder(NamedTuple):
    """A folder that a walk has entered, and the drive that it lies on."""

    path: str
    device: int
    mount: str | None


def is_system_name(name: str) -> bool:
    """Whether a file or folder is hidden, or is a NAS's, a desktop's or a media server's own."""
    return bool(_SYSTEM.fullmatch(name))


class VideoWalker:
    """Iterates over the videos under a folder. `within` names the only files and folders to look at."""

    def __init__(
        self, root: Path, *, within: Collection[str] | None = None, skip: Collection[str] = ()
    ) -> None:
        self.unreadable: dict[str, str] = {}  # why, by path
        self._root, self._skip = str(root), skip
        self._within = None if within is None else set(within)
        self._ancestors = {str(parent) for path in within or () for parent in PurePath(path).parents}
        self._entered = [os.path.realpath(root)]

    def __iter__(self) -> Iterator[VideoFile]:
        """Yield each video. Raises OSError if the root itself cannot be read."""
        yield from self._folder(_WalkedFolder("", os.stat(self._root).st_dev, None), self._within is None)

    def _folder(self, place: _WalkedFolder, is_wanted: bool) -> Iterator[VideoFile]:
        with os.scandir(os.path.join(self._root, place.path)) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
        for entry in entries:
            progress.note()
            path = f"{place.path}/{entry.name}" if place.path else entry.name
            wanted = is_wanted or path in (self._within or ())
            if not (wanted or path in self._ancestors) or is_system_name(entry.name) or path in self._skip:
                continue
            try:
                yield from self._entry(entry, path, place, wanted)
            except OSError as error:
                is_gone = error.errno == errno.ENOENT and not entry.is_symlink()
                if not is_gone and error.errno != errno.ELOOP:
                    self.unreadable[path] = reason_of(error)

    def _entry(
        self, entry: os.DirEntry[str], path: str, place: _WalkedFolder, wanted: bool
    ) -> Iterator[VideoFile]:
        if entry.is_file(follow_symlinks=False) and not is_video(entry.name):
            return
        status = entry.stat()
        if stat.S_ISREG(status.st_mode):
            if status.st_size and is_video(entry.name):
                yield VideoFile(path, status.st_size, int(status.st_mtime), place.mount)
        elif stat.S_ISDIR(status.st_mode) and path.count("/") < _MAX_DEPTH and self._is_unvisited(entry):
            mount = place.mount if status.st_dev == place.device else path
            yield from self._folder(_WalkedFolder(path, status.st_dev, mount), wanted)

    def _is_unvisited(self, folder: os.DirEntry[str]) -> bool:
        if not folder.is_symlink():
            return True
        target = Path(os.path.realpath(folder.path))
        if Path(self._entered[0]).is_relative_to(target) or any(map(target.is_relative_to, self._entered)):
            return False
        self._entered.append(str(target))
        return True
