"""An automatic search for one film, episode or pack: search, rank, and try releases until one is queued.

`search_and_grab` has the steps, and `grab.py` tries a single release.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import takewhile

import apsw
import trio

from nooklet.actors.prober import UndecidedRelease
from nooklet.actors.requests import transactions
from nooklet.actors.requests.blocklisting import BlocklistVerdicts
from nooklet.actors.requests.dependencies import RequestDependencies
from nooklet.actors.requests.filling import FillAttempt
from nooklet.actors.requests.grab import (
    GrabAttempt,
    ReleaseRejected,
    blocklist_verdicts,
)
from nooklet.actors.requests.transactions import (
    HoldingContext,
    SetAsideRelease,
)
from nooklet.releases import ranking
from nooklet.releases.owned_files import ExistingCopy
from nooklet.releases.plans.exclusions import Exclusion, why_excluded
from nooklet.releases.plans.transitions import (
    BlockerFound,
    FolderScanned,
    NothingFound,
    NothingUsable,
    SearchFailure,
    ServiceOutage,
)
from nooklet.releases.ranking import Candidate
from nooklet.releases.ranking.rules import RejectionCode
from nooklet.releases.release_info import Release
from nooklet.releases.titles import Slot
from nooklet.runtime import progress
from nooklet.runtime.database import Transaction
from nooklet.runtime.faults import Cause, Fault
from nooklet.store import media_files, requests
from nooklet.store.requests import CandidateVerdict, StoredCandidate, StoredRequest

MAX_INSPECTED = 40  # candidates, in one search
MAX_PROBES = 8  # each spends a download from an indexer's quota
MAX_TOLERATED_GRAB_FAILURES = 3


@dataclass(frozen=True)
class _SearchContext:
    """What a search reads from the database before it asks the indexers."""

    context: HoldingContext
    held: Mapping[Slot, Sequence[ExistingCopy]]  # for each wanted slot
    set_aside: Sequence[SetAsideRelease]  # those that could serve this search
    blocklisted: BlocklistVerdicts
    # So many NZBs of one indexer may fail before it counts as down. It grows with each failed search,
    # or one broken NZB would hide the releases behind it for ever.
    tolerated_grab_failures: int

    def aside(self, release: Release) -> SetAsideRelease | None:
        return next((each for each in self.set_aside if each.is_of(release)), None)


async def search_and_grab(
    deps: RequestDependencies, request: StoredRequest, slot: Slot, from_feed: Sequence[Release] = ()
) -> SearchFailure | FolderScanned | None:
    """Search the indexers for a slot, and queue the best release that passes its probe.

    Returns None once one is queued, or else the event that tells the plan why not. Raises RequestConflict if
    the plan no longer wants the slot. If it is cancelled, it has either queued a release or not, and its
    rejections are kept.
    """
    if request.plan.blocker and request.plan.setup == "indexers" and not deps.indexers.has_source():
        return BlockerFound(request.plan.blocker, "indexers", slot)
    search = await deps.database.read(partial(_load_search_context, request, slot, deps.database.clock()))
    context, title = search.context, search.context.title
    try:
        found = await deps.indexers.search(title, slot, background=request.is_automatic, unattended=True)
    except Fault as fault:
        return _indexer_failure(slot, fault)
    listed = [*found.releases, *from_feed]
    ranked, usable = await _shortlist(deps, request, slot, listed, search)
    fill = FillAttempt(deps, request, context, grab := GrabAttempt(deps, request, context, slot))
    if not usable and not await fill.failed_downloads():
        return _explain_miss(slot, ranked, found.troubles)
    try:  # a person may have put it there since, and the drive may be away
        await deps.scanner.scan_title(title, context.destination_id)
    except Fault as fault:
        return FolderScanned(str(fault))
    if await fill.rescue(ranked, only_mostly_fetched=True):
        return None
    while isinstance(
        outcome := await _grab_best(grab, usable, search)
        if usable
        else _explain_miss(slot, ranked, found.troubles),
        ReleaseRejected,
    ):
        # One proved less than it claimed, so all are ranked again with it as what it is.
        search = await deps.database.read(partial(_load_search_context, request, slot, deps.database.clock()))
        ranked, usable = await _shortlist(deps, request, slot, listed, search)
    if isinstance(outcome, NothingUsable | NothingFound) and await fill.rescue(ranked):
        return None
    return _wait_for_servers(slot, ranked, outcome) if isinstance(outcome, UndecidedRelease) else outcome


def _wait_for_servers(slot: Slot, ranked: Sequence[Candidate], undecided: UndecidedRelease) -> SearchFailure:
    """Report a release that cannot be judged yet. If single episodes are listed, they do not wait."""
    has_singles = any(each.rejection == RejectionCode.NOT_A_PACK for each in ranked)
    return (NothingFound if has_singles else ServiceOutage)(slot, undecided.reason)


async def _shortlist(
    deps: RequestDependencies,
    request: StoredRequest,
    slot: Slot,
    listed: Sequence[Release],
    search: _SearchContext,
) -> tuple[list[Candidate], list[Candidate]]:
    """Rank the releases and store the verdicts. Returns them all, and those that are to be tried now."""
    ranked = await trio.to_thread.run_sync(_rank, listed, slot, search, limiter=deps.ranking_limiter)
    usable = await deps.database.write(partial(_record_candidates, request.id, slot, ranked, search))
    if (want := request.plan.want(slot)) and want.takes_lesser:
        usable = [each for each in usable if search.aside(each.release)]
    elif slot.is_season:  # single episodes are tried before a pack that was set aside, or a worse one
        usable = list(takewhile(lambda each: not search.aside(each.release), usable))
    return ranked, usable


def _load_search_context(
    request: StoredRequest, slot: Slot, now: float, db: apsw.Connection
) -> _SearchContext:
    context, plan = transactions.load_context(db, request.holding_id), request.plan
    library = media_files.look_up(db, context.title, context.destination_id)
    held = transactions.held_files(plan, context, library, now)
    wanted = plan.missing if slot.is_season else (slot,)
    set_aside = [
        each
        for each in transactions.set_aside_releases(db, request.id, context.title.id)
        if not {*each.slots}.isdisjoint(wanted) and (each.is_pack or not slot.is_season)
    ]
    blocklisted = blocklist_verdicts(db, context, wanted, [each.release for each in set_aside])
    held = {each: held.get(each, ()) for each in plan.missing}
    tolerated = min(plan.outages, MAX_TOLERATED_GRAB_FAILURES)
    return _SearchContext(context, held, set_aside, blocklisted, tolerated)


def _rank(listed: Sequence[Release], slot: Slot, search: _SearchContext) -> list[Candidate]:
    """Rank the listed releases together with those that were set aside.

    These are ranked by their real quality, and need no indexer while their files are there.
    """
    unlisted = [
        each.release
        for each in search.set_aside
        if (each.kept_download or (each.is_pack and not slot.is_season)) and not any(map(each.is_of, listed))
    ]
    releases, context = list(dict.fromkeys([*listed, *unlisted])), search.context
    facts = search.blocklisted.facts
    return ranking.rank(releases, context.title, slot, context.profile, search.held, facts=facts)


def _record_candidates(
    request_id: int, slot: Slot, ranked: Sequence[Candidate], search: _SearchContext, tx: Transaction
) -> list[Candidate]:
    """Store the verdict on each candidate, and return those that are worth a try."""
    own = requests.exclusions(tx.db, request_id)
    verdicts = [_verdict(each, search.blocklisted.against(each.release, own)) for each in ranked]
    judged = [
        StoredCandidate(*slot, each.name, each.indexer, each.size, each.posted_at, rank, *verdict, tx.now)
        for rank, (each, verdict) in enumerate(zip((c.release for c in ranked), verdicts, strict=True), 1)
    ]
    requests.record_candidates(tx, request_id, slot, judged)
    return [each for each, (verdict, _) in zip(ranked, verdicts, strict=True) if verdict == "acceptable"]


def _verdict(candidate: Candidate, exclusions: Sequence[Exclusion]) -> tuple[CandidateVerdict, str]:
    if candidate.rejection:
        return "rejected", candidate.reason
    reason = why_excluded(exclusions, candidate.release)
    return ("excluded", reason) if reason else ("acceptable", candidate.reason)


def _explain_miss(slot: Slot, ranked: Sequence[Candidate], troubles: Sequence[str]) -> SearchFailure:
    matches = [each for each in ranked if each.is_match]
    if not matches:
        return NothingFound(slot, " ".join(["No indexer lists a release of it.", *troubles]))
    rejected = [each for each in matches if each.rejection]
    tried = len(matches) - len(rejected)
    counts = [f"{tried} tried without success"] * bool(tried) + [f"{len(rejected)} rejected"] * bool(rejected)
    closest = [f"The closest match is {each.release.name}. {each.reason}" for each in rejected[:1]]
    reason = " ".join([f"No release is left to try: {', '.join(counts)}.", *closest, *troubles])
    return (NothingFound if troubles else NothingUsable)(slot, reason)  # the silent indexer may have more


def _indexer_failure(slot: Slot, fault: Fault) -> SearchFailure:
    if fault.cause is Cause.CONFIGURATION:
        return BlockerFound(str(fault), "indexers", slot)
    return ServiceOutage(slot, str(fault), "indexers")


async def _grab_best(
    grab: GrabAttempt, usable: Sequence[Candidate], search: _SearchContext
) -> SearchFailure | UndecidedRelease | ReleaseRejected | None:
    """Try the candidates in order, within the limits on probes, until one is queued or the plan must wait.

    A release that is set aside ends it too, and is returned.
    """
    undecided: UndecidedRelease | None = None
    failed_grabs: dict[str, list[Fault]] = defaultdict(list)  # by indexer
    too_large, last_reason, inspected, is_out_of_probes = float("inf"), "", 0, False
    for candidate in usable:
        release, aside = candidate.release, search.aside(candidate.release)
        # One that was set aside needs no probe to prove it, so no limit keeps it waiting.
        is_skipped = (
            len(failed_grabs[release.indexer]) > search.tolerated_grab_failures
            or release.size >= too_large
            or inspected >= MAX_INSPECTED
        )
        if not aside and (is_skipped or (is_out_of_probes := grab.probes >= MAX_PROBES)):
            continue
        inspected += 1
        progress.note()
        match outcome := await grab.try_release(candidate, aside):
            case ReleaseRejected(is_set_aside=True) if not aside:
                return outcome
            case ReleaseRejected(last_reason, is_too_large):
                too_large = release.size if is_too_large and release.size else too_large
            case UndecidedRelease():
                undecided = undecided or outcome
            case Fault():
                failed_grabs[release.indexer].append(outcome)
            case _:
                return outcome
    if undecided:
        return undecided
    if is_out_of_probes:
        reason = f"{MAX_PROBES} releases were probed, and none passed. The last: {last_reason}"
        return NothingUsable(grab.slot, reason)
    if faults := [fault for each in failed_grabs.values() for fault in each]:
        return _indexer_failure(grab.slot, min(faults, key=lambda fault: fault.cause is Cause.CONFIGURATION))
    return NothingUsable(grab.slot, f"No release is left to try. The last: {last_reason}")
