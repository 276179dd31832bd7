"""Library, a title's page, and the search for releases."""

import contextlib
from typing import Literal

from quart import Blueprint, Response, ResponseReturnValue, redirect, request, url_for

from nooklet.runtime.faults import Fault
from nooklet.store import library_listing, profiles
from nooklet.web import access
from nooklet.web.api.replies import not_found
from nooklet.web.api.scans import scan_list
from nooklet.web.context import application
from nooklet.web.library.routes import title_details
from nooklet.web.pages.rendering import page

routes = Blueprint("library", __name__)

_PAGE = 30
_LARGEST_ID = 1 << 53


@routes.get("/library")
async def index() -> Response:
    data = {"scans": (await scan_list()).items, "page_size": _PAGE, "is_admin": access.caller().is_admin}
    return await page("library.html", data)


@routes.get(f"/library/folders/<int(max={_LARGEST_ID}):folder_id>")
async def folder(folder_id: int) -> ResponseReturnValue:
    """To its title if that is sure, and otherwise to Discover with its name."""
    database = application().database
    if (found := await database.read(lambda db: library_listing.folder(db, folder_id))) is None:
        raise not_found("folder")
    title = await database.read(lambda db: library_listing.known_title(db, found))
    if title is None and found.ids:
        with contextlib.suppress(Fault):  # Discover says what is wrong with a catalogue
            title = await application().catalogue.find(found.kind, **found.ids)
    if title:
        return redirect(url_for(".title", title_id=title.id, destination_id=found.destination_id), 303)
    words = f"{found.name} {found.year or ''}".strip()
    return redirect(url_for("pages.discover.index", q=words, kind=found.kind), 303)


@routes.get(f"/titles/<int(max={_LARGEST_ID}):title_id>")
async def title(title_id: int) -> Response:
    found = await title_details(title_id)
    data = {"now": application().database.clock(), "title": found, "is_admin": access.caller().is_admin}
    known = await application().database.read(profiles.load)
    return await page("title.html", data, title=found, profiles=known, indexers=await _indexer_state())


@routes.get("/releases")
async def releases() -> Response:
    """Its script does the search, so that a slow indexer never holds the page up."""
    title_id, running = request.args.get("title_id", 0, type=int), application()
    found = await title_details(min(title_id, _LARGEST_ID)) if title_id > 0 else None
    indexers = await _indexer_state()
    return await page(
        "releases.html",
        {
            "now": running.database.clock(),
            "title": found,
            "has_indexer": indexers == "usable",
        },
        indexers=indexers,
        title=found,
        profiles=await running.database.read(profiles.load),
        shelves=[each for each in running.settings.shelves if each.kind != "youtube" and not each.is_default],
    )


async def _indexer_state() -> Literal["usable", "disabled", "none"]:
    if application().indexers.has_source():
        return "usable"
    entries = await application().database.read(application().configuration.indexers)
    return "disabled" if entries and not any(each.enabled for each in entries) else "none"
