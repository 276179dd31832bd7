"""Reads what the database holds for a request: its title, files, downloads and set-aside releases.

Nothing here writes. Every function blocks, so call it inside a read or a transaction.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import apsw

from nooklet.releases import owned_files
from nooklet.releases.media_info import MediaInfo
from nooklet.releases.owned_files import AllowedUpgrade, ExistingCopy
from nooklet.releases.plans.events import TitleSnapshot, TrackedDownload, TrackedState
from nooklet.releases.plans.exclusions import Exclusion, name_key, why_excluded
from nooklet.releases.plans.model import RequestPlan
from nooklet.releases.qualities import Profile
from nooklet.releases.release_info import Release
from nooklet.releases.titles import FILM, Slot, Title
from nooklet.runtime.faults import Cause
from nooklet.store import blocklist, config, downloads, holdings, media_files, requests, titles
from nooklet.store.blocklist import BlocklistEntry
from nooklet.store.downloads import Download, DownloadState, SpaceShortage
from nooklet.store.holdings import Holding
from nooklet.store.media_files import TitleFiles
from nooklet.store.requests import StoredRequest

# Reasons of exclusions. TRIED is compared with stored ones, so its text never changes.
TRIED = "This request has tried it already."
TAKEN = "This request has tried it at its real quality, which an earlier download had shown."


@dataclass(frozen=True)
class HoldingContext:
    """A holding, with its title and its profile."""

    holding: Holding
    title: Title
    profile: Profile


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
    improvable = {
        slot for slot in owned if owned_files.allows_any(held[slot], *sought) and not plan.is_for_bad_copy
    }
    skipped = library.deleted if plan.skips_deleted else ()
    lesser_ids = {entry.download_id for entry in _set_aside_entries(db, request.id, holding.title_id)}
    followed = {want.download_id for want in plan.wants if want.download_id}
    followed |= {
        each.download_id for each in requests.attempts_of(db, request.id) if each.outcome == "pending"
    }
    found = downloads.for_title(db, holding.title_id, holding.destination_id)
    found += filter(None, (downloads.get(db, each) for each in followed - {each.id for each in found}))
    return TitleSnapshot(
        monitored={
            slot: at for slot, at in _monitored_slots(db, request, context).items() if slot not in skipped
        },
        owned={slot: file_id for slot, file_id in newest_files(library).items() if slot in owned},
        improvable=improvable,
        downloads={
            each.id: _tracked_download(each, request, is_lesser=each.id in lesser_ids) for each in found
        },
        has_leftovers=bool(leftover_downloads(db, request.id)),
        aired=aired_slots(context.title, plan.slot, now) if plan.slot.is_season else (),
        lesser={slot for each in set_aside_releases(db, request.id, holding.title_id) for slot in each.slots},
        bad={slot for file in library.files if file.is_bad for slot in file.slots},
    )


def held_files(
    plan: RequestPlan, context: HoldingContext, library: TitleFiles, now: float
) -> dict[Slot, tuple[ExistingCopy, ...]]:
    """The files that a new release has to beat, by slot."""
    return owned_files.existing_by_slot(library.files, context.profile, now, is_asked=plan.is_upgrade_asked)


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
    return [
        each for each in leftover_downloads(db, request_id) if _tracked_state(each) is TrackedState.FAILED
    ]


def set_aside_releases(db: apsw.Connection, request_id: int, title_id: int) -> list[SetAsideRelease]:
    """The releases that the request has set aside, and may still accept at their real quality."""
    if not (entries := _set_aside_entries(db, request_id, title_id)):
        return []
    tried = {each.download_id: each for each in requests.attempts_of(db, request_id)}
    excluded = other_than_tried(requests.exclusions(db, request_id))
    found = []
    for entry in entries:
        attempt, download = tried.get(entry.download_id or ""), downloads.get(db, entry.download_id or "")
        if not (attempt and entry.media):
            continue
        release = Release(name=attempt.name, indexer=attempt.indexer)
        if why_excluded(excluded, release, entry.fingerprint):
            continue
        slots, kept_id = entry.slots, None
        if download and download.awaits_import and not download.removing and download.import_target:
            slots, kept_id = download.import_target.slots, download.id
        elif attempt.slot.is_season:  # fetched anew, it may supply any episode
            slots = tuple(
                each.slot for each in titles.episodes(db, title_id) if each.season == attempt.season
            )
        found.append(SetAsideRelease(release, entry.media, slots, attempt.slot.is_season, kept_id))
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


def _tracked_download(download: Download, request: StoredRequest, *, is_lesser: bool) -> TrackedDownload:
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
    slot, exceptions = request.plan.slot, holdings.monitoring_overrides(db, context.holding.id)
    if slot.is_season:
        only = request.plan.only
        episodes = [each for each in context.title.season(slot.season) if not only or each.slot in only]
        return {
            each.slot: each.airs_at for each in episodes if context.holding.monitors(each.slot, exceptions)
        }
    if request.is_automatic and not context.holding.monitors(slot, exceptions):
        return {}
    # An episode that is asked for by name is searched for whatever its date.
    return {slot: context.title.released_at if slot == FILM else None}
