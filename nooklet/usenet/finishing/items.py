"""A file on its way to the result: where it lies, what it wants to be called, and what it holds."""

from pathlib import Path
from typing import NamedTuple

from nooklet.usenet.filenames import is_comic, is_video, looks_obfuscated, safe_name
from nooklet.usenet.signatures import OPENING_BYTES, kind_of


class Item(NamedTuple):
    path: Path
    name: str  # from a stranger, with `/` between folders; never used as a path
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
            return kind_of(file.read(OPENING_BYTES))
