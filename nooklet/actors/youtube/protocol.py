"""What the runner and its process say to each other."""

from msgspec import Struct

from nooklet.runtime.markers import Markers
from nooklet.youtube.facts import Address, Captions, Details, Listing, Obstacle, Profile, Progress, Upload


class Start(Struct, frozen=True):
    home: str  # for caches, which so stay in the data folder
    update: str | None = None  # the folder of a newer yt-dlp
    cookies: str | None = None

    def __repr__(self) -> str:
        return f"<Start {self.update}>"


class Started(Struct, frozen=True, tag=True):
    version: str


class ListUploads(Struct, frozen=True, tag=True):
    address: Address
    limit: int | None


class FetchCaptions(Struct, frozen=True, tag=True):
    video_id: str


class Download(Struct, frozen=True, tag=True):
    video_id: str
    profile: Profile
    folder: str
    markers: Markers = Markers()


class FindRuntime(Struct, frozen=True, tag=True):
    pass


Order = ListUploads | FetchCaptions | Download | FindRuntime


class Runtime(Struct, frozen=True, tag=True):
    version: str | None = None
    path: str | None = None


class Found(Struct, frozen=True, tag=True):
    uploads: tuple[Upload, ...]


class Listed(Struct, frozen=True, tag=True):
    heading: Listing  # its uploads came before, as `Found`


class Captioned(Struct, frozen=True, tag=True):
    captions: Captions


class Proposed(Struct, frozen=True, tag=True):
    """It is answered with a bool."""

    details: Details


class Advanced(Struct, frozen=True, tag=True):
    progress: Progress


class Downloaded(Struct, frozen=True, tag=True):
    path: str | None


class Refused(Struct, frozen=True, tag=True):
    obstacle: Obstacle
    reason: str
    retry_at: float | None = None
