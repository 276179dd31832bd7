"""Put an indexer's results in order, each with its verdict and the reason for it."""

import dataclasses
from collections.abc import Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from nooklet.releases.listings import Release
from nooklet.releases.media_info import MediaInfo
from nooklet.releases.names import LONGEST_NAME
from nooklet.releases.plans.exclusions import Exclusion, name_key
from nooklet.releases.profiles import Profile
from nooklet.releases.qualities import Quality, Source
from nooklet.releases.ranking import order, rules
from nooklet.releases.ranking.offers import Offer, Wish, read_offer
from nooklet.releases.ranking.rules import Code
from nooklet.releases.titles import FILM, Slot, Title
from nooklet.releases.upgrades import Held

__all__ = ["Candidate", "Code", "Facts", "rank"]


class Facts(Struct, frozen=True):
    """What an earlier download has shown of a release."""

    media: MediaInfo
    is_lesser: bool = False  # than its name claims
    is_set_aside: bool = False  # by the request that is ranking it


class Candidate(Struct, frozen=True):
    release: Release
    quality: Quality
    slots: tuple[Slot, ...]  # what it holds of the title
    rejection: str | None  # a `Code`
    reason: str
    edition: str | None = None
    unimproved: tuple[Slot, ...] = ()  # those of its slots whose files it would not replace
    facts: Facts | None = None

    @property
    def is_match(self) -> bool:
        """Whether it is what was searched for, however unfit for the profile."""
        order = list(Code)
        return self.rejection is None or order.index(Code(self.rejection)) >= order.index(Code.DISC_IMAGE)


def rank(
    releases: Sequence[Release],
    title: Title,
    slot: Slot,
    profile: Profile,
    held: Quality | Mapping[Slot, Sequence[Held]] | None = None,
    blocklist: Sequence[Exclusion] = (),
    facts: Mapping[str, Facts] | None = None,
) -> list[Candidate]:
    """One for each release: the acceptable ones, best first, and then the others, nearest miss first.

    `facts`, by `name_key`, replace what a name claims.
    The order that they came in makes no difference. It blocks, so call it in a thread.
    """
    wish = Wish(title, slot, profile, held, blocklist)
    acceptable: list[Offer] = []
    rejected: list[Candidate] = []
    offers = []
    for release in releases:
        if len(release.name) > LONGEST_NAME:
            reason = f"Its name has more than {LONGEST_NAME} characters, so it was not read."
            rejected.append(Candidate(release, Quality(), (), Code.UNREADABLE.value, reason))
            continue
        known = facts.get(name_key(release.name)) if facts else None
        offers.append(offer := _as_it_is(release, wish, known) if known else read_offer(release, wish))
        if rejection := rules.first_rejection(offer, wish):
            rejected.append(_candidate(offer, wish, rejection.code.value, rejection.reason, facts))
        else:
            acceptable.append(offer)
    nearness = {code: -place for place, code in enumerate(Code)}
    rejected.sort(key=lambda each: (nearness[Code(str(each.rejection))], order.tie_breaker(each.release)))
    ranked = order.arrange(acceptable, offers, wish)
    return [_candidate(offer, wish, None, reason, facts) for offer, reason in ranked] + rejected


def _as_it_is(release: Release, wish: Wish, facts: Facts) -> Offer:
    """A name that proved false is not believed about its source either, so honest releases win a tie."""
    offer = read_offer(release, wish, facts.media)
    if not facts.is_lesser:
        return offer
    source = Source.CAM if offer.quality.source is Source.CAM else None
    parsed = dataclasses.replace(offer.parsed, quality=replace(offer.quality, source=source, revision=0))
    # One episode may be taken from a pack that is already there.
    if facts.is_set_aside and wish.slot != FILM and wish.slot in offer.slots and rules.pack(offer, wish):
        parsed = dataclasses.replace(parsed, episodes=(wish.slot.episode,))
        return dataclasses.replace(offer, parsed=parsed, slots=(wish.slot,))
    return dataclasses.replace(offer, parsed=parsed)


def _candidate(
    offer: Offer, wish: Wish, rejection: str | None, reason: str, facts: Mapping[str, Facts] | None
) -> Candidate:
    unimproved = tuple(
        slot for slot in offer.slots if rules.no_upgrade(offer, wish, wish.files.get(slot, ()))
    )
    edition, known = offer.parsed.edition, facts.get(name_key(offer.release.name)) if facts else None
    return Candidate(offer.release, offer.quality, offer.slots, rejection, reason, edition, unimproved, known)
