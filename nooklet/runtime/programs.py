"""Finds and runs outside programs, with deadlines and bounded output. Nothing else starts one."""

import fcntl
import math
import os
import select
import selectors
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from nooklet.runtime import progress
from nooklet.runtime.faults import ConfigurationFault, InfrastructureFault, reason_of

SILENCE_SECONDS = 600.0
KEPT_ERROR_BYTES = 16 * 1024
READ_BYTES = 1024 * 1024
_LONGEST_ANSWER = 4000
_CANCEL_CHECK_SECONDS = 0.05

ENVIRONMENT = {
    # Names and passwords are UTF-8 whatever the caller's locale is.
    "LC_ALL": "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8",
    # par2's threads would spin while they wait for each other, which is slow on a busy machine.
    "OMP_WAIT_POLICY": "passive",
}


class Program(NamedTuple):
    """An outside program that Nooklet needs, and how to tell a user to get it."""

    name: str
    purpose: str
    debian_package: str


PAR2 = Program("par2", "repairs damaged downloads", "par2")
UNRAR = Program("unrar", "unpacks RAR archives", "unrar")
SEVEN_ZIP = Program("7zz", "unpacks ZIP and 7z archives", "7zip")
FFPROBE = Program("ffprobe", "checks that a requested video is one", "ffmpeg")
FFMPEG = Program("ffmpeg", "merges a YouTube video's picture and sound", "ffmpeg")
PROGRAMS = (PAR2, UNRAR, SEVEN_ZIP, FFPROBE, FFMPEG)


class ProgramTimeout(InfrastructureFault):
    """A program was stopped because it took too long, or was silent for too long."""


class ProgramExit(NamedTuple):
    """How a program ended."""

    code: int
    stderr: str  # only its end
    stdout: bytes = b""  # empty if a callback took it

    @property
    def errors(self) -> str:
        """The standard error in lower case, to search for known phrases."""
        return self.stderr.lower()


def find_program(name: str) -> Path | None:
    """Find a program on PATH. `7z` stands in for `7zz` when it is 7-Zip itself, not the abandoned p7zip."""
    # The `turbo` extra installs its par2 beside the interpreter, which need not be on PATH.
    beside_python = name == PAR2.name and sys.prefix != sys.base_prefix
    bundled = beside_python and shutil.which(name, path=Path(sys.executable).parent)
    if found := bundled or shutil.which(name):
        return Path(found).absolute()
    if name == SEVEN_ZIP.name and (other := find_program("7z")):
        banner = run(other, [], folder=other.parent).stdout[:512]
        if b"7-Zip" in banner and b"p7zip" not in banner:
            return other
    return None


def require(program: Program) -> Path:
    if path := find_program(program.name):
        return path
    raise ConfigurationFault(
        f"This download needs {program.name}, which {program.purpose}: "
        f"install it (Debian's package is {program.debian_package}) and try again."
    )


def run(
    program: Path,
    arguments: Sequence[str],
    *,
    folder: Path | None = None,
    on_output: Callable[[bytes], None] | None = None,
    max_output: int = READ_BYTES,
    answer: str = "",
    stdin: bytes | None = None,
    environment: Mapping[str, str] | None = None,
    silence: float | None = None,
    limit: float = math.inf,
    check_cancelled: Callable[[], None] | None = None,
) -> ProgramExit:
    """Run `program` in `folder` until it ends. Blocking: under Trio, use `run_async`.

    It reads `stdin`, or else gets `answer` typed at its prompt, so that no password shows in the list
    of processes. Its output goes to `on_output`, or else up to `max_output` bytes of it are returned.
    It may be silent for `silence` seconds at a time and take `limit` seconds in all, and is killed if a
    callback raises. Without an `environment` it sees only PATH and the locale.

    Raises ConfigurationFault if it cannot start, and InfrastructureFault if it does not end by itself.
    """
    silence, deadline = min(silence or SILENCE_SECONDS, limit), time.monotonic() + limit
    output = bytearray()

    def keep(data: bytes) -> None:
        output.extend(data)
        if len(output) > max_output:
            raise InfrastructureFault(f"{program.name} wrote over {max_output:,} bytes and was stopped.")

    if stdin is None:
        stdin = answer.encode(errors="replace")[:_LONGEST_ANSWER] + b"\n"
    with _start(program, arguments, folder, environment) as process:
        try:
            errors = _communicate(process, stdin, on_output or keep, silence, deadline, check_cancelled)
            code = process.wait(silence)
        except subprocess.TimeoutExpired:
            is_late = time.monotonic() >= deadline
            what = f"did not finish in {limit:g}" if is_late else f"made no progress for {silence:g}"
            raise ProgramTimeout(f"{program.name} {what} seconds and was stopped.") from None
        finally:
            process.kill()
    if code < 0:
        raise InfrastructureFault(f"{program.name} was stopped by signal {-code} before it had finished.")
    return ProgramExit(code, errors.decode(errors="replace"), bytes(output))


async def run_async(program: Path, arguments: Sequence[str], **options: Any) -> ProgramExit:
    """Call `run` in a thread. Cancellation kills the program, and waits until it has gone."""
    import trio  # here, as the child processes that use this module start faster without it

    return await trio.to_thread.run_sync(
        partial(run, program, arguments, check_cancelled=trio.from_thread.check_cancelled, **options)
    )


def _start(
    program: Path, arguments: Sequence[str], folder: Path | None, environment: Mapping[str, str] | None
) -> subprocess.Popen[bytes]:
    try:
        return subprocess.Popen(
            [program, *arguments],
            bufsize=0,
            cwd=folder,
            env=environment or {"PATH": os.environ.get("PATH", os.defpath), **ENVIRONMENT},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
    except OSError as error:
        raise ConfigurationFault(f"Cannot run {program}: {reason_of(error)}.") from error


def _communicate(
    process: subprocess.Popen[bytes],
    stdin: bytes,
    on_output: Callable[[bytes], None],
    silence: float,
    deadline: float,
    check_cancelled: Callable[[], None] | None,
) -> bytes:
    """Feed the process and read it until it closes its pipes. Returns the end of its standard error."""
    assert process.stdin
    assert process.stdout
    assert process.stderr
    if sys.platform == "linux":
        with suppress(OSError):  # a whole film may come through it, and a wider pipe is faster
            fcntl.fcntl(process.stdout, fcntl.F_SETPIPE_SZ, READ_BYTES)
    errors, unsent = b"", memoryview(stdin)
    with selectors.DefaultSelector() as pipes:
        pipes.register(process.stdin, selectors.EVENT_WRITE)
        pipes.register(process.stdout, selectors.EVENT_READ)
        pipes.register(process.stderr, selectors.EVENT_READ)
        while pipes.get_map():
            if not (ready := _select(pipes, min(time.monotonic() + silence, deadline), check_cancelled)):
                raise subprocess.TimeoutExpired(process.args, silence)
            for pipe in ready:
                if pipe.fileobj is process.stdin:
                    if not (unsent := _write_some(pipe.fd, unsent)):
                        pipes.unregister(process.stdin)
                        process.stdin.close()
                elif not (data := os.read(pipe.fd, READ_BYTES)):
                    pipes.unregister(pipe.fileobj)
                elif pipe.fileobj is process.stdout:
                    on_output(data)
                    progress.note()
                else:
                    errors = (errors + data)[-KEPT_ERROR_BYTES:]
    return errors


def _select(
    pipes: selectors.BaseSelector, until: float, check_cancelled: Callable[[], None] | None
) -> list[selectors.SelectorKey]:
    """Return the pipes that are ready, or none at the time `until`."""
    while (left := until - time.monotonic()) > 0:
        if check_cancelled:
            check_cancelled()
        if ready := pipes.select(min(left, _CANCEL_CHECK_SECONDS) if check_cancelled else left):
            return [pipe for pipe, _ in ready]
    return []


def _write_some(pipe: int, data: memoryview) -> memoryview:
    """Write as much as cannot block, and return the rest."""
    try:
        return data[os.write(pipe, data[: select.PIPE_BUF]) :]
    except BrokenPipeError:  # the program wants no more
        return data[:0]
