"""SQLite from Trio: one writer at a time and a few readers, none of them on the event loop."""

import contextlib
import logging
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, TypeVar

import apsw
import trio

from nooklet.runtime import codec
from nooklet.runtime.faults import InfrastructureFault
from nooklet.runtime.messages import Delivery, Message, Router, Wakeup
from nooklet.runtime.timekeeper import Timekeeper


class StaleClaim(Exception):
    """The message was released while its handler ran, so that handler's work must not be committed."""


class Transaction:
    """One atomic change: a handler's new state, its outgoing messages and its ack."""

    def __init__(self, db: apsw.Connection, now: float, router: Router) -> None:
        self.db = db
        self.now = now
        self.effects: list[Callable[[], object]] = []
        self.topics: set[str] = set()
        self._router = router

    def notify(self, topic: str) -> None:
        """Wake the watchers of `topic` after the commit. A topic is a part of a table, such as one row."""
        self.topics.add(topic)

    def after_commit(self, effect: Callable[[], object]) -> None:
        """Run `effect` on the event loop once this transaction is on disk."""
        self.effects.append(effect)

    def wake(self, lane: str) -> None:
        self.after_commit(lambda: self._router.wakeups[lane].wake())

    def send(self, message: Message, *, due: float | None = None, key: str | None = None) -> None:
        """Post a command to its recipient, or an event to each subscriber.

        While a message with the same `key` waits in a lane, no second one joins it: the one that
        is there becomes due at the earlier of the two times.
        """
        due = self.now if due is None else due
        for lane in self._router.recipients(message):
            waiting = self.db.execute(
                "UPDATE messages SET due_at = min(due_at, ?)"
                " WHERE lane = ? AND key = ? AND claim IS NULL RETURNING id",
                (due, lane, key),
            ).fetchall()
            if not waiting:
                self.db.execute(
                    "INSERT INTO messages (lane, kind, body, subject, key, due_at) VALUES (?, ?, ?, ?, ?, ?)",
                    (lane, type(message).__name__, codec.encode(message), message.subject, key, due),
                )
            self.wake(lane)

    def ack(self, delivery: Delivery[Message]) -> None:
        """Remove a handled message from its mailbox."""
        self.settle(delivery, "DELETE FROM messages")

    def snooze(self, delivery: Delivery[Message], seconds: float) -> None:
        """Deliver the message again later. Waiting costs no attempt."""
        self.settle(
            delivery,
            "UPDATE messages SET claim = NULL, attempts = attempts - 1, due_at = ?",
            self.now + seconds,
        )

    def join_group(self, delivery: Delivery[Message], group: str) -> None:
        """Deliver the message again, for free, once its lane has room for one more of `group`."""
        self.settle(
            delivery, "UPDATE messages SET claim = NULL, attempts = attempts - 1, group_name = ?", group
        )

    def settle(self, delivery: Delivery[Message], change: str, *values: Any) -> None:
        """End a claim with the statement `change`. Raises StaleClaim, which rolls everything back."""
        rows = self.db.execute(
            f"{change} WHERE id = ? AND claim = ? RETURNING lane, subject",
            (*values, delivery.id, delivery.claim),
        ).fetchall()
        if not rows:
            raise StaleClaim(f"message {delivery.id}")
        lane, subject = rows[0]
        self.wake_subject(subject)
        self.wake_if_waiting(lane)
        self.after_commit(lambda: setattr(delivery, "settled", True))

    def wake_subject(self, subject: Any) -> None:
        """Wake the lanes whose messages waited for `subject` to be free."""
        for (lane,) in self.db.execute("SELECT DISTINCT lane FROM messages WHERE subject = ?", (subject,)):
            self.wake(lane)

    def wake_if_waiting(self, lane: Any) -> None:
        """Wake the lane if it has a message that is not claimed, due or not."""
        if self.db.execute("SELECT 1 FROM messages WHERE lane = ? AND claim IS NULL LIMIT 1", (lane,)).get:
            self.wake(lane)


DISK_RETRY_DELAY = 2.0

log = logging.getLogger(__name__)
waits_for_disk: ContextVar[bool] = ContextVar("waits_for_disk", default=False)  # true in an actor's tasks
T = TypeVar("T")


class Database:
    """The open database, which runs reads and transactions in threads.

    `inline` runs them on the event loop, for tests whose clock would jump past a busy thread.
    """

    def __init__(
        self,
        writer: apsw.Connection,
        readers: list[apsw.Connection],
        time: Timekeeper,
        *,
        inline: bool = False,
    ) -> None:
        self.time, self.clock = time, time.now
        self.trouble: str | None = None  # why nothing can be saved just now
        self.router = Router()
        self._writer, self._readers, self._inline = writer, list(readers), inline
        self._write_limiter = trio.CapacityLimiter(1)
        self._read_limiter = trio.CapacityLimiter(len(readers))
        self._watchers: dict[Wakeup, tuple[str, ...]] = {}

    async def write(self, work: Callable[[Transaction], T]) -> T:
        """Run `work` as one transaction, then wake whom it concerns.

        Cancellation comes before it starts or not at all: a commit always returns its result.
        On a full or failing disk an actor waits here, and anyone else gets an InfrastructureFault.
        """
        while True:
            try:
                return await self._commit(work)
            except (apsw.FullError, apsw.IOError) as error:
                cause = (
                    "its disk is full" if isinstance(error, apsw.FullError) else "its disk failed or is full"
                )
                self._set_trouble(f"Cannot write to the database {self._writer.filename}: {cause}.")
                if not waits_for_disk.get():
                    raise InfrastructureFault(self.trouble) from error
            await trio.sleep(DISK_RETRY_DELAY)

    async def _commit(self, work: Callable[[Transaction], T]) -> T:
        changed: set[str] = set()

        def transact() -> tuple[T, Transaction, bool]:
            self._writer.set_update_hook(lambda _action, _database, table, _row: changed.add(table))
            plain = _transaction(self._writer, "BEGIN IMMEDIATE")
            with self.time.transaction(self._writer, plain) as (now, has_jumped):
                tx = Transaction(self._writer, now, self.router)
                return work(tx), tx, has_jumped

        result, tx, has_jumped = await self._run(transact, self._write_limiter)
        if changed:
            self._set_trouble(None)
        for effect in tx.effects:
            effect()
        self.wake_watchers(changed | tx.topics)
        for wakeup in (*self._watchers, *self.router.wakeups.values()) if has_jumped else ():
            wakeup.wake()
        return result

    def wake_watchers(self, changed: set[str]) -> None:
        """Wake whoever watches one of the `changed` tables."""
        for wakeup, tables in self._watchers.items():
            if not changed.isdisjoint(tables):
                wakeup.wake()

    async def read(self, work: Callable[[apsw.Connection], T]) -> T:
        """Run `work` on one snapshot, without waiting for the writer unless the clock has just been set."""
        if self.time.has_unsaved_jump() and not self.trouble:
            with contextlib.suppress(apsw.FullError, apsw.IOError):
                await self._commit(lambda tx: None)

        def query() -> T:
            reader = self._readers.pop()
            try:
                with _transaction(reader, "BEGIN"):
                    return work(reader)
            finally:
                self._readers.append(reader)

        return await self._run(query, self._read_limiter)

    @contextlib.contextmanager
    def watching(self, *tables: str, wakeup: Wakeup | None = None) -> Iterator[Wakeup]:
        """Yield a `Wakeup` that fires after each commit that changes one of `tables`, or topics."""
        wakeup = wakeup or Wakeup()
        self._watchers[wakeup] = tables
        try:
            yield wakeup
        finally:
            del self._watchers[wakeup]

    def _set_trouble(self, trouble: str | None) -> None:
        if trouble != self.trouble:
            self.trouble = trouble
            log.warning("%s", trouble or "The database can be written again.")
            for wakeup in self._watchers:
                wakeup.wake()

    async def _run(self, job: Callable[[], T], limiter: trio.CapacityLimiter) -> T:
        if self._inline:
            await trio.lowlevel.checkpoint()
            return job()
        return await trio.to_thread.run_sync(job, limiter=limiter)


@contextlib.contextmanager
def _transaction(db: apsw.Connection, begin: str) -> Iterator[None]:
    db.execute(begin)
    try:
        yield
        db.execute("COMMIT")
    finally:
        if db.in_transaction:
            db.execute("ROLLBACK")
