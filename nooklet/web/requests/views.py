"""Builds the API's models of requests from stored rows. Blocking: call it inside a read."""

import contextlib
from collections.abc import Callable, Iterator
from typing import TypeVar

import apsw
from msgspec import Struct

from nooklet.actors.requests import snapshots
from nooklet.actors.requests.transactions import slot_label
from nooklet.releases.plans import status
from nooklet.releases.plans.events import SearchAgain
from nooklet.releases.plans.model import Phase, RequestPlan, SettingsPage, Standing
from nooklet.releases.plans.transitions import RequestConflict, advance
from nooklet.releases.titles import FILM, Slot, Title
from nooklet.store import audit, downloads
from nooklet.store import requests as stored
from nooklet.store.requests import Attempt, SeriesRequest, StoredCandidate, StoredRequest
from nooklet.web.api.replies import model_from
from nooklet.web.requests.models import (
    JudgedRelease,
    MediaRequest,
    RequestAction,
    RequestAttempt,
    RequestedEpisode,
)

S = TypeVar("S", bound=Struct)


def describe(
    db: apsw.Connection,
    request: StoredRequest | SeriesRequest,
    now: float,
    poster: Callable[[Title], str | None],
) -> MediaRequest:
    title, parts = snapshots.load_context(db, request.holding_id).title, stored.parts_of(db, request)
    plans, owner = [part.plan for part in parts], audit.user_names(db)[request.user_id]
    own = request.plan if isinstance(request, StoredRequest) else None
    seasons = [(plan.slot.season, status.status(plan, now)) for plan in plans]
    state, reason, next_at = seasons[0][1] if own else status.series_status(seasons)
    if not own and state == "succeeded":
        reason = f"{reason} {status.upgrade_summary(plans)}".rstrip()
    season, episode = _numbers(own.slot) if own else (None, None)
    endings = [part.closed_at for part in parts if part.closed_at]
    is_open_season = own is not None and own.slot.is_season and not own.is_closed
    return MediaRequest(
        id=request.id,
        kind=request.kind,
        label=slot_label(title, own.slot) if own else title.label,
        owner=owner,
        title_id=title.id,
        holding_id=request.holding_id,
        poster=poster(title),
        season=season,
        episode=episode,
        state=state,
        reason=reason,
        next_at=next_at,
        setup=next(filter(None, (_settings_page(db, plan) for plan in plans if plan.block)), None),
        strategy=("pack" if plans[0].pack else "episodes") if is_open_season else None,
        actions=list(_actions(plans)),
        is_automatic=request.is_automatic,
        episodes=[each for plan in plans for each in _episodes(plan, title, now)],
        attempts=[
            _renumbered(each, RequestAttempt) for part in parts for each in stored.attempts_of(db, part.id)
        ],
        download_ids=sorted({want.download_id for plan in plans for want in plan.wants if want.download_id}),
        parts=[] if own else [part.id for part in parts],
        created_at=request.created_at,
        closed_at=max(endings) if len(endings) == len(parts) else None,
    )


def judged(row: StoredCandidate) -> JudgedRelease:
    return _renumbered(row, JudgedRelease)


def _numbers(slot: Slot) -> tuple[int | None, int | None]:
    return (None, None) if slot == FILM else (slot.season, slot.episode or None)


def _settings_page(db: apsw.Connection, plan: RequestPlan) -> SettingsPage | None:
    """The settings page where a plan's block is fixed. For a stuck download, only the download knows."""
    if plan.blocker:
        return plan.setup
    stuck = next(want.download_id for want in plan.wants if want.standing is Standing.STUCK)
    if download := downloads.get(db, stuck or ""):
        return "destinations" if download.awaits_import else "storage" if download.shortage else None
    return None


def _actions(plans: list[RequestPlan]) -> Iterator[RequestAction]:
    if any(plan.block for plan in plans):
        yield "resume"
    if any(plan.phase is Phase.OPEN for plan in plans):
        yield "stop"


def _episodes(plan: RequestPlan, title: Title, now: float) -> Iterator[RequestedEpisode]:
    names = {episode.slot: episode.name for episode in title.season(plan.slot.season)}
    for want in plan.wants if plan.slot != FILM else ():
        state, reason, next_at = status.want_status(plan, want, now)
        yield RequestedEpisode(
            season=want.slot.season,
            episode=want.slot.episode,
            code=want.slot.code,
            name=names.get(want.slot, ""),
            state=state,
            reason=reason,
            attempts=want.attempts,
            next_at=next_at,
            download_id=want.download_id,
            can_search=state in ("waiting", "stopped") and _allows_search(plan, want.slot, now),
        )


def _allows_search(plan: RequestPlan, slot: Slot, now: float) -> bool:
    with contextlib.suppress(RequestConflict):
        return bool(advance(plan, SearchAgain(slot), now))
    return False


def _renumbered(row: Attempt | StoredCandidate, shown: type[S]) -> S:
    season, episode = _numbers(Slot(row.season, row.episode))
    return model_from(shown, row, season=season, episode=episode)
