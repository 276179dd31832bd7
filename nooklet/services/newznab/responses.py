"""Reads an indexer's XML: its pages of results, and its capabilities."""

import contextlib
import email.utils
import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal
from urllib.parse import urljoin

from lxml import etree

from nooklet.releases.languages import track_language
from nooklet.releases.release_info import Release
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
    imdb = number(attributes.get("imdb")) or number(attributes.get("imdbid"))
    return Release(
        name=name,
        indexer=indexer.name,
        source=indexer.source,
        link=link,
        size=number(attributes.get("size"))
        or number(enclosed.get("length"))
        or number(_text(item, "size"))
        or 0,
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
