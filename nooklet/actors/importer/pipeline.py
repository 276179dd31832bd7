"""Runs the steps of an import in order: inspect, identify, decide, name, publish, retire, index."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

import trio
from msgspec.structs import replace

from nooklet.actors.configuration import Configuration
from nooklet.actors.importer.turns import DestinationTurns
from nooklet.actors.messages import LibraryChanged
from nooklet.actors.scanner import records, sites
from nooklet.actors.scanner.actor import Scanner
from nooklet.library import files, inspecting, layouts, scanning
from nooklet.library.importing import deciding, placing, publishing
from nooklet.library.importing.contents import Contents, Identified
from nooklet.library.importing.deciding import Contest
from nooklet.library.importing.job import Holdings, ImportJob, Policy, Video
from nooklet.library.importing.publishing import Plan
from nooklet.library.quarantine import Receipt
from nooklet.releases import claims
from nooklet.releases.claims import OwnedFile, Sighting
from nooklet.releases.titles import Title, TitleKind
from nooklet.runtime import codec
from nooklet.runtime.database import Database
from nooklet.runtime.faults import ConfigurationFault, Fault, InfrastructureFault
from nooklet.runtime.text import as_text
from nooklet.runtime.transaction import Transaction
from nooklet.settings import Shelf
from nooklet.store import audit, import_plans, media_files, media_index, quarantine
from nooklet.store.import_plans import Journal, Stage

T = TypeVar("T")


@dataclass(frozen=True)
class Published:
    """A plan that has been carried out, with the index's entries for its videos."""

    journal: Journal
    plan: Plan
    videos: dict[Shelf, list[Sighting]]

    def index(self, tx: Transaction) -> None:
        retired = [Path(each.source) for each in self.plan.retirements]
        for shelf, sightings in self.videos.items():
            if records.ensure_seen(tx, shelf):
                old = [
                    path.relative_to(shelf.path).as_posix()
                    for path in retired
                    if path.is_relative_to(shelf.path)
                ]
                media_index.forget_paths(tx, shelf.id, [*old, *(each.path for each in sightings)])
                media_index.add(tx, shelf.id, sightings)
        import_plans.advance(tx, self.journal, Stage.INDEXED)
        new_folders = {Path(each.target).parent for each in self.plan.placements}
        if elsewhere := tuple(str(path) for path in retired if path.parent not in new_folders):
            tx.send(LibraryChanged(elsewhere))


class Pipeline:
    """The steps after a job's videos are known. Its methods raise a Fault.

    Its threads are abandoned on cancellation, so that a long copy cannot hold up a shutdown.
    """

    def __init__(self, database: Database, configuration: Configuration, scanner: Scanner) -> None:
        self._database, self._configuration, self._scanner = database, configuration, scanner
        self.turns = DestinationTurns()

    async def on_disk(self, work: Callable[[], T]) -> T:
        def explained() -> T:
            with files.explained("import"):
                return work()

        return await trio.to_thread.run_sync(explained, abandon_on_cancel=True, limiter=self.turns.threads())

    async def survey(self, title: Title, root: Path, shelf: Shelf | None) -> Holdings:
        """What a destination has of a title, as its disk has it now."""
        await self.turns.take(root)
        if shelf is None:
            return Holdings(root)
        homes = await self._scanner.survey(title, shelf.id)
        return Holdings(root, shelf.id, await self._files(title, shelf.id), homes)

    async def plan(self, contents: Contents, found: Identified, known: Holdings | None = None) -> Plan:
        """Decide and name. `known` is the survey of the job's own title, if it has one."""
        job, contests = contents.job, []
        by_title: dict[int, list[Video]] = {}
        for video in found.videos:
            by_title.setdefault(id(video.title), []).append(video)
        for videos in by_title.values():
            contests += await self._contests(job, videos, known)
        await self.require_mounted([*found.others.values()])
        taken = await self.on_disk(partial(placing.taken_places, job, found.others))
        decision = await self.on_disk(partial(deciding.decide, job, contests, taken))
        return await self.on_disk(partial(placing.name, contents, decision, found.others))

    async def carry_out(
        self, journal: Journal, folder: Path, user_id: int, home: tuple[Shelf, TitleKind] | None = None
    ) -> Published:
        """Publish and retire, from wherever the journal stands. `home` is a bound download's destination."""
        plan: Plan = codec.decode(journal.plan, Plan)
        settings = self._configuration.current
        placed = [Path(each.target) for each in plan.placements]
        for shelf in settings.shelves:
            if any(path.is_relative_to(shelf.path) for path in placed):
                await self.turns.take(shelf.path)
        targets = {Path(each.target).parent for each in plan.placements}
        markers = await self._configuration.markers.require(*targets, create=True)
        if journal.stage is Stage.PLANNED:
            await self.on_disk(lambda: publishing.publish(plan, folder, settings.approved_roots, markers))
            if plan.retirements:
                receipts = await self.on_disk(
                    lambda: publishing.retire(plan, settings.quarantine_dir, markers)
                )
                await self._database.write(partial(_record_retirement, journal, user_id, receipts))
        await self.on_disk(lambda: publishing.settle(plan, markers))
        arrivals = {Path(each.path): each for each in plan.arrivals}
        if home:
            places = [(*home, [path for path in arrivals if path.is_relative_to(home[0].path)])]
        else:
            places = [
                (each, sites.KINDS[each.kind], paths)
                for each, paths in sites.by_shelf(settings, arrivals).items()
            ]
        videos = {}
        for shelf, kind, paths in places:
            known = {path: (arrivals[path].imported, arrivals[path].media) for path in paths}
            videos[shelf] = await self.on_disk(partial(scanning.sight_imported, shelf.path, kind, known))
        return Published(journal, plan, videos)

    async def require_mounted(self, paths: Sequence[Path]) -> None:
        await self._configuration.markers.require(*{path.parent for path in paths})

    async def _contests(
        self, job: ImportJob, videos: Sequence[Video], known: Holdings | None
    ) -> list[Contest]:
        title, stems = videos[0].title, [stem for video in videos for stem in video.stems.values()]
        if known is None:
            root = job.shelves.movies if title.kind == "movie" else job.shelves.tv
            await self.require_mounted(stems)
            shelves = sites.by_shelf(self._configuration.current, stems)
            fitting = (each for each in shelves if each.path == root and sites.KINDS[each.kind] == title.kind)
            known = await self.survey(title, root, next(fitting, None))
        await self._await_earlier_plans(videos, known.root)
        held = known.files
        if known.destination_id and held and job.policy is not Policy.FILL:
            slots = {slot for video in videos for slot in video.slots}
            with contextlib.suppress(*([] if job.title else [ConfigurationFault])):  # ffprobe is missing
                await self._scanner.inspect(title, known.destination_id, slots)
            held = await self._files(title, known.destination_id)

        def compare() -> list[Contest]:
            indexed = Holdings(known.root, known.destination_id, held, known.empty_homes)
            strays = [_inspected(file) for file in placing.unindexed_files(videos, indexed)]
            holdings = Holdings(known.root, known.destination_id, [*held, *strays], known.empty_homes)
            return [placing.contest_for(job, video, holdings) for video in videos]

        return await self.on_disk(compare)

    async def _await_earlier_plans(self, videos: Sequence[Video], root: Path) -> None:
        """A place that an interrupted import has half changed cannot be judged."""
        title, slots = videos[0].title, {slot for video in videos for slot in video.slots}
        for journal in await self._database.read(import_plans.unfinished):
            plan: Plan = codec.decode(journal.plan, Plan)
            for arrival in plan.arrivals:
                path = Path(arrival.path)
                if not path.is_relative_to(root) or slots.isdisjoint(arrival.slots or arrival.imported.slots):
                    continue
                named = layouts.recognise(path.relative_to(root).as_posix(), title.kind)
                is_ours = arrival.imported.title_id == title.id or (
                    named and claims.is_folder_of(named[0], title)
                )
                if is_ours and await self.on_disk(partial(publishing.has_begun, plan)):
                    raise InfrastructureFault(f"An earlier import of {as_text(path.name)} has yet to finish.")

    async def _files(self, title: Title, destination_id: int) -> list[OwnedFile]:
        return await self._database.read(lambda db: media_files.of_title(db, title, destination_id))


def _inspected(file: OwnedFile) -> OwnedFile:
    try:
        media = inspecting.inspect(Path(file.path))
    except Fault:
        return file
    return replace(file, media=media, quality=media.quality(file.quality))


def _record_retirement(journal: Journal, user_id: int, receipts: list[Receipt], tx: Transaction) -> None:
    import_plans.advance(tx, journal, Stage.RETIRED)
    for receipt in receipts:
        quarantine.add(tx, quarantine.Item.of(receipt))
        audit.record(tx, user_id, "file.quarantined", f"{as_text(receipt.source)}: {receipt.reason}")
