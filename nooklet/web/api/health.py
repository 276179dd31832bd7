"""`/api/health` for anyone, the full report for those who are signed in, and the Kuma push."""

import contextlib
from collections.abc import AsyncGenerator
from typing import Literal

import msgspec
import trio
from msgspec import Struct
from msgspec.structs import replace
from quart import Blueprint, Response
from quart_schema import document_response, validate_request

from nooklet.actors.liveness import rules
from nooklet.actors.liveness.rules import Finding
from nooklet.actors.liveness.versions import versions
from nooklet.actors.youtube.updates import PACKAGED_VERSION
from nooklet.runtime.database import Transaction
from nooklet.runtime.faults import Cause, ConfigurationFault, Fault
from nooklet.services import kuma
from nooklet.settings import KUMA_VARIABLE
from nooklet.store import audit
from nooklet.store import health as stored
from nooklet.store.notifications import LastTry
from nooklet.web import access
from nooklet.web.api.replies import json_reply, replies
from nooklet.web.api.resources import Outcome
from nooklet.web.api.validation import Text, require_unlocked
from nooklet.web.context import application
from nooklet.web.websockets import KEEP_ALIVE_SECONDS, send_feed

routes = Blueprint("health", __name__)

Status = Literal["ok", "failing"]
_PUSH_INTERVAL = 1.0
_KUMA = "/api/health/kuma"


class HealthCheck(Struct):
    name: str
    ok: bool
    reason: str | None


class Health(Struct):
    status: Status
    checks: list[HealthCheck]


class KumaPush(Struct):
    has_url: bool
    locked: str | None  # the variable that sets it
    last_try: LastTry


class HealthReport(Struct):
    status: Status
    checks: list[Finding]
    waiting: dict[str, int]  # by the name of each backlog's check
    kuma: KumaPush | None  # for administrators


class Versions(Struct):
    programs: dict[str, str | None]  # null if it is missing


class NewPushUrl(Struct, forbid_unknown_fields=True):
    url: Text


class PushUrlDraft(Struct, forbid_unknown_fields=True):
    url: Text = ""  # empty tests the one in use


@routes.app_template_global()
def is_unhealthy() -> bool:
    return bool(rules.failed_checks(application().monitor.findings()))


@routes.get("/api/health")
@access.public
@access.skips_user_lookup
@document_response(Health, 200)
@document_response(Health, 503)
async def health() -> Response:
    """200, or 503 while a check fails. It names no title, path or error."""
    checks = [HealthCheck(each.name, each.ok, each.reason) for each in application().monitor.findings()]
    if all(check.ok for check in checks):
        return json_reply(Health("ok", checks))
    return json_reply(Health("failing", checks), 503)


@routes.get("/api/health/report")
@replies(HealthReport)
async def report() -> HealthReport:
    """Each check with its remedy, and for administrators its details. It answers 200 either way."""
    return _report()


@routes.websocket("/ws/health")
async def watch() -> None:
    async with contextlib.aclosing(_news()) as messages:
        await send_feed(messages)


@routes.get("/api/health/versions")
@replies(Versions)
async def programs() -> Versions:
    """The versions of Nooklet and of the programs that it uses."""
    update = await application().youtube.runner.updates.current()
    found = await trio.to_thread.run_sync(versions, abandon_on_cancel=True)
    return Versions(found | {"yt-dlp": update.version or PACKAGED_VERSION})


@routes.put(_KUMA)
@access.admin_only
@validate_request(NewPushUrl)
@replies(KumaPush)
async def set_push_url(data: NewPushUrl) -> KumaPush:
    """Store the URL of an Uptime Kuma push monitor, encrypted. It is never sent back."""
    return await _store(_parsed(data.url), "kuma.set")


@routes.delete(_KUMA)
@access.admin_only
@replies(KumaPush)
async def remove_push_url() -> KumaPush:
    """Stop pushing to Uptime Kuma."""
    return await _store(None, "kuma.removed")


@routes.post(f"{_KUMA}/test")
@access.admin_only
@validate_request(PushUrlDraft)
@replies(Outcome)
async def test_push_url(data: PushUrlDraft) -> Outcome:
    """Push the present state once."""
    if not (url := _parsed(data.url) if data.url.strip() else application().pusher.url):
        return Outcome(False, "There is no URL to test.", "Paste one first.")
    try:
        await application().pusher.push(url)
    except Fault as fault:
        if fault.cause is Cause.INFRASTRUCTURE:
            return Outcome(False, str(fault), "Check that Kuma runs, and that this machine can reach it.")
        return Outcome(False, str(fault), "Copy the push URL again. A login page must let it through.")
    return Outcome(True, "Uptime Kuma accepted the push.", None)


async def _store(url: str | None, action: str) -> KumaPush:
    require_unlocked(_kuma().locked)
    running, user_id = application(), access.caller().user_id

    def commit(tx: Transaction) -> None:
        stored.save_push_url(tx, running.store.vault, url)
        audit.record(tx, user_id, action, "its push URL")
        tx.after_commit(lambda: running.pusher.use(url))

    await running.database.write(commit)
    return _kuma()


def _parsed(typed: str) -> str:
    try:
        return kuma.parse_push_url(typed)
    except ValueError as error:
        raise ConfigurationFault(f"The push URL {error}.") from None


def _kuma() -> KumaPush:
    pusher = application().pusher
    return KumaPush(pusher.url is not None, KUMA_VARIABLE if pusher.is_locked else None, pusher.last_try)


def _report() -> HealthReport:
    monitor, is_admin = application().monitor, access.caller().is_admin
    findings = [each if is_admin else replace(each, detail=None) for each in monitor.findings()]
    waiting = {backlog.name: backlog.waiting for backlog in monitor.backlogs}
    status: Status = "failing" if rules.failed_checks(findings) else "ok"
    return HealthReport(status, findings, waiting, _kuma() if is_admin else None)


async def _news() -> AsyncGenerator[str, None]:
    told, told_at = None, 0.0
    while True:
        if (
            current := _report()
        ) != told or trio.current_time() > told_at + KEEP_ALIVE_SECONDS - 2 * _PUSH_INTERVAL:
            told, told_at = current, trio.current_time()
            yield msgspec.json.encode(current).decode()
        await trio.sleep(_PUSH_INTERVAL)
