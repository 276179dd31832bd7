"""One speed limit across all connections, and a count of those that share the line."""

import trio

_BURST = 0.1  # seconds of unused allowance that may be made up for


class Throttle:
    def __init__(self) -> None:
        self.readers = 0  # connections that wait for their servers just now
        self._limit = 0
        self._paid_until = 0.0
        self._turn = trio.StrictFIFOLock()
        self._pause = trio.CancelScope()

    def set_limit(self, bytes_per_second: int) -> None:
        """0 lifts the limit. A change takes effect at once."""
        self._limit, self._paid_until = bytes_per_second, 0.0
        self._pause.cancel()

    async def pay_for(self, size: int) -> None:
        if not self._limit:
            return
        async with self._turn:
            if self._limit:
                self._paid_until = max(self._paid_until, trio.current_time() - _BURST) + size / self._limit
                with trio.CancelScope() as self._pause:
                    await trio.sleep_until(self._paid_until)
