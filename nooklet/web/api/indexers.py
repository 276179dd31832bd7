"""`/api/indexers`: the Newznab indexers."""

from typing import Annotated

import apsw
from msgspec import Meta, Struct
from quart import Blueprint
from quart_schema import validate_request

from nooklet.actors.application import Application
from nooklet.actors.checklist import indexer_test
from nooklet.actors.checks import check_indexer
from nooklet.actors.indexer_search.indexer_status import Quota
from nooklet.runtime.database import Transaction
from nooklet.runtime.faults import ConfigurationFault
from nooklet.store import config, indexer_usage
from nooklet.store.config import SettingsEntry
from nooklet.store.indexer_usage import CallKind
from nooklet.usenet.indexers import Indexer, parse_indexer
from nooklet.web import access
from nooklet.web.api.replies import ApiError, Done, replies
from nooklet.web.api.resources import Outcome, change_settings, changed_fields, find
from nooklet.web.api.validation import Name, Text, clean_text, require_below_limit, require_unlocked
from nooklet.web.context import application

routes = Blueprint("indexers", __name__, url_prefix="/api/indexers")
Limit = Annotated[int, Meta(ge=0, le=1_000_000)]


class IndexerUsage(Struct):
    """In the last 24 hours, by the nearer of your limit and the indexer's own."""

    used: int
    limit: int | None
    resting_until: float | None
    reason: str | None  # for the rest


class IndexerItem(Struct, kw_only=True):
    id: str
    name: str
    url: str
    has_key: bool
    enabled: bool
    locked: str | None  # the variable that sets it
    verified_at: float | None
    daily_searches: int  # 0 is no limit
    daily_grabs: int
    searches: IndexerUsage
    grabs: IndexerUsage
    trouble: str | None  # how its last search failed


class IndexerList(Struct):
    items: list[IndexerItem]
    total: int


class IndexerFields(Struct, kw_only=True, forbid_unknown_fields=True):
    """A field that is absent or null keeps its value. A new indexer needs `url`, which may hold the key."""

    name: Name | None = None
    url: Text | None = None
    key: Text | None = None
    enabled: bool | None = None
    daily_searches: Limit | None = None
    daily_grabs: Limit | None = None


class IndexerDraft(IndexerFields, kw_only=True):
    """With an `id`, the absent fields are that indexer's."""

    id: Name | None = None


@routes.get("")
@access.admin_only
@replies(IndexerList)
async def listing() -> IndexerList:
    """The environment's indexers, then the stored ones."""
    running = application()
    items = await running.database.read(
        lambda db: [_item(running, db, entry) for entry in running.configuration.indexers(db)]
    )
    return IndexerList(items, len(items))


@routes.post("")
@access.admin_only
@validate_request(IndexerFields)
@replies(IndexerItem, 201)
async def add(data: IndexerFields) -> IndexerItem:
    """Add an indexer."""
    running, indexer = application(), _revised(None, data)

    def work(tx: Transaction) -> tuple[IndexerItem, str]:
        entries = running.configuration.indexers(tx.db)
        _refuse_duplicate(indexer, entries)
        require_below_limit(len(entries), "indexers")
        new = config.save_indexer(tx, running.store.vault, indexer, enabled=data.enabled is not False)
        return _item(running, tx.db, new), indexer.name

    return await change_settings("indexer.added", work)


@routes.patch("/<indexer_id>")
@access.admin_only
@validate_request(IndexerFields)
@replies(IndexerItem)
async def edit(indexer_id: str, data: IndexerFields) -> IndexerItem:
    """Change an indexer. With a new host or port, its key has to be given again."""
    running = application()

    def work(tx: Transaction) -> tuple[IndexerItem, str]:
        entries = running.configuration.indexers(tx.db)
        old = find(entries, indexer_id, "indexer")
        require_unlocked(old.locked)
        indexer, enabled = _revised(old.value, data), old.enabled if data.enabled is None else data.enabled
        changed = changed_fields(old.value, indexer) + ["enabled"] * (enabled != old.enabled)
        if not changed:
            return _item(running, tx.db, old), ""
        if indexer.url != old.value.url:
            _refuse_duplicate(indexer, entries)
        indexer_test(running, old).forget(tx)
        if indexer.key != old.value.key:  # it may be another account's
            indexer_usage.forget_reported_limits(tx, indexer.source)
        new = config.save_indexer(tx, running.store.vault, indexer, enabled=enabled, indexer_id=old.id)
        return _item(running, tx.db, new), f"{indexer.name}: {', '.join(changed)}"

    return await change_settings("indexer.changed", work)


@routes.delete("/<indexer_id>")
@access.admin_only
@replies(Done)
async def remove(indexer_id: str) -> Done:
    """Remove an indexer."""
    running = application()

    def work(tx: Transaction) -> tuple[Done, str]:
        old = find(running.configuration.indexers(tx.db), indexer_id, "indexer")
        require_unlocked(old.locked)
        indexer_test(running, old).forget(tx)
        config.remove_indexer(tx, old.id)
        return Done(), old.value.name

    return await change_settings("indexer.removed", work)


@routes.post("/<indexer_id>/test")
@access.admin_only
@replies(Outcome)
async def test(indexer_id: str) -> Outcome:
    """Ask for its capabilities and for one page. Success sets `verified_at` and ends a rest."""
    return Outcome.of(await indexer_test(application(), await _entry(indexer_id)).carry_out(application()))


@routes.post("/test")
@access.admin_only
@validate_request(IndexerDraft)
@replies(Outcome)
async def test_draft(data: IndexerDraft) -> Outcome:
    """Test values that are not saved."""
    old = (await _entry(data.id)).value if data.id else None
    return Outcome.of(await check_indexer(_revised(old, data)))


def _refuse_duplicate(indexer: Indexer, entries: list[SettingsEntry[Indexer]]) -> None:
    for entry in entries:
        if entry.value.url == indexer.url:
            raise ApiError(409, "conflict", f"This address is already set up, as {entry.value.name}.")


async def _entry(indexer_id: str) -> SettingsEntry[Indexer]:
    return find(
        await application().database.read(application().configuration.indexers), indexer_id, "indexer"
    )


def _revised(old: Indexer | None, data: IndexerFields) -> Indexer:
    try:
        pasted = parse_indexer(old.url if old and data.url is None else data.url or "")
    except ValueError as error:
        raise ConfigurationFault(f"The indexer's address {error}.") from None
    key = (data.key or "").strip() or pasted.key
    if old and old.key and not key and data.key is None:
        if pasted.site != old.site:
            raise ConfigurationFault("The indexer has a new host, so type its API key again.")
        key = old.key
    name = (old.name if old and data.name is None else data.name or "").strip() or pasted.name
    kept = old or pasted
    return Indexer(
        name=clean_text(name, "The name"),
        url=pasted.url,
        key=key and clean_text(key, "The API key"),
        daily_searches=kept.daily_searches if data.daily_searches is None else data.daily_searches,
        daily_grabs=kept.daily_grabs if data.daily_grabs is None else data.daily_grabs,
    )


def _usage(running: Application, db: apsw.Connection, indexer: Indexer, kind: CallKind) -> IndexerUsage:
    quota = Quota.load(db, indexer, kind, running.database.clock())
    if refusal := quota.refusal():
        return IndexerUsage(*quota.standing, refusal.retry_at, str(refusal))
    return IndexerUsage(*quota.standing, None, None)


def _item(running: Application, db: apsw.Connection, entry: SettingsEntry[Indexer]) -> IndexerItem:
    return IndexerItem(
        id=entry.id,
        name=entry.value.name,
        url=entry.value.url,
        has_key=bool(entry.value.key),
        enabled=entry.enabled,
        locked=entry.locked,
        verified_at=indexer_test(running, entry).verified_at(running, db),
        daily_searches=entry.value.daily_searches,
        daily_grabs=entry.value.daily_grabs,
        searches=_usage(running, db, entry.value, "search"),
        grabs=_usage(running, db, entry.value, "grab"),
        trouble=running.indexers.trouble_of(entry.value),
    )
