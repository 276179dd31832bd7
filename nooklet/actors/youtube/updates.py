"""The owner of yt-dlp's update. It lies beside the packaged one, and is rolled back if it does not start."""

import logging
import re
import secrets
import shutil
from functools import partial
from importlib import metadata
from pathlib import Path

import trio
from msgspec.structs import replace

from nooklet.actors.errors import Conflict
from nooklet.actors.youtube import installing
from nooklet.actors.youtube.calls import DidNotStart, calling
from nooklet.actors.youtube.protocol import Start
from nooklet.runtime import durable
from nooklet.runtime.database import Database
from nooklet.runtime.faults import ContentFault, disk_fault
from nooklet.runtime.transaction import Transaction
from nooklet.store import audit
from nooklet.store.youtube import tools
from nooklet.store.youtube.tools import Update

PACKAGED = metadata.version("yt-dlp")

log = logging.getLogger(__name__)


def in_force(update: Update) -> Update:
    """A new release of Nooklet may have overtaken it."""
    if update.version and not _is_newer(update.version, PACKAGED):
        return Update()
    return update


def start_of(update: Update, data_dir: Path, cookies: str | None = None) -> Start:
    folder = str(tools.updates_in(data_dir) / update.folder) if update.folder else None
    return Start(str(data_dir / "yt-dlp" / "cache"), folder, cookies)


class Updates:
    def __init__(self, database: Database, data_dir: Path) -> None:
        self._database, self._data_dir = database, data_dir
        self._changing = trio.Lock()

    async def current(self) -> Update:
        return in_force(await self._database.read(tools.load_update))

    async def update(self, user_id: int) -> None:
        """Cancelled or failed, or with none newer, it leaves the one in use as it was."""
        self._refuse_if_changing()
        async with self._changing:
            before = await self.current()
            folder = tools.updates_in(self._data_dir) / secrets.token_hex(8)
            after = None
            try:
                await trio.to_thread.run_sync(self._sweep, before.folder)
                after = await self._prepare(folder, before, user_id)
            except OSError as error:
                raise disk_fault(error) from None
            finally:
                if not after:
                    await trio.to_thread.run_sync(partial(shutil.rmtree, folder, ignore_errors=True))
            if not after:
                return

            def commit(tx: Transaction) -> None:
                tools.save_update(tx, after)
                audit.record(tx, user_id, "ytdlp.updated", f"{before.version or PACKAGED} to {after.version}")

            await self._database.write(commit)

    async def revert(self, user_id: int) -> None:
        """Its files stay until the next update, because a running call may still need them."""
        self._refuse_if_changing()

        def commit(tx: Transaction) -> None:
            if version := in_force(tools.load_update(tx.db)).version:
                audit.record(tx, user_id, "ytdlp.reverted", f"{version} to {PACKAGED}")
            tools.save_update(tx, Update())

        await self._database.write(commit)

    async def reconsider(self, update: Update) -> None:
        """Roll back one that did not start, unless that was chance, or the packaged one does no better."""
        if not (reason := await self._failure_of(update)) or await self._failure_of(Update()):
            return
        trouble = f"yt-dlp {update.version} no longer starts, so it was rolled back to {PACKAGED}: {reason}."
        log.warning("%s", trouble)

        def commit(tx: Transaction) -> None:
            if tools.load_update(tx.db).folder == update.folder:
                tools.save_update(tx, Update(trouble=trouble))

        await self._database.write(commit)

    async def _prepare(self, folder: Path, before: Update, user_id: int) -> Update | None:
        in_use = before.version or PACKAGED
        update = Update(version := await installing.install_ytdlp(folder), folder.name)
        if not _is_newer(version, in_use):
            return None
        await installing.complete(folder)
        if not (reason := await self._failure_of(update)):
            return update
        trouble = (
            f"yt-dlp {version} did not start, so it was rolled back and {in_use} stays in use: {reason}."
        )

        def commit(tx: Transaction) -> None:
            tools.save_update(tx, replace(in_force(tools.load_update(tx.db)), trouble=trouble))
            audit.record(tx, user_id, "ytdlp.rolled_back", trouble)

        await self._database.write(commit)
        raise ContentFault(trouble)

    async def _failure_of(self, update: Update) -> str | None:
        try:
            async with calling(start_of(update, self._data_dir)):
                return None
        except DidNotStart as refusal:
            return refusal.detail

    def _refuse_if_changing(self) -> None:
        if self._changing.locked():
            raise Conflict("yt-dlp is being updated: wait for that to end.")

    def _sweep(self, keep: str | None) -> None:
        durable.make_folders(updates := tools.updates_in(self._data_dir))
        for folder in updates.iterdir():
            if folder.name != keep and folder.is_dir():
                durable.remove_tree(folder)


def _is_newer(version: str, other: str) -> bool:
    """yt-dlp's versions are dates."""
    return [*map(int, re.findall(r"\d+", version))] > [*map(int, re.findall(r"\d+", other))]
