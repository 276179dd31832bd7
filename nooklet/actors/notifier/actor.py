"""The notifier's side in the main process.

An event becomes one command for each recipient, so that each has its own retries, and so that
nothing slow ever runs under a download's subject.
"""

import logging
from collections.abc import Sequence
from pathlib import PurePosixPath

import trio
from msgspec.structs import replace

from nooklet.actors.configuration import Configuration
from nooklet.actors.messages import (
    Announcement,
    DownloadFailed,
    DownloadImported,
    LibraryChanged,
    ScanOnMediaServer,
    SendNotification,
)
from nooklet.actors.notifier.protocol import Accepted, Note, Order, Refused
from nooklet.runtime.actor import Actor
from nooklet.runtime.clock import MINUTE
from nooklet.runtime.faults import Cause, ConfigurationFault, Fault, InfrastructureFault
from nooklet.runtime.link import LinkBroken, spawn
from nooklet.runtime.messages import Delivery, Lane
from nooklet.runtime.transaction import Transaction
from nooklet.store import downloads, last_tries, library_files, media_servers, notification_targets, users
from nooklet.store.connection import Store
from nooklet.store.last_tries import LastTry

PATIENCE = MINUTE  # for one notification, with the start of its process
RETRY_DELAYS = (MINUTE / 2, 5 * MINUTE, 30 * MINUTE)
_LONGEST_HEADING, _LONGEST_TEXT = 250, 2000

News = Announcement | DownloadImported | DownloadFailed | LibraryChanged
Errand = SendNotification | ScanOnMediaServer

log = logging.getLogger(__name__)


class Notifier(Actor[News | Errand]):
    lane = Lane(
        "notifier",
        accepts=(
            Announcement,
            DownloadImported,
            DownloadFailed,
            LibraryChanged,
            SendNotification,
            ScanOnMediaServer,
        ),
        concurrency=4,
    )

    def __init__(self, store: Store, configuration: Configuration) -> None:
        super().__init__(store.database)
        self._vault, self._configuration = store.vault, configuration
        self._processes = trio.CapacityLimiter(2)

    async def handle(self, delivery: Delivery[News | Errand]) -> None:
        message, fault = delivery.message, None
        try:
            if isinstance(message, Errand) and not await self._run(message):
                return
        except Fault as error:
            fault = error
            log.warning("%s", fault)

        def commit(tx: Transaction) -> None:
            tx.ack(delivery)
            if isinstance(message, Errand):
                _record(tx, message, fault)
            else:
                self._fan_out(tx, message)

        await self.database.write(commit)

    async def notify(self, user_id: int, url: str, note: Note | None) -> str:
        """Send `note` with that user's rights, or only check `url`. Returns the service's name, or raises."""
        user = await self.database.read(lambda db: users.get(db, user_id))
        allowed_hosts = self._configuration.current.preferences.allowed_hosts
        try:
            with trio.fail_after(PATIENCE):
                async with self._processes, spawn("nooklet.actors.notifier.process") as link:
                    await link.send(Order(url, note, bool(user and user.is_admin), allowed_hosts))
                    word: Accepted | Refused = await link.receive(Accepted | Refused)
        except trio.TooSlowError:
            raise InfrastructureFault(f"The notification did not go out in {PATIENCE:.0f} s.") from None
        except LinkBroken as error:
            raise InfrastructureFault(f"The notification did not go out: {error}.") from None
        if isinstance(word, Refused):
            raise (InfrastructureFault if word.cause is Cause.INFRASTRUCTURE else ConfigurationFault)(
                word.reason
            )
        return word.service

    async def _run(self, errand: Errand) -> bool:
        """False if its recipient has been removed or switched off meanwhile."""
        read, vault = self.database.read, self._vault
        if isinstance(errand, SendNotification):
            target = await read(lambda db: notification_targets.get(db, vault, errand.target_id))
            if not target or not target.enabled:
                return False
            await self.notify(target.user_id, target.url, Note(errand.topic, errand.heading, errand.text))
            return True

        from nooklet.actors.notifier import scans  # httpx is large, and many never need it

        server = await read(lambda db: media_servers.get(db, vault, errand.server_id))
        if not server or not server.enabled:
            return False
        await scans.scan(server, errand.folder)
        return True

    def _fan_out(self, tx: Transaction, news: News) -> None:
        match news:
            case Announcement():
                self._announce(tx, news)
            case LibraryChanged(paths):
                self._ask_for_scans(tx, paths)
            case DownloadImported(download_id):
                targets = [file.target for file in library_files.of_download(tx.db, download_id)]
                self._ask_for_scans(tx, targets)
                download = downloads.get(tx.db, download_id)
                if targets and download and download.request_id is None:
                    ready = f"{download.name} is in the library."
                    self._announce(tx, Announcement(download.user_id, "ready", "Ready to watch", ready))
            case DownloadFailed(download_id):
                download = downloads.get(tx.db, download_id)
                if download and download.request_id is None and download.state is downloads.State.FAILED:
                    why = f"{download.name}: {download.reason}"
                    self._announce(tx, Announcement(download.user_id, "failed", "A download failed", why))

    def _announce(self, tx: Transaction, news: Announcement) -> None:
        heading, text = news.heading[:_LONGEST_HEADING], news.text[:_LONGEST_TEXT]
        for target in notification_targets.of_user(tx.db, self._vault, news.user_id):
            if target.enabled and news.topic in target.topics:
                _send(tx, SendNotification(target.id, news.topic, heading, text))

    def _ask_for_scans(self, tx: Transaction, paths: Sequence[str]) -> None:
        for server in media_servers.load(tx.db, self._vault):
            for folder in _folders_of(paths) if server.enabled else ():
                _send(tx, ScanOnMediaServer(server.id, folder))


def _folders_of(paths: Sequence[str]) -> list[str]:
    """A scan takes in the folders below, so those are left out."""
    folders = {PurePosixPath(path).parent for path in paths}
    return sorted(str(folder) for folder in folders if folders.isdisjoint(folder.parents))


def _send(tx: Transaction, errand: Errand, due: float | None = None) -> None:
    """Scans of one folder that are waiting become one."""
    key = f"{errand.server_id}:{errand.folder}" if isinstance(errand, ScanOnMediaServer) else None
    tx.send(errand, due=due, key=key)


def _record(tx: Transaction, errand: Errand, fault: Fault | None) -> None:
    retry_at = None
    if fault and fault.cause is Cause.INFRASTRUCTURE and errand.failures < len(RETRY_DELAYS):
        retry_at = tx.now + RETRY_DELAYS[errand.failures]
        _send(tx, replace(errand, failures=errand.failures + 1), retry_at)
    last = LastTry(tx.now, str(fault) if fault else None, retry_at)
    if isinstance(errand, SendNotification):
        last_tries.record(tx, "notification_targets", errand.target_id, last)
    else:
        last_tries.record(tx, "media_servers", errand.server_id, last)
