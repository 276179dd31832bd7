"""The commands that people give to the queue: add, pause, retry, remove, move and set a priority.

A function that takes a `tx` is part of one transaction, and raises ActionNotAllowed if the download's state
forbids it. An NZB is read by `validate` before that transaction begins.
"""

import dataclasses
import re
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Literal

import apsw
import msgspec
import trio
from msgspec.structs import replace

from nooklet.actors.importer import records as import_records
from nooklet.actors.messages import FetchNzb, FinalizeDownload, RetryImport, StopForRemoval
from nooklet.actors.queue import lifecycle
from nooklet.actors.queue.lifecycle import ActionNotAllowed, NoSuchDownload
from nooklet.releases.questions import ImportAnswer, ImportQuestion
from nooklet.runtime.database import Transaction
from nooklet.runtime.faults import ContentFault, InfrastructureFault
from nooklet.services import mylar
from nooklet.store import audit, downloads, imports, users
from nooklet.store.downloads import (
    EVERYONE,
    FINALIZING,
    Download,
    DownloadState,
    FileSelection,
    ImportFolders,
    ImportTarget,
    Priority,
)
from nooklet.store.vault import Vault
from nooklet.usenet import job_names, nzb_reader
from nooklet.usenet.job_names import split_job_name
from nooklet.usenet.manifest import Route, TransferProgress
from nooklet.usenet.nzb import NzbSummary

Place = Literal["up", "down", "top", "bottom"] | int
UNNAMED = "Unnamed download"
MAX_QUEUED = 10_000


class QueueFull(InfrastructureFault):
    """The queue is at its limit. This says nothing against the release."""


@dataclass(frozen=True)
class Prefetch:
    """What a probe has already fetched and decided, for the download to go on from."""

    staging: str
    progress: TransferProgress
    seconds: float
    route: Route | None
    choice: FileSelection | None = None
    whole_reason: str | None = None


@dataclass(frozen=True, kw_only=True)
class Submission:
    """An NZB, or its address, that someone wants queued, with their options."""

    user_id: int
    name: str = field(repr=False)  # it may hold a password
    upload: bytes | IO[bytes] | NzbSummary = field(default=b"", repr=False)
    url: str | None = field(default=None, repr=False)  # in place of an upload; it may hold a key
    password: str | None = field(default=None, repr=False)
    category: str | None = None
    priority: Priority = Priority.NORMAL
    paused: bool = False
    destination: ImportFolders | None = None  # None leaves it in the finished folder for the caller
    binding: ImportTarget | None = None
    request_id: int | None = None
    prefetch: Prefetch | None = None  # from a probe of this same NZB


@dataclass(frozen=True)
class ValidSubmission:
    """What `validate` has read from a submission."""

    name: str
    passwords: list[str] = field(repr=False)
    size: int = 0
    sealed_nzb: bytes | None = None  # None while there is only an address


async def validate(submission: Submission, vault: Vault) -> ValidSubmission:
    """Read and encrypt a submission. Raises ContentFault for anything but a usable NZB or address."""
    if submission.url is None:
        nzb = await read_nzb(submission.upload, submission.name, submission.password)
        sealed = await trio.to_thread.run_sync(vault.seal, nzb.packed)
        return ValidSubmission(nzb.title, nzb.passwords, nzb.size, sealed)
    if not re.match(r"https?://[^/\s]", submission.url, re.I):
        raise ContentFault("The address of an NZB must begin with http:// or https://.")
    name = split_job_name(submission.name)[0] or job_names.name_from_url(submission.url)
    return ValidSubmission(name, _passwords(submission.name, submission.password))


async def read_nzb(upload: bytes | IO[bytes] | NzbSummary, name: str, password: str | None) -> NzbSummary:
    """Summarize an NZB, under its download's name and with all its passwords. Raises ContentFault."""
    if isinstance(upload, NzbSummary):
        return upload
    nzb = await nzb_reader.read(upload)
    title, in_title = split_job_name(nzb.title)
    passwords = _passwords(name, password) + nzb.passwords + ([in_title] if in_title else [])
    return dataclasses.replace(nzb, title=split_job_name(name)[0] or title or UNNAMED, passwords=passwords)


def require_queue_not_full(db: apsw.Connection) -> None:
    if downloads.count_open(db) >= MAX_QUEUED:
        raise QueueFull(
            f"The queue is at its limit of {MAX_QUEUED:,} downloads: wait for some to end, or remove some."
        )


def enqueue(tx: Transaction, submission: Submission, valid: ValidSubmission, vault: Vault) -> Download:
    """Add a download at the end of the queue. Raises QueueFull."""
    require_queue_not_full(tx.db)
    queued = DownloadState.QUEUED if valid.sealed_nzb else DownloadState.GRABBING
    download = Download(
        id=secrets.token_hex(8),
        user_id=submission.user_id,
        name=valid.name,
        category=submission.category,
        state=DownloadState.PAUSED if submission.paused else queued,
        priority=submission.priority,
        forced_by_admin=submission.priority is Priority.FORCE and _is_admin(tx.db, submission.user_id),
        position=downloads.last_position(tx.db) + 1,
        destination=_as_json(submission.destination),
        binding=_as_json(submission.binding),
        request_id=submission.request_id,
        total_bytes=valid.size,
        awaits_nzb=valid.sealed_nzb is None,
        is_name_provisional=submission.url is not None and not split_job_name(submission.name)[0],
        from_mylar=not submission.destination and mylar.is_mylar_link(submission.url or ""),
        added_at=tx.now,
    )
    if submission.prefetch:
        download = _with_prefetch(download, submission.prefetch)
    downloads.save(tx, download)
    downloads.create_source(tx, vault, download.id, submission.url)
    downloads.add_passwords(tx, vault, download.id, valid.passwords)
    if valid.sealed_nzb:
        downloads.set_nzb(tx, download.id, valid.sealed_nzb)
    else:
        tx.send(FetchNzb(download.id), key=download.id)
    audit.record(tx, download.user_id, "download.added", download.name)
    return download


def attach_nzb(tx: Transaction, download: Download, valid: ValidSubmission, vault: Vault) -> None:
    """Give a download the NZB from its address. A name that its caller chose stays."""
    assert valid.sealed_nzb is not None
    is_provisional = download.is_name_provisional or download.name == UNNAMED
    name = valid.name if is_provisional and valid.name != UNNAMED else download.name
    downloads.set_nzb(tx, download.id, valid.sealed_nzb)
    downloads.add_passwords(tx, vault, download.id, valid.passwords)
    if download.state is DownloadState.GRABBING:
        download = lifecycle.transition(download, DownloadState.QUEUED)
    download = replace(download, name=name, total_bytes=valid.size, awaits_nzb=False)
    downloads.save(tx, lifecycle.end_wait(download))


def resubmit(tx: Transaction, download: Download, submission: Submission, vault: Vault) -> None:
    """Give a download that is not yet imported a new password and destination, and end its wait."""
    if download.imported_at:
        return
    downloads.add_passwords(tx, vault, download.id, _passwords(submission.name, submission.password))
    download = replace(download, destination=_as_json(submission.destination))
    downloads.save(tx, download)
    if download.reason:
        retry(tx, download)


def require_download(tx: Transaction, download_id: str) -> Download:
    """Load a download that can take a command. Raises NoSuchDownload, or ActionNotAllowed."""
    if not (download := downloads.get(tx.db, download_id)):
        raise NoSuchDownload(download_id)
    if download.removing:
        raise ActionNotAllowed("This download is being removed.")
    return download


def audit_action(tx: Transaction, download: Download, action: str, by: int | None) -> None:
    """Add to the audit trail. `by` is None when Nooklet acts for the download's owner."""
    audit.record(tx, by or download.user_id, f"download.{action}", download.name, owner_id=download.user_id)


def pause(tx: Transaction, download: Download) -> None:
    if download.state is DownloadState.PAUSED and download.retry_at:  # paused after crashes, to be retried
        downloads.save(tx, lifecycle.end_wait(download))
    else:
        lifecycle.move_to(tx, download, DownloadState.PAUSED)


def resume(tx: Transaction, download: Download) -> None:
    downloads.save(tx, lifecycle.as_resumed(download))


def retry(tx: Transaction, download: Download) -> None:
    """Retry a failed download, resume a paused one, or cut its current wait short."""
    # Under its key, a message that is waiting for its time becomes due now.
    if download.state is DownloadState.FAILED:
        download = lifecycle.requeue_failed(download, downloads.last_position(tx.db) + 1)
    elif download.state is DownloadState.PAUSED:
        download = lifecycle.as_resumed(download)
    elif download.reason is None and download.state not in (DownloadState.GRABBING, DownloadState.QUEUED):
        raise ActionNotAllowed("This download has not failed, and it is not waiting.")
    elif download.state in FINALIZING:
        tx.send(FinalizeDownload(download.id), key=download.id)
    elif download.awaits_import:
        tx.send(RetryImport(download.id), key=download.id)
        if download.state is not DownloadState.IMPORTING:
            download = lifecycle.transition(download, DownloadState.IMPORTING)
    if download.awaits_nzb:
        tx.send(FetchNzb(download.id), key=download.id)
    downloads.save(tx, lifecycle.end_wait(download))


def retry_with(
    tx: Transaction, download: Download, valid: ValidSubmission, target: ImportTarget, vault: Vault
) -> None:
    """Retry a failed download under an NZB that also lists other posts, with the data that it has kept."""
    if download.state is not DownloadState.FAILED:
        raise ActionNotAllowed("This download has not failed.")
    assert valid.sealed_nzb is not None
    downloads.set_nzb(tx, download.id, valid.sealed_nzb)
    downloads.add_passwords(tx, vault, download.id, valid.passwords)
    retry(tx, replace(download, binding=_as_json(target)))


def import_again(tx: Transaction, download: Download, target: ImportTarget) -> None:
    if not download.awaits_import:
        raise ActionNotAllowed("This download has no files that wait for their import.")
    retry(tx, replace(download, binding=_as_json(target)))


def answer(
    tx: Transaction, download: Download, question: ImportQuestion, given: ImportAnswer, by: int | None
) -> None:
    """Record the answer to a review, and let the import go on."""
    if not import_records.answer_review(tx, download.id, question, given):
        raise ActionNotAllowed("This question has just been answered, or has changed.")
    audit_action(tx, download, "rejected" if given.is_rejection else "reviewed", by)
    retry(tx, download)


def begin_removal(tx: Transaction, download_id: str, *, keep_files: bool, by: int | None = None) -> None:
    """Start removing a download. Asking twice is harmless, and tries again at once."""
    if not (download := downloads.get(tx.db, download_id)):
        raise NoSuchDownload(download_id)
    being_placed = download.reason is None and imports.files_of_download(tx.db, download_id)
    if download.awaits_import and being_placed:
        raise ActionNotAllowed("Its files are moving into the library right now.")
    lifecycle.move_to(tx, download, DownloadState.REMOVING, removed_by=download.removed_by or by)
    tx.send(StopForRemoval(download_id, keep_files and not download.staging))


def move(tx: Transaction, download: Download, place: Place, among: int) -> None:
    _require_in_queue(download)
    shown = [each for each in downloads.queue(tx.db) if among in (EVERYONE, each.user_id)]
    unchanged = set(shown)
    for index, each in enumerate(reorder(shown, download, place)):
        if index and each.is_current:
            each = _preempted(each)
        if each not in unchanged:
            downloads.save(tx, each)


def reorder(shown: Sequence[Download], moved: Download, place: Place) -> list[Download]:
    """Return those of `shown` that wait for or have a transfer, in their order after the move. Pure.

    The moved one takes on its neighbours' priority where it must, but never becomes forced, and so stays
    behind those that are. They only trade positions, so other users' downloads keep their turns.
    """
    queue = [download for download in shown if download.awaits_transfer]
    index = queue.index(moved)
    if isinstance(place, int):
        target = place - (len(shown) - len(queue))
    else:
        target = {"up": index - 1, "down": index + 1, "top": 0, "bottom": len(queue)}[place]
    target = max(0, min(target, len(queue) - 1))
    if moved.priority is not Priority.FORCE and target < index:
        forced = [at for at, each in enumerate(queue[:index]) if each.priority is Priority.FORCE]
        target = max([target, *(at + 1 for at in forced)])
    if target == index:
        return queue
    del queue[index]
    # The head is first whatever its priority, so it sets no ceiling.
    ceiling = [each.priority for each in queue[:target] if not each.is_current]
    floor = [each.priority for each in queue[target:]]
    if moved.priority is not Priority.FORCE:
        floor = [min(each, Priority.HIGH) for each in floor]
    priority = max([min([moved.priority, *ceiling]), *floor])
    by_admin = moved.forced_by_admin and priority is Priority.FORCE
    queue.insert(target, replace(moved, priority=priority, forced_by_admin=by_admin))
    positions = iter(sorted(each.position for each in queue if each.priority is priority))
    return [replace(each, position=next(positions)) if each.priority is priority else each for each in queue]


def set_priority(tx: Transaction, download: Download, priority: Priority, by: int | None) -> None:
    _require_in_queue(download)
    is_admin = _is_admin(tx.db, by or download.user_id)
    by_admin = priority is Priority.FORCE and (download.forced_by_admin or is_admin)
    downloads.save(tx, replace(download, priority=priority, forced_by_admin=by_admin))
    preempt(tx)


def set_paused(tx: Transaction, whose: int, *, paused: bool, is_admin: bool) -> None:
    """Pause or resume one user's queue, or EVERYONE's.

    Resuming EVERYONE ends the pause for everyone, or where there is none, the users' own pauses.
    """
    pauses = downloads.paused_users(tx.db)
    if not paused and EVERYONE in pauses:
        if not is_admin:
            raise ActionNotAllowed("An administrator has paused everyone's downloads.")
        downloads.set_paused(tx, EVERYONE, paused=False)
    elif not paused and whose == EVERYONE:
        for user_id in pauses:
            downloads.set_paused(tx, user_id, paused=False)
    downloads.set_paused(tx, whose, paused=paused)
    preempt(tx)


def forget_user(tx: Transaction, user_id: int) -> None:
    """Drop the queue pause of a user who is being removed."""
    downloads.set_paused(tx, user_id, paused=False)


def preempt(tx: Transaction) -> None:
    """Stop any transfer whose queue is paused, and the head of the queue if a forced download outranks it.

    A user's force stops only that user's transfer, and an administrator's anyone's.
    """
    forced, pauses = downloads.forced_and_due(tx.db, tx.now), downloads.paused_users(tx.db)
    for running in downloads.current(tx.db):
        can_be_outranked = running.is_current and running.priority is not Priority.FORCE
        is_outranked = can_be_outranked and any(
            each.forced_by_admin or each.user_id == running.user_id for each in forced
        )
        if is_outranked or running.is_stopped_by(pauses):
            downloads.save(tx, _preempted(running))


def _preempted(download: Download) -> Download:
    """Return the download as it is after giving up its turn. It keeps its progress."""
    if download.state is DownloadState.FETCHING:
        return lifecycle.transition(download, DownloadState.QUEUED)
    return replace(download, keeps_turn=False)


def _require_in_queue(download: Download) -> None:
    if not download.awaits_transfer:
        raise ActionNotAllowed(f"A download that is {download.state} has no position in the queue.")


def _is_admin(db: apsw.Connection, user_id: int) -> bool:
    return (user := users.get(db, user_id)) is not None and user.is_admin


def _with_prefetch(download: Download, prefetch: Prefetch) -> Download:
    return replace(
        lifecycle.with_progress(download, prefetch.progress, prefetch.seconds),
        staging=prefetch.staging,
        probe_folder=Path(prefetch.staging).name,
        route=prefetch.route,
        choice=_as_json(prefetch.choice),
        whole_reason=prefetch.whole_reason,
    )


def _passwords(name: str, given: str | None) -> list[str]:
    return [password for password in (given, split_job_name(name)[1]) if password]


def _as_json(value: ImportFolders | ImportTarget | FileSelection | None) -> str | None:
    return msgspec.json.encode(value).decode() if value else None
