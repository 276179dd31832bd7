"""What people do to their sources, videos and downloads. Each function is one transaction's work."""

from collections.abc import Iterable, Mapping
from typing import Any

from msgspec.structs import replace

from nooklet.actors.youtube import posting, wanting
from nooklet.actors.youtube.messages import ReconcileVideo, SourceAdded
from nooklet.runtime.faults import ContentFault
from nooklet.runtime.transaction import Transaction
from nooklet.store import audit
from nooklet.store.youtube import downloads, sources, videos
from nooklet.youtube.records import Download, Entry, Source, State

MOST_SOURCES = 10_000  # a single video is one too
CAN_CANCEL = (State.QUEUED, State.FETCHING, State.IMPORTING, State.FAILED)
CAN_RETRY = (State.QUEUED, State.IMPORTING, State.FAILED, State.UNAVAILABLE, State.CANCELLED)
_BACKLOG = ("backlog", "backlog_count", "backlog_since", "backlog_picks")


class Conflict(ContentFault):
    """It would be fine, but for how things stand."""


def add(tx: Transaction, source: Source, categories: Iterable[str] = ()) -> Source:
    _refuse_twin(tx, source)
    if sources.count(tx.db) >= MOST_SOURCES:
        raise Conflict(f"Nooklet keeps at most {MOST_SOURCES:,} YouTube sources: remove one first.")
    source = sources.add(tx, replace(source, added_at=tx.now, next_sync_at=tx.now))
    sources.set_categories(tx, source.id, categories)
    audit.record(tx, source.user_id, "source.added", source.url)
    tx.send(SourceAdded(source.id))
    return source


def change(
    tx: Transaction, was: Source, fields: Mapping[str, Any], categories: Iterable[str] | None = None
) -> Source:
    """`fields` are its layout, profile, interval, backlog, filters, or `paused`."""
    source = replace(was, **fields)
    _refuse_twin(tx, source)
    sources.save(tx, source)
    if categories is not None:
        sources.set_categories(tx, source.id, categories)
    changed = {field for field in fields if getattr(source, field) != getattr(was, field)}
    if changed - {"interval", "paused"}:
        wanting.judge_source(tx, source, has_new_backlog=not changed.isdisjoint(_BACKLOG))
    if changed - {"interval"} or categories is not None:
        return posting.sync_at(tx, replace(source, must_check_files=True), tx.now)
    if changed and source.listed_at and source.next_sync_at and not source.failures:
        return posting.sync_at(tx, source, max(tx.now, source.listed_at + source.interval))
    return source


def sync_now(tx: Transaction, source: Source) -> Source:
    if source.paused:
        raise Conflict(f"{source.name} is paused: resume it first.")
    videos.make_captions_due(tx, source.id)
    return posting.sync_at(tx, replace(source, must_check_files=True), tx.now)


def remove(tx: Transaction, source: Source) -> None:
    """Its finished files stay."""
    sources.delete(tx, source.id)
    downloads.drop_unwanted(tx)
    audit.record(tx, source.user_id, "source.removed", source.name)


def pick(tx: Transaction, entry: Entry, *, wanted: bool) -> None:
    """Fetch one video, or skip it, whatever the backlog and the filters say. A file that it has stays."""
    videos.change_entry(tx, entry.id, by_hand=wanted)
    wanting.judge_video(tx, entry.video_id)
    source = sources.get(tx.db, entry.source_id)
    if wanted and source and not entry.path:
        wanting.forget_obstacle(tx, entry.video_id)
        download = downloads.find(tx.db, source, entry.video_id)
        if download and download.state in CAN_RETRY:
            retry(tx, download)
    posting.once(tx, ReconcileVideo(entry.video_id), posting.FIRST)


def cancel(tx: Transaction, download: Download) -> None:
    """It stays cancelled until a person retries it."""
    if download.state not in CAN_CANCEL:
        raise Conflict(f"It is {download.state}, so there is nothing to cancel.")
    entries = videos.entries_of_video(tx.db, download.video_id)
    if download.staged and any(entry.origin == download.staged for entry in entries):
        raise Conflict("Its file is being moved into the library.")
    downloads.save(tx, wanting.closed(download, State.CANCELLED, "You cancelled it.", tx.now))


def retry(tx: Transaction, download: Download) -> None:
    """Now, with its failures forgotten."""
    if download.state not in CAN_RETRY:
        raise Conflict(f"It is {download.state}, so there is nothing to retry.")
    if download.state is not State.IMPORTING:
        if not downloads.is_wanted(tx.db, download.id):
            raise Conflict("None of your sources wants this video any more.")
        wanting.forget_obstacle(tx, download.video_id)
        downloads.save(tx, wanting.afresh(download))
    posting.once(tx, ReconcileVideo(download.video_id), posting.FIRST)


def _refuse_twin(tx: Transaction, source: Source) -> None:
    if twin := sources.twin_of(tx.db, source):
        raise Conflict(f"You already keep {twin.name} in that destination, with that profile.")
