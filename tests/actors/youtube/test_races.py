import errno
import os
from pathlib import Path

import pytest
import trio

from nooklet.actors.youtube import commands, migration
from nooklet.library import files
from nooklet.runtime.clock import DAY, HOUR, MINUTE
from nooklet.youtube.models import Obstacle
from tests.actors.youtube.test_downloader import announced
from tests.actors.youtube.test_migration import ID, NFO, migrate, put
from tests.actors.youtube.test_reconciler import IN_FOLDERS, SHOW, STEM
from tests.support.folders import entries_in
from tests.support.youtube import TRANSFER_TIME, youtube_error


def unmount_during_the_listing(tube, monkeypatch):
    list_uploads = tube.fake.list

    async def slow_listing(address):
        monkeypatch.setattr(tube.fake, "list", list_uploads)
        tube.unmount()
        return await list_uploads(address)

    monkeypatch.setattr(tube.fake, "list", slow_listing)


async def test_a_drive_that_goes_away_during_a_listing_resets_nothing(tube, autojump_clock, monkeypatch):
    tube.fake.upload("a")
    async with tube.running():
        await tube.add()
        unmount_during_the_listing(tube, monkeypatch)
        await tube.settle(4 * HOUR)

    assert (tube.files(), tube.fake.subjects("download")) == ([], ["a"])


async def test_a_replaced_drive_is_filled_only_on_a_persons_word(tube, autojump_clock):
    tube.fake.upload(ID)
    put(tube, {f"Old/{ID}.mp4": "old bytes"})
    async with tube.running():
        await tube.add(layout="folder")
        tube.unmount()
        await tube.sync()
        assert (tube.files(), tube.fake.subjects("download")) == ([], [])

        await tube.configuration.markers.confirm(tube.library, 1)
        await tube.sync()

    assert tube.video_files() == [f"Pond/Videos/2024-03-05 - Video {ID} [{ID}].mp4"]


async def test_a_full_library_keeps_no_half_copy_and_loses_no_file(tube, autojump_clock, monkeypatch):
    def no_links(*paths):
        raise OSError(errno.EPERM, "Operation not permitted")

    def fill_up(origin, copy):
        Path(copy).write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")

    tube.fake.upload("a")
    async with tube.running():
        await tube.add("video")
        await tube.add(layout="folder")
        with monkeypatch.context() as full:
            full.setattr(os, "link", no_links)
            full.setattr(files, "copy_verified", fill_up)
            await tube.change(layout="tv")
        entry = await tube.entry("a")
        assert "no space left" in entry.warning
        assert (entry.path, tube.files(".*")) == (f"{IN_FOLDERS}.mp4", [])
        await tube.sync()

    assert tube.video_files() == [f"{STEM}.mp4", f"{IN_FOLDERS}.mp4"]


@pytest.mark.parametrize("asked_by", ["picking", "pasting"])
async def test_a_video_that_a_person_asks_for_leaves_the_backfill(tube, autojump_clock, asked_by):
    for video_id in "bcda":
        tube.fake.upload(video_id)
    tube.fake.transfer_time = 1000
    async with tube.running():
        await tube.add()
        await (tube.pick("a") if asked_by == "picking" else tube.add("video"))
        await tube.settle(2 * HOUR)

    assert tube.fake.subjects("download") == list("bacd")
    assert announced(tube) == [("ready", "Video a is in the library.")]


async def test_two_users_who_wait_for_one_video_share_its_transfer(tube, autojump_clock):
    for video_id in "abc":
        tube.fake.upload(video_id)
    async with tube.running():
        await tube.add(settle=0)
        await tube.add(user_id=await tube.add_user(), settle=3.5 * TRANSFER_TIME)
        assert [(await tube.download(each)).state for each in "abc"] == ["completed"] * 3

    assert len(tube.video_files()) == 3


async def test_a_cancelled_video_is_fetched_when_it_is_pasted_again(tube, autojump_clock):
    tube.fake.upload("a")
    async with tube.running():
        await tube.add("video", settle=1)
        await tube.command_download(commands.cancel_download, "a")
        await tube.command(commands.remove_source)
        await tube.add("video")

    assert tube.video_files() == [f"{IN_FOLDERS}.mp4"]


async def test_a_file_whose_successor_cannot_be_had_stays_in_use(tube, autojump_clock):
    tube.fake.upload("a")
    tube.fake.suffixes["best"] = ".webm"
    async with tube.running():
        await tube.add(profile="best")
        tube.fake.errors["download"] = youtube_error(Obstacle.REMOVED)
        await tube.change(profile="mp4-720p", settle=DAY)
        assert (await tube.entry("a")).path == f"{STEM}.webm"

    assert (tube.fake.subjects("download"), tube.quarantined()) == (["a", "a"], [])


async def test_a_removed_source_keeps_the_files_that_it_once_shared(tube, autojump_clock):
    tube.fake.upload("a")
    async with tube.running():
        single = await tube.add("video")
        await tube.add(layout="folder")
        await tube.change(layout="tv")
        await tube.command(commands.remove_source, source_id=single, settle=DAY)

    assert (tube.video_files(), tube.quarantined()) == ([f"{STEM}.mp4", f"{IN_FOLDERS}.mp4"], [])


@pytest.mark.parametrize("kind", ["channel", "playlist"])
async def test_a_show_that_has_moved_to_the_folder_layout_leaves_nothing(tube, autojump_clock, kind):
    tube.fake.upload("a")
    tube.fake.playlist = ["a"]
    async with tube.running():
        await tube.add(kind)
        await tube.change(layout="folder", settle=4 * HOUR)

    assert tube.files() == tube.files("2024-03-05 - Video a *")
    assert {"poster.jpg", "tvshow.nfo"} <= set(tube.quarantined())
    assert [path.name for path in entries_in(tube.library)] == ["Pond"]


@pytest.mark.parametrize("is_removed", [False, True])
async def test_a_show_with_a_source_or_an_episode_keeps_its_files(tube, autojump_clock, is_removed):
    tube.fake.upload("a")
    async with tube.running():
        await tube.add(backlog="all" if is_removed else "none")
        if is_removed:
            await tube.command(commands.remove_source)
        await tube.add(layout="folder", profile="best", settle=DAY)

    assert set(SHOW[-2:]) <= set(tube.files())


async def test_a_move_leaves_the_companions_of_a_video_with_a_longer_name(tube, autojump_clock):
    tube.fake.upload(ID, title="Frogs")
    others = ["Old/Part 1.5-thumb.jpg", "Old/Part 1.5.en.srt", "Old/Part 1.5.mp4"]
    put(tube, dict.fromkeys([*others, "Old/Part 1.mp4", "Old/Part 1.de.srt"], "bytes"))
    put(tube, {"Old/Part 1.nfo": NFO})
    async with tube.running():
        await tube.add()
        await migrate(tube)

    assert [path for path in tube.files() if path.startswith("Old")] == others


async def test_a_file_that_is_staged_elsewhere_fails_and_holds_up_no_other(tube, autojump_clock, tmp_path):
    download = tube.fake.download

    async def astray(video_id, *rest):
        file = await download(video_id, *rest)
        return file.rename(tmp_path / file.name) if video_id == "a" else file

    tube.fake.download = astray
    for video_id in "abc":
        tube.fake.upload(video_id)
    async with tube.running():
        await tube.add(settle=10 * MINUTE)
        assert "lies outside" in (await tube.download("a")).reason

    assert [path[-5] for path in tube.video_files()] == ["b", "c"]


async def test_a_single_video_of_no_known_channel_is_a_show_of_its_own(tube, autojump_clock):
    tube.fake.upload("a")
    tube.fake.alter("a", channel="", channel_id="")
    async with tube.running():
        await tube.add("video", layout="tv")

    assert tube.files("tvshow.nfo") == ["Video a/tvshow.nfo"]
    assert tube.video_files() == ["Video a/Season 2024/S2024E030501 - Video a.mp4"]


async def test_a_single_video_that_is_fetched_during_its_first_sync_joins_its_channel(
    tube, autojump_clock, monkeypatch
):
    async def slow_look(*arguments):
        await trio.sleep(MINUTE)
        return {}

    tube.fake.upload("a")
    monkeypatch.setattr(migration, "find_existing_files", slow_look)
    async with tube.running():
        await tube.add(settle=MINUTE / 2)
        await tube.add("video", layout="tv")

    assert tube.files() == SHOW


async def test_a_removed_sources_file_keeps_its_name_to_itself(tube, autojump_clock):
    tube.fake.upload("a")
    tube.fake.suffixes["best"] = ".webm"
    async with tube.running():
        await tube.add(profile="best")
        await tube.command(commands.remove_source)
        await tube.add()

    assert tube.video_files() == [f"{STEM} [mp4-1080p].mp4", f"{STEM}.webm"]


async def test_a_moved_file_joins_its_twin_though_the_plain_name_is_free(tube, autojump_clock):
    tube.fake.upload("a")
    put(tube, {f"{STEM}.mp4": "theirs"})
    async with tube.running():
        await tube.add()
        (tube.library / f"{STEM}.mp4").unlink()
        await tube.add("video")
        await tube.change(layout="tv")

    assert tube.video_files() == [f"{STEM} [mp4-1080p].mp4"]


async def test_a_long_backlog_does_not_hold_up_a_new_source(tube, autojump_clock):
    for video_id in "abcdxy":
        tube.fake.upload(video_id)
    tube.fake.channel, tube.fake.playlist, tube.fake.transfer_time = list("abcd"), list("xy"), 1000
    async with tube.running():
        await tube.add()
        await tube.add("playlist", settle=2 * HOUR)

    assert tube.fake.subjects("download") == list("axbycd")
