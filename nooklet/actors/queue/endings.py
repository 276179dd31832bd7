"""What else changes when a download completes, fails, is imported or is removed."""

import logging

from msgspec.structs import replace

from nooklet.actors.messages import (
    ClearStaging,
    DownloadCompleted,
    DownloadFailed,
    DownloadFinalized,
    DownloadRemoved,
)
from nooklet.actors.queue import lifecycle
from nooklet.runtime.faults import Cause
from nooklet.runtime.transaction import Transaction
from nooklet.store import audit, blocklist, downloads, import_plans, sources
from nooklet.store.downloads import Download, State

log = logging.getLogger(__name__)


def complete(tx: Transaction, download: Download, result: DownloadFinalized) -> None:
    done = lifecycle.step(
        download,
        State.IMPORTING if download.destination else State.COMPLETED,
        storage=result.storage,
        repaired=result.repaired,
        route=result.route,
        route_reason=result.route_reason,
        warnings="\n".join(result.warnings),
        finished_at=tx.now,
        closed_at=None if download.destination else tx.now,
    )
    downloads.save(tx, _without_staging(tx, done))
    downloads.set_finished_files(tx, download.id, result.files)
    if download.destination is None:
        sources.clear(tx, download.id)
    audit.record(tx, download.user_id, "download.completed", download.name)
    tx.send(DownloadCompleted(download.id), key=download.id)
    tx.after_commit(
        lambda: log.info("Completed %s (%s) %s", download.name, result.route, result.route_reason or "")
    )


def fail(
    tx: Transaction,
    download: Download,
    cause: Cause,
    reason: str,
    *,
    keep_data: bool = False,
    is_wrong_content: bool = False,
) -> None:
    if is_wrong_content:
        blocklist.add_download(tx, download, "wrong_content", reason)
    failed = replace(lifecycle.fail(download, cause, reason, tx.now), folder=None)
    downloads.save(tx, failed if keep_data else _without_staging(tx, failed))
    audit.record(tx, download.user_id, "download.failed", f"{download.name}: {reason}")
    tx.send(DownloadFailed(download.id))
    tx.after_commit(lambda: log.info("Failed %s: %s", download.name, reason))


def record_import(tx: Transaction, download: Download) -> None:
    downloads.save(tx, lifecycle.step(download, State.IMPORTED, imported_at=tx.now, closed_at=tx.now))
    downloads.set_finished_files(tx, download.id, [])
    sources.clear(tx, download.id)
    import_plans.forget(tx, download.id)  # only now: until this commit, a retry could repeat the import


def forget(tx: Transaction, download: Download) -> None:
    downloads.delete(tx, download.id)
    by = download.removed_by or download.user_id
    audit.record(tx, by, "download.removed", download.name, owner_id=download.user_id)
    tx.send(DownloadRemoved(download.id))
    tx.after_commit(lambda: log.info("Removed %s", download.name))


def _without_staging(tx: Transaction, download: Download) -> Download:
    if download.staging:
        tx.send(ClearStaging(download.id, download.staging))
    return replace(download, staging=None)
