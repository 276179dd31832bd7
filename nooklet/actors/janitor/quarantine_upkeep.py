"""The janitor's upkeep of the quarantine: listing and deleting items, and tracking replaced videos."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import apsw
import trio
from msgspec.structs import replace

from nooklet.actors.configuration import Configuration
from nooklet.library import quarantine as on_disk
from nooklet.library.quarantine import REPLACED_FOLDER, QuarantineReceipt
from nooklet.runtime.clock import DAY, HOUR
from nooklet.runtime.database import Database, Transaction
from nooklet.runtime.drive import Drive
from nooklet.runtime.faults import Fault
from nooklet.runtime.text import as_text
from nooklet.settings import DestinationFolder
from nooklet.store import audit, media_files, quarantine, users
from nooklet.store.quarantine import QuarantineItem

_FIRST_EXPIRY_DELAY = HOUR  # time to raise the limit after a restore

log = logging.getLogger(__name__)


def record_quarantined(tx: Transaction, receipt: QuarantineReceipt) -> None:
    """List a file that another actor has moved into quarantine."""
    quarantine.add(tx, QuarantineItem.of(receipt))


def record_restored(tx: Transaction, item_id: str, source: str, user_id: int) -> None:
    """Take a restored file off the list, and note who restored it."""
    quarantine.mark_restored(tx, item_id)
    audit.record(tx, user_id, "quarantine.restored", as_text(source))


@dataclass
class DeletionResult:
    """What became of the items that were to be deleted."""

    deleted: list[QuarantineItem] = field(default_factory=list)
    in_use: list[QuarantineItem] = field(default_factory=list)  # by a restore or an import
    faults: list[Fault] = field(default_factory=list)


class QuarantineDeleter:
    """Deletes items from the quarantine, for a person or when they expire.

    An item is marked before its files go, so no restore begins on it, and the next start finishes it.
    """

    def __init__(self, database: Database, configuration: Configuration) -> None:
        self._database, self._configuration = database, configuration
        self._drives: dict[Path, Drive] = {}
        self.lock = trio.Lock()  # held while one item is deleted, or restored without a plan

    async def delete(
        self, items: Iterable[QuarantineItem], user_id: int, action: str = "quarantine.deleted"
    ) -> DeletionResult:
        """Delete what can be deleted. Once a drive is found to be away, its other items are left."""
        result, quarantine_dir = DeletionResult(), self._configuration.current.quarantine_dir
        away: set[Path] = set()
        for item in items:
            if (folder := Path(item.folder or quarantine_dir)) in away:
                continue
            drive = self._drives.setdefault(folder, Drive(folder))
            try:
                away.add(folder)
                await self._configuration.markers.require(folder)
                away.remove(folder)
                is_deleted = await self._delete_one(item, drive, user_id, action)
                (result.deleted if is_deleted else result.in_use).append(item)
            except Fault as fault:
                log.warning("Not deleted: %s", fault)
                result.faults.append(fault)
        return result

    async def run(self) -> None:
        """Finish what a kill cut off, and then see to expiry once a day."""
        for item, user_id in await self._database.read(quarantine.unfinished_deletions):
            await self.delete([item], user_id)
        await trio.sleep(_FIRST_EXPIRY_DELAY)
        while True:
            await self.expire()
            await trio.sleep(DAY)

    async def expire(self) -> None:
        """Delete what is older than the setting allows. With nothing due, no disk is touched."""
        if days := self._configuration.current.preferences.quarantine_days:
            before = self._database.time.surely_ago(days * DAY)
            due = await self._database.read(lambda db: quarantine.older_than(db, before))
            await self.delete(due, users.FIRST_ADMIN, "quarantine.expired")

    async def _delete_one(self, item: QuarantineItem, drive: Drive, user_id: int, action: str) -> bool:
        def commit(tx: Transaction) -> None:
            quarantine.end_deletion(tx, item.id)
            audit.record(tx, user_id, action, as_text(item.source))

        quarantine_dir = self._configuration.current.quarantine_dir
        async with self.lock:
            if not await self._database.write(lambda tx: quarantine.begin_deletion(tx, item.id, user_id)):
                return False
            try:
                markers = self._configuration.current.markers
                await drive.run(partial(on_disk.delete, item.receipt, quarantine_dir, markers))
            except Fault:
                await self._database.write(lambda tx: quarantine.cancel_deletion(tx, item.id))
                raise
            await self._database.write(commit)
        return True


class ReplacedVideoTracker:
    """Keeps the list of replaced videos in step with the disks.

    It reads a library's drive only when that is awake anyway.
    """

    def __init__(self, database: Database, configuration: Configuration) -> None:
        self._database, self._configuration = database, configuration
        self._drives: dict[Path, Drive] = {}

    async def run(self) -> None:
        """Measure a drive when it has gained an item, and compare a destination after each full scan."""
        with self._database.watching("quarantine", "library_scans") as changed:
            scans = await self._database.read(self._last_scans)
            while True:
                for folder in await self._database.read(quarantine.unmeasured_items):
                    await self._measure(folder)
                await changed.wait()
                earlier, scans = scans, await self._database.read(self._last_scans)
                for destination, _ in scans - earlier:
                    await self.compare(destination)

    async def compare(self, destination: DestinationFolder) -> None:
        """List the replaced videos that a restored backup does not know, and drop those deleted by hand."""
        mounts = await self._database.read(lambda db: media_files.mounts(db, destination.id))
        for top in (destination.path, *(destination.path / mount for mount in mounts)):
            try:
                await self._compare_folder(destination, top / REPLACED_FOLDER)
            except Fault as fault:
                log.info("Could not check the replaced videos: %s", fault)

    async def _compare_folder(self, destination: DestinationFolder, folder: Path) -> None:
        drive = self._drives.setdefault(folder, Drive(folder))
        places = await self._database.read(lambda db: quarantine.places(db, str(folder)))
        receipts = await drive.run(partial(on_disk.unlisted_receipts, folder, places))
        changes = await drive.run(partial(_changes_if_mounted, folder, places))

        def commit(tx: Transaction) -> None:
            quarantine.mark_missing(tx, changes)
            for receipt in receipts:
                if receipt.is_replaced and Path(receipt.source).is_relative_to(destination.path):
                    quarantine.add(tx, _found_item(receipt, destination, folder))

        if receipts or changes:
            await self._database.write(commit)

    async def _measure(self, folder: str | None) -> None:
        path = Path(folder or self._configuration.current.quarantine_dir)
        try:
            size = await self._drives.setdefault(path, Drive(path)).run(partial(on_disk.measure_drive, path))
        except Fault as fault:
            log.info("The drive was not measured: %s", fault)
        else:
            await self._database.write(lambda tx: quarantine.save_drives(tx, folder, *size))

    def _last_scans(self, db: apsw.Connection) -> set[tuple[DestinationFolder, float]]:
        destinations = self._configuration.current.destination_folders
        scans = {each: media_files.last_scan(db, each.id) for each in destinations}
        return {(each, scan.scanned_at) for each, scan in scans.items() if scan and scan.scanned_at}


def _changes_if_mounted(folder: Path, places: dict[str, tuple[str, bool]]) -> dict[str, bool]:
    changes = on_disk.missing_changes(folder, places)
    return changes if changes and folder.is_dir() else {}


def _found_item(receipt: QuarantineReceipt, destination: DestinationFolder, folder: Path) -> QuarantineItem:
    """Make an item of a receipt that was found on disk.

    Its ids may be another database's, so the item is matched to its title by its path.
    """
    if not receipt.video:
        return QuarantineItem.of(replace(receipt, folder=str(folder)))
    imported = receipt.video.imported
    imported = imported and replace(imported, title_id=None, user_id=None)
    video = replace(receipt.video, destination_id=destination.id, title_id=None, imported=imported)
    return QuarantineItem.of(replace(receipt, folder=str(folder), video=video))
