"""What a request may hold, and what a browser may do with a reply."""

import codecs
import math
from tempfile import SpooledTemporaryFile
from typing import IO, Any, cast

import msgspec
import trio
from quart import Quart, Response, request
from quart.formparser import FormDataParser
from quart_trio.asgi import TrioASGIHTTPConnection
from quart_trio.wrappers.request import TrioBody, TrioRequest
from werkzeug.exceptions import HTTPException, RequestEntityTooLarge, RequestTimeout
from werkzeug.routing import IntegerConverter

from nooklet.runtime.doorbell import Doorbell
from nooklet.usenet import nzb
from nooklet.web.api.replies import ApiError

SMALL_BODY = 1 << 20
NZB_BODY = nzb.MAX_BYTES + SMALL_BODY  # with room for the form around it
_TAKE_AN_NZB = ("downloads.upload", "sabnzbd.api")
_MOST_UNREAD = SMALL_BODY + 1  # then the sender waits
_SPOOL_BUFFER = 4 * SMALL_BODY  # more than is parsed between two flushes

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self';"
        " media-src 'self'; manifest-src 'self'; frame-ancestors 'none'; form-action 'self'; base-uri 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Referrer-Policy": "same-origin",
}


class _CountedBody(TrioBody):
    """Quart limits only what is unread, which a form that states no length never reaches."""

    def __init__(self, expected_content_length: int | None, max_content_length: int | None) -> None:
        super().__init__(expected_content_length, max_content_length)
        self._received = self._unflushed = 0
        self._spools: list[IO[bytes]] = []
        self._has_room, self._is_wanted = Doorbell(), True

    def spool(self, *_: object) -> IO[bytes]:
        """Make a file for a part of a form. Writes only fill its buffer, which a thread empties."""
        self._spools.append(spool := SpooledTemporaryFile(SMALL_BODY // 2, buffering=_SPOOL_BUFFER))  # noqa: SIM115
        return spool

    async def until_room(self) -> None:
        while self._is_wanted and not self._complete.is_set() and len(self._data) > _MOST_UNREAD:
            await self._has_room.wait()

    def drop_the_rest(self) -> None:
        self._is_wanted = False
        self._has_room.ring()

    def append(self, data: bytes) -> None:
        if not self._is_wanted:
            return
        self._received += len(data)
        if self._received > (self._max_content_length or 0):
            self._must_raise = RequestEntityTooLarge()
            self.set_complete()
        super().append(data)

    async def peek(self, size: int) -> bytes:
        """Its first `size` bytes, or all of a shorter one. They stay there to be read."""
        while not (self._must_raise or self._complete.is_set() or len(self._data) >= size):
            self._has_data.clear()
            await self._has_data.wait()
        if self._must_raise:
            raise self._must_raise
        return bytes(self._data[:size])

    async def __anext__(self) -> bytes:
        if self._spools and self._unflushed >= SMALL_BODY:
            self._unflushed = 0
            await trio.to_thread.run_sync(self._spools[-1].flush)
        try:
            data = await super().__anext__()
        except StopAsyncIteration:
            if self._must_raise:
                raise self._must_raise from None
            raise
        self._unflushed += len(data)
        self._has_room.ring()
        return data


class _Connection(TrioASGIHTTPConnection):
    """Takes a body only as fast as it is read. Quart would pile all of it up in memory."""

    async def handle_messages(self, nursery: trio.Nursery, request: Any, receive: Any) -> None:  # type: ignore[override]
        async def receive_when_there_is_room() -> Any:
            await request.body.until_room()
            return await receive()

        await super().handle_messages(nursery, request, receive_when_there_is_room)

    async def handle_request(self, nursery: trio.Nursery, request: Any, send: Any) -> None:  # type: ignore[override]
        async def send_and_stop_reading(event: Any) -> None:
            request.body.drop_the_rest()
            await send(event)

        await super().handle_request(nursery, request, send_and_stop_reading)


class _Request(TrioRequest):
    body_class = _CountedBody

    def make_form_data_parser(self) -> FormDataParser:
        parser = super().make_form_data_parser()
        parser.stream_factory = cast(_CountedBody, self.body).spool
        return parser

    async def _load_form_data(self) -> None:
        """Quart reads any other form whole, at many times its size."""
        if self.mimetype != "multipart/form-data" and len(await peek_body()) > SMALL_BODY:
            raise _too_large(f"Only a multipart form may hold over {SMALL_BODY >> 20} MiB.")
        try:
            await super()._load_form_data()
        except RequestEntityTooLarge:
            if self.body._must_raise:
                raise
            parts, size = self.max_form_parts, self.max_form_memory_size
            raise _too_large(f"A form may have {parts:,} fields, of {size:,} bytes each.") from None

    async def get_json(self, force: bool = False, silent: bool = False, cache: bool = True) -> Any:
        """Strict, so that no route meets half a surrogate pair or a NaN."""
        # Another site's page cannot send this type without a leave that it is never given.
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
    regex = r"[0-9]{1,18}"  # SQLite takes nothing larger


async def peek_body() -> bytes:
    """All of a small body. Of any other it is one byte more than SMALL_BODY, and the rest is not awaited."""
    assert isinstance(request.body, _CountedBody)
    with trio.move_on_after(request.body_timeout or math.inf):
        return await request.body.peek(SMALL_BODY + 1)
    raise RequestTimeout


def install(app: Quart) -> None:
    """Call it before any route is added."""

    def limit_of(method: str, path: str) -> int:
        try:
            endpoint, _ = app.url_map.bind("").match(path, method)
        except HTTPException:
            return SMALL_BODY
        return NZB_BODY if method == "POST" and endpoint in _TAKE_AN_NZB else SMALL_BODY

    class LimitedRequest(_Request):
        # The body starts to arrive before any hook runs, so its limit is settled here.
        def __init__(self, method: str, scheme: str, path: str, *rest: Any, **options: Any) -> None:
            options["max_content_length"] = self.max_content_length = limit_of(method, path)
            super().__init__(method, scheme, path, *rest, **options)

    app.request_class, app.asgi_http_class = LimitedRequest, _Connection
    app.url_map.converters["int"] = _RowId
    app.after_request(_add_headers)


async def _add_headers(response: Response) -> Response:
    response.headers.update(_HEADERS)
    if request.endpoint != "static":
        response.headers.setdefault("Cache-Control", "no-store")
    return response
