"""The routes under `/api/downloads`: the queue, actions on it, adding an NZB, and the history."""

from typing import IO, Annotated, Literal, TypeVar

import apsw
from msgspec import Meta, Struct, field
from msgspec.structs import asdict, replace
from quart import Blueprint, request
from quart_schema import DataSource, document_request

from nooklet.actors.queue.commands import Submission
from nooklet.store import downloads, imports
from nooklet.store.downloads import EVERYONE, Download, Priority
from nooklet.usenet import filenames
from nooklet.web import access
from nooklet.web.access import application
from nooklet.web.activity.feed import viewer
from nooklet.web.activity.models import History, HistoryItem, Item, PriorityName, Queue
from nooklet.web.activity.views import queue_view_of, read_queue_view
from nooklet.web.api.replies import ApiError, Done, Paging, not_found, parse_fields, replies
from nooklet.web.api.validation import Text

routes = Blueprint("downloads", __name__, url_prefix="/api/downloads")
T = TypeVar("T")


class Scope(Struct):
    """Whose downloads to list. Only an administrator may set `everyone`."""

    everyone: bool = False


class QueueAction(Struct, kw_only=True, forbid_unknown_fields=True):
    """An action on the queue or on one download.

    `itemId` is needed by all but `pauseQueue` and `resumeQueue`. `move` needs `direction`, `moveToIndex`
    needs `targetIndex` (in `items`), and `setPriority` needs `priority`. `retry` may bring a `password`. With
    `keepFiles`, `remove` leaves a download's files in the finished folder, also when it is held for review.
    An administrator may set `everyone`.
    """

    type: Literal[
        "pauseQueue",
        "resumeQueue",
        "pause",
        "resume",
        "remove",
        "retry",
        "move",
        "moveToIndex",
        "setPriority",
    ]
    item_id: Text | None = field(default=None, name="itemId")
    direction: Literal["up", "down", "top", "bottom"] | None = None
    target_index: Annotated[int, Meta(ge=0)] | None = field(default=None, name="targetIndex")
    priority: PriorityName | None = None
    password: Text | None = None
    keep_files: bool = field(default=False, name="keepFiles")
    everyone: bool = False


class Options(Struct, kw_only=True):
    """The options for adding a download, by upload or by address."""

    name: Text = ""
    password: Text = ""
    category: Annotated[str, Meta(max_length=100)] = ""
    priority: PriorityName = "normal"
    paused: bool = False
    library: bool = True  # False leaves it in the finished folder
    destination_id: int | None = None


class Upload(Options, kw_only=True):
    """An NZB file to queue, with its options."""

    nzb: bytes = b""


class Link(Options, kw_only=True):
    """The address of an NZB to queue, with its options."""

    url: Annotated[str, Meta(max_length=4000)]


class Added(Struct):
    """The id of a download that was added."""

    id: str


class HistoryQuery(Paging, kw_only=True):
    """A search of the download history."""

    search: Annotated[str, Meta(max_length=200)] = ""
    status: Literal["completed", "failed"] | None = None
    everyone: bool = False


@routes.get("/queue")
@replies(Queue)
async def queue(query_args: Scope) -> Queue:
    """List the caller's downloads that are not yet in the history."""
    return await queue_of(viewer(everyone=query_args.everyone))


async def queue_of(whose: int) -> Queue:
    view = await read_queue_view(application())
    items = view.items(whose)
    return Queue(**asdict(view.summary(whose, items)), items=items)


@routes.post("/queue")
@replies(Done)
async def act(data: QueueAction) -> Done:
    """Act on the queue or on one download. An action that its state does not allow gets 409."""
    whose = viewer(everyone=data.everyone)
    if data.type in ("pauseQueue", "resumeQueue"):
        caller, paused = access.caller(), data.type == "pauseQueue"
        await application().queue.set_paused(
            whose, paused=paused, by=caller.user_id, is_admin=caller.is_admin
        )
    else:
        await _act_on_item(data, await own_download(_required(data.item_id, "itemId")), whose)
    return Done()


async def _act_on_item(action: QueueAction, download: Download, whose: int) -> None:
    owner, by = application().queue, access.caller().user_id
    among = whose if whose == EVERYONE else download.user_id
    match action.type:
        case "pause":
            await owner.pause(download.id, by=by)
        case "resume":
            await owner.resume(download.id, by=by)
        case "retry":
            await owner.retry(download.id, action.password, by=by)
        case "remove":
            await owner.remove(download.id, keep_files=action.keep_files, by=by)
        case "move":
            await owner.move(download.id, _required(action.direction, "direction"), among, by=by)
        case "moveToIndex":
            await owner.move(download.id, _required(action.target_index, "targetIndex"), among, by=by)
        case "setPriority":
            await owner.set_priority(
                download.id, Priority[_required(action.priority, "priority").upper()], by=by
            )


@routes.post("")
@document_request(Upload, source=DataSource.FORM_MULTIPART)
@replies(Added, 201)
async def upload() -> Added:
    """Queue the NZB in the file field `nzb`."""
    if (file := (await request.files).get("nzb")) is None:
        raise ApiError(400, "invalid_request", "Send the NZB as the file field `nzb` of a multipart form.")
    options = parse_fields((await request.form).to_dict(), Options)
    return await _add(options, name=options.name or file.filename or "", upload=file.stream)


@routes.post("/url")
@replies(Added, 201)
async def add_url(data: Link) -> Added:
    """Queue the NZB at an address. It is fetched afterwards, and a failure shows on the download."""
    return await _add(data, name=data.name, url=data.url)


async def _add(
    options: Options, *, name: str, upload: bytes | IO[bytes] = b"", url: str | None = None
) -> Added:
    submission = Submission(
        user_id=access.caller().user_id,
        name=name,
        upload=upload,
        url=url,
        password=options.password or None,
        category=options.category or None,
        priority=Priority[options.priority.upper()],
        paused=options.paused,
        destination=application().configuration.destination(options.destination_id)
        if options.library
        else None,
    )
    return Added((await application().queue.add(submission)).id)


@routes.get("/history")
@replies(History)
async def history(query_args: HistoryQuery) -> History:
    """List completed and failed downloads, newest first. Every word of `search` must be in the name."""
    return await history_of(viewer(everyone=query_args.everyone), query_args)


async def history_of(whose: int, query: HistoryQuery) -> History:
    app = application()
    wanted = downloads.HistoryFilter(
        None if whose == EVERYONE else whose, search=query.search, state=query.status
    )

    def read(db: apsw.Connection) -> History:
        total = downloads.count_history(db, wanted)
        limit = min(query.limit, max(total - query.offset, 0))  # so that a search stops at its last match
        view = queue_view_of(db, app, downloads.history(db, wanted, limit=limit, offset=query.offset))
        items = []
        for download in view.downloads:
            placed = [file.target for file in imports.files_of_download(db, download.id) if file.placed_at]
            item = view.item(download)
            if placed and not any(map(filenames.is_video, placed)):
                item = replace(item, can_play=False)
            items.append(HistoryItem(**asdict(item), library_files=placed))
        return History(items, total)

    return await app.database.read(read)


@routes.get("/<download_id>")
@replies(Item)
async def show(download_id: str) -> Item:
    """Return one download, whether it is in the queue or in the history."""
    app, download = application(), await own_download(download_id)
    return await app.database.read(lambda db: queue_view_of(db, app, [download]).item(download))


async def own_download(download_id: str) -> Download:
    """Load a download that the caller may act on. Another user's gets 404, except for an administrator."""
    caller = access.caller()
    download = await application().database.read(lambda db: downloads.get(db, download_id))
    if download is None or not (caller.is_admin or download.user_id == caller.user_id):
        raise not_found("download")
    return download


def _required(value: T | None, name: str) -> T:
    if value is None:
        raise ApiError(400, "invalid_request", f"This action needs `{name}`.")
    return value
