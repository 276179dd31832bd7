"""Calls to a catalogue's JSON API within its rate limit, and the settings that say where it is."""

from __future__ import annotations

import contextlib
import math
import re
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import urlsplit

import msgspec
import trio

from nooklet.runtime import logs
from nooklet.runtime.clock import HOUR
from nooklet.runtime.faults import ConfigurationFault, ContentFault, InfrastructureFault
from nooklet.services import http

if TYPE_CHECKING:
    import httpx

TMDB_URL = "https://api.themoviedb.org/3"
TVMAZE_URL = "https://api.tvmaze.com"
T = TypeVar("T")
Params = Mapping[str, str | int] | None
Headers = Mapping[str, str] | None
TIMEOUT = 15.0  # for one exchange
QUEUE_TIMEOUT = 45.0  # for the wait under the rate limit
MAX_REPLY_BYTES = 32 << 20  # a soap's episodes come in one
LONGEST_PAUSE = 10.0  # a caller is told of a longer one, and does not sit through it
_PAUSES = (2.0, 4.0, 8.0, 60.0)  # after each 429 in a row that names none
_MAX_INLINE_DECODE = 128 << 10


@dataclass(frozen=True)
class CatalogueSettings:
    """The addresses of the catalogues, and TMDB's key."""

    tmdb_key: str | None = field(default=None, repr=False)
    tmdb_url: str = TMDB_URL
    tvmaze_url: str = TVMAZE_URL


def parse_tmdb_key(typed: str) -> str:
    """Clean a pasted key, which may be quoted, wrapped or from a header.

    Raises ValueError with the end of a sentence.
    """
    key = "".join(re.sub(r"(?i)^bearer\s", "", typed.strip().strip("\"'")).split())
    if not re.fullmatch(r"[\w.=~+/-]+", key, re.ASCII):
        raise ValueError("has characters that no key has" if key else "is empty")
    return key


def parse_base_url(typed: str) -> str:
    """Check the address of a catalogue's API. Raises ValueError with the end of a sentence."""
    base = typed.strip().rstrip("/")
    try:
        parts = urlsplit(base)
        is_usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_usable = False
    if not is_usable or re.search(r"[?#\s]", base):
        raise ValueError("must be an http or https address with no query")
    return base


class NotListed(ContentFault):
    """The catalogue answered 404."""


class KeyRejected(ConfigurationFault):
    """The catalogue answered 401."""


@dataclass(frozen=True)
class RateLimit:
    """How many calls and connections one catalogue allows."""

    name: str
    calls: int  # within `window`
    window: float
    connections: int
    idle_connections: int


class LazyHttpClient:
    """An HTTP client that is made at its first use. A `transport` stands in for the network."""

    def __init__(self, idle: int, transport: httpx.AsyncBaseTransport | None) -> None:
        self._idle, self._lock = idle, trio.Lock()
        self._client: httpx.AsyncClient | None = None
        if transport:
            import httpx

            self._client = httpx.AsyncClient(transport=transport, headers={"User-Agent": http.USER_AGENT})

    async def client(self) -> httpx.AsyncClient:
        async with self._lock:
            self._client = self._client or await http.new_client(idle_connections=self._idle)
            return self._client

    async def aclose(self) -> None:
        if self._client:
            await self._client.aclose()


class CatalogueApi:
    """Calls one catalogue's API, and makes callers wait for its rate limit."""

    def __init__(self, rate_limit: RateLimit, base: str, transport: httpx.AsyncBaseTransport | None) -> None:
        self._name, self._window, self._base = rate_limit.name, rate_limit.window, base
        self._connections = LazyHttpClient(rate_limit.idle_connections, transport)
        self._in_flight = trio.Semaphore(rate_limit.connections)
        self._sent: deque[float] = deque(maxlen=rate_limit.calls)
        self._paused_until = -math.inf

    async def aclose(self) -> None:
        await self._connections.aclose()

    async def get(
        self, path: str, read: Callable[[bytes], T], query: Params = None, headers: Headers = None
    ) -> T:
        """Fetch a path and decode it with `read`, which is pure and may run in a thread. Raises a Fault."""
        return await self.decode(*await self.send(path, query, headers), read)

    async def send(
        self, path: str, query: Params = None, headers: Headers = None
    ) -> tuple[httpx.Response, bytes]:
        """Fetch a path, and return any answer but 429, which pauses every call and is then tried again."""
        client = await self._connections.client()
        for pause in _PAUSES:
            try:
                async with self._rate_limited():
                    response, body = await http.fetch(
                        client,
                        self._base + path,
                        params=query,
                        headers=headers,
                        time_limit=TIMEOUT,
                        max_bytes=MAX_REPLY_BYTES,
                    )
            except http.NoReply as error:
                cause = logs.redact(str(error)).rstrip(".")
                raise InfrastructureFault(f"Cannot reach {self._name}: {cause}.") from None
            if response.status_code != 429:
                return response, body
            asked = min(http.retry_after(response, time.time()) or pause, HOUR)
            self._paused_until = max(self._paused_until, trio.current_time() + asked)
        raise self._throttled()

    async def decode(self, response: httpx.Response, body: bytes, read: Callable[[bytes], T]) -> T:
        name, status = self._name, response.status_code
        if status == 404:
            raise NotListed(f"{name} lists no such title.")
        if status == 401:
            raise KeyRejected(f"{name} answered with HTTP 401.")
        if response.is_redirect:
            elsewhere = logs.redact(response.headers.get("Location", "another address").partition("?")[0])
            raise ConfigurationFault(f"The address of {name} redirects to {elsewhere}.")
        if not response.is_success:
            raise InfrastructureFault(f"{name} is out of order: it answered with HTTP {status}.")
        try:
            return read(body) if len(body) < _MAX_INLINE_DECODE else await trio.to_thread.run_sync(read, body)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            raise InfrastructureFault(f"{name} answered with something that is not its API.") from None

    @contextlib.asynccontextmanager
    async def _rate_limited(self) -> AsyncIterator[None]:
        """Wait until a call is allowed. A caller cancelled meanwhile has spent nothing of the limit."""
        with trio.move_on_after(QUEUE_TIMEOUT) as waiting:
            async with self._in_flight:
                next_call_at = self._next_call_at()
                while next_call_at > trio.current_time():
                    await trio.sleep_until(next_call_at)
                    next_call_at = self._next_call_at()
                waiting.deadline = math.inf
                self._sent.append(trio.current_time())
                yield
                return
        raise InfrastructureFault(f"Too many calls to {self._name} are waiting. Try again shortly.")

    def _next_call_at(self) -> float:
        if self._paused_until - trio.current_time() > LONGEST_PAUSE:
            raise self._throttled()
        is_full = len(self._sent) == self._sent.maxlen
        return max(self._paused_until, self._sent[0] + self._window if is_full else -math.inf)

    def _throttled(self) -> InfrastructureFault:
        seconds = max(math.ceil(self._paused_until - trio.current_time()), 1)
        wait = f"{seconds} s" if seconds < 120 else f"{math.ceil(seconds / 60)} minutes"
        return InfrastructureFault(f"{self._name} asks for fewer requests. Try again in {wait}.")


def decoder(model: type[T]) -> Callable[[bytes], T]:
    return lambda body: msgspec.json.decode(body, type=model, strict=False)


async def if_listed(call: Awaitable[T]) -> T | None:
    """Await a call, and return None in place of a 404."""
    try:
        return await call
    except NotListed:
        return None
