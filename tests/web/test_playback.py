"""A library file's stream, and the links that open one video in another player."""

import random
from urllib.parse import urlsplit

import httpx
import pytest

from nooklet.runtime import logs
from nooklet.runtime.clock import DAY
from nooklet.store import users
from nooklet.web.api.replies import ApiError
from nooklet.web.playback import routes, tokens
from tests.support.libraries import HERON, MOVIES, shelve, stored
from tests.support.videos import real_video
from tests.support.web import PASSWORD, serving
from tests.support.world import until

FILM = "Heron Lake (2020)/Héron Lake #1? 100% (2020).mp4"
OTHER = "Heron Lake (2020)/Heron Lake (2020) 720p.mkv"
CONTENT = random.Random(1).randbytes(600_000)


async def shelved(world, site):
    """The ids of FILM and OTHER."""
    shelve(world.library / "Movies", FILM, content=CONTENT)
    shelve(world.library / "Movies", OTHER, content=b"another")
    await site.app.scanner.scan(MOVIES)
    title = await stored(site.app, HERON)
    files = (await site.admin.get(f"/api/titles/{title.id}")).json()["files"]
    return [next(each["id"] for each in files if each["path"].endswith(path)) for path in (FILM, OTHER)]


async def link(client, path, **body):
    reply = await client.post(f"{path}/link", json=body)
    assert reply.status_code == 201, reply.text
    return reply.json()["url"]


async def refusal(client, url):
    reply = await client.get(url)
    return reply.status_code, reply.json()["code"]


async def test_a_library_file_plays_by_range_and_only_from_inside_its_destination(world):
    async with serving(world) as site:
        film, _ = await shelved(world, site)
        robin, path = await site.user(), f"/api/files/{film}/stream"
        whole = await robin.get(path)
        assert (whole.content, whole.headers["Content-Type"]) == (CONTENT, "video/mp4")
        part = await robin.get(path, headers={"Range": "bytes=300000-"})
        assert (part.status_code, part.content) == (206, CONTENT[300_000:])
        assert (await robin.get(path, headers={"Range": "bytes=600000-"})).status_code == 416
        assert await refusal(site.stranger, path) == (401, "unauthorized")
        assert await refusal(robin, "/api/files/999/stream") == (404, "not_found")
        assert (await robin.post("/api/files/999/link")).status_code == 404

        url = await link(robin, f"/api/files/{film}")
        (file := world.library / "Movies" / FILM).rename(outside := world.root / "outside.mp4")
        assert await refusal(robin, path) == (404, "not_found")
        file.symlink_to(outside)
        assert await refusal(robin, path) == await refusal(site.stranger, url) == (404, "not_found")


async def test_a_link_opens_one_video_and_nothing_else(world):
    async with serving(world) as site:
        film, other = await shelved(world, site)
        url, other_url = [await link(site.admin, f"/api/files/{each}") for each in (film, other)]
        token, other_token = url.partition("?token=")[2], other_url.partition("?token=")[2]
        player = site.stranger

        assert urlsplit(url).path == "/api/play/H%C3%A9ron%20Lake%20%231%3F%20100%25%20%282020%29.mp4"
        part = await player.get(url, headers={"Range": "bytes=10-19"})
        assert (part.status_code, part.content) == (206, CONTENT[10:20])
        assert (await player.head(url)).headers["Content-Length"] == str(len(CONTENT))
        assert (await player.get(other_url.replace(other_token, token))).content == CONTENT
        assert not player.cookies
        for path in (f"/api/files/{film}/stream", "/api/me"):
            reply = await player.get(path, params={"token": token}, headers={"X-Api-Key": token})
            assert reply.status_code == 401
        spliced = f"{other_token.rpartition('.')[0]}.{token.rpartition('.')[2]}"
        for wrong in ("", "é", token[:-5], spliced):
            assert await refusal(site.admin, url.replace(token, wrong)) == (403, "invalid_link")
        assert token not in logs.redact(f"GET {url} failed")


async def test_a_link_ends_with_its_users_password_or_account(world):
    async with serving(world) as site:
        path, robin = f"/api/files/{(await shelved(world, site))[1]}", await site.user()
        url, admins = await link(robin, path), await link(site.admin, path)
        await site.admin.patch(f"/api/users/{robin.user_id}", json={"password": f"{PASSWORD}!"})
        assert await refusal(site.stranger, url) == (403, "link_revoked")

        url = await link(await site.sign_in("robin", f"{PASSWORD}!"), path)
        assert (await site.stranger.get(url)).content == b"another"
        await site.admin.delete(f"/api/users/{robin.user_id}")
        assert await refusal(site.stranger, url) == (403, "link_revoked")
        assert (await site.stranger.get(admins)).content == b"another"


async def test_a_link_lasts_a_day_also_when_it_was_made_by_a_wrong_clock(world):
    async with world.running() as app:

        def check(db):
            token = tokens.issue(users.get(db, users.FIRST_ADMIN), tokens.LinkedFile(1), now := 2e9)
            tokens.require_valid(db, token, now + DAY - 1)
            for later in (DAY, -DAY):
                with pytest.raises(ApiError, match="has expired"):
                    tokens.require_valid(db, token, now + later)

        await app.database.read(check)


async def test_a_downloads_link_plays_before_and_after_its_import(world):
    episodes = {f"Reed.Beds.S01E0{each}.1080p-GRP.mkv": real_video(each, size=200_000) for each in (1, 2)}
    pack = world.post("Reed.Beds.S01.1080p-GRP", episodes)
    world.provider.hold.add(last := pack.posted[0].ids[-1])
    content = list(episodes.values())[1]
    async with serving(world) as site:
        await site.set_up()  # or the last administrator with a password could not be demoted
        robin, wren = await site.user(), await site.user("wren", is_admin=True)
        download = await site.app.queue.add(world.submission(pack, imported=True, user_id=robin.user_id))
        path = f"/api/downloads/{download.id}"
        videos = (await robin.get(f"{path}/videos")).json()["items"]
        assert [each["slots"] for each in videos] == [[[1, 1]], [[1, 2]]]
        url, wrens = [await link(each, path, video=videos[1]["id"]) for each in (robin, wren)]
        assert (await robin.post(f"{path}/link", json={"video": "1-a"})).status_code == 404

        assert (await site.stranger.get(f"{url}&video={videos[0]['id']}")).content == content
        assert (await robin.get(path)).json()["status"] == "fetching"
        world.provider.hold.remove(last)
        await until(site.app, download, lambda row: row.imported_at)
        assert (await site.stranger.get(url)).content == (await site.stranger.get(wrens)).content == content

        await site.admin.patch(f"/api/users/{wren.user_id}", json={"is_admin": False})
        assert await refusal(site.stranger, wrens) == (403, "link_revoked")
        wren = await site.sign_in("wren")
        assert (
            (await wren.post(f"{path}/link", json={})).status_code
            == (await wren.get(path)).status_code
            == 404
        )


async def test_a_reply_that_is_under_way_ends_with_its_link(world, monkeypatch):
    monkeypatch.setattr(routes, "RECHECK_INTERVAL", 0)
    film = world.film(size=3_000_000)
    world.provider.hold.add(last := film.ids[-2])
    async with serving(world) as site:
        robin = await site.user()
        download = await site.app.queue.add(world.submission(film, user_id=robin.user_id))
        async with site.stranger.stream("GET", await link(robin, f"/api/downloads/{download.id}")) as reply:
            await site.admin.patch(f"/api/users/{robin.user_id}", json={"password": f"{PASSWORD}!"})
            world.provider.hold.remove(last)
            with pytest.raises(httpx.RemoteProtocolError, match="without sending complete message"):
                await reply.aread()


async def test_a_link_is_made_for_the_proxys_address(world):
    async with serving(world) as site:
        _, other = await shelved(world, site)
        proxy = {"X-Forwarded-Prefix": "/nook", "X-Forwarded-Host": "home.test", "X-Forwarded-Proto": "https"}
        url = (await site.admin.post(f"/api/files/{other}/link", headers=proxy)).json()["url"]
        assert url.startswith("https://home.test/nook/api/play/Heron")
        reply = await site.stranger.get(url.removeprefix("https://home.test/nook"), headers=proxy)
        assert reply.content == b"another"
