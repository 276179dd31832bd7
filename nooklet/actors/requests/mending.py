"""Has plans go on when what holds them up may have been mended."""

import contextlib
from collections.abc import Collection, Sequence
from functools import partial

import trio

from nooklet.actors.queue.commands import NoSuchDownload
from nooklet.actors.queue.lifecycle import ActionNotAllowed
from nooklet.actors.requests.means import Means
from nooklet.releases.plans.events import Mended, Restarted
from nooklet.releases.plans.model import Setup
from nooklet.releases.plans.transitions import advance
from nooklet.runtime.clock import MINUTE
from nooklet.runtime.doorbell import Doorbell
from nooklet.runtime.faults import Fault
from nooklet.runtime.transaction import Transaction
from nooklet.settings import Settings
from nooklet.store import downloads, requests
from nooklet.store.downloads import State

ROOM_INTERVAL = MINUTE


async def watch(means: Means) -> None:
    """Watch the settings, the drives, the indexers and the news servers. It never returns."""
    async with trio.open_nursery() as nursery:
        nursery.start_soon(_watch_service, means, "indexers", means.indexers.seen_working)
        nursery.start_soon(_watch_service, means, "servers", means.retries.servers_seen_working)
        nursery.start_soon(_watch_room, means)
        await _watch_settings(means)


async def carry_on(means: Means, mended: Collection[Setup]) -> None:
    if "servers" in mended:
        means.retries.forget_refusal()
    await means.database.write(partial(_wake, [Mended(each) for each in mended], None))


async def retry_downloads(means: Means, download_ids: Collection[str], *, by_person: bool) -> None:
    """Unless a person asks, one that retries by itself is left to that, and so is one paused by a setting."""
    is_pause_wanted = means.configuration.current.preferences.park_interrupted
    for download_id in download_ids:
        if not (download := await means.database.read(partial(downloads.get, download_id=download_id))):
            continue
        has_stopped = download.cause and not download.retry_at and download.state is not State.QUEUED
        if by_person or (has_stopped and not (is_pause_wanted and download.state is State.PAUSED)):
            with contextlib.suppress(NoSuchDownload, ActionNotAllowed):
                await means.queue.retry(download_id)


async def _watch_settings(means: Means) -> None:
    with means.database.watching(
        "indexers", "servers", "preferences", "destinations", "folder_markers"
    ) as doorbell:
        before = _pages(means.configuration.current)
        await means.database.write(partial(_wake, [Restarted()], None))
        while True:
            await doorbell.wait()
            pages = _pages(means.configuration.current)
            if changed := {page for page in pages if pages[page] != before[page]}:
                await carry_on(means, changed)
            before = pages


async def _watch_service(means: Means, setup: Setup, seen_working: Doorbell) -> None:
    while True:
        await seen_working.wait()
        await means.database.write(partial(_wake, [Mended(setup, is_certain=False)], None))


async def _watch_room(means: Means) -> None:
    """The drives are measured only while a plan waits for room, so that they may sleep."""
    with means.database.watching("requests") as doorbell:
        while True:
            if not (sizes := await means.database.read(requests.awaited_room)):
                await doorbell.wait()
            else:
                with contextlib.suppress(Fault):
                    largest = (await means.queue.headroom()).largest_download
                    if fitting := [each for each, size in sizes.items() if size <= largest]:
                        hint = Mended("storage", is_certain=False)
                        await means.database.write(partial(_wake, [hint], fitting))
            await trio.sleep(ROOM_INTERVAL)


def _wake(events: Sequence[Mended | Restarted], request_ids: Collection[int] | None, tx: Transaction) -> None:
    """It only ends waits and takes no survey, so it is quick for thousands of plans."""
    chosen = None if request_ids is None else set(request_ids)
    for request in requests.held_up(tx.db):
        plan = request.plan
        for event in events if chosen is None or request.id in chosen else ():
            plan = advance(plan, event, tx.now)
        if plan != request.plan:
            requests.save_plan(tx, request.id, plan)


def _pages(settings: Settings) -> dict[Setup, object]:
    away = [each.folder for each in settings.markers if each.trouble]
    return {
        "indexers": settings.indexers,
        "servers": settings.servers,
        "storage": (settings.work_dir, settings.finished_dir, away),
        "destinations": (settings.shelves, settings.approved_roots, away),
    }
