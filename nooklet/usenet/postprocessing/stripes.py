"""Rebuilds the lost slices of a PAR2 set, one stripe at a time.

A stripe is the same range of every slice and recovery block. Reed-Solomon treats each 16-bit word of a slice
on its own, so a stripe is a small repair in itself, and par2 never needs a copy of the whole release. Each
stripe overwrites the one before it in a scratch file, which therefore mostly stays in the page cache.

`par2 create` does the bulk of the arithmetic: it makes the recovery blocks of a stripe in which the lost
slices are zeros. `reed_solomon.py` finds those slices from how the posted blocks differ. `par2 repair` would
do both, but only for a stripe whose hashes it is told, and hashing takes longer than the arithmetic.
"""

import os
import shutil
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

from nooklet.runtime import programs, progress
from nooklet.runtime.faults import ContentFault, InfrastructureFault
from nooklet.usenet import par2
from nooklet.usenet.placement.plan import read_at, write_at
from nooklet.usenet.postprocessing.reed_solomon import Equations

NOT_RESTORED = "The download is damaged, and par2 did not restore it."

_THREADS = 2  # that read slices
_STRIPES = 12  # for a set of ordinary size. More would write less, but each costs par2 time for every slice
_SMALL_STRIPE, _LARGE_STRIPE = 8 << 20, 256 << 20
_MIN_WIDTH = 4 << 10  # a page
_SEEK_WIDTH = 256 << 10  # a spinning disk spends its time seeking between shorter reads
_MAX_WIDTH = 1 << 20  # that much of each lost slice is held in memory

_LONGEST_GAP = 16  # making more blocks than this for nothing is slower than running par2 again
_EXPONENTS = 32_768  # par2 cannot be asked for higher ones
_BRIEF_RUN = 8 << 30  # a stripe's bytes times its blocks; on a longer run, par2 must show that it is alive

_STRIPE_FILE = "stripe"
_NO_ROOM = "The disk has no room for the repair."

ReadSlice = Callable[[int, int, int], bytes | bytearray]  # by a slice's number, an offset and a length


class RecoveryBlock(NamedTuple):
    """Where a recovery block's bytes lie."""

    exponent: int
    path: Path
    start: int


def find_blocks(paths: Iterable[Path], slice_size: int, set_id: bytes | None = None) -> list[RecoveryBlock]:
    """Return the intact recovery blocks in some PAR2 files, one for each exponent and in their order."""
    blocks = {}
    for path in paths:
        for packet in par2.packets(path):
            is_block = packet.kind == par2.RECOVERY and packet.length == par2.BLOCK_OVERHEAD + slice_size
            exponent = int.from_bytes(packet.body[:4], "little")
            if is_block and set_id in (None, packet.set_id) and exponent < _EXPONENTS:
                blocks[exponent] = RecoveryBlock(exponent, path, packet.start + par2.BLOCK_OVERHEAD)
    return sorted(blocks.values())


def thread_pool() -> ThreadPoolExecutor:
    """Return the threads for a repair, whose progress counts as their caller's."""
    return ThreadPoolExecutor(_THREADS, initializer=progress.current.set, initargs=(progress.current.get(),))


def stripe_width(lengths: Sequence[int]) -> int:
    """Choose how many bytes of each slice a stripe may hold, given the slices' lengths."""
    largest = max(_LARGE_STRIPE, len(lengths) * _SEEK_WIDTH)
    size = min(max(sum(lengths) // _STRIPES, _SMALL_STRIPE), largest)
    return min(max(size // len(lengths), _MIN_WIDTH), _MAX_WIDTH)


class SliceRebuilder:
    """Rebuilds the `lost` slices of one set in an empty folder. Blocking.

    `lengths` has the length of each of the set's slices, without its padding.
    """

    def __init__(
        self,
        folder: Path,
        lengths: Sequence[int],
        lost: Iterable[int],
        read: ReadSlice,
        blocks: Sequence[RecoveryBlock],
    ) -> None:
        self._program = programs.require(programs.PAR2)
        self._folder, self._lengths, self._read = folder, lengths, read
        self._paths = {number: folder / f"slice-{number}" for number in lost}
        self._blocks, self._equations = _choose_blocks(list(self._paths), blocks)
        longest = max(lengths[number] for number in self._paths)
        count = -(-longest // stripe_width(lengths))
        self._width = -(-longest // (4 * count)) * 4  # the format asks for a multiple of 4
        self._offsets = range(0, longest, self._width)

    def rebuild(self, on_progress: Callable[[float], None]) -> dict[int, Path]:
        """Return the file that holds each lost slice. The caller must verify them."""
        scratch = (len(self._lengths) + len(self._blocks)) * self._width
        if shutil.disk_usage(self._folder).free < scratch + sum(self._lengths[each] for each in self._paths):
            raise InfrastructureFault(_NO_ROOM)
        stripe, exponents = self._folder / _STRIPE_FILE, [block.exponent for block in self._blocks]
        bounds = [len(self._lengths) * share // _THREADS for share in range(_THREADS + 1)]
        unsolved: tuple[int, list[bytes]] | None = None
        with thread_pool() as threads:
            for done, offset in enumerate(self._offsets, 1):
                list(threads.map(partial(self._write_stripe, stripe, offset), bounds, bounds[1:]))
                # The stripe before is solved beside par2, which hashes on only one core.
                solving = threads.submit(self._solve, *unsolved) if unsolved else None
                unsolved = offset, make_blocks(self._program, stripe, self._width, exponents)
                if solving:
                    solving.result()
                on_progress(done / len(self._offsets))
        stripe.unlink()
        assert unsolved
        self._solve(*unsolved)
        return self._paths

    def _write_stripe(self, path: Path, offset: int, first: int, stop: int) -> None:
        """Write the part of a stripe that the slices from `first` up to `stop` have."""
        # The file is not emptied first, so that what it held need never reach the disk.
        with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o666), "wb") as file:
            file.seek(first * self._width)
            for number in range(first, stop):
                wanted = 0 if number in self._paths else min(self._width, self._lengths[number] - offset)
                data = self._read(number, offset, wanted) if wanted > 0 else b""
                file.write(data.ljust(self._width, b"\0"))

    def _solve(self, offset: int, of_good: Sequence[bytes]) -> None:
        posted = [read_at(block.path, block.start + offset, self._width) for block in self._blocks]
        solved = self._equations.solve(posted, of_good)
        for (number, path), data in zip(self._paths.items(), solved, strict=True):
            write_at(path, offset, data[: max(0, self._lengths[number] - offset)])


def _choose_blocks(
    lost: Sequence[int], blocks: Sequence[RecoveryBlock]
) -> tuple[Sequence[RecoveryBlock], Equations]:
    """Choose the blocks whose exponents lie closest together, since par2 makes only consecutive ones."""
    if (spare := len(blocks) - len(lost)) < 0:
        raise ContentFault("The download is too damaged to repair: it has too few recovery blocks.")
    first = min(range(spare + 1), key=lambda at: blocks[at + len(lost) - 1].exponent - blocks[at].exponent)
    for chosen in blocks[first : first + len(lost)], blocks:
        equations = Equations(lost, [block.exponent for block in chosen])
        is_consecutive = chosen[-1].exponent - chosen[0].exponent < len(chosen)
        if is_consecutive or equations.is_solvable():
            return chosen, equations
    raise ContentFault("The download is damaged, and its PAR2 files could not repair it.")


def make_blocks(program: Path, stripe: Path, width: int, exponents: Sequence[int]) -> list[bytes]:
    """Have par2 make a file's recovery blocks with these ascending exponents, for slices of `width` bytes."""
    made, wanted = {}, set(exponents)
    for each in _exponent_ranges(exponents):
        first, count = each.start, len(each)
        quiet = ["-q"] if stripe.stat().st_size * count < _BRIEF_RUN else []
        arguments = ["c", *quiet, f"-s{width}", f"-f{first}", f"-c{count}", "-n1", "set.par2", stripe.name]
        ended = programs.run(program, arguments, folder=stripe.parent, on_output=lambda _: None)
        if ended.code:
            raise _par2_fault(ended)
        outputs = list(stripe.parent.glob("*.par2"))
        for block in find_blocks(outputs, width):
            if block.exponent in wanted:
                made[block.exponent] = read_at(block.path, block.start, width)
        for path in outputs:
            path.unlink()
    if made.keys() != wanted:
        raise ContentFault(NOT_RESTORED)
    return [made[exponent] for exponent in exponents]


def _exponent_ranges(exponents: Sequence[int]) -> list[range]:
    """Cover ascending exponents with a few ranges."""
    ranges: list[range] = []
    for exponent in exponents:
        is_near = ranges and exponent - ranges[-1].stop <= _LONGEST_GAP
        ranges.append(range(ranges.pop().start if is_near else exponent, exponent + 1))
    return ranges


def _par2_fault(ended: programs.ProgramExit) -> InfrastructureFault:
    if "no space left" in ended.errors:
        return InfrastructureFault(_NO_ROOM)
    reason = {6: "could not read or write a file", 8: "ran out of memory"}.get(ended.code, "failed")
    return InfrastructureFault(f"par2 {reason} during the repair (exit code {ended.code}).")
