"""The routes that play a download while it arrives, and afterwards: its list of videos, and their bytes."""

import contextlib
import logging
from collections.abc import AsyncIterator, Iterator
from typing import Annotated

import trio
from msgspec import Meta, Struct
from quart import Blueprint, Response, request
from quart_schema import validate_querystring

from nooklet.actors.queue.lifecycle import NoSuchDownload
from nooklet.actors.streaming.streams import CannotPlay, Unplayable, main_video
from nooklet.releases.names.parser import parse_name
from nooklet.releases.titles import Slot
from nooklet.runtime.faults import Fault
from nooklet.usenet.filenames import display_name
from nooklet.web import byte_ranges
from nooklet.web.access import application
from nooklet.web.api.downloads import own_download
from nooklet.web.api.replies import ApiError, replies, replies_with_file

_STATUSES = {
    Unplayable.NO_SUCH_VIDEO: 404,
    Unplayable.NOT_UNPACKED: 409,
    Unplayable.PAUSED: 409,
    Unplayable.FAILED: 410,
    Unplayable.GONE: 410,
    Unplayable.TOO_MANY: 429,
    Unplayable.NOT_READY: 503,
}

routes = Blueprint("streams", __name__, url_prefix="/api/downloads")
log = logging.getLogger(__name__)


class PlayableVideo(Struct):
    """A video of a download. Its `id` stays the same through the import."""

    id: str
    name: str
    size: int
    main: bool
    slots: list[Slot]  # the seasons and episodes that its name states


class PlayableVideos(Struct):
    """A download's videos, by name."""

    items: list[PlayableVideo]


class VideoChoice(Struct):
    """Which of a download's videos to send. Without an id, it is the main one."""

    video: Annotated[str, Meta(max_length=100)] = ""


@routes.get("/<download_id>/videos")
@replies(PlayableVideos)
async def videos(download_id: str) -> PlayableVideos:
    """List the videos that can be played. It starts a queued download, and waits until they are known."""
    await own_download(download_id)
    return PlayableVideos(await list_videos(download_id))


@routes.get("/<download_id>/stream")
@replies_with_file("video/*")
@validate_querystring(VideoChoice)
async def stream(download_id: str, query_args: VideoChoice) -> Response:
    """Send a video, whole or by `Range`. It starts a queued download, and waits for the bytes."""
    await own_download(download_id)
    return await serve_download(download_id, query_args.video or None)


async def list_videos(download_id: str) -> list[PlayableVideo]:
    """List a download's videos. The caller has checked that they may be seen."""
    with _as_api_errors():
        found = await application().streams.videos(download_id)
    main = main_video(found)
    names = [display_name(each.name) for each in found]
    slots = await trio.to_thread.run_sync(lambda: [_slots_named(name) for name in names])
    return [
        PlayableVideo(each.id, name, each.size, each is main, named)
        for each, name, named in zip(found, names, slots, strict=True)
    ]


def _slots_named(name: str) -> list[Slot]:
    parsed = parse_name(name)
    return [Slot(parsed.seasons[0], each) for each in parsed.episodes] if parsed.seasons else []


async def serve_download(download_id: str, video_id: str | None) -> Response:
    """Answer the current request with a download's video. The caller has checked that it may be seen."""
    streams = application().streams
    with _as_api_errors():
        video = await streams.video(download_id, video_id)
        tag = f"{download_id}-{video.id}"
        start, stop = byte_ranges.requested_range(video.size, tag) or (0, video.size)
        if request.method != "HEAD":  # while a failure can still have its status
            await streams.wait_for_byte(download_id, video, start, stop)

    async def chunks(start: int, stop: int) -> AsyncIterator[bytes]:
        try:
            async with contextlib.aclosing(streams.read(download_id, video, start, stop)) as reading:
                async for chunk in reading:
                    yield chunk
        except (CannotPlay, NoSuchDownload, Fault) as error:  # the player sees a short reply, and asks again
            log.info("A stream of %s ended early: %s", display_name(video.name), error)

    return byte_ranges.range_reply(video.size, tag, byte_ranges.video_type(video.name), chunks)


@contextlib.contextmanager
def _as_api_errors() -> Iterator[None]:
    try:
        yield
    except CannotPlay as error:
        is_temporary = error.why in (Unplayable.TOO_MANY, Unplayable.NOT_READY)
        headers = {"Retry-After": "5"} if is_temporary else None
        raise ApiError(_STATUSES[error.why], error.why, str(error), headers) from None
