"""The faults that last a while and then end by themselves. Each is a context manager."""

import contextlib
from functools import partial

from nooklet.demo.indexer import IndexerReply
from nooklet.runtime.clock import DAY
from tests.torture.drives import DRIVES, REMOVABLE


@contextlib.contextmanager
def _full(drive, rig, chance):
    rig.drives.full.add(drive)
    yield f"full {drive} drive"
    rig.drives.full.remove(drive)


@contextlib.contextmanager
def _away(drive, rig, chance):
    rig.drives.take_away(drive)
    yield f"{drive} drive away"
    rig.drives.bring_back(drive)


@contextlib.contextmanager
def _server(rank, rig, chance):
    server = rig.world.provider if rank == "primary" else rig.backup
    manner = chance.choice(["refusing connections", "refusing logins", "silent"])
    server.go_down()
    server.is_silent = manner == "silent"
    server.refusal = "481 Authentication failed" if manner == "refusing logins" else None
    if manner != "refusing connections":
        server.come_back()
    yield f"{rank} server {manner}"
    server.is_silent, server.refusal = False, None
    server.come_back()


@contextlib.contextmanager
def _indexer(rig, chance):
    indexer, manner = rig.indexer, chance.choice(["refusing connections", "under maintenance"])
    if manner == "refusing connections":
        indexer.go_down()
    else:
        page, headers = b"<!doctype html><html><p>Back soon</html>", {"Content-Type": "text/html"}
        indexer.answers |= {
            kind: IndexerReply(page, chance.choice([200, 403, 404, 503]), headers)
            for kind in ("caps", "search", "get")
        }
    yield f"indexer {manner}"
    indexer.answers.clear()
    indexer.come_back()


@contextlib.contextmanager
def _clock(rig, chance):
    errors = {"30 days ahead": 30 * DAY, "400 days ahead": 400 * DAY, "30 days behind": -30 * DAY}
    name, error = chance.choice([*errors.items(), ("in 1970", -rig.timeline.now())])
    rig.timeline.set_error(error)
    yield f"clock {name}"
    rig.timeline.set_error(0)


OUTAGES = {
    **{f"full {drive}": partial(_full, drive) for drive in DRIVES},
    **{f"no {drive}": partial(_away, drive) for drive in REMOVABLE},
    **{rank: partial(_server, rank) for rank in ("primary", "backup")},
    "indexer": _indexer,
    "clock": _clock,
}
