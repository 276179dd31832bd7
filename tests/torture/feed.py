"""Keeps every kind of work in flight."""

import itertools
import random

from tests.torture import usenet, youtube
from tests.torture.chores import chores
from tests.torture.jobs import is_over

# What each line of work is made of, and how many of its jobs are open at once.
_LINES = {
    "NZBs": (usenet.NZBS, 6),
    "requests": (usenet.REQUESTS, 1),
    "YouTube": (youtube.SOURCES, 1),
    "janitor": ([chores], 1),
}


class Feed:
    def __init__(self, rig, seed):
        self.jobs = []
        self._rig, self._numbers = rig, itertools.count(1)
        self._open = {line: [] for line in _LINES}
        self._chances = {line: random.Random(f"{seed} {line}") for line in _LINES}
        self._makers = {
            line: itertools.cycle(self._chances[line].sample(makers, len(makers)))
            for line, (makers, _) in _LINES.items()
        }

    def top_up(self):
        for line, (_, most) in _LINES.items():
            drives = self._rig.drives
            has_room = line != "janitor" or not (
                drives.full or drives.away
            )  # its files are written from here
            is_due = has_room and len(self._open[line]) <= most // 2  # in bursts, so that transfers overlap
            while is_due and len(self._open[line]) < most:
                job = next(self._makers[line])(self._rig, next(self._numbers), self._chances[line])
                self.jobs.append(job)
                self._open[line].append(job)

    def follow_up(self):
        """Ask for what is not yet accepted. Returns the jobs that are open."""
        for jobs in self._open.values():
            for job in jobs:
                if job.id is None and (reply := self._rig.call("POST", job.path, **job.options)):
                    job.id = reply["id"] if job.table else job.name
            if not self._rig.drives.away:  # or files would seem to be gone
                jobs[:] = [job for job in jobs if job.id is None or not is_over(job, self._rig.places)]
        return [job for jobs in self._open.values() for job in jobs]
