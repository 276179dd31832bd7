"""`/api/destinations`: the library folders that downloads go to."""

import dataclasses

import apsw
from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import replace
from quart import Blueprint
from quart_schema import validate_request

from nooklet.actors import checks
from nooklet.actors.checklist import destination_test
from nooklet.actors.destination_folders import TITLE_KINDS
from nooklet.runtime.database import Transaction
from nooklet.runtime.faults import ConfigurationFault
from nooklet.settings import DestinationFolder
from nooklet.store import config, holdings, media_index
from nooklet.store.config import DestinationKind, StoredDestination
from nooklet.store.youtube import sources
from nooklet.web import access
from nooklet.web.api import validation
from nooklet.web.api.replies import ApiError, Done, not_found, replies
from nooklet.web.api.resources import Outcome, change_settings
from nooklet.web.api.validation import Name, Text, clean_text, parse_folder
from nooklet.web.context import application

routes = Blueprint("destinations", __name__, url_prefix="/api/destinations")
_UNSAVED = 0  # the id of a destination that is not yet stored


class DestinationItem(Struct, kw_only=True):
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
    """With `create`, a folder that does not exist is created. Without, its test fails until it does."""

    name: Name
    kind: DestinationKind = "other"
    path: Text
    create: bool = False


class DestinationChange(Struct, kw_only=True, forbid_unknown_fields=True):
    """A null or empty `path` puts a default destination back in its usual folder."""

    name: Name | UnsetType = UNSET
    kind: DestinationKind | UnsetType = UNSET
    path: Text | UnsetType | None = UNSET
    create: bool = False


@routes.get("")
@replies(DestinationList)
async def listing() -> DestinationList:
    """The four defaults, then the added ones."""
    items = await _items(*application().settings.destination_folders)
    return DestinationList(items, len(items))


@routes.post("")
@access.admin_only
@validate_request(NewDestination)
@replies(DestinationItem, 201)
async def add(data: NewDestination) -> DestinationItem:
    """Add a destination, inside an approved media folder."""
    path = str(parse_folder(data.path))
    new = StoredDestination(_UNSAVED, clean_text(data.name, "The name"), data.kind, path)
    validation.require_below_limit(len(application().settings.destinations), "destinations")
    await _prepare_folder(new, create=data.create)

    def work(tx: Transaction) -> tuple[int, str]:
        _refuse_namesake(tx.db, new)
        return config.add_destination(tx, new.name, new.kind, path), f"{new.name}: {path}"

    [item] = await _items(_shelf(await change_settings("destination.added", work)))
    return item


@routes.patch("/<int:destination_id>")
@access.admin_only
@validate_request(DestinationChange)
@replies(DestinationItem)
async def edit(destination_id: int, data: DestinationChange) -> DestinationItem:
    """Change a destination. No file is moved. After a change of kind it is scanned afresh."""
    shelf = _shelf(destination_id)
    validation.require_unlocked(shelf.locked)
    old = next(each for each in application().settings.destinations if each.id == destination_id)
    new, trial = _revised(old, data), destination_test(application(), shelf)
    await _prepare_folder(new, create=data.create)

    def work(tx: Transaction) -> tuple[None, str]:
        if old not in config.load_destinations(tx.db):
            raise ApiError(409, "conflict", "Someone else has just changed this destination.")
        _refuse_namesake(tx.db, new)
        if new.kind != old.kind:
            _refuse_if_sources_use(tx.db, old.id)
            (media_index.invalidate if new.kind in TITLE_KINDS else media_index.clear)(tx, old.id)
            media_index.forget_scan(tx, old.id)  # so that a start makes the scan, if a kill comes first
        config.save_destination(tx, new)
        trial.forget(tx)
        return None, f"{new.name}: {new.path or 'its usual folder'}"

    if new != old:
        await change_settings("destination.changed", work)
    if new.kind != old.kind and new.kind in TITLE_KINDS:
        application().scanner.start(destination_id)
    [item] = await _items(_shelf(destination_id))
    return item


@routes.delete("/<int:destination_id>")
@access.admin_only
@replies(Done)
async def remove(destination_id: int) -> Done:
    """Forget a destination. Its files stay."""
    shelf = _shelf(destination_id)
    validation.require_unlocked(shelf.locked)
    if shelf.is_default:
        raise ApiError(409, "conflict", "A default destination can be moved, but not removed.")
    trial = destination_test(application(), shelf)

    def work(tx: Transaction) -> tuple[Done, str]:
        if holdings.any_in(tx.db, shelf.id):
            raise ApiError(409, "conflict", "Some titles are kept there. Remove them from the Library first.")
        _refuse_if_sources_use(tx.db, shelf.id)
        config.remove_destination(tx, shelf.id)
        trial.forget(tx)
        return Done(), f"{shelf.name}: {shelf.path}"

    return await change_settings("destination.removed", work)


@routes.post("/<int:destination_id>/test")
@access.admin_only
@replies(Outcome)
async def test(destination_id: int) -> Outcome:
    """Write a file there, and remove it again."""
    return Outcome.of(await destination_test(application(), _shelf(destination_id)).carry_out(application()))


def _revised(old: StoredDestination, data: DestinationChange) -> StoredDestination:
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
    shelf = after.destination_folders[0]
    await validation.require_approved_destinations(before, after)
    await application().database.read(lambda db: _refuse_namesake(db, new))
    # Destinations that share a folder already may still be renamed.
    has_moved = all((each.id, each.path) != (shelf.id, shelf.path) for each in before.destination_folders)
    if has_moved and (other := await checks.destination_with_same_folder(shelf, after)):
        raise ApiError(
            409, "conflict", f"{shelf.path} is already the folder of the destination {other.name}."
        )
    if create and not (check := await checks.check_destination(shelf, after, create=True)).ok:
        raise ConfigurationFault(f"{check.finding} {check.remedy}")


def _refuse_namesake(db: apsw.Connection, new: StoredDestination) -> None:
    if any(
        each.id != new.id and each.name.casefold() == new.name.casefold()
        for each in config.load_destinations(db)
    ):
        raise ApiError(409, "conflict", f"There is already a destination named {new.name}.")


def _refuse_if_sources_use(db: apsw.Connection, destination_id: int) -> None:
    if sources.in_destination(db, destination_id):
        raise ApiError(409, "conflict", "Some YouTube sources are kept there. Remove them first.")


def _shelf(destination_id: int) -> DestinationFolder:
    for shelf in application().settings.destination_folders:
        if shelf.id == destination_id:
            return shelf
    raise not_found("destination")


async def _items(*shelves: DestinationFolder) -> list[DestinationItem]:
    running, is_admin = application(), access.caller().is_admin

    def item(db: apsw.Connection, shelf: DestinationFolder) -> DestinationItem:
        return DestinationItem(
            id=shelf.id,
            name=shelf.name,
            kind=shelf.kind,
            path=str(shelf.path) if is_admin else None,
            is_default=shelf.is_default,
            locked=shelf.locked,
            verified_at=destination_test(running, shelf).verified_at(running, db),
        )

    return await running.database.read(lambda db: [item(db, shelf) for shelf in shelves])
