import dataclasses
import gzip
import logging
import socket
import time

import pytest
import trio

from nooklet.actors import grabber
from nooklet.actors.grabber import Grabber, retry_delay
from nooklet.actors.queue.commands import Submission
from nooklet.demo.indexer import IndexerReply, error
from nooklet.runtime import actor
from nooklet.runtime.backoff import Backoff
from nooklet.runtime.clock import DAY, HOUR
from nooklet.runtime.faults import Cause, ConfigurationFault, ContentFault, Fault, InfrastructureFault
from nooklet.services import http, nzb_links
from nooklet.store import config, downloads, users
from nooklet.store.downloads import DownloadState
from nooklet.store.users import FIRST_ADMIN
from nooklet.usenet import job_names, nzb
from tests.conftest import EPOCH
from tests.support.folders import files_in
from tests.support.nzb_host import LINK_KEY, NzbHost
from tests.support.world import ending, eventually, until


@pytest.fixture
def host(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with NzbHost() as host:
        yield host


async def add(app, url, user_id=FIRST_ADMIN, name="", **options):
    return await app.queue.add(Submission(user_id=user_id, name=name, url=url, **options))


async def test_a_link_is_followed_and_its_release_fetched(world, host):
    film = world.film()
    headers = {
        "Content-Encoding": "gzip",
        "Content-Disposition": f'attachment; filename="{film.name}.nzb.gz"',
    }
    link = host.link(
        status=301, headers={"Location": host.link(gzip.compress(gzip.compress(film.nzb)), 200, headers)}
    )
    async with world.running() as app:
        done = await ending(app, await add(app, link))
    assert (done.state, done.name) == (DownloadState.COMPLETED, film.name)
    assert list(files_in(world.finished).values()) == [film.content]


async def test_headers_give_the_name_and_password_unless_the_caller_named_it(world, host):
    headers = {"X-DNZB-Name": "Heron Lake", "X-DNZB-Password": "reeds", "X-DNZB-RCode": "200"}
    link = host.link(world.film().nzb, 200, headers | {"Content-Disposition": "attachment; filename=1.nzb"})
    async with world.running() as app:
        for given, expected in (("", "Heron Lake"), ("Mine", "Mine")):
            download = await add(app, link, name=given, paused=True)
            assert (await until(app, download, lambda row: not row.awaits_nzb)).name == expected
        passwords = await app.database.read(lambda db: downloads.passwords(db, app.store.vault, download.id))
    assert "reeds" in passwords


async def test_a_lasting_trouble_fails_in_a_sentence_without_the_key(world, host, caplog, monkeypatch):
    caplog.set_level(logging.DEBUG, "nooklet")
    monkeypatch.setattr(nzb, "MAX_BYTES", 1 << 20)
    endless = host.link(status=302, headers={"Location": "#again"})
    troubles = {
        host.link(f'<error code="100" description="Bad key {LINK_KEY}"/>'.encode()): "100 Bad key ***",
        host.link(b'\n<?xml version="1.0"?><error code="300" description="No such item"/>'): "No such item",
        host.link(headers={"X-DNZB-RCode": "404", "X-DNZB-RText": "Gone for good"}): "Gone for good",
        host.link(b"<html>Gone</html>", 410): "410 Gone",
        host.link(b'{"error": "No such NZB"}', 404): "404 Not Found",
        host.link(b'<error code="300" description="Lost"/>', 404): "Lost",
        host.link(world.film().nzb[:400], 200, {"Content-Type": "text/html"}): "This NZB",
        host.link(f"<{LINK_KEY}/>".encode()): "not an NZB",
        host.link(bytes(2 << 20)): "over the limit",
        host.link(gzip.compress(bytes(2 << 20)), 200, {"Content-Encoding": "gzip"}): "over the limit",
        host.link(status=302, headers={"Location": "ftp://127.0.0.1/a"}): "web server",
        endless: "redirects more than 5",
        f"http://127.0.0.1:port/?apikey={LINK_KEY}": "not a valid URL",
    }
    async with world.running() as app:
        for link, said in troubles.items():
            failed = await ending(app, await add(app, link))
            assert failed.state is DownloadState.FAILED
            assert said in failed.reason
            assert LINK_KEY not in failed.reason + failed.name
    assert LINK_KEY not in caplog.text


async def test_a_passing_trouble_waits_with_a_reason_and_can_be_cut_short(world, host):
    film = world.film()
    troubles = [
        (host.link(status=429, headers={"Retry-After": "14400"}, then=film.nzb), "no more downloads", 14400),
        (host.link(b'<error code="100" description="Hits Limit Reached"/>', then=film.nzb), "no more", HOUR),
        (host.link(status=429, headers={"Retry-After": "9" * 400}, then=film.nzb), "no more downloads", DAY),
        (host.link(status=503, then=film.nzb), "503 Service Unavailable", 10),
        (host.link(b"<!DOCTYPE html><p>Back soon", then=film.nzb), "a web page", 10),
        (host.link(b"Back soon", 200, {"Content-Type": "text/html"}, then=film.nzb), "a web page", 10),
        (host.link(b"<html>No</html>", 403, then=film.nzb), "403 Forbidden", 10),
        (host.link(b"404 page not found", 404, then=film.nzb), "404 Not Found", 10),
        (host.link(b"<nzb", headers={"Content-Length": 99}, then=film.nzb), "broke", 10),
    ]
    async with world.running(clock=lambda: EPOCH) as app:
        for link, said, seconds in troubles:
            waiting = await until(app, await add(app, link), lambda row: row.reason)
            assert (waiting.state, waiting.cause) == (DownloadState.GRABBING, Cause.INFRASTRUCTURE)
            assert (said in waiting.reason, waiting.retry_at) == (True, EPOCH + seconds)
            await app.queue.retry(waiting.id)
            assert (await ending(app, waiting)).state is DownloadState.COMPLETED


@pytest.mark.parametrize(
    ("answer", "kind"),
    [
        (error(410, "Indexer is disabled", 410), InfrastructureFault),
        (error(410, "Downloading nzb failed", 410), ContentFault),
        (error(500, "Downloading nzb failed", 500), InfrastructureFault),
        (error(500, "Come back tomorrow"), nzb_links.LimitReached),
        (error(501, "Download limit reached", 403), nzb_links.LimitReached),
        (error(910, "API switched off"), InfrastructureFault),
        (error(100, "Incorrect user credentials", 400), ConfigurationFault),
        (error(401, "Incorrect user credentials"), ConfigurationFault),
        (error(300, "No such item", 500), ContentFault),
        (IndexerReply(b"<p>Busy" * 9000, 503), InfrastructureFault),
        (IndexerReply(b"\x1f\x8bcut short", 502), InfrastructureFault),
    ],
)
async def test_only_a_lost_nzb_counts_against_the_release(host, answer, kind):
    async with await http.new_client() as connections:
        with pytest.raises(Fault) as raised:
            await nzb_links.fetch(connections, host.link(answer.body, answer.status), now=0)
    assert type(raised.value) is kind


async def test_a_server_that_is_down_or_silent_is_waited_for(world, host, monkeypatch):
    monkeypatch.setattr(nzb_links, "DEADLINE", 0.5)
    host.open.clear()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        async with world.running() as app:
            for link, said in (
                (f"http://127.0.0.1:{closed.getsockname()[1]}/", "Cannot reach 127.0.0.1"),
                (host.link(), "took too long"),
            ):
                assert said in (await until(app, await add(app, link), lambda row: row.retry_at)).reason


async def test_a_link_waits_out_a_three_day_outage_and_then_takes_the_nzbs_name(world, host):
    film, skipped = world.film(), 0
    link = host.link(status=503)
    [answers] = host.answers.values()
    async with world.running(clock=lambda: time.time() + skipped) as app:
        download = await add(app, link)
        assert download.name == "NZB from 127.0.0.1"
        for _ in range(7):
            await until(app, download, lambda row: (row.retry_at or 0) > app.database.clock())
            skipped += 12 * HOUR
            if skipped > 3 * DAY:
                answers[:] = [(200, {"X-DNZB-Name": film.name}, film.nzb)]
            await app.database.write(lambda tx: tx.wake("grabber"))
        done = await ending(app, download)
    assert (done.state, done.name) == (DownloadState.COMPLETED, film.name)


async def test_a_page_or_an_unknown_host_fails_a_link_in_the_end(world, host, monkeypatch):
    resolve = trio.socket.getaddrinfo

    async def resolver(name, *arguments, **options):
        if name != "127.0.0.1":
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return await resolve(name, *arguments, **options)

    monkeypatch.setattr(trio.socket, "getaddrinfo", resolver)
    monkeypatch.setattr("trio._highlevel_open_tcp_stream.getaddrinfo", resolver)
    monkeypatch.setattr(grabber, "retry_delay", lambda *_: 2 * DAY)
    links = {host.link(status=404): "404 Not Found", host.link(host="localhost"): "name is not known"}
    skipped = 0
    async with world.running(clock=lambda: EPOCH + skipped) as app:
        added = {await add(app, link): said for link, said in links.items()}
        for _ in range(3):
            for each in added:
                await until(app, each, lambda row: (row.retry_at or 0) > app.database.clock())
            skipped += 2 * DAY
            await app.database.write(lambda tx: tx.wake("grabber"))
        for each, said in added.items():
            failed = await ending(app, each)
            assert (failed.state, said in failed.reason) == (DownloadState.FAILED, True)
            assert "5 days" in failed.reason


async def test_silent_links_give_up_their_places_up_to_a_bound(world, host, monkeypatch):
    monkeypatch.setattr(Grabber, "lane", dataclasses.replace(Grabber.lane, timeout=0.02, max_overdue=4))
    host.open.clear()
    async with world.running() as app:
        for _ in range(9):
            await add(app, host.link())
        await eventually(lambda: len(host.asked) >= 6)
        await trio.sleep(0.3)
        assert len(host.asked) == 6


async def test_a_new_link_does_not_wait_for_those_that_were_tried(world, host, monkeypatch):
    monkeypatch.setattr(Grabber, "lane", dataclasses.replace(Grabber.lane, max_overdue=0))
    async with world.running(clock=lambda: EPOCH) as app:
        tried = [await add(app, host.link(status=503)) for _ in range(3)]
        for each in tried:
            await until(app, each, lambda row: row.reason)
        host.open.clear()
        for each in tried:
            await app.queue.retry(each.id)
        await eventually(lambda: len(host.asked) == 5)
        await add(app, host.link(), name="New")
        await eventually(lambda: len(host.asked) == 6)


async def test_links_to_a_silent_host_hold_up_no_other(world, host, monkeypatch):
    monkeypatch.setattr(Grabber, "lane", dataclasses.replace(Grabber.lane, max_overdue=0))
    host.open.clear()
    with NzbHost() as healthy:
        async with world.running() as app:
            stuck = [await add(app, host.link(world.film().nzb), paused=True) for _ in range(9)]
            assert (
                await ending(app, await add(app, healthy.link(world.film().nzb)))
            ).state is DownloadState.COMPLETED
            assert len(host.asked) == 2
            host.open.set()
            for each in stuck:
                await until(app, each, lambda row: not row.awaits_nzb)


@pytest.mark.parametrize(
    ("address", "name"),
    [
        ("host.test/files/Heron.Lake.2020.1080p.WEB-GRP.nzb.gz?apikey=KEY", "Heron.Lake.2020.1080p.WEB-GRP"),
        ("host.test:9696/1/download?apikey=KEY&link=abc&file=Heron+Lake+(2020)", "Heron Lake (2020)"),
        ("host.test/Heron%20Lake%7B%7BKEY%7D%7D.nzb", "Heron Lake"),
        ("host.test/api?t=get&id=7&apikey=KEY", "NZB from host.test"),
        ("host.test/getnzb/Heron.Lake.nzb&i=1&r=KEY", "NZB from host.test"),
        ("host.test/KEY.nzb", "NZB from host.test"),
        ("host.test/Heron.KEY.nzb", "NZB from host.test"),
        ("host.test/Heron.short1.nzb?r=short1", "NZB from host.test"),
        ("robin:KEY@host.test/get", "NZB from host.test"),
        ("robin:KEY/x@host.test/get", "NZB from a link"),
        ("[KEY/get", "NZB from a link"),
    ],
)
def test_a_link_is_named_by_its_address_but_never_by_a_key(address, name):
    assert job_names.name_from_url(f"https://{address.replace('KEY', LINK_KEY)}") == name


def test_waits_grow_to_a_limit_and_never_end():
    assert [retry_delay(age, None) for age in (0, 100, 2000, 90 * DAY)] == [10, 50, 600, 600]
    assert [retry_delay(age * HOUR, 4 * HOUR) for age in (20, 24)] == [4 * HOUR] * 2


async def test_a_slow_server_does_not_hold_up_a_removal(world, host):
    host.open.clear()
    async with world.running() as app:
        download = await add(app, host.link())
        await eventually(lambda: host.asked)
        await app.queue.remove(download.id)
        assert await until(app, download, lambda row: row is None) is None


async def test_a_users_link_reaches_a_private_host_only_once_it_is_allowed(world, host):
    link = host.link(world.film().nzb)
    async with world.running() as app:
        robin = await app.database.write(lambda tx: users.add(tx, "robin", "", is_admin=False))
        refused = await ending(app, await add(app, link, robin.id))
        assert ("not a public address" in refused.reason, host.asked) == (True, [])

        await app.configuration.change(lambda tx: config.change_preferences(tx, allowed_hosts=["127.0.0.1"]))
        await app.queue.retry(refused.id)
        assert (await ending(app, refused)).state is DownloadState.COMPLETED

        detour = host.link(status=302, headers={"Location": host.link(host="127.1")})
        assert "127.1 is not a public" in (await ending(app, await add(app, detour, robin.id))).reason


async def test_a_fetch_that_keeps_crashing_fails_its_download(world, host, monkeypatch):
    monkeypatch.setattr(actor, "RETRIES", Backoff(0))
    monkeypatch.setattr(nzb_links, "fetch", None)
    async with world.running() as app:
        assert "again and again" in (await ending(app, await add(app, host.link()))).reason
