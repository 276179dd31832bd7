"""A video's quality: as its name claims it, as a profile wants it, and as ffprobe finds it (`MediaInfo`)."""

from enum import StrEnum
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from nooklet.releases.languages import ORIGINAL

# Plain "dolby_vision" has no layer that another screen can show.
DynamicRange = Literal["sdr", "hdr10", "hlg", "dolby_vision_hdr", "dolby_vision_sdr", "dolby_vision"]
AudioRole = Literal["main", "commentary", "description"]

# The least width and the least height of each. Either is enough, as films are cropped both ways.
_RESOLUTION_SIZES = ((2160, 3200, 1800), (1080, 1800, 1000), (720, 1200, 700), (576, 1000, 560))


class Source(StrEnum):
    """Where a video was recorded or ripped from, listed from worst to best."""

    CAM = "cam"  # and telesyncs, telecines, screeners and workprints
    DVD = "dvd"
    TV = "tv"
    WEBRIP = "webrip"
    WEB = "web"
    BLURAY = "bluray"
    REMUX = "remux"


class Drawback(StrEnum):
    """A flaw that ranks a release below every ordinary one, whatever its resolution and source."""

    UPSCALE = "upscale"
    AUDIO_DESCRIPTION = "audio_description"
    HARDCODED_SUBTITLES = "hardcoded_subtitles"
    DOLBY_VISION_ONLY = "dolby_vision_only"  # with no HDR fallback, so other screens show wrong colours


class Quality(Struct, frozen=True):
    """The resolution, source, revision and drawbacks of a release or a file."""

    resolution: int | None = None  # lines: 480, 576, 720, 1080 or 2160
    source: Source | None = None
    revision: int = 0  # each PROPER, REPACK, REAL or later version adds one
    drawbacks: tuple[Drawback, ...] = ()  # sorted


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


Resolution = Literal[480, 720, 1080, 2160]  # 480 stands for all below 720, and for none named
RESOLUTIONS: tuple[Resolution, ...] = (2160, 1080, 720, 480)
SOURCES = tuple(source for source in reversed(Source) if source is not Source.CAM)
# A source that is not named is taken to be no cam, and no more than that.
_SOURCE_RANKS = {source: rank for rank, source in enumerate((Source.CAM, None, *reversed(SOURCES)))}


class Profile(Struct, frozen=True, kw_only=True):
    """A quality profile: what a user accepts and prefers in a release, and when upgrades stop."""

    id: int = 0
    name: str
    resolutions: tuple[Resolution, ...] = RESOLUTIONS
    sources: tuple[Source, ...] = SOURCES
    languages: tuple[str, ...] = (ORIGINAL, "en")  # the first is best; none means any
    preferred_words: tuple[str, ...] = ()
    forbidden_words: tuple[str, ...] = ()
    min_bytes_per_hour: int | None = None
    max_bytes_per_hour: int | None = None
    cutoff_resolution: Resolution | None = None  # none means that nothing is upgraded
    cutoff_source: Source | None = None
    proper_days: int = 0  # for how long after its import a file gives way to a proper or repack
    upgrades_found_files: bool = False  # monitoring also upgrades files that Nooklet did not import
    is_built_in: bool = False

    def wants_better_than(self, held: Quality) -> bool:
        """Whether a file is known to be short of the cutoff."""
        if self.cutoff_resolution is None:
            return False
        return is_better(Quality(self.cutoff_resolution, self.cutoff_source), held)


def resolution_class(quality: Quality) -> Resolution:
    """Round a quality's resolution down to one that a profile can list."""
    return next((each for each in RESOLUTIONS if (quality.resolution or 0) >= each), 480)


def source_rank(quality: Quality) -> int:
    return _SOURCE_RANKS[quality.source]


def is_better(offered: Quality, held: Quality) -> bool:
    """Whether `offered` is known to be better than `held`.

    A library file is replaced only on proof, so whatever is unknown about it counts in its favour.
    """
    if (offered.source is Source.CAM) != (held.source is Source.CAM):
        return held.source is Source.CAM
    if len(offered.drawbacks) > len(held.drawbacks):
        return False
    if len(offered.drawbacks) < len(held.drawbacks) and not is_better(
        replace(held, drawbacks=()), replace(offered, drawbacks=())
    ):
        return True
    if held.resolution is None and held.source not in (Source.CAM, Source.DVD, Source.TV):
        return False
    if resolution_class(offered) != resolution_class(held):
        return resolution_class(offered) > resolution_class(held)
    if held.source is None:
        return False
    return (source_rank(offered), offered.revision) > (source_rank(held), held.revision)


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


class AudioTrack(Struct, frozen=True, omit_defaults=True):
    """One audio stream of a video."""

    codec: str = ""
    channels: int = 0
    language: str | None = None  # ISO 639-1 where there is such a code; None if it has no tag
    role: AudioRole = "main"


class MediaInfo(Struct, frozen=True, omit_defaults=True):
    """The facts that ffprobe finds in a file. One that it cannot read has only its size."""

    size: int
    seconds: float | None = None
    tag: str = ""  # the title inside the file, which a scrambled name leaves as it was
    width: int = 0
    height: int = 0
    container: str = ""  # such as "matroska" or "mp4"
    video_codec: str = ""
    dynamic_range: DynamicRange | None = None
    audio: tuple[AudioTrack, ...] = ()
    subtitles: tuple[str, ...] = ()  # their languages
    is_cut_short: bool = False  # its container says that it is longer

    @property
    def is_video(self) -> bool:
        return self.width > 0

    @property
    def picture(self) -> str:
        return f"{self.width}\N{MULTIPLICATION SIGN}{self.height}"

    @property
    def lines(self) -> int:
        """The height of the smallest 16:9 screen that shows every pixel."""
        return max(self.height, self.width * 9 // 16)

    @property
    def resolution(self) -> int | None:
        if not self.is_video:
            return None
        short, long = sorted((self.width, self.height))  # an upright 1080x1920 is 1080p
        fitting = (name for name, width, height in _RESOLUTION_SIZES if long >= width or short >= height)
        return next(fitting, 480)

    def quality(self, claimed: Quality) -> Quality:
        """Return `claimed`, corrected by whatever the file itself shows."""
        drawbacks = set(claimed.drawbacks)
        if self.dynamic_range == "dolby_vision":
            drawbacks.add(Drawback.DOLBY_VISION_ONLY)
        elif self.dynamic_range:
            drawbacks.discard(Drawback.DOLBY_VISION_ONLY)
        roles = {track.role for track in self.audio}
        if "description" in roles and "main" in roles:
            drawbacks.discard(Drawback.AUDIO_DESCRIPTION)
        elif "description" in roles:
            drawbacks.add(Drawback.AUDIO_DESCRIPTION)
        resolution = self.resolution or claimed.resolution
        return replace(claimed, resolution=resolution, drawbacks=tuple(sorted(drawbacks)))

    def languages(self, claimed: tuple[str, ...]) -> tuple[str, ...] | None:
        """Return the languages of the audio, or None if the tags give no reason to doubt `claimed`."""
        tracks = [track for track in self.audio if track.role == "main"] or self.audio
        tagged = tuple(dict.fromkeys(track.language for track in tracks if track.language))
        # Matroska reports a track with no tag as English.
        if not tagged or (tagged == ("en",) and self.container == "matroska"):
            return None
        if all(track.language for track in tracks):
            return tagged
        return tuple(dict.fromkeys((*tagged, *(claimed or ("multi",)))))
