"""Looking into a data folder."""

import contextlib
import shutil
import time

import apsw

from nooklet.store import integrity
from nooklet.store.connection import open_store
from nooklet.store.data_folder import DATABASE_FILE


def opened(folder):
    """The schema's version and every row, once the folder has been opened as the daemon does."""
    with open_store(folder, time.time) as store, database(folder) as db:
        integrity.check(db, store.vault)
        rows = {
            table: sorted(map(repr, db.execute(f"SELECT * FROM {table}"))) for table in integrity.tables(db)
        }
        return rows | {"version": db.pragma("user_version")}


def database(folder):
    return contextlib.closing(apsw.Connection(str(folder / DATABASE_FILE)))


def change(folder, sql):
    with database(folder) as db:
        db.execute(sql).fetchall()


def crash_after(folder, sql):
    """The change is committed, and is only in the `-wal` file."""
    with database(folder) as db:
        db.execute(sql).fetchall()
        image = shutil.copytree(folder, folder.with_name("image"))
    shutil.rmtree(folder)
    image.rename(folder)
    assert (folder / f"{DATABASE_FILE}-wal").stat().st_size
