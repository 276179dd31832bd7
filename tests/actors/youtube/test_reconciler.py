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


async def test_a_channel_becomes_a_show(tube, autojump_clock):
    tube.fake.upload("a", description="Frogs & <toads>\x08")
    async with tube.running():
        await tube.add(categories=["Nature"])

    assert tube.files() == SHOW
    assert (tube.library / f"{STEM}.jpg").samefile(tube.library / f"{STEM}-thumb.jpg")
    assert (tube.library / "Pond/poster.jpg").read_text() == "avatar"
    assert fields(tube.library / "Pond/tvshow.nfo") == (
        "tvshow",
        [
            ("title", "Pond"),
            ("plot", "Still water."),
            ("studio", "YouTube"),
            ("genre", "Nature"),
            ("uniqueid", "UCpond"),
        ],
    )
    assert fields(tube.library / f"{STEM}.nfo") == (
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
    assert {(tube.library / path).stat().st_mode & 0o444 for path in SHOW} == {0o444}


async def test_days_are_utc_and_a_number_is_given_once(tube, autojump_clock):
    tube.fake.upload("a", "2023-12-31 23:59")
    tube.fake.upload("b", "2024-01-01 00:01")
    tube.fake.upload("c", "2024-01-01 09:00")
    async with tube.running():
        await tube.add()
        tube.fake.upload("early", "2024-01-01 00:00")
        tube.fake.channel.remove("b")
        tube.fake.alter("c", title="Renamed")
        await tube.sync()

    assert tube.video_files() == [
        "Pond/Season 2023/S2023E123101 - Video a.mp4",
        "Pond/Season 2024/S2024E010101 - Video b.mp4",
        "Pond/Season 2024/S2024E010102 - Video c.mp4",
        "Pond/Season 2024/S2024E010103 - Video early.mp4",
    ]


@pytest.mark.parametrize(
    "title", ["../../etc/passwd", "CON", "a" * 500, "蛙" * 200, "...", 'What? A/B: "frog" | *\x00\n']
)
async def test_any_title_makes_one_name_in_its_season(tube, autojump_clock, title):
    tube.fake.upload("a", title=title)
    async with tube.running():
        await tube.add()

    names = [path.removeprefix("Pond/Season 2024/S2024E030501 - ") for path in tube.files("S2024*")]
    assert len(names) == len(EPISODE)
    assert not set("".join(names)) & set('/\\:*?"<>|\0\n')


async def test_a_playlist_counts_in_its_order_and_never_reuses_a_number(tube, autojump_clock):
    for video_id in "abcd":
        tube.fake.upload(video_id)
    tube.fake.playlist = ["c", "a", "b"]
    tube.fake.errors["download", "c"] = youtube_error(Obstacle.NETWORK)
    async with tube.running():
        await tube.add("playlist")
        tube.fake.errors.clear()
        tube.fake.playlist = ["d", "c", "a"]
        await tube.sync(settle=DAY)
        assert (await tube.entry("b")).skipped == "It is no longer in the playlist."

    assert tube.video_files() == [
        f"Frogs/Season 1/S01E00{number} - Video {video_id}.mp4" for number, video_id in enumerate("cabd", 1)
    ]
    assert tube.quarantined() == []


async def test_the_folder_layout(tube, autojump_clock):
    tube.fake.upload("a")
    tube.fake.upload("b")
    tube.fake.playlist = ["b"]
    async with tube.running():
        await tube.add("video")
        assert (await tube.source()).title == "Video a"
        await tube.add("playlist", layout="folder")

    stems = ("Pond/Frogs/2024-03-05 - Video b [b]", IN_FOLDERS)
    assert tube.files() == [stem + ending for stem in stems for ending in (".en.srt", ".jpg", ".mp4")]


async def test_a_single_video_in_the_tv_layout_joins_its_channel(tube, autojump_clock):
    tube.fake.upload("a")
    async with tube.running():
        await tube.add("video", layout="tv")
        assert tube.files() == [*EPISODE, "Pond/tvshow.nfo"]
        await tube.add()

    assert (tube.files(), tube.fake.subjects("download")) == (SHOW, ["a"])


async def test_a_video_in_two_sources_is_one_download_and_in_both_shows(tube, autojump_clock):
    tube.fake.upload("a")
    tube.fake.playlist = ["a"]
    async with tube.running():
        await tube.add(settle=0)
        await tube.add("playlist")

    assert tube.video_files() == ["Frogs/Season 1/S01E001 - Video a.mp4", f"{STEM}.mp4"]
    assert tube.fake.subjects("download") == ["a"]


@pytest.mark.parametrize("suffix", [".mp4", ".webm"])
async def test_a_second_profile_with_other_bytes_gets_a_suffix(tube, autojump_clock, suffix):
    tube.fake.upload("a")
    tube.fake.suffixes["best"] = suffix
    async with tube.running():
        await tube.add()
        await tube.add(profile="best", settle=DAY)

    assert {path: (tube.library / path).read_text() for path in tube.video_files()} == {
        f"{STEM}.mp4": "a in mp4-1080p",
        f"{STEM} [best]{suffix}": "a in best",
    }
    assert tube.quarantined() == []


@pytest.mark.parametrize(("theirs", "ours"), [("mine", [f"{STEM} [mp4-1080p].mp4"]), ("a in mp4-1080p", [])])
async def test_a_file_that_is_in_the_way_is_never_overwritten(tube, autojump_clock, theirs, ours):
    tube.fake.upload("a")
    (tube.library / STEM).parent.mkdir(parents=True)
    (tube.library / f"{STEM}.mp4").write_text(theirs)
    async with tube.running():
        await tube.add()

    assert (tube.video_files(), (tube.library / f"{STEM}.mp4").read_text()) == (
        [*ours, f"{STEM}.mp4"],
        theirs,
    )


async def test_the_show_file_follows_the_source_until_a_person_edits_it(tube, autojump_clock):
    show_file = tube.library / "Pond/tvshow.nfo"
    async with tube.running():
        await tube.add()
        await tube.command(commands.change_source, {}, ["Nature"])
        assert "Nature" in show_file.read_text()

        show_file.write_text(edited := show_file.read_text().replace("Still", "Stale"))
        await tube.command(commands.change_source, {}, ["Science"])

    assert show_file.read_text() == edited


async def test_missing_metadata_is_made_again_without_youtube(tube, autojump_clock):
    tube.fake.upload("a")
    async with tube.running():
        await tube.add()
        for path in SHOW:
            if not path.endswith(".mp4"):
                (tube.library / path).unlink()
        tube.fake.calls.clear()
        await tube.settle(3 * HOUR)

    assert (tube.files(), list(tube.fake.calls)) == (SHOW, ["list"])


async def test_a_lost_thumbnail_cache_is_filled_again(tube, autojump_clock):
    tube.fake.upload("a")
    async with tube.running():
        await tube.add()
        shutil.rmtree(tube.settings.thumbnails_dir)
        (tube.library / f"{STEM}.jpg").unlink()
        await tube.sync()

    assert (tube.files(), tube.quarantined()) == (SHOW, [])


async def test_a_file_that_is_gone_is_fetched_again_under_its_name(tube, autojump_clock):
    tube.fake.upload("a")
    async with tube.running():
        await tube.add()
        (tube.library / f"{STEM}.mp4").unlink()
        await tube.settle(3 * HOUR)

    assert (tube.files(), tube.fake.subjects("download")) == (SHOW, ["a", "a"])


@pytest.mark.parametrize("leave_mount_point", [True, False])
async def test_a_missing_mount_resets_nothing_and_takes_no_file(tube, autojump_clock, leave_mount_point):
    tube.fake.upload("a")
    async with tube.running():
        await tube.add()
        before = await tube.entry("a")
        tube.unmount(leave_mount_point)
        await tube.settle(4 * HOUR)
        assert "may not be mounted" in (await tube.source()).trouble
        assert (await tube.entry("a"), tube.files()) == (before, [])

        tube.mount()
        await tube.settle(MINUTE)
        assert (await tube.source()).trouble is None

    assert (tube.files(), tube.fake.subjects("download")) == (SHOW, ["a"])


async def test_a_destination_that_was_emptied_is_filled_again(tube, autojump_clock):
    tube.fake.upload("a")
    async with tube.running():
        await tube.add()
        shutil.rmtree(tube.library / "Pond")
        await tube.sync()
        assert not (await tube.source()).looks_emptied

    assert tube.files() == SHOW


async def test_a_container_that_the_profile_forbids_is_replaced_and_then_swept(tube, autojump_clock):
    tube.fake.upload("a")
    tube.fake.suffixes["best"] = ".webm"
    async with tube.running():
        await tube.add(profile="best")
        tube.fake.errors["download"] = youtube_error(Obstacle.NETWORK)
        await tube.change(profile="mp4-720p")
        assert (tube.video_files(), tube.quarantined()) == ([f"{STEM}.webm"], [])
        tube.fake.errors.clear()
        await tube.settle(HOUR)

    assert (tube.files(), tube.quarantined()) == (SHOW, ["S2024E030501 - Video a.webm"])


async def test_what_a_profile_itself_yields_is_not_fetched_again_and_again(tube, autojump_clock):
    tube.fake.upload("a")
    tube.fake.suffixes["mp4-1080p"] = ".webm"
    async with tube.running():
        await tube.add(settle=DAY)

    assert tube.fake.subjects("download") == ["a"]


async def test_the_sweep_takes_only_what_nooklet_wrote_and_nobody_changed(tube, autojump_clock):
    tube.fake.upload("a")
    async with tube.running():
        await tube.add()
        (tube.library / f"{STEM}.mp4").unlink()
        (tube.library / f"{STEM}.en.srt").write_text("my own translation")
        (tube.library / f"{STEM}.txt").write_text("my notes")
        tube.fake.alter("a", title="Renamed")
        await tube.sync()

    assert tube.files("*Video a*") == [f"{STEM}.en.srt", f"{STEM}.txt"]
    assert tube.quarantined() == [f"S2024E030501 - Video a{end}" for end in ("-thumb.jpg", ".jpg", ".nfo")]
    assert len(tube.files("*Renamed*")) == len(EPISODE)


async def test_a_changed_layout_moves_the_files_without_a_download(tube, autojump_clock):
    tube.fake.upload("a")
    async with tube.running():
        await tube.add(layout="folder")
        (tube.library / f"{IN_FOLDERS}.de.srt").write_text("mine")
        await tube.change(layout="tv")

    assert tube.files() == sorted([*SHOW, f"{STEM}.de.srt"])
    assert (tube.fake.subjects("download"), tube.quarantined()) == (["a"], [])
    assert not (tube.library / "Pond/Videos").exists()


async def test_a_file_that_another_source_shares_stays_when_one_moves(tube, autojump_clock):
    tube.fake.upload("a")
    async with tube.running():
        await tube.add("video")
        await tube.add(layout="folder")
        await tube.change(layout="tv", settle=DAY)

    assert (tube.video_files(), tube.fake.subjects("download")) == (
        [f"{STEM}.mp4", f"{IN_FOLDERS}.mp4"],
        ["a"],
    )


async def test_a_lost_file_that_youtube_no_longer_has_is_stranded_until_it_is_back(tube, autojump_clock):
    tube.fake.upload("a")
    tube.fake.errors["captions"] = youtube_error(Obstacle.REMOVED)
    async with tube.running():
        await tube.add()
        away = (tube.library / f"{STEM}.mp4").rename(tube.library / "elsewhere")
        await tube.sync()
        assert "YouTube no longer offers it" in (await tube.entry("a")).warning

        away.rename(tube.library / f"{STEM}.mp4")
        await tube.sync()
        assert (await tube.entry("a")).warning is None

    assert (tube.fake.subjects("download"), tube.quarantined()) == (["a"], [])


@pytest.mark.parametrize("is_moved", [False, True])
@pytest.mark.parametrize("during", ["publishing", "relocating"])
async def test_a_move_that_is_cut_off_is_finished(tube, autojump_clock, monkeypatch, during, is_moved):
    move_file, cuts = files.move_file, []

    def cut_off_once(source, target):
        if cuts or target != tube.library / f"{STEM}.mp4":
            return move_file(source, target)
        cuts.append(move_file(source, target) if is_moved else None)
        raise RuntimeError("the power failed")

    monkeypatch.setattr(files, "move_file", cut_off_once)
    tube.fake.upload("a")
    async with tube.running():
        await tube.add(layout="tv" if during == "publishing" else "folder")
        await tube.change(layout="tv")
        assert (await tube.download("a")).state == "completed"

    assert (len(cuts), tube.files(), tube.fake.subjects("download")) == (1, SHOW, ["a"])


@pytest.mark.parametrize("has_large_one", [True, False])
async def test_the_picture_is_the_large_one_if_there_is_one(tube, autojump_clock, has_large_one):
    small, large = (
        f"https://i.ytimg.com/vi/a/{name}" for name in ("hqdefault.jpg?sqp=x", "maxresdefault.jpg")
    )
    tube.fake.upload("a", picture_url=small)
    tube.fake.errors["picture", large] = None if has_large_one else youtube_error(Obstacle.OTHER)
    async with tube.running():
        await tube.add()

    assert (tube.library / f"{STEM}.jpg").read_text() == (large if has_large_one else small)
