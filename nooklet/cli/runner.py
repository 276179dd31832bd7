"""Runs a command with logging, signal handling, and an error message in place of a traceback."""

import logging
import os
import re
import signal
import sys
import threading
from collections.abc import Awaitable, Callable
from typing import TypeVar

import trio

from nooklet.address import value_of
from nooklet.runtime import logs
from nooklet.runtime.faults import Cause, ConfigurationFault, Fault, innermost
from nooklet.runtime.text import printable

EXIT_CODES = {Cause.CONTENT: 1, Cause.CONFIGURATION: 3, Cause.INFRASTRUCTURE: 4}  # 2 is wrong usage
STOP_DEADLINE = 4.5

T = TypeVar("T")


def run(command: Callable[[], Awaitable[T]], *, log_level: str = "ERROR", daemon: bool = False) -> T | None:
    """Run `command` under Trio. SIGTERM and Ctrl-C cancel it, which for a `daemon` is its normal end."""
    logs.configure(logging.getLevelNamesMapping()[log_level])
    try:
        _require_utf8()
        _apply_umask(value_of(os.environ, "NOOKLET_UMASK"))
        result, stopped_by = trio.run(_until_signalled, command)
    except* Fault as group:
        fault = innermost(group)
        assert isinstance(fault, Fault)
        print(printable(str(fault)), file=sys.stderr)
        exit_code = EXIT_CODES[fault.cause]
    except* KeyboardInterrupt:
        exit_code = 128 + signal.SIGINT
    else:
        if stopped_by is None or daemon:
            return result
        exit_code = 128 + stopped_by
    sys.exit(exit_code)


def _require_utf8() -> None:
    """Refuse any other file name encoding, in which some names could not be written."""
    if (encoding := sys.getfilesystemencoding()) != "utf-8":
        raise ConfigurationFault(f"File names need UTF-8, and this locale has {encoding}: set PYTHONUTF8=1.")


def _apply_umask(typed: str) -> None:
    """Apply NOOKLET_UMASK, since a container has no shell that could set the mask."""
    if re.fullmatch(r"0*[0-7]{1,2}", typed):
        os.umask(int(typed, 8))
    elif typed:
        raise ConfigurationFault(
            f"NOOKLET_UMASK must be an octal mask that leaves the owner's rights, such as 002, not {typed!r}."
        )


async def _until_signalled(command: Callable[[], Awaitable[T]]) -> tuple[T | None, int | None]:
    result = stopped_by = None

    async def listen(task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        nonlocal stopped_by
        with trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
            task_status.started()
            async for stopped_by in signals:
                work.cancel()
                # A dead disk can hold a thread for ever. Leaving abruptly is safe: it is just a crash.
                deadline = threading.Timer(STOP_DEADLINE, os._exit, (128 + stopped_by,))
                deadline.daemon = True
                deadline.start()

    work = trio.CancelScope()
    async with trio.open_nursery() as nursery:
        await nursery.start(listen)
        with work:
            result = await command()
        nursery.cancel_scope.cancel()
    return result, stopped_by
