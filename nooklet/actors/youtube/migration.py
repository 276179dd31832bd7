"""Adopts the videos that another program, or an earlier set-up, left in a destination, and migrates them.

Adopted files stay where they are until a migration to the TV layout. That only records where files belong:
the reconciler moves each one, so a migration resumes by itself.
"""

import re
from collections.abc import Collection, Container, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import apsw
import msgspec
from msgspec import Struct
from msgspec.structs import replace

from nooklet.actors.configuration import Configuration
from nooklet.actors.youtube import messages, metadata
from nooklet.actors.youtube.destinations import VideoDestination, VideoDestinations
from nooklet.actors.youtube.messages import ReconcileVideo
from nooklet.actors.youtube.sidecars import ShowSidecars
from nooklet.library.disk_scan import VideoWalker
from nooklet.library.files import os_errors_as_faults
from nooklet.runtime import progress
from nooklet.runtime.database import Database, Transaction
from nooklet.store import audit
from nooklet.store.youtube import downloads, sources, videos
from nooklet.youtube import addresses, decisions
from nooklet.youtube.decisions import TrackedVideo
from nooklet.youtube.models import SourceEntry, VideoMetadata, YouTubeSource, YouTubeVideo
from nooklet.youtube.ytdlp import info_dicts

_MAX_SIDECAR_BYTES = {".info.json": 32 << 20, ".nfo": 1 << 20}
_ANY_ID = addresses.ID.pattern
_BRACKETED = re.compile(rf"\[(?:youtube\d?[- ])?({_ANY_ID})\]")
_CERTAIN_ID = re.compile(r"(?=.*[0-9A-Z_-])(?=.*[a-z])[A-Za-z0-9_-]{10}[AEIMQUYcgkosw048]")
_ID_LENGTH = 11
_CHANNEL_ID = re.compile(r"UC[A-Za-z0-9_-]{22}")
# Programs paste titles and plots into an NFO unescaped, so it is often no XML.
_NFO_ID = re.compile(
    rf"(?i)<(uniqueid|youtubeid|id)\b([^<>]{{0,200}})>\s*(?:<!\[CDATA\[)?({_ANY_ID})\s*(?:</|\]\]>)"
)
_NFO_LINK = re.compile(r"\s*https?://(?:(?:www\.)?youtube\.com/watch\?v=|youtu\.be/)([\w-]{11})\b", re.ASCII)
_UNFINISHED = re.compile(r"\.(f[\w-]*\d|temp)$")  # one stream, or half a merge, of yt-dlp's
_AWAITS_DATE = "It moves once YouTube has said when it was published."


class FoundVideoFile(NamedTuple):
    """A video file that was found in a destination, with the YouTube video that it is."""

    path: str  # relative to the destination
    video_id: str
    details: VideoMetadata | None  # from an info.json


_Found = dict[str, FoundVideoFile]  # by video id


class _InfoJson(Struct):
    """The fields that are read from an `.info.json` of yt-dlp's."""

    id: str
    title: str | None = None
    description: str | None = None
    duration: float | None = None
    timestamp: float | None = None
    upload_date: str | None = None
    channel: str | None = None
    uploader: str | None = None
    channel_id: str | None = None
    extractor_key: str = "Youtube"


def scan_destination(root: Path, taken: Container[str], known_ids: Container[str]) -> _Found:
    """Return the largest file of each video, by video id, leaving out the paths in `taken`. Blocking.

    A file with no sidecar counts only if its name has one of `known_ids`, or what can only be a YouTube id.
    """
    found: _Found = {}
    with os_errors_as_faults(f"read {root}"):
        walked = sorted(VideoWalker(root), key=lambda video: video.size) if root.is_dir() else []
        for video in walked:
            is_text = not re.search("[\ud800-\udfff]", video.path)
            if is_text and video.path not in taken and (each := _recognise(root, video.path, known_ids)):
                found[each.video_id] = each
                progress.note()
    return found


def _recognise(root: Path, path: str, known_ids: Container[str]) -> FoundVideoFile | None:
    file = root / path
    ending = _UNFINISHED.search(file.stem)
    if ending and not any(each in known_ids for each in _guesses(ending[1])):
        return None
    if details := _from_info_json(file):
        return FoundVideoFile(path, details.id, details)
    names = [file.stem, *([file.parent.name] if "/" in path else [])]
    guesses = [guess for name in names for guess in _guesses(name)]
    known = (guess for guess in guesses if guess in known_ids)
    marked = [guess for name in names for guess in _BRACKETED.findall(name)]
    if _CHANNEL_ID.fullmatch(file.parent.name):  # as Tube Archivist files them
        marked.append(file.stem)
    sure = filter(_CERTAIN_ID.fullmatch, marked)
    video_id = _from_nfo(file, known_ids) or next(known, None) or next(sure, None)
    return FoundVideoFile(path, video_id, None) if video_id else None


def _guesses(name: str) -> Iterator[str]:
    """Yield whatever in a name may be an id. A title may quote another video's, so later ones come first."""
    yield from reversed(_BRACKETED.findall(name))
    yield name
    for end in range(len(name), _ID_LENGTH - 1, -1):
        yield name[end - _ID_LENGTH : end]


def _from_info_json(video: Path) -> VideoMetadata | None:
    try:
        info = msgspec.json.decode(_sidecar(video, ".info.json"), type=_InfoJson)
    except (msgspec.DecodeError, RecursionError, ValueError):
        return None
    if info.extractor_key != "Youtube" or not re.fullmatch(_ANY_ID, info.id):
        return None
    fields = msgspec.structs.asdict(info) | {"title": info.title or video.stem}
    return info_dicts.video_metadata(fields, info.id, has_cookies=False)


def _from_nfo(video: Path, known_ids: Container[str]) -> str | None:
    """Read a video's id from its NFO.

    That is the id marked as YouTube's, or else a known one, or else the link that follows the XML.
    """
    content = _sidecar(video, ".nfo")
    if len(content) == _MAX_SIDECAR_BYTES[".nfo"]:
        return None
    text = content.replace(b"\0", b"").decode("ascii", "replace")  # which makes UTF-16 legible too
    ids = _NFO_ID.findall(text)
    marked = (video_id for tag, attributes, video_id in ids if "youtube" in f"{tag}{attributes}".lower())
    known = (video_id for _, _, video_id in ids if video_id in known_ids)
    link = _NFO_LINK.match(text.rpartition(">")[2])
    return next(marked, None) or next(known, None) or (link[1] if link else None)


def _sidecar(video: Path, ending: str) -> bytes:
    try:
        with video.with_name(video.stem + ending).open("rb") as file:
            return file.read(_MAX_SIDECAR_BYTES[ending]).removeprefix(b"\xef\xbb\xbf")
    except OSError:
        return b""


async def find_existing_files(
    database: Database, destination: VideoDestination, known_ids: Collection[str]
) -> _Found:
    """Find the videos that are already in a destination, by video id.

    Files that Nooklet wrote are left out: it knows their profiles, and reuses them by those.
    """
    ours = await database.read(lambda db: videos.video_paths(db, destination.id))
    found = await destination.drive.run(lambda: scan_destination(destination.disk.root, ours, known_ids))
    await destination.require_mounted()  # a drive that is away seems to hold nothing
    return found


def adopt_existing_files(tx: Transaction, source: YouTubeSource, found: _Found) -> None:
    """Give found files to the source's entries, so that they are not fetched again.

    The files stay where they are, and are served from there.
    """
    for entry in videos.entries_of_source(tx.db, source.id) if found else ():
        if not entry.path and (file := found.get(entry.video_id)):
            videos.change_entry(tx, entry.id, path=file.path, layout="found")
            video = videos.get(tx.db, entry.video_id)
            if video and not video.is_dated and file.details and file.details.published_at:
                metadata.record_video(tx, video, file.details)
            downloads.drop_unwanted(tx, entry.video_id)
            messages.send_once(tx, ReconcileVideo(entry.video_id))


class Move(Struct, frozen=True):
    """A video file that is to move into the TV layout."""

    video_id: str
    file: str
    target: str | None  # it gets a suffix if other bytes have that name
    obstacle: str | None


class _DryRun(Exception):
    """Raised to roll a dry run's transaction back, carrying the moves that it planned."""

    def __init__(self, moves: list[Move]) -> None:
        self.moves = moves


@dataclass
class LayoutMigration:
    """Moves every YouTube destination into the TV layout."""

    database: Database
    configuration: Configuration
    destinations: VideoDestinations
    show_sidecars: ShowSidecars

    async def start(self, user_id: int, *, dry_run: bool) -> list[Move]:
        """Start the migration, and return its moves.

        Videos that no source has go to new sources of this user. Raises a Fault if a drive is away.
        """
        moves = []
        for destination_id in self._roots():
            destination = self.destinations.open(destination_id)
            await destination.require_mounted()
            known = await self.database.read(
                partial(videos.ids_in_destination, destination_id=destination_id)
            )
            found = await find_existing_files(self.database, destination, known)
            try:
                moves += await self.database.write(partial(_start, user_id, destination, found, dry_run))
            except _DryRun as dry:
                moves += dry.moves
                continue
            migrated = await self.database.read(
                partial(sources.in_destination, destination_id=destination_id)
            )
            for source in migrated:
                await self.show_sidecars.write(source, destination)
        return moves

    async def remaining(self) -> list[Move]:
        """Return the moves that have yet to be made, without working out their targets again."""

        def read(db: apsw.Connection) -> list[Move]:
            return [
                _move(tracked, root, None)
                for destination_id, root in self._roots().items()
                for tracked in _misplaced(db, destination_id)
            ]

        return await self.database.read(read)

    def _roots(self) -> dict[int, Path]:
        settings = self.configuration.current
        return {
            destination.id: destination.path
            for destination in settings.destination_folders
            if destination.kind == "youtube" and any(map(destination.lies_in, settings.approved_roots))
        }


def _start(
    user_id: int, destination: VideoDestination, found: _Found, dry_run: bool, tx: Transaction
) -> list[Move]:
    destination_id, root = destination.id, destination.disk.root
    kept = videos.ids_in_destination(tx.db, destination_id)
    for video_id in sorted(found.keys() - kept):
        _create_source(tx, user_id, destination_id, found[video_id])
    for source in sources.in_destination(tx.db, destination_id):
        adopt_existing_files(tx, source, found)
        videos.release_found(tx, source.id)
        if source.layout != "tv":
            sources.save(tx, source := replace(source, layout="tv"))
        if source.kind == "playlist" and source.remote_id:
            videos.number_playlist(tx, source)
    moves = []
    misplaced = _misplaced(tx.db, destination_id)
    # By date, which is the order of a day's numbers.
    for tracked in sorted(misplaced, key=lambda tracked: tracked.video.published_at or 0):
        videos.change_entry(tx, tracked.entry.id, warning=None)
        messages.send_once(tx, ReconcileVideo(tracked.video.id))
        stem = videos.stem_for(tx, tracked) if decisions.can_be_named(tracked) else None
        moves.append(_move(tracked._replace(entry=replace(tracked.entry, warning=None)), root, stem))
    if dry_run:
        raise _DryRun(moves)
    if moves:
        audit.record(tx, user_id, "layout.migrated", f"{len(moves)} videos in {root}")
    return moves


def _create_source(tx: Transaction, user_id: int, destination_id: int, file: FoundVideoFile) -> None:
    """Create a source for a file that no source has.

    That is its channel, paused, if the channel is known. Otherwise it is the video itself, and then YouTube
    is asked about it.
    """
    details = file.details
    source = YouTubeSource(
        user_id=user_id,
        kind="video",
        url=addresses.video_url(file.video_id),
        destination_id=destination_id,
        layout="tv",
        added_at=tx.now,
    )
    if details and details.channel and details.channel_id and details.published_at:
        source = replace(
            source,
            kind="channel",
            url=addresses.parse(f"https://www.youtube.com/channel/{details.channel_id}").url,
            backlog="none",
            paused=True,
            remote_id=details.channel_id,
            title=details.channel,
            channel=details.channel,
            channel_id=details.channel_id,
        )
    duplicate = sources.find_duplicate(tx.db, source)
    source = duplicate or messages.schedule_sync(tx, sources.add(tx, source), tx.now)
    if not videos.get(tx.db, file.video_id):
        videos.save(tx, YouTubeVideo(id=file.video_id, title=Path(file.path).stem))
    entry = SourceEntry(source_id=source.id, video_id=file.video_id, is_backfill=True, by_hand=True)
    videos.add_entry(tx, entry)


def _misplaced(db: apsw.Connection, destination_id: int) -> list[TrackedVideo]:
    return list(filter(None, (videos.get_tracked(db, each) for each in videos.misplaced(db, destination_id))))


def _move(tracked: TrackedVideo, root: Path, stem: str | None) -> Move:
    file = root / (tracked.entry.origin or tracked.entry.path or "")
    obstacle = tracked.entry.warning or (None if decisions.can_be_named(tracked) else _AWAITS_DATE)
    return Move(tracked.video.id, str(file), stem and str(root / stem) + file.suffix.lower(), obstacle)
