"""Brings existing files under Nooklet's care: adopts them where they are, and migrates them to the TV layout.

A migration only records where files belong. The reconciler moves each one, so a migration resumes by itself.
"""

from collections.abc import Collection, Mapping
from functools import partial
from pathlib import Path

import apsw
from msgspec import Struct
from msgspec.structs import replace

from nooklet.actors.configuration import Configuration
from nooklet.actors.youtube import messages, metadata
from nooklet.actors.youtube.destinations import VideoDestination, VideoDestinations
from nooklet.actors.youtube.messages import ReconcileVideo
from nooklet.actors.youtube.sidecars import ShowSidecars
from nooklet.runtime.database import Database, Transaction
from nooklet.store import audit
from nooklet.store.youtube import downloads, library, sources, videos
from nooklet.youtube import addresses, decisions, existing_files
from nooklet.youtube.decisions import TrackedVideo
from nooklet.youtube.existing_files import FoundVideoFile
from nooklet.youtube.models import SourceEntry, YouTubeSource, YouTubeVideo

_AWAITS_DATE = "It moves once YouTube has said when it was published."


async def find_existing_files(
    database: Database, destination: VideoDestination, destination_id: int, known_ids: Collection[str]
) -> dict[str, FoundVideoFile]:
    """Find the videos that are already in a destination, by video id.

    Files that Nooklet wrote are left out: it knows their profiles, and reuses them by those.
    """
    ours = await database.read(lambda db: library.video_paths(db, destination_id))
    found = await destination.drive.run(lambda: existing_files.find(destination.disk.root, ours, known_ids))
    await destination.require_mounted()  # a drive that is away seems to hold nothing
    return found


def adopt_existing_files(tx: Transaction, source: YouTubeSource, found: Mapping[str, FoundVideoFile]) -> None:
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


class LayoutMigration:
    """Moves every YouTube destination into the TV layout."""

    def __init__(
        self,
        database: Database,
        configuration: Configuration,
        destinations: VideoDestinations,
        show_sidecars: ShowSidecars,
    ) -> None:
        self._database, self._configuration = database, configuration
        self._destinations, self._show_sidecars = destinations, show_sidecars

    async def start(self, user_id: int, *, dry_run: bool) -> list[Move]:
        """Start the migration, and return its moves.

        Videos that no source has go to new sources of this user. Raises a Fault if a drive is away.
        """
        moves = []
        for destination_id, root in self._roots().items():
            destination = self._destinations.open(destination_id)
            await destination.require_mounted()
            known = await self._database.read(
                partial(videos.ids_in_destination, destination_id=destination_id)
            )
            found = await find_existing_files(self._database, destination, destination_id, known)
            try:
                moves += await self._database.write(
                    partial(_start, user_id, destination_id, root, found, dry_run)
                )
            except _DryRun as dry:
                moves += dry.moves
                continue
            for source in await self._database.read(
                partial(sources.in_destination, destination_id=destination_id)
            ):
                await self._show_sidecars.write(source, destination)
        return moves

    async def remaining(self) -> list[Move]:
        """Return the moves that have yet to be made, without working out their targets again."""

        def read(db: apsw.Connection) -> list[Move]:
            return [
                _move(tracked, root, None)
                for destination_id, root in self._roots().items()
                for tracked in _misplaced(db, destination_id)
            ]

        return await self._database.read(read)

    def _roots(self) -> dict[int, Path]:
        settings = self._configuration.current
        return {
            destination.id: destination.path
            for destination in settings.destination_folders
            if destination.kind == "youtube" and any(map(destination.lies_in, settings.approved_roots))
        }


def _start(
    user_id: int,
    destination_id: int,
    root: Path,
    found: Mapping[str, FoundVideoFile],
    dry_run: bool,
    tx: Transaction,
) -> list[Move]:
    kept = videos.ids_in_destination(tx.db, destination_id)
    for video_id in sorted(found.keys() - kept):
        _create_source(tx, user_id, destination_id, found[video_id])
    for source in sources.in_destination(tx.db, destination_id):
        adopt_existing_files(tx, source, found)
        videos.release_found(tx, source.id)
        if source.layout != "tv":
            sources.save(tx, source := replace(source, layout="tv"))
        if source.kind == "playlist" and source.remote_id:
            library.number_playlist(tx, source)
    moves = []
    # By date, which is the order of a day's numbers.
    for tracked in sorted(
        _misplaced(tx.db, destination_id), key=lambda tracked: tracked.video.published_at or 0
    ):
        videos.change_entry(tx, tracked.entry.id, warning=None)
        messages.send_once(tx, ReconcileVideo(tracked.video.id))
        stem = library.stem_for(tx, tracked) if decisions.can_be_named(tracked) else None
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
    source = sources.find_duplicate(tx.db, source) or messages.schedule_sync(
        tx, sources.add(tx, source), tx.now
    )
    if not videos.get(tx.db, file.video_id):
        videos.save(tx, YouTubeVideo(id=file.video_id, title=Path(file.path).stem))
    videos.add_entry(
        tx, SourceEntry(source_id=source.id, video_id=file.video_id, is_backfill=True, by_hand=True)
    )


def _misplaced(db: apsw.Connection, destination_id: int) -> list[TrackedVideo]:
    return [
        tracked for each in videos.misplaced(db, destination_id) if (tracked := videos.get_tracked(db, each))
    ]


def _move(tracked: TrackedVideo, root: Path, stem: str | None) -> Move:
    file = root / (tracked.entry.origin or tracked.entry.path or "")
    obstacle = tracked.entry.warning or (None if decisions.can_be_named(tracked) else _AWAITS_DATE)
    return Move(tracked.video.id, str(file), stem and str(root / stem) + file.suffix.lower(), obstacle)
