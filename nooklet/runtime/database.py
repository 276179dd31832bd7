"""SQLite from Trio: one writer at a time, a few readers, none on the event loop."""

import contextlib
import logging
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import TypeVar

import apsw
import trio

from nooklet.runtime.doorbell import Doorbell
from nooklet.runtime.faults import InfrastructureFault
from nooklet.runtime.messages import Switchboard
from nooklet.runtime.timekeeper import Timekeeper
from nooklet.runtime.transaction import Transaction

DISK_RETRY_DELAY = 2.0

log = logging.getLogger(__name__)
patient: ContextVar[bool] = ContextVar("patient", default=False)  # true in an actor's tasks
T = TypeVar("T")


class Database:
    """`inline` runs queries on the event loop, for tests whose clock would jump past a busy thread."""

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
        self.switchboard = Switchboard()
        self._writer, self._readers, self._inline = writer, list(readers), inline
        self._write_turn = trio.CapacityLimiter(1)
        self._read_turn = trio.CapacityLimiter(len(readers))
        self._watchers: dict[Doorbell, tuple[str, ...]] = {}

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
                if not patient.get():
                    raise InfrastructureFault(self.trouble) from error
            await trio.sleep(DISK_RETRY_DELAY)

    async def _commit(self, work: Callable[[Transaction], T]) -> T:
        changed: set[str] = set()

        def transact() -> tuple[T, Transaction, bool]:
            self._writer.set_update_hook(lambda _action, _database, table, _row: changed.add(table))
            plain = _transaction(self._writer, "BEGIN IMMEDIATE")
            with self.time.transaction(self._writer, plain) as (now, has_jumped):
                tx = Transaction(self._writer, now, self.switchboard)
                return work(tx), tx, has_jumped

        result, tx, has_jumped = await self._run(transact, self._write_turn)
        if changed:
            self._set_trouble(None)
        for effect in tx.effects:
            effect()
        self.wake_watchers(changed)
        for doorbell in (*self._watchers, *self.switchboard.doorbells.values()) if has_jumped else ():
            doorbell.ring()
        return result

    def wake_watchers(self, changed: set[str]) -> None:
        """Ring the doorbell of whoever watches one of the `changed` tables."""
        for doorbell, tables in self._watchers.items():
            if not changed.isdisjoint(tables):
                doorbell.ring()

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

        return await self._run(query, self._read_turn)

    @contextlib.contextmanager
    def watching(self, *tables: str, doorbell: Doorbell | None = None) -> Iterator[Doorbell]:
        """A doorbell that rings after each commit that changes one of `tables`."""
        doorbell = doorbell or Doorbell()
        self._watchers[doorbell] = tables
        try:
            yield doorbell
        finally:
            del self._watchers[doorbell]

    def _set_trouble(self, trouble: str | None) -> None:
        if trouble != self.trouble:
            self.trouble = trouble
            log.warning("%s", trouble or "The database can be written again.")
            for doorbell in self._watchers:
                doorbell.ring()

    async def _run(self, job: Callable[[], T], turn: trio.CapacityLimiter) -> T:
        if self._inline:
            await trio.lowlevel.checkpoint()
            return job()
        return await trio.to_thread.run_sync(job, limiter=turn)


@contextlib.contextmanager
def _transaction(db: apsw.Connection, begin: str) -> Iterator[None]:
    db.execute(begin)
    try:
        yield
        db.execute("COMMIT")
    finally:
        if db.in_transaction:
            db.execute("ROLLBACK")
