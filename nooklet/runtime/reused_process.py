"""Keeps a worker process ready for the next order, so that no job waits for an interpreter to start.

The process's end of this is `ParentLink.serve`.
"""

import contextlib
import logging
import math
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass

import trio

from nooklet.runtime import logs
from nooklet.runtime.backoff import Backoff
from nooklet.runtime.clock import MINUTE
from nooklet.runtime.link import LinkBroken, ProcessLink, spawn

IDLE_SECONDS = 30.0
# An order waits for a process that has been busy for less than this, since a start would take as long.
WAIT_FOR_BUSY = 0.3
_CHECK_INTERVAL = 1.0
_AFTER_DEATH = Backoff.exponential(1.0, MINUTE)

log = logging.getLogger(__name__)


@dataclass(eq=False)
class _Worker:
    """A running process."""

    link: ProcessLink
    stop: Callable[[], Awaitable[None]]  # kills its whole group


class ReusedProcess:
    """Lends out a process of `module` for one order at a time, and starts another beside a slow one.

    At most one process is idle. That one is the spare.
    """

    def __init__(self, module: str) -> None:
        self._module = module
        self._spare: _Worker | None = None
        self._may_keep_spare = False  # only while `keep_ready` is there to end it
        self._idle_since = 0.0
        self._lent_at: dict[_Worker, float] = {}
        self._deaths = 0  # of spares, since an order was last carried out
        self._turn = trio.StrictFIFOLock()
        self._returned = trio.lowlevel.ParkingLot()

    @contextlib.asynccontextmanager
    async def borrow(self) -> AsyncIterator[ProcessLink]:
        """Lend a process for one order. The block must receive all its reports, up to the result.

        An exception or a cancellation kills the process, with all that it started, before it passes on.
        """
        worker, is_reusable = await self._take(), False
        try:
            yield worker.link
            with contextlib.suppress(LinkBroken):  # the result still holds
                is_reusable = await worker.link.receive(bool)
        finally:
            del self._lent_at[worker]
            self._returned.unpark_all()
            if is_reusable and self._may_keep_spare and not self._spare:
                self._spare, self._idle_since, self._deaths = worker, trio.current_time(), 0
            else:
                await worker.stop()

    async def keep_ready(
        self, expects_order: Callable[[], Awaitable[bool]], until_changed: Callable[[], Awaitable[None]]
    ) -> None:
        """Have a process ready while an order is expected, and end it once it is idle and none is.

        While no process runs, this sleeps in `until_changed`. That must return when an order comes to be
        expected, and by the time that one has been carried out.
        """
        self._may_keep_spare = True
        try:
            while True:
                await self._check_spare(expects_order)
                if self._spare or self._lent_at:
                    await trio.sleep(_CHECK_INTERVAL)
                else:
                    await until_changed()
        finally:
            self._may_keep_spare = False
            await self._stop_spare()

    async def _check_spare(self, expects_order: Callable[[], Awaitable[bool]]) -> None:
        if self._spare and self._spare.link.has_died():
            await self._stop_spare()
            await self._back_off("it died")
        if self._spare:
            if self._has_been_idle() and not await expects_order() and self._has_been_idle():
                await self._stop_spare()
        elif not self._is_one_coming() and await expects_order():
            try:
                await self._start_spare()
            except OSError as error:  # the order will meet it too, and is retried and reported
                await self._back_off(logs.describe(error))

    def _has_been_idle(self) -> bool:
        return trio.current_time() - self._idle_since >= IDLE_SECONDS

    def _is_one_coming(self) -> bool:
        return trio.current_time() < max(self._lent_at.values(), default=-math.inf) + WAIT_FOR_BUSY

    async def _back_off(self, reason: str) -> None:
        log.warning("The process that was started ahead is lost: %s.", reason)
        self._deaths += 1
        await trio.sleep(_AFTER_DEATH.delay(self._deaths - 1))

    async def _take(self) -> _Worker:
        async with self._turn:
            while not self._spare and self._is_one_coming():
                with trio.move_on_at(max(self._lent_at.values()) + WAIT_FOR_BUSY):
                    await self._returned.park()
            if self._spare and self._spare.link.has_died():
                await self._stop_spare()
            worker, self._spare = self._spare, None
            worker = worker or await self._start()
            self._lent_at[worker] = trio.current_time()
            return worker

    async def _start_spare(self) -> None:
        async with self._turn:
            if not self._spare and not self._is_one_coming():
                worker = await self._start()
                if self._spare:  # a slow one came back meanwhile
                    await worker.stop()
                else:
                    self._spare, self._idle_since = worker, trio.current_time()

    async def _start(self) -> _Worker:
        stack = contextlib.AsyncExitStack()
        return _Worker(await stack.enter_async_context(spawn(self._module)), stack.aclose)

    async def _stop_spare(self) -> None:
        spare, self._spare = self._spare, None
        if spare:
            await spare.stop()
