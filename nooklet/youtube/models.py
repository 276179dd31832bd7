"""The data types of YouTube downloading.

The first half is what yt-dlp's process reports, tagged where it is a whole reply. From `YouTubeSource` on
they are database rows, with a column for each field.
"""

from enum import StrEnum
from typing import Literal, NamedTuple

from msgspec import Struct

from nooklet.runtime.clock import HOUR
from nooklet.runtime.faults import Cause, Fault

SourceKind = Literal["channel", "playlist", "video"]
VideoProfile = Literal["mp4-720p", "mp4-1080p", "mp4-2160p", "best"]
DEFAULT_PROFILE: VideoProfile = "mp4-1080p"


class Obstacle(StrEnum):
    """Why a video or a listing cannot be fetched."""

    NETWORK = "network"
    RATE_LIMIT = "rate_limit"
    BOT_CHECK = "bot_check"
    UPCOMING = "upcoming"  # a premiere, or a stream that YouTube is still processing
    PRIVATE = "private"
    REMOVED = "removed"
    MEMBERS = "members"
    AGE = "age"
    REGION = "region"
    LIVE = "live"
    SHORT = "short"
    DRIVE = "drive"  # the work folder's drive refuses writes
    OTHER = "other"

    @property
    def is_terminal(self) -> bool:
        """Whether waiting cannot help."""
        temporary = (self.NETWORK, self.RATE_LIMIT, self.BOT_CHECK, self.UPCOMING, self.DRIVE, self.OTHER)
        return self not in temporary


class YouTubeError(Fault):
    """A call to YouTube failed. `obstacle` says why, and `retry_at` is when a premiere starts."""

    def __init__(self, obstacle: Obstacle, reason: str, retry_at: float | None = None) -> None:
        super().__init__(reason)
        self.obstacle, self.retry_at = obstacle, retry_at
        self.cause = Cause.CONTENT if obstacle.is_terminal else Cause.INFRASTRUCTURE


class SourceAddress(Struct, frozen=True):
    """The address of a channel, a playlist or a video."""

    kind: SourceKind
    url: str  # canonical


class ListedVideo(Struct, frozen=True, kw_only=True):
    """A video, as far as a listing knows it."""

    id: str  # letters, digits, - and _ only, so it is safe in a path
    title: str
    seconds: float | None = None
    published_at: float | None = None  # in a listing an estimate, which is never too early
    picture_url: str | None = None
    channel: str = ""
    channel_id: str = ""
    obstacle: Obstacle | None = None  # only one that YouTube states


class VideoMetadata(ListedVideo, frozen=True, kw_only=True, tag=True):
    """A video, as its own page describes it."""

    description: str = ""
    starts_at: float | None = None  # of a premiere
    size: int | None = None  # of the streams that a download has chosen, perhaps estimated


class SourceListing(Struct, frozen=True, kw_only=True, tag=True):
    """A channel or a playlist with its videos, as YouTube lists it."""

    id: str
    title: str
    description: str = ""
    channel: str = ""
    channel_id: str = ""
    picture_url: str | None = None  # a channel's avatar, or a playlist's cover
    uploads: tuple[ListedVideo, ...] = ()  # each once, in YouTube's order: a channel's newest is first


class Cue(Struct, frozen=True, array_like=True):
    """One subtitle: its text, and its times in seconds."""

    start: float
    end: float
    text: str


class Captions(Struct, frozen=True, tag=True):
    """The result of asking for a video's captions."""

    details: VideoMetadata
    language: str | None = None  # a base code; None if the video has no captions in its own language
    cues: tuple[Cue, ...] = ()


class VideoProgress(Struct, frozen=True, tag=True):
    """How far a running video download has got."""

    done: int  # bytes, over all streams
    total: int | None
    speed: float = 0.0
    is_merging: bool = False


Layout = Literal["tv", "folder"]
Backlog = Literal["newest", "all", "none", "since", "picked"]


class YouTubeSource(Struct, frozen=True, kw_only=True):
    """A channel, a playlist or a video that one user keeps."""

    id: int = 0
    user_id: int
    kind: SourceKind
    url: str
    destination_id: int
    layout: Layout
    profile: VideoProfile = DEFAULT_PROFILE
    interval: float = 3 * HOUR
    backlog: Backlog = "newest"  # which videos of the first listing to fetch
    backlog_count: int = 25
    backlog_since: float | None = None
    backlog_picks: str = ""  # video ids, separated by spaces
    title_includes: str = ""  # phrases, separated by commas
    title_excludes: str = ""
    min_seconds: int | None = None
    max_seconds: int | None = None
    paused: bool = False
    remote_id: str = ""  # this and the next five come with the first listing
    title: str = ""
    description: str = ""
    channel: str = ""
    channel_id: str = ""
    picture_url: str | None = None
    added_at: float = 0.0
    listed_at: float | None = None  # the last whole listing
    next_sync_at: float | None = None  # None while a sync runs
    failures: int = 0  # listings in a row
    trouble: str | None = None
    looks_emptied: bool = False  # the trouble is that its destination lacks its marker
    must_check_files: bool = False  # at its next sync, even if nothing is new

    @property
    def address(self) -> SourceAddress:
        return SourceAddress(self.kind, self.url)

    @property
    def video_id(self) -> str:
        """The video's id, if the source is a single video."""
        return self.url.rpartition("=")[2]

    @property
    def name(self) -> str:
        return self.title or self.url

    @property
    def show_id(self) -> str:
        """The YouTube id of its show in the TV layout, where a single video is an episode of its channel."""
        if self.kind == "playlist":
            return self.remote_id
        return self.channel_id or (self.channel if self.kind == "video" else "") or self.remote_id

    @property
    def show_title(self) -> str:
        return self.title if self.kind == "playlist" else self.channel or self.title


class YouTubeVideo(Struct, frozen=True, kw_only=True):
    """A video's metadata, shared by all sources that have it. Its description is read only on demand."""

    id: str
    title: str
    channel: str = ""
    channel_id: str = ""
    seconds: float | None = None
    published_at: float | None = None
    is_dated: bool = False  # `published_at` is exact
    picture_url: str | None = None
    has_picture: bool = False
    obstacle: Obstacle | None = None  # a terminal one, or UPCOMING
    reason: str | None = None
    captions: Literal["missing", "saved", "unavailable"] = "missing"
    language: str | None = None
    captions_missed_at: float | None = None  # the first check that found none
    captions_retry_at: float | None = None
    captions_trouble: str | None = None

    @property
    def is_unavailable(self) -> bool:
        return self.obstacle is not None and self.obstacle.is_terminal


class SourceEntry(Struct, frozen=True, kw_only=True):
    """A video in one source. A source's entries are numbered from its oldest, or a playlist's first."""

    id: int = 0
    source_id: int
    video_id: str
    is_backfill: bool = False
    is_chosen: bool = True  # a new upload, or part of the backlog
    is_listed: bool = True
    by_hand: bool | None = None  # a person's yes or no, which overrules the backlog and the filters
    skipped: str | None = None  # why it is not to be fetched
    path: str | None = None  # of its file, relative to the destination
    # Another program's file is `found`, and stays where it is until a migration marks it `older`.
    layout: Layout | Literal["found", "older"] | None = None
    profile: VideoProfile | None = None  # that its file was made with
    origin: str | None = None  # where its file is coming from: absolute if that is staging
    keeps_origin: bool = False
    warning: str | None = None

    @property
    def can_wait(self) -> bool:
        """Whether it is backlog, which goes after new uploads and after what a person asked for."""
        return self.is_backfill and not self.by_hand

    @property
    def has_file(self) -> bool:
        return self.path is not None and self.origin is None


class VideoState(StrEnum):
    """Where a video download stands."""

    QUEUED = "queued"
    FETCHING = "fetching"
    IMPORTING = "importing"
    COMPLETED = "completed"
    FAILED = "failed"  # tried again after a day
    UNAVAILABLE = "unavailable"
    CANCELLED = "cancelled"


OPEN_STATES = (VideoState.QUEUED, VideoState.FETCHING, VideoState.IMPORTING)


class YouTubeDownload(Struct, frozen=True, kw_only=True):
    """A video download.

    There is one for each user, video, destination and profile, however many sources want it.
    """

    id: str
    user_id: int
    video_id: str
    destination_id: int
    profile: VideoProfile
    state: VideoState = VideoState.QUEUED
    is_backfill: bool = False
    position: int = 0
    failures: int = 0  # in a row
    has_failed: bool = False  # ever, and its owner was told
    reason: str | None = None  # why it waits, or why it ended without a file
    retry_at: float | None = None
    total_bytes: int = 0
    fetched_bytes: int = 0
    device: int | None = None  # of its staging folder
    staged: str | None = None  # the finished file there
    added_at: float = 0.0
    closed_at: float | None = None


class WrittenFile(Struct, frozen=True, kw_only=True):
    """A file that Nooklet put in a destination."""

    destination_id: int
    path: str
    source_id: int | None  # None once that is removed
    video_id: str | None = None  # None for a show's file
    profile: VideoProfile | None = None  # only a video has one
    size: int
    digest: str | None = None  # all but a video have one
    written_at: float = 0.0


class VideoNumber(NamedTuple):
    """A video's season and episode in the TV layout."""

    season: int
    episode: int


class Cooldown(Struct, frozen=True):
    """A pause of all calls to YouTube, after a bot check or repeated rate limits."""

    until: float
    reason: str
    count: int  # in a row
