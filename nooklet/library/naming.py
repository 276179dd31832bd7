"""Where each file of a release belongs in the library. Nothing here touches a disk."""

import itertools
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath

from nooklet.library import subtitles
from nooklet.library.identifying import Episode, Film, Identity, Sizes, identify, samples
from nooklet.usenet.filenames import NAME_BYTES, extension, is_expendable, is_video, safe_name

_TITLE_BYTES = 150  # leaves room for the year and the episode's code
_EDITION_BYTES = 45
_STEM_BYTES = NAME_BYTES - 40  # leaves room for a part's number, a subtitle's tags and the extension
_PUNCTUATION = str.maketrans(
    {"/": "-", "\\": "-", "|": "-", ":": "-", "*": "-", '"': "'"} | dict.fromkeys("?<>", "")
)
_ENDING_OF_AN_EXTRA = re.compile(
    r"([-._ ](trailer|sample)|-(behindthescenes|clip|deleted(scene)?|extra|featurette|interview|other|scene"
    r"|short))\d*$",
    re.I,
)


@dataclass(frozen=True)
class Shelves:
    """The destinations, which are often one folder."""

    movies: Path
    tv: Path
    other: Path


@dataclass(frozen=True)
class Layout:
    """Where a release's files belong by their names alone. Samples and clutter have no place."""

    identities: dict[PurePath, Identity]  # of its films and episodes
    stems: dict[PurePath, Path]  # their targets, less the extension
    others: dict[PurePath, Path]  # the targets of what is neither they nor their subtitles


def lay_out(files: Sizes, release_name: str, shelves: Shelves, *, as_posted: bool = False) -> Layout:
    """No two targets differ only in case."""
    videos = {} if as_posted else {path: size for path, size in files.items() if is_video(path.name)}
    clutter = samples(videos) | {path for path in files if videos and is_expendable(path.name)}
    identities = identify({path: videos[path] for path in videos if path not in clutter}, release_name)
    names = _Names()
    targets = {
        video: names.take(_stem_path(each, shelves), [extension(video.name)])[0]
        for video, each in identities.items()
    }
    subtitled = name_subtitles(files, identities, targets)
    names.reserve(subtitled.values())
    rest = [path for path in sorted(files) if not (path in targets or path in subtitled or path in clutter)]
    stems = {video: target.with_suffix("") for video, target in targets.items()}
    return Layout(identities, stems, _as_posted(rest, shelves.other / safe_name(release_name), names))


def name_subtitles(
    files: Collection[PurePath],
    identities: Mapping[PurePath, Identity],
    video_targets: Mapping[PurePath, Path],
    *,
    is_taken: Callable[[PurePath, Path], bool] = lambda _subtitle, _target: False,
) -> dict[PurePath, Path]:
    """Targets for those of `files` that are subtitles of the identified videos."""
    owners, names = subtitles.Owners([path for path in files if is_video(path.name)], identities), _Names()
    targets: dict[PurePath, Path] = {}
    for track in _subtitle_tracks(files):
        owner = owners.find_video(track[0])
        if owner and owner in identities:
            tags = subtitles.tags(track[0], owner, identities[owner].title)
            stem = video_targets[owner].with_name(video_targets[owner].stem + tags)
            endings = [extension(path.name) for path in track]
            places = names.take(stem, endings)
            while any(map(is_taken, track, places)):
                places = names.take(stem, endings)
            targets.update(zip(track, places, strict=True))
    return targets


def title_folder(name: str, year: int | None) -> str:
    return safe_name(cut(_legible(name), _TITLE_BYTES) + (f" ({year})" if year else ""))


def stem_of(identity: Identity) -> str:
    """A video's name without its extension."""
    title, part = (
        title_folder(identity.title, identity.year),
        f" - cd{identity.part}" if identity.part else "",
    )
    if isinstance(identity, Film):
        edition = safe_name(cut(_legible(identity.edition or "").strip("{}"), _EDITION_BYTES))
        return title + (f" {{edition-{edition}}}" if identity.edition else "") + part
    words = filter(None, [title, _episode_code(identity), _legible(identity.episode_title or "")])
    return unlike_an_extra(safe_name(cut(" - ".join(words), _STEM_BYTES)) + part)


def unlike_an_extra(stem: str) -> str:
    """Jellyfin leaves out an episode whose name ends as a trailer's or a sample's does."""
    return f"{stem}_" if _ENDING_OF_AN_EXTRA.search(stem) else stem


class _Names:
    """Hands out each path once, ignoring case as SMB does."""

    def __init__(self) -> None:
        self._taken: set[str] = set()
        self._last_numbers: dict[tuple[str, ...], int] = {}  # so that no number is tried twice

    def reserve(self, paths: Iterable[Path]) -> None:
        self._taken.update(str(path).casefold() for path in paths)

    def take(self, stem: Path, extensions: Sequence[str]) -> list[Path]:
        """One path for each extension, all with the same number if they need one."""
        key = (str(stem).casefold(), *extensions)
        for number in itertools.count(self._last_numbers.get(key, 0) + 1):
            endings = [f".{number}{ending}" if number > 1 else ending for ending in extensions]
            paths = [stem.with_name(cut(stem.name, NAME_BYTES - len(end)) + end) for end in endings]
            if self._taken.isdisjoint(str(path).casefold() for path in paths):
                break
        self._last_numbers[key] = number
        self.reserve(paths)
        return paths


def _stem_path(identity: Identity, shelves: Shelves) -> Path:
    title = title_folder(identity.title, identity.year)
    if isinstance(identity, Film):
        return shelves.movies / title / stem_of(identity)
    return shelves.tv / title / _season_folder(identity) / stem_of(identity)


def _season_folder(episode: Episode) -> str:
    if episode.season is not None:
        return f"Season {episode.season:02}"
    return f"Season {episode.air_date.year}" if episode.air_date else ""


def _episode_code(episode: Episode) -> str:
    if episode.air_date and (episode.season is None or not episode.numbers):
        return episode.air_date.isoformat()
    season = "" if episode.season is None else f"S{episode.season:02}"
    first, last = min(episode.numbers), max(episode.numbers)
    return f"{season}E{first:02}" + (f"-E{last:02}" if last > first else "")


def _subtitle_tracks(files: Iterable[PurePath]) -> Iterator[list[PurePath]]:
    """Each subtitle file alone, except that an .idx and its .sub must keep one name."""
    pairs: dict[PurePath, dict[str, PurePath]] = {}
    for path in sorted(files):
        kind = extension(path.name)
        if kind in (".idx", ".sub") and kind not in (pair := pairs.setdefault(path.with_suffix(""), {})):
            pair[kind] = path
        elif subtitles.is_subtitle(path.name):
            yield [path]
    yield from (list(pair.values()) for pair in pairs.values())


def _as_posted(files: Sequence[PurePath], folder: Path, names: _Names) -> dict[PurePath, Path]:
    wanted = {path: folder.joinpath(*map(safe_name, path.parts)) for path in files}
    names.reserve(parent for target in wanted.values() for parent in target.parents)
    targets = {}
    for path, target in wanted.items():
        stem = target.name[: len(target.name) - len(extension(target.name))]
        [targets[path]] = names.take(target.with_name(stem), [target.name.removeprefix(stem)])
    return targets


def _legible(title: str) -> str:
    """Spell the punctuation that SMB forbids as a person would, where `safe_name` would put "_"."""
    return " ".join(re.sub(r"\s*:\s", " - ", title).translate(_PUNCTUATION).split())


def cut(text: str, size: int) -> str:
    return text.encode(errors="replace")[:size].decode(errors="ignore")
