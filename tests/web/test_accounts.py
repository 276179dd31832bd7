import time

import pytest
import trio
import trio_websocket

from nooklet.store import audit, credentials
from nooklet.store.users import FIRST_ADMIN
from nooklet.web import access
from nooklet.web.api.accounts import setup_path, sign_in_path
from tests.support.web import PASSWORD, serving


class Clock:
    def __init__(self):
        self.now = time.time()

    def __call__(self):
        return self.now


async def status_of(client):
    return (await client.get("/api/me")).status_code


async def try_login(site, name, password="not the password", **headers):
    return await site.stranger.post("/api/login", json={"name": name, "password": password}, headers=headers)


async def trail(site):
    return [(entry.action, entry.detail) for entry in reversed(await site.app.database.read(audit.newest))]


async def closing_code(feed):
    with trio.fail_after(20), pytest.raises(trio_websocket.ConnectionClosed) as closed:  # noqa: PT012
        while True:
            await feed.get_message()
    return closed.value.reason.code


async def test_only_the_latest_link_creates_the_administrator_and_only_once(world):
    async with serving(world) as site:
        stale, fresh = [(await setup_path(site.app)).partition("=")[2] for _ in range(2)]

        async def set_up(token, password=PASSWORD):
            body = {"token": token, "name": " Wren ", "password": password}
            return (await site.stranger.post("/api/setup", json=body)).status_code

        assert (await site.stranger.get("/")).headers["Location"] == "/setup"
        assert (await try_login(site, "admin", "")).status_code == 401
        assert [await set_up(stale), await set_up(""), await set_up(fresh, "short")] == [403, 403, 400]
        assert await set_up(fresh) == 200
        me = (await site.stranger.get("/api/me")).json()
        assert (me["id"], me["name"], me["is_admin"]) == (FIRST_ADMIN, "Wren", True)
        assert await set_up(fresh) == 409
        assert await setup_path(site.app) is None


async def test_the_demos_link_signs_in_once_and_before_set_up(world):
    async with serving(world) as site:
        link = await sign_in_path(site.app, FIRST_ADMIN)
        assert (await site.stranger.get(link)).headers["Location"] == "/"
        assert await status_of(site.stranger) == 200
        assert (await site.stranger.get(link)).headers["Location"] == "/"
        assert (await site.client().get(link)).status_code == 403


async def test_a_name_and_a_password_match_however_the_keyboard_spelt_them(world):
    async with serving(world) as site:
        await site.admin.post("/api/users", json={"name": "Zo\u00eb", "password": "caf\u00e9 au lait"})
        zoe = await site.sign_in(" ZOE\u0308 ", "cafe\u0301 au lait")
        assert (await zoe.get("/api/me")).json()["name"] == "Zo\u00eb"
        for name, password, status in [
            ("ZO\u00cb", PASSWORD, 409),
            (" ", PASSWORD, 400),
            ("a\0b", PASSWORD, 400),
            ("x" * 65, PASSWORD, 400),
            ("finch", "x" * 257, 400),
        ]:
            reply = await site.admin.post("/api/users", json={"name": name, "password": password})
            assert reply.status_code == status, name


async def test_a_login_survives_a_restart_but_not_a_logout_or_a_month_away(world):
    clock = Clock()
    async with serving(world, clock=clock) as site:
        robin = await site.user()
        phone, laptop = await site.sign_in("robin"), await site.sign_in("robin")
        copy = site.client({"Cookie": f"nooklet_login={robin.cookies['nooklet_login']}"})
        assert await status_of(copy) == 200
        await robin.post("/api/logout")
        assert await status_of(copy) == 401
    async with serving(world, clock=clock) as site:
        used, idle = site.client(), site.client()
        used.cookies, idle.cookies = phone.cookies, laptop.cookies
        for _ in range(2):
            clock.now += credentials.IDLE_LIFETIME * 0.6
            assert await status_of(used) == 200
        assert await status_of(idle) == 401


async def test_a_new_password_ends_the_other_logins_and_their_feeds(world):
    async with serving(world) as site:
        robin, phone = await site.user(), await site.sign_in("robin")
        change = {"current_password": "a guess", "new_password": "an egret at dusk"}
        assert (await robin.put("/api/me/password", json=change)).status_code == 403
        async with site.websocket(phone) as feed:
            await robin.put("/api/me/password", json=change | {"current_password": PASSWORD})
            assert await closing_code(feed) == 1008
        assert [await status_of(robin), await status_of(phone)] == [200, 401]
        assert (await try_login(site, "robin", PASSWORD)).status_code == 401
        await site.sign_in("robin", "an egret at dusk")


async def test_a_demoted_administrator_stops_hearing_of_everyones_downloads(world):
    async with serving(world) as site:
        await site.set_up()
        robin = await site.user(is_admin=True)
        async with site.websocket(robin, "/ws/activity?everyone=true") as feed:
            await site.admin.patch(f"/api/users/{robin.user_id}", json={"is_admin": False})
            assert await closing_code(feed) == 1008
        assert (await robin.get("/api/users")).status_code == 403


async def test_guessing_is_stopped_alike_for_real_and_unknown_names(world, monkeypatch):
    monkeypatch.setattr(access, "ATTEMPTS_PER_NAME", 2)
    clock = Clock()
    async with serving(world, clock=clock) as site:
        await site.user()
        answers = {}
        for name in ("robin", "nobody"):
            tries = [await try_login(site, spelling) for spelling in (name, name.upper(), f" {name}")]
            answers[name] = [(each.status_code, each.text, each.headers.get("Retry-After")) for each in tries]
        assert answers["robin"] == answers["nobody"]
        assert [(status, wait) for status, _, wait in answers["robin"]] == [
            (401, None),
            (401, None),
            (429, "600"),
        ]
        assert (await try_login(site, "robin", PASSWORD)).status_code == 429
        clock.now += access.THROTTLE_SECONDS + 1
        await site.sign_in("robin")
        assert (await trail(site)).count(("login.failed", "from 127.0.0.1")) == 1


@pytest.mark.parametrize(("proxies", "neighbour"), [("", 429), ("127.0.0.0/8", 401)])
async def test_only_a_trusted_proxy_says_whose_guess_it_is(world, monkeypatch, proxies, neighbour):
    monkeypatch.setattr(access, "ATTEMPTS_PER_ADDRESS", 2)
    world.environment["NOOKLET_TRUSTED_PROXIES"] = proxies
    async with serving(world) as site:
        tries = [
            await try_login(site, f"u{n}", **{"X-Forwarded-For": f"192.0.2.{n}, 203.0.113.7"})
            for n in range(3)
        ]
        assert [each.status_code for each in tries] == [401, 401, 429]
        assert (await try_login(site, "u9", **{"X-Forwarded-For": "203.0.113.8"})).status_code == neighbour


async def test_a_key_is_shown_once_stored_hashed_and_revoked_only_by_its_owner(world):
    clock = Clock()
    async with serving(world, clock=clock) as site:
        robin = await site.user()
        made = (await robin.post("/api/keys", json={"name": "Sonarr"})).json()
        sonarr, first_use = site.client({"X-Api-Key": made["key"]}), clock.now
        assert (await sonarr.get("/api/me")).json()["id"] == robin.user_id
        clock.now += 60
        listed = await sonarr.get("/api/keys")
        [shown] = listed.json()["items"]
        assert (shown["prefix"], shown["last_used_at"]) == (made["key"][:6], first_use)
        stored = b"".join(file.read_bytes() for file in world.data.glob("nooklet.db*"))
        assert made["key"] not in listed.text
        assert made["key"].encode() not in stored
        assert PASSWORD.encode() not in stored
        assert (await site.admin.get("/api/keys")).json() == {"items": [], "total": 0}
        assert (await site.admin.delete(f"/api/keys/{made['id']}")).status_code == 404
        async with site.websocket(sonarr) as feed:
            await robin.delete(f"/api/keys/{made['id']}")
            assert await closing_code(feed) == 1008
        assert await status_of(sonarr) == 401


async def test_the_last_administrator_stays_and_the_admin_key_passes_to_the_next(world):
    async with serving(world) as site:
        await site.set_up()
        demoted = await site.admin.patch("/api/users/1", json={"name": "wren", "is_admin": False})
        assert [demoted.status_code, (await site.admin.delete("/api/users/1")).status_code] == [409, 409]
        assert (await site.admin.get("/api/me")).json()["name"] == "admin"
        robin = await site.user(is_admin=True)
        assert (await robin.delete("/api/users/1")).status_code == 200
        me = (await site.admin.get("/api/me")).json()
        assert (me["name"], me["is_admin"]) == ("robin", True)


async def test_a_removed_user_is_shut_out_and_a_namesake_inherits_nothing(world):
    async with serving(world) as site:
        robin = await site.user()
        sonarr = site.client({"X-Api-Key": await site.key_of(robin)})
        await robin.post(
            "/api/downloads", files={"nzb": ("a.nzb", world.film().nzb)}, data={"paused": "true"}
        )
        await site.admin.delete(f"/api/users/{robin.user_id}")
        assert [await status_of(robin), await status_of(sonarr)] == [401, 401]
        namesake = await site.user()
        assert (await namesake.get("/api/downloads/queue")).json()["items"] == []
        assert len((await site.admin.get("/api/downloads/queue?everyone=true")).json()["items"]) == 1
        page = (await site.admin.get("/api/users?offset=1")).json()
        assert ([user["id"] for user in page["items"]], page["total"]) == ([namesake.user_id], 2)
        assert {("user.added", "robin"), ("key.added", "Sonarr"), ("user.removed", "robin")} < set(
            await trail(site)
        )


@pytest.mark.parametrize("days", [400, -400])
async def test_a_clock_that_is_set_ends_no_login_and_moves_no_lockout(world, monkeypatch, days):
    real, error = time.time, 0
    monkeypatch.setattr(access, "ATTEMPTS_PER_NAME", 1)
    monkeypatch.setattr(time, "time", lambda: real() + error)
    async with serving(world) as site:
        robin = await site.user()
        await try_login(site, "wren")
        cookies = [robin.cookies["nooklet_login"]]
        for error in (days * 86400, 0):  # noqa: B007 (the clock reads it)
            cookies.append((await site.sign_in("robin")).cookies["nooklet_login"])
            for cookie in cookies:
                assert await status_of(site.client({"Cookie": f"nooklet_login={cookie}"})) == 200
            assert 0 < int((await try_login(site, "wren")).headers["Retry-After"]) <= access.THROTTLE_SECONDS
