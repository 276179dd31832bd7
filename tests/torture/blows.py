"""Which harm comes next, and when."""

import contextlib
import random
import time

from tests.torture.outages import OUTAGES
from tests.torture.scene import SEVERAL, TOOLS

KILLS = ("tree", "main process", "pool", "finalizer", "yt-dlp", "tool")
KINDS = (*KILLS, "connections", *OUTAGES)
# Each hand is played out before the next is dealt. The first has one of each kind.
_HAND = (
    *KINDS,
    "tree",
    "tree",
    "pool",
    "pool",
    "finalizer",
    "finalizer",
    "yt-dlp",
    *["tool"] * 4,
    "connections",
    *["no work", "no library"] * 2,
)
# The chance, at each look, of a blow whose victim is there: the shorter its life, the higher.
_CHANCES = {"tool": 0.5, "finalizer": 0.12, "pool": 0.06, "yt-dlp": 0.01}
_USUAL_CHANCE = 0.02
_BRIEF = {"import", "clearing", "janitor's round", "YouTube import"}  # these draw the tree's kills
_USENET = {"transfer", "search or probe"}
_LONGEST_OUTAGE = 3.0  # in real seconds, which are minutes or hours to the daemon
_LONGEST_SILENCE = 20.0  # after the first hand, since a deadline takes real time


class Blows:
    def __init__(self, rig, seed, tally):
        self.kills, self.hand, self.is_first_hand = 0, list(KINDS), True
        self._rig, self._chance, self._tally = rig, random.Random(f"{seed} blows"), tally
        self.outages = {}  # by kind: when it ends, and what ends it

    def deal(self):
        self.hand, self.is_first_hand = list(_HAND), False

    def end_outages(self):
        for kind, (end, outage) in list(self.outages.items()):
            if end <= time.monotonic():
                outage.close()
                del self.outages[kind]
                self._rig.note(f"{kind} is over")

    def maybe_strike(self, scene):
        if not scene.in_flight:
            return
        for kind in dict.fromkeys(self.hand):
            if self._chance.random() < _chance_of(kind, scene) and (name := self._strike(kind, scene)):
                self.hand.remove(kind)
                self._rig.note(name)
                self._tally["kills" if kind in KILLS else "other faults"][name] += 1
                if kind in KILLS:
                    self.kills += 1
                    self._tally["in flight at a kill"].update(scene.in_flight)
                return

    def _strike(self, kind, scene):
        """Returns its name, unless it missed."""
        rig = self._rig
        if kind in self.outages or (kind == "connections" and "primary" in self.outages):
            return None
        if kind in OUTAGES:
            name = (outage := contextlib.ExitStack()).enter_context(OUTAGES[kind](rig, self._chance))
            longest = _LONGEST_SILENCE if "silent" in name and not self.is_first_hand else _LONGEST_OUTAGE
            self.outages[kind] = time.monotonic() + self._chance.uniform(0.5, longest), outage
            return name
        if kind == "connections":
            rig.world.provider.go_down()
            rig.world.provider.come_back()
            return "dropped connections"
        if kind in ("tree", "main process"):
            rig.kill(scene.family if kind == "tree" else scene.family[:1])
            rig.start()
            return kind
        roles = [role for role in (TOOLS if kind == "tool" else [kind]) if scene.children[role]]
        if not roles:
            return None
        role = self._chance.choice(roles)
        return role if rig.kill([self._chance.choice(scene.children[role])]) else None


def _chance_of(kind, scene):
    if (kind in KILLS and scene.is_fragile) or (
        kind in ("pool", "connections") and not scene.in_flight & _USENET
    ):
        return 0
    if kind == "pool" and SEVERAL not in scene.in_flight:  # so that most cut off more than one job
        return _CHANCES[kind] / 10
    if kind == "finalizer" and "repair or unpacking" not in scene.in_flight:  # it waits for its next job
        return _USUAL_CHANCE / 10
    if kind in ("tree", "main process") and scene.in_flight & _BRIEF:
        return 2 * _USUAL_CHANCE
    if kind == "no library":  # or it would seldom meet a write
        return 0.2 if scene.in_flight & {"import", "YouTube import"} else _USUAL_CHANCE / 10
    if kind == "yt-dlp" and scene.has_streams:  # or most would land among its imports
        return 5 * _CHANCES[kind]
    if kind == "tool" and scene.children["ffprobe"]:  # or it would take nearly all of them
        return _USUAL_CHANCE
    return _CHANCES.get(kind, _USUAL_CHANCE)
