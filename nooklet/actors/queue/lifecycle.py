"""A Usenet download's states, and the transitions between them. Every function is pure."""

from pathlib import Path
from typing import Any

from msgspec.structs import replace

from nooklet.runtime.faults import Cause
from nooklet.settings import Settings
from nooklet.store.downloads import Download, DownloadState
from nooklet.usenet.manifest import TransferProgress

MAX_INTERRUPTIONS = 3

# Any download can also become REMOVING. One that starts again goes back to QUEUED.
_S = DownloadState
NEXT_STATES = {
    _S.GRABBING: {_S.QUEUED, _S.PAUSED, _S.FAILED},
    _S.QUEUED: {_S.FETCHING, _S.PAUSED, _S.FAILED},  # failed: it is too large
    _S.PAUSED: {_S.GRABBING, _S.QUEUED, _S.FAILED},
    _S.FETCHING: {_S.EXTRACTING, _S.REPAIRING, _S.FAILED, _S.PAUSED, _S.QUEUED},
    _S.EXTRACTING: {_S.IMPORTING, _S.COMPLETED, _S.FAILED, _S.QUEUED},
    _S.REPAIRING: {_S.IMPORTING, _S.COMPLETED, _S.FAILED, _S.QUEUED},
    _S.IMPORTING: {_S.IMPORTED, _S.IN_REVIEW, _S.REJECTED, _S.QUEUED},
    _S.IN_REVIEW: {_S.IMPORTING, _S.IMPORTED},
    _S.REJECTED: {_S.IMPORTING, _S.IMPORTED},  # imported: by a try that was under way
    _S.FAILED: {_S.GRABBING, _S.QUEUED},
    _S.IMPORTED: set(),
    _S.COMPLETED: set(),
    _S.REMOVING: set(),
}


class ActionNotAllowed(Exception):
    """The download's state, or the queue's, does not allow this action. The API answers 409."""


def transition(download: Download, state: DownloadState, **changes: Any) -> Download:
    """Move a download to `state`, clearing the reason for any earlier wait. Raises ActionNotAllowed."""
    if state not in {*NEXT_STATES[download.state], DownloadState.REMOVING}:
        raise ActionNotAllowed(f"A download that is {download.state} cannot become {state}.")
    return replace(end_wait(download), state=state, **{"keeps_turn": False, **changes})


def pause(download: Download) -> Download:
    if download.state is DownloadState.PAUSED and download.retry_at:  # paused after crashes, to be retried
        return end_wait(download)
    return transition(download, DownloadState.PAUSED)


def resume(download: Download) -> Download:
    if download.state is not DownloadState.PAUSED:
        raise ActionNotAllowed(f"A download that is {download.state} cannot be resumed.")
    return transition(download, _queued_state(download), interruptions=0)


def retry(download: Download, position: int) -> Download:
    """Put a failed download at the end of the queue, with whatever data was kept for it."""
    if not download.staging:
        download = without_data(download)
    return transition(
        download,
        _queued_state(download),
        position=position,
        finished_at=None,
        closed_at=None,
        interruptions=0,
    )


def without_data(download: Download) -> Download:
    """Reset a download whose fetched data is gone."""
    download = replace(
        download, staging=None, fetched_bytes=0, articles_done=0, articles_missing=0, strip=b""
    )
    if choice := download.chosen:  # the damage that made it take the whole release may be gone
        download = replace(download, whole_reason=None, total_bytes=choice.size)
    return download


def _queued_state(download: Download) -> DownloadState:
    return DownloadState.GRABBING if download.awaits_nzb else DownloadState.QUEUED


def end_wait(download: Download) -> Download:
    """Clear the reason why a download waits, and its time for another try."""
    return replace(download, cause=None, reason=None, retry_at=None, shortage=None)


def fail(download: Download, cause: Cause, reason: str, now: float) -> Download:
    return transition(
        download, DownloadState.FAILED, cause=cause, reason=reason, finished_at=now, closed_at=now
    )


def interrupt(download: Download, *, always_park: bool = False) -> Download:
    """Requeue a download after a crash in its transfer, or pause (park) it if it may cause the crashes."""
    count = download.interruptions + 1
    if count >= MAX_INTERRUPTIONS:
        reason = f"Its transfer was cut off {count} times with no progress in between."
    elif always_park:
        reason = "Its transfer was cut off, and Nooklet is set to pause a download after that."
    else:
        return transition(download, DownloadState.QUEUED, interruptions=count, keeps_turn=True)
    return transition(
        download, DownloadState.PAUSED, interruptions=count, cause=Cause.INFRASTRUCTURE, reason=reason
    )


def with_progress(download: Download, progress: TransferProgress, seconds: float) -> Download:
    """Record a transfer's progress."""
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
