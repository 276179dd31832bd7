"""Decides whether a name is that of a known title, however it is spelled.

The whole name must match: "Up" is not "Upgrade". `match_title` grades a match. The functions from `folded` on
reduce text to the keys that are compared, which searches and the library's index use too.
"""

import functools
import itertools
import re
import unicodedata
from collections.abc import Collection, Iterator
from enum import IntEnum
from typing import NamedTuple

from nooklet.releases.editions import DROPPED_WHEN_YEAR_MATCHES
from nooklet.releases.titles import HOSTED, Title

_APOSTROPHE = re.compile("['`\u00b4\u2018\u2019\u02bb\u02bc]")
_ACCENT = re.compile("[\u0300-\u036f\ufe0f]")  # only these: other scripts' marks are vowels
_UNACCENTED = str.maketrans(
    {"æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "đ": "d", "ð": "d", "þ": "th", "\u0131": "i"}
)
_HAS_OWN_LETTER = re.compile(f"[{''.join(map(chr, _UNACCENTED))}]")  # far quicker than translating
_SPELLED_OUT = str.maketrans(
    {"ä": "ae", "ö": "oe", "ü": "ue", "ø": "oe", "å": "aa", "$": "s"}
    | {"%": " percent ", "+": " plus ", "@": " at ", "\u00d7": " x "}
)
_PLUS = re.compile(r"(?<=[^\W_])\+(?![^\W\d_])")
_VERSUS = re.compile(r" v\.? (?=\w)")
_ROMAN = "i ii iii iv v vi vii viii ix x xi xii xiii xiv xv xvi xvii xviii xix xx"
_COUNTING = (
    "one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"
    " seventeen eighteen nineteen twenty"
)
_NUMERALS = {word: str(number) for number, word in enumerate(_ROMAN.split(), 1)}
_SHORT_FORMS = {word: str(number) for number, word in enumerate(_COUNTING.split(), 1)} | {
    "doctor": "dr",
    "mister": "mr",
    "saint": "st",
    "versus": "vs",
    "brothers": "bros",
}
_JOINERS = {"and", "und", "et"}
_COUNTED = {"part", "pt", "volume", "vol", "chapter", "episode"}
_ARTICLES = {"the", "a", "an"}
_STUDIOS = {"marvels", "dcs", "disneys"}
_ARTICLE_LAST = re.compile(r"(?i)\A(.+), (the|an?)\Z")
# What follows a series' name to tell it from its namesakes abroad.
_COUNTRY_NAMES = {
    "US": "usa", "GB": "uk", "AU": "aus australia", "NZ": "newzealand", "CA": "canada", "IE": "ireland",
    "ZA": "southafrica", "IN": "india", "DE": "germany", "FR": "france", "NL": "netherlands holland",
    "BE": "belgium", "ES": "spain", "IT": "italy italia", "SE": "sweden sverige", "NO": "norway norge",
    "DK": "denmark danmark", "FI": "finland suomi", "PL": "poland", "BR": "brazil brasil", "MX": "mexico",
    "JP": "japan", "KR": "korea",
}  # fmt: skip
COUNTRIES = {word: code for code, names in _COUNTRY_NAMES.items() for word in (code.lower(), *names.split())}
_COUNTRY_IN_TWO = re.compile(r"(?i)\b(new(?=.zealand)|south(?=.africa)|u(?=[ .][sk]\b))[ ._](\w+)\.?")

_EDITION_FILLERS = {"the", "cut", "edition", "version", "theatrical"}
_LAST_WORD = re.compile(r"\A(.*[^\s._(\[-])[\s._(\[-]+([^\W_]+)[)\]]?\Z")
_YEAR = re.compile(r"(?:19|20)\d\d")
_ALSO_KNOWN_AS = re.compile(r"(?i) a\.?k\.?a\.? ")
_EDITION = re.compile(rf"(?i)(?:[ (\[-]+(?:{DROPPED_WHEN_YEAR_MATCHES})[)\]]?)+\Z")
_SUBTITLE = re.compile(r":| - | or[ ,]| \(")
_AUTHOR = re.compile(r"\A[A-Z]\S+(?: \S+){1,2}['\u2019]s ")
_BROADCASTER = re.compile(r"(?i)\A(?:bbc|pbs|nhk|ch[45]|national geographic) (?:- )?")
_BETWEEN_NAMES = re.compile(r" [(/|] ?|\)\Z")
_LONGEST_CODE = 3  # of a country


class TitleMatch(IntEnum):
    """How well a name fits a title, from worst to best."""

    NONE = 0
    OTHER_YEAR = 1  # a remake, or what was remade
    OTHER_COUNTRY = 2
    UNPROVEN = 3  # it takes other evidence: "The Batman" for "Batman"
    LOOSE = 4  # an article is missing, or the year is off by one
    NAME = 5  # with nothing to tell it from a namesake
    CONFIRMED = 6  # by its year or country


class _Interpretation(NamedTuple):
    """One way to split a name into a title, a year and a country."""

    name: str
    year: int | None
    country: str | None = None


class _TitleKeys(NamedTuple):
    """The spellings of a title's names, whole and in each shortened form."""

    whole: frozenset[str]
    bare: frozenset[str]
    without_subtitle: frozenset[str]
    without_person: frozenset[str]  # the author before it, or the host after it


def is_name_of(name: str, year: int | None, title: Title) -> bool:
    """Whether a name matches the title well enough to need no other evidence."""
    return match_title(name, year, title) >= TitleMatch.LOOSE


def match_title(name: str, year: int | None, title: Title, season_years: Collection[int] = ()) -> TitleMatch:
    """Grade how well a name and its year fit the title.

    `season_years` are the years in which the named episodes aired, which some names give in place of the
    series' first.
    """
    names = _title_keys(title.names)
    guesses = (each for part in _parts(name, names) for each in _interpretations(part, year, title))
    return max(_compare(guess, title, names, season_years) for guess in guesses)


@functools.lru_cache(maxsize=256)
def _title_keys(known: tuple[str, ...]) -> _TitleKeys:
    impersonal = (HOSTED.sub(r"\1", _AUTHOR.sub("", name)) for name in known)
    return _TitleKeys(
        frozenset(key for name in known for key in spellings(name)),
        frozenset(key for name in known for key in spellings(name, bare=True)),
        frozenset(key for name in known for key in spellings(_SUBTITLE.split(name)[0])),
        frozenset(key for name in impersonal for key in spellings(name)),
    )


def _parts(whole: str, names: _TitleKeys) -> set[str]:
    """Return what may be the title's name.

    In "One (Other)" both must be, or the other could be a spin-off's.
    """
    parts = {whole, _BROADCASTER.sub("", whole), *_ALSO_KNOWN_AS.split(whole)}
    several = set(filter(None, _BETWEEN_NAMES.split(whole)))
    return parts | several if all(spellings(each) & names.whole for each in several) else parts


def _interpretations(name: str, year: int | None, title: Title) -> Iterator[_Interpretation]:
    """Yield each way to read the name: its last word may be part of it, or tell it from a namesake."""
    yield (guess := _Interpretation(name.strip(), year))
    if year:  # Wonder Woman 1984, of 2020; Dracula 2000, of 2000
        yield _Interpretation(f"{name} {year}", year if year == title.year else None)
    if year and year == title.year:
        yield _Interpretation(_EDITION.sub("", name), year)
    while found := _LAST_WORD.match(_with_countries_joined(guess.name)):
        rest, last = found[1], found[2].lower()
        if guess.year is None and _YEAR.fullmatch(last):
            guess = guess._replace(name=rest, year=int(last))
        elif guess.country is None and title.kind == "series" and _may_be_a_country(last, title):
            guess = guess._replace(name=rest, country=COUNTRIES[last])
        else:
            break
        yield guess


def _may_be_a_country(word: str, title: Title) -> bool:
    """Whether a last word names the series' country.

    A country's full name is as often a spin-off's, so it counts only when the title's country is known.
    """
    return word in COUNTRIES and (len(word) <= _LONGEST_CODE or title.country is not None)


def _compare(
    guess: _Interpretation, title: Title, names: _TitleKeys, season_years: Collection[int]
) -> TitleMatch:
    written = spellings(guess.name)
    is_whole = bool(written & names.whole)
    years_off = abs(guess.year - title.year) if guess.year and title.year else None
    if not is_whole and not spellings(guess.name, bare=True) & names.bare:
        lacks_subtitle = years_off == 0 and written & names.without_subtitle
        lacks_person = not (years_off or guess.country) and written & names.without_person
        return TitleMatch.UNPROVEN if lacks_subtitle or lacks_person else TitleMatch.NONE
    if guess.country and guess.country != title.country:
        if title.country:
            return TitleMatch.OTHER_COUNTRY
        is_likely = is_whole and guess.country == title.likely_country
        return _unless_remade(years_off, TitleMatch.LOOSE if is_likely else TitleMatch.UNPROVEN)
    if years_off and guess.year in season_years:
        years_off = None
    if years_off == 0 or (guess.country and years_off is None):
        return TitleMatch.CONFIRMED
    if is_whole and years_off is None:
        return TitleMatch.NAME
    # Of two small differences, each would be let pass alone. An article is dropped far more than added.
    is_close = is_whole or (years_off is None and bool(written & names.bare))
    return _unless_remade(years_off, TitleMatch.LOOSE if is_close else TitleMatch.UNPROVEN)


def _unless_remade(years_off: int | None, otherwise: TitleMatch) -> TitleMatch:
    return TitleMatch.OTHER_YEAR if years_off and years_off > 1 else otherwise


def _with_countries_joined(text: str) -> str:
    """Make one word of "U.S.", and of "New Zealand"."""
    return _COUNTRY_IN_TWO.sub(r"\1\2", text)


def folded(text: str) -> str:
    """Return the text in lower case and without accents, as every search compares it."""
    plain = _ACCENT.sub("", unicodedata.normalize("NFKD", text).casefold())
    return plain.translate(_UNACCENTED) if _HAS_OWN_LETTER.search(plain) else plain


def words_of(text: str) -> list[str]:
    """Split text into lower-case words, without accents or punctuation."""
    text = folded(_APOSTROPHE.sub("", text)).replace("&", " and ")
    return "".join(each if unicodedata.category(each)[0] in "LMN" else " " for each in text).split()


def tag_words(text: str) -> list[str]:
    """Split text as `words_of` does, but keep "HDR10+" apart from "HDR10"."""
    return words_of(_PLUS.sub("plus ", text))


@functools.lru_cache(maxsize=4096)
def title_key(text: str) -> str:
    """Return a key that ignores case, accents, punctuation and spacing: "S.W.A.T." is "Swat"."""
    return "".join(words_of(text)) or "".join(text.split())


@functools.lru_cache(maxsize=4096)
def spellings(text: str, *, bare: bool = False) -> frozenset[str]:
    """Return keys of which two spellings of one title share at least one.

    `bare` drops an opening article or studio.
    """
    text = _ARTICLE_LAST.sub(r"\2 \1", text.strip())
    spelled_out = unicodedata.normalize("NFC", _with_countries_joined(text)).lower().translate(_SPELLED_OUT)
    spelled_out = _VERSUS.sub(" vs ", spelled_out)
    keys = set()
    for words in (words_of(text), words_of(spelled_out)):
        for opening in (_STUDIOS, _ARTICLES) if bare else ():
            if len(words) > 1 and words[0] in opening:
                words = words[1:]
        keys |= {"".join(words), "".join(_shortened(words))}
    return frozenset(keys - {""} or {title_key(text)} - {""})


def _shortened(words: list[str]) -> list[str]:
    """Write numbers as digits, and drop the words that people leave out: "Part II" is "2"."""
    if len(words) < 2:
        return words
    # An opening "I", "V" or "X" is no number.
    first, *rest = (_SHORT_FORMS.get(word, word) for word in words)
    rest = [_NUMERALS.get(word, word) for word in rest]
    kept = [
        word
        for word, following in itertools.pairwise(rest)
        if word not in _JOINERS and not (word in _COUNTED and following.isdecimal())
    ]
    return [first, *kept, COUNTRIES.get(rest[-1], rest[-1]).lower()]


def edition_key(edition: str | None) -> str:
    """Return a key that is the same for two spellings of an edition, and empty for the theatrical one."""
    return "".join(sorted(word for word in words_of(edition or "") if word not in _EDITION_FILLERS))
