"""How quickly the UI answers while a thread ranks 1,000 results, and when it is idle."""

import itertools
import random
import secrets
import socket
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from statistics import median, quantiles
from tempfile import TemporaryDirectory

import click
import httpx
import trio

from bench.processes import BenchmarkFailed
from nooklet import app
from nooklet.releases.qualities import Profile
from nooklet.releases.ranking import rank
from nooklet.releases.release_info import Release
from nooklet.releases.titles import Episode, Slot, Title
from nooklet.settings import load_settings

RESULTS, _SAMPLES = 1000, 200
_PATHS = {"Activity page": "/", "Queue API": "/api/downloads/queue"}
_TITLE = Title(
    kind="series",
    name="Heron Lake",
    year=2005,
    aliases=("Der Reihersee", "Le Lac aux hérons"),
    episodes=tuple(
        Episode(season, number, f"Visit {season} of {number}")
        for season in range(1, 21)
        for number in range(1, 25)
    ),
)
_PROFILE = Profile(name="Bench", preferred_words=("atmos", "HDR"), forbidden_words=("XviD",))
_NAME_PARTS = (
    ("Heron.Lake", "Heron.Lake.2005", "Der.Reihersee", "Heron.Lake.Origins"),
    ("S03E07", "S03E07", "S03E07E08", "S03E07.Visit.3.of.7", "S03E08", "S03"),
    ("720p", "1080p", "PROPER.1080p", "2160p.HDR", "German.DL.1080p"),
    ("WEB-DL.DDP5.1.Atmos.H.264", "BluRay.x264", "HDTV.XviD", "WEBRip.x265"),
)


@click.command()
def main() -> None:
    """Print the median, the 95th percentile and the longest of each answer's time."""
    trio.run(_measure)


async def _measure() -> None:
    key, rankings = secrets.token_hex(16), list[float]()
    with (
        TemporaryDirectory() as folder,
        socket.create_server(("127.0.0.1", 0)) as listener,
        # In a process of its own, so that it does not wait for the server's interpreter lock.
        ProcessPoolExecutor(1, get_context("spawn")) as browser,
    ):
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"

        async def visit() -> dict[str, list[float]]:
            return await trio.to_thread.run_sync(browser.submit(_visit, url, key).result)

        settings = load_settings({"NOOKLET_DATA_DIR": folder, "NOOKLET_API_KEY": key})
        async with app.running(settings, listener=listener):
            idle = await visit()
            async with trio.open_nursery() as nursery:
                nursery.start_soon(_keep_ranking, rankings)
                busy = await visit()
                nursery.cancel_scope.cancel()
    click.echo(f"Ranking {RESULTS:,} results took {median(rankings):.2f} s (median of {len(rankings)})\n")
    click.echo("| Answer | Median, ms | 95th percentile, ms | Longest, ms |\n|---|--:|--:|--:|")
    for name in _PATHS:
        for state, seconds in (("idle", idle[name]), ("while ranking", busy[name])):
            figures = (median(seconds), quantiles(seconds, n=20)[-1], max(seconds))
            click.echo(f"| {name}, {state} | {' | '.join(f'{each * 1000:.0f}' for each in figures)} |")


def _visit(url: str, key: str) -> dict[str, list[float]]:
    seconds: dict[str, list[float]] = {name: [] for name in _PATHS}
    with httpx.Client(base_url=url, headers={"X-Api-Key": key}, timeout=60, trust_env=False) as http:
        for path in _PATHS.values():
            http.get(path).raise_for_status()  # templates are compiled on first use
        for _, (name, path) in itertools.product(range(_SAMPLES), _PATHS.items()):
            time.sleep(0.01)
            started = time.perf_counter()
            http.get(path).raise_for_status()
            seconds[name].append(time.perf_counter() - started)
    return seconds


async def _keep_ranking(seconds: list[float]) -> None:
    results = _results()
    while True:
        releases = await trio.to_thread.run_sync(lambda: list(itertools.islice(results, RESULTS)))
        started = time.perf_counter()
        candidates = await trio.to_thread.run_sync(rank, releases, _TITLE, Slot(3, 7), _PROFILE)
        seconds.append(time.perf_counter() - started)
        if candidates[0].rejection:
            raise BenchmarkFailed(f"No result was acceptable: {candidates[0].reason}")


def _results() -> Iterator[Release]:
    """No name comes twice, so none is in the parser's cache."""
    chance = random.Random(1)
    for number in itertools.count():
        name = ".".join(chance.choice(choices) for choices in _NAME_PARTS)
        yield Release(name=f"{name}-GRP{number}", indexer="Bench", size=chance.randrange(10**8, 10**10))


if __name__ == "__main__":
    main()
