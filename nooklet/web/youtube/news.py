"""`/ws/youtube`: the running download, and word that the lists have changed."""

import contextlib
from collections.abc import AsyncGenerator

import msgspec
import trio
from quart import Blueprint

from nooklet.runtime.doorbell import Doorbell
from nooklet.store.youtube import downloads
from nooklet.web.context import application
from nooklet.web.websockets import KEEP_ALIVE_SECONDS, send_feed
from nooklet.web.youtube import views
from nooklet.web.youtube.models import YouTubeNews
from nooklet.youtube.records import State

routes = Blueprint("youtube_news", __name__)

_BREATHER = 0.4  # changes that come this close together go out as one
_TABLES = (
    "youtube_sources",
    "youtube_entries",
    "youtube_videos",
    "youtube_downloads",
    "youtube_cooling",
    "queue_pauses",
)


class _Bell(Doorbell):
    """Rings another one, and remembers that it did."""

    def __init__(self, other: Doorbell) -> None:
        self._other, self.has_rung = other, True

    def ring(self) -> None:
        self.has_rung = True
        self._other.ring()


@routes.websocket("/ws/youtube")
async def watch() -> None:
    async with contextlib.aclosing(_news()) as messages:
        await send_feed(messages)


async def _news() -> AsyncGenerator[str]:
    anything, told, told_at = Doorbell(), None, 0.0
    rows = _Bell(anything)
    with (
        application().database.watching(*_TABLES, doorbell=rows),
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
            await trio.sleep(_BREATHER)
            await anything.wait(KEEP_ALIVE_SECONDS / 4)


def _now(scene: views.Scene) -> YouTubeNews:
    own = (each for each in downloads.in_state(scene.db, State.FETCHING) if each.user_id == scene.user_id)
    return YouTubeNews(scene.now, False, next(map(scene.download, own), None), scene.cooling)
