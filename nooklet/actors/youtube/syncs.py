"""The lane of syncs: list a source, write its show's files, and have its videos reconciled.

An idle disk must sleep. So a sync that nobody asked for, and that finds nothing to do, leaves the
destination alone unless it is the source's first of the day.
"""

import logging
from datetime import date
from functools import partial

import trio
from msgspec.structs import replace

from nooklet.actors.youtube import adopting, cases, learning, posting, resting, sweeping
from nooklet.actors.youtube.messages import ReconcileVideo, SourceAdded, SyncSource
from nooklet.actors.youtube.runner import Runner
from nooklet.actors.youtube.shelves import Shelves
from nooklet.actors.youtube.show_files import ShowFiles
from nooklet.runtime.database import Database
from nooklet.runtime.faults import Fault
from nooklet.runtime.markers import DriveAway
from nooklet.runtime.messages import Delivery, Lane
from nooklet.runtime.transaction import Transaction
from nooklet.store.youtube import sources, videos, written
from nooklet.youtube import schedule
from nooklet.youtube.facts import Obstacle, Refusal
from nooklet.youtube.needs import Case
from nooklet.youtube.records import Source

log = logging.getLogger(__name__)
Order = SourceAdded | SyncSource


class Syncs(resting.Caller[Order]):
    # Two, so that a long listing does not hold up a new source.
    lane = Lane("youtube-syncs", accepts=(SourceAdded, SyncSource), concurrency=2)

    def __init__(self, database: Database, runner: Runner, shelves: Shelves, show_files: ShowFiles) -> None:
        super().__init__(database)
        self._runner, self._shelves, self._show_files = runner, shelves, show_files

    async def work(self) -> None:
        """Sync the sources that waited for a drive as soon as that is back."""
        with self.database.watching("folder_markers") as doorbell:
            while True:
                await doorbell.wait()
                await self.database.write(partial(_hasten, self._shelves.at_hand()))

    async def handle(self, delivery: Delivery[Order]) -> None:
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
                posting.once(tx, ReconcileVideo(case.video.id), posting.turn_of(case.entry))
            if ended := sources.get(tx.db, source.id):
                if source.must_check_files and (trouble or needy):  # until a check finds all in order
                    ended = replace(ended, must_check_files=True)
                _end(tx, ended, trouble)

        await self.database.write(commit)

    def give_up(self, tx: Transaction, message: Order, error: str) -> None:
        if source := sources.get(tx.db, message.source_id):
            trouble = f"Its sync crashed again and again ({error})."
            source = replace(source, trouble=trouble, must_check_files=True)
            posting.sync_at(tx, source, tx.now + source.interval)

    async def _sync(self, source: Source) -> list[Case]:
        if source.must_check_files:
            shelf = self._shelves.open(source.destination_id)
            await shelf.present(())
            await self._show_files.write(source, shelf)
        listing = None if source.kind == "video" else await self._runner.list(source.address)
        shelf = self._shelves.open(source.destination_id)  # its files may have moved meanwhile
        found = {}
        if source.listed_at is None:
            ids = {upload.id for upload in listing.uploads} if listing else {source.video_id}
            found = await adopting.look(self.database, shelf, source.destination_id, ids)

        def record(tx: Transaction) -> Source | None:
            if current := sources.get(tx.db, source.id):
                known = listing or learning.listing_of_one(current, videos.get(tx.db, current.video_id))
                adopting.adopt(tx, learning.record_listing(tx, current, known), found)
            return sources.get(tx.db, source.id)

        if not (listed := await self.database.write(record)) or not await self._needs_disk(source, listed):
            return []
        await shelf.present(())
        await self._show_files.write(listed, shelf, with_poster=True)
        needy = await self._survey(listed)
        await sweeping.sweep_show(self.database, shelf, listed)
        return needy

    async def _needs_disk(self, was: Source, listed: Source) -> bool:
        now = self.database.clock()
        if was.must_check_files or date.fromtimestamp(was.listed_at or 0) != date.fromtimestamp(now):
            return True
        return await self.database.read(lambda db: cases.any_unfinished(db, listed, now))

    async def _survey(self, source: Source) -> list[Case]:
        """One look at the disk serves all its videos, and only those that need something get a message."""
        stored, files = await self.database.read(
            lambda db: (cases.of_source(db, source), written.paths_by_video(db, source.id))
        )
        shelf = self._shelves.open(source.destination_id)
        present = await shelf.present(path for case in stored for path in case.paths)
        return await trio.to_thread.run_sync(cases.needy, stored, present, files, self.database.clock())


def _begin(delivery: Delivery[Order], tx: Transaction) -> Source | None:
    source = sources.get(tx.db, delivery.message.source_id)
    if source and not source.paused and (source.next_sync_at or 0) <= tx.now:
        sources.save(tx, replace(source, next_sync_at=None, must_check_files=False))
        is_routine = source.listed_at and source.next_sync_at  # neither its first, nor one that was cut off
        return source if is_routine else replace(source, must_check_files=True)
    tx.ack(delivery)
    if source and not source.paused and source.next_sync_at:  # its interval has grown
        posting.sync_at(tx, source, source.next_sync_at)
    return None


def _hasten(destination_ids: list[int], tx: Transaction) -> None:
    for source in (source for each in destination_ids for source in sources.in_destination(tx.db, each)):
        if source.looks_emptied and source.next_sync_at and not source.paused:
            posting.sync_at(tx, source, tx.now)


def _end(tx: Transaction, source: Source, trouble: Fault | None) -> None:
    due, failures = tx.now + source.interval, source.failures
    if trouble is None:
        failures = 0
    elif not isinstance(trouble, Refusal):
        due, source = tx.now + schedule.DRIVE_DELAY, replace(source, must_check_files=True)
    elif trouble.obstacle is Obstacle.BOT_CHECK:
        due = resting.after_bot_check(tx, trouble)
    else:
        failures += 1
        if not trouble.obstacle.is_terminal and (delay := schedule.retry_delay(source.failures)):
            due = min(due, tx.now + delay)
    source = replace(
        source,
        failures=failures,
        trouble=str(trouble) if trouble else None,
        looks_emptied=isinstance(trouble, DriveAway),
    )
    posting.sync_at(tx, source, source.next_sync_at or due)  # it has one if a person asked meanwhile
