"""The importer actor: imports each completed download, and reports how that went."""

import logging
import os
from functools import partial
from pathlib import Path

import apsw
import msgspec
import trio

from nooklet.actors.configuration import Configuration
from nooklet.actors.drive_monitor import DRIVE_RECHECK_INTERVAL
from nooklet.actors.importer import records
from nooklet.actors.importer.pipeline import CompletedImport, ImportPipeline
from nooklet.actors.importer.restores import ReplacedFileRestorer
from nooklet.actors.messages import (
    DataLost,
    DownloadCompleted,
    DownloadHeldUp,
    DownloadImported,
    FinishRestore,
    ImportFailed,
    RetryImport,
    ReviewNeeded,
)
from nooklet.actors.requests import blocklisting
from nooklet.actors.scanner import Scanner
from nooklet.library.files import delete_files
from nooklet.library.importing import identification
from nooklet.library.importing.identification import (
    HeldForReview,
    ImportJob,
    ImportPolicy,
    ImportRejected,
)
from nooklet.library.importing.plans import ImportPlan
from nooklet.library.naming import LibraryRoots
from nooklet.releases.qualities import Profile
from nooklet.releases.ranking.video_checks import Mismatch
from nooklet.runtime import codec
from nooklet.runtime.actor import Actor
from nooklet.runtime.database import Database, Transaction
from nooklet.runtime.faults import Cause, ConfigurationFault, Fault, InfrastructureFault
from nooklet.runtime.messages import Delivery, Lane
from nooklet.settings import DestinationFolder
from nooklet.store import audit, config, downloads, holdings, imports, titles
from nooklet.store.downloads import Download, DownloadState, ImportFolders
from nooklet.store.imports import ImportJournal, ImportStage
from nooklet.usenet.manifest import StagingLost

RETRY_DELAY = DRIVE_RECHECK_INTERVAL
_RESTORE_TIMEOUT = 20.0

_ImporterMessage = DownloadCompleted | RetryImport | FinishRestore
_Delivery = Delivery[_ImporterMessage]

log = logging.getLogger(__name__)


class Importer(Actor[_ImporterMessage]):
    """The actor that makes every change to the film and TV destinations, one at a time in each."""

    lane = Lane(
        "importer", accepts=(DownloadCompleted, RetryImport, FinishRestore), timeout=10.0, max_overdue=7
    )

    def __init__(self, database: Database, configuration: Configuration, scanner: Scanner) -> None:
        super().__init__(database)
        self._configuration, self._pipeline = configuration, ImportPipeline(database, configuration, scanner)
        self._restores = ReplacedFileRestorer(database, configuration, self._pipeline)
        self._one_restore = trio.Lock()

    async def restore(self, item_id: str, user_id: int) -> None:
        """Swap a replaced file with the one that took its place. Raises a Fault."""
        with trio.move_on_after(_RESTORE_TIMEOUT) as waiting:
            await self._one_restore.acquire()
        if waiting.cancelled_caught:
            raise InfrastructureFault("A long restore is under way. Try again when it has finished.")
        try:
            with self._pipeline.locks.releasing():
                await self._restores.begin(item_id, user_id)
                await self._restores.finish(item_id)
        finally:
            self._one_restore.release()

    async def handle(self, delivery: _Delivery) -> None:
        with self._pipeline.locks.releasing():
            if isinstance(message := delivery.message, FinishRestore):
                async with self._one_restore:
                    await self._finish_restore(delivery, message.item_id)
            elif download := await self.database.read(lambda db: downloads.get(db, message.download_id)):
                await self._import(delivery, download)

    def give_up(self, tx: Transaction, message: _ImporterMessage, error: str) -> None:
        if not isinstance(message, FinishRestore):
            reason = f"The import crashed repeatedly ({error})."
            tx.send(ImportFailed(message.download_id, Cause.INFRASTRUCTURE, reason))

    async def _import(self, delivery: _Delivery, download: Download) -> None:
        if download.state is not DownloadState.IMPORTING:
            return
        try:
            completed = await self._run_steps(download)
        except HeldForReview as held:
            await self.database.write(partial(_hold_for_review, delivery, download, held))
            return
        except Fault as fault:
            await self.database.write(partial(_report_fault, delivery, download, fault))
            return

        def commit(tx: Transaction) -> None:
            tx.ack(delivery)
            if completed:
                _record_import(tx, download, completed)
                tx.send(DownloadImported(download.id))
                tx.after_commit(lambda: log.info("Imported %s", download.name))

        await self.database.write(commit)

    async def _run_steps(self, download: Download) -> CompletedImport | None:
        """Take a download through the steps, or on from where an earlier try stopped. Raises a Fault.

        Returns None if it is being removed, or is imported already.
        """
        target = download.import_target
        destination = self._configuration.current.destination(target.destination_id) if target else None
        job = await self.database.read(partial(self._job, download, destination))
        await self._pipeline.require_mounted([job.folder])
        journal = await self.database.read(partial(records.load_journal, download))
        if journal and journal.stage is ImportStage.INDEXED:
            return None
        # Once files have moved, the stored plan must be finished: a new one would miss them.
        if not (journal and await self._has_begun(journal, job)):
            try:
                plan = await self._plan(job, destination)
            except (Fault, HeldForReview):
                # A drive that was unmounted meanwhile is not the release's fault.
                await self._pipeline.require_mounted([job.folder])
                raise
            await self._pipeline.require_mounted([job.folder])
            if not (journal := await self.database.write(partial(records.store_plan, download, plan))):
                return None
        home = (destination, job.title.kind) if destination and job.title else None
        completed = await self._pipeline.publish_and_retire(journal, job.folder, download.user_id, home)
        await self._pipeline.require_mounted([job.folder])
        rest = await self.database.read(lambda db: downloads.finished_files(db, download.id))
        await self._pipeline.on_disk(lambda: delete_files(job.folder, rest))
        return completed

    async def _has_begun(self, journal: ImportJournal, job: ImportJob) -> bool:
        plan: ImportPlan = codec.decode(journal.plan, ImportPlan)
        roots = (job.roots.movies, job.roots.tv, job.roots.other)
        still_fits = all(any(map(Path(each.target).is_relative_to, roots)) for each in plan.placements)
        # If the destination has moved, its old drive may be dead. It is not needed while every file is here.
        sources = [Path(each.source) for each in plan.placements]
        if not still_fits and await self._pipeline.on_disk(lambda: all(map(Path.exists, sources))):
            return False
        return await self._pipeline.has_begun(plan)

    async def _plan(self, job: ImportJob, destination: DestinationFolder | None) -> ImportPlan:
        """Run the steps that change nothing: inspect, identify, decide and name."""
        if job.answer and job.answer.is_rejection:
            raise ImportRejected(Mismatch("wrong_content", "It was rejected in review."))
        known, wanted = None, job.fetched_for
        if job.title and destination:
            known = await self._pipeline.existing_files(job.title, destination.path, destination)
            if job.policy is ImportPolicy.FILL:
                wanted = wanted - known.owned.keys()
            if not wanted and not job.answer:
                return ImportPlan(root=str(destination.path))
        await self._require_files(job)
        found = await self._pipeline.on_disk(lambda: identification.inspect(job))
        identified = await self._pipeline.on_disk(lambda: identification.identify(found, wanted))
        return await self._pipeline.decide_and_name(found, identified, known)

    async def _require_files(self, job: ImportJob) -> None:
        """Raise StagingLost if none of the download's files is left, on a drive that is there."""
        names = await self.database.read(lambda db: downloads.finished_files(db, job.id))
        paths = [job.folder / name for name in names]
        if paths and not await self._pipeline.on_disk(lambda: any(map(os.path.lexists, paths))):
            await self._pipeline.require_mounted([job.folder])
            raise StagingLost(f"Its files are gone from {job.folder}.")

    def _job(
        self, download: Download, destination: DestinationFolder | None, db: apsw.Connection
    ) -> ImportJob:
        assert download.folder is not None
        job = partial(
            ImportJob,
            id=download.id,
            name=download.name,
            folder=Path(download.folder),
            user_id=download.user_id,
            now=self.database.clock(),
            approved_roots=self._configuration.current.approved_roots,
            profile=_profile(db, download),
            answer=imports.answer_for(db, download.id),
        )
        if not (destination and (target := download.import_target)):
            stored = msgspec.json.decode(download.destination or "", type=ImportFolders)
            to = self._configuration.current_destination(stored)
            roots = LibraryRoots(Path(to.movies), Path(to.tv), Path(to.other))
            return job(policy=ImportPolicy.ASK, roots=roots, as_posted=to.as_posted)
        if not (title := titles.get(db, target.title_id)):
            raise ConfigurationFault("The title that it was fetched for is no longer known.")
        is_picked = download.request_id is None
        replacing = ImportPolicy.PICK if is_picked else ImportPolicy.UPGRADE
        return job(
            policy=replacing if target.replaces else ImportPolicy.FILL,
            roots=LibraryRoots(destination.path, destination.path, destination.path),
            title=title,
            slots=target.slots,
            fingerprint=target.fingerprint,
            listed_languages=target.languages,
            is_picked=is_picked,
            accepts_lesser=target.accepts_lesser,
            allows_worse=target.allows_worse,
            rejected_lengths=blocklisting.rejected_lengths(db, title.id),
        )

    async def _finish_restore(self, delivery: _Delivery, item_id: str) -> None:
        try:
            if not await self._restores.drop_unless_begun(item_id):
                await self._restores.finish(item_id)
        except Fault as fault:
            log.warning("A restore is not finished yet: %s", fault)
            await self.database.write(lambda tx: tx.snooze(delivery, RETRY_DELAY))


def _hold_for_review(delivery: _Delivery, download: Download, held: HeldForReview, tx: Transaction) -> None:
    tx.ack(delivery)
    imports.ask_review(tx, download.id, held.question)
    tx.send(ReviewNeeded(download.id, held.question.text))


def _report_fault(delivery: _Delivery, download: Download, fault: Fault, tx: Transaction) -> None:
    if isinstance(fault, StagingLost):
        tx.ack(delivery)
        tx.send(DataLost(download.id, str(fault)))
        return
    if isinstance(fault, ImportRejected):
        _blocklist(tx, download, fault.mismatch)
    # After any other fault, an answer is kept for the retry.
    if fault.cause is Cause.CONTENT or imports.is_in_review(tx.db, download.id):
        imports.forget_review(tx, download.id)
    if fault.cause is Cause.INFRASTRUCTURE:
        tx.snooze(delivery, RETRY_DELAY)
        tx.send(DownloadHeldUp(download.id, fault.cause, str(fault), tx.now + RETRY_DELAY))
    else:
        tx.ack(delivery)
        tx.send(ImportFailed(download.id, fault.cause, str(fault)))
    tx.after_commit(lambda: log.info("Not imported: %s", fault))


def _record_import(tx: Transaction, download: Download, completed: CompletedImport) -> None:
    completed.index(tx)
    imports.mark_placed(tx, download.id)
    imports.forget_review(tx, download.id)
    if completed.plan.arrivals:
        blocklisting.unblock_imported(tx, download, completed.plan.vindicated)
    for mismatch in completed.plan.rejections[:1]:
        _blocklist(tx, download, mismatch)
    lines = [file.target for file in imports.files_of_download(tx.db, download.id)]
    lines += [f"Left out: {each.reason}" for each in completed.plan.rejections]
    detail = "\n".join(lines) or f"{download.name}: it was owned already"
    audit.record(tx, download.user_id, "download.imported", detail)


def _blocklist(tx: Transaction, download: Download, mismatch: Mismatch) -> None:
    blocklisting.block_download(tx, download, mismatch.kind, mismatch.reason, mismatch.media, mismatch.slots)


def _profile(db: apsw.Connection, download: Download) -> Profile:
    """The profile of the download's pick, or else of its user's holding, or else the default."""
    ids = [config.DEFAULT_PROFILE_ID]
    if target := download.import_target:
        held = holdings.of_title(db, download.user_id, target.title_id)
        usual = [each.profile_id for each in held if each.destination_id == target.destination_id]
        ids = [*filter(None, [target.profile_id]), *usual, *ids]
    return next(filter(None, (config.get_profile(db, each) for each in ids)))
