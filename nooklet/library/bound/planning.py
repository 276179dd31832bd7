"""From a finished job to the plan of its import. It blocks, and changes nothing on disk."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath

from nooklet.library import files, identifying, layouts, naming
from nooklet.library.bound import assigning, placing, sifting
from nooklet.library.bound.publishing import Arrival, Plan
from nooklet.library.importing import Placement, check_placeable
from nooklet.library.inspecting import inspect
from nooklet.library.quarantine import Receipt
from nooklet.releases.claims import Imported, OwnedFile, quality_of
from nooklet.releases.media_info import MediaInfo
from nooklet.releases.questions import Answer, Question
from nooklet.releases.titles import Slot, Title
from nooklet.runtime.faults import ContentFault
from nooklet.runtime.text import as_text
from nooklet.usenet.filenames import extension, is_video

Sizes = Mapping[PurePath, int]


@dataclass(frozen=True, kw_only=True)
class Job:
    id: str
    name: str  # the release's
    folder: Path
    title: Title
    slots: tuple[Slot, ...]
    replaces: bool
    answer: Answer | None
    root: Path
    approved_roots: Sequence[Path]
    held: Sequence[OwnedFile]  # the title's videos in the destination
    empty_homes: Sequence[str]
    now: float

    @property
    def bound(self) -> set[Slot]:
        seasons = [
            each.slot for slot in self.slots if slot.is_season for each in self.title.season(slot.season)
        ]
        return {*seasons, *(slot for slot in self.slots if not slot.is_season)}

    @property
    def wanted(self) -> set[Slot]:
        return (
            self.bound if self.replaces else self.bound - {slot for file in self.held for slot in file.slots}
        )


def plan(job: Job) -> Plan | Question:
    """Raises a Fault if the job holds nothing that it was fetched for, or if any move would be refused."""
    if not job.wanted:
        return Plan(root=str(job.root))
    with files.explained(f"import {job.folder}"):
        sizes: Sizes = {
            path.relative_to(job.folder): path.stat().st_size for path in files.regular_files(job.folder)
        }
        answer = job.answer or assigning.assign(_videos(job, sizes), job.name, job.title, job.wanted)
        if isinstance(answer, Question):
            return answer
        chosen = {
            PurePath(path): slots
            for path, slots in answer.assignments.items()
            if job.wanted.intersection(slots)
        }
        if gone := chosen.keys() - sizes.keys():
            raise ContentFault(f"{min(gone)} is no longer in {job.folder}.")
        return _moves(job, sizes, chosen)


def _videos(job: Job, sizes: Sizes) -> dict[PurePath, MediaInfo]:
    named = {path: size for path, size in sizes.items() if is_video(path.name)}
    playable = {
        path: size
        for path, size in named.items()
        if extension(path.name) != ".iso" and not identifying.in_disc_image(path)
    }
    if not playable:
        raise ContentFault("It holds a disc image, and no video file." if named else "It holds no video.")
    if not (paths := sifting.without_named_samples(playable, job.title)):
        raise ContentFault("It holds only a sample.")
    found = {path: inspect(job.folder / path) for path in paths}
    fakes = [path for path in paths if not found[path].is_video]
    videos = {path: media for path, media in found.items() if media.is_video}
    if fakes:  # what is left beside a false film may be its sample
        largest = max(fakes, key=sizes.__getitem__)
        if all(sifting.is_slight(media, MediaInfo(sizes[largest])) for media in videos.values()):
            raise ContentFault(f"{largest.name} is not a video.")
    return videos


def _moves(job: Job, sizes: Sizes, chosen: Mapping[PurePath, tuple[Slot, ...]]) -> Plan:
    targets = _targets(job, sizes, chosen)
    retired = _retired(job, chosen)
    in_the_way = {_spelling(Path(receipt.source)) for receipt in retired}
    release = layouts.parse(job.name).quality
    placements, renames, arrivals = [], [], []
    for path, target in targets.items():
        place = target
        if _spelling(target) in in_the_way:  # it waits beside the file that it replaces
            place = target.with_name(f"{target.stem}.new-{job.id[:6]}{target.suffix}")
            renames.append((str(place), str(target)))
        check_placeable(job.folder / path, place, job.approved_roots)
        placements.append(Placement(str((job.folder / path).absolute()), str(place), sizes[path]))
        if path in chosen:
            quality = quality_of(layouts.read_episode(path.parent.parts, path.stem)[0].quality, release)
            arrivals.append(Arrival(str(target), Imported(quality, job.title.id, chosen[path])))
    return Plan(
        root=str(job.root), placements=placements, retirements=retired, renames=renames, arrivals=arrivals
    )


def _targets(job: Job, sizes: Sizes, chosen: Mapping[PurePath, tuple[Slot, ...]]) -> dict[PurePath, Path]:
    home = placing.home_of(job.title, job.root, job.held, job.empty_homes)
    identities = {
        path: placing.identity(job.title, slots, _part(path, chosen)) for path, slots in chosen.items()
    }
    stems = {
        path: placing.folder_for(video, home, job.root, job.held) / naming.stem_of(video)
        for path, video in identities.items()
    }

    def is_theirs(source: PurePath, target: Path) -> bool:
        """A person's subtitles keep their name, and ours get a number."""
        try:
            files.check_vacant_or_identical(job.folder / source, target)
        except files.TargetTaken:
            return True
        return False

    return naming.name_videos(sizes, identities, stems, is_taken=is_theirs)


def _part(path: PurePath, chosen: Mapping[PurePath, tuple[Slot, ...]]) -> int | None:
    parts = [other for other, slots in chosen.items() if slots == chosen[path]]
    parts.sort(key=lambda each: (identifying.part_number(each) or 0, each))
    return parts.index(path) + 1 if len(parts) > 1 else None


def _retired(job: Job, chosen: Mapping[PurePath, tuple[Slot, ...]]) -> list[Receipt]:
    if not job.replaces:
        return []
    arriving = {slot for slots in chosen.values() for slot in slots}
    old = [
        (job.root / file.relative, file)
        for file in placing.superseded(job.held, arriving & job.bound, arriving)
    ]
    return [
        Receipt(f"{job.id}-{number}", str(path), file.size, f"It was replaced by {job.name}.", job.now)
        for number, (path, file) in enumerate(old, 1)
        if files.is_regular(path) and any(files.inside(path, root) for root in job.approved_roots)
    ]


def _spelling(path: Path) -> str:
    """Two names with one spelling are one file on SMB and macOS."""
    return as_text(str(path)).casefold()
