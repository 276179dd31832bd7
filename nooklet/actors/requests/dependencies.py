"""What all the parts of this package share: the other actors, and the limiters on their work."""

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
from nooklet.actors.queue.lifecycle import ActionNotAllowed, NoSuchDownload, may_be_filled
from nooklet.actors.scanner import Scanner
from nooklet.releases.plans.model import MAX_CONCURRENT_SEARCHES
from nooklet.releases.plans.transitions import BlockerFound, FolderScanned, SearchFailure
from nooklet.releases.titles import Slot, Title
from nooklet.runtime.clock import HOUR
from nooklet.runtime.database import Database
from nooklet.runtime.faults import Fault
from nooklet.runtime.messages import Wakeup
from nooklet.store.downloads import Download, DownloadState
from nooklet.store.requests import StoredRequest

REFUSAL_LIFETIME = HOUR

log = logging.getLogger(__name__)


SearchOutcome = SearchFailure | FolderScanned | None


@dataclass(frozen=True)
class _ServerRefusal:
    """The blocker that one request met at the news servers, which others reuse for a while."""

    request_id: int
    blocker: BlockerFound
    until: float  # on Trio's clock


class RetryLimiter:
    """Paces the searches of the requests that have met an outage or a blocker.

    Thousands may fall due together. They leave one search free for new requests, and share one refusal from
    the news servers, because asking those costs a download from an indexer's quota.
    """

    def __init__(self) -> None:
        self.servers_seen_working = Wakeup()
        self._limiter = trio.CapacityLimiter(MAX_CONCURRENT_SEARCHES - 1)
        self._refusal: _ServerRefusal | None = None

    async def run(
        self, request: StoredRequest, slot: Slot, search: Callable[[], Awaitable[SearchOutcome]]
    ) -> SearchOutcome:
        """Run `search`, waiting in line first if it is a retry. None means that a release was queued."""
        plan, want = request.plan, request.plan.want(slot)
        if not plan.blocker and (not plan.outages or (want and want.is_forced)):
            return self._note(request, await search())
        async with self._limiter:
            refusal = self._refusal if plan.blocker and plan.setup == "servers" else None
            if refusal and refusal.request_id != request.id and trio.current_time() < refusal.until:
                return replace(refusal.blocker, slot=slot)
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


@dataclass(frozen=True)
class RequestDependencies:
    """The actors that requests rely on, and the limiters that all coordinators share."""

    database: Database
    configuration: Configuration
    queue: DownloadQueue
    indexers: Indexers
    prober: Prober
    scanner: Scanner
    ranking_limiter: trio.CapacityLimiter = field(default_factory=lambda: trio.CapacityLimiter(1))
    # When many plans wake together, others' writes wait behind one of their transactions, not all.
    advance_limiter: trio.CapacityLimiter = field(default_factory=lambda: trio.CapacityLimiter(1))
    retries: RetryLimiter = field(default_factory=RetryLimiter)

    async def inspect(self, title: Title, destination_id: int, slots: Collection[Slot]) -> None:
        """Have ffprobe read the files of these slots. If that fails, the quality in their names is used."""
        try:
            if slots:
                await self.scanner.inspect(title, destination_id, slots)
        except Fault as fault:
            log.warning("%s: %s", title.label, fault)

    async def remove_downloads(
        self, find: Callable[[apsw.Connection], Iterable[Download]], by: int | None = None
    ) -> bool:
        """Remove the downloads that `find` returns, and say whether any was not being removed already.

        One that is moving into the library is left to finish. One that kept its data only to have its holes
        filled loses that, and stays in the history.
        """
        found = [each for each in await self.database.read(find) if not each.removing]
        for download in found:
            with contextlib.suppress(NoSuchDownload, ActionNotAllowed):
                if download.state is DownloadState.FAILED and may_be_filled(download):
                    await self.queue.drop_kept_data(download.id)
                else:
                    await self.queue.remove(download.id, by=by)
        return bool(found)
