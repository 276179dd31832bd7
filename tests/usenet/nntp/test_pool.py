import ssl

import pytest
import trio
import trustme

from nooklet.demo.provider import DemoProvider, Mishap
from nooklet.runtime.backoff import Backoff
from nooklet.usenet.manifest import FileHealth
from nooklet.usenet.nntp import pipeline
from nooklet.usenet.nntp.connection import ping_server
from nooklet.usenet.nntp.errors import ArticlesUnanswered, ServerFault, ServerProblem
from nooklet.usenet.servers import parse_server
from nooklet.usenet.transfer.verification import IncompleteRelease
from tests.support.archives import make_par2, video
from tests.support.transfers import bodies_asked, healths, until

FILM = {"Film.mkv": video(200_000)}


@pytest.fixture(autouse=True)
def ids(release):
    release.post(FILM)
    return release.ids()


@pytest.fixture
def secure(release):
    """A provider behind TLS, and a context that trusts it."""
    authority = trustme.CA()
    serving, trusting = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    authority.issue_cert("127.0.0.1").configure_cert(serving)
    authority.configure_trust(trusting)
    with DemoProvider(release.spool, tls=serving) as provider:
        yield provider, trusting


async def test_each_article_is_asked_for_once(release, provider, ids):
    assert release.contents(await release.fetch(provider)) == FILM
    assert sorted(bodies_asked(provider)) == sorted(ids)


async def test_a_release_arrives_over_tls(release, secure):
    assert release.contents(await release.fetch(secure[0], tls=secure[1])) == FILM


async def test_an_untrusted_certificate_never_gets_the_password(release, secure):
    fault = await release.failure(ServerFault, secure[0])
    assert fault.problem is ServerProblem.TLS
    assert "not trusted" in str(fault)
    assert secure[0].asked == []


async def test_tls_to_a_plain_port_is_explained(provider):
    with pytest.raises(ServerFault, match="does not speak TLS"):
        await ping_server(parse_server(provider.url.replace("nntp:", "nntps:")))


async def test_a_probe_logs_in_and_downloads_nothing(provider):
    await ping_server(parse_server(provider.url))
    assert (provider.peak_connections, provider.served) == (1, [])


async def test_a_wrong_login_is_tried_once(release, provider):
    fault = await release.failure(ServerFault, provider, password="wrong", connections=20)
    assert fault.problem is ServerProblem.LOGIN
    assert provider.asked.count("AUTHINFO PASS") == 1


async def test_an_echoed_login_stays_out_of_the_message(release, provider):
    provider.refusal = f"481 Bad password {provider.password} for {provider.username}"
    assert "Bad password *** for ***" in str(await release.failure(ServerFault, provider))


@pytest.mark.parametrize("moment", ["greeting", "refusal"])
@pytest.mark.parametrize(
    ("reply", "problem"),
    [
        ("502 Too many connections", ServerProblem.CONNECTION_LIMIT),
        ("502 connection limit (50) reached", ServerProblem.CONNECTION_LIMIT),
        ("482 Too many connections for your user", ServerProblem.CONNECTION_LIMIT),
        ("481 max simultaneous IP addresses reached", ServerProblem.IP_LIMIT),
        ("502 Too many IPs", ServerProblem.IP_LIMIT),
        ("481 No", ServerProblem.LOGIN),
        ("502 Authentication Failed", ServerProblem.LOGIN),
        ("500 Access Denied", ServerProblem.LOGIN),
        ("482 Download limit exceeded", ServerProblem.PROVIDER_QUOTA),
        ("482 Account expired.", ServerProblem.PROVIDER_QUOTA),
        ("502 No credits left", ServerProblem.PROVIDER_QUOTA),
        ("502 Too many download connections", ServerProblem.CONNECTION_LIMIT),
        ("502 Too many failed logins from your IP", ServerProblem.LOGIN),
        ("503 Authentication service unavailable", ServerProblem.DROPPED),
        ("400 Back soon", ServerProblem.DROPPED),
    ],
)
async def test_a_refusal_is_known_by_its_words(release, provider, moment, reply, problem):
    setattr(provider, moment, reply)
    assert (await release.failure(ServerFault, provider)).problem is problem


async def test_an_unreachable_server_is_named(release, provider):
    provider.go_down()
    fault = await release.failure(ServerFault, provider)
    assert str(fault) == f"Cannot reach the news server 127.0.0.1:{provider.port}: connection refused."


async def test_every_connection_is_used_and_ends_with_quit(release, provider, ids):
    provider.hold = set(ids[1:])
    async with trio.open_nursery() as nursery:
        nursery.start_soon(release.fetch, provider)
        await until(lambda: len(bodies_asked(provider)) == 1 + provider.connections)
        provider.hold = set()
    await until(lambda: provider.quits == provider.connections)
    assert provider.peak_connections == provider.connections


@pytest.mark.parametrize("depth", [1, 5])
async def test_requests_are_pipelined_as_deep_as_configured(release, provider, monkeypatch, depth):
    batches, send = [], pipeline.NntpConnection.send

    async def record(connection, commands):
        batches.append(len(commands))
        await send(connection, commands)

    monkeypatch.setattr(pipeline.NntpConnection, "send", record)
    assert release.contents(await release.fetch(provider, connections=1, pipeline=depth)) == FILM
    assert max(batches) == depth


async def test_a_server_may_allow_fewer_connections_than_configured(release, provider):
    provider.max_connections = 2
    assert release.contents(await release.fetch(provider, connections=10)) == FILM


@pytest.mark.parametrize("connections", [1, 4])
@pytest.mark.parametrize("mishap", Mishap)
async def test_a_mishap_costs_no_article(release, provider, ids, monkeypatch, mishap, connections):
    if mishap is Mishap.STALL:
        monkeypatch.setattr(pipeline, "READ_TIMEOUTS", Backoff.exponential(0.2, 60))
    provider.mishaps = {ids[0]: [mishap], ids[9]: [mishap, mishap], ids[-1]: [mishap]}
    assert release.contents(await release.fetch(provider, connections=connections)) == FILM
    assert provider.mishaps[ids[0]] == provider.mishaps[ids[-1]] == []


async def test_an_article_that_breaks_every_connection_is_left_to_repair(release, provider, ids):
    release.post(make_par2("Film", FILM))
    provider.mishaps = {ids[5]: [Mishap.CUT] * 100}
    assert healths(await release.fetch(provider)) == {"Film.mkv": FileHealth.DAMAGED}


async def test_a_server_without_body_is_asked_for_articles(release, provider):
    provider.knows_body = False
    assert release.contents(await release.fetch(provider)) == FILM


async def test_a_backup_is_not_dialled_while_the_first_has_everything(release, provider, backup):
    await release.fetch(provider, backup)
    assert backup.asked == []


async def test_a_backup_gets_only_what_the_first_lacks_or_corrupts(release, provider, backup, ids):
    provider.missing, provider.corrupt, provider.taken_down = {ids[0]}, {ids[4]}, {ids[7]}
    assert release.contents(await release.fetch(provider, backup)) == FILM
    assert sorted(bodies_asked(backup)) == sorted([ids[0], ids[4], ids[7]])


async def test_a_corrupt_copy_is_kept_when_the_backup_has_none(release, provider, backup, ids):
    release.post(make_par2("Film", FILM, blocks=1))
    provider.corrupt = backup.missing = {ids[4]}
    assert healths(await release.fetch(provider, backup)) == {"Film.mkv": FileHealth.DAMAGED}


async def test_what_every_server_lacks_counts_against_the_release(release, provider, backup, ids):
    provider.missing = backup.missing = {ids[4]}
    assert "1 of its 25 articles" in str(await release.failure(IncompleteRelease, provider, backup))


async def test_a_down_backup_does_not_count_against_the_release(release, provider, backup, ids):
    provider.missing = {ids[4]}
    backup.go_down()
    assert (
        await release.failure(ArticlesUnanswered, provider, backup)
    ).fault.problem is ServerProblem.UNREACHABLE

    backup.come_back()
    assert release.contents(await release.fetch(provider, backup)) == FILM
    assert backup.served == [ids[4]]


async def test_the_backup_stands_in_for_a_primary_that_is_down(release, provider, backup):
    provider.go_down()
    assert release.contents(await release.fetch(provider, backup)) == FILM


async def test_the_backup_takes_over_from_a_primary_that_dies_midway(release, provider, backup, ids):
    provider.hold = {ids[10]}
    async with trio.open_nursery() as nursery:
        nursery.start_soon(release.fetch, provider, backup)
        await until(lambda: ids[10] in bodies_asked(provider))
        provider.go_down()
    assert ids[10] in backup.served
    assert release.contents(await release.fetch(backup)) == FILM


async def test_an_idle_connection_takes_over_from_a_stalled_one(release, provider, ids, monkeypatch):
    monkeypatch.setattr("nooklet.usenet.nntp.connection.STALL_TIMEOUT", 0.1)
    monkeypatch.setattr(pipeline, "READ_TIMEOUTS", Backoff.exponential(60, 60))
    provider.mishaps = {ids[-2]: [Mishap.STALL]}
    assert release.contents(await release.fetch(provider)) == FILM
