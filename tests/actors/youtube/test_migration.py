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


def put(tube, contents):
    for path, text in contents.items():
        (tube.library / path).parent.mkdir(parents=True, exist_ok=True)
        (tube.library / path).write_text(text)


async def migrate(tube, dry_run=False, settle=120):
    moves = await tube.service.migration.start(FIRST_ADMIN, dry_run=dry_run)
    await tube.settle(settle)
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
async def test_an_older_library_stays_put_until_it_is_migrated(tube, autojump_clock, path, beside):
    tube.fake.upload(ID, title="Frogs")
    put(tube, {path: "old bytes", **beside})
    async with tube.running():
        await tube.add(settle=DAY)
        before = tube.files()
        assert before == sorted([path, *beside, "Pond/poster.jpg", "Pond/tvshow.nfo"])
        assert (await tube.entry(ID)).path == path

        [move] = await migrate(tube, dry_run=True)
        assert (move.target, tube.files()) == (f"{tube.library / STEM}.mp4", before)

        await migrate(tube)
        assert await tube.service.migration.remaining() == []

    assert (tube.video_files(), (tube.library / f"{STEM}.mp4").read_text()) == ([f"{STEM}.mp4"], "old bytes")
    assert all(each.startswith((STEM, "Pond/poster", "Pond/tvshow")) for each in tube.files())
    assert (tube.fake.subjects("download"), tube.quarantined()) == ([], [])


async def test_the_folder_layout_is_migrated_in_the_order_of_its_dates_across_a_restart(tube, autojump_clock):
    tube.fake.upload("late", "2024-03-05 20:00")
    tube.fake.upload("early", "2024-03-05 08:00")
    async with tube.running():
        await tube.add(layout="folder")
        await tube.service.migration.start(FIRST_ADMIN, dry_run=False)
    assert any("/Videos/" in path for path in tube.video_files())
    async with tube.running():
        await tube.settle()
        assert (await tube.source()).layout == "tv"

    assert tube.video_files() == [
        "Pond/Season 2024/S2024E030501 - Video early.mp4",
        "Pond/Season 2024/S2024E030502 - Video late.mp4",
    ]
    assert tube.fake.subjects("download") == ["late", "early"]


async def test_a_video_of_no_source_moves_once_youtube_has_dated_it(tube, autojump_clock):
    tube.fake.upload(ID, title="Frogs")
    others = {"Holiday [Documentary].mp4": "ours", f"Half [{ID[::-1]}].f137.mp4": "one stream"}
    put(tube, {f"Old/Frogs [{ID}].mp4": "old bytes", **others})
    async with tube.running():
        await migrate(tube, dry_run=True)
        assert await tube.database.read(sources.count) == 0

        [move] = await migrate(tube)

    assert (move.target, "once YouTube" in move.obstacle) == (None, True)
    assert tube.video_files() == sorted([f"{STEM}.mp4", *others])
    assert "Pond/tvshow.nfo" in tube.files()


async def test_one_that_youtube_cannot_date_is_stranded_where_it_is(tube, autojump_clock):
    tube.fake.upload(ID)
    tube.fake.errors["captions"] = youtube_error(Obstacle.REMOVED)
    put(tube, {(path := f"Old/Frogs [{ID}].mp4"): "old bytes"})
    async with tube.running():
        await migrate(tube, settle=DAY)
        [move] = await tube.service.migration.remaining()

    assert (tube.video_files(), "stays in its old place" in move.obstacle) == ([path], True)
