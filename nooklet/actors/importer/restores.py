"""Restores a replaced file from quarantine, and quarantines the one that took its place.

A restore is an import of the file to where it was, with its own inspect and identify steps, which block.
"""

import secrets
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import apsw
from msgspec.structs import replace

from nooklet.actors.configuration import Configuration
from nooklet.actors.importer.pipeline import CompletedImport, ImportPipeline
from nooklet.actors.janitor.quarantine_upkeep import record_restored
from nooklet.actors.messages import FinishRestore, LibraryChanged
from nooklet.library import files, path_parser
from nooklet.library.importing.identification import (
    DownloadContents,
    IdentifiedFiles,
    ImportJob,
    ImportPolicy,
    ImportVideo,
    slots_from_name,
    title_from_names,
)
from nooklet.library.importing.plans import ImportPlan
from nooklet.library.naming import LibraryRoots
from nooklet.library.quarantine import RECEIPT_FILE, QuarantineReceipt, path_of
from nooklet.library.release_files import EpisodeIdentity, FilmIdentity, VideoIdentity
from nooklet.releases.owned_files import FileClaim, ImportRecord, TitleFolder
from nooklet.releases.questions import ImportAnswer
from nooklet.releases.titles import TitleKind
from nooklet.runtime import codec
from nooklet.runtime.database import Database, Transaction
from nooklet.runtime.faults import ContentFault, InfrastructureFault
from nooklet.runtime.text import as_text
from nooklet.settings import TITLE_KINDS
from nooklet.store import config, imports, quarantine, titles
from nooklet.store.imports import ImportJournal


class ReplacedFileRestorer:
    """Plans and carries out restores.

    Its methods raise a Fault. Once `begin` has returned, a message sees to it that `finish` runs.
    """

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
        around = [each for each in settings.destination_folders if source.is_relative_to(each.path)]
        known = receipts[0].video.destination_id if receipts[0].video else None
        destination = max(
            around,
            key=lambda each: (each.id == known, len(each.path.parts), each.kind in TITLE_KINDS),
            default=None,
        )
        root = destination.path if destination else source.parent
        job = await self._database.read(partial(self._job, receipts[0], root, user_id))
        found = await self._pipeline.on_disk(lambda: _inspect(job, receipts))
        kind = TITLE_KINDS.get(destination.kind) if destination else None
        identified = await self._pipeline.on_disk(lambda: _identify(found, receipts, root, kind))
        planned = await self._pipeline.decide_and_name(found, identified)
        plan = await self._pipeline.on_disk(lambda: _with_companions(planned, found))

        def commit(tx: Transaction) -> None:
            if not all(quarantine.get(tx.db, each.id) for each in receipts):
                raise ContentFault("That file is being deleted.")
            stored = codec.encode(replace(plan, restored=receipts))
            imports.save_journal(tx, ImportJournal(item_id, stored, restored_by=user_id))
            tx.send(FinishRestore(item_id), key=item_id)

        await self._database.write(commit)

    async def finish(self, item_id: str) -> None:
        """Carry out the stored plan, if there is one."""
        if not (journal := await self._database.read(lambda db: imports.journal_of_restore(db, item_id))):
            return
        assert journal.restored_by is not None
        plan: ImportPlan = codec.decode(journal.plan, ImportPlan)
        folder = Path(plan.restored[0].folder or self._configuration.current.quarantine_dir)
        await self._pipeline.require_mounted([Path(each.target) for each in plan.placements])
        completed = await self._pipeline.publish_and_retire(journal, folder, journal.restored_by)
        for receipt in plan.restored:
            await self._pipeline.on_disk(partial(files.delete_files, folder / receipt.id, [RECEIPT_FILE]))
        await self._database.write(partial(_record_restore, completed, journal.restored_by))

    async def drop_unless_begun(self, item_id: str) -> bool:
        """Forget a plan of which nothing has been carried out, as the library may have changed since."""
        if not (journal := await self._database.read(lambda db: imports.journal_of_restore(db, item_id))):
            return False
        if await self._pipeline.has_begun(codec.decode(journal.plan, ImportPlan)):
            return False
        await self._database.write(lambda tx: imports.forget_restore(tx, item_id))
        return True

    def _job(self, receipt: QuarantineReceipt, root: Path, user_id: int, db: apsw.Connection) -> ImportJob:
        settings, video = self._configuration.current, receipt.video
        profile = config.get_profile(db, config.DEFAULT_PROFILE_ID)
        assert profile is not None
        return ImportJob(
            id=secrets.token_hex(8),
            name=f"the restored {as_text(Path(receipt.source).name)}",
            folder=Path(receipt.folder or settings.quarantine_dir),
            user_id=user_id,
            now=self._database.clock(),
            policy=ImportPolicy.RESTORE,
            roots=LibraryRoots(root, root, root),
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
    together = [(Path(each.source), each.receipt) for each in quarantine.replaced_with(db, item_id)]
    together.sort(key=lambda each: path_parser.part_of(each[0].stem) or 0)
    return [each for path, each in together if (path.parent, path_parser.without_part(path.stem)) == whole]


def _inspect(job: ImportJob, receipts: Sequence[QuarantineReceipt]) -> DownloadContents:
    """List the files to restore. `job.folder` holds the items' folders."""
    with files.os_errors_as_faults(f"restore {receipts[0].source}"):
        if not job.folder.is_dir():
            raise InfrastructureFault(f"{job.folder} is missing, so its drive may not be mounted.")
        places = [path_of(each, job.folder) for each in receipts]
        if gone := [place for place in places if not files.is_regular(place)]:
            raise ContentFault(f"{gone[0]} is gone.")
        return DownloadContents(job, {each.relative_to(job.folder): each.stat().st_size for each in places})


def _identify(
    contents: DownloadContents, receipts: Sequence[QuarantineReceipt], root: Path, kind: TitleKind | None
) -> IdentifiedFiles:
    """Identify the video whose parts these are.

    `kind` is that of the destination at `root`, if it has an index.
    """
    job, known = contents.job, receipts[0].video
    sources = {path: Path(each.source) for path, each in zip(contents.sizes, receipts, strict=True)}
    first = Path(receipts[0].source)
    named = path_parser.parse_path(first.relative_to(root).as_posix(), kind) if kind else None
    identity = _identity(*named) if named else None
    if job.title and known:
        title, slots = job.title, known.slots
    elif identity:
        title, slots = title_from_names([identity]), slots_from_name(identity)
    else:
        return IdentifiedFiles([], sources)
    claim = named[1] if named else FileClaim()
    imported = (known.imported or ImportRecord(known.quality)) if known else ImportRecord(claim.quality)
    video = ImportVideo(
        parts={path: contents.media(path) for path in sources},
        identities={},
        stems={path: source.with_suffix("") for path, source in sources.items()},
        title=title,
        slots=slots,
        imported=replace(imported, edition=known.edition if known else claim.edition),
    )
    return IdentifiedFiles([video])


def _with_companions(plan: ImportPlan, contents: DownloadContents) -> ImportPlan:
    """Add to a plan the files that were quarantined with the video, which go back beside it."""
    homes = {Path(each.source).parent: Path(each.target).parent for each in plan.placements}
    videos = {contents.job.folder / path for path in contents.sizes}
    folders = {video.parent for video in videos}
    with files.os_errors_as_faults(f"read {contents.job.folder}"):
        kept = [path for folder in sorted(folders) for path in files.regular_files(folder)]
    visible = (path for path in kept if path.name != RECEIPT_FILE and not path.name.startswith("."))
    companions = (path for path in visible if path not in videos and path.parent in homes)
    moves = [(str(path), str(homes[path.parent] / path.name)) for path in companions]
    return replace(plan, companions=[*plan.companions, *moves])


def _identity(folder: TitleFolder, claim: FileClaim) -> VideoIdentity | None:
    if folder.kind == "movie":
        return FilmIdentity(folder.name, folder.year)
    if not (claim.episodes or claim.air_date):
        return None
    season = claim.seasons[0] if claim.seasons else claim.folder_season
    return EpisodeIdentity(folder.name, folder.year, season, claim.episodes, claim.air_date, None, None)


def _record_restore(completed: CompletedImport, user_id: int, tx: Transaction) -> None:
    completed.index(tx)
    imports.forget_restore(tx, completed.journal.id)
    for receipt in completed.plan.restored:
        record_restored(tx, receipt.id, receipt.source, user_id)
    tx.send(LibraryChanged(tuple(receipt.source for receipt in completed.plan.restored)))
