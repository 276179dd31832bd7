"""Race Nooklet against NZBGet on a whole queue over a distant line: `python -m bench.queues --help`."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import click

from bench.race import Turn, race, race_options
from bench.release import MIB, Shape, prepared_releases

_LINE_SPEED = 800e6 / 8
_ROUND_TRIP = 0.08


@dataclass(frozen=True)
class QueueShape:
    """So many releases of one size and shape."""

    jobs: int
    mib: int
    release: Shape


QUEUES = {
    "small": QueueShape(40, 20, Shape(archive=None, latency=_ROUND_TRIP, line_speed=_LINE_SPEED)),
    "season": QueueShape(12, 200, Shape(volume_mib=25, latency=_ROUND_TRIP, line_speed=_LINE_SPEED)),
}


@click.command(context_settings={"show_default": True})
@click.option("--shape", type=click.Choice(list(QUEUES)), default="small")
@click.option("--jobs", type=click.IntRange(1, 99), help="Queue this many, in place of the shape's 40 or 12.")
@click.option("--alone", is_flag=True, help="Leave NZBGet out.")
@race_options
def main(shape: str, jobs: int | None, alone: bool, runs: int, scratch: Path, keep: bool) -> None:
    """Time each client from taking the first NZB until the last file is flushed, and print medians."""
    queue = QUEUES[shape]
    names = [f"Benchmark.Show.S01E{number + 1:02}.1080p.WEB-BENCH" for number in range(jobs or queue.jobs)]
    releases = prepared_releases(shape, queue.release, queue.mib, names, scratch, keep=keep)
    turns = race(["nooklet"] if alone else ["nooklet", "nzbget"], runs, queue.release, releases, scratch)
    cores = len(os.sched_getaffinity(0))
    click.echo(f"{shape}, {len(names)} jobs of {queue.mib} MiB, median of {runs}, {cores} cores\n")
    click.echo(_table(turns))


def _table(turns_by_client: Mapping[str, Sequence[Turn]]) -> str:
    rows = [
        "| Client | Seconds | Line used | First job done, s | CPU seconds | Peak PSS, MiB |",
        "|---|--:|--:|--:|--:|--:|",
    ]
    for name, turns in turns_by_client.items():
        seconds = median(turn.cost.seconds for turn in turns)
        used = turns[0].posted_bytes / _LINE_SPEED / seconds
        first = median(turn.first_done for turn in turns)
        cpu = median(turn.cost.cpu_seconds for turn in turns)
        memory = median(turn.cost.peak_pss for turn in turns) / MIB
        rows.append(f"| {name} | {seconds:.2f} | {used:.0%} | {first:.2f} | {cpu:.2f} | {memory:.0f} |")
    return "\n".join(rows)


if __name__ == "__main__":
    main()
