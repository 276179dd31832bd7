"""`/ws/activity`."""

from quart import Blueprint, current_app, websocket

from nooklet.store.queue_pauses import EVERYONE
from nooklet.web import access
from nooklet.web.activity.feed import Feed
from nooklet.web.api.replies import ApiError
from nooklet.web.websockets import send_feed

routes = Blueprint("activity", __name__)


def feed() -> Feed:
    running: Feed = current_app.extensions["feed"]
    return running


def viewer(*, everyone: bool) -> int:
    """Whose downloads the caller asks for."""
    caller = access.caller()
    if everyone and not caller.is_admin:
        raise ApiError(403, "forbidden", "Only an administrator may see or steer everyone's downloads.")
    return EVERYONE if everyone else caller.user_id


@routes.websocket("/ws/activity")
async def activity() -> None:
    with feed().listening(viewer(everyone=websocket.args.get("everyone") in ("true", "1"))) as listener:
        await send_feed(listener.messages)
