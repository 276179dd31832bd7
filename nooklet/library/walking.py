"""Find the videos in a destination, reading only folders and sizes. Everything here blocks."""

import errno
import os
import re
import stat
from collections.abc import Collection, Iterator
from pathlib import Path, PurePath
from typing import NamedTuple

from nooklet.library.identifying import named_as_sample
from nooklet.runtime import progress
from nooklet.runtime.faults import reason_of
from nooklet.usenet.filenames import is_video

DEEPEST = 16

_SYSTEM = re.compile(
    r"(?i)\.(?!\.\.\w).*|@eadir|@recycle|@recently-snapshot|@__thumb|#recycle|#snapshot|\$recycle\.bin|recycler"
    r"|lost\+found|system volume information|network trash folder|temporary items|plex versions"
    r"|_(?:unpack|failed)_.*|.*\.trickplay",
    re.DOTALL,
)
_EXTRAS_FOLDER = re.compile(
    r"(?i)extras?|bonus(?:.\w+)?|featurettes?|interviews?|making.of|behind.the.scenes|deleted.scenes"
    r"|special.features"
)
_CLUTTER_FOLDER = re.compile(r"(?i)trailers?|samples?|proofs?|backdrops|theme.music")
_PERHAPS_EXTRAS_FOLDER = re.compile(r"(?i)others?|shorts|scenes|clips")
_EXTRA = re.compile(  # a numbered special is none, whatever its name ends in
    r"(?i)(?=.*-(?:featurette|behindthescenes|deleted(?:scene)?|interview|scene|short|other|extra|clip)\d*\.\w+\Z)"
    r"(?!.*(?<![a-z\d])s0+e\d).*"
)
_CLUTTER = re.compile(r"(?i)(?:(?:.*(?:-|\d\)?[ ._]))?trailer|theme)\d*\.\w+")


class Video(NamedTuple):
    path: str  # relative to the root
    size: int
    modified: int
    mount: str | None  # the folder above it where another drive begins


class _Place(NamedTuple):
    path: str
    device: int
    mount: str | None


def is_system(name: str) -> bool:
    """Hidden, or a NAS's, a desktop's or a media server's own."""
    return bool(_SYSTEM.fullmatch(name))


def is_extra(path: str) -> bool:
    """A sample, a trailer or the like, by its name or its folder's. The first folder is a title's."""
    return (
        _is_clutter(path)
        or bool(_EXTRA.fullmatch(path.rpartition("/")[2]))
        or extras_folder(path) is not None
    )


def extras_folder(path: str) -> int | None:
    """The place in `path` of its folder of extras, such as "Featurettes". A trailer or a sample has none."""
    folders = path.split("/")[:-1]
    for place in range(1, len(folders)):
        is_last = place == len(folders) - 1
        if _EXTRAS_FOLDER.fullmatch(folders[place]) or (
            is_last and _PERHAPS_EXTRAS_FOLDER.fullmatch(folders[place])
        ):
            return None if _is_clutter(path) else place
    return None


def _is_clutter(path: str) -> bool:
    *folders, name = path.split("/")
    return (
        bool(_CLUTTER.fullmatch(name))
        or ("sample" in name.lower() and named_as_sample(PurePath(name)))
        or any(map(_CLUTTER_FOLDER.fullmatch, folders[1:]))
    )


class Walk:
    """`within` names the only files and folders to look at."""

    def __init__(
        self, root: Path, *, within: Collection[str] | None = None, skip: Collection[str] = ()
    ) -> None:
        self.unreadable: dict[str, str] = {}  # why, by path
        self._root, self._skip = str(root), skip
        self._within = None if within is None else set(within)
        self._on_the_way = {str(parent) for path in within or () for parent in PurePath(path).parents}
        self._entered = [os.path.realpath(root)]

    def __iter__(self) -> Iterator[Video]:
        """Raises OSError if the root itself cannot be read."""
        yield from self._folder(_Place("", os.stat(self._root).st_dev, None), self._within is None)

    def _folder(self, place: _Place, is_wanted: bool) -> Iterator[Video]:
        with os.scandir(os.path.join(self._root, place.path)) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
        for entry in entries:
            progress.note()
            path = f"{place.path}/{entry.name}" if place.path else entry.name
            wanted = is_wanted or path in (self._within or ())
            if not (wanted or path in self._on_the_way) or is_system(entry.name) or path in self._skip:
                continue
            try:
                yield from self._entry(entry, path, place, wanted)
            except OSError as error:
                is_gone = error.errno == errno.ENOENT and not entry.is_symlink()
                if not is_gone and error.errno != errno.ELOOP:
                    self.unreadable[path] = reason_of(error)

    def _entry(self, entry: os.DirEntry[str], path: str, place: _Place, wanted: bool) -> Iterator[Video]:
        if entry.is_file(follow_symlinks=False) and not is_video(entry.name):
            return
        status = entry.stat()
        if stat.S_ISREG(status.st_mode):
            if status.st_size and is_video(entry.name):
                yield Video(path, status.st_size, int(status.st_mtime), place.mount)
        elif stat.S_ISDIR(status.st_mode) and path.count("/") < DEEPEST and self._leads_somewhere_new(entry):
            mount = place.mount if status.st_dev == place.device else path
            yield from self._folder(_Place(path, status.st_dev, mount), wanted)

    def _leads_somewhere_new(self, folder: os.DirEntry[str]) -> bool:
        if not folder.is_symlink():
            return True
        target = Path(os.path.realpath(folder.path))
        if Path(self._entered[0]).is_relative_to(target) or any(map(target.is_relative_to, self._entered)):
            return False
        self._entered.append(str(target))
        return True
