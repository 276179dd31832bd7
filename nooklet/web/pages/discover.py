"""Discover, and the step from one of its results to a title's page."""

from msgspec import Struct
from msgspec.structs import asdict
from quart import Blueprint, Response, ResponseReturnValue, redirect, request
from quart_schema import validate_querystring

from nooklet.releases.titles import TitleKind
from nooklet.runtime.faults import ContentFault
from nooklet.web.api.replies import ApiError
from nooklet.web.context import application
from nooklet.web.pages.rendering import page

routes = Blueprint("discover", __name__)


class TitleIds(Struct, kw_only=True):
    kind: TitleKind
    tmdb_id: int | None = None
    tvmaze_id: int | None = None
    tvdb_id: int | None = None
    imdb_id: str | None = None


@routes.get("/discover")
async def index() -> Response:
    """Its script does the search, so that a slow catalogue never holds the page up."""
    return await page("discover.html", {"has_tmdb_key": application().catalogue.has_tmdb_key})


@routes.get("/titles/open")
@validate_querystring(TitleIds)
async def open_title(query_args: TitleIds) -> ResponseReturnValue:
    try:
        title = await application().catalogue.find(**asdict(query_args))
    except ContentFault as fault:
        raise ApiError(404, "not_found", str(fault)) from None
    return redirect(f"{request.script_root}/titles/{title.id}", 303)
