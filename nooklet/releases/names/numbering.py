"""Reads on from the first season or episode number that was found in a name.

A list or a range may follow it (E01E02, E01-03, 1x01x02, S01-S03, Seasons 1, 2 & 3), or a mark that it is not
the regular episode (11.5, "02 - OVA", E01b).
"""

import re
from enum import StrEnum
from typing import NamedTuple

from nooklet.releases.names.patterns import END, START, TAG, lazy
from nooklet.releases.names.tags import is_ambiguous

LONGEST_RANGE = 2000
RESOLUTIONS = ("480", "576", "720", "1080", "2160")
SUFFIX = r"(?: ?v\d|[a-c]|end)?"  # a version, or one half of a split episode
DONE = rf"(?=[ex]p?\d|s\d{{1,4}}e|{SUFFIX}{END})"  # an episode's digits end here
_LONGEST_LEAP = 60
_HALF_A_SEASON = 13

_TO = r"--?|~|to|thru|through|bis|al?|à|au|ao|t/?m|по"
_JOIN = rf"(?P<join> ?(?:(?P<to>{_TO})|, ?&|[,&+]|/(?= ?s|0)|,? ?and|en|et|und|y|и|e(?= ))? ?)"
_NEXT_EPISODE = lazy(
    rf"{_JOIN}(?P<mark>\[?(?:s(?P<season>\d{{1,4}})[ -]?(?:ep?|x)|(?P<crossed>\d{{1,2}})x)"
    r"|episode ?|ep ?|e|x)?"
    rf"(?P<digits>\d{{1,4}})(?:(?=[ex]\d|s\d+e|of\d)|(?<=e\d\d)(?=720|1080)|{SUFFIX}(?:tv|fin)?{END})\]?"
)
_NEXT_SEASON = lazy(
    rf"{_JOIN}(?P<mark>[st]|(?:season|series|saison|staffel|temporada|stagione) ?)?(?P<digits>\d{{1,2}})"
    rf"(?:(?=[se]\d)|[°ao]?{END})"
)
_STOPS = lazy(rf" ?(?:\Z|[-\[\](){TAG},&+]|\d|of ?\d|из|(?P<word>\w+))")
_VERSION = lazy(r"v\d")
_LISTED = lazy(rf" 0?[2-9]{END}")
CHANNELS = lazy(rf"[257] [01]{END}")
_WHOLE = lazy(r"complet|int[eé]grale|\b(?:seasons|saisons|temporadas|stagioni|staffeln|сезоны)\b")

_SPECIAL = (
    r"o(?:va|av|ad)s?|sps?|specials?|(?:nc|creditless |clean )(?:op|ed|opening|ending)|omake|recap"
    r"|picture drama|特别篇|特別編|総集編|总集篇|番外[篇編]?"
)
# These are ordinary words too, so they count only where they stand alone.
_SPECIAL_IF_ALONE = r"op|ed|pv|cm|extras?|bonus|preview|menu"
_MARK_BEFORE = lazy(
    rf"(?:(?:(?<=[^ ])[ \[(-]+|\A)(?:(?:{_SPECIAL})|(?<=[ ]-[ ])(?:{_SPECIAL_IF_ALONE})))[ \])-]*\Z"
)
_MARK_WITHIN = lazy(rf"{START}(?:{_SPECIAL})(?![a-z])")
_MARK_AFTER = lazy(
    rf"(?:v\d)?[ \])-]*[\[(]?(?:(?:{_SPECIAL}|{_SPECIAL_IF_ALONE})(?: ?\d\d?)?(?: episode)?"
    rf"(?= ?(?:\Z|[-\[\]():{TAG}]))|o(?:va|av|ad){END})"
)
_MARK_IN_BRACKETS = lazy(r"[\[(](?:o(?:va|av|ad)|sp|special|recap|nc(?:op|ed))(?: ?\d\d?)?[\])]")
_FRACTION = lazy(r"[.,](?:\d|[27]5)(?:v\d)?(?![^\W_])(?!\.[01](?!\d))")
_HALF = lazy(rf" 5(?:v\d)? ?(?:\Z|[-\[\](){TAG}]|(?:{_SPECIAL}){END})")
_LETTER = lazy(rf"[a-d](?:v\d)?{END}(?![-+&][b-d]{END})")
# Every mark holds one of these. Looking for them first spares most names the searches.
_IRREGULAR_HINT = lazy(r"o[vapm]|sp|ed\b|ed\d|recap|drama|pv|cm|extra|bonus|preview|menu|ending|[^ -~§]")


class Numbering(NamedTuple):
    """The seasons and episodes that a name gives, and where in the name they stand."""

    start: int  # where the title ends
    end: int  # where the episode's title begins
    seasons: tuple[int, ...] = ()
    episodes: tuple[int, ...] = ()
    absolute: tuple[int, ...] = ()
    is_miniseries: bool = False


class Irregular(StrEnum):
    """Why a name is not the regular episode whose number it has."""

    FRACTION = "fraction"  # 11.5, which comes between two episodes and is usually a recap
    SPECIAL = "special"  # an OVA, a special or a creditless opening, which have their own count
    PART = "part"  # E01b

    @property
    def description(self) -> str:
        return {
            Irregular.FRACTION: "a recap or a special between two episodes",
            Irregular.SPECIAL: "an OVA or a special",
            Irregular.PART: "a part of an episode",
        }[self]


def episode_run(masked: str, first: str, end: int, season: int | None = None) -> tuple[tuple[int, ...], int]:
    """Return the episodes that begin with `first`, whose digits end at `end`, and where they stop."""
    numbers = [int(first)]
    if _VERSION.match(masked, end):
        end += 2
    while found := _NEXT_EPISODE.match(masked, end):
        value, named = int(found["digits"]), found["season"] or found["crossed"]
        if named and season is not None and int(named) != season:
            break
        if len(first) == 3 and found["join"] == "-" and value == numbers[-1] % 100 + 1:
            value = numbers[-1] + 1  # "102-03"
        elif not (_is_marked(found, first, season) or _continues(found, first, numbers[-1])):
            break
        if found["to"] and numbers[-1] < value <= numbers[-1] + LONGEST_RANGE:
            numbers += range(numbers[-1] + 1, value + 1)
        else:
            numbers.append(value)
        end = found.end()
    return tuple(dict.fromkeys(numbers)), end


def season_run(masked: str, first: str, end: int) -> tuple[tuple[int, ...], int]:
    """Return the seasons that begin with `first`, whose digits end at `end`, and where they stop."""
    numbers = [int(first)]
    while found := _NEXT_SEASON.match(masked, end):
        value = int(found["digits"])
        if value <= numbers[-1] or not (found["mark"] or _is_season(found, first, numbers)):
            break
        numbers += range(numbers[-1] + 1, value + 1) if found["to"] else [value]
        end = found.end()
    return tuple(numbers), end


def _is_marked(found: re.Match[str], first: str, season: int | None) -> bool:
    """Whether the next number is marked as an episode.

    In "S02E01 - Episode 14" and "S01E02 E3 2019" it is a title.
    """
    mark = found["mark"]
    if not mark or (" " in found["join"] and int(found["digits"]) < int(first)):
        return False
    if season is not None and mark.startswith("ep") and "ep" not in found.string[: found.start()][-8:]:
        return False
    return found["join"] != " " or len(found["digits"]) >= min(2, len(first))


def _continues(found: re.Match[str], first: str, last: int) -> bool:
    """Whether a number with no E before it is an episode, or begins the episode's title."""
    digits, join = found["digits"], found["join"]
    value = int(digits)
    if found["mark"] or not last < value <= last + LONGEST_RANGE or (len(digits) == 4 and value >= 1900):
        return False
    if value > last + _LONGEST_LEAP and last > 1 and len(digits) > len(first) and digits[0] != "1":
        return False  # "S02E09-791"
    stops = _stops(found)
    if join == " ":
        return (
            value == last + 1 and len(digits) == len(first) > 1 and (stops or digits[0] == "0" or value > 99)
        )
    if join == " - ":
        return len(digits) == len(first) and _is_spaced_range(found, last, value)
    if join.strip().isalpha():
        return value == last + 1 or digits[0] == "0" or stops
    if not join or (digits in RESOLUTIONS and len(digits) > len(first)):
        return False
    # "S01E05-24 Hours" is one episode.
    return (
        stops
        or value <= last + (_HALF_A_SEASON if len(digits) == len(first) == 2 else 3)
        or (len(digits) <= max(2, len(first)) and (last == 1 or digits[0] == "0"))
    )


def _stops(found: re.Match[str]) -> bool:
    """Whether no title follows."""
    after = _STOPS.match(found.string, found.end())
    return bool(after and (not after["word"] or is_ambiguous(after["word"])))


def _is_spaced_range(found: re.Match[str], last: int, value: int) -> bool:
    rest = found.string[found.end() :].lstrip()
    if found[0].endswith("]") or rest.startswith((")", "complete")):
        return True
    is_batch = (last == 1 and (bool(rest) or value < 27)) or found["digits"][0] == "0"
    # Otherwise it may be a title, or the absolute number: "S02E05 - 31 - Title".
    return not rest[:1].isalpha() and (value == last + 1 or (is_batch and not rest.startswith("-")))


def _is_season(found: re.Match[str], first: str, numbers: list[int]) -> bool:
    """Whether a number with no S before it is a season, or an episode of the last."""
    digits, join, masked = found["digits"], found["join"], found.string
    if (digits[0] == "0") != (first[0] == "0") and (digits[0] == "0" or join in (" ", " - ")):
        return len(numbers) > 1 or (digits[0] != "0" and join == " - " and bool(_WHOLE.search(masked)))
    if join == " ":
        if CHANNELS.match(masked, found.start("digits")):
            return False
        is_listed = len(numbers) > 1 or bool(_LISTED.match(masked, found.end()))
        is_next = int(digits) == numbers[-1] + 1
        return (is_next and is_listed) if digits[0] == "0" else (is_next or (is_listed and len(digits) == 1))
    if join == " - ":
        is_titled = masked.startswith((" - ", "  "), found.end())
        is_range = len(digits) == 1 and not is_titled and (masked[0] != "[" or first == "1")
        return is_range or bool(_WHOLE.search(masked))
    # "S4-24" from a fansub group is an episode.
    return bool(join) and not (join == "-" and masked[0] == "[" and numbers[0] > 1 and int(digits) > 9)


def find_irregular(
    text: str, masked: str, start: int, numbering: Numbering
) -> tuple[Irregular | None, Numbering]:
    """Return what is irregular about the episode, and the numbering extended over the mark that says so.

    The title begins at `start`.
    """
    end = numbering.end
    if not numbering.episodes or numbering.seasons == (0,):
        return None, numbering
    if len(numbering.episodes) == 1 and masked[end - 1].isdecimal():
        if _LETTER.match(masked, end):
            return Irregular.PART, numbering
        # Where dots stand for spaces, "S01E02.5.Days" has an episode's title.
        found = _FRACTION.match(text, end)
        if found and (text[found.end() : found.end() + 1] != "." or " " in text or _is_half(masked, end)):
            return Irregular.FRACTION, numbering._replace(end=found.end())
    if "." in text[numbering.start : end] and masked.endswith((" 5話", " 5话", " 5集"), 0, end):
        return Irregular.FRACTION, numbering
    if not _IRREGULAR_HINT.search(masked, max(0, numbering.start - 20)):
        return None, numbering
    found = _MARK_BEFORE.search(masked, max(start, numbering.start - 24), numbering.start)
    if found and (not numbering.seasons or "ova" in found[0]):  # "Harbour Special S01E02" is a series
        return Irregular.SPECIAL, numbering._replace(start=found.start())
    is_special = _MARK_WITHIN.search(masked, numbering.start, end) or (
        len(numbering.episodes) == 1  # a batch may hold its specials too
        and (_MARK_AFTER.match(masked, end) or _MARK_IN_BRACKETS.search(masked, end))
    )
    return Irregular.SPECIAL if is_special else None, numbering


def _is_half(masked: str, end: int) -> bool:
    """Whether only tags follow the ".5". A language with a title's word after it is no tag."""
    words = masked[end:].partition(TAG)[0].split()
    return bool(_HALF.match(masked, end)) or (words[0] == "5" and all(map(is_ambiguous, words[1:])))
