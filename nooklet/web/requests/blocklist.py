"""`/api/blocklist`, the releases that requests pass over, and `/api/files`, which marks a bad copy.

An administrator sees everyone's entries.
"""

from functools import partial

import apsw
from msgspec import Struct
from quart import Blueprint

from nooklet.actors.requests.blocklisting import ActingUser, clear_entries, remove_entry
from nooklet.store import audit, blocklist, titles
from nooklet.store.blocklist import BlockKind
from nooklet.web import access
from nooklet.web.access import application
from nooklet.web.api.replies import Done, Paging, model_from, not_found, replies
from nooklet.web.requests.models import Id

routes = Blueprint("blocklist", __name__, url_prefix="/api/blocklist")
file_routes = Blueprint("files", __name__, url_prefix="/api/files")
_REJECT = "/<int(max=9007199254740992):file_id>/reject"


class BlockedRelease(Struct, kw_only=True):
    """One entry of the blocklist."""

    id: int
    name: str
    title_id: int | None
    label: str | None  # of its title
    kind: BlockKind
    reason: str
    owner: str
    at: float


class BlockedReleases(Struct):
    items: list[BlockedRelease]
    total: int


class FileTitle(Struct, forbid_unknown_fields=True):
    """Names a file's title. `title_id` is needed only for a found file that could be of several."""

    title_id: Id | None = None


class FileRejected(Struct):
    """The requests that fetch another copy."""

    request_ids: list[int]  # one for each film or episode in the file


@routes.get("")
@replies(BlockedReleases)
async def listing(query_args: Paging) -> BlockedReleases:
    """The releases whose content proved wrong, or that a person called a bad copy, newest first."""
    whose = _acting_user().visible_user_id

    def read(db: apsw.Connection) -> BlockedReleases:
        found, total = blocklist.page(db, whose, limit=query_args.limit, offset=query_args.offset)
        known = titles.briefs(db, {each.title_id for each in found if each.title_id})
        labels = {title_id: title.label for title_id, title in known.items()}
        owners = audit.user_names(db)
        items = [
            model_from(BlockedRelease, each, label=labels.get(each.title_id or 0), owner=owners[each.user_id])
            for each in found
        ]
        return BlockedReleases(items, total)

    return await application().database.read(read)


@routes.delete("")
@replies(Done)
async def clear() -> Done:
    """Remove all the entries that the caller can see."""
    await application().database.write(partial(clear_entries, by=_acting_user()))
    return Done()


@routes.delete("/<int(max=9007199254740992):entry_id>")
@replies(Done)
async def remove(entry_id: int) -> Done:
    """Let a new request take this release again."""
    if not await application().database.write(partial(remove_entry, entry_id=entry_id, by=_acting_user())):
        raise not_found("entry")
    return Done()


@file_routes.post(_REJECT)
@replies(FileRejected)
async def reject(file_id: int, data: FileTitle) -> FileRejected:
    """Mark a bad copy: blocklist its release, and fetch another. The file stays until that has arrived."""
    return FileRejected(await application().requests.reject_file(file_id, data.title_id, _acting_user()))


@file_routes.delete(_REJECT)
@replies(Done)
async def accept(file_id: int, query_args: FileTitle) -> Done:
    """Take back the mark of a bad copy. Its release leaves the blocklist, and the search stops."""
    await application().requests.accept_file(file_id, query_args.title_id, _acting_user())
    return Done()


def _acting_user() -> ActingUser:
    caller = access.caller()
    return ActingUser(caller.user_id, caller.is_admin)
