"""The user accounts."""

import unicodedata

import apsw
from msgspec import Struct

from nooklet.runtime.database import Transaction
from nooklet.store import rows

FIRST_ADMIN = 1  # made by the first migration; the command line's downloads belong to this user

_NOT_REMOVED = "FROM users WHERE removed_at IS NULL"


class StoredUser(Struct, frozen=True):
    """A user's account."""

    id: int
    name: str
    is_admin: bool
    password_hash: str | None
    created_at: float


def fold_name(name: str) -> str:
    """Return the form in which names are compared: those that fold alike are the same name."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def get(db: apsw.Connection, user_id: int) -> StoredUser | None:
    return rows.select_one(db, StoredUser, f"{_NOT_REMOVED} AND id = ?", (user_id,))


def named(db: apsw.Connection, name: str) -> StoredUser | None:
    return rows.select_one(db, StoredUser, f"{_NOT_REMOVED} AND folded_name = ?", (fold_name(name),))


def all_users(db: apsw.Connection) -> list[StoredUser]:
    return rows.select(db, StoredUser, f"{_NOT_REMOVED} ORDER BY id")


def administrators(db: apsw.Connection) -> list[StoredUser]:
    """Return the administrators, oldest first. There is always one."""
    return rows.select(db, StoredUser, f"{_NOT_REMOVED} AND is_admin ORDER BY id")


def needs_setup(db: apsw.Connection) -> bool:
    return not any(user.password_hash for user in administrators(db))


def add(tx: Transaction, name: str, password_hash: str, *, is_admin: bool) -> StoredUser:
    tx.db.execute(
        "INSERT INTO users (name, folded_name, is_admin, password_hash, created_at) VALUES (?, ?, ?, ?, ?)",
        (name, fold_name(name), is_admin, password_hash, tx.now),
    )
    return StoredUser(tx.db.last_insert_rowid(), name, is_admin, password_hash, tx.now)


def save(tx: Transaction, user: StoredUser) -> None:
    tx.db.execute(
        "UPDATE users SET name = ?, folded_name = ?, is_admin = ?, password_hash = ? WHERE id = ?",
        (user.name, fold_name(user.name), user.is_admin, user.password_hash, user.id),
    )


def remove(tx: Transaction, user: StoredUser) -> None:
    """Remove a user. The row stays for what refers to it, under a name that nobody can type.

    That name has a no-break space.
    """
    tx.db.execute(
        "UPDATE users SET name = ?, folded_name = NULL, is_admin = 0, password_hash = NULL, removed_at = ?"
        " WHERE id = ?",
        (f"{user.name} (removed\N{NO-BREAK SPACE}#{user.id})", tx.now, user.id),
    )


def has_same_password(db: apsw.Connection, user: StoredUser) -> bool:
    """Whether `user`, as read earlier, still exists with that password."""
    now = get(db, user.id)
    return now is not None and now.password_hash == user.password_hash
