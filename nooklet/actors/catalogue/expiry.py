"""What is left of a title from TMDB, whose terms allow its data to be kept for six months."""

import apsw
from msgspec.structs import replace

from nooklet.releases.titles import Slot, Title
from nooklet.runtime.clock import DAY
from nooklet.runtime.transaction import Transaction
from nooklet.store import destinations, media_files, titles

LONGEST_KEPT = 178 * DAY  # the daily pass may come a day later
RENEW_AFTER = 150 * DAY  # which leaves four weeks for an outage to pass


def expire(tx: Transaction, title_id: int, before: float) -> None:
    """Unless it was fetched since `before`, keep only what a person's files and requests depend on."""
    title = titles.get(tx.db, title_id)
    if not title or (origin := titles.origin(tx.db, title_id)).fetched_at >= before:
        return
    bare = _stripped(title, set())
    if bare != title and (bare := _stripped(title, _known_by_name(tx.db, title, bare))) != title:
        titles.save(tx, bare, origin)


def _stripped(title: Title, named: set[Slot]) -> Title:
    """Specials keep their names too, since releases are matched to them by those."""
    episodes = (
        each if each.slot in named or not each.season else replace(each, name="") for each in title.episodes
    )
    return replace(title, overview="", poster=None, episodes=tuple(episodes))


def _known_by_name(db: apsw.Connection, title: Title, nameless: Title) -> set[Slot]:
    """The episodes whose files, or deleted files, would not be recognised without the episode's name."""
    slots: set[Slot] = set()
    for destination in destinations.load(db) if title.episodes else ():
        now, then = (media_files.look_up(db, each, destination.id) for each in (title, nameless))
        slots |= (now.deleted - then.deleted).union(*(each.slots for each in {*now.files} - {*then.files}))
    return slots
