"""Builds what a viewer is shown of the queue, from the downloads' rows and their live progress."""

from dataclasses import dataclass
from typing import cast

import apsw

from nooklet.actors.application import Application
from nooklet.actors.live_status import LiveProgress, QueueHold
from nooklet.actors.status_messages import usenet_status
from nooklet.releases.questions import ImportQuestion
from nooklet.store import audit, downloads, imports
from nooklet.store.downloads import EVERYONE, Download, DownloadState
from nooklet.usenet import filenames
from nooklet.usenet.manifest import TransferProgress
from nooklet.web.activity.models import (
    Action,
    Item,
    PriorityName,
    Review,
    ReviewChoice,
    ReviewVideo,
    Status,
    Summary,
)

_IDLE = LiveProgress()
_STATUSES: dict[DownloadState, Status] = {
    DownloadState.GRABBING: "queued",
    DownloadState.IN_REVIEW: "importing",
    DownloadState.REJECTED: "importing",
    DownloadState.IMPORTED: "completed",
}
_STRIP, _REPAIRED_STRIP = (bytes.maketrans(bytes(range(4)), cells) for cells in (b".-#x", b".-#r"))


@dataclass(frozen=True)
class QueueView:
    """Everyone's queue at one moment. Its methods are pure. A viewer is a user's id, or EVERYONE."""

    downloads: list[Download]
    paused: set[int]
    names: dict[int, str]
    history_versions: dict[int, int]
    live: dict[str, LiveProgress]
    hold: QueueHold | None
    speed_limit: int
    questions: dict[str, ImportQuestion]  # of the downloads held for review

    def items(self, viewer: int) -> list[Item]:
        return [self.item(each) for each in self.downloads if viewer in (EVERYONE, each.user_id)]

    def item(self, download: Download) -> Item:
        live = self.live.get(download.id, _IDLE)
        progress = live.progress or _saved_progress(download)
        message = usenet_status(download, live, self.hold, queue_paused=download.is_stopped_by(self.paused))
        fetching, question = download.state is DownloadState.FETCHING, self.questions.get(download.id)
        return Item(
            id=download.id,
            name=download.name,
            owner=self.names.get(download.user_id, ""),
            category=download.category,
            request_id=download.request_id,
            status=status_of(download),
            state=download.state,
            priority=cast(PriorityName, download.priority.name.lower()),
            progress=round(progress.done_bytes / max(progress.wanted_bytes, 1), 4),
            total_bytes=progress.wanted_bytes,
            remaining_bytes=progress.wanted_bytes - progress.done_bytes,
            speed=int(live.speed) if fetching else 0,
            seconds_left=round(left) if fetching and (left := live.seconds_left) is not None else None,
            step=live.step,
            step_progress=live.fraction,
            strip=progress.strip.translate(_REPAIRED_STRIP if download.repaired else _STRIP).decode(),
            articles_total=progress.articles_wanted,
            articles_done=progress.articles_done,
            articles_missing=progress.articles_missing,
            repaired=download.repaired,
            route=download.route,
            route_reason=download.route_reason,
            chosen_videos=list(download.videos_to_fetch),
            whole_reason=download.whole_reason,
            reason=message.reason,
            cause=message.cause,
            next_step=message.next_step,
            next_at=message.next_at,
            actions=_actions(download, held=message.cause is not None),
            can_play=_can_play(download),
            warnings=download.warnings.splitlines(),
            storage=None if download.imported_at else download.storage,
            added_at=download.added_at,
            finished_at=download.finished_at,
            imported_at=download.imported_at,
            review=review_of(question) if question else None,
        )

    def summary(self, viewer: int, items: list[Item]) -> Summary:
        speed = sum(item.speed for item in items)
        remaining = sum(item.remaining_bytes for item in items if item.status in ("queued", "fetching"))
        return Summary(
            paused=not self.paused.isdisjoint((EVERYONE, viewer)),
            paused_for_everyone=EVERYONE in self.paused,
            paused_users=sorted(self.names[each] for each in self.paused if viewer == EVERYONE != each),
            speed=speed,
            speed_limit=self.speed_limit,
            remaining_bytes=remaining,
            seconds_left=round(remaining / speed) if speed else None,
            hold=self.hold.reason if self.hold else None,
            hold_until=self.hold.until if self.hold else None,
            history_version=self.history_versions.get(viewer, 0),
        )


async def read_queue_view(app: Application) -> QueueView:
    return await app.database.read(lambda db: queue_view_of(db, app, downloads.queue(db)))


def queue_view_of(db: apsw.Connection, app: Application, rows: list[Download]) -> QueueView:
    """Build the view of these rows. Blocking: call it inside a database read."""
    names: dict[int, str] = dict(db.execute("SELECT id, name FROM users"))
    versions = {user: audit.latest_id(db, user) + downloads.last_closed(db, user) for user in names}
    versions[EVERYONE] = sum(versions.values())
    in_review = (each.id for each in rows if each.state is DownloadState.IN_REVIEW)
    questions = {each: asked for each in in_review if (asked := imports.open_question(db, each))}
    paused, live = downloads.paused_users(db), app.live_status.downloads.copy()
    limit = app.settings.preferences.speed_limit
    return QueueView(rows, paused, names, versions, live, app.hold, limit, questions)


def review_of(question: ImportQuestion) -> Review:
    choices = [
        ReviewChoice(
            each.id,
            each.label,
            {path: [slot.code for slot in slots] for path, slots in each.answer.assignments.items()},
            each.answer.allows_worse,
        )
        for each in question.choices
    ]
    videos = [ReviewVideo(each.path, each.size, each.seconds) for each in question.videos]
    return Review(question.text, choices, videos, [slot.code for slot in question.slots])


def _saved_progress(download: Download) -> TransferProgress:
    return TransferProgress(
        min(download.fetched_bytes, download.total_bytes),
        download.total_bytes,
        download.articles_done,
        download.articles_missing,
        download.articles_total,
        download.strip,
    )


def status_of(download: Download) -> Status:
    """Map a download's state to the coarser status that the API shows."""
    if download.request_id and download.state is DownloadState.REJECTED:
        return "failed"  # its request goes on without it
    return _STATUSES.get(download.state) or cast(Status, download.state.value)


def _can_play(download: Download) -> bool:
    is_comic = download.from_mylar or filenames.is_comic(download.storage or download.name)
    return not (is_comic or download.removing or status_of(download) == "failed")


def _actions(download: Download, *, held: bool) -> list[Action]:
    """List the actions that a download's state allows. `held` means that a fault is holding it up."""
    if download.removing:
        return ["remove"] if held else []
    retry: list[Action] = ["retry"] if held else []
    match download.state:
        case DownloadState.GRABBING | DownloadState.QUEUED | DownloadState.FETCHING:
            return ["pause", "move", "setPriority", *retry, "remove"]
        case DownloadState.PAUSED:
            stay: list[Action] = ["pause"] if download.retry_at else []  # or it goes on by itself
            return ["resume", *stay, "move", "setPriority", "remove"]
    return [] if download.awaits_import and not held else [*retry, "remove"]
