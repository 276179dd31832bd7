"""A download's places in the work and the finished folder.

Choosing the next transfer: the first in line for which there is room.

Runs one transfer at a time. A transfer is a row that is resumed, not a message that is held.
"""

import itertools
import logging
import os
import secrets
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import assert_never

import apsw
import trio
from msgspec.structs import replace

from nooklet.actors import disk_space
from nooklet.actors.configuration import Configuration
from nooklet.actors.disk_space import DiskGauge
from nooklet.actors.drive_monitor import DRIVE_RECHECK_INTERVAL
from nooklet.actors.live_status import LiveProgress, LiveStatus, QueueHold, Speedometer
from nooklet.actors.messages import FinalizeDownload, MoveStaging
from nooklet.actors.pool.client import PoolClient, TrafficMeter
from nooklet.actors.pool.protocol import (
    Fetched,
    FetchOrder,
    JobOutcome,
    JobRejected,
    JobReport,
    Postponed,
    Probed,
    SelectionWidened,
    SetAllowances,
    Stopped,
)
from nooklet.actors.queue import commands, lifecycle, outcomes
from nooklet.actors.queue.lifecycle import has_old_work_folder
from nooklet.releases.capacity import Admit, BlockedByDisk, DiskSpace, TooLarge, WaitForSpace
from nooklet.runtime import logs
from nooklet.runtime import progress as motion
from nooklet.runtime.actor import MAINTENANCE_INTERVAL
from nooklet.runtime.clock import MINUTE, Clock
from nooklet.runtime.database import Database, Transaction
from nooklet.runtime.faults import Cause, Fault, InfrastructureFault
from nooklet.runtime.link import LinkBroken
from nooklet.runtime.markers import Markers
from nooklet.settings import NO_SERVER, Settings
from nooklet.store import downloads
from nooklet.store.connection import Store
from nooklet.store.downloads import Download, DownloadState, SpaceShortage
from nooklet.usenet.filenames import safe_name
from nooklet.usenet.transfer.progress import TransferProgress


def unused_finished_folder(db: apsw.Connection, download: Download, settings: Settings) -> str:
    """One that no file and no other download has, and that neither holds nor lies in another's. It blocks."""
    root = settings.finished_dir
    parent = root / safe_name(download.category) if download.category else root
    if downloads.folder_is_reserved(db, str(parent)):
        parent = root
    categories = {root / safe_name(category) for category in settings.preferences.categories}
    folders = (parent / safe_name(download.name + (f".{n}" if n > 1 else "")) for n in itertools.count(1))
    return next(
        str(folder)
        for folder in folders
        if not (
            folder in categories or os.path.lexists(folder) or downloads.folder_is_reserved(db, str(folder))
        )
    )


SPACE_RECHECK_INTERVAL = MINUTE
_SETTLING = 3.0  # an ended download's data goes a moment after its row says so


class Scheduler:
    def __init__(self, database: Database, configuration: Configuration, drives: DiskGauge) -> None:
        self._database, self._configuration, self._drives = database, configuration, drives
        self._scene: object = None
        self._changed_at = 0.0

    async def start_next(self) -> Download | None:
        """Those that it passes over get their reason, and a time to be looked at again.

        Raises InfrastructureFault while the drive of the work or the finished folder is away.
        """
        await self._notice_changes(self._configuration.current)
        if not await self._database.read(lambda db: downloads.next_to_fetch(db, self._database.clock())):
            return None
        settings = self._configuration.current
        await self._configuration.markers.require(settings.finished_dir, settings.work_dir)
        disks = await self._drives.look(settings.work_dir, settings.finished_dir)
        return await self._database.write(partial(self._start_one, settings, disks))

    async def _notice_changes(self, settings: Settings) -> None:
        scene = (
            await self._database.read(disk_space.space_holders),
            settings.work_dir,
            settings.finished_dir,
        )
        if scene != self._scene:
            await self._database.write(downloads.recheck_disk_space)
            self._scene, self._changed_at = scene, self._database.clock()

    def _start_one(
        self, settings: Settings, disks: list[DiskSpace] | BlockedByDisk, tx: Transaction
    ) -> Download | None:
        again_at = tx.now + (
            _SETTLING if 0 <= tx.now - self._changed_at < _SETTLING else SPACE_RECHECK_INTERVAL
        )
        while download := downloads.next_to_fetch(tx.db, tx.now):
            if has_old_work_folder(download, settings):
                tx.send(MoveStaging(download.id), key=download.id)
                reason = "Its data is moving to the new work folder."
                downloads.save(
                    tx,
                    replace(
                        lifecycle.end_wait(download), reason=reason, retry_at=tx.now + SPACE_RECHECK_INTERVAL
                    ),
                )
                continue
            match (
                verdict := disks
                if isinstance(disks, BlockedByDisk)
                else disk_space.admit(tx.db, download, disks)
            ):
                case Admit():
                    return _start(tx, download, settings.work_dir)
                case TooLarge(reason) if download.request_id:  # which moves on to a smaller release
                    outcomes.fail(tx, download, Cause.CONTENT, reason)
                case TooLarge(reason):
                    outcomes.fail(tx, download, Cause.CONFIGURATION, reason, keep_data=True)
                case WaitForSpace(reason):
                    _pass_over(tx, download, SpaceShortage.IN_USE, reason, again_at)
                case BlockedByDisk(reason):
                    _pass_over(tx, download, SpaceShortage.BLOCKED, reason, again_at)
                case _:
                    assert_never(verdict)
        return None


def _start(tx: Transaction, download: Download, work: Path) -> Download:
    for passed in downloads.current(tx.db):  # it has had to wait, so this one is the current one now
        if passed.keeps_turn:
            downloads.save(tx, replace(passed, keeps_turn=False))
    # A fresh name each time, so that an old folder can be cleared while a retry fills a new one.
    staging = download.staging or str(work / f"{download.id}-{secrets.token_hex(2)}")
    downloads.save(tx, started := lifecycle.transition(download, DownloadState.FETCHING, staging=staging))
    return started


def _pass_over(
    tx: Transaction, download: Download, shortage: SpaceShortage, reason: str, again_at: float
) -> None:
    downloads.save(
        tx, replace(download, shortage=shortage, cause=Cause.INFRASTRUCTURE, reason=reason, retry_at=again_at)
    )


SAVE_INTERVAL = 2.0  # the journal has the exact progress; the row has enough to show
_TABLES = ("downloads", "queue_pauses", "preferences", "servers", "folder_markers")
_LONGEST_BACKOFF = 5 * MINUTE
_NO_SERVER = Postponed(Cause.CONFIGURATION, NO_SERVER, 10 * MINUTE, affects_all=True)

log = logging.getLogger(__name__)


class UsenetTransfer:
    """One stint of one download in the pool."""

    def __init__(self, download: Download, live_status: LiveStatus, clock: Clock, markers: Markers) -> None:
        assert download.staging is not None
        self.download, self.work_folder, self.markers = download, Path(download.staging).parent, markers
        self.stop, self.over = trio.Event(), trio.Event()
        self.progress, self.route = TransferProgress(), download.route
        self.meter = TrafficMeter()
        self._live_status, self._clock, self._speedometer = live_status, clock, Speedometer()
        self._saved_at = trio.current_time()
        self._furthest = download.fetched_bytes  # a retry that only gets back to here is no progress

    def note(self, report: JobReport) -> None:
        if report.progress.done_bytes > self._furthest or isinstance(report.outcome, Fetched | JobRejected):
            self._furthest = report.progress.done_bytes
            motion.note()
        self.route = report.route or self.route
        self.meter.received = report.received
        if report.progress.wanted_bytes:
            self.progress, speed = report.progress, self._speedometer.read(sum(report.received.values()))
            self._live_status.note_speed(self._clock(), self.download.user_id, speed)
            self._live_status.show(self.download.id, LiveProgress(report.progress, speed))

    def save(self) -> Callable[[Transaction], Download | None]:
        """A transaction that records the progress so far."""
        now, progress, route = trio.current_time(), self.progress, self.route
        seconds, self._saved_at = now - self._saved_at, now

        def commit(tx: Transaction) -> Download | None:
            self.meter.save(tx)
            if download := downloads.get(tx.db, self.download.id):
                download = replace(lifecycle.with_progress(download, progress, seconds), route=route)
                downloads.save(tx, download)
            return download

        return commit


class UsenetDownloader:
    def __init__(
        self,
        store: Store,
        configuration: Configuration,
        pool: PoolClient,
        live_status: LiveStatus,
        drives: DiskGauge,
    ) -> None:
        self._drives, self._turns = drives, Scheduler(store.database, configuration, drives)
        self._database, self._vault = store.database, store.vault
        self._configuration, self._pool, self._live_status = configuration, pool, live_status
        self._current: UsenetTransfer | None = None
        self._holds_in_a_row = 0
        self._held_under: Settings | None = None
        self._servers_seen: object = None

    @property
    def _settings(self) -> Settings:
        return self._configuration.current

    async def wait_until_stopped(self, download_id: str) -> None:
        """Returns once the pool no longer writes for a download that is no longer wanted."""
        if (run := self._current) and run.download.id == download_id:
            await run.over.wait()

    async def run(self) -> None:
        await self._database.write(self._recover_interrupted)
        with self._database.watching(*_TABLES) as wakeup, self._live_status.watching(wakeup):
            while True:
                await self._pool.ready()
                await self._notice_servers()
                await self._resume_parked()
                if not self._hold() and (download := await self._start_next()):
                    await self._transfer(download)
                    continue
                hold = self._live_status.hold
                due = hold.until if hold else await self._database.read(downloads.next_retry)
                wait = MAINTENANCE_INTERVAL if due is None else due - self._database.clock()
                await wakeup.wait(min(wait, MAINTENANCE_INTERVAL))

    async def _notice_servers(self) -> None:
        """Downloads that stepped aside get their turn again when a server is back, or was changed."""
        if (servers := (self._settings.servers, self._pool.outages.recoveries)) != self._servers_seen:
            self._servers_seen = servers
            self._live_status.set_hold(None)
            await self._database.write(downloads.end_waits_for_servers)

    async def _start_next(self) -> Download | None:
        try:
            return await self._turns.start_next()
        except InfrastructureFault as fault:
            self._held_under, now = self._settings, self._database.clock()
            self._live_status.set_hold(
                QueueHold(fault.cause, str(fault), now + DRIVE_RECHECK_INTERVAL, since=now)
            )
            return None

    async def _resume_parked(self) -> None:
        if await self._database.read(downloads.parked):
            always = self._settings.preferences.park_interrupted
            await self._database.write(lambda tx: outcomes.resume_parked(tx, always_park=always))

    def _hold(self) -> QueueHold | None:
        """A hold ends with its time, or when a setting changes: that may have been the cure."""
        hold = self._live_status.hold
        if hold and (hold.is_over(self._database.clock()) or self._settings != self._held_under):
            self._live_status.set_hold(None)
        return self._live_status.hold

    def _recover_interrupted(self, tx: Transaction) -> None:
        for download in downloads.in_state(tx.db, DownloadState.FETCHING):
            downloads.save(tx, self._interrupt(download))
        commands.preempt(tx)

    def _interrupt(self, download: Download) -> Download:
        return lifecycle.interrupt(download, always_park=self._settings.preferences.park_interrupted)

    async def _transfer(self, download: Download) -> None:
        self._current = run = UsenetTransfer(
            download, self._live_status, self._database.clock, self._settings.markers
        )
        self._held_under = self._settings
        job = logs.job.set(download.id)
        log.info("Fetching %s", download.name)
        outcome: JobOutcome | None = Stopped()  # what a clean shutdown leaves it with
        try:
            outcome = await self._fetch(run)
        except Exception:
            outcome = None
            raise
        finally:
            run.over.set()
            with trio.CancelScope(shield=True):
                await self._conclude(run, outcome)
            self._live_status.clear(download.id)
            logs.job.reset(job)

    async def _fetch(self, run: UsenetTransfer) -> JobOutcome | None:
        """None if the pool died."""
        download = run.download
        if not self._settings.servers:
            return _NO_SERVER
        try:
            nzb = await self._database.read(lambda db: downloads.compressed_nzb(db, self._vault, download.id))
            passwords = await self._database.read(
                lambda db: downloads.passwords(db, self._vault, download.id)
            )
        except Fault as fault:
            return Postponed(fault.cause, str(fault), 10 * MINUTE, affects_all=False)
        assert download.staging is not None
        servers, allowances = list(self._settings.servers), await self._allowances(run)
        videos = list(download.videos_to_fetch)
        order = FetchOrder(
            download.id,
            nzb,
            download.staging,
            servers,
            download.name,
            passwords,
            allowances,
            videos,
            markers=run.markers,
        )
        outcome = None
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._keep_saving, run, order)
            nursery.start_soon(self._stop_before_full, run)
            nursery.start_soon(self._stop_when_drive_leaves, run)
            nursery.start_soon(self._follow_changes, run, order)
            try:
                outcome = await self._pool.run_job(order, run.stop, run.note)
            except LinkBroken as error:
                log.warning("The transfer was cut off: %s", error)
            nursery.cancel_scope.cancel()
        # Whatever went wrong then is not the release's fault. Back in the queue, it waits for the drive.
        return Stopped() if await disk_space.is_drive_gone(run.markers, run.work_folder) else outcome

    async def _keep_saving(self, run: UsenetTransfer, order: FetchOrder) -> None:
        allowed = order.allowances
        # The first save comes early, so that a short life between two crashes still counts as progress.
        for delay in itertools.chain((0.5, 0.5, 1.0), itertools.repeat(SAVE_INTERVAL)):
            await trio.sleep(delay)
            await self._database.write(run.save())
            if (allowances := await self._allowances(run)) != allowed:  # a reset, or a new month
                await self._pool.send(SetAllowances(order.job_id, allowed := allowances))

    async def _allowances(self, run: UsenetTransfer) -> dict[str, int]:
        settings, now = self._settings, self._database.clock()
        return await self._database.read(lambda db: run.meter.allowances(db, settings, now))

    async def _stop_before_full(self, run: UsenetTransfer) -> None:
        """Back in the queue, it learns how much room it lacks."""
        await self._drives.until_nearly_full(run.work_folder)
        run.stop.set()

    async def _stop_when_drive_leaves(self, run: UsenetTransfer) -> None:
        await disk_space.until_drive_gone(run.markers, run.work_folder)
        run.stop.set()

    async def _follow_changes(self, run: UsenetTransfer, order: FetchOrder) -> None:
        """Stop once the row is no longer ours to fetch, or to start again with other servers or folders."""
        with self._database.watching(*_TABLES) as wakeup:
            while True:
                await self._pool.limit_speed(self._settings.preferences.speed_limit)
                row = await self._database.read(lambda db: downloads.get(db, run.download.id))
                wanted = (
                    row
                    and row.state is DownloadState.FETCHING
                    and not has_old_work_folder(row, self._settings)
                )
                if not wanted or list(self._settings.servers) != order.servers:
                    return run.stop.set()
                await wakeup.wait()

    async def _conclude(self, run: UsenetTransfer, outcome: JobOutcome | None) -> None:
        if run.progress.articles_done > run.download.articles_done:
            self._holds_in_a_row = 0
        wait = self._back_off(outcome) if isinstance(outcome, Postponed) else 0.0
        folder = await self._free_folder(run.download) if isinstance(outcome, Fetched) else None
        save = run.save()

        def commit(tx: Transaction) -> None:
            download = save(tx)
            if not download or download.state is not DownloadState.FETCHING:
                return  # a person has stepped in
            if outcome is None:
                downloads.save(tx, self._interrupt(download))
            else:
                _apply(tx, download, outcome, folder, wait)

        await self._database.write(commit)

    def _back_off(self, postponed: Postponed) -> float:
        """Returns how long to wait, which doubles while nothing gets through."""
        wait = max(postponed.seconds, min(postponed.seconds * 2.0**self._holds_in_a_row, _LONGEST_BACKOFF))
        self._holds_in_a_row = min(self._holds_in_a_row + 1, 10)
        log.warning("%s The next try is in %.0f s.", postponed.reason, wait)
        if postponed.affects_all:
            now = self._database.clock()
            self._live_status.set_hold(QueueHold(postponed.cause, postponed.reason, now + wait, since=now))
        return wait

    async def _free_folder(self, download: Download) -> str:
        settings = self._settings
        return await self._database.read(lambda db: unused_finished_folder(db, download, settings))


def _apply(tx: Transaction, download: Download, outcome: JobOutcome, folder: str | None, wait: float) -> None:
    match outcome:
        case Fetched(damaged):
            state = DownloadState.REPAIRING if damaged else DownloadState.EXTRACTING
            downloads.save(tx, lifecycle.transition(download, state, folder=folder))
            tx.send(FinalizeDownload(download.id), key=download.id)
        case JobRejected(reason, keep_data, is_wrong_content):
            outcomes.fail(
                tx, download, Cause.CONTENT, reason, keep_data=keep_data, is_wrong_content=is_wrong_content
            )
        case Postponed(cause, reason, _, affects_all):
            retry_at = None if affects_all else tx.now + wait
            downloads.save(
                tx,
                lifecycle.transition(
                    download, DownloadState.QUEUED, cause=cause, reason=reason, retry_at=retry_at
                ),
            )
        case SelectionWidened(reason):  # back in line, it meets the capacity rule with its new size
            downloads.save(
                tx, lifecycle.transition(download, DownloadState.QUEUED, whole_reason=reason, route=None)
            )
        case Stopped() | Probed():
            downloads.save(tx, lifecycle.transition(download, DownloadState.QUEUED, keeps_turn=True))
        case _:
            assert_never(outcome)
