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
from nooklet.usenet.finishing.volumes import MENDED, Volumes, copy_range
from nooklet.usenet.manifest import FetchedFile, Health, RecoverySet
from nooklet.usenet.par2 import Par2Set, ProtectedFile
from nooklet.usenet.placement.layout import Layout, read_at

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
    rebuilt: list[Path] = []  # recovery files that an earlier set has restored
    for recovery_set in sets:
        names = dict.fromkeys(recovery_set.aliases.get(name, name) for name in recovery_set.covers)
        covered = {stored: files[stored] for name in names for stored in by_name[name]}
        if not damaged.isdisjoint(covered):
            try:
                mended = _mend_set(layout, covered, damaged, recovery_set, rebuilt, on_progress)
            except ContentFault as fault:
                failure = fault  # another set may cover the same files
                continue
            finally:
                durable.remove_tree(staging / SLICES)
            damaged -= mended
            paths = map(layout.posted_path, sorted(mended - layout.plan.volumes.keys()))
            rebuilt += [path for path in paths if par2.set_id_of(read_at(path, 0, par2.HEADER.size))]
    if damaged:
        name = safe_name(files[min(damaged)].name)
        raise failure or ContentFault(f"{name} is damaged, and no PAR2 file can repair it.")
    durable.write_whole(staging / _RECEIPT, b"")


def _mend_set(
    layout: Layout,
    covered: dict[str, FetchedFile],
    damaged: set[str],
    recovery_set: RecoverySet,
    rebuilt: list[Path],
    on_progress: Callable[[float | None], None],
) -> set[str]:
    """Returns those of the damaged files that the set now vouches for."""
    recovery = list(dict.fromkeys([*map(layout.posted_path, recovery_set.stored), *rebuilt]))
    set_id, protected_files = _read_index(recovery, set(recovery_set.covers))
    pairs = _pair(layout, protected_files, covered, recovery_set.aliases)
    mended = {stored for _, stored in pairs if stored in damaged}
    if not mended:
        return mended
    durable.remove_tree(bench := layout.folder / SLICES)
    bench.mkdir()
    for piece, path in recover(bench, Volumes(layout), pairs, recovery, set_id, on_progress).items():
        if piece.stored in mended:  # the set may have been made over another version of a sound file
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
    layout: Layout,
    protected_files: list[ProtectedFile],
    covered: dict[str, FetchedFile],
    aliases: Mapping[str, str],
) -> list[tuple[ProtectedFile, str | None]]:
    """Names may repeat, within a set and across sets. Then the head decides, or else the damage."""
    free: dict[tuple[str, int], list[str]] = defaultdict(list)
    for stored, file in covered.items():
        free[file.name, file.size].append(stored)
    pairs = []
    for protected in protected_files:
        alike = namesakes = free[aliases.get(protected.name, protected.name), protected.size]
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
