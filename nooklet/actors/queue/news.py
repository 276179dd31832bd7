"""What the other actors report, and what it changes in the queue. Stale news changes nothing."""

from msgspec.structs import replace

from nooklet.actors.messages import (
    Announcement,
    DownloadDiscarded,
    DownloadFinalized,
    DownloadHeldUp,
    DownloadImported,
    FinalizingFailed,
    ImportFailed,
    NzbUnavailable,
    ReviewNeeded,
)
from nooklet.actors.queue import endings, lifecycle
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
    | NzbUnavailable
    | DownloadDiscarded
)


def take_note(tx: Transaction, download: Download, news: News) -> None:
    finalizing, importing = download.state in FINALIZING, download.state is State.IMPORTING
    match news:
        case DownloadFinalized() if finalizing:
            endings.complete(tx, download, news)
        case FinalizingFailed(_, cause, reason, keep_data, is_wrong_content) if finalizing:
            endings.fail(tx, download, cause, reason, keep_data=keep_data, is_wrong_content=is_wrong_content)
        case NzbUnavailable(_, cause, reason) if download.awaits_nzb and download.has_turn:
            endings.fail(tx, download, cause, reason)
        case DownloadHeldUp(_, cause, reason, retry_at) if _is_with_another_actor(download):
            downloads.save(tx, replace(download, cause=cause, reason=reason, retry_at=retry_at))
        # Version 0.1.0 stored a question as an ImportFailed.
        case ReviewNeeded(_, text) | ImportFailed(_, _, text) if importing and reviews.is_held(
            tx.db, download.id
        ):
            _hold_for_review(tx, download, text)
        case ImportFailed(_, cause, reason) if importing:
            stopped = lifecycle.step(download, State.REJECTED) if cause is Cause.CONTENT else download
            downloads.save(tx, replace(stopped, cause=cause, reason=reason, retry_at=None))
            if download.request_id is None:  # a request speaks for its own downloads
                _announce(tx, download, "A download was not imported", reason)
        case DownloadImported() if download.awaits_import:
            endings.record_import(tx, download)
        case DownloadDiscarded() if download.removing:
            endings.forget(tx, download)


def _hold_for_review(tx: Transaction, download: Download, question: str) -> None:
    # The API gives this cause to all that needs a person.
    downloads.save(tx, lifecycle.step(download, State.IN_REVIEW, cause=Cause.CONFIGURATION, reason=question))
    _announce(tx, download, "A download was not imported", question)


def _announce(tx: Transaction, download: Download, heading: str, reason: str) -> None:
    tx.send(Announcement(download.user_id, "attention", heading, f"{download.name}: {reason}"))


def _is_with_another_actor(download: Download) -> bool:
    is_past_transfer = download.state in FINALIZING or download.state is State.IMPORTING
    return download.removing or is_past_transfer or (download.awaits_nzb and download.has_turn)
