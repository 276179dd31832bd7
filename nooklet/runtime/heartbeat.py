"""How a supervised child shows that it is alive."""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar

import trio

INTERVAL = 5.0  # seconds between the beats of a healthy child
TIMEOUT = 4 * INTERVAL  # a child that is silent for longer is hung


class Heartbeat:
    """A supervised child's sign of life. The first beat also tells the supervisor that it has started."""

    def __init__(self, on_error: Callable[[str], None] = lambda _error: None) -> None:
        self.started = trio.Event()
        self.report_error = on_error  # for a crash that the child outlives: of its process, or its handler
        self._last = trio.current_time()
        self._awaited_since: list[float] = []

    def beat(self, next_within: float = 0.0) -> None:
        """Record a sign of life. A child that goes to sleep says for how long, which is then no silence."""
        self._last = trio.current_time() + next_within
        self.started.set()

    @contextlib.contextmanager
    def awaiting(self) -> Iterator[None]:
        """Count the silence of a process that works for the child as the child's own, during the block."""
        self._awaited_since.append(since := trio.current_time())
        try:
            yield
        finally:
            self._awaited_since.remove(since)

    @property
    def silence(self) -> float:
        """Seconds since the last beat."""
        return max(0.0, trio.current_time() - min([self._last, *self._awaited_since]))

    async def keep_beating(self) -> None:
        """Beat for ever, for a child that has no loop of its own to beat from."""
        while True:
            self.beat()
            await trio.sleep(INTERVAL)


# The heartbeat of the supervised child in whose task this runs.
current: ContextVar[Heartbeat | None] = ContextVar("heartbeat", default=None)
