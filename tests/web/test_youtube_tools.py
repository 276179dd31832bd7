import logging

import pytest

from nooklet.actors.youtube.runner import PACKAGED_VERSION, check_ytdlp, effective_update
from nooklet.demo.youtube import ERRORS
from nooklet.store.youtube.tools import YtDlpUpdate
from nooklet.youtube.addresses import parse
from nooklet.youtube.models import YouTubeError
from tests.support.folders import files_in
from tests.support.web import serving

TOOLS = "/api/youtube/tools"
SECRET = "AFmmF2swRQIhAK-heron"
COOKIES = f".youtube.com\tTRUE\t/\tTRUE\t0\tLOGIN_INFO\t{SECRET}\n.bank.example\tTRUE\t/\tTRUE\t0\tid\tx\n"


async def audit_actions(site):
    return [entry["action"] for entry in (await site.admin.get("/api/audit")).json()["items"]][::-1]


async def test_cookies_open_what_youtube_refuses_and_stay_secret(world, youtube, caplog, capfd):
    caplog.set_level(logging.DEBUG, "nooklet")
    video = youtube.add_channel("heron", "Heron").upload("For friends", availability="subscriber_only")
    youtube.error, youtube.cookie = ERRORS["bot_check"], f"LOGIN_INFO={SECRET}"
    async with serving(world) as site:
        runner = site.app.youtube.runner
        saved = await site.admin.put(f"{TOOLS}/cookies", json={"text": COOKIES})
        assert saved.json()["cookies"] | {"saved_at": 0} == {"count": 1, "is_signed_in": True, "saved_at": 0}
        refused = await site.admin.put(f"{TOOLS}/cookies", json={"text": f"LOGIN_INFO={SECRET}"})
        assert refused.status_code == 422

        assert (await runner.list(parse(video.url))).uploads[0].obstacle is None
        video.error = f"Unexpected cookie {SECRET}"
        with pytest.raises(YouTubeError, match=r"Unexpected cookie \*\*\*"):
            await runner.list(parse(video.url))

        said = saved.text + refused.text + (await site.admin.get("/api/audit")).text
        assert SECRET not in said + caplog.text + capfd.readouterr().err
        assert not any(SECRET.encode() in content for content in files_in(world.root).values())

        assert (await site.admin.delete(f"{TOOLS}/cookies")).json()["cookies"] is None
        with pytest.raises(YouTubeError, match="not a bot"):
            await runner.list(parse(video.url))
        assert await audit_actions(site) == ["youtube_cookies.set", "youtube_cookies.removed"]


async def test_an_update_is_used_for_as_long_as_it_starts(world, youtube, package_index):
    channel = youtube.add_channel("heron", "Heron")
    package_index.release("2099.1.1", scripts="7.0")
    for version in ("7.0", "8.0"):
        package_index.release_scripts(version)
    async with serving(world) as site:
        assert (await site.admin.post(f"{TOOLS}/update")).json()["version"] == "2099.1.1"
        [folder] = (world.data / "yt-dlp/updates").iterdir()
        assert (folder / "yt_dlp_ejs/release.txt").read_text() == "7.0"
        assert (await check_ytdlp(world.data))[0].finding == "yt-dlp 2099.1.1 starts. It is an update."

        package_index.release("2099.2.1", prologue="import a_new_dependency")
        refused = await site.admin.post(f"{TOOLS}/update")
        assert refused.status_code == 422
        assert "rolled back and 2099.1.1 stays in use" in refused.json()["message"]
        assert "a_new_dependency" in refused.json()["message"]
        assert list(folder.parent.iterdir()) == [folder]
        assert (await site.admin.get(TOOLS)).json()["version"] == "2099.1.1"

        (folder / "yt_dlp/__init__.py").write_text("import os\nos._exit(1)\n")
        assert (await site.app.youtube.runner.list(parse(channel.url))).id == channel.id
        state = (await site.admin.get(TOOLS)).json()
        assert state["version"] == PACKAGED_VERSION
        assert state["trouble"].startswith("yt-dlp 2099.1.1 no longer starts")
        assert await audit_actions(site) == ["ytdlp.updated", "ytdlp.rolled_back"]


async def test_an_index_with_nothing_newer_changes_nothing(world, package_index):
    async with serving(world) as site:
        refused = await site.admin.post(f"{TOOLS}/update")
        assert refused.status_code == 503
        assert refused.json()["message"].startswith("pip could not install yt-dlp: No matching")

        package_index.release("2020.1.1")
        assert (await site.admin.post(f"{TOOLS}/update")).json()["version"] == PACKAGED_VERSION
        assert not list((world.data / "yt-dlp/updates").iterdir())
        assert await audit_actions(site) == []


def test_a_newer_packaged_version_overtakes_an_update():
    assert effective_update(YtDlpUpdate("2026.9.30", "old")) == YtDlpUpdate()
    assert effective_update(YtDlpUpdate(f"{PACKAGED_VERSION}.1", "new")).folder == "new"
