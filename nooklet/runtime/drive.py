"""Runs work on a drive that may never answer, such as a dead network mount, with a deadline."""

import os
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar
from weakref import WeakValueDictionary

import trio

from nooklet.runtime import progress
from nooklet.runtime.faults import Fault, InfrastructureFault

SILENCE = 45.0  # a sleeping array takes half of this to spin up
TIMEOUT = 20.0  # for a brief job
_THREADS = 3

T = TypeVar("T")


# A thread that hangs keeps its place, so a dead mount holds a few of its own and none of Trio's.
_limiters: WeakValueDictionary[Path, trio.CapacityLimiter] = WeakValueDictionary()


async def on_disk(folder: Path, job: Callable[[], T], timeout: float = TIMEOUT) -> T:
    """Run the brief `job` in a thread. Raises InfrastructureFault if the drive of `folder` hangs."""
    limiter = _limiters.setdefault(folder, trio.CapacityLimiter(_THREADS))
    with trio.move_on_after(timeout):
        return await trio.to_thread.run_sync(job, abandon_on_cancel=True, limiter=limiter)
    raise InfrastructureFault(f"{folder} did not answer in {timeout:.0f} s.")


async def space(folder: Path, timeout: float) -> tuple[int, int] | None:
    """Return the total and the free bytes of the drive of `folder`, or None if it does not answer."""
    try:
        total, _, free = await on_disk(folder, lambda: shutil.disk_usage(nearest(folder)), timeout)
    except (OSError, Fault):
        return None
    return total, free


def nearest(folder: Path) -> Path:
    """Return `folder`, or its nearest parent that exists: that is the drive it will be on. Blocking."""
    return next(filter(os.path.exists, (folder, *folder.parents))).resolve()


class Drive:
    """A drive to run work of any length on. The work is given up only when the drive stops answering."""

    def __init__(self, name: Path | str) -> None:
        self._name = name
        self._limiters = trio.CapacityLimiter(_THREADS)
        self._answered_at = 0.0

    async def run(self, job: Callable[[], T]) -> T:
        """Run `job` in a thread, for as long as it calls `progress.note()` after each answer of the disk.

        Once it is given up or cancelled, its next note raises a Fault, which ends its thread.
        """
        answered_at, has_begun, is_abandoned = time.monotonic(), False, False
        callers = progress.current.get() or progress.Tracker()

        def note() -> None:
            nonlocal answered_at, has_begun
            if is_abandoned:
                raise InfrastructureFault(f"Nobody waits for {self._name} any more.")
            answered_at = self._answered_at = time.monotonic()
            has_begun = True
            callers.note()

        def work() -> T:
            listening = progress.current.set(progress.Relay(note))
            try:
                return job()
            finally:
                progress.current.reset(listening)

        def silence() -> float:  # while it waits for a thread, the answers that others get count too
            return time.monotonic() - (answered_at if has_begun else max(answered_at, self._answered_at))

        async def watch() -> None:
            while (left := SILENCE - silence()) > 0:  # noqa: ASYNC110
                await trio.sleep(left)
            nursery.cancel_scope.cancel()

        fault: Fault = InfrastructureFault(
            f"{self._name} did not answer in {SILENCE:.0f} s. Check its drive."
        )
        async with trio.open_nursery() as nursery:
            nursery.start_soon(watch)
            try:
                return await trio.to_thread.run_sync(work, abandon_on_cancel=True, limiter=self._limiters)
            except Fault as error:  # raised below, or the nursery would wrap it in a group
                fault = error
            finally:
                is_abandoned = True
                nursery.cancel_scope.cancel()
        raise fault
