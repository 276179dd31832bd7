"""What the clients of Plex, Jellyfin and Emby share.

The client of Jellyfin and of Emby, which differ only in how they take a key.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from nooklet.runtime.faults import ConfigurationFault, InfrastructureFault
from nooklet.services import http

TIMEOUT = 20.0
_MAX_REPLY_BYTES = 4 << 20

T = TypeVar("T")


@dataclass(frozen=True)
class ServerLibrary:
    id: str
    name: str
    folders: list[str]  # as the server sees them


@dataclass(frozen=True)
class MediaServerApi:
    """Each call raises a Fault that names the server."""

    name: str
    url: str
    credentials: Mapping[str, str] = field(repr=False)  # headers, which no redirect gets

    async def read(self, path: str, shape: type[T]) -> T:
        try:
            return msgspec.json.decode(await self.call("GET", path), type=shape)
        except (msgspec.DecodeError, RecursionError):
            raise self._is_another("it answered with something else") from None

    async def call(self, method: str, path: str, **options: Any) -> bytes:
        options |= {"method": method, "headers": {"Accept": "application/json", **self.credentials}}
        try:
            async with await http.new_client() as client:
                reply, body = await http.fetch(
                    client, self.url + path, time_limit=TIMEOUT, largest=_MAX_REPLY_BYTES, **options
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
            raise self._is_another(f"it answered with HTTP {status}")
        return body

    def _is_another(self, sign: str) -> ConfigurationFault:
        return ConfigurationFault(f"The address of {self.name} is not that of such a server: {sign}.")


class _VirtualFolder(Struct, rename="pascal"):
    name: str = ""
    item_id: str | None = None
    locations: tuple[str, ...] = ()


class Jellyfin:
    def __init__(self, name: str, url: str, token: str, *, is_emby: bool = False) -> None:
        login = {"X-Emby-Token": token} if is_emby else {"Authorization": f'MediaBrowser Token="{token}"'}
        self._api = MediaServerApi(name, url, login)

    async def libraries(self) -> list[ServerLibrary]:
        found = await self._api.read("/Library/VirtualFolders", list[_VirtualFolder])
        return [ServerLibrary(each.item_id or "", each.name, list(each.locations)) for each in found]

    async def scan(self, folder: str) -> None:
        """The server finds the library itself, and scans after a delay of its own."""
        update = {"Path": folder, "UpdateType": "Created"}
        await self._api.call("POST", "/Library/Media/Updated", json={"Updates": [update]})
