"""The owner of the stored titles. It calls a catalogue only when someone asks for something."""

from __future__ import annotations

import logging
import math
from collections import Counter
from functools import partial
from typing import TYPE_CHECKING

import apsw
from msgspec.structs import replace

from nooklet.actors.catalogue import expiry, merging
from nooklet.actors.catalogue.memory import Recent, Turns
from nooklet.actors.catalogue.posters import Posters
from nooklet.actors.catalogue.queries import OutsideId
from nooklet.actors.catalogue.searching import Results, Searcher
from nooklet.actors.configuration import Configuration
from nooklet.releases.titles import CatalogueName, Title, TitleKind
from nooklet.runtime.clock import HOUR, MINUTE
from nooklet.runtime.database import Database
from nooklet.runtime.faults import ContentFault, Fault, InfrastructureFault
from nooklet.services.catalogues import facts
from nooklet.services.catalogues.calling import NotListed
from nooklet.services.tmdb import NoKey, Tmdb
from nooklet.services.tvmaze import Tvmaze
from nooklet.store import titles
from nooklet.store.titles import Origin

if TYPE_CHECKING:
    import httpx

FRESH_WHILE_CHANGING = 6 * HOUR  # a running series, or a film that is not out yet
FRESH_ONCE_SETTLED = 7 * 24 * HOUR
REST_AFTER_FAILURE = 5 * MINUTE

log = logging.getLogger(__name__)


class Catalogue:
    """Its methods raise ContentFault for no such title, ConfigurationFault for a missing or bad key,
    and InfrastructureFault for an outage. A `transport` stands in for the network.
    """

    def __init__(
        self,
        database: Database,
        configuration: Configuration,
        transport: httpx.AsyncBaseTransport | None = None,
    ) -> None:
        self._database, self._configuration = database, configuration
        access, folder = configuration.current.catalogues, configuration.current.data_dir / "posters"
        self._tmdb = Tmdb(access.tmdb_url, lambda: configuration.current.catalogues.tmdb_key, transport)
        self._tvmaze = Tvmaze(access.tvmaze_url, transport)
        self._searcher = Searcher(self._tmdb, self._tvmaze, lambda: self.has_tmdb_key)
        self.posters = Posters(database, folder, (access.tmdb_url, access.tvmaze_url), transport)
        self._turns = Turns()
        # After a failure the catalogue rests, except for titles that have failed less often than that one.
        # Otherwise one title that always fails would keep all those after it from being refreshed.
        self._resting_from: Recent[CatalogueName, int] = Recent(2, REST_AFTER_FAILURE)
        self._failures: Counter[int] = Counter()  # in a row, by title

    @property
    def has_tmdb_key(self) -> bool:
        return self._configuration.current.catalogues.tmdb_key is not None

    async def aclose(self) -> None:
        for client in (self._tmdb, self._tvmaze, self.posters):
            await client.aclose()

    async def check_key(self, key: str | None = None) -> None:
        """Try `key` with TMDB, or the one in force."""
        await self._tmdb.check(key)

    async def search(self, text: str, kind: TitleKind | None = None, page: int = 1) -> Results:
        """With no `kind` and no TMDB key, it finds series alone."""
        if kind == "movie" and not self.has_tmdb_key:
            raise NoKey
        results = await self._searcher.search(text, kind, page)
        for hit in results.hits:
            if hit.poster:
                self.posters.offer(hit.poster)
        return results

    async def find(
        self,
        kind: TitleKind,
        *,
        tmdb_id: int | None = None,
        tvmaze_id: int | None = None,
        tvdb_id: int | None = None,
        imdb_id: str | None = None,
    ) -> Title:
        """The stored title that has one of these ids, which is fetched if there is none yet."""
        tmdb_id, tvmaze_id = facts.number(tmdb_id), facts.number(tvmaze_id)
        if kind == "movie" and tvmaze_id and not tmdb_id:
            raise ContentFault("TVmaze lists no films, so a film needs its TMDB id.")
        if not (tmdb_id or tvmaze_id):
            return await self._find_outside(kind, OutsideId(facts.number(tvdb_id), facts.imdb_id(imdb_id)))
        async with self._turns.at((kind, tmdb_id, tvmaze_id)):
            known = await self._database.read(
                lambda db: titles.with_ids(db, kind, tmdb_id=tmdb_id, tvmaze_id=tvmaze_id)
            )
            if known:
                return await self.get(known[0].id)
            if tvmaze_id and kind == "series" and not (tmdb_id and self.has_tmdb_key):
                return await self._fetch("tvmaze", kind, tvmaze_id)
            return await self._fetch("tmdb", kind, tmdb_id or 0)

    async def get(self, title_id: int, *, max_age: float = math.inf) -> Title:
        """Refreshed if it is stale, or older than `max_age` seconds. Failing that, as it is stored."""
        async with self._turns.at(title_id):
            title, origin = await self._database.read(lambda db: _stored(db, title_id))
            age = self._database.clock() - origin.refreshed_at
            outside_id = title.tmdb_id if origin.source == "tmdb" else title.tvmaze_id
            is_fresh = 0 <= age < min(max_age, _lifetime(title, origin))
            failures, resting_from = self._failures[title_id], self._resting_from.get(origin.source)
            if is_fresh or not outside_id or (resting_from is not None and failures >= resting_from):
                return title
            del self._failures[title_id]
            try:
                return await self._fetch(origin.source, title.kind, outside_id)
            except NotListed:
                await self._database.write(lambda tx: titles.mark_refreshed(tx, title_id))
            except NoKey:
                pass
            except Fault as fault:
                self._failures[title_id] = failures + 1
                self._resting_from.put(origin.source, failures)
                log.warning("Cannot refresh %s. %s", title.label, fault)
            return title

    async def renew_old_data(self) -> None:
        """Refresh what TMDB said months ago, and drop what is too old to keep. Call it once a day."""
        self._searcher.forget_old_pages()
        await self.posters.delete_old()
        due = self._database.clock() - expiry.RENEW_AFTER
        for title_id in await self._database.read(lambda db: titles.fetched_before(db, "tmdb", due)):
            await self.get(title_id)
            before = self._database.time.surely_ago(expiry.LONGEST_KEPT)
            await self._database.write(partial(expiry.expire, title_id=title_id, before=before))

    async def _find_outside(self, kind: TitleKind, ids: OutsideId) -> Title:
        known = await self._database.read(
            lambda db: titles.with_ids(db, kind, tvdb_id=ids.tvdb_id, imdb_id=ids.imdb_id)
        )
        if known:
            return await self.get(known[0].id)
        results = await self._searcher.gather([ids] if ids != OutsideId() else [], kind)
        if not results.hits:
            if results.troubles:
                raise InfrastructureFault(results.troubles[0])
            raise ContentFault("No catalogue lists such a title.")
        return await self.find(kind, tmdb_id=results.hits[0].tmdb_id, tvmaze_id=results.hits[0].tvmaze_id)

    async def _fetch(self, source: CatalogueName, kind: TitleKind, outside_id: int) -> Title:
        if source == "tvmaze":
            fetched = replace(await self._tvmaze.series(outside_id), tvmaze_id=outside_id)
        else:
            ask = self._tmdb.film if kind == "movie" else self._tmdb.series
            fetched = replace(await ask(outside_id), tmdb_id=outside_id)
        return await self._database.write(lambda tx: merging.keep(tx, fetched, source))


def _stored(db: apsw.Connection, title_id: int) -> tuple[Title, Origin]:
    if not (title := titles.get(db, title_id)):
        raise ContentFault("There is no such title.")
    return title, titles.origin(db, title_id)


def _lifetime(title: Title, origin: Origin) -> float:
    was_out = title.released_at is not None and title.released_at <= origin.refreshed_at
    return FRESH_ONCE_SETTLED if title.has_ended or was_out else FRESH_WHILE_CHANGING
