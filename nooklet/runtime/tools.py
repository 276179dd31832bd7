"""Finds and runs the outside programs, with a deadline on silence and bounded output."""

import fcntl
import math
import os
import selectors
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from nooklet.runtime import progress
from nooklet.runtime.faults import ConfigurationFault, InfrastructureFault, reason_of

SILENCE_SECONDS = 600.0
KEPT_ERROR_BYTES = 16 * 1024
READ_BYTES = 1024 * 1024

ENVIRONMENT = {
    # Names and passwords are UTF-8 whatever the caller's locale is.
    "LC_ALL": "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8",
    # par2's threads would spin while they wait for each other, which is slow on a busy machine.
    "OMP_WAIT_POLICY": "passive",
}


class Program(NamedTuple):
    name: str
    purpose: str
    debian_package: str


PAR2 = Program("par2", "repairs damaged downloads", "par2")
UNRAR = Program("unrar", "unpacks RAR archives", "unrar")
SEVEN_ZIP = Program("7zz", "unpacks ZIP and 7z archives", "7zip")
FFPROBE = Program("ffprobe", "checks that a requested video is one", "ffmpeg")
FFMPEG = Program("ffmpeg", "merges a YouTube video's picture and sound", "ffmpeg")
PROGRAMS = (PAR2, UNRAR, SEVEN_ZIP, FFPROBE, FFMPEG)


class Exit(NamedTuple):
    code: int
    errors: str  # the end of its standard error, in lower case


def find_program(name: str) -> Path | None:
    """Look on PATH. `7z` stands in for `7zz` when it is 7-Zip itself, and not the abandoned p7zip."""
    # The `turbo` extra installs its par2 beside the interpreter, which need not be on PATH.
    beside_python = name == PAR2.name and sys.prefix != sys.base_prefix
    if found := (beside_python and shutil.which(name, path=Path(sys.executable).parent)) or shutil.which(
        name
    ):
        return Path(found).absolute()
    if name == SEVEN_ZIP.name and (other := find_program("7z")):
        banner = bytearray()
        run(other, [], folder=other.parent, on_output=lambda data: banner.extend(data[: 512 - len(banner)]))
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
    folder: Path,
    on_output: Callable[[bytes], None],
    answer: str = "",
    silence: float | None = None,
    limit: float = math.inf,
) -> Exit:
    """Run `program` in `folder`, typing `answer` at its prompt. It is killed if `on_output` raises.

    It may be silent for `silence` seconds at a time, and take `limit` seconds in all.
    """
    silence, deadline = min(silence or SILENCE_SECONDS, limit), time.monotonic() + limit
    with _start(program, arguments, folder, answer) as process:
        try:
            errors = _drain(process, on_output, silence, deadline)
            code = process.wait(silence)
        except subprocess.TimeoutExpired:
            is_late = time.monotonic() >= deadline
            what = f"did not finish in {limit:g}" if is_late else f"made no progress for {silence:g}"
            raise InfrastructureFault(f"{program.name} {what} seconds and was stopped.") from None
        finally:
            process.kill()
    if code < 0:
        raise InfrastructureFault(f"{program.name} was stopped by signal {-code} before it had finished.")
    return Exit(code, errors.decode(errors="replace").lower())


def _start(program: Path, arguments: Sequence[str], folder: Path, answer: str) -> subprocess.Popen[bytes]:
    # Typed ahead into a pipe, so that no password shows in the list of processes.
    reading, writing = os.pipe()
    with open(writing, "wb") as keyboard:
        keyboard.write(answer.encode(errors="replace")[:4000] + b"\n")
    try:
        return subprocess.Popen(
            [program, *arguments],
            cwd=folder,
            env={"PATH": os.environ.get("PATH", os.defpath), **ENVIRONMENT},
            stdin=reading,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
    except OSError as error:
        raise ConfigurationFault(f"Cannot run {program}: {reason_of(error)}.") from error
    finally:
        os.close(reading)


def _drain(
    process: subprocess.Popen[bytes], on_output: Callable[[bytes], None], silence: float, deadline: float
) -> bytes:
    assert process.stdout
    assert process.stderr
    if sys.platform == "linux":
        with suppress(OSError):  # a whole film may come through it, and a wider pipe is faster
            fcntl.fcntl(process.stdout, fcntl.F_SETPIPE_SZ, READ_BYTES)
    errors = b""
    with selectors.DefaultSelector() as pipes:
        pipes.register(process.stdout, selectors.EVENT_READ)
        pipes.register(process.stderr, selectors.EVENT_READ)
        while pipes.get_map():
            left = deadline - time.monotonic()
            ready = pipes.select(min(silence, left)) if left > 0 else []
            if not ready:
                raise subprocess.TimeoutExpired(process.args, silence)
            for pipe, _ in ready:
                data = os.read(pipe.fd, READ_BYTES)
                if not data:
                    pipes.unregister(pipe.fileobj)
                elif pipe.fileobj is process.stdout:
                    on_output(data)
                    progress.note()
                else:
                    errors = (errors + data)[-KEPT_ERROR_BYTES:]
    return errors
