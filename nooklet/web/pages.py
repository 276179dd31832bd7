"""The HTML pages.

Each page arrives with its first data, and its script goes on from there through the API. The templates link
to pages by their endpoint names, such as `pages.settings.keys`.
"""

import contextlib
import inspect
from typing import Literal

import msgspec
import trio
from markupsafe import Markup
from msgspec import Struct
from msgspec.structs import asdict
from quart import Blueprint, Response, ResponseReturnValue, redirect, render_template, request, url_for
from quart_schema import validate_querystring

from nooklet.actors.checklist import last_result
from nooklet.actors.notifier.topics import TOPICS
from nooklet.releases import qualities
from nooklet.releases.languages import language_names
from nooklet.releases.qualities import RESOLUTIONS, Profile, Source
from nooklet.releases.titles import TitleKind
from nooklet.runtime.faults import ContentFault, Fault
from nooklet.store import config, library_listing, users
from nooklet.store.youtube import browsing
from nooklet.web import access
from nooklet.web.access import application
from nooklet.web.activity.feed import feed, viewer
from nooklet.web.api import (
    accounts,
    catalogue,
    checklist,
    cleanup,
    destinations,
    indexers,
    media_servers,
    mylar,
    notifications,
    preferences,
    quarantine,
    servers,
    storage,
)
from nooklet.web.api import health as health_api
from nooklet.web.api import system as system_api
from nooklet.web.api.downloads import HistoryQuery, history_of, queue_of
from nooklet.web.api.replies import ApiError, Paging, View, not_found, parse_fields
from nooklet.web.api.scans import scan_list
from nooklet.web.library import title_details
from nooklet.web.requests import blocklist
from nooklet.web.youtube import admin, sources, videos
from nooklet.web.youtube import downloads as video_downloads
from nooklet.web.youtube.downloads import VideoDownloadQuery

routes = Blueprint("pages", __name__)
_discover_routes = Blueprint("discover", __name__)
_library_routes = Blueprint("library", __name__)
_youtube_routes = Blueprint("youtube", __name__, url_prefix="/youtube")
_settings_routes = Blueprint("settings", __name__, url_prefix="/settings")
routes.register_blueprint(_discover_routes)
routes.register_blueprint(_library_routes)
routes.register_blueprint(_youtube_routes)
routes.register_blueprint(_settings_routes)
_RECENT_COUNT = 5
_HISTORY_PAGE_SIZE = 25
_SYSTEM_PAGE_SIZE = 20
_LIBRARY_PAGE_SIZE = 30
_MAX_ID = 1 << 53
_ALL_ITEMS = Paging(limit=500)


# Signing in, Activity, History, Health and System


@routes.get("/setup")
@access.public
async def setup() -> ResponseReturnValue:
    if not await access.needs_setup():
        return redirect(url_for("pages.activity"))
    return await _render("setup.html", token=request.args.get("token"))


@routes.get("/login")
@access.public
async def login() -> ResponseReturnValue:
    if await access.needs_setup():
        return redirect(url_for("pages.setup"))
    return await _render("login.html")


@routes.get("/")
async def activity() -> Response:
    app, everyone = application(), request.args.get("everyone") == "true"
    viewer_id = viewer(everyone=everyone)
    data = {
        "now": app.database.clock(),
        "everyone": everyone,
        "queue": await queue_of(viewer_id),  # first, so that `recent` is no older than its history_version
        "recent": await history_of(viewer_id, HistoryQuery(limit=_RECENT_COUNT)),
        "recent_limit": _RECENT_COUNT,
        "requests": await feed().requests_of(viewer_id),
        "videos": await _video_downloads(),
    }
    return await _render(
        "activity.html",
        data,
        everyone=everyone,
        has_server=bool(app.settings.servers),
        has_failed_test=await _has_failed_test(),
        destination_folders=app.settings.destination_folders,
    )


async def _video_downloads() -> dict[str, object]:
    data: dict[str, object] = {"page_size": _RECENT_COUNT}
    for part in ("queue", "history"):
        data[part] = await _call_api(
            video_downloads.listing, VideoDownloadQuery(part=part, limit=_RECENT_COUNT)
        )
    return data


async def _has_failed_test() -> bool:
    """Return whether something that an NZB needs failed its last test. An indexer is not needed.

    What is untested may well work, so it does not count.
    """
    known = [await last_result(application(), step) for step in ("server", "folders", "destination")]
    return any(check and not check.ok for check in known)


@routes.get("/history")
async def history() -> Response:
    given = {name: value for name in ("search", "status", "everyone") if (value := request.args.get(name))}
    offset = (max(request.args.get("page", 1, type=int), 1) - 1) * _HISTORY_PAGE_SIZE
    query = parse_fields(given | {"limit": _HISTORY_PAGE_SIZE, "offset": offset}, HistoryQuery)
    found = await history_of(viewer(everyone=query.everyone), query)
    data = {"now": application().database.clock(), "history": found, "page_size": _HISTORY_PAGE_SIZE}
    return await _render("history.html", data)


@routes.get("/health")
async def health() -> Response:
    return await _render("health.html", await _call_api(health_api.report))


@routes.get("/system")
@access.admin_only
async def system() -> Response:
    first = Paging(limit=_SYSTEM_PAGE_SIZE)
    data = {
        "system": await _call_api(system_api.show),
        "letters": await _call_api(system_api.letters, first),
        "audit": await _call_api(system_api.trail, first),
        "page_size": _SYSTEM_PAGE_SIZE,
    }
    return await _render("system.html", data)


# Discover and Library


class TitleIds(Struct, kw_only=True):
    kind: TitleKind
    tmdb_id: int | None = None
    tvmaze_id: int | None = None
    tvdb_id: int | None = None
    imdb_id: str | None = None


@_discover_routes.get("/discover", endpoint="index")
async def discover_page() -> Response:
    """Show Discover. Its script does the search, so that a slow catalogue never delays the page."""
    return await _render("discover.html", {"has_tmdb_key": application().catalogue.has_tmdb_key})


@_discover_routes.get("/titles/open")
@validate_querystring(TitleIds)
async def open_title(query_args: TitleIds) -> ResponseReturnValue:
    """Redirect from a result in Discover to its title's page."""
    try:
        title = await application().catalogue.find(**asdict(query_args))
    except ContentFault as fault:
        raise ApiError(404, "not_found", str(fault)) from None
    return redirect(f"{request.script_root}/titles/{title.id}", 303)


@_library_routes.get("/library", endpoint="index")
async def library_page() -> Response:
    data = {
        "scans": (await scan_list()).items,
        "page_size": _LIBRARY_PAGE_SIZE,
        "is_admin": access.caller().is_admin,
    }
    return await _render("library.html", data)


@_library_routes.get(f"/library/folders/<int(max={_MAX_ID}):folder_id>")
async def folder(folder_id: int) -> ResponseReturnValue:
    """Redirect to a library folder's title if that is certain, and otherwise to Discover with its name."""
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


@_library_routes.get(f"/titles/<int(max={_MAX_ID}):title_id>")
async def title(title_id: int) -> Response:
    found = await title_details(title_id)
    data = {"now": application().database.clock(), "title": found, "is_admin": access.caller().is_admin}
    known = await application().database.read(config.load_profiles)
    return await _render("title.html", data, title=found, profiles=known, indexers=await _indexer_state())


@_library_routes.get("/releases")
async def releases() -> Response:
    """Show the release search. Its script does the search, so that a slow indexer never delays the page."""
    title_id, app = request.args.get("title_id", 0, type=int), application()
    found = await title_details(min(title_id, _MAX_ID)) if title_id > 0 else None
    indexers = await _indexer_state()
    data = {"now": app.database.clock(), "title": found, "has_indexer": indexers == "usable"}
    known = await app.database.read(config.load_profiles)
    folders = app.settings.destination_folders
    added = [each for each in folders if each.kind != "youtube" and not each.is_default]
    return await _render(
        "releases.html", data, indexers=indexers, title=found, profiles=known, destination_folders=added
    )


async def _indexer_state() -> Literal["usable", "disabled", "none"]:
    if application().indexers.has_source():
        return "usable"
    entries = await application().database.read(application().configuration.indexers)
    return "disabled" if entries and not any(each.enabled for each in entries) else "none"


# YouTube


@_youtube_routes.get("", endpoint="index")
async def youtube_page() -> Response:
    return await _render_youtube("sources")


@_youtube_routes.get("/add")
async def add() -> Response:
    """Show the form for a new source. Its script asks for the preview, so YouTube never delays the page."""
    return await _render_youtube("add")


@_youtube_routes.get("/sources/<int:source_id>")
async def source(source_id: int) -> Response:
    return await _render_youtube("source", source=await _call_api(sources.show, source_id))


@_youtube_routes.get("/videos")
async def all_videos() -> Response:
    return await _render_youtube("videos")


@_youtube_routes.get("/videos/<int:entry_id>")
async def player(entry_id: int) -> Response:
    return await _render_youtube("player", video=await videos.details(entry_id))


@_youtube_routes.get("/search")
async def search() -> Response:
    return await _render_youtube("search")


async def _render_youtube(name: str, **data: object) -> Response:
    app, user_id = application(), access.caller().user_id
    categories = await app.database.read(lambda db: browsing.categories(db, user_id))
    folders = [each for each in app.settings.destination_folders if each.kind == "youtube"]
    everything = data | {"now": app.database.clock()}
    return await _render(
        f"youtube/{name}.html", everything, categories=categories, destination_folders=folders, **data
    )


# Settings


@_settings_routes.get("", endpoint="index")
async def settings_page() -> ResponseReturnValue:
    return redirect(url_for(".servers" if access.caller().is_admin else ".keys"))


def _add_admin_page(path: str, name: str, api_view: View, *arguments: object) -> None:
    """Add a page of Settings, for administrators, whose only data is one reply of the API."""

    @_settings_routes.get(path, endpoint=name)
    @access.admin_only
    async def view() -> Response:
        return await _render(f"settings/{name}.html", await _call_api(api_view, *arguments))


_add_admin_page("/servers", "servers", servers.ServerResource.listing)
_add_admin_page("/indexers", "indexers", indexers.IndexerResource.listing)
_add_admin_page("/catalogues", "catalogues", catalogue.show_key)
_add_admin_page("/destinations", "destinations", destinations.DestinationResource.listing)
_add_admin_page("/storage", "storage", storage.show)
_add_admin_page("/preferences", "preferences", preferences.show)
_add_admin_page("/media-servers", "media_servers", media_servers.MediaServerResource.listing)
_add_admin_page("/users", "users", accounts.list_users, _ALL_ITEMS)
_add_admin_page("/youtube", "youtube_tools", admin.show)


@_settings_routes.get("/checklist", endpoint="checklist")
@access.admin_only
async def checklist_page() -> Response:
    finds_films = application().catalogue.has_tmdb_key
    return await _render("settings/checklist.html", await _call_api(checklist.show), finds_films=finds_films)


@_settings_routes.get("/profiles", endpoint="profiles")
@access.admin_only
async def profiles_page() -> Response:
    items = await application().database.read(config.load_profiles)
    languages = await trio.to_thread.run_sync(language_names)
    return await _render(
        "settings/profiles.html",
        {"items": items, "blank": Profile(name=""), "languageNames": languages},
        resolutions=[(each, qualities.resolution_name(each)) for each in RESOLUTIONS],
        sources=[(each.value, qualities.SOURCE_NAMES[each]) for each in reversed(Source)],
    )


@_settings_routes.get("/cleanup", endpoint="cleanup")
@access.admin_only
async def cleanup_page() -> Response:
    first = Paging(limit=20)
    data = {
        "state": await _call_api(cleanup.show),
        "findings": await _call_api(cleanup.findings, first),
        "quarantine": await _call_api(quarantine.listing, quarantine.QuarantineQuery(limit=first.limit)),
        "receipts": await _call_api(cleanup.receipts, first),
        "page_size": first.limit,
    }
    return await _render("settings/cleanup.html", data)


@_settings_routes.get("/mylar", endpoint="mylar")
@access.admin_only
async def mylar_page() -> Response:
    first = Paging(limit=20)
    data = {"settings": await _call_api(mylar.show), "calls": await _call_api(mylar.calls, first)}
    everyone = await application().database.read(users.all_users)
    return await _render("settings/mylar.html", data | {"pageSize": first.limit}, users=everyone)


@_settings_routes.get("/notifications", endpoint="notifications")
async def notifications_page() -> Response:
    labels = {name: topic.label for name, topic in TOPICS.items()}
    data = {"targets": await _call_api(notifications.TargetResource.listing), "topics": labels}
    return await _render("settings/notifications.html", data, topics=TOPICS)


@_settings_routes.get("/blocklist", endpoint="blocklist")
async def blocklist_page() -> Response:
    first = Paging(limit=50)
    data = {"entries": await _call_api(blocklist.listing, first), "page_size": first.limit}
    return await _render("settings/blocklist.html", data | {"is_admin": access.caller().is_admin})


@_settings_routes.get("/keys", endpoint="keys")
async def keys_page() -> Response:
    categories = application().settings.preferences.categories
    return await _render(
        "settings/keys.html", await _call_api(accounts.list_keys, _ALL_ITEMS), categories=categories
    )


@_settings_routes.get("/password", endpoint="password")
async def password_page() -> Response:
    return await _render("settings/password.html")


# Rendering


async def _render(template: str, data: object = None, **context: object) -> Response:
    """Render a template. `data` is embedded as JSON, for the page's script."""
    if data is not None:
        # With no "<" in it, no name can end the script element that holds it.
        context["data"] = Markup(msgspec.json.encode(data).decode().replace("<", "\\u003c"))
    html = await render_template(template, me=access.caller(), csrf_token=access.csrf_token(), **context)
    return Response(html)


async def _call_api(view: View, *arguments: object) -> object:
    """Return what a route of the API would answer, skipping its guards: the page must have the same."""
    return await inspect.unwrap(view)(*arguments)
