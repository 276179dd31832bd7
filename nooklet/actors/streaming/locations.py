"""Finds the files that hold a download's videos, which move from staging to the finished folder and on.

Each place is listed before those that the file moves to next, so that a move between two looks hides nothing.
"""

import os
import stat
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import BinaryIO

import msgspec

from nooklet.store.downloads import FINALIZING, Download, DownloadState
from nooklet.store.imports import LibraryFile
from nooklet.usenet import playable
from nooklet.usenet.filenames import is_video
from nooklet.usenet.playable import ByteRange, FinishedVideo, StagedVideo
from nooklet.usenet.postprocessing import steps


@dataclass(frozen=True)
class LocatedVideo:
    """One of a download's videos, the paths at which its file may be, and the ranges that this holds."""

    id: str
    name: str  # untrusted
    size: int
    paths: Sequence[Path]
    held: Sequence[ByteRange] | None = None  # None for a whole file

    @property
    def had_ranges(self) -> bool:
        """Whether the transfer wrote it in place. Otherwise its id was given only after it was unpacked."""
        return self.id != playable.video_id(self.size, playable.key_of_path(self.name))

    def open_at(self, offset: int) -> tuple[BinaryIO, int] | None:
        """Open the file, and say how far it can be read from `offset`. None if it cannot now. Blocking."""
        held = [(0, self.size)] if self.held is None else self.held
        if (end := next((high for low, high in held if low <= offset < high), None)) is None:
            return None
        for path in self.paths:
            try:
                found = path.lstat()
                # A whole file of another size is another file, such as the one that an upgrade replaces.
                fits = found.st_size == end if self.held is None else found.st_size >= end
                if fits and stat.S_ISREG(found.st_mode):
                    return open(path, "rb", buffering=0, opener=_without_links), end
            except (FileNotFoundError, NotADirectoryError):
                continue
        return None


def _without_links(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK)


def in_staging(staging: Path, videos: Sequence[StagedVideo]) -> list[LocatedVideo]:
    return [LocatedVideo(each.id, each.name, each.size, [staging / each.path], each.held) for each in videos]


def before_delivery(download: Download) -> list[LocatedVideo] | None:
    """Locate the videos by what the staging folder records. None if that does not tell. Blocking."""
    assert download.staging is not None
    staging = Path(download.staging)
    plan = steps.saved_delivery_plan(staging) if download.state in FINALIZING else None
    if plan is None or download.folder is None:
        staged = playable.load_staged(staging)
        return None if staged is None else in_staging(staging, staged)
    sources = dict(zip(plan.finished.files, plan.sources, strict=True))
    folders = staging / steps.RESULT, Path(download.folder)
    return [
        _whole(each, [staging / sources[each.path], *(folder / each.path for folder in folders)])
        for each in plan.finished.videos
    ]


def after_delivery(
    download: Download, files: Sequence[str], moves: Sequence[LibraryFile]
) -> list[LocatedVideo]:
    """Locate the videos of a download that has left its `files` in the finished folder. Blocking."""
    assert download.folder is not None
    folder = Path(download.folder)
    if download.videos is None:
        videos = _unrecorded(folder, files, moves)
    else:
        videos = msgspec.json.decode(download.videos, type=list[FinishedVideo])
    targets, located = {Path(each.source): Path(each.target) for each in moves}, []
    for video in videos:
        # Once it is imported, its folder may be another download's.
        paths = [] if download.state is DownloadState.IMPORTED else [folder / video.path]
        if paths := paths + ([target] if (target := targets.get(folder / video.path)) else []):
            located.append(_whole(video, paths))
    return located


def _whole(video: FinishedVideo, paths: Sequence[Path]) -> LocatedVideo:
    return LocatedVideo(video.id, video.path, video.size, paths)


def _unrecorded(folder: Path, names: Sequence[str], moves: Sequence[LibraryFile]) -> list[FinishedVideo]:
    """List the videos of a download that finished before their ids were stored."""
    sizes = {name: (folder / name).stat().st_size for name in names if (folder / name).is_file()}
    for move in moves:
        if (source := PurePath(move.source)).is_relative_to(folder):
            sizes[str(source.relative_to(folder))] = move.size
    return [
        FinishedVideo(playable.video_id(size, playable.key_of_path(name)), name, size)
        for name, size in sizes.items()
        if is_video(name) and size
    ]
