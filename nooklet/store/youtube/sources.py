"""Channels, playlists and single videos that people keep, and their categories."""

from collections.abc import Iterable

import apsw
from msgspec.structs import replace

from nooklet.runtime.database import Transaction
from nooklet.store import rows
from nooklet.youtube.models import YouTubeSource


def get(db: apsw.Connection, source_id: int) -> YouTubeSource | None:
    return rows.select_one(db, YouTubeSource, "FROM youtube_sources WHERE id = ?", (source_id,))


def in_destination(db: apsw.Connection, destination_id: int) -> list[YouTubeSource]:
    clause = "FROM youtube_sources WHERE destination_id = ? ORDER BY id"
    return rows.select(db, YouTubeSource, clause, (destination_id,))


def count(db: apsw.Connection) -> int:
    found: int = db.execute("SELECT count(*) FROM youtube_sources").get
    return found


def find_duplicate(db: apsw.Connection, source: YouTubeSource) -> YouTubeSource | None:
    """Return another source with the same user, address, destination and profile."""
    clause = "FROM youtube_sources WHERE (user_id, url, destination_id, profile) = (?, ?, ?, ?) AND id != ?"
    values = (source.user_id, source.url, source.destination_id, source.profile, source.id)
    return rows.select_one(db, YouTubeSource, clause, values)


def add(tx: Transaction, source: YouTubeSource) -> YouTubeSource:
    return replace(source, id=rows.insert(tx.db, "youtube_sources", source))


def save(tx: Transaction, source: YouTubeSource) -> None:
    rows.save(tx.db, "youtube_sources", source)


def delete(tx: Transaction, source_id: int) -> None:
    tx.db.execute("DELETE FROM youtube_sources WHERE id = ?", (source_id,))


def delete_of_user(tx: Transaction, user_id: int) -> None:
    tx.db.execute("DELETE FROM youtube_sources WHERE user_id = ?", (user_id,))


def categories(db: apsw.Connection, source_id: int) -> list[str]:
    query = "SELECT name FROM youtube_categories WHERE source_id = ? ORDER BY name"
    return [str(name) for (name,) in db.execute(query, (source_id,))]


def set_categories(tx: Transaction, source_id: int, names: Iterable[str]) -> None:
    tx.db.execute("DELETE FROM youtube_categories WHERE source_id = ?", (source_id,))
    tx.db.executemany(
        "INSERT OR IGNORE INTO youtube_categories VALUES (?, ?)", [(source_id, name) for name in names]
    )
