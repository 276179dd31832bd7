"""Where a video and its companions belong, relative to the destination. Nothing here touches a disk."""

import itertools
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import Literal

from nooklet.library.naming import avoid_extra_suffix, title_folder
from nooklet.usenet.filenames import is_video
from nooklet.youtube import numbering
from nooklet.youtube.records import Entry, Number, Source, Video

SHOW_NFO, POSTER, THUMB = "tvshow.nfo", "poster.jpg", "-thumb.jpg"
_JOINTS = (".", "-thumb.")  # between a video's stem and the rest of a companion's name
Role = Literal["picture", "thumb", "nfo", "subtitles"]


def show_folder(source: Source, taken: Iterable[str]) -> str:
    """Two playlists are often called alike."""
    folder = _legible(source.show_title)
    is_taken = folder.casefold() in map(str.casefold, taken)
    return f"{folder} [{_legible(source.show_id)[:64]}]" if is_taken else folder


def tv_stem(folder: str, number: Number, video: Video) -> str:
    name = avoid_extra_suffix(f"{numbering.code(number)} - {_legible(video.title)}")
    return f"{folder}/Season {number.season}/{name}"


def folder_stem(source: Source, video: Video) -> str:
    channel = _legible(video.channel or source.channel or "Unknown channel")
    playlist = _legible(source.title) if source.kind == "playlist" else "Videos"
    return f"{channel}/{playlist}/{day_of(video)} - {_legible(video.title)} [{video.id}]"


def stems(stem: str, profile: str) -> Iterator[str]:
    """The plain one, then those for when other bytes have it."""
    yield stem
    yield f"{stem} [{profile}]"
    yield from (f"{stem} [{profile} {count}]" for count in itertools.count(2))


def stem_of(path: str) -> str:
    return path.rpartition(".")[0]


def companions(entry: Entry, video: Video) -> dict[str, Role]:
    """The files that belong beside the entry's own. Nothing is added to another program's folders."""
    if not entry.path or entry.layout not in ("tv", "folder"):
        return {}
    stem = stem_of(entry.path)
    files: dict[str, Role] = {}
    if video.has_picture:
        files[f"{stem}.jpg"] = "picture"
    if video.has_picture and entry.layout == "tv":
        files[stem + THUMB] = "thumb"
    if entry.layout == "tv":
        files[f"{stem}.nfo"] = "nfo"
    if video.language:
        files[f"{stem}.{video.language}.srt"] = "subtitles"
    return files


def companion_endings(stem: str, names: Iterable[str]) -> list[str]:
    """Of the names that are a video's companions. Those of "Part 1.5" are not those of "Part 1"."""
    endings = [name.removeprefix(stem) for name in names if name.startswith(stem)]
    others = [other for ending in endings if is_video(stem + ending) and (other := stem_of(ending))]
    return [
        ending
        for ending in sorted(endings)
        if ending.startswith(_JOINTS)
        and not is_video(stem + ending)
        and not ending.startswith(tuple(other + joint for other in others for joint in _JOINTS))
    ]


def day_of(video: Video) -> str:
    assert video.published_at is not None
    return datetime.fromtimestamp(video.published_at, UTC).date().isoformat()


def _legible(title: str) -> str:
    return title_folder(title, None)
