"""`/api/youtube/downloads`: the YouTube queue and its history."""

from collections.abc import Callable
from typing import Literal

from quart import Blueprint
from quart_schema import validate_querystring

from nooklet.actors.youtube import steering
from nooklet.runtime.transaction import Transaction
from nooklet.store.youtube import browsing
from nooklet.web import access
from nooklet.web.api.replies import Paging, replies
from nooklet.web.context import application
from nooklet.web.youtube import owning, views
from nooklet.web.youtube.models import VideoDownload, VideoDownloads
from nooklet.youtube.records import Download

routes = Blueprint("downloads", __name__, url_prefix="/youtube/downloads")


class VideoDownloadQuery(Paging, kw_only=True):
    part: Literal["queue", "history"] = "queue"


@routes.get("")
@validate_querystring(VideoDownloadQuery)
@replies(VideoDownloads)
async def listing(query_args: VideoDownloadQuery) -> VideoDownloads:
    """The caller's queue in the order of its turns, or what has ended, from the latest."""
    query = query_args

    def read(scene: views.Scene) -> VideoDownloads:
        found, total = browsing.downloads(
            scene.db, scene.user_id, are_open=query.part == "queue", limit=query.limit, offset=query.offset
        )
        return VideoDownloads(list(map(scene.download, found)), total)

    return await views.read(read)


@routes.post("/<download_id>/cancel")
@replies(VideoDownload)
async def cancel(download_id: str) -> VideoDownload:
    """Stop it. It stays cancelled until it is retried."""
    return await _steer(steering.cancel, download_id)


@routes.post("/<download_id>/retry")
@replies(VideoDownload)
async def retry(download_id: str) -> VideoDownload:
    """Try one that has ended without a file again, or cut a wait short."""
    return await _steer(steering.retry, download_id)


async def _steer(action: Callable[[Transaction, Download], None], download_id: str) -> VideoDownload:
    user_id = access.caller().user_id

    def work(tx: Transaction) -> Download:
        action(tx, owning.download(tx.db, user_id, download_id))
        return owning.download(tx.db, user_id, download_id)

    download = await application().database.write(work)
    return await views.read(lambda scene: scene.download(download))
