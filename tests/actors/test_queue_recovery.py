"""Downloads get past lost data, changed folders, crashes and stuck neighbours with no click."""

import dataclasses
import shutil
import tempfile
import threading
from pathlib import Path

import pytest
import trio
from msgspec.structs import replace

from nooklet.actors import checklist
from nooklet.actors.drive_monitor import DRIVE_RECHECK_INTERVAL
from nooklet.actors.finalizer.actor import Finalizer
from nooklet.actors.importer.actor import Importer
from nooklet.actors.queue import lifecycle
from nooklet.library.importing import plans
from nooklet.runtime import durable, mailbox
from nooklet.runtime.backoff import Backoff
from nooklet.runtime.faults import Cause
from nooklet.runtime.markers import DriveMissing
from nooklet.store import config, downloads
from nooklet.store.downloads import DownloadState
from tests.actors.test_queue_commands import packed, start_and_hold
from tests.support.folders import files_in
from tests.support.libraries import completed
from tests.support.world import ending, eventually, row, until

AT_ONCE = Backoff(0.05)


def unmount(world, folder):
    drive = folder.rename(world.root / "drive")
    folder.mkdir()
    return drive


async def choose(app, **folders):
    values = {name: str(folder) for name, folder in folders.items()}
    await app.configuration.change(lambda tx: config.change_preferences(tx, **values))


async def delivered(app, download):
    return Path((await ending(app, download)).storage)


@pytest.fixture
def unlocked(world):
    """The folders are the defaults, which Settings can change."""
    del world.environment["DOWNLOAD_ENGINE_WORK_DIR"], world.environment["DOWNLOAD_ENGINE_DIR"]


@pytest.fixture
def gate(world, monkeypatch):
    gate = world.gate("unrar")
    monkeypatch.setenv("PATH", world.environment["PATH"])
    return gate


async def test_a_work_folder_that_is_wiped_in_mid_transfer_has_its_job_start_again(world):
    film = world.film()
    async with world.running() as app:
        download = await start_and_hold(world, app, film)
        shutil.rmtree(world.work)
        world.provider.hold.clear()
        assert (await delivered(app, download)).read_bytes() == film.content


async def test_a_work_folder_that_is_wiped_while_unpacking_has_its_job_start_again(world, gate):
    film = world.film(pack=packed)
    async with world.running() as app:
        download = await app.queue.add(world.submission(film))
        await eventually(gate.arrivals)
        shutil.rmtree(world.work)
        gate.open()
        assert (await delivered(app, download)).read_bytes().startswith(film.content)


async def test_a_finished_drive_that_leaves_just_before_the_move_gets_nothing_on_its_mount_point(world, gate):
    film = world.film(pack=packed)
    async with world.running() as app:
        download = await app.queue.add(world.submission(film))
        await eventually(gate.arrivals)
        drive = unmount(world, world.finished)
        gate.open()
        waiting = await until(app, download, lambda row: row.reason or row.finished_at)
        assert (waiting.state, list(world.finished.iterdir())) == (DownloadState.EXTRACTING, [])
        assert f"{world.finished} lacks its marker" in waiting.reason

        drive.replace(world.finished)
        await app.configuration.markers.require(world.finished)
        with trio.fail_after(DRIVE_RECHECK_INTERVAL / 2):  # it does not sit out its wait
            assert (await delivered(app, download)).read_bytes().startswith(film.content)


async def test_files_that_left_the_finished_folder_before_their_import_are_fetched_again(world):
    film = world.film()
    async with world.running() as app:
        drive = unmount(world, world.library)
        download = await app.queue.add(world.submission(film, imported=True))
        shutil.rmtree((await until(app, download, lambda row: row.awaits_import and row.reason)).folder)
        drive.replace(world.library)
        await app.configuration.markers.require(world.library)
        await until(app, download, lambda row: row.imported_at)
    assert list(files_in(world.library).values()) == [film.content]


async def test_a_removal_waits_for_the_drive_and_a_probe_leaves_it_alone(world):
    film = world.film()
    async with world.running() as app:
        download = await ending(app, await app.queue.add(world.submission(film)))
        drive = unmount(world, world.finished)
        await app.queue.remove(download.id)
        assert str(world.finished) in (await until(app, download, lambda row: row.reason)).reason
        with pytest.raises(DriveMissing):
            async with app.prober.probe(film.nzb, film.name):
                pass

        drive.replace(world.finished)
        await app.configuration.markers.require(world.finished)
        await until(app, download, lambda row: row is None)
    assert files_in(world.finished) == {}


async def test_a_guarded_write_creates_nothing_on_a_bare_mount_point(world):
    async with world.running() as app:
        unmount(world, world.work)
        with app.settings.markers.guarding(), pytest.raises(OSError, match="drive is away"):
            durable.make_folders(world.work / "job/posted")
        assert list(world.work.iterdir()) == []


@pytest.mark.usefixtures("unlocked")
@pytest.mark.parametrize("drive", [None, "/dev/shm"])
async def test_a_transfer_takes_its_data_along_to_a_new_work_folder(world, monkeypatch, drive):
    monkeypatch.setattr("nooklet.releases.capacity.MARGIN", 1000)
    monkeypatch.setattr("nooklet.actors.disk_space.NEARLY_FULL", 500)
    film = world.film()
    with tempfile.TemporaryDirectory(dir=drive or world.root) as new:
        async with world.running() as app:
            old = app.settings.work_dir
            download = await start_and_hold(world, app, film)
            await choose(app, work_dir=new)
            await until(app, download, lambda row: row.staging.startswith(new))
            world.provider.hold.clear()
            assert (await delivered(app, download)).read_bytes() == film.content
    assert files_in(old) == {}
    assert [world.provider.served.count(each) for each in film.ids[:10]] == [1] * 10


@pytest.mark.usefixtures("unlocked")
@pytest.mark.parametrize("setting", ["work_dir", "finished_dir"])
async def test_choosing_another_folder_frees_the_downloads_that_an_unwritable_one_held(world, setting):
    films, bad, good = (
        [world.film("A.2020.720p"), world.film("B.2020.720p")],
        world.root / "bad",
        world.root / "good",
    )
    async with world.running() as app:
        await choose(app, **{setting: bad})
        assert (await checklist.run_step(app, "folders")).ok
        shutil.rmtree(bad)
        bad.write_text("a file where the folder should be")
        added = [await app.queue.add(world.submission(film)) for film in films]
        await eventually(lambda: app.hold)
        assert not (await checklist.last_result(app, "folders")).ok

        await choose(app, **{setting: good})
        assert [(await delivered(app, each)).read_bytes() for each in added] == [
            each.content for each in films
        ]


@pytest.mark.usefixtures("unlocked")
async def test_a_download_that_cannot_be_delivered_follows_a_new_finished_folder(world):
    film, new = world.film(), world.root / "new"
    async with world.running() as app:
        (app.settings.finished_dir / "films").write_text("a file where the folder should be")
        assert (await checklist.run_step(app, "folders")).ok
        download = await app.queue.add(world.submission(film, category="films"))
        await until(app, download, lambda row: row.reason)
        assert not (await checklist.last_result(app, "folders")).ok

        await choose(app, finished_dir=new)
        file = await delivered(app, download)
    assert (file.is_relative_to(new / "films"), file.read_bytes()) == (True, film.content)
    assert sorted(world.provider.served) == sorted(film.ids)


@pytest.mark.parametrize("always_park", [False, True])
async def test_a_parked_download_goes_on_by_itself_unless_the_preference_is_on(
    world, monkeypatch, always_park
):
    monkeypatch.setattr(lifecycle, "AFTER_CRASH", Backoff(0))
    async with world.running() as app:
        await app.configuration.change(lambda tx: config.change_preferences(tx, park_interrupted=always_park))
        added = await app.queue.add(world.submission(world.film(), paused=True))
        parked = replace(added, interruptions=3, cause=Cause.INFRASTRUCTURE, reason="It was cut off.")
        await app.database.write(lambda tx: downloads.save(tx, parked))
        await ending(app, await app.queue.add(world.submission(world.film("Wren.2020.720p"))))

        after = await (row if always_park else ending)(app, parked)
        assert after.state is (DownloadState.PAUSED if always_park else DownloadState.COMPLETED)


@pytest.mark.parametrize(("actor", "step"), [(Finalizer, "_finalize"), (Importer, "_import")])
async def test_a_step_that_crashed_again_and_again_gets_one_try_after_each_wait(
    world, monkeypatch, actor, step
):
    monkeypatch.setattr("nooklet.runtime.actor.RETRIES", Backoff(0))
    monkeypatch.setattr(lifecycle, "AFTER_CRASH", AT_ONCE)
    real, crashes = getattr(actor, step), iter(range(7))

    async def crash_seven_times(*arguments):
        if next(crashes, None) is not None:
            raise RuntimeError("a bug")
        return await real(*arguments)

    monkeypatch.setattr(actor, step, crash_seven_times)
    async with world.running() as app:
        download = await app.queue.add(world.submission(world.film(), imported=True))
        done = await until(app, download, lambda row: row.imported_at)
        assert (done.setbacks, await app.database.read(mailbox.count_dead_letters)) == (3, 3)


def test_the_waits_double_up_to_a_limit():
    assert [lifecycle.AFTER_CRASH.delay(count) / 60 for count in (0, 1, 2, 7, 10_000)] == [
        5,
        10,
        20,
        360,
        360,
    ]


async def test_a_stuck_unpacking_is_overtaken(world, monkeypatch, gate):
    monkeypatch.setattr(Finalizer, "lane", dataclasses.replace(Finalizer.lane, timeout=0.1))
    async with world.running() as app:
        stuck = await app.queue.add(world.submission(world.film(pack=packed)))
        await eventually(gate.arrivals)
        await app.queue.add(world.submission(world.film("Wren.2020.720p", pack=packed)))
        await eventually(lambda: len(gate.arrivals()) == 2)
        assert (await row(app, stuck)).state is DownloadState.EXTRACTING


async def test_an_import_that_hangs_holds_up_only_its_own_destination(world, monkeypatch):
    monkeypatch.setattr(Importer, "lane", dataclasses.replace(Importer.lane, timeout=0.1))
    monkeypatch.setattr("nooklet.actors.importer.pipeline.LOCK_TIMEOUT", 0.1)
    monkeypatch.setattr("nooklet.actors.importer.actor.RETRY_DELAY", 0.2)
    publish, hangs, answers = plans.publish, threading.Event(), threading.Event()

    def hang_in_movies(plan, *rest):
        if "Movies" in plan.placements[0].target:
            hangs.set()
            answers.wait(40)
        publish(plan, *rest)

    monkeypatch.setattr(plans, "publish", hang_in_movies)
    async with world.running() as app:
        first = await completed(world, app, "Heron.Lake.2020.1080p.WEB", {"a.mkv": b"a"})
        await eventually(hangs.is_set)
        second = await completed(world, app, "Wren.2020.1080p.WEB", {"b.mkv": b"b"})
        episode = await completed(world, app, "Salt.Marsh.S01E01.1080p.WEB", {"c.mkv": b"c"})
        await until(app, episode, lambda row: row.imported_at)
        assert "long import" in (await until(app, second, lambda row: row.reason)).reason

        answers.set()
        for each in (first, second):
            await until(app, each, lambda row: row.imported_at)
