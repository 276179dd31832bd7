"""Solves PAR2's Reed-Solomon equations for the lost slices.

Recovery block `e` is the sum of all slices, each times its own constant to the power `e`, word by word in
GF(2^16). Once the good slices are subtracted, each block is an equation in the lost ones alone.

An equation is held as one integer of 16-bit words: its coefficients, and then its data. Adding two is then a
single XOR, which Python does at the speed of memory.
"""

from collections.abc import Callable, Sequence
from functools import cache
from math import gcd

from nooklet.runtime import progress

_GENERATOR = 0x1100B
_ORDER = 0xFFFF
_CHUNK = 16 << 10  # of each block at a time, so that the tables stay in the processor's cache
_MANY_ROWS = 200  # from here on, larger tables pay


class Unsolvable(Exception):
    """These recovery blocks do not determine the lost slices, which a flaw of PAR2 allows."""


class Equations:
    """The equations that the recovery blocks with some exponents give for the lost slices, by number."""

    def __init__(self, lost: Sequence[int], exponents: Sequence[int]) -> None:
        powers, logs = _powers(), [_slice_logs()[number] for number in lost]
        self._unknowns = len(lost)
        self._coefficients = [
            _to_int(b"".join(powers[log * exponent % _ORDER].to_bytes(2, "little") for log in logs))
            for exponent in exponents
        ]

    def is_solvable(self) -> bool:
        try:
            _eliminate(self._coefficients, self._unknowns, self._unknowns)
        except Unsolvable:
            return False
        return True

    def solve(self, posted: Sequence[bytes], of_good: Sequence[bytes]) -> list[bytearray]:
        """Return the lost slices, given each block as it was posted and as the good slices alone make it."""
        start, slices = 2 * self._unknowns, [bytearray() for _ in range(self._unknowns)]
        step = max(_CHUNK, 4 * start)  # each chunk works through the coefficients again
        for offset in range(0, len(posted[0]), step):
            length, chunk = min(step, len(posted[0]) - offset), slice(offset, offset + step)
            rows = [
                _to_int(bytes(start) + block[chunk]) ^ _to_int(bytes(start) + part[chunk]) ^ coefficients
                for coefficients, block, part in zip(self._coefficients, posted, of_good, strict=True)
            ]
            solved = _eliminate(rows, self._unknowns, (start + length) // 2)
            for found, row in zip(slices, solved, strict=True):
                found += row.to_bytes(start + length, "little")[start:]
        return slices


def _eliminate(rows: Sequence[int], unknowns: int, words: int) -> list[int]:
    """Do a Gauss-Jordan elimination on rows of so many words, and return the row of each unknown."""
    rows, powers, logs, top_bits = list(rows), _powers(), _logs(), _to_int(b"\0\x80" * words)
    for column in range(unknowns):
        progress.note()
        mask = 0xFFFF << 16 * column
        pivot = next((at for at in range(column, len(rows)) if rows[at] & mask), None)
        if pivot is None:
            raise Unsolvable
        rows[column], rows[pivot] = rows[pivot], rows[column]
        times = _multiplier(rows[column], top_bits, 8 if len(rows) > _MANY_ROWS else 4)
        divisor = logs[(rows[column] & mask) >> 16 * column]
        for at, row in enumerate(rows):
            if at == column:
                rows[at] = times(powers[-divisor], 0)
            elif coefficient := (row & mask) >> 16 * column:
                rows[at] = times(powers[logs[coefficient] - divisor], row)
    return rows[:unknowns]


def _multiplier(row: int, top_bits: int, bits: int) -> Callable[[int, int], int]:
    """Return a function that adds a multiple of `row` to another, from a table for every `bits` bits."""
    tables = []
    for bit in range(16):
        if bit:  # double every word
            carries = row & top_bits
            row = ((row ^ carries) << 1) ^ (carries >> 15) * (_GENERATOR & 0xFFFF)
        if bit % bits == 0:
            tables.append([0])
        tables[-1] += [row, *(row ^ each for each in tables[-1][1:])]

    def add_multiple(factor: int, other: int) -> int:
        for table in tables:
            other ^= table[factor & (len(table) - 1)]
            factor >>= bits
        return other

    return add_multiple


def _to_int(data: bytes) -> int:
    return int.from_bytes(data, "little")


@cache
def _powers() -> list[int]:
    """The powers of 2, which are all of the field but 0. A negative index gives an inverse."""
    powers = [1]
    for _ in range(_ORDER - 1):
        double = powers[-1] << 1
        powers.append(double ^ _GENERATOR if double > 0xFFFF else double)
    return powers


@cache
def _logs() -> list[int]:
    logs = [0] * (_ORDER + 1)
    for log, power in enumerate(_powers()):
        logs[power] = log
    return logs


@cache
def _slice_logs() -> list[int]:
    """The logarithm of each slice's constant, as the format assigns them."""
    return [log for log in range(_ORDER) if gcd(log, _ORDER) == 1]
