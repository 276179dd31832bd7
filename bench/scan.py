"""Time the scan of a large library, and a rescan: `python -m bench.scan --help`."""

import random
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from bench.daemon import Daemon, nooklet_daemon
from bench.processes import BenchmarkFailed

_SCAN_SECONDS, _RESCAN_SECONDS = 30, 5  # for 50,000 videos
_TIMEOUT = 300
_SYLLABLES = [start + end for start in "bdgklmst" for end in ("a", "en", "or", "il")]
_FILMS = (
    "{title} ({year})/{title} ({year})",
    "{dotted}.{year}.1080p.BluRay.x264-GRP/{dotted}.{year}.1080p.BluRay.x264-GRP",
)
_EPISODES = (
    "{title} ({year})/Season {season:02}/{title} ({year}) - S{season:02}E{number:02} - {name} [WEBDL-1080p]",
    "{title}/Season {season}/{dotted}.S{season:02}E{number:02}.{name}.720p.HDTV.x264-GRP",
    "{title} {{tvdb-{id}}}/S{season:02}/{number:02} - {name}",
)


@click.command(context_settings={"show_default": True})
@click.option("--videos", type=click.IntRange(10), default=50_000, help="A tenth of them are films.")
def main(videos: int) -> None:
    """Have a daemon scan a library that it has not seen, and then again. Fails if either is too slow."""
    try:
        with (
            TemporaryDirectory(prefix="nooklet-bench-") as folder,
            nooklet_daemon(Path(folder), {}) as daemon,
        ):
            scan(daemon, expected=0)
            for path in _paths(videos):
                (video := Path(folder, "data/library", f"{path}.mkv")).parent.mkdir(
                    parents=True, exist_ok=True
                )
                video.write_bytes(b"v")
                video.with_suffix(".nfo").touch()
            first, again = scan(daemon, videos), scan(daemon, videos)
    except BenchmarkFailed as failure:
        raise click.ClickException(str(failure)) from None
    for name, (seconds, slowest) in (("Scan", first), ("Rescan", again)):
        click.echo(f"{name} of {videos:,} videos: {seconds:.1f} s; slowest API reply {slowest * 1000:.0f} ms")
    if first[0] > _SCAN_SECONDS or again[0] > _RESCAN_SECONDS:
        raise click.ClickException(f"A scan may take {_SCAN_SECONDS} s, and a rescan {_RESCAN_SECONDS} s.")


def _paths(videos: int) -> Iterator[str]:
    """No two names are alike, so no cache of parsed names helps."""
    chance = random.Random(0)

    def words(count: int) -> str:
        return " ".join("".join(chance.choices(_SYLLABLES, k=3)).title() for _ in range(count))

    def title() -> dict[str, object]:
        name = words(3)
        return {"title": name, "dotted": name.replace(" ", "."), "year": chance.randrange(1950, 2026)}

    for place in range(videos // 10):
        yield "Movies/" + _FILMS[place % 2].format(**title())
    for place in range(videos - videos // 10):
        show, episode = divmod(place, 50)
        if not episode:
            facts = title()
        numbers = {"id": show + 1, "season": episode // 10 + 1, "number": episode % 10 + 1}
        yield "TV/" + _EPISODES[show % 3].format(**facts, **numbers, name=words(1))


def scan(daemon: Daemon, expected: int) -> tuple[float, float]:
    """The scan's seconds, and those of the slowest reply while it ran."""
    started, slowest = time.monotonic(), 0.0
    daemon.http.post("/api/library/scans", json={}).raise_for_status()
    while (asked := time.monotonic()) < started + _TIMEOUT:
        states = daemon.http.get("/api/library/scans").json()["items"]
        slowest = max(slowest, time.monotonic() - asked)
        if not any(state["running"] for state in states):
            if (found := sum(state["files"] for state in states)) != expected:
                raise daemon.program.failure(f"found {found} videos of {expected}")
            return time.monotonic() - started, slowest
        time.sleep(0.1)
    raise daemon.program.failure("never finished its scan")


if __name__ == "__main__":
    main()
