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
from tests.support.request_harness import HERON, film, show, single

FIRST = Slot(1, 1)


async def test_only_missing_monitored_and_aired_episodes_are_searched_for(autojump_clock, harness):
    harness.put((1, 1))
    harness.services.offer(*map(single, range(1, 6)))
    async with harness.running():
        title = await harness.know(show(5, airs_at={(1, 4): None, (1, 5): 99 * HOUR}))
        holding = await harness.requests.hold(title, HoldingChoice(users.FIRST_ADMIN))
        await harness.requests.monitor(holding.id, Slot(1, 2), monitored=False)
        await harness.ask(title)
        assert sorted(await harness.queued()) == [single(3), single(4)]

        await harness.deliver(single(3))
        await harness.deliver(single(4))
        assert await harness.state() == "succeeded"


async def test_three_searches_run_at_once(autojump_clock, harness):
    async with harness.running():
        await harness.ask(show(10))

        assert (len(harness.services.searches), harness.services.most_at_once) == (11, 3)


async def test_a_plan_is_partial_while_an_episode_awaits_a_release_and_goes_on(autojump_clock, harness):
    harness.services.offer(single(1))
    async with harness.running():
        await harness.ask(show(2))
        await harness.deliver(single(1))
        request = await harness.request()
        assert (request.state, request.reason) == ("partial", "Episodes in the library: 1 of 2; 1 waiting.")
        assert request.episodes[1].reason == "No indexer lists a release of it."
        assert harness.heard == []

        harness.services.offer(single(2))
        await trio.sleep(request.next_at - EPOCH)
        await harness.deliver(single(2))
        assert await harness.state() == "succeeded"


async def test_each_episode_has_its_own_attempts(autojump_clock, harness):
    harness.services.offer(single(1, "A"), single(1, "B", "720p"), single(2))
    async with harness.running():
        await harness.ask(show(2))
        await harness.fail(single(1, "A"))

        assert await harness.episodes("attempts") == [2, 1]
        assert sorted(await harness.queued()) == [single(1, "B", "720p"), single(2)]


async def test_a_release_of_two_episodes_is_submitted_once(autojump_clock, harness):
    harness.services.offer(double := "Salt.Marsh.S01E01E02.1080p.WEB-DL-A")
    async with harness.running():
        await harness.ask(show(2))
        assert await harness.attempts() == [(double, "pending")]

        await harness.deliver(double)
        assert await harness.state() == "succeeded"


async def test_a_plan_waits_for_a_compatible_download_and_takes_over_if_it_goes(autojump_clock, harness):
    harness.services.offer(single(1))
    async with harness.running():
        guest = await harness.database.write(lambda tx: users.add(tx, "guest", "hash", is_admin=False))
        theirs = await harness.ask(show(1), FIRST, user_id=guest.id)
        await harness.ask(show(1))
        assert (await harness.state(), await harness.attempts()) == ("downloading", [])

        await harness.requests.stop([theirs])
        await harness.settle()
        assert await harness.attempts() == [(single(1), "pending")]


async def test_a_file_that_appears_meanwhile_is_not_fetched(autojump_clock, harness):
    async with harness.running():
        await harness.ask(show(1))
        harness.put(FIRST)
        harness.services.offer(single(1))
        await trio.sleep(HOUR)

        assert (await harness.state(), harness.services.probed) == ("succeeded", [])


async def test_a_failed_film_is_followed_by_the_next_release(autojump_clock, harness):
    harness.services.offer(film("A"), film("B", "720p"), film("C", "480p"))
    async with harness.running():
        await harness.ask(HERON)
        await harness.fail(film("A"))
        await harness.alter(
            film("B", "720p"), state=DownloadState.REJECTED, cause=Cause.CONTENT, reason="No video."
        )
        await harness.deliver(film("C", "480p"))

        assert await harness.state() == "succeeded"
        assert await harness.queued() == {}  # the one that would not import is cleared away


async def test_exclusions_end_with_their_plan(autojump_clock, harness):
    harness.services.offer(film())
    async with harness.running():
        first = await harness.ask(HERON)
        await harness.fail(film())
        assert (await harness.ask(HERON), await harness.queued()) == (first, {})

        await harness.requests.stop([first])
        assert await harness.ask(HERON) != first
        assert list(await harness.queued()) == [film()]


async def test_one_post_is_not_tried_again_under_another_indexer_or_name_but_a_repost_is(
    autojump_clock, harness
):
    harness.services.offer(film("A"), posted_at=EPOCH - 900 * HOUR)
    async with harness.running():
        await harness.ask(HERON)
        harness.services.offer(film("A").replace(".", " "), indexer="Other", posted_at=EPOCH - 899 * HOUR)
        harness.services.offer(film("Renamed"))
        harness.services.articles[film("Renamed")] = f"{film('A')}.{EPOCH - 900 * HOUR}"
        await harness.fail(film("A"))
        assert (await harness.queued(), harness.services.probed) == ({}, [film("A"), film("Renamed")])

        harness.services.offer(film("A"), size=5 * 10**5, posted_at=EPOCH)
        await harness.requests.search(harness.id, FILM)
        await harness.settle()
        assert list(await harness.queued()) == [film("A")]


async def test_an_nzb_that_one_indexer_cannot_give_is_fetched_from_another(autojump_clock, harness):
    for indexer in "ABC":
        harness.services.offer(film(), indexer=indexer)
    harness.services.nzb_faults["A", film()] = ContentFault("It is gone.")
    harness.services.nzb_faults["B", film()] = InfrastructureFault("Its quota is used up.")
    async with harness.running():
        await harness.ask(HERON)

        assert [each.indexer for each in (await harness.request()).attempts] == ["C"]


async def test_a_pass_probes_eight_and_the_next_goes_on_from_there(autojump_clock, harness):
    harness.services.offer(*(names := [film(f"G{number}") for number in range(20)]))
    harness.services.findings = dict.fromkeys(names, DeadRelease("Its articles are gone."))
    async with harness.running():
        await harness.ask(HERON)
        assert len(harness.services.probed) == MAX_PROBES == 8

        await trio.sleep(6 * HOUR)
        assert len(set(harness.services.probed)) == len(harness.services.probed) == 16
        assert harness.services.search_times(FILM) == [0, 6 * HOUR + 2]


async def test_a_pass_inspects_forty(autojump_clock, harness):
    for number in range(50):
        harness.services.offer(film(), indexer=f"Index {number:02}")
        harness.services.nzb_faults[f"Index {number:02}", film()] = InfrastructureFault("It is down.")
    async with harness.running():
        await harness.ask(HERON)
        found, _ = await harness.database.read(
            lambda db: requests.candidates_page(db, harness.id, None, limit=99, offset=0)
        )

    assert sum(each.verdict == "deferred" for each in found) == MAX_INSPECTED == 40


async def test_a_film_is_searched_for_once_it_is_released(autojump_clock, harness):
    async with harness.running():
        await harness.ask(replace(HERON, released_at=EPOCH + 50 * HOUR))
        request = await harness.request()
        assert (request.state, request.next_at) == ("waiting", EPOCH + 50 * HOUR)

        await trio.sleep(50 * HOUR)
        assert harness.services.search_times(FILM) == [50 * HOUR]


async def test_a_season_that_is_still_to_air_waits_for_its_first_episode(autojump_clock, harness):
    harness.services.offer(single(1))
    async with harness.running():
        await harness.ask(show(2, airs_at={(1, 1): 2 * HOUR, (1, 2): 99 * HOUR}))
        assert ((await harness.request()).reason, harness.services.searches) == (
            "No episode has aired yet.",
            [],
        )

        await trio.sleep(2 * HOUR)
        assert list(await harness.queued()) == [single(1)]


async def test_a_new_request_probes_a_lost_release_again_but_not_a_program(autojump_clock, harness):
    lost, program = single(1, "LOST"), single(1, "EXE")
    harness.services.offer(lost, program)
    harness.services.findings = {
        lost: DeadRelease("Its articles are gone."),
        program: DeadRelease("It is a program.", None, True),
    }
    async with harness.running():
        await harness.requests.stop([await harness.ask(show(), Slot(1, 1))])
        await harness.settle()
        await harness.ask(show(), Slot(1, 1))
    assert sorted(harness.services.probed) == [program, lost, lost]
