"""What the runner and its process say to each other."""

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
    home: str  # for caches, which so stay in the data folder
    update: str | None = None  # the folder of a newer yt-dlp
    cookies: str | None = None

    def __repr__(self) -> str:
        return f"<Start {self.update}>"


class YtDlpStarted(Struct, frozen=True, tag=True):
    version: str


class ListUploads(Struct, frozen=True, tag=True):
    address: SourceAddress
    limit: int | None


class FetchCaptions(Struct, frozen=True, tag=True):
    video_id: str


class DownloadVideo(Struct, frozen=True, tag=True):
    video_id: str
    profile: VideoProfile
    folder: str
    markers: Markers = Markers()


class FindJsRuntime(Struct, frozen=True, tag=True):
    pass


YtDlpCommand = ListUploads | FetchCaptions | DownloadVideo | FindJsRuntime


class JsRuntime(Struct, frozen=True, tag=True):
    version: str | None = None
    path: str | None = None


class UploadBatch(Struct, frozen=True, tag=True):
    uploads: tuple[ListedVideo, ...]


class ListingComplete(Struct, frozen=True, tag=True):
    heading: SourceListing  # its uploads came before, as `UploadBatch`


class CaptionsFetched(Struct, frozen=True, tag=True):
    captions: Captions


class ConfirmDownload(Struct, frozen=True, tag=True):
    """It is answered with a bool."""

    details: VideoMetadata


class VideoProgressed(Struct, frozen=True, tag=True):
    progress: VideoProgress


class VideoFetched(Struct, frozen=True, tag=True):
    path: str | None


class YtDlpFailed(Struct, frozen=True, tag=True):
    obstacle: Obstacle
    reason: str
    retry_at: float | None = None
