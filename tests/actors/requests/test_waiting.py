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
from tests.support.stage import HERON, SEASON, film, pack, show, single

FIRST = Slot(1, 1)
DOUBLING = [5, 10, 20, 40, 80, 160, 320, 360, 360]


def minutes_between(times):
    return [round((later - earlier) / MINUTE) for earlier, later in pairwise(times)]


async def restart_hourly(stage, hours):
    for _ in range(hours):
        async with stage.running():
            await trio.sleep(HOUR)


@pytest.mark.parametrize("trouble", ["no results", "indexers", "news server", "room"])
async def test_a_short_wait_doubles_to_six_hours_across_restarts(autojump_clock, stage, trouble):
    if trouble != "no results":
        stage.far.offer(single(1))
    if trouble == "indexers":
        stage.far.search_fault = InfrastructureFault("It answered with HTTP 503.")
    stage.far.findings[single(1)] = (
        WaitForSpace("Others hold it.") if trouble == "room" else InfrastructureFault("Down.")
    )
    async with stage.running():
        await stage.ask(show(1), FIRST)
    await restart_hourly(stage, 23)
    assert minutes_between(stage.far.search_times(FIRST)) == DOUBLING

    stage.far.search_fault, stage.far.findings = None, {}
    stage.far.offer(single(1))
    async with stage.running():
        await trio.sleep(6 * HOUR)
        assert (await stage.attempts(), await stage.episodes("attempts")) == ([(single(1), "pending")], [1])


async def test_an_episode_with_no_candidate_left_waits_six_hours(autojump_clock, stage):
    stage.far.offer(single(1))
    stage.far.findings[single(1)] = DeadRelease("Its articles are gone.")
    stage.put((1, 2))
    async with stage.running():
        await stage.ask(show(2))
        assert "Its articles are gone." in (await stage.episodes("reason"))[0]
    await restart_hourly(stage, 13)

    assert minutes_between(stage.far.search_times(FIRST)) == [360, 360]
    assert stage.far.probed == [single(1)]


async def test_three_spent_attempts_wait_six_hours_and_then_start_a_new_cycle(autojump_clock, stage):
    stage.far.offer(*(single(1, group) for group in "ABCD"))
    stage.put((1, 2))
    async with stage.running():
        await stage.ask(show(2))
        for _ in range(3):
            await stage.fail(*await stage.queued())
    async with stage.running():
        await trio.sleep(6 * HOUR - MINUTE)
        assert (await stage.queued(), await stage.episodes("attempts")) == ({}, [3, 0])

        await trio.sleep(MINUTE)
        assert (len(await stage.queued()), await stage.episodes("attempts")) == (1, [1, 0])


async def test_coverage_is_checked_every_fifteen_minutes_when_no_event_comes(autojump_clock, stage):
    stage.far.offer(pack())
    async with stage.running():
        await stage.ask(show(2))
        await stage.know(show(3))  # the catalogue learns of another episode, which wakes nobody
        await trio.sleep(14 * MINUTE)
        assert len(await stage.episodes()) == 2

        await trio.sleep(MINUTE)
        assert await stage.episodes() == ["downloading", "downloading", "waiting"]


async def test_an_indexer_outage_lets_the_batch_settle_and_stops_the_fan_out(autojump_clock, stage):
    async with stage.running():
        await stage.ask(show(9))
        stage.far.searches.clear()
        stage.far.search_fault = InfrastructureFault("It allows no more requests.")
        await trio.sleep(8 * MINUTE)
        assert len(stage.far.searches) == 3
        assert set(await stage.episodes("reason")) == {"It allows no more requests."}

        stage.far.search_fault = None
        await trio.sleep(3 * MINUTE)
        assert len(stage.far.searches) == 3 + 9
        assert stage.heard == []


async def test_an_outage_does_not_end_the_pack_strategy(autojump_clock, stage):
    stage.far.search_fault = InfrastructureFault("No answer.")
    async with stage.running():
        await stage.ask(show())
        await trio.sleep(HOUR)

        assert {slot for _, slot in stage.far.searches} == {SEASON}


@pytest.mark.parametrize("way", ["search", "test"])
async def test_a_person_can_cut_a_packs_wait_for_an_indexer_short(autojump_clock, stage, way):
    stage.far.offer(pack())
    stage.far.search_fault = InfrastructureFault("No answer.")
    async with stage.running():
        await stage.ask(show())
        stage.far.search_fault = None
        await stage.requests.retry_blocked("storage")
        await stage.settle()
        assert await stage.state() == "waiting"

        await (
            stage.requests.search(stage.id, SEASON)
            if way == "search"
            else stage.requests.retry_blocked("indexers")
        )
        await stage.settle()
        assert await stage.attempts() == [(pack(), "pending")]


async def test_a_release_that_is_too_large_gives_way_to_a_smaller_one(autojump_clock, stage):
    stage.far.offer(film("A", "2160p"), size=10**15)
    stage.far.offer(film("B"), film("C", "720p"), size=10**7)
    stage.far.offer(film("D", "480p"))
    stage.far.findings[film("B")] = TooLarge("It would not fit.")
    async with stage.running():
        await stage.ask(HERON)

        assert stage.far.probed == [film("B"), film("D", "480p")]


async def test_without_an_indexer_a_request_stops_at_once_with_a_setup_action(autojump_clock, stage):
    stage.far.is_set_up = False
    async with stage.running():
        await stage.ask(HERON)
        request = await stage.request()

    assert (request.state, request.setup, request.actions) == ("blocked", "indexers", ["resume", "stop"])
    assert stage.far.searches == []


@pytest.mark.parametrize("setup", ["indexers", "servers", "storage", "destinations"])
async def test_a_fault_in_the_setup_blocks_the_plan_and_keeps_its_release(autojump_clock, stage, setup):
    stage.far.offer(pack())
    if setup == "indexers":
        stage.far.search_fault = ConfigurationFault("It refused the key.")
    elif setup == "destinations":
        away = stage.unmount()
    else:
        stage.far.findings[pack()] = (
            BlockedByDisk("Make room.") if setup == "storage" else ConfigurationFault("Login.")
        )
    async with stage.running():
        await stage.ask(show())
    async with stage.running():  # each start tries once more
        await trio.sleep(9 * MINUTE)
        assert len(stage.far.searches) == 2 * (setup != "destinations")

        stage.far.search_fault, stage.far.findings = None, {}
        if setup == "destinations":
            away.rename(stage.library)
        assert ((await stage.request()).setup, await stage.episodes()) == (setup, ["blocked"] * 3)
        await stage.requests.resume([stage.id])
        await stage.settle()

        assert await stage.attempts() == [(pack(), "pending")]
        assert stage.heard == [("attention", "Salt Marsh, season 1 needs you")]


async def test_a_fault_of_the_downloader_blocks_and_resume_retries_that_download(autojump_clock, stage):
    stage.far.offer(single(1, "A"), single(1, "B", "720p"))
    async with stage.running():
        await stage.ask(show(2))
        await stage.fail(single(1, "A"), cause=Cause.CONFIGURATION)
        assert (await stage.state(), await stage.episodes()) == ("blocked", ["blocked", "waiting"])

        await stage.requests.resume([stage.id])
        await stage.settle()
        assert (await stage.state(), list(await stage.queued())) == ("partial", [single(1, "A")])
        assert await stage.episodes("attempts") == [1, 0]


async def test_a_block_by_a_missing_mount_lifts_when_the_import_goes_through(autojump_clock, stage):
    stage.far.offer(film())
    async with stage.running():
        await stage.ask(HERON)
        await stage.alter(
            film(), state=DownloadState.IMPORTING, cause=Cause.INFRASTRUCTURE, reason="Not mounted."
        )
        assert await stage.state() == "blocked"

        await stage.deliver(film())
        assert (await stage.state(), stage.far.search_times(FILM)) == ("succeeded", [0])


async def test_a_blocked_plan_goes_on_when_its_own_page_of_the_settings_changes(autojump_clock, stage):
    stage.far.offer(film("A"), film("B", "720p"))
    stage.far.findings[film("A")] = stage.far.findings[film("B", "720p")] = BlockedByDisk("Make room.")
    async with stage.running():
        await stage.ask(HERON)
        del stage.far.findings[film("A")]
        await stage.configuration.change(
            lambda tx: config.add_destination(tx, "Phone", "movies", str(stage.library / "Phone"))
        )
        await stage.settle()
        assert await stage.state() == "blocked"

        roomy = str(stage.library.parent / "roomy")
        await stage.configuration.change(lambda tx: config.change_preferences(tx, work_dir=roomy))
        await stage.settle()
        assert await stage.attempts() == [(film("A"), "pending")]

        await stage.fail(film("A"))
        assert [topic for topic, _ in stage.heard] == ["attention"] * 2  # the same block, but anew


async def test_episodes_whose_nzbs_keep_failing_do_not_starve_the_others(autojump_clock, stage):
    stage.far.offer(*map(single, range(1, 7)))
    stage.far.nzb_faults = {single(number): InfrastructureFault("HTTP 500.") for number in (1, 2, 3)}
    async with stage.running():
        await stage.ask(show(6))
        await trio.sleep(5 * MINUTE)

        assert sorted(await stage.queued()) == [single(4), single(5), single(6)]


async def test_search_during_an_outage_takes_the_chosen_episode_first(autojump_clock, stage):
    async with stage.running():
        await stage.ask(show(9))
        stage.far.search_fault = InfrastructureFault("No answer.")
        await trio.sleep(6 * MINUTE)
        stage.far.searches.clear()
        await stage.requests.search(stage.id, Slot(1, 9))
        await stage.settle()

        assert len(stage.far.search_times(Slot(1, 9))) == 1


async def test_a_small_release_is_reached_behind_many_that_are_too_large(autojump_clock, stage):
    stage.far.offer(*(film(f"G{number}", "2160p") for number in range(45)), size=10**15)
    stage.far.offer(film("Small", "720p"))
    async with stage.running():
        await stage.ask(HERON)

        assert list(await stage.queued()) == [film("Small", "720p")]


async def test_a_ruled_out_download_gives_its_room_to_the_next_release(autojump_clock, stage):
    stage.far.offer(film("A"), following := film("B", "720p"))
    stage.far.findings[following] = BlockedByDisk("Make room.")
    async with stage.running():
        await stage.ask(HERON)
        await stage.alter(film("A"), state=DownloadState.REJECTED, cause=Cause.CONTENT, reason="No video.")
        assert (await stage.state(), await stage.queued()) == ("waiting", {})

        del stage.far.findings[following]
        await trio.sleep(5 * MINUTE)
        assert (list(await stage.queued()), stage.heard) == ([following], [])


BACKUP_IS_DOWN = UndecidedRelease("The backup refused the login.", awaits_server=True)


async def test_releases_that_cannot_be_judged_are_passed_over_however_many(autojump_clock, stage):
    unjudged = [single(1, f"G{number}") for number in range(automatic_search.MAX_PROBES + 1)]
    stage.far.offer(*unjudged, whole := single(1, quality="720p"))
    stage.far.findings = dict.fromkeys(unjudged, BACKUP_IS_DOWN)
    async with stage.running():
        await stage.ask(show(1), FIRST)
        await trio.sleep(MINUTE)
        assert await stage.attempts() == [(whole, "pending")]
    assert sorted(stage.far.probed) == sorted([*unjudged, whole])


@pytest.mark.parametrize(("name", "slot"), [(single(1), FIRST), (pack(), SEASON)])
async def test_a_release_that_could_not_be_judged_is_tried_when_a_server_is_back(
    autojump_clock, stage, name, slot
):
    stage.far.offer(name)
    stage.far.findings[name] = BACKUP_IS_DOWN
    async with stage.running():
        await stage.ask(show(3), slot)
        await trio.sleep(HOUR)
        assert await stage.attempts() == []
        stage.far.findings.clear()
        await stage.requests.retry_blocked("servers")
        await trio.sleep(MINUTE)
        assert await stage.attempts() == [(name, "pending")]


async def test_single_episodes_do_not_wait_for_a_pack_that_cannot_be_judged(autojump_clock, stage):
    stage.far.offer(pack(), *map(single, (1, 2, 3)))
    stage.far.findings[pack()] = BACKUP_IS_DOWN
    async with stage.running():
        await stage.ask(show(3))
        await trio.sleep(MINUTE)
        assert sorted(await stage.attempts()) == [(single(number), "pending") for number in (1, 2, 3)]
