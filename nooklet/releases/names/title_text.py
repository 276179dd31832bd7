"""The parts of a name that are words: its title and the episode's title.

The edition of a film, which a name gives before or after the year, or as Plex's `{edition-…}`.
"""

import re
from typing import NamedTuple

from nooklet.releases.names.patterns import END, TAG, YEAR, lazy, word
from nooklet.releases.names.tags import is_ambiguous

LEADING_BRACKETS = lazy(rf"\[([^\[\]]*)\](?![ (]*{YEAR}{END}(?![ -]\d\d))[ -]*|\(([^()]*)\)[ -]+(?=.* - \d)")
_BRACKETS = lazy(r"\[([^\[\]]*)\]")
_LATIN = lazy("[A-Za-z]{2}")
_NUMBERS = lazy(r"(?:s\d+ ?e|[1-9]\d?x|0\dx)?[\d -]+")
_DOTS = lazy(r"((?:\b[A-Z]\.){2,}|\b(?:[A-Z]\.){2,}[A-Z]\Z)|(?<=\b\d)(\.)(?=\d\b)|\.")
_KEPT_DOT = lazy(r"\.(?:(?<=\b[A-Z]\.)|(?<=\d\.)\d)")
_TITLE_SUFFIX = lazy(
    r"(?i)(?:[ (\[-]+(?:(?:director'?s|final|extended|theatrical) cut"
    r"|(?:extended|special|collector'?s) edition"
    r"|extended|unrated|uncut|remastered|imax|multi|(?:the )?complete(?: series| collection)?|int[eé]grale"
    r"|mini-?series|(?:criterion|imax|ultimate|limited) edition)[)\]]?"
    r"| ?\[[^\[\]]*\]| ?\{[^{}]*\}| \((?:tv|bd|dvd|ova)\))\Z"
)
# The last letters of all that `_TITLE_SUFFIX` matches. Testing them first spares most names the search.
_TITLE_SUFFIX_ENDINGS = (*")]}", "cut", "ion", "ded", "ted", "red", "max", "lti", "ete", "ies", "ale")
_UNCLOSED = lazy(r"(?<=.) ?[(\[][^()\[\]]*\Z")
_AFTER_NUMBER = lazy(r"(?:v\d|[a-d](?![^\W_])(?=[ ._-]))?[ ._)\]:,-]*")


def end_of_leading_brackets(masked: str) -> int:
    """A bracket that a year follows is the title ("[REC] 2007"), and "[1x02]" is the episode."""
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
    """Where all is in brackets, "[Group][Title][05]", the title follows the group."""
    spans = [
        found.span(1)
        for found in _BRACKETS.finditer(masked[:end] + "]")
        if TAG not in found[1] and found[1].strip() and not found[1].isdecimal()
    ]
    names = [text[start:stop] for start, stop in spans[1:] or (spans if end >= len(masked) else ())]
    return _tidy(next(filter(_LATIN.search, names), names[0])) if names else None


def _tidy(words: str) -> str | None:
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


class _FoundEdition(NamedTuple):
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


def find_edition(text: str, masked: str, start: int, end: int, stop: int) -> tuple[str | None, int]:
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
        is_last = all(map(is_ambiguous, _WORD.findall(masked, each.end, rest)))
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
    """Any "<Name> Cut" or "<Name> Edition" among the tags."""
    match = _ANY_CUT.search(masked, start, stop)
    words = [each for each in match[1].split() if each != "the" and not is_ambiguous(each)] if match else []
    if not (match and words):
        return []
    name = " ".join(each if each in ("and", "of") else each.capitalize() for each in (*words, match[2]))
    return [_FoundEdition(_NAMES.index("Cut"), name, *match.span())]
