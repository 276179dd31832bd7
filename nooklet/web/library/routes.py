"""`/api/titles`, `/api/library` and `/ws/library`."""

import contextlib
from collections.abc import AsyncGenerator
from typing import Annotated, Literal

import apsw
import msgspec
import trio
from msgspec import Meta, Struct
from quart import Blueprint, current_app
from quart_schema import validate_querystring

from nooklet.actors.scanner import ScanState
from nooklet.runtime.faults import ContentFault
from nooklet.store import library_listing, titles
from nooklet.web import access
from nooklet.web.api.catalogue import poster_url
from nooklet.web.api.replies import Paging, not_found, replies
from nooklet.web.api.scans import scan_list
from nooklet.web.context import application
from nooklet.web.library import details, entries
from nooklet.web.library.details import Onlooker
from nooklet.web.library.models import LibraryEntries, TitleDetails
from nooklet.web.websockets import KEEP_ALIVE_SECONDS, send_feed

routes = Blueprint("library", __name__)

_BREATHER = 0.5  # changes that come this close together go out as one


class LibraryQuery(Paging, kw_only=True):
    """`part` is `held` for the caller's titles, or `found` for the other folders."""

    search: Annotated[str, Meta(max_length=200)] = ""
    kind: Literal["", "movie", "series"] = ""
    part: Literal["", "held", "found"] = ""


class TitleQuery(Struct):
    """`refresh` first looks at the title's folders, and asks the catalogue if what is stored is stale.

    Files that were never inspected get their `facts` a little later.
    """

    refresh: bool = False


class LibraryNews(Struct):
    scans: list[ScanState]
    changed: bool  # the list may have


@routes.get("/api/titles/<int(max=9007199254740992):title_id>")
@validate_querystring(TitleQuery)
@replies(TitleDetails)
async def title(title_id: int, query_args: TitleQuery) -> TitleDetails:
    """A stored title with its episodes, and its files and the caller's requests in each destination."""
    if query_args.refresh:
        await _look_at_folders(title_id)
        with contextlib.suppress(ContentFault):  # there is none, which is answered below
            await application().catalogue.get(title_id)
    return await title_details(title_id)


async def _look_at_folders(title_id: int) -> None:
    """Only where the title is or was, so that browsing the catalogue wakes no drive."""
    places = (await title_details(title_id)).places
    ids = [
        each.destination_id for each in places if each.holding or each.files or each.deleted or each.replaced
    ]
    if found := await application().database.read(lambda db: titles.get(db, title_id)):
        await current_app.extensions["refresher"].refresh(found, ids)


async def title_details(title_id: int) -> TitleDetails:
    shelves, who = application().settings.shelves, _onlooker()

    def read(db: apsw.Connection) -> TitleDetails:
        if (found := titles.get(db, title_id)) is None:
            raise not_found("title")
        return details.describe(db, found, shelves, who)

    return await application().database.read(read)


@routes.get("/api/library")
@validate_querystring(LibraryQuery)
@replies(LibraryEntries)
async def listing(query_args: LibraryQuery) -> LibraryEntries:
    """The caller's titles with what is owned and missing, and the folders that none of them covers."""
    query, who = query_args, _onlooker()

    def read(db: apsw.Connection) -> LibraryEntries:
        found, total = library_listing.page(
            db,
            who.user_id,
            search=query.search,
            kind=query.kind or None,
            part=query.part or None,
            limit=query.limit,
            offset=query.offset,
        )
        return LibraryEntries([entries.describe(db, each, who) for each in found], total)

    return await application().database.read(read)


@routes.websocket("/ws/library")
async def watch() -> None:
    async with contextlib.aclosing(_news()) as messages:
        await send_feed(messages)


async def _news() -> AsyncGenerator[str]:
    tables = ("library_scans", "media_folders", "media_files", "quarantine", "holdings", "requests")
    with application().database.watching(*tables) as doorbell:
        changed = True
        while True:
            scans = (await scan_list()).items
            yield msgspec.json.encode(LibraryNews(scans, changed)).decode()
            await trio.sleep(_BREATHER)
            # A scan ends a moment after its last commit, and rings no bell then.
            with trio.move_on_after(
                _BREATHER if any(each.running for each in scans) else KEEP_ALIVE_SECONDS / 2
            ) as quiet:
                await doorbell.wait()
            changed = not quiet.cancelled_caught


def _onlooker() -> Onlooker:
    caller = access.caller()
    return Onlooker(caller.user_id, caller.is_admin, application().database.clock(), poster_url)
