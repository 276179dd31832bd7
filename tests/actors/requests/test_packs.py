from nooklet.actors.prober import DeadRelease
from nooklet.releases.titles import Slot
from nooklet.runtime.faults import ContentFault
from nooklet.store import requests
from tests.support.stage import SEASON, pack, show, single

FILES = [f"{single(number)}.mkv" for number in (1, 2, 3)]


async def test_a_season_comes_from_one_pack(autojump_clock, stage):
    stage.far.offer(pack(), single(1))
    async with stage.running():
        await stage.ask(show())
        assert (await stage.state(), list(await stage.queued())) == ("downloading", [pack()])
        assert f"request-{stage.id}" in stage.supervisor.children

        await stage.deliver(pack())

        assert await stage.state() == "succeeded"
        assert await stage.attempts() == [(pack(), "imported")]
        assert stage.heard == [("ready", "Salt Marsh, season 1 is ready")]
        assert f"request-{stage.id}" not in stage.supervisor.children


async def test_a_season_that_is_owned_is_not_searched_for(autojump_clock, stage):
    async with stage.running():
        await stage.settle()
        stage.put((1, 1), (1, 2), (1, 3))  # after the library's first scan
        await stage.ask(show())

        assert (await stage.state(), stage.far.searches, stage.heard) == ("succeeded", [], [])


async def test_only_the_missing_episodes_are_taken_from_a_pack(autojump_clock, stage):
    stage.put((1, 1), (1, 3))
    stage.far.offer(pack())
    stage.far.videos[pack()] = [*FILES, "Featurette.mkv"]
    async with stage.running():
        await stage.ask(show())

        assert stage.far.chosen[pack()] == [FILES[1]]
        assert (await stage.queued())[pack()].import_target.slots == (Slot(1, 2),)


async def test_a_pack_whose_names_leave_doubt_is_fetched_whole(autojump_clock, stage):
    stage.far.offer(pack())
    stage.far.videos[pack()] = [FILES[0], "kqzhwvnx.mkv", "pwlxmzrt.mkv"]
    async with stage.running():
        await stage.ask(show())

        assert stage.far.chosen[pack()] == []
        assert len((await stage.queued())[pack()].import_target.slots) == 3


async def test_a_pack_without_the_missing_episode_is_passed_over_for_free(autojump_clock, stage):
    stage.put((1, 1), (1, 2))
    stage.far.offer(pack("A"), pack("B", "720p"))
    stage.far.videos[pack("A")] = FILES[:2]
    async with stage.running():
        await stage.ask(show())

        assert await stage.attempts() == [(pack("B", "720p"), "pending")]


async def test_a_failed_pack_gives_way_to_the_next_and_the_third_to_episodes(autojump_clock, stage):
    stage.far.offer(*map(pack, "ABCD"), *map(single, (1, 2, 3)))
    async with stage.running():
        await stage.ask(show())
        for _ in range(3):
            assert (await stage.request()).strategy == "pack"
            [name] = await stage.queued()
            await stage.fail(name)

        assert (await stage.request()).strategy == "episodes"
        assert sorted(await stage.queued()) == [single(1), single(2), single(3)]
        assert await stage.episodes("attempts") == [1, 1, 1]
        assert stage.heard == []


async def test_a_probes_rejection_and_a_failure_with_no_bytes_cost_no_attempt(autojump_clock, stage):
    stage.far.offer(*map(pack, "ABCDEFG"))
    stage.far.findings = {
        pack("A"): DeadRelease("Its articles are gone."),
        pack("B"): ContentFault("It is no NZB."),
    }
    async with stage.running():
        await stage.ask(show())
        for fetched in (0, 0, 1000, 1000):
            [name] = await stage.queued()
            await stage.fail(name, fetched=fetched)

        outcomes = [outcome for _, outcome in await stage.attempts()]
        assert outcomes == ["refunded", "refunded", "failed", "failed", "pending"]
        assert sorted(stage.far.probed) == list(map(pack, "ABCDEFG"))


async def test_with_no_usable_pack_it_goes_to_episodes_at_once(autojump_clock, stage):
    stage.far.offer(pack(), *map(single, (1, 2, 3)))
    stage.far.findings[pack()] = DeadRelease("Its articles are gone.")
    async with stage.running():
        await stage.ask(show())

        assert stage.far.search_times(Slot(1, 1)) == [1]
        assert len(await stage.queued()) == 3


async def test_what_an_imported_pack_lacks_is_fetched_by_the_episode(autojump_clock, stage):
    stage.far.offer(pack("A"), pack("B", "720p"), *map(single, (1, 2, 3)))
    async with stage.running():
        await stage.ask(show())
        await stage.deliver(pack("A"), lacking=[(1, 2)])
        assert list(await stage.queued()) == [single(2)]

        await stage.deliver(single(2))
        assert await stage.state() == "succeeded"
        assert len(stage.heard) == 1


async def test_every_candidate_keeps_its_verdict_and_reason(autojump_clock, stage):
    dead, broken, good, spare = pack("A", "2160p"), pack("B"), pack("C", "720p"), pack("D", "480p")
    stage.far.offer(dead, broken, good, spare, spin_off := "Salt.Marsh.Nights.S01.1080p.WEB-DL-A")
    stage.far.findings[dead] = DeadRelease("Its articles are gone.")
    async with stage.running():
        await stage.ask(show())
        await stage.fail(broken)
        await stage.deliver(good)
        found, _ = await stage.database.read(
            lambda db: requests.candidates_page(db, stage.id, SEASON, limit=9, offset=0)
        )

    verdicts = {each.name: (each.verdict, each.reason) for each in found}
    assert verdicts[dead] == ("excluded", "Its articles are gone.")
    assert verdicts[broken] == ("failed", "It broke.")
    assert [verdicts[name][0] for name in (good, spare, spin_off)] == ["imported", "acceptable", "rejected"]
    assert "Salt Marsh Nights" in verdicts[spin_off][1]


async def test_a_series_is_its_seasons_and_they_share_three_searches(autojump_clock, stage):
    stage.far.offer(*(pack(season=season) for season in range(1, 6)))
    async with stage.running():
        await stage.ask(show(seasons=5), slot=None)
        assert (await stage.state(), stage.far.most_at_once) == ("downloading", 3)

        for season in range(1, 6):
            assert (await stage.request()).closed_at is None
            await stage.deliver(pack(season=season))

        request = await stage.request()
        assert (request.state, len(request.parts), len(request.episodes)) == ("succeeded", 5, 15)
