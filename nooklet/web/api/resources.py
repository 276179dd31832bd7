"""What the routes of Settings share: the five routes of a list of entries, and the audited change."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Generic, Protocol, TypeVar

import apsw
import msgspec
from msgspec import Struct
from msgspec.structs import asdict, replace
from quart import Blueprint

from nooklet.actors.checks import CheckResult
from nooklet.runtime.database import Transaction
from nooklet.store import audit, config
from nooklet.store.config import SettingsEntry
from nooklet.web import access
from nooklet.web.access import application
from nooklet.web.api.replies import ApiError, Done, model_from, not_found, replies
from nooklet.web.api.validation import require_below_limit, require_unlocked


class _HasId(Protocol):
    """An entry of a list in Settings."""

    @property
    def id(self) -> int | str: ...


T = TypeVar("T")
E = TypeVar("E", bound=_HasId)


class Outcome(Struct):
    """The result of a test, and what to do if it failed."""

    ok: bool
    finding: str
    remedy: str | None

    @classmethod
    def of(cls, check: CheckResult) -> "Outcome":
        return cls(check.ok, check.finding, check.remedy)


class SettingsResource(Generic[E]):
    """A list in Settings, such as the indexers, with routes to list, add, edit, remove and test its entries.

    A subclass fills in the class variables and the first group of methods, and calls `add_routes`. One that
    must await something to build an entry overrides `add` and `edit`, in place of `build`. An instance
    serves one request. The methods that take a connection or a transaction run in a database thread.
    """

    noun: ClassVar[str]  # in messages: "media server"
    audit_name: ClassVar[str]  # in the audit trail's actions: "media_server"
    item_model: ClassVar[type[Struct]]
    list_model: ClassVar[type[Struct]]
    add_model: ClassVar[type[Struct]]
    edit_model: ClassVar[type[Struct]]
    draft_model: ClassVar[type[Struct] | None] = None
    open_to_users: ClassVar[tuple[str, ...]] = ()  # the other routes are for administrators

    def __init__(self) -> None:
        self.app, self.caller = application(), access.caller()

    # What is particular to a resource

    def load(self, db: apsw.Connection) -> list[E]:
        """Return the entries that the caller may see."""
        raise NotImplementedError

    def build(self, old: E | None, data: Any) -> E:
        """Validate a request's fields, and return the entry that they make of `old`, or of nothing."""
        raise NotImplementedError

    def save(self, tx: Transaction, old: E | None, new: E) -> E:
        """Store an entry, and return it with its id."""
        raise NotImplementedError

    def delete(self, tx: Transaction, entry: E) -> None:
        raise NotImplementedError

    def item(self, db: apsw.Connection, entry: E) -> Struct:
        """Return an entry as the API shows it: by default, the fields that `item_model` names."""
        return model_from(self.item_model, entry)

    def label(self, entry: Any) -> str:
        """Return an entry's name for the audit trail."""
        return str(entry.name)

    def conflict(self, entry: E, other: E) -> str | None:
        """Return why `entry` cannot exist beside `other`, if that is so."""
        return None

    def require_room(self, count: int) -> None:
        require_below_limit(count, f"{self.noun}s")

    async def test_saved(self, entry: E) -> CheckResult:
        """Test a stored entry, and record the result."""
        raise NotImplementedError

    async def test_unsaved(self, entry: E) -> CheckResult:
        raise NotImplementedError

    # The routes

    @classmethod
    def add_routes(cls, blueprint: Blueprint, one: str, **descriptions: str) -> None:
        """Add the routes that `descriptions` names and describes for OpenAPI. `one` is an entry's path."""
        routes: dict[str, tuple[str, str, type[Struct] | None, type[Struct], int]] = {
            "listing": ("GET", "", None, cls.list_model, 200),
            "add": ("POST", "", cls.add_model, cls.item_model, 201),
            "edit": ("PATCH", one, cls.edit_model, cls.item_model, 200),
            "remove": ("DELETE", one, None, Done, 200),
            "test": ("POST", f"{one}/test", None, Outcome, 200),
            "test_draft": ("POST", "/test", cls.draft_model, Outcome, 200),
        }
        for name, description in descriptions.items():
            method, path, request_model, reply_model, status = routes[name]

            async def call(data: Struct | None = None, name: str = name, **entry_id: int | str) -> Any:
                return await getattr(cls(), name)(*entry_id.values(), *([] if data is None else [data]))

            call.__doc__, call.__annotations__ = description, {"data": request_model}
            view = replies(reply_model, status)(call)
            if name not in cls.open_to_users:
                view = access.admin_only(view)
            blueprint.add_url_rule(path, name, view, methods=[method])

    @classmethod
    async def listing(cls) -> Struct:
        self = cls()
        items = await self.app.database.read(lambda db: [self.item(db, each) for each in self.load(db)])
        return cls.list_model(items, len(items))

    async def add(self, data: Any) -> Struct:
        return await self.create(self.build(None, data))

    async def edit(self, entry_id: int | str, data: Any) -> Struct:
        def work(tx: Transaction) -> tuple[Struct, str]:
            old = self.find_unlocked(tx.db, entry_id)
            if not (changed := changed_fields(old, new := self.build(old, data))):
                return self.item(tx.db, old), ""
            self._require_no_conflict(self.load(tx.db), old, new)
            return self.item(tx.db, self.save(tx, old, new)), f"{self.label(new)}: {', '.join(changed)}"

        return await change_settings(f"{self.audit_name}.changed", work)

    async def remove(self, entry_id: int | str) -> Done:
        def work(tx: Transaction) -> tuple[Done, str]:
            self.delete(tx, entry := self.find_unlocked(tx.db, entry_id))
            return Done(), self.label(entry)

        return await change_settings(f"{self.audit_name}.removed", work)

    async def test(self, entry_id: int | str) -> Outcome:
        return Outcome.of(await self.test_saved(await self.get(entry_id)))

    async def test_draft(self, data: Any) -> Outcome:
        old = await self.get(data.id) if data.id else None
        return Outcome.of(await self.test_unsaved(self.build(old, data)))

    # Their steps

    async def get(self, entry_id: int | str) -> E:
        return await self.app.database.read(lambda db: self.find(db, entry_id))

    def find(self, db: apsw.Connection, entry_id: int | str) -> E:
        for entry in self.load(db):
            if entry.id == entry_id:
                return entry
        raise not_found(self.noun)

    def find_unlocked(self, db: apsw.Connection, entry_id: int | str) -> E:
        """Return an entry that may be changed, which one that the environment sets may not."""
        require_unlocked(getattr(entry := self.find(db, entry_id), "locked", None))
        return entry

    async def create(self, new: E) -> Struct:
        def work(tx: Transaction) -> tuple[Struct, str]:
            return self.item(tx.db, self.insert(tx, new)), self.label(new)

        return await change_settings(f"{self.audit_name}.added", work)

    def insert(self, tx: Transaction, new: E) -> E:
        self._require_no_conflict(entries := self.load(tx.db), None, new)
        self.require_room(len(entries))
        return self.save(tx, None, new)

    def _require_no_conflict(self, entries: list[E], old: E | None, new: E) -> None:
        """Refuse a new conflict. One that exists already, as with the environment, does not block an edit."""
        for other in entries:
            if (reason := self.conflict(new, other)) and not (old and self.conflict(old, other)):
                raise ApiError(409, "conflict", reason)


async def change_settings(action: str, work: Callable[[Transaction], tuple[T, str]]) -> T:
    """Run `work` as one change of the settings, and record `action` in the audit trail.

    `work` returns its result and the detail for the trail, which is empty if nothing changed.
    """
    user_id = access.caller().user_id

    def commit(tx: Transaction) -> T:
        result, detail = work(tx)
        if detail:
            audit.record(tx, user_id, action, detail)
        return result

    return await application().configuration.change(commit)


def edited_entry(old: SettingsEntry[T] | None, value: T, *, enabled: bool | None) -> SettingsEntry[T]:
    """Return a server's or an indexer's entry with a new value. Its id is empty until it is saved."""
    old = old or SettingsEntry("", value)
    return SettingsEntry(old.id, value, old.enabled if enabled is None else enabled)


def changed_fields(before: Any, after: Any) -> list[str]:
    """Return the names of the fields in which two structs or entries differ. Their values may be secret."""
    if isinstance(before, SettingsEntry):
        return changed_fields(before.value, after.value) + ["enabled"] * (before.enabled != after.enabled)
    return [name for name, value in asdict(after).items() if value != getattr(before, name)]


def describe_values(names: list[str], values: Mapping[str, object]) -> str:
    """Write the named values out for the audit trail. None of them may be a secret."""
    return "\n".join(f"{name}: {msgspec.json.encode(values[name]).decode()}" for name in names)


def change_preferences(tx: Transaction, old: Struct, values: Mapping[str, object]) -> str:
    """Store those of `values` that differ from the fields of `old`, and describe them for the audit trail."""
    changed = changed_fields(old, replace(old, **values))
    config.change_preferences(tx, **{name: values[name] for name in changed})
    return describe_values(changed, values)
