import json

import pytest
import trio
from msgspec.structs import replace

from nooklet.store import downloads
from nooklet.store.downloads import Download, DownloadState
from nooklet.store.users import FIRST_ADMIN
from nooklet.web.activity.feed import ActivityFeed
from tests.support.folders import files_in
from tests.support.web import serving
from tests.support.world import API_KEY, TIMEOUT, eventually

QUEUE = "/api/downloads/queue"


async def add(client, release, **options):
    reply = await client.post(
        "/api/downloads", files={"nzb": (f"{release.name}.nzb", release.nzb)}, data=options
    )
    assert reply.status_code == 201, reply.text
    return reply.json()["id"]


async def act(client, kind, **fields):
    return await client.post(QUEUE, json={"type": kind, **fields})


async def items(client, **query):
    return (await client.get(QUEUE, params=query)).json()["items"]


class Follower:
    """Keeps the queue as a page does."""

    def __init__(self, socket):
        self.socket, self.items, self.summary, self.heard = socket, {}, None, ""

    async def until(self, condition):
        with trio.fail_after(TIMEOUT):
            while self.summary is None or not condition():
                self.heard += (text := await self.socket.get_message())
                message = json.loads(text)
                self.summary = message["summary"]
                known = self.items if message["type"] == "update" else {}
                known |= {item["id"]: item for item in message["items"]}
                order = known if message.get("order") is None else message["order"]
                self.items = {each: known[each] for each in order}


async def test_a_download_is_followed_live_from_the_upload_to_the_library(world):
    film = world.film(par2=True)
    world.provider.missing.add(film.ids[2])
    world.provider.hold.update(film.ids[10:20])
    async with serving(world) as site, site.websocket(site.admin) as socket:
        feed, job = Follower(socket), await add(site.admin, film)
        await feed.until(lambda: job in feed.items and feed.items[job]["articles_missing"])
        assert feed.items[job]["status"] == "fetching"
        assert 0 < feed.items[job]["progress"] < 1
        assert set("#x.") <= set(feed.items[job]["strip"])

        version = feed.summary["history_version"]
        world.provider.hold.clear()
        await feed.until(lambda: not feed.items)
        [done] = (await site.admin.get("/api/downloads/history")).json()["items"]

    assert feed.summary["history_version"] > version
    assert (done["status"], done["repaired"], set(done["strip"])) == ("completed", True, {"#", "r"})
    assert done["library_files"] == [str(world.library / "Movies/Heron Lake (2020)/Heron Lake (2020).mkv")]
    assert list(files_in(world.library).values()) == [film.content]


async def test_the_queue_is_steered_and_each_wait_is_explained(world):
    async with serving(world) as site:
        await act(site.admin, "pauseQueue")
        a, b, c = [await add(site.admin, world.film(f"{name}.2020.720p")) for name in "ABC"]
        for kind, fields, order in (
            ("move", {"itemId": c, "direction": "up"}, [a, c, b]),
            ("move", {"itemId": a, "direction": "down"}, [c, a, b]),
            ("moveToIndex", {"itemId": b, "targetIndex": 0}, [b, c, a]),
            ("moveToIndex", {"itemId": b, "targetIndex": 99}, [c, a, b]),
            ("setPriority", {"itemId": a, "priority": "high"}, [a, c, b]),
            ("pause", {"itemId": c}, [a, c, b]),
        ):
            assert (await act(site.admin, kind, **fields)).status_code == 200
            assert [item["id"] for item in await items(site.admin)] == order

        waiting = await items(site.admin)
        assert [item["reason"] for item in waiting] == [
            "The queue is paused.",
            "It is paused.",
            "The queue is paused.",
        ]
        assert all(item["next_step"] for item in waiting)
        assert world.provider.asked == []


async def test_an_outage_is_shown_with_the_time_of_the_next_try(world):
    world.provider.refusal = "482 Download limit exceeded"
    async with serving(world) as site, site.websocket(site.admin) as socket:
        feed = Follower(socket)
        jobs = [await add(site.admin, world.film(f"{name}.2020.720p")) for name in "AB"]
        await feed.until(
            lambda: feed.summary["hold"] and [i["status"] for i in feed.items.values()] == ["queued"] * 2
        )

        for job in jobs:
            assert "used up or expired" in feed.items[job]["reason"]
            assert feed.items[job]["next_at"] > site.app.database.clock()
            assert "retry" in feed.items[job]["actions"]


async def test_an_action_that_the_state_forbids_is_a_conflict(world, monkeypatch):
    film, gate = world.film(par2=True), world.gate("par2")
    world.provider.missing.add(film.ids[3])
    monkeypatch.setenv("PATH", world.environment["PATH"])
    async with serving(world) as site:
        job = await add(site.admin, film)
        await eventually(gate.arrivals)
        for kind in ("pause", "resume", "retry", "move", "setPriority"):
            refusal = await act(site.admin, kind, itemId=job, direction="up", priority="low")
            assert (refusal.status_code, refusal.json()["code"]) == (409, "conflict")
        assert [(item["status"], item["actions"]) for item in await items(site.admin)] == [
            ("repairing", ["remove"])
        ]


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ({"type": "explode"}, 400),
        ({"type": "pause"}, 400),
        ({"type": "pause", "itemId": "nothing"}, 404),
        ({"type": "moveToIndex", "itemId": "nothing", "targetIndex": -1}, 400),
        ([], 400),
    ],
)
async def test_a_senseless_action_is_refused_in_the_one_error_shape(world, body, status):
    async with serving(world) as site:
        reply = await site.admin.post(QUEUE, json=body)

    assert (reply.status_code, set(reply.json())) == (status, {"code", "message"})


async def test_an_upload_that_is_no_nzb_is_refused_with_its_cause(world):
    async with serving(world) as site:
        reply = await site.admin.post("/api/downloads", files={"nzb": ("a.nzb", b"Dear diary")})
        assert (reply.status_code, reply.json()["code"]) == (422, "content")
        assert "not an NZB" in reply.json()["message"]
        assert await items(site.admin) == []


async def test_users_see_and_steer_only_their_own(world):
    async with serving(world) as site:
        robin, wren = await site.user("robin"), await site.user("wren")
        await act(robin, "pauseQueue")
        async with site.websocket(wren) as socket:
            secret = await add(robin, world.film("Secret.2020.720p"))
            await add(wren, world.film("Shared.2020.720p"))
            await (feed := Follower(socket)).until(lambda: feed.summary["history_version"] and not feed.items)
            await eventually(lambda: files_in(world.library))

        assert "Secret" not in feed.heard
        assert not feed.summary["paused"]
        for kind in ("pause", "remove", "retry"):
            assert (await act(wren, kind, itemId=secret)).status_code == 404
        assert (await wren.get(QUEUE, params={"everyone": True})).status_code == 403
        assert (await act(wren, "pauseQueue", everyone=True)).status_code == 403
        assert (await robin.get("/api/downloads/history")).json() == {"items": [], "total": 0}
        assert await items(site.admin) == []
        assert "robin" in [item["owner"] for item in await items(site.admin, everyone=True)]


async def test_every_search_of_downloads_ignores_case_and_accents(world):
    blank = Download(id="", user_id=FIRST_ADMIN, name="", position=0, total_bytes=1, added_at=0)
    names = ["Élan", "E\u0301lan", "Elan", "Straße.Ørsted", "Ёлка"]

    def fill(tx):
        for n, name in enumerate(names):
            downloads.save(
                tx, replace(blank, id=f"h{n}", name=name, state=DownloadState.COMPLETED, closed_at=n + 1)
            )
            downloads.save(tx, replace(blank, id=f"q{n}", name=name, state=DownloadState.PAUSED))

    async def counts(search):
        found = [(await site.admin.get("/api/downloads/history", params={"search": search})).json()["total"]]
        for mode in ("history", "queue"):
            reply = await site.stranger.get(
                "/api", params={"mode": mode, "apikey": API_KEY, "search": search}
            )
            found.append(len(reply.json()[mode]["slots"]))
        return found

    async with serving(world) as site:
        await site.app.database.write(fill)
        for search, count in {
            "élan": 3,
            "elan": 3,
            "E\u0301LAN": 3,
            "STRASSE orsted": 1,
            "ёлка": 1,
            "élm": 0,
        }.items():
            assert await counts(search) == [count] * 3, search


async def test_the_history_is_searched_and_paged(world):
    blank = Download(id="", user_id=FIRST_ADMIN, name="", position=0, total_bytes=1, added_at=0)

    def fill(tx):
        for n in range(1, 8):
            name, state = (
                (f"Heron.Lake.E0{n}", DownloadState.COMPLETED)
                if n < 7
                else ("100%_Wren", DownloadState.FAILED)
            )
            downloads.save(tx, replace(blank, id=str(n), name=name, state=state, closed_at=n))

    async def found(**query):
        page = (await site.admin.get("/api/downloads/history", params=query)).json()
        return "".join(item["id"] for item in page["items"]), page["total"]

    async with serving(world) as site:
        await site.app.database.write(fill)
        assert await found(limit=3, offset=2) == ("543", 7)
        assert await found(search="lake HERON", limit=2) == ("65", 6)
        assert await found(search="100% 'wren") == await found(status="failed") == ("7", 1)
        assert (await site.admin.get("/api/downloads/history?limit=0")).status_code == 400


async def test_a_listener_that_falls_behind_gets_a_fresh_snapshot(world):
    film = world.film()
    async with world.running() as app, trio.open_nursery() as nursery:
        nursery.start_soon((feed := ActivityFeed(app)).run)
        with feed.listening(FIRST_ADMIN) as slow, feed.listening(FIRST_ADMIN) as quick:
            await quick.messages.receive()
            for _ in range(10):
                await app.queue.add(world.submission(film, paused=True))
                await quick.messages.receive()
            first = json.loads(slow.messages.receive_nowait())
        nursery.cancel_scope.cancel()

    assert (first["type"], len(first["items"])) == ("snapshot", 8)
