"""What a name says about the picture."""

from enum import StrEnum

from msgspec import Struct


class Source(StrEnum):
    """From worst to best."""

    CAM = "cam"  # and telesyncs, telecines, screeners and workprints
    DVD = "dvd"
    TV = "tv"
    WEBRIP = "webrip"
    WEB = "web"
    BLURAY = "bluray"
    REMUX = "remux"


class Drawback(StrEnum):
    """What puts a release below every ordinary one, whatever its resolution and source."""

    UPSCALE = "upscale"
    AUDIO_DESCRIPTION = "audio_description"
    HARDCODED_SUBTITLES = "hardcoded_subtitles"
    DOLBY_VISION_ONLY = "dolby_vision_only"  # with no HDR fallback, so other screens show wrong colours


class Quality(Struct, frozen=True):
    resolution: int | None = None  # lines: 480, 576, 720, 1080 or 2160
    source: Source | None = None
    revision: int = 0  # each PROPER, REPACK, REAL or later version adds one
    drawbacks: tuple[Drawback, ...] = ()  # sorted
