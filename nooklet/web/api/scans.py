"""`/api/library/scans`: how the index of each film and TV destination stands, and scanning one."""

from msgspec import Struct
from msgspec.structs import replace
from quart import Blueprint

from nooklet.actors.scanner import ScanState
from nooklet.web import access
from nooklet.web.access import application
from nooklet.web.api.replies import ApiError, not_found, replies

routes = Blueprint("scans", __name__, url_prefix="/api/library/scans")

_TROUBLE_FOR_USERS = "It could not be read. An administrator can see why."


class ScanList(Struct):
    """The state of each film and TV destination's index."""

    items: list[ScanState]
    total: int


class ScanOrder(Struct, kw_only=True, forbid_unknown_fields=True):
    """A request for a full scan.

    With no `destination_id`, all are scanned. `emptied` needs one, and an administrator.
    """

    destination_id: int | None = None
    emptied: bool = False


@routes.get("")
@replies(ScanList)
async def listing() -> ScanList:
    """Each film and TV destination: what it holds, its last scan, and any trouble. No disk is woken."""
    return await scan_list()


@routes.post("")
@replies(ScanList, 202)
async def start(data: ScanOrder) -> ScanList:
    """Start a full scan. `emptied` says that videos which are not there are gone, and no drive is away."""
    if data.emptied and not access.caller().is_admin:
        raise ApiError(403, "forbidden", "Only an administrator may say that a library was emptied.")
    if data.emptied and data.destination_id is None:
        raise ApiError(400, "invalid_request", "`emptied` needs `destination_id`.")
    scanner = application().scanner
    indexed = [each.destination_id for each in await scanner.states()]
    ids = [each for each in indexed if data.destination_id in (None, each)]
    if not ids:
        raise not_found("film or TV destination")
    for destination_id in ids:
        if data.emptied:
            folder = application().settings.destination(destination_id).path
            await application().configuration.markers.confirm(folder, access.caller().user_id)
        scanner.start(destination_id, emptied=data.emptied)
    return await scan_list()


async def scan_list() -> ScanList:
    """The state of each destination's index. Errors name folders, so only administrators see their text."""
    states = await application().scanner.states()
    if not access.caller().is_admin:
        states = [replace(each, trouble=each.trouble and _TROUBLE_FOR_USERS) for each in states]
    return ScanList(states, len(states))
