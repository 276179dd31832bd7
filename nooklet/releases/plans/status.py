"""The status of a plan as the pages and the API show it: a state, a sentence, and the next try."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple

from nooklet.releases.plans.model import MAX_ATTEMPTS, FolderScan, Phase, RequestPlan, Standing, Want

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


def status(plan: RequestPlan, now: float) -> RequestStatus:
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
    words: dict[WantState, str] = {
        "downloading": "downloading",
        "searching": "being searched for",
        "waiting": "waiting",
    }
    rest = ", ".join(f"{counts[key]} {word}" for key, word in words.items() if counts[key])
    return RequestStatus(
        "partial" if counts["waiting"] else state, f"{_episode_count(plan)[:-1]}; {rest}.", next_at
    )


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
