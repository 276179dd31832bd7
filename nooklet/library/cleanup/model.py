"""What a cleanup round works with: its folders, the files that it sees there, and its findings.

No link is followed.
"""

import errno
import hashlib
import os
import stat
import time
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from nooklet.library.disk_scan import is_system_name
from nooklet.runtime import progress
from nooklet.usenet.filenames import is_comic, is_video

DEFAULT_SETTLE_SECONDS = 600

_CHUNK = 1 << 20
_GONE_ERRORS = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG)
_UNFINISHED_SUFFIXES = (".part", ".aria2", ".!qB", ".tmp", ".crdownload")

CleanupOutcome = Literal["kept", "corrupt", "proven", "quarantined", "removed"]


@dataclass(frozen=True)
class CleanupScope:
    """The folders that a cleanup round covers, and its rules. Every path has its links resolved."""

    downloads: tuple[Path, ...]
    libraries: tuple[Path, ...]  # where proof is looked for
    untouchable: tuple[Path, ...]  # those, and any other library or work folder
    data_dir: Path
    settle: float  # seconds without a change
    settles_from_arrival: bool = False  # a move into the folder counts as a change
    began_at: float = field(default_factory=time.time)  # read once, so no later jump settles a file

    @property
    def quarantine(self) -> Path:
        return (self.data_dir / "quarantine").resolve()

    @property
    def receipts(self) -> Path:
        """The folder for the receipts of removals. Those of quarantine lie beside their files."""
        return self.data_dir / "receipts"

    @property
    def state_dir(self) -> Path:
        """The folder for the cache, the lock, and a note of the removal that is under way."""
        return self.data_dir / "janitor"


class FileStamp(NamedTuple):
    """The parts of a file's status that show whether it has changed."""

    device: int
    inode: int
    size: int
    modified: int
    changed: int  # which no program can set back


class SeenFile(NamedTuple):
    """A comic or a video, as it was when a round saw it."""

    path: Path
    stamp: FileStamp
    is_link: bool = False
    is_unfinished: bool = False  # a downloader's marker lies beside it
    is_forbidden: bool = False  # Nooklet may not look at it, so it has no stamp

    @property
    def identities(self) -> tuple[tuple[int, ...], ...]:
        """The keys by which two paths prove to be one file.

        A share that is mounted twice has two device numbers.
        """
        return (self.stamp.device, self.stamp.inode), self.stamp[1:]

    @property
    def lookalike_key(self) -> tuple[str, int, int]:
        """The name, size and time, which a pooled or remote view of the file shows as well."""
        return self.path.name, self.stamp.size, self.stamp.modified // 10**9

    def is_unchanged(self) -> bool:
        """Whether the file is as it was seen, and no link has come to lie on the way to it."""
        try:
            return stamp_of(self.path.lstat()) == self.stamp and self.path.resolve() == self.path
        except OSError:
            return False


class CleanupFinding(NamedTuple):
    """What a round concluded about one file, and why."""

    file: SeenFile
    outcome: CleanupOutcome
    reason: str
    copy: SeenFile | None = None  # the library's: the proof, or what looks just like a corrupt one

    def kept(self, reason: str) -> "CleanupFinding":
        return CleanupFinding(self.file, "kept", reason)


def resolve_paths(paths: Iterable[Path | str]) -> tuple[Path, ...]:
    return tuple(dict.fromkeys(Path(os.path.realpath(path)) for path in paths))


def stamp_of(status: os.stat_result) -> FileStamp:
    return FileStamp(status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def walk_media(root: Path, skip: Collection[Path]) -> Iterator[SeenFile]:
    """Yield the comics and videos under `root`, and the links to files and to folders.

    Hidden folders and recycle bins are left out. Raises OSError.
    """
    with os.scandir(root) as listing:
        entries = {entry.name: entry for entry in listing}
    progress.note()
    for name, entry in sorted(entries.items()):
        path = root / name
        try:
            if is_system_name(name) or not (is_comic(name) or is_video(name) or entry.is_dir()):
                continue
            status = entry.stat(follow_symlinks=False)
            if stat.S_ISLNK(status.st_mode):
                yield SeenFile(path, stamp_of(status), is_link=True)
            elif stat.S_ISDIR(status.st_mode) and path not in skip:
                yield from walk_media(path, skip)
            elif stat.S_ISREG(status.st_mode):
                is_unfinished = any(name + end in entries for end in _UNFINISHED_SUFFIXES)
                yield SeenFile(path, stamp_of(status), is_unfinished=is_unfinished)
        except PermissionError:
            yield SeenFile(path, FileStamp(0, 0, 0, 0, 0), is_forbidden=True)
        except OSError as error:
            if error.errno not in _GONE_ERRORS:
                raise


def sha256_of(path: Path) -> str:
    digest = hashlib.sha256()
    with open(
        path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK)
    ) as file:
        while chunk := file.read(_CHUNK):
            digest.update(chunk)
            progress.note()
    return digest.hexdigest()
