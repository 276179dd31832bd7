"""What a process tree spends while a block runs."""

import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

import psutil

from bench.processes import BenchmarkFailed

T = TypeVar("T")

_SAMPLE_SECONDS = 0.2
_COUNT_ATTEMPTS = 25
_EXITING = (psutil.NoSuchProcess, psutil.AccessDenied)  # a zombie's figures belong to root


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    bytes_written: int  # to files, even those deleted before they reached the disk
    peak_pss: int  # sampled, so a very short peak can be missed


def measure(pid: int, work: Callable[[], T]) -> tuple[T, Cost]:
    """Do `work`, and charge it with what `pid` and its descendants spend meanwhile."""
    root = psutil.Process(pid)
    done = threading.Event()
    cpu_before, written_before = _totals(root)
    with ThreadPoolExecutor(1) as pool:
        peak = pool.submit(_peak_pss, root, done)
        started = time.perf_counter()
        try:
            result = work()
            seconds = time.perf_counter() - started
        finally:
            done.set()
    cpu, written = _totals(root)
    return result, Cost(seconds, cpu - cpu_before, written - written_before, peak.result())


def resident(pid: int) -> int:
    """Bytes in memory, with a file that its processes share counted once.

    PSS would also hand a part of each library to whatever other Python is running.
    """
    own, of_files = 0, Counter[str]()
    for process in _processes(psutil.Process(pid)):
        with suppress(*_EXITING):
            for mapping in process.memory_maps():
                own += mapping.anonymous
                of_files[mapping.path] = max(of_files[mapping.path], mapping.rss - mapping.anonymous)
    return own + of_files.total()


def _processes(root: psutil.Process) -> set[psutil.Process]:
    return {root, *root.children(recursive=True)}


def _totals(root: psutil.Process) -> tuple[float, int]:
    """CPU seconds and bytes written. The kernel adds a reaped child's figures to its parent's."""
    for _ in range(_COUNT_ATTEMPTS):
        processes = _processes(root)
        # A child that is reaped during the count would be counted twice or not at all.
        with suppress(*_EXITING):
            times = [process.cpu_times() for process in processes]
            cpu = sum(each.user + each.system + each.children_user + each.children_system for each in times)
            written = sum(process.io_counters().write_bytes for process in processes)
            if processes == _processes(root):
                return cpu, written
        time.sleep(_SAMPLE_SECONDS)
    raise BenchmarkFailed(f"The processes under {root.pid} could not be counted.")


def _peak_pss(root: psutil.Process, done: threading.Event) -> int:
    peak = _pss(root)
    while not done.wait(_SAMPLE_SECONDS):
        peak = max(peak, _pss(root))
    return max(peak, _pss(root))


def _pss(root: psutil.Process) -> int:
    total = 0
    for process in _processes(root):
        with suppress(*_EXITING):
            total += process.memory_full_info().pss
    return total
