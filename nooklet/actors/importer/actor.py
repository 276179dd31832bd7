"""The importer's mailbox, and what it reports."""

import logging
from functools import partial

import trio

from nooklet.actors.configuration import Configuration
from nooklet.actors.importer.downloads import DownloadImport, block, conclude
from nooklet.actors.importer.pipeline import Pipeline
from nooklet.actors.importer.restores import Restores
from nooklet.actors.marker_keeper import LOOK_AGAIN
from nooklet.actors.messages import (
    DataLost,
    DownloadCompleted,
    DownloadHeldUp,
    DownloadImported,
    FinishRestore,
    ImportFailed,
    RetryImport,
    ReviewNeeded,
)
from nooklet.actors.scanner.actor import Scanner
from nooklet.library.importing.job import HeldForReview, Rejected
from nooklet.runtime.actor import Actor
from nooklet.runtime.database import Database
from nooklet.runtime.faults import Cause, Fault, InfrastructureFault
from nooklet.runtime.messages import Delivery, Lane
from nooklet.runtime.transaction import Transaction
from nooklet.store import downloads, reviews
from nooklet.store.downloads import Download, State
from nooklet.usenet.manifest import StagingLost

RETRY_DELAY = LOOK_AGAIN
_RESTORE_PATIENCE = 20.0

Prompt = DownloadCompleted | RetryImport | FinishRestore

log = logging.getLogger(__name__)


class Importer(Actor[Prompt]):
    """Makes every change to the film and TV destinations, one at a time in each."""

    lane = Lane(
        "importer", accepts=(DownloadCompleted, RetryImport, FinishRestore), patience=10.0, most_overdue=7
    )

    def __init__(self, database: Database, configuration: Configuration, scanner: Scanner) -> None:
        super().__init__(database)
        pipeline = Pipeline(database, configuration, scanner)
        self._imports = DownloadImport(database, configuration, pipeline)
        self._restores = Restores(database, configuration, pipeline)
        self._turns, self._one_restore = pipeline.turns, trio.Lock()

    async def restore(self, item_id: str, user_id: int) -> None:
        """Swap a replaced file with the one that took its place. Raises a Fault."""
        with trio.move_on_after(_RESTORE_PATIENCE) as waiting:
            await self._one_restore.acquire()
        if waiting.cancelled_caught:
            raise InfrastructureFault("A long restore is under way. Try again when it has finished.")
        try:
            with self._turns.releasing():
                await self._restores.begin(item_id, user_id)
                await self._restores.finish(item_id)
        finally:
            self._one_restore.release()

    async def handle(self, delivery: Delivery[Prompt]) -> None:
        with self._turns.releasing():
            if isinstance(message := delivery.message, FinishRestore):
                async with self._one_restore:
                    await self._finish_restore(delivery, message.item_id)
            elif download := await self.database.read(lambda db: downloads.get(db, message.download_id)):
                await self._import(delivery, download)

    def give_up(self, tx: Transaction, message: Prompt, error: str) -> None:
        if not isinstance(message, FinishRestore):
            reason = f"Importing it crashed again and again ({error})."
            tx.send(ImportFailed(message.download_id, Cause.INFRASTRUCTURE, reason))

    async def _import(self, delivery: Delivery[Prompt], download: Download) -> None:
        if download.state is not State.IMPORTING:
            return
        try:
            published = await self._imports.run(download)
        except HeldForReview as held:
            await self.database.write(partial(_ask, delivery, download, held))
            return
        except Fault as error:
            fault = error
            await self.database.write(lambda tx: _report(tx, delivery, download, fault))
            return

        def commit(tx: Transaction) -> None:
            tx.ack(delivery)
            if published:
                conclude(tx, download, published)
                tx.send(DownloadImported(download.id))
                tx.after_commit(lambda: log.info("Imported %s", download.name))

        await self.database.write(commit)

    async def _finish_restore(self, delivery: Delivery[Prompt], item_id: str) -> None:
        try:
            if not await self._restores.drop_unless_begun(item_id):
                await self._restores.finish(item_id)
        except Fault as fault:
            log.warning("A restore is not finished yet: %s", fault)
            await self.database.write(lambda tx: tx.snooze(delivery, RETRY_DELAY))


def _ask(delivery: Delivery[Prompt], download: Download, held: HeldForReview, tx: Transaction) -> None:
    tx.ack(delivery)
    reviews.ask(tx, download.id, held.question)
    tx.send(ReviewNeeded(download.id, held.question.text))


def _report(tx: Transaction, delivery: Delivery[Prompt], download: Download, fault: Fault) -> None:
    download_id = download.id
    if isinstance(fault, StagingLost):
        tx.ack(delivery)
        tx.send(DataLost(download_id, str(fault)))
        return
    if isinstance(fault, Rejected):
        block(tx, download, fault.mismatch)
    if fault.cause is Cause.CONTENT or reviews.is_held(tx.db, download_id):  # an answer outlasts a wait
        reviews.forget(tx, download_id)
    if fault.cause is Cause.INFRASTRUCTURE:
        tx.snooze(delivery, RETRY_DELAY)
        tx.send(DownloadHeldUp(download_id, fault.cause, str(fault), tx.now + RETRY_DELAY))
    else:
        tx.ack(delivery)
        tx.send(ImportFailed(download_id, fault.cause, str(fault)))
    tx.after_commit(lambda: log.info("Not imported: %s", fault))
