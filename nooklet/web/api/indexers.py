"""`/api/indexers`: the Newznab indexers."""

from typing import Annotated

import apsw
from msgspec import Meta, Struct
from quart import Blueprint

from nooklet.actors.checklist import indexer_test
from nooklet.actors.checks import CheckResult, check_indexer
from nooklet.actors.indexer_search.session import Quota, note_key_changed
from nooklet.runtime.database import Transaction
from nooklet.runtime.faults import ConfigurationFault, parsing
from nooklet.store import config
from nooklet.store.config import SettingsEntry
from nooklet.store.quotas import CallKind
from nooklet.usenet.indexers import Indexer, parse_indexer
from nooklet.web.api.replies import model_from
from nooklet.web.api.resources import SettingsResource, edited_entry
from nooklet.web.api.validation import Name, Text, clean_text

routes = Blueprint("indexers", __name__, url_prefix="/api/indexers")
Limit = Annotated[int, Meta(ge=0, le=1_000_000)]
_Entry = SettingsEntry[Indexer]


class IndexerUsage(Struct):
    """An indexer's searches or grabs in the last 24 hours, against the nearer of your limit and its own."""

    used: int
    limit: int | None
    resting_until: float | None
    reason: str | None  # why it is not asked until then


class IndexerItem(Struct, kw_only=True):
    """An indexer, without its key."""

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
    """An indexer to add, or a change to one.

    A field that is absent or null keeps its value. A new indexer needs `url`, which may hold the key.
    """

    name: Name | None = None
    url: Text | None = None
    key: Text | None = None
    enabled: bool | None = None
    daily_searches: Limit | None = None
    daily_grabs: Limit | None = None


class IndexerDraft(IndexerFields, kw_only=True):
    """An indexer to test without saving it.

    With an `id`, the absent fields are that indexer's.
    """

    id: Name | None = None


class IndexerResource(SettingsResource[_Entry]):
    """The indexers in Settings."""

    noun = audit_name = "indexer"
    item_model, list_model, draft_model = IndexerItem, IndexerList, IndexerDraft
    add_model = edit_model = IndexerFields

    def load(self, db: apsw.Connection) -> list[_Entry]:
        return self.app.configuration.indexers(db)

    def build(self, old: _Entry | None, data: IndexerFields) -> _Entry:
        return edited_entry(old, _edited(old.value if old else None, data), enabled=data.enabled)

    def conflict(self, entry: _Entry, other: _Entry) -> str | None:
        if entry.value.url == other.value.url:
            return f"This address is already set up, as {other.value.name}."
        return None

    def save(self, tx: Transaction, old: _Entry | None, new: _Entry) -> _Entry:
        if old:
            indexer_test(self.app, old).forget(tx)
            if new.value.key != old.value.key:  # it may be another account's
                note_key_changed(tx, new.value)
        vault = self.app.store.vault
        return config.save_indexer(tx, vault, new.value, enabled=new.enabled, indexer_id=new.id or None)

    def delete(self, tx: Transaction, entry: _Entry) -> None:
        indexer_test(self.app, entry).forget(tx)
        config.remove_indexer(tx, entry.id)

    def label(self, entry: _Entry) -> str:
        return entry.value.name

    def item(self, db: apsw.Connection, entry: _Entry) -> IndexerItem:
        return model_from(
            IndexerItem,
            entry.value,
            id=entry.id,
            has_key=bool(entry.value.key),
            enabled=entry.enabled,
            locked=entry.locked,
            verified_at=indexer_test(self.app, entry).verified_at(db),
            searches=self._usage(db, entry.value, "search"),
            grabs=self._usage(db, entry.value, "grab"),
            trouble=self.app.indexers.trouble_of(entry.value),
        )

    def _usage(self, db: apsw.Connection, indexer: Indexer, kind: CallKind) -> IndexerUsage:
        quota = Quota.load(db, indexer, kind, self.app.database.clock())
        if refusal := quota.refusal():
            return IndexerUsage(*quota.usage, refusal.retry_at, str(refusal))
        return IndexerUsage(*quota.usage, None, None)

    async def test_saved(self, entry: _Entry) -> CheckResult:
        return await indexer_test(self.app, entry).run()

    async def test_unsaved(self, entry: _Entry) -> CheckResult:
        return await check_indexer(entry.value)


IndexerResource.add_routes(
    routes,
    "/<indexer_id>",
    listing="List the environment's indexers, then the stored ones.",
    add="Add an indexer.",
    edit="Change an indexer. With a new host or port, its key has to be given again.",
    remove="Remove an indexer.",
    test="Ask for its capabilities and for one page. Success sets `verified_at` and ends a back-off.",
    test_draft="Test values that are not saved.",
)


def _edited(old: Indexer | None, data: IndexerFields) -> Indexer:
    with parsing("The indexer's address"):
        parsed = parse_indexer(old.url if old and data.url is None else data.url or "")
    key = (data.key or "").strip() or parsed.key
    if old and old.key and not key and data.key is None:
        if parsed.site != old.site:
            raise ConfigurationFault("The indexer has a new host, so type its API key again.")
        key = old.key
    name = (old.name if old and data.name is None else data.name or "").strip() or parsed.name
    kept = old or parsed
    return Indexer(
        name=clean_text(name, "The name"),
        url=parsed.url,
        key=key and clean_text(key, "The API key"),
        daily_searches=kept.daily_searches if data.daily_searches is None else data.daily_searches,
        daily_grabs=kept.daily_grabs if data.daily_grabs is None else data.daily_grabs,
    )
