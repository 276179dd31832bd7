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
from tests.support.monitor_harness import failing_during, start_monitor
from tests.support.request_harness import HERON, film, pack, show, single

SETUPS = ["indexers", "servers", "storage", "destinations"]
NEW_FIELDS = ("blocked_slot", "awaited_room", "early_tries", "stuck_at_bytes", "is_retrying")


def spoil(harness, setup, name):
    """Break one part of the set-up, and return a function that fixes it."""
    harness.services.offer(name)
    if setup == "destinations":
        away = harness.unmount()
        return lambda: away.rename(harness.library)
    if setup == "indexers":
        harness.services.search_fault = ConfigurationFault("It answered with a web page.")
        return lambda: setattr(harness.services, "search_fault", None)
    harness.services.findings[name] = (
        BlockedByDisk("Make room.") if setup == "storage" else ConfigurationFault("481.")
    )
    return harness.services.findings.clear


async def record_states(harness):
    """The states that are stored from now on, however briefly."""
    statement = (
        "CREATE TABLE seen (state TEXT); CREATE TRIGGER seeing AFTER UPDATE ON requests"
        " BEGIN INSERT INTO seen VALUES (new.state); END"
    )
    await harness.database.write(lambda tx: tx.db.execute(statement).fetchall())
    return lambda: harness.database.read(
        lambda db: {each for (each,) in db.execute("SELECT state FROM seen")}
    )


async def ask_for_films(harness, count):
    ids = []
    for number in range(count):
        title = await harness.know(replace(HERON, tmdb_id=100 + number))
        ids.append(await harness.requests.ask(title, FILM, HoldingChoice(1)))
    await trio.sleep(count + 20)
    return ids


@pytest.mark.parametrize("setup", SETUPS)
async def test_a_block_is_retried_quietly_and_ends_by_itself(autojump_clock, harness, setup):
    fix = spoil(harness, setup, pack())
    async with harness.running():
        await harness.ask(show())
        first, states = await harness.request(), await record_states(harness)
        assert first.next_at == pytest.approx(EPOCH + 5 * MINUTE, abs=5)
        await trio.sleep(HOUR if setup == "destinations" else 23 * HOUR)  # a drive is looked at often

        later = await harness.request()
        assert (later.reason, later.setup, later.actions) == (first.reason, setup, ["resume", "stop"])
        assert (await states(), len(harness.heard)) == ({"blocked"}, 1)
        if setup != "destinations":
            assert minutes_between([time for time, _ in harness.services.searches]) == DOUBLING

        fix()
        await trio.sleep(later.next_at - harness.database.clock() + 20)
        assert await harness.attempts() == [(pack(), "pending")]


@pytest.mark.parametrize("setup", SETUPS)
async def test_a_block_that_version_0_1_0_stored_is_retried(autojump_clock, harness, setup):
    def as_released(tx):
        plan = msgspec.json.decode(tx.db.execute("SELECT plan FROM requests").get)
        plan = {key: value for key, value in plan.items() if key not in NEW_FIELDS}
        tx.db.execute("UPDATE requests SET plan = ?", (msgspec.json.encode(plan | never).decode(),))

    fix, never = spoil(harness, setup, film()), {"outage_until": 0.0, "outages": 0}
    async with harness.running():
        await harness.ask(HERON)
        await harness.database.write(as_released)
    async with harness.running():
        await harness.settle()
        fix()
        await trio.sleep(5 * MINUTE)
        assert (await harness.active(), len(harness.heard)) == ([film()], 1)


async def test_episodes_without_a_release_do_not_hide_a_block(autojump_clock, harness):
    spoil(harness, "servers", single(5))
    async with harness.running():
        await harness.ask(show(6))
        states = await record_states(harness)
        await trio.sleep(7 * HOUR)

        assert (await states(), len(harness.heard)) == ({"blocked"}, 1)


async def test_an_episode_that_has_no_room_lets_the_others_through(autojump_clock, harness):
    spoil(harness, "storage", single(1))
    async with harness.running():
        await harness.ask(show(3))
        harness.services.offer(single(2), single(3))
        await trio.sleep(20 * MINUTE)

        assert (await harness.active(), await harness.state()) == ([single(2), single(3)], "blocked")


async def test_a_request_goes_on_within_a_minute_of_room_being_freed(autojump_clock, harness, monkeypatch):
    free = MARGIN
    monkeypatch.setattr(disk_space, "_measure", lambda *_: [DiskSpace("/drive", 10**12, free)])
    harness.services.offer(film(), size=10**9)
    async with harness.running():
        await harness.ask(HERON)
        await trio.sleep(3 * HOUR)
        searches, free = len(harness.services.searches), MARGIN + 10**9
        await trio.sleep(5 * MINUTE)
        assert (await harness.state(), len(harness.services.searches)) == ("blocked", searches)

        free = MARGIN + 2 * 10**9
        await trio.sleep(MINUTE + 20)
        assert await harness.active() == [film()]


async def test_an_indexer_that_works_for_others_at_most_doubles_the_tries(autojump_clock, harness):
    spoil(harness, "indexers", film())
    async with harness.running():
        await harness.ask(HERON)
        for _ in range(60):
            harness.services.seen_working.wake()
            await trio.sleep(MINUTE)

        assert minutes_between(harness.services.search_times(FILM)) == [0, 10, 1, 40, 1]


async def test_many_requests_share_a_refused_login_and_all_go_on_with_the_first(autojump_clock, harness):
    fix = spoil(harness, "servers", film())
    async with harness.running():
        ids = await ask_for_films(harness, 12)
        harness.services.probed.clear()
        await trio.sleep(3 * HOUR)
        assert len(harness.services.probed) <= 8, "without sharing, each would have tried five times"

        fix()
        await harness.requests.resume(ids[:1])
        await harness.settle()
        assert {await harness.state(each) for each in ids} == {"downloading"}


async def test_a_new_request_does_not_wait_behind_those_that_wake(autojump_clock, harness):
    fix = spoil(harness, "indexers", pack())
    async with harness.running():
        await ask_for_films(harness, 30)
        fix()
        harness.services.searches.clear()
        harness.services.seen_working.wake()
        await trio.sleep(0.5)
        assert harness.services.searching == 2

        harness.id = await harness.requests.ask(await harness.know(show()), Slot(1, 0), HoldingChoice(1))
        await trio.sleep(2)
        assert await harness.active() == [pack()]
        await harness.settle()
        assert len(harness.services.search_times(FILM)) == 30


@pytest.mark.parametrize("name", [single(1), pack()])
async def test_a_stuck_download_is_retried_and_blocks_until_it_gets_further(autojump_clock, harness, name):
    harness.services.offer(name)
    async with harness.running():
        await harness.ask(show(1))
        await harness.alter(name, staging=str(harness.library.parent / "kept"))
        await harness.fail(name, cause=Cause.CONFIGURATION)
        states = await record_states(harness)
        for minutes in DOUBLING[:3]:
            wait = (await harness.request()).next_at - harness.database.clock()
            assert (await harness.queued(), round(wait / MINUTE)) == ({}, pytest.approx(minutes, abs=1))
            await trio.sleep(wait + 1)
            await harness.fail(name, cause=Cause.CONFIGURATION)
        await harness.requests.retry_blocked("storage")
        await harness.settle()
        assert (await states(), len(harness.heard)) == ({"blocked"}, 1)

        await harness.alter(name, fetched_bytes=2000)
        await harness.settle()
        assert (await harness.state(), await harness.attempts()) == ("downloading", [(name, "pending")])


async def test_a_stuck_download_does_not_hold_up_the_other_episodes(autojump_clock, harness):
    harness.services.offer(single(1))
    async with harness.running():
        await harness.ask(show(2))
        await harness.alter(
            single(1), state=DownloadState.IMPORTING, cause=Cause.INFRASTRUCTURE, reason="Away."
        )
        harness.services.offer(single(2))
        await trio.sleep(5 * MINUTE)

        assert await harness.episodes() == ["blocked", "downloading"]


@pytest.mark.parametrize(
    ("is_wanted", "state"), [(False, DownloadState.QUEUED), (True, DownloadState.PAUSED)]
)
async def test_a_download_paused_by_crashes_is_resumed_unless_a_setting_paused_it(
    autojump_clock, harness, is_wanted, state
):
    harness.services.offer(film())
    async with harness.running():
        await harness.configuration.change(
            lambda tx: config.change_preferences(tx, park_interrupted=is_wanted)
        )
        await harness.ask(HERON)
        await harness.alter(
            film(), state=DownloadState.PAUSED, cause=Cause.INFRASTRUCTURE, reason="It was cut off."
        )
        await trio.sleep(5 * MINUTE)

        assert (await harness.queued())[film()].state is state


@pytest.mark.parametrize("fault", [InfrastructureFault("HTTP 500."), ConfigurationFault("HTTP 403.")])
async def test_one_broken_nzb_does_not_hide_the_next_release(autojump_clock, harness, fault):
    harness.services.offer(film("A"), film("B", "720p"))
    harness.services.nzb_faults[film("A")] = fault
    async with harness.running():
        await harness.ask(HERON)
        assert await harness.active() == []

        await trio.sleep(5 * MINUTE)
        assert await harness.active() == [film("B", "720p")]


async def test_a_retry_that_hangs_is_unhealthy_though_other_requests_move(
    autojump_clock, harness, monkeypatch
):
    search, fix = harness.services.search, spoil(harness, "indexers", film())

    async def hang_on_films(title, slot, **options):
        await trio.sleep(DAY if slot == FILM else 0)
        return await search(title, slot, **options)

    async with harness.running():
        monitor = await start_monitor(
            harness.database, harness.configuration, harness.supervisor, indexers=harness.services
        )
        await harness.ask(HERON)
        assert await failing_during(monitor, 34 * MINUTE) == set(), "it waits for its time"

        fix()
        monkeypatch.setattr(harness.services, "search", hang_on_films)
        await harness.ask(show(1), Slot(1, 1))
        assert await failing_during(monitor, 17 * MINUTE) == {"backlog:requests"}
