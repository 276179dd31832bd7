"""Recognises the videos that another program, or an earlier set-up, left in a destination. Blocking."""

import re
from collections.abc import Container, Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct

from nooklet.library.disk_scan import VideoWalker
from nooklet.library.files import os_errors_as_faults
from nooklet.runtime import progress
from nooklet.youtube import addresses
from nooklet.youtube.models import VideoMetadata
from nooklet.youtube.ytdlp import info_dicts

_MAX_SIDECAR_BYTES = {".info.json": 32 << 20, ".nfo": 1 << 20}
_ANY_ID = addresses.ID.pattern
_BRACKETED = re.compile(rf"\[(?:youtube\d?[- ])?({_ANY_ID})\]")
_CERTAIN_ID = re.compile(r"(?=.*[0-9A-Z_-])(?=.*[a-z])[A-Za-z0-9_-]{10}[AEIMQUYcgkosw048]")
_ID_LENGTH = 11
_CHANNEL_ID = re.compile(r"UC[A-Za-z0-9_-]{22}")
# Programs paste titles and plots into an NFO unescaped, so it is often no XML.
_NFO_ID = re.compile(
    rf"(?i)<(uniqueid|youtubeid|id)\b([^<>]{{0,200}})>\s*(?:<!\[CDATA\[)?({_ANY_ID})\s*(?:</|\]\]>)"
)
_NFO_LINK = re.compile(r"\s*https?://(?:(?:www\.)?youtube\.com/watch\?v=|youtu\.be/)([\w-]{11})\b", re.ASCII)
_UNFINISHED = re.compile(r"\.(f[\w-]*\d|temp)$")  # one stream, or half a merge, of yt-dlp's


class FoundVideoFile(NamedTuple):
    """A video file that was found in a destination, with the YouTube video that it is."""

    path: str  # relative to the destination
    video_id: str
    details: VideoMetadata | None  # from an info.json


class _InfoJson(Struct):
    """The fields that are read from an `.info.json` of yt-dlp's."""

    id: str
    title: str | None = None
    description: str | None = None
    duration: float | None = None
    timestamp: float | None = None
    upload_date: str | None = None
    channel: str | None = None
    uploader: str | None = None
    channel_id: str | None = None
    extractor_key: str = "Youtube"


def find(root: Path, taken: Container[str], known_ids: Container[str]) -> dict[str, FoundVideoFile]:
    """Return the largest file of each video, by video id, leaving out the paths in `taken`.

    A file with no sidecar counts only if its name has one of `known_ids`, or what can only be a YouTube id.
    """
    found: dict[str, FoundVideoFile] = {}
    with os_errors_as_faults(f"read {root}"):
        videos = sorted(VideoWalker(root), key=lambda video: video.size) if root.is_dir() else []
        for video in videos:
            is_text = not re.search("[\ud800-\udfff]", video.path)
            if is_text and video.path not in taken and (each := _recognise(root, video.path, known_ids)):
                found[each.video_id] = each
                progress.note()
    return found


def _recognise(root: Path, path: str, known_ids: Container[str]) -> FoundVideoFile | None:
    file = root / path
    if (ending := _UNFINISHED.search(file.stem)) and not any(
        each in known_ids for each in _guesses(ending[1])
    ):
        return None
    if details := _from_info_json(file):
        return FoundVideoFile(path, details.id, details)
    names = [file.stem, *([file.parent.name] if "/" in path else [])]
    guesses = [guess for name in names for guess in _guesses(name)]
    known = (guess for guess in guesses if guess in known_ids)
    marked = [guess for name in names for guess in _BRACKETED.findall(name)]
    if _CHANNEL_ID.fullmatch(file.parent.name):  # as Tube Archivist files them
        marked.append(file.stem)
    sure = filter(_CERTAIN_ID.fullmatch, marked)
    video_id = _from_nfo(file, known_ids) or next(known, None) or next(sure, None)
    return FoundVideoFile(path, video_id, None) if video_id else None


def _guesses(name: str) -> Iterator[str]:
    """Yield whatever in a name may be an id. A title may quote another video's, so later ones come first."""
    yield from reversed(_BRACKETED.findall(name))
    yield name
    for end in range(len(name), _ID_LENGTH - 1, -1):
        yield name[end - _ID_LENGTH : end]


def _from_info_json(video: Path) -> VideoMetadata | None:
    try:
        info = msgspec.json.decode(_sidecar(video, ".info.json"), type=_InfoJson)
    except (msgspec.DecodeError, RecursionError, ValueError):
        return None
    if info.extractor_key != "Youtube" or not re.fullmatch(_ANY_ID, info.id):
        return None
    fields = msgspec.structs.asdict(info) | {"title": info.title or video.stem}
    return info_dicts.video_metadata(fields, info.id, has_cookies=False)


def _from_nfo(video: Path, known_ids: Container[str]) -> str | None:
    """Read a video's id from its NFO.

    That is the id marked as YouTube's, or else a known one, or else the link that follows the XML.
    """
    content = _sidecar(video, ".nfo")
    if len(content) == _MAX_SIDECAR_BYTES[".nfo"]:
        return None
    text = content.replace(b"\0", b"").decode("ascii", "replace")  # which makes UTF-16 legible too
    ids = _NFO_ID.findall(text)
    marked = (video_id for tag, attributes, video_id in ids if "youtube" in f"{tag}{attributes}".lower())
    known = (video_id for _, _, video_id in ids if video_id in known_ids)
    link = _NFO_LINK.match(text.rpartition(">")[2])
    return next(marked, None) or next(known, None) or (link[1] if link else None)


def _sidecar(video: Path, ending: str) -> bytes:
    try:
        with video.with_name(video.stem + ending).open("rb") as file:
            return file.read(_MAX_SIDECAR_BYTES[ending]).removeprefix(b"\xef\xbb\xbf")
    except OSError:
        return b""
