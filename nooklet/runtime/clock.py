"""The type of a clock, which is injected so that tests can move it, and the units of time."""

from collections.abc import Callable

Clock = Callable[[], float]  # seconds: since the Unix epoch for a wall clock

MINUTE = 60.0
HOUR = 60 * MINUTE
DAY = 24 * HOUR
