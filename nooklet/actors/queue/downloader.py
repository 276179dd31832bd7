"""Runs the Usenet queue: chooses the next download, has the pool fetch it, and records how that went.

That includes its traffic, which counts against the servers' quotas. The loop and the supervision that
YouTube's queue shares are in `actors/transfers.py`.
"""

import itertools
import logging
import os
import secrets
from collections import deque
from collections.abc import Callable, Mapping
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
from nooklet.actors.live_status import LiveProgress, LiveStatus, QueueHold
from nooklet.actors.messages import FinalizeDownload, MoveStaging
from nooklet.actors.pool.client import PoolClient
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
from nooklet.actors.queue import commands, lifecycle
from nooklet.actors.queue.lifecycle import has_old_work_folder
from nooklet.actors.transfers import DriveLost, Transfer, TransferQueue
from nooklet.releases.capacity import Admit, BlockedByDisk, DiskSpace, TooLarge, WaitForSpace
from nooklet.runtime import progress
from nooklet.runtime.actor import MAINTENANCE_INTERVAL
from nooklet.runtime.backoff import Backoff
from nooklet.runtime.clock import MINUTE
from nooklet.runtime.database import Transaction
from nooklet.runtime.faults import Cause, Fault, InfrastructureFault
from nooklet.runtime.link import LinkBroken
from nooklet.settings import NO_SERVER, Settings
from nooklet.store import downloads, quotas
from nooklet.store.connection import Store
from nooklet.store.downloads import Download, DownloadState, SpaceShortage
from nooklet.usenet.filenames import safe_name
from nooklet.usenet.manifest import TransferProgress
from nooklet.usenet.servers import Server

SPACE_RECHECK_INTERVAL = MINUTE
_SETTLING = 3.0  # an ended download's data goes a moment after its row says so
_SPEED_WINDOW = 12  # reports, which makes about three seconds
_MAX_BACKOFF = 5 * MINUTE
_NO_SERVER = Postponed(Cause.CONFIGURATION, NO_SERVER, 10 * MINUTE, affects_all=True)

log = logging.getLogger(__name__)


class UsenetDownloader(TransferQueue):
    """Runs the Usenet queue, and holds it after a fault that every download would meet."""

    # A YouTube download that ends may free the space that one of these waits for.
    tables = ("downloads", "queue_pauses", "preferences", "servers", "folder_markers", "youtube_downloads")

    def __init__(
        self, store: Store, configuration: Configuration, pool: PoolClient, live_status: LiveStatus
    ) -> None:
        super().__init__(store.database, live_status, DiskGauge())
        self.vault, self.configuration, self.pool = store.vault, configuration, pool
        self.hold: QueueHold | None = None
        self.failures_in_a_row = 0  # postponed transfers since an article last arrived
        self.fetching: dict[str, trio.Event] = {}  # by download id; set once the pool has let go
        self._settings_last_tried: Settings | None = None
        self._servers_seen: object = None
        self._space_seen: object = None
        self._space_changed_at = 0.0

    def end_hold(self) -> None:
        """Look for a download to start now, also if there was no hold."""
        self._set_hold(None)
        self._wakeup.wake()

    async def wait_until_stopped(self, download_id: str) -> None:
        """Wait until the pool no longer writes for a download that is no longer wanted."""
        if stopped := self.fetching.get(download_id):
            await stopped.wait()

    def requeue_interrupted(self, tx: Transaction) -> None:
        for download in downloads.in_state(tx.db, DownloadState.FETCHING):
            self.interrupt(tx, download)
        commands.preempt(tx)

    def interrupt(self, tx: Transaction, download: Download) -> None:
        always_park = self.configuration.current.preferences.park_interrupted
        downloads.save(tx, lifecycle.interrupt(download, always_park=always_park))

    async def check_hold(self) -> QueueHold | None:
        """Return the hold. It ends with its time, or when a setting changes, since that may be the fix."""
        await self.pool.ready()
        await self._end_waits_for_servers()
        await self._resume_parked()
        has_changed = self.configuration.current != self._settings_last_tried
        if self.hold and (has_changed or self.hold.is_over(self.database.clock())):
            self._set_hold(None)
        return self.hold

    async def start_next(self) -> Transfer | float:
        try:
            download = await self._start_first_that_fits()
        except InfrastructureFault as fault:
            self._settings_last_tried = self.configuration.current
            self._hold_for(DRIVE_RECHECK_INTERVAL, fault.cause, str(fault))
            return self.database.clock()
        if download:
            self._settings_last_tried = self.configuration.current
            return UsenetTransfer(self, download)
        due = await self.database.read(downloads.next_retry)
        return self.database.clock() + MAINTENANCE_INTERVAL if due is None else due

    def back_off(self, postponed: Postponed) -> float:
        """Return how long a postponed download waits, and hold the queue if the fault affects them all.

        The wait doubles for as long as no article gets through.
        """
        backoff = Backoff.exponential(postponed.seconds, max(postponed.seconds, _MAX_BACKOFF))
        wait = backoff.delay(self.failures_in_a_row)
        self.failures_in_a_row += 1
        log.warning("%s The next try is in %.0f s.", postponed.reason, wait)
        if postponed.affects_all:
            self._hold_for(wait, postponed.cause, postponed.reason)
        return wait

    def _hold_for(self, seconds: float, cause: Cause, reason: str) -> None:
        now = self.database.clock()
        self._set_hold(QueueHold(cause, reason, now + seconds, since=now))

    def _set_hold(self, hold: QueueHold | None) -> None:
        self.hold = hold
        self.live_status.show_hold(hold)

    async def _end_waits_for_servers(self) -> None:
        """End the postponed downloads' waits when a server is back, or was changed."""
        servers = (self.configuration.current.servers, self.pool.outages.recoveries)
        if servers != self._servers_seen:
            self._servers_seen = servers
            self._set_hold(None)
            await self.database.write(downloads.end_waits_for_servers)

    async def _resume_parked(self) -> None:
        if await self.database.read(downloads.parked):
            always = self.configuration.current.preferences.park_interrupted
            await self.database.write(lambda tx: lifecycle.resume_parked(tx, always_park=always))

    async def _start_first_that_fits(self) -> Download | None:
        """Mark the first download for which there is disk space as fetching.

        Those that it skips get a reason, and a time to recheck. Raises InfrastructureFault while the drive of
        the work or the finished folder is away.
        """
        await self._end_waits_for_space(self.configuration.current)
        if not await self.database.read(lambda db: downloads.next_to_fetch(db, self.database.clock())):
            return None
        settings = self.configuration.current
        await self.configuration.markers.require(settings.finished_dir, settings.work_dir)
        disks = await self.gauge.try_measure(settings.work_dir, settings.finished_dir)
        return await self.database.write(partial(self._start_one, settings, disks))

    async def _end_waits_for_space(self, settings: Settings) -> None:
        """End the waits for space if a download may have freed some, or a folder has changed."""
        holders = await self.database.read(disk_space.space_holders)
        conditions = (holders, settings.work_dir, settings.finished_dir)
        if conditions != self._space_seen:
            await self.database.write(downloads.recheck_disk_space)
            self._space_seen, self._space_changed_at = conditions, self.database.clock()

    def _start_one(
        self, settings: Settings, disks: list[DiskSpace] | BlockedByDisk, tx: Transaction
    ) -> Download | None:
        is_settling = 0 <= tx.now - self._space_changed_at < _SETTLING
        recheck_at = tx.now + (_SETTLING if is_settling else SPACE_RECHECK_INTERVAL)
        while download := downloads.next_to_fetch(tx.db, tx.now):
            if has_old_work_folder(download, settings):
                tx.send(MoveStaging(download.id), key=download.id)
                reason = "Its data is moving to the new work folder."
                retry_at = tx.now + SPACE_RECHECK_INTERVAL
                downloads.save(tx, replace(lifecycle.end_wait(download), reason=reason, retry_at=retry_at))
                continue
            verdict = disks if isinstance(disks, BlockedByDisk) else disk_space.admit(tx.db, download, disks)
            match verdict:
                case Admit():
                    return _start(tx, download, settings.work_dir)
                case TooLarge(reason) if download.request_id:  # the request moves on to a smaller release
                    lifecycle.fail(tx, download, Cause.CONTENT, reason)
                case TooLarge(reason):
                    lifecycle.fail(tx, download, Cause.CONFIGURATION, reason, keep_data=True)
                case WaitForSpace(reason) | BlockedByDisk(reason):
                    is_in_use = isinstance(verdict, WaitForSpace)
                    shortage = SpaceShortage.IN_USE if is_in_use else SpaceShortage.BLOCKED
                    waiting = replace(download, cause=Cause.INFRASTRUCTURE, reason=reason, shortage=shortage)
                    downloads.save(tx, replace(waiting, retry_at=recheck_at))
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


class UsenetTransfer(Transfer):
    """One run of one Usenet download, as a job in the pool."""

    # The journal has the exact progress, and the row only enough to show. The first saves come early, so
    # that a short life between two crashes still counts as progress.
    save_delays = (0.5, 0.5, 1.0, 2.0)
    space_check_interval = 0.1
    drive_check_interval = 1.0

    def __init__(self, queue: UsenetDownloader, download: Download) -> None:
        super().__init__(queue, download.id, download.name, download.fetched_bytes)
        self._queue, self._download, self._stop = queue, download, trio.Event()
        self._progress, self._route = TransferProgress(), download.route
        self._meter, self._speedometer, self._saved_at = TrafficMeter(), _Speedometer(), trio.current_time()
        self._servers: list[Server] = []  # as the pool was last told them
        self._allowances: dict[str, int] = {}  # likewise

    @property
    def _settings(self) -> Settings:
        return self._queue.configuration.current

    async def perform(self) -> None:
        self._queue.fetching[self._id] = trio.Event()
        outcome: JobOutcome | None = Stopped()  # what a clean shutdown leaves it with
        try:
            outcome = await self._fetch()
        except DriveLost:
            pass  # back in the queue, it waits for the drive
        except Exception:
            outcome = None
            raise
        finally:
            self._queue.fetching.pop(self._id).set()
            with trio.CancelScope(shield=True):
                await self._record(outcome)
            self._live_status.clear(self._id)

    async def is_wanted(self) -> bool:
        """Pass on the speed limit, and check the row. New servers or folders stop it, to start afresh."""
        await self._queue.pool.limit_speed(self._settings.preferences.speed_limit)
        row = await self._database.read(lambda db: downloads.get(db, self._id))
        if not row or row.state is not DownloadState.FETCHING:
            return False
        return not has_old_work_folder(row, self._settings) and list(self._settings.servers) == self._servers

    async def save_progress(self) -> None:
        await self._database.write(self._progress_writer())
        if (allowances := await self._read_allowances()) != self._allowances:  # a reset, or a new month
            self._allowances = allowances
            await self._queue.pool.send(SetAllowances(self._id, allowances))

    def stop(self) -> None:
        self._stop.set()

    def on_report(self, report: JobReport) -> None:
        self.note_bytes(report.progress.done_bytes)
        if isinstance(report.outcome, Fetched | JobRejected):
            progress.note()
        self._route, self._meter.received = report.route or self._route, report.received
        if report.progress.wanted_bytes:
            self._progress, speed = report.progress, self._speedometer.read(sum(report.received.values()))
            self._live_status.note_speed(self._database.clock(), self._download.user_id, speed)
            self._live_status.show(self._id, LiveProgress(report.progress, speed))

    async def _fetch(self) -> JobOutcome | None:
        """Run the job in the pool. Returns None if the pool died."""
        download, vault, markers = self._download, self._queue.vault, self._settings.markers
        if not self._settings.servers:
            return _NO_SERVER
        try:
            nzb = await self._database.read(lambda db: downloads.compressed_nzb(db, vault, download.id))
            passwords = await self._database.read(lambda db: downloads.passwords(db, vault, download.id))
        except Fault as fault:
            return Postponed(fault.cause, str(fault), 10 * MINUTE, affects_all=False)
        assert download.staging is not None
        self._servers, self._allowances = list(self._settings.servers), await self._read_allowances()
        order = FetchOrder(
            download.id,
            nzb,
            download.staging,
            self._servers,
            download.name,
            passwords,
            self._allowances,
            list(download.videos_to_fetch),
            markers=markers,
        )
        outcome = None
        async with self.supervised(Path(download.staging).parent, markers):
            try:
                outcome = await self._queue.pool.run_job(order, self._stop, self.on_report)
            except LinkBroken as error:
                log.warning("The transfer was cut off: %s", error)
        return outcome

    async def _read_allowances(self) -> dict[str, int]:
        settings, now = self._settings, self._database.clock()
        return await self._database.read(lambda db: self._meter.allowances(db, settings, now))

    def _progress_writer(self) -> Callable[[Transaction], Download | None]:
        """Return a transaction that saves the progress as it is now, and returns the row."""
        now, so_far, route = trio.current_time(), self._progress, self._route
        seconds, self._saved_at = now - self._saved_at, now

        def commit(tx: Transaction) -> Download | None:
            self._meter.save(tx)
            if download := downloads.get(tx.db, self._id):
                download = replace(lifecycle.with_progress(download, so_far, seconds), route=route)
                downloads.save(tx, download)
            return download

        return commit

    async def _record(self, outcome: JobOutcome | None) -> None:
        """Save the last progress and the outcome. None counts as an interruption."""
        if self._progress.articles_done > self._download.articles_done:
            self._queue.failures_in_a_row = 0
        wait = self._queue.back_off(outcome) if isinstance(outcome, Postponed) else 0.0
        find_folder = partial(unused_finished_folder, download=self._download, settings=self._settings)
        folder = await self._database.read(find_folder) if isinstance(outcome, Fetched) else None
        save = self._progress_writer()

        def commit(tx: Transaction) -> None:
            download = save(tx)
            if not download or download.state is not DownloadState.FETCHING:
                return  # a person has paused or removed it
            if outcome is None:
                self._queue.interrupt(tx, download)
            else:
                _apply(tx, download, outcome, folder, wait)

        await self._database.write(commit)


def _apply(tx: Transaction, download: Download, outcome: JobOutcome, folder: str | None, wait: float) -> None:
    """Move a fetching download to the state that its transfer's outcome calls for."""
    requeue = partial(lifecycle.move_to, tx, download, DownloadState.QUEUED)
    match outcome:
        case Fetched(damaged):
            state = DownloadState.REPAIRING if damaged else DownloadState.EXTRACTING
            lifecycle.move_to(tx, download, state, folder=folder)
            tx.send(FinalizeDownload(download.id), key=download.id)
        case JobRejected(reason, keep_data, wrong):
            lifecycle.fail(tx, download, Cause.CONTENT, reason, keep_data=keep_data, is_wrong_content=wrong)
        case Postponed(cause, reason, _, affects_all):
            requeue(cause=cause, reason=reason, retry_at=None if affects_all else tx.now + wait)
        case SelectionWidened(reason):  # back in the queue, it meets the capacity rule with its new size
            requeue(whole_reason=reason, route=None)
        case Stopped() | Probed():
            requeue(keeps_turn=True)
        case _:
            assert_never(outcome)


def unused_finished_folder(db: apsw.Connection, download: Download, settings: Settings) -> str:
    """Choose a download's folder inside the finished folder. Blocking.

    No file and no other download has that path, and it neither holds nor lies in another download's folder.
    """
    root = settings.finished_dir
    parent = root / safe_name(download.category) if download.category else root
    if downloads.folder_is_reserved(db, str(parent)):
        parent = root
    categories = {root / safe_name(category) for category in settings.preferences.categories}
    folders = (parent / safe_name(download.name + (f".{n}" if n > 1 else "")) for n in itertools.count(1))
    unused = (str(each) for each in folders if each not in categories and not os.path.lexists(each))
    return next(each for each in unused if not downloads.folder_is_reserved(db, each))


class TrafficMeter:
    """Charges the bytes of one transfer or probe to the server accounts that they came from."""

    def __init__(self) -> None:
        self.received: Mapping[str, int] = {}  # by account key, as the pool last reported
        self._saved: Mapping[str, int] = {}

    def save(self, tx: Transaction) -> None:
        received = self.received
        for account, count in received.items():
            if unsaved := count - self._saved.get(account, 0):
                quotas.add_traffic(tx, account, unsaved)
        tx.after_commit(lambda: setattr(self, "_saved", received))

    def allowances(self, db: apsw.Connection, settings: Settings, now: float) -> dict[str, int]:
        """Return how many bytes the job may take in all from each account that has a quota."""
        return {
            server.account_key: server.quota
            - quotas.server_traffic(db, server, now).charged
            - settings.charged_elsewhere.get(server.account_key, 0)
            + self._saved.get(server.account_key, 0)
            for server in settings.servers
            if server.quota
        }


class _Speedometer:
    """Averages a transfer's speed over its last few reports."""

    def __init__(self) -> None:
        self._samples: deque[tuple[float, int]] = deque(maxlen=_SPEED_WINDOW)

    def read(self, received: int) -> float:
        now = trio.current_time()
        self._samples.append((now, received))
        then, received_then = self._samples[0]
        return (received - received_then) / (now - then) if now > then else 0.0
