"""Creates a backup, beside the daemon or without it. Blocking."""

import contextlib
import fcntl
import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

import apsw

from nooklet import __version__
from nooklet.library import files
from nooklet.runtime import durable
from nooklet.runtime.faults import ConfigurationFault, ContentFault, InfrastructureFault
from nooklet.store.backups import archive, swap
from nooklet.store.backups.archive import NoSpaceForBackup
from nooklet.store.data_folder import DATABASE_FILE, connect, reading
from nooklet.store.integrity import DatabaseDamaged
from nooklet.store.vault import KEY_FILE, Vault

BACKUPS = "backups"  # in the data folder
_SPARE_BYTES = 8 << 20  # for a daemon on the same disk


def back_up(folder: Path, target: Path, now: float) -> None:
    """Write the new file `target`. It gets that name only once it has been read back and found whole."""
    with as_faults(f"back up {folder} to {target}"):
        if os.path.lexists(target):
            raise ConfigurationFault(f"{target} exists, and a backup overwrites nothing.")
        with staged_backup(folder, target.parent, now) as staged:
            files.move_file(staged, target)


@contextlib.contextmanager
def staged_backup(folder: Path, beside: Path, now: float) -> Iterator[Path]:
    """Yield a verified backup, in a hidden folder that is removed when the block ends."""
    if swap.is_unfinished(folder):
        raise ConfigurationFault(f"A restore into {folder} is unfinished: start Nooklet, which finishes it.")
    Vault.open(folder, create=False)
    # The next backup of this data finds it again after a kill, and no other installation's does.
    mark = hashlib.sha256(b"staging" + (folder / KEY_FILE).read_bytes()).hexdigest()[:16]
    with locked_for_backup(folder), scratch(beside / f".nooklet-{mark}.backup") as staging:
        copy, staged = staging / DATABASE_FILE, staging / "backup.zip"
        _copy_database(folder / DATABASE_FILE, copy)
        archive.write(staged, [(DATABASE_FILE, copy), *_other_files(folder)], __version__, now)
        copy.unlink()
        (staging / "check").mkdir()
        archive.unpack(staged, staging / "check")
        swap.give_to_owner(staged, folder)
        yield staged


@contextlib.contextmanager
def locked_for_backup(folder: Path) -> Iterator[None]:
    """Hold the lock that allows one backup or restore at a time. The daemon's lock is another."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InfrastructureFault(
                f"A backup or a restore of {folder} is under way: wait for it."
            ) from None
        yield
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def scratch(folder: Path) -> Iterator[Path]:
    durable.remove_tree(folder)
    folder.mkdir(mode=0o700)
    try:
        yield folder
    finally:
        durable.remove_tree(folder)


@contextlib.contextmanager
def as_faults(action: str) -> Iterator[None]:
    try:
        with files.os_errors_as_faults(action):
            yield
    except (DatabaseDamaged, apsw.CorruptError, apsw.NotADBError) as error:
        raise ContentFault(f"Cannot {action}: {error}.") from error
    except (NoSpaceForBackup, apsw.Error) as error:
        raise InfrastructureFault(f"Cannot {action}: {error}.") from error


def default_folder(folder: Path) -> Path:
    with contextlib.suppress(FileExistsError):
        (folder / BACKUPS).mkdir(mode=0o700)
        swap.give_to_owner(folder / BACKUPS, folder)
    return folder / BACKUPS


def _copy_database(path: Path, copy: Path) -> None:
    with reading(path) as live:
        size = live.pragma("page_count") * live.pragma("page_size")
        archive.require_space(copy.parent, 2 * size + _SPARE_BYTES)
        with connect(copy) as db:
            with db.backup("main", live, "main") as copying:
                copying.step()  # all at once: one snapshot, which a writer neither waits for nor restarts
            db.pragma("journal_mode", "delete")


def _other_files(folder: Path) -> Iterator[tuple[str, Path]]:
    for pattern in (*swap.CORE_FILES, *swap.RECORDS):
        for path in sorted(folder.glob(pattern)):
            name = path.relative_to(folder).as_posix()
            if name != DATABASE_FILE and archive.may_hold(name) and path.is_file():
                yield name, path
