"""The owner of requests and holdings, through which users and the watcher change them."""

import math
from collections.abc import Sequence
from functools import partial

import apsw
import trio
from msgspec.structs import replace

from nooklet.actors.indexer_search.indexers import ALL_DISABLED
from nooklet.actors.messages import ClearRuledOut, DownloadImported, LibraryChanged, RemoveHolding
from nooklet.actors.requests import blocklisting, coordinator, transactions
from nooklet.actors.requests.blocklisting import ActingUser
from nooklet.actors.requests.coordinator import CoordinatorManager
from nooklet.actors.requests.dependencies import RequestDependencies
from nooklet.actors.requests.snapshots import failed_downloads, load_context
from nooklet.actors.requests.transactions import HoldingChoice, RequestOptions, advance_request
from nooklet.releases.plans.events import DownloadsRetried, PlanEvent, ResumeRequest, SeenInFeed, StopRequest
from nooklet.releases.plans.model import SettingsPage
from nooklet.releases.plans.transitions import RequestConflict
from nooklet.releases.release_info import Release
from nooklet.releases.titles import Slot, Title
from nooklet.runtime.actor import Actor
from nooklet.runtime.database import Transaction
from nooklet.runtime.messages import Delivery, Lane
from nooklet.store import audit, downloads, holdings, requests
from nooklet.store.downloads import Download
from nooklet.store.holdings import Holding
from nooklet.store.requests import StoredRequest
from nooklet.supervisor import Supervisor

_REMOVAL_RETRY_DELAY = 1.0

RequestMessage = RemoveHolding | ClearRuledOut | DownloadImported | LibraryChanged


class RequestOwner(Actor[RequestMessage]):
    """Takes the commands on requests and holdings, and keeps a coordinator running for each open plan.

    Each command is one transaction, and raises RequestConflict if the current state forbids it.
    """

    lane = Lane("requests", accepts=(RemoveHolding, ClearRuledOut, DownloadImported, LibraryChanged))

    def __init__(self, deps: RequestDependencies, supervisor: Supervisor) -> None:
        super().__init__(deps.database)
        self._deps, self._coordinators = deps, CoordinatorManager(deps, supervisor)

    async def ask(
        self, title: Title, slot: Slot | None, choice: HoldingChoice, *, upgrade: bool = False
    ) -> int:
        """Request a film, an episode or a season, or with no `slot` a whole series.

        Returns the request's id. Raises ContentFault for a slot, a destination or a profile that does not
        exist.
        """
        settings = self._deps.configuration.current
        options = RequestOptions(await self._indexer_blocker(), upgrade)

        def commit(tx: Transaction) -> int:
            holding = transactions.ensure_holding(tx, title, choice, settings)
            return transactions.add_request(tx, holding, title, slot, options)

        return await self.database.write(commit)

    async def hold(self, title: Title, choice: HoldingChoice) -> Holding:
        """Put a title in someone's library, and fetch nothing."""
        settings = self._deps.configuration.current
        return await self.database.write(lambda tx: transactions.ensure_holding(tx, title, choice, settings))

    async def reject_file(self, file_id: int, title_id: int | None, by: ActingUser) -> list[int]:
        """Mark a bad copy, block its release, and return the requests that fetch another."""
        settings = self._deps.configuration.current
        options = RequestOptions(await self._indexer_blocker(), is_for_bad_copy=True)
        return await self.database.write(
            lambda tx: blocklisting.mark_bad_copy(tx, file_id, title_id, by, options, settings)
        )

    async def accept_file(self, file_id: int, title_id: int | None, by: ActingUser) -> None:
        """Take back `reject_file`."""
        await self.database.write(lambda tx: blocklisting.unmark_bad_copy(tx, file_id, title_id, by))

    async def want(
        self, holding_id: int, slot: Slot, from_feed: Sequence[Release] = (), only: tuple[Slot, ...] = ()
    ) -> None:
        """Search for a monitored slot, in the open request that covers it or in a new one."""

        def commit(tx: Transaction) -> None:
            holding = _require_holding(tx, holding_id)
            covering = (each.id for each in requests.open_of(tx.db, holding_id) if each.plan.covers(slot))
            request_id = next(covering, None) or transactions.open_automatic_request(tx, holding, slot, only)
            advance_request(tx, request_id, SeenInFeed(slot))
            tx.after_commit(lambda: self._coordinators.add_feed_releases(request_id, slot, from_feed))

        await self.database.write(commit)

    async def search(self, request_id: int, slot: Slot) -> None:
        await self.database.write(lambda tx: transactions.search_again(tx, request_id, slot))

    async def stop(self, request_ids: Sequence[int], by: int | None = None) -> None:
        await self._advance_all(request_ids, StopRequest(by))

    async def resume(self, request_ids: Sequence[int]) -> None:
        self._deps.prober.retry_servers()
        self._deps.indexers.forget_refusals()
        self._deps.retries.forget_refusal()
        for request in await self._advance_all(request_ids, ResumeRequest()):
            if stuck := request.plan.due_downloads(math.inf):
                await coordinator.retry_downloads(self._deps, stuck, by_person=True)
                await self._advance_all([request.id], DownloadsRetried(by_person=True))

    async def retry_blocked(self, fixed: SettingsPage) -> None:
        """Have the requests that wait for this settings page try again now."""
        await coordinator.retry_blocked(self._deps, [fixed])

    async def set_profile(self, holding_id: int, profile_id: int) -> None:
        def commit(tx: Transaction) -> None:
            transactions.require_profile(tx.db, profile_id)
            holdings.save(tx, replace(_require_holding(tx, holding_id), profile_id=profile_id))

        await self.database.write(commit)

    async def monitor(self, holding_id: int, slot: Slot | None, *, monitored: bool) -> None:
        """Monitor or unmonitor a title, a season or an episode, overruling earlier choices for its parts."""

        def commit(tx: Transaction) -> None:
            holdings.save(tx, holding := replace(_require_holding(tx, holding_id), swept_at=0.0))
            transactions.schedule_watcher(tx)
            if slot is None:
                holdings.forget_monitoring_overrides(tx, holding_id)
                holdings.save(tx, replace(holding, monitored=monitored))
            else:
                transactions.require_listed(load_context(tx.db, holding_id).title, slot)
                if slot.is_season:
                    holdings.forget_monitoring_overrides(tx, holding_id, slot.season)
                holdings.set_monitored(tx, holding_id, slot, monitored=monitored)
            for request in requests.open_of(tx.db, holding_id):
                advance_request(tx, request.id)

        await self.database.write(commit)

    async def remove(self, holding_id: int, *, stop_first: bool, by: int | None = None) -> None:
        """Remove a holding, once its plans and downloads have stopped. Its files always stay."""

        def commit(tx: Transaction) -> None:
            if not stop_first and _is_busy(tx.db, holding_id):
                raise RequestConflict("It has active plans or downloads, which must be stopped first.")
            if not _try_remove_holding(tx, holding_id, by):
                tx.send(RemoveHolding(holding_id, by), key=str(holding_id))

        await self.database.write(commit)

    async def work(self) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(coordinator.watch_for_fixes, self._deps)
            await self._coordinators.run()

    async def handle(self, delivery: Delivery[RequestMessage]) -> None:
        match delivery.message:
            case ClearRuledOut(request_id):
                await self._deps.remove_downloads(partial(failed_downloads, request_id=request_id))
            case DownloadImported(download_id):
                await self.database.write(
                    partial(blocklisting.unblock_confirmed_lengths, download_id=download_id)
                )
            case LibraryChanged():
                await self.database.write(blocklisting.recheck_bad_copies)
            case RemoveHolding(holding_id, by):
                await self._deps.remove_downloads(partial(_manual_downloads, holding_id=holding_id), by)
                await self.database.write(
                    lambda tx: (
                        tx.ack(delivery)
                        if _try_remove_holding(tx, holding_id, by)
                        else tx.snooze(delivery, _REMOVAL_RETRY_DELAY)
                    )
                )

    async def _indexer_blocker(self) -> str | None:
        """Why no indexer can be searched, if that is so."""
        if self._deps.indexers.has_source():
            return None
        are_disabled = await self.database.read(self._deps.configuration.are_all_indexers_disabled)
        return ALL_DISABLED if are_disabled else transactions.NO_INDEXER

    async def _advance_all(self, request_ids: Sequence[int], event: PlanEvent) -> list[StoredRequest]:
        return await self.database.write(
            lambda tx: [advance_request(tx, each, event) for each in request_ids]
        )


def _require_holding(tx: Transaction, holding_id: int) -> Holding:
    if (holding := holdings.get(tx.db, holding_id)) is None or holding.removing:
        raise RequestConflict("This title is being removed.")
    return holding


def _manual_downloads(db: apsw.Connection, holding_id: int) -> list[Download]:
    """The user's open downloads of this holding that belong to no open request."""
    if (holding := holdings.get(db, holding_id)) is None:
        return []
    plans = {request.id for request in requests.open_of(db, holding_id)}
    found = downloads.for_title(db, holding.title_id, holding.destination_id)
    return [each for each in found if each.user_id == holding.user_id and each.request_id not in plans]


def _is_busy(db: apsw.Connection, holding_id: int) -> bool:
    return bool(requests.open_of(db, holding_id) or _manual_downloads(db, holding_id))


def _try_remove_holding(tx: Transaction, holding_id: int, by: int | None) -> bool:
    """Stop a holding's plans, and delete it if nothing is left to wait for. Returns whether it is gone."""
    if (holding := holdings.get(tx.db, holding_id)) is None:
        return True
    if not holding.removing:
        holdings.save(tx, replace(holding, removing=True))
        for request in requests.open_of(tx.db, holding_id):
            advance_request(tx, request.id, StopRequest(by))
    if _is_busy(tx.db, holding_id):
        return False
    audit.record(tx, by or holding.user_id, "title.removed", load_context(tx.db, holding_id).title.label)
    holdings.delete(tx, holding_id)
    return True
