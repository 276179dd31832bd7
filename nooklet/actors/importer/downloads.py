"""The import of a completed download: its inputs, its journal, and what it commits."""

import os
from functools import partial
from pathlib import Path

import apsw
import msgspec

from nooklet.actors.configuration import Configuration
from nooklet.actors.importer.pipeline import Pipeline, Published
from nooklet.actors.scanner import sites
from nooklet.library import layouts
from nooklet.library.discarding import discard_files
from nooklet.library.importing import contents, publishing
from nooklet.library.importing.job import HeldForReview, ImportJob, Policy, Rejected, RejectedLength
from nooklet.library.importing.moves import Placement
from nooklet.library.importing.publishing import Arrival, Plan
from nooklet.library.naming import Shelves
from nooklet.releases import claims
from nooklet.releases.claims import Imported
from nooklet.releases.profiles import Profile
from nooklet.releases.ranking.content import Mismatch
from nooklet.runtime import codec
from nooklet.runtime.database import Database
from nooklet.runtime.faults import ConfigurationFault, Fault
from nooklet.runtime.transaction import Transaction
from nooklet.settings import Shelf
from nooklet.store import (
    audit,
    blocklist,
    downloads,
    holdings,
    import_plans,
    library_files,
    profiles,
    reviews,
    titles,
)
from nooklet.store.downloads import Destination, Download
from nooklet.store.import_plans import Journal, Stage
from nooklet.store.library_files import LibraryFile
from nooklet.usenet.filenames import is_video
from nooklet.usenet.manifest import StagingLost


class DownloadImport:
    """Takes a download through the pipeline, or on from where an earlier try stopped."""

    def __init__(self, database: Database, configuration: Configuration, pipeline: Pipeline) -> None:
        self._database, self._configuration, self._pipeline = database, configuration, pipeline

    async def run(self, download: Download) -> Published | None:
        """None if the download is being removed, or is imported already. Raises a Fault."""
        binding = download.bound_to
        shelf = sites.shelf(self._configuration.current, binding.destination_id) if binding else None
        job = await self._database.read(partial(self._job, download, shelf))
        await self._pipeline.require_mounted([job.folder])
        journal = await self._database.read(partial(_journal, download))
        if journal and journal.stage is Stage.INDEXED:
            return None
        if not (
            journal and await self._has_begun(journal, job)
        ):  # or planning again would miss what has moved
            try:
                plan = await self._plan(job, shelf)
            except (Fault, HeldForReview):
                await self._pipeline.require_mounted([job.folder])  # files that left with it prove nothing
                raise
            await self._pipeline.require_mounted([job.folder])
            if not (journal := await self._database.write(partial(_begin, download, plan))):
                return None
        home = (shelf, job.title.kind) if shelf and job.title else None
        published = await self._pipeline.carry_out(journal, job.folder, download.user_id, home)
        await self._pipeline.require_mounted([job.folder])
        rest = await self._database.read(lambda db: downloads.finished_files(db, download.id))
        await self._pipeline.on_disk(lambda: discard_files(job.folder, rest))
        return published

    async def _has_begun(self, journal: Journal, job: ImportJob) -> bool:
        plan: Plan = codec.decode(journal.plan, Plan)
        roots = (job.shelves.movies, job.shelves.tv, job.shelves.other)
        has_moved = any(not any(map(Path(each.target).is_relative_to, roots)) for each in plan.placements)
        # The old folder's drive may be dead, and is not needed while every file is still here.
        if has_moved and await self._pipeline.on_disk(
            lambda: all(Path(each.source).exists() for each in plan.placements)
        ):
            return False
        await self._pipeline.require_mounted([Path(each.target) for each in plan.placements])
        return await self._pipeline.on_disk(lambda: publishing.has_begun(plan))

    async def _plan(self, job: ImportJob, shelf: Shelf | None) -> Plan:
        if job.answer and job.answer.is_rejection:
            raise Rejected(Mismatch("wrong_content", "It was rejected in review."))
        known, wanted = None, job.fetched_for
        if job.title and shelf:
            known = await self._pipeline.survey(job.title, shelf.path, shelf)
            if job.policy is Policy.FILL:
                wanted = wanted - known.owned.keys()
            if not wanted and not job.answer:
                return Plan(root=str(shelf.path))
        await self._require_files(job)
        found = await self._pipeline.on_disk(lambda: contents.inspect(job))
        identified = await self._pipeline.on_disk(lambda: contents.identify(found, wanted))
        return await self._pipeline.plan(found, identified, known)

    async def _require_files(self, job: ImportJob) -> None:
        """Raises StagingLost if none of its files is left, on a drive that is there."""
        names = await self._database.read(lambda db: downloads.finished_files(db, job.id))
        if names and not await self._pipeline.on_disk(
            lambda: any(os.path.lexists(job.folder / each) for each in names)
        ):
            await self._pipeline.require_mounted([job.folder])
            raise StagingLost(f"Its files are gone from {job.folder}.")

    def _job(self, download: Download, shelf: Shelf | None, db: apsw.Connection) -> ImportJob:
        assert download.folder is not None
        job = partial(
            ImportJob,
            id=download.id,
            name=download.name,
            folder=Path(download.folder),
            user_id=download.user_id,
            now=self._database.clock(),
            approved_roots=self._configuration.current.approved_roots,
            profile=_profile(db, download),
            answer=reviews.answer_for(db, download.id),
        )
        if not (shelf and (binding := download.bound_to)):
            to = self._configuration.current_destination(
                msgspec.json.decode(download.destination or "", type=Destination)
            )
            shelves = Shelves(Path(to.movies), Path(to.tv), Path(to.other))
            return job(policy=Policy.ASK, shelves=shelves, as_posted=to.as_posted)
        if not (title := titles.get(db, binding.title_id)):
            raise ConfigurationFault("The title that it was fetched for is no longer known.")
        is_picked = download.request_id is None
        return job(
            policy=(Policy.PICK if is_picked else Policy.UPGRADE) if binding.replaces else Policy.FILL,
            shelves=Shelves(shelf.path, shelf.path, shelf.path),
            title=title,
            slots=binding.slots,
            fingerprint=binding.fingerprint,
            listed_languages=binding.languages,
            is_picked=is_picked,
            accepts_lesser=binding.accepts_lesser,
            allows_worse=binding.allows_worse,
            rejected_lengths=[
                RejectedLength(each.name, each.slots, each.media.seconds)
                for each in blocklist.of_title(db, title.id)
                if each.kind == "wrong_length" and each.media and each.media.seconds
            ],
        )


def conclude(tx: Transaction, download: Download, published: Published) -> None:
    """Record a finished import."""
    published.index(tx)
    library_files.mark_placed(tx, download.id)
    reviews.forget(tx, download.id)
    if (binding := download.bound_to) and published.plan.arrivals:
        for release in (download.name, *published.plan.vindicated):
            blocklist.unblock(tx, binding.title_id, release)
    for mismatch in published.plan.rejections[:1]:
        block(tx, download, mismatch)
    lines = [file.target for file in library_files.of_download(tx.db, download.id)]
    lines += [f"Left out: {each.reason}" for each in published.plan.rejections]
    audit.record(
        tx,
        download.user_id,
        "download.imported",
        "\n".join(lines) or f"{download.name}: it was owned already",
    )


def block(tx: Transaction, download: Download, mismatch: Mismatch) -> None:
    blocklist.add_download(tx, download, mismatch.kind, mismatch.reason, mismatch.media, mismatch.slots)


def _profile(db: apsw.Connection, download: Download) -> Profile:
    """That of its pick, or else of its user's holding."""
    ids = [profiles.DEFAULT_ID]
    if binding := download.bound_to:
        held = holdings.of_title(db, download.user_id, binding.title_id)
        usual = [each.profile_id for each in held if each.destination_id == binding.destination_id]
        ids = [*filter(None, [binding.profile_id]), *usual, *ids]
    return next(filter(None, (profiles.get(db, each) for each in ids)))


def _journal(download: Download, db: apsw.Connection) -> Journal | None:
    if journal := import_plans.of_download(db, download.id):
        return journal
    if not (intents := library_files.of_download(db, download.id)):
        return None
    # Version 0.1.0 stored only these rows for an NZB that was added by hand.
    release = layouts.parse(download.name).quality
    plan = Plan(
        root="",
        placements=[Placement(each.source, each.target, each.size) for each in intents],
        arrivals=[
            Arrival(
                each.target,
                Imported(claims.quality_of(layouts.parse(Path(each.source).stem).quality, release)),
            )
            for each in intents
            if is_video(each.target)
        ],
    )
    return Journal(download.id, codec.encode(plan))


def _begin(download: Download, plan: Plan, tx: Transaction) -> Journal | None:
    """The last look before publishing. From here on, the queue owner refuses a removal."""
    if (current := downloads.get(tx.db, download.id)) is None or current.removing:
        return None
    final = dict(plan.renames)
    intents = [
        LibraryFile(
            download.user_id, download.id, each.source, final.get(each.target, each.target), each.size
        )
        for each in plan.placements
    ]
    library_files.withdraw(tx, download.id)
    library_files.intend(tx, intents)
    import_plans.save(tx, journal := Journal(download.id, codec.encode(plan)))
    return journal
