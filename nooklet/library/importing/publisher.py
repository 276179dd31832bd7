"""The publish and retire steps, which carry out an import's plan on disk.

Each function blocks, and is safe to repeat. At every instant the library has a whole video, old or new,
under a visible name.
"""

import os
from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec import Struct

from nooklet.library import files, quarantine
from nooklet.library.quarantine import QuarantineReceipt
from nooklet.releases.owned_files import ImportRecord
from nooklet.releases.qualities import MediaInfo
from nooklet.releases.ranking.video_checks import Mismatch
from nooklet.releases.titles import Slot
from nooklet.runtime.faults import ConfigurationFault, ContentFault, InfrastructureFault
from nooklet.runtime.markers import Markers


class FileMove(msgspec.Struct, frozen=True):
    """One file's move, between absolute paths."""

    source: str
    target: str
    size: int


class PlannedVideo(Struct, frozen=True):
    """A video that an import adds, under its final name, with what the index is to know of it."""

    path: str
    imported: ImportRecord
    media: MediaInfo | None = None
    slots: tuple[Slot, ...] = ()  # also where no catalogue gave them


class ImportPlan(Struct, frozen=True, kw_only=True):
    """Every move of an import. It is stored, so give every new field a default."""

    root: str
    placements: list[FileMove] = []
    retirements: list[QuarantineReceipt] = []
    renames: list[tuple[str, str]] = []  # of the new files whose names the retired ones had
    companions: list[tuple[str, str]] = []  # the moves of subtitles, NFOs and artwork
    arrivals: list[PlannedVideo] = []
    rejections: list[Mismatch] = []  # of the videos that are left out
    vindicated: list[str] = []  # releases that come off the blocklist
    restored: list[QuarantineReceipt] = []  # the replaced files that it brings back


def has_begun(plan: ImportPlan) -> bool:
    """Whether any file of the plan has moved.

    If not, it may be dropped for one that knows what has changed since.
    """
    return not plan.placements or any(
        not os.path.lexists(each.source) or files.is_identical(Path(each.source), Path(each.target))
        for each in plan.placements
    )


def publish(plan: ImportPlan, finished: Path, approved_roots: Sequence[Path], markers: Markers) -> None:
    """Move the new files into the library. One whose name is still taken waits under a temporary name."""
    for move in plan.placements:
        markers.check(Path(move.target))
        import_file(move, finished, approved_roots)


def retire(plan: ImportPlan, quarantine_dir: Path, markers: Markers) -> list[QuarantineReceipt]:
    """Move the replaced files into quarantine, and return their receipts.

    Record that this step is done before `finish_renames`: after that, an old file's name may be a new
    file's.
    """
    retired = []
    for receipt in plan.retirements:
        if quarantine.move_to_quarantine(receipt, quarantine_dir):
            retired.append(receipt)
        else:  # it is gone, unless only its drive is
            markers.check(Path(receipt.source))
    return retired


def finish_renames(plan: ImportPlan, markers: Markers) -> None:
    """Give the new files their final names, and move their subtitles, NFOs and artwork."""
    for waiting, final in plan.renames:
        files.move_file(Path(waiting), Path(final))
    for old, new in ((Path(old), Path(new)) for old, new in plan.companions):
        # A media server may have removed one since, or written its own.
        if files.is_regular(old) and (not os.path.lexists(new) or files.is_identical(old, new)):
            files.move_file(old, new)
        markers.check(old)


def import_file(move: FileMove, finished: Path, approved_roots: Sequence[Path]) -> None:
    """Move one file into the library.

    The disk may have changed since the plan was made, so it is checked again.
    """
    source, target = Path(move.source), Path(move.target)
    with files.os_errors_as_faults(f"import {source}"):
        if not files.is_inside(source, finished):
            raise ContentFault(f"Cannot import {source}: it leads outside the job's folder, {finished}.")
        check_approved(target, approved_roots)
        if not os.path.lexists(source) and not _has_size(target, move.size):
            raise InfrastructureFault(
                f"Cannot import {source}: it is gone, and it is not at {target} either."
            )
        if files.is_regular(source) and not _has_size(source, move.size):
            raise ContentFault(f"Cannot import {source}: its size has changed since it was verified.")
    files.move_file(source, target)


def check_target(source: Path, target: Path, approved_roots: Sequence[Path]) -> None:
    check_approved(target, approved_roots)
    _check_folders(target)
    files.check_free_or_identical(source, target)


def check_approved(target: Path, approved_roots: Sequence[Path]) -> None:
    roots = [root for root in approved_roots if files.is_inside(target.parent, root)]
    if not roots:
        raise ConfigurationFault(f"Cannot import to {target}: it leads outside the approved media folders.")
    for root in roots:
        if not root.is_dir():
            raise InfrastructureFault(f"The media folder {root} is missing, so its drive may not be mounted.")


def _check_folders(target: Path) -> None:
    nearest = next(folder for folder in target.absolute().parents if os.path.lexists(folder))
    if not nearest.is_dir():
        raise files.TargetTaken(nearest)


def _has_size(path: Path, size: int) -> bool:
    return files.is_regular(path) and path.stat().st_size == size
