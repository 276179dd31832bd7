"""What the catalogue keeps in memory, within bounds."""

import contextlib
from collections import OrderedDict
from collections.abc import AsyncIterator, Hashable
from typing import Generic, TypeVar
from weakref import WeakValueDictionary

import trio

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class Recent(Generic[K, V]):
    """The last `most` values, each for `lifetime` seconds."""

    def __init__(self, most: int, lifetime: float) -> None:
        self._most, self._lifetime = most, lifetime
        self._entries: OrderedDict[K, tuple[float, V]] = OrderedDict()

    def get(self, key: K) -> V | None:
        entry = self._entries.get(key)
        return entry[1] if entry and trio.current_time() < entry[0] else None

    def put(self, key: K, value: V) -> None:
        self._entries[key] = trio.current_time() + self._lifetime, value
        self._entries.move_to_end(key)
        if len(self._entries) > self._most:
            self._entries.popitem(last=False)

    def drop_expired(self) -> None:
        for key in [key for key in self._entries if self.get(key) is None]:
            del self._entries[key]


class KeyedLocks:
    """Those who want the same thing go one after another, so that the later ones find it cached."""

    def __init__(self) -> None:
        self._locks: WeakValueDictionary[Hashable, trio.Lock] = WeakValueDictionary()

    @contextlib.asynccontextmanager
    async def at(self, subject: Hashable) -> AsyncIterator[None]:
        async with self._locks.setdefault(subject, trio.Lock()):
            yield
