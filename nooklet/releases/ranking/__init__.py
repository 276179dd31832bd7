"""Ranks an indexer's results: rejects the unfit ones, sorts the rest, and gives a reason for each.

Start with `rank`, below. To add a rule:

- one that rejects a release goes in `rules.py`: a `RejectionCode`, and a function marked `@_rule`;
- one that prefers a release to another goes in `order.py`: one more `yield` in `_scores`;
- one that only casts doubt on a release goes in `order.py` too: a function listed in `_doubts_about`.

Then describe it in docs/reference/profiles.md, and give it a case in tests/releases/test_ranking.py. A rule
reads the `ParsedRelease` and the `SearchCriteria` of `inputs.py`, and may do no I/O. `video_checks.py`
applies the same rules to a video after it is downloaded.
"""

import dataclasses
from collections.abc import Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from nooklet.releases.names import LONGEST_NAME
from nooklet.releases.owned_files import ExistingCopy
from nooklet.releases.plans.exclusions import Exclusion, name_key
from nooklet.releases.qualities import MediaInfo, Profile, Quality, Source
from nooklet.releases.ranking import order, rules
from nooklet.releases.ranking.rules import ParsedRelease, RejectionCode, SearchCriteria, parse_release
from nooklet.releases.release_info import Release
from nooklet.releases.titles import FILM, Slot, Title

__all__ = ["Candidate", "RejectionCode", "ReleaseFacts", "rank"]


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
        order = list(RejectionCode)
        return self.rejection is None or order.index(RejectionCode(self.rejection)) >= order.index(
            RejectionCode.DISC_IMAGE
        )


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
    acceptable: list[ParsedRelease] = []
    rejected: list[Candidate] = []
    everything = []
    for release in releases:
        if len(release.name) > LONGEST_NAME:
            reason = f"Its name has more than {LONGEST_NAME} characters, so it was not read."
            rejected.append(Candidate(release, Quality(), (), RejectionCode.UNREADABLE.value, reason))
            continue
        known = facts.get(name_key(release.name)) if facts else None
        everything.append(
            parsed_release := _with_facts(release, wanted, known) if known else parse_release(release, wanted)
        )
        if rejection := rules.first_rejection(parsed_release, wanted):
            rejected.append(_candidate(parsed_release, wanted, rejection.code.value, rejection.reason, facts))
        else:
            acceptable.append(parsed_release)
    nearness = {code: -place for place, code in enumerate(RejectionCode)}
    rejected.sort(
        key=lambda each: (nearness[RejectionCode(str(each.rejection))], order.tie_breaker(each.release))
    )
    ranked = order.sort_releases(acceptable, everything, wanted)
    return [
        _candidate(parsed_release, wanted, None, reason, facts) for parsed_release, reason in ranked
    ] + rejected


def _with_facts(release: Release, wanted: SearchCriteria, facts: ReleaseFacts) -> ParsedRelease:
    """Parse a release, and correct it by what an earlier download showed.

    A name that proved false is not believed about its source either, so honest releases win a tie.
    """
    parsed_release = parse_release(release, wanted, facts.media)
    if not facts.is_lesser:
        return parsed_release
    source = Source.CAM if parsed_release.quality.source is Source.CAM else None
    parsed = dataclasses.replace(
        parsed_release.parsed, quality=replace(parsed_release.quality, source=source, revision=0)
    )
    # One episode may be taken from a pack that is already there.
    if (
        facts.is_set_aside
        and wanted.slot != FILM
        and wanted.slot in parsed_release.slots
        and rules.pack(parsed_release, wanted)
    ):
        parsed = dataclasses.replace(parsed, episodes=(wanted.slot.episode,))
        return dataclasses.replace(parsed_release, parsed=parsed, slots=(wanted.slot,))
    return dataclasses.replace(parsed_release, parsed=parsed)


def _candidate(
    parsed_release: ParsedRelease,
    wanted: SearchCriteria,
    rejection: str | None,
    reason: str,
    facts: Mapping[str, ReleaseFacts] | None,
) -> Candidate:
    unimproved = tuple(
        slot
        for slot in parsed_release.slots
        if rules.no_upgrade(parsed_release, wanted, wanted.files.get(slot, ()))
    )
    edition, known = (
        parsed_release.parsed.edition,
        facts.get(name_key(parsed_release.info.name)) if facts else None,
    )
    return Candidate(
        parsed_release.info,
        parsed_release.quality,
        parsed_release.slots,
        rejection,
        reason,
        edition,
        unimproved,
        known,
    )
