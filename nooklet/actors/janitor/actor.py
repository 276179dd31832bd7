"""The janitor actor: makes cleanup rounds of the download folders that the operator opts in.

It also owns the table of what lies in quarantine. `library/cleanup/` checks and removes the files.
"""

import logging
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from functools import partial
from pathlib import Path

import apsw
import trio

from nooklet.actors.configuration import Configuration
from nooklet.actors.janitor.quarantine_upkeep import QuarantineDeleter, ReplacedVideoTracker, record_restored
from nooklet.actors.messages import ComicQuarantined, LibraryChanged, MakeRound
from nooklet.actors.mylar import queries
from nooklet.actors.notifier import events
from nooklet.library import quarantine as on_disk
from nooklet.library.cleanup import checker, remover
from nooklet.library.cleanup.model import CleanupFinding, CleanupScope, resolve_paths
from nooklet.library.quarantine import QuarantineReceipt
from nooklet.runtime.actor import Actor
from nooklet.runtime.clock import HOUR
from nooklet.runtime.database import Database, Transaction
from nooklet.runtime.drive import Drive
from nooklet.runtime.faults import Fault
from nooklet.runtime.messages import Delivery, Lane
from nooklet.runtime.text import as_text
from nooklet.runtime.timekeeper import Timekeeper
from nooklet.settings import Settings
from nooklet.store import cleanup_rounds, downloads, quarantine, users
from nooklet.store.quarantine import QuarantineItem
from nooklet.usenet.filenames import is_comic

ROUND_INTERVAL = 6 * HOUR

_BATCH = 25  # Mylar is asked again after so many actions

log = logging.getLogger(__name__)


def schedule_round(tx: Transaction, due: float | None = None) -> None:
    tx.send(MakeRound(), due=due, key="round")


class Janitor(Actor[MakeRound]):
    """The actor that makes a cleanup round every few hours, and looks after the quarantine."""

    lane = Lane("janitor", accepts=(MakeRound,))

    def __init__(self, database: Database, configuration: Configuration) -> None:
        super().__init__(database)
        self._configuration = configuration
        self._drive = Drive(configuration.current.quarantine_dir)
        self.deleter = QuarantineDeleter(database, configuration)
        self.replaced = ReplacedVideoTracker(database, configuration)

    async def work(self) -> None:
        async with trio.open_nursery() as nursery:
            for task in (self.sync_quarantine, self.deleter.run, self.replaced.run):
                nursery.start_soon(task)

    async def handle(self, delivery: Delivery[MakeRound]) -> None:
        settings = self._configuration.current
        chosen = await self.database.read(cleanup_rounds.load_settings)
        if not chosen.folders:
            return
        findings: list[CleanupFinding] = []
        trouble = None
        cleanup = CleanupRound(settings, partial(self.database.read, busy_folders), self.database.time)
        try:
            scope = await cleanup.scope(chosen.folders, chosen.libraries, chosen.settle, unattended=True)
            async for finding in cleanup.findings(scope, apply=chosen.applies):
                findings.append(finding)
                if await self.database.read(cleanup_rounds.load_settings) != chosen:
                    break  # a new round is on its way
        except Fault as fault:
            log.warning("%s", trouble := str(fault))
        log.info("The round found: %s", dict(Counter(finding.outcome for finding in findings)) or "nothing")
        await self.sync_quarantine()

        def commit(tx: Transaction) -> None:
            tx.ack(delivery)
            rows = [(each.file.path, each.outcome, each.reason) for each in findings]
            cleanup_rounds.record(tx, rows, trouble)
            schedule_round(tx, tx.now + ROUND_INTERVAL)

        await self.database.write(commit)

    def give_up(self, tx: Transaction, message: MakeRound, error: str) -> None:
        cleanup_rounds.record(tx, [], f"The cleanup round crashed repeatedly ({error}).")
        schedule_round(tx, tx.now + ROUND_INTERVAL)

    async def sync_quarantine(self) -> None:
        """Compare the data folder's quarantine with its rows. No library's drive is touched.

        The receipts are the record: `nooklet cleanup` writes them too, and a crash may come after one.
        """
        folder = self._configuration.current.quarantine_dir
        try:
            settled = await self.database.read(quarantine.settled_ids)
            receipts = await self._drive.run(partial(on_disk.unlisted_receipts, folder, settled))
            if corrupt := [each for each in receipts if each.sha256]:
                await self.database.write(partial(_record_receipts, corrupt))
            places = await self.database.read(quarantine.places)
            if changes := await self._drive.run(partial(on_disk.missing_changes, folder, places)):
                await self.database.write(lambda tx: quarantine.mark_missing(tx, changes))
        except Fault as fault:
            log.warning("Could not check the quarantine: %s", fault)

    async def restore(self, item: QuarantineItem, user_id: int) -> None:
        """Put a corrupt comic back where it was.

        Raises a Fault if its place is taken, or its drive is away.
        """
        folder, now = self._configuration.current.quarantine_dir, self.database.clock()
        async with self.deleter.lock:
            await trio.to_thread.run_sync(on_disk.restore, item.id, folder, now)

        def commit(tx: Transaction) -> None:
            record_restored(tx, item.id, item.source, user_id)
            destinations = self._configuration.current.destination_folders
            if any(Path(item.source).is_relative_to(each.path) for each in destinations):
                tx.send(LibraryChanged((item.source,)))

        await self.database.write(commit)


def busy_folders(db: apsw.Connection) -> list[str]:
    """The folders of unfinished downloads, which a round leaves alone."""
    return [path for each in downloads.with_data(db) for path in (each.staging, each.folder) if path]


class CleanupRound:
    """One cleanup round, for the daemon or for `nooklet cleanup`."""

    def __init__(
        self, settings: Settings, busy: Callable[[], Awaitable[list[str]]], time: Timekeeper | None = None
    ) -> None:
        self._settings, self._busy, self._time = settings, busy, time
        self._drive = Drive("A download or library folder")

    async def scope(
        self,
        folders: Iterable[Path | str],
        libraries: Iterable[Path | str],
        settle: float,
        *,
        unattended: bool,
    ) -> CleanupScope:
        """Resolve the folders of a round.

        If it is `unattended`, a file that was only just moved in has to settle too.
        """
        settings, settle = self._settings, self._apparent_age(settle)
        others = [each.path for each in settings.destination_folders]
        others += [settings.work_dir, settings.youtube_work_dir]

        def resolve() -> CleanupScope:
            proof = resolve_paths(libraries)
            [data_dir] = resolve_paths([settings.data_dir])
            untouchable = (*proof, *resolve_paths(others))
            return CleanupScope(resolve_paths(folders), proof, untouchable, data_dir, settle, unattended)

        return await self._drive.run(resolve)

    async def findings(self, scope: CleanupScope, *, apply: bool) -> AsyncIterator[CleanupFinding]:
        """Check each file, and with `apply` act on it.

        Raises a Fault if a folder is missing or does not answer.
        """
        if apply:
            await self._drive.run(partial(remover.undo_interrupted, scope))
        found = await self._drive.run(partial(checker.check_downloads, scope, await self._busy_folders()))
        due = [finding for finding in found if finding.outcome != "kept"]
        size = _BATCH if apply else len(due) + 1
        for start in range(0, len(due), size):
            batch = due[start : start + size]
            comics = [each.file.path for each in batch if is_comic(each.file.path.name)]
            grace = self._apparent_age(queries.SNATCH_GRACE)
            in_progress = await queries.comics_in_progress(self._settings, comics, grace) if comics else {}
            for finding in batch:
                if reason := in_progress.get(finding.file.path):
                    yield finding.kept(reason)
                else:
                    yield await self._apply(scope, finding) if apply else finding
        for finding in found:
            if finding.outcome == "kept":
                yield finding

    def _apparent_age(self, age: float) -> float:
        """How old a file must look to be surely `age` old, as the clock may have been set forward."""
        return self._time.now() - self._time.surely_ago(age) if self._time and age else age

    async def _apply(self, scope: CleanupScope, finding: CleanupFinding) -> CleanupFinding:
        if any(map(finding.file.path.is_relative_to, await self._busy_folders())):
            return finding.kept(checker.IN_USE)
        categories = self._settings.preferences.categories
        return await self._drive.run(partial(remover.apply_finding, scope, finding, categories))

    async def _busy_folders(self) -> tuple[Path, ...]:
        folders = await self._busy()
        return await self._drive.run(lambda: resolve_paths(folders))


def _record_receipts(receipts: list[QuarantineReceipt], tx: Transaction) -> None:
    names = []
    for receipt in receipts:
        quarantine.add(tx, QuarantineItem.of(receipt), is_settled=False)
        if receipt.is_source_removed and quarantine.settle(tx, receipt.id):
            tx.send(ComicQuarantined(receipt.id))
            names.append(as_text(Path(receipt.source).name))
    for user in users.administrators(tx.db) if names else ():
        tx.send(events.comics_quarantined(user.id, names))
