import contextlib
import time
from functools import partial

import pytest
import trio

from nooklet.actors.configuration import Configuration
from nooklet.actors.janitor.actor import CleanupRound, Janitor, busy_folders, schedule_round
from nooklet.actors.messages import ComicQuarantined
from nooklet.runtime.actor import Actor
from nooklet.runtime.clock import DAY, HOUR
from nooklet.runtime.messages import Lane
from nooklet.settings import load_settings
from nooklet.store import cleanup_rounds, quarantine
from nooklet.store.cleanup_rounds import CleanupSettings
from nooklet.store.connection import open_store
from nooklet.supervisor import ChildSpec, Supervisor
from tests.support.comics import CleanupDirs, cbz, pages
from tests.support.folders import files_in

COMIC = cbz(pages())


class Listener(Actor):
    lane = Lane("listener", accepts=(ComicQuarantined,))

    async def handle(self, delivery):
        self.heard.append(delivery.message.item_id)


@pytest.fixture
def dirs(tmp_path, reopen, no_threads):
    dirs = CleanupDirs(tmp_path)
    dirs.heard = []

    @contextlib.asynccontextmanager
    async def running(**chosen):
        with reopen() as store:
            configuration = Configuration(store, load_settings({"NOOKLET_DATA_DIR": str(dirs.data)}))
            actors = (Listener(store.database), Janitor(store.database, configuration))
            actors[0].heard = dirs.heard
            if chosen:
                settings = CleanupSettings((str(dirs.downloads),), (str(dirs.library),), settle=0, **chosen)
                await store.database.write(
                    lambda tx: (cleanup_rounds.save_settings(tx, settings), schedule_round(tx))
                )
            async with Supervisor().running(ChildSpec(each.lane.name, each.run) for each in actors):
                await trio.sleep(1)
                yield store.database

    dirs.running = running
    return dirs


async def test_it_touches_nothing_until_the_operator_opts_in_twice(dirs, autojump_clock):
    dirs.stock(stock := {"1.cbz": COMIC, "2.cbz": b""}, {"1.cbz": COMIC})
    async with dirs.running() as database:
        await trio.sleep(DAY)
        assert await database.read(cleanup_rounds.last) is None
    async with dirs.running(applies=False) as database:
        assert await database.read(cleanup_rounds.counts) == {"proven": 1, "corrupt": 1}

    assert files_in(dirs.downloads) == stock


async def test_rounds_come_every_six_hours_across_restarts_and_outages(dirs, autojump_clock):
    dirs.stock({"1.cbz": COMIC}, {"1.cbz": COMIC})
    away = dirs.library.rename(dirs.library.with_name("away"))
    async with dirs.running(applies=True) as database:
        assert "may not be mounted" in (await database.read(cleanup_rounds.last)).trouble
    away.rename(dirs.library)
    async with dirs.running() as database:
        await trio.sleep(5 * HOUR)
        assert files_in(dirs.downloads)
        await trio.sleep(HOUR)
        assert (await database.read(cleanup_rounds.counts), files_in(dirs.downloads)) == ({"removed": 1}, {})


async def test_a_quarantine_is_announced_once_whoever_wrote_its_receipt(dirs, autojump_clock):
    dirs.stock({"by hand.cbz": b""})
    dirs.round()
    dirs.stock({"by the daemon.cbz": b""})
    async with dirs.running(applies=True):
        dirs.stock({"by the daemon.cbz": b""})  # the same again
        await trio.sleep(DAY)
    async with dirs.running() as database:
        items = await database.read(quarantine.newest)

    assert (len(items), files_in(dirs.downloads)) == (2, {})
    assert sorted(dirs.heard) == sorted(item.id for item in items)


async def test_a_clock_that_is_set_forward_settles_no_file(dirs, monkeypatch):
    dirs.stock({"1.cbz": COMIC}, {"1.cbz": COMIC})
    real, error = time.time, 0
    monkeypatch.setattr(time, "time", lambda: real() + error)
    with open_store(dirs.data, time.time, steady=real) as store:
        store.database.clock()
        error = 30 * DAY
        settings = load_settings({"NOOKLET_DATA_DIR": str(dirs.data)})
        cleanup = CleanupRound(settings, partial(store.database.read, busy_folders), store.database.time)
        scope = await cleanup.scope([dirs.downloads], [dirs.library], HOUR, unattended=True)
        assert [each.outcome async for each in cleanup.findings(scope, apply=True)] == ["kept"]
    assert files_in(dirs.downloads)
