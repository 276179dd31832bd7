"""What all the jobs in the pool's process share for each server: its connections, and whether it is down.

A job that finds a server down records that here, and no job asks that server again until the main process,
which does the retrying, says that it is back.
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

from nooklet.runtime.backoff import Backoff
from nooklet.runtime.clock import MINUTE
from nooklet.usenet.nntp.connection import NntpConnection, SpeedLimiter
from nooklet.usenet.nntp.errors import ServerFault, ServerProblem
from nooklet.usenet.servers import Server

_REFUSAL_BACKOFF = Backoff.exponential(4.0, 10 * MINUTE, factor=4)  # until more connections are tried

log = logging.getLogger(__name__)


class SlotHolder(Protocol):
    """A user of connection slots: one job's worker for the server."""

    server: Server

    def wake(self) -> None: ...


@dataclass(eq=False)
class ConnectionSlot:
    """The right to one connection. A healthy connection that is left in it goes to the next holder."""

    holder: SlotHolder
    connection: NntpConnection | None = None
    granted: trio.Event = field(default_factory=trio.Event)


class ConnectionSlots:
    """One account's connections, shared between the transfer and the probes that run beside it.

    A connection changes hands alive, between two replies. So a server never sees one too many, not even
    while it is still counting one that has closed.
    """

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
        """Whether another holder is waiting, and has no connection at all."""
        shares = self._shares()
        return any(slot.holder is not holder and not shares[slot.holder] for slot in self._waiting)

    def _shares(self) -> Counter[SlotHolder]:
        return Counter(slot.holder for slot in self._taken if slot.connection)

    def _grant(self) -> ConnectionSlot | None:
        """Give a slot to the waiting holder with the fewest connections, if one is free."""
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


def server_identity(server: Server) -> Server:
    """Return the key of a server's state. Other settings start a new state, but another priority does not."""
    return replace(server, priority=0)


class ServerChange(Struct, frozen=True, tag=True):
    """News that a server is down, or that it works. The pool and the main process send these both ways."""

    server: Server  # its identity
    problem: str | None = None  # the name of a ServerProblem
    detail: str = ""
    unanswered: str | None = None  # the command that showed it to be silent

    @classmethod
    def of(cls, fault: ServerFault, unanswered: str | None = None) -> "ServerChange":
        return cls(server_identity(fault.server), fault.problem.name, fault.detail, unanswered)

    def fault(self) -> ServerFault | None:
        """Make the fault, if there is one.

        It is new each time: a raised exception keeps its job in memory.
        """
        return ServerFault(ServerProblem[self.problem], self.server, self.detail) if self.problem else None


class ConnectionLimit:
    """How many connections a server has been seen to take, if that is fewer than it was said to."""

    def __init__(self) -> None:
        self._connecting = self._max_seen = self._rounds = 0
        self._until = 0.0  # then more are tried again

    async def connect_another(
        self, connect: Callable[[], Awaitable[NntpConnection]], slots: ConnectionSlots
    ) -> NntpConnection | None:
        """Open one more connection, beside those that work. None if it is refused, or would be."""
        if trio.current_time() < self._until and slots.connected + self._connecting >= self._max_seen:
            return None
        self._connecting += 1
        try:
            connection = await connect()
        except ServerFault as fault:
            log.debug("%s", fault)
            self._max_seen = slots.connected + self._connecting - 1
            if (now := trio.current_time()) >= self._until:
                self._until = now + _REFUSAL_BACKOFF.delay(self._rounds)
                self._rounds += 1
            return None
        finally:
            self._connecting -= 1
        if slots.connected >= self._max_seen:
            self._rounds, self._until = 0, 0.0
        return connection


class ServerState:
    """Whether one server is down, and the recent signs that it may be."""

    def __init__(self, server: Server, notify: Callable[[ServerChange], None]) -> None:
        self.latest = ServerChange(server)
        self.limit = ConnectionLimit()
        self.watchers: set[Callable[[], None]] = set()
        self.last_article_id: str | None = None  # of the last article that it gave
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
    """The state of every server, and the changes that the main process has yet to hear of."""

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
    """What all the jobs of one process have in common. `slots` is by account key."""

    limiter: SpeedLimiter = field(default_factory=SpeedLimiter)
    slots: dict[str, ConnectionSlots] = field(default_factory=lambda: defaultdict(ConnectionSlots))
    servers: ServerStates = field(default_factory=ServerStates)
