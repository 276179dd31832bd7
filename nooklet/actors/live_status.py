"""What is happening right now. It lives in memory: after a restart the actors soon say it again."""

import contextlib
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

import trio

from nooklet.runtime.faults import Cause
from nooklet.runtime.wakeup import Wakeup
from nooklet.usenet.transfer.progress import TransferProgress
from nooklet.youtube import models

_SPEED_WINDOW = 12  # reports, which makes about three seconds


@dataclass(frozen=True)
class LiveProgress:
    """One download's current step."""

    progress: TransferProgress | None = None
    speed: float = 0.0  # bytes a second
    step: str | None = None  # the finalizer's
    fraction: float | None = None  # of that step

    @property
    def seconds_left(self) -> float | None:
        if not self.progress or not self.speed:
            return None
        return (self.progress.wanted_bytes - self.progress.done_bytes) / self.speed


@dataclass(frozen=True)
class QueueHold:
    """Why no transfer can run."""

    cause: Cause
    reason: str
    until: float
    since: float = 0.0

    def is_over(self, now: float) -> bool:
        """A clock that is set back ends it too."""
        return not self.since <= now < self.until


class Speedometer:
    def __init__(self) -> None:
        self._samples: deque[tuple[float, int]] = deque(maxlen=_SPEED_WINDOW)

    def read(self, received: int) -> float:
        now = trio.current_time()
        self._samples.append((now, received))
        then, received_then = self._samples[0]
        return (received - received_then) / (now - then) if now > then else 0.0


class LiveStatus:
    def __init__(self) -> None:
        self.live: dict[str, LiveProgress] = {}
        self.videos: dict[str, models.VideoProgress] = {}  # of the YouTube download that runs
        self.hold: QueueHold | None = None
        self.speeds: deque[tuple[float, int, int]] = deque(maxlen=300)  # time, user, speed
        self._watchers: set[Wakeup] = set()

    def show(self, download_id: str, live: LiveProgress) -> None:
        self.live[download_id] = live
        self._wake()

    def show_video(self, download_id: str, progress: models.VideoProgress | None) -> None:
        self.videos = {download_id: progress} if progress else {}
        self._wake()

    def note_speed(self, now: float, user_id: int, speed: float) -> None:
        if not self.speeds or now - self.speeds[-1][0] >= 1:
            self.speeds.append((now, user_id, int(speed)))

    def clear(self, download_id: str) -> None:
        self.live.pop(download_id, None)
        self._wake()

    def set_hold(self, hold: QueueHold | None) -> None:
        self.hold = hold
        self._wake()

    @contextlib.contextmanager
    def watching(self, wakeup: Wakeup) -> Iterator[None]:
        self._watchers.add(wakeup)
        try:
            yield
        finally:
            self._watchers.discard(wakeup)

    def _wake(self) -> None:
        for wakeup in self._watchers:
            wakeup.wake()
