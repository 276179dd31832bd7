"""Reading what the library, the catalogue and the queue hold for a plan."""

from dataclasses import dataclass

import apsw

from nooklet.actors.requests import lesser
from nooklet.releases import upgrades
from nooklet.releases.plans.events import Fate, Fetch, Survey
from nooklet.releases.plans.model import Plan
from nooklet.releases.profiles import Profile
from nooklet.releases.titles import FILM, Slot, Title
from nooklet.releases.upgrades import Held, Upgrade
from nooklet.runtime.faults import Cause
from nooklet.store import attempts, downloads, holdings, media_files, profiles, titles
from nooklet.store.downloads import Download, Shortage, State
from nooklet.store.holdings import Holding
from nooklet.store.media_files import TitleFiles
from nooklet.store.requests import Request


@dataclass(frozen=True)
class Subject:
    """What a request is about."""

    holding: Holding
    title: Title
    profile: Profile


def subject(db: apsw.Connection, holding_id: int) -> Subject:
    holding = holdings.get(db, holding_id)
    assert holding is not None
    title, profile = titles.get(db, holding.title_id), profiles.get(db, holding.profile_id)
    assert title is not None
    assert profile is not None
    return Subject(holding, title, profile)


def survey(db: apsw.Connection, request: Request, about: Subject, now: float) -> Survey:
    holding, plan = about.holding, request.plan
    library = media_files.look_up(db, about.title, holding.destination_id)
    held, owned = held_for(plan, about, library, now), library.owned
    # Filling a season's gaps is no reason to search for a proper of each episode that it has.
    is_filling = plan.slot.is_season and not plan.is_upgrade_asked
    sought = (Upgrade.BETTER,) if is_filling else (Upgrade.BETTER, Upgrade.PROPER)
    improvable = {slot for slot in owned if upgrades.seeks(held[slot], *sought) and not plan.is_for_bad_copy}
    skipped = library.deleted if plan.skips_deleted else ()
    lesser_ids = lesser.download_ids(db, request.id, holding.title_id)
    followed = {want.download_id for want in plan.wants if want.download_id}
    followed |= {
        each.download_id for each in attempts.of_request(db, request.id) if each.outcome == "pending"
    }
    found = downloads.bound_to(db, holding.title_id, holding.destination_id)
    found += filter(None, (downloads.get(db, each) for each in followed - {each.id for each in found}))
    return Survey(
        monitored={slot: at for slot, at in _monitored(db, request, about).items() if slot not in skipped},
        owned={slot: file_id for slot, file_id in newest_files(library).items() if slot in owned},
        improvable=improvable,
        fetches={each.id: _fetch(db, each, request, is_lesser=each.id in lesser_ids) for each in found},
        has_leftovers=bool(leftovers(db, request.id)),
        aired=aired(about.title, plan.slot, now) if plan.slot.is_season else (),
        lesser={slot for each in lesser.set_aside(db, request.id, holding.title_id) for slot in each.slots},
        bad={slot for file in library.files if file.is_bad for slot in file.slots},
    )


def held_for(plan: Plan, about: Subject, library: TitleFiles, now: float) -> dict[Slot, tuple[Held, ...]]:
    return upgrades.held_by_slot(library.files, about.profile, now, is_asked=plan.is_upgrade_asked)


def newest_files(library: TitleFiles) -> dict[Slot, int]:
    """For each slot, the id of the file that was indexed last."""
    return {slot: file.id for file in sorted(library.files, key=lambda file: file.id) for slot in file.slots}


def aired(title: Title, slot: Slot | None, now: float) -> list[Slot]:
    """The aired episodes of a season, or with None of the series less its specials. Or else the slot."""
    if slot and not slot.is_season:
        return [slot]
    episodes = title.season(slot.season) if slot else [each for each in title.episodes if each.season]
    return [each.slot for each in episodes if (each.airs_at or 0) <= now]


def leftovers(db: apsw.Connection, request_id: int) -> list[Download]:
    """The plan's downloads that are under way, or that have failed and kept their data."""
    found = (downloads.get(db, each.download_id) for each in attempts.of_request(db, request_id))
    return [each for each in found if each and (each.closed_at is None or each.staging)]


def ruled_out(db: apsw.Connection, request_id: int) -> list[Download]:
    return [each for each in leftovers(db, request_id) if _fate(db, each) is Fate.FAILED]


def _fate(db: apsw.Connection, download: Download) -> Fate:
    if download.imported_at:
        return Fate.IMPORTED
    if download.state is State.FAILED or (download.awaits_import and download.reason):
        if download.cause is Cause.CONTENT:
            return Fate.FAILED
        return Fate.ACTIVE if download.state is State.IN_REVIEW else Fate.STUCK
    is_parked = download.state is State.PAUSED and download.cause is not None  # and not by a person
    needs_person = download.cause is Cause.CONFIGURATION or download.shortage is Shortage.BLOCKED
    return Fate.STUCK if is_parked or needs_person else Fate.ACTIVE


def _fetch(db: apsw.Connection, download: Download, request: Request, *, is_lesser: bool) -> Fetch:
    fate, binding, reason = _fate(db, download), download.bound_to, download.reason
    if fate is Fate.STUCK and download.request_id != request.id:  # only its own request can resume it
        fate = Fate.REMOVED
    if download.removing and fate is Fate.ACTIVE:
        return Fetch(download.name, fate, reason="It is being removed.")
    if download.state is State.PAUSED:
        reason = reason or "It is paused."
    return Fetch(
        download.name,
        fate,
        (*binding.slots, *binding.alongside) if binding else (),
        reason,
        fetched_bytes=download.fetched_bytes,
        is_picked=download.request_id is None and download.user_id == request.user_id,
        is_lesser=is_lesser and not (binding and binding.accepts_lesser),
    )


def _monitored(db: apsw.Connection, request: Request, about: Subject) -> dict[Slot, float | None]:
    slot, exceptions = request.plan.slot, holdings.exceptions(db, about.holding.id)
    if slot.is_season:
        only = request.plan.only
        episodes = [each for each in about.title.season(slot.season) if not only or each.slot in only]
        return {each.slot: each.airs_at for each in episodes if about.holding.monitors(each.slot, exceptions)}
    if request.is_automatic and not about.holding.monitors(slot, exceptions):
        return {}
    # An episode that is asked for by name is searched for whatever its date.
    return {slot: about.title.released_at if slot == FILM else None}
