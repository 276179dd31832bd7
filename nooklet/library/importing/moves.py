"""One file's move into the library, and the checks before it. Everything here blocks."""

import os
from collections.abc import Sequence
from pathlib import Path

import msgspec

from nooklet.library import files
from nooklet.runtime.faults import ConfigurationFault, ContentFault, InfrastructureFault


class Placement(msgspec.Struct, frozen=True):
    """One file's move, between absolute paths."""

    source: str
    target: str
    size: int


def check_placeable(source: Path, target: Path, approved_roots: Sequence[Path]) -> None:
    check_approved(target, approved_roots)
    _check_folders(target)
    files.check_vacant_or_identical(source, target)


def carry_out(placement: Placement, finished: Path, approved_roots: Sequence[Path]) -> None:
    """Safe to repeat. The disk may have changed since the plan was made, so it is checked again."""
    source, target = Path(placement.source), Path(placement.target)
    with files.explained(f"import {source}"):
        if not files.inside(source, finished):
            raise ContentFault(f"Cannot import {source}: it leads outside the job's folder, {finished}.")
        check_approved(target, approved_roots)
        if not os.path.lexists(source) and not _holds(target, placement.size):
            raise InfrastructureFault(
                f"Cannot import {source}: it is gone, and it is not at {target} either."
            )
        if files.is_regular(source) and not _holds(source, placement.size):
            raise ContentFault(f"Cannot import {source}: its size has changed since it was verified.")
    files.move_file(source, target)


def check_approved(target: Path, approved_roots: Sequence[Path]) -> None:
    roots = [root for root in approved_roots if files.inside(target.parent, root)]
    if not roots:
        raise ConfigurationFault(f"Cannot import to {target}: it leads outside the approved media folders.")
    for root in roots:
        if not root.is_dir():
            raise InfrastructureFault(f"The media folder {root} is missing, so its drive may not be mounted.")


def _check_folders(target: Path) -> None:
    nearest = next(folder for folder in target.absolute().parents if os.path.lexists(folder))
    if not nearest.is_dir():
        raise files.TargetTaken(nearest)


def _holds(path: Path, size: int) -> bool:
    return files.is_regular(path) and path.stat().st_size == size
