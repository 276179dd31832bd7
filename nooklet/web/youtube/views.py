"""From rows and live progress to what a person is shown. A `Scene` blocks, so it lives inside one read."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeVar

import apsw
from msgspec.structs import asdict, replace
from quart import has_request_context, request, websocket

from nooklet.actors.youtube import steering
from nooklet.settings import Settings
from nooklet.store import queue_pauses
from nooklet.store.youtube import browsing, cooling, downloads, sources, videos
from nooklet.store.youtube.browsing import Standing
from nooklet.web import access
from nooklet.web.context import application
from nooklet.web.youtube import reasons
from nooklet.web.youtube.models import Rest, SourceItem, VideoDetails, VideoDownload, VideoItem
from nooklet.youtube.addresses import video_url
from nooklet.youtube.facts import Progress
from nooklet.youtube.records import Download, Entry, Source, State, Video

T = TypeVar("T")
_BY_HAND: dict[Standing, list[Literal["fetch", "skip"]]] = {
    "downloaded": ["skip"],
    "queued": ["skip"],
    "fetching": ["skip"],
    "failed": ["fetch", "skip"],
    "cancelled": ["fetch"],
    "unavailable": ["fetch"],
    "skipped": ["fetch"],
}


async def read(work: Callable[["Scene"], T]) -> T:
    running, user_id = application(), access.caller().user_id
    root = (request if has_request_context() else websocket).script_root
    given = (
        user_id,
        running.database.clock(),
        root,
        running.settings.thumbnails_dir,
        running.live_status.videos,
    )
    aliases = {} if access.caller().is_admin else _aliases(running.settings)
    return await running.database.read(lambda db: work(Scene(db, *given, aliases)))


def _aliases(settings: Settings) -> dict[Path, str]:
    folders = (*settings.approved_roots, settings.youtube_work_dir, settings.data_dir)
    return {each: each.name for each in folders} | {each.path: each.name for each in settings.shelves}


@dataclass
class Scene:
    db: apsw.Connection
    user_id: int
    now: float
    root: str  # a proxy's sub-path
    thumbnails: Path
    live: Mapping[str, Progress]
    aliases: Mapping[Path, str]  # for the folders whose paths this person is not shown

    @functools.cached_property
    def cooling(self) -> Rest | None:
        found = cooling.current(self.db, self.now)
        return Rest(found.reason, found.until) if found else None

    def source(self, source: Source) -> SourceItem:
        own = videos.entries_of_source(self.db, source.id) if source.kind == "video" else []
        video = self.entry(source, own[0]) if own else None
        has_picture = source.remote_id and (self.thumbnails / f"{source.remote_id}.jpg").is_file()
        state, reason = reasons.of_source(source, self.cooling, self.now)
        stored = {
            name: value for name, value in asdict(source).items() if name in SourceItem.__struct_fields__
        }
        fields: dict[str, Any] = stored | {
            "title": source.name,
            "picture_url": self._picture(source.remote_id) if has_picture else None,
            "next_sync_at": None if source.paused else source.next_sync_at,
            "backlog_picks": source.backlog_picks.split(),
        }
        return SourceItem(
            **fields,
            state=state,
            reason=self._discreet(reason),
            counts=dict(browsing.standings(self.db, source.id)),
            video=video,
            categories=sources.categories(self.db, source.id),
        )

    def entry(self, source: Source, entry: Entry) -> VideoItem:
        video, state = self._video(entry.video_id), browsing.standing(self.db, entry.id)
        download = None if entry.has_file else downloads.find(self.db, source, entry.video_id)
        wait = self._wait(download) if download else None
        reason, next_at = reasons.of_entry(state, source, entry, video, wait)
        subtitles = reasons.of_subtitles(source, entry, video, self.cooling)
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
            reason=self._discreet(reason),
            next_at=next_at,
            warning=self._discreet(entry.warning),
            path=entry.path if entry.has_file else None,
            download_id=download.id if download else None,
            subtitles=replace(subtitles, reason=self._discreet(subtitles.reason)),
            actions=_BY_HAND.get("skipped" if state == "downloaded" and entry.skipped else state, []),
        )

    def details(self, source: Source, entry: Entry) -> VideoDetails:
        return VideoDetails(
            **asdict(self.entry(source, entry)),
            description=videos.description(self.db, entry.video_id),
            categories=sources.categories(self.db, source.id),
        )

    def download(self, download: Download) -> VideoDownload:
        video, (reason, next_at) = self._video(download.video_id), self._wait(download)
        live = self.live.get(download.id) if download.state is State.FETCHING else None
        live = live or Progress(download.fetched_bytes, download.total_bytes)
        total = live.total or download.total_bytes
        is_whole = download.state in (State.IMPORTING, State.COMPLETED)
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
            reason=self._discreet(reason),
            next_at=next_at,
            actions=self._actions(download),
            added_at=download.added_at,
            finished_at=download.closed_at,
        )

    def thumbnail(self, video: Video) -> str | None:
        return self._picture(video.id) if video.has_picture else None

    def _actions(self, download: Download) -> list[Literal["cancel", "retry"]]:
        actions: list[Literal["cancel", "retry"]] = []
        is_stuck = download.closed_at or download.reason
        is_wanted = download.state is State.IMPORTING or downloads.is_wanted(self.db, download.id)
        if download.state in steering.CAN_RETRY and is_stuck and is_wanted:
            actions.append("retry")
        if download.state in steering.CAN_CANCEL:
            actions.append("cancel")
        return actions

    def _wait(self, download: Download) -> reasons.Wait:
        needs_a_turn = download.state in (State.QUEUED, State.FAILED)
        return reasons.of_download(
            download,
            is_paused=needs_a_turn and not downloads.is_wanted(self.db, download.id, right_now=True),
            is_queue_paused=bool(queue_pauses.paused(self.db) & {queue_pauses.EVERYONE, download.user_id}),
            cooling=self.cooling,
            blockage=self._blockages.get(download.destination_id),
            now=self.now,
        )

    @functools.cached_property
    def _blockages(self) -> dict[int, str]:
        """Why a destination takes no file. Another user's reason may name their video."""
        return {
            each.destination_id: each.reason if each.user_id == self.user_id else ""
            for each in downloads.in_state(self.db, State.IMPORTING)
            if each.reason
        }

    def _discreet(self, sentence: str | None) -> str | None:
        for folder in sorted(self.aliases, reverse=True):  # an inner folder before the one around it
            if sentence and folder.name:
                sentence = sentence.replace(str(folder), self.aliases[folder])
        return sentence

    def _video(self, video_id: str) -> Video:
        video = videos.get(self.db, video_id)
        assert video is not None
        return video

    def _picture(self, youtube_id: str) -> str:
        return f"{self.root}/api/youtube/thumbnails/{youtube_id}"
