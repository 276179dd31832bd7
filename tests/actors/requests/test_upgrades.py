"""Upgrades, bad copies and deleted files."""

from itertools import pairwise

import pytest
import trio
from msgspec.structs import replace

from nooklet.actors.requests import watcher
from nooklet.actors.requests.blocklisting import ActingUser
from nooklet.actors.requests.transactions import HoldingChoice
from nooklet.releases.qualities import Profile
from nooklet.releases.release_info import Release
from nooklet.releases.titles import FILM, Slot
from nooklet.runtime.clock import DAY, HOUR, MINUTE
from nooklet.store import blocklist, config
from nooklet.store.users import FIRST_ADMIN
from tests.support.request_harness import HERON, SEASON, film, pack, show, single
from tests.support.videos import real_video

ADMIN = ActingUser(FIRST_ADMIN, is_admin=True)
SMALL = film("S", "720p")


async def from_the_feed(harness, *names):
    harness.services.feed = [Release(name=name, indexer="Index") for name in names]
    await trio.sleep(16 * MINUTE)
    return await harness.active()


async def monitor(harness, title):
    holding = await harness.requests.hold(await harness.know(title), HoldingChoice(FIRST_ADMIN))
    await harness.requests.monitor(holding.id, None, monitored=True)
    return holding


async def opt_in(harness):
    await harness.database.write(
        lambda tx: config.save_profile(tx, replace(config.get_profile(tx.db, 1), upgrades_found_files=True))
    )


async def fetch(harness, title, name, **imported):
    harness.services.offer(name)
    await harness.ask(title)
    await harness.import_(name, **imported)
    harness.services.searches.clear()


async def test_asking_for_a_found_film_upgrades_it_by_its_facts_and_keeps_its_edition(
    autojump_clock, harness
):
    [path] = harness.put(FILM, quality="1080p BluRay")
    path.write_bytes(real_video(picture=(640, 360)))
    harness.services.offer("Heron.Lake.2020.Directors.Cut.1080p.BluRay-A", SMALL)
    async with harness.running():
        await harness.ask(HERON)
        assert await harness.active() == [SMALL]

        await harness.import_(SMALL)
        assert (await harness.request()).reason == f"Imported from {SMALL}."


async def test_asking_with_a_profile_that_has_no_cutoff_says_so(autojump_clock, harness):
    harness.put(FILM, quality="720p WEB-DL")
    async with harness.running():
        plain = await harness.database.write(lambda tx: config.add_profile(tx, Profile(name="Plain")))
        await harness.ask(HERON, profile_id=plain)

        assert "The profile Plain has no upgrade cutoff" in (await harness.request()).reason
        assert harness.services.searches == []


@pytest.mark.parametrize("slot", [SEASON, None])
async def test_a_season_is_upgraded_from_a_pack_and_then_by_the_episode(autojump_clock, harness, slot):
    harness.put((1, 1), quality="1080p WEB-DL")
    harness.put((1, 2), (1, 3), quality="720p WEB-DL")
    harness.put((1, 4), quality="480p WEB-DL")
    harness.put((1, 5), quality="480p WEB-DL")
    harness.services.offer(pack(quality="720p"), single(2), single(5))
    harness.services.videos[pack(quality="720p")] = [f"{single(number)}.mkv" for number in range(1, 6)]
    async with harness.running():
        await harness.ask(show(5), slot)
        assert harness.services.chosen[pack(quality="720p")] == [f"{single(4)}.mkv", f"{single(5)}.mkv"]

        await harness.import_(pack(quality="720p"), lacking=[(1, 5)])
        assert await harness.active() == [single(2), single(5)]

        await harness.import_(single(2))
        await harness.import_(single(5))
        assert (await harness.request()).reason.endswith("Upgraded: 3. No better release was found for 1.")


@pytest.mark.parametrize(("upgrade", "fetched"), [(False, [2]), (True, [1, 2])])
async def test_asking_for_the_rest_of_a_series_leaves_the_found_files(
    autojump_clock, harness, upgrade, fetched
):
    harness.put((1, 1), (1, 2), (2, 1), quality="720p WEB-DL")
    harness.services.offer(pack(season=1), pack(season=2))
    async with harness.running():
        await harness.ask(show(2, seasons=2), None, upgrade=upgrade)

        assert await harness.active() == [pack(season=each) for each in fetched]
        assert len((await harness.queued())[pack(season=2)].import_target.slots) == len(fetched)


async def test_monitoring_upgrades_found_files_only_for_a_profile_that_opts_in(autojump_clock, harness):
    [path] = harness.put(FILM, quality="")
    path.write_bytes(real_video(picture=(1280, 720)))
    harness.services.offer(film())
    async with harness.running():
        await monitor(harness, HERON)
        await trio.sleep(DAY)
        assert await from_the_feed(harness, film()) == []

        await opt_in(harness)
        await trio.sleep(7 * HOUR)
        assert await harness.active() == [film()]


async def test_a_file_that_a_person_chose_over_a_better_is_upgraded_only_when_asked(autojump_clock, harness):
    async with harness.running():
        await opt_in(harness)
        await fetch(harness, HERON, SMALL, is_kept=True)
        harness.services.offer(film())
        await trio.sleep(DAY)
        assert await from_the_feed(harness, film()) == []

        await harness.ask(HERON)
        assert await harness.active() == [film()]


async def test_the_backlog_looks_for_an_upgrade_ever_more_rarely(autojump_clock, harness):
    async with harness.running():
        await fetch(harness, HERON, SMALL)
        await trio.sleep(7 * DAY)
        times = [0, *harness.services.search_times(FILM)]
        assert [(later - earlier) // DAY for earlier, later in pairwise(times)] == [0, 1, 4]


async def test_the_backlog_upgrades_a_season_from_a_pack_within_the_quota(autojump_clock, harness):
    async with harness.running():
        await fetch(harness, show(), pack(quality="720p"))
        harness.services.offer(pack("B"))
        harness.services.has_spare_quota = False
        await trio.sleep(DAY)
        assert harness.services.searches == []

        harness.services.has_spare_quota = True
        await trio.sleep(7 * HOUR)
        assert await harness.active() == [pack("B")]


async def test_the_backlog_seeks_what_is_missing_before_any_upgrade(autojump_clock, harness, monkeypatch):
    monkeypatch.setattr(watcher, "BACKLOG_PLANS", 1)
    harness.put(FILM, quality="720p WEB-DL")
    harness.services.offer(film(), pack())
    async with harness.running():
        await opt_in(harness)
        await harness.scanner.scan(1)
        await monitor(harness, HERON)
        await monitor(harness, show())
        await trio.sleep(20 * MINUTE)
        assert await harness.active() == [pack()]

        await trio.sleep(15 * MINUTE)
        assert await harness.active() == [film(), pack()]


@pytest.mark.parametrize(("days", "is_taken"), [(6.9, True), (7.1, False)])
async def test_a_proper_of_the_same_quality_is_taken_for_seven_days(autojump_clock, harness, days, is_taken):
    proper = "Heron.Lake.2020.PROPER.1080p.WEB-DL-A"
    async with harness.running():
        await fetch(harness, HERON, film(), at=harness.database.clock() - days * DAY)

        assert await from_the_feed(harness, film("B", "2160p"), "Heron.Lake.2020.REPACK.1080p.BluRay-C") == []
        assert await from_the_feed(harness, proper) == [proper] * is_taken


async def test_a_file_that_a_wrong_clock_dated_next_year_is_still_upgraded(autojump_clock, harness):
    async with harness.running():
        await fetch(harness, HERON, SMALL, at=harness.database.clock() + 365 * DAY)
        harness.services.offer(film("B"))
        await trio.sleep(13 * HOUR)
        assert await harness.active() == [film("B")]


async def test_a_bad_copy_is_sought_like_a_missing_file_and_any_release_replaces_it(autojump_clock, harness):
    async with harness.running():
        await fetch(harness, HERON, film())
        [harness.id] = await harness.requests.reject_file((await harness.files())[0].id, None, ADMIN)
        await trio.sleep(DAY)
        assert (await harness.state(), len(await harness.files())) == ("waiting", 1)

        assert await from_the_feed(harness, film(), SMALL) == [SMALL]
        await harness.import_(SMALL)
        assert await harness.state() == "succeeded"

        await trio.sleep(DAY)
        assert harness.services.probed == [film(), SMALL]


async def test_all_parts_of_a_found_bad_copy_are_marked_and_the_mark_is_taken_back(autojump_clock, harness):
    folder = harness.library / "Movies" / film()
    folder.mkdir(parents=True)
    for part in (1, 2):
        (folder / f"Heron Lake cd{part}.mkv").write_bytes(b"video")
    harness.services.offer(film(), SMALL)
    async with harness.running():
        await harness.scanner.scan_title(await harness.know(HERON), 1)
        first, second = await harness.files()
        [harness.id] = await harness.requests.reject_file(first.id, None, ADMIN)
        await harness.settle()
        assert [each.is_bad for each in await harness.files()] == [True, True]
        assert await harness.active() == [SMALL]

        await harness.requests.accept_file(second.id, None, ADMIN)
        await harness.settle()
        assert [each.is_bad for each in await harness.files()] == [False, False]
        assert (await harness.state(), await harness.queued()) == ("cancelled", {})
        assert await harness.database.read(lambda db: blocklist.of_title(db, harness.title.id)) == []


@pytest.mark.parametrize("is_scanned", [True, False])
async def test_a_deleted_episode_is_fetched_only_when_a_person_asks(autojump_clock, harness, is_scanned):
    deleted, _ = harness.put((1, 1), (1, 2))
    harness.services.offer(pack(), single(1))
    async with harness.running():
        await harness.scanner.scan_title(await harness.know(show(4)), 2)
        deleted.unlink()
        if is_scanned:
            await harness.scanner.scan(2)
        await monitor(harness, show(4))
        await trio.sleep(HOUR)
        assert (await harness.queued())[pack()].import_target.slots == (Slot(1, 3), Slot(1, 4))

        await harness.import_(pack())
        await trio.sleep(DAY)
        assert await from_the_feed(harness, single(1)) == []
        assert (await harness.request(1)).reason.startswith("Episodes in the library: 3 of 4.")

        await harness.ask(show(4))
        assert (await harness.queued())[pack()].import_target.slots == (Slot(1, 1),)


async def test_the_upgrade_of_a_file_that_was_deleted_meanwhile_fetches_nothing(autojump_clock, harness):
    harness.put((1, 1))  # so that the drive is seen to be there
    async with harness.running():
        await fetch(harness, show(2), single(2, quality="720p"))
        await trio.Path((await harness.files())[1].path).unlink()

        assert await from_the_feed(harness, single(2)) == []
        assert harness.services.searches == []


@pytest.mark.parametrize("slot", [SEASON, None])
async def test_asking_for_the_rest_fetches_what_was_unmonitored(autojump_clock, harness, slot):
    harness.services.offer(pack())
    async with harness.running():
        holding = await monitor(harness, show())
        await harness.requests.monitor(holding.id, Slot(1, 3), monitored=False)
        await harness.ask(show())
        await harness.import_(pack())
        assert (
            await harness.request()
        ).reason == "Episodes in the library: 2 of 3. The rest was not asked for."

        await harness.ask(show(), slot)
        assert (await harness.queued())[pack()].import_target.slots == (Slot(1, 3),)
