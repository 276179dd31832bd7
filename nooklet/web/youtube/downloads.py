"""The YouTube queue and its history, at `/api/youtube/downloads`, and their live feed, at `/ws/youtube`."""

import contextlib
from collections.abc import AsyncGenerator, Callable
from typing import Literal

import msgspec
import trio
from quart import Blueprint

from nooklet.actors.youtube import commands
from nooklet.runtime.database import Transaction
from nooklet.runtime.messages import Wakeup
from nooklet.store.youtube import browsing, downloads
from nooklet.web import access
from nooklet.web.access import application
from nooklet.web.api.replies import Paging, replies
from nooklet.web.websockets import KEEP_ALIVE_SECONDS, send_feed
from nooklet.web.youtube import views
from nooklet.web.youtube.views import VideoDownload, VideoDownloads, YouTubeNews
from nooklet.youtube.models import VideoState, YouTubeDownload

routes = Blueprint("downloads", __name__, url_prefix="/youtube/downloads")
feed_routes = Blueprint("youtube_news", __name__)
_DEBOUNCE_SECONDS = 0.4  # changes that come this close together go out as one
_TABLES = (*downloads.TABLES, "youtube_videos", "youtube_cooling")


class VideoDownloadQuery(Paging, kw_only=True):
    """Which page of the queue or of the history to list."""

    part: Literal["queue", "history"] = "queue"


@routes.get("")
@replies(VideoDownloads)
async def listing(query_args: VideoDownloadQuery) -> VideoDownloads:
    """List the caller's queue in order, or their history from the latest."""

    def read(view: views.YouTubeView) -> VideoDownloads:
        are_open, limit, offset = query_args.part == "queue", query_args.limit, query_args.offset
        found, total = browsing.downloads(view.db, view.user_id, limit, offset, are_open=are_open)
        return VideoDownloads(list(map(view.download, found)), total)

    return await views.read(read)


@routes.post("/<download_id>/cancel")
@replies(VideoDownload)
async def cancel(download_id: str) -> VideoDownload:
    """Cancel a download. It stays cancelled until it is retried."""
    return await _apply(commands.cancel_download, download_id)


@routes.post("/<download_id>/retry")
@replies(VideoDownload)
async def retry(download_id: str) -> VideoDownload:
    """Retry a download that ended without a file, or cut its wait short."""
    return await _apply(commands.retry_download, download_id)


async def _apply(action: Callable[[Transaction, YouTubeDownload], None], download_id: str) -> VideoDownload:
    user_id = access.caller().user_id

    def work(tx: Transaction) -> YouTubeDownload:
        action(tx, views.own_download(tx.db, user_id, download_id))
        return views.own_download(tx.db, user_id, download_id)

    download = await application().database.write(work)
    return await views.read(lambda view: view.download(download))


class _FlaggingWakeup(Wakeup):
    """A wake-up that passes itself on to another, and remembers that it did."""

    def __init__(self, other: Wakeup) -> None:
        self._other, self.was_woken = other, True

    def wake(self) -> None:
        self.was_woken = True
        self._other.wake()


@feed_routes.websocket("/ws/youtube")
async def watch() -> None:
    """Send the running download's progress, and word whenever the lists have changed."""
    async with contextlib.aclosing(_news()) as messages:
        await send_feed(messages)


async def _news() -> AsyncGenerator[str]:
    app, wakeup, sent, sent_at = application(), Wakeup(), None, 0.0
    rows = _FlaggingWakeup(wakeup)
    with app.database.watching(*_TABLES, wakeup=rows), app.live_status.watching(wakeup):
        while True:
            changed, rows.was_woken = rows.was_woken, False
            news = await views.read(_current_news)
            changed = changed or not sent or news.cooling != sent.cooling  # its end changes no row
            is_stale = trio.current_time() > sent_at + KEEP_ALIVE_SECONDS / 2
            if changed or is_stale or (sent and news.running != sent.running):
                sent, sent_at = news, trio.current_time()
                yield msgspec.json.encode(msgspec.structs.replace(news, changed=changed)).decode()
            await trio.sleep(_DEBOUNCE_SECONDS)
            await wakeup.wait(KEEP_ALIVE_SECONDS / 4)


def _current_news(view: views.YouTubeView) -> YouTubeNews:
    running = downloads.in_state(view.db, VideoState.FETCHING)
    own = (each for each in running if each.user_id == view.user_id)
    return YouTubeNews(view.now, False, next(map(view.download, own), None), view.cooling)
