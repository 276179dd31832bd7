"""Finds the versions of Nooklet and of the programs that it depends on."""

import contextlib
import functools
import platform
import re
from pathlib import Path

import apsw

from nooklet import __version__
from nooklet.runtime.faults import Fault
from nooklet.runtime.programs import PROGRAMS, find_program, run

_ARGUMENTS = {"par2": ["-V"], "ffmpeg": ["-version"], "ffprobe": ["-version"]}  # the others have a banner
_TIMEOUT = 5.0


def versions() -> dict[str, str | None]:
    """Return each version by name, with None for a missing program. Blocking: call it in a thread."""
    found: dict[str, str | None] = {
        "Nooklet": __version__,
        "Python": platform.python_version(),
        "SQLite": apsw.sqlite_lib_version(),
    }
    for program in PROGRAMS:
        path = find_program(program.name)
        found[program.name] = _version_of(program.name, path, path.stat().st_mtime) if path else None
    return found


@functools.lru_cache(maxsize=2 * len(PROGRAMS))
def _version_of(name: str, path: Path, _changed_at: float) -> str:
    with contextlib.suppress(Fault):
        output = run(path, _ARGUMENTS.get(name, ()), stdin=b"", limit=_TIMEOUT).stdout
        if match := re.search(r"(?<=version )\S+|\d+\.\d+\S*", output.decode(errors="replace").strip()[:80]):
            return match[0]
    return "unknown"
