"""Have downloaders take turns at the same releases, and check what each delivers."""

import os
import shutil
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

import click

from bench.clients import CLIENTS, Client
from bench.meter import Cost, measure
from bench.news_server import NewsServer, news_server
from bench.processes import BenchmarkFailed
from bench.release import Release, Shape, nzb_in, programs_for, releases_in, sha256, spool_in

F = TypeVar("F", bound=Callable[..., None])

_SETTLE_SECONDS = 1  # lets a client finish starting before the clock does


@dataclass(frozen=True)
class Turn:
    """One client's run through all the releases."""

    cost: Cost
    first_done: float  # seconds until the first of them was flushed
    posted_bytes: int  # that it had to receive


def race_options(command: F) -> F:
    """Give a command the options `runs`, `scratch` and `keep`."""
    keep = click.option(
        "--keep", is_flag=True, help="Keep what is posted in the scratch folder for later races."
    )
    scratch = click.option(
        "--scratch",
        type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
        default="/var/tmp",
        help="A folder on a real disk, with room for four times the download.",
    )
    runs = click.option("--runs", type=click.IntRange(1), default=3, help="Turns for each client.")
    return runs(scratch(keep(command)))


def race(
    names: Sequence[str], runs: int, shape: Shape, releases: AbstractContextManager[Path], scratch: Path
) -> dict[str, list[Turn]]:
    """Return the turns of each client in `names`. Raises ClickException if no honest figure can be given."""
    needed = [*programs_for(shape), *({"nzbget"} & set(names))]
    if absent := [program for program in needed if not shutil.which(program)]:
        raise click.ClickException(f"This race needs {' and '.join(absent)} on the PATH.")
    turns: dict[str, list[Turn]] = {name: [] for name in names}
    try:
        with (
            releases as release_folder,
            TemporaryDirectory(prefix="nooklet-bench-", dir=scratch) as temporary,
            news_server(release_folder, Path(temporary)) as server,
        ):
            for run in range(1, runs + 1):
                for name in names:
                    with TemporaryDirectory(dir=temporary) as folder:
                        turns[name].append(turn := _take_turn(name, server, release_folder, Path(folder)))
                    click.echo(f"Run {run}: {name} took {turn.cost.seconds:.2f} s", err=True)
    except BenchmarkFailed as failure:
        raise click.ClickException(str(failure)) from None
    return turns


def _take_turn(name: str, server: NewsServer, release_folder: Path, folder: Path) -> Turn:
    # Every turn starts alike: the articles are in the page cache, and nothing waits to be written.
    for article in spool_in(release_folder).folder.iterdir():
        article.read_bytes()
    releases = releases_in(release_folder)
    with CLIENTS[name](server, [nzb_in(release_folder, each.name) for each in releases], folder) as client:

        def download() -> list[tuple[list[Path], float]]:
            started = time.perf_counter()
            return [(_flush(result), time.perf_counter() - started) for result in client.download()]

        os.sync()
        time.sleep(_SETTLE_SECONDS)
        results, cost = measure(client.program.process.pid, download)
        for (files, _), release in zip(results, releases, strict=True):
            _check(client, files, release)
    return Turn(cost, results[0][1], sum(each.posted_bytes for each in releases))


def _flush(result: Path) -> list[Path]:
    files = [result] if result.is_file() else [path for path in result.rglob("*") if path.is_file()]
    for path in files:
        with path.open("rb") as file:
            os.fsync(file.fileno())
    return files


def _check(client: Client, files: Sequence[Path], release: Release) -> None:
    expected = {release.payload_hash} if client.unpacks else set(release.posted_hashes)
    if not expected <= {sha256(file) for file in files}:
        raise client.program.failure("reported success, but delivered the wrong bytes")
