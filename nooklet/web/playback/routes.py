"""The routes that play a library file, make a link for another player, and answer that link."""

from collections.abc import AsyncIterator
from pathlib import Path, PurePath
from urllib.parse import quote

import trio
from msgspec import Struct
from quart import Blueprint, Response, request
from quart.wrappers.response import ResponseBody

from nooklet.runtime.database import Database
from nooklet.runtime.text import as_text
from nooklet.store import media_files, users
from nooklet.web import access, streams
from nooklet.web.access import application
from nooklet.web.api.downloads import own_download
from nooklet.web.api.replies import ApiError, not_found, replies, replies_with_file
from nooklet.web.byte_ranges import serve_file
from nooklet.web.playback import tokens
from nooklet.web.playback.tokens import LinkedDownload, LinkedFile, LinkedVideo, PlayToken

RECHECK_INTERVAL = 5.0

routes = Blueprint("playback", __name__, url_prefix="/api")


class PlayerLink(Struct):
    """An address that plays one video without a login, until `expires_at`."""

    url: str
    expires_at: float


@routes.get("/files/<int:file_id>/stream")
@replies_with_file("video/*")
async def stream_file(file_id: int) -> Response:
    """Send a video of the library. A `Range` header is honoured."""
    return await _serve_library_file(file_id)


@routes.post("/files/<int:file_id>/link")
@replies(PlayerLink, 201)
async def link_file(file_id: int) -> PlayerLink:
    """Make a link that plays a video of the library in VLC, mpv or Kodi."""
    _, path = await _locate(file_id)
    return await _link(LinkedFile(file_id), path)


@routes.post("/downloads/<download_id>/link")
@replies(PlayerLink, 201)
async def link_download(download_id: str, data: streams.VideoChoice) -> PlayerLink:
    """Make a link that plays one video of a download in VLC, mpv or Kodi, also after its import."""
    await own_download(download_id)
    for video in await streams.list_videos(download_id):
        if video.id == data.video or (video.main and not data.video):
            return await _link(LinkedDownload(download_id, video.id), video.name)
    raise not_found("video")


@routes.get("/play/<name>")
@access.public
@replies_with_file("video/*")
async def play(name: str) -> Response:
    """Send the video that the query's `token` opens, whole or by `Range`. `name` is only for show."""
    database, token = application().database, tokens.decode(request.args.get("token", ""))
    await _require_valid(database, token)
    if isinstance(video := token.video, LinkedFile):
        reply = await _serve_library_file(video.file_id)
    else:
        reply = await streams.serve_download(video.download_id, video.video)
    reply.response = reply.iterable_body_class(_while_valid(database, token, reply.response))
    return reply


async def _require_valid(database: Database, token: PlayToken) -> None:
    await database.read(lambda db: tokens.require_valid(db, token, database.clock()))


async def _while_valid(database: Database, token: PlayToken, body: ResponseBody) -> AsyncIterator[bytes]:
    """Pass a reply's body on until its link ends. One reply may last for a whole film."""
    checked_at = trio.current_time()
    async with body as chunks:
        async for chunk in chunks:
            if trio.current_time() - checked_at >= RECHECK_INTERVAL:
                try:
                    await _require_valid(database, token)
                except ApiError:
                    return  # the player asks for the rest, and is told why
                checked_at = trio.current_time()
            yield chunk


async def _link(video: LinkedVideo, path: str) -> PlayerLink:
    database, user_id = application().database, access.caller().user_id
    if (user := await database.read(lambda db: users.get(db, user_id))) is None:
        raise not_found("user")
    token, name = tokens.issue(user, video, database.clock()), quote(as_text(PurePath(path).name), safe="")
    # The log conceals whatever follows `token=`.
    return PlayerLink(f"{request.root_url}api/play/{name}?token={tokens.encode(token)}", token.expires_at)


async def _serve_library_file(file_id: int) -> Response:
    root, path = await _locate(file_id)
    return await serve_file(root, path, if_missing="Its file is not there. Is its drive connected?")


async def _locate(file_id: int) -> tuple[Path, str]:
    """Return the folder of a file's destination, and its path in there. Every user sees the whole library."""
    found = await application().database.read(lambda db: media_files.path_of(db, file_id))
    roots = {each.id: each.path for each in application().settings.destination_folders}
    if found is None or found[0] not in roots:
        raise not_found("file")
    return roots[found[0]], found[1]
