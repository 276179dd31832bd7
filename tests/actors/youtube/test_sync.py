import itertools

import pytest
import trio

from nooklet.actors.errors import Conflict
from nooklet.actors.youtube import commands
from nooklet.runtime.clock import DAY, HOUR, MINUTE
from nooklet.store.youtube import videos
from nooklet.youtube.models import Obstacle
from tests.support.youtube import at, youtube_error


def uploads(tube, *ids):
    for day, video_id in enumerate(ids, 1):
        tube.fake.upload(video_id, f"2024-03-{day:02} 10:00")


async def test_the_first_sync_runs_at_once_and_then_every_three_hours_across_restarts(tube, autojump_clock):
    async with tube.running():
        await tube.add(settle=4 * HOUR)
    async with tube.running():
        await tube.settle(3 * HOUR)

    assert tube.fake.times("list") == [0, 3 * HOUR, 6 * HOUR]


@pytest.mark.parametrize(("hours", "expected"), [(1, [0, 1, 2, 3, 4, 5, 6]), (5, [0, 5])])
async def test_an_edited_interval_counts_from_the_last_sync(tube, autojump_clock, hours, expected):
    async with tube.running():
        await tube.add()
        await tube.change(interval=hours * HOUR, settle=6 * HOUR)

    assert tube.fake.times("list") == [hour * HOUR for hour in expected]


async def test_sync_now_starts_the_interval_again_and_leaves_one_schedule(tube, autojump_clock):
    async with tube.running():
        await tube.add(settle=HOUR)
        await tube.sync(settle=7 * HOUR)

    assert tube.fake.times("list") == [0, HOUR, 4 * HOUR, 7 * HOUR]


async def test_a_paused_source_neither_syncs_nor_downloads_until_it_is_resumed(tube, autojump_clock):
    uploads(tube, "a", "b")
    async with tube.running():
        await tube.add(settle=1)
        await tube.change(paused=True, settle=DAY)
        assert (tube.fake.times("list"), tube.video_files()) == ([0], [])
        assert tube.files(root=tube.staging) == [f"{(await tube.download('a')).id}/video.part"]
        with pytest.raises(Conflict, match="paused"):
            await tube.sync()

        await tube.change(paused=False)

    assert len(tube.video_files()) == 2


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
async def test_the_backlog_is_as_chosen_and_later_uploads_always_come(tube, autojump_clock, choice, expected):
    uploads(tube, *"abcd")
    async with tube.running():
        await tube.add(**choice)
        tube.fake.upload("e", "2024-03-09 10:00")
        await tube.settle(3 * HOUR)

    assert [path[-5] for path in tube.video_files()] == [*expected, "e"]


async def test_the_default_backlog_is_the_newest_25_that_can_be_had(tube, autojump_clock):
    uploads(tube, *map(str, range(28)))
    tube.fake.listed_as["27"] = {"obstacle": Obstacle.SHORT}
    async with tube.running():
        await tube.add(layout="folder")
        assert (await tube.entry("1")).skipped == "It is not in the backlog that you chose."

    assert tube.fake.subjects("download") == [str(number) for number in range(2, 27)]
    assert len(tube.fake.subjects("picture")) == 25 + 1


async def test_an_estimated_date_spares_the_call_for_a_video_before_the_backlog(tube, autojump_clock):
    uploads(tube, "a", "b")
    tube.fake.listed_as["a"] = {"published_at": at("2024-03-01 23:00")}
    async with tube.running():
        await tube.add(backlog="since", backlog_since=at("2024-03-02"))

    assert tube.fake.subjects("download") == ["b"]


async def test_filters_say_why_they_skip_and_a_person_overrules_them(tube, autojump_clock):
    tube.fake.upload("a", title="FROG facts")
    tube.fake.upload("b", title="Newts")
    tube.fake.upload("c", title="Frog trailer")
    tube.fake.upload("d", title="Frog, briefly", seconds=20)
    tube.fake.upload("e", title="Toads all night", seconds=30_000)
    tube.fake.listed_as["e"] = {"seconds": None}
    filters = {"title_includes": "frog, toad", "title_excludes": "Trailer"}
    async with tube.running():
        await tube.add(backlog="all", min_seconds=60, max_seconds=3600, **filters)
        assert [(await tube.entry(each)).skipped for each in "abcde"] == [
            None,
            "Its title lacks “frog” or “toad”.",
            "Its title has “Trailer”.",
            "It is shorter than the least length that you set.",
            "It is longer than the greatest length that you set.",
        ]
        assert (len(tube.video_files()), await tube.download("e")) == (1, None)

        await tube.pick("b")
        await tube.change(min_seconds=None)

    assert [path.partition(" - ")[2] for path in tube.video_files()] == [
        "FROG facts.mp4",
        "Newts.mp4",
        "Frog, briefly.mp4",
    ]


async def test_a_larger_backlog_can_be_chosen_later(tube, autojump_clock):
    uploads(tube, *"abc")
    async with tube.running():
        await tube.add(backlog_count=1)
        await tube.change(backlog="all")

    assert tube.fake.subjects("download") == ["c", "a", "b"]


async def test_a_failed_listing_changes_no_video_and_is_tried_again_sooner(tube, autojump_clock):
    uploads(tube, "a")
    async with tube.running():
        await tube.add(interval=2 * DAY, settle=HOUR)
        before = await tube.entry("a")
        (tube.library / before.path).unlink()
        (tube.library / "Pond/tvshow.nfo").unlink()
        tube.fake.errors["list"] = youtube_error(Obstacle.NETWORK)
        await tube.sync(settle=4 * DAY)

        assert (await tube.entry("a"), (await tube.source()).trouble) == (before, "YouTube says network.")
        assert (tube.library / "Pond/tvshow.nfo").exists()
        times = tube.fake.times("list")[1:]
        waits = [later - earlier for earlier, later in itertools.pairwise(times)]
        assert waits == [15 * MINUTE, HOUR, 6 * HOUR, DAY, 2 * DAY]

        tube.fake.errors.clear()
        await tube.sync()
        assert ((await tube.source()).trouble, len(tube.video_files())) == (None, 1)


async def test_an_unchanged_sync_writes_no_video_and_reconciles_none(tube, autojump_clock):
    uploads(tube, *"abc")
    async with tube.running():
        await tube.add()
        sent = "SELECT seq FROM sqlite_sequence WHERE name = 'messages'"
        before = await tube.database.read(lambda db: db.execute(sent).get)
        tables = ("youtube_videos", "youtube_entries", "youtube_downloads")
        with tube.database.watching(*tables) as wakeup, trio.move_on_after(3 * HOUR) as undisturbed:
            await wakeup.wait()

        assert (undisturbed.cancelled_caught, len(tube.fake.times("list"))) == (True, 2)
        assert await tube.database.read(lambda db: db.execute(sent).get) == before + 1


async def test_the_same_source_twice_is_refused(tube, autojump_clock):
    async with tube.running():
        await tube.add()
        with pytest.raises(Conflict, match="already added Pond"):
            await tube.add()


async def test_removing_a_source_stops_its_downloads_and_keeps_its_files(tube, autojump_clock):
    uploads(tube, *"abc")
    async with tube.running():
        await tube.add(settle=3.5)
        kept = tube.files()
        await tube.command(commands.remove_source, settle=DAY)

        assert (tube.files(), list(tube.staging.iterdir())) == (kept, [])
        assert (len(tube.video_files()), tube.fake.times("list")) == (1, [0])
        assert await tube.database.read(lambda db: videos.entries_of_video(db, "a")) == []

        await tube.add()

    assert tube.fake.subjects("download") == ["a", "b", "b", "c"]
    assert len(tube.video_files()) == 3
