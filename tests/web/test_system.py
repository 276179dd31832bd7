import json

import trio

from nooklet.runtime.actor import Actor
from nooklet.runtime.backoff import Backoff
from nooklet.runtime.messages import Command, Lane
from nooklet.supervisor import ChildSpec, RestartPolicy
from tests.support.web import serving
from tests.support.world import eventually


class Knock(Command, frozen=True):
    pass


class Door(Actor):
    lane = Lane("door", accepts=(Knock,))
    stuck, opened = True, 0

    async def handle(self, delivery):
        if self.stuck:
            raise RuntimeError("it is stuck")
        self.opened += 1


async def crash(pulse):
    raise RuntimeError("/private/Heron.Lake.mkv")


async def test_a_dead_worker_is_pushed_to_administrators_and_fails_health_without_details(world):
    world.environment["NOOKLET_HEALTH_INTERVAL"] = "0.1"
    async with serving(world) as site, site.websocket(site.admin, "/ws/system") as feed:
        first = json.loads(await feed.get_message())
        assert {child["name"]: child["kind"] for child in first["children"]}["pool"] == "process"
        assert (await site.stranger.get("/api/health")).json()["status"] == "ok"

        await site.app.supervisor.start(ChildSpec("flaky", crash, RestartPolicy(budget=0)))
        while (child := json.loads(await feed.get_message())["children"][-1])["name"] != "flaky":
            pass
        assert (child["condition"], "Heron" in child["last_error"]) == ("dead", True)
        while (health := await site.stranger.get("/api/health")).status_code == 200:
            await trio.sleep(0.05)
        assert (health.status_code, health.json()["status"], "Heron" in health.text) == (
            503,
            "failing",
            False,
        )
        assert "flaky" in (await site.admin.post("/api/checklist/workers/test")).json()["finding"]


async def test_dead_letters_are_retried_or_discarded_and_the_trail_says_so(world, monkeypatch):
    monkeypatch.setattr("nooklet.runtime.actor.RETRIES", Backoff(0))
    letters = "/api/system/dead-letters"
    async with serving(world) as site:
        door = Door(site.app.database)
        await site.app.supervisor.start(ChildSpec("door", door.run))
        await site.app.database.write(lambda tx: [tx.send(Knock()), tx.send(Knock())])
        while (system := (await site.admin.get("/api/system")).json())["dead_letters"] < 2:
            await trio.sleep(0.02)
        assert {"name": "door", "depth": 0, "last_error": "RuntimeError: it is stuck"} in system["lanes"]
        page = (await site.admin.get(letters, params={"limit": 1, "offset": 1})).json()
        assert (page["total"], [letter["id"] for letter in page["items"]]) == (2, [1])

        door.stuck = False
        await site.admin.post(f"{letters}/1/retry")
        await site.admin.delete(f"{letters}/2")
        await eventually(lambda: door.opened == 1)
        assert (await site.admin.delete(f"{letters}/2")).status_code == 404
        trail = (await site.admin.get("/api/audit")).json()["items"]
        assert [(entry["user"], entry["action"]) for entry in trail] == [
            ("admin", "dead_letter.discarded"),
            ("admin", "dead_letter.retried"),
        ]
