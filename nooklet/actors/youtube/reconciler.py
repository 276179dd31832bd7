"""The reconciler, which brings one video at a time to the state that its sources want.

It queues downloads, moves files into place, and quarantines the files that Nooklet wrote and no longer needs.
Nothing else touches a video's files, and the subject of its messages is the video's lock.
`nooklet.youtube.decisions` says which steps are needed.
"""

import logging
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import apsw
from msgspec.structs import replace

from nooklet.actors.configuration import Configuration
from nooklet.actors.drive_monitor import DRIVE_RECHECK_INTERVAL
from nooklet.actors.janitor.quarantine_upkeep import record_quarantined
from nooklet.actors.youtube import downloader, messages, sidecars
from nooklet.actors.youtube.destinations import DestinationDisk, VideoDestination, VideoDestinations, digest
from nooklet.actors.youtube.messages import FetchSubtitles, FetchThumbnail, ReconcileVideo, VideoDiscovered
from nooklet.actors.youtube.sidecars import ThumbnailCache
from nooklet.library import files, quarantine
from nooklet.library.quarantine import QuarantineReceipt
from nooklet.runtime.actor import Actor
from nooklet.runtime.database import Database, Transaction
from nooklet.runtime.faults import Fault
from nooklet.runtime.markers import DriveMissing
from nooklet.runtime.messages import Delivery, Lane
from nooklet.store.youtube import downloads, sources, videos
from nooklet.youtube import decisions, layouts
from nooklet.youtube.decisions import ReconcileStep, TrackedVideo
from nooklet.youtube.models import (
    SourceEntry,
    VideoProfile,
    VideoState,
    WrittenFile,
    YouTubeDownload,
    YouTubeSource,
)

_ReconcileMessage = VideoDiscovered | ReconcileVideo

log = logging.getLogger(__name__)


class VideoReconciler(Actor[_ReconcileMessage]):
    """Takes the steps that each entry of a video needs, until none is left."""

    lane = Lane("youtube-videos", accepts=(VideoDiscovered, ReconcileVideo))

    def __init__(
        self,
        database: Database,
        configuration: Configuration,
        destinations: VideoDestinations,
        thumbnails: ThumbnailCache,
    ) -> None:
        super().__init__(database)
        self._configuration, self._destinations, self._thumbnails = configuration, destinations, thumbnails

    async def handle(self, delivery: Delivery[_ReconcileMessage]) -> None:
        video_id = delivery.message.video_id
        entries = await self.database.read(lambda db: videos.entries_of_video(db, video_id))
        for entry in sorted(entries, key=lambda entry: not entry.origin):
            try:
                await self._reconcile(entry.id)
            except Fault as fault:
                await self.database.write(partial(_postpone, entry.id, fault))

        def commit(tx: Transaction) -> None:
            tx.ack(delivery)
            downloads.drop_unwanted(tx, video_id)

        await self.database.write(commit)

    async def _reconcile(self, entry_id: int) -> None:
        taken: set[ReconcileStep] = set()
        while tracked := await self.database.read(lambda db: videos.get_tracked(db, entry_id)):
            destination = self._destinations.open(tracked.source.destination_id)
            present = await destination.present(tracked.paths)
            entry_files = _EntryFiles(self.database, destination, tracked)
            steps = decisions.reconcile_steps(tracked, present, self.database.clock())
            if not (step := next((each for each in steps if each not in taken), None)):
                await entry_files.clean_up(present)
                return
            taken.add(step)
            await self._take_step(step, entry_files, present)

    async def _take_step(self, step: ReconcileStep, entry_files: "_EntryFiles", present: set[str]) -> None:
        destination, tracked = entry_files.destination, entry_files.tracked
        if step is ReconcileStep.FINISH_MOVE:
            await _finish_move(self.database, destination, tracked)
        elif step is ReconcileStep.REUSE:
            await entry_files.reuse()
        elif step is ReconcileStep.IMPORT:
            staging_dir = downloader.staging_dir(self._configuration.current)
            await self._configuration.markers.require(staging_dir)
            await entry_files.import_download(staging_dir)
        elif step is ReconcileStep.RELOCATE:
            await entry_files.relocate()
        elif step is ReconcileStep.SIDECARS:
            await sidecars.write_missing(self.database, destination, self._thumbnails, tracked, present)
        else:
            await self.database.write(partial(_schedule, step, tracked, present))


def _schedule(step: ReconcileStep, before: TrackedVideo, present: set[str], tx: Transaction) -> None:
    """Take a step that needs only the database, if the entry still needs it."""
    tracked = videos.get_tracked(tx.db, before.entry.id)
    if not tracked or step not in decisions.needed_steps(tracked, present, tx.now):
        return
    source, entry, video, download = tracked
    match step:
        case ReconcileStep.THUMBNAIL:
            messages.send_once(tx, FetchThumbnail(video.id), messages.due_time(entry))
        case ReconcileStep.SUBTITLES:
            messages.send_once(tx, FetchSubtitles(video.id), messages.due_time(entry))
        case ReconcileStep.DOWNLOAD:
            downloads.save(tx, _queued(tx, tracked))
        case ReconcileStep.PRIORITIZE if download:
            downloads.save(tx, replace(download, is_backfill=False))
        case ReconcileStep.GIVE_UP if download:
            downloader.record_obstacle(tx, download, video)
        case ReconcileStep.RESET if entry.path:
            videos.change_entry(tx, entry.id, path=None, layout=None, profile=None)
            if entry.path not in present:
                log.info("%s is gone", entry.path)
                videos.forget_file(tx, source.destination_id, entry.path)


def _queued(tx: Transaction, tracked: TrackedVideo) -> YouTubeDownload:
    """Return the entry's download, queued.

    Each backlog's positions count from its own start, so that a long one does not hold up a new source.
    """
    source, entry, video, download = tracked
    download = download or YouTubeDownload(
        id=downloader.new_download_id(),
        user_id=source.user_id,
        video_id=video.id,
        destination_id=source.destination_id,
        profile=source.profile,
        added_at=tx.now,
    )
    position = entry.id - (videos.first_chosen(tx.db, source.id) if entry.can_wait else 0)
    return replace(
        decisions.reset_download(download), is_backfill=entry.can_wait, position=position, fetched_bytes=0
    )


def _warn(tx: Transaction, tracked: TrackedVideo, warning: str | None) -> None:
    if warning and warning != tracked.entry.warning:
        log.warning("%s: %s", tracked.video.title, warning)
    videos.change_entry(tx, tracked.entry.id, warning=warning)


def _postpone(entry_id: int, fault: Fault, tx: Transaction) -> None:
    """Record a fault on an entry.

    A finished download is tried again soon, and anything else at the next sync.
    """
    if not (tracked := videos.get_tracked(tx.db, entry_id)):
        return
    _warn(tx, tracked, str(fault))
    if tracked.download and tracked.download.state is VideoState.IMPORTING:
        delay = DRIVE_RECHECK_INTERVAL if isinstance(fault, DriveMissing) else decisions.DRIVE_DELAY
        again_at = tx.now + delay
        downloads.save(tx, replace(tracked.download, reason=str(fault), retry_at=again_at))
        messages.send_once(tx, ReconcileVideo(tracked.video.id), again_at)


@dataclass
class _EntryFiles:
    """Gives an entry its file, and quarantines those that it no longer needs.

    The file is a finished download, another entry's file, or its own from an older layout.
    """

    database: Database
    destination: VideoDestination
    tracked: TrackedVideo

    async def import_download(self, staging_dir: Path) -> None:
        download = self.tracked.download
        assert download is not None
        assert download.staged is not None
        staged = Path(download.staged)
        if not await self.destination.run(lambda _: files.is_regular(staged)):
            await self.database.write(partial(_abandon_import, download.id, None))
        elif not await self.destination.run(lambda _: files.is_inside(staged, staging_dir)):
            reason = f"{staged} lies outside {staging_dir}."
            await self.database.write(partial(_abandon_import, download.id, reason))
        else:
            await self._move(download.staged, download.profile, keep_origin=False)

    async def reuse(self) -> None:
        """Share a file of this video that the destination already has, if one is suitable."""
        for file in await self.database.read(self._written_files):
            is_there = partial(DestinationDisk.has_file, path=file.path, size=file.size)
            if decisions.can_reuse(self.tracked, file) and await self.destination.run(is_there):
                await self._move(file.path, file.profile, keep_origin=True)
                return

    async def relocate(self) -> None:
        entry = self.tracked.entry
        assert entry.path is not None
        is_shared = entry.path in await self.database.read(self._paths_of_others)
        await self._move(entry.path, entry.profile, keep_origin=is_shared)

    async def clean_up(self, present: set[str]) -> None:
        """Quarantine the files that the source wrote for this video and no longer needs, and set its warning.

        An old file goes only once its replacement is there.
        """
        _, entry, video, _ = self.tracked
        if entry.has_file and entry.path in present:
            reason = f"“{video.title}” is now at {entry.path}."
            for file, owner in await self.database.read(partial(_leftovers, self.tracked)):
                if owner:
                    passed_on = replace(file, source_id=owner)
                    await self.database.write(partial(videos.record_file, file=passed_on))
                else:
                    await _quarantine(self.database, self.destination, file, reason)
        if (warning := decisions.file_warning(self.tracked, present)) != entry.warning:
            await self.database.write(lambda tx: _warn(tx, self.tracked, warning))

    async def _move(self, origin: str, profile: VideoProfile | None, *, keep_origin: bool) -> None:
        """Move a file into place.

        The move is stored on the entry first, so that it is repeated after a crash.
        """
        before, path = self.tracked, await self._choose_path(origin, profile)

        def store_move(tx: Transaction) -> TrackedVideo | None:
            if not _is_unchanged(tx.db, before):  # the last moment to cancel
                return None
            fields = {"path": path, "layout": before.source.layout, "profile": profile}
            videos.change_entry(tx, before.entry.id, origin=origin, keeps_origin=keep_origin, **fields)
            return videos.get_tracked(tx.db, before.entry.id)

        if stored := await self.database.write(store_move):
            await _finish_move(self.database, self.destination, stored)

    async def _choose_path(self, origin: str, profile: VideoProfile | None) -> str:
        stem = await self.database.write(lambda tx: videos.stem_for(tx, self.tracked))
        if profile and Path(origin).parent == Path(stem).parent:  # ours, from before its title changed
            return origin
        others = await self.database.read(lambda db: self._paths_of_others(db) + self._paths_left_behind(db))
        return await self.destination.run_slow(
            lambda disk: disk.choose_path(disk.root / origin, stem, profile or "kept", others)
        )

    def _paths_of_others(self, db: apsw.Connection) -> list[str]:
        source, entry, video, _ = self.tracked
        neighbours = videos.entries_in_destination(db, source.destination_id, video.id)
        return [other.path for other in neighbours if other.path and other.id != entry.id]

    def _paths_left_behind(self, db: apsw.Connection) -> list[str]:
        """Return the video's files that other sources wrote.

        A removed source's file has no entry, but keeps its name.
        """
        source = self.tracked.source
        return [file.path for file in self._written_files(db) if file.profile and file.source_id != source.id]

    def _written_files(self, db: apsw.Connection) -> list[WrittenFile]:
        return videos.files_of_video(db, self.destination.id, self.tracked.video.id)


def _is_unchanged(db: apsw.Connection, before: TrackedVideo) -> bool:
    def key(tracked: TrackedVideo) -> object:
        return tracked.entry.path, tracked.entry.skipped, tracked.download and tracked.download.staged

    tracked = videos.get_tracked(db, before.entry.id)
    return tracked is not None and key(tracked) == key(before)


def _abandon_import(download_id: str, failure: str | None, tx: Transaction) -> None:
    """Fail a download that cannot be imported, or with no `failure`, fetch it again."""
    if (download := downloads.get(tx.db, download_id)) and download.state is VideoState.IMPORTING:
        if failure:
            downloader.mark_failed(tx, download, failure)
        else:
            downloads.save(tx, replace(decisions.reset_download(download), fetched_bytes=0))


async def _finish_move(database: Database, destination: VideoDestination, tracked: TrackedVideo) -> None:
    """Make the move that is stored on an entry. It is safe to repeat."""
    entry, root = tracked.entry, destination.disk.root
    assert entry.origin is not None
    assert entry.path is not None
    origin, path, keep = root / entry.origin, entry.path, entry.keeps_origin
    try:
        size = await destination.run_slow(lambda disk: disk.place_file(origin, path, keep_origin=keep))
    except Fault:
        await destination.require_mounted()  # with the drive away, nobody knows how far the move got
        await database.write(partial(_undo_move, entry))
        raise
    renamed = {}
    if not keep and not _is_from_staging(entry):
        moved = await destination.run_slow(lambda disk: disk.move_sidecars(origin, path))
        renamed = {entry.origin: path} | moved

    def record(tx: Transaction) -> None:
        videos.change_entry(tx, entry.id, origin=None, keeps_origin=False)
        for old, new in renamed.items():
            if file := videos.get_file(tx.db, destination.id, old):
                videos.forget_file(tx, destination.id, old)
                videos.record_file(tx, replace(file, path=new))
        if entry.profile and not renamed:
            _record_new(tx, tracked, path, size)
        messages.notify_media_servers(tx, root, path, *renamed)

    await database.write(record)
    log.info("%s is at %s", tracked.video.title, root / path)


def _is_from_staging(entry: SourceEntry) -> bool:
    return Path(entry.origin or "").is_absolute()


def _undo_move(entry: SourceEntry, tx: Transaction) -> None:
    """Forget a move that failed.

    A file in the destination is served from where it is until it can be moved.
    """
    path, layout = (None, None) if _is_from_staging(entry) else (entry.origin, "older")
    videos.change_entry(tx, entry.id, origin=None, keeps_origin=False, path=path, layout=layout)


def _record_new(tx: Transaction, tracked: TrackedVideo, path: str, size: int) -> None:
    """Record a new video file, and complete the download that it came from or makes needless.

    Other entries may now share it.
    """
    source, entry, video, _ = tracked
    videos.record_file(tx, tracked.written_file(path, size, profile=entry.profile))
    download = downloads.find(tx.db, replace(source, profile=entry.profile), video.id)
    if download and download.state is not VideoState.COMPLETED:
        downloader.mark_completed(tx, download, video, size)
    if any(not other.path for other in videos.entries_in_destination(tx.db, source.destination_id, video.id)):
        messages.send_once(tx, ReconcileVideo(video.id), messages.URGENT)


async def quarantine_unused_show(
    database: Database, destination: VideoDestination, source: YouTubeSource
) -> None:
    """Quarantine a show's NFO and poster, once no source uses the show and no episode is left."""
    for file in await database.read(partial(_unused_show_files, source)):
        folder = Path(file.path).parent.name
        if not await destination.run(partial(DestinationDisk.has_episodes, folder=folder)):
            await _quarantine(database, destination, file, f"“{source.name}” is now in the folder layout.")


def _leftovers(tracked: TrackedVideo, db: apsw.Connection) -> list[tuple[WrittenFile, int | None]]:
    """Return the source's files that the entry does not use, each with another source that does, if any."""
    source, entry, video, _ = tracked
    users = {
        path: other.source_id
        for other in (*videos.entries_in_destination(db, source.destination_id, video.id), entry)
        for path in decisions.expected_files(other, video)
    }
    return [
        (file, users.get(file.path))
        for file in videos.files_of_video(db, source.destination_id, video.id)
        if file.source_id == source.id and users.get(file.path) != source.id
    ]


def _unused_show_files(source: YouTubeSource, db: apsw.Connection) -> list[WrittenFile]:
    if source.layout == "tv" or not (show := videos.find_show(db, source)):
        return []
    others = sources.in_destination(db, source.destination_id)
    if any(other.layout == "tv" and other.show_id == source.show_id for other in others):
        return []
    paths = (f"{show.folder}/{name}" for name in (layouts.SHOW_NFO, layouts.POSTER))
    return [file for path in paths if (file := videos.get_file(db, source.destination_id, path))]


async def _quarantine(database: Database, destination: VideoDestination, file: WrittenFile, why: str) -> None:
    """Move a file to quarantine, and forget it. A file that a person has changed stays where it is."""
    receipt = QuarantineReceipt(
        id=digest(f"{file.destination_id} {file.path} {file.written_at}".encode())[:16],
        source=str(destination.disk.root / file.path),
        size=file.size,
        reason=why,
        at=database.clock(),
    )

    def move(disk: DestinationDisk) -> bool:
        if not disk.is_as_written(file.path, file.size, file.digest):
            disk.check_mounted()
            return quarantine.path_of(receipt, destination.quarantine_dir).exists()
        was_moved = quarantine.move_to_quarantine(receipt, destination.quarantine_dir)
        disk.prune(Path(receipt.source).parent)
        return was_moved

    is_quarantined = await destination.run_slow(move)

    def record(tx: Transaction) -> None:
        videos.forget_file(tx, file.destination_id, file.path)
        if is_quarantined:
            log.info("%s is now in quarantine", receipt.source)
            record_quarantined(tx, receipt)
            messages.notify_media_servers(tx, destination.disk.root, file.path)

    await database.write(record)
