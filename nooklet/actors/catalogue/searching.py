"""One search, across the catalogues."""

from collections.abc import Callable, Iterable

import trio
from msgspec import Struct

from nooklet.actors.catalogue.memory import Recent, Turns
from nooklet.actors.catalogue.queries import OutsideId, Query, Words, readings
from nooklet.releases.titles import CatalogueName, TitleKind
from nooklet.runtime.clock import HOUR
from nooklet.runtime.faults import Fault
from nooklet.services.catalogues.facts import Hit, Page
from nooklet.services.tmdb import Tmdb
from nooklet.services.tvmaze import Tvmaze

REMEMBERED = 200  # pages
LIFETIME = HOUR  # as long as TVmaze keeps its own answers


class Results(Struct, frozen=True):
    hits: tuple[Hit, ...] = ()
    has_more: bool = False
    troubles: tuple[str, ...] = ()  # a sentence for each catalogue that failed while another answered


class Searcher:
    def __init__(self, tmdb: Tmdb, tvmaze: Tvmaze, has_key: Callable[[], bool]) -> None:
        self._tmdb, self._tvmaze, self._has_key = tmdb, tvmaze, has_key
        self._pages: Recent[tuple[object, ...], Page] = Recent(REMEMBERED, LIFETIME)
        self._turns = Turns()

    async def search(self, text: str, kind: TitleKind | None, page: int) -> Results:
        return await self.gather(readings(text), kind, page)

    def forget_old_pages(self) -> None:
        self._pages.drop_expired()

    async def gather(self, queries: list[Query], kind: TitleKind | None, page: int = 1) -> Results:
        """Raises a Fault if no catalogue answered."""
        kinds: list[TitleKind] = [kind] if kind else ["series", "movie"] if self._has_key() else ["series"]
        pages: dict[tuple[Query, TitleKind], Page] = {}
        faults: list[Fault] = []

        async def ask(query: Query, kind: TitleKind) -> None:
            if found := await self._first_answer(query, kind, page, faults):
                pages[query, kind] = found

        async with trio.open_nursery() as nursery:
            for query in queries:
                for each in kinds:
                    nursery.start_soon(ask, query, each)
        if faults and not pages:
            raise faults[0]
        ordered = [
            (query, pages[query, each]) for query in queries for each in kinds if (query, each) in pages
        ]
        has_more = any(found.has_more for found in pages.values())
        return Results(_best_first(ordered), has_more, tuple(dict.fromkeys(map(str, faults))))

    async def _first_answer(
        self, query: Query, kind: TitleKind, page: int, faults: list[Fault]
    ) -> Page | None:
        """TVmaze has the series that TMDB cannot give. It forgives typing errors, too."""
        sources: list[CatalogueName] = ["tmdb"] if kind == "movie" or self._has_key() else []
        if kind == "series" and page == 1:
            sources.append("tvmaze")
        found = None
        for source in sources:
            try:
                if (found := await self._remembered(source, query, kind, page)).hits:
                    break
            except Fault as fault:
                faults.append(fault)
        return found

    async def _remembered(self, source: CatalogueName, query: Query, kind: TitleKind, page: int) -> Page:
        key = (source, query, kind, page)
        async with self._turns.at(key):
            if not (found := self._pages.get(key)):
                self._pages.put(key, found := await self._ask(source, query, kind, page))
            return found

    async def _ask(self, source: CatalogueName, query: Query, kind: TitleKind, page: int) -> Page:
        if isinstance(query, OutsideId):
            if source == "tmdb":
                return await self._tmdb.lookup(kind, tvdb_id=query.tvdb_id, imdb_id=query.imdb_id)
            return await self._tvmaze.lookup(tvdb_id=query.tvdb_id, imdb_id=query.imdb_id)
        if source == "tmdb":
            return await self._tmdb.search(kind, query.text, query.year, page)
        found = await self._tvmaze.search(query.text)
        return Page(tuple(hit for hit in found.hits if query.year in (None, hit.year)))


def _best_first(pages: Iterable[tuple[Query, Page]]) -> tuple[Hit, ...]:
    """Exact names lead. Otherwise each list keeps its order, and they take turns."""
    ranked = [
        ((not (isinstance(query, Words) and hit.name.lower() == query.text), place, -hit.popularity), hit)
        for query, page in pages
        for place, hit in enumerate(page.hits)
    ]
    distinct: dict[object, Hit] = {}
    for _, hit in sorted(ranked, key=lambda each: each[0]):
        distinct.setdefault((hit.kind, hit.tmdb_id, hit.tvmaze_id), hit)
    on_tmdb = {(hit.name, hit.year) for hit in distinct.values() if hit.kind == "series" and hit.tmdb_id}
    return tuple(hit for hit in distinct.values() if hit.tmdb_id or (hit.name, hit.year) not in on_tmdb)
