"""The files that Nooklet put in YouTube destinations. Only these may be replaced or swept."""

from collections import defaultdict

import apsw
from msgspec.structs import astuple, replace

from nooklet.runtime.transaction import Transaction
from nooklet.store import rows
from nooklet.youtube.records import Written

_WITNESSES = 25


def get(db: apsw.Connection, destination_id: int, path: str) -> Written | None:
    rest = "FROM youtube_files WHERE destination_id = ? AND path = ?"
    return rows.select_one(db, Written, rest, (destination_id, path))


def of_video(db: apsw.Connection, destination_id: int, video_id: str) -> list[Written]:
    rest = "FROM youtube_files WHERE video_id = ? AND +destination_id = ?"
    return rows.select(db, Written, rest, (video_id, destination_id))


def paths_by_video(db: apsw.Connection, source_id: int) -> dict[str, list[str]]:
    paths = defaultdict(list)
    for video_id, path in db.execute(
        "SELECT video_id, path FROM youtube_files WHERE source_id = ? AND video_id IS NOT NULL", (source_id,)
    ):
        paths[str(video_id)].append(str(path))
    return paths


def witnesses(db: apsw.Connection, destination_id: int) -> list[str]:
    """Its newest and oldest files, by which a folder that has no marker yet is known."""
    query = "SELECT path FROM youtube_files WHERE destination_id = ? ORDER BY written_at {} LIMIT ?"
    return [
        str(path)
        for order in ("DESC", "ASC")
        for (path,) in db.execute(query.format(order), (destination_id, _WITNESSES))
    ]


def record(tx: Transaction, file: Written) -> None:
    tx.db.execute(
        "INSERT OR REPLACE INTO youtube_files"
        " VALUES (?, ?, (SELECT id FROM youtube_sources WHERE id = ?), ?, ?, ?, ?, ?)",
        astuple(replace(file, written_at=tx.now)),
    )


def forget(tx: Transaction, destination_id: int, path: str) -> None:
    tx.db.execute("DELETE FROM youtube_files WHERE destination_id = ? AND path = ?", (destination_id, path))


def video_paths(db: apsw.Connection, destination_id: int) -> set[str]:
    query = "SELECT path FROM youtube_files WHERE destination_id = ? AND profile IS NOT NULL"
    return {str(path) for (path,) in db.execute(query, (destination_id,))}
