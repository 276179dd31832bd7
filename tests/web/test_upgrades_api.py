"""Picks, bad copies, the blocklist and upgrades, with real videos."""

import pytest

from tests.support.folders import files_in
from tests.support.offers import FILM_WISH, SEASON_WISH, offers_in
from tests.support.titles import FILM, SERIES
from tests.support.videos import real_video
from tests.support.web import serving
from tests.web.test_requests_api import ask, once, reaches

EPISODE_WISH = SEASON_WISH | {"kind": "episode", "episode": 1}
HD, SD = (1280, 720), (640, 360)
MINUTES = 60


@pytest.fixture
def offers(world):
    with offers_in(world) as offers:
        world.catalogue.titles = [FILM, SERIES]
        yield offers


def offer(offers, name, videos=None, **facts):
    """Returns the videos of the release: one unless it is given several."""
    length = (FILM if name.startswith("Heron.Lake") else SERIES).runtime * MINUTES
    files = videos or {f"{name}.mkv": real_video(name, **{"seconds": length} | facts)}
    offers.indexer.add(name, offers.world.post(name, files).nzb)
    return list(files.values())


def offer_pack(offers, tags, **facts):
    names = [f"The.Heron.Watch.S01E0{number}.{tags}" for number in (1, 2, 3)]
    videos = {f"{name}.mkv": real_video(name, seconds=45 * MINUTES, **facts) for name in names}
    return offer(offers, f"The.Heron.Watch.S01.{tags}", videos)


def own(world, path, **facts):
    (path := world.library / path).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(video := real_video(path.name, **facts))
    return video


def videos(world):
    """Those that a media server would see, by episode."""
    found = sorted(files_in(world.library).items(), key=lambda each: each[0].partition("S01E")[2])
    return [video for path, video in found if path.endswith(".mkv") and "/." not in f"/{path}"]


async def fetched(client, wish, **more):
    return await reaches(client, await ask(client, wish, **more), "succeeded")


async def files_of(client, request):
    return (await client.get(f"/api/titles/{request['title_id']}")).json()["places"][0]["files"]


async def search(client, wish, **more):
    reply = await client.post("/api/releases/search", json=wish | more)
    return {each["name"]: each for each in reply.json()["items"]}


async def pick(client, found, **body):
    return await client.post(f"/api/releases/{found['id']}/download", json=body or None)


async def blocked(client):
    return {each["name"]: each for each in (await client.get("/api/blocklist")).json()["items"]}


def cut_short():
    whole = real_video("cut", seconds=45 * MINUTES, size=90_000)
    return {"episode.mkv": whole[: len(whole) // 3]}


FAKES = {
    "a clip": lambda: {"seconds": 3 * MINUTES},
    "a film": lambda: {"seconds": 200 * MINUTES},
    "a small picture": lambda: {"picture": SD},
    "another language": lambda: {"audio": ("rus",)},
    "cut short": lambda: {"videos": cut_short()},
}


@pytest.mark.parametrize("fake", FAKES)
async def test_a_fake_is_passed_over_and_no_later_request_fetches_it(world, offers, fake):
    name = "The.Heron.Watch.S01E01.1080p.BluRay-FAKE"
    offer(offers, name, **FAKES[fake]())
    good = offer(offers, "The.Heron.Watch.S01E01.720p.WEB-DL-GOOD", picture=HD)
    async with serving(world) as site:
        done = await fetched(site.admin, EPISODE_WISH)
        assert [each["name"] for each in done["attempts"]] == ["The.Heron.Watch.S01E01.720p.WEB-DL-GOOD"]
        assert (videos(world), list(await blocked(site.admin))) == (good, [name])

        again = await fetched(site.admin, EPISODE_WISH)
        assert (again["attempts"], again["reason"]) == ([], "No better release was found, so the file stays.")
        found = (await search(site.admin, EPISODE_WISH))[name]
        assert (found["rejection"], "blocklist" in found["reason"]) == ("blocklisted", True)


async def test_a_lesser_release_that_is_alone_is_taken_as_what_it_is(world, offers):
    only = offer(offers, "Heron.Lake.2020.1080p.WEB-DL-A", picture=HD)
    async with serving(world) as site:
        done = await fetched(site.admin, FILM_WISH)

        assert [each["outcome"] for each in done["attempts"]] == ["imported"]
        assert (videos(world), await blocked(site.admin)) == (only, {})
        assert (await files_of(site.admin, done))[0]["quality"]["resolution"] == 720
        assert (await fetched(site.admin, FILM_WISH))["attempts"] == []


async def test_a_lesser_pack_supplies_the_episodes_that_have_nothing_better(world, offers):
    first, _, third = offer_pack(offers, "1080p.WEB-DL-A", picture=SD)
    [second] = offer(offers, "The.Heron.Watch.S01E02.720p.WEB-DL-B", picture=HD)
    async with serving(world) as site:
        done = await fetched(site.admin, SEASON_WISH)

        assert (videos(world), len(done["attempts"])) == ([first, second, third], 2)


async def test_a_found_season_is_upgraded_from_a_pack_where_that_is_better(world, offers):
    path = "TV/The Heron Watch (2021)/Season 01/The Heron Watch - S01E0{}.mkv"
    pictures = [HD, (1920, 1080), SD]
    old = [own(world, path.format(n), seconds=45 * MINUTES, picture=p) for n, p in enumerate(pictures, 1)]
    new = offer_pack(offers, "1080p.WEB-DL-A")
    async with serving(world) as site:
        done = await fetched(site.admin, SEASON_WISH)

        assert videos(world) == [new[0], old[1], new[2]]
        assert done["reason"] == "Episodes in the library: 3 of 3. Upgraded: 2."


async def test_a_bad_copy_is_replaced_by_a_worse_release_and_its_entry_is_its_users(world, offers):
    offer(offers, bad := "Heron.Lake.2020.1080p.WEB-DL-A")
    other = offer(offers, "Heron.Lake.2020.720p.WEB-DL-B", picture=HD)
    async with serving(world) as site:
        robin, wren = await site.user(), await site.user("wren")
        [file] = await files_of(robin, await fetched(robin, FILM_WISH))
        reject = f"/api/files/{file['id']}/reject"
        assert (await wren.post(reject, json={})).status_code == 403
        assert (await robin.post("/api/files/999/reject", json={})).status_code == 404

        [request_id] = (await robin.post(reject, json={})).json()["request_ids"]
        await reaches(robin, {"id": request_id}, "succeeded")
        assert videos(world) == other

        entry = (await blocked(robin))[bad]
        assert (entry["kind"], entry["label"], entry["owner"]) == ("bad_copy", FILM.label, "robin")
        assert await blocked(wren) == {}
        assert (await wren.delete(f"/api/blocklist/{entry['id']}")).status_code == 404
        await wren.delete("/api/blocklist")
        await site.admin.delete(f"/api/users/{robin.user_id}")
        assert list(await blocked(site.admin)) == [bad]
        await site.admin.delete("/api/blocklist")
        assert await blocked(site.admin) == {}


async def test_a_worse_pick_asks_first_and_only_an_administrator_may_say_yes(world, offers):
    remux = own(world, "Movies/Heron Lake (2020)/Heron Lake (2020) Remux.mkv", seconds=104 * MINUTES)
    cam = offer(offers, worse := "Heron.Lake.2020.720p.HDCAM-A", picture=HD)
    offer(offers, cut := "Heron.Lake.2020.Directors.Cut.720p.WEB-DL-B", picture=HD)
    async with serving(world) as site:
        robin = await site.user()
        found = await search(robin, FILM_WISH)
        assert {name: each["replaces_better"] for name, each in found.items()} == {worse: True, cut: False}

        refusal = await pick(robin, found[worse])
        assert (refusal.status_code, refusal.json()["code"]) == (409, "worse_than_library")
        assert all(each in refusal.json()["message"] for each in ("720p cam", "1080p remux"))
        assert (await pick(robin, found[worse], replace_better=True)).status_code == 403
        assert (await pick(robin, found[worse], replace_better="yes")).status_code == 400
        assert videos(world) == [remux]

        chosen = (await search(site.admin, FILM_WISH))[worse]
        assert (await pick(site.admin, chosen)).status_code == 409
        assert (await pick(site.admin, chosen, replace_better=True)).status_code == 201
        await once(site.admin, "/api/downloads/history", lambda reply: reply["items"])
        assert videos(world) == cam


async def test_a_bad_copy_waives_the_question_only_for_a_release_that_the_profile_allows(world, offers):
    offer(offers, "Heron.Lake.2020.1080p.BluRay-A")
    async with serving(world) as site:
        [file] = await files_of(site.admin, await fetched(site.admin, FILM_WISH))
        [request_id] = (await site.admin.post(f"/api/files/{file['id']}/reject", json={})).json()[
            "request_ids"
        ]
        await reaches(site.admin, {"id": request_id}, "waiting")
        offer(offers, cam := "Heron.Lake.2020.720p.HDCAM-B", picture=HD)
        offer(offers, web := "Heron.Lake.2020.720p.WEB-DL-C", picture=HD)

        found = await search(site.admin, FILM_WISH)
        assert (found[cam]["replaces_better"], found[web]["replaces_better"]) == (True, False)
        await site.admin.delete(f"/api/files/{file['id']}/reject")
        assert (await search(site.admin, FILM_WISH))[web]["replaces_better"]


async def test_a_pack_that_improves_some_episodes_needs_no_question(world, offers):
    path = "TV/The Heron Watch (2021)/Season 01/The Heron Watch - S01E0{}.mkv"
    for number, picture in enumerate([SD, (1920, 1080), (1920, 1080)], 1):
        own(world, path.format(number), picture=picture)
    offer_pack(offers, "720p.WEB-DL-A", picture=HD)
    async with serving(world) as site:
        assert [each["replaces_better"] for each in (await search(site.admin, SEASON_WISH)).values()] == [
            False
        ]
        own(world, path.format(1), size=30_000)
        assert [each["replaces_better"] for each in (await search(site.admin, SEASON_WISH)).values()] == [
            True
        ]


async def test_a_picks_filter_is_not_saved_as_the_titles_profile(world, offers):
    offer(offers, name := "Heron.Lake.2020.1080p.WEB-DL-A")
    async with serving(world) as site:
        await site.admin.post("/api/holdings", json=FILM_WISH | {"profile_id": 4})
        await pick(site.admin, (await search(site.admin, FILM_WISH, profile_id=3))[name])

        assert [each["profile_id"] for each in (await site.admin.get("/api/holdings")).json()["items"]] == [4]


async def test_with_every_indexer_disabled_a_request_and_a_search_say_so(world, offers):
    del world.environment["NOOKLET_INDEXERS"]
    async with serving(world) as site:
        await site.admin.post("/api/indexers", json={"url": offers.indexer.url, "enabled": False})
        request = await ask(site.admin, FILM_WISH)
        refusal = await site.admin.post("/api/releases/search", json=FILM_WISH)

        assert request["state"] == "blocked"
        assert request["reason"] == refusal.json()["message"]
        assert request["reason"].startswith("Every indexer is disabled")


async def test_a_file_whose_index_entry_names_no_release_is_traced_to_its_download(world, offers):
    offer(offers, name := "Heron.Lake.2020.1080p.WEB-DL-A")
    as_released = "UPDATE media_files SET imported = json_remove(imported, '$.release', '$.user_id', '$.at')"
    async with serving(world) as site:
        robin = await site.user()
        [file] = await files_of(robin, await fetched(robin, FILM_WISH))
        await site.app.database.write(lambda tx: tx.db.execute(as_released).fetchall())

        assert (await robin.post(f"/api/files/{file['id']}/reject", json={})).status_code == 200
        assert list(await blocked(robin)) == [name]
