"""What ffprobe finds inside a video file, and how that corrects what the file's name claims."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from nooklet.releases.qualities import Drawback, Quality

# Plain "dolby_vision" has no layer that another screen can show.
DynamicRange = Literal["sdr", "hdr10", "hlg", "dolby_vision_hdr", "dolby_vision_sdr", "dolby_vision"]
AudioRole = Literal["main", "commentary", "description"]

# The least width and the least height of each class. Either is enough, as films are cropped both ways.
_CLASSES = ((2160, 3200, 1800), (1080, 1800, 1000), (720, 1200, 700), (576, 1000, 560))


class AudioTrack(Struct, frozen=True, omit_defaults=True):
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
        fitting = (name for name, width, height in _CLASSES if long >= width or short >= height)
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
