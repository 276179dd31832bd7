"""One run of one download."""

import logging
import os
from collections.abc import Callable
from functools import partial

import trio
from msgspec.structs import replace

from nooklet.actors import disk_space
from nooklet.actors.live_status import LiveStatus
from nooklet.actors.youtube import learning, outcomes
from nooklet.actors.youtube.runner import Runner
from nooklet.actors.youtube.staging import Staging
from nooklet.library import files
from nooklet.releases.capacity import Admit
from nooklet.runtime import durable
from nooklet.runtime import progress as motion
from nooklet.runtime.database import Database
from nooklet.runtime.faults import Fault, InfrastructureFault
from nooklet.runtime.markers import Markers
from nooklet.runtime.transaction import Transaction
from nooklet.store.youtube import downloads, videos
from nooklet.youtube.facts import Details, Progress
from nooklet.youtube.records import Download, State

_RECORD_INTERVAL = 5.0

log = logging.getLogger(__name__)


class Transfer:
    def __init__(
        self,
        database: Database,
        runner: Runner,
        staging: Staging,
        live_status: LiveStatus,
        download: Download,
    ) -> None:
        self._database, self._runner, self._staging, self._live_status = (
            database,
            runner,
            staging,
            live_status,
        )
        self._download = download
        self._progress: Progress | None = None
        self._furthest = download.fetched_bytes  # a retry that only gets back to here is no progress

    async def run(self) -> Fault | None:
        """Afterwards the download is no longer fetching. Returns the fault that ended it, if one did."""
        try:
            markers, folder = await self._staging.require(), self._staging.folder(self._download)
            fault = await self._run(markers)
            if await disk_space.is_drive_gone(
                markers, folder.parent
            ):  # so what went wrong says nothing of the video
                fault = None
                await self._staging.require()
        except InfrastructureFault as away:
            await self._change(partial(outcomes.wait, reason=str(away), until=None))
            await self._staging.until_back()
            return None
        await self._change(partial(outcomes.stopped, fault=fault))
        ended = await self._database.read(lambda db: downloads.get(db, self._download.id))
        if ended is None or ended.state is not State.QUEUED:  # a bad video is done with, too
            motion.note()
        return fault

    async def _run(self, markers: Markers) -> Fault | None:
        fault = None
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._stop_when_unwanted, nursery.cancel_scope)
            nursery.start_soon(self._stop_when_nearly_full, nursery.cancel_scope)
            nursery.start_soon(self._keep_recording)
            try:
                with markers.guarding():
                    await self._fetch()
            except Fault as error:
                log.warning("%s", fault := error)
            finally:
                self._live_status.show_video(self._download.id, None)
                nursery.cancel_scope.cancel()
        return fault

    async def _fetch(self) -> None:
        download, folder = self._download, self._staging.folder(self._download)
        if not await self._has_room(download):
            return
        with files.os_errors_as_faults(f"write to {folder}"):
            await trio.to_thread.run_sync(durable.make_folders, folder, abandon_on_cancel=True)
            file = await self._runner.download(
                download.video_id, download.profile, folder, self._approve, self._show
            )
            if file:
                size = await trio.to_thread.run_sync(os.path.getsize, file)
                await self._change(partial(outcomes.fetched, staged=str(file), size=size))

    async def _approve(self, details: Details) -> bool:
        def record(tx: Transaction) -> Download | None:
            was = videos.get(tx.db, self._download.video_id)
            assert was is not None
            video = learning.record_details(tx, was, details)  # a filter may drop the download here
            if (download := self._running(tx)) and video.obstacle:
                outcomes.obstructed(tx, download, video, details.starts_at)
            elif download:
                downloads.save(tx, replace(download, total_bytes=details.size or download.total_bytes))
            return self._running(tx)

        download = await self._database.write(record)
        return download is not None and await self._has_room(download)

    async def _has_room(self, download: Download) -> bool:
        admission, device = await self._staging.admit(download)
        if isinstance(admission, Admit):
            await self._change(lambda tx, row: downloads.save(tx, replace(row, device=device)))
        else:
            await self._change(partial(outcomes.short_of_room, admission=admission))
        return isinstance(admission, Admit)

    def _show(self, progress: Progress) -> None:
        if progress.done > self._furthest:
            self._furthest = progress.done
            motion.note()
        self._progress = progress
        self._live_status.show_video(self._download.id, progress)

    async def _stop_when_unwanted(self, scope: trio.CancelScope) -> None:
        download_id = self._download.id
        with self._database.watching(*downloads.TABLES) as doorbell:
            while await self._database.read(lambda db: downloads.may_go_on(db, download_id)):
                await doorbell.wait()
        scope.cancel()

    async def _stop_when_nearly_full(self, scope: trio.CancelScope) -> None:
        """The next start then says how much room is missing."""
        await self._staging.until_nearly_full()
        scope.cancel()

    async def _keep_recording(self) -> None:
        while True:
            before = self._progress
            await trio.sleep(_RECORD_INTERVAL)
            if before and before is self._progress and before.speed:  # a stall reports nothing
                self._show(replace(before, speed=0))
            await self._change(downloads.save)

    async def _change(self, work: Callable[[Transaction, Download], None]) -> None:
        """Only while it is fetching: a person may have cancelled it. The row comes with its progress."""

        def commit(tx: Transaction) -> None:
            if download := self._running(tx):
                work(tx, _with_progress(download, self._progress))

        await self._database.write(commit)

    def _running(self, tx: Transaction) -> Download | None:
        download = downloads.get(tx.db, self._download.id)
        return download if download and download.state is State.FETCHING else None


def _with_progress(download: Download, progress: Progress | None) -> Download:
    if not progress:
        return download
    total = max(progress.total or download.total_bytes, progress.done)
    return replace(download, total_bytes=total, fetched_bytes=progress.done)
