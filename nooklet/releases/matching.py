"""Whether a name is that of a known title. It must be the whole name: "Up" is not "Upgrade"."""

import functools
import re
from collections.abc import Collection, Iterator
from enum import IntEnum
from typing import NamedTuple

from nooklet.releases.spellings import COUNTRIES, spellings, with_countries_joined
from nooklet.releases.titles import HOSTED, Title

_LAST_WORD = re.compile(r"\A(.*[^\s._(\[-])[\s._(\[-]+([^\W_]+)[)\]]?\Z")
_YEAR = re.compile(r"(?:19|20)\d\d")
_ALSO_KNOWN_AS = re.compile(r"(?i) a\.?k\.?a\.? ")
_EDITION = re.compile(
    r"(?i)(?:[ (\[-]+(?:3d|redux|theatrical|the|extended|unrated|uncut|imax|open matte|criterion"
    r"|remaster(?:ed)?|(?:\d+th anniversary|final|special|ultimate|theatrical"
    r"|extended|director'?s|collector'?s|criterion) (?:cut|edition))[)\]]?)+\Z"
)
_SUBTITLE = re.compile(r":| - | or[ ,]| \(")
_AUTHOR = re.compile(r"\A[A-Z]\S+(?: \S+){1,2}['\u2019]s ")
_BROADCASTER = re.compile(r"(?i)\A(?:bbc|pbs|nhk|ch[45]|national geographic) (?:- )?")
_BETWEEN_NAMES = re.compile(r" [(/|] ?|\)\Z")
_LONGEST_CODE = 3  # of a country


class Likeness(IntEnum):
    """How well a name fits a title, from worst to best."""

    NONE = 0
    OTHER_YEAR = 1  # a remake, or what was remade
    OTHER_COUNTRY = 2
    UNPROVEN = 3  # it takes other evidence: "The Batman" for "Batman"
    LOOSE = 4  # an article is missing, or the year is off by one
    NAME = 5  # with nothing to tell it from a namesake
    CONFIRMED = 6  # by its year or country


class _Reading(NamedTuple):
    name: str
    year: int | None
    country: str | None = None


class _Names(NamedTuple):
    whole: frozenset[str]
    bare: frozenset[str]
    without_subtitle: frozenset[str]
    without_person: frozenset[str]  # the author before it, or the host after it


def names_title(name: str, year: int | None, title: Title) -> bool:
    return likeness(name, year, title) >= Likeness.LOOSE


def likeness(name: str, year: int | None, title: Title, season_years: Collection[int] = ()) -> Likeness:
    """`season_years` are those in which the named episodes aired: some names give that, not the first."""
    names = _names(title.names)
    readings = (each for part in _parts(name, names) for each in _readings(part, year, title))
    return max(_compare(reading, title, names, season_years) for reading in readings)


@functools.lru_cache(maxsize=256)
def _names(known: tuple[str, ...]) -> _Names:
    impersonal = (HOSTED.sub(r"\1", _AUTHOR.sub("", name)) for name in known)
    return _Names(
        frozenset(key for name in known for key in spellings(name)),
        frozenset(key for name in known for key in spellings(name, bare=True)),
        frozenset(key for name in known for key in spellings(_SUBTITLE.split(name)[0])),
        frozenset(key for name in impersonal for key in spellings(name)),
    )


def _parts(whole: str, names: _Names) -> set[str]:
    """What may be the title's name. Of "One (Other)" both must be, or the other could be a spin-off's."""
    parts = {whole, _BROADCASTER.sub("", whole), *_ALSO_KNOWN_AS.split(whole)}
    several = set(filter(None, _BETWEEN_NAMES.split(whole)))
    return parts | several if all(spellings(each) & names.whole for each in several) else parts


def _readings(name: str, year: int | None, title: Title) -> Iterator[_Reading]:
    """A last word may be part of the name, or say which of its namesakes is meant."""
    yield (reading := _Reading(name.strip(), year))
    if year:  # Wonder Woman 1984, of 2020; Dracula 2000, of 2000
        yield _Reading(f"{name} {year}", year if year == title.year else None)
    if year and year == title.year:
        yield _Reading(_EDITION.sub("", name), year)
    while found := _LAST_WORD.match(with_countries_joined(reading.name)):
        rest, last = found[1], found[2].lower()
        if reading.year is None and _YEAR.fullmatch(last):
            reading = reading._replace(name=rest, year=int(last))
        elif reading.country is None and title.kind == "series" and _may_be_a_country(last, title):
            reading = reading._replace(name=rest, country=COUNTRIES[last])
        else:
            break
        yield reading


def _may_be_a_country(word: str, title: Title) -> bool:
    """A country's full name is as often a spin-off's, so it counts only against a known country."""
    return word in COUNTRIES and (len(word) <= _LONGEST_CODE or title.country is not None)


def _compare(reading: _Reading, title: Title, names: _Names, season_years: Collection[int]) -> Likeness:
    written = spellings(reading.name)
    is_whole = bool(written & names.whole)
    years_off = abs(reading.year - title.year) if reading.year and title.year else None
    if not is_whole and not spellings(reading.name, bare=True) & names.bare:
        lacks_subtitle = years_off == 0 and written & names.without_subtitle
        lacks_person = not (years_off or reading.country) and written & names.without_person
        return Likeness.UNPROVEN if lacks_subtitle or lacks_person else Likeness.NONE
    if reading.country and reading.country != title.country:
        if title.country:
            return Likeness.OTHER_COUNTRY
        is_likely = is_whole and reading.country == title.likely_country
        return _unless_remade(years_off, Likeness.LOOSE if is_likely else Likeness.UNPROVEN)
    if years_off and reading.year in season_years:
        years_off = None
    if years_off == 0 or (reading.country and years_off is None):
        return Likeness.CONFIRMED
    if is_whole and years_off is None:
        return Likeness.NAME
    # Of two small differences, each would be let pass alone. An article is dropped far more than added.
    is_close = is_whole or (years_off is None and bool(written & names.bare))
    return _unless_remade(years_off, Likeness.LOOSE if is_close else Likeness.UNPROVEN)


def _unless_remade(years_off: int | None, otherwise: Likeness) -> Likeness:
    return Likeness.OTHER_YEAR if years_off and years_off > 1 else otherwise
