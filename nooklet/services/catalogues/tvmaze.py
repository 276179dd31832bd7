"""The client of TVmaze, which lists television and needs no key."""

from __future__ import annotations

import contextlib
import re
from datetime import date, datetime
from html.parser import HTMLParser
from typing import TYPE_CHECKING

import trio
from msgspec import Struct, field

from nooklet.releases.languages import language_code
from nooklet.releases.titles import Episode, Title
from nooklet.runtime.faults import ConfigurationFault
from nooklet.services.catalogues import fields
from nooklet.services.catalogues.api import CatalogueApi, NotListed, RateLimit, decoder, if_listed
from nooklet.services.catalogues.fields import Hit, HitPage

if TYPE_CHECKING:
    import httpx

# It allows 20 calls in 10 s, and may block an address that leaves two connections idle.
RATE_LIMIT = RateLimit("TVmaze", calls=20, window=10.5, connections=2, idle_connections=1)
_TOPICAL = ("Talk Show", "News", "Game Show")
_FIRST_YEAR = 1900  # it numbers a daily show's seasons by their years


class _Country(Struct):
    code: str | None = None


class _Channel(Struct):
    country: _Country | None = None


class _Externals(Struct):
    thetvdb: int | str | None = None
    imdb: str | None = None


class _Image(Struct):
    medium: str | None = None
    original: str | None = None


class _Aka(Struct):
    name: str | None = None


class _Embedded(Struct):
    akas: list[_Aka] | None = None


class _Show(Struct, rename="camel"):
    id: int
    name: str | None = None
    type: str | None = None
    language: str | None = None
    genres: list[str] | None = None
    status: str | None = None
    premiered: str | None = None
    runtime: int | None = None
    average_runtime: int | None = None
    network: _Channel | None = None
    web_channel: _Channel | None = None
    externals: _Externals | None = None
    image: _Image | None = None
    summary: str | None = None
    embedded: _Embedded | None = field(default=None, name="_embedded")


class _Match(Struct):
    show: _Show


class _TvmazeEpisode(Struct):
    season: int | None = None
    number: int | None = None
    name: str | None = None
    airdate: str | None = None
    airtime: str | None = None
    airstamp: str | None = None
    runtime: int | None = None


class Tvmaze:
    """Searches TVmaze and fetches its series. Each method raises a Fault."""

    def __init__(self, base: str, transport: httpx.AsyncBaseTransport | None = None) -> None:
        self._api = CatalogueApi(RATE_LIMIT, base, transport)

    async def aclose(self) -> None:
        await self._api.aclose()

    async def search(self, text: str) -> HitPage:
        try:
            matches = await self._api.get("/search/shows", decoder(list[_Match]), {"q": text})
        except NotListed:
            raise ConfigurationFault("NOOKLET_TVMAZE_URL is not the address of TVmaze's API.") from None
        return HitPage(tuple(_hit(match.show) for match in matches))

    async def lookup(self, *, tvdb_id: int | None = None, imdb_id: str | None = None) -> HitPage:
        """The series that has another site's id, if there is one."""
        query: dict[str, str | int] = {"thetvdb": tvdb_id} if tvdb_id else {"imdb": imdb_id or ""}
        response, body = await self._api.send("/lookup/shows", query)
        # The redirect names the real host, so only its path is followed.
        moved = re.search(r"/shows/[0-9]+$", response.headers.get("Location", ""))
        read = decoder(_Show)
        show = await if_listed(
            self._api.get(moved[0], read) if moved else self._api.decode(response, body, read)
        )
        return HitPage((_hit(show),) if show else ())

    async def series(self, show_id: int) -> Title:
        path = f"/shows/{show_id}"
        show = await self._api.get(path, decoder(_Show), {"embed": "akas"})
        episodes = await self._api.get(f"{path}/episodes", _episodes, {"specials": 1})
        akas = show.embedded.akas if show.embedded else None
        if akas is None:
            akas = await if_listed(self._api.get(f"{path}/akas", decoder(list[_Aka])))
        return await trio.to_thread.run_sync(_title, show, episodes, akas or [])  # it loads the languages


def _hit(show: _Show) -> Hit:
    channels = (show.network, show.web_channel)
    image = show.image or _Image()
    return Hit(
        kind="series",
        name=fields.line(show.name) or f"Series {show.id}",
        year=fields.year(show.premiered),
        tvmaze_id=show.id,
        country=next((fields.country(each.country.code) for each in channels if each and each.country), None),
        overview=_html_to_text(show.summary or ""),
        poster=image.medium or image.original or None,
    )


def _title(show: _Show, episodes: tuple[Episode, ...], akas: list[_Aka]) -> Title:
    hit, externals = _hit(show), show.externals or _Externals()
    is_anime = "Anime" in (show.genres or ()) or (show.type, show.language) == ("Animation", "Japanese")
    goes_by_year = any(each.season >= _FIRST_YEAR for each in episodes)
    return Title(
        kind="series",
        name=hit.name,
        year=hit.year,
        aliases=fields.aliases(hit.name, (aka.name for aka in akas)),
        country=hit.country,
        language=language_code(show.language or ""),
        tvmaze_id=show.id,
        tvdb_id=fields.number(externals.thetvdb),
        imdb_id=fields.imdb_id(externals.imdb),
        overview=hit.overview,
        poster=hit.poster,
        runtime=fields.number(show.runtime or show.average_runtime) or fields.usual_runtime(episodes),
        has_ended=show.status == "Ended",
        is_daily=not is_anime
        and (goes_by_year or (show.type in _TOPICAL and not fields.is_weekly(episodes))),
        is_anime=is_anime,
        episodes=episodes,
    )


def _episodes(body: bytes) -> tuple[Episode, ...]:
    """Decode a list of episodes. Specials have no number, so they are counted into season 0 as they aired."""
    listed = decoder(list[_TvmazeEpisode])(body)
    specials = sorted(
        (each for each in listed if each.number is None),
        key=lambda each: fields.day(each.airdate) or date.max,
    )
    return fields.in_order(
        [_episode(each, each.season, each.number) for each in listed if each.season and each.number]
        + [_episode(each, 0, place) for place, each in enumerate(specials, 1)]
    )


def _episode(listed: _TvmazeEpisode, season: int, number: int) -> Episode:
    air_date = fields.day(listed.airdate)
    airs_at = fields.start_of(air_date)
    if listed.airtime != "" or not air_date:  # with no time, the stamp's hour is a placeholder
        with contextlib.suppress(ValueError, OverflowError):
            airs_at = datetime.fromisoformat(listed.airstamp or "").timestamp()
    return Episode(season, number, fields.line(listed.name), air_date, airs_at, fields.number(listed.runtime))


class _ParagraphParser(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.paragraphs = [""]

    def handle_starttag(self, tag: str, attrs: object) -> None:
        if tag in ("p", "br", "li"):
            self.paragraphs.append("")

    def handle_data(self, data: str) -> None:
        self.paragraphs[-1] += data


def _html_to_text(html: str) -> str:
    text = _ParagraphParser()
    text.feed(html.replace("<![", "<!"))  # some Pythons raise on a marked section that they do not know
    text.close()
    return "\n".join(filter(None, map(fields.line, text.paragraphs)))
