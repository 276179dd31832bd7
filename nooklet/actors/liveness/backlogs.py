"""Measures each backlog of work for the health monitor: how much could run, and whether it has moved.

It reads only the database and memory, and never a media drive.
"""

from collections.abc import Iterator
from dataclasses import replace

import apsw

from nooklet.actors.configuration import Configuration
from nooklet.actors.grabber import MAX_RETRY_DELAY
from nooklet.actors.indexer_search.indexers import Indexers
from nooklet.actors.live_status import LiveStatus
from nooklet.actors.liveness.rules import Backlog
from nooklet.releases.plans.model import RequestPlan
from nooklet.runtime import mailbox
from nooklet.runtime.database import Database
from nooklet.runtime.messages import Wakeup
from nooklet.store import downloads, mylar_calls, requests
from nooklet.store.downloads import Download, DownloadState
from nooklet.store.youtube import downloads as videos
from nooklet.supervisor import Supervisor

_REQUESTS = Backlog(
    "backlog:requests",
    "The work on requests",
    "Check that the library's drives answer, and read the log. A restart retries each request.",
)
_SEARCHES = Backlog(
    "backlog:searches",
    "A request's search",
    "Test the indexers and the servers in Settings. Then search again from the request, or let it retry.",
)

_RESTART = "Check that the drives answer, and read the log. A restart retries it, and loses nothing."
_FIX = "Fix the problem that Activity shows for it. Nooklet keeps retrying, and has kept the data."
_USENET = Backlog(
    "backlog:usenet",
    "The Usenet queue",
    "Test the servers in Settings, and check the free space under Storage. Or pause the queue meanwhile.",
)
_POSTPONED = Backlog("backlog:postponed", "A download that was put back in the queue", _FIX)
_YOUTUBE = Backlog(
    "backlog:youtube",
    "The YouTube queue",
    "Check that this machine is online and the drives have room, and update yt-dlp in Settings.",
)
_MYLAR = Backlog(
    "backlog:mylar", "A call to Mylar", "Test Mylar in Settings. Nooklet keeps trying by itself."
)
_STAGES = {
    "grabbing": Backlog(
        "backlog:links",
        "Fetching an NZB from a link",
        "Check the indexer, or remove the download in Activity. Nooklet keeps trying by itself.",
    ),
    "finalizing": Backlog("backlog:finalizing", "A download's repair or unpacking", _FIX),
    "importing": Backlog("backlog:importing", "A download's import", _FIX),
    "removing": Backlog("backlog:removing", "A download's removal", _FIX),
}


class BacklogReader:
    """Reads the backlogs: the download queues and stages, the requests, and every mailbox."""

    def __init__(
        self,
        database: Database,
        configuration: Configuration,
        supervisor: Supervisor,
        live_status: LiveStatus,
        indexers: Indexers,
    ) -> None:
        self._database, self._configuration, self._supervisor = database, configuration, supervisor
        self._live_status, self._indexers, self._requests = live_status, indexers, _RequestBacklogs()
        self._videos = videos.Workload(0, None, recount_at=0.0)
        self._last_postponed: Download | None = None

    def drive_errors(self) -> list[str]:
        return [each.trouble for each in self._configuration.current.markers if each.trouble]

    async def read_all(self, videos_changed: Wakeup) -> list[Backlog]:
        """Return every backlog as it stands.

        `videos_changed` watches the YouTube queue, which may be too long to count at every check.
        """
        database, now = self._database, self._database.clock()
        lanes, has_mylar = list(database.router.lane_states), self._configuration.current.mylar is not None
        if videos_changed.take():
            self._videos = self._videos._replace(recount_at=0.0)

        def read(db: apsw.Connection) -> tuple[dict[str, mailbox.LaneBacklog], list[Backlog]]:
            loads = {lane: mailbox.backlog(db, lane, now) for lane in lanes}
            stages = [self._postponed(db, now), *_stages(db, now), *([_mylar(db)] if has_mylar else [])]
            return loads, [_usenet(db), *stages, self._youtube(db, now), *self._requests.read(db, now)]

        loads, (usenet, *stages, youtube, requests, searches) = await database.read(read)
        hold = self._live_status.hold
        # ffmpeg reports nothing while it merges, and is stopped if it goes silent.
        is_merging = any(progress.is_merging for progress in self._live_status.videos.values())
        return [
            replace(
                usenet,
                moved=self._moved("queue"),
                resting=not self._configuration.current.servers,
                obstacle=hold.reason if hold else usenet.obstacle,
            ),
            *stages,
            replace(youtube, moved=self._moved("youtube-downloads") or is_merging),
            replace(requests, moved=self._moved(f"request-{self._requests.longest_waiting}")),
            replace(searches, resting=searches.waiting > 0 and not await self._indexers.has_quota_to_spare()),
            *(self._mailbox(lane, load) for lane, load in loads.items()),
        ]

    def _moved(self, *names: str) -> bool:
        children = self._supervisor.children
        return sum(children[name].progress.take() for name in names if name in children) > 0

    def _mailbox(self, lane: str, load: mailbox.LaneBacklog) -> Backlog:
        """Describe a mailbox by its oldest message, so that other messages cannot hide one that hangs."""
        state = self._database.router.lane_states[lane]
        progress = state.in_progress.get(load.oldest or 0)
        return Backlog(
            f"mailbox:{lane}",
            f"The mailbox {lane}",
            _RESTART,
            waiting=load.count,
            mark=str(load.oldest),
            moved=progress is not None and progress.take(),
            resting=state.is_paused and not load.is_claimed,
            obstacle=f"It is held up at {load.kind}." if load.kind else None,
        )

    def _postponed(self, db: apsw.Connection, now: float) -> Backlog:
        """Follow the oldest download that was put back, so that other transfers cannot hide it."""
        was = self._last_postponed
        row = downloads.get(db, was.id) if was else None
        is_fetching = row is not None and row.state is DownloadState.FETCHING
        if not (was and row and is_fetching and row.fetched_bytes <= was.fetched_bytes):
            self._last_postponed = was = downloads.oldest_postponed(db)
        if was is None:
            return _POSTPONED
        mark, obstacle = f"{was.id} {was.fetched_bytes}", f"{was.name}: {was.reason}"
        return _held_up(_POSTPONED, 1, mark, was.retry_at, now, obstacle)

    def _youtube(self, db: apsw.Connection, now: float) -> Backlog:
        if now >= self._videos.recount_at:
            self._videos = videos.workload(db, now)
        count, obstacle, _ = self._videos
        is_cooling_down = bool(videos.current_cooldown(db, now))
        return replace(_YOUTUBE, waiting=count, obstacle=obstacle, resting=is_cooling_down)


def _usenet(db: apsw.Connection) -> Backlog:
    count, obstacle = downloads.to_transfer(db)
    return replace(_USENET, waiting=count, obstacle=obstacle)


def _mylar(db: apsw.Connection) -> Backlog:
    count, oldest, reason = mylar_calls.postponed(db)
    return replace(_MYLAR, waiting=count, mark=str(oldest), obstacle=reason)


def _awaits_limit(held: downloads.DelayedDownload, now: float) -> bool:
    """Whether it is a link that waits for its indexer's rate limit, which is a schedule and not a stall."""
    return held.stage == "grabbing" and (held.retry_at or 0) > now + MAX_RETRY_DELAY


def _stages(db: apsw.Connection, now: float) -> Iterator[Backlog]:
    """Yield the downloads that were put back or forgotten at each stage.

    Work that is in line or under way counts towards its mailbox instead.
    """
    held_up = [each for each in downloads.delayed(db) if not _awaits_limit(each, now)]
    for stage, backlog in _STAGES.items():
        if not (held := [each for each in held_up if each.stage == stage]):
            yield backlog
            continue
        _, oldest, name, reason, retry_at = held[0]
        reason = reason or "Nothing is working on it: see the System page for dead letters."
        yield _held_up(backlog, len(held), oldest, retry_at, now, f"{name}: {reason}")


def _held_up(
    backlog: Backlog, waiting: int, mark: str, retry_at: float | None, now: float, obstacle: str | None
) -> Backlog:
    """Describe work that has failed, and is tried again from `retry_at`."""
    retrying_for = now - retry_at if retry_at and retry_at <= now else None
    return replace(backlog, waiting=waiting, mark=mark, retrying_for=retrying_for, obstacle=obstacle)


class _RequestBacklogs:
    """The open requests, as two backlogs: those with a step to take, and those that an outage holds up.

    A plan is read again only when it has changed.
    """

    def __init__(self) -> None:
        self._known: dict[tuple[int, int], RequestPlan] = {}  # by id and version
        self._due: list[tuple[int, int]] = []  # those with a step to take, longest waiting first

    def read(self, db: apsw.Connection, now: float) -> tuple[Backlog, Backlog]:
        known, self._known = self._known, {}
        for request_id, _, version in sorted(requests.open_versions(db)):
            if plan := known.get((request_id, version)):
                self._known[request_id, version] = plan
            elif request := requests.with_plan(db, request_id):
                self._known[request_id, version] = request.plan
        due = dict.fromkeys(key for key, plan in self._known.items() if _has_a_step_to_take(plan, now))
        self._due = list(dict.fromkeys(key for key in (*self._due, *due) if key in due))
        return replace(_REQUESTS, waiting=len(due), mark=str(self._due[:1])), self._searches(now)

    @property
    def longest_waiting(self) -> int | None:
        """The id of the request that stands for the due ones, so that the others cannot hide it."""
        return self._due[0][0] if self._due else None

    def _searches(self, now: float) -> Backlog:
        held = [(key[0], plan) for key, plan in self._known.items() if _is_held_up(plan, now)]
        if not held:
            return _SEARCHES
        oldest, plan = held[0]
        return _held_up(_SEARCHES, len(held), str(oldest), plan.outage_until, now, plan.outage)


def _has_a_step_to_take(plan: RequestPlan, now: float) -> bool:
    return plan.is_scan_due(now) or bool(plan.due_searches(now, ()) or plan.due_downloads(now))


def _is_held_up(plan: RequestPlan, now: float) -> bool:
    return bool(plan.outage and plan.due_searches(max(now, plan.outage_until), ()))
