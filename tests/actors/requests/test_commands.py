import pytest
import trio

from nooklet.actors.requests import transactions
from nooklet.actors.requests.transactions import HoldingChoice
from nooklet.releases.plans.transitions import RequestConflict, StopRequest
from nooklet.releases.titles import Slot
from nooklet.runtime.clock import HOUR
from nooklet.store import holdings
from nooklet.store.users import FIRST_ADMIN
from tests.support.stage import HERON, film, pack, show, single

FIRST = Slot(1, 1)


async def test_search_restarts_one_episodes_cycle_inside_its_plan(autojump_clock, stage):
    stage.far.offer(*(single(number, group) for number in (1, 2) for group in "ABCD"))
    async with stage.running():
        season = await stage.ask(show(2))
        for _ in range(3):
            for name in await stage.queued():
                await stage.fail(name)

        assert await stage.ask(show(2), FIRST) == season
        assert await stage.episodes("attempts") == [1, 3]
        assert len({name for name, _ in await stage.attempts()}) == 7


async def test_search_on_a_busy_pack_or_cancelling_plan_says_why_not(autojump_clock, stage):
    stage.far.offer(pack(), single(1))
    async with stage.running():
        season = await stage.ask(show(2))
        with pytest.raises(RequestConflict, match="pack"):
            await stage.ask(show(2), FIRST)

        await stage.fail(pack())
        with pytest.raises(RequestConflict, match="being downloaded"):
            await stage.ask(show(2), FIRST)

        await stage.supervisor.stop("discarder")
        await stage.requests.stop([season])
        with pytest.raises(RequestConflict, match="being stopped"):
            await stage.ask(show(2), FIRST)
        assert await stage.request(season + 1) is None


async def test_future_unmonitored_and_planless_episodes_get_their_own_request(autojump_clock, stage):
    title = show(3, seasons=2, airs_at={(1, 3): 99 * HOUR})
    async with stage.running():
        season = await stage.ask(title)
        await stage.requests.monitor((await stage.request()).holding_id, Slot(1, 2), monitored=False)

        for slot in (Slot(1, 2), Slot(1, 3), Slot(2, 1)):
            stage.far.searches.clear()
            assert await stage.ask(title, slot) != season
            assert ((await stage.request()).kind, len(stage.far.search_times(slot))) == ("episode", 1)


async def test_stop_ends_only_when_the_downloads_are_gone_and_keeps_imported_files(autojump_clock, stage):
    stage.far.offer(single(1), single(2))
    async with stage.running():
        await stage.ask(show(3))
        await stage.deliver(single(1))
        await stage.supervisor.stop("discarder")
        await stage.requests.stop([stage.id])
        await trio.sleep(HOUR)
        assert await stage.state() == "cancelling"

    async with stage.running():
        await stage.settle()
        assert (await stage.state(), await stage.queued()) == ("cancelled", {})
        assert sorted(await stage.attempts()) == [(single(1), "imported"), (single(2), "removed")]
        assert await stage.episodes() == ["owned", "stopped", "stopped"]

        stage.far.searches.clear()
        stage.far.feed = stage.far.offer(single(3))
        await trio.sleep(24 * HOUR)
        assert stage.far.searches == []  # neither the feed nor the backlog undoes it
    assert len(list(stage.library.rglob("*.mkv"))) == 1


async def test_a_stop_during_a_probe_submits_nothing(autojump_clock, stage):
    stage.far.offer(film())
    async with stage.running():
        stage.id = await stage.requests.ask(await stage.know(HERON), Slot(-1, 0), HoldingChoice(FIRST_ADMIN))
        while not stage.far.probed:
            await trio.sleep(0.01)
        await stage.database.write(lambda tx: transactions.advance_request(tx, stage.id, StopRequest()))
        await stage.settle()

        assert (await stage.state(), await stage.queued()) == ("cancelled", {})


@pytest.mark.parametrize(("title", "name"), [(HERON, film), (show(), pack)])
async def test_removing_a_films_or_a_packs_download_closes_its_request(autojump_clock, stage, title, name):
    stage.far.offer(name("A"), name("B", "720p"))
    async with stage.running():
        await stage.ask(title)
        await stage.queue.remove((await stage.queued())[name("A")].id)
        await stage.settle()

        assert (await stage.state(), await stage.queued()) == ("cancelled", {})


async def test_removing_an_episodes_download_stops_that_episode_alone(autojump_clock, stage):
    stage.far.offer(single(1, "A"), single(1, "B", "720p"), single(2))
    async with stage.running():
        await stage.ask(show(2))
        await stage.queue.remove((await stage.queued())[single(1, "A")].id)
        await stage.settle()
        assert await stage.episodes() == ["stopped", "downloading"]

        await stage.ask(show(2), FIRST)
        assert await stage.episodes() == ["downloading", "downloading"]


async def test_removing_a_title_waits_for_its_cleanup_across_a_restart(autojump_clock, stage):
    stage.far.offer(pack())
    stage.put((2, 1))
    async with stage.running():
        await stage.ask(show(seasons=2))
        holding_id = (await stage.request()).holding_id
        with pytest.raises(RequestConflict, match="stopped first"):
            await stage.requests.remove(holding_id, stop_first=False)

        await stage.supervisor.stop("discarder")
        await stage.requests.remove(holding_id, stop_first=True)
        await stage.settle()
        assert await stage.database.read(lambda db: holdings.get(db, holding_id))

    async with stage.running():
        await stage.settle()
        assert await stage.database.read(lambda db: holdings.get(db, holding_id)) is None
        assert (await stage.request(), await stage.queued()) == (None, {})
    assert len(list(stage.library.rglob("*.mkv"))) == 1


async def test_search_on_an_episode_that_was_stopped_and_unmonitored_fetches_it(autojump_clock, stage):
    stage.far.offer(single(1))
    async with stage.running():
        await stage.ask(show(2))
        await stage.queue.remove((await stage.queued())[single(1)].id)
        await stage.settle()
        await stage.requests.monitor((await stage.request()).holding_id, FIRST, monitored=False)
        await stage.ask(show(2), FIRST)

        assert list(await stage.queued()) == [single(1)]


async def test_removing_a_download_of_two_episodes_stops_both(autojump_clock, stage):
    stage.far.offer(double := "Salt.Marsh.S01E01E02.1080p.WEB-DL-A", double.replace("1080p", "720p"))
    async with stage.running():
        await stage.ask(show(3))
        await stage.queue.remove((await stage.queued())[double].id)
        await stage.settle()

        assert (await stage.episodes(), await stage.queued()) == (["stopped", "stopped", "waiting"], {})


async def test_the_audit_trail_names_the_administrator_who_stopped_a_users_request(autojump_clock, stage):
    stage.far.offer(pack())
    async with stage.running():
        robin = await stage.database.write(
            lambda tx: (
                tx.db.execute("INSERT INTO users (name, is_admin) VALUES ('robin', 0) RETURNING id").get
            )
        )
        await stage.ask(show(), user_id=robin)
        await stage.requests.remove((await stage.request()).holding_id, stop_first=True, by=1)
        await stage.settle()
        trail = await stage.database.read(lambda db: dict(db.execute("SELECT action, user_id FROM audit")))
    assert [
        trail[each] for each in ("request.added", "download.removed", "request.cancelled", "title.removed")
    ] == [robin, 1, 1, 1]
