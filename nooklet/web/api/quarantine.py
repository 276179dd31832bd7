"""`/api/quarantine`: lists, restores and deletes corrupt comics and replaced videos."""

from typing import Annotated

import apsw
from msgspec import Meta, Struct
from quart import Blueprint

from nooklet.library.quarantine import path_of
from nooklet.runtime.text import as_text
from nooklet.settings import DestinationFolder
from nooklet.store import mylar_calls, quarantine, titles
from nooklet.store.quarantine import QuarantineItem
from nooklet.web import access
from nooklet.web.access import application
from nooklet.web.api.replies import ApiError, Done, Paging, model_from, not_found, replies

routes = Blueprint("quarantine", __name__, url_prefix="/api/quarantine")
_IN_USE = "A file that is being restored, or whose replacement is being imported, cannot be deleted."
_Id = Annotated[int, Meta(ge=1, le=1 << 53)]


class QuarantineSelection(Struct, kw_only=True, forbid_unknown_fields=True):
    """Which files in quarantine to delete.

    `replaced` leaves out all but replaced videos, and `title_id` all but that title's. `destination_id`
    narrows `title_id` to one destination.
    """

    replaced: bool = False
    title_id: _Id | None = None
    destination_id: _Id | None = None


class QuarantineQuery(Paging, kw_only=True):
    """Which page of the quarantine to list. `replaced` leaves out all but replaced videos."""

    replaced: bool = False


class Deleted(Struct):
    """How many files were deleted from quarantine, and how many were kept."""

    deleted: int
    bytes: int
    kept: int
    troubles: list[str]  # why those were kept


class Quarantined(Struct):
    """A file in quarantine."""

    id: str  # its folder's name
    source: str
    size: int
    reason: str
    at: float
    replacement: str | None  # how asking Mylar for another went
    path: str  # where it lies now


class QuarantineList(Struct):
    """A page of the files in quarantine."""

    items: list[Quarantined]
    total: int
    folder: str  # the data folder's quarantine
    bytes: int
    expiry_days: int  # 0 is never


@routes.get("")
@access.admin_only
@replies(QuarantineList)
async def listing(query_args: QuarantineQuery) -> QuarantineList:
    """List the files in quarantine, from the latest. No library's drive is woken."""
    folder, days = application().settings.quarantine_dir, application().settings.preferences.quarantine_days

    def read(db: apsw.Connection) -> QuarantineList:
        items = []
        for each in quarantine.newest(db, query_args.limit, query_args.offset, replaced=query_args.replaced):
            source, path = as_text(each.source), as_text(str(path_of(each.receipt, folder)))
            replacement = mylar_calls.sentence_for(db, each.id)
            items.append(model_from(Quarantined, each, source=source, replacement=replacement, path=path))
        total, size = quarantine.totals(db, replaced=query_args.replaced)
        return QuarantineList(items, total, as_text(str(folder)), size, days)

    await application().janitor.sync_quarantine()
    return await application().database.read(read)


@routes.delete("")
@access.admin_only
@replies(Deleted)
async def delete_all(query_args: QuarantineSelection) -> Deleted:
    """Delete for good every file, or those selected. One that is in use or out of reach is kept."""
    destinations = application().settings.destination_folders
    await application().janitor.sync_quarantine()
    items = await application().database.read(lambda db: _selected(db, query_args, destinations))
    result = await application().janitor.deleter.delete(items, access.caller().user_id)
    troubles = [as_text(str(fault)) for fault in result.faults] + [_IN_USE] * bool(result.in_use)
    size = sum(each.size for each in result.deleted)
    return Deleted(len(result.deleted), size, len(items) - len(result.deleted), troubles)


@routes.delete("/<item_id>")
@access.admin_only
@replies(Done)
async def delete(item_id: str) -> Done:
    """Delete one file for good. It gets 409 while it is in use, and 503 while its drive is away."""
    if not (item := await application().database.read(lambda db: quarantine.get_listed(db, item_id))):
        raise not_found("file in quarantine")
    result = await application().janitor.deleter.delete([item], access.caller().user_id)
    if result.faults:
        raise result.faults[0]
    if result.in_use:
        raise ApiError(409, "conflict", _IN_USE)
    return Done()


def _selected(
    db: apsw.Connection, chosen: QuarantineSelection, destinations: tuple[DestinationFolder, ...]
) -> list[QuarantineItem]:
    if chosen.title_id is None:
        if chosen.destination_id:
            raise ApiError(400, "invalid_request", "`destination_id` needs `title_id`.")
        return quarantine.newest(db, -1, replaced=chosen.replaced)
    if not (title := titles.get(db, chosen.title_id)):
        raise not_found("title")
    items = {
        file.item.id: file.item
        for destination in destinations
        if chosen.destination_id in (None, destination.id)
        for file in quarantine.replaced_files(db, title, destination.id, destination.path)
    }
    return list(items.values())


@routes.post("/<item_id>/restore")
@access.admin_only
@replies(Done)
async def restore(item_id: str) -> Done:
    """Put a file back where it was, and have the janitor leave it alone.

    A replaced file changes places with its successor. Any other is refused if its place is taken.
    """
    if not (item := await application().database.read(lambda db: quarantine.get(db, item_id))):
        raise not_found("file in quarantine")
    if item.receipt.is_replaced:
        await application().importer.restore(item.id, access.caller().user_id)
    else:
        await application().janitor.restore(item, access.caller().user_id)
    return Done()
