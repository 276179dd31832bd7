"""The audit trail: who did what, and when. Anyone appends to it, and nobody changes an entry."""

import apsw
from msgspec import Struct

from nooklet.runtime.database import Transaction
from nooklet.store import rows


class AuditEntry(Struct, frozen=True):
    """One action of a user."""

    id: int
    at: float
    user_id: int
    action: str
    detail: str


def record(tx: Transaction, user_id: int, action: str, detail: str, *, owner_id: int | None = None) -> None:
    """Record that `user_id` acted, on something that `owner_id` owns."""
    tx.db.execute(
        "INSERT INTO audit (at, user_id, action, detail, owner_id) VALUES (?, ?, ?, ?, ?)",
        (tx.now, user_id, action, detail, None if owner_id == user_id else owner_id),
    )


def newest(db: apsw.Connection, limit: int = 100, offset: int = 0) -> list[AuditEntry]:
    return rows.select(db, AuditEntry, "FROM audit ORDER BY id DESC LIMIT ? OFFSET ?", (limit, offset))


def count(db: apsw.Connection) -> int:
    return rows.count(db, "FROM audit")


def user_names(db: apsw.Connection) -> dict[int, str]:
    return dict(db.execute("SELECT id, name FROM users"))


def latest_id(db: apsw.Connection, user_id: int) -> int:
    """Return the id of the newest entry by this user, or about what they own."""
    query = "SELECT coalesce(max(id), 0) FROM audit WHERE {} = ?"
    return max(int(db.execute(query.format(column), (user_id,)).get) for column in ("user_id", "owner_id"))
