"""One account's connections, shared between the transfer and the probes that run beside it.

A connection changes hands alive, between two replies. So a server never sees one too many, not
even while it is still counting one that has closed.
"""

import contextlib
from collections import Counter, defaultdict
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import Protocol

import trio

from nooklet.usenet.nntp.connection import Connection
from nooklet.usenet.servers import Server


class Holder(Protocol):
    server: Server

    def wake(self) -> None: ...


@dataclass(eq=False)
class Seat:
    """The right to one connection. A sound one that is left in it goes to whoever sits there next."""

    holder: Holder
    connection: Connection | None = None
    granted: trio.Event = field(default_factory=trio.Event)


class Seats:
    def __init__(self) -> None:
        self.first_dial = trio.StrictFIFOLock()
        self._taken: list[Seat] = []
        self._waiting: list[Seat] = []

    @property
    def connected(self) -> int:
        return sum(seat.connection is not None for seat in self._taken)

    @contextlib.asynccontextmanager
    async def take(self, holder: Holder) -> AsyncIterator[Seat]:
        self._waiting.append(seat := Seat(holder))
        try:
            if self._grant() is not seat:
                for other in {each.holder for each in self._taken}:
                    other.wake()
            await seat.granted.wait()
            yield seat
        finally:
            self._leave(seat)

    def is_owed_by(self, holder: Holder) -> bool:
        """Whether `holder` should give a connection up: to even the shares, or to take turns at too few."""
        if not self._waiting:
            return False
        shares = self._shares()
        return any(
            seat.holder is not holder and shares[seat.holder] < max(1, shares[holder] - 1)
            for seat in self._waiting
        )

    def is_kept_waiting_by(self, holder: Holder) -> bool:
        """Whether another has no connection at all."""
        shares = self._shares()
        return any(seat.holder is not holder and not shares[seat.holder] for seat in self._waiting)

    def _shares(self) -> Counter[Holder]:
        return Counter(seat.holder for seat in self._taken if seat.connection)

    def _grant(self) -> Seat | None:
        """Seat the one that has the fewest connections, if there is room."""
        shares = self._shares()
        fitting = (seat for seat in self._waiting if len(self._taken) < seat.holder.server.connections)
        if seat := min(fitting, key=lambda seat: shares[seat.holder], default=None):
            self._waiting.remove(seat)
            self._taken.append(seat)
            seat.granted.set()
        return seat

    def _leave(self, seat: Seat) -> None:
        if not seat.granted.is_set():
            self._waiting.remove(seat)
            return
        self._taken.remove(seat)
        if heir := self._grant():
            heir.connection = seat.connection
        elif seat.connection:
            seat.connection.close()


class Seating(defaultdict[str, Seats]):
    """By account key."""

    def __init__(self) -> None:
        super().__init__(Seats)
