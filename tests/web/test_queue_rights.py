"""Whose download gives way to whose, and who is named for it."""

from nooklet.store import audit, downloads
from nooklet.store.downloads import DownloadState, Priority
from nooklet.store.users import FIRST_ADMIN
from tests.actors.test_queue_commands import start_and_hold
from tests.support.web import serving
from tests.support.world import ending, row, until


async def act(client, action, download=None, **more):
    item = {"itemId": download.id} if download else {}
    reply = await client.post("/api/downloads/queue", json={"type": action, **item, **more})
    assert reply.status_code == 200, reply.text


async def next_to_fetch(app):
    return await app.database.read(lambda db: downloads.next_to_fetch(db, app.database.clock()))


async def force(way, site, client, film):
    """Add a forced download."""
    upload = (film.name, film.nzb)
    if way == "sabnzbd":
        query = {"mode": "addfile", "priority": 2, "apikey": await site.key_of(client)}
        await site.stranger.post("/api", params=query, files={"name": upload})
    else:
        priority = "force" if way == "upload" else "low"
        await client.post("/api/downloads", data={"priority": priority}, files={"nzb": upload})
    [added] = [each for each in await site.app.database.read(downloads.queue) if each.name == film.name]
    if way == "setPriority":
        await act(client, "setPriority", added, priority="force")
    return added


async def test_a_users_force_stops_no_other_transfer_and_passes_no_pause_for_everyone(world):
    world.one_transfer_at_a_time()
    async with serving(world) as site:
        app, robin = site.app, await site.user()
        running = await start_and_hold(world, app, world.film())
        for way in ("upload", "setPriority", "sabnzbd"):
            forced = await force(way, site, robin, world.film(f"{way}.2020.720p"))
            assert (await row(app, forced)).priority is Priority.FORCE
            assert (await row(app, running)).state is DownloadState.FETCHING
        await act(site.admin, "pauseQueue", everyone=True)
        assert await next_to_fetch(app) is None
        items = (await robin.get("/api/downloads/queue")).json()["items"]
        assert [each["reason"] for each in items] == ["The queue is paused."] * 3

        await act(site.admin, "setPriority", forced, priority="force")
        assert (await ending(app, forced)).state is DownloadState.COMPLETED


async def test_a_users_pause_is_lifted_by_an_administrator_and_ends_with_the_user(world):
    async with serving(world) as site:
        robin = await site.user()
        await act(robin, "pauseQueue")
        await act(site.admin, "pauseQueue", everyone=True)
        await act(site.admin, "resumeQueue", everyone=True)
        assert (await site.admin.get("/api/downloads/queue?everyone=true")).json()["paused_users"] == [
            "robin"
        ]
        await act(site.admin, "resumeQueue", everyone=True)
        assert not (await robin.get("/api/downloads/queue")).json()["paused"]

        await act(robin, "pauseQueue")
        await site.admin.delete(f"/api/users/{robin.user_id}")
        assert await site.app.database.read(downloads.paused_users) == set()


async def test_the_audit_trail_names_the_administrator_who_acted(world):
    async with serving(world) as site:
        app, robin = site.app, await site.user()
        await act(robin, "pauseQueue")
        download = await app.queue.add(world.submission(world.film(), user_id=robin.user_id))
        before = (await robin.get("/api/downloads/queue")).json()["history_version"]
        for action in ("pause", "resume", "retry", "move", "setPriority", "remove"):
            await act(site.admin, action, download, direction="top", priority="high")
        await until(app, download, lambda row: row is None)

        entries = await app.database.read(lambda db: audit.newest(db, 6))
        names = ("removed", "priority_set", "moved", "retried", "resumed", "paused")
        assert [(each.action, each.user_id) for each in entries] == [
            (f"download.{n}", FIRST_ADMIN) for n in names
        ]
        assert (await robin.get("/api/downloads/queue")).json()["history_version"] != before


async def test_moving_to_the_top_forces_nothing(world):
    async with world.running() as app:
        forced, high, moved = [
            await app.queue.add(world.submission(world.film(), priority=each, paused=True))
            for each in (Priority.FORCE, Priority.HIGH, Priority.LOW)
        ]
        await app.queue.move(moved.id, "top", FIRST_ADMIN)
        line = [(each.id, each.priority) for each in await app.database.read(downloads.queue)]
    assert line == [(forced.id, Priority.FORCE), (moved.id, Priority.HIGH), (high.id, Priority.HIGH)]


async def test_a_transfer_keeps_its_turn_through_a_restart(world):
    world.one_transfer_at_a_time()
    async with world.running() as app:
        running = await start_and_hold(world, app, world.film())
        urgent = await app.queue.add(world.submission(world.film("Now.2020.720p"), priority=Priority.HIGH))
    async with world.running() as app:
        await until(app, running, lambda row: row.state is DownloadState.FETCHING)
        assert (await row(app, urgent)).state is DownloadState.QUEUED
