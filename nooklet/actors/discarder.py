"""The discarder: deletes staging folders, and the data of removed downloads."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from nooklet.actors.configuration import Configuration
from nooklet.actors.drive_monitor import DRIVE_RECHECK_INTERVAL
from nooklet.actors.messages import ClearStaging, DiscardDownload, DownloadDiscarded, DownloadHeldUp
from nooklet.library.files import delete_files, delete_tree
from nooklet.runtime.actor import Actor
from nooklet.runtime.database import Database, Transaction
from nooklet.runtime.drive import SILENCE, on_disk
from nooklet.runtime.faults import Fault
from nooklet.runtime.messages import Delivery, Lane
from nooklet.store import downloads

T = TypeVar("T")
_Work = ClearStaging | DiscardDownload


class Discarder(Actor[_Work]):
    """Deletes a download's data, and tries again for as long as its drive is away."""

    lane = Lane("discarder", accepts=(ClearStaging, DiscardDownload), timeout=5.0, max_overdue=7)

    def __init__(self, database: Database, configuration: Configuration) -> None:
        super().__init__(database)
        self._configuration = configuration

    async def handle(self, delivery: Delivery[_Work]) -> None:
        message, fault = delivery.message, None
        try:
            if isinstance(message, ClearStaging):
                await self._on_its_drive(Path(message.folder), delete_tree)
            else:
                await self._discard(message)
        except Fault as error:
            fault = error

        def commit(tx: Transaction) -> None:
            if fault:
                tx.snooze(delivery, DRIVE_RECHECK_INTERVAL)
            else:
                tx.ack(delivery)
            if isinstance(message, DiscardDownload) and fault:
                retry_at = tx.now + DRIVE_RECHECK_INTERVAL
                tx.send(DownloadHeldUp(message.download_id, fault.cause, str(fault), retry_at))
            elif isinstance(message, DiscardDownload):
                tx.send(DownloadDiscarded(message.download_id))

        await self.database.write(commit)

    async def _discard(self, order: DiscardDownload) -> None:
        download, files = await self.database.read(
            lambda db: (downloads.get(db, order.download_id), downloads.finished_files(db, order.download_id))
        )
        if download is None:
            return
        staging = Path(download.staging) if download.staging else None
        if download.folder and not (download.imported_at or order.keep_files):
            if not staging:  # it is whole, and by now a person may have put files of their own there
                await self._on_its_drive(Path(download.folder), lambda folder: delete_files(folder, files))
            elif await self._on_its_drive(staging, os.path.exists):
                # Without that it has ended, though a restored database does not know.
                await self._on_its_drive(Path(download.folder), delete_tree)
        if staging:
            await self._on_its_drive(staging, delete_tree)

    async def _on_its_drive(self, folder: Path, work: Callable[[Path], T]) -> T:
        """Run `work` on a folder in a thread, checking that its drive is there before and after.

        Raises a Fault if the drive is away or silent, since then nothing is proven to be gone.
        """
        markers = await self._configuration.markers.require(folder)

        def checked() -> T:
            result = work(folder)
            markers.check(folder)
            return result

        return await on_disk(folder.parent, checked, SILENCE)
