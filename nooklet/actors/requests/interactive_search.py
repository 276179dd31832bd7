"""A person's own search: its results stay here for a while, so that no link has to reach a browser."""

import contextlib
import secrets
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import apsw
import trio
from msgspec import structs

from nooklet.actors.queue.intake import Submission
from nooklet.actors.requests import blocklisting, transactions
from nooklet.actors.requests.dependencies import RequestDependencies
from nooklet.actors.requests.owner import RequestOwner
from nooklet.actors.requests.transactions import HoldingChoice
from nooklet.releases import ranking
from nooklet.releases.matching import edition_key
from nooklet.releases.owned_files import OwnedFile, best_by_slot
from nooklet.releases.plans.exclusions import name_key, why_excluded
from nooklet.releases.qualities import Profile, is_better, quality_name
from nooklet.releases.ranking import Candidate
from nooklet.releases.release_info import Release
from nooklet.releases.titles import Slot, Title, TitleKind
from nooklet.runtime.faults import ContentFault, Fault
from nooklet.store import blocklist, holdings, media_files, profiles
from nooklet.store.downloads import Download, ImportTarget
from nooklet.usenet import nzb_reader

MAX_RESULTS = 10_000  # results, of everyone's latest searches
_LIBRARY_TIMEOUT = 15.0  # seconds for a look at the files. The import compares the facts in any case


class WorseThanLibrary(Exception):
    """The pick would replace a better file. The message names both qualities."""


@dataclass(frozen=True)
class SearchResult:
    id: str
    place: HoldingChoice
    release: Release
    title: Title | None = None  # None for a search by text
    slot: Slot | None = None
    candidate: Candidate | None = None
    replaces_better: bool = False
    is_known_lesser: bool = False  # the person has been told that it is less than it claims
    why_blocked: str | None = None  # for a search by text, which has no candidate


class InteractiveSearch:
    """Searches raise a Fault when no indexer answers, and return the picks and the indexers' troubles."""

    def __init__(self, deps: RequestDependencies, owner: RequestOwner) -> None:
        self._deps, self._owner = deps, owner
        self._picks: OrderedDict[str, SearchResult] = OrderedDict()

    async def search(
        self, title: Title, slot: Slot, place: HoldingChoice
    ) -> tuple[list[SearchResult], list[str]]:
        transactions.require_listed(title, slot)
        usual = transactions.destination_for(title, place.destination_id, self._deps.configuration.current)
        destination_id, profile = await self._deps.database.read(
            partial(_destination_and_profile, title, place, usual)
        )
        place = replace(place, destination_id=destination_id, profile_id=profile.id)
        found = await self._deps.indexers.search(title, slot)
        files = await self._files(title, destination_id, _expand_season(title, slot))
        known = await self._deps.database.read(
            lambda db: blocklisting.evaluate(db, title, profile, destination_id)
        )
        # A blocked release shows its true quality too, as the person may pick it all the same.
        facts = known.blocked_facts | known.facts
        rank = partial(
            ranking.rank, found.releases, title, slot, profile, None, known.exclusions, known.facts
        )
        picks = []
        for each in await trio.to_thread.run_sync(rank, limiter=self._deps.ranking_limiter):
            if fact := facts.get(name_key(each.release.name)):
                each = structs.replace(each, quality=fact.media.quality(each.quality))
            is_worse, is_lesser = bool(_better_file(title, slot, each, files)), bool(fact and fact.is_lesser)
            picks.append(SearchResult(_new_id(), place, each.release, title, slot, each, is_worse, is_lesser))
        return self._keep(picks), found.troubles

    async def search_text(
        self, text: str, kind: TitleKind | None, place: HoldingChoice
    ) -> tuple[list[SearchResult], list[str]]:
        self._deps.configuration.destination(place.destination_id)  # a wrong one spends no quota
        found = await self._deps.indexers.search_text(text, kind)
        newest = sorted(found.releases, key=lambda release: release.posted_at or 0, reverse=True)
        names = {name_key(release.name) for release in newest}
        entries = await self._deps.database.read(partial(blocklist.named, keys=names))
        blocked = [entry.exclusion for entry in entries]
        picks = [
            SearchResult(_new_id(), place, each, why_blocked=why_excluded(blocked, each)) for each in newest
        ]
        return self._keep(picks), found.troubles

    def get(self, pick_id: str, user_id: int) -> SearchResult | None:
        pick = self._picks.get(pick_id)
        return pick if pick and pick.place.user_id == user_id else None

    async def grab(self, pick: SearchResult, *, allows_worse: bool = False) -> Download:
        """A person's choice overrules the ranking and the blocklist, and replaces the file that they have.

        Raises WorseThanLibrary if that file is better, unless `allows_worse`.
        """
        title, slot, candidate, destination_id = (
            pick.title,
            pick.slot,
            pick.candidate,
            pick.place.destination_id,
        )
        if title and slot and candidate and destination_id and not allows_worse:
            files = await self._files(title, destination_id, _slots(title, slot, candidate))
            if better := _better_file(title, slot, candidate, files):
                raise WorseThanLibrary(
                    f"This release is {quality_name(candidate.quality)}, and would replace the library's"
                    f" better file, which is {quality_name(better.quality)}."
                )
        nzb, binding = await self._deps.indexers.fetch(pick.release), None
        if title and slot and candidate:
            # The search's profile was only a filter: the title keeps its own.
            holding = await self._owner.hold(title, replace(pick.place, profile_id=None))
            binding = ImportTarget(
                title.id,
                holding.destination_id,
                _slots(title, slot, candidate),
                replaces=True,
                fingerprint=(await nzb_reader.read(nzb.content)).fingerprint,
                posted_at=pick.release.posted_at,
                languages=pick.release.languages,
                profile_id=pick.place.profile_id,
                accepts_lesser=pick.is_known_lesser,
                allows_worse=allows_worse,
            )
        submission = Submission(
            user_id=pick.place.user_id,
            name=pick.release.name,
            upload=nzb.content,
            password=nzb.password,
            destination=self._deps.configuration.destination(destination_id),
            binding=binding,
        )
        return await self._deps.queue.add(submission)

    async def _files(self, title: Title, destination_id: int, slots: Sequence[Slot]) -> list[OwnedFile]:
        """The title's files, with the facts of those in `slots` as far as the drive gives them in time."""
        with trio.move_on_after(_LIBRARY_TIMEOUT), contextlib.suppress(Fault):
            await self._deps.scanner.scan_title(title, destination_id)
            await self._deps.inspect(title, destination_id, slots)
        return await self._deps.database.read(lambda db: media_files.of_title(db, title, destination_id))

    def _keep(self, picks: list[SearchResult]) -> list[SearchResult]:
        self._picks.update((pick.id, pick) for pick in reversed(picks))
        while len(self._picks) > MAX_RESULTS:
            self._picks.popitem(last=False)
        return picks


def _new_id() -> str:
    return secrets.token_hex(8)


def _expand_season(title: Title, slot: Slot) -> tuple[Slot, ...]:
    return tuple(episode.slot for episode in title.season(slot.season)) if slot.is_season else (slot,)


def _slots(title: Title, slot: Slot, candidate: Candidate) -> tuple[Slot, ...]:
    """What a pick is fetched for."""
    return candidate.slots if candidate.is_match and not slot.is_season else _expand_season(title, slot)


def _better_file(title: Title, slot: Slot, pick: Candidate, files: Sequence[OwnedFile]) -> OwnedFile | None:
    """A better file that the pick would replace. From a pack that is of some use, the import spares those."""
    edition, slots = edition_key(pick.edition), _slots(title, slot, pick)
    rivals = best_by_slot(
        file
        for file in files
        if (file.is_bad and pick.rejection) or (not file.is_bad and edition_key(file.edition) == edition)
    )
    gains = (each not in rivals or is_better(pick.quality, rivals[each].quality) for each in slots)
    if slot.is_season and any(gains):
        return None
    held = (rivals[each] for each in slots if each in rivals)
    return next((file for file in held if is_better(file.quality, pick.quality)), None)


def _destination_and_profile(
    title: Title, place: HoldingChoice, usual_id: int, db: apsw.Connection
) -> tuple[int, Profile]:
    """The destination that a pick would go to, and the profile that judges it."""
    held = holdings.of_title(db, place.user_id, title.id)
    holding = next((each for each in held if place.destination_id in (None, each.destination_id)), None)
    profile_id = place.profile_id or (holding.profile_id if holding else profiles.DEFAULT_ID)
    if profile := profiles.get(db, profile_id):
        return holding.destination_id if holding else usual_id, profile
    raise ContentFault(f"There is no profile with the id {place.profile_id}.")
