"""Runs one transfer at a time. A transfer is a row that is resumed, not a message that is held."""

import itertools
import logging
from collections.abc import Callable
from pathlib import Path
from typing import assert_never

import trio
from msgspec.structs import replace

from nooklet.actors.configuration import Configuration
from nooklet.actors.drive_monitor import DRIVE_RECHECK_INTERVAL
from nooklet.actors.messages import FinalizeDownload
from nooklet.actors.pool.client import PoolClient
from nooklet.actors.pool.protocol import (
    Allow,
    Fetch,
    Fetched,
    Outcome,
    Postponed,
    Rejected,
    Report,
    Sampled,
    Stopped,
    Widened,
)
from nooklet.actors.queue import endings, lifecycle, retries, room, steering
from nooklet.actors.queue.board import Board, Hold, Live, Speedometer
from nooklet.actors.queue.folders import free_folder, has_old_work_folder
from nooklet.actors.queue.metering import Meter
from nooklet.actors.queue.room import Drives
from nooklet.actors.queue.turns import Turns
from nooklet.runtime import logs
from nooklet.runtime import progress as motion
from nooklet.runtime.actor import MAINTENANCE_INTERVAL
from nooklet.runtime.clock import MINUTE, Clock
from nooklet.runtime.faults import Cause, Fault, InfrastructureFault
from nooklet.runtime.link import LinkBroken
from nooklet.runtime.markers import Markers
from nooklet.runtime.transaction import Transaction
from nooklet.settings import NO_SERVER, Settings
from nooklet.store import downloads, sources
from nooklet.store.connection import Store
from nooklet.store.downloads import Download, State
from nooklet.usenet.transfer.tally import Progress

SAVE_INTERVAL = 2.0  # the journal has the exact progress; the row has enough to show
_TABLES = ("downloads", "queue_pauses", "preferences", "servers", "folder_markers")
_LONGEST_BACKOFF = 5 * MINUTE
_NO_SERVER = Postponed(Cause.CONFIGURATION, NO_SERVER, 10 * MINUTE, affects_all=True)

log = logging.getLogger(__name__)


class Run:
    """One stint of one download in the pool."""

    def __init__(self, download: Download, board: Board, clock: Clock, markers: Markers) -> None:
        assert download.staging is not None
        self.download, self.work_folder, self.markers = download, Path(download.staging).parent, markers
        self.stop, self.over = trio.Event(), trio.Event()
        self.progress, self.route = Progress(), download.route
        self.meter = Meter()
        self._board, self._clock, self._speedometer = board, clock, Speedometer()
        self._saved_at = trio.current_time()
        self._furthest = download.fetched_bytes  # a retry that only gets back to here is no progress

    def note(self, report: Report) -> None:
        if report.progress.done_bytes > self._furthest or isinstance(report.outcome, Fetched | Rejected):
            self._furthest = report.progress.done_bytes
            motion.note()
        self.route = report.route or self.route
        self.meter.received = report.received
        if report.progress.wanted_bytes:
            self.progress, speed = report.progress, self._speedometer.read(sum(report.received.values()))
            self._board.note_speed(self._clock(), self.download.user_id, speed)
            self._board.show(self.download.id, Live(report.progress, speed))

    def save(self) -> Callable[[Transaction], Download | None]:
        """A transaction that records the progress so far."""
        now, progress, route = trio.current_time(), self.progress, self.route
        seconds, self._saved_at = now - self._saved_at, now

        def commit(tx: Transaction) -> Download | None:
            self.meter.save(tx)
            if download := downloads.get(tx.db, self.download.id):
                download = replace(lifecycle.advance(download, progress, seconds), route=route)
                downloads.save(tx, download)
            return download

        return commit


class Transfers:
    def __init__(
        self, store: Store, configuration: Configuration, pool: PoolClient, board: Board, drives: Drives
    ) -> None:
        self._drives, self._turns = drives, Turns(store.database, configuration, drives)
        self._database, self._vault = store.database, store.vault
        self._configuration, self._pool, self._board = configuration, pool, board
        self._current: Run | None = None
        self._holds_in_a_row = 0
        self._held_under: Settings | None = None
        self._servers_seen: object = None

    @property
    def _settings(self) -> Settings:
        return self._configuration.current

    async def let_go_of(self, download_id: str) -> None:
        """Returns once the pool no longer writes for a download that is no longer wanted."""
        if (run := self._current) and run.download.id == download_id:
            await run.over.wait()

    async def run(self) -> None:
        await self._database.write(self._recover_interrupted)
        with self._database.watching(*_TABLES) as doorbell, self._board.ringing(doorbell):
            while True:
                await self._pool.ready()
                await self._notice_servers()
                await self._resume_parked()
                if not self._hold() and (download := await self._start_next()):
                    await self._transfer(download)
                    continue
                hold = self._board.hold
                due = hold.until if hold else await self._database.read(downloads.next_retry)
                wait = MAINTENANCE_INTERVAL if due is None else due - self._database.clock()
                await doorbell.wait(min(wait, MAINTENANCE_INTERVAL))

    async def _notice_servers(self) -> None:
        """Downloads that stepped aside get their turn again when a server is back, or was changed."""
        if (servers := (self._settings.servers, self._pool.outages.recoveries)) != self._servers_seen:
            self._servers_seen = servers
            self._board.set_hold(None)
            await self._database.write(downloads.end_waits_for_servers)

    async def _start_next(self) -> Download | None:
        try:
            return await self._turns.start_next()
        except InfrastructureFault as fault:
            self._held_under, now = self._settings, self._database.clock()
            self._board.set_hold(Hold(fault.cause, str(fault), now + DRIVE_RECHECK_INTERVAL, since=now))
            return None

    async def _resume_parked(self) -> None:
        if await self._database.read(downloads.parked):
            always = self._settings.preferences.park_interrupted
            await self._database.write(lambda tx: retries.resume_parked(tx, always_park=always))

    def _hold(self) -> Hold | None:
        """A hold ends with its time, or when a setting changes: that may have been the cure."""
        hold = self._board.hold
        if hold and (hold.is_over(self._database.clock()) or self._settings != self._held_under):
            self._board.set_hold(None)
        return self._board.hold

    def _recover_interrupted(self, tx: Transaction) -> None:
        for download in downloads.in_state(tx.db, State.FETCHING):
            downloads.save(tx, self._interrupt(download))
        steering.make_way(tx)

    def _interrupt(self, download: Download) -> Download:
        return lifecycle.interrupt(download, always_park=self._settings.preferences.park_interrupted)

    async def _transfer(self, download: Download) -> None:
        self._current = run = Run(download, self._board, self._database.clock, self._settings.markers)
        self._held_under = self._settings
        job = logs.job.set(download.id)
        log.info("Fetching %s", download.name)
        outcome: Outcome | None = Stopped()  # what a clean shutdown leaves it with
        try:
            outcome = await self._fetch(run)
        except Exception:
            outcome = None
            raise
        finally:
            run.over.set()
            with trio.CancelScope(shield=True):
                await self._conclude(run, outcome)
            self._board.clear(download.id)
            logs.job.reset(job)

    async def _fetch(self, run: Run) -> Outcome | None:
        """None if the pool died."""
        download = run.download
        if not self._settings.servers:
            return _NO_SERVER
        try:
            nzb = await self._database.read(lambda db: sources.compressed_nzb(db, self._vault, download.id))
            passwords = await self._database.read(lambda db: sources.passwords(db, self._vault, download.id))
        except Fault as fault:
            return Postponed(fault.cause, str(fault), 10 * MINUTE, affects_all=False)
        assert download.staging is not None
        servers, allowances = list(self._settings.servers), await self._allowances(run)
        videos = list(download.videos_to_fetch)
        order = Fetch(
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
                outcome = await self._pool.carry_out(order, run.stop, run.note)
            except LinkBroken as error:
                log.warning("The transfer was cut off: %s", error)
            nursery.cancel_scope.cancel()
        # Whatever went wrong then is not the release's fault. Back in the queue, it waits for the drive.
        return Stopped() if await room.has_left(run.markers, run.work_folder) else outcome

    async def _keep_saving(self, run: Run, order: Fetch) -> None:
        allowed = order.allowances
        # The first save comes early, so that a short life between two crashes still counts as progress.
        for delay in itertools.chain((0.5, 0.5, 1.0), itertools.repeat(SAVE_INTERVAL)):
            await trio.sleep(delay)
            await self._database.write(run.save())
            if (allowances := await self._allowances(run)) != allowed:  # a reset, or a new month
                await self._pool.steer(Allow(order.job_id, allowed := allowances))

    async def _allowances(self, run: Run) -> dict[str, int]:
        settings, now = self._settings, self._database.clock()
        return await self._database.read(lambda db: run.meter.allowances(db, settings, now))

    async def _stop_before_full(self, run: Run) -> None:
        """Back in the queue, it learns how much room it lacks."""
        await self._drives.until_nearly_full(run.work_folder)
        run.stop.set()

    async def _stop_when_drive_leaves(self, run: Run) -> None:
        await room.until_left(run.markers, run.work_folder)
        run.stop.set()

    async def _follow_changes(self, run: Run, order: Fetch) -> None:
        """Stop once the row is no longer ours to fetch, or to start again with other servers or folders."""
        with self._database.watching(*_TABLES) as doorbell:
            while True:
                await self._pool.limit_speed(self._settings.preferences.speed_limit)
                row = await self._database.read(lambda db: downloads.get(db, run.download.id))
                wanted = row and row.state is State.FETCHING and not has_old_work_folder(row, self._settings)
                if not wanted or list(self._settings.servers) != order.servers:
                    return run.stop.set()
                await doorbell.wait()

    async def _conclude(self, run: Run, outcome: Outcome | None) -> None:
        if run.progress.articles_done > run.download.articles_done:
            self._holds_in_a_row = 0
        wait = self._back_off(outcome) if isinstance(outcome, Postponed) else 0.0
        folder = await self._free_folder(run.download) if isinstance(outcome, Fetched) else None
        save = run.save()

        def commit(tx: Transaction) -> None:
            download = save(tx)
            if not download or download.state is not State.FETCHING:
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
            self._board.set_hold(Hold(postponed.cause, postponed.reason, now + wait, since=now))
        return wait

    async def _free_folder(self, download: Download) -> str:
        settings = self._settings
        return await self._database.read(lambda db: free_folder(db, download, settings))


def _apply(tx: Transaction, download: Download, outcome: Outcome, folder: str | None, wait: float) -> None:
    match outcome:
        case Fetched(damaged):
            state = State.REPAIRING if damaged else State.EXTRACTING
            downloads.save(tx, lifecycle.step(download, state, folder=folder))
            tx.send(FinalizeDownload(download.id), key=download.id)
        case Rejected(reason, keep_data, is_wrong_content):
            endings.fail(
                tx, download, Cause.CONTENT, reason, keep_data=keep_data, is_wrong_content=is_wrong_content
            )
        case Postponed(cause, reason, _, affects_all):
            retry_at = None if affects_all else tx.now + wait
            downloads.save(
                tx, lifecycle.step(download, State.QUEUED, cause=cause, reason=reason, retry_at=retry_at)
            )
        case Widened(reason):  # back in line, it meets the capacity rule with its new size
            downloads.save(tx, lifecycle.step(download, State.QUEUED, whole_reason=reason, route=None))
        case Stopped() | Sampled():
            downloads.save(tx, lifecycle.step(download, State.QUEUED, keeps_turn=True))
        case _:
            assert_never(outcome)
