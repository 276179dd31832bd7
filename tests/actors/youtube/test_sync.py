import itertools

import pytest
import trio

from nooklet.actors.errors import Conflict
from nooklet.actors.youtube import commands
from nooklet.runtime.clock import DAY, HOUR, MINUTE
from nooklet.store.youtube import videos
from nooklet.youtube.models import Obstacle
from tests.support.youtube import at, youtube_error


def uploads(yt_harness, *ids):
    for day, video_id in enumerate(ids, 1):
        yt_harness.fake.upload(video_id, f"2024-03-{day:02} 10:00")


async def test_the_first_sync_runs_at_once_and_then_every_three_hours_across_restarts(
    yt_harness, autojump_clock
):
    async with yt_harness.running():
        await yt_harness.add(settle=4 * HOUR)
    async with yt_harness.running():
        await yt_harness.settle(3 * HOUR)

    assert yt_harness.fake.times("list") == [0, 3 * HOUR, 6 * HOUR]


@pytest.mark.parametrize(("hours", "expected"), [(1, [0, 1, 2, 3, 4, 5, 6]), (5, [0, 5])])
async def test_an_edited_interval_counts_from_the_last_sync(yt_harness, autojump_clock, hours, expected):
    async with yt_harness.running():
        await yt_harness.add()
        await yt_harness.change(interval=hours * HOUR, settle=6 * HOUR)

    assert yt_harness.fake.times("list") == [hour * HOUR for hour in expected]


async def test_sync_now_starts_the_interval_again_and_leaves_one_schedule(yt_harness, autojump_clock):
    async with yt_harness.running():
        await yt_harness.add(settle=HOUR)
        await yt_harness.sync(settle=7 * HOUR)

    assert yt_harness.fake.times("list") == [0, HOUR, 4 * HOUR, 7 * HOUR]


async def test_a_paused_source_neither_syncs_nor_downloads_until_it_is_resumed(yt_harness, autojump_clock):
    uploads(yt_harness, "a", "b")
    async with yt_harness.running():
        await yt_harness.add(settle=1)
        await yt_harness.change(paused=True, settle=DAY)
        assert (yt_harness.fake.times("list"), yt_harness.video_files()) == ([0], [])
        assert yt_harness.files(root=yt_harness.staging) == [
            f"{(await yt_harness.download('a')).id}/video.part"
        ]
        with pytest.raises(Conflict, match="paused"):
            await yt_harness.sync()

        await yt_harness.change(paused=False)

    assert len(yt_harness.video_files()) == 2


@pytest.mark.parametrize(
    ("choice", "expected"),
    [
        ({"backlog": "newest", "backlog_count": 2}, "cd"),
        ({"backlog": "all"}, "abcd"),
        ({"backlog": "none"}, ""),
        ({"backlog": "since", "backlog_since": at("2024-03-02")}, "bcd"),
        ({"backlog": "picked", "backlog_picks": "a c"}, "ac"),
    ],
)
async def test_the_backlog_is_as_chosen_and_later_uploads_always_come(
    yt_harness, autojump_clock, choice, expected
):
    uploads(yt_harness, *"abcd")
    async with yt_harness.running():
        await yt_harness.add(**choice)
        yt_harness.fake.upload("e", "2024-03-09 10:00")
        await yt_harness.settle(3 * HOUR)

    assert [path[-5] for path in yt_harness.video_files()] == [*expected, "e"]


async def test_the_default_backlog_is_the_newest_25_that_can_be_had(yt_harness, autojump_clock):
    uploads(yt_harness, *map(str, range(28)))
    yt_harness.fake.listed_as["27"] = {"obstacle": Obstacle.SHORT}
    async with yt_harness.running():
        await yt_harness.add(layout="folder")
        assert (await yt_harness.entry("1")).skipped == "It is not in the backlog that you chose."

    assert yt_harness.fake.subjects("download") == [str(number) for number in range(2, 27)]
    assert len(yt_harness.fake.subjects("picture")) == 25 + 1


async def test_an_estimated_date_spares_the_call_for_a_video_before_the_backlog(yt_harness, autojump_clock):
    uploads(yt_harness, "a", "b")
    yt_harness.fake.listed_as["a"] = {"published_at": at("2024-03-01 23:00")}
    async with yt_harness.running():
        await yt_harness.add(backlog="since", backlog_since=at("2024-03-02"))

    assert yt_harness.fake.subjects("download") == ["b"]


async def test_filters_say_why_they_skip_and_a_person_overrules_them(yt_harness, autojump_clock):
    yt_harness.fake.upload("a", title="FROG facts")
    yt_harness.fake.upload("b", title="Newts")
    yt_harness.fake.upload("c", title="Frog trailer")
    yt_harness.fake.upload("d", title="Frog, briefly", seconds=20)
    yt_harness.fake.upload("e", title="Toads all night", seconds=30_000)
    yt_harness.fake.listed_as["e"] = {"seconds": None}
    filters = {"title_includes": "frog, toad", "title_excludes": "Trailer"}
    async with yt_harness.running():
        await yt_harness.add(backlog="all", min_seconds=60, max_seconds=3600, **filters)
        assert [(await yt_harness.entry(each)).skipped for each in "abcde"] == [
            None,
            "Its title lacks “frog” or “toad”.",
            "Its title has “Trailer”.",
            "It is shorter than the least length that you set.",
            "It is longer than the greatest length that you set.",
        ]
        assert (len(yt_harness.video_files()), await yt_harness.download("e")) == (1, None)

        await yt_harness.pick("b")
        await yt_harness.change(min_seconds=None)

    assert [path.partition(" - ")[2] for path in yt_harness.video_files()] == [
        "FROG facts.mp4",
        "Newts.mp4",
        "Frog, briefly.mp4",
    ]


async def test_a_larger_backlog_can_be_chosen_later(yt_harness, autojump_clock):
    uploads(yt_harness, *"abc")
    async with yt_harness.running():
        await yt_harness.add(backlog_count=1)
        await yt_harness.change(backlog="all")

    assert yt_harness.fake.subjects("download") == ["c", "a", "b"]


async def test_a_failed_listing_changes_no_video_and_is_tried_again_sooner(yt_harness, autojump_clock):
    uploads(yt_harness, "a")
    async with yt_harness.running():
        await yt_harness.add(interval=2 * DAY, settle=HOUR)
        before = await yt_harness.entry("a")
        (yt_harness.library / before.path).unlink()
        (yt_harness.library / "Pond/tvshow.nfo").unlink()
        yt_harness.fake.errors["list"] = youtube_error(Obstacle.NETWORK)
        await yt_harness.sync(settle=4 * DAY)

        assert (await yt_harness.entry("a"), (await yt_harness.source()).trouble) == (
            before,
            "YouTube says network.",
        )
        assert (yt_harness.library / "Pond/tvshow.nfo").exists()
        times = yt_harness.fake.times("list")[1:]
        waits = [later - earlier for earlier, later in itertools.pairwise(times)]
        assert waits == [15 * MINUTE, HOUR, 6 * HOUR, DAY, 2 * DAY]

        yt_harness.fake.errors.clear()
        await yt_harness.sync()
        assert ((await yt_harness.source()).trouble, len(yt_harness.video_files())) == (None, 1)


async def test_an_unchanged_sync_writes_no_video_and_reconciles_none(yt_harness, autojump_clock):
    uploads(yt_harness, *"abc")
    async with yt_harness.running():
        await yt_harness.add()
        sent = "SELECT seq FROM sqlite_sequence WHERE name = 'messages'"
        before = await yt_harness.database.read(lambda db: db.execute(sent).get)
        tables = ("youtube_videos", "youtube_entries", "youtube_downloads")
        with yt_harness.database.watching(*tables) as wakeup, trio.move_on_after(3 * HOUR) as undisturbed:
            await wakeup.wait()

        assert (undisturbed.cancelled_caught, len(yt_harness.fake.times("list"))) == (True, 2)
        assert await yt_harness.database.read(lambda db: db.execute(sent).get) == before + 1


async def test_the_same_source_twice_is_refused(yt_harness, autojump_clock):
    async with yt_harness.running():
        await yt_harness.add()
        with pytest.raises(Conflict, match="already added Pond"):
            await yt_harness.add()


async def test_removing_a_source_stops_its_downloads_and_keeps_its_files(yt_harness, autojump_clock):
    uploads(yt_harness, *"abc")
    async with yt_harness.running():
        await yt_harness.add(settle=3.5)
        kept = yt_harness.files()
        await yt_harness.command(commands.remove_source, settle=DAY)

        assert (yt_harness.files(), list(yt_harness.staging.iterdir())) == (kept, [])
        assert (len(yt_harness.video_files()), yt_harness.fake.times("list")) == (1, [0])
        assert await yt_harness.database.read(lambda db: videos.entries_of_video(db, "a")) == []

        await yt_harness.add()

    assert yt_harness.fake.subjects("download") == ["a", "b", "b", "c"]
    assert len(yt_harness.video_files()) == 3
