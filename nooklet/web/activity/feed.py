"""The websocket `/ws/activity`: works out each change to downloads and requests once, for all listeners."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

import apsw
import msgspec
import trio
from quart import Blueprint, current_app, websocket

from nooklet.actors.application import Application
from nooklet.releases.titles import Title
from nooklet.runtime.clock import HOUR
from nooklet.runtime.messages import Wakeup
from nooklet.store import requests, titles
from nooklet.store.downloads import EVERYONE
from nooklet.web import access
from nooklet.web.activity.models import Item, Snapshot, Summary, Update
from nooklet.web.activity.views import QueueView, read_queue_view
from nooklet.web.api.replies import ApiError
from nooklet.web.requests.models import MediaRequest, describe_request
from nooklet.web.websockets import KEEP_ALIVE_SECONDS, send_feed

_ENDED_SHOWN_FOR = HOUR
_MAX_ENDED = 200
_DEBOUNCE = 0.05  # changes that come this close together go out as one
_MAX_BACKLOG = 8  # messages; a listener that is further behind gets a snapshot instead
routes = Blueprint("activity", __name__)


class FeedListener:
    """One websocket's outgoing messages. If it falls behind, they are dropped for a new snapshot."""

    def __init__(self) -> None:
        self.needs_snapshot = True
        self._sender, self.messages = trio.open_memory_channel[str](_MAX_BACKLOG)

    def offer(self, message: str) -> None:
        try:
            self._sender.send_nowait(message)
            self.needs_snapshot = False
        except trio.WouldBlock:
            self.needs_snapshot = True
            for _ in range(_MAX_BACKLOG):
                self.messages.receive_nowait()


@dataclass(frozen=True)
class _CachedRequest:
    request: MediaRequest
    user_id: int
    version: int
    stale_at: float  # its description changes then, though its row may not


class RecentRequests:
    """A cache of everyone's open requests and those that have just ended, newest first.

    Describing a request is slow, so it is done again only when the request has changed.
    """

    def __init__(self) -> None:
        self._entries: dict[int, _CachedRequest] = {}

    @property
    def stale_at(self) -> float:
        return min((entry.stale_at for entry in self._entries.values()), default=float("inf"))

    def seen_by(self, viewer: int) -> list[MediaRequest]:
        """Return the viewer's requests. One that has not changed is the same object as before."""
        return [entry.request for entry in self._entries.values() if viewer in (EVERYONE, entry.user_id)]

    def refresh(self, db: apsw.Connection, now: float) -> None:
        """Reload what has changed. Blocking, but the cache may be read meanwhile."""
        versions = requests.current_versions(db, ended_after=now - _ENDED_SHOWN_FOR, most_ended=_MAX_ENDED)
        self._entries = {each: self._entry(db, each, version, now) for each, version in versions}

    def _entry(self, db: apsw.Connection, request_id: int, version: int, now: float) -> _CachedRequest:
        known = self._entries.get(request_id)
        if known and known.version == version and known.stale_at > now:
            return known
        row = requests.with_plan(db, request_id)
        assert row is not None
        request = describe_request(db, row, now, _poster)
        times = (request.next_at, *(episode.next_at for episode in request.episodes))
        stale_at = min((time for time in times if time and time > now), default=float("inf"))
        return _CachedRequest(request, row.user_id, version, stale_at)


class _Audience:
    """The listeners who see the same downloads and requests, and what they were last told."""

    def __init__(self, viewer: int) -> None:
        self.viewer = viewer
        self.listeners: set[FeedListener] = set()
        self._items: dict[str, Item] = {}
        self._requests: dict[int, MediaRequest] = {}
        self._summary: Summary | None = None
        self._sent_at = 0.0

    def publish(self, view: QueueView, recent: RecentRequests, app: Application) -> None:
        now, items = app.database.clock(), view.items(self.viewer)
        summary, requests = view.summary(self.viewer, items), recent.seen_by(self.viewer)
        if update := self._update(now, summary, items, requests):
            message = msgspec.json.encode(update).decode()
            for listener in self.listeners:
                if not listener.needs_snapshot:
                    listener.offer(message)
        if behind := [listener for listener in self.listeners if listener.needs_snapshot]:
            speeds = [
                (at, sum(by_user.values()) if self.viewer == EVERYONE else by_user.get(self.viewer, 0))
                for at, by_user in app.live_status.speeds
            ]
            message = msgspec.json.encode(Snapshot(now, summary, items, speeds, requests)).decode()
            for listener in behind:
                listener.offer(message)

    def _update(
        self, now: float, summary: Summary, items: list[Item], requests: list[MediaRequest]
    ) -> Update | None:
        order, request_order = [item.id for item in items], [request.id for request in requests]
        update = Update(
            now,
            summary,
            items=[item for item in items if item != self._items.get(item.id)],
            order=None if order == list(self._items) else order,
            requests=[each for each in requests if each is not self._requests.get(each.id)],
            request_order=None if request_order == list(self._requests) else request_order,
        )
        is_due = trio.current_time() > self._sent_at + KEEP_ALIVE_SECONDS / 2
        has_moved = update.order is not None or update.request_order is not None
        if not (update.items or update.requests or has_moved or summary != self._summary or is_due):
            return None
        self._items, self._summary = dict(zip(order, items, strict=True)), summary
        self._requests, self._sent_at = dict(zip(request_order, requests, strict=True)), trio.current_time()
        return update


class ActivityFeed:
    """The task that watches the queue and the requests, and publishes their changes to listeners."""

    def __init__(self, app: Application) -> None:
        self._app = app
        self._audiences: dict[int, _Audience] = {}
        self._wakeup, self._recent = Wakeup(), RecentRequests()

    @contextlib.contextmanager
    def listening(self, viewer: int) -> Iterator[FeedListener]:
        audience, listener = self._audiences.setdefault(viewer, _Audience(viewer)), FeedListener()
        audience.listeners.add(listener)
        self._wakeup.wake()
        try:
            yield listener
        finally:
            audience.listeners.remove(listener)
            if not audience.listeners:
                del self._audiences[viewer]

    async def requests_of(self, viewer: int) -> list[MediaRequest]:
        """Return the viewer's requests as a snapshot would have them now."""
        await self._refresh_requests()
        return self._recent.seen_by(viewer)

    async def run(self) -> None:
        app = self._app
        tables = ("downloads", "requests", "holdings", "queue_pauses", "preferences", "audit")
        while True:
            await self._wakeup.wait()  # for a listener: without one, no change is worth waking for
            with app.database.watching(*tables, wakeup=self._wakeup), app.live_status.watching(self._wakeup):
                while self._audiences:
                    view = await read_queue_view(app)
                    await self._refresh_requests()  # second, so that no download comes before its request
                    for audience in self._audiences.values():
                        audience.publish(view, self._recent, app)
                    await trio.sleep(_DEBOUNCE)
                    stale_in = self._recent.stale_at - app.database.clock()
                    await self._wakeup.wait(min(KEEP_ALIVE_SECONDS / 2, stale_in))

    async def _refresh_requests(self) -> None:
        database = self._app.database
        await database.read(lambda db: self._recent.refresh(db, database.clock()))


def _poster(title: Title) -> str | None:
    """Return the poster's path, without a proxy's sub-path, which may differ between listeners."""
    return f"/posters/{titles.poster_key(title.poster)}" if title.poster else None


def feed() -> ActivityFeed:
    running: ActivityFeed = current_app.extensions["feed"]
    return running


def viewer(*, everyone: bool) -> int:
    """Return whose downloads the caller asks for: the caller's id, or EVERYONE."""
    caller = access.caller()
    if everyone and not caller.is_admin:
        raise ApiError(403, "forbidden", "Only an administrator may see or control everyone's downloads.")
    return EVERYONE if everyone else caller.user_id


@routes.websocket("/ws/activity")
async def activity() -> None:
    with feed().listening(viewer(everyone=websocket.args.get("everyone") in ("true", "1"))) as listener:
        await send_feed(listener.messages)
