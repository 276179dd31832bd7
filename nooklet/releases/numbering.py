"""Which of a title's episodes a name holds."""

import functools
import re
from collections.abc import Mapping, Sequence

from nooklet.releases.names import Irregular, ParsedName
from nooklet.releases.names.words import ROMAN, SPELLED, number
from nooklet.releases.spellings import spellings, title_key, words_of
from nooklet.releases.titles import FILM, Episode, Slot, Title

_NAMELESS = re.compile(r"(?:episode|chapter|part|folge|ep|pt)?\d*|tba|tbd")
_PART = rf"(?:part|pt|teil|deel|episode|ep|e) ?(\d|{SPELLED}|{ROMAN})|(\d) ?of ?\d"
_PART_OF_DAY = re.compile(
    rf"\b(?:{_PART})\b|\A(\d)\Z|\b(1st|2nd|3rd|first|second|third) (?:episode|ep|part)\b"
)
_PART_ENDING = re.compile(rf"(?:part|pt)?(?:\d|{SPELLED}|{ROMAN})?")
_FILLERS = {"the", "a", "special", "episode", "ova"}


def slots_of(parsed: ParsedName, title: Title) -> tuple[Slot, ...]:
    """In the title's order, and only those that it has. Whether the name is the title's is not asked.

    A special's number is believed, as it must be for a library's own files. See `slots_released`.
    """
    if title.kind == "movie":
        return (FILM,) if not parsed.is_television or numbered_film(parsed, title) else ()
    if parsed.irregular:
        return ()
    ways = (_by_date, _by_number) if title.is_daily else (_by_number, _by_date)
    for way in (*ways, _by_absolute_number, _special_by_name, _whole_seasons):
        if found := way(parsed, title):
            return _slots(found)
    return ()


def slots_released(parsed: ParsedName, title: Title) -> tuple[Slot, ...]:
    """As `slots_of`, for a name that a release group gave, which may follow another catalogue."""
    return corrected(slots_of(parsed, title), parsed, title)


def corrected(numbered: tuple[Slot, ...], parsed: ParsedName, title: Title) -> tuple[Slot, ...]:
    """The slots that a name's numbers give, after the episode's name has had its say.

    A name that fits only one episode overrules the number. A special is known only by its name or its
    date, because every catalogue numbers specials in its own way.
    """
    if title.kind == "movie" or not (parsed.episodes or parsed.air_date):
        return numbered
    name = title_key(parsed.episode_title or "")
    named = [title.episodes[place] for place in episodes_by_name(title).get(name, ())] if name else []
    if parsed.irregular:
        return _slots(_irregular(parsed, named, title))
    if parsed.seasons == (0,) or any(slot.season == 0 for slot in numbered):
        return _slots(_only(named) or _special_by_name(parsed, title) or _special_by_date(parsed, title))
    if not _only(named) or len(numbered) > 1 or len(parsed.episodes) > 1 or (parsed.air_date and numbered):
        return numbered
    own = title.episode(numbered[0]) if numbered else None
    return numbered if own and _is_part_of(named[0].name, own.name) else _slots(named)


def episodes_by_name(title: Title) -> Mapping[str, Sequence[int]]:
    """The places in `title.episodes` of those that have a name of their own, by its `title_key`."""
    return _places(tuple([each.name for each in title.episodes]))


@functools.lru_cache(maxsize=16)
def _places(names: tuple[str, ...]) -> dict[str, list[int]]:
    places: dict[str, list[int]] = {}
    for place, name in enumerate(names):
        if not _NAMELESS.fullmatch(key := title_key(name)):
            places.setdefault(key, []).append(place)
    return places


def numbered_film(parsed: ParsedName, title: Title) -> str | None:
    """The film's name, if its last word was taken for an episode's number: "Apollo - 13"."""
    if len(parsed.absolute) != 1 or parsed.seasons:
        return None
    name = f"{parsed.title} {parsed.absolute[0]}"
    return name if any(spellings(name) & spellings(each) for each in (title.name, *title.aliases)) else None


def _by_number(parsed: ParsedName, title: Title) -> list[Episode]:
    if not parsed.episodes or place_in_day(parsed):
        return []
    seasons = parsed.seasons or {episode.season for episode in title.episodes} - {0}
    if len(seasons) == 1:
        [season] = seasons
        return [each for each in title.season(season) if each.number in parsed.episodes] or _counted_on(
            season, parsed.episodes, title
        )
    if len(parsed.seasons) == len(parsed.episodes):  # S01E10-S02E01
        named = set(zip(parsed.seasons, parsed.episodes, strict=True))
        return [each for each in title.episodes if each.slot in named]
    return []


def _counted_on(season: int, numbers: Sequence[int], title: Title) -> list[Episode]:
    """Anime is also numbered straight through, under its own season (S02E27) or the first (S01E27)."""
    counted = _absolute(numbers, title) if title.is_anime else []
    return [each for each in counted if season in (1, each.season)]


def _by_date(parsed: ParsedName, title: Title) -> list[Episode]:
    if not parsed.air_date:
        return []
    that_day = [each for each in title.episodes if each.air_date == parsed.air_date]
    regular = [each for each in that_day if each.season] or that_day
    # Of two on one day, its name or its place in the day says which is meant.
    if named := _only(_named(parsed, that_day)):
        return named
    place = place_in_day(parsed)
    if place and (len(regular) > 1 or _is_bare_part(parsed, regular)):
        return regular[place - 1 : place]
    return _only(regular)


def place_in_day(parsed: ParsedName) -> int | None:
    """Which of a day's episodes a dated name says it is: "Part 2", "Pt.II", "Ep2", "2of2"."""
    if not parsed.air_date or parsed.seasons:
        return None
    if parsed.episodes:
        return parsed.episodes[0] if len(parsed.episodes) == 1 and parsed.episodes[0] < 10 else None
    found = _PART_OF_DAY.search(" ".join(words_of(parsed.episode_title or "")))
    written = found[found.lastindex or 0] if found else None
    return number(written[0] if written[0].isdecimal() else written) if written else parsed.part


def _is_bare_part(parsed: ParsedName, that_day: list[Episode]) -> bool:
    """Whether "Part 2" is all that it says, and so is no story's second part that aired on its own day."""
    words = " ".join(words_of(parsed.episode_title or ""))
    is_in_catalogue = any(re.search(r"(?i)\b(?:part|pt)\b|\(\d\)", each.name) for each in that_day)
    return bool(_PART_OF_DAY.fullmatch(words)) and not is_in_catalogue


def _by_absolute_number(parsed: ParsedName, title: Title) -> list[Episode]:
    return _absolute(parsed.absolute, title) if parsed.absolute and not place_in_day(parsed) else []


def _absolute(numbers: Sequence[int], title: Title) -> list[Episode]:
    regular, wanted = [each for each in title.episodes if each.season], set(numbers)
    return [each for place, each in enumerate(regular, 1) if (each.absolute or place) in wanted]


def _special_by_name(parsed: ParsedName, title: Title) -> list[Episode]:
    """Catalogues number specials as they please, so releases often call them episode 0."""
    if not (parsed.episodes and parsed.episode_title):
        return []
    specials = title.season(0)
    if named := _named(parsed, specials):
        return _only(named)
    # A special's name varies more than an episode's: "Christmas Special: Winter Regatta".
    ignored = _FILLERS | set(words_of(title.name))
    words = set(words_of(parsed.episode_title)) - ignored
    known = ((set(words_of(each.name)) - ignored, each) for each in specials)
    return _only([each for own, each in known if _are_alike(words, own, each)])


def _are_alike(words: set[str], own: set[str], special: Episode) -> bool:
    year = {str(special.air_date.year)} if special.air_date else set()
    words, own = words - year, own - year
    if words == own:
        return bool(words)
    is_within = (words <= own or own <= words) and len(words & own) > 1
    return is_within and not any(word.isdecimal() for word in words ^ own)


def _special_by_date(parsed: ParsedName, title: Title) -> list[Episode]:
    return _only([each for each in title.season(0) if parsed.air_date and each.air_date == parsed.air_date])


def _irregular(parsed: ParsedName, named: list[Episode], title: Title) -> list[Episode]:
    """A recap or an OVA may be a special that the catalogue lists, and E01b an episode of its own."""
    is_its_own = any(each.number in parsed.episodes and each.season for each in named)
    if parsed.irregular is Irregular.SPECIAL and is_its_own and set(words_of(named[0].name)) <= _FILLERS:
        return _only(named)  # an episode that is called "Special"
    if parsed.irregular is not Irregular.PART:
        return _special_by_name(parsed, title) or _special_by_date(parsed, title)
    return [] if is_its_own and parsed.part != 1 else _only(named)


def _is_part_of(name: str, other: str) -> bool:
    """Whether `other` is `name`, or that with a part's number, which releases often leave out."""
    key, longer = title_key(name), title_key(other)
    return longer.startswith(key) and bool(_PART_ENDING.fullmatch(longer.removeprefix(key)))


def _slots(episodes: list[Episode]) -> tuple[Slot, ...]:
    return tuple(each.slot for each in episodes)


def _whole_seasons(parsed: ParsedName, title: Title) -> list[Episode]:
    if parsed.episodes or parsed.absolute or parsed.air_date:
        return []
    return [each for each in title.episodes if each.season in parsed.seasons]


def _named(parsed: ParsedName, episodes: list[Episode]) -> list[Episode]:
    name = title_key(parsed.episode_title or "")
    return [each for each in episodes if name and title_key(each.name) == name]


def _only(episodes: list[Episode]) -> list[Episode]:
    return episodes if len(episodes) == 1 else []
