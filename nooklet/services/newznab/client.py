"""Single requests to an indexer. Each raises IndexerFault."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING

import trio
from lxml import etree

from nooklet.runtime.clock import Clock
from nooklet.services import http
from nooklet.services.newznab.caps import Caps, read_caps
from nooklet.services.newznab.feeds import Page, read_page
from nooklet.services.newznab.troubles import IndexerFault, Trouble, meaning, meaning_of_status
from nooklet.usenet import xml_repair
from nooklet.usenet.indexers import Indexer

if TYPE_CHECKING:
    import httpx

PATIENCE = 100.0  # for one page of results: NZBHydra2 and Prowlarr wait for their slowest indexer
CAPS_PATIENCE = 30.0
LARGEST_REPLY = 8 << 20
_MOST_TAGS = 300_000  # each takes up to 300 bytes in the tree
SAMPLE = {"t": "search", "limit": "20"}  # enough to show what an aggregator lists
_NO_SUCH_ITEM = "300"
_START = re.compile(rb"<(\?xml|rss|caps|error)\b")
_END = re.compile(rb"</(rss|caps)\s*>|<(rss|caps)[^<>]{0,1000}/>")
_SILENCES = {
    http.TlsFailed: Trouble.TLS,
    http.NotConnected: Trouble.UNREACHABLE,
    http.Oversized: Trouble.NOT_NEWZNAB,
}


class Newznab:
    def __init__(self, connections: httpx.AsyncClient, indexer: Indexer, clock: Clock) -> None:
        self._connections, self._indexer, self._clock = connections, indexer, clock

    async def caps(self) -> Caps:
        try:
            return read_caps(await self._ask({"t": "caps"}, expected="caps", patience=CAPS_PATIENCE))
        except IndexerFault as fault:
            if fault.trouble is Trouble.UNSUPPORTED:
                return Caps()
            raise

    async def page(self, query: Mapping[str, str]) -> Page:
        root = await self._ask(query, expected="rss", patience=PATIENCE)
        page = await trio.to_thread.run_sync(read_page, root, self._indexer)
        if page.is_placeholder:
            raise IndexerFault(Trouble.PLACEHOLDER, self._indexer, "it lists nothing real")
        return page

    async def _ask(self, query: Mapping[str, str], *, expected: str, patience: float) -> etree._Element:
        import httpx

        indexer = self._indexer
        parameters = {**query, "apikey": indexer.key} if indexer.key else query
        try:
            url = httpx.URL(indexer.url).copy_merge_params(parameters)
            reply, body = await http.fetch(self._connections, url, patience=patience, largest=LARGEST_REPLY)
        except (httpx.InvalidURL, UnicodeError):
            raise IndexerFault(Trouble.NOT_NEWZNAB, indexer, "it is not a valid URL") from None
        except http.NoReply as error:
            raise IndexerFault(_SILENCES.get(type(error), Trouble.SILENT), indexer, str(error)) from None
        if body.count(b"<") > _MOST_TAGS:
            raise IndexerFault(Trouble.NOT_NEWZNAB, indexer, f"its reply holds over {_MOST_TAGS:,} tags")
        root = await trio.to_thread.run_sync(_parse, body)
        if root is not None and root.tag == "error" and root.get("code") == _NO_SUCH_ITEM:
            return etree.Element(expected)
        if refusal := _refusal(reply, body, root, expected):
            wait = http.retry_after(reply, now := self._clock())
            raise IndexerFault(refusal[0], indexer, refusal[1], None if wait is None else now + wait)
        assert root is not None
        return root


async def probe(indexer: Indexer, clock: Clock) -> None:
    """Raises IndexerFault unless a search works. Capabilities alone often need no key."""
    async with await http.new_client() as connections:
        newznab = Newznab(connections, indexer, clock)
        await newznab.caps()
        page = await newznab.page(SAMPLE)
    if page.torrents and not page.releases:
        raise only_torrents(indexer)


def only_torrents(indexer: Indexer) -> IndexerFault:
    return IndexerFault(Trouble.TORZNAB, indexer, "it lists torrents, and Nooklet downloads from Usenet")


def _refusal(
    reply: httpx.Response, body: bytes, root: etree._Element | None, expected: str
) -> tuple[Trouble, str] | None:
    if root is not None and root.tag == "error":  # often under HTTP 200
        code, said = root.get("code", ""), root.get("description", "")
        return meaning(code, said, reply.status_code), f'it said "{said or code}"'
    if reply.is_redirect:
        return Trouble.MOVED, re.split("[?&]", reply.headers.get("Location", "another address"))[0]
    if reply.headers.get("cf-mitigated") == "challenge":  # under 403, which otherwise means the key
        return Trouble.BROKEN, "Cloudflare puts a browser check in front of it"
    if not reply.is_success:
        return meaning_of_status(reply.status_code), f"it answered with HTTP {reply.status_code}"
    if not body.strip():
        return Trouble.BROKEN, "its reply is empty"
    if root is None or root.tag != expected:
        is_page = "html" in reply.headers.get("Content-Type", "") or b"<html" in body[:1000].lower()
        return Trouble.NOT_NEWZNAB, f"it answered with {'a web page' if is_page else 'something else'}"
    return None if _END.search(body) else (Trouble.BROKEN, "its reply is cut short")


def _parse(body: bytes) -> etree._Element | None:
    start = _START.search(body, 0, 4096)  # a script's warnings may come first
    # Mended first, because the parser's recovery would drop the "&r=…" of a link that was pasted in.
    mended = xml_repair.repair_feed(body[start.start() if start else 0 :])
    try:
        return etree.fromstring(
            mended, etree.XMLParser(resolve_entities=False, no_network=True, recover=True)
        )
    except etree.XMLSyntaxError:
        return None
