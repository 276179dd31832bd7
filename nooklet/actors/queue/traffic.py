"""Charges what the pool receives to the server accounts, and works out what is left of their quotas."""

from collections import Counter
from collections.abc import Callable
from typing import TypeVar

import apsw
import trio

from nooklet.runtime.database import Database, Transaction
from nooklet.settings import Settings
from nooklet.store import quotas

_T = TypeVar("_T")


class TrafficMeter:
    """Counts the bytes of all transfers and probes together, so that they share each quota."""

    def __init__(self) -> None:
        self.received = Counter[str]()  # by account key, since Nooklet started
        self._saved = Counter[str]()
        self._lock = trio.Lock()  # keeps `_saved` in step with the database

    async def save(self, database: Database) -> None:
        if self.received != self._saved:
            await self.save_with(database, lambda tx: None)

    async def save_with(self, database: Database, work: Callable[[Transaction], _T]) -> _T:
        """Run `work`, and save the traffic in the same transaction."""
        async with self._lock:
            received = self.received.copy()

            def commit(tx: Transaction) -> _T:
                for account, count in (received - self._saved).items():
                    quotas.add_traffic(tx, account, count)
                return work(tx)

            result = await database.write(commit)
            self._saved = received
        return result

    async def allowances(self, database: Database, settings: Settings) -> dict[str, int]:
        """Return the most that `received` may reach for each account that has a quota."""
        limited, now = [server for server in settings.servers if server.quota], database.clock()

        def read(db: apsw.Connection) -> dict[str, int]:
            return {
                server.account_key: server.quota
                - quotas.server_traffic(db, server, now).charged
                - settings.charged_elsewhere.get(server.account_key, 0)
                + self._saved[server.account_key]
                for server in limited
            }

        if not limited:
            return {}
        async with self._lock:
            return await database.read(read)
