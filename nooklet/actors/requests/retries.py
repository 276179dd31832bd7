"""Paces the searches of the requests that have met an outage or a blocker."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

import trio

from nooklet.releases.plans.events import Obstacle, Scanned, Setback
from nooklet.releases.plans.timing import SEARCHES_AT_ONCE
from nooklet.releases.titles import Slot
from nooklet.runtime.clock import HOUR
from nooklet.runtime.doorbell import Doorbell
from nooklet.store.requests import Request

REFUSAL_HOLDS = HOUR

Result = Setback | Scanned | None


@dataclass(frozen=True)
class _Refusal:
    request_id: int
    obstacle: Obstacle
    until: float  # on Trio's clock


class Retries:
    """Thousands may fall due together. They leave a search free for new requests, and share one answer
    from the news servers, as asking those costs a download from an indexer's quota.
    """

    def __init__(self) -> None:
        self.servers_seen_working = Doorbell()
        self._turns = trio.CapacityLimiter(SEARCHES_AT_ONCE - 1)
        self._refusal: _Refusal | None = None

    async def run(self, request: Request, slot: Slot, search: Callable[[], Awaitable[Result]]) -> Result:
        """Run `search`, in its turn if it is a retry. None means that a release was submitted."""
        plan, want = request.plan, request.plan.want(slot)
        if not plan.blocker and (not plan.outages or (want and want.is_forced)):
            return self._note(request, await search())
        async with self._turns:
            refusal = self._refusal if plan.blocker and plan.setup == "servers" else None
            if refusal and refusal.request_id != request.id and trio.current_time() < refusal.until:
                return replace(refusal.obstacle, slot=slot)
            return self._note(request, await search())

    def forget_refusal(self) -> None:
        """Have the next retry ask the servers itself."""
        self._refusal = self._refusal and replace(self._refusal, until=float("-inf"))

    def _note(self, request: Request, result: Result) -> Result:
        if isinstance(result, Obstacle) and result.setup == "servers":
            self._refusal = _Refusal(request.id, result, trio.current_time() + REFUSAL_HOLDS)
        elif result is None and self._refusal:
            self._refusal = None
            self.servers_seen_working.ring()
        return result
