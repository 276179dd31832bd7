"""The janitor's settings, and its last round."""

from collections.abc import Iterable
from pathlib import Path

import apsw
import msgspec
from msgspec import Struct

from nooklet.library.cleanup.model import DEFAULT_SETTLE_SECONDS, CleanupOutcome
from nooklet.runtime.database import Transaction
from nooklet.runtime.text import as_text
from nooklet.store import config, rows


class CleanupSettings(Struct, frozen=True):
    """The download folders that the janitor cleans, and whether it may remove anything."""

    folders: tuple[str, ...] = ()  # of downloads; without any there are no rounds
    libraries: tuple[str, ...] = ()
    settle: int = DEFAULT_SETTLE_SECONDS  # seconds
    applies: bool = False  # otherwise a round only reports


class LastRound(Struct, frozen=True):
    """When the janitor last ran, and what stopped it, if anything did."""

    at: float
    trouble: str | None


class RoundFinding(Struct, frozen=True):
    """What the last round decided about one path."""

    path: str
    outcome: CleanupOutcome
    reason: str


def load_settings(db: apsw.Connection) -> CleanupSettings:
    stored = db.execute("SELECT value FROM preferences WHERE name = 'cleanup'").get
    return msgspec.json.decode(stored or "{}", type=CleanupSettings)


def save_settings(tx: Transaction, settings: CleanupSettings) -> None:
    config.change_preferences(tx, cleanup=settings)


def record(
    tx: Transaction, findings: Iterable[tuple[Path, CleanupOutcome, str]], trouble: str | None
) -> None:
    tx.db.execute("REPLACE INTO last_round VALUES (1, ?, ?)", (tx.now, trouble and as_text(trouble)))
    tx.db.execute("DELETE FROM round_findings")
    tx.db.executemany(
        "INSERT INTO round_findings (path, outcome, reason) VALUES (?, ?, ?)",
        [(as_text(str(path)), outcome, as_text(reason)) for path, outcome, reason in findings],
    )


def last(db: apsw.Connection) -> LastRound | None:
    return rows.select_one(db, LastRound, "FROM last_round")


def next_at(db: apsw.Connection) -> float | None:
    """Return when the next round is due. That is in the past while one runs."""
    due: float | None = db.execute("SELECT min(due_at) FROM messages WHERE lane = 'janitor'").get
    return due


def counts(db: apsw.Connection) -> dict[CleanupOutcome, int]:
    return dict(db.execute("SELECT outcome, count(*) FROM round_findings GROUP BY outcome"))


def findings(db: apsw.Connection, limit: int, offset: int) -> list[RoundFinding]:
    return rows.select(db, RoundFinding, "FROM round_findings ORDER BY id LIMIT ? OFFSET ?", (limit, offset))
