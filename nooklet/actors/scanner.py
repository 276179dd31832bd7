"""The scanner actor: keeps the index of the film and TV destinations in step with their disks.

It scans on request, when a destination is new, and after an import. It never scans on a timer, because
idle disks must sleep. It owns the index's tables, so other actors call `index_import`, `set_bad_copy` and
`reset_index` to change them.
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

from nooklet.actors.configuration import Configuration
from nooklet.actors.messages import DownloadImported
from nooklet.library import disk_scan, ffprobe
from nooklet.releases.owned_files import FileClaim, IndexedFile, ScannedFile, TitleFolder
from nooklet.releases.titles import Slot, Title, TitleKind
from nooklet.runtime import progress
from nooklet.runtime.actor import Actor
from nooklet.runtime.database import Database, Transaction
from nooklet.runtime.drive import Drive
from nooklet.runtime.faults import ConfigurationFault, Fault
from nooklet.runtime.markers import DriveMissing
from nooklet.runtime.messages import Delivery, Lane, Wakeup
from nooklet.settings import TITLE_KINDS, DestinationFolder
from nooklet.store import config, imports, media_files
from nooklet.store.media_files import LastScan

_BATCH = 1000  # rows to a transaction, so that other writers are not held up

T = TypeVar("T")
log = logging.getLogger(__name__)


class ScanState(Struct, frozen=True, kw_only=True):
    """How the index of one film or TV destination stands."""

    destination_id: int
    name: str
    kind: TitleKind
    running: bool
    scanned_at: float | None
    trouble: str | None
    looks_emptied: bool  # a scan with `emptied` would drop the missing files
    files: int
    bytes: int


class Scanner(Actor[DownloadImported]):
    """The actor that scans destinations.

    Its calls raise a Fault when a drive is away, and then the index stays as it is.
    """

    lane = Lane("scanner", accepts=(DownloadImported,))

    def __init__(
        self, database: Database, configuration: Configuration, *, scans_new_destinations: bool = True
    ) -> None:
        super().__init__(database)
        self._configuration, self._scans_new_destinations = configuration, scans_new_destinations
        self._drives: dict[Path, Drive] = {}
        self._full_scans: dict[int, trio.Lock] = defaultdict(trio.Lock)
        self._reparsing, self._reparsed = trio.Lock(), set[int]()
        self._requested: dict[int, bool] = {}  # each waiting scan's `emptied`, by destination
        self._started: set[int] = set()
        self._wakeup = Wakeup()
        self._inspections = trio.CapacityLimiter(2)

    def start(self, destination_id: int, *, emptied: bool = False) -> None:
        """Start a full scan in the background. `states` tells how it goes."""
        self._scannable(destination_id)
        self._requested[destination_id] = emptied or self._requested.get(destination_id, False)
        self._wakeup.wake()

    async def start_if_troubled(self, destination_id: int) -> None:
        scan = await self.database.read(lambda db: media_files.last_scan(db, destination_id))
        if scan and scan.trouble:
            self.start(destination_id)

    async def states(self) -> list[ScanState]:
        scanning = (id for id, lock in self._full_scans.items() if lock.locked())
        busy = {*self._requested, *self._started, *scanning}

        def state(db: apsw.Connection, destination: DestinationFolder) -> ScanState:
            scan = media_files.last_scan(db, destination.id) or LastScan(destination.path)
            files, size = media_files.totals(db, destination.id)
            return ScanState(
                destination_id=destination.id,
                name=destination.name,
                kind=TITLE_KINDS[destination.kind],
                running=destination.id in busy,
                scanned_at=scan.scanned_at,
                trouble=scan.trouble,
                looks_emptied=scan.looks_emptied,
                files=files,
                bytes=size,
            )

        destinations = self._configuration.current.indexed_destinations
        return await self.database.read(lambda db: [state(db, destination) for destination in destinations])

    async def scan(self, destination_id: int, *, emptied: bool = False) -> None:
        """Scan all of a destination.

        With `emptied`, an empty mount point inside it is taken to be really empty.
        """
        async with self._full_scans[destination_id]:
            destination = self._scannable(destination_id)
            await self._reparse(destination)
            await self._update(destination, emptied=emptied)

    async def scan_title(self, title: Title, destination_id: int) -> list[str]:
        """Scan a title's folders. Returns those named after it that hold no video of any title."""
        destination = self._configuration.current.destination(destination_id)
        await self._reparse(destination)
        await self._await_first_scan(destination)
        target = await self._target(destination, title.kind)
        places, homes = await self._on_drive(destination, lambda: disk_scan.find_title_paths(title, target))
        files = await self.database.read(lambda db: media_files.of_title(db, title, destination.id))
        within = {*places, *(file.folder.path if file.folder.is_own else file.relative for file in files)}
        if trouble := await self._update(destination, within, title.kind):
            raise trouble
        return await self.database.read(
            lambda db: [home for home in homes if not media_files.known(db, destination.id, [home])]
        )

    async def inspect(self, title: Title, destination_id: int, slots: Collection[Slot] | None = None) -> None:
        """Have ffprobe read the title's indexed files that it has not read yet: all, or those of `slots`."""
        destination = self._configuration.current.destination(destination_id)
        for file in await self.database.read(lambda db: media_files.of_title(db, title, destination.id)):
            if file.media is None and (slots is None or any(slot in slots for slot in file.slots)):
                read = partial(ffprobe.read_media_info, destination.path / file.relative)
                media = await trio.to_thread.run_sync(read, abandon_on_cancel=True, limiter=self._inspections)
                await self.database.write(partial(media_files.record_media, found={file.id: media}))
                progress.note()

    async def handle(self, delivery: Delivery[DownloadImported]) -> None:
        download_id = delivery.message.download_id
        placed = await self.database.read(lambda db: imports.files_of_download(db, download_id))
        targets = [Path(file.target) for file in placed]
        for destination, paths in self._configuration.current.group_by_destination(targets).items():
            folders = {path.relative_to(destination.path).parent.as_posix() for path in paths} - {"."}
            try:
                await self._update(destination, folders)
            except Fault as fault:
                log.info("Not scanned after an import: %s", fault)

    async def work(self) -> None:
        seen: set[DestinationFolder] = set()
        away: set[DestinationFolder] = set()
        self._started.clear()
        async with trio.open_nursery() as nursery:
            with self.database.watching("destinations", "folder_markers", wakeup=self._wakeup):
                while True:
                    for destination in set(self._configuration.current.indexed_destinations) - seen:
                        seen.add(destination)
                        await self._reparse(destination)
                        if await self._needs_first_scan(destination):
                            self._requested.setdefault(destination.id, False)
                    settings, before = self._configuration.current, away
                    indexed = settings.indexed_destinations
                    away = {each for each in indexed if settings.markers.trouble(each.path)}
                    for destination in before.intersection(settings.destination_folders) - away:
                        await self.start_if_troubled(destination.id)
                    for destination_id in self._requested.keys() - self._started:
                        self._started.add(destination_id)
                        emptied = self._requested.pop(destination_id)
                        nursery.start_soon(self._scan_unattended, destination_id, emptied)
                    await self._wakeup.wait()

    async def _scan_unattended(self, destination_id: int, emptied: bool) -> None:
        try:
            await self.scan(destination_id, emptied=emptied)
        except Fault as fault:
            log.warning("Not scanned: %s", fault)
        finally:
            self._started.discard(destination_id)
            self._wakeup.wake()

    async def _reparse(self, destination: DestinationFolder) -> None:
        """Parse again the names that another version indexed, which may now read better. No disk wakes."""
        if destination.id in self._reparsed or not (kind := TITLE_KINDS.get(destination.kind)):
            return

        def read(files: list[tuple[int, str, bool]]) -> dict[int, tuple[TitleFolder, FileClaim] | None]:
            return {
                id: disk_scan.parse_indexed_path(path, kind, is_imported=ours) for id, path, ours in files
            }

        with progress.excused():  # the work may be another's
            async with self._reparsing:
                stale = await self.database.read(
                    lambda db: media_files.read_by_another_version(db, destination.id)
                )
                for batch in _batches(stale):
                    parsed = await trio.to_thread.run_sync(read, batch)
                    revise = partial(media_files.revise, destination_id=destination.id, readings=parsed)
                    await self.database.write(revise)
        self._reparsed.add(destination.id)

    async def _await_first_scan(self, destination: DestinationFolder) -> None:
        """Have a new destination scanned in full first.

        Only that finds a title that lies deeper, such as in a genre's folder.
        """
        if destination.kind in TITLE_KINDS and await self._needs_first_scan(destination):
            with progress.excused():  # the scan may be another's
                async with self._full_scans[destination.id]:
                    if await self._needs_first_scan(destination):
                        await self._update(destination)

    async def _needs_first_scan(self, destination: DestinationFolder) -> bool:
        if not self._scans_new_destinations:
            return False
        scan = await self.database.read(lambda db: media_files.last_scan(db, destination.id))
        return scan is None or scan.scanned_at is None or scan.root != destination.path

    async def _update(
        self,
        destination: DestinationFolder,
        within: Collection[str] | None = None,
        kind: TitleKind | None = None,
        *,
        emptied: bool = False,
    ) -> Fault | None:
        """Scan the paths `within`, or everything, and store the changes.

        It looks for titles of `kind`, or else of the destination's. Returns the fault of any part that
        failed.
        """
        target = await self._target(destination, kind or TITLE_KINDS[destination.kind])
        known = await self.database.read(lambda db: media_files.known(db, destination.id, within))
        compare = partial(disk_scan.compare_with_index, target, known, within=within, was_emptied=emptied)
        changes = await self._on_drive(destination, compare)
        # New rows come first, so that a file that was renamed is never missing in between.
        for new in _batches(changes.new):
            await self.database.write(partial(_add_files, destination, new, known))
        for gone in _batches(changes.gone):
            await self.database.write(partial(_remove_files, gone, changes.moved))
        record = _record_full_scan if within is None else _record_partial_scan
        await self.database.write(partial(record, destination, changes.fault))
        return changes.fault

    async def _on_drive(self, destination: DestinationFolder, job: Callable[[], T]) -> T:
        try:
            return await self._drives.setdefault(destination.path, Drive(destination.path)).run(job)
        except Fault as fault:
            await self.database.write(partial(_record_unreachable, destination, fault))
            raise

    async def _target(self, destination: DestinationFolder, kind: TitleKind) -> disk_scan.ScanTarget:
        try:
            await self._configuration.markers.require(destination.path)
        except Fault as fault:
            await self.database.write(partial(_record_unreachable, destination, fault))
            raise
        settings, root = self._configuration.current, destination.path
        own = (settings.work_dir, settings.finished_dir, settings.quarantine_dir)
        others = (*(each.path for each in settings.destination_folders), *own)
        skip = {other.relative_to(root).as_posix() for other in others if other.is_relative_to(root)}
        return disk_scan.ScanTarget(root, kind, settings.markers, skip)

    def _scannable(self, destination_id: int) -> DestinationFolder:
        destination = self._configuration.current.destination(destination_id)
        if destination.kind not in TITLE_KINDS:
            raise ConfigurationFault(f"{destination.name} is not for films or TV, so it is not scanned.")
        return destination


def index_import(
    tx: Transaction, destination: DestinationFolder, entries: Sequence[ScannedFile], retired: Sequence[Path]
) -> None:
    """Put an import's videos into the index, and take out those of `retired` that lay in the destination."""
    if _ensure_scan_record(tx, destination):
        root = destination.path
        old = [path.relative_to(root).as_posix() for path in retired if path.is_relative_to(root)]
        media_files.forget_paths(tx, destination.id, [*old, *(each.path for each in entries)])
        media_files.add(tx, destination.id, entries)


def set_bad_copy(tx: Transaction, file_ids: Sequence[int], *, is_bad: bool) -> None:
    """Record a person's word on whether a video, with all its parts, is a bad copy."""
    media_files.mark_bad(tx, file_ids, is_bad=is_bad)


def reset_index(tx: Transaction, destination_id: int, new_kind: str) -> None:
    """Outdate the index of a destination whose kind has changed, or clear it if that kind has none."""
    (media_files.invalidate if new_kind in TITLE_KINDS else media_files.clear)(tx, destination_id)
    media_files.forget_scan(tx, destination_id)  # so that a start makes the scan, if a kill comes first


def _batches(rows: list[T]) -> list[list[T]]:
    return [rows[start : start + _BATCH] for start in range(0, len(rows), _BATCH)]


def _ensure_scan_record(tx: Transaction, destination: DestinationFolder) -> LastScan | None:
    """Get or create the destination's scan record. None if the destination was removed meanwhile."""
    if all(each.id != destination.id for each in config.load_destinations(tx.db)):
        return None
    if not (scan := media_files.last_scan(tx.db, destination.id)):
        media_files.save_scan(tx, destination.id, scan := LastScan(destination.path))
    return scan


def _add_files(
    destination: DestinationFolder, new: list[ScannedFile], known: Mapping[str, IndexedFile], tx: Transaction
) -> None:
    if _ensure_scan_record(tx, destination):
        media_files.forget(tx, [known[each.path].id for each in new if each.path in known])
        media_files.add(tx, destination.id, new)


def _remove_files(gone: Sequence[int], moved: Collection[int], tx: Transaction) -> None:
    media_files.forget(tx, [each for each in gone if each in moved])
    media_files.mark_deleted(tx, [each for each in gone if each not in moved])


def _record_full_scan(destination: DestinationFolder, fault: Fault | None, tx: Transaction) -> None:
    if _ensure_scan_record(tx, destination):
        media_files.save_scan(tx, destination.id, _with_trouble(LastScan(destination.path, tx.now), fault))


def _record_partial_scan(destination: DestinationFolder, fault: Fault | None, tx: Transaction) -> None:
    """Record a scan of some folders.

    Success clears "drive unreachable", but not an error from another folder.
    """
    if (scan := _ensure_scan_record(tx, destination)) and (fault or scan.is_out_of_reach):
        media_files.save_scan(tx, destination.id, _with_trouble(scan, fault))


def _record_unreachable(destination: DestinationFolder, fault: Fault, tx: Transaction) -> None:
    if scan := _ensure_scan_record(tx, destination):
        media_files.save_scan(tx, destination.id, _with_trouble(scan, fault)._replace(is_out_of_reach=True))


def _with_trouble(scan: LastScan, fault: Fault | None) -> LastScan:
    trouble = str(fault) if fault else None
    return LastScan(scan.root, scan.scanned_at, trouble, isinstance(fault, DriveMissing))
