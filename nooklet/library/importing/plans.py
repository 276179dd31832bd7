"""Plans every move of an import, and carries the plan out.

`plan_import` is the name step: where each accepted file goes, and which old files move to make way. It
changes nothing. `publish`, `retire` and `finish_renames` make the moves. Each is safe to repeat, and at
every instant the library has a whole video, old or new, under a visible name. Everything here blocks.

A video's *companions* are the subtitles, NFOs and artwork that are named after it.
"""

import functools
import itertools
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path, PurePath

from msgspec import Struct
from msgspec.structs import replace

from nooklet.library import files, naming, path_parser, quarantine
from nooklet.library.importing.decisions import AcceptedVideo, ImportDecision, VideoAndExisting
from nooklet.library.importing.identification import (
    DownloadContents,
    ExistingFiles,
    ImportJob,
    ImportPolicy,
    ImportVideo,
)
from nooklet.library.quarantine import QuarantineReceipt, ReplacedVideo
from nooklet.library.release_files import FilmIdentity
from nooklet.releases import owned_files
from nooklet.releases.owned_files import FileClaim, ImportRecord, OwnedFile, TitleFolder, quality_rank
from nooklet.releases.qualities import MediaInfo, Quality, quality_name
from nooklet.releases.ranking.video_checks import Mismatch
from nooklet.releases.titles import Slot, Title
from nooklet.runtime.faults import ContentFault, InfrastructureFault
from nooklet.runtime.markers import Markers
from nooklet.runtime.text import as_text
from nooklet.usenet.filenames import NAME_BYTES, extension, is_video

_ARTWORK_EXTENSIONS = {".jpg", ".jpeg", ".png", ".webp", ".gif", ".tbn", ".bif"}
_COMPANION_EXTENSIONS = naming.SUBTITLE_EXTENSIONS | _ARTWORK_EXTENSIONS | {".nfo", ".xml"}
_COMPANION_FOLDERS = {"subs", "subtitles", "metadata"}  # where media servers look too

_LABEL_BYTES = 40  # left free in a name for a label such as " - 1080p 2"

_Targets = Mapping[PurePath, Path]  # by path in the job's folder
_Retired = Mapping[Path, tuple[VideoAndExisting, OwnedFile]]  # each old file, with the video that replaces it


class FileMove(Struct, frozen=True):
    """One file's move, between absolute paths."""

    source: str
    target: str
    size: int


class PlannedVideo(Struct, frozen=True):
    """A video that an import adds, under its final name, with what the index is to know of it."""

    path: str
    imported: ImportRecord
    media: MediaInfo | None = None
    slots: tuple[Slot, ...] = ()  # also where no catalogue gave them


class ImportPlan(Struct, frozen=True, kw_only=True):
    """Every move of an import. It is stored, so give every new field a default."""

    root: str
    placements: list[FileMove] = []
    retirements: list[QuarantineReceipt] = []
    renames: list[tuple[str, str]] = []  # of the new files whose names the retired ones had
    companions: list[tuple[str, str]] = []  # the moves of subtitles, NFOs and artwork
    arrivals: list[PlannedVideo] = []
    rejections: list[Mismatch] = []  # of the videos that are left out
    vindicated: list[str] = []  # releases that come off the blocklist
    restored: list[QuarantineReceipt] = []  # the replaced files that it brings back


# Making a plan


def plan_import(contents: DownloadContents, decision: ImportDecision, others: _Targets) -> ImportPlan:
    """Work out every move of an import. Raises a Fault if any would be refused."""
    job, retired = contents.job, _files_to_retire(contents.job, decision.accepted)
    receipts = [_receipt(job, path, pair.existing, file) for path, (pair, file) in retired.items()]
    targets = _video_targets(job, decision.accepted, retired)
    companion_moves = _companion_moves(job, retired, targets, receipts)
    subtitles = _subtitle_targets(contents, decision, targets, companion_moves)
    other_targets, displaced = _other_targets(job, others, decision)
    receipts += [_receipt(job, path, ExistingFiles(job.roots.other)) for path in displaced]
    in_the_way = {_path_key(Path(receipt.source)) for receipt in receipts}
    placements, renames = [], []
    for path, target in {**targets, **subtitles, **other_targets}.items():
        place = target
        if _path_key(target) in in_the_way:  # it waits beside the file that it replaces
            place = _with_label(target, f".new-{job.id[:6]}")
            renames.append((str(place), str(target)))
        _check_target(source := job.folder / path, place, job.approved_roots)
        placements.append(FileMove(str(source.absolute()), str(place.absolute()), contents.sizes[path]))
    return ImportPlan(
        root=str(decision.accepted[0].pair.existing.root if decision.accepted else job.roots.other),
        placements=placements,
        retirements=receipts,
        renames=renames,
        companions=[(str(old), str(new)) for old, new in companion_moves.items()],
        arrivals=[video for each in decision.accepted for video in _planned_videos(each, targets, retired)],
        rejections=list(decision.rejections),
        vindicated=list(decision.vindicated),
    )


def unindexed_files(videos: Sequence[ImportVideo], existing: ExistingFiles) -> list[OwnedFile]:
    """The files with no index row that have a name which one of `videos` would get, in any extension."""
    named = {_path_key(stem): video for video in videos for stem in video.stems.values()}
    known, found = {_path_key(existing.root / file.relative) for file in existing.files}, []
    for folder in sorted({stem.parent for video in videos for stem in video.stems.values()}):
        for path in sorted(folder.iterdir()) if folder.is_dir() else ():
            video = named.get(_path_key(path.with_suffix(""))) if is_video(path.name) else None
            if video and _path_key(path) not in known and files.is_regular(path):
                relative, size = path.relative_to(existing.root), path.stat().st_size
                claim = FileClaim(part=path_parser.part_of(path.stem), edition=video.imported.edition)
                home = TitleFolder(relative.parent.as_posix(), video.title.kind, video.title.name)
                found.append(OwnedFile(str(path), size, Quality(), video.slots, str(relative), home, claim))
    return found


def with_existing(job: ImportJob, video: ImportVideo, existing: ExistingFiles) -> VideoAndExisting:
    """Pair `video` with the library's files, and note any that has the same bytes."""
    pair = VideoAndExisting(video, existing)
    identical = {
        path: file
        for path, file in itertools.product(video.parts, pair.competing)
        if (job.policy is ImportPolicy.ASK or file.is_bad)
        and files.is_identical(job.folder / path, existing.root / file.relative)
    }
    return VideoAndExisting(video, existing, identical) if len(identical) == len(video.parts) else pair


def taken_targets(job: ImportJob, others: _Targets) -> list[Path]:
    """The targets among `others` where a different file lies."""
    return [
        target
        for path, target in others.items()
        if files.is_regular(target) and not files.is_identical(job.folder / path, target)
    ]


def _files_to_retire(job: ImportJob, accepted: Sequence[AcceptedVideo]) -> _Retired:
    """Find each replaced slot's file, with its parts, unless an episode in it would be left with less.

    Second copies stay, and so do links and the files of a disc.
    """
    covered: dict[ExistingFiles, set[Slot]] = defaultdict(set)
    for each in accepted:
        covered[each.pair.existing].update(each.covered)
    retired = {}
    for each in accepted:
        existing, competing = each.pair.existing, each.pair.competing
        best = owned_files.best_by_slot(file for file in competing if not file.is_bad)
        old = [
            file
            for file in competing
            if not (file.claim.is_disc if file.is_bad else file.is_disc)
            and any(
                file.is_bad or file.is_same_video(best[slot]) for slot in file.slots if slot in each.replaced
            )
        ]
        for file in old:
            others = (other for other in existing.holding(file.slots) if not (other in old or other.is_bad))
            rank = quality_rank(file.quality)
            as_good = [other.slots for other in others if file.is_bad or quality_rank(other.quality) >= rank]
            lost = set(file.slots).difference(covered[existing], *as_good)
            path, roots = existing.root / file.relative, job.approved_roots
            if not lost and files.is_regular(path) and any(files.is_inside(path, root) for root in roots):
                retired[path] = each.pair, file
    return retired


def _receipt(
    job: ImportJob, path: Path, existing: ExistingFiles, file: OwnedFile | None = None
) -> QuarantineReceipt:
    root, video, size = existing.root, None, path.stat().st_size
    if file and (destination_id := existing.destination_id):
        title_id = job.title.id if job.title else file.imported.title_id if file.imported else None
        facts = (file.slots, file.quality, file.edition, file.claim.part, file.imported, file.media)
        video, size = ReplacedVideo(destination_id, title_id, *facts), file.size
    item_id, folder = f"{job.id}-{quarantine.short_hash(path)}", quarantine.replaced_folder(path, root)
    reason = f"{quarantine.REPLACED_BY}{job.name}."
    return QuarantineReceipt(item_id, str(path), size, reason, job.now, folder=str(folder), video=video)


def _video_targets(job: ImportJob, accepted: Sequence[AcceptedVideo], retired: _Retired) -> _Targets:
    staying = {
        _path_key(path.with_suffix(""))
        for existing in {each.pair.existing for each in accepted}
        for file in existing.files
        if (path := existing.root / file.relative) not in retired
    }
    folder_for, targets = functools.cache(functools.partial(_folder_for, job.title)), dict[PurePath, Path]()
    for pair in (each.pair for each in accepted):
        if pair.identical and job.policy is ImportPolicy.ASK:
            targets |= {path: pair.existing.root / file.relative for path, file in pair.identical.items()}
            continue
        names = {}
        for part, stem in _stems(job, pair, retired, folder_for).items():
            suffix = part.suffix if job.policy is ImportPolicy.RESTORE else extension(part.name)
            names[part] = stem.with_name(stem.name + suffix)
        targets |= _avoid_clashes(names, staying, pair.video.quality)
    return targets


def _avoid_clashes(names: _Targets, staying: set[str], quality: Quality) -> _Targets:
    """Add the quality to `names` if a video that stays has one of them."""
    word = quality_name(replace(quality, drawbacks=())) if quality.resolution else "copy"
    labels = itertools.chain(["", f" - {word}"], (f" - {word} {number}" for number in itertools.count(2)))
    while True:
        label = next(labels)
        targets = {path: _with_label(name, label) for path, name in names.items()}
        if not any(
            _path_key(each.with_suffix("")) in staying or (label and os.path.lexists(each))
            for each in targets.values()
        ):
            return targets


def _stems(
    job: ImportJob,
    pair: VideoAndExisting,
    retired: _Retired,
    folder_for: Callable[[ExistingFiles, int | None], Path],
) -> _Targets:
    video, existing = pair.video, pair.existing
    if not video.stems:
        return {
            path: folder_for(existing, None if isinstance(each, FilmIdentity) else each.season)
            / naming.stem_of(each)
            for path, each in video.identities.items()
        }
    competing = [each for each in pair.competing if each.folder.is_own and not each.claim.is_disc]
    folders = (stem.parent for stem in video.stems.values())
    if (job.policy is ImportPolicy.RESTORE and all(map(Path.is_dir, folders))) or not competing:
        return video.stems
    # It joins the file that was in its place, and takes over a name that may be the catalogue's.
    replaced = [each for each in competing if existing.root / each.relative in retired]
    old = (replaced or competing)[0]
    place = existing.root / old.relative
    is_one_for_one = len(replaced) == len(video.parts) == 1 and old.slots == video.slots
    if job.policy is ImportPolicy.ASK and old.imported and is_one_for_one:
        return dict.fromkeys(video.parts, place.with_suffix(""))
    return {path: place.with_name(stem.name) for path, stem in video.stems.items()}


def _title_folder(title: Title, existing: ExistingFiles) -> Path:
    """The title's own folder, or a new one."""
    root, held = existing.root, existing.files
    own = Counter(file.folder for file in held if file.folder.is_own)
    homes = (folder.path for folder, _ in own.most_common() if owned_files.is_folder_of(folder, title))
    for path in (*homes, *existing.empty_homes):
        if path.encode(errors="replace").decode() == path:  # or no page could show where the files went
            return root / path
    name = naming.title_folder(title.name, title.year)
    is_ours = any(PurePath(file.relative).parts[0] == name for file in held)
    if not is_ours and (root / name).is_dir() and any((root / name).iterdir()):  # a namesake of the same year
        catalogue, number = ("tmdb", title.tmdb_id) if title.tmdb_id else ("tvmaze", title.tvmaze_id)
        return root / f"{name} {{{catalogue}-{number}}}" if number else root / name
    return root / name


def _folder_for(title: Title | None, existing: ExistingFiles, season: int | None) -> Path:
    """The folder for a film or a season. Episodes follow the title's habit: a season's folder, or none."""
    assert title is not None
    home = _title_folder(title, existing)
    if season is None:
        return home
    names = filter(str.isprintable, sorted(os.listdir(home)) if home.is_dir() else ())
    numbers = {home / name: path_parser.season_of(name) for name in names}
    seasons = [folder for folder, number in numbers.items() if number is not None and folder.is_dir()]
    used = {(existing.root / file.relative).parent for file in existing.files if file.slots}
    if matching := [folder for folder in seasons if numbers[folder] == season]:
        return max(matching, key=used.__contains__)
    return home if home in used and not seasons else home / f"Season {season:02}"


def _companion_moves(
    job: ImportJob, retired: _Retired, targets: _Targets, receipts: Sequence[QuarantineReceipt]
) -> dict[Path, Path]:
    """Where the companions of each retired video go.

    Subtitles fit only a video of the same episodes and part. Without one, they stay with the old video.
    """
    found, moves, filled = _companions_of(retired), dict[Path, Path](), set[Path]()
    for receipt, (old, (pair, file)) in zip(receipts, retired.items(), strict=True):
        parts = [targets[path] for path in pair.video.parts]
        fits = file.slots == pair.video.slots and len(parts) == len(pair.existing.parts_of(file))
        new = parts[min((file.claim.part or 1), len(parts)) - 1] if fits else parts[0]
        for companion in found.get(old, ()):
            folder = new.parent / companion.parent.relative_to(old.parent)
            place = folder / (new.stem + companion.name[len(old.stem) :])
            is_too_long = len(os.fsencode(place.name)) > NAME_BYTES
            follows = (fits or not naming.is_subtitle(companion.name)) and not is_too_long
            if follows and place == companion:
                continue
            if not follows or place in filled or _is_taken(companion, place):
                place = quarantine.path_of(receipt, job.folder).with_name(companion.name)
            moves[companion] = place
            filled.add(place)
    return moves


def _companions_of(videos: Collection[Path]) -> dict[Path, list[Path]]:
    """Find the companions of each of `videos`, except any that some other video shares."""
    found: dict[Path, list[Path]] = defaultdict(list)
    for folder in {video.parent for video in videos}:
        entries = sorted(folder.iterdir())
        neighbours = [path for path in entries if is_video(path.name)]
        others_last = sorted(neighbours, key=lambda path: path not in videos)
        owners = {video.stem.casefold(): video for video in others_last}
        inner = [path for path in entries if path.name.casefold() in _COMPANION_FOLDERS]
        entries += [path for each in inner if files.is_folder(each) for path in sorted(each.iterdir())]
        for path in (path for path in entries if extension(path.name) in _COMPANION_EXTENSIONS):
            name = path.name.casefold()
            stems = (name[:end] for end in reversed(range(len(name))) if name[end] in ".-_")
            owner = next(filter(None, map(owners.get, stems)), None)
            if owner and owner in videos and files.is_regular(path):
                found[owner].append(path)
    return found


def _subtitle_targets(
    contents: DownloadContents, decision: ImportDecision, videos: _Targets, companions: Mapping[Path, Path]
) -> _Targets:
    identities = {path: each for one in decision.accepted for path, each in one.pair.video.identities.items()}
    arriving = {_path_key(new): old for old, new in companions.items()}

    def is_theirs(source: PurePath, target: Path) -> bool:
        """Whether a person's subtitles have this name. They keep it, and ours get a number."""
        ours = contents.job.folder / source
        return target in companions or _is_taken(ours, arriving.get(_path_key(target), target))

    return naming.name_subtitles(contents.sizes, identities, videos, is_taken=is_theirs)


def _other_targets(job: ImportJob, others: _Targets, decision: ImportDecision) -> tuple[_Targets, list[Path]]:
    """The targets of the files that are no film or episode, and the old files that they replace."""
    taken, wanted = set(taken_targets(job, others)), set(others.values())
    if decision.if_taken == "replace":
        return dict(others), sorted(taken)
    targets = {path: target for path, target in others.items() if target not in taken}
    for path, target in others.items() if decision.if_taken == "keep_both" else ():
        if target in taken:
            numbered = (_with_label(target, f".{number}") for number in itertools.count(2))
            targets[path] = next(new for new in numbered if new not in wanted and not os.path.lexists(new))
    return targets, []


def _planned_videos(accepted: AcceptedVideo, targets: _Targets, retired: _Retired) -> list[PlannedVideo]:
    pair, video = accepted.pair, accepted.pair.video
    imported = replace(
        video.imported,
        is_kept=accepted.is_kept,
        is_length_confirmed=accepted.is_length_confirmed or video.imported.is_length_confirmed,
    )
    for old in pair.competing if not imported.title_id else ():  # it is of the title that they were of
        is_replaced = pair.existing.root / old.relative in retired and old.slots == video.slots
        if is_replaced and old.imported and old.imported.title_id:
            imported = replace(imported, title_id=old.imported.title_id, slots=old.imported.slots)
    return [
        PlannedVideo(str(targets[path]), imported, media if media.is_video else None, video.slots)
        for path, media in video.parts.items()
        if not (path in pair.identical and pair.identical[path].id and not accepted.replaced)
    ]


def _check_target(source: Path, target: Path, approved_roots: Sequence[Path]) -> None:
    files.check_approved(target, approved_roots)
    nearest = next(folder for folder in target.absolute().parents if os.path.lexists(folder))
    if not nearest.is_dir():
        raise files.TargetTaken(nearest)
    files.check_free_or_identical(source, target)


def _is_taken(source: Path, target: Path) -> bool:
    return os.path.lexists(target) and not files.is_identical(source, target)


def _with_label(path: Path, label: str) -> Path:
    """Insert `label` before the extension of `path`."""
    suffix = path.name[len(path.name) - len(extension(path.name)) :]
    stem = path.name.removesuffix(suffix)
    short = naming.truncate_bytes(stem, NAME_BYTES - _LABEL_BYTES) if label else stem
    return path.with_name(short + label + suffix)


def _path_key(path: Path) -> str:
    """A key that is equal for two paths which are one file on SMB and macOS."""
    return as_text(str(path)).casefold()


# Carrying out a plan


def has_begun(plan: ImportPlan) -> bool:
    """Whether any file of the plan has moved.

    If not, it may be dropped for one that knows what has changed since.
    """
    return not plan.placements or any(
        not os.path.lexists(each.source) or files.is_identical(Path(each.source), Path(each.target))
        for each in plan.placements
    )


def publish(plan: ImportPlan, finished: Path, approved_roots: Sequence[Path], markers: Markers) -> None:
    """Move the new files into the library. One whose name is still taken waits under a temporary name."""
    for move in plan.placements:
        markers.check(Path(move.target))
        import_file(move, finished, approved_roots)


def retire(plan: ImportPlan, quarantine_dir: Path, markers: Markers) -> list[QuarantineReceipt]:
    """Move the replaced files into quarantine, and return their receipts.

    Record that this step is done before `finish_renames`: after that, an old file's name may be a new
    file's.
    """
    retired = []
    for receipt in plan.retirements:
        if quarantine.move_to_quarantine(receipt, quarantine_dir):
            retired.append(receipt)
        else:  # it is gone, unless only its drive is
            markers.check(Path(receipt.source))
    return retired


def finish_renames(plan: ImportPlan, markers: Markers) -> None:
    """Give the new files their final names, and move their subtitles, NFOs and artwork."""
    for waiting, final in plan.renames:
        files.move_file(Path(waiting), Path(final))
    for old, new in ((Path(old), Path(new)) for old, new in plan.companions):
        # A media server may have removed one since, or written its own.
        if files.is_regular(old) and (not os.path.lexists(new) or files.is_identical(old, new)):
            files.move_file(old, new)
        markers.check(old)


def import_file(move: FileMove, finished: Path, approved_roots: Sequence[Path]) -> None:
    """Move one file into the library.

    The disk may have changed since the plan was made, so it is checked again.
    """
    source, target = Path(move.source), Path(move.target)
    with files.os_errors_as_faults(f"import {source}"):
        if not files.is_inside(source, finished):
            raise ContentFault(f"Cannot import {source}: it leads outside the job's folder, {finished}.")
        files.check_approved(target, approved_roots)
        if not os.path.lexists(source) and not _has_size(target, move.size):
            raise InfrastructureFault(
                f"Cannot import {source}: it is gone, and it is not at {target} either."
            )
        if files.is_regular(source) and not _has_size(source, move.size):
            raise ContentFault(f"Cannot import {source}: its size has changed since it was verified.")
    files.move_file(source, target)


def _has_size(path: Path, size: int) -> bool:
    return files.is_regular(path) and path.stat().st_size == size
