"""Servers, indexers, destinations, storage, preferences and the checklist, as an administrator uses them."""

from types import SimpleNamespace

import pytest
import trio

from nooklet.actors.checks import check_folder
from nooklet.demo.indexer import KEY, DemoIndexer, error
from nooklet.runtime.faults import InfrastructureFault
from nooklet.settings import load_settings
from tests.support.daemon import run_nooklet
from tests.support.folders import files_in
from tests.support.web import serving
from tests.support.world import until

FOLDER_VARIABLES = (
    "DOWNLOAD_ENGINE_WORK_DIR",
    "DOWNLOAD_ENGINE_DIR",
    "APPROVED_MEDIA_ROOTS",
    "NOOKLET_MOVIES_DIR",
    "NOOKLET_TV_DIR",
)


def unset(world, *variables):
    for variable in variables:
        del world.environment[variable]


def login(provider):
    return {
        "host": f" nntp://127.0.0.1:{provider.port} ",
        "username": provider.username,
        "password": provider.password,
    }


async def items(client, path):
    return (await client.get(path)).json()["items"]


async def steps(client):
    return {step["id"]: step["ok"] for step in await items(client, "/api/checklist")}


async def test_a_download_that_waits_for_a_server_reaches_the_library_once_one_is_added(world):
    unset(world, "NOOKLET_USENET_SERVERS", *FOLDER_VARIABLES)
    film = world.film()
    async with serving(world) as site:
        added = await site.admin.post("/api/downloads", files={"nzb": (film.name, film.nzb)})
        download = SimpleNamespace(**added.json())
        assert (await site.admin.post("/api/servers", json=login(world.provider))).status_code == 201
        await until(site.app, download, lambda row: row.imported_at)

    assert list(files_in(world.data / "library" / "Movies").values()) == [film.content]


async def test_a_server_that_passes_its_test_is_used_at_once(world):
    world.provider.refusal = "481 Authentication failed"
    async with serving(world) as site:
        download = await site.app.queue.add(world.submission(world.film(), imported=True))
        await until(site.app, download, lambda row: row.reason)
        world.provider.refusal = None
        await site.admin.post("/api/checklist/server/test")
        await until(site.app, download, lambda row: row.imported_at)


async def test_a_password_is_kept_sealed_and_goes_only_to_its_own_host(world):
    unset(world, "NOOKLET_USENET_SERVERS")
    async with serving(world) as site:
        admin = site.admin
        assert (await admin.post("/api/servers/test", json=login(world.provider))).json()["ok"]
        path = f"/api/servers/{(await admin.post('/api/servers', json=login(world.provider))).json()['id']}"
        assert (await admin.post("/api/servers", json=login(world.provider))).status_code == 409
        assert (await admin.post(f"{path}/test")).json()["ok"]
        assert (await admin.patch(path, json={"tls": False})).json()["verified_at"]

        edited = (await admin.patch(path, json={"connections": 60})).json()
        assert (edited["connections"], edited["has_password"], edited["verified_at"]) == (20, True, None)
        assert (await admin.post(f"{path}/test")).json()["ok"]
        moved = await admin.patch(path, json={"host": "elsewhere.invalid"})
        assert (moved.status_code, "password again" in moved.text) == (422, True)

        world.provider.password, secret = "changed", world.provider.password
        assert "refused the login" in (await admin.post(f"{path}/test")).json()["finding"]
        assert (await items(admin, "/api/servers"))[0]["verified_at"] is None
        assert secret not in (await admin.get("/api/servers")).text + (await admin.get("/api/audit")).text
        assert not any(secret.encode() in content for content in files_in(world.data).values())

        await admin.delete(path)
        assert site.app.settings.servers == ()
        actions = [entry["action"] for entry in await items(admin, "/api/audit")]
        assert actions == ["server.removed", "server.changed", "server.added"]


async def test_adopted_servers_follow_the_environments_and_are_not_added_twice(world):
    text = "Server1.Host=one.invalid\nServer2.Host=two.invalid\nServer2.Active=no\n"
    async with serving(world) as site:
        first = (await site.admin.post("/api/servers/adopt", json={"text": text})).json()
        before = site.app.settings.servers
        again = (await site.admin.post("/api/servers/adopt", json={"text": text})).json()
        await site.admin.patch(f"/api/servers/{first['added'][1]['id']}", json={"connections": 3})

        assert (len(first["added"]), again["added"], len(again["skipped"])) == (2, [], 2)
        assert [(server.host, server.priority) for server in before] == [("127.0.0.1", 0), ("one.invalid", 1)]
        assert site.app.settings.servers == before


async def test_adopting_applies_the_quota_and_the_preferences_but_undoes_no_choice(world):
    text = "[misc]\nbandwidth_max = {}\nhistory_retention = 40d\n[servers]\n[[a]]\nhost = a.invalid\n"
    text += "quota = 500G\n[categories]\n[[*]]\n[[TV]]\n[[music]]\ndir = Albums\n[[../up]]\n"
    async with serving(world) as site:
        first = (await site.admin.post("/api/servers/adopt", json={"text": text.format("2M")})).json()
        again = (await site.admin.post("/api/servers/adopt", json={"text": text.format("9M")})).json()
        now = site.app.settings.preferences

        assert site.app.settings.servers[-1].quota == 500 * 10**9
        assert (now.speed_limit, now.history_days) == (2 << 20, 365)
        assert now.categories == ("tv", "movies", "comics", "music")
        assert first["applied"] == ["The speed limit is 2.097 MB/s.", "New categories: music."]
        for words in ("365 days, not 40", "The category ../up names a folder", "category music: dir."):
            assert words in " ".join(first["left_out"])
        assert (again["applied"], again["left_out"][0]) == ([], "Nooklet keeps the speed limit that it has.")


async def test_what_the_environment_sets_is_locked(world):
    world.environment["NOOKLET_INDEXERS"] = f"https://index.invalid/api?apikey={KEY}"
    async with serving(world) as site:
        for path, body, variable in (
            ("/api/servers/env-1", {"enabled": False}, "NOOKLET_USENET_SERVERS"),
            ("/api/indexers/env-1", {"name": "Mine"}, "NOOKLET_INDEXERS"),
            ("/api/destinations/1", {"path": str(world.library)}, "NOOKLET_MOVIES_DIR"),
            ("/api/storage", {"work_dir": None}, "DOWNLOAD_ENGINE_WORK_DIR"),
            ("/api/storage", {"media_roots": []}, "APPROVED_MEDIA_ROOTS"),
        ):
            refusal = await site.admin.patch(path, json=body)
            assert (refusal.status_code, variable in refusal.text) == (409, True)
            listed = (await site.admin.get("/".join(path.split("/")[:3]))).text
            assert (f'"locked":"{variable}"' in listed, KEY in listed) == (True, False)


async def test_an_indexer_keeps_its_key_until_its_host_changes(world):
    with DemoIndexer() as indexer:
        async with serving(world) as site:
            added = (
                await site.admin.post("/api/indexers", json={"url": f"{indexer.site}?apikey={KEY}"})
            ).json()
            path = f"/api/indexers/{added['id']}"
            assert (added["url"], added["has_key"]) == (f"{indexer.site}/api", True)
            await site.admin.patch(path, json={"name": "Heron", "url": added["url"]})
            assert (await site.admin.post(f"{path}/test")).json()["ok"]
            assert (await items(site.admin, "/api/indexers"))[0]["verified_at"]

            draft = await site.admin.post("/api/indexers/test", json={"id": added["id"], "key": "mistyped"})
            assert "Heron refused the API key" in draft.json()["finding"]
            assert "key again" in (await site.admin.patch(path, json={"url": "other.invalid"})).text
            assert not any(KEY.encode() in content for content in files_in(world.data).values())


async def test_an_indexers_limit_and_rest_are_shown_and_a_passed_test_ends_the_rest(world):
    with DemoIndexer(mishaps={"search": [error(500, "Request limit reached")]}) as indexer:
        async with serving(world) as site:
            added = await site.admin.post("/api/indexers", json={"url": indexer.url, "daily_searches": 50})
            path = f"/api/indexers/{added.json()['id']}"
            with pytest.raises(InfrastructureFault):
                await site.app.indexers.search_text("heron", "movie")
            searches = (await site.admin.patch(path, json={"name": "Heron"})).json()["searches"]
            assert (searches["used"], searches["limit"]) == (1, 50)
            assert "Heron allows no more searches" in searches["reason"]

            await site.admin.post(f"{path}/test")
            searches = (await site.admin.patch(path, json={"daily_searches": 0})).json()["searches"]
            assert searches == {"used": 2, "limit": None, "resting_until": None, "reason": None}


async def test_a_destination_needs_an_approved_root_and_keeps_it(world):
    unset(world, *FOLDER_VARIABLES)
    kids = {"name": "Kids", "kind": "movies", "path": f' "{world.library}/Kids/" ', "create": True}
    async with serving(world) as site:
        admin = site.admin
        assert "outside the approved" in (await admin.post("/api/destinations", json=kids)).text
        away = await admin.patch("/api/storage", json={"media_roots": [str(world.root / "away")]})
        assert ("Mount its drive" in away.text, (world.root / "away").exists()) == (True, False)

        await admin.patch("/api/storage", json={"media_roots": [str(world.library)]})
        added = (await admin.post("/api/destinations", json=kids)).json()
        assert (await admin.post("/api/destinations", json=kids | {"name": "kids"})).status_code == 409
        assert (await admin.post(f"/api/destinations/{added['id']}/test")).json()["ok"]
        assert site.app.configuration.destination(added["id"]).tv == str(world.library / "Kids")
        assert "would leave" in (await admin.patch("/api/storage", json={"media_roots": []})).text

        await admin.patch("/api/destinations/2", json={"path": str(world.library / "Shows"), "create": True})
        assert (await admin.post("/api/destinations/2/test")).json()["ok"]
        assert (await admin.patch("/api/destinations/2", json={"path": None})).json()["path"] == str(
            world.data / "library" / "TV"
        )
        assert (await admin.delete("/api/destinations/2")).status_code == 409

        robin = await site.user()
        assert [item["path"] for item in await items(robin, "/api/destinations")] == [None] * 5
        assert (await robin.delete(f"/api/destinations/{added['id']}")).status_code == 403
        await admin.delete(f"/api/destinations/{added['id']}")
        film = world.film()
        gone = await admin.post(
            "/api/downloads", files={"nzb": film.nzb}, data={"destination_id": added["id"]}
        )
        assert "no destination" in gone.text


async def test_a_work_folder_is_checked_before_it_is_taken(world):
    unset(world, "DOWNLOAD_ENGINE_WORK_DIR")
    (world.root / "file").touch()
    async with serving(world) as site:
        for folder, words in (
            ("scratch", "relative"),
            (f"{world.root}/file/x", "Cannot write"),
            ("/a\0", "control"),
        ):
            refusal = await site.admin.patch("/api/storage", json={"work_dir": folder})
            assert (refusal.status_code, words in refusal.text) == (422, True)

        work = (await site.admin.patch("/api/storage", json={"work_dir": str(world.work)})).json()["work"]
        assert work["configured"] == work["effective"] == str(site.app.settings.work_dir) == str(world.work)
        assert 0 < work["free_bytes"] <= work["total_bytes"]
        work = (await site.admin.patch("/api/storage", json={"work_dir": None})).json()["work"]
        assert (work["configured"], work["effective"]) == (None, str(world.data / "work"))


async def test_a_folders_remedy_fits_its_fault(tmp_path):
    (file := tmp_path / "file").touch()
    assert (await check_folder(file / "work", None, load_settings({}))).remedy.startswith(
        "Move the file that is in its way"
    )


async def test_preferences_are_tidied_and_survive_a_restart(world):
    typed = {
        "speed_limit": 1000,
        "categories": [" tv ", "", "tv"],
        "allowed_hosts": ["http://NAS.local:80/x", "::1"],
    }
    async with serving(world) as site:
        await site.admin.patch("/api/preferences", json=typed)
        for bad in ({"speed_limit": -1}, {"categories": ["../tv"]}, {"allowed_hosts": ["10.0.0.0/8"]}):
            assert (await site.admin.patch("/api/preferences", json=bad)).status_code in (400, 422)
    async with serving(world) as site:
        kept = {"speed_limit": 1000, "categories": ["tv"], "allowed_hosts": ["nas.local", "::1"]}
        assert kept.items() <= (await site.admin.get("/api/preferences")).json().items()


async def test_the_checklist_needs_an_indexer_only_while_one_is_enabled(world):
    async def standing():
        reply = (await site.admin.get("/api/checklist")).json()
        return reply["complete"], reply["items"][1]["finding"].partition(":")[0]

    async with serving(world) as site:
        for step in ("server", "folders", "destination"):
            await site.admin.post(f"/api/checklist/{step}/test")
        assert await standing() == (True, "No indexer is set up.")
        added = await site.admin.post("/api/indexers", json={"url": "https://index.invalid", "key": KEY})
        assert await standing() == (False, "Not tested yet.")
        await site.admin.patch(f"/api/indexers/{added.json()['id']}", json={"enabled": False})
        assert await standing() == (True, "Every indexer is disabled")


async def test_the_advice_on_a_wrong_password_mentions_urls_only_for_a_server_from_one(world):
    provider = world.provider
    world.environment["NOOKLET_USENET_SERVERS"] = f"nntp://one:wrong@127.0.0.1:{provider.port}"
    typed = {"host": "127.0.0.1", "port": provider.port, "tls": False, "username": "two", "password": "wrong"}
    async with serving(world) as site:
        added = (await site.admin.post("/api/servers", json=typed)).json()
        for path, has_url in (("env-1/test", True), (f"{added['id']}/test", False), ("test", False)):
            remedy = (await site.admin.post(f"/api/servers/{path}", json=typed)).json()["remedy"]
            assert ("Copy the login" in remedy, "URL" in remedy) == (True, has_url)


async def test_the_checklist_completes_and_forgets_a_server_whose_variable_changed(world):
    with DemoIndexer() as indexer:
        async with serving(world) as site:
            known = {"server": None, "indexer": False, "folders": None, "destination": None, "workers": True}
            assert await steps(site.admin) == known
            await site.admin.post("/api/indexers", json={"url": indexer.site, "key": KEY})
            for step in known:
                assert (await site.admin.post(f"/api/checklist/{step}/test")).json()["ok"]
            assert (await site.admin.get("/api/checklist")).json()["complete"]

    world.environment["NOOKLET_USENET_SERVERS"] += "&pipeline=1"
    async with serving(world) as site:
        assert await steps(site.admin) == dict.fromkeys(known, True) | {"server": None}


async def test_doctor_sees_what_is_stored_while_the_daemon_runs_and_after(world):
    unset(world, "NOOKLET_USENET_SERVERS", "DOWNLOAD_ENGINE_WORK_DIR")

    async def doctor():
        return (
            await trio.to_thread.run_sync(lambda: run_nooklet("doctor", environment=world.environment))
        ).stdout

    assert "add one in Settings" in await doctor()
    assert not (world.data / "nooklet.db").exists()
    with DemoIndexer() as indexer:
        async with serving(world) as site:
            await site.admin.post("/api/servers", json=login(world.provider))
            await site.admin.post("/api/indexers", json={"url": indexer.site, "key": KEY})
            await site.admin.patch("/api/storage", json={"work_dir": str(world.work)})
            beside = await doctor()
        for said in (beside, await doctor()):
            assert all(words in said for words in ("answers searches", f"{world.work} is", "All is well."))


async def test_get_uses_a_stored_server(world):
    unset(world, "NOOKLET_USENET_SERVERS")
    film = world.film()
    (nzb := world.root / f"{film.name}.nzb").write_bytes(film.nzb)
    async with serving(world) as site:
        await site.admin.post("/api/servers", json=login(world.provider))
        await trio.to_thread.run_sync(
            lambda: run_nooklet("get", str(nzb), "--to", str(world.library), environment=world.environment)
        )
    assert list(files_in(world.library).values()) == [film.content]
