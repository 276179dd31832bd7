"""Interactive search, in which a user sees the releases of a title and picks one to download."""

import contextlib
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import apsw
import trio
from cachetools import FIFOCache
from msgspec import structs

from nooklet.actors.queue.commands import Submission, read_nzb
from nooklet.actors.requests import blocklisting, transactions
from nooklet.actors.requests.dependencies import RequestDependencies
from nooklet.actors.requests.owner import RequestOwner
from nooklet.actors.requests.result_inspection import ResultInspector, ResultReport
from nooklet.actors.requests.transactions import HoldingChoice
from nooklet.library.importing.preview import ImportPreview
from nooklet.releases import ranking
from nooklet.releases.matching import edition_key
from nooklet.releases.owned_files import OwnedFile, best_by_slot
from nooklet.releases.plans.exclusions import name_key, why_excluded
from nooklet.releases.qualities import Profile, is_better, quality_name
from nooklet.releases.ranking import Candidate
from nooklet.releases.release_info import Release
from nooklet.releases.titles import Slot, Title, TitleKind
from nooklet.runtime.faults import Fault
from nooklet.settings import Settings
from nooklet.store import blocklist, config, media_files
from nooklet.store.downloads import Download, ImportTarget

MAX_RESULTS = 10_000  # kept, of everyone's latest searches
_LIBRARY_TIMEOUT = 15.0  # seconds to scan and inspect files. The import compares their facts in any case


class WorseThanLibrary(Exception):
    """The picked release would replace a better file. The message names both qualities."""


@dataclass(frozen=True)
class SearchResult:
    """One release that a user's search found, with all that is needed to grab it later."""

    choice: HoldingChoice
    release: Release
    title: Title | None = None  # None for a search by text
    slot: Slot | None = None
    candidate: Candidate | None = None
    replaces_better: bool = False
    is_known_lesser: bool = False  # the person has been told that it is less than it claims
    why_blocked: str | None = None  # for a search by text, which has no candidate
    id: str = field(default_factory=lambda: secrets.token_hex(8))


class InteractiveSearch:
    """Searches the indexers for a user, and grabs the result that they pick.

    Results stay in memory under random ids, so that no NZB's link has to reach a browser. A search returns
    its results and a sentence for each indexer that failed, and raises a Fault when none answers.
    """

    def __init__(self, deps: RequestDependencies, owner: RequestOwner) -> None:
        self._deps, self._owner = deps, owner
        self._results: FIFOCache[str, SearchResult] = FIFOCache(MAX_RESULTS)
        self._inspector = ResultInspector(deps)

    async def search(
        self, title: Title, slot: Slot, choice: HoldingChoice
    ) -> tuple[list[SearchResult], list[str]]:
        transactions.require_listed(title, slot)
        database, settings = self._deps.database, self._deps.configuration.current
        destination_id, profile = await database.read(partial(_resolve_choice, title, choice, settings))
        choice = replace(choice, destination_id=destination_id, profile_id=profile.id)
        found = await self._deps.indexers.search(title, slot)
        files = await self._files(title, destination_id, _expand_season(title, slot))
        known = await database.read(lambda db: blocklisting.evaluate(db, title, profile, destination_id))
        # A blocked release shows its true quality too, as the person may pick it all the same.
        facts = known.blocked_facts | known.facts
        rank = partial(
            ranking.rank, found.releases, title, slot, profile, None, known.exclusions, known.facts
        )
        results = []
        for each in await trio.to_thread.run_sync(rank, limiter=self._deps.ranking_limiter):
            if fact := facts.get(name_key(each.release.name)):
                each = structs.replace(each, quality=fact.media.quality(each.quality))
            is_worse, is_lesser = bool(_better_file(title, slot, each, files)), bool(fact and fact.is_lesser)
            results.append(SearchResult(choice, each.release, title, slot, each, is_worse, is_lesser))
        return self._keep(results), found.troubles

    async def search_text(
        self, text: str, kind: TitleKind | None, choice: HoldingChoice
    ) -> tuple[list[SearchResult], list[str]]:
        self._deps.configuration.destination(choice.destination_id)  # a wrong one spends no quota
        found = await self._deps.indexers.search_text(text, kind)
        newest = sorted(found.releases, key=lambda release: release.posted_at or 0, reverse=True)
        names = {name_key(release.name) for release in newest}
        entries = await self._deps.database.read(partial(blocklist.named, keys=names))
        blocked = [entry.exclusion for entry in entries]
        results = [SearchResult(choice, each, why_blocked=why_excluded(blocked, each)) for each in newest]
        return self._keep(results), found.troubles

    def get(self, result_id: str, user_id: int) -> SearchResult | None:
        result = self._results.get(result_id)
        return result if result and result.choice.user_id == user_id else None

    async def inspect(self, result: SearchResult) -> ResultReport:
        """Look into a result, and judge it if it is of a title. Raises a Fault, or InspectionBusy."""
        title, slot, candidate, choice = result.title, result.slot, result.candidate, result.choice
        report = await self._inspector.inspect(result.release, choice.user_id)
        if not (title and slot and candidate):
            return report

        def read(db: apsw.Connection) -> ImportPreview:
            destination_id, profile = _resolve_choice(title, choice, self._deps.configuration.current, db)
            return blocklisting.import_preview(db, title, profile, destination_id)

        preview, slots = await self._deps.database.read(read), _target_slots(title, slot, candidate)
        return await trio.to_thread.run_sync(report.judged, preview, result.release, slots)

    async def grab(self, result: SearchResult, *, allows_worse: bool = False) -> Download:
        """Queue a result, whatever the ranking and the blocklist say. It will replace the library's file.

        Raises WorseThanLibrary if that file is better, unless `allows_worse`.
        """
        title, slot, candidate = result.title, result.slot, result.candidate
        destination_id = result.choice.destination_id
        if title and slot and candidate and destination_id and not allows_worse:
            files = await self._files(title, destination_id, _target_slots(title, slot, candidate))
            if better := _better_file(title, slot, candidate, files):
                raise WorseThanLibrary(
                    f"This release is {quality_name(candidate.quality)}, and would replace the library's"
                    f" better file, which is {quality_name(better.quality)}."
                )
        nzb, target = await self._inspector.nzb_of(result.release), None
        if title and slot and candidate:
            # The search's profile was only a filter: the title keeps its own.
            holding = await self._owner.hold(title, replace(result.choice, profile_id=None))
            target = ImportTarget(
                title.id,
                holding.destination_id,
                _target_slots(title, slot, candidate),
                replaces=True,
                fingerprint=(await read_nzb(nzb.content, "", None)).fingerprint,
                posted_at=result.release.posted_at,
                languages=result.release.languages,
                profile_id=result.choice.profile_id,
                accepts_lesser=result.is_known_lesser,
                allows_worse=allows_worse,
            )
        submission = Submission(
            user_id=result.choice.user_id,
            name=result.release.name,
            upload=nzb.content,
            password=nzb.password,
            destination=self._deps.configuration.destination(destination_id),
            binding=target,
        )
        return await self._deps.queue.add(submission)

    async def _files(self, title: Title, destination_id: int, slots: Sequence[Slot]) -> list[OwnedFile]:
        """Scan and return the title's files, with those in `slots` inspected if the drive answers in time."""
        with trio.move_on_after(_LIBRARY_TIMEOUT), contextlib.suppress(Fault):
            await self._deps.scanner.scan_title(title, destination_id)
            await self._deps.inspect(title, destination_id, slots)
        return await self._deps.database.read(lambda db: media_files.of_title(db, title, destination_id))

    def _keep(self, results: list[SearchResult]) -> list[SearchResult]:
        self._results.update((result.id, result) for result in reversed(results))
        return results


def _expand_season(title: Title, slot: Slot) -> tuple[Slot, ...]:
    return tuple(episode.slot for episode in title.season(slot.season)) if slot.is_season else (slot,)


def _target_slots(title: Title, slot: Slot, candidate: Candidate) -> tuple[Slot, ...]:
    """The slots that a picked release is downloaded for."""
    return candidate.slots if candidate.is_match and not slot.is_season else _expand_season(title, slot)


def _better_file(
    title: Title, slot: Slot, candidate: Candidate, files: Sequence[OwnedFile]
) -> OwnedFile | None:
    """A better file that the release would replace. A pack that improves any episode spares those."""
    edition, slots = edition_key(candidate.edition), _target_slots(title, slot, candidate)
    current = best_by_slot(
        file
        for file in files
        if (file.is_bad and candidate.rejection) or (not file.is_bad and edition_key(file.edition) == edition)
    )
    gains = (each not in current or is_better(candidate.quality, current[each].quality) for each in slots)
    if slot.is_season and any(gains):
        return None
    held = (current[each] for each in slots if each in current)
    return next((file for file in held if is_better(file.quality, candidate.quality)), None)


def _resolve_choice(
    title: Title, choice: HoldingChoice, settings: Settings, db: apsw.Connection
) -> tuple[int, Profile]:
    """The id of the destination that a result would go to, and the profile that judges it."""
    default_id = transactions.destination_for(title, choice.destination_id, settings)
    holding = transactions.find_holding(db, title, choice)
    profile_id = choice.profile_id or (holding.profile_id if holding else config.DEFAULT_PROFILE_ID)
    return holding.destination_id if holding else default_id, transactions.require_profile(db, profile_id)
