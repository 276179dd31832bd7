import dataclasses
import itertools
import shutil

import pytest
import trio

from nooklet.actors import disk_space
from nooklet.actors.errors import Conflict
from nooklet.actors.messages import Announcement
from nooklet.actors.youtube import commands
from nooklet.actors.youtube.messages import CookiesChanged
from nooklet.releases import capacity
from nooklet.runtime.clock import DAY, HOUR, MINUTE
from nooklet.runtime.markers import Marker
from nooklet.store import config
from nooklet.store.downloads import EVERYONE, set_paused
from nooklet.store.users import FIRST_ADMIN
from nooklet.store.youtube import downloads
from nooklet.youtube.models import Obstacle, VideoState, YouTubeError
from tests.conftest import EPOCH
from tests.support.youtube import youtube_error

GIB = 1 << 30
TERMINAL = [obstacle for obstacle in Obstacle if obstacle.is_terminal]


def announced(tube):
    return [(each.topic, each.text) for each in tube.heard if isinstance(each, Announcement)]


@pytest.fixture
def drive(monkeypatch):
    """Sets the free room of a drive of 100 GiB."""
    usage = type(shutil.disk_usage("/"))
    return lambda free: monkeypatch.setattr(shutil, "disk_usage", lambda path: usage(100 * GIB, 0, free))


async def test_one_transfer_at_a_time_and_a_new_upload_goes_ahead_of_the_backfill(tube, autojump_clock):
    for video_id in "abc":
        tube.fake.upload(video_id)
    tube.fake.transfer_time = 100
    async with tube.running():
        await tube.add(settle=50)
        tube.fake.upload("new")
        await tube.sync(settle=500)

    assert tube.fake.subjects("download") == ["a", "new", "b", "c"]
    assert tube.fake.most_at_once["download"] == 1
    assert announced(tube) == [("ready", "Video new is in the library.")]


async def test_the_thumbnail_comes_first_and_its_failure_holds_nothing_up(tube, autojump_clock):
    tube.fake.upload("a")
    tube.fake.errors["picture"] = youtube_error(Obstacle.NETWORK)
    async with tube.running():
        await tube.add()
        assert tube.fake.calls["picture"][0][0] <= tube.fake.calls["download"][0][0]
        assert (len(tube.video_files()), tube.files("*.jpg")) == (1, [])

        tube.fake.errors.clear()
        await tube.settle(3 * HOUR)

    assert len(tube.files("*.jpg")) == 3


@pytest.mark.parametrize("obstacle", [Obstacle.NETWORK, Obstacle.RATE_LIMIT])
async def test_a_passing_failure_retries_four_times_and_recovers_after_a_day(tube, autojump_clock, obstacle):
    tube.fake.upload("a")
    tube.fake.errors["download"] = youtube_error(obstacle)
    async with tube.running():
        await tube.add(settle=2 * HOUR)
    async with tube.running():
        await tube.settle(2 * DAY)
        assert (await tube.download("a")).state is VideoState.FAILED
        tube.fake.errors.clear()
        await tube.settle(DAY)

    times = tube.fake.times("download")
    waits = [later - earlier for earlier, later in itertools.pairwise(times)]
    assert waits == [15 * MINUTE, HOUR, 6 * HOUR, DAY, DAY]
    assert len(tube.video_files()) == 1


async def test_an_unknown_error_is_tried_daily_and_told_once(tube, autojump_clock):
    tube.fake.upload("a")
    tube.fake.errors["download"] = youtube_error(Obstacle.OTHER)
    async with tube.running():
        await tube.add(settle=2 * DAY + HOUR)

    assert tube.fake.times("download") == [0, DAY, 2 * DAY]
    assert announced(tube) == [("failed", "Video a: YouTube says other.")]


async def test_a_drive_that_refuses_writes_is_waited_for_however_long(tube, autojump_clock):
    tube.fake.upload("a")
    tube.fake.errors["download"] = youtube_error(Obstacle.DRIVE)
    async with tube.running():
        await tube.add(settle=HOUR + MINUTE)
        assert (await tube.download("a")).state is VideoState.QUEUED
        tube.fake.errors.clear()
        await tube.settle(5 * MINUTE)

    assert tube.fake.times("download") == [5 * MINUTE * number for number in range(14)]
    assert (len(tube.video_files()), announced(tube)) == (1, [])


async def test_a_download_that_crashes_fails_alone(tube, autojump_clock):
    tube.fake.upload("a")
    tube.fake.upload("b")
    tube.fake.errors["download", "a"] = KeyError("format")
    async with tube.running():
        await tube.add()
        assert "crashed" in (await tube.download("a")).reason

    assert len(tube.video_files()) == 1


@pytest.mark.parametrize("obstacle", TERMINAL)
@pytest.mark.parametrize("told_by", ["listing", "details", "error"])
async def test_a_terminal_obstacle_is_remembered(tube, autojump_clock, obstacle, told_by):
    tube.fake.upload("a", obstacle=obstacle if told_by == "details" else None)
    tube.fake.listed_as["a"] = {"obstacle": obstacle if told_by == "listing" else None}
    tube.fake.errors["download"] = youtube_error(obstacle) if told_by == "error" else None
    async with tube.running():
        await tube.add(backlog="all", interval=DAY, settle=2 * DAY)
        await tube.command(commands.remove_source)
        await tube.add("video")
        video = await tube.video("a")

    assert (video.obstacle, bool(video.reason)) == (obstacle, True)
    assert (len(tube.fake.times("download")), tube.video_files()) == (told_by != "listing", [])


async def test_a_person_can_retry_an_unavailable_video(tube, autojump_clock):
    tube.fake.upload("a", obstacle=Obstacle.PRIVATE)
    async with tube.running():
        await tube.add()
        assert (await tube.download("a")).state is VideoState.UNAVAILABLE
        tube.fake.alter("a", obstacle=None)
        await tube.command_download(commands.retry_download, "a")

    assert len(tube.video_files()) == 1


async def test_a_premiere_waits_for_its_start_and_its_end(tube, autojump_clock):
    tube.fake.upload("a", "2027-01-01 10:00", obstacle=Obstacle.UPCOMING, starts_at=EPOCH + 5 * HOUR)
    async with tube.running():
        await tube.add(settle=5 * HOUR)
        assert (await tube.download("a")).reason == "It has not premiered yet."
        tube.fake.alter("a", obstacle=Obstacle.LIVE)
        await tube.settle(20 * MINUTE)
        tube.fake.alter("a", obstacle=None, published_at=EPOCH + 5 * HOUR)
        await tube.settle(HOUR)

    assert tube.fake.times("download") == [0, 5 * HOUR + 15 * MINUTE, 5 * HOUR + 30 * MINUTE]
    assert tube.video_files() == ["Pond/Season 2027/S2027E011501 - Video a.mp4"]


async def test_a_bot_check_cools_the_whole_lane_ever_longer_and_marks_nothing(tube, autojump_clock):
    tube.fake.upload("a")
    tube.fake.upload("b")
    tube.fake.errors["download"] = youtube_error(Obstacle.BOT_CHECK)
    async with tube.running():
        await tube.add(settle=MINUTE)
    async with tube.running():
        await tube.settle(2 * HOUR)
        with pytest.raises(YouTubeError, match="bot_check"):
            await tube.service.preview((await tube.source()).address)
        download = await tube.download("a")
        assert (download.state, download.failures, (await tube.video("a")).obstacle) == ("queued", 0, None)
        tube.fake.errors.clear()
        await tube.settle(6 * HOUR)
        assert await tube.database.read(downloads.last_cooldown) is None

    assert tube.fake.times("download", "a") == [0, HOUR, 7 * HOUR]
    assert (tube.fake.times("list"), len(tube.video_files())) == ([0, 7 * HOUR], 2)


@pytest.mark.parametrize("call", ["list", "captions"])
async def test_a_bot_check_on_any_call_cools_the_downloads_too(tube, autojump_clock, call):
    tube.fake.upload("a")
    tube.fake.upload("b")
    tube.fake.upload("c")
    tube.fake.errors[call] = youtube_error(Obstacle.BOT_CHECK)
    async with tube.running():
        await tube.add()
        tube.fake.errors.clear()
        await tube.settle(HOUR)

    assert tube.fake.times("download", "c")[0] >= HOUR
    assert len(tube.files("*.srt")) == 3


async def test_new_cookies_end_the_cooling_and_reopen_what_needed_them(tube, autojump_clock):
    tube.fake.upload("a", obstacle=Obstacle.AGE)
    tube.fake.upload("b")
    tube.fake.errors["download", "b"] = youtube_error(Obstacle.BOT_CHECK)
    async with tube.running():
        await tube.add()
        tube.fake.errors.clear()
        tube.fake.alter("a", obstacle=None)
        await tube.database.write(lambda tx: tx.send(CookiesChanged()))
        await tube.settle()

    assert len(tube.video_files()) == 2


async def test_three_rate_limits_in_a_row_rest_the_lane(tube, autojump_clock):
    for video_id in "abcde":
        tube.fake.upload(video_id)
    tube.fake.errors["download"] = youtube_error(Obstacle.RATE_LIMIT)
    async with tube.running():
        await tube.add(settle=14 * MINUTE)

    assert tube.fake.subjects("download") == ["a", "b", "c"]


async def test_a_cancelled_download_leaves_nothing_and_stays_cancelled_until_retried(tube, autojump_clock):
    tube.fake.upload("a")
    async with tube.running():
        await tube.add(settle=1)
        await tube.command_download(commands.cancel_download, "a", settle=2 * DAY)
        assert (tube.video_files(), list(tube.staging.iterdir())) == ([], [])

        await tube.command_download(commands.retry_download, "a")
        assert len(tube.video_files()) == 1
        with pytest.raises(Conflict, match="completed"):
            await tube.command_download(commands.cancel_download, "a")


async def test_a_restart_goes_on_in_the_same_staging_folder(tube, autojump_clock):
    tube.fake.upload("a")
    async with tube.running():
        await tube.add(settle=1)
        part = f"{(await tube.download('a')).id}/video.part"
    (tube.staging / "holiday").mkdir()
    (tube.staging / "yt-0123456789abcdef").mkdir()
    async with tube.running():
        await tube.settle(1)
        assert tube.files(root=tube.staging) == [part]
        await tube.settle()

    assert (len(tube.video_files()), [each.name for each in tube.staging.iterdir()]) == (1, ["holiday"])


async def test_a_transfer_whose_work_drive_leaves_waits_for_it_and_does_not_fail(
    tube, autojump_clock, tmp_path
):
    tube.fake.upload("a")
    tube.fake.transfer_time, work = 10, tmp_path / "mnt/work"
    tube.settings = dataclasses.replace(tube.settings, youtube_work_dir=work)
    async with tube.running():
        await tube.add(settle=5)
        drive = work.parent.rename(tmp_path / "drive")
        work.parent.mkdir()
        await tube.configuration.change(lambda tx: mark_as_mounted(tx, work))
        await tube.settle(HOUR)
        download = await tube.download("a")
        assert (download.state, download.failures, str(work) in download.reason) == ("queued", 0, True)
        assert list(work.parent.iterdir()) == []

        drive.replace(work.parent)
        await tube.settle(MINUTE)
    assert len(tube.video_files()) == 1


def mark_as_mounted(tx, folder):
    """Have it recorded as set up on a mount of its own."""
    marker = config.load_markers(tx.db).of(folder)
    config.save_marker(tx, Marker(marker.folder, marker.id, str(folder.parent)))


async def test_an_import_waits_for_its_drive_and_nothing_more_is_staged(tube, autojump_clock):
    for video_id in "abc":
        tube.fake.upload(video_id)
    async with tube.running():
        await tube.add(settle=1)
        tube.unmount()
        await tube.settle(HOUR)
        download = await tube.download("a")
        assert (download.state, "may not be mounted" in download.reason) == ("importing", True)
        assert ("c" in tube.fake.subjects("download"), tube.files()) == (False, [])

        tube.mount()
        await tube.settle(6 * MINUTE)

    assert (tube.fake.subjects("download"), len(tube.video_files())) == (["a", "b", "c"], 3)


async def test_a_download_that_is_cancelled_before_its_import_is_not_published(tube, autojump_clock):
    tube.fake.upload("a")
    async with tube.running():
        await tube.add(settle=1)
        tube.unmount()
        await tube.settle()
        await tube.command_download(commands.cancel_download, "a", settle=0)
        tube.mount()
        await tube.settle(DAY)

    assert (tube.video_files(), list(tube.staging.iterdir())) == ([], [])


async def test_a_link_that_leads_out_of_the_destination_takes_no_file(tube, autojump_clock, tmp_path):
    tube.fake.upload("a")
    (outside := tmp_path / "outside").mkdir()
    (tube.library / "Pond").mkdir()
    (tube.library / "Pond/Season 2024").symlink_to(outside)
    async with tube.running():
        await tube.add()
        assert "outside the approved media folders" in (await tube.download("a")).reason

    assert list(outside.iterdir()) == []


async def test_a_finished_file_that_is_lost_from_staging_is_fetched_again(tube, autojump_clock):
    tube.fake.upload("a")
    async with tube.running():
        await tube.add(settle=1)
        tube.unmount()
        await tube.settle()
        shutil.rmtree(tube.staging)
        tube.mount()
        await tube.settle(HOUR)

    assert (tube.fake.subjects("download"), len(tube.video_files())) == (["a", "a"], 1)


async def test_a_download_waits_for_room_without_asking_youtube_again(tube, autojump_clock, drive):
    tube.fake.upload("a", size=2 * GIB)
    tube.fake.upload("huge", size=60 * GIB)
    drive(3 * GIB)
    async with tube.running():
        await tube.add(settle=HOUR)
        assert "free 1.6 GB more" in (await tube.download("a")).reason
        assert (await tube.download("huge")).state is VideoState.FAILED
        assert tube.fake.subjects("download") == ["a", "huge"]

        drive(5 * GIB)
        await tube.settle(6 * MINUTE)

    assert len(tube.video_files()) == 1


async def test_a_drive_that_fills_up_stops_the_transfer_and_keeps_its_part(tube, autojump_clock, drive):
    tube.fake.upload("a")
    async with tube.running():
        await tube.add(settle=1)
        drive(1000)
        await tube.settle()
        download = await tube.download("a")

    assert (download.state, download.failures, "free" in download.reason) == ("queued", 0, True)
    assert tube.files(root=tube.staging) == [f"{download.id}/video.part"]


async def test_usenet_counts_a_youtube_download_on_its_own_drive_only(tube, autojump_clock):
    tube.fake.upload("a", size=GIB)
    async with tube.running():
        await tube.add(settle=1)
        jobs = await tube.database.read(disk_space.space_needs)
        await trio.sleep(10)
        assert await tube.database.read(disk_space.space_needs) == []

    device = tube.library.stat().st_dev
    here, elsewhere = (
        capacity.DiskSpace("/", 9 * GIB, 9 * GIB, device=each) for each in (device, device + 1)
    )
    assert (capacity.reserved(jobs, here), capacity.reserved(jobs, elsewhere)) == (2 * GIB, 0)


async def test_youtube_counts_the_usenet_downloads_on_its_drive(tube, autojump_clock, drive, monkeypatch):
    tube.fake.upload("a", size=GIB)
    drive(4 * GIB)
    monkeypatch.setattr(disk_space, "usenet_space_needs", lambda db: [capacity.SpaceNeed(GIB, 1)])
    async with tube.running():
        await tube.add()
        assert "which other downloads hold" in (await tube.download("a")).reason


@pytest.mark.parametrize(("whose", "fetched"), [(EVERYONE, 0), (FIRST_ADMIN, 0), (77, 1)])
async def test_pausing_the_queue_holds_the_transfer_too(tube, autojump_clock, whose, fetched):
    tube.fake.upload("a")
    async with tube.running():
        await tube.add(settle=1)
        await tube.database.write(lambda tx: set_paused(tx, whose, paused=True))
        await tube.settle()
        assert len(tube.video_files()) == fetched

        await tube.database.write(lambda tx: set_paused(tx, whose, paused=False))
        await tube.settle()

    assert len(tube.video_files()) == 1
