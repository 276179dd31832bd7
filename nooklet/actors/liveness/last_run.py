"""Telling whether Nooklet's last run ended in a crash: an empty file is there for as long as it runs."""

import contextlib
from pathlib import Path

_RUNNING = "running"


def note_start(data_dir: Path) -> bool:
    """Returns whether the last run ended without `note_stop`."""
    with contextlib.suppress(OSError):  # no reason to stay down
        try:
            (data_dir / _RUNNING).touch(exist_ok=False)
        except FileExistsError:
            return True
    return False


def note_stop(data_dir: Path) -> None:
    with contextlib.suppress(OSError):
        (data_dir / _RUNNING).unlink()
