"""`/api/requests`: making, listing, searching, stopping and resuming requests."""

import apsw
from msgspec import Struct
from quart import Blueprint

from nooklet.releases.titles import Slot
from nooklet.runtime.clock import MINUTE
from nooklet.store import requests
from nooklet.store.requests import RequestKind, SeriesRequest, StoredRequest
from nooklet.web import access
from nooklet.web.access import application
from nooklet.web.activity.feed import viewer
from nooklet.web.api.catalogue import poster_url
from nooklet.web.api.replies import ApiError, Paging, not_found, replies
from nooklet.web.requests import models
from nooklet.web.requests.models import (
    EpisodeNumber,
    JudgedReleases,
    MediaRequest,
    MediaRequests,
    SeasonNumber,
    TitleReference,
    slot_of,
)

routes = Blueprint("requests", __name__, url_prefix="/api/requests")
_ONE = "/<int(max=9007199254740992):request_id>"


class Wish(TitleReference, kw_only=True):
    """A new request for a film, an episode, a season or a series."""

    kind: RequestKind
    season: SeasonNumber | None = None
    episode: EpisodeNumber | None = None
    upgrade: bool = False  # the files that were found on the disk, even if something is missing too


class RequestQuery(Paging, kw_only=True):
    open: bool = False
    everyone: bool = False


class CandidateQuery(Paging, kw_only=True):
    """Chooses the candidates of one `episode`, or without it those of all the request's searches."""

    episode: EpisodeNumber | None = None


class SearchTarget(Struct, forbid_unknown_fields=True):
    """The episode to search for. Without one, a request for a season searches for its pack."""

    episode: EpisodeNumber | None = None


@routes.post("")
@replies(MediaRequest, 201)
async def ask(data: Wish) -> MediaRequest:
    """Ask for a film, an episode, a season or a series. If the library has all of it, look for an upgrade.

    If an open request already covers it, the reply is that request. So an episode of an open season is
    searched for again inside it, or gets 409 if that is busy.
    """
    slot = slot_of(data.kind, data.season, data.episode)
    title = await data.title("movie" if data.kind == "movie" else "series")
    if slot and not title.lists(slot):  # it may have been announced since the title was stored
        title = await application().catalogue.get(title.id, max_age=MINUTE)
    return await _described(
        await application().requests.ask(title, slot, data.choice(), upgrade=data.upgrade)
    )


@routes.get("")
@replies(MediaRequests)
async def listing(query_args: RequestQuery) -> MediaRequests:
    """The caller's requests, newest first. A series is listed by its seasons."""
    whose, database = viewer(everyone=query_args.everyone), application().database

    def read(db: apsw.Connection) -> MediaRequests:
        found, total = requests.page(
            db, whose, only_open=query_args.open, limit=query_args.limit, offset=query_args.offset
        )
        return MediaRequests(
            [models.describe_request(db, each, database.clock(), poster_url) for each in found], total
        )

    return await database.read(read)


@routes.get(_ONE)
@replies(MediaRequest)
async def one(request_id: int) -> MediaRequest:
    """One request, with its state, the reason for that, its episodes and its attempts."""
    return await _described(request_id)


@routes.get(f"{_ONE}/candidates")
@replies(JudgedReleases)
async def judged(request_id: int, query_args: CandidateQuery) -> JudgedReleases:
    """Every release that a request's searches found, with the verdict on each."""
    request, query = await _single(request_id), query_args
    slot = Slot(request.plan.slot.season, query.episode) if query.episode else None
    found, total = await application().database.read(
        lambda db: requests.candidates_page(db, request_id, slot, limit=query.limit, offset=query.offset)
    )
    return JudgedReleases([models.describe_candidate(each) for each in found], total)


@routes.post(f"{_ONE}/search")
@replies(MediaRequest)
async def search(request_id: int, data: SearchTarget) -> MediaRequest:
    """Search now, with a fresh cycle of attempts. Releases that the request has excluded stay excluded."""
    slot = (await _single(request_id)).plan.slot
    if slot.is_season and data.episode is not None:
        slot = Slot(slot.season, data.episode)
    await application().requests.search(request_id, slot)
    return await _described(request_id)


@routes.post(f"{_ONE}/stop")
@replies(MediaRequest)
async def stop(request_id: int) -> MediaRequest:
    """Stop a request. It is `cancelling` until its downloads are gone. Imported files stay."""
    await application().requests.stop([part.id for part in await _parts(request_id)], access.caller().user_id)
    return await _described(request_id)


@routes.post(f"{_ONE}/resume")
@replies(MediaRequest)
async def resume(request_id: int) -> MediaRequest:
    """Resume a blocked request, once its fault is fixed."""
    if not (blocked := [part.id for part in await _parts(request_id) if part.plan.block]):
        raise ApiError(409, "conflict", "This request is not blocked.")
    await application().requests.resume(blocked)
    return await _described(request_id)


async def _described(request_id: int) -> MediaRequest:
    database = application().database
    return await database.read(
        lambda db: models.describe_request(db, _own(db, request_id), database.clock(), poster_url)
    )


async def _parts(request_id: int) -> list[StoredRequest]:
    return await application().database.read(lambda db: requests.parts_of(db, _own(db, request_id)))


async def _single(request_id: int) -> StoredRequest:
    request = await application().database.read(lambda db: _own(db, request_id))
    if isinstance(request, SeriesRequest):
        raise ApiError(409, "conflict", "This request is for a whole series: use one of its `parts`.")
    return request


def _own(db: apsw.Connection, request_id: int) -> StoredRequest | SeriesRequest:
    caller, request = access.caller(), requests.get(db, request_id)
    if request is None or not (caller.is_admin or request.user_id == caller.user_id):
        raise not_found("request")
    return request
