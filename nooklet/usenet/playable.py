"""Where a download's videos lie, for a player to read them: in the staging folder, and once delivered.

A video has one id from the placement plan to the library, whatever it is called on the way.
"""

import contextlib
import hashlib
import os
from pathlib import Path

from msgspec import Struct

from nooklet.runtime import codec

ByteRange = tuple[int, int]  # from an offset, up to another

_STAGED_VIDEOS = "videos"


class StagedVideo(Struct, frozen=True):
    """A video in a staging folder, of which some ranges can be read."""

    id: str
    name: str  # untrusted
    size: int
    path: str  # relative to the staging folder
    held: list[ByteRange] = []


class FinishedVideo(Struct, frozen=True):
    """A whole video that post-processing has left."""

    id: str
    path: str  # relative to the download's folder
    size: int


def video_id(size: int, key: str) -> str:
    """Return a video's id. `key` tells it from the download's other videos."""
    return f"{size:x}-{key}"


def key_of_path(path: str) -> str:
    """Return the key of a video that had no ranges, from its path in the download's folder."""
    return hashlib.sha256(os.fsencode(path)).hexdigest()[:16]


def save_staged(staging: Path, videos: list[StagedVideo]) -> None:
    """Record the ranges that a transfer has flushed, to be played while none runs. Blocking.

    Without this record a player only waits longer, so it is not flushed, and may fail.
    """
    with contextlib.suppress(OSError):
        (staging / _STAGED_VIDEOS).write_bytes(codec.encode(videos))


def load_staged(staging: Path) -> list[StagedVideo] | None:
    """Return what the last transfer recorded, if anything. Blocking."""
    try:
        videos: list[StagedVideo] = codec.decode((staging / _STAGED_VIDEOS).read_bytes(), list[StagedVideo])
    except (OSError, ValueError):
        return None
    return videos
