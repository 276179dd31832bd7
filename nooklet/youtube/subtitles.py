"""Reads, writes and searches subtitles.

WebVTT and SRT are read into plain cues, and written as UTF-8. A search ignores case, accents and punctuation.
"""

import bisect
import functools
import html
import itertools
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from nooklet.youtube.models import Cue, Obstacle, YouTubeError

_MAX_CUES = 200_000  # days of speech
_MAX_CUE_LENGTH = 100_000  # characters, with any notes that follow it
_STAMP = r"(?:(\d{1,4}):)?(\d\d?):(\d\d)[.,](\d{1,3})"
_TIMING = re.compile(rf"^[ \t]*{_STAMP}[ \t]*-->[ \t]*{_STAMP}.*$", re.M)
_NEXT_NAME = re.compile(r"\n[ \t]*\n[^\n]+\n\Z")  # the number or name of the cue that follows
_COMMENT = re.compile(r"\n\n(NOTE|STYLE|REGION)\b")
_MARKUP = re.compile(r"</?[A-Za-z][^<>\n]{0,200}>|<\d[\d:.]{0,20}>|\{\\an\d\}")
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\u200b\ufeff\ud800-\udfff]")
_MAX_GAP = 0.05  # cues that are closer than this follow on from each other
MAX_WORD_DISTANCE = 10  # the most words that may lie between the first and the last of a loose search
_MIN_PREFIX_LENGTH = 4  # a last word of this length also finds the words that it begins
# Where no space marks the end of a word, each character is a word, and so a word is a phrase.
_UNSPACED = ("CJK", "IDEOGRAPHIC", "HIRAGANA", "KATAKANA", "HANGUL", "THAI", "LAO", "KHMER", "MYANMAR")
_IGNORED_MARKS = ("COMBINING", "ARABIC", "HEBREW", "VARIATION")
_PLAIN_LETTERS = str.maketrans(dict(zip("øłđæœ\u0131", ("o", "l", "d", "ae", "oe", "i"), strict=True)))


def parse(text: str) -> list[Cue]:
    """Parse WebVTT or SRT. Too many cues, or too long a one, raise YouTubeError before any is read."""
    if text.count("-->") > _MAX_CUES:
        raise YouTubeError(Obstacle.OTHER, f"The captions have over {_MAX_CUES:,} cues.")
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    spans = [timing.span() for timing in _TIMING.finditer(text)]
    ends = [start for start, _ in spans[1:]] + [len(text)]
    if any(end - start > _MAX_CUE_LENGTH for (start, _), end in zip(spans, ends, strict=False)):
        raise YouTubeError(Obstacle.OTHER, f"A cue of the captions has over {_MAX_CUE_LENGTH:,} characters.")
    cues = []
    for timing, end in zip(_TIMING.finditer(text), ends, strict=False):
        body = text[timing.end() : end]
        body = _COMMENT.split(_NEXT_NAME.sub("", body) if end < len(text) else body)[0]
        plain = _UNPRINTABLE.sub("", html.unescape(_MARKUP.sub("", body)))
        lines = filter(None, (" ".join(line.split()) for line in plain.split("\n")))
        cues.append(Cue(_seconds(*timing.groups()[:4]), _seconds(*timing.groups()[4:]), "\n".join(lines)))
    return sorted((cue for cue in cues if cue.text and cue.end > cue.start), key=lambda cue: cue.start)


def unroll(rolling: Iterable[Cue]) -> list[Cue]:
    """Remove the repeats from automatic captions, where each cue repeats the previous one's last line."""
    cues: list[Cue] = []
    shown: list[str] = []
    for cue in rolling:
        lines = cue.text.split("\n")
        kept = next((n for n in range(min(len(lines), len(shown), 3), 0, -1) if shown[-n:] == lines[:n]), 0)
        shown, new = lines, lines[kept:]
        if not new and cue.start - cues[-1].end < _MAX_GAP:
            cues[-1] = Cue(cues[-1].start, max(cue.end, cues[-1].end), cues[-1].text)
            continue
        if cues and cues[-1].start < cue.start < cues[-1].end:
            cues[-1] = Cue(cues[-1].start, cue.start, cues[-1].text)
        cues.append(Cue(cue.start, cue.end, "\n".join(new or lines)))
    return cues


def _seconds(hours: str | None, minutes: str, seconds: str, fraction: str) -> float:
    return float(f"{int(hours or 0) * 3600 + int(minutes) * 60 + int(seconds)}.{fraction}")


def as_srt(cues: Sequence[Cue]) -> bytes:
    return b"".join(
        f"{number}\n{timestamp(cue.start, ',')} --> {timestamp(cue.end, ',')}\n{cue.text}\n\n".encode()
        for number, cue in enumerate(cues, 1)
    )


def as_vtt(cues: Sequence[Cue]) -> bytes:
    return b"WEBVTT\n\n" + b"".join(
        f"{timestamp(cue.start)} --> {timestamp(cue.end)}\n{html.escape(cue.text, quote=False)}\n\n".encode()
        for cue in cues
    )


def timestamp(seconds: float, point: str = ".") -> str:
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds // 1000:02}{point}{milliseconds % 1000:03}"


class PhraseMatch(NamedTuple):
    """One place where the phrase is said, with the text around it."""

    start: float
    before: str
    match: str
    after: str


def search_terms(typed: str, *, loosely: bool) -> list[str]:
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
        if len(latest) < len(wanted):
            continue
        first = min(latest.values())
        if len(text[first:end].split(None, longest)) <= longest:
            yield first, end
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
