"""Build and post the release that a transfer benchmark downloads."""

import hashlib
import math
import random
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from bench.processes import BenchmarkFailed
from nooklet.demo.spool import Spool, SpooledFile, write_nzb

MIB = 2**20
_NAME = "Benchmark.Reel.2024.1080p.WEB.x264-BENCH"
_ARTICLE_BYTES = 716_800
_MATROSKA_SIGNATURE = bytes.fromhex("1a45dfa3")


@dataclass(frozen=True)
class Shape:
    rar: bool = True
    password: str | None = None
    lost_share: float = 0.0
    latency: float = 0.0
    connections: int = 20


SHAPES = {
    "bare": Shape(rar=False),
    "stored": Shape(),
    "encrypted": Shape(password="benchmark"),
    "damaged": Shape(lost_share=0.01),
    "far": Shape(latency=0.1, connections=8),
}


@dataclass(frozen=True)
class Release:
    shape: Shape
    payload_hash: str
    posted_hashes: list[str]  # of the files but PAR2, as they arrive: a lost article leaves zeros
    missing: set[str]


def spool_in(folder: Path) -> Spool:
    return Spool(folder / "spool")


def nzb_in(folder: Path) -> Path:
    return folder / f"{_NAME}.nzb"


def release_in(folder: Path) -> Release:
    return msgspec.json.decode((folder / "release.json").read_bytes(), type=Release)


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def prepared_release(shape: str, mib: int, scratch: Path, *, keep: bool) -> Iterator[Path]:
    """The folder of a release, built unless an earlier run kept it."""
    with TemporaryDirectory(prefix="nooklet-bench-", dir=scratch) as temporary:
        folder = (scratch if keep else Path(temporary)) / f"nooklet-release-{shape}-{mib}"
        if not folder.exists():
            print(f"Building {mib} MiB, {shape}", file=sys.stderr)
            build(SHAPES[shape], mib, building := Path(temporary, "building"))
            building.rename(folder)
        yield folder


def build(shape: Shape, mib: int, folder: Path) -> Release:
    """Post a release into the new `folder`, which then holds all that is needed to serve it."""
    source = folder / "source"
    source.mkdir(parents=True)
    video = _write_noise(source / f"{_NAME}.mkv", mib)
    payload_hash = sha256(video)
    files = _pack(video, shape.password) if shape.rar else [video]
    _run(["par2", "create", "-q", "-r5", f"{_NAME}.par2", *(file.name for file in files)], source)
    spool = spool_in(folder)
    posted = [spool.post(file, article_bytes=_ARTICLE_BYTES) for file in files]
    recovery = [spool.post(file, article_bytes=_ARTICLE_BYTES) for file in sorted(source.glob("*.par2"))]
    nzb_in(folder).write_bytes(write_nzb(posted + recovery, password=shape.password))
    missing = _lose_articles(posted, source, shape.lost_share)
    release = Release(shape, payload_hash, [sha256(file) for file in files], missing)
    shutil.rmtree(source)
    (folder / "release.json").write_bytes(msgspec.json.encode(release))
    return release


def _write_noise(video: Path, mib: int) -> Path:
    noise = random.Random(mib)
    with video.open("wb") as file:
        for _ in range(mib):
            file.write(noise.randbytes(MIB))
        file.seek(0)
        file.write(_MATROSKA_SIGNATURE)
    return video


def _pack(video: Path, password: str | None) -> list[Path]:
    lock = [f"-hp{password}"] if password else []
    _run(
        ["rar", "a", "-idq", "-ma5", "-m0", f"-v{50 * MIB}b", *lock, f"{_NAME}.rar", video.name], video.parent
    )
    video.unlink()
    return sorted(video.parent.glob("*.rar"))


def _lose_articles(posted: Sequence[SpooledFile], source: Path, share: float) -> set[str]:
    """Choose articles to lose, and blank them in the source files."""
    articles = [(file, part) for file in posted for part in range(len(file.ids))]
    lost = random.Random(0).sample(articles, math.ceil(share * len(articles)))
    for file, part in lost:
        path, offset = source / file.name, part * _ARTICLE_BYTES
        with path.open("r+b") as stream:
            stream.seek(offset)
            stream.write(bytes(min(_ARTICLE_BYTES, path.stat().st_size - offset)))
    return {file.ids[part] for file, part in lost}


def _run(command: Sequence[str], folder: Path) -> None:
    result = subprocess.run(command, cwd=folder, input="", capture_output=True, errors="replace")
    if result.returncode:
        raise BenchmarkFailed(f"{command[0]} could not build the release: {result.stderr.strip()}")
