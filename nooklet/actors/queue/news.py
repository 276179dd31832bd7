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
)
from nooklet.actors.queue import endings
from nooklet.runtime.transaction import Transaction
from nooklet.store import downloads, reviews
from nooklet.store.downloads import FINALIZING, Download

News = (
    DownloadFinalized
    | DownloadHeldUp
    | FinalizingFailed
    | DownloadImported
    | ImportFailed
    | NzbUnavailable
    | DownloadDiscarded
)


def take_note(tx: Transaction, download: Download, news: News) -> None:
    wanted = not download.removing
    finalizing = wanted and download.state in FINALIZING
    match news:
        case DownloadFinalized() if finalizing:
            endings.complete(tx, download, news)
        case FinalizingFailed(_, cause, reason, keep_data, is_wrong_content) if finalizing:
            endings.fail(tx, download, cause, reason, keep_data=keep_data, is_wrong_content=is_wrong_content)
        case NzbUnavailable(_, cause, reason) if wanted and download.awaits_nzb and download.has_turn:
            endings.fail(tx, download, cause, reason)
        case DownloadHeldUp(_, cause, reason, retry_at) if _is_with_another_actor(download):
            downloads.save(tx, replace(download, cause=cause, reason=reason, retry_at=retry_at))
        case ImportFailed(_, cause, reason) if wanted and download.awaits_import:
            downloads.save(tx, replace(download, cause=cause, reason=reason, retry_at=None))
            # A request speaks for its own downloads, but knows nothing of their questions.
            if download.request_id is None or reviews.is_held(tx.db, download.id):
                why = f"{download.name}: {reason}"
                tx.send(Announcement(download.user_id, "attention", "A download was not imported", why))
        case DownloadImported() if download.awaits_import:
            endings.record_import(tx, download)
        case DownloadDiscarded() if download.removing:
            endings.forget(tx, download)


def _is_with_another_actor(download: Download) -> bool:
    is_past_transfer = download.state in FINALIZING or download.awaits_import
    return download.removing or is_past_transfer or (download.awaits_nzb and download.has_turn)
