"""A request in the database: reading its context, adding it, and advancing its plan.

`add_request` and `advance_request` are the main entries. Every function blocks, so call it inside a read or a
transaction.
"""

import dataclasses
import logging
from collections.abc import Collection, Iterable
from dataclasses import dataclass

import apsw
from msgspec.structs import replace

from nooklet.actors.messages import ClearRuledOut, LookAround
from nooklet.actors.notifier import events
from nooklet.releases.owned_files import (
    AllowedUpgrade,
    ExistingCopy,
    allows_any,
    existing_by_slot,
    may_upgrade,
)
from nooklet.releases.plans.exclusions import Exclusion, name_key, why_excluded
from nooklet.releases.plans.model import (
    FolderScan,
    Phase,
    RequestPlan,
    RequestScope,
    Standing,
    Want,
    new_plan,
    request_status,
)
from nooklet.releases.plans.transitions import (
    BlockerFound,
    FolderScanned,
    PlanEvent,
    RequestConflict,
    ResumeRequest,
    SearchAgain,
    SearchMiss,
    Submitted,
    TitleSnapshot,
    TrackedDownload,
    TrackedState,
    advance,
)
from nooklet.releases.qualities import MediaInfo, Profile
from nooklet.releases.release_info import Release
from nooklet.releases.titles import FILM, Slot, Title
from nooklet.runtime.clock import MINUTE
from nooklet.runtime.database import Transaction
from nooklet.runtime.faults import Cause, ContentFault
from nooklet.settings import Settings
from nooklet.store import audit, blocklist, config, downloads, holdings, media_files, requests, titles
from nooklet.store.blocklist import BlocklistEntry
from nooklet.store.downloads import Download, DownloadState, SpaceShortage
from nooklet.store.holdings import Holding
from nooklet.store.media_files import TitleFiles
from nooklet.store.requests import AttemptOutcome, StoredRequest

# Reasons of exclusions. TRIED is compared with stored ones, so its text never changes.
TRIED = "This request has tried it already."
TAKEN = "This request has tried it at its real quality, which an earlier download had shown."
NO_INDEXER = "No Newznab indexer is set up: add one in Settings > Indexers, or name one in NOOKLET_INDEXERS."
WATCH_INTERVAL = 15 * MINUTE
MAX_OPEN_REQUESTS = 5000  # each has a coordinator

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class HoldingContext:
    """A holding, with its title and its profile."""

    holding: Holding
    title: Title
    profile: Profile

    @property
    def destination_id(self) -> int:
        return self.holding.destination_id


@dataclass(frozen=True)
class HoldingChoice:
    """A user, and the destination and profile that they chose. None keeps the holding's, or the default."""

    user_id: int
    destination_id: int | None = None
    profile_id: int | None = None


@dataclass(frozen=True)
class RequestOptions:
    """The options of a request that a user makes."""

    blocker: str | None = None  # why no indexer can be searched
    upgrade: bool = False  # they want the files upgraded even if something is missing too
    is_for_bad_copy: bool = False


@dataclass(frozen=True)
class SetAsideRelease:
    """A release whose video proved worse than its name claimed, kept in case nothing better is found."""

    release: Release  # as far as it is known without the indexer
    media: MediaInfo
    slots: tuple[Slot, ...]  # that it can supply
    is_pack: bool
    kept_download: str | None  # the id of its download, while that has its files

    def is_of(self, release: Release) -> bool:
        return name_key(release.name) == name_key(self.release.name)


# Reading a request's title, files, downloads and set-aside releases


def load_context(db: apsw.Connection, holding_id: int) -> HoldingContext:
    holding = holdings.get(db, holding_id)
    assert holding is not None
    title, profile = titles.get(db, holding.title_id), config.get_profile(db, holding.profile_id)
    assert title is not None
    assert profile is not None
    return HoldingContext(holding, title, profile)


def take_snapshot(
    db: apsw.Connection, request: StoredRequest, context: HoldingContext, now: float
) -> TitleSnapshot:
    """Collect what the library, the catalogue and the queue hold for a request, as an event for its plan."""
    holding, plan = context.holding, request.plan
    library = media_files.look_up(db, context.title, holding.destination_id)
    held, owned = held_files(plan, context, library, now), library.owned
    # Filling a season's gaps is no reason to search for a proper of each episode that it has.
    is_filling = plan.slot.is_season and not plan.is_upgrade_asked
    sought = (AllowedUpgrade.BETTER,) if is_filling else (AllowedUpgrade.BETTER, AllowedUpgrade.PROPER)
    improvable = {slot for slot in owned if allows_any(held[slot], *sought) and not plan.is_for_bad_copy}
    monitored, skipped = _monitored_slots(db, request, context), library.deleted if plan.skips_deleted else ()
    lesser_ids = {entry.download_id for entry in _set_aside_entries(db, request.id, holding.title_id)}
    followed = {want.download_id for want in plan.wants if want.download_id}
    followed |= {
        each.download_id for each in requests.attempts_of(db, request.id) if each.outcome == "pending"
    }
    found = downloads.for_title(db, holding.title_id, holding.destination_id)
    found += filter(None, (downloads.get(db, each) for each in followed - {each.id for each in found}))
    return TitleSnapshot(
        monitored={slot: at for slot, at in monitored.items() if slot not in skipped},
        owned={slot: file_id for slot, file_id in newest_files(library).items() if slot in owned},
        improvable=improvable,
        downloads={each.id: _tracked(each, request, is_lesser=each.id in lesser_ids) for each in found},
        has_leftovers=bool(leftover_downloads(db, request.id)),
        aired=aired_slots(context.title, plan.slot, now) if plan.slot.is_season else (),
        lesser={slot for each in set_aside_releases(db, request.id, holding.title_id) for slot in each.slots},
        bad={slot for file in library.files if file.is_bad for slot in file.slots},
    )


def held_files(
    plan: RequestPlan, context: HoldingContext, library: TitleFiles, now: float
) -> dict[Slot, tuple[ExistingCopy, ...]]:
    """The files that a new release has to beat, by slot."""
    return existing_by_slot(library.files, context.profile, now, is_asked=plan.is_upgrade_asked)


def newest_files(library: TitleFiles) -> dict[Slot, int]:
    """The id of the file that was indexed last, by slot."""
    return {slot: file.id for file in sorted(library.files, key=lambda file: file.id) for slot in file.slots}


def aired_slots(title: Title, slot: Slot | None, now: float) -> list[Slot]:
    """The aired episodes of a season, or with None of the series less its specials; or else `slot`."""
    if slot and not slot.is_season:
        return [slot]
    episodes = title.season(slot.season) if slot else [each for each in title.episodes if each.season]
    return [each.slot for each in episodes if (each.airs_at or 0) <= now]


def leftover_downloads(db: apsw.Connection, request_id: int) -> list[Download]:
    """The plan's downloads that are under way, or that have failed and kept their data."""
    found = (downloads.get(db, each.download_id) for each in requests.attempts_of(db, request_id))
    return [each for each in found if each and (each.closed_at is None or each.staging)]


def failed_downloads(db: apsw.Connection, request_id: int) -> list[Download]:
    """The plan's downloads that failed because of their content, and have kept their data."""
    leftovers = leftover_downloads(db, request_id)
    return [each for each in leftovers if _tracked_state(each) is TrackedState.FAILED]


def set_aside_releases(db: apsw.Connection, request_id: int, title_id: int) -> list[SetAsideRelease]:
    """The releases that the request has set aside, and may still accept at their real quality."""
    if not (entries := _set_aside_entries(db, request_id, title_id)):
        return []
    tried = {each.download_id: each for each in requests.attempts_of(db, request_id)}
    excluded = other_than_tried(requests.exclusions(db, request_id))
    found = []
    for entry in entries:
        # One that its inspection showed to be lesser has no download, and so no attempt.
        download = downloads.get(db, entry.download_id) if entry.download_id else None
        seen = (
            tried.get(entry.download_id)
            if entry.download_id
            else requests.candidate_named(db, request_id, entry.name)
        )
        if not (seen and entry.media):
            continue
        release, is_pack = (
            Release(name=seen.name, indexer=seen.indexer),
            Slot(seen.season, seen.episode).is_season,
        )
        if why_excluded(excluded, release, entry.fingerprint):
            continue
        slots, kept_id = entry.slots, None
        if download and download.awaits_import and not download.removing and download.import_target:
            slots, kept_id = download.import_target.slots, download.id
        elif is_pack:  # fetched anew, it may supply any episode
            episodes = titles.episodes(db, title_id)
            slots = tuple(each.slot for each in episodes if each.season == seen.season)
        found.append(SetAsideRelease(release, entry.media, slots, is_pack, kept_id))
    return found


def other_than_tried(exclusions: Iterable[Exclusion]) -> list[Exclusion]:
    """Drop the exclusions that only say that the request has queued the release before."""
    return [each for each in exclusions if each.reason != TRIED]


def _set_aside_entries(db: apsw.Connection, request_id: int, title_id: int) -> list[BlocklistEntry]:
    entries = blocklist.of_title(db, title_id)
    return [entry for entry in entries if entry.kind == "lesser" and entry.request_id == request_id]


def _tracked_state(download: Download) -> TrackedState:
    if download.imported_at:
        return TrackedState.IMPORTED
    if download.state is DownloadState.FAILED or (download.awaits_import and download.reason):
        if download.cause is Cause.CONTENT:
            return TrackedState.FAILED
        return TrackedState.ACTIVE if download.state is DownloadState.IN_REVIEW else TrackedState.STUCK
    is_parked = download.state is DownloadState.PAUSED and download.cause is not None  # and not by a person
    needs_person = download.cause is Cause.CONFIGURATION or download.shortage is SpaceShortage.BLOCKED
    return TrackedState.STUCK if is_parked or needs_person else TrackedState.ACTIVE


def _tracked(download: Download, request: StoredRequest, *, is_lesser: bool) -> TrackedDownload:
    state, target, reason = _tracked_state(download), download.import_target, download.reason
    if state is TrackedState.STUCK and download.request_id != request.id:
        state = TrackedState.REMOVED  # only its own request can resume it
    if download.removing and state is TrackedState.ACTIVE:
        return TrackedDownload(download.name, state, reason="It is being removed.")
    if download.state is DownloadState.PAUSED:
        reason = reason or "It is paused."
    return TrackedDownload(
        download.name,
        state,
        (*target.slots, *target.alongside) if target else (),
        reason,
        fetched_bytes=download.fetched_bytes,
        is_picked=download.request_id is None and download.user_id == request.user_id,
        is_lesser=is_lesser and not (target and target.accepts_lesser),
    )


def _monitored_slots(
    db: apsw.Connection, request: StoredRequest, context: HoldingContext
) -> dict[Slot, float | None]:
    """The slots that the request is for and that are monitored, each with the time that it airs."""
    slot, only, holding = request.plan.slot, request.plan.only, context.holding
    overrides = holdings.monitoring_overrides(db, holding.id)
    if slot.is_season:
        episodes = [each for each in context.title.season(slot.season) if not only or each.slot in only]
        return {each.slot: each.airs_at for each in episodes if holding.monitors(each.slot, overrides)}
    if request.is_automatic and not holding.monitors(slot, overrides):
        return {}
    # An episode that is asked for by name is searched for whatever its date.
    return {slot: context.title.released_at if slot == FILM else None}


# Adding a request


def ensure_holding(tx: Transaction, title: Title, choice: HoldingChoice, settings: Settings) -> Holding:
    """Add the user's holding of a title, or update its profile. Raises ContentFault for a bad choice."""
    if choice.profile_id is not None:
        require_profile(tx.db, choice.profile_id)
    if (holding := find_holding(tx.db, title, choice)) is None:
        destination_id = destination_for(title, choice.destination_id, settings)
        profile_id = choice.profile_id or config.DEFAULT_PROFILE_ID
        return holdings.add(tx, choice.user_id, title.id, destination_id, profile_id)
    if holding.removing:
        raise RequestConflict(f"{title.name} is being removed. Ask again when it is gone.")
    holdings.save(tx, holding := replace(holding, profile_id=choice.profile_id or holding.profile_id))
    return holding


def find_holding(db: apsw.Connection, title: Title, choice: HoldingChoice) -> Holding | None:
    held = holdings.of_title(db, choice.user_id, title.id)
    return next((each for each in held if choice.destination_id in (None, each.destination_id)), None)


def require_profile(db: apsw.Connection, profile_id: int) -> Profile:
    if profile := config.get_profile(db, profile_id):
        return profile
    raise ContentFault(f"There is no profile with the id {profile_id}.")


def destination_for(title: Title, chosen: int | None, settings: Settings) -> int:
    """The id of the `chosen` destination, or of the default one. Raises ContentFault if it does not suit."""
    kind, what = ("movies", "films") if title.kind == "movie" else ("tv", "series")
    for each in settings.destination_folders:
        if each.kind == kind and (each.is_default if chosen is None else each.id == chosen):
            return each.id
    raise ContentFault(f"There is no destination for {what} with the id {chosen}.")


def require_listed(title: Title, slot: Slot | None) -> None:
    if slot is None:
        if not any(episode.season for episode in title.episodes):
            raise ContentFault(f"The catalogue lists no episodes of {title.name} yet.")
    elif not title.lists(slot):
        raise ContentFault(f"The catalogue does not list {slot_label(title, slot)}.")


def add_request(
    tx: Transaction, holding: Holding, title: Title, slot: Slot | None, options: RequestOptions
) -> int:
    """Add a user's request for a slot, or for the whole series. Returns the request that covers it."""

    def open_season(season: Slot, scope: RequestScope) -> int:
        holdings.set_monitored(tx, holding.id, season, monitored=True)
        return open_user_request(tx, holding, season, options, scope)

    seasons = sorted({episode.season for episode in title.episodes} - {0})
    require_listed(title, slot)
    audit.record(tx, holding.user_id, "request.added", slot_label(title, slot) if slot else title.label)
    schedule_watcher(tx)
    if slot is None or slot == FILM:
        holdings.save(tx, replace(holding, monitored=True))
    if slot is None:
        parts = [open_season(Slot(season, 0), "series") for season in seasons]
        return requests.add_series(tx, holding, parts)
    if slot.is_season:
        return open_season(slot, "slot")
    return _search_in_season_request(tx, holding, slot) or open_user_request(tx, holding, slot, options)


def open_user_request(
    tx: Transaction, holding: Holding, slot: Slot, options: RequestOptions, scope: RequestScope = "slot"
) -> int:
    """Open a user's request for a slot. Asking twice gives the same one, and resumes it if it is blocked."""
    request = _find_open_request(tx, holding, slot)
    plan = request.plan if request else new_plan(slot)
    plan = replace(
        plan,
        asked=None if options.is_for_bad_copy else scope,
        is_upgrade_asked=plan.is_upgrade_asked or options.upgrade,
        is_for_bad_copy=options.is_for_bad_copy,
        skips_deleted=False,
        only=(),
    )
    if not request:
        return _insert_request(tx, holding, plan, is_automatic=False, blocker=options.blocker)
    if options.upgrade and plan.scan is FolderScan.DONE:  # the scan inspects the files too
        plan = replace(plan, scan=FolderScan.DUE)
    requests.make_personal(tx, request.id)
    requests.save_plan(tx, request.id, plan)
    advance_request(tx, request.id, ResumeRequest() if plan.blocker and not options.blocker else None)
    return request.id


def open_automatic_request(tx: Transaction, holding: Holding, slot: Slot, only: tuple[Slot, ...] = ()) -> int:
    """Open a request for a monitored slot. `only` limits a season's plan to some of its episodes."""
    if request := _find_open_request(tx, holding, slot):
        return request.id
    plan = replace(new_plan(slot), skips_deleted=True, only=only)
    return _insert_request(tx, holding, plan, is_automatic=True, blocker=None)


def search_again(tx: Transaction, request_id: int, slot: Slot) -> None:
    """Search for a slot now. The request becomes a user's, so it may spend the quota kept for users."""
    requests.make_personal(tx, request_id)
    advance_request(tx, request_id, SearchAgain(slot))


def schedule_watcher(tx: Transaction) -> None:
    tx.send(LookAround(), due=tx.now + WATCH_INTERVAL, key="look")


def slot_label(title: Title, slot: Slot) -> str:
    if slot == FILM:
        return title.label
    return f"{title.name}, season {slot.season}" if slot.is_season else f"{title.name} {slot.code}"


def _search_in_season_request(tx: Transaction, holding: Holding, slot: Slot) -> int | None:
    """Search for an aired, monitored episode inside the open request for its season, if there is one.

    Returns that request's id. Raises RequestConflict if it is busy.
    """
    if not holding.monitors(slot, holdings.monitoring_overrides(tx.db, holding.id)):
        return None
    for request in requests.open_of(tx.db, holding.id):
        if request.plan.slot == Slot(slot.season, 0) != slot:
            plan = advance_request(tx, request.id).plan
            want = plan.want(slot)
            if want and not plan.is_closed and want.standing not in (Standing.UNAIRED, Standing.OWNED):
                search_again(tx, request.id, slot)
                return request.id
    return None


def _find_open_request(tx: Transaction, holding: Holding, slot: Slot) -> StoredRequest | None:
    request = next((each for each in requests.open_of(tx.db, holding.id) if each.plan.slot == slot), None)
    if request and request.plan.phase is Phase.CANCELLING:
        raise RequestConflict("The last request for it is still being stopped. Ask again in a moment.")
    return request


def _insert_request(
    tx: Transaction, holding: Holding, plan: RequestPlan, *, is_automatic: bool, blocker: str | None
) -> int:
    if requests.count_open(tx.db) >= MAX_OPEN_REQUESTS:
        raise RequestConflict(
            f"At most {MAX_OPEN_REQUESTS:,} requests may be open: some must end, or be stopped."
        )
    request_id = requests.add(tx, holding, plan, is_automatic=is_automatic)
    advance_request(tx, request_id, BlockerFound(blocker, "indexers") if blocker else None)
    return request_id


# Advancing its plan


def advance_request(tx: Transaction, request_id: int, event: PlanEvent | None = None) -> StoredRequest:
    """Apply a fresh snapshot and then `event` to a request's plan, and store all that follows from it.

    That is the new plan, the outcomes of its attempts, and its notifications. Raises RequestConflict.
    """
    if (request := requests.with_plan(tx.db, request_id)) is None:
        raise RequestConflict("This request no longer exists.")
    context = load_context(tx.db, request.holding_id)
    plan = request.plan
    if plan.asked and plan.phase is Phase.OPEN and (plan.scan is FolderScan.DONE or event == FolderScanned()):
        plan = _resolve_intent(tx, plan, context)
    snapshot = before = take_snapshot(tx.db, dataclasses.replace(request, plan=plan), context, tx.now)
    if isinstance(event, Submitted):  # or the plan would take its own new download for another's
        others = {key: download for key, download in snapshot.downloads.items() if key != event.download_id}
        before = dataclasses.replace(snapshot, downloads=others)
    plan = advance(plan, before, tx.now)
    if event:
        plan = advance(advance(plan, event, tx.now), snapshot, tx.now)
    _close_attempts(tx, request_id, snapshot)
    is_unstuck = event is None and request.plan.block and not request.plan.blocker  # its download went on
    if (is_unstuck or isinstance(event, Submitted | SearchMiss)) and not plan.block:
        requests.note_block(tx, request_id, None)
    if plan != request.plan:
        requests.save_plan(tx, request_id, plan)
        _announce(tx, request, plan, context)
        if plan.is_closed and snapshot.has_leftovers:
            tx.send(ClearRuledOut(request_id))
    return dataclasses.replace(request, plan=plan)


def slots_to_inspect(
    plan: RequestPlan, context: HoldingContext, now: float, db: apsw.Connection
) -> set[Slot]:
    """The slots whose files the plan would upgrade, should their facts be below the cutoff."""
    if context.profile.cutoff_resolution is None:
        return set()
    library = media_files.look_up(db, context.title, context.destination_id)
    is_asked = _asks_for_upgrade(plan, context, library.owned, now)
    files = (file for file in library.files if may_upgrade(file, context.profile, is_asked=is_asked))
    return {slot for file in files for slot in file.slots} & {*aired_slots(context.title, plan.slot, now)}


def _resolve_intent(tx: Transaction, plan: RequestPlan, context: HoldingContext) -> RequestPlan:
    """Decide whether a user asked for missing things or for an upgrade, now that the folder is scanned.

    Someone who asks for the rest of a series has not asked to have the files that they own replaced.
    """
    owned = media_files.owned(tx.db, context.title, context.destination_id)
    if plan.slot.is_season:
        missing = {*aired_slots(context.title, plan.slot, tx.now)} - {*owned}
        _monitor_the_rest(tx, plan, context, missing)
    profile, is_asked = context.profile, _asks_for_upgrade(plan, context, owned, tx.now)
    is_pointless = is_asked and profile.cutoff_resolution is None and not profile.proper_days
    note = f"The profile {profile.name} has no upgrade cutoff, so no better release was looked for."
    return replace(
        plan,
        asked=None,
        is_upgrade_asked=is_asked,
        no_upgrades=note if is_pointless else "",
        # What an open plan has settled is decided anew.
        wants=tuple(
            Want(want.slot, due_at=tx.now) if want.standing is Standing.OWNED and not want.is_news else want
            for want in plan.wants
        ),
    )


def _asks_for_upgrade(
    plan: RequestPlan, context: HoldingContext, owned: Collection[Slot], now: float
) -> bool:
    if plan.is_upgrade_asked or not plan.asked:
        return plan.is_upgrade_asked
    scope = aired_slots(context.title, None if plan.asked == "series" else plan.slot, now)
    return bool(scope) and all(slot in owned for slot in scope)


def _monitor_the_rest(
    tx: Transaction, plan: RequestPlan, context: HoldingContext, missing: set[Slot]
) -> None:
    """Monitor a season's unmonitored episodes again, if the request can be for nothing else."""
    holding, overrides = context.holding, holdings.monitoring_overrides(tx.db, context.holding.id)
    unmonitored = {slot for slot in missing if not holding.monitors(slot, overrides)}
    in_plan = {want.slot for want in plan.wants} if plan.scan is FolderScan.DONE else set()
    if missing <= unmonitored | in_plan:
        for slot in unmonitored:
            holdings.set_monitored(tx, holding.id, slot, monitored=True)


def _close_attempts(tx: Transaction, request_id: int, snapshot: TitleSnapshot) -> None:
    """Record the outcome of each attempt whose download has ended."""
    for attempt in requests.attempts_of(tx.db, request_id):
        download = snapshot.downloads.get(attempt.download_id)
        is_imported = download and download.state is TrackedState.IMPORTED
        if is_imported and attempt.outcome != "imported":  # also one that had failed, and was retried
            requests.close_attempt(tx, attempt.download_id, "imported", None)
            requests.conclude_candidate(tx, attempt, "imported", "It was downloaded and imported.")
        elif attempt.outcome != "pending":
            continue
        elif download is None:
            requests.close_attempt(tx, attempt.download_id, "removed", None)
            requests.conclude_candidate(tx, attempt, "excluded", "Its download was removed.")
        elif download.state is TrackedState.FAILED:
            outcome: AttemptOutcome = "refunded" if download.is_refunded else "failed"
            requests.close_attempt(tx, attempt.download_id, outcome, download.reason)
            requests.conclude_candidate(tx, attempt, "failed", download.reason or "Its download failed.")


def _announce(tx: Transaction, request: StoredRequest, plan: RequestPlan, context: HoldingContext) -> None:
    """Notify the user when a plan has delivered or needs them, and never while it recovers."""
    name, (state, reason, _) = slot_label(context.title, plan.slot), request_status(plan, tx.now)
    if plan.is_closed:
        audit.record(tx, plan.stopped_by or request.user_id, f"request.{state}", name)
        tx.after_commit(lambda: log.info("%s: %s", name, reason))
    if plan.phase is Phase.SUCCEEDED and any(want.is_news for want in plan.wants):
        tx.send(events.request_ready(request.user_id, name, reason))
    elif _is_new_block(request.plan, plan) and requests.note_block(tx, request.id, _block_key(plan)):
        tx.send(events.request_blocked(request.user_id, name, reason))


def _is_new_block(before: RequestPlan, after: RequestPlan) -> bool:
    has_moved = before.blocker and after.blocker and before.setup != after.setup
    return bool(after.block and (has_moved or not before.block))


def _block_key(plan: RequestPlan) -> str | None:
    """Identify a block, so that it is announced once. Its reason could hold a changing number."""
    stuck = (want.download_id for want in plan.wants if want.standing is Standing.STUCK)
    return plan.setup if plan.blocker else next(stuck)
