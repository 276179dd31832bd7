"""The YouTube download queue, its history, and the cooldown after a bot check or a rate limit."""

from typing import NamedTuple

import apsw
from msgspec.structs import astuple

from nooklet.runtime.database import Transaction
from nooklet.store import rows
from nooklet.store.downloads import EVERYONE
from nooklet.youtube.models import OPEN_STATES, Cooldown, VideoState, YouTubeDownload, YouTubeSource

# The tables that decide what may run.
TABLES = ("youtube_downloads", "youtube_sources", "youtube_entries", "queue_pauses")
# The entries that wait for the download `wanted`.
_WAITING_ENTRIES = """
    FROM youtube_entries AS entry JOIN youtube_sources AS source ON source.id = entry.source_id
    WHERE entry.video_id = wanted.video_id AND entry.skipped IS NULL AND entry.path IS NULL
    AND (source.user_id, source.destination_id, source.profile)
        = (wanted.user_id, wanted.destination_id, wanted.profile)
"""
_OPEN = "FROM youtube_downloads AS wanted WHERE closed_at IS NULL"
_UNPAUSED = f"EXISTS (SELECT 1 {_WAITING_ENTRIES} AND NOT source.paused)"
_ALLOWED = f"""{_UNPAUSED}
    AND NOT EXISTS (SELECT 1 FROM queue_pauses WHERE user_id IN ({EVERYONE}, wanted.user_id))"""
# Nothing more is staged for a destination that cannot take what is finished.
_MAY_RUN = f"""
    {_OPEN} AND state = 'queued' AND {_ALLOWED}
    AND destination_id NOT IN (SELECT destination_id {_OPEN} AND state = 'importing' AND reason IS NOT NULL)
"""


def get(db: apsw.Connection, download_id: str) -> YouTubeDownload | None:
    return rows.select_one(db, YouTubeDownload, "FROM youtube_downloads WHERE id = ?", (download_id,))


def find(db: apsw.Connection, source: YouTubeSource, video_id: str) -> YouTubeDownload | None:
    clause = "FROM youtube_downloads WHERE (video_id, user_id, destination_id, profile) = (?, ?, ?, ?)"
    key = (video_id, source.user_id, source.destination_id, source.profile)
    return rows.select_one(db, YouTubeDownload, clause, key)


def awaited_by(db: apsw.Connection, source: YouTubeSource) -> dict[str, YouTubeDownload]:
    """Return the downloads of a source's entries that have no file, by video id."""
    clause = """FROM youtube_downloads WHERE +user_id = ? AND destination_id = ? AND profile = ?
        AND video_id IN (SELECT video_id FROM youtube_entries WHERE source_id = ? AND path IS NULL)"""
    values = (source.user_id, source.destination_id, source.profile, source.id)
    return {download.video_id: download for download in rows.select(db, YouTubeDownload, clause, values)}


def in_state(db: apsw.Connection, state: VideoState) -> list[YouTubeDownload]:
    """Return the downloads in an open state, in queue order."""
    return rows.select(
        db, YouTubeDownload, f"{_OPEN} AND state = ? ORDER BY is_backfill, position", (state.value,)
    )


def in_progress(db: apsw.Connection) -> list[YouTubeDownload]:
    """Return the downloads that hold disk space, and will release it without a person's help."""
    clause = f"{_OPEN} AND state IN ('fetching', 'importing') AND device IS NOT NULL AND reason IS NULL"
    return rows.select(db, YouTubeDownload, clause)


def next_to_fetch(db: apsw.Connection, now: float) -> YouTubeDownload | None:
    clause = f"{_MAY_RUN} AND coalesce(retry_at, 0) <= ? ORDER BY is_backfill, position"
    return rows.select_one(db, YouTubeDownload, clause, (now,))


def next_due(db: apsw.Connection, now: float) -> float | None:
    due: float | None = db.execute(f"SELECT min(retry_at) {_MAY_RUN} AND retry_at > ?", (now,)).get
    return due


def is_wanted(db: apsw.Connection, download_id: str, *, right_now: bool = False) -> bool:
    """Whether an entry waits for the download. With `right_now`, its source must not be paused."""
    condition = _UNPAUSED if right_now else f"EXISTS (SELECT 1 {_WAITING_ENTRIES})"
    query = f"SELECT {condition} FROM youtube_downloads AS wanted WHERE id = ?"
    return bool(db.execute(query, (download_id,)).get)


def may_continue(db: apsw.Connection, download_id: str) -> bool:
    """Whether the download is fetching, and neither its source nor the queue is paused."""
    query = f"SELECT 1 {_OPEN} AND id = ? AND state = 'fetching' AND {_ALLOWED}"
    return bool(db.execute(query, (download_id,)).get)


def save(tx: Transaction, download: YouTubeDownload) -> None:
    rows.save(tx.db, "youtube_downloads", download)


def drop_unwanted(tx: Transaction, video_id: str | None = None) -> None:
    """Delete the open downloads that no entry waits for. One whose file is being moved in stays."""
    of_video = "video_id = :video" if video_id else ":video IS NULL"
    tx.db.execute(
        f"""DELETE {_OPEN} AND {of_video} AND NOT EXISTS (SELECT 1 {_WAITING_ENTRIES}) AND NOT EXISTS (
            SELECT 1 FROM youtube_entries WHERE video_id = wanted.video_id AND origin = wanted.staged
        )""",
        {"video": video_id},
    )


def open_by_state(db: apsw.Connection) -> dict[str, int]:
    counts = dict(db.execute(f"SELECT state, count(*) {_OPEN} GROUP BY state"))
    return {state.value: counts.get(state, 0) for state in OPEN_STATES}


class Workload(NamedTuple):
    """How much the queue has to do, for the health check."""

    runnable: int  # or blocked
    obstacle: str | None
    recount_at: float  # unless TABLES change before


def workload(db: apsw.Connection, now: float) -> Workload:
    """Count the downloads that should be moving.

    A premiere is left out until its time, and so is a download after its first failure.
    """
    is_blocked = """reason IS NOT NULL AND failures != 1
        AND NOT EXISTS (SELECT 1 FROM youtube_videos WHERE id = wanted.video_id AND obstacle IS NOT NULL)"""
    count, obstacle = db.execute(
        f"""SELECT count(*), max(reason) FROM (
            SELECT reason {_MAY_RUN} AND (coalesce(retry_at, 0) <= ? OR ({is_blocked}))
            UNION ALL SELECT reason {_OPEN} AND state = 'fetching'
            UNION ALL SELECT reason {_OPEN} AND state = 'importing' AND reason IS NOT NULL
        )""",
        (now,),
    ).get
    return Workload(count, obstacle, next_due(db, now) or float("inf"))


def last_cooldown(db: apsw.Connection) -> Cooldown | None:
    """Return the latest cooldown, even if it has ended. It is kept until YouTube has answered again."""
    return rows.select_one(db, Cooldown, "FROM youtube_cooling")


def current_cooldown(db: apsw.Connection, now: float) -> Cooldown | None:
    return rows.select_one(db, Cooldown, "FROM youtube_cooling WHERE until > ?", (now,))


def save_cooldown(tx: Transaction, cooldown: Cooldown) -> None:
    tx.db.execute("INSERT OR REPLACE INTO youtube_cooling VALUES (1, ?, ?, ?)", astuple(cooldown))


def clear_cooldown(tx: Transaction, ended_by: float = float("inf")) -> None:
    tx.db.execute("DELETE FROM youtube_cooling WHERE until <= ?", (ended_by,))
