"""Keeping the list of replaced videos true. It looks at a library's drive only when that is awake anyway."""

import logging
from functools import partial
from pathlib import Path

import apsw
from msgspec.structs import replace

from nooklet.actors.configuration import Configuration
from nooklet.library.cleanup import quarantined
from nooklet.library.quarantine import REPLACED, Receipt
from nooklet.runtime.database import Database
from nooklet.runtime.drive import Drive
from nooklet.runtime.faults import Fault
from nooklet.runtime.transaction import Transaction
from nooklet.settings import Shelf
from nooklet.store import library_scans, media_index, quarantine, quarantine_drives
from nooklet.store.quarantine import Item

log = logging.getLogger(__name__)


class ReplacedVideos:
    def __init__(self, database: Database, configuration: Configuration) -> None:
        self._database, self._configuration = database, configuration
        self._drives: dict[Path, Drive] = {}

    async def run(self) -> None:
        """Measure a drive when it has gained an item, and compare a destination after each full scan."""
        with self._database.watching("quarantine", "library_scans") as changed:
            scans = await self._database.read(self._last_scans)
            while True:
                for folder in await self._database.read(quarantine_drives.unmeasured):
                    await self._measure(folder)
                await changed.wait()
                earlier, scans = scans, await self._database.read(self._last_scans)
                for shelf, _ in scans - earlier:
                    await self.compare(shelf)

    async def compare(self, shelf: Shelf) -> None:
        """List the replaced videos that a restored backup does not know, and drop those deleted by hand."""
        mounts = await self._database.read(lambda db: media_index.mounts(db, shelf.id))
        for top in (shelf.path, *(shelf.path / mount for mount in mounts)):
            try:
                await self._compare_folder(shelf, top / REPLACED)
            except Fault as fault:
                log.info("The replaced videos were not looked at: %s", fault)

    async def _compare_folder(self, shelf: Shelf, folder: Path) -> None:
        drive = self._drives.setdefault(folder, Drive(folder))
        places = await self._database.read(lambda db: quarantine.places(db, str(folder)))
        receipts = await drive.run(partial(quarantined.unlisted_receipts, folder, places))
        changes = await drive.run(partial(_changes_if_mounted, folder, places))

        def commit(tx: Transaction) -> None:
            quarantine.mark_missing(tx, changes)
            for receipt in receipts:
                if receipt.is_replaced and Path(receipt.source).is_relative_to(shelf.path):
                    quarantine.add(tx, _found_item(receipt, shelf, folder))

        if receipts or changes:
            await self._database.write(commit)

    async def _measure(self, folder: str | None) -> None:
        path = Path(folder or self._configuration.current.quarantine_dir)
        try:
            size = await self._drives.setdefault(path, Drive(path)).run(partial(quarantined.measure, path))
        except Fault as fault:
            log.info("The drive was not measured: %s", fault)
        else:
            await self._database.write(lambda tx: quarantine_drives.save(tx, folder, *size))

    def _last_scans(self, db: apsw.Connection) -> set[tuple[Shelf, float]]:
        scans = ((shelf, library_scans.get(db, shelf.id)) for shelf in self._configuration.current.shelves)
        return {(shelf, scan.scanned_at) for shelf, scan in scans if scan and scan.scanned_at}


def _changes_if_mounted(folder: Path, places: dict[str, tuple[str, bool]]) -> dict[str, bool]:
    changes = quarantined.comings_and_goings(folder, places)
    return changes if changes and folder.is_dir() else {}


def _found_item(receipt: Receipt, shelf: Shelf, folder: Path) -> Item:
    """The receipt's ids may be another database's, so the item is matched to its title by its path."""
    if not receipt.video:
        return Item.of(replace(receipt, folder=str(folder)))
    imported = receipt.video.imported
    imported = imported and replace(imported, title_id=None, user_id=None)
    video = replace(receipt.video, destination_id=shelf.id, title_id=None, imported=imported)
    return Item.of(replace(receipt, folder=str(folder), video=video))
