"""The runner's end of one call to yt-dlp."""

import contextlib
from collections.abc import AsyncIterator
from typing import Any

import trio

from nooklet.actors.youtube.protocol import StartYtDlp, YtDlpFailed, YtDlpStarted
from nooklet.runtime.link import LinkBroken, ProcessLink, spawn
from nooklet.youtube.models import Obstacle, YouTubeError

START_SECONDS = 120.0
STALL_SECONDS = 300.0  # without a new page of a listing, or a new byte of a transfer


class YtDlpStartFailed(YouTubeError):
    def __init__(self, obstacle: Obstacle, detail: str) -> None:
        super().__init__(obstacle, f"yt-dlp did not start: {detail}.")
        self.detail = detail


class YtDlpProcess:
    def __init__(self, link: ProcessLink, version: str) -> None:
        self.version = version
        self._link = link

    async def send(self, message: object) -> None:
        try:
            await self._link.send(message)
        except LinkBroken as error:
            raise YouTubeError(Obstacle.NETWORK, f"yt-dlp was interrupted: {error}.") from None

    async def receive(self, expected: Any, seconds: float | None = None) -> Any:
        seconds = seconds or STALL_SECONDS
        try:
            with trio.fail_after(seconds):
                message = await self._link.receive(expected | YtDlpFailed)
        except LinkBroken as error:
            raise YouTubeError(Obstacle.NETWORK, f"yt-dlp was interrupted: {error}.") from None
        except trio.TooSlowError:
            raise YouTubeError(Obstacle.NETWORK, f"yt-dlp made no progress for {seconds:g} s.") from None
        if isinstance(message, YtDlpFailed):
            raise YouTubeError(message.obstacle, message.reason, message.retry_at)
        return message


@contextlib.asynccontextmanager
async def start_ytdlp(start: StartYtDlp) -> AsyncIterator[YtDlpProcess]:
    """A process in which yt-dlp has started. Leaving the block kills it, with ffmpeg and Deno."""
    async with contextlib.AsyncExitStack() as stack:
        try:
            link = await stack.enter_async_context(spawn("nooklet.actors.youtube.process"))
            with trio.fail_after(START_SECONDS):
                await link.send(start)
                answer = await link.receive(YtDlpStarted | YtDlpFailed)
        except (LinkBroken, OSError, trio.TooSlowError) as error:
            raise YtDlpStartFailed(Obstacle.NETWORK, str(error) or "it took too long") from None
        if isinstance(answer, YtDlpFailed):
            raise YtDlpStartFailed(answer.obstacle, answer.reason)
        yield YtDlpProcess(link, answer.version)
