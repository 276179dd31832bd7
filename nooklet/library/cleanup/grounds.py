"""Where a round goes, and what it finds."""

import os
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from nooklet.library.cleanup.stamps import File

DEFAULT_SETTLE = 600

Outcome = Literal["kept", "corrupt", "proven", "quarantined", "removed"]


@dataclass(frozen=True)
class Grounds:
    """Every path has its links resolved."""

    downloads: tuple[Path, ...]
    libraries: tuple[Path, ...]  # where proof is looked for
    untouchable: tuple[Path, ...]  # those, and any other library or work folder
    data_dir: Path
    settle: float  # seconds without a change
    settles_from_arrival: bool = False  # a move into the folder counts as a change
    began_at: float = field(default_factory=time.time)  # read once, so no later jump settles a file

    @property
    def quarantine(self) -> Path:
        return (self.data_dir / "quarantine").resolve()

    @property
    def receipts(self) -> Path:
        """Of removals. Those of quarantine lie beside their files."""
        return self.data_dir / "receipts"

    @property
    def own(self) -> Path:
        """The cache, the lock, and a note of the removal that is under way."""
        return self.data_dir / "janitor"


def resolved(paths: Iterable[Path | str]) -> tuple[Path, ...]:
    return tuple(dict.fromkeys(Path(os.path.realpath(path)) for path in paths))


class Finding(NamedTuple):
    file: File
    outcome: Outcome
    reason: str
    copy: File | None = None  # the library's: the proof, or what looks just like a corrupt one

    def kept(self, reason: str) -> "Finding":
        return Finding(self.file, "kept", reason)
