"""What people and the watcher ask for, as transactions."""

from dataclasses import dataclass

from msgspec.structs import replace

from nooklet.actors.messages import LookAround
from nooklet.actors.requests import stepping
from nooklet.releases.plans.events import Obstacle, Resume, SearchAgain, Stop
from nooklet.releases.plans.model import Phase, Plan, Scan, Scope, Standing, begin
from nooklet.releases.plans.transitions import Refused
from nooklet.releases.titles import FILM, Slot, Title
from nooklet.runtime.clock import MINUTE
from nooklet.runtime.faults import ContentFault
from nooklet.runtime.transaction import Transaction
from nooklet.settings import Settings
from nooklet.store import audit, holdings, profiles, requests
from nooklet.store.holdings import Holding
from nooklet.store.requests import Request

LOOK_INTERVAL = 15 * MINUTE
MOST_OPEN = 5000  # each has a coordinator
NO_INDEXER = "No Newznab indexer is set up: add one in Settings > Indexers, or name one in NOOKLET_INDEXERS."


@dataclass(frozen=True)
class Place:
    """Whose it is, and where and how it is kept. None means as before, or else the default."""

    user_id: int
    destination_id: int | None = None
    profile_id: int | None = None


@dataclass(frozen=True)
class Asking:
    """How a person asks."""

    obstacle: str | None = None  # why no indexer can be searched
    upgrade: bool = False  # they want the files upgraded even if something is missing too
    is_for_bad_copy: bool = False


def hold(tx: Transaction, title: Title, place: Place, settings: Settings) -> Holding:
    """Raises ContentFault for a destination or a profile that will not do."""
    if place.profile_id is not None and not profiles.get(tx.db, place.profile_id):
        raise ContentFault(f"There is no profile with the id {place.profile_id}.")
    held = holdings.of_title(tx.db, place.user_id, title.id)
    holding = next((each for each in held if place.destination_id in (None, each.destination_id)), None)
    if holding is None:
        destination_id = destination_for(title, place.destination_id, settings)
        return holdings.add(
            tx, place.user_id, title.id, destination_id, place.profile_id or profiles.DEFAULT_ID
        )
    if holding.removing:
        raise Refused(f"{title.name} is being removed. Ask again when it is gone.")
    holdings.save(tx, holding := replace(holding, profile_id=place.profile_id or holding.profile_id))
    return holding


def ask(tx: Transaction, holding: Holding, title: Title, slot: Slot | None, asking: Asking) -> int:
    """A person's request for a slot, or for the whole series. Returns the request that sees to it."""
    seasons = sorted({episode.season for episode in title.episodes} - {0})
    require_listed(title, slot)
    audit.record(tx, holding.user_id, "request.added", stepping.label(title, slot) if slot else title.label)
    plan_next_look(tx)
    if slot is None or slot == FILM:
        holdings.save(tx, replace(holding, monitored=True))
    if slot is None:
        parts = [_ask_season(tx, holding, season, asking, "series") for season in seasons]
        return requests.add_series(tx, holding, parts)
    if slot.is_season:
        return _ask_season(tx, holding, slot.season, asking, "slot")
    return _search_inside(tx, holding, slot) or open_personal(tx, holding, slot, asking)


def open_personal(
    tx: Transaction, holding: Holding, slot: Slot, asking: Asking, scope: Scope = "slot"
) -> int:
    """Asking twice gives the same request, and resumes it if it is blocked."""
    request = _open_one(tx, holding, slot)
    plan = request.plan if request else begin(slot)
    plan = replace(
        plan,
        asked=None if asking.is_for_bad_copy else scope,
        is_upgrade_asked=plan.is_upgrade_asked or asking.upgrade,
        is_for_bad_copy=asking.is_for_bad_copy,
        skips_deleted=False,
        only=(),
    )
    if not request:
        return _add(tx, holding, plan, is_automatic=False, obstacle=asking.obstacle)
    if asking.upgrade and plan.scan is Scan.DONE:  # the scan inspects the files too
        plan = replace(plan, scan=Scan.DUE)
    requests.make_personal(tx, request.id)
    requests.save_plan(tx, request.id, plan)
    stepping.step(tx, request.id, Resume() if plan.blocker and not asking.obstacle else None)
    return request.id


def open_automatic(tx: Transaction, holding: Holding, slot: Slot, only: tuple[Slot, ...] = ()) -> int:
    """For monitoring. `only` limits a season's plan to some of its episodes."""
    if request := _open_one(tx, holding, slot):
        return request.id
    plan = replace(begin(slot), skips_deleted=True, only=only)
    return _add(tx, holding, plan, is_automatic=True, obstacle=None)


def search_again(tx: Transaction, request_id: int, slot: Slot) -> None:
    """From here on a person waits for it, so it may spend the quota that is kept for people."""
    requests.make_personal(tx, request_id)
    stepping.step(tx, request_id, SearchAgain(slot))


def plan_next_look(tx: Transaction) -> None:
    tx.send(LookAround(), due=tx.now + LOOK_INTERVAL, key="look")


def stop_all(tx: Transaction, holding_id: int, by: int | None) -> None:
    for request in requests.open_of(tx.db, holding_id):
        stepping.step(tx, request.id, Stop(by))


def _ask_season(tx: Transaction, holding: Holding, season: int, asking: Asking, scope: Scope) -> int:
    holdings.set_monitored(tx, holding.id, Slot(season, 0), monitored=True)
    return open_personal(tx, holding, Slot(season, 0), asking, scope)


def _search_inside(tx: Transaction, holding: Holding, slot: Slot) -> int | None:
    """An open season plan answers for its aired, monitored episodes. Raises Refused if it is busy."""
    if not holding.monitors(slot, holdings.exceptions(tx.db, holding.id)):
        return None
    for request in requests.open_of(tx.db, holding.id):
        if request.plan.slot == Slot(slot.season, 0) != slot:
            plan = stepping.step(tx, request.id).plan
            want = plan.want(slot)
            if want and not plan.is_closed and want.standing not in (Standing.UNAIRED, Standing.OWNED):
                search_again(tx, request.id, slot)
                return request.id
    return None


def _open_one(tx: Transaction, holding: Holding, slot: Slot) -> Request | None:
    request = next((each for each in requests.open_of(tx.db, holding.id) if each.plan.slot == slot), None)
    if request and request.plan.phase is Phase.CANCELLING:
        raise Refused("The last request for it is still being stopped. Ask again in a moment.")
    return request


def _add(tx: Transaction, holding: Holding, plan: Plan, *, is_automatic: bool, obstacle: str | None) -> int:
    if requests.count_open(tx.db) >= MOST_OPEN:
        raise Refused(f"At most {MOST_OPEN:,} requests may be open: some must end, or be stopped.")
    request_id = requests.add(tx, holding, plan, is_automatic=is_automatic)
    stepping.step(tx, request_id, Obstacle(obstacle, "indexers") if obstacle else None)
    return request_id


def require_listed(title: Title, slot: Slot | None) -> None:
    if slot is None:
        if not any(episode.season for episode in title.episodes):
            raise ContentFault(f"The catalogue lists no episodes of {title.name} yet.")
    elif not title.lists(slot):
        raise ContentFault(f"The catalogue does not list {stepping.label(title, slot)}.")


def destination_for(title: Title, chosen: int | None, settings: Settings) -> int:
    kind, what = ("movies", "films") if title.kind == "movie" else ("tv", "series")
    for shelf in settings.shelves:
        if shelf.kind == kind and (shelf.is_default if chosen is None else shelf.id == chosen):
            return shelf.id
    raise ContentFault(f"There is no destination for {what} with the id {chosen}.")
