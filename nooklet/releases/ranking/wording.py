"""Qualities, episodes and sizes, as a reason names them."""

from collections.abc import Sequence

from nooklet.releases.qualities import Drawback, Quality, Source
from nooklet.releases.titles import Slot

SOURCE_NAMES = {
    Source.CAM: "cam",
    Source.DVD: "DVD",
    Source.TV: "TV",
    Source.WEBRIP: "WEBRip",
    Source.WEB: "WEB-DL",
    Source.BLURAY: "Blu-ray",
    Source.REMUX: "remux",
}
DRAWBACK_NAMES = {
    Drawback.UPSCALE: "upscaled",
    Drawback.AUDIO_DESCRIPTION: "audio description",
    Drawback.HARDCODED_SUBTITLES: "burnt-in subtitles",
    Drawback.DOLBY_VISION_ONLY: "Dolby Vision only",
}


def quality_name(quality: Quality) -> str:
    words = (
        quality.resolution and f"{quality.resolution}p",
        quality.source and SOURCE_NAMES[quality.source],
        quality.revision and "proper",
    )
    name = " ".join(word for word in words if word) or "of unnamed quality"
    drawbacks = ", ".join(DRAWBACK_NAMES[each] for each in quality.drawbacks)
    return f"{name} ({drawbacks})" if drawbacks else name


def resolution_name(resolution: int) -> str:
    return f"{resolution}p" if resolution >= 720 else "SD"


def span(slots: Sequence[Slot]) -> str:
    return slots[0].code if len(slots) == 1 else f"{slots[0].code} to {slots[-1].code}"


def either(words: Sequence[str]) -> str:
    return f"{', '.join(words[:-1])} or {words[-1]}" if len(words) > 1 else "".join(words)


def size(count: float) -> str:
    if count >= 1e9:
        return f"{count / 1e9:.1f} GB"
    return f"{count / 1e6:.0f} MB" if count >= 1e6 else f"{count / 1e3:.0f} kB"
