"""A stand-in for TMDB and TVmaze on loopback, for the demo and the tests.

    with DemoCatalogue([Title(kind="series", name="Heron Lake", tvmaze_id=1, poster=DRAWN)]) as catalogue:
        settings = load_settings(catalogue.environment | {"NOOKLET_TMDB_KEY": KEY})

A test on the mock clock needs no socket: it gives `transport` to `Catalogue`.
"""

import html
import json
import math
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from typing import Any

import httpx

from nooklet.demo import posters
from nooklet.demo.loopback import HOST, LoopbackConnection, LoopbackListener, LoopbackServer
from nooklet.releases.languages import language_names
from nooklet.releases.titles import Episode, Title

Json = dict[str, Any]
_TMDB_PAGE = 20
_KINDS = {"movie": "movie", "tv": "series"}

_MOST_RESULTS = 10
KEY = "7d3b0c1e5a9f42688c0de4b1a6f35e27"
TOKEN = "eyJhbGciOiJIUzI1NiJ9.eyJhdWQiOiJkZW1vIn0.ZGVtbw"
DRAWN = "drawn"  # a title that has any `poster` gets a picture
_MOST_APPENDED = 20


@dataclass(frozen=True)
class CatalogueRequest:
    """One request that the stand-in received."""

    path: str  # begins /tmdb/3, /tvmaze or /images
    query: dict[str, str]
    headers: httpx.Headers
    at: float


@dataclass
class _Override:
    """A canned reply that replaces the real one."""

    path: str
    status: int
    body: bytes
    headers: dict[str, str] = field(default_factory=dict)
    times: int | None = None


class DemoCatalogue(LoopbackServer):
    """Serves `titles` as both catalogues inside a `with` block. Its attributes may be changed at any time."""

    def __init__(self, titles: Iterable[Title] = (), clock: Callable[[], float] = time.monotonic) -> None:
        self.titles = list(titles)
        self.asked: deque[CatalogueRequest] = deque(maxlen=10_000)
        self.embeds = True  # False ignores append_to_response and embed
        self.delay = 0.0  # before each answer on a socket
        self.connections: set[LoopbackConnection] = set()  # those that are open
        self.transport = httpx.MockTransport(self._answer)
        self._clock = clock
        self._overrides: list[_Override] = []
        self._listener = LoopbackListener(self._serve, None)
        self.url = f"http://{HOST}:{self.port}"

    @property
    def environment(self) -> dict[str, str]:
        return {"NOOKLET_TMDB_URL": f"{self.url}/tmdb/3", "NOOKLET_TVMAZE_URL": f"{self.url}/tvmaze"}

    def reply(self, path: str, body: object, status: int = 200, *, times: int | None = None) -> None:
        """Give this answer, as JSON unless it is bytes, at each path that begins or ends with `path`."""
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self._overrides.insert(0, _Override(path, status, content, times=times))

    def fail(self, path: str = "", status: int = 503, *, times: int | None = None) -> None:
        self.reply(path, None, status, times=times)

    def throttle(self, path: str = "", *, retry_after: str | None = None, times: int | None = None) -> None:
        self.reply(path, _tmdb_error(25, "Your request count is over the allowed limit."), 429, times=times)
        if retry_after:
            self._overrides[0].headers["Retry-After"] = retry_after

    def stop_failing(self) -> None:
        self._overrides.clear()

    def _answer(self, request: httpx.Request) -> httpx.Response:
        path, query = request.url.path, dict(request.url.params)
        self.asked.append(CatalogueRequest(path, dict(query), request.headers, self._clock()))
        for each in self._overrides:
            if each.times != 0 and (path.startswith(each.path) or path.endswith(each.path)):
                each.times = each.times and each.times - 1
                return httpx.Response(each.status, content=each.body, headers=each.headers)
        if not self.embeds:
            query = {name: query[name] for name in query if name not in ("append_to_response", "embed")}
        if path.startswith("/tmdb/3/"):
            return self._tmdb(path.removeprefix("/tmdb/3"), query, request.headers.get("Authorization"))
        if path.startswith("/tvmaze/"):
            return self._tvmaze(path.removeprefix("/tvmaze"), query)
        return self._poster(path)

    def _tmdb(self, path: str, query: dict[str, str], authorization: str | None) -> httpx.Response:
        if query.get("api_key") != KEY and authorization != f"Bearer {TOKEN}":
            return httpx.Response(401, json=_tmdb_error(7, "Invalid API key."))
        if query.get("append_to_response", "").count(",") >= _MOST_APPENDED:
            return httpx.Response(400, json=_tmdb_error(27, "Too many append to response objects."))
        if found := _tmdb_answer(self.titles, path, query, f"{self.url}/images"):
            return httpx.Response(200, json=found)
        return httpx.Response(404, json=_tmdb_error(34, "The resource could not be found."))

    def _tvmaze(self, path: str, query: dict[str, str]) -> httpx.Response:
        found = _tvmaze_answer(self.titles, path, query, f"{self.url}/images")
        if isinstance(found, _Redirect):
            return httpx.Response(301, headers={"Location": f"{self.url}/tvmaze{found}"})
        return httpx.Response(404, content=b"null") if found is None else httpx.Response(200, json=found)

    def _poster(self, path: str) -> httpx.Response:
        for title in self.titles:
            tmdb_path = f"/images/w500/{title.kind}-{title.tmdb_id}.png"
            if path in (tmdb_path, f"/images/show-{title.tvmaze_id}.png"):
                picture = posters.draw(title.name)
                return httpx.Response(200, content=picture, headers={"Content-Type": "image/png"})
        return httpx.Response(404)

    def _serve(self, client: LoopbackConnection) -> None:
        self.connections.add(client)
        try:
            while True:
                method, target, headers = client.next_request()
                response = self._answer(httpx.Request(method, self.url + target, headers=headers))
                client.wait_until(time.monotonic() + self.delay)
                response.headers["Content-Length"] = str(len(response.content))
                client.respond(response.status_code, response.headers, response.content)
        finally:
            self.connections.remove(client)


def _tmdb_error(code: int, message: str) -> Json:
    return {"success": False, "status_code": code, "status_message": message}


def _tmdb_answer(titles: Sequence[Title], path: str, query: Mapping[str, str], images: str) -> Json | None:
    """Answer as TMDB would, from the titles that have a `tmdb_id`."""
    listed = [title for title in titles if title.tmdb_id]
    match path.strip("/").split("/"):
        case ["authentication"]:
            return {"success": True, "status_code": 1, "status_message": "Success."}
        case ["configuration"]:
            return {"images": {"secure_base_url": f"{images}/", "poster_sizes": ["w500", "original"]}}
        case ["search", "movie" | "tv" as kind]:
            return _search([title for title in listed if title.kind == _KINDS[kind]], query)
        case ["find", wanted]:
            source = "tvdb_id" if query.get("external_source") == "tvdb_id" else "imdb_id"
            found = [title for title in listed if str(getattr(title, source)) == wanted]
            return {
                f"{name}_results": [_summary(title) for title in found if title.kind == kind]
                for name, kind in _KINDS.items()
            }
        case ["movie" | "tv" as kind, number, *rest]:
            for title in listed:
                if (title.kind, str(title.tmdb_id)) == (_KINDS[kind], number):
                    return _parts(title).get("/".join(rest)) if rest else _details(title, query)
    return None


def _is_called(title: Title, text: str) -> bool:
    return any(text.casefold() in name.casefold() for name in (title.name, *title.aliases))


def _premiere(title: Title) -> str | None:
    first = next((each.air_date for each in title.episodes if each.season), None)
    if first and first.year == title.year:
        return first.isoformat()
    return f"{title.year}-01-01" if title.year else None


def _search(titles: list[Title], query: Mapping[str, str]) -> Json:
    year = query.get("first_air_date_year") or query.get("primary_release_year")
    page = int(query.get("page", 1))
    found = [each for each in titles if _is_called(each, query["query"]) and year in (None, str(each.year))]
    return {
        "page": page,
        "results": [_summary(title) for title in found[(page - 1) * _TMDB_PAGE : page * _TMDB_PAGE]],
        "total_pages": math.ceil(len(found) / _TMDB_PAGE),
        "total_results": len(found),
    }


def _summary(title: Title) -> Json:
    name, day = ("title", "release_date") if title.kind == "movie" else ("name", "first_air_date")
    return {
        "id": title.tmdb_id,
        name: title.name,
        f"original_{name}": title.name,
        day: _premiere(title) or "",
        "overview": title.overview,
        "poster_path": f"/{title.kind}-{title.tmdb_id}.png" if title.poster else None,
        "original_language": title.language or "xx",
        "origin_country": [title.country] if title.country else [],
    }


def _details(title: Title, query: Mapping[str, str]) -> Json:
    parts, appended = _parts(title), query.get("append_to_response", "").split(",")
    common = _summary(title) | {name: parts[name] for name in appended if name in parts}
    common["genres"] = [{"id": 16, "name": "Animation"} if title.is_anime else {"id": 18, "name": "Drama"}]
    if title.is_anime:
        common["original_language"] = "ja"
    if title.kind == "movie":
        return common | {"status": "Released", "imdb_id": title.imdb_id, "runtime": title.runtime or 0}
    return common | {
        "status": "Ended" if title.has_ended else "Returning Series",
        "type": "Talk Show" if title.is_daily else "Scripted",
        "episode_run_time": [title.runtime] if title.runtime else [],
        "next_episode_to_air": None,
        "seasons": [{"season_number": n, "episode_count": len(title.season(n))} for n in _seasons(title)],
    }


def _parts(title: Title) -> dict[str, Json]:
    names = [{"iso_3166_1": "US", "title": alias, "type": ""} for alias in title.aliases]
    if title.kind == "movie":
        return {"alternative_titles": {"titles": names}, "release_dates": _release_dates(title)}
    return {
        "alternative_titles": {"results": names},
        "external_ids": {"tvdb_id": title.tvdb_id, "imdb_id": title.imdb_id},
        **{f"season/{number}": _season(title, number) for number in _seasons(title)},
    }


def _seasons(title: Title) -> list[int]:
    return sorted({each.season for each in title.episodes})


def _season(title: Title, number: int) -> Json:
    episodes = [
        {
            "season_number": number,
            "episode_number": each.number,
            "name": each.name,
            "air_date": day.isoformat() if (day := each.air_date or _day_of(each.airs_at)) else None,
            "runtime": each.runtime,
        }
        for each in title.season(number)
    ]
    return {"season_number": number, "episodes": episodes}


def _day_of(moment: float | None) -> date | None:
    return None if moment is None else datetime.fromtimestamp(moment, UTC).date()


def _release_dates(title: Title) -> Json:
    if not (home := _day_of(title.released_at)):
        return {"results": []}
    days = {3: home - timedelta(45), 4: home, 5: home + timedelta(30)}
    dates = [{"type": kind, "release_date": f"{day}T00:00:00.000Z"} for kind, day in days.items()]
    return {"results": [{"iso_3166_1": "US", "release_dates": dates}]}


class _Redirect(str):
    """The path that a 301 leads to."""


def _tvmaze_answer(titles: Sequence[Title], path: str, query: Mapping[str, str], images: str) -> object:
    """Answer as TVmaze would, from the series that have a `tvmaze_id`."""
    listed = {str(title.tvmaze_id): title for title in titles if title.tvmaze_id and title.kind == "series"}
    match path.strip("/").split("/"):
        case ["search", "shows"]:
            found = [title for title in listed.values() if _is_called(title, query["q"])]
            return [{"score": 0.9, "show": _show(title, images)} for title in found[:_MOST_RESULTS]]
        case ["lookup", "shows"]:
            for number, title in listed.items():
                if query in ({"thetvdb": str(title.tvdb_id)}, {"imdb": title.imdb_id}):
                    return _Redirect(f"/shows/{number}")
        case ["shows", number] if number in listed:
            embedded = {"_embedded": {"akas": _akas(listed[number])}} if query.get("embed") == "akas" else {}
            return _show(listed[number], images) | embedded
        case ["shows", number, "akas"] if number in listed:
            return _akas(listed[number])
        case ["shows", number, "episodes"] if number in listed:
            episodes = listed[number].episodes
            return [_episode(each) for each in episodes if each.season or query.get("specials")]
    return None


def _show(title: Title, images: str) -> Json:
    poster = f"{images}/show-{title.tvmaze_id}.png"
    return {
        "id": title.tvmaze_id,
        "url": f"https://www.tvmaze.com/shows/{title.tvmaze_id}",
        "name": title.name,
        "type": "Animation" if title.is_anime else "Talk Show" if title.is_daily else "Scripted",
        "language": language_names().get(title.language or ""),
        "genres": ["Anime"] if title.is_anime else ["Drama"],
        "status": "Ended" if title.has_ended else "Running",
        "runtime": title.runtime,
        "averageRuntime": title.runtime,
        "premiered": _premiere(title),
        "network": {"name": "Channel", "country": {"code": title.country}} if title.country else None,
        "webChannel": None,
        "externals": {"tvrage": None, "thetvdb": title.tvdb_id, "imdb": title.imdb_id},
        "image": {"medium": poster, "original": poster} if title.poster else None,
        "summary": f"<p>{html.escape(title.overview)}</p>" if title.overview else None,
    }


def _akas(title: Title) -> list[Json]:
    return [{"name": alias, "country": None} for alias in title.aliases]


def _episode(episode: Episode) -> Json:
    day = episode.air_date or _day_of(episode.airs_at)
    moment = None if episode.airs_at is None else datetime.fromtimestamp(episode.airs_at, UTC)
    return {
        "season": episode.season or 1,
        "number": episode.number if episode.season else None,
        "type": "regular" if episode.season else "significant_special",
        "name": episode.name,
        "airdate": day.isoformat() if day else "",
        "airtime": f"{moment:%H:%M}" if moment else "",
        "airstamp": moment.isoformat() if moment else day and f"{day}T12:00:00+00:00",
        "runtime": episode.runtime,
    }
