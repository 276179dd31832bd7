"""What stands between Hypercorn and every route: proxies' headers, body limits and security headers.

`apply_proxy_headers` and `close_after_early_reply` wrap the ASGI application, and `install` sets Quart up.
"""

import codecs
import ipaddress
import math
import re
from collections.abc import Generator, Sequence
from tempfile import SpooledTemporaryFile
from typing import IO, Any, cast

import msgspec
import trio
from hypercorn.typing import ASGIFramework, ASGIReceiveCallable, ASGIReceiveEvent, ASGISendCallable, Scope
from quart import Quart, Response, request
from quart.wrappers import Body
from quart_trio.asgi import TrioASGIHTTPConnection
from quart_trio.formparser import TrioFormDataParser
from quart_trio.wrappers.request import TrioBody, TrioRequest
from werkzeug.exceptions import HTTPException, RequestEntityTooLarge, RequestTimeout
from werkzeug.routing import IntegerConverter

from nooklet.runtime.messages import Wakeup
from nooklet.settings import URL_PREFIX, Network, Settings
from nooklet.usenet import nzb
from nooklet.web.api.replies import ApiError

_SECURE_SCHEMES = {"http": "https", "websocket": "wss"}
_CLOSING_SECONDS = 5.0
SMALL_BODY = 1 << 20
NZB_BODY = nzb.MAX_BYTES + SMALL_BODY  # with room for the form around it
_NZB_ENDPOINTS = ("downloads.upload", "sabnzbd.api")
_MAX_UNREAD = SMALL_BODY + 1  # beyond this, the sender is made to wait
_SPOOL_BUFFER = 4 * SMALL_BODY  # more than is parsed between two flushes
_SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self';"
        " media-src 'self'; manifest-src 'self'; frame-ancestors 'none'; form-action 'self'; base-uri 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Referrer-Policy": "same-origin",
}


def apply_proxy_headers(app: ASGIFramework, settings: Settings) -> ASGIFramework:
    """Wrap `app`, so that it sees each request as the browser made it, before any reverse proxy.

    Anyone may state the host, the scheme and the prefix: another site's page cannot, and the rest mislead
    only themselves. The client's address counts against the login throttle, so only a trusted proxy may
    state that.
    """

    async def serve(scope: Scope, receive: ASGIReceiveCallable, send: ASGISendCallable) -> None:
        if scope["type"] != "lifespan":
            scope = cast(Scope, _original_scope(dict(scope), settings))
        await app(scope, receive, send)

    return serve


def close_after_early_reply(app: ASGIFramework) -> ASGIFramework:
    """Wrap `app`, so that a connection ends properly if a request is answered before its body has come.

    Hypercorn takes no further request on such a connection, but does not tell the client. It also closes it
    from inside the reply's last `send`, which Quart cancels on hearing of that very close. The client's
    next request would then wait for ever.
    """

    async def serve(scope: Scope, receive: ASGIReceiveCallable, send: ASGISendCallable) -> None:
        if scope["type"] != "http" or scope["http_version"] != "1.1":
            return await app(scope, receive, send)
        headers = dict(scope["headers"])
        awaits_body = b"transfer-encoding" in headers or headers.get(b"content-length", b"0") != b"0"

        async def tracking_receive() -> ASGIReceiveEvent:
            nonlocal awaits_body
            event = await receive()
            awaits_body &= bool(event.get("more_body"))
            return event

        async def closing_send(event: Any) -> None:
            if event["type"] == "http.response.start" and awaits_body:
                event["headers"].append((b"connection", b"close"))
            if event["type"] == "http.response.body" and not event["more_body"]:
                with trio.move_on_after(_CLOSING_SECONDS, shield=True):
                    await send(event)
            else:
                await send(event)

        return await app(scope, tracking_receive, closing_send)

    return serve


def _original_scope(scope: dict[str, Any], settings: Settings) -> dict[str, Any]:
    headers = scope["headers"]

    def hops(name: bytes) -> list[str]:
        """Return a header's values, beginning with the one that is nearest to the browser."""
        joined = b",".join(value for header, value in headers if header == name)
        return [hop.strip() for hop in joined.decode("latin-1").split(",")]

    if hops(b"x-forwarded-proto")[0].lower() in ("https", "wss"):
        scope["scheme"] = _SECURE_SCHEMES[scope["type"]]
    if host := hops(b"x-forwarded-host")[0]:
        others = [each for each in headers if each[0] != b"host"]
        scope["headers"] = [(b"host", host.encode("latin-1")), *others]
    if peer := scope["client"]:
        client = _client_address(peer[0], hops(b"x-forwarded-for"), settings.trusted_proxies)
        scope["client"] = (client, peer[1])
    prefix = hops(b"x-forwarded-prefix")[0].rstrip("/")
    scope["root_path"] = prefix if re.fullmatch(URL_PREFIX, prefix) else settings.url_prefix
    scope["path"] = scope["root_path"] + _strip_prefix(settings.url_prefix, scope["path"])
    return scope


def _strip_prefix(prefix: str, path: str) -> str:
    return (path.removeprefix(prefix) or "/") if f"{path}/".startswith(f"{prefix}/") else path


def _client_address(peer: str, hops: list[str], trusted: Sequence[Network]) -> str:
    """Return the nearest address that is not a trusted proxy's. Earlier ones may be forged."""
    client = ipaddress.ip_address(peer)
    for hop in reversed(hops):
        if not any(client in network for network in trusted):
            break
        try:
            client = ipaddress.ip_address(hop)
        except ValueError:
            break
    return str(client)


def install(app: Quart) -> None:
    """Apply the limits and the headers to `app`. Call it before any route is added."""

    def body_limit(method: str, path: str) -> int:
        try:
            endpoint, _ = app.url_map.bind("").match(path, method)
        except HTTPException:
            return SMALL_BODY
        return NZB_BODY if method == "POST" and endpoint in _NZB_ENDPOINTS else SMALL_BODY

    class LimitedRequest(_Request):
        # The body starts to arrive before any hook runs, so its limit is settled here.
        def __init__(self, method: str, scheme: str, path: str, *rest: Any, **options: Any) -> None:
            options["max_content_length"] = self.max_content_length = body_limit(method, path)
            super().__init__(method, scheme, path, *rest, **options)

    app.request_class, app.asgi_http_class = LimitedRequest, _Connection
    app.url_map.converters["int"] = _RowId
    app.after_request(_add_security_headers)


async def peek_body() -> bytes:
    """Return all of a small body, or the first SMALL_BODY + 1 bytes of a larger one.

    It does not wait for the rest, and consumes nothing.
    """
    assert isinstance(request.body, _LimitedBody)
    with trio.move_on_after(request.body_timeout or math.inf):
        return await request.body.peek(SMALL_BODY + 1)
    raise RequestTimeout


class _LimitedBody(TrioBody):
    """A request body that counts every byte against its limit, and holds few unread ones.

    Quart's own limits only what is unread, which a form that states no length never reaches. This class
    implements Quart's public `Body` interface with its own state, and uses none of the base class's.
    """

    def __init__(self, expected_content_length: int | None, max_content_length: int | None) -> None:
        self._limit = max_content_length or 0
        self.is_too_large = (expected_content_length or 0) > self._limit
        self._unread = bytearray()
        self._received = self._unflushed = 0
        self._has_ended, self._is_wanted = False, True
        self._on_data, self._on_room = Wakeup(), Wakeup()
        self._spools: list[IO[bytes]] = []

    def append(self, data: bytes) -> None:
        if not self._is_wanted or self.is_too_large:
            return
        self._received += len(data)
        self.is_too_large = self._received > self._limit
        if not self.is_too_large:
            self._unread += data
        self._on_data.wake()

    def set_complete(self) -> None:
        self._has_ended = True
        self._on_data.wake()

    def clear(self) -> None:
        self._unread.clear()
        self._on_room.wake()

    async def wait_for_room(self) -> None:
        while self._is_wanted and not self._has_ended and len(self._unread) > _MAX_UNREAD:
            await self._on_room.wait()

    def discard_the_rest(self) -> None:
        self._is_wanted = False
        self._on_room.wake()

    def spool(self, *_: object) -> IO[bytes]:
        """Make a file for a part of a form. Writes only fill its buffer, which a thread empties."""
        self._spools.append(spool := SpooledTemporaryFile(SMALL_BODY // 2, buffering=_SPOOL_BUFFER))  # noqa: SIM115
        return spool

    async def peek(self, size: int) -> bytes:
        """Return the first `size` bytes, or all of a shorter body. They stay there to be read."""
        await self._wait_for(size)
        return bytes(self._unread[:size])

    def __await__(self) -> Generator[Any, None, bytes]:
        return self.peek(self._limit + 1).__await__()

    async def __anext__(self) -> bytes:
        if self._spools and self._unflushed >= SMALL_BODY:
            self._unflushed = 0
            await trio.to_thread.run_sync(self._spools[-1].flush)
        await self._wait_for(1)
        if not (data := bytes(self._unread)):
            raise StopAsyncIteration
        self._unflushed += len(data)
        self.clear()
        return data

    async def _wait_for(self, size: int) -> None:
        while not (self.is_too_large or self._has_ended or len(self._unread) >= size):
            await self._on_data.wait()
        if self.is_too_large:
            raise RequestEntityTooLarge


class _FormParser(TrioFormDataParser):
    """Quart's form parser, with files spooled to disk and errors that name the limit that was passed."""

    async def parse(self, body: Body, mimetype: str, *rest: Any, **options: Any) -> Any:
        assert isinstance(body, _LimitedBody)
        # Quart reads any other form whole, at many times its size.
        if mimetype != "multipart/form-data" and len(await body.peek(SMALL_BODY + 1)) > SMALL_BODY:
            raise _too_large(f"Only a multipart form may hold over {SMALL_BODY >> 20} MiB.")
        self.stream_factory = body.spool
        try:
            return await super().parse(body, mimetype, *rest, **options)
        except RequestEntityTooLarge:
            if body.is_too_large:
                raise
            parts, size = self.max_form_parts, self.max_form_memory_size
            raise _too_large(f"A form may have {parts:,} fields, of {size:,} bytes each.") from None


class _Connection(TrioASGIHTTPConnection):
    """An HTTP connection that takes a body only as fast as it is read. Quart's would buffer it all."""

    async def handle_messages(self, nursery: trio.Nursery, request: Any, receive: Any) -> None:  # type: ignore[override]
        async def receive_when_there_is_room() -> Any:
            await request.body.wait_for_room()
            return await receive()

        await super().handle_messages(nursery, request, receive_when_there_is_room)

    async def handle_request(self, nursery: trio.Nursery, request: Any, send: Any) -> None:  # type: ignore[override]
        async def send_and_stop_reading(event: Any) -> None:
            request.body.discard_the_rest()
            await send(event)

        await super().handle_request(nursery, request, send_and_stop_reading)


class _Request(TrioRequest):
    """A request with a limited body and strict JSON."""

    body_class = _LimitedBody
    form_data_parser_class = _FormParser

    async def get_json(self, force: bool = False, silent: bool = False, cache: bool = True) -> Any:
        """Decode the body strictly, so that no route meets half a surrogate pair or a NaN."""
        # Another site's page cannot send this type without a CORS permission, which is never granted.
        if not self.is_json:
            raise ApiError(400, "invalid_request", "Send JSON, with Content-Type: application/json.")
        data = await self.get_data(cache, False, False)
        try:
            return msgspec.json.decode(data.removeprefix(codecs.BOM_UTF8))
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise ApiError(400, "invalid_request", f"The body is not usable JSON ({error}).") from None


def _too_large(message: str) -> ApiError:
    return ApiError(413, "request_entity_too_large", message)


class _RowId(IntegerConverter):
    """The `<int:...>` of a route: no more digits than an SQLite integer holds."""

    regex = r"[0-9]{1,18}"


async def _add_security_headers(response: Response) -> Response:
    response.headers.update(_SECURITY_HEADERS)
    if request.endpoint != "static":
        response.headers.setdefault("Cache-Control", "no-store")
    return response
