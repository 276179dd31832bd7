"""Whatever people can add has a limit, and removing one makes room."""

from nooklet.actors import accounts
from nooklet.actors.queue import commands as queue_commands
from nooklet.actors.youtube import commands
from tests.support.web import PASSWORD, serving
from tests.support.world import API_KEY

NZB = b'<nzb><file subject="a.mkv"><segments><segment>a@b</segment></segments></file></nzb>'


async def test_users(world, monkeypatch):
    monkeypatch.setattr(accounts, "_MAX_USERS", 2)
    wren = {"name": "wren", "password": PASSWORD}
    async with serving(world) as site:
        await site.set_up()
        robin = await site.user("robin")
        refused = await site.admin.post("/api/users", json=wren)
        assert (refused.status_code, refused.json()["message"]) == (
            409,
            "Nooklet allows at most 2 users: remove one first.",
        )
        await site.admin.delete(f"/api/users/{robin.user_id}")
        assert (await site.admin.post("/api/users", json=wren)).status_code == 201


async def test_youtube_sources(world, youtube, monkeypatch):
    monkeypatch.setattr(commands, "MAX_SOURCES", 1)
    async with serving(world) as site:
        first = await site.admin.post("/api/channels", json={"url": "@MarshNotes"})
        refused = await site.admin.post("/api/channels", json={"url": "@Another"})
        assert refused.status_code == 409
        assert "at most 1 YouTube sources" in refused.json()["message"]
        await site.admin.delete(f"/api/channels/{first.json()['id']}")
        assert (await site.admin.post("/api/channels", json={"url": "@Another"})).status_code == 201


async def test_a_full_queue_leaves_no_failed_job_for_a_client_to_hold_against_the_release(world, monkeypatch):
    monkeypatch.setattr(queue_commands, "MAX_QUEUED", 1)
    full = "The queue is at its limit of 1 downloads: wait for some to end, or remove some."
    async with serving(world) as site:

        async def sabnzbd(mode):
            query = {"mode": mode, "apikey": API_KEY, "priority": -2}
            return (await site.stranger.post("/api", params=query, files={"name": NZB})).json()

        assert (await sabnzbd("addfile"))["status"]
        assert await sabnzbd("addfile") == {"status": False, "error": full}
        refused = await site.admin.post("/api/downloads", files={"nzb": NZB})
        assert (refused.status_code, refused.json()["message"]) == (503, full)
        assert len((await sabnzbd("queue"))["queue"]["slots"]) == 1
        assert (await sabnzbd("history"))["history"]["slots"] == []
