"""Repairs each damaged set, and puts the recovered slices where they are needed.

A file that is stored as it was posted is patched in place. The slices of a planned volume wait in
the MENDED folder, where `Volumes` reads them in place of the bad bytes.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path

from nooklet.runtime import durable
from nooklet.runtime.faults import ContentFault
from nooklet.usenet import par2
from nooklet.usenet.filenames import safe_name
from nooklet.usenet.finishing.repair import Slice, recover
from nooklet.usenet.finishing.volumes import MENDED, copy_range
from nooklet.usenet.manifest import FetchedFile, Health, RecoverySet
from nooklet.usenet.par2 import Par2Set, ProtectedFile
from nooklet.usenet.placement.layout import Layout

SLICES = "slices"
_RECEIPT = "repaired"


def mend(
    layout: Layout,
    files: Mapping[str, FetchedFile],
    sets: list[RecoverySet],
    on_progress: Callable[[float | None], None],
) -> None:
    """Safe to repeat: it only ever replaces bad bytes, with verified ones."""
    staging = layout.folder
    damaged = {stored for stored, file in files.items() if file.health is Health.DAMAGED}
    if not damaged or (staging / _RECEIPT).exists():
        return
    failure, by_name = None, defaultdict(list)
    for stored, file in files.items():
        by_name[file.name].append(stored)
    for recovery_set in sets:
        covered = {
            stored: files[stored] for name in dict.fromkeys(recovery_set.covers) for stored in by_name[name]
        }
        if not damaged.isdisjoint(covered):
            try:
                damaged -= _mend_set(layout, covered, recovery_set, on_progress)
            except ContentFault as fault:
                failure = fault  # another set may cover the same files
            finally:
                durable.remove_tree(staging / SLICES)
    if damaged:
        name = safe_name(files[min(damaged)].name)
        raise failure or ContentFault(f"{name} is damaged, and no PAR2 file can repair it.")
    durable.write_whole(staging / _RECEIPT, b"")


def _mend_set(
    layout: Layout,
    covered: dict[str, FetchedFile],
    recovery_set: RecoverySet,
    on_progress: Callable[[float | None], None],
) -> set[str]:
    """Returns the files that the set now vouches for."""
    recovery = [layout.posted_path(stored) for stored in recovery_set.stored]
    set_id, protected_files = _read_index(recovery, set(recovery_set.covers))
    pairs = _pair(layout, protected_files, covered)
    mended = {stored for _, stored in pairs if stored and covered[stored].health is Health.DAMAGED}
    if not mended:
        return mended
    durable.remove_tree(bench := layout.folder / SLICES)
    bench.mkdir()
    for piece, path in recover(bench, layout, pairs, recovery, set_id, on_progress).items():
        _keep(layout, piece, path)
    for stored in mended - layout.plan.volumes.keys():
        (path := layout.posted_path(stored)).touch()
        os.truncate(path, covered[stored].size)
        durable.sync(path)
    for folder in {layout.posted_folder, layout.folder / MENDED}:
        if folder.exists():
            durable.sync(folder)
    return mended


def _read_index(paths: list[Path], names: set[str]) -> tuple[bytes, list[ProtectedFile]]:
    sets: dict[bytes, Par2Set] = {}
    for path in paths:
        for packet in par2.packets(path):
            sets.setdefault(packet.set_id, Par2Set()).learn(packet.kind, packet.body)
        for set_id, contents in sets.items():
            if (files := contents.protected_files()) and names >= {file.name for file in files}:
                return set_id, files
    raise ContentFault("The download is damaged, and so are the PAR2 files that would repair it.")


def _pair(
    layout: Layout, protected_files: list[ProtectedFile], covered: dict[str, FetchedFile]
) -> list[tuple[ProtectedFile, str | None]]:
    """Names may repeat, within a set and across sets. Then the head decides, or else the damage."""
    free: dict[tuple[str, int], list[str]] = defaultdict(list)
    for stored, file in covered.items():
        free[file.name, file.size].append(stored)
    pairs = []
    for protected in protected_files:
        alike = namesakes = free[protected.name, protected.size]
        if len(alike) > 1:
            headed = [each for each in alike if protected.has_head(layout.read(each, 0, par2.HEAD_BYTES))]
            alike = headed or [each for each in alike if covered[each].health is Health.DAMAGED]
        pairs.append((protected, alike[0] if alike else None))
        if alike:
            namesakes.remove(alike[0])
    return pairs


def _keep(layout: Layout, piece: Slice, path: Path) -> None:
    start, end = piece.range
    if piece.stored in layout.plan.volumes:
        durable.make_folders(layout.folder / MENDED)
        os.truncate(path, end - start)
        durable.sync(path)
        path.replace(layout.folder / MENDED / f"{piece.stored}-{start}")
    elif piece.stored:
        copy_range(path, 0, end - start, layout.posted_path(piece.stored), start)
