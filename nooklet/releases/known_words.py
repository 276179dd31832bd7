"""Read a name with its title known: a word of the title, or of the episode's name, is no tag."""

import re
from dataclasses import replace

from nooklet.releases.matching import Likeness, likeness
from nooklet.releases.names import LONGEST_NAME, Irregular, ParsedName, parse_name
from nooklet.releases.names.editions import is_edition
from nooklet.releases.names.spoken import NAMES
from nooklet.releases.names.words import plain
from nooklet.releases.numbering import episodes_by_name, slots_of
from nooklet.releases.qualities import Quality
from nooklet.releases.spellings import title_key
from nooklet.releases.titles import Episode, Title

_WORD = re.compile(r"[^\W_]+|&")
_STAND_IN = "Qz"  # for the title, while the rest is read
_SPECIAL = re.compile(r"\A(?:special|ova)")


def parse_for(name: str, title: Title) -> ParsedName:
    """What a name says, if it is one of this title's. Another title's name is read as usual."""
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
    """As for "A Good German", or a film whose title ends in "Final Cut"."""
    whole = title_key(name)
    for known in title.names:
        if title_key(known) not in whole or not (span := _find(known, name)):
            continue
        other = _around_title(name, *span, title)
        gain = _likeness(other, title) - _likeness(parsed, title)
        # A catalogue's other names include editions and seasons, so those must fit better to count.
        if gain > 0 or (gain == 0 and known == title.name and _likeness(other, title)):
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


def _likeness(parsed: ParsedName, title: Title) -> Likeness:
    return likeness(parsed.title, parsed.year, title) if parsed.title else Likeness.NONE


def _with_whole_episode_name(name: str, parsed: ParsedName, title: Title) -> ParsedName:
    """As for an episode called "Pardon My FRENCH" or "Cam". A language after its name is a tag."""
    read = title_key(parsed.episode_title or "")
    whole = title_key(name)
    named = [
        (key, title.episodes[place])
        for key, places in episodes_by_name(title).items()
        if key in whole
        for place in places
    ]
    for key, episode in sorted(named, key=lambda each: -len(each[0])):
        if key == read:
            break
        if other := _around_episode(name, parsed, episode, title):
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
    """In "S01E02.5.Looking.Back" the 5 is a fraction, if the episode's own name does not begin with it."""
    first, _, rest = (parsed.episode_title or "").partition(" ")
    if first != "5" or len(parsed.episodes) != 1 or f"{parsed.episodes[0]}.5." not in name:
        return parsed
    own = [title_key(each.name) for slot in slots_of(parsed, title) if (each := title.episode(slot))]
    known = episodes_by_name(title)
    if not own or own[0] not in known or own[0].startswith(("5", "five")) or title_key(f"5{rest}") in known:
        return parsed
    return replace(parsed, irregular=Irregular.FRACTION, episode_title=rest or None)


def _as_special(parsed: ParsedName, title: Title) -> ParsedName:
    """A special may have only its name, after that of the series: "Harbour.Lights.Winter.Regatta.2019"."""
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
    """Where `name` first has these words, however it spells and separates them."""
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
