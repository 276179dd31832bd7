"""The client of TMDB, which lists films and television for those who have a key."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date
from typing import TYPE_CHECKING, TypeVar

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from nooklet.releases.titles import Episode, Title, TitleKind
from nooklet.runtime.clock import HOUR
from nooklet.runtime.faults import ConfigurationFault, InfrastructureFault
from nooklet.services.catalogues import fields
from nooklet.services.catalogues.api import (
    CatalogueApi,
    KeyRejected,
    NotListed,
    Params,
    RateLimit,
    decoder,
    if_listed,
)
from nooklet.services.catalogues.fields import Hit, HitPage

if TYPE_CHECKING:
    import httpx

CINEMA_WINDOW = 90 * 24 * HOUR  # assumed while no home release is listed
_LONGEST_WINDOW = 365 * 24 * HOUR  # a first listed date later than this is a reissue's
_THEATRICAL, _AT_HOME = (3,), (4, 5, 6)  # at home: digital, physical, TV
_ANIMATION, _TOPICAL_GENRES, _TOPICAL_TYPES = 16, {10763, 10766, 10767}, ("News", "Talk Show")
_NOT_ISO = {"cn": "zh", "xx": None}
T = TypeVar("T")
S = TypeVar("S", bound=Struct)
RATE_LIMIT = RateLimit("TMDB", calls=30, window=1.0, connections=6, idle_connections=6)  # it allows about 40
IMAGES = "https://image.tmdb.org/t/p"
MAX_APPENDED = 20
NO_KEY = (
    "Films are listed by TMDB, which needs a free key:"
    " an administrator adds one under Settings, Catalogues, or in NOOKLET_TMDB_KEY."
)
_NOT_THE_API = "NOOKLET_TMDB_URL is not the address of TMDB's API, which ends in /3."
_PATHS = {"movie": "movie", "series": "tv"}
_YEARS = {"movie": "primary_release_year", "series": "first_air_date_year"}


# TMDB's replies


class _TmdbSummary(Struct):
    """A title as a search lists it. A film has a `title`, and a series a `name`."""

    id: int
    name: str | None = None
    title: str | None = None
    original_name: str | None = None
    original_title: str | None = None
    first_air_date: str | None = None
    release_date: str | None = None
    origin_country: list[str] | None = None
    overview: str | None = None
    poster_path: str | None = None
    popularity: float | None = None


class _SearchReply(Struct):
    results: list[_TmdbSummary] | None
    total_pages: int | None = None


class _FindReply(Struct):
    movie_results: list[_TmdbSummary] | None = None
    tv_results: list[_TmdbSummary] | None = None


class _Images(Struct):
    secure_base_url: str | None = None
    base_url: str | None = None


class _ConfigurationReply(Struct):
    images: _Images | None = None


class _AuthenticationReply(Struct):
    success: bool


class _Genre(Struct):
    id: int | None = None


class _SeasonSummary(Struct):
    season_number: int
    episode_count: int | None = None


class _TmdbEpisode(Struct):
    episode_number: int | None = None
    season_number: int | None = None
    name: str | None = None
    air_date: str | None = None
    runtime: int | None = None


class _TmdbDetails(_TmdbSummary):
    original_language: str | None = None
    genres: list[_Genre] | None = None
    status: str | None = None
    type: str | None = None
    imdb_id: str | None = None
    runtime: int | None = None
    episode_run_time: list[int] | None = None
    seasons: list[_SeasonSummary] | None = None
    next_episode_to_air: _TmdbEpisode | None = None


class _TmdbSeason(Struct):
    episodes: list[_TmdbEpisode] | None = None


class _ExternalIds(Struct):
    tvdb_id: int | str | None = None
    imdb_id: str | None = None


class _Alternative(Struct):
    title: str | None = None
    type: str | None = None


class _Alternatives(Struct):
    """A title's other names: a film's are in `titles`, and a series' in `results`."""

    titles: list[_Alternative] | None = None
    results: list[_Alternative] | None = None


class _ReleaseDate(Struct):
    type: int | None = None
    release_date: str | None = None


class _Market(Struct):
    release_dates: list[_ReleaseDate] | None = None


class _ReleaseDates(Struct):
    results: list[_Market] | None = None


_PARTS: dict[str, type[Struct]] = {
    "alternative_titles": _Alternatives,
    "external_ids": _ExternalIds,
    "release_dates": _ReleaseDates,
    "season": _TmdbSeason,
}


# The client


class TmdbKeyMissing(ConfigurationFault):
    """No TMDB key is set, so films cannot be looked up."""

    def __init__(self) -> None:
        super().__init__(NO_KEY)


class Tmdb:
    """Searches TMDB and fetches its titles. Each method raises a Fault. `key` gives the current key."""

    def __init__(
        self, base: str, key: Callable[[], str | None], transport: httpx.AsyncBaseTransport | None = None
    ) -> None:
        self._api, self._key = CatalogueApi(RATE_LIMIT, base, transport), key
        self._images: str | None = None

    async def aclose(self) -> None:
        await self._api.aclose()

    async def check(self, key: str | None = None) -> None:
        """Try `key`, or the one in force."""
        try:
            answer = await self._get("/authentication", decoder(_AuthenticationReply), key=key)
        except NotListed:
            raise ConfigurationFault(_NOT_THE_API) from None
        if not answer.success:
            raise _bad_key()

    async def search(self, kind: TitleKind, text: str, year: int | None = None, page: int = 1) -> HitPage:
        query: dict[str, str | int] = {"query": text, "page": page, **({_YEARS[kind]: year} if year else {})}
        try:
            matches = await self._get(f"/search/{_PATHS[kind]}", decoder(_SearchReply), query)
        except NotListed:
            raise ConfigurationFault(_NOT_THE_API) from None
        return await self._page(kind, matches.results or [], has_more=page < (matches.total_pages or 0))

    async def lookup(
        self, kind: TitleKind, *, tvdb_id: int | None = None, imdb_id: str | None = None
    ) -> HitPage:
        """The title that has another site's id, if there is one."""
        query = {"external_source": "tvdb_id" if tvdb_id else "imdb_id"}
        call = self._get(f"/find/{tvdb_id or imdb_id}", decoder(_FindReply), query)
        found = await if_listed(call) or _FindReply()
        return await self._page(kind, (found.movie_results if kind == "movie" else found.tv_results) or [])

    async def film(self, film_id: int) -> Title:
        path = f"/movie/{film_id}"
        details, parts = await self._details(path, ("alternative_titles", "release_dates"))
        names = await self._optional(path, parts, "alternative_titles", _Alternatives)
        dates = await self._optional(path, parts, "release_dates", _ReleaseDates)
        return replace(
            _to_title("movie", details, names, await self._image_base()),
            imdb_id=fields.imdb_id(details.imdb_id),
            runtime=fields.number(details.runtime),
            released_at=_home_release_time(dates, fields.day(details.release_date)),
        )

    async def series(self, series_id: int) -> Title:
        """Fetch a series, mostly in one call: TMDB ignores appended seasons that do not exist."""
        path, extras = f"/tv/{series_id}", ("alternative_titles", "external_ids")
        likely = [f"season/{number}" for number in range(MAX_APPENDED - len(extras))]
        details, parts = await self._details(path, (*extras, *likely))
        listed = {f"season/{each.season_number}": each for each in details.seasons or ()}
        wanted = {
            name: each.season_number
            for name, each in listed.items()
            if each.episode_count != 0 or name in parts
        }
        later = [name for name in wanted if name not in likely] if parts else []
        for start in range(0, len(later), MAX_APPENDED):
            parts |= (await self._details(path, later[start : start + MAX_APPENDED]))[1]
        names = await self._optional(path, parts, "alternative_titles", _Alternatives)
        ids = await self._optional(path, parts, "external_ids", _ExternalIds)
        seasons = {number: await self._season(path, parts, name) for name, number in wanted.items()}
        return _to_series(
            _to_title("series", details, names, await self._image_base()), details, ids, seasons
        )

    async def _details(self, path: str, appended: Iterable[str]) -> tuple[_TmdbDetails, dict[str, Struct]]:
        def read(body: bytes) -> tuple[_TmdbDetails, dict[str, Struct]]:
            fields = msgspec.json.decode(body, type=dict[str, Raw])
            given = {name: bytes(fields[name]) for name in appended if name in fields}
            return decoder(_TmdbDetails)(body), {
                name: decoder(_PARTS[name.partition("/")[0]])(part)
                for name, part in given.items()
                if part != b"null"
            }

        return await self._get(path, read, {"append_to_response": ",".join(appended)})

    async def _part(self, path: str, parts: Mapping[str, Struct], name: str, model: type[S]) -> S:
        """A part of a title, as it was appended to the details, or else fetched from its own address."""
        part = parts.get(name)
        return part if isinstance(part, model) else await self._get(f"{path}/{name}", decoder(model))

    async def _optional(self, path: str, parts: Mapping[str, Struct], name: str, model: type[S]) -> S:
        return await if_listed(self._part(path, parts, name, model)) or model()

    async def _season(self, path: str, parts: Mapping[str, Struct], name: str) -> _TmdbSeason:
        if name == "season/0":
            return await self._optional(path, parts, name, _TmdbSeason)
        try:
            return await self._part(path, parts, name, _TmdbSeason)
        except NotListed:  # a series with a season too few would pass for complete
            raise InfrastructureFault(f"TMDB lists {name.replace('/', ' ')}, but not its episodes.") from None

    async def _page(self, kind: TitleKind, found: list[_TmdbSummary], *, has_more: bool = False) -> HitPage:
        images = await self._image_base() if any(each.poster_path for each in found) else IMAGES
        return HitPage(tuple(_to_hit(kind, each, images) for each in found), has_more)

    async def _image_base(self) -> str:
        if self._images is None:
            answer = await if_listed(self._get("/configuration", decoder(_ConfigurationReply)))
            images = answer.images if answer else None
            stated = (images.secure_base_url or images.base_url) if images else None
            self._images = (stated or IMAGES).rstrip("/")
        return self._images

    async def _get(
        self, path: str, read: Callable[[bytes], T], query: Params = None, *, key: str | None = None
    ) -> T:
        if not (key := key or self._key()):
            raise TmdbKeyMissing
        try:
            if "." in key:  # a read access token is a JWT, and a plain key is refused as a bearer
                return await self._api.get(path, read, query, {"Authorization": f"Bearer {key}"})
            return await self._api.get(path, read, {**(query or {}), "api_key": key})
        except KeyRejected:
            raise _bad_key() from None


def _bad_key() -> KeyRejected:
    return KeyRejected("TMDB refused the key: an administrator can replace it under Settings, Catalogues.")


# From replies to titles


def _to_hit(kind: TitleKind, summary: _TmdbSummary, images: str) -> Hit:
    names = (summary.title, summary.name, summary.original_title, summary.original_name)
    return Hit(
        kind=kind,
        name=next(filter(None, map(fields.line, names)), f"Title {summary.id}"),
        year=fields.year(summary.release_date or summary.first_air_date),
        tmdb_id=summary.id,
        country=fields.country(next(iter(summary.origin_country or ()), None)),
        overview=(summary.overview or "").strip(),
        poster=f"{images}/w500{summary.poster_path}" if summary.poster_path else None,
        popularity=summary.popularity or 0,
    )


def _to_series(
    common: Title, details: _TmdbDetails, ids: _ExternalIds, seasons: dict[int, _TmdbSeason]
) -> Title:
    listed = [
        _to_episode(number, each) for number, season in seasons.items() for each in season.episodes or ()
    ]
    if (coming := details.next_episode_to_air) and coming.season_number is not None:
        listed.append(_to_episode(coming.season_number, coming))
    episodes = fields.in_order(listed)
    is_topical = details.type in _TOPICAL_TYPES or not _TOPICAL_GENRES.isdisjoint(_genres(details))
    return replace(
        common,
        tvdb_id=fields.number(ids.tvdb_id),
        imdb_id=fields.imdb_id(ids.imdb_id),
        runtime=fields.usual_runtime(episodes)
        or fields.number(next(iter(details.episode_run_time or ()), 0)),
        has_ended=details.status in ("Ended", "Canceled") and not coming,
        is_daily=is_topical and not common.is_anime and not fields.is_weekly(episodes),
        episodes=episodes,
    )


def _to_title(kind: TitleKind, details: _TmdbDetails, alternatives: _Alternatives, images: str) -> Title:
    summary, language = _to_hit(kind, details, images), details.original_language or "xx"
    # One season's own name is numbered from S01 again, so it would pass for the first season.
    others = [
        each.title
        for each in alternatives.titles or alternatives.results or ()
        if not re.search(r"(?i)season", each.type or "")
    ]
    return Title(
        kind=kind,
        name=summary.name,
        year=summary.year,
        aliases=fields.aliases(summary.name, [details.original_title, details.original_name, *others]),
        country=summary.country,
        language=_NOT_ISO.get(language, language),
        tmdb_id=details.id,
        overview=summary.overview,
        poster=summary.poster,
        is_anime=language == "ja" and _ANIMATION in _genres(details),
    )


def _genres(details: _TmdbDetails) -> list[int | None]:
    return [genre.id for genre in details.genres or ()]


def _to_episode(season: int, listed: _TmdbEpisode) -> Episode:
    aired, number = fields.day(listed.air_date), listed.episode_number or 0
    runtime = fields.number(listed.runtime)
    return Episode(season, number, fields.line(listed.name), aired, fields.start_of(aired), runtime)


def _home_release_time(dates: _ReleaseDates, primary: date | None) -> float | None:
    releases = [each for market in dates.results or () for each in market.release_dates or ()]

    def earliest(types: Sequence[int]) -> float | None:
        days = (fields.day(each.release_date) for each in releases if each.type in types)
        return fields.start_of(min(filter(None, days), default=None))

    home, cinema = earliest(_AT_HOME), earliest(_THEATRICAL)
    if home is not None:
        return home if cinema is None else min(home, cinema + _LONGEST_WINDOW)
    shown = next((at for at in (cinema, fields.start_of(primary), earliest((1, 2))) if at is not None), None)
    return None if shown is None else shown + CINEMA_WINDOW
