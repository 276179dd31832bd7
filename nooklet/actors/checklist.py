"""The Test buttons of Settings with their stored results, and the first-run checklist that sums them up.

This module is the only writer of the `verifications` table.
"""

import contextlib
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

import apsw
import trio

from nooklet.actors import checks
from nooklet.actors.application import Application
from nooklet.actors.checks import CheckResult
from nooklet.actors.indexer_search.indexers import ALL_DISABLED
from nooklet.releases.plans.model import SettingsPage
from nooklet.runtime import logs
from nooklet.runtime.database import Database, Transaction
from nooklet.runtime.faults import Fault
from nooklet.settings import FINISHED_VARIABLE, TITLE_KINDS, WORK_VARIABLE, DestinationFolder, Settings
from nooklet.store import downloads, verifications
from nooklet.store.config import SettingsEntry
from nooklet.store.verifications import Verification
from nooklet.usenet.indexers import Indexer
from nooklet.usenet.servers import Server

StepId = Literal["server", "indexer", "folders", "destination", "workers"]
STEP_TITLES: dict[StepId, str] = {
    "server": "A verified Usenet server",
    "indexer": "A verified indexer",
    "folders": "Writable work and finished folders",
    "destination": "A writable destination",
    "workers": "Responsive workers",
}
_COMMIT_TIMEOUT = 20.0
_NO_SERVER = CheckResult(
    False, "No news server is set up.", "Your Usenet provider gives you a host and a login."
)
_SERVERS_DISABLED = CheckResult(False, "Every news server is disabled.", "Turn one on in Settings > Servers.")
_INDEXER_IS_OPTIONAL = "Only requests and searches need one."
_NO_INDEXER = CheckResult(False, "No indexer is set up.", _INDEXER_IS_OPTIONAL)
_INDEXERS_DISABLED = CheckResult(False, ALL_DISABLED, _INDEXER_IS_OPTIONAL)


@dataclass(frozen=True)
class SettingsTest:
    """The test of one server, indexer or folder, and its last stored result."""

    app: Application
    subject: str  # the key of its stored result
    values: object  # what was tested: a result counts only while these stay the same
    page: SettingsPage
    check: Callable[[], Awaitable[CheckResult]]

    def latest(self, db: apsw.Connection) -> Verification | None:
        return verifications.latest(db, self.app.store.vault, self.subject, self.values)

    def verified_at(self, db: apsw.Connection) -> float | None:
        return last.at if (last := self.latest(db)) and last.ok else None

    def forget(self, tx: Transaction) -> None:
        verifications.forget(tx, self.subject)

    async def run(self) -> CheckResult:
        """Run the test and store its result. If it passes, the requests that waited for it go on."""
        check = await self.check()
        record = partial(verifications.record, ok=check.ok, finding=check.finding, remedy=check.remedy)
        await self.app.database.write(lambda tx: record(tx, self.app.store.vault, self.subject, self.values))
        if check.ok:
            await self.app.requests.retry_blocked(self.page)
        return check


def server_test(app: Application, entry: SettingsEntry[Server]) -> SettingsTest:
    return SettingsTest(app, f"server:{entry.id}", entry.value, "servers", partial(_check_server, app, entry))


def indexer_test(app: Application, entry: SettingsEntry[Indexer]) -> SettingsTest:
    return SettingsTest(
        app, f"indexer:{entry.id}", entry.value, "indexers", partial(_check_indexer, app, entry.value)
    )


def destination_test(app: Application, destination: DestinationFolder) -> SettingsTest:
    roots = [str(root) for root in app.settings.approved_roots if destination.lies_in(root)]
    values, check = [str(destination.path), roots], partial(_check_destination, app, destination)
    return SettingsTest(app, f"destination:{destination.id}", values, "destinations", check)


async def _check_server(app: Application, entry: SettingsEntry[Server]) -> CheckResult:
    if (check := await checks.check_server(entry.value, is_from_url=bool(entry.locked))).ok:
        app.outages.note_working(entry.value)
        app.queue.end_hold()
    return check


async def _check_indexer(app: Application, indexer: Indexer) -> CheckResult:
    if (check := await checks.check_indexer(indexer)).ok:
        await app.indexers.note_test(indexer)
    return check


async def _check_destination(app: Application, destination: DestinationFolder) -> CheckResult:
    await _refresh_drive_state(app, destination.path)
    if (check := await checks.check_destination(destination, app.settings)).ok:
        await _refresh_drive_state(app, destination.path)  # the test may have created it
        if destination.kind in TITLE_KINDS:
            await app.scanner.start_if_troubled(destination.id)
    return check


async def _check_folder(app: Application, folder: Path, variable: str) -> CheckResult:
    await _refresh_drive_state(app, folder)
    check = await checks.check_folder(folder, variable, app.settings)
    if check.ok and await _folder_wait_reasons(app):
        app.queue.end_hold()
        await app.queue.end_folder_waits()
    return check


async def _folder_wait_reasons(app: Application) -> list[str]:
    """Return those reasons for which downloads wait that name the work or the finished folder."""
    reasons = [app.queue.hold.reason] if app.queue.hold else []
    reasons += await app.database.read(downloads.reasons_before_import)
    folders = [str(app.settings.work_dir), str(app.settings.finished_dir)]
    return [reason for reason in reasons if any(folder in reason for folder in folders)]


async def _refresh_drive_state(app: Application, folder: Path) -> None:
    """Record whether a folder's drive is there. The check that follows reports any problem, with a remedy."""
    with contextlib.suppress(Fault):
        await app.configuration.markers.require(folder)


async def last_result(app: Application, step: StepId) -> CheckResult | None:
    """Return what is known of a step, without testing anything. None if it awaits a test."""
    if step == "workers":
        return checks.check_workers(app.supervisor, app.monitor.problem_of)
    if step in ("folders", "destination") and (problems := _drive_problems(app.settings, step)):
        return CheckResult(False, " ".join(problems))  # whatever the last test found
    if step == "folders" and (waits := await _folder_wait_reasons(app)):
        return CheckResult(False, waits[0], "Fix that folder, or choose another.")
    known = await app.database.read(lambda db: [each.latest(db) for each in _tests_of(app, db, step)])
    if not known:
        return await _nothing_to_test(app, step)
    return _combine(
        step, [CheckResult(last.ok, last.finding, last.remedy) if last else None for last in known]
    )


async def run_step(app: Application, step: StepId) -> CheckResult | None:
    """Test everything that belongs to a step, and combine the results."""
    if step == "workers":
        workers = checks.check_workers(app.supervisor, app.monitor.problem_of)
        return _combine(step, [workers, await _check_database_write(app.database)])
    tests = await app.database.read(lambda db: _tests_of(app, db, step))
    if not tests:
        return await _nothing_to_test(app, step)
    return _combine(step, [*await checks.gather(each.run for each in tests)])


def is_optional(app: Application, step: StepId) -> bool:
    """Return whether Nooklet is ready without a step. An indexer has to work only once one is enabled."""
    return step == "indexer" and not app.settings.indexers


async def _nothing_to_test(app: Application, step: StepId) -> CheckResult:
    if step == "indexer":
        return _INDEXERS_DISABLED if await app.database.read(app.configuration.indexers) else _NO_INDEXER
    return _SERVERS_DISABLED if await app.database.read(app.configuration.servers) else _NO_SERVER


def _drive_problems(settings: Settings, step: StepId) -> list[str]:
    in_use = [destination.path for destination in settings.destination_folders if destination.in_use]
    folders = in_use if step == "destination" else [settings.work_dir, settings.finished_dir]
    return list(dict.fromkeys(filter(None, map(settings.markers.trouble, folders))))


def _tests_of(app: Application, db: apsw.Connection, step: StepId) -> list[SettingsTest]:
    settings = app.settings
    if step == "server":
        return [server_test(app, entry) for entry in app.configuration.servers(db) if entry.enabled]
    if step == "indexer":
        return [indexer_test(app, entry) for entry in app.configuration.indexers(db) if entry.enabled]
    if step == "destination":
        return [destination_test(app, each) for each in settings.destination_folders if each.in_use]
    folders = {WORK_VARIABLE: settings.work_dir, FINISHED_VARIABLE: settings.finished_dir}
    return [
        SettingsTest(app, f"folder:{name}", str(path), "storage", partial(_check_folder, app, path, name))
        for name, path in folders.items()
    ]


def _combine(step: StepId, outcomes: list[CheckResult | None]) -> CheckResult | None:
    """Combine a step's results. One working server or indexer is enough, but all else must work."""
    passed = [check for check in outcomes if check and check.ok]
    failed = [check for check in outcomes if check and not check.ok]
    enough = bool(passed) if step in ("server", "indexer") else len(passed) == len(outcomes)
    if not enough and not failed:
        return None
    findings = dict.fromkeys(check.finding for check in (passed + failed if enough else failed))
    return CheckResult(enough, " ".join(findings), failed[0].remedy if failed else None)


async def _check_database_write(database: Database) -> CheckResult:
    """Check the database, by writing a token and reading it back through another connection."""
    subject, remedy = f"commit:{secrets.token_hex(8)}", "Check the data folder's drive, and its free space."
    try:
        with trio.fail_after(_COMMIT_TIMEOUT):
            await database.write(lambda tx: verifications.leave_mark(tx, subject))
            found = await database.read(lambda db: verifications.exists(db, subject))
            await database.write(lambda tx: verifications.forget(tx, subject))
    except (trio.TooSlowError, apsw.Error) as error:
        return CheckResult(False, f"The database did not save a change ({logs.describe(error)}).", remedy)
    if not found:
        return CheckResult(False, "The database lost a change.", remedy)
    return CheckResult(True, "The database saves changes.")
