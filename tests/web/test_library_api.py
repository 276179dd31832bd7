import json

import pytest
import trio
from msgspec.structs import replace

from nooklet.actors.requests.transactions import HoldingChoice
from nooklet.releases.titles import Episode
from nooklet.store.users import FIRST_ADMIN
from tests.support.libraries import HERON, MOVIES, REEDS, TV, shelve, stored
from tests.support.offers import offers_in
from tests.support.videos import real_video
from tests.support.web import serving


async def hold(site, title, user_id=FIRST_ADMIN):
    return await site.app.requests.hold(await stored(site.app, title), HoldingChoice(user_id))


async def listed(client, *fields, **query):
    items = (await client.get("/api/library", params=query)).json()["items"]
    return [tuple(each[field] for field in fields) if fields else each["name"] for each in items]


async def test_held_titles_and_other_folders_are_one_list_that_is_searched_and_paged(world):
    shelve(world.library / "TV", "Reed Beds/Season 1/S01E01.mkv", "Reed Beds/S00E01.mkv", "Otters/S01E01.mkv")
    shelve(world.library / "Movies", "The Éel (1999)/film.mkv", "100% Zander (2020)/film.mkv")
    unaired = Episode(2, 3, airs_at=4e9)
    async with serving(world) as site:
        for destination_id in (MOVIES, TV):
            await site.app.scanner.scan(destination_id)
        await hold(site, HERON)
        series = await hold(site, replace(REEDS, episodes=(*REEDS.episodes, unaired)))
        await site.admin.put(f"/api/holdings/{series.id}/monitoring", json={"monitored": True, "season": 1})

        assert await listed(site.admin, "name", "files", "owned", "aired", "missing") == [
            ("100% Zander", 1, None, None, None),
            ("The Éel", 1, None, None, None),
            ("Heron Lake", 0, 0, 1, 0),
            ("Otters", 1, None, None, None),
            ("Reed Beds", 2, 1, 5, 2),
        ]
        assert await listed(site.admin, kind="series") == ["Otters", "Reed Beds"]
        assert await listed(site.admin, part="held") == ["Heron Lake", "Reed Beds"]
        assert await listed(site.admin, search="the eel") == ["The Éel"]
        assert await listed(site.admin, search="éel") == ["The Éel"]
        assert await listed(site.admin, search="LAKE 2020") == ["Heron Lake"]
        assert await listed(site.admin, search="' OR 1 --\0") == []
        page = (await site.admin.get("/api/library?limit=2&offset=3")).json()
        assert ([each["name"] for each in page["items"]], page["total"]) == (["Otters", "Reed Beds"], 5)
        assert await listed(await site.user(), "name", "holding_id", search="reed") == [("Reed Beds", None)]


async def test_a_holding_covers_just_the_folders_whose_files_it_counts(world):
    its_own = [
        "Reed Beds",
        "reed.beds (2022)",
        "Reed Beds (UK)",
        "Schilf",
        "Rushes {tvdb-222}",
        "Reed Beds 2021",
    ]
    others = ["Reed Beds (1984)", "Reed Beds (US)", "Reed Beds Revisited", "Reed Beds {tvdb-333}"]
    episodes = tuple(Episode(1, number) for number in range(1, 20))
    for number, folder in enumerate(its_own + others, 1):
        shelve(world.library / "TV", f"{folder}/S01E{number:02}.mkv")
    async with serving(world) as site:
        await site.app.scanner.scan(TV)
        await hold(site, replace(REEDS, aliases=("Schilf",), country="GB", episodes=episodes))
        assert await listed(site.admin, "files", part="held") == [(len(its_own),)]
        assert len(await listed(site.admin, part="found")) == len(others)


@pytest.mark.parametrize(
    ("folder", "leads_to"),
    [
        ("Le Lac (2020) {tmdb-7}", "/titles/1?destination_id=1"),
        ("Gone (2001) {tmdb-404}", "/discover?q=Gone+2001&kind=movie"),
        ("Salt & Reeds (2020)", "/discover?q=Salt+%26+Reeds+2020&kind=movie"),
    ],
)
async def test_a_folder_opens_its_title_by_id_or_else_discover(world, folder, leads_to):
    shelve(world.library / "Movies", f"{folder}/film.mkv")
    with offers_in(world):
        async with serving(world) as site:
            await site.app.scanner.scan(MOVIES)
            [(folder_id,)] = await listed(site.admin, "folder_id")
            assert (await site.admin.get(f"/library/folders/{folder_id}")).headers["Location"] == leads_to


async def test_only_an_administrator_sees_where_a_destination_is(world):
    shelve(world.library / "Movies", b"Heron Lake (2020)/caf\xe9.720p.mkv")
    async with serving(world) as site:
        await site.app.scanner.scan(MOVIES)
        path = f"/api/titles/{(await stored(site.app, HERON)).id}"
        admins, robins = [
            (await client.get(path)).json()["places"][0]["files"][0]["path"]
            for client in (site.admin, await site.user())
        ]
        assert robins == "Heron Lake (2020)/caf\ufffd.720p.mkv"
        assert admins == f"{world.library}/Movies/{robins}"


async def test_the_feed_tells_of_a_scan_until_it_has_ended(world):
    async with serving(world) as site, site.websocket(site.admin, "/ws/library") as feed:
        await feed.get_message()
        shelve(world.library / "Movies", "Heron Lake (2020)/film.mkv")
        await site.admin.post("/api/library/scans", json={"destination_id": MOVIES})
        while (news := json.loads(await feed.get_message())["scans"][0])["running"] or not news["files"]:
            pass
        assert (news["files"], news["trouble"]) == (1, None)


async def test_a_refresh_finds_a_deleted_file_at_once_and_has_the_others_inspected(world):
    tv = world.library / "TV"
    shelve(tv, "Reed Beds/S01E01.mkv", "Reed Beds/S01E02.mkv", content=real_video(seconds=2))
    async with serving(world) as site:
        await site.app.scanner.scan(TV)
        holding = await hold(site, replace(REEDS, tmdb_id=None, tvdb_id=None))
        await site.admin.put(f"/api/holdings/{holding.id}/monitoring", json={"monitored": True, "season": 1})
        address = f"/api/titles/{holding.title_id}"
        (tv / "Reed Beds/S01E02.mkv").unlink()

        title = (await site.admin.get(f"{address}?refresh=true")).json()
        assert (title["places"][0]["deleted"], title["places"][0]["files"]) == ([[1, 2]], title["files"])
        assert await listed(site.admin, "owned", "missing", "deleted") == [(1, 1, 1)]
        with trio.fail_after(20):
            while not (file := (await site.admin.get(address)).json()["files"][0])["facts"]:
                await trio.sleep(0.02)
        assert (file["id"], file["facts"]["seconds"], file["can_reject"]) == (
            title["files"][0]["id"],
            2,
            True,
        )
        assert not (await (await site.user()).get(address)).json()["files"][0]["can_reject"]
