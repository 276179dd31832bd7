"""`/api/health`: the status for anyone, the full report for those who are signed in, and the Kuma push."""

from typing import Literal

import trio
from msgspec import Struct
from msgspec.structs import replace
from quart import Blueprint, Response
from quart_schema import document_response

from nooklet.actors.liveness import rules
from nooklet.actors.liveness.rules import Finding
from nooklet.actors.liveness.versions import versions
from nooklet.actors.youtube.runner import PACKAGED_VERSION
from nooklet.runtime.database import Transaction
from nooklet.runtime.faults import Cause, Fault, parsing
from nooklet.services import kuma
from nooklet.settings import KUMA_VARIABLE
from nooklet.store import audit
from nooklet.store import health as stored
from nooklet.store.notifications import LastTry
from nooklet.web import access
from nooklet.web.access import application
from nooklet.web.api.replies import json_reply, replies
from nooklet.web.api.resources import Outcome
from nooklet.web.api.validation import Text, require_unlocked
from nooklet.web.websockets import send_changes

routes = Blueprint("health", __name__)

Status = Literal["ok", "failing"]
_KUMA_PATH = "/api/health/kuma"


class HealthCheck(Struct):
    """One health check, as anyone may see it."""

    name: str
    ok: bool
    reason: str | None


class Health(Struct):
    """The overall status, with each check."""

    status: Status
    checks: list[HealthCheck]


class KumaPush(Struct):
    """The state of the push to Uptime Kuma."""

    has_url: bool
    locked: str | None  # the variable that sets it
    last_try: LastTry


class HealthReport(Struct):
    """The health checks with their remedies, for a signed-in user."""

    status: Status
    checks: list[Finding]
    waiting: dict[str, int]  # by the name of each backlog's check
    kuma: KumaPush | None  # for administrators


class Versions(Struct):
    """The version of each program."""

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
    """Answer 200, or 503 while a check fails. The reply names no title, path or error."""
    checks = [HealthCheck(each.name, each.ok, each.reason) for each in application().monitor.findings()]
    if all(check.ok for check in checks):
        return json_reply(Health("ok", checks))
    return json_reply(Health("failing", checks), 503)


@routes.get("/api/health/report")
@replies(HealthReport)
async def report() -> HealthReport:
    """Show each check with its remedy, and to administrators its details. It answers 200 either way."""
    return await _report()


@routes.websocket("/ws/health")
async def watch() -> None:
    await send_changes(_report)


@routes.get("/api/health/versions")
@replies(Versions)
async def programs() -> Versions:
    """Show the versions of Nooklet and of the programs that it uses."""
    update = await application().youtube.runner.updates.current()
    found = await trio.to_thread.run_sync(versions, abandon_on_cancel=True)
    return Versions(found | {"yt-dlp": update.version or PACKAGED_VERSION})


@routes.put(_KUMA_PATH)
@access.admin_only
@replies(KumaPush)
async def set_push_url(data: NewPushUrl) -> KumaPush:
    """Store the URL of an Uptime Kuma push monitor, encrypted. It is never sent back."""
    return await _save_push_url(_parse_push_url(data.url), "kuma.set")


@routes.delete(_KUMA_PATH)
@access.admin_only
@replies(KumaPush)
async def remove_push_url() -> KumaPush:
    """Stop pushing to Uptime Kuma."""
    return await _save_push_url(None, "kuma.removed")


@routes.post(f"{_KUMA_PATH}/test")
@access.admin_only
@replies(Outcome)
async def test_push_url(data: PushUrlDraft) -> Outcome:
    """Push the present state once."""
    if not (url := _parse_push_url(data.url) if data.url.strip() else application().pusher.url):
        return Outcome(False, "There is no URL to test.", "Paste one first.")
    try:
        await application().pusher.push(url)
    except Fault as fault:
        if fault.cause is Cause.INFRASTRUCTURE:
            return Outcome(False, str(fault), "Check that Kuma runs, and that this machine can reach it.")
        return Outcome(False, str(fault), "Copy the push URL again. A login page must let it through.")
    return Outcome(True, "Uptime Kuma accepted the push.", None)


async def _save_push_url(url: str | None, action: str) -> KumaPush:
    require_unlocked(_kuma_status().locked)
    app, user_id = application(), access.caller().user_id

    def commit(tx: Transaction) -> None:
        stored.save_push_url(tx, app.store.vault, url)
        audit.record(tx, user_id, action, "its push URL")
        tx.after_commit(lambda: app.pusher.use(url))

    await app.database.write(commit)
    return _kuma_status()


def _parse_push_url(text: str) -> str:
    with parsing("The push URL"):
        return kuma.parse_push_url(text)


def _kuma_status() -> KumaPush:
    pusher = application().pusher
    return KumaPush(pusher.url is not None, KUMA_VARIABLE if pusher.is_locked else None, pusher.last_try)


async def _report() -> HealthReport:
    monitor, is_admin = application().monitor, access.caller().is_admin
    findings = [each if is_admin else replace(each, detail=None) for each in monitor.findings()]
    waiting = {backlog.name: backlog.waiting for backlog in monitor.backlogs}
    status: Status = "failing" if rules.failed_checks(findings) else "ok"
    return HealthReport(status, findings, waiting, _kuma_status() if is_admin else None)
