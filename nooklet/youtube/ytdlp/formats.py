"""Chooses the streams that a profile downloads, and the container for them."""

from collections.abc import Sequence
from dataclasses import dataclass

from nooklet.youtube.models import Obstacle, VideoProfile, YouTubeError
from nooklet.youtube.ytdlp import Info, info_dicts

_MAX_RESOLUTION: dict[VideoProfile, int] = {
    "mp4-720p": 720,
    "mp4-1080p": 1080,
    "mp4-2160p": 2160,
    "best": 1 << 30,
}
_WIDELY_PLAYED = ("avc", "h264", "mp4a", "aac")
_NOT_FOR_MP4 = ("vp8", "vorbis", "theora")
_FOR_WEBM = ("vp8", "vp9", "vp09", "av01", "av1", "opus", "vorbis")


@dataclass(frozen=True)
class FormatSelection:
    """The streams to download, and the container to merge them into."""

    streams: tuple[Info, ...]  # the picture, then the sound unless that is in the same file
    container: str  # the file's extension

    @property
    def size(self) -> int | None:
        sizes = [size_of(stream) for stream in self.streams]
        return sum(sizes) if sizes[0] else None

    @property
    def is_ready_made(self) -> bool:
        """Whether the one stream is the finished file. HLS arrives as MPEG-TS, whatever its name."""
        first = self.streams[0]
        return len(self.streams) == 1 and first.get("ext") == self.container and not _is_hls(first)


def size_of(stream: Info) -> int:
    return max(0, int(stream.get("filesize") or stream.get("filesize_approx") or 0))


def choose(formats: Sequence[Info], profile: VideoProfile, language: str | None = None) -> FormatSelection:
    """Choose a video's streams.

    `formats` run from worst to best, which settles ties. `language` is the original one.
    """
    wants_mp4 = profile != "best"
    usable = [each for each in reversed(formats) if _has(each, "vcodec") or _has(each, "acodec")]
    audible = _undubbed([each for each in usable if _has(each, "acodec")], language)
    sounds = [each for each in audible if not _has(each, "vcodec")]
    whole = [each for each in audible if _has(each, "vcodec")]
    silent = [each for each in usable if not _has(each, "acodec")]
    pictures = silent + whole if sounds else whole or silent
    if not pictures:
        raise YouTubeError(Obstacle.OTHER, "YouTube offers no stream of this video that has a picture.")
    limit = max(_MAX_RESOLUTION[profile], min(map(_resolution, pictures)))
    picture = max(
        (each for each in pictures if _resolution(each) <= limit),
        key=lambda each: (_is_usable(each, wants_mp4), _resolution(each), *_compatibility(each, wants_mp4)),
    )
    streams = [picture]
    if sounds and not _has(picture, "acodec"):
        streams.append(
            max(sounds, key=lambda each: (_is_usable(each, wants_mp4), *_compatibility(each, wants_mp4)))
        )
    return FormatSelection(tuple(streams), _container(streams, wants_mp4))


def _undubbed(audible: list[Info], language: str | None) -> list[Info]:
    """Keep the streams in the original language. A stream that names no language has the only one."""

    def rank(stream: Info) -> tuple[bool, int]:
        return info_dicts.base_language(stream.get("language")) == language, stream.get(
            "language_preference"
        ) or -1

    labelled = [each for each in audible if each.get("language") or each.get("language_preference")]
    best = max(map(rank, labelled), default=None)
    return [each for each in audible if each not in labelled or rank(each) == best]


def _resolution(stream: Info) -> int:
    """Return the shorter side, so that 1080 by 1920 is 1080p too, or 0 if it is unknown."""
    height = int(stream.get("height") or 0)
    return min(height, int(stream.get("width") or height))


def _is_usable(stream: Info, wants_mp4: bool) -> bool:
    is_damaged = (stream.get("preference") or 0) < -1
    return not is_damaged and not (wants_mp4 and _uses(stream, _NOT_FOR_MP4))


def _compatibility(stream: Info, wants_mp4: bool) -> tuple[bool, ...]:
    plays_widely = _uses(stream, _WIDELY_PLAYED), stream.get("dynamic_range") in (None, "SDR")
    return (*plays_widely, not _is_hls(stream)) if wants_mp4 else ()


def _container(streams: list[Info], wants_mp4: bool) -> str:
    if wants_mp4 and not any(_uses(each, _NOT_FOR_MP4) for each in streams):
        return "mp4"
    if all(each.get("ext") in ("mp4", "m4a") for each in streams):
        return "mp4"
    if all(each.get("ext") == "webm" or _uses(each, _FOR_WEBM) for each in streams):
        return "webm"
    return "mkv"


def _has(stream: Info, codec: str) -> bool:
    """Whether a stream has video (`vcodec`) or audio (`acodec`). An unnamed codec is unknown, not absent."""
    return stream.get(codec) != "none"


def _uses(stream: Info, codecs: tuple[str, ...]) -> bool:
    return any(str(stream.get(field)).lower().startswith(codecs) for field in ("vcodec", "acodec"))


def _is_hls(stream: Info) -> bool:
    return "m3u8" in (stream.get("protocol") or "")
