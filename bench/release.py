"""Build and post the releases that a benchmark downloads."""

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
from typing import Literal

import msgspec

from bench.processes import BenchmarkFailed
from nooklet.demo.spool import Spool, SpooledFile, write_nzb

MIB = 2**20
_NAME = "Benchmark.Reel.2024.1080p.WEB.x264-BENCH"
_ARTICLE_BYTES = 716_800
_USUAL_SLICES = 2000
_MATROSKA_SIGNATURE = bytes.fromhex("1a45dfa3")


@dataclass(frozen=True)
class Shape:
    archive: Literal["rar", "7z"] | None = "rar"
    password: str | None = None
    lost_share: float = 0.0
    latency: float = 0.0
    connections: int = 20
    volume_mib: int = 50
    line_speed: float | None = None  # bytes a second, shared evenly among the connections


SHAPES = {
    "bare": Shape(archive=None),
    "stored": Shape(),
    "encrypted": Shape(password="benchmark"),
    "damaged": Shape(lost_share=0.01),
    "far": Shape(latency=0.1, connections=8),
    "7z": Shape(archive="7z", password="benchmark"),
}


@dataclass(frozen=True)
class Release:
    name: str
    shape: Shape
    payload_hash: str
    posted_hashes: list[str]  # of the files but PAR2, as they arrive: a lost article leaves zeros
    posted_bytes: int  # of those files' articles, on the wire
    missing: set[str]


def spool_in(folder: Path) -> Spool:
    return Spool(folder / "spool")


def nzb_in(folder: Path, name: str = _NAME) -> Path:
    return folder / f"{name}.nzb"


def releases_in(folder: Path) -> list[Release]:
    """The releases that were posted into `folder`, in the order of their names."""
    return [msgspec.json.decode(each.read_bytes(), type=Release) for each in sorted(folder.glob("*.json"))]


def programs_for(shape: Shape) -> list[str]:
    """The programs that it takes to build a release of this shape, and for a peer to unpack it."""
    return ["par2", *{"rar": ["rar", "unrar"], "7z": ["7zz"], None: []}[shape.archive]]


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def prepared_release(shape: str, mib: int, scratch: Path, *, keep: bool) -> Iterator[Path]:
    """The folder of one release, built unless an earlier run kept it."""
    with prepared_releases(shape, SHAPES[shape], mib, [_NAME], scratch, keep=keep) as folder:
        yield folder


@contextmanager
def prepared_releases(
    label: str, shape: Shape, mib: int, names: Sequence[str], scratch: Path, *, keep: bool
) -> Iterator[Path]:
    """The folder of a release for each of `names`, built unless an earlier run kept it."""
    with TemporaryDirectory(prefix="nooklet-bench-", dir=scratch) as temporary:
        folder = (scratch if keep else Path(temporary)) / f"nooklet-{label}-{len(names)}x{mib}"
        if not folder.exists():
            print(f"Building {len(names) * mib} MiB, {label}", file=sys.stderr)
            building = Path(temporary, "building")
            for name in names:
                build(shape, mib, building, name)
            building.rename(folder)
        yield folder


def build(shape: Shape, mib: int, folder: Path, name: str = _NAME) -> Release:
    """Post a release into `folder`, which then holds all that is needed to serve it."""
    source = folder / "source"
    source.mkdir(parents=True)
    video = _write_noise(source / f"{name}.mkv", mib)
    payload_hash = sha256(video)
    files = _pack(video, shape) if shape.archive else [video]
    # par2's usual 2,000 slices would be tiny in a small release, where posters use an article's size.
    slices = [f"-s{_ARTICLE_BYTES}"] if mib * MIB < _USUAL_SLICES * _ARTICLE_BYTES else []
    _run(["par2", "create", "-q", "-r5", *slices, f"{name}.par2", *(file.name for file in files)], source)
    spool = spool_in(folder)
    posted = [spool.post(file, article_bytes=_ARTICLE_BYTES) for file in files]
    recovery = [spool.post(file, article_bytes=_ARTICLE_BYTES) for file in sorted(source.glob("*.par2"))]
    nzb_in(folder, name).write_bytes(write_nzb(posted + recovery, password=shape.password))
    missing = _lose_articles(posted, source, shape.lost_share)
    posted_bytes = sum(sum(file.sizes) for file in posted)
    release = Release(name, shape, payload_hash, [sha256(file) for file in files], posted_bytes, missing)
    shutil.rmtree(source)
    (folder / f"{name}.json").write_bytes(msgspec.json.encode(release))
    return release


def _write_noise(video: Path, mib: int) -> Path:
    noise = random.Random(f"{video.name} {mib}")
    with video.open("wb") as file:
        for _ in range(mib):
            file.write(noise.randbytes(MIB))
        file.seek(0)
        file.write(_MATROSKA_SIGNATURE)
    return video


def _pack(video: Path, shape: Shape) -> list[Path]:
    """Replace the video with the volumes of a stored archive. A password hides the names too."""
    if shape.archive == "rar":
        command = ["rar", "a", "-idq", "-ma5", "-m0", *([f"-hp{shape.password}"] if shape.password else [])]
    else:
        command = ["7zz", "a", "-bd", "-mx0", *([f"-p{shape.password}", "-mhe=on"] if shape.password else [])]
    archive = f"{video.stem}.{shape.archive}"
    _run([*command, f"-v{shape.volume_mib * MIB}b", archive, video.name], video.parent)
    video.unlink()
    return sorted(video.parent.iterdir())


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
