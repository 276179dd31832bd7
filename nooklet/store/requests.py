"""The stored requests: their plans, and the releases that each has found, grabbed and excluded."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import apsw
import msgspec
from msgspec import Struct
from msgspec.structs import astuple

from nooklet.releases.plans.exclusions import Exclusion
from nooklet.releases.plans.model import RequestPlan, request_status
from nooklet.releases.release_info import Release
from nooklet.releases.titles import FILM, Slot
from nooklet.runtime.database import Transaction
from nooklet.store import rows
from nooklet.store.holdings import Holding

RequestKind = Literal["movie", "episode", "season", "series"]
_COLUMNS = "id, holding_id, user_id, kind, is_automatic, created_at, closed_at, plan, parts"


@dataclass(frozen=True)
class _RequestRow:
    id: int
    holding_id: int
    user_id: int
    kind: RequestKind
    is_automatic: bool  # made for a monitored title, and not by a person
    created_at: float
    closed_at: float | None


@dataclass(frozen=True)
class StoredRequest(_RequestRow):
    """A request for a film, an episode or a season, with its plan."""

    plan: RequestPlan  # stored by field name, so never rename one, and give each new one a default


@dataclass(frozen=True)
class SeriesRequest(_RequestRow):
    """A request for a whole series, which only groups the requests of its seasons."""

    parts: list[int]


def get(db: apsw.Connection, request_id: int) -> StoredRequest | SeriesRequest | None:
    return next(iter(_select(db, "id = ?", request_id)), None)


def with_plan(db: apsw.Connection, request_id: int) -> StoredRequest | None:
    return next(iter(_planned(db, "id = ?", request_id)), None)


def parts_of(db: apsw.Connection, request: StoredRequest | SeriesRequest) -> list[StoredRequest]:
    if isinstance(request, StoredRequest):
        return [request]
    return [part for each in request.parts if (part := with_plan(db, each))]


def open_requests(db: apsw.Connection) -> list[StoredRequest]:
    return _planned(db, "closed_at IS NULL ORDER BY +id")


def delayed(db: apsw.Connection) -> list[StoredRequest]:
    """Return the open requests that are blocked, or that wait out an outage."""
    return _planned(db, "closed_at IS NULL AND (state = 'blocked' OR plan ->> 'outage' IS NOT NULL)")


def awaited_space(db: apsw.Connection) -> dict[int, int]:
    """Return, for each request that lacks disk space, the size of the download that must fit."""
    query = "SELECT id, plan ->> 'awaited_room' AS size FROM requests WHERE closed_at IS NULL"
    return dict(db.execute(f"{query} AND state = 'blocked' AND size IS NOT NULL"))


def for_bad_copies(db: apsw.Connection) -> list[StoredRequest]:
    return _planned(db, "closed_at IS NULL AND plan ->> 'is_for_bad_copy'")


def count_open(db: apsw.Connection) -> int:
    return rows.count(db, "FROM requests WHERE closed_at IS NULL")


def open_versions(db: apsw.Connection) -> list[tuple[int, int, int]]:
    """Return each open request's id, its title's id, and a count of its changes."""
    tables = "requests CROSS JOIN holdings ON holdings.id = holding_id"
    return list(db.execute(f"SELECT requests.id, title_id, version FROM {tables} WHERE closed_at IS NULL"))


def current_versions(db: apsw.Connection, *, ended_after: float, most_ended: int) -> list[tuple[int, int]]:
    """Return the id and count of changes of each open or lately ended request, newest first."""
    query = "SELECT id, version FROM requests WHERE"
    ended = f"{query} closed_at > ? AND plan IS NOT NULL ORDER BY closed_at DESC LIMIT ?"
    found = [*db.execute(f"{query} closed_at IS NULL"), *db.execute(ended, (ended_after, most_ended))]
    return sorted(found, reverse=True)


def open_of(db: apsw.Connection, holding_id: int) -> list[StoredRequest]:
    return _planned(db, "holding_id = ? AND closed_at IS NULL", holding_id)


def of_holding(db: apsw.Connection, holding_id: int) -> list[StoredRequest]:
    return _planned(db, "holding_id = ? ORDER BY id", holding_id)


def page(
    db: apsw.Connection, user_id: int | None, *, only_open: bool, limit: int, offset: int
) -> tuple[list[StoredRequest], int]:
    """Return a page of requests, newest first, and how many there are."""
    where = "plan IS NOT NULL" + " AND closed_at IS NULL" * only_open + " AND user_id = ?" * bool(user_id)
    values = [user_id] * bool(user_id)
    found = _planned(db, f"{where} ORDER BY id DESC LIMIT ? OFFSET ?", *values, limit, offset)
    return found, rows.count(db, f"FROM requests WHERE {where}", values)


def add(tx: Transaction, holding: Holding, plan: RequestPlan, *, is_automatic: bool) -> int:
    kind = "movie" if plan.slot == FILM else "season" if plan.slot.is_season else "episode"
    tx.db.execute(
        "INSERT INTO requests (holding_id, user_id, kind, is_automatic, created_at) VALUES (?, ?, ?, ?, ?)",
        (holding.id, holding.user_id, kind, is_automatic, tx.now),
    )
    save_plan(tx, request_id := tx.db.last_insert_rowid(), plan)
    return request_id


def add_series(tx: Transaction, holding: Holding, parts: Sequence[int]) -> int:
    tx.db.execute(
        "INSERT INTO requests (holding_id, user_id, kind, parts, is_automatic, created_at, closed_at)"
        " VALUES (?, ?, 'series', ?, 0, ?, ?)",
        (holding.id, holding.user_id, rows.as_json(parts), tx.now, tx.now),
    )
    return tx.db.last_insert_rowid()


def save_plan(tx: Transaction, request_id: int, plan: RequestPlan) -> None:
    _write_plan(tx.db, request_id, plan, tx.now)


def _write_plan(db: apsw.Connection, request_id: int, plan: RequestPlan, now: float) -> None:
    closed_at = now if plan.is_closed else None
    db.execute(
        "UPDATE requests SET plan = ?, state = ?, reason = ?, next_at = ?, closed_at = ?,"
        " version = version + 1 WHERE id = ?",
        (rows.as_json(plan), *request_status(plan, now), closed_at, request_id),
    )


def revise_open_plans(db: apsw.Connection, revise: Callable[[RequestPlan], RequestPlan], now: float) -> None:
    """Save each open plan as `revise` returns it, which must leave it open."""
    for request in _planned(db, "closed_at IS NULL"):
        _write_plan(db, request.id, revise(request.plan), now)


def make_personal(tx: Transaction, request_id: int) -> None:
    query = "UPDATE requests SET is_automatic = 0, version = version + 1 WHERE id = ? AND is_automatic"
    tx.db.execute(query, (request_id,))


def note_block(tx: Transaction, request_id: int, block: str | None) -> bool:
    """Record why a request is blocked, and return whether that is new. None ends the last block."""
    query = "UPDATE requests SET announced_block = ?1 WHERE id = ?2 AND announced_block IS NOT ?1 RETURNING 1"
    return bool(tx.db.execute(query, (block, request_id)).fetchall())


def _planned(db: apsw.Connection, where: str, *values: Any) -> list[StoredRequest]:
    return [each for each in _select(db, where, *values) if isinstance(each, StoredRequest)]


def _select(db: apsw.Connection, where: str, *values: Any) -> list[StoredRequest | SeriesRequest]:
    return [_read(*row) for row in db.execute(f"SELECT {_COLUMNS} FROM requests WHERE {where}", values)]


def _read(*row: Any) -> StoredRequest | SeriesRequest:
    common: Any = (*row[:4], bool(row[4]), *row[5:7])
    if row[7] is None:
        return SeriesRequest(*common, *[msgspec.json.decode(row[8], type=list[int])])
    return StoredRequest(*common, *[msgspec.json.decode(row[7], type=RequestPlan)])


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


def record_candidates(tx: Transaction, request_id: int, slot: Slot, found: Sequence[StoredCandidate]) -> None:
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


def judge_candidate(
    tx: Transaction, request_id: int, slot: Slot, release: Release, verdict: CandidateVerdict, reason: str
) -> None:
    tx.db.execute(
        f"{_JUDGE} AND indexer = ? AND size = ?",
        (verdict, reason, request_id, *slot, release.name, release.indexer, release.size),
    )


def candidate_named(db: apsw.Connection, request_id: int, name: str) -> StoredCandidate | None:
    """Return a request's search result of this name, under a slot for which the ranking accepted it."""
    rest = "FROM candidates WHERE request_id = ? AND name = ? ORDER BY verdict = 'rejected', episode LIMIT 1"
    return next(iter(rows.select(db, StoredCandidate, rest, (request_id, name))), None)


def conclude_candidate(tx: Transaction, attempt: Attempt, verdict: CandidateVerdict, reason: str) -> None:
    tx.db.execute(
        f"{_JUDGE} AND verdict IN ('submitted', 'failed')",
        (verdict, reason, attempt.request_id, *attempt.slot, attempt.name),
    )


def candidates_page(
    db: apsw.Connection, request_id: int, slot: Slot | None, *, limit: int, offset: int
) -> tuple[list[StoredCandidate], int]:
    where, values = ("request_id = ?", (request_id,)) if slot is None else (_OF_SLOT, (request_id, *slot))
    rest = f"FROM candidates WHERE {where}"
    order = "ORDER BY season, episode, verdict = 'rejected', seen_at DESC, rank LIMIT ? OFFSET ?"
    found = rows.select(db, StoredCandidate, f"{rest} {order}", (*values, limit, offset))
    return found, rows.count(db, rest, values)
