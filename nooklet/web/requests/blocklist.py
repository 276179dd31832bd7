"""`/api/blocklist`: the releases that requests pass over. An administrator has everyone's entries."""

import apsw
from msgspec import Struct
from quart import Blueprint
from quart_schema import validate_querystring

from nooklet.runtime.database import Transaction
from nooklet.store import audit, blocklist, titles
from nooklet.store.blocklist import BlockKind
from nooklet.web import access
from nooklet.web.api.replies import Done, Paging, not_found, replies
from nooklet.web.context import application

routes = Blueprint("blocklist", __name__, url_prefix="/api/blocklist")


class BlockedRelease(Struct, kw_only=True):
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


@routes.get("")
@validate_querystring(Paging)
@replies(BlockedReleases)
async def listing(query_args: Paging) -> BlockedReleases:
    """The releases whose content proved wrong, or that a person called a bad copy, newest first."""
    whose = _whose()

    def read(db: apsw.Connection) -> BlockedReleases:
        found, total = blocklist.page(db, whose, limit=query_args.limit, offset=query_args.offset)
        known = titles.briefs(db, {each.title_id for each in found if each.title_id})
        owners = audit.user_names(db)
        items = [
            BlockedRelease(
                id=each.id,
                name=each.name,
                title_id=each.title_id,
                label=title.label if (title := known.get(each.title_id or 0)) else None,
                kind=each.kind,
                reason=each.reason,
                owner=owners[each.user_id],
                at=each.at,
            )
            for each in found
        ]
        return BlockedReleases(items, total)

    return await application().database.read(read)


@routes.delete("")
@replies(Done)
async def clear() -> Done:
    """Remove all the entries that the caller can see."""
    whose, user_id = _whose(), access.caller().user_id

    def commit(tx: Transaction) -> None:
        if count := blocklist.clear(tx, whose):
            audit.record(tx, user_id, "blocklist.cleared", f"Entries: {count}")

    await application().database.write(commit)
    return Done()


@routes.delete("/<int(max=9007199254740992):entry_id>")
@replies(Done)
async def remove(entry_id: int) -> Done:
    """Let a new request take this release again."""
    whose, user_id = _whose(), access.caller().user_id

    def commit(tx: Transaction) -> None:
        if not (entry := blocklist.get(tx.db, entry_id)) or whose not in (None, entry.user_id):
            raise not_found("entry")
        blocklist.remove(tx, entry_id)
        audit.record(tx, user_id, "blocklist.removed", entry.name)

    await application().database.write(commit)
    return Done()


def _whose() -> int | None:
    caller = access.caller()
    return None if caller.is_admin else caller.user_id
