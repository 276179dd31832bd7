"""Race Nooklet against its peers on one release: `python -m bench.transfer --help`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import median

import click

from bench.clients import CLIENTS
from bench.meter import Cost
from bench.race import race, race_options
from bench.release import MIB, SHAPES, prepared_release


@click.command(context_settings={"show_default": True})
@click.option("--shape", type=click.Choice(list(SHAPES)), default="bare")
@click.option("--mib", type=click.IntRange(16), default=2048, help="Size of the video.")
@click.option("--peers", default="nzbget,floor", help="Clients to race against, separated by commas.")
@click.option("--peers-only", is_flag=True, help="Leave Nooklet out.")
@race_options
def main(shape: str, mib: int, runs: int, peers: str, peers_only: bool, scratch: Path, keep: bool) -> None:
    """Time each client from taking an NZB until the verified file is flushed, and print medians."""
    names = list(dict.fromkeys(filter(None, ["" if peers_only else "nooklet", *peers.split(",")])))
    if not names or not CLIENTS.keys() >= set(names):
        raise click.BadParameter("choose from nzbget and floor.", param_hint="--peers")
    turns = race(names, runs, SHAPES[shape], prepared_release(shape, mib, scratch, keep=keep), scratch)
    costs = {name: [turn.cost for turn in each] for name, each in turns.items()}
    click.echo(f"{shape}, {mib} MiB, median of {runs}, {len(os.sched_getaffinity(0))} cores\n")
    click.echo(_table(costs, mib))


def _table(costs: Mapping[str, Sequence[Cost]], mib: int) -> str:
    seconds = {name: median(cost.seconds for cost in turns) for name, turns in costs.items()}
    rows = [
        "| Client | Seconds | Ratio to NZBGet | CPU seconds per GiB | Written per byte | Peak PSS, MiB |",
        "|---|--:|--:|--:|--:|--:|",
    ]
    for name, turns in costs.items():
        ratio = f"{seconds[name] / seconds['nzbget']:.2f}" if "nzbget" in seconds else "n/a"
        cpu = median(cost.cpu_seconds for cost in turns) * 1024 / mib
        written = median(cost.bytes_written for cost in turns) / (mib * MIB)
        memory = median(cost.peak_pss for cost in turns) / MIB
        rows.append(f"| {name} | {seconds[name]:.2f} | {ratio} | {cpu:.2f} | {written:.2f} | {memory:.0f} |")
    return "\n".join(rows)


if __name__ == "__main__":
    main()
