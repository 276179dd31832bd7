"""How much each news server account and each indexer has been used, and how far the feeds are read."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from typing import Literal

import apsw
from msgspec import Struct

from nooklet.releases.titles import TitleKind
from nooklet.runtime.clock import DAY
from nooklet.runtime.database import Transaction
from nooklet.store import rows
from nooklet.usenet.servers import Server

CallKind = Literal["search", "grab"]
_CALLS_KEPT = 2000


@dataclass(frozen=True)
class TrafficUsage:
    """The bytes that an account has delivered, and how many of them count against its quota."""

    today: int
    this_month: int
    total: int
    charged: int  # to its quota: since the last reset, and for a monthly quota since the first


def server_traffic(db: apsw.Connection, server: Server, now: float) -> TrafficUsage:
    today = date.fromtimestamp(now)
    month = str(today.replace(day=1))
    sums = db.execute(
        "SELECT sum(bytes * (day = ?)), sum(bytes * (day >= ?)), sum(bytes), sum(charged * (day >= ?))"
        " FROM server_traffic WHERE account = ?",
        (str(today), month, month if server.quota_period == "month" else "", server.account_key),
    ).get
    return TrafficUsage(*(count or 0 for count in sums))


def add_traffic(tx: Transaction, account_key: str, count: int) -> None:
    tx.db.execute(
        "INSERT INTO server_traffic VALUES (?1, ?2, ?3, ?3)"
        " ON CONFLICT DO UPDATE SET bytes = bytes + ?3, charged = charged + ?3",
        (account_key, str(date.fromtimestamp(tx.now)), count),
    )


def reset_quota(tx: Transaction, server: Server) -> None:
    """Start an account's quota anew. The figures of each day stay."""
    tx.db.execute("UPDATE server_traffic SET charged = 0 WHERE account = ?", (server.account_key,))


def total_traffic(db: apsw.Connection) -> int:
    return int(db.execute("SELECT coalesce(sum(bytes), 0) FROM server_traffic").get)


class ReportedLimits(Struct, frozen=True):
    """What an indexer last said of one of its limits."""

    used: int = 0
    most: int = 0
    counted_at: float = 0
    count_holds_until: float = 0
    resting_until: float = 0
    rest_reason: str = ""


def calls(db: apsw.Connection, source: str, kind: CallKind, now: float) -> list[float]:
    """Return the times of the last day's calls, oldest first."""
    query = "SELECT at FROM indexer_calls WHERE source = ? AND kind = ? AND at > ? ORDER BY at"
    return [at for (at,) in db.execute(query, (source, kind, now - DAY))]


def count_call(tx: Transaction, source: str, kind: CallKind) -> int:
    """Record a call, and return what `uncount_call` needs to take it back."""
    # By number and not by age, so that a start with the clock ahead forgets none of today's.
    tx.db.execute(
        "DELETE FROM indexer_calls WHERE at <= ? AND id <= (SELECT max(id) FROM indexer_calls) - ?",
        (tx.now - DAY, _CALLS_KEPT),
    )
    tx.db.execute("INSERT INTO indexer_calls (source, kind, at) VALUES (?, ?, ?)", (source, kind, tx.now))
    return tx.db.last_insert_rowid()


def uncount_call(tx: Transaction, call_id: int) -> None:
    tx.db.execute("DELETE FROM indexer_calls WHERE id = ?", (call_id,))


def reported_limits(db: apsw.Connection, source: str, kind: CallKind) -> ReportedLimits:
    rest = "FROM indexer_limits WHERE source = ? AND kind = ?"
    return rows.select_one(db, ReportedLimits, rest, (source, kind)) or ReportedLimits()


def note_count(
    tx: Transaction, source: str, kind: CallKind, used: int, most: int, holds_until: float
) -> None:
    tx.db.execute(
        "INSERT INTO indexer_limits (source, kind, used, most, counted_at, count_holds_until)"
        " VALUES (?1, ?2, ?3, ?4, ?5, ?6)"
        " ON CONFLICT DO UPDATE SET used = ?3, most = ?4, counted_at = ?5, count_holds_until = ?6",
        (source, kind, used, most, tx.now, holds_until),
    )


def note_cooldown(tx: Transaction, source: str, kind: CallKind, until: float, reason: str) -> None:
    tx.db.execute(
        "INSERT INTO indexer_limits (source, kind, resting_until, rest_reason) VALUES (?1, ?2, ?3, ?4)"
        " ON CONFLICT DO UPDATE SET resting_until = ?3, rest_reason = ?4",
        (source, kind, until, reason),
    )


def forget_reported_limits(tx: Transaction, source: str) -> None:
    tx.db.execute("DELETE FROM indexer_limits WHERE source = ?", (source,))


def seen(db: apsw.Connection, source: str, kind: TitleKind) -> list[str] | None:
    """Return the items last seen in a feed, newest first, or None for a feed that was never read."""
    found = db.execute("SELECT seen FROM indexer_feeds WHERE source = ? AND kind = ?", (source, kind)).get
    return None if found is None else str(found).split()


def set_seen(tx: Transaction, source: str, kind: TitleKind, digests: Iterable[str]) -> None:
    tx.db.execute("INSERT OR REPLACE INTO indexer_feeds VALUES (?, ?, ?)", (source, kind, " ".join(digests)))
