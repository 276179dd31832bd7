"""Read-only queries for the pages and the API: one user's sources, videos and downloads, a page at a time."""

from collections import Counter
from collections.abc import Collection
from typing import Any, Literal, NamedTuple

import apsw
import msgspec

from nooklet.releases.matching import folded
from nooklet.store import rows
from nooklet.store.youtube import videos
from nooklet.youtube.models import SourceEntry, SourceKind, YouTubeDownload, YouTubeSource

EntryStatus = Literal[
    "downloaded", "importing", "fetching", "queued", "failed", "cancelled", "unavailable", "skipped"
]

# The cheap tests come first, so that most entries need no other table.
_STATUS = """CASE
    WHEN entry.path IS NOT NULL THEN iif(entry.origin IS NULL, 'downloaded', 'importing')
    WHEN entry.by_hand = 0 THEN 'skipped'
    WHEN entry.video_id IN (SELECT id FROM youtube_videos WHERE obstacle != 'upcoming') THEN 'unavailable'
    WHEN entry.skipped IS NOT NULL THEN 'skipped'
    ELSE coalesce((
        SELECT nullif(state, 'completed') FROM youtube_downloads AS download
        WHERE (download.video_id, download.user_id, download.destination_id, download.profile)
            = (entry.video_id, source.user_id, source.destination_id, source.profile)
    ), 'queued')
END"""
_ENTRIES = "youtube_entries AS entry JOIN youtube_sources AS source ON source.id = entry.source_id"
# The sources that a `SourceScope` takes in.
IN_SCOPE = """source.user_id = :user_id AND (:source_id IS NULL OR source.id = :source_id)
    AND (:category = '' OR source.id IN (SELECT source_id FROM youtube_categories WHERE name = :category))"""


class SourceScope(NamedTuple):
    """Selects a user's sources: all of them, one, or those of a category."""

    user_id: int
    source_id: int | None = None
    category: str = ""


def sources(
    db: apsw.Connection, scope: SourceScope, kind: SourceKind | None, limit: int, offset: int
) -> tuple[list[YouTubeSource], int]:
    """Return a page of sources, and their total.

    Channels and playlists go by name, then single videos from the newest.
    """
    clause = f"FROM youtube_sources AS source WHERE {IN_SCOPE} AND (:kind IS NULL OR kind = :kind)"
    order = "kind = 'video', iif(kind = 'video', '', title) COLLATE NOCASE, id DESC"
    values = scope._asdict() | {"kind": kind, "limit": limit, "offset": offset}
    found = rows.select(db, YouTubeSource, f"{clause} ORDER BY {order} LIMIT :limit OFFSET :offset", values)
    return found, db.execute(f"SELECT count(*) {clause}", values).get


def categories(db: apsw.Connection, user_id: int) -> list[str]:
    query = """SELECT DISTINCT name FROM youtube_categories
        WHERE source_id IN (SELECT id FROM youtube_sources WHERE user_id = ?) ORDER BY name"""
    return [str(name) for (name,) in db.execute(query, (user_id,))]


def status_counts(db: apsw.Connection, source_id: int) -> Counter[EntryStatus]:
    query = f"SELECT {_STATUS}, count(*) FROM {_ENTRIES} WHERE source.id = ? GROUP BY 1"
    return Counter(dict(db.execute(query, (source_id,))))


def entry_status(db: apsw.Connection, entry_id: int) -> EntryStatus:
    found: EntryStatus = db.execute(f"SELECT {_STATUS} FROM {_ENTRIES} WHERE entry.id = ?", (entry_id,)).get
    return found


def entries(
    db: apsw.Connection,
    scope: SourceScope,
    *,
    states: Collection[EntryStatus],
    search: str,
    first_to_last: bool,
    limit: int,
    offset: int,
) -> tuple[list[SourceEntry], int]:
    """Return a page of entries and their total.

    They are in one of `states`, unless that is empty, and their titles have every word of `search`.
    """
    words = search.split()
    patterns = {f"word{place}": folded(word) for place, word in enumerate(words)}
    conditions = [f"entry.source_id IN (SELECT id FROM youtube_sources AS source WHERE {IN_SCOPE})"]
    if states:
        conditions.append(f"instr(:states, {_STATUS})")
    if words:
        matches = " AND ".join(f"instr(folded_title, :{name})" for name in patterns)
        titles = "youtube_videos INDEXED BY youtube_videos_titles"
        conditions.append(f"+entry.video_id IN (SELECT id FROM {titles} WHERE {matches})")
    query = f"SELECT json_group_array(entry.id) FROM {_ENTRIES} WHERE {' AND '.join(conditions)}"
    values: dict[str, Any] = scope._asdict() | patterns | {"states": " ".join(states)}
    ids = sorted(msgspec.json.decode(db.execute(query, values).get), reverse=not first_to_last)
    page = [videos.get_entry(db, each) for each in ids[offset : offset + limit]]
    return [entry for entry in page if entry], len(ids)


def entry_for(db: apsw.Connection, download: YouTubeDownload) -> int | None:
    """Return the id of an entry that the download is for."""
    found: int | None = db.execute(
        f"""SELECT min(entry.id) FROM {_ENTRIES} WHERE entry.video_id = ?
        AND (+source.user_id, +source.destination_id, source.profile) = (?, ?, ?)""",
        (download.video_id, download.user_id, download.destination_id, download.profile),
    ).get
    return found


def downloads(
    db: apsw.Connection, user_id: int, limit: int, offset: int, *, are_open: bool
) -> tuple[list[YouTubeDownload], int]:
    """Return a page of downloads, and their total.

    Open ones go in queue order, closed ones from the latest.
    """
    if are_open:
        clause = "FROM youtube_downloads WHERE +user_id = ? AND closed_at IS NULL"
        order = "state, is_backfill, position"  # fetching, importing, queued
    else:
        clause, order = "FROM youtube_downloads WHERE user_id = ? AND closed_at IS NOT NULL", "closed_at DESC"
    found = rows.select(
        db, YouTubeDownload, f"{clause} ORDER BY {order} LIMIT ? OFFSET ?", (user_id, limit, offset)
    )
    return found, db.execute(f"SELECT count(*) {clause}", (user_id,)).get


def may_see_picture(db: apsw.Connection, user_id: int, youtube_id: str) -> bool:
    query = f"""SELECT
        EXISTS (SELECT 1 FROM {_ENTRIES} WHERE entry.video_id = :id AND +source.user_id = :user)
        OR EXISTS (SELECT 1 FROM youtube_downloads WHERE video_id = :id AND user_id = :user)
        OR EXISTS (SELECT 1 FROM youtube_sources WHERE user_id = :user AND remote_id = :id)"""
    return bool(db.execute(query, {"id": youtube_id, "user": user_id}).get)
