"""Fetches articles from several servers, asking each only for what those before it cannot give."""

import contextlib
import ssl
from collections import Counter, deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence

import trio

from nooklet.usenet.nntp.articles import Article
from nooklet.usenet.nntp.feed import Feed, Request
from nooklet.usenet.nntp.states import Shared
from nooklet.usenet.nntp.troubles import Unanswered
from nooklet.usenet.servers import Server

# Called once for each request, with None if no server gave the article.
Sink = Callable[[Request, Article | None], Awaitable[None]]


class Pool:
    def __init__(self, servers: Sequence[Server], tls: ssl.SSLContext, sink: Sink, shared: Shared) -> None:
        self.throttle, self._states = shared.throttle, shared.servers
        self.feeds = [
            Feed(server, tls, self, shared.seating[server.account_key], shared.servers[server])
            for server in sorted(servers, key=lambda s: s.priority)
        ]
        self.last_given: str | None = None  # the id of an article, from any server
        self._sink = sink
        self._fresh: deque[Request] = deque()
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

    async def fetch(self, requests: Iterable[Request]) -> None:
        """Returns when the sink has had each request.

        Raises ServerFault if no server can be asked, or Unanswered if that holds only for this job.
        """
        self._fresh.extend(requests)
        self._unsettled += len(self._fresh)
        self.wake()
        while self._unsettled:
            if not self._leader():
                if own := next((feed.own_fault for feed in self.feeds if feed.own_fault), None):
                    raise Unanswered(own)
                resting = sorted(self.feeds, key=lambda feed: feed.is_used_up)  # an outage ends sooner
                raise next(feed.fault for feed in resting if feed.fault)
            await self.wait()

    def backlog(self, feed: Feed) -> int:
        """How many requests `feed` could take now."""
        leader = self._leader()
        leads = leader and feed.server.priority == leader.server.priority and not self._is_spared(feed)
        return len(feed.queue) + (len(self._fresh) if leads else 0)

    def take(self, feed: Feed) -> Request:
        return (feed.queue or self._fresh).popleft()

    def divert(self, feed: Feed, request: Request) -> bool:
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

    def has_stand_in(self, feed: Feed) -> bool:
        """Whether any article could be asked of another server, if this one were down."""
        return any(other is not feed and not (other.fault or self._is_spared(other)) for other in self.feeds)

    def wake(self) -> None:
        self._change.unpark_all()

    async def wait(self) -> None:
        await self._change.park()

    async def answered(self, feed: Feed, request: Request, article: Article | None) -> None:
        if article:
            self.last_given = request.message_id
        if not request.probe and not (article and article.intact):
            request.passed, request.tries = (*request.passed, feed), 0
            request.corrupt_on = feed if article else request.corrupt_on
            if self._pass_on(request) or (not article and self._go_back(request)):
                return
        await self._settle(request, article)

    def _leader(self) -> Feed | None:
        """The first server that may be asked for any article."""
        return next((feed for feed in self.feeds if not feed.fault and not self._is_spared(feed)), None)

    def _is_spared(self, feed: Feed, passed: Sequence[Feed] = ()) -> bool:
        """A quota is not spent on what an earlier server may give once it is back."""
        return bool(feed.server.quota) and any(
            other.server.priority < feed.server.priority and other not in passed and not other.is_used_up
            for other in self.feeds
        )

    async def _settle(self, request: Request, article: Article | None) -> None:
        await self._sink(request, article)
        self._unsettled -= 1
        if not self._unsettled:
            self.wake()

    def _pass_on(self, request: Request) -> bool:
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

    def _go_back(self, request: Request) -> bool:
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

    async def _hand_over_while_down(self, feed: Feed) -> None:
        """While a server cannot be asked, the others take its requests."""
        while True:
            while not (feed.queue and feed.fault and self._leader()):
                await self.wait()
            request = feed.queue.popleft()
            request.unanswered, request.tries = feed.fault, 0
            if request.probe or not (self._pass_on(request) or self._go_back(request)):
                await self._settle(request, None)
