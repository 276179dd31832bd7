import json
import os
from functools import partial

from nooklet.runtime.markers import MARKER
from nooklet.store.youtube import downloads
from nooklet.youtube.models import Cooldown, Obstacle, VideoState
from tests.support import youtube_rows
from tests.support.web import serving

CHANNEL = "https://www.youtube.com/@marshnotes"
FAR_OFF = 4_000_000_000


async def rest_the_lane(site):
    """So that everything stays as the test leaves it."""
    await site.app.database.write(
        lambda tx: downloads.save_cooldown(tx, Cooldown(FAR_OFF, "YouTube suspects a bot.", 1))
    )


async def items(client, path, **query):
    reply = await client.get(path, params=query)
    assert reply.status_code == 200, reply.text
    return reply.json()["items"]


async def test_each_kind_is_added_with_its_defaults_and_found_in_its_collection(world, youtube):
    async with serving(world) as site:
        await rest_the_lane(site)
        addresses = {
            "channels": "@MarshNotes",
            "playlists": "youtu.be/a?list=PL1",
            "videos": "youtu.be/a?list=PL1",
        }
        for collection, url in addresses.items():
            added = await site.admin.post(f"/api/{collection}", json={"url": url})
            assert added.status_code == 201, added.text
            shown = (await site.admin.get(f"/api/{collection}/{added.json()['id']}")).json()
            assert (shown["kind"], shown["state"]) == (collection[:-1], "waiting")
            assert [each["id"] for each in await items(site.admin, f"/api/{collection}")] == [shown["id"]]
        video, playlist, channel = sorted(
            await items(site.admin, "/api/youtube/sources"), key=lambda s: -s["id"]
        )
        assert [each["layout"] for each in (channel, playlist, video)] == ["tv", "tv", "folder"]
        assert (channel["url"], channel["profile"], channel["interval"]) == (CHANNEL, "mp4-1080p", 10800)
        assert (channel["backlog"], channel["backlog_count"]) == ("newest", 25)
        assert (await site.admin.get(f"/api/playlists/{channel['id']}")).status_code == 404
        assert (await site.admin.post("/api/youtube/sources", json={"url": CHANNEL})).status_code == 409


async def test_bad_settings_are_refused_by_name_and_nothing_is_saved(world, youtube):
    refusals = [
        ({"url": "https://example.org/@marsh"}, 422, "not a YouTube address"),
        ({"url": "youtu.be/abc"}, 422, "of a video, not of a channel"),
        ({"url": "@" + "a" * 3000}, 400, "url"),
        ({"interval": 5}, 400, "interval"),
        ({"profile": "flac"}, 400, "profile"),
        ({"colour": "red"}, 400, "colour"),
        ({"backlog": "since"}, 422, "needs that date"),
        ({"backlog_picks": ["../a"]}, 400, "backlog_picks"),
        ({"min_seconds": 60, "max_seconds": 30}, 422, "no video would match"),
        ({"title_includes": "a\0b"}, 422, "control character"),
        ({"categories": ["a"] * 21}, 400, "categories"),
        ({"destination_id": 1}, 422, "kind YouTube"),
        ({"destination_id": 1 << 70}, 400, "destination_id"),
    ]
    async with serving(world) as site:
        await rest_the_lane(site)
        for body, status, words in refusals:
            reply = await site.admin.post("/api/channels", json={"url": CHANNEL} | body)
            assert (reply.status_code, words in reply.json()["message"]) == (status, True), reply.text
        assert await items(site.admin, "/api/youtube/sources") == []


async def test_a_source_is_changed_paused_synced_and_removed_and_holds_its_destination(world, youtube):
    async with serving(world) as site:
        await rest_the_lane(site)
        admin, place = site.admin, {"name": "Talks", "kind": "youtube", "path": str(world.library / "Talks")}
        place_id = (await admin.post("/api/destinations", json=place)).json()["id"]
        body = {"url": CHANNEL, "destination_id": place_id, "categories": [" Birds ", "birds", ""]}
        added = (await admin.post("/api/channels", json=body | {"backlog_since": 1e9})).json()
        assert (added["categories"], added["backlog"]) == (["Birds"], "since")
        path = f"/api/channels/{added['id']}"

        changed = (await admin.patch(path, json={"paused": True, "max_seconds": 60})).json()
        assert (changed["state"], changed["max_seconds"], changed["categories"]) == ("paused", 60, ["Birds"])
        assert (await admin.patch(path, json={"min_seconds": 90})).status_code == 422
        assert (await admin.post(f"{path}/sync")).status_code == 409
        await admin.patch(path, json={"paused": False})
        assert (await admin.post(f"{path}/sync")).status_code == 200
        assert (await admin.post(f"{path}/sync", json={"was_emptied": "no"})).status_code == 400

        assert (await admin.delete(f"/api/destinations/{place_id}")).status_code == 409
        assert (await admin.patch(f"/api/destinations/{place_id}", json={"kind": "tv"})).status_code == 409
        assert (await admin.patch(f"/api/destinations/{place_id}", json={"name": "Walks"})).status_code == 200
        assert (await admin.delete(path)).status_code == 200
        assert (await admin.delete(f"/api/destinations/{place_id}")).status_code == 200


async def test_only_an_administrator_may_say_that_a_sources_drive_was_replaced(world, youtube):
    (folder := world.library / "YouTube").mkdir()
    async with serving(world) as site:
        await rest_the_lane(site)
        robin, fields = await site.user(), {"paused": False, "looks_emptied": True, "trouble": "It is away."}
        theirs = await site.app.database.write(
            lambda tx: youtube_rows.source(tx, user_id=robin.user_id, **fields)
        )
        ours = await site.app.database.write(lambda tx: youtube_rows.source(tx, **fields))
        (folder / MARKER).unlink()
        for client, source, body, status in (
            (robin, theirs, {"was_emptied": True}, 403),
            (site.admin, ours, {}, 200),
            (site.admin, ours, {"was_emptied": True}, 200),
        ):
            assert not (folder / MARKER).exists()
            assert (await client.post(f"/api/channels/{source.id}/sync", json=body)).status_code == status
    assert (folder / MARKER).exists()


async def test_only_an_administrator_is_shown_a_path_in_a_trouble(world, youtube):
    async with serving(world) as site:
        await rest_the_lane(site)
        robin, folder = await site.user(), site.app.settings.youtube_dir
        trouble = f"Cannot write {folder}/a.mp4."

        def seed(user_id, tx):
            source = youtube_rows.source(tx, user_id=user_id, paused=False, trouble=trouble)
            youtube_rows.entry(
                tx,
                source,
                "a",
                download={"state": VideoState.FAILED, "reason": trouble},
                warning=trouble,
            )

        for client, shown in ((site.admin, trouble), (robin, "Cannot write YouTube/a.mp4.")):
            await site.app.database.write(partial(seed, (await client.get("/api/me")).json()["id"]))
            [source] = await items(client, "/api/youtube/sources")
            [video] = await items(client, "/api/youtube/videos")
            assert [source["reason"], video["reason"], video["warning"]] == [shown] * 3


async def test_each_video_says_why_it_stands_where_it_does_and_is_filtered(world, youtube):
    def seed(tx):
        source = youtube_rows.source(tx, categories=["Birds"])
        youtube_rows.entry(
            tx, source, "have", "Étang [100%] in May", path="a.mp4", video={"captions": "unavailable"}
        )
        youtube_rows.entry(
            tx, source, "skip", skipped="It is not in the backlog that you chose.", is_chosen=False
        )
        youtube_rows.entry(
            tx, source, "gone", video={"obstacle": Obstacle.PRIVATE, "reason": "It is private."}
        )
        youtube_rows.entry(
            tx,
            source,
            "fail",
            download={"state": VideoState.FAILED, "reason": "No.", "closed_at": tx.now},
        )
        youtube_rows.entry(tx, source, "wait", download={})
        youtube_rows.entry(tx, youtube_rows.source(tx, "Other"), "else")
        return source.id

    async with serving(world) as site:
        source_id = await site.app.database.write(seed)
        found = await items(site.admin, f"/api/channels/{source_id}/videos")
        assert [(each["state"], each["reason"], each["next_at"]) for each in found] == [
            ("queued", "Its source is paused.", None),
            ("failed", "No.", None),
            ("unavailable", "It is private.", None),
            ("skipped", "It is not in the backlog that you chose.", None),
            ("downloaded", None, None),
        ]
        assert found[-1]["subtitles"]["reason"] == "It has no captions in its own language."
        counts = (await site.admin.get(f"/api/channels/{source_id}")).json()["counts"]
        assert counts == {each["state"]: 1 for each in found}

        async def ids(**query):
            return [each["video_id"] for each in await items(site.admin, "/api/youtube/videos", **query)]

        assert await ids(limit=2, offset=1) == ["wait", "fail"]
        assert await ids(state="queued") == await ids(state="coming") == ["else", "wait"]
        assert await ids(state="queued", category="birds") == ["wait"]
        assert await ids(search="may éTANG [100%]") == ["have"]
        assert await ids(search="ETANG") == await ids(search="e\u0301tang") == ["have"]
        assert await ids(search="*") == await ids(search="_") == await ids(search="[a-z]") == []

        skipped = f"/api/youtube/videos/{found[3]['id']}"
        assert (await site.admin.post(f"{skipped}/fetch")).json()["state"] == "queued"
        assert (await site.admin.post(f"{skipped}/skip")).json()["reason"] == "You chose to skip it."


async def test_the_queue_is_paged_explained_cancelled_and_retried(world, youtube):
    def seed(tx):
        source = youtube_rows.source(tx, paused=False)
        youtube_rows.entry(tx, source, "old", download={"is_backfill": True})
        youtube_rows.entry(tx, source, "new", download={"position": 9})
        youtube_rows.entry(
            tx, source, "soon", download={"position": 10, "reason": "A premiere.", "retry_at": FAR_OFF + 1}
        )

    async with serving(world) as site:
        await rest_the_lane(site)
        await site.app.database.write(seed)
        new, soon, old = await items(site.admin, "/api/youtube/downloads")
        assert (new["reason"], new["next_at"], new["actions"]) == (
            "YouTube suspects a bot.",
            FAR_OFF,
            ["cancel"],
        )
        assert (soon["reason"], soon["actions"]) == ("A premiere.", ["retry", "cancel"])
        assert await items(site.admin, "/api/youtube/downloads", offset=2) == [old]

        path = f"/api/youtube/downloads/{new['id']}"
        assert (await site.admin.post(f"{path}/cancel")).json()["actions"] == ["retry"]
        assert (await site.admin.post(f"{path}/cancel")).status_code == 409
        [ended] = await items(site.admin, "/api/youtube/downloads", part="history")
        assert (ended["video_id"], ended["state"]) == ("new", "cancelled")
        assert (await site.admin.post(f"{path}/retry")).json()["state"] == "queued"
        assert await items(site.admin, "/api/downloads/queue") == []


async def test_nobody_sees_or_steers_what_is_another_users(world, youtube):
    async with serving(world) as site:
        robin, settings = await site.user(), site.app.settings
        for file in (settings.youtube_dir / "a.mp4", settings.thumbnails_dir / "have.jpg"):
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(b"bytes")

        def seed(tx):
            source = youtube_rows.source(tx, user_id=robin.user_id, categories=["Secret"])
            youtube_rows.entry(tx, source, "wait", download={})
            return source.id, youtube_rows.entry(
                tx, source, "have", path="a.mp4", says=["a <heron> & more"]
            ).id

        source_id, entry_id = await site.app.database.write(seed)
        source, video = f"/api/youtube/sources/{source_id}", f"/api/youtube/videos/{entry_id}"
        calls = [
            *(("GET", video + part) for part in ("", "/file", "/subtitles", "/transcript")),
            ("GET", "/api/youtube/thumbnails/have"),
            *(("POST", f"{video}/{action}") for action in ("fetch", "skip")),
            *(
                ("POST", f"/api/youtube/downloads/{source_id}-wait/{action}")
                for action in ("cancel", "retry")
            ),
            ("GET", source),
            ("GET", f"{source}/videos"),
            ("PATCH", source),
            ("DELETE", source),
        ]
        for listing in ("sources", "videos", "downloads"):
            assert await items(site.admin, f"/api/youtube/{listing}") == []
            assert await items(robin, f"/api/youtube/{listing}") != []
        assert (await site.admin.get("/api/channels")).json()["categories"] == []
        assert (await site.admin.post(f"{source}/sync")).status_code == 404
        assert (await robin.get(f"{video}/subtitles")).text == (
            "WEBVTT\n\n00:00:00.000 --> 00:00:03.000\na &lt;heron&gt; &amp; more\n\n"
        )
        for method, path in calls:
            assert (await site.admin.request(method, path, json={})).status_code == 404, (method, path)
            assert (await robin.request(method, path, json={})).status_code == 200, (method, path)


async def test_a_file_is_served_in_ranges_and_only_from_inside_its_destination(world, youtube):
    content = os.urandom(700_000)
    async with serving(world) as site:
        (folder := site.app.settings.youtube_dir).mkdir(parents=True, exist_ok=True)
        for file in (folder / "a.MKV", folder / "page.html", folder.parent / "outside.mp4"):
            file.write_bytes(content)
        (folder / "link.mp4").symlink_to(folder.parent / "outside.mp4")
        os.mkfifo(folder / "pipe.mp4")
        paths = ["a.MKV", "page.html", "link.mp4", "../outside.mp4", "pipe.mp4", "gone.mp4", None]

        def seed(tx):
            source = youtube_rows.source(tx)
            return [
                youtube_rows.entry(tx, source, f"v{n}", path=path, layout="found")
                for n, path in enumerate(paths)
            ]

        video, page, *refused = (
            f"/api/youtube/videos/{e.id}/file" for e in await site.app.database.write(seed)
        )
        whole = await site.admin.get(video)
        assert (whole.content, whole.headers["Content-Type"]) == (content, "video/x-matroska")
        assert (await site.admin.head(video)).headers["Content-Length"] == "700000"
        for asked, start, stop in [
            ("0-0", 0, 1),
            ("100-300000", 100, 300_001),
            ("699990-", 699_990, 700_000),
            ("699990-9999999", 699_990, 700_000),
            ("-10", 699_990, 700_000),
            ("-9999999", 0, 700_000),
        ]:
            part = await site.admin.get(
                video, headers={"Range": f"bytes={asked}", "If-Range": whole.headers["ETag"]}
            )
            assert (part.status_code, part.headers["Content-Range"]) == (
                206,
                f"bytes {start}-{stop - 1}/700000",
            )
            assert part.content == content[start:stop]
        for ignored in (
            {"Range": "bytes=9-1"},
            {"Range": "bytes=0-1,5-6"},
            {"Range": "bytes=0-1", "If-Range": '"x"'},
        ):
            assert (await site.admin.get(video, headers=ignored)).content == content
        beyond = await site.admin.get(video, headers={"Range": "bytes=700000-"})
        assert (beyond.status_code, beyond.headers["Content-Range"]) == (416, "bytes */700000")
        assert (await site.admin.get(page)).headers["Content-Type"] == "application/octet-stream"
        assert [(await site.admin.get(path)).status_code for path in refused] == [404] * 5


async def test_a_preview_lists_without_saving_and_says_why_it_cannot(world, youtube):
    channel = youtube.add_channel("marshnotes", "Marsh Notes")
    video = channel.upload("First light", seconds=90)
    async with serving(world) as site:
        preview = (await site.admin.post("/api/youtube/preview", json={"url": "@MarshNotes"})).json()
        assert (preview["kind"], preview["url"], preview["title"]) == ("channel", CHANNEL, "Marsh Notes")
        assert [(each["video_id"], each["seconds"]) for each in preview["videos"]] == [(video.id, 90)]
        assert await items(site.admin, "/api/channels") == []
        await rest_the_lane(site)
        refused = await site.admin.post("/api/youtube/preview", json={"url": CHANNEL})
        assert (refused.status_code, refused.json()["message"]) == (503, "YouTube suspects a bot.")


async def test_the_feed_tells_only_its_owner_of_the_running_download(world, youtube):
    youtube.hold_after = 100_000
    video = youtube.add_channel("marshnotes", "Marsh Notes").upload("First light", heights=[144])
    async with serving(world) as site:
        robin = await site.user()
        async with site.websocket(robin, "/ws/youtube") as feed:
            assert json.loads(await feed.get_message())["running"] is None
            await robin.post("/api/videos", json={"url": video.url})
            while not (running := json.loads(await feed.get_message())["running"]) or not running["progress"]:
                pass
        assert (running["title"], running["state"]) == ("First light", "fetching")
        async with site.websocket(site.admin, "/ws/youtube") as feed:
            assert json.loads(await feed.get_message())["running"] is None
