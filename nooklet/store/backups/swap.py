"""Putting a verified restore in place. Once RESTORING exists, whoever next holds the lock finishes it.

RESTORING/new/        what is still to move in
RESTORING/replaced-…  what has moved out so far. It goes up into the data folder once that is all
"""

import contextlib
import os
from pathlib import Path

from nooklet.library import files
from nooklet.library.quarantine import RECEIPT_FILE
from nooklet.runtime import durable
from nooklet.store.data_folder import DATABASE_FILE
from nooklet.store.vault import API_KEY_FILE, KEY_FILE

CORE_FILES = (KEY_FILE, API_KEY_FILE, DATABASE_FILE)  # replaced as a set, with the database last
RECORDS = ("receipts/*.json", f"quarantine/*/{RECEIPT_FILE}")  # added where they are missing
RESTORING = ".nooklet-restore.ready"  # it is deleted, so it is no name that a person would choose
NEW, REPLACED = "new", "replaced-"
_LOGS = tuple(DATABASE_FILE + ending for ending in ("-wal", "-shm", "-journal"))


def is_unfinished(folder: Path) -> bool:
    return (folder / RESTORING).exists()


def finish(folder: Path) -> None:
    if not is_unfinished(folder):
        return
    work, new = folder / RESTORING, folder / RESTORING / NEW
    for aside in list(work.glob(f"{REPLACED}*")):
        _set_aside(folder, aside)
    for record in [each for pattern in RECORDS for each in new.glob(pattern)]:
        _add(record, folder / record.relative_to(new), folder)
    for name in CORE_FILES:
        if (new / name).exists():
            (new / name).rename(folder / name)
    durable.sync(folder)
    durable.remove_tree(work)


def give_to_owner(path: Path, folder: Path) -> None:
    """Hand `path` to the owner of the data folder, in case root made it, as through `docker exec`."""
    if os.geteuid() == 0:
        owner = folder.stat()
        with contextlib.suppress(PermissionError):  # a share, or a filesystem without owners
            os.chown(path, owner.st_uid, owner.st_gid)


def _set_aside(folder: Path, aside: Path) -> None:
    for name in (*reversed(CORE_FILES), *_LOGS):
        if os.path.lexists(folder / name):
            (folder / name).rename(aside / name)
    durable.sync(aside)
    durable.sync(folder)
    if any(aside.iterdir()):
        aside.rename(folder / aside.name)
    else:
        aside.rmdir()
    durable.sync(folder / RESTORING)
    durable.sync(folder)


def _add(record: Path, place: Path, folder: Path) -> None:
    """Move a restored record into place, unless one is there, which may be newer."""
    if os.path.lexists(place):
        return
    for parent in reversed(place.relative_to(folder).parents[:-1]):
        if not (folder / parent).exists():
            durable.make_folders(folder / parent)
            give_to_owner(folder / parent, folder)
    files.move_file(record, place)
    give_to_owner(place, folder)
