"""The messages between `YtDlpRunner` and its child process.

The parent sends `StartYtDlp`, and then one `YtDlpCommand`. `YtDlpFailed` may take the place of any reply.
"""

from msgspec import Struct

from nooklet.runtime.markers import Markers
from nooklet.youtube.models import (
    Captions,
    ListedVideo,
    Obstacle,
    SourceAddress,
    SourceListing,
    VideoMetadata,
    VideoProfile,
    VideoProgress,
)


class StartYtDlp(Struct, frozen=True):
    """Tells the child which yt-dlp to load. Its repr hides the cookies."""

    home: str  # for caches, which so stay in the data folder
    update: str | None = None  # the folder of a newer yt-dlp
    cookies: str | None = None

    def __repr__(self) -> str:
        return f"<Start {self.update}>"


class YtDlpStarted(Struct, frozen=True, tag=True):
    """The reply to `StartYtDlp`."""

    version: str


class ListUploads(Struct, frozen=True, tag=True):
    """List a source. The replies are any number of `UploadBatch`, and then `ListingComplete`."""

    address: SourceAddress
    limit: int | None


class FetchCaptions(Struct, frozen=True, tag=True):
    """Fetch a video's captions. The reply is `CaptionsFetched`."""

    video_id: str


class DownloadVideo(Struct, frozen=True, tag=True):
    """Download a video.

    The replies are `ConfirmDownload`, any number of `VideoProgressed`, `VideoFetched`.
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
    uploads: tuple[ListedVideo, ...]


class ListingComplete(Struct, frozen=True, tag=True):
    heading: SourceListing  # its uploads came before, as `UploadBatch`


class CaptionsFetched(Struct, frozen=True, tag=True):
    captions: Captions


class ConfirmDownload(Struct, frozen=True, tag=True):
    """Asks the parent whether to go on, now that the metadata is known. The answer is a bool."""

    details: VideoMetadata


class VideoProgressed(Struct, frozen=True, tag=True):
    progress: VideoProgress


class VideoFetched(Struct, frozen=True, tag=True):
    """The download is over. `path` is None if the parent declined it."""

    path: str | None


class YtDlpFailed(Struct, frozen=True, tag=True):
    obstacle: Obstacle
    reason: str
    retry_at: float | None = None
