"""A download's states, and the steps between them. Every function is pure."""

from pathlib import Path
from typing import Any

from msgspec.structs import replace

from nooklet.runtime.faults import Cause
from nooklet.settings import Settings
from nooklet.store.downloads import Download, State
from nooklet.usenet.transfer.progress import TransferProgress

MAX_INTERRUPTIONS = 3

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


class ActionNotAllowed(Exception):
    """The download's state does not allow this step."""


def transition(download: Download, state: State, **changes: Any) -> Download:
    """Enter `state`. The reason for an earlier wait does not come along."""
    if state not in {*NEXT_STATES[download.state], State.REMOVING}:
        raise ActionNotAllowed(f"A download that is {download.state} cannot become {state}.")
    return replace(end_wait(download), state=state, **{"keeps_turn": False, **changes})


def pause(download: Download) -> Download:
    if download.state is State.PAUSED and download.retry_at:  # it was parked, and would have gone on
        return end_wait(download)
    return transition(download, State.PAUSED)


def resume(download: Download) -> Download:
    if download.state is not State.PAUSED:
        raise ActionNotAllowed(f"A download that is {download.state} cannot be resumed.")
    return transition(download, _in_line(download), interruptions=0)


def retry(download: Download, position: int) -> Download:
    """A failed download joins the end of the queue, with whatever data was kept for it."""
    if not download.staging:
        download = without_data(download)
    return transition(
        download, _in_line(download), position=position, finished_at=None, closed_at=None, interruptions=0
    )


def without_data(download: Download) -> Download:
    download = replace(
        download, staging=None, fetched_bytes=0, articles_done=0, articles_missing=0, strip=b""
    )
    if choice := download.chosen:  # the damage that made it take the whole release may be gone
        download = replace(download, whole_reason=None, total_bytes=choice.size)
    return download


def _in_line(download: Download) -> State:
    return State.GRABBING if download.awaits_nzb else State.QUEUED


def end_wait(download: Download) -> Download:
    return replace(download, cause=None, reason=None, retry_at=None, shortage=None)


def fail(download: Download, cause: Cause, reason: str, now: float) -> Download:
    return transition(download, State.FAILED, cause=cause, reason=reason, finished_at=now, closed_at=now)


def interrupt(download: Download, *, always_park: bool = False) -> Download:
    """After a crash in its transfer it goes on by itself, unless it may be what causes the crashes."""
    count = download.interruptions + 1
    if count >= MAX_INTERRUPTIONS:
        reason = f"Its transfer was cut off {count} times with no progress in between."
    elif always_park:
        reason = "Its transfer was cut off, and Nooklet is set to pause a download after that."
    else:
        return transition(download, State.QUEUED, interruptions=count, keeps_turn=True)
    return transition(download, State.PAUSED, interruptions=count, cause=Cause.INFRASTRUCTURE, reason=reason)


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
    return download.staging is not None and Path(download.staging).parent != settings.work_dir


def has_old_finished_folder(download: Download, settings: Settings) -> bool:
    if download.folder is None:
        return False
    return settings.finished_dir not in Path(download.folder).parents[: 2 if download.category else 1]
