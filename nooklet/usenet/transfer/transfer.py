"""The steps of one transfer: look, read the PAR2 index, plan, scout, fetch, judge."""

import contextlib
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import trio

from nooklet.runtime.faults import innermost
from nooklet.usenet.filenames import looks_obfuscated
from nooklet.usenet.manifest import Manifest, Route, Sight
from nooklet.usenet.nntp.states import Shared
from nooklet.usenet.nntp.troubles import Unanswered
from nooklet.usenet.nzb import Nzb
from nooklet.usenet.par2 import ProtectedFile
from nooklet.usenet.placement.survey import Survey
from nooklet.usenet.screening import WrongContent
from nooklet.usenet.servers import Server
from nooklet.usenet.transfer import verdict
from nooklet.usenet.transfer.damage import Finding, examine
from nooklet.usenet.transfer.fetcher import Fetcher
from nooklet.usenet.transfer.identifying import identify
from nooklet.usenet.transfer.inventory import Inventory, take_inventory
from nooklet.usenet.transfer.joining import Joins
from nooklet.usenet.transfer.planning import check_volumes, make_plan, open_survey
from nooklet.usenet.transfer.posted import PostedFile
from nooklet.usenet.transfer.prognosis import Prognosis
from nooklet.usenet.transfer.recovery import Recovery, RecoveryFiles, is_named_par2
from nooklet.usenet.transfer.scouting import FEWEST_TO_JUDGE, scout
from nooklet.usenet.transfer.selecting import Selection, TakesWhole
from nooklet.usenet.transfer.staging import Staging
from nooklet.usenet.transfer.tally import Progress

_PAR2_SEARCH = 32 << 20  # how far into a file that lost its start we look for a PAR2 packet
_PROGNOSIS_INTERVAL = 0.1
_ARTICLES_CHECKED_A_SECOND = 10_000


@dataclass(frozen=True)
class Wish:
    title: str = ""
    passwords: Sequence[str] = field(default=(), repr=False)
    videos: Collection[str] = ()  # by name, as a probe lists them; none means the whole release


class Transfer:
    def __init__(
        self,
        nzb: Nzb,
        folder: Path,
        servers: Sequence[Server],
        tls: ssl.SSLContext,
        wish: Wish | None = None,
        shared: Shared | None = None,
    ) -> None:
        self._wish = wish or Wish()
        self._staging = Staging(folder, nzb, self._wish.passwords)
        self._recovery = RecoveryFiles(self._staging.path)
        self._fetcher = Fetcher(self._staging, servers, tls, shared or Shared())
        self._selection: Selection | None = None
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

    def progress(self) -> Progress:
        """Empty until it is known which articles hold the chosen videos."""
        return Progress() if self._wish.videos and not self._selection else self.tally.progress()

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

    async def probe(self, choose: Callable[[list[str]], Awaitable[list[str]]]) -> Sight:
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
                    return Sight(videos, chosen)
                except TakesWhole as reason:
                    self._selection, why = None, str(reason)
            await trio.to_thread.run_sync(check_volumes, survey, prognosis.payload)
            self.tally.want(prognosis.payload)
            await scout(self._fetcher, prognosis.payload, prognosis, FEWEST_TO_JUDGE)
            if not any(file.pieces for file in prognosis.payload):
                self._check_that_anything_came(prognosis)
            return Sight(videos, [], why)

    @contextlib.asynccontextmanager
    async def _under_way(self, *, for_part: bool) -> AsyncIterator[Prognosis]:
        await self._staging.resume()
        try:
            async with self._staging.writing(), self.pool.running():
                await self._read_indexes(await self._look_at_files())
                yield await self._plan(for_part=for_part)
        except Exception as error:
            # What a server did not answer for counts as lost, so that the job stops early. It is no verdict.
            if self._fetcher.unanswered and isinstance(innermost(error), verdict.Incomplete):
                raise Unanswered(self._fetcher.unanswered) from None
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
                        family.clear()

    async def _plan(self, *, for_part: bool) -> Prognosis:
        staging, payload, sets = self._staging, self._payload(), self._recovery.usable_sets()
        protected = [file for files in sets.values() for file in files]
        if staging.is_planned:
            await staging.move_in()
        identities = await trio.to_thread.run_sync(identify, protected, payload, staging.read)
        prognosis = Prognosis(payload, sets, identities)
        if not staging.is_planned:
            survey, title = self._open_survey(prognosis), self._wish.title
            await staging.adopt(
                await make_plan(self._fetcher, survey, payload, title=title, for_part=for_part)
            )
            await staging.move_in()
        staging.will_be_read |= self.route is Route.TOOLS
        return prognosis

    def _open_survey(self, prognosis: Prognosis) -> Survey:
        return open_survey(
            self._staging, prognosis.payload, prognosis.identities, self._wish.passwords, _absent(prognosis)
        )

    def _take_stock(self, prognosis: Prognosis) -> tuple[Survey, Inventory]:
        """From the headers on disk, so that it is the same after a restart. It blocks."""
        (survey := self._open_survey(prognosis)).advance()
        plan, payload = self._staging.layout.plan, prognosis.payload
        return survey, take_inventory(survey, plan, payload, prognosis.identities, _absent(prognosis))

    async def _scout_part(
        self, inventory: Inventory, prognosis: Prognosis, videos: Collection[str]
    ) -> Selection:
        self._selection = selection = await trio.to_thread.run_sync(
            Selection, self._fetcher, inventory, prognosis.identities, videos
        )
        self._staging.will_be_read = selection.route is Route.TOOLS
        await selection.scout()
        return selection

    async def _fetch_part(self, prognosis: Prognosis) -> Manifest:
        survey, inventory = await trio.to_thread.run_sync(self._take_stock, prognosis)
        try:
            return await (await self._scout_part(inventory, prognosis, self._wish.videos)).fetch()
        except TakesWhole:
            await trio.to_thread.run_sync(check_volumes, survey, prognosis.payload)
            self.tally.want(prognosis.payload)
            raise

    def _check_that_anything_came(self, prognosis: Prognosis) -> None:
        """The scout gives scrambled files the benefit of the doubt, since any of them may be PAR2."""
        if self._fetcher.unanswered:
            raise Unanswered(self._fetcher.unanswered)
        if not prognosis.sets and all(len(file.lost) == len(file.segments) for file in prognosis.payload):
            raise verdict.Incomplete("Nothing of this release is left on the servers.")

    async def _fetch_all(self, prognosis: Prognosis) -> Manifest:
        # A check reads the whole release, so a large one gets no more of them than a small one.
        articles = sum(len(file.segments) for file in prognosis.payload)
        interval = max(_PROGNOSIS_INTERVAL, articles / _ARTICLES_CHECKED_A_SECOND)

        async def give_up_when_hopeless() -> None:
            while True:
                await self._fetcher.losses.wait()
                prognosis.check()
                await trio.sleep(interval)

        self.tally.want(prognosis.payload)
        await scout(self._fetcher, prognosis.payload, prognosis)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(give_up_when_hopeless)
            await self._fetcher.fetch_files(prognosis.payload)
            nursery.cancel_scope.cancel()
        return await self._judge()

    async def _judge(self) -> Manifest:
        examined, joins = await trio.to_thread.run_sync(self._examine, abandon_on_cancel=True)
        release_size = verdict.size_of(joins.payload)
        for recovery, findings in examined.items():
            if needed := verdict.blocks_needed(findings, release_size):
                await self._fetch_blocks(recovery, needed)
        return await trio.to_thread.run_sync(lambda: joins.settle(verdict.draw_up(examined, joins.payload)))

    def _examine(self) -> tuple[dict[Recovery, list[Finding]], Joins]:
        for file in self._payload():
            unrecognized = not file.has(0) and looks_obfuscated(file.name)
            if unrecognized and self._staging.path(file).exists() and self._recovery.read(file, _PAR2_SEARCH):
                self._recovery.read(file)
        sets = self._recovery.usable_sets()
        joins = Joins(self._staging, self._payload(), (file for files in sets.values() for file in files))
        payload = joins.payload
        examined = dict(zip(sets, examine(list(sets.values()), payload, joins.read), strict=True))
        # A set that knows none of the files, all of which are whole, was made for something else.
        all_whole = bool(payload) and all(file.is_whole() for file in payload)
        return {
            recovery: findings
            for recovery, findings in examined.items()
            if not all_whole or any(finding.file for finding in findings)
        }, joins

    async def _fetch_blocks(self, recovery: Recovery, needed: int) -> None:
        while (short := needed - len(recovery.contents.exponents)) > 0:
            volumes = recovery.choose_volumes(short)
            if not volumes:
                raise verdict.beyond_repair(needed, recovery.most_blocks())
            await self._fetcher.fetch_files(volumes)
            for volume in volumes:
                await trio.to_thread.run_sync(self._recovery.read, volume)


def _absent(prognosis: Prognosis) -> list[ProtectedFile]:
    """The files that the release needs, and that only a repair can give or name."""
    known = set(prognosis.identities.values())
    return [
        file
        for files in prognosis.sets.values()
        for file in files
        if file not in known and prognosis.is_essential(file.name, file.size)
    ]
