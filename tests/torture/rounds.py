"""One round: a fresh daemon, work and faults until there have been enough kills, and then the checks."""

import itertools
import random
import re
import time
from collections import Counter, defaultdict

from nooklet.runtime.clock import HOUR, MINUTE
from tests.torture import checks
from tests.torture.blows import Blows
from tests.torture.feed import Feed
from tests.torture.rig import TIMEOUT
from tests.torture.scene import SEVERAL, Scene

_LOOK = 0.02
_LOOKS_PER_TURN = 12
# The time that each turn skips, so that the daemon's backoffs end by themselves within seconds.
_USUAL_SKIP, _LONG_SKIP = MINUTE / 4, HOUR / 2
_OVERDUE = 8.0  # real seconds, after which an open job is taken to be waiting
_LONG_OVERDUE = 40.0  # and after which time often skips however busy the daemon is
_BUSY = "SELECT 1 FROM messages WHERE claim IS NOT NULL OR due_at <= ?"
_NO_ROOM = re.compile(r"no space left|file too large|disk is full|failed or is full|of room", re.I)


def new_tally():
    return defaultdict(Counter)


def tell(tally):
    for heading, counts in sorted(tally.items()):
        parts = ", ".join(f"{count} {name}" for name, count in counts.most_common())
        yield f"{heading} ({counts.total()}): {parts}"


class Round:
    def __init__(self, rig, seed, tally):
        self._rig, self._tally, self._chance = rig, tally, random.Random(seed)
        self._feed, self._blows = Feed(rig, seed), Blows(rig, seed, tally)

    def play(self, kills):
        """Returns the complaints. Each kind of fault comes at least once."""
        self._prepare()
        complaints = self._torture(kills) or self._settle()
        complaints += checks.bare_mount_points(self._rig.drives)
        self._tally["jobs"].update(job.shape for job in self._feed.jobs)
        log = self._rig.places.log.read_text(errors="replace")
        self._tally["logged"]["lines about a full drive"] += len(_NO_ROOM.findall(log))
        self._tally["hours skipped"]["in all"] += round(self._rig.timeline.skipped / HOUR)
        return complaints

    def _prepare(self):
        rig, places = self._rig, self._rig.places
        # Slow enough for a blow to land inside a transfer.
        rig.world.provider.bytes_per_second, rig.youtube.bytes_per_second = 600_000, 400_000
        rig.backup.bytes_per_second = rig.world.provider.bytes_per_second
        rig.start()
        self._look()
        folders = {"folders": [str(places.inbox), str(places.finished)], "libraries": [str(places.library)]}
        rig.call("PATCH", "/api/cleanup", json=folders | {"settle": 0, "applies": True})
        rig.call("PATCH", "/api/preferences", json={"quarantine_days": 365})  # like the history

    def _look(self):
        """Waits for the daemon to be up."""
        rig, deadline = self._rig, time.monotonic() + TIMEOUT
        while True:
            time.sleep(_LOOK)
            self._blows.end_outages()
            rig.drives.enforce(family := rig.family())
            if family and rig.is_up():
                return Scene(rig, family)
            assert time.monotonic() < deadline, "The daemon did not come up."
            if not family:
                last_words = rig.places.log.read_text(errors="replace")[-500:]
                assert not rig.url, f"The daemon ended by itself: {last_words}"
                assert self._was_refused(last_words), f"The daemon did not start: {last_words}"
                rig.start()

    def _was_refused(self, last_words):
        self._tally["logged"]["starts refused on a full drive"] += 1
        return re.search("Cannot use the data folder|Cannot open the database", last_words)

    def _pass_time(self, oldest_age):
        """Long skips wait for the mailboxes, or periodic work would pile up."""
        timeline = self._rig.timeline
        is_idle = oldest_age >= _OVERDUE and not self._rig.places.query(_BUSY, timeline.now())
        is_late = oldest_age >= _LONG_OVERDUE and self._chance.random() < 0.25
        timeline.skip(_LONG_SKIP if is_idle or is_late else _USUAL_SKIP)

    def _torture(self, kills):
        blows, looks = self._blows, itertools.count()
        while True:
            deadline = time.monotonic() + 2 * TIMEOUT
            while blows.hand and (blows.kills < kills or blows.is_first_hand):
                scene = self._look()
                self._tally["looks"][
                    "with several transfers" if SEVERAL in scene.in_flight else "others"
                ] += 1
                if time.monotonic() > deadline:
                    return [f"Work has stopped, and these found no victim: {blows.hand}", *self._check(scene)]
                if next(looks) % _LOOKS_PER_TURN:
                    blows.maybe_strike(scene)
                else:
                    self._feed.top_up()
                    ages = [time.monotonic() - job.made_at for job in self._feed.follow_up()]
                    self._pass_time(max(ages, default=0))
            if blows.kills >= kills:
                return []
            blows.deal()

    def _settle(self):
        """With no restart, which could cure what is stuck."""
        deadline = time.monotonic() + TIMEOUT
        while True:
            scene = self._look()
            is_late = time.monotonic() > deadline
            is_busy = self._feed.follow_up() or self._blows.outages or scene.in_flight
            if is_late:
                return self._check(scene)
            if not is_busy and not self._check(scene):
                return []
            self._pass_time(_OVERDUE)
            time.sleep(_LOOK * _LOOKS_PER_TURN)

    def _check(self, scene):
        rig = self._rig
        living = [scene.family[0], *scene.children["pool"][:1]]
        try:
            return checks.complaints(rig.places, self._feed.jobs, living, rig.timeline.now())
        except FileNotFoundError as error:
            return [f"{error.filename} went while it was being checked"]
