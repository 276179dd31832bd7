"""The subtitles, NFOs and artwork that are named after a video. It reads the disk, and so blocks."""

from pathlib import Path

from nooklet.library import files
from nooklet.library.subtitles import SUBTITLES
from nooklet.usenet.filenames import extension, is_video

_EXTENSIONS = SUBTITLES | {".nfo", ".xml", ".jpg", ".jpeg", ".png", ".webp", ".gif", ".tbn", ".bif"}
_SUBFOLDERS = {"subs", "subtitles", "metadata"}  # where media servers look too


def companions_of(video: Path, leaving: set[Path]) -> list[Path]:
    """Those that belong to `video`, and to no video that stays. `leaving` are the ones that do not."""
    entries = sorted(video.parent.iterdir())
    stems = {path.stem.casefold() for path in entries if is_video(path.name)}
    staying = {path.stem.casefold() for path in entries if is_video(path.name) and path not in leaving}
    own = video.stem.casefold()
    if own in staying:
        return []
    for folder in [path for path in entries if path.name.casefold() in _SUBFOLDERS and files.is_folder(path)]:
        entries += sorted(folder.iterdir())
    return [
        path
        for path in entries
        if extension(path.name) in _EXTENSIONS
        and max((stem for stem in stems if _is_named_after(path, stem)), key=len, default=None) == own
        and files.is_regular(path)
    ]


def renamed(companion: Path, old: Path, new: Path) -> Path:
    """Where `companion` belongs once the video `old` has become `new`."""
    folder = new.parent / companion.parent.relative_to(old.parent)
    return folder / (new.stem + companion.name[len(old.stem) :])


def _is_named_after(path: Path, stem: str) -> bool:
    name = path.name.casefold()
    return name.startswith(stem) and name[len(stem) :][:1] in (".", "-", "_")
