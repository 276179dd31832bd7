"""The owner of requests and holdings: it takes the commands on them, and runs each open request's plan.

`RequestOwner` has the commands. Its `CoordinatorManager` keeps a `Coordinator` running for each open plan.
"""

import contextlib
import math
from collections import defaultdict, deque
from collections.abc import Collection, Sequence
from functools import partial

import apsw
import trio
from msgspec.structs import replace

from nooklet.actors.indexer_search.indexers import ALL_DISABLED
from nooklet.actors.messages import ClearRuledOut, DownloadImported, LibraryChanged, RemoveHolding
from nooklet.actors.queue.lifecycle import ActionNotAllowed, NoSuchDownload
from nooklet.actors.requests import blocklisting, transactions
from nooklet.actors.requests.automatic_search import search_and_grab
from nooklet.actors.requests.blocklisting import ActingUser
from nooklet.actors.requests.dependencies import RequestDependencies
from nooklet.actors.requests.transactions import (
    HoldingChoice,
    RequestOptions,
    advance_request,
    failed_downloads,
    leftover_downloads,
    load_context,
    slots_to_inspect,
)
from nooklet.releases.plans.model import CHECK_INTERVAL, Phase, SettingsPage
from nooklet.releases.plans.transitions import (
    DownloadsRetried,
    FolderScanned,
    PlanEvent,
    RequestConflict,
    Restarted,
    ResumeRequest,
    SeenInFeed,
    SetupFixed,
    StopRequest,
    advance,
)
from nooklet.releases.release_info import Release
from nooklet.releases.titles import Slot, Title
from nooklet.runtime import logs
from nooklet.runtime.actor import Actor
from nooklet.runtime.clock import MINUTE
from nooklet.runtime.database import Transaction, waits_for_disk
from nooklet.runtime.faults import Fault
from nooklet.runtime.heartbeat import Heartbeat
from nooklet.runtime.messages import Delivery, Lane, Wakeup
from nooklet.settings import Settings
from nooklet.store import audit, downloads, holdings, requests
from nooklet.store.downloads import Download, DownloadState
from nooklet.store.holdings import Holding
from nooklet.store.requests import StoredRequest
from nooklet.supervisor import ChildSpec, RestartPolicy, Supervisor

DISK_CHECK_INTERVAL = MINUTE
_MAX_FEED_RELEASES = 100
_REMOVAL_RETRY_DELAY = 1.0

RequestMessage = RemoveHolding | ClearRuledOut | DownloadImported | LibraryChanged
_Searches = dict[Slot, trio.CancelScope]  # those that are running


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
                await _retry_downloads(self._deps, stuck, by_person=True)
                await self._advance_all([request.id], DownloadsRetried(by_person=True))

    async def retry_blocked(self, *fixed: SettingsPage) -> None:
        """Have the plans that wait for something on these settings pages try again now."""
        if "servers" in fixed:
            self._deps.retries.forget_refusal()
        await self.database.write(partial(_wake_blocked, [SetupFixed(each) for each in fixed], None))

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
        """Run the coordinators, and wake blocked plans when settings, drives, indexers or servers change."""
        deps = self._deps
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._watch_settings)
            nursery.start_soon(_watch_service, deps, "indexers", deps.indexers.seen_working)
            nursery.start_soon(_watch_service, deps, "servers", deps.retries.servers_seen_working)
            nursery.start_soon(_watch_disk_space, deps)
            await self._coordinators.run()

    async def handle(self, delivery: Delivery[RequestMessage]) -> None:
        write = self.database.write
        match delivery.message:
            case ClearRuledOut(request_id):
                await self._deps.remove_downloads(partial(failed_downloads, request_id=request_id))
            case DownloadImported(download_id):
                await write(partial(blocklisting.unblock_confirmed_lengths, download_id=download_id))
            case LibraryChanged():
                await write(blocklisting.recheck_bad_copies)
            case RemoveHolding(holding_id, by):

                def commit(tx: Transaction) -> None:
                    if _try_remove_holding(tx, holding_id, by):
                        tx.ack(delivery)
                    else:
                        tx.snooze(delivery, _REMOVAL_RETRY_DELAY)

                await self._deps.remove_downloads(partial(_manual_downloads, holding_id=holding_id), by)
                await write(commit)

    async def _watch_settings(self) -> None:
        tables = ("indexers", "servers", "preferences", "destinations", "folder_markers")
        with self.database.watching(*tables) as wakeup:
            before = _settings_by_page(self._deps.configuration.current)
            await self.database.write(partial(_wake_blocked, [Restarted()], None))
            while True:
                await wakeup.wait()
                pages = _settings_by_page(self._deps.configuration.current)
                if changed := {page for page in pages if pages[page] != before[page]}:
                    await self.retry_blocked(*changed)
                before = pages

    async def _indexer_blocker(self) -> str | None:
        """Why no indexer can be searched, if that is so."""
        if self._deps.indexers.has_source():
            return None
        are_disabled = await self.database.read(self._deps.configuration.are_all_indexers_disabled)
        return ALL_DISABLED if are_disabled else transactions.NO_INDEXER

    async def _advance_all(self, ids: Sequence[int], event: PlanEvent) -> list[StoredRequest]:
        return await self.database.write(lambda tx: [advance_request(tx, each, event) for each in ids])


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


# Running open plans


class Coordinator:
    """Runs one open request: scans its folder, starts its searches, retries and removes its downloads.

    All that it knows is in the plan's row, so it can be killed at any time.
    """

    def __init__(self, request_id: int, deps: RequestDependencies) -> None:
        self.wakeup = Wakeup()
        # From the feeds, which may list a release before a search finds it.
        self.from_feed: deque[tuple[Slot, Release]] = deque(maxlen=_MAX_FEED_RELEASES)
        self._id, self._deps = request_id, deps

    async def run(self, pulse: Heartbeat) -> None:
        """Do whatever is due and sleep until more is, until the plan has ended."""
        waits_for_disk.set(True)
        logs.job.set(f"request-{self._id}")
        pulse.beat()
        searches: _Searches = {}
        async with trio.open_nursery() as nursery:
            while True:
                running = set(searches)  # one that ends during `_advance` may not show in the plan yet
                if not (request := await self._advance()) or request.plan.is_closed:
                    break
                pulse.beat(next_within=CHECK_INTERVAL)
                plan, now = request.plan, self._deps.database.clock()
                if plan.phase is Phase.CANCELLING:
                    for scope in searches.values():
                        scope.cancel()
                    leftovers = partial(leftover_downloads, request_id=self._id)
                    await self._deps.remove_downloads(leftovers, plan.stopped_by)
                elif plan.is_scan_due(now):
                    pulse.beat(next_within=float("inf"))  # a first scan is long, and shows its own progress
                    await self._scan(request)
                    pulse.beat()
                    continue
                elif stuck := plan.due_downloads(now):
                    await _retry_downloads(self._deps, stuck, by_person=False)
                    await self._advance(DownloadsRetried())
                    continue
                for slot in plan.due_searches(now, running):
                    searches[slot] = trio.CancelScope()
                    nursery.start_soon(self._search, request, slot, searches)
                await self.wakeup.wait(plan.next_check(now) - now)
            nursery.cancel_scope.cancel()

    async def _advance(self, event: PlanEvent | None = None) -> StoredRequest | None:
        try:
            async with self._deps.advance_limiter:
                return await self._deps.database.write(lambda tx: advance_request(tx, self._id, event))
        except RequestConflict:  # its title was removed, and its row with that
            return None

    async def _scan(self, request: StoredRequest) -> None:
        context = await self._deps.database.read(partial(load_context, holding_id=request.holding_id))
        now = self._deps.database.clock()
        try:
            await self._deps.scanner.scan_title(context.title, context.destination_id)
        except Fault as fault:
            await self._advance(FolderScanned(str(fault)))
        else:
            slots = await self._deps.database.read(partial(slots_to_inspect, request.plan, context, now))
            await self._deps.inspect(context.title, context.destination_id, slots)
            await self._advance(FolderScanned())

    async def _search(self, request: StoredRequest, slot: Slot, searches: _Searches) -> None:
        from_feed = [release for each, release in self.from_feed if each == slot]
        with searches[slot], contextlib.suppress(RequestConflict):
            search = partial(search_and_grab, self._deps, request, slot, from_feed)
            if failure := await self._deps.retries.run(request, slot, search):
                await self._advance(failure)
        del searches[slot]
        self.wakeup.wake()


async def _retry_downloads(deps: RequestDependencies, ids: Collection[str], *, by_person: bool) -> None:
    """Have the queue retry a plan's stuck downloads.

    Unless a user asks, this skips one that retries by itself, and one that a preference keeps paused.
    """
    is_pause_wanted = deps.configuration.current.preferences.park_interrupted
    for download_id in ids:
        if not (download := await deps.database.read(partial(downloads.get, download_id=download_id))):
            continue
        has_stopped = download.cause and not download.retry_at and download.state is not DownloadState.QUEUED
        if by_person or (has_stopped and not (is_pause_wanted and download.state is DownloadState.PAUSED)):
            with contextlib.suppress(NoSuchDownload, ActionNotAllowed):
                await deps.queue.retry(download_id)


class CoordinatorManager:
    """Starts a supervised coordinator for each open plan, and wakes it when that or its downloads change."""

    def __init__(self, deps: RequestDependencies, supervisor: Supervisor) -> None:
        self._deps, self._supervisor = deps, supervisor
        self._coordinators: dict[int, Coordinator] = {}
        self._seen: dict[int, object] = {}  # by the id of each request whose coordinator was started

    def add_feed_releases(self, request_id: int, slot: Slot, from_feed: Sequence[Release]) -> None:
        self._coordinator(request_id).from_feed.extend((slot, release) for release in from_feed)

    async def run(self) -> None:
        with self._deps.database.watching("requests", downloads.REQUESTED_TOPIC) as wakeup:
            while True:
                versions = await self._deps.database.read(_request_versions)
                for request_id in self._seen.keys() - versions.keys():
                    del self._seen[request_id]
                    self._coordinators.pop(request_id).wakeup.wake()  # it sees the end, and leaves
                for request_id, version in versions.items():
                    await self._start_or_wake(request_id, version)
                await wakeup.wait()

    async def _start_or_wake(self, request_id: int, version: object) -> None:
        coordinator, earlier = self._coordinator(request_id), self._seen.get(request_id)
        self._seen[request_id] = version
        if earlier is None:
            spec = ChildSpec(f"request-{request_id}", coordinator.run, RestartPolicy(permanent=False))
            await self._supervisor.start(spec)
        elif version != earlier:
            coordinator.wakeup.wake()

    def _coordinator(self, request_id: int) -> Coordinator:
        if request_id not in self._coordinators:
            self._coordinators[request_id] = Coordinator(request_id, self._deps)
        return self._coordinators[request_id]


def _request_versions(db: apsw.Connection) -> dict[int, object]:
    """Map each open request to a value that changes whenever it may have something to do."""
    by_title = defaultdict(list)
    for title_id, *progress in downloads.request_states(db):
        by_title[title_id].append(progress)
    return {each: (version, by_title[title_id]) for each, title_id, version in requests.open_versions(db)}


# Waking blocked plans


async def _watch_service(deps: RequestDependencies, setup: SettingsPage, seen_working: Wakeup) -> None:
    while True:
        await seen_working.wait()
        await deps.database.write(partial(_wake_blocked, [SetupFixed(setup, is_certain=False)], None))


async def _watch_disk_space(deps: RequestDependencies) -> None:
    """Wake the plans whose release now fits. Drives are measured only while one waits, so they may sleep."""
    with deps.database.watching("requests") as wakeup:
        while True:
            if not (sizes := await deps.database.read(requests.awaited_space)):
                await wakeup.wait()
            else:
                with contextlib.suppress(Fault):
                    largest = (await deps.queue.headroom()).largest_download
                    if fitting := [each for each, size in sizes.items() if size <= largest]:
                        hint = SetupFixed("storage", is_certain=False)
                        await deps.database.write(partial(_wake_blocked, [hint], fitting))
            await trio.sleep(DISK_CHECK_INTERVAL)


def _wake_blocked(
    events: Sequence[SetupFixed | Restarted], request_ids: Collection[int] | None, tx: Transaction
) -> None:
    """End the waits of blocked plans. It takes no snapshot, so it is quick for thousands of them."""
    chosen = None if request_ids is None else set(request_ids)
    for request in requests.delayed(tx.db):
        plan = request.plan
        for event in events if chosen is None or request.id in chosen else ():
            plan = advance(plan, event, tx.now)
        if plan != request.plan:
            requests.save_plan(tx, request.id, plan)


def _settings_by_page(settings: Settings) -> dict[SettingsPage, object]:
    away = [each.folder for each in settings.markers if each.trouble]
    return {
        "indexers": settings.indexers,
        "servers": settings.servers,
        "storage": (settings.work_dir, settings.finished_dir, away),
        "destinations": (settings.destination_folders, settings.approved_roots, away),
    }
