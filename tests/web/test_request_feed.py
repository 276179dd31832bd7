"""Requests on /ws/activity."""

import json

import trio

from nooklet.releases.plans import model
from nooklet.store.downloads import EVERYONE
from nooklet.web.activity.feed import RecentRequests
from tests.support.request_world import SEASON
from tests.support.web import serving
from tests.support.world import TIMEOUT


async def hear(feed, condition):
    """The messages up to the first for which `condition` holds."""
    messages = []
    with trio.fail_after(TIMEOUT):
        while not messages or not condition(messages[-1]):
            messages.append(json.loads(await feed.get_message()))
    return messages


def has(state):
    return lambda message: any(request["state"] == state for request in message["requests"])


async def test_a_request_is_pushed_to_its_end_and_only_to_its_owner(world, request_world):
    request_world.pack(1, 2, 3, 4)
    async with serving(world) as site:
        robin = await site.user("robin")
        async with site.websocket(robin) as feed, site.websocket(site.admin) as others:
            asked = (await robin.post("/api/requests", json=SEASON)).json()
            messages = await hear(feed, has("succeeded"))
            await site.admin.post("/api/downloads/queue", json={"type": "pauseQueue"})
            overheard = await hear(others, lambda message: message["summary"]["paused"])
        async with site.websocket(site.admin, "/ws/activity?everyone=true") as everyones:
            [snapshot] = await hear(everyones, bool)

    assert {item["request_id"] for message in messages for item in message["items"]} == {asked["id"]}
    assert [request for message in overheard for request in message["requests"]] == []
    [ended] = snapshot["requests"]
    assert (ended["owner"], ended["state"], ended["poster"]) == ("robin", "succeeded", asked["poster"])


async def test_a_request_is_described_again_only_when_it_changes_or_its_time_comes(world, request_world):
    async with serving(world) as site, site.websocket(site.admin) as feed:
        asked = (await site.admin.post("/api/requests", json=SEASON)).json()
        await hear(
            feed,
            lambda m: any(
                {e["state"] for e in r["episodes"]} == {"waiting"} and r["next_at"] for r in m["requests"]
            ),
        )
        await site.admin.post("/api/downloads/queue", json={"type": "pauseQueue"})
        *_, unrelated = await hear(feed, lambda message: message["summary"]["paused"])
        recent, database = RecentRequests(), site.app.database

        async def seen_in(seconds):
            await database.read(lambda db: recent.refresh(db, database.clock() + seconds))
            return recent.seen_by(EVERYONE)

        [first], [soon], [due] = [await seen_in(each) for each in (0, 60, model.FIRST_RETRY_DELAY)]
        await site.admin.post(f"/api/requests/{asked['id']}/stop")
        await hear(feed, has("cancelled"))
        [stopped], later = await seen_in(0), await seen_in(3601)

    assert (unrelated["requests"], unrelated["request_order"]) == ([], None)
    assert soon is first
    assert (first.state, due.state, stopped.state, later) == ("partial", "searching", "cancelled", [])
