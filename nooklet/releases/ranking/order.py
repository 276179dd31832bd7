"""Sorts the acceptable releases, and explains each one's place.

`_scores` lists the preferences, the most important first. The first is having no doubts: a doubt is no proof
against a release, but puts it behind every release that raises none.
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
from nooklet.releases.ranking.rules import ParsedRelease, SearchCriteria
from nooklet.releases.release_info import Release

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


class _ResultStats(NamedTuple):
    """What a search's results show when they are taken together."""

    has_namesakes: bool
    usual_bytes_per_hour: float

    @classmethod
    def of(cls, acceptable: Sequence[ParsedRelease], everything: Sequence[ParsedRelease]) -> "_ResultStats":
        namesakes = any(
            each.title_match in (TitleMatch.OTHER_YEAR, TitleMatch.OTHER_COUNTRY)
            or (each.title_match is TitleMatch.NAME and each.ids_agree is False)
            for each in everything
        )
        return cls(namesakes, median([each.bytes_per_hour for each in acceptable if each.info.size] or [0]))


def sort_releases(
    acceptable: Sequence[ParsedRelease], everything: Sequence[ParsedRelease], wanted: SearchCriteria
) -> list[tuple[ParsedRelease, str]]:
    """Return the acceptable releases best first, each with its reason. `everything` includes the rejected."""
    stats = _ResultStats.of(acceptable, everything)
    scored = []
    for release in acceptable:
        doubts = _doubts_about(release, wanted, stats)
        scored.append(_ScoredRelease(release, doubts, list(_scores(release, doubts, wanted))))
    scored.sort(key=lambda each: ([-score.value for score in each.scores], tie_breaker(each.release.info)))
    return [(each.release, _reason(place, scored, wanted)) for place, each in enumerate(scored)]


def tie_breaker(info: Release) -> tuple[str, str, int, float, str]:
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
    yield _Score(
        source_rank(quality), "source", "its source is worse" if quality.source else "it names no source"
    )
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


def _doubts_about(release: ParsedRelease, wanted: SearchCriteria, stats: _ResultStats) -> list[str]:
    checks = (_filed_elsewhere, _unproven_name, _numbered_otherwise, _posted_early, _tiny, _locked)
    return [doubt for check in checks if (doubt := check(release, wanted, stats))]


def _filed_elsewhere(release: ParsedRelease, wanted: SearchCriteria, stats: _ResultStats) -> str | None:
    return "the indexer lists it under another title" if release.ids_agree is False else None


def _unproven_name(release: ParsedRelease, wanted: SearchCriteria, stats: _ResultStats) -> str | None:
    if release.is_confirmed:
        return None
    if stats.has_namesakes:
        return "it may be another title of the same name"
    if wanted.title.kind == "movie" and wanted.title.year and release.title_match is TitleMatch.NAME:
        return "it names no year"
    return "its name or year is slightly off" if release.title_match is TitleMatch.LOOSE else None


def _numbered_otherwise(release: ParsedRelease, wanted: SearchCriteria, stats: _ResultStats) -> str | None:
    if release.named_slots:
        is_other = release.named_slots.isdisjoint(release.slots)  # a name that several episodes have
        return f"it has the name of {min(release.named_slots).code}" if is_other else None
    parsed = release.parsed
    if parsed.seasons and not parsed.air_date and release.slots[0].season not in parsed.seasons:
        return "its numbering differs from the catalogue's"
    return None


def _posted_early(release: ParsedRelease, wanted: SearchCriteria, stats: _ResultStats) -> str | None:
    episode, posted_at = wanted.title.episode(release.slots[0]), release.info.posted_at
    if episode and episode.airs_at and posted_at and posted_at < episode.airs_at - _EARLIEST_LEAK:
        return "it was posted long before the episode aired"
    return None


def _tiny(release: ParsedRelease, wanted: SearchCriteria, stats: _ResultStats) -> str | None:
    if 0 < release.bytes_per_hour < min(_FAR_TOO_SMALL, stats.usual_bytes_per_hour / 10):
        return "it is far too small for its running time"
    return None


def _locked(release: ParsedRelease, wanted: SearchCriteria, stats: _ResultStats) -> str | None:
    return "the indexer says that it needs a password" if release.info.passworded else None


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
