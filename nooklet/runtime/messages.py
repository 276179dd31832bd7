"""How actors are told of work: messages, their lanes, the router that matches the two, and wake-ups."""

import contextlib
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import trio
from msgspec import Struct

from nooklet.runtime.progress import Tracker


class Message(Struct, frozen=True):
    """The base of all messages.

    Each is stored under its class's name, so never rename one, and give every new field a default.
    """

    @property
    def subject(self) -> str | None:
        """What the message is about. Messages with one subject never run at once, in any lane."""
        return None


class Command(Message, frozen=True):
    """A message that has exactly one recipient."""


class Event(Message, frozen=True):
    """A message for any number of subscribers. Each gets its own copy, with its own retries."""


M = TypeVar("M", bound=Message, covariant=True)


@dataclass(frozen=True)
class Lane:
    """A mailbox with a concurrency limit."""

    name: str
    accepts: tuple[type[Message], ...]
    concurrency: int = 1
    per_group: int = 1  # at once, of the messages that their handler has put into one group
    timeout: float = float("inf")  # a message that takes longer counts against neither of those
    max_overdue: int = 0  # by how many each may be exceeded in this way


@dataclass
class Delivery(Generic[M]):
    """A claimed message, as its handler gets it."""

    message: M
    id: int
    claim: str
    attempt: int
    group: str | None = None
    settled: bool = False


@dataclass
class LaneState:
    """What a lane's actor is doing just now."""

    in_progress: dict[int, Tracker] = field(default_factory=dict)  # by the id of each message
    is_paused: bool = False  # it takes no message, by design


class Wakeup:
    """A signal for one listener. Any number of calls to `wake` since the last wait end the next one."""

    def __init__(self) -> None:
        self._send, self._receive = trio.open_memory_channel[None](1)

    def wake(self) -> None:
        with contextlib.suppress(trio.WouldBlock):
            self._send.send_nowait(None)

    def take(self) -> bool:
        """Return whether it was woken since the last wait, and reset it."""
        try:
            self._receive.receive_nowait()
        except trio.WouldBlock:
            return False
        return True

    async def wait(self, at_most: float = float("inf")) -> None:
        with trio.move_on_after(max(0, at_most)):
            await self._receive.receive()


class Router:
    """Knows which lanes accept which messages, and wakes them."""

    def __init__(self) -> None:
        self._recipients: dict[type[Message], list[str]] = defaultdict(list)
        self.wakeups: dict[str, Wakeup] = defaultdict(Wakeup)
        self.lane_states: dict[str, LaneState] = {}

    def connect(self, lane: Lane) -> None:
        self.lane_states[lane.name] = LaneState()
        for kind in lane.accepts:
            if issubclass(kind, Command) and self._recipients[kind]:
                raise ValueError(f"{kind.__name__} already goes to {self._recipients[kind][0]}")
            self._recipients[kind].append(lane.name)

    def recipients(self, message: Message) -> list[str]:
        lanes = self._recipients.get(type(message), [])
        if isinstance(message, Command) and not lanes:
            raise LookupError(f"no lane accepts {type(message).__name__}")
        return lanes
