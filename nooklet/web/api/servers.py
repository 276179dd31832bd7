"""`/api/servers`: the news servers, and their import from SABnzbd's or NZBGet's settings."""

from typing import Annotated

import apsw
import trio
from msgspec import Meta, Struct
from quart import Blueprint

from nooklet.actors.checklist import server_test
from nooklet.actors.checks import CheckResult, check_server
from nooklet.runtime.database import Transaction
from nooklet.runtime.faults import ConfigurationFault, parsing
from nooklet.store import config, quotas
from nooklet.store.config import Preferences, SettingsEntry
from nooklet.usenet.servers import LARGEST_QUOTA, LOWEST_PRIORITY, QuotaPeriod, Server, edited_server
from nooklet.usenet.settings_import import ImportedSettings, read_settings
from nooklet.web import access
from nooklet.web.api.preferences import MAX_HISTORY_DAYS, parse_category
from nooklet.web.api.replies import ApiError, model_from, replies
from nooklet.web.api.resources import SettingsResource, change_settings, edited_entry
from nooklet.web.api.validation import MAX_ENTRIES, Name, Text, require_below_limit

routes = Blueprint("servers", __name__, url_prefix="/api/servers")
_Entry = SettingsEntry[Server]


class ServerUsage(Struct):
    """The bytes received from a server. Days and months are those of the machine's time zone."""

    today: int
    this_month: int
    total: int
    quota_used: int  # since the last reset, and for a monthly quota since the first of the month


class ServerItem(Struct, kw_only=True):
    """A news server, without its password."""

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
    """A news server to add, or a change to one.

    A field that is absent or null keeps its value, or its default. A new server needs `host`.

    `host` may hold a scheme and a port. More than 20 `connections` count as 20. A `pipeline` of 0 is chosen
    by the round trip. A lower `priority` is asked first. A `quota` is in bytes, and 0 is none.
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
    """A news server to test without saving it.

    With an `id`, the absent fields are that server's.
    """

    id: Name | None = None


class SettingsFile(Struct, forbid_unknown_fields=True):
    """The text of a sabnzbd.ini or an nzbget.conf."""

    text: Annotated[str, Meta(max_length=1 << 20)]


class Adopted(Struct):
    """What was imported from a settings file.

    In sentences, `skipped` has the servers that were not added, `applied` the preferences that changed, and
    `left_out` the file's other settings.
    """

    added: list[ServerItem]
    skipped: list[str]
    applied: list[str]
    left_out: list[str]


class ServerResource(SettingsResource[_Entry]):
    """The news servers in Settings."""

    noun = audit_name = "server"
    item_model, list_model, draft_model = ServerItem, ServerList, ServerDraft
    add_model = edit_model = ServerFields

    def load(self, db: apsw.Connection) -> list[_Entry]:
        return self.app.configuration.servers(db)

    def build(self, old: _Entry | None, data: ServerFields) -> _Entry:
        fields = {name: getattr(data, name) for name in Server.__struct_fields__}
        with parsing("The server"):
            server = edited_server(old.value if old else None, **fields)
        return edited_entry(old, server, enabled=data.enabled)

    def conflict(self, entry: _Entry, other: _Entry) -> str | None:
        if entry.value.account == other.value.account:
            return f"{entry.value.address} is already set up with this user name."
        return None

    def save(self, tx: Transaction, old: _Entry | None, new: _Entry) -> _Entry:
        if old:
            server_test(self.app, old).forget(tx)
        vault = self.app.store.vault
        return config.save_server(tx, vault, new.value, enabled=new.enabled, server_id=new.id or None)

    def delete(self, tx: Transaction, entry: _Entry) -> None:
        server_test(self.app, entry).forget(tx)
        config.remove_server(tx, entry.id)

    def label(self, entry: _Entry) -> str:
        return entry.value.address

    def item(self, db: apsw.Connection, entry: _Entry) -> ServerItem:
        server = entry.value
        usage = quotas.server_traffic(db, server, self.app.database.clock())
        return model_from(
            ServerItem,
            server,
            id=entry.id,
            has_password=bool(server.password),
            usage=ServerUsage(usage.today, usage.this_month, usage.total, usage.charged),
            enabled=entry.enabled,
            locked=entry.locked,
            verified_at=server_test(self.app, entry).verified_at(db),
        )

    async def test_saved(self, entry: _Entry) -> CheckResult:
        return await server_test(self.app, entry).run()

    async def test_unsaved(self, entry: _Entry) -> CheckResult:
        return await check_server(entry.value)


ServerResource.add_routes(
    routes,
    "/<server_id>",
    listing="List the environment's servers, then the stored ones by priority.",
    add="Add a server.",
    edit="Change a server. With a new host, its password has to be given again.",
    remove="Remove a server.",
    test="Connect and log in. Success sets `verified_at`, and failure clears it.",
    test_draft="Connect and log in with values that are not saved.",
)


@routes.post("/<server_id>/reset-quota")
@access.admin_only
@replies(ServerItem)
async def reset_quota(server_id: str) -> ServerItem:
    """Count a server's quota from zero again, as after a top-up. It works on the environment's too."""
    resource = ServerResource()
    entry = await resource.get(server_id)
    await resource.app.queue.reset_quota(entry.value, by=access.caller().user_id)
    return await resource.app.database.read(lambda db: resource.item(db, entry))


@routes.post("/adopt")
@access.admin_only
@replies(Adopted)
async def adopt(data: SettingsFile) -> Adopted:
    """Add the servers and the preferences in the text of a sabnzbd.ini or an nzbget.conf."""
    resource, imported = ServerResource(), await trio.to_thread.run_sync(read_settings, data.text)

    def work(tx: Transaction) -> tuple[Adopted, str]:
        adopted = Adopted([], imported.skipped, [], [])
        for found in imported.found:
            try:
                entry = resource.insert(tx, SettingsEntry("", found.server, found.enabled))
                adopted.added.append(resource.item(tx.db, entry))
            except (ApiError, ConfigurationFault) as refusal:
                adopted.skipped.append(str(refusal))
        _adopt_preferences(tx, imported, adopted)
        adopted.left_out += imported.left_out
        return adopted, ", ".join([*(item.host for item in adopted.added), *adopted.applied])

    return await change_settings("server.adopted", work)


def _adopt_preferences(tx: Transaction, imported: ImportedSettings, adopted: Adopted) -> None:
    """Apply the imported preferences. A choice that was made in Nooklet stays, and no history is lost."""
    current = config.load_preferences(tx.db)
    if (speed := imported.speed_limit) not in (0, current.speed_limit):
        if current.speed_limit:
            adopted.left_out.append("Nooklet keeps the speed limit that it has.")
        else:
            config.change_preferences(tx, speed_limit=speed)
            adopted.applied.append(f"The speed limit is {round(speed / 1e6, 3):g} MB/s.")
    if (days := min(imported.history_days, MAX_HISTORY_DAYS)) not in (0, current.history_days):
        if days < current.history_days or current.history_days != Preferences().history_days:
            adopted.left_out.append(f"History is still kept for {current.history_days} days, not {days}.")
        else:
            config.change_preferences(tx, history_days=days)
            adopted.applied.append(f"History is kept for {days} days.")
    categories = {name.lower(): name for name in current.categories}
    for raw_name in imported.categories[:MAX_ENTRIES]:
        try:
            name = parse_category(raw_name)
            if name.lower() not in categories:
                require_below_limit(len(categories), "categories")
                categories[name.lower()] = name
        except ConfigurationFault as refusal:
            adopted.left_out.append(str(refusal))
    if new := [name for name in categories.values() if name not in current.categories]:
        config.change_preferences(tx, categories=(*current.categories, *new))
        adopted.applied.append(f"New categories: {', '.join(new)}.")
