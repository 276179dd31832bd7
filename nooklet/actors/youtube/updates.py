"""Updates yt-dlp, from the package index that pip is configured for.

An update lies in the data folder, beside the packaged yt-dlp, and is rolled back if it does not start.
"""

import logging
import os
import re
import secrets
import shutil
import sys
from collections.abc import Awaitable, Callable
from functools import partial
from importlib import metadata
from pathlib import Path

import trio
from msgspec.structs import replace

from nooklet.actors.errors import Conflict
from nooklet.runtime import durable, logs, programs
from nooklet.runtime.database import Database, Transaction
from nooklet.runtime.faults import ContentFault, InfrastructureFault, disk_fault
from nooklet.store import audit
from nooklet.store.youtube import tools
from nooklet.store.youtube.tools import YtDlpUpdate

_PIP_TIMEOUT = 600.0
_MAX_QUOTE_LENGTH = 200
# Wheels only, so that nothing is built. Its other libraries stay the packaged ones.
_PIP = [
    *("-P", "-m", "pip", "install", "--quiet", "--no-input", "--no-color", "--no-user"),
    *("--no-deps", "--only-binary=:all:", "--no-cache-dir", "--disable-pip-version-check", "--retries=1"),
]
PACKAGED_VERSION = metadata.version("yt-dlp")

log = logging.getLogger(__name__)


class YtDlpUpdater:
    """Installs, reverts and rolls back updates.

    `start_error` tries one out, and says why it did not start.
    """

    def __init__(
        self, database: Database, data_dir: Path, start_error: Callable[[YtDlpUpdate], Awaitable[str | None]]
    ) -> None:
        self._database, self._data_dir, self._start_error = database, data_dir, start_error
        self._changing = trio.Lock()

    async def current(self) -> YtDlpUpdate:
        return effective_update(await self._database.read(tools.load_update))

    async def update(self, user_id: int) -> None:
        """Install the newest yt-dlp.

        If that fails, is cancelled or finds none newer, the one in use stays.
        """
        self._refuse_if_changing()
        async with self._changing:
            before = await self.current()
            folder = tools.updates_dir(self._data_dir) / secrets.token_hex(8)
            after = None
            try:
                await trio.to_thread.run_sync(self._remove_old_updates, before.folder)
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
                audit.record(
                    tx, user_id, "ytdlp.updated", f"{before.version or PACKAGED_VERSION} to {after.version}"
                )

            await self._database.write(commit)

    async def revert(self, user_id: int) -> None:
        """Go back to the packaged yt-dlp.

        The update's files stay until the next one, because a running call may still need them.
        """
        self._refuse_if_changing()

        def commit(tx: Transaction) -> None:
            if version := effective_update(tools.load_update(tx.db)).version:
                audit.record(tx, user_id, "ytdlp.reverted", f"{version} to {PACKAGED_VERSION}")
            tools.save_update(tx, YtDlpUpdate())

        await self._database.write(commit)

    async def roll_back_if_broken(self, update: YtDlpUpdate) -> None:
        """Roll back an update that did not start, unless it starts now or the packaged one fails too."""
        if not (reason := await self._start_error(update)) or await self._start_error(YtDlpUpdate()):
            return
        trouble = (
            f"yt-dlp {update.version} no longer starts, "
            f"so it was rolled back to {PACKAGED_VERSION}: {reason}."
        )
        log.warning("%s", trouble)

        def commit(tx: Transaction) -> None:
            if tools.load_update(tx.db).folder == update.folder:
                tools.save_update(tx, YtDlpUpdate(trouble=trouble))

        await self._database.write(commit)

    async def _prepare(self, folder: Path, before: YtDlpUpdate, user_id: int) -> YtDlpUpdate | None:
        in_use = before.version or PACKAGED_VERSION
        update = YtDlpUpdate(version := await _install_ytdlp(folder), folder.name)
        if not _is_newer(version, in_use):
            return None
        await _finish_install(folder)
        if not (reason := await self._start_error(update)):
            return update
        trouble = (
            f"yt-dlp {version} did not start, so it was rolled back and {in_use} stays in use: {reason}."
        )

        def commit(tx: Transaction) -> None:
            tools.save_update(tx, replace(effective_update(tools.load_update(tx.db)), trouble=trouble))
            audit.record(tx, user_id, "ytdlp.rolled_back", trouble)

        await self._database.write(commit)
        raise ContentFault(trouble)

    def _refuse_if_changing(self) -> None:
        if self._changing.locked():
            raise Conflict("yt-dlp is being updated: wait for that to end.")

    def _remove_old_updates(self, keep: str | None) -> None:
        durable.make_folders(updates := tools.updates_dir(self._data_dir))
        for folder in updates.iterdir():
            if folder.name != keep and folder.is_dir():
                durable.remove_tree(folder)


def effective_update(update: YtDlpUpdate) -> YtDlpUpdate:
    """Return the stored update, or none if a new release of Nooklet has packaged one as new."""
    if update.version and not _is_newer(update.version, PACKAGED_VERSION):
        return YtDlpUpdate()
    return update


def _is_newer(version: str, other: str) -> bool:
    """Compare two versions of yt-dlp, which are dates."""
    return [*map(int, re.findall(r"\d+", version))] > [*map(int, re.findall(r"\d+", other))]


async def _install_ytdlp(folder: Path) -> str:
    """Install the newest yt-dlp into `folder`, and return its version."""
    await _pip_install("yt-dlp", folder)
    return await trio.to_thread.run_sync(lambda: _installed(folder).version)


async def _finish_install(folder: Path) -> None:
    """Add the scripts that solve YouTube's challenges, which must match, and flush it all."""
    for requirement in await trio.to_thread.run_sync(lambda: _installed(folder).requires) or ():
        if scripts := re.match(r"yt[-_]dlp[-_]ejs\b[\w\s.,<>=!~*()]*", requirement):
            await _pip_install(scripts[0].strip(), folder)
            break
    await trio.to_thread.run_sync(_flush, folder)


def _installed(folder: Path) -> metadata.Distribution:
    for distribution in metadata.distributions(name="yt-dlp", path=[str(folder)]):
        return distribution
    raise InfrastructureFault(f"pip left no yt-dlp in {folder}.")


def _flush(folder: Path) -> None:
    for path in (*folder.rglob("*"), folder, folder.parent):
        durable.sync(path)


async def _pip_install(requirement: str, folder: Path) -> None:
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NOOKLET_")}
    arguments = [*_PIP, "--target", str(folder), requirement]
    try:
        result = await programs.run_async(
            Path(sys.executable), arguments, environment=environment, limit=_PIP_TIMEOUT
        )
    except programs.ProgramTimeout:
        raise InfrastructureFault(f"pip did not install {requirement} in {_PIP_TIMEOUT:g} s.") from None
    if result.code:
        raise InfrastructureFault(f"pip could not install {requirement}: {_pip_error(result.stderr)}.")


def _pip_error(stderr: str) -> str:
    lines = stderr.strip().splitlines() or ["it gave no reason"]
    if any("Retrying" in line for line in lines) and "No matching distribution" in lines[-1]:
        return "the package index cannot be reached"
    last = next((line for line in reversed(lines) if line.startswith("ERROR: ")), lines[-1])
    return logs.redact(last.removeprefix("ERROR: "))[:_MAX_QUOTE_LENGTH].rstrip(".")
