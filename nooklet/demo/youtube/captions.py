"""Caption tracks as YouTube writes them."""

import html

from nooklet.demo.youtube.content import Track
from nooklet.youtube import cues
from nooklet.youtube.facts import Cue


def written(track: Track, extension: str, translated_to: str | None) -> str:
    mark = f"[{translated_to}] " if translated_to else ""
    plain = [Cue(start, end, mark + text) for start, end, text in track.cues]
    if extension == "srt":
        return cues.as_srt(plain).decode()
    return _rolling(plain) if track.automatic else cues.as_vtt(plain).decode()


def _rolling(plain: list[Cue]) -> str:
    """Each line comes word by word under the one before, and then stands alone for 10 ms."""
    blocks, above = ["WEBVTT\nKind: captions"], " "
    for cue in plain:
        line = html.escape(cue.text, quote=False)
        first, *rest = line.split()
        step = (cue.end - cue.start) / (len(rest) + 1)
        words = "".join(f"<{_stamp(cue.start + n * step)}><c> {word}</c>" for n, word in enumerate(rest, 1))
        start, settled, end = map(_stamp, (cue.start, cue.end - 0.01, cue.end))
        blocks.append(f"{start} --> {settled} align:start position:0%\n{above}\n{first}{words}")
        blocks.append(f"{settled} --> {end} align:start position:0%\n{line}\n ")
        above = line
    return "\n\n".join(blocks) + "\n\n"


def _stamp(seconds: float) -> str:
    return f"{int(seconds // 3600):02}:{int(seconds // 60 % 60):02}:{seconds % 60:06.3f}"
