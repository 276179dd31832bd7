"""Looks after monitored titles: their new episodes, their upgrades and their backlog."""

import contextlib
import logging
from collections.abc import Iterator, Sequence
from functools import partial

import apsw
import trio

from nooklet.actors.catalogue.owner import Catalogue
from nooklet.actors.messages import LookAround
from nooklet.actors.requests import needs
from nooklet.actors.requests.means import Means
from nooklet.actors.requests.needs import Need
from nooklet.actors.requests.owner import Requests
from nooklet.actors.requests.wishes import plan_next_look
from nooklet.releases.plans.transitions import Refused
from nooklet.releases.titles import Title, TitleKind
from nooklet.runtime import progress
from nooklet.runtime.actor import Actor
from nooklet.runtime.clock import HOUR
from nooklet.runtime.faults import Fault
from nooklet.runtime.messages import Delivery, Lane
from nooklet.runtime.transaction import Transaction
from nooklet.store import holdings, titles
from nooklet.store.holdings import Holding

SWEEP_INTERVAL = 6 * HOUR  # for each title's catalogue entry and backlog
BACKLOG_PLANS = 5  # that one look may open
_SWEPT_AT_ONCE = 100

log = logging.getLogger(__name__)


class Watcher(Actor[LookAround]):
    """Each look plans the next, for as long as anything is monitored."""

    lane = Lane("watcher", accepts=(LookAround,))

    def __init__(self, means: Means, catalogue: Catalogue, owner: Requests) -> None:
        super().__init__(means.database)
        self._means, self._catalogue, self._owner = means, catalogue, owner

    async def handle(self, delivery: Delivery[LookAround]) -> None:
        watched = await self.database.read(_watched)
        if not watched:
            return
        if self._means.indexers.has_source():
            for kind in sorted({title.kind for _, title in watched}):
                with _contained(f"The {kind} feed"):
                    await self._read_feed(kind, [pair for pair in watched if pair[1].kind == kind])
        await self._sweep([holding for holding, _ in watched])

        def commit(tx: Transaction) -> None:
            tx.ack(delivery)
            plan_next_look(tx)

        await self.database.write(commit)

    def give_up(self, tx: Transaction, message: LookAround, error: str) -> None:
        plan_next_look(tx)

    async def _read_feed(self, kind: TitleKind, watched: Sequence[tuple[Holding, Title]]) -> None:
        try:
            found = await self._means.indexers.recent(kind)
        except Fault as fault:
            log.warning("%s", fault)
            return
        named = await trio.to_thread.run_sync(
            needs.sort_feed, found.releases, watched, limiter=self._means.ranking_turn
        )
        for holding_id, releases in named.items():
            look = partial(needs.sightings, holding_id, releases, self.database.clock())
            with _contained(f"The feed's releases for holding {holding_id}"):
                for slot, sighted in (await self.database.read(look)).items():
                    with contextlib.suppress(Refused):
                        await self._owner.want(holding_id, slot, sighted)

    async def _sweep(self, watched: Sequence[Holding]) -> None:
        """Search for what is missing. Upgrades get what is then left of the allowance and the quotas."""
        now, allowance, swept = self.database.clock(), BACKLOG_PLANS, 0
        upgradable: list[tuple[Holding, list[Need]]] = []
        due = sorted(
            (each for each in watched if each.swept_at <= now - SWEEP_INTERVAL), key=lambda h: h.swept_at
        )
        for holding in due:
            progress.note()
            with _contained(f"The refresh of title {holding.title_id}"), contextlib.suppress(Fault):
                await self._catalogue.get(holding.title_id)  # failing that, the stored title will do
            with _contained(f"The backlog of holding {holding.id}"):
                backlog = await self.database.read(partial(needs.backlog, holding.id, now))
                allowance -= (opened := await self._open_plans(holding, backlog[:allowance]))
                # One whose backlog must wait does not count, or it would keep the same others out each time.
                if opened < len(backlog):
                    continue
                if upgrades := await self._upgrades(holding, now):
                    upgradable.append((holding, upgrades))
                    continue
            await self.database.write(partial(holdings.mark_swept, holding_id=holding.id))
            if (swept := swept + 1) == _SWEPT_AT_ONCE:
                break
        for holding, upgrades in upgradable:
            with _contained(f"The upgrades of holding {holding.id}"):
                allowance -= (opened := await self._open_plans(holding, upgrades[:allowance]))
                if opened < len(upgrades):
                    continue
            await self.database.write(partial(holdings.mark_swept, holding_id=holding.id))

    async def _upgrades(self, holding: Holding, now: float) -> list[Need]:
        if slots := await self.database.read(partial(needs.uninspected, holding.id, now)):
            title = await self.database.read(partial(titles.get, title_id=holding.title_id))
            if title:
                await self._means.inspect(title, holding.destination_id, slots)
        return await self.database.read(partial(needs.upgrade_backlog, holding.id, now))

    async def _open_plans(self, holding: Holding, backlog: Sequence[Need]) -> int:
        """Open plans for as long as there is quota to spare. Returns for how many there was."""
        for count, need in enumerate(backlog):
            if not await self._may_search():
                return count
            with contextlib.suppress(Refused):
                await self._owner.want(holding.id, need.slot, only=need.only)
        return len(backlog)

    async def _may_search(self) -> bool:
        return self._means.indexers.has_source() and await self._means.indexers.has_quota_to_spare()


@contextlib.contextmanager
def _contained(what: str) -> Iterator[None]:
    """Log an error in the work for one title, so that the other titles still get their turn."""
    try:
        yield
    except Exception:
        log.exception("%s had to be skipped.", what)


def _watched(db: apsw.Connection) -> list[tuple[Holding, Title]]:
    found = holdings.watched(db)
    known = titles.briefs(db, [holding.title_id for holding in found])
    return [(holding, known[holding.title_id]) for holding in found]
