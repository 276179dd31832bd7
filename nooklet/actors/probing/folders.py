"""The probes' staging folders. Each goes with its probe, unless a download has adopted it."""

import contextlib
import logging
import os
import re
import secrets
from collections.abc import AsyncIterator
from pathlib import Path

import trio

from nooklet.library.files import delete_tree
from nooklet.runtime.database import Database
from nooklet.runtime.faults import Fault
from nooklet.store import downloads

_NAME = re.compile(r"probe-[0-9a-f]{16}")
_PARTING_PATIENCE = 2.0  # what takes longer is left to the next sweep

log = logging.getLogger(__name__)


class Folders:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._in_use: set[str] = set()
        self._one_sweep = trio.Lock()
        self._threads = trio.CapacityLimiter(2)  # a dead mount keeps each thread that asks it

    @contextlib.asynccontextmanager
    async def lend(self, work: Path) -> AsyncIterator[Path]:
        """A path that is yet to be created. Only within the block may a download adopt it."""
        self._in_use.add(name := f"probe-{secrets.token_hex(8)}")
        try:
            yield work / name
        finally:
            self._in_use.remove(name)
            with trio.move_on_after(_PARTING_PATIENCE, shield=True):
                await self.sweep(work)

    async def sweep(self, work: Path) -> None:
        async with self._one_sweep:
            names = await trio.to_thread.run_sync(_list, work, abandon_on_cancel=True, limiter=self._threads)
            # In this order: a folder that is out of use can no longer be adopted.
            idle = [name for name in names if name not in self._in_use]
            owned = await self._database.read(lambda db: downloads.adopted_folders(db, idle))
            for name in set(idle) - owned:
                try:
                    await trio.to_thread.run_sync(
                        delete_tree, work / name, abandon_on_cancel=True, limiter=self._threads
                    )
                except Fault as fault:
                    log.warning("%s", fault)


def _list(work: Path) -> list[str]:
    try:
        return list(filter(_NAME.fullmatch, os.listdir(work)))
    except OSError:  # the queue and the checklist tell of a folder that is away
        return []
