"""Which function answers which `mode`.

The key at the start of a large form, so that a stranger's upload is refused before it is all in.

`/api?mode=…`: checks the key, and hands over to the mode.
"""

import contextlib
from collections.abc import Awaitable, Callable

from quart import Blueprint, Response, request
from werkzeug.exceptions import RequestEntityTooLarge
from werkzeug.sansio.multipart import Data, Epilogue, Field, MultipartDecoder, NeedData

from nooklet.actors.queue.commands import NoSuchDownload
from nooklet.actors.queue.lifecycle import ActionNotAllowed
from nooklet.usenet import nzb
from nooklet.web import access, hardening
from nooklet.web.api.replies import as_api_error, json_reply
from nooklet.web.context import application
from nooklet.web.sabnzbd import commands, config, listings
from nooklet.web.sabnzbd.protocol import VERSION, ApiCall, InvalidCall, Reply

Mode = Callable[[ApiCall], Awaitable[Reply]]

_MODES: dict[str, Mode] = {
    "addfile": commands.add_file,
    "addurl": commands.add_url,
    "retry": commands.retry,
    "switch": commands.switch,
    "pause": commands.pause_queue,
    "resume": commands.resume_queue,
    "get_config": config.get_config,
    "get_cats": config.get_categories,
    "get_scripts": config.get_scripts,
}
_MODES_BY_NAME: dict[tuple[str, str], Mode] = {
    ("queue", ""): listings.list_queue,
    ("queue", "pause"): commands.pause,
    ("queue", "resume"): commands.resume,
    ("queue", "priority"): commands.set_priority,
    ("queue", "delete"): commands.delete_from_queue,
    ("queue", "purge"): commands.purge_queue,
    ("history", ""): listings.list_history,
    ("history", "delete"): commands.delete_from_history,
    ("status", ""): listings.status,
    ("fullstatus", ""): listings.status,
    ("config", "speedlimit"): config.set_speed_limit,
}


async def answer(call: ApiCall) -> Reply:
    mode = call.text("mode")
    if not (function := _MODES.get(mode) or _MODES_BY_NAME.get((mode, call.text("name")))):
        raise InvalidCall("not implemented")
    return await function(call)


_MOST_PARTS = 100


def _key_in_multipart(opening: bytes, boundary: str) -> str:
    """The field `apikey`, or "" unless the opening of a multipart form holds all of it."""
    decoder, is_key = MultipartDecoder(boundary.encode(), max_parts=_MOST_PARTS), False
    decoder.receive_data(opening)
    with contextlib.suppress(ValueError, RequestEntityTooLarge):  # malformed, or too many parts
        while not isinstance(event := decoder.next_event(), NeedData | Epilogue):
            if is_key and isinstance(event, Data):
                return "" if event.more_data else event.data.decode()
            is_key = isinstance(event, Field) and event.name == "apikey"
    return ""


routes = Blueprint("sabnzbd", __name__)

_NO_KEY = "API Key Required"
_NO_EARLY_KEY = f"{_NO_KEY}. With a body over 1 MiB, send apikey in the address, or before the file."


@routes.route("/api", methods=["GET", "POST"], strict_slashes=False)  # Homepage's widget calls /api/
@routes.route("/sabnzbd/api", methods=["GET", "POST"], strict_slashes=False)
@access.public  # it has its own way to pass a key, and to refuse one
async def api() -> Response:
    parameters, no_key = request.args.to_dict(), _NO_KEY
    if "apikey" not in parameters:
        if len(opening := await hardening.peek_body()) <= hardening.SMALL_BODY:
            parameters = (await request.form).to_dict() | parameters
        else:
            parameters["apikey"] = _key_in_multipart(opening, request.mimetype_params.get("boundary", ""))
            no_key = _NO_EARLY_KEY
    key = parameters.get("apikey", "")
    if caller := await access.caller_with_key(key):  # only a good key earns the reading of a large body
        parameters = (await request.form).to_dict() | parameters
    match parameters.get("mode"):
        case "version":
            return json_reply({"version": VERSION})
        case "auth":
            wrong = "key" in parameters and not await access.caller_with_key(parameters["key"])
            return json_reply({"auth": "badkey" if wrong else "apikey"})
    if not caller:
        return Response("API Key Incorrect" if key else no_key, 403, content_type="text/plain")
    return json_reply(await answer(ApiCall(application(), caller, parameters, await request.files)))


@routes.errorhandler(Exception)
async def refuse(error: Exception) -> Response:
    match error:
        case InvalidCall() | ActionNotAllowed():
            sentence = str(error)
        case NoSuchDownload():
            sentence = "There is no such job."
        case RequestEntityTooLarge():
            sentence = str(nzb.too_large())
        case _:
            sentence = str(as_api_error(error))
    return json_reply({"status": False, "error": sentence})
