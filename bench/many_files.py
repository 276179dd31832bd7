"""Measure an NZB of many small files, from upload to library: `python -m bench.many_files --help`."""

import random
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from bench.daemon import Daemon, nooklet_daemon
from bench.meter import measure
from bench.processes import BenchmarkFailed
from nooklet.demo.provider import DemoProvider
from nooklet.demo.spool import Spool, write_nzb

_SETTLE_SECONDS = 2  # lets the daemon finish starting before the count does
_TIMEOUT = 1800
_FILE_BYTES = 2000
_MATROSKA_SIGNATURE = bytes.fromhex("1a45dfa3")


def _write_pictures(folder: Path, count: int) -> None:
    for number in range(count):
        (folder / f"Page {number:05}.jpg").write_bytes(random.Random(number).randbytes(_FILE_BYTES))


def _write_episodes(folder: Path, count: int) -> None:
    for number in range(count // 2):
        stem = f"Show.S{number // 100 + 1:02}E{number % 100 + 1:02}.720p"
        (folder / f"{stem}.mkv").write_bytes(
            _MATROSKA_SIGNATURE + random.Random(number).randbytes(_FILE_BYTES)
        )
        (folder / f"{stem}.en.srt").write_text(f"1\n00:00:01,000 --> 00:00:02,000\nEpisode {number}\n")


def _write_volumes(folder: Path, count: int) -> None:
    video = folder / "Film.2020.720p.mkv"
    video.write_bytes(_MATROSKA_SIGNATURE + random.Random(0).randbytes(count * _FILE_BYTES))
    command = ["rar", "a", "-idq", "-m0", "-df", f"-v{_FILE_BYTES + 150}b", "Film.rar", video.name]
    subprocess.run(command, cwd=folder, check=True)


_SHAPES: dict[str, Callable[[Path, int], None]] = {
    "pictures": _write_pictures,
    "episodes": _write_episodes,
    "volumes": _write_volumes,
}


@click.command(context_settings={"show_default": True})
@click.option("--shape", type=click.Choice(list(_SHAPES)), default="pictures")
@click.option("--files", type=click.IntRange(20), default=5000, help="It also runs a tenth of that.")
@click.option("--par2", "has_par2", is_flag=True, help="Add PAR2, and lose one article in a hundred.")
def main(shape: str, files: int, has_par2: bool) -> None:
    """Print the CPU seconds of the whole process tree for two sizes, and their ratio."""
    try:
        few, many = (_cpu_seconds(shape, count, has_par2=has_par2) for count in (files // 10, files))
    except BenchmarkFailed as failure:
        raise click.ClickException(str(failure)) from None
    click.echo(
        f"{files // 10:,} files: {few:.1f} CPU s. {files:,} files: {many:.1f} CPU s, {many / few:.1f} times."
    )


def _cpu_seconds(shape: str, count: int, *, has_par2: bool) -> float:
    with TemporaryDirectory(prefix="nooklet-bench-") as scratch:
        (source := Path(scratch, "source")).mkdir()
        _SHAPES[shape](source, count)
        spool, names = Spool(Path(scratch, "spool")), sorted(path.name for path in source.iterdir())
        posted = [spool.post(source / name) for name in names]
        lost = {file.ids[0] for file in posted[1::100] if has_par2}
        if has_par2:
            command = ["par2", "create", "-qq", "-s4096", f"-c{2 * len(lost)}", "set.par2", *names]
            subprocess.run(command, cwd=source, check=True, stdout=subprocess.DEVNULL)
            posted += map(spool.post, sorted(source.glob("*.par2")))
        with (
            DemoProvider(spool, missing=lost) as provider,
            nooklet_daemon(Path(scratch), {"NOOKLET_USENET_SERVERS": provider.url}) as daemon,
        ):
            listing = write_nzb(posted)
            time.sleep(_SETTLE_SECONDS)
            return measure(daemon.program.process.pid, lambda: _download(daemon, listing))[1].cpu_seconds


def _download(daemon: Daemon, listing: bytes) -> None:
    if not (
        reply := daemon.http.post("/api/downloads", files={"nzb": ("Collection.nzb", listing)})
    ).is_success:
        raise daemon.program.failure(f"refused the NZB: {reply.text}")

    def is_imported() -> bool:
        time.sleep(1)  # asking costs CPU too
        items = daemon.http.get("/api/downloads/history").json()["items"]
        if items and items[0]["status"] == "failed":
            raise daemon.program.failure(f"failed: {items[0]['reason']}")
        return bool(items and items[0]["imported_at"])

    daemon.program.wait_for(is_imported, _TIMEOUT)


if __name__ == "__main__":
    main()
