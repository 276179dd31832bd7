"""Ranks a search's releases: applies the rules, sorts those that pass, and explains each one's place.

`_scores` lists the preferences, the most important first. The first is having no doubts: a doubt is no proof
against a release, but puts it behind every release that raises none.
"""

import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence
from statistics import median
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from nooklet.releases import qualities
from nooklet.releases.languages import language_name
from nooklet.releases.matching import TitleMatch, edition_key
from nooklet.releases.names import LONGEST_NAME
from nooklet.releases.owned_files import ExistingCopy
from nooklet.releases.plans.exclusions import Exclusion, name_key
from nooklet.releases.qualities import Drawback, MediaInfo, Profile, Quality, Source, resolution_class
from nooklet.releases.ranking import rules
from nooklet.releases.ranking.rules import ParsedRelease, RejectionCode, SearchCriteria, parse_release
from nooklet.releases.release_info import Release
from nooklet.releases.titles import FILM, Slot, Title

_PLACES: dict[str, int] = {code: place for place, code in enumerate(RejectionCode)}
_EARLIEST_LEAK = 60 * 86400  # seconds before it airs
_FAR_TOO_SMALL = 100e6  # bytes an hour

# Bytes an hour of a good encode, and what a source makes of that.
_USUAL_RATES = {480: 0.6e9, 720: 1.6e9, 1080: 3.5e9, 2160: 9e9}
_SOURCE_FACTORS: dict[Source | None, float] = {Source.BLURAY: 1.5, Source.REMUX: 4}
_UNKNOWN_SIZE = 3  # steps
_DRAWBACK_REASONS = {
    Drawback.UPSCALE: "it is upscaled",
    Drawback.AUDIO_DESCRIPTION: "its sound has audio description",
    Drawback.HARDCODED_SUBTITLES: "its subtitles are burnt in",
    Drawback.DOLBY_VISION_ONLY: "its Dolby Vision has no HDR fallback",
}


class ReleaseFacts(Struct, frozen=True):
    """What an earlier download of a release has shown it to be."""

    media: MediaInfo
    is_lesser: bool = False  # than its name claims
    is_set_aside: bool = False  # by the request that is ranking it


class Candidate(Struct, frozen=True):
    """A release with its verdict: accepted or rejected, and why."""

    release: Release
    quality: Quality
    slots: tuple[Slot, ...]  # what it holds of the title
    rejection: str | None  # a `RejectionCode`
    reason: str
    edition: str | None = None
    unimproved: tuple[Slot, ...] = ()  # those of its slots whose files it would not replace
    facts: ReleaseFacts | None = None

    @property
    def is_match(self) -> bool:
        """Whether it is what was searched for, however unfit for the profile."""
        return self.rejection is None or _PLACES[self.rejection] >= _PLACES[RejectionCode.DISC_IMAGE]


def rank(
    releases: Sequence[Release],
    title: Title,
    slot: Slot,
    profile: Profile,
    held: Quality | Mapping[Slot, Sequence[ExistingCopy]] | None = None,
    blocklist: Sequence[Exclusion] = (),
    facts: Mapping[str, ReleaseFacts] | None = None,
) -> list[Candidate]:
    """Return each release's verdict: the acceptable ones, best first, then the others, nearest miss first.

    `facts`, by `name_key`, replace what a name claims. The order of `releases` makes no difference. It is
    slow, so call it in a thread.
    """
    wanted = SearchCriteria(title, slot, profile, held, blocklist)

    def known(info: Release) -> ReleaseFacts | None:
        return facts.get(name_key(info.name)) if facts else None

    def candidate(release: ParsedRelease, code: str | None, reason: str) -> Candidate:
        info, slots, edition = release.info, release.slots, release.parsed.edition
        kept = tuple(each for each in slots if rules.no_upgrade(release, wanted, wanted.files.get(each, ())))
        return Candidate(info, release.quality, slots, code, reason, edition, kept, known(info))

    acceptable, rejected, everything = [], [], []
    for info in releases:
        if len(info.name) > LONGEST_NAME:
            reason = f"Its name has more than {LONGEST_NAME} characters, so it was not read."
            rejected.append(Candidate(info, Quality(), (), RejectionCode.UNREADABLE.value, reason))
            continue
        release = _with_facts(info, wanted, found) if (found := known(info)) else parse_release(info, wanted)
        everything.append(release)
        if rejection := rules.first_rejection(release, wanted):
            rejected.append(candidate(release, rejection.code.value, rejection.reason))
        else:
            acceptable.append(release)
    rejected.sort(key=lambda each: (-_PLACES[str(each.rejection)], _tie_breaker(each.release)))
    ranked = _sort(acceptable, everything, wanted)
    return [candidate(release, None, reason) for release, reason in ranked] + rejected


def _with_facts(info: Release, wanted: SearchCriteria, facts: ReleaseFacts) -> ParsedRelease:
    """Parse a release, and correct it by what an earlier download showed.

    A name that proved false is not believed about its source either, so honest releases win a tie.
    """
    release, slot = parse_release(info, wanted, facts.media), wanted.slot
    if not facts.is_lesser:
        return release
    source = Source.CAM if release.quality.source is Source.CAM else None
    parsed = dataclasses.replace(release.parsed, quality=replace(release.quality, source=source, revision=0))
    # One episode may be taken from a pack that is already there.
    if facts.is_set_aside and slot != FILM and slot in release.slots and rules.pack(release, wanted):
        parsed = dataclasses.replace(parsed, episodes=(slot.episode,))
        return dataclasses.replace(release, parsed=parsed, slots=(slot,))
    return dataclasses.replace(release, parsed=parsed)


class _Score(NamedTuple):
    """How a release does on one preference, and the words that explain it."""

    value: float  # more is better
    on: str  # completes "ahead on …"
    lack: str  # completes "behind, because …"


class _ScoredRelease(NamedTuple):
    """An acceptable release with its doubts and scores."""

    release: ParsedRelease
    doubts: list[str]
    scores: list[_Score]


def _sort(
    acceptable: Sequence[ParsedRelease], everything: Sequence[ParsedRelease], wanted: SearchCriteria
) -> list[tuple[ParsedRelease, str]]:
    """Return the acceptable releases best first, each with its reason. `everything` includes the rejected."""
    has_namesakes = any(
        each.title_match in (TitleMatch.OTHER_YEAR, TitleMatch.OTHER_COUNTRY)
        or (each.title_match is TitleMatch.NAME and each.ids_agree is False)
        for each in everything
    )
    usual_rate = median([each.bytes_per_hour for each in acceptable if each.info.size] or [0])
    scored = []
    for release in acceptable:
        doubts = list(_doubts_about(release, wanted.title, has_namesakes, usual_rate))
        scored.append(_ScoredRelease(release, doubts, list(_scores(release, doubts, wanted))))
    scored.sort(key=lambda each: ([-score.value for score in each.scores], _tie_breaker(each.release.info)))
    return [(each.release, _reason(place, scored, wanted)) for place, each in enumerate(scored)]


def _tie_breaker(info: Release) -> tuple[str, str, int, float, str]:
    return info.name, info.indexer, info.size, info.posted_at or 0, info.link


def _scores(release: ParsedRelease, doubts: list[str], wanted: SearchCriteria) -> Iterator[_Score]:
    """Yield a score for each preference. The first in which two releases differ decides between them."""
    info, quality = release.info, release.quality
    yield _Score(-len(doubts), "certainty", "it is less certain")
    yield _Score(quality.source is not Source.CAM, "source", "it is a cinema recording or a screener")
    drawbacks = [_DRAWBACK_REASONS[each] for each in quality.drawbacks]
    yield _Score(-len(drawbacks), "having fewer drawbacks", " and ".join(drawbacks))
    yield _Score(-(release.language_rank(wanted) or 0), "language", "its language is less wanted")
    is_alike = edition_key(release.parsed.edition) in wanted.bad_editions
    yield _Score(is_alike, "being the bad copy's edition", "it is another edition than the bad copy")
    seasons = len({slot.season for slot in release.slots})
    yield _Score(seasons == 1, "holding just this season", "it holds other seasons too")
    lower = "its resolution is lower" if quality.resolution else "it names no resolution"
    yield _Score(resolution_class(quality), "resolution", lower)
    worse = "its source is worse" if quality.source else "it names no source"
    yield _Score(qualities.source_rank(quality), "source", worse)
    yield _Score(quality.resolution or 0, "resolution", lower)
    yield _Score(quality.revision, "being a proper or repack", "that one is a later proper or repack")
    preferred = release.words_among(wanted.profile.preferred_words)
    yield _Score(len(preferred), "preferred words", "it has fewer preferred words")
    yield _Score(
        -len(release.slots), "holding fewer other episodes", "it holds more episodes than are wanted"
    )
    yield _Score(not release.parsed.languages, "language", "it names other or more languages")
    yield _size(release)
    yield _Score(info.grabs or 0, "downloads at the indexer", "fewer people have downloaded it")
    yield _Score(info.posted_at or 0, "age", "it is older")


def _size(release: ParsedRelease) -> _Score:
    """Score the size in steps of a factor of 1.4 from the usual, so that a few bytes decide nothing."""
    if not release.info.size:
        return _Score(-_UNKNOWN_SIZE, "size", "the indexer gives no size")
    usual = _USUAL_RATES[resolution_class(release.quality)] * _SOURCE_FACTORS.get(release.quality.source, 1)
    steps = round(2 * math.log2(max(release.bytes_per_hour, 1) / usual))
    return _Score(-abs(steps), "size", f"it is {'large' if steps > 0 else 'small'} for its running time")


def _doubts_about(release: ParsedRelease, title: Title, has_namesakes: bool, usual: float) -> Iterator[str]:
    """Yield each doubt. `has_namesakes` and the `usual` bytes an hour come from the search's results."""
    info, parsed, slot = release.info, release.parsed, release.slots[0]
    if release.ids_agree is False:
        yield "the indexer lists it under another title"
    if not release.is_confirmed and (doubt := _doubt_about_name(release, title, has_namesakes)):
        yield doubt
    if release.named_slots:
        if release.named_slots.isdisjoint(release.slots):  # a name that several episodes have
            yield f"it has the name of {min(release.named_slots).code}"
    elif parsed.seasons and not parsed.air_date and slot.season not in parsed.seasons:
        yield "its numbering differs from the catalogue's"
    episode = title.episode(slot)
    if episode and episode.airs_at and info.posted_at and info.posted_at < episode.airs_at - _EARLIEST_LEAK:
        yield "it was posted long before the episode aired"
    if 0 < release.bytes_per_hour < min(_FAR_TOO_SMALL, usual / 10):
        yield "it is far too small for its running time"
    if info.passworded:
        yield "the indexer says that it needs a password"


def _doubt_about_name(release: ParsedRelease, title: Title, has_namesakes: bool) -> str | None:
    if has_namesakes:
        return "it may be another title of the same name"
    if title.kind == "movie" and title.year and release.title_match is TitleMatch.NAME:
        return "it names no year"
    return "its name or year is slightly off" if release.title_match is TitleMatch.LOOSE else None


def _reason(place: int, scored: list[_ScoredRelease], wanted: SearchCriteria) -> str:
    own = scored[place]
    doubts = f" In doubt: {'; '.join(own.doubts)}." if own.doubts else ""
    return f"{_description(own.release, wanted)}: {_position(place, scored)}.{doubts}"


def _description(release: ParsedRelease, wanted: SearchCriteria) -> str:
    words = release.words_among(wanted.profile.preferred_words)
    facts = [
        qualities.quality_name(release.quality),
        *(language_name(each) for each in release.parsed.languages),
        rules.format_size(release.info.size) if release.info.size else "",
        "with " + " and ".join(f"“{word}”" for word in words) if words else "",
    ]
    text = ", ".join(fact for fact in facts if fact)
    return text[0].upper() + text[1:]


def _position(place: int, scored: list[_ScoredRelease]) -> str:
    if len(scored) == 1:
        return "the only acceptable release"
    if place == 0:
        score = _deciding(scored[0], scored[1])
        return f"the best, ahead of the next on {score.on}" if score else "the best, level with the next"
    if score := _deciding(scored[place], scored[place - 1]):
        return f"behind the one above, because {score.lack}"
    return "level with the one above, and after it by name or indexer"


def _deciding(own: _ScoredRelease, other: _ScoredRelease) -> _Score | None:
    pairs = zip(own.scores, other.scores, strict=True)
    return next((mine for mine, theirs in pairs if mine.value != theirs.value), None)
