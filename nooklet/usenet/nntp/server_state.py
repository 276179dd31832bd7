"""One account's connections, shared between the transfer and the probes that run beside it.

A connection changes hands alive, between two replies. So a server never sees one too many, not
even while it is still counting one that has closed.

What the pool knows of each server, for all its jobs at once.

A job that finds a server down records that here, and no job asks that server again until the main
process, which does the retrying, says that it is back.
"""

import contextlib
import logging
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field
from typing import Protocol

import trio
from msgspec import Struct
from msgspec.structs import replace

from nooklet.runtime.clock import MINUTE
from nooklet.usenet.nntp.connection import NntpConnection, SpeedLimiter
from nooklet.usenet.nntp.errors import ServerFault, ServerProblem
from nooklet.usenet.servers import Server


class SlotHolder(Protocol):
    server: Server

    def wake(self) -> None: ...


@dataclass(eq=False)
class ConnectionSlot:
    """The right to one connection. A sound one that is left in it goes to whoever sits there next."""

    holder: SlotHolder
    connection: NntpConnection | None = None
    granted: trio.Event = field(default_factory=trio.Event)


class ConnectionSlots:
    def __init__(self) -> None:
        self.first_dial = trio.StrictFIFOLock()
        self._taken: list[ConnectionSlot] = []
        self._waiting: list[ConnectionSlot] = []

    @property
    def connected(self) -> int:
        return sum(seat.connection is not None for seat in self._taken)

    @contextlib.asynccontextmanager
    async def take(self, holder: SlotHolder) -> AsyncIterator[ConnectionSlot]:
        self._waiting.append(seat := ConnectionSlot(holder))
        try:
            if self._grant() is not seat:
                for other in {each.holder for each in self._taken}:
                    other.wake()
            await seat.granted.wait()
            yield seat
        finally:
            self._leave(seat)

    def is_owed_by(self, holder: SlotHolder) -> bool:
        """Whether `holder` should give a connection up: to even the shares, or to take turns at too few."""
        if not self._waiting:
            return False
        shares = self._shares()
        return any(
            seat.holder is not holder and shares[seat.holder] < max(1, shares[holder] - 1)
            for seat in self._waiting
        )

    def is_kept_waiting_by(self, holder: SlotHolder) -> bool:
        """Whether another has no connection at all."""
        shares = self._shares()
        return any(seat.holder is not holder and not shares[seat.holder] for seat in self._waiting)

    def _shares(self) -> Counter[SlotHolder]:
        return Counter(seat.holder for seat in self._taken if seat.connection)

    def _grant(self) -> ConnectionSlot | None:
        """Seat the one that has the fewest connections, if there is room."""
        shares = self._shares()
        fitting = (seat for seat in self._waiting if len(self._taken) < seat.holder.server.connections)
        if seat := min(fitting, key=lambda seat: shares[seat.holder], default=None):
            self._waiting.remove(seat)
            self._taken.append(seat)
            seat.granted.set()
        return seat

    def _leave(self, seat: ConnectionSlot) -> None:
        if not seat.granted.is_set():
            self._waiting.remove(seat)
            return
        self._taken.remove(seat)
        if heir := self._grant():
            heir.connection = seat.connection
        elif seat.connection:
            seat.connection.close()


class SlotsByAccount(defaultdict[str, ConnectionSlots]):
    """By account key."""

    def __init__(self) -> None:
        super().__init__(ConnectionSlots)


log = logging.getLogger(__name__)


def server_identity(server: Server) -> Server:
    """The key of a server's state. With other settings it starts afresh, but not with another rank."""
    return replace(server, priority=0)


class ServerChange(Struct, frozen=True, tag=True):
    """A server is down, or else it works. The pool and the main process send these to each other."""

    server: Server  # its identity
    trouble: str | None = None  # the name of a Trouble
    detail: str = ""
    unanswered: str | None = None  # the command that showed it to be silent

    @classmethod
    def of(cls, fault: ServerFault, unanswered: str | None = None) -> "ServerChange":
        return cls(server_identity(fault.server), fault.trouble.name, fault.detail, unanswered)

    def fault(self) -> ServerFault | None:
        """A new one each time: an exception that was raised keeps its job in memory."""
        return ServerFault(ServerProblem[self.trouble], self.server, self.detail) if self.trouble else None


class ConnectionLimit:
    """How many connections a server has been seen to take, if that is fewer than it was said to."""

    def __init__(self) -> None:
        self._dialling = self._most = self._rounds = 0
        self._until = 0.0  # then more are tried again

    async def dial(
        self, connect: Callable[[], Awaitable[NntpConnection]], seats: ConnectionSlots
    ) -> NntpConnection | None:
        """One more connection, beside those that work. None if it is refused, or would be."""
        if trio.current_time() < self._until and seats.connected + self._dialling >= self._most:
            return None
        self._dialling += 1
        try:
            connection = await connect()
        except ServerFault as fault:
            log.debug("%s", fault)
            self._most = seats.connected + self._dialling - 1
            if (now := trio.current_time()) >= self._until:
                self._rounds = min(self._rounds + 1, 5)
                self._until = now + min(4.0**self._rounds, 10 * MINUTE)
            return None
        finally:
            self._dialling -= 1
        if seats.connected >= self._most:
            self._rounds, self._until = 0, 0.0
        return connection


class ServerState:
    def __init__(self, server: Server, announce: Callable[[ServerChange], None]) -> None:
        self.latest = ServerChange(server)
        self.limit = ConnectionLimit()
        self.watchers: set[Callable[[], None]] = set()
        self.last_given: str | None = None  # the id of an article
        self.is_being_checked = False
        # Since it last gave an article:
        self.has_failed_check = False
        self.overdue: set[str] = set()  # the ids of articles that it was too slow with
        self.jobs_cut_off = 0  # jobs for which it broke one connection after another
        self._announce, self._is_announced = announce, False

    @property
    def is_down(self) -> bool:
        return self.latest.trouble is not None

    def note_article(self, message_id: str) -> None:
        self.last_given, self.has_failed_check = message_id, False
        self.overdue.clear()
        self.jobs_cut_off = 0
        if not (self._is_announced or self.is_down):
            self._is_announced = True
            self._announce(self.latest)

    def note_down(self, fault: ServerFault, unanswered: str | None = None) -> None:
        if not self.is_down:
            self.apply(ServerChange.of(fault, unanswered))
            self._announce(self.latest)

    def apply(self, change: ServerChange) -> None:
        self.latest, self._is_announced = change, False
        self.overdue, self.jobs_cut_off = set(), 0
        for watcher in self.watchers:
            watcher()


class ServerStates:
    def __init__(self) -> None:
        self._states: dict[Server, ServerState] = {}
        self._changes: list[ServerChange] = []

    def __getitem__(self, server: Server) -> ServerState:
        if (key := server_identity(server)) not in self._states:
            self._states[key] = ServerState(key, self._changes.append)
        return self._states[key]

    def take_changes(self) -> list[ServerChange]:
        """What the jobs have found out since the last call."""
        changes = self._changes.copy()
        self._changes.clear()
        return changes


@dataclass(frozen=True)
class SharedState:
    """What all the jobs of one process have in common."""

    throttle: SpeedLimiter = field(default_factory=SpeedLimiter)
    seating: SlotsByAccount = field(default_factory=SlotsByAccount)
    servers: ServerStates = field(default_factory=ServerStates)
