"""The scanner: keeps the index of the film and TV destinations true.

What a scan commits.

Scans on request, at first sight, and after an import. Never on a timer, because idle disks must sleep.
"""

import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

import apsw
import trio
from msgspec import Struct

from nooklet.actors import destination_folders
from nooklet.actors.configuration import Configuration
from nooklet.actors.destination_folders import scannable
from nooklet.actors.messages import DownloadImported
from nooklet.library import disk_scan, ffprobe
from nooklet.library.disk_scan import ScanTarget
from nooklet.releases.owned_files import FileClaim, IndexedFile, ScannedFile, TitleFolder
from nooklet.releases.titles import Slot, Title, TitleKind
from nooklet.runtime import progress
from nooklet.runtime.actor import Actor
from nooklet.runtime.database import Database, Transaction
from nooklet.runtime.drive import Drive
from nooklet.runtime.faults import ConfigurationFault, Fault
from nooklet.runtime.markers import DriveMissing
from nooklet.runtime.messages import Delivery, Lane
from nooklet.runtime.wakeup import Wakeup
from nooklet.settings import DestinationFolder, Settings
from nooklet.store import config, imports, media_files, media_index
from nooklet.store.media_index import LastScan


def ensure_scan_record(tx: Transaction, place: DestinationFolder) -> LastScan | None:
    """The destination's record, begun if it has none. None if the destination was removed meanwhile."""
    if all(each.id != place.id for each in config.load_destinations(tx.db)):
        return None
    if not (scan := media_index.last_scan(tx.db, place.id)):
        media_index.save_scan(tx, place.id, scan := LastScan(place.path))
    return scan


def _add_files(
    place: DestinationFolder,
    sightings: Sequence[ScannedFile],
    known: Mapping[str, IndexedFile],
    tx: Transaction,
) -> None:
    if ensure_scan_record(tx, place):
        media_index.forget(tx, [known[each.path].id for each in sightings if each.path in known])
        media_index.add(tx, place.id, sightings)


def _remove_files(gone: Sequence[int], moved: Collection[int], tx: Transaction) -> None:
    media_index.forget(tx, [each for each in gone if each in moved])
    media_index.mark_deleted(tx, [each for each in gone if each not in moved])


def _record_full_scan(place: DestinationFolder, fault: Fault | None, tx: Transaction) -> None:
    if ensure_scan_record(tx, place):
        media_index.save_scan(tx, place.id, _with_trouble(LastScan(place.path, tx.now), fault))


def _record_partial_scan(place: DestinationFolder, fault: Fault | None, tx: Transaction) -> None:
    """It shows that the drive is back, but says nothing of a trouble in another part."""
    if (scan := ensure_scan_record(tx, place)) and (fault or scan.is_out_of_reach):
        media_index.save_scan(tx, place.id, _with_trouble(scan, fault))


def _record_unreachable(place: DestinationFolder, fault: Fault, tx: Transaction) -> None:
    if scan := ensure_scan_record(tx, place):
        media_index.save_scan(tx, place.id, _with_trouble(scan, fault)._replace(is_out_of_reach=True))


def _with_trouble(scan: LastScan, fault: Fault | None) -> LastScan:
    return LastScan(
        scan.root, scan.scanned_at, str(fault) if fault else None, isinstance(fault, DriveMissing)
    )


def _unmounted(settings: Settings) -> set[DestinationFolder]:
    """Those whose drives were away at the last look."""
    return {each for each in scannable(settings) if settings.markers.trouble(each.path)}


def _scan_target(settings: Settings, place: DestinationFolder, kind: TitleKind) -> ScanTarget:
    others = (*(each.path for each in settings.destination_folders), settings.work_dir, settings.finished_dir)
    return ScanTarget(
        root=place.path,
        kind=kind,
        markers=settings.markers,
        skip={
            other.relative_to(place.path).as_posix()
            for other in (*others, settings.quarantine_dir)
            if other.is_relative_to(place.path)
        },
    )


_BATCH = 1000  # rows to a transaction, so that other writers get their turn

T = TypeVar("T")
log = logging.getLogger(__name__)


class ScanState(Struct, frozen=True, kw_only=True):
    destination_id: int
    name: str
    kind: TitleKind
    running: bool
    scanned_at: float | None
    trouble: str | None
    looks_emptied: bool  # a scan with `emptied` would believe it
    files: int
    bytes: int


class Scanner(Actor[DownloadImported]):
    """Its calls raise a Fault when a drive is away, and then the index stays as it is."""

    lane = Lane("scanner", accepts=(DownloadImported,))

    def __init__(
        self, database: Database, configuration: Configuration, *, at_first_sight: bool = True
    ) -> None:
        super().__init__(database)
        self._configuration, self._at_first_sight = configuration, at_first_sight
        self._drives: dict[Path, Drive] = {}
        self._full_scans: dict[int, trio.Lock] = defaultdict(trio.Lock)
        self._revising, self._revised = trio.Lock(), set[int]()
        self._asked: dict[int, bool] = {}  # whether it was emptied, by destination
        self._started: set[int] = set()
        self._wakeup = Wakeup()
        self._inspections = trio.CapacityLimiter(2)

    def start(self, destination_id: int, *, emptied: bool = False) -> None:
        """Have a full scan made. `states` tells how it goes."""
        self._scannable(destination_id)
        self._asked[destination_id] = emptied or self._asked.get(destination_id, False)
        self._wakeup.wake()

    async def start_if_troubled(self, destination_id: int) -> None:
        scan = await self.database.read(lambda db: media_index.last_scan(db, destination_id))
        if scan and scan.trouble:
            self.start(destination_id)

    async def states(self) -> list[ScanState]:
        busy = {*self._asked, *self._started, *(id for id, lock in self._full_scans.items() if lock.locked())}

        def state(db: apsw.Connection, shelf: DestinationFolder) -> ScanState:
            scan = media_index.last_scan(db, shelf.id) or LastScan(shelf.path)
            files, size = media_files.totals(db, shelf.id)
            return ScanState(
                destination_id=shelf.id,
                name=shelf.name,
                kind=destination_folders.TITLE_KINDS[shelf.kind],
                running=shelf.id in busy,
                scanned_at=scan.scanned_at,
                trouble=scan.trouble,
                looks_emptied=scan.looks_emptied,
                files=files,
                bytes=size,
            )

        shelves = destination_folders.scannable(self._configuration.current)
        return await self.database.read(lambda db: [state(db, shelf) for shelf in shelves])

    async def scan(self, destination_id: int, *, emptied: bool = False) -> None:
        """Look at all of a destination. With `emptied`, an empty mount point inside it is believed."""
        async with self._full_scans[destination_id]:
            shelf = self._scannable(destination_id)
            await self._revise(shelf)
            await self._update(shelf, destination_folders.TITLE_KINDS[shelf.kind], None, emptied=emptied)

    async def scan_title(self, title: Title, destination_id: int) -> None:
        await self.survey(title, destination_id)

    async def survey(self, title: Title, destination_id: int) -> list[str]:
        """Look at the title's folders. Returns those named after it that hold no video of any title."""
        shelf = destination_folders.by_id(self._configuration.current, destination_id)
        await self._revise(shelf)
        await self._await_first_scan(shelf)
        site = await self._site(shelf, title.kind)
        places, homes = await self._look(shelf, lambda: disk_scan.find_title_paths(title, site))
        files = await self.database.read(lambda db: media_files.of_title(db, title, shelf.id))
        within = {*places, *(file.folder.path if file.folder.is_own else file.relative for file in files)}
        if trouble := await self._update(shelf, title.kind, within):
            raise trouble
        return await self.database.read(
            lambda db: [home for home in homes if not media_index.known(db, shelf.id, [home])]
        )

    async def inspect(self, title: Title, destination_id: int, slots: Collection[Slot] | None = None) -> None:
        """Have ffprobe read the title's indexed files that it has not read yet: all, or those of `slots`."""
        shelf = destination_folders.by_id(self._configuration.current, destination_id)
        for file in await self.database.read(lambda db: media_files.of_title(db, title, shelf.id)):
            if file.media is None and (slots is None or any(slot in slots for slot in file.slots)):
                read = partial(ffprobe.read_media_info, shelf.path / file.relative)
                media = await trio.to_thread.run_sync(read, abandon_on_cancel=True, limiter=self._inspections)
                await self.database.write(partial(media_index.record_media, found={file.id: media}))
                progress.note()

    async def handle(self, delivery: Delivery[DownloadImported]) -> None:
        placed = await self.database.read(
            lambda db: imports.files_of_download(db, delivery.message.download_id)
        )
        targets = [Path(file.target) for file in placed]
        for shelf, paths in destination_folders.group_paths(self._configuration.current, targets).items():
            folders = {path.relative_to(shelf.path).parent.as_posix() for path in paths} - {"."}
            try:
                await self._update(shelf, destination_folders.TITLE_KINDS[shelf.kind], folders)
            except Fault as fault:
                log.info("Not scanned after an import: %s", fault)

    async def work(self) -> None:
        seen: set[DestinationFolder] = set()
        away: set[DestinationFolder] = set()
        self._started.clear()
        async with trio.open_nursery() as nursery:
            with self.database.watching("destinations", "folder_markers", wakeup=self._wakeup):
                while True:
                    for shelf in set(destination_folders.scannable(self._configuration.current)) - seen:
                        seen.add(shelf)
                        await self._revise(shelf)
                        if self._at_first_sight and await self._is_new(shelf):
                            self._asked.setdefault(shelf.id, False)
                    away, before = _unmounted(self._configuration.current), away
                    for shelf in before.intersection(self._configuration.current.destination_folders) - away:
                        await self.start_if_troubled(shelf.id)
                    for destination_id in self._asked.keys() - self._started:
                        self._started.add(destination_id)
                        nursery.start_soon(
                            self._scan_unattended, destination_id, self._asked.pop(destination_id)
                        )
                    await self._wakeup.wait()

    async def _scan_unattended(self, destination_id: int, emptied: bool) -> None:
        try:
            await self.scan(destination_id, emptied=emptied)
        except Fault as fault:
            log.warning("Not scanned: %s", fault)
        finally:
            self._started.discard(destination_id)
            self._wakeup.wake()

    async def _revise(self, shelf: DestinationFolder) -> None:
        """Read again the names that another version indexed, which may now read better. No disk wakes."""
        if shelf.id in self._revised or not (kind := destination_folders.TITLE_KINDS.get(shelf.kind)):
            return

        def read(files: list[tuple[int, str, bool]]) -> dict[int, tuple[TitleFolder, FileClaim] | None]:
            return {
                id: disk_scan.parse_indexed_path(path, kind, is_imported=ours) for id, path, ours in files
            }

        with progress.excused():  # the work may be another's
            async with self._revising:
                stale = await self.database.read(lambda db: media_index.read_by_another_version(db, shelf.id))
                for start in range(0, len(stale), _BATCH):
                    readings = await trio.to_thread.run_sync(read, stale[start : start + _BATCH])
                    await self.database.write(
                        partial(media_index.revise, destination_id=shelf.id, readings=readings)
                    )
        self._revised.add(shelf.id)

    async def _await_first_scan(self, shelf: DestinationFolder) -> None:
        """Only a full scan finds a title that lies deeper, such as in a genre's folder."""
        if (
            self._at_first_sight
            and shelf.kind in destination_folders.TITLE_KINDS
            and await self._is_new(shelf)
        ):
            with progress.excused():  # the scan may be another's
                async with self._full_scans[shelf.id]:
                    if await self._is_new(shelf):
                        await self._update(shelf, destination_folders.TITLE_KINDS[shelf.kind], None)

    async def _is_new(self, shelf: DestinationFolder) -> bool:
        scan = await self.database.read(lambda db: media_index.last_scan(db, shelf.id))
        return scan is None or scan.scanned_at is None or scan.root != shelf.path

    async def _update(
        self,
        shelf: DestinationFolder,
        kind: TitleKind,
        within: Collection[str] | None,
        *,
        emptied: bool = False,
    ) -> Fault | None:
        """Returns the trouble with a part of it, if there is any."""
        site = await self._site(shelf, kind)
        known = await self.database.read(lambda db: media_index.known(db, shelf.id, within))
        changes = await self._look(
            shelf, lambda: disk_scan.compare_with_index(site, known, within=within, was_emptied=emptied)
        )
        # New rows come first, so that a file that was renamed is never missing in between.
        for start in range(0, len(changes.new), _BATCH):
            await self.database.write(partial(_add_files, shelf, changes.new[start : start + _BATCH], known))
        for start in range(0, len(changes.gone), _BATCH):
            await self.database.write(
                partial(_remove_files, changes.gone[start : start + _BATCH], changes.moved)
            )
        note = _record_full_scan if within is None else _record_partial_scan
        await self.database.write(partial(note, shelf, changes.fault))
        return changes.fault

    async def _look(self, shelf: DestinationFolder, job: Callable[[], T]) -> T:
        try:
            return await self._drives.setdefault(shelf.path, Drive(shelf.path)).run(job)
        except Fault as fault:
            await self.database.write(partial(_record_unreachable, shelf, fault))
            raise

    async def _site(self, shelf: DestinationFolder, kind: TitleKind) -> disk_scan.ScanTarget:
        try:
            await self._configuration.markers.require(shelf.path)
        except Fault as fault:
            await self.database.write(partial(_record_unreachable, shelf, fault))
            raise
        return _scan_target(self._configuration.current, shelf, kind)

    def _scannable(self, destination_id: int) -> DestinationFolder:
        shelf = destination_folders.by_id(self._configuration.current, destination_id)
        if shelf.kind not in destination_folders.TITLE_KINDS:
            raise ConfigurationFault(f"{shelf.name} is not for films or TV, so it is not scanned.")
        return shelf
