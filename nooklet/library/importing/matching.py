"""What each video of a download says that it is, held against the known title. All pure.

Tell a download's features from its samples and extras. All pure.
"""

import dataclasses
import functools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from statistics import median

from msgspec.structs import replace

from nooklet.library import extras, path_parser, release_files
from nooklet.library.extras import EXTRAS_WORD_FOR_KNOWN_TITLE
from nooklet.releases import owned_files
from nooklet.releases.matching import is_name_of, words_of
from nooklet.releases.media_info import MediaInfo
from nooklet.releases.name_mapping import (
    correct_by_episode_name,
    parse_for_title,
    place_in_day,
    slots_of_release,
)
from nooklet.releases.names import ParsedName
from nooklet.releases.owned_files import FileClaim, merge_qualities
from nooklet.releases.qualities import Quality
from nooklet.releases.titles import Slot, Title
from nooklet.usenet.filenames import looks_obfuscated

_SHORTEST_EPISODE_NAME = 4


@dataclass(frozen=True)
class VideoCandidate:
    path: PurePath
    media: MediaInfo
    quality: Quality
    part: int | None
    slots: tuple[Slot, ...] = ()  # that its name gives
    names_title: bool = False
    is_numbered: bool = False  # as an episode, even one that the catalogue lacks
    doubt: str | None = None  # what speaks against it, as in "<its name> is named as …"
    hint: tuple[Slot, ...] = ()  # from the episode's name, or from the title inside the file
    renumbered: str | None = None  # why its slots are not those of its number, worded as `doubt` is

    @property
    def is_scrambled(self) -> bool:
        return looks_obfuscated(self.path.name) or not re.search(r"[^\W\d_]{3}", self.path.stem)


def parse_with_title(name: str, title: Title | None) -> ParsedName:
    """What a release's or a file's name says. With the title known, its words are no tags."""
    parsed = path_parser.parse_stem(name)
    return parse_for_title(name, title) if title and parsed != ParsedName() else parsed


def own_quality(claim: FileClaim, known: ParsedName) -> Quality:
    """A file's quality, less any tag that proved to be a word of its title or of its episode's name."""
    return known.quality if known.quality.resolution else claim.quality


def read_candidates(
    videos: Mapping[PurePath, MediaInfo], release: ParsedName, title: Title
) -> list[VideoCandidate]:
    if title.kind == "movie":
        return [_film_candidate(path, media, release, title) for path, media in sorted(videos.items())]
    named = {path: _read_episode(path.parent.parts, path.stem, release) for path in videos}
    slots = owned_files.slots_claimed({path: claim for path, (claim, _) in named.items()}, title)
    return [
        _episode_candidate(path, videos[path], *named[path], slots[path], release, title)
        for path in sorted(videos)
    ]


def _slots_in_name(name: str, release: ParsedName, title: Title) -> tuple[Slot, ...]:
    """The episodes in a name that is no path: a release's, or the title inside a file."""
    claim, own = _read_episode((), name, release)
    own = _parse_in_full(name, own, release, title)
    return correct_by_episode_name(owned_files.slots_claimed({name: claim}, title)[name], own, title)


def _parse_in_full(stem: str, own: ParsedName, release: ParsedName, title: Title) -> ParsedName:
    """A file's name, read with the title known. With its release's number, it has that one's name too."""
    known = parse_with_title(stem, title)
    if known.episodes or known.air_date:
        own = known
    elif own.episodes and (bare := path_parser.parse_stem(stem, in_season=True)).episodes == own.episodes:
        own = dataclasses.replace(bare, title=own.title, year=own.year)
    is_same = (own.episodes, own.air_date) == (release.episodes, release.air_date)
    if is_same and own.seasons in ((), release.seasons) and not (own.episode_title or own.irregular):
        return dataclasses.replace(
            own, episode_title=release.episode_title, irregular=release.irregular, part=release.part
        )
    return own


def _read_episode(folders: tuple[str, ...], stem: str, release: ParsedName) -> tuple[FileClaim, ParsedName]:
    claim, own = path_parser.parse_episode(folders, stem)
    if claim.folder_season is None and len(release.seasons) == 1:
        claim = replace(claim, folder_season=release.seasons[0])
    return claim, own


def _film_candidate(path: PurePath, media: MediaInfo, release: ParsedName, title: Title) -> VideoCandidate:
    own = parse_with_title(path_parser.without_part(path.stem), title)
    is_marked = bool(own.year or own.resolution or own.source)
    doubt = _doubt_about_title(path, own, release, title) if is_marked else None
    if own.seasons and own.episodes and not release.is_television:
        doubt = "is named as an episode"
    return VideoCandidate(
        path,
        media,
        merge_qualities(own.quality, release.quality),
        path_parser.part_of(path.stem) or path_parser.part_of(path.parent.name),
        names_title=bool(own.title and is_name_of(own.title, own.year, title)),
        doubt=doubt,
    )


def _episode_candidate(
    path: PurePath,
    media: MediaInfo,
    claim: FileClaim,
    own: ParsedName,
    slots: tuple[Slot, ...],
    release: ParsedName,
    title: Title,
) -> VideoCandidate:
    own = _parse_in_full(path.stem, own, release, title)
    note = None
    is_numbered = bool(own.episodes or own.air_date)
    if not is_numbered:
        slots = slots or _by_episode_name(path.stem, claim.folder_season, title)
    elif place_in_day(own):
        slots, claim = slots_of_release(own, title), replace(claim, part=None)
    else:
        numbered, slots = slots, correct_by_episode_name(slots, own, title)
        if numbered and slots and slots != numbered:
            note = f"has the number of {numbered[0].code} and the name of {slots[0].code}"
    doubt = _doubt_about_title(path, own, release, title) if is_numbered or (own.year and not slots) else None
    if own.irregular and not (slots or doubt):
        doubt = f"is named as {own.irregular.description}"
    hint = _other_episode(own.episode_title, slots, title) if not own.irregular else ()
    if hint and slots and not doubt:
        doubt = f"has the number of {slots[0].code} and the name of {hint[0].code}"
    if not (slots or hint or own.irregular) and media.tag:
        hint = _slots_in_name(media.tag, release, title)
    return VideoCandidate(
        path,
        media,
        merge_qualities(own_quality(claim, own), release.quality),
        claim.part,
        slots,
        is_numbered=is_numbered,
        doubt=doubt,
        hint=hint,
        renumbered=note,
    )


def _doubt_about_title(path: PurePath, own: ParsedName, release: ParsedName, title: Title) -> str | None:
    if not own.title or is_name_of(own.title, own.year, title):
        return None
    key = _words(own.title)
    if release.title and key == _words(release.title) and own.year in (None, release.year):
        return None  # whoever chose the release took that for this title
    is_namesake = is_name_of(own.title, None, title)
    if not is_namesake and (
        _is_abbreviation(path.stem, key, title) or any(key == _words(each.name) for each in title.episodes)
    ):
        return None
    return f"is named as {own.title}" + (f" ({own.year})" if own.year else "")


def _is_abbreviation(stem: str, key: str, title: Title) -> bool:
    """As in "GoT.S01E01", or a group's "grp-heronlk-1080p"."""
    words, names = key.split(), [_words(name) for name in (title.name, *title.aliases)]
    if any("".join(words) == "".join(word[0] for word in name.split()) for name in names):
        return True
    if not stem.islower() or " " in stem:
        return False
    readings = [words, *([words[1:], words[:-1]] if "-" in stem else [])]
    return any(_is_spelled_within("".join(each), name) for each in readings if each for name in names)


def _is_spelled_within(short: str, name: str) -> bool:
    letters = iter(name)
    return all(letter in letters for letter in short if letter.isalpha())


def _by_episode_name(stem: str, season: int | None, title: Title) -> tuple[Slot, ...]:
    words = f" {_words(stem)} ".replace(f" {_words(title.name)} ", " ", 1)
    found = {
        episode.slot: key
        for episode in (title.episodes if season is None else title.season(season))
        if len(key := _words(episode.name)) >= _SHORTEST_EPISODE_NAME and f" {key} " in words
    }
    longest = [slot for slot, key in found.items() if len(key) == max(map(len, found.values()))]
    return tuple(longest) if len(longest) == 1 else ()


def _other_episode(name: str | None, slots: tuple[Slot, ...], title: Title) -> tuple[Slot, ...]:
    """The one episode that has this name, unless it could be the name of the one that the number gives."""
    key = _words(name or "")
    own = [_words(episode.name) for slot in slots if (episode := title.episode(slot))]
    if (
        len(key) < _SHORTEST_EPISODE_NAME
        or key.startswith("episode")
        or any(key in each or each in key for each in own)
    ):
        return ()
    named = tuple(episode.slot for episode in title.episodes if _words(episode.name) == key)
    return named if len(named) == 1 else ()


@functools.lru_cache(maxsize=8192)
def _words(text: str) -> str:
    return " ".join(words_of(text))


_TIMES_SHORTER = 4  # times
_TIMES_SMALLER = 10
_MAX_SAMPLE_SECONDS = 180.0  # seconds


def without_named_samples(sizes: Mapping[PurePath, int], title: Title) -> list[PurePath]:
    """A name is proof enough, unless the title or an episode has the word in its own."""
    names = (title.name, *(episode.name for episode in title.episodes))
    if any("sample" in name.lower() for name in names):
        return sorted(sizes.keys() - release_files.find_samples(sizes))
    return [path for path in sorted(sizes) if not extras.is_named_as_sample(path)]


def is_much_smaller(video: MediaInfo, other: MediaInfo) -> bool:
    """Whether `video` is too little to be another copy of `other`."""
    if video.seconds and other.seconds and video.seconds * _TIMES_SHORTER <= other.seconds:
        return True
    is_longer = video.seconds and other.seconds and video.seconds > other.seconds * 1.5
    return video.size * _TIMES_SMALLER <= other.size and not is_longer


def main_videos(candidates: Sequence[VideoCandidate], title: Title) -> list[VideoCandidate]:
    """Never none: whatever is dropped is dropped beside something better."""
    candidates = [each for each in candidates if not _is_extra(each, candidates, title)] or candidates
    return [each for each in candidates if not _is_sample(each, candidates, title)] or list(candidates)


def _is_extra(video: VideoCandidate, videos: Sequence[VideoCandidate], title: Title) -> bool:
    if video.slots and all(slot.season == 0 for slot in video.slots):
        return False
    if extras.is_in_release_extras_folder(video.path) or extras.is_library_extra(video.path.name):
        return True
    rivals = (
        each for each in videos if each is not video and (not video.slots or each.slots in ((), video.slots))
    )
    if all(is_much_smaller(each.media, video.media) for each in rivals):
        return False  # an episode may be called "The Interview"
    names = (title.name, *(episode.name for slot in video.slots if (episode := title.episode(slot))))
    own_words = {word.lower() for name in names for word in EXTRAS_WORD_FOR_KNOWN_TITLE.findall(name)}
    return any(word.lower() not in own_words for word in EXTRAS_WORD_FOR_KNOWN_TITLE.findall(video.path.stem))


def _is_sample(video: VideoCandidate, videos: Sequence[VideoCandidate], title: Title) -> bool:
    others = [other for other in videos if other is not video]
    if video.part and any(other.part not in (None, video.part) for other in others):
        return False
    if not video.slots and not video.is_numbered:
        # Beside episodes, the shortest sets the bar: one of them may be of double length.
        beside = [is_much_smaller(video.media, other.media) for other in others if other.slots]
        return all(beside) if beside else any(is_much_smaller(video.media, other.media) for other in others)
    rivals = [
        other for other in others if other.slots == video.slots or (not other.is_numbered and not other.slots)
    ]
    if len(rivals) == len(others) or any(other.slots for other in rivals):
        return any(is_much_smaller(video.media, other.media) for other in rivals)
    return _is_too_short(video, others, title)


def _is_too_short(video: VideoCandidate, others: Sequence[VideoCandidate], title: Title) -> bool:
    """The only file for its episode, but far too short for it."""
    seconds, lengths = (
        video.media.seconds,
        [each.media.seconds for each in others if each.media.seconds],
    )
    if (
        not seconds
        or not lengths
        or seconds > _MAX_SAMPLE_SECONDS
        or seconds * _TIMES_SMALLER > median(lengths)
    ):
        return False
    episode = title.episode(video.slots[0]) if video.slots else None
    return not (episode and episode.runtime and episode.runtime * 60 < seconds * _TIMES_SHORTER)
