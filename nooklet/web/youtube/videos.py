"""`/api/youtube/videos`: the videos of the caller's sources."""

import functools
from typing import Literal

from quart import Blueprint
from quart_schema import validate_querystring

from nooklet.actors.youtube import steering
from nooklet.store.youtube import browsing
from nooklet.store.youtube.browsing import Standing
from nooklet.web import access
from nooklet.web.api.replies import Paging, replies
from nooklet.web.context import application
from nooklet.web.youtube import owning, views
from nooklet.web.youtube.fields import Category, Words
from nooklet.web.youtube.models import VideoDetails, VideoList
from nooklet.youtube.records import Source

routes = Blueprint("videos", __name__, url_prefix="/youtube/videos")

_COMING: list[Standing] = ["queued", "fetching", "importing"]


class VideoFilter(Paging, kw_only=True):
    """The state `coming` stands for queued, fetching and importing."""

    state: Literal["", "coming", Standing] = ""
    search: Words = ""  # in the title
    category: Category = ""


@routes.get("")
@validate_querystring(VideoFilter)
@replies(VideoList)
async def listing(query_args: VideoFilter) -> VideoList:
    """Of all sources, the last found first."""
    return await views.read(lambda scene: page(scene, query_args))


def page(scene: views.Scene, query: VideoFilter, source: Source | None = None) -> VideoList:
    found, total = browsing.entries(
        scene.db,
        browsing.Scope(scene.user_id, source.id if source else None, query.category),
        states=_COMING if query.state == "coming" else [query.state] if query.state else [],
        search=query.search,
        first_to_last=source is not None and source.kind == "playlist",
        limit=query.limit,
        offset=query.offset,
    )
    source_of = functools.cache(functools.partial(owning.source, scene.db, scene.user_id))
    return VideoList([scene.entry(source_of(entry.source_id), entry) for entry in found], total)


@routes.get("/<int:entry_id>")
@replies(VideoDetails)
async def show(entry_id: int) -> VideoDetails:
    """One video, with its description."""
    return await details(entry_id)


@routes.post("/<int:entry_id>/fetch")
@replies(VideoDetails)
async def fetch(entry_id: int) -> VideoDetails:
    """Fetch it, whatever the backlog and the filters say, and though it has failed before."""
    return await _pick(entry_id, wanted=True)


@routes.post("/<int:entry_id>/skip")
@replies(VideoDetails)
async def skip(entry_id: int) -> VideoDetails:
    """Do not fetch it. A file that it has stays."""
    return await _pick(entry_id, wanted=False)


async def details(entry_id: int) -> VideoDetails:
    return await views.read(lambda scene: scene.details(*owning.entry(scene.db, scene.user_id, entry_id)))


async def _pick(entry_id: int, *, wanted: bool) -> VideoDetails:
    user_id = access.caller().user_id
    await application().database.write(
        lambda tx: steering.pick(tx, owning.entry(tx.db, user_id, entry_id)[1], wanted=wanted)
    )
    return await details(entry_id)
