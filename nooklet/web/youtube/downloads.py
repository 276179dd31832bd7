"""`/api/youtube/downloads`: the YouTube queue and its history.

`/ws/youtube`: the running download, and word that the lists have changed.
"""

import contextlib
from collections.abc import AsyncGenerator, Callable
from typing import Literal

import msgspec
import trio
from quart import Blueprint
from quart_schema import validate_querystring

from nooklet.actors.youtube import commands
from nooklet.runtime.database import Transaction
from nooklet.runtime.wakeup import Wakeup
from nooklet.store.youtube import browsing, downloads
from nooklet.web import access
from nooklet.web.api.replies import Paging, replies
from nooklet.web.context import application
from nooklet.web.websockets import KEEP_ALIVE_SECONDS, send_feed
from nooklet.web.youtube import views
from nooklet.web.youtube.models import VideoDownload, VideoDownloads, YouTubeNews
from nooklet.youtube.models import VideoDownloadState, YouTubeDownload

routes = Blueprint("downloads", __name__, url_prefix="/youtube/downloads")


class VideoDownloadQuery(Paging, kw_only=True):
    part: Literal["queue", "history"] = "queue"


@routes.get("")
@validate_querystring(VideoDownloadQuery)
@replies(VideoDownloads)
async def listing(query_args: VideoDownloadQuery) -> VideoDownloads:
    """The caller's queue in the order of its turns, or what has ended, from the latest."""
    query = query_args

    def read(view: views.YouTubeView) -> VideoDownloads:
        found, total = browsing.downloads(
            view.db, view.user_id, are_open=query.part == "queue", limit=query.limit, offset=query.offset
        )
        return VideoDownloads(list(map(view.download, found)), total)

    return await views.read(read)


@routes.post("/<download_id>/cancel")
@replies(VideoDownload)
async def cancel(download_id: str) -> VideoDownload:
    """Stop it. It stays cancelled until it is retried."""
    return await _apply(commands.cancel_download, download_id)


@routes.post("/<download_id>/retry")
@replies(VideoDownload)
async def retry(download_id: str) -> VideoDownload:
    """Try one that has ended without a file again, or cut a wait short."""
    return await _apply(commands.retry_download, download_id)


async def _apply(action: Callable[[Transaction, YouTubeDownload], None], download_id: str) -> VideoDownload:
    user_id = access.caller().user_id

    def work(tx: Transaction) -> YouTubeDownload:
        action(tx, views.own_download(tx.db, user_id, download_id))
        return views.own_download(tx.db, user_id, download_id)

    download = await application().database.write(work)
    return await views.read(lambda view: view.download(download))


feed_routes = Blueprint("youtube_news", __name__)

_DEBOUNCE_SECONDS = 0.4  # changes that come this close together go out as one
_TABLES = (
    "youtube_sources",
    "youtube_entries",
    "youtube_videos",
    "youtube_downloads",
    "youtube_cooling",
    "queue_pauses",
)


class _FlaggingDoorbell(Wakeup):
    """Rings another one, and remembers that it did."""

    def __init__(self, other: Wakeup) -> None:
        self._other, self.has_rung = other, True

    def wake(self) -> None:
        self.has_rung = True
        self._other.wake()


@feed_routes.websocket("/ws/youtube")
async def watch() -> None:
    async with contextlib.aclosing(_news()) as messages:
        await send_feed(messages)


async def _news() -> AsyncGenerator[str]:
    anything, told, told_at = Wakeup(), None, 0.0
    rows = _FlaggingDoorbell(anything)
    with (
        application().database.watching(*_TABLES, wakeup=rows),
        application().live_status.watching(anything),
    ):
        while True:
            changed, rows.has_rung = rows.has_rung, False
            news = await views.read(_now)
            changed = changed or not told or news.cooling != told.cooling  # its end changes no row
            if (
                changed
                or (told and news.running != told.running)
                or trio.current_time() > told_at + KEEP_ALIVE_SECONDS / 2
            ):
                told, told_at = news, trio.current_time()
                yield msgspec.json.encode(msgspec.structs.replace(news, changed=changed)).decode()
            await trio.sleep(_DEBOUNCE_SECONDS)
            await anything.wait(KEEP_ALIVE_SECONDS / 4)


def _now(view: views.YouTubeView) -> YouTubeNews:
    own = (
        each
        for each in downloads.in_state(view.db, VideoDownloadState.FETCHING)
        if each.user_id == view.user_id
    )
    return YouTubeNews(view.now, False, next(map(view.download, own), None), view.cooling)
