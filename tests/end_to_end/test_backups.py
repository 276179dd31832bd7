"""`nooklet backup` beside a real daemon, and a daemon whose database is older than its disk."""

import sys
import time
from pathlib import Path

import pytest
import trio

from nooklet.actors.queue import commands
from nooklet.actors.queue.actor import DownloadQueue
from nooklet.store import downloads
from nooklet.store.backups.create import back_up
from nooklet.store.backups.restore import restore_backup
from nooklet.store.connection import open_store
from nooklet.store.downloads import Download, DownloadState
from tests.support import daemon as daemons
from tests.support.comics import put
from tests.support.daemon import run_nooklet
from tests.support.folders import files_in
from tests.support.stored import opened
from tests.support.world import TIMEOUT, ending, row, wait_for

# The limit comes after the import, which the gate notes in a file.
WITH_TINY_FILES = """
import resource
from nooklet.cli.commands import main
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
main()
"""


def test_a_download_goes_on_from_a_backup_that_was_taken_in_its_midst(world, daemon):
    def nooklet(*arguments):
        return run_nooklet(*arguments, environment=world.environment)

    film, later = world.film(), world.film("Later.2021.720p-GRP")
    world.provider.hold.add(film.ids[10])
    job = daemon.start().add(film)
    wait_for(lambda: world.is_asked_for(film.ids[10]))
    backup = Path(nooklet("backup").stdout.strip())
    assert backup.parent == world.data / "backups"
    refused = nooklet("restore", backup)
    assert (refused.returncode, "stop it" in refused.stderr) == (3, True)
    world.provider.hold.clear()
    daemon.verdict(daemon.add(later))
    daemon.verdict(job)
    daemon.kill()
    before = files_in(world.finished)

    assert "replaced-" in nooklet("restore", backup).stdout

    assert daemon.start().verdict(job)["status"] == "Completed"
    assert files_in(world.finished) == before | {f"{film.name}.2/{film.name}.mkv": film.content}


def test_a_backup_goes_where_it_is_told_but_makes_no_folder(world, tmp_path):
    def backup(*place):
        ran = run_nooklet("backup", *place, environment=world.environment, cwd=tmp_path)
        return ran.returncode, (ran.stdout + ran.stderr).strip()

    assert backup() == (3, f"There is no database in {world.data}: set NOOKLET_DATA_DIR.")
    with open_store(world.data, time.time):
        assert backup("mine.zip") == (0, str(tmp_path / "mine.zip"))
        assert backup("library") == (0, *map(str, world.library.glob("nooklet-*.zip")))
        for place in ("unmounted", "unmounted/mine.zip"):
            code, said = backup(place)
            assert (code, said.partition(":")[0]) == (3, f"There is no folder {tmp_path / 'unmounted'}")


@pytest.mark.parametrize("command", ["backup", "serve"])
def test_a_disk_that_takes_no_more_is_named_as_the_cause(world, command, monkeypatch):
    before = opened(world.data)
    monkeypatch.setattr(daemons, "NOOKLET", [sys.executable, "-B", "-c", WITH_TINY_FILES])

    ran = run_nooklet(command, environment=world.environment)

    assert ran.returncode in (3, 4)
    assert "file too large" in ran.stderr.lower()
    assert opened(world.data) == before


async def until_gone(app, download):
    with trio.fail_after(TIMEOUT):
        while await row(app, download):
            await trio.sleep(0.01)


async def test_an_old_removal_spares_the_download_that_has_its_folder_now(world, tmp_path):
    film, backup = world.film(size=3000), tmp_path / "backup.zip"
    async with world.running() as app:
        first = await ending(app, await app.queue.add(world.submission(film)))
    with open_store(world.data, time.time) as store:
        store.database.router.connect(DownloadQueue.lane)
        await store.database.write(lambda tx: commands.begin_removal(tx, first.id, keep_files=False))
    back_up(world.data, backup, time.time())
    async with world.running() as app:
        await until_gone(app, first)
        assert (await ending(app, await app.queue.add(world.submission(film)))).folder == first.folder

    restore_backup(backup, world.data, time.time())

    async with world.running() as app:
        await until_gone(app, first)
    assert list(files_in(world.finished).values()) == [film.content]


async def test_removing_a_download_that_was_unpacking_at_the_backup_spares_what_is_in_its_folder(world):
    put(world.finished, stock := {"Film/mine.srt": b"my own subtitles"})
    stale = Download(
        id="1",
        user_id=1,
        name="Film",
        position=1,
        total_bytes=1,
        added_at=0,
        state=DownloadState.EXTRACTING,
        staging=str(world.work / "long-gone"),
        folder=str(world.finished / "Film"),
    )

    async with world.running() as app:
        await app.database.write(lambda tx: downloads.save(tx, stale))
        await app.queue.remove(stale.id)
        await until_gone(app, stale)

    assert files_in(world.finished) == stock
