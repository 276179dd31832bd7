"""Running a download queue and supervising its transfers, as Usenet and YouTube both do it.

A transfer is a row that is resumed, not a message that is held. `TransferQueue` is the loop that starts
transfers and sleeps between them, and `Transfer` watches over one while it runs. Their subclasses are in
`queue/downloader.py`, `queue/transfer.py` and `youtube/downloader.py`.
"""

import contextlib
import itertools
import logging
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from pathlib import Path
from typing import ClassVar

import trio

from nooklet.actors.disk_space import DiskGauge, is_drive_gone
from nooklet.actors.live_status import LiveStatus, QueueHold
from nooklet.runtime import actor, logs, progress
from nooklet.runtime.database import Database, Transaction
from nooklet.runtime.markers import Markers
from nooklet.runtime.messages import Wakeup

log = logging.getLogger(__name__)


class DriveLost(Exception):
    """A transfer's drive was unmounted or wiped, so its outcome says nothing about the download."""


class TransferQueue(ABC):
    """Starts the downloads in their order, and sleeps while the queue is held or nothing is due."""

    overlaps: ClassVar[bool] = False  # whether `start_next` is asked while other transfers run
    tables: ClassVar[tuple[str, ...]]  # a change to one of these may start or stop a transfer
    space_check_interval: ClassVar[float]
    drive_check_interval: ClassVar[float | None] = None  # None checks the drive only at a transfer's end

    def __init__(self, database: Database, live_status: LiveStatus, gauge: DiskGauge) -> None:
        self.database, self.live_status, self.gauge = database, live_status, gauge
        self._wakeup = Wakeup()
        self._drives: dict[Transfer, tuple[Path, Markers]] = {}  # that the running transfers write to
        self._drive_in_use = trio.lowlevel.ParkingLot()

    @abstractmethod
    def requeue_interrupted(self, tx: Transaction) -> None:
        """Put back the downloads that were fetching when the queue last stopped."""

    @abstractmethod
    async def check_hold(self) -> QueueHold | None:
        """Return why no transfer may start now, such as a backoff after a fault that affects them all."""

    @abstractmethod
    async def start_next(self) -> "Transfer | float | None":
        """Mark the next download as fetching, and return its transfer.

        If none can start, return when to try again, or None if only a change can make one due.
        """

    async def run_transfers(self) -> None:
        """Run the queue until cancelled."""
        await self.database.write(self.requeue_interrupted)
        with self.database.watching(*self.tables, wakeup=self._wakeup):
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._watch_drives, self.space_check_interval, self._is_nearly_full)
                if self.drive_check_interval:
                    nursery.start_soon(self._watch_drives, self.drive_check_interval, is_drive_gone)
                while True:
                    self._wakeup.take()
                    hold = await self.check_hold()
                    match hold.until if hold else await self.start_next():
                        case Transfer() as transfer if self.overlaps:
                            nursery.start_soon(transfer.run)
                        case Transfer() as transfer:
                            await transfer.run()
                        case None:
                            await self._wakeup.wait()
                        case due:
                            seconds = due - self.database.clock()
                            await self._wakeup.wait(min(seconds, actor.MAINTENANCE_INTERVAL))

    @contextlib.contextmanager
    def watching_drive(self, transfer: "Transfer", folder: Path, markers: Markers) -> Iterator[None]:
        """Stop `transfer` if the drive of `folder` becomes nearly full, or goes, during the block."""
        self._drives[transfer] = folder, markers
        self._drive_in_use.unpark_all()
        try:
            yield
        finally:
            del self._drives[transfer]

    async def _is_nearly_full(self, _: Markers, folder: Path) -> bool:
        return await self.gauge.is_nearly_full(folder)

    async def _watch_drives(
        self, interval: float, is_unusable: Callable[[Markers, Path], Awaitable[bool]]
    ) -> None:
        """Poll each drive once for all its transfers. No event tells of a full or unmounted one."""
        while True:
            while not self._drives:
                await self._drive_in_use.park()
            await trio.sleep(interval)
            unchecked = dict(self._drives)
            while unchecked:
                folder, markers = drive = next(iter(unchecked.values()))
                transfers = [each for each, its_drive in unchecked.items() if its_drive == drive]
                must_stop = await is_unusable(markers, folder)
                for transfer in transfers:
                    del unchecked[transfer]
                    if must_stop:
                        transfer.stop()


class Transfer(ABC):
    """One run of one download, from leaving the queue until it is fetched, has failed or is put back."""

    save_delays: ClassVar[tuple[float, ...]]  # seconds before each save of its progress; the last repeats

    def __init__(self, queue: TransferQueue, download_id: str, name: str, fetched_bytes: int) -> None:
        self._database, self._live_status = queue.database, queue.live_status
        self._owner = queue
        self._id, self._name, self._furthest = download_id, name, fetched_bytes

    @abstractmethod
    async def perform(self) -> None:
        """Fetch the download inside `supervised`, and record the outcome in its row."""

    @abstractmethod
    async def until_unwanted(self) -> None:
        """Wait until it may no longer go on, as when it was paused."""

    @abstractmethod
    async def save_progress(self) -> None:
        """Write the progress so far to the download's row."""

    @abstractmethod
    def stop(self) -> None:
        """End the fetching soon, keeping its data. Back in the queue, it learns what it has to wait for."""

    async def run(self) -> None:
        job = logs.job.set(self._id)
        log.info("Fetching %s", self._name)
        try:
            await self.perform()
        finally:
            logs.job.reset(job)

    def note_bytes(self, done: int) -> None:
        """Tell the health monitor of progress. A retry that only gets back to where it was makes none."""
        if done > self._furthest:
            self._furthest = done
            progress.note()

    @contextlib.asynccontextmanager
    async def supervised(self, folder: Path, markers: Markers) -> AsyncIterator[None]:
        """Keep saving progress, and call `stop` if it is no longer wanted, or the drive is full or gone.

        Raises DriveLost after the block, if the drive of `folder` is no longer as `markers` recorded it.
        """

        async def stop_when_unwanted() -> None:
            await self.until_unwanted()
            self.stop()

        with self._owner.watching_drive(self, folder, markers):
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._keep_saving)
                nursery.start_soon(stop_when_unwanted)
                yield
                nursery.cancel_scope.cancel()
        if await is_drive_gone(markers, folder):
            raise DriveLost

    async def _keep_saving(self) -> None:
        for delay in itertools.chain(self.save_delays, itertools.repeat(self.save_delays[-1])):
            await trio.sleep(delay)
            await self.save_progress()
