from pathlib import Path

from nooklet.actors.live_status import LiveProgress
from nooklet.actors.queue import downloader
from nooklet.actors.status_messages import usenet_status
from nooklet.releases.capacity import MARGIN, WaitForSpace
from nooklet.runtime.faults import Cause
from nooklet.store.downloads import DownloadState, SpaceShortage
from tests.support.web import serving
from tests.support.world import ending, row, until


async def half_fetched(world, app, film):
    world.provider.hold.update(film.ids[10:])
    download = await app.queue.add(world.submission(film))
    return await until(app, download, lambda row: row.articles_done == 10)


async def test_a_release_too_large_for_the_drive_fails_and_can_be_retried(world, drive):
    drive.total = MARGIN + 1
    async with world.running() as app:
        failed = await ending(app, await app.queue.add(world.submission(world.film())))
        assert (failed.state, failed.cause, world.provider.asked) == (
            DownloadState.FAILED,
            Cause.CONFIGURATION,
            [],
        )
        drive.total = 4 * MARGIN
        await app.queue.retry(failed.id)
        assert (await ending(app, failed)).state is DownloadState.COMPLETED


async def test_a_job_waits_for_a_paused_one_and_lets_a_smaller_one_pass(world, drive, monkeypatch):
    monkeypatch.setattr(downloader, "_SETTLING", 0)
    drive.free = MARGIN + 450_000
    async with serving(world) as site:
        app = site.app
        first = await half_fetched(world, app, world.film())
        await app.queue.pause(first.id)
        large = await app.queue.add(world.submission(world.film("Large.2020.720p")))
        small = await app.queue.add(world.submission(world.film("Small.2020.720p", size=30_000)))
        assert (await ending(app, small)).state is DownloadState.COMPLETED
        waiting = await row(app, large)
        assert "paused" in usenet_status(waiting, LiveProgress(), None, queue_paused=False).next_step
        assert isinstance(await app.queue.check_space(large.total_bytes), WaitForSpace)
        shown = (await site.admin.get("/api/storage")).json()["capacity"]
        assert shown["reserved_bytes"] == first.total_bytes - first.fetched_bytes
        assert shown["largest_download_bytes"] == (450_000 - shown["reserved_bytes"]) // 2

        world.provider.hold.clear()
        await app.queue.resume(first.id)
        assert (await ending(app, large)).state is DownloadState.COMPLETED


async def test_a_filling_drive_stops_the_transfer_until_there_is_room(world, drive, monkeypatch):
    monkeypatch.setattr(downloader, "SPACE_RECHECK_INTERVAL", 0.1)
    monkeypatch.setattr(downloader, "_SETTLING", 0)
    film = world.film()
    async with world.running() as app:
        download = await half_fetched(world, app, film)
        drive.free = MARGIN // 4
        waiting = await until(app, download, lambda row: row.reason)
        assert (waiting.state, waiting.shortage, waiting.articles_done) == (
            DownloadState.QUEUED,
            SpaceShortage.BLOCKED,
            10,
        )

        world.provider.hold.clear()
        drive.free = MARGIN + waiting.total_bytes - waiting.fetched_bytes
        assert Path((await ending(app, download)).storage).read_bytes() == film.content
    assert [world.provider.served.count(article) for article in film.ids[:10]] == [1] * 10
