"""A Usenet download's states, and how it moves on, fails or is retried when one of its steps ends.

The pure transitions come first. From `apply_result` on, the functions that take a `tx` also save the row, and
send the messages that follow from the change.
"""

import logging
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from nooklet.actors.importer import records as import_records
from nooklet.actors.messages import (
    ClearStaging,
    DataLost,
    DownloadCompleted,
    DownloadDiscarded,
    DownloadFailed,
    DownloadFinalized,
    DownloadHeldUp,
    DownloadImported,
    DownloadRemoved,
    FinalizeDownload,
    FinalizingFailed,
    FoldersChanged,
    ImportFailed,
    NzbUnavailable,
    RetryImport,
    ReviewNeeded,
)
from nooklet.actors.notifier import events
from nooklet.actors.requests import blocklisting
from nooklet.runtime import mailbox
from nooklet.runtime.backoff import Backoff
from nooklet.runtime.clock import HOUR, MINUTE
from nooklet.runtime.database import Transaction
from nooklet.runtime.faults import Cause
from nooklet.settings import Settings
from nooklet.store import audit, downloads, imports, rows
from nooklet.store.downloads import FINALIZING, Download
from nooklet.store.downloads import DownloadState as State
from nooklet.usenet.manifest import TransferProgress

MAX_INTERRUPTIONS = 3
_NOT_IMPORTED = "A download was not imported"
AFTER_CRASH = Backoff.exponential(5 * MINUTE, 6 * HOUR)
AFTER_FAULT = Backoff.exponential(MINUTE, 15 * MINUTE)

# Any download can also become REMOVING. One that starts again goes back to QUEUED.
NEXT_STATES = {
    State.GRABBING: {State.QUEUED, State.PAUSED, State.FAILED},
    State.QUEUED: {State.FETCHING, State.PAUSED, State.FAILED},  # failed: it is too large
    State.PAUSED: {State.GRABBING, State.QUEUED, State.FAILED},
    State.FETCHING: {State.EXTRACTING, State.REPAIRING, State.FAILED, State.PAUSED, State.QUEUED},
    State.EXTRACTING: {State.IMPORTING, State.COMPLETED, State.FAILED, State.QUEUED},
    State.REPAIRING: {State.IMPORTING, State.COMPLETED, State.FAILED, State.QUEUED},
    State.IMPORTING: {State.IMPORTED, State.IN_REVIEW, State.REJECTED, State.QUEUED},
    State.IN_REVIEW: {State.IMPORTING, State.IMPORTED},
    State.REJECTED: {State.IMPORTING, State.IMPORTED},  # imported: by a try that was under way
    State.FAILED: {State.GRABBING, State.QUEUED},
    State.IMPORTED: set(),
    State.COMPLETED: set(),
    State.REMOVING: set(),
}


StepResult = (
    DownloadFinalized
    | DownloadHeldUp
    | FinalizingFailed
    | DownloadImported
    | ImportFailed
    | ReviewNeeded
    | DataLost
    | FoldersChanged
    | NzbUnavailable
    | DownloadDiscarded
)


log = logging.getLogger(__name__)


class NoSuchDownload(LookupError):
    """No download has this id."""


class ActionNotAllowed(Exception):
    """The download's state, or the queue's, does not allow this action. The API answers 409."""


def transition(download: Download, state: State, **changes: Any) -> Download:
    """Move a download to `state`, clearing the reason for any earlier wait. Raises ActionNotAllowed."""
    if state not in {*NEXT_STATES[download.state], State.REMOVING}:
        raise ActionNotAllowed(f"A download that is {download.state} cannot become {state}.")
    return replace(end_wait(download), state=state, **{"keeps_turn": False, "is_following": False, **changes})


def as_resumed(download: Download) -> Download:
    if download.state is not State.PAUSED:
        raise ActionNotAllowed(f"A download that is {download.state} cannot be resumed.")
    return transition(download, _queued_state(download), interruptions=0)


def requeue_failed(download: Download, position: int) -> Download:
    """Put a failed download at the end of the queue, with whatever data was kept for it."""
    if not download.staging:
        download = without_data(download)
    state = _queued_state(download)
    return transition(download, state, position=position, finished_at=None, closed_at=None, interruptions=0)


def without_data(download: Download) -> Download:
    """Reset a download whose fetched data is gone."""
    download = replace(
        download, staging=None, fetched_bytes=0, articles_done=0, articles_missing=0, strip=b""
    )
    if choice := download.chosen:  # the damage that made it take the whole release may be gone
        download = replace(download, whole_reason=None, total_bytes=choice.size)
    return download


def _queued_state(download: Download) -> State:
    return State.GRABBING if download.awaits_nzb else State.QUEUED


def end_wait(download: Download) -> Download:
    """Clear the reason why a download waits, and its time for another try."""
    return replace(download, cause=None, reason=None, retry_at=None, shortage=None)


def interrupt(download: Download, *, always_park: bool = False) -> Download:
    """Requeue a download after a crash in its transfer, or pause (park) it if it may cause the crashes.

    A follower is never parked, since the crash may be another's. It runs alone the next time.
    """
    count = download.interruptions + 1
    if download.is_following:
        return transition(download, State.QUEUED, interruptions=count)
    if count >= MAX_INTERRUPTIONS:
        reason = f"Its transfer was cut off {count} times with no progress in between."
    elif always_park:
        reason = "Its transfer was cut off, and Nooklet is set to pause a download after that."
    else:
        return transition(download, State.QUEUED, interruptions=count, keeps_turn=True)
    return transition(download, State.PAUSED, interruptions=count, cause=Cause.INFRASTRUCTURE, reason=reason)


def with_progress(download: Download, progress: TransferProgress, seconds: float) -> Download:
    download = replace(download, transfer_seconds=download.transfer_seconds + seconds)
    if not progress.wanted_bytes:
        return download
    return replace(
        download,
        fetched_bytes=progress.done_bytes,
        total_bytes=progress.wanted_bytes,
        articles_total=progress.articles_wanted,
        articles_done=progress.articles_done,
        articles_missing=progress.articles_missing,
        strip=progress.strip,
        interruptions=0 if progress.articles_done > download.articles_done else download.interruptions,
    )


def has_old_work_folder(download: Download, settings: Settings) -> bool:
    """Return whether its staging folder lies in a work folder that the settings no longer name."""
    return download.staging is not None and Path(download.staging).parent != settings.work_dir


def has_old_finished_folder(download: Download, settings: Settings) -> bool:
    """Return whether its folder lies in a finished folder that the settings no longer name."""
    if download.folder is None:
        return False
    return settings.finished_dir not in Path(download.folder).parents[: 2 if download.category else 1]


def apply_result(tx: Transaction, download: Download, result: StepResult, folder: str | None = None) -> None:
    """Apply another actor's result to a download. A result that is out of date changes nothing.

    `folder` is the download's place in the finished folder, if it needs a new one.
    """
    match result:
        case FoldersChanged():
            _follow_move(tx, download, result, folder)
        case DownloadHeldUp(_, cause, reason, retry_at) if _is_with_another_actor(download):
            downloads.save(tx, replace(download, cause=cause, reason=reason, retry_at=retry_at))
        case NzbUnavailable(_, cause, reason) if download.awaits_nzb and download.awaits_transfer:
            fail(tx, download, cause, reason)
        case DownloadImported() if download.awaits_import:
            record_import(tx, download)
        case DownloadDiscarded() if download.removing:
            finish_removal(tx, download)
        case _ if download.state in FINALIZING:
            _apply_finalizer_result(tx, download, result)
        case _ if download.state is State.IMPORTING:
            _apply_import_result(tx, download, result)


def _apply_finalizer_result(tx: Transaction, download: Download, result: StepResult) -> None:
    match result:
        case DownloadFinalized():
            _complete(tx, download, result)
        case FinalizingFailed(_, Cause.CONTENT as cause, reason, keep_data, is_wrong_content):
            fail(tx, download, cause, reason, keep_data=keep_data, is_wrong_content=is_wrong_content)
        case FinalizingFailed(_, cause, reason, keep_data=True):
            _announce_first_failure(tx, download, "A download is held up", reason)
            _retry_step_later(tx, download, cause, reason)
        case DataLost(_, reason) | FinalizingFailed(_, _, reason):  # the latter as version 0.1.0 stored it
            _fetch_again(tx, download, reason)


def _apply_import_result(tx: Transaction, download: Download, result: StepResult) -> None:
    match result:
        # Version 0.1.0 stored a question as an ImportFailed.
        case ReviewNeeded(_, text) | ImportFailed(_, _, text) if imports.is_in_review(tx.db, download.id):
            # The API gives this cause to all that needs a person.
            move_to(tx, download, State.IN_REVIEW, cause=Cause.CONFIGURATION, reason=text)
            _announce(tx, download, _NOT_IMPORTED, text)
        case ImportFailed(_, Cause.CONTENT as cause, reason):
            move_to(tx, download, State.REJECTED, cause=cause, reason=reason)
            if download.request_id is None:  # a request sends its own notifications
                _announce(tx, download, _NOT_IMPORTED, reason)
        case ImportFailed(_, cause, reason):
            _announce_first_failure(tx, download, _NOT_IMPORTED, reason)
            _retry_step_later(tx, download, cause, reason)
        case DataLost(_, reason):
            _fetch_again(tx, download, reason)


def _follow_move(tx: Transaction, download: Download, result: FoldersChanged, folder: str | None) -> None:
    """Record where a download's data has been moved, or start it again if that failed."""
    finalizing = download.state in FINALIZING
    is_waiting = finalizing or download.state in (State.QUEUED, State.PAUSED)
    if not is_waiting or download.staging != result.old_staging:
        if result.staging and result.staging != download.staging:
            tx.send(ClearStaging(download.id, result.staging))
    elif result.staging:
        moved = replace(download, staging=result.staging, folder=folder or download.folder)
        downloads.save(tx, end_wait(moved))
        if finalizing:
            tx.send(FinalizeDownload(download.id), key=download.id)
    elif finalizing:
        _fetch_again(tx, download, "Its data could not be moved to the new work folder.")
    else:
        tx.send(ClearStaging(download.id, result.old_staging))
        downloads.save(tx, end_wait(without_data(download)))


def _is_with_another_actor(download: Download) -> bool:
    """Return whether the download waits for an actor other than the queue and the pool."""
    is_past_transfer = download.state in (*FINALIZING, State.IMPORTING)
    is_moving = download.state is State.QUEUED and download.staging is not None
    is_grabbing = download.awaits_nzb and download.awaits_transfer
    return download.removing or is_moving or is_past_transfer or is_grabbing


def move_to(tx: Transaction, download: Download, state: State, **changes: object) -> None:
    """Save a download in its next state. Raises ActionNotAllowed."""
    downloads.save(tx, transition(download, state, **changes))


def _complete(tx: Transaction, download: Download, result: DownloadFinalized) -> None:
    done = transition(
        download,
        State.IMPORTING if download.destination else State.COMPLETED,
        storage=result.storage,
        repaired=result.repaired,
        route=result.route,
        route_reason=result.route_reason,
        warnings="\n".join(result.warnings),
        videos=rows.as_json(result.videos) if result.videos else None,
        finished_at=tx.now,
        closed_at=None if download.destination else tx.now,
    )
    downloads.save(tx, _without_staging(tx, done))
    downloads.set_finished_files(tx, download.id, result.files)
    if download.destination is None:
        downloads.clear_source(tx, download.id)
    else:
        tx.send(DownloadCompleted(download.id), key=download.id)
    audit.record(tx, download.user_id, "download.completed", download.name)
    tx.after_commit(lambda: log.info("Completed %s (%s) %s", done.name, done.route, done.route_reason or ""))


def may_be_filled(download: Download) -> bool:
    """Whether its request may yet fill its holes from another post, which makes its data worth keeping."""
    has_holes = download.fetched_bytes and download.articles_missing
    return bool(has_holes and download.request_id and download.import_target and not download.chosen)


def drop_kept_data(tx: Transaction, download: Download) -> None:
    """Delete the data that a failed download has kept, and leave it in the history."""
    if download.state is State.FAILED:
        downloads.save(tx, _without_staging(tx, download))


def fail(
    tx: Transaction,
    download: Download,
    cause: Cause,
    reason: str,
    *,
    keep_data: bool = False,
    is_wrong_content: bool = False,
) -> None:
    """Fail a download, and delete its data unless `keep_data` is set. Wrong content is blocklisted too."""
    if is_wrong_content:
        blocklisting.block_download(tx, download, "wrong_content", reason)
    failed = transition(
        download, State.FAILED, cause=cause, reason=reason, finished_at=tx.now, closed_at=tx.now
    )
    failed = replace(failed, folder=None)
    downloads.save(tx, failed if keep_data else _without_staging(tx, failed))
    audit.record(tx, download.user_id, "download.failed", f"{download.name}: {reason}")
    tx.send(DownloadFailed(download.id))
    tx.after_commit(lambda: log.info("Failed %s: %s", download.name, reason))


def record_import(tx: Transaction, download: Download) -> None:
    move_to(tx, download, State.IMPORTED, imported_at=tx.now, closed_at=tx.now)
    downloads.set_finished_files(tx, download.id, [])
    downloads.clear_source(tx, download.id)
    import_records.close_import(tx, download.id)


def finish_removal(tx: Transaction, download: Download) -> None:
    downloads.delete(tx, download.id)
    by = download.removed_by or download.user_id
    audit.record(tx, by, "download.removed", download.name, owner_id=download.user_id)
    tx.send(DownloadRemoved(download.id))
    tx.after_commit(lambda: log.info("Removed %s", download.name))


def _without_staging(tx: Transaction, download: Download) -> Download:
    if download.staging:
        tx.send(ClearStaging(download.id, download.staging))
    return replace(download, staging=None)


def _retry_step_later(tx: Transaction, download: Download, cause: Cause, reason: str) -> None:
    """Schedule another try of its repair or import. An infrastructure cause here means that it crashed."""
    has_crashed = cause is Cause.INFRASTRUCTURE
    waiting = _postponed(tx, download, cause, reason, AFTER_CRASH if has_crashed else AFTER_FAULT)
    downloads.save(tx, waiting)
    step = RetryImport if download.awaits_import else FinalizeDownload
    tx.send(step(download.id), due=waiting.retry_at, key=download.id)
    if has_crashed:  # it may have been the whole of Nooklet that it crashed
        mailbox.allow_one_attempt(tx, download.id)


def _fetch_again(tx: Transaction, download: Download, reason: str) -> None:
    """Requeue a download whose data is gone: at once the first time, and after a backoff from then on."""
    download = without_data(_without_staging(tx, download))
    downloads.set_finished_files(tx, download.id, [])
    import_records.forget_download(tx, download.id)
    fresh = transition(download, State.QUEUED, folder=None, storage=None, finished_at=None)
    if download.setbacks:
        downloads.save(tx, _postponed(tx, fresh, Cause.INFRASTRUCTURE, reason, AFTER_CRASH))
    else:
        downloads.save(tx, replace(fresh, setbacks=1))


def schedule_stopped_imports(tx: Transaction) -> None:
    """Give a retry to the imports that an earlier version left for a person to retry."""
    for download in downloads.in_state(tx.db, State.IMPORTING):
        if download.cause and download.reason and download.retry_at is None:
            _retry_step_later(tx, download, download.cause, download.reason)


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
        elif download.retry_at <= tx.now:
            changed = transition(download, State.QUEUED)
        else:
            continue
        if changed != download:
            downloads.save(tx, changed)


def _postponed(tx: Transaction, download: Download, cause: Cause, reason: str, backoff: Backoff) -> Download:
    retry_at = tx.now + backoff.delay(download.setbacks)
    return replace(download, cause=cause, reason=reason, retry_at=retry_at, setbacks=download.setbacks + 1)


def _announce_first_failure(tx: Transaction, download: Download, heading: str, reason: str) -> None:
    if download.request_id is None and not download.setbacks:
        _announce(tx, download, heading, reason)


def _announce(tx: Transaction, download: Download, heading: str, reason: str) -> None:
    tx.send(events.download_needs_attention(download.user_id, download.name, heading, reason))
