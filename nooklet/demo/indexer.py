"""A Newznab indexer on loopback that searches as real ones do, and can misbehave as they do.

    with DemoIndexer() as indexer:
        indexer.add("Heron.Lake.S01E02.1080p.WEB-GRP", nzb, tvmaze_id=7)
        environment["NOOKLET_INDEXERS"] = indexer.url

It runs on plain threads, so it serves Trio code, blocking code and other processes alike.
"""

import contextlib
import re
import threading
import time
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from email.utils import formatdate
from typing import Self
from urllib.parse import parse_qsl, urlsplit
from xml.sax.saxutils import escape, quoteattr

from nooklet.demo.loopback import HOST, LoopbackConnection, LoopbackListener, LoopbackServer

KEY = "5ec2e7c0ffee5ec2e7c0ffee"
_FUNCTIONS = {"search": "search", "tvsearch": "tv-search", "movie": "movie-search"}
_ALWAYS_TAKEN = {"t", "apikey", "cat", "limit", "offset", "extended", "maxage"}
_NUMBERING = re.compile(r"\bs(\d+)((?: ?e\d+)*)\b|\b((?:19|20)\d\d) (\d\d) (\d\d)\b")
_NAMESPACES = {
    "newznab": "http://www.newznab.com/DTD/2010/feeds/attributes/",
    "torznab": "http://torznab.com/schemas/2015/feed",
}
_POLL_SECONDS = 0.01


@dataclass(frozen=True)
class IndexerReply:
    """One HTTP reply of the indexer."""

    body: bytes = b""
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)


def _ok(body: bytes, content_type: str) -> IndexerReply:
    return IndexerReply(body, 200, {"Content-Type": content_type})


def error(code: int, description: str, status: int = 200) -> IndexerReply:
    return IndexerReply(f'<error code="{code}" description={quoteattr(description)}/>'.encode(), status)


@dataclass(eq=False)
class DemoIndexerItem:
    """One release that the indexer lists."""

    name: str
    nzb: bytes = field(default=b"", repr=False)
    _: KW_ONLY
    size: int
    category: int
    ids: dict[str, int]  # by the name of the parameter that finds them
    posted_at: float
    is_torrent: bool = False
    attributes: Mapping[str, str | list[str]] = field(default_factory=dict)
    answer: IndexerReply | None = None  # sent in place of its NZB


@dataclass(eq=False, kw_only=True)
class DemoIndexer(LoopbackServer):
    """A Newznab indexer that serves inside a `with` block. Its behaviour may be changed while it runs."""

    key: str = KEY
    page_size: int = 100
    parameters: dict[str, str] = field(  # by function; it refuses all others
        default_factory=lambda: {
            "search": "q",
            "tvsearch": "q,tvdbid,tvmazeid,tmdbid,imdbid,season,ep",
            "movie": "q,imdbid,tmdbid",
        }
    )
    categories: dict[tuple[int, str], dict[int, str]] = field(
        default_factory=lambda: {
            (2000, "Movies"): {2030: "SD", 2040: "HD", 2045: "UHD"},
            (5000, "TV"): {5030: "SD", 5040: "HD", 5045: "UHD", 5070: "Anime"},
            (7000, "Books"): {7030: "Comics"},
        }
    )
    daily_searches: int | None = None  # told in `apilimits`, and enforced
    daily_grabs: int | None = None
    like_prowlarr: bool = False  # no totals, and each download answers 301
    like_hydra: bool = False  # of several main categories, it searches only the highest
    # By "caps", "search" (of any function) or "get":
    answers: dict[str, IndexerReply] = field(default_factory=dict)  # in place of every such answer
    mishaps: dict[str, list[IndexerReply | None]] = field(default_factory=dict)  # used up from the front
    hold: set[str] = field(default_factory=set)  # the answer waits while it is here

    listings: list[DemoIndexerItem] = field(default_factory=list, init=False, repr=False)
    # Each record is made before the reply, so a client never sees more than they show.
    asked: list[dict[str, str]] = field(default_factory=list, init=False, repr=False)
    grabbed: list[str] = field(default_factory=list, init=False, repr=False)  # names

    def __enter__(self) -> Self:
        self._lock = threading.Lock()
        self._listener = LoopbackListener(self._serve, None)
        return super().__enter__()

    @property
    def site(self) -> str:
        return f"http://{HOST}:{self.port}"

    @property
    def url(self) -> str:
        """The indexer's address as an entry of NOOKLET_INDEXERS."""
        return f"{self.site}/api?apikey={self.key}"

    @property
    def searches(self) -> list[dict[str, str]]:
        return [query for query in self.asked if query.get("t") in _FUNCTIONS]

    def add(
        self,
        name: str,
        nzb: bytes = b"",
        *,
        size: int | None = None,
        category: int | None = None,
        tvdb_id: int | None = None,
        tvmaze_id: int | None = None,
        tmdb_id: int | None = None,
        imdb_id: str | None = None,
        posted_at: float | None = None,
        is_torrent: bool = False,
        **attributes: str | list[str],
    ) -> DemoIndexerItem:
        """List a release, ahead of the earlier ones. Its size comes from the NZB, its category from its name.

        An attribute whose value is a list is repeated.
        """
        imdb = int(imdb_id.removeprefix("tt")) if imdb_id else None
        ids = {"tvdbid": tvdb_id, "tvmazeid": tvmaze_id, "tmdbid": tmdb_id, "imdbid": imdb}
        is_television = tvdb_id or tvmaze_id or _NUMBERING.search(" ".join(_words(name)))
        listing = DemoIndexerItem(
            name,
            nzb,
            size=sum(map(int, re.findall(rb'bytes="(\d+)"', nzb))) if size is None else size,
            category=category or (5040 if is_television else 2040),
            ids={parameter: value for parameter, value in ids.items() if value},
            posted_at=time.time() - 3600 if posted_at is None else posted_at,
            is_torrent=is_torrent,
            attributes=attributes,
        )
        self.listings.append(listing)
        return listing

    def _serve(self, client: LoopbackConnection) -> None:
        target = urlsplit(client.next_request()[1])
        query = dict(parse_qsl(target.query))
        kind = "search" if query.get("t") in _FUNCTIONS else query.get("t", "")
        self.asked.append(query)
        while kind in self.hold:
            client.wait_until(time.monotonic() + _POLL_SECONDS)
        with self._lock:
            mishap = self.mishaps[kind].pop(0) if self.mishaps.get(kind) else None
            answer = mishap or self.answers.get(kind) or self._answer(target.path, kind, query)
        headers = {"Content-Length": str(len(answer.body)), "Connection": "close", **answer.headers}
        client.respond(answer.status, headers, answer.body)

    def _answer(self, path: str, kind: str, query: dict[str, str]) -> IndexerReply:
        if not re.fullmatch(r"(/\d+|/origin)?/api", path):
            return _ok(b"<!doctype html><html><p>Welcome<br></html>", "text/html")
        if kind == "caps":
            return IndexerReply(self._caps().encode())
        if query.get("apikey") != self.key:
            return error(100, f"Incorrect user credentials ({query.get('apikey')})")
        if kind == "get":
            return self._download(query.get("id", ""), is_origin=path.startswith("/origin"))
        if query.get("t") not in self.parameters:
            return error(202, "No such function")
        if unknown := query.keys() - _ALWAYS_TAKEN - set(self.parameters[query["t"]].split(",")):
            return error(201, f"Incorrect parameter ({min(unknown)})")
        if self.daily_searches is not None and len(self.searches) > self.daily_searches:
            return error(500, "Request limit reached")
        if path == "/0/api":
            item = "<item><title>Test Release</title><link>https://prowlarr.com</link></item>"
            return IndexerReply(f"<rss><channel>{item}</channel></rss>".encode())
        return _ok(self._feed(query).encode(), "application/rss+xml")

    def _caps(self) -> str:
        functions = "".join(
            f'<{tag} available="{"yes" if name in self.parameters else "no"}"'
            f' supportedParams="{self.parameters.get(name, "")}"/>'
            for name, tag in _FUNCTIONS.items()
        )
        categories = "".join(
            f'<category id="{number}" name={quoteattr(name)}>'
            + "".join(f'<subcat id="{each}" name={quoteattr(label)}/>' for each, label in children.items())
            + "</category>"
            for (number, name), children in self.categories.items()
        )
        return (
            f'<?xml version="1.0" encoding="UTF-8"?><caps><limits max="{self.page_size}" default="50"/>'
            f"<searching>{functions}</searching><categories>{categories}</categories></caps>"
        )

    def _feed(self, query: dict[str, str]) -> str:
        if self.like_hydra and (asked := query.get("cat")):
            main = max(int(each) // 1000 for each in asked.split(","))
            query = query | {"cat": ",".join(each for each in asked.split(",") if int(each) // 1000 == main)}
        found = [pair for pair in reversed(list(enumerate(self.listings))) if _matches(pair[1], query)]
        offset, limit = int(query.get("offset", 0)), min(int(query.get("limit", 50)), self.page_size)
        head = "" if self.like_prowlarr else f'<newznab:response offset="{offset}" total="{len(found)}"/>'
        limits = ""
        if self.daily_searches is not None:
            limits += f' apiCurrent="{len(self.searches)}" apiMax="{self.daily_searches}"'
        if self.daily_grabs is not None:
            limits += f' grabCurrent="{len(self.grabbed)}" grabMax="{self.daily_grabs}"'
        head += f"<newznab:apilimits{limits}/>" if limits else ""
        items = "".join(self._item(*pair) for pair in found[offset : offset + limit])
        namespaces = " ".join(f'xmlns:{prefix}="{name}"' for prefix, name in _NAMESPACES.items())
        return (
            f'<?xml version="1.0" encoding="UTF-8"?><rss version="2.0" {namespaces}>'
            f"<channel>{head}{items}</channel></rss>"
        )

    def _item(self, number: int, listing: DemoIndexerItem) -> str:
        prefix, kind = ("torznab", "x-bittorrent") if listing.is_torrent else ("newznab", "x-nzb")
        ids = {name.replace("imdbid", "imdb"): value for name, value in listing.ids.items()}
        attributes = {"size": listing.size, "category": listing.category, **ids, **listing.attributes}
        link = quoteattr(f"{self.site}/api?t=get&id={number}&apikey={self.key}")
        return (
            f"<item><title>{escape(listing.name)}</title><guid>{self.site}/details/{number}</guid>"
            f"<pubDate>{formatdate(listing.posted_at, usegmt=True)}</pubDate>"
            f'<enclosure url={link} length="{listing.size}" type="application/{kind}"/>'
            + "".join(
                f'<{prefix}:attr name="{name}" value={quoteattr(str(value))}/>'
                for name, given in attributes.items()
                for value in (given if isinstance(given, list) else [given])
            )
            + "</item>"
        )

    def _download(self, number: str, *, is_origin: bool) -> IndexerReply:
        if self.like_prowlarr and not is_origin:
            origin = f"{self.site}/origin/api?t=get&id={number}&apikey={self.key}"
            return IndexerReply(b"", 301, {"Location": origin})
        if self.daily_grabs is not None and len(self.grabbed) >= self.daily_grabs:
            return error(501, "Download limit reached")
        with contextlib.suppress(ValueError, IndexError):
            listing = self.listings[int(number)]
            self.grabbed.append(listing.name)
            if listing.answer or listing.nzb:
                return listing.answer or _ok(listing.nzb, "application/x-nzb")
        return error(300, "No such item")


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.lower())


def _matches(listing: DemoIndexerItem, query: dict[str, str]) -> bool:
    """Whether a search finds the item.

    Every word must begin a word of the name. Of the ids and of the categories, one is enough.
    """
    words = _words(listing.name)
    ids = [name for name in query if name.endswith("id")]
    categories = {int(each) for each in query.get("cat", "").split(",") if each}
    return (
        all(any(word.startswith(wanted) for word in words) for wanted in _words(query.get("q", "")))
        and (not ids or any(str(listing.ids.get(name)) == query[name].lstrip("0") for name in ids))
        and (not categories or not categories.isdisjoint((listing.category, listing.category // 1000 * 1000)))
        and ("season" not in query or _is_numbered(" ".join(words), query["season"], query.get("ep")))
    )


def _is_numbered(name: str, season: str, episode: str | None) -> bool:
    if not (found := _NUMBERING.search(name)):
        return False
    if found[3]:
        return season == found[3] and episode in (None, f"{found[4]}/{found[5]}")
    numbers = [int(each) for each in re.findall(r"\d+", found[2])]
    held = [str(each) for each in range(numbers[0], numbers[-1] + 1)] if numbers else []
    return int(season) == int(found[1]) and episode in (None, *held)
