"""`/api/storage`: Nooklet's own folders, and the approved media folders."""

import dataclasses
from functools import partial
from pathlib import Path
from typing import Annotated

from msgspec import UNSET, Meta, Struct, UnsetType
from quart import Blueprint

from nooklet.actors import checks
from nooklet.library.files import check_writable
from nooklet.releases.capacity import MARGIN
from nooklet.runtime.database import Transaction
from nooklet.runtime.drive import on_disk, space
from nooklet.runtime.faults import ConfigurationFault, Fault
from nooklet.runtime.text import as_text
from nooklet.settings import (
    DATA_VARIABLE,
    FINISHED_VARIABLE,
    ROOTS_VARIABLE,
    WORK_VARIABLE,
    YOUTUBE_WORK_VARIABLE,
)
from nooklet.store import config
from nooklet.web import access
from nooklet.web.access import application
from nooklet.web.api import resources, validation
from nooklet.web.api.replies import not_found, replies
from nooklet.web.api.validation import MAX_ENTRIES, Text, parse_folder

routes = Blueprint("storage", __name__, url_prefix="/api/storage")
_MEASURING_TIMEOUT = 3.0


class Folder(Struct):
    """One of Nooklet's own folders, with the space on its drive."""

    configured: str | None  # null while it is the default
    effective: str
    locked: str | None  # the variable that sets it
    total_bytes: int | None  # null if its drive does not answer
    free_bytes: int | None


class MediaRoots(Struct):
    """The approved media folders, inside which destinations may lie."""

    configured: list[str]
    effective: list[str]  # with the default destinations, unless it is locked
    locked: str | None


class Capacity(Struct):
    """How much room there is for downloads."""

    margin_bytes: int  # always kept free
    reserved_bytes: int  # what the active downloads still need
    largest_download_bytes: int  # as its NZB declares them


class AwayFolder(Struct):
    """A folder whose drive is missing, or is not the one that was there."""

    folder: str
    reason: str


class ReplacedDrive(Struct, forbid_unknown_fields=True):
    """The folder whose drive was replaced."""

    folder: Text  # one of those that are `away`


class Storage(Struct):
    """Nooklet's folders, and the space on their drives."""

    data: Folder
    work: Folder
    finished: Folder
    youtube_work: Folder
    media_roots: MediaRoots
    capacity: Capacity | None  # null if the work or the finished drive does not answer
    away: list[AwayFolder]  # as of the last check


class StorageChange(Struct, kw_only=True, forbid_unknown_fields=True):
    """A change to Nooklet's folders.

    A null or empty folder is the default one. `media_roots` replaces the configured list.
    """

    work_dir: Text | UnsetType | None = UNSET
    finished_dir: Text | UnsetType | None = UNSET
    media_roots: Annotated[list[Text], Meta(max_length=MAX_ENTRIES)] | UnsetType = UNSET


@routes.get("")
@access.admin_only
@replies(Storage)
async def show() -> Storage:
    """Show the folders in force, and the space on their drives."""
    return await _storage()


@routes.patch("")
@access.admin_only
@replies(Storage)
async def edit(data: StorageChange) -> Storage:
    """Choose folders. Downloads under way follow, and no other file is moved."""
    values: dict[str, object] = {}
    if data.media_roots is not UNSET:
        values["media_roots"] = await _validate_roots(data.media_roots)
    if data.work_dir is not UNSET:
        values["work_dir"] = await _validate_folder(data.work_dir, WORK_VARIABLE)
    if data.finished_dir is not UNSET:
        values["finished_dir"] = await _validate_folder(data.finished_dir, FINISHED_VARIABLE)

    def work(tx: Transaction) -> tuple[None, str]:
        return None, resources.change_preferences(tx, config.load_storage(tx.db), values)

    await resources.change_settings("storage.changed", work)
    return await _storage()


@routes.post("/replaced")
@access.admin_only
@replies(Storage)
async def confirm(data: ReplacedDrive) -> Storage:
    """Say that the drive now at a folder is the right one. The old one's folders all get new markers."""
    away = {as_text(each.folder): each.folder for each in application().settings.markers}
    if data.folder not in away:
        raise not_found("folder with a marker")
    await application().configuration.markers.confirm(Path(away[data.folder]), access.caller().user_id)
    return await _storage()


async def _validate_folder(text: str | None, variable: str) -> str | None:
    validation.require_unlocked(application().settings.lock(variable))
    if not text or not text.strip():
        return None
    folder = parse_folder(text)
    await application().configuration.markers.require(folder)
    earlier = (await application().database.read(config.load_markers)).of(folder)
    # A folder that was used before may be on a missing drive. Then it is accepted, and listed as away.
    if not earlier or await on_disk(folder, earlier.is_there):
        await on_disk(folder, partial(check_writable, folder))
    return str(folder)


async def _validate_roots(texts: list[str]) -> tuple[str, ...]:
    settings = application().settings
    validation.require_unlocked(ROOTS_VARIABLE if settings.media_roots else None)
    roots = tuple(dict.fromkeys(parse_folder(text) for text in texts if text.strip()))
    await validation.require_approved_destinations(settings, dataclasses.replace(settings, added_roots=roots))
    for root in roots:
        if root not in settings.added_roots:
            await on_disk(root, partial(_check_root, root, settings.data_dir))
    return tuple(map(str, roots))


def _check_root(root: Path, data_dir: Path) -> None:
    if problem := checks.media_root_problem(root, data_dir):
        raise ConfigurationFault(f"{problem.finding} {problem.remedy}")
    check_writable(root)


async def _storage() -> Storage:
    settings, stored = application().settings, await application().database.read(config.load_storage)

    async def folder(path: Path, variable: str, chosen: str | None) -> Folder:
        locked = settings.lock(variable)
        total, free = await space(path, _MEASURING_TIMEOUT) or (None, None)
        return Folder(str(path) if locked else chosen, str(path), locked, total, free)

    data, work, finished, youtube_work = await checks.gather(
        [
            partial(folder, settings.data_dir, DATA_VARIABLE, None),
            partial(folder, settings.work_dir, WORK_VARIABLE, stored.work_dir),
            partial(folder, settings.finished_dir, FINISHED_VARIABLE, stored.finished_dir),
            partial(folder, settings.youtube_work_dir, YOUTUBE_WORK_VARIABLE, None),
        ]
    )
    roots = MediaRoots(
        configured=list(map(str, settings.media_roots or settings.added_roots)),
        effective=list(map(str, settings.approved_roots)),
        locked=ROOTS_VARIABLE if settings.media_roots else None,
    )
    away = [AwayFolder(as_text(each.folder), each.trouble) for each in settings.markers if each.trouble]
    return Storage(data, work, finished, youtube_work, roots, await _capacity(), away)


async def _capacity() -> Capacity | None:
    try:
        headroom = await application().queue.headroom()
    except Fault:
        return None
    return Capacity(MARGIN, headroom.reserved, headroom.largest_download)
