"""The coordinators, which run the plans of open requests, and what starts and wakes them."""

import contextlib
from collections import defaultdict, deque
from collections.abc import Collection, Sequence
from functools import partial

import apsw
import trio

from nooklet.actors.queue.commands import NoSuchDownload
from nooklet.actors.queue.lifecycle import ActionNotAllowed
from nooklet.actors.requests.automatic_search import search_and_grab
from nooklet.actors.requests.dependencies import RequestDependencies
from nooklet.actors.requests.snapshots import leftover_downloads, load_context
from nooklet.actors.requests.transactions import advance_request, slots_to_inspect
from nooklet.releases.plans.events import DownloadsRetried, FolderScanned, PlanEvent, Restarted, SetupFixed
from nooklet.releases.plans.model import CHECK_INTERVAL, Phase, SettingsPage
from nooklet.releases.plans.transitions import RequestConflict, advance
from nooklet.releases.release_info import Release
from nooklet.releases.titles import Slot
from nooklet.runtime import logs
from nooklet.runtime.clock import MINUTE
from nooklet.runtime.database import Transaction, waits_for_disk
from nooklet.runtime.faults import Fault
from nooklet.runtime.heartbeat import Heartbeat
from nooklet.runtime.messages import Wakeup
from nooklet.settings import Settings
from nooklet.store import downloads, requests
from nooklet.store.downloads import DownloadState
from nooklet.store.requests import StoredRequest
from nooklet.supervisor import ChildSpec, RestartPolicy, Supervisor

DISK_CHECK_INTERVAL = MINUTE
_MAX_FEED_RELEASES = 100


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
        searches: dict[Slot, trio.CancelScope] = {}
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
                    await retry_downloads(self._deps, stuck, by_person=False)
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
            await self._deps.scanner.scan_title(context.title, context.holding.destination_id)
        except Fault as fault:
            await self._advance(FolderScanned(str(fault)))
        else:
            slots = await self._deps.database.read(partial(slots_to_inspect, request.plan, context, now))
            await self._deps.inspect(context.title, context.holding.destination_id, slots)
            await self._advance(FolderScanned())

    async def _search(
        self, request: StoredRequest, slot: Slot, searches: dict[Slot, trio.CancelScope]
    ) -> None:
        from_feed = [release for each, release in self.from_feed if each == slot]
        with searches[slot], contextlib.suppress(RequestConflict):
            search = partial(search_and_grab, self._deps, request, slot, from_feed)
            if failure := await self._deps.retries.run(request, slot, search):
                await self._advance(failure)
        del searches[slot]
        self.wakeup.wake()


async def retry_downloads(
    deps: RequestDependencies, download_ids: Collection[str], *, by_person: bool
) -> None:
    """Have the queue retry a plan's stuck downloads.

    Unless a user asks, this skips one that retries by itself, and one that a preference keeps paused.
    """
    is_pause_wanted = deps.configuration.current.preferences.park_interrupted
    for download_id in download_ids:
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
        with self._deps.database.watching("requests", "downloads") as wakeup:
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
    downloads_by_title = defaultdict(list)
    for title_id, *progress in downloads.request_states(db):
        downloads_by_title[title_id].append(progress)
    return {
        each: (version, downloads_by_title[title_id])
        for each, title_id, version in requests.open_versions(db)
    }


# Waking blocked plans


async def watch_for_fixes(deps: RequestDependencies) -> None:
    """Wake blocked plans when settings, drives, indexers or news servers change. It never returns."""
    async with trio.open_nursery() as nursery:
        nursery.start_soon(_watch_service, deps, "indexers", deps.indexers.seen_working)
        nursery.start_soon(_watch_service, deps, "servers", deps.retries.servers_seen_working)
        nursery.start_soon(_watch_disk_space, deps)
        await _watch_settings(deps)


async def retry_blocked(deps: RequestDependencies, fixed: Collection[SettingsPage]) -> None:
    """Have the plans that wait for something on these settings pages try again now."""
    if "servers" in fixed:
        deps.retries.forget_refusal()
    await deps.database.write(partial(_wake_blocked, [SetupFixed(each) for each in fixed], None))


async def _watch_settings(deps: RequestDependencies) -> None:
    with deps.database.watching(
        "indexers", "servers", "preferences", "destinations", "folder_markers"
    ) as wakeup:
        before = _settings_by_page(deps.configuration.current)
        await deps.database.write(partial(_wake_blocked, [Restarted()], None))
        while True:
            await wakeup.wait()
            pages = _settings_by_page(deps.configuration.current)
            if changed := {page for page in pages if pages[page] != before[page]}:
                await retry_blocked(deps, changed)
            before = pages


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
