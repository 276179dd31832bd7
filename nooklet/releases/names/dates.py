"""Finds the air date in the name of a daily show's episode."""

import re
from datetime import date
from typing import NamedTuple

from nooklet.releases.names.patterns import YEAR, lazy, word

_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_MONTH = (
    "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    "|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?"
)
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_FORMS = [
    word(pattern)
    for pattern in (
        rf"(?P<year>{YEAR})([ /-])(?P<month>\d\d?)\2(?P<day>\d\d|(?<=\d\d.)\d(?! [01]))",
        rf"(?P<day>\d\d)([ /-])(?P<month>\d\d)\2(?P<year>{YEAR})",
        rf"(?P<day>\d\d?)([/-])(?P<month>\d\d?)\2(?P<year>{YEAR})",
        rf"(?P<year>{YEAR})(?P<month>[01]\d)(?P<day>[0-3]\d)",
        rf"(?P<year>{YEAR})年(?P<month>\d\d?)月(?P<day>\d\d?)日",
        rf"{_DAY}[ -](?:of )?(?P<month>{_MONTH}),?[ -](?P<year>{YEAR})",
        rf"(?P<month>{_MONTH})[ -]{_DAY},?[ -](?P<year>{YEAR})",
        rf"(?P<year>{YEAR})[ -](?P<month>{_MONTH})[ -]{_DAY}",
    )
]
# With two digits for the year, the numbers could be anything, so these come last and never open a name.
_PACKED = word(r"(?P<year>[0-3]\d)(?P<month>[01]\d)(?P<day>[0-3]\d)")
_SHORT_FORMS = [
    word(rf"(?<!\d[ -]){pattern}(?![ -]\d\d\b(?!-[0-5]\d\b))")
    for pattern in (
        r"(?P<year>[1-3]\d)([ -])(?P<month>[01]\d)\2(?P<day>[0-3]\d)",
        r"(?P<day>[0-3]\d)([ /-])(?P<month>[0-3]\d)\2(?P<year>\d\d)",
    )
]
_DIGITS = lazy(r"\d(?:\d{3}|[ /年-]\d\d?[ /月-]\d)")  # every date has these
_THREE_PAIRS = lazy(r"\d\d[ /-]\d\d[ /-]\d\d")
_HINT = lazy(
    rf"\d(?:\d{{5}}|[ /年-]\d\d?[ /月-]\d)|{YEAR}[ -](?:{_MONTH})[ -]\d"
    rf"|(?:\d,?|th|st|nd|rd|{_MONTH}),?[ -]{YEAR}"
)


class FoundDate(NamedTuple):
    """A date, and where in the name it stands."""

    day: date
    start: int
    end: int


def find_date(masked: str) -> FoundDate | None:
    if not (_DIGITS.search(masked) and _HINT.search(masked)):
        return None
    for form in _FORMS:
        for found in form.finditer(masked):
            # "October 1 2014" alone is a film.
            if (found.start() or found["month"].isdecimal()) and (day := _day(found)):
                return FoundDate(day, *found.span())
    return _short(_PACKED, masked)


def find_short_date(masked: str) -> FoundDate | None:
    """Find a date with a two-digit year: "Show 24.03.05".

    Call it only for a name with no season or episode, since "11.22.63" is a title.
    """
    if not _THREE_PAIRS.search(masked):
        return None
    return next(filter(None, (_short(form, masked) for form in _SHORT_FORMS)), None)


def _short(form: re.Pattern[str], masked: str) -> FoundDate | None:
    found = form.search(masked, 1)
    day = _day(found) if found and not _counts_up(found) else None
    return FoundDate(day, *found.span()) if found and day else None


def _counts_up(found: re.Match[str]) -> bool:
    """Whether the three numbers are consecutive episodes, and no date: "01 02 03", "101102"."""
    first, second, third = map(int, re.findall(r"\d\d", found[0]))
    is_pair = found[0].isdecimal() and int(found[0][:3]) + 1 == int(found[0][3:])
    return is_pair or first + 2 == second + 1 == third


def _day(found: re.Match[str]) -> date | None:
    year, day = int(found["year"]), int(found["day"])
    month = int(found["month"]) if found["month"].isdecimal() else _MONTHS.index(found["month"][:3]) + 1
    if month > 12 and (year > 99 or found.start("day") < found.start("year")):
        month, day = day, month
    if year < 100:
        year += 2000 if year < 40 else 1900
    try:
        return date(year, month, day)
    except ValueError:
        return None
