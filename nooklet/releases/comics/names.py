"""Reading a comic's name. Titles hold numbers too, so a name is read against a series that is known."""

import re
import unicodedata
from dataclasses import dataclass
from decimal import Decimal

_LONGEST = 500
_MOST_BEGINNINGS = 4
_ISSUE_ID = re.compile(r"\[__([0-9]{1,12})__\]")
_ENDING = re.compile(r"(?i)\.(cb[7rtz]|pdf|zip|rar|nzb)\Z")
_WORD = re.compile(r"[^\W\d_]+|\d+")
_UNSAID = ("the", "and")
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


@dataclass(frozen=True)
class Reading:
    """What follows the series in a name."""

    number: str | None  # None for a pack, or where there is none
    is_annual: bool
    years: frozenset[int]


def issue_ids(name: str) -> list[str]:
    """Mylar puts these in the names of its direct downloads."""
    return _ISSUE_ID.findall(name)


def series_key(title: str) -> str:
    """The same for every spelling of a title."""
    return "".join(word for word in _WORD.findall(_fold(title)) if word not in _UNSAID)


def beginnings(name: str) -> dict[str, str]:
    """The key of each series that `name` might begin with, and the rest of the name after it.

    A date, a tag or a place in a reading order may come first. Its year is added to the rest.
    """
    text = _fold(_ISSUE_ID.sub(" ", _ENDING.sub("", name)))
    found, start = {}, 0
    for _ in range(_MOST_BEGINNINGS):
        key, years = "", "".join(f" ({year})" for year in re.findall(rf"(?<![0-9]){_YEAR}", text[:start]))
        for word in _WORD.finditer(text, start):
            if word[0] not in _UNSAID:
                key += word[0]
                found[key] = text[word.end() :] + years
        if not (before := _BEFORE_SERIES.match(text, start)):
            break
        start = before.end()
    return found


def read(rest: str) -> Reading:
    """`rest` is one of `beginnings`."""
    before = _BEFORE_NUMBER.match(rest)
    assert before
    number = _NUMBER.match(rest[before.end() :])
    after = rest[before.end() + (number.end() if number else 0) :]
    years = frozenset(map(int, re.findall(rf"(?<![0-9]){_YEAR}(?![0-9a-z])", f"{before[0]} {after}")))
    is_annual = "annual" in before[0] or bool(re.match(r"\W*annual\b", after))
    return Reading(_plain(number) if number and not _ANOTHER_NUMBER.match(after) else None, is_annual, years)


def number_key(number: str) -> str | None:
    """An issue's number, as `read` gives it."""
    return read(_fold(f" {number}")).number


def _plain(number: re.Match[str]) -> str:
    value = f"{Decimal(number['value']).normalize():f}"
    return "-" * bool(number["minus"]) + value + (number["letters"] or "").strip(" .")


def _fold(text: str) -> str:
    text = re.sub(r"(?<![0-9])(?=[¼-¾])", "0", text[:_LONGEST]).translate(_FRACTIONS)
    letters = (each for each in unicodedata.normalize("NFKD", text) if not unicodedata.combining(each))
    return "".join(letters).casefold().replace("_", " ")
