"""A download's states, and the steps between them. Every function is pure."""

from pathlib import Path
from typing import Any

from msgspec.structs import replace

from nooklet.runtime.faults import Cause
from nooklet.settings import Settings
from nooklet.store.downloads import Download, DownloadState
from nooklet.usenet.transfer.progress import TransferProgress

MAX_INTERRUPTIONS = 3

# Any download can also become REMOVING. One that starts again goes back to QUEUED.
NEXT_STATES = {
    DownloadState.GRABBING: {DownloadState.QUEUED, DownloadState.PAUSED, DownloadState.FAILED},
    DownloadState.QUEUED: {
        DownloadState.FETCHING,
        DownloadState.PAUSED,
        DownloadState.FAILED,
    },  # failed: it is too large
    DownloadState.PAUSED: {DownloadState.GRABBING, DownloadState.QUEUED, DownloadState.FAILED},
    DownloadState.FETCHING: {
        DownloadState.EXTRACTING,
        DownloadState.REPAIRING,
        DownloadState.FAILED,
        DownloadState.PAUSED,
        DownloadState.QUEUED,
    },
    DownloadState.EXTRACTING: {
        DownloadState.IMPORTING,
        DownloadState.COMPLETED,
        DownloadState.FAILED,
        DownloadState.QUEUED,
    },
    DownloadState.REPAIRING: {
        DownloadState.IMPORTING,
        DownloadState.COMPLETED,
        DownloadState.FAILED,
        DownloadState.QUEUED,
    },
    DownloadState.IMPORTING: {
        DownloadState.IMPORTED,
        DownloadState.IN_REVIEW,
        DownloadState.REJECTED,
        DownloadState.QUEUED,
    },
    DownloadState.IN_REVIEW: {DownloadState.IMPORTING, DownloadState.IMPORTED},
    DownloadState.REJECTED: {
        DownloadState.IMPORTING,
        DownloadState.IMPORTED,
    },  # imported: by a try that was under way
    DownloadState.FAILED: {DownloadState.GRABBING, DownloadState.QUEUED},
    DownloadState.IMPORTED: set(),
    DownloadState.COMPLETED: set(),
    DownloadState.REMOVING: set(),
}


class ActionNotAllowed(Exception):
    """The download's state does not allow this step."""


def transition(download: Download, state: DownloadState, **changes: Any) -> Download:
    """Enter `state`. The reason for an earlier wait does not come along."""
    if state not in {*NEXT_STATES[download.state], DownloadState.REMOVING}:
        raise ActionNotAllowed(f"A download that is {download.state} cannot become {state}.")
    return replace(end_wait(download), state=state, **{"keeps_turn": False, **changes})


def pause(download: Download) -> Download:
    if download.state is DownloadState.PAUSED and download.retry_at:  # it was parked, and would have gone on
        return end_wait(download)
    return transition(download, DownloadState.PAUSED)


def resume(download: Download) -> Download:
    if download.state is not DownloadState.PAUSED:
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


def _in_line(download: Download) -> DownloadState:
    return DownloadState.GRABBING if download.awaits_nzb else DownloadState.QUEUED


def end_wait(download: Download) -> Download:
    return replace(download, cause=None, reason=None, retry_at=None, shortage=None)


def fail(download: Download, cause: Cause, reason: str, now: float) -> Download:
    return transition(
        download, DownloadState.FAILED, cause=cause, reason=reason, finished_at=now, closed_at=now
    )


def interrupt(download: Download, *, always_park: bool = False) -> Download:
    """After a crash in its transfer it goes on by itself, unless it may be what causes the crashes."""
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
    return download.staging is not None and Path(download.staging).parent != settings.work_dir


def has_old_finished_folder(download: Download, settings: Settings) -> bool:
    if download.folder is None:
        return False
    return settings.finished_dir not in Path(download.folder).parents[: 2 if download.category else 1]
