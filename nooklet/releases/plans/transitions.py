"""The events that happen to a plan, and `advance`, which applies one and returns the next plan.

An event is a snapshot of the title, the result of a scan or a search, or a command.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from typing import assert_never

from msgspec.structs import replace

from nooklet.releases.plans.model import (
    LONGEST_RETRY_DELAY,
    MAX_ATTEMPTS,
    RETRY_BACKOFF,
    FolderScan,
    Phase,
    RequestPlan,
    SettingsPage,
    Standing,
    Want,
    unblocked,
)
from nooklet.releases.titles import Slot


class TrackedState(StrEnum):
    """What a download's state means for a plan."""

    ACTIVE = "active"
    STUCK = "stuck"  # a path, a mount or the downloader is at fault
    FAILED = "failed"  # the release is at fault
    IMPORTED = "imported"
    REMOVED = "removed"


@dataclass(frozen=True)
class TrackedDownload:
    """A download of the plan's title into the plan's destination, whoever started it."""

    name: str
    state: TrackedState
    slots: tuple[Slot, ...] = ()
    reason: str | None = None
    fetched_bytes: int = 0
    is_picked: bool = False  # by the plan's own user, who hears of its import anyway
    is_lesser: bool = False  # it was set aside as less than its name claimed

    @property
    def is_refunded(self) -> bool:
        """Whether it has failed without costing an attempt."""
        return self.state is TrackedState.FAILED and (self.is_lesser or not self.fetched_bytes)


@dataclass(frozen=True)
class TitleSnapshot:
    """What the library, the catalogue and the queue hold of the plan's title right now."""

    monitored: Mapping[Slot, float | None]  # with the time that each airs
    owned: Mapping[Slot, int]  # with the id of the newest file
    improvable: Collection[Slot]  # owned, but an upgrade is wanted
    downloads: Mapping[str, TrackedDownload]  # by id; one that is not here was removed
    has_leftovers: bool = False  # some download of the plan's still holds data
    aired: Collection[Slot] = ()  # all of a season's, monitored or not
    lesser: Collection[Slot] = ()  # a release that was set aside could still be taken for these
    bad: Collection[Slot] = ()  # some file of these is a bad copy


@dataclass(frozen=True)
class FolderScanned:
    """The title's folder was scanned, or `trouble` says why it could not be."""

    trouble: str | None = None


@dataclass(frozen=True)
class Submitted:
    """A release that supplies `slots` was queued, by the search for `slot`."""

    slot: Slot
    download_id: str
    name: str
    slots: tuple[Slot, ...]


@dataclass(frozen=True)
class SearchMiss:
    """The search for `slot` has queued nothing, and other searches may go on. The subclass says why."""

    slot: Slot
    reason: str


class NothingFound(SearchMiss):
    """The search found no release to try, but another one soon might."""


class NothingUsable(SearchMiss):
    """The search has tried or rejected every candidate, or has used up its probes."""


class NoRoomYet(SearchMiss):
    """The best release has to wait for disk space, or for a place in the queue."""


@dataclass(frozen=True)
class LesserPackIsNext:
    """No single release of an episode is better than a pack that was set aside."""

    slot: Slot


@dataclass(frozen=True)
class ServiceOutage:
    """The indexers or the news servers are down, so any other search would fail too."""

    slot: Slot
    reason: str
    setup: SettingsPage = "servers"


@dataclass(frozen=True)
class BlockerFound:
    """A search or a scan met a fault that blocks the plan until a retry finds it gone."""

    reason: str
    setup: SettingsPage
    slot: Slot | None = None  # whose search met it
    awaited_room: int | None = None


@dataclass(frozen=True)
class SeenInFeed:
    """A new release may be available for the slot, so its search need not wait."""

    slot: Slot


@dataclass(frozen=True)
class SetupFixed:
    """Something on a settings page has changed or works again, so the plans that wait for it retry."""

    setup: SettingsPage
    is_certain: bool = True  # False if it was only seen to work for another caller


@dataclass(frozen=True)
class Restarted:
    """Nooklet has started, perhaps with new settings or drives, so blockers are retried. Other waits stay."""


@dataclass(frozen=True)
class DownloadsRetried:
    """The stuck downloads that were due have been started again, or all of them if a person asked."""

    by_person: bool = False


@dataclass(frozen=True)
class SearchAgain:
    """A user asks to search for the slot now."""

    slot: Slot


@dataclass(frozen=True)
class ResumeRequest:
    """A user resumes a blocked request."""


@dataclass(frozen=True)
class StopRequest:
    """A user stops the request."""

    by: int | None = None  # the user who asked, if that may be another than the request's


SearchFailure = SearchMiss | LesserPackIsNext | ServiceOutage | BlockerFound
PlanCommand = (
    SeenInFeed | SetupFixed | Restarted | DownloadsRetried | SearchAgain | ResumeRequest | StopRequest
)
PlanEvent = TitleSnapshot | FolderScanned | Submitted | SearchFailure | PlanCommand


_REMOVED_DOWNLOAD = TrackedDownload("Its download", TrackedState.REMOVED)


class RequestConflict(Exception):
    """The state of a request or a holding forbids this command. The message says why."""


def advance(plan: RequestPlan, event: PlanEvent, now: float) -> RequestPlan:
    """Apply one event to a plan. Raises RequestConflict for a grab or a command at the wrong time."""
    if plan.is_closed or (plan.phase is Phase.CANCELLING and not isinstance(event, TitleSnapshot)):
        if isinstance(event, Submitted | SearchAgain | ResumeRequest):
            raise RequestConflict(
                "This request has ended." if plan.is_closed else "This request is being stopped."
            )
        return plan
    if isinstance(event, TitleSnapshot):
        return _apply_snapshot(plan, event, now)
    if isinstance(event, PlanCommand):
        return _apply_command(plan, event, now)
    return _apply_result(plan, event, now)


def _with_want(plan: RequestPlan, changed: Want) -> RequestPlan:
    if changed.slot.is_season:
        return replace(plan, pack=changed)
    return replace(plan, wants=tuple(changed if want.slot == changed.slot else want for want in plan.wants))


def _postponed(want: Want, now: float) -> Want:
    return replace(want, due_at=now + RETRY_BACKOFF.delay(want.delays), delays=want.delays + 1)


# Snapshots


def _apply_snapshot(plan: RequestPlan, snapshot: TitleSnapshot, now: float) -> RequestPlan:
    """Bring a plan in line with what the library and the queue hold, and close it if it is done."""
    if plan.phase is Phase.CANCELLING:
        return _finish_cancelling(plan, snapshot)
    known = {want.slot: want for want in plan.wants}
    kept = {want.slot for want in plan.wants if want.is_settled or want.download_id}
    wants = (known.get(slot, Want(slot, due_at=now)) for slot in sorted({*snapshot.monitored, *kept}))
    if plan.scan is FolderScan.DONE:
        wants = (_update_want(want, snapshot, now) for want in wants)
    else:  # the index may be out of date, so it proves nothing yet
        wants = (_follow_download(want, snapshot, now) for want in wants)
    wants = (want for want in wants if want.slot in snapshot.monitored or want.is_settled or want.download_id)
    plan = replace(plan, wants=tuple(wants))
    others = {*snapshot.aired} - {want.slot for want in plan.wants}
    plan = replace(plan, others_aired=len(others), others_owned=len(others & snapshot.owned.keys()))
    plan = _fall_back_to_pack(_follow_pack(plan, snapshot, now), now)
    is_retry_due = plan.blocker and plan.scan is FolderScan.DONE and plan.outage_until <= now
    if is_retry_due and not plan.due_searches(now, ()):
        plan = unblocked(plan)  # it holds nothing up any more
    return _finish_cancelling(plan, snapshot) if plan.phase is Phase.CANCELLING else _close_if_done(plan)


def _update_want(want: Want, snapshot: TitleSnapshot, now: float) -> Want:
    want = _follow_download(want, snapshot, now)
    if want.is_settled or want.download_id:
        return want
    if want.slot in snapshot.owned and want.slot not in snapshot.improvable:
        reason = _owned_reason(want, snapshot)
        return replace(want, standing=Standing.OWNED, reason=reason, is_upgrade=False, file_id=None)
    want = replace(want, is_upgrade=want.slot in snapshot.owned, file_id=snapshot.owned.get(want.slot))
    if want.slot not in snapshot.lesser:
        want = replace(want, awaits_lesser_pack=False)
    for download_id, download in snapshot.downloads.items():
        if download.state is TrackedState.ACTIVE and want.slot in download.slots:
            return _follow_download(replace(want, download_id=download_id), snapshot, now)
    airs_at = snapshot.monitored.get(want.slot)
    if airs_at is not None and airs_at > now and not want.is_forced:
        return replace(want, standing=Standing.UNAIRED, reason="It is not out yet.", due_at=airs_at)
    if want.standing is Standing.UNAIRED:
        return replace(want, standing=Standing.WANTED, reason="", due_at=now)
    if want.attempts >= MAX_ATTEMPTS and want.is_upgrade:
        return replace(want, standing=Standing.OWNED, reason="The better releases failed, so the file stays.")
    if want.attempts >= MAX_ATTEMPTS and want.due_at <= now:
        return replace(want, attempts=0)  # a new cycle
    return want


def _owned_reason(want: Want, snapshot: TitleSnapshot) -> str:
    if want.slot in snapshot.bad:
        return "The library has a good copy beside the bad one, so nothing needs fetching."
    return "It was in the library already."


def _follow_download(want: Want, snapshot: TitleSnapshot, now: float) -> Want:
    """Update a want from the state of its download, if it has one."""
    if want.download_id is None:
        return want
    download = snapshot.downloads.get(want.download_id, _REMOVED_DOWNLOAD)
    if download.state in (TrackedState.ACTIVE, TrackedState.STUCK):
        return _follow_unfinished(want, download, now)
    wanted = replace(_without_download(want), standing=Standing.WANTED, due_at=now)
    if download.state is TrackedState.IMPORTED and snapshot.owned.get(want.slot) not in (None, want.file_id):
        reason = f"Imported from {download.name}."
        return replace(
            wanted, standing=Standing.OWNED, reason=reason, is_news=not download.is_picked, file_id=None
        )
    if download.state is TrackedState.REMOVED:
        standing = Standing.STOPPED if want.is_plans_download else Standing.WANTED
        return replace(wanted, standing=standing, reason="Its download was removed.")
    is_refunded = want.is_own_attempt and download.is_refunded
    attempts = want.attempts - is_refunded
    outcome = f"failed: {download.reason}" if download.state is TrackedState.FAILED else "did not contain it."
    reason = f"{download.name} {outcome}"
    if attempts >= MAX_ATTEMPTS and want.slot in snapshot.lesser:
        return replace(wanted, attempts=MAX_ATTEMPTS - 1, reason=reason, takes_lesser=True)
    if attempts >= MAX_ATTEMPTS:
        reason = f"{MAX_ATTEMPTS} releases in a row have failed. {reason}"
        return replace(wanted, reason=reason, due_at=now + LONGEST_RETRY_DELAY)
    return replace(wanted, attempts=attempts, reason=reason)


def _follow_unfinished(want: Want, download: TrackedDownload, now: float) -> Want:
    """Update a want whose download is active or stuck.

    A stuck download that runs again counts as stuck until it gets further, so that no state flickers.
    """
    was_stuck = want.standing is Standing.STUCK
    reason = f"{download.name}: {download.reason}" if download.reason else f"Trying {download.name}."
    if download.state is TrackedState.STUCK:
        if not was_stuck:
            want = replace(_postponed(want, now), standing=Standing.STUCK)
        return replace(want, reason=reason, stuck_at_bytes=download.fetched_bytes, is_retrying=False)
    if was_stuck and not download.reason and download.fetched_bytes in (0, want.stuck_at_bytes):
        return replace(want, is_retrying=True)
    return replace(want, standing=Standing.DOWNLOADING, reason=reason, is_retrying=False)


def _without_download(want: Want) -> Want:
    return replace(want, download_id=None, is_plans_download=False, is_own_attempt=False)


def _follow_pack(plan: RequestPlan, snapshot: TitleSnapshot, now: float) -> RequestPlan:
    if plan.pack is None or plan.pack.download_id is None:
        return plan
    pack = _follow_download(plan.pack, snapshot, now)
    if pack.standing is Standing.STOPPED:
        return replace(plan, pack=None, phase=Phase.CANCELLING)
    is_imported = snapshot.downloads[plan.pack.download_id].state is TrackedState.IMPORTED
    is_spent = pack.download_id is None and pack.attempts >= MAX_ATTEMPTS
    return replace(plan, pack=None if is_imported or is_spent else pack)


def _fall_back_to_pack(plan: RequestPlan, now: float) -> RequestPlan:
    """Fall back to the pack that was set aside, once no episode is being searched for or downloaded.

    It has to wait for those, because a pack is imported only once.
    """
    wanted = [want for want in plan.wants if want.standing is Standing.WANTED]
    is_busy = any(want.download_id for want in plan.wants) or any(
        want.due_at <= now and not want.awaits_lesser_pack for want in wanted
    )
    if plan.pack or is_busy or not any(want.awaits_lesser_pack for want in wanted):
        return plan
    return replace(plan, pack=Want(plan.slot, due_at=now, attempts=MAX_ATTEMPTS - 1, takes_lesser=True))


def _close_if_done(plan: RequestPlan) -> RequestPlan:
    """Close a plan whose aired wants are all settled.

    Episodes that are still to air are left to the feeds, unless the plan has nothing else.
    """
    aired = tuple(want for want in plan.wants if want.standing is not Standing.UNAIRED)
    is_settled = all(want.is_settled for want in aired) and (aired or not plan.wants)
    if plan.scan is not FolderScan.DONE or not is_settled:
        return plan
    is_whole = bool(aired) and all(want.standing is Standing.OWNED for want in aired)
    return replace(plan, phase=Phase.SUCCEEDED if is_whole else Phase.CANCELLED, wants=aired, pack=None)


def _finish_cancelling(plan: RequestPlan, snapshot: TitleSnapshot) -> RequestPlan:
    if snapshot.has_leftovers:
        return plan
    wants = tuple(_stop_want(want, snapshot) for want in plan.wants)
    return replace(plan, phase=Phase.CANCELLED, pack=None, wants=wants)


def _stop_want(want: Want, snapshot: TitleSnapshot) -> Want:
    if want.is_settled:
        return want
    want = _without_download(want)
    if want.slot in snapshot.owned:
        return replace(want, standing=Standing.OWNED, reason="It is in the library.")
    return replace(want, standing=Standing.STOPPED, reason="It was stopped.")


# Results of scans and searches


def _apply_result(
    plan: RequestPlan, result: FolderScanned | Submitted | SearchFailure, now: float
) -> RequestPlan:
    match result:
        case FolderScanned(trouble):
            return _apply_scan(plan, trouble, now)
        case Submitted(slot):
            return _submit(_recover(plan, slot, now), result)
        case SearchMiss(slot):
            return _apply_miss(_recover(plan, slot, now), result, now)
        case LesserPackIsNext(slot):
            return _await_lesser_pack(_recover(plan, slot, now), slot)
        case ServiceOutage():
            return _apply_outage(plan, result, now)
        case BlockerFound():
            return _block(plan, result, now)
        case _:
            assert_never(result)


def _apply_scan(plan: RequestPlan, trouble: str | None, now: float) -> RequestPlan:
    if trouble is not None:
        return _block(replace(plan, scan=FolderScan.FAILED), BlockerFound(trouble, "destinations"), now)
    return replace(unblocked(plan) if plan.setup == "destinations" else plan, scan=FolderScan.DONE)


def _submit(plan: RequestPlan, event: Submitted) -> RequestPlan:
    if not plan.may_submit(event.slot) or not event.slots or not {*event.slots} <= {*plan.missing}:
        raise RequestConflict("It is no longer wanted.")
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
        plan = _with_want(plan, fetching)
    return _stop_awaiting(plan) if event.slot.is_season else plan


def _await_lesser_pack(plan: RequestPlan, slot: Slot) -> RequestPlan:
    want = plan.want(slot)
    if want is None or want.standing is not Standing.WANTED:
        return plan
    reason = "No single release is better than the pack that was set aside."
    return _with_want(plan, replace(want, awaits_lesser_pack=True, reason=reason))


def _stop_awaiting(plan: RequestPlan) -> RequestPlan:
    return replace(plan, wants=tuple(replace(want, awaits_lesser_pack=False) for want in plan.wants))


def _apply_miss(plan: RequestPlan, miss: SearchMiss, now: float) -> RequestPlan:
    """Schedule the next search after one that queued nothing, or give up a pack or an upgrade."""
    want = plan.want(miss.slot)
    if want is None or want.standing is not Standing.WANTED:
        return plan
    if not isinstance(miss, NoRoomYet):
        if want is plan.pack:
            for each in [each for each in plan.wants if each.awaits_lesser_pack]:
                plan = _apply_miss(plan, NothingFound(each.slot, miss.reason), now)
            return replace(_stop_awaiting(plan), pack=None)
        if want.is_upgrade:
            reason = "No better release was found, so the file stays."
            return _with_want(plan, replace(want, standing=Standing.OWNED, reason=reason))
        if want.takes_lesser:  # that was the cycle's last chance
            spent = replace(want, takes_lesser=False, attempts=MAX_ATTEMPTS)
            return _with_want(plan, replace(spent, reason=miss.reason, due_at=now + LONGEST_RETRY_DELAY))
    if isinstance(miss, NothingUsable):
        return _with_want(plan, replace(want, reason=miss.reason, due_at=now + LONGEST_RETRY_DELAY))
    return _with_want(plan, replace(_postponed(want, now), reason=miss.reason))


def _block(plan: RequestPlan, blocker: BlockerFound, now: float) -> RequestPlan:
    if plan.scan is FolderScan.FAILED and blocker.setup != "destinations":  # from a search of the same batch
        return plan
    plan = _search_last(plan, blocker.slot, now) if blocker.slot else plan
    return replace(
        _back_off(plan, now),
        blocker=blocker.reason,
        setup=blocker.setup,
        blocked_slot=blocker.slot,
        awaited_room=blocker.awaited_room,
        outage=None,
    )


def _apply_outage(plan: RequestPlan, outage: ServiceOutage, now: float) -> RequestPlan:
    if _is_clear(plan, outage.slot, now):
        plan = replace(unblocked(plan), outage=outage.reason, setup=outage.setup)
    return _back_off(_search_last(plan, outage.slot, now), now)


def _search_last(plan: RequestPlan, slot: Slot, now: float) -> RequestPlan:
    """Put a slot last in line: what looks like an outage may be one release's fault."""
    want = plan.want(slot)
    return _with_want(plan, replace(want, due_at=now)) if want and want.standing is Standing.WANTED else plan


def _back_off(plan: RequestPlan, now: float) -> RequestPlan:
    if plan.outage_until > now:  # from another search of the same batch
        return plan
    return replace(plan, outage_until=now + RETRY_BACKOFF.delay(plan.outages), outages=plan.outages + 1)


def _recover(plan: RequestPlan, slot: Slot, now: float) -> RequestPlan:
    return replace(unblocked(plan), outages=0, early_tries=0) if _is_clear(plan, slot, now) else plan


def _is_clear(plan: RequestPlan, slot: Slot, now: float) -> bool:
    """Whether a search for `slot` that met no blocker shows that the plan's earlier fault is over."""
    if plan.outage_until > now or plan.scan is FolderScan.FAILED:
        return False
    return plan.blocked_slot == slot or plan.blocked_slot not in plan.due_searches(now, ())


# Commands


def _apply_command(plan: RequestPlan, command: PlanCommand, now: float) -> RequestPlan:
    match command:
        case SeenInFeed(slot):
            return _search_now(plan, slot, now)
        case SetupFixed():
            return _try_early(plan, command, now)
        case Restarted():
            return replace(plan, outage_until=0.0) if plan.blocker else plan
        case DownloadsRetried(by_person):
            retried = partial(_retried, now=now, by_person=by_person)
            return replace(plan, wants=tuple(map(retried, plan.wants)), pack=plan.pack and retried(plan.pack))
        case SearchAgain(slot):
            return _search_again(plan, slot, now)
        case ResumeRequest():
            return _resume(plan)
        case StopRequest(by):
            return replace(plan, stopped_by=by, phase=Phase.CANCELLING)
        case _:
            assert_never(command)


def _search_now(plan: RequestPlan, slot: Slot, now: float) -> RequestPlan:
    want = plan.want(slot)
    if want is None or want.standing is not Standing.WANTED or want.attempts >= MAX_ATTEMPTS:
        return plan
    return _with_want(plan, replace(want, due_at=min(want.due_at, now)))


def _try_early(plan: RequestPlan, fixed: SetupFixed, now: float) -> RequestPlan:
    """End a plan's wait, because what it waits for has changed or was seen to work.

    What works for one caller may still fail for this plan, so uncertain tries never outnumber the regular
    ones.
    """
    is_waiting = plan.outage_until > now
    if not fixed.is_certain:
        may_try = is_waiting and plan.setup == fixed.setup and 2 * plan.early_tries < plan.outages
        return replace(plan, outage_until=0.0, early_tries=plan.early_tries + 1) if may_try else plan
    ends_outage = not plan.blocker and fixed.setup in ("indexers", "servers")
    if is_waiting and (plan.setup == fixed.setup or ends_outage):
        plan = replace(plan, outage_until=0.0)
    if fixed.setup == "indexers":
        return plan
    wants = (replace(each, due_at=0.0) if each.standing is Standing.STUCK else each for each in plan.wants)
    return replace(plan, wants=tuple(wants))


def _retried(want: Want, now: float, *, by_person: bool) -> Want:
    if want.standing is not Standing.STUCK:
        return want
    if by_person:
        return replace(want, standing=Standing.DOWNLOADING, delays=0)
    return want if want.due_at > now else _postponed(want, now)


def _search_again(plan: RequestPlan, slot: Slot, now: float) -> RequestPlan:
    want = plan.want(slot)
    if plan.blocker:
        raise RequestConflict(f"This request is blocked. Fix the problem, then resume it. {plan.blocker}")
    if plan.pack and want is not plan.pack:
        raise RequestConflict(
            "A pack of this season is being tried first. Single episodes follow if it falls short."
        )
    if slot.is_season and not plan.pack:
        raise RequestConflict("This season is fetched episode by episode, so search for one of those.")
    if want is None or want.standing is Standing.OWNED:
        raise RequestConflict("This request does not need it.")
    if want.download_id:
        raise RequestConflict("It is being downloaded already.")
    if want is plan.pack:  # it has only one cycle
        return replace(plan, pack=replace(want, due_at=0.0), outage_until=0.0)
    # First in line.
    fresh = Want(slot, due_at=0.0, is_upgrade=want.is_upgrade, file_id=want.file_id, is_forced=True)
    return _with_want(replace(plan, outage_until=0.0), fresh)


def _resume(plan: RequestPlan) -> RequestPlan:
    if not plan.block:
        raise RequestConflict("This request is not blocked.")
    return replace(unblocked(plan), scan=FolderScan.DUE, outages=0, early_tries=0)
