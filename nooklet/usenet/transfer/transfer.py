"""The steps of one transfer: look, read the PAR2 index, plan, scout, fetch, judge."""

import contextlib
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import trio

from nooklet.runtime.faults import innermost
from nooklet.usenet.content_checks import PasswordFault, WrongContent
from nooklet.usenet.filenames import looks_obfuscated
from nooklet.usenet.manifest import Manifest, ProbeResult, Route
from nooklet.usenet.nntp.errors import ArticlesUnanswered
from nooklet.usenet.nntp.server_state import SharedState
from nooklet.usenet.nzb import Nzb
from nooklet.usenet.par2 import ProtectedFile
from nooklet.usenet.placement.header_scan import HeaderScan
from nooklet.usenet.placement.junk import JunkFiles
from nooklet.usenet.servers import Server
from nooklet.usenet.transfer import verification
from nooklet.usenet.transfer.availability import MIN_PROBE_SAMPLES, RepairEstimate, precheck
from nooklet.usenet.transfer.fetcher import ArticleFetcher
from nooklet.usenet.transfer.par2_sets import (
    CanonicalFiles,
    Par2Files,
    has_another_index,
    is_named_par2,
    match_protected_files,
)
from nooklet.usenet.transfer.planning import _check_volumes, _make_plan, _open_scan
from nooklet.usenet.transfer.posted_file import PostedFile
from nooklet.usenet.transfer.progress import TransferProgress
from nooklet.usenet.transfer.selection import (
    NeedsWholeRelease,
    ReleaseContents,
    VideoSelection,
    list_contents,
)
from nooklet.usenet.transfer.staging import StagingFolder
from nooklet.usenet.transfer.verification import FileCheck, RepairChoices, SplitFileJoiner, check_files

_PAR2_SEARCH = 32 << 20  # how far into a file that lost its start we look for a PAR2 packet
_ESTIMATE_INTERVAL = 0.1
_ARTICLES_CHECKED_A_SECOND = 10_000


@dataclass(frozen=True)
class TransferOptions:
    title: str = ""
    passwords: Sequence[str] = field(default=(), repr=False)
    videos: Collection[str] = ()  # by name, as a probe lists them; none means the whole release


class UsenetTransfer:
    def __init__(
        self,
        nzb: Nzb,
        folder: Path,
        servers: Sequence[Server],
        tls: ssl.SSLContext,
        wish: TransferOptions | None = None,
        shared: SharedState | None = None,
    ) -> None:
        self._wish = wish or TransferOptions()
        self.folder = folder
        self._staging = StagingFolder(folder, nzb, self._wish.passwords)
        self._recovery = Par2Files(self._staging.path)
        self._fetcher = ArticleFetcher(self._staging, servers, tls, shared or SharedState())
        self._selection: VideoSelection | None = None
        self.pool, self.tally = self._fetcher.pool, self._fetcher.tally

    @property
    def route(self) -> Route | None:
        """The way that it is expected to take, once that is known."""
        plan = self._staging.layout.plan
        if not self._staging.is_planned:
            return None
        if self._selection or self._wish.videos:
            return self._selection.route if self._selection else None
        return Route.TOOLS if plan.declined else Route.ONE_PASS if plan.volumes else Route.DIRECT

    def progress(self) -> TransferProgress:
        """Empty until it is known which articles hold the chosen videos."""
        return TransferProgress() if self._wish.videos and not self._selection else self.tally.progress()

    async def run(self) -> Manifest:
        """Fetch what is not yet in the folder. Cancelled, it keeps what it has for the next run.

        Raises, perhaps in a group: ServerFault, Unanswered, TakesWhole, ContentFault or OSError.
        """
        staging, videos = self._staging, self._wish.videos
        if await trio.to_thread.run_sync(Manifest.exists, staging.folder):
            return await trio.to_thread.run_sync(Manifest.load, staging.folder)
        async with self._under_way(for_part=bool(videos)) as prognosis:
            manifest = await (self._fetch_part(prognosis) if videos else self._fetch_all(prognosis))
        await trio.to_thread.run_sync(staging.trim)
        await trio.to_thread.run_sync(manifest.save, staging.folder)
        return manifest

    async def probe(self, choose: Callable[[list[str]], Awaitable[list[str]]]) -> ProbeResult:
        """Take the steps before the bulk, for a later `run` to go on from. Raises like that."""
        async with self._under_way(for_part=True) as prognosis:
            survey, inventory = await trio.to_thread.run_sync(self._take_stock, prognosis)
            if inventory.shows_no_video:
                raise WrongContent("This release holds no video.")
            videos, why = inventory.videos, None
            chosen = await choose(videos) if videos else []
            if chosen and (len(chosen) < len(videos) or not inventory.is_complete):
                try:
                    await self._scout_part(inventory, prognosis, chosen)
                    return ProbeResult(videos, chosen)
                except NeedsWholeRelease as reason:
                    self._selection, why = None, str(reason)
            await trio.to_thread.run_sync(_check_volumes, survey, prognosis.payload)
            self.tally.want(prognosis.payload)
            await precheck(self._fetcher, prognosis.payload, prognosis, MIN_PROBE_SAMPLES)
            if not any(file.pieces for file in prognosis.payload):
                self._check_that_anything_came(prognosis)
            return ProbeResult(videos, [], why)

    @contextlib.asynccontextmanager
    async def _under_way(self, *, for_part: bool) -> AsyncIterator[RepairEstimate]:
        await self._staging.resume()
        try:
            async with self._staging.writing(), self.pool.running():
                await self._read_indexes(await self._look_at_files())
                yield await self._plan(for_part=for_part)
        except Exception as error:
            # What a server did not answer for counts as lost, so that the job stops early. It is no verdict.
            if self._fetcher.unanswered and isinstance(innermost(error), verification.IncompleteRelease):
                raise ArticlesUnanswered(self._fetcher.unanswered) from None
            raise

    def _payload(self) -> list[PostedFile]:
        return [file for file in self._staging.files if file not in self._recovery.files]

    async def _look_at_files(self) -> list[list[PostedFile]]:
        """A file's first article has its headers, and tells a scrambled PAR2 file from payload."""
        unknown = [file for file in self._staging.files if not is_named_par2(file)]
        self.tally.want(unknown)
        await self._fetcher.fetch((file, 0) for file in unknown if file.segments)
        # Uuencoded parts have no offsets. The second shows how long the rest are.
        sizeless = (file for file in unknown if file.heading and not file.heading.size)
        await self._fetcher.fetch((file, 1) for file in sizeless if 1 in file.segments)
        unplanned = [
            file for file in self._staging.files if file.stored not in self._staging.layout.plan.volumes
        ]
        families = await trio.to_thread.run_sync(self._recovery.find_families, unplanned)
        self.tally.forget(self._recovery.files)
        return families

    async def _read_indexes(self, families: list[list[PostedFile]]) -> None:
        """Every file of a set repeats its index, so read the smallest, and more only if that fails."""
        while families := [family for family in families if family]:
            await self._fetcher.fetch_files(family[0] for family in families)
            for family in families:
                for recovery in await trio.to_thread.run_sync(self._recovery.read, family.pop(0)):
                    if recovery.contents.protected_files():
                        self._recovery.keep_for_later(recovery, family)
                        if not (family and has_another_index(family)):
                            family.clear()

    async def _plan(self, *, for_part: bool) -> RepairEstimate:
        staging = self._staging
        if staging.is_planned:
            await staging.move_in()
        prognosis = await trio.to_thread.run_sync(self._identify)
        survey, title = self._open_survey(prognosis), self._wish.title
        if staging.is_planned:
            with contextlib.suppress(PasswordFault):  # the finalizer says so, if it matters
                await trio.to_thread.run_sync(survey.advance)
        else:
            await staging.adopt(
                await _make_plan(self._fetcher, survey, prognosis.payload, title=title, for_part=for_part)
            )
            await staging.move_in()
        staging.will_be_read |= self.route is Route.TOOLS
        return replace(prognosis, junk=await trio.to_thread.run_sync(survey.junk))

    def _identify(self) -> RepairEstimate:
        """Match the payload with what the PAR2 sets protect. It blocks."""
        payload, read, sets = self._payload(), self._staging.read, self._recovery.usable_sets()
        guarded = self._recovery.among([file for files in sets.values() for file in files], read)
        sets = {recovery: [each for each in files if each not in guarded] for recovery, files in sets.items()}
        same = CanonicalFiles(sets.values())
        identities = match_protected_files(same, payload, read, same)
        return RepairEstimate(payload, sets, identities, same, sum(each.size for each in guarded))

    def _open_survey(self, prognosis: RepairEstimate) -> HeaderScan:
        return _open_scan(
            self._staging, prognosis.payload, prognosis.identities, self._wish.passwords, _absent(prognosis)
        )

    def _take_stock(self, prognosis: RepairEstimate) -> tuple[HeaderScan, ReleaseContents]:
        """From the headers on disk, so that it is the same after a restart. It blocks."""
        (survey := self._open_survey(prognosis)).advance()
        plan, payload = self._staging.layout.plan, prognosis.payload
        return survey, list_contents(survey, plan, payload, prognosis.identities, _absent(prognosis))

    async def _scout_part(
        self, inventory: ReleaseContents, prognosis: RepairEstimate, videos: Collection[str]
    ) -> VideoSelection:
        self._selection = selection = await trio.to_thread.run_sync(
            VideoSelection, self._fetcher, inventory, prognosis.identities, videos
        )
        self._staging.will_be_read = selection.route is Route.TOOLS
        await selection.scout()
        return selection

    async def _fetch_part(self, prognosis: RepairEstimate) -> Manifest:
        survey, inventory = await trio.to_thread.run_sync(self._take_stock, prognosis)
        try:
            return await (await self._scout_part(inventory, prognosis, self._wish.videos)).fetch()
        except NeedsWholeRelease:
            await trio.to_thread.run_sync(_check_volumes, survey, prognosis.payload)
            self.tally.want(prognosis.payload)
            raise

    def _check_that_anything_came(self, prognosis: RepairEstimate) -> None:
        """The scout gives scrambled files the benefit of the doubt, since any of them may be PAR2."""
        if self._fetcher.unanswered:
            raise ArticlesUnanswered(self._fetcher.unanswered)
        if not prognosis.sets and all(len(file.lost) == len(file.segments) for file in prognosis.payload):
            raise verification.IncompleteRelease("Nothing of this release is left on the servers.")

    async def _fetch_all(self, prognosis: RepairEstimate) -> Manifest:
        # A check reads the whole release, so a large one gets no more of them than a small one.
        articles = sum(len(file.segments) for file in prognosis.payload)
        interval = max(_ESTIMATE_INTERVAL, articles / _ARTICLES_CHECKED_A_SECOND)

        async def give_up_when_hopeless() -> None:
            while True:
                await self._fetcher.losses.wait()
                prognosis.check()
                await trio.sleep(interval)

        self.tally.want(prognosis.payload)
        await precheck(self._fetcher, prognosis.payload, prognosis)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(give_up_when_hopeless)
            await self._fetcher.fetch_files(prognosis.payload)
            nursery.cancel_scope.cancel()
        return await self._judge(prognosis.junk)

    async def _judge(self, junk: JunkFiles) -> Manifest:
        repairs, joins = await trio.to_thread.run_sync(self._examine, junk, abandon_on_cancel=True)
        await self._fetch_for(repairs)
        if any(map(repairs.damage, repairs.examined)) and repairs.guards():
            # A set that protects recovery files needs fewer blocks with those at hand, and can restore them.
            await self._fetch_volumes({file for each in self._recovery.sets.values() for file in each.unread})
            repairs, joins = await trio.to_thread.run_sync(self._examine, junk, abandon_on_cancel=True)
            await self._fetch_for(repairs)
            for guard in repairs.guards() if any(map(repairs.damage, repairs.examined)) else ():
                if repairs.blocks_needed(guard) <= len(guard.contents.exponents):
                    repairs.choose(guard)
            await self._fetch_for(repairs)
        indexes = [
            each.read[0].stored for each in self._recovery.sets.values() if each not in repairs.examined
        ]
        return await trio.to_thread.run_sync(
            lambda: joins.settle(verification.build_manifest(repairs, joins.payload, junk, indexes))
        )

    def _examine(self, junk: JunkFiles) -> tuple[RepairChoices, SplitFileJoiner]:
        for file in self._payload():
            unrecognized = not file.has(0) and looks_obfuscated(file.name)
            if unrecognized and self._staging.path(file).exists() and self._recovery.read(file, _PAR2_SEARCH):
                self._recovery.read(file)
        sets = self._recovery.usable_sets()
        protected = [file for files in sets.values() for file in files]
        guarded = self._recovery.among(protected, self._staging.read)
        joins = SplitFileJoiner(
            self._staging, self._payload(), (each for each in protected if each not in guarded)
        )
        recovery_files = [file for file in self._staging.files if guarded and file in self._recovery.files]
        found = check_files(list(sets.values()), joins.payload + recovery_files, joins.read)
        release_size = verification.total_size(joins.payload)

        def is_recovery(finding: FileCheck) -> bool:
            return finding.file in self._recovery.files if finding.file else finding.protected in guarded

        def matters(finding: FileCheck) -> bool:
            is_packed = not finding.file and finding.protected.size in junk.packed_sizes
            name, size = finding.protected.name, finding.protected.size
            return not is_packed and not verification.can_do_without(name, size, release_size)

        examined = verification.relevant_sets(dict(zip(sets, found, strict=True)), joins.payload, junk)
        return RepairChoices(examined, is_recovery, matters), joins

    async def _fetch_for(self, repairs: RepairChoices) -> None:
        """Fetch the blocks of the sets that can repair something, and choose those that get enough."""
        for recovery in repairs.candidates():
            needed, exponents = repairs.blocks_needed(recovery), recovery.contents.exponents
            while volumes := recovery.choose_volumes(needed - len(exponents)):
                await self._fetch_volumes(volumes)
            if len(exponents) >= needed:
                repairs.choose(recovery)

    async def _fetch_volumes(self, volumes: Collection[PostedFile]) -> None:
        await self._fetcher.fetch_files(volumes)
        for volume in volumes:
            await trio.to_thread.run_sync(self._recovery.read, volume)


def _absent(prognosis: RepairEstimate) -> list[ProtectedFile]:
    """The files that the release needs, and that only a repair can give or name."""
    known = set(prognosis.identities.values())
    return [
        file
        for file in dict.fromkeys(prognosis.same.values())
        if file not in known and prognosis.is_essential(file.name, file.size)
    ]
