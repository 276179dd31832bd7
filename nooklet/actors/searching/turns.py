"""Paces the requests' searches, or a series of ten seasons would run thirty at once."""

import contextlib
from collections.abc import AsyncIterator

import trio

from nooklet.releases.plans.timing import SEARCHES_AT_ONCE
from nooklet.runtime.doorbell import Doorbell

LONGEST_TURN = 15.0  # seconds


class SearchTurns:
    """Lets a few searches run at a time. One that outlasts its turn goes on, but holds up no other."""

    def __init__(self) -> None:
        self._ends: list[float] = []  # of the running searches' turns
        self._line, self._finished = trio.StrictFIFOLock(), Doorbell()

    @contextlib.asynccontextmanager
    async def take(self) -> AsyncIterator[None]:
        async with self._line:
            while len(left := self._seconds_left()) >= SEARCHES_AT_ONCE:
                await self._finished.wait(min(left))
            self._ends.append(end := trio.current_time() + LONGEST_TURN)
        try:
            yield
        finally:
            self._ends.remove(end)
            self._finished.ring()

    def _seconds_left(self) -> list[float]:
        now = trio.current_time()
        return [end - now for end in self._ends if end > now]
