"""The finalizer's side in the main process."""

import logging
from pathlib import Path

import trio
from msgspec.structs import asdict

from nooklet.actors.configuration import Configuration
from nooklet.actors.drive_monitor import DRIVE_RECHECK_INTERVAL
from nooklet.actors.finalizer.protocol import DriveLeft, Faulted, Finalize, Lost, Published, Result, Working
from nooklet.actors.finalizer.relocating import relocate
from nooklet.actors.messages import (
    DataLost,
    DownloadFinalized,
    DownloadHeldUp,
    FinalizeDownload,
    FinalizingFailed,
    FoldersChanged,
    MoveStaging,
)
from nooklet.actors.queue.board import Board, Live
from nooklet.actors.queue.folders import has_old_finished_folder, has_old_work_folder
from nooklet.runtime import progress
from nooklet.runtime.actor import Actor
from nooklet.runtime.faults import Cause, Fault
from nooklet.runtime.link import spawn
from nooklet.runtime.markers import Markers
from nooklet.runtime.messages import Delivery, Lane
from nooklet.runtime.transaction import Transaction
from nooklet.store import downloads, sources
from nooklet.store.connection import Store
from nooklet.store.downloads import FINALIZING, Download, State

RETRY_DELAY = DRIVE_RECHECK_INTERVAL

Order = FinalizeDownload | MoveStaging

log = logging.getLogger(__name__)


class Finalizer(Actor[Order]):
    lane = Lane("finalizer", accepts=(FinalizeDownload, MoveStaging), patience=30.0, most_overdue=3)

    def __init__(self, store: Store, configuration: Configuration, board: Board) -> None:
        super().__init__(store.database)
        self._vault, self._configuration, self._board = store.vault, configuration, board

    async def handle(self, delivery: Delivery[Order]) -> None:
        if not (download := await self._still_wanted(delivery.message)):
            return
        try:
            result = await self._carry_out(delivery.message, download)
        except Fault as fault:
            result = Faulted(fault.cause, str(fault), may_pass=True, keep_data=True)

        def commit(tx: Transaction) -> None:
            match result:
                case DriveLeft():  # the next try finds out which, and waits for it
                    return tx.snooze(delivery, 0)
                case Faulted(cause, reason, may_pass=True):
                    tx.send(DownloadHeldUp(download.id, cause, reason, tx.now + RETRY_DELAY))
                    return tx.snooze(delivery, RETRY_DELAY)
                case Faulted(cause, reason, keep_data=keep_data, is_wrong_content=is_wrong_content):
                    tx.send(FinalizingFailed(download.id, cause, reason, keep_data, is_wrong_content))
                case Published():
                    tx.send(DownloadFinalized(download.id, **asdict(result)))
                case Lost(reason):
                    log.warning("%s starts again. %s", download.name, reason)
                    tx.send(DataLost(download.id, reason))
                case FoldersChanged():
                    tx.send(result)
            return tx.ack(delivery)

        await self.database.write(commit)

    def give_up(self, tx: Transaction, message: Order, error: str) -> None:
        if isinstance(message, FinalizeDownload):
            reason = f"Repairing or unpacking it crashed again and again ({error})."
            tx.send(FinalizingFailed(message.download_id, Cause.INFRASTRUCTURE, reason, keep_data=True))
        elif (download := downloads.get(tx.db, message.download_id)) and download.staging:
            tx.send(FoldersChanged(download.id, download.staging, None))

    async def _carry_out(self, message: Order, download: Download) -> Result | FoldersChanged | None:
        """None if the download is being removed. Raises a Fault while a folder cannot be used."""
        settings = self._configuration.current
        is_outdated = has_old_work_folder(download, settings) or has_old_finished_folder(download, settings)
        if is_outdated or isinstance(message, MoveStaging):
            return await relocate(self._configuration, download)
        folders = map(Path, filter(None, (download.folder, download.staging)))
        markers = await self._configuration.markers.require(*folders)
        result = None
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._cancel_on_removal, message, nursery.cancel_scope)
            result = await self._finalize(download, markers)
            nursery.cancel_scope.cancel()
        return result

    async def _still_wanted(self, message: Order) -> Download | None:
        download = await self.database.read(lambda db: downloads.get(db, message.download_id))
        states = FINALIZING if isinstance(message, FinalizeDownload) else (State.QUEUED, State.PAUSED)
        return download if download and download.state in states and download.staging else None

    async def _cancel_on_removal(self, message: Order, work: trio.CancelScope) -> None:
        with self.database.watching("downloads") as doorbell:
            while await self._still_wanted(message):
                await doorbell.wait()
        work.cancel()

    async def _finalize(self, download: Download, markers: Markers) -> Result:
        assert download.staging is not None
        assert download.folder is not None
        log.info("%s %s", download.state.capitalize(), download.name)
        passwords = await self.database.read(lambda db: sources.passwords(db, self._vault, download.id))
        self._board.show(download.id, Live(step=download.state))
        try:
            async with spawn("nooklet.actors.finalizer.process") as link:
                await link.send(
                    Finalize(
                        download.staging,
                        download.folder,
                        download.name,
                        passwords,
                        download.from_mylar,
                        is_bound=download.binding is not None,
                        markers=markers,
                    )
                )
                while True:
                    word: Working | Result = await link.receive(Working | Result)
                    if not isinstance(word, Working):
                        return word
                    progress.note()
                    self._board.show(download.id, Live(step=word.step, fraction=word.fraction))
        finally:
            self._board.clear(download.id)
