"""The routes that preview, add, change, sync and remove sources.

The routes of `/api/youtube/sources` also serve each kind alone, at `/api/channels` and so on.
"""

from collections.abc import Callable
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType
from msgspec.structs import replace
from quart import Blueprint, request
from quart_schema import document_request

from nooklet.actors.youtube import commands
from nooklet.actors.youtube.service import PREVIEW_LENGTH
from nooklet.runtime.clock import DAY, MINUTE
from nooklet.runtime.database import Transaction
from nooklet.runtime.faults import ContentFault
from nooklet.store import config
from nooklet.store.youtube import browsing
from nooklet.web import access
from nooklet.web.access import application
from nooklet.web.api import validation
from nooklet.web.api.replies import ApiError, Done, Paging, replies
from nooklet.web.youtube import videos, views
from nooklet.web.youtube.videos import VideoFilter
from nooklet.web.youtube.views import Category, RowId, SourceItem, SourceList, VideoList
from nooklet.youtube import addresses
from nooklet.youtube.addresses import ID
from nooklet.youtube.models import Backlog, Layout, Obstacle, SourceKind, VideoProfile, YouTubeSource

T = TypeVar("T")
_YEAR_2100 = 4_102_444_800
_Url = Annotated[str, Meta(max_length=2000)]
_Length = Annotated[int, Meta(ge=0, le=int(30 * DAY))]
_VideoId = Annotated[str, Meta(pattern=rf"^{ID.pattern}$")]
routes = Blueprint("sources", __name__)
preview_routes = Blueprint("preview", __name__)


class SourceChange(Struct, kw_only=True, forbid_unknown_fields=True):
    """The settings of a source.

    Times and lengths are in seconds. A title filter is phrases, separated by commas.
    """

    layout: Layout | UnsetType = UNSET
    profile: VideoProfile | UnsetType = UNSET
    interval: Annotated[float, Meta(ge=15 * MINUTE, le=30 * DAY)] | UnsetType = UNSET
    backlog: Backlog | UnsetType = UNSET
    backlog_count: Annotated[int, Meta(ge=1, le=100_000)] | UnsetType = UNSET
    backlog_since: Annotated[float, Meta(ge=0, le=_YEAR_2100)] | UnsetType | None = UNSET
    backlog_picks: Annotated[list[_VideoId], Meta(max_length=1000)] | UnsetType = UNSET
    title_includes: validation.Text | UnsetType = UNSET
    title_excludes: validation.Text | UnsetType = UNSET
    min_seconds: _Length | UnsetType | None = UNSET
    max_seconds: _Length | UnsetType | None = UNSET
    paused: bool | UnsetType = UNSET
    categories: Annotated[list[Category], Meta(max_length=20)] | UnsetType = UNSET


class NewSource(SourceChange, kw_only=True, forbid_unknown_fields=True):
    """A source to add: its address, its destination and its settings."""

    url: _Url
    destination_id: RowId | UnsetType = UNSET


class SourceQuery(Paging, kw_only=True):
    """Which page of sources to list."""

    category: Category = ""


class SyncOrder(Struct, forbid_unknown_fields=True):
    """The request to sync a source.

    With `was_emptied`, an administrator confirms that the drive now at the destination is the right one.
    """

    was_emptied: bool = False


class PreviewOrder(Struct, forbid_unknown_fields=True):
    """An address to preview. A video within a playlist means the video, unless `kind` is `playlist`."""

    url: _Url
    kind: SourceKind | None = None


class PreviewVideo(Struct):
    video_id: str
    title: str
    seconds: float | None
    published_at: float | None  # an estimate
    obstacle: Obstacle | None


class Preview(Struct, kw_only=True):
    """What YouTube has at an address."""

    kind: SourceKind
    url: str
    title: str
    channel: str
    description: str
    videos: list[PreviewVideo]
    is_partial: bool  # these are only the first


@preview_routes.post("/youtube/preview")
@replies(Preview)
async def look(data: PreviewOrder) -> Preview:
    """Ask YouTube what is at an address. Nothing is saved."""
    address = addresses.parse(data.url, data.kind)
    listing = await application().youtube.preview(address)
    return Preview(
        kind=address.kind,
        url=address.url,
        title=listing.title,
        channel=listing.channel,
        description=listing.description,
        is_partial=len(listing.uploads) >= PREVIEW_LENGTH,
        videos=[
            PreviewVideo(each.id, each.title, each.seconds, each.published_at, each.obstacle)
            for each in listing.uploads
        ],
    )


@routes.post("")
@replies(SourceItem, 201)
async def add(data: NewSource, kind: SourceKind | None = None) -> SourceItem:
    """Add a source. Its first sync follows the reply."""
    address, user_id = addresses.parse(data.url, kind), access.caller().user_id
    settings: dict[str, Any] = {"layout": "folder" if address.kind == "video" else "tv"} | _given_fields(data)
    categories = _given_categories(data) or ()

    def work(tx: Transaction) -> YouTubeSource:
        destination_id = _destination(tx, None if data.destination_id is UNSET else data.destination_id)
        new = YouTubeSource(
            user_id=user_id, kind=address.kind, url=address.url, destination_id=destination_id, **settings
        )
        return commands.add_source(tx, _validate(new), categories)

    return await _item(await application().database.write(work))


@routes.get("")
@replies(SourceList)
async def listing(query_args: SourceQuery, kind: SourceKind | None = None) -> SourceList:
    """List the caller's channels and playlists by name, then their single videos."""

    def read(view: views.YouTubeView) -> SourceList:
        scope = browsing.SourceScope(view.user_id, category=query_args.category)
        found, total = browsing.sources(view.db, scope, kind, query_args.limit, query_args.offset)
        return SourceList(list(map(view.source, found)), total, browsing.categories(view.db, view.user_id))

    return await views.read(read)


@routes.get("/<int:source_id>")
@replies(SourceItem)
async def show(source_id: int, kind: SourceKind | None = None) -> SourceItem:
    """Show a source's settings, how its last sync went, and how many of its videos are in each state."""
    return await views.read(
        lambda view: view.source(views.own_source(view.db, view.user_id, source_id, kind))
    )


@routes.get("/<int:source_id>/videos")
@replies(VideoList)
async def its_videos(source_id: int, query_args: VideoFilter, kind: SourceKind | None = None) -> VideoList:
    """List a source's videos: a channel's from the newest, and a playlist's from its first."""
    return await views.read(
        lambda view: videos.page(view, query_args, views.own_source(view.db, view.user_id, source_id, kind))
    )


@routes.patch("/<int:source_id>")
@replies(SourceItem)
async def edit(source_id: int, data: SourceChange, kind: SourceKind | None = None) -> SourceItem:
    """Change a source's settings. `paused` pauses and resumes it."""
    settings, categories = _given_fields(data), _given_categories(data)

    def change(tx: Transaction, before: YouTubeSource) -> YouTubeSource:
        _validate(replace(before, **settings))
        return commands.change_source(tx, before, settings, categories)

    return await _item(await _apply(change, source_id, kind))


@routes.post("/<int:source_id>/sync")
@document_request(SyncOrder)
@replies(SourceItem)
async def sync(source_id: int, kind: SourceKind | None = None) -> SourceItem:
    """Look for new videos now. The body may be left out."""
    user_id, order = access.caller().user_id, await _sync_order()
    found = await application().database.read(lambda db: views.own_source(db, user_id, source_id, kind))
    if order.was_emptied and found.looks_emptied:
        if not access.caller().is_admin:
            raise ApiError(403, "forbidden", "Only an administrator may say that a drive was replaced.")
        folder = application().settings.destination(found.destination_id).path
        await application().configuration.markers.confirm(folder, user_id)

    return await _item(await _apply(commands.sync_now, source_id, kind))


@routes.delete("/<int:source_id>")
@replies(Done)
async def remove(source_id: int, kind: SourceKind | None = None) -> Done:
    """Remove a source. Its finished files stay."""
    await _apply(commands.remove_source, source_id, kind)
    return Done()


async def _apply(
    command: Callable[[Transaction, YouTubeSource], T], source_id: int, kind: SourceKind | None
) -> T:
    """Run a command on one of the caller's sources."""
    user_id, database = access.caller().user_id, application().database
    return await database.write(lambda tx: command(tx, views.own_source(tx.db, user_id, source_id, kind)))


def _given_fields(data: SourceChange) -> dict[str, Any]:
    """Return the given settings as a YouTubeSource has them.

    A backlog's detail alone chooses that backlog.
    """
    given = validation.given_fields(data)
    for elsewhere in ("url", "destination_id", "categories"):
        given.pop(elsewhere, None)
    for backlog, detail in (("picked", "picks"), ("since", "since"), ("newest", "count")):
        if given.get(f"backlog_{detail}"):
            given.setdefault("backlog", backlog)
    if data.backlog_picks is not UNSET:
        given["backlog_picks"] = " ".join(data.backlog_picks)
    for name in ("title_includes", "title_excludes"):
        if name in given:
            given[name] = given[name].strip() and validation.clean_text(given[name], "A title filter")
    return given


def _given_categories(data: SourceChange) -> list[str] | None:
    if data.categories is UNSET:
        return None
    names = [validation.clean_text(name, "A category") for name in data.categories if name.strip()]
    if any("," in name for name in names):
        raise ContentFault("A category's name cannot have a comma in it.")
    return names


def _validate(source: YouTubeSource) -> YouTubeSource:
    if source.backlog == "since" and source.backlog_since is None:
        raise ContentFault("A backlog since a date needs that date, in backlog_since.")
    if source.max_seconds and (source.min_seconds or 0) > source.max_seconds:
        raise ContentFault("The minimum length is greater than the maximum, so no video would match.")
    return source


async def _sync_order() -> SyncOrder:
    try:
        return msgspec.convert(await request.get_json() if await request.get_data() else {}, SyncOrder)
    except msgspec.ValidationError as error:
        raise ApiError(400, "invalid_request", f"{error}.") from None


async def _item(source: YouTubeSource) -> SourceItem:
    return await views.read(lambda view: view.source(source))


def _destination(tx: Transaction, wanted: int | None) -> int:
    for each in config.load_destinations(tx.db):
        if each.kind == "youtube" and (each.id == wanted or (wanted is None and each.is_default)):
            return each.id
    raise ContentFault("That is not a destination of the kind YouTube.")
