"""Whose queues are paused. Only the queue owner writes here, and the removal of a user."""

import apsw

from nooklet.runtime.transaction import Transaction

EVERYONE = 0  # in place of a user's id


def paused(db: apsw.Connection) -> set[int]:
    return {user_id for (user_id,) in db.execute("SELECT user_id FROM queue_pauses")}


def set_paused(tx: Transaction, user_id: int, *, paused: bool) -> None:
    change = (
        "INSERT OR IGNORE INTO queue_pauses VALUES (?)"
        if paused
        else "DELETE FROM queue_pauses WHERE user_id = ?"
    )
    tx.db.execute(change, (user_id,))
