"""The replies of the queue API and the activity feed.

Times are seconds since the Unix epoch, and sizes are bytes.
"""

from typing import Literal

from msgspec import Struct

from nooklet.runtime.faults import Cause
from nooklet.store.downloads import DownloadState
from nooklet.usenet.manifest import Route
from nooklet.web.requests.models import MediaRequest

Status = Literal[
    "queued", "paused", "fetching", "repairing", "extracting", "importing", "completed", "failed", "removing"
]
PriorityName = Literal["low", "normal", "high", "force"]
Action = Literal["pause", "resume", "retry", "remove", "move", "setPriority"]


class ReviewChoice(Struct, frozen=True):
    """One answer that a person can give to a review."""

    id: str
    label: str
    assignments: dict[str, list[str]]  # what each video would be imported as
    needs_admin: bool = False  # it may replace a better file


class ReviewVideo(Struct, frozen=True):
    """A video in a download that is held for review."""

    path: str  # inside the download
    size: int
    seconds: float | None


class Review(Struct, frozen=True):
    """Why a download's import waits for a person. The first choice is the suggested one."""

    question: str
    choices: list[ReviewChoice]
    videos: list[ReviewVideo]
    slots: list[str]  # what each video may be said to be, such as S01E02; those that are wanted first


class Item(Struct, frozen=True, kw_only=True):
    """One download.

    `strip` has a character for each stretch of its articles: `.` waiting, `-` started, `#` done,
    `x` missing, `r` missing and repaired. `actions` are those that its state allows now.
    """

    id: str
    name: str
    owner: str
    category: str | None
    request_id: int | None  # the request that it is an attempt of
    status: Status
    state: DownloadState  # finer than `status`
    priority: PriorityName
    progress: float  # of the transfer, from 0 to 1
    total_bytes: int
    remaining_bytes: int
    speed: int  # bytes a second
    seconds_left: int | None
    step: str | None  # repairing, extracting or moving, while the finalizer has it
    step_progress: float | None
    strip: str
    articles_total: int
    articles_done: int
    articles_missing: int
    repaired: bool
    route: Route | None  # how its bytes reach their final files
    route_reason: str | None  # why that took the tools
    chosen_videos: list[str]  # when only these of a pack are fetched
    whole_reason: str | None  # why it takes the whole pack, though only a part is wanted
    reason: str | None  # why it waits or failed
    cause: Cause | None  # set when that reason is a fault
    next_step: str | None  # what happens next, or what a person can do
    next_at: float | None
    actions: list[Action]
    can_play: bool  # it may have a video to play: nothing is known against that
    warnings: list[str]
    storage: str | None  # where its files wait for their importer
    added_at: float
    finished_at: float | None
    imported_at: float | None
    review: Review | None = None  # answered at /api/downloads/{id}/review


class Summary(Struct, frozen=True, kw_only=True):
    """The state of the queue as a whole."""

    paused: bool  # the viewer's downloads do not start, unless forced
    paused_for_everyone: bool  # by an administrator
    paused_users: list[str] = []  # who has paused their own downloads, in the view of everyone's
    speed: int
    speed_limit: int  # 0 is none
    remaining_bytes: int
    seconds_left: int | None
    hold: str | None  # why no transfer can run
    hold_until: float | None
    history_version: int  # it changes when the viewer's history may have


class Queue(Summary, frozen=True, kw_only=True):
    """The queue's summary and its downloads.

    `items` come in queue order, after those whose transfer is over.
    """

    items: list[Item]


class Snapshot(Struct, frozen=True, tag="snapshot"):
    """The whole state of the feed. It is sent first, and again whenever a listener has fallen behind."""

    now: float
    summary: Summary
    items: list[Item]
    speeds: list[tuple[float, int]]  # time and speed, about once a second for the last minutes
    requests: list[MediaRequest]  # the open ones and those that ended in the last hour, newest first


class Update(Struct, frozen=True, tag="update"):
    """What changed since the feed's last message.

    One comes at least every 15 s, so silence means a broken connection.
    """

    now: float
    summary: Summary
    items: list[Item]  # the new and the changed
    order: list[str] | None  # every id, when items came, went or moved
    requests: list[MediaRequest]  # the new and the changed
    request_order: list[int] | None  # every id, when requests came or went


class HistoryItem(Item, frozen=True, kw_only=True):
    """A completed or failed download, with the library files that it was imported as."""

    library_files: list[str]


class History(Struct):
    """One page of the download history."""

    items: list[HistoryItem]
    total: int
