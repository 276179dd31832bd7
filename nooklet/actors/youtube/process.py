"""The child process that runs yt-dlp. It lives for one command."""

import logging
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, assert_never

from nooklet.actors.youtube import protocol
from nooklet.actors.youtube.protocol import (
    DownloadVideo,
    FetchCaptions,
    ListUploads,
    StartYtDlp,
    YtDlpCommand,
    YtDlpFailed,
)
from nooklet.runtime import logs
from nooklet.runtime.child import ParentLink
from nooklet.runtime.faults import Fault
from nooklet.runtime.markers import Markers
from nooklet.youtube.models import Obstacle, VideoMetadata, YouTubeError
from nooklet.youtube.ytdlp import errors

if TYPE_CHECKING:
    from nooklet.youtube.ytdlp.session import YtDlpSession

log = logging.getLogger("nooklet.youtube")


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
    from nooklet.youtube.ytdlp import captions, download, extraction

    def approve(details: VideoMetadata) -> bool:
        parent.send(protocol.ConfirmDownload(details))
        return bool(parent.receive(bool))

    match command:
        case ListUploads(address, limit):
            return protocol.ListingComplete(
                extraction.list_uploads(
                    session, address, limit, lambda batch: parent.send(protocol.UploadBatch(batch))
                )
            )
        case FetchCaptions(video_id):
            return protocol.CaptionsFetched(captions.fetch(session, video_id))
        case DownloadVideo(video_id, profile, folder, markers):
            _guard_new_folders(markers)
            path = download.download(
                session,
                video_id,
                profile,
                Path(folder),
                approve,
                lambda now: parent.send(protocol.VideoProgressed(now)),
            )
            return protocol.VideoFetched(str(path) if path else None)
        case protocol.FindJsRuntime():
            return protocol.JsRuntime(*session.runtime())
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
    parent.send(protocol.YtDlpStarted(session.version))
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
