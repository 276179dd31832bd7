"""What is no proof against a release, but puts it behind every release that raises no doubt."""

from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from nooklet.releases.matching import Likeness
from nooklet.releases.ranking.offers import Offer, Wish

_EARLIEST_LEAK = 60 * 86400  # seconds before it airs
_FAR_TOO_SMALL = 100e6  # bytes an hour


class Field(NamedTuple):
    """What the results show when they are taken together."""

    has_namesakes: bool
    usual_bytes_per_hour: float

    @classmethod
    def of(cls, acceptable: Sequence[Offer], everything: Sequence[Offer]) -> "Field":
        namesakes = any(
            each.likeness in (Likeness.OTHER_YEAR, Likeness.OTHER_COUNTRY)
            or (each.likeness is Likeness.NAME and each.ids_agree is False)
            for each in everything
        )
        return cls(
            namesakes, median([each.bytes_per_hour for each in acceptable if each.release.size] or [0])
        )


def doubts_about(offer: Offer, wish: Wish, field: Field) -> list[str]:
    checks = (_filed_elsewhere, _unproven_name, _numbered_otherwise, _posted_early, _tiny, _locked)
    return [doubt for check in checks if (doubt := check(offer, wish, field))]


def _filed_elsewhere(offer: Offer, wish: Wish, field: Field) -> str | None:
    return "the indexer takes it for another title" if offer.ids_agree is False else None


def _unproven_name(offer: Offer, wish: Wish, field: Field) -> str | None:
    if offer.is_confirmed:
        return None
    if field.has_namesakes:
        return "it may be another title of the same name"
    if wish.title.kind == "movie" and wish.title.year and offer.likeness is Likeness.NAME:
        return "it names no year"
    return "its name or year is slightly off" if offer.likeness is Likeness.LOOSE else None


def _numbered_otherwise(offer: Offer, wish: Wish, field: Field) -> str | None:
    if offer.named_slots:
        is_other = offer.named_slots.isdisjoint(offer.slots)  # a name that several episodes have
        return f"it bears the name of {min(offer.named_slots).code}" if is_other else None
    parsed = offer.parsed
    if parsed.seasons and not parsed.air_date and offer.slots[0].season not in parsed.seasons:
        return "it is numbered otherwise than in the catalogue"
    return None


def _posted_early(offer: Offer, wish: Wish, field: Field) -> str | None:
    episode, posted_at = wish.title.episode(offer.slots[0]), offer.release.posted_at
    if episode and episode.airs_at and posted_at and posted_at < episode.airs_at - _EARLIEST_LEAK:
        return "it was posted long before the episode aired"
    return None


def _tiny(offer: Offer, wish: Wish, field: Field) -> str | None:
    if 0 < offer.bytes_per_hour < min(_FAR_TOO_SMALL, field.usual_bytes_per_hour / 10):
        return "it is far too small for its running time"
    return None


def _locked(offer: Offer, wish: Wish, field: Field) -> str | None:
    return "the indexer says that it needs a password" if offer.release.passworded else None
