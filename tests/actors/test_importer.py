import shutil
from pathlib import Path

from nooklet.actors import checklist
from nooklet.runtime.faults import Cause
from nooklet.store import audit, imports
from nooklet.store.downloads import DownloadState
from tests.support.archives import video
from tests.support.folders import entries_in, files_in
from tests.support.world import until

PLACE = "Movies/Heron Lake (2020)/Heron Lake (2020).mkv"


def imported(row):
    return row.imported_at


async def test_a_season_lands_in_the_library_and_is_recorded(world):
    one, two = video(seed=1), video(seed=2)
    season = world.post(
        "Reed.Beds.2021.S01.1080p.WEB-GRP",
        {
            "Reed.Beds.2021.S01E01.First.Frost.1080p.WEB-GRP.mkv": one,
            "Reed.Beds.2021.S01E01.First.Frost.1080p.WEB-GRP.en.srt": b"words",
            "Reed.Beds.2021.S01E02.Thaw.1080p.WEB-GRP.mkv": two,
            "grp.nfo": b"greetings",
        },
    )
    async with world.running() as app:
        done = await until(app, await app.queue.add(world.submission(season, imported=True)), imported)
        recorded = await app.database.read(lambda db: imports.files_of_download(db, done.id))
        trail = await app.database.read(audit.newest)
        assert await app.database.read(lambda db: db.execute("SELECT * FROM download_sources").get) is None

    stem = "TV/Reed Beds (2021)/Season 01/Reed Beds (2021) - S01E"
    expected = {
        f"{stem}01 - First Frost.mkv": one,
        f"{stem}01 - First Frost.en.srt": b"words",
        f"{stem}02 - Thaw.mkv": two,
    }
    assert files_in(world.library) == expected
    assert done.state is DownloadState.IMPORTED
    assert {file.target for file in recorded if file.placed_at} == {
        str(world.library / path) for path in expected
    }
    assert [entry.action for entry in trail] == ["download.imported", "download.completed", "download.added"]
    assert entries_in(world.finished) == []


async def test_an_identical_file_in_the_library_counts_as_imported(world):
    film = world.film()
    async with world.running() as app:
        for _ in range(2):
            await until(app, await app.queue.add(world.submission(film, imported=True)), imported)

    assert files_in(world.library) == {PLACE: film.content}
    assert files_in(world.finished) == {}


async def test_a_different_file_is_never_overwritten_and_the_import_can_be_retried(world):
    film, theirs = world.film(), world.library / PLACE
    theirs.parent.mkdir(parents=True)
    theirs.write_bytes(b"a home video")
    async with world.running() as app:
        download = await app.queue.add(world.submission(film, imported=True))
        stuck = await until(app, download, lambda row: row.reason)
        assert (stuck.state, stuck.cause, stuck.imported_at) == (
            DownloadState.IN_REVIEW,
            Cause.CONFIGURATION,
            None,
        )
        assert (theirs.read_bytes(), Path(stuck.storage).read_bytes()) == (b"a home video", film.content)

        theirs.rename(world.library / "Movies/Our Holiday (2019).mkv")
        await app.queue.retry(download.id)
        await until(app, download, imported)

    assert theirs.read_bytes() == film.content


async def test_a_bare_mount_point_takes_no_file_and_fails_its_test(world):
    film, movies = world.film(), world.library / "Movies"
    (movies / "Reeds (1999)").mkdir(parents=True)
    (movies / "Reeds (1999)" / "Reeds (1999).mkv").write_bytes(video(seed=1))
    async with world.running() as app:
        await app.scanner.scan(
            next(each.id for each in app.settings.destination_folders if each.path == movies)
        )
        away = world.library.rename(world.root / "away")
        world.library.mkdir()
        download = await app.queue.add(world.submission(film, imported=True))
        waiting = await until(app, download, lambda row: row.reason or row.imported_at)
        check = await checklist.run_step(app, "destination")
        assert (waiting.cause, check.ok, movies.exists()) == (Cause.INFRASTRUCTURE, False, False)
        assert "may not be mounted" in check.finding

        shutil.rmtree(world.library)
        away.rename(world.library)
        await app.queue.retry(download.id)
        await until(app, download, imported)

    assert files_in(world.library)[PLACE] == film.content


async def test_an_unmounted_library_is_waited_for_and_not_created(world):
    film = world.film()
    shutil.rmtree(world.library)
    async with world.running() as app:
        download = await app.queue.add(world.submission(film, imported=True))
        waiting = await until(app, download, lambda row: row.reason)
        assert "may not be mounted" in waiting.reason
        assert (waiting.retry_at is not None, world.library.exists()) == (True, False)

        world.library.mkdir()
        await app.queue.retry(download.id)
        await until(app, download, imported)

    assert files_in(world.library) == {PLACE: film.content}
