"""Websockets on which the server sends a feed, and the client only listens."""

from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable
from contextlib import aclosing
from typing import TypeVar

import msgspec
import trio
from quart import websocket

from nooklet.web import access

KEEP_ALIVE_SECONDS = 15.0  # each feed sends at least this often, so that a listener can detect a cut
_POLL_INTERVAL = 1.0
_SEND_TIMEOUT = 60.0
_POLICY_VIOLATION = 1008
T = TypeVar("T")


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


async def send_changes(read: Callable[[], Awaitable[T]], key: Callable[[T], object] = lambda x: x) -> None:
    """Poll `read`, and send its result as JSON whenever its `key` changes or a keep-alive is due."""

    async def changes() -> AsyncGenerator[str, None]:
        sent, sent_at = None, 0.0
        while True:
            current = await read()
            is_due = trio.current_time() > sent_at + KEEP_ALIVE_SECONDS - 2 * _POLL_INTERVAL
            if is_due or key(current) != sent:
                sent, sent_at = key(current), trio.current_time()
                yield msgspec.json.encode(current).decode()
            await trio.sleep(_POLL_INTERVAL)

    async with aclosing(changes()) as messages:
        await send_feed(messages)
