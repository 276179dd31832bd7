"""`/api/destinations`: the library folders that downloads go to."""

import dataclasses

import apsw
from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import replace
from quart import Blueprint

from nooklet.actors import checks
from nooklet.actors.checklist import destination_test
from nooklet.actors.checks import CheckResult
from nooklet.actors.scanner import reset_index
from nooklet.runtime.database import Transaction
from nooklet.runtime.faults import ConfigurationFault
from nooklet.settings import TITLE_KINDS, DestinationFolder
from nooklet.store import config, holdings
from nooklet.store.config import DestinationKind, StoredDestination
from nooklet.store.youtube import sources
from nooklet.web.access import application
from nooklet.web.api import validation
from nooklet.web.api.replies import ApiError, model_from, not_found
from nooklet.web.api.resources import SettingsResource, change_settings
from nooklet.web.api.validation import Name, Text, clean_text, parse_folder

routes = Blueprint("destinations", __name__, url_prefix="/api/destinations")
_UNSAVED = 0  # the id of a destination that is not yet stored


class DestinationItem(Struct, kw_only=True):
    """A library folder that downloads go to."""

    id: int
    name: str
    kind: DestinationKind
    path: str | None  # only administrators see it
    is_default: bool
    locked: str | None  # the variable that sets it
    verified_at: float | None


class DestinationList(Struct):
    items: list[DestinationItem]
    total: int


class NewDestination(Struct, kw_only=True, forbid_unknown_fields=True):
    """A destination to add.

    With `create`, a folder that does not exist is created. Without, its test fails until it does.
    """

    name: Name
    kind: DestinationKind = "other"
    path: Text
    create: bool = False


class DestinationChange(Struct, kw_only=True, forbid_unknown_fields=True):
    """A change to a destination.

    A null or empty `path` puts a default destination back in its usual folder.
    """

    name: Name | UnsetType = UNSET
    kind: DestinationKind | UnsetType = UNSET
    path: Text | UnsetType | None = UNSET
    create: bool = False


class DestinationResource(SettingsResource[DestinationFolder]):
    """The destinations in Settings. A folder is checked on its drive before it is saved."""

    noun = audit_name = "destination"
    item_model, list_model = DestinationItem, DestinationList
    add_model, edit_model = NewDestination, DestinationChange
    open_to_users = ("listing",)

    def load(self, db: apsw.Connection) -> list[DestinationFolder]:
        return list(self.app.settings.destination_folders)

    def delete(self, tx: Transaction, entry: DestinationFolder) -> None:
        if entry.is_default:
            raise ApiError(409, "conflict", "A default destination can be moved, but not removed.")
        if holdings.any_in(tx.db, entry.id):
            raise ApiError(409, "conflict", "Some titles are kept there. Remove them from the Library first.")
        _require_no_sources(tx.db, entry.id)
        config.remove_destination(tx, entry.id)
        destination_test(self.app, entry).forget(tx)

    def label(self, entry: DestinationFolder) -> str:
        return f"{entry.name}: {entry.path}"

    def item(self, db: apsw.Connection, entry: DestinationFolder) -> DestinationItem:
        path = str(entry.path) if self.caller.is_admin else None
        verified_at = destination_test(self.app, entry).verified_at(db)
        return model_from(DestinationItem, entry, path=path, verified_at=verified_at)

    async def test_saved(self, entry: DestinationFolder) -> CheckResult:
        return await destination_test(self.app, entry).run()

    async def add(self, data: NewDestination) -> DestinationItem:
        path = str(parse_folder(data.path))
        new = StoredDestination(_UNSAVED, clean_text(data.name, "The name"), data.kind, path)
        self.require_room(len(self.app.settings.destinations))
        await _prepare_folder(new, create=data.create)

        def work(tx: Transaction) -> tuple[int, str]:
            _require_unused_name(tx.db, new)
            return config.add_destination(tx, new.name, new.kind, path), f"{new.name}: {path}"

        return await self._current_item(await change_settings("destination.added", work))

    async def edit(self, entry_id: int | str, data: DestinationChange) -> DestinationItem:
        folder = await self.app.database.read(lambda db: self.find_unlocked(db, entry_id))
        if not (old := next((each for each in self.app.settings.destinations if each.id == entry_id), None)):
            raise not_found(self.noun)
        new = _edited(old, data)
        await _prepare_folder(new, create=data.create)

        def work(tx: Transaction) -> tuple[None, str]:
            if old not in config.load_destinations(tx.db):
                raise ApiError(409, "conflict", "Someone else has just changed this destination.")
            _require_unused_name(tx.db, new)
            if new.kind != old.kind:
                _require_no_sources(tx.db, old.id)
                reset_index(tx, old.id, new.kind)
            config.save_destination(tx, new)
            destination_test(self.app, folder).forget(tx)
            return None, f"{new.name}: {new.path or 'its usual folder'}"

        if new != old:
            await change_settings("destination.changed", work)
        if new.kind != old.kind and new.kind in TITLE_KINDS:
            self.app.scanner.start(old.id)
        return await self._current_item(old.id)

    async def _current_item(self, destination_id: int) -> DestinationItem:
        return await self.app.database.read(lambda db: self.item(db, self.find(db, destination_id)))


DestinationResource.add_routes(
    routes,
    "/<int:destination_id>",
    listing="List the four defaults, then the added ones.",
    add="Add a destination, inside an approved media folder.",
    edit="Change a destination. No file is moved. After a change of kind it is scanned afresh.",
    remove="Forget a destination. Its files stay.",
    test="Write a file there, and remove it again.",
)


def _edited(old: StoredDestination, data: DestinationChange) -> StoredDestination:
    new = replace(
        old, **{name: value for name, value in validation.given_fields(data).items() if name != "create"}
    )
    if old.is_default and new.kind != old.kind:
        raise ConfigurationFault("A default destination keeps its kind.")
    path = None if old.is_default and not new.path else str(parse_folder(new.path or ""))
    return replace(new, name=clean_text(new.name, "The name"), path=path)


async def _prepare_folder(new: StoredDestination, *, create: bool) -> None:
    """Refuse a folder that is not approved or is another destination's, and create it if that is asked."""
    before = application().settings
    others = (each for each in before.destinations if each.id != new.id)
    after = dataclasses.replace(before, destinations=(new, *others))
    folder = after.destination_folders[0]
    await validation.require_approved_destinations(before, after)
    await application().database.read(lambda db: _require_unused_name(db, new))
    # Destinations that share a folder already may still be renamed.
    has_moved = all((each.id, each.path) != (folder.id, folder.path) for each in before.destination_folders)
    if has_moved and (other := await checks.destination_with_same_folder(folder, after)):
        raise ApiError(
            409, "conflict", f"{folder.path} is already the folder of the destination {other.name}."
        )
    if create and not (check := await checks.check_destination(folder, after, create=True)).ok:
        raise ConfigurationFault(f"{check.finding} {check.remedy}")


def _require_unused_name(db: apsw.Connection, new: StoredDestination) -> None:
    others = (each for each in config.load_destinations(db) if each.id != new.id)
    if any(each.name.casefold() == new.name.casefold() for each in others):
        raise ApiError(409, "conflict", f"There is already a destination named {new.name}.")


def _require_no_sources(db: apsw.Connection, destination_id: int) -> None:
    if sources.in_destination(db, destination_id):
        raise ApiError(409, "conflict", "Some YouTube sources are kept there. Remove them first.")
