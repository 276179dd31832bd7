"""Time a very large NZB from its upload to its first request: `python -m bench.startup --help`."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import click

from bench.daemon import nooklet_daemon
from bench.processes import START_SECONDS, BenchmarkFailed
from nooklet.demo.provider import DemoProvider
from nooklet.demo.spool import Spool, SpooledFile, write_nzb

_SETTLE_SECONDS = 2  # lets the daemon finish starting before the clock does
# Far below a real article, or only a drive with 300 GB free would admit the download.
_DECLARED_BYTES = 1000


@click.command(context_settings={"show_default": True})
@click.option("--segments", type=click.IntRange(1), default=200_000)
@click.option("--files", type=click.IntRange(1), default=1000, help="Files that share the segments.")
@click.option("--runs", type=click.IntRange(1), default=3, help="Each has a daemon of its own.")
def main(segments: int, files: int, runs: int) -> None:
    """Post an NZB to an idle daemon, and time the first article request that reaches the provider."""
    listing = _listing(segments, min(files, segments))
    try:
        seconds = [_time_start(listing) for _ in range(runs)]
    except BenchmarkFailed as failure:
        raise click.ClickException(str(failure)) from None
    click.echo(
        f"{segments:,} segments in {files:,} files, {len(listing) / (1 << 20):.0f} MiB:"
        f" {median(seconds):.2f} s (median of {runs}, slowest {max(seconds):.2f} s)"
    )


def _listing(segments: int, files: int) -> bytes:
    """Its ids are random, as real ones are, so that it compresses no better."""
    chance, posted = random.Random(0), []
    for number in range(files):
        name = f"Film.part{number + 1:04}.rar"
        ids = [f"{chance.randbytes(16).hex()}@nooklet.invalid" for _ in range(number, segments, files)]
        posted.append(SpooledFile(name, f'"{name}" yEnc (1/{len(ids)})', ids, [_DECLARED_BYTES] * len(ids)))
    return write_nzb(posted)


def _time_start(listing: bytes) -> float:
    with (
        TemporaryDirectory(prefix="nooklet-bench-") as folder,
        DemoProvider(Spool(Path(folder, "spool"))) as provider,
        nooklet_daemon(Path(folder), {"NOOKLET_USENET_SERVERS": provider.url}) as daemon,
        ThreadPoolExecutor() as uploader,
    ):
        (nzb := Path(folder, "Film.nzb")).write_bytes(listing)

        def first_request() -> float | None:
            if upload.done() and not upload.result().get("nzo_ids"):
                raise daemon.program.failure(f"refused the NZB: {upload.result()}")
            return time.monotonic() if any(line.startswith("BODY") for line in provider.asked) else None

        time.sleep(_SETTLE_SECONDS)
        started = time.monotonic()
        upload = uploader.submit(daemon.sabnzbd, "addfile", nzb=nzb)
        return daemon.program.wait_for(first_request, START_SECONDS) - started


if __name__ == "__main__":
    main()
