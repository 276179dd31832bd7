"""The importer's records: the journals of imports and restores, the files they placed, and their reviews."""

from collections.abc import Iterable
from enum import IntEnum
from typing import Any, NamedTuple

import apsw
from msgspec import Struct

from nooklet.releases.questions import ImportAnswer, ImportQuestion
from nooklet.runtime import codec
from nooklet.runtime.database import Transaction
from nooklet.store import rows


class ImportStage(IntEnum):
    """How far a plan has been carried out. It is stored as `has_retired`."""

    PLANNED = 0
    RETIRED = 1  # from here on, an old file's name may be a new file's
    INDEXED = 2


class ImportJournal(NamedTuple):
    """The stored plan of an import or a restore that is under way."""

    id: str  # the download's, or that of the item that is restored
    plan: bytes
    stage: ImportStage = ImportStage.PLANNED
    restored_by: int | None = None  # the user who asked, for a restore


_IMPORTS = "SELECT download_id, plan, has_retired, NULL FROM import_plans"
_RESTORES = "SELECT item_id, plan, has_retired, user_id FROM restore_plans"


def journal_of_download(db: apsw.Connection, download_id: str) -> ImportJournal | None:
    return next(iter(_select_journals(db, f"{_IMPORTS} WHERE download_id = ?", download_id)), None)


def journal_of_restore(db: apsw.Connection, item_id: str) -> ImportJournal | None:
    return next(iter(_select_journals(db, f"{_RESTORES} WHERE item_id = ?", item_id)), None)


def unfinished_journals(db: apsw.Connection) -> list[ImportJournal]:
    return _select_journals(
        db, f"{_IMPORTS} WHERE has_retired < ? UNION ALL {_RESTORES}", ImportStage.INDEXED
    )


def save_journal(tx: Transaction, journal: ImportJournal) -> None:
    query = (
        "INSERT OR REPLACE INTO import_plans VALUES (?1, ?2, ?3)"
        if journal.restored_by is None
        else "INSERT OR REPLACE INTO restore_plans (item_id, plan, has_retired, user_id) VALUES (?, ?, ?, ?)"
    )
    tx.db.execute(query, journal[:3] if journal.restored_by is None else journal)


def advance_journal(tx: Transaction, journal: ImportJournal, stage: ImportStage) -> None:
    save_journal(tx, journal._replace(stage=stage))


def forget_journal(tx: Transaction, download_id: str) -> None:
    tx.db.execute("DELETE FROM import_plans WHERE download_id = ?", (download_id,))


def forget_restore(tx: Transaction, item_id: str) -> None:
    tx.db.execute("DELETE FROM restore_plans WHERE item_id = ?", (item_id,))


def _select_journals(db: apsw.Connection, query: str, *values: Any) -> list[ImportJournal]:
    found: Any = db.execute(query, values)
    return [ImportJournal(id, plan, ImportStage(stage), user_id) for id, plan, stage, user_id in found]


class LibraryFile(Struct, frozen=True):
    """A file that an import has put in a library, or is about to."""

    user_id: int
    download_id: str
    source: str
    target: str
    size: int
    placed_at: float | None = None


def files_of_download(db: apsw.Connection, download_id: str) -> list[LibraryFile]:
    return rows.select(
        db, LibraryFile, "FROM library_files WHERE download_id = ? ORDER BY id", (download_id,)
    )


def last_placed(db: apsw.Connection, target: str) -> LibraryFile | None:
    """Return the last file that was put at the path `target`."""
    rest = "FROM library_files WHERE target = ? AND placed_at IS NOT NULL ORDER BY id DESC"
    return rows.select_one(db, LibraryFile, rest, (target,))


def plan_files(tx: Transaction, files: Iterable[LibraryFile]) -> None:
    tx.db.executemany(
        "INSERT INTO library_files (user_id, download_id, source, target, size) VALUES (?, ?, ?, ?, ?)",
        [(file.user_id, file.download_id, file.source, file.target, file.size) for file in files],
    )


def withdraw_files(tx: Transaction, download_id: str) -> None:
    tx.db.execute("DELETE FROM library_files WHERE download_id = ? AND placed_at IS NULL", (download_id,))


def mark_placed(tx: Transaction, download_id: str) -> None:
    tx.db.execute("UPDATE library_files SET placed_at = ? WHERE download_id = ?", (tx.now, download_id))


def is_in_review(db: apsw.Connection, download_id: str) -> bool:
    return rows.count(db, "FROM reviews WHERE download_id = ? AND answer IS NULL", (download_id,)) > 0


def open_question(db: apsw.Connection, download_id: str) -> ImportQuestion | None:
    stored = db.execute(
        "SELECT question FROM reviews WHERE download_id = ? AND answer IS NULL", (download_id,)
    ).get
    return codec.decode(stored, ImportQuestion) if stored else None


def answer_for(db: apsw.Connection, download_id: str) -> ImportAnswer | None:
    stored = db.execute("SELECT answer FROM reviews WHERE download_id = ?", (download_id,)).get
    return codec.decode(stored, ImportAnswer) if stored else None


def ask_review(tx: Transaction, download_id: str, question: ImportQuestion) -> None:
    tx.db.execute("INSERT OR REPLACE INTO reviews VALUES (?, ?, NULL)", (download_id, codec.encode(question)))


def record_answer(tx: Transaction, download_id: str, answer: ImportAnswer) -> None:
    tx.db.execute("UPDATE reviews SET answer = ? WHERE download_id = ?", (codec.encode(answer), download_id))


def forget_review(tx: Transaction, download_id: str) -> None:
    tx.db.execute("DELETE FROM reviews WHERE download_id = ?", (download_id,))
