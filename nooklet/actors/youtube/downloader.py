"""Runs the YouTube queue: fetches each video into a staging folder, and records how that ended.

A bot check, or several rate limits in a row, starts a cooldown in which no lane calls YouTube. The loop and
the supervision that the Usenet queue shares are in `actors/transfers.py`.
"""

import logging
import os
import re
import secrets
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

import apsw
import trio
from msgspec.structs import replace

from nooklet.actors import disk_space
from nooklet.actors.configuration import Configuration
from nooklet.actors.live_status import LiveStatus, QueueHold
from nooklet.actors.notifier import events
from nooklet.actors.transfers import DriveLost, Transfer, TransferQueue
from nooklet.actors.youtube import messages, metadata
from nooklet.actors.youtube.messages import CookiesChanged, ReconcileVideo
from nooklet.actors.youtube.runner import YtDlpRunner
from nooklet.library import files
from nooklet.releases import capacity
from nooklet.releases.capacity import Admission, Admit, BlockedByDisk, SpaceNeed, TooLarge
from nooklet.runtime import actor, durable, logs, progress
from nooklet.runtime.actor import Actor
from nooklet.runtime.database import Database, Transaction
from nooklet.runtime.drive import on_disk
from nooklet.runtime.faults import Cause, Fault, InfrastructureFault
from nooklet.runtime.markers import Markers
from nooklet.runtime.messages import Delivery, Lane, Message, Wakeup
from nooklet.settings import Settings
from nooklet.store.youtube import downloads, videos
from nooklet.youtube import decisions
from nooklet.youtube.models import (
    OPEN_STATES,
    Cooldown,
    Obstacle,
    VideoMetadata,
    VideoProgress,
    VideoState,
    YouTubeDownload,
    YouTubeError,
    YouTubeVideo,
)

M = TypeVar("M", bound=Message)
_DOWNLOAD_ID = re.compile(r"yt-[0-9a-f]{16}")
_CLEANUP_INTERVAL = 1.0

log = logging.getLogger(__name__)


def new_download_id() -> str:
    return f"yt-{secrets.token_hex(8)}"


def staging_dir(settings: Settings) -> Path:
    return settings.youtube_work_dir / "incomplete"


class VideoStaging:
    """The folders of unfinished video downloads, and the space on their drive."""

    def __init__(self, database: Database, configuration: Configuration) -> None:
        self._database, self._configuration = database, configuration
        self._root = staging_dir(configuration.current)
        self.gauge = disk_space.DiskGauge()
        self.lock = trio.Lock()  # held while a download starts, so that its folder is not deleted
        self.in_use: str | None = None
        self._wakeup = Wakeup()

    def folder(self, download: YouTubeDownload) -> Path:
        return self._root / download.id

    def release(self) -> None:
        self.in_use = None
        self._wakeup.wake()

    async def require(self) -> Markers:
        """Return the drive's markers. Raises InfrastructureFault while the drive is away."""
        return await self._configuration.markers.require(self._root)

    async def until_back(self) -> None:
        """Wait for as long as the drive is known to be away. The drive monitor keeps checking."""
        with self._database.watching("folder_markers") as wakeup:
            while self._configuration.current.markers.trouble(self._root):
                await wakeup.wait()

    async def admit(self, download: YouTubeDownload) -> tuple[Admission, int | None]:
        """Decide whether there is space for a download, and return its drive's device too.

        Usenet downloads count where they share that drive.
        """
        settings = self._configuration.current
        own = await self.gauge.try_measure(self._root, self._root)
        if isinstance(own, BlockedByDisk):
            return own, None
        theirs = await self.gauge.try_measure(settings.work_dir, settings.finished_dir)
        device = own[0].device
        shared = [] if isinstance(theirs, BlockedByDisk) else [one for one in theirs if one.device == device]
        others = await self._database.read(disk_space.usenet_space_needs) if shared else []
        job = SpaceNeed(download.total_bytes, download.fetched_bytes, device=device)
        return capacity.admit(job, others, shared or own), device

    async def keep_clean(self) -> None:
        """Delete the folder of each download that has ended, until cancelled."""
        with self._database.watching("youtube_downloads", wakeup=self._wakeup) as wakeup:
            while True:
                try:
                    async with self.lock:
                        await self._delete_unused()
                except (OSError, Fault) as error:
                    log.warning("Cannot clean up %s: %s", self._root, error)
                await wakeup.wait()
                await trio.sleep(_CLEANUP_INTERVAL)

    async def _delete_unused(self) -> None:
        found = await on_disk(self._root, lambda: list(self._root.glob("yt-*")))
        for folder in found:
            is_idle = _DOWNLOAD_ID.fullmatch(folder.name) and folder.name != self.in_use
            if is_idle and await self._database.read(partial(_is_over, folder.name)):
                await on_disk(self._root, partial(durable.remove_tree, folder))


def _is_over(download_id: str, db: apsw.Connection) -> bool:
    download = downloads.get(db, download_id)
    return not download or download.state not in OPEN_STATES


class VideoDownloader(Actor[CookiesChanged], TransferQueue):
    """Runs the YouTube queue, new uploads before backfill. New cookies end a cooldown, and retry videos."""

    lane = Lane("youtube-downloads", accepts=(CookiesChanged,))
    tables = (*downloads.TABLES, "youtube_cooling")
    space_check_interval = 1.0

    def __init__(
        self, database: Database, runner: YtDlpRunner, staging: VideoStaging, live_status: LiveStatus
    ) -> None:
        Actor.__init__(self, database)
        TransferQueue.__init__(self, database, live_status, staging.gauge)
        self.runner, self.staging = runner, staging
        self._rate_limits_in_a_row = 0

    async def handle(self, delivery: Delivery[CookiesChanged]) -> None:
        def commit(tx: Transaction) -> None:
            tx.ack(delivery)
            downloads.clear_cooldown(tx)
            for obstacle in (Obstacle.AGE, Obstacle.MEMBERS):
                for video in videos.blocked_by(tx.db, obstacle):
                    metadata.clear_obstacle(tx, video.id)
                    messages.send_once(tx, ReconcileVideo(video.id))

        await self.database.write(commit)

    async def work(self) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self.staging.keep_clean)
            await self.run_transfers()

    def requeue_interrupted(self, tx: Transaction) -> None:
        for download in downloads.in_state(tx.db, VideoState.FETCHING):
            _requeue(tx, download, None, None)

    async def check_hold(self) -> QueueHold | None:
        return await self.database.read(lambda db: cooldown_hold(db, self.database.clock()))

    async def start_next(self) -> Transfer | float | None:
        def start(tx: Transaction) -> tuple[YouTubeDownload | None, float | None]:
            if not (download := downloads.next_to_fetch(tx.db, tx.now)):
                return None, downloads.next_due(tx.db, tx.now)
            download = replace(download, state=VideoState.FETCHING, reason=None, retry_at=None)
            downloads.save(tx, download)
            return download, None

        async with self.staging.lock:
            download, due = await self.database.write(start)
            self.staging.in_use = download.id if download else None
        return VideoTransfer(self, download) if download else due

    async def back_off(self, fault: Fault | None) -> None:
        """Start a cooldown once several transfers in a row have ended with a rate limit."""
        if isinstance(fault, YouTubeError) and fault.obstacle is Obstacle.RATE_LIMIT:
            self._rate_limits_in_a_row += 1
            if self._rate_limits_in_a_row >= decisions.RATE_LIMITS_IN_A_ROW:
                await self.database.write(partial(_start_rate_limit_cooldown, error=fault))
        else:
            self._rate_limits_in_a_row = 0


class VideoTransfer(Transfer):
    """One run of yt-dlp for one download, into its staging folder."""

    save_delays = (5.0,)

    def __init__(self, queue: VideoDownloader, download: YouTubeDownload) -> None:
        super().__init__(queue, download.id, f"the video {download.video_id}", download.fetched_bytes)
        self._queue, self._staging, self._download = queue, queue.staging, download
        self._scope = trio.CancelScope()
        self._progress: VideoProgress | None = None
        self._last_saved: VideoProgress | None = None

    async def perform(self) -> None:
        try:
            fault = await self._fetch_and_record()
        except Exception as error:  # or this one download would crash the lane at every start
            log.exception("The download crashed")
            self._progress = None  # it may be what crashed it
            await self._change(partial(mark_failed, reason=f"Its download crashed ({logs.describe(error)})."))
        else:
            await self._queue.back_off(fault)
        self._staging.release()

    async def until_unwanted(self) -> None:
        with self._database.watching(*VideoDownloader.tables) as wakeup:
            while await self._is_wanted():
                await wakeup.wait()

    async def _is_wanted(self) -> bool:
        return await self._database.read(lambda db: downloads.may_continue(db, self._id))

    async def save_progress(self) -> None:
        if (last := self._last_saved) and last is self._progress and last.speed:  # a stall reports nothing
            self._show(replace(last, speed=0))
        await self._change(downloads.save)
        self._last_saved = self._progress

    def stop(self) -> None:
        self._scope.cancel()

    async def _fetch_and_record(self) -> Fault | None:
        """Fetch the video, and take its row out of `fetching`. Returns the fault that ended it, if any."""
        fault, folder = None, self._staging.folder(self._download)
        try:
            markers = await self._staging.require()
            try:
                async with self.supervised(folder.parent, markers):
                    fault = await self._fetch(folder, markers)
            except DriveLost:
                fault = None
                await self._staging.require()
        except InfrastructureFault as away:
            await self._change(partial(_requeue, reason=str(away), until=None))
            await self._staging.until_back()
            return None
        await self._change(partial(_record_stop, fault=fault))
        ended = await self._database.read(lambda db: downloads.get(db, self._id))
        if ended is None or ended.state is not VideoState.QUEUED:  # a bad video is progress, too
            progress.note()
        return fault

    async def _fetch(self, folder: Path, markers: Markers) -> Fault | None:
        try:
            with self._scope, markers.guarding():
                if await self._has_room(self._download):
                    await self._run_yt_dlp(folder)
        except Fault as fault:
            log.warning("%s", fault)
            return fault
        finally:
            self._live_status.clear(self._id)
        return None

    async def _run_yt_dlp(self, folder: Path) -> None:
        video_id, profile = self._download.video_id, self._download.profile
        with files.os_errors_as_faults(f"write to {folder}"):
            await trio.to_thread.run_sync(durable.make_folders, folder, abandon_on_cancel=True)
            file = await self._queue.runner.download(video_id, profile, folder, self._approve, self._show)
            if file:
                size = await trio.to_thread.run_sync(os.path.getsize, file)
                await self._change(partial(_mark_fetched, staged=str(file), size=size))

    async def _approve(self, details: VideoMetadata) -> bool:
        """Record the metadata that yt-dlp has found, and return whether the download should go on."""

        def record(tx: Transaction) -> YouTubeDownload | None:
            known = videos.get(tx.db, self._download.video_id)
            assert known is not None
            video = metadata.record_video(tx, known, details)  # a filter may drop the download here
            if (download := self._row_if_fetching(tx)) and video.obstacle:
                record_obstacle(tx, download, video, details.starts_at)
            elif download:
                downloads.save(tx, replace(download, total_bytes=details.size or download.total_bytes))
            return self._row_if_fetching(tx)

        download = await self._database.write(record)
        return download is not None and await self._has_room(download)

    async def _has_room(self, download: YouTubeDownload) -> bool:
        admission, device = await self._staging.admit(download)
        if isinstance(admission, Admit):
            await self._change(lambda tx, row: downloads.save(tx, replace(row, device=device)))
        else:
            await self._change(partial(_record_no_space, admission=admission))
        return isinstance(admission, Admit)

    def _show(self, latest: VideoProgress) -> None:
        self.note_bytes(latest.done)
        self._progress = latest
        self._live_status.show_video(self._id, latest)

    async def _change(self, work: Callable[[Transaction, YouTubeDownload], None]) -> None:
        """Run `work` on the row with its latest progress, unless a person has cancelled the download."""

        def commit(tx: Transaction) -> None:
            if download := self._row_if_fetching(tx):
                work(tx, _with_progress(download, self._progress))

        await self._database.write(commit)

    def _row_if_fetching(self, tx: Transaction) -> YouTubeDownload | None:
        download = downloads.get(tx.db, self._id)
        return download if download and download.state is VideoState.FETCHING else None


def _with_progress(download: YouTubeDownload, latest: VideoProgress | None) -> YouTubeDownload:
    if not latest:
        return download
    total = max(latest.total or download.total_bytes, latest.done)
    return replace(download, total_bytes=total, fetched_bytes=latest.done)


def _mark_fetched(tx: Transaction, download: YouTubeDownload, staged: str, size: int) -> None:
    whole = replace(download, total_bytes=size, fetched_bytes=size)
    downloads.save(tx, replace(whole, state=VideoState.IMPORTING, staged=staged, failures=0))
    messages.send_once(tx, ReconcileVideo(download.video_id), messages.URGENT)


def mark_completed(tx: Transaction, download: YouTubeDownload, video: YouTubeVideo, size: int) -> None:
    whole = replace(download, total_bytes=size, fetched_bytes=size)
    downloads.save(tx, decisions.close_download(whole, VideoState.COMPLETED, None, tx.now))
    if not download.is_backfill:
        tx.send(events.download_imported(download.user_id, video.title))


def _record_stop(tx: Transaction, download: YouTubeDownload, fault: Fault | None) -> None:
    """Requeue or fail a download whose transfer ended before it had the file."""
    if isinstance(fault, YouTubeError) and fault.obstacle is not Obstacle.DRIVE:
        _record_error(tx, download, fault)
    elif fault:
        _requeue(tx, download, str(fault), tx.now + decisions.DRIVE_DELAY)
    else:
        _requeue(tx, download, None, None)


def _record_error(tx: Transaction, download: YouTubeDownload, error: YouTubeError) -> None:
    obstacle, video = error.obstacle, videos.get(tx.db, download.video_id)
    assert video is not None
    if obstacle is Obstacle.BOT_CHECK:
        _requeue(tx, download, str(error), None)
        start_bot_check_cooldown(tx, error)
    elif obstacle.is_terminal or obstacle is Obstacle.UPCOMING:
        videos.save(tx, video := metadata.with_obstacle(video, obstacle, str(error)))
        record_obstacle(tx, download, video, error.retry_at)
    elif obstacle is not Obstacle.OTHER and (delay := decisions.retry_delay(download.failures)):
        _requeue(tx, replace(download, failures=download.failures + 1), str(error), tx.now + delay)
    else:
        mark_failed(tx, download, str(error))


def record_obstacle(
    tx: Transaction, download: YouTubeDownload, video: YouTubeVideo, starts_at: float | None = None
) -> None:
    """Close the download of an unavailable video, or postpone it until the video's premiere."""
    if video.is_unavailable:
        downloads.save(tx, decisions.close_download(download, VideoState.UNAVAILABLE, video.reason, tx.now))
        messages.send_once(tx, ReconcileVideo(video.id))  # a file that it was to replace counts again
    else:
        _requeue(tx, download, video.reason, decisions.next_premiere_check(starts_at, tx.now))


def _record_no_space(tx: Transaction, download: YouTubeDownload, admission: Admission) -> None:
    if isinstance(admission, TooLarge):
        mark_failed(tx, download, admission.reason)
    else:
        _requeue(tx, download, admission.reason, tx.now + decisions.DRIVE_DELAY)


def _requeue(tx: Transaction, download: YouTubeDownload, reason: str | None, until: float | None) -> None:
    downloads.save(tx, replace(download, state=VideoState.QUEUED, reason=reason, retry_at=until))


def mark_failed(tx: Transaction, download: YouTubeDownload, reason: str) -> None:
    """Fail a download, and schedule a retry. Its owner is notified of the first failure only."""
    retry_at = tx.now + decisions.RETRY_FAILED_AFTER
    failed = decisions.close_download(download, VideoState.FAILED, reason, tx.now)
    downloads.save(tx, replace(failed, retry_at=retry_at, has_failed=True))
    tx.send(ReconcileVideo(download.video_id), due=retry_at, key=f"recover {download.id}")
    if not download.has_failed and (video := videos.get(tx.db, download.video_id)):
        tx.send(events.download_failed(download.user_id, video.title, reason))


class CooldownActor(Actor[M]):
    """An actor that calls YouTube, and so takes no message during a cooldown."""

    async def until_ready(self) -> None:
        database = self.database
        with database.watching("youtube_cooling") as wakeup:
            while hold := await database.read(lambda db: cooldown_hold(db, database.clock())):
                await wakeup.wait(min(hold.until - database.clock(), actor.MAINTENANCE_INTERVAL))


def cooldown_hold(db: apsw.Connection, now: float) -> QueueHold | None:
    """Return the current cooldown, if there is one, as the hold that it puts on the queue."""
    cooldown = downloads.current_cooldown(db, now)
    return QueueHold(Cause.INFRASTRUCTURE, cooldown.reason, cooldown.until) if cooldown else None


def start_bot_check_cooldown(tx: Transaction, error: YouTubeError) -> float:
    """Start or lengthen the cooldown after a bot check, and return when it ends."""
    cooldown = decisions.cooldown_after_bot_check(downloads.last_cooldown(tx.db), str(error), tx.now)
    downloads.save_cooldown(tx, cooldown)
    return cooldown.until


def _start_rate_limit_cooldown(tx: Transaction, error: YouTubeError) -> None:
    if not downloads.current_cooldown(tx.db, tx.now):
        downloads.save_cooldown(tx, Cooldown(tx.now + decisions.RATE_LIMIT_COOLDOWN, str(error), count=0))
