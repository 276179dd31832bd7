"""The API's models of requests. Times are seconds since the Unix epoch."""

from typing import Literal

from msgspec import Struct

from nooklet.releases.plans.model import SettingsPage
from nooklet.releases.plans.status import RequestState, WantState
from nooklet.store.requests import AttemptOutcome, CandidateVerdict, RequestKind

RequestAction = Literal["stop", "resume"]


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
