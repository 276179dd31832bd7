"""What all the jobs in the pool's process share for each server: its connections, and whether it is down.

A job that finds a server down records that here, and no job asks that server again until the main process,
which does the retrying, says that it is back.
"""

import itertools
import logging
from collections import Counter
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

import trio
from msgspec import Struct
from msgspec.structs import replace

from nooklet.runtime.backoff import Backoff
from nooklet.runtime.clock import MINUTE
from nooklet.runtime.messages import Wakeup
from nooklet.usenet.nntp.connection import NntpConnection, SpeedLimiter
from nooklet.usenet.nntp.errors import ServerFault, ServerProblem
from nooklet.usenet.servers import Server

if TYPE_CHECKING:
    from nooklet.usenet.nntp.scheduler import ServerScheduler

_REFUSAL_BACKOFF = Backoff.exponential(4.0, 10 * MINUTE, factor=4)  # until more connections are tried

log = logging.getLogger(__name__)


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
        self, connect: Callable[[], Awaitable[NntpConnection]], connected: Callable[[], int]
    ) -> NntpConnection | None:
        """Open one more connection, beside those that work. None if it is refused, or would be."""
        if trio.current_time() < self._until and connected() + self._connecting >= self._max_seen:
            return None
        self._connecting += 1
        try:
            connection = await connect()
        except ServerFault as fault:
            log.debug("%s", fault)
            self._max_seen = connected() + self._connecting - 1
            if (now := trio.current_time()) >= self._until:
                self._until = now + _REFUSAL_BACKOFF.delay(self._rounds)
                self._rounds += 1
            return None
        finally:
            self._connecting -= 1
        if connected() >= self._max_seen:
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
        key = server_identity(server)
        return self._states.setdefault(key, ServerState(key, self._changes.append))  # also from a thread

    def take_changes(self) -> list[ServerChange]:
        """What the jobs have found out since the last call."""
        changes = self._changes.copy()
        self._changes.clear()
        return changes


class SharedState:
    """What all the jobs of one process have in common: the connections, and the limits on them."""

    def __init__(self) -> None:
        self.limiter, self.servers = SpeedLimiter(), ServerStates()
        self.received = Counter[str]()  # bytes off the wire, by account key
        self.allowances: dict[str, int] = {}  # the most that those may reach, for accounts with a quota
        self.urgencies = itertools.count(1)
        self.schedulers: list[ServerScheduler] = []  # those that a job has used
        self._by_server: dict[Server, ServerScheduler] = {}
        self._running, self._new_scheduler = trio.Lock(), Wakeup()

    def scheduler(
        self, server: Server, create: Callable[[Server, "SharedState"], "ServerScheduler"]
    ) -> "ServerScheduler":
        """Return a server's scheduler. Jobs are prepared in threads, so this is safe in one."""
        key = server_identity(server)
        return self._by_server.get(key) or self._by_server.setdefault(key, create(key, self))

    def start(self, scheduler: "ServerScheduler") -> None:
        if scheduler not in self.schedulers:
            self.schedulers.append(scheduler)
            self._new_scheduler.wake()

    def allow(self, allowances: dict[str, int]) -> None:
        self.allowances = allowances
        for scheduler in self.schedulers:
            scheduler.check_quota()

    async def run_connections(self) -> None:
        """Run the connections until cancelled, and then close them. A second caller waits to take over.

        Each job calls this. The pool's process does so first, which keeps them open from job to job.
        """
        async with self._running, trio.open_nursery() as nursery:
            for started in itertools.count():
                while started == len(self.schedulers):
                    await self._new_scheduler.wait()
                nursery.start_soon(self.schedulers[started].run)
