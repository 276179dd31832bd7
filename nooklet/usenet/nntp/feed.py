"""One server's share of a transfer: its connections, and what they do when it misbehaves."""

import logging
import ssl
from collections import deque
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import sabctools
import trio

from nooklet.runtime.clock import MINUTE
from nooklet.usenet.nntp.articles import Article, article_in
from nooklet.usenet.nntp.connection import Connection
from nooklet.usenet.nntp.probe import NO_ARTICLE
from nooklet.usenet.nntp.seats import Seat, Seats
from nooklet.usenet.nntp.sloppy_yenc import article_in_text, is_misread
from nooklet.usenet.nntp.states import ServerState
from nooklet.usenet.nntp.throttle import Throttle
from nooklet.usenet.nntp.troubles import ServerFault, Trouble, means_missing
from nooklet.usenet.servers import MAX_PIPELINE, Server

REDIAL_DELAYS = (0.25, 1.0, 2.0)  # then the server is taken to be down
FIRST_PATIENCE = 15.0  # for a silent or trickling connection; it doubles each time that an article is tried
CHECK_PATIENCE = 5.0  # for another article after an overdue one, while another server can stand in
MAX_TRIES = 3  # on one server, for an article that breaks every connection
MAX_OVERDUE = 3  # articles in a row; then the server is taken to be down, if another can stand in
_REFUSED_PAUSE = 4.0  # before a connection that the server would not take is considered again
_BATCH = 3  # requests sent together, since each send wakes the far side

log = logging.getLogger(__name__)


@dataclass(slots=True, eq=False)
class Request:
    file: int
    segment: int
    message_id: str
    probe: bool = False  # only ask whether it is there, and only the first server
    denied: bool = False  # the answer to that
    tries: int = 0
    hurried: bool = False  # it was taken from a silent connection early, which happens only once
    passed: tuple["Feed", ...] = ()  # the servers that did not give it intact
    slow_on: tuple["Feed", ...] = ()  # those that were too slow with it; they are asked again last
    corrupt_on: "Feed | None" = None  # one of those that had a copy, if a bad one
    unanswered: ServerFault | None = None  # why one of those gave no answer at all


class Dispatcher(Protocol):
    """What a feed needs from its pool."""

    throttle: Throttle
    last_given: str | None

    def backlog(self, feed: "Feed") -> int: ...
    def take(self, feed: "Feed") -> Request: ...
    def divert(self, feed: "Feed", request: Request) -> bool: ...
    def has_stand_in(self, feed: "Feed") -> bool: ...
    def wake(self) -> None: ...
    async def wait(self) -> None: ...
    async def answered(self, feed: "Feed", request: Request, article: Article | None) -> None: ...


class Feed:
    def __init__(
        self, server: Server, tls: ssl.SSLContext, pool: Dispatcher, seats: Seats, state: ServerState
    ) -> None:
        self.server, self.state = server, state
        self.queue: deque[Request] = deque()  # meant for this server in particular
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
        return self.fault is not None and self.fault.trouble in (Trouble.SPENT, Trouble.QUOTA)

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

    async def _connect(self, seat: Seat) -> bool:
        # One connection goes first: twenty failed logins at once can get an account locked.
        async with self._seats.first_dial:
            if not self._seats.connected:
                seat.connection = None if self.fault else await self._connect_first()
                return seat.connection is not None
        if not self.fault:
            connect = partial(Connection.open, self.server, self._tls)
            seat.connection = await self.state.limit.dial(connect, self._seats)
        return seat.connection is not None

    async def _connect_first(self) -> Connection | None:
        delays = iter(REDIAL_DELAYS)
        with_patience = trio.current_time() + sum(REDIAL_DELAYS) * 2  # no second wait for a silent host
        while True:
            try:
                return await Connection.open(self.server, self._tls)
            except ServerFault as fault:
                delay = next(delays, None)
                if delay is None or not fault.trouble.is_passing or trio.current_time() > with_patience:
                    self.state.note_down(fault)
                    return None
                await trio.sleep(delay)

    async def _check_silence(self, seat: Seat, overdue: Request) -> None:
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

    async def _ask_for_another(self, seat: Seat, overdue: Request) -> None:
        """It must say no to an article that does not exist, and answer in full for one that does."""
        connection, is_sound, command = seat.connection, False, None
        assert connection is not None
        connection.throttle = self._pool.throttle
        # One that passed its retry since the last check may be merely slow.
        is_urgent = self._pool.has_stand_in(self) and not self.state.has_failed_check
        try:
            for message_id in filter(None, (NO_ARTICLE, self._known_article(overdue))):
                await connection.send([command := self._command(overdue, message_id)])
                await connection.next_reply(CHECK_PATIENCE if is_urgent else FIRST_PATIENCE)
            is_sound = True
        except ServerFault as fault:
            log.debug("%s", fault)
            if fault.trouble is Trouble.SLOW:
                self.state.has_failed_check = True
                self.state.note_down(fault, command)
        finally:
            self.received, connection.received = self.received + connection.received, 0
            if not is_sound:
                connection.close()
                seat.connection = None

    def _known_article(self, overdue: Request) -> str | None:
        """The id of another article that exists. One release alone never stops the last server."""
        ids = (self.state.last_given, self._pool.last_given if self._pool.has_stand_in(self) else None)
        return next((each for each in ids if each and each != overdue.message_id), None)

    def _command(self, request: Request, message_id: str | None = None) -> str:
        return f"{'STAT' if request.probe else self._verb} <{message_id or request.message_id}>"

    async def _use(self, seat: Seat) -> Request | None:
        """Use the seat's connection until it breaks, or is owed to another feed. A sound one stays seated.

        Returns the request that was overdue, if that is what ended it.
        """
        connection, in_flight = seat.connection, deque[Request]()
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
                patience = min(FIRST_PATIENCE * 2 ** in_flight[0].tries, MINUTE)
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
            is_broken, overdue = True, in_flight[0] if fault.trouble is Trouble.SLOW else None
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

    def _is_in_step(self, connection: Connection, in_flight: deque[Request]) -> bool:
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

    def _hurry(self, request: Request) -> bool:
        """Whether to drop a stalled connection for one that waits. A slow server gets its time next."""
        if self.state.is_down:
            return True
        if request.hurried or not (self._idle or self._seats.is_kept_waiting_by(self)):
            return False
        request.hurried = True
        return True

    async def _request_more(self, connection: Connection, in_flight: deque[Request]) -> None:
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
        self, connection: Connection, reply: sabctools.NNTPResponse, in_flight: deque[Request]
    ) -> Article | None:
        code, echo = reply.status_code, (reply.message or "").partition("<")[2].partition(">")[0]
        if echo != in_flight[0].message_id and any(echo == request.message_id for request in in_flight):
            raise ServerFault(Trouble.DROPPED, self.server, "it skipped a reply")
        if in_flight[0].probe and (code in (223, 500) or means_missing(code)):
            in_flight[0].denied = means_missing(code)
            return None
        if code in (220, 222):
            return article_in(reply) if connection.text is None else article_in_text(connection.text)
        if means_missing(code):
            return None
        if code == 500:
            self._verb = "ARTICLE"
        if code == 480 and self.server.username:
            raise ServerFault(Trouble.DROPPED, self.server, "it asked for a new login")
        raise connection.refusal(reply)

    async def _recover(self, fault: ServerFault, in_flight: deque[Request], *, was_working: bool) -> None:
        self._drops_in_a_row += 1
        is_overdue = fault.trouble is Trouble.SLOW
        if is_overdue:
            self.state.overdue.add(in_flight[0].message_id)
        if not fault.trouble.is_passing:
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
            self.fault = ServerFault(Trouble.SPENT, self.server, detail)
        else:
            self.fault = self.state.latest.fault() or self.own_fault
        self._drops_in_a_row = 0
        self._pool.wake()
