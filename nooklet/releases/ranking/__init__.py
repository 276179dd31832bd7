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

__all__ = ["Candidate", "Code", "rank"]


class Candidate(Struct, frozen=True):
    release: Release
    quality: Quality
    slots: tuple[Slot, ...]  # what it holds of the title
    rejection: str | None  # a `Code`
    reason: str
    edition: str | None = None
    unimproved: tuple[Slot, ...] = ()  # those of its slots whose files it would not replace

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
    lesser: Mapping[str, MediaInfo] | None = None,
) -> list[Candidate]:
    """One for each release: the acceptable ones, best first, and then the others, nearest miss first.

    `lesser` has the facts, by `name_key`, of releases that proved less than they claimed.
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
        media = lesser.get(name_key(release.name)) if lesser else None
        offers.append(offer := _as_it_is(release, wish, media) if media else read_offer(release, wish))
        if rejection := rules.first_rejection(offer, wish):
            rejected.append(_candidate(offer, wish, rejection.code.value, rejection.reason))
        else:
            acceptable.append(offer)
    nearness = {code: -place for place, code in enumerate(Code)}
    rejected.sort(key=lambda each: (nearness[Code(str(each.rejection))], order.tie_breaker(each.release)))
    ranked = order.arrange(acceptable, offers, wish)
    return [_candidate(offer, wish, None, reason) for offer, reason in ranked] + rejected


def _as_it_is(release: Release, wish: Wish, media: MediaInfo) -> Offer:
    """A name that proved false is not believed about its source either, so honest releases win a tie."""
    offer = read_offer(release, wish, media)
    source = Source.CAM if offer.quality.source is Source.CAM else None
    parsed = dataclasses.replace(offer.parsed, quality=replace(offer.quality, source=source, revision=0))
    # One episode may be taken from a pack that is already there.
    if wish.slot != FILM and wish.slot in offer.slots and rules.pack(offer, wish):
        parsed = dataclasses.replace(parsed, episodes=(wish.slot.episode,))
        return dataclasses.replace(offer, parsed=parsed, slots=(wish.slot,))
    return dataclasses.replace(offer, parsed=parsed)


def _candidate(offer: Offer, wish: Wish, rejection: str | None, reason: str) -> Candidate:
    unimproved = tuple(
        slot for slot in offer.slots if rules.no_upgrade(offer, wish, wish.files.get(slot, ()))
    )
    edition = offer.parsed.edition
    return Candidate(offer.release, offer.quality, offer.slots, rejection, reason, edition, unimproved)
