"""What a monitored title lacks, and which of a feed's releases would help. Everything here blocks."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import apsw

from nooklet.actors.requests import blocking, surveys
from nooklet.releases import matching, ranking, upgrades
from nooklet.releases.known_words import parse_for
from nooklet.releases.listings import Release
from nooklet.releases.names import LONGEST_NAME, parse_name
from nooklet.releases.numbering import slots_released
from nooklet.releases.plans.model import Standing
from nooklet.releases.spellings import spellings
from nooklet.releases.titles import FILM, Slot, Title
from nooklet.releases.upgrades import Upgrade
from nooklet.runtime.clock import DAY, HOUR
from nooklet.store import holdings, media_files, requests
from nooklet.store.holdings import Holding

LEFT_TO_THE_FEEDS = 12 * HOUR  # after an episode airs
_EARLY = 24 * HOUR  # a release that comes sooner than this before the broadcast is a fake
_FIRST_UPGRADE_WAIT = (
    6 * HOUR
)  # after a file's import. Each search in vain makes the next wait four times as long
_LONGEST_UPGRADE_WAIT = 180 * DAY


class Need(NamedTuple):
    """Something for the backlog to open a plan for."""

    slot: Slot
    only: tuple[Slot, ...] = ()  # of a season's episodes


class _Shelf:
    """One holding's slots, with what is owned and what earlier plans made of each."""

    def __init__(self, db: apsw.Connection, holding_id: int, now: float) -> None:
        self.about = about = surveys.subject(db, holding_id)
        self.library = media_files.look_up(db, about.title, about.holding.destination_id)
        self.owned = self.library.owned
        self.held = upgrades.held_by_slot(self.library.files, about.profile, now, is_asked=False)
        self.requests = requests.of_holding(db, holding_id)
        plans = [request.plan for request in self.requests]
        self.open = {plan.slot for plan in plans if not plan.is_closed}
        self.standings = {want.slot: want.standing for plan in plans for want in plan.wants}
        dates = {each.slot: each.airs_at for each in about.title.episodes} or {FILM: about.title.released_at}
        exceptions = holdings.exceptions(db, holding_id)
        self.monitored = {
            slot: at or 0.0
            for slot, at in dates.items()
            if about.holding.monitors(slot, exceptions) and (slot == FILM) == (about.title.kind == "movie")
        }

    def is_untouched(self, slot: Slot) -> bool:
        """What a plan has delivered, or a person has stopped or deleted, is not fetched again unasked."""
        return not any(slot in each for each in (self.owned, self.standings, self.open, self.library.deleted))

    def would_take(self, slot: Slot, now: float) -> bool:
        standing = self.standings.get(slot)
        if standing is Standing.WANTED:
            return True
        if slot not in self.monitored or self.monitored[slot] > now + _EARLY or standing is Standing.STOPPED:
            return False
        if slot in self.owned:
            return upgrades.seeks(self.held[slot], Upgrade.BETTER, Upgrade.PROPER)
        return self.is_untouched(slot)

    def next_upgrade_searches(self, now: float) -> dict[Slot, float]:
        """When each owned slot may be searched for again. The feeds are watched all the while."""
        newest, searched = surveys.newest_files(self.library), defaultdict(list)
        for request in self.requests:
            for want in request.plan.wants:
                if request.closed_at and want.file_id and want.file_id == newest.get(want.slot):
                    searched[want.slot].append(request.closed_at)
        times = {}
        for slot, file in self.owned.items():
            imported_at = file.imported.at if file.imported else None
            wait = min(_FIRST_UPGRADE_WAIT * 4.0 ** min(len(searched[slot]), 10), _LONGEST_UPGRADE_WAIT)
            # A date in the future is that of a clock that was ahead.
            dates = (each for each in searched[slot] or [imported_at or 0.0] if each and each <= now)
            times[slot] = max(dates, default=-wait) + wait
        return times


def backlog(holding_id: int, now: float, db: apsw.Connection) -> list[Need]:
    """The newest season first: as a whole if no plan has touched it, or else by the episode."""
    if not holdings.get(db, holding_id):
        return []
    shelf, seasons = _Shelf(db, holding_id, now), defaultdict(list)
    for slot, airs_at in shelf.monitored.items():
        if shelf.is_untouched(slot) and airs_at <= now - LEFT_TO_THE_FEEDS:
            seasons[slot.season].append(slot)
    touched = {slot.season for slot in shelf.standings}
    return [
        Need(slot)
        for season, slots in sorted(seasons.items(), reverse=True)
        for slot in (slots if len(slots) == 1 or season in touched else [Slot(season, 0)])
        if Slot(season, 0) not in shelf.open
    ]


def upgrade_backlog(holding_id: int, now: float, db: apsw.Connection) -> list[Need]:
    """The files below the cutoff whose search is due. Several of one season share a plan, and so a pack."""
    if not holdings.get(db, holding_id):
        return []
    shelf, seasons = _Shelf(db, holding_id, now), defaultdict(list)
    for slot, due_at in sorted(shelf.next_upgrade_searches(now).items()):
        is_free = slot not in shelf.open and shelf.standings.get(slot) in (None, Standing.OWNED)
        is_short = upgrades.seeks(shelf.held[slot], Upgrade.BETTER)
        if is_free and is_short and max(due_at, shelf.monitored.get(slot, float("inf"))) <= now:
            seasons[slot.season].append(slot)
    needs = []
    for season, slots in sorted(seasons.items(), reverse=True):
        if len(slots) > 1 and Slot(season, 0) not in shelf.open:
            needs.append(Need(Slot(season, 0), tuple(slots)))
        else:
            needs += map(Need, slots)
    return needs


def uninspected(holding_id: int, now: float, db: apsw.Connection) -> set[Slot]:
    """The monitored slots whose found files the profile would upgrade, were their quality known."""
    if not holdings.get(db, holding_id) or not surveys.subject(db, holding_id).profile.upgrades_found_files:
        return set()
    shelf = _Shelf(db, holding_id, now)
    files = (file for file in shelf.library.files if not (file.imported or file.media))
    return {slot for file in files for slot in file.slots if slot in shelf.monitored}


def sort_feed(
    releases: Sequence[Release], watched: Sequence[tuple[Holding, Title]]
) -> dict[int, list[Release]]:
    """The releases that may be of each holding's title."""
    by_opening, by_holding = defaultdict(list), defaultdict(list)
    for holding, title in watched:
        for opening in _openings(*title.names):
            by_opening[opening].append((holding.id, title))
    for release in releases:
        parsed = parse_name(release.name[:LONGEST_NAME])
        near = dict(each for opening in _openings(parsed.title or "") for each in by_opening[opening])
        for holding_id, title in near.items():
            known = parse_for(release.name, title)
            if matching.likeness(known.title or "", known.year, title) is not matching.Likeness.NONE:
                by_holding[holding_id].append(release)
    return by_holding


def _openings(*names: str) -> set[str]:
    """Two writings of a title share one, which spares comparing every release with every title."""
    first_words = [" ".join(name.split()[:count]) for name in names for count in (1, 2, 99)]
    return {key[:4] for text in first_words for key in spellings(text, bare=True) - {"the", "a"}}


def sightings(
    holding_id: int, releases: Sequence[Release], now: float, db: apsw.Connection
) -> dict[Slot, list[Release]]:
    """The acceptable releases, for each slot that needs one."""
    if not holdings.get(db, holding_id):
        return {}
    shelf, offers = _Shelf(db, holding_id, now), defaultdict(list)
    title, profile = shelf.about.title, shelf.about.profile
    for release in releases:
        for slot in slots_released(parse_for(release.name, title), title):
            if shelf.would_take(slot, now):
                offers[slot].append(release)
    ranked = {}
    for slot, each in offers.items():
        known = blocking.consult(db, title, profile, shelf.about.holding.destination_id, (slot,))
        ranked[slot] = ranking.rank(each, title, slot, profile, shelf.held, known.exclusions, known.facts)
    acceptable = {slot: [c.release for c in each if not c.rejection] for slot, each in ranked.items()}
    return {slot: each for slot, each in acceptable.items() if each}
