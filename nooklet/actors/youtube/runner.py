"""Thumbnails and avatars, as JPEG.

Calls to yt-dlp, each in a process of its own. Every call has a deadline, and fails with a Refusal.

Trying out yt-dlp and its JavaScript runtime, for `nooklet doctor`.
"""

import contextlib
import subprocess
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path

import apsw
import trio
from msgspec.structs import replace

from nooklet.actors.checks import CheckResult
from nooklet.actors.configuration import Configuration
from nooklet.actors.youtube import protocol, updates
from nooklet.actors.youtube.calls import YtDlpProcess, YtDlpStartFailed, start_ytdlp
from nooklet.actors.youtube.protocol import (
    ConfirmDownload,
    FindJsRuntime,
    JsRuntime,
    ListingComplete,
    UploadBatch,
    VideoFetched,
    VideoProgressed,
)
from nooklet.actors.youtube.updates import YtDlpUpdater, start_message
from nooklet.runtime import progress
from nooklet.runtime.faults import ConfigurationFault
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

_MAX_PICTURE_BYTES = 16 << 20
_MAX_PIXELS = 40_000_000
_PICTURE_TIMEOUT = 60.0
_JPEG = b"\xff\xd8\xff"
_CONVERT = [
    *("ffmpeg", "-v", "quiet", "-protocol_whitelist", "pipe", "-max_pixels", str(_MAX_PIXELS)),
    *("-format_whitelist", "webp_pipe,png_pipe,gif,gif_pipe,bmp_pipe,mov", "-i", "pipe:0"),
    *("-frames:v", "1", "-pix_fmt", "yuvj420p", "-q:v", "3", "-f", "mjpeg", "pipe:1"),
]


async def _fetch_picture(url: str) -> bytes:
    if not url.startswith(("http://", "https://")):
        raise YouTubeError(Obstacle.OTHER, "The picture's address is not an http or https one.")
    try:
        async with await http.new_client(follow_redirects=True) as client:
            response, data = await http.fetch(
                client, url, time_limit=_PICTURE_TIMEOUT, largest=_MAX_PICTURE_BYTES
            )
    except http.NoReply as error:
        obstacle = Obstacle.OTHER if isinstance(error, http.Oversized) else Obstacle.NETWORK
        raise YouTubeError(obstacle, f"The picture did not come: {error}.") from None
    if (status := response.status_code) != 200:
        obstacle = (
            Obstacle.RATE_LIMIT if status == 429 else Obstacle.NETWORK if status >= 500 else Obstacle.OTHER
        )
        raise YouTubeError(obstacle, f"The picture did not come: YouTube answered {status}.")
    return data if data.startswith(_JPEG) else await _convert_to_jpeg(data)


async def _convert_to_jpeg(picture: bytes) -> bytes:
    try:
        with trio.fail_after(_PICTURE_TIMEOUT):
            result = await trio.run_process(
                _CONVERT, stdin=picture, capture_stdout=True, stderr=subprocess.DEVNULL, check=False
            )
    except OSError:
        raise YouTubeError(Obstacle.OTHER, "Converting the picture needs ffmpeg: install it.") from None
    except trio.TooSlowError:
        raise YouTubeError(
            Obstacle.OTHER, f"ffmpeg did not convert the picture in {_PICTURE_TIMEOUT:g} s."
        ) from None
    if result.returncode or not result.stdout.startswith(_JPEG):
        raise YouTubeError(
            Obstacle.OTHER, f"What YouTube sent is not a picture, or has over {_MAX_PIXELS:,} pixels."
        )
    return result.stdout


MERGE_SECONDS = 2 * 3600.0


class YtDlpRunner:
    def __init__(self, store: Store, configuration: Configuration) -> None:
        self._store, self._data_dir = store, configuration.current.data_dir
        self._configuration = configuration
        self.updates = YtDlpUpdater(store.database, self._data_dir)

    async def list(self, address: SourceAddress, limit: int | None = None) -> SourceListing:
        """All of it or its first `limit`, and never a part. A video's listing holds that one video."""
        uploads: list[ListedVideo] = []
        async with self._calling(protocol.ListUploads(address, limit)) as call:
            while isinstance(message := await call.receive(UploadBatch | ListingComplete), UploadBatch):
                uploads += message.uploads
                progress.note()
        heading: SourceListing = message.heading
        return replace(heading, uploads=tuple(uploads))

    async def picture(self, url: str) -> bytes:
        """As a JPEG. It needs no yt-dlp, so it starts no process unless it has to convert."""
        return await _fetch_picture(url)

    async def captions(self, video_id: str) -> Captions:
        """If there seem to be none but yt-dlp warned, that is a Refusal."""
        async with self._calling(protocol.FetchCaptions(video_id)) as call:
            answer: protocol.CaptionsFetched = await call.receive(protocol.CaptionsFetched)
        return answer.captions

    async def download(
        self,
        video_id: str,
        profile: VideoProfile,
        folder: Path,
        approve: Callable[[VideoMetadata], Awaitable[bool]],
        report: Callable[[VideoProgress], None],
    ) -> Path | None:
        """The finished file in `folder`, flushed. None if `approve`, which sees any obstacle, said no.

        Approving an obstacle other than a Short raises it. Cancellation leaves what the next call resumes.
        """
        order = protocol.DownloadVideo(video_id, profile, str(folder), self._configuration.current.markers)
        async with self._calling(order) as call:
            await call.send(await approve((await call.receive(ConfirmDownload)).details))
            timeout = None
            while isinstance(
                message := await call.receive(VideoProgressed | VideoFetched, timeout), VideoProgressed
            ):
                report(message.progress)
                timeout = MERGE_SECONDS if message.progress.is_merging else None
        return Path(message.path) if message.path else None

    @contextlib.asynccontextmanager
    async def _calling(self, order: protocol.YtDlpCommand) -> AsyncIterator[YtDlpProcess]:
        async with contextlib.AsyncExitStack() as stack:
            update = await self.updates.current()
            try:
                call = await stack.enter_async_context(start_ytdlp(await self._start(update)))
            except YtDlpStartFailed:
                if not update.folder:
                    raise
                await self.updates.roll_back_if_broken(update)
                call = await stack.enter_async_context(
                    start_ytdlp(await self._start(await self.updates.current()))
                )
            await call.send(order)
            yield call

    async def _start(self, update: tools.YtDlpUpdate) -> protocol.StartYtDlp:
        cookies = await self._store.database.read(lambda db: tools.load_cookies(db, self._store.vault))
        return start_message(update, self._data_dir, cookies)


_REINSTALL = "Run scripts/run, or install yt-dlp[default,deno] where Nooklet is installed."


async def check_ytdlp(data_dir: Path) -> list[CheckResult]:
    update = await trio.to_thread.run_sync(_stored_update, data_dir)
    try:
        async with start_ytdlp(updates.start_message(update, data_dir)) as call:
            await call.send(FindJsRuntime())
            runtime: JsRuntime = await call.receive(JsRuntime)
    except YouTubeError as refusal:
        remedy = "Go back to the packaged one under Settings, YouTube." if update.folder else _REINSTALL
        return [CheckResult(False, str(refusal), remedy)]
    origin = "an update" if update.folder else "the packaged one"
    started = CheckResult(True, f"yt-dlp {call.version} starts. It is {origin}.", update.trouble)
    if not runtime.path:
        return [
            started,
            CheckResult(False, "yt-dlp finds no Deno that it can use, so videos lose formats.", _REINSTALL),
        ]
    return [
        started,
        CheckResult(True, f"Deno {runtime.version}, yt-dlp's JavaScript runtime, is at {runtime.path}."),
    ]


def _stored_update(data_dir: Path) -> YtDlpUpdate:
    """There may be no database yet, and one that cannot be read is another check's finding."""
    with (
        contextlib.suppress(OSError, apsw.Error, ConfigurationFault),
        reading(data_dir / DATABASE_FILE) as db,
    ):
        return updates.effective_update(tools.load_update(db))
    return YtDlpUpdate()
