"""ASGI middleware between Hypercorn and Quart: reverse proxies' headers, and replies that come early."""

import ipaddress
import re
from collections.abc import Sequence
from typing import Any, cast

import trio
from hypercorn.typing import ASGIFramework, ASGIReceiveCallable, ASGIReceiveEvent, ASGISendCallable, Scope

from nooklet.settings import URL_PREFIX, Network, Settings

_SECURE_SCHEMES = {"http": "https", "websocket": "wss"}
_CLOSING_SECONDS = 5.0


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
        scope["headers"] = [
            (b"host", host.encode("latin-1")),
            *(each for each in headers if each[0] != b"host"),
        ]
    if peer := scope["client"]:
        scope["client"] = (
            _client_address(peer[0], hops(b"x-forwarded-for"), settings.trusted_proxies),
            peer[1],
        )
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
