"""Reads WebVTT and SRT into plain cues, and writes cues in either format as UTF-8."""

import html
import re
from collections.abc import Iterable, Sequence
from html import escape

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
        f"{number}\n{_stamp(cue.start, ',')} --> {_stamp(cue.end, ',')}\n{cue.text}\n\n".encode()
        for number, cue in enumerate(cues, 1)
    )


def as_vtt(cues: Sequence[Cue]) -> bytes:
    return b"WEBVTT\n\n" + b"".join(
        f"{_stamp(cue.start, '.')} --> {_stamp(cue.end, '.')}\n{escape(cue.text, quote=False)}\n\n".encode()
        for cue in cues
    )


def _stamp(seconds: float, point: str) -> str:
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds // 1000:02}{point}{milliseconds % 1000:03}"
