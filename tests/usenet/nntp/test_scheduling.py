"""Several jobs on the same connections: whose article goes next, and that none harms another."""

import contextlib
import ssl

import pytest
import trio
import trio.testing
from msgspec.structs import replace

from nooklet.demo.provider import Mishap
from nooklet.usenet.nntp import connection, pipeline
from nooklet.usenet.nntp.errors import ServerFault, ServerProblem
from nooklet.usenet.nntp.pipeline import ConnectionPace
from nooklet.usenet.nntp.pool import ServerPool
from nooklet.usenet.nntp.request import ArticleRequest
from nooklet.usenet.nntp.server_state import SharedState
from nooklet.usenet.servers import MAX_PIPELINE, parse_server
from tests.support.archives import video
from tests.support.transfers import ARTICLE_BYTES, bodies_asked, until


class Job:
    """A job of some articles, named by a letter."""

    def __init__(self, line, name, rank, count):
        line.release.post({name: video(count * ARTICLE_BYTES, seed=name)})
        self.ids, self.got = line.release.ids(name), []
        self.pool = ServerPool([line.server], ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), self.sink, line.shared)
        self.pool.rank = rank
        line.names |= dict.fromkeys(self.ids, name)

    async def sink(self, request, article):
        assert article.intact
        self.got.append(request.segment)

    async def fetch(self, segments=None, **options):
        wanted = range(len(self.ids)) if segments is None else segments
        await self.pool.fetch([ArticleRequest(0, each, self.ids[each]) for each in wanted], **options)

    async def run(self):
        async with self.pool.running():
            await self.fetch()


class Line:
    def __init__(self, release, provider, **settings):
        self.release, self.provider, self.shared, self.names = release, provider, SharedState(), {}
        self.server = replace(parse_server(provider.url), **settings)

    def job(self, name, rank, count=6):
        return Job(self, name, rank, count)

    @property
    def order(self):
        return "".join(self.names[each] for each in bodies_asked(self.provider))

    @contextlib.asynccontextmanager
    async def running(self):
        """Yield a nursery for the jobs, which the connections outlive."""
        with trio.fail_after(10):
            async with trio.open_nursery() as connections:
                connections.start_soon(self.shared.run_connections)
                await trio.testing.wait_all_tasks_blocked()
                async with trio.open_nursery() as jobs:
                    yield jobs
                connections.cancel_scope.cancel()


@pytest.fixture
def narrow(release, provider):
    """One article at a time, and none until the provider's silence ends, so that the order is exact."""
    provider.is_silent = True
    return Line(release, provider, connections=1, pipeline=1)


async def run_together(line, *jobs):
    async with line.running() as nursery:
        for job in jobs:
            nursery.start_soon(job.run)
        await until(lambda: all(job.pool.has_backlog for job in jobs))
        line.provider.is_silent = False


async def test_the_followers_get_nothing_that_the_head_can_use(narrow):
    await run_together(narrow, narrow.job("C", 2, 3), narrow.job("A", 0, 3), narrow.job("B", 1, 3))
    assert narrow.order == "AAABBBCCC"


async def test_probes_take_turns_beside_the_head_and_go_before_its_followers(narrow):
    head, *others = (narrow.job(*each) for each in (("A", 0, 6), ("B", 1, 2), ("P", None, 2), ("Q", None, 2)))

    async def remain_the_head():
        async with head.pool.running():
            await head.fetch()
            await until(lambda: len(narrow.order) == 12)

    head.run = remain_the_head
    await run_together(narrow, head, *others)
    assert narrow.order in ("AAAPAAAQPQBB", "AAAQAAAPQPBB")


async def test_what_a_reader_waits_for_goes_first_the_latest_first_and_only_once(narrow, provider):
    head, watched = narrow.job("A", 0, 3), narrow.job("B", 1)
    async with narrow.running() as nursery, watched.pool.running(), trio.open_nursery() as reads:
        nursery.start_soon(head.run)
        reads.start_soon(watched.fetch)
        for segments in ([2, 3], [5]):
            reads.start_soon(lambda segments=segments: watched.fetch(segments, urgent=True))
            await trio.testing.wait_all_tasks_blocked()
        provider.is_silent = False
    assert (narrow.order, watched.got) == ("BBBAAABBB", [5, 2, 3, 0, 1, 4])


async def test_a_pipeline_runs_on_from_one_job_into_the_next(release, provider, monkeypatch):
    line, sent, send = Line(release, provider, connections=1, pipeline=4), [], pipeline.NntpConnection.send

    async def record(connection, commands):
        sent.append("".join(line.names.get(each[6:-1], "") for each in commands))
        await send(connection, commands)

    monkeypatch.setattr(pipeline.NntpConnection, "send", record)
    provider.is_silent = True
    await run_together(line, line.job("A", 0, 2), line.job("B", 1, 2))
    assert sent[-1] == "AABB"


async def test_connections_stay_logged_in_between_jobs_and_quit_a_while_later(release, provider, monkeypatch):
    monkeypatch.setattr(pipeline, "LINGER", 0.3)
    line = Line(release, provider, connections=1)
    jobs = [line.job(name, 0) for name in "ABC"]
    async with line.running():
        for job in jobs:
            await job.run()
        assert (provider.dials, provider.quits) == (1, 0)
        await until(lambda: provider.quits == 1)


async def test_new_settings_get_the_connections_of_the_old(release, provider):
    line = Line(release, provider, connections=1)
    async with line.running():
        await line.job("A", 0).run()
        line.server = replace(line.server, pipeline=2)
        await line.job("B", 0).run()
        await until(lambda: provider.quits == 1)


async def test_a_job_whose_articles_never_come_holds_up_no_other(release, provider, monkeypatch):
    monkeypatch.setattr(connection, "STALL_TIMEOUT", 0.1)
    line = Line(release, provider)
    stuck, others = line.job("A", 0, 30), [line.job(name, 1) for name in "BCD"]
    provider.hold = set(stuck.ids)
    async with line.running() as nursery:
        nursery.start_soon(stuck.run)
        await until(lambda: len(bodies_asked(provider)) == provider.connections)
        for job in others:
            await job.run()
        provider.hold = set()
    assert sorted(stuck.got) == list(range(30))


async def test_a_job_that_is_stopped_costs_the_one_behind_it_no_article(release, provider):
    line = Line(release, provider, connections=1, pipeline=8)
    stopped, other = line.job("A", 0, 2), line.job("B", 1)
    provider.hold = set(stopped.ids)
    async with line.running() as nursery, trio.open_nursery() as stopping:
        stopping.start_soon(stopped.run)
        nursery.start_soon(other.run)
        await until(lambda: bodies_asked(provider))
        stopping.cancel_scope.cancel()
    assert (stopped.got, sorted(other.got)) == ([], list(range(6)))


async def test_an_error_in_one_jobs_sink_ends_only_that_job(release, provider):
    line = Line(release, provider)
    broken, other = line.job("A", 0), line.job("B", 1)
    broken.got = None
    async with line.running() as nursery:
        nursery.start_soon(other.run)
        with pytest.RaisesGroup(AttributeError):
            await broken.run()
    assert sorted(other.got) == list(range(6))


async def test_the_jobs_share_one_quota(release, provider):
    line = Line(release, provider, connections=1, pipeline=1, quota=1)
    first, second = line.job("A", 0), line.job("B", 1)
    enough_for_eight = sum(len(release.spool.wire(each)) for each in first.ids + second.ids[:2])
    line.shared.allow({line.server.account_key: enough_for_eight})
    async with line.running():
        await first.run()
        with pytest.RaisesGroup(ServerFault) as raised:
            await second.run()
    assert (len(second.got), raised.value.exceptions[0].problem) == (2, ServerProblem.OWN_QUOTA)


async def test_a_quota_that_is_reached_in_a_broken_reply_ends_the_job(release, provider):
    line = Line(release, provider, connections=1, pipeline=1, quota=1)
    job = line.job("A", 0)
    provider.mishaps[job.ids[0]] = [Mishap.CUT]
    line.shared.allow({line.server.account_key: ARTICLE_BYTES // 4})
    async with line.running():
        with pytest.RaisesGroup(ServerFault) as raised:
            await job.run()
    assert (job.got, raised.value.exceptions[0].problem) == ([], ServerProblem.OWN_QUOTA)


@pytest.mark.parametrize(
    ("round_trip", "article_seconds", "is_tight", "in_flight"),
    [
        (0.08, 0.15, False, 2),
        (0.08, 0.15, True, 1),
        (0.08, 0.02, False, 12),
        (0.3, 0.001, False, MAX_PIPELINE),
    ],
)
def test_a_pipeline_is_as_deep_as_its_round_trip_and_rate_need(
    round_trip, article_seconds, is_tight, in_flight
):
    (pace := ConnectionPace()).note(750_000, article_seconds)
    least, batch = pace.window(round_trip, is_tight=is_tight)
    assert int(least + 1e-9) + batch == in_flight
    assert least * article_seconds >= round_trip or in_flight == MAX_PIPELINE
