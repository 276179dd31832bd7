"""Limits work that takes many times its input's size in memory, such as reading a large NZB."""

import trio

_limiter: trio.lowlevel.RunVar[trio.CapacityLimiter] = trio.lowlevel.RunVar("heavy")


def limiter() -> trio.CapacityLimiter:
    """Return the limiter that lets one such job run at a time in the whole process."""
    _limiter.set(limiter := _limiter.get(trio.CapacityLimiter(1)))
    return limiter
