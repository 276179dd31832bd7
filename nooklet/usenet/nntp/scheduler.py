"""Shares one server's connections between all jobs, an article at a time.

In order, a connection with room is given: what a reader waits for; the head of the queue; the probes, which
get a share of the articles even beside the head; and the following jobs.
"""

import math
import ssl
from collections.abc import Sequence
from functools import partial

import trio

from nooklet.usenet.nntp import connection
from nooklet.usenet.nntp.connection import NntpConnection
from nooklet.usenet.nntp.errors import ServerFault, ServerProblem
from nooklet.usenet.nntp.pipeline import Pipeline
from nooklet.usenet.nntp.request import ArticleRequest
from nooklet.usenet.nntp.server_state import SharedState
from nooklet.usenet.nntp.worker import ServerWorker
from nooklet.usenet.servers import Server

RECONNECT_DELAYS = (0.25, 1.0, 2.0)  # then the server is taken to be down
_ARTICLES_BETWEEN_PROBES = 3  # the head's, for each one that the probes get
_READER_MEMORY = 120.0  # seconds after an urgent request in which another is expected


class ServerScheduler:
    """Runs one server's connections, which outlive the jobs, and chooses each one's next requests."""

    def __init__(self, server: Server, shared: SharedState) -> None:
        self.server, self.state, self.limiter = server, shared.servers[server], shared.limiter
        self.workers: list[ServerWorker] = []  # of the jobs that are running
        self.pipelines = [Pipeline(self) for _ in range(server.connections)]
        self.connecting = 0
        self.left_at = -math.inf  # when a job last ended
        self._shared, self.account = shared, server.account_key
        self._first_connect = trio.StrictFIFOLock()
        self._work = trio.lowlevel.ParkingLot()
        self._since_probe = 0
        self._urgent_at = -math.inf
        self._was_used_up = False

    @property
    def connected(self) -> int:
        return sum(pipeline.connection is not None for pipeline in self.pipelines)

    @property
    def has_idle(self) -> bool:
        """Whether some connection is open, and has nothing to do."""
        return any(pipeline.connection and pipeline.is_idle for pipeline in self.pipelines)

    @property
    def has_work(self) -> bool:
        return any(worker.backlog for worker in self.workers)

    @property
    def expects_reader(self) -> bool:
        return trio.current_time() < self._urgent_at + _READER_MEMORY

    @property
    def is_replaced(self) -> bool:
        """Whether the jobs now use the same account under other settings, which need its connections."""
        others = (each for each in self._shared.schedulers if each.account == self.account)
        return not self.workers and any(each.workers for each in others)

    def fault(self) -> ServerFault | None:
        """Why no job may ask the server just now."""
        if self._is_used_up:
            renewal = "wait for next month, or " * (self.server.quota_period == "month")
            detail = f"{renewal}raise or reset it in Settings > Servers"
            return ServerFault(ServerProblem.OWN_QUOTA, self.server, detail)
        return self.state.latest.fault()

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            for pipeline in self.pipelines:
                nursery.start_soon(pipeline.run)

    def join(self, worker: ServerWorker) -> None:
        self.state.watchers.add(self._update_faults)
        self._shared.start(self)
        self.check_quota()
        self.workers.append(worker)
        worker.update_fault()
        self._wake_all_schedulers()

    def leave(self, worker: ServerWorker) -> None:
        """Forget a job, and break off the connections that still carry its requests."""
        self.workers.remove(worker)
        self.left_at = trio.current_time()
        for pipeline in self.pipelines:
            if pipeline.carries(worker):
                pipeline.break_off()
        self._wake_all_schedulers()

    def wake(self) -> None:
        self._work.unpark_all()

    async def wait(self) -> None:
        """Wait until there may be work."""
        await self._work.park()

    def count(self, worker: ServerWorker, size: int) -> None:
        """Charge received bytes to a job, and to the account."""
        worker.received += size
        self._shared.received[self.account] += size

    @property
    def quota_left(self) -> float:
        """The bytes that the account may still give."""
        return self._shared.allowances.get(self.account, math.inf) - self._shared.received[self.account]

    def check_quota(self) -> None:
        if self._is_used_up != self._was_used_up:
            self._was_used_up = self._is_used_up
            self._update_faults()

    def choose(self, pipeline: Pipeline) -> ServerWorker | None:
        """Return the job whose request `pipeline` should send next, if any."""
        ready = [worker for worker in self.workers if worker.backlog]
        if len(self.workers) > 1:
            ready = self._allowed_on(pipeline, ready)
        if len(ready) <= 1:
            return ready[0] if ready else None
        if (most_urgent := max(ready, key=lambda each: each.next_queue.urgency)).next_queue.urgency:
            return most_urgent
        head = min(self.workers, key=_rank)
        probes = [worker for worker in ready if worker.pool.rank is None]
        if probes and (head in probes or head not in ready or self._since_probe >= _ARTICLES_BETWEEN_PROBES):
            return min(probes, key=lambda each: each.served_at)
        if head in ready:
            return head
        # A few requests are a round trip that their job waits for. It is best over before that job's turn.
        return min(ready, key=lambda each: (each.backlog >= self.server.connections, _rank(each)))

    def take(self, worker: ServerWorker, room: int) -> list[ArticleRequest]:
        """Take up to `room` of a job's requests: fewer near their end, so that all connections get some."""
        queue = worker.next_queue
        count = min(room, len(queue), -(-worker.backlog // self.server.connections))
        if queue.urgency:
            count, self._urgent_at = 1, trio.current_time()
        if worker.pool.rank is None:
            self._since_probe, worker.served_at = 0, trio.current_time()
        else:
            self._since_probe += count
        return [queue.popleft() for _ in range(count)]

    def connections_of(self, worker: ServerWorker) -> int:
        """How many connections have a request of this job in flight."""
        return sum(pipeline.carries(worker) for pipeline in self.pipelines)

    def holds_too_many(self, worker: ServerWorker) -> bool:
        """Whether a job is on most of the connections, while another has work and none."""
        is_starving = (each.backlog and not self.connections_of(each) for each in self.workers)
        return self.connections_of(worker) > max(1, self.connected // 2) and any(is_starving)

    def is_wanted_by_another(self, worker: ServerWorker) -> bool:
        return any(other.backlog for other in self.workers if other is not worker)

    async def connect(self, pipeline: Pipeline, tls: ssl.SSLContext) -> bool:
        """Give `pipeline` a connection, or return False."""
        self.connecting += 1
        try:
            # One connection goes first: twenty failed logins at once can get an account locked.
            async with self._first_connect:
                self.check_quota()  # a reply that broke off may have used it up
                if self.fault() or not self.workers:
                    return False
                if not self.connected:
                    pipeline.connection = await self._connect_first(tls)
                    return pipeline.connection is not None
            connect = partial(NntpConnection.open, self.server, tls)
            pipeline.connection = await self.state.limit.connect_another(connect, lambda: self.connected)
            return pipeline.connection is not None
        finally:
            self.connecting -= 1

    async def _connect_first(self, tls: ssl.SSLContext) -> NntpConnection | None:
        delays = iter(RECONNECT_DELAYS)
        deadline = trio.current_time() + sum(RECONNECT_DELAYS) * 2  # no second wait for a silent host
        while self.workers:
            try:
                return await NntpConnection.open(self.server, tls)
            except ServerFault as fault:
                delay = next(delays, None)
                if delay is not None and fault.problem.is_transient and trio.current_time() <= deadline:
                    await trio.sleep(delay)
                elif self.workers:  # or nobody would report it
                    self.state.note_down(fault)
                    break
        return None

    @property
    def _is_used_up(self) -> bool:
        return self.quota_left <= 0

    def _allowed_on(self, pipeline: Pipeline, ready: Sequence[ServerWorker]) -> list[ServerWorker]:
        """Keep a job whose articles do not come from holding up the others.

        Nobody else's request goes behind its own, and it leaves them half of the connections.
        """
        if suspect := pipeline.suspect:
            return [suspect] if suspect in ready else []

        def may_try_again(worker: ServerWorker, stalled_at: float) -> bool:
            if held := self.connections_of(worker):
                return held < self.connected // 2
            return len(ready) == 1 or trio.current_time() > stalled_at + connection.STALL_TIMEOUT

        return [each for each in ready if each.stalled_at is None or may_try_again(each, each.stalled_at)]

    def _update_faults(self) -> None:
        for worker in self.workers:
            worker.update_fault()
        self.wake()

    def _wake_all_schedulers(self) -> None:
        for scheduler in self._shared.schedulers:
            if scheduler.has_work or scheduler.is_replaced:
                scheduler.wake()


def _rank(worker: ServerWorker) -> float:
    return math.inf if worker.pool.rank is None else worker.pool.rank
