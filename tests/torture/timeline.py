"""The daemon's time, which the harness steers through a shared file: it can skip ahead, and be wrong."""

import mmap
import time

SKIPPED, ERROR = range(2)  # seconds that have passed in no time, and by which the wall clock is wrong


def shared_numbers(path):
    with path.open("r+b") as file:
        return memoryview(mmap.mmap(file.fileno(), 0)).cast("d")


class Timeline:
    def __init__(self, root):
        (path := root / "timeline").write_bytes(bytes(16))
        self._numbers = shared_numbers(path)

    @property
    def skipped(self):
        return self._numbers[SKIPPED]

    def skip(self, seconds):
        self._numbers[SKIPPED] += seconds

    def set_error(self, seconds):
        self._numbers[ERROR] = seconds

    def now(self):
        """The right time."""
        return time.time() + self.skipped
