"""The actor that makes the rounds, and owns the table of what lies in quarantine."""

import logging
from collections import Counter
from functools import partial
from pathlib import Path

import trio

from nooklet.actors.configuration import Configuration
from nooklet.actors.janitor.deleting import Deleter
from nooklet.actors.janitor.replaced import ReplacedVideos
from nooklet.actors.janitor.rounds import Round, busy_folders
from nooklet.actors.messages import Announcement, ComicQuarantined, LibraryChanged, MakeRound
from nooklet.library import quarantine as on_disk
from nooklet.library.cleanup import quarantined
from nooklet.library.cleanup.grounds import Finding
from nooklet.library.quarantine import Receipt
from nooklet.runtime.actor import Actor
from nooklet.runtime.clock import HOUR
from nooklet.runtime.database import Database
from nooklet.runtime.drive import Drive
from nooklet.runtime.faults import Fault
from nooklet.runtime.messages import Delivery, Lane
from nooklet.runtime.text import as_text
from nooklet.runtime.transaction import Transaction
from nooklet.store import audit, quarantine, rounds, users
from nooklet.store.quarantine import Item

INTERVAL = 6 * HOUR

log = logging.getLogger(__name__)


def ask_for_round(tx: Transaction, due: float | None = None) -> None:
    tx.send(MakeRound(), due=due, key="round")


class Janitor(Actor[MakeRound]):
    lane = Lane("janitor", accepts=(MakeRound,))

    def __init__(self, database: Database, configuration: Configuration) -> None:
        super().__init__(database)
        self._configuration = configuration
        self._drive = Drive(configuration.current.quarantine_dir)
        self.deleter = Deleter(database, configuration)
        self.replaced = ReplacedVideos(database, configuration)

    async def work(self) -> None:
        async with trio.open_nursery() as nursery:
            for task in (self.catch_up, self.deleter.run, self.replaced.run):
                nursery.start_soon(task)

    async def handle(self, delivery: Delivery[MakeRound]) -> None:
        settings = self._configuration.current
        chosen = await self.database.read(rounds.load_settings)
        if not chosen.folders:
            return
        findings: list[Finding] = []
        trouble = None
        visit = Round(settings, partial(self.database.read, busy_folders), self.database.time)
        try:
            grounds = await visit.grounds(chosen.folders, chosen.libraries, chosen.settle, unattended=True)
            async for finding in visit.findings(grounds, apply=chosen.applies):
                findings.append(finding)
                if await self.database.read(rounds.load_settings) != chosen:  # a new round is on its way
                    break
        except Fault as fault:
            log.warning("%s", trouble := str(fault))
        log.info("The round found: %s", dict(Counter(finding.outcome for finding in findings)) or "nothing")
        await self.catch_up()

        def commit(tx: Transaction) -> None:
            tx.ack(delivery)
            rounds.record(tx, [(each.file.path, each.outcome, each.reason) for each in findings], trouble)
            ask_for_round(tx, tx.now + INTERVAL)

        await self.database.write(commit)

    def give_up(self, tx: Transaction, message: MakeRound, error: str) -> None:
        rounds.record(tx, [], f"The round crashed again and again ({error}).")
        ask_for_round(tx, tx.now + INTERVAL)

    async def catch_up(self) -> None:
        """Compare the data folder's quarantine with its rows. No library's drive is touched.

        The receipts are the record: `nooklet cleanup` writes them too, and a crash may come after one.
        """
        folder = self._configuration.current.quarantine_dir
        try:
            settled = await self.database.read(quarantine.settled_ids)
            receipts = await self._drive.run(partial(quarantined.unlisted_receipts, folder, settled))
            if corrupt := [each for each in receipts if each.sha256]:
                await self.database.write(partial(_enter, corrupt))
            places = await self.database.read(quarantine.places)
            if changes := await self._drive.run(partial(quarantined.comings_and_goings, folder, places)):
                await self.database.write(lambda tx: quarantine.mark_missing(tx, changes))
        except Fault as fault:
            log.warning("The quarantine was not looked at: %s", fault)

    async def restore(self, item: Item, user_id: int) -> None:
        """Raises a Fault if its place is taken or away."""
        folder, now = self._configuration.current.quarantine_dir, self.database.clock()
        async with self.deleter.turn:
            await trio.to_thread.run_sync(on_disk.restore, item.id, folder, now)

        def commit(tx: Transaction) -> None:
            quarantine.mark_restored(tx, item.id)
            audit.record(tx, user_id, "quarantine.restored", as_text(item.source))
            if any(
                Path(item.source).is_relative_to(shelf.path) for shelf in self._configuration.current.shelves
            ):
                tx.send(LibraryChanged((item.source,)))

        await self.database.write(commit)


def _enter(receipts: list[Receipt], tx: Transaction) -> None:
    names = []
    for receipt in receipts:
        quarantine.add(tx, Item.of(receipt), is_settled=False)
        if receipt.is_source_removed and quarantine.settle(tx, receipt.id):
            tx.send(ComicQuarantined(receipt.id))
            names.append(as_text(Path(receipt.source).name))
    for user in users.administrators(tx.db) if names else ():
        tx.send(Announcement(user.id, "attention", "Corrupt comics are in quarantine", ", ".join(names)))
