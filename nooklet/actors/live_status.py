"""The live status of downloads, such as their speed and current step, for display.

It is kept only in memory: after a restart the actors soon report it again.
"""

import contextlib
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from nooklet.runtime.faults import Cause
from nooklet.runtime.messages import Wakeup
from nooklet.usenet.manifest import TransferProgress
from nooklet.youtube import models


@dataclass(frozen=True)
class LiveProgress:
    """The progress of a Usenet download's transfer, or of its current post-processing step."""

    progress: TransferProgress | None = None
    speed: float = 0.0  # bytes a second
    seconds_left: float | None = None  # including those that are served before it
    step: str | None = None  # the finalizer's
    fraction: float | None = None  # of that step


@dataclass(frozen=True)
class QueueHold:
    """Why no transfer of a queue can start, and until when."""

    cause: Cause
    reason: str
    until: float
    since: float = 0.0

    def is_over(self, now: float) -> bool:
        """Return whether its time is up. A clock that is set back ends it too."""
        return not self.since <= now < self.until


class LiveStatus:
    """The latest progress of each running download, by its id.

    Actors write it, and the web, the commands and the health monitor read it. No actor reads it or waits on
    it.
    """

    def __init__(self) -> None:
        self.downloads: dict[str, LiveProgress] = {}
        self.videos: dict[str, models.VideoProgress] = {}  # replaced whole, since threads read it
        self.hold: QueueHold | None = None  # the Usenet queue's
        self.speeds: deque[tuple[float, dict[int, int]]] = deque(maxlen=300)  # time, and speed by user
        self._watchers: set[Wakeup] = set()

    def show(self, download_id: str, live: LiveProgress) -> None:
        self.downloads[download_id] = live
        self._wake()

    def show_video(self, download_id: str, progress: models.VideoProgress) -> None:
        self.videos = self.videos | {download_id: progress}
        self._wake()

    def note_speeds(self, now: float, by_user: dict[int, int]) -> None:
        """Add to the speed graph, at most once a second."""
        if not self.speeds or now - self.speeds[-1][0] >= 1:
            self.speeds.append((now, by_user))

    def clear(self, download_id: str) -> None:
        self.downloads.pop(download_id, None)
        self.videos = {key: each for key, each in self.videos.items() if key != download_id}
        self._wake()

    def show_hold(self, hold: QueueHold | None) -> None:
        self.hold = hold
        self._wake()

    @contextlib.contextmanager
    def watching(self, wakeup: Wakeup) -> Iterator[None]:
        """Signal each change for as long as the block lasts."""
        self._watchers.add(wakeup)
        try:
            yield
        finally:
            self._watchers.discard(wakeup)

    def _wake(self) -> None:
        for wakeup in self._watchers:
            wakeup.wake()
