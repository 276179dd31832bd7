"""The base of every actor, and the receive loop that they all share."""

import contextlib
import logging
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from typing import ClassVar, Generic, TypeVar

import trio

from nooklet.runtime import codec, heartbeat, logs, mailbox, progress
from nooklet.runtime.backoff import Backoff
from nooklet.runtime.database import Database, Transaction, waits_for_disk
from nooklet.runtime.heartbeat import Heartbeat
from nooklet.runtime.mailbox import Claim
from nooklet.runtime.messages import Delivery, Lane, Message

MAINTENANCE_INTERVAL = 15.0  # commits wake a lane; this only catches a suspend, or a clock that was set
RETRIES = Backoff(0.5, 2.0, 8.0, 30.0)

log = logging.getLogger(__name__)
M = TypeVar("M", bound=Message)


class Actor(ABC, Generic[M]):
    """An actor with a mailbox. Name a `lane`, write `handle`, and give `run` to the supervisor."""

    lane: ClassVar[Lane]

    def __init__(self, database: Database) -> None:
        self.database = database
        database.router.connect(self.lane)
        self._lane_state = database.router.lane_states[self.lane.name]

    @abstractmethod
    async def handle(self, delivery: Delivery[M]) -> None:
        """Handle one message: do the slow work, safely repeatable, and commit its result with `tx.ack`.

        Returning without an ack or a snooze acks. An exception costs the message an attempt. Cancelled, the
        message is delivered again at no cost. A long handler calls `progress.note()`.
        """

    async def work(self) -> None:
        """Do the actor's long-running work beside the mailbox, if any. An exception restarts the actor."""

    async def until_ready(self) -> None:
        """Wait for as long as the actor should take no message."""

    def give_up(self, tx: Transaction, message: M, error: str) -> None:
        """React to a message that has failed for good, in the transaction that makes it a dead letter."""

    @contextlib.asynccontextmanager
    async def cancelled_unless(
        self, is_wanted: Callable[[], Awaitable[object]], topic: str
    ) -> AsyncIterator[None]:
        """Cancel the block once `is_wanted` says no. It is asked first, and after each change to `topic`."""

        async def watch() -> None:
            with self.database.watching(topic) as wakeup:
                while await is_wanted():
                    await wakeup.wait()
            nursery.cancel_scope.cancel()

        async with trio.open_nursery() as nursery:
            nursery.start_soon(watch)
            yield
            nursery.cancel_scope.cancel()

    async def run(self, pulse: Heartbeat) -> None:
        waits_for_disk.set(True)
        await self.database.write(self._release_abandoned)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self.work)
            nursery.start_soon(pulse.keep_beating)
            await self._receive(nursery)

    async def _receive(self, nursery: trio.Nursery) -> None:
        slots = trio.Semaphore(self.lane.concurrency)
        in_progress = trio.Semaphore(self.lane.concurrency + self.lane.max_overdue)
        overdue: set[str] = set()  # the tokens of claims

        async def occupy(claim: Claim) -> None:
            ended = trio.Event()
            nursery.start_soon(self._deliver, claim, ended)
            with trio.move_on_after(self.lane.timeout):
                await ended.wait()
            slots.release()
            if not ended.is_set():
                overdue.add(claim.token)
                self.database.router.wakeups[self.lane.name].wake()
            await ended.wait()
            overdue.discard(claim.token)
            in_progress.release()

        self.database.router.wakeups[self.lane.name].wake()  # for what came while it did not run
        while True:
            await in_progress.acquire()
            await slots.acquire()
            nursery.start_soon(occupy, await self._next_claim(overdue))

    async def _next_claim(self, overdue: set[str]) -> Claim:
        """Wait for a message, and claim it. A commit wakes the lane only if it may then have one."""
        lane, name = self.lane, self.lane.name
        wakeup = self.database.router.wakeups[name]

        def take(tokens: list[str], tx: Transaction) -> tuple[Claim | None, float | None]:
            claim = mailbox.claim_next(tx, name, lane.per_group, tokens, lane.max_overdue)
            if claim:
                tx.wake_if_waiting(name)
            return claim, mailbox.next_due(tx, name)

        may_have_one = wakeup.take()
        while True:
            self._lane_state.is_paused = True
            try:
                await self.until_ready()
            finally:
                self._lane_state.is_paused = False
            claim, due = (
                await self.database.write(partial(take, list(overdue))) if may_have_one else (None, None)
            )
            if claim:
                return claim
            until_due = MAINTENANCE_INTERVAL if due is None else due - self.database.clock()
            await wakeup.wait(min(until_due, MAINTENANCE_INTERVAL))
            may_have_one = True

    async def _deliver(self, claim: Claim, ended: trio.Event) -> None:
        logs.job.set(claim.subject)
        self._lane_state.in_progress[claim.id] = tracker = progress.Tracker()
        progress.current.set(tracker)
        try:
            message = self._open(claim)
            await self._attempt(Delivery(message, claim.id, claim.token, claim.attempt, claim.group))
        except Exception as error:
            log.exception("%s failed, attempt %d of %d", claim.kind, claim.attempt, mailbox.MAX_ATTEMPTS)
            reason, delay = logs.describe(error), RETRIES.delay(claim.attempt - 1)
            await self.database.write(lambda tx: self._release(tx, claim, reason, delay))
        finally:
            # A snoozed message may have been claimed again by now.
            if self._lane_state.in_progress.get(claim.id) is tracker:
                del self._lane_state.in_progress[claim.id]
            ended.set()

    async def _attempt(self, delivery: Delivery[M]) -> None:
        try:
            await self.handle(delivery)
            if not delivery.settled:
                await self.database.write(lambda tx: tx.ack(delivery))
        except BaseException as error:
            if not delivery.settled and not isinstance(error, Exception):  # cancelled
                with trio.move_on_after(heartbeat.INTERVAL, shield=True):
                    await self.database.write(lambda tx: tx.snooze(delivery, 0))
            raise

    def _open(self, claim: Claim) -> M:
        kinds = {kind.__name__: kind for kind in self.lane.accepts}
        if claim.kind not in kinds:
            raise ValueError(f"the lane {self.lane.name} does not accept {claim.kind}")
        message: M = codec.decode(claim.body, kinds[claim.kind])
        return message

    def _release_abandoned(self, tx: Transaction) -> None:
        for claim in mailbox.open_claims(tx, self.lane.name):
            self._release(tx, claim, mailbox.KILLED, delay=0)

    def _release(self, tx: Transaction, claim: Claim, error: str, delay: float) -> None:
        tx.wake(self.lane.name)
        if not mailbox.release(tx, claim, error, delay):
            return
        log.error("%s is now a dead letter: %s", claim.kind, error)
        if pulse := heartbeat.current.get():
            tx.after_commit(lambda: pulse.report_error(error))
        try:
            with tx.db:  # a savepoint: it becomes a dead letter even if this fails
                self.give_up(tx, self._open(claim), error)
        except Exception:
            log.exception("Could not act on the dead letter")
