"""Which of the library's files want an upgrade, and what a release must be to replace one."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from enum import Enum, auto
from typing import NamedTuple

from nooklet.releases.claims import OwnedFile, awaiting_replacement, best_of
from nooklet.releases.editions import edition_key
from nooklet.releases.profiles import Profile
from nooklet.releases.qualities import Quality
from nooklet.releases.titles import Slot
from nooklet.runtime.clock import DAY


class Upgrade(Enum):
    """What may replace a file."""

    NONE = auto()
    PROPER = auto()  # a proper or repack of the same quality
    BETTER = auto()  # anything better, as the file is below the cutoff
    ANY = auto()  # whatever the profile allows, as the file is a bad copy


class Held(NamedTuple):
    """A file in the library, as ranking sees it."""

    quality: Quality
    upgrade: Upgrade
    edition: str | None = None
    release: str | None = None  # the name of the one that it came from


def wants_upgrade(file: OwnedFile, profile: Profile, *, is_asked: bool = True) -> bool:
    """Whether a file is below its profile's cutoff, so that a search would look for a better one.

    By default it says what happens when a person asks for the title, which is what a page offers.
    With `is_asked=False` it says whether monitoring does so by itself.
    """
    return may_upgrade(file, profile, is_asked=is_asked) and profile.wants_better_than(file.quality)


def may_upgrade(file: OwnedFile, profile: Profile, *, is_asked: bool) -> bool:
    """Whether the file's origin allows an upgrade, whatever its quality."""
    if file.imported is None:
        return is_asked or profile.upgrades_found_files
    return is_asked or not file.imported.is_kept


def held_by_slot(
    files: Sequence[OwnedFile], profile: Profile, now: float, *, is_asked: bool
) -> dict[Slot, tuple[Held, ...]]:
    """For each slot, the best good file of each edition, and the bad copies that await replacement."""
    editions = defaultdict(list)
    for file in files:
        if not file.is_bad:
            editions[edition_key(file.edition)].append(file)
    found = [(slot, file) for copies in editions.values() for slot, file in best_of(copies).items()]
    held: dict[Slot, tuple[Held, ...]] = {}
    for slot, file in (*found, *awaiting_replacement(files)):
        upgrade = _upgrade(file, profile, now, is_asked=is_asked)
        one = Held(file.quality, upgrade, file.edition, file.imported.release if file.imported else None)
        held[slot] = (*held.get(slot, ()), one)
    return held


def seeks(held: Iterable[Held], *upgrades: Upgrade) -> bool:
    return any(each.upgrade in upgrades for each in held)


def _upgrade(file: OwnedFile, profile: Profile, now: float, *, is_asked: bool) -> Upgrade:
    if file.is_bad:
        return Upgrade.ANY
    if wants_upgrade(file, profile, is_asked=is_asked):
        return Upgrade.BETTER
    imported_at = file.imported.at if file.imported else None
    is_recent = imported_at is not None and profile.proper_days > max(0, now - imported_at) / DAY
    return Upgrade.PROPER if is_recent and may_upgrade(file, profile, is_asked=is_asked) else Upgrade.NONE
