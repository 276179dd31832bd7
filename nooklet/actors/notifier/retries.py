"""When a notification target or a media server is tried next. Each has at most one message waiting."""

from nooklet.actors.messages import SendPending
from nooklet.runtime.clock import HOUR, MINUTE
from nooklet.runtime.faults import Cause, ConfigurationFault, Fault
from nooklet.runtime.transaction import Transaction
from nooklet.store import last_tries
from nooklet.store.last_tries import LastTry, Table

OUTAGE_DELAYS = (MINUTE / 2, 2 * MINUTE, 5 * MINUTE, 15 * MINUTE)  # the last one repeats
REFUSAL_DELAYS = (30 * MINUTE, 2 * HOUR, 6 * HOUR)


class NoLibraryForFolder(ConfigurationFault):
    """A media server works, but none of its libraries holds a folder. Other folders need not wait."""


def send_soon(tx: Transaction, table: Table, row_id: int) -> None:
    """Plan a try for something new. That shortens the wait after an outage, but not after a refusal."""
    backoff, due = last_tries.backoff(tx.db, table, row_id), tx.now
    if backoff.retry_at and backoff.tried_at:
        soonest = backoff.retry_at if backoff.is_refused else backoff.tried_at + OUTAGE_DELAYS[0]
        due = max(due, min(soonest, backoff.retry_at))
    _plan(tx, table, row_id, due)


def send_now(tx: Transaction, table: Table, row_id: int) -> None:
    """End the wait, as the recipient was changed or has passed its test."""
    backoff = last_tries.backoff(tx.db, table, row_id)
    last_tries.record(tx, table, row_id, LastTry(backoff.tried_at, backoff.trouble))
    _plan(tx, table, row_id, tx.now)


def record_test(tx: Transaction, table: Table, row_id: int, trouble: str | None) -> None:
    retry_at = last_tries.backoff(tx.db, table, row_id).retry_at
    last_tries.record(tx, table, row_id, LastTry(tx.now, trouble, retry_at))
    if not trouble:
        send_now(tx, table, row_id)


def record_try(tx: Transaction, table: Table, row_id: int, fault: Fault | None, *, retry: bool) -> None:
    """Record how a try ended, and with `retry` plan the next."""
    failures, retry_at = 0, None
    is_outage = fault is not None and fault.cause is Cause.INFRASTRUCTURE
    if retry:
        failures = last_tries.backoff(tx.db, table, row_id).failures + 1
        delays = OUTAGE_DELAYS if is_outage else REFUSAL_DELAYS
        _plan(tx, table, row_id, retry_at := tx.now + delays[min(failures, len(delays)) - 1])
    is_refused = retry and not is_outage and not isinstance(fault, NoLibraryForFolder)
    last_tries.count_failures(tx, table, row_id, failures, is_refused=is_refused)
    last_tries.record(tx, table, row_id, LastTry(tx.now, str(fault) if fault else None, retry_at))


def _plan(tx: Transaction, table: Table, row_id: int, due: float) -> None:
    message = SendPending(table, row_id)
    tx.send(message, due=due, key=message.subject)
