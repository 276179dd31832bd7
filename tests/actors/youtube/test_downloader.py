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


def announced(yt_harness):
    return [(each.topic, each.text) for each in yt_harness.heard if isinstance(each, Announcement)]


@pytest.fixture
def drive(monkeypatch):
    """Sets the free room of a drive of 100 GiB."""
    usage = type(shutil.disk_usage("/"))
    return lambda free: monkeypatch.setattr(shutil, "disk_usage", lambda path: usage(100 * GIB, 0, free))


async def test_one_transfer_at_a_time_and_a_new_upload_goes_ahead_of_the_backfill(yt_harness, autojump_clock):
    for video_id in "abc":
        yt_harness.fake.upload(video_id)
    yt_harness.fake.transfer_time = 100
    async with yt_harness.running():
        await yt_harness.add(settle=50)
        yt_harness.fake.upload("new")
        await yt_harness.sync(settle=500)

    assert yt_harness.fake.subjects("download") == ["a", "new", "b", "c"]
    assert yt_harness.fake.most_at_once["download"] == 1
    assert announced(yt_harness) == [("ready", "Video new is in the library.")]


async def test_the_thumbnail_comes_first_and_its_failure_holds_nothing_up(yt_harness, autojump_clock):
    yt_harness.fake.upload("a")
    yt_harness.fake.errors["picture"] = youtube_error(Obstacle.NETWORK)
    async with yt_harness.running():
        await yt_harness.add()
        assert yt_harness.fake.calls["picture"][0][0] <= yt_harness.fake.calls["download"][0][0]
        assert (len(yt_harness.video_files()), yt_harness.files("*.jpg")) == (1, [])

        yt_harness.fake.errors.clear()
        await yt_harness.settle(3 * HOUR)

    assert len(yt_harness.files("*.jpg")) == 3


@pytest.mark.parametrize("obstacle", [Obstacle.NETWORK, Obstacle.RATE_LIMIT])
async def test_a_passing_failure_retries_four_times_and_recovers_after_a_day(
    yt_harness, autojump_clock, obstacle
):
    yt_harness.fake.upload("a")
    yt_harness.fake.errors["download"] = youtube_error(obstacle)
    async with yt_harness.running():
        await yt_harness.add(settle=2 * HOUR)
    async with yt_harness.running():
        await yt_harness.settle(2 * DAY)
        assert (await yt_harness.download("a")).state is VideoState.FAILED
        yt_harness.fake.errors.clear()
        await yt_harness.settle(DAY)

    times = yt_harness.fake.times("download")
    waits = [later - earlier for earlier, later in itertools.pairwise(times)]
    assert waits == [15 * MINUTE, HOUR, 6 * HOUR, DAY, DAY]
    assert len(yt_harness.video_files()) == 1


async def test_an_unknown_error_is_tried_daily_and_told_once(yt_harness, autojump_clock):
    yt_harness.fake.upload("a")
    yt_harness.fake.errors["download"] = youtube_error(Obstacle.OTHER)
    async with yt_harness.running():
        await yt_harness.add(settle=2 * DAY + HOUR)

    assert yt_harness.fake.times("download") == [0, DAY, 2 * DAY]
    assert announced(yt_harness) == [("failed", "Video a: YouTube says other.")]


async def test_a_drive_that_refuses_writes_is_waited_for_however_long(yt_harness, autojump_clock):
    yt_harness.fake.upload("a")
    yt_harness.fake.errors["download"] = youtube_error(Obstacle.DRIVE)
    async with yt_harness.running():
        await yt_harness.add(settle=HOUR + MINUTE)
        assert (await yt_harness.download("a")).state is VideoState.QUEUED
        yt_harness.fake.errors.clear()
        await yt_harness.settle(5 * MINUTE)

    assert yt_harness.fake.times("download") == [5 * MINUTE * number for number in range(14)]
    assert (len(yt_harness.video_files()), announced(yt_harness)) == (1, [])


async def test_a_download_that_crashes_fails_alone(yt_harness, autojump_clock):
    yt_harness.fake.upload("a")
    yt_harness.fake.upload("b")
    yt_harness.fake.errors["download", "a"] = KeyError("format")
    async with yt_harness.running():
        await yt_harness.add()
        assert "crashed" in (await yt_harness.download("a")).reason

    assert len(yt_harness.video_files()) == 1


@pytest.mark.parametrize("obstacle", TERMINAL)
@pytest.mark.parametrize("told_by", ["listing", "details", "error"])
async def test_a_terminal_obstacle_is_remembered(yt_harness, autojump_clock, obstacle, told_by):
    yt_harness.fake.upload("a", obstacle=obstacle if told_by == "details" else None)
    yt_harness.fake.listed_as["a"] = {"obstacle": obstacle if told_by == "listing" else None}
    yt_harness.fake.errors["download"] = youtube_error(obstacle) if told_by == "error" else None
    async with yt_harness.running():
        await yt_harness.add(backlog="all", interval=DAY, settle=2 * DAY)
        await yt_harness.command(commands.remove_source)
        await yt_harness.add("video")
        video = await yt_harness.video("a")

    assert (video.obstacle, bool(video.reason)) == (obstacle, True)
    assert (len(yt_harness.fake.times("download")), yt_harness.video_files()) == (told_by != "listing", [])


async def test_a_person_can_retry_an_unavailable_video(yt_harness, autojump_clock):
    yt_harness.fake.upload("a", obstacle=Obstacle.PRIVATE)
    async with yt_harness.running():
        await yt_harness.add()
        assert (await yt_harness.download("a")).state is VideoState.UNAVAILABLE
        yt_harness.fake.alter("a", obstacle=None)
        await yt_harness.command_download(commands.retry_download, "a")

    assert len(yt_harness.video_files()) == 1


async def test_a_premiere_waits_for_its_start_and_its_end(yt_harness, autojump_clock):
    yt_harness.fake.upload("a", "2027-01-01 10:00", obstacle=Obstacle.UPCOMING, starts_at=EPOCH + 5 * HOUR)
    async with yt_harness.running():
        await yt_harness.add(settle=5 * HOUR)
        assert (await yt_harness.download("a")).reason == "It has not premiered yet."
        yt_harness.fake.alter("a", obstacle=Obstacle.LIVE)
        await yt_harness.settle(20 * MINUTE)
        yt_harness.fake.alter("a", obstacle=None, published_at=EPOCH + 5 * HOUR)
        await yt_harness.settle(HOUR)

    assert yt_harness.fake.times("download") == [0, 5 * HOUR + 15 * MINUTE, 5 * HOUR + 30 * MINUTE]
    assert yt_harness.video_files() == ["Pond/Season 2027/S2027E011501 - Video a.mp4"]


async def test_a_bot_check_cools_the_whole_lane_ever_longer_and_marks_nothing(yt_harness, autojump_clock):
    yt_harness.fake.upload("a")
    yt_harness.fake.upload("b")
    yt_harness.fake.errors["download"] = youtube_error(Obstacle.BOT_CHECK)
    async with yt_harness.running():
        await yt_harness.add(settle=MINUTE)
    async with yt_harness.running():
        await yt_harness.settle(2 * HOUR)
        with pytest.raises(YouTubeError, match="bot_check"):
            await yt_harness.service.preview((await yt_harness.source()).address)
        download = await yt_harness.download("a")
        assert (download.state, download.failures, (await yt_harness.video("a")).obstacle) == (
            "queued",
            0,
            None,
        )
        yt_harness.fake.errors.clear()
        await yt_harness.settle(6 * HOUR)
        assert await yt_harness.database.read(downloads.last_cooldown) is None

    assert yt_harness.fake.times("download", "a") == [0, HOUR, 7 * HOUR]
    assert (yt_harness.fake.times("list"), len(yt_harness.video_files())) == ([0, 7 * HOUR], 2)


@pytest.mark.parametrize("call", ["list", "captions"])
async def test_a_bot_check_on_any_call_cools_the_downloads_too(yt_harness, autojump_clock, call):
    yt_harness.fake.upload("a")
    yt_harness.fake.upload("b")
    yt_harness.fake.upload("c")
    yt_harness.fake.errors[call] = youtube_error(Obstacle.BOT_CHECK)
    async with yt_harness.running():
        await yt_harness.add()
        yt_harness.fake.errors.clear()
        await yt_harness.settle(HOUR)

    assert yt_harness.fake.times("download", "c")[0] >= HOUR
    assert len(yt_harness.files("*.srt")) == 3


async def test_new_cookies_end_the_cooling_and_reopen_what_needed_them(yt_harness, autojump_clock):
    yt_harness.fake.upload("a", obstacle=Obstacle.AGE)
    yt_harness.fake.upload("b")
    yt_harness.fake.errors["download", "b"] = youtube_error(Obstacle.BOT_CHECK)
    async with yt_harness.running():
        await yt_harness.add()
        yt_harness.fake.errors.clear()
        yt_harness.fake.alter("a", obstacle=None)
        await yt_harness.database.write(lambda tx: tx.send(CookiesChanged()))
        await yt_harness.settle()

    assert len(yt_harness.video_files()) == 2


async def test_three_rate_limits_in_a_row_rest_the_lane(yt_harness, autojump_clock):
    for video_id in "abcde":
        yt_harness.fake.upload(video_id)
    yt_harness.fake.errors["download"] = youtube_error(Obstacle.RATE_LIMIT)
    async with yt_harness.running():
        await yt_harness.add(settle=14 * MINUTE)

    assert yt_harness.fake.subjects("download") == ["a", "b", "c"]


async def test_a_cancelled_download_leaves_nothing_and_stays_cancelled_until_retried(
    yt_harness, autojump_clock
):
    yt_harness.fake.upload("a")
    async with yt_harness.running():
        await yt_harness.add(settle=1)
        await yt_harness.command_download(commands.cancel_download, "a", settle=2 * DAY)
        assert (yt_harness.video_files(), list(yt_harness.staging.iterdir())) == ([], [])

        await yt_harness.command_download(commands.retry_download, "a")
        assert len(yt_harness.video_files()) == 1
        with pytest.raises(Conflict, match="completed"):
            await yt_harness.command_download(commands.cancel_download, "a")


async def test_a_restart_goes_on_in_the_same_staging_folder(yt_harness, autojump_clock):
    yt_harness.fake.upload("a")
    async with yt_harness.running():
        await yt_harness.add(settle=1)
        part = f"{(await yt_harness.download('a')).id}/video.part"
    (yt_harness.staging / "holiday").mkdir()
    (yt_harness.staging / "yt-0123456789abcdef").mkdir()
    async with yt_harness.running():
        await yt_harness.settle(1)
        assert yt_harness.files(root=yt_harness.staging) == [part]
        await yt_harness.settle()

    assert (len(yt_harness.video_files()), [each.name for each in yt_harness.staging.iterdir()]) == (
        1,
        ["holiday"],
    )


async def test_a_transfer_whose_work_drive_leaves_waits_for_it_and_does_not_fail(
    yt_harness, autojump_clock, tmp_path
):
    yt_harness.fake.upload("a")
    yt_harness.fake.transfer_time, work = 10, tmp_path / "mnt/work"
    yt_harness.settings = dataclasses.replace(yt_harness.settings, youtube_work_dir=work)
    async with yt_harness.running():
        await yt_harness.add(settle=5)
        drive = work.parent.rename(tmp_path / "drive")
        work.parent.mkdir()
        await yt_harness.configuration.change(lambda tx: mark_as_mounted(tx, work))
        await yt_harness.settle(HOUR)
        download = await yt_harness.download("a")
        assert (download.state, download.failures, str(work) in download.reason) == ("queued", 0, True)
        assert list(work.parent.iterdir()) == []

        drive.replace(work.parent)
        await yt_harness.settle(MINUTE)
    assert len(yt_harness.video_files()) == 1


def mark_as_mounted(tx, folder):
    """Have it recorded as set up on a mount of its own."""
    marker = config.load_markers(tx.db).of(folder)
    config.save_marker(tx, Marker(marker.folder, marker.id, str(folder.parent)))


async def test_an_import_waits_for_its_drive_and_nothing_more_is_staged(yt_harness, autojump_clock):
    for video_id in "abc":
        yt_harness.fake.upload(video_id)
    async with yt_harness.running():
        await yt_harness.add(settle=1)
        yt_harness.unmount()
        await yt_harness.settle(HOUR)
        download = await yt_harness.download("a")
        assert (download.state, "may not be mounted" in download.reason) == ("importing", True)
        assert ("c" in yt_harness.fake.subjects("download"), yt_harness.files()) == (False, [])

        yt_harness.mount()
        await yt_harness.settle(6 * MINUTE)

    assert (yt_harness.fake.subjects("download"), len(yt_harness.video_files())) == (["a", "b", "c"], 3)


async def test_a_download_that_is_cancelled_before_its_import_is_not_published(yt_harness, autojump_clock):
    yt_harness.fake.upload("a")
    async with yt_harness.running():
        await yt_harness.add(settle=1)
        yt_harness.unmount()
        await yt_harness.settle()
        await yt_harness.command_download(commands.cancel_download, "a", settle=0)
        yt_harness.mount()
        await yt_harness.settle(DAY)

    assert (yt_harness.video_files(), list(yt_harness.staging.iterdir())) == ([], [])


async def test_a_link_that_leads_out_of_the_destination_takes_no_file(yt_harness, autojump_clock, tmp_path):
    yt_harness.fake.upload("a")
    (outside := tmp_path / "outside").mkdir()
    (yt_harness.library / "Pond").mkdir()
    (yt_harness.library / "Pond/Season 2024").symlink_to(outside)
    async with yt_harness.running():
        await yt_harness.add()
        assert "outside the approved media folders" in (await yt_harness.download("a")).reason

    assert list(outside.iterdir()) == []


async def test_a_finished_file_that_is_lost_from_staging_is_fetched_again(yt_harness, autojump_clock):
    yt_harness.fake.upload("a")
    async with yt_harness.running():
        await yt_harness.add(settle=1)
        yt_harness.unmount()
        await yt_harness.settle()
        shutil.rmtree(yt_harness.staging)
        yt_harness.mount()
        await yt_harness.settle(HOUR)

    assert (yt_harness.fake.subjects("download"), len(yt_harness.video_files())) == (["a", "a"], 1)


async def test_a_download_waits_for_room_without_asking_youtube_again(yt_harness, autojump_clock, drive):
    yt_harness.fake.upload("a", size=2 * GIB)
    yt_harness.fake.upload("huge", size=60 * GIB)
    drive(3 * GIB)
    async with yt_harness.running():
        await yt_harness.add(settle=HOUR)
        assert "free 1.6 GB more" in (await yt_harness.download("a")).reason
        assert (await yt_harness.download("huge")).state is VideoState.FAILED
        assert yt_harness.fake.subjects("download") == ["a", "huge"]

        drive(5 * GIB)
        await yt_harness.settle(6 * MINUTE)

    assert len(yt_harness.video_files()) == 1


async def test_a_drive_that_fills_up_stops_the_transfer_and_keeps_its_part(yt_harness, autojump_clock, drive):
    yt_harness.fake.upload("a")
    async with yt_harness.running():
        await yt_harness.add(settle=1)
        drive(1000)
        await yt_harness.settle()
        download = await yt_harness.download("a")

    assert (download.state, download.failures, "free" in download.reason) == ("queued", 0, True)
    assert yt_harness.files(root=yt_harness.staging) == [f"{download.id}/video.part"]


async def test_usenet_counts_a_youtube_download_on_its_own_drive_only(yt_harness, autojump_clock):
    yt_harness.fake.upload("a", size=GIB)
    async with yt_harness.running():
        await yt_harness.add(settle=1)
        jobs = await yt_harness.database.read(disk_space.space_needs)
        await trio.sleep(10)
        assert await yt_harness.database.read(disk_space.space_needs) == []

    device = yt_harness.library.stat().st_dev
    here, elsewhere = (
        capacity.DiskSpace("/", 9 * GIB, 9 * GIB, device=each) for each in (device, device + 1)
    )
    assert (capacity.reserved(jobs, here), capacity.reserved(jobs, elsewhere)) == (2 * GIB, 0)


async def test_youtube_counts_the_usenet_downloads_on_its_drive(
    yt_harness, autojump_clock, drive, monkeypatch
):
    yt_harness.fake.upload("a", size=GIB)
    drive(4 * GIB)
    monkeypatch.setattr(disk_space, "usenet_space_needs", lambda db: [capacity.SpaceNeed(GIB, 1)])
    async with yt_harness.running():
        await yt_harness.add()
        assert "which other downloads hold" in (await yt_harness.download("a")).reason


@pytest.mark.parametrize(("whose", "fetched"), [(EVERYONE, 0), (FIRST_ADMIN, 0), (77, 1)])
async def test_pausing_the_queue_holds_the_transfer_too(yt_harness, autojump_clock, whose, fetched):
    yt_harness.fake.upload("a")
    async with yt_harness.running():
        await yt_harness.add(settle=1)
        await yt_harness.database.write(lambda tx: set_paused(tx, whose, paused=True))
        await yt_harness.settle()
        assert len(yt_harness.video_files()) == fetched

        await yt_harness.database.write(lambda tx: set_paused(tx, whose, paused=False))
        await yt_harness.settle()

    assert len(yt_harness.video_files()) == 1
