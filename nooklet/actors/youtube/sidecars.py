"""Sidecar files: fetches thumbnails and subtitles, and writes them and the NFOs beside videos and shows.

What is fetched is stored first, so a missing sidecar is written again without asking YouTube.
"""

import contextlib
import logging
import re
from dataclasses import dataclass
from functools import partial

import apsw
import trio
from msgspec.structs import replace

from nooklet.actors.configuration import Configuration
from nooklet.actors.youtube import downloader, messages, metadata
from nooklet.actors.youtube.destinations import DestinationDisk, VideoDestination, digest
from nooklet.actors.youtube.messages import FetchSubtitles, FetchThumbnail, ReconcileVideo
from nooklet.actors.youtube.runner import YtDlpRunner
from nooklet.library import files
from nooklet.runtime import durable
from nooklet.runtime.database import Database, Transaction
from nooklet.runtime.faults import Fault
from nooklet.runtime.messages import Delivery, Lane
from nooklet.store.youtube import sources, transcripts, videos
from nooklet.youtube import decisions, layouts, subtitles
from nooklet.youtube.decisions import TrackedVideo
from nooklet.youtube.layouts import SidecarKind
from nooklet.youtube.models import Captions, Obstacle, WrittenFile, YouTubeError, YouTubeSource, YouTubeVideo

_VIDEO_THUMBNAIL_FOLDER = re.compile(r"https://i\d?\.ytimg\.com/vi/[\w-]+/")

log = logging.getLogger(__name__)


class ThumbnailCache:
    """The pictures of videos, channels and playlists, kept in the data folder."""

    def __init__(self, configuration: Configuration, runner: YtDlpRunner) -> None:
        self._folder, self._runner = configuration.current.thumbnails_dir, runner

    async def read(self, youtube_id: str) -> bytes | None:
        try:
            return await trio.to_thread.run_sync((self._folder / f"{youtube_id}.jpg").read_bytes)
        except FileNotFoundError:
            return None

    async def fetch(self, youtube_id: str, url: str) -> bytes:
        picture = await self._largest(url)
        await trio.to_thread.run_sync(self._save, youtube_id, picture)
        return picture

    async def _largest(self, url: str) -> bytes:
        """Download the largest version of a picture.

        A listing names only small ones, but most videos have a large one beside those.
        """
        if folder := _VIDEO_THUMBNAIL_FOLDER.match(url):
            with contextlib.suppress(YouTubeError):
                return await self._runner.picture(f"{folder[0]}maxresdefault.jpg")
        return await self._runner.picture(url)

    def _save(self, youtube_id: str, picture: bytes) -> None:
        with files.os_errors_as_faults(f"write to {self._folder}"):
            durable.make_folders(self._folder)
            durable.write_atomically(self._folder / f"{youtube_id}.jpg", picture)


class ThumbnailFetcher(downloader.CooldownActor[FetchThumbnail]):
    """Downloads videos' pictures into the cache."""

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
    """Downloads videos' captions, one at a time so that a backlog does not flood YouTube."""

    lane = Lane("youtube-subtitles", accepts=(FetchSubtitles,))

    def __init__(self, database: Database, runner: YtDlpRunner) -> None:
        super().__init__(database)
        self._runner, self._rate_limits = runner, 0

    async def until_ready(self) -> None:
        if self._rate_limits >= decisions.RATE_LIMITS_IN_A_ROW:  # captions have a limit of their own
            await trio.sleep(decisions.RATE_LIMIT_COOLDOWN)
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
        except YouTubeError as error:
            answer = error
            log.warning("No subtitles for %s: %s", video.title, error)
        is_limited = isinstance(answer, YouTubeError) and answer.obstacle is Obstacle.RATE_LIMIT
        self._rate_limits = self._rate_limits + 1 if is_limited else 0

        def commit(tx: Transaction) -> None:
            current = videos.get(tx.db, video_id) or video
            if isinstance(answer, Captions):
                tx.ack(delivery)
                window_start = self.database.time.surely_ago(decisions.CAPTIONS_WINDOW)
                _record_captions(tx, current, answer, window_start)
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


def _record_captions_error(tx: Transaction, video: YouTubeVideo, error: YouTubeError) -> None:
    """Record why captions could not be fetched. The next sync asks again, unless the video itself is gone."""
    if error.obstacle.is_terminal:
        video = metadata.with_obstacle(video, error.obstacle, str(error))
    videos.save(tx, replace(video, captions_trouble=str(error)))


async def write_missing(
    database: Database,
    destination: VideoDestination,
    thumbnails: ThumbnailCache,
    tracked: TrackedVideo,
    present: set[str],
) -> None:
    """Write a video's picture, NFO and subtitles from what is stored, except for those in `present`."""
    _, entry, video, _ = tracked
    missing = {path: kind for path, kind in layouts.sidecars(entry, video).items() if path not in present}
    picture = await thumbnails.read(video.id)
    contents = await database.read(
        lambda db: {path: _sidecar_bytes(db, tracked, kind, picture) for path, kind in missing.items()}
    )
    known = ((path, data) for path, data in contents.items() if data)
    made = {path: data for path, data in known if await destination.run(partial(_write_sidecar, path, data))}

    def record(tx: Transaction) -> None:
        for path, data in made.items():
            videos.record_file(tx, tracked.written_file(path, len(data), digest(data)))
        if picture is None and (current := videos.get(tx.db, video.id)) and current.has_picture:
            videos.save(tx, replace(current, has_picture=False))
        if made:
            messages.notify_media_servers(tx, destination.disk.root, *made)

    await database.write(record)


def _sidecar_bytes(
    db: apsw.Connection, tracked: TrackedVideo, kind: SidecarKind, picture: bytes | None
) -> bytes | None:
    source, _, video, _ = tracked
    if kind == "subtitles":
        return subtitles.as_srt(transcripts.cues(db, video.id))
    if kind != "nfo":
        return picture
    show = videos.find_show(db, source)
    number = videos.episode_number(db, show.id, video.id) if show else None
    return layouts.episode_nfo(source, video, number, videos.description(db, video.id)) if number else None


def _write_sidecar(path: str, data: bytes, disk: DestinationDisk) -> bool:
    """Write one sidecar. Kodi's `-thumb.jpg` is a link to the picture, unless a person has replaced that."""
    picture = path.removesuffix(layouts.THUMB) + ".jpg"
    if path.endswith(layouts.THUMB) and disk.is_as_written(picture, len(data), digest(data)):
        disk.place_file(disk.root / picture, path, keep_origin=True)
    return disk.write(path, data)


@dataclass
class ShowSidecars:
    """Writes a show's own files, `tvshow.nfo` and `poster.jpg`."""

    database: Database
    thumbnails: ThumbnailCache

    async def write(
        self, source: YouTubeSource, destination: VideoDestination, *, with_poster: bool = False
    ) -> None:
        """Write the files, if it is known yet which show this is.

        One that a person has added or edited stays.
        """
        poster = await self._poster(source) if with_poster else None
        if not (show := await self.database.write(partial(_prepare_show, source.id))):
            return
        folder, description = show
        await self._put(source, destination, f"{folder}/{layouts.SHOW_NFO}", description)
        if poster:
            await self._put(source, destination, f"{folder}/{layouts.POSTER}", poster)

    async def _poster(self, source: YouTubeSource) -> bytes | None:
        if not source.picture_url:
            return None
        try:
            cached = await self.thumbnails.read(source.remote_id)
            return cached or await self.thumbnails.fetch(source.remote_id, source.picture_url)
        except YouTubeError as error:
            log.warning("No poster for %s until its next sync: %s", source.name, error)
            return None

    async def _put(
        self, source: YouTubeSource, destination: VideoDestination, path: str, data: bytes
    ) -> None:
        before = await self.database.read(lambda db: videos.get_file(db, source.destination_id, path))
        # A single video knows less of its channel than the channel's own source does.
        replaceable = before.digest if before and source.kind != "video" else None
        is_ours = await destination.run(lambda disk: disk.write(path, data, replaceable))
        if is_ours and not (before and before.digest == digest(data)):
            file = WrittenFile(
                destination_id=destination.id,
                path=path,
                source_id=source.id,
                size=len(data),
                digest=digest(data),
            )
            await self.database.write(lambda tx: videos.record_file(tx, file))


def _prepare_show(source_id: int, tx: Transaction) -> tuple[str, bytes] | None:
    """Return the show's folder and its NFO, or None if the source has no show yet."""
    source = sources.get(tx.db, source_id)
    if not source or source.layout != "tv" or not source.remote_id:
        return None
    if source.kind == "video" and not source.channel:
        video = videos.get(tx.db, source.video_id)
        if not (video and video.is_dated):  # its own page may yet name a channel
            return None
    nfo = layouts.show_nfo(source, sources.categories(tx.db, source.id))
    return videos.ensure_show(tx, source).folder, nfo
