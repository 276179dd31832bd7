"""The quarantine on disk: files that were moved out of the way, each in a folder with its receipt.

Corrupt comics lie in the data folder's quarantine, and replaced videos on their own drive. Only `delete`
deletes. Everything here blocks.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from nooklet.library import files
from nooklet.library.files import delete_tree
from nooklet.releases.owned_files import ImportRecord
from nooklet.releases.qualities import MediaInfo, Quality
from nooklet.releases.titles import Slot
from nooklet.runtime import durable, progress
from nooklet.runtime.faults import ContentFault, InfrastructureFault
from nooklet.runtime.markers import Markers

RECEIPT_FILE = "receipt.json"
REPLACED_FOLDER = ".nooklet-replaced"  # the folder for replaced videos, on their own drive
REPLACED_BY = "It was replaced by "
# Jellyfin and Emby, Plex, and Kodi each skip a folder that has their file.
_IGNORE_FILES = {".ignore": b"", ".plexignore": b"*\n", ".nomedia": b""}
_SPARE_BYTES = 1 << 30  # the database lives on that drive too

S = TypeVar("S", bound=Struct)


class ReplacedVideo(Struct, frozen=True, omit_defaults=True):
    """What the index knew of a film's or an episode's file when another replaced it."""

    destination_id: int
    title_id: int | None
    slots: tuple[Slot, ...]
    quality: Quality
    edition: str | None = None
    part: int | None = None
    imported: ImportRecord | None = None
    media: MediaInfo | None = None


class QuarantineReceipt(Struct, frozen=True):
    """The record of where a quarantined file came from, and why. It is stored beside the file."""

    id: str  # the name of the item's folder
    source: str
    size: int
    reason: str
    at: float
    sha256: str | None = None  # of a corrupt archive. A file that was replaced is moved, and has none
    is_source_removed: bool = True
    restored_at: float | None = None
    folder: str | None = None  # that holds the item's folder, if that is not the data folder's quarantine
    video: ReplacedVideo | None = None

    @property
    def is_replaced(self) -> bool:
        """Whether an import put another file in its place."""
        return self.reason.startswith(REPLACED_BY)


def path_of(receipt: QuarantineReceipt, quarantine: Path) -> Path:
    """Where the receipt's file lies while it is in quarantine."""
    return Path(receipt.folder or quarantine) / receipt.id / Path(receipt.source).name


def replaced_folder(path: Path, root: Path) -> Path:
    """Where `path` goes when it is replaced: at the top of its own drive, inside the destination `root`."""
    device, top = path.stat().st_dev, path.parent
    while top != root and top.is_relative_to(root) and top.parent.stat().st_dev == device:
        top = top.parent
    return top / REPLACED_FOLDER


def short_hash(path: Path) -> str:
    """A hash of a path, which tells apart the items that one import quarantines."""
    return hashlib.sha256(bytes(path)).hexdigest()[:8]


def move_to_quarantine(receipt: QuarantineReceipt, quarantine: Path) -> bool:
    """Move a file into quarantine, and return whether it is now there.

    Store `receipt` first: after a crash, repeat the call with it. A file that is gone, or is no longer of
    the receipt's size, is left alone.
    """
    source, path = Path(receipt.source), path_of(receipt, quarantine)
    with files.os_errors_as_faults(f"move {source} to {path.parent}"):
        if not (files.is_regular(source) and source.stat().st_size == receipt.size):
            return os.path.lexists(path)
        durable.make_folders(path.parent)
        if receipt.folder:  # on the file's own drive, so the move is a rename
            _hide_from_media_servers(Path(receipt.folder))
        elif not path.exists():
            require_space(source, path.parent)
        write_receipt(path.with_name(RECEIPT_FILE), receipt)
    files.move_file(source, path)
    return True


def restore(item_id: str, quarantine: Path, now: float) -> None:
    """Put a file back where it was, overwriting nothing. Its receipt stays, and keeps the janitor off it."""
    with files.os_errors_as_faults(f"restore {quarantine / item_id}"):
        receipt = read_receipt(quarantine / item_id / RECEIPT_FILE, QuarantineReceipt)
        if receipt is None:
            raise ContentFault(f"Its receipt is gone from {quarantine / item_id}.")
        source, path = Path(receipt.source), path_of(receipt, quarantine)
        if not source.parent.parent.is_dir():
            raise InfrastructureFault(f"{source.parent.parent} is missing, so its drive may not be mounted.")
        if path.exists():
            files.check_free_or_identical(path, source)
        elif receipt.restored_at is None:
            raise ContentFault(f"{path} is gone.")
        write_receipt(path.with_name(RECEIPT_FILE), replace(receipt, restored_at=now))
    files.move_file(path, source)


def delete(receipt: QuarantineReceipt, quarantine: Path, markers: Markers) -> None:
    """Delete the item's own folder, with its receipt and companions. It is safe to repeat."""
    if receipt.id in ("", ".", "..") or "/" in receipt.id:
        raise ContentFault(f"{receipt.id!r} is not the name of an item's folder, so nothing was deleted.")
    markers.check(Path(receipt.folder or quarantine))
    progress.note()  # raises if the caller has stopped waiting
    delete_tree(path_of(receipt, quarantine).parent)


def unlisted_receipts(folder: Path, listed: Collection[str]) -> list[QuarantineReceipt]:
    """The receipts in `folder` whose id is not among `listed`, and whose file lies beside them."""
    found = []
    with files.os_errors_as_faults(f"read {folder}"):
        for name in sorted(set(os.listdir(folder)).difference(listed) if folder.is_dir() else ()):
            progress.note()
            receipt = read_receipt(folder / name / RECEIPT_FILE, QuarantineReceipt)
            if receipt and receipt.id == name and (folder / name / Path(receipt.source).name).is_file():
                found.append(receipt)
    return found


def missing_changes(folder: Path, places: Mapping[str, tuple[str, bool]]) -> dict[str, bool]:
    """Find the items that have gone missing or come back. Returns whether each is missing now."""
    changes = {}
    for item_id, (path, was_missing) in places.items():
        progress.note()
        if os.path.lexists(folder / path) == was_missing:
            changes[item_id] = not was_missing
    return changes


def measure_drive(folder: Path) -> tuple[int, int]:
    """The device that `folder` lies on, and its size in bytes."""
    with files.os_errors_as_faults(f"read {folder}"):
        return folder.stat().st_dev, shutil.disk_usage(folder).total


def write_receipt(path: Path, receipt: Struct) -> None:
    # Not msgspec's JSON, which cannot hold a name that is not valid text.
    durable.write_atomically(path, json.dumps(msgspec.to_builtins(receipt), indent=2).encode() + b"\n")


def read_receipt(path: Path, kind: type[S]) -> S | None:
    """Read a receipt. None if the file is not there, or is not a receipt."""
    try:
        return msgspec.convert(json.loads(path.read_bytes()), kind)
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None


def require_space(source: Path, folder: Path) -> None:
    """Raise a Fault unless `folder` has space for `source`.

    Across mounts of one drive a file is copied as well, so space is needed even there.
    """
    staged = sum(each.stat().st_size for each in folder.iterdir())  # by a copy that was cut off
    if shutil.disk_usage(folder).free + staged < source.stat().st_size + _SPARE_BYTES:
        raise InfrastructureFault(
            f"There is no room in {folder.parent} for {source.name}. Free some space there."
        )


def _hide_from_media_servers(folder: Path) -> None:
    for name, content in _IGNORE_FILES.items():
        if not (folder / name).exists() or (folder / name).stat().st_size < len(content):
            (folder / name).write_bytes(content)
