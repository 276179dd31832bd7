"""Finds a typed phrase in a video's subtitles, ignoring case, accents and punctuation."""

import bisect
import functools
import itertools
import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nooklet.youtube.models import Cue

MAX_WORD_DISTANCE = 10  # the most words that may lie between the first and the last of a loose search
_MIN_PREFIX_LENGTH = 4  # a last word of this length also finds the words that it begins
# Where no space marks the end of a word, each character is a word, and so a word is a phrase.
_UNSPACED = ("CJK", "IDEOGRAPHIC", "HIRAGANA", "KATAKANA", "HANGUL", "THAI", "LAO", "KHMER", "MYANMAR")
_IGNORED_MARKS = ("COMBINING", "ARABIC", "HEBREW", "VARIATION")
_PLAIN_LETTERS = str.maketrans(dict(zip("øłđæœ\u0131", ("o", "l", "d", "ae", "oe", "i"), strict=True)))


class PhraseMatch(NamedTuple):
    """One place where the phrase is said, with the text around it."""

    start: float
    before: str
    match: str
    after: str


def terms(typed: str, *, loosely: bool) -> list[str]:
    """Return the phrases that must all occur: the whole query, or `loosely` each of its words."""
    parts = (" ".join(normalized(part).split()) for part in (typed.split() if loosely else [typed]))
    return list(dict.fromkeys(filter(None, parts)))


def is_prefix_search(term: str) -> bool:
    return len(term.rpartition(" ")[2]) >= _MIN_PREFIX_LENGTH


def normalized(text: str) -> str:
    """Reduce text to lower-case words without accents, and spaces."""
    return _translated(unicodedata.normalize("NFKC", text))


def find_matches(cues: Sequence[Cue], wanted: Sequence[str], limit: int) -> tuple[list[PhraseMatch], int]:
    """Return the first `limit` matches, and how many there are. A match may span two cues."""
    lines = unicodedata.normalize("NFKC", "\0".join(cue.text.replace("\0", " ") for cue in cues))
    text = _translated(lines, keeping="\0")
    found = list(_spans(f" {text} ".replace("\0", " "), wanted))
    shown = []
    for start, end in found[:limit]:
        first, last = text.count("\0", 0, start - 1), text.count("\0", 0, end - 1)
        since = max(first - 1, 0)
        passed = sum(len(line) + 1 for line in text.split("\0", since)[:since]) + 1
        passage = " ".join(lines.split("\0")[since : last + 2])
        shown.append(PhraseMatch(cues[first].start, *_cut(passage, start - passed, end - passed)))
    return shown, len(found)


def _spans(text: str, wanted: Sequence[str]) -> Iterator[tuple[int, int]]:
    """Yield the shortest stretches that hold every term. `text` is normalized, with a space at each end."""
    hits = sorted(
        (hit.start() + 1, hit.end(), term)
        for term in wanted
        for hit in re.finditer(
            f" {term.replace(' ', ' +')}{'[^ ]*' if is_prefix_search(term) else '(?= )'}", text
        )
    )
    longest = MAX_WORD_DISTANCE + sum(len(term.split()) for term in wanted)
    latest: dict[str, int] = {}
    for start, end, term in hits:
        latest[term] = start
        if (
            len(latest) == len(wanted)
            and len(text[min(latest.values()) : end].split(None, longest)) <= longest
        ):
            yield min(latest.values()), end
            latest.clear()


def _cut(passage: str, start: int, end: int) -> tuple[str, str, str]:
    """Split a passage at two offsets that were measured in its normalized form."""
    ends = list(itertools.accumulate(len(_fold(character)) for character in passage))
    first, last = bisect.bisect_right(ends, start), bisect.bisect_left(ends, end) + 1
    return passage[:first], passage[first:last], passage[last:]


def _translated(text: str, keeping: str = "") -> str:
    return text.translate({ord(each): each if each == keeping else _fold(each) for each in set(text)})


@functools.lru_cache(maxsize=1 << 14)
def _fold(character: str) -> str:
    name, category = unicodedata.name(character, ""), unicodedata.category(character)
    if category == "Cf" or (category[0] == "M" and name.startswith(_IGNORED_MARKS)):
        return ""
    if category[0] not in "LMN":
        return " "
    if name.startswith(_UNSPACED):
        return f" {character} "
    plain = unicodedata.normalize("NFKD", character).casefold().translate(_PLAIN_LETTERS)
    return character if plain == character else "".join(map(_fold, plain))
