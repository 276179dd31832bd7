from itertools import pairwise

import pytest
import trio

from nooklet.actors.prober import DeadRelease, UndecidedRelease
from nooklet.actors.requests import automatic_search
from nooklet.releases.capacity import BlockedByDisk, TooLarge, WaitForSpace
from nooklet.releases.titles import FILM, Slot
from nooklet.runtime.clock import HOUR, MINUTE
from nooklet.runtime.faults import Cause, ConfigurationFault, InfrastructureFault
from nooklet.store import config
from nooklet.store.downloads import DownloadState
from tests.support.request_harness import HERON, SEASON, film, pack, show, single

FIRST = Slot(1, 1)
DOUBLING = [5, 10, 20, 40, 80, 160, 320, 360, 360]


def minutes_between(times):
    return [round((later - earlier) / MINUTE) for earlier, later in pairwise(times)]


async def restart_hourly(harness, hours):
    for _ in range(hours):
        async with harness.running():
            await trio.sleep(HOUR)


@pytest.mark.parametrize("trouble", ["no results", "indexers", "news server", "room"])
async def test_a_short_wait_doubles_to_six_hours_across_restarts(autojump_clock, harness, trouble):
    if trouble != "no results":
        harness.services.offer(single(1))
    if trouble == "indexers":
        harness.services.search_fault = InfrastructureFault("It answered with HTTP 503.")
    harness.services.findings[single(1)] = (
        WaitForSpace("Others hold it.") if trouble == "room" else InfrastructureFault("Down.")
    )
    async with harness.running():
        await harness.ask(show(1), FIRST)
    await restart_hourly(harness, 23)
    assert minutes_between(harness.services.search_times(FIRST)) == DOUBLING

    harness.services.search_fault, harness.services.findings = None, {}
    harness.services.offer(single(1))
    async with harness.running():
        await trio.sleep(6 * HOUR)
        assert (await harness.attempts(), await harness.episodes("attempts")) == (
            [(single(1), "pending")],
            [1],
        )


async def test_an_episode_with_no_candidate_left_waits_six_hours(autojump_clock, harness):
    harness.services.offer(single(1))
    harness.services.findings[single(1)] = DeadRelease("Its articles are gone.")
    harness.put((1, 2))
    async with harness.running():
        await harness.ask(show(2))
        assert "Its articles are gone." in (await harness.episodes("reason"))[0]
    await restart_hourly(harness, 13)

    assert minutes_between(harness.services.search_times(FIRST)) == [360, 360]
    assert harness.services.probed == [single(1)]


async def test_three_spent_attempts_wait_six_hours_and_then_start_a_new_cycle(autojump_clock, harness):
    harness.services.offer(*(single(1, group) for group in "ABCD"))
    harness.put((1, 2))
    async with harness.running():
        await harness.ask(show(2))
        for _ in range(3):
            await harness.fail(*await harness.queued())
    async with harness.running():
        await trio.sleep(6 * HOUR - MINUTE)
        assert (await harness.queued(), await harness.episodes("attempts")) == ({}, [3, 0])

        await trio.sleep(MINUTE)
        assert (len(await harness.queued()), await harness.episodes("attempts")) == (1, [1, 0])


async def test_coverage_is_checked_every_fifteen_minutes_when_no_event_comes(autojump_clock, harness):
    harness.services.offer(pack())
    async with harness.running():
        await harness.ask(show(2))
        await harness.know(show(3))  # the catalogue learns of another episode, which wakes nobody
        await trio.sleep(14 * MINUTE)
        assert len(await harness.episodes()) == 2

        await trio.sleep(MINUTE)
        assert await harness.episodes() == ["downloading", "downloading", "waiting"]


async def test_an_indexer_outage_lets_the_batch_settle_and_stops_the_fan_out(autojump_clock, harness):
    async with harness.running():
        await harness.ask(show(9))
        harness.services.searches.clear()
        harness.services.search_fault = InfrastructureFault("It allows no more requests.")
        await trio.sleep(8 * MINUTE)
        assert len(harness.services.searches) == 3
        assert set(await harness.episodes("reason")) == {"It allows no more requests."}

        harness.services.search_fault = None
        await trio.sleep(3 * MINUTE)
        assert len(harness.services.searches) == 3 + 9
        assert harness.heard == []


async def test_an_outage_does_not_end_the_pack_strategy(autojump_clock, harness):
    harness.services.search_fault = InfrastructureFault("No answer.")
    async with harness.running():
        await harness.ask(show())
        await trio.sleep(HOUR)

        assert {slot for _, slot in harness.services.searches} == {SEASON}


@pytest.mark.parametrize("way", ["search", "test"])
async def test_a_person_can_cut_a_packs_wait_for_an_indexer_short(autojump_clock, harness, way):
    harness.services.offer(pack())
    harness.services.search_fault = InfrastructureFault("No answer.")
    async with harness.running():
        await harness.ask(show())
        harness.services.search_fault = None
        await harness.requests.retry_blocked("storage")
        await harness.settle()
        assert await harness.state() == "waiting"

        await (
            harness.requests.search(harness.id, SEASON)
            if way == "search"
            else harness.requests.retry_blocked("indexers")
        )
        await harness.settle()
        assert await harness.attempts() == [(pack(), "pending")]


async def test_a_release_that_is_too_large_gives_way_to_a_smaller_one(autojump_clock, harness):
    harness.services.offer(film("A", "2160p"), size=10**15)
    harness.services.offer(film("B"), film("C", "720p"), size=10**7)
    harness.services.offer(film("D", "480p"))
    harness.services.findings[film("B")] = TooLarge("It would not fit.")
    async with harness.running():
        await harness.ask(HERON)

        assert harness.services.probed == [film("B"), film("D", "480p")]


async def test_without_an_indexer_a_request_stops_at_once_with_a_setup_action(autojump_clock, harness):
    harness.services.is_set_up = False
    async with harness.running():
        await harness.ask(HERON)
        request = await harness.request()

    assert (request.state, request.setup, request.actions) == ("blocked", "indexers", ["resume", "stop"])
    assert harness.services.searches == []


@pytest.mark.parametrize("setup", ["indexers", "servers", "storage", "destinations"])
async def test_a_fault_in_the_setup_blocks_the_plan_and_keeps_its_release(autojump_clock, harness, setup):
    harness.services.offer(pack())
    if setup == "indexers":
        harness.services.search_fault = ConfigurationFault("It refused the key.")
    elif setup == "destinations":
        away = harness.unmount()
    else:
        harness.services.findings[pack()] = (
            BlockedByDisk("Make room.") if setup == "storage" else ConfigurationFault("Login.")
        )
    async with harness.running():
        await harness.ask(show())
    async with harness.running():  # each start tries once more
        await trio.sleep(9 * MINUTE)
        assert len(harness.services.searches) == 2 * (setup != "destinations")

        harness.services.search_fault, harness.services.findings = None, {}
        if setup == "destinations":
            away.rename(harness.library)
        assert ((await harness.request()).setup, await harness.episodes()) == (setup, ["blocked"] * 3)
        await harness.requests.resume([harness.id])
        await harness.settle()

        assert await harness.attempts() == [(pack(), "pending")]
        assert harness.heard == [("attention", "Salt Marsh, season 1 needs you")]


async def test_a_fault_of_the_downloader_blocks_and_resume_retries_that_download(autojump_clock, harness):
    harness.services.offer(single(1, "A"), single(1, "B", "720p"))
    async with harness.running():
        await harness.ask(show(2))
        await harness.fail(single(1, "A"), cause=Cause.CONFIGURATION)
        assert (await harness.state(), await harness.episodes()) == ("blocked", ["blocked", "waiting"])

        await harness.requests.resume([harness.id])
        await harness.settle()
        assert (await harness.state(), list(await harness.queued())) == ("partial", [single(1, "A")])
        assert await harness.episodes("attempts") == [1, 0]


async def test_a_block_by_a_missing_mount_lifts_when_the_import_goes_through(autojump_clock, harness):
    harness.services.offer(film())
    async with harness.running():
        await harness.ask(HERON)
        await harness.alter(
            film(), state=DownloadState.IMPORTING, cause=Cause.INFRASTRUCTURE, reason="Not mounted."
        )
        assert await harness.state() == "blocked"

        await harness.deliver(film())
        assert (await harness.state(), harness.services.search_times(FILM)) == ("succeeded", [0])


async def test_a_blocked_plan_goes_on_when_its_own_page_of_the_settings_changes(autojump_clock, harness):
    harness.services.offer(film("A"), film("B", "720p"))
    harness.services.findings[film("A")] = harness.services.findings[film("B", "720p")] = BlockedByDisk(
        "Make room."
    )
    async with harness.running():
        await harness.ask(HERON)
        del harness.services.findings[film("A")]
        await harness.configuration.change(
            lambda tx: config.add_destination(tx, "Phone", "movies", str(harness.library / "Phone"))
        )
        await harness.settle()
        assert await harness.state() == "blocked"

        roomy = str(harness.library.parent / "roomy")
        await harness.configuration.change(lambda tx: config.change_preferences(tx, work_dir=roomy))
        await harness.settle()
        assert await harness.attempts() == [(film("A"), "pending")]

        await harness.fail(film("A"))
        assert [topic for topic, _ in harness.heard] == ["attention"] * 2  # the same block, but anew


async def test_episodes_whose_nzbs_keep_failing_do_not_starve_the_others(autojump_clock, harness):
    harness.services.offer(*map(single, range(1, 7)))
    harness.services.nzb_faults = {single(number): InfrastructureFault("HTTP 500.") for number in (1, 2, 3)}
    async with harness.running():
        await harness.ask(show(6))
        await trio.sleep(5 * MINUTE)

        assert sorted(await harness.queued()) == [single(4), single(5), single(6)]


async def test_search_during_an_outage_takes_the_chosen_episode_first(autojump_clock, harness):
    async with harness.running():
        await harness.ask(show(9))
        harness.services.search_fault = InfrastructureFault("No answer.")
        await trio.sleep(6 * MINUTE)
        harness.services.searches.clear()
        await harness.requests.search(harness.id, Slot(1, 9))
        await harness.settle()

        assert len(harness.services.search_times(Slot(1, 9))) == 1


async def test_a_small_release_is_reached_behind_many_that_are_too_large(autojump_clock, harness):
    harness.services.offer(*(film(f"G{number}", "2160p") for number in range(45)), size=10**15)
    harness.services.offer(film("Small", "720p"))
    async with harness.running():
        await harness.ask(HERON)

        assert list(await harness.queued()) == [film("Small", "720p")]


async def test_a_ruled_out_download_gives_its_room_to_the_next_release(autojump_clock, harness):
    harness.services.offer(film("A"), following := film("B", "720p"))
    harness.services.findings[following] = BlockedByDisk("Make room.")
    async with harness.running():
        await harness.ask(HERON)
        await harness.alter(film("A"), state=DownloadState.REJECTED, cause=Cause.CONTENT, reason="No video.")
        assert (await harness.state(), await harness.queued()) == ("waiting", {})

        del harness.services.findings[following]
        await trio.sleep(5 * MINUTE)
        assert (list(await harness.queued()), harness.heard) == ([following], [])


BACKUP_IS_DOWN = UndecidedRelease("The backup refused the login.", awaits_server=True)


async def test_releases_that_cannot_be_judged_are_passed_over_however_many(autojump_clock, harness):
    unjudged = [single(1, f"G{number}") for number in range(automatic_search.MAX_PROBES + 1)]
    harness.services.offer(*unjudged, whole := single(1, quality="720p"))
    harness.services.findings = dict.fromkeys(unjudged, BACKUP_IS_DOWN)
    async with harness.running():
        await harness.ask(show(1), FIRST)
        await trio.sleep(MINUTE)
        assert await harness.attempts() == [(whole, "pending")]
    assert sorted(harness.services.probed) == sorted([*unjudged, whole])


@pytest.mark.parametrize(("name", "slot"), [(single(1), FIRST), (pack(), SEASON)])
async def test_a_release_that_could_not_be_judged_is_tried_when_a_server_is_back(
    autojump_clock, harness, name, slot
):
    harness.services.offer(name)
    harness.services.findings[name] = BACKUP_IS_DOWN
    async with harness.running():
        await harness.ask(show(3), slot)
        await trio.sleep(HOUR)
        assert await harness.attempts() == []
        harness.services.findings.clear()
        await harness.requests.retry_blocked("servers")
        await trio.sleep(MINUTE)
        assert await harness.attempts() == [(name, "pending")]


async def test_single_episodes_do_not_wait_for_a_pack_that_cannot_be_judged(autojump_clock, harness):
    harness.services.offer(pack(), *map(single, (1, 2, 3)))
    harness.services.findings[pack()] = BACKUP_IS_DOWN
    async with harness.running():
        await harness.ask(show(3))
        await trio.sleep(MINUTE)
        assert sorted(await harness.attempts()) == [(single(number), "pending") for number in (1, 2, 3)]
