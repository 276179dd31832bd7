"""A news server, and the URL or the form that describes one."""

import contextlib
import hashlib
import re
from typing import Literal, cast, get_args
from urllib.parse import SplitResult, parse_qsl, unquote, urlsplit

from msgspec import Struct

MAX_CONNECTIONS = 20  # more gain nothing here, whatever the account allows
MAX_PIPELINE = 20
LOWEST_PRIORITY = 999
LARGEST_QUOTA = 10**15
_TLS_SCHEMES, _PLAIN_SCHEMES = ("nntps", "snews", "ssl", "tls"), ("nntp", "news")
_TLS_PORTS, _PLAIN_PORTS = (563, 443), (119, 23, 80)
_FORM = "nntps://user:password@host:563"

QuotaPeriod = Literal["once", "month"]


class Server(Struct, frozen=True, kw_only=True):
    """The settings of one news server."""

    host: str
    port: int
    tls: bool = True
    username: str = ""
    password: str = ""
    connections: int = 8
    pipeline: int = 0  # requests in flight on each connection; 0 chooses by the round trip
    priority: int = 0  # a server is asked only for what those with a lower number cannot give
    quota: int = 0  # bytes; 0 is none
    quota_period: QuotaPeriod = "once"

    @property
    def address(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def account(self) -> tuple[str, int, str]:
        """The host, port and user name. Two servers with the same account are duplicates."""
        return self.host, self.port, self.username

    @property
    def account_key(self) -> str:
        """The key that its traffic is counted under. It does not show the user name."""
        return hashlib.sha256("\n".join(map(str, self.account)).encode()).hexdigest()[:32]

    def __repr__(self) -> str:
        return f"<Server {self.address}>"


def parse_server(url: str, priority: int = 0) -> Server:
    """Parse a server's URL.

    Raises ValueError with the end of a sentence, which never repeats the URL: it holds a password.
    """
    try:
        parts = urlsplit(url)
        host, port = parts.hostname, parts.port
    except ValueError:
        host = None
    if not host or parts.path.strip("/") or parts.fragment or "@" in parts.query:
        raise ValueError(f"must look like {_FORM}, with any / ? # in the password percent-encoded")
    if parts.scheme not in ("nntp", "nntps"):
        raise ValueError("must begin with nntps:// (TLS) or nntp:// (plain)")
    options = dict(parse_qsl(parts.query))
    quota, period = parse_quota(options.pop("quota", "0")), options.pop("quota_period", "once")
    if period not in get_args(QuotaPeriod):
        raise ValueError("needs once or month for quota_period")
    if not options.keys() <= {"connections", "pipeline"}:
        raise ValueError("has an option other than connections, pipeline, quota and quota_period")
    if not all(value.isdecimal() and int(value) > 0 for value in options.values()):
        raise ValueError("needs whole numbers from 1 up for connections and pipeline")
    username, password = unquote(parts.username or ""), unquote(parts.password or "")
    if not (username + password).isprintable():
        raise ValueError("has a control character in its user name or password")
    tls = parts.scheme == "nntps"
    return Server(
        host=host,
        port=port or (563 if tls else 119),
        tls=tls,
        username=username,
        password=password,
        connections=min(int(options.get("connections", 8)), MAX_CONNECTIONS),
        pipeline=min(int(options.get("pipeline", 0)), MAX_PIPELINE),
        priority=priority,
        quota=quota,
        quota_period=cast(QuotaPeriod, period),
    )


def parse_quota(text: str, name: str = "quota") -> int:
    """Parse a size such as 500G. Providers sell decimal gigabytes, so only GiB and its kin are binary."""
    if match := re.fullmatch(r"(\d{1,16}(?:\.\d+)?) ?(?:([kmgt])(i?))?b?", text.lower()):
        number, prefix, binary = match.groups("")
        scale: int = (1024 if binary else 1000) ** ["", *"kmgt"].index(prefix)
        if (size := round(float(number) * scale)) <= LARGEST_QUOTA:
            return size
    raise ValueError(f"needs a size of up to 1000T for {name}, such as 500G")


def edited_server(
    old: Server | None,
    *,
    host: str | None = None,
    port: int | None = None,
    tls: bool | None = None,
    username: str | None = None,
    password: str | None = None,
    connections: int | None = None,
    pipeline: int | None = None,
    priority: int | None = None,
    quota: int | None = None,
    quota_period: QuotaPeriod | None = None,
) -> Server:
    """Return `old`, or a new server, with what the user typed. A scheme, port or login in `host` wins.

    Raises ValueError with the end of a sentence.
    """
    base = old or Server(host="", port=0)
    pasted = _split_host(base.host if host is None else host)
    host = pasted.hostname or ""
    if pasted.password is not None:
        username, password = unquote(pasted.username or ""), unquote(pasted.password)
    if password is None and base.password and host != base.host:
        raise ValueError("has a new host, so type its password again")
    port, tls = _port_and_tls(pasted, port or base.port, old.tls if old and tls is None else tls)
    server = Server(
        host=host,
        port=port,
        tls=tls,
        username=base.username if username is None else username.strip(),
        password=base.password if password is None else password.strip(),
        connections=min(connections or base.connections, MAX_CONNECTIONS),
        pipeline=min(base.pipeline if pipeline is None else pipeline, MAX_PIPELINE),
        priority=min(base.priority if priority is None else priority, LOWEST_PRIORITY),
        quota=base.quota if quota is None else quota,
        quota_period=quota_period or base.quota_period,
    )
    if not (server.username + server.password).isprintable():
        raise ValueError("has a control character in its user name or password")
    return server


def _split_host(text: str) -> SplitResult:
    text = text.strip()
    if re.fullmatch(r"[0-9a-fA-F]*(:[0-9a-fA-F]*){2,7}", text):
        text = f"[{text}]"
    with contextlib.suppress(ValueError):
        parts = urlsplit(text if "://" in text else f"//{text}")
        whole = parts.port != 0 and not parts.path.strip("/") and "@" not in parts.query + parts.fragment
        if whole and re.fullmatch(r"[\w.:-]{1,253}", parts.hostname or ""):
            return parts
    raise ValueError("needs a host name, such as news.example.com")


def _port_and_tls(pasted: SplitResult, port: int, tls: bool | None) -> tuple[int, bool]:
    if pasted.scheme in _TLS_SCHEMES + _PLAIN_SCHEMES:
        tls = pasted.scheme in _TLS_SCHEMES or pasted.port in _TLS_PORTS
        if port in (_PLAIN_PORTS if tls else _TLS_PORTS):  # left over from the form
            port = 0
    port = pasted.port or port
    if port > 65535:
        raise ValueError("needs a port from 1 to 65535")
    if tls is None:
        tls = port not in _PLAIN_PORTS
    return port or (563 if tls else 119), tls
