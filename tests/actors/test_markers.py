"""A drive is known by its marker, whatever its folders hold."""

import shutil

import apsw
import msgspec
import pytest
import trio

from nooklet.actors import checklist, drive_monitor
from nooklet.library import files
from nooklet.releases.titles import FILM
from nooklet.runtime.faults import Cause, InfrastructureFault
from nooklet.runtime.markers import MARKER, DriveMissing
from nooklet.store import config, media_files, migrations
from nooklet.store.config import StoredDestination
from nooklet.store.downloads import ImportFolders
from tests.support.folders import files_in
from tests.support.libraries import HERON, MOVIES, completed, owned, settled, shelve, stored
from tests.support.web import serving
from tests.support.world import eventually, until

FILM_NAME, PLACE = "Heron.Lake.2020.1080p.WEB", "Movies/Heron Lake (2020)/Heron Lake (2020).mkv"


def unmount(world, folder):
    drive = folder.rename(world.root / "drive")
    folder.mkdir()
    return drive


async def move_movies_to(app, folder):
    moved = StoredDestination(MOVIES, "Movies", "movies", str(folder), is_default=True)
    await app.configuration.change(lambda tx: config.save_destination(tx, moved))


def troubles(app):
    return sorted(each.folder for each in app.settings.markers if each.trouble)


@pytest.mark.parametrize(
    ("name", "file", "place"), [(FILM_NAME, "a.mkv", PLACE), ("Notes", "a.pdf", "Other/Notes/a.pdf")]
)
async def test_nothing_lands_on_a_bare_mount_point_though_nothing_is_indexed(
    world, monkeypatch, name, file, place
):
    monkeypatch.setattr("nooklet.actors.importer.actor.RETRY_DELAY", 0.05)
    async with world.running() as app:
        drive = unmount(world, world.library)
        waiting = await settled(app, await completed(world, app, name, {file: b"new"}))
        assert (waiting.cause, str(world.library) in waiting.reason) == (Cause.INFRASTRUCTURE, True)
        assert not (await checklist.last_result(app, "destination")).ok
        assert not (await checklist.run_step(app, "destination")).ok
        assert list(world.library.iterdir()) == []

        drive.replace(world.library)
        await until(app, waiting, lambda row: row.imported_at)
        assert troubles(app) == []
    assert files_in(world.library) == {place: b"new"}


async def test_a_library_whose_only_film_was_deleted_takes_the_next(world):
    shelve(world.library, PLACE)
    async with world.running() as app:
        await app.scanner.scan(MOVIES)
        shutil.rmtree((world.library / PLACE).parent)
        await app.scanner.scan(MOVIES)
        title = await stored(app, HERON)
        assert (await app.database.read(lambda db: media_files.look_up(db, title, MOVIES))).deleted == {FILM}
        assert (
            await settled(app, await completed(world, app, "Wren.2019.720p", {"a.mkv": b"new"}))
        ).imported_at


async def test_a_drive_that_is_away_is_looked_at_again_and_its_scan_recovers(world, monkeypatch):
    monkeypatch.setattr(drive_monitor, "DRIVE_RECHECK_INTERVAL", 0.05)
    shelve(world.library, PLACE)
    async with world.running() as app:
        await app.scanner.scan(MOVIES)
        drive = unmount(world, world.library)
        with pytest.raises(DriveMissing):
            await app.scanner.scan(MOVIES)
    async with world.running() as app:
        assert (list(await owned(app, HERON)), list(world.library.iterdir())) == ([FILM], [])
        drive.replace(world.library)
        await eventually(lambda: not troubles(app))
        with trio.fail_after(20):
            while any(each.trouble for each in await app.scanner.states()):
                await trio.sleep(0.02)


async def test_another_drive_with_a_marker_of_its_own_is_not_taken_for_the_right_one(world):
    async with world.running() as app:
        (world.library / MARKER).write_text("0123\n")
        with pytest.raises(DriveMissing):
            await app.configuration.markers.require(world.library / "Other")


async def test_a_person_says_once_that_a_drive_was_replaced(world):
    shelve(world.library, PLACE, "TV/Reed Beds/S01E01.mkv")
    async with serving(world) as site:
        robin, _ = await site.user(), unmount(world, world.library)
        waiting = await settled(
            site.app, await completed(world, site.app, "Wren.2019.720p", {"a.mkv": b"new"})
        )
        [away] = (await site.admin.get("/api/storage")).json()["away"]
        order = {"folder": away["folder"]}
        assert (await robin.post("/api/storage/replaced", json=order)).status_code == 403
        assert (await site.admin.post("/api/storage/replaced", json={"folder": "/etc"})).status_code == 404

        assert (await site.admin.post("/api/storage/replaced", json=order)).json()["away"] == []
        await site.app.queue.retry(waiting.id)
        await until(site.app, waiting, lambda row: row.imported_at)
        await site.app.configuration.markers.require(world.library / "TV", world.library / "Other")


async def test_a_wiped_work_folder_gets_a_new_marker_but_a_finished_one_does_not(world):
    async with world.running() as app:
        for folder in (world.work, world.finished):
            shutil.rmtree(folder)
        await app.configuration.markers.require(world.work)
        with pytest.raises(DriveMissing):
            await app.configuration.markers.require(world.finished)
    assert ((world.work / MARKER).exists(), world.finished.exists()) == (True, False)


async def test_a_folder_of_the_first_release_gets_its_marker_once_its_known_files_are_seen(world):
    shelve(world.library, PLACE)
    async with world.running() as app:
        await app.scanner.scan(MOVIES)
        await app.database.write(lambda tx: tx.db.execute("DELETE FROM folder_markers"))
    for marker in list(world.library.rglob(MARKER)):
        marker.unlink()
    drive = unmount(world, world.library)
    async with world.running() as app:
        with pytest.raises(DriveMissing):
            await app.configuration.markers.require(world.library / "Other/Notes", create=True)
        assert list(world.library.iterdir()) == []

        drive.replace(world.library)
        await app.scanner.scan(MOVIES)
        assert (troubles(app), (world.library / "Movies" / MARKER).exists()) == ([], True)


async def test_a_paused_download_follows_its_destination_to_another_folder(world):
    del world.environment["NOOKLET_MOVIES_DIR"]

    async with world.running() as app:
        await move_movies_to(app, world.library / "Old")
        world.destination, film = app.configuration.destination(), world.film()
        download = await app.queue.add(world.submission(film, imported=True, paused=True))
        await move_movies_to(app, world.library / "New")
        await app.queue.resume(download.id)
        await until(app, download, lambda row: row.imported_at)
    assert files_in(world.library) == {PLACE.replace("Movies", "New"): film.content}


async def test_no_folder_is_marked_beside_a_known_library_whose_drive_comes_late(world):
    for name, value in world.environment.items():
        if value.startswith(tuple(map(str, (world.work, world.finished, world.library)))):
            world.environment[name] = value.replace(str(world.root), str(world.root / "nas"), 1)
    shelve(nas := world.root / "nas", f"library/{PLACE}")
    async with world.running() as app:
        await app.scanner.scan(MOVIES)
        await app.database.write(lambda tx: tx.db.execute("DELETE FROM folder_markers"))
    for marker in list(nas.rglob(MARKER)):
        marker.unlink()
    drive = unmount(world, nas)
    async with world.running() as app:
        assert not (await checklist.run_step(app, "folders")).ok
        assert list(nas.iterdir()) == []
        drive.replace(nas)
        await app.configuration.markers.require(nas / "work", nas / "finished")


async def test_an_import_follows_its_destination_away_from_a_drive_that_died(world, monkeypatch):
    del world.environment["NOOKLET_MOVIES_DIR"]

    def refuse(*_):
        raise InfrastructureFault("The drive is failing.")

    async with world.running() as app:
        (old := world.library / "Old").mkdir()
        await move_movies_to(app, old)
        world.destination = app.configuration.destination()
        with monkeypatch.context() as failing:
            failing.setattr(files, "move_file", refuse)
            waiting = await settled(app, await completed(world, app, FILM_NAME, {"a.mkv": b"new"}))
        unmount(world, old)
        await move_movies_to(app, world.library / "New")
        await app.queue.retry(waiting.id)
        await until(app, waiting, lambda row: row.imported_at)
    assert files_in(world.library) == {PLACE.replace("Movies", "New"): b"new"}


def test_a_download_of_the_first_release_learns_which_destination_it_was_sent_to():
    db, steps = apsw.Connection(":memory:"), migrations.scripts()
    db.execute("CREATE TABLE destinations (id, path); CREATE TABLE downloads (destination, imported_at)")
    db.execute("INSERT INTO destinations VALUES (1, NULL), (7, '/kids')")
    for folders in (["/kids"] * 3, ["/kids", "/tv", "/other"], ["/elsewhere"] * 3):
        db.execute(
            "INSERT INTO downloads VALUES (?, NULL)", (msgspec.json.encode(ImportFolders(*folders)).decode(),)
        )
    db.execute(next(step for step in steps if "changes: downloads.destination" in step))
    assert db.execute("SELECT destination ->> 'id' FROM downloads").get == [7, None, None]
