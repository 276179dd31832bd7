"""Looking at and deleting the items in a quarantine folder or a folder of replaced videos. It blocks."""

import itertools
import os
import shutil
from collections.abc import Collection, Mapping
from pathlib import Path

from nooklet.library import files
from nooklet.library.discarding import discard_tree
from nooklet.library.quarantine import RECEIPT, Receipt, place_of, read_receipt
from nooklet.library.walking import Walk
from nooklet.runtime import progress
from nooklet.runtime.faults import ContentFault, InfrastructureFault

_ENOUGH_VIDEOS = 5  # a stray one may lie on a bare mount point


def unlisted_receipts(folder: Path, listed: Collection[str]) -> list[Receipt]:
    """The receipts in `folder` whose id is not among `listed`, and whose file lies beside them."""
    found = []
    with files.explained(f"read {folder}"):
        for name in sorted(set(os.listdir(folder)).difference(listed) if folder.is_dir() else ()):
            progress.note()
            receipt = read_receipt(folder / name / RECEIPT, Receipt)
            if receipt and receipt.id == name and (folder / name / Path(receipt.source).name).is_file():
                found.append(receipt)
    return found


def comings_and_goings(folder: Path, places: Mapping[str, tuple[str, bool]]) -> dict[str, bool]:
    """Whether each item is missing now, of those for which that has changed."""
    changes = {}
    for item_id, (place, was_missing) in places.items():
        progress.note()
        if os.path.lexists(folder / place) == was_missing:
            changes[item_id] = not was_missing
    return changes


def measure(folder: Path) -> tuple[int, int]:
    """The device that `folder` lies on, and its size in bytes."""
    with files.explained(f"read {folder}"):
        return folder.stat().st_dev, shutil.disk_usage(folder).total


def require_mounted(receipt: Receipt, quarantine: Path) -> None:
    """Raise a Fault unless the item's drive is there. A person may have deleted its whole folder by hand."""
    folder = Path(receipt.folder or quarantine)
    with files.explained(f"read {folder}"):
        if not (folder.is_dir() or (receipt.folder and _has_library(folder.parent, Path(receipt.source)))):
            raise InfrastructureFault(f"{folder} is missing, so its drive may not be mounted.")


def delete(receipt: Receipt, quarantine: Path) -> None:
    """Delete the item's own folder, with its receipt and companions. It is safe to repeat."""
    if receipt.id in ("", ".", "..") or "/" in receipt.id:
        raise ContentFault(f"{receipt.id!r} is not the name of an item's folder, so nothing was deleted.")
    require_mounted(receipt, quarantine)
    progress.note()  # which ends a thread that nobody waits for any more
    discard_tree(place_of(receipt, quarantine).parent)


def _has_library(top: Path, source: Path) -> bool:
    if source.parent != top and source.parent.is_dir():
        return True
    return top.is_dir() and len(list(itertools.islice(Walk(top), _ENOUGH_VIDEOS))) == _ENOUGH_VIDEOS
