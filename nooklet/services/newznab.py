"""The client of Newznab indexers, also through Prowlarr and NZBHydra2.

Start with `NewznabClient`, the only part that does I/O. Before it come the readers of its XML, and the choice
of queries. Quotas, paging and cooldowns are not here, but in `actors/indexer_search`.
"""

from __future__ import annotations

import contextlib
import email.utils
import hashlib
import re
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import Enum
from itertools import product
from typing import TYPE_CHECKING, Literal
from urllib.parse import urljoin

import trio
from lxml import etree

from nooklet.releases.languages import track_language
from nooklet.releases.release_info import Release
from nooklet.releases.titles import Episode, Slot, Title, TitleKind
from nooklet.runtime import logs
from nooklet.runtime.clock import Clock
from nooklet.runtime.faults import Cause, Fault
from nooklet.runtime.text import printable
from nooklet.services import http
from nooklet.usenet import xml_repair
from nooklet.usenet.indexers import Indexer

_LONGEST_NAME, _LONGEST_LINK = 500, 8000
_MOST_ITEMS = 1000
_NUMBER = re.compile(r"\s*(?:tt)?(\d{1,15})(?:\.0*)?\s*", re.ASCII)
_ASIDE = re.compile(r"\([^)]*\)")
_BETWEEN_LANGUAGES = re.compile(r"[,;/|&+]| - | and ")
_NO_LANGUAGE = frozenset({"", "unknown", "und", "none"})
_TORRENT_ATTRIBUTES = frozenset({"seeders", "infohash", "magneturl"})
SearchFunction = Literal["search", "tvsearch", "movie"]
CategoryKind = Literal["movie", "series", "anime"]
MAX_PAGE_SIZE = 100
_ELEMENTS: dict[SearchFunction, str] = {"search": "search", "tvsearch": "tv-search", "movie": "movie-search"}
_USUAL_PARAMETERS: dict[SearchFunction, frozenset[str]] = {
    "search": frozenset({"q"}),
    "tvsearch": frozenset({"q", "rid", "season", "ep"}),
    "movie": frozenset({"q", "imdbid"}),
}
_USUAL_CATEGORIES: dict[CategoryKind, tuple[int, ...]] = {
    "movie": (2000,),
    "series": (5000,),
    "anime": (5070,),
}
_CATEGORY_NAMES: dict[CategoryKind, re.Pattern[str]] = {
    "movie": re.compile(r"(movies?|filme?s?)\b", re.I),
    "series": re.compile(r"(tv|television|series|serien)\b", re.I),
    "anime": re.compile(r"(tv\W+)?anime\b", re.I),
}
_MOST_CATEGORIES = 40


# Reading pages of results, and capabilities


@dataclass(frozen=True)
class ApiUsage:
    """One of an account's daily limits, as the indexer counts it."""

    used: int
    most: int
    oldest_at: float | None  # the oldest call that still counts


@dataclass(frozen=True)
class ResultPage:
    """One page of a search or a feed."""

    releases: dict[str, Release]  # from Usenet only, by a digest that an item keeps
    length: int = 0  # of all its items
    total: int | None = None  # on all pages
    torrents: int = 0
    is_placeholder: bool = False  # Prowlarr's answer for the indexer 0
    searches: ApiUsage | None = None
    grabs: ApiUsage | None = None


def read_page(root: etree._Element, indexer: Indexer) -> ResultPage:
    items = root.findall("channel/item")[:_MOST_ITEMS]
    releases, torrents = {}, 0
    for item in items:
        attributes = {each.get("name", "").lower(): each.get("value", "") for each in _named(item, "attr")}
        if _is_torrent(item, attributes):
            torrents += 1
        elif release := _release(item, attributes, indexer):
            identity = f"{_text(item, 'guid') or release.link}\n{release.name}"
            releases[hashlib.blake2b(identity.encode(), digest_size=8).hexdigest()] = release
    is_placeholder = len(releases) == 1 and all(_is_dummy(each, indexer) for each in releases.values())
    limits = _channel_attributes(root, "apilimits")
    return ResultPage(
        {} if is_placeholder else releases,
        len(items),
        number(_channel_attributes(root, "response").get("total")),
        torrents,
        is_placeholder,
        _api_usage(limits, "api"),
        _api_usage(limits, "grab"),
    )


def number(text: str | None) -> int | None:
    return int(found[1]) if (found := _NUMBER.fullmatch(text or "")) else None


def _named(parent: etree._Element, name: str) -> list[etree._Element]:
    """The children with this name, in any namespace or with a prefix that the feed forgot to declare."""
    return [each for each in parent if str(each.tag).endswith((f"}}{name}", f":{name}")) or each.tag == name]


def _text(item: etree._Element, tag: str) -> str:
    return " ".join((item.findtext(tag) or "").split())


def _channel_attributes(root: etree._Element, name: str) -> dict[str, str]:
    elements = [each for channel in root.iterfind("channel") for each in _named(channel, name)]
    return {key.lower(): value for each in elements for key, value in each.items()}


def _api_usage(limits: dict[str, str], prefix: str) -> ApiUsage | None:
    used, most = number(limits.get(f"{prefix}current")), number(limits.get(f"{prefix}max"))
    if used is None or not most:
        return None
    return ApiUsage(used, most, _timestamp(limits.get(f"{prefix}oldesttime")))


def _nzb_enclosure(item: etree._Element) -> etree._Element | None:
    return item.find("enclosure[@type='application/x-nzb']")


def _is_torrent(item: etree._Element, attributes: dict[str, str]) -> bool:
    enclosures, has_nzb = item.findall("enclosure"), _nzb_enclosure(item) is not None
    if any("torrent" in each.get("type", "") for each in enclosures):
        return not has_nzb  # Anime Tosho offers both in one item
    links = (_text(item, "link"), *(each.get("url", "") for each in enclosures))
    if any(link.startswith("magnet:") for link in links) or not _TORRENT_ATTRIBUTES.isdisjoint(attributes):
        return True
    return not has_nzb and any("torznab" in str(each.tag) for each in _named(item, "attr"))


def _is_dummy(release: Release, indexer: Indexer) -> bool:
    return release.name == "Test Release" and ("/0/api" in indexer.url or "//prowlarr.com" in release.link)


def _release(item: etree._Element, attributes: dict[str, str], indexer: Indexer) -> Release | None:
    enclosure = _nzb_enclosure(item)
    enclosure = item.find("enclosure") if enclosure is None else enclosure
    enclosed = {} if enclosure is None else dict(enclosure.items())
    name, link = _text(item, "title"), _link(enclosed.get("url", "").strip() or _text(item, "link"), indexer)
    if not name or not link or len(name) > _LONGEST_NAME:
        return None
    size = number(attributes.get("size")) or number(enclosed.get("length")) or number(_text(item, "size"))
    imdb = number(attributes.get("imdb")) or number(attributes.get("imdbid"))
    return Release(
        name=name,
        indexer=indexer.name,
        source=indexer.source,
        link=link,
        size=size or 0,
        posted_at=_timestamp(attributes.get("usenetdate")) or _timestamp(_text(item, "pubDate")),
        grabs=number(attributes.get("grabs")),
        passworded=attributes.get("password") == "1",  # 2 is only an archive inside an archive
        tvdb_id=number(attributes.get("tvdbid")) or None,
        tmdb_id=number(attributes.get("tmdbid")) or None,
        imdb_id=f"tt{imdb:07}" if imdb else None,
        languages=_languages(item),
    )


def _languages(item: etree._Element) -> tuple[str, ...]:
    """An item's languages. Indexers repeat the attribute or put a list in it, of names or of codes."""
    given = (each for each in _named(item, "attr") if each.get("name", "").strip().lower() == "language")
    text = _ASIDE.sub("", ",".join(each.get("value", "") for each in given)[:_LONGEST_NAME].lower())
    words = [word for each in _BETWEEN_LANGUAGES.split(text) if (word := each.strip()) not in _NO_LANGUAGE]
    codes = [track_language(word) for word in words]
    if not (any(codes) or "multi" in words):
        return ()
    return tuple(dict.fromkeys(code or "multi" for code in codes))  # an unknown one is still one more


def _link(given: str, indexer: Indexer) -> str | None:
    with contextlib.suppress(ValueError):
        link = urljoin(indexer.url, given)
        if 0 < len(given) <= _LONGEST_LINK and link.startswith(("http://", "https://")):
            return link
    return None


def _timestamp(text: str | None) -> float | None:
    for read in (email.utils.parsedate_to_datetime, datetime.fromisoformat):
        with contextlib.suppress(ValueError, OverflowError):
            moment = read(text or "")
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return None


@dataclass(frozen=True)
class Capabilities:
    """What an indexer says that it can do. The defaults stand for one that says nothing."""

    page_size: int = MAX_PAGE_SIZE
    parameters: Mapping[SearchFunction, frozenset[str]] = field(default_factory=_USUAL_PARAMETERS.copy)
    categories: Mapping[CategoryKind, tuple[int, ...]] = field(default_factory=_USUAL_CATEGORIES.copy)

    def takes(self, function: SearchFunction, *names: str) -> bool:
        return function in self.parameters and self.parameters[function].issuperset(names)


def read_caps(root: etree._Element) -> Capabilities:
    limits, searching = root.find("limits"), root.find("searching")
    largest = None if limits is None else number(limits.get("max")) or number(limits.get("default"))
    return Capabilities(
        min(largest or MAX_PAGE_SIZE, MAX_PAGE_SIZE),
        _USUAL_PARAMETERS if searching is None else _parameters(searching),
        {subject: _categories(root, subject) or usual for subject, usual in _USUAL_CATEGORIES.items()},
    )


def _parameters(searching: etree._Element) -> dict[SearchFunction, frozenset[str]]:
    found = {}
    for function, tag in _ELEMENTS.items():
        element = searching.find(tag)
        if element is not None and element.get("available", "").lower() in ("yes", "true", "1"):
            listed = frozenset(re.findall(r"\w+", element.get("supportedParams", "").lower()))
            found[function] = listed or _USUAL_PARAMETERS[function]
    return found


def _categories(root: etree._Element, subject: CategoryKind) -> tuple[int, ...]:
    """The ids of a kind's categories, which are found by name because their numbers differ.

    Subcategories are listed too, since not every parent stands for them.
    """
    named = _CATEGORY_NAMES[subject].match
    found: list[etree._Element] = []
    for parent in root.iterfind("categories/category"):
        children = parent.findall("subcat")
        if named(parent.get("name", "")):
            found += [parent, *children]
        elif subject == "anime" and _CATEGORY_NAMES["series"].match(parent.get("name", "")):
            found += [child for child in children if named(child.get("name", ""))]
    numbers = dict.fromkeys(filter(None, (number(each.get("id")) for each in found)))
    return tuple(numbers)[:_MOST_CATEGORIES]


# What to ask for a title, with only the parameters that the indexer advertises

Query = dict[str, str]

ENOUGH_RELEASES = 5  # that are of the wanted title and slot
MAX_ALIASES = 3
_LONGEST_TEXT = 200
_AFTER_AN_INITIAL = re.compile(r"(?<=\b[A-Z])[.*](?=[A-Z]\b)")
_SPELLED_OUT = str.maketrans(
    {"&": " and ", "\u00d7": " x ", "ß": "ss", "æ": "ae", "œ": "oe", "ø": "o", "ł": "l"}
)


def steps_for(title: Title, slot: Slot, caps: Capabilities) -> list[tuple[Query, int]]:
    """The queries for a slot: by id, then by name, then in the ways that are worth it only with no result.

    Each comes with a number: it is skipped once that many wanted releases have been found.
    """
    steps: list[tuple[Query, int]] = []
    for query, enough in _for_film(title, caps) if title.kind == "movie" else _for_series(title, slot, caps):
        if query and all(query != earlier for earlier, _ in steps):
            steps.append((query, enough))
    return steps


def for_text(text: str, kind: TitleKind | None, caps: Capabilities) -> list[Query]:
    """The queries for a text, one for each kind: given both's categories, NZBHydra2 searches only TV."""
    by_kind = {"movie": _by_text(caps, text, "movie"), "series": _by_text(caps, text, "series", "anime")}
    return [query for each, query in by_kind.items() if query and kind in (None, each)]


def for_feed(kind: TitleKind, caps: Capabilities) -> Query:
    function: SearchFunction = "movie" if kind == "movie" else "tvsearch"
    subjects: tuple[CategoryKind, ...] = ("movie",) if kind == "movie" else ("series", "anime")
    return _query(caps, function if caps.takes(function) else "search", subjects)


def search_words(name: str) -> str:
    """Spell a name as a release would, without the punctuation that indexers take for operators."""
    name = re.sub(r"['\u2019`]", "", name.lower()).translate(_SPELLED_OUT)
    name = re.sub("(?<=[a-z])[\u0300-\u036f]+", "", unicodedata.normalize("NFKD", name))
    letters = (each if unicodedata.category(each)[0] in "LMN" else " " for each in name)
    return " ".join(unicodedata.normalize("NFC", "".join(letters)).split())[:_LONGEST_TEXT]


def _names(title: Title) -> list[str]:
    """The names to search by, its own first. Releases use Latin letters, so other aliases are left out."""
    own = search_words(title.name)
    # Releases drop "&" about as often as they spell it out, and mostly write "P.D." as "PD".
    respelled = (title.name.replace("&", " "), _AFTER_AN_INITIAL.sub("", title.name))
    aliases = [words for words in map(search_words, (*respelled, *title.names)) if words.isascii()]
    return list(dict.fromkeys(filter(None, [own, *aliases])))[: 1 + MAX_ALIASES]


def _for_film(title: Title, caps: Capabilities) -> Iterator[tuple[Query | None, int]]:
    # Anime is a category of television, and NZBHydra2 searches one main category at a time.
    subjects: tuple[CategoryKind, ...] = ("movie", "anime") if title.is_anime else ("movie",)
    if ids := _id_parameters(title, caps, "movie"):
        yield _query(caps, "movie", ("movie",)) | ids, ENOUGH_RELEASES
    names = _names(title)
    for name, subject in product(names, subjects):
        enough = ENOUGH_RELEASES if name == names[0] else 1
        yield _by_text(caps, f"{name} {title.year or ''}", subject), enough
    for name, subject in product(names[:1], subjects):  # its releases may carry another year, or none
        yield _by_text(caps, name, subject), 1


def _for_series(title: Title, slot: Slot, caps: Capabilities) -> Iterator[tuple[Query | None, int]]:
    episode, names = title.episode(slot), _names(title)
    subjects: tuple[CategoryKind, ...] = ("series", "anime") if title.is_anime else ("series",)
    base, ids = _query(caps, "tvsearch", subjects), _id_parameters(title, caps, "tvsearch")

    def numbered(name: str, position: Query, code: str) -> Query | None:
        if caps.takes("tvsearch", "q", *position):
            return base | {"q": name} | position
        return _by_text(caps, f"{name} {code}", *subjects)

    for order, (position, code) in enumerate(_numberings(title, slot, episode)):
        if ids and caps.takes("tvsearch", "season"):
            known = {key: value for key, value in position.items() if caps.takes("tvsearch", key)}
            yield base | ids | known, 1 if order else ENOUGH_RELEASES
        for name in names[:1]:
            yield numbered(name, position, code), 1 if order else ENOUGH_RELEASES
    for name in names:
        if name != names[0]:
            yield numbered(name, *_numberings(title, slot, episode)[0]), 1
        if (words := _unnumbered(title, slot, episode)) is not None:
            yield _by_text(caps, f"{name} {words}", *subjects), ENOUGH_RELEASES if title.is_anime else 1
    if slot.is_season and names:  # a pack that the indexer could not file under its season
        yield _by_text(caps, f"{names[0]} {slot.code}", *subjects), 1
        yield _by_text(caps, f"{names[0]} season {slot.season}", *subjects), 1


def _numberings(title: Title, slot: Slot, episode: Episode | None) -> list[tuple[Query, str]]:
    """The ways that releases number a slot, the likeliest first: as parameters, and as words."""
    # Some indexers take "0" for no season at all.
    position = {"season": str(slot.season or "00")} | ({} if slot.is_season else {"ep": str(slot.episode)})
    if title.is_daily and episode and (day := episode.air_date):
        return [({"season": f"{day:%Y}", "ep": f"{day:%m/%d}"}, f"{day:%Y %m %d}"), (position, slot.code)]
    return [(position, slot.code)]


def _unnumbered(title: Title, slot: Slot, episode: Episode | None) -> str | None:
    """What follows the name of a release that has no season in it."""
    if episode and slot.season == 0:
        return search_words(episode.name) or None
    if not title.is_anime:
        return None
    if slot.is_season:
        return ""  # a batch
    return f"{episode.absolute:02}" if episode and episode.absolute else None


def _id_parameters(title: Title, caps: Capabilities, function: SearchFunction) -> Query:
    known = {
        "tvdbid": title.tvdb_id,
        "tvmazeid": title.tvmaze_id,
        "tmdbid": title.tmdb_id,
        "imdbid": title.imdb_id and title.imdb_id.removeprefix("tt"),
    }
    return {name: str(value) for name, value in known.items() if value and caps.takes(function, name)}


def _by_text(caps: Capabilities, text: str, *subjects: CategoryKind) -> Query | None:
    own: SearchFunction = "tvsearch" if "series" in subjects else "movie"
    for function in ("search", own):
        if caps.takes(function, "q"):
            return _query(caps, function, subjects) | {"q": " ".join(text.split())[:_LONGEST_TEXT]}
    return None


def _query(caps: Capabilities, function: SearchFunction, subjects: tuple[CategoryKind, ...]) -> Query:
    categories = dict.fromkeys(each for subject in subjects for each in caps.categories[subject])
    return {"t": function, "cat": ",".join(map(str, categories)), "extended": "1"}


if TYPE_CHECKING:
    import httpx

# Single requests, and the faults that they raise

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
        self, problem: IndexerProblem, indexer: Indexer, detail: str, retry_at: float | None = None
    ) -> None:
        detail = detail.replace(indexer.key, "***") if indexer.key else detail  # some echo the request
        detail = printable(logs.redact(detail)[:200]).rstrip(". ")
        super().__init__(problem.sentence.format(name=indexer.name, detail=detail))
        self.problem, self.cause, self.detail, self.retry_at = problem, problem.cause, detail, retry_at


_NETWORK_PROBLEMS = {
    http.TlsFailed: IndexerProblem.TLS,
    http.NotConnected: IndexerProblem.UNREACHABLE,
    http.Oversized: IndexerProblem.NOT_NEWZNAB,
}


class NewznabClient:
    """Makes single requests to one indexer. Each raises IndexerFault."""

    def __init__(self, client: httpx.AsyncClient, indexer: Indexer, clock: Clock) -> None:
        self._client, self._indexer, self._clock = client, indexer, clock

    async def caps(self) -> Capabilities:
        try:
            return read_caps(await self._ask({"t": "caps"}, expected="caps", time_limit=CAPS_TIMEOUT))
        except IndexerFault as fault:
            if fault.problem is IndexerProblem.UNSUPPORTED:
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
                self._client, url, time_limit=time_limit, max_bytes=MAX_REPLY_BYTES
            )
        except (httpx.InvalidURL, UnicodeError):
            raise IndexerFault(IndexerProblem.NOT_NEWZNAB, indexer, "it is not a valid URL") from None
        except http.NoReply as error:
            problem = _NETWORK_PROBLEMS.get(type(error), IndexerProblem.SILENT)
            raise IndexerFault(problem, indexer, str(error)) from None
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
    async with await http.new_client() as client:
        newznab = NewznabClient(client, indexer, clock)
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
    parser = etree.XMLParser(resolve_entities=False, no_network=True, recover=True)
    try:
        return etree.fromstring(repaired, parser)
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
