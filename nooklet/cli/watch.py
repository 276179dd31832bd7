"""`nooklet watch`: follows the daemon's activity feed."""

import contextlib
import os
from dataclasses import dataclass, field
from typing import Any

import httpx
import msgspec
import trio
from rich.console import Console
from trio_websocket import (
    ConnectionClosed,
    ConnectionRejected,
    HandshakeError,
    WebSocketConnection,
    open_websocket_url,
)

from nooklet.cli.watch_display import Display, display_for
from nooklet.runtime.faults import ConfigurationFault, Fault, InfrastructureFault, innermost
from nooklet.runtime.tls import client_context
from nooklet.settings import Settings, load_settings
from nooklet.store.vault import API_KEY_FILE
from nooklet.web.activity.models import History, Item, Snapshot, Update
from nooklet.web.requests.models import MediaRequest
from nooklet.web.youtube.models import YouTubeNews

_SILENCE = 40.0  # the feed speaks at least every 15 s
_PATIENCE = 10.0
_RECONNECT_DELAY = 1.0
_LARGEST_MESSAGE = 64 << 20
_LARGEST_PAGE = 500
_decode = msgspec.json.Decoder(Snapshot | Update).decode


@dataclass(frozen=True)
class Remote:
    url: str
    key: str = field(repr=False)
    everyone: bool

    def address(self, path: str, **query: Any) -> httpx.URL:
        return httpx.URL(self.url + path, params={"everyone": self.everyone, **query})


async def watch(url: str | None, *, everyone: bool) -> None:
    settings = load_settings(os.environ)
    remote = Remote(_base_url(url, settings), _key(settings), everyone)
    with display_for(Console(), show_owners=everyone) as display:
        await Watcher(remote, display).run()


class Watcher:
    def __init__(self, remote: Remote, display: Display) -> None:
        self._remote, self._display = remote, display
        self._items: dict[str, Item] = {}
        self._requests: dict[int, MediaRequest] = {}
        self._has_connected = False

    async def run(self) -> None:
        """Raises a Fault for a refusal, or if the first connection fails. Any later one is tried again."""
        while True:
            try:
                await self._listen()
            except* (OSError, HandshakeError, ConnectionClosed, trio.TooSlowError, httpx.HTTPError) as group:
                if fault := self._fault(innermost(group)):
                    raise fault from None
            except* msgspec.DecodeError:
                raise ConfigurationFault(f"{self._remote.url} runs another version of Nooklet.") from None
            self._display.lose_connection()
            await trio.sleep(_RECONNECT_DELAY)

    async def _listen(self) -> None:
        async with self._feed("/ws/activity") as feed, trio.open_nursery() as nursery:
            await self._take(_decode(await _next(feed)))
            self._has_connected = True
            nursery.start_soon(self._follow_youtube)
            while True:
                await self._take(_decode(await _next(feed)))

    async def _follow_youtube(self) -> None:
        async with self._feed("/ws/youtube") as feed:
            while True:
                self._display.show_video(msgspec.json.decode(await _next(feed), type=YouTubeNews).running)

    def _feed(self, path: str) -> contextlib.AbstractAsyncContextManager[WebSocketConnection]:
        return open_websocket_url(
            "ws" + str(self._remote.address(path)).removeprefix("http"),
            ssl_context=client_context() if self._remote.address(path).scheme == "https" else None,
            extra_headers=[(b"X-Api-Key", self._remote.key.encode())],
            max_message_size=_LARGEST_MESSAGE,
            connect_timeout=_PATIENCE,
            disconnect_timeout=1,
        )

    async def _take(self, message: Snapshot | Update) -> None:
        known = self._items | {item.id: item for item in message.items}
        order = [item.id for item in message.items] if isinstance(message, Snapshot) else message.order
        items = known if order is None else {each: known[each] for each in order}
        if gone := [item for item in known.values() if item.id not in items]:
            endings = await self._newest_history()
            for item in gone:
                self._display.see_off(item, endings.get(item.id))
        self._items = items
        self._display.show(message.now, message.summary, list(items.values()))
        self._take_requests(message)

    def _take_requests(self, message: Snapshot | Update) -> None:
        known = self._requests | {request.id: request for request in message.requests}
        order = (
            [each.id for each in message.requests] if isinstance(message, Snapshot) else message.request_order
        )
        self._requests = known if order is None else {each: known[each] for each in order}
        self._display.show_requests(list(self._requests.values()))

    async def _newest_history(self) -> dict[str, Item]:
        """The feed says only that a download has left the queue, and not how it ended."""
        url = self._remote.address("/api/downloads/history", limit=_LARGEST_PAGE)
        trust = client_context() if url.scheme == "https" else False  # as the websocket's
        async with httpx.AsyncClient(timeout=_PATIENCE, trust_env=False, verify=trust) as http:
            reply = (
                await http.get(url, headers={b"X-Api-Key": self._remote.key.encode()})
            ).raise_for_status()
        return {item.id: item for item in msgspec.json.decode(reply.content, type=History).items}

    def _fault(self, error: BaseException) -> Fault | None:
        url, status = self._remote.url, error.status_code if isinstance(error, ConnectionRejected) else None
        if status == httpx.codes.FORBIDDEN and self._remote.everyone:
            return ConfigurationFault("Only an administrator's key may watch everyone's downloads.")
        if status in (httpx.codes.UNAUTHORIZED, httpx.codes.FORBIDDEN):
            return ConfigurationFault(
                f"Nooklet at {url} refused the key; set NOOKLET_API_KEY to a valid one."
            )
        if self._has_connected:
            return None
        return InfrastructureFault(f"No Nooklet answers at {url}; start `nooklet serve`, or give its --url.")


async def _next(feed: WebSocketConnection) -> str | bytes:
    with trio.fail_after(_SILENCE):
        return await feed.get_message()


def _base_url(given: str | None, settings: Settings) -> str:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.host, settings.host)
    with contextlib.suppress(httpx.InvalidURL):
        if given is None:
            return str(httpx.URL(scheme="http", host=host, port=settings.port))
        url = httpx.URL(given if "://" in given else f"http://{given}")
        if url.scheme in ("http", "https") and url.host and (url.port or 0) < 1 << 16:
            return f"{url.scheme}://{url.netloc.decode()}{url.path.rstrip('/')}"
    raise ConfigurationFault("The daemon's address must look like http://host:port.")


def _key(settings: Settings) -> str:
    path = settings.data_dir / API_KEY_FILE
    try:
        return settings.api_key or path.read_text().strip()
    except OSError:
        raise ConfigurationFault(f"There is no key to read in {path}; set NOOKLET_API_KEY.") from None
