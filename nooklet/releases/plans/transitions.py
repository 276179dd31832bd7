"""A plan's next state."""

from functools import partial
from typing import assert_never

from msgspec.structs import replace

from nooklet.releases.plans import timing
from nooklet.releases.plans.events import (
    Event,
    LesserPackIsNext,
    Mended,
    Miss,
    NoRoomYet,
    NothingFound,
    NothingUsable,
    Obstacle,
    Order,
    Outage,
    Restarted,
    Resume,
    Retried,
    Scanned,
    SearchAgain,
    Setback,
    Sighted,
    Stop,
    Submitted,
    Survey,
)
from nooklet.releases.plans.model import MAX_ATTEMPTS, Phase, Plan, Scan, Standing, Want, unblocked
from nooklet.releases.plans.surveying import take_survey
from nooklet.releases.titles import Slot


class Refused(Exception):
    """The plan's state does not allow this, and the message says why."""


def advance(plan: Plan, event: Event, now: float) -> Plan:
    """Raises Refused for a submission or a person's wish that comes at the wrong time."""
    if plan.is_closed or (plan.phase is Phase.CANCELLING and not isinstance(event, Survey)):
        if isinstance(event, Submitted | SearchAgain | Resume):
            raise Refused("This request has ended." if plan.is_closed else "This request is being stopped.")
        return plan
    if isinstance(event, Survey):
        return take_survey(plan, event, now)
    if isinstance(event, Order):
        return _obey(plan, event, now)
    return _take_result(plan, event, now)


def _take_result(plan: Plan, result: Scanned | Submitted | Setback, now: float) -> Plan:
    match result:
        case Scanned(trouble):
            return _scanned(plan, trouble, now)
        case Submitted(slot):
            return _submit(_recover(plan, slot, now), result)
        case NothingFound(slot) | NothingUsable(slot) | NoRoomYet(slot):
            return _miss(_recover(plan, slot, now), result, now)
        case LesserPackIsNext(slot):
            return _await_lesser_pack(_recover(plan, slot, now), slot)
        case Outage():
            return _meet_outage(plan, result, now)
        case Obstacle():
            return _block(plan, result, now)
        case _:
            assert_never(result)


def _obey(plan: Plan, order: Order, now: float) -> Plan:
    match order:
        case Sighted(slot):
            return _hasten(plan, slot, now)
        case Mended():
            return _try_early(plan, order, now)
        case Restarted():
            return replace(plan, outage_until=0.0) if plan.blocker else plan
        case Retried(by_person):
            retried = partial(_retried, now=now, by_person=by_person)
            return replace(plan, wants=tuple(map(retried, plan.wants)), pack=plan.pack and retried(plan.pack))
        case SearchAgain(slot):
            return _search_again(plan, slot, now)
        case Resume():
            return _resume(plan)
        case Stop(by):
            return replace(plan, stopped_by=by, phase=Phase.CANCELLING)
        case _:
            assert_never(order)


def _with(plan: Plan, changed: Want) -> Plan:
    if changed.slot.is_season:
        return replace(plan, pack=changed)
    return replace(plan, wants=tuple(changed if want.slot == changed.slot else want for want in plan.wants))


def _submit(plan: Plan, event: Submitted) -> Plan:
    if not timing.may_submit(plan, event.slot) or not event.slots or not {*event.slots} <= {*plan.missing}:
        raise Refused("It is no longer wanted.")
    for want in filter(None, map(plan.want, {event.slot, *event.slots})):
        is_own = want.slot == event.slot
        fetching = replace(
            want,
            standing=Standing.DOWNLOADING,
            reason=f"Trying {event.name}.",
            attempts=want.attempts + is_own,
            delays=0,
            download_id=event.download_id,
            is_plans_download=True,
            is_own_attempt=is_own,
            takes_lesser=False,
        )
        plan = _with(plan, fetching)
    return _stop_awaiting(plan) if event.slot.is_season else plan


def _await_lesser_pack(plan: Plan, slot: Slot) -> Plan:
    want = plan.want(slot)
    if want is None or want.standing is not Standing.WANTED:
        return plan
    reason = "No single release is better than the pack that was set aside."
    return _with(plan, replace(want, awaits_lesser_pack=True, reason=reason))


def _stop_awaiting(plan: Plan) -> Plan:
    return replace(plan, wants=tuple(replace(want, awaits_lesser_pack=False) for want in plan.wants))


def _miss(plan: Plan, miss: Miss, now: float) -> Plan:
    want = plan.want(miss.slot)
    if want is None or want.standing is not Standing.WANTED:
        return plan
    if not isinstance(miss, NoRoomYet):
        if want is plan.pack:
            for each in [each for each in plan.wants if each.awaits_lesser_pack]:
                plan = _miss(plan, NothingFound(each.slot, miss.reason), now)
            return replace(_stop_awaiting(plan), pack=None)
        if want.is_upgrade:
            reason = "No better release was found, so the file stays."
            return _with(plan, replace(want, standing=Standing.OWNED, reason=reason))
        if want.takes_lesser:  # that was the cycle's last chance
            spent = replace(want, takes_lesser=False, attempts=MAX_ATTEMPTS)
            return _with(plan, replace(spent, reason=miss.reason, due_at=now + timing.LONG_REST))
    if isinstance(miss, NothingUsable):
        return _with(plan, replace(want, reason=miss.reason, due_at=now + timing.LONG_REST))
    due_at = now + timing.delay(want.delays)
    return _with(plan, replace(want, reason=miss.reason, due_at=due_at, delays=want.delays + 1))


def _to_the_back(plan: Plan, slot: Slot, now: float) -> Plan:
    """What looks like an outage may be one release's trouble, which must not keep the others waiting."""
    want = plan.want(slot)
    return _with(plan, replace(want, due_at=now)) if want and want.standing is Standing.WANTED else plan


def _scanned(plan: Plan, trouble: str | None, now: float) -> Plan:
    if trouble is not None:
        return _block(replace(plan, scan=Scan.FAILED), Obstacle(trouble, "destinations"), now)
    return replace(unblocked(plan) if plan.setup == "destinations" else plan, scan=Scan.DONE)


def _block(plan: Plan, obstacle: Obstacle, now: float) -> Plan:
    if plan.scan is Scan.FAILED and obstacle.setup != "destinations":  # from a search of the same batch
        return plan
    plan = _to_the_back(plan, obstacle.slot, now) if obstacle.slot else plan
    return replace(
        _back_off(plan, now),
        blocker=obstacle.reason,
        setup=obstacle.setup,
        blocked_slot=obstacle.slot,
        awaited_room=obstacle.awaited_room,
        outage=None,
    )


def _meet_outage(plan: Plan, outage: Outage, now: float) -> Plan:
    if _is_clear(plan, outage.slot, now):
        plan = replace(unblocked(plan), outage=outage.reason, setup=outage.setup)
    return _back_off(_to_the_back(plan, outage.slot, now), now)


def _back_off(plan: Plan, now: float) -> Plan:
    if plan.outage_until > now:  # from another search of the same batch
        return plan
    return replace(plan, outage_until=now + timing.delay(plan.outages), outages=plan.outages + 1)


def _recover(plan: Plan, slot: Slot, now: float) -> Plan:
    return replace(unblocked(plan), outages=0, early_tries=0) if _is_clear(plan, slot, now) else plan


def _is_clear(plan: Plan, slot: Slot, now: float) -> bool:
    """Whether a search for `slot` that met no obstacle shows that the plan's earlier trouble is over."""
    if plan.outage_until > now or plan.scan is Scan.FAILED:
        return False
    return plan.blocked_slot == slot or plan.blocked_slot not in timing.due_searches(plan, now, ())


def _try_early(plan: Plan, mended: Mended, now: float) -> Plan:
    """What works for one caller may still fail for this plan, so such tries never outnumber the others."""
    is_waiting = plan.outage_until > now
    if not mended.is_certain:
        may_try = is_waiting and plan.setup == mended.setup and 2 * plan.early_tries < plan.outages
        return replace(plan, outage_until=0.0, early_tries=plan.early_tries + 1) if may_try else plan
    ends_outage = not plan.blocker and mended.setup in ("indexers", "servers")
    if is_waiting and (plan.setup == mended.setup or ends_outage):
        plan = replace(plan, outage_until=0.0)
    if mended.setup == "indexers":
        return plan
    wants = (replace(each, due_at=0.0) if each.standing is Standing.STUCK else each for each in plan.wants)
    return replace(plan, wants=tuple(wants))


def _retried(want: Want, now: float, *, by_person: bool) -> Want:
    if want.standing is not Standing.STUCK:
        return want
    if by_person:
        return replace(want, standing=Standing.DOWNLOADING, delays=0)
    if want.due_at > now:
        return want
    return replace(want, due_at=now + timing.delay(want.delays), delays=want.delays + 1)


def _resume(plan: Plan) -> Plan:
    if not plan.block:
        raise Refused("This request is not blocked.")
    return replace(unblocked(plan), scan=Scan.DUE, outages=0, early_tries=0)


def _hasten(plan: Plan, slot: Slot, now: float) -> Plan:
    want = plan.want(slot)
    if want is None or want.standing is not Standing.WANTED or want.attempts >= MAX_ATTEMPTS:
        return plan
    return _with(plan, replace(want, due_at=min(want.due_at, now)))


def _search_again(plan: Plan, slot: Slot, now: float) -> Plan:
    want = plan.want(slot)
    if plan.blocker:
        raise Refused(f"This request is blocked, so mend that and resume it. {plan.blocker}")
    if plan.pack and want is not plan.pack:
        raise Refused("A pack of this season is being tried first. Single episodes follow if it falls short.")
    if slot.is_season and not plan.pack:
        raise Refused("This season is fetched episode by episode, so search for one of those.")
    if want is None or want.standing is Standing.OWNED:
        raise Refused("This request does not need it.")
    if want.download_id:
        raise Refused("It is being downloaded already.")
    if want is plan.pack:  # it has only one cycle
        return replace(plan, pack=replace(want, due_at=0.0), outage_until=0.0)
    # First in line.
    fresh = Want(slot, due_at=0.0, is_upgrade=want.is_upgrade, file_id=want.file_id, is_forced=True)
    return _with(replace(plan, outage_until=0.0), fresh)
