"""`/api/mylar`: the connection to Mylar, and the reports and requests that Nooklet sends it."""

import re
from collections.abc import Callable
from typing import Annotated, Literal
from urllib.parse import urlsplit

import apsw
from msgspec import Meta, Struct
from quart import Blueprint

from nooklet.actors.mylar import call_states
from nooklet.actors.mylar.queries import check_mylar
from nooklet.runtime.database import Transaction
from nooklet.runtime.faults import ConfigurationFault
from nooklet.store import audit, config, mylar_calls, users
from nooklet.store.config import MylarConnection
from nooklet.store.mylar_calls import Kind, MylarCallState, StoredMylarCall
from nooklet.web import access
from nooklet.web.access import application
from nooklet.web.api.replies import ApiError, Paging, model_from, not_found, replies
from nooklet.web.api.resources import Outcome, change_settings, changed_fields
from nooklet.web.api.validation import MAX_ENTRIES, Name, Text, clean_text, parse_address

routes = Blueprint("mylar", __name__, url_prefix="/api/mylar")
_DEFAULT_PORT = 8090

Action = Literal["pick", "resend"]
_ALLOWED: dict[Action, Callable[[StoredMylarCall], bool]] = {
    "pick": call_states.can_pick,
    "resend": call_states.can_resend,
}


class MylarSettings(Struct):
    """The connection to Mylar. `url` is null while it is not set up."""

    url: str | None
    user_id: int
    categories: tuple[str, ...]


class MylarFields(Struct, kw_only=True, forbid_unknown_fields=True):
    """The connection to Mylar, to save or to test.

    A field that is absent or null keeps its value. At first, `url` and `key` are needed.
    """

    url: Text | None = None
    key: Text | None = None
    user_id: Annotated[int, Meta(ge=1, le=1 << 31)] | None = None
    categories: Annotated[list[Name], Meta(max_length=MAX_ENTRIES)] | None = None


class MylarIssue(Struct):
    """An issue of a comic, as Mylar knows it."""

    id: str
    title: str
    status: str


class MylarCall(Struct):
    """A report of a failed comic, or a request for a replacement.

    `about` is the id of a download for a report, and of an item in quarantine for a replacement.
    """

    id: int
    kind: Kind
    about: str
    name: str
    state: MylarCallState
    reason: str
    issue_id: str | None
    candidates: list[MylarIssue]
    actions: list[Action]
    at: float


class MylarCallList(Struct):
    items: list[MylarCall]
    total: int


class MylarPick(Struct, forbid_unknown_fields=True):
    """The issue that an unmatched file is."""

    issue_id: Annotated[str, Meta(max_length=12)]


@routes.get("")
@access.admin_only
@replies(MylarSettings)
async def show() -> MylarSettings:
    """Show Mylar's settings. Its key is never sent back."""
    return _settings_reply(application().settings.mylar)


@routes.put("")
@access.admin_only
@replies(MylarSettings)
async def save(data: MylarFields) -> MylarSettings:
    """Set Mylar up, or change it. With a new host or port, its key has to be given again."""
    vault, old = application().store.vault, application().settings.mylar
    new = _edited(old, data)

    def work(tx: Transaction) -> tuple[MylarSettings, str]:
        if not users.get(tx.db, new.user_id):
            raise not_found("user")
        config.save_mylar(tx, vault, new)
        call_states.retry_open_calls(tx)
        return model_from(MylarSettings, new), ", ".join(changed_fields(old, new)) if old else new.url

    return await change_settings("mylar.changed", work)


@routes.delete("")
@access.admin_only
@replies(MylarSettings)
async def remove() -> MylarSettings:
    """Forget Mylar's address and key. It can still use Nooklet as its SABnzbd."""
    old, blank = application().settings.mylar, _settings_reply(None)

    def work(tx: Transaction) -> tuple[MylarSettings, str]:
        config.remove_mylar(tx)
        call_states.retry_open_calls(tx)
        return blank, old.url if old else ""

    return await change_settings("mylar.removed", work)


@routes.post("/test")
@access.admin_only
@replies(Outcome)
async def test(data: MylarFields) -> Outcome:
    """Check the key, and that Mylar handles failed downloads. Nothing is saved."""
    results = await check_mylar(_edited(application().settings.mylar, data))
    return Outcome(results[-1].ok, " ".join(check.finding for check in results), results[-1].remedy)


@routes.get("/calls")
@access.admin_only
@replies(MylarCallList)
async def calls(query_args: Paging) -> MylarCallList:
    """List the reports of failed comics and the requests for replacements, newest first."""

    def read(db: apsw.Connection) -> MylarCallList:
        page = mylar_calls.newest(db, query_args.limit, query_args.offset)
        return MylarCallList([_item(call) for call in page], mylar_calls.count(db))

    return await application().database.read(read)


@routes.post("/calls/<int:call_id>/pick")
@access.admin_only
@replies(MylarCall)
async def pick(call_id: int, data: MylarPick) -> MylarCall:
    """Say which of Mylar's issues an unmatched file is."""
    if not re.fullmatch("[0-9]+", issue_id := data.issue_id.strip()):
        raise ConfigurationFault("An issue's id is a number, the same as at Comic Vine.")
    return await _act_on_call(call_id, "pick", lambda tx, call: call_states.pick_issue(tx, call, issue_id))


@routes.post("/calls/<int:call_id>/resend")
@access.admin_only
@replies(MylarCall)
async def resend(call_id: int) -> MylarCall:
    """Send a call again, even if Mylar may already have received it."""
    return await _act_on_call(call_id, "resend", call_states.resend)


async def _act_on_call(
    call_id: int, action: Action, work: Callable[[Transaction, StoredMylarCall], StoredMylarCall]
) -> MylarCall:
    user_id = access.caller().user_id

    def commit(tx: Transaction) -> MylarCall:
        if not (call := mylar_calls.get(tx.db, call_id)):
            raise not_found("call to Mylar")
        if not _ALLOWED[action](call):
            raise ApiError(409, "conflict", f"That is not possible for a {call.kind} that is {call.state}.")
        audit.record(tx, user_id, f"mylar.{action}", call.name)
        return _item(work(tx, call))

    return await application().database.write(commit)


def _settings_reply(stored: MylarConnection | None) -> MylarSettings:
    stored = stored or MylarConnection("", "", access.caller().user_id)
    return MylarSettings(stored.url or None, stored.user_id, stored.categories)


def _edited(old: MylarConnection | None, data: MylarFields) -> MylarConnection:
    old = old or MylarConnection("", "", access.caller().user_id)
    url = parse_address(
        old.url if data.url is None else data.url, _DEFAULT_PORT, pages="/(home|config|api)/?"
    )
    if old.key and data.key is None and urlsplit(url).netloc != urlsplit(old.url).netloc:
        raise ConfigurationFault("Mylar has a new host, so type its key again.")
    key = clean_text(old.key if data.key is None else data.key, "The key")
    if not re.fullmatch(r"[\w-]{32}", key, re.A):
        raise ConfigurationFault("Mylar's API key has 32 letters and digits: copy it again.")
    names = old.categories if data.categories is None else data.categories
    categories = tuple(dict.fromkeys(clean_text(name, "A category") for name in names))
    return MylarConnection(url, key, data.user_id or old.user_id, categories)


def _item(call: StoredMylarCall) -> MylarCall:
    candidates = [MylarIssue(each.id, each.title, each.status) for each in call_states.candidates_of(call)]
    actions = [action for action, allowed in _ALLOWED.items() if allowed(call)]
    return model_from(MylarCall, call, candidates=candidates, actions=actions)
