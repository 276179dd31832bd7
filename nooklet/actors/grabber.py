"""The grabber: fetches the NZB of a download that was added by its address."""

import contextlib

import trio

from nooklet.actors.configuration import Configuration
from nooklet.actors.messages import DownloadHeldUp, FetchNzb, NzbUnavailable
from nooklet.actors.queue.intake import Submission
from nooklet.actors.queue.owner import QueueOwner
from nooklet.runtime.actor import Actor
from nooklet.runtime.clock import DAY, MINUTE
from nooklet.runtime.faults import Cause, ContentFault, Fault
from nooklet.runtime.messages import Delivery, Lane
from nooklet.runtime.transaction import Transaction
from nooklet.store import downloads, sources, users
from nooklet.store.connection import Store
from nooklet.store.downloads import Download
from nooklet.usenet import link_names

_SHORTEST_WAIT, _LONGEST_WAIT = 10.0, 10 * MINUTE
_LONGEST_ASKED_FOR = DAY  # indexers count downloads by the day


def next_wait(fault: Fault, age: float, asked_for: float | None) -> float | None:
    """Seconds until the next try, or None to give up. `age` counts from when the download was added."""
    if fault.cause is not Cause.INFRASTRUCTURE:
        return None
    return max(_SHORTEST_WAIT, min(age / 2, _LONGEST_WAIT), min(asked_for or 0, _LONGEST_ASKED_FOR))


class Grabber(Actor[FetchNzb]):
    """The links to one host are a group, so a silent host holds up only its own."""

    lane = Lane("grabber", accepts=(FetchNzb,), concurrency=200, per_group=2)

    def __init__(self, store: Store, configuration: Configuration, queue: QueueOwner) -> None:
        super().__init__(store.database)
        self._vault, self._configuration, self._queue = store.vault, configuration, queue
        self._receiving, self._reading = trio.CapacityLimiter(3), trio.CapacityLimiter(2)

    async def handle(self, delivery: Delivery[FetchNzb]) -> None:
        if not (download := await self._wanted(delivery.message.download_id)):
            return
        url = await self.database.read(lambda db: sources.url(db, self._vault, download.id))
        if delivery.group != (host := link_names.host_of(url)):
            await self.database.write(lambda tx: tx.join_group(delivery, host))
            return
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._cancel_once_unwanted, download.id, nursery.cancel_scope)
            await self._try(delivery, download, url)
            nursery.cancel_scope.cancel()

    def give_up(self, tx: Transaction, message: FetchNzb, error: str) -> None:
        # `error` stays out, because it may quote the address.
        reason = "Fetching its NZB failed again and again; the log has the details."
        tx.send(NzbUnavailable(message.download_id, Cause.INFRASTRUCTURE, reason))

    async def _wanted(self, download_id: str) -> Download | None:
        row = await self.database.read(lambda db: downloads.get(db, download_id))
        return row if row and row.awaits_nzb and row.has_turn and not row.removing else None

    async def _cancel_once_unwanted(self, download_id: str, scope: trio.CancelScope) -> None:
        """A removal waits for this message, so a slow server must not hold it."""
        with self.database.watching("downloads") as doorbell:
            while await self._wanted(download_id):
                await doorbell.wait()
        scope.cancel()

    async def _try(self, delivery: Delivery[FetchNzb], download: Download, url: str) -> None:
        from nooklet.services.nzb_links import LimitReached  # httpx is large, and many never need it

        try:
            async with contextlib.AsyncExitStack() as held:
                await self._grab(download, url, held)
        except Fault as error:
            fault, asked_for = error, error.seconds if isinstance(error, LimitReached) else None
            await self.database.write(lambda tx: _report(tx, delivery, download, fault, asked_for))

    async def _grab(self, download: Download, url: str, held: contextlib.AsyncExitStack) -> None:
        from nooklet.services import guard, nzb_links

        user = await self.database.read(lambda db: users.get(db, download.user_id))
        limits = nzb_links.MemoryLimits(self._receiving, self._reading, held)
        trusted, allowed = bool(user and user.is_admin), self._configuration.current.preferences.allowed_hosts
        async with await guard.client(trusted=trusted, allowed_hosts=allowed) as http:
            got = await nzb_links.fetch(http, url, self.database.clock(), limits)
        fetched = Submission(
            user_id=download.user_id, name=got.name, upload=got.content, password=got.password
        )
        try:
            await self._queue.supply_nzb(download.id, fetched)
        except ContentFault as fault:  # it may quote the page
            raise ContentFault(nzb_links.without_keys(str(fault), url)) from None


def _report(
    tx: Transaction, delivery: Delivery[FetchNzb], download: Download, fault: Fault, asked_for: float | None
) -> None:
    if (wait := next_wait(fault, tx.now - download.added_at, asked_for)) is None:
        tx.ack(delivery)
        tx.send(NzbUnavailable(download.id, fault.cause, str(fault)))
    else:
        tx.snooze(delivery, wait)
        tx.send(DownloadHeldUp(download.id, fault.cause, str(fault), tx.now + wait))
