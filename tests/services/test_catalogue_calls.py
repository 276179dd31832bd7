"""Both clients' manners."""

import contextlib
import time
from email.utils import formatdate

import httpx
import pytest
import trio

from nooklet.demo.catalogue import KEY, DemoCatalogue
from nooklet.runtime.faults import ConfigurationFault, InfrastructureFault
from nooklet.services.catalogues import api
from nooklet.services.catalogues.tmdb import Tmdb
from nooklet.services.catalogues.tvmaze import Tvmaze
from tests.support.world import eventually


@pytest.fixture
def far():
    with DemoCatalogue(clock=trio.current_time) as far:
        yield far


def tvmaze(far):
    return Tvmaze(far.environment["NOOKLET_TVMAZE_URL"], far.transport)


def times(far):
    return [asked.at for asked in far.asked]


async def at_once(count, call):
    async with trio.open_nursery() as nursery:
        for _ in range(count):
            nursery.start_soon(call)


@pytest.mark.parametrize(("service", "allowed", "seconds"), [("tvmaze", 20, 10), ("tmdb", 40, 0.999)])
async def test_a_burst_stays_within_the_rate_limit(autojump_clock, far, service, allowed, seconds):
    maze, tmdb = tvmaze(far), Tmdb(far.environment["NOOKLET_TMDB_URL"], lambda: KEY, far.transport)
    await at_once(70, lambda: maze.search("x") if service == "tvmaze" else tmdb.search("movie", "x"))
    sent = times(far)
    assert len(sent) == 70
    assert sent[19] == 0
    assert all(later - earlier > seconds for earlier, later in zip(sent, sent[allowed:], strict=False))


async def test_a_search_that_is_given_up_while_it_waits_spends_nothing(autojump_clock, far):
    client = tvmaze(far)
    await at_once(20, lambda: client.search("x"))
    with trio.move_on_after(1):
        await at_once(50, lambda: client.search("abandoned"))
    await client.search("x")
    assert times(far)[20:] == [10.5]


async def test_nobody_waits_for_a_turn_for_ever(autojump_clock, far):
    client = tvmaze(far)
    with pytest.raises(ExceptionGroup) as raised:
        await at_once(101, lambda: client.search("x"))
    assert raised.group_contains(InfrastructureFault, match="Too many calls to TVmaze")
    assert trio.current_time() == api.QUEUE_TIMEOUT


@pytest.mark.parametrize(
    ("retry_after", "expected"), [(None, [0, 2, 6]), ("7", [0, 7, 14]), ("soon", [0, 2, 6])]
)
async def test_a_429_is_waited_out(autojump_clock, far, retry_after, expected):
    far.throttle(retry_after=retry_after, times=2)
    await tvmaze(far).search("x")
    assert times(far) == expected


@pytest.mark.parametrize("as_date", [False, True])
async def test_a_long_retry_after_is_told_at_once_and_holds_every_call(autojump_clock, far, as_date):
    far.throttle(retry_after=formatdate(time.time() + 600, usegmt=True) if as_date else "600", times=1)
    client = tvmaze(far)
    with pytest.raises(InfrastructureFault, match=r"TVmaze asks for fewer .* in 10 minutes"):
        await client.search("x")
    await trio.sleep(500)
    with pytest.raises(InfrastructureFault, match="fewer requests"):
        await client.series(1)
    await trio.sleep(100)
    await client.search("x")
    assert times(far) == [0, 600]


async def test_endless_429s_end_in_a_fault(autojump_clock, far):
    far.throttle()
    with pytest.raises(InfrastructureFault, match="Try again in 60 s"):
        await tvmaze(far).search("x")
    assert times(far) == [0, 2, 6, 14]


async def test_silence_ends_in_a_fault(autojump_clock, far):
    async def silence(_):
        await trio.sleep_forever()

    with pytest.raises(InfrastructureFault, match="Cannot reach TVmaze: no answer in 15 s"):
        await Tvmaze(far.url, httpx.MockTransport(silence)).search("x")


async def test_a_redirect_takes_the_key_nowhere(far):
    asked = []

    def redirect(request):
        asked.append(request)
        return httpx.Response(301, headers={"Location": str(request.url.copy_with(path="/moved"))})

    with pytest.raises(ConfigurationFault, match=r"redirects to http://\S+/moved\.$"):
        await Tmdb(far.url, lambda: KEY, httpx.MockTransport(redirect)).check()
    assert len(asked) == 1


async def test_tvmaze_is_left_one_idle_connection_and_is_told_who_calls(world):
    far = world.catalogue
    far.delay = 0.05
    async with contextlib.aclosing(Tvmaze(far.environment["NOOKLET_TVMAZE_URL"])) as client:
        await at_once(6, lambda: client.search("x"))
        await eventually(lambda: len(far.connections) <= 1)
        far.go_down()
        with pytest.raises(InfrastructureFault, match="Cannot reach TVmaze: connection refused"):
            await client.search("x")
    assert all(asked.headers["User-Agent"].startswith("Nooklet/") for asked in far.asked)
