"""The route `/api?mode=…`: checks the API key, and calls the function for that mode."""

import contextlib
from collections.abc import Awaitable, Callable

from quart import Blueprint, Response, request
from werkzeug.exceptions import RequestEntityTooLarge
from werkzeug.sansio.multipart import Data, Epilogue, Field, MultipartDecoder, NeedData

from nooklet.actors.queue.lifecycle import ActionNotAllowed, NoSuchDownload
from nooklet.usenet import nzb
from nooklet.web import access, middleware
from nooklet.web.access import application
from nooklet.web.api.replies import as_api_error, json_reply
from nooklet.web.sabnzbd import commands, config, listings
from nooklet.web.sabnzbd.protocol import VERSION, ApiCall, InvalidCall, Reply

_Mode = Callable[[ApiCall], Awaitable[Reply]]
_MODES: dict[str, _Mode] = {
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
_MODES_BY_NAME: dict[tuple[str, str], _Mode] = {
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
_MAX_FORM_PARTS = 100
routes = Blueprint("sabnzbd", __name__)
_NO_KEY = "API Key Required"
_NO_EARLY_KEY = f"{_NO_KEY}. With a body over 1 MiB, send apikey in the address, or before the file."


@routes.route("/api", methods=["GET", "POST"], strict_slashes=False)  # Homepage's widget calls /api/
@routes.route("/sabnzbd/api", methods=["GET", "POST"], strict_slashes=False)
@access.public  # it has its own way to pass a key, and to refuse one
async def api() -> Response:
    parameters, no_key = request.args.to_dict(), _NO_KEY
    if "apikey" not in parameters:
        if len(body_start := await middleware.peek_body()) <= middleware.SMALL_BODY:
            parameters = (await request.form).to_dict() | parameters
        else:
            parameters["apikey"] = _key_in_multipart(body_start, request.mimetype_params.get("boundary", ""))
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


async def answer(call: ApiCall) -> Reply:
    """Call the function that `mode`, and for some modes `name`, selects."""
    mode = call.text("mode")
    if not (function := _MODES.get(mode) or _MODES_BY_NAME.get((mode, call.text("name")))):
        raise InvalidCall("not implemented")
    return await function(call)


@routes.errorhandler(Exception)
async def error_reply(error: Exception) -> Response:
    """Report any error as SABnzbd does: HTTP 200, with `status` false."""
    match error:
        case InvalidCall() | ActionNotAllowed():
            message = str(error)
        case NoSuchDownload():
            message = "There is no such job."
        case RequestEntityTooLarge():
            message = str(nzb.too_large())
        case _:
            message = str(as_api_error(error))
    return json_reply({"status": False, "error": message})


def _key_in_multipart(body_start: bytes, boundary: str) -> str:
    """Return the field `apikey` if the start of a multipart form holds all of it, or else "".

    This lets a stranger's large upload be refused before all of it has arrived.
    """
    decoder, is_key = MultipartDecoder(boundary.encode(), max_parts=_MAX_FORM_PARTS), False
    decoder.receive_data(body_start)
    with contextlib.suppress(ValueError, RequestEntityTooLarge):  # malformed, or too many parts
        while not isinstance(event := decoder.next_event(), NeedData | Epilogue):
            if is_key and isinstance(event, Data):
                return "" if event.more_data else event.data.decode()
            is_key = isinstance(event, Field) and event.name == "apikey"
    return ""
