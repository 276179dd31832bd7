"""A blocked request tries again by itself."""

import msgspec
import pytest
import trio
from msgspec.structs import replace

from nooklet.actors import disk_space
from nooklet.actors.requests.transactions import HoldingChoice
from nooklet.releases.capacity import MARGIN, BlockedByDisk, DiskSpace
from nooklet.releases.titles import FILM, Slot
from nooklet.runtime.clock import DAY, HOUR, MINUTE
from nooklet.runtime.faults import Cause, ConfigurationFault, InfrastructureFault
from nooklet.store import config
from nooklet.store.downloads import DownloadState
from tests.actors.requests.test_waiting import DOUBLING, minutes_between
from tests.conftest import EPOCH
from tests.support.stage import HERON, film, pack, show, single
from tests.support.ward import failing_during, start_monitor

SETUPS = ["indexers", "servers", "storage", "destinations"]
NEW_FIELDS = ("blocked_slot", "awaited_room", "early_tries", "stuck_at_bytes", "is_retrying")


def spoil(stage, setup, name):
    """Returns what mends it."""
    stage.far.offer(name)
    if setup == "destinations":
        away = stage.unmount()
        return lambda: away.rename(stage.library)
    if setup == "indexers":
        stage.far.search_fault = ConfigurationFault("It answered with a web page.")
        return lambda: setattr(stage.far, "search_fault", None)
    stage.far.findings[name] = (
        BlockedByDisk("Make room.") if setup == "storage" else ConfigurationFault("481.")
    )
    return stage.far.findings.clear


async def record_states(stage):
    """The states that are stored from now on, however briefly."""
    statement = (
        "CREATE TABLE seen (state TEXT); CREATE TRIGGER seeing AFTER UPDATE ON requests"
        " BEGIN INSERT INTO seen VALUES (new.state); END"
    )
    await stage.database.write(lambda tx: tx.db.execute(statement).fetchall())
    return lambda: stage.database.read(lambda db: {each for (each,) in db.execute("SELECT state FROM seen")})


async def ask_for_films(stage, count):
    ids = []
    for number in range(count):
        title = await stage.know(replace(HERON, tmdb_id=100 + number))
        ids.append(await stage.requests.ask(title, FILM, HoldingChoice(1)))
    await trio.sleep(count + 20)
    return ids


@pytest.mark.parametrize("setup", SETUPS)
async def test_a_block_is_retried_quietly_and_ends_by_itself(autojump_clock, stage, setup):
    mend = spoil(stage, setup, pack())
    async with stage.running():
        await stage.ask(show())
        first, states = await stage.request(), await record_states(stage)
        assert first.next_at == pytest.approx(EPOCH + 5 * MINUTE, abs=5)
        await trio.sleep(HOUR if setup == "destinations" else 23 * HOUR)  # a drive is looked at often

        later = await stage.request()
        assert (later.reason, later.setup, later.actions) == (first.reason, setup, ["resume", "stop"])
        assert (await states(), len(stage.heard)) == ({"blocked"}, 1)
        if setup != "destinations":
            assert minutes_between([time for time, _ in stage.far.searches]) == DOUBLING

        mend()
        await trio.sleep(later.next_at - stage.database.clock() + 20)
        assert await stage.attempts() == [(pack(), "pending")]


@pytest.mark.parametrize("setup", SETUPS)
async def test_a_block_that_version_0_1_0_stored_is_retried(autojump_clock, stage, setup):
    def as_released(tx):
        plan = msgspec.json.decode(tx.db.execute("SELECT plan FROM requests").get)
        plan = {key: value for key, value in plan.items() if key not in NEW_FIELDS}
        tx.db.execute("UPDATE requests SET plan = ?", (msgspec.json.encode(plan | never).decode(),))

    mend, never = spoil(stage, setup, film()), {"outage_until": 0.0, "outages": 0}
    async with stage.running():
        await stage.ask(HERON)
        await stage.database.write(as_released)
    async with stage.running():
        await stage.settle()
        mend()
        await trio.sleep(5 * MINUTE)
        assert (await stage.active(), len(stage.heard)) == ([film()], 1)


async def test_episodes_without_a_release_do_not_hide_a_block(autojump_clock, stage):
    spoil(stage, "servers", single(5))
    async with stage.running():
        await stage.ask(show(6))
        states = await record_states(stage)
        await trio.sleep(7 * HOUR)

        assert (await states(), len(stage.heard)) == ({"blocked"}, 1)


async def test_an_episode_that_has_no_room_lets_the_others_through(autojump_clock, stage):
    spoil(stage, "storage", single(1))
    async with stage.running():
        await stage.ask(show(3))
        stage.far.offer(single(2), single(3))
        await trio.sleep(20 * MINUTE)

        assert (await stage.active(), await stage.state()) == ([single(2), single(3)], "blocked")


async def test_a_request_goes_on_within_a_minute_of_room_being_freed(autojump_clock, stage, monkeypatch):
    free = MARGIN
    monkeypatch.setattr(disk_space, "_measure", lambda *_: [DiskSpace("/drive", 10**12, free)])
    stage.far.offer(film(), size=10**9)
    async with stage.running():
        await stage.ask(HERON)
        await trio.sleep(3 * HOUR)
        searches, free = len(stage.far.searches), MARGIN + 10**9
        await trio.sleep(5 * MINUTE)
        assert (await stage.state(), len(stage.far.searches)) == ("blocked", searches)

        free = MARGIN + 2 * 10**9
        await trio.sleep(MINUTE + 20)
        assert await stage.active() == [film()]


async def test_an_indexer_that_works_for_others_at_most_doubles_the_tries(autojump_clock, stage):
    spoil(stage, "indexers", film())
    async with stage.running():
        await stage.ask(HERON)
        for _ in range(60):
            stage.far.seen_working.wake()
            await trio.sleep(MINUTE)

        assert minutes_between(stage.far.search_times(FILM)) == [0, 10, 1, 40, 1]


async def test_many_requests_share_a_refused_login_and_all_go_on_with_the_first(autojump_clock, stage):
    mend = spoil(stage, "servers", film())
    async with stage.running():
        ids = await ask_for_films(stage, 12)
        stage.far.probed.clear()
        await trio.sleep(3 * HOUR)
        assert len(stage.far.probed) <= 8, "without sharing, each would have tried five times"

        mend()
        await stage.requests.resume(ids[:1])
        await stage.settle()
        assert {await stage.state(each) for each in ids} == {"downloading"}


async def test_a_new_request_does_not_wait_behind_those_that_wake(autojump_clock, stage):
    mend = spoil(stage, "indexers", pack())
    async with stage.running():
        await ask_for_films(stage, 30)
        mend()
        stage.far.searches.clear()
        stage.far.seen_working.wake()
        await trio.sleep(0.5)
        assert stage.far.searching == 2

        stage.id = await stage.requests.ask(await stage.know(show()), Slot(1, 0), HoldingChoice(1))
        await trio.sleep(2)
        assert await stage.active() == [pack()]
        await stage.settle()
        assert len(stage.far.search_times(FILM)) == 30


@pytest.mark.parametrize("name", [single(1), pack()])
async def test_a_stuck_download_is_retried_and_blocks_until_it_gets_further(autojump_clock, stage, name):
    stage.far.offer(name)
    async with stage.running():
        await stage.ask(show(1))
        await stage.alter(name, staging=str(stage.library.parent / "kept"))
        await stage.fail(name, cause=Cause.CONFIGURATION)
        states = await record_states(stage)
        for minutes in DOUBLING[:3]:
            wait = (await stage.request()).next_at - stage.database.clock()
            assert (await stage.queued(), round(wait / MINUTE)) == ({}, pytest.approx(minutes, abs=1))
            await trio.sleep(wait + 1)
            await stage.fail(name, cause=Cause.CONFIGURATION)
        await stage.requests.retry_blocked("storage")
        await stage.settle()
        assert (await states(), len(stage.heard)) == ({"blocked"}, 1)

        await stage.alter(name, fetched_bytes=2000)
        await stage.settle()
        assert (await stage.state(), await stage.attempts()) == ("downloading", [(name, "pending")])


async def test_a_stuck_download_does_not_hold_up_the_other_episodes(autojump_clock, stage):
    stage.far.offer(single(1))
    async with stage.running():
        await stage.ask(show(2))
        await stage.alter(
            single(1), state=DownloadState.IMPORTING, cause=Cause.INFRASTRUCTURE, reason="Away."
        )
        stage.far.offer(single(2))
        await trio.sleep(5 * MINUTE)

        assert await stage.episodes() == ["blocked", "downloading"]


@pytest.mark.parametrize(
    ("is_wanted", "state"), [(False, DownloadState.QUEUED), (True, DownloadState.PAUSED)]
)
async def test_a_download_paused_by_crashes_is_resumed_unless_a_setting_paused_it(
    autojump_clock, stage, is_wanted, state
):
    stage.far.offer(film())
    async with stage.running():
        await stage.configuration.change(lambda tx: config.change_preferences(tx, park_interrupted=is_wanted))
        await stage.ask(HERON)
        await stage.alter(
            film(), state=DownloadState.PAUSED, cause=Cause.INFRASTRUCTURE, reason="It was cut off."
        )
        await trio.sleep(5 * MINUTE)

        assert (await stage.queued())[film()].state is state


@pytest.mark.parametrize("fault", [InfrastructureFault("HTTP 500."), ConfigurationFault("HTTP 403.")])
async def test_one_broken_nzb_does_not_hide_the_next_release(autojump_clock, stage, fault):
    stage.far.offer(film("A"), film("B", "720p"))
    stage.far.nzb_faults[film("A")] = fault
    async with stage.running():
        await stage.ask(HERON)
        assert await stage.active() == []

        await trio.sleep(5 * MINUTE)
        assert await stage.active() == [film("B", "720p")]


async def test_a_retry_that_hangs_is_unhealthy_though_other_requests_move(autojump_clock, stage, monkeypatch):
    search, mend = stage.far.search, spoil(stage, "indexers", film())

    async def hang_on_films(title, slot, **options):
        await trio.sleep(DAY if slot == FILM else 0)
        return await search(title, slot, **options)

    async with stage.running():
        monitor = await start_monitor(
            stage.database, stage.configuration, stage.supervisor, indexers=stage.far
        )
        await stage.ask(HERON)
        assert await failing_during(monitor, 34 * MINUTE) == set(), "it waits for its time"

        mend()
        monkeypatch.setattr(stage.far, "search", hang_on_films)
        await stage.ask(show(1), Slot(1, 1))
        assert await failing_during(monitor, 17 * MINUTE) == {"backlog:requests"}
