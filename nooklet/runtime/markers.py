"""Drive markers: a small file with a random id tells a folder from a bare mount point. Blocking."""

import contextlib
import errno
import functools
import os
import re
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from nooklet.runtime import durable
from nooklet.runtime.faults import InfrastructureFault, reason_of
from nooklet.runtime.text import as_text

MARKER = ".nooklet-drive"
_MOUNT_TABLE = Path("/proc/self/mountinfo")


class DriveMissing(InfrastructureFault):
    """A folder is not the one that was set up, until its drive is back or a person confirms the new one."""

    @classmethod
    def at(cls, folder: Path | str) -> "DriveMissing":
        return cls(
            f"{as_text(str(folder))} lacks its marker, so its drive may not be mounted."
            " Mount it, or say in Settings > Storage that you replaced it."
        )


class Marker(Struct, frozen=True):
    """The recorded marker of one folder."""

    folder: str
    id: str | None  # None while it is absent or read-only, or lacks the files that the index knows
    mount_point: str
    trouble: str | None = None  # why it was away at the last check

    def is_there(self) -> bool:
        return self.id is not None and read_id(Path(self.folder)) == self.id


class Markers(Struct, frozen=True):
    """The markers of all folders. It can be sent to another process."""

    recorded: tuple[Marker, ...] = ()

    def __iter__(self) -> Iterator[Marker]:
        return iter(self.recorded)

    def of(self, path: Path) -> Marker | None:
        """Return the marker of the innermost folder that is or holds `path`. It reads no disk."""
        around = (each for each in self if (each.id or each.trouble) and path.is_relative_to(each.folder))
        return max(around, key=lambda each: len(each.folder), default=None)

    def trouble(self, path: Path) -> str | None:
        """Return why the drive of `path` was missing at the last check. It reads no disk."""
        return marker.trouble if (marker := self.of(path)) else None

    def check(self, path: Path) -> None:
        """Raise DriveMissing unless the drive of `path` is there. Call it just before writing or deleting."""
        if (marker := self.of(path)) and not marker.is_there():
            raise DriveMissing.at(marker.folder)

    @contextlib.contextmanager
    def guarding(self) -> Iterator[None]:
        """During the block, make `durable.make_folders` raise OSError on a bare mount point."""

        def refuse_if_away(path: Path) -> None:
            try:
                self.check(path)
            except InfrastructureFault as fault:
                raise OSError(errno.ENODEV, "its drive is away", str(path)) from fault

        token = durable.guard.set(refuse_if_away)
        try:
            yield
        finally:
            durable.guard.reset(token)


def read_id(folder: Path) -> str | None:
    try:
        with (folder / MARKER).open("rb") as file:
            return file.readline(100).decode(errors="replace").strip() or None
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise InfrastructureFault(f"Cannot read {as_text(str(folder))}: {reason_of(error)}.") from error


def mark(folder: Path) -> Marker:
    """Give `folder` a marker, or adopt the one that it has. Raises OSError."""
    if (marker_id := read_id(folder)) is None:
        marker_id = os.urandom(16).hex()
        durable.make_folders(folder)
        note = "Nooklet knows this folder's drive by this file. Without it, Nooklet waits for the drive."
        durable.write_atomically(folder / MARKER, f"{marker_id}\n{note}\n".encode())
        with contextlib.suppress(OSError):  # it stays readable if Nooklet's user changes
            (folder / MARKER).chmod(0o644)
    return Marker(str(folder), marker_id, mount_point(folder))


def mount_point(folder: Path) -> str:
    """Return the mount point of the file system that `folder` is on, or would be created on."""
    real = Path(os.path.realpath(folder))
    places = [str(each) for each in (real, *real.parents)]
    if not _MOUNT_TABLE.exists():
        return next(filter(os.path.ismount, places))
    # Only this table shows a bind mount from the same device.
    mounts = _mount_points(_MOUNT_TABLE.read_bytes())
    return next((place for place in places if place in mounts), places[-1])


@functools.lru_cache(1)
def _mount_points(table: bytes) -> set[str]:
    fields = (line.split()[4] for line in table.splitlines())
    return {
        os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), each)) for each in fields
    }
