"""Sources, their videos, the player and the search of transcripts."""

from quart import Blueprint, Response

from nooklet.store.youtube import browsing
from nooklet.web import access
from nooklet.web.context import application
from nooklet.web.pages.rendering import page, reply_of
from nooklet.web.youtube import sources, videos

routes = Blueprint("youtube", __name__, url_prefix="/youtube")


@routes.get("")
async def index() -> Response:
    return await _page("sources")


@routes.get("/add")
async def add() -> Response:
    """Its script asks for the preview, so that YouTube never holds the page up."""
    return await _page("add")


@routes.get("/sources/<int:source_id>")
async def source(source_id: int) -> Response:
    return await _page("source", source=await reply_of(sources.show, source_id))


@routes.get("/videos")
async def all_videos() -> Response:
    return await _page("videos")


@routes.get("/videos/<int:entry_id>")
async def player(entry_id: int) -> Response:
    return await _page("player", video=await videos.details(entry_id))


@routes.get("/search")
async def search() -> Response:
    return await _page("search")


async def _page(name: str, **data: object) -> Response:
    running, user_id = application(), access.caller().user_id
    categories = await running.database.read(lambda db: browsing.categories(db, user_id))
    shelves = [each for each in running.settings.shelves if each.kind == "youtube"]
    everything = data | {"now": running.database.clock()}
    return await page(f"youtube/{name}.html", everything, categories=categories, shelves=shelves, **data)
