"""One atomic change: a handler's new state, its outgoing messages and its ack."""

from collections.abc import Callable
from typing import Any

import apsw

from nooklet.runtime import codec
from nooklet.runtime.messages import Delivery, Message, Switchboard


class StaleClaim(Exception):
    """The message was released meanwhile, so this handler's work must not be committed."""


class Transaction:
    def __init__(self, db: apsw.Connection, now: float, switchboard: Switchboard) -> None:
        self.db = db
        self.now = now
        self.effects: list[Callable[[], object]] = []
        self._switchboard = switchboard

    def after_commit(self, effect: Callable[[], object]) -> None:
        """Run `effect` on the event loop once this transaction is on disk."""
        self.effects.append(effect)

    def wake(self, lane: str) -> None:
        self.after_commit(lambda: self._switchboard.doorbells[lane].ring())

    def send(self, message: Message, *, due: float | None = None, key: str | None = None) -> None:
        """Post a command to its recipient, or an event to each subscriber.

        While a message with the same `key` waits in a lane, no second one joins it: the one that
        is there becomes due at the earlier of the two times.
        """
        due = self.now if due is None else due
        for lane in self._switchboard.recipients(message):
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
        """The message is done."""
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
            f"{change} WHERE id = ? AND claim = ? RETURNING subject", (*values, delivery.id, delivery.claim)
        ).fetchall()
        if not rows:
            raise StaleClaim(f"message {delivery.id}")
        self.wake_subject(rows[0][0])
        self.after_commit(lambda: setattr(delivery, "settled", True))

    def wake_subject(self, subject: Any) -> None:
        """Wake the lanes whose messages waited for their turn on `subject`."""
        for (lane,) in self.db.execute("SELECT DISTINCT lane FROM messages WHERE subject = ?", (subject,)):
            self.wake(lane)
