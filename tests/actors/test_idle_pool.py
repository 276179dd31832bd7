import contextlib
import sys

import psutil
import pytest
import trio

from nooklet.actors.pool import client
from nooklet.actors.queue import commands
from nooklet.store import config
from nooklet.store.downloads import DownloadState
from tests.support.world import ending, eventually


@pytest.fixture(autouse=True)
def _drowsy(monkeypatch):
    monkeypatch.setattr(client, "IDLE_SECONDS", 0.1)


def is_asleep():
    def is_pool(process):
        with contextlib.suppress(psutil.Error):
            return "nooklet.actors.pool.process" in process.cmdline()

    return not any(map(is_pool, psutil.Process().children()))


async def test_its_process_ends_and_the_next_download_starts_one_that_knows_the_speed_limit(world):
    first, second = world.film("First.2020.720p"), world.film("Second.2020.720p", size=2_000_000)
    async with world.running() as app:
        assert (
            await ending(app, await app.queue.add(world.submission(first)))
        ).state is DownloadState.COMPLETED
        await eventually(is_asleep)
        pool = app.supervisor.children["pool"]
        await trio.sleep(0.3)
        assert pool.pulse.silence == 0

        await app.configuration.change(lambda tx: config.change_preferences(tx, speed_limit=1))
        download = await app.queue.add(world.submission(second))
        await eventually(lambda: world.is_asked_for(second.ids[0]))
        await trio.sleep(0.7)
        assert len(set(second.ids) & set(world.provider.served)) < 20
        await app.configuration.change(lambda tx: config.change_preferences(tx, speed_limit=0))
        done = await ending(app, download)
        assert (done.state, done.interruptions, pool.crashes) == (DownloadState.COMPLETED, 0, 0)


async def test_it_starts_while_the_nzb_is_still_being_parsed(world, monkeypatch):
    validate = commands.validate

    async def validate_once_it_runs(*arguments):
        await eventually(lambda: not is_asleep())
        return await validate(*arguments)

    monkeypatch.setattr(commands, "validate", validate_once_it_runs)
    async with world.running() as app:
        await eventually(is_asleep)
        download = await app.queue.add(world.submission(world.film()))
        assert (await ending(app, download)).state is DownloadState.COMPLETED


async def test_a_process_that_cannot_be_started_is_a_crash_and_the_download_waits_for_the_next(world):
    async with world.running() as app:
        await eventually(is_asleep)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(sys, "executable", "/no/python")
            download = await app.queue.add(world.submission(world.film()))
            await eventually(lambda: app.supervisor.children["pool"].crashes)
        assert (await ending(app, download)).state is DownloadState.COMPLETED
        assert "FileNotFoundError" in app.supervisor.children["pool"].last_error
