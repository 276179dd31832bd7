"""A wake-up signal that is never missed and never piles up."""

import contextlib

import trio


class Wakeup:
    """A signal for one listener. Any number of calls to `wake` since the last wait end the next one."""

    def __init__(self) -> None:
        self._send, self._receive = trio.open_memory_channel[None](1)

    def wake(self) -> None:
        with contextlib.suppress(trio.WouldBlock):
            self._send.send_nowait(None)

    def take(self) -> bool:
        """Return whether it was woken since the last wait, and reset it."""
        try:
            self._receive.receive_nowait()
        except trio.WouldBlock:
            return False
        return True

    async def wait(self, at_most: float = float("inf")) -> None:
        with trio.move_on_after(max(0, at_most)):
            await self._receive.receive()
