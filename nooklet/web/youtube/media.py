"""The routes that a player loads: a video's file, whole or by range, its subtitles and its picture."""

import os
import stat
from collections.abc import AsyncIterator
from functools import partial
from pathlib import Path, PurePath
from typing import BinaryIO

from quart import Blueprint, Response, request

from nooklet.runtime.clock import DAY, HOUR
from nooklet.runtime.drive import on_disk
from nooklet.runtime.faults import InfrastructureFault, reason_of
from nooklet.store.youtube import browsing
from nooklet.web.access import application
from nooklet.web.api.replies import ApiError, not_found, replies_with_file
from nooklet.web.youtube import videos, views
from nooklet.youtube.addresses import ID
from nooklet.youtube.subtitles import as_vtt

_CHUNK = 256 << 10
_REPLY_TIMEOUT = 6 * HOUR  # a player reads at the video's own pace, and asks again after a cut
_MISSING = "Its file is not there. If its drive is connected, the next sync fetches it again."
routes = Blueprint("media", __name__, url_prefix="/youtube")
# Not the system's table: a file that another program left must never be served as a page.
_TYPES = {
    ".mp4": "video/mp4",
    ".m4v": "video/mp4",
    ".webm": "video/webm",
    ".mkv": "video/x-matroska",
    ".mov": "video/quicktime",
    ".avi": "video/x-msvideo",
    ".flv": "video/x-flv",
    ".ts": "video/mp2t",
}


@routes.get("/videos/<int:entry_id>/file")
@replies_with_file("video/*")
async def file(entry_id: int) -> Response:
    """Send the video's file. A `Range` header is honoured."""
    source, entry = await views.read(lambda view: views.own_entry(view.db, view.user_id, entry_id))
    roots = {each.id: each.path for each in application().settings.destination_folders}
    if not (source.destination_id in roots and entry.path and entry.has_file):
        raise not_found("file yet")
    mimetype = _TYPES.get(PurePath(entry.path).suffix.lower(), "application/octet-stream")
    return await _serve_file(roots[source.destination_id], entry.path, mimetype)


@routes.get("/videos/<int:entry_id>/subtitles")
@replies_with_file("text/vtt")
async def subtitles(entry_id: int) -> Response:
    """Send the video's subtitles as WebVTT."""
    text = await views.read(lambda view: as_vtt(videos.cues_of(view, entry_id)))
    return Response(text, content_type="text/vtt; charset=utf-8")


@routes.get("/thumbnails/<youtube_id>")
@replies_with_file("image/jpeg")
async def thumbnail(youtube_id: str) -> Response:
    """Send the picture of one of the caller's videos, channels or playlists."""
    if not ID.fullmatch(youtube_id) or not await views.read(
        lambda view: browsing.may_see_picture(view.db, view.user_id, youtube_id)
    ):
        raise not_found("picture")
    folder = application().settings.thumbnails_dir
    try:
        picture = await on_disk(folder, (folder / f"{youtube_id}.jpg").read_bytes)
    except FileNotFoundError:
        raise not_found("picture") from None
    headers = {"Cache-Control": f"private, max-age={DAY:.0f}"}
    return Response(picture, content_type="image/jpeg", headers=headers)


async def _serve_file(root: Path, path: str, mimetype: str) -> Response:
    """Send a file, or the requested range of it.

    It must be a regular file inside `root` once links are followed.
    """
    file, status = await on_disk(root, partial(_open, root, path))
    tag = f"{status.st_mtime_ns:x}-{status.st_size:x}"
    headers = {"Accept-Ranges": "bytes", "ETag": f'"{tag}"', "Cache-Control": "private, no-cache"}
    try:
        requested = _requested_range(status.st_size, tag)
    except ApiError:
        file.close()
        raise
    start, stop = requested or (0, status.st_size)
    if requested:
        headers["Content-Range"] = f"bytes {start}-{stop - 1}/{status.st_size}"
    body = _chunks(root, file, start, start if request.method == "HEAD" else stop)
    reply = Response(body, 206 if requested else 200, headers, content_type=mimetype)
    reply.content_length, reply.timeout = stop - start, _REPLY_TIMEOUT
    return reply


def _open(root: Path, path: str) -> tuple[BinaryIO, os.stat_result]:
    real = Path(os.path.realpath(root / path))
    try:
        if not real.is_relative_to(os.path.realpath(root)) or not stat.S_ISREG(real.lstat().st_mode):
            raise ApiError(404, "not_found", "Its path does not lead to a file inside its destination.")
        file = real.open("rb", buffering=0)
        return file, os.fstat(file.fileno())
    except (FileNotFoundError, NotADirectoryError):
        raise ApiError(404, "not_found", _MISSING) from None
    except OSError as error:
        raise InfrastructureFault(f"Cannot read its file: {reason_of(error)}.") from error


def _requested_range(size: int, tag: str) -> tuple[int, int] | None:
    """Return the range to send.

    Several ranges, a malformed one, and one of another version of the file are ignored.
    """
    requested = request.range
    if not requested or requested.units != "bytes" or len(requested.ranges) != 1:
        return None
    if request.headers.get("If-Range", f'"{tag}"') != f'"{tag}"':
        return None
    [(start, stop)] = requested.ranges
    start, stop = max(size + start, 0) if start < 0 else start, min(size if stop is None else stop, size)
    if start >= stop:
        raise ApiError(
            416, "range_not_satisfiable", f"The file has {size} bytes.", {"Content-Range": f"bytes */{size}"}
        )
    return start, stop


async def _chunks(root: Path, file: BinaryIO, start: int, stop: int) -> AsyncIterator[bytes]:
    with file:
        for offset in range(start, stop, _CHUNK):
            yield await on_disk(root, partial(os.pread, file.fileno(), min(_CHUNK, stop - offset), offset))
