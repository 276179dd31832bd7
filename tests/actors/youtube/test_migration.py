import json

import pytest

from nooklet.runtime.clock import DAY
from nooklet.store.users import FIRST_ADMIN
from nooklet.store.youtube import sources
from nooklet.youtube.models import Obstacle
from tests.support.youtube import youtube_error

ID = "dQw4-9WgXcQ"
STEM = "Pond/Season 2024/S2024E030501 - Frogs"
NFO = f'<episodedetails><uniqueid type="youtube">{ID}</uniqueid></episodedetails>'


def put(yt_harness, contents):
    for path, text in contents.items():
        (yt_harness.library / path).parent.mkdir(parents=True, exist_ok=True)
        (yt_harness.library / path).write_text(text)


async def migrate(yt_harness, dry_run=False, settle=120):
    moves = await yt_harness.service.migration.start(FIRST_ADMIN, dry_run=dry_run)
    await yt_harness.settle(settle)
    return moves


@pytest.mark.parametrize(
    ("path", "beside"),
    [
        (f"Pond/2024-03-05 Frogs [{ID}]/Frogs.mp4", {}),
        (f"Pond/{ID}/video.mp4", {}),
        (f"UCpond/{ID}.mp4", {}),
        (f"Frogs-{ID}.mp4", {}),
        (f"Pond/Videos/2024-03-05 - Frogs [4K] [{ID}].mp4", {}),
        (f"Pond/2024-03-05_pond_frogs-2_{ID}_1080p-vp9-opus.mp4", {}),
        (f"Pond/{ID} - Frogs/Frogs.mp4", {}),
        ("Pond/Frogs/Frogs.mp4", {"Pond/Frogs/Frogs.nfo": NFO}),
        ("Pond/Frogs/Frogs.mp4", {"Pond/Frogs/Frogs.nfo": NFO.replace("<u", "<plot>Frogs & toads</plot><u")}),
        ("Pond/Frogs/Frogs.mp4", {"Pond/Frogs/Frogs.info.json": "\ufeff" + json.dumps({"id": ID})}),
    ],
)
async def test_an_older_library_stays_put_until_it_is_migrated(yt_harness, autojump_clock, path, beside):
    yt_harness.fake.upload(ID, title="Frogs")
    put(yt_harness, {path: "old bytes", **beside})
    async with yt_harness.running():
        await yt_harness.add(settle=DAY)
        before = yt_harness.files()
        assert before == sorted([path, *beside, "Pond/poster.jpg", "Pond/tvshow.nfo"])
        assert (await yt_harness.entry(ID)).path == path

        [move] = await migrate(yt_harness, dry_run=True)
        assert (move.target, yt_harness.files()) == (f"{yt_harness.library / STEM}.mp4", before)

        await migrate(yt_harness)
        assert await yt_harness.service.migration.remaining() == []

    assert (yt_harness.video_files(), (yt_harness.library / f"{STEM}.mp4").read_text()) == (
        [f"{STEM}.mp4"],
        "old bytes",
    )
    assert all(each.startswith((STEM, "Pond/poster", "Pond/tvshow")) for each in yt_harness.files())
    assert (yt_harness.fake.subjects("download"), yt_harness.quarantined()) == ([], [])


async def test_the_folder_layout_is_migrated_in_the_order_of_its_dates_across_a_restart(
    yt_harness, autojump_clock
):
    yt_harness.fake.upload("late", "2024-03-05 20:00")
    yt_harness.fake.upload("early", "2024-03-05 08:00")
    async with yt_harness.running():
        await yt_harness.add(layout="folder")
        await yt_harness.service.migration.start(FIRST_ADMIN, dry_run=False)
    assert any("/Videos/" in path for path in yt_harness.video_files())
    async with yt_harness.running():
        await yt_harness.settle()
        assert (await yt_harness.source()).layout == "tv"

    assert yt_harness.video_files() == [
        "Pond/Season 2024/S2024E030501 - Video early.mp4",
        "Pond/Season 2024/S2024E030502 - Video late.mp4",
    ]
    assert yt_harness.fake.subjects("download") == ["late", "early"]


async def test_a_video_of_no_source_moves_once_youtube_has_dated_it(yt_harness, autojump_clock):
    yt_harness.fake.upload(ID, title="Frogs")
    others = {"Holiday [Documentary].mp4": "ours", f"Half [{ID[::-1]}].f137.mp4": "one stream"}
    put(yt_harness, {f"Old/Frogs [{ID}].mp4": "old bytes", **others})
    async with yt_harness.running():
        await migrate(yt_harness, dry_run=True)
        assert await yt_harness.database.read(sources.count) == 0

        [move] = await migrate(yt_harness)

    assert (move.target, "once YouTube" in move.obstacle) == (None, True)
    assert yt_harness.video_files() == sorted([f"{STEM}.mp4", *others])
    assert "Pond/tvshow.nfo" in yt_harness.files()


async def test_one_that_youtube_cannot_date_is_stranded_where_it_is(yt_harness, autojump_clock):
    yt_harness.fake.upload(ID)
    yt_harness.fake.errors["captions"] = youtube_error(Obstacle.REMOVED)
    put(yt_harness, {(path := f"Old/Frogs [{ID}].mp4"): "old bytes"})
    async with yt_harness.running():
        await migrate(yt_harness, settle=DAY)
        [move] = await yt_harness.service.migration.remaining()

    assert (yt_harness.video_files(), "stays in its old place" in move.obstacle) == ([path], True)
