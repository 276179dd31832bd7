"""Whether a search has found what it was after. Ranking has the last word; this only saves requests.

Paces the requests' searches, or a series of ten seasons would run thirty at once.

All the indexers as one. It has no mailbox: callers wait for their answers.
"""

import contextlib
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

import apsw
import trio

from nooklet.actors.configuration import Configuration
from nooklet.actors.indexer_search import indexer_status
from nooklet.actors.indexer_search.indexer_status import NOT_USENET, IndexerStatus, IndexerTooSlow, Quota
from nooklet.releases.matching import is_name_of
from nooklet.releases.name_mapping import parse_for_title, slots_of_release
from nooklet.releases.plans.model import MAX_CONCURRENT_SEARCHES
from nooklet.releases.release_info import Release
from nooklet.releases.titles import Slot, Title, TitleKind
from nooklet.runtime import progress
from nooklet.runtime.clock import MINUTE
from nooklet.runtime.database import Database, Transaction
from nooklet.runtime.faults import Cause, ConfigurationFault, ContentFault, Fault, InfrastructureFault
from nooklet.runtime.wakeup import Wakeup
from nooklet.services import http
from nooklet.services.newznab.client import IndexerFault, IndexerProblem
from nooklet.store import indexer_usage
from nooklet.store.indexer_usage import CallKind
from nooklet.usenet import nzb_reader
from nooklet.usenet.indexers import Indexer
from nooklet.usenet.job_names import split_job_name


def is_wanted_release(title: Title, slot: Slot, release: Release) -> bool:
    """It blocks."""
    parsed = parse_for_title(release.name, title)
    if not parsed.title or not is_name_of(parsed.title, parsed.year, title):
        return False
    slots = slots_of_release(parsed, title)
    if not slot.is_season:
        return slot in slots and not (parsed.seasons and not parsed.episodes)
    if parsed.seasons:
        return slot.season in parsed.seasons and not parsed.episodes
    return sum(each.season == slot.season for each in slots) > 1


MAX_SLOT_SECONDS = 15.0  # seconds


class SearchLimiter:
    """Lets a few searches run at a time. One that outlasts its turn goes on, but holds up no other."""

    def __init__(self) -> None:
        self._ends: list[float] = []  # of the running searches' turns
        self._line, self._finished = trio.StrictFIFOLock(), Wakeup()

    @contextlib.asynccontextmanager
    async def take(self) -> AsyncIterator[None]:
        async with self._line:
            while len(left := self._seconds_left()) >= MAX_CONCURRENT_SEARCHES:
                await self._finished.wait(min(left))
            self._ends.append(end := trio.current_time() + MAX_SLOT_SECONDS)
        try:
            yield
        finally:
            self._ends.remove(end)
            self._finished.wake()

    def _seconds_left(self) -> list[float]:
        now = trio.current_time()
        return [end - now for end in self._ends if end > now]


if TYPE_CHECKING:
    from nooklet.actors.indexer_search.session import Visit

SessionTask = Callable[["Visit"], Awaitable[None]]

GRACE = 8.0  # seconds that the others still get, once one indexer has brought a person results
NO_NEWZNAB_SOURCE = "There is no Newznab source. Add a Usenet indexer in Settings > Indexers."
ALL_DISABLED = "Every indexer is disabled: turn one on in Settings > Indexers."

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class IndexerResults:
    releases: list[Release]
    troubles: list[str] = field(default_factory=list)  # a sentence for each indexer that failed


@dataclass(frozen=True)
class FetchedNzb:
    content: bytes = field(repr=False)
    password: str | None = field(default=None, repr=False)


class NoUsableIndexer(ConfigurationFault):
    """No indexer is set up, or none that lists NZBs."""


class Indexers:
    """When no indexer answers, a search raises InfrastructureFault if time may help one of them, and
    ConfigurationFault if not. The former has `retry_at` when it is known that none answers before.

    An `unattended` call, which no person waits for, leaves alone an indexer that lately refused the key.
    """

    def __init__(self, database: Database, configuration: Configuration) -> None:
        self._database, self._configuration = database, configuration
        self._sources: dict[Indexer, IndexerStatus] = {}
        self._turns = SearchLimiter()
        self.seen_working = Wakeup()  # it rings at the first success after a failure or a start
        self._failing: set[CallKind] = {"search"}

    def has_source(self) -> bool:
        return any(not source.is_not_usenet for source in self._current())

    async def has_quota_to_spare(self) -> bool:
        """Whether background work may both search and grab at some indexer."""
        usable = [source.indexer for source in self._current() if not source.is_not_usenet]
        spent = await self._database.read(lambda db: [self._limits(db, each, True) for each in usable])
        return any(limits == (None, None) for limits in spent)

    async def search(
        self, title: Title, slot: Slot, *, background: bool = False, unattended: bool = False
    ) -> IndexerResults:
        suits = partial(is_wanted_release, title, slot)

        async def task(visit: "Visit") -> None:
            async with visit.source.search_limiters[background] if unattended else contextlib.nullcontext():
                await visit.search(title, slot, suits)

        grace = float("inf") if background else GRACE
        with progress.excused():
            async with self._turns.take() if unattended else contextlib.nullcontext():
                return await self._ask_all(task, grace, background=background, unattended=unattended)

    async def search_text(self, text: str, kind: TitleKind | None = None) -> IndexerResults:
        if not text.strip():
            raise ContentFault("Type something to search for.")
        return await self._ask_all(lambda visit: visit.search_text(text, kind), GRACE)

    async def recent(self, kind: TitleKind) -> IndexerResults:
        """The feeds' items that no earlier call returned. It is background work, and cuts nobody off."""
        return await self._ask_all(
            lambda visit: visit.read_feed(kind), float("inf"), background=True, unattended=True
        )

    async def fetch(self, release: Release, *, unattended: bool = False) -> FetchedNzb:
        """Raises ContentFault when this release's NZB is gone or is no NZB."""
        source = self._source_of(release)
        with self._noting("grab"):
            if unattended:
                source.require_grabs_allowed()
            try:
                fetched = await self._fetch(source, release)
            except ConfigurationFault as refusal:
                source.note_grab(release.link, refusal)
                raise
            except ContentFault:
                await self._require_api(source)
                raise
            source.note_grab(release.link, None)
            return fetched

    def forget_refusals(self) -> None:
        """A person says that the setup is mended, so the next calls ask again."""
        for source in self._current():
            source.forget_refusals()

    async def _require_api(self, source: IndexerStatus) -> None:
        """Raises a Fault if the whole indexer is away: a maintenance page or a proxy's 404 is no lost NZB."""
        from nooklet.services.newznab.client import NewznabClient

        await source.wait_for_turn()
        try:
            async with await http.new_client() as connections:
                await NewznabClient(connections, source.indexer, self._database.clock).caps()
        except IndexerFault as fault:
            source.note_failure(fault)
            raise _combined_fault([fault]) from None

    @contextlib.contextmanager
    def _noting(self, call: CallKind) -> Iterator[None]:
        try:
            yield
        except (ConfigurationFault, InfrastructureFault):
            self._failing.add(call)
            raise
        if call in self._failing:
            self._failing.remove(call)
            self.seen_working.wake()

    async def _fetch(self, source: IndexerStatus, release: Release) -> FetchedNzb:
        from nooklet.services import nzb_links  # httpx is large, and many never need it

        indexer, write = source.indexer, self._database.write
        try:
            await source.wait_for_turn()
            await write(lambda tx: indexer_status.spend_quota(tx, indexer, "grab", background=False))
            async with await http.new_client(timeout=MINUTE) as connections:
                got = await nzb_links.fetch(connections, release.link, self._database.clock())
            await nzb_reader.read(got.content)
        except IndexerFault as fault:
            raise _combined_fault([fault]) from None
        except nzb_links.LimitReached as limit:
            asked, reason = self._database.clock() + limit.seconds, "it refused the last one"
            until = await write(lambda tx: indexer_status.begin_pause(tx, indexer, "grab", asked, reason))
            raise _combined_fault([IndexerFault(IndexerProblem.GRAB_LIMIT, indexer, reason, until)]) from None
        except ContentFault as fault:  # it may quote the page
            raise ContentFault(nzb_links.without_keys(str(fault), release.link)) from None
        return FetchedNzb(got.content, got.password or split_job_name(got.name)[1])

    def trouble_of(self, indexer: Indexer) -> str | None:
        """How its last search failed, if it did."""
        source = self._sources.get(indexer)
        return str(source.cooldown.fault) if source and source.cooldown else None

    async def note_test(self, indexer: Indexer) -> None:
        """A test that passed has spent a search, and shows that the indexer needs no rest."""

        def commit(tx: Transaction) -> None:
            indexer_usage.count_call(tx, indexer.source, "search")
            indexer_usage.forget_reported_limits(tx, indexer.source)

        await self._database.write(commit)
        self._sources.pop(indexer, None)

    def _current(self) -> list[IndexerStatus]:
        """An indexer that was edited starts afresh."""
        known, indexers = self._sources, self._configuration.current.indexers
        self._sources = {
            each: known.get(each) or IndexerStatus(each, self._database.time.steady) for each in indexers
        }
        return list(self._sources.values())

    def _source_of(self, release: Release) -> IndexerStatus:
        for source in self._current():
            if release.source == source.indexer.source:
                return source
        raise ContentFault(f"The indexer {release.indexer} that listed it is no longer in use.")

    def _limits(
        self, db: apsw.Connection, indexer: Indexer, background: bool
    ) -> tuple[IndexerFault | None, IndexerFault | None]:
        """Why it may not be searched now, and why nothing may be grabbed from it."""
        now = self._database.clock()
        searches, grabs = Quota.load(db, indexer, "search", now), Quota.load(db, indexer, "grab", now)
        return searches.refusal(background=background), grabs.refusal(background=background)

    async def _ask_all(
        self, task: SessionTask, grace: float, *, background: bool = False, unattended: bool = False
    ) -> IndexerResults:
        with self._noting("search"), progress.excused():  # each request has its own deadline
            return await self._gather(task, grace, background=background, unattended=unattended)

    async def _gather(
        self, task: SessionTask, grace: float, *, background: bool, unattended: bool
    ) -> IndexerResults:
        from nooklet.actors.indexer_search.session import Visit

        if await self._database.read(self._configuration.are_all_indexers_disabled):
            raise NoUsableIndexer(ALL_DISABLED)
        sources = self._current()
        limits = await self._database.read(
            lambda db: {source: self._limits(db, source.indexer, background) for source in sources}
        )
        faults = {source: fault for source in sources if (fault := limits[source][0])}
        faults |= {source: source.trouble for source in sources if source.is_not_usenet and source.trouble}
        faults |= {source: source.refusal for source in sources if unattended and source.refusal}
        willing = [source for source in sources if source not in faults]
        # One that failed lately, or could not hand over what it lists, is only a last resort.
        doubts = {source: fault for source in willing if (fault := source.trouble or limits[source][1])}
        # One that was only late is still asked when nobody waits, or when the others find nothing.
        slow = [each for each in doubts if isinstance(doubts[each], IndexerTooSlow) and not limits[each][1]]
        first = [source for source in willing if source not in doubts or (background and source in slow)]
        sessions: list[Visit] = []
        async with await http.new_client() as connections:
            for group in (first, [source for source in doubts if source not in first]):
                asked = group
                if any(visit.releases or visit.source not in faults for visit in sessions):
                    has_results = any(visit.releases for visit in sessions)
                    asked = [source for source in group if source in slow and not has_results]
                    faults |= {source: doubts[source] for source in group if source not in asked}
                batch = [Visit(each, connections, self._database, background=background) for each in asked]
                faults |= await _run_concurrently(batch, task, grace)
                sessions += batch
        releases = [release for visit in sessions for release in visit.releases.values()]
        failures = [faults[source] for source in sources if source in faults]
        if not releases and len(failures) == len(sources):
            raise _combined_fault(failures)
        return IndexerResults(releases, [str(fault) for fault in failures])


async def _run_concurrently(
    sessions: list["Visit"], task: SessionTask, grace: float
) -> dict[IndexerStatus, IndexerFault]:
    faults: dict[IndexerStatus, IndexerFault] = {}
    unfinished, own_faults = list(sessions), list[Fault]()

    async def run(visit: "Visit", scope: trio.CancelScope) -> None:
        try:
            await task(visit)
            visit.source.cooldown = None
        except IndexerFault as fault:
            faults[visit.source] = fault
            visit.source.note_failure(fault)
        except Fault as fault:  # the database's; callers must not get it inside a group
            own_faults.append(fault)
        except Exception:  # one indexer's odd reply must not cost the others' results
            log.exception("The reply of the indexer %s could not be handled.", visit.source.indexer.name)
            odd = IndexerFault(IndexerProblem.BROKEN, visit.source.indexer, "its reply could not be handled")
            faults[visit.source] = odd
            visit.source.note_failure(odd)
        unfinished.remove(visit)
        if visit.releases:
            scope.deadline = min(scope.deadline, trio.current_time() + grace)

    async with trio.open_nursery() as nursery:
        for visit in sessions:
            nursery.start_soon(run, visit, nursery.cancel_scope)
    if own_faults:
        raise own_faults[0]
    for visit in unfinished:
        late = IndexerTooSlow(visit.source.indexer)
        faults[visit.source] = late
        if visit.asking_since is not None and trio.current_time() - visit.asking_since >= grace / 2:
            visit.source.note_failure(late)
    return faults


def _combined_fault(faults: list[IndexerFault]) -> Fault:
    sentences = [str(fault) for fault in faults]
    if all(fault.trouble in NOT_USENET for fault in faults):
        return NoUsableIndexer(" ".join([*sentences, NO_NEWZNAB_SOURCE]))
    if not (passing := [fault for fault in faults if fault.cause is Cause.INFRASTRUCTURE]):
        return ConfigurationFault(" ".join(sentences))
    summary = InfrastructureFault(" ".join(sentences))
    summary.retry_at = min(fault.retry_at or 0 for fault in passing) or None
    return summary
