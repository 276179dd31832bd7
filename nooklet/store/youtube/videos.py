"""Videos, their entries in sources, and their place in a destination: show, episode number and files.

A show's folder and an episode's number are each given once. Only the files recorded here may be replaced or
quarantined.
"""

from collections import defaultdict

import apsw
from msgspec import Struct
from msgspec.structs import astuple, replace

from nooklet.releases.matching import folded
from nooklet.runtime.database import Transaction
from nooklet.store import rows
from nooklet.store.youtube import downloads, sources
from nooklet.youtube import layouts
from nooklet.youtube.decisions import TrackedVideo
from nooklet.youtube.models import (
    Obstacle,
    SourceEntry,
    VideoNumber,
    WrittenFile,
    YouTubeSource,
    YouTubeVideo,
)

_OF_SOURCE = "id IN (SELECT video_id FROM youtube_entries WHERE source_id = ?)"
_IN_DESTINATION = """FROM youtube_entries AS entry JOIN youtube_sources AS source ON source.id = source_id
    WHERE destination_id = ?"""
_SAMPLE_SIZE = 25


def get(db: apsw.Connection, video_id: str) -> YouTubeVideo | None:
    return rows.select_one(db, YouTubeVideo, "FROM youtube_videos WHERE id = ?", (video_id,))


def get_if_active(db: apsw.Connection, video_id: str) -> YouTubeVideo | None:
    """Return the video if a source that is not paused has it."""
    clause = """FROM youtube_videos WHERE id = :id AND EXISTS (
        SELECT 1 FROM youtube_entries JOIN youtube_sources AS source ON source.id = source_id
        WHERE video_id = :id AND NOT paused
    )"""
    return rows.select_one(db, YouTubeVideo, clause, {"id": video_id})


def of_source(db: apsw.Connection, source_id: int) -> dict[str, YouTubeVideo]:
    found = rows.select(db, YouTubeVideo, f"FROM youtube_videos WHERE {_OF_SOURCE}", (source_id,))
    return {video.id: video for video in found}


def blocked_by(db: apsw.Connection, obstacle: Obstacle) -> list[YouTubeVideo]:
    return rows.select(db, YouTubeVideo, "FROM youtube_videos WHERE obstacle = ?", (obstacle.value,))


def save(tx: Transaction, video: YouTubeVideo) -> None:
    rows.save(tx.db, "youtube_videos", video)
    query = "UPDATE youtube_videos SET folded_title = ?1 WHERE id = ?2 AND folded_title != ?1"
    tx.db.execute(query, (folded(video.title), video.id))


def description(db: apsw.Connection, video_id: str) -> str:
    return db.execute("SELECT description FROM youtube_videos WHERE id = ?", (video_id,)).get or ""


def set_description(tx: Transaction, video_id: str, text: str) -> None:
    tx.db.execute("UPDATE youtube_videos SET description = ? WHERE id = ?", (text, video_id))


def make_captions_due(tx: Transaction, source_id: int) -> None:
    query = f"UPDATE youtube_videos SET captions_retry_at = NULL WHERE captions_retry_at AND {_OF_SOURCE}"
    tx.db.execute(query, (source_id,))


def get_entry(db: apsw.Connection, entry_id: int) -> SourceEntry | None:
    return rows.select_one(db, SourceEntry, "FROM youtube_entries WHERE id = ?", (entry_id,))


def entries_of_source(db: apsw.Connection, source_id: int) -> list[SourceEntry]:
    return rows.select(db, SourceEntry, "FROM youtube_entries WHERE source_id = ? ORDER BY id", (source_id,))


def entries_of_video(db: apsw.Connection, video_id: str) -> list[SourceEntry]:
    return rows.select(db, SourceEntry, "FROM youtube_entries WHERE video_id = ? ORDER BY id", (video_id,))


def entries_in_destination(db: apsw.Connection, destination_id: int, video_id: str) -> list[SourceEntry]:
    clause = """FROM youtube_entries WHERE video_id = ?
        AND (SELECT destination_id FROM youtube_sources WHERE id = source_id) = ?"""
    return rows.select(db, SourceEntry, clause, (video_id, destination_id))


def first_chosen(db: apsw.Connection, source_id: int) -> int:
    """Return the id of the source's first chosen entry, or 0."""
    query = "SELECT id FROM youtube_entries WHERE source_id = ? AND is_chosen ORDER BY id LIMIT 1"
    return db.execute(query, (source_id,)).get or 0


def add_entry(tx: Transaction, new: SourceEntry) -> SourceEntry:
    return replace(new, id=rows.insert(tx.db, "youtube_entries", new))


def change_entry(tx: Transaction, entry_id: int, **fields: object) -> None:
    """Update only the given fields, so that a concurrent change is kept. The entry's source may be gone."""
    changes = ", ".join(f"{field} = ?" for field in fields)
    tx.db.execute(f"UPDATE youtube_entries SET {changes} WHERE id = ?", (*fields.values(), entry_id))


def ids_in_destination(db: apsw.Connection, destination_id: int) -> set[str]:
    query = f"SELECT video_id {_IN_DESTINATION}"
    return {str(video_id) for (video_id,) in db.execute(query, (destination_id,))}


def misplaced(db: apsw.Connection, destination_id: int) -> list[int]:
    """Return the ids of the entries whose files have yet to move into their source's layout."""
    query = f"""SELECT entry.id {_IN_DESTINATION}
        AND (entry.layout NOT IN (source.layout, 'found') OR origin IS NOT NULL) ORDER BY entry.id"""
    return [int(entry_id) for (entry_id,) in db.execute(query, (destination_id,))]


def sample_found_paths(db: apsw.Connection, destination_id: int) -> list[str]:
    """Return the paths of a few files that were found in place."""
    query = f"SELECT path {_IN_DESTINATION} AND entry.layout = 'found' LIMIT {_SAMPLE_SIZE}"
    return [str(path) for (path,) in db.execute(query, (destination_id,))]


def release_found(tx: Transaction, source_id: int) -> None:
    """Let the reconciler move the files that were found in place."""
    tx.db.execute(
        "UPDATE youtube_entries SET layout = 'older' WHERE source_id = ? AND layout = 'found'", (source_id,)
    )


def get_tracked(db: apsw.Connection, entry_id: int) -> TrackedVideo | None:
    entry = get_entry(db, entry_id)
    if entry and (source := sources.get(db, entry.source_id)) and (video := get(db, entry.video_id)):
        return TrackedVideo(source, entry, video, downloads.find(db, source, video.id))
    return None


def tracked_in_source(db: apsw.Connection, source: YouTubeSource) -> list[TrackedVideo]:
    known, awaited = of_source(db, source.id), downloads.awaited_by(db, source)
    return [
        TrackedVideo(source, entry, known[entry.video_id], awaited.get(entry.video_id))
        for entry in entries_of_source(db, source.id)
    ]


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
    query = "SELECT folder FROM youtube_shows WHERE destination_id = ?"
    taken = [str(folder) for (folder,) in tx.db.execute(query, (source.destination_id,))]
    folder = layouts.show_folder(source, taken)
    tx.db.execute(
        "INSERT INTO youtube_shows (destination_id, remote_id, folder) VALUES (?, ?, ?)",
        (source.destination_id, source.show_id, folder),
    )
    return ShowFolder(tx.db.last_insert_rowid(), folder)


def episode_number(db: apsw.Connection, show_id: int, video_id: str) -> VideoNumber | None:
    query = "SELECT season, episode FROM youtube_numbers WHERE show_id = ? AND video_id = ?"
    given = db.execute(query, (show_id, video_id)).get
    return VideoNumber(*given) if given else None


def _number(tx: Transaction, source: YouTubeSource, show: ShowFolder, video: YouTubeVideo) -> VideoNumber:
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
        if (video := get(tx.db, str(video_id))) and not video.is_unavailable:
            _number(tx, source, show, video)


def stem_for(tx: Transaction, tracked: TrackedVideo) -> str:
    """Return a video's path in its source's layout, without an extension. This may number it."""
    source, _, video, _ = tracked
    if source.layout == "folder":
        return layouts.folder_stem(source, video)
    show = ensure_show(tx, source)
    return layouts.tv_stem(show.folder, _number(tx, source, show, video), video)


def get_file(db: apsw.Connection, destination_id: int, path: str) -> WrittenFile | None:
    clause = "FROM youtube_files WHERE destination_id = ? AND path = ?"
    return rows.select_one(db, WrittenFile, clause, (destination_id, path))


def files_of_video(db: apsw.Connection, destination_id: int, video_id: str) -> list[WrittenFile]:
    clause = "FROM youtube_files WHERE video_id = ? AND +destination_id = ?"
    return rows.select(db, WrittenFile, clause, (video_id, destination_id))


def paths_by_video(db: apsw.Connection, source_id: int) -> dict[str, list[str]]:
    paths = defaultdict(list)
    query = "SELECT video_id, path FROM youtube_files WHERE source_id = ? AND video_id IS NOT NULL"
    for video_id, path in db.execute(query, (source_id,)):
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
