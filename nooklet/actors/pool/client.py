"""The main process's handle on the pool."""

import contextlib
import math
from collections.abc import Callable

import trio

from nooklet.actors.pool.outages import Outages
from nooklet.actors.pool.protocol import Allow, Choose, LimitSpeed, Order, Outcome, Report, Stop
from nooklet.runtime.clock import MINUTE
from nooklet.runtime.heartbeat import Heartbeat
from nooklet.runtime.link import STARTUP_PATIENCE, Link, LinkBroken, spawn

IDLE_SECONDS = 2 * MINUTE  # longer than the link's patience, so that it hides no hung process
_LAST_CHECKPOINT_PATIENCE = 2.0
_RETRY_PATIENCE = 2.0  # for a server's retry that a person has asked for along with the job


class PoolClient:
    """It outlives each pool process, and finds the one that was started last."""

    def __init__(self) -> None:
        self.outages = Outages()
        self._link: Link | None = None
        self._is_asleep, self._alarm = False, trio.Event()
        self._speed_limit = 0
        self._last: dict[str, Report | None] = {}  # of each job that is being followed
        self._change = trio.lowlevel.ParkingLot()

    async def run(self, pulse: Heartbeat) -> None:
        """An idle pool sleeps: its process ends, which frees its memory, and the next order starts one."""
        try:
            while True:
                async with spawn("nooklet.actors.pool.process", pulse) as link:
                    await self._converse(link)
                pulse.beat(next_within=math.inf)
                await self._alarm.wait()
                pulse.beat(next_within=STARTUP_PATIENCE)
        finally:
            self._is_asleep = False
            self._change.unpark_all()

    async def ready(self) -> None:
        """Returns once it runs, or only sleeps."""
        while not (self._link or self._is_asleep):
            await self._change.park()

    async def limit_speed(self, bytes_per_second: int) -> None:
        if bytes_per_second != self._speed_limit:
            self._speed_limit = bytes_per_second
            if self._link:
                await _tell(self._link, LimitSpeed(bytes_per_second))

    async def steer(self, word: Allow | Choose) -> None:
        if self._link:
            await _tell(self._link, word)

    async def pass_on_outages(self) -> None:
        """Tell the pool what has changed about the servers. One that sleeps is told when it starts."""
        while self._link and (change := self.outages.take_untold()):
            await _tell(self._link, change)

    async def carry_out(self, order: Order, stop: trio.Event, on_report: Callable[[Report], None]) -> Outcome:
        """Raises LinkBroken if the pool dies. Cancelled, it lets the pool journal its progress first."""
        with trio.move_on_after(_RETRY_PATIENCE):
            await self.outages.wait_for_retries()
        while self._is_asleep:
            self._alarm.set()
            await self._change.park()
        if (link := self._link) is None:
            raise LinkBroken("the process died")
        self._last[order.job_id] = outcome = None
        try:
            with trio.CancelScope(shield=True):  # half an order would end the other jobs too
                await self.pass_on_outages()
                await link.send(order)
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._pass_on_stop, link, order, stop)
                outcome = await self._follow(link, order, on_report)
                nursery.cancel_scope.cancel()
        except BaseException:
            if outcome is None:
                with trio.move_on_after(_LAST_CHECKPOINT_PATIENCE, shield=True):
                    with contextlib.suppress(LinkBroken):
                        await link.send(Stop(order.job_id))
                        await self._follow(link, order, on_report)
            raise
        finally:
            del self._last[order.job_id]
        if outcome is None:
            raise LinkBroken("the process died")
        return outcome

    async def _follow(self, link: Link, order: Order, on_report: Callable[[Report], None]) -> Outcome | None:
        while True:
            report, self._last[order.job_id] = self._last[order.job_id], None
            if report:
                on_report(report)
                if report.outcome:
                    return report.outcome
            if self._link is not link:
                return None
            await self._change.park()

    async def _pass_on_stop(self, link: Link, order: Order, stop: trio.Event) -> None:
        await stop.wait()
        await _tell(link, Stop(order.job_id))

    async def _converse(self, link: Link) -> None:
        """Returns when the pool has been idle for long enough."""
        self._link, self._is_asleep = link, False
        self.outages.tell_anew()
        try:
            await _tell(link, LimitSpeed(self._speed_limit))
            while not self._is_asleep:
                self._change.unpark_all()
                with trio.move_on_after(IDLE_SECONDS) as quiet:
                    report: Report = await link.receive(Report)
                    for change in report.servers:
                        self.outages.note_report(change)
                    if report.job_id in self._last:  # progress is lossy, and an outcome comes last
                        self._last[report.job_id] = report
                if quiet.cancelled_caught and not self._last:
                    self._is_asleep, self._alarm = True, trio.Event()
        finally:
            self._link = None
            self._change.unpark_all()


async def _tell(link: Link, word: object) -> None:
    with trio.CancelScope(shield=True), contextlib.suppress(LinkBroken):
        await link.send(word)
