"""The cooling of the whole lane.

The folders of unfinished downloads, and the room on their drive.

How a download goes on after YouTube, or the drive, has had its say. Each is one transaction's work.

One run of one download.

The lane of downloads: one transfer at a time, new uploads before backfill.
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
from nooklet.actors.live_status import LiveStatus
from nooklet.actors.notifier import events
from nooklet.actors.youtube import messages, metadata
from nooklet.actors.youtube.messages import CookiesChanged, ReconcileVideo
from nooklet.actors.youtube.runner import YtDlpRunner
from nooklet.library import files
from nooklet.releases import capacity
from nooklet.releases.capacity import Admission, Admit, BlockedByDisk, SpaceNeed, TooLarge
from nooklet.runtime import actor, durable, logs
from nooklet.runtime import progress as motion
from nooklet.runtime.actor import Actor
from nooklet.runtime.database import Database, Transaction
from nooklet.runtime.drive import on_disk
from nooklet.runtime.faults import Fault, InfrastructureFault
from nooklet.runtime.markers import Markers
from nooklet.runtime.messages import Delivery, Lane, Message
from nooklet.runtime.wakeup import Wakeup
from nooklet.settings import Settings
from nooklet.store.youtube import downloads, videos
from nooklet.youtube import decisions
from nooklet.youtube.models import (
    Cooldown,
    Obstacle,
    VideoDownloadState,
    VideoMetadata,
    VideoProgress,
    YouTubeDownload,
    YouTubeError,
    YouTubeVideo,
)

M = TypeVar("M", bound=Message)


class CooldownActor(Actor[M]):
    """An actor that calls YouTube, and so takes no message while the lane cools."""

    async def until_ready(self) -> None:
        await wait_for_cooldown(self.database)


async def wait_for_cooldown(database: Database) -> None:
    with database.watching("youtube_cooling") as wakeup:
        while rest := await database.read(lambda db: downloads.current_cooldown(db, database.clock())):
            await wakeup.wait(min(rest.until - database.clock(), actor.MAINTENANCE_INTERVAL))


def start_bot_check_cooldown(tx: Transaction, refusal: YouTubeError) -> float:
    """Returns the end of the rest."""
    downloads.save_cooldown(
        tx, rest := decisions.cooldown_after_bot_check(downloads.last_cooldown(tx.db), str(refusal), tx.now)
    )
    return rest.until


_ID = re.compile(r"yt-[0-9a-f]{16}")
_TIDY_INTERVAL = _WATCH_INTERVAL = 1.0

log = logging.getLogger(__name__)


def new_download_id() -> str:
    return f"yt-{secrets.token_hex(8)}"


def staging_dir(settings: Settings) -> Path:
    return settings.youtube_work_dir / "incomplete"


class VideoStaging:
    def __init__(self, database: Database, configuration: Configuration) -> None:
        self._database, self._configuration = database, configuration
        self._root = staging_dir(configuration.current)
        self._drives = disk_space.DiskGauge()
        self.turn = trio.Lock()  # held while a download starts, so that its folder is not being cleared
        self.in_use: str | None = None
        self._wakeup = Wakeup()

    def folder(self, download: YouTubeDownload) -> Path:
        return self._root / download.id

    def release(self) -> None:
        self.in_use = None
        self._wakeup.wake()

    async def require(self) -> Markers:
        """Raises InfrastructureFault while the drive is away."""
        return await self._configuration.markers.require(self._root)

    async def until_back(self) -> None:
        """Wait for as long as the drive is known to be away. The marker keeper looks for it."""
        with self._database.watching("folder_markers") as wakeup:
            while self._configuration.current.markers.trouble(self._root):
                await wakeup.wait()

    async def admit(self, download: YouTubeDownload) -> tuple[Admission, int | None]:
        """Also returns the drive. Usenet downloads count where they share it."""
        settings = self._configuration.current
        own = await self._drives.look(self._root, self._root)
        if isinstance(own, BlockedByDisk):
            return own, None
        theirs = await self._drives.look(settings.work_dir, settings.finished_dir)
        device = own[0].device
        shared = (
            [] if isinstance(theirs, BlockedByDisk) else [disk for disk in theirs if disk.device == device]
        )
        others = await self._database.read(disk_space.usenet_jobs) if shared else []
        job = SpaceNeed(download.total_bytes, download.fetched_bytes, device=device)
        return capacity.admit(job, others, shared or own), device

    async def until_nearly_full(self) -> None:
        await self._drives.until_nearly_full(self._root, _WATCH_INTERVAL)

    async def keep_clean(self) -> None:
        with self._database.watching("youtube_downloads", wakeup=self._wakeup) as wakeup:
            while True:
                try:
                    async with self.turn:
                        await self._tidy()
                except (OSError, Fault) as error:
                    log.warning("Cannot tidy %s: %s", self._root, error)
                await wakeup.wait()
                await trio.sleep(_TIDY_INTERVAL)

    async def _tidy(self) -> None:
        found = await on_disk(self._root, lambda: list(self._root.glob("yt-*")))
        for folder in found:
            is_idle = _ID.fullmatch(folder.name) and folder.name != self.in_use
            if is_idle and await self._database.read(partial(_is_over, folder.name)):
                await on_disk(self._root, partial(durable.remove_tree, folder))


def _is_over(download_id: str, db: apsw.Connection) -> bool:
    download = downloads.get(db, download_id)
    return not download or download.state not in (
        VideoDownloadState.QUEUED,
        VideoDownloadState.FETCHING,
        VideoDownloadState.IMPORTING,
    )


def mark_fetched(tx: Transaction, download: YouTubeDownload, staged: str, size: int) -> None:
    sizes = {"total_bytes": size, "fetched_bytes": size}
    downloads.save(
        tx, replace(download, state=VideoDownloadState.IMPORTING, staged=staged, failures=0, **sizes)
    )
    messages.send_once(tx, ReconcileVideo(download.video_id), messages.URGENT)


def mark_completed(tx: Transaction, download: YouTubeDownload, video: YouTubeVideo, size: int) -> None:
    whole = replace(download, total_bytes=size, fetched_bytes=size)
    downloads.save(tx, decisions.close_download(whole, VideoDownloadState.COMPLETED, None, tx.now))
    if not download.is_backfill:
        tx.send(events.download_imported(download.user_id, video.title))


def record_stop(tx: Transaction, download: YouTubeDownload, fault: Fault | None) -> None:
    if isinstance(fault, YouTubeError) and fault.obstacle is not Obstacle.DRIVE:
        _record_error(tx, download, fault)
    elif fault:
        requeue(tx, download, str(fault), tx.now + decisions.DRIVE_DELAY)
    else:
        requeue(tx, download, None, None)


def _record_error(tx: Transaction, download: YouTubeDownload, refusal: YouTubeError) -> None:
    obstacle, video = refusal.obstacle, videos.get(tx.db, download.video_id)
    assert video is not None
    if obstacle is Obstacle.BOT_CHECK:
        requeue(tx, download, str(refusal), None)
        start_bot_check_cooldown(tx, refusal)
    elif obstacle.is_terminal or obstacle is Obstacle.UPCOMING:
        videos.save(tx, video := metadata.with_obstacle(video, obstacle, str(refusal)))
        record_obstacle(tx, download, video, refusal.retry_at)
    elif obstacle is not Obstacle.OTHER and (delay := decisions.retry_delay(download.failures)):
        requeue(tx, replace(download, failures=download.failures + 1), str(refusal), tx.now + delay)
    else:
        mark_failed(tx, download, str(refusal))


def record_obstacle(
    tx: Transaction, download: YouTubeDownload, video: YouTubeVideo, starts_at: float | None = None
) -> None:
    if video.is_unavailable:
        downloads.save(
            tx, decisions.close_download(download, VideoDownloadState.UNAVAILABLE, video.reason, tx.now)
        )
        messages.send_once(tx, ReconcileVideo(video.id))  # a file that it was to replace counts again
    else:
        requeue(tx, download, video.reason, decisions.next_premiere_check(starts_at, tx.now))


def record_no_space(tx: Transaction, download: YouTubeDownload, admission: Admission) -> None:
    if isinstance(admission, TooLarge):
        mark_failed(tx, download, admission.reason)
    else:
        requeue(tx, download, admission.reason, tx.now + decisions.DRIVE_DELAY)


def start_rate_limit_cooldown(tx: Transaction, refusal: YouTubeError) -> None:
    if not downloads.current_cooldown(tx.db, tx.now):
        downloads.save_cooldown(tx, Cooldown(tx.now + decisions.RATE_LIMIT_COOLDOWN, str(refusal), count=0))


def requeue(tx: Transaction, download: YouTubeDownload, reason: str | None, until: float | None) -> None:
    downloads.save(tx, replace(download, state=VideoDownloadState.QUEUED, reason=reason, retry_at=until))


def mark_failed(tx: Transaction, download: YouTubeDownload, reason: str) -> None:
    """Its owner hears of the first failure, and not of each day's."""
    again_at = tx.now + decisions.RETRY_FAILED_AFTER
    failed = decisions.close_download(download, VideoDownloadState.FAILED, reason, tx.now)
    downloads.save(tx, replace(failed, retry_at=again_at, has_failed=True))
    tx.send(ReconcileVideo(download.video_id), due=again_at, key=f"recover {download.id}")
    if not download.has_failed and (video := videos.get(tx.db, download.video_id)):
        tx.send(events.download_failed(download.user_id, video.title, reason))


_RECORD_INTERVAL = 5.0


class VideoTransfer:
    def __init__(
        self,
        database: Database,
        runner: YtDlpRunner,
        staging: VideoStaging,
        live_status: LiveStatus,
        download: YouTubeDownload,
    ) -> None:
        self._database, self._runner, self._staging, self._live_status = (
            database,
            runner,
            staging,
            live_status,
        )
        self._download = download
        self._progress: VideoProgress | None = None
        self._furthest = download.fetched_bytes  # a retry that only gets back to here is no progress

    async def run(self) -> Fault | None:
        """Afterwards the download is no longer fetching. Returns the fault that ended it, if one did."""
        try:
            markers, folder = await self._staging.require(), self._staging.folder(self._download)
            fault = await self._run(markers)
            if await disk_space.is_drive_gone(
                markers, folder.parent
            ):  # so what went wrong says nothing of the video
                fault = None
                await self._staging.require()
        except InfrastructureFault as away:
            await self._change(partial(requeue, reason=str(away), until=None))
            await self._staging.until_back()
            return None
        await self._change(partial(record_stop, fault=fault))
        ended = await self._database.read(lambda db: downloads.get(db, self._download.id))
        if ended is None or ended.state is not VideoDownloadState.QUEUED:  # a bad video is done with, too
            motion.note()
        return fault

    async def _run(self, markers: Markers) -> Fault | None:
        fault = None
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._stop_when_unwanted, nursery.cancel_scope)
            nursery.start_soon(self._stop_when_nearly_full, nursery.cancel_scope)
            nursery.start_soon(self._keep_recording)
            try:
                with markers.guarding():
                    await self._fetch()
            except Fault as error:
                log.warning("%s", fault := error)
            finally:
                self._live_status.show_video(self._download.id, None)
                nursery.cancel_scope.cancel()
        return fault

    async def _fetch(self) -> None:
        download, folder = self._download, self._staging.folder(self._download)
        if not await self._has_room(download):
            return
        with files.os_errors_as_faults(f"write to {folder}"):
            await trio.to_thread.run_sync(durable.make_folders, folder, abandon_on_cancel=True)
            file = await self._runner.download(
                download.video_id, download.profile, folder, self._approve, self._show
            )
            if file:
                size = await trio.to_thread.run_sync(os.path.getsize, file)
                await self._change(partial(mark_fetched, staged=str(file), size=size))

    async def _approve(self, details: VideoMetadata) -> bool:
        def record(tx: Transaction) -> YouTubeDownload | None:
            was = videos.get(tx.db, self._download.video_id)
            assert was is not None
            video = metadata.record_video(tx, was, details)  # a filter may drop the download here
            if (download := self._running(tx)) and video.obstacle:
                record_obstacle(tx, download, video, details.starts_at)
            elif download:
                downloads.save(tx, replace(download, total_bytes=details.size or download.total_bytes))
            return self._running(tx)

        download = await self._database.write(record)
        return download is not None and await self._has_room(download)

    async def _has_room(self, download: YouTubeDownload) -> bool:
        admission, device = await self._staging.admit(download)
        if isinstance(admission, Admit):
            await self._change(lambda tx, row: downloads.save(tx, replace(row, device=device)))
        else:
            await self._change(partial(record_no_space, admission=admission))
        return isinstance(admission, Admit)

    def _show(self, progress: VideoProgress) -> None:
        if progress.done > self._furthest:
            self._furthest = progress.done
            motion.note()
        self._progress = progress
        self._live_status.show_video(self._download.id, progress)

    async def _stop_when_unwanted(self, scope: trio.CancelScope) -> None:
        download_id = self._download.id
        with self._database.watching(*downloads.TABLES) as wakeup:
            while await self._database.read(lambda db: downloads.may_continue(db, download_id)):
                await wakeup.wait()
        scope.cancel()

    async def _stop_when_nearly_full(self, scope: trio.CancelScope) -> None:
        """The next start then says how much room is missing."""
        await self._staging.until_nearly_full()
        scope.cancel()

    async def _keep_recording(self) -> None:
        while True:
            before = self._progress
            await trio.sleep(_RECORD_INTERVAL)
            if before and before is self._progress and before.speed:  # a stall reports nothing
                self._show(replace(before, speed=0))
            await self._change(downloads.save)

    async def _change(self, work: Callable[[Transaction, YouTubeDownload], None]) -> None:
        """Only while it is fetching: a person may have cancelled it. The row comes with its progress."""

        def commit(tx: Transaction) -> None:
            if download := self._running(tx):
                work(tx, _with_progress(download, self._progress))

        await self._database.write(commit)

    def _running(self, tx: Transaction) -> YouTubeDownload | None:
        download = downloads.get(tx.db, self._download.id)
        return download if download and download.state is VideoDownloadState.FETCHING else None


def _with_progress(download: YouTubeDownload, progress: VideoProgress | None) -> YouTubeDownload:
    if not progress:
        return download
    total = max(progress.total or download.total_bytes, progress.done)
    return replace(download, total_bytes=total, fetched_bytes=progress.done)


class VideoDownloader(Actor[CookiesChanged]):
    lane = Lane("youtube-downloads", accepts=(CookiesChanged,))

    def __init__(
        self, database: Database, runner: YtDlpRunner, staging: VideoStaging, live_status: LiveStatus
    ) -> None:
        super().__init__(database)
        self._runner, self._staging, self._live_status = runner, staging, live_status
        self._rate_limits = 0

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
        await self.database.write(_requeue_interrupted)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._staging.keep_clean)
            while True:
                await self._transfer(await self._next())
                self._staging.release()

    async def _next(self) -> YouTubeDownload:
        database = self.database
        with database.watching(*downloads.TABLES) as wakeup:
            while True:
                await wait_for_cooldown(database)
                async with self._staging.turn:
                    download, due = await database.write(_start_next)
                    self._staging.in_use = download.id if download else None
                if download:
                    return download
                wait = (
                    float("inf") if due is None else min(due - database.clock(), actor.MAINTENANCE_INTERVAL)
                )
                await wakeup.wait(wait)

    async def _transfer(self, download: YouTubeDownload) -> None:
        logs.job.set(download.id)
        log.info("Fetching the video %s", download.video_id)
        try:
            fault = await VideoTransfer(
                self.database, self._runner, self._staging, self._live_status, download
            ).run()
        except Exception as error:  # or this one download would crash the lane at every start
            log.exception("The download crashed")
            await self.database.write(partial(_fail_crashed, download.id, logs.describe(error)))
            return
        await self._count(fault if isinstance(fault, YouTubeError) else None)

    async def _count(self, refusal: YouTubeError | None) -> None:
        is_limited = refusal is not None and refusal.obstacle is Obstacle.RATE_LIMIT
        self._rate_limits = self._rate_limits + 1 if is_limited else 0
        if refusal and self._rate_limits >= decisions.RATE_LIMITS_IN_A_ROW:
            await self.database.write(lambda tx: start_rate_limit_cooldown(tx, refusal))


def _start_next(tx: Transaction) -> tuple[YouTubeDownload | None, float | None]:
    if download := downloads.next_to_fetch(tx.db, tx.now):
        downloads.save(
            tx, download := replace(download, state=VideoDownloadState.FETCHING, reason=None, retry_at=None)
        )
        return download, None
    return None, downloads.next_due(tx.db, tx.now)


def _requeue_interrupted(tx: Transaction) -> None:
    for download in downloads.in_state(tx.db, VideoDownloadState.FETCHING):
        requeue(tx, download, None, None)


def _fail_crashed(download_id: str, error: str, tx: Transaction) -> None:
    if (download := downloads.get(tx.db, download_id)) and download.state is VideoDownloadState.FETCHING:
        mark_failed(tx, download, f"Its download crashed ({error}).")
