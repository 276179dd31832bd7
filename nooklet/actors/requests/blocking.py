"""Judges the blocklist's entries for one asker.

An entry keeps facts, and what they mean depends on the profile and the library. Everything here blocks.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import apsw

from nooklet.actors.requests import lesser, stepping
from nooklet.actors.requests.surveys import Subject
from nooklet.library.importing.job import ExistingFiles
from nooklet.releases import claims
from nooklet.releases.editions import edition_key
from nooklet.releases.known_words import parse_for
from nooklet.releases.listings import Release
from nooklet.releases.plans.events import Sighted
from nooklet.releases.plans.exclusions import Exclusion, name_key
from nooklet.releases.profiles import Profile, resolution_class
from nooklet.releases.ranking import Facts, content
from nooklet.releases.ranking.content import Copy
from nooklet.releases.titles import Slot, Title
from nooklet.runtime.transaction import Transaction
from nooklet.store import blocklist, downloads, holdings, media_files, requests, titles
from nooklet.store.blocklist import Blocked


@dataclass(frozen=True)
class Knowledge:
    """A title's blocklist, as it applies to one asker. The mappings are by `name_key`."""

    exclusions: list[Exclusion] = field(default_factory=list)  # of the releases that are kept from them
    facts: dict[str, Facts] = field(default_factory=dict)  # of the others
    blocked_facts: dict[str, Facts] = field(default_factory=dict)
    lesser: list[Exclusion] = field(default_factory=list)  # allowed, but not under another name

    def against(self, release: Release, own: Sequence[Exclusion]) -> list[Exclusion]:
        """All that may keep `release` from a request that has these exclusions of its own."""
        if name_key(release.name) in self.facts:
            return [*self.exclusions, *lesser.other_than_tried(own)]
        return [*self.exclusions, *self.lesser, *own]


def for_request(
    db: apsw.Connection, about: Subject, wanted: Collection[Slot], set_aside: Collection[Release] = ()
) -> Knowledge:
    return consult(db, about.title, about.profile, about.holding.destination_id, wanted, set_aside)


def consult(
    db: apsw.Connection,
    title: Title,
    profile: Profile,
    destination_id: int,
    wanted: Collection[Slot] = (),
    set_aside: Collection[Release] = (),
) -> Knowledge:
    """`wanted` are the slots that a request or a feed would fill or upgrade. A search by hand gives none."""
    known = Knowledge()
    if not (entries := blocklist.of_title(db, title.id)):
        return known
    library = ExistingFiles(Path(), files=media_files.of_title(db, title, destination_id))
    asker, aside = _Asker(title, profile, library, wanted), {name_key(each.name) for each in set_aside}
    bad_videos = [entry.media for entry in entries if entry.kind == "bad_copy"]
    for entry in entries:
        name, is_allowed = name_key(entry.name), False
        if entry.media and entry.slots:
            if entry.kind == "lesser" and name in aside:
                is_allowed, facts = True, Facts(entry.media, is_lesser=True, is_set_aside=True)
            else:
                is_allowed, facts = asker.judge(entry)
                is_same_as_bad = entry.kind == "wrong_content" and entry.media in bad_videos
                is_allowed = is_allowed and not is_same_as_bad
            (known.facts if is_allowed else known.blocked_facts)[name] = facts
            if is_allowed and facts.is_lesser:
                known.lesser.append(entry.exclusion)
        if not is_allowed:
            known.exclusions.append(entry.exclusion)
    return known


def free_confirmed_lengths(tx: Transaction, download_id: str) -> None:
    """After an import whose length a person confirmed, have the releases of about that length tried again."""
    download = downloads.get(tx.db, download_id)
    if not (download and (binding := download.bound_to) and (title := titles.get(tx.db, binding.title_id))):
        return
    files = media_files.of_title(tx.db, title, binding.destination_id)
    arrivals = (file.imported for file in files if not {*file.slots}.isdisjoint(binding.slots))
    if not any(each and each.is_length_confirmed for each in arrivals):
        return
    for entry in blocklist.of_title(tx.db, title.id):
        seconds = entry.media.seconds if entry.media else None
        if entry.kind == "wrong_length" and content.is_like_confirmed(seconds, entry.slots, files):
            blocklist.unblock(tx, title.id, entry.name)
    for holding in holdings.in_destination(tx.db, title.id, binding.destination_id):
        for request in requests.open_of(tx.db, holding.id):
            for slot in request.plan.missing:
                stepping.step(tx, request.id, Sighted(slot))


@dataclass(frozen=True)
class _Asker:
    title: Title
    profile: Profile
    library: ExistingFiles
    wanted: Collection[Slot]

    def judge(self, entry: Blocked) -> tuple[bool, Facts]:
        """Whether the release may be fetched: the import's own checks, run on the facts that were kept."""
        assert entry.media is not None
        named = parse_for(entry.name, self.title)
        copy = Copy(entry.media.quality(named.quality), named.languages, entry.media, entry.slots)
        faults = {each.kind for each in content.mismatches(copy, entry.name, self.title, self.profile)}
        if content.is_like_confirmed(copy.seconds, copy.slots, self.library.files):
            faults.discard("wrong_length")
        facts = Facts(entry.media, is_lesser="lesser" in faults)
        is_smaller = resolution_class(copy.quality) < resolution_class(named.quality)
        is_misnamed = copy.quality != named.quality or copy.languages != named.languages
        if entry.kind in ("bad_copy", "cut_short") or faults - {"lesser"}:
            return False, facts
        if entry.kind == "wrong_content" and not is_misnamed:  # so no profile's taste put it here
            return False, facts
        if entry.kind == "no_upgrade" and not self._is_of_use(copy, named.edition):
            return False, facts
        # A language that another profile refused, and that this one takes if only as its second choice.
        is_wanted_here = entry.kind == "wrong_content" and not is_smaller
        return not facts.is_lesser or is_wanted_here or self._replaces_bad_copy(copy), facts

    def _replaces_bad_copy(self, copy: Copy) -> bool:
        bad = claims.awaiting_replacement(self.library.files)
        return any(slot in self.wanted and slot in copy.slots for slot, _ in bad)

    def _is_of_use(self, copy: Copy, edition: str | None) -> bool:
        """Whether a release that was once no upgrade would now fill a gap, or replace a worse file."""
        if not self.wanted or any(slot not in self.library.owned for slot in self.wanted):
            return True
        files = self.library.holding(copy.slots)
        rivals = (each for each in files if edition_key(each.edition) == edition_key(edition))
        best = claims.best_of(each for each in rivals if not each.is_bad)
        held = (self.library.copy_of(best[slot]) for slot in copy.slots if slot in best)
        return any(each.media and content.is_upgrade(copy, each, self.title, self.profile) for each in held)
