"""Describes an import job, and works out what it holds: its files, and the film or episodes in each video.

These are the inspect and identify steps, with the types that the later steps build on. They block, and change
nothing on disk.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from pathlib import Path, PurePath
from typing import NamedTuple

from msgspec.structs import replace

from nooklet.library import ffprobe, files, naming, path_parser, release_files
from nooklet.library.importing import matching
from nooklet.library.naming import LibraryRoots
from nooklet.library.release_files import EpisodeIdentity, FilmIdentity, VideoIdentity
from nooklet.releases import titles
from nooklet.releases.owned_files import ImportRecord, OwnedFile, merge_qualities, owned_by_slot
from nooklet.releases.qualities import MediaInfo, Profile, Quality
from nooklet.releases.questions import ImportAnswer, ImportQuestion
from nooklet.releases.ranking.video_checks import Mismatch, VideoCopy
from nooklet.releases.release_info import claimed_languages
from nooklet.releases.titles import FILM, Slot, Title
from nooklet.runtime.faults import ContentFault, Fault
from nooklet.usenet.filenames import extension, is_video

_EPISODE_MARGIN = 50  # so that every episode of a file in the library is seen, not just the download's


class ImportPolicy(Enum):
    """What an import does where the library has a file already."""

    FILL = auto()  # a request: it keeps the library's file, and skips its own
    UPGRADE = auto()  # it replaces a file that is worse
    PICK = auto()  # it replaces a file that is no better, and asks about any other
    ASK = auto()  # an NZB that was added by hand
    RESTORE = auto()  # it replaces any file


class HeldForReview(Exception):
    """The import cannot go on until a person answers a question."""

    def __init__(self, question: ImportQuestion) -> None:
        super().__init__(question.text)
        self.question = question


class ImportRejected(ContentFault):
    """The release is not what it claims, and belongs on the blocklist."""

    def __init__(self, mismatch: Mismatch) -> None:
        super().__init__(mismatch.reason)
        self.mismatch = mismatch


class RejectedLength(NamedTuple):
    """An earlier release of the title whose running time was not the catalogue's."""

    release: str
    slots: tuple[Slot, ...]
    seconds: float


@dataclass(frozen=True, kw_only=True)
class ImportJob:
    """A folder of files to bring into the library, and the rules for that."""

    id: str
    name: str  # the release's
    folder: Path
    user_id: int
    now: float
    policy: ImportPolicy
    roots: LibraryRoots
    approved_roots: Sequence[Path]
    listed_languages: tuple[str, ...] = ()  # by the release's indexer
    profile: Profile
    answer: ImportAnswer | None = None
    as_posted: bool = False
    # The rest is known only of a download that was fetched for a title.
    title: Title | None = None
    slots: tuple[Slot, ...] = ()
    fingerprint: str | None = None
    is_picked: bool = False
    accepts_lesser: bool = False
    allows_worse: bool = False
    rejected_lengths: Sequence[RejectedLength] = ()

    @cached_property
    def fetched_for(self) -> set[Slot]:
        """The slots that it was fetched for, with each season expanded to its episodes."""
        seasons = [slot.season for slot in self.slots if slot.is_season]
        listed = self.title.episodes if self.title else ()
        episodes = (each.slot for each in listed if each.season in seasons)
        return {*episodes, *(slot for slot in self.slots if not slot.is_season)}


@dataclass(frozen=True, kw_only=True)
class ImportVideo:
    """One film, or one file's worth of episodes, in one or more parts."""

    parts: Mapping[PurePath, MediaInfo]  # by path in the job's folder, in order
    identities: Mapping[PurePath, VideoIdentity]
    # Each part's target without its extension, if its own name decides that and not a catalogue.
    stems: Mapping[PurePath, Path] = field(default_factory=dict)
    title: Title  # with no id if the names are all there is to go by
    slots: tuple[Slot, ...]
    imported: ImportRecord  # what the index is to know of it

    @cached_property
    def media(self) -> MediaInfo:
        return _join_parts(list(self.parts.values()))

    @property
    def quality(self) -> Quality:
        return self.media.quality(self.imported.quality)

    @property
    def copy(self) -> VideoCopy:
        return VideoCopy(self.quality, self.imported.languages, self.media, self.slots)


@dataclass(frozen=True, eq=False)
class ExistingFiles:
    """The files that a destination already has of one title."""

    root: Path
    destination_id: int | None = None  # None for a folder that has no index
    files: Sequence[OwnedFile] = ()
    empty_homes: Sequence[str] = ()  # folders that bear its name, and hold no video

    @cached_property
    def owned(self) -> dict[Slot, OwnedFile]:
        return owned_by_slot(self.files)

    @cached_property
    def _by_slot(self) -> dict[Slot, list[OwnedFile]]:
        found = defaultdict(list)
        for file in self.files:
            for slot in file.slots:
                found[slot].append(file)
        return found

    def holding(self, slots: Iterable[Slot]) -> list[OwnedFile]:
        """The files that hold any of `slots`."""
        return list({file.relative: file for slot in slots for file in self._by_slot.get(slot, ())}.values())

    def parts_of(self, file: OwnedFile) -> list[OwnedFile]:
        return [each for each in self.holding(file.slots) if file.is_same_video(each)]

    def copy_of(self, file: OwnedFile) -> VideoCopy:
        """The whole video that `file` is, or is a part of."""
        parts = [each.media for each in self.parts_of(file)]
        media = _join_parts([each for each in parts if each]) if all(parts) else None
        return VideoCopy(file.quality, file.imported.languages if file.imported else (), media, file.slots)


def _join_parts(parts: Sequence[MediaInfo]) -> MediaInfo:
    """The media info of a whole video that is split into `parts`."""
    lengths = [each.seconds or 0 for each in parts]
    return replace(
        min(parts, key=lambda each: each.lines),
        size=sum(each.size for each in parts),
        seconds=sum(lengths) if all(lengths) else None,
        is_cut_short=any(each.is_cut_short for each in parts),
    )


@dataclass
class DownloadContents:
    """The files in a job's folder, with their sizes and, on demand, their media info."""

    job: ImportJob
    sizes: Mapping[PurePath, int]
    _media: dict[PurePath, MediaInfo] = field(default_factory=dict)

    def media(self, path: PurePath) -> MediaInfo:
        """Read one file's media info. Only a download that was fetched for a title fails without ffprobe."""
        if path not in self._media:
            try:
                self._media[path] = ffprobe.read_media_info(self.job.folder / path)
            except Fault:
                if self.job.title:
                    raise
                self._media[path] = MediaInfo(self.sizes[path])
        return self._media[path]


@dataclass(frozen=True)
class IdentifiedFiles:
    """A download's videos, and the targets of those other files that are imported as they are."""

    videos: list[ImportVideo]
    others: Mapping[PurePath, Path] = field(default_factory=dict)


def inspect(job: ImportJob) -> DownloadContents:
    """List the files of a download."""
    with files.os_errors_as_faults(f"import {job.folder}"):
        found = files.regular_files(job.folder)
        return DownloadContents(job, {path.relative_to(job.folder): path.stat().st_size for path in found})


def identify(contents: DownloadContents, wanted: Collection[Slot]) -> IdentifiedFiles:
    """Tell which film or episodes each video is.

    Raises HeldForReview, or a ContentFault if there is nothing that the job was fetched for.
    """
    title = contents.job.title
    return _identify_by_catalogue(contents, title, wanted) if title else _identify_by_names(contents)


def title_from_names(identities: Iterable[VideoIdentity]) -> Title:
    """Make a title that no catalogue knows, with enough episodes to find these videos' files in the index."""
    first, *_ = identities = list(identities)
    if isinstance(first, FilmIdentity):
        return Title(kind="movie", name=first.title, year=first.year)
    episodes: dict[Slot, titles.Episode] = {}
    for each in identities:
        assert isinstance(each, EpisodeIdentity)
        slots = slots_from_name(each)
        if not each.numbers:
            episodes[slots[0]] = titles.Episode(*slots[0], air_date=each.air_date)
            continue
        for number in range(max(1, slots[0].episode - _EPISODE_MARGIN), slots[-1].episode + _EPISODE_MARGIN):
            absolute = number if each.season is None else None
            episode = titles.Episode(slots[0].season, number, absolute=absolute)
            episodes.setdefault(episode.slot, episode)
    listed = tuple(episode for _, episode in sorted(episodes.items()))
    return Title(kind="series", name=first.title, year=first.year, episodes=listed)


def slots_from_name(identity: VideoIdentity) -> tuple[Slot, ...]:
    """A video's slots in the title that `title_from_names` gives."""
    if isinstance(identity, FilmIdentity):
        return (FILM,)
    if not identity.numbers and (day := identity.air_date):
        return (Slot(day.year, day.timetuple().tm_yday),)
    season = 1 if identity.season is None else identity.season
    return tuple(Slot(season, number) for number in sorted(identity.numbers))


def _identify_by_names(contents: DownloadContents) -> IdentifiedFiles:
    job = contents.job
    if not contents.sizes:
        raise ContentFault(f"There is nothing to import in {job.folder}.")
    layout = naming.lay_out_release(contents.sizes, job.name, job.roots, as_posted=job.as_posted)
    by_title: dict[object, dict[PurePath, VideoIdentity]] = defaultdict(dict)
    for path, identity in layout.identities.items():
        by_title[type(identity), identity.title, identity.year][path] = identity
    videos = []
    for identities in by_title.values():
        title = title_from_names(identities.values())
        named = {path: slots_from_name(each) for path, each in identities.items()}
        for slots, paths in _group_parts(named):
            first = identities[paths[0]]
            edition = first.edition if isinstance(first, FilmIdentity) else None
            video = ImportVideo(
                parts={path: contents.media(path) for path in paths},
                identities={path: identities[path] for path in paths},
                stems={path: layout.stems[path] for path in paths},
                title=title,
                slots=slots,
                imported=_import_record(job, paths[0], (), edition),
            )
            videos.append(video)
    return IdentifiedFiles(videos, layout.others)


def _identify_by_catalogue(
    contents: DownloadContents, title: Title, wanted: Collection[Slot]
) -> IdentifiedFiles:
    job = contents.job
    answer = job.answer or matching.match_videos(_playable(contents, title), job.name, title, wanted)
    if isinstance(answer, ImportQuestion):
        seasons = {slot.season for slot in wanted}
        neighbours = (each.slot for each in title.episodes if each.season in seasons)
        raise HeldForReview(replace(answer, slots=tuple(dict.fromkeys((*answer.slots, *neighbours)))))
    chosen = {PurePath(path): slots for path, slots in answer.assignments.items()}
    if gone := chosen.keys() - contents.sizes.keys():
        raise ContentFault(f"{min(gone)} is no longer in {job.folder}.")
    videos = []
    for slots, paths in _group_parts(chosen):
        if len(paths) == 1 and not job.answer and (part := release_files.cd_number(paths[0])):
            raise _wrong_content(f"It holds only part {part} of a split video, {paths[0].name}.")
        names = (matching.parse_with_title(job.name, title), matching.parse_with_title(paths[0].stem, title))
        edition = release_files.edition_of(*names) if title.kind == "movie" else None
        video = ImportVideo(
            parts={path: contents.media(path) for path in paths},
            identities={
                path: _identity(title, slots, part if len(paths) > 1 else None, edition)
                for part, path in enumerate(paths, 1)
            },
            title=title,
            slots=slots,
            imported=_import_record(job, paths[0], slots, edition),
        )
        videos.append(video)
    return IdentifiedFiles(videos)


def _playable(contents: DownloadContents, title: Title) -> dict[PurePath, MediaInfo]:
    sizes = contents.sizes
    named = [path for path in sizes if is_video(path.name)]
    loose = (path for path in named if not release_files.is_in_disc_image(path))
    playable = {path: sizes[path] for path in loose if extension(path.name) != ".iso"}
    if not playable:
        raise _wrong_content("It holds a disc image, and no video file." if named else "It holds no video.")
    if not (paths := matching.without_named_samples(playable, title)):
        raise _wrong_content("It holds only a sample.")
    found = {path: contents.media(path) for path in paths}
    # One that is cut short may be unreadable for that reason, which the decide step gives.
    videos = {path: media for path, media in found.items() if media.is_video or media.is_cut_short}
    if fakes := sorted(found.keys() - videos.keys()):  # what is left beside a false film may be its sample
        largest = max(fakes, key=sizes.__getitem__)
        if all(matching.is_much_smaller(media, MediaInfo(sizes[largest])) for media in videos.values()):
            raise _wrong_content(f"{largest.name} is not a video.")
    return videos


def _wrong_content(reason: str) -> ImportRejected:
    return ImportRejected(Mismatch("wrong_content", reason))


def _group_parts(slots: Mapping[PurePath, tuple[Slot, ...]]) -> list[tuple[tuple[Slot, ...], list[PurePath]]]:
    """The slots of each video with its parts, both in order."""
    groups = defaultdict(list)
    for path in sorted(slots, key=lambda each: (release_files.part_number(each) or 0, each)):
        groups[slots[path]].append(path)
    return sorted(groups.items())


def _import_record(
    job: ImportJob, path: PurePath, slots: tuple[Slot, ...], edition: str | None
) -> ImportRecord:
    release, own = (matching.parse_with_title(name, job.title) for name in (job.name, path.stem))
    claim, _ = path_parser.parse_episode(path.parent.parts, path.stem)
    named = release.languages or own.languages
    return ImportRecord(
        merge_qualities(matching.own_quality(claim, own), release.quality),
        job.title.id if job.title else None,
        slots,
        edition=edition,
        languages=claimed_languages(named, job.listed_languages, job.title.language if job.title else None),
        release=job.name,
        fingerprint=job.fingerprint,
        user_id=job.user_id,
        at=job.now,
    )


def _identity(title: Title, slots: tuple[Slot, ...], part: int | None, edition: str | None) -> VideoIdentity:
    """A video's identity, with the catalogue's names."""
    if title.kind == "movie":
        return FilmIdentity(title.name, title.year, part, edition)
    episodes = [episode for slot in slots if (episode := title.episode(slot))]
    day = episodes[0].air_date if len(slots) == len(episodes) == 1 else None
    is_dated = title.is_daily and day and sum(each.air_date == day for each in title.episodes) == 1
    return EpisodeIdentity(
        title=title.name,
        year=title.year,
        season=slots[0].season,
        numbers=() if is_dated else tuple(slot.episode for slot in slots if slot.season == slots[0].season),
        air_date=day,
        part=part,
        episode_title=" + ".join(dict.fromkeys(each.name for each in episodes if each.name)) or None,
    )
