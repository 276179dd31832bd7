"""An automatic search for one film, episode or pack: search, rank, and try releases until one is queued.

`search_and_grab` has the steps. `GrabAttempt` tries a single release.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from pathlib import PurePath

import apsw
import trio
from msgspec.structs import replace

from nooklet.actors.indexer_search.indexers import FetchedNzb
from nooklet.actors.prober import DeadRelease, UndecidedRelease, ViableRelease
from nooklet.actors.queue.commands import QueueFull, Submission, require_queue_not_full
from nooklet.actors.queue.lifecycle import ActionNotAllowed, NoSuchDownload
from nooklet.actors.requests import blocklisting, transactions
from nooklet.actors.requests.blocklisting import BlocklistVerdicts
from nooklet.actors.requests.dependencies import RequestDependencies
from nooklet.actors.requests.transactions import (
    TAKEN,
    TRIED,
    HoldingContext,
    SetAsideRelease,
    advance_request,
)
from nooklet.library.importing import matching
from nooklet.library.importing.matching import VideoCandidate
from nooklet.releases import ranking
from nooklet.releases.capacity import MARGIN, Admit, BlockedByDisk, TooLarge, WaitForSpace
from nooklet.releases.owned_files import ExistingCopy
from nooklet.releases.plans.exclusions import Exclusion, why_excluded
from nooklet.releases.plans.model import RequestPlan
from nooklet.releases.plans.transitions import (
    BlockerFound,
    FolderScanned,
    LesserPackIsNext,
    NoRoomYet,
    NothingFound,
    NothingUsable,
    RequestConflict,
    SearchFailure,
    ServiceOutage,
    Submitted,
)
from nooklet.releases.qualities import MediaInfo
from nooklet.releases.ranking import Candidate, ReleaseFacts
from nooklet.releases.ranking.rules import RejectionCode
from nooklet.releases.release_info import Release
from nooklet.releases.titles import Slot, Title
from nooklet.runtime import progress
from nooklet.runtime.database import Transaction
from nooklet.runtime.faults import Cause, ContentFault, Fault
from nooklet.store import blocklist, downloads, media_files, requests
from nooklet.store.downloads import Download, ImportTarget
from nooklet.store.requests import Attempt, CandidateVerdict, StoredCandidate, StoredRequest

MAX_INSPECTED = 40  # candidates, in one search
MAX_PROBES = 8  # each spends a download from an indexer's quota
MAX_TOLERATED_GRAB_FAILURES = 3
_ACCEPTED_AS_LESSER = "No better release worked, so it is accepted at its real quality."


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
    context, title, want = search.context, search.context.title, request.plan.want(slot)
    try:
        found = await deps.indexers.search(title, slot, background=request.is_automatic, unattended=True)
    except Fault as fault:
        return _indexer_failure(slot, fault)
    listed = [*found.releases, *from_feed]
    ranked = await trio.to_thread.run_sync(_rank, listed, slot, search, limiter=deps.ranking_limiter)
    usable = await deps.database.write(partial(_record_candidates, request.id, slot, ranked, search))
    if want and want.takes_lesser:
        usable = [each for each in usable if search.aside(each.release)]
    elif slot.is_season:  # single episodes are tried before a pack that was set aside, or a worse one
        usable = list(takewhile(lambda each: not search.aside(each.release), usable))
    if not usable:
        return _explain_miss(slot, ranked, found.troubles)
    try:  # a person may have put it there since, and the drive may be away
        await deps.scanner.scan_title(title, context.destination_id)
    except Fault as fault:
        return FolderScanned(str(fault))
    match outcome := await _grab_best(GrabAttempt(deps, request, context, slot), usable, search):
        case UndecidedRelease(reason) if any(each.rejection == RejectionCode.NOT_A_PACK for each in ranked):
            return NothingFound(slot, reason)  # single episodes are listed, and need not wait for the pack
        case UndecidedRelease(reason):
            return ServiceOutage(slot, reason)
        case _:
            return outcome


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
    blocklisted = _blocklist(db, context, wanted, [each.release for each in set_aside])
    held = {each: held.get(each, ()) for each in plan.missing}
    tolerated = min(plan.outages, MAX_TOLERATED_GRAB_FAILURES)
    return _SearchContext(context, held, set_aside, blocklisted, tolerated)


def _blocklist(
    db: apsw.Connection, context: HoldingContext, wanted: Collection[Slot], set_aside: Collection[Release]
) -> BlocklistVerdicts:
    return blocklisting.evaluate(
        db, context.title, context.profile, context.destination_id, wanted, set_aside
    )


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
) -> SearchFailure | UndecidedRelease | None:
    """Try the candidates in order, within the limits on probes, until one is queued or the plan must wait."""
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
            case ReleaseRejected(last_reason, is_too_large):
                if is_too_large:
                    too_large = release.size or too_large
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


@dataclass(frozen=True)
class ReleaseRejected:
    """The release will not do, so the next one is tried."""

    reason: str
    is_too_large: bool = False  # it can never fit on the drive, so only smaller ones are tried


# A Fault means that the release's indexer hands out no NZBs just now.
GrabOutcome = ReleaseRejected | Fault | UndecidedRelease | SearchFailure | None


class GrabAttempt:
    """Tries a slot's releases one by one: checks the space, fetches the NZB, probes it and queues it."""

    def __init__(
        self, deps: RequestDependencies, request: StoredRequest, context: HoldingContext, slot: Slot
    ) -> None:
        self.slot, self.probes = slot, 0
        self._deps, self._request_id, self._context = deps, request.id, context
        self._facts: ReleaseFacts | None = None  # of the candidate being tried
        self._wanted: tuple[Slot, ...] = (slot,)

    async def try_release(self, candidate: Candidate, aside: SetAsideRelease | None = None) -> GrabOutcome:
        """Try one release. Returns None once it is queued. Raises RequestConflict if it is unwanted."""
        release, self._facts = candidate.release, candidate.facts
        plan = await self._deps.database.write(self._require_wanted)
        self._wanted = plan.missing if self.slot.is_season else (self.slot,)
        if reason := await self._why_excluded(release):  # the same post, from another indexer
            return await self._reject(release, reason)
        if aside and aside.is_pack and not self.slot.is_season:
            return LesserPackIsNext(self.slot)
        slots = tuple(sorted({*candidate.slots}.intersection(plan.missing).difference(candidate.unimproved)))
        if not slots:
            return await self._reject(release, "It holds none of the missing episodes.")
        if aside and aside.kept_download:
            kept = tuple(each for each in slots if each in aside.slots)
            return await self._import_kept(release, aside.kept_download, kept)
        return await self._fetch(candidate, slots)

    async def _fetch(self, candidate: Candidate, slots: tuple[Slot, ...]) -> GrabOutcome:
        release = candidate.release
        is_partial = self.slot.is_season and len(slots) < len(candidate.slots)
        space = None if is_partial else await self._deps.queue.check_space(release.size)
        if space is not None and not isinstance(space, Admit):
            return await self._lacks_space(release, space)
        try:  # before a grab is spent on it
            await self._deps.database.read(require_queue_not_full)
        except QueueFull as full:
            await self._defer(release, str(full))
            return NoRoomYet(self.slot, str(full))
        try:
            nzb = await self._deps.indexers.fetch(release, unattended=True)
        except ContentFault as fault:
            self.probes += 1
            return await self._reject(release, str(fault), excluded=True)
        except Fault as fault:
            await self._defer(release, str(fault))
            return fault
        self.probes += 1
        try:
            return await self._probe(candidate, nzb, slots)
        except ContentFault as fault:
            return await self._reject(release, str(fault), excluded=True)
        except Fault as fault:
            await self._defer(release, str(fault))
            if fault.cause is Cause.CONFIGURATION:
                return BlockerFound(str(fault), "servers", self.slot)
            return ServiceOutage(self.slot, str(fault))

    async def _probe(self, candidate: Candidate, nzb: FetchedNzb, slots: tuple[Slot, ...]) -> GrabOutcome:
        release = candidate.release
        pack = SeasonPack(self._context.title, release.name, slots) if self.slot.is_season else None
        async with self._deps.prober.probe(
            nzb.content, release.name, password=nzb.password, choose=pack.choose if pack else None
        ) as finding:
            if isinstance(finding, DeadRelease):
                if finding.is_wrong_content:
                    await self._deps.database.write(partial(self._block, release, finding))
                return await self._reject(release, finding.reason, finding.fingerprint, excluded=True)
            if isinstance(finding, UndecidedRelease):
                self.probes -= finding.awaits_server  # or the same few would use up every search
                await self._defer(release, finding.reason)
                return finding
            if not isinstance(finding, ViableRelease):
                return await self._lacks_space(release, finding)
            if reason := await self._why_excluded(release, finding.fingerprint):
                return await self._reject(release, reason, finding.fingerprint, excluded=True)
            if pack and not (slots := await trio.to_thread.run_sync(pack.offers, finding.videos)):
                reason = "It holds none of the missing episodes."
                return await self._reject(release, reason, finding.fingerprint, excluded=True)
            target = ImportTarget(
                self._context.title.id,
                self._context.destination_id,
                slots,
                replaces=await self._deps.database.read(partial(self._has_files, slots)),
                alongside=() if pack else tuple(slot for slot in candidate.slots if slot not in slots),
                fingerprint=finding.fingerprint,
                posted_at=release.posted_at,
                languages=release.languages,
                accepts_lesser=bool(self._facts and self._facts.is_lesser),
            )
            await self._submit(release, nzb, finding, target)
            return None

    async def _submit(
        self, release: Release, nzb: FetchedNzb, finding: ViableRelease, target: ImportTarget
    ) -> None:
        holding, request_id = self._context.holding, self._request_id

        def record(tx: Transaction, download: Download) -> None:
            self._record(release, target, tx, download)
            attempt = Attempt(
                download_id=download.id,
                request_id=request_id,
                season=self.slot.season,
                episode=self.slot.episode,
                name=release.name,
                indexer=release.indexer,
                submitted_at=tx.now,
            )
            requests.add_attempt(tx, attempt)

        submission = Submission(
            user_id=holding.user_id,
            name=release.name,
            upload=nzb.content,
            password=nzb.password,
            destination=self._deps.configuration.destination(holding.destination_id),
            binding=target,
            request_id=request_id,
            prefetch=finding.prefetch,
        )
        await self._deps.queue.add(submission, record)

    async def _import_kept(self, release: Release, download_id: str, slots: tuple[Slot, ...]) -> GrabOutcome:
        """Accept a release that was set aside, from the files that its download has kept."""
        download = await self._deps.database.read(partial(downloads.get, download_id=download_id))
        if not (slots and download and (earlier := download.import_target)):
            return await self._reject(release, "Its download holds none of the missing episodes.")
        replaces = await self._deps.database.read(partial(self._has_files, slots))
        target = replace(earlier, slots=slots, replaces=replaces, accepts_lesser=True)

        def record(tx: Transaction, download: Download) -> None:
            self._record(release, target, tx, download)
            requests.close_attempt(tx, download.id, "pending", None)

        try:
            await self._deps.queue.import_again(download_id, target, record)
        except (NoSuchDownload, ActionNotAllowed):
            raise RequestConflict("Its files have just been removed.") from None  # the next search fetches it
        return None

    def _record(self, release: Release, target: ImportTarget, tx: Transaction, download: Download) -> None:
        # Another episode's search may have queued the same release.
        if why_excluded(self._exclusions(release, tx.db), release, target.fingerprint):
            raise RequestConflict(TRIED)
        advance_request(tx, self._request_id, Submitted(self.slot, download.id, download.name, target.slots))
        reason = TAKEN if self._facts else TRIED
        requests.exclude(tx, self._request_id, Exclusion.of(release, reason, target.fingerprint))
        verdict = _ACCEPTED_AS_LESSER if target.accepts_lesser else "It is being downloaded."
        requests.judge_candidate(tx, self._request_id, self.slot, release, "submitted", verdict)

    def _has_files(self, slots: tuple[Slot, ...], db: apsw.Connection) -> bool:
        """Whether a file to upgrade, or a bad copy, is in any of these slots."""
        files = media_files.of_title(db, self._context.title, self._context.destination_id)
        return any(slot in slots for file in files for slot in file.slots)

    def _exclusions(self, release: Release, db: apsw.Connection) -> list[Exclusion]:
        set_aside = [release] if self._facts and self._facts.is_set_aside else []
        blocklisted = _blocklist(db, self._context, self._wanted, set_aside)
        return blocklisted.against(release, requests.exclusions(db, self._request_id))

    def _require_wanted(self, tx: Transaction) -> RequestPlan:
        plan = advance_request(tx, self._request_id).plan
        if not plan.may_submit(self.slot):
            raise RequestConflict("It is no longer wanted.")
        return plan

    async def _why_excluded(self, release: Release, fingerprint: str | None = None) -> str | None:
        exclusions = await self._deps.database.read(partial(self._exclusions, release))
        return why_excluded(exclusions, release, fingerprint)

    async def _lacks_space(
        self, release: Release, space: WaitForSpace | BlockedByDisk | TooLarge
    ) -> GrabOutcome:
        """Defer a release that does not fit. It is not excluded: another drive, or a later day, may hold it.

        Before a user is asked to free space, the plan removes what its failed downloads have kept.
        """
        await self._defer(release, space.reason)
        if isinstance(space, TooLarge):
            return ReleaseRejected(space.reason, is_too_large=True)
        failed = partial(transactions.failed_downloads, request_id=self._request_id)
        if isinstance(space, BlockedByDisk) and not await self._deps.remove_downloads(failed):
            return BlockerFound(space.reason, "storage", self.slot, await self._space_needed(release))
        return NoRoomYet(self.slot, space.reason)

    async def _space_needed(self, release: Release) -> int | None:
        """The size that must fit before another try is worth while. None if a drive cannot be measured."""
        try:
            largest = (await self._deps.queue.headroom()).largest_download
        except Fault:
            return None
        # Of a pack, a part may do, and a listed size may be too small. Then any real gain counts.
        is_size_known = release.size > largest and not self.slot.is_season
        return release.size if is_size_known else largest + MARGIN

    async def _defer(self, release: Release, reason: str) -> None:
        await self._deps.database.write(
            lambda tx: requests.judge_candidate(tx, self._request_id, self.slot, release, "deferred", reason)
        )

    def _block(self, release: Release, finding: DeadRelease, tx: Transaction) -> None:
        entry = blocklist.BlocklistEntry(
            title_id=self._context.title.id,
            name=release.name,
            fingerprint=finding.fingerprint,
            kind="wrong_content",
            reason=finding.reason,
            slots=(self.slot,),
            request_id=self._request_id,
            user_id=self._context.holding.user_id,
        )
        blocklist.add(tx, entry)

    async def _reject(
        self, release: Release, reason: str, fingerprint: str | None = None, *, excluded: bool = False
    ) -> ReleaseRejected:
        def commit(tx: Transaction) -> None:
            requests.judge_candidate(tx, self._request_id, self.slot, release, "excluded", reason)
            if excluded:
                requests.exclude(tx, self._request_id, Exclusion.of(release, reason, fingerprint))

        await self._deps.database.write(commit)
        return ReleaseRejected(reason)


@dataclass(frozen=True)
class SeasonPack:
    """Maps a season pack's files to episodes, by the import's own rules. Blocking: call it in a thread."""

    title: Title
    name: str
    missing: Collection[Slot]

    def choose(self, videos: Sequence[str]) -> list[str]:
        """The videos to download. Empty if the names are ambiguous, and then the whole pack is fetched."""
        main = self._main_videos(videos)
        if self._is_ambiguous(main):
            return []
        wanted = {each.path for each in main if not _slots_named(each).isdisjoint(self.missing)}
        return [video for video in videos if PurePath(video) in wanted]

    def offers(self, videos: Sequence[str]) -> tuple[Slot, ...]:
        """The missing episodes that the pack may hold."""
        main = self._main_videos(videos)
        named = self.missing if self._is_ambiguous(main) else _slots_named(*main)
        return tuple(slot for slot in self.missing if slot in named)

    def _main_videos(self, videos: Sequence[str]) -> list[VideoCandidate]:
        sizes = dict.fromkeys(map(PurePath, videos), 1)  # all alike, so that only the names count
        media = dict.fromkeys(matching.without_named_samples(sizes, self.title), MediaInfo(1))
        named = matching.parse_with_title(self.name, self.title)
        return matching.main_videos(matching.read_candidates(media, named, self.title), self.title)

    def _is_ambiguous(self, main: Sequence[VideoCandidate]) -> bool:
        """Whether the names fail to show which episodes are there.

        Beside videos that name their episodes, one with a readable name but no episode is an extra.
        """
        named = _slots_named(*main)
        has_obfuscated = any(not each.slots and each.is_scrambled for each in main)
        return not named or (has_obfuscated and not named.issuperset(self.missing))


def _slots_named(*videos: VideoCandidate) -> set[Slot]:
    return {slot for video in videos for slot in (*video.slots, *video.hint)}
