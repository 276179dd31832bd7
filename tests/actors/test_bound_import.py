import os
import shutil

import pytest
from msgspec.structs import replace

from nooklet.library import ffprobe, files
from nooklet.library.importing import identification
from nooklet.releases.qualities import Quality, Source
from nooklet.releases.titles import FILM
from nooklet.runtime.faults import Cause, InfrastructureFault
from nooklet.store import imports, quarantine
from tests.support.archives import video
from tests.support.folders import entries_in, files_in
from tests.support.libraries import (
    E1,
    E2,
    E3,
    HERON,
    REEDS,
    TV,
    fetch_for,
    owned,
    replaced_files,
    settled,
    shelve,
    stored,
    visible_files,
)
from tests.support.videos import made_by_ffmpeg, real_video
from tests.support.web import serving
from tests.support.world import until

FILM_PLACE = "Movies/Heron Lake (2020)/Heron Lake (2020).mkv"
SEASON = "TV/Reed Beds (2021)/Season 01/Reed Beds (2021) - "
PACK = "Reed.Beds.S01.1080p.WEB-GRP"


def pack(*numbers):
    return {f"Reed.Beds.S01E{number:02}.1080p.WEB-GRP.mkv": real_video(number) for number in numbers}


async def test_a_lone_scrambled_video_is_the_film(world):
    async with world.running() as app:
        title, content = await stored(app, HERON), real_video(picture=(1280, 720))
        posted = {"c1f09e7ab2d8436f95aa.mkv": content, "English.srt": b"words", "a.nfo": b"hi", "a.jpg": b"x"}
        done = await fetch_for(world, app, title, [FILM], "Reihersee.2020.720p.BluRay-GRP", posted)
        found = (await owned(app, title))[FILM]

    assert done.imported_at
    assert files_in(world.library) == {FILM_PLACE: content, FILM_PLACE.replace(".mkv", ".en.srt"): b"words"}
    assert (found.path, found.quality) == (str(world.library / FILM_PLACE), Quality(720, Source.BLURAY))
    assert entries_in(world.finished) == []


async def test_of_a_pack_only_the_bound_episodes_that_are_not_owned_come_in(world):
    async with world.running() as app:
        title = await stored(app, REEDS)
        await app.scanner.scan(TV)
        shelve(world.library, theirs := "TV/Reed Beds (2021)/Season 01/S01E02.avi")
        posted = pack(1, 2, 3) | {f"Reed.Beds.S01E0{n}.1080p.WEB-GRP.en.srt": b"%d" % n for n in (1, 3)}
        await fetch_for(world, app, title, [E2, E3], PACK, posted)
        assert sorted(await owned(app, title)) == [E2, E3]

        again = await fetch_for(world, app, title, [E2, E3], PACK, posted)

    assert again.imported_at
    assert files_in(world.library) == {
        theirs: b"theirs",
        f"{SEASON}S01E03 - Who Goes There.mkv": real_video(3),
        f"{SEASON}S01E03 - Who Goes There.en.srt": b"3",
    }
    assert entries_in(world.finished) == []


@pytest.mark.parametrize(
    ("theirs", "folder"),
    [
        ("reed beds/Season 1/1x01.avi", "reed beds/Season 1"),
        ("Reed Beds/S02/S02E01.avi", "Reed Beds/Season 01"),
        ("Reed Beds/Reed Beds 1x01.avi", "Reed Beds"),
        ("Nature/Schilf {tvdb-222}/S01/S01E01.avi", "Nature/Schilf {tvdb-222}/S01"),
        ("Reed Beds [tvdbid-222]/Season 1/poster.jpg", "Reed Beds [tvdbid-222]/Season 1"),
        ("Reed.Beds.S02.720p.HDTV-GRP/Reed.Beds.S02E01.avi", "Reed Beds (2021)/Season 01"),
        ("Reed Beds (1987)/Season 1/S01E02.avi", "Reed Beds (2021)/Season 01"),
        (b"R\xe9ed Beds/Season 1/S01E01.avi", "Reed Beds (2021)/Season 01"),
    ],
)
async def test_an_episode_joins_the_folder_that_its_title_has(world, theirs, folder):
    shelve(world.library / "TV", theirs)
    async with world.running() as app:
        await fetch_for(world, app, await stored(app, REEDS), [E2], "Reed.Beds.S01E02.720p", pack(2))
    assert set(files_in(world.library / "TV")) == {
        os.fsdecode(theirs),
        f"{folder}/Reed Beds (2021) - S01E02 - Thaw.mkv",
    }


async def test_a_namesake_of_the_same_year_gets_a_folder_of_its_own(world):
    async with world.running() as app:
        for title in (HERON, replace(HERON, tmdb_id=12, imdb_id=None)):
            title = await stored(app, title)
            await fetch_for(world, app, title, [FILM], "Heron.Lake.2020", {"a.mkv": real_video(title.id)})
    assert set(files_in(world.library)) == {FILM_PLACE, FILM_PLACE.replace(")/", ") {tmdb-12}/")}


async def test_a_daily_show_is_named_by_date(world):
    async with world.running() as app:
        title, name = await stored(app, replace(REEDS, is_daily=True)), "Reed.Beds.2021.03.08.720p.WEB-GRP"
        await fetch_for(world, app, title, [E2], name, {f"{name}.mkv": real_video()})
    assert list(files_in(world.library)) == [f"{SEASON}2021-03-08 - Thaw.mkv"]


async def test_what_is_no_video_fails_for_its_content(world):
    shelve(world.root, "private.mkv", content=real_video())
    playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{world.root}/private.mkv\n#EXT-X-ENDLIST\n"
    cases = {
        "is not a video": [
            {"film.mkv": video()},
            {"film.mkv": made_by_ffmpeg("tone.mkv", "-f", "lavfi", "-i", "sine=duration=1")},
            {"film.mkv": video(400_000), "clip.mkv": real_video()},
            {"film.avi": playlist.encode()},
        ],
        "only a sample": [{"heron.lake.2020.sample.mkv": real_video()}],
        "no video": [{"film.pdf": b"pages"}, {"film.iso": b"sectors"}],
    }
    async with world.running() as app:
        title = await stored(app, HERON)
        for reason, posted in ((why, each) for why in cases for each in cases[why]):
            stuck = await fetch_for(world, app, title, [FILM], "Heron.Lake.2020.1080p", posted)
            assert (stuck.cause, reason in stuck.reason) == (Cause.CONTENT, True), stuck.reason
    assert files_in(world.library) == {}


def test_ffprobe_has_a_deadline_and_its_own_failure_is_not_the_releases(world, monkeypatch):
    shelve(world.root, name := "-i concat:a|b.mkv", content=real_video(seconds=30, title="Thaw"))
    assert ffprobe.read_media_info(world.root / name).tag == "Thaw"

    world.gate("ffprobe")
    monkeypatch.setenv("PATH", world.environment["PATH"])
    monkeypatch.setattr(ffprobe, "TIMEOUT", 0.2)
    with pytest.raises(InfrastructureFault, match="did not finish"):
        ffprobe.read_media_info(world.root / name)


async def test_an_import_that_fails_can_be_retried(world, monkeypatch):
    async with world.running() as app:
        title = await stored(app, HERON)
        with monkeypatch.context() as without:
            without.setattr(ffprobe, "FFPROBE", ffprobe.FFPROBE._replace(name="absent-ffprobe"))
            stuck = await fetch_for(world, app, title, [FILM], "Heron.Lake.2020", {"a.mkv": real_video()})
        assert (stuck.cause, "install it" in stuck.reason) == (Cause.CONFIGURATION, True)

        await app.queue.retry(stuck.id)
        await until(app, stuck, lambda row: row.imported_at)
    assert list(files_in(world.library)) == [FILM_PLACE]


async def test_a_bare_mount_point_is_waited_for_and_not_filled(world):
    shelve(tv := world.library / "TV", "Other/S01E01.mkv")
    async with world.running() as app:
        await app.scanner.scan(TV)
        away = tv.rename(world.root / "away")
        tv.mkdir()
        waiting = await fetch_for(world, app, await stored(app, REEDS), [E1], PACK, pack(1))
        assert (waiting.cause, list(tv.iterdir())) == (Cause.INFRASTRUCTURE, [])

        away.replace(tv)
        await app.queue.retry(waiting.id)
        await until(app, waiting, lambda row: row.imported_at)


@pytest.mark.parametrize(
    "old",
    [
        [FILM_PLACE],
        ["Movies/Heron.Lake.2020.720p.mkv"],
        [FILM_PLACE.replace(".mkv", f" - cd{number}.avi") for number in (1, 2)],
        [os.fsdecode(b"Movies/Heron Lake (2020)/H\xe9ron.mkv")],
    ],
)
async def test_an_upgrade_retires_the_old_file_with_a_receipt(world, old):
    shelve(world.library, *old, subtitle := FILM_PLACE.replace(".mkv", ".en.srt"))
    async with world.running() as app:
        title, posted = await stored(app, HERON), {"a.mkv": real_video(), "a.en.srt": b"ours"}
        await fetch_for(world, app, title, [FILM], "Heron.Lake.2020.1080p.BluRay", posted, replaces=True)
        assert (await owned(app, title))[FILM].quality == Quality(1080, Source.BLURAY)
        listed = await app.database.read(quarantine.newest)

    assert replaced_files(world) == dict.fromkeys(old, b"theirs")
    assert sorted(each.source for each in listed) == [str(world.library / path) for path in old]
    ours = {path: data for path, data in visible_files(world).items() if data != b"theirs"}
    assert sorted(ours.values()) == sorted([real_video(), b"ours"])
    assert set(visible_files(world)) - set(ours) == {subtitle}


async def test_a_double_episode_is_retired_only_once_both_have_a_successor(world):
    shelve(world.library, double := f"{SEASON}S01E01-E02 [HDTV-720p].mkv")
    async with world.running() as app:
        title = await stored(app, REEDS)
        await fetch_for(world, app, title, [E1], "Reed.Beds.S01E01.1080p.WEB", pack(1), replaces=True)
        lines = {slot: file.quality.resolution for slot, file in (await owned(app, title)).items()}
        assert (lines, replaced_files(world)) == ({E1: 1080, E2: 720}, {})

        await fetch_for(world, app, title, [E2], "Reed.Beds.S01E02.1080p.WEB", pack(2), replaces=True)
    assert (replaced_files(world), len(visible_files(world))) == ({double: b"theirs"}, 2)


@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize("move", range(3))
async def test_an_upgrade_under_the_same_name_survives_a_stop_at_each_move(world, monkeypatch, move, when):
    shelve(world.library, FILM_PLACE)
    moves, move_file, new = [], files.move_file, real_video()

    def cut_off(source, target):
        if when == "after" or len(moves) != move:
            move_file(source, target)
        moves.append(target)
        if len(moves) > move:
            raise InfrastructureFault("The power went.")

    async with world.running() as app:
        title = await stored(app, HERON)
        with monkeypatch.context() as unlucky:
            unlucky.setattr(files, "move_file", cut_off)
            stopped = await fetch_for(
                world, app, title, [FILM], "Heron.Lake.2020.1080p", {"a.mkv": new}, replaces=True
            )
        assert stopped.reason == "The power went."
        await app.scanner.scan(1)
    playable = [data for path, data in visible_files(world).items() if "/." not in path]
    assert b"theirs" in playable or new in playable

    async with world.running() as app:
        await app.queue.retry(stopped.id)
        await until(app, stopped, lambda row: row.imported_at)
        found = (await owned(app, title))[FILM]
    assert (visible_files(world), replaced_files(world)) == ({FILM_PLACE: new}, {FILM_PLACE: b"theirs"})
    assert (found.path, found.quality.resolution) == (str(world.library / FILM_PLACE), 1080)


def scrambled_pack():
    return pack(1) | {
        "f3a9c07be5d1482ab6c4.mkv": real_video(2, title="Reed.Beds.S01E02.1080p"),
        "0b7e41d9c2a85f36e1d0.mkv": real_video(3, title="Reed.Beds.S01E03.1080p"),
    }


async def test_a_held_download_outlasts_a_restart_and_the_suggested_answer_imports_it(world):
    async with world.running() as app:
        held = await fetch_for(world, app, await stored(app, REEDS), [E1, E2, E3], PACK, scrambled_pack())
        assert (held.cause, files_in(world.library)) == (Cause.CONFIGURATION, {})
        assert await app.database.read(lambda db: imports.is_in_review(db, held.id))

    async with serving(world) as site:
        address, robin = f"/api/downloads/{held.id}/review", await site.user()
        review = (await site.admin.get(address)).json()
        assert (await site.admin.get("/api/downloads/queue")).json()["items"][0]["review"] == review
        assert (await robin.get(address)).status_code == 404
        assert (await robin.post(address, json={"choice": "reject"})).status_code == 404

        assert (
            await site.admin.post(address, json={"choice": review["choices"][0]["id"]})
        ).status_code == 200
        assert (await site.admin.post(address, json={"choice": "reject"})).status_code == 404
        assert (await settled(site.app, held)).imported_at
    assert (
        files_in(world.library)[f"{SEASON}S01E02 - Thaw.mkv"] == scrambled_pack()["f3a9c07be5d1482ab6c4.mkv"]
    )
    assert len(files_in(world.library)) == 3


async def test_a_person_can_give_an_answer_of_their_own(world):
    async with serving(world) as site:
        title, (_, two, three) = await stored(site.app, REEDS), scrambled_pack()
        held = await fetch_for(world, site.app, title, [E1, E2, E3], PACK, scrambled_pack())
        address = f"/api/downloads/{held.id}/review"
        for wrong in (
            {},
            {"choice": "17"},
            {"assignments": {}},
            {"assignments": {"../elsewhere.mkv": ["S01E02"]}},
            {"assignments": {two: ["S09E01"]}},
            {"assignments": {two: ["S01E02"], three: ["S01E02"]}},
        ):
            assert (await site.admin.post(address, json=wrong)).status_code == 400, wrong

        await site.admin.post(address, json={"assignments": {three: ["S01E02", "S01E01"], two: []}})
        await settled(site.app, held)
    assert files_in(world.library) == {
        f"{SEASON}S01E01-E02 - First Frost + Thaw.mkv": scrambled_pack()[three]
    }


async def test_a_rejected_download_has_failed_for_its_content_and_a_retry_asks_again(world):
    async with serving(world) as site:
        app, title = site.app, await stored(site.app, REEDS)
        held = await fetch_for(world, app, title, [E2], "Reed.Beds.S01E02.720p", pack(3))
        drive = world.library.rename(world.root / "away")  # a rejection needs no drive
        await site.admin.post(f"/api/downloads/{held.id}/review", json={"choice": "reject"})
        assert (await settled(app, held)).cause is Cause.CONTENT
        assert not await app.database.read(lambda db: imports.is_in_review(db, held.id))

        drive.rename(world.library)
        await app.queue.retry(held.id)
        assert (await settled(app, held)).reason == held.reason
        await app.queue.remove(held.id)
        await until(app, held, lambda row: row is None)
    assert (files_in(world.library), files_in(world.finished)) == ({}, {})


async def test_a_drive_that_goes_while_a_download_is_judged_rejects_nothing(world, monkeypatch):
    real, away = identification.inspect, world.root / "away"

    def inspect_on_a_bare_mount_point(job):
        monkeypatch.setattr(identification, "inspect", real)
        world.finished.rename(away)
        job.folder.mkdir(parents=True)
        return real(job)

    monkeypatch.setattr(identification, "inspect", inspect_on_a_bare_mount_point)
    async with world.running() as app:
        title = await stored(app, HERON)
        waiting = await fetch_for(world, app, title, [FILM], "Heron.Lake.2020", {"a.mkv": real_video()})
        assert (waiting.cause, "marker" in waiting.reason) == (Cause.INFRASTRUCTURE, True)

        shutil.rmtree(world.finished)
        away.rename(world.finished)
        await app.queue.retry(waiting.id)
        await until(app, waiting, lambda row: row.imported_at)
