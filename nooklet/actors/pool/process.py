"""The pool's child process: runs the transfers and probes that the main process orders."""

import errno
import gc
import itertools
import logging
import tempfile
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import trio
from msgspec.structs import replace

from nooklet.actors.pool.protocol import (
    ChooseVideos,
    ContinueProbe,
    Fetched,
    FetchOrder,
    JobOutcome,
    JobRejected,
    JobReport,
    JobUpdate,
    LimitSpeed,
    PoolCommand,
    PoolOrder,
    Postponed,
    Probed,
    ProbeOrder,
    RangeRequest,
    RankJobs,
    SelectionWidened,
    SetAllowances,
    StopJob,
    Stopped,
)
from nooklet.actors.pool.ranges import RangeService
from nooklet.releases.inspections import ReleaseInspection
from nooklet.runtime import child, logs
from nooklet.runtime.clock import HOUR, MINUTE
from nooklet.runtime.drive import on_disk
from nooklet.runtime.faults import Cause, ContentFault, Fault, disk_fault, innermost
from nooklet.runtime.link import LinkBroken, ProcessLink
from nooklet.runtime.messages import Wakeup
from nooklet.runtime.tls import client_context
from nooklet.usenet import nzb
from nooklet.usenet.content_checks import PasswordFault, WrongContent
from nooklet.usenet.nntp.errors import ArticlesUnanswered, ServerFault, ServerProblem
from nooklet.usenet.nntp.server_state import ServerChange, SharedState
from nooklet.usenet.transfer.filling import FillingTransfer
from nooklet.usenet.transfer.selection import NeedsWholeRelease, ReleaseContents
from nooklet.usenet.transfer.transfer import NzbTransfer, TransferOptions
from nooklet.usenet.transfer.verification import IncompleteRelease

_REPORT_INTERVAL = 0.25
_QUIET_TICKS = 4  # of those intervals, between the reports of a job that has no news

log = logging.getLogger(__name__)


@dataclass(eq=False)
class _RunningJob:
    """The state of a transfer or probe that later messages may change."""

    ended: trio.Event = field(default_factory=trio.Event)
    stop: trio.CancelScope = field(default_factory=trio.CancelScope)
    wake_reporter: Wakeup = field(default_factory=Wakeup)
    offer: list[str] = field(default_factory=list)
    chosen: list[str] = field(default_factory=list)
    has_chosen: trio.Event = field(default_factory=trio.Event)
    inspects: bool = False
    inspection: ReleaseInspection | None = None
    may_continue: trio.Event = field(default_factory=trio.Event)

    def update(self, message: JobUpdate) -> None:
        match message:
            case ChooseVideos(_, videos):
                self.chosen = videos
                self.has_chosen.set()
            case ContinueProbe():
                self.may_continue.set()
            case StopJob():
                self.stop.cancel()

    async def choose(self, videos: list[str]) -> list[str]:
        """Offer these videos to the main process, and wait for its choice."""
        self.offer = videos
        self.wake_reporter.wake()
        await self.has_chosen.wait()
        self.offer = []
        return self.chosen

    async def inspect(self, transfer: NzbTransfer, release: ReleaseContents, chosen: Collection[str]) -> None:
        """Report what is in the videos, and wait until the main process lets the probe go on."""
        from nooklet.actors.pool.inspection import ReleaseInspector  # plain downloads never need it

        self.inspection = await ReleaseInspector(transfer.reader).run(release, chosen)
        self.wake_reporter.wake()
        await self.may_continue.wait()
        self.inspection = None


class PoolProcess:
    """Receives the main process's messages, and runs each job in a task of its own."""

    def __init__(self, link: ProcessLink) -> None:
        self._link = link
        self._tls = client_context()
        self._shared = SharedState()
        self._ranges = RangeService(link)
        self._ranks: dict[str, int] = {}  # by job id
        self._transfers: dict[str, NzbTransfer] = {}  # the queue's, by job id
        self._jobs: dict[str, _RunningJob] = {}

    async def serve(self) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._link.keep_beating)
            nursery.start_soon(self._shared.run_connections)
            while True:
                message = await self._link.receive(PoolCommand)
                if isinstance(message, LimitSpeed):
                    self._shared.limiter.set_limit(message.bytes_per_second)
                elif isinstance(message, ServerChange):
                    self._shared.servers[message.server].apply(message)
                elif isinstance(message, RangeRequest):
                    nursery.start_soon(self._ranges.answer, message)
                elif isinstance(message, SetAllowances):
                    self._shared.allow(message.allowances)
                elif isinstance(message, RankJobs):
                    self._ranks = {job_id: rank for rank, job_id in enumerate(message.job_ids)}
                    self._rank_transfers()
                elif isinstance(message, PoolOrder):
                    earlier, self._jobs[message.job_id] = self._jobs.get(message.job_id), _RunningJob()
                    nursery.start_soon(self._accept, message, self._jobs[message.job_id], earlier)
                elif message.job_id in self._jobs:
                    self._jobs[message.job_id].update(message)
                del message

    def _rank_transfers(self) -> None:
        for job_id, transfer in self._transfers.items():
            transfer.pool.rank = self._ranks.get(job_id, len(self._ranks))

    async def _accept(self, order: PoolOrder, job: _RunningJob, earlier: _RunningJob | None) -> None:
        logs.job.set(order.job_id)
        for secret in (*order.passwords, *(server.password for server in order.servers)):
            logs.conceal(secret)
        if earlier:  # two runs of one download never share its folder
            earlier.stop.cancel()
            await earlier.ended.wait()
        await self._run_job(order, job)
        self._transfers.pop(order.job_id, None)
        job.ended.set()
        if self._jobs.get(order.job_id) is job:
            del self._jobs[order.job_id]

    async def _run_job(self, order: PoolOrder, job: _RunningJob) -> None:
        transfer = await trio.to_thread.run_sync(self._prepare, order)
        if isinstance(order, FetchOrder):
            self._transfers[order.job_id] = transfer
            self._rank_transfers()

        def report(outcome: JobOutcome | None = None) -> JobReport:
            return JobReport(
                order.job_id,
                transfer.progress(),
                transfer.received_by_account(),
                transfer.route,
                job.offer,
                outcome,
                self._shared.servers.take_changes(),
                dict(self._shared.received),
                transfer.pool.has_backlog,
                job.inspection,
            )

        async def keep_reporting(ended: trio.Event) -> None:
            last: JobReport | None = None
            for tick in itertools.count():
                await job.wake_reporter.wait(_REPORT_INTERVAL)
                if ended.is_set():
                    return
                latest = report()
                if not tick % _QUIET_TICKS or latest.servers or replace(latest, traffic={}) != last:
                    last = replace(latest, traffic={})
                    await self._link.send(latest)

        outcome: JobOutcome = Stopped()
        async with trio.open_nursery() as nursery:
            nursery.start_soon(keep_reporting, ended := trio.Event())
            with job.stop, order.markers.guarding(), self._ranges.offering(order.job_id, transfer):
                is_probe = isinstance(order, ProbeOrder)
                job.inspects = isinstance(order, ProbeOrder) and order.inspects
                outcome = await (_run_probe(transfer, job) if is_probe else _outcome_of(transfer))
            ended.set()
            job.wake_reporter.wake()
        await self._link.send(report(outcome))

    def _prepare(self, order: PoolOrder) -> NzbTransfer:
        listing = nzb.Nzb.unpack(order.compressed_nzb)
        videos = order.videos if isinstance(order, FetchOrder) else ()
        options = TransferOptions(order.title, order.passwords, videos)
        kind = FillingTransfer if listing.other_posts else NzbTransfer
        return kind(listing, Path(order.staging), order.servers, self._tls, options, self._shared)


async def _run_probe(transfer: NzbTransfer, job: _RunningJob) -> JobOutcome:
    try:
        return await _outcome_of(transfer, probe=job)
    except Exception as error:  # a stranger's release must not cut off the transfer that runs beside it
        log.exception("A probe crashed")
        reason = f"Probing the release crashed ({logs.describe(error)})."
        return Postponed(Cause.INFRASTRUCTURE, reason, MINUTE, affects_all=False)


async def _outcome_of(transfer: NzbTransfer, probe: _RunningJob | None = None) -> JobOutcome:
    """Run the transfer, or only its probe, and turn each expected fault into an outcome."""
    try:
        if probe:
            inspect = partial(probe.inspect, transfer) if probe.inspects else None
            return Probed(await transfer.probe(probe.choose, inspect))
        return Fetched((await transfer.run()).damaged)
    except* (ServerFault, ArticlesUnanswered, NeedsWholeRelease, ContentFault, OSError) as group:
        error = innermost(group)
    match error:
        case ServerFault():
            return Postponed(error.cause, str(error), error.problem.retry_after, affects_all=True)
        case ArticlesUnanswered():
            return _postpone_for_server(error.fault, is_down=transfer.pool.is_down(error.fault.server))
        case NeedsWholeRelease():
            return SelectionWidened(str(error))
        case OSError():
            fault = disk_fault(error)
            affects_all = await _affects_whole_drive(error, transfer.folder.parent)
            return Postponed(fault.cause, str(fault), 10.0 if affects_all else MINUTE, affects_all)
    keep_data, is_wrong_content = isinstance(error, PasswordFault), isinstance(error, WrongContent)
    return JobRejected(str(error), keep_data, is_wrong_content, isinstance(error, IncompleteRelease))


async def _affects_whole_drive(error: OSError, work_folder: Path) -> bool:
    """Return whether any other download would fail too: the drive is full, or takes no new file."""

    def write() -> None:
        with tempfile.TemporaryFile(dir=work_folder, buffering=0) as file:
            file.write(b"x")

    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.ENODEV):
        return True
    try:
        await on_disk(work_folder, write)
    except (OSError, Fault):
        return True
    return False


def _postpone_for_server(fault: ServerFault, *, is_down: bool) -> Postponed:
    """Postpone one download that needs a server which is not answering.

    The server's return ends the wait. The hour is for articles that reach the other servers late.
    """
    reason = f"Some articles are still to be asked for. {fault}"
    seconds = HOUR if is_down else max(fault.problem.retry_after, MINUTE)
    awaits_server = is_down or fault.problem is ServerProblem.OWN_QUOTA
    return Postponed(fault.cause, reason, seconds, affects_all=False, awaits_server=awaits_server)


async def main() -> None:
    incoming, outgoing = child.attach()
    link = ProcessLink(trio.lowlevel.FdStream(incoming), trio.lowlevel.FdStream(outgoing))
    try:
        await PoolProcess(link).serve()
    except* LinkBroken:
        child.die()


if __name__ == "__main__":
    gc.freeze()  # so that no collection walks the modules
    trio.run(main)
