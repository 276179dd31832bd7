"""The speeds and times left of the downloads in flight, which share one line."""

from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass, field

import trio

from nooklet.actors.live_status import LiveProgress, LiveStatus
from nooklet.actors.pool.protocol import JobReport
from nooklet.runtime.clock import Clock
from nooklet.usenet.manifest import TransferProgress

WAITING_AFTER = 2.0  # seconds in which a download had nothing to ask of an idle connection
_WINDOW = 3.0  # seconds that a speed is averaged over
_LEAST_WINDOW = 1.0  # for a speed that decides anything


@dataclass
class _TransferFigures:
    """What one transfer has reported so far."""

    user_id: int
    progress: TransferProgress | None = None
    received: int = 0
    busy_at: float = field(default_factory=trio.current_time)  # when it last had a backlog


class LineSpeed:
    """Measures the line's speed across the transfers, which may each last under a second, and shows it."""

    def __init__(self, live_status: LiveStatus, clock: Clock) -> None:
        self.latest: float | None = None  # bytes a second, when anything last arrived
        self._live_status, self._clock = live_status, clock
        self._transfers: dict[str, _TransferFigures] = {}  # in the order that they are served
        self._arrivals: deque[tuple[float, str, int, int]] = deque()  # time, download, user, bytes
        self._since = self._last_ended_at = -_WINDOW

    @property
    def waiting(self) -> set[str]:
        """The ids of the downloads that leave the line idle."""
        long_ago = trio.current_time() - WAITING_AFTER
        return {key for key, each in self._transfers.items() if each.busy_at < long_ago}

    def add(self, download_id: str, user_id: int) -> None:
        if not self._transfers and (now := trio.current_time()) > self._last_ended_at + _LEAST_WINDOW:
            self._since = now
            self._arrivals.clear()
        self._transfers[download_id] = _TransferFigures(user_id)

    def remove(self, download_id: str) -> None:
        del self._transfers[download_id]
        self._last_ended_at = trio.current_time()
        self._show()

    def sort(self, download_ids: Sequence[str]) -> None:
        in_order = {key: self._transfers[key] for key in download_ids if key in self._transfers}
        self._transfers = in_order | self._transfers

    def note(self, report: JobReport) -> None:
        transfer, now = self._transfers[report.job_id], trio.current_time()
        if arrived := sum(report.received.values()) - transfer.received:
            transfer.received += arrived
            self._arrivals.append((now, report.job_id, transfer.user_id, arrived))
        if report.has_backlog:
            transfer.busy_at = now
        if report.progress.wanted_bytes:
            transfer.progress = report.progress
        self._show()

    def _show(self) -> None:
        """Show each user's speed as shared between their downloads, so that those add up to it."""
        now, by_download, by_user = trio.current_time(), Counter[str](), Counter[int]()
        while self._arrivals and self._arrivals[0][0] < now - _WINDOW:
            self._arrivals.popleft()
        for _, download_id, user_id, size in self._arrivals:
            by_download[download_id] += size
            by_user[user_id] += size
        seconds = max(min(now - self._since, _WINDOW), 0.25)
        if (line := by_user.total() / seconds) and seconds >= _LEAST_WINDOW:
            self.latest = line
        self._live_status.note_speeds(self._clock(), {user: int(n / seconds) for user, n in by_user.items()})
        still_running = Counter[int]()
        for key, transfer in self._transfers.items():
            still_running[transfer.user_id] += by_download[key]
        waiting, ahead = self.waiting, 0
        for key, transfer in self._transfers.items():
            if not (progress := transfer.progress):
                continue
            share = by_download[key] / (still_running[transfer.user_id] or 1)
            speed, left = (
                share * by_user[transfer.user_id] / seconds,
                progress.wanted_bytes - progress.done_bytes,
            )
            if key in waiting:
                seconds_left = left / speed if speed else None
            else:
                seconds_left = (ahead := ahead + left) / line if line else None
            self._live_status.show(key, LiveProgress(progress, speed, seconds_left))
