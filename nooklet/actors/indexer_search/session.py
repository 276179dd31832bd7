"""Calls to one indexer: the requests of a search, and the cooldown, spacing and quotas that they keep to.

`IndexerSession` makes the requests. `IndexerStatus` and `Quota` say when one is allowed.
"""

from __future__ import annotations

import contextlib
import ipaddress
import logging
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable
from dataclasses import dataclass, replace
from itertools import islice
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import apsw
import trio

from nooklet.releases.plans.model import MAX_CONCURRENT_SEARCHES
from nooklet.releases.release_info import Release
from nooklet.releases.titles import Slot, Title, TitleKind
from nooklet.runtime.backoff import Backoff
from nooklet.runtime.clock import DAY, HOUR, MINUTE, Clock
from nooklet.runtime.database import Database, Transaction
from nooklet.runtime.faults import ConfigurationFault, Fault
from nooklet.services import newznab
from nooklet.services.newznab import (
    SAMPLE_QUERY,
    ApiUsage,
    Capabilities,
    IndexerFault,
    IndexerProblem,
    NewznabClient,
    Query,
    ResultPage,
    only_torrents,
)
from nooklet.store import quotas
from nooklet.store.quotas import CallKind, ReportedLimits
from nooklet.usenet.indexers import Indexer

SPACING = 1.0  # seconds between requests, after a burst
BURST = 5
CAPS_LIFETIME = DAY
COOLDOWN = MINUTE, 30 * MINUTE  # the first and the longest
REFUSAL_COOLDOWN = 5 * MINUTE, HOUR  # many refused logins can lock an account
REFUSALS = (IndexerProblem.KEY, IndexerProblem.ACCOUNT)
_REFUSED_GRABS = 3  # of different releases in a row, before the key is suspected
NOT_USENET = (IndexerProblem.TORZNAB, IndexerProblem.PLACEHOLDER)
BACKGROUND_SHARE = 0.75
DEFAULT_PAUSE = HOUR
MAX_RESULTS = 1000  # of one query
MAX_TEXT_RESULTS = 300  # someone waits for these
MAX_PAGES = 30
_REMEMBERED_ITEMS = 2 * MAX_RESULTS
_NOUNS: dict[CallKind, str] = {"search": "searches", "grab": "downloads"}

log = logging.getLogger(__name__)


class IndexerTooSlow(IndexerFault):
    """An indexer was not waited for, because others had brought results. It may only be slow."""

    def __init__(self, indexer: Indexer) -> None:
        super().__init__(IndexerProblem.SILENT, indexer, "it took much longer than the other indexers")


@dataclass(frozen=True)
class IndexerCooldown:
    """The time after a failure in which an indexer is asked only if no healthier one will do."""

    fault: IndexerFault
    until: float
    length: float


class IndexerStatus:
    """What is remembered of one indexer between searches. It lives in memory."""

    def __init__(self, indexer: Indexer, clock: Clock) -> None:
        self.indexer, self._clock = indexer, clock
        self.caps: Capabilities | None = None
        self.caps_stale_at = 0.0
        self.caps_lock = trio.Lock()
        # By whether a search is background work, which must not keep a person's request waiting.
        self.search_limiters = {each: trio.CapacityLimiter(MAX_CONCURRENT_SEARCHES) for each in (False, True)}
        self.lists_nzbs = False  # as far as its results have shown
        self.cooldown: IndexerCooldown | None = None
        self._refused_links: set[str] = set()
        self._grab_refusal: tuple[str, float] | None = None  # why, and until when
        self._spacing = 0.0 if _is_loopback(indexer.url) else SPACING
        self._spacing_lock, self._caught_up_at = trio.StrictFIFOLock(), float("-inf")

    @property
    def fault(self) -> IndexerFault | None:
        """The fault whose cooldown is still running, if there is one."""
        cooldown = self.cooldown
        return cooldown.fault if cooldown and self._clock() < cooldown.until else None

    @property
    def is_not_usenet(self) -> bool:
        return self.fault is not None and self.fault.problem in NOT_USENET

    @property
    def refusal(self) -> IndexerFault | None:
        """The refusal of the key or the account because of which only a user may search it just now."""
        return self.fault if self.fault and self.fault.problem in REFUSALS else None

    def require_grabs_allowed(self) -> None:
        """Raise ConfigurationFault during the cooldown that follows several refused downloads."""
        if self._grab_refusal and self._clock() < self._grab_refusal[1]:
            raise ConfigurationFault(self._grab_refusal[0])

    def note_grab(self, link: str, refusal: ConfigurationFault | None) -> None:
        if refusal is None:
            self._refused_links, self._grab_refusal = set(), None
            return
        if len(self._refused_links) < _REFUSED_GRABS:
            self._refused_links.add(link)
        if len(self._refused_links) == _REFUSED_GRABS:
            first, longest = REFUSAL_COOLDOWN
            self._grab_refusal = str(refusal), self._clock() + (longest if self._grab_refusal else first)

    def forget_refusals(self) -> None:
        self._grab_refusal = None
        if self.refusal and self.cooldown:
            self.cooldown = replace(self.cooldown, until=self._clock())

    async def wait_for_spacing(self) -> None:
        """Wait until the next request keeps to SPACING, after a burst of BURST."""
        async with self._spacing_lock:
            await trio.sleep_until(self._caught_up_at - (BURST - 1) * self._spacing)
            self._caught_up_at = max(self._caught_up_at, trio.current_time()) + self._spacing

    def note_failure(self, fault: IndexerFault) -> None:
        """Start or lengthen the cooldown, which doubles with each failure in a row."""
        if fault.problem in (IndexerProblem.LIMIT, IndexerProblem.UNSUPPORTED):
            return  # a limit pauses the quota instead, and an unsupported query is no failure
        last, (length, longest) = self.cooldown, REFUSAL_COOLDOWN if fault.problem in REFUSALS else COOLDOWN
        if fault.problem in NOT_USENET:
            length = DAY
        elif last:
            failures = 0 if self.fault else 1  # searches that ran together count once
            length = max(length, Backoff.exponential(last.length, longest).delay(failures))
        if not last or str(last.fault) != str(fault):
            log.warning("%s", fault)
        self.cooldown = IndexerCooldown(fault.with_traceback(None), self._clock() + length, length)


def _is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


@dataclass(frozen=True)
class Quota:
    """An indexer's daily quota of searches or of grabs, as it stands `now`.

    A day is any 24 hours, which is safe whenever the indexer starts its own.
    """

    indexer: Indexer
    kind: CallKind
    calls: list[float]
    reported: ReportedLimits
    now: float

    @classmethod
    def load(cls, db: apsw.Connection, indexer: Indexer, kind: CallKind, now: float) -> Quota:
        calls = quotas.calls(db, indexer.source, kind, now)
        return cls(indexer, kind, calls, quotas.reported_limits(db, indexer.source, kind), now)

    @property
    def own_limit(self) -> int:
        return self.indexer.daily_searches if self.kind == "search" else self.indexer.daily_grabs

    @property
    def usage(self) -> tuple[int, int | None]:
        """What is used, and of how many, by whichever limit is nearer."""
        limits = [(len(self.calls), self.own_limit)] if self.own_limit else []
        if self.reported.most and self.now < self.reported.counted_at + DAY:
            limits.append((self._reported_use, self.reported.most))
        return min(limits, key=lambda each: each[1] - each[0]) if limits else (len(self.calls), None)

    def refusal(self, *, background: bool = False) -> IndexerFault | None:
        """Why no call may be made now, if that is so. Of several pauses, the longest counts."""
        share, reported = BACKGROUND_SHARE if background else 1, self.reported
        pauses = [(reported.resting_until, reported.rest_reason)]
        if self.own_limit and len(self.calls) >= (allowed := int(self.own_limit * share)):
            until = (self.calls[-allowed] if allowed else self.now) + DAY
            pauses.append((until, self._limit_reason(len(self.calls), self.own_limit)))
        if reported.most and self._reported_use >= int(reported.most * share):
            pauses.append((reported.count_holds_until, self._limit_reason(self._reported_use, reported.most)))
        until, reason = max(pauses, key=lambda pause: pause[0])
        problem = IndexerProblem.LIMIT if self.kind == "search" else IndexerProblem.GRAB_LIMIT
        return IndexerFault(problem, self.indexer, reason, until) if until > self.now else None

    @property
    def _reported_use(self) -> int:
        """The indexer's own count, which includes other programs on the account, plus our later calls."""
        return self.reported.used + sum(at > self.reported.counted_at for at in self.calls)

    def _limit_reason(self, used: int, most: int) -> str:
        if used < most:
            return f"the last of its {most} daily {_NOUNS[self.kind]} are kept for people's requests"
        return f"its daily limit of {most} is reached"


def spend_quota(tx: Transaction, indexer: Indexer, kind: CallKind, *, background: bool) -> int:
    """Count a call before it is made, or raise IndexerFault. Returns the call's id."""
    if refusal := Quota.load(tx.db, indexer, kind, tx.now).refusal(background=background):
        raise refusal
    return quotas.count_call(tx, indexer.source, kind)


def record_api_usage(tx: Transaction, indexer: Indexer, kind: CallKind, usage: ApiUsage | None) -> None:
    """Store the count of calls that an indexer has reported with its results."""
    if usage:
        eases_at = (usage.oldest_at or 0) + DAY
        holds_until = eases_at if tx.now < eases_at <= tx.now + DAY else tx.now + DEFAULT_PAUSE
        quotas.note_count(tx, indexer.source, kind, usage.used, usage.most, holds_until)


def begin_pause(
    tx: Transaction, indexer: Indexer, kind: CallKind, asked_until: float | None, reason: str
) -> float:
    """Pause a quota until the time that the indexer asked for, within bounds. Returns the pause's end."""
    until = tx.now + DEFAULT_PAUSE if asked_until is None else min(max(asked_until, tx.now + 1), tx.now + DAY)
    quotas.note_cooldown(tx, indexer.source, kind, until, reason)
    return until


def note_key_changed(tx: Transaction, indexer: Indexer) -> None:
    """Forget the counts and pauses that an indexer has reported: its new key may be another account's."""
    quotas.forget_reported_limits(tx, indexer.source)


if TYPE_CHECKING:
    import httpx  # it is large, so it is loaded with the first client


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
        steps = newznab.steps_for(title, slot, await self._caps())
        refusal: IndexerFault | None = self._unsupported()
        for query, enough in steps:
            if await trio.to_thread.run_sync(_at_least, enough, is_wanted, list(self.releases.values())):
                continue
            try:
                async for page in self._pages(query):
                    self.releases |= page.releases
            except IndexerFault as fault:
                if fault.problem is not IndexerProblem.UNSUPPORTED:
                    raise
                refusal = refusal and fault  # its caps promised too much; another way may work
            else:
                refusal = None
                await self._require_usenet()
        if refusal:
            raise refusal

    async def search_text(self, text: str, kind: TitleKind | None) -> None:
        """Search for a text in films and series concurrently, so that a slow indexer is waited for once."""
        if not (wanted := newznab.for_text(text, kind, await self._caps())):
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
            if fault.problem is not IndexerProblem.LIMIT or not self.releases:
                raise
        await self._require_usenet()
        if self.releases or before is None:
            seen = [*self.releases, *(before or ())][:_REMEMBERED_ITEMS]
            await self._database.write(lambda tx: quotas.set_seen(tx, source_id, kind, seen))

    async def _read_back(self, kind: TitleKind, known: set[str] | None) -> None:
        """Read pages until a `known` item turns up. Of a feed that was never read, read one page."""
        async with contextlib.aclosing(self._pages(newznab.for_feed(kind, await self._caps()))) as pages:
            async for page in pages:
                new = {key: each for key, each in page.releases.items() if key not in (known or ())}
                self.releases |= new
                if known is None or not known.isdisjoint(page.releases):
                    return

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
        try:
            await self._page(SAMPLE_QUERY)
        except IndexerFault as fault:
            if fault.problem is not IndexerProblem.UNSUPPORTED:
                raise
        if self._torrents and not self.status.lists_nzbs:
            raise only_torrents(self._indexer)
        self.status.lists_nzbs = True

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
                        status.caps = await self._newznab.caps()
                        status.caps_stale_at = clock() + CAPS_LIFETIME
                except IndexerFault as fault:
                    if not status.caps or fault.retry_at:
                        raise
                    status.caps_stale_at = clock() + HOUR
            return status.caps

    async def _page(self, query: Query) -> ResultPage:
        indexer, background, write = self._indexer, self._background, self._database.write
        await self.status.wait_for_spacing()
        call = await write(lambda tx: spend_quota(tx, indexer, "search", background=background))
        try:
            async with self._asking():
                page = await self._newznab.page(query)
        except IndexerFault as fault:
            if fault.problem in (IndexerProblem.UNREACHABLE, IndexerProblem.TLS):  # it never got there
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
            problem = fault.problem
            if problem is IndexerProblem.LIMIT or (problem is IndexerProblem.BROKEN and fault.retry_at):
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
