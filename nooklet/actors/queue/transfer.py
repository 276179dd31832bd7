"""One run of one Usenet download: has the pool fetch it, and records how that went."""

import contextlib
import itertools
import logging
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, assert_never

import apsw
import trio
from msgspec.structs import replace

from nooklet.actors.messages import FinalizeDownload
from nooklet.actors.pool.protocol import (
    Fetched,
    FetchOrder,
    JobOutcome,
    JobRejected,
    JobReport,
    Postponed,
    Probed,
    SelectionWidened,
    Stopped,
)
from nooklet.actors.queue import lifecycle
from nooklet.actors.queue.lifecycle import has_old_work_folder
from nooklet.actors.transfers import DriveLost, Transfer
from nooklet.runtime import progress
from nooklet.runtime.clock import MINUTE
from nooklet.runtime.database import Transaction
from nooklet.runtime.faults import Cause, Fault
from nooklet.runtime.link import LinkBroken
from nooklet.settings import NO_SERVER, Settings
from nooklet.store import downloads
from nooklet.store.downloads import Download, DownloadState
from nooklet.usenet.filenames import safe_name
from nooklet.usenet.manifest import TransferProgress

if TYPE_CHECKING:
    from nooklet.actors.queue.downloader import UsenetDownloader

_JUST_SAVED = 0.45  # seconds
_NO_SERVER = Postponed(Cause.CONFIGURATION, NO_SERVER, 10 * MINUTE, affects_all=True)

log = logging.getLogger(__name__)


class UsenetTransfer(Transfer):
    """One run of one Usenet download, as a job in the pool."""

    # The journal has the exact progress, and the row only enough to show. The first saves come early, so
    # that a short life between two crashes still counts as progress.
    save_delays = (0.5, 0.5, 1.0, 2.0)

    def __init__(self, queue: "UsenetDownloader", download: Download) -> None:
        super().__init__(queue, download.id, download.name, download.fetched_bytes)
        self.released = trio.Event()  # the pool has let go of its folder
        self._queue, self._download, self._stop = queue, download, trio.Event()
        self._progress, self._route = TransferProgress(), download.route
        self._saved_at, self._failures_before = trio.current_time(), queue.failures_in_a_row
        self._servers = list(self._settings.servers)

    @property
    def _settings(self) -> Settings:
        return self._queue.configuration.current

    async def perform(self) -> None:
        outcome: JobOutcome | None = Stopped()  # what a clean shutdown leaves it with
        try:
            outcome = await self._fetch()
        except DriveLost:
            pass  # back in the queue, it waits for the drive
        except Exception:
            outcome = None
            raise
        finally:
            self.released.set()
            try:
                with trio.CancelScope(shield=True):
                    await self._record(outcome)
            finally:
                self._queue.forget(self._id)

    def review(self, row: Download | None) -> None:
        """Stop unless `row` shows it as fetching. New servers or folders stop it too, to start afresh."""
        settings = self._settings
        if not row or has_old_work_folder(row, settings) or list(settings.servers) != self._servers:
            self.stop()

    async def until_unwanted(self) -> None:
        await self._stop.wait()

    async def save_progress(self) -> None:
        if trio.current_time() - self._saved_at > _JUST_SAVED:  # or it was saved with another
            await self._queue.save_progress()

    def stop(self) -> None:
        self._stop.set()

    def on_report(self, report: JobReport) -> None:
        self.note_bytes(report.progress.done_bytes)
        if isinstance(report.outcome, Fetched | JobRejected):
            progress.note()
        self._route = report.route or self._route
        if report.progress.wanted_bytes:
            self._progress = report.progress
        self._queue.speed.note(report)

    def progress_writer(self) -> Callable[[Transaction], Download | None]:
        """Return a transaction that saves the progress as it is now, and returns the row."""
        now, so_far, route = trio.current_time(), self._progress, self._route
        seconds, self._saved_at = now - self._saved_at, now

        def commit(tx: Transaction) -> Download | None:
            if download := downloads.get(tx.db, self._id):
                download = replace(lifecycle.with_progress(download, so_far, seconds), route=route)
                downloads.save(tx, download)
            return download

        return commit

    async def _fetch(self) -> JobOutcome | None:
        """Run the job in the pool. Returns None if the pool died."""
        download, vault, markers = self._download, self._queue.vault, self._settings.markers
        if not self._servers:
            return _NO_SERVER

        def read_source(db: apsw.Connection) -> tuple[bytes, list[str]]:
            return downloads.compressed_nzb(db, vault, self._id), downloads.passwords(db, vault, self._id)

        try:
            nzb, passwords = await self._database.read(read_source)
        except Fault as fault:
            return Postponed(fault.cause, str(fault), 10 * MINUTE, affects_all=False)
        assert download.staging is not None
        await self._queue.pool.sync_limits(self._database, self._settings)
        order = FetchOrder(
            download.id,
            nzb,
            download.staging,
            self._servers,
            download.name,
            passwords,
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

    async def _record(self, outcome: JobOutcome | None) -> None:
        """Save the last progress and the outcome. None counts as an interruption."""
        queue, wait = self._queue, 0.0
        if self._progress.articles_done > self._download.articles_done:
            queue.failures_in_a_row = 0
        if isinstance(outcome, Postponed):
            wait = queue.back_off(outcome, self._failures_before)
        find_folder = partial(unused_finished_folder, download=self._download, settings=self._settings)
        save = self.progress_writer()

        def commit(tx: Transaction, folder: str | None) -> None:
            download = save(tx)
            if not download or download.state is not DownloadState.FETCHING:
                return  # a person has paused or removed it
            if outcome is None:
                queue.interrupt(tx, download)
            else:
                _apply(tx, download, outcome, folder, wait)

        is_fetched = isinstance(outcome, Fetched)
        # Two that end together must not get the same folder. The others need not wait for its drive.
        async with queue.choosing_folder if is_fetched else contextlib.nullcontext():
            folder = await self._database.read(find_folder) if is_fetched else None
            await queue.pool.traffic.save_with(self._database, partial(commit, folder=folder))


def _apply(tx: Transaction, download: Download, outcome: JobOutcome, folder: str | None, wait: float) -> None:
    """Move a fetching download to the state that its transfer's outcome calls for."""
    requeue = partial(lifecycle.move_to, tx, download, DownloadState.QUEUED)
    match outcome:
        case Fetched(damaged):
            state = DownloadState.REPAIRING if damaged else DownloadState.EXTRACTING
            lifecycle.move_to(tx, download, state, folder=folder)
            tx.send(FinalizeDownload(download.id), key=download.id)
        case JobRejected(reason, keep_data, wrong, is_incomplete):
            keep_data |= is_incomplete and lifecycle.may_be_filled(download)
            lifecycle.fail(tx, download, Cause.CONTENT, reason, keep_data=keep_data, is_wrong_content=wrong)
        case Postponed(cause, reason, _, affects_all):
            requeue(cause=cause, reason=reason, retry_at=None if affects_all else tx.now + wait)
        case SelectionWidened(reason):  # back in the queue, it meets the capacity rule with its new size
            requeue(whole_reason=reason, route=None)
        case Stopped() | Probed():
            requeue(keeps_turn=download.is_current)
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
