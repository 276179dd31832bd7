"""The steps that imports and restores share: decide, name, publish, retire and index."""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

import trio
from msgspec.structs import replace

from nooklet.actors.configuration import Configuration
from nooklet.actors.janitor.quarantine_upkeep import record_quarantined
from nooklet.actors.messages import LibraryChanged
from nooklet.actors.scanner import Scanner, index_import
from nooklet.library import disk_scan, ffprobe, files, path_parser
from nooklet.library.importing import decisions, plans
from nooklet.library.importing.decisions import VideoAndExisting
from nooklet.library.importing.identification import (
    DownloadContents,
    ExistingFiles,
    IdentifiedFiles,
    ImportJob,
    ImportPolicy,
    ImportVideo,
)
from nooklet.library.importing.plans import ImportPlan
from nooklet.library.quarantine import QuarantineReceipt
from nooklet.releases.owned_files import OwnedFile, ScannedFile, is_folder_of
from nooklet.releases.titles import Slot, Title, TitleKind
from nooklet.runtime import codec
from nooklet.runtime.database import Database, Transaction
from nooklet.runtime.faults import ConfigurationFault, Fault, InfrastructureFault
from nooklet.runtime.text import as_text
from nooklet.settings import TITLE_KINDS, DestinationFolder
from nooklet.store import audit, imports, media_files
from nooklet.store.imports import ImportJournal, ImportStage

LOCK_TIMEOUT = 20.0  # once an import has taken this long, others do not wait for it

T = TypeVar("T")


@dataclass(frozen=True)
class CompletedImport:
    """A plan that has been carried out, with the index's entries for its videos."""

    journal: ImportJournal
    plan: ImportPlan
    videos: dict[DestinationFolder, list[ScannedFile]]

    def index(self, tx: Transaction) -> None:
        """Put the new videos into the index, and take the replaced ones out."""
        retired = [Path(each.source) for each in self.plan.retirements]
        for destination, entries in self.videos.items():
            index_import(tx, destination, entries, retired)
        imports.advance_journal(tx, self.journal, ImportStage.INDEXED)
        new_folders = {Path(each.target).parent for each in self.plan.placements}
        if elsewhere := tuple(str(path) for path in retired if path.parent not in new_folders):
            tx.send(LibraryChanged(elsewhere))


class ImportPipeline:
    """Runs the steps of an import that follow once its videos are identified. Its methods raise a Fault.

    Its threads are abandoned on cancellation, so that a long copy cannot hold up a shutdown.
    """

    def __init__(self, database: Database, configuration: Configuration, scanner: Scanner) -> None:
        self._database, self._configuration, self._scanner = database, configuration, scanner
        self.locks = DestinationLocks()

    async def on_disk(self, work: Callable[[], T]) -> T:
        """Run blocking `work` in a thread, with any OSError as a Fault."""

        def run() -> T:
            with files.os_errors_as_faults("import"):
                return work()

        return await trio.to_thread.run_sync(run, abandon_on_cancel=True, limiter=self.locks.threads())

    async def existing_files(
        self, title: Title, root: Path, destination: DestinationFolder | None
    ) -> ExistingFiles:
        """Lock a destination, and return what its disk has of a title now."""
        await self.locks.take(root)
        if destination is None:
            return ExistingFiles(root)
        homes = await self._scanner.scan_title(title, destination.id)
        return ExistingFiles(root, destination.id, await self._files(title, destination.id), homes)

    async def decide_and_name(
        self, contents: DownloadContents, found: IdentifiedFiles, known: ExistingFiles | None = None
    ) -> ImportPlan:
        """Decide what to import, and plan every move.

        `known` are the files of the job's own title, if it has one.
        """
        job, pairs = contents.job, []
        by_title: dict[int, list[ImportVideo]] = {}
        for video in found.videos:
            by_title.setdefault(id(video.title), []).append(video)
        for videos in by_title.values():
            pairs += await self._pair_with_existing(job, videos, known)
        await self.require_mounted([*found.others.values()])
        taken = await self.on_disk(partial(plans.taken_targets, job, found.others))
        decision = await self.on_disk(partial(decisions.decide, job, pairs, taken))
        return await self.on_disk(partial(plans.plan_import, contents, decision, found.others))

    async def publish_and_retire(
        self,
        journal: ImportJournal,
        folder: Path,
        user_id: int,
        home: tuple[DestinationFolder, TitleKind] | None = None,
    ) -> CompletedImport:
        """Carry out a stored plan, from wherever its journal stands.

        `home` is the destination of a download that was fetched for a title.
        """
        plan: ImportPlan = codec.decode(journal.plan, ImportPlan)
        settings = self._configuration.current
        placed = [Path(each.target) for each in plan.placements]
        for destination in settings.destination_folders:
            if any(path.is_relative_to(destination.path) for path in placed):
                await self.locks.take(destination.path)
        markers = await self._configuration.markers.require(*{path.parent for path in placed}, create=True)
        if journal.stage is ImportStage.PLANNED:
            await self.on_disk(lambda: plans.publish(plan, folder, settings.approved_roots, markers))
            if plan.retirements:
                receipts = await self.on_disk(lambda: plans.retire(plan, settings.quarantine_dir, markers))
                await self._database.write(partial(_record_retirement, journal, user_id, receipts))
        await self.on_disk(lambda: plans.finish_renames(plan, markers))
        arrivals = {Path(each.path): each for each in plan.arrivals}
        if home:
            holders = [(*home, [path for path in arrivals if path.is_relative_to(home[0].path)])]
        else:
            grouped = settings.group_by_destination(arrivals)
            holders = [(each, TITLE_KINDS[each.kind], paths) for each, paths in grouped.items()]
        videos = {}
        for destination, kind, paths in holders:
            known = {path: (arrivals[path].imported, arrivals[path].media) for path in paths}
            read = partial(disk_scan.index_entries_for, destination.path, kind, known)
            videos[destination] = await self.on_disk(read)
        return CompletedImport(journal, plan, videos)

    async def has_begun(self, plan: ImportPlan) -> bool:
        """Whether any file of a plan has moved. Raises a Fault if a drive that it goes to is away."""
        await self.require_mounted([Path(each.target) for each in plan.placements])
        return await self.on_disk(partial(plans.has_begun, plan))

    async def require_mounted(self, paths: Sequence[Path]) -> None:
        await self._configuration.markers.require(*{path.parent for path in paths})

    async def _pair_with_existing(
        self, job: ImportJob, videos: Sequence[ImportVideo], known: ExistingFiles | None
    ) -> list[VideoAndExisting]:
        title, stems = videos[0].title, [stem for video in videos for stem in video.stems.values()]
        if known is None:
            root = job.roots.movies if title.kind == "movie" else job.roots.tv
            await self.require_mounted(stems)
            holders = self._configuration.current.group_by_destination(stems)
            fitting = (each for each in holders if each.path == root and TITLE_KINDS[each.kind] == title.kind)
            known = await self.existing_files(title, root, next(fitting, None))
        slots = {slot for video in videos for slot in video.slots}
        await self._require_earlier_plans_finished(title, slots, known.root)
        held = known.files
        if known.destination_id and held and job.policy is not ImportPolicy.FILL:
            with contextlib.suppress(*([] if job.title else [ConfigurationFault])):  # ffprobe is missing
                await self._scanner.inspect(title, known.destination_id, slots)
            held = await self._files(title, known.destination_id)

        def compare() -> list[VideoAndExisting]:
            indexed = ExistingFiles(known.root, known.destination_id, held, known.empty_homes)
            unindexed = [_with_media_info(file) for file in plans.unindexed_files(videos, indexed)]
            existing = ExistingFiles(known.root, known.destination_id, [*held, *unindexed], known.empty_homes)
            return [plans.with_existing(job, video, existing) for video in videos]

        return await self.on_disk(compare)

    async def _require_earlier_plans_finished(self, title: Title, slots: set[Slot], root: Path) -> None:
        """Raise a Fault if an interrupted import has half changed these slots. They cannot be judged then."""
        for journal in await self._database.read(imports.unfinished_journals):
            plan: ImportPlan = codec.decode(journal.plan, ImportPlan)
            for arrival in plan.arrivals:
                path = Path(arrival.path)
                if not path.is_relative_to(root) or slots.isdisjoint(arrival.slots or arrival.imported.slots):
                    continue
                named = path_parser.parse_path(path.relative_to(root).as_posix(), title.kind)
                is_ours = arrival.imported.title_id == title.id or (named and is_folder_of(named[0], title))
                if is_ours and await self.on_disk(partial(plans.has_begun, plan)):
                    name = as_text(path.name)
                    raise InfrastructureFault(f"An earlier import of {name} has not finished yet.")

    async def _files(self, title: Title, destination_id: int) -> list[OwnedFile]:
        return await self._database.read(lambda db: media_files.of_title(db, title, destination_id))


class DestinationLocks:
    """Lets one import at a time change a destination, while imports to the others go on."""

    def __init__(self) -> None:
        self._locks: dict[Path, trio.Lock] = defaultdict(trio.Lock)
        self._since: dict[Path, float] = {}
        # An abandoned thread keeps its destination's token until it ends.
        self._threads: dict[Path, trio.CapacityLimiter] = defaultdict(lambda: trio.CapacityLimiter(1))
        self._other_threads = trio.CapacityLimiter(8)

    @contextlib.contextmanager
    def releasing(self) -> Iterator[None]:
        """A context at whose end the locks that this task took are released."""
        try:
            yield
        finally:
            for root in self._held():
                self._locks[root].release()

    async def take(self, root: Path) -> None:
        """Lock a destination for this task. Raises InfrastructureFault if a long import has it."""
        if root in self._held():
            return
        lock, now = self._locks[root], trio.current_time()
        with trio.move_on_at((self._since.get(root, now) if lock.locked() else now) + LOCK_TIMEOUT):
            await lock.acquire()
            self._since[root] = trio.current_time()
            return
        raise InfrastructureFault(f"A long import into {as_text(str(root))} has not finished yet.")

    def threads(self) -> trio.CapacityLimiter:
        """The limiter for this task's work on disk."""
        return next((self._threads[root] for root in self._held()), self._other_threads)

    def _held(self) -> list[Path]:
        me = trio.lowlevel.current_task()
        return [root for root, lock in self._locks.items() if lock.statistics().owner is me]


def _with_media_info(file: OwnedFile) -> OwnedFile:
    try:
        media = ffprobe.read_media_info(Path(file.path))
    except Fault:
        return file
    return replace(file, media=media, quality=media.quality(file.quality))


def _record_retirement(
    journal: ImportJournal, user_id: int, receipts: list[QuarantineReceipt], tx: Transaction
) -> None:
    imports.advance_journal(tx, journal, ImportStage.RETIRED)
    for receipt in receipts:
        record_quarantined(tx, receipt)
        audit.record(tx, user_id, "file.quarantined", f"{as_text(receipt.source)}: {receipt.reason}")
