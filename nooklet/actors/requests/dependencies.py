"""Paces the searches of the requests that have met an outage or a blocker.

The other actors that requests rely on.

Removing the downloads that a plan or a title no longer needs.
"""

import contextlib
import logging
from collections.abc import Awaitable, Callable, Collection, Iterable
from dataclasses import dataclass, field, replace

import apsw
import trio

from nooklet.actors.configuration import Configuration
from nooklet.actors.indexer_search.indexers import Indexers
from nooklet.actors.prober import Prober
from nooklet.actors.queue.actor import DownloadQueue
from nooklet.actors.queue.commands import NoSuchDownload
from nooklet.actors.queue.lifecycle import ActionNotAllowed
from nooklet.actors.scanner import Scanner
from nooklet.releases.plans.events import BlockerFound, FolderScanned, SearchFailure
from nooklet.releases.plans.model import MAX_CONCURRENT_SEARCHES
from nooklet.releases.titles import Slot, Title
from nooklet.runtime.clock import HOUR
from nooklet.runtime.database import Database
from nooklet.runtime.faults import Fault
from nooklet.runtime.wakeup import Wakeup
from nooklet.store.downloads import Download
from nooklet.store.requests import StoredRequest

REFUSAL_LIFETIME = HOUR

SearchOutcome = SearchFailure | FolderScanned | None


@dataclass(frozen=True)
class _ServerRefusal:
    request_id: int
    obstacle: BlockerFound
    until: float  # on Trio's clock


class RetryLimiter:
    """Thousands may fall due together. They leave a search free for new requests, and share one answer
    from the news servers, as asking those costs a download from an indexer's quota.
    """

    def __init__(self) -> None:
        self.servers_seen_working = Wakeup()
        self._turns = trio.CapacityLimiter(MAX_CONCURRENT_SEARCHES - 1)
        self._refusal: _ServerRefusal | None = None

    async def run(
        self, request: StoredRequest, slot: Slot, search: Callable[[], Awaitable[SearchOutcome]]
    ) -> SearchOutcome:
        """Run `search`, in its turn if it is a retry. None means that a release was submitted."""
        plan, want = request.plan, request.plan.want(slot)
        if not plan.blocker and (not plan.outages or (want and want.is_forced)):
            return self._note(request, await search())
        async with self._turns:
            refusal = self._refusal if plan.blocker and plan.setup == "servers" else None
            if refusal and refusal.request_id != request.id and trio.current_time() < refusal.until:
                return replace(refusal.obstacle, slot=slot)
            return self._note(request, await search())

    def forget_refusal(self) -> None:
        """Have the next retry ask the servers itself."""
        self._refusal = self._refusal and replace(self._refusal, until=float("-inf"))

    def _note(self, request: StoredRequest, result: SearchOutcome) -> SearchOutcome:
        if isinstance(result, BlockerFound) and result.setup == "servers":
            self._refusal = _ServerRefusal(request.id, result, trio.current_time() + REFUSAL_LIFETIME)
        elif result is None and self._refusal:
            self._refusal = None
            self.servers_seen_working.wake()
        return result


log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RequestDependencies:
    database: Database
    configuration: Configuration
    queue: DownloadQueue
    indexers: Indexers
    prober: Prober
    scanner: Scanner
    ranking_limiter: trio.CapacityLimiter = field(default_factory=lambda: trio.CapacityLimiter(1))
    # When many plans wake together, others' writes wait behind one of their steps and not behind all.
    advance_limiter: trio.CapacityLimiter = field(default_factory=lambda: trio.CapacityLimiter(1))
    retries: RetryLimiter = field(default_factory=RetryLimiter)

    async def inspect(self, title: Title, destination_id: int, slots: Collection[Slot]) -> None:
        """Have the library's files read, so that facts decide. If that fails, their names' claims stand."""
        try:
            if slots:
                await self.scanner.inspect(title, destination_id, slots)
        except Fault as fault:
            log.warning("%s: %s", title.label, fault)


async def remove_downloads(
    deps: RequestDependencies, find: Callable[[apsw.Connection], Iterable[Download]], by: int | None = None
) -> bool:
    """Returns whether it found any new to remove. One that is moving into the library is left to finish."""
    found = [each for each in await deps.database.read(find) if not each.removing]
    for download in found:
        with contextlib.suppress(NoSuchDownload, ActionNotAllowed):
            await deps.queue.remove(download.id, by=by)
    return bool(found)
