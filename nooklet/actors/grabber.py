"""The grabber: fetches the NZB of a download that was added by its address."""

import contextlib
from functools import partial

import trio

from nooklet.actors.configuration import Configuration
from nooklet.actors.messages import DownloadHeldUp, FetchNzb, NzbUnavailable
from nooklet.actors.queue.actor import DownloadQueue
from nooklet.actors.queue.commands import Submission
from nooklet.runtime.actor import Actor
from nooklet.runtime.clock import DAY, MINUTE
from nooklet.runtime.database import Transaction
from nooklet.runtime.faults import Cause, ContentFault, Fault
from nooklet.runtime.messages import Delivery, Lane
from nooklet.store import downloads, users
from nooklet.store.connection import Store
from nooklet.store.downloads import Download
from nooklet.usenet import job_names

MAX_RETRY_DELAY = 10 * MINUTE  # unless the indexer asks for more
_MIN_RETRY_DELAY = 10.0
_DAYS_IN_DOUBT = 5  # then it fails, so that its caller can look for another release
_MAX_RETRY_AFTER = DAY  # indexers count downloads by the day


def retry_delay(age: float, asked_for: float | None) -> float:
    """Return the seconds until the next try. `age` counts from when the download was added."""
    return max(_MIN_RETRY_DELAY, min(age / 2, MAX_RETRY_DELAY), min(asked_for or 0, _MAX_RETRY_AFTER))


class Grabber(Actor[FetchNzb]):
    """Fetches NZB links, in two groups for each host: those not yet tried, and the rest.

    One host may be a proxy for many indexers, so a slow fetch soon gives up its place in the group.
    """

    lane = Lane("grabber", accepts=(FetchNzb,), concurrency=200, per_group=2, timeout=2.0, max_overdue=18)

    def __init__(self, store: Store, configuration: Configuration, queue: DownloadQueue) -> None:
        super().__init__(store.database)
        self._vault, self._configuration, self._queue = store.vault, configuration, queue
        self._receiving, self._reading = trio.CapacityLimiter(3), trio.CapacityLimiter(2)

    async def handle(self, delivery: Delivery[FetchNzb]) -> None:
        if not (download := await self._wanted(delivery.message.download_id)):
            return
        url = await self.database.read(lambda db: downloads.source_url(db, self._vault, download.id))
        group = f"{job_names.host_of(url)}{' again' * delivery.message.was_tried}"
        if delivery.group != group:
            await self.database.write(lambda tx: tx.join_group(delivery, group))
            return
        # A removal waits for this message, so a slow server must not hold it.
        async with self.cancelled_unless(partial(self._wanted, download.id), downloads.topic(download.id)):
            try:
                async with contextlib.AsyncExitStack() as held:
                    await self._grab(download, url, held)
            except Fault as fault:
                await self.database.write(partial(_retry_or_fail, delivery, download, fault))

    def give_up(self, tx: Transaction, message: FetchNzb, error: str) -> None:
        # `error` stays out, because it may quote the address.
        reason = "Fetching its NZB failed again and again; the log has the details."
        tx.send(NzbUnavailable(message.download_id, Cause.INFRASTRUCTURE, reason))

    async def _wanted(self, download_id: str) -> Download | None:
        row = await self.database.read(lambda db: downloads.get(db, download_id))
        return row if row and row.awaits_nzb and row.awaits_transfer and not row.removing else None

    async def _grab(self, download: Download, url: str, held: contextlib.AsyncExitStack) -> None:
        from nooklet.services import guard, nzb_links  # httpx is large, and many never need it

        user = await self.database.read(lambda db: users.get(db, download.user_id))
        limits = nzb_links.MemoryLimits(self._receiving, self._reading, held)
        trusted, allowed = bool(user and user.is_admin), self._configuration.current.preferences.allowed_hosts
        async with await guard.client(trusted=trusted, allowed_hosts=allowed) as http:
            got = await nzb_links.fetch(http, url, self.database.clock(), limits)
        nzb = Submission(user_id=download.user_id, name=got.name, upload=got.content, password=got.password)
        try:
            await self._queue.supply_nzb(download.id, nzb)
        except ContentFault as fault:  # it may quote the page
            raise ContentFault(nzb_links.without_keys(str(fault), url)) from None


def _retry_or_fail(delivery: Delivery[FetchNzb], download: Download, fault: Fault, tx: Transaction) -> None:
    from nooklet.services.nzb_links import Inconclusive, LimitReached

    tx.ack(delivery)
    is_in_doubt, waited = isinstance(fault, Inconclusive), delivery.message.in_doubt
    if is_in_doubt and waited >= _DAYS_IN_DOUBT * DAY:
        reason = f"{fault} Nooklet has tried for {_DAYS_IN_DOUBT} days."
        tx.send(NzbUnavailable(download.id, fault.cause, reason))
    elif is_in_doubt or fault.cause is Cause.INFRASTRUCTURE:
        asked_for = fault.seconds if isinstance(fault, LimitReached) else None
        wait = retry_delay(tx.now - download.added_at, asked_for)
        again = FetchNzb(download.id, was_tried=True, in_doubt=waited + wait * is_in_doubt)
        tx.send(again, due=tx.now + wait, key=download.id)
        tx.send(DownloadHeldUp(download.id, Cause.INFRASTRUCTURE, str(fault), tx.now + wait))
    else:
        tx.send(NzbUnavailable(download.id, fault.cause, str(fault)))
