"""`/api/titles`, `/api/library` and `/ws/library`, and the refresh of a title whose page is opened."""

import contextlib
import logging
from collections.abc import AsyncGenerator
from typing import Annotated, Literal

import apsw
import msgspec
import trio
from msgspec import Meta, Struct
from quart import Blueprint, current_app
from quart_schema import validate_querystring

from nooklet.actors.application import Application
from nooklet.actors.scanner import ScanState
from nooklet.releases.titles import Title
from nooklet.runtime.faults import ContentFault, Fault
from nooklet.store import library_listing, titles
from nooklet.web import access
from nooklet.web.access import application
from nooklet.web.api.catalogue import poster_url
from nooklet.web.api.replies import Paging, not_found, replies
from nooklet.web.api.scans import scan_list
from nooklet.web.library import views
from nooklet.web.library.models import LibraryEntries, TitleDetails
from nooklet.web.library.views import ViewContext
from nooklet.web.websockets import KEEP_ALIVE_SECONDS, send_feed

_DEBOUNCE = 0.5  # changes that come this close together go out as one
_REFRESH_TIMEOUT = 10.0  # then the reply goes out with what is known, and the page follows live
_MAX_CONCURRENT = 16

routes = Blueprint("library", __name__)
log = logging.getLogger(__name__)


class LibraryQuery(Paging, kw_only=True):
    """Filters the library. `part` is `held` for the caller's titles, or `found` for the other folders."""

    search: Annotated[str, Meta(max_length=200)] = ""
    kind: Literal["", "movie", "series"] = ""
    part: Literal["", "held", "found"] = ""


class TitleQuery(Struct):
    """Options for reading a title.

    `refresh` first scans the title's folders, and asks the catalogue if what is stored is stale. Files that
    were never inspected get their `facts` a little later.
    """

    refresh: bool = False


class LibraryNews(Struct):
    """One message of the library's websocket."""

    scans: list[ScanState]
    changed: bool  # the list may have changed


@routes.get("/api/titles/<int(max=9007199254740992):title_id>")
@validate_querystring(TitleQuery)
@replies(TitleDetails)
async def title(title_id: int, query_args: TitleQuery) -> TitleDetails:
    """A stored title with its episodes, and its files and the caller's requests in each destination."""
    if query_args.refresh:
        await _scan_folders(title_id)
        with contextlib.suppress(ContentFault):  # there is none, which is answered below
            await application().catalogue.get(title_id)
    return await title_details(title_id)


async def _scan_folders(title_id: int) -> None:
    """Scan the title's folders, but only where it is or was, so that browsing wakes no drive."""
    places = (await title_details(title_id)).places
    ids = [
        each.destination_id for each in places if each.holding or each.files or each.deleted or each.replaced
    ]
    if found := await application().database.read(lambda db: titles.get(db, title_id)):
        await current_app.extensions["refresher"].refresh(found, ids)


async def title_details(title_id: int) -> TitleDetails:
    folders, viewer = application().settings.destination_folders, _view_context()

    def read(db: apsw.Connection) -> TitleDetails:
        if (found := titles.get(db, title_id)) is None:
            raise not_found("title")
        return views.describe_title(db, found, folders, viewer)

    return await application().database.read(read)


@routes.get("/api/library")
@validate_querystring(LibraryQuery)
@replies(LibraryEntries)
async def listing(query_args: LibraryQuery) -> LibraryEntries:
    """The caller's titles with what is owned and missing, and the folders that none of them covers."""
    query, viewer = query_args, _view_context()

    def read(db: apsw.Connection) -> LibraryEntries:
        found, total = library_listing.page(
            db,
            viewer.user_id,
            search=query.search,
            kind=query.kind or None,
            part=query.part or None,
            limit=query.limit,
            offset=query.offset,
        )
        return LibraryEntries([views.describe_entry(db, each, viewer) for each in found], total)

    return await application().database.read(read)


@routes.websocket("/ws/library")
async def watch() -> None:
    async with contextlib.aclosing(_news()) as messages:
        await send_feed(messages)


async def _news() -> AsyncGenerator[str]:
    tables = ("library_scans", "media_folders", "media_files", "quarantine", "holdings", "requests")
    with application().database.watching(*tables) as wakeup:
        changed = True
        while True:
            scans = (await scan_list()).items
            yield msgspec.json.encode(LibraryNews(scans, changed)).decode()
            await trio.sleep(_DEBOUNCE)
            # A scan ends a moment after its last commit, and wakes nobody then.
            with trio.move_on_after(
                _DEBOUNCE if any(each.running for each in scans) else KEEP_ALIVE_SECONDS / 2
            ) as quiet:
                await wakeup.wait()
            changed = not quiet.cancelled_caught


def _view_context() -> ViewContext:
    caller = access.caller()
    return ViewContext(caller.user_id, caller.is_admin, application().database.clock(), poster_url)


class TitleRefresher:
    """Scans a title's folders when someone opens its page, and inspects its files afterwards.

    The work outlasts the HTTP request that asked for it, since a sleeping drive is slow to answer.
    """

    def __init__(self, app: Application) -> None:
        self._app = app
        self._nursery: trio.Nursery | None = None
        self._scans: dict[tuple[int, int], trio.Event] = {}  # by title and destination
        self._inspections: set[tuple[int, int]] = set()

    async def run(self) -> None:
        try:
            async with trio.open_nursery() as self._nursery:
                await trio.sleep_forever()
        finally:
            self._nursery = None

    async def refresh(self, title: Title, destination_ids: list[int]) -> None:
        """Have the title's folders scanned, and wait a few seconds at most for that."""
        for destination_id in destination_ids:
            key = title.id, destination_id
            if self._nursery and key not in self._scans and len(self._scans) < _MAX_CONCURRENT:
                self._scans[key] = trio.Event()
                self._nursery.start_soon(self._scan_and_inspect, title, destination_id)
        with trio.move_on_after(_REFRESH_TIMEOUT):
            for destination_id in destination_ids:
                if (scanned := self._scans.get((title.id, destination_id))) is not None:
                    await scanned.wait()

    async def _scan_and_inspect(self, title: Title, destination_id: int) -> None:
        try:
            await self._scan(title, destination_id)
            await self._inspect(title, destination_id)
        except Fault as fault:
            log.info("%s was not refreshed: %s", title.label, fault)

    async def _scan(self, title: Title, destination_id: int) -> None:
        try:
            await self._app.scanner.scan_title(title, destination_id)
            await self._app.janitor.replaced.compare(self._app.settings.destination(destination_id))
        finally:
            self._scans.pop((title.id, destination_id)).set()

    async def _inspect(self, title: Title, destination_id: int) -> None:
        key = title.id, destination_id
        if key not in self._inspections and len(self._inspections) < _MAX_CONCURRENT:
            self._inspections.add(key)
            try:
                await self._app.scanner.inspect(title, destination_id)
            finally:
                self._inspections.remove(key)
