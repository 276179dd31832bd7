"""Servers that are silent or slow, and what one job's finding saves the next."""

import shutil

import pytest
from msgspec.structs import replace

from nooklet.demo.provider import Mishap
from nooklet.runtime.backoff import Backoff
from nooklet.usenet.manifest import FileHealth
from nooklet.usenet.nntp import connection, pipeline, worker
from nooklet.usenet.nntp.connection import NONEXISTENT_ARTICLE, ping_server
from nooklet.usenet.nntp.errors import ArticlesUnanswered, ServerFault, ServerProblem
from nooklet.usenet.nntp.server_state import ServerChange, SharedState
from nooklet.usenet.servers import parse_server
from nooklet.usenet.transfer.verification import IncompleteRelease
from tests.support.archives import make_par2, video
from tests.support.transfers import bodies_asked, healths, until

FILM = {"Film.mkv": video(200_000)}
TIMEOUT = 0.5


@pytest.fixture(autouse=True)
def ids(release, monkeypatch):
    """Time runs thirty times as fast, and the slowest line is as slow as ever."""
    monkeypatch.setattr(
        connection,
        "MIN_BYTES_PER_TIMEOUT",
        connection.MIN_BYTES_PER_TIMEOUT * TIMEOUT / pipeline.READ_TIMEOUTS.delay(0),
    )
    monkeypatch.setattr(pipeline, "READ_TIMEOUTS", Backoff.exponential(TIMEOUT, 60))
    monkeypatch.setattr(pipeline, "CHECK_TIMEOUT", TIMEOUT)
    release.shared = SharedState()
    release.post(FILM)
    return release.ids()


def problems(release):
    return [change.problem for change in release.shared.servers.take_changes() if change.problem]


async def fetch_anew(release, *providers, **settings):
    shutil.rmtree(release.folder, ignore_errors=True)
    return release.contents(await release.fetch(*providers, **settings))


@pytest.mark.parametrize("how", ["trickle", "hold"])
async def test_an_article_that_does_not_come_in_time_is_asked_of_the_backup(
    release, provider, backup, ids, how
):
    setattr(provider, how, {ids[9]})
    assert await fetch_anew(release, provider, backup) == FILM
    assert (backup.served, bodies_asked(provider).count(ids[9]), problems(release)) == ([ids[9]], 1, [])


async def test_a_slow_server_is_asked_again_for_what_the_backup_lacks(release, provider, backup, ids):
    provider.mishaps, backup.missing = {ids[9]: [Mishap.STALL]}, {ids[9]}
    assert await fetch_anew(release, provider, backup) == FILM
    assert bodies_asked(backup) == [ids[9]]


async def test_an_article_that_trickles_everywhere_is_left_to_repair(
    release, provider, backup, ids, monkeypatch
):
    monkeypatch.setattr(worker, "MAX_TRIES", 1)
    release.post(make_par2("Film", FILM))
    provider.trickle = backup.trickle = {ids[9]}
    assert healths(await release.fetch(provider, backup)) == {"Film.mkv": FileHealth.DAMAGED}


async def test_an_article_that_trickles_from_the_only_server_fails_nothing(
    release, provider, ids, monkeypatch
):
    monkeypatch.setattr(worker, "MAX_TRIES", 2)
    provider.trickle = {ids[9]}
    assert "it sent only" in str((await release.failure(ArticlesUnanswered, provider)).fault)
    assert (bodies_asked(provider).count(ids[9]), problems(release)) == (2, [])


async def test_a_low_speed_limit_makes_no_article_late(release, provider, backup):
    release.posted.clear()
    release.post(small := {"Small.mkv": video(3000)})
    release.shared.limiter.set_limit(2000)
    provider.mishaps = {release.ids()[0]: [Mishap.DRIBBLE]}
    assert await fetch_anew(release, provider, backup) == small
    assert backup.dials == 0


async def test_a_slow_line_that_many_connections_share_makes_no_article_late(
    release, provider, backup, monkeypatch
):
    """Each connection gets less than the slowest line would carry, and all together get more."""
    monkeypatch.setattr("nooklet.demo.provider._THROTTLED_PIECE", 256)
    release.posted.clear()
    release.post(files := {f"{number}.mkv": video(8000, seed=number) for number in range(12)})
    provider.bytes_per_second = 60_000
    assert await fetch_anew(release, provider, backup, connections=12) == files
    assert backup.dials == 0


@pytest.mark.parametrize("how", ["trickle", "hold"])
async def test_a_primary_that_is_slow_with_everything_is_left_alone(release, provider, backup, ids, how):
    setattr(provider, how, set(ids))
    assert await fetch_anew(release, provider, backup) == FILM
    assert problems(release) == ["SLOW"]
    dials = provider.dials
    assert await fetch_anew(release, provider, backup) == FILM
    assert provider.dials == dials


@pytest.mark.parametrize("how", ["before the article", "in mid-article", "for what it lacks"])
async def test_a_backup_that_is_silent_after_the_login_is_down_until_it_sends_an_article(
    release, provider, backup, ids, how, monkeypatch
):
    provider.missing = {ids[9]}
    if how == "before the article":
        backup.hold = {*ids, NONEXISTENT_ARTICLE}
    elif how == "for what it lacks":
        backup.hold = {ids[9], NONEXISTENT_ARTICLE}
    else:
        backup.mishaps = {each: [Mishap.STALL] * 9 for each in ids}
    monkeypatch.setattr(connection, "STALL_TIMEOUT", TIMEOUT / 5)
    await release.failure(ArticlesUnanswered, provider, backup)
    [down] = [change for change in release.shared.servers.take_changes() if change.problem]
    assert (down.server.port, down.problem) == (backup.port, "SLOW")

    with monkeypatch.context() as patch:
        patch.setattr(connection, "CONNECT_TIMEOUT", TIMEOUT)
        with pytest.raises(ServerFault):
            await ping_server(down.server, down.unanswered)
    backup.hold, backup.mishaps = set(), {}
    await ping_server(down.server, down.unanswered)


async def test_one_article_that_a_backup_cannot_send_does_not_take_it_out(
    release, provider, backup, ids, monkeypatch
):
    monkeypatch.setattr(worker, "MAX_TRIES", 2)
    provider.missing, backup.hold = {ids[9]}, {ids[9]}
    await release.failure(ArticlesUnanswered, provider, backup)
    assert (problems(release), len(backup.served) > 0) == ([], True)


async def test_the_only_server_is_down_when_it_answers_nothing_after_the_login(release, provider, ids):
    provider.hold = {*ids, NONEXISTENT_ARTICLE}
    await release.failure(ServerFault, provider, connections=1)
    assert problems(release) == ["SLOW"]


async def test_a_silent_primary_costs_only_the_first_job_until_it_is_back(
    release, provider, backup, monkeypatch
):
    monkeypatch.setattr(connection, "CONNECT_TIMEOUT", 1.0)
    provider.is_silent = True
    for _ in range(3):
        assert await fetch_anew(release, provider, backup) == FILM
    [down] = [change for change in release.shared.servers.take_changes() if change.problem]
    assert (provider.dials, down.problem) == (1, "UNREACHABLE")

    provider.is_silent, served = False, len(backup.served)
    release.shared.servers[down.server].apply(ServerChange(down.server))
    assert await fetch_anew(release, provider, backup) == FILM
    assert len(backup.served) == served


async def test_one_release_that_breaks_every_connection_does_not_stop_the_only_server(release, provider, ids):
    provider.mishaps = {each: [Mishap.CUT] * 100 for each in ids[1:]}
    release.post(make_par2("Film", FILM, blocks=60))
    assert (
        await release.failure(ArticlesUnanswered, provider, connections=1)
    ).fault.problem is ServerProblem.DROPPED
    assert problems(release) == []

    await release.failure(ServerFault, provider, connections=1)  # with no article since
    assert problems(release) == ["DROPPED"]


async def test_a_job_that_needs_a_server_that_is_down_stops_early(release, provider, backup):
    release.posted.clear()
    release.post({"Long.mkv": video(3_000_000)})
    ids = release.ids()
    provider.missing, backup.refusal = set(ids[200:]), "481 Authentication failed"
    assert (await release.failure(ArticlesUnanswered, provider, backup)).fault.problem is ServerProblem.LOGIN
    assert len(provider.served) < len(ids) / 10
    await release.failure(IncompleteRelease, provider)


async def test_a_limit_on_connections_is_remembered_and_later_tried_again(release, provider, monkeypatch):
    monkeypatch.setattr(pipeline, "READ_TIMEOUTS", Backoff.exponential(15, 60))
    provider.max_connections, provider.latency = 2, 0.02
    limit = release.shared.servers[replace(parse_server(provider.url), connections=10)].limit

    async def dials_of_a_job():
        await until(lambda: not provider._logged_in)
        before = provider.dials
        assert await fetch_anew(release, provider, connections=10) == FILM
        return provider.dials - before

    limit._rounds = 4  # so that the limit outlasts the test
    assert await dials_of_a_job() > 2
    assert await dials_of_a_job() <= 2
    provider.max_connections, limit._until = None, 0.0
    assert await dials_of_a_job() > 2
