"""Fetches one job's articles from several servers, asking each only for what those before it cannot give.

`ServerPool` decides which server gets each request. A `ServerWorker` for each server runs its connections.
"""

import contextlib
import logging
import ssl
from collections import Counter, deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import sabctools
import trio

from nooklet.runtime.backoff import Backoff
from nooklet.runtime.clock import MINUTE
from nooklet.usenet.nntp.connection import (
    NONEXISTENT_ARTICLE,
    Article,
    NntpConnection,
    article_from_reply,
    article_from_text,
    is_misread,
)
from nooklet.usenet.nntp.errors import ArticlesUnanswered, ServerFault, ServerProblem, means_missing
from nooklet.usenet.nntp.server_state import ConnectionSlot, SharedState
from nooklet.usenet.servers import MAX_PIPELINE, Server

RECONNECT_DELAYS = (0.25, 1.0, 2.0)  # then the server is taken to be down
READ_TIMEOUTS = Backoff.exponential(15.0, MINUTE)  # for a silent or trickling connection, by earlier tries
CHECK_TIMEOUT = 5.0  # for another article after an overdue one, while another server can stand in
MAX_TRIES = 3  # on one server, for an article that breaks every connection
MAX_OVERDUE = 3  # articles in a row; then the server is taken to be down, if another can stand in
_REFUSED_PAUSE = 4.0  # before a connection that the server would not take is considered again
_BATCH = 3  # requests sent together, since each send wakes the far side

log = logging.getLogger(__name__)


@dataclass(slots=True, eq=False)
class _Waiter:
    """One call of `fetch`, and how many of its articles are still to come."""

    left: int = 0


@dataclass(slots=True, eq=False)
class ArticleRequest:
    """One article to fetch, and what has happened to it on each server so far."""

    file: int
    segment: int
    message_id: str
    is_stat: bool = False  # only ask whether it is there, and only the first server
    is_missing: bool = False  # the answer to that
    tries: int = 0
    was_reassigned: bool = False  # it was taken from a silent connection early, which happens only once
    failed_on: tuple["ServerWorker", ...] = ()  # the servers that did not give it intact
    slow_on: tuple["ServerWorker", ...] = ()  # those that were too slow with it; they are asked again last
    corrupt_on: "ServerWorker | None" = None  # one of those that had a copy, if a bad one
    unanswered: ServerFault | None = None  # why one of those gave no answer at all
    waiters: tuple[_Waiter, ...] = ()


class ServerWorker:
    """Runs one job's connections to one server: it sends requests, and handles timeouts and drops."""

    def __init__(self, server: Server, tls: ssl.SSLContext, pool: "ServerPool", shared: SharedState) -> None:
        self.server, self.state = server, shared.servers[server]
        self.queue: deque[ArticleRequest] = deque()  # meant for this server in particular
        self.fault = self.state.latest.fault()  # why this job may not ask the server just now
        self.own_fault: ServerFault | None = None  # it keeps breaking off, perhaps only for this release
        self.received = 0
        self._allowance: int | None = None  # the most that `received` may reach
        self._tls, self._pool, self._slots = tls, pool, shared.slots[server.account_key]
        self._verb = "BODY"
        self._needs_text = False  # the fast decoder has misread one of this job's articles
        self._idle = 0
        self._drops_in_a_row = 0

    @property
    def is_used_up(self) -> bool:
        """Whether the server's quota is reached, by our count or its provider's. That is not an outage."""
        quotas = (ServerProblem.OWN_QUOTA, ServerProblem.PROVIDER_QUOTA)
        return self.fault is not None and self.fault.problem in quotas

    def allow(self, allowance: int | None) -> None:
        if allowance != self._allowance:
            self._allowance = allowance
            self._update_fault()

    def wake(self) -> None:
        self._pool.wake()

    async def run(self) -> None:
        self.state.watchers.add(self._update_fault)
        try:
            self._update_fault()
            async with trio.open_nursery() as nursery:
                for _ in range(self.server.connections):
                    nursery.start_soon(self._run_connection)
        finally:
            self.state.watchers.remove(self._update_fault)

    async def _run_connection(self) -> None:
        while True:
            while self.fault or not self._pool.backlog(self):
                await self._pool.wait()
            async with self._slots.take(self) as slot:
                if slot.connection or await self._connect(slot):
                    if overdue := await self._use(slot):
                        await self._check_silence(slot, overdue)
                elif not self.fault:  # the server takes fewer connections than we were told
                    await trio.sleep(_REFUSED_PAUSE)  # holding the slot, so that nobody else tries

    async def _connect(self, slot: ConnectionSlot) -> bool:
        # One connection goes first: twenty failed logins at once can get an account locked.
        async with self._slots.first_connect:
            if not self._slots.connected:
                slot.connection = None if self.fault else await self._connect_first()
                return slot.connection is not None
        if not self.fault:
            connect = partial(NntpConnection.open, self.server, self._tls)
            slot.connection = await self.state.limit.connect_another(connect, self._slots)
        return slot.connection is not None

    async def _connect_first(self) -> NntpConnection | None:
        delays = iter(RECONNECT_DELAYS)
        deadline = trio.current_time() + sum(RECONNECT_DELAYS) * 2  # no second wait for a silent host
        while True:
            try:
                return await NntpConnection.open(self.server, self._tls)
            except ServerFault as fault:
                delay = next(delays, None)
                if delay is None or not fault.problem.is_transient or trio.current_time() > deadline:
                    self.state.note_down(fault)
                    return None
                await trio.sleep(delay)

    async def _check_silence(self, slot: ConnectionSlot, overdue: ArticleRequest) -> None:
        """Ask a new connection for another article, to tell a silent server from one bad article."""
        state = self.state
        if self.fault or state.is_being_checked:
            return
        state.is_being_checked = True
        try:
            if await self._connect(slot):
                await self._ask_for_another(slot, overdue)
        finally:
            state.is_being_checked = False

    async def _ask_for_another(self, slot: ConnectionSlot, overdue: ArticleRequest) -> None:
        """Check that the server denies an article that does not exist, and sends one that does."""
        connection, is_healthy, command = slot.connection, False, None
        assert connection is not None
        connection.limiter = self._pool.limiter
        # One that passed its retry since the last check may be merely slow.
        is_urgent = self._pool.has_backup(self) and not self.state.has_failed_check
        try:
            for message_id in filter(None, (NONEXISTENT_ARTICLE, self._known_article(overdue))):
                await connection.send([command := self._command(overdue, message_id)])
                await connection.next_reply(CHECK_TIMEOUT if is_urgent else READ_TIMEOUTS.delay(0))
            is_healthy = True
        except ServerFault as fault:
            log.debug("%s", fault)
            if fault.problem is ServerProblem.SLOW:
                self.state.has_failed_check = True
                self.state.note_down(fault, command)
        finally:
            self.received, connection.received = self.received + connection.received, 0
            if not is_healthy:
                connection.close()
                slot.connection = None

    def _known_article(self, overdue: ArticleRequest) -> str | None:
        """The id of another article that exists. One release alone never stops the last server."""
        from_any_server = self._pool.last_article_id if self._pool.has_backup(self) else None
        ids = (self.state.last_article_id, from_any_server)
        return next((each for each in ids if each and each != overdue.message_id), None)

    def _command(self, request: ArticleRequest, message_id: str | None = None) -> str:
        return f"{'STAT' if request.is_stat else self._verb} <{message_id or request.message_id}>"

    async def _use(self, slot: ConnectionSlot) -> ArticleRequest | None:
        """Use the slot's connection until it breaks, or another job needs it. A healthy one stays open.

        Returns the request that was overdue, if that is what ended it.
        """
        connection, in_flight = slot.connection, deque[ArticleRequest]()
        assert connection is not None
        connection.limiter = self._pool.limiter
        answers, is_broken, overdue, was_reassigned = 0, False, None, True
        try:
            while not self.fault:
                # A worker gets one answer before it yields, or two would pass a connection to and fro.
                should_yield = self._slots.should_give_up(self) and (answers or not self._pool.backlog(self))
                if not should_yield and self._sync_decoder(connection, in_flight):
                    await self._request_more(connection, in_flight)
                if not in_flight:
                    if should_yield:
                        break
                    await self._wait_idle()
                    continue
                time_limit = READ_TIMEOUTS.delay(in_flight[0].tries)
                was_reassigned = in_flight[0].was_reassigned
                reply = await connection.next_reply(time_limit, lambda: self._should_drop(in_flight[0]))
                self.received, connection.received = self.received + connection.received, 0
                article = self._read(connection, reply, in_flight)
                answers, self._drops_in_a_row = answers + 1, 0
                if connection.text is None and is_misread(reply):
                    self._needs_text = True
                    self.queue.appendleft(in_flight.popleft())
                    self._pool.wake()
                    continue
                if article:
                    self.state.note_article(in_flight[0].message_id)
                await self._pool.answered(self, in_flight.popleft(), article)
                del reply, article  # or each idle connection would hold on to an article
                if self._is_over_allowance():
                    self._update_fault()
        except ServerFault as fault:
            log.debug("%s", fault)
            is_broken, overdue = True, in_flight[0] if fault.problem is ServerProblem.SLOW else None
            self._needs_text |= connection.is_overflowed
            # Being reassigned costs no try.
            is_reassigned = not was_reassigned and bool(in_flight) and in_flight[0].was_reassigned
            await self._handle_fault(fault, in_flight, was_working=answers > 0 or is_reassigned)
        finally:
            self.received, connection.received = self.received + connection.received, 0
            if is_broken or in_flight or self.fault:
                connection.close()
                slot.connection = None
            self.queue.extendleft(reversed(in_flight))
            self._pool.wake()
        return overdue

    def _sync_decoder(self, connection: NntpConnection, in_flight: deque[ArticleRequest]) -> bool:
        """Switch to the decoder that this job needs. False while earlier replies are still to come."""
        if (connection.text is not None) != self._needs_text:
            if in_flight:
                return False
            connection.keep_text(self._needs_text)
        return True

    async def _wait_idle(self) -> None:
        self._idle += 1
        try:
            await self._pool.wait()
        finally:
            self._idle -= 1

    def _should_drop(self, request: ArticleRequest) -> bool:
        """Whether to drop a stalled connection for one that waits. A slow server gets its time next."""
        if self.state.is_down:
            return True
        if request.was_reassigned or not (self._idle or self._slots.is_starving_another(self)):
            return False
        request.was_reassigned = True
        return True

    async def _request_more(self, connection: NntpConnection, in_flight: deque[ArticleRequest]) -> None:
        # Enough in flight to cover the round trip, but near the end no more than a fair share.
        batch = 1 if self.server.pipeline or self.server.quota else _BATCH  # a quota pays for those in flight
        least = MAX_PIPELINE if in_flight and in_flight[0].is_stat else 1 + batch
        depth = self.server.pipeline or min(least + int(connection.round_trip * 100), MAX_PIPELINE)
        if depth - len(in_flight) < batch:
            return
        fair_share = -(-self._pool.backlog(self) // self.server.connections)
        more = [self._pool.take(self) for _ in range(min(depth - len(in_flight), fair_share))]
        if more:
            in_flight.extend(more)
            await connection.send([self._command(request) for request in more])

    def _read(
        self, connection: NntpConnection, reply: sabctools.NNTPResponse, in_flight: deque[ArticleRequest]
    ) -> Article | None:
        code, echo = reply.status_code, (reply.message or "").partition("<")[2].partition(">")[0]
        if echo != in_flight[0].message_id and any(echo == request.message_id for request in in_flight):
            raise ServerFault(ServerProblem.DROPPED, self.server, "it skipped a reply")
        if in_flight[0].is_stat and (code in (223, 500) or means_missing(code)):
            in_flight[0].is_missing = means_missing(code)
            return None
        if code in (220, 222):
            text = connection.text
            return article_from_reply(reply) if text is None else article_from_text(text)
        if means_missing(code):
            return None
        if code == 500:
            self._verb = "ARTICLE"
        if code == 480 and self.server.username:
            raise ServerFault(ServerProblem.DROPPED, self.server, "it asked for a new login")
        raise connection.refusal(reply)

    async def _handle_fault(
        self, fault: ServerFault, in_flight: deque[ArticleRequest], *, was_working: bool
    ) -> None:
        self._drops_in_a_row += 1
        is_overdue = fault.problem is ServerProblem.SLOW
        if is_overdue:
            self.state.overdue.add(in_flight[0].message_id)
        if not fault.problem.is_transient:
            self.state.note_down(fault)
        elif self.fault:
            return
        elif len(self.state.overdue) >= MAX_OVERDUE and self._pool.has_backup(self):
            command = self._command(in_flight[0], self._known_article(in_flight[0])) if is_overdue else None
            self.state.note_down(fault, command)
        elif self._drops_in_a_row > 2 * MAX_TRIES * self.server.connections:
            self._give_up(fault)
        elif is_overdue and self._pool.reassign(self, in_flight[0]):
            in_flight.popleft()
        elif in_flight and (is_overdue or not was_working):  # only then is the article a suspect
            in_flight[0].tries += 1
            if in_flight[0].tries >= MAX_TRIES:
                in_flight[0].unanswered = fault
                await self._pool.answered(self, in_flight.popleft(), None)

    def _give_up(self, fault: ServerFault) -> None:
        """Stop using a server that keeps dropping connections.

        The release may be what breaks them, so one job alone never marks the last server as down.
        """
        self.state.jobs_cut_off += 1
        if self.state.jobs_cut_off > 1 or self._pool.has_backup(self):
            self.state.note_down(fault)
        else:
            self.own_fault = fault
            self._update_fault()

    def _is_over_allowance(self) -> bool:
        return self._allowance is not None and self.received >= self._allowance

    def _update_fault(self) -> None:
        if self._is_over_allowance():
            renewal = "wait for next month, or " * (self.server.quota_period == "month")
            detail = f"{renewal}raise or reset it in Settings > Servers"
            self.fault = ServerFault(ServerProblem.OWN_QUOTA, self.server, detail)
        else:
            self.fault = self.state.latest.fault() or self.own_fault
        self._drops_in_a_row = 0
        self._pool.wake()


# Called once for each request, with None if no server gave the article.
ArticleSink = Callable[[ArticleRequest, Article | None], Awaitable[None]]


class ServerPool:
    """Routes one job's article requests to its servers by priority, and passes the results to a sink."""

    def __init__(
        self, servers: Sequence[Server], tls: ssl.SSLContext, sink: ArticleSink, shared: SharedState
    ) -> None:
        self.limiter, self._states = shared.limiter, shared.servers
        by_priority = sorted(servers, key=lambda server: server.priority)
        self.workers = [ServerWorker(server, tls, self, shared) for server in by_priority]
        self.last_article_id: str | None = None  # of the last article that any server gave
        self._sink = sink
        self._unassigned: deque[ArticleRequest] = deque()
        self._pending: dict[tuple[int, int], ArticleRequest] = {}  # by file and segment, without STATs
        self._change = trio.lowlevel.ParkingLot()

    @property
    def received(self) -> int:
        return sum(worker.received for worker in self.workers)

    def received_by_account(self) -> dict[str, int]:
        counts = Counter[str]()
        for worker in self.workers:
            counts[worker.server.account_key] += worker.received
        return dict(counts)

    def is_down(self, server: Server) -> bool:
        return self._states[server].is_down

    def allow(self, allowances: Mapping[str, int]) -> None:
        """Limit the bytes that this pool takes in all from some accounts, by their keys."""
        for worker in self.workers:
            worker.allow(allowances.get(worker.server.account_key))

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Run the workers for the length of the block. Connections open when there is work for them."""
        async with trio.open_nursery() as nursery:
            for worker in self.workers:
                nursery.start_soon(worker.run)
                nursery.start_soon(self._hand_over_while_down, worker)
            yield
            nursery.cancel_scope.cancel()

    async def fetch(self, requests: Iterable[ArticleRequest], *, urgent: bool = False) -> None:
        """Fetch these articles, and return when the sink has had each one.

        Several tasks may call this at once, and an article that is pending already is not asked for twice.
        Urgent articles go before all others, the latest call's first. Those of a cancelled call stay pending.

        Raises ServerFault if no server can be asked, or ArticlesUnanswered if that holds only for this job.
        """
        only_waiter = (waiter := _Waiter(),)
        wanted = []
        for new in requests:
            request = new if new.is_stat else self._pending.setdefault((new.file, new.segment), new)
            if request is new:
                self._unassigned.append(request)
            request.waiters += only_waiter
            waiter.left += 1
            if urgent:
                wanted.append(request)
        if urgent:
            for queue in (self._unassigned, *(worker.queue for worker in self.workers)):
                _move_to_front(queue, wanted)
        self.wake()
        while waiter.left:
            if not self._primary():
                if own := next((worker.own_fault for worker in self.workers if worker.own_fault), None):
                    raise ArticlesUnanswered(own)
                # An outage ends sooner than a quota.
                by_recovery = sorted(self.workers, key=lambda worker: worker.is_used_up)
                raise next(worker.fault for worker in by_recovery if worker.fault)
            await self.wait()

    def backlog(self, worker: ServerWorker) -> int:
        """How many requests `worker` could take now."""
        primary = self._primary()
        if primary and worker.server.priority == primary.server.priority and not self._is_reserved(worker):
            return len(worker.queue) + len(self._unassigned)
        return len(worker.queue)

    def take(self, worker: ServerWorker) -> ArticleRequest:
        return (worker.queue or self._unassigned).popleft()

    def reassign(self, worker: ServerWorker, request: ArticleRequest) -> bool:
        """Queue `request`, which `worker` is too slow with, for another server. False if there is none."""
        if request.is_stat:
            return False
        tried = (*request.failed_on, *request.slow_on, worker)
        for other in self.workers:
            if not (other in tried or other.fault or self._is_reserved(other, tried)):
                request.slow_on, request.tries = (*request.slow_on, worker), 0
                other.queue.append(request)
                self.wake()
                return True
        return False

    def has_backup(self, worker: ServerWorker) -> bool:
        """Whether any article could be asked of another server, if this one were down."""
        return any(other is not worker and self._takes_any(other) for other in self.workers)

    def wake(self) -> None:
        self._change.unpark_all()

    async def wait(self) -> None:
        await self._change.park()

    async def answered(self, worker: ServerWorker, request: ArticleRequest, article: Article | None) -> None:
        if article:
            self.last_article_id = request.message_id
        if not request.is_stat and not (article and article.intact):
            request.failed_on, request.tries = (*request.failed_on, worker), 0
            request.corrupt_on = worker if article else request.corrupt_on
            if self._try_next_server(request) or (not article and self._refetch_corrupt(request)):
                return
        await self._deliver(request, article)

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
        await self._sink(request, article)
        if not request.is_stat:
            del self._pending[request.file, request.segment]
        for waiter in request.waiters:
            waiter.left -= 1
            if not waiter.left:
                self.wake()

    def _try_next_server(self, request: ArticleRequest) -> bool:
        """Queue `request` for the next server that has not been asked. False if there is none."""
        for worker in sorted(self.workers, key=request.slow_on.__contains__):
            if worker in request.failed_on or self._is_reserved(worker, request.failed_on + request.slow_on):
                continue
            if not worker.fault:
                worker.queue.append(request)
                self.wake()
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
        worker.queue.append(request)
        self.wake()
        return True

    async def _hand_over_while_down(self, worker: ServerWorker) -> None:
        """Pass a server's requests to the others while it cannot be asked."""
        while True:
            while not (worker.queue and worker.fault and self._primary()):
                await self.wait()
            request = worker.queue.popleft()
            request.unanswered, request.tries = worker.fault, 0
            if request.is_stat or not (self._try_next_server(request) or self._refetch_corrupt(request)):
                await self._deliver(request, None)


def _move_to_front(queue: deque[ArticleRequest], requests: Sequence[ArticleRequest]) -> None:
    queued = set(requests).intersection(queue)
    rest = [request for request in queue if request not in queued]
    queue.clear()
    queue.extend(request for request in dict.fromkeys(requests) if request in queued)
    queue.extend(rest)
