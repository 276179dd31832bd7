"""When a plan searches, and when it looks at its downloads."""

from collections.abc import Collection

from nooklet.releases.plans.model import MAX_ATTEMPTS, Phase, Plan, Scan, Standing, Want
from nooklet.releases.titles import Slot
from nooklet.runtime.clock import HOUR, MINUTE

FIRST_DELAY = 5 * MINUTE
LONG_REST = 6 * HOUR
COVERAGE_INTERVAL = 15 * MINUTE
PROGRESS_INTERVAL = 30.0  # between looks at a stuck download that runs again
SEARCHES_AT_ONCE = 3


def delay(earlier_delays: int) -> float:
    return min(FIRST_DELAY * 2.0 ** min(earlier_delays, 10), LONG_REST)


def may_submit(plan: Plan, slot: Slot) -> bool:
    return any(want.slot == slot and want.attempts < MAX_ATTEMPTS for want in _searchable(plan))


def is_scan_due(plan: Plan, now: float) -> bool:
    is_retry_due = plan.scan is Scan.FAILED and plan.outage_until <= now
    return plan.phase is Phase.OPEN and (plan.scan is Scan.DUE or is_retry_due)


def due_searches(plan: Plan, now: float, running: Collection[Slot]) -> list[Slot]:
    """Those to start now, beside the ones that are `running`.

    The one that met the blocker goes first, and then those that have waited longest.
    """
    if plan.outage_until > now:
        return []
    in_line = sorted(_searchable(plan), key=lambda want: (want.slot != plan.blocked_slot, want.due_at))
    due = [want.slot for want in in_line if want.due_at <= now and want.slot not in running]
    return due[: max(0, SEARCHES_AT_ONCE - len(running))]


def due_downloads(plan: Plan, now: float) -> set[str]:
    """The ids of the stuck downloads that are to be tried again now."""
    return {want.download_id for want in _stuck(plan) if want.download_id and want.due_at <= now}


def next_try(plan: Plan, now: float) -> float | None:
    """The next time still to come at which a search or a retry falls due."""
    if plan.phase is not Phase.OPEN:
        return None
    unaired = [want for want in plan.wants if want.standing is Standing.UNAIRED]
    times = [max(want.due_at, plan.outage_until) for want in _searchable(plan) + unaired]
    times += [want.due_at for want in _stuck(plan)] + [plan.outage_until] * bool(plan.blocker)
    return min((time for time in times if time > now), default=None)


def next_look(plan: Plan, now: float) -> float:
    is_retrying = any(want.is_retrying for want in _stuck(plan))  # progress wakes nobody
    interval = PROGRESS_INTERVAL if is_retrying else COVERAGE_INTERVAL
    return min(next_try(plan, now) or float("inf"), now + interval)


def _stuck(plan: Plan) -> list[Want]:
    return [want for want in plan.wants if want.standing is Standing.STUCK and plan.phase is Phase.OPEN]


def _searchable(plan: Plan) -> list[Want]:
    if plan.phase is not Phase.OPEN or plan.scan is not Scan.DONE or not plan.missing:
        return []
    wants = (plan.pack,) if plan.pack else plan.wants
    return [want for want in wants if want.standing is Standing.WANTED and not want.awaits_lesser_pack]
