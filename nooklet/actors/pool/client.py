"""The main process's side of the pool: running jobs in it, and tracking which servers are down."""

import contextlib
import itertools
import logging
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass

import trio

from nooklet.actors.pool.protocol import (
    RANGE_TIMEOUT,
    JobOutcome,
    JobReport,
    LimitSpeed,
    PoolCommand,
    PoolOrder,
    RangeAnswer,
    RangeRequest,
    RankJobs,
    SetAllowances,
    StopJob,
)
from nooklet.actors.queue.traffic import TrafficMeter
from nooklet.runtime.backoff import Backoff
from nooklet.runtime.clock import HOUR, MINUTE
from nooklet.runtime.database import Database
from nooklet.runtime.heartbeat import Heartbeat
from nooklet.runtime.link import STARTUP_TIMEOUT, LinkBroken, ProcessLink, spawn
from nooklet.runtime.messages import Wakeup
from nooklet.settings import Settings
from nooklet.usenet.nntp.errors import ServerFault, ServerProblem
from nooklet.usenet.nntp.server_state import ServerChange, server_identity
from nooklet.usenet.playable import StagedVideo
from nooklet.usenet.servers import Server

_LONG_DELAY = 10 * MINUTE
_RELAPSE_WINDOW = 2 * HOUR
_STRICT_RETRIES = 10  # then jobs may try the server, since the fault may lie with one release
_LOGIN_SPACING = MINUTE  # between the logins that people ask for
IDLE_SECONDS = 2 * MINUTE  # longer than the link's timeout, so that it hides no hung process
_LAST_CHECKPOINT_TIMEOUT = 2.0
_SERVER_RETRY_TIMEOUT = 2.0  # for a server's retry that a person has asked for along with the job

log = logging.getLogger(__name__)


class PoolClient:
    """Starts the pool's process and runs jobs in it. It outlives each process, and talks to the newest."""

    def __init__(self) -> None:
        self.outages, self.traffic = ServerOutages(), TrafficMeter()
        self._link: ProcessLink | None = None
        self._is_asleep, self._wake_up = False, trio.Event()
        self._speed_limit, self._allowances, self._ranking = 0, dict[str, int](), list[str]()
        self._earlier_traffic = Counter[str]()  # of the processes before this one
        self._last_reports: dict[str, JobReport | None] = {}  # of each job that is being followed
        self._reported: defaultdict[str, trio.lowlevel.ParkingLot] = defaultdict(trio.lowlevel.ParkingLot)
        self._range_answers: dict[int, RangeAnswer | None] = {}  # by the number of each open request
        self._range_numbers = itertools.count()
        self._change = trio.lowlevel.ParkingLot()

    async def run(self, pulse: Heartbeat) -> None:
        """Keep a pool process running while there is work.

        An idle pool sleeps: its process ends, which frees its memory, and the next order starts another.
        """
        try:
            while True:
                async with spawn("nooklet.actors.pool.process", pulse) as link:
                    await self._receive_reports(link)
                pulse.beat(next_within=math.inf)
                await self._wake_up.wait()
                pulse.beat(next_within=STARTUP_TIMEOUT)
        finally:
            self._is_asleep = False
            self._change.unpark_all()

    def wake(self) -> None:
        """Start a sleeping pool's process now, since an order is about to come."""
        if self._is_asleep:
            self._wake_up.set()

    async def ready(self) -> None:
        """Wait until the pool is running, or asleep and ready to be woken."""
        while not (self._link or self._is_asleep):
            await self._change.park()

    async def sync_limits(self, database: Database, settings: Settings) -> None:
        """Tell the pool of any change to the speed limit, or to what the quotas allow."""
        if (limit := settings.preferences.speed_limit) != self._speed_limit:
            self._speed_limit = limit
            await self.send(LimitSpeed(limit))
        if (allowances := await self.traffic.allowances(database, settings)) != self._allowances:
            self._allowances = allowances
            await self._send_allowances()

    async def rank(self, job_ids: list[str]) -> None:
        """Set the order in which the queue's transfers are served."""
        if job_ids != self._ranking:
            self._ranking = job_ids
            await self.send(RankJobs(job_ids))

    async def send(self, message: PoolCommand) -> None:
        """Send a message to the process, if one is running."""
        if self._link:
            await _send_if_alive(self._link, message)

    async def send_outages(self) -> None:
        """Tell the pool which servers went down or came back. A sleeping pool is told when it starts."""
        while self._link and (change := self.outages.take_unsent()):
            await self.send(change)

    async def ask_range(
        self, job_id: str, video: str | None, offset: int, length: int
    ) -> list[StagedVideo] | None:
        """Send a RangeRequest, and return its answer's videos. None if no process answers in time."""
        self._range_answers[number := next(self._range_numbers)] = answer = None
        try:
            with trio.move_on_after(2 * RANGE_TIMEOUT):
                while not (link := self._link):
                    await self._change.park()
                await self.send(RangeRequest(number, job_id, video, offset, length))
                while not (answer := self._range_answers[number]) and self._link is link:
                    await self._change.park()
        finally:
            del self._range_answers[number]
        return answer.videos if answer else None

    async def run_job(
        self, order: PoolOrder, stop: trio.Event, on_report: Callable[[JobReport], None]
    ) -> JobOutcome:
        """Run a job until it ends or `stop` is set, and return its outcome.

        Raises LinkBroken if the pool dies. When cancelled, it lets the pool journal its progress first.
        """
        with trio.move_on_after(_SERVER_RETRY_TIMEOUT):
            await self.outages.wait_for_retries()
        while self._is_asleep:
            self._wake_up.set()
            await self._change.park()
        if (link := self._link) is None:
            raise LinkBroken("the process died")
        self._last_reports[order.job_id] = outcome = None
        try:
            with trio.CancelScope(shield=True):  # half an order would end the other jobs too
                await self.send_outages()
                await link.send(order)
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._forward_stop, link, order, stop)
                outcome = await self._follow(link, order, on_report)
                nursery.cancel_scope.cancel()
        except BaseException:
            if outcome is None:
                with trio.move_on_after(_LAST_CHECKPOINT_TIMEOUT, shield=True):
                    with contextlib.suppress(LinkBroken):
                        await link.send(StopJob(order.job_id))
                        await self._follow(link, order, on_report)
            raise
        finally:
            del self._last_reports[order.job_id]
            self._reported.pop(order.job_id, None)
        if outcome is None:
            raise LinkBroken("the process died")
        return outcome

    async def _follow(
        self, link: ProcessLink, order: PoolOrder, on_report: Callable[[JobReport], None]
    ) -> JobOutcome | None:
        """Pass on a job's reports until its outcome. Returns None if the process ends first."""
        while True:
            report, self._last_reports[order.job_id] = self._last_reports[order.job_id], None
            if report:
                on_report(report)
                if report.outcome:
                    return report.outcome
            if self._link is not link:
                return None
            await self._reported[order.job_id].park()

    async def _send_allowances(self) -> None:
        left = {account: most - self._earlier_traffic[account] for account, most in self._allowances.items()}
        await self.send(SetAllowances(left))

    async def _forward_stop(self, link: ProcessLink, order: PoolOrder, stop: trio.Event) -> None:
        await stop.wait()
        await _send_if_alive(link, StopJob(order.job_id))

    async def _receive_reports(self, link: ProcessLink) -> None:
        """Receive the process's reports until it has been idle for IDLE_SECONDS."""
        self._link, self._is_asleep = link, False
        self.outages.resend_all()
        self._earlier_traffic = self.traffic.received.copy()
        try:
            await self._send_allowances()
            await self.send(LimitSpeed(self._speed_limit))
            await self.send(RankJobs(self._ranking))
            while not self._is_asleep:
                self._change.unpark_all()
                with trio.move_on_after(IDLE_SECONDS) as quiet:
                    report: JobReport | RangeAnswer = await link.receive(JobReport | RangeAnswer)
                    if isinstance(report, RangeAnswer):
                        if report.number in self._range_answers:
                            self._range_answers[report.number] = report
                        continue
                    self.traffic.received |= self._earlier_traffic + Counter(report.traffic)
                    for change in report.servers:
                        self.outages.note_report(change)
                    if report.job_id in self._last_reports:  # progress is lossy, and an outcome comes last
                        self._last_reports[report.job_id] = report
                        self._reported[report.job_id].unpark_all()
                if quiet.cancelled_caught and not self._last_reports:
                    self._is_asleep, self._wake_up = True, trio.Event()
        finally:
            self._link = None
            for waiting in (self._change, *self._reported.values()):
                waiting.unpark_all()


async def _send_if_alive(link: ProcessLink, message: PoolCommand) -> None:
    with trio.CancelScope(shield=True), contextlib.suppress(LinkBroken):
        await link.send(message)


def retry_delay(problem: ServerProblem, failed_retries: int, relapses: int) -> float:
    """Return the seconds until a server that is down is tried again.

    A server that passes its retries and then fails jobs again (a relapse) waits longer.
    """
    longest = HOUR if problem is ServerProblem.LOGIN else min(6 * problem.retry_after, _LONG_DELAY)
    delay = Backoff.exponential(problem.retry_after, longest).delay(failed_retries)
    return Backoff.exponential(delay, max(longest, _LONG_DELAY)).delay(relapses)


@dataclass(eq=False)
class ServerOutage:
    """A news server that is down, and when to try it again.

    Times are Trio's, so setting the clock changes none.
    """

    fault: ServerFault
    unanswered: str | None = None  # the command that showed the server to be silent
    relapses: int = 0  # outages before this one, with no article in between
    failed_retries: int = 0
    retry_at: float = 0.0
    asked_at: float = -math.inf  # of the last retry that a person asked for, which may be still to come

    @property
    def command_to_answer(self) -> str | None:
        """The command that the next retry must get an answer to, beside the usual test."""
        return self.unanswered if self.failed_retries < _STRICT_RETRIES else None

    def schedule(self) -> None:
        delay = retry_delay(self.fault.problem, self.failed_retries, self.relapses)
        self.retry_at = trio.current_time() + delay


class ServerOutages:
    """The main process's record of the news servers that are down. It outlives each pool process."""

    def __init__(self) -> None:
        self.current: dict[Server, ServerOutage] = {}  # by identity
        self.recoveries = 0
        self.changed = Wakeup()  # for the task that retries
        self.seen_working = Wakeup()  # a server that was down, or that has not been used since the start
        self._working: set[Server] = set()
        self._ended: dict[Server, tuple[float, ServerOutage]] = {}  # until that server gives an article
        self._unsent: dict[Server, ServerChange] = {}  # to the pool
        self._asked_for: set[ServerOutage] = set()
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
            self.current[server] = outage = ServerOutage(fault, change.unanswered)
            if earlier and trio.current_time() - ended_at < _RELAPSE_WINDOW:
                outage.relapses, outage.asked_at = earlier.relapses + 1, earlier.asked_at
            outage.schedule()
            self._working.discard(server)
            self.changed.wake()
            log.warning("%s", fault)

    def note_working(self, server: Server) -> None:
        """Record that a server has answered a job, a retry or a test."""
        if (server := server_identity(server)) in self.current:
            self._ended[server] = trio.current_time(), self._end(server)
            self.recoveries += 1
            log.info("The news server %s is back.", server.address)
        if server not in self._working:
            self._working.add(server)
            self.seen_working.wake()

    def note_failed_retry(self, outage: ServerOutage, fault: ServerFault) -> None:
        if self.current.get(server := server_identity(fault.server)) is outage:
            outage.fault, outage.failed_retries = fault, outage.failed_retries + 1
            outage.schedule()
            self._unsent[server] = ServerChange.of(fault)
            self._finish_retry(outage)

    def keep_only(self, servers: Collection[Server]) -> None:
        """Forget the servers that were removed or changed."""
        kept = set(map(server_identity, servers))
        for server in self.current.keys() - kept:
            self._end(server)
        self._working &= kept
        self._ended = {server: each for server, each in self._ended.items() if server in kept}

    def retry_now(self) -> None:
        """Try the servers now, as a person asks. A refused login is still tried at most once a minute."""
        now = trio.current_time()
        for outage in self.current.values():
            if outage.asked_at <= now:
                spacing = _LOGIN_SPACING if outage.fault.problem is ServerProblem.LOGIN else 0.0
                outage.asked_at = max(now, outage.asked_at + spacing)
            outage.retry_at = min(outage.retry_at, outage.asked_at)
            if outage.retry_at <= now:
                self._asked_for.add(outage)
        self.changed.wake()

    async def wait_for_retries(self) -> None:
        """Wait until the retries that a person asked for have ended."""
        while self._asked_for:
            await self._answered.park()

    def take_unsent(self) -> ServerChange | None:
        return self._unsent.popitem()[1] if self._unsent else None

    def resend_all(self) -> None:
        """Queue every current outage to be sent, since a new pool process knows of none."""
        self._unsent = {server: ServerChange.of(outage.fault) for server, outage in self.current.items()}

    def _end(self, server: Server) -> ServerOutage:
        self._unsent[server] = ServerChange(server)
        self._finish_retry(outage := self.current.pop(server))
        return outage

    def _finish_retry(self, outage: ServerOutage) -> None:
        self._asked_for.discard(outage)
        self._answered.unpark_all()
        self.changed.wake()
