"""Taking up a transfer's folder where an earlier run left it. Everything here blocks."""

import hashlib
import logging
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from nooklet.runtime import durable
from nooklet.usenet.manifest import POSTED
from nooklet.usenet.placement.layout import PLACED, Layout
from nooklet.usenet.placement.plan import Plan
from nooklet.usenet.rar.keys import NoKey
from nooklet.usenet.transfer.journal import JOURNAL, Checkpoint, Journal
from nooklet.usenet.transfer.posted import PostedFile

log = logging.getLogger(__name__)


def resume(folder: Path, files: list[PostedFile], passwords: Sequence[str]) -> Layout | None:
    """Fill `files` from the journal. Returns the layout, if there is a plan already.

    A folder that does not hold what its journal claims is cleared, and the transfer starts again.
    """
    try:
        return _replay(folder, files, passwords)
    except (ValueError, LookupError, NoKey) as doubt:
        log.warning("Starting again, because the journal cannot be trusted: %s", doubt)
        durable.remove_tree(folder)
        files[:] = [PostedFile(file.index, file.listing) for file in files]
        return _replay(folder, files, passwords)


def _replay(folder: Path, files: list[PostedFile], passwords: Sequence[str]) -> Layout | None:
    for subfolder in (POSTED, PLACED):
        durable.make_folders(folder / subfolder)
    plan, journal, listing = Plan.load(folder), Journal(folder / JOURNAL), _digest(files)
    layout = Layout(folder, plan or Plan(), passwords)
    least_sizes: dict[Path, int] = defaultdict(int)
    is_new = True
    for checkpoint in journal.replay():
        if is_new and checkpoint.listing != listing:
            raise ValueError("it is another NZB's")
        is_new = False
        _apply(checkpoint, files, layout, least_sizes)
    if is_new:
        if plan or any(any((folder / subfolder).iterdir()) for subfolder in (POSTED, PLACED)):
            raise ValueError("it is gone, and its files are not")
        journal.append(Checkpoint(listing=listing))
    _check_files(files, layout, least_sizes)
    return layout if plan else None


def _apply(
    checkpoint: Checkpoint, files: list[PostedFile], layout: Layout, least_sizes: dict[Path, int]
) -> None:
    for heading in checkpoint.headings:
        files[heading.file].heading = heading
    for piece in checkpoint.pieces:
        if piece.intact:  # a corrupt one is asked for again
            files[piece.file].add(piece)
    for part in checkpoint.parts:
        layout.remember(part)
        if part.plain_end > part.plain_start:
            path = layout.member_path(part.member)
            least_sizes[path] = max(least_sizes[path], part.plain_end)


def _check_files(files: list[PostedFile], layout: Layout, least_sizes: dict[Path, int]) -> None:
    """People tidy folders, and some filesystems lose more than they should in a power cut."""
    for file in files:
        for piece in file.pieces.values():
            whole = [(layout.posted_path(file.stored), piece.end)]
            for path, size in (
                layout.least_sizes(file.stored, piece.offset, piece.end) if piece.placed else whole
            ):
                least_sizes[path] = max(least_sizes[path], size)
    for path, size in least_sizes.items():
        if not path.exists() or path.stat().st_size < size:
            raise ValueError(f"{path.name} is shorter than it says")


def _digest(files: list[PostedFile]) -> bytes:
    """Hash every message id, a thousand at a time: joined whole, they may take 100 MiB."""
    digest = hashlib.sha256()
    for number, file in enumerate(files):
        digest.update(b"\n" if number else b"")
        ids = file.listing.message_ids
        for start in range(0, len(ids), 1000):
            digest.update((b" " if start else b"") + " ".join(ids[start : start + 1000]).encode())
    return digest.digest()
