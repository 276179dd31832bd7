"""Trying one candidate: check the room, fetch its NZB, probe it, and submit it."""

from dataclasses import dataclass
from functools import partial

import apsw
import trio
from msgspec.structs import replace

from nooklet.actors.prober import DeadRelease, UndecidedRelease, ViableRelease
from nooklet.actors.queue.commands import NoSuchDownload
from nooklet.actors.queue.intake import QueueFull, Submission, require_queue_not_full
from nooklet.actors.queue.lifecycle import ActionNotAllowed
from nooklet.actors.requests import blocking, stepping, surveys
from nooklet.actors.requests.clearing import clear
from nooklet.actors.requests.lesser import TAKEN, TRIED, SetAside
from nooklet.actors.requests.means import Means
from nooklet.actors.requests.packs import Pack
from nooklet.actors.requests.surveys import Subject
from nooklet.actors.searching.indexers import FetchedNzb
from nooklet.releases.capacity import MARGIN, Admit, Blocked, TooLarge, Wait
from nooklet.releases.listings import Release
from nooklet.releases.plans import timing
from nooklet.releases.plans.events import LesserPackIsNext, NoRoomYet, Obstacle, Outage, Setback, Submitted
from nooklet.releases.plans.exclusions import Exclusion, why_excluded
from nooklet.releases.plans.model import Plan
from nooklet.releases.plans.transitions import Refused
from nooklet.releases.ranking import Candidate, Facts
from nooklet.releases.titles import Slot
from nooklet.runtime.faults import Cause, ContentFault, Fault
from nooklet.runtime.transaction import Transaction
from nooklet.store import attempts, blocklist, candidates, downloads, media_files
from nooklet.store.attempts import Attempt
from nooklet.store.downloads import Binding, Download
from nooklet.store.requests import Request


@dataclass(frozen=True)
class Rejected:
    reason: str


@dataclass(frozen=True)
class TooBig:
    reason: str


@dataclass(frozen=True)
class Deferred:
    """Its indexer gives no NZBs just now."""

    fault: Fault


Outcome = Rejected | TooBig | Deferred | UndecidedRelease | Setback | None


class Trial:
    def __init__(self, means: Means, request: Request, about: Subject, slot: Slot) -> None:
        self.slot, self.probes = slot, 0
        self._means, self._request_id, self._about = means, request.id, about
        self._facts: Facts | None = None  # of the candidate in hand
        self._wanted: tuple[Slot, ...] = (slot,)

    async def try_out(self, candidate: Candidate, aside: SetAside | None = None) -> Outcome:
        """None once it is submitted. Raises Refused if the plan no longer wants it."""
        release, self._facts = candidate.release, candidate.facts
        plan = await self._means.database.write(self._still_wanted)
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

    async def _fetch(self, candidate: Candidate, slots: tuple[Slot, ...]) -> Outcome:
        release = candidate.release
        takes_part = self.slot.is_season and len(slots) < len(candidate.slots)
        if not takes_part and not isinstance(
            room := await self._means.queue.check_space(release.size), Admit
        ):
            return await self._lacks_room(release, room)
        try:  # before a grab is spent on it
            await self._means.database.read(require_queue_not_full)
        except QueueFull as full:
            await self._defer(release, str(full))
            return NoRoomYet(self.slot, str(full))
        try:
            nzb = await self._means.indexers.fetch(release, unattended=True)
        except ContentFault as fault:
            self.probes += 1
            return await self._reject(release, str(fault), excluded=True)
        except Fault as fault:
            await self._defer(release, str(fault))
            return Deferred(fault)
        self.probes += 1
        try:
            return await self._probe(candidate, nzb, slots)
        except ContentFault as fault:
            return await self._reject(release, str(fault), excluded=True)
        except Fault as fault:
            await self._defer(release, str(fault))
            if fault.cause is Cause.CONFIGURATION:
                return Obstacle(str(fault), "servers", self.slot)
            return Outage(self.slot, str(fault))

    async def _probe(self, candidate: Candidate, nzb: FetchedNzb, slots: tuple[Slot, ...]) -> Outcome:
        release = candidate.release
        pack = Pack(self._about.title, release.name, slots) if self.slot.is_season else None
        async with self._means.prober.probe(
            nzb.content, release.name, password=nzb.password, choose=pack.choose if pack else None
        ) as finding:
            if isinstance(finding, DeadRelease):
                if finding.is_wrong_content:
                    await self._means.database.write(partial(self._block, release, finding))
                return await self._reject(release, finding.reason, finding.fingerprint, excluded=True)
            if isinstance(finding, UndecidedRelease):
                self.probes -= finding.awaits_server  # or the same few would use up every pass
                await self._defer(release, finding.reason)
                return finding
            if not isinstance(finding, ViableRelease):
                return await self._lacks_room(release, finding)
            if reason := await self._why_excluded(release, finding.fingerprint):
                return await self._reject(release, reason, finding.fingerprint, excluded=True)
            if pack and not (slots := await trio.to_thread.run_sync(pack.offers, finding.videos)):
                reason = "It holds none of the missing episodes."
                return await self._reject(release, reason, finding.fingerprint, excluded=True)
            binding = Binding(
                self._about.title.id,
                self._about.holding.destination_id,
                slots,
                replaces=await self._means.database.read(partial(self._has_files, slots)),
                alongside=() if pack else tuple(slot for slot in candidate.slots if slot not in slots),
                fingerprint=finding.fingerprint,
                posted_at=release.posted_at,
                languages=release.languages,
                accepts_lesser=bool(self._facts and self._facts.is_lesser),
            )
            await self._submit(release, nzb, finding, binding)
            return None

    async def _submit(
        self, release: Release, nzb: FetchedNzb, finding: ViableRelease, binding: Binding
    ) -> None:
        holding, request_id = self._about.holding, self._request_id

        def record(tx: Transaction, download: Download) -> None:
            self._note_submitted(release, binding, tx, download)
            attempt = Attempt(
                download_id=download.id,
                request_id=request_id,
                season=self.slot.season,
                episode=self.slot.episode,
                name=release.name,
                indexer=release.indexer,
                submitted_at=tx.now,
            )
            attempts.add(tx, attempt)

        submission = Submission(
            user_id=holding.user_id,
            name=release.name,
            upload=nzb.content,
            password=nzb.password,
            destination=self._means.configuration.destination(holding.destination_id),
            binding=binding,
            request_id=request_id,
            prefetch=finding.prefetch,
        )
        await self._means.queue.add(submission, record)

    async def _import_kept(self, release: Release, download_id: str, slots: tuple[Slot, ...]) -> Outcome:
        """Take a release that was set aside, from the files that its download has kept."""
        download = await self._means.database.read(partial(downloads.get, download_id=download_id))
        if not (slots and download and (earlier := download.bound_to)):
            return await self._reject(release, "Its download holds none of the missing episodes.")
        replaces = await self._means.database.read(partial(self._has_files, slots))
        binding = replace(earlier, slots=slots, replaces=replaces, accepts_lesser=True)

        def record(tx: Transaction, download: Download) -> None:
            self._note_submitted(release, binding, tx, download)
            attempts.close(tx, download.id, "pending", None)

        try:
            await self._means.queue.import_again(download_id, binding, record)
        except (NoSuchDownload, ActionNotAllowed):
            raise Refused("Its files have just been removed.") from None  # the next pass fetches it
        return None

    def _note_submitted(
        self, release: Release, binding: Binding, tx: Transaction, download: Download
    ) -> None:
        # Another episode's pass may have come by the same release.
        if why_excluded(self._exclusions(release, tx.db), release, binding.fingerprint):
            raise Refused(TRIED)
        stepping.step(tx, self._request_id, Submitted(self.slot, download.id, download.name, binding.slots))
        reason = TAKEN if self._facts else TRIED
        attempts.exclude(tx, self._request_id, Exclusion.of(release, reason, binding.fingerprint))
        verdict = "Nothing better passed, so it is taken as what it is." if binding.accepts_lesser else None
        candidates.judge(
            tx, self._request_id, self.slot, release, "submitted", verdict or "It is being downloaded."
        )

    def _has_files(self, slots: tuple[Slot, ...], db: apsw.Connection) -> bool:
        """Whether a file to upgrade, or a bad copy, is in any of these slots."""
        files = media_files.of_title(db, self._about.title, self._about.holding.destination_id)
        return any(slot in slots for file in files for slot in file.slots)

    def _exclusions(self, release: Release, db: apsw.Connection) -> list[Exclusion]:
        set_aside = [release] if self._facts and self._facts.is_set_aside else []
        known = blocking.for_request(db, self._about, self._wanted, set_aside)
        return known.against(release, attempts.exclusions(db, self._request_id))

    def _still_wanted(self, tx: Transaction) -> Plan:
        plan = stepping.step(tx, self._request_id).plan
        if not timing.may_submit(plan, self.slot):
            raise Refused("It is no longer wanted.")
        return plan

    async def _why_excluded(self, release: Release, fingerprint: str | None = None) -> str | None:
        exclusions = await self._means.database.read(partial(self._exclusions, release))
        return why_excluded(exclusions, release, fingerprint)

    async def _lacks_room(self, release: Release, room: Wait | Blocked | TooLarge) -> Outcome:
        """None of these excludes the release: another drive, or a later day, may hold it.

        Before a person is asked for room, the plan gives up what its failed downloads have kept.
        """
        await self._defer(release, room.reason)
        if isinstance(room, TooLarge):
            return TooBig(room.reason)
        ruled_out = partial(surveys.ruled_out, request_id=self._request_id)
        if isinstance(room, Blocked) and not await clear(self._means, ruled_out):
            return Obstacle(room.reason, "storage", self.slot, await self._awaited_room(release))
        return NoRoomYet(self.slot, room.reason)

    async def _awaited_room(self, release: Release) -> int | None:
        """The size that must fit before another try is worth while. None if a drive cannot be measured."""
        try:
            largest = (await self._means.queue.headroom()).largest_download
        except Fault:
            return None
        # Of a pack, a part may do, and a listed size may be too small. Then any real gain counts.
        is_size_known = release.size > largest and not self.slot.is_season
        return release.size if is_size_known else largest + MARGIN

    async def _defer(self, release: Release, reason: str) -> None:
        await self._means.database.write(
            lambda tx: candidates.judge(tx, self._request_id, self.slot, release, "deferred", reason)
        )

    def _block(self, release: Release, finding: DeadRelease, tx: Transaction) -> None:
        entry = blocklist.Blocked(
            title_id=self._about.title.id,
            name=release.name,
            fingerprint=finding.fingerprint,
            kind="wrong_content",
            reason=finding.reason,
            slots=(self.slot,),
            request_id=self._request_id,
            user_id=self._about.holding.user_id,
        )
        blocklist.add(tx, entry)

    async def _reject(
        self, release: Release, reason: str, fingerprint: str | None = None, *, excluded: bool = False
    ) -> Rejected:
        def commit(tx: Transaction) -> None:
            candidates.judge(tx, self._request_id, self.slot, release, "excluded", reason)
            if excluded:
                attempts.exclude(tx, self._request_id, Exclusion.of(release, reason, fingerprint))

        await self._means.database.write(commit)
        return Rejected(reason)
