"""Finding what someone typed in what was said. Case, accents and punctuation do not count."""

import bisect
import functools
import itertools
import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nooklet.youtube.models import Cue

MAX_WORD_DISTANCE = 10  # the most words that may lie between the first and the last of a loose search
_SHORTEST_STEM = 4  # a last word of this length also finds the words that it begins
# Where no space marks the end of a word, each character is a word, and so a word is a phrase.
_UNSPACED = ("CJK", "IDEOGRAPHIC", "HIRAGANA", "KATAKANA", "HANGUL", "THAI", "LAO", "KHMER", "MYANMAR")
_IDLE_MARKS = ("COMBINING", "ARABIC", "HEBREW", "VARIATION")
_UNSPLITTABLE = str.maketrans(dict(zip("øłđæœ\u0131", ("o", "l", "d", "ae", "oe", "i"), strict=True)))


class PhraseMatch(NamedTuple):
    start: float
    before: str
    match: str
    after: str


def terms(typed: str, *, loosely: bool) -> list[str]:
    """The phrases that must all be said: the whole of it, or `loosely` each of its words."""
    parts = (" ".join(normalized(part).split()) for part in (typed.split() if loosely else [typed]))
    return list(dict.fromkeys(filter(None, parts)))


def is_prefix_search(term: str) -> bool:
    return len(term.rpartition(" ")[2]) >= _SHORTEST_STEM


def normalized(text: str) -> str:
    """Only words and spaces."""
    return _translated(unicodedata.normalize("NFKC", text))


def find_matches(cues: Sequence[Cue], wanted: Sequence[str], most: int) -> tuple[list[PhraseMatch], int]:
    """The first `most`, and how many there are. One may run from a cue into the next."""
    lines = unicodedata.normalize("NFKC", "\0".join(cue.text.replace("\0", " ") for cue in cues))
    text = _translated(lines, keeping="\0")
    found = list(_spans(f" {text} ".replace("\0", " "), wanted))
    shown = []
    for start, end in found[:most]:
        first, last = text.count("\0", 0, start - 1), text.count("\0", 0, end - 1)
        since = max(first - 1, 0)
        passed = sum(len(line) + 1 for line in text.split("\0", since)[:since]) + 1
        passage = " ".join(lines.split("\0")[since : last + 2])
        shown.append(PhraseMatch(cues[first].start, *_cut(passage, start - passed, end - passed)))
    return shown, len(found)


def _spans(text: str, wanted: Sequence[str]) -> Iterator[tuple[int, int]]:
    """The shortest stretches that hold every term. `text` is folded, and has a space at each end."""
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
    """At two places that are known in its folded form."""
    ends = list(itertools.accumulate(len(_fold(character)) for character in passage))
    first, last = bisect.bisect_right(ends, start), bisect.bisect_left(ends, end) + 1
    return passage[:first], passage[first:last], passage[last:]


def _translated(text: str, keeping: str = "") -> str:
    return text.translate({ord(each): each if each == keeping else _fold(each) for each in set(text)})


@functools.lru_cache(maxsize=1 << 14)
def _fold(character: str) -> str:
    name, category = unicodedata.name(character, ""), unicodedata.category(character)
    if category == "Cf" or (category[0] == "M" and name.startswith(_IDLE_MARKS)):
        return ""
    if category[0] not in "LMN":
        return " "
    if name.startswith(_UNSPACED):
        return f" {character} "
    plain = unicodedata.normalize("NFKD", character).casefold().translate(_UNSPLITTABLE)
    return character if plain == character else "".join(map(_fold, plain))
