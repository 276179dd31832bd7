"""Looking at and deleting the items in a quarantine folder or a folder of replaced videos. It blocks."""

import os
import shutil
from collections.abc import Collection, Mapping
from pathlib import Path

from nooklet.library import files
from nooklet.library.discarding import discard_tree
from nooklet.library.quarantine import RECEIPT, Receipt, place_of, read_receipt
from nooklet.runtime import progress
from nooklet.runtime.faults import ContentFault
from nooklet.runtime.markers import Markers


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


def delete(receipt: Receipt, quarantine: Path, markers: Markers) -> None:
    """Delete the item's own folder, with its receipt and companions. It is safe to repeat."""
    if receipt.id in ("", ".", "..") or "/" in receipt.id:
        raise ContentFault(f"{receipt.id!r} is not the name of an item's folder, so nothing was deleted.")
    markers.check(Path(receipt.folder or quarantine))
    progress.note()  # which ends a thread that nobody waits for any more
    discard_tree(place_of(receipt, quarantine).parent)
