"""Pushes Nooklet's health to Uptime Kuma."""

import logging

import trio

from nooklet.actors.liveness import rules
from nooklet.actors.liveness.monitor import HealthMonitor
from nooklet.runtime.faults import Fault
from nooklet.runtime.heartbeat import Heartbeat
from nooklet.services import kuma
from nooklet.settings import Settings
from nooklet.store import health
from nooklet.store.connection import Store
from nooklet.store.notifications import LastTry

_LONGEST_PAUSE = 20.0  # Kuma waits 60 s by default, so one push may get lost

log = logging.getLogger(__name__)


class KumaPusher:
    """Pushes at intervals, and at each change.

    It is a child of the supervisor itself, so it also reports a monitor that has stopped.
    """

    def __init__(self, store: Store, settings: Settings, monitor: HealthMonitor) -> None:
        self.is_locked = settings.kuma_push_url is not None
        self.url = settings.kuma_push_url
        self.last_try = LastTry()
        self._store, self._monitor = store, monitor

    def use(self, url: str | None) -> None:
        """Push to `url` from now on. Call it once that is stored."""
        self.url, self.last_try = url, LastTry()
        self._monitor.changed.wake()

    async def push(self, url: str) -> None:
        """Send the true state, so that a test raises no false alarm and ends no true one. Raises a Fault."""
        reasons = [each.reason or each.name for each in rules.failed_checks(self._monitor.findings())]
        await kuma.push(url, is_up=not reasons, message=" ".join(reasons) or "OK")

    async def run(self, pulse: Heartbeat) -> None:
        if not self.is_locked:
            stored = await self._store.database.read(lambda db: health.push_url(db, self._store.vault))
            self.url = kuma.parse_push_url(stored) if stored else None
        while True:
            pause = min(2 * self._monitor.interval, _LONGEST_PAUSE) if self.url else float("inf")
            pulse.beat(next_within=max(pause, kuma.TIMEOUT))
            next_at = trio.current_time() + pause
            if self.url:
                await self._try(self.url)
            await self._monitor.changed.wait(next_at - trio.current_time())

    async def _try(self, url: str) -> None:
        trouble = None
        try:
            await self.push(url)
        except Fault as fault:
            if (trouble := str(fault)) != self.last_try.trouble:
                log.warning("%s", trouble)
        if url == self.url:
            self.last_try = LastTry(self._store.database.clock(), trouble)
