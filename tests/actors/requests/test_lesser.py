"""Releases that prove less than their names claim, and the blocklist."""

import os
import random

import pytest
import trio

from nooklet.actors.prober import DeadRelease
from nooklet.actors.requests.automatic_search import MAX_PROBES
from nooklet.actors.requests.transactions import HoldingChoice
from nooklet.releases.release_info import Release
from nooklet.releases.titles import Slot
from nooklet.runtime.clock import DAY, HOUR
from nooklet.store import blocklist, requests
from nooklet.store.users import FIRST_ADMIN
from tests.support.stage import HERON, film, pack, show, single

LIAR = film("A", "2160p")
SEEDS = range(int(os.environ.get("LESSER_SEEDS", "6")))


async def ask_anew(stage):
    await stage.requests.stop([stage.id])
    await stage.settle()
    await stage.ask(HERON)


async def test_a_lesser_release_gives_way_to_a_better_one_and_to_an_honest_equal(autojump_clock, stage):
    stage.far.offer(LIAR, film("B"), film("C", "720p"), film("D", "480p"))
    async with stage.running():
        await stage.ask(HERON)
        await stage.refuse(LIAR)
        assert await stage.active() == [film("B")]

        await stage.fail(film("B"))
        assert await stage.active() == [film("C", "720p")]

        await stage.import_(film("C", "720p"))
        assert [outcome for _, outcome in await stage.attempts()] == ["refunded", "failed", "imported"]
        assert await stage.queued() == {}


async def test_a_lesser_release_is_imported_from_its_kept_files_before_a_worse_one(autojump_clock, stage):
    stage.far.offer(LIAR, film("D", "480p"))
    async with stage.running():
        await stage.ask(HERON)
        first = (await stage.queued())[LIAR]
        assert (first.import_target.accepts_lesser, bool(first.import_target.fingerprint)) == (False, True)
        stage.far.listed.pop(0)  # it needs no indexer any more
        await stage.refuse(LIAR)

        again = (await stage.queued())[LIAR]
        assert (again.id, again.import_target.accepts_lesser, again.reason) == (first.id, True, None)
        assert stage.far.probed == [LIAR]

        await stage.import_(LIAR, quality="720p.WEB-DL")
        assert (await stage.state(), await stage.attempts()) == ("succeeded", [(LIAR, "imported")])

        stage.far.offer(LIAR)
        await trio.sleep(2 * DAY)
        assert stage.far.probed == [LIAR], "its own release is no upgrade"


async def test_a_lesser_release_whose_files_were_cleared_is_fetched_again_once(autojump_clock, stage):
    stage.far.offer(LIAR, film("B"))
    async with stage.running():
        await stage.ask(HERON)
        await stage.refuse(LIAR)
        await stage.queue.remove((await stage.queued())[LIAR].id)
        await stage.settle()
        await stage.fail(film("B"))
        assert (await stage.queued())[LIAR].import_target.accepts_lesser

        await stage.fail(LIAR)
        await trio.sleep(DAY)
        assert stage.far.probed == [LIAR, film("B"), LIAR]


async def test_a_lesser_release_is_taken_when_the_attempts_are_spent(autojump_clock, stage):
    stage.far.offer(LIAR, *map(film, "BCDE"))
    async with stage.running():
        await stage.ask(HERON)
        await stage.refuse(LIAR)
        for group in "BCD":
            await stage.fail(film(group))

        assert await stage.active() == [LIAR]


async def test_a_lesser_release_is_taken_when_the_probes_are_spent(autojump_clock, stage):
    dead = [film(f"G{number}") for number in range(MAX_PROBES + 2)]
    stage.far.offer(LIAR, *dead)
    stage.far.findings = dict.fromkeys(dead, DeadRelease("Gone."))
    async with stage.running():
        await stage.ask(HERON)
        await stage.refuse(LIAR)

        assert await stage.active() == [LIAR]


async def test_a_lesser_release_that_fails_as_what_it_is_is_not_tried_a_third_time(autojump_clock, stage):
    stage.far.offer(LIAR)
    async with stage.running():
        await stage.ask(HERON)
        await stage.refuse(LIAR)
        await stage.refuse(LIAR)
        await trio.sleep(DAY)

        assert (await stage.active(), await stage.attempts()) == ([], [(LIAR, "failed")])


async def test_a_lesser_release_that_is_no_upgrade_leaves_the_file(autojump_clock, stage):
    stage.put((1, 1), quality="720p WEB-DL")
    stage.far.offer(single(1))
    async with stage.running():
        await stage.ask(show(1), Slot(1, 1))
        await stage.refuse(single(1))

        assert (await stage.request()).reason == "No better release was found, so the file stays."
        assert await stage.queued() == {}


async def test_a_lesser_pack_gives_way_to_packs_then_to_better_episodes_and_fills_the_rest(
    autojump_clock, stage
):
    liar = pack("A", "2160p")
    stage.far.offer(liar, pack("B"), pack("C", "480p"), single(1), single(2), single(3, quality="480p"))
    async with stage.running():
        await stage.ask(show(4))
        await stage.refuse(liar)
        assert await stage.active() == [pack("B")]

        await stage.fail(pack("B"))
        assert await stage.active() == [single(1), single(2)]
    async with stage.running():
        await stage.import_(single(1))
        await stage.fail(single(2))
        assert await stage.active() == [liar]
        assert (await stage.queued())[liar].import_target.slots == (Slot(1, 2), Slot(1, 3), Slot(1, 4))

        await stage.import_(liar, lacking=[(1, 3)], quality="720p.WEB-DL")
        await stage.import_(single(3, quality="480p"))
        assert await stage.state() == "succeeded"
        assert stage.far.probed.count(liar) == 1


async def test_a_lesser_pack_that_can_no_longer_be_had_gives_way_to_worse_episodes(autojump_clock, stage):
    stage.far.offer(pack(), pack("B"), single(1, quality="480p"))
    async with stage.running():
        await stage.ask(show(3))
        await stage.refuse(pack())
        await stage.queue.remove((await stage.queued())[pack()].id)
        stage.far.findings[pack()] = DeadRelease("Gone.")
        await stage.fail(pack("B"))
        await trio.sleep(HOUR)

        assert await stage.active() == [single(1, quality="480p")]
        assert stage.far.probed.count(pack()) == 2


async def test_a_new_request_fetches_no_blocked_release_under_any_date_or_name(autojump_clock, stage):
    stage.far.offer(film("A"), film("B"), film("C"), posted_at=1e9)
    stage.far.articles = {film("A"): "same", film("AA"): "same"}
    async with stage.running():
        await stage.ask(HERON)
        await stage.refuse(film("A"), "wrong_content")
        await stage.refuse(film("B"))
        await stage.fail(film("C"))  # it only lacked articles
        stage.far.listed = []
        stage.far.offer(film("A").replace(".", " "), film("AA"), film("B"), film("C"), posted_at=1.1e9)
        await ask_anew(stage)

        assert await stage.attempts() == [(film("C"), "pending")]
        judged, _ = await stage.database.read(
            lambda db: requests.candidates_page(db, stage.id, None, limit=9, offset=0)
        )
        blocked = [each for each in judged if each.reason.startswith("It is on the blocklist: Its video is")]
        assert [each.verdict for each in blocked] == ["excluded"] * 3

        await stage.database.write(lambda tx: blocklist.clear(tx, None))
        await ask_anew(stage)
        assert await stage.active() == [film("A").replace(".", " ")]


async def test_a_repost_of_a_release_that_was_cut_short_is_tried(autojump_clock, stage):
    stage.far.offer(film(), posted_at=1e9)
    async with stage.running():
        await stage.ask(HERON)
        await stage.refuse(film(), "cut_short")
        await ask_anew(stage)
        assert await stage.active() == []

        stage.far.offer(film(), posted_at=1e9 + 9 * DAY)
        await ask_anew(stage)
        assert await stage.active() == [film()]


async def test_the_feed_opens_no_request_for_a_blocked_release(autojump_clock, stage):
    async with stage.running():
        title = await stage.know(show(1, airs_at={(1, 1): 0}))
        entry = blocklist.BlocklistEntry(
            title_id=title.id, name=single(1), kind="bad_copy", reason="Bad.", user_id=1
        )
        await stage.database.write(lambda tx: blocklist.add(tx, entry))
        holding = await stage.requests.hold(title, HoldingChoice(FIRST_ADMIN))
        await stage.requests.monitor(holding.id, None, monitored=True)
        stage.far.feed = [Release(name=single(1), indexer="Index")]
        await trio.sleep(HOUR)

        assert (stage.far.feed, stage.far.searches) == ([], [])


@pytest.mark.parametrize("seed", SEEDS)
async def test_a_season_with_a_lesser_pack_ends_without_a_wait_whatever_else_fails(
    autojump_clock, stage, seed
):
    chance, qualities = random.Random(seed), ("1080p", "720p", "480p")
    others = [pack(group, quality) for group in "BC" for quality in qualities]
    others += [single(number, group, each) for number in (1, 2, 3) for group in "BC" for each in qualities]
    stage.far.offer(pack("A", "2160p"), *chance.sample(others, chance.randrange(len(others))))
    async with stage.running():
        await stage.ask(show(3))
        await stage.refuse(pack("A", "2160p"))
    for _ in range(30):
        async with stage.running():
            await stage.settle()
            if await stage.state() == "succeeded":
                return
            active = await stage.active()
            assert active, (await stage.request()).episodes
            name, luck = chance.choice(active), chance.random()
            if (await stage.queued())[name].import_target.accepts_lesser or luck < 0.15:
                await stage.import_(name)
            elif luck < 0.45:
                await stage.refuse(name, picture=chance.choice([(1280, 720), (640, 360)]))
            else:
                await stage.fail(name)
    pytest.fail("It never ended.")
