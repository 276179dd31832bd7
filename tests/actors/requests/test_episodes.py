import trio
from msgspec.structs import replace

from nooklet.actors.prober import DeadRelease
from nooklet.actors.requests.automatic_search import MAX_INSPECTED, MAX_PROBES
from nooklet.actors.requests.transactions import HoldingChoice
from nooklet.releases.titles import FILM, Slot
from nooklet.runtime.clock import HOUR
from nooklet.runtime.faults import Cause, ContentFault, InfrastructureFault
from nooklet.store import requests, users
from nooklet.store.downloads import DownloadState
from tests.conftest import EPOCH
from tests.support.stage import HERON, film, show, single

FIRST = Slot(1, 1)


async def test_only_missing_monitored_and_aired_episodes_are_searched_for(autojump_clock, stage):
    stage.put((1, 1))
    stage.far.offer(*map(single, range(1, 6)))
    async with stage.running():
        title = await stage.know(show(5, airs_at={(1, 4): None, (1, 5): 99 * HOUR}))
        holding = await stage.requests.hold(title, HoldingChoice(users.FIRST_ADMIN))
        await stage.requests.monitor(holding.id, Slot(1, 2), monitored=False)
        await stage.ask(title)
        assert sorted(await stage.queued()) == [single(3), single(4)]

        await stage.deliver(single(3))
        await stage.deliver(single(4))
        assert await stage.state() == "succeeded"


async def test_three_searches_run_at_once(autojump_clock, stage):
    async with stage.running():
        await stage.ask(show(10))

        assert (len(stage.far.searches), stage.far.most_at_once) == (11, 3)


async def test_a_plan_is_partial_while_an_episode_awaits_a_release_and_goes_on(autojump_clock, stage):
    stage.far.offer(single(1))
    async with stage.running():
        await stage.ask(show(2))
        await stage.deliver(single(1))
        request = await stage.request()
        assert (request.state, request.reason) == ("partial", "Episodes in the library: 1 of 2; 1 waiting.")
        assert request.episodes[1].reason == "No indexer lists a release of it."
        assert stage.heard == []

        stage.far.offer(single(2))
        await trio.sleep(request.next_at - EPOCH)
        await stage.deliver(single(2))
        assert await stage.state() == "succeeded"


async def test_each_episode_has_its_own_attempts(autojump_clock, stage):
    stage.far.offer(single(1, "A"), single(1, "B", "720p"), single(2))
    async with stage.running():
        await stage.ask(show(2))
        await stage.fail(single(1, "A"))

        assert await stage.episodes("attempts") == [2, 1]
        assert sorted(await stage.queued()) == [single(1, "B", "720p"), single(2)]


async def test_a_release_of_two_episodes_is_submitted_once(autojump_clock, stage):
    stage.far.offer(double := "Salt.Marsh.S01E01E02.1080p.WEB-DL-A")
    async with stage.running():
        await stage.ask(show(2))
        assert await stage.attempts() == [(double, "pending")]

        await stage.deliver(double)
        assert await stage.state() == "succeeded"


async def test_a_plan_waits_for_a_compatible_download_and_takes_over_if_it_goes(autojump_clock, stage):
    stage.far.offer(single(1))
    async with stage.running():
        guest = await stage.database.write(lambda tx: users.add(tx, "guest", "hash", is_admin=False))
        theirs = await stage.ask(show(1), FIRST, user_id=guest.id)
        await stage.ask(show(1))
        assert (await stage.state(), await stage.attempts()) == ("downloading", [])

        await stage.requests.stop([theirs])
        await stage.settle()
        assert await stage.attempts() == [(single(1), "pending")]


async def test_a_file_that_appears_meanwhile_is_not_fetched(autojump_clock, stage):
    async with stage.running():
        await stage.ask(show(1))
        stage.put(FIRST)
        stage.far.offer(single(1))
        await trio.sleep(HOUR)

        assert (await stage.state(), stage.far.probed) == ("succeeded", [])


async def test_a_failed_film_is_followed_by_the_next_release(autojump_clock, stage):
    stage.far.offer(film("A"), film("B", "720p"), film("C", "480p"))
    async with stage.running():
        await stage.ask(HERON)
        await stage.fail(film("A"))
        await stage.alter(
            film("B", "720p"), state=DownloadState.REJECTED, cause=Cause.CONTENT, reason="No video."
        )
        await stage.deliver(film("C", "480p"))

        assert await stage.state() == "succeeded"
        assert await stage.queued() == {}  # the one that would not import is cleared away


async def test_exclusions_end_with_their_plan(autojump_clock, stage):
    stage.far.offer(film())
    async with stage.running():
        first = await stage.ask(HERON)
        await stage.fail(film())
        assert (await stage.ask(HERON), await stage.queued()) == (first, {})

        await stage.requests.stop([first])
        assert await stage.ask(HERON) != first
        assert list(await stage.queued()) == [film()]


async def test_one_post_is_not_tried_again_under_another_indexer_or_name_but_a_repost_is(
    autojump_clock, stage
):
    stage.far.offer(film("A"), posted_at=EPOCH - 900 * HOUR)
    async with stage.running():
        await stage.ask(HERON)
        stage.far.offer(film("A").replace(".", " "), indexer="Other", posted_at=EPOCH - 899 * HOUR)
        stage.far.offer(film("Renamed"))
        stage.far.articles[film("Renamed")] = f"{film('A')}.{EPOCH - 900 * HOUR}"
        await stage.fail(film("A"))
        assert (await stage.queued(), stage.far.probed) == ({}, [film("A"), film("Renamed")])

        stage.far.offer(film("A"), size=5 * 10**5, posted_at=EPOCH)
        await stage.requests.search(stage.id, FILM)
        await stage.settle()
        assert list(await stage.queued()) == [film("A")]


async def test_an_nzb_that_one_indexer_cannot_give_is_fetched_from_another(autojump_clock, stage):
    for indexer in "ABC":
        stage.far.offer(film(), indexer=indexer)
    stage.far.nzb_faults["A", film()] = ContentFault("It is gone.")
    stage.far.nzb_faults["B", film()] = InfrastructureFault("Its quota is used up.")
    async with stage.running():
        await stage.ask(HERON)

        assert [each.indexer for each in (await stage.request()).attempts] == ["C"]


async def test_a_pass_probes_eight_and_the_next_goes_on_from_there(autojump_clock, stage):
    stage.far.offer(*(names := [film(f"G{number}") for number in range(20)]))
    stage.far.findings = dict.fromkeys(names, DeadRelease("Its articles are gone."))
    async with stage.running():
        await stage.ask(HERON)
        assert len(stage.far.probed) == MAX_PROBES == 8

        await trio.sleep(6 * HOUR)
        assert len(set(stage.far.probed)) == len(stage.far.probed) == 16
        assert stage.far.search_times(FILM) == [0, 6 * HOUR + 2]


async def test_a_pass_inspects_forty(autojump_clock, stage):
    for number in range(50):
        stage.far.offer(film(), indexer=f"Index {number:02}")
        stage.far.nzb_faults[f"Index {number:02}", film()] = InfrastructureFault("It is down.")
    async with stage.running():
        await stage.ask(HERON)
        found, _ = await stage.database.read(
            lambda db: requests.candidates_page(db, stage.id, None, limit=99, offset=0)
        )

    assert sum(each.verdict == "deferred" for each in found) == MAX_INSPECTED == 40


async def test_a_film_is_searched_for_once_it_is_released(autojump_clock, stage):
    async with stage.running():
        await stage.ask(replace(HERON, released_at=EPOCH + 50 * HOUR))
        request = await stage.request()
        assert (request.state, request.next_at) == ("waiting", EPOCH + 50 * HOUR)

        await trio.sleep(50 * HOUR)
        assert stage.far.search_times(FILM) == [50 * HOUR]


async def test_a_season_that_is_still_to_air_waits_for_its_first_episode(autojump_clock, stage):
    stage.far.offer(single(1))
    async with stage.running():
        await stage.ask(show(2, airs_at={(1, 1): 2 * HOUR, (1, 2): 99 * HOUR}))
        assert ((await stage.request()).reason, stage.far.searches) == ("No episode has aired yet.", [])

        await trio.sleep(2 * HOUR)
        assert list(await stage.queued()) == [single(1)]


async def test_a_new_request_probes_a_lost_release_again_but_not_a_program(autojump_clock, stage):
    lost, program = single(1, "LOST"), single(1, "EXE")
    stage.far.offer(lost, program)
    stage.far.findings = {
        lost: DeadRelease("Its articles are gone."),
        program: DeadRelease("It is a program.", None, True),
    }
    async with stage.running():
        await stage.requests.stop([await stage.ask(show(), Slot(1, 1))])
        await stage.settle()
        await stage.ask(show(), Slot(1, 1))
    assert sorted(stage.far.probed) == [program, lost, lost]
