"""Nothing replaces a better file, and what is replaced can come back."""

import json
import os
import tempfile
from pathlib import Path

import pytest
import trio
from msgspec.structs import replace

from nooklet.actors.importer.actor import Importer
from nooklet.library import quarantine as on_disk
from nooklet.releases.qualities import Quality, Source
from nooklet.releases.titles import FILM
from nooklet.runtime.faults import Cause
from nooklet.store import imports, media_files, quarantine
from nooklet.store.imports import LibraryFile
from tests.support.folders import files_in
from tests.support.libraries import (
    E1,
    E2,
    HERON,
    MOVIES,
    REEDS,
    completed,
    import_for,
    owned,
    replaced_files,
    settled,
    shelve,
    stored,
    visible_files,
)
from tests.support.videos import real_video
from tests.support.web import serving
from tests.support.world import until

STEM = "Movies/Heron Lake (2020)/Heron Lake (2020)"
PLACE = f"{STEM}.mkv"
HD, SD = (1280, 720), (640, 360)


def film(seed=0, minutes=104, **options):
    return real_video(seed, seconds=minutes * 60, **options)


async def upgrade(world, app, title, tags, content, *, name="a.mkv", **terms):
    terms.setdefault("replaces", True)
    return await import_for(
        world, app, title, [FILM], f"Heron.Lake.2020.{tags}-GRP", {name: content}, **terms
    )


async def review(client, download):
    return (await client.get(f"/api/downloads/{download.id}/review")).json()


async def answer(client, download, choice):
    return (await client.post(f"/api/downloads/{download.id}/review", json={"choice": choice})).status_code


async def restore(site, source):
    [item] = [
        each for each in await site.app.database.read(quarantine.newest) if each.source.endswith(source)
    ]
    reply = await site.admin.post(f"/api/quarantine/{item.id}/restore")
    assert reply.status_code == 200, reply.text


@pytest.mark.parametrize(
    ("theirs", "tags", "options"),
    [
        ("720p WEB-DL", "1080p.BluRay", {"picture": SD, "minutes": 2}),
        ("720p WEB-DL", "1080p.BluRay", {"picture": SD}),
        ("720p WEB-DL", "1080p.BluRay", {"minutes": 2}),
        ("720p WEB-DL", "1080p.BluRay", {"audio": ["rus"]}),
        ("480p DVD", "720p.WEB", {"picture": HD}),  # the library's file is better than its name
        ("720p WEB-DL", "2160p.WEB.UPSCALED", {"picture": (3840, 2160)}),
        ("720p WEB-DL", "Directors.Cut.1080p.BluRay", {}),
    ],
)
async def test_an_upgrade_that_is_none_by_its_facts_replaces_nothing(world, theirs, tags, options):
    library = {f"{STEM} {theirs}.mkv": film(1, picture=(1920, 1080) if "DVD" in theirs else HD)}
    shelve(world.library, *library, content=next(iter(library.values())))
    async with world.running() as app:
        title = await stored(app, replace(HERON, runtime=None, language="en"))
        failed = await upgrade(world, app, title, tags, film(**options), accepts_lesser=True)
    assert (failed.cause, files_in(world.library)) == (Cause.CONTENT, library), failed.reason


async def test_an_unnamed_longer_cut_is_not_replaced_by_the_theatrical_one(world):
    shelve(world.library, f"{STEM} 720p WEB-DL.mkv", content=film(1, 130, picture=HD))
    async with world.running() as app:
        failed = await upgrade(world, app, await stored(app, HERON), "1080p.BluRay", film())
    assert "it is shorter" in failed.reason


async def test_a_worse_pick_asks_and_only_an_administrator_may_say_yes(world):
    async with serving(world) as site:
        title, robin = await stored(site.app, HERON), await site.user()
        await upgrade(world, site.app, title, "1080p.BluRay.REMUX", remux := film(1))
        held = await upgrade(world, site.app, title, "1080p.CAM", film(2), picked=True, user_id=2)
        choices = {each["id"]: each["needs_admin"] for each in (await review(robin, held))["choices"]}
        assert choices == {"keep_old": False, "keep_both": False, "replace": True}
        assert (await answer(robin, held, "replace"), visible_files(world)) == (403, {PLACE: remux})

        assert await answer(site.admin, held, "replace") == 200
        await settled(site.app, held)
        assert (await owned(site.app, title))[FILM].imported.is_kept
    assert (visible_files(world), replaced_files(world)) == ({PLACE: film(2)}, {PLACE: remux})


async def test_consent_to_a_worse_pick_does_not_cover_what_its_name_hid(world):
    async with world.running() as app:
        title = await stored(app, HERON)
        await upgrade(world, app, title, "1080p.BluRay", film(1))
        held = await upgrade(
            world, app, title, "720p.WEB", film(2, picture=SD), picked=True, allows_worse=True
        )
        assert "its picture is smaller" in held.reason
        done = await upgrade(
            world, app, title, "720p.WEB", film(3, picture=HD), picked=True, allows_worse=True
        )
    assert (bool(done.imported_at), visible_files(world)) == (True, {PLACE: film(3, picture=HD)})


@pytest.mark.parametrize(
    ("choice", "visible", "replaced"),
    [
        ("replace", {f"{STEM}.mp4": "new"}, {PLACE: "old"}),
        ("keep_both", {PLACE: "old", f"{STEM} - 1080p Blu-ray.mp4": "new"}, {}),
        ("keep_old", {PLACE: "old"}, {}),
    ],
)
async def test_a_hand_added_nzb_whose_place_is_taken_offers_three_ways(world, choice, visible, replaced):
    videos = {"old": film(1, picture=HD), "new": film(2, container="mp4")}
    async with serving(world) as site:
        title, robin = await stored(site.app, HERON), await site.user()
        await upgrade(world, site.app, title, "720p.WEB", videos["old"])
        added = await completed(
            world, site.app, "Heron.Lake.2020.1080p.BluRay", {"a.mp4": videos["new"]}, user_id=2
        )
        await settled(site.app, added)
        [row] = (await robin.get("/api/downloads/queue")).json()["items"]
        assert [each["id"] for each in row["review"]["choices"]] == ["replace", "keep_old", "keep_both"]

        assert await answer(robin, added, choice) == 200
        assert (await settled(site.app, added)).imported_at
        assert (await owned(site.app, title))[FILM].quality.resolution == (
            720 if choice == "keep_old" else 1080
        )
    assert visible_files(world) == {path: videos[which] for path, which in visible.items()}
    assert replaced_files(world) == {path: videos[which] for path, which in replaced.items()}
    assert files_in(world.finished) == {}


async def test_a_hand_added_episode_finds_its_place_under_another_name_and_spares_its_neighbour(world):
    season = "TV/Reed Beds (2021)/Season 01"
    shelve(world.library, double := f"{season}/Reed Beds - S01E01-E02 - 720p HDTV.mkv")
    async with serving(world) as site:
        title = await stored(site.app, REEDS)
        for number in (1, 2):
            name = f"Reed.Beds.S01E0{number}.1080p.WEB"
            added = await settled(
                site.app, await completed(world, site.app, name, {"a.mkv": real_video(number)})
            )
            assert (double in visible_files(world), await answer(site.admin, added, "replace")) == (True, 200)
            await settled(site.app, added)
        assert sorted(await owned(site.app, title)) == [E1, E2]
    assert list(replaced_files(world)) == [double]


@pytest.mark.parametrize(("choice", "names"), [("replace", ["a.pdf"]), ("keep_both", ["a.2.pdf", "a.pdf"])])
async def test_a_file_that_is_no_video_is_asked_about_too(world, choice, names):
    shelve(world.library, "Other/Notes/a.pdf")
    async with serving(world) as site:
        added = await settled(site.app, await completed(world, site.app, "Notes", {"a.pdf": b"new"}))
        assert await answer(site.admin, added, choice) == 200
        await settled(site.app, added)
        assert sorted(os.listdir(world.library / "Other/Notes")) == names
        assert (world.library / "Other/Notes" / names[0]).read_bytes() == b"new"
        if choice == "replace":
            await restore(site, "a.pdf")
        assert (world.library / "Other/Notes/a.pdf").read_bytes() == b"theirs"


async def test_an_upgrade_keeps_the_edition_and_another_stands_beside_it(world):
    cut = f"{STEM} {{edition-Director's Cut}}.mkv"
    async with world.running() as app:
        title = await stored(app, HERON)
        await upgrade(world, app, title, "Directors.Cut.720p.WEB", film(1, picture=HD))
        await upgrade(world, app, title, "Directors.Cut.1080p.WEB", film(2))
        await upgrade(world, app, title, "1080p.BluRay", film(3), picked=True)
    assert visible_files(world) == {cut: film(2), PLACE: film(3)}
    assert replaced_files(world) == {cut: film(1, picture=HD)}


async def test_subtitles_nfos_and_artwork_follow_the_videos_new_name_and_come_back(world):
    old = "Movies/Heron Lake (2020)/heron.720p.HDTV"
    endings = [".en.srt", ".de.forced.srt", ".nfo", "-poster.jpg"]
    others = ["Movies/Heron Lake (2020)/folder.jpg", f"{old}-trailer.mkv", f"{old}-trailer.nfo"]
    shelve(world.library, f"{old}.avi", *(old + each for each in endings), *others)
    before = visible_files(world)
    async with serving(world) as site:
        title, files = await stored(site.app, HERON), {"a.mkv": film(), "a.en.srt": b"ours"}
        await import_for(world, site.app, title, [FILM], "Heron.Lake.2020.1080p.WEB", files, replaces=True)
        theirs = dict.fromkeys([*(STEM + each for each in endings), *others], b"theirs")
        assert visible_files(world) == theirs | {PLACE: film(), f"{STEM}.en.2.srt": b"ours"}

        await restore(site, ".avi")
    assert visible_files(world) == before | {f"{old}.en.2.srt": b"ours"}


async def test_a_split_film_is_replaced_and_restored_whole_with_the_subtitles_of_its_parts(world):
    shelve(
        world.library, *(f"{STEM} 480p DVD - cd{part}{each}" for part in (1, 2) for each in (".avi", ".srt"))
    )
    before = visible_files(world)
    async with serving(world) as site:
        await upgrade(world, site.app, await stored(site.app, HERON), "1080p.WEB", film())
        assert visible_files(world) == {PLACE: film()}
        await restore(site, "cd2.avi")
    assert (visible_files(world), replaced_files(world)) == (before, {PLACE: film()})


async def test_restoring_swaps_two_files_of_one_name_and_the_index_follows(world):
    old, new = film(1, picture=HD), film(2)
    async with serving(world) as site:
        title = await stored(site.app, HERON)
        await upgrade(world, site.app, title, "720p.WEB", old)
        inode = (world.library / PLACE).stat().st_ino
        await upgrade(world, site.app, title, "1080p.BluRay", new)
        hidden = world.library / "Movies" / on_disk.REPLACED_FOLDER
        assert {".ignore", ".plexignore", ".nomedia"} < set(os.listdir(hidden))
        assert not (world.data / "quarantine").exists()

        for visible, away, quality in (
            (old, new, Quality(720, Source.WEB)),
            (new, old, Quality(1080, Source.BLURAY)),
        ):
            await restore(site, PLACE)
            await site.app.scanner.scan(MOVIES)
            file = (await owned(site.app, title))[FILM]
            assert (visible_files(world), replaced_files(world)) == ({PLACE: visible}, {PLACE: away})
            assert (file.quality, file.imported.is_kept) == (quality, visible is old)
    assert [path.stat().st_ino for path in hidden.glob("*/*.mkv")] == [inode]


async def test_a_file_that_an_earlier_version_replaced_is_restored_from_the_data_folder(world):
    shelve(world.library, PLACE, content=(old := film(1, picture=HD)))
    receipt = on_disk.QuarantineReceipt(
        "0a-1", str(world.library / PLACE), len(old), "It was replaced by a release.", 1.0
    )
    async with serving(world) as site:
        on_disk.move_to_quarantine(receipt, world.data / "quarantine")
        await site.app.database.write(lambda tx: quarantine.add(tx, quarantine.QuarantineItem.of(receipt)))
        title = await stored(site.app, HERON)
        await site.app.scanner.scan(MOVIES, emptied=True)
        await upgrade(world, site.app, title, "1080p.WEB", film(2, container="mp4"), name="a.mp4")

        await restore(site, PLACE)
        assert (await owned(site.app, title))[FILM].quality.resolution == 720
    assert (visible_files(world), list(replaced_files(world))) == ({PLACE: old}, [f"{STEM}.mp4"])


async def test_a_replaced_file_stays_on_a_drive_that_is_linked_inside_the_destination(world):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as drive:
        world.environment["APPROVED_MEDIA_ROOTS"] += f";{drive}"
        shelve(Path(drive), "Heron Lake (2020)/Heron Lake (2020) 720p HDTV.avi")
        (world.library / "Movies").mkdir()
        (world.library / "Movies/More").symlink_to(drive)
        async with world.running() as app:
            assert (await upgrade(world, app, await stored(app, HERON), "1080p.WEB", film())).imported_at
        [receipt] = Path(drive).glob(f"{on_disk.REPLACED_FOLDER}/*/receipt.json")
        assert json.loads(receipt.read_text())["source"].endswith("720p HDTV.avi")


async def test_a_bad_copy_gives_way_to_anything_that_the_profile_allows_but_itself(world):
    async with world.running() as app:
        title = await stored(app, HERON)
        await upgrade(world, app, title, "1080p.BluRay", bad := film(1))
        file = (await owned(app, title))[FILM]
        await app.database.write(lambda tx: media_files.mark_bad(tx, [file.id]))

        assert "same file" in (await upgrade(world, app, title, "1080p.WEB", bad, replaces=False)).reason
        assert "is worse" in (await upgrade(world, app, title, "1080p.CAM", film(2), picked=True)).reason
        await upgrade(world, app, title, "720p.WEB", good := film(3, picture=HD), replaces=False)
    assert (visible_files(world), replaced_files(world)) == ({PLACE: good}, {PLACE: bad})


async def test_a_hand_added_import_that_an_earlier_version_left_half_done_is_finished(world, monkeypatch):
    handle, stocking = Importer.handle, trio.Lock()

    async def handle_once_stocked(*arguments):
        async with stocking:
            await handle(*arguments)

    monkeypatch.setattr(Importer, "handle", handle_once_stocked)
    shelve(world.library, PLACE, content=film())
    async with world.running() as app:
        async with stocking:
            added = await completed(world, app, "Heron.Lake.2020.1080p.WEB", {"a.srt": b"words"})
            moves = {"a.mkv": (PLACE, len(film())), "a.srt": (f"{STEM}.srt", 5)}
            intents = [
                LibraryFile(1, added.id, f"{added.folder}/{name}", str(world.library / place), size)
                for name, (place, size) in moves.items()
            ]
            await app.database.write(lambda tx: imports.plan_files(tx, intents))
        await until(app, added, lambda row: row.imported_at)
        assert (await owned(app, await stored(app, HERON)))[FILM].quality == Quality(1080, Source.WEB)
    assert visible_files(world) == {PLACE: film(), f"{STEM}.srt": b"words"}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({}, {"minutes": 60}),
        ({"minutes": 125}, {}),
        ({"audio": ["fre"]}, {}),
        ({"audio": ["fre"]}, {"audio": ["rus"]}),
    ],
    ids=["cut", "another cut", "silent", "dubbed"],
)
async def test_a_sharper_picture_makes_up_for_no_loss_of_length_or_sound(world, old, new):
    shelve(world.library, place := f"{STEM} 720p WEB-DL.mkv", content=film(1, picture=HD, **old))
    async with serving(world) as site:
        title, robin = await stored(site.app, HERON), await site.user()
        failed = await upgrade(world, site.app, title, "1080p.BluRay", film(**new), accepts_lesser=True)
        assert "is worse" in failed.reason
        added = await completed(
            world, site.app, "Heron.Lake.2020.1080p.BluRay", {"a.mkv": film(**new)}, user_id=2
        )
        assert await answer(robin, await settled(site.app, added), "replace") == 403
    assert list(visible_files(world)) == [place]


async def test_a_disc_image_stays_and_a_far_smaller_pick_asks(world):
    shelve(world.library, image := f"{STEM}.iso", content=bytes(300_000))
    async with serving(world) as site:
        held = await upgrade(world, site.app, await stored(site.app, HERON), "1080p.WEB", film(), picked=True)
        assert ("under half the size" in held.reason, await answer(site.admin, held, "replace")) == (
            True,
            200,
        )
        await settled(site.app, held)
    assert set(visible_files(world)) == {image, f"{STEM} - 1080p WEB-DL.mkv"}


async def test_one_part_of_a_film_is_no_film_but_can_be_added_to_the_other(world):
    async with world.running() as app:
        failed = await upgrade(
            world, app, await stored(app, HERON), "1080p.WEB", film(minutes=55), name="a.cd1.mkv"
        )
        assert "only part 1" in failed.reason
        for part in (1, 2):
            files = {f"heron.cd{part}.mkv": film(part, 52)}
            assert (
                await settled(app, await completed(world, app, "Heron.Lake.2020.1080p", files))
            ).imported_at
    assert set(visible_files(world)) == {f"{STEM} - cd1.mkv", f"{STEM} - cd2.mkv"}


async def test_a_restored_file_follows_a_folder_that_was_renamed(world):
    async with serving(world) as site:
        title = await stored(site.app, HERON)
        await upgrade(world, site.app, title, "720p.WEB", old := film(1, picture=HD))
        await upgrade(world, site.app, title, "1080p.WEB", film(2))
        (world.library / PLACE).parent.rename(world.library / "Movies/Heron Lake")
        await restore(site, PLACE)
    assert visible_files(world) == {"Movies/Heron Lake/Heron Lake (2020).mkv": old}
