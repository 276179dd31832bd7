"""The `migrate-layout` command, which moves YouTube videos into the TV layout."""

import contextlib
import os
import time
from collections.abc import AsyncIterator
from typing import Protocol

import httpx
import msgspec
import trio

from nooklet.actors.configuration import Configuration
from nooklet.actors.live_status import LiveStatus
from nooklet.actors.notifier.actor import Notifier
from nooklet.actors.youtube.migration import Move
from nooklet.actors.youtube.reconciler import VideoReconciler
from nooklet.actors.youtube.runner import YtDlpRunner
from nooklet.actors.youtube.service import YouTubeService
from nooklet.cli import daemon_api
from nooklet.runtime.clock import MINUTE
from nooklet.settings import Settings, load_settings
from nooklet.store import users
from nooklet.store.connection import Store, open_store
from nooklet.store.data_folder import AlreadyRunning
from nooklet.supervisor import Supervisor

_ROUTE = "/api/youtube/layout-migration"
_TIMEOUT = 30 * MINUTE  # the first answer comes after a walk of every destination
_POLL_INTERVAL = 0.5


class _Migrator(Protocol):
    """Whatever makes the moves: the running daemon, or else this process."""

    async def start(self, *, dry_run: bool) -> list[Move]: ...

    async def remaining(self) -> list[Move]: ...


async def migrate_layout(*, dry_run: bool) -> bool:
    """Move the videos, and print each move. Returns whether every one is in its place, or would be."""
    async with _migrator(load_settings(os.environ), dry_run=dry_run) as migrator:
        moves = left = await migrator.start(dry_run=dry_run)
        for move in moves:
            if move.target:
                print(f"{move.file}\n  -> {move.target}", flush=True)
        while not dry_run and not all(move.obstacle for move in left):
            await trio.sleep(_POLL_INTERVAL)
            left = await migrator.remaining()
    stuck = [move for move in left if move.obstacle]
    for move in stuck:
        print(f"{move.file}\n  stays for now. {move.obstacle}")
    verb = "Would move" if dry_run else "Moved"
    print(
        f"{verb} {len(moves) - len(stuck)} of {len(moves)} videos." if moves else "There is nothing to move."
    )
    return not stuck


@contextlib.asynccontextmanager
async def _migrator(settings: Settings, *, dry_run: bool) -> AsyncIterator[_Migrator]:
    async with contextlib.AsyncExitStack() as stack:
        try:
            store = stack.enter_context(open_store(settings.data_dir, time.time))
        except AlreadyRunning:
            yield _DaemonMigrator(await stack.enter_async_context(daemon_api.connect(settings, _TIMEOUT)))
            return
        configuration = Configuration(store, settings)
        await configuration.load()
        Notifier(store, configuration)  # its mailbox keeps the media servers' scans for the daemon
        youtube = YouTubeService(
            store.database, configuration, YtDlpRunner(store, configuration), LiveStatus()
        )
        if not dry_run:
            mover = [child for child in youtube.children if child.name == VideoReconciler.lane.name]
            await stack.enter_async_context(Supervisor().running(mover))
        yield _LocalMigrator(store, youtube)


class _LocalMigrator:
    """Makes the moves in this process."""

    def __init__(self, store: Store, youtube: YouTubeService) -> None:
        self._database, self._migration = store.database, youtube.migration

    async def start(self, *, dry_run: bool) -> list[Move]:
        operator, *_ = await self._database.read(users.administrators)
        return await self._migration.start(operator.id, dry_run=dry_run)

    async def remaining(self) -> list[Move]:
        return await self._migration.remaining()


class _DaemonMigrator:
    """Has the running daemon make the moves."""

    def __init__(self, api: httpx.AsyncClient) -> None:
        self._api = api

    async def start(self, *, dry_run: bool) -> list[Move]:
        answer = await daemon_api.call(self._api, "POST", _ROUTE, {"dry_run": dry_run})
        return msgspec.convert(answer["items"], list[Move])

    async def remaining(self) -> list[Move]:
        return msgspec.convert((await daemon_api.call(self._api, "GET", _ROUTE))["items"], list[Move])
