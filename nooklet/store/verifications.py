"""The result of each setting's last test. It counts only while the tested values are in force."""

import apsw
from msgspec import Struct

from nooklet.runtime import codec
from nooklet.runtime.database import Transaction
from nooklet.store import rows
from nooklet.store.vault import Vault


class Verification(Struct, frozen=True):
    """The result of one test, and what to do if it failed."""

    tested: bytes
    ok: bool
    finding: str
    remedy: str | None
    at: float


def record(
    tx: Transaction, vault: Vault, subject: str, tested: object, *, ok: bool, finding: str, remedy: str | None
) -> None:
    tx.db.execute(
        "INSERT OR REPLACE INTO verifications (subject, tested, ok, finding, remedy, at)"
        " VALUES (?, ?, ?, ?, ?, ?)",
        (subject, vault.seal(codec.encode(tested)), ok, finding, remedy, tx.now),
    )


def latest(db: apsw.Connection, vault: Vault, subject: str, in_force: object) -> Verification | None:
    found = rows.select_one(db, Verification, "FROM verifications WHERE subject = ?", (subject,))
    return found if found and vault.unseal(found.tested) == codec.encode(in_force) else None


def forget(tx: Transaction, subject: str) -> None:
    tx.db.execute("DELETE FROM verifications WHERE subject = ?", (subject,))


def leave_mark(tx: Transaction, subject: str) -> None:
    """Write a row that only shows that the database takes one."""
    tx.db.execute(
        "INSERT INTO verifications (subject, tested, ok, finding, at) VALUES (?, x'', 1, '', ?)",
        (subject, tx.now),
    )


def exists(db: apsw.Connection, subject: str) -> bool:
    return rows.count(db, "FROM verifications WHERE subject = ?", (subject,)) > 0
