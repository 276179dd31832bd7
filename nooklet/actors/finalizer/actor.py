"""The finalizer's side in the main process, which also moves staged data when the folders have changed."""

import logging
import os
import shutil
from functools import partial
from pathlib import Path

from msgspec.structs import asdict

from nooklet.actors.configuration import Configuration
from nooklet.actors.drive_monitor import DRIVE_RECHECK_INTERVAL
from nooklet.actors.finalizer.protocol import (
    DriveGone,
    Finalized,
    FinalizeFailure,
    FinalizeOrder,
    FinalizeResult,
    StagingGone,
    StepProgress,
)
from nooklet.actors.live_status import LiveProgress, LiveStatus
from nooklet.actors.messages import (
    DataLost,
    DownloadFinalized,
    DownloadHeldUp,
    FinalizeDownload,
    FinalizingFailed,
    FoldersChanged,
    MoveStaging,
)
from nooklet.actors.queue.lifecycle import has_old_finished_folder, has_old_work_folder
from nooklet.library import files
from nooklet.releases import capacity
from nooklet.runtime import progress
from nooklet.runtime.actor import Actor
from nooklet.runtime.database import Transaction
from nooklet.runtime.drive import Drive
from nooklet.runtime.faults import Cause, Fault
from nooklet.runtime.markers import Markers
from nooklet.runtime.messages import Delivery, Lane
from nooklet.runtime.reused_process import ReusedProcess
from nooklet.store import downloads
from nooklet.store.connection import Store
from nooklet.store.downloads import FINALIZING, Download, DownloadState
from nooklet.usenet.manifest import Route
from nooklet.usenet.postprocessing.steps import RECEIPT, RESULT

log = logging.getLogger(__name__)


_Work = FinalizeDownload | MoveStaging
_SLOW = "slow"  # the group of the messages that need par2 or an unpacker, or move data between work folders


class Finalizer(Actor[_Work]):
    """Has a process finalize each fetched download, and reports the result to the queue.

    Slow work takes turns in one of the lane's two places, so an intact download never waits behind it.
    """

    lane = Lane(
        "finalizer", accepts=(FinalizeDownload, MoveStaging), concurrency=2, timeout=30.0, max_overdue=3
    )

    def __init__(self, store: Store, configuration: Configuration, live_status: LiveStatus) -> None:
        super().__init__(store.database)
        self._vault, self._configuration, self._live_status = store.vault, configuration, live_status
        self._process = ReusedProcess("nooklet.actors.finalizer.process")

    async def work(self) -> None:
        """Keep a process ready while a download is fetching."""
        with self.database.watching("downloads") as wakeup:
            await self._process.keep_ready(
                partial(self.database.read, downloads.is_any_fetching), wakeup.wait
            )

    async def handle(self, delivery: Delivery[_Work]) -> None:
        if not (download := await self._still_wanted(delivery.message)):
            return
        if delivery.group is None and _is_slow(delivery.message, download):
            await self.database.write(lambda tx: tx.join_group(delivery, _SLOW))
        else:
            await self._run_and_report(delivery, download)

    async def _run_and_report(self, delivery: Delivery[_Work], download: Download) -> None:
        try:
            result = await self._run(delivery.message, download)
        except Fault as fault:
            result = FinalizeFailure(fault.cause, str(fault), is_temporary=True, keep_data=True)

        def commit(tx: Transaction) -> None:
            match result:
                case DriveGone():  # the next try finds out which, and waits for it
                    return tx.snooze(delivery, 0)
                case FinalizeFailure(cause, reason, is_temporary=True):
                    tx.send(DownloadHeldUp(download.id, cause, reason, tx.now + DRIVE_RECHECK_INTERVAL))
                    return tx.snooze(delivery, DRIVE_RECHECK_INTERVAL)
                case FinalizeFailure(cause, reason, keep_data=keep_data, is_wrong_content=is_wrong_content):
                    tx.send(FinalizingFailed(download.id, cause, reason, keep_data, is_wrong_content))
                case Finalized():
                    tx.send(DownloadFinalized(download.id, **asdict(result)))
                case StagingGone(reason):
                    log.warning("%s starts again. %s", download.name, reason)
                    tx.send(DataLost(download.id, reason))
                case FoldersChanged():
                    tx.send(result)
            return tx.ack(delivery)

        await self.database.write(commit)

    def give_up(self, tx: Transaction, message: _Work, error: str) -> None:
        if isinstance(message, FinalizeDownload):
            reason = f"Repairing or unpacking it crashed again and again ({error})."
            tx.send(FinalizingFailed(message.download_id, Cause.INFRASTRUCTURE, reason, keep_data=True))
        elif (download := downloads.get(tx.db, message.download_id)) and download.staging:
            tx.send(FoldersChanged(download.id, download.staging, None))

    async def _run(self, message: _Work, download: Download) -> FinalizeResult | FoldersChanged | None:
        """Finalize or move the download. Returns None if it is being removed.

        Raises a Fault while a folder cannot be used.
        """
        settings = self._configuration.current
        is_outdated = has_old_work_folder(download, settings) or has_old_finished_folder(download, settings)
        if is_outdated or isinstance(message, MoveStaging):
            return await _relocate(self._configuration, download)
        folders = map(Path, filter(None, (download.folder, download.staging)))
        markers = await self._configuration.markers.require(*folders)
        async with self.cancelled_unless(partial(self._still_wanted, message), downloads.topic(download.id)):
            return await self._finalize(download, markers)

    async def _still_wanted(self, message: _Work) -> Download | None:
        download = await self.database.read(lambda db: downloads.get(db, message.download_id))
        is_move = isinstance(message, MoveStaging)
        states = (DownloadState.QUEUED, DownloadState.PAUSED) if is_move else FINALIZING
        return download if download and download.state in states and download.staging else None

    async def _finalize(self, download: Download, markers: Markers) -> FinalizeResult:
        assert download.staging is not None
        assert download.folder is not None
        log.info("%s %s", download.state.capitalize(), download.name)
        passwords = await self.database.read(lambda db: downloads.passwords(db, self._vault, download.id))
        order = FinalizeOrder(
            download.id,
            download.staging,
            download.folder,
            download.name,
            passwords,
            download.from_mylar,
            has_target=download.binding is not None,
            markers=markers,
        )
        self._live_status.show(download.id, LiveProgress(step=download.state))
        try:
            async with self._process.borrow() as link:
                await link.send(order)
                while True:
                    report: StepProgress | FinalizeResult = await link.receive(StepProgress | FinalizeResult)
                    if not isinstance(report, StepProgress):
                        return report
                    progress.note()
                    self._live_status.show(download.id, LiveProgress(**asdict(report)))
        finally:
            self._live_status.clear(download.id)


def _is_slow(message: _Work, download: Download) -> bool:
    is_repair = download.state is DownloadState.REPAIRING
    return is_repair or download.route is Route.TOOLS or isinstance(message, MoveStaging)


async def _relocate(configuration: Configuration, download: Download) -> FoldersChanged:
    """Move what can be moved of a download's data, after the work or the finished folder has changed.

    Raises a Fault while the new work folder cannot take it. Safe to repeat.
    """
    assert download.staging is not None
    settings, old = configuration.current, Path(download.staging)
    new = settings.work_dir / old.name
    markers = await configuration.markers.require(new)
    await Drive(settings.work_dir).run(partial(files.check_writable, settings.work_dir))
    try:
        if download.folder and has_old_finished_folder(download, settings):
            await Drive(download.folder).run(partial(_move_back, Path(download.folder), old, markers))
    except Fault as fault:  # the finalizer will see what is missing
        log.warning("%s", fault)
    try:
        if has_old_work_folder(download, settings):
            await Drive(old).run(partial(_move, old, new, markers))
    except Fault as fault:
        await Drive(settings.work_dir).run(partial(_discard_partial_move, new, markers))
        log.warning("%s starts again in %s. %s", download.name, settings.work_dir, fault)
        return FoldersChanged(download.id, str(old), None)
    return FoldersChanged(download.id, str(old), str(new))


def _move_back(folder: Path, staging: Path, markers: Markers) -> None:
    """Undo a move to the old finished folder, which may have been half done."""
    # Without a receipt no move has begun, so the folder is not its own.
    if os.path.exists(staging / RECEIPT) and os.path.isdir(folder):
        with markers.guarding():
            files.move_tree(folder, staging / RESULT)


def _move(old: Path, new: Path, markers: Markers) -> None:
    with markers.guarding(), files.os_errors_as_faults(f"move {old} to {new}"):
        if old.exists() and old.stat().st_dev != new.parent.stat().st_dev:
            size = sum(file.stat().st_size for file in files.regular_files(old))
            if size + capacity.MARGIN > shutil.disk_usage(new.parent).free:
                raise OSError("there is no room for it")
        files.move_tree(old, new)


def _discard_partial_move(new: Path, markers: Markers) -> None:
    markers.check(new)  # if it was the new drive that left, the move goes on later
    files.delete_tree(new)
