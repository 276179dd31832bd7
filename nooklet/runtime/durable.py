"""File operations that survive a power cut. They block, so call them off the event loop."""

import contextlib
import os
import shutil
import sys
from collections.abc import Callable
from contextvars import ContextVar
from pathlib import Path

# Raises OSError for a folder that must not be written to. `Markers.guarding` sets it.
guard: ContextVar[Callable[[Path], None]] = ContextVar("guard", default=lambda _: None)


def sync(path: Path, *, evict: bool = False) -> None:
    """Flush a file's bytes, or a folder's entries, to the disk.

    `evict` then drops them from the page cache. A long write reuses the same few pages that way,
    which is faster, and leaves other programs' pages alone.
    """
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
        if evict and sys.platform == "linux":
            os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
    finally:
        os.close(descriptor)


def make_folders(folder: Path) -> None:
    """Create `folder` and its missing parents."""
    guard.get()(folder)
    missing = [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    for path in missing:
        sync(path.parent)


def write_atomically(path: Path, data: bytes) -> None:
    """Replace `path` with a private file that holds all of `data`, or leave it as it was."""
    staged = temporary_of(path)
    try:
        with open(staged, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        staged.replace(path)
    except OSError:
        with contextlib.suppress(OSError):
            staged.unlink()
        raise
    sync(path.parent)


def temporary_of(path: Path) -> Path:
    """Return the file that a kill in `write_atomically` may leave behind, until `path` is next written."""
    return path.with_name(f".{path.name}.new")


def remove_tree(folder: Path) -> None:
    """Remove `folder` if it is there, with all that it holds."""
    if folder.exists():
        shutil.rmtree(folder)
        sync(folder.parent)
