"""A request as the browser made it, before a reverse proxy passed it on.

Anyone may state the host, the scheme and the prefix: another site's page cannot, and the rest mislead
only themselves. The client's address counts against the login throttle, so only a trusted proxy may
state that.

Ending a connection properly when its request is answered before the body has come.

Hypercorn takes no further request on such a connection, but does not tell the client. It also closes
it from inside the reply's last `send`, which Quart cancels on hearing of that very close. The client's
next request would then wait for ever.
"""

import ipaddress
import re
from collections.abc import Sequence
from typing import Any, cast

import trio
from hypercorn.typing import ASGIFramework, ASGIReceiveCallable, ASGIReceiveEvent, ASGISendCallable, Scope

from nooklet.settings import URL_PREFIX, Network, Settings

_SECURE_SCHEMES = {"http": "https", "websocket": "wss"}


def apply_proxy_headers(app: ASGIFramework, settings: Settings) -> ASGIFramework:
    async def serve(scope: Scope, receive: ASGIReceiveCallable, send: ASGISendCallable) -> None:
        if scope["type"] != "lifespan":
            scope = cast(Scope, _as_sent(dict(scope), settings))
        await app(scope, receive, send)

    return serve


def _as_sent(scope: dict[str, Any], settings: Settings) -> dict[str, Any]:
    headers = scope["headers"]

    def hops(name: bytes) -> list[str]:
        """The first is the nearest to the browser."""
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
        scope["client"] = (_client(peer[0], hops(b"x-forwarded-for"), settings.trusted_proxies), peer[1])
    stated = hops(b"x-forwarded-prefix")[0].rstrip("/")
    scope["root_path"] = stated if re.fullmatch(URL_PREFIX, stated) else settings.url_prefix
    scope["path"] = scope["root_path"] + _without(settings.url_prefix, scope["path"])
    return scope


def _without(prefix: str, path: str) -> str:
    return (path.removeprefix(prefix) or "/") if f"{path}/".startswith(f"{prefix}/") else path


def _client(peer: str, hops: list[str], trusted: Sequence[Network]) -> str:
    """The nearest address that is not a trusted proxy's. Whatever stands before it may be made up."""
    client = ipaddress.ip_address(peer)
    for hop in reversed(hops):
        if not any(client in network for network in trusted):
            break
        try:
            client = ipaddress.ip_address(hop)
        except ValueError:
            break
    return str(client)


_CLOSING_SECONDS = 5.0


def close_after_early_reply(app: ASGIFramework) -> ASGIFramework:
    async def serve(scope: Scope, receive: ASGIReceiveCallable, send: ASGISendCallable) -> None:
        if scope["type"] != "http" or scope["http_version"] != "1.1":
            return await app(scope, receive, send)
        headers = dict(scope["headers"])
        awaits_body = b"transfer-encoding" in headers or headers.get(b"content-length", b"0") != b"0"

        async def noting_receive() -> ASGIReceiveEvent:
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

        return await app(scope, noting_receive, closing_send)

    return serve
