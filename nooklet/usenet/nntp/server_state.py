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
        self.first_connect = trio.StrictFIFOLock()
        self._taken: list[ConnectionSlot] = []
        self._waiting: list[ConnectionSlot] = []

    @property
    def connected(self) -> int:
        return sum(slot.connection is not None for slot in self._taken)

    @contextlib.asynccontextmanager
    async def take(self, holder: SlotHolder) -> AsyncIterator[ConnectionSlot]:
        self._waiting.append(slot := ConnectionSlot(holder))
        try:
            if self._grant() is not slot:
                for other in {each.holder for each in self._taken}:
                    other.wake()
            await slot.granted.wait()
            yield slot
        finally:
            self._release(slot)

    def should_give_up(self, holder: SlotHolder) -> bool:
        """Whether `holder` should give a connection up: to even the shares, or to take turns at too few."""
        if not self._waiting:
            return False
        shares = self._shares()
        return any(
            slot.holder is not holder and shares[slot.holder] < max(1, shares[holder] - 1)
            for slot in self._waiting
        )

    def is_starving_another(self, holder: SlotHolder) -> bool:
        """Whether another has no connection at all."""
        shares = self._shares()
        return any(slot.holder is not holder and not shares[slot.holder] for slot in self._waiting)

    def _shares(self) -> Counter[SlotHolder]:
        return Counter(slot.holder for slot in self._taken if slot.connection)

    def _grant(self) -> ConnectionSlot | None:
        """Seat the one that has the fewest connections, if there is room."""
        shares = self._shares()
        fitting = (slot for slot in self._waiting if len(self._taken) < slot.holder.server.connections)
        if slot := min(fitting, key=lambda slot: shares[slot.holder], default=None):
            self._waiting.remove(slot)
            self._taken.append(slot)
            slot.granted.set()
        return slot

    def _release(self, slot: ConnectionSlot) -> None:
        if not slot.granted.is_set():
            self._waiting.remove(slot)
            return
        self._taken.remove(slot)
        if successor := self._grant():
            successor.connection = slot.connection
        elif slot.connection:
            slot.connection.close()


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
    problem: str | None = None  # the name of a Trouble
    detail: str = ""
    unanswered: str | None = None  # the command that showed it to be silent

    @classmethod
    def of(cls, fault: ServerFault, unanswered: str | None = None) -> "ServerChange":
        return cls(server_identity(fault.server), fault.problem.name, fault.detail, unanswered)

    def fault(self) -> ServerFault | None:
        """A new one each time: an exception that was raised keeps its job in memory."""
        return ServerFault(ServerProblem[self.problem], self.server, self.detail) if self.problem else None


class ConnectionLimit:
    """How many connections a server has been seen to take, if that is fewer than it was said to."""

    def __init__(self) -> None:
        self._connecting = self._max_seen = self._rounds = 0
        self._until = 0.0  # then more are tried again

    async def connect_another(
        self, connect: Callable[[], Awaitable[NntpConnection]], slots: ConnectionSlots
    ) -> NntpConnection | None:
        """One more connection, beside those that work. None if it is refused, or would be."""
        if trio.current_time() < self._until and slots.connected + self._connecting >= self._max_seen:
            return None
        self._connecting += 1
        try:
            connection = await connect()
        except ServerFault as fault:
            log.debug("%s", fault)
            self._max_seen = slots.connected + self._connecting - 1
            if (now := trio.current_time()) >= self._until:
                self._rounds = min(self._rounds + 1, 5)
                self._until = now + min(4.0**self._rounds, 10 * MINUTE)
            return None
        finally:
            self._connecting -= 1
        if slots.connected >= self._max_seen:
            self._rounds, self._until = 0, 0.0
        return connection


class ServerState:
    def __init__(self, server: Server, notify: Callable[[ServerChange], None]) -> None:
        self.latest = ServerChange(server)
        self.limit = ConnectionLimit()
        self.watchers: set[Callable[[], None]] = set()
        self.last_article_id: str | None = None  # the id of an article
        self.is_being_checked = False
        # Since it last gave an article:
        self.has_failed_check = False
        self.overdue: set[str] = set()  # the ids of articles that it was too slow with
        self.jobs_cut_off = 0  # jobs for which it broke one connection after another
        self._notify, self._is_reported = notify, False

    @property
    def is_down(self) -> bool:
        return self.latest.problem is not None

    def note_article(self, message_id: str) -> None:
        self.last_article_id, self.has_failed_check = message_id, False
        self.overdue.clear()
        self.jobs_cut_off = 0
        if not (self._is_reported or self.is_down):
            self._is_reported = True
            self._notify(self.latest)

    def note_down(self, fault: ServerFault, unanswered: str | None = None) -> None:
        if not self.is_down:
            self.apply(ServerChange.of(fault, unanswered))
            self._notify(self.latest)

    def apply(self, change: ServerChange) -> None:
        self.latest, self._is_reported = change, False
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

    limiter: SpeedLimiter = field(default_factory=SpeedLimiter)
    slots: SlotsByAccount = field(default_factory=SlotsByAccount)
    servers: ServerStates = field(default_factory=ServerStates)
