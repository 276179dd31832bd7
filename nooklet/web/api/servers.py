"""`/api/servers`: the news servers."""

from typing import Annotated

import apsw
import trio
from msgspec import Meta, Struct
from quart import Blueprint
from quart_schema import validate_request

from nooklet.actors.application import Application
from nooklet.actors.checklist import server_test
from nooklet.actors.checks import check_server
from nooklet.runtime.database import Transaction
from nooklet.runtime.faults import ConfigurationFault
from nooklet.store import config, traffic
from nooklet.store.config import Preferences, SettingsEntry
from nooklet.usenet.servers import LARGEST_QUOTA, LOWEST_PRIORITY, QuotaPeriod, Server, edited_server
from nooklet.usenet.settings_import import ImportedSettings, read_settings
from nooklet.web import access
from nooklet.web.api.preferences import MAX_HISTORY_DAYS, parse_category
from nooklet.web.api.replies import ApiError, Done, replies
from nooklet.web.api.resources import Outcome, change_settings, changed_fields, find
from nooklet.web.api.validation import MAX_ENTRIES, Name, Text, require_below_limit, require_unlocked
from nooklet.web.context import application

routes = Blueprint("servers", __name__, url_prefix="/api/servers")


class ServerUsage(Struct):
    """Bytes received. Days and months are those of the machine's time zone."""

    today: int
    this_month: int
    total: int
    quota_used: int  # since the last reset, and for a monthly quota since the first of the month


class ServerItem(Struct, kw_only=True):
    id: str
    host: str
    port: int
    tls: bool
    username: str
    has_password: bool
    connections: int
    pipeline: int
    priority: int
    quota: int  # bytes; 0 is none
    quota_period: QuotaPeriod
    usage: ServerUsage
    enabled: bool
    locked: str | None  # the variable that sets it
    verified_at: float | None


class ServerList(Struct):
    items: list[ServerItem]
    total: int


class ServerFields(Struct, kw_only=True, forbid_unknown_fields=True):
    """A field that is absent or null keeps its value, or its default. A new server needs `host`.

    `host` may hold a scheme and a port. More than 20 `connections` count as 20. A `pipeline` of 0
    is chosen by the round trip. A lower `priority` is asked first. A `quota` is in bytes, and 0 is none.
    """

    host: Text | None = None
    port: Annotated[int, Meta(ge=1, le=65535)] | None = None
    tls: bool | None = None
    username: Text | None = None
    password: Text | None = None
    connections: Annotated[int, Meta(ge=1)] | None = None
    pipeline: Annotated[int, Meta(ge=0)] | None = None
    priority: Annotated[int, Meta(ge=0, le=LOWEST_PRIORITY)] | None = None
    quota: Annotated[int, Meta(ge=0, le=LARGEST_QUOTA)] | None = None
    quota_period: QuotaPeriod | None = None
    enabled: bool | None = None


class ServerDraft(ServerFields, kw_only=True):
    """With an `id`, the absent fields are that server's."""

    id: Name | None = None


class SettingsFile(Struct, forbid_unknown_fields=True):
    text: Annotated[str, Meta(max_length=1 << 20)]


class Adopted(Struct):
    """In sentences, `skipped` has the servers that were not added, `applied` the preferences that changed,
    and `left_out` the file's other settings."""

    added: list[ServerItem]
    skipped: list[str]
    applied: list[str]
    left_out: list[str]


@routes.get("")
@access.admin_only
@replies(ServerList)
async def listing() -> ServerList:
    """The environment's servers, then the stored ones by priority."""
    running = application()
    items = await running.database.read(
        lambda db: [_item(running, db, entry) for entry in running.configuration.servers(db)]
    )
    return ServerList(items, len(items))


@routes.post("")
@access.admin_only
@validate_request(ServerFields)
@replies(ServerItem, 201)
async def add(data: ServerFields) -> ServerItem:
    """Add a server."""
    running, server = application(), _revised(None, data)

    def work(tx: Transaction) -> tuple[ServerItem, str]:
        return _add(running, tx, server, enabled=data.enabled is not False), server.address

    return await change_settings("server.added", work)


@routes.patch("/<server_id>")
@access.admin_only
@validate_request(ServerFields)
@replies(ServerItem)
async def edit(server_id: str, data: ServerFields) -> ServerItem:
    """Change a server. With a new host, its password has to be given again."""
    running = application()

    def work(tx: Transaction) -> tuple[ServerItem, str]:
        entries = running.configuration.servers(tx.db)
        old = find(entries, server_id, "server")
        require_unlocked(old.locked)
        server, enabled = _revised(old.value, data), old.enabled if data.enabled is None else data.enabled
        changed = changed_fields(old.value, server) + ["enabled"] * (enabled != old.enabled)
        if not changed:
            return _item(running, tx.db, old), ""
        if server.account != old.value.account:
            _refuse_duplicate(server, entries)
        server_test(running, old).forget(tx)
        new = config.save_server(tx, running.store.vault, server, enabled=enabled, server_id=old.id)
        return _item(running, tx.db, new), f"{server.address}: {', '.join(changed)}"

    return await change_settings("server.changed", work)


@routes.delete("/<server_id>")
@access.admin_only
@replies(Done)
async def remove(server_id: str) -> Done:
    """Remove a server."""
    running = application()

    def work(tx: Transaction) -> tuple[Done, str]:
        old = find(running.configuration.servers(tx.db), server_id, "server")
        require_unlocked(old.locked)
        server_test(running, old).forget(tx)
        config.remove_server(tx, old.id)
        return Done(), old.value.address

    return await change_settings("server.removed", work)


@routes.post("/<server_id>/test")
@access.admin_only
@replies(Outcome)
async def test(server_id: str) -> Outcome:
    """Connect and log in. Success sets `verified_at`, and failure clears it."""
    return Outcome.of(await server_test(application(), await _entry(server_id)).carry_out(application()))


@routes.post("/<server_id>/reset-quota")
@access.admin_only
@replies(ServerItem)
async def reset_quota(server_id: str) -> ServerItem:
    """Count its quota from zero again, as after a top-up. It works on the environment's servers too."""
    running, entry = application(), await _entry(server_id)
    await running.queue.reset_quota(entry.value, by=access.caller().user_id)
    return await running.database.read(lambda db: _item(running, db, entry))


@routes.post("/test")
@access.admin_only
@validate_request(ServerDraft)
@replies(Outcome)
async def test_draft(data: ServerDraft) -> Outcome:
    """Connect and log in with values that are not saved."""
    old = (await _entry(data.id)).value if data.id else None
    return Outcome.of(await check_server(_revised(old, data)))


@routes.post("/adopt")
@access.admin_only
@validate_request(SettingsFile)
@replies(Adopted)
async def adopt(data: SettingsFile) -> Adopted:
    """Add the servers and the preferences in the text of a sabnzbd.ini or an nzbget.conf."""
    running, adoption = application(), await trio.to_thread.run_sync(read_settings, data.text)

    def work(tx: Transaction) -> tuple[Adopted, str]:
        adopted = Adopted([], adoption.skipped, [], [])
        for found in adoption.found:
            try:
                adopted.added.append(_add(running, tx, found.server, enabled=found.enabled))
            except (ApiError, ConfigurationFault) as refusal:
                adopted.skipped.append(str(refusal))
        _adopt_preferences(tx, adoption, adopted)
        adopted.left_out += adoption.left_out
        return adopted, ", ".join([*(item.host for item in adopted.added), *adopted.applied])

    return await change_settings("server.adopted", work)


def _adopt_preferences(tx: Transaction, adoption: ImportedSettings, adopted: Adopted) -> None:
    """A choice that was made in Nooklet stays, and no history is lost."""
    current = config.load_preferences(tx.db)
    if (speed := adoption.speed_limit) not in (0, current.speed_limit):
        if current.speed_limit:
            adopted.left_out.append("Nooklet keeps the speed limit that it has.")
        else:
            config.change_preferences(tx, speed_limit=speed)
            adopted.applied.append(f"The speed limit is {round(speed / 1e6, 3):g} MB/s.")
    if (days := min(adoption.history_days, MAX_HISTORY_DAYS)) not in (0, current.history_days):
        if days < current.history_days or current.history_days != Preferences().history_days:
            adopted.left_out.append(f"History is still kept for {current.history_days} days, not {days}.")
        else:
            config.change_preferences(tx, history_days=days)
            adopted.applied.append(f"History is kept for {days} days.")
    categories = {name.lower(): name for name in current.categories}
    for written in adoption.categories[:MAX_ENTRIES]:
        try:
            name = parse_category(written)
            if name.lower() not in categories:
                require_below_limit(len(categories), "categories")
                categories[name.lower()] = name
        except ConfigurationFault as refusal:
            adopted.left_out.append(str(refusal))
    if new := [name for name in categories.values() if name not in current.categories]:
        config.change_preferences(tx, categories=(*current.categories, *new))
        adopted.applied.append(f"New categories: {', '.join(new)}.")


def _add(running: Application, tx: Transaction, server: Server, *, enabled: bool) -> ServerItem:
    entries = running.configuration.servers(tx.db)
    _refuse_duplicate(server, entries)
    require_below_limit(len(entries), "servers")
    return _item(running, tx.db, config.save_server(tx, running.store.vault, server, enabled=enabled))


def _refuse_duplicate(server: Server, entries: list[SettingsEntry[Server]]) -> None:
    if any(entry.value.account == server.account for entry in entries):
        raise ApiError(409, "conflict", f"{server.address} is already set up with this user name.")


async def _entry(server_id: str) -> SettingsEntry[Server]:
    return find(await application().database.read(application().configuration.servers), server_id, "server")


def _revised(old: Server | None, data: ServerFields) -> Server:
    typed = {name: getattr(data, name) for name in Server.__struct_fields__}
    try:
        return edited_server(old, **typed)
    except ValueError as error:
        raise ConfigurationFault(f"The server {error}.") from None


def _item(running: Application, db: apsw.Connection, entry: SettingsEntry[Server]) -> ServerItem:
    server = entry.value
    usage = traffic.usage(db, server, running.database.clock())
    return ServerItem(
        id=entry.id,
        host=server.host,
        port=server.port,
        tls=server.tls,
        username=server.username,
        has_password=bool(server.password),
        connections=server.connections,
        pipeline=server.pipeline,
        priority=server.priority,
        quota=server.quota,
        quota_period=server.quota_period,
        usage=ServerUsage(usage.today, usage.this_month, usage.total, usage.charged),
        enabled=entry.enabled,
        locked=entry.locked,
        verified_at=server_test(running, entry).verified_at(running, db),
    )
