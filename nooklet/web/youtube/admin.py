"""The administrator's YouTube routes: cookies, updating yt-dlp, and the layout migration.

`nooklet migrate-layout` calls the last of these when a daemon is running.
"""

from msgspec import Struct
from quart import Blueprint

from nooklet.actors.youtube import commands
from nooklet.actors.youtube.migration import Move
from nooklet.actors.youtube.runner import PACKAGED_VERSION
from nooklet.runtime.database import Transaction
from nooklet.store.youtube import tools
from nooklet.store.youtube.tools import SavedCookies
from nooklet.web import access
from nooklet.web.access import application
from nooklet.web.api.replies import replies
from nooklet.web.api.resources import change_settings

routes = Blueprint("youtube_tools", __name__, url_prefix="/api/youtube/tools")
migration_routes = Blueprint("migration", __name__, url_prefix="/youtube/layout-migration")


class YouTubeTools(Struct):
    """The yt-dlp in use, and what may be shown about the cookies."""

    version: str  # of the yt-dlp in use
    packaged_version: str
    trouble: str | None  # why the last update was rolled back
    cookies: SavedCookies | None


class NewCookies(Struct, forbid_unknown_fields=True):
    """The text of a cookies.txt in the Netscape format."""

    text: str


class MigrationOrder(Struct, kw_only=True, forbid_unknown_fields=True):
    """The request to start a layout migration."""

    dry_run: bool = False


class Moves(Struct):
    """The files of a layout migration."""

    items: list[Move]
    total: int


@routes.get("")
@access.admin_only
@replies(YouTubeTools)
async def show() -> YouTubeTools:
    """Show yt-dlp's version, and whether there are cookies. The cookies themselves are never sent back."""
    return await _state()


@routes.put("/cookies")
@access.admin_only
@replies(YouTubeTools)
async def save_cookies(data: NewCookies) -> YouTubeTools:
    """Store a file's YouTube cookies, encrypted, in place of any others."""
    vault = application().store.vault

    def work(tx: Transaction) -> tuple[None, str]:
        return None, f"count: {commands.set_cookies(tx, vault, data.text)}"

    await change_settings("youtube_cookies.set", work)
    return await _state()


@routes.delete("/cookies")
@access.admin_only
@replies(YouTubeTools)
async def remove_cookies() -> YouTubeTools:
    """Forget the cookies."""
    await change_settings(
        "youtube_cookies.removed", lambda tx: (None, "YouTube" if commands.remove_cookies(tx) else "")
    )
    return await _state()


@routes.post("/update")
@access.admin_only
@replies(YouTubeTools)
async def update() -> YouTubeTools:
    """Install the newest yt-dlp, and use it if it starts. The reply comes when that is known."""
    await application().youtube.runner.updates.update(access.caller().user_id)
    return await _state()


@routes.delete("/update")
@access.admin_only
@replies(YouTubeTools)
async def revert() -> YouTubeTools:
    """Go back to the yt-dlp that came with Nooklet."""
    await application().youtube.runner.updates.revert(access.caller().user_id)
    return await _state()


async def _state() -> YouTubeTools:
    current = await application().youtube.runner.updates.current()
    saved = await application().database.read(tools.describe_cookies)
    return YouTubeTools(current.version or PACKAGED_VERSION, PACKAGED_VERSION, current.trouble, saved)


@migration_routes.post("")
@access.admin_only
@replies(Moves, 202)
async def start(data: MigrationOrder) -> Moves:
    """Move every YouTube destination into the TV layout. With `dry_run`, only say what would move."""
    moves = await application().youtube.migration.start(access.caller().user_id, dry_run=data.dry_run)
    return Moves(moves, len(moves))


@migration_routes.get("")
@access.admin_only
@replies(Moves)
async def remaining() -> Moves:
    """List the files that have yet to move, each with what holds it up."""
    moves = await application().youtube.migration.remaining()
    return Moves(moves, len(moves))
