"""Searching the catalogues: what a typed text means, which catalogue is asked, and the order of the hits."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import product
from weakref import WeakValueDictionary

import trio
from cachetools import TTLCache
from msgspec import Struct

from nooklet.releases.titles import CatalogueName, TitleKind
from nooklet.runtime.clock import HOUR
from nooklet.runtime.faults import Fault
from nooklet.services.catalogues.fields import Hit, HitPage
from nooklet.services.catalogues.tmdb import Tmdb
from nooklet.services.catalogues.tvmaze import Tvmaze

MAX_QUERY_LENGTH = 200
CACHED_PAGES = 200
CACHE_LIFETIME = HOUR  # as long as TVmaze keeps its own answers


@dataclass(frozen=True)
class TextQuery:
    """A search by name, and perhaps by year."""

    text: str
    year: int | None = None


@dataclass(frozen=True)
class ExternalIdQuery:
    """A search by a title's id at TVDB or IMDb."""

    tvdb_id: int | None = None
    imdb_id: str | None = None


Query = TextQuery | ExternalIdQuery


class CatalogueResults(Struct, frozen=True):
    """One page of hits from all the catalogues."""

    hits: tuple[Hit, ...] = ()
    has_more: bool = False
    troubles: tuple[str, ...] = ()  # a sentence for each catalogue that failed while another answered


class CatalogueSearch:
    """Searches TMDB and TVmaze, and caches their pages."""

    def __init__(self, tmdb: Tmdb, tvmaze: Tvmaze, has_key: Callable[[], bool]) -> None:
        self._tmdb, self._tvmaze, self._has_key = tmdb, tvmaze, has_key
        self._pages = TTLCache[object, HitPage](CACHED_PAGES, CACHE_LIFETIME, timer=trio.current_time)
        self._locks = WeakValueDictionary[object, trio.Lock]()  # so that a page is fetched once

    def forget_old_pages(self) -> None:
        self._pages.expire()

    async def gather(self, queries: list[Query], kind: TitleKind | None, page: int = 1) -> CatalogueResults:
        """Run the queries concurrently, and merge their hits. Raises a Fault if no catalogue answered."""
        kinds: list[TitleKind] = [kind] if kind else ["series", "movie"] if self._has_key() else ["series"]
        pages: dict[tuple[Query, TitleKind], HitPage] = {}
        asked, faults = list(product(queries, kinds)), list[Fault]()

        async def ask(query: Query, kind: TitleKind) -> None:
            if found := await self._first_answer(query, kind, page, faults):
                pages[query, kind] = found

        async with trio.open_nursery() as nursery:
            for query, each in asked:
                nursery.start_soon(ask, query, each)
        if faults and not pages:
            raise faults[0]
        ordered = [(key[0], pages[key]) for key in asked if key in pages]
        has_more = any(found.has_more for found in pages.values())
        return CatalogueResults(_best_first(ordered), has_more, tuple(dict.fromkeys(map(str, faults))))

    async def _first_answer(
        self, query: Query, kind: TitleKind, page: int, faults: list[Fault]
    ) -> HitPage | None:
        """Ask TMDB, then TVmaze for a series that TMDB cannot give. TVmaze also forgives typos."""
        sources: list[CatalogueName] = ["tmdb"] if kind == "movie" or self._has_key() else []
        if kind == "series" and page == 1:
            sources.append("tvmaze")
        found = None
        for source in sources:
            try:
                if (found := await self._cached(source, query, kind, page)).hits:
                    break
            except Fault as fault:
                faults.append(fault)
        return found

    async def _cached(self, source: CatalogueName, query: Query, kind: TitleKind, page: int) -> HitPage:
        key = (source, query, kind, page)
        async with self._locks.setdefault(key, trio.Lock()):
            if not (found := self._pages.get(key)):
                found = self._pages[key] = await self._ask(source, query, kind, page)
            return found

    async def _ask(self, source: CatalogueName, query: Query, kind: TitleKind, page: int) -> HitPage:
        if isinstance(query, ExternalIdQuery):
            if source == "tmdb":
                return await self._tmdb.lookup(kind, tvdb_id=query.tvdb_id, imdb_id=query.imdb_id)
            return await self._tvmaze.lookup(tvdb_id=query.tvdb_id, imdb_id=query.imdb_id)
        if source == "tmdb":
            return await self._tmdb.search(kind, query.text, query.year, page)
        found = await self._tvmaze.search(query.text)
        return HitPage(tuple(hit for hit in found.hits if query.year in (None, hit.year)))


def parse_query(typed: str) -> list[Query]:
    """Return what a typed text may mean, the likelier reading first.

    "Blade Runner 2049" is a name, and "Dune 2021" a name and a year.
    """
    text = " ".join(unicodedata.normalize("NFC", typed).lower().split())[:MAX_QUERY_LENGTH]
    text = "".join(each for each in text if unicodedata.category(each) not in ("Cc", "Cs"))
    if imdb := re.search(r"(?:^|imdb.*?)(tt[0-9]{6,12})\b", text):
        return [ExternalIdQuery(imdb_id=imdb[1])]
    if tvdb := re.fullmatch(r"tvdb(?:id)?[:= -]+([1-9][0-9]{0,8})", text):
        return [ExternalIdQuery(tvdb_id=int(tvdb[1]))]
    if dated := re.fullmatch(r"(.+?) ?\(((?:18|19|20)[0-9]{2})\)", text):
        return [TextQuery(dated[1], int(dated[2]))]
    if dated := re.fullmatch(r"(.+) ((?:19|20)[0-9]{2})", text):
        return [TextQuery(text), TextQuery(dated[1], int(dated[2]))]
    return [TextQuery(text)] if text else []


def _best_first(pages: Iterable[tuple[Query, HitPage]]) -> tuple[Hit, ...]:
    """Merge pages of hits: exact names first, and otherwise interleaved, each page in its own order."""
    ranked = [
        ((not (isinstance(query, TextQuery) and hit.name.lower() == query.text), place, -hit.popularity), hit)
        for query, page in pages
        for place, hit in enumerate(page.hits)
    ]
    distinct: dict[object, Hit] = {}
    for _, hit in sorted(ranked, key=lambda each: each[0]):
        distinct.setdefault((hit.kind, hit.tmdb_id, hit.tvmaze_id), hit)
    on_tmdb = {(hit.name, hit.year) for hit in distinct.values() if hit.kind == "series" and hit.tmdb_id}
    return tuple(hit for hit in distinct.values() if hit.tmdb_id or (hit.name, hit.year) not in on_tmdb)
