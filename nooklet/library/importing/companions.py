"""The subtitles, NFOs and artwork that are named after a video. It reads the disk, and so blocks."""

from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

from nooklet.library import files
from nooklet.library.subtitles import SUBTITLES
from nooklet.usenet.filenames import extension, is_video

_EXTENSIONS = SUBTITLES | {".nfo", ".xml", ".jpg", ".jpeg", ".png", ".webp", ".gif", ".tbn", ".bif"}
_SUBFOLDERS = {"subs", "subtitles", "metadata"}  # where media servers look too


def companions_of(videos: Collection[Path]) -> dict[Path, list[Path]]:
    """Those of each of `videos`, but for any that a video which is not among them shares."""
    found: dict[Path, list[Path]] = defaultdict(list)
    for folder in {video.parent for video in videos}:
        entries = sorted(folder.iterdir())
        others_last = sorted(
            (path for path in entries if is_video(path.name)), key=lambda path: path not in videos
        )
        owners = {video.stem.casefold(): video for video in others_last}
        for inner in [
            path for path in entries if path.name.casefold() in _SUBFOLDERS and files.is_folder(path)
        ]:
            entries += sorted(inner.iterdir())
        for path in (path for path in entries if extension(path.name) in _EXTENSIONS):
            name = path.name.casefold()
            stems = (name[:end] for end in reversed(range(len(name))) if name[end] in ".-_")
            if (
                (owner := next(filter(None, map(owners.get, stems)), None))
                and owner in videos
                and files.is_regular(path)
            ):
                found[owner].append(path)
    return found


def renamed(companion: Path, old: Path, new: Path) -> Path:
    """Where `companion` belongs once the video `old` has become `new`."""
    folder = new.parent / companion.parent.relative_to(old.parent)
    return folder / (new.stem + companion.name[len(old.stem) :])
