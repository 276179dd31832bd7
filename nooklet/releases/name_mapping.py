"""Maps a release's or a file's name onto a title that is known.

`parse_for_title` corrects the parser, which may take a word of the title or of an episode's name for a tag.
`slots_of` and `slots_of_release` then say which of the title's episodes the name holds.
"""

import functools
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from nooklet.releases.matching import TitleMatch, match_title, spellings, title_key, words_of
from nooklet.releases.names import LONGEST_NAME, Irregular, ParsedName, parse_name
from nooklet.releases.names.free_text import is_edition
from nooklet.releases.names.language_words import NAMES
from nooklet.releases.names.patterns import ROMAN, SPELLED, number, plain
from nooklet.releases.qualities import Quality
from nooklet.releases.titles import FILM, Episode, Slot, Title

_NAMELESS = re.compile(r"(?:episode|chapter|part|folge|ep|pt)?\d*|tba|tbd")
_PART = rf"(?:part|pt|teil|deel|episode|ep|e) ?(\d|{SPELLED}|{ROMAN})|(\d) ?of ?\d"
_PART_OF_DAY = re.compile(
    rf"\b(?:{_PART})\b|\A(\d)\Z|\b(1st|2nd|3rd|first|second|third) (?:episode|ep|part)\b"
)
_PART_ENDING = re.compile(rf"(?:part|pt)?(?:\d|{SPELLED}|{ROMAN})?")
_FILLERS = {"the", "a", "special", "episode", "ova"}

_WORD = re.compile(r"[^\W_]+|&")
_STAND_IN = "Qz"  # for the title, while the rest is read
_SPECIAL = re.compile(r"\A(?:special|ova)")


def parse_for_title(name: str, title: Title) -> ParsedName:
    """Parse a name with the help of the title's own names. Another title's name is parsed as usual."""
    name = name[:LONGEST_NAME]
    parsed = parse_name(name)
    if parsed.edition or title_key(parsed.title or "") != title_key(title.name):
        parsed = _with_whole_title(name, parsed, title)
    if title.kind == "movie":
        return parsed
    if parsed.episodes or parsed.air_date:
        return _as_fraction(name, _with_whole_episode_name(name, parsed, title), title)
    return _as_special(parsed, title)


def _with_whole_title(name: str, parsed: ParsedName, title: Title) -> ParsedName:
    """Parse again if the title has a word that looks like a tag: "A Good German", or "… Final Cut"."""
    whole = title_key(name)
    for known in title.names:
        if title_key(known) not in whole or not (span := _find(known, name)):
            continue
        other = _around_title(name, *span, title)
        gain = _title_match(other, title) - _title_match(parsed, title)
        # A catalogue's other names include editions and seasons, so those must fit better to count.
        if gain > 0 or (gain == 0 and known == title.name and _title_match(other, title)):
            parsed = other
    return parsed


def _around_title(name: str, start: int, end: int, title: Title) -> ParsedName:
    before, after = name[:start], name[end:]
    # Between the title and its year, a doubtful word is a tag too: "Heron.Lake.DC.2012".
    between, year, rest = after.partition(str(title.year))
    words = plain(between).strip(" -([])")
    if year and title.kind == "movie" and (words in NAMES or is_edition(words)):
        after = f" {year} {words} {rest.lstrip(')]')}"
    parsed = parse_name(f"{before}{_STAND_IN}{after}"[:LONGEST_NAME])
    if not (parsed.title or "").startswith(_STAND_IN):
        return ParsedName()
    written = " ".join(re.split(r"[._ ]+", name[start:end]))
    return replace(parsed, title=written + (parsed.title or "").removeprefix(_STAND_IN))


def _title_match(parsed: ParsedName, title: Title) -> TitleMatch:
    return match_title(parsed.title, parsed.year, title) if parsed.title else TitleMatch.NONE


def _with_whole_episode_name(name: str, parsed: ParsedName, title: Title) -> ParsedName:
    """Parse again if the episode's name looks like a tag: "Pardon My FRENCH", or "Cam".

    A language that follows the episode's name is still a tag.
    """
    read = title_key(parsed.episode_title or "")
    whole = title_key(name)
    named = [(key, at) for key, places in _episodes_by_name(title).items() if key in whole for at in places]
    for key, place in sorted(named, key=lambda each: -len(each[0])):
        if key == read:
            break
        if other := _around_episode(name, parsed, title.episodes[place], title):
            return other
    return parsed


def _around_episode(name: str, parsed: ParsedName, episode: Episode, title: Title) -> ParsedName | None:
    span = _find(episode.name, name, after=len(parsed.title or ""))
    if not span:
        return None
    opening = parse_name(name[: span[0]].rstrip(" .-_(["))
    numbers = (parsed.seasons, parsed.episodes, parsed.air_date)
    if (opening.seasons, opening.episodes, opening.air_date) != numbers or opening.episode_title:
        return None
    if opening.quality != Quality() and not opening.quality.revision:
        return None  # it stands among the tags
    # One that reads as nothing but tags is believed only of the episode that the numbers give.
    if not parsed.episode_title and episode.slot not in slots_of(replace(parsed, irregular=None), title):
        return None
    rest = parse_name(name[: span[0]] + name[span[1] :].lstrip(" ._"))
    if rest.episode_title:
        return None
    return replace(
        parsed,
        episode_title=episode.name,
        quality=rest.quality,
        languages=rest.languages,
        irregular=opening.irregular,
    )


def _as_fraction(name: str, parsed: ParsedName, title: Title) -> ParsedName:
    """Read the 5 of "S01E02.5.Looking.Back" as a fraction, unless the episode's name begins with it."""
    first, _, rest = (parsed.episode_title or "").partition(" ")
    if first != "5" or len(parsed.episodes) != 1 or f"{parsed.episodes[0]}.5." not in name:
        return parsed
    own = [title_key(each.name) for slot in slots_of(parsed, title) if (each := title.episode(slot))]
    known = _episodes_by_name(title)
    if not own or own[0] not in known or own[0].startswith(("5", "five")) or title_key(f"5{rest}") in known:
        return parsed
    return replace(parsed, irregular=Irregular.FRACTION, episode_title=rest or None)


def _as_special(parsed: ParsedName, title: Title) -> ParsedName:
    """Recognise a special that has only its name after the series': "Harbour.Lights.Winter.Regatta.2019"."""
    written = title_key(parsed.title or "")
    for known in title.names if not parsed.seasons else ():
        if not written.startswith(key := title_key(known)) or written == key:
            continue
        rest = written.removeprefix(key)
        for special in title.season(0):
            is_that_year = not special.air_date or parsed.year in (None, special.air_date.year, title.year)
            own = title_key(special.name).removeprefix(key)
            if is_that_year and own in (rest, _SPECIAL.sub("", rest), f"{rest}{parsed.year}") and own:
                return replace(
                    parsed, title=known, year=None, seasons=(0,), episodes=(0,), episode_title=special.name
                )
    return parsed


def _find(words: str, name: str, after: int = 0) -> tuple[int, int] | None:
    """Return where `name` first has these words, however it spells and separates them."""
    wanted, found = title_key(words), list(_WORD.finditer(name, after))
    for place, first in enumerate(found):
        key = ""
        for last in found[place:]:
            key += title_key(last[0])
            if key == wanted:
                return first.start(), last.end()
            if not wanted.startswith(key):
                break
    return None


def slots_of(parsed: ParsedName, title: Title) -> tuple[Slot, ...]:
    """Return the title's slots that a name holds, in the title's order.

    It does not check that the name is this title's. A special's number is believed, as it must be for a
    library's own files: compare `slots_of_release`.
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


def slots_of_release(parsed: ParsedName, title: Title) -> tuple[Slot, ...]:
    """Return the slots as `slots_of` does, for a release group's name, which may follow another catalogue."""
    return correct_by_episode_name(slots_of(parsed, title), parsed, title)


def correct_by_episode_name(numbered: tuple[Slot, ...], parsed: ParsedName, title: Title) -> tuple[Slot, ...]:
    """Correct the slots that a name's numbers give, by the episode's name in it.

    A name that fits only one episode overrules the number. A special is known only by its name or its date,
    because every catalogue numbers specials in its own way.
    """
    if title.kind == "movie" or not (parsed.episodes or parsed.air_date):
        return numbered
    name = title_key(parsed.episode_title or "")
    named = [title.episodes[place] for place in _episodes_by_name(title).get(name, ())] if name else []
    if parsed.irregular:
        return _slots(_irregular(parsed, named, title))
    if parsed.seasons == (0,) or any(slot.season == 0 for slot in numbered):
        return _slots(_only(named) or _special_by_name(parsed, title) or _special_by_date(parsed, title))
    if not _only(named) or len(numbered) > 1 or len(parsed.episodes) > 1 or (parsed.air_date and numbered):
        return numbered
    own = title.episode(numbered[0]) if numbered else None
    return numbered if own and _is_part_of(named[0].name, own.name) else _slots(named)


def _episodes_by_name(title: Title) -> Mapping[str, Sequence[int]]:
    """Map the `title_key` of each real episode name to the indexes in `title.episodes` that have it."""
    return _indexes_by_name(tuple([each.name for each in title.episodes]))


@functools.lru_cache(maxsize=16)
def _indexes_by_name(names: tuple[str, ...]) -> dict[str, list[int]]:
    places: dict[str, list[int]] = {}
    for place, name in enumerate(names):
        if not _NAMELESS.fullmatch(key := title_key(name)):
            places.setdefault(key, []).append(place)
    return places


def numbered_film(parsed: ParsedName, title: Title) -> str | None:
    """Return the film's name if its last word was taken for an episode's number: "Apollo - 13"."""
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
        numbered = [each for each in title.season(season) if each.number in parsed.episodes]
        return numbered or _by_running_number(season, parsed.episodes, title)
    if len(parsed.seasons) == len(parsed.episodes):  # S01E10-S02E01
        named = set(zip(parsed.seasons, parsed.episodes, strict=True))
        return [each for each in title.episodes if each.slot in named]
    return []


def _by_running_number(season: int, numbers: Sequence[int], title: Title) -> list[Episode]:
    """Find anime that is numbered straight through, under its own season (S02E27) or the first (S01E27)."""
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
    """Return which of a day's episodes a dated name says it is: "Part 2", "Pt.II", "Ep2", "2of2"."""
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
    """Find a special by its name. Catalogues number specials differently, so releases often say episode 0."""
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
    """Find the special that a recap or an OVA is listed as, or the episode of its own that E01b is."""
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
