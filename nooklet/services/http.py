"""One HTTP exchange with a configured service, bounded in time and in size.

httpx is large, and a process that calls no service never loads it.
"""

from __future__ import annotations

import contextlib
import functools
import os
import re
import socket
import ssl
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING, Any

import trio

from nooklet import __version__
from nooklet.runtime.tls import client_context

if TYPE_CHECKING:
    import httpx

USER_AGENT = f"Nooklet/{__version__}"
_JSON = re.compile(rb"\s{0,100}[\[{]")
_MIN_RECORD_BYTES = 100  # bytes that one takes once it is decoded, however short its text


class NoReply(Exception):
    """An exchange brought no usable response. The message is a phrase, such as "connection refused"."""


class NotConnected(NoReply):
    """No connection was made, so the request was never sent."""


class TlsFailed(NoReply):
    """The TLS handshake failed, or the certificate is not trusted."""


class Oversized(NoReply):
    """The response is larger than the caller allows."""


async def new_client(
    timeout: httpx.Timeout | float | None = None,
    *,
    idle_connections: int = 20,
    **options: Any,
) -> httpx.AsyncClient:
    """Make a client, which the caller closes. The options are httpx's. Only the first is slow to make."""

    def build() -> httpx.AsyncClient:  # loading httpx and the certificate authorities blocks
        import httpx

        headers = {"User-Agent": USER_AGENT, "Accept-Encoding": "gzip"}
        limits = httpx.Limits(max_keepalive_connections=idle_connections, keepalive_expiry=30)
        return httpx.AsyncClient(verify=tls(), limits=limits, headers=headers, timeout=timeout, **options)

    return await trio.to_thread.run_sync(build)


async def fetch(
    client: httpx.AsyncClient,
    url: httpx.URL | str,
    *,
    time_limit: float,
    max_bytes: int,
    method: str = "GET",
    **options: Any,
) -> tuple[httpx.Response, bytes]:
    """Send one request, and return the response, whatever its status, and its body. Raises NoReply."""
    import httpx

    body = bytearray()
    try:
        with trio.fail_after(time_limit):
            async with (
                client.stream(method, url, **options) as response,
                contextlib.aclosing(response.aiter_bytes()) as chunks,  # type: ignore[type-var]
            ):
                _require_bounded_encoding(response)
                async for chunk in chunks:
                    body += chunk
                    if len(body) > max_bytes:
                        raise Oversized(f"its reply is over {max_bytes >> 20} MiB")
    except trio.TooSlowError:
        raise NoReply(f"no answer in {time_limit:.0f} s") from None
    except (httpx.HTTPError, httpx.InvalidURL, ssl.SSLError, UnicodeError) as error:
        kind = NotConnected if isinstance(error, httpx.ConnectError) else NoReply
        raise _to_no_reply(error, kind) from None
    if _JSON.match(body) and body.count(b"{") > (most := max_bytes // _MIN_RECORD_BYTES):
        raise Oversized(f"its reply holds over {most:,} records")
    return response, bytes(body)


async def fetch_once(url: str, **options: Any) -> tuple[httpx.Response, bytes]:
    """Send one request like `fetch`, with a client that is made for it alone."""
    async with await new_client() as client:
        return await fetch(client, url, **options)


def _require_bounded_encoding(response: httpx.Response) -> None:
    """Refuse any compression but one layer of gzip, which inflates a chunk to 64 MiB at most.

    httpx inflates each chunk whole, and other encodings can give any amount.
    """
    layers = response.headers.get("Content-Encoding", "").lower()
    if "," in layers or layers in ("br", "zstd"):
        raise NoReply("its reply is compressed in a way that was not asked for")


def retry_after(response: httpx.Response, now: float) -> float | None:
    """How many seconds the response asks us to wait, if it says."""
    header = response.headers.get("Retry-After", "").strip()
    try:
        if header.isdecimal():
            return float(header)
        return max(parsedate_to_datetime(header).timestamp() - now, 0)
    except (ValueError, OverflowError):
        return None


def tls() -> ssl.SSLContext:
    """The TLS context, which trusts the machine's authorities as httpx does not. The first call blocks."""
    return _authorities(os.environ.get("SSL_CERT_FILE"))


@functools.cache
def _authorities(_extra_file: str | None) -> ssl.SSLContext:
    """Build the context. OpenSSL reads SSL_CERT_FILE itself, so the argument is only the cache's key."""
    return client_context()


def _to_no_reply(error: BaseException, kind: type[NoReply]) -> NoReply:
    while not isinstance(error, ssl.SSLError) and (
        inner := error.exceptions[0]
        if isinstance(error, BaseExceptionGroup)
        else error.__cause__ or error.__context__
    ):
        error = inner
    if isinstance(error, ssl.SSLError):
        return TlsFailed(getattr(error, "verify_message", "the handshake failed"))
    if isinstance(error, socket.gaierror):
        return kind("its name is not known")
    code = getattr(error, "errno", None)
    return kind(os.strerror(code).lower() if code else str(error) or "the connection broke")
