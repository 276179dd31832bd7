"""The two clocks, which are injected so that tests can move them."""

from collections.abc import Callable

Clock = Callable[[], float]  # seconds: since the Unix epoch for a wall clock

MINUTE = 60.0
HOUR = 60 * MINUTE
DAY = 24 * HOUR
