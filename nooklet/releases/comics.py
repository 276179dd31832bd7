"""Identifies which of Mylar's issues a comic's file or release is.

Series' titles hold numbers too, so a name is never parsed alone, but against each series that is known.
"""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

from msgspec import Struct

_LONGEST = 500
_MOST_BEGINNINGS = 4
_ISSUE_ID = re.compile(r"\[__([0-9]{1,12})__\]")
_ENDING = re.compile(r"(?i)\.(cb[7rtz]|pdf|zip|rar|nzb)\Z")
_WORD = re.compile(r"[^\W\d_]+|\d+")
_IGNORED_WORDS = ("the", "and")
_YEAR = r"(?:19|20)[0-9]{2}"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}|spring|summer|fall|autumn|winter"
# "2016-07" alone may be a year and an issue.
_DATE = rf"{_YEAR}(?:[-.][01][0-9][-.][0-3][0-9]|-[01][0-9](?=[ (]+[#a-z0-9]))|(?:{_MONTH})[ .,]+{_YEAR}"
_SAYS_NUMBER = r"issue|no|nr|number|ch(?:apter)?|tome|prog"
# Brackets with a date, a publisher or the like, and not with the number.
_ASIDE = rf"[(\[](?!#|(?:{_SAYS_NUMBER})\W*[0-9])(?=[^()\[\]]*(?:[a-z]|{_YEAR}))[^()\[\]]*[)\]]"
_BEFORE_SERIES = re.compile(  # or a place in a reading order
    rf"\W*?(?:{_ASIDE}|(?:{_DATE}|{_YEAR}[01][0-9](?:[0-3][0-9])?)\b|0[0-9]+\b|[0-9]{{1,4}}(?: ?-|[.)] ))"
)
_BEFORE_NUMBER = re.compile(
    rf"(?:\W*?(?:{_ASIDE}(?! ?\([0-9]\))|(?:{_SAYS_NUMBER}|t|c)(?=[0-9])"
    rf"|(?:v(?:ol(?:ume)?)?\W{{0,2}}[0-9]+|{_DATE}|{_YEAR}(?=\W+(?:annual|[0-9]{{1,3}}\b))|annual|{_SAYS_NUMBER})\b))*"
)
_NUMBER = re.compile(
    r"(?:(?P<minus>\W*[ #]-)|\W*)(?P<value>[0-9]{1,5}(?:\.[0-9]{1,2}(?![0-9]))?)"
    r"(?P<letters>[ .](?:au|bey|hu|inh|lr|mu|now)|[a-z]{1,3})?(?![a-z0-9])"
)
_ANOTHER_NUMBER = re.compile(rf"[ .+#-]+(?!{_YEAR}\b)[0-9]+\b")
_FRACTIONS = str.maketrans({"½": ".5", "¼": ".25", "¾": ".75"})


class ComicIssue(Struct, frozen=True):
    """One issue that Mylar knows."""

    id: str
    series: str
    series_year: int | None
    number: str
    is_annual: bool
    years: tuple[int, ...]  # on its cover, and of its release
    status: str

    @property
    def title(self) -> str:
        year = f" ({self.series_year})" if self.series_year else ""
        return f"{self.series}{year}{' Annual' * self.is_annual} #{self.number}"


@dataclass(frozen=True)
class ComicIdentifiers:
    """The issue ids and names that were found on or inside a comic."""

    ids: tuple[str, ...] = ()
    names: tuple[str, ...] = ()

    @classmethod
    def of_name(cls, name: str) -> "ComicIdentifiers":
        return cls(tuple(issue_ids(name)), (name,))

    def __add__(self, other: "ComicIdentifiers") -> "ComicIdentifiers":
        return ComicIdentifiers(self.ids + other.ids, self.names + other.names)


@dataclass(frozen=True)
class UnmatchedComic:
    """Why no single issue matches, and the issues that come close."""

    reason: str
    candidates: list[ComicIssue]


def match_issue(identifiers: ComicIdentifiers, issues: Sequence[ComicIssue]) -> ComicIssue | UnmatchedComic:
    """Find the one issue that fits. An id outweighs any name, and names that disagree decide nothing."""
    parsed_names = [_fitting(name, issues) for name in identifiers.names]
    near = list(dict.fromkeys(issue for fitting in parsed_names for issue in fitting))
    if identifiers.ids:
        found = [issue for issue in issues if issue.id in identifiers.ids]
        if not found:
            return UnmatchedComic(f"Mylar has no issue with the id {identifiers.ids[0]}.", near)
    else:
        exact = [sure for fitting in parsed_names if (sure := {each for each in fitting if fitting[each]})]
        agreed = [issue for issue in near if exact and all(issue in sure for sure in exact)]
        found = agreed or [issue for issue in near if any(issue in sure for sure in exact)]
    if len(found) == 1:
        return found[0]
    if found:
        return UnmatchedComic(f"It matches {len(found)} of Mylar's issues.", found)
    if near:
        return UnmatchedComic("Mylar has that series and number, but not from that year.", near)
    return UnmatchedComic("It matches none of Mylar's issues.", [])


def _fitting(name: str, issues: Sequence[ComicIssue]) -> dict[ComicIssue, bool]:
    """Return the issues of the name's series and number, each with whether the year fits too."""
    parsed_names = {key: parse_after_series(rest) for key, rest in possible_series(name).items()}
    return {
        issue: not parsed.years or not parsed.years.isdisjoint((issue.series_year, *issue.years))
        for issue in issues
        if (parsed := parsed_names.get(series_key(issue.series)))
        and parsed.number is not None
        and (parsed.number, parsed.is_annual) == (number_key(issue.number), issue.is_annual)
    }


@dataclass(frozen=True)
class ParsedComicName:
    """What a comic's name says after its series."""

    number: str | None  # None for a pack, or where there is none
    is_annual: bool
    years: frozenset[int]


def issue_ids(name: str) -> list[str]:
    """Return the issue ids that Mylar puts in the names of its direct downloads."""
    return _ISSUE_ID.findall(name)


def series_key(title: str) -> str:
    """Return a key that is the same for every spelling of a series' title."""
    return "".join(word for word in _WORD.findall(_fold(title)) if word not in _IGNORED_WORDS)


def possible_series(name: str) -> dict[str, str]:
    """Map the key of each series that `name` might begin with to the rest of the name.

    A date, a tag or a place in a reading order may come first. Its year is added to the rest.
    """
    text = _fold(_ISSUE_ID.sub(" ", _ENDING.sub("", name)))
    found, start = {}, 0
    for _ in range(_MOST_BEGINNINGS):
        key, years = "", "".join(f" ({year})" for year in re.findall(rf"(?<![0-9]){_YEAR}", text[:start]))
        for word in _WORD.finditer(text, start):
            if word[0] not in _IGNORED_WORDS:
                key += word[0]
                found[key] = text[word.end() :] + years
        if not (before := _BEFORE_SERIES.match(text, start)):
            break
        start = before.end()
    return found


def parse_after_series(rest: str) -> ParsedComicName:
    """Parse the rest of a name, as `possible_series` gives it."""
    before = _BEFORE_NUMBER.match(rest)
    assert before
    number = _NUMBER.match(rest[before.end() :])
    after = rest[before.end() + (number.end() if number else 0) :]
    years = frozenset(map(int, re.findall(rf"(?<![0-9]){_YEAR}(?![0-9a-z])", f"{before[0]} {after}")))
    is_annual = "annual" in before[0] or bool(re.match(r"\W*annual\b", after))
    return ParsedComicName(
        _plain(number) if number and not _ANOTHER_NUMBER.match(after) else None, is_annual, years
    )


def number_key(number: str) -> str | None:
    """Normalise an issue's number as `parse_after_series` does."""
    return parse_after_series(_fold(f" {number}")).number


def _plain(number: re.Match[str]) -> str:
    value = f"{Decimal(number['value']).normalize():f}"
    return "-" * bool(number["minus"]) + value + (number["letters"] or "").strip(" .")


def _fold(text: str) -> str:
    text = re.sub(r"(?<![0-9])(?=[¼-¾])", "0", text[:_LONGEST]).translate(_FRACTIONS)
    letters = (each for each in unicodedata.normalize("NFKD", text) if not unicodedata.combining(each))
    return "".join(letters).casefold().replace("_", " ")
