"""Keeps one connection busy with the requests of whichever jobs its scheduler chooses."""

import logging
import math
from collections import deque
from typing import TYPE_CHECKING

import sabctools
import trio

from nooklet.runtime.backoff import Backoff
from nooklet.runtime.clock import MINUTE
from nooklet.usenet.nntp.connection import NONEXISTENT_ARTICLE, NntpConnection, is_misread
from nooklet.usenet.nntp.errors import ServerFault, ServerProblem
from nooklet.usenet.nntp.request import ArticleRequest
from nooklet.usenet.nntp.worker import ServerWorker
from nooklet.usenet.servers import MAX_PIPELINE

if TYPE_CHECKING:
    from nooklet.usenet.nntp.scheduler import ServerScheduler

READ_TIMEOUTS = Backoff.exponential(15.0, MINUTE)  # for a silent or trickling connection, by earlier tries
CHECK_TIMEOUT = 5.0  # for another article after an overdue one, while another server can stand in
LINGER = 10.0  # how long a connection stays logged in once no job is running
_REFUSED_PAUSE = 4.0  # before a connection that the server would not take is considered again
_MAX_BATCH, _BATCH_SECONDS = 3, 0.1  # requests go out together if they can, as each send wakes the far side
_ROUND_TRIPS = 1.25  # that the requests in flight should last for
_SLACK, _LEAST_SLACK = 0.08, 0.01  # and seconds beyond those, for a busy moment at either end
_SAMPLES = 8
_USUAL_ARTICLE_BYTES = 750_000
_REFILL_STEP = 128 << 10  # bytes of a reply between two looks for more work

log = logging.getLogger(__name__)


class ConnectionPace:
    """A connection's running averages, which say how many requests it takes to keep it busy."""

    def __init__(self) -> None:
        self.article_bytes = self._article_seconds = 0.0
        self._samples = 0

    def note(self, size: int, seconds: float) -> None:
        self._samples = min(self._samples + 1, _SAMPLES)
        self.article_bytes += (size - self.article_bytes) / self._samples
        self._article_seconds += (max(seconds, 1e-4) - self._article_seconds) / self._samples

    def window(self, round_trip: float, *, is_tight: bool) -> tuple[float, int]:
        """Return how few articles may be left in flight before more are asked for, and how many to add.

        An urgent request waits behind all that is in flight, so a tight window has next to nothing to spare.
        """
        if not self._samples:
            return 1.0, 1
        seconds = _ROUND_TRIPS * round_trip + (_LEAST_SLACK if is_tight else _SLACK)
        batch = 1 if is_tight else max(1, min(int(_BATCH_SECONDS / self._article_seconds), _MAX_BATCH))
        return min(seconds / self._article_seconds, MAX_PIPELINE - batch), batch


class Pipeline:
    """One of a server's connections, opened when there is work, and the requests in flight on it."""

    def __init__(self, scheduler: "ServerScheduler") -> None:
        self.connection: NntpConnection | None = None
        self.is_idle = False
        self._scheduler, self._server, self._state = scheduler, scheduler.server, scheduler.state
        self._in_flight: deque[tuple[ServerWorker, ArticleRequest]] = deque()
        self._pace = ConnectionPace()
        self._reading = trio.CancelScope()
        self._is_delivering = self._is_broken_off = self._was_dropped_early = False
        self._answers = 0  # on this connection
        self._last_answer_at: float | None = None  # None if the connection has been idle since

    @property
    def suspect(self) -> ServerWorker | None:
        """The job, if there is one, that has a request in flight here whose reply may well not come."""
        for worker, request in self._in_flight:
            if request.tries or request.was_reassigned or worker.stalled_at is not None:
                return worker
        return None

    def carries(self, worker: ServerWorker) -> bool:
        return any(owner is worker for owner, _ in self._in_flight)

    def break_off(self) -> None:
        """Close the connection, and have the requests in flight sent again."""
        self._is_broken_off = True
        if not self._is_delivering:
            self._reading.cancel()

    async def run(self) -> None:
        scheduler = self._scheduler
        try:
            while True:
                while not (self.connection or scheduler.has_work):
                    await scheduler.wait()
                if self.connection or await scheduler.connect(self, scheduler.workers[0].tls):
                    await self._use()
                elif scheduler.connected:  # the server takes fewer connections than we were told
                    await self._wait_after_refusal()
        finally:
            self._close()

    async def _wait_after_refusal(self) -> None:
        with trio.move_on_after(_REFUSED_PAUSE):
            while self._scheduler.connected:
                await self._scheduler.wait()

    async def _use(self) -> None:
        """Use the connection until it breaks, or is no longer needed."""
        assert self.connection is not None
        self.connection.limiter = self._scheduler.limiter
        self._answers, self._last_answer_at, self._pace = 0, None, ConnectionPace()
        self._is_broken_off = self._was_dropped_early = False
        error: Exception | None = None
        try:
            with trio.CancelScope() as self._reading:
                await self._exchange(self.connection)
        except Exception as raised:
            error = raised
        finally:
            first = self._in_flight.popleft() if error and self._in_flight else None
            if first:
                first[0].needs_text |= self.connection.is_overflowed
                self._count(first[0])
            self._close()
        if first and isinstance(error, ServerFault):
            await self._handle_fault(error, *first)
        elif first and error:  # a stranger's article must not cut off the other jobs
            first[0].pool.fail(error)
        elif error:
            raise error

    async def _exchange(self, connection: NntpConnection) -> None:
        scheduler = self._scheduler
        while not (self._is_broken_off or scheduler.fault()):
            refill_at = await self._refill()
            if not self._in_flight:
                if scheduler.is_replaced or not await self._wait_for_work():
                    return
                continue
            time_limit = READ_TIMEOUTS.delay(self._in_flight[0][1].tries)
            reply = await connection.next_reply(time_limit, self._should_drop, self._refill, refill_at)
            await self._accept(connection, reply)
            del reply  # or each idle connection would hold on to an article
            scheduler.check_quota()

    async def _wait_for_work(self) -> bool:
        """Wait until there may be work. False if no job has been running for a while."""
        scheduler, self.is_idle, self._last_answer_at = self._scheduler, True, None
        try:
            with trio.move_on_at((trio.current_time() if scheduler.workers else scheduler.left_at) + LINGER):
                await scheduler.wait()
        finally:
            self.is_idle = False
        return bool(scheduler.workers) or trio.current_time() < scheduler.left_at + LINGER

    async def _refill(self, arrived: int = 0) -> float:
        """Send as many requests as there is room for, now that `arrived` bytes of the next reply have come.

        Returns at how many bytes of that reply to call this again.
        """
        scheduler, connection, in_flight = self._scheduler, self.connection, self._in_flight
        assert connection is not None
        if self._server.pipeline:
            least, batch, size = self._server.pipeline - 1.0, 1, math.inf
        else:
            is_tight = bool(self._server.quota) or scheduler.expects_reader  # a quota pays for all in flight
            least, batch = self._pace.window(connection.round_trip, is_tight=is_tight)
            size = self._pace.article_bytes or math.inf
            share = scheduler.quota_left / self._server.connections  # ask for little more than is left
            least = min(least, max(0.5, share / max(self._pace.article_bytes, _USUAL_ARTICLE_BYTES)))
        left = len(in_flight) - min(arrived / size, 0.99)
        room, commands = math.floor(least - left) + batch if left <= least else 0, list[str]()
        while room > len(commands) and (worker := scheduler.choose(self)) and self._sync_decoder(worker):
            if worker.next_queue[0].is_stat and not self._server.pipeline:  # its reply is one line
                room = len(commands) + MAX_PIPELINE - len(in_flight)
            for request in scheduler.take(worker, room - len(commands)):
                in_flight.append((worker, request))
                commands.append(worker.command(request))
            if request.is_stat or request.urgency or scheduler.connecting or scheduler.has_idle:
                break  # the next one arrives sooner on another connection
        if commands:
            await connection.send(commands)
        excess = len(in_flight) - least
        if excess >= 1:
            return math.inf
        return max(arrived + _REFILL_STEP, excess * size if excess > 0 else 0)

    def _sync_decoder(self, worker: ServerWorker) -> bool:
        """Switch to the decoder that this job needs. False while earlier replies are still to come."""
        assert self.connection is not None
        if (self.connection.text is not None) != worker.needs_text:
            if self._in_flight:
                return False
            self.connection.keep_text(worker.needs_text)
        return True

    async def _accept(self, connection: NntpConnection, reply: sabctools.NNTPResponse) -> None:
        worker, request = self._in_flight[0]
        size = self._count(worker)
        echo = (reply.message or "").partition("<")[2].partition(">")[0]
        if echo != request.message_id and any(echo == each.message_id for _, each in self._in_flight):
            raise ServerFault(ServerProblem.DROPPED, self._server, "it skipped a reply")
        article = worker.read(connection, reply, request)
        needs_text = connection.text is None and is_misread(reply)
        self._in_flight.popleft()
        now, before = trio.current_time(), self._last_answer_at
        self._answers, self._last_answer_at = self._answers + 1, now
        if needs_text:
            worker.needs_text = True
            worker.put_back(request)
            return
        if article:
            self._state.note_article(request.message_id)
            if before is not None:
                self._pace.note(size, now - before)
        self._is_delivering = True
        try:
            await worker.pool.answered(worker, request, article)
        finally:
            self._is_delivering = False

    def _count(self, worker: ServerWorker) -> int:
        assert self.connection is not None
        size, self.connection.received = self.connection.received, 0
        self._scheduler.count(worker, size)
        return size

    def _should_drop(self) -> bool:
        """Whether to drop a silent connection for requests that wait. A slow server gets its time next."""
        scheduler, (worker, request) = self._scheduler, self._in_flight[0]
        if self._state.is_down:
            return True
        is_in_the_way = scheduler.is_wanted_by_another(worker) or any(
            owner is not worker for owner, _ in self._in_flight
        )
        is_first_time = not request.was_reassigned and (is_in_the_way or scheduler.has_idle)
        if is_first_time or scheduler.holds_too_many(worker):
            request.was_reassigned = self._was_dropped_early = True
            worker.stalled_at = trio.current_time()
        return self._was_dropped_early

    def _close(self) -> None:
        if self.connection:
            if self._in_flight:
                self._count(self._in_flight[0][0])
            self.connection.close()
            self.connection = None
        while self._in_flight:
            worker, request = self._in_flight.pop()
            worker.put_back(request)
        self._scheduler.wake()

    async def _handle_fault(self, fault: ServerFault, worker: ServerWorker, request: ArticleRequest) -> None:
        log.debug("%s", fault)
        if worker not in self._scheduler.workers:
            return
        if is_overdue := fault.problem is ServerProblem.SLOW:
            worker.stalled_at = trio.current_time()
        # Being dropped early costs no try.
        await worker.handle_fault(fault, request, was_working=self._answers > 0 or self._was_dropped_early)
        if is_overdue and not (worker.fault or self._state.is_being_checked):
            self._state.is_being_checked = True
            try:
                if await self._scheduler.connect(self, worker.tls):
                    await self._check_silence(worker, request)
            finally:
                self._state.is_being_checked = False

    async def _check_silence(self, worker: ServerWorker, overdue: ArticleRequest) -> None:
        """Tell a silent server from one bad article.

        On a new connection, the server must deny an article that does not exist, and send one that does.
        """
        connection, is_healthy, command = self.connection, False, None
        assert connection is not None
        connection.limiter = self._scheduler.limiter
        # One that passed its retry since the last check may be merely slow.
        is_urgent = worker.pool.has_backup(worker) and not self._state.has_failed_check
        try:
            for message_id in filter(None, (NONEXISTENT_ARTICLE, worker.known_article(overdue))):
                await connection.send([command := worker.command(overdue, message_id)])
                await connection.next_reply(CHECK_TIMEOUT if is_urgent else READ_TIMEOUTS.delay(0))
            is_healthy = True
        except ServerFault as fault:
            log.debug("%s", fault)
            if fault.problem is ServerProblem.SLOW and self._scheduler.workers:
                self._state.has_failed_check = True
                self._state.note_down(fault, command)
        finally:
            self._count(worker)
            if not is_healthy:
                self._close()
