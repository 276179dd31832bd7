"""`/api/holdings`: the titles in a user's library."""

import apsw
from msgspec import Struct
from quart import Blueprint

from nooklet.releases.titles import Slot, Title, TitleKind
from nooklet.store import holdings, titles
from nooklet.store.holdings import Holding
from nooklet.web import access
from nooklet.web.access import application
from nooklet.web.api.replies import Done, Paging, model_from, not_found, replies
from nooklet.web.requests.models import EpisodeNumber, Id, SeasonNumber, TitleReference, invalid

routes = Blueprint("holdings", __name__, url_prefix="/api/holdings")
_ONE = "/<int(max=9007199254740992):holding_id>"


class HoldingQuery(Paging, kw_only=True):
    title_id: Id | None = None


class HoldingItem(Struct, kw_only=True):
    """One of a user's titles, in one destination."""

    id: int
    title_id: int
    kind: TitleKind
    label: str
    destination_id: int
    profile_id: int
    monitored: bool
    removing: bool
    added_at: float


class HoldingList(Struct):
    items: list[HoldingItem]
    total: int


class NewHolding(TitleReference, kw_only=True):
    kind: TitleKind


class HoldingAdded(Struct):
    id: int
    title_id: int


class ProfileChoice(Struct, forbid_unknown_fields=True):
    profile_id: Id


class Monitoring(Struct, forbid_unknown_fields=True):
    """Whether a title, a season or an episode is monitored. It overrules earlier choices for its parts."""

    monitored: bool
    season: SeasonNumber | None = None
    episode: EpisodeNumber | None = None


class HoldingRemoval(Struct):
    stop_first: bool = False  # its active plans and downloads


@routes.get("")
@replies(HoldingList)
async def listing(query_args: HoldingQuery) -> HoldingList:
    """The caller's holdings, newest first. `/api/library` says what is owned and missing."""
    user_id, query = access.caller().user_id, query_args

    def read(db: apsw.Connection) -> HoldingList:
        found, total = holdings.page(db, user_id, query.title_id, limit=query.limit, offset=query.offset)
        known = titles.briefs(db, [each.title_id for each in found])
        return HoldingList([_item(each, known[each.title_id]) for each in found], total)

    return await application().database.read(read)


@routes.post("")
@replies(HoldingAdded, 201)
async def add(data: NewHolding) -> HoldingAdded:
    """Put a title in the caller's library without fetching anything. It is not monitored yet."""
    holding = await application().requests.hold(await data.title(data.kind), data.choice())
    return HoldingAdded(holding.id, holding.title_id)


@routes.patch(_ONE)
@replies(Done)
async def change(holding_id: int, data: ProfileChoice) -> Done:
    """Change a holding's profile. Its open requests use the new one from their next search."""
    await application().requests.set_profile(await _own(holding_id), data.profile_id)
    return Done()


@routes.put(f"{_ONE}/monitoring")
@replies(Done)
async def monitor(holding_id: int, data: Monitoring) -> Done:
    """Turn monitoring on or off.

    What is monitored is fetched when it is missing, and upgraded up to the profile's cutoff.
    """
    if data.episode and data.season is None:
        raise invalid("An `episode` needs its `season`.")
    slot = None if data.season is None else Slot(data.season, data.episode or 0)
    await application().requests.monitor(await _own(holding_id), slot, monitored=data.monitored)
    return Done()


@routes.delete(_ONE)
@replies(Done)
async def remove(holding_id: int, query_args: HoldingRemoval) -> Done:
    """Forget a title and its requests; its files stay. With active work it gets 409, unless `stop_first`."""
    await application().requests.remove(
        await _own(holding_id), stop_first=query_args.stop_first, by=access.caller().user_id
    )
    return Done()


def _item(holding: Holding, title: Title) -> HoldingItem:
    return model_from(HoldingItem, holding, kind=title.kind, label=title.label)


async def _own(holding_id: int) -> int:
    caller = access.caller()
    holding = await application().database.read(lambda db: holdings.get(db, holding_id))
    if holding is None or not (caller.is_admin or holding.user_id == caller.user_id):
        raise not_found("holding")
    return holding_id
