"""Fetching an NZB from its address. The address holds a key, so no fault repeats more than its host."""

import contextlib
import io
import re
import socket
import ssl
from dataclasses import dataclass, field
from urllib.parse import unquote

import httpx
import trio
from lxml import etree
from werkzeug.http import parse_options_header

from nooklet.runtime.clock import HOUR, MINUTE
from nooklet.runtime.faults import ConfigurationFault, ContentFault, Fault, InfrastructureFault
from nooklet.services.http import retry_after
from nooklet.usenet import nzb

DEADLINE = 5 * MINUTE
MAX_REDIRECTS = 5
_USUAL_LIMIT_WAIT = HOUR
_LARGEST_ERROR = 16 << 10
_LARGE = 2 << 20
_OUT_OF_DATE = (9, 10)  # OpenSSL's codes for a certificate. A renewal fixes that, or setting the clock
_LONGEST_QUOTE = 200
_MAYBE_A_KEY = re.compile(r"(?<==)[^&#]{4,}|[^/:@]+(?=@)|[\w-]{16,}")
_HTML = re.compile(rb"<(?:!doctype\s+html|html|head|body|title|h1)[\s>]", re.IGNORECASE)
_NZB = re.compile(rb"[<:]nzb[\s>]")
_NEWZNAB_FAULTS: dict[str, type[Fault]] = {
    **dict.fromkeys(("100", "101", "102"), ConfigurationFault),
    "300": ContentFault,
    **dict.fromkeys(("900", "910"), InfrastructureFault),
}


class LimitReached(InfrastructureFault):
    """The indexer allows no more downloads for so many `seconds`."""

    def __init__(self, host: str, seconds: float) -> None:
        super().__init__(f"{host} allows no more downloads for now.")
        self.seconds = seconds


class Inconclusive(Fault):
    """A failure that may be an outage or a dead link. Only a later try can tell."""


class WebPage(Inconclusive, ContentFault):
    """A web server or a proxy answered in the indexer's place."""


class RefusingPage(Inconclusive, ConfigurationFault):
    """A web server or a proxy denied access in the indexer's place."""


class UnknownHost(Inconclusive, InfrastructureFault):
    """The host's name has no address."""


@dataclass(frozen=True)
class NzbResponse:
    """A downloaded NZB, with the name and the password from its headers."""

    content: bytes = field(repr=False)
    name: str = field(repr=False)  # empty if the server gave none; it may hold a password
    password: str | None = field(repr=False)


@dataclass(frozen=True)
class MemoryLimits:
    """Bounds the memory of many fetches at once. A fetch keeps its turns until `held` is closed."""

    receiving: trio.CapacityLimiter  # for a large body
    reading: trio.CapacityLimiter  # for any whole one, which may inflate
    held: contextlib.AsyncExitStack


async def fetch(
    client: httpx.AsyncClient, url: str, now: float, limits: MemoryLimits | None = None
) -> NzbResponse:
    """Download the NZB at `url`, following redirects.

    Raises InfrastructureFault or Inconclusive for a failure that may pass, or else another Fault.
    """
    host = "The server"
    try:
        request = client.build_request("GET", url, headers={"Accept-Encoding": "gzip"})
        with trio.fail_after(DEADLINE):
            # By hand, because httpx would read a redirect's body with no limit.
            for _ in range(MAX_REDIRECTS + 1):
                host = request.url.host
                async with contextlib.aclosing(await _send(client, request)) as response:
                    if response.next_request is None:
                        return await _read(response, url, now, limits)
                    request = response.next_request
    except (httpx.InvalidURL, UnicodeError):
        raise ContentFault("The address of this NZB is not a valid URL.") from None
    except (trio.TooSlowError, httpx.TimeoutException):
        raise InfrastructureFault(f"{host} took too long to send the NZB.") from None
    except httpx.TransportError as error:
        raise _network_fault(host, error) from None
    raise ContentFault(f"The address of this NZB redirects more than {MAX_REDIRECTS} times.")


def without_keys(text: str, url: str) -> str:
    """Mask whatever a server's message repeats of the address that might be a key."""
    for part in sorted(_MAYBE_A_KEY.findall(url), key=len, reverse=True):
        text = text.replace(part, "***").replace(unquote(part), "***")
    return text


async def _send(client: httpx.AsyncClient, request: httpx.Request) -> httpx.Response:
    url = request.url
    if url.scheme not in ("http", "https") or not url.host or not 0 < (url.port or 1) < 1 << 16:
        raise ContentFault("The address of this NZB does not lead to a web server.")
    return await client.send(request, stream=True)


async def _read(response: httpx.Response, url: str, now: float, limits: MemoryLimits | None) -> NzbResponse:
    headers = response.headers
    content = (
        await _body(response, nzb.MAX_BYTES, limits) if response.is_success else await _error_body(response)
    )
    if refusal := _refusal(response, content, url, now):
        raise refusal
    filename = parse_options_header(headers.get("Content-Disposition"))[1].get("filename", "")
    return NzbResponse(content, headers.get("X-DNZB-Name") or filename, headers.get("X-DNZB-Password"))


async def _body(response: httpx.Response, max_bytes: int, limits: MemoryLimits | None = None) -> bytes:
    """Read a body within `max_bytes`. It is read raw, because httpx would inflate it with no limit."""
    body = io.BytesIO()  # which gives up its bytes without a copy
    async for chunk in response.aiter_raw():
        if limits and body.tell() <= _LARGE < body.tell() + len(chunk):
            await limits.held.enter_async_context(limits.receiving)
        body.write(chunk)
        if body.tell() > max_bytes:
            raise nzb.too_large()
    if limits:
        await limits.held.enter_async_context(limits.reading)
    return await trio.to_thread.run_sync(nzb.unwrap, body.getvalue())


async def _error_body(response: httpx.Response) -> bytes:
    """The body of an HTTP error. If that cannot be had, the status says enough."""
    try:
        return await _body(response, _LARGEST_ERROR)
    except (ContentFault, httpx.TransportError):
        return b""


def _refusal(response: httpx.Response, content: bytes, url: str, now: float) -> Fault | None:
    """The fault that a response stands for, or None if it may be an NZB."""
    host, headers, status = response.url.host, response.headers, str(response.status_code)
    if error := _newznab_error(content):
        code, words = error
        # Prowlarr repeats the HTTP status as the code, so its 500 is no limit.
        limited = code in ("500", "501") and code != status
        kind = _NEWZNAB_FAULTS.get(code) or _fault_for_status(code if response.is_success else status, words)
    else:
        code, words, limited = headers.get("X-DNZB-RCode", "200"), headers.get("X-DNZB-RText", ""), False
        is_page = code == "200" and _is_page(response, content)
        if code == "200":
            if response.is_success:
                return WebPage(f"{host} sent a web page, not an NZB.") if is_page else None
            code, words = status, httpx.codes.get_reason_phrase(response.status_code)
        kind = _fault_for_status(code, words)
        if is_page and kind is not InfrastructureFault:
            kind = RefusingPage if kind is ConfigurationFault else WebPage
    if limited or "429" in (code, status) or "limit" in words.lower():
        asked = retry_after(response, now)
        return LimitReached(host, _USUAL_LIMIT_WAIT if asked is None else asked)
    said = without_keys(f"{code} {words}", url)[:_LONGEST_QUOTE].strip(" .")
    return kind(f"{host} did not send the NZB: {said}.")


def _is_page(response: httpx.Response, content: bytes) -> bool:
    """Whether a body looks like a web server's or a proxy's own answer. JSON is an application's."""
    opening = content[:4096].lstrip()
    if response.status_code == 410 or opening.startswith((b"{", b"[")):
        return False
    if response.status_code in (403, 404):  # proxies also send these as plain text, or empty
        return True
    is_labelled = "text/html" in response.headers.get("Content-Type", "")
    is_text = bool(opening) and b"\0" not in opening and not opening.startswith(b"<?xml")
    is_html = bool(_HTML.search(opening)) or (is_labelled and is_text)
    return is_html and len(content) <= _LARGE and not _NZB.search(content)


def _fault_for_status(status: str, words: str) -> type[Fault]:
    """The kind of fault for a status. Prowlarr's 410 means a lost NZB, or an indexer that is disabled."""
    if status.startswith("5") or status == "408" or "disabled" in words.lower():
        return InfrastructureFault
    return ConfigurationFault if status in ("401", "402", "403") else ContentFault


def _newznab_error(content: bytes) -> tuple[str, str] | None:
    """The code and description of a Newznab `<error>`, which indexers send under HTTP 200."""
    if len(content) > _LARGEST_ERROR:
        return None
    try:
        root = etree.fromstring(content.lstrip(), etree.XMLParser(resolve_entities=False, no_network=True))
    except etree.XMLSyntaxError:
        return None
    return (root.get("code", ""), root.get("description", "")) if root.tag == "error" else None


def _network_fault(host: str, error: httpx.TransportError) -> Fault:
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, ssl.SSLCertVerificationError):
            kind = InfrastructureFault if cause.verify_code in _OUT_OF_DATE else ConfigurationFault
            return kind(f"The certificate of {host} is not trusted: {cause.verify_message}.")
        if isinstance(cause, socket.gaierror):
            return UnknownHost(f"Cannot reach {host} to fetch the NZB: its name is not known.")
        cause = cause.__cause__ or cause.__context__
    if isinstance(error, httpx.ConnectError):
        return InfrastructureFault(f"Cannot reach {host} to fetch the NZB.")
    return InfrastructureFault(f"The connection to {host} broke before the whole NZB had arrived.")
