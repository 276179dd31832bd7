import os
import shutil
import tempfile
import threading
import unicodedata
from pathlib import Path

import pytest
import trio
from msgspec.structs import replace

from nooklet.library import path_parser
from nooklet.releases.owned_files import FileClaim
from nooklet.releases.qualities import MediaInfo, Quality, Source
from nooklet.releases.titles import FILM, Episode, Slot
from nooklet.runtime import drive
from nooklet.runtime.faults import InfrastructureFault
from nooklet.store import media_files
from tests.support.folders import entries_in
from tests.support.known_titles import film, series
from tests.support.libraries import E1, E2, E3, HERON, MOVIES, REEDS, TV, destination_of, owned, shelve
from tests.support.web import serving
from tests.support.world import until

NFD = unicodedata.normalize("NFD", "Amélie (2001)")
ANIME = series("Tide Knights", seasons=(12, 24), is_anime=True)
LONG_ANIME = series("Tide Knights", seasons=(60, 60), is_anime=True)

LAYOUTS = [
    (REEDS, "Reed Beds (2021)/Season 01/Reed Beds (2021) - S01E02 - Thaw.mkv", [E2]),
    (REEDS, "Reed Beds/Season 1/Reed Beds - 1x02 - Thaw.avi", [E2]),
    (REEDS, "Reed Beds/S01/02 - Thaw.mkv", [E2]),
    (REEDS, "Reed Beds/Season 2/Episode 1.mp4", [Slot(2, 1)]),
    (REEDS, "Reed Beds/Staffel 1/E03.mkv", [E3]),
    (REEDS, "Reed Beds/Season 1/Thaw.mkv", [E2]),
    (REEDS, "Reed Beds/Season 1/102 - Thaw.mkv", [E2]),
    (REEDS, "Reed Beds/Specials/Reed Beds S00E01.mkv", [Slot(0, 1)]),
    (REEDS, "Reed Beds/Specials/Winter Special.mkv", [Slot(0, 1)]),
    (REEDS, "reed beds/rb.s01e02.MKV", [E2]),
    (REEDS, "Schilf {tmdb-22}/Season 01/Schilf S01E01.mkv", [E1]),
    (REEDS, "Schilf (2021) [tvdbid-222]/Season 01/S01E01.mkv", [E1]),
    (REEDS, "Reed Beds (2021) [1080p]/Season 01/Reed Beds - S01E01-E03.mkv", [E1, E2, E3]),
    (REEDS, "Reed Beds/Reed.Beds.S01E01E02.720p.mkv", [E1, E2]),
    (REEDS, "Reed Beds/2021/Reed Beds - 2021-03-08.mkv", [E2]),
    (REEDS, "Reed Beds/Reed Beds - 005.mkv", [Slot(2, 2)]),
    (REEDS, "Reed.Beds.S01.1080p.WEB-GRP/Reed.Beds.S01E02.1080p.WEB-GRP.mkv", [E2]),
    (REEDS, "Reed.Beds.S01E02.1080p.WEB-GRP/a8f3c9d2e1b04f6a9c7d.mkv", [E2]),
    (REEDS, "Reed Beds/Season 1/Reed.Beds.S01E02.720p.HDTV-GRP/a8f3c9d2e1b04f6a9c7d.mkv", [E2]),
    (REEDS, "Reed.Beds.S01E03.720p.HDTV-GRP.mkv", [E3]),
    (REEDS, "Nature/Reed Beds (2021)/Season 01/S01E01.mkv", [E1]),
    (REEDS, "Nature/Reed.Beds.S01E01.mkv", [E1]),
    (REEDS, "Reed Beds {tmdb-23}/Season 01/Reed Beds S01E01.mkv", []),
    (REEDS, "Reed Beds (1987)/Season 01/Reed Beds S01E01.mkv", []),
    (REEDS, "Reed Beds Revisited/Season 01/Reed Beds S01E01.mkv", []),
    (REEDS, "Reed Beds/Season 01/Featurettes/Reed Beds S01E01.mkv", []),
    (REEDS, "Reed Beds/Season 01/Reed Beds S01E01-sample.mkv", []),
    (REEDS, "Reed Beds/Season 01/@eaDir/Reed Beds S01E01.mkv/SYNOVIDEO.mp4", []),
    (REEDS, "Reed Beds/Season 01/._Reed Beds S01E01.mkv", []),
    (REEDS, "#recycle/Reed Beds/Season 01/Reed Beds S01E01.mkv", []),
    (REEDS, "Reed Beds/Season 01/Reed Beds S01E01.srt", []),
    (REEDS, "Reed Beds/Extras/Reed Beds - S00E01 - Winter Special.mkv", [Slot(0, 1)]),
    (REEDS, "Reed Beds/Season 1/Bonus Features/Disc 1/S00E01.mkv", [Slot(0, 1)]),
    (REEDS, "Reed Beds (2021)/Other/Reed Beds - Winter Special.mkv", [Slot(0, 1)]),
    (REEDS, "Reed Beds/Specials/Reed Beds S00E01-featurette.mkv", [Slot(0, 1)]),
    (REEDS, "Reed Beds/SPs/Reed Beds OVA 01.mkv", [Slot(0, 1)]),
    (REEDS, "Reed Beds/Extras/Reed Beds - S00E07 - Winter Special.mkv", [Slot(0, 1)]),
    (REEDS, "Reed Beds/Extras/Winter Special (2021) [1080p].mkv", [Slot(0, 1)]),
    (REEDS, "Reed Beds/Extras/Reed.Beds.S00E01.1080p.WEB-GRP/abc.mkv", [Slot(0, 1)]),
    (REEDS, "Reed Beds/Specials & Extras/Reed Beds - Winter Special [1080p].mkv", [Slot(0, 1)]),
    (REEDS, "Reed Beds/Season 1/Reed Beds - S01E02 - Recap.mkv", []),
    (replace(REEDS, episodes=(Episode(1, 2, "Recap"),)), "Reed Beds/Reed Beds - S01E02 - Recap.mkv", [E2]),
    (HERON, "Lakes/Other/Heron Lake (2020).mkv", [FILM]),
    (HERON, "Heron Lake/Other/Heron Lake (2020) on set.mkv", []),
    (REEDS, "Reed Beds/Extras/01 - Bloopers.mkv", []),
    (REEDS, "Reed Beds/Extras/Thaw.mkv", []),
    (REEDS, "Reed Beds/Extras/Reed Beds S00E01-sample.mkv", []),
    (REEDS, "Reed Beds/Trailers/Reed Beds S00E01.mkv", []),
    (REEDS, "Reed Beds/Season 1/Reed Beds - S01E02.5 - Winter Special.mkv", [Slot(0, 1)]),
    (REEDS, "Reed Beds/Season 1/Reed Beds - S01E01b - Thaw.mkv", [E2]),
    (REEDS, "Reed Beds/Season 1/Reed Beds - S01E01b.mkv", []),
    (REEDS, "02 - Reed Beds (2021)/Season 1/S01E02.mkv", [E2]),
    (REEDS, "Reed Beds (TV Series 2021-2022)/Reed Beds - Season 01/02 - Thaw.mkv", [E2]),
    (series("Extras", 2005), "Action/Extras/Season 1/Extras S01E02.mkv", [E2]),
    (ANIME, "Tide Knights/[Lab] Tide Knights - 11.5 [1080p].mkv", []),
    (ANIME, "Tide Knights/Season 1/11.5 - Looking Back.mkv", []),
    (ANIME, "Tide Knights/Season 1/Episode 11.5.mkv", []),
    (ANIME, "Tide Knights/[Lab] Tide Knights - 11.5 [1080p]/video.mkv", []),
    (ANIME, "Tide Knights/[Lab] Tide Knights - 02 - OVA [BD].mkv", []),
    (ANIME, "Tide Knights/NC/[Lab] Tide Knights - NCOP 02.mkv", []),
    (film("Ida Stone Returns", 1989), "Lakes/Ida Stone/3 Ida Stone Returns (1989).mkv", [FILM]),
    (HERON, "Lakes Collection/12 Heron Lake (2020).mkv", [FILM]),
    (HERON, "Lakes (1981-2020)/12 Heron Lake (2020)/film.mkv", [FILM]),
    (film("12 Herons", 1995), "Lakes Collection/12 Herons (1995).mkv", [FILM]),
    (HERON, "Lakes (1981-2020)/03 - Heron Lake.mkv", [FILM]),
    (HERON, "Lakes (1981-2020)/Heron Lake.mkv", [FILM]),
    (HERON, "Lakes (1981-2020)/03 - Heron Lake/film.mkv", [FILM]),
    (REEDS, "Reed Beds/Season 1/1.2 Thaw.mkv", [E2]),
    (REEDS, "Reed Beds/Season 1/1.3.mkv", [E3]),
    (REEDS, "Reed Beds/Season 1/1.5 - Winter Special.mkv", [Slot(0, 1)]),
    (HERON, "Heron Lake (2020-2024)/01 - Heron Lake.mkv", [FILM]),
    (HERON, "Heron Lake (2020-2024)/02 - Heron Lake Refilled.mkv", []),
    (HERON, "Heron Lake/02 - Heron Lake Refilled.mkv", []),
    (film("Heron Lake 2", 2024), "Heron Lake (2020-2024)/02 - Heron Lake 2.mkv", [FILM]),
    (REEDS, "Reed Beds/Season 1/1.5 Thaw.mkv", [E2]),
    (ANIME, "Tide Knights/Season 1/1.5 - Looking Back.mkv", []),
    (film("Herons", 1995), "Lakes/12 Herons (1995)/12 Herons (1995).mkv", []),
    (film("12 Herons", 1995), "Lakes/03 - 12 Herons (1995)/03 - 12 Herons (1995).mkv", [FILM]),
    (film("3-Heron", 2004), "3-Heron (2004)/3-Heron (2004).mkv", [FILM]),
    (HERON, "Lakes/03 - Heron Lake (1974)/03 - Heron Lake (1974).mkv", []),
    (HERON, "Lakes/Shorts/Heron Lake (2020).mkv", [FILM]),
    (HERON, "Marsh (2020)/Shorts/Heron Lake (2020).mkv", []),
    (HERON, "03 - Heron Lake (2020)/film.mkv", [FILM]),
    *[
        (HERON, f"Lakes Collection/{layout.format(name)}.mkv", [FILM])
        for layout in ("{0}/{0}", "{0}")
        for name in (
            "03 - Heron Lake (2020)",
            "03 - Heron Lake",
            "3. Heron Lake (2020)",
            "03 Heron Lake [2020]",
            "03_Heron_Lake_(2020)",
            "03.Heron.Lake.2020.1080p.BluRay-GRP",
            "#3 Heron Lake (2020)",
            "[3] Heron Lake (2020)",
            "3 Heron Lake (2020)",
            "Part III - Heron Lake (2020)",
            "2020 Heron Lake",
            "3) Heron Lake (2020)",
            "Film 3 - Heron Lake (2020)",
            "03 - 2020 - Heron Lake",
            "2020 - 03 - Heron Lake",
            "03 (2020) Heron Lake",
            "2020-05-01 - Heron Lake",
            "Waters 03 - Heron Lake (2020)",
            "Lakes 3 - Heron Lake (2020)",
            "Lakes - Heron Lake (2020)",
            "Heron Lake (Ida Stone, 2020)",
            "Heron Lake (2020 film)",
        )
    ],
    (ANIME, "Tide Knights/Season 2/[Grp] Tide Knights - 13 [1080p].mkv", [Slot(2, 1)]),
    (ANIME, "Tide Knights/Season 2/[Grp] Tide Knights - 03 [1080p].mkv", [Slot(2, 3)]),
    (LONG_ANIME, "Tide Knights/Tide Knights 101.mkv", [Slot(2, 41)]),
    (LONG_ANIME, "Tide Knights/Season 2/Tide Knights - 101 - Ebb.mkv", [Slot(2, 41)]),
    (REEDS, "Reed Beds/Season 1/Episode 02 - Thaw/S01E02.mkv", [E2]),
    (REEDS, "Reed Beds (2021)/Arc 1/S01E02.mkv", [E2]),
    (REEDS, "Reed Beds/OVA/Reed Beds - 01.mkv", [Slot(0, 1)]),
    (series("24", 2001), "Action/24/24 S01E02.mkv", [E2]),
    (HERON, "Heron Lake (2020)/4K/Heron Lake.mkv", [FILM]),
    (HERON, "Lakes/02 - Heron Lake (2020).mkv", [FILM]),
    (HERON, "Heron Lake (2020)/The Making of Heron Lake.mkv", []),
    (film("Marsh", 1984), "Marsh 1984 (2020)/Marsh 1984.mkv", []),
    (film("Marsh 1984", 2020), "Marsh 1984 (2020)/Marsh 1984.mkv", [FILM]),
    (series("24", 2001), "24/Season 1/24 - S01E02.mkv", [E2]),
    (series("The 100", 2014), "The 100/1/The 100 - S01E02.mkv", [E2]),
    (series("Extras", 2005), "Extras/Extras S01E02.mkv", [E2]),
    (series("1923", 2022), "Westerns/1923/Season 1/1923 S01E02.mkv", [E2]),
    (series("Space: 1999", 1975), "Space 1999/Season 1/S01E02.mkv", [E2]),
    (series("Doctor Quill"), "Dr. Quill/Season 1/S01E02.mkv", [E2]),
    (series("The Shop", country="US"), "The Shop (US)/The Shop S01E02.mkv", [E2]),
    (series("The Shop", country="US"), "The Shop (UK)/The Shop S01E02.mkv", []),
    (series("The Shop", country="US"), "The Shop [US]/Season 1/S01E02.mkv", [E2]),
    (series("The Shop", country="US"), "The Shop [UK]/Season 1/S01E02.mkv", []),
    (series("The Shop", language="en"), "The Shop (US)/Season 1/S01E02.mkv", [E2]),
    (REEDS, "Reed Beds Complete Series/Season 1/S01E02.mkv", [E2]),
    (REEDS, "Reed Beds - The Complete Collection/Season 1/S01E02.mkv", [E2]),
    (REEDS, "Reed Beds (Complete) (4K)/Season 1/S01E02.mkv", [E2]),
    (HERON, "Heron Lake (HD).m4v", [FILM]),
    (HERON, "Heron Lake/Heron Lake 2.mkv", []),
    (HERON, "Heron Lake/Heron Lake Refilled.mkv", []),
    (film("Heron Lake 2"), "Heron Lake/Heron Lake 2.mkv", [FILM]),
    (HERON, "Heron Lake/Heron Lake - Extended Cut.mkv", [FILM]),
    (HERON, "Heron Lake (Director's Cut) (2020)/film.mkv", [FILM]),
    (HERON, "(2020) Heron Lake/film.mkv", [FILM]),
    (HERON, "Lakes/2020 - Heron Lake.mkv", [FILM]),
    (HERON, "Lakes/2020 - Heron Lake/film.mkv", [FILM]),
    (HERON, "Lakes/1974 - Heron Lake.mkv", []),
    (film("2010: The Thaw", 1984), "2010 - The Thaw.mkv", [FILM]),
    (HERON, "Heron Lake (2020)/Heron Lake (2020).mkv", [FILM]),
    (HERON, "Heron Lake (2020) {edition-Extended}/movie.mp4", [FILM]),
    (HERON, "Heron Lake/Heron Lake.avi", [FILM]),
    (HERON, "Reihersee [imdbid-tt0000011]/Reihersee.mkv", [FILM]),
    (HERON, "Reihersee (2020) {tmdb-11}.mkv", [FILM]),
    (HERON, "Heron Lake (2020).mkv", [FILM]),
    (HERON, "Heron.Lake.2020.1080p.BluRay.x264-GRP/grp-hl-1080p.mkv", [FILM]),
    (HERON, "Drama/Heron Lake (2020).mkv", [FILM]),
    (HERON, "Drama/Heron Lake.mkv", [FILM]),
    (HERON, "Lakes Collection (2018-2022)/Heron Lake (2020).mkv", [FILM]),
    (HERON, "H/Heron Lake (2020)/CD1/hl.avi", [FILM]),
    (HERON, "Heron Lake (2020)/BDMV/STREAM/00001.m2ts", [FILM]),
    (HERON, "Heron Lake (2020)/VIDEO_TS/VTS_01_1.VOB", [FILM]),
    (HERON, "Heron Lake/Heron Lake (1974).mkv", []),
    (HERON, "Heron Lake 2 (2020)/Heron Lake 2 (2020).mkv", []),
    (HERON, "Heron Lake (2020)/Heron Lake (2020)-trailer.mkv", []),
    (HERON, "Heron Lake (2020)/Behind The Scenes/On set.mkv", []),
    (HERON, "Heron Lake (2020)/Sample/hl.mkv", []),
    (film("The Marsh", 1999), "Marsh, The (1999)/Marsh, The (1999).mkv", [FILM]),
    (film("The Trailer", 1999), "The Trailer (1999)/The Trailer.mkv", [FILM]),
    (film("...And Then Reeds", 1979), "...And Then Reeds (1979)/film.mkv", [FILM]),
    (film("Amélie", 2001), f"{NFD}/{NFD}.mkv", [FILM]),
    (film("Amélie", 2001), "Amélie (2001)/".encode() + b"Am\xe9lie.mkv", [FILM]),
]


def folder_of(world, title):
    return world.library / ("Movies" if title.kind == "movie" else "TV")


async def state_of(app, destination_id):
    """Once no scan is running."""
    with trio.fail_after(20):
        while True:
            [state] = [each for each in await app.scanner.states() if each.destination_id == destination_id]
            if not state.running and (state.scanned_at or state.trouble):
                return state
            await trio.sleep(0.01)


def empty(folder):
    for path in entries_in(folder) if folder.exists() else ():
        shutil.rmtree(path) if path.is_dir() else path.unlink()


async def test_each_layout_is_read_as_its_keeper_means_it(world):
    wrong = []
    async with world.running(scans_new_destinations=False) as app:
        for title, path, slots in LAYOUTS:
            empty(folder := folder_of(world, title))
            shelve(folder, path)
            await app.scanner.scan(destination_of(title))
            if (found := sorted(await owned(app, title))) != slots:
                wrong.append((path, found))
            await app.scanner.scan_title(title, destination_of(title))
            assert sorted(await owned(app, title)) == found, path
    assert wrong == []


async def test_a_titles_own_scan_finds_what_is_new_at_the_top(world):
    wrong = []
    async with world.running(scans_new_destinations=False) as app:
        for title, path, slots in LAYOUTS:
            if os.fsdecode(path).startswith(("Action", "Nature", "Westerns", "Drama", "Lakes", "H/")):
                continue
            if title.name == "Heron Lake 2":  # it lies in its collection's folder
                continue
            empty(folder := folder_of(world, title))
            await app.scanner.scan(destination_of(title))
            shelve(folder, path)
            await app.scanner.scan_title(title, destination_of(title))
            if (found := sorted(await owned(app, title))) != slots:
                wrong.append((path, found))
    assert wrong == []


async def test_a_found_file_has_the_quality_in_its_name_or_none(world):
    shelve(
        world.library / "TV/Reed Beds",
        "Reed Beds - S01E01.mkv",
        "Reed Beds - S01E02 - Thaw [WEBDL-720p].mkv",
        "Reed.Beds.S01E02.1080p.BluRay-GRP.mkv",
        "Reed.Beds.S01.2160p.WEB-DL-GRP/03.mkv",
    )
    async with world.running() as app:
        await state_of(app, TV)
        assert {slot: file.quality for slot, file in (await owned(app, REEDS)).items()} == {
            E1: Quality(),
            E2: Quality(1080, Source.BLURAY),
            E3: Quality(2160, Source.WEB),
        }


@pytest.mark.parametrize("certain", ["Reed Beds (2021)", "Reed Beds (US)"])
async def test_a_bare_folder_is_a_namesakes_beside_one_with_the_year_or_the_country(world, certain):
    shelve(world.library / "TV", "Reed Beds/S01E01.mkv", "Reed Beds/S01E02.mkv", f"{certain}/S01E01.mkv")
    async with world.running() as app:
        await state_of(app, TV)
        found = await owned(app, replace(REEDS, country="US"))
    assert {slot: file.relative for slot, file in found.items()} == {E1: f"{certain}/S01E01.mkv"}


async def test_a_destination_is_scanned_at_first_sight_and_then_only_when_asked(world):
    shelve(world.library / "TV", "Reed Beds/S01E01.mkv")
    async with world.running() as app:
        first = await state_of(app, TV)
    shelve(world.library / "TV", "Reed Beds/S01E02.mkv")
    async with serving(world) as site:
        robin = await site.user()
        assert (first.files, await state_of(site.app, TV)) == (1, first)

        asked = await robin.post("/api/library/scans", json={})
        assert (asked.status_code, asked.json()["total"]) == (202, 2)
        await state_of(site.app, TV)
        _, shown = (await robin.get("/api/library/scans")).json()["items"]
        assert (shown["files"], shown["bytes"], shown["trouble"]) == (2, 12, None)
        assert shown["scanned_at"] > first.scanned_at
        assert (await robin.post("/api/library/scans", json={"destination_id": 3})).status_code == 404

        shelve(world.library / "TV/Kids", "Reed Beds/S01E03.mkv")
        new = {"name": "Kids", "kind": "tv", "path": str(world.library / "TV/Kids")}
        kids = (await site.admin.post("/api/destinations", json=new)).json()["id"]
        assert (await state_of(site.app, kids)).files == 1
        await site.app.scanner.scan(TV)
        assert sorted(await owned(site.app, REEDS)) == [E1, E2]


async def test_a_titles_scan_looks_at_nothing_else(world):
    shelve(
        world.library / "TV",
        "Reed Beds/S01E01.mkv",
        "Reed Beds/S01E02.mkv",
        "Other/S01E01.mkv",
        "Third/1x01.mkv",
    )
    async with world.running() as app:
        await state_of(app, TV)
        (world.library / "TV/Reed Beds/S01E01.mkv").unlink()
        (world.library / "TV/Other/S01E01.mkv").unlink()
        await app.scanner.scan_title(REEDS, TV)
        assert (list(await owned(app, REEDS)), list(await owned(app, series("Other")))) == ([E2], [E1])


async def test_after_an_import_its_folder_alone_is_scanned_and_its_quality_outlasts_a_rename(world):
    async with world.running() as app:
        await state_of(app, MOVIES)
        movies = world.library / "Movies"
        shelve(
            movies, "Heron Lake (2020)/Heron Lake (2020) {edition-Extended}.avi", "Unseen (1999)/Unseen.mkv"
        )
        download = await app.queue.add(world.submission(world.film(), imported=True))
        await until(app, download, lambda row: row.imported_at)
        assert (await owned(app, HERON))[FILM].quality == Quality(1080, Source.WEB)
        with trio.fail_after(20):
            while (await state_of(app, MOVIES)).files != 2:
                await trio.sleep(0.01)
        assert await owned(app, film("Unseen", 1999)) == {}

        (movies / "Heron Lake (2020)").rename(movies / "Heron Lake")
        await app.scanner.scan(MOVIES)
        found = (await owned(app, HERON))[FILM]
    assert (found.path, found.quality.resolution) == (str(movies / "Heron Lake/Heron Lake (2020).mkv"), 1080)


@pytest.mark.parametrize("loss", ["root gone", "destination gone", "bare mount point", "stray files"])
async def test_a_missing_mount_never_reads_as_missing_files(world, loss):
    tv = world.library / "TV"
    shelve(tv, "Reed Beds/S01E01.mkv", *(f"Show {letter}/S01E01.mkv" for letter in "BCDEF"))
    async with world.running() as app:
        before = await state_of(app, TV)
        away = (world.library if loss == "root gone" else tv).rename(world.root / "away")
        if loss in ("bare mount point", "stray files"):
            shelve(tv, ".stfolder/marker", "Empty Show/poster.jpg")
        if loss == "stray files":
            shelve(tv, "Stray/S01E01.mkv")

        for look in (app.scanner.scan(TV), *(app.scanner.scan_title(each, TV) for each in (REEDS, ANIME))):
            with pytest.raises(InfrastructureFault, match="may not be mounted"):
                await look
        state = await state_of(app, TV)
        assert (state.files, state.scanned_at, list(await owned(app, REEDS))) == (6, before.scanned_at, [E1])
        assert (bool(state.trouble), state.looks_emptied) == (True, True)

        shutil.rmtree(tv, ignore_errors=True)
        away.rename(world.library if loss == "root gone" else tv)
        await app.scanner.scan_title(REEDS, TV)
        assert replace(await state_of(app, TV), scanned_at=before.scanned_at) == before


async def test_an_administrator_can_say_that_a_library_was_emptied(world):
    shelve(world.library / "TV", "Reed Beds/S01E01.mkv")
    async with serving(world) as site:
        robin, order = await site.user(), {"destination_id": TV, "emptied": True}
        await state_of(site.app, TV)
        shutil.rmtree(world.library / "TV")
        await robin.post("/api/library/scans", json={"destination_id": TV})
        assert (await state_of(site.app, TV)).looks_emptied
        assert str(world.library) not in (await robin.get("/api/library/scans")).text

        assert (await robin.post("/api/library/scans", json=order)).status_code == 403
        assert (await site.admin.post("/api/library/scans", json={"emptied": True})).status_code == 400
        assert (await site.admin.post("/api/library/scans", json=order)).status_code == 202
        state = await state_of(site.app, TV)
        assert (state.files, state.trouble, await owned(site.app, REEDS)) == (0, None, {})


@pytest.mark.parametrize("loss", ["bare", "gone"])
async def test_a_second_drive_inside_a_destination_may_be_away_too(world, loss):
    shelve(tv := world.library / "TV", "Other/S01E01.mkv", "Third/S01E01.mkv")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as place:
        shelve(drive := Path(place, "drive"), "Reed Beds/Season 1/S01E01.mkv")
        (tv / "More").symlink_to(drive)
        async with world.running() as app:
            await state_of(app, TV)
            shutil.rmtree(drive / "Reed Beds" if loss == "bare" else drive)
            shutil.rmtree(tv / "Third")
            with pytest.raises(InfrastructureFault, match="More"):
                await app.scanner.scan_title(REEDS, TV)
            await app.scanner.scan(TV)
            state = await state_of(app, TV)
            assert (state.files, state.looks_emptied, list(await owned(app, REEDS))) == (2, True, [E1])

            await app.scanner.scan(TV, emptied=True)
            assert await owned(app, REEDS) == {}


async def test_links_are_followed_but_never_round_in_circles(world):
    shelve(tv := world.library / "TV", "Other/S01E01.mkv")
    shelve(elsewhere := world.root / "elsewhere", "Season 1/S01E01.mkv", "blob")
    (elsewhere / "Season 1/S01E02.mkv").symlink_to(elsewhere / "blob")
    os.mkfifo(elsewhere / "Season 1/S01E03.mkv")
    links = {tv / "Reed Beds": elsewhere, elsewhere / "again": elsewhere, tv / "Other/up": world.library}
    for link, target in (links | {tv / "knot": tv / "knot", tv / "dead": tv / "nothing"}).items():
        link.symlink_to(target)
    async with world.running() as app:
        state = await state_of(app, TV)
        assert (state.files, state.trouble, sorted(await owned(app, REEDS))) == (3, None, [E1, E2])


async def test_a_drive_that_never_answers_holds_up_nothing_else(world, monkeypatch):
    shelve(world.library, "TV/Reed Beds/S01E01.mkv", "Movies/Heron Lake (2020).mkv")
    back, stuck, scandir = threading.Event(), [], os.scandir

    def dead_nfs(path):
        if "/TV" in str(path):
            stuck.append(path)
            back.wait()
        return scandir(path)

    try:
        async with world.running() as app:
            await state_of(app, TV)
            monkeypatch.setattr(os, "scandir", dead_nfs)
            with monkeypatch.context() as hurry:
                hurry.setattr(drive, "SILENCE", 0.2)
                for _ in range(6):
                    with pytest.raises(InfrastructureFault, match="did not answer"):
                        await app.scanner.scan(TV)
            await app.scanner.scan(MOVIES)
            assert (list(await owned(app, REEDS)), list(await owned(app, HERON))) == ([E1], [FILM])
            assert 0 < len(stuck) <= 3
            app.scanner.start(TV)  # and the shutdown does not wait for it
    finally:
        back.set()


async def test_a_scan_of_many_batches_is_recorded_unless_the_drive_leaves_during_it(world, monkeypatch):
    monkeypatch.setattr("nooklet.actors.scanner._BATCH", 2)
    show, tv, recognise = series("Otters", seasons=(9,)), world.library / "TV", path_parser.parse_path
    shelve(tv, *(f"Otters/S01E0{number}.mkv" for number in range(1, 6)))

    def unmounting(path, kind):
        if path.endswith("E07.mkv"):
            tv.rename(world.root / "away")
        return recognise(path, kind)

    async def sizes():
        return {slot.episode: file.size for slot, file in (await owned(app, show)).items()}

    async with world.running(scans_new_destinations=False) as app:
        await app.scanner.scan(TV)
        for number in (3, 4, 5):
            (tv / f"Otters/S01E0{number}.mkv").unlink()
        shelve(tv, *(f"Otters/S01E0{number}.mkv" for number in (2, 6, 7, 8)), content=b"new")
        with monkeypatch.context() as patch:
            patch.setattr(path_parser, "parse_path", unmounting)
            with pytest.raises(InfrastructureFault, match="may not be mounted"):
                await app.scanner.scan(TV)
        assert (await sizes()).keys() >= {1, 2, 3, 4, 5}

        (world.root / "away").rename(tv)
        await app.scanner.scan(TV)
        assert await sizes() == {1: 6, 2: 3, 6: 3, 7: 3, 8: 3}


async def test_what_is_owned_is_found_without_reading_a_whole_table(world):
    shelve(world.library / "TV", "Reed Beds/S01E01.mkv")
    async with world.running() as app:
        await state_of(app, TV)

        def plans(db):
            queries = []
            db.exec_trace = lambda _cursor, query, values: queries.append((query, values)) or True
            assert media_files.owned(db, replace(REEDS, id=7), TV)
            db.exec_trace = None
            return [
                row[3]
                for query, values in queries
                for row in db.execute(f"EXPLAIN QUERY PLAN {query}", values)
            ]

        steps = [step for step in await app.database.read(plans) if "library_scans" not in step]
    assert len(steps) > 5
    assert [step for step in steps if step.startswith("SCAN") or step.endswith("(destination_id=?)")] == []


async def test_an_episode_in_lettered_parts_is_owned_when_several_are_there(world):
    shelve(world.library / "TV/Reed Beds", "S01E01a.mkv", "S01E01b.mkv", "S01E02a.mkv")
    async with world.running() as app:
        await state_of(app, TV)
        assert list(await owned(app, REEDS)) == [E1]


async def test_names_that_another_version_indexed_are_read_again_without_the_disk(world, monkeypatch):
    names = [
        f"Tide Knights/[Lab] Tide Knights - {number} [1080p].mkv" for number in ("09.5", "10", "11.5", "12")
    ]
    shelve(world.library / "TV", *names)
    shelve(world.library / "Movies", "Lakes/03 - Heron Lake (2020)/03 - Heron Lake (2020).mkv")
    facts, recognise = MediaInfo(size=6), path_parser.parse_path

    def as_before(path, kind):
        folder, claim = recognise(path, kind)
        return folder, FileClaim(episodes=claim.episodes, absolute=claim.absolute)

    async def indexed(app):
        found = await app.database.read(lambda db: media_files.look_up(db, ANIME, TV))
        return [(each.id, each.media) for each in found.files], sorted(found.owned), sorted(found.deleted)

    with monkeypatch.context() as earlier:
        earlier.setattr(path_parser, "parse_path", as_before)
        async with world.running(scans_new_destinations=False) as app:
            await app.scanner.scan(TV), await app.scanner.scan(MOVIES)
            for name in names[:2]:
                (world.library / "TV" / name).unlink()
            await app.scanner.scan(TV)
            await app.database.write(lambda tx: media_files.record_media(tx, dict.fromkeys(range(9), facts)))
            await app.database.write(lambda tx: tx.db.execute("UPDATE media_files SET read_by = NULL"))
            files, held, deleted = await indexed(app)
            assert (held, deleted) == ([Slot(1, 11), Slot(1, 12)], [Slot(1, 9), Slot(1, 10)])
            assert ([media for _, media in files], await owned(app, HERON)) == ([facts, facts], {})

    monkeypatch.setattr(drive.Drive, "run", None)
    async with world.running() as app:
        with trio.fail_after(20):
            while Slot(1, 11) in await owned(app, ANIME) or not await owned(app, HERON):
                await trio.sleep(0.01)
        assert await indexed(app) == (files, [Slot(1, 12)], [Slot(1, 10)])
