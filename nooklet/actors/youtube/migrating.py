"""Moving the YouTube destinations into the TV layout.

This only records that they belong there. The reconciler moves each file, so a migration resumes by itself.
"""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

import apsw
from msgspec import Struct
from msgspec.structs import replace

from nooklet.actors.configuration import Configuration
from nooklet.actors.youtube import adopting, cases, placing, posting
from nooklet.actors.youtube.messages import ReconcileVideo
from nooklet.actors.youtube.shelves import Shelves
from nooklet.actors.youtube.show_files import ShowFiles
from nooklet.runtime.database import Database
from nooklet.runtime.transaction import Transaction
from nooklet.store import audit
from nooklet.store.youtube import shows, sources, videos
from nooklet.youtube import addresses, needs
from nooklet.youtube.finding import Found
from nooklet.youtube.needs import Case
from nooklet.youtube.records import Entry, Source, Video

_AWAITS_DATE = "It moves once YouTube has said when it was published."


class Move(Struct, frozen=True):
    video_id: str
    file: str
    target: str | None  # it gets a suffix if other bytes have that name
    obstacle: str | None


class _DryRun(Exception):
    """Rolls the transaction back."""

    def __init__(self, moves: list[Move]) -> None:
        self.moves = moves


class Migration:
    def __init__(
        self, database: Database, configuration: Configuration, shelves: Shelves, show_files: ShowFiles
    ) -> None:
        self._database, self._configuration = database, configuration
        self._shelves, self._show_files = shelves, show_files

    async def start(self, user_id: int, *, dry_run: bool) -> list[Move]:
        """Videos that no source has go to new sources of this user. Raises a Fault if a drive is away."""
        moves = []
        for destination_id, root in self._roots().items():
            shelf = self._shelves.open(destination_id)
            await shelf.present(())
            known = await self._database.read(
                partial(videos.ids_in_destination, destination_id=destination_id)
            )
            found = await adopting.look(self._database, shelf, destination_id, known)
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
                await self._show_files.write(source, shelf)
        return moves

    async def remaining(self) -> list[Move]:
        """Their targets are not worked out again."""

        def read(db: apsw.Connection) -> list[Move]:
            return [
                _move(case, root, None)
                for destination_id, root in self._roots().items()
                for case in _misplaced(db, destination_id)
            ]

        return await self._database.read(read)

    def _roots(self) -> dict[int, Path]:
        shelves = self._configuration.current.shelves
        return {
            shelf.id: shelf.path
            for shelf in shelves
            if shelf.kind == "youtube" and any(map(shelf.lies_in, self._configuration.current.approved_roots))
        }


def _start(
    user_id: int, destination_id: int, root: Path, found: Mapping[str, Found], dry_run: bool, tx: Transaction
) -> list[Move]:
    kept = videos.ids_in_destination(tx.db, destination_id)
    for video_id in sorted(found.keys() - kept):
        _give_a_source(tx, user_id, destination_id, found[video_id])
    for source in sources.in_destination(tx.db, destination_id):
        adopting.adopt(tx, source, found)
        videos.release_found(tx, source.id)
        if source.layout != "tv":
            sources.save(tx, source := replace(source, layout="tv"))
        if source.kind == "playlist" and source.remote_id:
            shows.number_playlist(tx, source)
    moves = []
    # By date, which is the order of a day's numbers.
    for case in sorted(_misplaced(tx.db, destination_id), key=lambda case: case.video.published_at or 0):
        videos.change_entry(tx, case.entry.id, warning=None)
        posting.once(tx, ReconcileVideo(case.video.id))
        stem = placing.stem_for(tx, case) if needs.can_be_named(case) else None
        moves.append(_move(case._replace(entry=replace(case.entry, warning=None)), root, stem))
    if dry_run:
        raise _DryRun(moves)
    if moves:
        audit.record(tx, user_id, "layout.migrated", f"{len(moves)} videos in {root}")
    return moves


def _give_a_source(tx: Transaction, user_id: int, destination_id: int, file: Found) -> None:
    """Its channel, paused, if that is known. Otherwise itself, and then YouTube is asked about it."""
    details = file.details
    source = Source(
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
    source = sources.twin_of(tx.db, source) or posting.sync_at(tx, sources.add(tx, source), tx.now)
    if not videos.get(tx.db, file.video_id):
        videos.save(tx, Video(id=file.video_id, title=Path(file.path).stem))
    videos.add_entry(tx, Entry(source_id=source.id, video_id=file.video_id, is_backfill=True, by_hand=True))


def _misplaced(db: apsw.Connection, destination_id: int) -> list[Case]:
    return [case for each in videos.misplaced(db, destination_id) if (case := cases.of_entry(db, each))]


def _move(case: Case, root: Path, stem: str | None) -> Move:
    file = root / (case.entry.origin or case.entry.path or "")
    obstacle = case.entry.warning or (None if needs.can_be_named(case) else _AWAITS_DATE)
    return Move(case.video.id, str(file), stem and str(root / stem) + file.suffix.lower(), obstacle)
