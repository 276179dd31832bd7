"""What a player loads: a video's file, its subtitles and its picture."""

from pathlib import PurePath

from quart import Blueprint, Response

from nooklet.runtime.clock import DAY
from nooklet.runtime.drive import on_disk
from nooklet.store.youtube import browsing
from nooklet.web.api.replies import not_found, replies_with_file
from nooklet.web.context import application
from nooklet.web.youtube import owning, ranges, transcripts, views
from nooklet.youtube.addresses import ID
from nooklet.youtube.cues import as_vtt

routes = Blueprint("media", __name__, url_prefix="/youtube")

# Not the system's table: a file that another program left must never be served as a page.
_TYPES = {
    ".mp4": "video/mp4",
    ".m4v": "video/mp4",
    ".webm": "video/webm",
    ".mkv": "video/x-matroska",
    ".mov": "video/quicktime",
    ".avi": "video/x-msvideo",
    ".flv": "video/x-flv",
    ".ts": "video/mp2t",
}


@routes.get("/videos/<int:entry_id>/file")
@replies_with_file("video/*")
async def file(entry_id: int) -> Response:
    """The video itself. It takes a `Range`."""
    source, entry = await views.read(lambda scene: owning.entry(scene.db, scene.user_id, entry_id))
    shelf = next((each for each in application().settings.shelves if each.id == source.destination_id), None)
    if not (shelf and entry.path and entry.has_file):
        raise not_found("file yet")
    mimetype = _TYPES.get(PurePath(entry.path).suffix.lower(), "application/octet-stream")
    return await ranges.serve(shelf.path, entry.path, mimetype)


@routes.get("/videos/<int:entry_id>/subtitles")
@replies_with_file("text/vtt")
async def subtitles(entry_id: int) -> Response:
    """As WebVTT."""
    text = await views.read(lambda scene: as_vtt(transcripts.cues_of(scene, entry_id)))
    return Response(text, content_type="text/vtt; charset=utf-8")


@routes.get("/thumbnails/<youtube_id>")
@replies_with_file("image/jpeg")
async def thumbnail(youtube_id: str) -> Response:
    """Of one of the caller's videos, channels or playlists."""
    if not ID.fullmatch(youtube_id) or not await views.read(
        lambda scene: browsing.may_see_picture(scene.db, scene.user_id, youtube_id)
    ):
        raise not_found("picture")
    folder = application().settings.thumbnails_dir
    try:
        picture = await on_disk(folder, (folder / f"{youtube_id}.jpg").read_bytes)
    except FileNotFoundError:
        raise not_found("picture") from None
    return Response(
        picture, content_type="image/jpeg", headers={"Cache-Control": f"private, max-age={DAY:.0f}"}
    )
