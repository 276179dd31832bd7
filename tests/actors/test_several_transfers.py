"""The queue's rules, with several downloads in flight."""

from pathlib import Path

import psutil
import pytest
import trio
from msgspec.structs import replace

from nooklet.actors.live_status import LiveStatus
from nooklet.actors.pool.protocol import JobReport
from nooklet.actors.queue import downloader, lifecycle
from nooklet.actors.queue.speeds import LineSpeed
from nooklet.actors.queue.turns import InFlight
from nooklet.releases.capacity import MARGIN
from nooklet.runtime.faults import Cause
from nooklet.store import config, downloads, quotas
from nooklet.store.downloads import EVERYONE, Download, DownloadState, Priority, SpaceShortage
from nooklet.store.users import FIRST_ADMIN
from nooklet.usenet.manifest import TransferProgress
from tests.support.world import ending, eventually, row, until

FETCHING, QUEUED = DownloadState.FETCHING, DownloadState.QUEUED


def films(world, count):
    return [world.film(f"Film.{n}.2020.720p", size=30_000) for n in range(count)]


async def add_held(world, app, releases):
    """Add releases that get no further than their first article, and wait until each is asked for it."""
    added = []
    for film in releases:
        world.provider.hold.add(film.ids[0])
        added.append(await app.queue.add(world.submission(film)))
        await eventually(lambda film=film: world.is_asked_for(film.ids[0]))
    return added


async def line(app):
    """Each download in the queue's order, as its number and whether it is the head, follows or waits."""
    rows = await app.database.read(downloads.queue)
    roles = ("follows" if each.is_following else "head" if each.is_current else each.state for each in rows)
    return [f"{each.name[5]} {role}" for each, role in zip(rows, roles, strict=True)]


async def becomes(app, *wanted):
    with trio.move_on_after(20), app.database.watching("downloads") as wakeup:
        while await line(app) != list(wanted):
            await wakeup.wait()
    assert await line(app) == list(wanted)


async def all_arrive(world, app, added, releases):
    world.provider.hold.clear()
    for download, film in zip(added, releases, strict=True):
        assert Path((await ending(app, download)).storage).read_bytes() == film.content


async def test_the_order_and_the_bound_hold_through_priorities_moves_force_and_pauses(world):
    world.environment["NOOKLET_MAX_TRANSFERS"] = "3"
    releases, by = films(world, 4), {"by": FIRST_ADMIN, "is_admin": True}
    world.provider.hold.add(releases[3].ids[0])
    async with world.running() as app:
        added = [
            *await add_held(world, app, releases[:3]),
            await app.queue.add(world.submission(releases[3])),
        ]
        await becomes(app, "0 head", "1 follows", "2 follows", "3 queued")
        await app.queue.set_priority(added[3].id, Priority.HIGH)
        await becomes(app, "0 head", "3 follows", "1 follows", "2 queued")
        await app.queue.move(added[1].id, "top", FIRST_ADMIN)
        await becomes(app, "1 head", "3 follows", "0 follows", "2 queued")
        await app.queue.set_priority(added[0].id, Priority.FORCE)
        await becomes(app, "0 head", "1 follows", "3 follows", "2 queued")
        await app.queue.pause(added[1].id)
        await becomes(app, "0 head", "1 paused", "3 follows", "2 follows")
        await app.queue.set_paused(EVERYONE, paused=True, **by)
        await becomes(app, "0 head", "1 paused", "3 queued", "2 queued")

        await app.queue.resume(added[1].id)
        await app.queue.set_paused(EVERYONE, paused=False, **by)
        await all_arrive(world, app, added, releases)


async def test_downloads_pass_a_head_that_waits_and_one_name_gets_two_folders(world):
    stuck, twin = films(world, 2)
    async with world.running() as app:
        [head] = await add_held(world, app, [stuck])
        twins = [await app.queue.add(world.submission(twin)) for _ in range(3)]
        folders = {(await ending(app, each)).folder for each in twins}
        assert (len(folders), (await row(app, head)).state) == (3, FETCHING)
    assert world.provider.dials == world.provider.connections


async def test_each_download_in_flight_is_promised_its_space(world, drive, monkeypatch):
    monkeypatch.setattr(downloader, "_SETTLING", 0)
    drive.free = MARGIN + 150_000  # for two, each of which may need twice its size
    releases = films(world, 3)
    async with world.running() as app:
        added = [
            *await add_held(world, app, releases[:2]),
            await app.queue.add(world.submission(releases[2])),
        ]
        assert (await until(app, added[2], lambda row: row.reason)).shortage is SpaceShortage.IN_USE
        await all_arrive(world, app, added, releases)


async def test_the_quota_and_the_speed_limit_are_shared_and_one_fault_is_one_backoff(world):
    world.provider.connections = 1
    world.environment["NOOKLET_USENET_SERVERS"] = f"{world.provider.url}&quota=45k"
    async with world.running() as app:
        await app.configuration.change(lambda tx: config.change_preferences(tx, speed_limit=100_000))
        started = trio.current_time()
        added = [await app.queue.add(world.submission(film)) for film in films(world, 4)]
        assert "quota" in (await until(app, added[-1], lambda row: row.reason)).reason
        assert trio.current_time() - started > 0.3
        await eventually(lambda: not app.queue._downloader._transfers)
        [server], now = app.settings.servers, app.database.clock()
        usage = await app.database.read(lambda db: quotas.server_traffic(db, server, now))
        assert 45_000 <= usage.total < 70_000
        assert app.queue._downloader.failures_in_a_row <= 1


async def test_after_a_crash_each_runs_alone_so_that_only_the_cause_is_parked(world):
    releases = films(world, 3)

    def kill_pool():
        world.provider.asked.clear()
        children = psutil.Process().children()
        next(each for each in children if "nooklet.actors.pool.process" in each.cmdline()).kill()

    async with world.running() as app:
        first, cause, last = await add_held(world, app, releases)
        kill_pool()
        await until(app, last, lambda row: row.interruptions)
        world.provider.hold -= {releases[0].ids[0], releases[2].ids[0]}
        for _ in range(lifecycle.MAX_INTERRUPTIONS - 1):
            await eventually(lambda: world.is_asked_for(releases[1].ids[0]))
            assert (await row(app, last)).state is QUEUED
            kill_pool()
        assert [(await ending(app, each)).state for each in (first, last)] == [DownloadState.COMPLETED] * 2
        assert (await row(app, cause)).state is DownloadState.PAUSED


def download(position, gigabytes=0.1, **fields):
    fields = {"state": FETCHING, "is_following": position > 0} | fields
    size = int(gigabytes * 1e9)
    return Download(
        id=str(position), user_id=1, name="", position=position, total_bytes=size, added_at=0, **fields
    )


def queued(position, **fields):
    return download(position, state=QUEUED, is_following=False, **fields)


@pytest.mark.parametrize(
    ("head", "facts", "starts"),
    [
        (download(0, 50), {}, False),
        (download(0, 50, fetched_bytes=int(49.5e9)), {}, True),
        (download(0, 50, fetched_bytes=int(49.5e9)), {"speed": 1e6}, False),
        (download(0, 50), {"waiting": {"0"}}, True),
        (download(0, 50), {"watched": ["1"]}, True),
        (download(0, interruptions=1), {}, False),
    ],
)
def test_the_next_download_starts_when_the_line_is_about_to_need_it(head, facts, starts):
    in_flight = InFlight([head], 12, **{"speed": 100e6} | facts)
    assert in_flight.make_way_for(queued(1)) == ([] if starts else None)


def test_a_watched_download_is_served_first_and_a_postponed_one_displaces_none():
    rows = [download(0), download(2)]
    assert InFlight(rows, 2, watched=["2"]).in_order() == rows[::-1]
    assert InFlight(rows, 2).make_way_for(queued(1)) == rows[1:]
    assert InFlight(rows, 2).make_way_for(queued(1, cause=Cause.INFRASTRUCTURE, retry_at=1.0)) is None


def test_a_follower_goes_back_to_the_queue_behind_a_large_download():
    rows = [download(0), download(1), download(2, 50, priority=Priority.HIGH)]
    assert InFlight(rows, 12, 100e6).far_from_their_turn() == [rows[1]]
    assert InFlight(rows, 12, 100e6, waiting={"2"}).far_from_their_turn() == []


def test_a_follower_is_never_parked():
    follower = download(1, interruptions=lifecycle.MAX_INTERRUPTIONS)
    assert lifecycle.interrupt(follower, always_park=True).state is QUEUED
    assert lifecycle.interrupt(replace(follower, is_following=False)).state is DownloadState.PAUSED


async def test_the_speeds_add_up_to_the_lines_and_a_time_left_includes_those_before(autojump_clock):
    speed = LineSpeed(status := LiveStatus(), trio.current_time)
    for key in ("ended", "head", "next"):
        speed.add(key, FIRST_ADMIN)
    await trio.sleep(2)
    for key, got, wanted in (("ended", 150, 150), ("head", 50, 350), ("next", 0, 500)):
        speed.note(JobReport(key, TransferProgress(got, wanted), {"account": got}, has_backlog=True))
    speed.remove("ended")
    shown = [(status.downloads[key].speed, status.downloads[key].seconds_left) for key in ("head", "next")]
    assert (shown, speed.waiting) == ([(100, 3), (0, 8)], set())
