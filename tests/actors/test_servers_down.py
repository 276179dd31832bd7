"""A news server's trouble is met once, holds up no healthy work, and ends by itself."""

from itertools import pairwise
from pathlib import Path

import pytest
import trio
from msgspec.structs import replace

from nooklet.actors import checklist
from nooklet.actors.pool import client
from nooklet.actors.pool.client import ServerOutages, retry_delay
from nooklet.actors.prober import DeadRelease, UndecidedRelease, ViableRelease
from nooklet.demo.provider import DemoProvider
from nooklet.runtime.clock import HOUR, MINUTE
from nooklet.runtime.faults import Cause
from nooklet.store import config, downloads
from nooklet.store.downloads import DownloadState
from nooklet.usenet.nntp.errors import ServerProblem
from nooklet.usenet.nntp.server_state import ServerChange
from nooklet.usenet.servers import parse_server
from tests.actors.test_idle_pool import is_asleep
from tests.actors.test_probing import verdict_of
from tests.support.monitor_harness import failing, start_monitor
from tests.support.world import ending, eventually, row, until

REFUSAL = "481 Authentication failed"
SERVER = parse_server("nntps://me:secret@news.test")


@pytest.fixture
def backup(world):
    with DemoProvider(world.provider.spool, refusal=REFUSAL) as backup:
        world.environment["NOOKLET_USENET_SERVERS"] += f" {backup.url}"
        yield backup


def holed(world, name="Holed", **options):
    """A film that lacks an article on the primary."""
    film = world.film(f"{name}.2020.720p", **options)
    world.provider.missing.add(film.posted[0].ids[-1])
    return film


async def add(world, app, film):
    return await app.queue.add(world.submission(film))


async def put_aside(world, app, film):
    return await until(app, await add(world, app, film), lambda row: row.reason)


def logins(provider):
    return provider.asked.count("AUTHINFO PASS")


async def test_many_jobs_and_probes_cost_one_login_and_healthy_work_goes_on(world, backup, monkeypatch):
    monkeypatch.setattr(client, "IDLE_SECONDS", 0.3)
    films = [holed(world, f"Film.{number}", size=30_000) for number in range(22)]
    async with world.running() as app:
        jobs = [await add(world, app, film) for film in films]
        assert (await ending(app, await add(world, app, world.film()))).state is DownloadState.COMPLETED
        for job in jobs:
            waiting = await row(app, job)
            assert (waiting.state, "refused the login" in waiting.reason) == (DownloadState.QUEUED, True)

        await eventually(is_asleep)
        repaired = await ending(app, await add(world, app, holed(world, par2=True)))
        assert (repaired.state, repaired.repaired) == (DownloadState.COMPLETED, True)
        finding = await verdict_of(app, films[0])
        assert (type(finding), finding.awaits_server) == (UndecidedRelease, True)
        assert isinstance(await verdict_of(app, world.film("Whole.2020.720p")), ViableRelease)
        assert (backup.dials, app.queue.hold) == (1, None)


@pytest.mark.parametrize("refusal", [REFUSAL, "482 Download limit exceeded", "400 Back soon"])
async def test_a_job_that_stepped_aside_goes_on_by_itself(world, backup, monkeypatch, refusal):
    monkeypatch.setattr(client, "retry_delay", lambda *_: 0.1)
    backup.refusal, film = refusal, holed(world)
    async with world.running() as app:
        waiting, tried = await put_aside(world, app, film), logins(backup)
        await eventually(lambda: logins(backup) > tried + 1)
        assert await row(app, waiting) == waiting  # the retries are not the job's

        backup.refusal = None
        assert Path((await ending(app, waiting)).storage).read_bytes() == film.content
        world.provider.missing.update((dead := world.film("Dead.2020.720p")).ids)
        backup.missing.update(dead.ids)
        assert isinstance(await verdict_of(app, dead), DeadRelease)


async def test_the_only_servers_return_ends_the_hold_and_tells_the_requests(world, monkeypatch):
    monkeypatch.setattr(client, "retry_delay", lambda *_: 0.1)
    world.provider.refusal, told = REFUSAL, []

    async def retry_blocked(page):
        told.append(page)

    async with world.running() as app:
        monkeypatch.setattr(app.requests, "retry_blocked", retry_blocked)
        waiting = await put_aside(world, app, world.film())
        assert (app.queue.hold is None, told) == (False, [])
        world.provider.refusal = None
        await ending(app, waiting)
        await ending(app, await add(world, app, world.film("Second.2020.720p")))
        assert told == ["servers"]


@pytest.mark.parametrize("cure", ["test", "password"])
async def test_a_refused_login_is_tried_at_once_when_it_may_be_fixed(world, cure):
    with DemoProvider(world.provider.spool, password="new") as backup:
        stored = replace(parse_server(backup.url), password="old")
        async with world.running() as app:
            vault, change = app.store.vault, app.configuration.change
            await change(lambda tx: config.save_server(tx, vault, stored, enabled=True))
            waiting = await put_aside(world, app, holed(world))
            [_, entry] = await app.database.read(app.configuration.servers)
            if cure == "test":
                backup.password = "old"
                assert (await checklist.server_test(app, entry).run()).ok
            else:
                corrected = replace(stored, password="new")
                await change(
                    lambda tx: config.save_server(tx, vault, corrected, enabled=True, server_id=entry.id)
                )
            assert (await ending(app, waiting)).state is DownloadState.COMPLETED
            assert app.outages.faults() == []


async def test_health_mentions_a_server_that_is_down_and_fails_once_work_has_waited(world, backup):
    world.environment |= {"NOOKLET_STALL_SECONDS": "2", "NOOKLET_HEALTH_INTERVAL": "0.1"}
    async with world.running() as app:
        monitor = await start_monitor(app.database, app.configuration, app.supervisor, outages=app.outages)
        waiting = await put_aside(world, app, holed(world))
        [mention] = await eventually(
            lambda: [each for each in monitor.findings() if each.name == "servers" and each.reason]
        )
        assert (mention.ok, f":{backup.port} refused the login" in mention.detail) == (True, True)
        await eventually(lambda: sorted(failing(monitor)) == ["backlog:postponed", "backlog:usenet"])

        backup.refusal = None
        await app.queue.retry(waiting.id)
        await eventually(lambda: not any(each.reason for each in monitor.findings()))


def test_retries_back_off_and_a_refused_login_is_tried_about_once_an_hour():
    def delays(trouble, relapses=0):
        return [retry_delay(trouble, failed, relapses) for failed in (0, 1, 2, 3, 10_000)]

    assert delays(ServerProblem.UNREACHABLE) == [5, 10, 20, 30, 30]
    assert delays(ServerProblem.LOGIN) == [10 * MINUTE, 20 * MINUTE, 40 * MINUTE, HOUR, HOUR]
    assert delays(ServerProblem.SLOW, relapses=10_000) == [10 * MINUTE] * 5


async def test_a_server_that_passes_its_retries_and_gives_nothing_is_left_ever_longer(autojump_clock):
    record, waits = ServerOutages(), []
    for gives_an_article in (False, False, True, False):
        record.note_report(ServerChange(SERVER, "SLOW"))
        waits.append(record.current[SERVER].retry_at - trio.current_time())
        record.note_working(SERVER)
        if gives_an_article:
            record.note_report(ServerChange(SERVER))
    assert waits == [5, 10, 20, 5]


async def test_people_who_keep_pressing_retry_cannot_lock_the_account(autojump_clock):
    record, tries = ServerOutages(), []
    record.note_report(refused := ServerChange(SERVER, "LOGIN"))
    outage = record.current[SERVER]
    for _ in range(150):
        record.retry_now()
        if outage.retry_at <= trio.current_time():
            tries.append(trio.current_time())
            record.note_failed_retry(outage, refused.fault())
        await trio.sleep(1)
    assert [later - earlier for earlier, later in pairwise(tries)] == [MINUTE, MINUTE]


async def test_downloads_that_were_put_off_take_turns_behind_those_not_yet_tried(world):
    put_off = {"cause": Cause.INFRASTRUCTURE, "reason": "Silent."}
    line = {"last": put_off | {"retry_at": 2.0}, "second": put_off | {"retry_at": 1.0}, "first": {}}

    def take_all(tx):
        for position, (name, fields) in enumerate(line.items()):
            common = {"user_id": 1, "total_bytes": 9, "added_at": 0}
            downloads.save(tx, downloads.Download(id=name, name=name, position=position, **common, **fields))
        order = []
        while download := downloads.next_to_fetch(tx.db, tx.now):
            order.append(download.id)
            downloads.delete(tx, download.id)
        return order

    async with world.running() as app:
        assert await app.database.write(take_all) == ["first", "second", "last"]
