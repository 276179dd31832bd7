"""The other actors that requests rely on."""

import logging
from collections.abc import Collection
from dataclasses import dataclass, field

import trio

from nooklet.actors.configuration import Configuration
from nooklet.actors.prober import Prober
from nooklet.actors.queue.actor import DownloadQueue
from nooklet.actors.requests.retries import Retries
from nooklet.actors.scanner import Scanner
from nooklet.actors.searching.indexers import Indexers
from nooklet.releases.titles import Slot, Title
from nooklet.runtime.database import Database
from nooklet.runtime.faults import Fault

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Means:
    database: Database
    configuration: Configuration
    queue: DownloadQueue
    indexers: Indexers
    prober: Prober
    scanner: Scanner
    ranking_turn: trio.CapacityLimiter = field(default_factory=lambda: trio.CapacityLimiter(1))
    # When many plans wake together, others' writes wait behind one of their steps and not behind all.
    step_turn: trio.CapacityLimiter = field(default_factory=lambda: trio.CapacityLimiter(1))
    retries: Retries = field(default_factory=Retries)

    async def inspect(self, title: Title, destination_id: int, slots: Collection[Slot]) -> None:
        """Have the library's files read, so that facts decide. If that fails, their names' claims stand."""
        try:
            if slots:
                await self.scanner.inspect(title, destination_id, slots)
        except Fault as fault:
            log.warning("%s: %s", title.label, fault)
