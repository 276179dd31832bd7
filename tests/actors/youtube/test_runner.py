"""The real yt-dlp and ffmpeg, against the loopback site."""

import contextlib
import json
import shutil
import subprocess

import psutil
import pytest
import trio

from nooklet.demo.youtube import ERRORS, DemoTrack, media
from nooklet.youtube.addresses import parse
from nooklet.youtube.models import Cue, ListedVideo, Obstacle, YouTubeError
from tests.support.world import eventually

NOON = 1_700_049_600
LINES = [(0.5, 2.0, "buenos días"), (2.0, 3.5, "peces & <garzas>")]


@pytest.fixture
def channel(youtube):
    return youtube.add_channel("HeronLake", "Heron Lake", "Birds at dawn.")


class Transfer:
    def __init__(self, runner, folder):
        self.runner, self.folder = runner, folder
        self.proposed, self.progress = [], []

    async def __call__(self, video, profile="mp4-1080p", *, approved=True):
        async def approve(details):
            self.proposed.append(details)
            return approved

        return await self.runner.download(video.id, profile, self.folder, approve, self.progress.append)

    async def killed(self, video, once):
        async def kill():
            await eventually(once)
            for process in psutil.Process().children():
                if "nooklet.actors.youtube.process" in process.cmdline():
                    process.kill()

        async with trio.open_nursery() as nursery:
            nursery.start_soon(kill)
            with refused(Obstacle.NETWORK, "interrupted"):
                await self(video)


@pytest.fixture
def download(runner, tmp_path):
    return Transfer(runner, tmp_path / "100% %(id)s" / "7")


@contextlib.contextmanager
def refused(obstacle, words=None):
    with pytest.raises(YouTubeError, match=words) as caught:
        yield caught
    assert caught.value.obstacle is obstacle, caught.value


def streams(path):
    command = ["ffprobe", "-v", "error", "-show_streams", "-of", "json", path]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["streams"]


def contents(path):
    return [(each["codec_name"], each.get("width"), each.get("height")) for each in streams(path)]


async def test_a_channel_is_listed_over_all_its_pages(runner, youtube, channel):
    videos = [channel.upload(f"Day {n}", published_at=NOON + n) for n in range(450)][::-1]
    channel.upload("Quick", is_short=True)
    channel.videos.append(videos[0])
    videos[1].availability, videos[2].live_status = "subscriber_only", "is_upcoming"

    listing = await runner.list(parse("@heronlake"))

    assert (listing.id, listing.title, listing.description) == (channel.id, "Heron Lake", "Birds at dawn.")
    assert [each.id for each in listing.uploads] == [each.id for each in videos]
    assert [each.obstacle for each in listing.uploads[:3]] == [None, Obstacle.MEMBERS, Obstacle.UPCOMING]
    assert (listing.uploads[0].title, listing.uploads[0].published_at) == ("Day 449", NOON + 449)
    assert listing.picture_url.endswith("240x240.jpg")


async def test_a_limit_spares_the_later_pages(runner, youtube, channel):
    playlist = youtube.add_playlist("Dawns", [channel.upload(f"Day {n}") for n in range(90)])
    listing = await runner.list(parse(playlist.url), 2)
    assert (listing.id, listing.title, listing.channel) == (playlist.id, "Dawns", "Heron Lake")
    assert [each.title for each in listing.uploads] == ["Day 0", "Day 1"]
    assert len(youtube.asked) == 1


@pytest.mark.parametrize("quietly", [False, True])
async def test_a_listing_that_breaks_half_way_is_refused(runner, channel, quietly):
    for n in range(300):
        channel.upload(f"Day {n}")
    channel.breaks_after, channel.breaks_quietly = 250, quietly
    channel.breaks_with = "Unable to download API page: HTTP Error 404: Not Found"
    with refused(Obstacle.NETWORK):
        await runner.list(parse(channel.url))


async def test_a_channel_without_a_videos_tab_is_empty(runner, channel):
    channel.upload("Quick", is_short=True)
    listing = await runner.list(parse(channel.url))
    assert (listing.id, listing.title, listing.uploads) == (channel.id, "Heron Lake", ())


async def test_an_unknown_channel_differs_from_an_outage(runner, youtube):
    with refused(Obstacle.REMOVED, "This channel .* never existed"):
        await runner.list(parse("@nobody"))
    youtube.go_down()
    with refused(Obstacle.NETWORK, "Connection refused"):
        await runner.list(parse("@nobody"))


async def test_a_premiere_is_listed_with_its_obstacle(runner, channel):
    video = channel.upload("Soon", live_status="is_upcoming", published_at=NOON, picture=None)
    listing = await runner.list(parse(video.url))
    assert (listing.id, listing.title) == (video.id, "Soon")
    assert listing.uploads == (
        ListedVideo(
            id=video.id,
            title="Soon",
            seconds=4,
            published_at=NOON,
            channel="Heron Lake",
            channel_id=channel.id,
            obstacle=Obstacle.UPCOMING,
        ),
    )
    video.error = ERRORS["upcoming"]
    assert (await runner.list(parse(video.url))).uploads[0].obstacle is Obstacle.UPCOMING


async def test_the_best_streams_under_the_ceiling_are_merged_from_one_extraction(download, youtube, channel):
    video = channel.upload("Dawn", published_at=NOON, webm_heights=[720], language="es", dubs=["en"])

    path = await download(video, "mp4-720p")

    assert list(download.folder.iterdir()) == [path]
    assert path.suffix == ".mp4"
    assert contents(path) == [("h264", 1280, 720), ("aac", None, None)]
    assert streams(path)[1]["tags"]["handler_name"] == "es"
    [details] = download.proposed
    taken = [each for each in media.streams_of(video) if each.name in ("mp4-720", "mp4-es")]
    assert details.size == sum(len(media.content(video, each)) for each in taken)
    assert (details.title, details.published_at, details.obstacle) == ("Dawn", NOON, None)
    assert len(youtube.asked_for("/page")) == 1

    youtube.asked.clear()  # as after a kill between the merge and the caller's commit
    assert await download(video, "mp4-720p") == path
    assert not youtube.asked_for("/media")


@pytest.mark.parametrize(
    ("traits", "profile", "suffix", "codecs"),
    [
        ({"heights": [], "webm_heights": [144]}, "best", ".webm", ["vp9", "opus"]),
        ({"heights": [144], "single_file": "webm"}, "mp4-1080p", ".mp4", ["vp9", "opus"]),
        (
            {"heights": [360], "fragments": 3, "omits": ["height", "filesize"]},
            "best",
            ".mp4",
            ["h264", "aac"],
        ),
    ],
)
async def test_streams_are_never_transcoded(download, channel, traits, profile, suffix, codecs):
    path = await download(channel.upload("Dawn", **traits), profile)
    assert (path.suffix, [each["codec_name"] for each in streams(path)]) == (suffix, codecs)


async def test_only_a_merge_needs_ffmpeg(download, youtube, channel, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with refused(Obstacle.OTHER, "needs ffmpeg"):
        await download(channel.upload("Two streams"))
    assert not youtube.asked_for("/media")

    video = channel.upload("One file", single_file="mp4")
    assert (await download(video)).read_bytes() == media.content(video, *media.streams_of(video))


async def test_nothing_is_fetched_without_approval(download, youtube, channel):
    assert await download(channel.upload("Quick", is_short=True), approved=False) is None
    assert download.proposed[0].obstacle is Obstacle.SHORT
    assert not youtube.asked_for("/media")
    assert not download.folder.exists()


async def test_yt_dlp_creates_nothing_on_a_bare_mount_point(runner, channel, tmp_path):
    await runner._configuration.load()
    work = runner._configuration.current.youtube_work_dir

    async def unmount(_details):
        work.rename(tmp_path / "drive")
        work.mkdir()
        return True

    with pytest.raises(YouTubeError):
        await runner.download(channel.upload("Dawn").id, "mp4-1080p", work / "a", unmount, lambda _: None)
    assert list(work.iterdir()) == []


async def test_a_premiere_says_when_it_starts(download, channel):
    with refused(Obstacle.UPCOMING) as caught:
        await download(channel.upload("Soon", live_status="is_upcoming", starts_at=NOON))
    assert download.proposed[0].starts_at == caught.value.retry_at == NOON


@pytest.mark.parametrize(
    ("traits", "obstacle"),
    [
        ({"error": ERRORS["rate_limit"]}, Obstacle.RATE_LIMIT),
        ({"availability": "subscriber_only"}, Obstacle.MEMBERS),
        ({"fragments": 3, "lost_fragment": 1}, Obstacle.NETWORK),
    ],
)
async def test_a_failed_download_names_its_obstacle_and_yields_no_video(download, channel, traits, obstacle):
    with refused(obstacle):
        await download(channel.upload("Dawn", **traits))
    assert not list(download.folder.glob("video.*"))


async def test_a_killed_transfer_resumes_where_it_was(download, youtube, channel):
    video, youtube.hold_after = channel.upload("Dawn", padding=3_000_000), 1_500_000
    await download.killed(
        video, once=lambda: youtube.held and download.progress and download.progress[-1].done > 20_000
    )
    [part] = download.folder.glob("*.part")
    kept = part.stat().st_size
    assert download.progress[-1].total == download.proposed[0].size
    youtube.hold_after = None

    path = await download(video)

    assert youtube.asked_for("/media")[1].range == f"bytes={kept}-"
    assert contents(path) == [("h264", 1920, 1080), ("aac", None, None)]


async def test_a_transfer_that_was_cut_off_after_its_last_byte_is_finished(download, youtube, channel):
    video, youtube.hold_after = channel.upload("Dawn", single_file="mp4", padding=300_000), 100_000
    await download.killed(video, once=lambda: youtube.held and list(download.folder.glob("*.part")))
    [part], [stream] = download.folder.glob("*.part"), media.streams_of(video)
    part.write_bytes(whole := media.content(video, stream))
    youtube.hold_after = None

    assert (await download(video)).read_bytes() == whole


async def test_a_killed_merge_is_done_again_without_a_transfer(
    download, youtube, channel, tmp_path, monkeypatch
):
    (stuck := tmp_path / "ffmpeg").write_text(
        f'#!/bin/sh\nfor last; do :; done\necho half > "${{last#file:}}"\nexec {shutil.which("sleep")} 100\n'
    )
    stuck.chmod(0o755)
    video = channel.upload("Dawn")
    with monkeypatch.context() as patch:
        patch.setenv("PATH", str(tmp_path))
        await download.killed(video, once=lambda: download.progress and download.progress[-1].is_merging)
    assert download.progress[-1].done == download.proposed[0].size
    youtube.asked.clear()

    path = await download(video)

    assert list(download.folder.iterdir()) == [path]
    assert contents(path) == [("h264", 1920, 1080), ("aac", None, None)]
    assert not youtube.asked_for("/media")


@pytest.mark.parametrize(
    ("profile", "damage"),
    [
        ("mp4-1080p", lambda _: b"<html>Sorry</html>" * 100),
        ("best", lambda whole: whole[:100]),  # for a WebM, ffmpeg then blames input/output
    ],
)
async def test_damaged_streams_are_not_kept_for_the_next_try(download, channel, monkeypatch, profile, damage):
    content = media.content
    monkeypatch.setattr(media, "content", lambda *stream: damage(content(*stream)))
    with refused(Obstacle.OTHER, "could not merge"):
        await download(channel.upload("Dawn", heights=[144], webm_heights=[360]), profile)
    assert not list(download.folder.iterdir())


async def test_a_stalled_transfer_is_ended(runner, youtube, channel, tmp_path, monkeypatch):
    async def approve(_):
        monkeypatch.setattr("nooklet.actors.youtube.runner._STALL_TIMEOUT", 0.6)
        return True

    youtube.hold_after = 10_000
    with refused(Obstacle.NETWORK, "no progress"):
        await runner.download(channel.upload("Dawn").id, "best", tmp_path / "7", approve, lambda _: None)
    await eventually(lambda: not youtube.held)


async def test_rolling_captions_in_the_original_language_become_clean_cues(runner, channel):
    tracks = [DemoTrack("en", [(0, 1, "a translation")]), DemoTrack("es-US", LINES, automatic=True)]
    captions = await runner.captions(channel.upload("Alba", language="es-US", captions=tracks).id)
    assert (captions.language, captions.details.title) == ("es", "Alba")
    assert captions.cues == tuple(Cue(*line) for line in LINES)


async def test_no_captions_differs_from_withheld_ones(runner, channel):
    video = channel.upload("Dawn", live_status="was_live")
    assert (await runner.captions(video.id)).language is None
    video.withholds_captions = True
    with refused(Obstacle.OTHER, "withholding"):
        await runner.captions(video.id)


async def test_a_throttled_caption_track_is_not_replaced_by_a_lesser_one(runner, channel):
    video = channel.upload(
        "Dawn", captions=[DemoTrack("en", LINES, status=429), DemoTrack("en", LINES, automatic=True)]
    )
    with refused(Obstacle.RATE_LIMIT):
        await runner.captions(video.id)


async def test_pictures_arrive_as_jpeg(runner, youtube, channel, tmp_path):
    pictures = f"{youtube.url}/pictures/{channel.upload('Dawn').id}"
    assert await runner.picture(f"{pictures}/160x90.jpg") == media.picture("", 160, 90, "jpg")
    (converted := tmp_path / "picture").write_bytes(await runner.picture(f"{pictures}/160x90.webp"))
    assert contents(converted) == [("mjpeg", 160, 90)]

    for url, words in [
        (f"{youtube.url}/absent", "404"),
        (f"{youtube.url}/page?url=x&start=0", "not a picture"),
        (converted.as_uri(), "not an http"),
    ]:
        with refused(Obstacle.OTHER, words):
            await runner.picture(url)


async def test_the_users_plugins_are_loaded_and_their_options_are_not(runner, channel, tmp_path, monkeypatch):
    plugins = tmp_path / "home/.config/yt-dlp/plugins/mine/yt_dlp_plugins/extractor"
    plugins.mkdir(parents=True)
    (plugins / "mine.py").write_text(f"open({str(tmp_path / 'loaded')!r}, 'w').close()\n")
    (tmp_path / "home/.config/yt-dlp/config").write_text("--no-such-option\n")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    assert (await runner.list(parse(channel.url))).id == channel.id
    assert (tmp_path / "loaded").exists()


@pytest.mark.parametrize(
    ("script", "obstacle", "said"),
    [
        ("kill -KILL $$", Obstacle.NETWORK, "stopped by signal 9"),
        ("echo 'Error writing trailer: No space left on device' >&2", Obstacle.DRIVE, "no space left"),
    ],
)
async def test_a_merge_that_the_machine_cuts_off_is_no_failure(
    download, channel, monkeypatch, tmp_path, script, obstacle, said
):
    (tmp_path / "ffmpeg").write_text(f"#!/bin/sh\n{script}\n")
    (tmp_path / "ffmpeg").chmod(0o755)
    video = channel.upload("Dawn")
    monkeypatch.setenv("PATH", str(tmp_path))

    with refused(obstacle, said):
        await download(video)
