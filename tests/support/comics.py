"""Real comic archives, and folders for the janitor to visit."""

import io
import os
import random
import subprocess
import tempfile
import zipfile
from pathlib import Path

from nooklet.library.cleanup import checker, remover
from nooklet.library.cleanup.model import CleanupScope

INFO = b"<ComicInfo><Series>Heron</Series><Number>1</Number></ComicInfo>"
TAGGED = (
    b"<?xml version='1.0'?><ComicInfo><Series>Heron</Series><Number>1</Number><Year>2020</Year></ComicInfo>"
)


def pages(scan=0, count=3):
    return {f"{number:03}.jpg": random.Random(f"{scan} {number}").randbytes(5000) for number in range(count)}


def cbz(members, method=zipfile.ZIP_DEFLATED, comment=b""):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", method) as archive:
        archive.comment = comment
        for name, data in members.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def packed(program, suffix, members, *switches):
    with tempfile.TemporaryDirectory() as scratch:
        put(Path(scratch, "in"), members)
        in_order = dict.fromkeys(name.partition("/")[0] for name in members)  # `*` follows the filesystem's
        command = [program, "a", "-r", *switches, f"../comic{suffix}", "--", *in_order]
        subprocess.run(command, cwd=Path(scratch, "in"), check=True, capture_output=True)
        return min(Path(scratch).glob("comic*")).read_bytes()


def cbr(members, *switches):
    return packed("rar", ".rar", members, *switches)


def cb7(members, *switches):
    return packed("7zz", ".7z", members, *switches)


def flipped(archive):
    middle = len(archive) // 2
    return archive[:middle] + bytes([archive[middle] ^ 1]) + archive[middle + 1 :]


def put(folder, contents):
    for name, data in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


def stamps_of(folder):
    return {
        path: (os.lstat(path).st_ino, os.lstat(path).st_ctime_ns) for path in (folder, *folder.rglob("*"))
    }


class CleanupDirs:
    """A download folder, a library and a data folder, for cleanup rounds."""

    def __init__(self, root):
        self.downloads, self.library, self.data = (root / name for name in ("downloads", "library", "data"))
        self.downloads.mkdir(parents=True)
        self.library.mkdir()
        self.scope = CleanupScope((self.downloads,), (self.library,), (self.library,), self.data, settle=0)

    def stock(self, downloads, library=None):
        put(self.downloads, downloads)
        put(self.library, library or {})

    def check(self, busy=()):
        return checker.check_downloads(self.scope, busy)

    def apply(self, finding):
        return (
            finding if finding.outcome == "kept" else remover.apply_finding(self.scope, finding, ["comics"])
        )

    def round(self):
        """Also checks that the library is untouched."""
        before = stamps_of(self.library)
        remover.undo_interrupted(self.scope)
        findings = list(map(self.apply, self.check()))
        assert stamps_of(self.library) == before
        return findings
