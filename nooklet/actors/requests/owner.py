"""The owner of requests and holdings. It keeps a coordinator running for each open plan."""

import math
from collections.abc import Sequence
from functools import partial

import apsw
import trio
from msgspec.structs import replace

from nooklet.actors.messages import ClearRuledOut, DownloadImported, LibraryChanged, RemoveHolding
from nooklet.actors.requests import bad_copies, blocking, mending, stepping, surveys, wishes
from nooklet.actors.requests.bad_copies import Person
from nooklet.actors.requests.clearing import clear
from nooklet.actors.requests.crew import Crew
from nooklet.actors.requests.means import Means
from nooklet.actors.requests.wishes import Asking, Place
from nooklet.actors.searching.indexers import ALL_DISABLED
from nooklet.releases.listings import Release
from nooklet.releases.plans import timing
from nooklet.releases.plans.events import Event, Resume, Retried, Sighted, Stop
from nooklet.releases.plans.model import Setup
from nooklet.releases.plans.transitions import Refused
from nooklet.releases.titles import Slot, Title
from nooklet.runtime.actor import Actor
from nooklet.runtime.faults import ContentFault
from nooklet.runtime.messages import Delivery, Lane
from nooklet.runtime.transaction import Transaction
from nooklet.store import audit, downloads, holdings, profiles, requests
from nooklet.store.downloads import Download
from nooklet.store.holdings import Holding
from nooklet.store.requests import Request
from nooklet.supervisor import Supervisor

_CLEANUP_LOOK = 1.0

Chore = RemoveHolding | ClearRuledOut | DownloadImported | LibraryChanged


class Requests(Actor[Chore]):
    """Each call is one transaction, and raises Refused if the state of things does not allow it."""

    lane = Lane("requests", accepts=(RemoveHolding, ClearRuledOut, DownloadImported, LibraryChanged))

    def __init__(self, means: Means, supervisor: Supervisor) -> None:
        super().__init__(means.database)
        self._means, self._crew = means, Crew(means, supervisor)

    async def ask(self, title: Title, slot: Slot | None, place: Place, *, upgrade: bool = False) -> int:
        """No slot means the whole series. Raises ContentFault for what does not exist."""
        settings, asking = self._means.configuration.current, Asking(await self._obstacle(), upgrade)

        def commit(tx: Transaction) -> int:
            holding = wishes.hold(tx, title, place, settings)
            return wishes.ask(tx, holding, title, slot, asking)

        return await self.database.write(commit)

    async def hold(self, title: Title, place: Place) -> Holding:
        """Put a title in someone's library, and fetch nothing."""
        settings = self._means.configuration.current
        return await self.database.write(lambda tx: wishes.hold(tx, title, place, settings))

    async def reject_file(self, file_id: int, title_id: int | None, by: Person) -> list[int]:
        """Mark a bad copy, block its release, and return the requests that fetch another."""
        settings, asking = (
            self._means.configuration.current,
            Asking(await self._obstacle(), is_for_bad_copy=True),
        )
        return await self.database.write(
            lambda tx: bad_copies.mark(tx, file_id, title_id, by, asking, settings)
        )

    async def accept_file(self, file_id: int, title_id: int | None, by: Person) -> None:
        """Take back `reject_file`."""
        await self.database.write(lambda tx: bad_copies.unmark(tx, file_id, title_id, by))

    async def want(
        self, holding_id: int, slot: Slot, sighted: Sequence[Release] = (), only: tuple[Slot, ...] = ()
    ) -> None:
        """For the watcher: see to a monitored slot, inside the open plan that has it if there is one."""

        def commit(tx: Transaction) -> None:
            holding = _require(tx, holding_id)
            inside = (each.id for each in requests.open_of(tx.db, holding_id) if each.plan.sees_to(slot))
            request_id = next(inside, None) or wishes.open_automatic(tx, holding, slot, only)
            stepping.step(tx, request_id, Sighted(slot))
            tx.after_commit(lambda: self._crew.hand_over(request_id, slot, sighted))

        await self.database.write(commit)

    async def search(self, request_id: int, slot: Slot) -> None:
        await self.database.write(lambda tx: wishes.search_again(tx, request_id, slot))

    async def stop(self, request_ids: Sequence[int], by: int | None = None) -> None:
        await self._steer(request_ids, Stop(by))

    async def resume(self, request_ids: Sequence[int]) -> None:
        self._means.prober.retry_servers()
        self._means.indexers.forget_refusals()
        self._means.retries.forget_refusal()
        for request in await self._steer(request_ids, Resume()):
            if stuck := timing.due_downloads(request.plan, math.inf):
                await mending.retry_downloads(self._means, stuck, by_person=True)
                await self._steer([request.id], Retried(by_person=True))

    async def carry_on(self, mended: Setup) -> None:
        """Have the requests that wait for this part of the setup try again now."""
        await mending.carry_on(self._means, [mended])

    async def set_profile(self, holding_id: int, profile_id: int) -> None:
        def commit(tx: Transaction) -> None:
            if not profiles.get(tx.db, profile_id):
                raise ContentFault(f"There is no profile with the id {profile_id}.")
            holdings.save(tx, replace(_require(tx, holding_id), profile_id=profile_id))

        await self.database.write(commit)

    async def monitor(self, holding_id: int, slot: Slot | None, *, monitored: bool) -> None:
        """The choice for a title or a season overrules earlier ones for its parts."""

        def commit(tx: Transaction) -> None:
            holdings.save(tx, holding := replace(_require(tx, holding_id), swept_at=0.0))
            wishes.plan_next_look(tx)
            if slot is None:
                holdings.forget_exceptions(tx, holding_id)
                holdings.save(tx, replace(holding, monitored=monitored))
            else:
                wishes.require_listed(surveys.subject(tx.db, holding_id).title, slot)
                if slot.is_season:
                    holdings.forget_exceptions(tx, holding_id, slot.season)
                holdings.set_monitored(tx, holding_id, slot, monitored=monitored)
            for request in requests.open_of(tx.db, holding_id):
                stepping.step(tx, request.id)

        await self.database.write(commit)

    async def remove(self, holding_id: int, *, stop_first: bool, by: int | None = None) -> None:
        """Only the record goes, once its plans and downloads have. Files always stay."""

        def commit(tx: Transaction) -> None:
            if not stop_first and _is_busy(tx.db, holding_id):
                raise Refused("It has active plans or downloads, which must be stopped first.")
            if not _wind_up(tx, holding_id, by):
                tx.send(RemoveHolding(holding_id, by), key=str(holding_id))

        await self.database.write(commit)

    async def work(self) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(mending.watch, self._means)
            await self._crew.run()

    async def handle(self, delivery: Delivery[Chore]) -> None:
        match delivery.message:
            case ClearRuledOut(request_id):
                await clear(self._means, partial(surveys.ruled_out, request_id=request_id))
            case DownloadImported(download_id):
                await self.database.write(partial(blocking.free_confirmed_lengths, download_id=download_id))
            case LibraryChanged():
                await self.database.write(bad_copies.look_again)
            case RemoveHolding(holding_id, by):
                await clear(self._means, partial(_picked, holding_id=holding_id), by)
                await self.database.write(
                    lambda tx: (
                        tx.ack(delivery)
                        if _wind_up(tx, holding_id, by)
                        else tx.snooze(delivery, _CLEANUP_LOOK)
                    )
                )

    async def _obstacle(self) -> str | None:
        if self._means.indexers.has_source():
            return None
        are_disabled = await self.database.read(self._means.configuration.are_all_indexers_disabled)
        return ALL_DISABLED if are_disabled else wishes.NO_INDEXER

    async def _steer(self, request_ids: Sequence[int], event: Event) -> list[Request]:
        return await self.database.write(lambda tx: [stepping.step(tx, each, event) for each in request_ids])


def _require(tx: Transaction, holding_id: int) -> Holding:
    if (holding := holdings.get(tx.db, holding_id)) is None or holding.removing:
        raise Refused("This title is being removed.")
    return holding


def _picked(db: apsw.Connection, holding_id: int) -> list[Download]:
    """Its user's open downloads of it that no open plan answers for."""
    if (holding := holdings.get(db, holding_id)) is None:
        return []
    plans = {request.id for request in requests.open_of(db, holding_id)}
    found = downloads.bound_to(db, holding.title_id, holding.destination_id)
    return [each for each in found if each.user_id == holding.user_id and each.request_id not in plans]


def _is_busy(db: apsw.Connection, holding_id: int) -> bool:
    return bool(requests.open_of(db, holding_id) or _picked(db, holding_id))


def _wind_up(tx: Transaction, holding_id: int, by: int | None) -> bool:
    """Stop its plans, and forget it if nothing is left to wait for. Returns whether it is gone."""
    if (holding := holdings.get(tx.db, holding_id)) is None:
        return True
    if not holding.removing:
        holdings.save(tx, replace(holding, removing=True))
        wishes.stop_all(tx, holding_id, by)
    if _is_busy(tx.db, holding_id):
        return False
    audit.record(tx, by or holding.user_id, "title.removed", surveys.subject(tx.db, holding_id).title.label)
    holdings.delete(tx, holding_id)
    return True
