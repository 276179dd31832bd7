"""Adding a download: checks an uploaded NZB or its address, and stores it as a queued row."""

import re
import secrets
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

import apsw
import msgspec
import trio
from msgspec.structs import replace

from nooklet.actors.messages import FetchNzb
from nooklet.actors.queue import commands, lifecycle
from nooklet.runtime.database import Transaction
from nooklet.runtime.faults import ContentFault, InfrastructureFault
from nooklet.services import mylar
from nooklet.store import audit, downloads, users
from nooklet.store.downloads import (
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
    upload: bytes | IO[bytes] = field(default=b"", repr=False)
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
    if submission.url is not None:
        if not re.match(r"https?://[^/\s]", submission.url, re.I):
            raise ContentFault("The address of an NZB must begin with http:// or https://.")
        name = split_job_name(submission.name)[0]
        return ValidSubmission(
            name or job_names.name_from_url(submission.url), _passwords(submission.name, submission.password)
        )
    summary, name, passwords = await read_nzb(submission.upload, submission.name, submission.password)
    return ValidSubmission(
        name, passwords, summary.size, await trio.to_thread.run_sync(vault.seal, summary.packed)
    )


async def read_nzb(
    upload: bytes | IO[bytes], name: str, password: str | None
) -> tuple[NzbSummary, str, list[str]]:
    """Return an NZB's summary, its name, and every password that came with it. Raises ContentFault."""
    summary = await nzb_reader.read(upload)
    title, in_title = split_job_name(summary.title)
    passwords = _passwords(name, password) + summary.passwords + ([in_title] if in_title else [])
    return summary, split_job_name(name)[0] or title or UNNAMED, passwords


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
    downloads.save(
        tx, replace(lifecycle.end_wait(download), name=name, total_bytes=valid.size, awaits_nzb=False)
    )


def resubmit(tx: Transaction, download: Download, submission: Submission, vault: Vault) -> None:
    """Give a download that is not yet imported a new password and destination, and end its wait."""
    if download.imported_at:
        return
    downloads.add_passwords(tx, vault, download.id, _passwords(submission.name, submission.password))
    download = replace(download, destination=_as_json(submission.destination))
    downloads.save(tx, download)
    if download.reason:
        commands.retry(tx, download)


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
