"""What every route of the API shares: JSON replies, errors with their statuses, and paging."""

import functools
import logging
from collections.abc import Awaitable, Callable, Mapping
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct
from quart import Quart, Response, has_request_context, render_template, request
from quart_schema import (
    RequestSchemaValidationError,
    document_response,
    validate_querystring,
    validate_request,
)
from werkzeug.exceptions import HTTPException, MethodNotAllowed, RequestEntityTooLarge

from nooklet.actors import errors
from nooklet.actors.queue.lifecycle import ActionNotAllowed, NoSuchDownload
from nooklet.releases.plans.transitions import RequestConflict
from nooklet.runtime.faults import Cause, Fault
from nooklet.runtime.text import as_text

_Model = TypeVar("_Model", bound=Struct)

log = logging.getLogger(__name__)
View = Callable[..., Awaitable[Any]]
T = TypeVar("T")

_ERROR_STATUSES: dict[type, tuple[int, str]] = {
    errors.InvalidInput: (400, "invalid_request"),
    errors.WrongCredentials: (403, "forbidden"),
    errors.Forbidden: (403, "forbidden"),
    errors.RecordNotFound: (404, "not_found"),
    errors.Conflict: (409, "conflict"),
}


class Error(Struct):
    """The body of every reply that is not a success."""

    code: str  # for programs; it never changes
    message: str  # for people


class ApiError(Exception):
    """An error that a route raises to answer with this status, code and message."""

    def __init__(
        self, status: int, code: str, message: str, headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(message)
        self.status, self.code, self.headers = status, code, dict(headers or {})


class Done(Struct):
    """The reply to a command that has nothing else to return."""

    ok: bool = True


class Paging(Struct, kw_only=True):
    """Which page of a list to return. The reply has `items` and `total`."""

    limit: Annotated[int, Meta(ge=1, le=500)] = 50
    offset: Annotated[int, Meta(ge=0, le=1 << 31)] = 0

    def of(self, everything: list[T]) -> list[T]:
        return everything[self.offset : self.offset + self.limit]


def is_page_request() -> bool:
    """Return whether a person reads the reply, rather than a program."""
    return has_request_context() and not f"{request.path}/".startswith(
        ("/api/", "/ws/", "/sabnzbd/", "/metrics/")
    )


def not_found(what: str) -> ApiError:
    return ApiError(404, "not_found", f"There is no such {what}.")


def model_from(model: type[_Model], source: object, /, **given: object) -> _Model:
    """Build an API model from the `given` fields, and the rest from `source`'s attributes of those names."""
    copied = {name: getattr(source, name) for name in model.__struct_fields__ if name not in given}
    return model(**copied, **given)


def parse_fields(fields: Mapping[str, object], model: type[_Model]) -> _Model:
    """Read a form's or a query's fields, which are all text, as a model. Bad ones get 400."""
    try:
        return msgspec.convert(fields, model, strict=False)
    except msgspec.ValidationError as error:
        raise ApiError(400, "invalid_request", f"{error}.") from None


def json_reply(value: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, content_type="application/json")


def replies(model: type[Struct], status: int = 200) -> Callable[[View], View]:
    """Make a view a route of the JSON API that returns a `model`, and describe it in OpenAPI.

    The view's parameters `data` and `query_args`, if it has them, get the body and the query string, which
    are validated as the types that they are annotated with.
    """

    def decorate(view: View) -> View:
        @functools.wraps(view)
        async def encoding(*arguments: Any, **options: Any) -> Response:
            return json_reply(await view(*arguments, **options), status)

        described: View = document_response(model, status)(document_response(Error, 400)(encoding))
        for name, validate in (("data", validate_request), ("query_args", validate_querystring)):
            if kind := view.__annotations__.get(name):
                described = validate(kind)(described)
        return described

    return decorate


def replies_with_file(media_type: str) -> Callable[[View], View]:
    """Describe in OpenAPI a route whose reply is not JSON."""

    def decorate(view: View) -> View:
        view.media_type = media_type  # type: ignore[attr-defined]
        return view

    return decorate


def as_api_error(error: Exception) -> ApiError:
    """Choose the status, the code and the message for any exception. An unexpected one is logged."""
    match error:
        case ApiError():
            return error
        case RequestSchemaValidationError():
            return ApiError(400, "invalid_request", f"{error.validation_error}.")
        case RequestEntityTooLarge():
            limit = (request.max_content_length or 0) >> 20
            return ApiError(413, "request_entity_too_large", f"This request may hold {limit} MiB at most.")
        case MethodNotAllowed():
            allowed = ", ".join(sorted(error.valid_methods or ()))
            return ApiError(405, "method_not_allowed", f"This address takes {allowed}.", {"Allow": allowed})
        case HTTPException():
            return ApiError(
                error.code or 500, error.name.lower().replace(" ", "_"), error.description or error.name
            )
        case NoSuchDownload():
            return not_found("download")
        case RequestConflict() | ActionNotAllowed():
            return ApiError(409, "conflict", str(error))
        case Fault() if type(error) in _ERROR_STATUSES:
            return ApiError(*_ERROR_STATUSES[type(error)], str(error))
        case Fault():
            return ApiError(503 if error.cause is Cause.INFRASTRUCTURE else 422, error.cause, str(error))
    log.error("A request failed", exc_info=error)
    return ApiError(500, "internal_error", "Something went wrong in Nooklet. Its log has the details.")


def install(app: Quart) -> None:
    @app.errorhandler(Exception)
    async def answer(error: Exception) -> Response:
        api_error = as_api_error(error)
        if is_page_request():
            page = await render_template("error.html", status=api_error.status, message=str(api_error))
            reply = Response(page, api_error.status)
        else:
            reply = json_reply(Error(api_error.code, as_text(str(api_error))), api_error.status)
        reply.headers.update(api_error.headers)
        return reply
