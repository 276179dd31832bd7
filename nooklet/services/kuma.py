"""The client of an Uptime Kuma push monitor. The end of its URL's path is a secret token."""

import contextlib
from urllib.parse import parse_qsl, urlencode, urlsplit

import msgspec

from nooklet.runtime import logs
from nooklet.runtime.faults import ConfigurationFault, InfrastructureFault
from nooklet.services import http

TIMEOUT = 10.0
_MAX_REPLY_BYTES = 1 << 20
_LONGEST_MESSAGE = 500
_OUR_PARAMETERS = ("status", "msg", "ping")  # the URL that Kuma shows has them already


class _PushReply(msgspec.Struct):
    ok: bool


def parse_push_url(typed: str) -> str:
    """Check a push URL, and keep its token out of the log. Raises ValueError with the end of a sentence."""
    with contextlib.suppress(ValueError):
        parts = urlsplit(typed := typed.strip())
        token = parts.path.rstrip("/").rpartition("/")[2]
        is_plain = typed.isprintable() and " " not in typed
        if is_plain and parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and token:
            if "/push/" in parts.path:  # or a mistyped URL would hide a common word in the log
                logs.conceal(token)
            return typed
    raise ValueError("must be the URL that Kuma shows, such as https://kuma.example/api/push/TOKEN")


async def push(url: str, *, is_up: bool, message: str) -> None:
    """Tell Kuma whether Nooklet is up. Raises a Fault that holds no part of the URL's path."""
    parts = urlsplit(url)
    query = [(name, value) for name, value in parse_qsl(parts.query) if name not in _OUR_PARAMETERS]
    query += [("status", "up" if is_up else "down"), ("msg", message[:_LONGEST_MESSAGE])]
    target, who = parts._replace(query=urlencode(query)).geturl(), f"Uptime Kuma at {parts.hostname}"
    try:
        response, body = await http.fetch_once(target, time_limit=TIMEOUT, max_bytes=_MAX_REPLY_BYTES)
    except http.NoReply as error:
        raise InfrastructureFault(logs.redact(f"Cannot reach {who}: {error}.")) from None
    if response.status_code == 404:
        raise ConfigurationFault(f"{who} knows no such push monitor, or it is paused.")
    with contextlib.suppress(msgspec.DecodeError):
        if response.is_success and msgspec.json.decode(body, type=_PushReply).ok:
            return
    kind = InfrastructureFault if response.is_server_error else ConfigurationFault
    raise kind(f"{who} did not accept the push: the answer was {response.status_code}, without its OK.")
