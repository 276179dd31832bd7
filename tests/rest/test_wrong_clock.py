"""The whole of Nooklet while its machine's clock is wrong, and afterwards."""

import contextlib

import pytest
import trio

from nooklet.releases.titles import Slot
from nooklet.runtime.clock import DAY, HOUR, MINUTE
from nooklet.runtime.faults import InfrastructureFault
from nooklet.store import audit, config, quarantine
from nooklet.store.quarantine import QuarantineItem
from tests.conftest import EPOCH
from tests.support.request_harness import HERON, show

MONTH = 30 * DAY


class Daemon:
    def __init__(self, home, running):
        self._home, self._running = home, running

    async def start(self, clock_error=0):
        await self._running.aclose()
        self._home.clock_error = clock_error
        self.app = await self._running.enter_async_context(self._home.running())

    async def set_clock(self, error, *, restart):
        self._home.clock_error = error
        if restart:
            await self.start(error)
        # The tests' lanes look at the clock hourly, and not every 15 s.
        await self.app.database.write(lambda tx: None)


@contextlib.asynccontextmanager
async def started(home, clock_error=0):
    async with contextlib.AsyncExitStack() as running:
        await (daemon := Daemon(home, running)).start(clock_error)
        yield daemon


@pytest.mark.parametrize(
    ("error", "restart_before", "restart_after"),
    [(MONTH, False, False), (MONTH, True, True), (-MONTH, False, True), (-EPOCH, True, False)],
)
async def test_searches_feeds_and_syncs_go_on(autojump_clock, home, error, restart_before, restart_after):
    harness, yt_harness = home.harness, home.yt_harness
    harness.services.search_fault = InfrastructureFault("It answered with HTTP 503.")
    async with started(home) as daemon:
        await harness.ask(HERON)
        await harness.ask(show(1), Slot(1, 1))
        await yt_harness.add(interval=HOUR)

        async def goes_on():
            since = trio.current_time() + 20 * MINUTE
            await trio.sleep(7 * HOUR)
            assert (await harness.request()).next_at <= daemon.app.database.clock() + 6 * HOUR
            latest = (
                harness.services.searches[-1][0],
                harness.services.feed_reads[-1],
                yt_harness.fake.times("list")[-1],
            )
            return [each > since for each in latest]

        await daemon.set_clock(error, restart=restart_before)
        assert await goes_on() == [True] * 3
        await daemon.set_clock(0, restart=restart_after)
        assert await goes_on() == [True] * 3


async def test_an_air_date_stays_where_it_is(autojump_clock, home):
    async with started(home) as daemon:
        await home.harness.ask(show(1, airs_at={(1, 1): 10 * DAY}))
        for error in (MONTH, 0, -MONTH, 0):
            await daemon.set_clock(error, restart=False)
            await trio.sleep(20 * MINUTE)
        assert (await home.harness.request()).next_at == EPOCH + 10 * DAY


@pytest.mark.parametrize("restart", [False, True])
async def test_a_clock_that_is_years_ahead_for_days_deletes_nothing(autojump_clock, home, restart):
    def stock(tx):
        audit.record(tx, 1, "kept", "")
        quarantine.add(tx, QuarantineItem("a-1", "/comics/1.cbz", 1, "It is corrupt.", tx.now))

    def kept(db):
        return db.execute("SELECT count(*) FROM audit WHERE action = 'kept'").get, quarantine.totals(db)[0]

    (item := home.settings.quarantine_dir / "a-1").mkdir(parents=True)
    (item / "1.cbz").write_bytes(b"x")
    async with started(home) as daemon:
        await daemon.app.configuration.change(
            lambda tx: config.change_preferences(tx, history_days=30, quarantine_days=30)
        )
        await daemon.app.database.write(stock)
        await daemon.set_clock(1000 * DAY, restart=restart)
        await trio.sleep(2 * DAY)
        await daemon.set_clock(0, restart=restart)
        for days, expected in ((27, (1, 1)), (3, (0, 0))):
            autojump_clock.jump(days * DAY)
            await trio.sleep(MINUTE)
            assert await daemon.app.database.read(kept) == expected
