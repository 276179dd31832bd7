"""`/api/media-servers`: the Plex, Jellyfin and Emby servers that are told of new files."""

import re
from typing import Annotated
from urllib.parse import urlsplit

import apsw
from msgspec import Meta, Struct
from quart import Blueprint
from quart_schema import validate_request

from nooklet.actors.notifier import retries, scans
from nooklet.runtime.database import Transaction
from nooklet.runtime.faults import ConfigurationFault, Fault
from nooklet.store import notifications
from nooklet.store.notifications import LastTry, MediaServer, MediaServerKind, PathMapping, remote_path
from nooklet.store.vault import Vault
from nooklet.web import access
from nooklet.web.api.replies import Done, not_found, replies
from nooklet.web.api.resources import Outcome, change_settings, changed_fields
from nooklet.web.api.validation import (
    Name,
    Text,
    clean_text,
    parse_address,
    parse_folder,
    require_below_limit,
)
from nooklet.web.context import application

routes = Blueprint("media_servers", __name__, url_prefix="/api/media-servers")
_USUAL_PORTS: dict[MediaServerKind, int] = {"plex": 32400, "jellyfin": 8096, "emby": 8096}


class MediaServerItem(Struct):
    id: int
    name: str
    kind: MediaServerKind
    url: str
    mappings: tuple[PathMapping, ...]
    enabled: bool
    last_try: LastTry


class MediaServerList(Struct):
    items: list[MediaServerItem]
    total: int


class MediaServerFields(Struct, kw_only=True, forbid_unknown_fields=True):
    """A field that is absent or null keeps its value. A new server needs `kind`, `url` and `token`."""

    name: Name | None = None
    kind: MediaServerKind | None = None
    url: Text | None = None
    token: Text | None = None
    mappings: Annotated[list[PathMapping], Meta(max_length=100)] | None = None
    enabled: bool | None = None


class MediaServerDraft(MediaServerFields, kw_only=True):
    """With an `id`, the absent fields are that server's."""

    id: int | None = None


@routes.get("")
@access.admin_only
@replies(MediaServerList)
async def listing() -> MediaServerList:
    """The media servers. Their tokens are never sent back."""
    vault = application().store.vault
    servers = await application().database.read(lambda db: notifications.media_servers(db, vault))
    return MediaServerList([_item(server) for server in servers], len(servers))


@routes.post("")
@access.admin_only
@validate_request(MediaServerFields)
@replies(MediaServerItem, 201)
async def add(data: MediaServerFields) -> MediaServerItem:
    """Add a media server."""
    vault, server = application().store.vault, _revised(None, data)

    def work(tx: Transaction) -> tuple[MediaServerItem, str]:
        require_below_limit(len(notifications.media_servers(tx.db, vault)), "media servers")
        return _item(notifications.save_media_server(tx, vault, server)), server.name

    return await change_settings("media_server.added", work)


@routes.patch("/<int:server_id>")
@access.admin_only
@validate_request(MediaServerFields)
@replies(MediaServerItem)
async def edit(server_id: int, data: MediaServerFields) -> MediaServerItem:
    """Change a media server. With a new host or port, its token has to be given again."""
    vault = application().store.vault

    def work(tx: Transaction) -> tuple[MediaServerItem, str]:
        server = _revised(old := _find(tx.db, vault, server_id), data)
        if not (changed := [name for name in changed_fields(old, server) if name != "last_try"]):
            return _item(old), ""
        notifications.record_try(tx, "media_servers", server_id, server.last_try)
        retries.send_now(tx, "media_servers", server_id)
        return _item(
            notifications.save_media_server(tx, vault, server)
        ), f"{server.name}: {', '.join(changed)}"

    return await change_settings("media_server.changed", work)


@routes.delete("/<int:server_id>")
@access.admin_only
@replies(Done)
async def remove(server_id: int) -> Done:
    """Remove a media server."""
    vault = application().store.vault

    def work(tx: Transaction) -> tuple[Done, str]:
        name = _find(tx.db, vault, server_id).name
        notifications.remove_media_server(tx, server_id)
        return Done(), name

    return await change_settings("media_server.removed", work)


@routes.post("/<int:server_id>/test")
@access.admin_only
@replies(Outcome)
async def test(server_id: int) -> Outcome:
    """Check the token, and that a library holds a destination. The outcome becomes `last_try`."""
    outcome = await _try_out(await _stored(server_id))
    trouble = None if outcome.ok else outcome.finding
    await application().database.write(
        lambda tx: retries.record_test(tx, "media_servers", server_id, trouble)
    )
    return outcome


@routes.post("/test")
@access.admin_only
@validate_request(MediaServerDraft)
@replies(Outcome)
async def test_draft(data: MediaServerDraft) -> Outcome:
    """Test values that are not saved."""
    return await _try_out(_revised(await _stored(data.id) if data.id else None, data))


async def _try_out(server: MediaServer) -> Outcome:
    try:
        finding = await scans.check_libraries(
            server, (str(shelf.path) for shelf in application().settings.destination_folders)
        )
    except Fault as fault:
        return Outcome(False, str(fault), None)
    return Outcome(True, finding, None)


def _find(db: apsw.Connection, vault: Vault, server_id: int) -> MediaServer:
    if not (server := notifications.get_media_server(db, vault, server_id)):
        raise not_found("media server")
    return server


async def _stored(server_id: int) -> MediaServer:
    vault = application().store.vault
    return await application().database.read(lambda db: _find(db, vault, server_id))


def _revised(old: MediaServer | None, data: MediaServerFields) -> MediaServer:
    if not (kind := data.kind or (old.kind if old else None)):
        raise ConfigurationFault("Say which kind of server it is: plex, jellyfin or emby.")
    old = old or MediaServer(0, "", kind, "", "")
    url = parse_address(old.url if data.url is None else data.url, _USUAL_PORTS[kind], pages="/web(/.*)?")
    if old.token and data.token is None and urlsplit(url).netloc != urlsplit(old.url).netloc:
        raise ConfigurationFault("The server has a new host, so type its token again.")
    token = clean_text(old.token if data.token is None else data.token, "The token")
    if not re.fullmatch(r"[!#-~]+", token):
        raise ConfigurationFault(
            "The token has a space, a quote or an unusual character in it: copy it again."
        )
    name = clean_text((old.name if data.name is None else data.name).strip() or kind.capitalize(), "The name")
    mappings = old.mappings if data.mappings is None else tuple(map(_mapping, data.mappings))
    return MediaServer(
        old.id, name, kind, url, token, mappings, old.enabled if data.enabled is None else data.enabled
    )


def _mapping(typed: PathMapping) -> PathMapping:
    remote = remote_path(clean_text(typed.remote.strip().strip("\"'"), "The server's side of a path mapping"))
    if not remote.is_absolute():
        raise ConfigurationFault(f"{remote} is a relative path: give the whole one, as the server sees it.")
    return PathMapping(str(parse_folder(typed.local)), str(remote))


def _item(server: MediaServer) -> MediaServerItem:
    return MediaServerItem(
        server.id, server.name, server.kind, server.url, server.mappings, server.enabled, server.last_try
    )
