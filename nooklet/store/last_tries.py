"""How the notifier last fared with a notification target or a media server."""

from typing import Literal

import apsw
from msgspec import Struct

from nooklet.runtime.transaction import Transaction
from nooklet.store import rows

Table = Literal["notification_targets", "media_servers"]


class LastTry(Struct, frozen=True):
    at: float | None = None
    trouble: str | None = None
    retry_at: float | None = None


class Backoff(Struct, frozen=True):
    """The last try, with what decides on the next."""

    tried_at: float | None = None
    trouble: str | None = None
    retry_at: float | None = None
    failures: int = 0  # in a row
    is_refused: bool = False


def record(tx: Transaction, table: Table, row_id: int, last: LastTry) -> None:
    tx.db.execute(
        f"UPDATE {table} SET tried_at = ?, trouble = ?, retry_at = ? WHERE id = ?",
        (last.at, last.trouble, last.retry_at, row_id),
    )


def backoff(db: apsw.Connection, table: Table, row_id: int) -> Backoff:
    found = rows.select_one(db, Backoff, f"FROM {table} WHERE id = ?", (row_id,))
    return found or Backoff()


def count_failures(tx: Transaction, table: Table, row_id: int, failures: int, *, is_refused: bool) -> None:
    tx.db.execute(
        f"UPDATE {table} SET failures = ?, is_refused = ? WHERE id = ?", (failures, is_refused, row_id)
    )
