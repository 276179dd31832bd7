"""Notices when a drive is unmounted or comes back, by a marker file in each folder that Nooklet writes to."""

import contextlib
import logging
import os
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from pathlib import Path

import apsw
import trio
from msgspec.structs import replace

from nooklet.runtime import markers
from nooklet.runtime.database import Database, Transaction, waits_for_disk
from nooklet.runtime.drive import SILENCE, on_disk
from nooklet.runtime.faults import ConfigurationFault, Fault, InfrastructureFault, reason_of
from nooklet.runtime.heartbeat import Heartbeat
from nooklet.runtime.markers import DriveMissing, Marker, Markers
from nooklet.runtime.text import as_text
from nooklet.settings import Settings
from nooklet.store import audit, config, media_files
from nooklet.store.youtube import videos

DRIVE_RECHECK_INTERVAL = 30.0  # for a drive that is away
_SET_UP_TIMEOUT = 5.0  # a start does not wait for a drive that hangs; its first use sets it up

log = logging.getLogger(__name__)


class DriveMonitor:
    """Sets up and checks the markers, and owns the table `folder_markers`.

    `Settings.markers` follows each change to it.
    """

    def __init__(
        self,
        database: Database,
        settings: Callable[[], Settings],
        commit: Callable[[Callable[[Transaction], None]], Awaitable[None]],
    ) -> None:
        self._database, self._settings, self._commit = database, settings, commit
        self._setting_up: dict[Path, trio.Lock] = {}

    async def require(self, *paths: Path, create: bool = False) -> Markers:
        """Check that the drive of each path is there, or raise an InfrastructureFault that names the folder.

        With `create`, a destination that is not there yet is created. The result checks again in a thread,
        just before a write.
        """
        folders = self._settings().marked_folders
        for nested in dict.fromkeys(tuple(filter(path.is_relative_to, folders)) for path in paths):
            await self._require(nested, create=create)
        return self._settings().markers

    async def set_up(self) -> None:
        """Mark the folders that have no marker yet. The library's other disks may sleep."""
        settings = self._settings()

        async with trio.open_nursery() as nursery:
            for folder in settings.marked_folders:
                known = self._recorded(folder)
                # What kept one from being marked may have gone with a change of the settings.
                if not known or (known.trouble and not known.id) or folder in settings.scratch_folders:
                    nursery.start_soon(self._check_quietly, folder, _SET_UP_TIMEOUT)

    async def confirm(self, folder: Path, user_id: int) -> None:
        """Take a person's word that the drive now at `folder` is the right one.

        It holds for every folder that went away with the same drive. Raises a Fault.
        """
        settings = self._settings()
        if not (named := settings.markers.of(folder)):
            return
        marked = (each for each in settings.markers if each.id or each.trouble)
        candidates = [each for each in marked if each.mount_point == named.mount_point]
        replaced = await on_disk(folder, partial(_mark_replaced, named, candidates), SILENCE)

        def commit(tx: Transaction) -> None:
            for marker in replaced:
                config.save_marker(tx, marker)
                audit.record(tx, user_id, "drive.replaced", as_text(marker.folder))

        await self._commit(commit)

    async def run(self, pulse: Heartbeat) -> None:
        waits_for_disk.set(True)
        with self._database.watching("folder_markers") as wakeup:
            while True:
                pulse.beat(next_within=float("inf"))
                if not any(each.trouble for each in self._settings().markers):
                    await wakeup.wait()
                    continue
                await trio.sleep(DRIVE_RECHECK_INTERVAL)
                async with trio.open_nursery() as nursery:
                    for marker in self._settings().markers:
                        if marker.trouble:
                            nursery.start_soon(self._check_quietly, Path(marker.folder))

    async def _check_quietly(self, folder: Path, timeout: float = float("inf")) -> None:
        with contextlib.suppress(Fault), trio.move_on_after(timeout):
            await self.require(folder)

    async def _require(self, nested: Sequence[Path], *, create: bool) -> None:
        """Check the marked folders around one path, which are `nested`, outermost first.

        The innermost marker decides.
        """
        if not nested:
            return None
        folder = nested[-1]
        known = self._recorded(folder)
        try:
            if known and known.id and (mount_point := await _mount_point_if_marked(known)):
                return await self._record(replace(known, mount_point=mount_point, trouble=None))
            if known and known.id and not await self._may_be_wiped(known):
                raise DriveMissing.at(folder)
            await self._require(nested[:-1], create=False)
            async with self._setting_up.setdefault(folder, trio.Lock()):
                await self._set_up(folder, create=create)
        except InfrastructureFault as fault:
            # An unmarked folder's trouble is that of the marked one around it.
            if (known := self._recorded(folder)) and (known.id or len(nested) == 1):
                await self._record(replace(known, trouble=str(fault)))
            raise

    async def _may_be_wiped(self, known: Marker) -> bool:
        """Whether a lost marker proves nothing against the folder, as it still lies where it was set up."""
        settings, folder = self._settings(), Path(known.folder)
        is_own = folder.is_relative_to(settings.data_dir) and not await self._known_files(folder)

        def has_same_drive() -> bool:
            if markers.mount_point(folder) != known.mount_point:
                return False
            is_beside_database = is_own and known.mount_point == markers.mount_point(settings.data_dir)
            return folder in settings.scratch_folders or is_beside_database

        return await on_disk(folder, has_same_drive, SILENCE)

    async def _set_up(self, folder: Path, *, create: bool) -> None:
        settings = self._settings()
        known_files = [] if folder in settings.scratch_folders else await self._known_files(folder)
        if not known_files and (parent := await on_disk(folder, partial(_empty_parent, folder), SILENCE)):
            known_files = await self._known_files(parent)  # a library that should be beside it
        known = self._recorded(folder)
        is_root = folder in settings.approved_roots and not folder.is_relative_to(settings.data_dir)
        own = (*settings.scratch_folders, settings.finished_dir, *settings.approved_roots)
        is_own = not is_root and folder in own

        def mark() -> Marker:
            unmarked = Marker(str(folder), None, markers.mount_point(folder))
            if known and Path(unmarked.mount_point) in Path(known.mount_point).parents:  # it was unmounted
                return replace(known, trouble=str(DriveMissing.at(folder)))
            if is_root and not os.path.isdir(folder):
                name = as_text(str(folder))
                missing = f"The media folder {name} is missing, so its drive may not be mounted."
                return replace(unmarked, trouble=missing)
            if known_files and not any(map(os.path.exists, known_files)) and not markers.read_id(folder):
                return replace(unmarked, trouble=str(DriveMissing.at(folder)))
            with contextlib.suppress(OSError):  # a read-only folder needs none, and any write will say why
                if is_own or create or os.path.isdir(folder):
                    return markers.mark(folder)
            return unmarked

        await self._record(marker := await on_disk(folder, mark, SILENCE))
        if marker.trouble:
            raise DriveMissing(marker.trouble)

    async def _known_files(self, folder: Path) -> list[Path]:
        return await self._database.read(partial(_known_files, folder, self._settings()))

    def _recorded(self, folder: Path) -> Marker | None:
        return next((each for each in self._settings().markers if each.folder == str(folder)), None)

    async def _record(self, marker: Marker) -> None:
        if (known := self._recorded(Path(marker.folder))) != marker:
            await self._commit(lambda tx: config.save_marker(tx, marker))
            if marker.trouble or (known and known.trouble):
                log.warning("%s", marker.trouble or f"{as_text(marker.folder)} is back.")


async def _mount_point_if_marked(marker: Marker) -> str | None:
    """The folder's mount point, if its marker is there. A person may have moved it to another drive."""
    folder = Path(marker.folder)
    return await on_disk(folder, lambda: markers.mount_point(folder) if marker.is_there() else None, SILENCE)


def _empty_parent(folder: Path) -> Path | None:
    """The empty folder in which a missing `folder` would be created. It may be a bare mount point."""
    with contextlib.suppress(OSError):
        parent = next(filter(os.path.exists, (folder, *folder.parents)))
        return parent if parent != folder and not os.listdir(parent) else None
    return None


def _known_files(folder: Path, settings: Settings, db: apsw.Connection) -> list[Path]:
    """A sample of the files that the destinations in `folder` are known to hold."""
    found = []
    for destination in (each for each in settings.destination_folders if each.lies_in(folder)):
        paths = videos.sample_paths(db, destination.id) + videos.sample_found_paths(db, destination.id)
        if (scan := media_files.last_scan(db, destination.id)) and scan.root == destination.path:
            paths += media_files.sample_files(db, destination.id)
        found += [destination.path / path for path in paths]
    return found


def _mark_replaced(named: Marker, candidates: Sequence[Marker]) -> list[Marker]:
    if named.is_there():
        return []
    drive = markers.mount_point(Path(named.folder))
    try:
        return [
            markers.mark(Path(each.folder))
            for each in candidates
            if not each.is_there() and markers.mount_point(Path(each.folder)) == drive
        ]
    except OSError as error:
        raise ConfigurationFault(f"Cannot write to {error.filename}: {reason_of(error)}.") from error
