"""The health monitor, and the file by which it knows whether Nooklet's last run crashed."""

import contextlib
import logging
from collections import deque
from pathlib import Path

import apsw
import trio

from nooklet.actors.liveness import rules
from nooklet.actors.liveness.backlogs import BacklogReader
from nooklet.actors.liveness.rules import Backlog, Finding, HealthLimits, WorkerStatus
from nooklet.actors.notifier import events
from nooklet.actors.pool.client import ServerOutages
from nooklet.runtime import heartbeat, logs, mailbox
from nooklet.runtime.clock import DAY
from nooklet.runtime.database import Database, Transaction
from nooklet.runtime.faults import Fault
from nooklet.runtime.heartbeat import Heartbeat
from nooklet.runtime.messages import Wakeup
from nooklet.settings import Settings
from nooklet.store import health, quarantine, users
from nooklet.store.health import BacklogWatch
from nooklet.store.youtube import downloads as videos
from nooklet.supervisor import Child, Supervisor

_MISSED_CHECKS = _MISSED_BEATS = 3
_LEAST_TIMEOUT = 10.0  # with the monitor itself, however short its interval
_WRITE_TIMEOUT = 20.0
_UNSENT_KEPT = 10  # changes that wait for the database to work again
_WORKER = "worker:"

_RUNNING = "running"

log = logging.getLogger(__name__)


class HealthMonitor:
    """Runs the checks every few seconds, keeps their results, and notifies administrators of each change."""

    def __init__(
        self,
        database: Database,
        settings: Settings,
        supervisor: Supervisor,
        backlogs: BacklogReader,
        outages: ServerOutages,
    ) -> None:
        self.interval = settings.health_interval
        self.changed = Wakeup()  # for the Kuma push
        self.backlogs: list[Backlog] = []  # as of the last check
        self.watches: dict[str, BacklogWatch] = {}
        self._database, self._supervisor, self._backlog_reader = database, supervisor, backlogs
        self._outages = outages
        self._limits = HealthLimits(settings.stall_seconds, _MISSED_BEATS * heartbeat.INTERVAL)
        self._timeout = max(_MISSED_CHECKS * self.interval, _LEAST_TIMEOUT)
        self._findings: list[Finding] = []
        self._quarantine = rules.check_quarantine([])
        self._checked_at: float | None = None
        self._crashes_seen: dict[Child, int] = {}
        self._alarms: frozenset[str] = frozenset()
        self._unsent: deque[tuple[str, str]] = deque(maxlen=_UNSENT_KEPT)
        self._saved: object = None
        self._saving_since: float | None = None
        self._save_error: str | None = None

    def findings(self) -> list[Finding]:
        """Return the last check's results. They come from memory, so it answers whatever has stopped."""
        since = None if self._checked_at is None else trio.current_time() - self._checked_at
        return [rules.check_monitor(since, self._timeout), *self._findings]

    def problem_of(self, child: Child) -> str | None:
        """Say what is wrong with `child` at this instant, or return None."""
        watch = self.watches.get(_WORKER + child.spec.name)
        problem = rules.worker_problem(watch, self._worker(child), self._limits)
        return f"It {problem}" if problem else None

    async def count_main_crash(self) -> None:
        """Record that the last run crashed. Call it before any worker starts.

        It saves at once, as the next crash may come at once.
        """
        await self._load()
        name, crashed = _WORKER + rules.MAIN, WorkerStatus(rules.MAIN, new_crashes=1)
        if watch := rules.track_worker(self.watches.get(name), crashed, 0, self._limits):
            self.watches = self.watches | {name: watch}
        with contextlib.suppress(Fault):  # each check tries again
            await self._save()

    async def _load(self) -> None:
        if self._saved is None:
            self._saved = self.watches, self._alarms = await self._database.read(
                lambda db: (health.watches(db), health.alarms(db))
            )

    async def run(self, pulse: Heartbeat) -> None:
        await self._load()
        checked = Wakeup()
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._keep_saving, checked)
            with (
                self._database.watching(*videos.TABLES) as videos_changed,
                self._database.watching("quarantine", "quarantine_drives") as quarantine_changed,
            ):
                videos_changed.wake()
                quarantine_changed.wake()
                while True:
                    if quarantine_changed.take():
                        drives = await self._database.read(quarantine.drive_usage)
                        self._quarantine = rules.check_quarantine(drives)
                    await self._check(videos_changed)
                    checked.wake()
                    pulse.beat(next_within=(pause := self._next_interval()))
                    await trio.sleep(pause)

    def _next_interval(self) -> float:
        """Return the time until the next check, which comes early when a worker is about to count as hung."""
        silences = (child.pulse.silence for child in self._supervisor.children.values())
        left = [self._limits.silence - each for each in silences if 0 < each <= self._limits.silence]
        return min(self.interval, min(left, default=self.interval) + 0.01)

    async def _check(self, videos_changed: Wakeup) -> None:
        self.backlogs = await self._backlog_reader.read_all(videos_changed)
        dead_letter_count = await self._database.read(
            lambda db: mailbox.count_dead_letters_since(db, self._database.clock() - DAY)
        )
        now, before = trio.current_time(), self._findings
        # A daemon that was frozen has seen nothing of that time.
        elapsed = 0.0 if self._checked_at is None else min(now - self._checked_at, self._timeout)
        self._findings = [
            rules.check_database(self._database_error()),
            rules.check_dead_letters(dead_letter_count),
            self._quarantine,
            rules.check_servers([str(fault) for fault in self._outages.faults()]),
            rules.check_drives(self._backlog_reader.drive_errors()),
            *self._check_backlogs(elapsed),
            *self._check_workers(elapsed),
        ]
        self._checked_at = now
        if notification := rules.notification_for(self._alarms, self._findings):
            self._unsent.append(notification)
            log.warning("%s. %s", *notification)
        self._alarms = frozenset(each.name for each in rules.failed_checks(self._findings))
        if rules.failed_checks(before) != rules.failed_checks(self._findings):
            self.changed.wake()

    def _check_backlogs(self, elapsed: float) -> list[Finding]:
        findings, watches = [], {name: w for name, w in self.watches.items() if name.startswith(_WORKER)}
        for backlog in self.backlogs:
            name = backlog.name
            if watch := rules.track_backlog(self.watches.get(name), backlog, elapsed, self._limits):
                watches[name] = watch
            was_failing = name in self._alarms
            findings.append(rules.check_backlog(watch, backlog, self._limits, was_failing=was_failing))
        self.watches = watches
        return findings

    def _check_workers(self, elapsed: float) -> list[Finding]:
        children = self._supervisor.children.values()
        workers = {_WORKER + child.spec.name: self._worker(child) for child in children}
        workers[_WORKER + rules.MAIN] = WorkerStatus(rules.MAIN)
        self._crashes_seen = {child: child.crashes for child in children}
        # One that is gone may only be late to start, so its crashes are forgotten as slowly as any.
        for name in {*workers, *(name for name in self.watches if name.startswith(_WORKER))}:
            worker = workers.get(name) or WorkerStatus(name)
            if watch := rules.track_worker(self.watches.pop(name, None), worker, elapsed, self._limits):
                self.watches[name] = watch
        checked = (
            rules.check_worker(name, self.watches.get(name), worker, self._limits)
            for name, worker in workers.items()
        )
        # Each open request has a coordinator, and how many there are is no stranger's business.
        permanent = {_WORKER + child.spec.name for child in children if child.spec.restart.permanent}
        return [each for each in checked if each.name in permanent or not each.ok]

    def _worker(self, child: Child) -> WorkerStatus:
        crashes = child.crashes - self._crashes_seen.get(child, 0)
        return WorkerStatus(child.spec.name, child.condition, child.pulse.silence, crashes, child.last_error)

    def _database_error(self) -> str | None:
        if self._saving_since is not None and trio.current_time() - self._saving_since > _WRITE_TIMEOUT:
            return f"A write has waited for over {_WRITE_TIMEOUT:.0f} s."
        return self._database.trouble or self._save_error

    async def _keep_saving(self, checked: Wakeup) -> None:
        """Save after each check, in its own task, so that a hung write is noticed and blocks nothing."""
        while True:
            await checked.wait()
            self._saving_since = trio.current_time()
            try:
                await self._save()
                self._save_error = None
            except (Fault, apsw.Error) as error:
                self._save_error = logs.describe(error)
            finally:
                self._saving_since = None

    async def _save(self) -> None:
        """Store the monitor's state, and send the notifications that are waiting.

        With nothing new the transaction is empty: it tests the writer's lock, and touches no disk.
        """
        watches = {name: watch for name, watch in self.watches.items() if watch.seconds or watch.crashes}
        alarms, unsent = self._alarms, list(self._unsent)
        # Only a real change shows that a disk which was full takes one again.
        is_due = (watches, alarms) != self._saved or self._database.trouble is not None

        def commit(tx: Transaction) -> None:
            if is_due:
                health.save(tx, watches, alarms)
            for heading, text in unsent:
                for user in users.administrators(tx.db):
                    tx.send(events.health_changed(user.id, heading, text))

        await self._database.write(commit)
        self._saved = watches, alarms
        for notification in unsent:
            if notification in self._unsent:
                self._unsent.remove(notification)


def mark_running(data_dir: Path) -> bool:
    """Create the empty file that exists while Nooklet runs. Returns whether a crash had left it there."""
    with contextlib.suppress(OSError):  # no reason to stay down
        try:
            (data_dir / _RUNNING).touch(exist_ok=False)
        except FileExistsError:
            return True
    return False


def mark_stopped(data_dir: Path) -> None:
    with contextlib.suppress(OSError):
        (data_dir / _RUNNING).unlink()
