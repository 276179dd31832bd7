"""The replies of the YouTube API, built from rows and live progress, with the reason for each wait."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import apsw
from msgspec import Meta, Struct
from msgspec.structs import asdict, replace
from quart import has_request_context, request, websocket

from nooklet.actors.live_status import QueueHold
from nooklet.actors.status_messages import SOURCE_PAUSED, StatusMessage, video_status
from nooklet.actors.youtube import commands, downloader
from nooklet.settings import Settings
from nooklet.store.downloads import EVERYONE, paused_users
from nooklet.store.youtube import browsing, downloads, sources, videos
from nooklet.store.youtube.browsing import EntryStatus
from nooklet.web import access
from nooklet.web.access import application
from nooklet.web.api.replies import not_found
from nooklet.youtube.addresses import video_url
from nooklet.youtube.decisions import TrackedVideo
from nooklet.youtube.models import (
    Backlog,
    Layout,
    SourceEntry,
    SourceKind,
    VideoProfile,
    VideoProgress,
    VideoState,
    YouTubeDownload,
    YouTubeSource,
    YouTubeVideo,
)

RowId = Annotated[int, Meta(ge=1, le=1 << 53)]
Category = Annotated[str, Meta(max_length=40)]
SearchText = Annotated[str, Meta(max_length=200, pattern=r"^[^\x00]*$")]
_SourceState = Literal["syncing", "synced", "waiting", "failing", "paused"]
T = TypeVar("T")
_ENTRY_ACTIONS: dict[EntryStatus, list[Literal["fetch", "skip"]]] = {
    "downloaded": ["skip"],
    "queued": ["skip"],
    "fetching": ["skip"],
    "failed": ["fetch", "skip"],
    "cancelled": ["fetch"],
    "unavailable": ["fetch"],
    "skipped": ["fetch"],
}


class VideoDownload(Struct, frozen=True, kw_only=True):
    """A video download, in the queue or the history."""

    id: str
    video_id: str  # YouTube's
    entry_id: int | None  # its id at /api/youtube/videos, while a source has it
    title: str
    channel: str
    thumbnail_url: str | None
    profile: VideoProfile
    state: VideoState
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
    state: _SourceState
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


def _source_status(
    source: YouTubeSource, cooling: CooldownNotice | None, now: float
) -> tuple[_SourceState, str | None]:
    if source.paused:
        return "paused", None
    is_due = source.next_sync_at is None or source.next_sync_at <= now
    if cooling and (is_due or not source.listed_at):
        return "waiting", cooling.reason
    if is_due:
        return "syncing", None
    return ("failing", source.trouble) if source.trouble else ("synced", None)


def _entry_wait(state: EntryStatus, tracked: TrackedVideo, wait: StatusMessage | None) -> StatusMessage:
    source, entry, video, _ = tracked
    if state == "downloaded":
        return StatusMessage()
    if state == "skipped":
        return StatusMessage(entry.skipped)
    if state == "unavailable" and video.reason:
        return StatusMessage(video.reason)
    if wait and wait.reason:
        return wait
    if state == "queued":
        return StatusMessage(SOURCE_PAUSED if source.paused else video.reason)
    return StatusMessage()


def _subtitles_status(tracked: TrackedVideo, cooling: CooldownNotice | None) -> Subtitles:
    source, entry, video, _ = tracked
    if video.captions == "saved" or not entry.has_file:
        wait = StatusMessage()
    elif video.captions == "unavailable":
        wait = StatusMessage("It has no captions in its own language.")
    elif source.paused:
        wait = StatusMessage(SOURCE_PAUSED)
    elif video.captions_trouble:
        wait = StatusMessage(video.captions_trouble, next_at=video.captions_retry_at)
    elif video.captions_missed_at:
        wait = StatusMessage(
            "It has no captions yet. YouTube often adds them later.", next_at=video.captions_retry_at
        )
    elif cooling:
        wait = StatusMessage(cooling.reason, next_at=cooling.until)
    else:
        wait = StatusMessage("They have not been fetched yet.")
    return Subtitles(video.captions, video.language, wait.reason, wait.next_at)


async def read(work: Callable[["YouTubeView"], T]) -> T:
    """Run `work` in one database read, with a view for the caller."""
    app, caller = application(), access.caller()
    root = (request if has_request_context() else websocket).script_root
    given = (caller.user_id, app.database.clock(), root, app.settings.thumbnails_dir, app.live_status.videos)
    aliases = {} if caller.is_admin else _aliases(app.settings)
    return await app.database.read(lambda db: work(YouTubeView(db, *given, aliases)))


def _aliases(settings: Settings) -> dict[Path, str]:
    folders = (*settings.approved_roots, settings.youtube_work_dir, settings.data_dir)
    destinations = {each.path: each.name for each in settings.destination_folders}
    return {each: each.name for each in folders} | destinations


@dataclass
class YouTubeView:
    """Builds the replies for one user at one moment. It blocks, so it lives inside one database read."""

    db: apsw.Connection
    user_id: int
    now: float
    root: str  # a proxy's sub-path
    thumbnails: Path
    live: Mapping[str, VideoProgress]
    aliases: Mapping[Path, str]  # for the folders whose paths this person is not shown

    @functools.cached_property
    def _hold(self) -> QueueHold | None:
        return downloader.cooldown_hold(self.db, self.now)

    @property
    def cooling(self) -> CooldownNotice | None:
        return CooldownNotice(self._hold.reason, self._hold.until) if self._hold else None

    def source(self, source: YouTubeSource) -> SourceItem:
        own = videos.entries_of_source(self.db, source.id) if source.kind == "video" else []
        video = self.entry(source, own[0]) if own else None
        has_picture = source.remote_id and (self.thumbnails / f"{source.remote_id}.jpg").is_file()
        state, reason = _source_status(source, self.cooling, self.now)
        stored = {key: value for key, value in asdict(source).items() if key in SourceItem.__struct_fields__}
        fields: dict[str, Any] = stored | {
            "title": source.name,
            "picture_url": self._picture(source.remote_id) if has_picture else None,
            "next_sync_at": None if source.paused else source.next_sync_at,
            "backlog_picks": source.backlog_picks.split(),
        }
        return SourceItem(
            **fields,
            state=state,
            reason=self._hide_paths(reason),
            counts=dict(browsing.status_counts(self.db, source.id)),
            video=video,
            categories=sources.categories(self.db, source.id),
        )

    def entry(self, source: YouTubeSource, entry: SourceEntry) -> VideoItem:
        video, state = self._video(entry.video_id), browsing.entry_status(self.db, entry.id)
        download = None if entry.has_file else downloads.find(self.db, source, entry.video_id)
        tracked = TrackedVideo(source, entry, video, download)
        message = _entry_wait(state, tracked, self._wait(download) if download else None)
        subtitles = _subtitles_status(tracked, self.cooling)
        return VideoItem(
            id=entry.id,
            video_id=video.id,
            url=video_url(video.id),
            source_id=source.id,
            source=source.name,
            title=video.title,
            channel=video.channel or source.channel,
            seconds=video.seconds,
            published_at=video.published_at,
            is_dated=video.is_dated,
            thumbnail_url=self.thumbnail(video),
            state=state,
            reason=self._hide_paths(message.reason),
            next_at=message.next_at,
            warning=self._hide_paths(entry.warning),
            path=entry.path if entry.has_file else None,
            download_id=download.id if download else None,
            subtitles=replace(subtitles, reason=self._hide_paths(subtitles.reason)),
            actions=_ENTRY_ACTIONS.get("skipped" if state == "downloaded" and entry.skipped else state, []),
        )

    def details(self, source: YouTubeSource, entry: SourceEntry) -> VideoDetails:
        return VideoDetails(
            **asdict(self.entry(source, entry)),
            description=videos.description(self.db, entry.video_id),
            categories=sources.categories(self.db, source.id),
        )

    def download(self, download: YouTubeDownload) -> VideoDownload:
        video, message = self._video(download.video_id), self._wait(download)
        live = self.live.get(download.id) if download.state is VideoState.FETCHING else None
        live = live or VideoProgress(download.fetched_bytes, download.total_bytes)
        total = live.total or download.total_bytes
        is_whole = download.state in (VideoState.IMPORTING, VideoState.COMPLETED)
        return VideoDownload(
            id=download.id,
            video_id=video.id,
            entry_id=browsing.entry_for(self.db, download),
            title=video.title,
            channel=video.channel,
            thumbnail_url=self.thumbnail(video),
            profile=download.profile,
            state=download.state,
            is_merging=live.is_merging,
            progress=1.0 if is_whole else round(min(live.done / total, 1), 4) if total else 0.0,
            total_bytes=total,
            speed=int(live.speed),
            seconds_left=round(max(total - live.done, 0) / live.speed) if total and live.speed else None,
            reason=self._hide_paths(message.reason),
            next_at=message.next_at,
            actions=self._actions(download),
            added_at=download.added_at,
            finished_at=download.closed_at,
        )

    def thumbnail(self, video: YouTubeVideo) -> str | None:
        return self._picture(video.id) if video.has_picture else None

    def _actions(self, download: YouTubeDownload) -> list[Literal["cancel", "retry"]]:
        actions: list[Literal["cancel", "retry"]] = []
        is_stuck = download.closed_at or download.reason
        is_wanted = download.state is VideoState.IMPORTING or downloads.is_wanted(self.db, download.id)
        if download.state in commands.CAN_RETRY and is_stuck and is_wanted:
            actions.append("retry")
        if download.state in commands.CAN_CANCEL:
            actions.append("cancel")
        return actions

    def _wait(self, download: YouTubeDownload) -> StatusMessage:
        is_waiting = download.state in (VideoState.QUEUED, VideoState.FAILED)
        return video_status(
            download,
            self._hold,
            source_paused=is_waiting and not downloads.is_wanted(self.db, download.id, right_now=True),
            queue_paused=bool(paused_users(self.db) & {EVERYONE, download.user_id}),
            blockage=self._blockages.get(download.destination_id),
            now=self.now,
        )

    @functools.cached_property
    def _blockages(self) -> dict[int, str]:
        """Why a destination takes no file. Another user's reason may name their video."""
        return {
            each.destination_id: each.reason if each.user_id == self.user_id else ""
            for each in downloads.in_state(self.db, VideoState.IMPORTING)
            if each.reason
        }

    def _hide_paths(self, sentence: str | None) -> str | None:
        """Replace the folder paths in a message with their aliases."""
        for folder in sorted(self.aliases, reverse=True):  # an inner folder before the one around it
            if sentence and folder.name:
                sentence = sentence.replace(str(folder), self.aliases[folder])
        return sentence

    def _video(self, video_id: str) -> YouTubeVideo:
        video = videos.get(self.db, video_id)
        assert video is not None
        return video

    def _picture(self, youtube_id: str) -> str:
        return f"{self.root}/api/youtube/thumbnails/{youtube_id}"


def own_source(
    db: apsw.Connection, user_id: int, source_id: int, kind: SourceKind | None = None
) -> YouTubeSource:
    """Load a source of the user's. As with entries and downloads, someone else's gives 404."""
    found = sources.get(db, source_id)
    if not found or found.user_id != user_id or kind not in (None, found.kind):
        raise not_found(kind or "source")
    return found


def own_entry(db: apsw.Connection, user_id: int, entry_id: int) -> tuple[YouTubeSource, SourceEntry]:
    found = videos.get_entry(db, entry_id)
    source = sources.get(db, found.source_id) if found else None
    if not found or not source or source.user_id != user_id:
        raise not_found("video")
    return source, found


def own_download(db: apsw.Connection, user_id: int, download_id: str) -> YouTubeDownload:
    found = downloads.get(db, download_id)
    if not found or found.user_id != user_id:
        raise not_found("download")
    return found
