"""One pass for one film, episode or pack: search, rank, and probe until a release is submitted."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import takewhile

import apsw
import trio

from nooklet.actors.prober import UndecidedRelease
from nooklet.actors.requests import blocking, lesser, surveys
from nooklet.actors.requests.blocking import Knowledge
from nooklet.actors.requests.lesser import SetAside
from nooklet.actors.requests.means import Means
from nooklet.actors.requests.trial import Deferred, Rejected, TooBig, Trial
from nooklet.releases import ranking
from nooklet.releases.listings import Release
from nooklet.releases.plans.events import NothingFound, NothingUsable, Obstacle, Outage, Scanned, Setback
from nooklet.releases.plans.exclusions import Exclusion, why_excluded
from nooklet.releases.ranking import Candidate
from nooklet.releases.ranking.rules import Code
from nooklet.releases.titles import Slot
from nooklet.releases.upgrades import Held
from nooklet.runtime import progress
from nooklet.runtime.faults import Cause, Fault
from nooklet.runtime.transaction import Transaction
from nooklet.store import attempts, candidates, media_files
from nooklet.store.candidates import Judged, Verdict
from nooklet.store.requests import Request

MAX_INSPECTED = 40
MAX_PROBES = 8
MAX_FORGIVEN = 3


@dataclass(frozen=True)
class _Brief:
    """What a pass needs to know before it searches."""

    about: surveys.Subject
    held: Mapping[Slot, Sequence[Held]]  # for each wanted slot
    set_aside: Sequence[SetAside]  # those that could serve this pass
    known: Knowledge
    # So many NZBs of one indexer may fail before it counts as down. It grows with each try in vain,
    # or one broken NZB would hide the releases behind it for ever.
    grabs_forgiven: int

    def aside(self, release: Release) -> SetAside | None:
        return next((each for each in self.set_aside if each.is_of(release)), None)


async def hunt(
    means: Means, request: Request, slot: Slot, sighted: Sequence[Release] = ()
) -> Setback | Scanned | None:
    """None once a release is submitted. Raises Refused if the plan has moved on meanwhile.

    Cancelled, it has either submitted a release or not, and its rejections are kept.
    """
    if request.plan.blocker and request.plan.setup == "indexers" and not means.indexers.has_source():
        return Obstacle(request.plan.blocker, "indexers", slot)
    brief = await means.database.read(partial(_brief, request, slot, means.database.clock()))
    about, want = brief.about, request.plan.want(slot)
    try:
        found = await means.indexers.search(
            about.title, slot, background=request.is_automatic, unattended=True
        )
    except Fault as fault:
        return _setback(slot, fault)
    ranked = await trio.to_thread.run_sync(
        _rank, [*found.releases, *sighted], slot, brief, limiter=means.ranking_turn
    )
    usable = await means.database.write(partial(_record, request.id, slot, ranked, brief))
    if want and want.takes_lesser:
        usable = [each for each in usable if brief.aside(each.release)]
    elif slot.is_season:  # single episodes get their turn before a pack that was set aside, or a worse one
        usable = list(takewhile(lambda each: not brief.aside(each.release), usable))
    if not usable:
        return _nothing(slot, ranked, found.troubles)
    try:  # a person may have put it there since, and the drive may be away
        await means.scanner.scan_title(about.title, about.holding.destination_id)
    except Fault as fault:
        return Scanned(str(fault))
    match outcome := await _try_in_turn(Trial(means, request, about, slot), usable, brief):
        case UndecidedRelease(reason) if any(each.rejection == Code.NOT_A_PACK for each in ranked):
            return NothingFound(slot, reason)  # single episodes are listed, and need not wait for the pack
        case UndecidedRelease(reason):
            return Outage(slot, reason)
        case _:
            return outcome


async def _try_in_turn(
    trial: Trial, usable: Sequence[Candidate], brief: _Brief
) -> Setback | UndecidedRelease | None:
    undecided: UndecidedRelease | None = None
    failed_grabs: dict[str, list[Fault]] = defaultdict(list)  # by indexer
    too_large, last_reason, inspected, is_spent = float("inf"), "", 0, False
    for candidate in usable:
        release, aside = candidate.release, brief.aside(candidate.release)
        # One that was set aside needs no probe to prove it, so no limit keeps it waiting.
        is_skipped = (
            len(failed_grabs[release.indexer]) > brief.grabs_forgiven
            or release.size >= too_large
            or inspected >= MAX_INSPECTED
        )
        if not aside and (is_skipped or (is_spent := trial.probes >= MAX_PROBES)):
            continue
        inspected += 1
        progress.note()
        match outcome := await trial.try_out(candidate, aside):
            case TooBig(last_reason):
                too_large = release.size or too_large
            case Rejected(last_reason):
                pass
            case UndecidedRelease():
                undecided = undecided or outcome
            case Deferred(fault):
                failed_grabs[release.indexer].append(fault)
            case _:
                return outcome
    if undecided:
        return undecided
    if is_spent:
        reason = f"{MAX_PROBES} releases were probed, and none passed. The last: {last_reason}"
        return NothingUsable(trial.slot, reason)
    if faults := [fault for each in failed_grabs.values() for fault in each]:
        return _setback(trial.slot, min(faults, key=lambda fault: fault.cause is Cause.CONFIGURATION))
    return NothingUsable(trial.slot, f"No release is left to try. The last: {last_reason}")


def _brief(request: Request, slot: Slot, now: float, db: apsw.Connection) -> _Brief:
    about, plan = surveys.subject(db, request.holding_id), request.plan
    library = media_files.look_up(db, about.title, about.holding.destination_id)
    held, wanted = surveys.held_for(plan, about, library, now), plan.missing if slot.is_season else (slot,)
    set_aside = [
        each
        for each in lesser.set_aside(db, request.id, about.title.id)
        if not {*each.slots}.isdisjoint(wanted) and (each.is_pack or not slot.is_season)
    ]
    known = blocking.for_request(db, about, wanted, [each.release for each in set_aside])
    return _Brief(
        about,
        {each: held.get(each, ()) for each in plan.missing},
        set_aside,
        known,
        min(plan.outages, MAX_FORGIVEN),
    )


def _rank(listed: Sequence[Release], slot: Slot, brief: _Brief) -> list[Candidate]:
    """What was set aside is ranked by its facts, and needs no indexer while its files are there."""
    unlisted = [
        each.release
        for each in brief.set_aside
        if (each.kept_download or (each.is_pack and not slot.is_season)) and not any(map(each.is_of, listed))
    ]
    releases, about = list(dict.fromkeys([*listed, *unlisted])), brief.about
    return ranking.rank(releases, about.title, slot, about.profile, brief.held, facts=brief.known.facts)


def _record(
    request_id: int, slot: Slot, ranked: Sequence[Candidate], brief: _Brief, tx: Transaction
) -> list[Candidate]:
    """Returns those that are worth a try."""
    own = attempts.exclusions(tx.db, request_id)
    verdicts = [_verdict(each, brief.known.against(each.release, own)) for each in ranked]
    judged = [
        Judged(*slot, each.name, each.indexer, each.size, each.posted_at, rank, *verdict, tx.now)
        for rank, (each, verdict) in enumerate(zip((c.release for c in ranked), verdicts, strict=True), 1)
    ]
    candidates.record(tx, request_id, slot, judged)
    return [each for each, (verdict, _) in zip(ranked, verdicts, strict=True) if verdict == "acceptable"]


def _verdict(candidate: Candidate, exclusions: Sequence[Exclusion]) -> tuple[Verdict, str]:
    if candidate.rejection:
        return "rejected", candidate.reason
    reason = why_excluded(exclusions, candidate.release)
    return ("excluded", reason) if reason else ("acceptable", candidate.reason)


def _nothing(slot: Slot, ranked: Sequence[Candidate], troubles: Sequence[str]) -> Setback:
    fitting = [each for each in ranked if each.is_match]
    if not fitting:
        return NothingFound(slot, " ".join(["No indexer lists a release of it.", *troubles]))
    unfit = [each for each in fitting if each.rejection]
    tried = len(fitting) - len(unfit)
    counts = [f"{tried} tried without success"] * bool(tried) + [f"{len(unfit)} unfit"] * bool(unfit)
    nearest = [f"The nearest is {each.release.name}. {each.reason}" for each in unfit[:1]]
    reason = " ".join([f"No release is left to try: {', '.join(counts)}.", *nearest, *troubles])
    return (NothingFound if troubles else NothingUsable)(slot, reason)  # the silent indexer may have more


def _setback(slot: Slot, fault: Fault) -> Setback:
    if fault.cause is Cause.CONFIGURATION:
        return Obstacle(str(fault), "indexers", slot)
    return Outage(slot, str(fault), "indexers")
