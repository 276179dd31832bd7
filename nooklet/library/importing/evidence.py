"""What each video of a download says that it is, held against the known title. All pure."""

import dataclasses
import functools
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PurePath

from msgspec.structs import replace

from nooklet.library import layouts
from nooklet.releases import claims
from nooklet.releases.claims import Claim, quality_of
from nooklet.releases.known_words import parse_for
from nooklet.releases.matching import names_title
from nooklet.releases.media_info import MediaInfo
from nooklet.releases.names import ParsedName
from nooklet.releases.numbering import corrected, place_in_day, slots_released
from nooklet.releases.qualities import Quality
from nooklet.releases.spellings import words_of
from nooklet.releases.titles import Slot, Title
from nooklet.usenet.filenames import looks_obfuscated

_SHORTEST_EPISODE_NAME = 4


@dataclass(frozen=True)
class Candidate:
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


def read(name: str, title: Title | None) -> ParsedName:
    """What a release's or a file's name says. With the title known, its words are no tags."""
    parsed = layouts.parse(name)
    return parse_for(name, title) if title and parsed != ParsedName() else parsed


def own_quality(claim: Claim, known: ParsedName) -> Quality:
    """A file's quality, less any tag that proved to be a word of its title or of its episode's name."""
    return known.quality if known.quality.resolution else claim.quality


def weigh(videos: Mapping[PurePath, MediaInfo], release: ParsedName, title: Title) -> list[Candidate]:
    if title.kind == "movie":
        return [_as_film(path, media, release, title) for path, media in sorted(videos.items())]
    named = {path: _read_episode(path.parent.parts, path.stem, release) for path in videos}
    slots = claims.slots_claimed({path: claim for path, (claim, _) in named.items()}, title)
    return [
        _as_episode(path, videos[path], *named[path], slots[path], release, title) for path in sorted(videos)
    ]


def slots_named(name: str, release: ParsedName, title: Title) -> tuple[Slot, ...]:
    """The episodes in a name that is no path: a release's, or the title inside a file."""
    claim, own = _read_episode((), name, release)
    own = _in_full(name, own, release, title)
    return corrected(claims.slots_claimed({name: claim}, title)[name], own, title)


def _in_full(stem: str, own: ParsedName, release: ParsedName, title: Title) -> ParsedName:
    """A file's name, read with the title known. With its release's number, it has that one's name too."""
    known = read(stem, title)
    if known.episodes or known.air_date:
        own = known
    elif own.episodes and (bare := layouts.parse(stem, in_season=True)).episodes == own.episodes:
        own = dataclasses.replace(bare, title=own.title, year=own.year)
    is_same = (own.episodes, own.air_date) == (release.episodes, release.air_date)
    if is_same and own.seasons in ((), release.seasons) and not (own.episode_title or own.irregular):
        return dataclasses.replace(
            own, episode_title=release.episode_title, irregular=release.irregular, part=release.part
        )
    return own


def _read_episode(folders: tuple[str, ...], stem: str, release: ParsedName) -> tuple[Claim, ParsedName]:
    claim, own = layouts.read_episode(folders, stem)
    if claim.folder_season is None and len(release.seasons) == 1:
        claim = replace(claim, folder_season=release.seasons[0])
    return claim, own


def _as_film(path: PurePath, media: MediaInfo, release: ParsedName, title: Title) -> Candidate:
    own = read(layouts.without_part(path.stem), title)
    is_marked = bool(own.year or own.resolution or own.source)
    doubt = _other_title(path, own, release, title) if is_marked else None
    if own.seasons and own.episodes and not release.is_television:
        doubt = "is named as an episode"
    return Candidate(
        path,
        media,
        quality_of(own.quality, release.quality),
        layouts.part_of(path.stem) or layouts.part_of(path.parent.name),
        names_title=bool(own.title and names_title(own.title, own.year, title)),
        doubt=doubt,
    )


def _as_episode(
    path: PurePath,
    media: MediaInfo,
    claim: Claim,
    own: ParsedName,
    slots: tuple[Slot, ...],
    release: ParsedName,
    title: Title,
) -> Candidate:
    own = _in_full(path.stem, own, release, title)
    note = None
    is_numbered = bool(own.episodes or own.air_date)
    if not is_numbered:
        slots = slots or _by_episode_name(path.stem, claim.folder_season, title)
    elif place_in_day(own):
        slots, claim = slots_released(own, title), replace(claim, part=None)
    else:
        numbered, slots = slots, corrected(slots, own, title)
        if numbered and slots and slots != numbered:
            note = f"has the number of {numbered[0].code} and the name of {slots[0].code}"
    doubt = _other_title(path, own, release, title) if is_numbered or (own.year and not slots) else None
    if own.irregular and not (slots or doubt):
        doubt = f"is named as {own.irregular.description}"
    hint = _other_episode(own.episode_title, slots, title) if not own.irregular else ()
    if hint and slots and not doubt:
        doubt = f"has the number of {slots[0].code} and the name of {hint[0].code}"
    if not (slots or hint or own.irregular) and media.tag:
        hint = slots_named(media.tag, release, title)
    return Candidate(
        path,
        media,
        quality_of(own_quality(claim, own), release.quality),
        claim.part,
        slots,
        is_numbered=is_numbered,
        doubt=doubt,
        hint=hint,
        renumbered=note,
    )


def _other_title(path: PurePath, own: ParsedName, release: ParsedName, title: Title) -> str | None:
    if not own.title or names_title(own.title, own.year, title):
        return None
    key = _words(own.title)
    if release.title and key == _words(release.title) and own.year in (None, release.year):
        return None  # whoever chose the release took that for this title
    is_namesake = names_title(own.title, None, title)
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
