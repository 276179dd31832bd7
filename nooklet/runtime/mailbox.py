"""The life of a row in `messages`: claims, retries, and the dead letters left for a person."""

import secrets
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

import apsw

from nooklet.runtime.database import Transaction

MAX_ATTEMPTS = 5
KILLED = "Nooklet stopped abruptly while it handled this message."


@dataclass(frozen=True)
class Claim:
    """A message that a handler has taken, as it is stored."""

    id: int
    token: str
    kind: str
    body: bytes
    subject: str | None
    attempt: int
    group: str | None


_CLAIM_FIELDS = "id, claim, kind, body, subject, attempts, group_name"


def claim_next(
    tx: Transaction, lane: str, per_group: int = 1, overdue: Collection[str] = (), max_overdue: int = 0
) -> Claim | None:
    """Take the lane's next due message. The attempt counts now, in case it kills its handler.

    The claims whose tokens are in `overdue` leave their place in a group, up to `max_overdue` in each.
    """
    rows: list[Any] = tx.db.execute(
        f"""
        UPDATE messages SET claim = :token, attempts = attempts + 1
        WHERE id = (
            SELECT id FROM messages AS next
            WHERE lane = :lane AND claim IS NULL AND due_at <= :now AND NOT EXISTS (
                SELECT 1 FROM messages WHERE subject = next.subject AND claim IS NOT NULL
            ) AND (group_name IS NULL OR group_name NOT IN (
                SELECT group_name FROM messages WHERE lane = :lane AND claim > '' AND group_name IS NOT NULL
                GROUP BY group_name HAVING count(*) >= :per_group + min(
                    :most_overdue, sum(instr(:overdue, claim) > 0)
                )
            ))
            ORDER BY due_at, id LIMIT 1
        )
        RETURNING {_CLAIM_FIELDS}
        """,
        {
            "token": secrets.token_hex(8),
            "lane": lane,
            "now": tx.now,
            "per_group": per_group,
            "overdue": " ".join(overdue),
            "most_overdue": max_overdue,
        },
    ).fetchall()
    return Claim(*rows[0]) if rows else None


def next_due(tx: Transaction, lane: str) -> float | None:
    """Return when the lane's next scheduled message falls due."""
    due: float | None = tx.db.execute(
        "SELECT min(due_at) FROM messages WHERE lane = ? AND claim IS NULL AND due_at > ?", (lane, tx.now)
    ).get
    return due


def open_claims(tx: Transaction, lane: str) -> list[Claim]:
    query = f"SELECT {_CLAIM_FIELDS} FROM messages WHERE lane = ? AND claim IS NOT NULL"
    return [Claim(*row) for row in tx.db.execute(query, (lane,))]


def release(tx: Transaction, claim: Claim, error: str, delay: float) -> bool:
    """End a failed attempt. Returns True if that was the last, and the message is now a dead letter."""
    tx.wake_subject(claim.subject)
    mine = {"id": claim.id, "token": claim.token, "error": error, "now": tx.now, "delay": delay}
    if claim.attempt < MAX_ATTEMPTS:
        tx.db.execute(
            "UPDATE messages SET claim = NULL, last_error = :error, due_at = :now + :delay"
            " WHERE id = :id AND claim = :token",
            mine,
        )
        return False
    tx.db.execute(
        "INSERT INTO dead_letters (lane, kind, body, subject, attempts, error, died_at)"
        " SELECT lane, kind, body, subject, attempts, :error, :now FROM messages"
        " WHERE id = :id AND claim = :token;"
        "DELETE FROM messages WHERE id = :id AND claim = :token",
        mine,
    )
    return tx.db.changes() > 0


def allow_one_attempt(tx: Transaction, key: str) -> None:
    """Leave one attempt to the waiting messages with this key, which is also their subject."""
    tx.db.execute(
        "UPDATE messages SET attempts = ? WHERE subject = ? AND claim IS NULL AND +key = subject",
        (MAX_ATTEMPTS - 1, key),
    )


def end_waits(tx: Transaction, lane: str) -> None:
    """Make a lane's scheduled messages due now, but for those that have failed before."""
    tx.db.execute(
        "UPDATE messages SET due_at = ?1 WHERE lane = ?2 AND claim IS NULL AND due_at > ?1 AND attempts = 0",
        (tx.now, lane),
    )
    tx.wake(lane)


def has_due(db: apsw.Connection, lanes: Iterable[str], now: float) -> bool:
    """Whether any of these lanes is handling a message, or about to."""
    query = "SELECT 1 FROM messages WHERE lane = ? AND due_at <= ? LIMIT 1"
    return any(db.execute(query, (lane, now)).get for lane in lanes)


@dataclass(frozen=True)
class LaneBacklog:
    """A lane's messages that are being handled, or could be."""

    count: int
    oldest: int | None  # of those being handled, if there are any
    kind: str | None  # of that one
    is_claimed: bool


def backlog(db: apsw.Connection, lane: str, now: float) -> LaneBacklog:
    """Count a lane's backlog.

    A message that waits for its subject is left out: the lane that holds the subject answers for it.
    """
    select = "SELECT count(*), min(id), kind FROM messages AS next WHERE lane = ?"
    claimed, *oldest_claimed = db.execute(f"{select} AND claim IS NOT NULL", (lane,)).get
    due, *oldest_due = db.execute(
        f"{select} AND claim IS NULL AND due_at <= ?"
        " AND NOT EXISTS (SELECT 1 FROM messages WHERE subject = next.subject AND claim IS NOT NULL)",
        (lane, now),
    ).get
    oldest, kind = oldest_claimed if claimed else oldest_due
    return LaneBacklog(claimed + due, oldest, kind, claimed > 0)


def depths(db: apsw.Connection) -> dict[str, int]:
    """Return how many messages each lane holds."""
    return dict(db.execute("SELECT lane, count(*) FROM messages GROUP BY lane"))


def last_errors(db: apsw.Connection) -> dict[str, str]:
    """Return each lane's newest error: of a message that awaits a retry, or else of a dead letter."""
    dead = db.execute(
        "SELECT lane, error FROM dead_letters WHERE id IN (SELECT max(id) FROM dead_letters GROUP BY lane)"
    ).fetchall()
    waiting = db.execute(
        "SELECT lane, last_error FROM messages WHERE last_error IS NOT NULL ORDER BY id"
    ).fetchall()
    return {str(lane): str(error) for lane, error in dead + waiting}


_SELECT_DEAD = "SELECT id, lane, kind, subject, attempts, error, died_at FROM dead_letters"


@dataclass(frozen=True)
class DeadLetter:
    """A message that has failed every attempt."""

    id: int
    lane: str
    kind: str
    subject: str | None
    attempts: int
    error: str
    died_at: float


def dead_letters(db: apsw.Connection, limit: int = 100, offset: int = 0) -> list[DeadLetter]:
    rows = db.execute(f"{_SELECT_DEAD} ORDER BY id DESC LIMIT ? OFFSET ?", (limit, offset))
    return [DeadLetter(*row) for row in rows]


def get_dead_letter(db: apsw.Connection, letter_id: int) -> DeadLetter | None:
    found = [DeadLetter(*row) for row in db.execute(f"{_SELECT_DEAD} WHERE id = ?", (letter_id,))]
    return found[0] if found else None


def count_dead_letters(db: apsw.Connection) -> int:
    return int(db.execute("SELECT count(*) FROM dead_letters").get)


def count_dead_letters_since(db: apsw.Connection, moment: float) -> int:
    return int(db.execute("SELECT count(*) FROM dead_letters WHERE died_at > ?", (moment,)).get)


def retry_dead_letter(tx: Transaction, letter_id: int) -> bool:
    """Put a letter back in its lane with fresh attempts. False if there is no such letter."""
    for (lane,) in tx.db.execute(
        "INSERT INTO messages (lane, kind, body, subject, due_at)"
        " SELECT lane, kind, body, subject, ? FROM dead_letters WHERE id = ? RETURNING lane",
        (tx.now, letter_id),
    ):
        tx.wake(lane)
    return discard_dead_letter(tx, letter_id)


def discard_dead_letter(tx: Transaction, letter_id: int) -> bool:
    tx.db.execute("DELETE FROM dead_letters WHERE id = ?", (letter_id,))
    return tx.db.changes() > 0
