"""Time and memory at the limits on input: `python -m bench.limits --help`."""

import base64
import gzip
import io
import random
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import httpx
import psutil

from bench.daemon import Daemon, nooklet_daemon
from bench.processes import PROJECT
from nooklet.demo.provider import DemoProvider
from nooklet.demo.spool import Spool

_MIB = 1 << 20
_SEGMENT = b'<segment bytes="700" number="1">%s@x</segment>' % (b"a" * 50)
_PAST_A_LIMIT: dict[str, Callable[[], bytes]] = {
    "4 GiB, gzipped": lambda: gzip.compress(bytes(_MIB)) * 4096,
    "segments with a prefix": lambda: _packed(_SEGMENT.replace(b"segment", b"n:segment"), 1_010_000),
    "ampersands": lambda: _packed(b"<segment>%s</segment>" % (b"&" * 80), 990_000),
    "files at the end": lambda: _packed(_SEGMENT, 990_000, b"<file/>" * 100_001),
    "padding at the end": lambda: _packed(_SEGMENT, 990_000, b"<a/>" * 200_000),
    "passwords at the end": lambda: _packed(
        _SEGMENT, 990_000, b"".join(b'<meta type="password">%d</meta>' % n for n in range(101))
    ),
}
# The text of each cue, and how many fill 16 MiB.
_CAPTIONS = {
    "short cues": ("so we went down to the river and looked at it again", 199_000),
    "long cues of short words": ("🦆" + " ab" * 3000, 1850),
    "too many cues": ("a", 490_000),
    "one endless cue": ("🦆" + " ab" * 5_500_000, 1),
}
_READ_CAPTIONS = """
import sys, time, types
from nooklet.runtime import codec
from nooklet.youtube.models import YouTubeError
from nooklet.youtube.ytdlp import extraction

session = types.SimpleNamespace(read=lambda *_, **__: sys.stdin.buffer.read())
started = time.monotonic()
try:
    track = extraction.CaptionTrack("en", False, [{"ext": "vtt", "url": ""}])
    codec.pack_frame(extraction._cues(session, track))
    outcome = "read"
except YouTubeError:
    outcome = "refused"
peak = int(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0]) >> 10
print(f"{outcome} in {time.monotonic() - started:.1f} s, {peak} MiB")
"""


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(["refusals", "largest", "uploads", "captions"]))
def main(parts: tuple[str, ...]) -> None:
    """Measure the named PARTS, or all of them. Linux only."""
    measures = {"refusals": _refusals, "largest": _largest, "uploads": _uploads, "captions": _captions}
    for part in parts or measures:
        measures[part]()


def _refusals() -> None:
    with _daemon() as (daemon, _):
        for name, make in _PAST_A_LIMIT.items():
            upload, process = make(), psutil.Process(daemon.program.process.pid)
            started, spent = time.monotonic(), sum(process.cpu_times()[:4])  # with its ended children's
            reply = _upload(daemon, upload)
            seconds, spent = time.monotonic() - started, sum(process.cpu_times()[:4]) - spent
            click.echo(f"{name}: {reply.status_code} in {seconds:.1f} s, {spent:.1f} s of CPU")


def _largest() -> None:
    for segments, files, id_bytes in ((1_000_000, 1000, 39), (1_000_000, 1, 39), (199_000, 1000, 354)):
        listing = _listing(segments, files, id_bytes)
        with _daemon() as (daemon, provider), _peaks(daemon) as peaks:
            started = time.monotonic()
            _upload(daemon, listing).raise_for_status()
            seconds = time.monotonic() - started
            daemon.program.wait_for(lambda: any(each.startswith("BODY") for each in provider.asked), 120)
        click.echo(f"{segments:,} segments, {files:,} files: queued in {seconds:.1f} s; MiB: {peaks}")


def _uploads() -> None:
    listing, slowest = _listing(199_000, 1000, id_bytes=354), 0.0
    with _daemon() as (daemon, _), _peaks(daemon) as peaks, ThreadPoolExecutor(8) as senders:
        uploads = [senders.submit(_upload, daemon, listing, paused=True) for _ in range(8)]
        while not all(upload.done() for upload in uploads):
            started = time.monotonic()
            daemon.http.get("/api/health")
            slowest = max(slowest, time.monotonic() - started)
            time.sleep(0.1)
        for upload in uploads:
            upload.result().raise_for_status()
    click.echo(f"8 uploads of {len(listing) / _MIB:.0f} MiB: slowest health {slowest:.2f} s; MiB: {peaks}")


def _captions() -> None:
    for name, (text, count) in _CAPTIONS.items():
        file = (f"00:00:01.000 --> 00:00:02.000\n{text}\n\n" * count).encode()
        said = subprocess.check_output([sys.executable, "-c", _READ_CAPTIONS], input=file, cwd=PROJECT)
        click.echo(f"Captions, {len(file) / _MIB:.1f} MiB, {name}: {said.decode().strip()}")


def _upload(daemon: Daemon, nzb: bytes, *, paused: bool = False) -> httpx.Response:
    """Sent as a file, because httpx copies all that is left of plain bytes after each write."""
    files = {"nzb": ("a.nzb", io.BytesIO(nzb))}
    return daemon.http.post("/api/downloads", data={"paused": paused}, files=files, timeout=600)


def _packed(segment: bytes, count: int, end: bytes = b"") -> bytes:
    parts = b'<nzb xmlns:n="urn:n"><file>', segment * 10_000, b"</file>%s</nzb>" % end
    start, middle, end = map(gzip.compress, parts)
    return start + middle * (count // 10_000) + end


def _listing(segments: int, files: int, id_bytes: int) -> bytes:
    """Its ids are random, so that it compresses no better than a real one."""
    chance, parts = random.Random(0), [b"<nzb>"]
    for file in range(files):
        parts.append(b'<file subject="&quot;Film.%d.bin&quot; yEnc"><segments>' % file)
        parts += (
            b'<segment bytes="%d" number="%d">%s@x</segment>\n'
            % (chance.randrange(300, 999), number + 1, base64.b64encode(chance.randbytes(id_bytes)))
            for number in range(segments // files)
        )
        parts.append(b"</segments></file>")
    return b"".join([*parts, b"</nzb>"])


@contextmanager
def _daemon() -> Iterator[tuple[Daemon, DemoProvider]]:
    with (
        TemporaryDirectory(prefix="nooklet-bench-") as folder,
        DemoProvider(Spool(Path(folder, "spool"))) as provider,
        nooklet_daemon(Path(folder), {"NOOKLET_USENET_SERVERS": provider.url}) as daemon,
    ):
        yield daemon, provider


@contextmanager
def _peaks(daemon: Daemon) -> Iterator[dict[str, int]]:
    """The most MiB that each of its processes has held, by module, as the kernel counts it."""
    peaks: dict[str, int] = {}
    main_process, ended = psutil.Process(daemon.program.process.pid), threading.Event()

    def look() -> None:
        for process in (main_process, *main_process.children()):
            with suppress(psutil.Error, OSError, ValueError, IndexError):
                name = (command := process.cmdline())[command.index("-m") + 1]
                peak = Path(f"/proc/{process.pid}/status").read_text().partition("VmHWM:")[2].split()[0]
                peaks[name] = max(peaks.get(name, 0), int(peak) >> 10)

    def keep_looking() -> None:
        while not ended.wait(0.1):
            look()

    threading.Thread(target=keep_looking, daemon=True).start()
    try:
        yield peaks
        look()
    finally:
        ended.set()


if __name__ == "__main__":
    main()
