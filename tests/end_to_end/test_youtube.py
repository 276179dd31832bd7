"""The daemon, the real yt-dlp and ffmpeg, and a YouTube on loopback."""

import json
import subprocess

import httpx
import pytest

from nooklet.demo.youtube import ERRORS, DemoTrack
from nooklet.runtime.markers import MARKER
from tests.support.daemon import is_running, run_nooklet
from tests.support.http import PLAIN
from tests.support.world import API_KEY, wait_for
from tests.support.youtube import at

STEM = "Heron Lake/Season 2024/S2024E030501 - First light"


@pytest.fixture
def channel(youtube):
    channel = youtube.add_channel("heronlake", "Heron Lake")
    captions = [DemoTrack("es-US", [(0.5, 2, "Buenos días")]), DemoTrack("en", [(0.5, 2, "Good morning")])]
    channel.upload("First light", published_at=at("2024-03-05 23:30"), language="es-US", captions=captions)
    return channel


@pytest.fixture
def destination(world):
    return world.library / "YouTube"


def call(daemon, method, path, **body):
    headers = {"X-Api-Key": API_KEY}
    return httpx.request(method, daemon.url + path, json=body or None, headers=headers, **PLAIN)


def files_in(folder):
    return sorted(
        str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file() and path.name != MARKER
    )


def streams(path):
    command = ["ffprobe", "-v", "error", "-show_streams", "-of", "json", path]
    found = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["streams"]
    return [(each["codec_name"], each.get("height")) for each in found]


def test_a_handle_becomes_a_show_and_a_sync_brings_the_next_upload(daemon, channel, destination):
    channel.upload("Gone", error=ERRORS["removed"])
    daemon.start()

    added = call(daemon, "POST", "/api/channels", url="@heronlake", profile="mp4-720p")

    assert added.status_code == 201
    episode = [STEM + ending for ending in ("-thumb.jpg", ".es.srt", ".jpg", ".mp4", ".nfo")]
    wait_for(lambda: files_in(destination) == [*episode, "Heron Lake/poster.jpg", "Heron Lake/tvshow.nfo"])
    assert streams(destination / f"{STEM}.mp4") == [("h264", 720), ("aac", None)]
    assert "Buenos días" in (destination / f"{STEM}.es.srt").read_text()

    channel.upload("Dusk", published_at=at("2024-03-05 23:50"), heights=(360,), single_file="mp4")
    call(daemon, "POST", f"/api/channels/{added.json()['id']}/sync").raise_for_status()
    wait_for((destination / "Heron Lake/Season 2024/S2024E030502 - Dusk.mp4").exists)
    history = call(daemon, "GET", "/api/youtube/downloads?part=history").json()["items"]
    assert [each["state"] for each in history if each["title"] == "Gone"] == ["unavailable"]


@pytest.mark.parametrize("victim", ["the tree", "the main process"])
def test_after_a_sigkill_the_part_file_is_resumed(world, daemon, youtube, channel, destination, victim):
    youtube.hold_after = 100_000
    daemon.start()
    call(daemon, "POST", "/api/videos", url=channel.videos[0].url).raise_for_status()
    staging = world.data / "youtube/incomplete"
    wait_for(lambda: youtube.held and any(part.stat().st_size for part in staging.glob("*/*.part")))
    children = daemon.descendants()

    daemon.kill() if victim == "the tree" else daemon.process.kill()
    wait_for(lambda: not any(map(is_running, children)))
    assert files_in(destination) == []
    kept = max(part.stat().st_size for part in staging.glob("*/*.part"))
    youtube.hold_after = None
    youtube.asked.clear()
    daemon.start()

    video = destination / f"Heron Lake/Videos/2024-03-05 - First light [{channel.videos[0].id}].mp4"
    wait_for(video.exists)
    assert youtube.asked_for("/media")[0].range.startswith(f"bytes={kept}-")
    assert streams(video) == [("h264", 1080), ("aac", None)]
    wait_for(lambda: not list(staging.iterdir()))


def test_an_older_library_is_served_until_the_daemon_migrates_it(
    world, daemon, youtube, channel, destination
):
    (old := destination / f"Heron Lake/{channel.videos[0].id}/video.mp4").parent.mkdir(parents=True)
    old.write_bytes(b"fetched long ago")
    daemon.start()
    source = call(daemon, "POST", "/api/channels", url=channel.url).json()["id"]

    def entry():
        listed = call(daemon, "GET", f"/api/youtube/videos?source_id={source}").json()["items"]
        return next((each for each in listed if each["is_dated"]), None)

    assert (
        call(daemon, "GET", f"/api/youtube/videos/{wait_for(entry)['id']}/file").content == old.read_bytes()
    )

    result = run_nooklet("migrate-layout", environment=world.environment)

    assert (result.returncode, result.stdout) == (
        0,
        f"{old}\n  -> {destination / STEM}.mp4\nMoved 1 of 1 videos.\n",
    )
    assert (destination / f"{STEM}.mp4").read_bytes() == b"fetched long ago"
    assert (old.parent.exists(), youtube.asked_for("/media")) == (False, [])


def test_migrate_layout_needs_neither_a_daemon_nor_youtube(world, youtube, destination):
    (old := destination / "Heron Lake/First light/video.webm").parent.mkdir(parents=True)
    old.write_bytes(b"fetched long ago")
    info = {"id": "x", "title": "First light", "upload_date": "20240305", "channel": "Heron Lake"}
    old.with_suffix(".info.json").write_text(json.dumps(info | {"channel_id": "UCheron"}))
    before = files_in(destination)

    dry = run_nooklet("migrate-layout", "--dry-run", environment=world.environment)

    assert (dry.returncode, files_in(destination)) == (0, before)
    assert dry.stdout == f"{old}\n  -> {destination / STEM}.webm\nWould move 1 of 1 videos.\n"

    results = [run_nooklet("migrate-layout", environment=world.environment) for _ in range(2)]

    assert [each.stdout.splitlines()[-1] for each in results] == [
        "Moved 1 of 1 videos.",
        "There is nothing to move.",
    ]
    episode = [STEM + ending for ending in (".info.json", ".nfo", ".webm")]
    assert (files_in(destination), list(youtube.asked)) == ([*episode, "Heron Lake/tvshow.nfo"], [])
