"""The main process's record of the news servers that are down. It outlives each pool process."""

import logging
import math
from collections.abc import Collection
from dataclasses import dataclass

import trio

from nooklet.runtime.clock import HOUR, MINUTE
from nooklet.runtime.doorbell import Doorbell
from nooklet.usenet.nntp.states import ServerChange, identity
from nooklet.usenet.nntp.troubles import ServerFault, Trouble
from nooklet.usenet.servers import Server

_LONG_DELAY = 10 * MINUTE
_RELAPSE_WINDOW = 2 * HOUR
_STRICT_RETRIES = 10  # then jobs may try the server, since the fault may lie with one release
_LOGIN_SPACING = MINUTE  # between the logins that people ask for

log = logging.getLogger(__name__)


def retry_delay(trouble: Trouble, failed_retries: int, relapses: int) -> float:
    """Seconds until a server is tried again. One that passes its retries and then fails jobs waits longer."""
    longest = HOUR if trouble is Trouble.LOGIN else min(6 * trouble.rest, _LONG_DELAY)
    delay = min(trouble.rest * 2.0 ** min(failed_retries, 10), longest)
    return min(delay * 2.0 ** min(relapses, 10), max(longest, _LONG_DELAY))


@dataclass(eq=False)
class Outage:
    """Times are Trio's, so setting the clock changes none."""

    fault: ServerFault
    unanswered: str | None = None  # the command that showed the server to be silent
    relapses: int = 0  # outages before this one, with no article in between
    failed_retries: int = 0
    retry_at: float = 0.0
    asked_at: float = -math.inf  # of the last retry that a person asked for, which may be still to come

    @property
    def command_to_answer(self) -> str | None:
        """What the next retry asks, beside the usual test."""
        return self.unanswered if self.failed_retries < _STRICT_RETRIES else None

    def schedule(self) -> None:
        delay = retry_delay(self.fault.trouble, self.failed_retries, self.relapses)
        self.retry_at = trio.current_time() + delay


class Outages:
    def __init__(self) -> None:
        self.current: dict[Server, Outage] = {}  # by identity
        self.recoveries = 0
        self.changed = Doorbell()  # for the task that retries
        self.seen_working = Doorbell()  # a server that was down, or that has not been used since the start
        self._working: set[Server] = set()
        self._ended: dict[Server, tuple[float, Outage]] = {}  # until that server gives an article
        self._untold: dict[Server, ServerChange] = {}  # to the pool
        self._asked_for: set[Outage] = set()
        self._answered = trio.lowlevel.ParkingLot()

    def faults(self) -> list[ServerFault]:
        return [outage.fault for outage in self.current.values()]

    def note_report(self, change: ServerChange) -> None:
        """Record what the pool found: that a server is down, or gave an article."""
        server = change.server
        ended_at, earlier = self._ended.pop(server, (-math.inf, None))
        if (fault := change.fault()) is None:
            self.note_working(server)
        elif server not in self.current:
            self.current[server] = outage = Outage(fault, change.unanswered)
            if earlier and trio.current_time() - ended_at < _RELAPSE_WINDOW:
                outage.relapses, outage.asked_at = earlier.relapses + 1, earlier.asked_at
            outage.schedule()
            self._working.discard(server)
            self.changed.ring()
            log.warning("%s", fault)

    def note_working(self, server: Server) -> None:
        """Record that a server has answered a job, a retry or a test."""
        if (server := identity(server)) in self.current:
            self._ended[server] = trio.current_time(), self._end(server)
            self.recoveries += 1
            log.info("The news server %s is back.", server.address)
        if server not in self._working:
            self._working.add(server)
            self.seen_working.ring()

    def note_failed_retry(self, outage: Outage, fault: ServerFault) -> None:
        if self.current.get(server := identity(fault.server)) is outage:
            outage.fault, outage.failed_retries = fault, outage.failed_retries + 1
            outage.schedule()
            self._untold[server] = ServerChange.of(fault)
            self._settle(outage)

    def keep_only(self, servers: Collection[Server]) -> None:
        """Forget the servers that were removed or changed."""
        kept = set(map(identity, servers))
        for server in self.current.keys() - kept:
            self._end(server)
        self._working &= kept
        self._ended = {server: each for server, each in self._ended.items() if server in kept}

    def retry_now(self) -> None:
        """Try the servers now, as a person asks. A refused login is still tried at most once a minute."""
        now = trio.current_time()
        for outage in self.current.values():
            if outage.asked_at <= now:
                spacing = _LOGIN_SPACING if outage.fault.trouble is Trouble.LOGIN else 0.0
                outage.asked_at = max(now, outage.asked_at + spacing)
            outage.retry_at = min(outage.retry_at, outage.asked_at)
            if outage.retry_at <= now:
                self._asked_for.add(outage)
        self.changed.ring()

    async def wait_for_retries(self) -> None:
        """Returns once the retries that a person asked for have ended."""
        while self._asked_for:
            await self._answered.park()

    def take_untold(self) -> ServerChange | None:
        return self._untold.popitem()[1] if self._untold else None

    def tell_anew(self) -> None:
        """A new pool process knows nothing."""
        self._untold = {server: ServerChange.of(outage.fault) for server, outage in self.current.items()}

    def _end(self, server: Server) -> Outage:
        self._untold[server] = ServerChange(server)
        self._settle(outage := self.current.pop(server))
        return outage

    def _settle(self, outage: Outage) -> None:
        self._asked_for.discard(outage)
        self._answered.unpark_all()
        self.changed.ring()
