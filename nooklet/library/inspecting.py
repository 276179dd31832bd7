"""Ask ffprobe whether a file is a video, and how long it runs. It blocks."""

import subprocess
from pathlib import Path

import msgspec

from nooklet.library.files import explained
from nooklet.releases.media_info import MediaInfo
from nooklet.runtime.faults import ConfigurationFault, InfrastructureFault, reason_of
from nooklet.runtime.tools import FFPROBE, require

DEADLINE = 60.0

# No playlist format is among them, so a download cannot have ffprobe open another file.
_CONTAINERS = "matroska,webm,mov,mp4,avi,mpegts,mpeg,mpegvideo,asf,flv,ogg"
_LONGEST_TAG = 300


class _Stream(msgspec.Struct):
    width: int = 0
    height: int = 0


class _Format(msgspec.Struct):
    duration: float | None = None
    tags: dict[str, str] = {}


class _Report(msgspec.Struct):
    streams: list[_Stream] = []
    format: _Format = msgspec.field(default_factory=_Format)


def inspect(path: Path) -> MediaInfo:
    """What is in a file. One with no moving picture, such as music with a cover, is not `is_video`."""
    with explained(f"read {path}"), path.open("rb") as file:  # a disk's fault is not the release's
        file.read(1)
        size = path.stat().st_size
    command = [str(require(FFPROBE)), "-v", "quiet", "-protocol_whitelist", "file"]
    command += ["-format_whitelist", _CONTAINERS, "-select_streams", "V:0", "-of", "json"]
    command += [
        "-show_entries",
        "stream=width,height:format=duration:format_tags=title",
        f"file:{path.absolute()}",
    ]
    try:
        result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=DEADLINE)
    except subprocess.TimeoutExpired:
        raise InfrastructureFault(f"ffprobe did not finish reading {path} in {DEADLINE:g} s.") from None
    except OSError as error:
        raise ConfigurationFault(f"Cannot run ffprobe: {reason_of(error)}.") from error
    if result.returncode < 0:
        raise InfrastructureFault(f"ffprobe was stopped by signal {-result.returncode} while reading {path}.")
    try:
        report = msgspec.json.decode(result.stdout.decode(errors="replace"), type=_Report, strict=False)
    except msgspec.DecodeError:  # even for what is no video, it prints an empty report
        raise ConfigurationFault("ffprobe does not work: install ffmpeg again, and retry.") from None
    if result.returncode or not any(stream.width for stream in report.streams):
        return MediaInfo(size)
    return MediaInfo(
        size,
        report.format.duration or None,
        next(iter(report.format.tags.values()), "")[:_LONGEST_TAG],
        report.streams[0].width,
        report.streams[0].height,
    )
