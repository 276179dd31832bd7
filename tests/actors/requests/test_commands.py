import pytest
import trio

from nooklet.actors.requests import transactions
from nooklet.actors.requests.transactions import HoldingChoice
from nooklet.releases.plans.transitions import RequestConflict, StopRequest
from nooklet.releases.titles import Slot
from nooklet.runtime.clock import HOUR
from nooklet.store import holdings
from nooklet.store.users import FIRST_ADMIN
from tests.support.request_harness import HERON, film, pack, show, single

FIRST = Slot(1, 1)


async def test_search_restarts_one_episodes_cycle_inside_its_plan(autojump_clock, harness):
    harness.services.offer(*(single(number, group) for number in (1, 2) for group in "ABCD"))
    async with harness.running():
        season = await harness.ask(show(2))
        for _ in range(3):
            for name in await harness.queued():
                await harness.fail(name)

        assert await harness.ask(show(2), FIRST) == season
        assert await harness.episodes("attempts") == [1, 3]
        assert len({name for name, _ in await harness.attempts()}) == 7


async def test_search_on_a_busy_pack_or_cancelling_plan_says_why_not(autojump_clock, harness):
    harness.services.offer(pack(), single(1))
    async with harness.running():
        season = await harness.ask(show(2))
        with pytest.raises(RequestConflict, match="pack"):
            await harness.ask(show(2), FIRST)

        await harness.fail(pack())
        with pytest.raises(RequestConflict, match="being downloaded"):
            await harness.ask(show(2), FIRST)

        await harness.supervisor.stop("discarder")
        await harness.requests.stop([season])
        with pytest.raises(RequestConflict, match="being stopped"):
            await harness.ask(show(2), FIRST)
        assert await harness.request(season + 1) is None


async def test_future_unmonitored_and_planless_episodes_get_their_own_request(autojump_clock, harness):
    title = show(3, seasons=2, airs_at={(1, 3): 99 * HOUR})
    async with harness.running():
        season = await harness.ask(title)
        await harness.requests.monitor((await harness.request()).holding_id, Slot(1, 2), monitored=False)

        for slot in (Slot(1, 2), Slot(1, 3), Slot(2, 1)):
            harness.services.searches.clear()
            assert await harness.ask(title, slot) != season
            assert ((await harness.request()).kind, len(harness.services.search_times(slot))) == (
                "episode",
                1,
            )


async def test_stop_ends_only_when_the_downloads_are_gone_and_keeps_imported_files(autojump_clock, harness):
    harness.services.offer(single(1), single(2))
    async with harness.running():
        await harness.ask(show(3))
        await harness.deliver(single(1))
        await harness.supervisor.stop("discarder")
        await harness.requests.stop([harness.id])
        await trio.sleep(HOUR)
        assert await harness.state() == "cancelling"

    async with harness.running():
        await harness.settle()
        assert (await harness.state(), await harness.queued()) == ("cancelled", {})
        assert sorted(await harness.attempts()) == [(single(1), "imported"), (single(2), "removed")]
        assert await harness.episodes() == ["owned", "stopped", "stopped"]

        harness.services.searches.clear()
        harness.services.feed = harness.services.offer(single(3))
        await trio.sleep(24 * HOUR)
        assert harness.services.searches == []  # neither the feed nor the backlog undoes it
    assert len(list(harness.library.rglob("*.mkv"))) == 1


async def test_a_stop_during_a_probe_submits_nothing(autojump_clock, harness):
    harness.services.offer(film())
    async with harness.running():
        harness.id = await harness.requests.ask(
            await harness.know(HERON), Slot(-1, 0), HoldingChoice(FIRST_ADMIN)
        )
        while not harness.services.probed:
            await trio.sleep(0.01)
        await harness.database.write(lambda tx: transactions.advance_request(tx, harness.id, StopRequest()))
        await harness.settle()

        assert (await harness.state(), await harness.queued()) == ("cancelled", {})


@pytest.mark.parametrize(("title", "name"), [(HERON, film), (show(), pack)])
async def test_removing_a_films_or_a_packs_download_closes_its_request(autojump_clock, harness, title, name):
    harness.services.offer(name("A"), name("B", "720p"))
    async with harness.running():
        await harness.ask(title)
        await harness.queue.remove((await harness.queued())[name("A")].id)
        await harness.settle()

        assert (await harness.state(), await harness.queued()) == ("cancelled", {})


async def test_removing_an_episodes_download_stops_that_episode_alone(autojump_clock, harness):
    harness.services.offer(single(1, "A"), single(1, "B", "720p"), single(2))
    async with harness.running():
        await harness.ask(show(2))
        await harness.queue.remove((await harness.queued())[single(1, "A")].id)
        await harness.settle()
        assert await harness.episodes() == ["stopped", "downloading"]

        await harness.ask(show(2), FIRST)
        assert await harness.episodes() == ["downloading", "downloading"]


async def test_removing_a_title_waits_for_its_cleanup_across_a_restart(autojump_clock, harness):
    harness.services.offer(pack())
    harness.put((2, 1))
    async with harness.running():
        await harness.ask(show(seasons=2))
        holding_id = (await harness.request()).holding_id
        with pytest.raises(RequestConflict, match="stopped first"):
            await harness.requests.remove(holding_id, stop_first=False)

        await harness.supervisor.stop("discarder")
        await harness.requests.remove(holding_id, stop_first=True)
        await harness.settle()
        assert await harness.database.read(lambda db: holdings.get(db, holding_id))

    async with harness.running():
        await harness.settle()
        assert await harness.database.read(lambda db: holdings.get(db, holding_id)) is None
        assert (await harness.request(), await harness.queued()) == (None, {})
    assert len(list(harness.library.rglob("*.mkv"))) == 1


async def test_search_on_an_episode_that_was_stopped_and_unmonitored_fetches_it(autojump_clock, harness):
    harness.services.offer(single(1))
    async with harness.running():
        await harness.ask(show(2))
        await harness.queue.remove((await harness.queued())[single(1)].id)
        await harness.settle()
        await harness.requests.monitor((await harness.request()).holding_id, FIRST, monitored=False)
        await harness.ask(show(2), FIRST)

        assert list(await harness.queued()) == [single(1)]


async def test_removing_a_download_of_two_episodes_stops_both(autojump_clock, harness):
    harness.services.offer(double := "Salt.Marsh.S01E01E02.1080p.WEB-DL-A", double.replace("1080p", "720p"))
    async with harness.running():
        await harness.ask(show(3))
        await harness.queue.remove((await harness.queued())[double].id)
        await harness.settle()

        assert (await harness.episodes(), await harness.queued()) == (["stopped", "stopped", "waiting"], {})


async def test_the_audit_trail_names_the_administrator_who_stopped_a_users_request(autojump_clock, harness):
    harness.services.offer(pack())
    async with harness.running():
        robin = await harness.database.write(
            lambda tx: (
                tx.db.execute("INSERT INTO users (name, is_admin) VALUES ('robin', 0) RETURNING id").get
            )
        )
        await harness.ask(show(), user_id=robin)
        await harness.requests.remove((await harness.request()).holding_id, stop_first=True, by=1)
        await harness.settle()
        trail = await harness.database.read(lambda db: dict(db.execute("SELECT action, user_id FROM audit")))
    assert [
        trail[each] for each in ("request.added", "download.removed", "request.cancelled", "title.removed")
    ] == [robin, 1, 1, 1]
