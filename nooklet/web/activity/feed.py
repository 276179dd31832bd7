"""The requests that Activity shows. Describing one is slow, so it is done again only when it has changed.

Works out each change once, and hands it to every listener.

`/ws/activity`.
"""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

import apsw
import msgspec
import trio
from quart import Blueprint, current_app, websocket

from nooklet.actors.tree import Tree
from nooklet.releases.titles import Title
from nooklet.runtime.clock import HOUR
from nooklet.runtime.doorbell import Doorbell
from nooklet.store import requests, titles
from nooklet.store.queue_pauses import EVERYONE
from nooklet.web import access
from nooklet.web.activity.models import Item, Snapshot, Summary, Update
from nooklet.web.activity.views import QueueView, read_queue_view
from nooklet.web.api.replies import ApiError
from nooklet.web.requests.models import MediaRequest
from nooklet.web.requests.views import describe
from nooklet.web.websockets import KEEP_ALIVE_SECONDS, send_feed

_ENDINGS_STAY = HOUR
_MOST_ENDINGS = 200


@dataclass(frozen=True)
class _Entry:
    request: MediaRequest
    user_id: int
    version: int
    stale_at: float  # its words change then, though its row may not


class RecentRequests:
    """Everyone's open requests and those that have just ended, newest first."""

    def __init__(self) -> None:
        self._entries: dict[int, _Entry] = {}

    @property
    def stale_at(self) -> float:
        return min((entry.stale_at for entry in self._entries.values()), default=float("inf"))

    def seen_by(self, viewer: int) -> list[MediaRequest]:
        """One that has not changed is the same object as before."""
        return [entry.request for entry in self._entries.values() if viewer in (EVERYONE, entry.user_id)]

    def refresh(self, db: apsw.Connection, now: float) -> None:
        """It blocks. The roll is replaced whole, so it may be read meanwhile."""
        versions = requests.current_versions(db, ended_after=now - _ENDINGS_STAY, most_ended=_MOST_ENDINGS)
        self._entries = {each: self._entry(db, each, version, now) for each, version in versions}

    def _entry(self, db: apsw.Connection, request_id: int, version: int, now: float) -> _Entry:
        known = self._entries.get(request_id)
        if known and known.version == version and known.stale_at > now:
            return known
        row = requests.with_plan(db, request_id)
        assert row is not None
        request = describe(db, row, now, _poster)
        times = (request.next_at, *(episode.next_at for episode in request.episodes))
        stale_at = min((time for time in times if time and time > now), default=float("inf"))
        return _Entry(request, row.user_id, version, stale_at)


def _poster(title: Title) -> str | None:
    """Without a proxy's sub-path, which may differ from one listener to the next."""
    return f"/posters/{titles.poster_key(title.poster)}" if title.poster else None


_BREATHER = 0.05  # changes that come this close together go out as one
_BACKLOG = 8  # messages; a listener that is further behind gets a snapshot instead


class FeedListener:
    def __init__(self) -> None:
        self.needs_snapshot = True
        self._sender, self.messages = trio.open_memory_channel[str](_BACKLOG)

    def offer(self, message: str) -> None:
        try:
            self._sender.send_nowait(message)
            self.needs_snapshot = False
        except trio.WouldBlock:
            self.needs_snapshot = True
            for _ in range(_BACKLOG):
                self.messages.receive_nowait()


class _Audience:
    """The listeners who see the same downloads and requests, and what they were last told."""

    def __init__(self, viewer: int) -> None:
        self.viewer = viewer
        self.listeners: set[FeedListener] = set()
        self._items: dict[str, Item] = {}
        self._requests: dict[int, MediaRequest] = {}
        self._summary: Summary | None = None
        self._told_at = 0.0

    def tell(self, scene: QueueView, roll: RecentRequests, tree: Tree) -> None:
        now, items = tree.database.clock(), scene.items(self.viewer)
        summary, requests = scene.summary(self.viewer, items), roll.seen_by(self.viewer)
        if update := self._update(now, summary, items, requests):
            message = msgspec.json.encode(update).decode()
            for listener in self.listeners:
                if not listener.needs_snapshot:
                    listener.offer(message)
        if behind := [listener for listener in self.listeners if listener.needs_snapshot]:
            speeds = [
                (at, speed)
                for at, user_id, speed in tree.live_status.speeds
                if self.viewer in (EVERYONE, user_id)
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
        is_due = trio.current_time() > self._told_at + KEEP_ALIVE_SECONDS / 2
        has_moved = update.order is not None or update.request_order is not None
        if not (update.items or update.requests or has_moved or summary != self._summary or is_due):
            return None
        self._items, self._summary = dict(zip(order, items, strict=True)), summary
        self._requests, self._told_at = dict(zip(request_order, requests, strict=True)), trio.current_time()
        return update


class ActivityFeed:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._audiences: dict[int, _Audience] = {}
        self._doorbell, self._roll = Doorbell(), RecentRequests()

    @contextlib.contextmanager
    def listening(self, viewer: int) -> Iterator[FeedListener]:
        audience, listener = self._audiences.setdefault(viewer, _Audience(viewer)), FeedListener()
        audience.listeners.add(listener)
        self._doorbell.ring()
        try:
            yield listener
        finally:
            audience.listeners.remove(listener)
            if not audience.listeners:
                del self._audiences[viewer]

    async def requests_of(self, viewer: int) -> list[MediaRequest]:
        """As a snapshot would have them now."""
        await self._refresh_roll()
        return self._roll.seen_by(viewer)

    async def run(self) -> None:
        tree = self._tree
        tables = ("downloads", "requests", "holdings", "queue_pauses", "preferences", "audit")
        with (
            tree.database.watching(*tables, doorbell=self._doorbell),
            tree.live_status.watching(self._doorbell),
        ):
            while True:
                patience = min(KEEP_ALIVE_SECONDS / 2, self._roll.stale_at - tree.database.clock())
                await self._doorbell.wait(patience if self._audiences else float("inf"))
                if self._audiences:
                    scene = await read_queue_view(tree)
                    await self._refresh_roll()  # second, so that no download comes before its request
                    for audience in self._audiences.values():
                        audience.tell(scene, self._roll, tree)
                    await trio.sleep(_BREATHER)

    async def _refresh_roll(self) -> None:
        database = self._tree.database
        await database.read(lambda db: self._roll.refresh(db, database.clock()))


routes = Blueprint("activity", __name__)


def feed() -> ActivityFeed:
    running: ActivityFeed = current_app.extensions["feed"]
    return running


def viewer(*, everyone: bool) -> int:
    """Whose downloads the caller asks for."""
    caller = access.caller()
    if everyone and not caller.is_admin:
        raise ApiError(403, "forbidden", "Only an administrator may see or steer everyone's downloads.")
    return EVERYONE if everyone else caller.user_id


@routes.websocket("/ws/activity")
async def activity() -> None:
    with feed().listening(viewer(everyone=websocket.args.get("everyone") in ("true", "1"))) as listener:
        await send_feed(listener.messages)
