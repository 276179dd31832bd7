import random
from pathlib import Path

import psutil
import pytest
import trio

from nooklet.actors.queue.commands import reorder
from nooklet.actors.queue.lifecycle import ActionNotAllowed
from nooklet.store import audit, config, downloads
from nooklet.store.downloads import EVERYONE, Download, DownloadState, Priority
from nooklet.store.users import FIRST_ADMIN
from nooklet.usenet.nntp.connection import SpeedLimiter
from tests.support.archives import make_rar
from tests.support.daemon import is_running
from tests.support.folders import files_in
from tests.support.world import ending, eventually, row, until


def packed(files):
    """With something to compress, or rar would store the bytes and need no tool."""
    return make_rar("film", {name: data + bytes(50_000) for name, data in files.items()}, level=3)


async def gone(app, download):
    await until(app, download, lambda row: row is None)
    return [entry.action for entry in await app.database.read(audit.newest)]


async def start_and_hold(world, app, film, **options):
    world.provider.hold.update(film.ids[10:])
    download = await app.queue.add(world.submission(film, **options))
    return await until(app, download, lambda row: row.articles_done == 10)


async def test_removing_a_running_transfer_stops_it_and_deletes_its_data(world):
    async with world.running() as app:
        download = await start_and_hold(world, app, world.film(), imported=True)
        await app.queue.remove(download.id)
        await app.queue.remove(download.id)
        world.provider.hold.clear()

        assert await gone(app, download) == ["download.removed", "download.added"]
        assert files_in(world.work) == files_in(world.finished) == files_in(world.library) == {}


async def test_removing_a_job_kills_its_tool_and_never_publishes_it(world, monkeypatch):
    film, gate = world.film(pack=packed), world.gate("unrar")
    monkeypatch.setenv("PATH", world.environment["PATH"])
    async with world.running() as app:
        download = await app.queue.add(world.submission(film, imported=True))
        unrar = psutil.Process((await eventually(gate.arrivals))[0])
        await app.queue.remove(download.id)

        assert await gone(app, download) == ["download.removed", "download.added"]
        await eventually(lambda: not is_running(unrar))
        assert files_in(world.work) == files_in(world.finished) == files_in(world.library) == {}


async def test_a_removal_that_was_accepted_is_finished_after_a_restart(world):
    async with world.running() as app:
        download = await start_and_hold(world, app, world.film())
        await app.supervisor.stop("discarder")
        await app.queue.remove(download.id)
        with pytest.raises(ActionNotAllowed, match="being removed"):
            await app.queue.resume(download.id)
    assert files_in(world.work)
    world.provider.hold.clear()

    async with world.running() as app:
        await gone(app, download)
    assert files_in(world.work) == files_in(world.finished) == {}


async def test_removing_history_deletes_only_what_nooklet_put_in_the_finished_folder(world):
    async with world.running() as app:
        ours, kept = [await ending(app, await app.queue.add(world.submission(world.film()))) for _ in "ab"]
        imported = await app.queue.add(world.submission(world.film(), imported=True))
        await until(app, imported, lambda row: row.imported_at)
        Path(ours.folder, "my notes.txt").write_text("mine")

        for download in (ours, kept, imported):
            await app.queue.remove(download.id, keep_files=download is kept)
            await gone(app, download)

    assert files_in(Path(ours.folder)) == {"my notes.txt": b"mine"}
    assert Path(kept.storage).exists()
    assert len(files_in(world.library)) == 1


async def test_a_paused_queue_stops_its_transfer_stays_paused_and_lets_only_a_forced_job_by(world):
    film = world.film()
    pause = {"by": FIRST_ADMIN, "is_admin": True}
    async with world.running() as app:
        download = await start_and_hold(world, app, film)
        await app.queue.set_paused(EVERYONE, paused=True, **pause)
        assert (await row(app, download)).state is DownloadState.QUEUED
    world.provider.hold.clear()

    async with world.running() as app:
        forced = world.submission(world.film("Now.2020.720p"), priority=Priority.FORCE)
        await ending(app, await app.queue.add(forced))
        assert (await row(app, download)).articles_done == 10
        with pytest.raises(ActionNotAllowed, match="administrator"):
            await app.queue.set_paused(FIRST_ADMIN, paused=False, by=FIRST_ADMIN, is_admin=False)

        await app.queue.set_paused(FIRST_ADMIN, paused=False, **pause)
        assert Path((await ending(app, download)).storage).read_bytes() == film.content


async def test_a_job_moved_to_the_top_takes_over_and_the_other_keeps_its_progress(world):
    slow, urgent = world.film(), world.film("Urgent.2020.720p")
    async with world.running() as app:
        first = await start_and_hold(world, app, slow, priority=Priority.HIGH)
        second = await app.queue.add(world.submission(urgent))
        await app.queue.move(second.id, "top", FIRST_ADMIN)
        assert [each.id for each in await app.database.read(downloads.queue)] == [second.id, first.id]

        await ending(app, second)
        world.provider.hold.clear()
        await ending(app, first)
    assert [world.provider.served.count(article) for article in slow.ids[:10]] == [1] * 10


@pytest.mark.parametrize("seed", range(20))
def test_a_moved_download_lands_where_it_was_put_and_takes_no_other_users_turn(seed):
    chance = random.Random(seed)

    def in_turn(rows):
        return sorted(rows, key=lambda each: (-each.priority, each.position))

    mine = in_turn(
        Download(
            id=str(n),
            user_id=1,
            name="",
            position=n,
            priority=chance.choice(list(Priority)),
            total_bytes=1,
            added_at=0,
        )
        for n in chance.sample(range(100), 8)
    )
    moved, target = chance.choice(mine), chance.randrange(8)
    after = in_turn(reorder(mine, moved, target))

    forced = sum(each.priority is Priority.FORCE for each in mine)
    assert after[target if moved.priority is Priority.FORCE else max(target, forced)].id == moved.id
    assert sum(each.priority is Priority.FORCE for each in after) <= forced
    assert [each.id for each in after if each.id != moved.id] == [
        each.id for each in mine if each is not moved
    ]
    assert {each.position for each in after} == {each.position for each in mine}


async def test_the_speed_limit_is_shared_by_all_connections_and_lifts_at_once(autojump_clock):
    throttle = SpeedLimiter()
    throttle.set_limit(1000)
    await trio.sleep(100)

    async def read(size):
        for _ in range(10):
            await throttle.wait_for(size)

    async with trio.open_nursery() as nursery:
        for _ in range(4):
            nursery.start_soon(read, 250)
    assert trio.current_time() == pytest.approx(110, abs=0.11)

    async with trio.open_nursery() as nursery:
        nursery.start_soon(read, 1_000_000)
        await trio.sleep(1)
        throttle.set_limit(0)
    assert trio.current_time() < 112


async def test_a_speed_limit_reaches_the_pool_during_a_transfer(world):
    film = world.film(size=2_000_000)
    async with world.running() as app:
        await app.configuration.change(lambda tx: config.change_preferences(tx, speed_limit=1))
        download = await app.queue.add(world.submission(film))
        assert (await until(app, download, lambda row: row.transfer_seconds > 0.9)).articles_done < 20

        await app.configuration.change(lambda tx: config.change_preferences(tx, speed_limit=0))
        assert (await ending(app, download)).state is DownloadState.COMPLETED
