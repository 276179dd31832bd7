"""The door, Activity, History, System and Health."""

import msgspec
from quart import Blueprint, Response, ResponseReturnValue, redirect, request, url_for

from nooklet.actors import checklist
from nooklet.web import access
from nooklet.web.activity.feed import feed, viewer
from nooklet.web.api import health as health_api
from nooklet.web.api import system as system_api
from nooklet.web.api.downloads import HistoryQuery, history_of, queue_of
from nooklet.web.api.replies import ApiError, Paging
from nooklet.web.context import application
from nooklet.web.pages import discover, library, settings, youtube
from nooklet.web.pages.rendering import page, reply_of
from nooklet.web.youtube import downloads as video_downloads
from nooklet.web.youtube.downloads import VideoDownloadQuery

routes = Blueprint("pages", __name__)
routes.register_blueprint(discover.routes)
routes.register_blueprint(library.routes)
routes.register_blueprint(settings.routes)
routes.register_blueprint(youtube.routes)

_RECENT = 5
_HISTORY_PAGE = 25
_SYSTEM_PAGE = 20


@routes.get("/setup")
@access.public
async def setup() -> ResponseReturnValue:
    if not await access.needs_setup():
        return redirect(url_for("pages.activity"))
    return await page("setup.html", token=request.args.get("token"))


@routes.get("/login")
@access.public
async def login() -> ResponseReturnValue:
    if await access.needs_setup():
        return redirect(url_for("pages.setup"))
    return await page("login.html")


@routes.get("/")
async def activity() -> Response:
    running, everyone = application(), request.args.get("everyone") == "true"
    whose = viewer(everyone=everyone)
    data = {
        "now": running.database.clock(),
        "everyone": everyone,
        "queue": await queue_of(whose),  # first, so that `recent` is no older than its history_version
        "recent": await history_of(whose, HistoryQuery(limit=_RECENT)),
        "recent_limit": _RECENT,
        "requests": await feed().requests_of(whose),
        "videos": await _video_downloads(),
    }
    return await page(
        "activity.html",
        data,
        everyone=everyone,
        has_server=bool(running.settings.servers),
        has_failed_test=await _has_failed_test(),
        shelves=running.settings.shelves,
    )


async def _video_downloads() -> dict[str, object]:
    data: dict[str, object] = {"page_size": _RECENT}
    for part in ("queue", "history"):
        data[part] = await reply_of(video_downloads.listing, VideoDownloadQuery(part=part, limit=_RECENT))
    return data


async def _has_failed_test() -> bool:
    """An NZB needs no indexer, and what is untested may well work."""
    known = [
        await checklist.last_result(application(), step) for step in ("server", "folders", "destination")
    ]
    return any(check and not check.ok for check in known)


@routes.get("/history")
async def history() -> Response:
    given = {name: value for name in ("search", "status", "everyone") if (value := request.args.get(name))}
    offset = (max(request.args.get("page", 1, type=int), 1) - 1) * _HISTORY_PAGE
    try:
        query = msgspec.convert(
            {**given, "limit": _HISTORY_PAGE, "offset": offset}, HistoryQuery, strict=False
        )
    except msgspec.ValidationError as error:
        raise ApiError(400, "invalid_request", f"{error}.") from None
    found = await history_of(viewer(everyone=query.everyone), query)
    return await page(
        "history.html", {"now": application().database.clock(), "history": found, "page_size": _HISTORY_PAGE}
    )


@routes.get("/health")
async def health() -> Response:
    return await page("health.html", await reply_of(health_api.report))


@routes.get("/system")
@access.admin_only
async def system() -> Response:
    first = Paging(limit=_SYSTEM_PAGE)
    data = {
        "system": await reply_of(system_api.show),
        "letters": await reply_of(system_api.letters, first),
        "audit": await reply_of(system_api.trail, first),
        "page_size": _SYSTEM_PAGE,
    }
    return await page("system.html", data)
