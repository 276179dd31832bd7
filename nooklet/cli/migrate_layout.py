"""The `migrate-layout` command, which moves YouTube videos into the TV layout."""

import contextlib
import os
import time
from collections.abc import Awaitable, Callable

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


_Remaining = Callable[[], Awaitable[list[Move]]]


async def migrate_layout(*, dry_run: bool) -> bool:
    """Move the videos, and print each move. Returns whether every one is in its place, or would be.

    The running daemon makes the moves, or else this process.
    """
    settings = load_settings(os.environ)
    with contextlib.ExitStack() as stack:
        try:
            store = stack.enter_context(open_store(settings.data_dir, time.time))
        except AlreadyRunning:
            return await _through_the_daemon(settings, dry_run)
        return await _in_this_process(store, settings, dry_run)


async def _in_this_process(store: Store, settings: Settings, dry_run: bool) -> bool:
    configuration = Configuration(store, settings)
    await configuration.load()
    Notifier(store, configuration)  # its mailbox keeps the media servers' scans for the daemon
    youtube = YouTubeService(store.database, configuration, YtDlpRunner(store, configuration), LiveStatus())
    mover = [child for child in youtube.children if child.name == VideoReconciler.lane.name]
    async with contextlib.nullcontext() if dry_run else Supervisor().running(mover):
        operator, *_ = await store.database.read(users.administrators)
        moves = await youtube.migration.start(operator.id, dry_run=dry_run)
        return await _follow(moves, youtube.migration.remaining, dry_run)


async def _through_the_daemon(settings: Settings, dry_run: bool) -> bool:
    async with daemon_api.connect(settings, _TIMEOUT) as call:

        async def moves(method: str = "GET", body: object = None) -> list[Move]:
            return msgspec.convert((await call(method, _ROUTE, body))["items"], list[Move])

        return await _follow(await moves("POST", {"dry_run": dry_run}), moves, dry_run)


async def _follow(moves: list[Move], remaining: _Remaining, dry_run: bool) -> bool:
    """Print the moves, and wait until each is made or has an obstacle. Returns whether none has."""
    for move in moves:
        if move.target:
            print(f"{move.file}\n  -> {move.target}", flush=True)
    left = moves
    while not dry_run and not all(move.obstacle for move in left):
        await trio.sleep(_POLL_INTERVAL)
        left = await remaining()
    stuck = [move for move in left if move.obstacle]
    for move in stuck:
        print(f"{move.file}\n  stays for now. {move.obstacle}")
    verb, count = "Would move" if dry_run else "Moved", len(moves)
    print(f"{verb} {count - len(stuck)} of {count} videos." if moves else "There is nothing to move.")
    return not stuck
