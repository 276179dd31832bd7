"""Chooses the library's folder and file names for a release's videos and their subtitles.

A subtitle is matched to its video, and named after it with the tags that players read, such as
".en.forced". Nothing here touches a disk.
"""

import itertools
import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, product, takewhile
from pathlib import Path, PurePath

from nooklet.library.release_files import (
    EpisodeIdentity,
    FileSizes,
    FilmIdentity,
    VideoIdentity,
    find_samples,
    identify_by_names,
    is_in_release_extras_folder,
    parse_release_path,
    part_number,
)
from nooklet.releases.languages import codes_by_spelling
from nooklet.usenet.filenames import NAME_BYTES, extension, is_expendable, is_video, safe_name

_TITLE_BYTES = 150  # leaves room for the year and the episode's code
_EDITION_BYTES = 45
_STEM_BYTES = NAME_BYTES - 40  # leaves room for a part's number, a subtitle's tags and the extension
_PUNCTUATION = str.maketrans(
    {"/": "-", "\\": "-", "|": "-", ":": "-", "*": "-", '"': "'"} | dict.fromkeys("?<>", "")
)
_EXTRA_SUFFIX = re.compile(
    r"([-._ ](trailer|sample)|-(behindthescenes|clip|deleted(scene)?|extra|featurette|interview|other|scene"
    r"|short))\d*$",
    re.I,
)

SUBTITLE_EXTENSIONS = frozenset([".ass", ".idx", ".smi", ".srt", ".ssa", ".sub", ".sup", ".vtt"])

_FLAGS = {"forced": "forced", "sdh": "sdh", "cc": "sdh"}
_SUBTITLE_WORDS = frozenset({"sub", "subs", "subtitle", "subtitles", "vobsub", "vobsubs"})
_FILLERS = _SUBTITLE_WORDS | {"default", "full", "srt", "ass"}
_LANGUAGE_AND_SUB = re.compile(r"(.+?)subs?")
_REGIONAL = r"(?:pt[-_](?:br|pt)|en[-_](?:us|gb)|es[-_](?:es|mx|419)|fr[-_](?:fr|ca)|zh[-_](?:cn|tw|hk))\b"
_WORD = re.compile(rf"{_REGIONAL}|[^\W_]+")
_LANGUAGE_NAMES = {
    "brazilian": "pt-BR",
    "chs": "zh-CN",
    "cht": "zh-TW",
    "deutsch": "de",
    "español": "es",
    "farsi": "fa",
    "français": "fr",
    "simplified": "zh-CN",
    "traditional": "zh-TW",
}


@dataclass(frozen=True)
class LibraryRoots:
    """The folders for films, for TV and for everything else. They are often one folder."""

    movies: Path
    tv: Path
    other: Path


@dataclass(frozen=True)
class ReleaseLayout:
    """Where a release's files belong by their names alone. Samples and clutter are left out."""

    identities: dict[PurePath, VideoIdentity]  # of its films and episodes
    stems: dict[PurePath, Path]  # their targets, less the extension
    others: dict[PurePath, Path]  # the targets of all files but those and their subtitles


def lay_out_release(
    files: FileSizes, release_name: str, roots: LibraryRoots, *, as_posted: bool = False
) -> ReleaseLayout:
    """Give each file of a release its target in the library. No two targets differ only in case."""
    videos = {} if as_posted else {path: size for path, size in files.items() if is_video(path.name)}
    clutter = find_samples(videos) | {path for path in files if videos and is_expendable(path.name)}
    kept = {path: size for path, size in videos.items() if path not in clutter}
    identities = identify_by_names(kept, release_name)
    names = _UniqueNames()
    targets = {
        video: names.take(_stem_path(each, roots), [extension(video.name)])[0]
        for video, each in identities.items()
    }
    subtitled = name_subtitles(files, identities, targets)
    names.reserve(subtitled.values())
    rest = [path for path in sorted(files) if not (path in targets or path in subtitled or path in clutter)]
    stems = {video: target.with_suffix("") for video, target in targets.items()}
    return ReleaseLayout(identities, stems, _as_posted(rest, roots.other / safe_name(release_name), names))


def name_subtitles(
    files: Collection[PurePath],
    identities: Mapping[PurePath, VideoIdentity],
    video_targets: Mapping[PurePath, Path],
    *,
    is_taken: Callable[[PurePath, Path], bool] = lambda _subtitle, _target: False,
) -> dict[PurePath, Path]:
    """Targets for those of `files` that are subtitles of the identified videos."""
    matcher = _SubtitleMatcher([path for path in files if is_video(path.name)], identities)
    names = _UniqueNames()
    targets: dict[PurePath, Path] = {}
    for track in _subtitle_tracks(files):
        owner = matcher.find_video(track[0])
        if owner and owner in identities:
            tags = _subtitle_tags(track[0], owner, identities[owner].title)
            stem = video_targets[owner].with_name(video_targets[owner].stem + tags)
            endings = [extension(path.name) for path in track]
            places = names.take(stem, endings)
            while any(map(is_taken, track, places)):
                places = names.take(stem, endings)
            targets.update(zip(track, places, strict=True))
    return targets


def title_folder(name: str, year: int | None) -> str:
    title = truncate_bytes(_replace_punctuation(name), _TITLE_BYTES)
    return safe_name(f"{title} ({year})" if year else title)


def stem_of(identity: VideoIdentity) -> str:
    """A video's name without its extension."""
    title = title_folder(identity.title, identity.year)
    part = f" - cd{identity.part}" if identity.part else ""
    if isinstance(identity, FilmIdentity):
        edition = truncate_bytes(_replace_punctuation(identity.edition or "").strip("{}"), _EDITION_BYTES)
        return title + (f" {{edition-{safe_name(edition)}}}" if identity.edition else "") + part
    words = filter(None, [title, _episode_code(identity), _replace_punctuation(identity.episode_title or "")])
    return avoid_extra_suffix(safe_name(truncate_bytes(" - ".join(words), _STEM_BYTES)) + part)


def avoid_extra_suffix(stem: str) -> str:
    """Add "_" to a name that ends like a trailer's or a sample's, or Jellyfin would leave the episode out."""
    return f"{stem}_" if _EXTRA_SUFFIX.search(stem) else stem


class _UniqueNames:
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
            paths = [
                stem.with_name(truncate_bytes(stem.name, NAME_BYTES - len(end)) + end) for end in endings
            ]
            if self._taken.isdisjoint(str(path).casefold() for path in paths):
                break
        self._last_numbers[key] = number
        self.reserve(paths)
        return paths


def _stem_path(identity: VideoIdentity, roots: LibraryRoots) -> Path:
    title = title_folder(identity.title, identity.year)
    if isinstance(identity, FilmIdentity):
        return roots.movies / title / stem_of(identity)
    return roots.tv / title / _season_folder(identity) / stem_of(identity)


def _season_folder(episode: EpisodeIdentity) -> str:
    if episode.season is not None:
        return f"Season {episode.season:02}"
    return f"Season {episode.air_date.year}" if episode.air_date else ""


def _episode_code(episode: EpisodeIdentity) -> str:
    if episode.air_date and (episode.season is None or not episode.numbers):
        return episode.air_date.isoformat()
    season = "" if episode.season is None else f"S{episode.season:02}"
    first, last = min(episode.numbers), max(episode.numbers)
    return f"{season}E{first:02}" + (f"-E{last:02}" if last > first else "")


def _subtitle_tracks(files: Iterable[PurePath]) -> Iterator[list[PurePath]]:
    """Group subtitle files into tracks: each alone, except that an .idx and its .sub must keep one name."""
    pairs: dict[PurePath, dict[str, PurePath]] = {}
    for path in sorted(files):
        kind = extension(path.name)
        if kind in (".idx", ".sub") and kind not in (pair := pairs.setdefault(path.with_suffix(""), {})):
            pair[kind] = path
        elif is_subtitle(path.name):
            yield [path]
    yield from (list(pair.values()) for pair in pairs.values())


def _as_posted(files: Sequence[PurePath], folder: Path, names: _UniqueNames) -> dict[PurePath, Path]:
    wanted = {path: folder.joinpath(*map(safe_name, path.parts)) for path in files}
    names.reserve(parent for target in wanted.values() for parent in target.parents)
    targets = {}
    for path, target in wanted.items():
        stem = target.name[: len(target.name) - len(extension(target.name))]
        [targets[path]] = names.take(target.with_name(stem), [target.name.removeprefix(stem)])
    return targets


def _replace_punctuation(title: str) -> str:
    """Spell the punctuation that SMB forbids as a person would, where `safe_name` would put "_"."""
    return " ".join(re.sub(r"\s*:\s", " - ", title).translate(_PUNCTUATION).split())


def truncate_bytes(text: str, size: int) -> str:
    return text.encode(errors="replace")[:size].decode(errors="ignore")


def is_subtitle(name: str) -> bool:
    return extension(name) in SUBTITLE_EXTENSIONS


class _SubtitleMatcher:
    """Finds the video that a subtitle belongs to, without going through all the videos for each."""

    def __init__(self, videos: Collection[PurePath], identities: Mapping[PurePath, VideoIdentity]) -> None:
        self._identities = identities
        # By a stem, and any folder above the video.
        self._named: dict[tuple[str, PurePath], list[PurePath]] = defaultdict(list)
        for video in videos:
            for folder in video.parents:
                self._named[video.stem.lower(), folder].append(video)
        self._stems = {stem for stem, _ in self._named}
        # By what a subtitle's name may say of the video, and by its own folder or None.
        self._by_key: dict[tuple[object, PurePath | None], list[PurePath]] = defaultdict(list)
        for video, identity in identities.items():
            for key in _match_keys_of(identity):
                self._by_key[key, None].append(video)
                self._by_key[key, video.parent].append(video)

    def find_video(self, subtitle: PurePath) -> PurePath | None:
        if namesakes := list(self._namesakes(subtitle)):
            return max(namesakes, key=lambda video: (len(video.stem), _shared_folders(subtitle, video)))
        if is_in_release_extras_folder(subtitle):
            return None
        if len(fitting := self._two_that_fit(subtitle, [None])) > 1:
            fitting = self._two_that_fit(subtitle, subtitle.parents)
        return fitting[0] if len(fitting) == 1 else None

    def _namesakes(self, subtitle: PurePath) -> Iterator[PurePath]:
        """The nearest video for each stem that the subtitle, or its folder, is named after."""
        name = subtitle.stem.lower()
        starts = [name[:end] for end in range(1, len(name) + 1) if not name[end : end + 1].isalnum()]
        for stem in filter(self._stems.__contains__, [*starts, *map(str.lower, subtitle.parent.parts)]):
            nearest_first = (video for folder in subtitle.parents for video in self._named[stem, folder])
            yield from islice((video for video in nearest_first if _named_after(subtitle, video)), 1)

    def _two_that_fit(self, subtitle: PurePath, folders: Sequence[PurePath | None]) -> list[PurePath]:
        own, part = parse_release_path(subtitle), part_number(subtitle)
        episode = own.seasons, own.episodes, own.air_date
        # A video has one of these keys, unless the subtitle is named for something else.
        keys = [episode] if own.is_television else [episode, ("film", own.year)]
        videos = (video for key in keys for each in folders for video in self._by_key[key, each])
        return list(islice((video for video in videos if self._identities[video].part in (None, 0, part)), 2))


def _match_keys_of(identity: VideoIdentity) -> set[object]:
    if not isinstance(identity, EpisodeIdentity):
        return {("film", None), ("film", identity.year)}
    seasons, numbers = [(), (identity.season,)], [(), identity.numbers]
    return set(product(seasons, numbers, [None, identity.air_date]))


def _subtitle_tags(subtitle: PurePath, video: PurePath, title: str) -> str:
    """The tags for a subtitle's name, such as ".en.forced".

    They come from the words that end its name or begin it, or from its folders.
    """
    name, stem = subtitle.stem.lower(), video.stem.lower()
    # Or "Let It Be" would be in Belarusian.
    titles = (stem, title.lower(), title.lower().replace(" ", "."))
    words = list(takewhile(_is_tag, reversed(_words_after(titles, name))))
    start = max(name.find(stem), 0)
    for label in (name[:start], *reversed(_own_folders(subtitle, video))):
        has_language = any(map(_language, words))
        for word in reversed(_label_tags(_words_after(titles, label.lower()))):
            if word in _FLAGS or not has_language or words == ["hi"]:
                words.append(word)
    languages = [language for word in words if word not in _FLAGS and (language := _language(word))]
    flags = {_FLAGS[word] for word in words if word in _FLAGS}
    if len({*languages}) > 1 and languages[0] == "hi":  # "hearing impaired" after a language, Hindi alone
        flags.add("sdh")
        del languages[0]
    most_exact = sorted(languages, key=len, reverse=True)[:1]
    return "".join(f".{tag}" for tag in (*most_exact, *sorted(flags)))


def _words_after(titles: Sequence[str], name: str) -> list[str]:
    return _WORD.findall(name.removeprefix(next((each for each in titles if _starts_with(name, each)), "")))


def _is_tag(word: str) -> bool:
    return word in _FLAGS or word in _FILLERS or word.isdigit() or bool(_language(word))


def _label_tags(words: list[str]) -> list[str]:
    """The tags of a folder such as "eng", "English (SDH)" or "RUS Subs [Group]". Any other has none."""
    words = [
        glued[1] if (glued := _LANGUAGE_AND_SUB.fullmatch(word)) and _language(glued[1]) else word
        for word in words
    ]
    if all(map(_is_tag, words)):
        return words
    return [word for word in words if len(word) > 2 and _is_tag(word)] if _SUBTITLE_WORDS & {*words} else []


def _named_after(subtitle: PurePath, video: PurePath) -> bool:
    stem, folders = video.stem.lower(), _own_folders(subtitle, video)
    return _starts_with(subtitle.stem.lower(), stem) or stem in map(str.lower, folders)


def _starts_with(name: str, words: str) -> bool:
    return name.startswith(words) and not name[len(words) :][:1].isalnum()


def _own_folders(subtitle: PurePath, video: PurePath) -> tuple[str, ...]:
    """The folders that hold the subtitle and not the video."""
    return subtitle.parent.parts[_shared_folders(subtitle.parent, video.parent) :]


def _shared_folders(one: PurePath, other: PurePath) -> int:
    return len(PurePath(os.path.commonpath([one, other])).parts)


def _language(word: str) -> str | None:
    if re.fullmatch(_REGIONAL, word):
        return f"{word[:2]}-{word[3:].upper()}"
    return _LANGUAGE_NAMES.get(word) or codes_by_spelling().get(word)
