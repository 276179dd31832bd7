"""Removes what a download no longer needs."""

import os
from pathlib import Path

import trio

from nooklet.actors.messages import ClearStaging, DiscardDownload, DownloadDiscarded, DownloadHeldUp
from nooklet.library.discarding import discard_files, discard_tree
from nooklet.runtime.actor import Actor
from nooklet.runtime.clock import MINUTE
from nooklet.runtime.faults import Fault
from nooklet.runtime.messages import Delivery, Lane
from nooklet.runtime.transaction import Transaction
from nooklet.store import downloads
from nooklet.store.downloads import Download

RETRY_DELAY = MINUTE

Chore = ClearStaging | DiscardDownload


class Discarder(Actor[Chore]):
    lane = Lane("discarder", accepts=(ClearStaging, DiscardDownload))

    async def handle(self, delivery: Delivery[Chore]) -> None:
        match delivery.message:
            case ClearStaging(_, folder):
                await trio.to_thread.run_sync(discard_tree, Path(folder), abandon_on_cancel=True)
            case DiscardDownload() as order:
                await self._discard(delivery, order)

    async def _discard(self, delivery: Delivery[Chore], order: DiscardDownload) -> None:
        download, files = await self.database.read(
            lambda db: (downloads.get(db, order.download_id), downloads.finished_files(db, order.download_id))
        )
        if download is None:
            return
        fault = None
        try:
            await trio.to_thread.run_sync(_delete, download, files, order.keep_files, abandon_on_cancel=True)
        except Fault as error:
            fault = error

        def commit(tx: Transaction) -> None:
            if fault:
                tx.snooze(delivery, RETRY_DELAY)
                tx.send(DownloadHeldUp(download.id, fault.cause, str(fault), tx.now + RETRY_DELAY))
            else:
                tx.ack(delivery)
                tx.send(DownloadDiscarded(download.id))

        await self.database.write(commit)


def _delete(download: Download, files: list[str], keep_files: bool) -> None:
    if download.folder and not (download.imported_at or keep_files):
        if not download.staging:  # it is whole, and by now a person may have put files of their own there
            discard_files(Path(download.folder), files)
        elif os.path.exists(download.staging):
            # Without that it has ended, though a restored database does not know.
            discard_tree(Path(download.folder))
    if download.staging:
        discard_tree(Path(download.staging))
