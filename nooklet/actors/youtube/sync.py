"""Syncs a source: lists it, writes its show's files, and has the videos that need something reconciled.

An idle disk must be able to sleep. So a sync that nobody asked for, and that finds nothing to do, leaves the
destination alone unless it is the source's first of the day.
"""

import logging
from datetime import date
from functools import partial

import apsw
import trio
from msgspec.structs import replace

from nooklet.actors.configuration import Configuration
from nooklet.actors.youtube import downloader, messages, metadata, migration, reconciler
from nooklet.actors.youtube.destinations import VideoDestinations
from nooklet.actors.youtube.messages import ReconcileVideo, SourceAdded, SyncSource
from nooklet.actors.youtube.runner import YtDlpRunner
from nooklet.actors.youtube.sidecars import ShowSidecars
from nooklet.runtime.database import Database, Transaction
from nooklet.runtime.faults import Fault
from nooklet.runtime.markers import DriveMissing
from nooklet.runtime.messages import Delivery, Lane
from nooklet.store.youtube import sources, videos
from nooklet.youtube import decisions
from nooklet.youtube.decisions import TrackedVideo
from nooklet.youtube.models import Obstacle, YouTubeError, YouTubeSource

_SyncMessage = SourceAdded | SyncSource

log = logging.getLogger(__name__)


class SourceSyncer(downloader.CooldownActor[_SyncMessage]):
    """Syncs each source when it is added, and whenever its next sync is due."""

    # Two, so that a long listing does not hold up a new source.
    lane = Lane("youtube-syncs", accepts=(SourceAdded, SyncSource), concurrency=2)

    def __init__(
        self,
        database: Database,
        configuration: Configuration,
        runner: YtDlpRunner,
        destinations: VideoDestinations,
        show_sidecars: ShowSidecars,
    ) -> None:
        super().__init__(database)
        self._configuration = configuration
        self._runner, self._destinations, self._show_sidecars = runner, destinations, show_sidecars

    async def work(self) -> None:
        """Sync the sources that waited for a drive as soon as that is back."""
        with self.database.watching("folder_markers") as wakeup:
            while True:
                await wakeup.wait()
                settings = self._configuration.current
                folders = (each for each in settings.destination_folders if each.kind == "youtube")
                available = [each.id for each in folders if not settings.markers.trouble(each.path)]
                await self.database.write(partial(_resume_waiting, available))

    async def handle(self, delivery: Delivery[_SyncMessage]) -> None:
        if not (source := await self.database.write(partial(_begin, delivery))):
            return
        unfinished, trouble = [], None
        try:
            unfinished = await self._sync(source)
        except Fault as fault:
            trouble = fault
            log.warning("Cannot sync %s: %s", source.name, fault)

        def commit(tx: Transaction) -> None:
            tx.ack(delivery)
            for tracked in unfinished:
                messages.send_once(tx, ReconcileVideo(tracked.video.id), messages.due_time(tracked.entry))
            if ended := sources.get(tx.db, source.id):
                if source.must_check_files and (trouble or unfinished):  # until a check finds all in order
                    ended = replace(ended, must_check_files=True)
                _end(tx, ended, trouble)

        await self.database.write(commit)

    def give_up(self, tx: Transaction, message: _SyncMessage, error: str) -> None:
        if source := sources.get(tx.db, message.source_id):
            trouble = f"The sync kept crashing ({error})."
            source = replace(source, trouble=trouble, must_check_files=True)
            messages.schedule_sync(tx, source, tx.now + source.interval)

    async def _sync(self, source: YouTubeSource) -> list[TrackedVideo]:
        if source.must_check_files:
            destination = self._destinations.open(source.destination_id)
            await destination.require_mounted()
            await self._show_sidecars.write(source, destination)
        listing = None if source.kind == "video" else await self._runner.list(source.address)
        destination = self._destinations.open(source.destination_id)  # its files may have moved meanwhile
        found = {}
        if source.listed_at is None:
            ids = {upload.id for upload in listing.uploads} if listing else {source.video_id}
            found = await migration.find_existing_files(self.database, destination, ids)

        def record(tx: Transaction) -> YouTubeSource | None:
            if current := sources.get(tx.db, source.id):
                known = listing or metadata.single_video_listing(current, videos.get(tx.db, current.video_id))
                migration.adopt_existing_files(tx, metadata.record_listing(tx, current, known), found)
            return sources.get(tx.db, source.id)

        if not (listed := await self.database.write(record)) or not await self._needs_disk(source, listed):
            return []
        await destination.require_mounted()
        await self._show_sidecars.write(listed, destination, with_poster=True)
        unfinished = await self._check_files(listed)
        await reconciler.quarantine_unused_show(self.database, destination, listed)
        return unfinished

    async def _needs_disk(self, before: YouTubeSource, listed: YouTubeSource) -> bool:
        now = self.database.clock()
        if before.must_check_files or date.fromtimestamp(before.listed_at or 0) != date.fromtimestamp(now):
            return True
        return await self.database.read(lambda db: _any_unfinished(db, listed, now))

    async def _check_files(self, source: YouTubeSource) -> list[TrackedVideo]:
        """Return the source's videos that need something. One pass over the disk serves them all."""
        stored, files = await self.database.read(
            lambda db: (videos.tracked_in_source(db, source), videos.paths_by_video(db, source.id))
        )
        destination = self._destinations.open(source.destination_id)
        present = await destination.present(path for tracked in stored for path in tracked.paths)
        needs_work = partial(_needs_work, present=present, written=files, now=self.database.clock())
        return await trio.to_thread.run_sync(lambda: list(filter(needs_work, stored)))


def _begin(delivery: Delivery[_SyncMessage], tx: Transaction) -> YouTubeSource | None:
    """Mark the source as syncing and return it, or acknowledge the message if no sync is due."""
    source = sources.get(tx.db, delivery.message.source_id)
    if source and not source.paused and (source.next_sync_at or 0) <= tx.now:
        sources.save(tx, replace(source, next_sync_at=None, must_check_files=False))
        is_routine = source.listed_at and source.next_sync_at  # neither its first, nor one that was cut off
        return source if is_routine else replace(source, must_check_files=True)
    tx.ack(delivery)
    if source and not source.paused and source.next_sync_at:  # its interval has grown
        messages.schedule_sync(tx, source, source.next_sync_at)
    return None


def _end(tx: Transaction, source: YouTubeSource, trouble: Fault | None) -> None:
    """Record how a sync ended, and schedule the next."""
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
    reason, is_missing = str(trouble) if trouble else None, isinstance(trouble, DriveMissing)
    source = replace(source, failures=failures, trouble=reason, looks_emptied=is_missing)
    messages.schedule_sync(tx, source, source.next_sync_at or due)  # it has one if a person asked meanwhile


def _resume_waiting(destination_ids: list[int], tx: Transaction) -> None:
    for source in (source for each in destination_ids for source in sources.in_destination(tx.db, each)):
        if source.looks_emptied and source.next_sync_at and not source.paused:
            messages.schedule_sync(tx, source, tx.now)


def _any_unfinished(db: apsw.Connection, source: YouTubeSource, now: float) -> bool:
    """Whether a video needs something even if no file has gone. This does not touch the disk."""
    all_tracked = videos.tracked_in_source(db, source)
    return any(any(decisions.needed_steps(tracked, tracked.paths, now)) for tracked in all_tracked)


def _needs_work(tracked: TrackedVideo, present: set[str], written: dict[str, list[str]], now: float) -> bool:
    _, entry, video, _ = tracked
    if any(decisions.needed_steps(tracked, present, now)):
        return True
    if decisions.file_warning(tracked, present) != entry.warning:
        return True
    return entry.has_file and not decisions.expected_files(entry, video).issuperset(written.get(video.id, ()))
