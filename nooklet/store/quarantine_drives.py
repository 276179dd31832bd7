"""The sizes of the drives that hold the quarantine and replaced videos. Only the janitor writes here."""

import os
from typing import Any, NamedTuple

import apsw

from nooklet.runtime.transaction import Transaction

_ITEMS = """FROM quarantine LEFT JOIN quarantine_drives AS drive
    ON drive.folder = coalesce(quarantine.folder, x'') WHERE restored_at IS NULL AND NOT is_missing"""


class Usage(NamedTuple):
    folder: str | None  # one of those on the drive; None is the data folder's quarantine
    used: int  # by the items on the drive
    total: int


def unmeasured(db: apsw.Connection) -> list[str | None]:
    """The folders that have gained an item since they were last measured."""
    found: Any = db.execute(f"SELECT DISTINCT quarantine.folder {_ITEMS} AND at > coalesce(measured_at, -1)")
    return [folder and os.fsdecode(folder) for (folder,) in found]


def save(tx: Transaction, folder: str | None, device: int, total: int) -> None:
    values = (os.fsencode(folder or ""), str(device), total, tx.now)
    tx.db.execute("INSERT OR REPLACE INTO quarantine_drives VALUES (?, ?, ?, ?)", values)


def usage(db: apsw.Connection) -> list[Usage]:
    query = f"SELECT max(drive.folder), sum(size), total {_ITEMS} AND total > 0 GROUP BY device, total"
    found: Any = db.execute(query)
    return [Usage(os.fsdecode(folder) or None, used, total) for folder, used, total in found]
