"""The actor of one open plan. All that it knows is in the plan's row, so it can be killed at any time."""

import contextlib
from collections import deque
from functools import partial

import trio

from nooklet.actors.requests import intent, mending, stepping, surveys
from nooklet.actors.requests.clearing import clear
from nooklet.actors.requests.hunt import hunt
from nooklet.actors.requests.means import Means
from nooklet.releases.listings import Release
from nooklet.releases.plans import timing
from nooklet.releases.plans.events import Event, Retried, Scanned
from nooklet.releases.plans.model import Phase
from nooklet.releases.plans.transitions import Refused
from nooklet.releases.titles import Slot
from nooklet.runtime import logs
from nooklet.runtime.database import patient
from nooklet.runtime.doorbell import Doorbell
from nooklet.runtime.faults import Fault
from nooklet.runtime.heartbeat import Heartbeat
from nooklet.store.requests import Request

_SIGHTINGS_KEPT = 100


class Coordinator:
    def __init__(self, request_id: int, means: Means) -> None:
        self.doorbell = Doorbell()
        # From the feeds, which may list a release before a search finds it.
        self.sighted: deque[tuple[Slot, Release]] = deque(maxlen=_SIGHTINGS_KEPT)
        self._id, self._means = request_id, means

    async def run(self, pulse: Heartbeat) -> None:
        """Returns when the plan has ended."""
        patient.set(True)
        logs.job.set(f"request-{self._id}")
        pulse.beat()
        hunts: dict[Slot, trio.CancelScope] = {}
        async with trio.open_nursery() as nursery:
            while True:
                running = set(hunts)  # one that ends during the step may not show in the plan yet
                if not (request := await self._step()) or request.plan.is_closed:
                    break
                pulse.beat(next_within=timing.COVERAGE_INTERVAL)
                plan, now = request.plan, self._means.database.clock()
                if plan.phase is Phase.CANCELLING:
                    for scope in hunts.values():
                        scope.cancel()
                    await clear(self._means, partial(surveys.leftovers, request_id=self._id), plan.stopped_by)
                elif timing.is_scan_due(plan, now):
                    pulse.beat(next_within=float("inf"))  # a first scan is long, and shows its own progress
                    await self._scan(request)
                    pulse.beat()
                    continue
                elif stuck := timing.due_downloads(plan, now):
                    await mending.retry_downloads(self._means, stuck, by_person=False)
                    await self._step(Retried())
                    continue
                for slot in timing.due_searches(plan, now, running):
                    hunts[slot] = trio.CancelScope()
                    nursery.start_soon(self._hunt, request, slot, hunts)
                await self.doorbell.wait(timing.next_look(plan, now) - now)
            nursery.cancel_scope.cancel()

    async def _step(self, event: Event | None = None) -> Request | None:
        try:
            async with self._means.step_turn:
                return await self._means.database.write(lambda tx: stepping.step(tx, self._id, event))
        except Refused:  # its title was removed, and its row with that
            return None

    async def _scan(self, request: Request) -> None:
        about = await self._means.database.read(partial(surveys.subject, holding_id=request.holding_id))
        now = self._means.database.clock()
        try:
            await self._means.scanner.scan_title(about.title, about.holding.destination_id)
        except Fault as fault:
            await self._step(Scanned(str(fault)))
        else:
            slots = await self._means.database.read(partial(intent.to_inspect, request.plan, about, now))
            await self._means.inspect(about.title, about.holding.destination_id, slots)
            await self._step(Scanned())

    async def _hunt(self, request: Request, slot: Slot, hunts: dict[Slot, trio.CancelScope]) -> None:
        sighted = [release for each, release in self.sighted if each == slot]
        with hunts[slot], contextlib.suppress(Refused):
            search = partial(hunt, self._means, request, slot, sighted)
            if setback := await self._means.retries.run(request, slot, search):
                await self._step(setback)
        del hunts[slot]
        self.doorbell.ring()
