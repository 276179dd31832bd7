"""Starts Nooklet's worker processes, and exchanges messages with them under Trio."""

import contextlib
import logging
import os
import signal
import subprocess
import sys
from collections.abc import AsyncIterator, Callable
from typing import Any

import trio

from nooklet.runtime import codec, heartbeat, logs
from nooklet.runtime.heartbeat import Heartbeat

STARTUP_TIMEOUT = 60.0  # a first import on a slow NAS
_GRACE = 0.5  # if this process was the frozen one, the other's beats are in the pipe
_SMALL_FRAME = 64 << 10
# Otherwise glibc hands each freed article buffer back to the kernel, which must clear the next one.
_KEEP_HEAP = {"MALLOC_MMAP_THRESHOLD_": str(4 << 20), "MALLOC_TRIM_THRESHOLD_": str(16 << 20)}
_FREE_HEAP = {"MALLOC_MMAP_THRESHOLD_": str(64 << 10)}  # for a process whose peak matters more


class LinkBroken(Exception):
    """The process at the other end died or hung."""


class ProcessLink:
    """A link that carries typed messages to and from another process.

    With a `pulse`, the other end must keep beating. The `supervised` heartbeat is that of the actor which
    answers for the other end's silence or death.
    """

    def __init__(
        self,
        incoming: trio.abc.ReceiveStream,
        outgoing: trio.abc.SendStream,
        pulse: Heartbeat | None = None,
        supervised: Heartbeat | None = None,
        has_exited: Callable[[], bool] = lambda: False,
    ) -> None:
        self._incoming, self._outgoing, self._pulse, self._supervised = incoming, outgoing, pulse, supervised
        self._has_exited = has_exited
        self._buffer = bytearray()
        self._sending = trio.StrictFIFOLock()
        self._timeout = STARTUP_TIMEOUT if pulse else float("inf")

    def has_died(self) -> bool:
        """Return whether the process has died while nobody listened to it. That counts as its crash."""
        if has_exited := self._has_exited():
            self._broken("the process died")
        return has_exited

    async def send(self, message: object) -> None:
        body = codec.encode_in_place(message)
        header = codec.FRAME_HEADER.pack(len(body))
        # Each write wakes the reader, and a large body is not worth copying to save that.
        await (self._send(header + body) if len(body) < _SMALL_FRAME else self._send(header, body))

    async def keep_beating(self) -> None:
        while True:
            await self._send(codec.HEARTBEAT_FRAME)
            await trio.sleep(heartbeat.INTERVAL)

    async def receive(self, expected: Any) -> Any:
        """Return the next message, of the type `expected`. Cancellation loses nothing."""
        while True:
            await self._fill(codec.FRAME_HEADER.size)
            end = codec.FRAME_HEADER.size + codec.frame_size(bytes(self._buffer[: codec.FRAME_HEADER.size]))
            await self._fill(end)
            body = bytes(memoryview(self._buffer)[codec.FRAME_HEADER.size : end])
            del self._buffer[:end]
            if self._pulse:
                self._pulse.beat()
                self._timeout = heartbeat.TIMEOUT
            if body:
                return codec.decode(body, expected)

    async def _send(self, *frame: bytes | memoryview) -> None:
        async with self._sending:
            sent = False
            try:
                with trio.fail_after(STARTUP_TIMEOUT):
                    for part in frame:
                        await self._outgoing.send_all(part)
                sent = True
            except (trio.BrokenResourceError, trio.ClosedResourceError, trio.TooSlowError) as error:
                raise self._broken("the process stopped listening") from error
            finally:
                if not sent:  # half a frame would garble all that follow
                    await trio.aclose_forcefully(self._outgoing)

    async def _fill(self, size: int) -> None:
        while len(self._buffer) < size:
            data = await self._next_bytes()
            if not data:
                raise self._broken("the process died")
            self._buffer += data

    async def _next_bytes(self) -> bytes | bytearray:
        with self._awaiting():
            for timeout in (self._timeout, _GRACE):
                with trio.move_on_after(timeout):
                    return await self._incoming.receive_some()
        raise self._broken(f"the process was silent for {self._timeout:.0f} s")

    def _awaiting(self) -> contextlib.AbstractContextManager[None]:
        """Count the process's silence against its actor, but not while the process is still starting."""
        if self._supervised and self._pulse and self._pulse.started.is_set():
            return self._supervised.awaiting()
        return contextlib.nullcontext()

    def _broken(self, how: str) -> LinkBroken:
        error = LinkBroken(how)
        if self._supervised:
            self._supervised.report_error(logs.describe(error))
        return error


@contextlib.asynccontextmanager
async def spawn(
    module: str, pulse: Heartbeat | None = None, *, frees_memory: bool = False
) -> AsyncIterator[ProcessLink]:
    """Run `module` in a process group of its own. Leaving the block kills that whole group."""
    level = logging.getLogger("nooklet").getEffectiveLevel()
    process = await trio.lowlevel.open_process(
        [sys.executable, "-P", "-m", module, str(level), logs.actor.get(), logs.job.get() or ""],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        # The settings hold secrets, and par2 and unrar would inherit them.
        env={name: value for name, value in os.environ.items() if not name.startswith("NOOKLET_")}
        | (_FREE_HEAP if frees_memory else _KEEP_HEAP),
        start_new_session=True,
    )
    assert process.stdin is not None
    assert process.stdout is not None
    try:
        supervised = None if pulse else heartbeat.current.get()
        yield ProcessLink(
            process.stdout,
            process.stdin,
            pulse or Heartbeat(),
            supervised,
            lambda: process.poll() is not None,
        )
    finally:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        with trio.move_on_after(1, shield=True):
            await process.stdin.aclose()
            await process.stdout.aclose()
            await process.wait()
