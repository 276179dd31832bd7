"""Tells what each video of a release is, from names and sizes alone: a film, an episode or an extra.

Films and episodes are identified here only for a download with no known title, such as an NZB that was added
by hand. `importing/matching.py` is for those that were fetched for one.

Samples, trailers and other extras have two sets of rules, because the paths differ:

- In a *release*, a path starts inside the download, so any of its folders may hold extras. Posters name
  them freely, so a word anywhere in a file's name is a hint, which callers weigh against its size.
- In a *library*, the first folder is a title's, which may be called "Extras". Only the folders and endings
  that media servers define count there, such as "Featurettes" or "Film-trailer.mkv".
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date
from pathlib import PurePath

from nooklet.releases.matching import edition_key
from nooklet.releases.name_mapping import place_in_day
from nooklet.releases.names import LONGEST_NAME, ParsedName, parse_name
from nooklet.usenet.filenames import is_video, looks_obfuscated

FileSizes = Mapping[PurePath, int]  # by path inside the release

_GENERIC_NAME = re.compile(
    r"(?i)(downloads?|file|film|get(nzb)?|job|movie|nzb|release|title|unknown|unnamed|untitled|upload|video)?"
    r"[\W\d_]*"
)
_DISC_FOLDERS = {"bdmv", "video_ts"}
_CD = re.compile(r"(?i)(?<![a-z])cd[ ._-]?(\d{1,2})(?![a-z\d])")
_PART = re.compile(r"(?i)(?<![a-z])(?:cd|dvd|dis[ck]|part|pt)[ ._-]?(\d{1,2})(?![a-z\d])")


_SAMPLE = re.compile(
    r"(?i)\A!?sample(\d*\Z|-\S)"
    r"|(?<!\bthe)(?<!\ba)([._-]|- )sample\Z"
    r"|[(\[]sample[)\]]"
    r"|(\d{3,4}p|[xh]26[45]|xvid|\d{4}\)?(?=.sample\Z)).*(?<![a-z])sample(?![a-z])"
)

# Extras in a release
_EXTRAS = r"extras?|bonus|featurettes?|trailers?|interviews?|making.of|behind.the.scenes|deleted.scenes"
_RELEASE_EXTRAS_FOLDER = re.compile(rf"(?i){_EXTRAS}|bonus.\w+|special.features|other|shorts|scenes")
_EXTRAS_WORD = re.compile(rf"(?i)(?<![a-z])(?:{_EXTRAS})(?![a-z])")
# It can have more words, because the caller excuses those in the title's or the episode's own name.
EXTRAS_WORD_FOR_KNOWN_TITLE = re.compile(
    rf"(?i)(?<![a-z])(?:{_EXTRAS}|gag.reel|bloopers|nc(?:op|ed))(?![a-z])"
)

# Extras in a library
_LIBRARY_EXTRAS_FOLDER = re.compile(
    r"(?i)extras?|bonus(?:.\w+)?|featurettes?|interviews?|making.of|behind.the.scenes|deleted.scenes"
    r"|special.features"
)
_TRAILER_OR_SAMPLE_FOLDER = re.compile(r"(?i)trailers?|samples?|proofs?|backdrops|theme.music")
_PERHAPS_EXTRAS_FOLDER = re.compile(r"(?i)others?|shorts|scenes|clips")
_LIBRARY_EXTRA = re.compile(  # a numbered special is not an extra, whatever its name ends in
    r"(?i)(?=.*-(?:featurette|behindthescenes|deleted(?:scene)?|interview|scene|short|other|extra|clip)\d*\.\w+\Z)"
    r"(?!.*(?<![a-z\d])s0+e\d).*"
)
_TRAILER_OR_THEME = re.compile(r"(?i)(?:(?:.*(?:-|\d\)?[ ._]))?trailer|theme)\d*\.\w+")


@dataclass(frozen=True)
class FilmIdentity:
    """Which film a video is, with what is needed to name its file."""

    title: str
    year: int | None
    part: int | None = None
    edition: str | None = None


@dataclass(frozen=True)
class EpisodeIdentity:
    """Which episodes a video holds, with what is needed to name its file."""

    title: str
    year: int | None
    season: int | None
    numbers: tuple[int, ...]
    air_date: date | None
    part: int | None
    episode_title: str | None


VideoIdentity = FilmIdentity | EpisodeIdentity


def identify_by_names(videos: FileSizes, release_name: str) -> dict[PurePath, VideoIdentity]:
    """Identify a release's videos.

    Extras, unknown videos, and all but the largest copy of one film or episode are left out.
    """
    release = _parse(release_name)
    playable = {path: size for path, size in videos.items() if not is_in_disc_image(path)}
    main = {path: size for path, size in playable.items() if not is_in_release_extras_folder(path)}
    candidates = main or playable
    if not candidates:
        return {}
    found: Mapping[PurePath, VideoIdentity] = _episodes(candidates, release)
    if not found and not release.is_television:
        found = _films(candidates, release)
    largest: dict[object, PurePath] = {}
    for path in sorted(found, key=lambda path: -videos[path]):
        largest.setdefault(_duplicate_key(found[path]), path)
    return {path: found[path] for path in sorted(largest.values())}


def _duplicate_key(identity: VideoIdentity) -> object:
    """A key that two copies of one video share.

    An episode's title may differ between them, but "Part 2" of a day is another episode.
    """
    if isinstance(identity, FilmIdentity):
        return identity
    dated = ParsedName(air_date=identity.air_date, episode_title=identity.episode_title)
    return replace(identity, episode_title=None), place_in_day(dated)


def edition_of(*names: ParsedName) -> str | None:
    """The first edition that a film's names give. None for the theatrical one."""
    edition = next((name.edition for name in names if name.edition), None)
    return edition if edition_key(edition) else None


def part_number(path: PurePath) -> int | None:
    numbers = _PART.findall(path.stem) or _PART.findall(path.parent.name)
    return int(numbers[-1]) if numbers else None


def parse_release_path(path: PurePath, *, in_season: bool = False) -> ParsedName:
    """What a file's name says, with the gaps filled from its folders, the nearest first."""
    own = _parse(path.stem, in_season=in_season)
    for folder in reversed(path.parent.parts):
        outer = ParsedName(seasons=(0,)) if folder.lower() == "specials" else _parse(folder)
        if not _has_release_tags(own) and _has_release_tags(outer):
            own = outer
        elif own.episodes and not own.seasons and len(outer.seasons) == 1:
            own = replace(own, seasons=outer.seasons)
    return own


def _parse(name: str, *, in_season: bool = False) -> ParsedName:
    if len(name) > LONGEST_NAME or looks_obfuscated(f"{name}.mkv"):
        return ParsedName()
    parsed = parse_name(name, in_season=in_season)
    if not _has_release_tags(parsed) and _GENERIC_NAME.fullmatch(name):
        return ParsedName()
    return parsed


def _has_release_tags(name: ParsedName) -> bool:
    """Whether this has a year, a quality or an episode's number, and is not just any words."""
    return bool(name.is_television or name.year or name.resolution or name.source)


def names_episode(name: ParsedName) -> bool:
    return bool(name.episodes or name.air_date)


def is_in_disc_image(path: PurePath) -> bool:
    """Whether a video is part of a DVD or Blu-ray, whose files play only under their own names."""
    return path.stem.upper().startswith(("VTS_", "VIDEO_TS")) or any(
        folder.lower() in _DISC_FOLDERS for folder in path.parent.parts
    )


def _main_videos(videos: FileSizes) -> list[PurePath]:
    """The videos that could be the main one."""
    largest = max(videos, key=videos.__getitem__)
    plain = (path for path in videos if not _EXTRAS_WORD.search(path.stem))
    large = {path for path in plain if 2 * videos[path] >= videos[largest]}
    return [path for path in videos if path == largest or path in large]


def _episodes(videos: FileSizes, release: ParsedName) -> dict[PurePath, EpisodeIdentity]:
    names = {path: own for path in videos if names_episode(own := parse_release_path(path))}
    features = _main_videos(videos)
    others = {names[path].episodes for path in names.keys() - features}
    if names_episode(release) and len(features) == 1 and others <= {release.episodes}:
        own = parse_release_path(features[0])
        same = own.episodes == release.episodes and own.air_date == release.air_date
        title = release.episode_title or (own.episode_title if same else None)
        irregular = release.irregular or own.irregular
        named = replace(release, title=release.title or own.title, episode_title=title, irregular=irregular)
        names = {features[0]: named}
    elif not names:
        names = _bare_numbers(videos, release)
    elif _has_release_tags(release) and not release.is_television:
        # A lone "Episode 4" is the film itself, and episodes beside a film are its extras.
        lone = len(names) == 1 and not any(own.seasons for own in names.values())
        if lone or names.keys().isdisjoint(features):
            return {}
    episodes = {path: _episode(path, own, release) for path, own in names.items()}
    return {path: episode for path, episode in episodes.items() if episode}


def _bare_numbers(videos: FileSizes, release: ParsedName) -> dict[PurePath, ParsedName]:
    """Read "02 Title" and "show.102" as episodes, where the season is known and agrees."""
    names = {}
    for path in videos:
        seasons = parse_release_path(path).seasons or release.seasons
        own = parse_release_path(path, in_season=True) if seasons else ParsedName()
        if own.episodes and set(own.seasons) <= set(seasons):
            # After a leading number comes the episode's title, not the show's.
            if path.stem[0].isdigit():
                own = replace(own, title=None, episode_title=own.episode_title or own.title)
            names[path] = own
    return names


def _episode(path: PurePath, own: ParsedName, release: ParsedName) -> EpisodeIdentity | None:
    show = release if release.title and (_has_release_tags(release) or not own.title) else own
    seasons = own.seasons or release.seasons
    if not show.title or len(seasons) > 1 or own.irregular:
        return None
    return EpisodeIdentity(
        title=show.title,
        year=show.year or (own.year if own.title == show.title else None),
        season=seasons[0] if seasons else None,
        numbers=own.episodes,
        air_date=own.air_date,
        part=cd_number(path),
        episode_title=own.episode_title,
    )


def _films(videos: FileSizes, release: ParsedName) -> dict[PurePath, FilmIdentity]:
    largest = max(videos, key=videos.__getitem__)
    parts = _parts(videos, largest)
    if not parts and len(_main_videos(videos)) > 1:
        collection = {path: parse_release_path(path) for path in videos if not _EXTRAS_WORD.search(path.stem)}
        return {
            path: FilmIdentity(own.title, own.year, edition=edition_of(own))
            for path, own in collection.items()
            if own.title and own.year
        }
    own = parse_release_path(largest)
    name = release if release.title and _has_release_tags(release) else own
    if not name.title or not _has_release_tags(name):
        return {}
    year = name.year or (own.year if own.title == name.title else None)
    numbered = parts or {largest: cd_number(largest)}
    edition = edition_of(own, release)
    return {path: FilmIdentity(name.title, year, part, edition) for path, part in numbered.items()}


def _parts(videos: FileSizes, largest: PurePath) -> dict[PurePath, int | None]:
    """The pieces of a film that was split: their names differ only in a part's number."""

    def unnumbered(path: PurePath) -> str:
        return "" if _PART.fullmatch(path.parent.name) else _PART.sub("", path.stem).casefold()

    parts = {path: part_number(path) for path in videos if unnumbered(path) == unnumbered(largest)}
    numbers = set(parts.values())
    return parts if len(numbers) > 1 and None not in numbers else {}


def cd_number(path: PurePath) -> int | None:
    found = None if looks_obfuscated(path.name) else _CD.search(path.stem)
    return int(found[1]) if found else None


# Samples and extras


def find_samples(videos: FileSizes) -> set[PurePath]:
    """The videos that are named as samples and are much smaller than what they would be samples of."""
    if not (named := [path for path in videos if is_named_as_sample(path)]):
        return set()
    episodes = {path: _parse(path.stem).episodes for path in videos}
    largest = {episodes[path]: videos[path] for path in sorted(videos, key=videos.__getitem__)}
    largest_of_all = max(largest.values())

    def original_size(sample: PurePath) -> int:
        return max(largest[own], largest.get((), 0)) if (own := episodes[sample]) else largest_of_all

    return {path for path in named if original_size(path) > 2 * videos[path]}


def is_named_as_extra(path: PurePath) -> bool:
    """Whether a video is named like "Film-trailer". An episode is not: it may be called "The Interview"."""
    return bool(_EXTRAS_WORD.search(path.stem)) and not _parse(path.stem).is_television


def is_named_as_sample(path: PurePath) -> bool:
    return is_video(path.name) and (path.parent.name.lower() == "sample" or bool(_SAMPLE.search(path.stem)))


def is_in_release_extras_folder(path: PurePath) -> bool:
    """Whether any folder of a path inside a release is named for extras."""
    return any(_RELEASE_EXTRAS_FOLDER.fullmatch(folder) for folder in path.parent.parts)


def is_library_extra(path: str) -> bool:
    """Whether a path in a library is a sample, a trailer or the like, by its name or its folder's."""
    return (
        _is_trailer_or_sample(path)
        or bool(_LIBRARY_EXTRA.fullmatch(path.rpartition("/")[2]))
        or library_extras_folder(path) is not None
    )


def library_extras_folder(path: str) -> int | None:
    """The index in `path` of its folder of extras, such as "Featurettes". A trailer or a sample has none."""
    folders = path.split("/")[:-1]
    for index, name in enumerate(folders[1:], 1):
        is_last = index == len(folders) - 1
        if _LIBRARY_EXTRAS_FOLDER.fullmatch(name) or (is_last and _PERHAPS_EXTRAS_FOLDER.fullmatch(name)):
            return None if _is_trailer_or_sample(path) else index
    return None


def _is_trailer_or_sample(path: str) -> bool:
    *folders, name = path.split("/")
    return (
        bool(_TRAILER_OR_THEME.fullmatch(name))
        or ("sample" in name.lower() and is_named_as_sample(PurePath(name)))
        or any(map(_TRAILER_OR_SAMPLE_FOLDER.fullmatch, folders[1:]))
    )
