"""`/api/youtube/layout-migration`: what `nooklet migrate-layout` asks of a running daemon."""

from msgspec import Struct
from quart import Blueprint
from quart_schema import validate_request

from nooklet.actors.youtube.migrating import Move
from nooklet.web import access
from nooklet.web.api.replies import replies
from nooklet.web.context import application

routes = Blueprint("migration", __name__, url_prefix="/youtube/layout-migration")


class MigrationOrder(Struct, kw_only=True, forbid_unknown_fields=True):
    dry_run: bool = False


class Moves(Struct):
    items: list[Move]
    total: int


@routes.post("")
@access.admin_only
@validate_request(MigrationOrder)
@replies(Moves, 202)
async def start(data: MigrationOrder) -> Moves:
    """Move every YouTube destination into the TV layout. With `dry_run`, only say what would move."""
    moves = await application().youtube.migration.start(access.caller().user_id, dry_run=data.dry_run)
    return Moves(moves, len(moves))


@routes.get("")
@access.admin_only
@replies(Moves)
async def remaining() -> Moves:
    """The files that have yet to move, each with what holds it up."""
    moves = await application().youtube.migration.remaining()
    return Moves(moves, len(moves))
