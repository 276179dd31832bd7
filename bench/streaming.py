"""Time a stream's first bytes, and seeks in it, on a distant line: `python -m bench.streaming --help`."""

import os
import time
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import click

from bench.daemon import Daemon, nooklet_daemon
from bench.news_server import NewsServer, news_server
from bench.processes import BenchmarkFailed
from bench.queues import QUEUES
from bench.race import race_options
from bench.release import MIB, nzb_in, prepared_releases, releases_in, sha256, spool_in

_NAME = "Benchmark.Reel.2024.1080p.WEB.x264-BENCH"
_STORED = replace(QUEUES["season"].release, volume_mib=50)
_SHAPES = {"stored": _STORED, "encrypted": replace(_STORED, password="benchmark")}
_SEEKS = (0.91, 0.83, 0.75, 0.67, 0.59)  # backward, so that no read ahead reaches the next
_SETTLE_SECONDS = 1  # lets Nooklet finish starting before the clock does
_WATCH_SECONDS = 0.3  # between two seeks
_DOWNLOAD_SECONDS = 3600


@dataclass(frozen=True)
class Viewing:
    """The seconds that one run took for its first MiB, and for a MiB after each seek."""

    first: float
    seeks: list[float]


@click.command(context_settings={"show_default": True})
@click.option("--shape", type=click.Choice(list(_SHAPES)), default="stored")
@click.option("--mib", type=click.IntRange(768), default=1536, help="Size of the video.")
@race_options
def main(shape: str, mib: int, runs: int, scratch: Path, keep: bool) -> None:
    """Time the first MiB from the upload, and a MiB after each of five seeks to parts not yet fetched."""
    try:
        with (
            prepared_releases(f"stream-{shape}", _SHAPES[shape], mib, [_NAME], scratch, keep=keep) as posted,
            TemporaryDirectory(prefix="nooklet-bench-", dir=scratch) as folder,
            news_server(posted, Path(folder)) as server,
        ):
            viewings = [_run(server, posted, mib * MIB, Path(folder)) for _ in range(runs)]
    except BenchmarkFailed as failure:
        raise click.ClickException(str(failure)) from None
    first, seeks = median(each.first for each in viewings), [seek for each in viewings for seek in each.seeks]
    click.echo(f"{mib} MiB, median of {runs}, {len(os.sched_getaffinity(0))} cores\n")
    click.echo("| Shape | First MiB, s | Seek, s | Slowest seek, s |\n|---|--:|--:|--:|")
    click.echo(f"| {shape} | {first:.2f} | {median(seeks):.2f} | {max(seeks):.2f} |")


def _run(server: NewsServer, posted: Path, size: int, scratch: Path) -> Viewing:
    for article in spool_in(posted).folder.iterdir():  # into the page cache
        article.read_bytes()
    variables = {"NOOKLET_USENET_SERVERS": server.url, "SSL_CERT_FILE": str(server.authority)}
    with TemporaryDirectory(dir=scratch) as folder, nooklet_daemon(Path(folder), variables) as daemon:
        nzb, parts, seeks = nzb_in(posted, _NAME).read_bytes(), {}, []
        time.sleep(_SETTLE_SECONDS)
        started = time.monotonic()
        added = daemon.http.post("/api/downloads", files={"nzb": nzb}, data={"library": "false"})
        url = f"/api/downloads/{added.raise_for_status().json()['id']}/stream"
        parts[0] = _read_mib(daemon, url, 0)
        first = time.monotonic() - started
        for share in _SEEKS:
            time.sleep(_WATCH_SECONDS)
            if daemon.http.get("/api/downloads/queue").json()["items"][0]["progress"] >= share:
                raise BenchmarkFailed("The download has passed the place of a seek. Use a larger video.")
            started = time.monotonic()
            parts[int(size * share)] = _read_mib(daemon, url, int(size * share))
            seeks.append(time.monotonic() - started)
        _check(daemon, parts, releases_in(posted)[0].payload_hash)
    return Viewing(first, seeks)


def _read_mib(daemon: Daemon, url: str, offset: int) -> bytes:
    reply = daemon.http.get(url, headers={"Range": f"bytes={offset}-{offset + MIB - 1}"})
    if reply.status_code != 206:
        raise daemon.program.failure(f"answered a range with status {reply.status_code}")
    return reply.content


def _check(daemon: Daemon, parts: dict[int, bytes], payload_hash: str) -> None:
    """Let the download end, and compare what was streamed with its file."""

    def completed() -> list[str]:
        slots = daemon.sabnzbd("history")["history"]["slots"]
        if failed := [slot["fail_message"] for slot in slots if slot["status"] == "Failed"]:
            raise daemon.program.failure(f"failed: {failed[0]}")
        return [slot["storage"] for slot in slots if slot["status"] == "Completed"]

    video = Path(daemon.program.wait_for(completed, _DOWNLOAD_SECONDS)[0])
    with video.open("rb") as file:
        is_same = all(os.pread(file.fileno(), MIB, offset) == data for offset, data in parts.items())
    if not is_same or sha256(video) != payload_hash:
        raise BenchmarkFailed("The stream or the finished file differs from the posted video.")


if __name__ == "__main__":
    main()
