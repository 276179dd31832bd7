"""Recovering a set's bad slices with par2, and nothing more than those.

par2 is shown a set of our own making, in which every slice is a file. The arithmetic depends only
on the slices' order, so the recovery blocks still fit. That way par2 writes just the missing
slices instead of whole volumes, and never sees a name that a poster chose.
"""

import hashlib
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from zlib_ng.zlib_ng import crc32

from nooklet.runtime import tools
from nooklet.runtime.faults import ContentFault, Fault, InfrastructureFault
from nooklet.usenet import par2
from nooklet.usenet.finishing.slice_set import write_slice_set
from nooklet.usenet.finishing.volumes import Volumes
from nooklet.usenet.par2 import ProtectedFile

_PERCENT = re.compile(rb"Repairing: (\d+\.\d)%")
_CHUNK = 1 << 20
_COPIERS = 3
_TOO_FEW_BLOCKS = "The download is too damaged to repair: it has too few recovery blocks."
# It cannot be told a missing slice's first-16-KiB hash, so it calls a good repair a failure.
_WROTE_THE_SLICES = (0, 5)


@dataclass(frozen=True)
class Slice:
    stored: str | None  # the posted file that it belongs to
    protected: ProtectedFile
    index: int

    @property
    def range(self) -> tuple[int, int]:
        return self.protected.slice_range(self.index)


def recover(
    bench: Path,
    volumes: Volumes,
    files: Sequence[tuple[ProtectedFile, str | None]],
    recovery: Sequence[Path],
    set_id: bytes,
    on_progress: Callable[[float | None], None],
) -> dict[Slice, Path]:
    """Returns each slice that was bad, with a file in `bench` that holds it, verified and padded."""
    program = tools.require(tools.PAR2)
    on_progress(None)
    slices = [Slice(stored, each, index) for each, stored in files for index in range(len(each.slice_crcs))]
    paths = {each: bench / str(number) for number, each in enumerate(slices)}
    # Each slice is written out with its padding, so a made-up size would fill the disk.
    if slices and slices[0].protected.slice_size > max(
        *(each.size for each, _ in files), *(path.stat().st_size for path in recovery)
    ):
        raise ContentFault(_TOO_FEW_BLOCKS)
    if shutil.disk_usage(bench).free < sum(each.protected.slice_size for each in slices):
        raise InfrastructureFault("The disk has no room for the repair.")
    with ThreadPoolExecutor(_COPIERS) as threads:
        heads = list(threads.map(partial(_copy_if_good, volumes), paths, paths.values()))
    bad = {each: paths[each] for each, head in zip(slices, heads, strict=True) if head is None}
    if not bad:
        return {}
    checksums = [
        (each.protected.slice_md5s[each.index], each.protected.slice_crcs[each.index]) for each in slices
    ]
    write_slice_set(bench / "set.par2", slices[0].protected.slice_size, checksums, heads, recovery, set_id)

    def report(output: bytes) -> None:
        if percents := _PERCENT.findall(output):
            on_progress(min(float(percents[-1]) / 100, 1.0))

    ended = tools.run(program, ["r", "set.par2"], folder=bench, on_output=report)
    if ended.code not in _WROTE_THE_SLICES:
        raise _explain(ended)
    if not all(_holds(path, each) for each, path in bad.items()):
        raise ContentFault("The download is damaged, and par2 did not restore it.")
    return bad


def _copy_if_good(volumes: Volumes, piece: Slice, path: Path) -> bytes | None:
    """Returns the hash of the slice's head, or None if the slice is bad."""
    if piece.stored is None:
        return None
    crc, head = 0, b""
    with path.open("wb") as file:
        for chunk in _padded_chunks(volumes, piece.stored, piece):
            crc, head = crc32(chunk, crc), head or bytes(chunk[: par2.HEAD_BYTES])
            file.write(chunk)
    if crc == piece.protected.slice_crcs[piece.index]:
        return hashlib.md5(head, usedforsecurity=False).digest()
    path.unlink()
    return None


def _padded_chunks(volumes: Volumes, stored: str, piece: Slice) -> Iterator[bytes | bytearray]:
    (start, end), size = piece.range, piece.protected.slice_size
    for offset in range(start, start + size, _CHUNK):
        length = min(_CHUNK, start + size - offset)
        data = volumes.read(stored, offset, min(length, end - offset)) if offset < end else b""
        yield data.ljust(length, b"\0") if len(data) < length else data


def _holds(path: Path, piece: Slice) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).digest()
    return digest == piece.protected.slice_md5s[piece.index]


def _explain(ended: tools.Exit) -> Fault:
    if ended.code == 2:
        return ContentFault(_TOO_FEW_BLOCKS)
    if "no space left" in ended.errors:
        return InfrastructureFault("The disk has no room for the repair.")
    if ended.code == 4 or "rs computation error" in ended.errors:
        return ContentFault("The download is damaged, and its PAR2 files could not repair it.")
    reason = {6: "could not read or write a file", 8: "ran out of memory"}.get(ended.code, "failed")
    return InfrastructureFault(f"par2 {reason} during the repair (exit code {ended.code}).")
