"""Fetches one job's articles from several servers, asking each only for what those before it cannot give.

`ServerPool` decides which server gets each request. Its `ServerWorker` for that server offers the request to
the `ServerScheduler`, whose connections all jobs share.
"""

import contextlib
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence

import trio

from nooklet.usenet.nntp.connection import Article
from nooklet.usenet.nntp.errors import ArticlesUnanswered
from nooklet.usenet.nntp.request import ArticleRequest, FetchCall, RequestQueue
from nooklet.usenet.nntp.scheduler import ServerScheduler
from nooklet.usenet.nntp.server_state import SharedState
from nooklet.usenet.nntp.worker import ServerWorker
from nooklet.usenet.servers import Server

_LAST_REPLIES_TIMEOUT = 1.0  # for those that nobody waits for any more; then their connections are closed

# Called once for each request, with None if no server gave the article.
ArticleSink = Callable[[ArticleRequest, Article | None], Awaitable[None]]


class ServerPool:
    """Routes one job's article requests to its servers by priority, and passes the results to a sink."""

    def __init__(
        self, servers: Sequence[Server], tls: ssl.SSLContext, sink: ArticleSink, shared: SharedState
    ) -> None:
        self.rank: int | None = None  # its place among the queue's transfers; None for a probe
        self.unassigned = RequestQueue()  # for whichever of the first servers has room
        self.workers = [
            ServerWorker(server, tls, self, shared.scheduler(server, ServerScheduler))
            for server in sorted(servers, key=lambda server: server.priority)
        ]
        self.last_article_id: str | None = None  # of the last article that any server gave
        self._sink, self._shared = sink, shared
        self._pending: dict[tuple[int, int], ArticleRequest] = {}  # by file and segment, without STATs
        self._deliveries: set[trio.CancelScope] = set()
        self._is_ending = False
        self._error: Exception | None = None
        self._change = trio.lowlevel.ParkingLot()

    @property
    def received(self) -> int:
        return sum(worker.received for worker in self.workers)

    @property
    def has_backlog(self) -> bool:
        """Whether the job has work for another of the first servers' connections."""
        return any(each.backlog for each in self.workers if each.is_primary and each.stalled_at is None)

    def received_by_account(self) -> dict[str, int]:
        return {worker.scheduler.account: worker.received for worker in self.workers}

    def is_down(self, server: Server) -> bool:
        return self._shared.servers[server].is_down

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Take part in the servers' schedules for the length of the block."""
        async with trio.open_nursery() as nursery:
            self._is_ending = False
            nursery.start_soon(self._shared.run_connections)
            nursery.start_soon(self._raise_error)
            for worker in self.workers:
                worker.scheduler.join(worker)
                nursery.start_soon(self._hand_over_while_down, worker)
            try:
                yield
                await self._finish()
            finally:
                self._is_ending = True
                for delivery in self._deliveries:
                    delivery.cancel()
                for worker in self.workers:
                    worker.scheduler.leave(worker)
            nursery.cancel_scope.cancel()

    async def fetch(self, requests: Iterable[ArticleRequest], *, urgent: bool = False) -> None:
        """Fetch these articles, and return when the sink has had each one.

        Several tasks may call this at once, and an article that is pending already is not asked for twice.
        Urgent articles go before all others of all jobs, the latest call's first. Those of a cancelled call
        stay pending.

        Raises ServerFault if no server can be asked, or ArticlesUnanswered if that holds only for this job.
        """
        call = self._add(requests, next(self._shared.urgencies) if urgent else 0)
        while call.left:
            if not self._primary():
                if own := next((worker.own_fault for worker in self.workers if worker.own_fault), None):
                    raise ArticlesUnanswered(own)
                # An outage ends sooner than a quota.
                by_recovery = sorted(self.workers, key=lambda worker: worker.is_used_up)
                raise next(worker.fault for worker in by_recovery if worker.fault)
            await self._change.park()

    def choose_primaries(self) -> None:
        """Decide anew which servers take the unassigned requests, since one has failed or is back."""
        primary = self._primary()
        for worker in self.workers:
            is_level = primary is not None and worker.server.priority == primary.server.priority
            worker.is_primary = is_level and self._takes_any(worker)
        self._offer_backlog()
        self.wake()

    def fail(self, error: Exception) -> None:
        """End the job with an error that one of the shared connections met on its behalf."""
        self._error = self._error or error
        self.wake()

    def reassign(self, worker: ServerWorker, request: ArticleRequest) -> bool:
        """Queue `request`, which `worker` is too slow with, for another server. False if there is none."""
        if request.is_stat:
            return False
        tried = (*request.failed_on, *request.slow_on, worker)
        for other in self.workers:
            if not (other in tried or other.fault or self._is_reserved(other, tried)):
                request.slow_on, request.tries = (*request.slow_on, worker), 0
                other.add(request)
                return True
        return False

    def has_backup(self, worker: ServerWorker) -> bool:
        """Whether any article could be asked of another server, if this one were down."""
        return any(other is not worker and self._takes_any(other) for other in self.workers)

    def wake(self) -> None:
        self._change.unpark_all()

    async def answered(self, worker: ServerWorker, request: ArticleRequest, article: Article | None) -> None:
        if self._is_ending:
            self.wake()
            return
        if article:
            self.last_article_id = request.message_id
        if not request.is_stat and not (article and article.intact):
            request.failed_on, request.tries = (*request.failed_on, worker), 0
            request.corrupt_on = worker if article else request.corrupt_on
            if self._try_next_server(request) or (not article and self._refetch_corrupt(request)):
                return
        await self._deliver(request, article)

    def _add(self, requests: Iterable[ArticleRequest], urgency: int) -> FetchCall:
        only_call, urgent = (call := FetchCall(),), []
        for new in requests:
            request = new if new.is_stat else self._pending.setdefault((new.file, new.segment), new)
            if request is new:
                self.unassigned.append(request)
            request.calls += only_call
            call.left += 1
            if urgency:
                request.urgency = urgency
                urgent.append(request)
        if urgent:
            for queue in (self.unassigned, *(worker.queue for worker in self.workers)):
                queue.move_to_front(urgent)
        self._offer_backlog()
        return call

    def _offer_backlog(self) -> None:
        for worker in self.workers:
            if worker.backlog:
                worker.scheduler.wake()

    async def _finish(self) -> None:
        """Drop what is left of cancelled calls, and let what is under way arrive."""
        self._is_ending = True
        for queue in (self.unassigned, *(worker.queue for worker in self.workers)):
            queue.clear()
        with trio.move_on_after(_LAST_REPLIES_TIMEOUT):
            while any(worker.scheduler.connections_of(worker) for worker in self.workers):
                await self._change.park()
        while self._deliveries:
            await self._change.park()

    async def _raise_error(self) -> None:
        while not self._error:
            await self._change.park()
        raise self._error

    def _primary(self) -> ServerWorker | None:
        """The first server that may be asked for any article."""
        return next(filter(self._takes_any, self.workers), None)

    def _takes_any(self, worker: ServerWorker) -> bool:
        return not worker.fault and not self._is_reserved(worker)

    def _is_reserved(self, worker: ServerWorker, failed_on: Sequence[ServerWorker] = ()) -> bool:
        """Whether to save this server's quota, since an earlier one may give the article once it is back."""
        return bool(worker.server.quota) and any(
            other.server.priority < worker.server.priority and other not in failed_on and not other.is_used_up
            for other in self.workers
        )

    async def _deliver(self, request: ArticleRequest, article: Article | None) -> None:
        """Call the sink. This runs in a shared connection's task, which must outlive the job."""
        with trio.CancelScope() as delivery:
            self._deliveries.add(delivery)
            try:
                await self._sink(request, article)
            except Exception as error:
                self.fail(error)
                return
            finally:
                self._deliveries.remove(delivery)
        if not request.is_stat:
            del self._pending[request.file, request.segment]
        for call in request.calls:
            call.left -= 1
        if self._is_ending or not all(call.left for call in request.calls):
            self.wake()

    def _try_next_server(self, request: ArticleRequest) -> bool:
        """Queue `request` for the next server that has not been asked. False if there is none."""
        for worker in sorted(self.workers, key=request.slow_on.__contains__):
            if worker in request.failed_on or self._is_reserved(worker, request.failed_on + request.slow_on):
                continue
            if not worker.fault:
                worker.add(request)
                return True
            request.unanswered = worker.fault
        return False

    def _refetch_corrupt(self, request: ArticleRequest) -> bool:
        """Ask again for a corrupt copy, which saves recovery blocks. Keeping them all has no bound."""
        worker, request.corrupt_on = request.corrupt_on, None
        if worker is None:
            return False
        if worker.fault:
            request.unanswered = worker.fault
            return False
        worker.add(request)
        return True

    async def _hand_over_while_down(self, worker: ServerWorker) -> None:
        """Pass a server's requests to the others while it cannot be asked."""
        while True:
            while not (worker.queue and worker.fault and self._primary()) or self._is_ending:
                await self._change.park()
            request = worker.queue.popleft()
            request.unanswered, request.tries = worker.fault, 0
            if request.is_stat or not (self._try_next_server(request) or self._refetch_corrupt(request)):
                await self._deliver(request, None)
