from functools import partial
from pathlib import Path

import apsw
import pytest
import trio
from msgspec.structs import replace

from nooklet.actors.queue import lifecycle
from nooklet.runtime.backoff import Backoff
from nooklet.runtime.faults import Cause, InfrastructureFault
from nooklet.store.downloads import Download, DownloadState, Priority
from nooklet.usenet.manifest import TransferProgress
from tests.support.archives import make_7z, make_rar
from tests.support.folders import entries_in, files_in
from tests.support.world import ending, eventually, row, until

packed = partial(make_7z, "film")  # rar would store these bytes, and need no tool


async def sources_kept(app):
    return await app.database.read(lambda db: db.execute("SELECT count(*) FROM download_sources").get)


async def test_transfers_run_one_at_a_time_by_priority_and_then_age(world):
    world.one_transfer_at_a_time()
    first, low, older, newer, high = films = [
        world.film(f"Film.{n}.2020.720p", size=30_000) for n in range(5)
    ]
    world.provider.hold.add(first.ids[1])
    async with world.running() as app:
        await app.queue.add(world.submission(first))
        await eventually(lambda: world.is_asked_for(first.ids[1]))
        last = await app.queue.add(world.submission(low, priority=Priority.LOW))
        for film, priority in ((older, Priority.NORMAL), (newer, Priority.NORMAL), (high, Priority.HIGH)):
            await app.queue.add(world.submission(film, priority=priority))
        world.provider.hold.clear()
        await ending(app, last)

    owners = [next(film for film in films if article in film.ids) for article in world.provider.served]
    assert owners == [film for film in (first, high, older, newer, low) for _ in film.ids]


async def test_the_next_transfer_starts_while_the_last_is_being_finalized(world, monkeypatch):
    slow, following = world.film("Slow.2020.720p", pack=packed), world.film("Next.2020.720p")
    gate = world.gate("7zz")
    monkeypatch.setenv("PATH", world.environment["PATH"])
    world.one_transfer_at_a_time()
    async with world.running() as app:
        one, two = [await app.queue.add(world.submission(film)) for film in (slow, following)]
        await until(app, two, lambda row: not row.awaits_transfer)
        assert (await row(app, one)).state is DownloadState.EXTRACTING
        with pytest.raises(lifecycle.ActionNotAllowed):
            await app.queue.pause(one.id)
        gate.open()
        assert Path((await ending(app, one)).storage).read_bytes() == slow.content


async def test_a_damaged_release_goes_through_repairing(world, monkeypatch):
    film, gate = world.film(par2=True), world.gate("par2")
    world.provider.missing.add(film.ids[3])
    monkeypatch.setenv("PATH", world.environment["PATH"])
    async with world.running() as app:
        download = await app.queue.add(world.submission(film))
        await until(app, download, lambda row: row.state is DownloadState.REPAIRING)
        gate.open()
        done = await ending(app, download)

    assert (done.state, done.repaired) == (DownloadState.COMPLETED, True)
    assert files_in(Path(done.folder)) == {f"{film.name}.mkv": film.content}


async def test_a_paused_transfer_makes_way_and_resumes_where_it_stopped(world):
    film, other = world.film(), world.film("Other.2021.720p")
    world.provider.hold.update(film.ids[10:])
    async with world.running() as app:
        download = await app.queue.add(world.submission(film))
        await until(app, download, lambda row: row.fetched_bytes >= sum(film.posted[0].sizes[:10]))
        await app.queue.pause(download.id)
        await ending(app, await app.queue.add(world.submission(other)))
        assert (await row(app, download)).state is DownloadState.PAUSED

        world.provider.hold.clear()
        await app.queue.resume(download.id)
        assert Path((await ending(app, download)).storage).read_bytes() == film.content

    assert [world.provider.served.count(article) for article in film.ids[:10]] == [1] * 10


@pytest.mark.parametrize("source", ["nzb", "name", "request"])
async def test_the_password_comes_from_anywhere_and_is_stored_encrypted_until_completion(world, source):
    password = "sésame & co"
    film = world.film(
        pack=partial(make_7z, "film", password=password), password=password if source == "nzb" else None
    )
    title = film.name
    film.name += "{{" + password + "}}.nzb" if source == "name" else ""
    async with world.running() as app:
        given = password if source == "request" else None
        download = await app.queue.add(world.submission(film, password=given, paused=True))
        stored = b"".join(files_in(world.data).values())
        assert password.encode() not in stored
        assert film.ids[0].encode() not in stored

        await app.queue.resume(download.id)
        done = await ending(app, download)
        assert await sources_kept(app) == 0

    assert (done.name, Path(done.storage).read_bytes()) == (title, film.content)


async def test_a_wrong_password_can_be_put_right(world):
    film = world.film(pack=partial(make_rar, "film", password="right"), password="wrong")
    async with world.running() as app:
        download = await app.queue.add(world.submission(film))
        failed = await ending(app, download)
        assert (failed.state, failed.cause) == (DownloadState.FAILED, Cause.CONTENT)
        assert "password" in failed.reason

        await app.queue.retry(download.id, "right")
        assert Path((await ending(app, download)).storage).read_bytes() == film.content


async def test_a_hole_fails_the_job_and_leaves_nothing_behind(world):
    film = world.film()
    world.provider.missing.add(film.ids[7])
    async with world.running() as app:
        failed = await ending(app, await app.queue.add(world.submission(film)))
        await eventually(lambda: not entries_in(world.work))

    assert (failed.state, failed.cause) == (DownloadState.FAILED, Cause.CONTENT)
    assert "1 of its 20 articles" in failed.reason
    assert files_in(world.finished) == {}


async def test_a_refused_login_holds_the_whole_queue_and_fails_nothing(world):
    films = [world.film(f"Film.{n}.2020.720p") for n in range(2)]
    world.provider.refusal = "481 Authentication failed"
    async with world.running() as app:
        one, two = [await app.queue.add(world.submission(film)) for film in films]
        waiting = await until(app, one, lambda row: row.reason)
        assert (waiting.state, waiting.cause) == (DownloadState.QUEUED, Cause.CONFIGURATION)
        assert "refused the login" in app.queue.hold.reason
        assert world.provider.asked.count("AUTHINFO PASS") == 1

        world.provider.refusal = None
        await app.queue.retry(one.id)
        assert [(await ending(app, each)).state for each in (one, two)] == [DownloadState.COMPLETED] * 2


async def test_an_outage_makes_the_job_wait_with_its_progress(world):
    film = world.film()
    world.provider.hold.update(film.ids[10:])
    async with world.running() as app:
        download = await app.queue.add(world.submission(film))
        await until(app, download, lambda row: row.articles_done == 10)
        world.provider.go_down()
        waiting = await until(app, download, lambda row: row.reason)
        assert (waiting.state, waiting.cause, waiting.articles_done) == (
            DownloadState.QUEUED,
            Cause.INFRASTRUCTURE,
            10,
        )
        assert "Cannot reach the news server" in waiting.reason

        world.provider.hold.clear()
        world.provider.come_back()
        await app.queue.retry(download.id)
        assert Path((await ending(app, download)).storage).read_bytes() == film.content
    assert [world.provider.served.count(article) for article in film.ids[:10]] == [1] * 10


@pytest.mark.parametrize("folder", ["work", "finished"])
async def test_an_unwritable_folder_makes_the_job_wait_and_loses_nothing(world, folder):
    film, obstacle = world.film(), getattr(world, folder)
    obstacle.write_text("a file where the folder should be")
    async with world.running() as app:
        download = await app.queue.add(world.submission(film))
        waiting = await until(app, download, lambda row: row.reason)
        assert waiting.finished_at is None
        assert str(obstacle) in waiting.reason

        obstacle.unlink()
        await app.queue.retry(download.id)
        assert Path((await ending(app, download)).storage).read_bytes() == film.content
    assert sorted(world.provider.served) == sorted(film.ids)


async def test_a_missing_program_is_named_and_the_data_waits_for_it(world, monkeypatch):
    monkeypatch.setattr(lifecycle, "AFTER_FAULT", Backoff(0.3))
    film = world.film(pack=packed)
    async with world.running() as app:
        with monkeypatch.context() as patch:
            patch.setenv("PATH", str(world.library))
            download = await app.queue.add(world.submission(film))
            waiting = await until(app, download, lambda row: row.reason)
        assert (waiting.state, waiting.cause) == (DownloadState.EXTRACTING, Cause.CONFIGURATION)
        assert "7zz" in waiting.reason

        assert Path((await ending(app, download)).storage).read_bytes() == film.content
    assert sorted(world.provider.served) == sorted(film.ids)


async def test_jobs_of_one_name_never_share_a_folder_or_take_one_that_exists(world):
    film = world.film()
    film.name = "../Heron"
    async with world.running() as app:
        first = await ending(app, await app.queue.add(world.submission(film)))
        (theirs := Path(f"{first.folder}.2")).mkdir()
        second = await ending(app, await app.queue.add(world.submission(film)))

    assert {Path(first.folder).parent, Path(second.folder).parent} == {world.finished}
    assert second.folder == f"{first.folder}.3"
    assert list(theirs.iterdir()) == []


async def test_no_job_lies_inside_the_folder_of_another(world):
    film = world.film()
    async with world.running() as app:
        folders = []
        for film.name, category in (("tv", None), ("A", "tv"), ("odd", None), ("B", "odd")):
            done = await ending(app, await app.queue.add(world.submission(film, category=category)))
            folders.append(str(Path(done.folder).relative_to(world.finished)))

    assert folders == ["tv.2", "tv/A", "odd", "B"]


async def test_a_full_database_is_a_wait_with_a_reason_and_no_crash(world, monkeypatch):
    monkeypatch.setattr("nooklet.runtime.database.DISK_RETRY_DELAY", 0.05)
    film = world.film()
    world.provider.hold.add(film.ids[5])
    async with world.running() as app:
        download = await app.queue.add(world.submission(film))
        writer, full = app.database._writer, True

        def refuse_while_full():
            if full:
                raise apsw.FullError("database or disk is full")
            return False

        await trio.to_thread.run_sync(
            writer.set_commit_hook, refuse_while_full, limiter=app.database._write_limiter
        )
        world.provider.hold.clear()
        await eventually(lambda: app.hold)
        assert "disk is full" in app.hold.reason
        with pytest.raises(InfrastructureFault, match="disk is full"):
            await app.queue.add(world.submission(film))

        full = False
        assert (await ending(app, download)).state is DownloadState.COMPLETED
        assert app.hold is None
        assert not any(child.restarts for child in app.supervisor.children.values())


def test_three_interruptions_park_a_job_unless_it_made_progress_between_them():
    def interrupted(download):
        return lifecycle.interrupt(replace(download, state=DownloadState.FETCHING))

    twice = interrupted(
        interrupted(Download(id="a", user_id=1, name="A", position=1, total_bytes=9, added_at=0))
    )

    assert twice.state is DownloadState.QUEUED
    assert (
        interrupted(lifecycle.with_progress(twice, TransferProgress(5, 9, articles_done=1), 1.0)).state
        is DownloadState.QUEUED
    )
    parked = interrupted(lifecycle.with_progress(twice, TransferProgress(0, 9), 1.0))
    assert (parked.state, "no progress" in parked.reason) == (DownloadState.PAUSED, True)
    assert interrupted(lifecycle.as_resumed(parked)).state is DownloadState.QUEUED
