import pytest
import trio

from nooklet.actors.queue import commands
from nooklet.actors.requests import transactions
from nooklet.releases.plans.transitions import RequestConflict
from nooklet.releases.titles import Slot
from nooklet.runtime.clock import HOUR
from nooklet.store import requests
from tests.support.request_harness import show, single


async def test_a_full_queue_costs_a_release_nothing(autojump_clock, harness, monkeypatch):
    monkeypatch.setattr(commands, "MAX_QUEUED", 1)
    harness.services.offer(single(1), single(2))
    async with harness.running():
        await harness.ask(show(2), Slot(1, 1))
        waiting = await harness.ask(show(2), Slot(1, 2))
        await trio.sleep(HOUR)
        assert "The queue is at its limit" in (await harness.episodes("reason"))[0]
        assert harness.services.probed == [single(1)]

        await harness.deliver(single(1))
        await trio.sleep(2 * HOUR)
        assert await harness.attempts(waiting) == [(single(2), "pending")]


async def test_a_series_past_the_limit_on_open_requests_is_refused_whole(
    autojump_clock, harness, monkeypatch
):
    monkeypatch.setattr(transactions, "MAX_OPEN_REQUESTS", 1)
    async with harness.running():
        with pytest.raises(RequestConflict, match="At most 1 requests may be open"):
            await harness.ask(show(seasons=2), None)
        assert await harness.database.read(requests.count_open) == 0
        assert await harness.ask(show(seasons=2)) == await harness.ask(show(seasons=2))
