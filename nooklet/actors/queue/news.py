"""What the other actors report, and what it changes in the queue. Stale news changes nothing."""

from msgspec.structs import replace

from nooklet.actors.messages import (
    Announcement,
    ClearStaging,
    DataLost,
    DownloadDiscarded,
    DownloadFinalized,
    DownloadHeldUp,
    DownloadImported,
    FinalizeDownload,
    FinalizingFailed,
    FoldersChanged,
    ImportFailed,
    NzbUnavailable,
    ReviewNeeded,
)
from nooklet.actors.queue import endings, lifecycle, retries
from nooklet.runtime.faults import Cause
from nooklet.runtime.transaction import Transaction
from nooklet.store import downloads, reviews
from nooklet.store.downloads import FINALIZING, Download, State

News = (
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


def take_note(tx: Transaction, download: Download, news: News, free_folder: str | None = None) -> None:
    """`free_folder` is its place in the finished folder, if it needs a new one."""
    match news:
        case FoldersChanged():
            _follow_folders(tx, download, news, free_folder)
        case DownloadHeldUp(_, cause, reason, retry_at) if _is_with_another_actor(download):
            downloads.save(tx, replace(download, cause=cause, reason=reason, retry_at=retry_at))
        case NzbUnavailable(_, cause, reason) if download.awaits_nzb and download.has_turn:
            endings.fail(tx, download, cause, reason)
        case DownloadImported() if download.awaits_import:
            endings.record_import(tx, download)
        case DownloadDiscarded() if download.removing:
            endings.forget(tx, download)
        case _ if download.state in FINALIZING:
            _note_finalizing(tx, download, news)
        case _ if download.state is State.IMPORTING:
            _note_import(tx, download, news)


def _note_finalizing(tx: Transaction, download: Download, news: News) -> None:
    match news:
        case DownloadFinalized():
            endings.complete(tx, download, news)
        case FinalizingFailed(_, Cause.CONTENT as cause, reason, keep_data, is_wrong_content):
            endings.fail(tx, download, cause, reason, keep_data=keep_data, is_wrong_content=is_wrong_content)
        case FinalizingFailed(_, cause, reason, keep_data=True):
            _announce_first_setback(tx, download, "A download is held up", reason)
            retries.repeat_step(tx, download, cause, reason)
        case DataLost(_, reason) | FinalizingFailed(_, _, reason):  # the latter as version 0.1.0 stored it
            retries.start_again(tx, download, reason)


def _note_import(tx: Transaction, download: Download, news: News) -> None:
    match news:
        # Version 0.1.0 stored a question as an ImportFailed.
        case ReviewNeeded(_, text) | ImportFailed(_, _, text) if reviews.is_held(tx.db, download.id):
            _hold_for_review(tx, download, text)
        case ImportFailed(_, Cause.CONTENT as cause, reason):
            downloads.save(tx, lifecycle.step(download, State.REJECTED, cause=cause, reason=reason))
            if download.request_id is None:  # a request speaks for its own downloads
                _announce(tx, download, "A download was not imported", reason)
        case ImportFailed(_, cause, reason):
            _announce_first_setback(tx, download, "A download was not imported", reason)
            retries.repeat_step(tx, download, cause, reason)
        case DataLost(_, reason):
            retries.start_again(tx, download, reason)


def _follow_folders(tx: Transaction, download: Download, news: FoldersChanged, folder: str | None) -> None:
    finalizing = download.state in FINALIZING
    is_waiting = finalizing or download.state in (State.QUEUED, State.PAUSED)
    if not is_waiting or download.staging != news.old_staging:
        if news.staging and news.staging != download.staging:
            tx.send(ClearStaging(download.id, news.staging))
    elif news.staging:
        moved = replace(download, staging=news.staging, folder=folder or download.folder)
        downloads.save(tx, lifecycle.end_wait(moved))
        if finalizing:
            tx.send(FinalizeDownload(download.id), key=download.id)
    elif finalizing:
        retries.start_again(tx, download, "Its data could not be moved to the new work folder.")
    else:
        tx.send(ClearStaging(download.id, news.old_staging))
        downloads.save(tx, lifecycle.end_wait(lifecycle.without_data(download)))


def _announce_first_setback(tx: Transaction, download: Download, heading: str, reason: str) -> None:
    if download.request_id is None and not download.setbacks:
        _announce(tx, download, heading, reason)


def _hold_for_review(tx: Transaction, download: Download, question: str) -> None:
    # The API gives this cause to all that needs a person.
    downloads.save(tx, lifecycle.step(download, State.IN_REVIEW, cause=Cause.CONFIGURATION, reason=question))
    _announce(tx, download, "A download was not imported", question)


def _announce(tx: Transaction, download: Download, heading: str, reason: str) -> None:
    tx.send(Announcement(download.user_id, "attention", heading, f"{download.name}: {reason}"))


def _is_with_another_actor(download: Download) -> bool:
    is_past_transfer = download.state in FINALIZING or download.state is State.IMPORTING
    is_moving = download.state is State.QUEUED and download.staging is not None
    return download.removing or is_moving or is_past_transfer or (download.awaits_nzb and download.has_turn)
