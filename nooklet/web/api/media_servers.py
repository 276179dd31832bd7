"""`/api/media-servers`: the Plex, Jellyfin and Emby servers that are told of new files."""

import re
from typing import Annotated
from urllib.parse import urlsplit

import apsw
from msgspec import Meta, Struct
from quart import Blueprint

from nooklet.actors.checks import CheckResult
from nooklet.actors.notifier import recipients, scans
from nooklet.runtime.database import Transaction
from nooklet.runtime.faults import ConfigurationFault, Fault
from nooklet.store import notifications
from nooklet.store.notifications import LastTry, MediaServer, MediaServerKind, PathMapping, remote_path
from nooklet.web.api.resources import SettingsResource
from nooklet.web.api.validation import Name, Text, clean_text, parse_address, parse_folder

routes = Blueprint("media_servers", __name__, url_prefix="/api/media-servers")
_DEFAULT_PORTS: dict[MediaServerKind, int] = {"plex": 32400, "jellyfin": 8096, "emby": 8096}


class MediaServerItem(Struct):
    """A media server, without its token."""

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
    """A media server to add, or a change to one.

    A field that is absent or null keeps its value. A new server needs `kind`, `url` and `token`.
    """

    name: Name | None = None
    kind: MediaServerKind | None = None
    url: Text | None = None
    token: Text | None = None
    mappings: Annotated[list[PathMapping], Meta(max_length=100)] | None = None
    enabled: bool | None = None


class MediaServerDraft(MediaServerFields, kw_only=True):
    """A media server to test without saving it.

    With an `id`, the absent fields are that server's.
    """

    id: int | None = None


class MediaServerResource(SettingsResource[MediaServer]):
    """The media servers in Settings."""

    noun, audit_name = "media server", "media_server"
    item_model, list_model, draft_model = MediaServerItem, MediaServerList, MediaServerDraft
    add_model = edit_model = MediaServerFields

    def load(self, db: apsw.Connection) -> list[MediaServer]:
        return notifications.media_servers(db, self.app.store.vault)

    def build(self, old: MediaServer | None, data: MediaServerFields) -> MediaServer:
        if not (kind := data.kind or (old.kind if old else None)):
            raise ConfigurationFault("Say which kind of server it is: plex, jellyfin or emby.")
        old = old or MediaServer(0, "", kind, "", "")
        url = parse_address(
            old.url if data.url is None else data.url, _DEFAULT_PORTS[kind], pages="/web(/.*)?"
        )
        if old.token and data.token is None and urlsplit(url).netloc != urlsplit(old.url).netloc:
            raise ConfigurationFault("The server has a new host, so type its token again.")
        token = clean_text(old.token if data.token is None else data.token, "The token")
        if not re.fullmatch(r"[!#-~]+", token):
            raise ConfigurationFault(
                "The token has a space, a quote or an unusual character in it: copy it again."
            )
        name = clean_text(
            (old.name if data.name is None else data.name).strip() or kind.capitalize(), "The name"
        )
        mappings = old.mappings if data.mappings is None else tuple(map(_parse_mapping, data.mappings))
        enabled = old.enabled if data.enabled is None else data.enabled
        return MediaServer(old.id, name, kind, url, token, mappings, enabled, old.last_try)

    def save(self, tx: Transaction, old: MediaServer | None, new: MediaServer) -> MediaServer:
        return recipients.save_media_server(tx, self.app.store.vault, new)

    def delete(self, tx: Transaction, entry: MediaServer) -> None:
        recipients.remove_media_server(tx, entry.id)

    async def test_saved(self, entry: MediaServer) -> CheckResult:
        result = await self.test_unsaved(entry)
        await recipients.record_test(self.app.database, "media_servers", entry.id, result)
        return result

    async def test_unsaved(self, entry: MediaServer) -> CheckResult:
        folders = (str(each.path) for each in self.app.settings.destination_folders)
        try:
            return CheckResult(True, await scans.check_libraries(entry, folders))
        except Fault as fault:
            return CheckResult(False, str(fault))


MediaServerResource.add_routes(
    routes,
    "/<int:server_id>",
    listing="List the media servers. Their tokens are never sent back.",
    add="Add a media server.",
    edit="Change a media server. With a new host or port, its token has to be given again.",
    remove="Remove a media server.",
    test="Check the token, and that a library holds a destination. The outcome becomes `last_try`.",
    test_draft="Test values that are not saved.",
)


def _parse_mapping(mapping: PathMapping) -> PathMapping:
    remote = remote_path(
        clean_text(mapping.remote.strip().strip("\"'"), "The server's side of a path mapping")
    )
    if not remote.is_absolute():
        raise ConfigurationFault(f"{remote} is a relative path: give the whole one, as the server sees it.")
    return PathMapping(str(parse_folder(mapping.local)), str(remote))
