"""Downloads one video: chooses the streams for a profile, fetches them, and merges them with ffmpeg.

Nothing is transcoded. Killed at any instant, a download can be run again.
"""

import os
import re
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from msgspec.structs import replace

from nooklet.runtime import durable, programs
from nooklet.runtime.faults import InfrastructureFault
from nooklet.youtube.models import Obstacle, VideoMetadata, VideoProfile, VideoProgress, YouTubeError
from nooklet.youtube.ytdlp import Info, errors, extraction, info_dicts
from nooklet.youtube.ytdlp.session import YtDlpSession

_MAX_RESOLUTION = {"mp4-720p": 720, "mp4-1080p": 1080, "mp4-2160p": 2160, "best": 1 << 30}
_WIDELY_PLAYED = ("avc", "h264", "mp4a", "aac")
_NOT_FOR_MP4 = ("vp8", "vorbis", "theora")
_FOR_WEBM = ("vp8", "vp9", "vp09", "av01", "av1", "opus", "vorbis")
_MUXERS = {"mp4": ["-movflags", "+faststart", "-f", "mp4"], "webm": ["-f", "webm"], "mkv": ["-f", "matroska"]}
# No playlist format is among them, so a stream cannot have ffmpeg open another file.
_READABLE = "mov,mp4,matroska,webm,mpegts,aac,mp3,ogg,flv"
_CODEC_MISMATCH = re.compile(r"not currently supported in container|are supported for webm|is experimental")
_CUT_SHORT = "file ended prematurely"  # ffmpeg then blames input/output, though the drive is sound
_DAMAGE = re.compile(r"invalid data|matches no streams|not on whitelist|end of file")
_REPORT_INTERVAL = 0.25
_FINISHED = "video"  # with the container's extension; only a whole, flushed file gets this name
_STREAM = "stream-"
_MERGING = "merging.tmp"
_Report = Callable[[VideoProgress], None]


@dataclass(frozen=True)
class FormatSelection:
    """The streams to download, and the container to merge them into."""

    streams: tuple[Info, ...]  # the picture, then the sound unless that is in the same file
    container: str  # the file's extension

    @property
    def size(self) -> int | None:
        sizes = [_size(stream) for stream in self.streams]
        return sum(sizes) if sizes[0] else None

    @property
    def is_ready_made(self) -> bool:
        """Whether the one stream is the finished file. HLS arrives as MPEG-TS, whatever its name."""
        first = self.streams[0]
        return len(self.streams) == 1 and first.get("ext") == self.container and not _is_hls(first)


def download(
    session: YtDlpSession,
    video_id: str,
    profile: VideoProfile,
    folder: Path,
    approve: Callable[[VideoMetadata], bool],
    report: _Report,
) -> Path | None:
    """Download a video and return its finished file, or None if `approve` declines."""
    video, details = extraction.look_up_video(session, video_id)
    obstacle = details.obstacle
    if obstacle and not (obstacle is Obstacle.SHORT and info_dicts.has_streams(video)):
        if approve(details):
            raise errors.for_obstacle(obstacle, retry_at=details.starts_at)
        return None
    choice = choose_streams(session.formats(video), profile, info_dicts.original_language(video))
    if not approve(replace(details, size=choice.size)):
        return None
    durable.make_folders(folder)
    finished = next(folder.glob(f"{_FINISHED}.*"), None) or _fetch(session, video_id, choice, folder, report)
    _discard_streams(folder)
    durable.sync(folder)
    return finished


def _size(stream: Info) -> int:
    return max(0, int(stream.get("filesize") or stream.get("filesize_approx") or 0))


def choose_streams(
    formats: Sequence[Info], profile: VideoProfile, language: str | None = None
) -> FormatSelection:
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
        sound = max(sounds, key=lambda each: (_is_usable(each, wants_mp4), *_compatibility(each, wants_mp4)))
        streams.append(sound)
    return FormatSelection(tuple(streams), _container(streams, wants_mp4))


def _undubbed(audible: list[Info], language: str | None) -> list[Info]:
    """Keep the streams in the original language. A stream that names no language has the only one."""

    def rank(stream: Info) -> tuple[bool, int]:
        is_original = info_dicts.base_language(stream.get("language")) == language
        return is_original, stream.get("language_preference") or -1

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
    fits_mp4 = not any(_uses(each, _NOT_FOR_MP4) for each in streams)
    if (wants_mp4 and fits_mp4) or all(each.get("ext") in ("mp4", "m4a") for each in streams):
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


def _fetch(
    session: YtDlpSession, video_id: str, choice: FormatSelection, folder: Path, report: _Report
) -> Path:
    if not choice.is_ready_made:
        programs.require(programs.FFMPEG)  # before the transfer, not after it
    paths = [folder / _name(stream) for stream in choice.streams]
    _discard_streams(folder, keep=tuple(path.name for path in paths))
    with ProgressReporter([_size(stream) for stream in choice.streams], report) as reporter:
        session.on_progress(reporter.on_progress)
        for index, (stream, path) in enumerate(zip(choice.streams, paths, strict=True)):
            reporter.stream = index
            _shorten_if_complete(path.with_name(f"{path.name}.part"), stream.get("filesize") or 0)
            session.transfer({"id": video_id} | stream, path)
        reporter.is_merging = True
        whole, container = (paths[0], choice.container) if choice.is_ready_made else _merge(paths, choice)
        durable.sync(whole)
        return whole.replace(folder / f"{_FINISHED}.{container}")


def _shorten_if_complete(part: Path, whole_size: int) -> None:
    """Shorten a partial file that may be whole. yt-dlp would ask for bytes past its end, and fail."""
    if part.exists() and (size := part.stat().st_size) >= max(whole_size, 1):
        os.truncate(part, (whole_size or size) - 1)


def _name(stream: Info) -> str:
    """Name a stream's file.

    The name has the size, because YouTube can encode a format again, and two versions must not be spliced.
    """
    name = f"{_STREAM}{str(stream['format_id'])[:80]}-{stream.get('filesize') or 0}.{stream.get('ext')}"
    return re.sub(r"[^A-Za-z0-9_.-]", "_", name)


def _discard_streams(folder: Path, keep: tuple[str, ...] = ()) -> None:
    for path in folder.glob(f"{_STREAM}*"):
        if not path.name.startswith(keep):
            path.unlink()


def _merge(paths: list[Path], choice: FormatSelection) -> tuple[Path, str]:
    target = paths[0].with_name(_MERGING)
    try:
        return target, merge_streams(paths, target, choice.container)
    except BaseException as error:
        target.unlink(missing_ok=True)
        if isinstance(error, DamagedStreams):
            _discard_streams(target.parent)
        raise


def merge_streams(streams: Sequence[Path], target: Path, container: str) -> str:
    """Merge streams into `target`, and return the container used.

    That is Matroska if the codecs do not fit the one asked for.
    """
    arguments = ["-nostdin", "-y", "-v", "error", "-progress", "pipe:1"]
    for stream in streams:
        arguments += ["-format_whitelist", _READABLE, "-i", f"file:{stream}"]
    arguments += ["-map", "0:V:0", "-map", "1:a:0" if len(streams) > 1 else "0:a:0?", "-c", "copy"]
    arguments += [*_MUXERS[container], f"file:{target}"]
    ffmpeg = programs.require(programs.FFMPEG)
    try:
        result = programs.run(ffmpeg, arguments, folder=target.parent, on_output=lambda _: None)
    except InfrastructureFault as interruption:  # tried again as soon as a broken transfer is
        raise YouTubeError(Obstacle.NETWORK, str(interruption)) from None
    if result.code != 0 and _CUT_SHORT in result.errors:
        raise DamagedStreams("ffmpeg could not merge the streams: one of them is cut short.")
    # Some versions exit with 0 after failing to write the end of the file.
    if disk_error := errors.disk_error(result.errors):
        raise disk_error
    if result.code == 0:
        return container
    if container != "mkv" and _CODEC_MISMATCH.search(result.errors):
        return merge_streams(streams, target, "mkv")
    reason = errors.sanitize(result.errors.strip().rpartition("\n")[2].rpartition(": ")[2])
    kind = DamagedStreams if _DAMAGE.search(result.errors) else InfrastructureFault
    raise kind(f"ffmpeg could not merge the streams: {reason}.")


class DamagedStreams(InfrastructureFault):
    """The streams are damaged, so only fetching them again can help."""


class ProgressReporter:
    """Reports the progress over all of a download's streams, from a thread.

    It reports only changes, so silence means that the transfer has stalled.
    """

    def __init__(self, sizes: Sequence[int], report: _Report) -> None:
        self.stream = 0  # the one that is being fetched
        self.is_merging = False
        self._totals, self._done, self._speed = list(sizes), [0] * len(sizes), 0.0
        self._report = report
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._keep_reporting, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()
        self._thread.join()

    def on_progress(self, status: Info) -> None:
        """Take a status from yt-dlp's progress hook."""
        total = int(status.get("total_bytes") or status.get("total_bytes_estimate") or 0)
        done = total if status["status"] == "finished" else int(status.get("downloaded_bytes") or 0)
        self._totals[self.stream] = total or self._totals[self.stream]
        self._done[self.stream], self._speed = done, float(status.get("speed") or 0)

    def _keep_reporting(self) -> None:
        last = None
        while not self._stopped.wait(_REPORT_INTERVAL):
            if (state := (sum(self._done), self.is_merging)) != last:
                done, is_merging = last = state
                total = max(done, sum(self._totals)) if self._totals[0] else None
                self._report(VideoProgress(done, total, 0.0 if is_merging else self._speed, is_merging))
