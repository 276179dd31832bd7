"""The API's models of requests: the parameters that name a title, and the replies built from stored rows.

Times are seconds since the Unix epoch. The `describe` functions block, so call them inside a read.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Annotated, Literal, TypeVar

import apsw
from msgspec import Meta, Struct

from nooklet.actors.requests import transactions
from nooklet.actors.requests.transactions import HoldingChoice, slot_label
from nooklet.releases.plans import model
from nooklet.releases.plans.model import Phase, RequestPlan, RequestState, SettingsPage, Standing, WantState
from nooklet.releases.plans.transitions import RequestConflict, SearchAgain, advance
from nooklet.releases.titles import FILM, Slot, Title, TitleKind
from nooklet.store import audit, downloads
from nooklet.store import requests as stored
from nooklet.store.requests import (
    Attempt,
    AttemptOutcome,
    CandidateVerdict,
    RequestKind,
    SeriesRequest,
    StoredCandidate,
    StoredRequest,
)
from nooklet.web import access
from nooklet.web.access import application
from nooklet.web.api.replies import ApiError, model_from

Id = Annotated[int, Meta(ge=1, le=1 << 53)]
SeasonNumber = Annotated[int, Meta(ge=0, le=9999)]
EpisodeNumber = Annotated[int, Meta(ge=1, le=99_999)]
RequestAction = Literal["stop", "resume"]
S = TypeVar("S", bound=Struct)


class TitleReference(Struct, kw_only=True, forbid_unknown_fields=True):
    """Names a title, by a catalogue's id or by Nooklet's own `title_id`.

    Without a destination or a profile, the title keeps those that it has.
    """

    tmdb_id: Id | None = None
    tvmaze_id: Id | None = None
    title_id: Id | None = None
    destination_id: Id | None = None
    profile_id: Id | None = None

    def choice(self) -> HoldingChoice:
        return HoldingChoice(access.caller().user_id, self.destination_id, self.profile_id)

    async def title(self, kind: TitleKind) -> Title:
        if not (self.title_id or self.tmdb_id or (self.tvmaze_id and kind == "series")):
            raise invalid("Name the title by `tmdb_id`, by `title_id`, or a series by `tvmaze_id`.")
        if not self.title_id:
            return await application().catalogue.find(kind, tmdb_id=self.tmdb_id, tvmaze_id=self.tvmaze_id)
        if (title := await application().catalogue.get(self.title_id)).kind != kind:
            raise invalid(f"{title.name} is not a {kind}.")
        return title


def slot_of(kind: str, season: int | None, episode: int | None) -> Slot | None:
    """The slot that a kind, a season and an episode name, or None for a whole series."""
    needs_season, needs_episode = kind in ("season", "episode"), kind == "episode"
    for name, value, is_needed in (("season", season, needs_season), ("episode", episode, needs_episode)):
        if is_needed != (value is not None):
            raise invalid(f"The kind `{kind}` {'needs' if is_needed else 'takes no'} `{name}`.")
    if season is None:
        return FILM if kind == "movie" else None
    return Slot(season, episode or 0)


def invalid(message: str) -> ApiError:
    return ApiError(400, "invalid_request", message)


# Replies


class RequestedEpisode(Struct, frozen=True, kw_only=True):
    """One episode of a request. `attempts` counts the releases submitted in its present cycle."""

    season: int
    episode: int
    code: str
    name: str
    state: WantState
    reason: str
    attempts: int
    next_at: float | None
    download_id: str | None
    can_search: bool


class RequestAttempt(Struct, frozen=True, kw_only=True):
    """A release that was handed to the downloader. A pack has no `episode`, and a film no `season`."""

    download_id: str
    season: int | None
    episode: int | None
    name: str
    indexer: str
    outcome: AttemptOutcome
    reason: str | None
    submitted_at: float


class MediaRequest(Struct, frozen=True, kw_only=True):
    """A request for a film, an episode, a season or a series.

    One for a whole series sums up its `parts`, which are requests for its seasons.
    """

    id: int
    kind: RequestKind
    label: str
    owner: str
    title_id: int
    holding_id: int
    poster: str | None
    season: int | None
    episode: int | None
    state: RequestState
    reason: str
    next_at: float | None  # of the next search
    setup: SettingsPage | None  # the page of the settings where what blocks it is fixed
    strategy: Literal["pack", "episodes"] | None  # of an open season
    actions: list[RequestAction]
    is_automatic: bool  # made for a monitored title
    episodes: list[RequestedEpisode]
    attempts: list[RequestAttempt]
    download_ids: list[str]  # those that it waits for
    parts: list[int]
    created_at: float
    closed_at: float | None


class MediaRequests(Struct):
    items: list[MediaRequest]
    total: int


class JudgedRelease(Struct, frozen=True, kw_only=True):
    """A release that a search found, with the verdict. `rank` is its place in the last such search."""

    season: int | None
    episode: int | None
    name: str
    indexer: str
    size: int
    posted_at: float | None
    rank: int
    verdict: CandidateVerdict
    reason: str
    seen_at: float


class JudgedReleases(Struct):
    items: list[JudgedRelease]
    total: int


def describe_request(
    db: apsw.Connection,
    request: StoredRequest | SeriesRequest,
    now: float,
    poster: Callable[[Title], str | None],
) -> MediaRequest:
    title, parts = transactions.load_context(db, request.holding_id).title, stored.parts_of(db, request)
    plans, owner = [part.plan for part in parts], audit.user_names(db)[request.user_id]
    own = request.plan if isinstance(request, StoredRequest) else None
    seasons = [(plan.slot.season, model.request_status(plan, now)) for plan in plans]
    state, reason, next_at = seasons[0][1] if own else model.series_status(seasons)
    if not own and state == "succeeded":
        reason = f"{reason} {model.upgrade_summary(plans)}".rstrip()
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


def describe_candidate(row: StoredCandidate) -> JudgedRelease:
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
        state, reason, next_at = model.want_status(plan, want, now)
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
