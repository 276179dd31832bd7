"""Finds episode numbers that nothing announces: "Show - 05", "show.103", "02 Title", "Show Part 2".

Any of these numbers could belong to a title, so each rule asks for some other sign of television.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from nooklet.releases.names.numbering import RESOLUTIONS, SUFFIX, Numbering, episode_run
from nooklet.releases.names.patterns import END, ROMAN, SPELLED, START, TAG, YEAR, lazy, number, word
from nooklet.releases.names.tags import is_ambiguous

_YEAR = word(YEAR)

_PART = word(
    rf"(?:part|pt|teil|partie|parte|deel|chapter)(?: ?(?P<digits>\d\d?|{SPELLED})| (?P<roman>{ROMAN}))"
    r"(?:(?:-| (?:and|&) )(?:part ?)?(?P<last>\d\d?))?"
)
_FRACTION = lazy(r"\((?P<digits>\d\d?)(?P<join>[ :/])(?P<total>\d\d?)\)|\((?P<quoted>\d{1,3})\)(?=\[)")
# Where these open a name, a bare number counts bouts, rounds or matches.
_SPORTS = (
    "ufc|bellator|pfl|one (?:championship|fc|fight)|wwe|wwf|aew|njpw|nba|wnba|nfl|nhl|mlb|mls|ncaa[bf]?"
    "|afl|nrl|ipl|epl|uefa|fifa|premier league|champions league|bundesliga|la ?liga|serie a|ligue 1"
    "|formula ?(?:[123e]|one)|f1|moto ?(?:gp|[23])|nascar|indycar|wrc|wec|le mans|tour de france"
    "|giro d.?italia|super bowl|olympics|wimbledon|atp|wta|pga"
)
_MOST_IN_A_SEASON = 40
_USUAL_SEASON = 26
_NOT_YEAR = rf"(?!{YEAR}{END})"
_DIGITS = rf"{_NOT_YEAR}(?P<digits>\d{{1,4}})(?={SUFFIX}{END})"
_DASHED = lazy(
    rf"(?: -+ ?|[^\d\s]- |\d- (?=0)|#| (?=o[vn]a ?\d|oa[dv] ?\d|sp\d))"
    rf"(?:(?:ova|oa[dv]|ona|sp|special) ?)?{_DIGITS}"
)
_FIRST_OF_RANGE = lazy(r"(?:[(\[]\d{1,4}|\b0{1,3}1)\Z")
_BRACKETED = lazy(
    rf"(?<=.)(?:[\[(](?:(?:sp|ova|oad) ?)?| - | (?=0\d\]))"
    rf"{_DIGITS}(?=(?: ?[-~+] ?\d{{1,4}}| 5)?{SUFFIX}"
    r"(?: ?(?:end|fin|tv)?(?:完|合集|全集)?)[\])+])"
)
_LEADING = lazy(rf"[\[(]?{_DIGITS}")
_DOTTED = lazy(
    rf"(?=\d\d?[ -]\d){START}(?<!\b\d[ -])(?<!\b\d\d[ -])(?P<season>\d\d?)(?P<join>[ -])"
    rf"(?P<digits>\d\d\d?){END}(?![ -]\d\d?{END})"
)
_NUMBER = lazy(
    rf"(?=\d)(?:{START}|(?<=[a-z]{{3}})(?=\d{{3}}|0\d))(?:{_NOT_YEAR}|(?=19[0-2]\d \Z))"
    rf"(?P<digits>\d{{1,6}})(?={SUFFIX}{END})"
)
_VERSION = lazy(r"(?<=\b[1-3]\.)(?:0|11|22|33)\b")  # "Evangelion 1.11"
_TRAILING = lazy(r"-(?!720)(?P<digits>\d{3})\Z")
_SPORT = word(_SPORTS)
# Shows that have their own word for an episode.
_UNIT = lazy(r" (?:act|session|stage|phase|lesson|case|file|mission|track|layer|turn) \Z")
_STOPS = lazy(rf"{SUFFIX}(?: 5)?(?: (?:end|final|fin|raw))?'? ?(?:\Z|[-\[\]() {TAG}]|(?P<word>\w+))")
# A number after one of these is part of the title.
_COUNTED = lazy(
    r"\b(?:vol|volume|part|pt|teil|dis[ck]|dvd|movie|film|chapter|op|ed|ncop|nced|pv|week|round"
    r"|matchday|gameweek|vr|img|dscn?|mvi|u(?=-)"
    r"|(?P<named>the|a|of|no|nr|number|room|flight|route|apartment|fahrenheit|district|area|apollo|station"
    r"|level|class|day|match|game|psycho|top))[ #-]*\Z"
)


class NameContext(NamedTuple):
    """What the rest of a name shows, which decides how a bare number in it is read."""

    start: int  # of the title
    stop: int  # the first tag after it
    is_anime: bool  # a group in front, or a checksum behind
    is_broadcast: bool
    is_disc: bool
    is_modern: bool  # too much so for "103" to be the old scene's S01E03
    has_checksum: bool
    in_season: bool


def find_bare_numbering(text: str, masked: str, context: NameContext) -> Numbering | None:
    if _SPORT.match(masked, context.start) and not context.in_season:
        return None
    if context.is_anime:
        return (
            _dashed(masked, context)
            or _bracketed(masked, context)
            or _loose(text, masked, context)
            or _leading(masked, context)
            or _fraction(text, masked)
        )
    is_listed = context.in_season and (" - " not in masked or masked.startswith("0"))
    return (
        _fraction(text, masked)
        or _dotted(text, masked, context)
        or (_leading(masked, context) if is_listed else None)
        or _dashed(masked, context)
        or _leading(masked, context)
        or (_bracketed(masked, context) if "[0" in masked else None)
        or _loose(text, masked, context)
        or _bracketed(masked, context)
        or _part(masked, context)
        or _trailing(text, masked, context)
    )


def _before_year(found: re.Match[str], context: NameContext) -> bool:
    """Whether a year follows the number. A film's year follows every number of its title."""
    return not context.in_season and bool(_YEAR.search(found.string, found.end(), context.stop))


def _in_brackets(masked: str, position: int) -> bool:
    opened, closed = (max(masked.rfind(each, 0, position) for each in pair) for pair in ("[({", "])}"))
    return opened > closed


def _is_counted(masked: str, start: int) -> bool:
    found = _COUNTED.search(masked, max(0, start - 14), start)
    return bool(found and not (found["named"] and masked[start] == "0"))


def _stands_alone(masked: str, end: int) -> bool:
    found = _STOPS.match(masked, end)
    return bool(found and (not found["word"] or is_ambiguous(found["word"])))


def _is_padded(digits: str) -> bool:
    return digits[0] == "0" and digits not in ("0", "00", "007")


def _absolute(found: re.Match[str], start: int) -> Numbering:
    episodes, end = episode_run(found.string, found["digits"], found.end())
    return Numbering(start, end, (), episodes, episodes)


def _split(numbering: Numbering, digits: str, context: NameContext) -> Numbering | None:
    """Read 103 as season 1, episode 3, if it can be. The whole stays, as the other reading."""
    season, first = divmod(numbering.episodes[0], 100)
    is_expected = context.is_broadcast or context.in_season or digits[0] == "0"
    most = _MOST_IN_A_SEASON if is_expected else _USUAL_SEASON
    if not (0 < season < 40 and 0 < first <= most and numbering.episodes[-1] // 100 == season):
        return None
    episodes = tuple(each % 100 for each in numbering.episodes)
    absolute = () if digits[0] == "0" else numbering.absolute
    return numbering._replace(seasons=(season,), episodes=episodes, absolute=absolute)


def _dashed(masked: str, context: NameContext) -> Numbering | None:
    choices = []
    for found in _DASHED.finditer(masked, context.start):
        digits = found["digits"]
        numbering = _absolute(found, found.start() + (found[0][0] not in " #"))
        stands_alone = _stands_alone(masked, numbering.end)
        first = _FIRST_OF_RANGE.search(masked, context.start + 1, found.start())
        if first and len(first[0].lstrip("([")) == len(digits):
            continue
        if masked.endswith(" movie", 0, found.start()):
            continue
        is_unrivalled = len(digits) > 1 and not (_YEAR.search(masked) or masked[: found.start()].isdecimal())
        if digits[0] != "0" and (
            not (stands_alone or context.is_anime or is_unrivalled)
            or (digits in RESOLUTIONS and masked.endswith(")", 0, found.start()) and not context.is_anime)
            or (found.start() > context.stop and (digits in RESOLUTIONS or not stands_alone))
            or (_before_year(found, context) and not (stands_alone and len(digits) > 1))
        ):
            continue
        choices.append((not stands_alone, len(digits) == 1, found.start(), digits, numbering))
    if not choices:
        return None
    *_, digits, numbering = min(choices)
    is_titled = masked.startswith(" - ", numbering.end) and "[" not in masked
    if not context.is_anime and (context.in_season or context.is_broadcast or is_titled):
        return _split(numbering, digits, context) or numbering
    return numbering


def _bracketed(masked: str, context: NameContext) -> Numbering | None:
    for found in _BRACKETED.finditer(masked):
        digits = found["digits"]
        is_copy = len(digits) == 1 and masked[found.end()] in ")]"  # "Film (2)"
        if digits in RESOLUTIONS or is_copy:
            continue
        if context.is_anime:
            return _absolute(found, found.start())
        is_after_group = found.start() > context.stop and masked[found.start() - 1].isalpha()
        if not (is_after_group or _before_year(found, context)):
            numbering = _absolute(found, found.start())
            return (None if masked[0] == "[" else _split(numbering, digits, context)) or numbering
    return None


def _leading(masked: str, context: NameContext) -> Numbering | None:
    found = _LEADING.match(masked, context.start)
    if not found or _before_year(found, context):
        return None
    digits, numbering = found["digits"], _absolute(found, context.start)
    rest = masked[numbering.end :]
    is_set_off = rest.startswith((" - ", "- ", "  ")) or (_is_padded(digits) and rest[:6] != " movie")
    if not (context.in_season or is_set_off):
        return None
    if context.is_broadcast and re.search(rf" \d\d?{digits} ", rest[: context.stop]):
        return None  # only its place in a list: "02-show.102.hdtv"
    return (None if context.is_anime else _split(numbering, digits, context)) or numbering


def _dotted(text: str, masked: str, context: NameContext) -> Numbering | None:
    """Find a season and an episode with a separator between: "Show 2.05", "show_02_05", "2-05 Title"."""
    found = _DOTTED.search(masked, context.start, context.stop)
    if not found or _before_year(found, context) or _is_counted(masked, found.start()):
        return None
    season, episode, join = int(found["season"]), int(found["digits"]), text[found.start("join")]
    is_enclosed = masked.startswith("]", found.end()) and join == "."
    if join == " " or not (0 < season <= 30 and 0 < episode <= (999 if is_enclosed else _MOST_IN_A_SEASON)):
        return None
    is_padded, is_titled = found["digits"][0] == "0", masked.startswith((" - ", "] - "), found.end())
    if len(found["season"]) == 2 and episode == season + 1 and join != ".":
        return None  # a double episode
    if found.start() == context.start:
        is_pair = context.in_season or is_padded or is_titled or (join == "-" and season < 10)
    else:
        # A batch begins at episode 1, or where the last one left off.
        is_batch = join == "-" and episode > season and (season == 1 or season > 11)
        is_pair = is_titled or not is_batch or (is_padded and len(found["season"]) == 1)
    return Numbering(found.start(), found.end(), (season,), (episode,)) if is_pair else None


def _loose(text: str, masked: str, context: NameContext) -> Numbering | None:
    """Find a number among the title's words: the last of those that weigh most."""
    return max(_loose_choices(text, masked, context), default=(0, None))[1]


def _loose_choices(text: str, masked: str, context: NameContext) -> Iterator[tuple[int, Numbering]]:
    position = context.start + 1
    while found := _NUMBER.search(masked, position, context.stop):
        digits, numbering = found["digits"], _absolute(found, found.start())
        position = found.end()
        if _VERSION.match(text, found.start()):
            continue
        if _in_brackets(masked, position) or _is_counted(masked, found.start()):
            continue
        is_sure = _is_padded(digits) or (context.is_broadcast and len(digits) > 2)
        if not is_sure and (_before_year(found, context) or _YEAR.fullmatch(digits)):
            continue
        position = numbering.end
        if len(digits) > 4:
            yield from _joined_pair(numbering, digits)
        elif choice := _weighed(masked, numbering, digits, context):
            yield choice


def _weighed(
    masked: str, numbering: Numbering, digits: str, context: NameContext
) -> tuple[int, Numbering] | None:
    stands_alone, is_padded = _stands_alone(masked, numbering.end), _is_padded(digits)
    after_year = bool(_YEAR.search(masked, context.start + 1, numbering.start))
    if context.is_anime:
        is_likely = len(numbering.episodes) > 1 or (len(digits) > 1 and (stands_alone or int(digits) % 100))
        is_one_file = context.has_checksum and digits != "0" and masked.startswith(" [", numbering.end)
        return (1 + is_padded + stands_alone, numbering) if is_likely or is_one_file else None
    is_long = len(digits) > 2 and not digits.endswith("00")
    if context.is_modern and is_long and stands_alone and not (after_year or context.in_season):
        return 2, numbering
    if len(digits) == 2 and _UNIT.search(masked, 0, numbering.start):
        return 2, numbering
    if digits in RESOLUTIONS and not (digits == "720" and (context.is_broadcast or context.in_season)):
        return None
    is_television = context.is_broadcast or context.in_season
    if joined := _split(numbering, digits, context):
        is_edition = after_year and context.is_disc and not (stands_alone or is_television)
        return None if is_edition else (4 - (digits == "720"), joined)
    if is_padded:
        return 3, numbering
    if len(numbering.episodes) > 2 and stands_alone and numbering.episodes[-1] > 9:
        return 2, numbering
    is_tagged = context.stop < len(masked) or masked.startswith((" - ", " ["), numbering.end)
    is_round = digits.endswith("00") and (context.is_disc or not is_tagged or len(digits) > 3)
    if len(digits) == 1 or is_round or (numbering.episodes[0] > 1900 and not context.is_broadcast):
        return (0, numbering) if context.in_season else None
    is_likely = stands_alone and not after_year and (len(digits) > 2 or (is_tagged and not context.is_disc))
    return (1 + stands_alone, numbering) if is_television or is_likely else None


def _trailing(text: str, masked: str, context: NameContext) -> Numbering | None:
    """Find the number that a scene file may have after its tags: "grp-show-x264-205"."""
    found = _TRAILING.search(masked, context.stop) if text.islower() and text.count("-") > 2 else None
    return _split(_absolute(found, found.start()), found["digits"], context) if found else None


def _joined_pair(numbering: Numbering, digits: str) -> Iterator[tuple[int, Numbering]]:
    """Read both 10102 and 101102 as season 1, episodes 1 and 2."""
    is_repeated = len(digits) == 6 and digits[0] == digits[3]
    season, first = (digits[0], digits[1:3]) if is_repeated else (digits[:-4], digits[-4:-2])
    if int(season) and 0 < int(first) == int(digits[-2:]) - 1:
        yield 4, Numbering(numbering.start, numbering.end, (int(season),), (int(first), int(first) + 1))


def _fraction(text: str, masked: str) -> Numbering | None:
    """Find a part of a miniseries as broadcasters write it: "(3/6)", "(3_6)", "(3:6)".

    A number alone in brackets counts if the episode's quoted title follows it.
    """
    found = _FRACTION.search(masked)
    if not found:
        return None
    episode = int(found["digits"] or found["quoted"])
    if found["total"] and (text[found.start("join")] in ". " or not 0 < episode <= int(found["total"])):
        return None
    return Numbering(*found.span(), (), (episode,), (episode,), is_miniseries=bool(found["total"]))


def _part(masked: str, context: NameContext) -> Numbering | None:
    """Find the "Part 2" of a miniseries.

    A film has its year after "Part Two", and a film that was split has no tags after "part2".
    """
    found = _PART.search(masked, context.start, context.stop)
    if not found or (_before_year(found, context) and not context.is_broadcast):
        return None
    is_tagged = context.stop < len(masked)
    after_year = _YEAR.search(masked, context.start + 1, found.start())
    if found["roman"]:
        is_episode = context.is_broadcast or bool(after_year and is_tagged)
    elif after_year:
        is_titled = masked[found.end() : context.stop].strip(" -")[:1].isalpha()
        is_set_off = " " in found[0] or found["digits"][0] == "0"
        is_episode = context.is_broadcast or (is_tagged and (is_set_off or is_titled))
    else:
        is_titled = masked.endswith(" - ", 0, found.start()) and masked.startswith(" - ", found.end())
        is_likely = is_tagged and not found[0].startswith("chapter")
        is_episode = is_titled or found["digits"][0] == "0" or is_likely
    if not (is_episode or (context.in_season and not _in_brackets(masked, found.start()))):
        return None
    first = number(found["digits"] or found["roman"])
    episodes = tuple(range(first, max(first, int(found["last"] or 0)) + 1))
    return Numbering(found.start(), found.end(), (), episodes, episodes, is_miniseries=True)
