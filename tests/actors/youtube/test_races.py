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


def unmount_during_the_listing(yt_harness, monkeypatch):
    list_uploads = yt_harness.fake.list

    async def slow_listing(address):
        monkeypatch.setattr(yt_harness.fake, "list", list_uploads)
        yt_harness.unmount()
        return await list_uploads(address)

    monkeypatch.setattr(yt_harness.fake, "list", slow_listing)


async def test_a_drive_that_goes_away_during_a_listing_resets_nothing(
    yt_harness, autojump_clock, monkeypatch
):
    yt_harness.fake.upload("a")
    async with yt_harness.running():
        await yt_harness.add()
        unmount_during_the_listing(yt_harness, monkeypatch)
        await yt_harness.settle(4 * HOUR)

    assert (yt_harness.files(), yt_harness.fake.subjects("download")) == ([], ["a"])


async def test_a_replaced_drive_is_filled_only_on_a_persons_word(yt_harness, autojump_clock):
    yt_harness.fake.upload(ID)
    put(yt_harness, {f"Old/{ID}.mp4": "old bytes"})
    async with yt_harness.running():
        await yt_harness.add(layout="folder")
        yt_harness.unmount()
        await yt_harness.sync()
        assert (yt_harness.files(), yt_harness.fake.subjects("download")) == ([], [])

        await yt_harness.configuration.markers.confirm(yt_harness.library, 1)
        await yt_harness.sync()

    assert yt_harness.video_files() == [f"Pond/Videos/2024-03-05 - Video {ID} [{ID}].mp4"]


async def test_a_full_library_keeps_no_half_copy_and_loses_no_file(yt_harness, autojump_clock, monkeypatch):
    def no_links(*paths):
        raise OSError(errno.EPERM, "Operation not permitted")

    def fill_up(origin, copy):
        Path(copy).write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")

    yt_harness.fake.upload("a")
    async with yt_harness.running():
        await yt_harness.add("video")
        await yt_harness.add(layout="folder")
        with monkeypatch.context() as full:
            full.setattr(os, "link", no_links)
            full.setattr(files, "copy_verified", fill_up)
            await yt_harness.change(layout="tv")
        entry = await yt_harness.entry("a")
        assert "no space left" in entry.warning
        assert (entry.path, yt_harness.files(".*")) == (f"{IN_FOLDERS}.mp4", [])
        await yt_harness.sync()

    assert yt_harness.video_files() == [f"{STEM}.mp4", f"{IN_FOLDERS}.mp4"]


@pytest.mark.parametrize("asked_by", ["picking", "pasting"])
async def test_a_video_that_a_person_asks_for_leaves_the_backfill(yt_harness, autojump_clock, asked_by):
    for video_id in "bcda":
        yt_harness.fake.upload(video_id)
    yt_harness.fake.transfer_time = 1000
    async with yt_harness.running():
        await yt_harness.add()
        await (yt_harness.pick("a") if asked_by == "picking" else yt_harness.add("video"))
        await yt_harness.settle(2 * HOUR)

    assert yt_harness.fake.subjects("download") == list("bacd")
    assert announced(yt_harness) == [("ready", "Video a is in the library.")]


async def test_two_users_who_wait_for_one_video_share_its_transfer(yt_harness, autojump_clock):
    for video_id in "abc":
        yt_harness.fake.upload(video_id)
    async with yt_harness.running():
        await yt_harness.add(settle=0)
        await yt_harness.add(user_id=await yt_harness.add_user(), settle=3.5 * TRANSFER_TIME)
        assert [(await yt_harness.download(each)).state for each in "abc"] == ["completed"] * 3

    assert len(yt_harness.video_files()) == 3


async def test_a_cancelled_video_is_fetched_when_it_is_pasted_again(yt_harness, autojump_clock):
    yt_harness.fake.upload("a")
    async with yt_harness.running():
        await yt_harness.add("video", settle=1)
        await yt_harness.command_download(commands.cancel_download, "a")
        await yt_harness.command(commands.remove_source)
        await yt_harness.add("video")

    assert yt_harness.video_files() == [f"{IN_FOLDERS}.mp4"]


async def test_a_file_whose_successor_cannot_be_had_stays_in_use(yt_harness, autojump_clock):
    yt_harness.fake.upload("a")
    yt_harness.fake.suffixes["best"] = ".webm"
    async with yt_harness.running():
        await yt_harness.add(profile="best")
        yt_harness.fake.errors["download"] = youtube_error(Obstacle.REMOVED)
        await yt_harness.change(profile="mp4-720p", settle=DAY)
        assert (await yt_harness.entry("a")).path == f"{STEM}.webm"

    assert (yt_harness.fake.subjects("download"), yt_harness.quarantined()) == (["a", "a"], [])


async def test_a_removed_source_keeps_the_files_that_it_once_shared(yt_harness, autojump_clock):
    yt_harness.fake.upload("a")
    async with yt_harness.running():
        single = await yt_harness.add("video")
        await yt_harness.add(layout="folder")
        await yt_harness.change(layout="tv")
        await yt_harness.command(commands.remove_source, source_id=single, settle=DAY)

    assert (yt_harness.video_files(), yt_harness.quarantined()) == ([f"{STEM}.mp4", f"{IN_FOLDERS}.mp4"], [])


@pytest.mark.parametrize("kind", ["channel", "playlist"])
async def test_a_show_that_has_moved_to_the_folder_layout_leaves_nothing(yt_harness, autojump_clock, kind):
    yt_harness.fake.upload("a")
    yt_harness.fake.playlist = ["a"]
    async with yt_harness.running():
        await yt_harness.add(kind)
        await yt_harness.change(layout="folder", settle=4 * HOUR)

    assert yt_harness.files() == yt_harness.files("2024-03-05 - Video a *")
    assert {"poster.jpg", "tvshow.nfo"} <= set(yt_harness.quarantined())
    assert [path.name for path in entries_in(yt_harness.library)] == ["Pond"]


@pytest.mark.parametrize("is_removed", [False, True])
async def test_a_show_with_a_source_or_an_episode_keeps_its_files(yt_harness, autojump_clock, is_removed):
    yt_harness.fake.upload("a")
    async with yt_harness.running():
        await yt_harness.add(backlog="all" if is_removed else "none")
        if is_removed:
            await yt_harness.command(commands.remove_source)
        await yt_harness.add(layout="folder", profile="best", settle=DAY)

    assert set(SHOW[-2:]) <= set(yt_harness.files())


async def test_a_move_leaves_the_companions_of_a_video_with_a_longer_name(yt_harness, autojump_clock):
    yt_harness.fake.upload(ID, title="Frogs")
    others = ["Old/Part 1.5-thumb.jpg", "Old/Part 1.5.en.srt", "Old/Part 1.5.mp4"]
    put(yt_harness, dict.fromkeys([*others, "Old/Part 1.mp4", "Old/Part 1.de.srt"], "bytes"))
    put(yt_harness, {"Old/Part 1.nfo": NFO})
    async with yt_harness.running():
        await yt_harness.add()
        await migrate(yt_harness)

    assert [path for path in yt_harness.files() if path.startswith("Old")] == others


async def test_a_file_that_is_staged_elsewhere_fails_and_holds_up_no_other(
    yt_harness, autojump_clock, tmp_path
):
    download = yt_harness.fake.download

    async def astray(video_id, *rest):
        file = await download(video_id, *rest)
        return file.rename(tmp_path / file.name) if video_id == "a" else file

    yt_harness.fake.download = astray
    for video_id in "abc":
        yt_harness.fake.upload(video_id)
    async with yt_harness.running():
        await yt_harness.add(settle=10 * MINUTE)
        assert "lies outside" in (await yt_harness.download("a")).reason

    assert [path[-5] for path in yt_harness.video_files()] == ["b", "c"]


async def test_a_single_video_of_no_known_channel_is_a_show_of_its_own(yt_harness, autojump_clock):
    yt_harness.fake.upload("a")
    yt_harness.fake.alter("a", channel="", channel_id="")
    async with yt_harness.running():
        await yt_harness.add("video", layout="tv")

    assert yt_harness.files("tvshow.nfo") == ["Video a/tvshow.nfo"]
    assert yt_harness.video_files() == ["Video a/Season 2024/S2024E030501 - Video a.mp4"]


async def test_a_single_video_that_is_fetched_during_its_first_sync_joins_its_channel(
    yt_harness, autojump_clock, monkeypatch
):
    async def slow_look(*arguments):
        await trio.sleep(MINUTE)
        return {}

    yt_harness.fake.upload("a")
    monkeypatch.setattr(migration, "find_existing_files", slow_look)
    async with yt_harness.running():
        await yt_harness.add(settle=MINUTE / 2)
        await yt_harness.add("video", layout="tv")

    assert yt_harness.files() == SHOW


async def test_a_removed_sources_file_keeps_its_name_to_itself(yt_harness, autojump_clock):
    yt_harness.fake.upload("a")
    yt_harness.fake.suffixes["best"] = ".webm"
    async with yt_harness.running():
        await yt_harness.add(profile="best")
        await yt_harness.command(commands.remove_source)
        await yt_harness.add()

    assert yt_harness.video_files() == [f"{STEM} [mp4-1080p].mp4", f"{STEM}.webm"]


async def test_a_moved_file_joins_its_twin_though_the_plain_name_is_free(yt_harness, autojump_clock):
    yt_harness.fake.upload("a")
    put(yt_harness, {f"{STEM}.mp4": "theirs"})
    async with yt_harness.running():
        await yt_harness.add()
        (yt_harness.library / f"{STEM}.mp4").unlink()
        await yt_harness.add("video")
        await yt_harness.change(layout="tv")

    assert yt_harness.video_files() == [f"{STEM} [mp4-1080p].mp4"]


async def test_a_long_backlog_does_not_hold_up_a_new_source(yt_harness, autojump_clock):
    for video_id in "abcdxy":
        yt_harness.fake.upload(video_id)
    yt_harness.fake.channel, yt_harness.fake.playlist, yt_harness.fake.transfer_time = (
        list("abcd"),
        list("xy"),
        1000,
    )
    async with yt_harness.running():
        await yt_harness.add()
        await yt_harness.add("playlist", settle=2 * HOUR)

    assert yt_harness.fake.subjects("download") == list("axbycd")
