"""The prober: checks a release before it is queued. Is it complete, what does it hold, and is there space?

A probe has the pool take a transfer's first steps, in a staging folder that the download can then adopt.
"""

import contextlib
import logging
import os
import re
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import trio

from nooklet.actors import disk_space
from nooklet.actors.configuration import Configuration
from nooklet.actors.pool.client import PoolClient
from nooklet.actors.pool.protocol import (
    ChooseVideos,
    ContinueProbe,
    JobRejected,
    JobReport,
    Postponed,
    Probed,
    ProbeOrder,
)
from nooklet.actors.queue.commands import Prefetch, read_nzb
from nooklet.library.files import delete_tree
from nooklet.releases import capacity
from nooklet.releases.capacity import Admission, Admit, BlockedByDisk, SpaceNeed, TooLarge, WaitForSpace
from nooklet.releases.inspections import ReleaseInspection
from nooklet.runtime.clock import MINUTE
from nooklet.runtime.database import Database
from nooklet.runtime.faults import (
    Cause,
    ConfigurationFault,
    ContentFault,
    Fault,
    InfrastructureFault,
    innermost,
)
from nooklet.runtime.heartbeat import Heartbeat
from nooklet.runtime.link import LinkBroken
from nooklet.runtime.messages import Wakeup
from nooklet.settings import NO_SERVER
from nooklet.store import downloads
from nooklet.store.downloads import FileSelection
from nooklet.usenet.manifest import ProbeResult
from nooklet.usenet.nzb import NzbSummary

_FOLDER_NAME = re.compile(r"probe-[0-9a-f]{16}")
_CLEANUP_TIMEOUT = 2.0  # what takes longer is left to the next sweep
PROBE_TIMEOUT = 3 * MINUTE  # and what its bytes take on a slow line
_SLOW_LINE = 100_000  # bytes a second
_SHARE_OF_LIMIT = 0.2  # beside a transfer and other probes
_IN_FLIGHT = 100 << 20  # what a transfer may have asked for, and must receive before it can lend
_SAVE_INTERVAL = 1.0
# Takes the videos' names, and returns those to fetch, or None to end the probe.
_Decide = Callable[[list[str]], Awaitable[list[str] | None]]
MAX_CONCURRENT_PROBES = 3
Chooser = Callable[[Sequence[str]], Sequence[str]]
# Takes what is in the chosen videos, and returns whether the probe goes on.
InspectionJudge = Callable[[ReleaseInspection], Awaitable[bool]]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ViableRelease:
    """Verdict: nothing speaks against the release, and there is disk space for it."""

    fingerprint: str
    videos: tuple[str, ...]  # with their folders; none if they cannot be known yet
    prefetch: Prefetch
    reason: str = "Its samples are on the servers."

    @property
    def chosen(self) -> tuple[str, ...]:
        """The videos that will be fetched. Empty means the whole release."""
        return self.prefetch.choice.videos if self.prefetch.choice else ()


@dataclass(frozen=True)
class DeadRelease:
    """Verdict: the release itself is bad, and no later try would change that."""

    reason: str
    fingerprint: str | None = None  # None if it is no NZB
    is_wrong_content: bool = False
    is_incomplete: bool = False  # it lacks articles, which another post of the same file may have


@dataclass(frozen=True)
class UndecidedRelease:
    """Verdict: the release cannot be judged now, though another may be. It must not be excluded."""

    reason: str
    awaits_server: bool = False  # what the working servers lack may be on one that is down


@dataclass(frozen=True)
class InspectedRelease:
    """Verdict: the probe ended with its inspection, because its judge said so."""

    fingerprint: str
    inspection: ReleaseInspection


ProbeVerdict = (
    ViableRelease
    | InspectedRelease
    | DeadRelease
    | UndecidedRelease
    | WaitForSpace
    | BlockedByDisk
    | TooLarge
)


class Prober:
    """Runs probes, a few at a time, beside the queue's transfer."""

    def __init__(self, database: Database, configuration: Configuration, pool: PoolClient) -> None:
        self._database, self._configuration, self._pool = database, configuration, pool
        self._folders, self._gauge = _ProbeFolders(database), disk_space.DiskGauge()
        self._slots = trio.Semaphore(MAX_CONCURRENT_PROBES)

    async def run(self, pulse: Heartbeat) -> None:
        """Delete the probe folders that a crash left behind."""
        async with trio.open_nursery() as nursery:
            nursery.start_soon(pulse.keep_beating)
            await self._folders.sweep(self._configuration.current.work_dir)

    def retry_servers(self) -> None:
        """Try the servers that are down now, because a person asks."""
        self._pool.outages.retry_now()

    @contextlib.asynccontextmanager
    async def probe(
        self,
        upload: bytes | NzbSummary,
        name: str,
        *,
        password: str | None = None,
        choose: Chooser | None = None,
        judge: InspectionJudge | None = None,
    ) -> AsyncIterator[ProbeVerdict]:
        """Probe an NZB, and yield the verdict.

        Raises InfrastructureFault or ConfigurationFault when no server, or no disk, can answer.

        `choose` may block. It gets the videos' names, if they can be known, and returns those that are
        wanted; none means the whole release. With a `judge`, ffprobe reads those videos.

        What was fetched is deleted when the block ends, unless a
        download was added inside it, with the verdict's `prefetch` and the same password.
        """
        async with self._folders.temporary_folder(self._configuration.current.work_dir) as folder:
            async with self._slots:
                try:
                    nzb = await read_nzb(upload, name, password)
                except ContentFault as fault:
                    verdict: ProbeVerdict = DeadRelease(str(fault))
                else:
                    verdict = await self._probe(nzb, folder, SpaceNeed(nzb.size), choose, judge)
            yield verdict

    async def inspect(self, upload: bytes | NzbSummary, name: str, password: str | None) -> ProbeVerdict:
        """Inspect the videos of an NZB, and keep nothing. Raises like `probe`, or ContentFault for no NZB."""

        async def go_on(_: ReleaseInspection) -> bool:
            return False

        nzb, work = await read_nzb(upload, name, password), self._configuration.current.work_dir
        async with self._folders.temporary_folder(work) as folder, self._slots:
            return await self._probe(nzb, folder, SpaceNeed(nzb.first_articles, one_pass=True), None, go_on)

    async def _probe(
        self,
        nzb: NzbSummary,
        folder: Path,
        need: SpaceNeed,
        choose: Chooser | None,
        judge: InspectionJudge | None,
    ) -> ProbeVerdict:
        if not (servers := list(self._configuration.current.servers)):
            raise ConfigurationFault(NO_SERVER)
        markers = await self._configuration.markers.require(self._configuration.current.finished_dir, folder)
        space_for_all = await self._check_space(need, folder)
        space_to_start = space_for_all
        if choose and not isinstance(space_for_all, Admit):  # the chosen videos may still fit
            space_to_start = await self._check_space(SpaceNeed(nzb.first_articles, one_pass=True), folder)
        if not isinstance(space_to_start, Admit):
            return space_to_start

        async def decide(videos: list[str]) -> list[str] | None:
            wanted = set(await trio.to_thread.run_sync(choose, tuple(videos))) if choose else set()
            chosen = [video for video in videos if video in wanted]
            return chosen if chosen or isinstance(space_for_all, Admit) else None

        job_id, staging = folder.name, str(folder)
        order = ProbeOrder(
            job_id,
            nzb.packed,
            staging,
            servers,
            nzb.title,
            nzb.passwords,
            inspects=bool(judge),
            markers=markers,
        )
        started = trio.current_time()
        report = await self._run_in_pool(order, decide, judge)
        match report.outcome:
            case Probed(result):
                return await self._admit(nzb, folder, report, result, trio.current_time() - started)
            case JobRejected(reason, is_wrong_content=is_wrong_content, is_incomplete=is_incomplete):
                return DeadRelease(reason, nzb.fingerprint, is_wrong_content, is_incomplete)
            case Postponed(_, reason, affects_all=False, awaits_server=awaits_server):
                return UndecidedRelease(reason, awaits_server)
            case Postponed(cause, reason):
                raise (ConfigurationFault if cause is Cause.CONFIGURATION else InfrastructureFault)(reason)
        if report.inspection:
            return InspectedRelease(nzb.fingerprint, report.inspection)
        assert not isinstance(space_for_all, Admit)  # the probe was stopped for lack of space
        return space_for_all

    async def _run_in_pool(
        self, order: ProbeOrder, decide: _Decide, judge: InspectionJudge | None
    ) -> JobReport:
        try:
            report = await _ProbeRun(self._database, self._configuration, self._pool, judge).run(
                order, decide
            )
        except ExceptionGroup as group:
            raise innermost(group) from None
        if await disk_space.is_drive_gone(order.markers, work := Path(order.staging).parent):
            await self._configuration.markers.require(work)  # the outcome says nothing of the release
            raise InfrastructureFault(f"{work} was wiped during the probe.")
        return report

    async def _admit(
        self, nzb: NzbSummary, folder: Path, report: JobReport, result: ProbeResult, seconds: float
    ) -> ProbeVerdict:
        """Give the verdict on a probe that passed, now that the size to fetch is known."""
        progress = report.progress
        one_pass = disk_space.is_one_pass(report.route, progress.articles_missing)
        need = SpaceNeed(progress.wanted_bytes, progress.done_bytes, one_pass)
        if not isinstance(admission := await self._check_space(need, folder), Admit):
            return admission
        choice = FileSelection(tuple(result.chosen), progress.wanted_bytes) if result.chosen else None
        prefetch = Prefetch(str(folder), progress, seconds, report.route, choice, result.whole_reason)
        return ViableRelease(nzb.fingerprint, tuple(result.videos), prefetch)

    async def _check_space(self, job: SpaceNeed, folder: Path) -> Admission:
        disks = await self._gauge.measure(folder.parent, self._configuration.current.finished_dir)
        return capacity.admit(job, await self._database.read(disk_space.space_needs), disks)


class _ProbeRun:
    """One probe's job in the pool: meters its traffic, keeps its deadline, and answers its questions."""

    def __init__(
        self,
        database: Database,
        configuration: Configuration,
        pool: PoolClient,
        judge: InspectionJudge | None,
    ) -> None:
        self._judge, self._inspected = judge, trio.Event()
        self._database, self._configuration, self._pool = database, configuration, pool
        self._stop, self._new_report = trio.Event(), Wakeup()
        self._last: JobReport | None = None
        self._started = trio.current_time()
        self._deadline = trio.CancelScope(deadline=self._started + PROBE_TIMEOUT)

    async def run(self, order: ProbeOrder, decide: _Decide) -> JobReport:
        """Run the job, and return the report that has its outcome.

        Raises InfrastructureFault, or whatever `decide` raises.
        """
        try:
            with self._deadline:
                await self._pool.ready()
                await self._pool.sync_limits(self._database, self._configuration.current)
                await self._run_job(order, decide)
        except* LinkBroken:
            raise InfrastructureFault("The downloader stopped while it was probing the release.") from None
        finally:
            with trio.move_on_after(_SAVE_INTERVAL, shield=True):
                await self._pool.traffic.save(self._database)
        if not (self._last and self._last.outcome) or self._deadline.cancelled_caught:
            raise InfrastructureFault(
                "The news servers were too slow to deliver the release's sample articles."
            )
        return self._last

    async def _run_job(self, order: ProbeOrder, decide: _Decide) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._keep_metering)
            nursery.start_soon(self._choose_videos, order, decide)
            nursery.start_soon(self._judge_inspection, order)
            await self._pool.run_job(order, self._stop, self._on_report)
            nursery.cancel_scope.cancel()

    def _on_report(self, report: JobReport) -> None:
        self._last = report
        received = sum(report.received.values())
        seconds = received / _SLOW_LINE
        if limit := self._configuration.current.preferences.speed_limit:
            seconds += (received / _SHARE_OF_LIMIT + _IN_FLIGHT) / limit
        self._deadline.deadline = self._started + PROBE_TIMEOUT + seconds
        self._new_report.wake()
        if report.inspection:
            self._inspected.set()

    async def _choose_videos(self, order: ProbeOrder, decide: _Decide) -> None:
        while not (self._last and self._last.offer):
            await self._new_report.wait()
        if (chosen := await decide(self._last.offer)) is None:
            self._stop.set()
        else:
            await self._pool.send(ChooseVideos(order.job_id, chosen))

    async def _judge_inspection(self, order: ProbeOrder) -> None:
        await self._inspected.wait()
        if self._judge and self._last and self._last.inspection:
            if await self._judge(self._last.inspection):
                await self._pool.send(ContinueProbe(order.job_id))
            else:
                self._stop.set()

    async def _keep_metering(self) -> None:
        while True:
            await trio.sleep(_SAVE_INTERVAL)
            await self._pool.traffic.save(self._database)
            await self._pool.sync_limits(self._database, self._configuration.current)


class _ProbeFolders:
    """The probes' staging folders. Each is deleted after its probe, unless a download has adopted it."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._in_use: set[str] = set()
        self._one_sweep = trio.Lock()
        self._threads = trio.CapacityLimiter(2)  # a dead mount keeps each thread that asks it

    @contextlib.asynccontextmanager
    async def temporary_folder(self, work: Path) -> AsyncIterator[Path]:
        """Yield a path that is yet to be created. Only within the block may a download adopt it."""
        self._in_use.add(name := f"probe-{secrets.token_hex(8)}")
        try:
            yield work / name
        finally:
            self._in_use.remove(name)
            with trio.move_on_after(_CLEANUP_TIMEOUT, shield=True):
                await self.sweep(work)

    async def sweep(self, work: Path) -> None:
        """Delete each probe folder that no probe is using and no download has adopted."""
        in_thread = partial(trio.to_thread.run_sync, abandon_on_cancel=True, limiter=self._threads)
        async with self._one_sweep:
            names = await in_thread(_list_probe_folders, work)
            # In this order: a folder that is out of use can no longer be adopted.
            idle = [name for name in names if name not in self._in_use]
            owned = await self._database.read(lambda db: downloads.adopted_folders(db, idle))
            for name in set(idle) - owned:
                try:
                    await in_thread(delete_tree, work / name)
                except Fault as fault:
                    log.warning("%s", fault)


def _list_probe_folders(work: Path) -> list[str]:
    try:
        return list(filter(_FOLDER_NAME.fullmatch, os.listdir(work)))
    except OSError:  # the queue and the checklist tell of a folder that is away
        return []
