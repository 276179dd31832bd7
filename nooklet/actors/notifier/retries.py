"""When a notification target or a media server is tried next. Each has at most one message waiting."""

from nooklet.actors.messages import SendPending
from nooklet.runtime.clock import HOUR, MINUTE
from nooklet.runtime.database import Transaction
from nooklet.runtime.faults import Cause, ConfigurationFault, Fault
from nooklet.store import notifications
from nooklet.store.notifications import LastTry, RecipientTable

OUTAGE_DELAYS = (MINUTE / 2, 2 * MINUTE, 5 * MINUTE, 15 * MINUTE)  # the last one repeats
REFUSAL_DELAYS = (30 * MINUTE, 2 * HOUR, 6 * HOUR)


class NoLibraryForFolder(ConfigurationFault):
    """A media server works, but none of its libraries holds a folder. Other folders need not wait."""


def send_soon(tx: Transaction, table: RecipientTable, row_id: int) -> None:
    """Plan a try for something new. That shortens the wait after an outage, but not after a refusal."""
    backoff, due = notifications.retry_state(tx.db, table, row_id), tx.now
    if backoff.retry_at and backoff.tried_at:
        soonest = backoff.retry_at if backoff.is_refused else backoff.tried_at + OUTAGE_DELAYS[0]
        due = max(due, min(soonest, backoff.retry_at))
    _plan(tx, table, row_id, due)


def send_now(tx: Transaction, table: RecipientTable, row_id: int) -> None:
    """End the wait, as the recipient was changed or has passed its test."""
    backoff = notifications.retry_state(tx.db, table, row_id)
    notifications.record_try(tx, table, row_id, LastTry(backoff.tried_at, backoff.trouble))
    _plan(tx, table, row_id, tx.now)


def record_test(tx: Transaction, table: RecipientTable, row_id: int, trouble: str | None) -> None:
    retry_at = notifications.retry_state(tx.db, table, row_id).retry_at
    notifications.record_try(tx, table, row_id, LastTry(tx.now, trouble, retry_at))
    if not trouble:
        send_now(tx, table, row_id)


def record_try(
    tx: Transaction, table: RecipientTable, row_id: int, fault: Fault | None, *, retry: bool
) -> None:
    """Record how a try ended, and with `retry` plan the next."""
    failures, retry_at = 0, None
    is_outage = fault is not None and fault.cause is Cause.INFRASTRUCTURE
    if retry:
        failures = notifications.retry_state(tx.db, table, row_id).failures + 1
        delays = OUTAGE_DELAYS if is_outage else REFUSAL_DELAYS
        _plan(tx, table, row_id, retry_at := tx.now + delays[min(failures, len(delays)) - 1])
    is_refused = retry and not is_outage and not isinstance(fault, NoLibraryForFolder)
    notifications.count_failures(tx, table, row_id, failures, is_refused=is_refused)
    notifications.record_try(tx, table, row_id, LastTry(tx.now, str(fault) if fault else None, retry_at))


def _plan(tx: Transaction, table: RecipientTable, row_id: int, due: float) -> None:
    message = SendPending(table, row_id)
    tx.send(message, due=due, key=message.subject)
