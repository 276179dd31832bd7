"""Folding what a catalogue says now into what is stored."""

import itertools
from collections.abc import Callable, Sequence
from datetime import date

import apsw
from msgspec.structs import replace

from nooklet.releases.titles import CatalogueName, Episode, Title
from nooklet.runtime.transaction import Transaction
from nooklet.services.catalogues import facts
from nooklet.store import titles
from nooklet.store.titles import Origin

_CATALOGUE_IDS, _OUTSIDE_IDS = ("tmdb_id", "tvmaze_id"), ("tvdb_id", "imdb_id")
_NEVER_LOST = (*_CATALOGUE_IDS, *_OUTSIDE_IDS, "poster")


def keep(tx: Transaction, fetched: Title, source: CatalogueName) -> Title:
    """Store `fetched`, as a new title or in the one that it is."""
    stored = _same(tx.db, fetched)
    if stored is None:
        return titles.save(tx, fetched, Origin(source, tx.now, (), tx.now))
    origin = titles.origin(tx.db, stored.id)
    if origin.source == source:
        lead, other, origin = (
            _refreshed(stored, fetched, source),
            stored,
            origin._replace(refreshed_at=tx.now, fetched_at=tx.now),
        )
    else:
        lead, other = stored, fetched  # of the other catalogue, only the ids and the name are taken
    earlier = facts.aliases(lead.name, (*origin.earlier_names, other.name))
    merged = replace(
        lead,
        id=stored.id,
        aliases=facts.aliases(lead.name, (*earlier, *lead.aliases)),
        **{name: getattr(lead, name) or getattr(other, name) for name in _NEVER_LOST},
    )
    return titles.save(tx, merged, origin._replace(earlier_names=earlier))


def _same(db: apsw.Connection, fetched: Title) -> Title | None:
    own = titles.with_ids(db, fetched.kind, tmdb_id=fetched.tmdb_id, tvmaze_id=fetched.tvmaze_id)
    if own or fetched.kind == "movie":
        return titles.get(db, own[0].id) if own else None
    linked = titles.with_ids(db, "series", tvdb_id=fetched.tvdb_id, imdb_id=fetched.imdb_id)
    for brief in (*linked, *titles.named(db, "series", fetched.name)):
        # A revival or an anthology's season can share an outside id, and still be an entry of its own.
        if not _differ(brief, fetched, _CATALOGUE_IDS) and (stored := titles.get(db, brief.id)):
            began_together = _premiere(stored) is not None and _premiere(stored) == _premiere(fetched)
            if sum((brief in linked, began_together, not _differ(brief, fetched, _OUTSIDE_IDS))) >= 2:
                return stored
    return None


def _differ(one: Title, other: Title, ids: Sequence[str]) -> bool:
    return any(len({getattr(one, name), getattr(other, name)} - {None}) > 1 for name in ids)


def _premiere(title: Title) -> date | None:
    return next((each.air_date for each in title.episodes if each.season), None)


def _refreshed(stored: Title, fetched: Title, source: CatalogueName) -> Title:
    if not fetched.episodes:  # a fault of the catalogue's, far more likely than the truth
        return replace(fetched, episodes=stored.episodes)
    if source == "tmdb":
        return fetched
    specials = _with_known_numbers(fetched.season(0), stored.season(0))
    return replace(fetched, episodes=(*specials, *(each for each in fetched.episodes if each.season)))


def _with_known_numbers(specials: Sequence[Episode], known: Sequence[Episode]) -> list[Episode]:
    """TVmaze's specials are numbered here, and files bear those numbers, so a late addition goes last."""
    signs: list[Callable[[Episode], object]] = [
        lambda each: (each.name, each.air_date),
        lambda each: each.name,
        lambda each: each.air_date,
    ]
    numbers: dict[Episode, int] = {}
    unclaimed = list(known)
    for sign in signs:
        for special in (each for each in specials if each not in numbers and sign(each)):
            if old := next((each for each in unclaimed if sign(each) == sign(special)), None):
                numbers[special] = old.number
                unclaimed.remove(old)
    unused = itertools.count(max((each.number for each in known), default=0) + 1)
    numbered = [replace(each, number=numbers.get(each) or next(unused)) for each in specials]
    return sorted(numbered + unclaimed, key=lambda each: each.number)
