"""The child process that runs yt-dlp for one command, and the messages between it and `YtDlpRunner`.

The parent sends `StartYtDlp`, and then one `YtDlpCommand`. `YtDlpFailed` may take the place of any reply.
The parent imports this module too, so whatever imports yt-dlp is imported inside a function.
"""

import logging
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, assert_never

from msgspec import Struct

from nooklet.runtime import logs
from nooklet.runtime.child import ParentLink
from nooklet.runtime.faults import Fault
from nooklet.runtime.markers import Markers
from nooklet.youtube.models import ListedVideo, Obstacle, SourceAddress, VideoProfile, YouTubeError
from nooklet.youtube.ytdlp import errors

if TYPE_CHECKING:
    from nooklet.youtube.ytdlp.session import YtDlpSession

log = logging.getLogger("nooklet.youtube")


class StartYtDlp(Struct, frozen=True):
    """Tells the child which yt-dlp to load. Its repr hides the cookies."""

    home: str  # for its caches, so that they stay in the data folder
    update: str | None = None  # the folder of a newer yt-dlp
    cookies: str | None = None

    def __repr__(self) -> str:
        return f"<Start {self.update}>"


class YtDlpStarted(Struct, frozen=True, tag=True):
    """The reply to `StartYtDlp`."""

    version: str


class ListUploads(Struct, frozen=True, tag=True):
    """List a source. The replies are any number of `UploadBatch`, then a `SourceListing` without them."""

    address: SourceAddress
    limit: int | None


class FetchCaptions(Struct, frozen=True, tag=True):
    """Fetch a video's captions. The reply is `Captions`."""

    video_id: str


class DownloadVideo(Struct, frozen=True, tag=True):
    """Download a video.

    The first reply is its `VideoMetadata`, which the parent answers with a bool: whether to go on. Any number
    of `VideoProgress` follow, and then `VideoFetched`.
    """

    video_id: str
    profile: VideoProfile
    folder: str
    markers: Markers = Markers()


class FindJsRuntime(Struct, frozen=True, tag=True):
    """Look for Deno. The reply is `JsRuntime`."""


YtDlpCommand = ListUploads | FetchCaptions | DownloadVideo | FindJsRuntime


class JsRuntime(Struct, frozen=True, tag=True):
    """The Deno that yt-dlp can use. Both fields are None if there is none."""

    version: str | None = None
    path: str | None = None


class UploadBatch(Struct, frozen=True, tag=True):
    """The next videos of a listing, as the child process sends them."""

    uploads: tuple[ListedVideo, ...]


class VideoFetched(Struct, frozen=True, tag=True):
    """The download is over. `path` is None if the parent declined it."""

    path: str | None


class YtDlpFailed(Struct, frozen=True, tag=True):
    """The child process's report that a yt-dlp call failed."""

    obstacle: Obstacle
    reason: str
    retry_at: float | None = None


def _open_session(start: StartYtDlp) -> "YtDlpSession":
    home = Path(start.home)
    os.environ.update(XDG_CACHE_HOME=str(home), DENO_DIR=str(home / "deno"), DENO_NO_UPDATE_CHECK="1")
    if start.update:
        if not Path(start.update, "yt_dlp", "__init__.py").exists():  # the packaged one would stand in
            raise FileNotFoundError("its files are missing")
        sys.path.insert(0, start.update)
    from nooklet.youtube.ytdlp.session import YtDlpSession  # only now is it settled which yt-dlp this gets

    return YtDlpSession(home / "yt-dlp", start.cookies)


def _execute(command: YtDlpCommand, session: "YtDlpSession", parent: ParentLink) -> object:
    from nooklet.youtube.ytdlp import download, extraction

    def approve(details: object) -> bool:
        parent.send(details)
        return bool(parent.receive(bool))

    match command:
        case ListUploads(address, limit):
            return extraction.list_uploads(
                session, address, limit, lambda batch: parent.send(UploadBatch(batch))
            )
        case FetchCaptions(video_id):
            return extraction.fetch_captions(session, video_id)
        case DownloadVideo(video_id, profile, folder, markers):
            _guard_new_folders(markers)
            path = download.download(session, video_id, profile, Path(folder), approve, parent.send)
            return VideoFetched(str(path) if path else None)
        case FindJsRuntime():
            return JsRuntime(*session.runtime())
    assert_never(command)


def _guard_new_folders(markers: Markers) -> None:
    """Refuse to create folders on a drive that is away.

    yt-dlp creates the missing parents of each file, and has no option against that.
    """

    def check(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "os.mkdir":
            markers.check(Path(os.fsdecode(arguments[0])))

    sys.addaudithook(check)


def _as_youtube_error(error: Exception, command: YtDlpCommand) -> YouTubeError:
    from nooklet.youtube.ytdlp.session import classify_exception

    if isinstance(error, Fault):
        return error if isinstance(error, YouTubeError) else YouTubeError(Obstacle.OTHER, str(error))
    return classify_exception(error, command.address.kind if isinstance(command, ListUploads) else "video")


def main() -> None:
    parent = ParentLink()
    try:
        session = _open_session(parent.receive(StartYtDlp))
    except Exception as error:  # an update can break in any way
        parent.send(YtDlpFailed(Obstacle.OTHER, errors.sanitize(logs.describe(error))))
        return
    parent.send(YtDlpStarted(session.version))
    command: YtDlpCommand = parent.receive(YtDlpCommand)
    try:
        outcome = _execute(command, session, parent)
    except Exception as error:
        failure = _as_youtube_error(error, command)
        outcome = YtDlpFailed(failure.obstacle, str(failure), failure.retry_at)
    for warning in session.warnings:
        log.debug("yt-dlp warned: %s", errors.sanitize(warning))
    parent.send(outcome)


if __name__ == "__main__":
    main()
