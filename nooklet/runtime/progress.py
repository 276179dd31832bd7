"""How long work says that it is still moving, from any depth and from any thread."""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar


class Tracker:
    """The signs of life of one piece of work. The health monitor only asks whether there are new ones."""

    def __init__(self) -> None:
        self._moved = False
        self._waits = 0

    def note(self) -> None:
        self._moved = True

    def take(self) -> bool:
        """Return whether the work has moved since the last call."""
        moved = self._moved
        if moved:  # or a note from a thread could be lost just here
            self._moved = False
        return moved or self._waits > 0

    @contextlib.contextmanager
    def excused(self) -> Iterator[None]:
        self._waits += 1
        try:
            yield
        finally:
            self._waits -= 1


class Relay(Tracker):
    """Passes each note on: from a child process to its parent, or from a thread to its watchdog."""

    def __init__(self, tell: Callable[[], None]) -> None:
        super().__init__()
        self._tell = tell

    def note(self) -> None:
        self._tell()


# The tracker of the message being handled, or else of the supervised child. Trio's threads inherit it.
current: ContextVar[Tracker | None] = ContextVar("tracker", default=None)


def note() -> None:
    """Record that the current work has got further. It is cheap enough to call for each chunk."""
    if tracker := current.get():
        tracker.note()


def excused() -> contextlib.AbstractContextManager[None]:
    """Count the block as progress. It is for a wait behind other work that gives up if it stalls."""
    return (current.get() or Tracker()).excused()
