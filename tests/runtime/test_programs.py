import os
from pathlib import Path

import pytest
import trio

from nooklet.runtime import programs
from nooklet.runtime.faults import InfrastructureFault

SH = Path("/bin/sh")


def test_input_larger_than_a_pipe_goes_in_while_output_comes_out():
    data = os.urandom(3_000_000)
    ended = programs.run(SH, ["-c", "cat; echo Oops >&2; exit 3"], stdin=data, max_output=len(data))
    assert (ended.code, ended.stdout, ended.stderr, ended.errors) == (3, data, "Oops\n", "oops\n")


def test_a_program_may_ignore_its_input():
    assert programs.run(SH, ["-c", "echo done"], stdin=bytes(3_000_000)).stdout == b"done\n"


def test_endless_output_is_stopped():
    with pytest.raises(InfrastructureFault, match="wrote over 1,000 bytes"):
        programs.run(SH, ["-c", "exec yes"], max_output=1000)


def test_a_slow_program_is_stopped():
    with pytest.raises(programs.ProgramTimeout, match=r"did not finish in 0\.1 seconds"):
        programs.run(SH, ["-c", "exec sleep 100"], limit=0.1)


async def test_cancellation_kills_the_program():
    said = []

    def cancel(output):
        said.append(output)
        trio.from_thread.run_sync(scope.cancel)

    with trio.CancelScope() as scope:
        await programs.run_async(SH, ["-c", "echo $$; exec sleep 1000"], on_output=cancel)

    assert scope.cancelled_caught
    with pytest.raises(ProcessLookupError):
        os.kill(int(said[0]), 0)
