"""All the indexers as one service, for searches, feeds and NZBs. It has no mailbox: callers wait."""

import contextlib
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

import apsw
import trio

from nooklet.actors.configuration import Configuration
from nooklet.actors.indexer_search.session import (
    NOT_USENET,
    IndexerSession,
    IndexerStatus,
    IndexerTooSlow,
    Quota,
    begin_pause,
    spend_quota,
)
from nooklet.releases.matching import is_name_of
from nooklet.releases.name_mapping import parse_for_title, slots_of_release
from nooklet.releases.plans.model import MAX_CONCURRENT_SEARCHES
from nooklet.releases.release_info import Release
from nooklet.releases.titles import Slot, Title, TitleKind
from nooklet.runtime import progress
from nooklet.runtime.clock import MINUTE
from nooklet.runtime.database import Database, Transaction
from nooklet.runtime.faults import Cause, ConfigurationFault, ContentFault, Fault, InfrastructureFault
from nooklet.runtime.messages import Wakeup
from nooklet.services import http
from nooklet.services.newznab import IndexerFault, IndexerProblem, NewznabClient
from nooklet.store import quotas
from nooklet.store.quotas import CallKind
from nooklet.usenet import nzb_reader
from nooklet.usenet.indexers import Indexer
from nooklet.usenet.job_names import split_job_name
from nooklet.usenet.nzb import NzbSummary

MAX_SLOT_SECONDS = 15.0  # that a search keeps its place in the SearchLimiter
SessionTask = Callable[[IndexerSession], Awaitable[None]]
GRACE = 8.0  # seconds that the others still get, once one indexer has brought a person results
NO_NEWZNAB_SOURCE = "There is no Newznab source. Add a Usenet indexer in Settings > Indexers."
ALL_DISABLED = "Every indexer is disabled: turn one on in Settings > Indexers."

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class IndexerResults:
    """The releases that a search or a feed found, at all the indexers that answered."""

    releases: list[Release]
    troubles: list[str] = field(default_factory=list)  # a sentence for each indexer that failed


@dataclass(frozen=True)
class FetchedNzb:
    """An NZB from an indexer, with the password that came with it."""

    content: bytes | NzbSummary = field(repr=False)
    password: str | None = field(default=None, repr=False)


class NoUsableIndexer(ConfigurationFault):
    """No indexer is set up, or none that lists NZBs."""


class Indexers:
    """Searches all the indexers concurrently, and fetches NZBs from them.

    When no indexer answers, a search raises InfrastructureFault if time may help one of them, and
    ConfigurationFault if not. The former has `retry_at` when it is known that none answers before.

    A `background` call may use only part of a quota. An `unattended` call, which no user waits for, skips an
    indexer that lately refused the key.
    """

    def __init__(self, database: Database, configuration: Configuration) -> None:
        self._database, self._configuration = database, configuration
        self._statuses: dict[Indexer, IndexerStatus] = {}
        self._limiter = SearchLimiter()
        self.seen_working = Wakeup()  # woken at the first success after a failure or a start
        self._failing: set[CallKind] = {"search"}

    def has_source(self) -> bool:
        """Whether any indexer is set up that may list NZBs."""
        return any(not status.is_not_usenet for status in self._current())

    async def has_quota_to_spare(self) -> bool:
        """Whether background work may both search and grab at some indexer."""
        usable = [status.indexer for status in self._current() if not status.is_not_usenet]
        spent = await self._database.read(lambda db: [self._limits(db, each, True) for each in usable])
        return any(limits == (None, None) for limits in spent)

    async def search(
        self, title: Title, slot: Slot, *, background: bool = False, unattended: bool = False
    ) -> IndexerResults:
        is_wanted = partial(is_wanted_release, title, slot)

        async def task(session: IndexerSession) -> None:
            async with session.status.search_limiters[background] if unattended else contextlib.nullcontext():
                await session.search(title, slot, is_wanted)

        grace = float("inf") if background else GRACE
        with progress.excused():
            async with self._limiter.take() if unattended else contextlib.nullcontext():
                return await self._ask_all(task, grace, background=background, unattended=unattended)

    async def search_text(self, text: str, kind: TitleKind | None = None) -> IndexerResults:
        if not text.strip():
            raise ContentFault("Type something to search for.")
        return await self._ask_all(lambda session: session.search_text(text, kind), GRACE)

    async def recent(self, kind: TitleKind) -> IndexerResults:
        """Read the RSS feeds, and return the items that no earlier call has. It waits for every indexer."""
        return await self._ask_all(
            lambda session: session.read_feed(kind), float("inf"), background=True, unattended=True
        )

    async def fetch(self, release: Release, *, unattended: bool = False) -> FetchedNzb:
        """Download a release's NZB. Raises ContentFault when that is gone or is no NZB."""
        status = self._status_of(release)
        with self._tracking_success("grab"):
            if unattended:
                status.require_grabs_allowed()
            try:
                fetched = await self._fetch(status, release)
            except ConfigurationFault as refusal:
                status.note_grab(release.link, refusal)
                raise
            except ContentFault:
                await self._require_api(status)
                raise
            status.note_grab(release.link, None)
            return fetched

    def forget_refusals(self) -> None:
        """Have the next calls ask the indexers that refused the key, since a user says that it is fixed."""
        for status in self._current():
            status.forget_refusals()

    async def _require_api(self, status: IndexerStatus) -> None:
        """Raise a Fault if the whole indexer is down: a maintenance page or a proxy's 404 is no lost NZB."""
        await status.wait_for_spacing()
        try:
            async with await http.new_client() as client:
                await NewznabClient(client, status.indexer, self._database.clock).caps()
        except IndexerFault as fault:
            status.note_failure(fault)
            raise _combined_fault([fault]) from None

    @contextlib.contextmanager
    def _tracking_success(self, call: CallKind) -> Iterator[None]:
        """Wake `seen_working` when a call of this kind succeeds after one that failed."""
        try:
            yield
        except (ConfigurationFault, InfrastructureFault):
            self._failing.add(call)
            raise
        if call in self._failing:
            self._failing.remove(call)
            self.seen_working.wake()

    async def _fetch(self, status: IndexerStatus, release: Release) -> FetchedNzb:
        from nooklet.services import nzb_links  # httpx is large, and many never need it

        indexer, write = status.indexer, self._database.write
        try:
            await status.wait_for_spacing()
            await write(lambda tx: spend_quota(tx, indexer, "grab", background=False))
            async with await http.new_client(timeout=MINUTE) as client:
                got = await nzb_links.fetch(client, release.link, self._database.clock())
            await nzb_reader.read(got.content)
        except IndexerFault as fault:
            raise _combined_fault([fault]) from None
        except nzb_links.LimitReached as limit:
            asked, reason = self._database.clock() + limit.seconds, "it refused the last one"
            until = await write(lambda tx: begin_pause(tx, indexer, "grab", asked, reason))
            raise _combined_fault([IndexerFault(IndexerProblem.GRAB_LIMIT, indexer, reason, until)]) from None
        except ContentFault as fault:  # it may quote the page
            raise ContentFault(nzb_links.without_keys(str(fault), release.link)) from None
        return FetchedNzb(got.content, got.password or split_job_name(got.name)[1])

    def trouble_of(self, indexer: Indexer) -> str | None:
        """Why the indexer's last search failed, if it did."""
        status = self._statuses.get(indexer)
        return str(status.cooldown.fault) if status and status.cooldown else None

    async def note_test(self, indexer: Indexer) -> None:
        """Record that an indexer passed its test, which has spent a search and ends its cooldown."""

        def commit(tx: Transaction) -> None:
            quotas.count_call(tx, indexer.source, "search")
            quotas.forget_reported_limits(tx, indexer.source)

        await self._database.write(commit)
        self._statuses.pop(indexer, None)

    def _current(self) -> list[IndexerStatus]:
        """The status of each enabled indexer. One that was edited starts afresh."""
        known, indexers = self._statuses, self._configuration.current.indexers
        self._statuses = {
            each: known.get(each) or IndexerStatus(each, self._database.time.steady) for each in indexers
        }
        return list(self._statuses.values())

    def _status_of(self, release: Release) -> IndexerStatus:
        for status in self._current():
            if release.source == status.indexer.source:
                return status
        raise ContentFault(f"The indexer {release.indexer} that listed it is no longer in use.")

    def _limits(
        self, db: apsw.Connection, indexer: Indexer, background: bool
    ) -> tuple[IndexerFault | None, IndexerFault | None]:
        """Why its quotas allow no search now, and why no grab."""
        now = self._database.clock()
        searches, grabs = Quota.load(db, indexer, "search", now), Quota.load(db, indexer, "grab", now)
        return searches.refusal(background=background), grabs.refusal(background=background)

    async def _ask_all(
        self, task: SessionTask, grace: float, *, background: bool = False, unattended: bool = False
    ) -> IndexerResults:
        with self._tracking_success("search"), progress.excused():  # each request has its own deadline
            return await self._gather(task, grace, background=background, unattended=unattended)

    async def _gather(
        self, task: SessionTask, grace: float, *, background: bool, unattended: bool
    ) -> IndexerResults:
        """Run `task` at the healthy indexers, and at the doubtful ones only if that is not enough."""
        if await self._database.read(self._configuration.are_all_indexers_disabled):
            raise NoUsableIndexer(ALL_DISABLED)
        statuses = self._current()
        limits = await self._database.read(
            lambda db: {status: self._limits(db, status.indexer, background) for status in statuses}
        )
        faults = {status: fault for status in statuses if (fault := limits[status][0])}
        faults |= {status: status.fault for status in statuses if status.is_not_usenet and status.fault}
        faults |= {status: status.refusal for status in statuses if unattended and status.refusal}
        available = [status for status in statuses if status not in faults]
        # One that failed lately, or could not hand over what it lists, is only a last resort.
        doubtful = {status: fault for status in available if (fault := status.fault or limits[status][1])}
        # One that was only late is still asked when nobody waits, or when the others find nothing.
        slow = [
            each for each in doubtful if isinstance(doubtful[each], IndexerTooSlow) and not limits[each][1]
        ]
        first = [status for status in available if status not in doubtful or (background and status in slow)]
        sessions: list[IndexerSession] = []
        async with await http.new_client() as client:
            for group in (first, [status for status in doubtful if status not in first]):
                asked = group
                if any(session.releases or session.status not in faults for session in sessions):
                    has_results = any(session.releases for session in sessions)
                    asked = [status for status in group if status in slow and not has_results]
                    faults |= {status: doubtful[status] for status in group if status not in asked}
                batch = [
                    IndexerSession(each, client, self._database, background=background) for each in asked
                ]
                faults |= await _run_concurrently(batch, task, grace)
                sessions += batch
        releases = [release for session in sessions for release in session.releases.values()]
        failures = [faults[status] for status in statuses if status in faults]
        if not releases and len(failures) == len(statuses):
            raise _combined_fault(failures)
        return IndexerResults(releases, [str(fault) for fault in failures])


async def _run_concurrently(
    sessions: list[IndexerSession], task: SessionTask, grace: float
) -> dict[IndexerStatus, IndexerFault]:
    """Run `task` in each session, and return the faults. After the first results, the rest get `grace`."""
    faults: dict[IndexerStatus, IndexerFault] = {}
    unfinished, own_faults = list(sessions), list[Fault]()

    async def run(session: IndexerSession, scope: trio.CancelScope) -> None:
        status = session.status
        try:
            await task(session)
            status.cooldown = None
        except IndexerFault as fault:
            faults[status] = fault
            status.note_failure(fault)
        except Fault as fault:  # the database's; callers must not get it inside a group
            own_faults.append(fault)
        except Exception:  # one indexer's odd reply must not cost the others' results
            log.exception("The reply of the indexer %s could not be handled.", status.indexer.name)
            odd = IndexerFault(IndexerProblem.BROKEN, status.indexer, "its reply could not be handled")
            faults[status] = odd
            status.note_failure(odd)
        unfinished.remove(session)
        if session.releases:
            scope.deadline = min(scope.deadline, trio.current_time() + grace)

    async with trio.open_nursery() as nursery:
        for session in sessions:
            nursery.start_soon(run, session, nursery.cancel_scope)
    if own_faults:
        raise own_faults[0]
    for session in unfinished:
        faults[session.status] = late = IndexerTooSlow(session.status.indexer)
        if session.asking_since is not None and trio.current_time() - session.asking_since >= grace / 2:
            session.status.note_failure(late)
    return faults


def _combined_fault(faults: list[IndexerFault]) -> Fault:
    """Sum up the faults of all the indexers as one, whose cause says whether waiting may help."""
    sentences = [str(fault) for fault in faults]
    if all(fault.problem in NOT_USENET for fault in faults):
        return NoUsableIndexer(" ".join([*sentences, NO_NEWZNAB_SOURCE]))
    if not (passing := [fault for fault in faults if fault.cause is Cause.INFRASTRUCTURE]):
        return ConfigurationFault(" ".join(sentences))
    summary = InfrastructureFault(" ".join(sentences))
    summary.retry_at = min(fault.retry_at or 0 for fault in passing) or None
    return summary


def is_wanted_release(title: Title, slot: Slot, release: Release) -> bool:
    """Whether a release is of this title and slot. Blocking: call it in a thread.

    Ranking has the last word. This only lets a search stop early, which saves quota.
    """
    parsed = parse_for_title(release.name, title)
    if not parsed.title or not is_name_of(parsed.title, parsed.year, title):
        return False
    slots = slots_of_release(parsed, title)
    if not slot.is_season:
        return slot in slots and not (parsed.seasons and not parsed.episodes)
    if parsed.seasons:
        return slot.season in parsed.seasons and not parsed.episodes
    return sum(each.season == slot.season for each in slots) > 1


class SearchLimiter:
    """Lets a few searches run at a time, or a series of ten seasons would run thirty at once.

    One that outlasts MAX_SLOT_SECONDS goes on, but no longer holds up others.
    """

    def __init__(self) -> None:
        self._ends: list[float] = []  # when each running search gives up its place
        self._queue, self._finished = trio.StrictFIFOLock(), Wakeup()

    @contextlib.asynccontextmanager
    async def take(self) -> AsyncIterator[None]:
        async with self._queue:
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
