"""Opening the data folder: its lock, its database and its key."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import apsw

from nooklet.runtime.clock import Clock
from nooklet.runtime.database import Database
from nooklet.runtime.faults import ConfigurationFault
from nooklet.runtime.timekeeper import Timekeeper
from nooklet.store import migrations, stored_times
from nooklet.store.backups import swap
from nooklet.store.data_folder import DATABASE_FILE, connect, locked, peek_at_schema
from nooklet.store.vault import KEY_FILE, Vault

_READERS = 3
_LOG_BYTES = 8 << 20  # or the write-ahead log would stay as large as the largest transaction made it


@dataclass(frozen=True)
class Store:
    """An open data folder: its database, and the vault that encrypts its secrets."""

    database: Database
    vault: Vault


@contextlib.contextmanager
def open_store(
    folder: Path, clock: Clock, *, steady: Clock | None = None, inline: bool = False
) -> Iterator[Store]:
    """Lock `folder`, and bring its database up to date. It blocks, so call it before any actor runs.

    Without a `steady` clock to compare it with, `clock` is believed whenever it goes forward.
    """
    path, steps = folder / DATABASE_FILE, migrations.scripts()
    with contextlib.ExitStack() as stack:
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            stack.enter_context(locked(folder))
            swap.finish(folder)
            _refuse_emptied(path)
            migrations.refuse_newer(path, schema := peek_at_schema(path), steps)
            if not schema:
                _begin(path)
            vault = Vault.open(folder, create=not schema)
            writer = stack.enter_context(connect(path))
            if 0 < writer.pragma("user_version") < len(steps):
                from nooklet.store.backups.upgrade import upgrade  # few starts need its imports

                upgrade(folder, writer, vault, steps, clock())
            migrations.migrate(writer, steps)
            writer.pragma("journal_mode", "wal")
            writer.pragma("journal_size_limit", _LOG_BYTES)
            time = Timekeeper(
                clock, steady or clock, writer, stored_times.last_seen(writer), stored_times.move
            )
            readers = [stack.enter_context(connect(path, read_only=True)) for _ in range(_READERS)]
        except OSError as error:
            raise ConfigurationFault(f"Cannot use the data folder {folder}: {error.strerror}.") from error
        except apsw.Error as error:
            raise ConfigurationFault(f"Cannot open the database {path}: {error}.") from error
        yield Store(Database(writer, readers, time, inline=inline), vault)


def _begin(path: Path) -> None:
    """Write the header before there is a key, so that no first start leaves an empty file beside one."""
    with connect(path) as db:
        db.pragma("journal_mode", "wal")


def _refuse_emptied(path: Path) -> None:
    if path.exists() and not path.stat().st_size and path.with_name(KEY_FILE).exists():
        raise ConfigurationFault(
            f"The database {path} is empty, as a failed copy leaves it:"
            " bring back a backup with `nooklet restore`, or delete the file to start afresh."
        )
