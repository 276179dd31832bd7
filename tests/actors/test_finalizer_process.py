"""The finalizer's process is started ahead, and goes from download to download."""

import contextlib
from functools import partial
from pathlib import Path

import psutil

from nooklet.runtime import reused_process
from nooklet.store.downloads import DownloadState
from tests.actors.test_queue_commands import packed
from tests.support.archives import make_rar
from tests.support.world import ending, eventually, row


def finalizers():
    def is_finalizer(process):
        with contextlib.suppress(psutil.Error):
            return "nooklet.actors.finalizer.process" in process.cmdline()

    return [each.pid for each in psutil.Process().children() if is_finalizer(each)]


async def test_one_process_is_started_during_the_first_transfer_and_ends_at_rest(world, monkeypatch):
    monkeypatch.setattr(reused_process, "WAIT_FOR_BUSY", 60)
    locked = partial(make_rar, "film", level=3, password="archive-secret")
    first = world.film("A.2020.720p", pack=locked, password="archive-secret")
    stored = partial(make_rar, "film", level=0, password="another-secret")
    second = world.film("B.2020.720p", pack=stored, password="another-secret")
    world.provider.hold.add(first.ids[-1])
    async with world.running() as app:
        assert not finalizers()
        download = await app.queue.add(world.submission(first))
        ahead = await eventually(finalizers)
        assert (await row(app, download)).state is DownloadState.FETCHING
        world.provider.hold.clear()
        assert Path((await ending(app, download)).storage).read_bytes() == first.content

        done = await ending(app, await app.queue.add(world.submission(second)))
        assert Path(done.storage).read_bytes() == second.content
        assert finalizers() == ahead

        monkeypatch.setattr(reused_process, "IDLE_SECONDS", 0)
        await eventually(lambda: not finalizers())
        assert app.supervisor.children["finalizer"].last_error is None


async def test_a_password_of_one_download_does_not_open_the_next(world):
    locked = partial(make_rar, "film", level=3, password="archive-secret")
    first = world.film("A.2020.720p", pack=locked, password="archive-secret")
    second = world.film("B.2020.720p", pack=locked)
    async with world.running() as app:
        ends = [await ending(app, await app.queue.add(world.submission(each))) for each in (first, second)]
    assert [each.state for each in ends] == [DownloadState.COMPLETED, DownloadState.FAILED]


async def test_unpackings_take_turns_and_an_intact_download_passes_them(world, monkeypatch):
    gate = world.gate("unrar")
    monkeypatch.setenv("PATH", world.environment["PATH"])
    async with world.running() as app:
        films = [world.film(f"{name}.2020.720p", pack=packed) for name in "AB"]
        slow = [await app.queue.add(world.submission(film)) for film in films]
        await eventually(gate.arrivals)
        passing = await ending(app, await app.queue.add(world.submission(world.film("Wren.2020.720p"))))
        assert (passing.state, len(gate.arrivals())) == (DownloadState.COMPLETED, 1)

        gate.open()
        assert [(await ending(app, each)).state for each in slow] == [DownloadState.COMPLETED] * 2
