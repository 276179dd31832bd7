import pytest

from nooklet.releases.languages import language_code, language_names
from nooklet.releases.qualities import Profile
from nooklet.store import config
from tests.support.web import serving

PATH = "/api/profiles"


def test_every_language_is_read_back_as_the_page_writes_it():
    assert len(language_names()) > 100
    assert all(language_code(name) == code for code, name in language_names().items())


async def test_everyone_sees_the_built_in_profiles_and_only_administrators_change_them(world):
    async with serving(world) as site:
        robin = await site.user()
        items = (await robin.get(PATH)).json()["items"]
        assert [(each["name"], each["resolutions"]) for each in items] == [
            ("Any", [2160, 1080, 720, 480]),
            ("720p", [720]),
            ("1080p", [1080]),
            ("2160p", [2160]),
        ]
        assert not any("cam" in each["sources"] or each["min_bytes_per_hour"] for each in items)
        assert (await robin.get(f"{PATH}/{config.DEFAULT_PROFILE_ID}")).json() == items[0]
        for method, path in (("POST", PATH), ("PATCH", f"{PATH}/1"), ("DELETE", f"{PATH}/1")):
            assert (await robin.request(method, path, json={"name": "Mine"})).status_code == 403
        assert (await site.admin.patch(f"{PATH}/1", json={"languages": []})).json()["languages"] == []
        assert (await site.admin.delete(f"{PATH}/1")).status_code == 409


async def test_a_profile_is_tidied_as_typed_and_survives_a_restart(world):
    typed = {
        "name": " Family ",
        "resolutions": [720, 1080, 720],
        "languages": ["German", " pt-BR", "ger", "Original", "greek", ""],
        "preferred_words": [" Atmos", "ATMOS", " "],
        "min_bytes_per_hour": 0,
        "cutoff_resolution": 1080,
    }
    async with serving(world) as site:
        added = await site.admin.post(PATH, json=typed)
        assert added.status_code == 201
        await site.admin.patch(f"{PATH}/{added.json()['id']}", json={"forbidden_words": ["x265"]})
    async with world.running() as app:
        assert await app.database.read(lambda db: config.get_profile(db, added.json()["id"])) == Profile(
            id=5,
            name="Family",
            resolutions=(1080, 720),
            languages=("de", "pt", "original", "el"),
            preferred_words=("Atmos",),
            forbidden_words=("x265",),
            cutoff_resolution=1080,
        )


async def test_a_profile_that_could_not_work_is_refused_with_the_cause(world):
    refusals = [
        ({"name": " "}, 422, "name is empty"),
        ({"name": "any"}, 409, "already"),
        ({"resolutions": []}, 422, "at least one"),
        ({"resolutions": [1000]}, 400, "resolutions"),
        ({"is_built_in": True}, 400, "is_built_in"),
        ({"languages": ["Elvish"]}, 422, "Elvish"),
        ({"forbidden_words": [".*"]}, 422, "plain text"),
        ({"forbidden_words": ["a"] * 201}, 400, "200"),
        ({"forbidden_words": ["web.dl"], "preferred_words": ["WEB-DL"]}, 422, "both"),
        ({"min_bytes_per_hour": 2, "max_bytes_per_hour": 1}, 422, "smallest"),
        ({"cutoff_source": "web"}, 422, "needs a resolution"),
        ({"resolutions": [720], "cutoff_resolution": 1080}, 422, "cutoff"),
        ({"cutoff_resolution": 720, "cutoff_source": "cam"}, 422, "cutoff"),
    ]
    async with serving(world) as site:
        for body, status, words in refusals:
            reply = await site.admin.post(PATH, json={"name": "Mine"} | body)
            assert (reply.status_code, words in reply.json()["message"]) == (status, True), reply.text
        assert (await site.admin.get(PATH)).json()["total"] == 4
        for unknown in (5, 10**30):
            assert (await site.admin.get(f"{PATH}/{unknown}")).status_code == 404


async def test_a_profile_is_removed_only_once_nothing_refers_to_it(world):
    async with serving(world) as site:

        async def run(statement):
            await site.app.database.write(lambda tx: tx.db.execute(statement).fetchall())

        await site.admin.post(PATH, json={"name": "Family"})
        await run("CREATE TABLE users_of_it (id REFERENCES profiles); INSERT INTO users_of_it VALUES (5)")
        refused = await site.admin.delete(f"{PATH}/5")
        assert (refused.status_code, "Family" in refused.json()["message"]) == (409, True)
        await run("DELETE FROM users_of_it")
        assert (await site.admin.delete(f"{PATH}/5")).status_code == 200
        assert (await site.admin.get(f"{PATH}/5")).status_code == 404


@pytest.mark.parametrize(
    ("change", "cutoff"),
    [
        ({"resolutions": [480, 720]}, (720, "web")),
        ({"resolutions": [2160], "sources": ["remux"]}, (2160, None)),
        ({"cutoff_resolution": None}, (None, None)),
    ],
)
async def test_a_built_in_cutoff_follows_a_change_that_leaves_it_out(world, change, cutoff):
    async with serving(world) as site:
        changed = (await site.admin.patch("/api/profiles/1", json=change)).json()

    assert (changed["cutoff_resolution"], changed["cutoff_source"]) == cutoff
