"""A plan's next state."""

from typing import assert_never

from msgspec.structs import replace

from nooklet.releases.plans import timing
from nooklet.releases.plans.events import (
    Event,
    LesserPackIsNext,
    Miss,
    NoRoomYet,
    NothingFound,
    NothingUsable,
    Obstacle,
    Outage,
    OutageOver,
    Resume,
    Scanned,
    SearchAgain,
    Setback,
    Sighted,
    Stop,
    Submitted,
    Survey,
)
from nooklet.releases.plans.model import MAX_ATTEMPTS, Phase, Plan, Scan, Standing, Want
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
    if isinstance(event, Sighted | OutageOver | SearchAgain | Resume | Stop):
        return _obey(plan, event, now)
    return _take_result(plan, event, now)


def _take_result(plan: Plan, result: Scanned | Submitted | Setback, now: float) -> Plan:
    match result:
        case Scanned(None):
            return replace(plan, scan=Scan.DONE)
        case Scanned(trouble):
            return replace(plan, scan=Scan.FAILED, blocker=trouble, setup="destinations")
        case Submitted():
            return _submit(_end_outage(plan, now), result)
        case NothingFound() | NothingUsable() | NoRoomYet():
            return _miss(_end_outage(plan, now), result, now)
        case LesserPackIsNext(slot):
            return _await_lesser_pack(_end_outage(plan, now), slot)
        case Outage(slot, reason):
            return _back_off(_to_the_back(plan, slot, now), reason, now)
        case Obstacle(reason, setup):
            return replace(plan, blocker=reason, setup=setup)
        case _:
            assert_never(result)


def _obey(plan: Plan, order: Sighted | OutageOver | SearchAgain | Resume | Stop, now: float) -> Plan:
    match order:
        case Sighted(slot):
            return _hasten(plan, slot, now)
        case OutageOver():
            return replace(plan, outage_until=0.0)
        case SearchAgain(slot):
            return _search_again(plan, slot, now)
        case Resume():
            if not plan.block:
                raise Refused("This request is not blocked.")
            return replace(plan, blocker=None, setup=None, scan=Scan.DUE, outage_until=0.0)
        case Stop():
            return replace(plan, phase=Phase.CANCELLING)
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


def _back_off(plan: Plan, reason: str, now: float) -> Plan:
    if plan.outage_until > now:  # from another search of the same batch
        return plan
    return replace(
        plan, outage=reason, outage_until=now + timing.delay(plan.outages), outages=plan.outages + 1
    )


def _end_outage(plan: Plan, now: float) -> Plan:
    return plan if plan.outage_until > now else replace(plan, outage=None, outage_until=0.0, outages=0)


def _hasten(plan: Plan, slot: Slot, now: float) -> Plan:
    want = plan.want(slot)
    if want is None or want.standing is not Standing.WANTED or want.attempts >= MAX_ATTEMPTS:
        return plan
    return _with(plan, replace(want, due_at=min(want.due_at, now)))


def _search_again(plan: Plan, slot: Slot, now: float) -> Plan:
    want = plan.want(slot)
    if plan.block:
        raise Refused(f"This request is blocked, so mend that and resume it. {plan.block}")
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
