"""The routes that a player loads: a video's file, whole or by range, its subtitles and its picture."""

from quart import Blueprint, Response

from nooklet.runtime.clock import DAY
from nooklet.runtime.drive import on_disk
from nooklet.store.youtube import browsing
from nooklet.web.access import application
from nooklet.web.api.replies import not_found, replies_with_file
from nooklet.web.byte_ranges import serve_file
from nooklet.web.youtube import videos, views
from nooklet.youtube.addresses import ID
from nooklet.youtube.subtitles import as_vtt

_MISSING = "Its file is not there. If its drive is connected, the next sync fetches it again."
routes = Blueprint("media", __name__, url_prefix="/youtube")


@routes.get("/videos/<int:entry_id>/file")
@replies_with_file("video/*")
async def file(entry_id: int) -> Response:
    """Send the video's file. A `Range` header is honoured."""
    source, entry = await views.read(lambda view: views.own_entry(view.db, view.user_id, entry_id))
    roots = {each.id: each.path for each in application().settings.destination_folders}
    if not (source.destination_id in roots and entry.path and entry.has_file):
        raise not_found("file yet")
    return await serve_file(roots[source.destination_id], entry.path, if_missing=_MISSING)


@routes.get("/videos/<int:entry_id>/subtitles")
@replies_with_file("text/vtt")
async def subtitles(entry_id: int) -> Response:
    """Send the video's subtitles as WebVTT."""
    text = await views.read(lambda view: as_vtt(videos.cues_of(view, entry_id)))
    return Response(text, content_type="text/vtt; charset=utf-8")


@routes.get("/thumbnails/<youtube_id>")
@replies_with_file("image/jpeg")
async def thumbnail(youtube_id: str) -> Response:
    """Send the picture of one of the caller's videos, channels or playlists."""
    if not ID.fullmatch(youtube_id) or not await views.read(
        lambda view: browsing.may_see_picture(view.db, view.user_id, youtube_id)
    ):
        raise not_found("picture")
    folder = application().settings.thumbnails_dir
    try:
        picture = await on_disk(folder, (folder / f"{youtube_id}.jpg").read_bytes)
    except FileNotFoundError:
        raise not_found("picture") from None
    headers = {"Cache-Control": f"private, max-age={DAY:.0f}"}
    return Response(picture, content_type="image/jpeg", headers=headers)
