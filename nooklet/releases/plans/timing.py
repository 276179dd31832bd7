"""When a plan searches, and when it looks at its downloads."""

from collections.abc import Collection

from nooklet.releases.plans.model import MAX_ATTEMPTS, Phase, Plan, Scan, Standing, Want
from nooklet.releases.titles import Slot
from nooklet.runtime.clock import HOUR, MINUTE

FIRST_DELAY = 5 * MINUTE
LONG_REST = 6 * HOUR
COVERAGE_INTERVAL = 15 * MINUTE
SEARCHES_AT_ONCE = 3


def delay(earlier_delays: int) -> float:
    return min(FIRST_DELAY * 2.0 ** min(earlier_delays, 10), LONG_REST)


def may_submit(plan: Plan, slot: Slot) -> bool:
    return any(want.slot == slot and want.attempts < MAX_ATTEMPTS for want in _searchable(plan))


def due_searches(plan: Plan, now: float, running: Collection[Slot]) -> list[Slot]:
    """Those to start now, beside the ones that are `running`. Those that have waited longest go first."""
    if plan.block or plan.outage_until > now:
        return []
    in_line = sorted(_searchable(plan), key=lambda want: want.due_at)
    due = [want.slot for want in in_line if want.due_at <= now and want.slot not in running]
    return due[: max(0, SEARCHES_AT_ONCE - len(running))]


def next_search(plan: Plan, now: float) -> float | None:
    """The next time still to come at which a search falls due."""
    if plan.block or plan.phase is not Phase.OPEN:
        return None
    unaired = [want for want in plan.wants if want.standing is Standing.UNAIRED]
    times = (max(want.due_at, plan.outage_until) for want in _searchable(plan) + unaired)
    return min((time for time in times if time > now), default=None)


def next_look(plan: Plan, now: float) -> float:
    return min(next_search(plan, now) or float("inf"), now + COVERAGE_INTERVAL)


def _searchable(plan: Plan) -> list[Want]:
    if plan.phase is not Phase.OPEN or plan.scan is not Scan.DONE or not plan.missing:
        return []
    wants = (plan.pack,) if plan.pack else plan.wants
    return [want for want in wants if want.standing is Standing.WANTED and not want.awaits_lesser_pack]
