"""The owner of the stored titles: it fetches them, keeps them fresh, and expires TMDB's data."""

from __future__ import annotations

import itertools
import logging
import math
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import date
from functools import partial
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

import apsw
import trio
from cachetools import TTLCache
from msgspec.structs import replace

from nooklet.actors.catalogue.posters import PosterCache
from nooklet.actors.catalogue.search import CatalogueResults, CatalogueSearch, ExternalIdQuery, parse_query
from nooklet.actors.configuration import Configuration
from nooklet.releases.titles import CatalogueName, Episode, Slot, Title, TitleKind
from nooklet.runtime.clock import DAY, HOUR, MINUTE
from nooklet.runtime.database import Database, Transaction
from nooklet.runtime.faults import ContentFault, Fault, InfrastructureFault
from nooklet.services.catalogues import fields
from nooklet.services.catalogues.api import NotListed
from nooklet.services.catalogues.tmdb import Tmdb, TmdbKeyMissing
from nooklet.services.catalogues.tvmaze import Tvmaze
from nooklet.store import config, media_files, titles
from nooklet.store.titles import TitleSource

if TYPE_CHECKING:
    import httpx

# TMDB's terms allow its data to be kept for six months.
LONGEST_KEPT = 178 * DAY  # the daily pass may come a day later
RENEW_AFTER = 150 * DAY  # which leaves four weeks for an outage to pass
_CATALOGUE_IDS, _EXTERNAL_IDS = ("tmdb_id", "tvmaze_id"), ("tvdb_id", "imdb_id")
_NEVER_LOST = (*_CATALOGUE_IDS, *_EXTERNAL_IDS, "poster")
FRESH_WHILE_CHANGING = 6 * HOUR  # a running series, or a film that is not out yet
FRESH_ONCE_SETTLED = 7 * 24 * HOUR
COOLDOWN_AFTER_FAILURE = 5 * MINUTE

log = logging.getLogger(__name__)


class Catalogue:
    """Finds films and series in TMDB and TVmaze, and stores them.

    Its methods raise ContentFault for no such title, ConfigurationFault for a missing or bad key, and
    InfrastructureFault for an outage. In tests a `transport` stands in for the network.
    """

    def __init__(
        self,
        database: Database,
        configuration: Configuration,
        transport: httpx.AsyncBaseTransport | None = None,
    ) -> None:
        self._database, self._configuration = database, configuration
        settings, folder = configuration.current.catalogues, configuration.current.data_dir / "posters"
        self._tmdb = Tmdb(settings.tmdb_url, lambda: configuration.current.catalogues.tmdb_key, transport)
        self._tvmaze = Tvmaze(settings.tvmaze_url, transport)
        self._searcher = CatalogueSearch(self._tmdb, self._tvmaze, lambda: self.has_tmdb_key)
        self.posters = PosterCache(database, folder, (settings.tmdb_url, settings.tvmaze_url), transport)
        self._locks = WeakValueDictionary[object, trio.Lock]()  # so that a title is fetched once
        # After a failure a catalogue is left alone, except for titles that have failed less often.
        # Otherwise one title that always fails would keep all those after it from being refreshed.
        self._cooldowns = TTLCache[CatalogueName, int](2, COOLDOWN_AFTER_FAILURE, timer=trio.current_time)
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

    async def search(self, text: str, kind: TitleKind | None = None, page: int = 1) -> CatalogueResults:
        """Search for what a user typed. With no `kind` and no TMDB key, it finds only series."""
        if kind == "movie" and not self.has_tmdb_key:
            raise TmdbKeyMissing
        results = await self._searcher.gather(parse_query(text), kind, page)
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
        tmdb_id, tvmaze_id = fields.number(tmdb_id), fields.number(tvmaze_id)
        if kind == "movie" and tvmaze_id and not tmdb_id:
            raise ContentFault("TVmaze lists no films, so a film needs its TMDB id.")
        if not (tmdb_id or tvmaze_id):
            ids = ExternalIdQuery(fields.number(tvdb_id), fields.imdb_id(imdb_id))
            return await self._find_by_external_id(kind, ids)
        async with self._locks.setdefault((kind, tmdb_id, tvmaze_id), trio.Lock()):
            if known := await self._stored(kind, tmdb_id=tmdb_id, tvmaze_id=tvmaze_id):
                return known
            if tvmaze_id and kind == "series" and not (tmdb_id and self.has_tmdb_key):
                return await self._fetch("tvmaze", kind, tvmaze_id)
            return await self._fetch("tmdb", kind, tmdb_id or 0)

    async def get(self, title_id: int, *, max_age: float = math.inf) -> Title:
        """Return a stored title, refreshed first if it is stale or older than `max_age` seconds.

        If the refresh fails, it is returned as it is stored.
        """
        async with self._locks.setdefault(title_id, trio.Lock()):
            title, origin = await self._database.read(lambda db: _load(db, title_id))
            age = self._database.clock() - origin.refreshed_at
            catalogue_id = title.tmdb_id if origin.source == "tmdb" else title.tvmaze_id
            is_fresh = 0 <= age < min(max_age, _max_age(title, origin))
            failures, cooldown_from = self._failures[title_id], self._cooldowns.get(origin.source)
            if is_fresh or not catalogue_id or (cooldown_from is not None and failures >= cooldown_from):
                return title
            del self._failures[title_id]
            try:
                return await self._fetch(origin.source, title.kind, catalogue_id)
            except NotListed:
                await self._database.write(lambda tx: titles.mark_refreshed(tx, title_id))
            except TmdbKeyMissing:
                pass
            except Fault as fault:
                self._failures[title_id] = failures + 1
                self._cooldowns[origin.source] = failures
                log.warning("Cannot refresh %s. %s", title.label, fault)
            return title

    async def renew_old_data(self) -> None:
        """Refresh what TMDB said months ago, and drop what is too old to keep. Call it once a day."""
        self._searcher.forget_old_pages()
        await self.posters.delete_old()
        due = self._database.clock() - RENEW_AFTER
        for title_id in await self._database.read(lambda db: titles.fetched_before(db, "tmdb", due)):
            await self.get(title_id)
            before = self._database.time.surely_ago(LONGEST_KEPT)
            await self._database.write(partial(_expire, title_id=title_id, before=before))

    async def _stored(self, kind: TitleKind, **ids: Any) -> Title | None:
        known = await self._database.read(lambda db: titles.with_ids(db, kind, **ids))
        return await self.get(known[0].id) if known else None

    async def _find_by_external_id(self, kind: TitleKind, ids: ExternalIdQuery) -> Title:
        if known := await self._stored(kind, tvdb_id=ids.tvdb_id, imdb_id=ids.imdb_id):
            return known
        results = await self._searcher.gather([ids] if ids != ExternalIdQuery() else [], kind)
        if not results.hits:
            if results.troubles:
                raise InfrastructureFault(results.troubles[0])
            raise ContentFault("No catalogue lists such a title.")
        return await self.find(kind, tmdb_id=results.hits[0].tmdb_id, tvmaze_id=results.hits[0].tvmaze_id)

    async def _fetch(self, source: CatalogueName, kind: TitleKind, catalogue_id: int) -> Title:
        if source == "tvmaze":
            fetched = replace(await self._tvmaze.series(catalogue_id), tvmaze_id=catalogue_id)
        else:
            ask = self._tmdb.film if kind == "movie" else self._tmdb.series
            fetched = replace(await ask(catalogue_id), tmdb_id=catalogue_id)
        return await self._database.write(lambda tx: _save_merged(tx, fetched, source))


def _load(db: apsw.Connection, title_id: int) -> tuple[Title, TitleSource]:
    if not (title := titles.get(db, title_id)):
        raise ContentFault("There is no such title.")
    return title, titles.origin(db, title_id)


def _max_age(title: Title, origin: TitleSource) -> float:
    was_out = title.released_at is not None and title.released_at <= origin.refreshed_at
    return FRESH_ONCE_SETTLED if title.has_ended or was_out else FRESH_WHILE_CHANGING


# Merging a fetched title into a stored one


def _save_merged(tx: Transaction, fetched: Title, source: CatalogueName) -> Title:
    """Store a fetched title: as a new one, or merged into the stored title that is the same."""
    stored = _find_stored(tx.db, fetched)
    if stored is None:
        return titles.save(tx, fetched, TitleSource(source, tx.now, (), tx.now))
    origin = titles.origin(tx.db, stored.id)
    if origin.source == source:
        primary, other = _refreshed(stored, fetched, source), stored
        origin = origin._replace(refreshed_at=tx.now, fetched_at=tx.now)
    else:
        primary, other = stored, fetched  # of the other catalogue, only the ids and the name are taken
    earlier = fields.aliases(primary.name, (*origin.earlier_names, other.name))
    merged = replace(
        primary,
        id=stored.id,
        aliases=fields.aliases(primary.name, (*earlier, *primary.aliases)),
        **{name: getattr(primary, name) or getattr(other, name) for name in _NEVER_LOST},
    )
    return titles.save(tx, merged, origin._replace(earlier_names=earlier))


def _find_stored(db: apsw.Connection, fetched: Title) -> Title | None:
    """The stored title that is the same as a fetched one, which may come from the other catalogue."""
    own = titles.with_ids(db, fetched.kind, tmdb_id=fetched.tmdb_id, tvmaze_id=fetched.tvmaze_id)
    if own or fetched.kind == "movie":
        return titles.get(db, own[0].id) if own else None
    linked = titles.with_ids(db, "series", tvdb_id=fetched.tvdb_id, imdb_id=fetched.imdb_id)
    for brief in (*linked, *titles.named(db, "series", fetched.name)):
        # A revival or an anthology's season can share an outside id, and still be an entry of its own.
        if not _differ(brief, fetched, _CATALOGUE_IDS) and (stored := titles.get(db, brief.id)):
            began_together = _premiere(stored) is not None and _premiere(stored) == _premiere(fetched)
            if sum((brief in linked, began_together, not _differ(brief, fetched, _EXTERNAL_IDS))) >= 2:
                return stored
    return None


def _differ(one: Title, other: Title, ids: Sequence[str]) -> bool:
    return any(len({getattr(one, name), getattr(other, name)} - {None}) > 1 for name in ids)


def _premiere(title: Title) -> date | None:
    return next((each.air_date for each in title.episodes if each.season), None)


def _refreshed(stored: Title, fetched: Title, source: CatalogueName) -> Title:
    if not fetched.episodes:  # a fault of the catalogue's, far more likely than the truth
        return replace(fetched, episodes=stored.episodes)
    if source == "tmdb":
        return fetched
    specials = _with_known_numbers(fetched.season(0), stored.season(0))
    return replace(fetched, episodes=(*specials, *(each for each in fetched.episodes if each.season)))


def _with_known_numbers(specials: Sequence[Episode], known: Sequence[Episode]) -> list[Episode]:
    """Give TVmaze's specials the numbers that they had before, and put late additions last.

    They are numbered by Nooklet, and files bear those numbers.
    """
    keys: list[Callable[[Episode], object]] = [
        lambda each: (each.name, each.air_date),
        lambda each: each.name,
        lambda each: each.air_date,
    ]
    numbers: dict[Episode, int] = {}
    unclaimed = list(known)
    for key in keys:
        for special in (each for each in specials if each not in numbers and key(each)):
            if old := next((each for each in unclaimed if key(each) == key(special)), None):
                numbers[special] = old.number
                unclaimed.remove(old)
    unused = itertools.count(max((each.number for each in known), default=0) + 1)
    numbered = [replace(each, number=numbers.get(each) or next(unused)) for each in specials]
    return sorted(numbered + unclaimed, key=lambda each: each.number)


# Expiring TMDB's data


def _expire(tx: Transaction, title_id: int, before: float) -> None:
    """Drop TMDB's data from a title not fetched since `before`, except what files and requests depend on."""
    title = titles.get(tx.db, title_id)
    if not title or (origin := titles.origin(tx.db, title_id)).fetched_at >= before:
        return
    bare = _without_tmdb_data(title, set())
    if bare != title and (bare := _without_tmdb_data(title, _known_by_name(tx.db, title, bare))) != title:
        titles.save(tx, bare, origin)


def _without_tmdb_data(title: Title, named: set[Slot]) -> Title:
    """Drop the overview, the poster, and the names of the episodes that are not in `named`.

    Specials keep their names too, since releases are matched to them by those.
    """
    episodes = (
        each if each.slot in named or not each.season else replace(each, name="") for each in title.episodes
    )
    return replace(title, overview="", poster=None, episodes=tuple(episodes))


def _known_by_name(db: apsw.Connection, title: Title, nameless: Title) -> set[Slot]:
    """The episodes whose files, or deleted files, would not be recognised without the episode's name."""
    slots: set[Slot] = set()
    for destination in config.load_destinations(db) if title.episodes else ():
        now, then = (media_files.look_up(db, each, destination.id) for each in (title, nameless))
        slots |= (now.deleted - then.deleted).union(*(each.slots for each in {*now.files} - {*then.files}))
    return slots
