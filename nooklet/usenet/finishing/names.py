"""Decides which files are payload, and what each is called in the result."""

import re
from collections import Counter

from nooklet.usenet.filenames import (
    NAME_BYTES,
    extension,
    is_program,
    is_video,
    looks_obfuscated,
    safe_name,
    split_extension,
)
from nooklet.usenet.finishing.items import Item
from nooklet.usenet.screening import programs_to_drop

MAX_FOLDER_BYTES = 512  # a file that lies deeper comes to the top
MAIN_VIDEO_LEAD = 4  # a film is at least this many times the size of its sample

_CLUTTER = re.compile(r"(?i)(\A|/)(__MACOSX/|\.DS_Store\Z)")
_MATROSKA_BUT_NOT_VIDEO = (".mka", ".mks")


def drop_clutter(items: list[Item]) -> list[Item]:
    return [item for item in items if not _CLUTTER.search(item.name) and not _is_par2(item)]


def name_videos(items: list[Item], title: str) -> list[Item]:
    """Give unnamed videos their extension, and a lone big one the title, with its subtitles."""
    unnamed = {item: suffix for item in items if (suffix := _unnamed_video_extension(item))}
    renamed = {item: _video_stem(item) + suffix for item, suffix in unnamed.items()}
    main = _main_video(items, [item for item in items if item in unnamed or is_video(item.name)])
    if main in unnamed and not looks_obfuscated(title):
        stem = safe_name(split_extension(title)[0] if is_video(title) else title)
        old = _video_stem(main)
        companions = [item for item in items if item.name.startswith(f"{old}.") and item not in unnamed]
        renamed |= {item: stem + item.name.removeprefix(old) for item in companions}
        renamed[main] = stem + unnamed[main]
    return [item._replace(name=renamed.get(item, item.name)) for item in items]


def screen_programs(items: list[Item], title: str) -> tuple[list[Item], list[str]]:
    """Refuse a program that poses as a video or comic. Drop one that lies beside it, with a warning."""
    dropped = set(programs_to_drop([item.name for item in items], title))
    warnings = [f"Left out {item.label}, which is a program." for item in items if item.name in dropped]
    return [item for item in items if item.name not in dropped], warnings


def lay_out(items: list[Item]) -> dict[str, Item]:
    """Give each file a safe relative path that no other has, even where case is ignored."""
    folders: dict[str, str] = {}
    placed = [(_folder_for(item, folders), item) for item in items]
    taken = set(folders)
    copies: Counter[str] = Counter()
    layout = {}
    for folder, item in placed:
        path = wanted = folder + item.label
        while path.casefold() in taken:
            copies[wanted] += 1
            path = folder + _numbered(item.label, copies[wanted] + 1)
        taken.add(path.casefold())
        layout[path] = item
    return layout


def _is_par2(item: Item) -> bool:
    return (item.signature() or extension(item.name)) == ".par2"


def _unnamed_video_extension(item: Item) -> str:
    suffix = extension(item.name)
    if is_program(item.name) or suffix in _MATROSKA_BUT_NOT_VIDEO:
        return ""
    if is_video(kind := item.signature()):
        return kind
    return suffix if is_video(item.name) and looks_obfuscated(item.name) else ""


def _video_stem(item: Item) -> str:
    # What follows the last dot in Film.2020 is no extension.
    return split_extension(item.name)[0] if is_video(item.name) else item.name


def _main_video(items: list[Item], videos: list[Item]) -> Item | None:
    if not videos:
        return None
    main, *others = sorted(videos, key=lambda item: item.size, reverse=True)
    is_lone = not others or main.size >= MAIN_VIDEO_LEAD * others[0].size
    return main if is_lone and main.size == max(item.size for item in items) else None


def _folder_for(item: Item, spellings: dict[str, str]) -> str:
    parts = [safe_name(part) for part in item.folder.split("/") if part not in ("", ".", "..")]
    if len("/".join(parts).encode()) > MAX_FOLDER_BYTES:
        return ""
    folder = ""
    for part in parts:
        folder = spellings.setdefault((folder + part).casefold(), folder + part) + "/"
    return folder


def _numbered(name: str, number: int) -> str:
    stem, suffix = split_extension(name)
    ending = f" ({number}){suffix}"
    return stem.encode()[: NAME_BYTES - len(ending)].decode(errors="ignore") + ending
