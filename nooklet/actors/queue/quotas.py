"""Counting the traffic of transfers and probes against the news servers' quotas."""

from collections.abc import Mapping

import apsw

from nooklet.runtime.database import Transaction
from nooklet.settings import Settings
from nooklet.store import quotas


class TrafficMeter:
    """Charges the bytes of one transfer or probe to the server accounts that they came from."""

    def __init__(self) -> None:
        self.received: Mapping[str, int] = {}  # by account key, as the pool last reported
        self._saved: Mapping[str, int] = {}

    def save(self, tx: Transaction) -> None:
        received = self.received
        for account, count in received.items():
            if unsaved := count - self._saved.get(account, 0):
                quotas.add_traffic(tx, account, unsaved)
        tx.after_commit(lambda: setattr(self, "_saved", received))

    def allowances(self, db: apsw.Connection, settings: Settings, now: float) -> dict[str, int]:
        """Return how many bytes the job may take in all from each account that has a quota."""
        return {
            server.account_key: server.quota
            - quotas.server_traffic(db, server, now).charged
            - settings.charged_elsewhere.get(server.account_key, 0)
            + self._saved.get(server.account_key, 0)
            for server in settings.servers
            if server.quota
        }
