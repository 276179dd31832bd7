"""Bad copies beside other files, and blocklist entries whose verdict depends on who asks."""

import time
from functools import partial

import pytest

from nooklet.actors.requests import watcher
from tests.support.offers import FILM_WISH
from tests.support.web import serving
from tests.web.test_requests_api import ask, once, reaches
from tests.web.test_upgrades_api import (
    EPISODE_WISH,
    HD,
    MINUTES,
    SD,
    blocked,
    fetched,
    files_of,
    offer,
    offers,
    own,
    search,
    videos,
)

__all__ = ["offers"]
FILM_PATH = "Movies/Heron Lake (2020)/Heron Lake (2020)"


async def mark_bad(client, request, part_of_path=""):
    file = next(each for each in await files_of(client, request) if part_of_path in each["path"])
    reply = await client.post(f"/api/files/{file['id']}/reject", json={})
    return [{"id": each} for each in reply.json()["request_ids"]]


async def test_a_bad_double_episode_fetches_each_episode_once(world, offers):
    own(world, "TV/The Heron Watch (2021)/Season 01/The Heron Watch - S01E01-E02.mkv", seconds=90 * MINUTES)
    async with serving(world) as site:
        done = await fetched(site.admin, EPISODE_WISH)
        for group in "AB":
            offer(offers, f"The.Heron.Watch.S01E01.720p.WEB-DL-{group}", picture=HD)
        first, second = await mark_bad(site.admin, done)

        assert len((await reaches(site.admin, first, "succeeded"))["attempts"]) == 1
        await reaches(site.admin, second, "waiting")
        await site.app.database.read(partial(watcher.upgrade_backlog, done["holding_id"], time.time()))


async def test_a_bad_copy_beside_a_good_one_needs_no_download_and_the_request_says_so(world, offers):
    own(world, f"{FILM_PATH}.mkv", seconds=104 * MINUTES)
    own(world, f"{FILM_PATH} - 720p.mkv", seconds=104 * MINUTES, picture=HD)
    async with serving(world) as site:
        done = await fetched(site.admin, FILM_WISH)
        offer(offers, "Heron.Lake.2020.720p.WEB-DL-A", picture=HD)
        [request] = await mark_bad(site.admin, done, "720p")

        ended = await reaches(site.admin, request, "succeeded")
        assert ended["attempts"] == []
        assert ended["reason"] == "The library has a good copy beside the bad one, so nothing needs fetching."
        backlog = partial(watcher.upgrade_backlog, done["holding_id"], time.time())
        assert await site.app.database.read(backlog) == []


async def test_a_bad_extended_cut_is_replaced_by_an_extended_cut(world, offers):
    own(world, f"{FILM_PATH} {{edition-Extended}}.mkv", seconds=120 * MINUTES)
    async with serving(world) as site:
        done = await fetched(site.admin, FILM_WISH)
        offer(offers, "Heron.Lake.2020.1080p.BluRay-A")
        cut = offer(offers, "Heron.Lake.2020.Extended.1080p.WEB-DL-B", seconds=120 * MINUTES)
        await reaches(site.admin, *await mark_bad(site.admin, done), "succeeded")

        assert videos(world) == cut


async def test_a_bad_edition_beside_a_good_one_fetches_nothing_in_vain(world, offers):
    own(world, f"{FILM_PATH}.mkv", seconds=104 * MINUTES)
    own(world, f"{FILM_PATH} {{edition-Extended}}.mkv", seconds=120 * MINUTES)
    async with serving(world) as site:
        done = await fetched(site.admin, FILM_WISH)
        offer(offers, "Heron.Lake.2020.720p.WEB-DL-A", picture=HD)
        waiting = await reaches(site.admin, *await mark_bad(site.admin, done, "edition"), "waiting")

        assert waiting["attempts"] == []
        assert "The bad copy is “Extended”" in waiting["reason"]


async def test_restoring_the_replaced_file_ends_the_request_for_a_bad_copy(world, offers):
    old = own(world, f"{FILM_PATH}.mkv", seconds=104 * MINUTES, picture=SD)
    offer(offers, "Heron.Lake.2020.1080p.WEB-DL-A")
    async with serving(world) as site:
        done = await fetched(site.admin, FILM_WISH)
        [request] = await mark_bad(site.admin, done)
        await reaches(site.admin, request, "waiting")
        [replaced] = (await site.admin.get(f"/api/titles/{done['title_id']}")).json()["places"][0]["replaced"]
        assert (await site.admin.post(f"/api/quarantine/{replaced['id']}/restore")).is_success

        await reaches(site.admin, request, "succeeded")
        assert videos(world) == [old]


async def test_a_release_that_proved_no_upgrade_is_fetched_again_only_for_a_bad_copy(world, offers):
    own(world, f"{FILM_PATH}.mkv", seconds=125 * MINUTES, picture=HD)
    shorter = offer(offers, name := "Heron.Lake.2020.1080p.BluRay-A")
    async with serving(world) as site:
        assert len((await fetched(site.admin, FILM_WISH))["attempts"]) == 1
        again = await fetched(site.admin, FILM_WISH)
        assert again["attempts"] == []
        assert await blocked(site.admin) == {}
        assert (await search(site.admin, FILM_WISH))[name]["rejection"] is None

        await reaches(site.admin, *await mark_bad(site.admin, again), "succeeded")
        assert videos(world) == shorter


@pytest.mark.parametrize("languages", [["de", "original"], ["original", "de"], ["de"]])
async def test_one_profiles_language_does_not_block_a_release_for_another(world, offers, languages):
    german = offer(offers, "Heron.Lake.2020.1080p.WEB-DL-A", audio=("ger",))
    async with serving(world) as site:
        await reaches(site.admin, await ask(site.admin, FILM_WISH), "waiting")
        robin, wren = await site.user(), await site.user("wren")
        assert (await reaches(wren, await ask(wren, FILM_WISH), "waiting"))["attempts"] == []

        profile = await site.admin.post("/api/profiles", json={"name": "German", "languages": languages})
        await fetched(robin, FILM_WISH, profile_id=profile.json()["id"])
        assert videos(world) == german


async def test_a_lesser_release_replaces_a_bad_copy_when_nothing_else_is_left(world, offers):
    lesser = offer(offers, name := "Heron.Lake.2020.1080p.WEB-DL-A", picture=HD)
    offer(offers, honest := "Heron.Lake.2020.720p.WEB-DL-B", picture=HD)
    async with serving(world) as site:
        done = await fetched(site.admin, FILM_WISH)
        found = await site.admin.post("/api/releases/search-text", json={"text": "Heron Lake"})
        verdicts = {each["name"]: each["rejection"] for each in found.json()["items"]}
        assert verdicts == {name: "blocklisted", honest: None}

        ended = await reaches(site.admin, *await mark_bad(site.admin, done), "succeeded")
        assert (videos(world), len(ended["attempts"])) == (lesser, 1)


@pytest.mark.parametrize("minutes", [11, 14])
async def test_a_confirmed_length_frees_the_other_episodes(world, offers, minutes):
    for group in "ABC":
        offer(offers, f"The.Heron.Watch.S01E01.1080p.WEB-DL-G{group}", seconds=11 * MINUTES)
    offer(offers, "The.Heron.Watch.S01E02.1080p.WEB-DL-GA", seconds=minutes * MINUTES)
    async with serving(world) as site:
        second = await ask(site.admin, EPISODE_WISH | {"episode": 2})
        await reaches(site.admin, second, "waiting")
        await ask(site.admin, EPISODE_WISH)
        queue = await once(
            site.admin, "/api/downloads/queue", lambda reply: any(each["review"] for each in reply["items"])
        )
        held = next(each for each in queue["items"] if each["review"])
        await site.admin.post(f"/api/downloads/{held['id']}/review", json={"choice": "import"})

        await reaches(site.admin, second, "succeeded")
        assert (len(videos(world)), await blocked(site.admin)) == (2, {})
