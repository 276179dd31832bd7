"""Choosing the next transfer: the first in line for which there is room."""

import secrets
from functools import partial
from pathlib import Path
from typing import assert_never

from msgspec.structs import replace

from nooklet.actors.configuration import Configuration
from nooklet.actors.messages import MoveStaging
from nooklet.actors.queue import endings, lifecycle, room
from nooklet.actors.queue.folders import has_old_work_folder
from nooklet.actors.queue.room import Drives
from nooklet.releases.capacity import Admit, Blocked, Disk, TooLarge, Wait
from nooklet.runtime.clock import MINUTE
from nooklet.runtime.database import Database
from nooklet.runtime.faults import Cause
from nooklet.runtime.transaction import Transaction
from nooklet.settings import Settings
from nooklet.store import downloads
from nooklet.store.downloads import Download, Shortage, State

LOOK_AGAIN = MINUTE
_SETTLING = 3.0  # an ended download's data goes a moment after its row says so


class Turns:
    def __init__(self, database: Database, configuration: Configuration, drives: Drives) -> None:
        self._database, self._configuration, self._drives = database, configuration, drives
        self._scene: object = None
        self._changed_at = 0.0

    async def start_next(self) -> Download | None:
        """Those that it passes over get their reason, and a time to be looked at again.

        Raises InfrastructureFault while the drive of the work or the finished folder is away.
        """
        await self._notice_changes(self._configuration.current)
        if not await self._database.read(lambda db: downloads.next_to_fetch(db, self._database.clock())):
            return None
        settings = self._configuration.current
        await self._configuration.markers.require(settings.finished_dir, settings.work_dir)
        disks = await self._drives.look(settings.work_dir, settings.finished_dir)
        return await self._database.write(partial(self._start_one, settings, disks))

    async def _notice_changes(self, settings: Settings) -> None:
        scene = (await self._database.read(room.occupants), settings.work_dir, settings.finished_dir)
        if scene != self._scene:
            await self._database.write(downloads.look_again_at_shortages)
            self._scene, self._changed_at = scene, self._database.clock()

    def _start_one(self, settings: Settings, disks: list[Disk] | Blocked, tx: Transaction) -> Download | None:
        again_at = tx.now + (_SETTLING if 0 <= tx.now - self._changed_at < _SETTLING else LOOK_AGAIN)
        while download := downloads.next_to_fetch(tx.db, tx.now):
            if has_old_work_folder(download, settings):
                tx.send(MoveStaging(download.id), key=download.id)
                reason = "Its data is moving to the new work folder."
                downloads.save(
                    tx, replace(lifecycle.end_wait(download), reason=reason, retry_at=tx.now + LOOK_AGAIN)
                )
                continue
            match verdict := disks if isinstance(disks, Blocked) else room.admit(tx.db, download, disks):
                case Admit():
                    return _start(tx, download, settings.work_dir)
                case TooLarge(reason) if download.request_id:  # which moves on to a smaller release
                    endings.fail(tx, download, Cause.CONTENT, reason)
                case TooLarge(reason):
                    endings.fail(tx, download, Cause.CONFIGURATION, reason, keep_data=True)
                case Wait(reason):
                    _pass_over(tx, download, Shortage.IN_USE, reason, again_at)
                case Blocked(reason):
                    _pass_over(tx, download, Shortage.BLOCKED, reason, again_at)
                case _:
                    assert_never(verdict)
        return None


def _start(tx: Transaction, download: Download, work: Path) -> Download:
    for passed in downloads.current(tx.db):  # it has had to wait, so this one is the current one now
        if passed.keeps_turn:
            downloads.save(tx, replace(passed, keeps_turn=False))
    # A fresh name each time, so that an old folder can be cleared while a retry fills a new one.
    staging = download.staging or str(work / f"{download.id}-{secrets.token_hex(2)}")
    downloads.save(tx, started := lifecycle.step(download, State.FETCHING, staging=staging))
    return started


def _pass_over(tx: Transaction, download: Download, shortage: Shortage, reason: str, again_at: float) -> None:
    downloads.save(
        tx, replace(download, shortage=shortage, cause=Cause.INFRASTRUCTURE, reason=reason, retry_at=again_at)
    )
