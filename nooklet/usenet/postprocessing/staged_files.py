"""The files in a staging folder during post-processing, and how they are handed to unrar and 7zz."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from nooklet.runtime import codec, durable
from nooklet.usenet.file_formats import SIGNATURE_BYTES, detect_format
from nooklet.usenet.filenames import is_comic, is_video, looks_obfuscated, safe_name

TOOL_FOLDER = "bench"
_LEDGER = "lent"

OnProgress = Callable[[float | None], None]  # takes the share of a step that is done, if that is known


class StagedFile(NamedTuple):
    """A file on its way to the result: where it lies, and what it is to be called."""

    path: Path
    name: str  # untrusted, with `/` between folders; never used as a path
    crc: int | None = None  # if it is known without reading the file
    archive: str = ""  # the name of the first volume that held it

    @property
    def size(self) -> int:
        return self.path.stat().st_size

    @property
    def base(self) -> str:
        return self.name.rpartition("/")[2]

    @property
    def folder(self) -> str:
        """The start of the name, up to and with its last `/`."""
        return self.name.removesuffix(self.base)

    @property
    def label(self) -> str:
        """The name as a message may show it."""
        return safe_name(self.base)

    def signature(self) -> str:
        """The extension that the first bytes call for, if any. Plainly named media is not opened."""
        if is_comic(self.name) or (is_video(self.name) and not looks_obfuscated(self.name)):
            return ""
        with self.path.open("rb", buffering=0) as file:
            return detect_format(file.read(SIGNATURE_BYTES))


@contextmanager
def lend_to_tool(staging: Path, origins: Mapping[str, Path]) -> Iterator[Path]:
    """Yield a folder that holds each file under its key, a plain name of our own, and then move them back.

    Files are moved, since some filesystems have no links. A ledger written beforehand lets the next run put
    them back after a crash.
    """
    tool_folder = staging / TOOL_FOLDER
    ledger = {name: str(origin.relative_to(staging)) for name, origin in origins.items()}
    tool_folder.mkdir(exist_ok=True)
    durable.write_atomically(staging / _LEDGER, codec.encode(ledger))
    try:
        for name, origin in origins.items():
            if origin.exists():
                origin.rename(tool_folder / name)
        yield tool_folder
    finally:
        restore_lent_files(staging)


def restore_lent_files(staging: Path) -> None:
    """Move back whatever `lend_to_tool` has moved."""
    tool_folder, ledger = staging / TOOL_FOLDER, staging / _LEDGER
    if not ledger.exists():
        return
    origins = codec.decode(ledger.read_bytes(), dict[str, str])
    for name, origin in origins.items():
        if (tool_folder / name).exists():
            (tool_folder / name).rename(staging / origin)
    for folder in {(staging / origin).parent for origin in origins.values()}:
        durable.sync(folder)
    for leftover in tool_folder.iterdir():
        leftover.unlink()
    ledger.unlink()
