"""Checks a downloaded video by what is inside it: against its name, its title, and the library's copy."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from nooklet.releases import qualities, titles
from nooklet.releases.languages import language_name
from nooklet.releases.names import LONGEST_NAME
from nooklet.releases.owned_files import OwnedFile
from nooklet.releases.qualities import (
    MediaInfo,
    Profile,
    Quality,
    Source,
    is_better,
    resolution_class,
    source_rank,
)
from nooklet.releases.ranking import rules
from nooklet.releases.ranking.rules import ParsedRelease, SearchCriteria, parse_release
from nooklet.releases.release_info import Release
from nooklet.releases.titles import FILM, Slot, Title

# The shares of the catalogue's time between which a video may be the real thing.
_LENGTHS = {"series": (1 / 3, 4.0), "movie": (1 / 2, 3.0)}
_ANOTHER_CUT = 1.08  # times as long. PAL's faster frame rate alone makes 1.04
_SHORTER = 0.88  # of the other's length: more than a recap and the credits are missing
_SIMILAR_LENGTH = 1.5  # times, between two episodes
_FEWER_LINES = 0.8

_UNNAMED = Release(name="", indexer="")

# A "lesser" video is usable, but less than it claimed. "no_upgrade" is no better than the library's file.
MismatchKind = Literal["wrong_content", "wrong_length", "cut_short", "lesser", "no_upgrade"]


class Mismatch(Struct, frozen=True):
    """One way in which a video differs from what it was downloaded as."""

    kind: MismatchKind
    reason: str
    media: MediaInfo | None = None
    slots: tuple[Slot, ...] = ()


class VideoCopy(NamedTuple):
    """One copy of a film or of some episodes, in a download or in the library."""

    quality: Quality  # by its facts
    named_languages: tuple[str, ...]
    media: MediaInfo | None
    slots: tuple[Slot, ...]

    @property
    def languages(self) -> tuple[str, ...]:
        return (self.media and self.media.languages(self.named_languages)) or self.named_languages

    @property
    def seconds(self) -> float | None:
        return self.media.seconds if self.media else None

    @property
    def description(self) -> str:
        is_named = self.quality.resolution or self.quality.source
        facts = (
            qualities.quality_name(self.quality) if is_named else "",
            self.media.picture if self.media and self.media.is_video else "",
            _running_time(self.seconds) if self.seconds else "",
        )
        return ", ".join(filter(None, facts)) or "of unknown quality"


def _catalogue_seconds(title: Title, slots: Sequence[Slot]) -> float | None:
    """Return how long a video of `slots` should run. A special is not held to the series' usual time."""
    if title.kind == "movie":
        minutes = [title.runtime or 0]
    else:
        episodes = [(title.episode(slot), title.runtime if slot.season else None) for slot in slots]
        minutes = [(each and each.runtime) or usual or 0 for each, usual in episodes]
    return 60.0 * sum(minutes) if minutes and all(minutes) else None


def has_wrong_length(copy: VideoCopy, title: Title) -> bool:
    expected, (least, most) = _catalogue_seconds(title, copy.slots), _LENGTHS[title.kind]
    return bool(expected and copy.seconds and not least * expected <= copy.seconds <= most * expected)


def is_confirmed_length(seconds: float | None, slots: Sequence[Slot], files: Iterable[OwnedFile]) -> bool:
    """Whether a person has accepted about this length for one of `files`, against the catalogue."""
    confirmed: dict[tuple[Slot, ...], float] = defaultdict(float)
    for file in files:
        is_confirmed = file.imported and file.imported.is_length_confirmed
        if is_confirmed and file.media and len(file.slots) == len(slots):
            confirmed[file.slots] += file.media.seconds or 0  # a film may be in parts
    return any(are_similar_lengths(each, seconds, _SIMILAR_LENGTH) for each in confirmed.values())


def are_similar_lengths(one: float | None, other: float | None, factor: float) -> bool:
    """Whether two running times are known, and within `factor` of each other."""
    return bool(one and other and max(one, other) <= min(one, other) * factor)


def find_mismatches(
    copy: VideoCopy, release_name: str, title: Title, profile: Profile, listed_languages: tuple[str, ...] = ()
) -> list[Mismatch]:
    """List each way in which `copy` is not what its name and its indexer promised, the gravest first.

    The ranking rules run again on the video's facts. A rule that the name already broke is skipped, since
    whoever chose the release overruled it.
    """
    assert copy.media is not None
    wanted = _criteria_for(copy, title, profile)
    info = Release(name=release_name[:LONGEST_NAME], indexer="", languages=listed_languages)
    claimed = parse_release(info, wanted)
    actual = _as_release(copy, claimed, wanted)
    found: list[Mismatch] = []

    def note(kind: MismatchKind, reason: str) -> None:
        which = "" if copy.slots == (FILM,) else f"{titles.format_slots(copy.slots)}: "
        found.append(Mismatch(kind, which + reason, copy.media, copy.slots))

    if copy.media.is_cut_short:
        note("cut_short", "Cut short: the video ends before its own container says that it does.")
    if has_wrong_length(copy, title):
        runs, due = (_running_time(s or 0) for s in (copy.seconds, _catalogue_seconds(title, copy.slots)))
        note("wrong_length", f"Wrong length: it runs {runs}, and should run {due}.")
    named = f"named {claimed.quality.resolution}p, is" if claimed.quality.resolution else "it is"
    picture = f"Wrong picture: {named} {copy.media.picture}."
    audio = f"Wrong language: its audio is in {' and '.join(map(language_name, copy.languages))}."
    findings = {rules.resolution: f"{picture} ", rules.language: "Wrong language. ", rules.source: ""}
    for rule, finding in findings.items():
        if (reason := rule(actual, wanted)) and not rule(claimed, wanted):
            note("wrong_content", finding + reason)
    if resolution_class(actual.quality) < resolution_class(claimed.quality):
        note("lesser", picture)
    if _language_rank(actual, wanted) > _language_rank(claimed, wanted):
        note("lesser", audio)
    if len(actual.quality.drawbacks) > len(claimed.quality.drawbacks):
        note("lesser", f"It is {qualities.quality_name(actual.quality)}, which its name does not say.")
    return found


def is_allowed(copy: VideoCopy, title: Title, profile: Profile) -> bool:
    """Whether the profile takes a video of this picture, source and language."""
    wanted = _criteria_for(copy, title, profile)
    release = _as_release(copy, parse_release(_UNNAMED, wanted), wanted)
    return not any(rule(release, wanted) for rule in (rules.resolution, rules.source, rules.language))


def is_upgrade(new: VideoCopy, old: VideoCopy, title: Title, profile: Profile) -> bool:
    """Whether `new` is known to be better than `old`, and worse in nothing."""
    is_broken = (old.media and old.media.is_cut_short) or (
        has_wrong_length(old, title) and not has_wrong_length(new, title) and _is_far_apart(new, old)
    )
    return not why_worse(new, old, title, profile) and bool(is_broken or is_better(new.quality, old.quality))


def why_worse(new: VideoCopy, old: VideoCopy, title: Title, profile: Profile) -> str | None:
    """Say what the library would lose if `new` replaced `old`, as the end of a sentence."""
    if old.media and old.media.is_video and not (new.media and new.media.is_video):
        return "it cannot be read as a video"
    if old.media and old.media.is_cut_short:
        return None
    if _is_shorter(new, old, title):
        return "it is shorter"
    if old.media and old.media.audio and new.media and not new.media.audio:
        return "it has no sound"
    is_other_language = {*old.languages}.isdisjoint((*new.languages, "multi"))
    if not title.language and old.languages and new.languages and is_other_language:
        return "it lacks the other's language"  # which may be the original one
    wanted = _criteria_for(new, title, profile)
    unnamed = parse_release(_UNNAMED, wanted)
    ours, theirs = (_language_rank(_as_release(each, unnamed, wanted), wanted) for each in (new, old))
    if ours > theirs:
        return "its language is less wanted"
    return _why_picture_is_worse(new, old)


def _running_time(seconds: float) -> str:
    return f"{seconds / 60:.0f} minutes" if seconds >= 90 else f"{seconds:.0f} seconds"


def _criteria_for(copy: VideoCopy, title: Title, profile: Profile) -> SearchCriteria:
    """Build criteria that list only the video's own episodes, as this is done for each video of a pack."""
    own = tuple(filter(None, map(title.episode, copy.slots)))
    return SearchCriteria(replace(title, episodes=own), copy.slots[0], profile, None)


def _as_release(copy: VideoCopy, release: ParsedRelease, wanted: SearchCriteria) -> ParsedRelease:
    heard = wanted.as_wanted(copy.languages)
    parsed = dataclasses.replace(release.parsed, quality=copy.quality, languages=heard)
    return dataclasses.replace(release, parsed=parsed)


def _language_rank(release: ParsedRelease, wanted: SearchCriteria) -> float:
    place = release.language_rank(wanted)
    return float("inf") if place is None else place


def _is_far_apart(new: VideoCopy, old: VideoCopy) -> bool:
    lengths = sorted((each.seconds or 0) / len(each.slots) for each in (new, old))
    return lengths[0] > 0 and lengths[0] * 2 < lengths[1]


def _is_shorter(new: VideoCopy, old: VideoCopy, title: Title) -> bool:
    if not (new.seconds and old.seconds) or (
        has_wrong_length(old, title) and not has_wrong_length(new, title)
    ):
        return False
    expected = _catalogue_seconds(title, old.slots)
    if title.kind == "movie" and expected and old.seconds > expected * _ANOTHER_CUT:  # an unnamed longer cut
        return new.seconds * _ANOTHER_CUT < old.seconds
    if new.slots == old.slots:
        return new.seconds < old.seconds * _SHORTER
    return new.seconds / len(new.slots) < old.seconds / len(old.slots) and _is_far_apart(new, old)


def _why_picture_is_worse(new: VideoCopy, old: VideoCopy) -> str | None:
    ours, theirs = new.quality, old.quality
    if (ours.source is Source.CAM) != (theirs.source is Source.CAM):
        return "it is a cinema recording or a screener" if ours.source is Source.CAM else None
    if len(ours.drawbacks) > len(theirs.drawbacks):
        return "it has a drawback that the other lacks"
    if theirs.resolution and resolution_class(ours) != resolution_class(theirs):
        return "its picture is smaller" if resolution_class(ours) < resolution_class(theirs) else None
    if new.media and old.media and 0 < new.media.lines < old.media.lines * _FEWER_LINES:
        return "its picture is smaller"
    if theirs.source is None:  # a remux that a person has renamed shows only in its size
        sizes = [each.media.size / len(each.slots) for each in (new, old) if each.media]
        is_thinner = len(sizes) == 2 and 2 * sizes[0] < sizes[1]
        return "it is under half the size" if is_thinner else None
    if source_rank(ours) != source_rank(theirs):
        return "its source is worse or unknown" if source_rank(ours) < source_rank(theirs) else None
    return "the other is a proper or repack" if ours.revision < theirs.revision else None
