"""The finalizer's side in the main process."""

import logging

import trio
from msgspec.structs import asdict

from nooklet.actors.finalizer.protocol import Faulted, Finalize, Published, Working
from nooklet.actors.messages import DownloadFinalized, DownloadHeldUp, FinalizeDownload, FinalizingFailed
from nooklet.actors.queue.board import Board, Live
from nooklet.runtime import progress
from nooklet.runtime.actor import Actor
from nooklet.runtime.clock import MINUTE
from nooklet.runtime.faults import Cause
from nooklet.runtime.link import spawn
from nooklet.runtime.messages import Delivery, Lane
from nooklet.runtime.transaction import Transaction
from nooklet.store import downloads, sources
from nooklet.store.connection import Store
from nooklet.store.downloads import FINALIZING, Download

RETRY_DELAY = MINUTE

log = logging.getLogger(__name__)


class Finalizer(Actor[FinalizeDownload]):
    lane = Lane("finalizer", accepts=(FinalizeDownload,))

    def __init__(self, store: Store, board: Board) -> None:
        super().__init__(store.database)
        self._vault, self._board = store.vault, board

    async def handle(self, delivery: Delivery[FinalizeDownload]) -> None:
        download = await self._still_wanted(delivery.message.download_id)
        if download is None:
            return
        result = None
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._cancel_on_removal, download.id, nursery.cancel_scope)
            result = await self._finalize(download)
            nursery.cancel_scope.cancel()
        if result is None:
            return

        def commit(tx: Transaction) -> None:
            match result:
                case Published():
                    tx.ack(delivery)
                    tx.send(DownloadFinalized(download.id, **asdict(result)))
                case Faulted(cause, reason, may_pass=True):
                    tx.snooze(delivery, RETRY_DELAY)
                    tx.send(DownloadHeldUp(download.id, cause, reason, tx.now + RETRY_DELAY))
                case Faulted(cause, reason, keep_data=keep_data, is_wrong_content=is_wrong_content):
                    tx.ack(delivery)
                    tx.send(FinalizingFailed(download.id, cause, reason, keep_data, is_wrong_content))

        await self.database.write(commit)

    def give_up(self, tx: Transaction, message: FinalizeDownload, error: str) -> None:
        reason = f"Repairing or unpacking it crashed again and again ({error})."
        tx.send(FinalizingFailed(message.download_id, Cause.INFRASTRUCTURE, reason, keep_data=True))

    async def _still_wanted(self, download_id: str) -> Download | None:
        download = await self.database.read(lambda db: downloads.get(db, download_id))
        return download if download and download.state in FINALIZING else None

    async def _cancel_on_removal(self, download_id: str, work: trio.CancelScope) -> None:
        with self.database.watching("downloads") as doorbell:
            while await self._still_wanted(download_id):
                await doorbell.wait()
        work.cancel()

    async def _finalize(self, download: Download) -> Published | Faulted:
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
                    )
                )
                while True:
                    word: Working | Published | Faulted = await link.receive(Working | Published | Faulted)
                    if not isinstance(word, Working):
                        return word
                    progress.note()
                    self._board.show(download.id, Live(step=word.step, fraction=word.fraction))
        finally:
            self._board.clear(download.id)
