"""The TV and folder layouts: episode numbers, file names, and the NFO files that media servers read.

Paths are relative to the destination, and nothing here touches a disk. The NFOs suit Kodi, Jellyfin and
Plex's NFO agent.
"""

import itertools
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from typing import Literal

from lxml import etree

from nooklet.library.naming import avoid_extra_suffix, title_folder
from nooklet.usenet.filenames import is_video
from nooklet.youtube.models import SourceEntry, VideoNumber, YouTubeSource, YouTubeVideo

# Returns the highest episode number, within a range, that a season has given out.
HighestEpisode = Callable[[int, range], int | None]
SHOW_NFO, POSTER, THUMB = "tvshow.nfo", "poster.jpg", "-thumb.jpg"
_SIDECAR_SEPARATORS = (".", "-thumb.")  # between a video's stem and the rest of a sidecar's name
SidecarKind = Literal["picture", "thumb", "nfo", "subtitles"]
_NOT_XML = re.compile("[^\t\n\r -\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def next_in_playlist(highest: HighestEpisode) -> VideoNumber:
    return VideoNumber(1, (highest(1, range(sys.maxsize)) or 0) + 1)


def next_on_day(published_at: float, highest: HighestEpisode) -> VideoNumber:
    """Return the next episode number of an upload day, as MMDDii.

    From the hundredth on it is MMDDiiii, because with three digits 1 January would collide with 11 October.
    """
    day = datetime.fromtimestamp(published_at, UTC)
    base = day.month * 100 + day.day
    for numbers in (range(base * 100 + 1, base * 100 + 100), range(base * 10_000 + 100, (base + 1) * 10_000)):
        last = highest(day.year, numbers)
        if (episode := numbers.start if last is None else last + 1) in numbers:
            return VideoNumber(day.year, episode)
    raise OverflowError(f"more than 9,999 videos on {day:%Y-%m-%d}")


def episode_code(number: VideoNumber) -> str:
    digits = 3 if number.season == 1 else 6 if number.episode < 1_000_000 else 8
    return f"S{number.season:02}E{number.episode:0{digits}}"


def show_folder(source: YouTubeSource, taken: Iterable[str]) -> str:
    """Name a show's folder. If that name is taken, as often happens with playlists, the id is added."""
    folder = _safe_name(source.show_title)
    is_taken = folder.casefold() in map(str.casefold, taken)
    return f"{folder} [{_safe_name(source.show_id)[:64]}]" if is_taken else folder


def tv_stem(folder: str, number: VideoNumber, video: YouTubeVideo) -> str:
    name = avoid_extra_suffix(f"{episode_code(number)} - {_safe_name(video.title)}")
    return f"{folder}/Season {number.season}/{name}"


def folder_stem(source: YouTubeSource, video: YouTubeVideo) -> str:
    channel = _safe_name(video.channel or source.channel or "Unknown channel")
    playlist = _safe_name(source.title) if source.kind == "playlist" else "Videos"
    return f"{channel}/{playlist}/{upload_date(video)} - {_safe_name(video.title)} [{video.id}]"


def candidate_stems(stem: str, profile: str) -> Iterator[str]:
    """Yield the plain stem, then the alternatives for when a different file has that name."""
    yield stem
    yield f"{stem} [{profile}]"
    yield from (f"{stem} [{profile} {count}]" for count in itertools.count(2))


def stem_of(path: str) -> str:
    return path.rpartition(".")[0]


def sidecars(entry: SourceEntry, video: YouTubeVideo) -> dict[str, SidecarKind]:
    """Return the files that belong beside the entry's video. Another program's folders get none."""
    if not entry.path or entry.layout not in ("tv", "folder"):
        return {}
    stem = stem_of(entry.path)
    files: dict[str, SidecarKind] = {}
    if video.has_picture:
        files[f"{stem}.jpg"] = "picture"
    if video.has_picture and entry.layout == "tv":
        files[stem + THUMB] = "thumb"
    if entry.layout == "tv":
        files[f"{stem}.nfo"] = "nfo"
    if video.language:
        files[f"{stem}.{video.language}.srt"] = "subtitles"
    return files


def sidecar_suffixes(stem: str, names: Iterable[str]) -> list[str]:
    """Return what follows `stem` in each of `names` that is a sidecar of that video.

    The sidecars of "Part 1.5" are not those of "Part 1".
    """
    endings = [name.removeprefix(stem) for name in names if name.startswith(stem)]
    others = [other for ending in endings if is_video(stem + ending) and (other := stem_of(ending))]
    theirs = tuple(other + separator for other in others for separator in _SIDECAR_SEPARATORS)
    beside = (ending for ending in sorted(endings) if ending.startswith(_SIDECAR_SEPARATORS))
    return [ending for ending in beside if not is_video(stem + ending) and not ending.startswith(theirs)]


def upload_date(video: YouTubeVideo) -> str:
    assert video.published_at is not None
    return datetime.fromtimestamp(video.published_at, UTC).date().isoformat()


def _safe_name(title: str) -> str:
    return title_folder(title, None)


def show_nfo(source: YouTubeSource, categories: Iterable[str]) -> bytes:
    plot = "" if source.kind == "video" else source.description
    fields = [("title", source.show_title), ("plot", plot), ("studio", "YouTube")]
    return _nfo_document("tvshow", source.show_id, [*fields, *(("genre", name) for name in categories)])


def episode_nfo(source: YouTubeSource, video: YouTubeVideo, number: VideoNumber, description: str) -> bytes:
    fields = {
        "title": video.title,
        "showtitle": source.show_title,
        "season": str(number.season),
        "episode": str(number.episode),
        "aired": upload_date(video) if video.is_dated else "",
        "plot": description,
        "runtime": str(max(1, round(video.seconds / 60))) if video.seconds else "",
    }
    return _nfo_document("episodedetails", video.id, fields.items())


def _nfo_document(tag: str, youtube_id: str, fields: Iterable[tuple[str, str]]) -> bytes:
    root = etree.Element(tag)
    for name, text in fields:
        if text:
            etree.SubElement(root, name).text = _NOT_XML.sub("", text)
    etree.SubElement(root, "uniqueid", type="youtube", default="true").text = _NOT_XML.sub("", youtube_id)
    return etree.tostring(root, encoding="UTF-8", xml_declaration=True, standalone=True, pretty_print=True)
