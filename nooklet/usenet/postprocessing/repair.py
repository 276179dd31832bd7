"""Repairs damaged files with par2, which rebuilds the bad slices and nothing more.

par2 is shown a set of our own making, in which every slice is a file. The arithmetic depends only on the
slices' order, so the recovery blocks still fit. That way par2 writes just the missing slices instead of
whole volumes, and never sees a name that a poster chose.

A file that is stored as it was posted is patched in place. The slices of a planned volume wait in the
REPAIRED_SLICES folder, where `RepairedFiles` reads them in place of the bad bytes.
"""

import hashlib
import os
import re
import shutil
import struct
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import BinaryIO, NamedTuple

from zlib_ng.zlib_ng import crc32

from nooklet.runtime import durable, programs
from nooklet.runtime.faults import ContentFault, Fault, InfrastructureFault
from nooklet.usenet import par2
from nooklet.usenet.filenames import safe_name
from nooklet.usenet.manifest import FetchedFile, FileHealth, RecoverySet
from nooklet.usenet.par2 import Par2Set, ProtectedFile
from nooklet.usenet.placement.plan import StagingLayout, read_at, read_chunks, write_at, write_out
from nooklet.usenet.postprocessing.staged_files import OnProgress

REPAIRED_SLICES = "mended"

_PERCENT = re.compile(rb"Repairing: (\d+\.\d)%")
_CHUNK = 1 << 20
_COPIERS = 3
_TOO_FEW_BLOCKS = "The download is too damaged to repair: it has too few recovery blocks."
# par2's exit codes. It cannot be told a missing slice's first-16-KiB hash,
# so it calls a good repair a failure.
_WROTE_THE_SLICES = (0, 5)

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
        data = bytearray(self.layout.read(stored, offset, length))
        overlays = self.overlays.get(stored, [])
        first = bisect_right(self._reach.get(stored, []), offset)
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
        os.truncate(path, end - start)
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
    """Run par2. Returns each bad slice, with a file in `tool_folder` that holds it, verified and padded."""
    program = programs.require(programs.PAR2)
    on_progress(None)
    slices = [_Par2Slice(stored, each, at) for each, stored in files for at in range(len(each.slice_crcs))]
    slice_size = slices[0].protected.slice_size if slices else 0
    paths = {each: tool_folder / str(number) for number, each in enumerate(slices)}
    # Each slice is written out with its padding, so a made-up size would fill the disk.
    if slice_size > max(*(each.size for each, _ in files), *(path.stat().st_size for path in par2_paths)):
        raise ContentFault(_TOO_FEW_BLOCKS)
    if shutil.disk_usage(tool_folder).free < slice_size * len(slices):
        raise InfrastructureFault("The disk has no room for the repair.")
    with ThreadPoolExecutor(_COPIERS) as threads:
        heads = list(threads.map(partial(_copy_if_good, volumes), paths, paths.values()))
    bad = {each: paths[each] for each, head in zip(slices, heads, strict=True) if head is None}
    if not bad:
        return {}
    checksums = [sums for each, _ in files for sums in zip(each.slice_md5s, each.slice_crcs, strict=True)]
    write_slice_set(tool_folder / "set.par2", slice_size, checksums, heads, par2_paths, set_id)

    def report(output: bytes) -> None:
        if percents := _PERCENT.findall(output):
            on_progress(min(float(percents[-1]) / 100, 1.0))

    ended = programs.run(program, ["r", "set.par2"], folder=tool_folder, on_output=report)
    if ended.code not in _WROTE_THE_SLICES:
        raise _par2_fault(ended)
    if not all(_holds(path, each) for each, path in bad.items()):
        raise ContentFault("The download is damaged, and par2 did not restore it.")
    return bad


def _copy_if_good(volumes: RepairedFiles, par2_slice: _Par2Slice, path: Path) -> bytes | None:
    """Copy a good slice to `path`, and return the hash of its head. None if the slice is bad."""
    if par2_slice.stored is None:
        return None
    crc, head = 0, b""
    (start, end), size = par2_slice.range, par2_slice.protected.slice_size
    with path.open("wb") as file:
        for offset in range(start, start + size, _CHUNK):
            data = volumes.read(par2_slice.stored, offset, min(_CHUNK, end - offset)) if offset < end else b""
            chunk = data.ljust(min(_CHUNK, start + size - offset), b"\0")
            crc, head = crc32(chunk, crc), head or chunk[: par2.HEAD_BYTES]
            file.write(chunk)
    if crc == par2_slice.protected.slice_crcs[par2_slice.index]:
        return par2.md5(head).digest()
    path.unlink()
    return None


def _holds(path: Path, par2_slice: _Par2Slice) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, par2.md5).digest()
    return digest == par2_slice.protected.slice_md5s[par2_slice.index]


def _par2_fault(ended: programs.ProgramExit) -> Fault:
    if ended.code == 2:
        return ContentFault(_TOO_FEW_BLOCKS)
    if "no space left" in ended.errors:
        return InfrastructureFault("The disk has no room for the repair.")
    if ended.code == 4 or "rs computation error" in ended.errors:
        return ContentFault("The download is damaged, and its PAR2 files could not repair it.")
    reason = {6: "could not read or write a file", 8: "ran out of memory"}.get(ended.code, "failed")
    return InfrastructureFault(f"par2 {reason} during the repair (exit code {ended.code}).")


def write_slice_set(
    path: Path,
    slice_size: int,
    checksums: Sequence[tuple[bytes, int]],
    heads: Sequence[bytes | None],
    par2_paths: Sequence[Path],
    old_set_id: bytes,
) -> None:
    """Write a PAR2 file in which each slice of another set is a file: 0, 1, 2 and so on.

    `checksums` has each slice's MD5 and CRC, and `heads` the MD5 of its head where that is known.
    """
    ids = [number.to_bytes(16, "little") for number in range(len(checksums))]  # they must ascend
    main = struct.pack("<QI", slice_size, len(ids)) + b"".join(ids)
    set_id = par2.md5(main).digest()
    with path.open("wb") as file:

        def write(kind: bytes, body: bytes) -> None:
            length, digest = par2.HEADER.size + len(body), par2.md5(set_id + kind + body).digest()
            file.write(par2.HEADER.pack(par2.MAGIC, length, digest, set_id, kind) + body)

        write(par2.MAIN, main)
        for number, (file_id, (md5, crc), head) in enumerate(zip(ids, checksums, heads, strict=True)):
            name = str(number).encode().ljust(8, b"\0")
            # par2 drops the description of a short file whose two hashes differ.
            head = head if head and slice_size > par2.HEAD_BYTES else md5
            write(par2.DESCRIPTION, file_id + md5 + head + struct.pack("<Q", slice_size) + name)
            write(par2.CHECKSUMS, file_id + md5 + struct.pack("<I", crc))
        for source in par2_paths:
            for packet in par2.packets(source):
                if (packet.set_id, packet.kind) == (old_set_id, par2.RECOVERY):
                    _copy_block(source, packet, file, set_id)


def _copy_block(source: Path, packet: par2.Packet, target: BinaryIO, set_id: bytes) -> None:
    start, digest = target.tell(), par2.md5(set_id + packet.kind)
    target.seek(start + par2.HEADER.size)
    for chunk in read_chunks(source, packet.start + par2.HEADER.size, packet.length - par2.HEADER.size):
        digest.update(chunk)
        target.write(chunk)
    target.seek(start)
    target.write(par2.HEADER.pack(par2.MAGIC, packet.length, digest.digest(), set_id, packet.kind))
    target.seek(start + packet.length)
