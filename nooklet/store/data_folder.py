"""The data folder's database: its name, its lock, and connections to it."""

import contextlib
import errno
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path

import apsw

from nooklet.runtime.faults import ConfigurationFault
from nooklet.store import migrations, text_search

DATABASE_FILE = "nooklet.db"
_BUSY_MILLISECONDS = 5000


class AlreadyRunning(ConfigurationFault):
    """Another process holds the data folder."""


@contextlib.contextmanager
def connect(path: Path, *, read_only: bool = False) -> Iterator[apsw.Connection]:
    flags = apsw.SQLITE_OPEN_READONLY if read_only else apsw.SQLITE_OPEN_READWRITE | apsw.SQLITE_OPEN_CREATE
    with contextlib.closing(apsw.Connection(str(path), flags=flags)) as db:
        db.set_busy_timeout(_BUSY_MILLISECONDS)
        try:
            db.pragma("synchronous", "full")  # the first read, which makes `-shm`
        except apsw.IOError as error:  # SQLite says only "disk I/O error", even of a full disk
            number = db.system_errno or errno.EIO
            raise OSError(number, os.strerror(number)) from error
        db.pragma("foreign_keys", True)
        text_search.install(db)
        yield db


@contextlib.contextmanager
def reading(path: Path) -> Iterator[apsw.Connection]:
    """Open the database for a command to read, whether or not the daemon runs.

    A newer database is refused, and no file changes.
    """
    steps = migrations.scripts()
    if Path(f"{path}-shm").exists():  # an ordinary connection would write to it
        uri = f"{path.absolute().as_uri()}?readonly_shm=1"
        flags = apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_URI
        with contextlib.suppress(apsw.Error), contextlib.closing(apsw.Connection(uri, flags)) as db:
            migrations.refuse_newer(path, db.pragma("user_version"), steps)
    else:
        migrations.refuse_newer(path, peek_at_schema(path), steps)
    with connect(path, read_only=True) as db:
        migrations.refuse_newer(path, db.pragma("user_version"), steps)  # the first check may have been busy
        yield db


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    with (folder / "lock").open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise AlreadyRunning(f"Another Nooklet is already using {folder}.") from None
        yield


def peek_at_schema(path: Path) -> int:
    """Return the schema's version, without a write to any file. No daemon may be running.

    Even a read-only connection makes `-wal` and `-shm`, and after a crash the version may be in the log.
    """
    if not path.exists():
        return 0
    if not Path(f"{path}-wal").exists():
        with path.open("rb") as file:
            header = file.read(64)
        return int.from_bytes(header[60:]) if header.startswith(b"SQLite format 3\0") else 0
    with contextlib.closing(apsw.Connection(str(path), apsw.SQLITE_OPEN_READONLY, "unix-none")) as db:
        db.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
        db.pragma("locking_mode", "exclusive")  # the log's index then stays in memory
        version: int = db.pragma("user_version")
        return version
