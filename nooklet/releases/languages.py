"""Converts between languages' ISO 639 codes and their English names.

The table is the file that babelfish ships, read on first use. Importing babelfish itself takes 70 ms and 10
MB, which every `nooklet parse` would pay.
"""

import functools
import importlib.util
import os
import re
from typing import NamedTuple

ORIGINAL = "original"  # as a language: the one that the title was made in


_ROW = re.compile(r"\n(\w{3})\t(\w*)\t\w*\t(\w\w)\t\w\t\w\t(?:Modern )?([^\t(]+)")

_NO_CODES = {ORIGINAL: "the original language", "multi": "several languages"}
# "unk" and "nar" are codes of tiny languages, but on a track they mean unknown and narration.
_NO_LANGUAGE = {"und", "mul", "zxx", "mis", "unk", "nar"}
# Catalogues and release names call Mandarin Chinese, and both written forms of Norwegian Norwegian.
_KNOWN_AS = {"cmn": "zh", "nob": "no", "nb": "no", "nno": "no", "nn": "no"}
# Catalogues and files give one film different codes from these. TMDB has "cn" for Cantonese.
_FAMILIES = (
    {"zh", "cn", "yue", "cmn"},
    {"tl", "fil"},
    {"sh", "sr", "hr", "bs", "cnr", "hbs"},
    {"no", "nb", "nn"},
)


class IsoLanguage(NamedTuple):
    """One row of the ISO 639 table."""

    alpha3: str
    bibliographic: str  # "ger", where `alpha3` is "deu"; one language has none
    alpha2: str
    name: str  # in English


@functools.cache
def iso_languages() -> list[IsoLanguage]:
    """Return the languages that have a two-letter code."""
    return [IsoLanguage._make(map(str.strip, row)) for row in _ROW.findall(_read_iso_table())]


@functools.cache
def three_letter_codes() -> frozenset[str]:
    return frozenset(line[:3] for line in _read_iso_table().splitlines()[1:])


def _read_iso_table() -> str:
    package = importlib.util.find_spec("babelfish")
    if not (package and package.origin):
        raise ModuleNotFoundError("No module named 'babelfish'")
    path = os.path.join(os.path.dirname(package.origin), "data", "iso-639-3.tab")
    with open(path, encoding="utf-8") as table:
        return table.read()


def are_same_language(one: str, other: str) -> bool:
    """Whether two codes name one language, allowing for how catalogues and files differ."""
    return one == other or any({one, other} <= family for family in _FAMILIES)


def language_name(code: str) -> str:
    return _NO_CODES.get(code) or language_names().get(code, code)


@functools.cache
def language_names() -> dict[str, str]:
    return {each.alpha2: each.name for each in iso_languages()}


def language_code(text: str) -> str | None:
    """Return the two-letter code for "de", "de-AT", "ger", "deu" or "German"."""
    text = re.sub(r"\A(\w\w)[-_]\w+\Z", r"\1", text.strip().lower())
    return ORIGINAL if text == ORIGINAL else codes_by_spelling().get(text)


def track_language(tag: str) -> str | None:
    """Return the code for a track's language tag, of two letters if it has one. None if it names none."""
    tag = re.split("[-_]", tag.strip().lower())[0]
    tag = _KNOWN_AS.get(tag, tag)
    if tag in _NO_LANGUAGE:
        return None
    return codes_by_spelling().get(tag) or (tag if tag in three_letter_codes() else None)


@functools.cache
def codes_by_spelling() -> dict[str, str]:
    """Map every code and English name, in lower case, to its two-letter code."""
    return {spelling.lower(): each.alpha2 for each in iso_languages() for spelling in each if spelling}
