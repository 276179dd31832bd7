"""Mixed work in a real daemon, under kills, full and missing drives, outages and a wrong clock.

The seed settles the work and the dice. What is running when they fall depends on the machine.
"""

import argparse
import math
import shutil
import sys
import tempfile
import time
import traceback
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from tests.torture.drives import DRIVES, Mounted, Refusing
from tests.torture.rig import Rig
from tests.torture.rounds import Round, new_tally, tell


def play(options, number):
    """The folders of a round that fails are kept."""
    tally, root = new_tally(), Path(tempfile.mkdtemp(prefix="nooklet-torture-")).resolve()
    with Rig.inside(root, Mounted if options.mount else Refusing) as rig:
        try:
            complaints = Round(rig, f"{options.seed} {number}", tally).play(options.per_round)
        except Exception:
            complaints = [traceback.format_exc()]
        if complaints and options.mount:
            rig.kill(rig.family())
            for drive in DRIVES:
                ignore = shutil.ignore_patterns(".filler")
                shutil.copytree(rig.drives.spare(drive), root / "kept" / drive, symlinks=True, ignore=ignore)
    verdict = "\n  ".join([f"FAILED, see {root}", *complaints]) if complaints else "clean"
    print(f"Round {number}, {tally['kills'].total()} kills: {verdict}", flush=True)
    if not complaints:
        shutil.rmtree(root)
    return tally, bool(complaints)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.torture", description=__doc__)
    parser.add_argument("--kills", type=int, default=500, help="at least so many")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--per-round", type=int, default=50, help="kills; each round has fresh folders")
    parser.add_argument("--at-once", type=int, default=1, help="rounds")
    parser.add_argument(
        "--mount", action="store_true", help="fill and unmount real drives; run it under `unshare -rm`"
    )
    options = parser.parse_args()
    options.per_round = min(options.per_round, options.kills)

    total, started = new_tally(), time.monotonic()
    numbers = range(1, math.ceil(options.kills / options.per_round) + 1)
    with ProcessPoolExecutor(options.at_once) as pool:
        results = list(pool.map(partial(play, options), numbers))
    for tally, _ in results:
        for heading, counts in tally.items():
            total[heading].update(counts)
    failed = sum(has_failed for _, has_failed in results)
    print(*tell(total), sep="\n")
    print(f"{failed} of {len(results)} rounds failed, in {time.monotonic() - started:.0f} s.")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
