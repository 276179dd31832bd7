"""Finds the parts of a name that are free text: the title, the episode's title and a film's edition.

An edition stands before or after the year, or in Plex's `{edition-…}`.
"""

import re
from typing import NamedTuple

from nooklet.releases.editions import DROPPED_FROM_ANY_TITLE, EDITION_HINTS, EDITIONS
from nooklet.releases.names.patterns import END, TAG, YEAR, lazy, word
from nooklet.releases.names.tags import is_ambiguous

LEADING_BRACKETS = lazy(rf"\[([^\[\]]*)\](?![ (]*{YEAR}{END}(?![ -]\d\d))[ -]*|\(([^()]*)\)[ -]+(?=.* - \d)")
_BRACKETS = lazy(r"\[([^\[\]]*)\]")
_LATIN = lazy("[A-Za-z]{2}")
_NUMBERS = lazy(r"(?:s\d+ ?e|[1-9]\d?x|0\dx)?[\d -]+")
_DOTS = lazy(r"((?:\b[A-Z]\.){2,}|\b(?:[A-Z]\.){2,}[A-Z]\Z)|(?<=\b\d)(\.)(?=\d\b)|\.")
_KEPT_DOT = lazy(r"\.(?:(?<=\b[A-Z]\.)|(?<=\d\.)\d)")
_TITLE_SUFFIX = lazy(
    rf"(?i)(?:[ (\[-]+(?:{DROPPED_FROM_ANY_TITLE}"
    r"|multi|(?:the )?complete(?: series| collection)?|int[eé]grale|mini-?series)[)\]]?"
    r"| ?\[[^\[\]]*\]| ?\{[^{}]*\}| \((?:tv|bd|dvd|ova)\))\Z"
)
# The last letters of all that `_TITLE_SUFFIX` matches. Testing them first spares most names the search.
_TITLE_SUFFIX_ENDINGS = (*")]}", "cut", "ion", "ded", "ted", "red", "max", "lti", "ete", "ies", "ale")
_UNCLOSED = lazy(r"(?<=.) ?[(\[][^()\[\]]*\Z")
_AFTER_NUMBER = lazy(r"(?:v\d|[a-d](?![^\W_])(?=[ ._-]))?[ ._)\]:,-]*")

_NAMES = list(EDITIONS)
_EDITION = word("(?:the )?(?:" + "|".join(f"({pattern})" for pattern in EDITIONS.values()) + ")")
_HINTS = lazy(EDITION_HINTS)
_ANY_CUT = word(r"((?:[^\W\d_][\w']* ){1,4})(cut|edition)")
_LISTED = word(r"(?:dk|no|fi|en|sub|subs)[ +,-]se|se[ +,-](?:dk|no|fi|en|sub|subs|dub|tal)")
_PLEX = lazy(r"(?i)[ ._]?\{edition-([^{}]*)\}")
_WORD = lazy(r"[^\W_]+")
_DIGITS = lazy(r"\d+")
_ORDINAL_ENDINGS = {1: "st", 2: "nd", 3: "rd"}
_MAY_END_A_TITLE = {"redux", "remaster"}
_ALSO_ADJECTIVES = {"restored", "restoration", "uncensored"}


def end_of_leading_brackets(masked: str) -> int:
    """Return where the title begins, after any brackets that open the name.

    A bracket that a year follows is the title ("[REC] 2007"), and "[1x02]" is the episode.
    """
    end = 0
    while (
        masked.startswith(("[", "("), end)
        and (found := LEADING_BRACKETS.match(masked, end))
        and (end or not _NUMBERS.fullmatch(found[1] or ""))
    ):
        end = found.end()
    return end


def find_title(text: str, masked: str, start: int, end: int) -> str | None:
    return _tidy(text[start:end]) or (_bracketed_title(text, masked, end) if start else None)


def _bracketed_title(text: str, masked: str, end: int) -> str | None:
    """Find the title of a name that is all brackets, "[Group][Title][05]", where it follows the group."""
    spans = [
        found.span(1)
        for found in _BRACKETS.finditer(masked[:end] + "]")
        if TAG not in found[1] and found[1].strip() and not found[1].isdecimal()
    ]
    names = [text[start:stop] for start, stop in spans[1:] or (spans if end >= len(masked) else ())]
    return _tidy(next(filter(_LATIN.search, names), names[0])) if names else None


def _tidy(words: str) -> str | None:
    """Turn a stretch of a name into a title: with spaces, and without an edition or a note at its end."""
    words = words.replace("_", " ").lstrip(" .-").rstrip(" -([{,:/|~")
    if "." in words and (" " not in words or words.count(".") > words.count(" ") + 1):
        # Dots stand for spaces, except among initials (S.W.A.T.) and in a version number (2.0).
        if _KEPT_DOT.search(words):
            words = _DOTS.sub(lambda found: found[2] or f"{found[1] or ''} ", words)
        else:
            words = words.replace(".", " ")
    words = " ".join(words.split()).rstrip(" -([,")
    words = _UNCLOSED.sub("", words) if "(" in words or "[" in words else words
    while words.lower().endswith(_TITLE_SUFFIX_ENDINGS):
        edition = _TITLE_SUFFIX.search(words, max(1, len(words) - 40))
        if not edition or edition.start() <= len("The"):
            break
        words = words[: edition.start()].rstrip(" -")
    if words.endswith(".") and not words[-2:-1].isupper():
        words = words[:-1]
    if words.islower():
        words = " ".join(word.capitalize() for word in words.split())
    return words or None


def find_episode_title(text: str, start: int, end: int) -> str | None:
    skipped = _AFTER_NUMBER.match(text, start, end) if start < end else None
    if not skipped:
        return None
    if text[start] == "-" and text[start + 1 :].isalnum():
        return None  # the group
    words = text[skipped.end() : end].partition("[")[0]
    return _tidy(words) if any(map(str.isalnum, words)) and words[0] != "(" else None


class _FoundEdition(NamedTuple):
    place: int  # in `EDITIONS`
    name: str
    start: int
    end: int


def split_off_plex_tag(text: str) -> tuple[str, str | None]:
    """Return the name without its `{edition-…}`, and the edition that this gave."""
    found = _PLEX.search(text) if "{" in text else None
    return (_PLEX.sub("", text), found[1].strip() or None) if found else (text, None)


def is_edition(words: str) -> bool:
    """Whether these lower-case words name an edition, and nothing else."""
    return bool(_HINTS.search(words) and (_EDITION.fullmatch(words) or _ANY_CUT.fullmatch(words)))


def find_edition(text: str, masked: str, start: int, end: int, stop: int) -> tuple[str | None, int]:
    """Return the edition, and where the title ends without it.

    The title lies within `start:end`, and the tags within `end:stop`.
    """
    if not _HINTS.search(masked, start, stop):
        return None, end
    every = [_found(match) for match in _EDITION.finditer(masked, start, stop)]
    # "DK.SE.NO" lists languages.
    every = [each for each in every if masked[each.start : each.end] != "se" or not _LISTED.search(masked)]
    editions = [each for each in every if each.start >= end]
    editions += _named_cut(masked, max([end, *(each.end for each in editions)]), stop)
    title_end = rest = end
    for each in reversed([each for each in every if each.start < end]):
        written = masked[each.start : each.end]
        is_last = all(map(is_ambiguous, _WORD.findall(masked, each.end, rest)))
        if (
            not is_last
            or written in ("dc", "se", "ext")
            or masked[start : each.start].strip() in ("", "the", "a")
        ):
            break
        is_capitals = text[each.end - 1].isupper() or text[each.start - 1] in "(["
        if written in _ALSO_ADJECTIVES and not is_capitals:
            break
        editions.append(each)
        rest = each.start
        if written.removeprefix("the ") in _MAY_END_A_TITLE and not is_capitals:
            break
        title_end = each.start
    return " ".join(dict.fromkeys(each.name for each in sorted(editions))) or None, title_end


def _found(match: re.Match[str]) -> _FoundEdition:
    place = (match.lastindex or 1) - 1
    name, written = _NAMES[place], match[place + 1]
    if name == "Cut":
        name = written.title().replace("'S", "'s").replace("Producers", "Producer's")
        name = name[:2].upper() + name[2:] if name[2] == " " else name
    elif name == "Anniversary Edition" and (digits := _DIGITS.match(written)):
        years = int(digits[0])
        name = f"{years}{'th' if years // 10 % 10 == 1 else _ORDINAL_ENDINGS.get(years % 10, 'th')} {name}"
    return _FoundEdition(place, name, *match.span())


def _named_cut(masked: str, start: int, stop: int) -> list[_FoundEdition]:
    """Find any "<Name> Cut" or "<Name> Edition" among the tags."""
    match = _ANY_CUT.search(masked, start, stop)
    words = [each for each in match[1].split() if each != "the" and not is_ambiguous(each)] if match else []
    if not (match and words):
        return []
    name = " ".join(each if each in ("and", "of") else each.capitalize() for each in (*words, match[2]))
    return [_FoundEdition(_NAMES.index("Cut"), name, *match.span())]
