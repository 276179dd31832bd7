"""Put an indexer's results in order, each with its verdict and the reason for it."""

import dataclasses
from collections.abc import Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from nooklet.releases.media_info import MediaInfo
from nooklet.releases.names import LONGEST_NAME
from nooklet.releases.owned_files import ExistingFile
from nooklet.releases.plans.exclusions import Exclusion, name_key
from nooklet.releases.qualities import Profile, Quality, Source
from nooklet.releases.ranking import order, rules
from nooklet.releases.ranking.inputs import ParsedRelease, SearchCriteria, parse_release
from nooklet.releases.ranking.rules import RejectionCode
from nooklet.releases.release_info import Release
from nooklet.releases.titles import FILM, Slot, Title

__all__ = ["Candidate", "RejectionCode", "ReleaseFacts", "rank"]


class ReleaseFacts(Struct, frozen=True):
    """What an earlier download has shown of a release."""

    media: MediaInfo
    is_lesser: bool = False  # than its name claims
    is_set_aside: bool = False  # by the request that is ranking it


class Candidate(Struct, frozen=True):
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
        order = list(RejectionCode)
        return self.rejection is None or order.index(RejectionCode(self.rejection)) >= order.index(
            RejectionCode.DISC_IMAGE
        )


def rank(
    releases: Sequence[Release],
    title: Title,
    slot: Slot,
    profile: Profile,
    held: Quality | Mapping[Slot, Sequence[ExistingFile]] | None = None,
    blocklist: Sequence[Exclusion] = (),
    facts: Mapping[str, ReleaseFacts] | None = None,
) -> list[Candidate]:
    """One for each release: the acceptable ones, best first, and then the others, nearest miss first.

    `facts`, by `name_key`, replace what a name claims.
    The order that they came in makes no difference. It blocks, so call it in a thread.
    """
    wish = SearchCriteria(title, slot, profile, held, blocklist)
    acceptable: list[ParsedRelease] = []
    rejected: list[Candidate] = []
    offers = []
    for release in releases:
        if len(release.name) > LONGEST_NAME:
            reason = f"Its name has more than {LONGEST_NAME} characters, so it was not read."
            rejected.append(Candidate(release, Quality(), (), RejectionCode.UNREADABLE.value, reason))
            continue
        known = facts.get(name_key(release.name)) if facts else None
        offers.append(offer := _as_it_is(release, wish, known) if known else parse_release(release, wish))
        if rejection := rules.first_rejection(offer, wish):
            rejected.append(_candidate(offer, wish, rejection.code.value, rejection.reason, facts))
        else:
            acceptable.append(offer)
    nearness = {code: -place for place, code in enumerate(RejectionCode)}
    rejected.sort(
        key=lambda each: (nearness[RejectionCode(str(each.rejection))], order.tie_breaker(each.release))
    )
    ranked = order.sort_releases(acceptable, offers, wish)
    return [_candidate(offer, wish, None, reason, facts) for offer, reason in ranked] + rejected


def _as_it_is(release: Release, wish: SearchCriteria, facts: ReleaseFacts) -> ParsedRelease:
    """A name that proved false is not believed about its source either, so honest releases win a tie."""
    offer = parse_release(release, wish, facts.media)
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
    offer: ParsedRelease,
    wish: SearchCriteria,
    rejection: str | None,
    reason: str,
    facts: Mapping[str, ReleaseFacts] | None,
) -> Candidate:
    unimproved = tuple(
        slot for slot in offer.slots if rules.no_upgrade(offer, wish, wish.files.get(slot, ()))
    )
    edition, known = offer.parsed.edition, facts.get(name_key(offer.release.name)) if facts else None
    return Candidate(offer.release, offer.quality, offer.slots, rejection, reason, edition, unimproved, known)
