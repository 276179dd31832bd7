"""The health checks: pure functions that decide what is healthy, and say why not."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from msgspec import Struct

from nooklet.runtime.text import as_text
from nooklet.store.health import BacklogWatch
from nooklet.store.quarantine import QuarantineUsage
from nooklet.supervisor import Condition

CRASH_LOOP = 3  # crashes
MAIN = "main"  # the main process, which is judged like a worker
SEE_THE_LOG = "The System page shows its last error, and the log has the details."


class Finding(Struct, frozen=True):
    """The result of one health check.

    Anyone may read it without signing in, so only `detail` may hold a title, a path or an error.
    """

    name: str
    ok: bool = True
    reason: str | None = None  # with `ok`, a warning that does not fail the check
    remedy: str | None = None
    detail: str | None = None


@dataclass(frozen=True)
class HealthLimits:
    """How long something may go wrong before it counts as unhealthy, in seconds."""

    stall: float  # the longest that runnable work may stand still
    silence: float  # and that a worker may go without a heartbeat

    @property
    def recovery_time(self) -> float:
        """How long a worker must stay up, or a retry go on, to be believed."""
        return self.stall / 3


@dataclass(frozen=True)
class WorkerStatus:
    """The state of one of the supervisor's children at a check."""

    name: str
    condition: Condition = Condition.RUNNING
    silence: float = 0.0
    new_crashes: int = 0  # since the last check
    last_error: str | None = None


@dataclass(frozen=True)
class Backlog:
    """One kind of waiting work, as it stands at a check."""

    name: str
    subject: str  # begins a sentence
    remedy: str
    waiting: int = 0  # runnable, or blocked by something other than a person or a schedule
    mark: str = ""  # a new one is progress
    moved: bool = False  # and so is this
    resting: bool = False  # by design
    retrying_for: float | None = None  # when work that failed is due again
    obstacle: str | None = None


def track_worker(
    watch: BacklogWatch | None, worker: WorkerStatus, elapsed: float, limits: HealthLimits
) -> BacklogWatch | None:
    """Update a worker's crash count. Crashes add up until it has stayed up for a whole stall time."""
    if worker.new_crashes:
        return BacklogWatch(crashes=worker.new_crashes + (watch.crashes if watch else 0))
    if watch is None or worker.condition is not Condition.RUNNING or worker.silence > limits.silence:
        return watch
    seconds = watch.seconds + elapsed
    return watch._replace(seconds=seconds) if seconds < limits.stall else None


def worker_problem(watch: BacklogWatch | None, worker: WorkerStatus, limits: HealthLimits) -> str | None:
    """Say what is wrong with a worker, as the end of a sentence."""
    if worker.condition is Condition.DEAD:
        return "crashed too often, and is now tried only every few minutes."
    if watch and watch.crashes >= CRASH_LOOP and watch.seconds < limits.recovery_time:
        return f"keeps crashing, and has yet to stay up for {_duration(limits.recovery_time)}."
    if worker.condition is not Condition.STOPPED and worker.silence > limits.silence:
        return f"has been silent for over {_duration(limits.silence)}."
    return None


def check_worker(
    name: str, watch: BacklogWatch | None, worker: WorkerStatus, limits: HealthLimits
) -> Finding:
    if problem := worker_problem(watch, worker, limits):
        if worker.name == MAIN:
            remedy = "Read the end of each run's log, and check whether it is killed for lack of memory."
            return Finding(name, False, f"Nooklet's main process {problem}", remedy)
        return Finding(name, False, f"The worker {worker.name} {problem}", SEE_THE_LOG, worker.last_error)
    return Finding(name)


def track_backlog(
    watch: BacklogWatch | None, backlog: Backlog, elapsed: float, limits: HealthLimits
) -> BacklogWatch | None:
    """Update how long a backlog has stood still. That stops at the limit, so a long stall costs no writes."""
    if not backlog.waiting:
        return None
    if watch is None or backlog.moved or backlog.mark != watch.mark:
        return BacklogWatch(mark=backlog.mark)
    return watch if backlog.resting else watch._replace(seconds=min(watch.seconds + elapsed, limits.stall))


def check_backlog(
    watch: BacklogWatch | None, backlog: Backlog, limits: HealthLimits, *, was_failing: bool
) -> Finding:
    """Fail a backlog that has stalled. A retry may finish first, but only a long one ends an alarm."""
    retry = backlog.retrying_for
    is_excused = backlog.resting or (retry is not None and (retry >= limits.recovery_time or not was_failing))
    if watch is None or watch.seconds < limits.stall or is_excused:
        return Finding(backlog.name)
    reason = f"{backlog.subject} has made no progress for {_duration(limits.stall)} or more."
    return Finding(backlog.name, False, reason, backlog.remedy, backlog.obstacle)


def check_database(error: str | None) -> Finding:
    if error is None:
        return Finding("database")
    remedy = "Check the data folder's drive and its free space, and that no other program holds the database."
    return Finding("database", False, "The database cannot save changes.", remedy, error)


def check_monitor(since_check: float | None, timeout: float) -> Finding:
    if since_check is None:
        return Finding("monitor", False, "Nooklet is still starting.", "If that lasts, read the log.")
    if since_check > timeout:
        reason = "The liveness monitor has stopped checking, so the other checks are out of date."
        return Finding("monitor", False, reason, "Read the log, and restart Nooklet.")
    return Finding("monitor")


def check_dead_letters(new: int) -> Finding:
    if not new:
        return Finding("dead-letters")
    reason = f"Messages that failed every attempt in the last day: {new}."
    return Finding("dead-letters", True, reason, "Retry or discard them on the System page.")


def check_servers(errors: Sequence[str]) -> Finding:
    """Mention the news servers that are down. If work waits for one, that fails as a stall."""
    if not errors:
        return Finding("servers")
    reason = "A news server is down." if len(errors) == 1 else f"{len(errors)} news servers are down."
    remedy = "Nooklet keeps retrying. To try now, press Test in Settings > Servers."
    return Finding("servers", True, reason, remedy, " ".join(errors))


def check_quarantine(drives: Sequence[QuarantineUsage]) -> Finding:
    crowded = [each for each in drives if each.used * 10 >= each.total]
    if not crowded:
        return Finding("quarantine")
    shares = (
        f"{100 * each.used // each.total}% of the drive of {as_text(each.folder or 'the data folder')}"
        for each in crowded
    )
    reason = "Replaced and quarantined files take a tenth of a drive, or more."
    remedy = "Delete them in Settings > Cleanup, or let them expire in Settings > Preferences."
    return Finding("quarantine", True, reason, remedy, f"They take {', and '.join(shares)}.")


def check_drives(errors: Sequence[str]) -> Finding:
    """Mention the drives that are missing. If work waits for one, that fails as a stall."""
    if not errors:
        return Finding("drives")
    remedy = "Mount the drive. If you replaced it, say so in Settings > Storage."
    return Finding("drives", True, "A folder's drive is not available.", remedy, " ".join(errors))


def failed_checks(findings: Sequence[Finding]) -> list[Finding]:
    return [finding for finding in findings if not finding.ok]


def notification_for(alarms: Collection[str], findings: Sequence[Finding]) -> tuple[str, str] | None:
    """Return a heading and a text for the failures that are not among `alarms` yet, or for full recovery."""
    failing = failed_checks(findings)
    if fresh := [each for each in failing if each.name not in alarms]:
        lines = (" ".join(filter(None, (each.reason, each.detail, each.remedy))) for each in fresh)
        return "Nooklet is unhealthy", "\n".join(lines)
    return ("Nooklet is healthy again", "Every check passes.") if alarms and not failing else None


def _duration(seconds: float) -> str:
    return f"{seconds / 60:.0f} minutes" if seconds >= 120 else f"{round(seconds, 1):g} s"
