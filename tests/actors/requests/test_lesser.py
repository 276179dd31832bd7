"""Releases that prove less than their names claim, and the blocklist."""

import os
import random

import pytest
import trio

from nooklet.actors.prober import DeadRelease
from nooklet.actors.requests.automatic_search import MAX_PROBES
from nooklet.actors.requests.transactions import HoldingChoice
from nooklet.releases.inspections import InspectedVideo, ReleaseInspection
from nooklet.releases.qualities import MediaInfo
from nooklet.releases.release_info import Release
from nooklet.releases.titles import Slot
from nooklet.runtime.clock import DAY, HOUR
from nooklet.store import blocklist, requests
from nooklet.store.users import FIRST_ADMIN
from tests.support.request_harness import HERON, film, pack, show, single

LIAR = film("A", "2160p")
SEEDS = range(int(os.environ.get("LESSER_SEEDS", "6")))


async def ask_anew(harness):
    await harness.requests.stop([harness.id])
    await harness.settle()
    await harness.ask(HERON)


async def test_a_lesser_release_gives_way_to_a_better_one_and_to_an_honest_equal(autojump_clock, harness):
    harness.services.offer(LIAR, film("B"), film("C", "720p"), film("D", "480p"))
    async with harness.running():
        await harness.ask(HERON)
        await harness.refuse(LIAR)
        assert await harness.active() == [film("B")]

        await harness.fail(film("B"))
        assert await harness.active() == [film("C", "720p")]

        await harness.import_(film("C", "720p"))
        assert [outcome for _, outcome in await harness.attempts()] == ["refunded", "failed", "imported"]
        assert await harness.queued() == {}


async def test_a_lesser_release_is_imported_from_its_kept_files_before_a_worse_one(autojump_clock, harness):
    harness.services.offer(LIAR, film("D", "480p"))
    async with harness.running():
        await harness.ask(HERON)
        first = (await harness.queued())[LIAR]
        assert (first.import_target.accepts_lesser, bool(first.import_target.fingerprint)) == (False, True)
        harness.services.listed.pop(0)  # it needs no indexer any more
        await harness.refuse(LIAR)

        again = (await harness.queued())[LIAR]
        assert (again.id, again.import_target.accepts_lesser, again.reason) == (first.id, True, None)
        assert harness.services.probed == [LIAR]

        await harness.import_(LIAR, quality="720p.WEB-DL")
        assert (await harness.state(), await harness.attempts()) == ("succeeded", [(LIAR, "imported")])

        harness.services.offer(LIAR)
        await trio.sleep(2 * DAY)
        assert harness.services.probed == [LIAR], "its own release is no upgrade"


async def test_a_lesser_release_whose_files_were_cleared_is_fetched_again_once(autojump_clock, harness):
    harness.services.offer(LIAR, film("B"))
    async with harness.running():
        await harness.ask(HERON)
        await harness.refuse(LIAR)
        await harness.queue.remove((await harness.queued())[LIAR].id)
        await harness.settle()
        await harness.fail(film("B"))
        assert (await harness.queued())[LIAR].import_target.accepts_lesser

        await harness.fail(LIAR)
        await trio.sleep(DAY)
        assert harness.services.probed == [LIAR, film("B"), LIAR]


async def test_a_lesser_release_is_taken_when_the_attempts_are_spent(autojump_clock, harness):
    harness.services.offer(LIAR, *map(film, "BCDE"))
    async with harness.running():
        await harness.ask(HERON)
        await harness.refuse(LIAR)
        for group in "BCD":
            await harness.fail(film(group))

        assert await harness.active() == [LIAR]


async def test_a_lesser_release_is_taken_when_the_probes_are_spent(autojump_clock, harness):
    dead = [film(f"G{number}") for number in range(MAX_PROBES + 2)]
    harness.services.offer(LIAR, *dead)
    harness.services.findings = dict.fromkeys(dead, DeadRelease("Gone."))
    async with harness.running():
        await harness.ask(HERON)
        await harness.refuse(LIAR)

        assert await harness.active() == [LIAR]


async def test_a_lesser_release_that_fails_as_what_it_is_is_not_tried_a_third_time(autojump_clock, harness):
    harness.services.offer(LIAR)
    async with harness.running():
        await harness.ask(HERON)
        await harness.refuse(LIAR)
        await harness.refuse(LIAR)
        await trio.sleep(DAY)

        assert (await harness.active(), await harness.attempts()) == ([], [(LIAR, "failed")])


async def test_a_lesser_release_that_is_no_upgrade_leaves_the_file(autojump_clock, harness):
    harness.put((1, 1), quality="720p WEB-DL")
    harness.services.offer(single(1))
    async with harness.running():
        await harness.ask(show(1), Slot(1, 1))
        await harness.refuse(single(1))

        assert (await harness.request()).reason == "No better release was found, so the file stays."
        assert await harness.queued() == {}


async def test_a_lesser_pack_gives_way_to_packs_then_to_better_episodes_and_fills_the_rest(
    autojump_clock, harness
):
    liar = pack("A", "2160p")
    harness.services.offer(
        liar, pack("B"), pack("C", "480p"), single(1), single(2), single(3, quality="480p")
    )
    async with harness.running():
        await harness.ask(show(4))
        await harness.refuse(liar)
        assert await harness.active() == [pack("B")]

        await harness.fail(pack("B"))
        assert await harness.active() == [single(1), single(2)]
    async with harness.running():
        await harness.import_(single(1))
        await harness.fail(single(2))
        assert await harness.active() == [liar]
        assert (await harness.queued())[liar].import_target.slots == (Slot(1, 2), Slot(1, 3), Slot(1, 4))

        await harness.import_(liar, lacking=[(1, 3)], quality="720p.WEB-DL")
        await harness.import_(single(3, quality="480p"))
        assert await harness.state() == "succeeded"
        assert harness.services.probed.count(liar) == 1


async def test_a_lesser_pack_that_can_no_longer_be_had_gives_way_to_worse_episodes(autojump_clock, harness):
    harness.services.offer(pack(), pack("B"), single(1, quality="480p"))
    async with harness.running():
        await harness.ask(show(3))
        await harness.refuse(pack())
        await harness.queue.remove((await harness.queued())[pack()].id)
        harness.services.findings[pack()] = DeadRelease("Gone.")
        await harness.fail(pack("B"))
        await trio.sleep(HOUR)

        assert await harness.active() == [single(1, quality="480p")]
        assert harness.services.probed.count(pack()) == 2


def inspected_as(*names, picture=(1280, 720), unread=()):
    media = MediaInfo(1000, width=picture[0], height=picture[1])
    videos = [InspectedVideo(f"{name}.mkv", 1000, media) for name in names]
    return ReleaseInspection((*videos, *(InspectedVideo(f"{name}.mkv", 1000) for name in unread)))


async def test_a_release_that_its_inspection_shows_lesser_waits_its_turn(autojump_clock, harness):
    harness.services.offer(LIAR, film("B"), film("D", "480p"))
    harness.services.inspections[LIAR] = inspected_as(LIAR)
    async with harness.running():
        await harness.ask(HERON)
        assert (await harness.attempts(), len(harness.services.searches)) == ([(film("B"), "pending")], 1)
    async with harness.running():
        await harness.fail(film("B"))
        assert (await harness.queued())[LIAR].import_target.accepts_lesser

        await harness.fail(LIAR)
        assert await harness.active() == [film("D", "480p")]


async def test_a_pack_that_its_inspection_shows_lesser_fills_what_better_episodes_leave(
    autojump_clock, harness
):
    liar = pack("A", "2160p")
    harness.services.offer(liar, single(1), single(2, quality="480p"))
    episodes = [single(number, quality="2160p") for number in (1, 2, 3)]
    harness.services.inspections[liar] = inspected_as(*episodes[:2], unread=episodes[2:])
    async with harness.running():
        await harness.ask(show(3))
        assert await harness.active() == [single(1)]

        await harness.import_(single(1))
        target = (await harness.queued())[liar].import_target
        assert (target.slots, target.accepts_lesser) == ((Slot(1, 2), Slot(1, 3)), True)


async def test_a_pack_with_an_unread_episode_is_not_taken_for_a_fake(autojump_clock, harness):
    harness.services.offer(pack())
    harness.services.inspections[pack()] = inspected_as(
        single(1), single(2), picture=(0, 0), unread=[single(3)]
    )
    async with harness.running():
        await harness.ask(show(3))
        assert await harness.active() == [pack()]


async def test_a_new_request_fetches_no_blocked_release_under_any_date_or_name(autojump_clock, harness):
    harness.services.offer(film("A"), film("B"), film("C"), posted_at=1e9)
    harness.services.articles = {film("A"): "same", film("AA"): "same"}
    async with harness.running():
        await harness.ask(HERON)
        await harness.refuse(film("A"), "wrong_content")
        await harness.refuse(film("B"))
        await harness.fail(film("C"))  # it only lacked articles
        harness.services.listed = []
        harness.services.offer(film("A").replace(".", " "), film("AA"), film("B"), film("C"), posted_at=1.1e9)
        await ask_anew(harness)

        assert await harness.attempts() == [(film("C"), "pending")]
        judged, _ = await harness.database.read(
            lambda db: requests.candidates_page(db, harness.id, None, limit=9, offset=0)
        )
        blocked = [each for each in judged if each.reason.startswith("It is on the blocklist: Its video is")]
        assert [each.verdict for each in blocked] == ["excluded"] * 3

        await harness.database.write(lambda tx: blocklist.clear(tx, None))
        await ask_anew(harness)
        assert await harness.active() == [film("A").replace(".", " ")]


async def test_a_repost_of_a_release_that_was_cut_short_is_tried(autojump_clock, harness):
    harness.services.offer(film(), posted_at=1e9)
    async with harness.running():
        await harness.ask(HERON)
        await harness.refuse(film(), "cut_short")
        await ask_anew(harness)
        assert await harness.active() == []

        harness.services.offer(film(), posted_at=1e9 + 9 * DAY)
        await ask_anew(harness)
        assert await harness.active() == [film()]


async def test_the_feed_opens_no_request_for_a_blocked_release(autojump_clock, harness):
    async with harness.running():
        title = await harness.know(show(1, airs_at={(1, 1): 0}))
        entry = blocklist.BlocklistEntry(
            title_id=title.id, name=single(1), kind="bad_copy", reason="Bad.", user_id=1
        )
        await harness.database.write(lambda tx: blocklist.add(tx, entry))
        holding = await harness.requests.hold(title, HoldingChoice(FIRST_ADMIN))
        await harness.requests.monitor(holding.id, None, monitored=True)
        harness.services.feed = [Release(name=single(1), indexer="Index")]
        await trio.sleep(HOUR)

        assert (harness.services.feed, harness.services.searches) == ([], [])


@pytest.mark.parametrize("seed", SEEDS)
async def test_a_season_with_a_lesser_pack_ends_without_a_wait_whatever_else_fails(
    autojump_clock, harness, seed
):
    chance, qualities = random.Random(seed), ("1080p", "720p", "480p")
    others = [pack(group, quality) for group in "BC" for quality in qualities]
    others += [single(number, group, each) for number in (1, 2, 3) for group in "BC" for each in qualities]
    harness.services.offer(pack("A", "2160p"), *chance.sample(others, chance.randrange(len(others))))
    async with harness.running():
        await harness.ask(show(3))
        await harness.refuse(pack("A", "2160p"))
    for _ in range(30):
        async with harness.running():
            await harness.settle()
            if await harness.state() == "succeeded":
                return
            active = await harness.active()
            assert active, (await harness.request()).episodes
            name, luck = chance.choice(active), chance.random()
            if (await harness.queued())[name].import_target.accepts_lesser or luck < 0.15:
                await harness.import_(name)
            elif luck < 0.45:
                await harness.refuse(name, picture=chance.choice([(1280, 720), (640, 360)]))
            else:
                await harness.fail(name)
    pytest.fail("It never ended.")
