from types import SimpleNamespace

import pytest
import trio

from nooklet.actors.requests import watcher
from nooklet.actors.requests.transactions import HoldingChoice
from nooklet.actors.requests.watcher import BACKLOG_PLANS
from nooklet.releases.qualities import Profile
from nooklet.releases.release_info import Release
from nooklet.releases.titles import FILM, Slot, Title
from nooklet.runtime.clock import HOUR, MINUTE
from nooklet.store import config, holdings
from nooklet.store.users import FIRST_ADMIN
from tests.support.request_harness import HERON, film, pack, show, single


def in_feed(harness, *names):
    harness.services.feed = [Release(name=name, indexer="Index") for name in names]


async def up_to_1080p(harness):
    return await harness.database.write(
        lambda tx: config.add_profile(
            tx, Profile(name="Mine", cutoff_resolution=1080, upgrades_found_files=True)
        )
    )


async def test_a_new_episode_comes_from_the_feed_before_a_search_finds_it(autojump_clock, harness):
    harness.put((1, 1))
    async with harness.running():
        await harness.ask(show(3, airs_at={(1, 2): HOUR, (1, 3): 170 * HOUR}))
        assert await harness.state() == "succeeded"
    async with harness.running():
        await trio.sleep(2 * HOUR)
        in_feed(harness, single(1, "B"), single(2), single(3), "Salt.Marsh.Nights.S01E02.2160p.WEB-DL-A")
        await trio.sleep(15 * MINUTE)

        assert list(await harness.queued()) == [single(2)]
        assert len(harness.services.feed_reads) == 9


async def test_the_feed_cuts_an_episodes_wait_short(autojump_clock, harness):
    async with harness.running():
        await harness.ask(show(1))
        await trio.sleep(12 * HOUR)
        in_feed(harness, single(1))
        await trio.sleep(15 * MINUTE)

        assert await harness.attempts() == [(single(1), "pending")]


async def test_the_backlog_is_searched_a_little_at_a_time_while_there_is_quota(autojump_clock, harness):
    harness.services.offer(*(pack(season=season) for season in range(1, 8)))
    harness.services.has_spare_quota = False
    async with harness.running():
        holding = await harness.requests.hold(await harness.know(show(seasons=7)), HoldingChoice(FIRST_ADMIN))
        await harness.requests.monitor(holding.id, None, monitored=True)
        await trio.sleep(HOUR + MINUTE)
        assert harness.services.searches == []

        harness.services.has_spare_quota = True
        await trio.sleep(15 * MINUTE)
        assert len(await harness.queued()) == BACKLOG_PLANS

        await trio.sleep(15 * MINUTE)
        assert len(await harness.queued()) == 7


async def test_an_episode_that_the_feed_missed_is_searched_for(autojump_clock, harness):
    harness.put((1, 1))
    harness.services.offer(single(2))
    async with harness.running():
        await harness.ask(show(2, airs_at={(1, 2): HOUR}))
        await trio.sleep(12 * HOUR)
        assert harness.services.searches == []

        await trio.sleep(8 * HOUR)
        assert list(await harness.queued()) == [single(2)]


async def test_nothing_is_asked_while_nothing_is_monitored(autojump_clock, harness):
    async with harness.running():
        await harness.requests.hold(await harness.know(show()), HoldingChoice(FIRST_ADMIN))
        await trio.sleep(24 * HOUR)

    assert harness.services.feed_reads == harness.services.searches == []


async def test_a_file_below_the_cutoff_is_upgraded_from_the_feed_until_it_is_met(autojump_clock, harness):
    harness.put(FILM, quality="720p WEB-DL")
    harness.services.offer(film("A", "720p"))
    async with harness.running():
        await harness.ask(HERON, profile_id=await up_to_1080p(harness))
        assert (await harness.request()).reason == "No better release was found, so the file stays."

        in_feed(harness, film("B"))
        await trio.sleep(15 * MINUTE)
        assert (await harness.queued())[film("B")].import_target.replaces

        await harness.deliver(film("B"))
        in_feed(harness, film("C", "2160p"))
        await trio.sleep(HOUR)
        assert await harness.queued() == {}


async def test_one_title_is_held_in_two_profiles_in_two_destinations(autojump_clock, harness):
    harness.services.offer(film("A", "2160p"), film("B", "720p"))
    async with harness.running():
        folder = str(harness.library / "Phone")
        phone = await harness.configuration.change(
            lambda tx: config.add_destination(tx, "Phone", "movies", folder)
        )
        named = {each.name: each.id for each in await harness.database.read(config.load_profiles)}
        await harness.ask(HERON, profile_id=named["2160p"])
        await harness.ask(HERON, profile_id=named["720p"], destination_id=phone)

        places = {name: each.import_target.destination_id for name, each in (await harness.queued()).items()}
        assert places == {film("A", "2160p"): 1, film("B", "720p"): phone}


async def test_an_episode_is_upgraded_while_its_season_still_waits_for_another(autojump_clock, harness):
    harness.put((1, 1), quality="720p WEB-DL")
    async with harness.running():
        await harness.ask(show(2), profile_id=await up_to_1080p(harness))
        in_feed(harness, single(1))
        await trio.sleep(15 * MINUTE)

        assert (await harness.queued())[single(1)].import_target.replaces


@pytest.mark.parametrize(("is_asked_for", "state"), [(False, "cancelled"), (True, "waiting")])
async def test_unmonitoring_ends_the_search_for_an_episode_unless_a_person_asked_for_it(
    autojump_clock, harness, is_asked_for, state
):
    async with harness.running():
        holding = await harness.requests.hold(await harness.know(show(1)), HoldingChoice(FIRST_ADMIN))
        await harness.requests.monitor(holding.id, None, monitored=True)
        await trio.sleep(HOUR)
        if is_asked_for:
            assert await harness.ask(show(1), Slot(1, 1)) == 1
        await harness.requests.monitor(holding.id, None, monitored=False)

        assert await harness.state(1) == state


async def test_a_backlog_that_waits_for_quota_keeps_no_other_title_stale(
    autojump_clock, harness, monkeypatch
):
    monkeypatch.setattr(watcher, "_SWEPT_AT_ONCE", 1)
    harness.services.has_spare_quota = False
    harness.put(FILM)
    async with harness.running():
        for title in (show(), HERON):
            holding = await harness.requests.hold(await harness.know(title), HoldingChoice(FIRST_ADMIN))
            await harness.requests.monitor(holding.id, None, monitored=True)
        await trio.sleep(HOUR)

        assert (await harness.database.read(lambda db: holdings.get(db, holding.id))).swept_at


def test_the_feed_finds_a_nightly_show_by_its_host():
    nightly = Title(kind="series", name="The Night Shift with Marsh Heron", is_daily=True)
    release = Release(name="Marsh.Heron.2024.03.05.720p.WEB-GRP", indexer="Index")

    assert watcher.match_feed([release], [(SimpleNamespace(id=1), nightly)]) == {1: [release]}


async def test_an_error_in_one_titles_backlog_does_not_stop_the_others(autojump_clock, harness, monkeypatch):
    backlog = watcher.missing_backlog
    async with harness.running():
        held = [
            await harness.requests.hold(await harness.know(each), HoldingChoice(1))
            for each in (HERON, show(1))
        ]
        monkeypatch.setattr(
            watcher, "missing_backlog", lambda id, *rest: {held[1].id: backlog}[id](id, *rest)
        )
        for holding in held:
            await harness.requests.monitor(holding.id, None, monitored=True)
        harness.services.offer(single(1))
        await trio.sleep(20 * MINUTE)

        assert await harness.active() == [single(1)]
