import logging

import pytest
from msgspec.structs import replace

from nooklet.actors.catalogue import posters as poster_cache
from nooklet.demo import posters
from nooklet.demo.catalogue import KEY, TOKEN, DemoCatalogue
from nooklet.runtime.faults import ConfigurationFault
from nooklet.settings import load_settings
from nooklet.store import titles
from tests.support.folders import files_in
from tests.support.titles import FILM, SERIES
from tests.support.web import serving

KEY_PATH = "/api/catalogue/tmdb-key"


@pytest.fixture(autouse=True)
def _listed(world):
    world.catalogue.titles = [FILM, SERIES]


async def hits(client, text="heron", **query):
    reply = await client.get("/api/catalogue", params={"q": text, **query})
    return reply.raise_for_status().json()["items"]


async def test_a_user_searches_and_gets_posters_from_us_alone(world):
    async with serving(world) as site:
        robin = await site.user()
        [hit] = await hits(robin)
        poster = await robin.get(hit["poster_url"])
        assert (await robin.get("/api/catalogue?q=heron&kind=movie")).json()["code"] == "no_tmdb_key"
        for query in ("kind=book", "page=0", f"q={'x' * 201}"):
            assert (await robin.get(f"/api/catalogue?{query}")).status_code == 400
    assert (hit["name"], hit["tvmaze_id"]) == (SERIES.name, 31)
    assert world.catalogue.url not in str(hit)
    assert (poster.content, poster.headers["Content-Type"]) == (posters.draw(SERIES.name), "image/png")
    assert "immutable" in poster.headers["Cache-Control"]
    world.catalogue.go_down()
    async with serving(world) as site:
        assert (await site.admin.get(hit["poster_url"])).content == poster.content


async def test_opening_a_hit_stores_its_title(world):
    world.environment["NOOKLET_URL_PREFIX"] = "/nooklet"
    async with serving(world) as site:
        opened = await site.admin.get("/titles/open?kind=series&tvmaze_id=31")
        stored = await site.app.database.read(lambda db: titles.get(db, 1))
        assert (opened.headers["Location"], stored.episodes) == ("/nooklet/titles/1", SERIES.episodes)
        assert (await site.admin.get(f"/posters/{titles.poster_key(stored.poster)}")).status_code == 200
        assert (await hits(site.admin))[0]["poster_url"].startswith("/nooklet/posters/")
        world.catalogue.fail("/shows/33")
        for query, status in {
            "kind=series&tvmaze_id=32": 404,
            "kind=series&tvmaze_id=33": 503,
            "kind=series": 404,
            "kind=series&tvmaze_id=x": 400,
            "kind=movie&tmdb_id=7": 422,
        }.items():
            assert (await site.admin.get(f"/titles/open?{query}")).status_code == status, query


@pytest.mark.parametrize(
    "content",
    [
        b"<svg xmlns='http://www.w3.org/2000/svg'/>",
        b"<html>",
        b"",
        b"\xff\xd8\xff" + bytes(poster_cache.MAX_POSTER_BYTES),
    ],
    ids=["svg", "page", "empty", "too large"],
)
async def test_only_a_picture_is_served_as_a_poster(world, content):
    world.catalogue.reply("/images", content)
    async with serving(world) as site:
        [hit] = await hits(site.admin)
        assert [(await site.admin.get(hit["poster_url"])).status_code for _ in range(2)] == [404, 404]
    assert sum(asked.path.startswith("/images") for asked in world.catalogue.asked) == 1


async def test_a_poster_is_fetched_only_from_a_catalogue_that_named_it(world):
    with DemoCatalogue([SERIES]) as elsewhere:
        image = {"medium": f"{elsewhere.url}/images/show-31.png"}
        world.catalogue.reply("/search/shows", [{"show": {"id": 31, "image": image}}])
        unnamed = titles.poster_key(f"{world.catalogue.url}/images/show-31.png")
        async with serving(world) as site:
            [hit] = await hits(site.admin)
            for path in (hit["poster_url"], f"/posters/{unnamed}", "/posters/lock"):
                assert (await site.admin.get(path)).status_code == 404
    assert (len(elsewhere.asked), len(world.catalogue.asked)) == (0, 1)


async def test_posters_keep_to_their_room_and_the_unseen_go_first(world, monkeypatch):
    monkeypatch.setattr(poster_cache, "MAX_DISK_BYTES", 4500)
    world.catalogue.titles = [replace(SERIES, tvmaze_id=number) for number in range(1, 10)]
    world.catalogue.reply("/images", b"\xff\xd8\xff" + bytes(997))
    async with serving(world) as site:
        favourite, *others = [hit["poster_url"] for hit in await hits(site.admin)]
        for other in others:
            for path in (favourite, other):
                assert (await site.admin.get(path)).headers["Content-Type"] == "image/jpeg"
    assert len(files_in(world.data / "posters")) <= 4
    assert sum(asked.path.endswith("show-1.png") for asked in world.catalogue.asked) == 1


async def test_the_key_is_tested_kept_encrypted_and_never_shown(world, caplog):
    caplog.set_level(logging.DEBUG, "nooklet")

    async def tested(**body):
        return (await site.admin.post(f"{KEY_PATH}/test", json=body)).json()

    async with serving(world) as site:
        assert not (await tested())["ok"]
        assert (await tested(key="0" * 32))["finding"] == "TMDB refused the key."
        assert (await tested(key=TOKEN))["ok"]
        assert (await site.admin.put(KEY_PATH, json={"key": "clé"})).status_code == 422
        assert (await (await site.user()).put(KEY_PATH, json={"key": KEY})).status_code == 403
        saved = await site.admin.put(KEY_PATH, json={"key": f" {KEY}\n"})
        assert saved.json() == {"has_key": True, "locked": None}
        assert len(await hits(site.admin, kind="movie")) == 1
    async with serving(world) as site:
        assert (await tested())["ok"]
        world.catalogue.go_down()
        shown = [
            (await site.admin.get(path)).text for path in (KEY_PATH, "/api/audit", "/settings/catalogues")
        ]
        assert KEY not in f"{shown}{await tested()}{caplog.text}"
        assert not any(KEY.encode() in content for content in files_in(world.data).values())
        await site.admin.delete(KEY_PATH)
        assert (await site.admin.get("/api/catalogue?q=heron&kind=movie")).status_code == 422


async def test_a_key_from_the_environment_is_locked(world):
    (file := world.root / "tmdb").write_text(f"{TOKEN}\n")
    world.environment["NOOKLET_TMDB_KEY_FILE"] = str(file)
    async with serving(world) as site:
        assert (await site.admin.get(KEY_PATH)).json() == {"has_key": True, "locked": "NOOKLET_TMDB_KEY"}
        assert (await site.admin.put(KEY_PATH, json={"key": KEY})).status_code == 409
        assert (await site.admin.delete(KEY_PATH)).status_code == 409
        assert len(await hits(site.admin)) == 2


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("NOOKLET_TMDB_KEY", "clé"),
        ("NOOKLET_TMDB_URL", "mirror.example/3"),
        ("NOOKLET_TVMAZE_URL", "http://x:y"),
    ],
)
def test_a_senseless_variable_is_named(variable, value):
    with pytest.raises(ConfigurationFault, match=variable):
        load_settings({variable: value})
