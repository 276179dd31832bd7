import shutil
from xml.etree import ElementTree

import pytest

from nooklet.actors.youtube import commands
from nooklet.library import files
from nooklet.runtime.clock import DAY, HOUR, MINUTE
from nooklet.youtube.models import Obstacle
from tests.support.youtube import youtube_error

STEM = "Pond/Season 2024/S2024E030501 - Video a"
IN_FOLDERS = "Pond/Videos/2024-03-05 - Video a [a]"
EPISODE = [f"{STEM}{ending}" for ending in ("-thumb.jpg", ".en.srt", ".jpg", ".mp4", ".nfo")]
SHOW = [*EPISODE, "Pond/poster.jpg", "Pond/tvshow.nfo"]


def fields(path):
    root = ElementTree.parse(path).getroot()
    return root.tag, [(each.tag, each.text) for each in root]


async def test_a_channel_becomes_a_show(yt_harness, autojump_clock):
    yt_harness.fake.upload("a", description="Frogs & <toads>\x08")
    async with yt_harness.running():
        await yt_harness.add(categories=["Nature"])

    assert yt_harness.files() == SHOW
    assert (yt_harness.library / f"{STEM}.jpg").samefile(yt_harness.library / f"{STEM}-thumb.jpg")
    assert (yt_harness.library / "Pond/poster.jpg").read_text() == "avatar"
    assert fields(yt_harness.library / "Pond/tvshow.nfo") == (
        "tvshow",
        [
            ("title", "Pond"),
            ("plot", "Still water."),
            ("studio", "YouTube"),
            ("genre", "Nature"),
            ("uniqueid", "UCpond"),
        ],
    )
    assert fields(yt_harness.library / f"{STEM}.nfo") == (
        "episodedetails",
        [
            ("title", "Video a"),
            ("showtitle", "Pond"),
            ("season", "2024"),
            ("episode", "30501"),
            ("aired", "2024-03-05"),
            ("plot", "Frogs & <toads>"),
            ("runtime", "10"),
            ("uniqueid", "a"),
        ],
    )
    assert {(yt_harness.library / path).stat().st_mode & 0o444 for path in SHOW} == {0o444}


async def test_days_are_utc_and_a_number_is_given_once(yt_harness, autojump_clock):
    yt_harness.fake.upload("a", "2023-12-31 23:59")
    yt_harness.fake.upload("b", "2024-01-01 00:01")
    yt_harness.fake.upload("c", "2024-01-01 09:00")
    async with yt_harness.running():
        await yt_harness.add()
        yt_harness.fake.upload("early", "2024-01-01 00:00")
        yt_harness.fake.channel.remove("b")
        yt_harness.fake.alter("c", title="Renamed")
        await yt_harness.sync()

    assert yt_harness.video_files() == [
        "Pond/Season 2023/S2023E123101 - Video a.mp4",
        "Pond/Season 2024/S2024E010101 - Video b.mp4",
        "Pond/Season 2024/S2024E010102 - Video c.mp4",
        "Pond/Season 2024/S2024E010103 - Video early.mp4",
    ]


@pytest.mark.parametrize(
    "title", ["../../etc/passwd", "CON", "a" * 500, "蛙" * 200, "...", 'What? A/B: "frog" | *\x00\n']
)
async def test_any_title_makes_one_name_in_its_season(yt_harness, autojump_clock, title):
    yt_harness.fake.upload("a", title=title)
    async with yt_harness.running():
        await yt_harness.add()

    names = [path.removeprefix("Pond/Season 2024/S2024E030501 - ") for path in yt_harness.files("S2024*")]
    assert len(names) == len(EPISODE)
    assert not set("".join(names)) & set('/\\:*?"<>|\0\n')


async def test_a_playlist_counts_in_its_order_and_never_reuses_a_number(yt_harness, autojump_clock):
    for video_id in "abcd":
        yt_harness.fake.upload(video_id)
    yt_harness.fake.playlist = ["c", "a", "b"]
    yt_harness.fake.errors["download", "c"] = youtube_error(Obstacle.NETWORK)
    async with yt_harness.running():
        await yt_harness.add("playlist")
        yt_harness.fake.errors.clear()
        yt_harness.fake.playlist = ["d", "c", "a"]
        await yt_harness.sync(settle=DAY)
        assert (await yt_harness.entry("b")).skipped == "It is no longer in the playlist."

    assert yt_harness.video_files() == [
        f"Frogs/Season 1/S01E00{number} - Video {video_id}.mp4" for number, video_id in enumerate("cabd", 1)
    ]
    assert yt_harness.quarantined() == []


async def test_the_folder_layout(yt_harness, autojump_clock):
    yt_harness.fake.upload("a")
    yt_harness.fake.upload("b")
    yt_harness.fake.playlist = ["b"]
    async with yt_harness.running():
        await yt_harness.add("video")
        assert (await yt_harness.source()).title == "Video a"
        await yt_harness.add("playlist", layout="folder")

    stems = ("Pond/Frogs/2024-03-05 - Video b [b]", IN_FOLDERS)
    assert yt_harness.files() == [stem + ending for stem in stems for ending in (".en.srt", ".jpg", ".mp4")]


async def test_a_single_video_in_the_tv_layout_joins_its_channel(yt_harness, autojump_clock):
    yt_harness.fake.upload("a")
    async with yt_harness.running():
        await yt_harness.add("video", layout="tv")
        assert yt_harness.files() == [*EPISODE, "Pond/tvshow.nfo"]
        await yt_harness.add()

    assert (yt_harness.files(), yt_harness.fake.subjects("download")) == (SHOW, ["a"])


async def test_a_video_in_two_sources_is_one_download_and_in_both_shows(yt_harness, autojump_clock):
    yt_harness.fake.upload("a")
    yt_harness.fake.playlist = ["a"]
    async with yt_harness.running():
        await yt_harness.add(settle=0)
        await yt_harness.add("playlist")

    assert yt_harness.video_files() == ["Frogs/Season 1/S01E001 - Video a.mp4", f"{STEM}.mp4"]
    assert yt_harness.fake.subjects("download") == ["a"]


@pytest.mark.parametrize("suffix", [".mp4", ".webm"])
async def test_a_second_profile_with_other_bytes_gets_a_suffix(yt_harness, autojump_clock, suffix):
    yt_harness.fake.upload("a")
    yt_harness.fake.suffixes["best"] = suffix
    async with yt_harness.running():
        await yt_harness.add()
        await yt_harness.add(profile="best", settle=DAY)

    assert {path: (yt_harness.library / path).read_text() for path in yt_harness.video_files()} == {
        f"{STEM}.mp4": "a in mp4-1080p",
        f"{STEM} [best]{suffix}": "a in best",
    }
    assert yt_harness.quarantined() == []


@pytest.mark.parametrize(("theirs", "ours"), [("mine", [f"{STEM} [mp4-1080p].mp4"]), ("a in mp4-1080p", [])])
async def test_a_file_that_is_in_the_way_is_never_overwritten(yt_harness, autojump_clock, theirs, ours):
    yt_harness.fake.upload("a")
    (yt_harness.library / STEM).parent.mkdir(parents=True)
    (yt_harness.library / f"{STEM}.mp4").write_text(theirs)
    async with yt_harness.running():
        await yt_harness.add()

    assert (yt_harness.video_files(), (yt_harness.library / f"{STEM}.mp4").read_text()) == (
        [*ours, f"{STEM}.mp4"],
        theirs,
    )


async def test_the_show_file_follows_the_source_until_a_person_edits_it(yt_harness, autojump_clock):
    show_file = yt_harness.library / "Pond/tvshow.nfo"
    async with yt_harness.running():
        await yt_harness.add()
        await yt_harness.command(commands.change_source, {}, ["Nature"])
        assert "Nature" in show_file.read_text()

        show_file.write_text(edited := show_file.read_text().replace("Still", "Stale"))
        await yt_harness.command(commands.change_source, {}, ["Science"])

    assert show_file.read_text() == edited


async def test_missing_metadata_is_made_again_without_youtube(yt_harness, autojump_clock):
    yt_harness.fake.upload("a")
    async with yt_harness.running():
        await yt_harness.add()
        for path in SHOW:
            if not path.endswith(".mp4"):
                (yt_harness.library / path).unlink()
        yt_harness.fake.calls.clear()
        await yt_harness.settle(3 * HOUR)

    assert (yt_harness.files(), list(yt_harness.fake.calls)) == (SHOW, ["list"])


async def test_a_lost_thumbnail_cache_is_filled_again(yt_harness, autojump_clock):
    yt_harness.fake.upload("a")
    async with yt_harness.running():
        await yt_harness.add()
        shutil.rmtree(yt_harness.settings.thumbnails_dir)
        (yt_harness.library / f"{STEM}.jpg").unlink()
        await yt_harness.sync()

    assert (yt_harness.files(), yt_harness.quarantined()) == (SHOW, [])


async def test_a_file_that_is_gone_is_fetched_again_under_its_name(yt_harness, autojump_clock):
    yt_harness.fake.upload("a")
    async with yt_harness.running():
        await yt_harness.add()
        (yt_harness.library / f"{STEM}.mp4").unlink()
        await yt_harness.settle(3 * HOUR)

    assert (yt_harness.files(), yt_harness.fake.subjects("download")) == (SHOW, ["a", "a"])


@pytest.mark.parametrize("leave_mount_point", [True, False])
async def test_a_missing_mount_resets_nothing_and_takes_no_file(
    yt_harness, autojump_clock, leave_mount_point
):
    yt_harness.fake.upload("a")
    async with yt_harness.running():
        await yt_harness.add()
        before = await yt_harness.entry("a")
        yt_harness.unmount(leave_mount_point)
        await yt_harness.settle(4 * HOUR)
        assert "may not be mounted" in (await yt_harness.source()).trouble
        assert (await yt_harness.entry("a"), yt_harness.files()) == (before, [])

        yt_harness.mount()
        await yt_harness.settle(MINUTE)
        assert (await yt_harness.source()).trouble is None

    assert (yt_harness.files(), yt_harness.fake.subjects("download")) == (SHOW, ["a"])


async def test_a_destination_that_was_emptied_is_filled_again(yt_harness, autojump_clock):
    yt_harness.fake.upload("a")
    async with yt_harness.running():
        await yt_harness.add()
        shutil.rmtree(yt_harness.library / "Pond")
        await yt_harness.sync()
        assert not (await yt_harness.source()).looks_emptied

    assert yt_harness.files() == SHOW


async def test_a_container_that_the_profile_forbids_is_replaced_and_then_swept(yt_harness, autojump_clock):
    yt_harness.fake.upload("a")
    yt_harness.fake.suffixes["best"] = ".webm"
    async with yt_harness.running():
        await yt_harness.add(profile="best")
        yt_harness.fake.errors["download"] = youtube_error(Obstacle.NETWORK)
        await yt_harness.change(profile="mp4-720p")
        assert (yt_harness.video_files(), yt_harness.quarantined()) == ([f"{STEM}.webm"], [])
        yt_harness.fake.errors.clear()
        await yt_harness.settle(HOUR)

    assert (yt_harness.files(), yt_harness.quarantined()) == (SHOW, ["S2024E030501 - Video a.webm"])


async def test_what_a_profile_itself_yields_is_not_fetched_again_and_again(yt_harness, autojump_clock):
    yt_harness.fake.upload("a")
    yt_harness.fake.suffixes["mp4-1080p"] = ".webm"
    async with yt_harness.running():
        await yt_harness.add(settle=DAY)

    assert yt_harness.fake.subjects("download") == ["a"]


async def test_the_sweep_takes_only_what_nooklet_wrote_and_nobody_changed(yt_harness, autojump_clock):
    yt_harness.fake.upload("a")
    async with yt_harness.running():
        await yt_harness.add()
        (yt_harness.library / f"{STEM}.mp4").unlink()
        (yt_harness.library / f"{STEM}.en.srt").write_text("my own translation")
        (yt_harness.library / f"{STEM}.txt").write_text("my notes")
        yt_harness.fake.alter("a", title="Renamed")
        await yt_harness.sync()

    assert yt_harness.files("*Video a*") == [f"{STEM}.en.srt", f"{STEM}.txt"]
    assert yt_harness.quarantined() == [
        f"S2024E030501 - Video a{end}" for end in ("-thumb.jpg", ".jpg", ".nfo")
    ]
    assert len(yt_harness.files("*Renamed*")) == len(EPISODE)


async def test_a_changed_layout_moves_the_files_without_a_download(yt_harness, autojump_clock):
    yt_harness.fake.upload("a")
    async with yt_harness.running():
        await yt_harness.add(layout="folder")
        (yt_harness.library / f"{IN_FOLDERS}.de.srt").write_text("mine")
        await yt_harness.change(layout="tv")

    assert yt_harness.files() == sorted([*SHOW, f"{STEM}.de.srt"])
    assert (yt_harness.fake.subjects("download"), yt_harness.quarantined()) == (["a"], [])
    assert not (yt_harness.library / "Pond/Videos").exists()


async def test_a_file_that_another_source_shares_stays_when_one_moves(yt_harness, autojump_clock):
    yt_harness.fake.upload("a")
    async with yt_harness.running():
        await yt_harness.add("video")
        await yt_harness.add(layout="folder")
        await yt_harness.change(layout="tv", settle=DAY)

    assert (yt_harness.video_files(), yt_harness.fake.subjects("download")) == (
        [f"{STEM}.mp4", f"{IN_FOLDERS}.mp4"],
        ["a"],
    )


async def test_a_lost_file_that_youtube_no_longer_has_is_stranded_until_it_is_back(
    yt_harness, autojump_clock
):
    yt_harness.fake.upload("a")
    yt_harness.fake.errors["captions"] = youtube_error(Obstacle.REMOVED)
    async with yt_harness.running():
        await yt_harness.add()
        away = (yt_harness.library / f"{STEM}.mp4").rename(yt_harness.library / "elsewhere")
        await yt_harness.sync()
        assert "YouTube no longer offers it" in (await yt_harness.entry("a")).warning

        away.rename(yt_harness.library / f"{STEM}.mp4")
        await yt_harness.sync()
        assert (await yt_harness.entry("a")).warning is None

    assert (yt_harness.fake.subjects("download"), yt_harness.quarantined()) == (["a"], [])


@pytest.mark.parametrize("is_moved", [False, True])
@pytest.mark.parametrize("during", ["publishing", "relocating"])
async def test_a_move_that_is_cut_off_is_finished(yt_harness, autojump_clock, monkeypatch, during, is_moved):
    move_file, cuts = files.move_file, []

    def cut_off_once(source, target):
        if cuts or target != yt_harness.library / f"{STEM}.mp4":
            return move_file(source, target)
        cuts.append(move_file(source, target) if is_moved else None)
        raise RuntimeError("the power failed")

    monkeypatch.setattr(files, "move_file", cut_off_once)
    yt_harness.fake.upload("a")
    async with yt_harness.running():
        await yt_harness.add(layout="tv" if during == "publishing" else "folder")
        await yt_harness.change(layout="tv")
        assert (await yt_harness.download("a")).state == "completed"

    assert (len(cuts), yt_harness.files(), yt_harness.fake.subjects("download")) == (1, SHOW, ["a"])


@pytest.mark.parametrize("has_large_one", [True, False])
async def test_the_picture_is_the_large_one_if_there_is_one(yt_harness, autojump_clock, has_large_one):
    small, large = (
        f"https://i.ytimg.com/vi/a/{name}" for name in ("hqdefault.jpg?sqp=x", "maxresdefault.jpg")
    )
    yt_harness.fake.upload("a", picture_url=small)
    yt_harness.fake.errors["picture", large] = None if has_large_one else youtube_error(Obstacle.OTHER)
    async with yt_harness.running():
        await yt_harness.add()

    assert (yt_harness.library / f"{STEM}.jpg").read_text() == (large if has_large_one else small)
