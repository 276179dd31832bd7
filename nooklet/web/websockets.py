"""A websocket that only talks."""

from collections.abc import AsyncIterable, Awaitable, Callable

import trio
from quart import websocket

from nooklet.web import access

KEEP_ALIVE_SECONDS = (
    15.0  # each feed speaks at least this often, so that a listener can tell silence from a cut
)
_SEND_TIMEOUT = 60.0
_POLICY_VIOLATION = 1008


async def send_feed(messages: AsyncIterable[str]) -> None:
    """Send `messages` until the listener leaves, stops reading, or loses the right to hear them."""

    async def send() -> None:
        async for message in messages:
            with trio.move_on_after(_SEND_TIMEOUT) as sending:
                await websocket.send(message)
            if sending.cancelled_caught:
                return

    async def ignore_replies() -> None:
        while True:
            await websocket.receive()

    async def close_when_revoked() -> None:
        await access.wait_until_revoked()
        await websocket.close(_POLICY_VIOLATION, "Signed out")

    async def first_to_end(task: Callable[[], Awaitable[None]]) -> None:
        await task()
        nursery.cancel_scope.cancel()

    await websocket.accept()
    async with trio.open_nursery() as nursery:
        for task in (send, ignore_replies, close_when_revoked):
            nursery.start_soon(first_to_end, task)
