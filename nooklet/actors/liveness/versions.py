"""The versions of the programs that Nooklet runs and runs on. It blocks."""

import contextlib
import functools
import platform
import re
import subprocess
from pathlib import Path

import apsw

from nooklet import __version__
from nooklet.runtime.programs import PROGRAMS, find_program

_ARGUMENTS = {"par2": ["-V"], "ffmpeg": ["-version"], "ffprobe": ["-version"]}  # the others have a banner
_TIMEOUT = 5.0


def versions() -> dict[str, str | None]:
    """None for a program that is missing."""
    found: dict[str, str | None] = {
        "Nooklet": __version__,
        "Python": platform.python_version(),
        "SQLite": apsw.sqlite_lib_version(),
    }
    for program in PROGRAMS:
        path = find_program(program.name)
        found[program.name] = _ask(program.name, path, path.stat().st_mtime) if path else None
    return found


@functools.lru_cache(maxsize=2 * len(PROGRAMS))
def _ask(name: str, path: Path, _changed_at: float) -> str:
    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
        command = [str(path), *_ARGUMENTS.get(name, ())]
        said = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_TIMEOUT, env={}
        )
        if match := re.search(
            r"(?<=version )\S+|\d+\.\d+\S*", said.stdout.decode(errors="replace").strip()[:80]
        ):
            return match[0]
    return "unknown"
