"""What the health monitor remembers across a restart, and Uptime Kuma's push URL."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import apsw

from nooklet.runtime.database import Transaction
from nooklet.store.vault import Vault


class BacklogWatch(NamedTuple):
    """The stall timer of one health check. It runs only while Nooklet does."""

    seconds: float = 0.0  # that a backlog has stood still, or a worker has stayed up
    mark: str = ""  # where the backlog stands
    crashes: int = 0


def watches(db: apsw.Connection) -> dict[str, BacklogWatch]:
    rows = db.execute("SELECT name, seconds, mark, crashes FROM health_watches")
    return {name: BacklogWatch(*rest) for name, *rest in rows}


def alarms(db: apsw.Connection) -> frozenset[str]:
    return frozenset(name for (name,) in db.execute("SELECT name FROM health_alarms"))


def save(tx: Transaction, clocks: Mapping[str, BacklogWatch], failing: Iterable[str]) -> None:
    # Without a WHERE, SQLite would not report the deleted rows as a change.
    tx.db.execute("DELETE FROM health_watches WHERE 1; DELETE FROM health_alarms WHERE 1")
    rows = [(name, *watch) for name, watch in clocks.items()]
    tx.db.executemany("INSERT INTO health_watches VALUES (?, ?, ?, ?)", rows)
    tx.db.executemany("INSERT INTO health_alarms VALUES (?)", [(name,) for name in failing])


def push_url(db: apsw.Connection, vault: Vault) -> str | None:
    sealed = db.execute("SELECT push_url FROM kuma").get
    return vault.unseal(sealed).decode() if sealed else None


def save_push_url(tx: Transaction, vault: Vault, url: str | None) -> None:
    tx.db.execute("DELETE FROM kuma WHERE id = 1")
    if url:
        tx.db.execute("INSERT INTO kuma VALUES (1, ?)", (vault.seal(url.encode()),))
