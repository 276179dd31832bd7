"""Grabbing one search result: check the space, fetch its NZB, probe it, and add it to the queue."""

import contextlib
import logging
import sys
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import PurePath

import apsw
import trio
from cachetools import LRUCache
from msgspec.structs import replace

from nooklet.actors.indexer_search.indexers import FetchedNzb
from nooklet.actors.prober import DeadRelease, InspectedRelease, UndecidedRelease, ViableRelease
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
from nooklet.releases.capacity import MARGIN, Admit, BlockedByDisk, TooLarge, WaitForSpace
from nooklet.releases.inspections import ReleaseInspection
from nooklet.releases.plans.exclusions import Exclusion, why_excluded
from nooklet.releases.plans.model import RequestPlan
from nooklet.releases.plans.transitions import (
    BlockerFound,
    LesserPackIsNext,
    NoRoomYet,
    RequestConflict,
    SearchFailure,
    ServiceOutage,
    Submitted,
)
from nooklet.releases.qualities import MediaInfo
from nooklet.releases.ranking import Candidate, ReleaseFacts
from nooklet.releases.ranking.video_checks import Mismatch
from nooklet.releases.release_info import Release
from nooklet.releases.titles import Slot, Title
from nooklet.runtime.database import Transaction
from nooklet.runtime.faults import Cause, ContentFault, Fault
from nooklet.store import blocklist, downloads, media_files, requests
from nooklet.store.downloads import Download, ImportTarget
from nooklet.store.requests import Attempt, StoredRequest

_KEPT_NZB_BYTES = 16 << 20
_ACCEPTED_AS_LESSER = "No better release worked, so it is accepted at its real quality."

log = logging.getLogger(__name__)


def blocklist_verdicts(
    db: apsw.Connection, context: HoldingContext, wanted: Collection[Slot], set_aside: Collection[Release]
) -> BlocklistVerdicts:
    return blocklisting.evaluate(
        db, context.title, context.profile, context.destination_id, wanted, set_aside
    )


@dataclass(frozen=True)
class ReleaseRejected:
    """The release will not do, so the next one is tried."""

    reason: str
    is_too_large: bool = False  # it can never fit on the drive, so only smaller ones are tried
    is_set_aside: bool = False  # it is less than it claimed, and is to be ranked again as what it is


# A Fault means that the release's indexer hands out no NZBs just now.
GrabOutcome = ReleaseRejected | Fault | UndecidedRelease | SearchFailure | None


def slots_it_fills(candidate: Candidate, plan: RequestPlan) -> tuple[Slot, ...]:
    """Return the plan's missing slots that a candidate holds and would improve."""
    return tuple(sorted({*candidate.slots}.intersection(plan.missing).difference(candidate.unimproved)))


class GrabAttempt:
    """Tries a slot's releases one by one: checks the space, fetches the NZB, probes it and queues it."""

    def __init__(
        self, deps: RequestDependencies, request: StoredRequest, context: HoldingContext, slot: Slot
    ) -> None:
        self.slot, self.probes = slot, 0
        self._deps, self._request_id, self._context = deps, request.id, context
        self._facts: ReleaseFacts | None = None  # of the candidate being tried
        self._wanted: tuple[Slot, ...] = (slot,)
        self.incomplete: set[Release] = set()  # those whose probes showed them to be beyond repair
        self.nzbs = LRUCache[Release, FetchedNzb](_KEPT_NZB_BYTES, lambda nzb: sys.getsizeof(nzb.content))

    async def try_release(self, candidate: Candidate, aside: SetAsideRelease | None = None) -> GrabOutcome:
        """Try one release. Returns None once it is queued. Raises RequestConflict if it is unwanted."""
        release, self._facts = candidate.release, candidate.facts
        plan = await self._deps.database.write(self._require_wanted)
        self._wanted = plan.missing if self.slot.is_season else (self.slot,)
        if reason := await self._why_excluded(release):  # the same post, from another indexer
            return await self._reject(release, reason)
        if aside and aside.is_pack and not self.slot.is_season:
            return LesserPackIsNext(self.slot)
        slots = slots_it_fills(candidate, plan)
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
            nzb = await self._nzb_of(release)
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

    async def _nzb_of(self, release: Release) -> FetchedNzb:
        """Fetch a release's NZB. The latest ones are kept, as each fetch counts against a quota."""
        if not (nzb := self.nzbs.get(release)):
            nzb = await self._deps.indexers.fetch(release, unattended=True)
            with contextlib.suppress(ValueError):  # it is larger than the cache
                self.nzbs[release] = nzb
        return nzb

    async def _probe(self, candidate: Candidate, nzb: FetchedNzb, slots: tuple[Slot, ...]) -> GrabOutcome:
        release = candidate.release
        pack = SeasonPack(self._context.title, release.name, slots) if self.slot.is_season else None
        accepts_lesser = bool(self._facts and self._facts.is_lesser)
        mismatch: Mismatch | None = None

        async def judge(found: ReleaseInspection) -> bool:
            nonlocal mismatch
            context = self._context
            preview = await self._deps.database.read(
                lambda db: blocklisting.import_preview(
                    db, context.title, context.profile, context.destination_id
                )
            )
            forecast = partial(preview.forecast, release, slots, found, accepts_lesser=accepts_lesser)
            mismatch = (await trio.to_thread.run_sync(forecast)).rejection
            return mismatch is None

        async with self._deps.prober.probe(
            nzb.content,
            release.name,
            password=nzb.password,
            choose=pack.choose if pack else None,
            judge=judge,
        ) as finding:
            if isinstance(finding, DeadRelease):
                if finding.is_incomplete:
                    self.incomplete.add(release)
                if finding.is_wrong_content:
                    wrong = Mismatch("wrong_content", finding.reason)
                    await self._deps.database.write(partial(self._block, release, finding.fingerprint, wrong))
                return await self._reject(release, finding.reason, finding.fingerprint, excluded=True)
            if isinstance(finding, UndecidedRelease):
                self.probes -= finding.awaits_server  # or the same few would use up every search
                await self._defer(release, finding.reason)
                return finding
            if not isinstance(finding, ViableRelease | InspectedRelease):
                return await self._lacks_space(release, finding)
            if reason := await self._why_excluded(release, finding.fingerprint):
                return await self._reject(release, reason, finding.fingerprint, excluded=True)
            if isinstance(finding, InspectedRelease):
                assert mismatch is not None
                return await self._pass_over(release, finding.fingerprint, mismatch)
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
                accepts_lesser=accepts_lesser,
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
        record = partial(self._record_retry, release, target)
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

    def _record_retry(
        self, release: Release, target: ImportTarget, tx: Transaction, download: Download
    ) -> None:
        """Record that an earlier attempt's download runs again."""
        self._record(release, target, tx, download)
        requests.close_attempt(tx, download.id, "pending", None)

    def _has_files(self, slots: tuple[Slot, ...], db: apsw.Connection) -> bool:
        """Whether a file to upgrade, or a bad copy, is in any of these slots."""
        files = media_files.of_title(db, self._context.title, self._context.destination_id)
        return any(slot in slots for file in files for slot in file.slots)

    def _exclusions(self, release: Release, db: apsw.Connection) -> list[Exclusion]:
        set_aside = [release] if self._facts and self._facts.is_set_aside else []
        blocklisted = blocklist_verdicts(db, self._context, self._wanted, set_aside)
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

    async def _pass_over(self, release: Release, fingerprint: str, mismatch: Mismatch) -> ReleaseRejected:
        """Remember a release that failed its inspection, as the import would have after its download."""

        def commit(tx: Transaction) -> None:
            self._block(release, fingerprint, mismatch, tx)
            tried = Exclusion.of(release, TAKEN if self._facts else TRIED, fingerprint)
            requests.exclude(tx, self._request_id, tried)
            reason = f"Inspected, and not downloaded. {mismatch.reason}"
            requests.judge_candidate(tx, self._request_id, self.slot, release, "excluded", reason)

        await self._deps.database.write(commit)
        log.info("Passed over %s: %s", release.name, mismatch.reason)
        return ReleaseRejected(mismatch.reason, is_set_aside=mismatch.kind == "lesser")

    def _block(self, release: Release, fingerprint: str | None, mismatch: Mismatch, tx: Transaction) -> None:
        entry = blocklist.BlocklistEntry(
            title_id=self._context.title.id,
            name=release.name,
            fingerprint=fingerprint,
            posted_at=release.posted_at if mismatch.kind == "cut_short" else None,
            kind=mismatch.kind,
            reason=mismatch.reason,
            slots=mismatch.slots or (self.slot,),
            media=mismatch.media,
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
