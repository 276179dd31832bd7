"""Settings, and the checklist of the first run."""

import trio
from quart import Blueprint, Response, ResponseReturnValue, redirect, url_for

from nooklet.releases import qualities
from nooklet.releases.languages import language_names
from nooklet.releases.qualities import RESOLUTIONS, Profile, Source
from nooklet.store import profiles
from nooklet.store.users import everyone
from nooklet.web import access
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
from nooklet.web.api.replies import Paging
from nooklet.web.context import application
from nooklet.web.pages.rendering import page, reply_of
from nooklet.web.requests import blocklist
from nooklet.web.youtube import admin

routes = Blueprint("settings", __name__, url_prefix="/settings")
_ALL = Paging(limit=500)


@routes.get("")
async def index() -> ResponseReturnValue:
    return redirect(url_for(".servers" if access.caller().is_admin else ".keys"))


@routes.get("/checklist", endpoint="checklist")
@access.admin_only
async def checklist_page() -> Response:
    return await page(
        "settings/checklist.html",
        await reply_of(checklist.show),
        finds_films=application().catalogue.has_tmdb_key,
    )


@routes.get("/servers", endpoint="servers")
@access.admin_only
async def servers_page() -> Response:
    return await page("settings/servers.html", await reply_of(servers.listing))


@routes.get("/indexers", endpoint="indexers")
@access.admin_only
async def indexers_page() -> Response:
    return await page("settings/indexers.html", await reply_of(indexers.listing))


@routes.get("/catalogues", endpoint="catalogues")
@access.admin_only
async def catalogues_page() -> Response:
    return await page("settings/catalogues.html", await reply_of(catalogue.show_key))


@routes.get("/destinations", endpoint="destinations")
@access.admin_only
async def destinations_page() -> Response:
    return await page("settings/destinations.html", await reply_of(destinations.listing))


@routes.get("/profiles", endpoint="profiles")
@access.admin_only
async def profiles_page() -> Response:
    items, languages = (
        await application().database.read(profiles.load),
        await trio.to_thread.run_sync(language_names),
    )
    return await page(
        "settings/profiles.html",
        {"items": items, "blank": Profile(name=""), "languageNames": languages},
        resolutions=[(each, qualities.resolution_name(each)) for each in RESOLUTIONS],
        sources=[(each.value, qualities.SOURCE_NAMES[each]) for each in reversed(Source)],
    )


@routes.get("/storage", endpoint="storage")
@access.admin_only
async def storage_page() -> Response:
    return await page("settings/storage.html", await reply_of(storage.show))


@routes.get("/cleanup", endpoint="cleanup")
@access.admin_only
async def cleanup_page() -> Response:
    first = Paging(limit=20)
    data = {
        "state": await reply_of(cleanup.show),
        "findings": await reply_of(cleanup.findings, first),
        "quarantine": await reply_of(quarantine.listing, quarantine.QuarantineQuery(limit=first.limit)),
        "receipts": await reply_of(cleanup.receipts, first),
        "page_size": first.limit,
    }
    return await page("settings/cleanup.html", data)


@routes.get("/preferences", endpoint="preferences")
@access.admin_only
async def preferences_page() -> Response:
    return await page("settings/preferences.html", await reply_of(preferences.show))


@routes.get("/users", endpoint="users")
@access.admin_only
async def users_page() -> Response:
    return await page("settings/users.html", await reply_of(accounts.list_users, _ALL))


@routes.get("/media-servers", endpoint="media_servers")
@access.admin_only
async def media_servers_page() -> Response:
    return await page("settings/media_servers.html", await reply_of(media_servers.listing))


@routes.get("/mylar", endpoint="mylar")
@access.admin_only
async def mylar_page() -> Response:
    first = Paging(limit=20)
    data = {"settings": await reply_of(mylar.show), "calls": await reply_of(mylar.calls, first)}
    return await page(
        "settings/mylar.html",
        data | {"pageSize": first.limit},
        users=await application().database.read(everyone),
    )


@routes.get("/youtube", endpoint="youtube_tools")
@access.admin_only
async def youtube_page() -> Response:
    return await page("settings/youtube_tools.html", await reply_of(admin.show))


@routes.get("/notifications", endpoint="notifications")
async def notifications_page() -> Response:
    return await page("settings/notifications.html", await reply_of(notifications.listing))


@routes.get("/blocklist", endpoint="blocklist")
async def blocklist_page() -> Response:
    first = Paging(limit=50)
    data = {"entries": await reply_of(blocklist.listing, first), "page_size": first.limit}
    return await page("settings/blocklist.html", data | {"is_admin": access.caller().is_admin})


@routes.get("/keys", endpoint="keys")
async def keys_page() -> Response:
    categories = application().settings.preferences.categories
    return await page("settings/keys.html", await reply_of(accounts.list_keys, _ALL), categories=categories)


@routes.get("/password", endpoint="password")
async def password_page() -> Response:
    return await page("settings/password.html")
