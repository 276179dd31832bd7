"""`/api/releases`: interactive search, and inspecting or downloading one of its results."""

from functools import partial
from typing import Annotated, ClassVar, Literal

import msgspec
from msgspec import Meta, Struct
from quart import Blueprint, request
from quart_schema import document_request

from nooklet.actors.requests.interactive_search import SearchResult, WorseThanLibrary
from nooklet.actors.requests.result_inspection import InspectionBusy, ReportVerdict
from nooklet.actors.requests.transactions import HoldingChoice
from nooklet.releases.qualities import Quality
from nooklet.releases.ranking import RejectionCode
from nooklet.releases.titles import TitleKind
from nooklet.usenet.filenames import display_name
from nooklet.web import access
from nooklet.web.access import application
from nooklet.web.api.downloads import Added
from nooklet.web.api.replies import ApiError, model_from, replies
from nooklet.web.library import FileFacts, file_facts
from nooklet.web.requests.models import EpisodeNumber, Id, SeasonNumber, TitleReference, invalid, slot_of

routes = Blueprint("releases", __name__, url_prefix="/api/releases")


class TitleSearch(TitleReference, kw_only=True):
    """A search for the releases of a film, an episode or a season."""

    kind: Literal["movie", "episode", "season"]
    season: SeasonNumber | None = None
    episode: EpisodeNumber | None = None


class TextSearch(Struct, forbid_unknown_fields=True):
    """A search of the indexers for any words."""

    text: Annotated[str, Meta(max_length=200, pattern=r"\S")]
    kind: TitleKind | None = None
    destination_id: Id | None = None


class FoundRelease(Struct, kw_only=True):
    """One result of a search. In a search by text, only the blocklist is checked.

    Its `id` is good until Nooklet restarts, or until many later searches have pushed it out.
    """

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
    """Options for downloading a result. Only an administrator may `replace_better`."""

    is_optional: ClassVar[bool] = True
    replace_better: bool = False


class FoundReleases(Struct):
    items: list[FoundRelease]
    total: int
    troubles: list[str]  # of the indexers that did not answer


class FoundVideo(Struct):
    """A video inside a release. It has either `facts`, or the reason that it could not be read."""

    name: str
    size: int
    facts: FileFacts | None
    why_unread: str | None


class FoundContents(Struct):
    """What is really in a release, and what the import would say of it."""

    verdict: ReportVerdict
    reason: str
    videos: list[FoundVideo]


@routes.post("/search")
@replies(FoundReleases)
async def search(data: TitleSearch) -> FoundReleases:
    """The releases of a film, an episode or a season, best first, each with its verdict."""
    slot = slot_of(data.kind, data.season, data.episode)
    assert slot is not None
    title = await data.title("movie" if data.kind == "movie" else "series")
    return _found(*await application().interactive_search.search(title, slot, data.choice()))


@routes.post("/search-text")
@replies(FoundReleases)
async def search_text(data: TextSearch) -> FoundReleases:
    """Whatever the indexers list for some words, newest first."""
    choice = HoldingChoice(access.caller().user_id, data.destination_id)
    return _found(*await application().interactive_search.search_text(data.text, data.kind, choice))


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
    result = _result(release_id)
    try:
        queued = await application().interactive_search.grab(result, allows_worse=options.replace_better)
    except WorseThanLibrary as worse:
        raise ApiError(409, "worse_than_library", str(worse)) from None
    return Added(queued.id)


@routes.post("/<release_id>/inspect")
@replies(FoundContents)
async def inspect(release_id: str) -> FoundContents:
    """Read the videos of a release that the caller's search found, from a few of its articles.

    It spends one of the indexer's downloads, which a later download of the result does not spend again. A
    caller runs one at a time: the answer to another is 429 with the code `busy`.
    """
    try:
        report = await application().interactive_search.inspect(_result(release_id))
    except InspectionBusy as busy:
        raise ApiError(429, "busy", str(busy)) from None
    videos = [
        FoundVideo(display_name(each.name), each.size, file_facts(each.media), each.why_unread)
        for each in report.inspection.videos
    ]
    return FoundContents(report.verdict, report.reason, videos)


def _result(release_id: str) -> SearchResult:
    if (result := application().interactive_search.get(release_id, access.caller().user_id)) is None:
        raise ApiError(404, "not_found", "That result has expired: search again.")
    return result


def _found(results: list[SearchResult], troubles: list[str]) -> FoundReleases:
    return FoundReleases([_item(each) for each in results], len(results), troubles)


def _item(result: SearchResult) -> FoundRelease:
    item = partial(
        model_from, FoundRelease, result.release, id=result.id, replaces_better=result.replaces_better
    )
    if ranked := result.candidate:
        return item(quality=ranked.quality, rejection=ranked.rejection, reason=ranked.reason)
    rejection = result.why_blocked and RejectionCode.BLOCKLISTED.value
    return item(quality=None, rejection=rejection, reason=result.why_blocked)
