"""Cues as the files that players read, in UTF-8."""

from collections.abc import Sequence
from html import escape

from nooklet.youtube.facts import Cue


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
