"""Repairs damaged files: finds their bad slices, has `stripes.py` rebuild those, and verifies them.

A file that is stored as it was posted is patched in place. The slices of a planned volume wait in the
REPAIRED_SLICES folder, where `RepairedFiles` reads them in place of the bad bytes.
"""

import os
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from zlib_ng.zlib_ng import crc32

from nooklet.runtime import durable, programs
from nooklet.runtime.faults import ContentFault
from nooklet.usenet import par2
from nooklet.usenet.filenames import safe_name
from nooklet.usenet.manifest import FetchedFile, FileHealth, RecoverySet
from nooklet.usenet.par2 import Par2Set, ProtectedFile
from nooklet.usenet.placement.plan import COPY_CHUNK, StagingLayout, read_at, write_at, write_out
from nooklet.usenet.postprocessing import stripes
from nooklet.usenet.postprocessing.staged_files import OnProgress

REPAIRED_SLICES = "mended"

_CHUNK = 1 << 20

_SLICES = "slices"
_RECEIPT = "repaired"


class _RepairedSlice(NamedTuple):
    """A range of a planned volume that par2 rebuilt, and the file that holds it."""

    start: int
    end: int
    path: Path


class RepairedFiles:
    """Reads the posted files as they are after a repair, wherever their bytes lie."""

    def __init__(self, layout: StagingLayout) -> None:
        self.layout = layout
        self.overlays: dict[str, list[_RepairedSlice]] = defaultdict(list)
        for path in sorted((layout.folder / REPAIRED_SLICES).glob("*-*")):
            stored, _, start = path.name.rpartition("-")
            self.overlays[stored].append(_RepairedSlice(int(start), int(start) + path.stat().st_size, path))
        for overlays in self.overlays.values():
            overlays.sort()
        # Two sets' slices may overlap, so the ends need not ascend.
        self._reach = {
            stored: list(accumulate((each.end for each in overlays), max))
            for stored, overlays in self.overlays.items()
        }

    def read(self, stored: str, offset: int, length: int) -> bytes:
        if not (overlays := self.overlays.get(stored)):
            return bytes(self.layout.read(stored, offset, length))
        data = bytearray(self.layout.read(stored, offset, length))
        first = bisect_right(self._reach[stored], offset)
        for overlay in overlays[first : bisect_left(overlays, (offset + length,))]:
            low, high = max(offset, overlay.start), min(offset + length, overlay.end)
            if low < high:
                data[low - offset : high - offset] = read_at(overlay.path, low - overlay.start, high - low)
        return bytes(data)

    def rebuild(self, stored: str, size: int) -> None:
        """Write a planned volume out as it was posted, for the tools."""
        write_out(self.layout.posted_path(stored), size, partial(self.read, stored))


@dataclass(frozen=True)
class _Par2Slice:
    """One slice of a file that a PAR2 set protects."""

    stored: str | None  # the posted file that it belongs to
    protected: ProtectedFile
    index: int

    @property
    def range(self) -> tuple[int, int]:
        return self.protected.slice_range(self.index)

    @property
    def length(self) -> int:
        start, end = self.range
        return end - start


def repair_files(
    layout: StagingLayout, files: Mapping[str, FetchedFile], sets: list[RecoverySet], on_progress: OnProgress
) -> None:
    """Repair each damaged file. Safe to repeat: it only ever replaces bad bytes, with verified ones."""
    staging = layout.folder
    damaged = {stored for stored, file in files.items() if file.health is FileHealth.DAMAGED}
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
                repaired = _repair_set(layout, covered, damaged, recovery_set, rebuilt, on_progress)
            except ContentFault as fault:
                failure = fault  # another set may cover the same files
                continue
            finally:
                durable.remove_tree(staging / _SLICES)
            damaged -= repaired
            paths = map(layout.posted_path, sorted(repaired - layout.plan.volumes.keys()))
            rebuilt += [path for path in paths if par2.set_id_of(read_at(path, 0, par2.HEADER.size))]
    if damaged:
        name = safe_name(files[min(damaged)].name)
        raise failure or ContentFault(f"{name} is damaged, and no PAR2 file can repair it.")
    durable.write_atomically(staging / _RECEIPT, b"")


def _repair_set(
    layout: StagingLayout,
    covered: dict[str, FetchedFile],
    damaged: set[str],
    recovery_set: RecoverySet,
    rebuilt: list[Path],
    on_progress: OnProgress,
) -> set[str]:
    """Repair with one set, and return those of the damaged files that are now correct."""
    par2_paths = list(dict.fromkeys([*map(layout.posted_path, recovery_set.stored), *rebuilt]))
    set_id, protected_files = _read_index(par2_paths, set(recovery_set.covers))
    pairs = _pair(layout, protected_files, covered, recovery_set.aliases)
    repaired = {stored for _, stored in pairs if stored in damaged}
    if not repaired:
        return repaired
    durable.remove_tree(tool_folder := layout.folder / _SLICES)
    tool_folder.mkdir()
    recovered = _recover_slices(tool_folder, RepairedFiles(layout), pairs, par2_paths, set_id, on_progress)
    for par2_slice, path in recovered.items():
        if par2_slice.stored in repaired:  # the set may have been made over another version of a sound file
            _keep_slice(layout, par2_slice, path)
    for stored in repaired - layout.plan.volumes.keys():
        (path := layout.posted_path(stored)).touch()
        os.truncate(path, covered[stored].size)
        durable.sync(path)
    for folder in {layout.posted_folder, layout.folder / REPAIRED_SLICES}:
        if folder.exists():
            durable.sync(folder)
    return repaired


def _read_index(paths: list[Path], names: set[str]) -> tuple[bytes, list[ProtectedFile]]:
    sets: dict[bytes, Par2Set] = {}
    for path in paths:
        for packet in par2.packets(path):
            sets.setdefault(packet.set_id, Par2Set()).add_packet(packet.kind, packet.body)
        for set_id, contents in sets.items():
            if (files := contents.protected_files()) and names >= {file.name for file in files}:
                return set_id, files
    raise ContentFault("The download is damaged, and so are the PAR2 files that would repair it.")


def _pair(
    layout: StagingLayout,
    protected_files: list[ProtectedFile],
    covered: dict[str, FetchedFile],
    aliases: Mapping[str, str],
) -> list[tuple[ProtectedFile, str | None]]:
    """Pair protected files with stored ones. Where names repeat, the head decides, or else the damage."""
    free: dict[tuple[str, int], list[str]] = defaultdict(list)
    for stored, file in covered.items():
        free[file.name, file.size].append(stored)
    pairs = []
    for protected in protected_files:
        alike = same_name = free[aliases.get(protected.name, protected.name), protected.size]
        if len(alike) > 1:
            headed = [each for each in alike if protected.has_head(layout.read(each, 0, par2.HEAD_BYTES))]
            alike = headed or [each for each in alike if covered[each].health is FileHealth.DAMAGED]
        pairs.append((protected, alike[0] if alike else None))
        if alike:
            same_name.remove(alike[0])
    return pairs


def _keep_slice(layout: StagingLayout, par2_slice: _Par2Slice, path: Path) -> None:
    start, end = par2_slice.range
    if par2_slice.stored in layout.plan.volumes:
        durable.make_folders(layout.folder / REPAIRED_SLICES)
        durable.sync(path)
        path.replace(layout.folder / REPAIRED_SLICES / f"{par2_slice.stored}-{start}")
    elif par2_slice.stored:
        for chunk in read_chunks(path, 0, end - start):
            write_at(layout.posted_path(par2_slice.stored), start, chunk)
            start += len(chunk)


def _recover_slices(
    tool_folder: Path,
    volumes: RepairedFiles,
    files: Sequence[tuple[ProtectedFile, str | None]],
    par2_paths: Sequence[Path],
    set_id: bytes,
    on_progress: OnProgress,
) -> dict[_Par2Slice, Path]:
    """Rebuild the bad slices. Returns each with a file in `tool_folder` that holds it, verified."""
    programs.require(programs.PAR2)
    on_progress(None)
    slices = [_Par2Slice(stored, each, at) for each, stored in files for at in range(len(each.slice_crcs))]
    with stripes.thread_pool() as threads:
        checked = threads.map(partial(_is_good, volumes), slices)
        if not (bad := [number for number, is_good in enumerate(checked) if not is_good]):
            return {}

    def read(number: int, offset: int, length: int) -> bytes:
        par2_slice = slices[number]
        assert par2_slice.stored
        return volumes.read(par2_slice.stored, par2_slice.range[0] + offset, length)

    blocks = stripes.find_blocks(par2_paths, slices[0].protected.slice_size, set_id)
    rebuilder = stripes.SliceRebuilder(tool_folder, [each.length for each in slices], bad, read, blocks)
    rebuilt = {slices[number]: path for number, path in rebuilder.rebuild(on_progress).items()}
    if not all(_holds(path, each) for each, path in rebuilt.items()):
        raise ContentFault(stripes.NOT_RESTORED)
    return rebuilt


def _is_good(volumes: RepairedFiles, par2_slice: _Par2Slice) -> bool:
    if par2_slice.stored is None:
        return False
    crc, (start, end), protected = 0, par2_slice.range, par2_slice.protected
    for offset in range(start, end, _CHUNK):
        crc = crc32(volumes.read(par2_slice.stored, offset, min(_CHUNK, end - offset)), crc)
    padding = protected.slice_size - par2_slice.length
    return par2.zero_padded(crc, padding) == protected.slice_crcs[par2_slice.index]


def _holds(path: Path, par2_slice: _Par2Slice) -> bool:
    digest = par2.md5()
    for chunk in read_chunks(path, 0, par2_slice.protected.slice_size):  # with its padding
        digest.update(chunk)
    return digest.digest() == par2_slice.protected.slice_md5s[par2_slice.index]


def read_chunks(path: Path, start: int, length: int) -> Iterator[bytes]:
    for offset in range(start, start + length, COPY_CHUNK):
        yield read_at(path, offset, min(COPY_CHUNK, start + length - offset))
