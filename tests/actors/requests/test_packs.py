from nooklet.actors.prober import DeadRelease
from nooklet.releases.titles import Slot
from nooklet.runtime.faults import ContentFault
from nooklet.store import requests
from tests.support.request_harness import SEASON, pack, show, single

FILES = [f"{single(number)}.mkv" for number in (1, 2, 3)]


async def test_a_season_comes_from_one_pack(autojump_clock, harness):
    harness.services.offer(pack(), single(1))
    async with harness.running():
        await harness.ask(show())
        assert (await harness.state(), list(await harness.queued())) == ("downloading", [pack()])
        assert f"request-{harness.id}" in harness.supervisor.children

        await harness.deliver(pack())

        assert await harness.state() == "succeeded"
        assert await harness.attempts() == [(pack(), "imported")]
        assert harness.heard == [("ready", "Salt Marsh, season 1 is ready")]
        assert f"request-{harness.id}" not in harness.supervisor.children


async def test_a_season_that_is_owned_is_not_searched_for(autojump_clock, harness):
    async with harness.running():
        await harness.settle()
        harness.put((1, 1), (1, 2), (1, 3))  # after the library's first scan
        await harness.ask(show())

        assert (await harness.state(), harness.services.searches, harness.heard) == ("succeeded", [], [])


async def test_only_the_missing_episodes_are_taken_from_a_pack(autojump_clock, harness):
    harness.put((1, 1), (1, 3))
    harness.services.offer(pack())
    harness.services.videos[pack()] = [*FILES, "Featurette.mkv"]
    async with harness.running():
        await harness.ask(show())

        assert harness.services.chosen[pack()] == [FILES[1]]
        assert (await harness.queued())[pack()].import_target.slots == (Slot(1, 2),)


async def test_a_pack_whose_names_leave_doubt_is_fetched_whole(autojump_clock, harness):
    harness.services.offer(pack())
    harness.services.videos[pack()] = [FILES[0], "kqzhwvnx.mkv", "pwlxmzrt.mkv"]
    async with harness.running():
        await harness.ask(show())

        assert harness.services.chosen[pack()] == []
        assert len((await harness.queued())[pack()].import_target.slots) == 3


async def test_a_pack_without_the_missing_episode_is_passed_over_for_free(autojump_clock, harness):
    harness.put((1, 1), (1, 2))
    harness.services.offer(pack("A"), pack("B", "720p"))
    harness.services.videos[pack("A")] = FILES[:2]
    async with harness.running():
        await harness.ask(show())

        assert await harness.attempts() == [(pack("B", "720p"), "pending")]


async def test_a_failed_pack_gives_way_to_the_next_and_the_third_to_episodes(autojump_clock, harness):
    harness.services.offer(*map(pack, "ABCD"), *map(single, (1, 2, 3)))
    async with harness.running():
        await harness.ask(show())
        for _ in range(3):
            assert (await harness.request()).strategy == "pack"
            [name] = await harness.queued()
            await harness.fail(name)

        assert (await harness.request()).strategy == "episodes"
        assert sorted(await harness.queued()) == [single(1), single(2), single(3)]
        assert await harness.episodes("attempts") == [1, 1, 1]
        assert harness.heard == []


async def test_a_probes_rejection_and_a_failure_with_no_bytes_cost_no_attempt(autojump_clock, harness):
    harness.services.offer(*map(pack, "ABCDEFG"))
    harness.services.findings = {
        pack("A"): DeadRelease("Its articles are gone."),
        pack("B"): ContentFault("It is no NZB."),
    }
    async with harness.running():
        await harness.ask(show())
        for fetched in (0, 0, 1000, 1000):
            [name] = await harness.queued()
            await harness.fail(name, fetched=fetched)

        outcomes = [outcome for _, outcome in await harness.attempts()]
        assert outcomes == ["refunded", "refunded", "failed", "failed", "pending"]
        assert sorted(harness.services.probed) == list(map(pack, "ABCDEFG"))


async def test_with_no_usable_pack_it_goes_to_episodes_at_once(autojump_clock, harness):
    harness.services.offer(pack(), *map(single, (1, 2, 3)))
    harness.services.findings[pack()] = DeadRelease("Its articles are gone.")
    async with harness.running():
        await harness.ask(show())

        assert harness.services.search_times(Slot(1, 1)) == [1]
        assert len(await harness.queued()) == 3


async def test_what_an_imported_pack_lacks_is_fetched_by_the_episode(autojump_clock, harness):
    harness.services.offer(pack("A"), pack("B", "720p"), *map(single, (1, 2, 3)))
    async with harness.running():
        await harness.ask(show())
        await harness.deliver(pack("A"), lacking=[(1, 2)])
        assert list(await harness.queued()) == [single(2)]

        await harness.deliver(single(2))
        assert await harness.state() == "succeeded"
        assert len(harness.heard) == 1


async def test_every_candidate_keeps_its_verdict_and_reason(autojump_clock, harness):
    dead, broken, good, spare = pack("A", "2160p"), pack("B"), pack("C", "720p"), pack("D", "480p")
    harness.services.offer(dead, broken, good, spare, spin_off := "Salt.Marsh.Nights.S01.1080p.WEB-DL-A")
    harness.services.findings[dead] = DeadRelease("Its articles are gone.")
    async with harness.running():
        await harness.ask(show())
        await harness.fail(broken)
        await harness.deliver(good)
        found, _ = await harness.database.read(
            lambda db: requests.candidates_page(db, harness.id, SEASON, limit=9, offset=0)
        )

    verdicts = {each.name: (each.verdict, each.reason) for each in found}
    assert verdicts[dead] == ("excluded", "Its articles are gone.")
    assert verdicts[broken] == ("failed", "It broke.")
    assert [verdicts[name][0] for name in (good, spare, spin_off)] == ["imported", "acceptable", "rejected"]
    assert "Salt Marsh Nights" in verdicts[spin_off][1]


async def test_a_series_is_its_seasons_and_they_share_three_searches(autojump_clock, harness):
    harness.services.offer(*(pack(season=season) for season in range(1, 6)))
    async with harness.running():
        await harness.ask(show(seasons=5), slot=None)
        assert (await harness.state(), harness.services.most_at_once) == ("downloading", 3)

        for season in range(1, 6):
            assert (await harness.request()).closed_at is None
            await harness.deliver(pack(season=season))

        request = await harness.request()
        assert (request.state, len(request.parts), len(request.episodes)) == ("succeeded", 5, 15)
