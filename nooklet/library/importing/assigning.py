"""Decide which video fills which slot, or what to ask a person. All pure."""

import dataclasses
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import PurePath

from nooklet.library.importing import matching
from nooklet.library.importing.matching import VideoCandidate
from nooklet.releases.media_info import MediaInfo
from nooklet.releases.name_mapping import slots_of
from nooklet.releases.names import ParsedName
from nooklet.releases.owned_files import quality_rank
from nooklet.releases.questions import REJECT, ImportAnswer, ImportChoice, ImportQuestion, QuestionVideo
from nooklet.releases.titles import FILM, Slot, Title
from nooklet.runtime.faults import ContentFault

_MAX_CHOICES = 6

_Assignments = dict[VideoCandidate, tuple[Slot, ...]]


def match_videos(
    videos: Mapping[PurePath, MediaInfo], release_name: str, title: Title, wanted: Collection[Slot]
) -> ImportAnswer | ImportQuestion:
    """Raises ContentFault if the videos are plainly none of `wanted`."""
    release, slots = matching.parse_with_title(release_name, title), tuple(sorted(wanted))
    found = matching.main_videos(matching.read_candidates(videos, release, title), title)
    if title.kind == "movie":
        return _match_film(found, title)
    in_release = (
        matching._slots_in_name(release_name, release, title) if release.episodes or release.air_date else ()
    )
    is_pack = not in_release and bool(release.seasons)
    if len(found) == 1 and not (is_pack and found[0].slots and found[0].slots[0].season in release.seasons):
        return _match_single_episode(
            _as_released(found[0], release, in_release, title), in_release, title, slots
        )
    return _match_episodes(found, title, slots)


def _as_released(
    video: VideoCandidate, release: ParsedName, in_release: tuple[Slot, ...], title: Title
) -> VideoCandidate:
    """A video that names no episode is what its release says, where that is not what its number says."""
    if video.slots or video.is_numbered or not (release.episodes or release.air_date):
        return video
    if release.irregular and not in_release:
        return dataclasses.replace(video, is_numbered=True, doubt=f"came as {release.irregular.description}")
    if in_release != (numbered := slots_of(release, title)) and (numbered or release.irregular):
        return dataclasses.replace(video, slots=in_release, is_numbered=True)
    return video


def _match_film(videos: Sequence[VideoCandidate], title: Title) -> ImportAnswer | ImportQuestion:
    likely = [each for each in videos if not each.doubt]
    named = [each for each in likely if each.names_title]
    largest = max((each.media.size for each in likely), default=0)
    if named and any(each.media.size == largest for each in named):
        likely = named
    if len(likely) == 1 or _are_parts(likely):
        return _answer(dict.fromkeys(likely, (FILM,)))
    ranked = _best_first(likely or videos)
    choices = [_choice(f"Import {each.path.name}", {each: (FILM,)}) for each in ranked]
    if likely:
        return _question(f"{len(likely)} videos could be {title.label}.", choices, videos, (FILM,))
    if len(videos) == 1 or _are_parts(videos):
        choices = [_choice(f"Import it as {title.label}", dict.fromkeys(videos, (FILM,)))]
    text = f"{ranked[0].path.name} {ranked[0].doubt}, but it was fetched as {title.label}."
    return _question(text, [REJECT, *choices], videos, (FILM,))


def _match_single_episode(
    video: VideoCandidate, in_release: tuple[Slot, ...], title: Title, wanted: tuple[Slot, ...]
) -> ImportAnswer | ImportQuestion:
    expected = in_release if _overlaps(in_release, wanted) else wanted if len(wanted) == 1 else ()
    if not video.doubt and _overlaps(video.slots, wanted):
        return _answer({video: video.slots})
    if expected and not (video.doubt or video.slots or video.is_numbered):
        return _answer({video: expected})
    hinted = [video.hint] if _overlaps(video.hint, wanted) else []
    options = dict.fromkeys([*hinted, *([expected] if expected else [(slot,) for slot in wanted])])
    choices = [_choice(f"Import it as {_codes(slots)}", {video: slots}) for slots in options]
    if not (video.doubt or video.slots or video.is_numbered):
        return _question(f"{video.path.name} does not say which episode it is.", choices, [video], wanted)
    named_as = _codes(video.slots) if video.slots else "an episode that the catalogue does not list"
    why = video.doubt or video.renumbered or f"is named as {named_as}"
    text = f"{video.path.name} {why}, but it was fetched as {title.name} "
    return _question(
        f"{text}{_codes(expected or wanted)}.", choices if hinted else [REJECT, *choices], [video], wanted
    )


def _match_episodes(
    videos: Sequence[VideoCandidate], title: Title, wanted: tuple[Slot, ...]
) -> ImportAnswer | ImportQuestion:
    claimants = [each for each in videos if not each.doubt and _overlaps(each.slots, wanted)]
    contested = [slot for slot in wanted if _is_contested([each for each in claimants if slot in each.slots])]
    clear = {each: each.slots for each in claimants if not _overlaps(each.slots, contested)}
    missing = [slot for slot in wanted if not any(slot in each.slots for each in claimants)]
    doubted = [each for each in videos if each.doubt and _overlaps((*each.slots, *each.hint), missing)]
    nameless = [each for each in videos if missing and not (each.slots or each.is_numbered or each.doubt)]
    if any(each.slots for each in videos):  # beside named episodes, a readable name is an extra's
        nameless = [each for each in nameless if each.is_scrambled]
    if not (contested or doubted or nameless):
        if not clear:
            raise ContentFault(f"It holds no video of {title.name} {_codes(wanted)}.")
        return _answer(clear)

    rivals = _best_first(each for each in claimants if each not in clear)
    guess = _fill(clear, [(each, each.slots) for each in rivals], wanted)
    guess = _fill(guess, [(each, each.hint) for each in (*doubted, *nameless)], wanted)
    only_clear = [_choice(f"Import only {_codes(_filled(clear))}", clear)] if clear else []
    if contested:
        text = f"More than one video is named as {_codes(contested)}."
        choices = _choices_between(rivals, guess, wanted)
    elif doubted:
        odd = doubted[0]
        text = f"{odd.path.name} {odd.doubt}, but it was fetched as {title.name} {_codes(missing)}."
        by_number = _fill(clear, [(each, each.slots) for each in doubted], wanted)
        choices = (
            [_choice("Go by the episodes' names", guess)] if guess != clear else [*only_clear] or [REJECT]
        )
        choices += [_choice("Go by the episodes' numbers", by_number)] if by_number != clear else []
    else:
        count = f"{len(nameless)} videos do not say which episodes they are"
        text = (
            f"{count}." if len(nameless) > 1 else f"{nameless[0].path.name} does not say which episode it is."
        )
        choices = _choices_for_nameless(nameless, guess, clear, wanted) or only_clear or [REJECT]
        choices += _choice_by_name_order(nameless, clear, videos, title, wanted)
    return _question(text, [*choices, *only_clear], videos, wanted)


def _choices_between(
    rivals: Sequence[VideoCandidate], best: _Assignments, wanted: tuple[Slot, ...]
) -> list[ImportChoice]:
    if len({each.slots for each in rivals}) > 1 and len(rivals) > 2:
        return [_choice("Import the best copy of each", best)]
    others = {each: slots for each, slots in best.items() if each not in rivals}
    return [
        _choice(f"Use {each.path.name}", _fill(others, [(one, one.slots) for one in (each, *rivals)], wanted))
        for each in rivals
    ]


def _choices_for_nameless(
    nameless: Sequence[VideoCandidate], guess: _Assignments, clear: _Assignments, wanted: tuple[Slot, ...]
) -> list[ImportChoice]:
    """What there is a reason for: the titles inside the files, or that one slot is left."""
    if guess != clear:
        return [_choice("Go by the titles inside the files", guess)]
    left = [slot for slot in wanted if slot not in _filled(clear)]
    if len(left) > 1:
        return []
    return [
        _choice(f"Import {each.path.name} as {left[0].code}", clear | {each: (left[0],)})
        for each in _best_first(nameless)
        if not each.hint
    ]


def _choice_by_name_order(
    nameless: Sequence[VideoCandidate],
    clear: _Assignments,
    videos: Sequence[VideoCandidate],
    title: Title,
    wanted: tuple[Slot, ...],
) -> list[ImportChoice]:
    """Never suggested, because a scrambled name has no order of its own."""
    named = {slot for each in videos for slot in each.slots}
    season = [each.slot for each in title.season(wanted[0].season) if each.slot not in named]
    slots = season if len(season) == len(nameless) else [slot for slot in wanted if slot not in named]
    ordered = _fill(clear, [(each, (slot,)) for each, slot in zip(nameless, slots, strict=False)], wanted)
    return (
        [_choice("Number them in the order of their names", ordered)] if len(slots) == len(nameless) else []
    )


def _fill(
    taken: _Assignments, offers: Iterable[tuple[VideoCandidate, tuple[Slot, ...]]], wanted: Collection[Slot]
) -> _Assignments:
    """Add, in order, each offer that is wanted and whose slots are still free."""
    result = dict(taken)
    for video, slots in offers:
        if video not in result and _overlaps(slots, wanted) and not _overlaps(slots, _filled(result)):
            result[video] = slots
    return result


def _is_contested(claimants: Sequence[VideoCandidate]) -> bool:
    return len(claimants) > 1 and not (_are_parts(claimants) and len({each.slots for each in claimants}) == 1)


def _are_parts(videos: Sequence[VideoCandidate]) -> bool:
    return len(videos) > 1 and {each.part for each in videos} == set(range(1, len(videos) + 1))


def _best_first(videos: Iterable[VideoCandidate]) -> list[VideoCandidate]:
    return sorted(
        videos, key=lambda each: (len(each.slots), quality_rank(each.quality), each.media.size), reverse=True
    )


def _overlaps(slots: Iterable[Slot], others: Collection[Slot]) -> bool:
    return any(slot in others for slot in slots)


def _filled(assignments: _Assignments) -> list[Slot]:
    return sorted({slot for slots in assignments.values() for slot in slots})


def _codes(slots: Sequence[Slot]) -> str:
    codes = [slot.code for slot in slots]
    if len(codes) > 3:
        return f"{codes[0]} and {len(codes) - 1} more"
    return " and ".join(filter(None, [", ".join(codes[:-1]), codes[-1]]))


def _answer(assignments: _Assignments) -> ImportAnswer:
    return ImportAnswer({str(video.path): slots for video, slots in assignments.items()})


def _choice(label: str, assignments: _Assignments) -> ImportChoice:
    return ImportChoice("", label, _answer(assignments))


def _question(
    text: str, choices: Sequence[ImportChoice], videos: Sequence[VideoCandidate], wanted: tuple[Slot, ...]
) -> ImportQuestion:
    distinct: list[ImportChoice] = []
    for choice in (*choices[:_MAX_CHOICES], REJECT):
        if all(choice.answer != other.answer for other in distinct):
            distinct.append(ImportChoice(choice.id or str(len(distinct) + 1), choice.label, choice.answer))
    exhibits = tuple(QuestionVideo(str(each.path), each.media.size, each.media.seconds) for each in videos)
    return ImportQuestion(text, tuple(distinct), exhibits, wanted)
