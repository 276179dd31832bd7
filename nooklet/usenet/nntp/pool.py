"""One server's share of a transfer: its connections, and what they do when it misbehaves.

Fetches articles from several servers, asking each only for what those before it cannot give.
"""

import contextlib
import logging
import ssl
from collections import Counter, deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import sabctools
import trio

from nooklet.runtime.clock import MINUTE
from nooklet.usenet.nntp.articles import Article, article_from_reply, article_from_text, is_misread
from nooklet.usenet.nntp.connection import NONEXISTENT_ARTICLE, NntpConnection, SpeedLimiter
from nooklet.usenet.nntp.errors import ArticlesUnanswered, ServerFault, ServerProblem, means_missing
from nooklet.usenet.nntp.server_state import ConnectionSlot, ConnectionSlots, ServerState, SharedState
from nooklet.usenet.servers import MAX_PIPELINE, Server

RECONNECT_DELAYS = (0.25, 1.0, 2.0)  # then the server is taken to be down
FIRST_TIMEOUT = 15.0  # for a silent or trickling connection; it doubles each time that an article is tried
CHECK_TIMEOUT = 5.0  # for another article after an overdue one, while another server can stand in
MAX_TRIES = 3  # on one server, for an article that breaks every connection
MAX_OVERDUE = 3  # articles in a row; then the server is taken to be down, if another can stand in
_REFUSED_PAUSE = 4.0  # before a connection that the server would not take is considered again
_BATCH = 3  # requests sent together, since each send wakes the far side

log = logging.getLogger(__name__)


@dataclass(slots=True, eq=False)
class ArticleRequest:
    file: int
    segment: int
    message_id: str
    probe: bool = False  # only ask whether it is there, and only the first server
    denied: bool = False  # the answer to that
    tries: int = 0
    hurried: bool = False  # it was taken from a silent connection early, which happens only once
    passed: tuple["ServerWorker", ...] = ()  # the servers that did not give it intact
    slow_on: tuple["ServerWorker", ...] = ()  # those that were too slow with it; they are asked again last
    corrupt_on: "ServerWorker | None" = None  # one of those that had a copy, if a bad one
    unanswered: ServerFault | None = None  # why one of those gave no answer at all


class Dispatcher(Protocol):
    """What a feed needs from its pool."""

    throttle: SpeedLimiter
    last_given: str | None

    def backlog(self, feed: "ServerWorker") -> int: ...
    def take(self, feed: "ServerWorker") -> ArticleRequest: ...
    def divert(self, feed: "ServerWorker", request: ArticleRequest) -> bool: ...
    def has_stand_in(self, feed: "ServerWorker") -> bool: ...
    def wake(self) -> None: ...
    async def wait(self) -> None: ...
    async def answered(
        self, feed: "ServerWorker", request: ArticleRequest, article: Article | None
    ) -> None: ...


class ServerWorker:
    def __init__(
        self,
        server: Server,
        tls: ssl.SSLContext,
        pool: Dispatcher,
        seats: ConnectionSlots,
        state: ServerState,
    ) -> None:
        self.server, self.state = server, state
        self.queue: deque[ArticleRequest] = deque()  # meant for this server in particular
        self.fault = state.latest.fault()  # why this job may not ask the server just now
        self.own_fault: ServerFault | None = None  # it keeps breaking off, perhaps only for this release
        self.received = 0
        self._allowance: int | None = None  # the most that `received` may reach
        self._tls, self._pool, self._seats = tls, pool, seats
        self._verb = "BODY"
        self._needs_text = False  # the fast decoder has misread one of this job's articles
        self._idle = 0
        self._drops_in_a_row = 0

    @property
    def is_used_up(self) -> bool:
        """By our count or by its provider's, and so not merely down."""
        return self.fault is not None and self.fault.trouble in (ServerProblem.SPENT, ServerProblem.QUOTA)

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
                    nursery.start_soon(self._keep_connection)
        finally:
            self.state.watchers.remove(self._update_fault)

    async def _keep_connection(self) -> None:
        while True:
            while self.fault or not self._pool.backlog(self):
                await self._pool.wait()
            async with self._seats.take(self) as seat:
                if seat.connection or await self._connect(seat):
                    if overdue := await self._use(seat):
                        await self._check_silence(seat, overdue)
                elif not self.fault:  # the server takes fewer connections than we were told
                    await trio.sleep(_REFUSED_PAUSE)  # seated, so that nobody else tries

    async def _connect(self, seat: ConnectionSlot) -> bool:
        # One connection goes first: twenty failed logins at once can get an account locked.
        async with self._seats.first_dial:
            if not self._seats.connected:
                seat.connection = None if self.fault else await self._connect_first()
                return seat.connection is not None
        if not self.fault:
            connect = partial(NntpConnection.open, self.server, self._tls)
            seat.connection = await self.state.limit.dial(connect, self._seats)
        return seat.connection is not None

    async def _connect_first(self) -> NntpConnection | None:
        delays = iter(RECONNECT_DELAYS)
        with_patience = trio.current_time() + sum(RECONNECT_DELAYS) * 2  # no second wait for a silent host
        while True:
            try:
                return await NntpConnection.open(self.server, self._tls)
            except ServerFault as fault:
                delay = next(delays, None)
                if delay is None or not fault.trouble.is_transient or trio.current_time() > with_patience:
                    self.state.note_down(fault)
                    return None
                await trio.sleep(delay)

    async def _check_silence(self, seat: ConnectionSlot, overdue: ArticleRequest) -> None:
        """Ask a new connection for another article, to tell a silent server from one bad article."""
        state = self.state
        if self.fault or state.is_being_checked:
            return
        state.is_being_checked = True
        try:
            if await self._connect(seat):
                await self._ask_for_another(seat, overdue)
        finally:
            state.is_being_checked = False

    async def _ask_for_another(self, seat: ConnectionSlot, overdue: ArticleRequest) -> None:
        """It must say no to an article that does not exist, and answer in full for one that does."""
        connection, is_sound, command = seat.connection, False, None
        assert connection is not None
        connection.throttle = self._pool.throttle
        # One that passed its retry since the last check may be merely slow.
        is_urgent = self._pool.has_stand_in(self) and not self.state.has_failed_check
        try:
            for message_id in filter(None, (NONEXISTENT_ARTICLE, self._known_article(overdue))):
                await connection.send([command := self._command(overdue, message_id)])
                await connection.next_reply(CHECK_TIMEOUT if is_urgent else FIRST_TIMEOUT)
            is_sound = True
        except ServerFault as fault:
            log.debug("%s", fault)
            if fault.trouble is ServerProblem.SLOW:
                self.state.has_failed_check = True
                self.state.note_down(fault, command)
        finally:
            self.received, connection.received = self.received + connection.received, 0
            if not is_sound:
                connection.close()
                seat.connection = None

    def _known_article(self, overdue: ArticleRequest) -> str | None:
        """The id of another article that exists. One release alone never stops the last server."""
        ids = (self.state.last_given, self._pool.last_given if self._pool.has_stand_in(self) else None)
        return next((each for each in ids if each and each != overdue.message_id), None)

    def _command(self, request: ArticleRequest, message_id: str | None = None) -> str:
        return f"{'STAT' if request.probe else self._verb} <{message_id or request.message_id}>"

    async def _use(self, seat: ConnectionSlot) -> ArticleRequest | None:
        """Use the seat's connection until it breaks, or is owed to another feed. A sound one stays seated.

        Returns the request that was overdue, if that is what ended it.
        """
        connection, in_flight = seat.connection, deque[ArticleRequest]()
        assert connection is not None
        connection.throttle = self._pool.throttle
        answers, is_broken, overdue, was_hurried = 0, False, None, True
        try:
            while not self.fault:
                # Each turn gets an answer, or two feeds would pass one connection to and fro.
                is_owed = self._seats.is_owed_by(self) and (answers or not self._pool.backlog(self))
                if not is_owed and self._is_in_step(connection, in_flight):
                    await self._request_more(connection, in_flight)
                if not in_flight:
                    if is_owed:
                        break
                    await self._stand_by()
                    continue
                patience = min(FIRST_TIMEOUT * 2 ** in_flight[0].tries, MINUTE)
                was_hurried = in_flight[0].hurried
                reply = await connection.next_reply(patience, lambda: self._hurry(in_flight[0]))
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
                if self._is_spent():
                    self._update_fault()
        except ServerFault as fault:
            log.debug("%s", fault)
            is_broken, overdue = True, in_flight[0] if fault.trouble is ServerProblem.SLOW else None
            self._needs_text |= connection.is_choked
            is_hurried = not was_hurried and bool(in_flight) and in_flight[0].hurried  # which costs no try
            await self._recover(fault, in_flight, was_working=answers > 0 or is_hurried)
        finally:
            self.received, connection.received = self.received + connection.received, 0
            if is_broken or in_flight or self.fault:
                connection.close()
                seat.connection = None
            self.queue.extendleft(reversed(in_flight))
            self._pool.wake()
        return overdue

    def _is_in_step(self, connection: NntpConnection, in_flight: deque[ArticleRequest]) -> bool:
        """Have it read replies as this job needs. False while earlier replies are still to come."""
        if (connection.text is not None) != self._needs_text:
            if in_flight:
                return False
            connection.keep_text(self._needs_text)
        return True

    async def _stand_by(self) -> None:
        self._idle += 1
        try:
            await self._pool.wait()
        finally:
            self._idle -= 1

    def _hurry(self, request: ArticleRequest) -> bool:
        """Whether to drop a stalled connection for one that waits. A slow server gets its time next."""
        if self.state.is_down:
            return True
        if request.hurried or not (self._idle or self._seats.is_kept_waiting_by(self)):
            return False
        request.hurried = True
        return True

    async def _request_more(self, connection: NntpConnection, in_flight: deque[ArticleRequest]) -> None:
        # Enough in flight to cover the round trip, but near the end no more than a fair share.
        batch = 1 if self.server.pipeline or self.server.quota else _BATCH  # a quota pays for those in flight
        least = MAX_PIPELINE if in_flight and in_flight[0].probe else 1 + batch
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
        if in_flight[0].probe and (code in (223, 500) or means_missing(code)):
            in_flight[0].denied = means_missing(code)
            return None
        if code in (220, 222):
            return (
                article_from_reply(reply) if connection.text is None else article_from_text(connection.text)
            )
        if means_missing(code):
            return None
        if code == 500:
            self._verb = "ARTICLE"
        if code == 480 and self.server.username:
            raise ServerFault(ServerProblem.DROPPED, self.server, "it asked for a new login")
        raise connection.refusal(reply)

    async def _recover(
        self, fault: ServerFault, in_flight: deque[ArticleRequest], *, was_working: bool
    ) -> None:
        self._drops_in_a_row += 1
        is_overdue = fault.trouble is ServerProblem.SLOW
        if is_overdue:
            self.state.overdue.add(in_flight[0].message_id)
        if not fault.trouble.is_transient:
            self.state.note_down(fault)
        elif self.fault:
            return
        elif len(self.state.overdue) >= MAX_OVERDUE and self._pool.has_stand_in(self):
            command = self._command(in_flight[0], self._known_article(in_flight[0])) if is_overdue else None
            self.state.note_down(fault, command)
        elif self._drops_in_a_row > 2 * MAX_TRIES * self.server.connections:
            self._give_up(fault)
        elif is_overdue and self._pool.divert(self, in_flight[0]):
            in_flight.popleft()
        elif in_flight and (is_overdue or not was_working):  # only then is the article a suspect
            in_flight[0].tries += 1
            if in_flight[0].tries >= MAX_TRIES:
                in_flight[0].unanswered = fault
                await self._pool.answered(self, in_flight.popleft(), None)

    def _give_up(self, fault: ServerFault) -> None:
        """The release may be what breaks the connections, so one job alone never stops the last server."""
        self.state.jobs_cut_off += 1
        if self.state.jobs_cut_off > 1 or self._pool.has_stand_in(self):
            self.state.note_down(fault)
        else:
            self.own_fault = fault
            self._update_fault()

    def _is_spent(self) -> bool:
        return self._allowance is not None and self.received >= self._allowance

    def _update_fault(self) -> None:
        if self._is_spent():
            renewal = "wait for next month, or " * (self.server.quota_period == "month")
            detail = f"{renewal}raise or reset it in Settings > Servers"
            self.fault = ServerFault(ServerProblem.SPENT, self.server, detail)
        else:
            self.fault = self.state.latest.fault() or self.own_fault
        self._drops_in_a_row = 0
        self._pool.wake()


# Called once for each request, with None if no server gave the article.
ArticleSink = Callable[[ArticleRequest, Article | None], Awaitable[None]]


class ServerPool:
    def __init__(
        self, servers: Sequence[Server], tls: ssl.SSLContext, sink: ArticleSink, shared: SharedState
    ) -> None:
        self.throttle, self._states = shared.throttle, shared.servers
        self.feeds = [
            ServerWorker(server, tls, self, shared.seating[server.account_key], shared.servers[server])
            for server in sorted(servers, key=lambda s: s.priority)
        ]
        self.last_given: str | None = None  # the id of an article, from any server
        self._sink = sink
        self._fresh: deque[ArticleRequest] = deque()
        self._unsettled = 0
        self._change = trio.lowlevel.ParkingLot()

    @property
    def received(self) -> int:
        return sum(feed.received for feed in self.feeds)

    def received_by_account(self) -> dict[str, int]:
        counts = Counter[str]()
        for feed in self.feeds:
            counts[feed.server.account_key] += feed.received
        return dict(counts)

    def is_down(self, server: Server) -> bool:
        return self._states[server].is_down

    def allow(self, allowances: Mapping[str, int]) -> None:
        """Limit the bytes that this pool takes in all from some accounts, by their keys."""
        for feed in self.feeds:
            feed.allow(allowances.get(feed.server.account_key))

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Connections open when there is work for them, and close with the block."""
        async with trio.open_nursery() as nursery:
            for feed in self.feeds:
                nursery.start_soon(feed.run)
                nursery.start_soon(self._hand_over_while_down, feed)
            yield
            nursery.cancel_scope.cancel()

    async def fetch(self, requests: Iterable[ArticleRequest]) -> None:
        """Returns when the sink has had each request.

        Raises ServerFault if no server can be asked, or Unanswered if that holds only for this job.
        """
        self._fresh.extend(requests)
        self._unsettled += len(self._fresh)
        self.wake()
        while self._unsettled:
            if not self._leader():
                if own := next((feed.own_fault for feed in self.feeds if feed.own_fault), None):
                    raise ArticlesUnanswered(own)
                resting = sorted(self.feeds, key=lambda feed: feed.is_used_up)  # an outage ends sooner
                raise next(feed.fault for feed in resting if feed.fault)
            await self.wait()

    def backlog(self, feed: ServerWorker) -> int:
        """How many requests `feed` could take now."""
        leader = self._leader()
        leads = leader and feed.server.priority == leader.server.priority and not self._is_spared(feed)
        return len(feed.queue) + (len(self._fresh) if leads else 0)

    def take(self, feed: ServerWorker) -> ArticleRequest:
        return (feed.queue or self._fresh).popleft()

    def divert(self, feed: ServerWorker, request: ArticleRequest) -> bool:
        """Queue `request`, which `feed` is too slow with, for another server. False if there is none."""
        if request.probe:
            return False
        tried = (*request.passed, *request.slow_on, feed)
        for other in self.feeds:
            if not (other in tried or other.fault or self._is_spared(other, tried)):
                request.slow_on, request.tries = (*request.slow_on, feed), 0
                other.queue.append(request)
                self.wake()
                return True
        return False

    def has_stand_in(self, feed: ServerWorker) -> bool:
        """Whether any article could be asked of another server, if this one were down."""
        return any(other is not feed and not (other.fault or self._is_spared(other)) for other in self.feeds)

    def wake(self) -> None:
        self._change.unpark_all()

    async def wait(self) -> None:
        await self._change.park()

    async def answered(self, feed: ServerWorker, request: ArticleRequest, article: Article | None) -> None:
        if article:
            self.last_given = request.message_id
        if not request.probe and not (article and article.intact):
            request.passed, request.tries = (*request.passed, feed), 0
            request.corrupt_on = feed if article else request.corrupt_on
            if self._pass_on(request) or (not article and self._go_back(request)):
                return
        await self._settle(request, article)

    def _leader(self) -> ServerWorker | None:
        """The first server that may be asked for any article."""
        return next((feed for feed in self.feeds if not feed.fault and not self._is_spared(feed)), None)

    def _is_spared(self, feed: ServerWorker, passed: Sequence[ServerWorker] = ()) -> bool:
        """A quota is not spent on what an earlier server may give once it is back."""
        return bool(feed.server.quota) and any(
            other.server.priority < feed.server.priority and other not in passed and not other.is_used_up
            for other in self.feeds
        )

    async def _settle(self, request: ArticleRequest, article: Article | None) -> None:
        await self._sink(request, article)
        self._unsettled -= 1
        if not self._unsettled:
            self.wake()

    def _pass_on(self, request: ArticleRequest) -> bool:
        """Queue `request` for the next server that has not been asked. False if there is none."""
        for feed in sorted(self.feeds, key=request.slow_on.__contains__):
            if feed in request.passed or self._is_spared(feed, request.passed + request.slow_on):
                continue
            if not feed.fault:
                feed.queue.append(request)
                self.wake()
                return True
            request.unanswered = feed.fault
        return False

    def _go_back(self, request: ArticleRequest) -> bool:
        """A corrupt copy saves recovery blocks. It is fetched again, as keeping them all has no bound."""
        feed, request.corrupt_on = request.corrupt_on, None
        if feed is None:
            return False
        if feed.fault:
            request.unanswered = feed.fault
            return False
        feed.queue.append(request)
        self.wake()
        return True

    async def _hand_over_while_down(self, feed: ServerWorker) -> None:
        """While a server cannot be asked, the others take its requests."""
        while True:
            while not (feed.queue and feed.fault and self._leader()):
                await self.wait()
            request = feed.queue.popleft()
            request.unanswered, request.tries = feed.fault, 0
            if request.probe or not (self._pass_on(request) or self._go_back(request)):
                await self._settle(request, None)
