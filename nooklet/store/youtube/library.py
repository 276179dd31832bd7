"""What Nooklet has put in YouTube destinations: show folders, episode numbers and files.

A folder and a number are each given once. Only the files recorded here may be replaced or quarantined.
"""

from collections import defaultdict

import apsw
from msgspec import Struct
from msgspec.structs import astuple, replace

from nooklet.runtime.database import Transaction
from nooklet.store import rows
from nooklet.store.youtube import videos
from nooklet.youtube import layouts
from nooklet.youtube.decisions import TrackedVideo
from nooklet.youtube.models import VideoNumber, WrittenFile, YouTubeSource, YouTubeVideo

_SAMPLE_SIZE = 25


class ShowFolder(Struct, frozen=True):
    """A show of the TV layout, with the name of its folder."""

    id: int
    folder: str


def find_show(db: apsw.Connection, source: YouTubeSource) -> ShowFolder | None:
    clause = "FROM youtube_shows WHERE destination_id = ? AND remote_id = ?"
    return rows.select_one(db, ShowFolder, clause, (source.destination_id, source.show_id))


def ensure_show(tx: Transaction, source: YouTubeSource) -> ShowFolder:
    if show := find_show(tx.db, source):
        return show
    taken = tx.db.execute(
        "SELECT folder FROM youtube_shows WHERE destination_id = ?", (source.destination_id,)
    )
    folder = layouts.show_folder(source, [str(folder) for (folder,) in taken])
    tx.db.execute(
        "INSERT INTO youtube_shows (destination_id, remote_id, folder) VALUES (?, ?, ?)",
        (source.destination_id, source.show_id, folder),
    )
    return ShowFolder(tx.db.last_insert_rowid(), folder)


def episode_number(db: apsw.Connection, show_id: int, video_id: str) -> VideoNumber | None:
    query = "SELECT season, episode FROM youtube_numbers WHERE show_id = ? AND video_id = ?"
    given = db.execute(query, (show_id, video_id)).get
    return VideoNumber(*given) if given else None


def assign_number(
    tx: Transaction, source: YouTubeSource, show: ShowFolder, video: YouTubeVideo
) -> VideoNumber:
    """Return a video's episode number, giving it one if it has none. Outside a playlist it must be dated."""
    if given := episode_number(tx.db, show.id, video.id):
        return given

    def highest(season: int, numbers: range) -> int | None:
        episode: int | None = tx.db.execute(
            "SELECT max(episode) FROM youtube_numbers"
            " WHERE show_id = ? AND season = ? AND episode >= ? AND episode < ?",
            (show.id, season, numbers.start, numbers.stop),
        ).get
        return episode

    if source.kind == "playlist":
        new = layouts.next_in_playlist(highest)
    else:
        assert video.published_at is not None
        new = layouts.next_on_day(video.published_at, highest)
    tx.db.execute("INSERT INTO youtube_numbers VALUES (?, ?, ?, ?)", (show.id, video.id, *new))
    return new


def number_playlist(tx: Transaction, source: YouTubeSource) -> None:
    """Number a playlist's videos in its own order, whatever the order in which they are fetched."""
    show = ensure_show(tx, source)
    unnumbered = tx.db.execute(
        """SELECT video_id FROM youtube_entries WHERE source_id = ?
        AND video_id NOT IN (SELECT video_id FROM youtube_numbers WHERE show_id = ?) ORDER BY id""",
        (source.id, show.id),
    ).fetchall()
    for (video_id,) in unnumbered:
        if (video := videos.get(tx.db, str(video_id))) and not video.is_unavailable:
            assign_number(tx, source, show, video)


def stem_for(tx: Transaction, case: TrackedVideo) -> str:
    """Return a video's path in its source's layout, without an extension. This may number it."""
    if case.source.layout == "folder":
        return layouts.folder_stem(case.source, case.video)
    show = ensure_show(tx, case.source)
    return layouts.tv_stem(show.folder, assign_number(tx, case.source, show, case.video), case.video)


def get_file(db: apsw.Connection, destination_id: int, path: str) -> WrittenFile | None:
    clause = "FROM youtube_files WHERE destination_id = ? AND path = ?"
    return rows.select_one(db, WrittenFile, clause, (destination_id, path))


def files_of_video(db: apsw.Connection, destination_id: int, video_id: str) -> list[WrittenFile]:
    clause = "FROM youtube_files WHERE video_id = ? AND +destination_id = ?"
    return rows.select(db, WrittenFile, clause, (video_id, destination_id))


def paths_by_video(db: apsw.Connection, source_id: int) -> dict[str, list[str]]:
    paths = defaultdict(list)
    for video_id, path in db.execute(
        "SELECT video_id, path FROM youtube_files WHERE source_id = ? AND video_id IS NOT NULL", (source_id,)
    ):
        paths[str(video_id)].append(str(path))
    return paths


def sample_paths(db: apsw.Connection, destination_id: int) -> list[str]:
    """Return a destination's newest and oldest files, by which a folder with no marker yet is recognised."""
    query = "SELECT path FROM youtube_files WHERE destination_id = ? ORDER BY written_at {} LIMIT ?"
    return [
        str(path)
        for order in ("DESC", "ASC")
        for (path,) in db.execute(query.format(order), (destination_id, _SAMPLE_SIZE))
    ]


def record_file(tx: Transaction, file: WrittenFile) -> None:
    tx.db.execute(
        "INSERT OR REPLACE INTO youtube_files"
        " VALUES (?, ?, (SELECT id FROM youtube_sources WHERE id = ?), ?, ?, ?, ?, ?)",
        astuple(replace(file, written_at=tx.now)),
    )


def forget_file(tx: Transaction, destination_id: int, path: str) -> None:
    tx.db.execute("DELETE FROM youtube_files WHERE destination_id = ? AND path = ?", (destination_id, path))


def video_paths(db: apsw.Connection, destination_id: int) -> set[str]:
    query = "SELECT path FROM youtube_files WHERE destination_id = ? AND profile IS NOT NULL"
    return {str(path) for (path,) in db.execute(query, (destination_id,))}
