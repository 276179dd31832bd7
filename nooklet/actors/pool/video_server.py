"""Serves one video to ffprobe over loopback HTTP, so that it can seek in a file that is mostly not there.

Given the file itself, ffprobe would read its holes as zeros. Here each reply ends where the fetched bytes
do, and ffprobe asks again only if it needs more. So nothing is fetched just to fill a socket's buffer.
"""

import contextlib
import re
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable

import trio

_LONGEST_REQUEST = 4096
_REQUEST_TIMEOUT = 5.0
_MAX_CONNECTIONS = 8
_RANGE = re.compile(rb"\r\nrange: bytes=(\d{1,19})-", re.IGNORECASE)


@contextlib.asynccontextmanager
async def serve_video(
    read: Callable[[int], Awaitable[bytes]], size: int, extension: str
) -> AsyncIterator[str]:
    """Yield a secret address of the video. `read` gives one or more bytes from an offset on.

    If `read` raises, the block is cancelled and the error is raised in a group. So ffprobe never gets to
    take a failure for the end of the file.
    """
    path = f"/{secrets.token_hex(16)}{extension if re.fullmatch(r'[.][a-z0-9]+', extension) else ''}"
    expected, connections = f"GET {path} ".encode(), trio.Semaphore(_MAX_CONNECTIONS)

    async def answer(stream: trio.SocketStream) -> None:
        try:
            with contextlib.suppress(trio.BrokenResourceError):  # ffprobe hangs up when it seeks
                request = await _receive_request(stream)
                if secrets.compare_digest(request[: len(expected)], expected):
                    offset = int(found[1]) if (found := _RANGE.search(request)) else 0
                    data = await read(offset) if offset < size else b""
                    await stream.send_all(_reply_head(offset, size))
                    await stream.send_all(data)
        finally:
            stream.socket.close()
            connections.release()

    async def accept() -> None:
        while True:
            await connections.acquire()
            nursery.start_soon(answer, await listener.accept())

    [listener] = await trio.open_tcp_listeners(0, host="127.0.0.1")
    async with listener, trio.open_nursery() as nursery:
        nursery.start_soon(accept)
        yield f"http://127.0.0.1:{listener.socket.getsockname()[1]}{path}"
        nursery.cancel_scope.cancel()


async def _receive_request(stream: trio.SocketStream) -> bytes:
    request = b""
    with trio.move_on_after(_REQUEST_TIMEOUT):
        while len(request) < _LONGEST_REQUEST and (data := await stream.receive_some(_LONGEST_REQUEST)):
            if b"\r\n\r\n" in (request := request + data):
                return request
    return b""


def _reply_head(offset: int, size: int) -> bytes:
    status, span = "206 Partial Content", f"{offset}-{size - 1}"
    if offset >= size:
        status, span = "416 Range Not Satisfiable", "*"
    fields = f"Content-Range: bytes {span}/{size}\r\nContent-Length: {max(size - offset, 0)}"
    return f"HTTP/1.1 {status}\r\nAccept-Ranges: bytes\r\n{fields}\r\nConnection: close\r\n\r\n".encode()
