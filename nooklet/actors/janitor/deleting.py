"""Deleting items from the quarantine, for a person or when they expire."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import trio

from nooklet.actors.configuration import Configuration
from nooklet.library.cleanup import quarantined
from nooklet.runtime.clock import DAY, HOUR
from nooklet.runtime.database import Database
from nooklet.runtime.drive import Drive
from nooklet.runtime.faults import Fault
from nooklet.runtime.text import as_text
from nooklet.runtime.transaction import Transaction
from nooklet.store import audit, quarantine, users
from nooklet.store.quarantine import Item

_FIRST_PAUSE = HOUR  # time to raise the limit after a restore

log = logging.getLogger(__name__)


@dataclass
class Deletion:
    deleted: list[Item] = field(default_factory=list)
    in_use: list[Item] = field(default_factory=list)  # by a restore or an import
    faults: list[Fault] = field(default_factory=list)


class Deleter:
    """An item is marked before its files go, so no restore begins on it, and the next start finishes it."""

    def __init__(self, database: Database, configuration: Configuration) -> None:
        self._database, self._configuration = database, configuration
        self._drives: dict[Path, Drive] = {}
        self.turn = trio.Lock()  # held while one item is deleted, or restored without a plan

    async def delete(
        self, items: Iterable[Item], user_id: int, action: str = "quarantine.deleted"
    ) -> Deletion:
        """Delete what can be deleted. Once a drive is found to be away, its other items are left."""
        result, quarantine_dir = Deletion(), self._configuration.current.quarantine_dir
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
        await trio.sleep(_FIRST_PAUSE)
        while True:
            await self.expire()
            await trio.sleep(DAY)

    async def expire(self) -> None:
        """Delete what is older than the setting allows. With nothing due, no disk is touched."""
        if days := self._configuration.current.preferences.quarantine_days:
            before = self._database.time.surely_ago(days * DAY)
            due = await self._database.read(lambda db: quarantine.older_than(db, before))
            await self.delete(due, users.FIRST_ADMIN, "quarantine.expired")

    async def _delete_one(self, item: Item, drive: Drive, user_id: int, action: str) -> bool:
        def commit(tx: Transaction) -> None:
            quarantine.end_deletion(tx, item.id)
            audit.record(tx, user_id, action, as_text(item.source))

        quarantine_dir = self._configuration.current.quarantine_dir
        async with self.turn:
            if not await self._database.write(lambda tx: quarantine.begin_deletion(tx, item.id, user_id)):
                return False
            try:
                await drive.run(
                    partial(
                        quarantined.delete, item.receipt, quarantine_dir, self._configuration.current.markers
                    )
                )
            except Fault:
                await self._database.write(lambda tx: quarantine.cancel_deletion(tx, item.id))
                raise
            await self._database.write(commit)
        return True
