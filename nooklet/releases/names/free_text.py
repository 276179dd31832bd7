"""Finds the parts of a name that are free text: the title, the episode's title, the edition and the group.

An edition stands before or after the year, or in Plex's `{edition-…}`. The release group follows the tags,
or stands in the brackets that open the name.
"""

import re
from typing import NamedTuple

from nooklet.releases.editions import DROPPED_FROM_ANY_TITLE, EDITION_HINTS, EDITIONS
from nooklet.releases.names.language_words import CODES
from nooklet.releases.names.numbering import RESOLUTIONS
from nooklet.releases.names.patterns import END, TAG, YEAR, lazy, word
from nooklet.releases.names.tags import is_ambiguous, kind_of

_LEADING_BRACKETS = lazy(rf"\[([^\[\]]*)\](?![ (]*{YEAR}{END}(?![ -]\d\d))[ -]*|\(([^()]*)\)[ -]+(?=.* - \d)")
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

_EDITION_NAMES = list(EDITIONS)
_EDITION = word("(?:the )?(?:" + "|".join(f"({pattern})" for pattern in EDITIONS.values()) + ")")
_EDITION_HINTS = lazy(EDITION_HINTS)
_ANY_CUT = word(r"((?:[^\W\d_][\w']* ){1,4})(cut|edition)")
_LISTED = word(r"(?:dk|no|fi|en|sub|subs)[ +,-]se|se[ +,-](?:dk|no|fi|en|sub|subs|dub|tal)")
_PLEX = lazy(r"(?i)[ ._]?\{edition-([^{}]*)\}")
_WORD = lazy(r"[^\W_]+")
_DIGITS = lazy(r"\d+")
_ORDINAL_ENDINGS = {1: "st", 2: "nd", 3: "rd"}
_MAY_END_A_TITLE = {"redux", "remaster"}
_ALSO_ADJECTIVES = {"restored", "restoration", "uncensored"}

_GROUP_NAME = r"[^\W_][\w&@!'+]*"
_TRAILING_BRACKETS = r"(?: ?-? ?[\[({][^\[\]()]*[\])}])*"
_DASHED_GROUP = lazy(
    rf"- ?(?P<open>\[)?(?P<name>{_GROUP_NAME}(?:(?:[ -]| & ){_GROUP_NAME}){{0,5}})(?(open)\]|[\])]?)"
    rf"(?P<tags>(?:[ -]+{TAG}+)*){_TRAILING_BRACKETS}\Z"
)
_UNTAGGED = lazy(r"(?<=[a-z\d)\]]|[A-Z](?=-))-([A-Za-z\d]*[A-Z][a-z\d]*[A-Z][A-Za-z\d]*)\Z")
_SHORT = lazy(r"[a-z]\d\d?")
_GROUP_WORD = lazy(r"[^ -]+")
_WORD_BEFORE = lazy(rf"(?:{TAG}|[\])}}]|[^\W_]+)\+?(?= ?\Z)")
_LAST_WORD = lazy(rf"(?<=[ ,])(?P<name>{_GROUP_NAME})(?P<close>[\])])?{_TRAILING_BRACKETS}\Z")
_TWO_WORDS = lazy(rf"{TAG} ({_GROUP_NAME} {_GROUP_NAME})\Z")
_BRACKETED_GROUP = lazy(rf"[\[({{](?P<name>{_GROUP_NAME}(?:(?:[ -]| & ){_GROUP_NAME}){{0,2}})[\])}}]")
_NO_NAME = lazy(
    rf"{YEAR}|[\d -]+(?:ch|bits?|k|hz|min|audios?)?|v\d"
    r"|(?:s|e|ep|cd|dis[ck]|part|pt|vol|season|episode) ?\d[\d e-]*"
    r"|req|request|new|end|fin(?:al)?|raw|uncen|ova|oad|ona|movie|film|specials?|sp|sample|trailer|extras?|copy"
    r"|gb|big5|jpsc|jptc|[简繁][^ ]*|[^ ]*(?:字幕|内嵌|内封|外挂|新番)|us|usa|uk|eur|cee|recap|pilot|anime"
)
# Notes that people put after the tags, where a group's name would stand. After a dash they may be one.
_NOTE_WORDS = (
    "commentary chapters bonus surround lossless encode encoded reencode rip remix mux muxed clean line fixed"
    " fix original org forced cover full season series pack collection trilogy high low quality video sound"
    " print version cut edition widescreen fullscreen bw color mpeg wmv webm weekly dolby digital vision plus"
    " master netflix amazon disney hbo itunes crunchyroll action adventure animation biography comedy crime"
    " documentary drama family fantasy history horror music musical mystery romance sci-fi scifi thriller"
    " war western"
)
_NOTES = frozenset(_NOTE_WORDS.split())
_NEVER_GROUPS = ("language", "of_subtitles", "subtitles", "of_audio")


def end_of_leading_brackets(masked: str) -> int:
    """Return where the title begins, after any brackets that open the name.

    A bracket that a year follows is the title ("[REC] 2007"), and "[1x02]" is the episode.
    """
    end = 0
    while (
        masked.startswith(("[", "("), end)
        and (found := _LEADING_BRACKETS.match(masked, end))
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
    return bool(_EDITION_HINTS.search(words) and (_EDITION.fullmatch(words) or _ANY_CUT.fullmatch(words)))


def find_edition(text: str, masked: str, start: int, end: int, stop: int) -> tuple[str | None, int]:
    """Return the edition, and where the title ends without it.

    The title lies within `start:end`, and the tags within `end:stop`.
    """
    if not _EDITION_HINTS.search(masked, start, stop):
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
        is_whole_title = masked[start : each.start].strip() in ("", "the", "a")
        if not is_last or is_whole_title or written in ("dc", "se", "ext"):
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
    name, written = _EDITION_NAMES[place], match[place + 1]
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
    return [_FoundEdition(_EDITION_NAMES.index("Cut"), name, *match.span())]


class ReleaseGroup(NamedTuple):
    """A release group's name, and where in the release's name it stands."""

    name: str
    start: int
    end: int


def find_untagged_group(text: str, start: int) -> ReleaseGroup | None:
    """Find the group of a name with no certain tag: "Show.S01E02.Ferry-GRP", but not "Hide-and-Seek"."""
    found = _UNTAGGED.search(text, start) if "-" in text and " " not in text and not text.isupper() else None
    if not found or kind_of(found[1].lower()) or _NO_NAME.fullmatch(found[1].lower()):
        return None
    return ReleaseGroup(found[1], *found.span(1))


def find_group(text: str, masked: str, title_start: int, tags_start: int) -> ReleaseGroup | None:
    dashed = _after_dash(text, masked, tags_start) if "-" in masked else None
    # A scene name may have a label in front, and a fansub a note behind.
    is_scene = dashed and dashed.end == len(text) and masked[dashed.start - 2] != " "
    if title_start and not is_scene and (leading := _leading(text, masked)):
        return leading
    if dashed or tags_start >= len(masked):
        return dashed
    return _last_word(text, masked, tags_start) or _in_brackets(text, masked, tags_start)


def _leading(text: str, masked: str) -> ReleaseGroup | None:
    found = _LEADING_BRACKETS.match(masked)
    if not found:
        return None
    start, end = found.span(found.lastindex or 0)
    inner = masked[start:end].strip()
    if TAG in inner and " " in text[start:end].strip():
        return None
    words = _GROUP_WORD.findall(inner.replace(TAG, " "))
    is_tags = all(kind_of(word) not in (None, "hardcoded_subtitles") for word in words)
    is_label = is_tags and (
        len(words) < 2
        or TAG in inner
        or (kind_of(words[0]) == "language" and (" " in inner or len(words[0]) < 4))
    )
    if is_label or _NO_NAME.fullmatch(inner):
        return None
    return ReleaseGroup(text[start:end].strip(), start, end)


def _after_dash(text: str, masked: str, start: int) -> ReleaseGroup | None:
    """Find the group after the first dash that ends the tags. Its name may have dashes of its own."""
    tags, _, last = masked.rpartition("-")
    if tags.endswith(TAG) and last.isalpha() and not kind_of(last) and len(tags) >= start:  # as most are
        return ReleaseGroup(text[len(tags) + 1 :], len(tags) + 1, len(text))
    fallback = None
    dash = masked.find("-", start)
    while dash >= 0:
        found = _DASHED_GROUP.match(masked, dash)
        group = found and _trimmed(text, masked, *found.span("name"))
        if found and group and not (found["tags"] and masked[dash - 1] != TAG):
            previous = _word_before(masked, dash)
            if _may_be_group(group, masked, dash, previous):
                if previous in (TAG, "]", ")", "}") or previous.isdecimal() or _is_tag_word(previous):
                    return group
                if " " not in group.name and not _is_compound(text, dash, previous):
                    fallback = group
        dash = masked.find("-", dash + 1)
    return fallback


def _word_before(masked: str, end: int) -> str:
    found = _WORD_BEFORE.search(masked, max(0, end - 16), end)
    return found[0].rstrip("+") if found else ""


def _is_compound(text: str, dash: int, previous: str) -> bool:
    """Whether the dash joins a compound word, such as "Sci-Fi" or "Follow-up"."""
    written = text[dash - len(previous) :].partition(" ")[0].partition(".")[0]
    return previous.isalpha() and (written.istitle() or written == written.capitalize())


def _trimmed(text: str, masked: str, start: int, end: int) -> ReleaseGroup | None:
    """Cut trailing tags from a group: "GRP.English". None if it opens with a tag and a dash: "HDR-GRP"."""
    words = list(_GROUP_WORD.finditer(masked, start, end))
    is_enclosed = masked[start - 1] == "[" and " " not in text[start:end]  # "-[YTS.LT]"
    while (
        len(words) > 1
        and not (is_enclosed and len(words[-1][0]) < 3)
        and _is_trailing_tag(words[-1][0], text[words[-1].start() - 1])
    ):
        words.pop()
    is_dashed = len(words) > 1 and "-" in masked[start : words[-1].start()]
    if len(words) > 4 or (is_dashed and kind_of(words[0][0]) and words[0][0] not in ("hd", "dvd", "tv")):
        return None
    return ReleaseGroup(text[start : words[-1].end()], start, words[-1].end())


def _is_trailing_tag(word: str, separator: str) -> bool:
    kind = kind_of(word)
    if separator in "-_":  # "FTW-HD" and "Kumo-Subs" are groups
        return kind in ("language", "revision") and len(word) > 2
    return _is_tag_word(word) or word in ("sample", "forced") or (word.isdecimal() and separator == ".")


def _may_be_group(group: ReleaseGroup, masked: str, dash: int, previous: str) -> bool:
    name = masked[group.start : group.end]
    is_spaced = masked[dash + 1] == " "
    if name.isdecimal():
        return previous == TAG and not is_spaced and len(name) in (3, 5, 6) and name not in RESOLUTIONS
    if _NO_NAME.fullmatch(name) and (
        is_spaced or previous != TAG or not (name.isalpha() or _SHORT.fullmatch(name))
    ):
        return False
    if is_spaced and (is_edition(name) or (" " in group.name and masked.count(TAG, 0, dash) < 12)):
        return False  # "1080p - The Storm"
    kind = kind_of(name)
    if kind or name in CODES or name in ("br", "la"):  # "x264-CAM" has a group, and "DV-HDR" has none
        if is_spaced or kind in _NEVER_GROUPS:
            return False
        is_after_language = kind_of(previous) in _NEVER_GROUPS or previous in CODES
        return previous == TAG or kind_of(previous) == "web" or not (kind or is_after_language)
    return True


def _last_word(text: str, masked: str, start: int) -> ReleaseGroup | None:
    """Find an encoder's name that has no dash: "(1080p BluRay x265 Someone)", "720p.BluRay.x264.GRP"."""
    first_tag = masked.find(TAG, start)
    found = _LAST_WORD.search(masked, first_tag) if first_tag >= 0 else None
    if not found or not _is_name(found["name"]):
        return None
    previous = _word_before(masked, found.start())
    is_credited = previous == "by" or masked.endswith(("~ ", "| "), 0, found.start())
    is_after_tag = previous in (TAG, "]", ")") or previous[-1:].isdecimal() or _is_tag_word(previous)
    if not (is_credited or is_after_tag or previous in _NOTES):
        return _two_words(text, masked, found.end("name")) if found["close"] else None
    # After one tag alone, a word is as likely the episode's title, or a note.
    if not found["close"] and masked.count(TAG, first_tag) < 9:
        return None
    return ReleaseGroup(text[slice(*found.span("name"))], *found.span("name"))


def _two_words(text: str, masked: str, end: int) -> ReleaseGroup | None:
    found = _TWO_WORDS.search(masked, 0, end)
    return ReleaseGroup(text[slice(*found.span(1))], *found.span(1)) if found and _is_name(found[1]) else None


def _in_brackets(text: str, masked: str, start: int) -> ReleaseGroup | None:
    for found in reversed(list(_BRACKETED_GROUP.finditer(masked, max(0, start - 1)))):
        is_last, is_square = found.end() == len(masked), found[0][0] == "["
        is_tagged = TAG in masked
        written = text[slice(*found.span("name"))]
        is_placed = (is_last or is_tagged) if is_square else (is_last and is_tagged and " " not in written)
        if is_placed and _is_name(found["name"]):
            return ReleaseGroup(written, *found.span("name"))
    return None


def _is_tag_word(word: str) -> bool:
    return bool(kind_of(word)) or word in CODES


def _is_name(name: str) -> bool:
    words = _GROUP_WORD.findall(name.replace("+", " "))
    is_tags = _is_tag_word(words[0]) and (len(words) == 1 or _is_tag_word(words[-1]) or len(words[-1]) < 3)
    is_tags = is_tags or all(each in _NOTES or _is_tag_word(each) for each in words)
    return len(name) > 1 and not (is_tags or name in _NOTES or _NO_NAME.fullmatch(name) or is_edition(name))
