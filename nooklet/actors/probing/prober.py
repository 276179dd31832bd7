"""The prober: it has the pool take a transfer's first steps, in a folder that the download can adopt."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import trio

from nooklet.actors.configuration import Configuration
from nooklet.actors.pool.client import PoolClient
from nooklet.actors.pool.protocol import Postponed, Probe, Rejected, Report, Sampled
from nooklet.actors.probing.findings import Dead, Finding, Undecided, Viable
from nooklet.actors.probing.folders import Folders
from nooklet.actors.probing.visit import Visit
from nooklet.actors.queue import intake, room
from nooklet.actors.queue.intake import HeadStart
from nooklet.releases import capacity
from nooklet.releases.capacity import Admission, Admit, Job
from nooklet.runtime.database import Database
from nooklet.runtime.faults import Cause, ConfigurationFault, ContentFault, InfrastructureFault, innermost
from nooklet.runtime.heartbeat import Heartbeat
from nooklet.settings import NO_SERVER
from nooklet.store.downloads import Choice
from nooklet.usenet.manifest import Sight

MOST_AT_ONCE = 3

Chooser = Callable[[Sequence[str]], Sequence[str]]


@dataclass(frozen=True)
class _Subject:
    title: str
    passwords: list[str] = field(repr=False)
    compressed_nzb: bytes = field(repr=False)
    fingerprint: str
    size: int
    first_articles: int  # their bytes, which any look takes


class Prober:
    def __init__(self, database: Database, configuration: Configuration, pool: PoolClient) -> None:
        self._database, self._configuration, self._pool = database, configuration, pool
        self._folders, self._drives = Folders(database), room.Drives()
        self._turns = trio.Semaphore(MOST_AT_ONCE)

    async def run(self, pulse: Heartbeat) -> None:
        """Clear what a crash left."""
        async with trio.open_nursery() as nursery:
            nursery.start_soon(pulse.keep_beating)
            await self._folders.sweep(self._configuration.current.work_dir)

    def retry_servers(self) -> None:
        """Try the servers that are down now, because a person asks."""
        self._pool.outages.retry_now()

    @contextlib.asynccontextmanager
    async def probe(
        self, nzb: bytes, name: str, *, password: str | None = None, choose: Chooser | None = None
    ) -> AsyncIterator[Finding]:
        """Raises InfrastructureFault or ConfigurationFault when no server, or no disk, can answer.

        `choose` may block. It gets the videos' names, if they can be known, and returns those that are
        wanted; none means the whole release. What was fetched is deleted with the block, unless a
        download was added inside it, with the finding's `head_start` and the same password.
        """
        async with self._folders.lend(self._configuration.current.work_dir) as folder:
            async with self._turns:
                try:
                    subject = await _read(nzb, name, password)
                except ContentFault as fault:
                    finding: Finding = Dead(str(fault))
                else:
                    finding = await self._look_into(subject, folder, choose)
            yield finding

    async def _look_into(self, subject: _Subject, folder: Path, choose: Chooser | None) -> Finding:
        if not (servers := list(self._configuration.current.servers)):
            raise ConfigurationFault(NO_SERVER)
        markers = await self._configuration.markers.require(self._configuration.current.finished_dir, folder)
        for_whole = await self._room_for(Job(subject.size), folder)
        if not isinstance(for_whole, Admit):
            least = Job(subject.first_articles, one_pass=True)
            if not isinstance(
                for_look := await self._room_for(least, folder) if choose else for_whole, Admit
            ):
                return for_look

        async def decide(videos: list[str]) -> list[str] | None:
            wanted = set(await trio.to_thread.run_sync(choose, tuple(videos))) if choose else set()
            chosen = [video for video in videos if video in wanted]
            return chosen if chosen or isinstance(for_whole, Admit) else None

        order = Probe(
            folder.name,
            subject.compressed_nzb,
            str(folder),
            servers,
            subject.title,
            subject.passwords,
            markers=markers,
        )
        started = trio.current_time()
        report = await self._visit(order, decide)
        match report.outcome:
            case Sampled(sight):
                return await self._weigh(subject, folder, report, sight, trio.current_time() - started)
            case Rejected(reason, is_wrong_content=is_wrong_content):
                return Dead(reason, subject.fingerprint, is_wrong_content)
            case Postponed(_, reason, affects_all=False, awaits_server=awaits_server):
                return Undecided(reason, awaits_server)
            case Postponed(cause, reason):
                raise (ConfigurationFault if cause is Cause.CONFIGURATION else InfrastructureFault)(reason)
        assert not isinstance(for_whole, Admit)  # for that was why it was stopped
        return for_whole

    async def _visit(
        self, order: Probe, decide: Callable[[list[str]], Awaitable[list[str] | None]]
    ) -> Report:
        try:
            report = await Visit(self._database, self._configuration, self._pool).run(order, decide)
        except ExceptionGroup as group:
            raise innermost(group) from None
        if await room.has_left(order.markers, work := Path(order.staging).parent):
            await self._configuration.markers.require(work)  # the outcome says nothing of the release
            raise InfrastructureFault(f"{work} was wiped during the probe.")
        return report

    async def _weigh(
        self, subject: _Subject, folder: Path, report: Report, sight: Sight, seconds: float
    ) -> Finding:
        progress = report.progress
        one_pass = room.is_one_pass(report.route, progress.articles_missing)
        admission = await self._room_for(Job(progress.wanted_bytes, progress.done_bytes, one_pass), folder)
        if not isinstance(admission, Admit):
            return admission
        choice = Choice(tuple(sight.chosen), progress.wanted_bytes) if sight.chosen else None
        head_start = HeadStart(str(folder), progress, seconds, report.route, choice, sight.whole_reason)
        return Viable(subject.fingerprint, tuple(sight.videos), head_start)

    async def _room_for(self, job: Job, folder: Path) -> Admission:
        disks = await self._drives.measure(folder.parent, self._configuration.current.finished_dir)
        return capacity.admit(job, await self._database.read(room.active_jobs), disks)


async def _read(upload: bytes, name: str, password: str | None) -> _Subject:
    nzb, title, passwords = await intake.read_nzb(upload, name, password)
    return _Subject(title, passwords, nzb.packed, nzb.fingerprint, nzb.size, nzb.first_articles)
