"""Schedules the next try for a notification target or a media server. Each has at most one waiting."""

from nooklet.actors.messages import SendPending
from nooklet.runtime.backoff import Backoff
from nooklet.runtime.clock import HOUR, MINUTE
from nooklet.runtime.database import Transaction
from nooklet.runtime.faults import Cause, ConfigurationFault, Fault
from nooklet.store import notifications
from nooklet.store.notifications import LastTry, RecipientTable

_OUTAGE_BACKOFF = Backoff(MINUTE / 2, 2 * MINUTE, 5 * MINUTE, 15 * MINUTE)
_REFUSAL_BACKOFF = Backoff(30 * MINUTE, 2 * HOUR, 6 * HOUR)


class NoLibraryForFolder(ConfigurationFault):
    """A media server works, but none of its libraries holds a folder. Other folders need not wait."""


def send_soon(tx: Transaction, table: RecipientTable, row_id: int) -> None:
    """Schedule a try for something new. That shortens the wait after an outage, but not after a refusal."""
    state, due = notifications.retry_state(tx.db, table, row_id), tx.now
    if state.retry_at and state.tried_at:
        soonest = state.retry_at if state.is_refused else state.tried_at + _OUTAGE_BACKOFF.delay(0)
        due = max(due, min(soonest, state.retry_at))
    _schedule(tx, table, row_id, due)


def send_now(tx: Transaction, table: RecipientTable, row_id: int) -> None:
    """End the wait, as the recipient was changed or has passed its test."""
    state = notifications.retry_state(tx.db, table, row_id)
    notifications.record_try(tx, table, row_id, LastTry(state.tried_at, state.trouble))
    _schedule(tx, table, row_id, tx.now)


def record_try(
    tx: Transaction, table: RecipientTable, row_id: int, fault: Fault | None, *, retry: bool
) -> None:
    """Record how a try ended, and with `retry` schedule the next."""
    failures, retry_at = 0, None
    is_outage = fault is not None and fault.cause is Cause.INFRASTRUCTURE
    if retry:
        failures = notifications.retry_state(tx.db, table, row_id).failures + 1
        backoff = _OUTAGE_BACKOFF if is_outage else _REFUSAL_BACKOFF
        _schedule(tx, table, row_id, retry_at := tx.now + backoff.delay(failures - 1))
    is_refused = retry and not is_outage and not isinstance(fault, NoLibraryForFolder)
    notifications.count_failures(tx, table, row_id, failures, is_refused=is_refused)
    notifications.record_try(tx, table, row_id, LastTry(tx.now, str(fault) if fault else None, retry_at))


def _schedule(tx: Transaction, table: RecipientTable, row_id: int, due: float) -> None:
    message = SendPending(table, row_id)
    tx.send(message, due=due, key=message.subject)
