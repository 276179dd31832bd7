"""The pictures of videos, channels and playlists, in the data folder.

The lane of thumbnails.

The lane of subtitles: one fetch at a time, so that a backfill does not flood YouTube.

The files beside a video: its picture, NFO and subtitles. All are made from what is stored.

A show's own files: `tvshow.nfo` and `poster.jpg`.
"""

import contextlib
import logging
import re
from functools import partial

import apsw
import trio
from msgspec.structs import replace

from nooklet.actors.configuration import Configuration
from nooklet.actors.youtube import downloader, messages, metadata
from nooklet.actors.youtube.destinations import VideoDestination
from nooklet.actors.youtube.messages import (
    FetchSubtitles,
    FetchThumbnail,
    ReconcileVideo,
    notify_media_servers,
)
from nooklet.actors.youtube.runner import YtDlpRunner
from nooklet.library import files
from nooklet.runtime import durable
from nooklet.runtime.database import Database, Transaction
from nooklet.runtime.faults import Fault
from nooklet.runtime.messages import Delivery, Lane
from nooklet.store.youtube import library, sources, transcripts, videos
from nooklet.youtube import decisions, layouts, subtitle_formats
from nooklet.youtube.decisions import TrackedVideo
from nooklet.youtube.disk import DestinationDisk, digest
from nooklet.youtube.layouts import SidecarKind
from nooklet.youtube.models import Captions, Obstacle, WrittenFile, YouTubeError, YouTubeSource, YouTubeVideo

_VIDEO_THUMBNAIL_FOLDER = re.compile(r"https://i\d?\.ytimg\.com/vi/[\w-]+/")


class ThumbnailCache:
    def __init__(self, configuration: Configuration, runner: YtDlpRunner) -> None:
        self._folder, self._runner = configuration.current.thumbnails_dir, runner

    async def read(self, youtube_id: str) -> bytes | None:
        try:
            return await trio.to_thread.run_sync((self._folder / f"{youtube_id}.jpg").read_bytes)
        except FileNotFoundError:
            return None

    async def fetch(self, youtube_id: str, url: str) -> bytes:
        picture = await self._largest(url)
        await trio.to_thread.run_sync(self._keep, youtube_id, picture)
        return picture

    async def _largest(self, url: str) -> bytes:
        """A listing names only small ones. Most videos have a large one beside those."""
        if folder := _VIDEO_THUMBNAIL_FOLDER.match(url):
            with contextlib.suppress(YouTubeError):
                return await self._runner.picture(f"{folder[0]}maxresdefault.jpg")
        return await self._runner.picture(url)

    def _keep(self, youtube_id: str, picture: bytes) -> None:
        with files.os_errors_as_faults(f"write to {self._folder}"):
            durable.make_folders(self._folder)
            durable.write_atomically(self._folder / f"{youtube_id}.jpg", picture)


log = logging.getLogger(__name__)


class ThumbnailFetcher(downloader.CooldownActor[FetchThumbnail]):
    lane = Lane("youtube-thumbnails", accepts=(FetchThumbnail,))

    def __init__(self, database: Database, thumbnails: ThumbnailCache) -> None:
        super().__init__(database)
        self._thumbnails = thumbnails

    async def handle(self, delivery: Delivery[FetchThumbnail]) -> None:
        video_id = delivery.message.video_id
        video = await self.database.read(lambda db: videos.get_if_active(db, video_id))
        if not video or video.has_picture or not video.picture_url:
            return
        try:
            await self._thumbnails.fetch(video_id, video.picture_url)
        except Fault as fault:
            log.warning("No thumbnail for %s until the next sync: %s", video.title, fault)
            return

        def commit(tx: Transaction) -> None:
            tx.ack(delivery)
            if current := videos.get(tx.db, video_id):
                videos.save(tx, replace(current, has_picture=True))
                messages.send_once(tx, ReconcileVideo(video_id))

        await self.database.write(commit)


class SubtitleFetcher(downloader.CooldownActor[FetchSubtitles]):
    lane = Lane("youtube-subtitles", accepts=(FetchSubtitles,))

    def __init__(self, database: Database, runner: YtDlpRunner) -> None:
        super().__init__(database)
        self._runner, self._rate_limits = runner, 0

    async def until_ready(self) -> None:
        if self._rate_limits >= decisions.RATE_LIMITS_IN_A_ROW:  # captions have a limit of their own
            await trio.sleep(decisions.RETRY_DELAYS[0])
            self._rate_limits -= 1
        await super().until_ready()

    async def handle(self, delivery: Delivery[FetchSubtitles]) -> None:
        video_id = delivery.message.video_id
        video = await self.database.read(lambda db: videos.get_if_active(db, video_id))
        if not video or video.captions != "missing":
            return
        answer: Captions | YouTubeError
        try:
            answer = await self._runner.captions(video_id)
        except YouTubeError as refusal:
            answer = refusal
            log.warning("No subtitles for %s: %s", video.title, refusal)
        is_limited = isinstance(answer, YouTubeError) and answer.obstacle is Obstacle.RATE_LIMIT
        self._rate_limits = self._rate_limits + 1 if is_limited else 0

        def commit(tx: Transaction) -> None:
            current = videos.get(tx.db, video_id) or video
            if isinstance(answer, Captions):
                tx.ack(delivery)
                _record_captions(
                    tx, current, answer, self.database.time.surely_ago(decisions.CAPTIONS_WINDOW)
                )
            elif answer.obstacle is Obstacle.BOT_CHECK:
                downloader.start_bot_check_cooldown(tx, answer)
                tx.snooze(delivery, 0)
            else:
                tx.ack(delivery)
                _record_captions_error(tx, current, answer)

        await self.database.write(commit)


def _record_captions(tx: Transaction, video: YouTubeVideo, captions: Captions, window_start: float) -> None:
    video = metadata.record_video(tx, video, captions.details)
    if captions.language:
        transcripts.save(tx, video.id, captions.cues)
        video = replace(
            video, captions="saved", language=captions.language, captions_retry_at=None, captions_trouble=None
        )
    else:
        video = decisions.without_captions(video, tx.now, window_start)
    videos.save(tx, video)
    messages.send_once(tx, ReconcileVideo(video.id))


def _record_captions_error(tx: Transaction, video: YouTubeVideo, refusal: YouTubeError) -> None:
    """They stay missing, and the next sync asks again, unless the video itself is gone."""
    if refusal.obstacle.is_terminal:
        video = metadata.with_obstacle(video, refusal.obstacle, str(refusal))
    videos.save(tx, replace(video, captions_trouble=str(refusal)))


async def write_missing_sidecars(
    database: Database,
    shelf: VideoDestination,
    thumbnails: ThumbnailCache,
    case: TrackedVideo,
    present: set[str],
) -> None:
    _, entry, video, _ = case
    missing = {path: role for path, role in layouts.sidecars(entry, video).items() if path not in present}
    picture = await thumbnails.read(video.id)
    contents = await database.read(
        lambda db: {
            path: data
            for path, role in missing.items()
            if (data := _sidecar_content(db, case, role, picture))
        }
    )
    made = [path for path in contents if await shelf.do(partial(_write_sidecar, path, contents[path]))]

    def record(tx: Transaction) -> None:
        for path in made:
            library.record_file(tx, case.written(path, len(contents[path]), digest(contents[path])))
        if picture is None and (current := videos.get(tx.db, video.id)) and current.has_picture:
            videos.save(tx, replace(current, has_picture=False))
        if made:
            notify_media_servers(tx, shelf.disk.root, *made)

    await database.write(record)


def _sidecar_content(
    db: apsw.Connection, case: TrackedVideo, role: SidecarKind, picture: bytes | None
) -> bytes | None:
    source, _, video, _ = case
    if role == "subtitles":
        return subtitle_formats.as_srt(transcripts.cues(db, video.id))
    if role != "nfo":
        return picture
    show = library.find_show(db, source)
    number = library.episode_number(db, show.id, video.id) if show else None
    return layouts.episode_nfo(source, video, number, videos.description(db, video.id)) if number else None


def _write_sidecar(path: str, data: bytes, disk: DestinationDisk) -> bool:
    """Kodi's name for the picture is a link to it, unless a person has put another picture there."""
    picture = path.removesuffix(layouts.THUMB) + ".jpg"
    if path.endswith(layouts.THUMB) and disk.is_as_written(picture, len(data), digest(data)):
        disk.place_file(disk.root / picture, path, keep_origin=True)
    return disk.write(path, data)


class ShowSidecars:
    def __init__(self, database: Database, thumbnails: ThumbnailCache) -> None:
        self._database, self._thumbnails = database, thumbnails

    async def write(
        self, source: YouTubeSource, shelf: VideoDestination, *, with_poster: bool = False
    ) -> None:
        """Once it is known which show that is. A file that a person has put there or edited stays."""
        poster = await self._poster(source) if with_poster else None
        if not (show := await self._database.write(partial(_prepare_show, source.id))):
            return
        folder, description = show
        await self._put(source, shelf, f"{folder}/{layouts.SHOW_NFO}", description)
        if poster:
            await self._put(source, shelf, f"{folder}/{layouts.POSTER}", poster)

    async def _poster(self, source: YouTubeSource) -> bytes | None:
        if not source.picture_url:
            return None
        try:
            kept = await self._thumbnails.read(source.remote_id)
            return kept or await self._thumbnails.fetch(source.remote_id, source.picture_url)
        except YouTubeError as refusal:
            log.warning("No poster for %s until its next sync: %s", source.name, refusal)
            return None

    async def _put(self, source: YouTubeSource, shelf: VideoDestination, path: str, data: bytes) -> None:
        was = await self._database.read(lambda db: library.get_file(db, source.destination_id, path))
        # A single video knows less of its channel than the channel's own source does.
        replaceable = was.digest if was and source.kind != "video" else None
        is_ours = await shelf.do(lambda disk: disk.write(path, data, replaceable))
        if is_ours and not (was and was.digest == digest(data)):
            file = WrittenFile(
                destination_id=source.destination_id,
                path=path,
                source_id=source.id,
                size=len(data),
                digest=digest(data),
            )
            await self._database.write(lambda tx: library.record_file(tx, file))


def _prepare_show(source_id: int, tx: Transaction) -> tuple[str, bytes] | None:
    """The show's folder, and its NFO."""
    source = sources.get(tx.db, source_id)
    if not source or source.layout != "tv" or not source.remote_id:
        return None
    if source.kind == "video" and not source.channel:
        video = videos.get(tx.db, source.video_id)
        if not (video and video.is_dated):  # its own page may yet name a channel
            return None
    return library.ensure_show(tx, source).folder, layouts.show_nfo(
        source, sources.categories(tx.db, source.id)
    )
