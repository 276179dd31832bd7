"""The clients of Plex, Jellyfin and Emby, which list their libraries and have a folder scanned."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any, TypeVar
from urllib.parse import quote

import msgspec
from msgspec import Struct

from nooklet.runtime.faults import ConfigurationFault, InfrastructureFault
from nooklet.services import http

TIMEOUT = 20.0
_MAX_REPLY_BYTES = 4 << 20

T = TypeVar("T")


@dataclass(frozen=True)
class ServerLibrary:
    """One library of a media server."""

    id: str
    name: str
    folders: list[str]  # as the server sees them


@dataclass(frozen=True)
class MediaServerApi:
    """Calls one media server's HTTP API. Each call raises a Fault that names the server."""

    name: str
    url: str
    credentials: Mapping[str, str] = field(repr=False)  # headers, which no redirect gets

    async def read(self, path: str, shape: type[T]) -> T:
        try:
            return msgspec.json.decode(await self.call("GET", path), type=shape)
        except (msgspec.DecodeError, RecursionError):
            raise self._wrong_server("it answered with something else") from None

    async def call(self, method: str, path: str, **options: Any) -> bytes:
        options |= {"method": method, "headers": {"Accept": "application/json", **self.credentials}}
        try:
            reply, body = await http.fetch_once(
                self.url + path, time_limit=TIMEOUT, max_bytes=_MAX_REPLY_BYTES, **options
            )
        except http.TlsFailed as error:
            raise ConfigurationFault(f"Cannot set up TLS with {self.name}: {error}.") from None
        except http.NoReply as error:
            raise InfrastructureFault(f"Cannot reach {self.name}: {error}.") from None
        status = reply.status_code
        if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            raise ConfigurationFault(f"{self.name} refused the token.")
        if reply.is_server_error or status == HTTPStatus.TOO_MANY_REQUESTS:
            raise InfrastructureFault(f"{self.name} is out of order: it answered with HTTP {status}.")
        if not reply.is_success:
            raise self._wrong_server(f"it answered with HTTP {status}")
        return body

    def _wrong_server(self, evidence: str) -> ConfigurationFault:
        return ConfigurationFault(
            f"The address of {self.name} does not lead to that kind of media server: {evidence}."
        )


class _VirtualFolder(Struct, rename="pascal"):
    name: str = ""
    item_id: str | None = None
    locations: tuple[str, ...] = ()


class Jellyfin:
    """The client of Jellyfin and of Emby, which differ only in how they take a key."""

    def __init__(self, name: str, url: str, token: str, *, is_emby: bool = False) -> None:
        login = {"X-Emby-Token": token} if is_emby else {"Authorization": f'MediaBrowser Token="{token}"'}
        self._api = MediaServerApi(name, url, login)

    async def libraries(self) -> list[ServerLibrary]:
        found = await self._api.read("/Library/VirtualFolders", list[_VirtualFolder])
        return [ServerLibrary(each.item_id or "", each.name, list(each.locations)) for each in found]

    async def scan(self, folder: str) -> None:
        """Report a new folder. The server finds its library itself, and scans after a delay of its own."""
        update = {"Path": folder, "UpdateType": "Created"}
        await self._api.call("POST", "/Library/Media/Updated", json={"Updates": [update]})


class _Location(Struct):
    path: str


class _Section(Struct):
    key: str | int
    title: str = ""
    locations: list[_Location] = msgspec.field(name="Location", default_factory=list)


class _Container(Struct):
    sections: list[_Section] = msgspec.field(name="Directory", default_factory=list)


class _Sections(Struct):
    container: _Container = msgspec.field(name="MediaContainer")


class Plex:
    """The client of Plex."""

    def __init__(self, name: str, url: str, token: str) -> None:
        self._api = MediaServerApi(name, url, {"X-Plex-Token": token})

    async def libraries(self) -> list[ServerLibrary]:
        sections = (await self._api.read("/library/sections", _Sections)).container.sections
        return [
            ServerLibrary(str(each.key), each.title, [at.path for at in each.locations]) for each in sections
        ]

    async def scan(self, library: ServerLibrary, folder: str) -> None:
        section, path = quote(library.id, safe=""), quote(folder, safe="")  # a space as %20, never as +
        await self._api.call("GET", f"/library/sections/{section}/refresh?path={path}")
