"""Automatic retries of downloads that crashed, lack a program or lost their data."""

from typing import NamedTuple

from msgspec.structs import replace

from nooklet.actors.messages import ClearStaging, FinalizeDownload, RetryImport
from nooklet.actors.queue import lifecycle
from nooklet.runtime import mailbox
from nooklet.runtime.clock import HOUR, MINUTE
from nooklet.runtime.faults import Cause
from nooklet.runtime.transaction import Transaction
from nooklet.store import downloads, import_plans, library_files, reviews
from nooklet.store.downloads import Download, State


class Backoff(NamedTuple):
    first: float
    longest: float

    def after(self, setbacks: int) -> float:
        return min(self.first * 2.0 ** min(setbacks, 20), self.longest)


AFTER_CRASH = Backoff(5 * MINUTE, 6 * HOUR)
AFTER_FAULT = Backoff(MINUTE, 15 * MINUTE)


def repeat_step(tx: Transaction, download: Download, cause: Cause, reason: str) -> None:
    """Schedule another try of its repair or import. An infrastructure cause here means that it crashed."""
    has_crashed = cause is Cause.INFRASTRUCTURE
    waiting = _postponed(tx, download, cause, reason, AFTER_CRASH if has_crashed else AFTER_FAULT)
    downloads.save(tx, waiting)
    step = RetryImport if download.awaits_import else FinalizeDownload
    tx.send(step(download.id), due=waiting.retry_at, key=download.id)
    if has_crashed:  # it may have been the whole of Nooklet that it crashed
        mailbox.allow_one_attempt(tx, download.id)


def start_again(tx: Transaction, download: Download, reason: str) -> None:
    """Fetch a download whose data is gone. The first time it goes on at once."""
    if download.staging:
        tx.send(ClearStaging(download.id, download.staging))
    downloads.set_finished_files(tx, download.id, [])
    for forget in (reviews.forget, import_plans.forget, library_files.withdraw):
        forget(tx, download.id)
    fresh = lifecycle.step(
        lifecycle.without_data(download), State.QUEUED, folder=None, storage=None, finished_at=None
    )
    if download.setbacks:
        downloads.save(tx, _postponed(tx, fresh, Cause.INFRASTRUCTURE, reason, AFTER_CRASH))
    else:
        downloads.save(tx, replace(fresh, setbacks=1))


def schedule_stopped_imports(tx: Transaction) -> None:
    """Give a retry to the imports that an earlier version left for a person to retry."""
    for download in downloads.in_state(tx.db, State.IMPORTING):
        if download.cause and download.reason and download.retry_at is None:
            repeat_step(tx, download, download.cause, download.reason)


def resume_parked(tx: Transaction, *, always_park: bool) -> None:
    """Schedule each download that was paused after crashes, and queue those whose time has come.

    It keeps its count of interruptions, so that one more without progress pauses it again.
    """
    for download in downloads.parked(tx.db):
        assert download.reason is not None
        if always_park:
            changed = replace(download, retry_at=None)
        elif download.retry_at is None:
            changed = _postponed(tx, download, Cause.INFRASTRUCTURE, download.reason, AFTER_CRASH)
        else:
            changed = lifecycle.step(download, State.QUEUED) if download.retry_at <= tx.now else download
        if changed != download:
            downloads.save(tx, changed)


def _postponed(tx: Transaction, download: Download, cause: Cause, reason: str, backoff: Backoff) -> Download:
    retry_at = tx.now + backoff.after(download.setbacks)
    return replace(download, cause=cause, reason=reason, retry_at=retry_at, setbacks=download.setbacks + 1)
