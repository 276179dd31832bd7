"""Lets one import at a time change a destination, while imports to the others go on."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import trio

from nooklet.runtime.faults import InfrastructureFault
from nooklet.runtime.text import as_text

PATIENCE = 20.0  # once an import has taken this long, others do not stand in line for it


class DestinationTurns:
    def __init__(self) -> None:
        self._locks: dict[Path, trio.Lock] = defaultdict(trio.Lock)
        self._since: dict[Path, float] = {}
        # An abandoned thread keeps its destination's token until it ends.
        self._threads: dict[Path, trio.CapacityLimiter] = defaultdict(lambda: trio.CapacityLimiter(1))
        self._other_threads = trio.CapacityLimiter(8)

    @contextlib.contextmanager
    def releasing(self) -> Iterator[None]:
        """At its end, give back the turns that this task took."""
        try:
            yield
        finally:
            for root in self._held():
                self._locks[root].release()

    async def take(self, root: Path) -> None:
        """Raises InfrastructureFault if a long import has the destination."""
        if root in self._held():
            return
        lock, now = self._locks[root], trio.current_time()
        with trio.move_on_at((self._since.get(root, now) if lock.locked() else now) + PATIENCE):
            await lock.acquire()
            self._since[root] = trio.current_time()
            return
        raise InfrastructureFault(f"A long import into {as_text(str(root))} has yet to finish.")

    def threads(self) -> trio.CapacityLimiter:
        """The limiter for this task's work on disk."""
        return next((self._threads[root] for root in self._held()), self._other_threads)

    def _held(self) -> list[Path]:
        me = trio.lowlevel.current_task()
        return [root for root, lock in self._locks.items() if lock.statistics().owner is me]
