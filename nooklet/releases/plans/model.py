"""A request's plan: what it still wants, how far each part has got, when each is due, and its status.

A plan is stored as JSON, so the names of its fields and the values of its enums never change.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from enum import StrEnum
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from nooklet.releases.titles import Slot
from nooklet.runtime.backoff import Backoff
from nooklet.runtime.clock import HOUR, MINUTE

MAX_ATTEMPTS = 3  # in a cycle: of the pack, or of one episode
SettingsPage = Literal["indexers", "servers", "storage", "destinations"]
RequestScope = Literal["slot", "series"]  # what a person asked for: the plan's own slot, or all of its series
FIRST_RETRY_DELAY = 5 * MINUTE
LONGEST_RETRY_DELAY = 6 * HOUR
RETRY_BACKOFF = Backoff.exponential(FIRST_RETRY_DELAY, LONGEST_RETRY_DELAY)
CHECK_INTERVAL = 15 * MINUTE  # between checks of a plan that nothing wakes
PROGRESS_INTERVAL = 30.0  # between checks of a stuck download that runs again
MAX_CONCURRENT_SEARCHES = 3


class Phase(StrEnum):
    """Where a request as a whole is in its life."""

    OPEN = "open"
    CANCELLING = "cancelling"
    SUCCEEDED = "succeeded"
    CANCELLED = "cancelled"


class FolderScan(StrEnum):
    """The state of the scan of the title's folder. Nothing is searched for until it is done."""

    DUE = "due"
    DONE = "done"
    FAILED = "failed"


class Standing(StrEnum):
    """Where one wanted film, episode or pack has got to."""

    UNAIRED = "unaired"  # until `due_at`
    WANTED = "wanted"  # it is searched for at `due_at`
    DOWNLOADING = "downloading"
    STUCK = "stuck"  # its download is held up through no fault of the release, and is retried at `due_at`
    OWNED = "owned"
    STOPPED = "stopped"


class Want(Struct, frozen=True):
    """One film, episode or season pack that a request wants.

    A "lesser" release is one whose video proved worse than its name claimed, and was set aside.
    """

    slot: Slot
    standing: Standing = Standing.WANTED
    reason: str = ""
    due_at: float = 0.0
    attempts: int = 0
    delays: int = 0  # short waits in a row; each doubles the next
    download_id: str | None = None
    is_plans_download: bool = False  # and not another's, that it merely waits for
    is_own_attempt: bool = False  # and not that of the pack, or of the other episode in its video
    is_upgrade: bool = False  # there is a file, and only a better one is wanted
    is_forced: bool = False  # a person asked for it, whatever its date
    is_news: bool = False  # it has arrived, and its user is yet to hear of that
    file_id: int | None = None  # of the file that an upgrade is to replace, until it has
    takes_lesser: bool = False  # its next search looks only at releases that were less than they claimed
    awaits_lesser_pack: bool = False  # no single release is better than a pack that was set aside
    stuck_at_bytes: int = 0  # that its download had fetched when it got stuck
    is_retrying: bool = False  # its stuck download runs again, and has got no further yet

    @property
    def is_settled(self) -> bool:
        return self.standing in (Standing.OWNED, Standing.STOPPED)


class RequestPlan(Struct, frozen=True, kw_only=True):
    """The whole state of one request for a film, an episode or a season.

    A *blocker* is a fault that a user may have to fix, and an *outage* one that should pass by itself.
    """

    slot: Slot  # what was asked for
    phase: Phase = Phase.OPEN
    scan: FolderScan = FolderScan.DUE
    pack: Want | None = None  # while that is the strategy
    wants: tuple[Want, ...] = ()
    blocker: str | None = None  # a fault that a person may have to fix
    setup: SettingsPage | None = None  # where the blocker or the outage lies
    blocked_slot: Slot | None = None  # whose search met the blocker, and so can tell that it is gone
    awaited_room: int | None = None  # the blocker is gone once a download of this size is admitted
    stopped_by: int | None = None  # for the audit trail
    outage: str | None = None  # why nothing is searched for until `outage_until`
    outage_until: float = 0.0  # a blocker is tried again then too
    outages: int = 0  # tries in a row that met an outage or a blocker
    early_tries: int = 0  # those of them that a mere sign of life brought forward
    asked: RequestScope | None = None  # until a scan has shown whether to fetch or to upgrade
    is_upgrade_asked: bool = False  # so files that were found on the disk, or kept, are upgraded too
    no_upgrades: str = ""  # why it looks for none, though a person asked for one
    is_for_bad_copy: bool = False  # so any good copy ends it, and no upgrade is sought
    skips_deleted: bool = False  # no person asked for all of it
    only: tuple[Slot, ...] = ()  # the backlog wants no other episodes of the season
    others_aired: int = 0  # the season's aired episodes that it does not cover
    others_owned: int = 0  # and how many of those the library has

    @property
    def is_closed(self) -> bool:
        return self.phase in (Phase.SUCCEEDED, Phase.CANCELLED)

    @property
    def block(self) -> str | None:
        """Why the open request is blocked, by its blocker or by a stuck download. None if it is not."""
        stuck = (want.reason for want in self.wants if want.standing is Standing.STUCK)
        return (self.blocker or next(stuck, None)) if self.phase is Phase.OPEN else None

    @property
    def missing(self) -> tuple[Slot, ...]:
        """The slots that are neither in the library nor being downloaded."""
        return tuple(want.slot for want in self.wants if want.standing is Standing.WANTED)

    def covers(self, slot: Slot) -> bool:
        """Whether this plan handles `slot`. Upgrading what it already has is another plan's job."""
        return (want := self.want(slot)) is not None and want.standing is not Standing.OWNED

    def want(self, slot: Slot) -> Want | None:
        if self.pack and self.pack.slot == slot:
            return self.pack
        return next((want for want in self.wants if want.slot == slot), None)

    def may_submit(self, slot: Slot) -> bool:
        """Whether a release may be queued for `slot` now."""
        return any(want.slot == slot and want.attempts < MAX_ATTEMPTS for want in self._searchable())

    def is_scan_due(self, now: float) -> bool:
        is_retry_due = self.scan is FolderScan.FAILED and self.outage_until <= now
        return self.phase is Phase.OPEN and (self.scan is FolderScan.DUE or is_retry_due)

    def due_searches(self, now: float, running: Collection[Slot]) -> list[Slot]:
        """The slots to start a search for now, beside those that are `running`.

        The one that met the blocker goes first, and then those that have waited longest.
        """
        if self.outage_until > now:
            return []
        in_line = sorted(self._searchable(), key=lambda want: (want.slot != self.blocked_slot, want.due_at))
        due = [want.slot for want in in_line if want.due_at <= now and want.slot not in running]
        return due[: max(0, MAX_CONCURRENT_SEARCHES - len(running))]

    def due_downloads(self, now: float) -> set[str]:
        """The ids of the stuck downloads that are to be tried again now."""
        return {want.download_id for want in self._stuck() if want.download_id and want.due_at <= now}

    def next_try(self, now: float) -> float | None:
        """The next time still to come at which a search or a retry falls due."""
        if self.phase is not Phase.OPEN:
            return None
        unaired = [want for want in self.wants if want.standing is Standing.UNAIRED]
        times = [max(want.due_at, self.outage_until) for want in self._searchable() + unaired]
        times += [want.due_at for want in self._stuck()] + [self.outage_until] * bool(self.blocker)
        return min((time for time in times if time > now), default=None)

    def next_check(self, now: float) -> float:
        """When the coordinator has to check the plan again, even if nothing wakes it."""
        is_retrying = any(want.is_retrying for want in self._stuck())  # progress wakes nobody
        interval = PROGRESS_INTERVAL if is_retrying else CHECK_INTERVAL
        return min(self.next_try(now) or float("inf"), now + interval)

    def _stuck(self) -> list[Want]:
        return [want for want in self.wants if want.standing is Standing.STUCK and self.phase is Phase.OPEN]

    def _searchable(self) -> list[Want]:
        if self.phase is not Phase.OPEN or self.scan is not FolderScan.DONE or not self.missing:
            return []
        wants = (self.pack,) if self.pack else self.wants
        return [want for want in wants if want.standing is Standing.WANTED and not want.awaits_lesser_pack]


def new_plan(slot: Slot) -> RequestPlan:
    return RequestPlan(slot=slot, pack=Want(slot) if slot.is_season else None)


def unblocked(plan: RequestPlan) -> RequestPlan:
    """Clear the plan's blocker or outage. The count of tries stays, as the fault may be back at once."""
    return replace(
        plan, blocker=None, setup=None, blocked_slot=None, awaited_room=None, outage=None, outage_until=0.0
    )


# The status that the pages and the API show: a state, a sentence, and the next try

RequestState = Literal[
    "searching", "downloading", "waiting", "partial", "blocked", "cancelling", "succeeded", "cancelled"
]
WantState = Literal["searching", "downloading", "waiting", "unaired", "blocked", "owned", "stopped"]
_PLAIN_STATES: dict[Standing, WantState] = {
    Standing.OWNED: "owned",
    Standing.STOPPED: "stopped",
    Standing.DOWNLOADING: "downloading",
}
_STATES_BY_URGENCY: tuple[RequestState, ...] = (
    "cancelling",
    "blocked",
    "downloading",
    "searching",
    "partial",
    "waiting",
    "cancelled",
    "succeeded",
)


class RequestStatus(NamedTuple):
    """What users see of a request. `next_at` is the time of its next try."""

    state: RequestState
    reason: str
    next_at: float | None = None


class WantStatus(NamedTuple):
    """What users see of one film, episode or pack of a request."""

    state: WantState
    reason: str
    next_at: float | None = None


def request_status(plan: RequestPlan, now: float) -> RequestStatus:
    if plan.phase is Phase.CANCELLING:
        return RequestStatus("cancelling", "Its downloads are being removed. Imported files stay.")
    if plan.is_closed:
        state: RequestState = "succeeded" if plan.phase is Phase.SUCCEEDED else "cancelled"
        return RequestStatus(state, _closing_reason(plan))
    next_at = plan.next_try(now)
    if plan.block:
        return RequestStatus("blocked", plan.block, next_at)
    if plan.scan is FolderScan.DUE:
        return RequestStatus("searching", "Looking at what the library has.")
    if plan.pack and (plan.pack.download_id or plan.missing):
        return _pack_status(plan, plan.pack, now)._replace(next_at=next_at)
    parts = [want_status(plan, want, now) for want in plan.wants]
    counts = Counter(part.state for part in parts)
    state = "downloading" if counts["downloading"] else "searching" if counts["searching"] else "waiting"
    if not plan.slot.is_season:
        return RequestStatus(state, parts[0].reason, next_at)
    if counts["unaired"] == len(parts):
        return RequestStatus("waiting", "No episode has aired yet.", next_at)
    if plan.outage_until > now and plan.missing:
        return RequestStatus(state, f"{_episode_count(plan)} {plan.outage}", next_at)
    shown: tuple[WantState, ...] = ("downloading", "searching", "waiting")
    words = {"searching": "being searched for"}
    rest = ", ".join(f"{counts[key]} {words.get(key, key)}" for key in shown if counts[key])
    reason = f"{_episode_count(plan)[:-1]}; {rest}."
    return RequestStatus("partial" if counts["waiting"] else state, reason, next_at)


def want_status(plan: RequestPlan, want: Want, now: float) -> WantStatus:
    if want.standing is Standing.UNAIRED:
        return WantStatus("unaired", want.reason, want.due_at)
    if want.standing is Standing.STUCK:
        return WantStatus("blocked", want.reason, want.due_at if want.due_at > now else None)
    if want.standing in _PLAIN_STATES:
        return WantStatus(_PLAIN_STATES[want.standing], want.reason)
    if plan.phase is Phase.CANCELLING:
        return WantStatus("stopped", "It is being stopped.")
    if plan.blocker:
        return WantStatus("blocked", plan.blocker, plan.outage_until if plan.outage_until > now else None)
    if plan.pack and want is not plan.pack:
        return WantStatus("waiting", f"{want.reason} A pack of the season is tried first.".lstrip())
    if want.awaits_lesser_pack:
        return WantStatus("waiting", want.reason)
    if plan.outage and plan.outage_until > max(now, want.due_at):
        return WantStatus("waiting", plan.outage, plan.outage_until)
    if want.due_at > now:
        return WantStatus("waiting", want.reason, want.due_at)
    wanted = "a pack" if want is plan.pack else "a better release" if want.is_upgrade else "a release"
    return WantStatus("searching", f"{want.reason} Searching for {wanted}.".lstrip())


def series_status(seasons: Sequence[tuple[int, RequestStatus]]) -> RequestStatus:
    """Sum up a whole series, from the number and the status of each of its seasons."""
    number, worst = min(seasons, key=lambda season: _STATES_BY_URGENCY.index(season[1].state))
    done = sum(each.state == "succeeded" for _, each in seasons)
    reason = f"Seasons in the library: {done} of {len(seasons)}."
    next_at = min((each.next_at for _, each in seasons if each.next_at), default=None)
    if done == len(seasons):
        return RequestStatus("succeeded", reason)
    return RequestStatus(worst.state, f"{reason} Season {number}: {worst.reason}", next_at)


def _pack_status(plan: RequestPlan, pack: Want, now: float) -> RequestStatus:
    part = want_status(plan, pack, now)
    if part.state == "downloading":
        return RequestStatus("downloading", f"Pack {pack.attempts} of at most {MAX_ATTEMPTS}. {part.reason}")
    return RequestStatus("searching" if part.state == "searching" else "waiting", part.reason)


def upgrade_summary(plans: Sequence[RequestPlan]) -> str:
    """What came of the search for better episodes in plans that have succeeded. Empty if there was none."""
    wants = [want for plan in plans for want in plan.wants]
    upgrades = [want for want in wants if want.is_upgrade]
    unchanged = sum(want.file_id is not None for want in upgrades)
    sentences = [
        f"Upgraded: {len(upgrades) - unchanged}." * (len(upgrades) > unchanged),
        f"No better release was found for {unchanged}." * bool(unchanged),
        *{plan.no_upgrades for plan in plans},
    ]
    return " ".join(filter(None, sentences))


def _closing_reason(plan: RequestPlan) -> str:
    if not plan.wants:
        return "None of it is monitored." + " Deleted files are not fetched again." * plan.skips_deleted
    if not plan.slot.is_season:
        return f"{plan.wants[0].reason} {plan.no_upgrades}".rstrip()
    if plan.phase is Phase.CANCELLED:
        return f"It was stopped. {_episode_count(plan)}"
    rest = " The rest was not asked for." * (plan.others_owned < plan.others_aired)
    return f"{_episode_count(plan)}{rest} {upgrade_summary([plan])}".rstrip()


def _episode_count(plan: RequestPlan) -> str:
    aired = [want for want in plan.wants if want.standing is not Standing.UNAIRED]
    owned = sum(want.standing is Standing.OWNED or want.is_upgrade for want in aired)
    return f"Episodes in the library: {owned + plan.others_owned} of {len(aired) + plan.others_aired}."
