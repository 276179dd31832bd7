"""The watcher of monitored titles: RSS sync, and the search for missing episodes and upgrades.

The functions below `TitleWatcher` decide what a holding needs. They block, and run in a read or a thread.
"""

import contextlib
import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import apsw
import trio

from nooklet.actors.catalogue.owner import Catalogue
from nooklet.actors.messages import LookAround
from nooklet.actors.requests import blocklisting
from nooklet.actors.requests.dependencies import RequestDependencies
from nooklet.actors.requests.owner import RequestOwner
from nooklet.actors.requests.transactions import load_context, newest_files, schedule_watcher
from nooklet.releases import matching, owned_files, ranking
from nooklet.releases.matching import spellings
from nooklet.releases.name_mapping import parse_for_title, slots_of_release
from nooklet.releases.names import LONGEST_NAME, parse_name
from nooklet.releases.owned_files import AllowedUpgrade
from nooklet.releases.plans.model import Standing
from nooklet.releases.plans.transitions import RequestConflict
from nooklet.releases.release_info import Release
from nooklet.releases.titles import FILM, Slot, Title, TitleKind
from nooklet.runtime import progress
from nooklet.runtime.actor import Actor
from nooklet.runtime.backoff import Backoff
from nooklet.runtime.clock import DAY, HOUR
from nooklet.runtime.database import Transaction
from nooklet.runtime.faults import Fault
from nooklet.runtime.messages import Delivery, Lane
from nooklet.store import holdings, media_files, requests, titles
from nooklet.store.holdings import Holding

BACKLOG_DELAY = 12 * HOUR  # after an episode airs, it is left to the feeds for this long
_MAX_EARLY_RELEASE = 24 * HOUR  # a release that comes sooner than this before the broadcast is a fake
# After a file's import. Each search that finds no upgrade makes the next wait four times as long.
_UPGRADE_BACKOFF = Backoff.exponential(6 * HOUR, 180 * DAY, factor=4)
SWEEP_INTERVAL = 6 * HOUR  # for each title's catalogue entry and backlog
BACKLOG_PLANS = 5  # that one run may open
_SWEPT_AT_ONCE = 100

log = logging.getLogger(__name__)


class BacklogItem(NamedTuple):
    """A film, an episode or a season to open an automatic request for."""

    slot: Slot
    only: tuple[Slot, ...] = ()  # of a season's episodes


class TitleWatcher(Actor[LookAround]):
    """Reads the indexers' feeds and goes through the backlog, and opens requests for what it finds.

    Each run schedules the next, for as long as anything is monitored.
    """

    lane = Lane("watcher", accepts=(LookAround,))

    def __init__(self, deps: RequestDependencies, catalogue: Catalogue, owner: RequestOwner) -> None:
        super().__init__(deps.database)
        self._deps, self._catalogue, self._owner = deps, catalogue, owner

    async def handle(self, delivery: Delivery[LookAround]) -> None:
        if not (watched := await self.database.read(_monitored_titles)):
            return
        if self._deps.indexers.has_source():
            for kind in sorted({title.kind for _, title in watched}):
                with _skip_on_error(f"The {kind} feed"):
                    await self._read_feed(kind, [pair for pair in watched if pair[1].kind == kind])
        await self._sweep([holding for holding, _ in watched])

        def commit(tx: Transaction) -> None:
            tx.ack(delivery)
            schedule_watcher(tx)

        await self.database.write(commit)

    def give_up(self, tx: Transaction, message: LookAround, error: str) -> None:
        schedule_watcher(tx)

    async def _read_feed(self, kind: TitleKind, watched: Sequence[tuple[Holding, Title]]) -> None:
        try:
            found = await self._deps.indexers.recent(kind)
        except Fault as fault:
            log.warning("%s", fault)
            return
        named = await trio.to_thread.run_sync(
            match_feed, found.releases, watched, limiter=self._deps.ranking_limiter
        )
        for holding_id, releases in named.items():
            read_wanted = partial(wanted_releases, holding_id, releases, self.database.clock())
            with _skip_on_error(f"The feed's releases for holding {holding_id}"):
                for slot, from_feed in (await self.database.read(read_wanted)).items():
                    with contextlib.suppress(RequestConflict):
                        await self._owner.want(holding_id, slot, from_feed)

    async def _sweep(self, watched: Sequence[Holding]) -> None:
        """Refresh the titles that are due, and search for what they lack. Upgrades get what quota is left."""
        now, allowance, swept = self.database.clock(), BACKLOG_PLANS, 0
        upgradable: list[tuple[Holding, list[BacklogItem]]] = []
        due = [each for each in watched if each.swept_at <= now - SWEEP_INTERVAL]
        for holding in sorted(due, key=lambda each: each.swept_at):
            progress.note()
            with _skip_on_error(f"The refresh of title {holding.title_id}"), contextlib.suppress(Fault):
                await self._catalogue.get(holding.title_id)  # failing that, the stored title will do
            with _skip_on_error(f"The backlog of holding {holding.id}"):
                backlog = await self.database.read(partial(missing_backlog, holding.id, now))
                allowance -= (opened := await self._open_plans(holding, backlog[:allowance]))
                # One whose backlog must wait does not count, or it would keep the same others out each time.
                if opened < len(backlog):
                    continue
                if items := await self._upgrades(holding, now):
                    upgradable.append((holding, items))
                    continue
            await self.database.write(partial(holdings.mark_searched, holding_id=holding.id))
            if (swept := swept + 1) == _SWEPT_AT_ONCE:
                break
        for holding, items in upgradable:
            with _skip_on_error(f"The upgrades of holding {holding.id}"):
                allowance -= (opened := await self._open_plans(holding, items[:allowance]))
                if opened < len(items):
                    continue
            await self.database.write(partial(holdings.mark_searched, holding_id=holding.id))

    async def _upgrades(self, holding: Holding, now: float) -> list[BacklogItem]:
        if slots := await self.database.read(partial(_uninspected_slots, holding.id, now)):
            title = await self.database.read(partial(titles.get, title_id=holding.title_id))
            if title:
                await self._deps.inspect(title, holding.destination_id, slots)
        return await self.database.read(partial(upgrade_backlog, holding.id, now))

    async def _open_plans(self, holding: Holding, backlog: Sequence[BacklogItem]) -> int:
        """Open plans for as long as there is quota to spare. Returns for how many there was."""
        for count, item in enumerate(backlog):
            if not (self._deps.indexers.has_source() and await self._deps.indexers.has_quota_to_spare()):
                return count
            with contextlib.suppress(RequestConflict):
                await self._owner.want(holding.id, item.slot, only=item.only)
        return len(backlog)


@contextlib.contextmanager
def _skip_on_error(what: str) -> Iterator[None]:
    """Log an error in the work for one title, so that the other titles are still handled."""
    try:
        yield
    except Exception:
        log.exception("%s had to be skipped.", what)


def _monitored_titles(db: apsw.Connection) -> list[tuple[Holding, Title]]:
    found = holdings.monitored(db)
    known = titles.briefs(db, [holding.title_id for holding in found])
    return [(holding, known[holding.title_id]) for holding in found]


def match_feed(
    releases: Sequence[Release], watched: Sequence[tuple[Holding, Title]]
) -> dict[int, list[Release]]:
    """Group a feed's releases by the id of each holding whose title they may belong to."""
    by_prefix, by_holding = defaultdict(list), defaultdict(list)
    for holding, title in watched:
        for prefix in _name_prefixes(*title.names):
            by_prefix[prefix].append((holding.id, title))
    for release in releases:
        parsed = parse_name(release.name[:LONGEST_NAME])
        near = dict(each for prefix in _name_prefixes(parsed.title or "") for each in by_prefix[prefix])
        for holding_id, title in near.items():
            known = parse_for_title(release.name, title)
            if matching.match_title(known.title or "", known.year, title) is not matching.TitleMatch.NONE:
                by_holding[holding_id].append(release)
    return by_holding


def _name_prefixes(*names: str) -> set[str]:
    """Keys that any two spellings of a title share, to avoid comparing each release with each title."""
    first_words = [" ".join(name.split()[:count]) for name in names for count in (1, 2, 99)]
    return {key[:4] for text in first_words for key in spellings(text, bare=True) - {"the", "a"}}


def wanted_releases(
    holding_id: int, releases: Sequence[Release], now: float, db: apsw.Connection
) -> dict[Slot, list[Release]]:
    """The acceptable ones of a feed's releases, for each slot of the holding that needs one."""
    if not holdings.get(db, holding_id):
        return {}
    state, offers = _HoldingState(db, holding_id, now), defaultdict(list)
    title, profile = state.context.title, state.context.profile
    for release in releases:
        for slot in slots_of_release(parse_for_title(release.name, title), title):
            if state.would_take(slot, now):
                offers[slot].append(release)
    ranked = {}
    for slot, each in offers.items():
        known = blocklisting.evaluate(db, title, profile, state.context.destination_id, (slot,))
        ranked[slot] = ranking.rank(each, title, slot, profile, state.held, known.exclusions, known.facts)
    acceptable = {slot: [c.release for c in each if not c.rejection] for slot, each in ranked.items()}
    return {slot: each for slot, each in acceptable.items() if each}


def missing_backlog(holding_id: int, now: float, db: apsw.Connection) -> list[BacklogItem]:
    """The monitored slots that are missing, newest season first.

    A season is searched for as a whole if no plan has touched it, or else by the episode.
    """
    if not holdings.get(db, holding_id):
        return []
    state, seasons = _HoldingState(db, holding_id, now), defaultdict(list)
    for slot, airs_at in state.monitored.items():
        if state.is_untouched(slot) and airs_at <= now - BACKLOG_DELAY:
            seasons[slot.season].append(slot)
    touched = {slot.season for slot in state.standings}
    return [
        BacklogItem(slot)
        for season, slots in sorted(seasons.items(), reverse=True)
        for slot in (slots if len(slots) == 1 or season in touched else [Slot(season, 0)])
        if Slot(season, 0) not in state.open
    ]


def upgrade_backlog(holding_id: int, now: float, db: apsw.Connection) -> list[BacklogItem]:
    """The files below the cutoff whose search is due. Several of one season share a plan, and so a pack."""
    if not holdings.get(db, holding_id):
        return []
    state, seasons = _HoldingState(db, holding_id, now), defaultdict(list)
    for slot, due_at in sorted(state.next_upgrade_searches(now).items()):
        is_free = slot not in state.open and state.standings.get(slot) in (None, Standing.OWNED)
        is_below_cutoff = owned_files.allows_any(state.held[slot], AllowedUpgrade.BETTER)
        if is_free and is_below_cutoff and max(due_at, state.monitored.get(slot, float("inf"))) <= now:
            seasons[slot.season].append(slot)
    items = []
    for season, slots in sorted(seasons.items(), reverse=True):
        if len(slots) > 1 and Slot(season, 0) not in state.open:
            items.append(BacklogItem(Slot(season, 0), tuple(slots)))
        else:
            items += map(BacklogItem, slots)
    return items


def _uninspected_slots(holding_id: int, now: float, db: apsw.Connection) -> set[Slot]:
    """The monitored slots whose found files the profile would upgrade, were their quality known."""
    if not holdings.get(db, holding_id) or not load_context(db, holding_id).profile.upgrades_found_files:
        return set()
    state = _HoldingState(db, holding_id, now)
    files = (file for file in state.library.files if not (file.imported or file.media))
    return {slot for file in files for slot in file.slots if slot in state.monitored}


class _HoldingState:
    """One holding's slots, with what is owned and what earlier plans made of each."""

    def __init__(self, db: apsw.Connection, holding_id: int, now: float) -> None:
        self.context = context = load_context(db, holding_id)
        title, holding = context.title, context.holding
        self.library = media_files.look_up(db, title, holding.destination_id)
        self.owned = self.library.owned
        self.held = owned_files.existing_by_slot(self.library.files, context.profile, now, is_asked=False)
        self.requests = requests.of_holding(db, holding_id)
        plans = [request.plan for request in self.requests]
        self.open = {plan.slot for plan in plans if not plan.is_closed}
        self.standings = {want.slot: want.standing for plan in plans for want in plan.wants}
        dates = {each.slot: each.airs_at for each in title.episodes} or {FILM: title.released_at}
        overrides = holdings.monitoring_overrides(db, holding_id)
        self.monitored = {
            slot: at or 0.0
            for slot, at in dates.items()
            if holding.monitors(slot, overrides) and (slot == FILM) == (title.kind == "movie")
        }

    def is_untouched(self, slot: Slot) -> bool:
        """Whether a slot may be fetched unasked: it is not owned or deleted, and no request has had it."""
        return not any(slot in each for each in (self.owned, self.standings, self.open, self.library.deleted))

    def would_take(self, slot: Slot, now: float) -> bool:
        """Whether a release for this slot in a feed is wanted."""
        standing = self.standings.get(slot)
        if standing is Standing.WANTED:
            return True
        if standing is Standing.STOPPED or self.monitored.get(slot, float("inf")) > now + _MAX_EARLY_RELEASE:
            return False
        if slot in self.owned:
            return owned_files.allows_any(self.held[slot], AllowedUpgrade.BETTER, AllowedUpgrade.PROPER)
        return self.is_untouched(slot)

    def next_upgrade_searches(self, now: float) -> dict[Slot, float]:
        """When each owned slot may be searched for again. The feeds are watched all the while."""
        newest, searched = newest_files(self.library), defaultdict(list)
        for request in self.requests:
            for want in request.plan.wants:
                if request.closed_at and want.file_id and want.file_id == newest.get(want.slot):
                    searched[want.slot].append(request.closed_at)
        times = {}
        for slot, file in self.owned.items():
            imported_at = file.imported.at if file.imported else None
            wait = _UPGRADE_BACKOFF.delay(len(searched[slot]))
            # A date in the future is that of a clock that was ahead.
            dates = (each for each in searched[slot] or [imported_at or 0.0] if each and each <= now)
            times[slot] = max(dates, default=-wait) + wait
        return times
