"""The decide step: which of a download's videos are imported, and which files they replace.

Every function is pure.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePath

from msgspec.structs import replace

from nooklet.library import path_parser
from nooklet.library.importing.identification import (
    ExistingFiles,
    HeldForReview,
    ImportJob,
    ImportPolicy,
    ImportRejected,
    ImportVideo,
)
from nooklet.releases import owned_files
from nooklet.releases.matching import edition_key
from nooklet.releases.owned_files import OwnedFile
from nooklet.releases.questions import (
    REJECT,
    IfTaken,
    ImportAnswer,
    ImportChoice,
    ImportQuestion,
    QuestionVideo,
)
from nooklet.releases.ranking import video_checks
from nooklet.releases.ranking.video_checks import Mismatch
from nooklet.releases.titles import Slot
from nooklet.runtime.text import as_text

_AGREEING_GROUPS = 3
_SAME_LENGTH = 1.1  # times, between two releases of one video


@dataclass(frozen=True)
class VideoAndExisting:
    """A new video, paired with the files that the library already has of its title."""

    video: ImportVideo
    existing: ExistingFiles
    identical: Mapping[PurePath, OwnedFile] = field(default_factory=dict)  # with the same bytes as each part

    @property
    def competing(self) -> list[OwnedFile]:
        """The library's files of the same slots and edition. A bad copy gives way to any edition."""
        edition = edition_key(self.video.imported.edition)
        own = [each.part for each in self.video.identities.values()]
        lone_part = own[0] if len(own) == 1 else None  # the other parts of its video do not compete
        return [
            file
            for file in self.existing.holding(self.video.slots)
            if (file.is_bad or edition_key(file.edition) == edition)
            and not (lone_part and file.claim.part not in (None, lone_part))
        ]


@dataclass(frozen=True)
class AcceptedVideo:
    """A video that is to be imported, and the slots in which it replaces a file."""

    pair: VideoAndExisting
    replaced: Collection[Slot] = ()  # whose files it is to replace
    covered: Collection[Slot] = ()  # for which it will do as well as their files
    is_kept: bool = False  # a person chose it over a better one
    is_length_confirmed: bool = False


@dataclass(frozen=True)
class ImportDecision:
    """Which of a download's videos are imported, and why any others are not."""

    accepted: list[AcceptedVideo]
    if_taken: IfTaken | None = None  # for files other than films and episodes
    rejections: Sequence[Mismatch] = ()  # of the videos of a pack that are left out
    vindicated: Sequence[str] = ()  # releases that were blocked for a length that is right after all


@dataclass(frozen=True)
class _Comparison:
    """How a new video compares with the library's file in each of its slots."""

    pair: VideoAndExisting
    free: set[Slot]  # with no file, or a bad one that this may replace
    better: set[Slot]
    worse: dict[Slot, str]  # why
    old: dict[Slot, OwnedFile]

    @property
    def is_conflict(self) -> bool:
        return bool(self.old) and not self.pair.identical


def decide(job: ImportJob, pairs: Sequence[VideoAndExisting], taken: Sequence[Path] = ()) -> ImportDecision:
    """Decide which videos to import, and what they replace.

    `taken` are the targets of the job's other files where a different file lies. Raises HeldForReview or
    ImportRejected.
    """
    if job.policy is ImportPolicy.FILL:
        pairs = [each for each in pairs if _fills_a_gap(job, each)]
    found = [_mismatch(job, each) for each in pairs]
    valid = _valid_videos(job, pairs, found)
    is_as_claimed = not any(found)
    compared = [_compare(job, each) for each in valid]
    accepted = _apply_policy(job, compared, taken, allows_worse=job.allows_worse and is_as_claimed)
    confirmed = [each.pair.video for each in accepted if each.is_length_confirmed]
    vindicated = [
        each.release
        for each in job.rejected_lengths
        for video in confirmed
        if len(each.slots) == len(video.slots) and _has_length(video, each.seconds)
    ]
    return ImportDecision(accepted, job.answer.if_taken if job.answer else None, _left_out(found), vindicated)


def check_contents(job: ImportJob, pairs: Sequence[VideoAndExisting]) -> list[Mismatch]:
    """Run only the content checks of `decide`, and return why any videos are left out. Raises like it."""
    _valid_videos(job, pairs, found := [_mismatch(job, each) for each in pairs])
    return _left_out(found)


def _left_out(found: Sequence[Mismatch | None]) -> list[Mismatch]:
    return [each for each in found if each and each.kind != "lesser"]


def _fills_a_gap(job: ImportJob, pair: VideoAndExisting) -> bool:
    owned = pair.existing.owned
    return any(slot not in owned and (job.answer or slot in job.fetched_for) for slot in pair.video.slots)


def _mismatch(job: ImportJob, pair: VideoAndExisting) -> Mismatch | None:
    video = pair.video
    if job.policy is ImportPolicy.RESTORE:
        return None
    found = video_checks.find_mismatches(video.copy, job.name, video.title, job.profile, job.listed_languages)
    if not job.title or (job.answer and job.answer.accepts_content):
        found = [each for each in found if each.kind == "cut_short"]
    elif any(file.is_bad for file in pair.identical.values()):
        return Mismatch("wrong_content", "It is the same file as the bad copy.", video.media, video.slots)
    elif found and video_checks.is_confirmed_length(video.media.seconds, video.slots, pair.existing.files):
        found = [each for each in found if each.kind != "wrong_length"]
    return next(iter(found), None)


def _valid_videos(
    job: ImportJob, pairs: Sequence[VideoAndExisting], found: Sequence[Mismatch | None]
) -> list[VideoAndExisting]:
    """Keep the videos that are what they claim, or are accepted as what they are."""
    mismatched = [(pair, each) for pair, each in zip(pairs, found, strict=True) if each]
    wrong = [(pair, each) for pair, each in mismatched if each.kind != "lesser"]
    for pair, each in wrong:
        groups = _groups_of_same_length(job, pair.video) if each.kind == "wrong_length" else []
        if len(groups) >= _AGREEING_GROUPS:
            doubt = f"But the releases of {', '.join(groups)} agree, so the catalogue may be wrong."
            raise _ask_about_content(job, pairs, f"{each.reason} {doubt}", is_likely=True)
        if each.kind != "cut_short" and (job.is_picked or job.answer):  # a person chose it, so they decide
            raise _ask_about_content(job, pairs, each.reason, is_likely=False)
    if wrong and (len(wrong) == len(pairs) or not job.title):
        raise ImportRejected(wrong[0][1])
    overstated = [(pair, each) for pair, each in mismatched if each.kind == "lesser"]
    if overstated and not (job.accepts_lesser or job.is_picked):
        _, worst = min(overstated, key=lambda each: owned_files.quality_rank(each[0].video.quality))
        raise ImportRejected(worst)
    return [pair for pair, each in zip(pairs, found, strict=True) if not each or each.kind == "lesser"]


def _has_length(video: ImportVideo, seconds: float) -> bool:
    return video_checks.are_similar_lengths(seconds, video.media.seconds, _SAME_LENGTH)


def _groups_of_same_length(job: ImportJob, video: ImportVideo) -> list[str]:
    """The groups of this release, and of the earlier ones that were rejected for the same running time."""
    earlier = (each for each in job.rejected_lengths if each.slots == video.slots)
    names = [each.release for each in earlier if _has_length(video, each.seconds)]
    groups = (path_parser.parse_stem(name).group for name in (*names, job.name))
    return sorted({group.casefold(): group for group in groups if group}.values())


def _compare(job: ImportJob, pair: VideoAndExisting) -> _Comparison:
    video, competing = pair.video, pair.competing
    waives_bad = job.policy in (ImportPolicy.FILL, ImportPolicy.UPGRADE) or (
        video.media.is_video and video_checks.is_allowed(video.copy, video.title, job.profile)
    )
    best = owned_files.best_by_slot(file for file in competing if not (file.is_bad and waives_bad))
    old = {slot: best[slot] for slot in video.slots if slot in best}
    better, worse = set(), {}
    for slot, file in old.items():
        copy = pair.existing.copy_of(file)
        if video_checks.is_upgrade(video.copy, copy, video.title, job.profile):
            better.add(slot)
        if reason := video_checks.why_worse(video.copy, copy, video.title, job.profile):
            worse[slot] = reason
    free = set(video.slots) - old.keys()
    if job.policy is ImportPolicy.UPGRADE:  # another edition is no gap to fill
        free = {slot for slot in free if slot not in pair.existing.owned}
    return _Comparison(pair, free, better, worse, old)


def _apply_policy(
    job: ImportJob, compared: Sequence[_Comparison], taken: Sequence[Path], *, allows_worse: bool
) -> list[AcceptedVideo]:
    match job.policy:
        case ImportPolicy.FILL:
            return [_accept(job, each, each.free) for each in compared]
        case ImportPolicy.RESTORE:
            return [_accept(job, each, each.pair.video.slots) for each in compared]
        case ImportPolicy.UPGRADE:
            gains = [(each, (each.free | each.better) & _target_slots(job, each)) for each in compared]
            if compared and not any(slots for _, slots in gains):
                video, reason = compared[0].pair.video, f"It is not an upgrade. {_describe(compared[0])}"
                raise ImportRejected(Mismatch("no_upgrade", reason, video.media, video.slots))
            return [_accept(job, each, slots) for each, slots in gains if slots]
        case ImportPolicy.PICK:
            gains = [(each, _target_slots(job, each) - each.worse.keys()) for each in compared]
            if any(slots for _, slots in gains):  # of a pack, the library keeps its better episodes
                return [_accept(job, each, slots) for each, slots in gains if slots]
            if allows_worse:
                return [_accept(job, each, _target_slots(job, each)) for each in compared]
    return _apply_answer(job, compared, taken)


def _apply_answer(
    job: ImportJob, compared: Sequence[_Comparison], taken: Sequence[Path]
) -> list[AcceptedVideo]:
    """Settle conflicts with the library's files by a person's answer, or ask for one."""
    conflicts = [each for each in compared if each.is_conflict]
    # Nothing is known of a file that is no film or episode, so replacing it may be a loss too.
    is_worse = bool(taken) or any(each.worse for each in conflicts)
    if_taken = job.answer.if_taken if job.answer else None
    is_allowed = not is_worse or bool(job.answer and job.answer.allows_worse)
    if (conflicts or taken) and (if_taken is None or (if_taken == "replace" and not is_allowed)):
        raise _ask_about_conflict(job, compared, taken, is_worse=is_worse)
    accepted = []
    for each in compared:
        if each.pair.identical:
            accepted.append(_accept(job, each, ()))
        elif if_taken == "replace" or not each.old:
            accepted.append(_accept(job, each, each.pair.video.slots))
        elif if_taken == "keep_both" or each.free:
            accepted.append(_accept(job, each, each.free))
    return accepted


def _target_slots(job: ImportJob, comparison: _Comparison) -> set[Slot]:
    """A video's slots that it was fetched for. A person who says that it is another episode is believed."""
    slots = set(comparison.pair.video.slots)
    return (slots & job.fetched_for) or slots


def _accept(job: ImportJob, comparison: _Comparison, replaced: Collection[Slot]) -> AcceptedVideo:
    video = comparison.pair.video
    is_downgrade = job.policy is ImportPolicy.RESTORE and not comparison.better
    return AcceptedVideo(
        comparison.pair,
        replaced,
        {*replaced, *(slot for slot in video.slots if slot not in comparison.worse)},
        is_kept=is_downgrade or any(slot in comparison.worse for slot in replaced),
        is_length_confirmed=job.title is not None and video_checks.has_wrong_length(video.copy, video.title),
    )


def _describe(comparison: _Comparison) -> str:
    pair = comparison.pair
    if not comparison.old:
        return "The library's file is another edition."
    slot = min(comparison.worse or comparison.old)
    old = comparison.old[slot]
    verdict = "better" if comparison.better else "no better"
    if comparison.worse:
        verdict = f"worse, as {comparison.worse[slot]}"
    return (
        f"The library has {as_text(old.relative)} ({pair.existing.copy_of(old).description})."
        f" This one ({pair.video.copy.description}) is {verdict}."
    )


def _ask_about_content(
    job: ImportJob, pairs: Sequence[VideoAndExisting], text: str, *, is_likely: bool
) -> HeldForReview:
    answer = replace(_answer_so_far(job, pairs), accepts_content=True)
    accept = ImportChoice("import", "Import it anyway", answer)
    return _ask(text, (accept, REJECT) if is_likely else (REJECT, accept), pairs)


def _ask_about_conflict(
    job: ImportJob, compared: Sequence[_Comparison], taken: Sequence[Path], *, is_worse: bool
) -> HeldForReview:
    conflicts = [each for each in compared if each.is_conflict]
    pairs, count = [each.pair for each in compared], len(conflicts) + len(taken)
    answer, ones = _answer_so_far(job, pairs), "ones" if count > 1 else "one"
    replacing = replace(answer, if_taken="replace", allows_worse=is_worse)
    choices = [
        ImportChoice("keep_old", f"Keep the old {ones}", replace(answer, if_taken="keep_old")),
        ImportChoice("keep_both", "Keep both", replace(answer, if_taken="keep_both")),
    ]
    is_better = not taken and all(each.better and not each.worse for each in conflicts)
    choices.insert(0 if is_better else 2, ImportChoice("replace", f"Replace the old {ones}", replacing))
    if conflicts:
        example = _describe(max(conflicts, key=lambda each: bool(each.worse)))
    else:
        example = f"A different file is already at {as_text(str(taken[0]))}."
    opening = (
        f"{count} of its files conflict with files in the library."
        if count > 1
        else "It conflicts with a file in the library, and Nooklet never overwrites a file."
    )
    return _ask(f"{opening} {example}", choices, pairs)


def _answer_so_far(job: ImportJob, pairs: Sequence[VideoAndExisting]) -> ImportAnswer:
    """The answer that a further question builds on: the earlier answers, or else the slots as matched."""
    assignments = {str(path): each.video.slots for each in pairs for path in each.video.parts}
    return job.answer or ImportAnswer(assignments if job.title else {})


def _ask(text: str, choices: Sequence[ImportChoice], pairs: Sequence[VideoAndExisting]) -> HeldForReview:
    videos = [(path, media) for each in pairs for path, media in each.video.parts.items()]
    shown = tuple(QuestionVideo(str(path), media.size, media.seconds) for path, media in videos)
    return HeldForReview(ImportQuestion(text, tuple(choices), shown, ()))
