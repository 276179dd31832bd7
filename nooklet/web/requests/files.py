"""`/api/files`: marking a file in the library as a bad copy."""

import contextlib
from collections.abc import Iterator

from msgspec import Struct
from quart import Blueprint
from quart_schema import validate_querystring, validate_request

from nooklet.actors.requests.blocklisting import ActingUser, NoSuchFile, NotFileOwner
from nooklet.web import access
from nooklet.web.api.replies import ApiError, Done, not_found, replies
from nooklet.web.context import application
from nooklet.web.requests.parameters import Id

routes = Blueprint("files", __name__, url_prefix="/api/files")
_REJECT = "/<int(max=9007199254740992):file_id>/reject"


class FileTitle(Struct, forbid_unknown_fields=True):
    """`title_id` is needed only for a found file that could be of several titles."""

    title_id: Id | None = None


class FileRejected(Struct):
    request_ids: list[int]  # one for each film or episode in the file


@routes.post(_REJECT)
@validate_request(FileTitle)
@replies(FileRejected)
async def reject(file_id: int, data: FileTitle) -> FileRejected:
    """Mark a bad copy: blocklist its release, and fetch another. The file stays until that has arrived."""
    with _as_caller() as person:
        return FileRejected(await application().requests.reject_file(file_id, data.title_id, person))


@routes.delete(_REJECT)
@validate_querystring(FileTitle)
@replies(Done)
async def accept(file_id: int, query_args: FileTitle) -> Done:
    """Take the mark back. Its release leaves the blocklist, and the search for another stops."""
    with _as_caller() as person:
        await application().requests.accept_file(file_id, query_args.title_id, person)
    return Done()


@contextlib.contextmanager
def _as_caller() -> Iterator[ActingUser]:
    caller = access.caller()
    try:
        yield ActingUser(caller.user_id, caller.is_admin)
    except NoSuchFile:
        raise not_found("file") from None
    except NotFileOwner:
        message = "Only an administrator, or the user whose download brought this file, may do this."
        raise ApiError(403, "forbidden", message) from None
