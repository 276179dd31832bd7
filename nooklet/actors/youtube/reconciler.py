"""Brings one video, under its lock, to where its sources want it. Only this touches a video's files."""

import logging
from functools import partial

from msgspec.structs import replace

from nooklet.actors.configuration import Configuration
from nooklet.actors.drive_monitor import DRIVE_RECHECK_INTERVAL
from nooklet.actors.youtube import cases, companions, moving, outcomes, posting, staging, sweeping, wanting
from nooklet.actors.youtube.gallery import Gallery
from nooklet.actors.youtube.messages import FetchSubtitles, FetchThumbnail, ReconcileVideo, VideoDiscovered
from nooklet.actors.youtube.placing import Placing
from nooklet.actors.youtube.shelves import Shelf, Shelves
from nooklet.runtime.actor import Actor
from nooklet.runtime.database import Database
from nooklet.runtime.faults import Fault
from nooklet.runtime.markers import DriveAway
from nooklet.runtime.messages import Delivery, Lane
from nooklet.runtime.transaction import Transaction
from nooklet.store.youtube import downloads, videos, written
from nooklet.youtube import needs, schedule
from nooklet.youtube.needs import Case, Step
from nooklet.youtube.records import Download, State

log = logging.getLogger(__name__)
Order = VideoDiscovered | ReconcileVideo


class Reconciler(Actor[Order]):
    lane = Lane("youtube-videos", accepts=(VideoDiscovered, ReconcileVideo))

    def __init__(
        self, database: Database, configuration: Configuration, shelves: Shelves, gallery: Gallery
    ) -> None:
        super().__init__(database)
        self._configuration, self._shelves, self._gallery = configuration, shelves, gallery

    async def handle(self, delivery: Delivery[Order]) -> None:
        video_id = delivery.message.video_id
        entries = await self.database.read(lambda db: videos.entries_of_video(db, video_id))
        for entry in sorted(entries, key=lambda entry: not entry.origin):
            try:
                await self._reconcile(entry.id)
            except Fault as fault:
                await self.database.write(partial(_hold_up, entry.id, fault))

        def commit(tx: Transaction) -> None:
            tx.ack(delivery)
            downloads.drop_unwanted(tx, video_id)

        await self.database.write(commit)

    async def _reconcile(self, entry_id: int) -> None:
        taken: set[Step] = set()
        while case := await self.database.read(lambda db: cases.of_entry(db, entry_id)):
            shelf = self._shelves.open(case.source.destination_id)
            present = await shelf.present(case.paths)
            steps = (step for step in needs.steps(case, present, self.database.clock()) if step not in taken)
            if not (step := next(steps, None)):
                await self._conclude(case, shelf, present)
                return
            taken.add(step)
            await self._take(step, case, shelf, present)

    async def _take(self, step: Step, case: Case, shelf: Shelf, present: set[str]) -> None:
        placing = Placing(self.database, shelf, case)
        if step is Step.FINISH_MOVE:
            await moving.finish(self.database, shelf, case)
        elif step is Step.REUSE:
            await placing.reuse()
        elif step is Step.PUBLISH:
            await self._configuration.markers.require(root := staging.root(self._configuration.current))
            await placing.publish(root)
        elif step is Step.RELOCATE:
            await placing.relocate()
        elif step is Step.COMPANIONS:
            await companions.write_missing(self.database, shelf, self._gallery, case, present)
        else:
            await self.database.write(partial(_schedule, step, case, present))

    async def _conclude(self, case: Case, shelf: Shelf, present: set[str]) -> None:
        if case.entry.has_file and case.entry.path in present:
            await sweeping.sweep_video(self.database, shelf, case)
        if (warning := needs.stranding(case, present)) != case.entry.warning:
            await self.database.write(lambda tx: _warn(tx, case, warning))


def _schedule(step: Step, was: Case, present: set[str], tx: Transaction) -> None:
    case = cases.of_entry(tx.db, was.entry.id)
    if not case or step not in needs.needs(case, present, tx.now):
        return
    source, entry, video, download = case
    match step:
        case Step.THUMBNAIL:
            posting.once(tx, FetchThumbnail(video.id), posting.turn_of(entry))
        case Step.SUBTITLES:
            posting.once(tx, FetchSubtitles(video.id), posting.turn_of(entry))
        case Step.DOWNLOAD:
            downloads.save(tx, _queued(tx, case))
        case Step.HURRY if download:
            downloads.save(tx, replace(download, is_backfill=False))
        case Step.GIVE_UP if download:
            outcomes.obstructed(tx, download, video)
        case Step.RESET if entry.path:
            videos.change_entry(tx, entry.id, path=None, layout=None, profile=None)
            if entry.path not in present:
                log.info("%s is gone", entry.path)
                written.forget(tx, source.destination_id, entry.path)


def _queued(tx: Transaction, case: Case) -> Download:
    """Each backlog counts from its own start, so that a long one does not hold up a new source."""
    source, entry, video, download = case
    download = download or Download(
        id=staging.new_id(),
        user_id=source.user_id,
        video_id=video.id,
        destination_id=source.destination_id,
        profile=source.profile,
        added_at=tx.now,
    )
    position = entry.id - (videos.first_chosen(tx.db, source.id) if entry.can_wait else 0)
    return replace(wanting.afresh(download), is_backfill=entry.can_wait, position=position, fetched_bytes=0)


def _warn(tx: Transaction, case: Case, warning: str | None) -> None:
    if warning and warning != case.entry.warning:
        log.warning("%s: %s", case.video.title, warning)
    videos.change_entry(tx, case.entry.id, warning=warning)


def _hold_up(entry_id: int, fault: Fault, tx: Transaction) -> None:
    """A finished download is tried again soon. Anything else waits for the next sync."""
    if not (case := cases.of_entry(tx.db, entry_id)):
        return
    _warn(tx, case, str(fault))
    if case.download and case.download.state is State.IMPORTING:
        again_at = tx.now + (DRIVE_RECHECK_INTERVAL if isinstance(fault, DriveAway) else schedule.DRIVE_DELAY)
        downloads.save(tx, replace(case.download, reason=str(fault), retry_at=again_at))
        posting.once(tx, ReconcileVideo(case.video.id), again_at)
