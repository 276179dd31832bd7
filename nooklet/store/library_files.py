"""The files that were put in a library, or are about to be. Only the importer writes here."""

from collections.abc import Iterable

import apsw
from msgspec import Struct

from nooklet.runtime.transaction import Transaction
from nooklet.store import rows


class LibraryFile(Struct, frozen=True):
    user_id: int
    download_id: str
    source: str
    target: str
    size: int
    placed_at: float | None = None


def of_download(db: apsw.Connection, download_id: str) -> list[LibraryFile]:
    return rows.select(
        db, LibraryFile, "FROM library_files WHERE download_id = ? ORDER BY id", (download_id,)
    )


def last_placed(db: apsw.Connection, target: str) -> LibraryFile | None:
    """The last file that was put at this path."""
    rest = "FROM library_files WHERE target = ? AND placed_at IS NOT NULL ORDER BY id DESC"
    return rows.select_one(db, LibraryFile, rest, (target,))


def intend(tx: Transaction, files: Iterable[LibraryFile]) -> None:
    tx.db.executemany(
        "INSERT INTO library_files (user_id, download_id, source, target, size) VALUES (?, ?, ?, ?, ?)",
        [(file.user_id, file.download_id, file.source, file.target, file.size) for file in files],
    )


def withdraw(tx: Transaction, download_id: str) -> None:
    tx.db.execute("DELETE FROM library_files WHERE download_id = ? AND placed_at IS NULL", (download_id,))


def mark_placed(tx: Transaction, download_id: str) -> None:
    tx.db.execute("UPDATE library_files SET placed_at = ? WHERE download_id = ?", (tx.now, download_id))
