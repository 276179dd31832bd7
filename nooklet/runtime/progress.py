"""How long work says that it is still moving, from any depth and from any thread."""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar


class Tracker:
    """The signs of life of one piece of work. The liveness monitor only asks whether there are new ones."""

    def __init__(self) -> None:
        self._moved = False
        self._waits = 0

    def note(self) -> None:
        self._moved = True

    def take(self) -> bool:
        """Whether it has moved since the last call."""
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


# That of the message being handled, or else of the supervised child. Trio's threads inherit it.
current: ContextVar[Tracker | None] = ContextVar("motion", default=None)


def note() -> None:
    """The work in hand has got further. It is cheap enough to call for each chunk."""
    if motion := current.get():
        motion.note()


def excused() -> contextlib.AbstractContextManager[None]:
    """For a wait behind other work that gives up by itself when it stops moving."""
    return (current.get() or Tracker()).excused()
