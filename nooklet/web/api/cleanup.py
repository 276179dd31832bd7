"""`/api/cleanup`: the janitor's settings, its last round, and the receipts of what it removed."""

import contextlib
import os
from collections.abc import AsyncGenerator
from pathlib import Path
from typing import Annotated

import apsw
import msgspec
import trio
from msgspec import UNSET, Meta, Struct, UnsetType
from msgspec.structs import asdict, replace
from quart import Blueprint

from nooklet.actors.janitor.actor import schedule_round
from nooklet.library.cleanup.model import CleanupOutcome
from nooklet.library.cleanup.remover import RemovalReceipt
from nooklet.library.quarantine import read_receipt
from nooklet.runtime.clock import DAY
from nooklet.runtime.database import Transaction
from nooklet.runtime.faults import ConfigurationFault
from nooklet.runtime.text import as_text
from nooklet.store import cleanup_rounds
from nooklet.store.cleanup_rounds import CleanupSettings, LastRound, RoundFinding
from nooklet.web import access
from nooklet.web.access import application
from nooklet.web.api import resources, validation
from nooklet.web.api.replies import ApiError, Paging, replies
from nooklet.web.api.validation import MAX_ENTRIES, Text
from nooklet.web.websockets import KEEP_ALIVE_SECONDS, send_feed

routes = Blueprint("cleanup", __name__)
_Folders = Annotated[list[Text], Meta(max_length=MAX_ENTRIES)]
_PUSH_INTERVAL = 0.5


class CleanupChange(Struct, kw_only=True, forbid_unknown_fields=True):
    """A change to the cleanup settings.

    A list replaces the stored one. `settle` is in seconds. Without `applies`, a round only reports.
    """

    folders: _Folders | UnsetType = UNSET
    libraries: _Folders | UnsetType = UNSET
    settle: Annotated[int, Meta(ge=0, le=int(30 * DAY))] | UnsetType = UNSET
    applies: bool | UnsetType = UNSET


class CleanupState(Struct):
    """The cleanup settings, and how the rounds stand."""

    settings: CleanupSettings
    last_round: LastRound | None
    counts: dict[CleanupOutcome, int]  # of that round
    is_running: bool
    next_at: float | None


class Findings(Struct):
    """A page of the last cleanup round's findings."""

    items: list[RoundFinding]
    total: int


class Removals(Struct):
    """A page of the receipts of removed downloads."""

    items: list[RemovalReceipt]
    total: int


@routes.get("/api/cleanup")
@access.admin_only
@replies(CleanupState)
async def show() -> CleanupState:
    """The janitor's settings, and how its rounds stand."""
    return await _state()


@routes.patch("/api/cleanup")
@access.admin_only
@replies(CleanupState)
async def edit(data: CleanupChange) -> CleanupState:
    """Change the fields that are given. A round follows at once."""
    values = validation.given_fields(data)
    for name in values.keys() & {"folders", "libraries"}:
        folders = (validation.parse_folder(text) for text in values[name] if text.strip())
        values[name] = tuple(dict.fromkeys(map(str, folders)))

    def work(tx: Transaction) -> tuple[None, str]:
        old = cleanup_rounds.load_settings(tx.db)
        cleanup_rounds.save_settings(tx, new := _validated(replace(old, **values)))
        schedule_round(tx)
        return None, resources.describe_values(resources.changed_fields(old, new), values)

    await resources.change_settings("cleanup.changed", work)
    return await _state()


@routes.post("/api/cleanup/rounds")
@access.admin_only
@replies(CleanupState, 202)
async def start() -> CleanupState:
    """Make a round now."""
    if not (await _state()).settings.folders:
        raise ApiError(409, "conflict", "Add a download folder first.")
    await application().database.write(schedule_round)
    return await _state()


@routes.get("/api/cleanup/findings")
@access.admin_only
@replies(Findings)
async def findings(query_args: Paging) -> Findings:
    """Each file of the last round, with what became of it and why."""
    return await application().database.read(
        lambda db: Findings(
            cleanup_rounds.findings(db, query_args.limit, query_args.offset),
            sum(cleanup_rounds.counts(db).values()),
        )
    )


@routes.get("/api/cleanup/receipts")
@access.admin_only
@replies(Removals)
async def receipts(query_args: Paging) -> Removals:
    """Every download that the janitor has removed, from the latest."""
    return await trio.to_thread.run_sync(_removals, application().settings.data_dir / "receipts", query_args)


@routes.websocket("/ws/cleanup")
@access.admin_only
async def watch() -> None:
    async with contextlib.aclosing(_updates()) as messages:
        await send_feed(messages)


async def _updates() -> AsyncGenerator[str]:
    with application().database.watching("last_round", "preferences") as wakeup:
        while True:
            yield msgspec.json.encode(await _state()).decode()
            await trio.sleep(_PUSH_INTERVAL)
            await wakeup.wait(KEEP_ALIVE_SECONDS / 2)


async def _state() -> CleanupState:
    now = application().database.clock()

    def read(db: apsw.Connection) -> CleanupState:
        settings = cleanup_rounds.load_settings(db)
        due = cleanup_rounds.next_at(db) if settings.folders else None
        is_running = due is not None and due <= now
        last, counts = cleanup_rounds.last(db), cleanup_rounds.counts(db)
        return CleanupState(settings, last, counts, is_running, None if is_running else due)

    return await application().database.read(read)


def _validated(settings: CleanupSettings) -> CleanupSettings:
    """Refuse folders that overlap the library or the quarantine.

    Links may hide more of this, which each round looks for.
    """
    if settings.folders and not settings.libraries:
        raise ConfigurationFault(
            "Add a library folder too. The janitor looks there for copies, and never changes it."
        )
    quarantine = application().settings.quarantine_dir
    for folder in map(Path, (*settings.folders, *settings.libraries)):
        if quarantine.is_relative_to(folder):
            raise ConfigurationFault(f"{folder} contains the quarantine folder: choose one further in.")
    destinations = [str(each.path) for each in application().settings.destination_folders]
    for folder in map(Path, settings.folders):
        for library in (*settings.libraries, *destinations):
            if folder.is_relative_to(library):
                raise ConfigurationFault(
                    f"{folder} lies inside the library {library}, which is never changed."
                )
    return settings


def _removals(folder: Path, paging: Paging) -> Removals:
    files = os.listdir(folder) if folder.is_dir() else []
    names = sorted((name for name in files if name.endswith(".json")), reverse=True)
    found = filter(None, (read_receipt(folder / name, RemovalReceipt) for name in paging.of(names)))
    texts = ("source", "reason", "library_copy")
    return Removals(
        [replace(each, **{name: as_text(asdict(each)[name]) for name in texts}) for each in found], len(names)
    )
