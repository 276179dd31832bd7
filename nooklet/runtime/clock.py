"""The two clocks, which are injected so that tests can move them."""

import sys
import time
from collections.abc import Callable

Clock = Callable[[], float]  # seconds: since the Unix epoch for a wall clock

MINUTE = 60.0
HOUR = 60 * MINUTE
DAY = 24 * HOUR


def uptime() -> float:
    """Read a steady clock: one that nobody can set, and that goes on while the machine is suspended."""
    if sys.platform == "linux":
        return time.clock_gettime(time.CLOCK_BOOTTIME)
    return time.clock_gettime(time.CLOCK_MONOTONIC)  # on macOS this one counts sleep
