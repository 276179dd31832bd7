"""Cleans the fields of a catalogue's reply, any of which may be null, empty or nonsense."""

import itertools
import re
import statistics
from collections.abc import Iterable, Sequence
from datetime import UTC, date, datetime, time

from msgspec import Struct
from msgspec.structs import replace

from nooklet.releases.titles import Episode, TitleKind

MAX_ALIASES = 100
_LARGEST_NUMBER = 1 << 31
_WEEKLY = 6  # days


class Hit(Struct, frozen=True, kw_only=True):
    """One result of a search. It has the id of the catalogue that found it."""

    kind: TitleKind
    name: str
    year: int | None = None
    tmdb_id: int | None = None
    tvmaze_id: int | None = None
    country: str | None = None
    overview: str = ""
    poster: str | None = None  # the catalogue's address, which no browser gets
    popularity: float = 0  # comparable only within TMDB


class HitPage(Struct, frozen=True):
    """One page of a catalogue's search results."""

    hits: tuple[Hit, ...] = ()
    has_more: bool = False


def line(text: str | None) -> str:
    """The text on one line, without control characters."""
    return " ".join(re.sub(r"[\x00-\x1f\x7f]", " ", text or "").split())


def day(text: str | None) -> date | None:
    """The day of a date or a timestamp."""
    try:
        return date.fromisoformat((text or "")[:10])
    except ValueError:
        return None


def year(text: str | None) -> int | None:
    return found.year if (found := day(text)) else None


def start_of(when: date | None) -> float | None:
    return datetime.combine(when, time(), UTC).timestamp() if when else None


def number(value: int | str | None) -> int | None:
    """An id or a running time, of which 0 means that nobody knows."""
    found = int(value) if re.fullmatch(r"[0-9]{1,10}", str(value)) and value else 0
    return found if 0 < found < _LARGEST_NUMBER else None


def imdb_id(text: str | None) -> str | None:
    return text if text and re.fullmatch(r"tt[0-9]{1,12}", text) else None


def country(text: str | None) -> str | None:
    return text.upper() if text and re.fullmatch(r"[A-Za-z]{2}", text) else None


def aliases(name: str, others: Iterable[str | None]) -> tuple[str, ...]:
    distinct = {"": "", name.casefold(): name}
    for other in map(line, others):
        distinct.setdefault(other.casefold(), other)
    return tuple(other for other in distinct.values() if other not in ("", name))[:MAX_ALIASES]


def in_order(episodes: Iterable[Episode]) -> tuple[Episode, ...]:
    """Sort episodes, keep one for each slot, and give each its absolute number. Episodes 0 are dropped."""
    by_slot: dict[tuple[int, int], Episode] = {}
    for each in episodes:
        if 0 <= each.season < _LARGEST_NUMBER and 0 < each.number < _LARGEST_NUMBER:
            by_slot.setdefault(each.slot, each)
    count = itertools.count(1)
    return tuple(
        replace(each, absolute=next(count) if each.season else None) for _, each in sorted(by_slot.items())
    )


def usual_runtime(episodes: Sequence[Episode]) -> int | None:
    known = [each.runtime for each in episodes if each.season and each.runtime]
    return statistics.median_low(known) if known else None


def is_weekly(episodes: Sequence[Episode]) -> bool:
    """Whether episodes air at most weekly. A weekly talk show's releases go by number, others by date."""
    days = sorted({each.air_date for each in episodes if each.season and each.air_date})
    gaps = [(later - earlier).days for earlier, later in itertools.pairwise(days)]
    return len(gaps) >= 3 and statistics.median_low(gaps) >= _WEEKLY
