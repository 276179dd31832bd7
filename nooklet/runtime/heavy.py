"""Work that takes many times its input's size in memory, such as reading a large NZB."""

import trio

_turn: trio.lowlevel.RunVar[trio.CapacityLimiter] = trio.lowlevel.RunVar("heavy")


def turn() -> trio.CapacityLimiter:
    """Hold it with `async with`, so that one such job runs at a time in the whole process."""
    _turn.set(limiter := _turn.get(trio.CapacityLimiter(1)))
    return limiter
