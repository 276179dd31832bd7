"""The order of the acceptable releases, and the reason for each one's place."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nooklet.releases.editions import edition_key
from nooklet.releases.languages import language_name
from nooklet.releases.listings import Release
from nooklet.releases.profiles import resolution_class, source_rank
from nooklet.releases.qualities import Drawback, Source
from nooklet.releases.ranking import wording
from nooklet.releases.ranking.doubts import Field, doubts_about
from nooklet.releases.ranking.offers import Offer, Wish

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


class Merit(NamedTuple):
    score: float  # more is better
    on: str  # completes "ahead on …"
    lack: str  # completes "behind, because …"


class _Standing(NamedTuple):
    offer: Offer
    doubts: list[str]
    merits: list[Merit]


def arrange(acceptable: Sequence[Offer], everything: Sequence[Offer], wish: Wish) -> list[tuple[Offer, str]]:
    field = Field.of(acceptable, everything)
    standings = []
    for offer in acceptable:
        doubts = doubts_about(offer, wish, field)
        standings.append(_Standing(offer, doubts, list(_merits(offer, doubts, wish))))
    standings.sort(
        key=lambda each: ([-merit.score for merit in each.merits], tie_breaker(each.offer.release))
    )
    return [(each.offer, _reason(place, standings, wish)) for place, each in enumerate(standings)]


def tie_breaker(release: Release) -> tuple[str, str, int, float, str]:
    return release.name, release.indexer, release.size, release.posted_at or 0, release.link


def _merits(offer: Offer, doubts: list[str], wish: Wish) -> Iterator[Merit]:
    """The first in which two releases differ decides between them."""
    release, quality = offer.release, offer.quality
    yield Merit(-len(doubts), "certainty", "it is less certain")
    yield Merit(quality.source is not Source.CAM, "source", "it is a cinema recording or a screener")
    drawbacks = [_DRAWBACK_REASONS[each] for each in quality.drawbacks]
    yield Merit(-len(drawbacks), "having fewer drawbacks", " and ".join(drawbacks))
    yield Merit(-(offer.language_place(wish) or 0), "language", "its language is less wanted")
    is_alike = edition_key(offer.parsed.edition) in wish.bad_editions
    yield Merit(is_alike, "being the bad copy's edition", "it is another edition than the bad copy")
    seasons = len({slot.season for slot in offer.slots})
    yield Merit(seasons == 1, "holding just this season", "it holds other seasons too")
    lower = "its resolution is lower" if quality.resolution else "it names no resolution"
    yield Merit(resolution_class(quality), "resolution", lower)
    yield Merit(
        source_rank(quality), "source", "its source is worse" if quality.source else "it names no source"
    )
    yield Merit(quality.resolution or 0, "resolution", lower)
    yield Merit(quality.revision, "being a proper or repack", "that one is a later proper or repack")
    preferred = offer.words_among(wish.profile.preferred_words)
    yield Merit(len(preferred), "preferred words", "it has fewer preferred words")
    yield Merit(-len(offer.slots), "holding fewer other episodes", "it holds more episodes than are wanted")
    yield Merit(not offer.parsed.languages, "language", "it names other or more languages")
    yield _size(offer)
    yield Merit(release.grabs or 0, "downloads at the indexer", "fewer people have downloaded it")
    yield Merit(release.posted_at or 0, "age", "it is older")


def _size(offer: Offer) -> Merit:
    """In steps of a factor of 1.4 from the usual, so that a few bytes decide nothing."""
    if not offer.release.size:
        return Merit(-_UNKNOWN_SIZE, "size", "the indexer gives no size")
    usual = _USUAL_RATES[resolution_class(offer.quality)] * _SOURCE_FACTORS.get(offer.quality.source, 1)
    steps = round(2 * math.log2(max(offer.bytes_per_hour, 1) / usual))
    return Merit(-abs(steps), "size", f"it is {'large' if steps > 0 else 'small'} for its running time")


def _reason(place: int, standings: list[_Standing], wish: Wish) -> str:
    own = standings[place]
    doubts = f" In doubt: {'; '.join(own.doubts)}." if own.doubts else ""
    return f"{_description(own.offer, wish)}: {_position(place, standings)}.{doubts}"


def _description(offer: Offer, wish: Wish) -> str:
    words = offer.words_among(wish.profile.preferred_words)
    facts = [
        wording.quality_name(offer.quality),
        *(language_name(each) for each in offer.parsed.languages),
        wording.size(offer.release.size) if offer.release.size else "",
        "with " + " and ".join(f"“{word}”" for word in words) if words else "",
    ]
    text = ", ".join(fact for fact in facts if fact)
    return text[0].upper() + text[1:]


def _position(place: int, standings: list[_Standing]) -> str:
    if len(standings) == 1:
        return "the only acceptable release"
    if place == 0:
        merit = _deciding(standings[0], standings[1])
        return f"the best, ahead of the next on {merit.on}" if merit else "the best, level with the next"
    if merit := _deciding(standings[place], standings[place - 1]):
        return f"behind the one above, because {merit.lack}"
    return "level with the one above, and after it by name or indexer"


def _deciding(own: _Standing, other: _Standing) -> Merit | None:
    pairs = zip(own.merits, other.merits, strict=True)
    return next((mine for mine, theirs in pairs if mine.score != theirs.score), None)
