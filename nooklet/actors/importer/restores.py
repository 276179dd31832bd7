"""Brings a replaced file back, and puts away the one that took its place."""

import secrets
from functools import partial
from pathlib import Path

import apsw
from msgspec.structs import replace

from nooklet.actors import destination_folders
from nooklet.actors.configuration import Configuration
from nooklet.actors.importer.pipeline import CompletedImport, ImportPipeline
from nooklet.actors.messages import FinishRestore, LibraryChanged
from nooklet.library import path_parser
from nooklet.library.files import delete_files
from nooklet.library.importing import publisher, restoring
from nooklet.library.importing.job import ImportJob, ImportPolicy
from nooklet.library.importing.publisher import ImportPlan
from nooklet.library.naming import LibraryRoots
from nooklet.library.quarantine import RECEIPT_FILE, QuarantineReceipt
from nooklet.releases.questions import ImportAnswer
from nooklet.runtime import codec
from nooklet.runtime.database import Database
from nooklet.runtime.faults import ContentFault
from nooklet.runtime.text import as_text
from nooklet.runtime.transaction import Transaction
from nooklet.store import audit, import_plans, profiles, quarantine, titles
from nooklet.store.import_plans import Journal


class ReplacedFileRestorer:
    """Its methods raise a Fault. Once `begin` has returned, a message sees to it that `finish` runs."""

    def __init__(self, database: Database, configuration: Configuration, pipeline: ImportPipeline) -> None:
        self._database, self._configuration, self._pipeline = database, configuration, pipeline

    async def begin(self, item_id: str, user_id: int) -> None:
        """Plan the restore of a replaced file, with the other parts of its video."""
        settings = self._configuration.current
        receipts = await self._database.read(partial(_receipts_of_parts, item_id))
        for each in receipts:  # an earlier try may have been cut off
            if not await self.drop_unless_begun(each.id):
                await self.finish(each.id)
        if not await self._database.read(lambda db: quarantine.get(db, item_id)):
            return
        source = Path(receipts[0].source)
        around = [each for each in settings.shelves if source.is_relative_to(each.path)]
        known = receipts[0].video.destination_id if receipts[0].video else None
        shelf = max(
            around,
            key=lambda each: (
                each.id == known,
                len(each.path.parts),
                each.kind in destination_folders.TITLE_KINDS,
            ),
            default=None,
        )
        root = shelf.path if shelf else source.parent
        job = await self._database.read(partial(self._job, receipts[0], root, user_id))
        found = await self._pipeline.on_disk(lambda: restoring._inspect(job, receipts))
        kind = destination_folders.TITLE_KINDS.get(shelf.kind) if shelf else None
        identified = await self._pipeline.on_disk(lambda: restoring._identify(found, receipts, root, kind))
        planned = await self._pipeline.plan(found, identified)
        plan = await self._pipeline.on_disk(lambda: restoring._with_companions(planned, found))

        def commit(tx: Transaction) -> None:
            if not all(quarantine.get(tx.db, each.id) for each in receipts):
                raise ContentFault("That file is being deleted.")
            stored = codec.encode(replace(plan, restored=receipts))
            import_plans.save(tx, Journal(item_id, stored, restored_by=user_id))
            tx.send(FinishRestore(item_id), key=item_id)

        await self._database.write(commit)

    async def finish(self, item_id: str) -> None:
        """Carry out the stored plan, if there is one."""
        if not (journal := await self._database.read(lambda db: import_plans.of_restore(db, item_id))):
            return
        assert journal.restored_by is not None
        plan: ImportPlan = codec.decode(journal.plan, ImportPlan)
        folder = Path(plan.restored[0].folder or self._configuration.current.quarantine_dir)
        await self._pipeline.require_mounted([Path(each.target) for each in plan.placements])
        published = await self._pipeline.carry_out(journal, folder, journal.restored_by)
        for receipt in plan.restored:
            await self._pipeline.on_disk(partial(delete_files, folder / receipt.id, [RECEIPT_FILE]))
        await self._database.write(partial(_record_restore, published, journal.restored_by))

    async def drop_unless_begun(self, item_id: str) -> bool:
        """Forget a plan of which nothing has been carried out, as the library may have changed since."""
        if not (journal := await self._database.read(lambda db: import_plans.of_restore(db, item_id))):
            return False
        plan: ImportPlan = codec.decode(journal.plan, ImportPlan)
        await self._pipeline.require_mounted([Path(each.target) for each in plan.placements])
        if await self._pipeline.on_disk(lambda: publisher.has_begun(plan)):
            return False
        await self._database.write(lambda tx: import_plans.forget_restore(tx, item_id))
        return True

    def _job(self, receipt: QuarantineReceipt, root: Path, user_id: int, db: apsw.Connection) -> ImportJob:
        settings, video = self._configuration.current, receipt.video
        profile = profiles.get(db, profiles.DEFAULT_ID)
        assert profile is not None
        return ImportJob(
            id=secrets.token_hex(8),
            name=f"the restored {as_text(Path(receipt.source).name)}",
            folder=Path(receipt.folder or settings.quarantine_dir),
            user_id=user_id,
            now=self._database.clock(),
            policy=ImportPolicy.RESTORE,
            shelves=LibraryRoots(root, root, root),
            approved_roots=settings.approved_roots,
            profile=profile,
            answer=ImportAnswer({}, if_taken="replace", allows_worse=True),
            title=titles.get(db, video.title_id) if video and video.title_id else None,
        )


def _receipts_of_parts(item_id: str, db: apsw.Connection) -> list[QuarantineReceipt]:
    if not (item := quarantine.get(db, item_id)):
        raise ContentFault("That file has been restored or deleted already.")
    source = Path(item.source)
    if path_parser.part_of(source.stem) is None:
        return [item.receipt]
    whole = (source.parent, path_parser.without_part(source.stem))
    together = quarantine.replaced_with(db, item_id)
    parts = [
        each
        for each in together
        if (Path(each.source).parent, path_parser.without_part(Path(each.source).stem)) == whole
    ]
    return [
        each.receipt
        for each in sorted(parts, key=lambda each: path_parser.part_of(Path(each.source).stem) or 0)
    ]


def _record_restore(published: CompletedImport, user_id: int, tx: Transaction) -> None:
    published.index(tx)
    import_plans.forget_restore(tx, published.journal.id)
    for receipt in published.plan.restored:
        quarantine.mark_restored(tx, receipt.id)
        audit.record(tx, user_id, "quarantine.restored", as_text(receipt.source))
    tx.send(LibraryChanged(tuple(receipt.source for receipt in published.plan.restored)))
