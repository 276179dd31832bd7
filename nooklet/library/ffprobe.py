"""Reads a video file's length, picture, sound and subtitles with ffprobe."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec
import trio

from nooklet.library.files import os_errors_as_faults
from nooklet.releases.languages import track_language
from nooklet.releases.qualities import AudioRole, AudioTrack, DynamicRange, MediaInfo
from nooklet.runtime.faults import ConfigurationFault, InfrastructureFault
from nooklet.runtime.programs import FFPROBE, ProgramExit, require, run
from nooklet.usenet.content_checks import find_truncation

TIMEOUT = 60.0

# No playlist format is among them, so a download cannot have ffprobe open another file.
_CONTAINERS = "matroska,webm,mov,mp4,avi,mpegts,mpeg,mpegvideo,asf,flv,ogg"
_ENTRIES = (
    "format=format_name,duration:format_tags=title"
    ":stream=codec_type,codec_name,width,height,channels,color_transfer"
    ":stream_disposition=attached_pic,timed_thumbnails,comment,visual_impaired,descriptions"
    ":stream_tags=language,title,handler_name"
    ":stream_side_data=rotation,dv_profile,dv_bl_signal_compatibility_id"
)
_MAX_OUTPUT = 4 * 1024 * 1024
_MAX_TRACKS = 64
_MAX_TAG_LENGTH = 300
_GUESSED_LENGTH = "estimating duration from bitrate"
# How ffprobe ends when the drive has gone. An I/O error is no sign: it says that of damaged files too.
_UNREADABLE = re.compile(
    r": (no such file or directory|no such device|stale file handle|transport endpoint is not connected)\s*\Z"
)
# How it ends when the bytes themselves are no video that it may read.
_NO_VIDEO = re.compile(
    r"not on whitelist '.*matroska|: (invalid data found when processing input|end of file)\s*\Z"
)

_STILL_IMAGES = {"mjpeg", "png", "bmp", "gif", "webp", "tiff"}
_TRANSFERS: dict[str, DynamicRange] = {"smpte2084": "hdr10", "arib-std-b67": "hlg"}
# By the compatibility id of the base layer: HDR10, SDR, HLG, and the HDR10 of a Blu-ray.
_DOLBY_VISION: dict[int, DynamicRange] = {
    1: "dolby_vision_hdr",
    2: "dolby_vision_sdr",
    4: "dolby_vision_hdr",
    6: "dolby_vision_hdr",
}
_COMMENTARY = re.compile(r"commentar|kommentar|commentaire|comentario|комментари", re.IGNORECASE)
_DESCRIPTION = re.compile(
    r"(?i:audio.?des[ck]ri|descriptive|described|visually.impaired|hörfilm)|\bDVS\b|(?:^|[(\[])AD(?:$|[)\]])"
)


class _SideData(msgspec.Struct):
    """A track's rotation or Dolby Vision record in ffprobe's output."""

    rotation: float = 0
    dv_profile: int | None = None
    dv_bl_signal_compatibility_id: int = 0


class _FfprobeStream(msgspec.Struct):
    """One track in ffprobe's output."""

    codec_type: str = ""
    codec_name: str = ""
    width: int = 0
    height: int = 0
    channels: int = 0
    color_transfer: str = ""
    disposition: dict[str, int] = {}
    tags: dict[str, str] = {}
    side_data_list: list[_SideData] = []

    def tag(self, name: str) -> str:
        return next((text[:_MAX_TAG_LENGTH] for key, text in self.tags.items() if key.lower() == name), "")

    def is_marked(self, *dispositions: str) -> bool:
        return any(self.disposition.get(each) for each in dispositions)


class _FfprobeFormat(msgspec.Struct):
    """The container in ffprobe's output."""

    format_name: str = ""
    duration: float | None = None
    tags: dict[str, str] = {}


class _FfprobeReport(msgspec.Struct):
    """ffprobe's JSON output."""

    streams: list[_FfprobeStream] = []
    format: _FfprobeFormat = msgspec.field(default_factory=_FfprobeFormat)

    def of_type(self, codec_type: str) -> list[_FfprobeStream]:
        return [stream for stream in self.streams if stream.codec_type == codec_type][:_MAX_TRACKS]


def read_media_info(path: Path) -> MediaInfo:
    """Read what is in a file. Blocking.

    One with no moving picture, such as music with a cover, is not `is_video`.
    """
    with os_errors_as_faults(f"read {path}"), path.open("rb") as file:  # a disk's fault is not the release's
        file.read(1)
        size, is_cut_short = path.stat().st_size, find_truncation(path) is not None
    try:
        report, ended = _run_ffprobe(["-protocol_whitelist", "file", f"file:{path.absolute()}"], path.parent)
    except InfrastructureFault as fault:
        raise InfrastructureFault(f"Cannot inspect {path}: {fault}") from None
    if ended.code and (found := _UNREADABLE.search(ended.errors)):
        raise InfrastructureFault(f"Cannot read {path}: {found[1]}.")
    return _media_info(report, size, is_cut_short)


async def read_served_media_info(address: str, size: int) -> MediaInfo:
    """Read what is in a video at one of Nooklet's own HTTP addresses, but not whether it is cut short.

    ffprobe may open no file, and asks again when a reply ends early. Raises a Fault.
    """
    source = ["-protocol_whitelist", "http,tcp", "-reconnect", "1", "-reconnect_delay_max", "0", address]
    report, ended = await trio.to_thread.run_sync(
        _run_ffprobe, source, None, trio.from_thread.check_cancelled
    )
    if ended.code and not _NO_VIDEO.search(ended.errors):
        raise InfrastructureFault("ffprobe could not read it before the download.")
    return _media_info(report, size, is_cut_short=False)


def _media_info(report: _FfprobeReport, size: int, is_cut_short: bool) -> MediaInfo:
    covers = ("attached_pic", "timed_thumbnails")
    videos = [each for each in report.of_type("video") if each.width and not each.is_marked(*covers)]
    if not videos:
        return MediaInfo(size, is_cut_short=is_cut_short)
    # The largest moving picture. A remux can turn cover art into a track with no mark on it.
    video = max(videos, key=lambda each: (each.codec_name not in _STILL_IMAGES, each.width * each.height))
    is_rotated = any(round(each.rotation) % 180 == 90 for each in video.side_data_list)
    container = report.format.format_name.partition(",")[0]
    subtitles = (track_language(stream.tag("language")) for stream in report.of_type("subtitle"))
    return MediaInfo(
        size,
        seconds=report.format.duration or None,
        tag=next(iter(report.format.tags.values()), "")[:_MAX_TAG_LENGTH],
        width=video.height if is_rotated else video.width,
        height=video.width if is_rotated else video.height,
        container="mp4" if container == "mov" else container,
        video_codec=video.codec_name,
        dynamic_range=_dynamic_range(video),
        audio=tuple(
            AudioTrack(each.codec_name, each.channels, track_language(each.tag("language")), _role(each))
            for each in report.of_type("audio")
        ),
        subtitles=tuple(dict.fromkeys(filter(None, subtitles))),
        is_cut_short=is_cut_short,
    )


def _dynamic_range(video: _FfprobeStream) -> DynamicRange:
    record = next((each for each in video.side_data_list if each.dv_profile is not None), None)
    if record is None:
        return _TRANSFERS.get(video.color_transfer, "sdr")
    # Early records have no compatibility id. Profile 7 is a Blu-ray's, which always has HDR10.
    by_profile: DynamicRange = "dolby_vision_hdr" if record.dv_profile == 7 else "dolby_vision"
    return _DOLBY_VISION.get(record.dv_bl_signal_compatibility_id, by_profile)


def _role(audio: _FfprobeStream) -> AudioRole:
    title = audio.tag("title") or audio.tag("handler_name")  # MP4 keeps a track's title in the second
    if audio.is_marked("visual_impaired", "descriptions") or _DESCRIPTION.search(title):
        return "description"
    return "commentary" if audio.is_marked("comment") or _COMMENTARY.search(title) else "main"


def _run_ffprobe(
    source: Sequence[str], folder: Path | None, check_cancelled: Callable[[], None] | None = None
) -> tuple[_FfprobeReport, ProgramExit]:
    """Run ffprobe. Its report is empty for a file that it cannot read."""
    arguments = ["-v", "warning", "-format_whitelist", _CONTAINERS]
    arguments += ["-of", "json", "-show_entries", _ENTRIES, *source]
    output = bytearray()

    def keep(data: bytes) -> None:
        output.extend(data[: _MAX_OUTPUT - len(output)])

    program = require(FFPROBE)
    ended = run(
        program, arguments, folder=folder, on_output=keep, limit=TIMEOUT, check_cancelled=check_cancelled
    )
    if len(output) == _MAX_OUTPUT:  # no real video has such tags
        return _FfprobeReport(), ended
    try:
        report = msgspec.json.decode(output.decode(errors="replace"), type=_FfprobeReport, strict=False)
    except msgspec.DecodeError:  # even for what is no video, it prints an empty report
        raise ConfigurationFault("ffprobe does not work: install ffmpeg again, and retry.") from None
    if _GUESSED_LENGTH in ended.errors:
        report.format.duration = None
    return _FfprobeReport() if ended.code else report, ended
