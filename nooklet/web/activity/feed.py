"""Works out each change once, and hands it to every listener."""

import contextlib
from collections.abc import Iterator

import msgspec
import trio

from nooklet.actors.tree import Tree
from nooklet.runtime.doorbell import Doorbell
from nooklet.store.queue_pauses import EVERYONE
from nooklet.web.activity.models import Item, Snapshot, Summary, Update
from nooklet.web.activity.requests import Roll
from nooklet.web.activity.views import Scene, read_scene
from nooklet.web.requests.models import MediaRequest
from nooklet.web.websockets import KEEP_ALIVE_SECONDS

_BREATHER = 0.05  # changes that come this close together go out as one
_BACKLOG = 8  # messages; a listener that is further behind gets a snapshot instead


class Listener:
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
        self.listeners: set[Listener] = set()
        self._items: dict[str, Item] = {}
        self._requests: dict[int, MediaRequest] = {}
        self._summary: Summary | None = None
        self._told_at = 0.0

    def tell(self, scene: Scene, roll: Roll, tree: Tree) -> None:
        now, items = tree.database.clock(), scene.items(self.viewer)
        summary, requests = scene.summary(self.viewer, items), roll.seen_by(self.viewer)
        if update := self._update(now, summary, items, requests):
            message = msgspec.json.encode(update).decode()
            for listener in self.listeners:
                if not listener.needs_snapshot:
                    listener.offer(message)
        if behind := [listener for listener in self.listeners if listener.needs_snapshot]:
            speeds = [
                (at, speed) for at, user_id, speed in tree.board.speeds if self.viewer in (EVERYONE, user_id)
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


class Feed:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._audiences: dict[int, _Audience] = {}
        self._doorbell, self._roll = Doorbell(), Roll()

    @contextlib.contextmanager
    def listening(self, viewer: int) -> Iterator[Listener]:
        audience, listener = self._audiences.setdefault(viewer, _Audience(viewer)), Listener()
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
        with tree.database.watching(*tables, doorbell=self._doorbell), tree.board.ringing(self._doorbell):
            while True:
                patience = min(KEEP_ALIVE_SECONDS / 2, self._roll.stale_at - tree.database.clock())
                await self._doorbell.wait(patience if self._audiences else float("inf"))
                if self._audiences:
                    scene = await read_scene(tree)
                    await self._refresh_roll()  # second, so that no download comes before its request
                    for audience in self._audiences.values():
                        audience.tell(scene, self._roll, tree)
                    await trio.sleep(_BREATHER)

    async def _refresh_roll(self) -> None:
        database = self._tree.database
        await database.read(lambda db: self._roll.refresh(db, database.clock()))
