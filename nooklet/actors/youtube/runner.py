"""Runs yt-dlp for the daemon, and keeps it up to date.

Every call to YouTube is made here. Each has a deadline, and fails with a YouTubeError. A call to yt-dlp runs
in a child process of its own: `process.py` is the other side.

An update comes from the package index that pip is configured for. It lies in the data folder, beside the
packaged yt-dlp, and is rolled back if it does not start.
"""

import logging
import os
import re
import secrets
import shutil
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any

import apsw
import trio
from msgspec.structs import replace

from nooklet.actors.checks import CheckResult
from nooklet.actors.configuration import Configuration
from nooklet.actors.errors import Conflict
from nooklet.actors.youtube import process
from nooklet.runtime import durable, logs, programs, progress
from nooklet.runtime.database import Database, Transaction
from nooklet.runtime.faults import ConfigurationFault, ContentFault, InfrastructureFault, disk_fault
from nooklet.runtime.link import LinkBroken, ProcessLink, spawn
from nooklet.services import http
from nooklet.store import audit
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

_PIP_TIMEOUT = 600.0
_MAX_QUOTE_LENGTH = 200
# Wheels only, so that nothing is built. Its other libraries stay the packaged ones.
_PIP = [
    *("-P", "-m", "pip", "install", "--quiet", "--no-input", "--no-color", "--no-user"),
    *("--no-deps", "--only-binary=:all:", "--no-cache-dir", "--disable-pip-version-check", "--retries=1"),
]
PACKAGED_VERSION = metadata.version("yt-dlp")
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

log = logging.getLogger(__name__)


class _YtDlpStartFailed(YouTubeError):
    """The child process did not get as far as loading yt-dlp."""

    def __init__(self, obstacle: Obstacle, detail: str) -> None:
        super().__init__(obstacle, f"yt-dlp did not start: {detail}.")
        self.detail = detail


@dataclass
class _YtDlpProcess:
    """The link to a child process in which yt-dlp has started."""

    link: ProcessLink
    version: str

    async def send(self, message: object) -> None:
        try:
            await self.link.send(message)
        except LinkBroken as error:
            raise YouTubeError(Obstacle.NETWORK, f"yt-dlp was interrupted: {error}.") from None

    async def receive(self, expected: Any, timeout: float | None = None) -> Any:
        timeout = timeout or _STALL_TIMEOUT
        try:
            with trio.fail_after(timeout):
                message = await self.link.receive(expected | process.YtDlpFailed)
        except LinkBroken as error:
            raise YouTubeError(Obstacle.NETWORK, f"yt-dlp was interrupted: {error}.") from None
        except trio.TooSlowError:
            raise YouTubeError(Obstacle.NETWORK, f"yt-dlp made no progress for {timeout:g} s.") from None
        if isinstance(message, process.YtDlpFailed):
            raise YouTubeError(message.obstacle, message.reason, message.retry_at)
        return message


class YtDlpRunner:
    """Lists sources, and downloads videos, captions and pictures."""

    def __init__(self, store: Store, configuration: Configuration) -> None:
        self._store, self._data_dir = store, configuration.current.data_dir
        self._configuration = configuration
        self.updates = YtDlpUpdater(store.database, self._data_dir)

    async def list(self, address: SourceAddress, limit: int | None = None) -> SourceListing:
        """List a source, whole or its first `limit` videos, and never less.

        A video's listing holds that one video.
        """
        uploads: list[ListedVideo] = []
        async with self._running(process.ListUploads(address, limit)) as child:
            replies = process.UploadBatch | SourceListing
            while isinstance(message := await child.receive(replies), process.UploadBatch):
                uploads += message.uploads
                progress.note()
        header: SourceListing = message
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
        async with self._running(process.FetchCaptions(video_id)) as child:
            captions: Captions = await child.receive(Captions)
        return captions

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
        command = process.DownloadVideo(video_id, profile, str(folder), self._configuration.current.markers)
        async with self._running(command) as child:
            await child.send(await approve(await child.receive(VideoMetadata)))
            timeout = None
            replies = VideoProgress | process.VideoFetched
            while isinstance(message := await child.receive(replies, timeout), VideoProgress):
                report(message)
                timeout = _MERGE_TIMEOUT if message.is_merging else None
        return Path(message.path) if message.path else None

    @asynccontextmanager
    async def _running(self, command: process.YtDlpCommand) -> AsyncIterator[_YtDlpProcess]:
        """Start yt-dlp and send it a command. If an update does not start, that may roll it back."""
        update = await self.updates.current()
        cookies = await self._store.database.read(lambda db: tools.load_cookies(db, self._store.vault))
        async with AsyncExitStack() as stack:
            try:
                child = await stack.enter_async_context(_start_ytdlp(self._data_dir, update, cookies))
            except _YtDlpStartFailed:
                if not update.folder:
                    raise
                await self.updates.roll_back_if_broken(update)
                update = await self.updates.current()
                child = await stack.enter_async_context(_start_ytdlp(self._data_dir, update, cookies))
            await child.send(command)
            yield child


@asynccontextmanager
async def _start_ytdlp(
    data_dir: Path, update: YtDlpUpdate, cookies: str | None = None
) -> AsyncIterator[_YtDlpProcess]:
    """Start a process and load yt-dlp in it. Leaving the block kills it, with its ffmpeg and Deno."""
    folder = str(tools.updates_dir(data_dir) / update.folder) if update.folder else None
    async with AsyncExitStack() as stack:
        try:
            link = await stack.enter_async_context(spawn(process.__name__))
            with trio.fail_after(_START_TIMEOUT):
                await link.send(process.StartYtDlp(str(data_dir / "yt-dlp" / "cache"), folder, cookies))
                answer = await link.receive(process.YtDlpStarted | process.YtDlpFailed)
        except (LinkBroken, OSError, trio.TooSlowError) as error:
            raise _YtDlpStartFailed(Obstacle.NETWORK, str(error) or "it took too long") from None
        if isinstance(answer, process.YtDlpFailed):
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
        reason = f"What YouTube sent is not a picture, or has over {_MAX_PIXELS:,} pixels."
        raise YouTubeError(Obstacle.OTHER, reason)
    return result.stdout


async def check_ytdlp(data_dir: Path) -> list[CheckResult]:
    """Try out yt-dlp and its JavaScript runtime, for `nooklet doctor`."""
    update = await trio.to_thread.run_sync(_stored_update, data_dir)
    try:
        async with _start_ytdlp(data_dir, update) as child:
            await child.send(process.FindJsRuntime())
            runtime: process.JsRuntime = await child.receive(process.JsRuntime)
    except YouTubeError as error:
        advice = "Go back to the packaged one under Settings, YouTube." if update.folder else _REINSTALL
        return [CheckResult(False, str(error), advice)]
    origin = "an update" if update.folder else "the packaged one"
    started = CheckResult(True, f"yt-dlp {child.version} starts. It is {origin}.", update.trouble)
    if not runtime.path:
        problem = "yt-dlp finds no Deno that it can use, so some video formats will be missing."
        return [started, CheckResult(False, problem, _REINSTALL)]
    found = f"Deno {runtime.version}, yt-dlp's JavaScript runtime, is at {runtime.path}."
    return [started, CheckResult(True, found)]


def _stored_update(data_dir: Path) -> YtDlpUpdate:
    """Read which update is in use.

    There may be no database yet, and another check reports an unreadable one.
    """
    with suppress(OSError, apsw.Error, ConfigurationFault), reading(data_dir / DATABASE_FILE) as db:
        return effective_update(tools.load_update(db))
    return YtDlpUpdate()


class YtDlpUpdater:
    """Installs, reverts and rolls back updates of yt-dlp."""

    def __init__(self, database: Database, data_dir: Path) -> None:
        self._database, self._data_dir, self._changing = database, data_dir, trio.Lock()

    async def current(self) -> YtDlpUpdate:
        return effective_update(await self._database.read(tools.load_update))

    async def update(self, user_id: int) -> None:
        """Install the newest yt-dlp.

        If that fails, is cancelled or finds none newer, the one in use stays.
        """
        self._refuse_if_changing()
        async with self._changing:
            before = await self.current()
            in_use = before.version or PACKAGED_VERSION
            folder = tools.updates_dir(self._data_dir) / secrets.token_hex(8)
            after = None
            try:
                await trio.to_thread.run_sync(self._remove_old_updates, before.folder)
                after = await self._prepare(folder, in_use, user_id)
            except OSError as error:
                raise disk_fault(error) from None
            finally:
                if not after:
                    await trio.to_thread.run_sync(partial(shutil.rmtree, folder, ignore_errors=True))
            if not after:
                return

            def commit(tx: Transaction) -> None:
                tools.save_update(tx, after)
                audit.record(tx, user_id, "ytdlp.updated", f"{in_use} to {after.version}")

            await self._database.write(commit)

    async def revert(self, user_id: int) -> None:
        """Go back to the packaged yt-dlp.

        The update's files stay until the next one, because a running call may still need them.
        """
        self._refuse_if_changing()

        def commit(tx: Transaction) -> None:
            if version := effective_update(tools.load_update(tx.db)).version:
                audit.record(tx, user_id, "ytdlp.reverted", f"{version} to {PACKAGED_VERSION}")
            tools.save_update(tx, YtDlpUpdate())

        await self._database.write(commit)

    async def roll_back_if_broken(self, update: YtDlpUpdate) -> None:
        """Roll back an update that did not start, unless it starts now or the packaged one fails too."""
        if not (reason := await self._start_error(update)) or await self._start_error(YtDlpUpdate()):
            return
        trouble = (
            f"yt-dlp {update.version} no longer starts, "
            f"so it was rolled back to {PACKAGED_VERSION}: {reason}."
        )
        log.warning("%s", trouble)

        def commit(tx: Transaction) -> None:
            if tools.load_update(tx.db).folder == update.folder:
                tools.save_update(tx, YtDlpUpdate(trouble=trouble))

        await self._database.write(commit)

    async def _prepare(self, folder: Path, in_use: str, user_id: int) -> YtDlpUpdate | None:
        await _pip_install("yt-dlp", folder)
        version = await trio.to_thread.run_sync(lambda: _installed(folder).version)
        update = YtDlpUpdate(version, folder.name)
        if not _is_newer(version, in_use):
            return None
        await _finish_install(folder)
        if not (reason := await self._start_error(update)):
            return update
        trouble = (
            f"yt-dlp {version} did not start, so it was rolled back and {in_use} stays in use: {reason}."
        )

        def commit(tx: Transaction) -> None:
            tools.save_update(tx, replace(effective_update(tools.load_update(tx.db)), trouble=trouble))
            audit.record(tx, user_id, "ytdlp.rolled_back", trouble)

        await self._database.write(commit)
        raise ContentFault(trouble)

    async def _start_error(self, update: YtDlpUpdate) -> str | None:
        """Try out an update, and return why it did not start."""
        try:
            async with _start_ytdlp(self._data_dir, update):
                return None
        except _YtDlpStartFailed as error:
            return error.detail

    def _refuse_if_changing(self) -> None:
        if self._changing.locked():
            raise Conflict("yt-dlp is being updated: wait for that to end.")

    def _remove_old_updates(self, keep: str | None) -> None:
        durable.make_folders(updates := tools.updates_dir(self._data_dir))
        for folder in updates.iterdir():
            if folder.name != keep and folder.is_dir():
                durable.remove_tree(folder)


def effective_update(update: YtDlpUpdate) -> YtDlpUpdate:
    """Return the stored update, or none if a new release of Nooklet has packaged one as new."""
    return update if not update.version or _is_newer(update.version, PACKAGED_VERSION) else YtDlpUpdate()


def _is_newer(version: str, other: str) -> bool:
    """Compare two versions of yt-dlp, which are dates."""
    return [*map(int, re.findall(r"\d+", version))] > [*map(int, re.findall(r"\d+", other))]


async def _finish_install(folder: Path) -> None:
    """Add the scripts that solve YouTube's challenges, which must match, and flush it all."""
    for requirement in await trio.to_thread.run_sync(lambda: _installed(folder).requires) or ():
        if scripts := re.match(r"yt[-_]dlp[-_]ejs\b[\w\s.,<>=!~*()]*", requirement):
            await _pip_install(scripts[0].strip(), folder)
            break
    await trio.to_thread.run_sync(_flush, folder)


def _installed(folder: Path) -> metadata.Distribution:
    for distribution in metadata.distributions(name="yt-dlp", path=[str(folder)]):
        return distribution
    raise InfrastructureFault(f"pip left no yt-dlp in {folder}.")


def _flush(folder: Path) -> None:
    for path in (*folder.rglob("*"), folder, folder.parent):
        durable.sync(path)


async def _pip_install(requirement: str, folder: Path) -> None:
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NOOKLET_")}
    arguments = [*_PIP, "--target", str(folder), requirement]
    try:
        result = await programs.run_async(
            Path(sys.executable), arguments, environment=environment, limit=_PIP_TIMEOUT
        )
    except programs.ProgramTimeout:
        raise InfrastructureFault(f"pip did not install {requirement} in {_PIP_TIMEOUT:g} s.") from None
    if result.code:
        raise InfrastructureFault(f"pip could not install {requirement}: {_pip_error(result.stderr)}.")


def _pip_error(stderr: str) -> str:
    lines = stderr.strip().splitlines() or ["it gave no reason"]
    if any("Retrying" in line for line in lines) and "No matching distribution" in lines[-1]:
        return "the package index cannot be reached"
    last = next((line for line in reversed(lines) if line.startswith("ERROR: ")), lines[-1])
    return logs.redact(last.removeprefix("ERROR: "))[:_MAX_QUOTE_LENGTH].rstrip(".")
