"""`/api/releases`: searching the indexers by hand."""

from typing import Annotated, ClassVar, Literal

import msgspec
from msgspec import Meta, Struct
from quart import Blueprint, request
from quart_schema import document_request, validate_request

from nooklet.actors.requests.interactive_search import SearchResult, WorseThanLibrary
from nooklet.actors.requests.transactions import HoldingChoice
from nooklet.releases.qualities import Quality
from nooklet.releases.ranking import RejectionCode
from nooklet.releases.titles import TitleKind
from nooklet.web import access
from nooklet.web.api.downloads import Added
from nooklet.web.api.replies import ApiError, replies
from nooklet.web.context import application
from nooklet.web.requests.parameters import EpisodeNumber, Id, SeasonNumber, TitleReference, invalid, slot_of

routes = Blueprint("releases", __name__, url_prefix="/api/releases")


class TitleSearch(TitleReference, kw_only=True):
    kind: Literal["movie", "episode", "season"]
    season: SeasonNumber | None = None
    episode: EpisodeNumber | None = None


class TextSearch(Struct, forbid_unknown_fields=True):
    text: Annotated[str, Meta(max_length=200, pattern=r"\S")]
    kind: TitleKind | None = None
    destination_id: Id | None = None


class FoundRelease(Struct, kw_only=True):
    """`id` is good until Nooklet restarts, or many later searches. By text, only the blocklist is checked."""

    id: str
    name: str
    indexer: str
    size: int
    posted_at: float | None
    grabs: int | None
    quality: Quality | None
    rejection: str | None
    reason: str | None
    replaces_better: bool  # picking it would replace a better file


class PickOptions(Struct, forbid_unknown_fields=True):
    """Only an administrator may `replace_better`."""

    is_optional: ClassVar[bool] = True
    replace_better: bool = False


class FoundReleases(Struct):
    items: list[FoundRelease]
    total: int
    troubles: list[str]  # of the indexers that did not answer


@routes.post("/search")
@validate_request(TitleSearch)
@replies(FoundReleases)
async def search(data: TitleSearch) -> FoundReleases:
    """The releases of a film, an episode or a season, best first, each with its verdict."""
    slot = slot_of(data.kind, data.season, data.episode)
    assert slot is not None
    title = await data.title("movie" if data.kind == "movie" else "series")
    return _found(*await application().picks.search(title, slot, data.place()))


@routes.post("/search-text")
@validate_request(TextSearch)
@replies(FoundReleases)
async def search_text(data: TextSearch) -> FoundReleases:
    """Whatever the indexers list for some words, newest first."""
    place = HoldingChoice(access.caller().user_id, data.destination_id)
    return _found(*await application().picks.search_text(data.text, data.kind, place))


@routes.post("/<release_id>/download")
@document_request(PickOptions)
@replies(Added, 201)
async def download(release_id: str) -> Added:
    """Queue a release that the caller's search found, whatever its verdict. It replaces the title's file.

    If that file is better, the answer is 409 with the code `worse_than_library`.
    """
    try:
        options = msgspec.json.decode((await request.get_data()).strip() or b"{}", type=PickOptions)
    except msgspec.DecodeError as error:
        raise invalid(f"{error}.") from None
    if options.replace_better and not access.caller().is_admin:
        raise ApiError(403, "forbidden", "Only an administrator may replace a file with a worse one.")
    if (pick := application().picks.get(release_id, access.caller().user_id)) is None:
        raise ApiError(404, "not_found", "That result has expired: search again.")
    try:
        return Added((await application().picks.grab(pick, allows_worse=options.replace_better)).id)
    except WorseThanLibrary as worse:
        raise ApiError(409, "worse_than_library", str(worse)) from None


def _found(picks: list[SearchResult], troubles: list[str]) -> FoundReleases:
    items = [
        FoundRelease(
            id=pick.id,
            name=pick.release.name,
            indexer=pick.release.indexer,
            size=pick.release.size,
            posted_at=pick.release.posted_at,
            grabs=pick.release.grabs,
            quality=pick.candidate.quality if pick.candidate else None,
            rejection=pick.candidate.rejection
            if pick.candidate
            else pick.why_blocked and RejectionCode.BLOCKLISTED.value,
            reason=pick.candidate.reason if pick.candidate else pick.why_blocked,
            replaces_better=pick.replaces_better,
        )
        for pick in picks
    ]
    return FoundReleases(items, len(items), troubles)
