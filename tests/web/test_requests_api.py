import pytest
import trio

from nooklet.demo.indexer import DemoIndexer, IndexerReply
from tests.support.folders import files_in
from tests.support.offers import FILM_WISH, SEASON_WISH, offers_in
from tests.support.web import serving
from tests.support.world import TIMEOUT


@pytest.fixture
def offers(world):
    with offers_in(world) as offers:
        yield offers


async def ask(client, wish, **more):
    reply = await client.post("/api/requests", json=wish | more)
    assert reply.status_code == 201, reply.text
    return reply.json()


async def once(client, path, condition):
    with trio.fail_after(TIMEOUT):
        while not condition(reply := (await client.get(path)).json()):
            await trio.sleep(0.05)
    return reply


async def reaches(client, request, state):
    return await once(client, f"/api/requests/{request['id']}", lambda each: each["state"] == state)


async def test_a_request_goes_on_as_soon_as_each_thing_in_its_way_passes_a_test(world, offers):
    offers.film()
    offers.indexer.go_down()
    away = world.library.rename(world.root / "away")
    async with serving(world) as site:
        request = await reaches(site.admin, await ask(site.admin, FILM_WISH), "blocked")
        away.rename(world.library)
        await site.admin.post("/api/checklist/destination/test")
        await reaches(site.admin, request, "waiting")
        await once(
            site.admin, "/api/library/scans", lambda scans: not any(s["trouble"] for s in scans["items"])
        )

        offers.indexer.come_back()
        await site.admin.post("/api/checklist/indexer/test")
        await reaches(site.admin, request, "succeeded")


async def test_a_second_indexer_ends_the_wait_for_a_dead_one(world, offers):
    offers.film()
    with DemoIndexer() as dead:
        dead.go_down()
        world.environment["NOOKLET_INDEXERS"] = dead.url
        async with serving(world) as site:
            request = await reaches(site.admin, await ask(site.admin, FILM_WISH), "waiting")
            await site.admin.post("/api/indexers", json={"url": offers.indexer.url})
            await reaches(site.admin, request, "succeeded")


async def test_a_film_is_asked_for_and_arrives_with_every_verdict_and_no_link(world, offers):
    good, cam = offers.film(), offers.film("HDCAM")
    async with serving(world) as site:
        robin = await site.user()
        done = await reaches(robin, await ask(robin, FILM_WISH), "succeeded")
        assert [(each["name"], each["outcome"]) for each in done["attempts"]] == [(good.name, "imported")]
        judged = (await robin.get(f"/api/requests/{done['id']}/candidates")).json()["items"]
        assert [(each["name"], each["verdict"]) for each in judged] == [
            (good.name, "imported"),
            (cam.name, "rejected"),
        ]
        assert all(each["reason"].endswith(".") for each in judged)

        [place] = (await robin.get(f"/api/titles/{done['title_id']}")).json()["places"]
        [file] = place["files"]
        assert (file["path"], file["quality_name"]) == (*files_in(world.library / "Movies"), "1080p WEB-DL")
        replies = [
            await robin.post("/api/releases/search", json=FILM_WISH),
            await robin.post("/api/releases/search-text", json={"text": "heron"}),
            *[
                await robin.get(path)
                for path in (
                    f"/api/requests/{done['id']}/candidates",
                    f"/api/titles/{done['title_id']}",
                    f"/titles/{done['title_id']}",
                    f"/releases?title_id={done['title_id']}",
                    "/api/requests",
                    "/api/holdings",
                    "/api/library",
                )
            ],
        ]
        for reply in replies:
            assert "Heron" in reply.text, reply.url
            for secret in (offers.indexer.key, offers.indexer.site, world.catalogue.url):
                assert secret not in reply.text, reply.url


async def test_one_user_neither_sees_nor_steers_what_is_anothers(world, offers):
    offers.film()
    async with serving(world) as site:
        robin, wren = await site.user("robin"), await site.user("wren")
        request = await reaches(robin, await ask(robin, SEASON_WISH), "partial")
        [pick] = (await robin.post("/api/releases/search", json=FILM_WISH)).json()["items"]
        path, holding = f"/api/requests/{request['id']}", f"/api/holdings/{request['holding_id']}"
        for method, address, body in (
            ("GET", path, None),
            ("GET", f"{path}/candidates", None),
            ("POST", f"{path}/search", {"episode": 1}),
            ("POST", f"{path}/stop", None),
            ("POST", f"{path}/resume", None),
            ("PATCH", holding, {"profile_id": 2}),
            ("PUT", f"{holding}/monitoring", {"monitored": False}),
            ("DELETE", f"{holding}?stop_first=true", None),
            ("POST", f"/api/releases/{pick['id']}/download", None),
            ("POST", f"/api/releases/{pick['id']}/inspect", None),
        ):
            assert (await wren.request(method, address, json=body)).status_code == 404, (method, address)
        for listing in ("/api/requests", "/api/holdings", "/api/library"):
            assert [(await each.get(listing)).json()["total"] for each in (robin, wren)] == [1, 0], listing
        assert (await wren.get("/api/requests?everyone=true")).status_code == 403
        [place] = (await wren.get(f"/api/titles/{request['title_id']}")).json()["places"]
        assert (place["holding"], place["requests"]) == (None, [])
        assert (await site.admin.get(path)).json()["state"] == "partial"


async def test_bad_input_is_refused_by_name_and_leaves_nothing_behind(world, offers):
    async with serving(world) as site:
        for path, body, status, words in (
            ("/api/requests", {"kind": "movie"}, 400, "tmdb_id"),
            ("/api/requests", FILM_WISH | {"season": 1}, 400, "takes no `season`"),
            ("/api/requests", FILM_WISH | {"tmdb_id": 1 << 70}, 400, "tmdb_id"),
            ("/api/requests", FILM_WISH | {"quality": "best"}, 400, "quality"),
            ("/api/requests", FILM_WISH | {"profile_id": 99}, 422, "profile"),
            ("/api/requests", FILM_WISH | {"destination_id": 2}, 422, "destination for films"),
            ("/api/requests", {"kind": "movie", "title_id": 99}, 422, "title"),
            ("/api/requests", SEASON_WISH | {"kind": "episode"}, 400, "needs `episode`"),
            ("/api/requests", SEASON_WISH | {"season": 9}, 422, "does not list"),
            ("/api/holdings", {"kind": "season", "tvmaze_id": 31}, 400, "kind"),
            ("/api/holdings", FILM_WISH | {"destination_id": 99}, 422, "destination"),
            ("/api/releases/search", SEASON_WISH | {"season": -1}, 400, "season"),
            ("/api/releases/search", SEASON_WISH | {"season": 9}, 422, "does not list"),
            ("/api/releases/search", FILM_WISH | {"profile_id": 99}, 422, "profile"),
            ("/api/releases/search", FILM_WISH | {"destination_id": 99}, 422, "destination"),
            ("/api/releases/search-text", {"text": "  "}, 400, "text"),
            ("/api/releases/search-text", {"text": "x" * 201}, 400, "text"),
            ("/api/releases/search-text", {"text": "heron", "destination_id": 99}, 422, "destination"),
            ("/api/releases/nothing/download", None, 404, "search again"),
        ):
            reply = await site.admin.post(path, json=body)
            assert (reply.status_code, words in reply.text) == (status, True), (path, body, reply.text)
        for path, status in (
            ("/api/titles/99", 404),
            (f"/api/titles/{1 << 70}", 404),
            (f"/releases?title_id={1 << 70}", 404),
            ("/titles/99", 404),
            ("/library/folders/99", 404),
            ("/api/library?kind=song", 400),
            ("/api/library?limit=0", 400),
            ("/api/holdings?offset=-1", 400),
        ):
            assert (await site.admin.get(path)).status_code == status, path
        assert (await site.admin.get("/api/holdings")).json()["total"] == 0
        assert offers.indexer.searches == []


async def test_monitoring_takes_only_parts_that_the_title_has(world, offers):
    async with serving(world) as site:
        film = (await site.admin.post("/api/holdings", json=FILM_WISH)).json()
        series = (await site.admin.post("/api/holdings", json={"kind": "series", "tvmaze_id": 31})).json()

        async def monitor(holding, on=True, **part):
            path = f"/api/holdings/{holding['id']}/monitoring"
            return (await site.admin.put(path, json={"monitored": on} | part)).status_code

        assert [await monitor(film, season=1), await monitor(series, season=1, episode=9)] == [422, 422]
        assert await monitor(series, episode=1) == 400
        assert [await monitor(series), await monitor(series, False, season=1)] == [200, 200]
        assert await monitor(series, season=1, episode=2) == 200
        [place] = (await site.admin.get(f"/api/titles/{series['title_id']}")).json()["places"]
        assert place["holding"]["monitored_slots"] == [[1, 2], [2, 0], [2, 1], [2, 2]]


async def test_a_title_with_active_work_goes_only_when_that_is_stopped_first(world, offers):
    offers.episode("S01E01")
    async with serving(world) as site:
        request = await ask(site.admin, SEASON_WISH)
        await once(site.admin, "/api/library", lambda reply: reply["items"][0]["owned"])
        path = f"/api/holdings/{request['holding_id']}"
        assert (await site.admin.delete(path)).status_code == 409
        assert (await site.admin.delete(f"{path}?stop_first=true")).status_code == 200
        await once(site.admin, "/api/holdings", lambda reply: not reply["total"])
        [left] = (await site.admin.get("/api/library")).json()["items"]
        assert (left["holding_id"], left["title_id"], left["files"]) == (None, request["title_id"], 1)


async def test_a_rejected_release_can_be_picked_while_another_indexer_is_down(world, offers):
    cam = offers.film("HDCAM")
    with DemoIndexer(
        answers={"caps": IndexerReply(status=503), "search": IndexerReply(status=503)}
    ) as broken:
        world.environment["NOOKLET_INDEXERS"] += f" {broken.url}"
        async with serving(world) as site:
            reply = await site.admin.post("/api/releases/search", json=FILM_WISH)
            [pick], [trouble] = reply.json()["items"], reply.json()["troubles"]
            assert (pick["name"], bool(pick["rejection"])) == (cam.name, True)
            assert broken.key not in trouble
            assert (await site.admin.post(f"/api/releases/{pick['id']}/download")).status_code == 201
            await once(site.admin, "/api/library", lambda reply: reply["items"][0]["owned"])


@pytest.mark.parametrize(
    "answer",
    [
        IndexerReply(b"<html>Back soon</html>", 200, {"Content-Type": "text/html"}),
        IndexerReply(b"", 404),
        IndexerReply(b"", 403),
    ],
    ids=["maintenance", "404", "403"],
)
async def test_a_blocked_request_goes_on_when_a_search_by_hand_finds_the_indexer_working(
    world, offers, answer
):
    offers.film()
    offers.indexer.answers = dict.fromkeys(("caps", "search"), answer)
    async with serving(world) as site:
        request = await reaches(site.admin, await ask(site.admin, FILM_WISH), "blocked")
        assert (request["setup"], request["actions"]) == ("indexers", ["resume", "stop"])
        assert request["next_at"] - request["created_at"] == pytest.approx(300, abs=30)

        offers.indexer.answers = {}
        await site.admin.post("/api/releases/search-text", json={"text": "Something else"})
        await reaches(site.admin, request, "succeeded")
