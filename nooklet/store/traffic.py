"""The bytes that came from each news server account, by day."""

from dataclasses import dataclass
from datetime import date

import apsw

from nooklet.runtime.database import Transaction
from nooklet.usenet.servers import Server


@dataclass(frozen=True)
class TrafficUsage:
    """The bytes that an account has delivered, and how many of them count against its quota."""

    today: int
    this_month: int
    total: int
    charged: int  # to its quota: since the last reset, and for a monthly quota since the first


def usage(db: apsw.Connection, server: Server, now: float) -> TrafficUsage:
    today = date.fromtimestamp(now)
    month = str(today.replace(day=1))
    sums = db.execute(
        "SELECT sum(bytes * (day = ?)), sum(bytes * (day >= ?)), sum(bytes), sum(charged * (day >= ?))"
        " FROM server_traffic WHERE account = ?",
        (str(today), month, month if server.quota_period == "month" else "", server.account_key),
    ).get
    return TrafficUsage(*(count or 0 for count in sums))


def add(tx: Transaction, account_key: str, count: int) -> None:
    tx.db.execute(
        "INSERT INTO server_traffic VALUES (?1, ?2, ?3, ?3)"
        " ON CONFLICT DO UPDATE SET bytes = bytes + ?3, charged = charged + ?3",
        (account_key, str(date.fromtimestamp(tx.now)), count),
    )


def reset(tx: Transaction, server: Server) -> None:
    """Start an account's quota anew. The figures of each day stay."""
    tx.db.execute("UPDATE server_traffic SET charged = 0 WHERE account = ?", (server.account_key,))


def total(db: apsw.Connection) -> int:
    count: int = db.execute("SELECT coalesce(sum(bytes), 0) FROM server_traffic").get
    return count
