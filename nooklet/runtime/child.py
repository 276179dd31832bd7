"""A worker process's end of the link to its parent. It needs no Trio, so that a worker starts fast."""

import os
import select
import signal
import sys
import threading
import time
from typing import Any

from nooklet.runtime import codec, logs

_BEAT_INTERVAL = 2.0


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
