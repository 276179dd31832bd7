"""Ten times a large household: its answers, its start and its rest. `python -m bench.household --help`."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import click
import httpx
import psutil
import trio

from bench.daemon import Daemon, nooklet_daemon
from bench.meter import measure, resident
from bench.news_server import news_server
from bench.processes import BenchmarkFailed
from bench.release import MIB, nzb_in, prepared_release
from bench.stock import MEMBER, Size, stock
from bench.tour import stops
from nooklet.actors.pool.client import IDLE_SECONDS
from nooklet.actors.requests.transactions import WATCH_INTERVAL
from nooklet.demo.catalogue import DemoCatalogue
from nooklet.demo.indexer import DemoIndexer
from nooklet.runtime.database import Transaction
from nooklet.store import credentials, users
from nooklet.store.connection import open_store
from nooklet.store.data_folder import DATABASE_FILE, connect

_SAMPLES, _STARTS = 7, 3
_REST_SECONDS = 60  # every timer of an idle daemon divides it
_MOST_MS, _MOST_START, _MOST_CPU, _MOST_MIB = 100, 2, 0.5, 120
_TIMEOUT = 120


@click.command()
@click.option("--scratch", type=click.Path(path_type=Path), default="/var/tmp", help="Needs 2 GiB.")
@click.option("--each", is_flag=True, help="Also list every address with its time.")
def main(scratch: Path, each: bool) -> None:
    """Print the tables of docs/performance.md. Fails if a figure misses its target."""
    try:
        with (
            prepared_release("stored", 256, scratch, keep=False) as release,
            TemporaryDirectory(prefix="nooklet-bench-", dir=scratch) as temporary,
            news_server(release, folder := Path(temporary)) as server,
            DemoCatalogue() as catalogue,
            DemoIndexer() as indexer,
        ):
            key = _write(folder, partial(_stock, folder))
            variables = catalogue.environment | {
                "NOOKLET_USENET_SERVERS": server.url,
                "NOOKLET_INDEXERS": indexer.url,
                "SSL_CERT_FILE": str(server.authority),
            }
            misses = _report(folder, variables, key, nzb_in(release), each)
    except BenchmarkFailed as failure:
        raise click.ClickException(str(failure)) from None
    if misses:
        raise click.ClickException(f"Over the target: {'; '.join(misses)}.")


def _report(folder: Path, variables: dict[str, str], key: str, nzb: Path, each: bool) -> list[str]:
    starts = [_start(folder, variables) for _ in range(_STARTS)]
    figures: list[tuple[str, float, float]] = [
        ("From the command to the first answer, s", median(starts), _MOST_START)
    ]
    _write(folder, partial(_plan_look, max(starts) + 3))
    with nooklet_daemon(folder, variables) as daemon:
        pid = daemon.program.process.pid

        _, look = measure(pid, lambda: daemon.program.wait_for(partial(_has_looked, folder), _TIMEOUT))
        _download(daemon, nzb)
        answers = _tour(daemon, key)
        figures.append(("Memory just after that work, MiB", resident(pid) / MIB, math.inf))
        daemon.program.wait_for(lambda: not psutil.Process(pid).children(), 2 * IDLE_SECONDS)
        _, rest = measure(pid, lambda: time.sleep(_REST_SECONDS))
        figures.append(("Memory at rest, MiB", resident(pid) / MIB, _MOST_MIB))
    idle, looking = 100 * rest.cpu_seconds / rest.seconds, 100 * look.cpu_seconds / WATCH_INTERVAL
    figures.append(("CPU at rest, % of a core", idle, _MOST_CPU))
    figures.append(("The same with a look at the feeds every 15 minutes", idle + looking, _MOST_CPU))
    _print(answers, figures, each)
    misses = [name for name, figure, most in figures if figure >= most]
    return misses + [path for timed in answers.values() for path in timed if max(timed[path]) >= _MOST_MS]


def _print(
    answers: dict[str, dict[str, list[float]]], figures: list[tuple[str, float, float]], each: bool
) -> None:
    click.echo("| Slowest answer of | Addresses | Administrator, ms | Plain user, ms |\n|---|--:|--:|--:|")
    for name, timed in answers.items():
        slowest = (max(times[who] for times in timed.values()) for who in (0, 1))
        click.echo(f"| {name} | {len(timed)} | {' | '.join(f'{ms:.0f}' if ms else '' for ms in slowest)} |")
    click.echo("\n| The whole process tree | Measured | Target |\n|---|--:|--:|")
    for name, figure, most in figures:
        target = f"under {most}" if most < math.inf else ""
        click.echo(f"| {name} | {figure:.{0 if most > 10 else 2}f} | {target} |")
    for timed in answers.values() if each else ():
        for path, (admin, member) in timed.items():
            click.echo(f"{admin:6.0f} {member:6.0f}  {path}")


def _write(folder: Path, work: Callable[[Transaction], str]) -> str:
    with open_store(folder / "data", time.time) as store:
        return trio.run(store.database.write, work)


def _stock(folder: Path, tx: Transaction) -> str:
    """Returns the plain user's key."""
    tx.db.pragma("cache_size", -500_000)
    stock(tx, Size(), folder / "data/library/TV")
    return credentials.add_key(tx, MEMBER, "Benchmark")[1]


def _plan_look(seconds: float, tx: Transaction) -> str:
    tx.db.execute(
        "INSERT INTO messages (lane, kind, body, key, due_at)"
        " VALUES ('watcher', 'LookAround', x'80', 'look', ?)",
        (tx.now + seconds,),
    )
    return ""


def _has_looked(folder: Path) -> bool:
    with connect(folder / "data" / DATABASE_FILE, read_only=True) as db:
        due: float = db.execute("SELECT max(due_at) FROM messages WHERE lane = 'watcher'").get
    return due > time.time() + WATCH_INTERVAL / 2


def _start(folder: Path, variables: dict[str, str]) -> float:
    with nooklet_daemon(folder, variables) as daemon:
        return daemon.start_seconds


def _download(daemon: Daemon, nzb: Path) -> None:
    [job] = daemon.sabnzbd("addfile", nzb=nzb)["nzo_ids"]

    def is_done() -> bool:
        query = {"mode": "history", "nzo_ids": job, "apikey": daemon.key, "output": "json"}
        slots = daemon.http.get("/api", params=query).json()["history"]["slots"]
        return [slot["status"] for slot in slots] == ["Completed"]

    daemon.program.wait_for(is_done, _TIMEOUT)


def _tour(daemon: Daemon, members_key: str) -> dict[str, dict[str, list[float]]]:
    """By group and address: each user's median in milliseconds, or 0 where that user is refused."""
    answers: dict[str, dict[str, list[float]]] = {}
    for who, (user_id, key) in enumerate([(users.FIRST_ADMIN, daemon.key), (MEMBER, members_key)]):
        for name, paths in stops(user_id, key, Size()).items():
            labels = stops(users.FIRST_ADMIN, "KEY", Size())[name]
            for label, path in zip(labels, paths, strict=True):
                with _unless_forbidden(user_id):
                    taken = median(_time(daemon.http, path, key) for _ in range(_SAMPLES))
                    answers.setdefault(name, {}).setdefault(label, [0, 0])[who] = taken
    return answers


@contextlib.contextmanager
def _unless_forbidden(user_id: int) -> Iterator[None]:
    try:
        yield
    except httpx.HTTPStatusError as error:
        if (user_id, error.response.status_code) != (MEMBER, 403):
            raise BenchmarkFailed(
                f"{error.request.url.path} answered {error.response.status_code}."
            ) from None


def _time(http: httpx.Client, path: str, key: str) -> float:
    started = time.perf_counter()
    http.get(path, headers={"X-Api-Key": key}).raise_for_status()
    return (time.perf_counter() - started) * 1000


if __name__ == "__main__":
    main()
