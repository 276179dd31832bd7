"""What users can do to their sources, videos, downloads and cookies.

Each function runs in the caller's transaction.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from msgspec.structs import replace

from nooklet.actors.errors import Conflict
from nooklet.actors.youtube import messages, metadata
from nooklet.actors.youtube.messages import ReconcileVideo, SourceAdded
from nooklet.runtime.database import Transaction
from nooklet.store import audit
from nooklet.store.vault import Vault
from nooklet.store.youtube import downloads, sources, tools, videos
from nooklet.youtube import cookies, decisions
from nooklet.youtube.models import OPEN_STATES, SourceEntry, VideoState, YouTubeDownload, YouTubeSource

MAX_SOURCES = 10_000  # a single video is one too
CAN_CANCEL = (*OPEN_STATES, VideoState.FAILED)
CAN_RETRY = set(VideoState) - {VideoState.FETCHING, VideoState.COMPLETED}
_BACKLOG = ("backlog", "backlog_count", "backlog_since", "backlog_picks")


def add_source(tx: Transaction, source: YouTubeSource, categories: Iterable[str] = ()) -> YouTubeSource:
    _reject_duplicate(tx, source)
    if sources.count(tx.db) >= MAX_SOURCES:
        raise Conflict(f"Nooklet allows at most {MAX_SOURCES:,} YouTube sources: remove one first.")
    source = sources.add(tx, replace(source, added_at=tx.now, next_sync_at=tx.now))
    sources.set_categories(tx, source.id, categories)
    audit.record(tx, source.user_id, "source.added", source.url)
    tx.send(SourceAdded(source.id))
    return source


def change_source(
    tx: Transaction, before: YouTubeSource, fields: Mapping[str, Any], categories: Iterable[str] | None = None
) -> YouTubeSource:
    """Change a source's layout, profile, interval, backlog, filters or `paused`, and sync it if needed."""
    source = replace(before, **fields)
    _reject_duplicate(tx, source)
    sources.save(tx, source)
    if categories is not None:
        sources.set_categories(tx, source.id, categories)
    changed = {field for field in fields if getattr(source, field) != getattr(before, field)}
    if changed - {"interval", "paused"}:
        metadata.apply_filters_to_source(tx, source, has_new_backlog=not changed.isdisjoint(_BACKLOG))
    if changed - {"interval"} or categories is not None:
        return messages.schedule_sync(tx, replace(source, must_check_files=True), tx.now)
    if changed and source.listed_at and source.next_sync_at and not source.failures:
        return messages.schedule_sync(tx, source, max(tx.now, source.listed_at + source.interval))
    return source


def sync_now(tx: Transaction, source: YouTubeSource) -> YouTubeSource:
    if source.paused:
        raise Conflict(f"{source.name} is paused: resume it first.")
    videos.make_captions_due(tx, source.id)
    return messages.schedule_sync(tx, replace(source, must_check_files=True), tx.now)


def remove_source(tx: Transaction, source: YouTubeSource) -> None:
    """Remove a source. Its finished files stay."""
    sources.delete(tx, source.id)
    downloads.drop_unwanted(tx)
    audit.record(tx, source.user_id, "source.removed", source.name)


def remove_sources_of_user(tx: Transaction, user_id: int) -> None:
    """Remove the sources of a user who is being removed, and their open downloads. Finished files stay."""
    sources.delete_of_user(tx, user_id)
    downloads.drop_unwanted(tx)


def set_wanted(tx: Transaction, entry: SourceEntry, *, wanted: bool) -> None:
    """Fetch one video, or skip it, whatever the backlog and the filters say. A file that it has stays."""
    videos.change_entry(tx, entry.id, by_hand=wanted)
    metadata.apply_filters_to_video(tx, entry.video_id)
    source = sources.get(tx.db, entry.source_id)
    if wanted and source and not entry.path:
        metadata.clear_obstacle(tx, entry.video_id)
        download = downloads.find(tx.db, source, entry.video_id)
        if download and download.state in CAN_RETRY:
            retry_download(tx, download)
    messages.send_once(tx, ReconcileVideo(entry.video_id), messages.URGENT)


def cancel_download(tx: Transaction, download: YouTubeDownload) -> None:
    """Cancel a download. It stays cancelled until a person retries it."""
    if download.state not in CAN_CANCEL:
        raise Conflict(f"It is {download.state}, so there is nothing to cancel.")
    entries = videos.entries_of_video(tx.db, download.video_id)
    if download.staged and any(entry.origin == download.staged for entry in entries):
        raise Conflict("Its file is being moved into the library.")
    downloads.save(tx, decisions.close_download(download, VideoState.CANCELLED, "You cancelled it.", tx.now))


def retry_download(tx: Transaction, download: YouTubeDownload) -> None:
    """Retry a download now, with its failures forgotten."""
    if download.state not in CAN_RETRY:
        raise Conflict(f"It is {download.state}, so there is nothing to retry.")
    if download.state is not VideoState.IMPORTING:
        if not downloads.is_wanted(tx.db, download.id):
            raise Conflict("None of your sources wants this video any more.")
        metadata.clear_obstacle(tx, download.video_id)
        downloads.save(tx, decisions.reset_download(download))
    messages.send_once(tx, ReconcileVideo(download.video_id), messages.URGENT)


def set_cookies(tx: Transaction, vault: Vault, text: str) -> int:
    """Store YouTube's cookies from a cookies.txt, have refused videos retried, and return their count."""
    found = cookies.parse(text, tx.now)
    tools.save_cookies(tx, vault, found)
    tx.send(messages.CookiesChanged())
    return found.count


def remove_cookies(tx: Transaction) -> bool:
    """Forget the cookies, and return whether there were any."""
    return tools.remove_cookies(tx)


def _reject_duplicate(tx: Transaction, source: YouTubeSource) -> None:
    if duplicate := sources.find_duplicate(tx.db, source):
        raise Conflict(f"You have already added {duplicate.name} with that destination and profile.")
