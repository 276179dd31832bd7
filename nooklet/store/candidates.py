"""The releases of each request: those that its searches found, those it grabbed, and those it excluded."""

from collections.abc import Sequence
from typing import Literal

import apsw
from msgspec import Struct
from msgspec.structs import astuple

from nooklet.releases.plans.exclusions import Exclusion
from nooklet.releases.release_info import Release
from nooklet.releases.titles import Slot
from nooklet.runtime.database import Transaction
from nooklet.store import rows

AttemptOutcome = Literal["pending", "imported", "failed", "refunded", "removed"]


class Attempt(Struct, frozen=True, kw_only=True):
    """A release that a request has sent to the download queue."""

    download_id: str
    request_id: int
    season: int
    episode: int
    name: str
    indexer: str
    outcome: AttemptOutcome = "pending"
    reason: str | None = None
    submitted_at: float

    @property
    def slot(self) -> Slot:
        return Slot(self.season, self.episode)


def attempts_of(db: apsw.Connection, request_id: int) -> list[Attempt]:
    return rows.select(db, Attempt, "FROM attempts WHERE request_id = ? ORDER BY rowid", (request_id,))


def add_attempt(tx: Transaction, attempt: Attempt) -> None:
    tx.db.execute("INSERT INTO attempts VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", astuple(attempt))


def close_attempt(tx: Transaction, download_id: str, outcome: AttemptOutcome, reason: str | None) -> None:
    tx.db.execute(
        "UPDATE attempts SET outcome = ?, reason = ? WHERE download_id = ?", (outcome, reason, download_id)
    )


def exclusions(db: apsw.Connection, request_id: int) -> list[Exclusion]:
    return rows.select(db, Exclusion, "FROM exclusions WHERE request_id = ?", (request_id,))


def exclude(tx: Transaction, request_id: int, exclusion: Exclusion) -> None:
    tx.db.execute("INSERT INTO exclusions VALUES (?, ?, ?, ?, ?, ?)", (request_id, *astuple(exclusion)))


CandidateVerdict = Literal[
    "acceptable", "rejected", "excluded", "deferred", "submitted", "failed", "imported"
]
_KEPT_FOR_A_SLOT = 2000
_OF_SLOT = "request_id = ? AND season = ? AND episode = ?"
_JUDGE = f"UPDATE candidates SET verdict = ?, reason = ? WHERE {_OF_SLOT} AND name = ?"
_IS_OPEN = "verdict IN ('acceptable', 'rejected', 'deferred')"  # a later search may judge it anew


class StoredCandidate(Struct, frozen=True):
    """A search result, with the verdict on it."""

    season: int
    episode: int
    name: str
    indexer: str
    size: int
    posted_at: float | None
    rank: int  # in the last search that found it
    verdict: CandidateVerdict
    reason: str
    seen_at: float


def record(tx: Transaction, request_id: int, slot: Slot, found: Sequence[StoredCandidate]) -> None:
    tx.db.executemany(
        f"""INSERT INTO candidates VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
            rank = excluded.rank, seen_at = excluded.seen_at,
            verdict = iif({_IS_OPEN}, excluded.verdict, verdict),
            reason = iif({_IS_OPEN}, excluded.reason, reason)""",
        [(request_id, *astuple(each)) for each in found],
    )
    oldest = f"SELECT seen_at FROM candidates WHERE {_OF_SLOT} ORDER BY seen_at DESC LIMIT 1 OFFSET ?"
    tx.db.execute(
        f"DELETE FROM candidates WHERE {_OF_SLOT} AND {_IS_OPEN} AND seen_at < ({oldest})",
        (request_id, *slot, request_id, *slot, _KEPT_FOR_A_SLOT),
    )


def judge(
    tx: Transaction, request_id: int, slot: Slot, release: Release, verdict: CandidateVerdict, reason: str
) -> None:
    tx.db.execute(
        f"{_JUDGE} AND indexer = ? AND size = ?",
        (verdict, reason, request_id, *slot, release.name, release.indexer, release.size),
    )


def conclude(tx: Transaction, attempt: Attempt, verdict: CandidateVerdict, reason: str) -> None:
    tx.db.execute(
        f"{_JUDGE} AND verdict IN ('submitted', 'failed')",
        (verdict, reason, attempt.request_id, *attempt.slot, attempt.name),
    )


def page(
    db: apsw.Connection, request_id: int, slot: Slot | None, *, limit: int, offset: int
) -> tuple[list[StoredCandidate], int]:
    rest, values = ("request_id = ?", (request_id,)) if slot is None else (_OF_SLOT, (request_id, *slot))
    order = "ORDER BY season, episode, verdict = 'rejected', seen_at DESC, rank LIMIT ? OFFSET ?"
    found = rows.select(
        db, StoredCandidate, f"FROM candidates WHERE {rest} {order}", (*values, limit, offset)
    )
    return found, db.execute(f"SELECT count(*) FROM candidates WHERE {rest}", values).get
