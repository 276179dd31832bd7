"""`/api/youtube/preview`: a look at an address before it is added."""

from msgspec import Struct
from quart import Blueprint
from quart_schema import validate_request

from nooklet.actors.youtube.lane import PREVIEW_LENGTH
from nooklet.web.api.replies import replies
from nooklet.web.context import application
from nooklet.web.youtube.fields import Url
from nooklet.youtube import addresses
from nooklet.youtube.facts import Kind, Obstacle

routes = Blueprint("preview", __name__)


class PreviewOrder(Struct, forbid_unknown_fields=True):
    """The address of a video in a playlist means the video, unless `kind` is `playlist`."""

    url: Url
    kind: Kind | None = None


class PreviewVideo(Struct):
    video_id: str
    title: str
    seconds: float | None
    published_at: float | None  # an estimate
    obstacle: Obstacle | None


class Preview(Struct, kw_only=True):
    kind: Kind
    url: str
    title: str
    channel: str
    description: str
    videos: list[PreviewVideo]
    is_partial: bool  # these are only the first


@routes.post("/youtube/preview")
@validate_request(PreviewOrder)
@replies(Preview)
async def look(data: PreviewOrder) -> Preview:
    """Ask YouTube what is at an address. Nothing is saved."""
    address = addresses.parse(data.url, data.kind)
    listing = await application().youtube.preview(address)
    return Preview(
        kind=address.kind,
        url=address.url,
        title=listing.title,
        channel=listing.channel,
        description=listing.description,
        is_partial=len(listing.uploads) >= PREVIEW_LENGTH,
        videos=[
            PreviewVideo(each.id, each.title, each.seconds, each.published_at, each.obstacle)
            for each in listing.uploads
        ],
    )
