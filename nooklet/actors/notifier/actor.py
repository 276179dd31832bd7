"""The notifier's side in the main process.

An event is put into the outbox of each recipient, so that each has its own retries, and so that
nothing slow ever runs under a download's subject.
"""

import contextlib
import logging
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath

import trio

from nooklet.actors.configuration import Configuration
from nooklet.actors.messages import (
    Announcement,
    DownloadFailed,
    DownloadImported,
    LibraryChanged,
    ScanOnMediaServer,
    SendNotification,
    SendPending,
)
from nooklet.actors.notifier import retries
from nooklet.actors.notifier.digest import digest
from nooklet.actors.notifier.protocol import (
    LONGEST_HEADING,
    LONGEST_TEXT,
    NotificationAccepted,
    NotificationOrder,
    NotificationRejected,
    NotificationText,
)
from nooklet.runtime.actor import Actor
from nooklet.runtime.clock import MINUTE
from nooklet.runtime.database import Transaction
from nooklet.runtime.faults import Cause, ConfigurationFault, Fault, InfrastructureFault
from nooklet.runtime.link import LinkBroken, spawn
from nooklet.runtime.messages import Delivery, Lane
from nooklet.store import downloads, imports, notifications, users
from nooklet.store.connection import Store

SEND_TIMEOUT = MINUTE  # for one notification, with the start of its process
USUAL_TIME = 2.0  # a process that takes longer is waiting for its service, and lets the next one start
MOST_SENT_SINGLY = 10

News = (
    Announcement | DownloadImported | DownloadFailed | LibraryChanged | SendNotification | ScanOnMediaServer
)

log = logging.getLogger(__name__)


class Notifier(Actor[News | SendPending]):
    lane = Lane(
        "notifier",
        accepts=(
            Announcement,
            DownloadImported,
            DownloadFailed,
            LibraryChanged,
            SendNotification,
            ScanOnMediaServer,
            SendPending,
        ),
        concurrency=1000,  # a recipient has one at a time, and must not wait for another's
    )

    def __init__(self, store: Store, configuration: Configuration) -> None:
        super().__init__(store.database)
        self._vault, self._configuration = store.vault, configuration
        self._processes, self._starts = trio.CapacityLimiter(12), trio.Semaphore(2)
        self._retries = trio.CapacityLimiter(2)  # so targets that are down leave the processes to the others

    async def handle(self, delivery: Delivery[News | SendPending]) -> None:
        if isinstance(message := delivery.message, SendPending):
            send = self._scan_on_server if message.table == "media_servers" else self._notify_target
            await send(delivery, message.row_id)
            return

        def commit(tx: Transaction) -> None:
            tx.ack(delivery)
            self._fan_out(tx, message)

        await self.database.write(commit)

    def give_up(self, tx: Transaction, message: News | SendPending, error: str) -> None:
        if isinstance(message, SendPending):
            fault = ConfigurationFault("Sending crashed again and again; the log has the details.")
            retries.record_try(tx, message.table, message.row_id, fault, retry=True)

    async def notify(self, user_id: int, url: str, note: NotificationText | None) -> str:
        """Send `note` with that user's rights, or only check `url`. Returns the service's name, or raises."""
        user = await self.database.read(lambda db: users.get(db, user_id))
        allowed_hosts = self._configuration.current.preferences.allowed_hosts
        order = NotificationOrder(url, note, bool(user and user.is_admin), allowed_hosts)
        async with self._processes:
            word = await self._run_process(order)
        if isinstance(word, NotificationRejected):
            raise (InfrastructureFault if word.cause is Cause.INFRASTRUCTURE else ConfigurationFault)(
                word.reason
            )
        return word.service

    async def _run_process(self, order: NotificationOrder) -> NotificationAccepted | NotificationRejected:
        """Raises no Fault, since the nursery would wrap it."""

        async def take_start(task_status: trio.TaskStatus[None]) -> None:
            async with self._starts:
                task_status.started()
                await trio.sleep(USUAL_TIME)

        word: NotificationAccepted | NotificationRejected
        async with trio.open_nursery() as nursery:
            await nursery.start(take_start)
            try:
                with trio.fail_after(SEND_TIMEOUT):
                    async with spawn("nooklet.actors.notifier.process") as link:
                        await link.send(order)
                        word = await link.receive(NotificationAccepted | NotificationRejected)
            except trio.TooSlowError:
                word = NotificationRejected(
                    Cause.INFRASTRUCTURE, f"The notification did not go out in {SEND_TIMEOUT:.0f} s."
                )
            except (LinkBroken, Fault) as error:
                word = NotificationRejected(
                    Cause.INFRASTRUCTURE, f"The notification did not go out: {error}."
                )
            nursery.cancel_scope.cancel()
        return word

    async def _notify_target(self, delivery: Delivery[News | SendPending], target_id: int) -> None:
        """Send the oldest notification, or one digest of all that have piled up."""
        target, pending, backoff = await self.database.read(
            lambda db: (
                notifications.get_target(db, self._vault, target_id),
                notifications.pending_notifications(db, target_id),
                notifications.retry_state(db, "notification_targets", target_id),
            )
        )
        if not target or not target.enabled or not pending:
            await self.database.write(lambda tx: notifications.remove_notifications(tx, pending))
            return
        sent = pending if backoff.failures or len(pending) > MOST_SENT_SINGLY else pending[:1]
        note = (
            digest(sent) if len(sent) > 1 else NotificationText(sent[0].topic, sent[0].heading, sent[0].text)
        )
        fault = None
        try:
            async with self._retries if backoff.retry_at else contextlib.nullcontext():
                await self.notify(target.user_id, target.url, note)
        except Fault as error:
            log.warning("%s", fault := error)

        def commit(tx: Transaction) -> None:
            tx.ack(delivery)
            notifications.remove_notifications(tx, () if fault else sent)
            retries.record_try(tx, "notification_targets", target_id, fault, retry=bool(fault))
            if not fault and len(sent) < len(pending):
                retries.send_soon(tx, "notification_targets", target_id)

        await self.database.write(commit)

    async def _scan_on_server(self, delivery: Delivery[News | SendPending], server_id: int) -> None:
        from nooklet.actors.notifier import scans  # httpx is large, and many never need it

        server, folders = await self.database.read(
            lambda db: (
                notifications.get_media_server(db, self._vault, server_id),
                notifications.pending_scans(db, server_id),
            )
        )
        if not server or not server.enabled or not folders:
            await self.database.write(lambda tx: notifications.remove_scans(tx, folders))
            return
        done, fault = set[int](), None
        try:
            await scans.scan(server, folders, done)
        except Fault as error:
            log.warning("%s", fault := error)
            if done and isinstance(
                fault, retries.NoLibraryForFolder
            ):  # the mapping works, so the rest is not for it
                done.update(folders)

        def commit(tx: Transaction) -> None:
            tx.ack(delivery)
            notifications.remove_scans(tx, done)
            retries.record_try(tx, "media_servers", server_id, fault, retry=len(done) < len(folders))

        await self.database.write(commit)

    def _fan_out(self, tx: Transaction, news: News) -> None:
        match news:
            case Announcement():
                self._announce(tx, news)
            case LibraryChanged(paths):
                self._ask_for_scans(tx, paths)
            case DownloadImported(download_id):
                targets = [file.target for file in imports.files_of_download(tx.db, download_id)]
                self._ask_for_scans(tx, targets)
                download = downloads.get(tx.db, download_id)
                if targets and download and download.request_id is None:
                    ready = f"{download.name} is in the library."
                    self._announce(tx, Announcement(download.user_id, "ready", "Ready to watch", ready))
            case DownloadFailed(download_id):
                download = downloads.get(tx.db, download_id)
                if (
                    download
                    and download.request_id is None
                    and download.state is downloads.DownloadState.FAILED
                ):
                    why = f"{download.name}: {download.reason}"
                    self._announce(tx, Announcement(download.user_id, "failed", "A download failed", why))
            case SendNotification(target_id, topic, heading, text) if notifications.get_target(
                tx.db, self._vault, target_id
            ):
                _add_notification(tx, target_id, topic, heading, text)
            case ScanOnMediaServer(server_id, folder) if notifications.get_media_server(
                tx.db, self._vault, server_id
            ):
                self._add_scans(tx, server_id, [folder])

    def _announce(self, tx: Transaction, news: Announcement) -> None:
        for target in notifications.targets_of_user(tx.db, self._vault, news.user_id):
            if target.enabled and news.topic in target.topics:
                _add_notification(tx, target.id, news.topic, news.heading, news.text)

    def _ask_for_scans(self, tx: Transaction, paths: Sequence[str]) -> None:
        for server in notifications.media_servers(tx.db, self._vault):
            if server.enabled and paths:
                self._add_scans(tx, server.id, (str(PurePosixPath(path).parent) for path in paths))

    def _add_scans(self, tx: Transaction, server_id: int, folders: Iterable[str]) -> None:
        notifications.add_scans(
            tx,
            server_id,
            folders,
            [str(each.path) for each in self._configuration.current.destination_folders],
        )
        retries.send_soon(tx, "media_servers", server_id)


def _add_notification(tx: Transaction, target_id: int, topic: str, heading: str, text: str) -> None:
    notifications.add_notification(tx, target_id, topic, heading[:LONGEST_HEADING], text[:LONGEST_TEXT])
    retries.send_soon(tx, "notification_targets", target_id)
