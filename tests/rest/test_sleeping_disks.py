"""An idle daemon leaves the library's disks alone."""

import builtins
import io
import os
import socket
import time
from datetime import date, timedelta

import pytest
import trio

from nooklet.actors.janitor.actor import schedule_round
from nooklet.library.quarantine import REPLACED_FOLDER
from nooklet.runtime import logs
from nooklet.runtime.clock import DAY, HOUR
from nooklet.store import cleanup_rounds, config, quarantine
from nooklet.web.activity.feed import ActivityFeed
from nooklet.web.server import create_app
from nooklet.youtube.models import Obstacle
from tests.conftest import EPOCH
from tests.support.request_harness import HERON, pack, show
from tests.support.youtube import youtube_error

POLLED = ("/api/health", "/metrics", "/", "/library", "/api/library", "/api?mode=queue", "/api?mode=history")


@pytest.fixture
def visits(home, monkeypatch):
    """The wall time of each call that names a path in a library. An audit hook would miss `stat`.

    The janitor may ask whether a top folder is there, which the kernel has in its cache.
    """
    times, roots = [], tuple(map(str, home.libraries))
    tops = {*roots, *(str(home.harness.library / name) for name in ("Movies", "TV", "Other"))}

    def spy(function):
        def call(path=".", *arguments, **options):
            if not isinstance(path, int) and os.fsdecode(path).startswith(roots):
                is_glance = function.__name__ in ("stat", "lstat") and os.fsdecode(path) in tops
                if not (is_glance and logs.actor.get() == "janitor"):
                    times.append(EPOCH + trio.current_time())
            return function(path, *arguments, **options)

        return call

    with monkeypatch.context() as patch:
        for name in ("stat", "lstat", "statvfs", "access", "open", "listdir", "scandir", "mkdir"):
            patch.setattr(os, name, spy(getattr(os, name)))
        for module in (io, builtins):
            patch.setattr(module, "open", spy(module.open))
        yield times


def next_midnight():
    today = date.fromtimestamp(EPOCH + trio.current_time())
    return time.mktime((today + timedelta(days=1)).timetuple())


async def until_after_the_days_first_sync():
    await trio.sleep_until(next_midnight() - EPOCH + 3.5 * HOUR)


async def follow_channel(yt_harness):
    yt_harness.fake.upload("a")
    await yt_harness.add()
    assert yt_harness.video_files()


async def test_only_the_first_youtube_sync_of_a_day_visits_the_library(
    autojump_clock, home, visits, tmp_path
):
    harness, key = home.harness, home.settings.api_key
    with socket.create_server(("127.0.0.1", 0)) as listener:
        async with home.running(listener) as app:
            harness.services.offer(pack())
            await harness.ask(show())
            await harness.deliver(pack())
            await harness.ask(HERON)  # which no indexer has, so that it is searched for again and again
            await follow_channel(home.yt_harness)
            (downloads := tmp_path / "downloads").mkdir()
            chosen = cleanup_rounds.CleanupSettings((str(downloads),), (str(harness.library),), applies=True)
            await app.database.write(
                lambda tx: (cleanup_rounds.save_settings(tx, chosen), schedule_round(tx))
            )
            await until_after_the_days_first_sync()
            client, midnight = create_app(app, ActivityFeed(app)).test_client(), next_midnight()
            visits.clear()

            for path in POLLED:
                reply = await client.get(path + f"&apikey={key}" * ("?" in path), headers={"X-Api-Key": key})
                assert reply.status_code == 200, path
            await trio.sleep(DAY)

            assert visits
            assert midnight <= min(visits) <= max(visits) < min(visits) + 1 < midnight + 3.5 * HOUR
            assert len(home.yt_harness.fake.times("list")) > 8
            assert len(harness.services.feed_reads) > 96
            assert (await app.database.read(cleanup_rounds.last)).at > midnight - 6 * HOUR


async def test_a_new_video_or_a_person_has_the_files_checked_at_once(autojump_clock, home):
    yt_harness = home.yt_harness
    async with home.running():
        await follow_channel(yt_harness)
        await until_after_the_days_first_sync()
        [nfo] = yt_harness.library.rglob("S*.nfo")

        nfo.unlink()
        await trio.sleep(3 * HOUR)
        assert not nfo.exists()
        await yt_harness.sync()
        assert nfo.exists()

        await trio.sleep(3 * HOUR)
        nfo.unlink()
        yt_harness.fake.upload("b")
        await trio.sleep(3 * HOUR)
        assert nfo.exists()
        assert len(yt_harness.video_files()) == 2


async def test_syncs_that_cannot_reach_youtube_wake_no_disk(autojump_clock, home, visits):
    async with home.running():
        await follow_channel(home.yt_harness)
        await until_after_the_days_first_sync()
        home.yt_harness.fake.errors["list"] = youtube_error(Obstacle.NETWORK)
        visits.clear()
        await trio.sleep(8 * HOUR)
        assert (await home.yt_harness.source()).failures > 2
        assert visits == []


async def test_replaced_files_wake_no_disk_until_one_expires(autojump_clock, home, visits):
    folder, key = home.harness.library / "Movies" / REPLACED_FOLDER, home.settings.api_key
    (folder / "a-1").mkdir(parents=True)
    (old := folder / "a-1/film.mkv").write_bytes(b"720p")
    item = quarantine.QuarantineItem(
        "a-1", str(folder.parent / old.name), 1 << 60, "Replaced.", EPOCH, str(folder)
    )
    async with home.running() as app:
        await app.database.write(lambda tx: quarantine.add(tx, item))
        await app.configuration.change(lambda tx: config.change_preferences(tx, quarantine_days=2))
        await trio.sleep(60)
        assert await app.database.read(quarantine.drive_usage)
    visits.clear()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        async with home.running(listener) as app:
            await trio.sleep(DAY + 2 * HOUR)
            client = create_app(app, ActivityFeed(app)).test_client()
            for path in ("/api/quarantine", "/settings/cleanup", "/api/health"):
                assert (reply := await client.get(path, headers={"X-Api-Key": key})).status_code == 200
            assert "a tenth of a drive" in await reply.get_data(as_text=True)
            assert visits == []
            await trio.sleep(DAY)
            assert not old.exists()
