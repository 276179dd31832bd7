"""Decides which downloads are in flight together, and in what order the pool serves them. All of it is pure.

The head of the queue keeps its place until it ends. The downloads that follow it start shortly before the
line would fall idle, and take their turns by priority and position like those that are still queued.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from nooklet.store.downloads import Download

LOOKAHEAD_SECONDS = 10.0  # a download starts when those before it will be fetched within this time
_ASSUMED_SPEED = 30e6  # until one has been measured
_TOO_EARLY = 6  # lookaheads from its turn, at which a follower goes back to the queue


@dataclass(frozen=True)
class InFlight:
    """The downloads that are being fetched, and what is known of the line."""

    rows: Sequence[Download]
    limit: int
    speed: float | None = None  # of them all, in bytes a second
    waiting: Collection[str] = ()  # the ids of those that leave the line idle, say for a slow backup server
    watched: Sequence[str] = ()  # the ids of those that somebody is playing, which go before all others

    def in_order(self) -> list[Download]:
        return sorted(self.rows, key=self._place)

    def next_head(self) -> Download | None:
        """The follower that becomes the head, if there is none."""
        if any(row.is_current for row in self.rows):
            return None
        return min(self.rows, key=_queue_place, default=None)

    def make_way_for(self, candidate: Download) -> list[Download] | None:
        """Return the downloads that must stop for `candidate` to start now, or None if it has to wait.

        One that was cut off by a crash runs alone until it makes progress. So the next crash is its own, and
        only the download that causes them is ever paused for it.
        """
        if candidate.id in self.watched and not candidate.interruptions:
            return []
        rows, place = self.in_order(), self._place(candidate)
        ahead = [row for row in rows if candidate.is_postponed or self._place(row) < place]
        is_alone = any(row.interruptions for row in (candidate, *rows))
        room = (1 if is_alone else self.limit) - 1 - len(ahead)
        if room < 0 or (
            ahead and self._bytes_left(ahead) >= (self.speed or _ASSUMED_SPEED) * LOOKAHEAD_SECONDS
        ):
            return None
        return rows[len(ahead) + room :]

    def far_from_their_turn(self) -> list[Download]:
        """The followers that have long to wait after all, as when a large download was put before them."""
        rows, far = self.in_order(), _TOO_EARLY * LOOKAHEAD_SECONDS * max(self.speed or 0, _ASSUMED_SPEED)
        followers = ((at, row) for at, row in enumerate(rows) if row.is_following)
        return [
            row for at, row in followers if row.id not in self.watched and self._bytes_left(rows[:at]) > far
        ]

    def _bytes_left(self, rows: Sequence[Download]) -> int:
        return sum(row.total_bytes - row.fetched_bytes for row in rows if row.id not in self.waiting)

    def _place(self, row: Download) -> tuple[int, ...]:
        is_watched = row.id in self.watched
        return self.watched.index(row.id) if is_watched else len(self.watched), *_queue_place(row)


def _queue_place(row: Download) -> tuple[int, ...]:
    return not row.is_current, -row.priority, row.position
