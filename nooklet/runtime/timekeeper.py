"""Notices when the wall clock is set, by comparing it with a steady clock and with its last saved reading."""

import contextlib
import logging
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import apsw

from nooklet.runtime.clock import DAY, Clock

EARLIEST = 1_735_689_600.0  # 2025 began. A clock that says less was never set
TOLERANCE = 2.0
# A start with a clock that is ahead looks just like downtime, until someone sets it back.
DOWNTIME_DOUBTED_FOR = 7 * DAY
_GAPS_KEPT = 1000

log = logging.getLogger(__name__)


def uptime() -> float:
    """Read a steady clock: one that nobody can set, and that goes on while the machine is suspended."""
    if sys.platform == "linux":
        return time.clock_gettime(time.CLOCK_BOOTTIME)
    return time.clock_gettime(time.CLOCK_MONOTONIC)  # on macOS this one counts sleep


class ClockGap(NamedTuple):
    """A step of the wall clock from `before` to `after`, with no time seen to pass."""

    before: float
    after: float
    is_downtime: bool = False  # or else it is a jump


class Timekeeper:
    """Tells the time, and records the wall clock's jumps in `clock` and `clock_gaps`. Thread-safe.

    `move_times(db, before, after)` adjusts the stored times to one jump.
    """

    def __init__(
        self,
        wall: Clock,
        steady: Clock,
        db: apsw.Connection,
        last_seen: float | None,
        move_times: Callable[[apsw.Connection, float, float], None],
    ) -> None:
        self.steady = steady
        self._wall, self._move_times, self._lock = wall, move_times, threading.RLock()
        self._now, self._saved_at = last_seen, last_seen or 0.0
        self._read_between: tuple[float, float] | None = None  # by the steady clock
        rows: list[tuple[float, float, bool]] = list(db.execute("SELECT * FROM clock_gaps ORDER BY rowid"))
        self._gaps = [ClockGap(*row) for row in rows]
        self._unsaved: list[ClockGap] = []

    def now(self) -> float:
        """Read the wall clock. While that is unset, time goes on from its last good reading."""
        with self._lock:
            # The steady clock is read twice, so that a thread which is held up in between sees no jump.
            first, wall, last = self.steady(), self._wall(), self.steady()
            earlier_first, earlier_last = self._read_between or (last, last)
            known = max(wall, EARLIEST) if self._now is None else self._now
            least, most = known + max(0, first - earlier_last), known + max(0, last - earlier_first)
            if wall < EARLIEST:
                wall = known + max(0, last - earlier_last)
            elif not least - TOLERANCE <= wall <= most + TOLERANCE:
                self._note(ClockGap(least, wall, is_downtime=not self._read_between and wall > least))
            self._now, self._read_between = wall, (first, last)
            return wall

    def surely_ago(self, seconds: float) -> float:
        """Return the time before which a record is `seconds` old, whatever the clock has done.

        Whatever deletes by age asks this. A jump never counts, and downtime only once it is beyond doubt.
        """
        with self._lock:
            end = earliest = self.now()
            for gap in reversed(_doubtful(self._gaps, end)):
                if end - gap.after >= seconds:
                    break
                seconds, end, earliest = seconds - (end - gap.after), gap.before, min(earliest, gap.after)
            return min(earliest, end - seconds)

    def has_unsaved_jump(self) -> bool:
        with self._lock:
            self.now()
            return any(not gap.is_downtime for gap in self._unsaved)

    @contextlib.contextmanager
    def transaction(
        self, db: apsw.Connection, inner: contextlib.AbstractContextManager[None]
    ) -> Iterator[tuple[float, bool]]:
        """Wrap one transaction. Yields its time, and whether the stored times were first moved for a jump.

        The clock's reading is saved only along with other changes, so an idle disk may sleep.
        """
        with inner:
            with self._lock:
                now, unsaved, gaps = self.now(), list(self._unsaved), self._gaps
            changes, jumps = db.total_changes(), [gap for gap in unsaved if not gap.is_downtime]
            for jump in jumps:
                self._move_times(db, jump.before, jump.after)
            yield now, bool(jumps)
            is_stale = bool(unsaved) or now > self._saved_at + TOLERANCE / 2
            if is_saved := bool(jumps) or (is_stale and db.total_changes() > changes):
                db.execute("REPLACE INTO clock VALUES (1, ?)", (now,))
                if unsaved:
                    db.execute("DELETE FROM clock_gaps")
                    db.executemany("INSERT INTO clock_gaps VALUES (?, ?, ?)", gaps)
        if is_saved:
            with self._lock:
                self._saved_at = now
                del self._unsaved[: len(unsaved)]

    def _note(self, gap: ClockGap) -> None:
        gaps, length = _doubtful(self._gaps, gap.before), gap.after - gap.before
        behind = sum(each.before - each.after for each in gaps if not each.is_downtime)
        if length < 0:  # so the recent downtime may have been a clock that was ahead
            gaps = [each._replace(is_downtime=False) for each in gaps]
        if gap.is_downtime and TOLERANCE < behind <= length:  # a clock that was set back has been put right
            new = [ClockGap(gap.before, gap.before + behind), ClockGap(gap.before + behind, gap.after, True)]
        else:
            new = [gap]
        self._gaps = [*gaps, *new][-_GAPS_KEPT:]
        self._unsaved += new
        if not gap.is_downtime:
            log.warning("The clock was set %s by %.0f s.", "back" if length < 0 else "forward", abs(length))


def _doubtful(gaps: Sequence[ClockGap], now: float) -> list[ClockGap]:
    """Leave out the downtime that has stood for long enough to count as time gone by."""
    kept, running, end = [], 0.0, now
    for gap in reversed(gaps):
        running, end = running + end - gap.after, gap.before
        if not gap.is_downtime or running < DOWNTIME_DOUBTED_FOR:
            kept.append(gap)
    return kept[::-1]
