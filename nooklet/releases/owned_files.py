"""The videos in a library: which title and slots each belongs to, and whether it should be upgraded.

A scan records what each file's path claims (`FileClaim`) without knowing any title. `slots_claimed` maps the
claims onto a title's episodes, which gives its `OwnedFile`s. `existing_by_slot` summarises those for ranking.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from enum import Enum, auto
from typing import NamedTuple, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from nooklet.releases.matching import (
    TitleMatch,
    edition_key,
    is_name_of,
    match_title,
    spellings,
    title_key,
    words_of,
)
from nooklet.releases.name_mapping import slots_of
from nooklet.releases.names import Irregular, ParsedName
from nooklet.releases.qualities import MediaInfo, Profile, Quality, Source
from nooklet.releases.titles import FILM, Slot, Title, TitleKind
from nooklet.runtime.clock import DAY

K = TypeVar("K")

ARTICLES = ("the", "a", "an")
_QUALIFIER = re.compile(r" \(.*| \d{4}\Z")
_YEAR_LAST = re.compile(r" \(\d{4}\)\Z")
_PREFIX_LETTERS = 6


class TitleFolder(Struct, frozen=True):
    """The folder that holds a title's videos, and what its name says about the title."""

    path: str  # relative to the destination
    kind: TitleKind
    name: str
    year: int | None = None
    tmdb_id: int | None = None
    tvdb_id: int | None = None
    tvmaze_id: int | None = None
    imdb_id: str | None = None
    is_own: bool = True  # False for loose files, and for a show's folders that are named as releases


class FileClaim(Struct, frozen=True, omit_defaults=True):
    """What a video's name and folders say that it is, before any title is known."""

    seasons: tuple[int, ...] = ()
    episodes: tuple[int, ...] = ()
    absolute: tuple[int, ...] = ()
    air_date: date | None = None
    folder_season: int | None = None
    episode_name: str | None = None  # where no number tells which episode it is
    other_name: str | None = None  # a second guess at the title, where file and folder disagree
    other_year: int | None = None
    quality: Quality = Quality()
    part: int | None = None  # of a video that was split
    is_disc: bool = False  # one of the files of a DVD or a Blu-ray
    edition: str | None = None
    irregular: Irregular | None = None  # its numbers are not those of a regular episode


class ImportRecord(Struct, frozen=True, omit_defaults=True):
    """What Nooklet knew of a file when it imported it. The name that it gave the file holds no quality."""

    quality: Quality
    title_id: int | None = None
    slots: tuple[Slot, ...] = ()
    edition: str | None = None
    languages: tuple[str, ...] = ()  # that its release's name or indexer gave
    release: str | None = None  # that name
    fingerprint: str | None = None  # of the release's articles
    user_id: int | None = None  # whose download it was
    at: float | None = None
    is_kept: bool = False  # a person chose it over a better one, so it is upgraded only when someone asks
    is_length_confirmed: bool = False  # a person said that the catalogue's time is wrong


class ScannedFile(Struct, frozen=True):
    """A video that a scan found in a destination."""

    path: str  # relative to the destination
    size: int
    modified: int
    folder: TitleFolder
    claim: FileClaim
    mount: str | None = None
    imported: ImportRecord | None = None
    media: MediaInfo | None = None
    is_bad: bool = False


class IndexedFile(Struct, frozen=True):
    """What the index holds of a video: enough for a scan to tell whether it has changed."""

    id: int
    size: int
    modified: int
    mount: str | None
    imported: ImportRecord | None
    media: MediaInfo | None = None
    is_bad: bool = False


class OwnedFile(Struct, frozen=True):
    """A video in the library, with the slots of its title that it fills."""

    path: str  # absolute, and fit to show
    size: int
    quality: Quality  # by its facts where those are known, or else by its name
    slots: tuple[Slot, ...]
    relative: str  # to the destination, exactly as the disk has it
    folder: TitleFolder
    claim: FileClaim
    id: int = 0
    imported: ImportRecord | None = None  # None for a file that was found on the disk
    media: MediaInfo | None = None  # None until it is inspected
    is_bad: bool = False  # a person called it a bad copy

    @property
    def edition(self) -> str | None:
        return self.claim.edition or (self.imported.edition if self.imported else None)

    @property
    def is_disc(self) -> bool:
        """Whether it is a disc's image or one of its files, which hold menus and extras too."""
        return self.claim.is_disc or self.relative.lower().endswith(".iso")

    def is_same_video(self, other: "OwnedFile") -> bool:
        """Whether the two are one file, or parts of one video."""
        are_parts = self.claim.part and other.claim.part and self.folder == other.folder
        are_alike = self.quality.source == other.quality.source and self.edition == other.edition
        is_split = are_parts and are_alike and (self.slots, self._stem) == (other.slots, other._stem)
        return self.relative == other.relative or bool(is_split)

    @property
    def _stem(self) -> str:
        return re.sub(r"\d", "", self.relative).casefold()


def sort_key(name: str) -> str:
    """Return the key by which titles are listed, which ignores an opening article."""
    words = words_of(name)
    return "".join(words[1:] if len(words) > 1 and words[0] in ARTICLES else words) or name


def match_key(name: str) -> str:
    """Return the plainest spelling of a name, under which the index finds it."""
    return min(spellings(name, bare=True), key=lambda key: (len(key), key), default="")


def match_keys(title: Title) -> set[str]:
    """Return the keys of the title's names, alone and followed by its year or its country."""
    names = {each for name in title.names for each in (name, _QUALIFIER.sub("", name))}
    names |= {f"{title.name} {ending}" for ending in (title.year, title.likely_country) if ending}
    return {key for name in names for key in spellings(name, bare=True)}


def key_prefixes(title: Title) -> set[str]:
    """Return prefixes, one of which begins the `match_key` of any name of the title.

    A year or a country may follow the name.
    """
    names = {each for name in title.names for each in (name, _QUALIFIER.sub("", name))}
    return {key[:_PREFIX_LETTERS] for name in names for key in spellings(name, bare=True)}


def _same_id(folder: TitleFolder, title: Title) -> bool | None:
    """Whether the folder has one of the title's ids. None if the two have no kind of id in common."""
    pairs = (
        (folder.tmdb_id, title.tmdb_id),
        (folder.tvdb_id, title.tvdb_id),
        (folder.tvmaze_id, title.tvmaze_id),
        (folder.imdb_id, title.imdb_id),
    )
    verdicts = [ours == theirs for ours, theirs in pairs if ours and theirs]
    return any(verdicts) if verdicts else None


def is_folder_of(folder: TitleFolder, title: Title) -> bool:
    if folder.kind != title.kind:
        return False
    by_id = _same_id(folder, title)
    return is_name_of(folder.name, folder.year, title) if by_id is None else by_id


def is_confirmed_folder_of(folder: TitleFolder, title: Title) -> bool:
    """Whether a folder of the title has a year, an id or a country to tell it from a namesake's."""
    is_confirmed = match_title(folder.name, folder.year, title) is TitleMatch.CONFIRMED
    return bool(folder.year or _same_id(folder, title) or is_confirmed)


def quality_rank(quality: Quality) -> tuple[bool, int, int, int, int]:
    """Return a sort key for the copies of one video. Higher is better, and an unknown quality is lowest."""
    source = list(Source).index(quality.source) if quality.source else 0
    is_cam = quality.source is Source.CAM
    return not is_cam, -len(quality.drawbacks), quality.resolution or 0, source, quality.revision


def best_by_slot(files: Iterable[OwnedFile]) -> dict[Slot, OwnedFile]:
    """Return the best of `files` for each slot, bad copies included."""
    best_last = sorted(files, key=lambda f: (quality_rank(f.quality), -(f.claim.part or 0), f.size))
    return {slot: file for file in best_last for slot in file.slots}


def owned_by_slot(files: Sequence[OwnedFile]) -> dict[Slot, OwnedFile]:
    """Return the best good file for each slot. A bad copy leaves its slot open, despite other editions."""
    lacking = {slot for slot, _ in awaiting_replacement(files)}
    best = best_by_slot(file for file in files if not file.is_bad)
    return {slot: file for slot, file in best.items() if slot not in lacking}


def awaiting_replacement(files: Sequence[OwnedFile]) -> list[tuple[Slot, OwnedFile]]:
    """Return each bad copy, with each slot of it that has no good copy of the same edition."""
    if not (bad := [(slot, file) for file in files if file.is_bad for slot in file.slots]):
        return []
    whole = {(slot, edition_key(file.edition)) for file in files if not file.is_bad for slot in file.slots}
    return [(slot, file) for slot, file in bad if (slot, edition_key(file.edition)) not in whole]


def merge_qualities(own: Quality, release: Quality) -> Quality:
    """Fill the gaps in a file's quality from its release's, whose name often says more."""
    return Quality(
        own.resolution or release.resolution,
        own.source or release.source,
        max(own.revision, release.revision),
        tuple(sorted({*own.drawbacks, *release.drawbacks})),
    )


def slots_claimed(claims: Mapping[K, FileClaim], title: Title) -> dict[K, tuple[Slot, ...]]:
    """Return the slots that each of the title's videos holds.

    The claims are read together, because a file's neighbours show how a folder is numbered.
    """
    if title.kind == "movie":
        return dict.fromkeys(claims, (FILM,))
    claims = {key: _undivided(claim, title) for key, claim in claims.items()}
    absolute_seasons = _seasons_numbered_absolutely(claims, title)
    by_name: dict[str, list[Slot]] = defaultdict(list)
    if any(claim.episode_name for claim in claims.values()):
        for episode in (each for each in title.episodes if each.name):
            by_name[title_key(episode.name)].append(episode.slot)

    parts = Counter(_place(claim) for claim in claims.values() if claim.irregular is Irregular.PART)

    def slots(claim: FileClaim) -> tuple[Slot, ...]:
        is_numbered = bool(claim.episodes or claim.air_date)
        if claim.irregular or not is_numbered or _is_one_special(claim):
            names = (claim.episode_name, _YEAR_LAST.sub("", claim.episode_name)) if claim.episode_name else ()
            named = next(filter(None, (by_name.get(title_key(each)) for each in names)), [])
            if len(named := [slot for slot in named if _may_be(claim, slot)]) == 1:
                return tuple(named)
            if not is_numbered:
                return ()
            is_whole = claim.irregular is Irregular.PART and parts[_place(claim)] > 1  # E01a beside E01b
            is_special = claim.irregular is Irregular.SPECIAL and _is_bare(claim) and claim.folder_season == 0
            if is_whole or is_special:
                claim = replace(claim, irregular=None)
        seasons, absolute = claim.seasons, claim.absolute
        if _is_bare(claim) and (season := claim.folder_season) is not None and season not in absolute_seasons:
            seasons, absolute = (season,), ()
        parsed = ParsedName(
            seasons=seasons,
            episodes=claim.episodes,
            absolute=absolute,
            air_date=claim.air_date,
            episode_title=claim.episode_name,
            irregular=claim.irregular,
        )
        return slots_of(parsed, title)

    return {key: slots(claim) for key, claim in claims.items()}


def _place(claim: FileClaim) -> tuple[object, ...]:
    return claim.seasons or claim.folder_season, claim.episodes


def _is_one_special(claim: FileClaim) -> bool:
    """Whether it is a single special, whose name outweighs its number, as catalogues differ on that."""
    return claim.seasons == (0,) and len(claim.episodes) == 1


def _may_be(claim: FileClaim, slot: Slot) -> bool:
    """Whether this slot, whose episode has the claim's episode name, can be the one that is meant."""
    if claim.irregular is Irregular.SPECIAL:  # a regular episode may be called "Recap"
        is_own = claim.episodes == (slot.episode,) and claim.seasons in ((), (slot.season,))
        return slot.season == 0 or is_own
    if claim.irregular is Irregular.FRACTION or _is_one_special(claim):
        return slot.season == 0
    return claim.folder_season in (None, slot.season)


def _undivided(claim: FileClaim, title: Title) -> FileClaim:
    """Undo reading "101" as S01E01, which is wrong in anime and in another season's folder."""
    if len(claim.seasons) != 1 or claim.absolute != tuple(100 * claim.seasons[0] + n for n in claim.episodes):
        return claim
    if claim.folder_season == claim.seasons[0] or (claim.folder_season is None and not title.is_anime):
        return claim
    return replace(claim, seasons=(), episodes=claim.absolute)


def _is_bare(claim: FileClaim) -> bool:
    return bool(claim.episodes) and not claim.seasons


def _seasons_numbered_absolutely(claims: Mapping[K, FileClaim], title: Title) -> set[int]:
    """Return the seasons in whose folder "13" means the series' thirteenth episode, not the season's."""
    numbers: dict[int, set[int]] = defaultdict(set)
    for claim in claims.values():
        if _is_bare(claim) and claim.folder_season is not None and not claim.irregular:
            numbers[claim.folder_season].update(claim.episodes)
    return {
        season
        for season, found in numbers.items()
        if found <= {episode.absolute for episode in title.season(season)}
        and (title.is_anime or not found <= {episode.number for episode in title.season(season)})
    }


class AllowedUpgrade(Enum):
    """Which releases may replace a library file."""

    NONE = auto()
    PROPER = auto()  # a proper or repack of the same quality
    BETTER = auto()  # anything better, as the file is below the cutoff
    ANY = auto()  # whatever the profile allows, as the file is a bad copy


class ExistingCopy(NamedTuple):
    """What ranking needs to know about a file that is already in the library."""

    quality: Quality
    upgrade: AllowedUpgrade
    edition: str | None = None
    release: str | None = None  # the name of the one that it came from


def wants_upgrade(file: OwnedFile, profile: Profile, *, is_asked: bool = True) -> bool:
    """Whether a file is below its profile's cutoff, so that a search would look for a better one.

    By default it says what happens when a person asks for the title, which is what a page offers.
    With `is_asked=False` it says whether monitoring does so by itself.
    """
    return may_upgrade(file, profile, is_asked=is_asked) and profile.wants_better_than(file.quality)


def may_upgrade(file: OwnedFile, profile: Profile, *, is_asked: bool) -> bool:
    """Whether the file's origin allows an upgrade, whatever its quality."""
    if file.imported is None:
        return is_asked or profile.upgrades_found_files
    return is_asked or not file.imported.is_kept


def existing_by_slot(
    files: Sequence[OwnedFile], profile: Profile, now: float, *, is_asked: bool
) -> dict[Slot, tuple[ExistingCopy, ...]]:
    """Return each slot's best good file of each edition, and its bad copies that await replacement."""
    editions = defaultdict(list)
    for file in files:
        if not file.is_bad:
            editions[edition_key(file.edition)].append(file)
    found = [(slot, file) for copies in editions.values() for slot, file in best_by_slot(copies).items()]
    held: dict[Slot, tuple[ExistingCopy, ...]] = {}
    for slot, file in (*found, *awaiting_replacement(files)):
        upgrade = _upgrade(file, profile, now, is_asked=is_asked)
        release = file.imported.release if file.imported else None
        held[slot] = (*held.get(slot, ()), ExistingCopy(file.quality, upgrade, file.edition, release))
    return held


def allows_any(held: Iterable[ExistingCopy], *upgrades: AllowedUpgrade) -> bool:
    """Whether any of the files allows one of these kinds of upgrade."""
    return any(each.upgrade in upgrades for each in held)


def _upgrade(file: OwnedFile, profile: Profile, now: float, *, is_asked: bool) -> AllowedUpgrade:
    if file.is_bad:
        return AllowedUpgrade.ANY
    if wants_upgrade(file, profile, is_asked=is_asked):
        return AllowedUpgrade.BETTER
    imported_at = file.imported.at if file.imported else None
    is_recent = imported_at is not None and profile.proper_days > max(0, now - imported_at) / DAY
    is_allowed = is_recent and may_upgrade(file, profile, is_asked=is_asked)
    return AllowedUpgrade.PROPER if is_allowed else AllowedUpgrade.NONE
