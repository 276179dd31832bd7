"""The open requests, as two backlogs: those with a step to take, and those that an outage holds up."""

from dataclasses import replace

import apsw

from nooklet.actors.liveness.rules import Backlog
from nooklet.releases.plans import model
from nooklet.releases.plans.model import RequestPlan
from nooklet.store import requests

_DUE = Backlog(
    "backlog:requests",
    "The work on requests",
    "Check that the library's drives answer, and read the log. A restart tries each request afresh.",
)
_HELD_UP = Backlog(
    "backlog:searches",
    "A request's search",
    "Test the indexers and the servers in Settings. Then search again from the request, or let it retry.",
)


class Plans:
    """A plan is read again only when it has changed."""

    def __init__(self) -> None:
        self._known: dict[tuple[int, int], RequestPlan] = {}  # by id and version
        self._due: list[tuple[int, int]] = []  # those with a step to take, longest waiting first

    def look(self, db: apsw.Connection, now: float) -> tuple[Backlog, Backlog]:
        known, self._known = self._known, {}
        for request_id, _, version in sorted(requests.open_versions(db)):
            if plan := known.get((request_id, version)):
                self._known[request_id, version] = plan
            elif request := requests.with_plan(db, request_id):
                self._known[request_id, version] = request.plan
        due = dict.fromkeys(key for key, plan in self._known.items() if _has_a_step_to_take(plan, now))
        self._due = list(dict.fromkeys(key for key in (*self._due, *due) if key in due))
        return replace(_DUE, waiting=len(due), mark=str(self._due[:1])), self._held_up(now)

    @property
    def longest_waiting(self) -> int | None:
        """The id of the request that stands for the due ones, so that the others cannot hide it."""
        return self._due[0][0] if self._due else None

    def _held_up(self, now: float) -> Backlog:
        held = [(key[0], plan) for key, plan in self._known.items() if _is_held_up(plan, now)]
        if not held:
            return _HELD_UP
        oldest, plan = held[0]
        retrying_for = now - plan.outage_until if 0 < plan.outage_until <= now else None
        return replace(
            _HELD_UP, waiting=len(held), mark=str(oldest), retrying_for=retrying_for, obstacle=plan.outage
        )


def _has_a_step_to_take(plan: RequestPlan, now: float) -> bool:
    return model.is_scan_due(plan, now) or bool(
        model.due_searches(plan, now, ()) or model.due_downloads(plan, now)
    )


def _is_held_up(plan: RequestPlan, now: float) -> bool:
    return bool(plan.outage and model.due_searches(plan, max(now, plan.outage_until), ()))
