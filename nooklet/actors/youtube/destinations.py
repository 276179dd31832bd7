"""File operations in YouTube destinations. Each is safe to repeat, and fails with a Fault.

Those of `DestinationDisk` block, so actors run them in threads through a `VideoDestination`.
"""

import contextlib
import hashlib
import itertools
import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import trio

from nooklet.actors.configuration import Configuration
from nooklet.actors.drive_monitor import DriveMonitor
from nooklet.library import files
from nooklet.library.files import check_approved, os_errors_as_faults
from nooklet.runtime import durable, progress
from nooklet.runtime.drive import Drive
from nooklet.runtime.faults import InfrastructureFault
from nooklet.runtime.markers import Markers
from nooklet.usenet.filenames import is_video
from nooklet.youtube import layouts

_MAX_STATS = 8  # for more files than this, listing their folder is quicker than a stat of each
T = TypeVar("T")


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


@dataclass(frozen=True)
class DestinationDisk:
    """The files of one destination. Paths given as text are relative to `root`."""

    root: Path
    approved_roots: Sequence[Path]
    markers: Markers

    def present(self, paths: Iterable[str]) -> set[str]:
        """Return the paths that exist.

        Raises a Fault if the drive is away afterwards, as then an absence proves nothing.
        """
        names_by_folder = defaultdict(set)
        for path in paths:
            folder, _, name = path.rpartition("/")
            names_by_folder[folder].add(name)
        found: set[str] = set()
        with os_errors_as_faults(f"read {self.root}"):
            for folder, names in names_by_folder.items():
                found.update(os.path.join(folder, name) for name in self._existing(folder, names))
                progress.note()
        self.check_mounted()
        return found

    def check_mounted(self) -> None:
        """Check that the drive is there, or raise a Fault. This runs before each write."""
        with os_errors_as_faults(f"read {self.root}"):
            check_approved(self.root / layouts.SHOW_NFO, self.approved_roots)
        self.markers.check(self.root)

    def has_file(self, path: str, size: int) -> bool:
        with os_errors_as_faults(f"read {self.root / path}"):
            return files.is_regular(self.root / path) and (self.root / path).stat().st_size == size

    def is_as_written(self, path: str, size: int, written_digest: str | None) -> bool:
        with os_errors_as_faults(f"read {self.root / path}"):
            return self.has_file(path, size) and (
                written_digest is None or written_digest == digest((self.root / path).read_bytes())
            )

    def has_episodes(self, folder: str) -> bool:
        with os_errors_as_faults(f"read {self.root / folder}"):
            return any(is_video(path.name) for path in (self.root / folder).glob("Season */*"))

    def choose_path(self, origin: Path, stem: str, profile: str, others: Collection[str]) -> str:
        """Choose where `origin` goes.

        That is one of `others`, the video's other files, if it has the same bytes, or else the first free
        name.
        """
        near = sorted(path for path in others if path.startswith(stem) and os.path.exists(self.root / path))
        suffix, taken = origin.suffix.lower(), set(map(layouts.stem_of, near))
        shared = (path for path in near if path.endswith(suffix))
        fresh = (each + suffix for each in layouts.candidate_stems(stem, profile) if each not in taken)
        for path in itertools.chain(shared, fresh):
            with os_errors_as_faults(f"read {self.root / path}"), contextlib.suppress(files.TargetTaken):
                files.check_free_or_identical(origin, self.root / path)
                return path
        raise AssertionError("the stems never end")

    def place_file(self, origin: Path, path: str, *, keep_origin: bool) -> int:
        """Move, link or copy `origin` to `path`, and return its size. It appears whole or not at all."""
        self.check_mounted()
        target = self._approved_path(path)
        with os_errors_as_faults(f"write {target}"):
            if not keep_origin:
                files.move_file(origin, target)
            elif not (target.exists() and target.samefile(origin)):
                with _staged(target) as staged:
                    try:
                        os.link(origin, staged)
                    except OSError:  # this filesystem has no links
                        files.copy_verified(origin, staged)
                    durable.sync(staged)
                    files.move_file(staged, target)
            return target.stat().st_size

    def move_sidecars(self, origin: Path, path: str) -> dict[str, str]:
        """Move the files named after a video that has moved. Returns each new path by its old one."""
        moved = {}
        with os_errors_as_faults(f"move the files beside {origin}"):
            names = os.listdir(origin.parent) if origin.parent.is_dir() else ()
            for ending in layouts.sidecar_suffixes(origin.stem, names):
                old, new = origin.with_name(origin.stem + ending), layouts.stem_of(path) + ending
                if files.is_regular(old):
                    with contextlib.suppress(files.TargetTaken):
                        files.move_file(old, self._approved_path(new))
                        moved[old.relative_to(self.root).as_posix()] = new
        self.prune(origin.parent)
        return moved

    def prune(self, folder: Path) -> None:
        """Remove a folder and its parents, for as long as they are empty."""
        with contextlib.suppress(OSError):
            while self.root in folder.parents:
                folder.rmdir()
                folder = folder.parent

    def write(self, path: str, data: bytes, replaceable: str | None = None) -> bool:
        """Write a small file, and return whether it now holds `data`.

        An existing file is overwritten only if its digest is `replaceable`.
        """
        self.check_mounted()
        target = self._approved_path(path)
        with os_errors_as_faults(f"write {target}"):
            is_there = os.path.lexists(target)
            if is_there and self.is_as_written(path, len(data), digest(data)):
                return True
            if is_there and not (files.is_regular(target) and digest(target.read_bytes()) == replaceable):
                return False
            with _staged(target) as staged:
                staged.write_bytes(data)
                durable.sync(staged)
                if is_there:
                    staged.replace(target)
                    durable.sync(target.parent)
                else:
                    files.move_file(staged, target)
            return True

    def _approved_path(self, path: str) -> Path:
        target = self.root / path
        check_approved(target, self.approved_roots)
        return target

    def _existing(self, folder: str, names: set[str]) -> set[str]:
        place = self.root / folder
        if not place.is_dir():
            if any(each.is_symlink() and not each.exists() for each in (place, *place.parents)):
                raise InfrastructureFault(f"{place} leads nowhere, so its drive may not be mounted.")
            return set()
        listed = names.intersection(os.listdir(place)) if len(names) > _MAX_STATS else set()
        return listed | {name for name in names - listed if (place / name).exists()}


@contextlib.contextmanager
def _staged(target: Path) -> Iterator[Path]:
    """Provide a temporary name beside `target`, which no player lists and which a repeat finds again."""
    durable.make_folders(target.parent)
    staged = target.with_name(f".nooklet-{digest(os.fsencode(target.name))[:16]}.new")
    staged.unlink(missing_ok=True)
    try:
        yield staged
    finally:
        staged.unlink(missing_ok=True)


@dataclass(frozen=True)
class VideoDestination:
    """One YouTube destination. Each job first checks that its drive is mounted."""

    id: int
    disk: DestinationDisk
    drive: Drive
    slow_jobs: trio.CapacityLimiter
    quarantine_dir: Path
    drive_monitor: DriveMonitor

    async def present(self, paths: Iterable[str]) -> set[str]:
        """Return the paths that exist. Raises a Fault if the drive seems to be away."""
        return await self.run(lambda disk: disk.present(paths))

    async def require_mounted(self) -> None:
        """Check that the drive is there, or raise a Fault."""
        await self.present(())

    async def run(self, job: Callable[[DestinationDisk], T]) -> T:
        """Run a brief job, under the drive's deadline."""
        return await self.drive.run(partial(job, await self._mounted()))

    async def run_slow(self, job: Callable[[DestinationDisk], T]) -> T:
        """Run a job that may copy or compare whole videos.

        These run one at a time, and a cancelled one holds up the next until it ends.
        """
        disk = await self._mounted()
        return await trio.to_thread.run_sync(job, disk, abandon_on_cancel=True, limiter=self.slow_jobs)

    async def _mounted(self) -> DestinationDisk:
        return replace(self.disk, markers=await self.drive_monitor.require(self.disk.root))


class VideoDestinations:
    """Opens YouTube destinations by id, with the current settings."""

    def __init__(self, configuration: Configuration) -> None:
        self._configuration = configuration
        self._drives: dict[Path, Drive] = {}
        self._slow_jobs = trio.CapacityLimiter(1)

    def open(self, destination_id: int) -> VideoDestination:
        settings = self._configuration.current
        root = settings.destination(destination_id).path
        disk = DestinationDisk(root, settings.approved_roots, settings.markers)
        drive, monitor = self._drives.setdefault(root, Drive(root)), self._configuration.markers
        return VideoDestination(
            destination_id, disk, drive, self._slow_jobs, settings.quarantine_dir, monitor
        )
