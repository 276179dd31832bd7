"""`/api/system`, `/ws/system` and `/api/audit`: the supervised children, dead letters and the audit trail."""

from collections.abc import Callable
from typing import Literal

import apsw
import trio
from msgspec import Struct
from msgspec.structs import replace
from quart import Blueprint, current_app

from nooklet import __version__
from nooklet.runtime import mailbox
from nooklet.runtime.database import Transaction
from nooklet.runtime.mailbox import DeadLetter
from nooklet.runtime.programs import PROGRAMS, find_program
from nooklet.store import audit
from nooklet.supervisor import Child, Condition
from nooklet.web import access
from nooklet.web.access import application
from nooklet.web.api.replies import Done, Paging, not_found, replies
from nooklet.web.websockets import send_changes

routes = Blueprint("system", __name__)
routes.record(
    lambda state: state.app.extensions.update(started_at=state.app.extensions["nooklet"].database.clock())
)

_DEAD_LETTER_PATH = "/api/system/dead-letters/<int(max=9223372036854775807):letter_id>"


class ChildItem(Struct):
    """A supervised task or process."""

    name: str
    kind: Literal["task", "process"]
    condition: Condition
    restarts: int
    last_error: str | None
    silence: float  # seconds since its last heartbeat
    reason: str | None  # why the health check counts it as failing


class LaneItem(Struct):
    """An actor's mailbox."""

    name: str
    depth: int
    last_error: str | None


class ProgramItem(Struct):
    """An outside program that Nooklet runs."""

    name: str
    purpose: str
    path: str | None  # null if it is missing


class System(Struct):
    """The state of Nooklet's own parts."""

    version: str
    started_at: float
    children: list[ChildItem]
    lanes: list[LaneItem]
    dead_letters: int
    latest_audit_id: int | None
    programs: list[ProgramItem]


class DeadLetters(Struct):
    items: list[DeadLetter]
    total: int


class AuditItem(Struct):
    """One entry of the audit trail."""

    id: int
    at: float
    user: str
    action: str
    detail: str


class AuditTrail(Struct):
    items: list[AuditItem]
    total: int


@routes.get("/api/system")
@access.admin_only
@replies(System)
async def show() -> System:
    """Show the supervised children, the mailboxes and the outside programs."""
    return await _system(await trio.to_thread.run_sync(_programs))


@routes.websocket("/ws/system")
@access.admin_only
async def watch() -> None:
    programs = await trio.to_thread.run_sync(_programs)
    await send_changes(lambda: _system(programs), _without_silence)


@routes.get("/api/system/dead-letters")
@access.admin_only
@replies(DeadLetters)
async def letters(query_args: Paging) -> DeadLetters:
    """List the messages that failed every attempt, newest first."""
    return await application().database.read(
        lambda db: DeadLetters(
            mailbox.dead_letters(db, query_args.limit, query_args.offset), mailbox.count_dead_letters(db)
        )
    )


@routes.post(f"{_DEAD_LETTER_PATH}/retry")
@access.admin_only
@replies(Done)
async def retry(letter_id: int) -> Done:
    """Put a dead letter back in its mailbox, with fresh attempts."""
    return await _resolve_dead_letter(letter_id, mailbox.retry_dead_letter, "dead_letter.retried")


@routes.delete(_DEAD_LETTER_PATH)
@access.admin_only
@replies(Done)
async def discard(letter_id: int) -> Done:
    """Discard a dead letter."""
    return await _resolve_dead_letter(letter_id, mailbox.discard_dead_letter, "dead_letter.discarded")


@routes.get("/api/audit")
@access.admin_only
@replies(AuditTrail)
async def trail(query_args: Paging) -> AuditTrail:
    """List who did what, newest first."""

    def read(db: apsw.Connection) -> AuditTrail:
        names = audit.user_names(db)
        items = [
            AuditItem(entry.id, entry.at, names[entry.user_id], entry.action, entry.detail)
            for entry in audit.newest(db, query_args.limit, query_args.offset)
        ]
        return AuditTrail(items, audit.count(db))

    return await application().database.read(read)


async def _resolve_dead_letter(
    letter_id: int, resolve: Callable[[Transaction, int], bool], action: str
) -> Done:
    user_id = access.caller().user_id

    def commit(tx: Transaction) -> Done:
        if (letter := mailbox.get_dead_letter(tx.db, letter_id)) is None:
            raise not_found("dead letter")
        resolve(tx, letter_id)
        audit.record(tx, user_id, action, f"{letter.kind} for {letter.lane}")
        return Done()

    return await application().database.write(commit)


def _without_silence(system: System) -> System:
    """Drop the time since each heartbeat, which always changes. It matters only once it gives a `reason`."""
    return replace(system, children=[replace(child, silence=0) for child in system.children])


async def _system(programs: list[ProgramItem]) -> System:
    database = application().database
    depths, errors, dead_letter_count, trail = await database.read(
        lambda db: (
            mailbox.depths(db),
            mailbox.last_errors(db),
            mailbox.count_dead_letters(db),
            audit.newest(db, 1),
        )
    )
    lanes = sorted({*database.router.wakeups, *depths, *errors})
    return System(
        version=__version__,
        started_at=current_app.extensions["started_at"],
        children=[_child(child) for child in application().supervisor.children.values()],
        lanes=[LaneItem(lane, depths.get(lane, 0), errors.get(lane)) for lane in lanes],
        dead_letters=dead_letter_count,
        latest_audit_id=trail[0].id if trail else None,
        programs=programs,
    )


def _child(child: Child) -> ChildItem:
    return ChildItem(
        name=child.spec.name,
        kind="process" if child.spec.has_process else "task",
        condition=child.condition,
        restarts=child.restarts,
        last_error=child.last_error,
        silence=round(child.pulse.silence, 1),
        reason=application().monitor.problem_of(child),
    )


def _programs() -> list[ProgramItem]:
    paths = {program: find_program(program.name) for program in PROGRAMS}
    return [ProgramItem(each.name, each.purpose, str(path) if path else None) for each, path in paths.items()]
