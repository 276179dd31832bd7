"""Downloading one video into a folder of its own. Killed at any instant, it can be run again."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from nooklet.runtime import durable, tools
from nooklet.youtube.facts import Details, Obstacle, Profile, Progress
from nooklet.youtube.ytdlp import Info, formats, languages, merging, pages, reading, troubles
from nooklet.youtube.ytdlp.meter import Meter
from nooklet.youtube.ytdlp.session import Session

_FINISHED = "video"  # with the container's extension; only a whole, flushed file gets this name
_STREAM = "stream-"
_MERGING = "merging.tmp"


def download(
    session: Session,
    video_id: str,
    profile: Profile,
    folder: Path,
    approve: Callable[[Details], bool],
    report: Callable[[Progress], None],
) -> Path | None:
    video, details = pages.look_up(session, video_id)
    obstacle = details.obstacle
    if obstacle and not (obstacle is Obstacle.SHORT and reading.has_streams(video)):
        if approve(details):
            raise troubles.stated(obstacle, retry_at=details.starts_at)
        return None
    choice = formats.choose(session.formats(video), profile, languages.original(video))
    if not approve(replace(details, size=choice.size)):
        return None
    durable.make_folders(folder)
    finished = next(folder.glob(f"{_FINISHED}.*"), None) or _fetch(session, video_id, choice, folder, report)
    _discard_streams(folder)
    durable.sync(folder)
    return finished


def _fetch(
    session: Session, video_id: str, choice: formats.Choice, folder: Path, report: Callable[[Progress], None]
) -> Path:
    if not choice.is_ready_made:
        tools.require(tools.FFMPEG)  # before the transfer, not after it
    paths = [folder / _name(stream) for stream in choice.streams]
    _discard_streams(folder, keep=tuple(path.name for path in paths))
    with Meter([formats.size_of(stream) for stream in choice.streams], report) as meter:
        session.on_progress(meter.note)
        for place, (stream, path) in enumerate(zip(choice.streams, paths, strict=True)):
            meter.stream = place
            _leave_a_byte_to_fetch(path.with_name(f"{path.name}.part"), stream.get("filesize") or 0)
            session.transfer({"id": video_id} | stream, path)
        meter.is_merging = True
        whole, container = (paths[0], choice.container) if choice.is_ready_made else _merge(paths, choice)
        durable.sync(whole)
        return whole.replace(folder / f"{_FINISHED}.{container}")


def _leave_a_byte_to_fetch(part: Path, whole_size: int) -> None:
    """Shorten a partial file that may be whole. yt-dlp would ask for bytes past its end, and fail."""
    if part.exists() and (size := part.stat().st_size) >= max(whole_size, 1):
        os.truncate(part, (whole_size or size) - 1)


def _merge(paths: list[Path], choice: formats.Choice) -> tuple[Path, str]:
    target = paths[0].with_name(_MERGING)
    try:
        return target, merging.merge(paths, target, choice.container)
    except BaseException as error:
        target.unlink(missing_ok=True)
        if isinstance(error, merging.Unreadable):
            _discard_streams(target.parent)
        raise


def _name(stream: Info) -> str:
    """With its size, because YouTube can encode a format again, and two versions must not be spliced."""
    name = f"{_STREAM}{str(stream['format_id'])[:80]}-{stream.get('filesize') or 0}.{stream.get('ext')}"
    return re.sub(r"[^A-Za-z0-9_.-]", "_", name)


def _discard_streams(folder: Path, keep: tuple[str, ...] = ()) -> None:
    for path in folder.glob(f"{_STREAM}*"):
        if not path.name.startswith(keep):
            path.unlink()
