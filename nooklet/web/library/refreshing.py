"""Looking at a title's folders when someone opens its page, and inspecting its files afterwards."""

import logging

import trio

from nooklet.actors import destination_folders
from nooklet.actors.tree import Tree
from nooklet.releases.titles import Title
from nooklet.runtime.faults import Fault

_PATIENCE = 10.0  # then the reply goes out with what is known, and the page follows live
_MOST_AT_ONCE = 16

log = logging.getLogger(__name__)


class TitleRefresher:
    """The work outlasts the request that asked for it, since a sleeping drive is slow to answer."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._nursery: trio.Nursery | None = None
        self._scans: dict[tuple[int, int], trio.Event] = {}  # by title and destination
        self._inspections: set[tuple[int, int]] = set()

    async def run(self) -> None:
        try:
            async with trio.open_nursery() as self._nursery:
                await trio.sleep_forever()
        finally:
            self._nursery = None

    async def refresh(self, title: Title, destination_ids: list[int]) -> None:
        """Have the title's folders scanned, and wait a few seconds at most for that."""
        for destination_id in destination_ids:
            key = title.id, destination_id
            if self._nursery and key not in self._scans and len(self._scans) < _MOST_AT_ONCE:
                self._scans[key] = trio.Event()
                self._nursery.start_soon(self._look, title, destination_id)
        with trio.move_on_after(_PATIENCE):
            for destination_id in destination_ids:
                if (scanned := self._scans.get((title.id, destination_id))) is not None:
                    await scanned.wait()

    async def _look(self, title: Title, destination_id: int) -> None:
        try:
            await self._scan(title, destination_id)
            await self._inspect(title, destination_id)
        except Fault as fault:
            log.info("%s was not refreshed: %s", title.label, fault)

    async def _scan(self, title: Title, destination_id: int) -> None:
        try:
            await self._tree.scanner.scan_title(title, destination_id)
            await self._tree.janitor.replaced.compare(
                destination_folders.by_id(self._tree.settings, destination_id)
            )
        finally:
            self._scans.pop((title.id, destination_id)).set()

    async def _inspect(self, title: Title, destination_id: int) -> None:
        key = title.id, destination_id
        if key not in self._inspections and len(self._inspections) < _MOST_AT_ONCE:
            self._inspections.add(key)
            try:
                await self._tree.scanner.inspect(title, destination_id)
            finally:
                self._inspections.remove(key)
