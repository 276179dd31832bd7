"""The name step: where each accepted file goes, and which old files move. It blocks, and changes nothing."""

import functools
import itertools
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path, PurePath

from msgspec.structs import replace

from nooklet.library import files, layouts, naming, quarantine
from nooklet.library.identifying import Film
from nooklet.library.importing import companions
from nooklet.library.importing.contents import Contents
from nooklet.library.importing.deciding import Acceptance, Contest, Decision
from nooklet.library.importing.job import Holdings, ImportJob, Policy, Video
from nooklet.library.importing.moves import Placement, check_placeable
from nooklet.library.importing.publishing import Arrival, Plan
from nooklet.library.quarantine import Receipt, ReplacedVideo
from nooklet.library.subtitles import is_subtitle
from nooklet.releases import claims
from nooklet.releases.claims import Claim, OwnedFile, TitleFolder
from nooklet.releases.qualities import Quality
from nooklet.releases.ranking.wording import quality_name
from nooklet.releases.titles import Slot, Title
from nooklet.runtime.text import as_text
from nooklet.usenet.filenames import NAME_BYTES, extension, is_video

_ROOM_FOR_A_LABEL = 40  # bytes

Retired = Mapping[Path, tuple[Contest, OwnedFile]]  # each old file, with the video that replaces it


def unindexed_files(videos: Sequence[Video], holdings: Holdings) -> list[OwnedFile]:
    """The files with no index row that have a name which one of `videos` would get, in any extension."""
    named = {_spelling(stem): video for video in videos for stem in video.stems.values()}
    known, found = {_spelling(holdings.root / file.relative) for file in holdings.files}, []
    for folder in sorted({stem.parent for video in videos for stem in video.stems.values()}):
        for path in sorted(folder.iterdir()) if folder.is_dir() else ():
            video = named.get(_spelling(path.with_suffix(""))) if is_video(path.name) else None
            if video and _spelling(path) not in known and files.is_regular(path):
                relative, size = path.relative_to(holdings.root), path.stat().st_size
                claim = Claim(part=layouts.part_of(path.stem), edition=video.imported.edition)
                home = TitleFolder(relative.parent.as_posix(), video.title.kind, video.title.name)
                found.append(OwnedFile(str(path), size, Quality(), video.slots, str(relative), home, claim))
    return found


def contest_for(job: ImportJob, video: Video, holdings: Holdings) -> Contest:
    """`video` beside the library's files, among which may be one with the same bytes."""
    contest = Contest(video, holdings)
    twins = {
        path: file
        for path, file in itertools.product(video.parts, contest.rivals)
        if (job.policy is Policy.ASK or file.is_bad)
        and files.is_identical(job.folder / path, holdings.root / file.relative)
    }
    return Contest(video, holdings, twins) if len(twins) == len(video.parts) else contest


def taken_places(job: ImportJob, others: Mapping[PurePath, Path]) -> list[Path]:
    return [
        target
        for path, target in others.items()
        if files.is_regular(target) and not files.is_identical(job.folder / path, target)
    ]


def name(contents: Contents, decision: Decision, others: Mapping[PurePath, Path]) -> Plan:
    """Raises a Fault if any move would be refused."""
    job, retired = contents.job, _retired(contents.job, decision.accepted)
    receipts = [
        _receipt(job, path, contest.holdings.root, (contest, file))
        for path, (contest, file) in retired.items()
    ]
    targets = _video_targets(job, decision.accepted, retired)
    followers = _following_companions(job, retired, targets, receipts)
    targets |= _subtitle_targets(contents, decision.accepted, targets, followers)
    other_targets, displaced = _other_targets(job, others, decision)
    receipts += [_receipt(job, path, job.shelves.other) for path in displaced]
    in_the_way = {_spelling(Path(receipt.source)) for receipt in receipts}
    placements, renames = [], []
    for path, target in (targets | other_targets).items():
        place = target
        if _spelling(target) in in_the_way:  # it waits beside the file that it replaces
            place = _labelled(target, f".new-{job.id[:6]}")
            renames.append((str(place), str(target)))
        check_placeable(job.folder / path, place, job.approved_roots)
        placements.append(
            Placement(str((job.folder / path).absolute()), str(place.absolute()), contents.sizes[path])
        )
    return Plan(
        root=str(decision.accepted[0].contest.holdings.root if decision.accepted else job.shelves.other),
        placements=placements,
        retirements=receipts,
        renames=renames,
        companions=[(str(old), str(new)) for old, new in followers.items()],
        arrivals=[each for accepted in decision.accepted for each in _arrivals(accepted, targets, retired)],
        rejections=list(decision.rejections),
        vindicated=list(decision.vindicated),
    )


def _retired(job: ImportJob, accepted: Sequence[Acceptance]) -> Retired:
    """Each replaced slot's file, with its parts, unless an episode in it would be left with less.

    Second copies stay, and so do links and the files of a disc.
    """
    covered: dict[Holdings, set[Slot]] = defaultdict(set)
    for each in accepted:
        covered[each.contest.holdings].update(each.covered)
    retired = {}
    for each in accepted:
        holdings, rivals = each.contest.holdings, each.contest.rivals
        best = claims.best_of(file for file in rivals if not file.is_bad)
        old = [
            file
            for file in rivals
            if not (file.claim.is_disc if file.is_bad else file.is_disc)
            and any(
                file.is_bad or file.is_same_video(best[slot]) for slot in file.slots if slot in each.replaced
            )
        ]
        for file in old:
            heirs = [
                other
                for other in holdings.holding(file.slots)
                if not (other in old or other.is_bad)
                and (file.is_bad or claims.merit(other.quality) >= claims.merit(file.quality))
            ]
            lost = set(file.slots).difference(covered[holdings], *(other.slots for other in heirs))
            path = holdings.root / file.relative
            if (
                not lost
                and files.is_regular(path)
                and any(files.inside(path, root) for root in job.approved_roots)
            ):
                retired[path] = each.contest, file
    return retired


def _receipt(
    job: ImportJob, path: Path, root: Path, indexed: tuple[Contest, OwnedFile] | None = None
) -> Receipt:
    video, size = None, path.stat().st_size
    if indexed and (destination_id := indexed[0].holdings.destination_id):
        file = indexed[1]
        title_id = job.title.id if job.title else file.imported.title_id if file.imported else None
        facts = (file.slots, file.quality, file.edition, file.claim.part, file.imported, file.media)
        video, size = ReplacedVideo(destination_id, title_id, *facts), file.size
    item_id, folder = f"{job.id}-{quarantine.short_hash(path)}", quarantine.replaced_folder(path, root)
    reason = f"{quarantine.REPLACED_BY}{job.name}."
    return Receipt(item_id, str(path), size, reason, job.now, folder=str(folder), video=video)


def _video_targets(job: ImportJob, accepted: Sequence[Acceptance], retired: Retired) -> dict[PurePath, Path]:
    staying = {
        _spelling(path.with_suffix(""))
        for holdings in {each.contest.holdings for each in accepted}
        for file in holdings.files
        if (path := holdings.root / file.relative) not in retired
    }
    folder_for, targets = functools.cache(functools.partial(_folder_for, job.title)), dict[PurePath, Path]()
    for contest in (each.contest for each in accepted):
        if contest.twins and job.policy is Policy.ASK:
            targets |= {path: contest.holdings.root / twin.relative for path, twin in contest.twins.items()}
            continue
        names = {
            path: stem.with_name(
                stem.name + (path.suffix if job.policy is Policy.RESTORE else extension(path.name))
            )
            for path, stem in _stems(job, contest, retired, folder_for).items()
        }
        targets |= _beside(names, staying, contest.video.quality)
    return targets


def _beside(names: Mapping[PurePath, Path], staying: set[str], quality: Quality) -> dict[PurePath, Path]:
    """`names`, with the quality added where a video that stays has one of them."""
    word = quality_name(replace(quality, drawbacks=())) if quality.resolution else "copy"
    labels = itertools.chain(["", f" - {word}"], (f" - {word} {number}" for number in itertools.count(2)))
    while True:
        label = next(labels)
        targets = {path: _labelled(name, label) for path, name in names.items()}
        if not any(
            _spelling(each.with_suffix("")) in staying or (label and os.path.lexists(each))
            for each in targets.values()
        ):
            return targets


def _stems(
    job: ImportJob, contest: Contest, retired: Retired, folder_for: Callable[[Holdings, int | None], Path]
) -> Mapping[PurePath, Path]:
    video, holdings = contest.video, contest.holdings
    if not video.stems:
        return {
            path: folder_for(holdings, None if isinstance(each, Film) else each.season) / naming.stem_of(each)
            for path, each in video.identities.items()
        }
    rivals = [each for each in contest.rivals if each.folder.is_own and not each.claim.is_disc]
    has_home = job.policy is Policy.RESTORE and all(stem.parent.is_dir() for stem in video.stems.values())
    if has_home or not rivals:
        return video.stems
    # It joins the file that was in its place, and takes over a name that may be the catalogue's.
    replaced = [each for each in rivals if holdings.root / each.relative in retired]
    old = (replaced or rivals)[0]
    place = holdings.root / old.relative
    if (
        job.policy is Policy.ASK
        and old.imported
        and len(replaced) == len(video.parts) == 1
        and old.slots == video.slots
    ):
        return dict.fromkeys(video.parts, place.with_suffix(""))
    return {path: place.with_name(stem.name) for path, stem in video.stems.items()}


def _home_of(title: Title, holdings: Holdings) -> Path:
    """The title's own folder, or a new one."""
    root, held = holdings.root, holdings.files
    own = Counter(file.folder for file in held if file.folder.is_own)
    homes = (folder.path for folder, _ in own.most_common() if claims.is_folder_of(folder, title))
    for path in (*homes, *holdings.empty_homes):
        if path.encode(errors="replace").decode() == path:  # or no page could show where the files went
            return root / path
    name = naming.title_folder(title.name, title.year)
    is_ours = any(PurePath(file.relative).parts[0] == name for file in held)
    if not is_ours and (root / name).is_dir() and any((root / name).iterdir()):  # a namesake of the same year
        catalogue, number = ("tmdb", title.tmdb_id) if title.tmdb_id else ("tvmaze", title.tvmaze_id)
        return root / f"{name} {{{catalogue}-{number}}}" if number else root / name
    return root / name


def _folder_for(title: Title | None, holdings: Holdings, season: int | None) -> Path:
    """Episodes are kept as the title's folder keeps them: in its season's folder, or with none."""
    assert title is not None
    home = _home_of(title, holdings)
    if season is None:
        return home
    seasons = {
        name: number
        for name in (sorted(os.listdir(home)) if home.is_dir() else ())
        if name.isprintable() and (number := layouts.season_of(name)) is not None and (home / name).is_dir()
    }
    used = {(holdings.root / file.relative).parent for file in holdings.files if file.slots}
    if existing := [home / name for name, number in seasons.items() if number == season]:
        return max(existing, key=used.__contains__)
    return home if home in used and not seasons else home / f"Season {season:02}"


def _following_companions(
    job: ImportJob, retired: Retired, targets: Mapping[PurePath, Path], receipts: Sequence[Receipt]
) -> dict[Path, Path]:
    """Where the companions of each retired video go.

    Subtitles fit only a video of the same episodes and part. Without one, they stay with the old video.
    """
    found, moves, filled = companions.companions_of(retired), dict[Path, Path](), set[Path]()
    for receipt, (old, (contest, file)) in zip(receipts, retired.items(), strict=True):
        parts = [targets[path] for path in contest.video.parts]
        fits = file.slots == contest.video.slots and len(parts) == len(contest.holdings.parts_of(file))
        new = parts[min((file.claim.part or 1), len(parts)) - 1] if fits else parts[0]
        for companion in found.get(old, ()):
            place = companions.renamed(companion, old, new)
            follows = (fits or not is_subtitle(companion.name)) and len(os.fsencode(place.name)) <= NAME_BYTES
            if follows and place == companion:
                continue
            if not follows or place in filled or _is_taken(companion, place):
                place = quarantine.place_of(receipt, job.folder).with_name(companion.name)
            moves[companion] = place
            filled.add(place)
    return moves


def _subtitle_targets(
    contents: Contents,
    accepted: Sequence[Acceptance],
    videos: Mapping[PurePath, Path],
    followers: Mapping[Path, Path],
) -> dict[PurePath, Path]:
    identities = {path: each for one in accepted for path, each in one.contest.video.identities.items()}
    arriving = {_spelling(new): old for old, new in followers.items()}

    def is_theirs(source: PurePath, target: Path) -> bool:
        """A person's subtitles keep their name, and ours get a number."""
        ours = contents.job.folder / source
        return target in followers or _is_taken(ours, arriving.get(_spelling(target), target))

    return naming.name_subtitles(contents.sizes, identities, videos, is_taken=is_theirs)


def _other_targets(
    job: ImportJob, others: Mapping[PurePath, Path], decision: Decision
) -> tuple[dict[PurePath, Path], list[Path]]:
    """The places of the files that are no film or episode, and the old files that they replace."""
    taken, wanted = set(taken_places(job, others)), set(others.values())
    if decision.if_taken == "replace":
        return dict(others), sorted(taken)
    targets = {path: target for path, target in others.items() if target not in taken}
    for path, target in others.items() if decision.if_taken == "keep_both" else ():
        if target in taken:
            numbered = (_labelled(target, f".{number}") for number in itertools.count(2))
            targets[path] = next(
                each for each in numbered if each not in wanted and not os.path.lexists(each)
            )
    return targets, []


def _arrivals(accepted: Acceptance, targets: Mapping[PurePath, Path], retired: Retired) -> list[Arrival]:
    contest, video = accepted.contest, accepted.contest.video
    imported = replace(
        video.imported,
        is_kept=accepted.is_kept,
        is_length_confirmed=accepted.is_length_confirmed or video.imported.is_length_confirmed,
    )
    for old in contest.rivals if not imported.title_id else ():  # it is of the title that they were of
        is_heir = contest.holdings.root / old.relative in retired and old.slots == video.slots
        if is_heir and old.imported and old.imported.title_id:
            imported = replace(imported, title_id=old.imported.title_id, slots=old.imported.slots)
    return [
        Arrival(str(targets[path]), imported, media if media.is_video else None, video.slots)
        for path, media in video.parts.items()
        if not (path in contest.twins and contest.twins[path].id and not accepted.replaced)
    ]


def _is_taken(source: Path, target: Path) -> bool:
    return os.path.lexists(target) and not files.is_identical(source, target)


def _labelled(path: Path, label: str) -> Path:
    """`path`, with `label` before its extension."""
    suffix = path.name[len(path.name) - len(extension(path.name)) :]
    stem = path.name.removesuffix(suffix)
    return path.with_name(
        (naming.cut(stem, NAME_BYTES - _ROOM_FOR_A_LABEL) if label else stem) + label + suffix
    )


def _spelling(path: Path) -> str:
    """Two names with one spelling are one file on SMB and macOS."""
    return as_text(str(path)).casefold()
