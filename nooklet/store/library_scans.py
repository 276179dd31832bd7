"""Where each destination was last seen, and how its last scan went. Only the scanner writes here."""

import os
from pathlib import Path
from typing import Any, NamedTuple

import apsw

from nooklet.runtime.transaction import Transaction


class Scan(NamedTuple):
    root: Path  # where the indexed files were seen
    scanned_at: float | None = None  # the end of the last full scan
    trouble: str | None = None
    looks_emptied: bool = False
    is_out_of_reach: bool = False  # the trouble is with all of it


def get(db: apsw.Connection, destination_id: int) -> Scan | None:
    query = f"SELECT {', '.join(Scan._fields)} FROM library_scans WHERE destination_id = ?"
    row: Any = db.execute(query, (destination_id,)).fetchone()
    return Scan(Path(os.fsdecode(row[0])), row[1], row[2], bool(row[3]), bool(row[4])) if row else None


def save(tx: Transaction, destination_id: int, scan: Scan) -> None:
    tx.db.execute(
        "INSERT OR REPLACE INTO library_scans VALUES (?, ?, ?, ?, ?, ?)",
        (destination_id, bytes(scan.root), *scan[1:]),
    )


def forget(tx: Transaction, destination_id: int) -> None:
    tx.db.execute("DELETE FROM library_scans WHERE destination_id = ?", (destination_id,))
