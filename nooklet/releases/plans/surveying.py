"""Bringing a plan in line with what the library and the queue hold."""

from msgspec.structs import replace

from nooklet.releases.plans.events import Fate, Fetch, Survey
from nooklet.releases.plans.model import MAX_ATTEMPTS, Phase, Plan, Scan, Standing, Want, unblocked
from nooklet.releases.plans.timing import LONG_REST, delay, due_searches

_GONE = Fetch("Its download", Fate.REMOVED)


def take_survey(plan: Plan, survey: Survey, now: float) -> Plan:
    if plan.phase is Phase.CANCELLING:
        return _wind_up(plan, survey)
    known = {want.slot: want for want in plan.wants}
    kept = {want.slot for want in plan.wants if want.is_settled or want.download_id}
    wants = (known.get(slot, Want(slot, due_at=now)) for slot in sorted({*survey.monitored, *kept}))
    if plan.scan is Scan.DONE:
        wants = (_update(want, survey, now) for want in wants)
    else:  # the index may be out of date, so it proves nothing yet
        wants = (_follow(want, survey, now) for want in wants)
    plan = replace(plan, wants=tuple(want for want in wants if _counts(want, survey)))
    others = {*survey.aired} - {want.slot for want in plan.wants}
    plan = replace(plan, others_aired=len(others), others_owned=len(others & survey.owned.keys()))
    plan = _turn_to_lesser_pack(_follow_pack(plan, survey, now), now)
    if (
        plan.blocker
        and plan.scan is Scan.DONE
        and plan.outage_until <= now
        and not due_searches(plan, now, ())
    ):
        plan = unblocked(plan)  # it holds nothing up any more
    return _wind_up(plan, survey) if plan.phase is Phase.CANCELLING else _close_if_done(plan)


def _counts(want: Want, survey: Survey) -> bool:
    return want.slot in survey.monitored or want.is_settled or want.download_id is not None


def _update(want: Want, survey: Survey, now: float) -> Want:
    want = _follow(want, survey, now)
    if want.is_settled or want.download_id:
        return want
    if want.slot in survey.owned and want.slot not in survey.improvable:
        reason = _owned_reason(want, survey)
        return replace(want, standing=Standing.OWNED, reason=reason, is_upgrade=False, file_id=None)
    want = replace(want, is_upgrade=want.slot in survey.owned, file_id=survey.owned.get(want.slot))
    if want.slot not in survey.lesser:
        want = replace(want, awaits_lesser_pack=False)
    for download_id, fetch in survey.fetches.items():
        if fetch.fate is Fate.ACTIVE and want.slot in fetch.slots:
            return _follow(replace(want, download_id=download_id), survey, now)
    airs_at = survey.monitored.get(want.slot)
    if airs_at is not None and airs_at > now and not want.is_forced:
        return replace(want, standing=Standing.UNAIRED, reason="It is not out yet.", due_at=airs_at)
    if want.standing is Standing.UNAIRED:
        return replace(want, standing=Standing.WANTED, reason="", due_at=now)
    if want.attempts >= MAX_ATTEMPTS and want.is_upgrade:
        return replace(want, standing=Standing.OWNED, reason="The better releases failed, so the file stays.")
    if want.attempts >= MAX_ATTEMPTS and want.due_at <= now:
        return replace(want, attempts=0)  # a new cycle
    return want


def _owned_reason(want: Want, survey: Survey) -> str:
    if want.slot in survey.bad:
        return "The library has a good copy beside the bad one, so nothing needs fetching."
    return "It was in the library already."


def _follow(want: Want, survey: Survey, now: float) -> Want:
    """Take over its download's fate."""
    if want.download_id is None:
        return want
    fetch = survey.fetches.get(want.download_id, _GONE)
    if fetch.fate in (Fate.ACTIVE, Fate.STUCK):
        return _under_way(want, fetch, now)
    freed = replace(_let_go(want), standing=Standing.WANTED, due_at=now)
    if fetch.fate is Fate.IMPORTED and survey.owned.get(want.slot) not in (None, want.file_id):
        reason = f"Imported from {fetch.name}."
        return replace(
            freed, standing=Standing.OWNED, reason=reason, is_news=not fetch.is_picked, file_id=None
        )
    if fetch.fate is Fate.REMOVED:
        standing = Standing.STOPPED if want.is_plans_download else Standing.WANTED
        return replace(freed, standing=standing, reason="Its download was removed.")
    is_refunded = want.is_own_attempt and fetch.is_refunded
    attempts = want.attempts - is_refunded
    reason = (
        f"{fetch.name} failed: {fetch.reason}" if fetch.fate is Fate.FAILED else f"{fetch.name} lacked it."
    )
    if attempts >= MAX_ATTEMPTS and want.slot in survey.lesser:
        return replace(freed, attempts=MAX_ATTEMPTS - 1, reason=reason, takes_lesser=True)
    if attempts >= MAX_ATTEMPTS:
        reason = f"{MAX_ATTEMPTS} releases in a row were no good. {reason}"
        return replace(freed, reason=reason, due_at=now + LONG_REST)
    return replace(freed, attempts=attempts, reason=reason)


def _under_way(want: Want, fetch: Fetch, now: float) -> Want:
    """A stuck download that runs again counts as stuck until it gets further, so no state flickers."""
    was_stuck = want.standing is Standing.STUCK
    reason = f"{fetch.name}: {fetch.reason}" if fetch.reason else f"Trying {fetch.name}."
    if fetch.fate is Fate.STUCK:
        if not was_stuck:
            want = replace(
                want, standing=Standing.STUCK, due_at=now + delay(want.delays), delays=want.delays + 1
            )
        return replace(want, reason=reason, stuck_at_bytes=fetch.fetched_bytes, is_retrying=False)
    if was_stuck and not fetch.reason and fetch.fetched_bytes in (0, want.stuck_at_bytes):
        return replace(want, is_retrying=True)
    return replace(want, standing=Standing.DOWNLOADING, reason=reason, is_retrying=False)


def _let_go(want: Want) -> Want:
    return replace(want, download_id=None, is_plans_download=False, is_own_attempt=False)


def _follow_pack(plan: Plan, survey: Survey, now: float) -> Plan:
    if plan.pack is None or plan.pack.download_id is None:
        return plan
    pack = _follow(plan.pack, survey, now)
    if pack.standing is Standing.STOPPED:
        return replace(plan, pack=None, phase=Phase.CANCELLING)
    is_imported = survey.fetches[plan.pack.download_id].fate is Fate.IMPORTED
    is_spent = pack.download_id is None and pack.attempts >= MAX_ATTEMPTS
    return replace(plan, pack=None if is_imported or is_spent else pack)


def _turn_to_lesser_pack(plan: Plan, now: float) -> Plan:
    """A pack is imported once, so that waits until no other episode is being searched for or fetched."""
    wanted = [want for want in plan.wants if want.standing is Standing.WANTED]
    is_busy = any(want.download_id for want in plan.wants) or any(
        want.due_at <= now and not want.awaits_lesser_pack for want in wanted
    )
    if plan.pack or is_busy or not any(want.awaits_lesser_pack for want in wanted):
        return plan
    return replace(plan, pack=Want(plan.slot, due_at=now, attempts=MAX_ATTEMPTS - 1, takes_lesser=True))


def _close_if_done(plan: Plan) -> Plan:
    """Episodes that are still to air are left to the feeds, unless there is nothing else."""
    aired = tuple(want for want in plan.wants if want.standing is not Standing.UNAIRED)
    if plan.scan is not Scan.DONE or not all(want.is_settled for want in aired) or (plan.wants and not aired):
        return plan
    is_whole = bool(aired) and all(want.standing is Standing.OWNED for want in aired)
    return replace(plan, phase=Phase.SUCCEEDED if is_whole else Phase.CANCELLED, wants=aired, pack=None)


def _wind_up(plan: Plan, survey: Survey) -> Plan:
    if survey.has_leftovers:
        return plan
    wants = tuple(_stop(want, survey) for want in plan.wants)
    return replace(plan, phase=Phase.CANCELLED, pack=None, wants=wants)


def _stop(want: Want, survey: Survey) -> Want:
    if want.is_settled:
        return want
    want = _let_go(want)
    if want.slot in survey.owned:
        return replace(want, standing=Standing.OWNED, reason="It is in the library.")
    return replace(want, standing=Standing.STOPPED, reason="It was stopped.")
