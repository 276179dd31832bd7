"""Starts children in order, stops them in reverse, and restarts those that crash.

One child's crash never cancels a sibling. Restarts back off, with jitter. A child that crashes
more often than its budget allows is reported dead, and is tried again slowly.
"""

import contextlib
import logging
import random
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from dataclasses import dataclass
from enum import StrEnum

import trio

from nooklet.runtime import heartbeat, logs, progress
from nooklet.runtime.backoff import Backoff
from nooklet.runtime.clock import MINUTE
from nooklet.runtime.heartbeat import Heartbeat

START_TIMEOUT = 10.0  # then the next child starts anyway
STOP_TIMEOUT = 3.0

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RestartPolicy:
    """How often, and how soon, a crashed child is restarted."""

    permanent: bool = True  # False lets the child finish for good, by returning
    budget: int = 8  # crashes within `window`
    window: float = 5 * MINUTE
    first_delay: float = 0.1
    delay_when_dead: float = 5 * MINUTE


@dataclass(frozen=True)
class ChildSpec:
    """What the supervisor needs to start a child: its name, and the function to run."""

    name: str
    run: Callable[[Heartbeat], Awaitable[None]]
    restart: RestartPolicy = RestartPolicy()
    has_process: bool = False  # it only relays, and a process of its own does the work


class Condition(StrEnum):
    """The state of a supervised child."""

    RUNNING = "running"
    RESTARTING = "restarting"
    DEAD = "dead"
    STOPPED = "stopped"


class Child:
    """One supervised child, with its state and its count of crashes."""

    def __init__(self, spec: ChildSpec) -> None:
        self.spec = spec
        self.condition = Condition.RUNNING
        self.crashes = self.restarts = 0
        self.last_error: str | None = None
        self.pulse = Heartbeat(self._count_error)
        self.progress = progress.Tracker()  # of its work beside the mailbox
        self._crashes: deque[float] = deque(maxlen=spec.restart.budget + 1)
        # Shielded, so that the children stop in order and not all at once.
        self._scope = trio.CancelScope(shield=True)
        self._stopped = trio.Event()

    async def live(self) -> None:
        logs.actor.set(self.spec.name)
        progress.current.set(self.progress)
        heartbeat.current.set(self.pulse)
        with self._scope:
            while await self._run_once():
                await trio.sleep(self._count_crash())
                self.restarts += 1
        self.condition = Condition.STOPPED
        self._stopped.set()

    async def stop(self) -> None:
        self._scope.cancel()
        with trio.move_on_after(STOP_TIMEOUT, shield=True):
            await self._stopped.wait()

    async def _run_once(self) -> bool:
        """Run the child until it ends, and return whether it needs a restart."""
        self.condition = Condition.RUNNING
        try:
            await self.spec.run(self.pulse)
            if not self.spec.restart.permanent:
                return False
            raise RuntimeError("a permanent child returned")
        except* Exception as crash:
            self.last_error = logs.describe(crash)
            log.error("Crashed: %s", self.last_error, exc_info=crash)
        finally:
            self.pulse.started.set()
        return True

    def _count_error(self, error: str) -> None:
        """Count a failure that the child survived. That spends none of the restart budget."""
        self.crashes += 1
        self.last_error = error

    def _count_crash(self) -> float:
        """Count a crash, and return how long to wait before the restart."""
        policy, now = self.spec.restart, trio.current_time()
        self.crashes += 1
        self._crashes.append(now)
        recent = sum(now - crash <= policy.window for crash in self._crashes)
        if recent > policy.budget:
            self.condition = Condition.DEAD
            log.error("Dead after %d crashes; the next try is in %.0f s", recent, policy.delay_when_dead)
            return policy.delay_when_dead
        self.condition = Condition.RESTARTING
        backoff = Backoff.exponential(policy.first_delay, policy.delay_when_dead)
        return backoff.delay(recent - 1) * random.uniform(0.75, 1.25)


class Supervisor:
    """Runs children as tasks, and restarts those that crash."""

    def __init__(self) -> None:
        self.children: dict[str, Child] = {}
        self._nursery: trio.Nursery | None = None

    @contextlib.asynccontextmanager
    async def running(self, specs: Iterable[ChildSpec]) -> AsyncIterator[None]:
        """Run the children for as long as the block lasts. However it ends, they stop in reverse order."""
        async with trio.open_nursery() as self._nursery:
            try:
                for spec in specs:
                    await self.start(spec)
                yield
            finally:
                while self.children:  # one may start another meanwhile
                    await self.stop(next(reversed(self.children)))

    async def start(self, spec: ChildSpec) -> None:
        """Add a child, and wait for its first heartbeat or its first crash."""
        assert self._nursery is not None, "the supervisor is not running"
        if spec.name in self.children:
            raise ValueError(f"{spec.name} is already supervised")
        child = self.children[spec.name] = Child(spec)
        self._nursery.start_soon(self._keep, child, name=spec.name)
        with trio.move_on_after(START_TIMEOUT):
            await child.pulse.started.wait()

    async def stop(self, name: str) -> None:
        if child := self.children.pop(name, None):
            await child.stop()

    async def _keep(self, child: Child) -> None:
        await child.live()
        if self.children.get(child.spec.name) is child:  # it has finished by itself
            del self.children[child.spec.name]
