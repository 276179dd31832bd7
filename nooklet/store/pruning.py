"""Deletes old rows from every owner's tables. No row goes while anything depends on it.

Each step takes one batch of what is older than `before`, and returns whether there may be more.
"""

import json
from datetime import date

import apsw

from nooklet.runtime.database import Transaction

BATCH = 200  # rows to a transaction, so that other writers need not wait long

_HAS_DOWNLOAD = "EXISTS (SELECT 1 FROM downloads WHERE downloads.id = {})"
_VIDEO_HAS = "EXISTS (SELECT 1 FROM youtube_{} WHERE video_id = {})"
_IS_UNUSED_VIDEO = " AND ".join(
    f"NOT {_VIDEO_HAS.format(table, 'youtube_videos.id')}" for table in ("entries", "downloads", "files")
)


def history(tx: Transaction, before: float) -> bool:
    """Delete old downloads, but not their files.

    A download stays if it has kept data, or if a request, a message or Mylar awaits it.
    """
    return _delete(
        tx,
        "downloads",
        """closed_at < ? AND staging IS NULL AND state != 'removing'
        AND NOT EXISTS (SELECT 1 FROM requests WHERE id = downloads.request_id AND closed_at IS NULL)
        AND NOT EXISTS (SELECT 1 FROM messages WHERE subject = downloads.id)
        AND NOT EXISTS (
            SELECT 1 FROM mylar_calls WHERE about = downloads.id AND +state IN ('waiting', 'sent')
        )""",
        before,
    )


def import_records(tx: Transaction, before: float) -> bool:
    """Delete the records of where a deleted download's files went. The library has its own index."""
    is_orphan = f"NOT {_HAS_DOWNLOAD.format('download_id')}"
    return _delete(tx, "library_files", f"(placed_at < ? OR placed_at IS NULL) AND {is_orphan}", before)


def mylar_reports(tx: Transaction, before: float) -> bool:
    """Delete old reports. A call for a replacement stays, to show that its issue was asked for once."""
    is_over = "state IN ('done', 'skipped', 'unmatched', 'refused', 'unsure') AND at < ?"
    is_orphan = f"kind = 'report' AND NOT {_HAS_DOWNLOAD.format('about')}"
    return _delete(tx, "mylar_calls", f"{is_over} AND {is_orphan}", before)


def audit_trail(tx: Transaction, before: float) -> bool:
    return _delete(tx, "audit", "at < ?", before)


def dead_letters(tx: Transaction, before: float) -> bool:
    """Delete old dead letters, but not those of a download that is still there and may need their retry."""
    return _delete(tx, "dead_letters", f"died_at < ? AND NOT {_HAS_DOWNLOAD.format('subject')}", before)


def video_history(tx: Transaction, before: float) -> bool:
    """Delete old YouTube downloads. A failed or cancelled one stays while a source has its video."""
    is_old = "user_id IN (SELECT id FROM users) AND closed_at < ?"
    is_listed = _VIDEO_HAS.format("entries", "youtube_downloads.video_id")
    return _delete(tx, "youtube_downloads", f"{is_old} AND (state = 'completed' OR NOT {is_listed})", before)


def titles(tx: Transaction, before: float) -> bool:
    """Delete the titles that no holding, file, folder, download or block refers to."""
    folder_keys = ("sort_key", "tmdb_id", "tvdb_id", "tvmaze_id", "imdb_id")
    has_no_folder = " AND ".join(
        f"NOT EXISTS (SELECT 1 FROM media_folders WHERE {key} = titles.{key} AND files > 0)"
        for key in folder_keys
    )
    return _delete(
        tx,
        "titles",
        f"""refreshed_at < ? AND {has_no_folder}
        AND NOT EXISTS (SELECT 1 FROM holdings WHERE title_id = titles.id)
        AND NOT EXISTS (SELECT 1 FROM blocklist WHERE title_id = titles.id)
        AND NOT EXISTS (SELECT 1 FROM media_files WHERE title_id = titles.id)
        AND NOT EXISTS (SELECT 1 FROM media_folders WHERE title_id = titles.id)
        AND NOT EXISTS (
            SELECT 1 FROM downloads
            WHERE binding ->> 'title_id' = +titles.id AND binding IS NOT NULL AND imported_at IS NULL
        )""",
        before,
    )


def searches(tx: Transaction, before: float) -> bool:
    """Delete the search results of one ended request. Its plan stays, so that nothing is fetched again."""
    oldest = "SELECT id FROM requests WHERE closed_at < ? AND NOT is_trimmed LIMIT 1"
    if (request_id := tx.db.execute(oldest, (before,)).get) is None:
        return False
    tx.db.execute(
        "DELETE FROM candidates WHERE request_id = :id; DELETE FROM exclusions WHERE request_id = :id;"
        " UPDATE requests SET is_trimmed = 1 WHERE id = :id",
        {"id": request_id},
    )
    return True


def traffic(tx: Transaction, before: float) -> bool:
    """Sum up the months that had ended by then into one row for each account, with no day."""
    tx.db.execute(
        """INSERT INTO server_traffic SELECT account, '', sum(bytes), sum(charged) FROM server_traffic
        WHERE day > '' AND day < :month GROUP BY account
        ON CONFLICT DO UPDATE SET bytes = bytes + excluded.bytes, charged = charged + excluded.charged;
        DELETE FROM server_traffic WHERE day > '' AND day < :month""",
        {"month": str(date.fromtimestamp(before).replace(day=1))},
    )
    return False


def unused_videos(db: apsw.Connection) -> list[str]:
    """Return the videos that no source lists, and of which there is neither a file nor a download."""
    return [str(each) for (each,) in db.execute(f"SELECT id FROM youtube_videos WHERE {_IS_UNUSED_VIDEO}")]


def forget_videos(tx: Transaction, video_ids: list[str]) -> list[str]:
    """Delete videos with their transcripts. Returns those that were still unused."""
    chosen = f"id IN (SELECT value FROM json_each(?)) AND {_IS_UNUSED_VIDEO}"
    gone = tx.db.execute(f"DELETE FROM youtube_videos WHERE {chosen} RETURNING id", (json.dumps(video_ids),))
    return [str(each) for (each,) in gone]


def _delete(tx: Transaction, table: str, condition: str, before: float) -> bool:
    batch = f"SELECT rowid FROM {table} WHERE {condition} LIMIT {BATCH}"
    tx.db.execute(f"DELETE FROM {table} WHERE rowid IN ({batch})", (before,))
    return tx.db.changes() == BATCH
