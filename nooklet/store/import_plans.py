"""The journal of each import and restore that is under way. The importer writes here."""

from enum import IntEnum
from typing import Any, NamedTuple

import apsw

from nooklet.runtime.transaction import Transaction


class Stage(IntEnum):
    """How far a plan has been carried out. It is stored as `has_retired`."""

    PLANNED = 0
    RETIRED = 1  # from here on, an old file's name may be a new file's
    INDEXED = 2


class Journal(NamedTuple):
    """A stored plan."""

    id: str  # the download's, or that of the item that is restored
    plan: bytes
    stage: Stage = Stage.PLANNED
    restored_by: int | None = None  # the user who asked, for a restore


_IMPORTS = "SELECT download_id, plan, has_retired, NULL FROM import_plans"
_RESTORES = "SELECT item_id, plan, has_retired, user_id FROM restore_plans"


def of_download(db: apsw.Connection, download_id: str) -> Journal | None:
    return next(iter(_select(db, f"{_IMPORTS} WHERE download_id = ?", download_id)), None)


def of_restore(db: apsw.Connection, item_id: str) -> Journal | None:
    return next(iter(_select(db, f"{_RESTORES} WHERE item_id = ?", item_id)), None)


def unfinished(db: apsw.Connection) -> list[Journal]:
    return _select(db, f"{_IMPORTS} WHERE has_retired < ? UNION ALL {_RESTORES}", Stage.INDEXED)


def save(tx: Transaction, journal: Journal) -> None:
    query = (
        "INSERT OR REPLACE INTO import_plans VALUES (?1, ?2, ?3)"
        if journal.restored_by is None
        else "INSERT OR REPLACE INTO restore_plans (item_id, plan, has_retired, user_id) VALUES (?, ?, ?, ?)"
    )
    tx.db.execute(query, journal[:3] if journal.restored_by is None else journal)


def advance(tx: Transaction, journal: Journal, stage: Stage) -> None:
    save(tx, journal._replace(stage=stage))


def forget(tx: Transaction, download_id: str) -> None:
    tx.db.execute("DELETE FROM import_plans WHERE download_id = ?", (download_id,))


def forget_restore(tx: Transaction, item_id: str) -> None:
    tx.db.execute("DELETE FROM restore_plans WHERE item_id = ?", (item_id,))


def _select(db: apsw.Connection, query: str, *values: Any) -> list[Journal]:
    found: Any = db.execute(query, values)
    return [Journal(id, plan, Stage(stage), user_id) for id, plan, stage, user_id in found]
