"""Single requests to a Newznab indexer, and the faults that they raise."""

from __future__ import annotations

import re
from collections.abc import Mapping
from enum import Enum
from typing import TYPE_CHECKING

import trio
from lxml import etree

from nooklet.runtime import logs
from nooklet.runtime.clock import Clock
from nooklet.runtime.faults import Cause, Fault
from nooklet.runtime.text import printable
from nooklet.services import http
from nooklet.services.newznab.responses import Capabilities, ResultPage, read_caps, read_page
from nooklet.usenet import xml_repair
from nooklet.usenet.indexers import Indexer

if TYPE_CHECKING:
    import httpx

TIMEOUT = 100.0  # for one page of results: NZBHydra2 and Prowlarr wait for their slowest indexer
CAPS_TIMEOUT = 30.0
MAX_REPLY_BYTES = 8 << 20
_MOST_TAGS = 300_000  # each takes up to 300 bytes in the tree
SAMPLE_QUERY = {"t": "search", "limit": "20"}  # enough to show what an aggregator lists
_NO_SUCH_ITEM = "300"
_START = re.compile(rb"<(\?xml|rss|caps|error)\b")
_END = re.compile(rb"</(rss|caps)\s*>|<(rss|caps)[^<>]{0,1000}/>")


class IndexerProblem(Enum):
    """What can be wrong with an indexer. Each member has a cause, and a sentence for users."""

    UNREACHABLE = (Cause.INFRASTRUCTURE, "Cannot reach the indexer {name}: {detail}.")
    SILENT = (Cause.INFRASTRUCTURE, "The indexer {name} did not answer: {detail}.")
    BROKEN = (Cause.INFRASTRUCTURE, "The indexer {name} is out of order: {detail}.")
    LIMIT = (Cause.INFRASTRUCTURE, "The indexer {name} allows no more searches for now: {detail}.")
    GRAB_LIMIT = (Cause.INFRASTRUCTURE, "The indexer {name} allows no more downloads for now: {detail}.")
    TLS = (Cause.CONFIGURATION, "Cannot set up TLS with the indexer {name}: {detail}.")
    KEY = (Cause.CONFIGURATION, "The indexer {name} refused the API key: {detail}.")
    ACCOUNT = (Cause.CONFIGURATION, "The account at {name} may not use the API: {detail}.")
    MOVED = (Cause.CONFIGURATION, "The indexer {name} redirects to {detail}.")
    UNSUPPORTED = (Cause.CONFIGURATION, "The indexer {name} cannot do this search: {detail}.")
    NOT_NEWZNAB = (Cause.CONFIGURATION, "The address of {name} is not a Newznab API: {detail}.")
    TORZNAB = (Cause.CONFIGURATION, "{name} is a Torznab feed: {detail}.")
    PLACEHOLDER = (Cause.CONFIGURATION, "{name} is Prowlarr's test feed: {detail}.")

    def __init__(self, cause: Cause, sentence: str) -> None:
        self.cause, self.sentence = cause, sentence


class IndexerFault(Fault):
    """A failed call to an indexer. Its message never holds the key."""

    def __init__(
        self, trouble: IndexerProblem, indexer: Indexer, detail: str, retry_at: float | None = None
    ) -> None:
        detail = detail.replace(indexer.key, "***") if indexer.key else detail  # some echo the request
        detail = printable(logs.redact(detail)[:200]).rstrip(". ")
        super().__init__(trouble.sentence.format(name=indexer.name, detail=detail))
        self.trouble, self.cause, self.detail, self.retry_at = trouble, trouble.cause, detail, retry_at


_NETWORK_PROBLEMS = {
    http.TlsFailed: IndexerProblem.TLS,
    http.NotConnected: IndexerProblem.UNREACHABLE,
    http.Oversized: IndexerProblem.NOT_NEWZNAB,
}


class NewznabClient:
    """Makes single requests to one indexer. Each raises IndexerFault."""

    def __init__(self, connections: httpx.AsyncClient, indexer: Indexer, clock: Clock) -> None:
        self._connections, self._indexer, self._clock = connections, indexer, clock

    async def caps(self) -> Capabilities:
        try:
            return read_caps(await self._ask({"t": "caps"}, expected="caps", time_limit=CAPS_TIMEOUT))
        except IndexerFault as fault:
            if fault.trouble is IndexerProblem.UNSUPPORTED:
                return Capabilities()
            raise

    async def page(self, query: Mapping[str, str]) -> ResultPage:
        root = await self._ask(query, expected="rss", time_limit=TIMEOUT)
        page = await trio.to_thread.run_sync(read_page, root, self._indexer)
        if page.is_placeholder:
            raise IndexerFault(IndexerProblem.PLACEHOLDER, self._indexer, "it lists nothing real")
        return page

    async def _ask(self, query: Mapping[str, str], *, expected: str, time_limit: float) -> etree._Element:
        import httpx

        indexer = self._indexer
        parameters = {**query, "apikey": indexer.key} if indexer.key else query
        try:
            url = httpx.URL(indexer.url).copy_merge_params(parameters)
            reply, body = await http.fetch(
                self._connections, url, time_limit=time_limit, max_bytes=MAX_REPLY_BYTES
            )
        except (httpx.InvalidURL, UnicodeError):
            raise IndexerFault(IndexerProblem.NOT_NEWZNAB, indexer, "it is not a valid URL") from None
        except http.NoReply as error:
            raise IndexerFault(
                _NETWORK_PROBLEMS.get(type(error), IndexerProblem.SILENT), indexer, str(error)
            ) from None
        if body.count(b"<") > _MOST_TAGS:
            raise IndexerFault(
                IndexerProblem.NOT_NEWZNAB, indexer, f"its reply holds over {_MOST_TAGS:,} tags"
            )
        root = await trio.to_thread.run_sync(_parse, body)
        if root is not None and root.tag == "error" and root.get("code") == _NO_SUCH_ITEM:
            return etree.Element(expected)
        if refusal := _refusal(reply, body, root, expected):
            wait = http.retry_after(reply, now := self._clock())
            raise IndexerFault(refusal[0], indexer, refusal[1], None if wait is None else now + wait)
        assert root is not None
        return root


async def probe(indexer: Indexer, clock: Clock) -> None:
    """Test an indexer: raises IndexerFault unless a search works. Capabilities alone often need no key."""
    async with await http.new_client() as connections:
        newznab = NewznabClient(connections, indexer, clock)
        await newznab.caps()
        page = await newznab.page(SAMPLE_QUERY)
    if page.torrents and not page.releases:
        raise only_torrents(indexer)


def only_torrents(indexer: Indexer) -> IndexerFault:
    return IndexerFault(
        IndexerProblem.TORZNAB, indexer, "it lists torrents, and Nooklet downloads from Usenet"
    )


def _parse(body: bytes) -> etree._Element | None:
    start = _START.search(body, 0, 4096)  # a script's warnings may come first
    # Repaired first, because the parser's recovery would drop the "&r=…" of a link that was pasted in.
    repaired = xml_repair.repair_feed(body[start.start() if start else 0 :])
    try:
        return etree.fromstring(
            repaired, etree.XMLParser(resolve_entities=False, no_network=True, recover=True)
        )
    except etree.XMLSyntaxError:
        return None


def _refusal(
    reply: httpx.Response, body: bytes, root: etree._Element | None, expected: str
) -> tuple[IndexerProblem, str] | None:
    """What is wrong with a reply, and the detail for users. None if it is the `expected` document."""
    if root is not None and root.tag == "error":  # often under HTTP 200
        code, said = root.get("code", ""), root.get("description", "")
        return _problem_of_error(code, said, reply.status_code), f'it said "{said or code}"'
    if reply.is_redirect:
        return IndexerProblem.MOVED, re.split("[?&]", reply.headers.get("Location", "another address"))[0]
    if reply.headers.get("cf-mitigated") == "challenge":  # under 403, which otherwise means the key
        return IndexerProblem.BROKEN, "Cloudflare puts a browser check in front of it"
    if not reply.is_success:
        return _problem_of_status(reply.status_code), f"it answered with HTTP {reply.status_code}"
    if not body.strip():
        return IndexerProblem.BROKEN, "its reply is empty"
    if root is None or root.tag != expected:
        is_page = "html" in reply.headers.get("Content-Type", "") or b"<html" in body[:1000].lower()
        return IndexerProblem.NOT_NEWZNAB, f"it answered with {'a web page' if is_page else 'something else'}"
    return None if _END.search(body) else (IndexerProblem.BROKEN, "its reply is cut short")


def _problem_of_error(code: str, description: str, status: int) -> IndexerProblem:
    """Classify a Newznab `<error>`. Indexers reuse codes, so its words count too."""
    words = description.lower()
    if status == 429 or code in ("429", "500", "501") or ("limit" in words and "parameter" not in words):
        return IndexerProblem.LIMIT
    if code == "100" or "apikey" in words.replace(" ", ""):
        return IndexerProblem.KEY
    if code in ("101", "102"):
        return IndexerProblem.ACCOUNT
    if code in ("200", "201", "202", "203"):
        return IndexerProblem.UNSUPPORTED
    # Prowlarr answers 410 for an indexer that it backs off from, as well as for one that is switched off.
    return IndexerProblem.BROKEN if status in (200, 400, 410) else _problem_of_status(status)


def _problem_of_status(status: int) -> IndexerProblem:
    if status in (401, 403):
        return IndexerProblem.KEY
    if status == 429:
        return IndexerProblem.LIMIT
    return IndexerProblem.BROKEN if status >= 500 or status == 408 else IndexerProblem.NOT_NEWZNAB
