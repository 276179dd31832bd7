"""A worker process's end of the link to its parent. It needs no Trio, so that a worker starts fast."""

import contextvars
import gc
import os
import resource
import select
import signal
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from nooklet.runtime import codec, logs, secret_cache

_BEAT_INTERVAL = 2.0
MAX_GROWTH = 24 << 20  # bytes of memory that a reused process may keep from its orders
_MEMORY_STATUS = Path("/proc/self/statm")


def attach() -> tuple[int, int]:
    """Take over the pipes from and to the parent, and die, with every descendant, when it does."""
    level, actor, job = sys.argv[1:]
    logs.configure(int(level))
    logs.actor.set(actor)
    logs.job.set(job or None)
    incoming, outgoing = os.dup(0), os.dup(1)
    # Neither a stray print nor a tool that we start may touch the link.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    threading.Thread(target=_die_with_parent, args=(incoming,), daemon=True).start()
    return incoming, outgoing


def die() -> None:
    """End this process and all that it started."""
    os.killpg(0, signal.SIGKILL)


def _die_with_parent(incoming: int) -> None:
    watch = select.poll()
    watch.register(incoming, select.POLLHUP)
    watch.poll()
    die()


def _memory() -> int:
    """Return the bytes that this process has in memory. Without Linux's /proc, that is its peak."""
    if _MEMORY_STATUS.exists():
        return int(_MEMORY_STATUS.read_bytes().split()[1]) * resource.getpagesize()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def _open_resources() -> tuple[int, int]:
    """Count this process's threads and open files."""
    return threading.active_count(), len(os.listdir("/dev/fd"))


class ParentLink:
    """The link to the parent, for a worker that does blocking work. A thread sends its heartbeats."""

    def __init__(self) -> None:
        incoming, outgoing = attach()
        self._incoming, self._outgoing = os.fdopen(incoming, "rb"), os.fdopen(outgoing, "wb")
        self._sending = threading.Lock()
        threading.Thread(target=self._keep_beating, daemon=True).start()

    def receive(self, expected: Any) -> Any:
        return codec.decode(self._read(codec.frame_size(self._read(codec.FRAME_HEADER.size))), expected)

    def send(self, message: object) -> None:
        self._write(codec.pack_frame(message))

    def serve(self, expected: Any, carry_out: Callable[[Any], bool]) -> None:
        """Carry out one order after another for a `ReusedProcess`, and say after each whether to go on.

        `carry_out` sends the reports and the result, and returns whether the order went well. An order's
        secrets and context variables end with it. So does the process, if it has grown, or has kept a
        thread or an open file.
        """
        gc.freeze()  # so that a collection looks only at what the orders have left
        memory, resources, is_reusable = _memory(), _open_resources(), True
        while is_reusable:
            went_well = contextvars.copy_context().run(carry_out, self.receive(expected))
            logs.forget_secrets()
            secret_cache.clear()
            gc.collect()
            is_reusable = went_well and _memory() - memory <= MAX_GROWTH and _open_resources() == resources
            self.send(is_reusable)

    def _read(self, size: int) -> bytes:
        data = self._incoming.read(size)
        if len(data) < size:
            die()
        return data

    def _write(self, frame: bytes) -> None:
        try:
            with self._sending:
                self._outgoing.write(frame)
                self._outgoing.flush()
        except BrokenPipeError:
            die()

    def _keep_beating(self) -> None:
        while True:
            self._write(codec.HEARTBEAT_FRAME)
            time.sleep(_BEAT_INTERVAL)
