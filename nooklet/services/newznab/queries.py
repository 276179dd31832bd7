"""What to ask an indexer for a title, with only the parameters that it advertises."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from nooklet.releases.titles import Episode, Slot, Title, TitleKind
from nooklet.services.newznab.responses import Capabilities, CategoryKind, SearchFunction

Query = dict[str, str]

ENOUGH_RELEASES = 5  # that are of the wanted title and slot
MAX_ALIASES = 3
_LONGEST_TEXT = 200
_AFTER_AN_INITIAL = re.compile(r"(?<=\b[A-Z])[.*](?=[A-Z]\b)")
_SPELLED_OUT = str.maketrans(
    {"&": " and ", "\u00d7": " x ", "ß": "ss", "æ": "ae", "œ": "oe", "ø": "o", "ł": "l"}
)


@dataclass(frozen=True)
class QueryStep:
    """One query of a search, which is skipped once `enough` wanted releases have been found."""

    query: Query
    enough: int


def steps_for(title: Title, slot: Slot, caps: Capabilities) -> list[QueryStep]:
    """The queries for a slot: by id, then by name, then in the ways that are worth it only with no result."""
    steps: list[QueryStep] = []
    for query, enough in _for_film(title, caps) if title.kind == "movie" else _for_series(title, slot, caps):
        if query and all(query != step.query for step in steps):
            steps.append(QueryStep(query, enough))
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
    if ids := _ids(title, caps, "movie"):
        yield _query(caps, "movie", ("movie",)) | ids, ENOUGH_RELEASES
    names = _names(title)
    for name, subject in product(names, subjects):
        yield (
            _by_text(caps, f"{name} {title.year or ''}", subject),
            ENOUGH_RELEASES if name == names[0] else 1,
        )
    for name, subject in product(names[:1], subjects):  # its releases may carry another year, or none
        yield _by_text(caps, name, subject), 1


def _for_series(title: Title, slot: Slot, caps: Capabilities) -> Iterator[tuple[Query | None, int]]:
    episode, names = title.episode(slot), _names(title)
    subjects: tuple[CategoryKind, ...] = ("series", "anime") if title.is_anime else ("series",)
    base, ids = _query(caps, "tvsearch", subjects), _ids(title, caps, "tvsearch")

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


def _ids(title: Title, caps: Capabilities, function: SearchFunction) -> Query:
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
