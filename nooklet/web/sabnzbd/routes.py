"""`/api?mode=…`: checks the key, and hands over to the mode."""

from quart import Blueprint, Response, request
from werkzeug.exceptions import RequestEntityTooLarge

from nooklet.actors.queue.lifecycle import NotAllowed
from nooklet.actors.queue.steering import NoSuchDownload
from nooklet.usenet import nzb
from nooklet.web import access, hardening
from nooklet.web.api.replies import as_api_error, json_reply
from nooklet.web.context import application
from nooklet.web.sabnzbd import modes
from nooklet.web.sabnzbd.call import VERSION, Call, Refused
from nooklet.web.sabnzbd.early_key import key_in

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
            parameters["apikey"] = key_in(opening, request.mimetype_params.get("boundary", ""))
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
    return json_reply(await modes.answer(Call(application(), caller, parameters, await request.files)))


@routes.errorhandler(Exception)
async def refuse(error: Exception) -> Response:
    match error:
        case Refused() | NotAllowed():
            sentence = str(error)
        case NoSuchDownload():
            sentence = "There is no such job."
        case RequestEntityTooLarge():
            sentence = str(nzb.too_large())
        case _:
            sentence = str(as_api_error(error))
    return json_reply({"status": False, "error": sentence})
