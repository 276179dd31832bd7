"""The inspect and identify steps: what a download holds, and which film or episodes each video is.

Everything here blocks, and changes nothing on disk.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePath

from msgspec.structs import replace

from nooklet.library import ffprobe, files, naming, path_parser, release_files
from nooklet.library.importing import matching
from nooklet.library.importing.job import HeldForReview, ImportJob, ImportRejected, ImportVideo
from nooklet.library.release_files import EpisodeIdentity, FilmIdentity, VideoIdentity
from nooklet.releases import titles
from nooklet.releases.owned_files import ImportRecord, merge_qualities
from nooklet.releases.qualities import MediaInfo
from nooklet.releases.questions import ImportQuestion
from nooklet.releases.ranking.video_checks import Mismatch
from nooklet.releases.release_info import claimed_languages
from nooklet.releases.titles import FILM, Slot, Title
from nooklet.runtime.faults import ContentFault, Fault
from nooklet.usenet.filenames import extension, is_video

_EPISODES_BEYOND = 50  # so that every episode of a file in the library is seen, not just the download's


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
        for number in range(
            max(1, slots[0].episode - _EPISODES_BEYOND), slots[-1].episode + _EPISODES_BEYOND
        ):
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
        for slots, paths in _group_parts(
            {path: slots_from_name(each) for path, each in identities.items()}
        ).items():
            first = identities[paths[0]]
            video = ImportVideo(
                parts={path: contents.media(path) for path in paths},
                identities={path: identities[path] for path in paths},
                stems={path: layout.stems[path] for path in paths},
                title=title,
                slots=slots,
                imported=_import_record(
                    job, paths[0], (), first.edition if isinstance(first, FilmIdentity) else None
                ),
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
    for slots, paths in _group_parts(chosen).items():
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
    named = {path: size for path, size in sizes.items() if is_video(path.name)}
    playable = {
        path: size
        for path, size in named.items()
        if extension(path.name) != ".iso" and not release_files.is_in_disc_image(path)
    }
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


def _group_parts(
    slots_by_path: Mapping[PurePath, tuple[Slot, ...]],
) -> dict[tuple[Slot, ...], list[PurePath]]:
    """The parts of each video, in order."""
    groups: dict[tuple[Slot, ...], list[PurePath]] = defaultdict(list)
    for path in sorted(slots_by_path, key=lambda each: (release_files.part_number(each) or 0, each)):
        groups[slots_by_path[path]].append(path)
    return dict(sorted(groups.items()))


def _import_record(
    job: ImportJob, path: PurePath, slots: tuple[Slot, ...], edition: str | None
) -> ImportRecord:
    release, own = (
        matching.parse_with_title(job.name, job.title),
        path_parser.parse_episode(path.parent.parts, path.stem)[0],
    )
    named = release.languages or matching.parse_with_title(path.stem, job.title).languages
    return ImportRecord(
        merge_qualities(
            matching.own_quality(own, matching.parse_with_title(path.stem, job.title)), release.quality
        ),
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
