"""What a transfer reports: its progress, the manifest that it leaves for the finalizer, and a probe's result.

Names are untrusted: they may be empty, repeated, too long, absolute or hold `..`.
"""

from enum import IntEnum, StrEnum
from pathlib import Path

from msgspec import Struct

from nooklet.runtime import codec, durable
from nooklet.runtime.faults import InfrastructureFault
from nooklet.usenet.filenames import is_media, is_program, looks_obfuscated

POSTED = "posted"  # the subfolder that holds the fetched files


class StagingLost(InfrastructureFault):
    """The staging folder was changed or removed after the transfer, so the download must start again."""


class Route(StrEnum):
    """How a download's bytes reached their final files."""

    DIRECT = "direct"  # the posted files are the result
    ONE_PASS = "one-pass"  # straight into the members of an archive, or into a joined file
    TOOLS = "tools"  # written twice, through unrar or 7zz


class ProbeResult(Struct, frozen=True):
    """The videos that a probe found in a release, and those that were chosen."""

    videos: list[str]
    chosen: list[str] = []  # none means the whole release
    whole_reason: str | None = None  # why the videos that were asked for cannot be had alone


class FileHealth(StrEnum):
    """How far a fetched file is known to be correct."""

    PROVEN = "proven"  # its CRC matches its PAR2 set
    WHOLE = "whole"  # no PAR2 set covers it, and every article arrived and passed its own CRC
    DAMAGED = "damaged"  # it has holes or wrong bytes, and its set has enough blocks to repair them


class FetchedFile(Struct, frozen=True):
    """One posted file, as the manifest lists it."""

    stored: str | None  # its name in POSTED, or in the plan; None when none of it arrived
    name: str  # what its PAR2 set calls it, folders included; without a set, the posted name
    posted_name: str
    size: int
    health: FileHealth
    crc: int | None = None  # of all of it, once it is repaired

    @property
    def final_name(self) -> str:
        """The name from its PAR2 set, unless that is obfuscated or unreadable and a video's own is not."""
        name = self.name.replace("\\", "/")
        is_noise = looks_obfuscated(name) or "\N{REPLACEMENT CHARACTER}" in name
        posted = self.posted_name
        is_better = is_media(posted) and not looks_obfuscated(posted) and not is_program(name)
        return posted.replace("\\", "/") if is_noise and is_better else name


class RecoverySet(Struct, frozen=True):
    """One PAR2 set, as the manifest lists it."""

    stored: list[str]  # its PAR2 files in POSTED, a complete index first; volumes may have holes
    covers: list[str]  # the `name` of each file that it protects
    aliases: dict[str, str] = {}  # by those names, what the manifest calls a file after another set


class Manifest(Struct, frozen=True):
    """The list of files that a finished transfer left in its staging folder, and their condition."""

    files: list[FetchedFile]  # PAR2 files are not among them
    recovery_sets: list[RecoverySet] = []
    warnings: list[str] = []
    selected: list[str] | None = None  # the plan's members, when only a part was fetched
    unwanted: list[str] = []  # the names of what is packed with that part
    other_indexes: list[str] = []  # in POSTED, of the PAR2 sets that protect no posted file

    @property
    def damaged(self) -> bool:
        return any(file.health is FileHealth.DAMAGED for file in self.files)

    def save(self, staging: Path) -> None:
        durable.write_atomically(staging / "manifest", codec.encode(self))

    @staticmethod
    def exists(staging: Path) -> bool:
        """Whether the transfer has finished. From then on the folder is the finalizer's."""
        return (staging / "manifest").exists()

    @staticmethod
    def load(staging: Path) -> "Manifest":
        manifest: Manifest = codec.decode((staging / "manifest").read_bytes(), Manifest)
        return manifest


class StripCell(IntEnum):
    """The state of one stretch of a release, as the progress strip shows it."""

    WAITING = 0
    STARTED = 1
    DONE = 2
    MISSING = 3


class TransferProgress(Struct, frozen=True):
    """How far a transfer has come.

    Bytes are counted as the NZB declares them. Recovery volumes count once they are needed.
    """

    done_bytes: int = 0
    wanted_bytes: int = 0
    articles_done: int = 0
    articles_missing: int = 0
    articles_wanted: int = 0
    strip: bytes = b""  # a StripCell each
