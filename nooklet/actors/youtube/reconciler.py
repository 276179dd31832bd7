"""Making the move that is stored on an entry. It may be repeated.

Moving to quarantine what Nooklet wrote, and no longer accounts for.

Giving an entry its file: a download's, another entry's, or its own from an older layout.

Brings one video, under its lock, to where its sources want it. Only this touches a video's files.
"""

import logging
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import apsw
from msgspec.structs import replace

from nooklet.actors.configuration import Configuration
from nooklet.actors.drive_monitor import DRIVE_RECHECK_INTERVAL
from nooklet.actors.youtube import downloader, messages, sidecars
from nooklet.actors.youtube.destinations import VideoDestination, VideoDestinations
from nooklet.actors.youtube.messages import (
    FetchSubtitles,
    FetchThumbnail,
    ReconcileVideo,
    VideoDiscovered,
    notify_media_servers,
)
from nooklet.actors.youtube.sidecars import ThumbnailCache
from nooklet.library import files, quarantine
from nooklet.library.quarantine import QuarantineReceipt
from nooklet.runtime.actor import Actor
from nooklet.runtime.database import Database, Transaction
from nooklet.runtime.faults import Fault
from nooklet.runtime.markers import DriveMissing
from nooklet.runtime.messages import Delivery, Lane
from nooklet.store import quarantine as quarantined
from nooklet.store.youtube import downloads, library, sources, videos
from nooklet.store.youtube.library import stem_for
from nooklet.youtube import decisions, layouts
from nooklet.youtube.decisions import ReconcileStep, TrackedVideo
from nooklet.youtube.disk import DestinationDisk, digest
from nooklet.youtube.models import (
    SourceEntry,
    VideoDownloadState,
    VideoProfile,
    WrittenFile,
    YouTubeDownload,
    YouTubeSource,
)

log = logging.getLogger(__name__)


async def _finish_move(database: Database, shelf: VideoDestination, case: TrackedVideo) -> None:
    entry, root = case.entry, shelf.disk.root
    assert entry.origin is not None
    assert entry.path is not None
    origin, path = root / entry.origin, entry.path
    try:
        size = await shelf.run_slow(
            lambda disk: disk.place_file(origin, path, keep_origin=entry.keeps_origin)
        )
    except Fault:
        await shelf.present(())  # with the drive away, nobody knows how far the move got
        await database.write(partial(_undo_move, entry))
        raise
    renamed = {}
    if not entry.keeps_origin and not _is_from_staging(entry):
        renamed = {entry.origin: path} | await shelf.run_slow(lambda disk: disk.move_sidecars(origin, path))

    def record(tx: Transaction) -> None:
        videos.change_entry(tx, entry.id, origin=None, keeps_origin=False)
        if renamed:
            _record_renamed(tx, case.source.destination_id, renamed)
        elif entry.profile:
            _record_new(tx, case, path, size)
        messages.notify_media_servers(tx, root, path, *renamed)

    await database.write(record)
    log.info("%s is at %s", case.video.title, root / path)


def _is_from_staging(entry: SourceEntry) -> bool:
    return Path(entry.origin or "").is_absolute()


def _undo_move(entry: SourceEntry, tx: Transaction) -> None:
    """A file in the destination is served from where it is, until it can be moved."""
    path, layout = (None, None) if _is_from_staging(entry) else (entry.origin, "older")
    videos.change_entry(tx, entry.id, origin=None, keeps_origin=False, path=path, layout=layout)


def _record_renamed(tx: Transaction, destination_id: int, renamed: Mapping[str, str]) -> None:
    for old, new in renamed.items():
        if file := library.get_file(tx.db, destination_id, old):
            library.forget_file(tx, destination_id, old)
            library.record_file(tx, replace(file, path=new))


def _record_new(tx: Transaction, case: TrackedVideo, path: str, size: int) -> None:
    """It completes the download that it comes from, or makes needless. Others may now share it."""
    source, entry, video, _ = case
    library.record_file(tx, case.written(path, size, profile=entry.profile))
    download = downloads.find(tx.db, replace(source, profile=entry.profile), video.id)
    if download and download.state is not VideoDownloadState.COMPLETED:
        downloader.mark_completed(tx, download, video, size)
    if any(not other.path for other in videos.entries_in_destination(tx.db, source.destination_id, video.id)):
        messages.send_once(tx, ReconcileVideo(video.id), messages.URGENT)


async def quarantine_leftovers(database: Database, shelf: VideoDestination, case: TrackedVideo) -> None:
    """Call it only while the entry's own file is there: an old file goes after its successor has come."""
    for file, heir in await database.read(partial(_leftovers, case)):
        if heir:
            await database.write(partial(library.record_file, file=replace(file, source_id=heir)))
        else:
            await _quarantine(database, shelf, file, f"“{case.video.title}” is now at {case.entry.path}.")


async def quarantine_unused_show(database: Database, shelf: VideoDestination, source: YouTubeSource) -> None:
    """Its own files, once no source uses the show and no episode is left."""
    for file in await database.read(partial(_of_unused_show, source)):
        if not await shelf.do(partial(DestinationDisk.has_episodes, folder=Path(file.path).parent.name)):
            await _quarantine(database, shelf, file, f"“{source.name}” is now in the folder layout.")


def _leftovers(case: TrackedVideo, db: apsw.Connection) -> list[tuple[WrittenFile, int | None]]:
    """The source's files that the entry has no use for, each with another source that has."""
    source, entry, video, _ = case
    users = {
        path: other.source_id
        for other in (*videos.entries_in_destination(db, source.destination_id, video.id), entry)
        for path in decisions.expected_files(other, video)
    }
    return [
        (file, users.get(file.path))
        for file in library.files_of_video(db, source.destination_id, video.id)
        if file.source_id == source.id and users.get(file.path) != source.id
    ]


def _of_unused_show(source: YouTubeSource, db: apsw.Connection) -> list[WrittenFile]:
    if source.layout == "tv" or not (show := library.find_show(db, source)):
        return []
    others = sources.in_destination(db, source.destination_id)
    if any(other.layout == "tv" and other.show_id == source.show_id for other in others):
        return []
    paths = (f"{show.folder}/{name}" for name in (layouts.SHOW_NFO, layouts.POSTER))
    return [file for path in paths if (file := library.get_file(db, source.destination_id, path))]


async def _quarantine(database: Database, shelf: VideoDestination, file: WrittenFile, reason: str) -> None:
    receipt = QuarantineReceipt(
        id=digest(f"{file.destination_id} {file.path} {file.written_at}".encode())[:16],
        source=str(shelf.disk.root / file.path),
        size=file.size,
        reason=reason,
        at=database.clock(),
    )
    is_away = await shelf.run_slow(partial(_move_to_quarantine, file, receipt, shelf.quarantine_dir))
    await database.write(partial(_record_quarantined, file, receipt if is_away else None, shelf.disk.root))


def _move_to_quarantine(
    file: WrittenFile, receipt: QuarantineReceipt, quarantine_dir: Path, disk: DestinationDisk
) -> bool:
    """A file that a person has changed is theirs now."""
    if not disk.is_as_written(file.path, file.size, file.digest):
        disk.check_mounted()
        return quarantine.path_of(receipt, quarantine_dir).exists()
    is_away = quarantine.move_to_quarantine(receipt, quarantine_dir)
    disk.prune(Path(receipt.source).parent)
    return is_away


def _record_quarantined(
    file: WrittenFile, receipt: QuarantineReceipt | None, root: Path, tx: Transaction
) -> None:
    library.forget_file(tx, file.destination_id, file.path)
    if receipt:
        log.info("%s is now in quarantine", receipt.source)
        quarantined.add(tx, quarantined.QuarantineItem.of(receipt))
        notify_media_servers(tx, root, file.path)


class _VideoPlacement:
    def __init__(self, database: Database, shelf: VideoDestination, case: TrackedVideo) -> None:
        self._database, self._shelf, self._case = database, shelf, case

    async def publish(self, staging_dir: Path) -> None:
        download = self._case.download
        assert download is not None
        assert download.staged is not None
        staged = Path(download.staged)
        if not await self._shelf.do(lambda _: files.is_regular(staged)):
            await self._database.write(partial(_fetch_again, download.id))
        elif not await self._shelf.do(lambda _: files.is_inside(staged, staging_dir)):
            await self._database.write(
                partial(_fail_import, download.id, f"{staged} lies outside {staging_dir}.")
            )
        else:
            await self._bring(download.staged, download.profile, keep_origin=False)

    async def reuse(self) -> None:
        """Share a file of this video that the destination has already, if one will do."""
        source, _, video, _ = self._case
        ours = await self._database.read(
            lambda db: library.files_of_video(db, source.destination_id, video.id)
        )
        for file in ours:
            if decisions.can_reuse(self._case, file) and await self._shelf.do(partial(_holds, file)):
                await self._bring(file.path, file.profile, keep_origin=True)
                return

    async def relocate(self) -> None:
        entry = self._case.entry
        assert entry.path is not None
        is_shared = entry.path in await self._database.read(self._paths_of_others)
        await self._bring(entry.path, entry.profile, keep_origin=is_shared)

    async def _bring(self, origin: str, profile: VideoProfile | None, *, keep_origin: bool) -> None:
        """The move is stored on the entry before it is made, so that a crash repeats it."""
        was, path = self._case, await self._place_for(origin, profile)

        def intend(tx: Transaction) -> TrackedVideo | None:
            if not _is_unchanged(tx.db, was):  # the last moment to cancel
                return None
            fields = {"path": path, "layout": was.source.layout, "profile": profile}
            videos.change_entry(tx, was.entry.id, origin=origin, keeps_origin=keep_origin, **fields)
            return videos.get_tracked(tx.db, was.entry.id)

        if intended := await self._database.write(intend):
            await _finish_move(self._database, self._shelf, intended)

    async def _place_for(self, origin: str, profile: VideoProfile | None) -> str:
        stem = await self._database.write(lambda tx: stem_for(tx, self._case))
        if profile and Path(origin).parent == Path(stem).parent:  # ours, from before its title changed
            return origin
        others = await self._database.read(
            lambda db: self._paths_of_others(db) + self._paths_left_by_others(db)
        )
        return await self._shelf.run_slow(
            lambda disk: disk.choose_path(disk.root / origin, stem, profile or "kept", others)
        )

    def _paths_of_others(self, db: apsw.Connection) -> list[str]:
        source, entry, video, _ = self._case
        neighbours = videos.entries_in_destination(db, source.destination_id, video.id)
        return [other.path for other in neighbours if other.path and other.id != entry.id]

    def _paths_left_by_others(self, db: apsw.Connection) -> list[str]:
        """A removed source's file has no entry, but keeps its name."""
        source, _, video, _ = self._case
        ours = library.files_of_video(db, source.destination_id, video.id)
        return [file.path for file in ours if file.profile and file.source_id != source.id]


def _is_unchanged(db: apsw.Connection, was: TrackedVideo) -> bool:
    def terms(case: TrackedVideo) -> object:
        return case.entry.path, case.entry.skipped, case.download and case.download.staged

    case = videos.get_tracked(db, was.entry.id)
    return case is not None and terms(case) == terms(was)


def _holds(file: WrittenFile, disk: DestinationDisk) -> bool:
    return disk.holds(file.path, file.size)


def _fetch_again(download_id: str, tx: Transaction) -> None:
    if (download := downloads.get(tx.db, download_id)) and download.state is VideoDownloadState.IMPORTING:
        downloads.save(tx, replace(decisions.reset_download(download), fetched_bytes=0))


def _fail_import(download_id: str, reason: str, tx: Transaction) -> None:
    if (download := downloads.get(tx.db, download_id)) and download.state is VideoDownloadState.IMPORTING:
        downloader.mark_failed(tx, download, reason)


ReconcileMessage = VideoDiscovered | ReconcileVideo


class VideoReconciler(Actor[ReconcileMessage]):
    lane = Lane("youtube-videos", accepts=(VideoDiscovered, ReconcileVideo))

    def __init__(
        self,
        database: Database,
        configuration: Configuration,
        shelves: VideoDestinations,
        thumbnails: ThumbnailCache,
    ) -> None:
        super().__init__(database)
        self._configuration, self._shelves, self._thumbnails = configuration, shelves, thumbnails

    async def handle(self, delivery: Delivery[ReconcileMessage]) -> None:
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
        while case := await self.database.read(lambda db: videos.get_tracked(db, entry_id)):
            shelf = self._shelves.open(case.source.destination_id)
            present = await shelf.present(case.paths)
            steps = (
                step
                for step in decisions.reconcile_steps(case, present, self.database.clock())
                if step not in taken
            )
            if not (step := next(steps, None)):
                await self._conclude(case, shelf, present)
                return
            taken.add(step)
            await self._take(step, case, shelf, present)

    async def _take(
        self, step: ReconcileStep, case: TrackedVideo, shelf: VideoDestination, present: set[str]
    ) -> None:
        placing = _VideoPlacement(self.database, shelf, case)
        if step is ReconcileStep.FINISH_MOVE:
            await _finish_move(self.database, shelf, case)
        elif step is ReconcileStep.REUSE:
            await placing.reuse()
        elif step is ReconcileStep.PUBLISH:
            await self._configuration.markers.require(
                root := downloader.staging_dir(self._configuration.current)
            )
            await placing.publish(root)
        elif step is ReconcileStep.RELOCATE:
            await placing.relocate()
        elif step is ReconcileStep.SIDECARS:
            await sidecars.write_missing_sidecars(self.database, shelf, self._thumbnails, case, present)
        else:
            await self.database.write(partial(_schedule, step, case, present))

    async def _conclude(self, case: TrackedVideo, shelf: VideoDestination, present: set[str]) -> None:
        if case.entry.has_file and case.entry.path in present:
            await quarantine_leftovers(self.database, shelf, case)
        if (warning := decisions.file_warning(case, present)) != case.entry.warning:
            await self.database.write(lambda tx: _warn(tx, case, warning))


def _schedule(step: ReconcileStep, was: TrackedVideo, present: set[str], tx: Transaction) -> None:
    case = videos.get_tracked(tx.db, was.entry.id)
    if not case or step not in decisions.needed_steps(case, present, tx.now):
        return
    source, entry, video, download = case
    match step:
        case ReconcileStep.THUMBNAIL:
            messages.send_once(tx, FetchThumbnail(video.id), messages.due_time(entry))
        case ReconcileStep.SUBTITLES:
            messages.send_once(tx, FetchSubtitles(video.id), messages.due_time(entry))
        case ReconcileStep.DOWNLOAD:
            downloads.save(tx, _queued(tx, case))
        case ReconcileStep.PRIORITIZE if download:
            downloads.save(tx, replace(download, is_backfill=False))
        case ReconcileStep.GIVE_UP if download:
            downloader.record_obstacle(tx, download, video)
        case ReconcileStep.RESET if entry.path:
            videos.change_entry(tx, entry.id, path=None, layout=None, profile=None)
            if entry.path not in present:
                log.info("%s is gone", entry.path)
                library.forget_file(tx, source.destination_id, entry.path)


def _queued(tx: Transaction, case: TrackedVideo) -> YouTubeDownload:
    """Each backlog counts from its own start, so that a long one does not hold up a new source."""
    source, entry, video, download = case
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


def _warn(tx: Transaction, case: TrackedVideo, warning: str | None) -> None:
    if warning and warning != case.entry.warning:
        log.warning("%s: %s", case.video.title, warning)
    videos.change_entry(tx, case.entry.id, warning=warning)


def _postpone(entry_id: int, fault: Fault, tx: Transaction) -> None:
    """A finished download is tried again soon. Anything else waits for the next sync."""
    if not (case := videos.get_tracked(tx.db, entry_id)):
        return
    _warn(tx, case, str(fault))
    if case.download and case.download.state is VideoDownloadState.IMPORTING:
        again_at = tx.now + (
            DRIVE_RECHECK_INTERVAL if isinstance(fault, DriveMissing) else decisions.DRIVE_DELAY
        )
        downloads.save(tx, replace(case.download, reason=str(fault), retry_at=again_at))
        messages.send_once(tx, ReconcileVideo(case.video.id), again_at)
