"""Makes every call to YouTube. Each has a deadline, and fails with a YouTubeError.

A call to yt-dlp runs in a child process of its own: `process.py` is the other side.
"""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path
from typing import Any

import apsw
import trio
from msgspec.structs import replace

from nooklet.actors.checks import CheckResult
from nooklet.actors.configuration import Configuration
from nooklet.actors.youtube import protocol, updates
from nooklet.runtime import programs, progress
from nooklet.runtime.faults import ConfigurationFault, InfrastructureFault
from nooklet.runtime.link import LinkBroken, ProcessLink, spawn
from nooklet.services import http
from nooklet.store.connection import Store
from nooklet.store.data_folder import DATABASE_FILE, reading
from nooklet.store.youtube import tools
from nooklet.store.youtube.tools import YtDlpUpdate
from nooklet.youtube.models import (
    Captions,
    ListedVideo,
    Obstacle,
    SourceAddress,
    SourceListing,
    VideoMetadata,
    VideoProfile,
    VideoProgress,
    YouTubeError,
)

_START_TIMEOUT = 120.0
_STALL_TIMEOUT = 300.0  # without a new page of a listing, or a new byte of a transfer
_MAX_PICTURE_BYTES = 16 << 20
_MAX_PIXELS = 40_000_000
_PICTURE_TIMEOUT = 60.0
_JPEG = b"\xff\xd8\xff"
_CONVERT = [
    *("-v", "quiet", "-protocol_whitelist", "pipe", "-max_pixels", str(_MAX_PIXELS)),
    *("-format_whitelist", "webp_pipe,png_pipe,gif,gif_pipe,bmp_pipe,mov", "-i", "pipe:0"),
    *("-frames:v", "1", "-pix_fmt", "yuvj420p", "-q:v", "3", "-f", "mjpeg", "pipe:1"),
]
_MERGE_TIMEOUT = 2 * 3600.0
_REINSTALL = "Run scripts/run, or install yt-dlp[default,deno] where Nooklet is installed."


class _YtDlpStartFailed(YouTubeError):
    """The child process did not get as far as loading yt-dlp."""

    def __init__(self, obstacle: Obstacle, detail: str) -> None:
        super().__init__(obstacle, f"yt-dlp did not start: {detail}.")
        self.detail = detail


class _YtDlpProcess:
    """The link to a child process in which yt-dlp has started."""

    def __init__(self, link: ProcessLink, version: str) -> None:
        self.version = version
        self._link = link

    async def send(self, message: object) -> None:
        try:
            await self._link.send(message)
        except LinkBroken as error:
            raise YouTubeError(Obstacle.NETWORK, f"yt-dlp was interrupted: {error}.") from None

    async def receive(self, expected: Any, timeout: float | None = None) -> Any:
        timeout = timeout or _STALL_TIMEOUT
        try:
            with trio.fail_after(timeout):
                message = await self._link.receive(expected | protocol.YtDlpFailed)
        except LinkBroken as error:
            raise YouTubeError(Obstacle.NETWORK, f"yt-dlp was interrupted: {error}.") from None
        except trio.TooSlowError:
            raise YouTubeError(Obstacle.NETWORK, f"yt-dlp made no progress for {timeout:g} s.") from None
        if isinstance(message, protocol.YtDlpFailed):
            raise YouTubeError(message.obstacle, message.reason, message.retry_at)
        return message


class YtDlpRunner:
    """Lists sources, and downloads videos, captions and pictures."""

    def __init__(self, store: Store, configuration: Configuration) -> None:
        self._store, self._data_dir = store, configuration.current.data_dir
        self._configuration = configuration
        self.updates = updates.YtDlpUpdater(store.database, self._data_dir, self._start_error)

    async def list(self, address: SourceAddress, limit: int | None = None) -> SourceListing:
        """List a source, whole or its first `limit` videos, and never less.

        A video's listing holds that one video.
        """
        uploads: list[ListedVideo] = []
        async with self._running(protocol.ListUploads(address, limit)) as process:
            replies = protocol.UploadBatch | protocol.ListingComplete
            while isinstance(message := await process.receive(replies), protocol.UploadBatch):
                uploads += message.uploads
                progress.note()
        header: SourceListing = message.heading
        return replace(header, uploads=tuple(uploads))

    async def picture(self, url: str) -> bytes:
        """Download a picture as a JPEG.

        This needs no yt-dlp, so it starts no process unless it has to convert.
        """
        if not url.startswith(("http://", "https://")):
            raise YouTubeError(Obstacle.OTHER, "The picture's address is not an http or https one.")
        try:
            async with await http.new_client(follow_redirects=True) as client:
                response, data = await http.fetch(
                    client, url, time_limit=_PICTURE_TIMEOUT, max_bytes=_MAX_PICTURE_BYTES
                )
        except http.NoReply as error:
            obstacle = Obstacle.OTHER if isinstance(error, http.Oversized) else Obstacle.NETWORK
            raise YouTubeError(obstacle, f"Could not download the picture: {error}.") from None
        if (status := response.status_code) != 200:
            other = Obstacle.NETWORK if status >= 500 else Obstacle.OTHER
            obstacle = Obstacle.RATE_LIMIT if status == 429 else other
            raise YouTubeError(obstacle, f"Could not download the picture: YouTube answered {status}.")
        return data if data.startswith(_JPEG) else await _convert_to_jpeg(data)

    async def captions(self, video_id: str) -> Captions:
        """Fetch a video's captions. If there seem to be none but yt-dlp warned, that is a YouTubeError."""
        async with self._running(protocol.FetchCaptions(video_id)) as process:
            answer: protocol.CaptionsFetched = await process.receive(protocol.CaptionsFetched)
        return answer.captions

    async def download(
        self,
        video_id: str,
        profile: VideoProfile,
        folder: Path,
        approve: Callable[[VideoMetadata], Awaitable[bool]],
        report: Callable[[VideoProgress], None],
    ) -> Path | None:
        """Download a video into `folder`, and return the flushed file, or None if `approve` declines.

        `approve` sees any obstacle, and approving one other than a Short raises it. Cancellation leaves
        partial files, which the next call resumes.
        """
        command = protocol.DownloadVideo(video_id, profile, str(folder), self._configuration.current.markers)
        async with self._running(command) as process:
            await process.send(await approve((await process.receive(protocol.ConfirmDownload)).details))
            timeout = None
            replies = protocol.VideoProgressed | protocol.VideoFetched
            while isinstance(message := await process.receive(replies, timeout), protocol.VideoProgressed):
                report(message.progress)
                timeout = _MERGE_TIMEOUT if message.progress.is_merging else None
        return Path(message.path) if message.path else None

    @contextlib.asynccontextmanager
    async def _running(self, command: protocol.YtDlpCommand) -> AsyncIterator[_YtDlpProcess]:
        """Start yt-dlp and send it a command. If an update does not start, that may roll it back."""
        update = await self.updates.current()
        cookies = await self._store.database.read(lambda db: tools.load_cookies(db, self._store.vault))
        async with contextlib.AsyncExitStack() as stack:
            try:
                process = await stack.enter_async_context(_start_ytdlp(self._data_dir, update, cookies))
            except _YtDlpStartFailed:
                if not update.folder:
                    raise
                await self.updates.roll_back_if_broken(update)
                update = await self.updates.current()
                process = await stack.enter_async_context(_start_ytdlp(self._data_dir, update, cookies))
            await process.send(command)
            yield process

    async def _start_error(self, update: YtDlpUpdate) -> str | None:
        try:
            async with _start_ytdlp(self._data_dir, update):
                return None
        except _YtDlpStartFailed as error:
            return error.detail


@contextlib.asynccontextmanager
async def _start_ytdlp(
    data_dir: Path, update: YtDlpUpdate, cookies: str | None = None
) -> AsyncIterator[_YtDlpProcess]:
    """Start a process and load yt-dlp in it. Leaving the block kills it, with its ffmpeg and Deno."""
    folder = str(tools.updates_dir(data_dir) / update.folder) if update.folder else None
    async with contextlib.AsyncExitStack() as stack:
        try:
            link = await stack.enter_async_context(spawn("nooklet.actors.youtube.process"))
            with trio.fail_after(_START_TIMEOUT):
                await link.send(protocol.StartYtDlp(str(data_dir / "yt-dlp" / "cache"), folder, cookies))
                answer = await link.receive(protocol.YtDlpStarted | protocol.YtDlpFailed)
        except (LinkBroken, OSError, trio.TooSlowError) as error:
            raise _YtDlpStartFailed(Obstacle.NETWORK, str(error) or "it took too long") from None
        if isinstance(answer, protocol.YtDlpFailed):
            raise _YtDlpStartFailed(answer.obstacle, answer.reason)
        yield _YtDlpProcess(link, answer.version)


async def _convert_to_jpeg(picture: bytes) -> bytes:
    try:
        ffmpeg = programs.require(programs.FFMPEG)
        result = await programs.run_async(
            ffmpeg, _CONVERT, stdin=picture, max_output=3 * _MAX_PIXELS, limit=_PICTURE_TIMEOUT
        )
    except ConfigurationFault:
        raise YouTubeError(Obstacle.OTHER, "Converting the picture needs ffmpeg: install it.") from None
    except InfrastructureFault as fault:
        raise YouTubeError(Obstacle.OTHER, f"Could not convert the picture: {fault}") from None
    if result.code or not result.stdout.startswith(_JPEG):
        raise YouTubeError(
            Obstacle.OTHER, f"What YouTube sent is not a picture, or has over {_MAX_PIXELS:,} pixels."
        )
    return result.stdout


async def check_ytdlp(data_dir: Path) -> list[CheckResult]:
    """Try out yt-dlp and its JavaScript runtime, for `nooklet doctor`."""
    update = await trio.to_thread.run_sync(_stored_update, data_dir)
    try:
        async with _start_ytdlp(data_dir, update) as process:
            await process.send(protocol.FindJsRuntime())
            runtime: protocol.JsRuntime = await process.receive(protocol.JsRuntime)
    except YouTubeError as error:
        advice = "Go back to the packaged one under Settings, YouTube." if update.folder else _REINSTALL
        return [CheckResult(False, str(error), advice)]
    origin = "an update" if update.folder else "the packaged one"
    started = CheckResult(True, f"yt-dlp {process.version} starts. It is {origin}.", update.trouble)
    if runtime.path:
        deno = CheckResult(
            True, f"Deno {runtime.version}, yt-dlp's JavaScript runtime, is at {runtime.path}."
        )
    else:
        deno = CheckResult(
            False, "yt-dlp finds no Deno that it can use, so some video formats will be missing.", _REINSTALL
        )
    return [started, deno]


def _stored_update(data_dir: Path) -> YtDlpUpdate:
    """Read which update is in use.

    There may be no database yet, and another check reports an unreadable one.
    """
    with (
        contextlib.suppress(OSError, apsw.Error, ConfigurationFault),
        reading(data_dir / DATABASE_FILE) as db,
    ):
        return updates.effective_update(tools.load_update(db))
    return YtDlpUpdate()
