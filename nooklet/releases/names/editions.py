"""The edition of a film, which a name gives before or after the year, or as Plex's `{edition-…}`."""

import re
from typing import NamedTuple

from nooklet.releases.names.tags import is_doubtful
from nooklet.releases.names.words import lazy, word

_KIND = r"[ -]?(?:cut|edition|version)"
# In the order in which a combination is written.
_EDITIONS = {
    "Anniversary Edition": rf"(?:\d{{1,3}}(?:st|nd|rd|th)? anniversary(?:{_KIND})?|anniversary{_KIND})",
    "Ultimate Collector's Edition": r"ultimate collector(?:[' ]?s)? edition",
    "Ultimate Extended Edition": r"ultimate extended(?: edition| cut)?",
    "Ultimate Edition": r"ultimate (?:edition|version)",
    "Special Extended Edition": r"special extended(?: edition| cut)?",
    "Special Collector's Edition": r"special collector(?:[' ]?s)? edition",
    "Special Edition": r"special[ -]?edition|se",
    "Theatrical": rf"theatrical(?:{_KIND})?|kinofassung|kinoversion|version cin[eé]ma",
    "Unrated": rf"unrated(?:{_KIND})?",
    "Uncensored": rf"uncensored(?:{_KIND})?",
    "Uncut": rf"uncut(?:{_KIND})?",
    "Extended": rf"extended(?:{_KIND})?|ext(?: cut)?|version longue|langfassung|versione estesa"
    r"|versi[oó]n extendida|vers[aã]o estendida|wersja rozszerzona",
    "Director's Cut": rf"dir(?:ector(?:[' ]?s)?)?(?: definitive)?{_KIND}|dc",
    "Final Cut": r"final[ -]?cut",
    "Cut": r"(?:assembly|(?:richard )?donner|producer'?s|rogue|snyder|ultimate|ulysses) cut"
    r"|(?:alternat(?:iv)?e|international|european|definitive|complete|tv|us|uk) (?:cut|version)"
    r"|(?:definitive|deluxe|diamond|platinum|gold|signature|legacy|fan|noir|enhanced) edition",
    "Recut": r"re-?cut",
    "Fan Edit": r"fan[ -]?edit(?:ed)?",
    "Despecialized": rf"despeciali[sz]ed(?:{_KIND})?",
    "Colorized": rf"colou?ri[sz]ed(?:{_KIND})?",
    "Redux": r"redux",
    "Collector's Edition": r"collector(?:[' ]?s)? edition",
    "IMAX": rf"imax(?:{_KIND}| enhanced)?",
    "Open Matte": r"open[ -]?matte",
    "Criterion": r"criterion(?: collection| edition)?",
    "Remastered": rf"(?:4k )?remaster(?:ed)?(?:{_KIND})?",
    "Restored": rf"(?:4k )?restor(?:ed|ation)(?:{_KIND})?",
}
_NAMES = list(_EDITIONS)
_EDITION = word("(?:the )?(?:" + "|".join(f"({pattern})" for pattern in _EDITIONS.values()) + ")")
# Each of `_EDITIONS` holds one of these. Looking for them first spares most names the search.
_HINTS = lazy(
    "cut|edit|restor|uncens|despec|colou?ri|versi|anniv"
    "|ultim|theat|fassung|unrat|ext|este|rozsz|\\bse\\b|dc|redux|imax|matte|criter|remaster"
)
_ANY_CUT = word(r"((?:[^\W\d_][\w']* ){1,4})(cut|edition)")
_LISTED = word(r"(?:dk|no|fi|en|sub|subs)[ +,-]se|se[ +,-](?:dk|no|fi|en|sub|subs|dub|tal)")
_PLEX = lazy(r"(?i)[ ._]?\{edition-([^{}]*)\}")
_WORD = lazy(r"[^\W_]+")
_DIGITS = lazy(r"\d+")
_ORDINAL_ENDINGS = {1: "st", 2: "nd", 3: "rd"}
_MAY_END_A_TITLE = {"redux", "remaster"}
_ALSO_ADJECTIVES = {"restored", "restoration", "uncensored"}


class _Found(NamedTuple):
    place: int  # in `_EDITIONS`
    name: str
    start: int
    end: int


def split_off_plex_tag(text: str) -> tuple[str, str | None]:
    """The name without its `{edition-…}`, and what that says."""
    found = _PLEX.search(text) if "{" in text else None
    return (_PLEX.sub("", text), found[1].strip() or None) if found else (text, None)


def is_edition(words: str) -> bool:
    """Whether these lower-case words name an edition, and nothing else."""
    return bool(_HINTS.search(words) and (_EDITION.fullmatch(words) or _ANY_CUT.fullmatch(words)))


def find(text: str, masked: str, start: int, end: int, stop: int) -> tuple[str | None, int]:
    """The edition, and where the title ends without it. The title is within `start:end`, tags `end:stop`."""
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
        is_last = all(map(is_doubtful, _WORD.findall(masked, each.end, rest)))
        if (
            not is_last
            or written in ("dc", "se", "ext")
            or masked[start : each.start].strip() in ("", "the", "a")
        ):
            break
        is_shouted = text[each.end - 1].isupper() or text[each.start - 1] in "(["
        if written in _ALSO_ADJECTIVES and not is_shouted:
            break
        editions.append(each)
        rest = each.start
        if written.removeprefix("the ") in _MAY_END_A_TITLE and not is_shouted:
            break
        title_end = each.start
    return " ".join(dict.fromkeys(each.name for each in sorted(editions))) or None, title_end


def _found(match: re.Match[str]) -> _Found:
    place = (match.lastindex or 1) - 1
    name, written = _NAMES[place], match[place + 1]
    if name == "Cut":
        name = written.title().replace("'S", "'s").replace("Producers", "Producer's")
        name = name[:2].upper() + name[2:] if name[2] == " " else name
    elif name == "Anniversary Edition" and (digits := _DIGITS.match(written)):
        years = int(digits[0])
        name = f"{years}{'th' if years // 10 % 10 == 1 else _ORDINAL_ENDINGS.get(years % 10, 'th')} {name}"
    return _Found(place, name, *match.span())


def _named_cut(masked: str, start: int, stop: int) -> list[_Found]:
    """Any "<Name> Cut" or "<Name> Edition" among the tags."""
    match = _ANY_CUT.search(masked, start, stop)
    words = [each for each in match[1].split() if each != "the" and not is_doubtful(each)] if match else []
    if not (match and words):
        return []
    name = " ".join(each if each in ("and", "of") else each.capitalize() for each in (*words, match[2]))
    return [_Found(_NAMES.index("Cut"), name, *match.span())]
