"""Runs the Usenet queue: chooses the downloads to fetch, and keeps enough of them in flight.

`turns.py` has the rules for that, and `transfer.py` runs each one. The loop and the supervision that
YouTube's queue shares are in `actors/transfers.py`.
"""

import dataclasses
import logging
import math
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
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
from nooklet.actors.live_status import LiveStatus, QueueHold
from nooklet.actors.messages import MoveStaging
from nooklet.actors.pool.client import PoolClient
from nooklet.actors.pool.protocol import (
    Postponed,
)
from nooklet.actors.queue import commands, lifecycle
from nooklet.actors.queue.lifecycle import has_old_work_folder
from nooklet.actors.queue.speeds import LineSpeed
from nooklet.actors.queue.transfer import UsenetTransfer
from nooklet.actors.queue.turns import InFlight
from nooklet.actors.transfers import Transfer, TransferQueue
from nooklet.releases.capacity import Admit, BlockedByDisk, DiskSpace, TooLarge, WaitForSpace
from nooklet.runtime.actor import MAINTENANCE_INTERVAL
from nooklet.runtime.backoff import Backoff
from nooklet.runtime.clock import MINUTE
from nooklet.runtime.database import Transaction
from nooklet.runtime.faults import Cause, InfrastructureFault
from nooklet.settings import Settings
from nooklet.store import downloads
from nooklet.store.connection import Store
from nooklet.store.downloads import Download, DownloadState, SpaceShortage

SPACE_RECHECK_INTERVAL = MINUTE
_SETTLING = 3.0  # an ended download's data goes a moment after its row says so
_WATCHED_SECONDS, _MAX_WATCHED = MINUTE, 4
_MAX_BACKOFF = 5 * MINUTE

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _QueueSnapshot:
    """All that the loop reads after each change."""

    fetching: list[Download]
    candidate: Download | None  # the next to start
    next_retry: float | None
    has_parked: bool
    space_holders: set[tuple[str, str]] | None  # None while no download waits for space


class UsenetDownloader(TransferQueue):
    """Runs the Usenet queue, and holds it after a fault that every download would meet."""

    overlaps = True
    space_check_interval = 0.1
    drive_check_interval = 1.0
    # A YouTube download that ends may free the space that one of these waits for.
    tables = ("downloads", "queue_pauses", "preferences", "servers", "folder_markers", "youtube_downloads")

    def __init__(
        self, store: Store, configuration: Configuration, pool: PoolClient, live_status: LiveStatus
    ) -> None:
        super().__init__(store.database, live_status, DiskGauge())
        self.vault, self.configuration, self.pool = store.vault, configuration, pool
        self.hold: QueueHold | None = None
        self.failures_in_a_row = 0  # postponed transfers since an article last arrived
        self.speed, self.choosing_folder = LineSpeed(live_status, self.database.clock), trio.Lock()
        self._transfers: dict[str, UsenetTransfer] = {}  # by download id, until the outcome is saved
        self._watched_at: dict[str, float] = {}  # when a player last read each download, the newest first
        self._snapshot: _QueueSnapshot  # as `check_hold` last read it
        self._settings_last_tried: Settings | None = None
        self._servers_seen: object = None
        self._space_seen: object = None
        self._space_changed_at, self._drives_seen_at = 0.0, -math.inf

    def end_hold(self) -> None:
        """Look for a download to start now, also if there was no hold."""
        self._set_hold(None)
        self._wakeup.wake()

    async def wait_until_stopped(self, download_id: str) -> None:
        """Wait until the pool no longer writes for a download that is no longer wanted."""
        if transfer := self._transfers.get(download_id):
            await transfer.released.wait()

    def note_watched(self, download_id: str) -> None:
        """Put a download before all others for a while, without changing its place in the queue."""
        if download_id not in (watched := self._watched):
            others = {each: self._watched_at[each] for each in watched[: _MAX_WATCHED - 1]}
            self._watched_at = {download_id: 0.0} | others
            self._wakeup.wake()
        self._watched_at[download_id] = trio.current_time()

    def forget(self, download_id: str) -> None:
        """Let go of a transfer whose outcome is saved."""
        del self._transfers[download_id]
        self.speed.remove(download_id)
        self.live_status.clear(download_id)
        self._wakeup.wake()

    async def save_progress(self) -> None:
        """Save the progress of every transfer, in one transaction."""
        writers = [each.progress_writer() for each in self._transfers.values() if not each.released.is_set()]
        await self.pool.traffic.save_with(self.database, lambda tx: [save(tx) for save in writers])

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
        self._snapshot = await self.database.read(partial(self._read_snapshot, self._watched))
        await self._review_transfers(self._snapshot.fetching)
        if self._snapshot.has_parked:
            always = self.configuration.current.preferences.park_interrupted
            await self.database.write(lambda tx: lifecycle.resume_parked(tx, always_park=always))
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
            self.speed.add(download.id, download.user_id)
            return self._transfers.setdefault(download.id, UsenetTransfer(self, download))
        due, now = self._snapshot.next_retry, self.database.clock()
        # One that is due already waits for its turn, which comes with a change to the others.
        return now + MAINTENANCE_INTERVAL if due is None or self._snapshot.candidate else due

    def back_off(self, postponed: Postponed, failures_before: int) -> float:
        """Return how long a postponed download waits, and hold the queue if the fault affects them all.

        The wait doubles for as long as no article gets through. Transfers that fail together count once:
        `failures_before` is the count from when this one began.
        """
        backoff = Backoff.exponential(postponed.seconds, max(postponed.seconds, _MAX_BACKOFF))
        wait = backoff.delay(failures := min(failures_before, self.failures_in_a_row))
        self.failures_in_a_row = max(self.failures_in_a_row, failures + 1)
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

    @property
    def _watched(self) -> list[str]:
        return [key for key, at in self._watched_at.items() if trio.current_time() < at + _WATCHED_SECONDS]

    def _read_snapshot(self, watched: Sequence[str], db: apsw.Connection) -> _QueueSnapshot:
        return _QueueSnapshot(
            downloads.in_state(db, DownloadState.FETCHING),
            _next_candidate(db, watched, self.database.clock()),
            downloads.next_retry(db),
            bool(downloads.parked(db)),
            disk_space.space_holders(db) if downloads.any_awaits_disk_space(db) else None,
        )

    def _in_flight(self, rows: Sequence[Download]) -> InFlight:
        settings = self.configuration.current
        speed = min(filter(None, (self.speed.latest, settings.preferences.speed_limit)), default=None)
        return InFlight(rows, settings.max_transfers, speed, self.speed.waiting, self._watched)

    async def _review_transfers(self, fetching: Sequence[Download]) -> None:
        """Stop the transfers that are no longer wanted, and tell the pool the others' order and limits."""
        rows = {row.id: row for row in self._in_flight(fetching).in_order()}
        for download_id, transfer in self._transfers.items():
            transfer.review(rows.get(download_id))
        self.speed.sort(list(rows))
        await self.pool.rank(list(rows))
        if rows:
            await self.pool.sync_limits(self.database, self.configuration.current)

    async def _start_first_that_fits(self) -> Download | None:
        """Mark the first download for which there is disk space as fetching, if its turn is near.

        Those that it skips get a reason, and a time to recheck. Raises InfrastructureFault while the drive of
        the work or the finished folder is away.
        """
        settings, candidate = self.configuration.current, self._snapshot.candidate
        await self._end_waits_for_space(settings)
        in_flight = self._in_flight(self._snapshot.fetching)
        if candidate and candidate.id in self._transfers:
            return None  # its last run has yet to end
        if not candidate or in_flight.make_way_for(candidate) is None:
            if in_flight.next_head() or in_flight.far_from_their_turn():
                await self.database.write(partial(_settle_turns, line=in_flight))
            return None
        if not in_flight.rows or trio.current_time() > self._drives_seen_at + self.drive_check_interval:
            await self.configuration.markers.require(settings.finished_dir, settings.work_dir)
            self._drives_seen_at = trio.current_time()
        disks = await self.gauge.try_measure(settings.work_dir, settings.finished_dir)
        return await self.database.write(partial(self._start_one, settings, disks, in_flight))

    async def _end_waits_for_space(self, settings: Settings) -> None:
        """End the waits for space if a download may have freed some, or a folder has changed."""
        conditions = (self._snapshot.space_holders, settings.work_dir, settings.finished_dir)
        if conditions != self._space_seen:
            if self._snapshot.space_holders is not None:
                await self.database.write(downloads.recheck_disk_space)
            self._space_seen, self._space_changed_at = conditions, self.database.clock()

    def _start_one(
        self, settings: Settings, disks: list[DiskSpace] | BlockedByDisk, line: InFlight, tx: Transaction
    ) -> Download | None:
        is_settling = 0 <= tx.now - self._space_changed_at < _SETTLING
        recheck_at = tx.now + (_SETTLING if is_settling else SPACE_RECHECK_INTERVAL)
        while (
            download := _next_candidate(tx.db, line.watched, tx.now)
        ) and download.id not in self._transfers:
            if (in_the_way := _as_now(tx, line).make_way_for(download)) is None:
                break
            if has_old_work_folder(download, settings):
                tx.send(MoveStaging(download.id), key=download.id)
                reason = "Its data is moving to the new work folder."
                retry_at = tx.now + SPACE_RECHECK_INTERVAL
                downloads.save(tx, replace(lifecycle.end_wait(download), reason=reason, retry_at=retry_at))
                continue
            verdict = disks if isinstance(disks, BlockedByDisk) else disk_space.admit(tx.db, download, disks)
            match verdict:
                case Admit():
                    for follower in in_the_way:
                        lifecycle.move_to(tx, follower, DownloadState.QUEUED)
                    _start(tx, download, settings.work_dir)
                    _settle_turns(tx, line)
                    return downloads.get(tx.db, download.id)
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


def _next_candidate(db: apsw.Connection, watched: Sequence[str], now: float) -> Download | None:
    return downloads.due_among(db, watched, now) or downloads.next_to_fetch(db, now)


def _as_now(tx: Transaction, line: InFlight) -> InFlight:
    return dataclasses.replace(line, rows=downloads.in_state(tx.db, DownloadState.FETCHING))


def _start(tx: Transaction, download: Download, work: Path) -> None:
    # A fresh name each time, so that an old folder can be cleared while a retry fills a new one.
    staging = download.staging or str(work / f"{download.id}-{secrets.token_hex(2)}")
    follows = not download.keeps_turn
    lifecycle.move_to(tx, download, DownloadState.FETCHING, staging=staging, is_following=follows)


def _settle_turns(tx: Transaction, line: InFlight) -> None:
    """Make the first download in flight the head, and requeue the followers that have long to wait."""
    line = _as_now(tx, line)
    for follower in (requeued := line.far_from_their_turn()):
        lifecycle.move_to(tx, follower, DownloadState.QUEUED)
    if head := (_as_now(tx, line) if requeued else line).next_head():
        for passed in downloads.current(tx.db):  # it has had to wait, so it has lost its turn
            if passed.keeps_turn:
                downloads.save(tx, replace(passed, keeps_turn=False))
        downloads.save(tx, replace(head, is_following=False))
