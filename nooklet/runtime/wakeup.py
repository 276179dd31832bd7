"""A wake-up that is never missed and never piles up."""

import contextlib

import trio


class Wakeup:
    """Any number of rings since the last wait end the next one. For a single listener."""

    def __init__(self) -> None:
        self._button, self._chime = trio.open_memory_channel[None](1)

    def wake(self) -> None:
        with contextlib.suppress(trio.WouldBlock):
            self._button.send_nowait(None)

    def take(self) -> bool:
        """Whether it has rung, without waiting."""
        try:
            self._chime.receive_nowait()
        except trio.WouldBlock:
            return False
        return True

    async def wait(self, at_most: float = float("inf")) -> None:
        with trio.move_on_after(max(0, at_most)):
            await self._chime.receive()
