"""What is no proof against a release, but puts it behind every release that raises no doubt.

The order of the acceptable releases, and the reason for each one's place.
"""

import math
from collections.abc import Iterator, Sequence
from statistics import median
from typing import NamedTuple

from nooklet.releases import qualities
from nooklet.releases.languages import language_name
from nooklet.releases.matching import TitleMatch, edition_key
from nooklet.releases.qualities import Drawback, Source, resolution_class, source_rank
from nooklet.releases.ranking import rules
from nooklet.releases.ranking.inputs import ParsedRelease, SearchCriteria
from nooklet.releases.release_info import Release

_EARLIEST_LEAK = 60 * 86400  # seconds before it airs
_FAR_TOO_SMALL = 100e6  # bytes an hour


class _ResultStats(NamedTuple):
    """What the results show when they are taken together."""

    has_namesakes: bool
    usual_bytes_per_hour: float

    @classmethod
    def of(cls, acceptable: Sequence[ParsedRelease], everything: Sequence[ParsedRelease]) -> "_ResultStats":
        namesakes = any(
            each.likeness in (TitleMatch.OTHER_YEAR, TitleMatch.OTHER_COUNTRY)
            or (each.likeness is TitleMatch.NAME and each.ids_agree is False)
            for each in everything
        )
        return cls(
            namesakes, median([each.bytes_per_hour for each in acceptable if each.release.size] or [0])
        )


def _doubts_about(offer: ParsedRelease, wish: SearchCriteria, field: _ResultStats) -> list[str]:
    checks = (_filed_elsewhere, _unproven_name, _numbered_otherwise, _posted_early, _tiny, _locked)
    return [doubt for check in checks if (doubt := check(offer, wish, field))]


def _filed_elsewhere(offer: ParsedRelease, wish: SearchCriteria, field: _ResultStats) -> str | None:
    return "the indexer takes it for another title" if offer.ids_agree is False else None


def _unproven_name(offer: ParsedRelease, wish: SearchCriteria, field: _ResultStats) -> str | None:
    if offer.is_confirmed:
        return None
    if field.has_namesakes:
        return "it may be another title of the same name"
    if wish.title.kind == "movie" and wish.title.year and offer.likeness is TitleMatch.NAME:
        return "it names no year"
    return "its name or year is slightly off" if offer.likeness is TitleMatch.LOOSE else None


def _numbered_otherwise(offer: ParsedRelease, wish: SearchCriteria, field: _ResultStats) -> str | None:
    if offer.named_slots:
        is_other = offer.named_slots.isdisjoint(offer.slots)  # a name that several episodes have
        return f"it bears the name of {min(offer.named_slots).code}" if is_other else None
    parsed = offer.parsed
    if parsed.seasons and not parsed.air_date and offer.slots[0].season not in parsed.seasons:
        return "it is numbered otherwise than in the catalogue"
    return None


def _posted_early(offer: ParsedRelease, wish: SearchCriteria, field: _ResultStats) -> str | None:
    episode, posted_at = wish.title.episode(offer.slots[0]), offer.release.posted_at
    if episode and episode.airs_at and posted_at and posted_at < episode.airs_at - _EARLIEST_LEAK:
        return "it was posted long before the episode aired"
    return None


def _tiny(offer: ParsedRelease, wish: SearchCriteria, field: _ResultStats) -> str | None:
    if 0 < offer.bytes_per_hour < min(_FAR_TOO_SMALL, field.usual_bytes_per_hour / 10):
        return "it is far too small for its running time"
    return None


def _locked(offer: ParsedRelease, wish: SearchCriteria, field: _ResultStats) -> str | None:
    return "the indexer says that it needs a password" if offer.release.passworded else None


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


class _Score(NamedTuple):
    score: float  # more is better
    on: str  # completes "ahead on …"
    lack: str  # completes "behind, because …"


class _ScoredRelease(NamedTuple):
    offer: ParsedRelease
    doubts: list[str]
    merits: list[_Score]


def sort_releases(
    acceptable: Sequence[ParsedRelease], everything: Sequence[ParsedRelease], wish: SearchCriteria
) -> list[tuple[ParsedRelease, str]]:
    field = _ResultStats.of(acceptable, everything)
    standings = []
    for offer in acceptable:
        doubts = _doubts_about(offer, wish, field)
        standings.append(_ScoredRelease(offer, doubts, list(_scores(offer, doubts, wish))))
    standings.sort(
        key=lambda each: ([-merit.score for merit in each.merits], tie_breaker(each.offer.release))
    )
    return [(each.offer, _reason(place, standings, wish)) for place, each in enumerate(standings)]


def tie_breaker(release: Release) -> tuple[str, str, int, float, str]:
    return release.name, release.indexer, release.size, release.posted_at or 0, release.link


def _scores(offer: ParsedRelease, doubts: list[str], wish: SearchCriteria) -> Iterator[_Score]:
    """The first in which two releases differ decides between them."""
    release, quality = offer.release, offer.quality
    yield _Score(-len(doubts), "certainty", "it is less certain")
    yield _Score(quality.source is not Source.CAM, "source", "it is a cinema recording or a screener")
    drawbacks = [_DRAWBACK_REASONS[each] for each in quality.drawbacks]
    yield _Score(-len(drawbacks), "having fewer drawbacks", " and ".join(drawbacks))
    yield _Score(-(offer.language_place(wish) or 0), "language", "its language is less wanted")
    is_alike = edition_key(offer.parsed.edition) in wish.bad_editions
    yield _Score(is_alike, "being the bad copy's edition", "it is another edition than the bad copy")
    seasons = len({slot.season for slot in offer.slots})
    yield _Score(seasons == 1, "holding just this season", "it holds other seasons too")
    lower = "its resolution is lower" if quality.resolution else "it names no resolution"
    yield _Score(resolution_class(quality), "resolution", lower)
    yield _Score(
        source_rank(quality), "source", "its source is worse" if quality.source else "it names no source"
    )
    yield _Score(quality.resolution or 0, "resolution", lower)
    yield _Score(quality.revision, "being a proper or repack", "that one is a later proper or repack")
    preferred = offer.words_among(wish.profile.preferred_words)
    yield _Score(len(preferred), "preferred words", "it has fewer preferred words")
    yield _Score(-len(offer.slots), "holding fewer other episodes", "it holds more episodes than are wanted")
    yield _Score(not offer.parsed.languages, "language", "it names other or more languages")
    yield _size(offer)
    yield _Score(release.grabs or 0, "downloads at the indexer", "fewer people have downloaded it")
    yield _Score(release.posted_at or 0, "age", "it is older")


def _size(offer: ParsedRelease) -> _Score:
    """In steps of a factor of 1.4 from the usual, so that a few bytes decide nothing."""
    if not offer.release.size:
        return _Score(-_UNKNOWN_SIZE, "size", "the indexer gives no size")
    usual = _USUAL_RATES[resolution_class(offer.quality)] * _SOURCE_FACTORS.get(offer.quality.source, 1)
    steps = round(2 * math.log2(max(offer.bytes_per_hour, 1) / usual))
    return _Score(-abs(steps), "size", f"it is {'large' if steps > 0 else 'small'} for its running time")


def _reason(place: int, standings: list[_ScoredRelease], wish: SearchCriteria) -> str:
    own = standings[place]
    doubts = f" In doubt: {'; '.join(own.doubts)}." if own.doubts else ""
    return f"{_description(own.offer, wish)}: {_position(place, standings)}.{doubts}"


def _description(offer: ParsedRelease, wish: SearchCriteria) -> str:
    words = offer.words_among(wish.profile.preferred_words)
    facts = [
        qualities.quality_name(offer.quality),
        *(language_name(each) for each in offer.parsed.languages),
        rules.format_size(offer.release.size) if offer.release.size else "",
        "with " + " and ".join(f"“{word}”" for word in words) if words else "",
    ]
    text = ", ".join(fact for fact in facts if fact)
    return text[0].upper() + text[1:]


def _position(place: int, standings: list[_ScoredRelease]) -> str:
    if len(standings) == 1:
        return "the only acceptable release"
    if place == 0:
        merit = _deciding(standings[0], standings[1])
        return f"the best, ahead of the next on {merit.on}" if merit else "the best, level with the next"
    if merit := _deciding(standings[place], standings[place - 1]):
        return f"behind the one above, because {merit.lack}"
    return "level with the one above, and after it by name or indexer"


def _deciding(own: _ScoredRelease, other: _ScoredRelease) -> _Score | None:
    pairs = zip(own.merits, other.merits, strict=True)
    return next((mine for mine, theirs in pairs if mine.score != theirs.score), None)
