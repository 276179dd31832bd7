"""The queue's actor: people's commands come in as method calls, and other actors' results as messages."""

from collections.abc import Callable
from functools import partial
from typing import get_args

import apsw
import trio

from nooklet.actors import disk_space
from nooklet.actors.configuration import Configuration
from nooklet.actors.live_status import LiveStatus, QueueHold
from nooklet.actors.messages import DiscardDownload, FoldersChanged, StopForRemoval
from nooklet.actors.pool.client import PoolClient
from nooklet.actors.queue import commands, lifecycle
from nooklet.actors.queue.commands import Place, Submission, begin_removal
from nooklet.actors.queue.downloader import UsenetDownloader
from nooklet.actors.queue.lifecycle import StepResult, apply_result, has_old_finished_folder
from nooklet.actors.queue.transfer import unused_finished_folder
from nooklet.releases import capacity
from nooklet.releases.capacity import Admission, BlockedByDisk, SpaceNeed
from nooklet.releases.questions import ImportAnswer, ImportQuestion
from nooklet.runtime import mailbox
from nooklet.runtime.actor import Actor
from nooklet.runtime.database import Transaction
from nooklet.runtime.faults import InfrastructureFault
from nooklet.runtime.messages import Delivery, Lane
from nooklet.store import audit, downloads, quotas
from nooklet.store.connection import Store
from nooklet.store.downloads import Download, DownloadState, ImportTarget, Priority
from nooklet.usenet.nzb import NzbSummary
from nooklet.usenet.servers import Server

_PAGE_TIMEOUT = 3.0
_FOLDER_LANES = ("finalizer", "importer", "discarder")


class DownloadQueue(Actor[StepResult | StopForRemoval]):
    """The owner of the Usenet queue, through which every change to a download goes.

    Each call is one transaction: when it returns, the change is on disk and shows in the queue. Calls about
    one download raise NoSuchDownload or ActionNotAllowed.
    """

    lane = Lane("queue", accepts=(*get_args(StepResult), StopForRemoval), concurrency=2)

    def __init__(
        self, store: Store, configuration: Configuration, pool: PoolClient, live_status: LiveStatus
    ) -> None:
        super().__init__(store.database)
        self._vault, self._outages = store.vault, pool.outages
        self._downloader = UsenetDownloader(store, configuration, pool, live_status)
        self._configuration, self._gauge = configuration, self._downloader.gauge

    @property
    def hold(self) -> QueueHold | None:
        """Why no transfer can start, if that is so."""
        return self._downloader.hold

    def end_hold(self) -> None:
        """Try the next download now, because whatever held the queue may have been fixed."""
        self._downloader.end_hold()

    async def add(
        self, submission: Submission, then: Callable[[Transaction, Download], object] = lambda *_: None
    ) -> Download:
        """Queue an NZB, or an address to fetch one from.

        Raises ContentFault if it is not usable, and QueueFull. `then` runs in the same transaction, and
        undoes it by raising.
        """
        if not submission.paused:
            self._downloader.pool.wake()  # its start overlaps the parsing, or the fetching of the NZB
        valid = await commands.validate(submission, self._vault)

        def commit(tx: Transaction) -> Download:
            download = commands.enqueue(tx, submission, valid, self._vault)
            commands.preempt(tx)
            then(tx, download)
            return download

        return await self.database.write(commit)

    async def supply_nzb(self, download_id: str, fetched: Submission) -> None:
        """Complete a download that was added by its address. Raises ContentFault like `add`."""
        valid = await commands.validate(fetched, self._vault)

        def commit(tx: Transaction) -> None:
            if (download := downloads.get(tx.db, download_id)) and not download.removing:
                commands.attach_nzb(tx, download, valid, self._vault)
                commands.preempt(tx)

        await self.database.write(commit)

    async def resubmit(self, download_id: str, submission: Submission) -> None:
        """Go on with a download from wherever it stands, under a new password and destination."""
        await self._command(download_id, partial(commands.resubmit, submission=submission, vault=self._vault))

    async def pause(self, download_id: str, *, by: int | None = None) -> None:
        await self._command(download_id, commands.pause, "paused", by)

    async def resume(self, download_id: str, *, by: int | None = None) -> None:
        await self._command(download_id, commands.resume, "resumed", by)

    async def retry(self, download_id: str, password: str | None = None, *, by: int | None = None) -> None:
        """Retry a failed download or import, or cut a wait short. `password` is tried before the others."""

        def retry(tx: Transaction, download: Download) -> None:
            if download.state is DownloadState.FAILED or by not in (None, download.user_id):
                commands.audit_action(tx, download, "retried", by)
            commands.retry(tx, download)
            if password:
                downloads.add_passwords(tx, self._vault, download_id, [password])

        await self._command(download_id, retry)
        self._outages.retry_now()
        self.end_hold()

    async def end_folder_waits(self) -> None:
        """Retry what waits for a folder, since a drive is back or a folder has changed or passed its test."""

        def commit(tx: Transaction) -> None:
            downloads.recheck_disk_space(tx)
            for lane in _FOLDER_LANES:
                mailbox.end_waits(tx, lane)

        await self.database.write(commit)

    async def retry_with(
        self,
        download_id: str,
        nzb: NzbSummary,
        binding: ImportTarget,
        then: Callable[[Transaction, Download], object],
    ) -> None:
        """Retry a failed download together with other posts. `then` runs in its transaction, as in `add`."""
        valid = await commands.validate(Submission(user_id=0, name=nzb.title, upload=nzb), self._vault)

        def retry(tx: Transaction, download: Download) -> None:
            commands.retry_with(tx, download, valid, binding, self._vault)
            then(tx, download)

        await self._command(download_id, retry)

    async def import_again(
        self, download_id: str, binding: ImportTarget, then: Callable[[Transaction, Download], object]
    ) -> None:
        """Retry a failed import with a new target. `then` runs in the same transaction, as in `add`."""

        def retry(tx: Transaction, download: Download) -> None:
            commands.import_again(tx, download, binding)
            then(tx, download)

        await self._command(download_id, retry)

    async def answer(
        self, download_id: str, question: ImportQuestion, answer: ImportAnswer, *, by: int | None = None
    ) -> None:
        """Let a download that is held for review go on."""
        await self._command(download_id, partial(commands.answer, question=question, given=answer, by=by))

    async def move(self, download_id: str, place: Place, among: int, *, by: int | None = None) -> None:
        """Move a download in the queue. `among` is the user whose list `place` refers to, or EVERYONE."""
        await self._command(download_id, partial(commands.move, place=place, among=among), "moved", by)

    def hurry(self, download: Download) -> None:
        """Fetch a download at once and before all others, for as long as a player keeps reading it."""
        if download.awaits_transfer:
            self._downloader.note_watched(download.id)

    async def set_priority(self, download_id: str, priority: Priority, *, by: int | None = None) -> None:
        change = partial(commands.set_priority, priority=priority, by=by)
        await self._command(download_id, change, "priority_set", by)

    async def remove(self, download_id: str, *, keep_files: bool = False, by: int | None = None) -> None:
        """Start removing a download. Its row goes once its data is gone; library files stay."""
        await self.database.write(lambda tx: begin_removal(tx, download_id, keep_files=keep_files, by=by))

    async def drop_kept_data(self, download_id: str) -> None:
        """Delete the data that a failed download has kept. It stays in the history."""
        await self._command(download_id, lifecycle.drop_kept_data)

    async def set_paused(self, whose: int, *, paused: bool, by: int, is_admin: bool) -> None:
        """Pause or resume one user's queue, or EVERYONE's."""

        def commit(tx: Transaction) -> None:
            commands.set_paused(tx, whose, paused=paused, is_admin=is_admin)
            action = "queue.paused" if paused else "queue.resumed"
            audit.record(tx, by, action, "" if whose else "for everyone")

        await self.database.write(commit)

    async def check_space(self, declared_bytes: int) -> Admission:
        """Decide whether a new release of this size would fit if its turn came now. Nothing is reserved."""
        settings = self._configuration.current
        try:
            await self._configuration.markers.require(settings.finished_dir, settings.work_dir)
        except InfrastructureFault as fault:
            return BlockedByDisk(str(fault))
        disks = await self._gauge.try_measure(settings.work_dir, settings.finished_dir)
        if isinstance(disks, BlockedByDisk):
            return disks
        active = await self.database.read(disk_space.space_needs)
        return capacity.admit(SpaceNeed(declared_bytes), active, disks)

    async def headroom(self) -> disk_space.Headroom:
        """Measure the space left for downloads. Raises InfrastructureFault if a drive does not answer."""
        settings = self._configuration.current
        disks = await self._gauge.measure(settings.work_dir, settings.finished_dir, _PAGE_TIMEOUT)
        return disk_space.headroom(await self.database.read(disk_space.space_needs), disks)

    async def reset_quota(self, server: Server, *, by: int) -> None:
        """Start a server's quota anew, also for the running transfer."""

        def commit(tx: Transaction) -> None:
            quotas.reset_quota(tx, server)
            audit.record(tx, by, "server.quota_reset", server.address)

        await self.database.write(commit)
        self.end_hold()

    async def work(self) -> None:
        await self.database.write(lifecycle.schedule_stopped_imports)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._watch_folders)
            await self._downloader.run_transfers()

    async def _watch_folders(self) -> None:
        """End the waits for folders whenever one becomes usable.

        That includes each start, since the environment may name other folders now.
        """
        usable: set[object] = set()
        with self.database.watching("folder_markers", "preferences", "destinations") as wakeup:
            while True:
                settings, before = self._configuration.current, usable
                usable = {each for each in settings.markers if not each.trouble}
                destinations = (each.path for each in settings.destination_folders)
                usable.add((settings.work_dir, settings.finished_dir, *destinations))
                if usable - before:
                    await self.end_folder_waits()
                await wakeup.wait()

    def _new_folder(self, download_id: str, db: apsw.Connection) -> str | None:
        download, settings = downloads.get(db, download_id), self._configuration.current
        if download and has_old_finished_folder(download, settings):
            return unused_finished_folder(db, download, settings)
        return None

    async def handle(self, delivery: Delivery[StepResult | StopForRemoval]) -> None:
        message = delivery.message
        if isinstance(message, StopForRemoval):
            await self._downloader.wait_until_stopped(message.download_id)
        folder = None
        if isinstance(message, FoldersChanged):
            folder = await self.database.read(partial(self._new_folder, message.download_id))

        def commit(tx: Transaction) -> None:
            tx.ack(delivery)
            if isinstance(message, StopForRemoval):
                tx.send(DiscardDownload(message.download_id, message.keep_files), key=message.download_id)
            elif download := downloads.get(tx.db, message.download_id):
                # If another download took the folder meanwhile, the finalizer will ask again.
                is_taken = folder and downloads.folder_is_reserved(tx.db, folder)
                apply_result(tx, download, message, None if is_taken else folder)

        await self.database.write(commit)

    async def _command(
        self,
        download_id: str,
        change: Callable[[Transaction, Download], None],
        action: str | None = None,
        by: int | None = None,
    ) -> None:
        """Apply `change` to a download in one transaction.

        `action` goes into the audit trail when it is done `by` someone other than the download's owner.
        """

        def commit(tx: Transaction) -> None:
            change(tx, download := commands.require_download(tx, download_id))
            if action and by not in (None, download.user_id):
                commands.audit_action(tx, download, action, by)

        await self.database.write(commit)
