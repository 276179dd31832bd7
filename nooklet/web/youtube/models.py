"""The replies of the YouTube API, and the field types that its requests share."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from nooklet.store.youtube.browsing import EntryStatus
from nooklet.youtube.models import Backlog, Layout, SourceKind, VideoDownloadState, VideoProfile

RowId = Annotated[int, Meta(ge=1, le=1 << 53)]
Category = Annotated[str, Meta(max_length=40)]
SearchText = Annotated[str, Meta(max_length=200, pattern=r"^[^\x00]*$")]


class VideoDownload(Struct, frozen=True, kw_only=True):
    """A video download, in the queue or the history."""

    id: str
    video_id: str  # YouTube's
    entry_id: int | None  # its id at /api/youtube/videos, while a source has it
    title: str
    channel: str
    thumbnail_url: str | None
    profile: VideoProfile
    state: VideoDownloadState
    is_merging: bool
    progress: float  # from 0 to 1
    total_bytes: int  # 0 until it is known
    speed: int
    seconds_left: int | None
    reason: str | None  # why it waits, or why it ended without a file
    next_at: float | None
    actions: list[Literal["cancel", "retry"]]
    added_at: float
    finished_at: float | None


class VideoDownloads(Struct):
    items: list[VideoDownload]
    total: int


class Subtitles(Struct, frozen=True):
    """Whether a video has subtitles, and if not, why."""

    state: Literal["missing", "saved", "unavailable"]
    language: str | None
    reason: str | None  # why a downloaded video has none
    next_at: float | None


class VideoItem(Struct, frozen=True, kw_only=True):
    """A video in one source."""

    id: int
    video_id: str  # YouTube's
    url: str
    source_id: int
    source: str
    title: str
    channel: str
    seconds: float | None
    published_at: float | None
    is_dated: bool  # otherwise `published_at` is an estimate
    thumbnail_url: str | None
    state: EntryStatus
    reason: str | None  # why it has no file yet, or is to have none
    next_at: float | None
    warning: str | None
    path: str | None  # inside its destination
    download_id: str | None
    subtitles: Subtitles
    actions: list[Literal["fetch", "skip"]]


class VideoDetails(VideoItem, frozen=True, kw_only=True):
    """A video in one source, with its description and categories."""

    description: str
    categories: list[str]


class VideoList(Struct):
    items: list[VideoItem]
    total: int


class SourceItem(Struct, frozen=True, kw_only=True):
    """A channel, a playlist or a single video. Its title and picture come with its first sync."""

    id: int
    kind: SourceKind
    url: str
    title: str
    description: str
    channel: str
    picture_url: str | None
    state: Literal["syncing", "synced", "waiting", "failing", "paused"]
    reason: str | None  # why it waits or fails
    looks_emptied: bool  # its folder lacks its marker: sync it with `was_emptied` if the drive was replaced
    added_at: float
    listed_at: float | None
    next_sync_at: float | None
    counts: dict[EntryStatus, int]  # of its videos
    video: VideoItem | None  # of a single video
    destination_id: int
    layout: Layout
    profile: VideoProfile
    interval: float
    backlog: Backlog
    backlog_count: int
    backlog_since: float | None
    backlog_picks: list[str]
    title_includes: str
    title_excludes: str
    min_seconds: int | None
    max_seconds: int | None
    paused: bool
    categories: list[str]


class SourceList(Struct):
    items: list[SourceItem]
    total: int
    categories: list[str]  # all of the caller's


class CooldownNotice(Struct, frozen=True):
    """A pause of all calls to YouTube, because it has told Nooklet to slow down."""

    reason: str
    until: float


class YouTubeNews(Struct, frozen=True):
    """One message of the live feed."""

    now: float
    changed: bool  # the sources, videos or downloads may have
    running: VideoDownload | None
    cooling: CooldownNotice | None
