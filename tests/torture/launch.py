"""`python -m tests.torture.launch ROOT ARGUMENTS`: Nooklet, on the harness's timeline.

Skipped time shortens every wait, but no deadline, so a loaded machine causes no timeouts of its own.
Where the drives are not real, this also keeps the library full and supplies the table of mounts.
"""

import contextlib
import errno
import math
import os
import sys
import time
from pathlib import Path

import trio

from tests.torture.timeline import ERROR, SKIPPED, shared_numbers

_SHORTEST_SKIPPED = 10.0  # shorter sleeps are heartbeats and the pauses of polls


def move_clocks(numbers):
    wall, any_clock = time.time, time.clock_gettime
    time.time = lambda: max(0, wall() + numbers[SKIPPED] + numbers[ERROR])
    time.clock_gettime = lambda kind: any_clock(kind) + numbers[SKIPPED] * (kind == time.CLOCK_BOOTTIME)


def shorten_waits(numbers):
    from nooklet import supervisor
    from nooklet.actors.liveness import server_retries
    from nooklet.actors.pool import client
    from nooklet.actors.requests import dependencies
    from nooklet.runtime import reused_process
    from nooklet.runtime.messages import Wakeup

    real_sleep, real_wait, waits, follower = trio.sleep, Wakeup.wait, {}, []

    async def follow():
        while True:
            await real_sleep(0.1)
            for scope, seen in waits.items():
                waits[scope] = numbers[SKIPPED]
                scope.deadline -= waits[scope] - seen

    @contextlib.contextmanager
    def skippable(seconds):
        if not follower:
            follower.append(trio.lowlevel.spawn_system_task(follow))
        with trio.move_on_after(max(0, seconds)) as scope:
            waits[scope] = numbers[SKIPPED]
            try:
                yield
            finally:
                del waits[scope]

    async def sleep(seconds):
        with skippable(seconds) if seconds >= _SHORTEST_SKIPPED else contextlib.nullcontext():
            await real_sleep(seconds)

    async def wait(wakeup, at_most=math.inf):
        with skippable(at_most):
            await real_wait(wakeup)

    class SkippingTrio:
        """For the modules that keep their backoffs in Trio's time."""

        def __getattr__(self, name):
            return getattr(trio, name)

        def current_time(self):
            return trio.current_time() + numbers[SKIPPED]

    trio.sleep, Wakeup.wait = sleep, wait
    client.trio = dependencies.trio = server_retries.trio = supervisor.trio = SkippingTrio()
    reused_process.IDLE_SECONDS = 2.0  # so that the checks see it end, and new ones start ahead


def pretend_drives(root):
    from nooklet.runtime import markers

    folder, flag = str(root / "library"), root / "library-is-full"

    def refuse(event, details):
        if event == "os.mkdir" or (event == "open" and details[2] & os.O_CREAT):
            path = str(details[0])
            if path.startswith(folder) and flag.exists() and not os.path.exists(path):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), path)

    sys.addaudithook(refuse)
    markers._MOUNT_TABLE = root / "mounts"


def main(root, *arguments):
    move_clocks(numbers := shared_numbers(Path(root, "timeline")))  # before Nooklet binds any of them
    shorten_waits(numbers)
    if Path(root, "mounts").exists():
        pretend_drives(Path(root))

    from nooklet.cli.commands import main

    main(list(arguments), prog_name="nooklet")


if __name__ == "__main__":
    main(*sys.argv[1:])
