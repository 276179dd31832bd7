"""Decides whether the drives of the work and finished folders have room for a download."""

from collections.abc import Sequence
from dataclasses import dataclass

MARGIN = 512 << 20  # stays free, for the database and for other programs


@dataclass(frozen=True)
class DiskSpace:
    """The size and free space of one drive."""

    mount: str
    total: int
    free: int
    holds_work: bool = True  # False for a finished folder on a drive of its own
    device: int | None = None


@dataclass(frozen=True)
class SpaceNeed:
    """The disk space that one download needs.

    One that has not started has only a `total`: the bytes that its NZB declares.
    """

    total: int
    written: int = 0
    one_pass: bool = False  # known to need neither a repair nor an unpacked copy
    device: int | None = None  # of the one drive that a YouTube download uses

    def staged_on(self, disk: DiskSpace) -> int:
        is_here = disk.holds_work if self.device is None else self.device == disk.device
        return min(self.written, self.total) if is_here else 0

    @property
    def peak(self) -> int:
        return self.total if self.one_pass else 2 * self.total

    def still_needs(self, disk: DiskSpace) -> int:
        if self.device not in (None, disk.device):
            return 0
        if self.one_pass:
            return self.total - self.staged_on(disk)
        return self.peak - min(self.written, self.total)


@dataclass(frozen=True)
class Admit:
    """The download fits now."""

    reason: str = "It fits."


@dataclass(frozen=True)
class WaitForSpace:
    """The download will fit once the active downloads have ended."""

    reason: str


@dataclass(frozen=True)
class BlockedByDisk:
    """The download cannot start until a user frees space or fixes the drive."""

    reason: str


@dataclass(frozen=True)
class TooLarge:
    """The download would not fit even if the drive were empty."""

    reason: str


Admission = Admit | WaitForSpace | BlockedByDisk | TooLarge
_WORST_FIRST = (TooLarge, BlockedByDisk, WaitForSpace, Admit)


def admit(need: SpaceNeed, active: Sequence[SpaceNeed], disks: Sequence[DiskSpace]) -> Admission:
    """Decide whether `need` fits beside the `active` downloads. The tightest of `disks` decides."""
    verdicts = (_admit_on(disk, need, active) for disk in disks)
    return min(verdicts, key=lambda verdict: _WORST_FIRST.index(type(verdict)))


def reserved(active: Sequence[SpaceNeed], disk: DiskSpace) -> int:
    """Return the bytes of `disk` that the active downloads have yet to take."""
    return sum(need.still_needs(disk) for need in active)


def largest_download(active: Sequence[SpaceNeed], disks: Sequence[DiskSpace]) -> int:
    """Return the declared size of the largest new release that would be admitted now."""
    return max(0, min(disk.free - MARGIN - reserved(active, disk) for disk in disks) // 2)


def _admit_on(disk: DiskSpace, need: SpaceNeed, active: Sequence[SpaceNeed]) -> Admission:
    drive, needed = f"the drive at {disk.mount}", MARGIN + need.still_needs(disk)
    if MARGIN + need.peak > disk.total:
        return TooLarge(
            f"This download needs {_size(MARGIN + need.peak)} of room, and {drive} holds only"
            f" {_size(disk.total)}: use a larger drive, or a smaller release."
        )
    if needed <= disk.free - reserved(active, disk):
        return Admit()
    # Active downloads give back the bytes that they have written.
    free_afterwards = disk.free + sum(other.staged_on(disk) for other in active)
    if needed <= free_afterwards:
        return WaitForSpace(
            f"This download needs {_size(needed)} of room on {drive}, which other downloads hold."
        )
    return BlockedByDisk(
        f"This download needs {_size(needed)} of room, and {drive} has {_size(disk.free)} free:"
        f" free {_size(needed - free_afterwards)} more there, or use another drive."
    )


def _size(count: int) -> str:
    for unit, scale in (("TB", 1e12), ("GB", 1e9)):
        if count >= scale:
            return f"{count / scale:.1f} {unit}"
    return f"{-(-count // 10**6)} MB"
