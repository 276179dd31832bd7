"""The requests that one search makes of one indexer. Each method raises IndexerFault."""

import contextlib
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable
from itertools import islice

import httpx
import trio

from nooklet.actors.indexer_search import indexer_status
from nooklet.actors.indexer_search.indexer_status import CAPS_LIFETIME, IndexerStatus
from nooklet.releases.release_info import Release
from nooklet.releases.titles import Slot, Title, TitleKind
from nooklet.runtime.clock import HOUR
from nooklet.runtime.database import Database, Transaction
from nooklet.runtime.faults import Fault
from nooklet.services.newznab import queries
from nooklet.services.newznab.client import (
    SAMPLE_QUERY,
    IndexerFault,
    IndexerProblem,
    NewznabClient,
    only_torrents,
)
from nooklet.services.newznab.queries import Query
from nooklet.services.newznab.responses import Capabilities, ResultPage
from nooklet.store import indexer_usage

MAX_RESULTS = 1000  # of one query
MAX_TEXT_RESULTS = 300  # someone waits for these
MAX_PAGES = 30
_REMEMBERED_ITEMS = 2 * MAX_RESULTS


class Visit:
    """What it has found stays in `releases`, however it ends."""

    def __init__(
        self, source: IndexerStatus, connections: httpx.AsyncClient, database: Database, *, background: bool
    ) -> None:
        self.source, self.releases = source, dict[str, Release]()
        self.asking_since: float | None = None  # on Trio's clock, while a request is out
        self._indexer, self._database, self._background = source.indexer, database, background
        self._newznab = NewznabClient(connections, source.indexer, database.clock)
        self._torrents = 0

    async def search(self, title: Title, slot: Slot, fits: Callable[[Release], bool]) -> None:
        steps = queries.steps_for(title, slot, await self._caps())
        refusal: IndexerFault | None = self._unsupported()
        for step in steps:
            if await trio.to_thread.run_sync(_at_least, step.enough, fits, list(self.releases.values())):
                continue
            try:
                await self._gather(step.query, MAX_RESULTS)
            except IndexerFault as fault:
                if fault.trouble is not IndexerProblem.UNSUPPORTED:
                    raise
                refusal = refusal and fault  # its caps promised too much; another way may work
            else:
                refusal = None
                await self._require_usenet()
        if refusal:
            raise refusal

    async def search_text(self, text: str, kind: TitleKind | None) -> None:
        """The kinds are searched side by side, so that a slow indexer is waited for once."""
        if not (wanted := queries.for_text(text, kind, await self._caps())):
            raise self._unsupported()
        faults: list[Fault] = []

        async def gather(query: Query) -> None:
            try:
                async with contextlib.aclosing(self._pages(query, MAX_TEXT_RESULTS)) as pages:
                    async for page in pages:
                        self.releases |= page.releases
                        if len(self.releases) >= MAX_TEXT_RESULTS:
                            return
            except Fault as fault:
                faults.append(fault)

        async with trio.open_nursery() as nursery:
            for query in wanted:
                nursery.start_soon(gather, query)
        if faults:
            raise faults[0]
        await self._require_usenet()

    async def read_feed(self, kind: TitleKind) -> None:
        """A reading that breaks off moves no mark, so the next one closes the gap."""
        source = self._indexer.source
        before = await self._database.read(lambda db: indexer_usage.seen(db, source, kind))
        try:
            await self._read_back(kind, None if before is None else set(before))
        except IndexerFault as fault:
            # A gap wider than the quota is given up, or each day's searches would all go into it.
            if fault.trouble is not IndexerProblem.LIMIT or not self.releases:
                raise
        await self._require_usenet()
        if self.releases or before is None:
            seen = [*self.releases, *(before or ())][:_REMEMBERED_ITEMS]
            await self._database.write(lambda tx: indexer_usage.set_seen(tx, source, kind, seen))

    async def _read_back(self, kind: TitleKind, known: set[str] | None) -> None:
        """To an item that is known. Of a feed that was never read, one page."""
        async with contextlib.aclosing(self._pages(queries.for_feed(kind, await self._caps()))) as pages:
            async for page in pages:
                self.releases |= {
                    key: each for key, each in page.releases.items() if key not in (known or ())
                }
                if known is None or not known.isdisjoint(page.releases):
                    return

    async def _gather(self, query: Query, most: int) -> None:
        async for page in self._pages(query, most):
            self.releases |= page.releases

    async def _pages(self, query: Query, most: int = MAX_RESULTS) -> AsyncGenerator[ResultPage, None]:
        size, offset, met = (await self._caps()).page_size, 0, set[str]()
        for _ in range(MAX_PAGES):
            yield (page := await self._page(query | {"limit": str(size), "offset": str(offset)}))
            offset += page.length
            # A page may be shorter than was promised, and a total may count only that page.
            has_more = offset < page.total if page.total and page.total != size else page.length >= size
            # One that ignores `offset` repeats itself, and a Torznab feed is not worth a second page.
            is_stuck = met.issuperset(page.releases) and not (page.torrents and self.source.lists_nzbs)
            if not has_more or is_stuck or offset >= most:
                return
            met.update(page.releases)

    async def _require_usenet(self) -> None:
        """Caps do not tell Torznab from Newznab, and nor does a search that finds nothing."""
        if self.source.lists_nzbs:
            return
        await self._sample()
        if self._torrents and not self.source.lists_nzbs:
            raise only_torrents(self._indexer)
        self.source.lists_nzbs = True

    async def _sample(self) -> None:
        try:
            await self._page(SAMPLE_QUERY)
        except IndexerFault as fault:
            if fault.trouble is not IndexerProblem.UNSUPPORTED:
                raise

    async def _caps(self) -> Capabilities:
        source, clock = self.source, self._database.time.steady
        if source.caps and (clock() < source.caps_stale_at or source.caps_lock.locked()):
            return source.caps
        cooldown = source.cooldown
        async with source.caps_lock:
            if source.cooldown and source.cooldown is not cooldown:  # the search ahead just failed
                raise source.cooldown.fault
            if not source.caps or clock() >= source.caps_stale_at:
                try:
                    async with self._asking():
                        source.caps, source.caps_stale_at = (
                            await self._newznab.caps(),
                            clock() + CAPS_LIFETIME,
                        )
                except IndexerFault as fault:
                    if not source.caps or fault.retry_at:
                        raise
                    source.caps_stale_at = clock() + HOUR
            return source.caps

    async def _page(self, query: Query) -> ResultPage:
        indexer, background, write = self._indexer, self._background, self._database.write
        await self.source.wait_for_turn()
        call = await write(
            lambda tx: indexer_status.spend_quota(tx, indexer, "search", background=background)
        )
        try:
            async with self._asking():
                page = await self._newznab.page(query)
        except IndexerFault as fault:
            if fault.trouble in (IndexerProblem.UNREACHABLE, IndexerProblem.TLS):  # it never got there
                await write(lambda tx: indexer_usage.uncount_call(tx, call))
            raise
        self._torrents += page.torrents
        self.source.lists_nzbs |= bool(page.releases)

        def note_tallies(tx: Transaction) -> None:
            indexer_status.record_api_usage(tx, indexer, "search", page.searches)
            indexer_status.record_api_usage(tx, indexer, "grab", page.grabs)

        if page.searches or page.grabs:
            await write(note_tallies)
        return page

    @contextlib.asynccontextmanager
    async def _asking(self) -> AsyncIterator[None]:
        """Cancellation leaves `asking_since` set."""
        self.asking_since = trio.current_time()
        try:
            yield
        except IndexerFault as fault:
            if fault.trouble is IndexerProblem.LIMIT or (
                fault.trouble is IndexerProblem.BROKEN and fault.retry_at
            ):
                asked, reason = fault.retry_at, fault.detail
                fault.retry_at = await self._database.write(
                    lambda tx: indexer_status.begin_pause(tx, self._indexer, "search", asked, reason)
                )
            raise
        self.asking_since = None

    def _unsupported(self) -> IndexerFault:
        return IndexerFault(IndexerProblem.UNSUPPORTED, self._indexer, "it offers no search that suits")


def _at_least(count: int, fits: Callable[[Release], bool], releases: Iterable[Release]) -> bool:
    return len(list(islice(filter(fits, releases), count))) == count
