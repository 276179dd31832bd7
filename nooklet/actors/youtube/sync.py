"""Reading all that is stored about an entry, and finding the videos of a source that need something.

The lane of syncs: list a source, write its show's files, and have its videos reconciled.

An idle disk must sleep. So a sync that nobody asked for, and that finds nothing to do, leaves the
destination alone unless it is the source's first of the day.
"""

import logging
from collections.abc import Container, Mapping, Sequence
from datetime import date
from functools import partial

import apsw
import trio
from msgspec.structs import replace

from nooklet.actors.youtube import downloader, messages, metadata, migration, reconciler
from nooklet.actors.youtube.destinations import VideoDestinations
from nooklet.actors.youtube.messages import ReconcileVideo, SourceAdded, SyncSource
from nooklet.actors.youtube.runner import YtDlpRunner
from nooklet.actors.youtube.sidecars import ShowSidecars
from nooklet.runtime.database import Database, Transaction
from nooklet.runtime.faults import Fault
from nooklet.runtime.markers import DriveMissing
from nooklet.runtime.messages import Delivery, Lane
from nooklet.store.youtube import library, sources, videos
from nooklet.store.youtube.videos import tracked_in_source
from nooklet.youtube import decisions
from nooklet.youtube.decisions import TrackedVideo
from nooklet.youtube.models import Obstacle, YouTubeError, YouTubeSource


def _any_unfinished(db: apsw.Connection, source: YouTubeSource, now: float) -> bool:
    """Whether one needs something even if no file has gone, which takes no look at the disk."""
    return any(any(decisions.needed_steps(case, case.paths, now)) for case in tracked_in_source(db, source))


def _needing_work(
    cases: Sequence[TrackedVideo], present: Container[str], written: Mapping[str, Sequence[str]], now: float
) -> list[TrackedVideo]:
    def needs_something(case: TrackedVideo) -> bool:
        entry, video = case.entry, case.video
        return (
            any(decisions.needed_steps(case, present, now))
            or decisions.file_warning(case, present) != entry.warning
            or (
                entry.has_file
                and not decisions.expected_files(entry, video).issuperset(written.get(video.id, ()))
            )
        )

    return list(filter(needs_something, cases))


log = logging.getLogger(__name__)
SyncMessage = SourceAdded | SyncSource


class SourceSyncer(downloader.CooldownActor[SyncMessage]):
    # Two, so that a long listing does not hold up a new source.
    lane = Lane("youtube-syncs", accepts=(SourceAdded, SyncSource), concurrency=2)

    def __init__(
        self, database: Database, runner: YtDlpRunner, shelves: VideoDestinations, show_sidecars: ShowSidecars
    ) -> None:
        super().__init__(database)
        self._runner, self._shelves, self._show_sidecars = runner, shelves, show_sidecars

    async def work(self) -> None:
        """Sync the sources that waited for a drive as soon as that is back."""
        with self.database.watching("folder_markers") as wakeup:
            while True:
                await wakeup.wait()
                await self.database.write(partial(_resume_waiting, self._shelves.available_ids()))

    async def handle(self, delivery: Delivery[SyncMessage]) -> None:
        if not (source := await self.database.write(partial(_begin, delivery))):
            return
        needy, trouble = [], None
        try:
            needy = await self._sync(source)
        except Fault as fault:
            trouble = fault
            log.warning("Cannot sync %s: %s", source.name, fault)

        def commit(tx: Transaction) -> None:
            tx.ack(delivery)
            for case in needy:
                messages.send_once(tx, ReconcileVideo(case.video.id), messages.due_time(case.entry))
            if ended := sources.get(tx.db, source.id):
                if source.must_check_files and (trouble or needy):  # until a check finds all in order
                    ended = replace(ended, must_check_files=True)
                _end(tx, ended, trouble)

        await self.database.write(commit)

    def give_up(self, tx: Transaction, message: SyncMessage, error: str) -> None:
        if source := sources.get(tx.db, message.source_id):
            trouble = f"Its sync crashed again and again ({error})."
            source = replace(source, trouble=trouble, must_check_files=True)
            messages.schedule_sync(tx, source, tx.now + source.interval)

    async def _sync(self, source: YouTubeSource) -> list[TrackedVideo]:
        if source.must_check_files:
            shelf = self._shelves.open(source.destination_id)
            await shelf.present(())
            await self._show_sidecars.write(source, shelf)
        listing = None if source.kind == "video" else await self._runner.list(source.address)
        shelf = self._shelves.open(source.destination_id)  # its files may have moved meanwhile
        found = {}
        if source.listed_at is None:
            ids = {upload.id for upload in listing.uploads} if listing else {source.video_id}
            found = await migration.find_existing_files(self.database, shelf, source.destination_id, ids)

        def record(tx: Transaction) -> YouTubeSource | None:
            if current := sources.get(tx.db, source.id):
                known = listing or metadata.single_video_listing(current, videos.get(tx.db, current.video_id))
                migration.adopt_existing_files(tx, metadata.record_listing(tx, current, known), found)
            return sources.get(tx.db, source.id)

        if not (listed := await self.database.write(record)) or not await self._needs_disk(source, listed):
            return []
        await shelf.present(())
        await self._show_sidecars.write(listed, shelf, with_poster=True)
        needy = await self._survey(listed)
        await reconciler.quarantine_unused_show(self.database, shelf, listed)
        return needy

    async def _needs_disk(self, was: YouTubeSource, listed: YouTubeSource) -> bool:
        now = self.database.clock()
        if was.must_check_files or date.fromtimestamp(was.listed_at or 0) != date.fromtimestamp(now):
            return True
        return await self.database.read(lambda db: _any_unfinished(db, listed, now))

    async def _survey(self, source: YouTubeSource) -> list[TrackedVideo]:
        """One look at the disk serves all its videos, and only those that need something get a message."""
        stored, files = await self.database.read(
            lambda db: (videos.tracked_in_source(db, source), library.paths_by_video(db, source.id))
        )
        shelf = self._shelves.open(source.destination_id)
        present = await shelf.present(path for case in stored for path in case.paths)
        return await trio.to_thread.run_sync(_needing_work, stored, present, files, self.database.clock())


def _begin(delivery: Delivery[SyncMessage], tx: Transaction) -> YouTubeSource | None:
    source = sources.get(tx.db, delivery.message.source_id)
    if source and not source.paused and (source.next_sync_at or 0) <= tx.now:
        sources.save(tx, replace(source, next_sync_at=None, must_check_files=False))
        is_routine = source.listed_at and source.next_sync_at  # neither its first, nor one that was cut off
        return source if is_routine else replace(source, must_check_files=True)
    tx.ack(delivery)
    if source and not source.paused and source.next_sync_at:  # its interval has grown
        messages.schedule_sync(tx, source, source.next_sync_at)
    return None


def _resume_waiting(destination_ids: list[int], tx: Transaction) -> None:
    for source in (source for each in destination_ids for source in sources.in_destination(tx.db, each)):
        if source.looks_emptied and source.next_sync_at and not source.paused:
            messages.schedule_sync(tx, source, tx.now)


def _end(tx: Transaction, source: YouTubeSource, trouble: Fault | None) -> None:
    due, failures = tx.now + source.interval, source.failures
    if trouble is None:
        failures = 0
    elif not isinstance(trouble, YouTubeError):
        due, source = tx.now + decisions.DRIVE_DELAY, replace(source, must_check_files=True)
    elif trouble.obstacle is Obstacle.BOT_CHECK:
        due = downloader.start_bot_check_cooldown(tx, trouble)
    else:
        failures += 1
        if not trouble.obstacle.is_terminal and (delay := decisions.retry_delay(source.failures)):
            due = min(due, tx.now + delay)
    source = replace(
        source,
        failures=failures,
        trouble=str(trouble) if trouble else None,
        looks_emptied=isinstance(trouble, DriveMissing),
    )
    messages.schedule_sync(tx, source, source.next_sync_at or due)  # it has one if a person asked meanwhile
