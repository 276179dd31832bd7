"""The HTTP requests that one search makes of one indexer."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable
from itertools import islice
from typing import TYPE_CHECKING

import trio

from nooklet.actors.indexer_search.indexer_status import (
    CAPS_LIFETIME,
    IndexerStatus,
    begin_pause,
    record_api_usage,
    spend_quota,
)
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
from nooklet.store import quotas

if TYPE_CHECKING:
    import httpx  # it is large, so it is loaded with the first client

MAX_RESULTS = 1000  # of one query
MAX_TEXT_RESULTS = 300  # someone waits for these
MAX_PAGES = 30
_REMEMBERED_ITEMS = 2 * MAX_RESULTS


class IndexerSession:
    """One search, or one reading of the feed, at one indexer.

    Each method raises IndexerFault. What has been found stays in `releases`, however the session ends.
    """

    def __init__(
        self, status: IndexerStatus, client: httpx.AsyncClient, database: Database, *, background: bool
    ) -> None:
        self.status, self.releases = status, dict[str, Release]()
        self.asking_since: float | None = None  # on Trio's clock, while a request is out
        self._indexer, self._database, self._background = status.indexer, database, background
        self._newznab = NewznabClient(client, status.indexer, database.clock)
        self._torrents = 0

    async def search(self, title: Title, slot: Slot, is_wanted: Callable[[Release], bool]) -> None:
        """Run the queries for a slot in order, skipping each once enough wanted releases are found."""
        steps = queries.steps_for(title, slot, await self._caps())
        refusal: IndexerFault | None = self._unsupported()
        for step in steps:
            if await trio.to_thread.run_sync(_at_least, step.enough, is_wanted, list(self.releases.values())):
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
        """Search for a text in films and series concurrently, so that a slow indexer is waited for once."""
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
        """Read the feed's new items. If that breaks off, none is marked as seen, so no gap is left."""
        source_id = self._indexer.source
        before = await self._database.read(lambda db: quotas.seen(db, source_id, kind))
        try:
            await self._read_back(kind, None if before is None else set(before))
        except IndexerFault as fault:
            # A gap wider than the quota is given up, or each day's searches would all go into it.
            if fault.trouble is not IndexerProblem.LIMIT or not self.releases:
                raise
        await self._require_usenet()
        if self.releases or before is None:
            seen = [*self.releases, *(before or ())][:_REMEMBERED_ITEMS]
            await self._database.write(lambda tx: quotas.set_seen(tx, source_id, kind, seen))

    async def _read_back(self, kind: TitleKind, known: set[str] | None) -> None:
        """Read pages until a `known` item turns up. Of a feed that was never read, read one page."""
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
        size, offset, seen = (await self._caps()).page_size, 0, set[str]()
        for _ in range(MAX_PAGES):
            yield (page := await self._page(query | {"limit": str(size), "offset": str(offset)}))
            offset += page.length
            # A page may be shorter than was promised, and a total may count only that page.
            has_more = offset < page.total if page.total and page.total != size else page.length >= size
            # One that ignores `offset` repeats itself, and a Torznab feed is not worth a second page.
            is_stuck = seen.issuperset(page.releases) and not (page.torrents and self.status.lists_nzbs)
            if not has_more or is_stuck or offset >= most:
                return
            seen.update(page.releases)

    async def _require_usenet(self) -> None:
        """Raise if the indexer lists only torrents, which neither its caps nor an empty result reveal."""
        if self.status.lists_nzbs:
            return
        await self._sample()
        if self._torrents and not self.status.lists_nzbs:
            raise only_torrents(self._indexer)
        self.status.lists_nzbs = True

    async def _sample(self) -> None:
        try:
            await self._page(SAMPLE_QUERY)
        except IndexerFault as fault:
            if fault.trouble is not IndexerProblem.UNSUPPORTED:
                raise

    async def _caps(self) -> Capabilities:
        status, clock = self.status, self._database.time.steady
        if status.caps and (clock() < status.caps_stale_at or status.caps_lock.locked()):
            return status.caps
        cooldown = status.cooldown
        async with status.caps_lock:
            if status.cooldown and status.cooldown is not cooldown:  # the search ahead just failed
                raise status.cooldown.fault
            if not status.caps or clock() >= status.caps_stale_at:
                try:
                    async with self._asking():
                        status.caps, status.caps_stale_at = (
                            await self._newznab.caps(),
                            clock() + CAPS_LIFETIME,
                        )
                except IndexerFault as fault:
                    if not status.caps or fault.retry_at:
                        raise
                    status.caps_stale_at = clock() + HOUR
            return status.caps

    async def _page(self, query: Query) -> ResultPage:
        indexer, background, write = self._indexer, self._background, self._database.write
        await self.status.wait_for_turn()
        call = await write(lambda tx: spend_quota(tx, indexer, "search", background=background))
        try:
            async with self._asking():
                page = await self._newznab.page(query)
        except IndexerFault as fault:
            if fault.trouble in (IndexerProblem.UNREACHABLE, IndexerProblem.TLS):  # it never got there
                await write(lambda tx: quotas.uncount_call(tx, call))
            raise
        self._torrents += page.torrents
        self.status.lists_nzbs |= bool(page.releases)

        def record_usage(tx: Transaction) -> None:
            record_api_usage(tx, indexer, "search", page.searches)
            record_api_usage(tx, indexer, "grab", page.grabs)

        if page.searches or page.grabs:
            await write(record_usage)
        return page

    @contextlib.asynccontextmanager
    async def _asking(self) -> AsyncIterator[None]:
        """Track one HTTP request, and store a pause that the indexer asks for.

        Cancellation leaves `asking_since` set.
        """
        self.asking_since = trio.current_time()
        try:
            yield
        except IndexerFault as fault:
            if fault.trouble is IndexerProblem.LIMIT or (
                fault.trouble is IndexerProblem.BROKEN and fault.retry_at
            ):
                asked, reason = fault.retry_at, fault.detail
                fault.retry_at = await self._database.write(
                    lambda tx: begin_pause(tx, self._indexer, "search", asked, reason)
                )
            raise
        self.asking_since = None

    def _unsupported(self) -> IndexerFault:
        return IndexerFault(IndexerProblem.UNSUPPORTED, self._indexer, "it offers no search that suits")


def _at_least(count: int, is_wanted: Callable[[Release], bool], releases: Iterable[Release]) -> bool:
    return len(list(islice(filter(is_wanted, releases), count))) == count
