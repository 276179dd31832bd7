"""Sends a video to a player, whole or by the `Range` that it asks for.

`range_reply` takes its bytes from any source, and `serve_file` from a file inside a folder.
"""

import os
import stat
from collections.abc import AsyncIterator, Callable
from functools import partial
from pathlib import Path, PurePath
from typing import BinaryIO

from quart import Response, request

from nooklet.runtime.clock import HOUR
from nooklet.runtime.drive import on_disk
from nooklet.runtime.faults import InfrastructureFault, reason_of
from nooklet.web.api.replies import ApiError

Chunks = Callable[[int, int], AsyncIterator[bytes]]  # the bytes from a start up to a stop

_CHUNK = 256 << 10
_REPLY_TIMEOUT = 6 * HOUR  # a player reads at the video's own pace, and asks again after a cut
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


def video_type(name: str) -> str:
    """Return the media type to send a file of this name with."""
    return _TYPES.get(PurePath(name).suffix.lower(), "application/octet-stream")


def range_reply(size: int, tag: str, media_type: str, chunks: Chunks) -> Response:
    """Answer the current request with all of `size` bytes, or with the range that it asks for.

    `tag` names this version of the bytes. For a HEAD, `chunks` is asked for an empty range.
    """
    headers = {"Accept-Ranges": "bytes", "ETag": f'"{tag}"', "Cache-Control": "private, no-cache"}
    requested = requested_range(size, tag)
    start, stop = requested or (0, size)
    if requested:
        headers["Content-Range"] = f"bytes {start}-{stop - 1}/{size}"
    body = chunks(start, start if request.method == "HEAD" else stop)
    reply = Response(body, 206 if requested else 200, headers, content_type=media_type)
    reply.content_length, reply.timeout = stop - start, _REPLY_TIMEOUT
    return reply


async def serve_file(root: Path, path: str, *, if_missing: str = "Its file is not there.") -> Response:
    """Send a video's file, or the requested range of it.

    It must be a regular file inside `root` once links are followed.
    """
    file, status = await on_disk(root, partial(_open, root, path, if_missing))
    tag = f"{status.st_mtime_ns:x}-{status.st_size:x}"
    try:
        return range_reply(status.st_size, tag, video_type(path), partial(_file_chunks, root, file))
    except ApiError:
        file.close()
        raise


def _open(root: Path, path: str, if_missing: str) -> tuple[BinaryIO, os.stat_result]:
    real = Path(os.path.realpath(root / path))
    try:
        if not real.is_relative_to(os.path.realpath(root)) or not stat.S_ISREG(real.lstat().st_mode):
            raise ApiError(404, "not_found", "Its path does not lead to a file inside its destination.")
        file = real.open("rb", buffering=0)
        return file, os.fstat(file.fileno())
    except (FileNotFoundError, NotADirectoryError):
        raise ApiError(404, "not_found", if_missing) from None
    except OSError as error:
        raise InfrastructureFault(f"Cannot read its file: {reason_of(error)}.") from error


def requested_range(size: int, tag: str) -> tuple[int, int] | None:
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


async def _file_chunks(root: Path, file: BinaryIO, start: int, stop: int) -> AsyncIterator[bytes]:
    with file:
        for offset in range(start, stop, _CHUNK):
            yield await on_disk(root, partial(os.pread, file.fileno(), min(_CHUNK, stop - offset), offset))
