"""`/api/youtube/sources`. The same routes serve each kind alone, at `/api/channels` and so on."""

from typing import Any

import msgspec
from msgspec import UNSET, Struct
from msgspec.structs import replace
from quart import Blueprint, request
from quart_schema import document_request, validate_querystring, validate_request

from nooklet.actors import destination_folders
from nooklet.actors.youtube import steering
from nooklet.runtime.faults import ContentFault
from nooklet.runtime.transaction import Transaction
from nooklet.store import destinations
from nooklet.store.youtube import browsing
from nooklet.web import access
from nooklet.web.api.replies import ApiError, Done, Paging, replies
from nooklet.web.context import application
from nooklet.web.youtube import fields, owning, videos, views
from nooklet.web.youtube.fields import Category, NewSource, SourceChange
from nooklet.web.youtube.models import SourceItem, SourceList, VideoList
from nooklet.web.youtube.videos import VideoFilter
from nooklet.youtube import addresses
from nooklet.youtube.facts import Kind
from nooklet.youtube.records import Source

routes = Blueprint("sources", __name__)


class SourceQuery(Paging, kw_only=True):
    category: Category = ""


class SyncOrder(Struct, forbid_unknown_fields=True):
    """`was_emptied` is an administrator's word that the drive now at the destination is the right one."""

    was_emptied: bool = False


@routes.post("")
@validate_request(NewSource)
@replies(SourceItem, 201)
async def add(data: NewSource, kind: Kind | None = None) -> SourceItem:
    """Keep it, from now on. YouTube is asked afterwards."""
    address, user_id = addresses.parse(data.url, kind), access.caller().user_id
    settings: dict[str, Any] = {"layout": "folder" if address.kind == "video" else "tv"} | fields.columns(
        data
    )
    categories = fields.categories(data) or ()

    def work(tx: Transaction) -> Source:
        place = _destination(tx, None if data.destination_id is UNSET else data.destination_id)
        new = Source(user_id=user_id, kind=address.kind, url=address.url, destination_id=place, **settings)
        return steering.add(tx, fields.check(new), categories)

    return await _item(await application().database.write(work))


@routes.get("")
@validate_querystring(SourceQuery)
@replies(SourceList)
async def listing(query_args: SourceQuery, kind: Kind | None = None) -> SourceList:
    """The caller's channels and playlists by name, then their single videos."""

    def read(scene: views.Scene) -> SourceList:
        scope = browsing.Scope(scene.user_id, category=query_args.category)
        found, total = browsing.sources(scene.db, scope, kind, query_args.limit, query_args.offset)
        return SourceList(list(map(scene.source, found)), total, browsing.categories(scene.db, scene.user_id))

    return await views.read(read)


@routes.get("/<int:source_id>")
@replies(SourceItem)
async def show(source_id: int, kind: Kind | None = None) -> SourceItem:
    """Its settings, how its last sync went, and how many of its videos are in each state."""
    return await views.read(
        lambda scene: scene.source(owning.source(scene.db, scene.user_id, source_id, kind))
    )


@routes.get("/<int:source_id>/videos")
@validate_querystring(VideoFilter)
@replies(VideoList)
async def its_videos(source_id: int, query_args: VideoFilter, kind: Kind | None = None) -> VideoList:
    """A channel's from the newest, and a playlist's from its first."""
    return await views.read(
        lambda scene: videos.page(scene, query_args, owning.source(scene.db, scene.user_id, source_id, kind))
    )


@routes.patch("/<int:source_id>")
@validate_request(SourceChange)
@replies(SourceItem)
async def edit(source_id: int, data: SourceChange, kind: Kind | None = None) -> SourceItem:
    """Change its settings. `paused` pauses and resumes it."""
    user_id, settings, categories = access.caller().user_id, fields.columns(data), fields.categories(data)

    def work(tx: Transaction) -> Source:
        was = owning.source(tx.db, user_id, source_id, kind)
        fields.check(replace(was, **settings))
        return steering.change(tx, was, settings, categories)

    return await _item(await application().database.write(work))


@routes.post("/<int:source_id>/sync")
@document_request(SyncOrder)
@replies(SourceItem)
async def sync(source_id: int, kind: Kind | None = None) -> SourceItem:
    """Look for new videos now. The body may be left out."""
    user_id, order = access.caller().user_id, await _sync_order()
    found = await application().database.read(lambda db: owning.source(db, user_id, source_id, kind))
    if order.was_emptied and found.looks_emptied:
        if not access.caller().is_admin:
            raise ApiError(403, "forbidden", "Only an administrator may say that a drive was replaced.")
        folder = destination_folders.by_id(application().settings, found.destination_id).path
        await application().configuration.markers.confirm(folder, user_id)

    def work(tx: Transaction) -> Source:
        source = owning.source(tx.db, user_id, source_id, kind)
        return steering.sync_now(tx, source)

    return await _item(await application().database.write(work))


@routes.delete("/<int:source_id>")
@replies(Done)
async def remove(source_id: int, kind: Kind | None = None) -> Done:
    """Stop keeping it. Its finished files stay."""
    user_id = access.caller().user_id
    await application().database.write(
        lambda tx: steering.remove(tx, owning.source(tx.db, user_id, source_id, kind))
    )
    return Done()


async def _sync_order() -> SyncOrder:
    try:
        return (
            msgspec.convert(await request.get_json(), SyncOrder) if await request.get_data() else SyncOrder()
        )
    except msgspec.ValidationError as error:
        raise ApiError(400, "invalid_request", f"{error}.") from None


async def _item(source: Source) -> SourceItem:
    return await views.read(lambda scene: scene.source(source))


def _destination(tx: Transaction, wanted: int | None) -> int:
    for each in destinations.load(tx.db):
        if each.kind == "youtube" and (each.id == wanted or (wanted is None and each.is_default)):
            return each.id
    raise ContentFault("That is not a destination of the kind YouTube.")
